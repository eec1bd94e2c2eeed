/* Keras' optimisers and their arguments. */
#ifndef WEIR_PIPELINE_KERAS_OPTIMIZER_H
#define WEIR_PIPELINE_KERAS_OPTIMIZER_H

#include "pipeline/keras/call.h"

/* Fills the import's `optimizer`. */
void weir_import_optimizer(weir_importer *importer, const json_t *optimizer);

#endif
