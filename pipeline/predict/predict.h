/* Using a finished run on new rows. In each call `name` is the input's, for messages. */
#ifndef WEIR_PIPELINE_PREDICT_PREDICT_H
#define WEIR_PIPELINE_PREDICT_PREDICT_H

#include "store/rows.h"

/* Writes predictions as CSV. `*count` becomes the number of rows, and `*far_cells` that of cells
 * far outside the training rows' range. */
weir_status weir_pipeline_predict(const weir_run *run, weir_rows *rows, const char *name,
                                  FILE *stream, const weir_predict_options *options,
                                  const weir_context *context, int64_t *count, int64_t *far_cells,
                                  weir_error *err);

typedef struct weir_value_taker {
    void *user;
    /* One of these is NULL. */
    bool (*floats)(void *user, const float *values, int count);
    bool (*doubles)(void *user, const double *values, int count);
} weir_value_taker;

/* Hands predictions over as numbers, for the caller's own memory. */
weir_status weir_pipeline_values(const weir_run *run, weir_rows *rows, const char *name,
                                 const weir_context *context, weir_value_taker taker,
                                 weir_error *err);

/* The model's scores, beside those of a baseline that knows only the training targets. The caller
 * releases `*summary`. */
weir_status weir_pipeline_eval(const weir_run *run, weir_rows *rows, const char *name,
                               const weir_context *context, json_t **summary, weir_error *err);

#endif
