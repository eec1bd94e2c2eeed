/* The units of an array dataset's values, which are the same in all of its rows. The first source
 * sets them, and is stored as it is unless --dtype uint8 needs it as 0..255. A later one, in the
 * same ingest or appended, is converted if both are images with a known white, and is refused if it
 * seems to be on some other scale. --scale overrules all guesses. */
#ifndef WEIR_INGEST_ARRAY_UNITS_H
#define WEIR_INGEST_ARRAY_UNITS_H

#include "ingest/array/range.h"

typedef struct weir_units {
    const weir_sink *sink;
    weir_schema *schema;
    weir_range earlier, current; /* As stored: of the sources before this one, and of this one. */
    bool joins;                  /* There are earlier rows. */
    bool made_bytes;             /* The first source was multiplied by 255. */
    weir_element element;        /* Of the first source. */
    double factor;               /* What this source is multiplied by. */
} weir_units;

weir_units weir_units_of(const weir_sink *sink, weir_schema *schema);
/* Chooses the factor for an open source, reading ahead through `values` if it must. */
weir_status weir_units_begin(weir_units *units, weir_array_file *array, float *values,
                             int batch_rows, weir_error *err);
/* Keeps the schema's scale and white up with the rows, since each shard records them. */
weir_status weir_units_record(weir_units *units, weir_error *err);
weir_status weir_units_end(weir_units *units, const char *source, weir_error *err);

#endif
