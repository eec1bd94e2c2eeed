/* Keras' optimisers and their arguments. */
#ifndef WEIR_PIPELINE_KERAS_OPTIMIZER_H
#define WEIR_PIPELINE_KERAS_OPTIMIZER_H

#include "pipeline/keras/call.h"

extern const weir_keras_group weir_keras_optimizers;

/* Fills the import's `optimizer` and `schedule`, and marks the weights that do not decay. */
void weir_import_optimizer(weir_importer *importer, const json_t *optimizer);

/* Where a Keras optimiser keeps its state. "moments" gives the number, from 1, of the moment that
 * each of its lists of variables holds, and "scalars" likewise for its single numbers. */
json_t *weir_import_describe_optimizer(const weir_import *import);

#endif
