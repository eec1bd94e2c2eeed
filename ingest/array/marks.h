/* Numbers that stand for a missing value in an array: those of --na, an HDF5 dataset's _FillValue,
 * and the sentinels that a column shows by itself, which are told as a table's are. */
#ifndef WEIR_INGEST_ARRAY_MARKS_H
#define WEIR_INGEST_ARRAY_MARKS_H

#include "ingest/array/array.h"
#include "ingest/table/sentinel.h"

/* --na and --not-na, with those of the schema that is followed. */
typedef struct weir_array_marks {
    weir_sentinels missing;
    weir_list real;
} weir_array_marks;

/* `like` may be NULL. */
weir_status weir_array_marks_read(weir_array_marks *marks, const weir_source_options *reading,
                                  const weir_schema *like, weir_error *err);
/* Adds them to a schema's `reading`, as weir_json_put does. */
void weir_array_marks_put(const weir_array_marks *marks, json_t **reading);

/* Makes the schema's sentinels missing in x (rows, columns). */
void weir_array_mask(const weir_schema *schema, float *x, int rows);

/* The extremes of each column. A zeroed one watches nothing, and may be closed. */
typedef struct weir_array_tails {
    int count;
    weir_tally *tallies; /* (count) */
    float *lows, *highs; /* (count): a stored value between the two can be no sentinel. */
} weir_array_tails;

size_t weir_array_tails_bytes(int count);
weir_status weir_array_tails_open(weir_array_tails *tails, int count, weir_error *err);
void weir_array_tails_close(weir_array_tails *tails);
/* Looks at the `rows` that were read last, which weir_array_read gave as `values`. */
void weir_array_tails_add(weir_array_tails *tails, const weir_array_file *array,
                          const double *offsets, const float *values, int rows);

#endif
