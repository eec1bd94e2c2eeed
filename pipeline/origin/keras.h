/* The weights that a Keras model starts from. They are a Keras file's, or those of a run that
 * trained such a model, and are found by their variables' places. */
#ifndef WEIR_PIPELINE_ORIGIN_KERAS_H
#define WEIR_PIPELINE_ORIGIN_KERAS_H

#include "pipeline/keras/files/weights.h"
#include "pipeline/run/run.h"

typedef struct weir_keras_origin {
    const char *given;
    const weir_keras_weights *file; /* One of these two is NULL. */
    const weir_run *run;
} weir_keras_origin;

/* Refuses weights that lack any of the model's before its head. */
weir_status weir_keras_origin_check(weir_keras_origin origin, const weir_model *model,
                                    bool *has_head, weir_error *err);
/* Into `weights` (weight_floats). Any thread may call it. */
weir_status weir_keras_origin_load(weir_keras_origin origin, const weir_model *model,
                                   bool with_head, const weir_graph *part, float *weights,
                                   weir_error *err);

#endif
