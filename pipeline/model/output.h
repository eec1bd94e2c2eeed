/* What a model's last activation means. It works in the targets' own units, so it bounds what can
 * be predicted. A last sigmoid before a loss over classes is not one: the loss applies it. */
#ifndef WEIR_PIPELINE_MODEL_OUTPUT_H
#define WEIR_PIPELINE_MODEL_OUTPUT_H

#include "pipeline/feed/scaling.h"
#include "pipeline/model/model.h"

/* Sets `last_activation`, or refuses one that would cap the probabilities of classes. */
weir_status weir_output_find_activation(weir_model *model, const weir_schema *schema,
                                        weir_error *err);

weir_target_scaling weir_output_target_scaling(const weir_model *model);
/* Refuses a target whose values, from `least` to `most`, the model cannot give. */
weir_status weir_output_check_target(const weir_model *model, const char *name, double least,
                                     double most, weir_error *err);
/* Makes a new head begin at the targets' `means`, (outputs) as the model gives them, where the
 * activation has a slope. From a random start a ReLU may be flat for every row, and never learn. */
void weir_output_start_at(const weir_model *model, const float *means, float *weights);

#endif
