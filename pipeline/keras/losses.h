/* Keras' losses and activity regularisers, as nodes of the graph. Each gives one number for a row,
 * so the graph's own gradients train the model, and its outputs are what Keras logs. */
#ifndef WEIR_PIPELINE_KERAS_LOSSES_H
#define WEIR_PIPELINE_KERAS_LOSSES_H

#include "pipeline/keras/call.h"

/* `losses` has null, or an object, for each of the model's outputs:
 *   "loss"           the serialised loss, and "weight", what it is multiplied by
 *   "target"         the shape of a row's target, which becomes the graph's next input
 *   "sample_weight"  likewise, or null
 *   "class_weight"   a list by class, or null
 * Each loss becomes an output, and after them comes the sum of any activity regularisers. */
void weir_import_losses(weir_call *model, const json_t *losses);

/* Adds what the call's activity regulariser makes of its outputs to the importer's penalty. */
void weir_call_regularise_outputs(weir_call *call);

#endif
