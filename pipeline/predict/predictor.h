/* Runs an input's rows through a finished run, in order and in planned memory. A run with several
 * folds predicts their mean. */
#ifndef WEIR_PIPELINE_PREDICT_PREDICTOR_H
#define WEIR_PIPELINE_PREDICT_PREDICTOR_H

#include "pipeline/run/run.h"
#include "pipeline/score/scores.h"
#include "store/rows.h"

/* The prediction for one row. The pointers hold until the sink returns. */
typedef struct weir_prediction {
    int64_t row;
    const float *outputs;    /* As the run's link leaves them; NaN for a padded step. */
    const float *targets;    /* As weir_prepare_targets writes them, if they were asked for. */
    const char *const *kept; /* (kept_count) */
    const float *x, *y;      /* As the input holds them; `y` only if the targets were asked for. */
    float weight;            /* 1, unless the input has weights. */
    const weir_image_place *placement; /* NULL unless the input is image files. */
} weir_prediction;

/* What becomes of the predictions. An implementation embeds this first in its own struct. */
typedef struct weir_prediction_sink {
    bool wants_targets;
    weir_status (*take)(struct weir_prediction_sink *self, const weir_prediction *prediction,
                        weir_error *err);
    size_t bytes;      /* What it takes, for the plan. */
    int64_t far_cells; /* Set at the end: how many lay far outside the training rows' range. */
} weir_prediction_sink;

/* `name` is the input's, for messages. `*count` becomes the number of rows. */
weir_status weir_predictor_run(const weir_run *run, weir_rows *rows, const char *name,
                               weir_prediction_sink *sink, const weir_context *context,
                               int64_t *count, weir_error *err);

#endif
