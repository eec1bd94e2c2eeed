/* The front ends' part in a forecast. A model's inputs are, in order:
 *
 *     input    (lookback, channels)   the past; its first channels are the targets, normalised
 *     future   (horizon, channels)    if any are known
 *     level    (2 * targets)          what normalising took out of the past
 *     gain     (targets, 1)           from a window's scale to the loss's; the output is multiplied
 *     frame    (2 * targets)          for the host, which turns outputs into forecasts
 *
 * Its output is (horizon, targets, quantiles). pipeline/series/windows.h makes the inputs. */
#ifndef WEIR_PIPELINE_MODEL_FORECAST_H
#define WEIR_PIPELINE_MODEL_FORECAST_H

#include "pipeline/model/model.h"

#define WEIR_FORECASTER "forecaster" /* The name of the default model. */

enum {
    WEIR_FORECAST_PAST,
    WEIR_FORECAST_FUTURE,
    WEIR_FORECAST_LEVEL,
    WEIR_FORECAST_GAIN,
    WEIR_FORECAST_FRAME,
    WEIR_FORECAST_INPUTS
};

/* A graph leaves out one whose shape holds no value. */
typedef struct weir_forecast_input {
    const char *name;
    weir_shape shape;
} weir_forecast_input;

weir_forecast_input weir_forecast_input_of(weir_model_task task, int which);

/* Adds nodes to a model. After a failure it adds none, and gives -1 for their tensors. */
typedef struct weir_forecast_builder {
    weir_model *model;
    weir_model_task task;
    weir_error *err;
    weir_status status;
    int past, future, level, gain; /* The inputs. `future` is -1 if there is none. */
} weir_forecast_builder;

/* Adds the inputs to an empty graph. */
weir_forecast_builder weir_forecast_begin(weir_model *model, weir_model_task task, weir_error *err);
/* `format` gives the layer's text. */
WEIR_PRINTF(4)
int weir_forecast_node(weir_forecast_builder *self, const int *inputs, int count,
                       const char *format, ...);
#define weir_forecast_unary(self, x, ...) weir_forecast_node(self, (int[]){x}, 1, __VA_ARGS__)
#define weir_forecast_binary(self, a, b, ...)                                                      \
    weir_forecast_node(self, (int[]){a, b}, 2, __VA_ARGS__)

/* A vector of `x`, the future and the level. */
int weir_forecast_join(weir_forecast_builder *self, int x);
/* Makes the graph's output of `x`, which is on the window's own scale. */
weir_status weir_forecast_end(weir_forecast_builder *self, int x);

/* forecaster.c: the default model. */
weir_status weir_forecaster_build(weir_model *model, weir_model_task task, weir_error *err);

#endif
