/* Keras' losses and activity regularisers, as nodes of the graph. Each gives one number for a row,
 * so the graph's own gradients train the model, and its outputs are what Keras logs. */
#ifndef WEIR_PIPELINE_KERAS_LOSSES_H
#define WEIR_PIPELINE_KERAS_LOSSES_H

#include "pipeline/keras/call.h"

/* `losses` has null, or an object, for each of the model's outputs:
 *   "loss"           the serialised loss, or null
 *   "name"           what to call it, if not "loss"
 *   "weight"         what it is multiplied by, if not 1
 *   "epsilon"        keras.config.epsilon(), if not 1e-7
 *   "target"         the shape of a row's target, which becomes the graph's next input
 *   "sample_weight"  likewise, or null
 *   "logits"         true asks for the logits that a cross-entropy would find behind the output
 *   "prepared"       true if the caller does for each batch what no row can do alone. It turns a
 *                    hinge's labels into -1 and 1. It gives an ignored class a weight of 0 and a
 *                    label in range, and does its own division by the count of the others.
 *   "mask"           true asks for the output's mask
 *   "masked_reduction"  in place of the loss's own reduction, if the output has a mask
 * Entry I adds the outputs NAME.logitsI and NAME.maskI if asked for and found, NAME.unweighted if
 * its weight is not 1, and NAME. After them all comes the sum of any activity regularisers.
 *
 * Only the graph knows a mask, so under one the graph sees to an ignored class and divides, and the
 * caller does neither. Such a loss has the name NAME.masked, and unless it is a sum, it is a
 * WEIR_RATIO_LOSS and NAME.divisor follows. */
void weir_import_losses(weir_call *model, const json_t *losses);

/* The table of losses, as a group of weir_import_describe_classes. */
json_t *weir_import_describe_losses(void);

/* Adds what the call's activity regulariser makes of its outputs to the importer's penalty. */
void weir_call_regularise_outputs(weir_call *call);

#endif
