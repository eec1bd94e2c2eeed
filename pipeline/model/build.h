/* From the list that --model gives to a graph. */
#ifndef WEIR_PIPELINE_MODEL_BUILD_H
#define WEIR_PIPELINE_MODEL_BUILD_H

#include "pipeline/model/model.h"
#include "pipeline/model/spec.h"

/* Fills the model's graph and its layers. */
weir_status weir_model_build(weir_model *model, const weir_spec *spec, weir_model_task task,
                             weir_error *err);

#endif
