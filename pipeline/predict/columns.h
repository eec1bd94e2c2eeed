/* A prediction's columns in a CSV file. */
#ifndef WEIR_PIPELINE_PREDICT_COLUMNS_H
#define WEIR_PIPELINE_PREDICT_COLUMNS_H

#include "base/csv.h"
#include "pipeline/prepare/scaling.h"

typedef struct weir_columns {
    const weir_schema *schema;
    bool probabilities, float64;
    int *sorted_classes; /* NULL for regression. */
    float *logits;       /* Scratch; likewise. */
} weir_columns;

/* Free the columns even after a failure. */
weir_status weir_columns_init(weir_columns *columns, const weir_schema *schema, bool probabilities,
                              weir_error *err);
void weir_columns_free(weir_columns *columns);

weir_status weir_columns_put_heading(const weir_columns *columns, const char *name, weir_csv *csv,
                                     weir_error *err);
/* `outputs` are logits or targets. `targets` has the scaling to undo, or is NULL for none. */
void weir_columns_put_row(const weir_columns *columns, const float *outputs,
                          const weir_standards *targets, weir_csv *csv);
/* The same from doubles, which are logits or targets in their own units. */
void weir_columns_put_values(const weir_columns *columns, const double *values, weir_csv *csv);
/* One cell: a target in its own units, or a class by its place among the sorted ones. */
void weir_columns_put_target(const weir_columns *columns, double value, weir_csv *csv);

#endif
