/* The weights before a training's first step. */
#ifndef WEIR_PIPELINE_FIT_FIRST_WEIGHTS_H
#define WEIR_PIPELINE_FIT_FIRST_WEIGHTS_H

#include "pipeline/fit/settings.h"

/* Fills `weights` (weight_floats), for a feed with this scaling. */
weir_status weir_first_weights(const weir_settings *settings, const weir_scaling *scaling,
                               float *weights, weir_error *err);

#endif
