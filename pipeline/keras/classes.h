/* The importer's table of classes, and making one call by its row. */
#ifndef WEIR_PIPELINE_KERAS_CLASSES_H
#define WEIR_PIPELINE_KERAS_CLASSES_H

#include "pipeline/keras/call.h"

/* Fills the call's outputs. `layer` is the serialised layer or operation. Without all of its inputs
 * it is only checked, and has no outputs. */
void weir_call_build(weir_call *call, const json_t *layer);

#endif
