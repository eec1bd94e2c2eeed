/* What a reading of an (N, F) array or of labels shows of each column: whether it needs an offset,
 * and whether it is the label over again. Either means that the rows must be read once more. */
#ifndef WEIR_INGEST_ARRAY_COLUMNS_H
#define WEIR_INGEST_ARRAY_COLUMNS_H

#include "ingest/array/array.h"
#include "ingest/offset.h"

/* Wider rows than a table is likely to have are not watched. */
enum { WEIR_MOST_WATCHED_COLUMNS = 16384 };

/* A zeroed one watches nothing, and may be closed. */
typedef struct weir_array_columns {
    int count;
    weir_value_sample *samples;    /* (count) */
    struct weir_suspect *suspects; /* Pairs of a column and a label that no row has told apart. */
    int suspect_count;
    int64_t compared_rows;
} weir_array_columns;

/* Whether float32 can round the array's values. */
bool weir_array_is_wide(const weir_array_file *array);

size_t weir_array_columns_bytes(int count);
weir_status weir_array_columns_open(weir_array_columns *columns, int count, weir_error *err);
void weir_array_columns_close(weir_array_columns *columns);

/* Each looks at the `rows` that were read last. */
void weir_array_columns_sample(weir_array_columns *columns, const weir_array_file *array, int rows);
void weir_array_columns_compare(weir_array_columns *columns, const weir_array_file *array,
                                const weir_array_file *labels, int rows);

double weir_array_columns_offset(const weir_array_columns *columns, int column);
/* The columns that copy a label, numbered from 0. NULL if memory runs out. */
json_t *weir_array_columns_copies(const weir_array_columns *columns);

/* If the columns may be the steps of tokens, the largest token of a typical one; otherwise 0. They
 * are then integers from -1 up, and most reach about as high. */
double weir_array_columns_token_reach(const weir_array_columns *columns,
                                      const weir_array_file *array);

#endif
