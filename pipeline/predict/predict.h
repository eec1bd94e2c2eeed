/* Using a finished run on new rows. In each call `name` is the input's, for messages. */
#ifndef WEIR_PIPELINE_PREDICT_PREDICT_H
#define WEIR_PIPELINE_PREDICT_PREDICT_H

#include "base/csv.h"
#include "pipeline/prepare/link.h"
#include "store/rows.h"

/* Writes predictions as CSV. `*count` becomes the number of rows, and `*far_cells` that of cells
 * far outside the training rows' range. A model of masks also writes those into `folder`, unless
 * that is NULL. */
weir_status weir_pipeline_predict(const weir_run *run, weir_rows *rows, const char *name,
                                  FILE *stream, const char *folder,
                                  const weir_predict_options *options, const weir_context *context,
                                  int64_t *count, int64_t *far_cells, weir_error *err);

typedef struct weir_value_taker {
    void *user;
    /* One of these is NULL. */
    bool (*floats)(void *user, const float *values, int count);
    bool (*doubles)(void *user, const double *values, int count);
    bool wants_features; /* As floats, in place of the predictions. */
} weir_value_taker;

/* Hands predictions over as numbers, for the caller's own memory. */
weir_status weir_pipeline_values(const weir_run *run, weir_rows *rows, const char *name,
                                 const weir_context *context, weir_value_taker taker,
                                 weir_error *err);

/* The model's scores, beside those of a baseline that knows only the training targets. The caller
 * releases `*summary`. */
weir_status weir_pipeline_eval(const weir_run *run, weir_rows *rows, const char *name,
                               const weir_context *context, json_t **summary, weir_error *err);

/* A prediction's columns in a CSV file. */
typedef struct weir_columns {
    const weir_schema *schema;
    const weir_link *link;
    bool probabilities, float64;
    int *sorted_classes; /* NULL unless there are classes. */
    float *logits;       /* (classes) of scratch; likewise. */
} weir_columns;

/* Free the columns even after a failure. */
weir_status weir_columns_init(weir_columns *columns, const weir_schema *schema,
                              const weir_link *link, bool probabilities, weir_error *err);
void weir_columns_free(weir_columns *columns);

/* The columns of the targets alone, and all of them. */
weir_status weir_columns_name_targets(const weir_columns *columns, const char *name, weir_csv *csv,
                                      weir_error *err);
weir_status weir_columns_put_heading(const weir_columns *columns, const char *name, weir_csv *csv,
                                     weir_error *err);
/* A row of logits, of labels' probabilities, or of targets in their own units. A step of NaN gives
 * empty cells. */
void weir_columns_put_values(const weir_columns *columns, const double *values, weir_csv *csv);
/* One cell: a target in its own units, or a class by its place among the sorted ones. NaN gives
 * an empty one. */
void weir_columns_put_target(const weir_columns *columns, double value, weir_csv *csv);

#endif
