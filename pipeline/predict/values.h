/* Predictions as numbers, for the caller's own memory. */
#ifndef WEIR_PIPELINE_PREDICT_VALUES_H
#define WEIR_PIPELINE_PREDICT_VALUES_H

#include "store/rows.h"

typedef struct weir_value_taker {
    void *user;
    /* One of these is NULL. */
    bool (*floats)(void *user, const float *values, int count);
    bool (*doubles)(void *user, const double *values, int count);
} weir_value_taker;

/* `name` is the input's, for messages. */
weir_status weir_pipeline_values(const weir_run *run, weir_rows *rows, const char *name,
                                 const weir_context *context, weir_value_taker taker,
                                 weir_error *err);

#endif
