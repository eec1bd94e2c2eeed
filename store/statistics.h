/* What the manifest says about a dataset's values. The statistics of two runs of rows merge into
 * those of both, so chunks are measured in parallel and a dataset can grow without being reread. */
#ifndef WEIR_STORE_STATISTICS_H
#define WEIR_STORE_STATISTICS_H

#include "store/schema.h"

/* Of the values that are not NaN. A zeroed one has seen none. */
typedef struct weir_spread {
    int64_t count;
    double mean, m2; /* m2 sums the squared distances from the mean. */
    double min, max;
} weir_spread;

/* Rows have a spread for each feature of a table or of an array that has offsets, or else one for
 * all of their values, and then one for each target. They are of the values as stored. */
int weir_spread_count(const weir_schema *schema);
/* Where the spread of weir_schema_column(schema, column) stands. */
int weir_spread_index(const weir_schema *schema, int column);

/* Sets spreads (columns) from values (rows, columns). */
void weir_spreads_measure(weir_spread *spreads, const float *values, size_t rows, size_t columns);
weir_spread weir_spread_of_all(const float *values, size_t count);
void weir_spread_merge(weir_spread *into, const weir_spread *other);

/* It owns its arrays. A zeroed one may be freed. */
typedef struct weir_statistics {
    int spread_count, class_count;
    weir_spread *spreads;
    int64_t *class_rows; /* (class_count) by code */
} weir_statistics;

/* Grows zeroed or earlier statistics to suit the schema, whose classes may have been extended. */
weir_status weir_statistics_fit(weir_statistics *statistics, const weir_schema *schema,
                                weir_error *err);
/* `part` has no more classes than `total`. */
void weir_statistics_add(weir_statistics *total, const weir_statistics *part);
/* Of all of the targets' values together. */
weir_spread weir_spread_of_targets(const weir_statistics *statistics, const weir_schema *schema);
void weir_statistics_free(weir_statistics *statistics);

json_t *weir_statistics_to_json(const weir_statistics *statistics); /* NULL if memory runs out. */
weir_status weir_statistics_from_json(weir_statistics *statistics, const weir_schema *schema,
                                      int64_t rows, const json_t *json, weir_error *err);

#endif
