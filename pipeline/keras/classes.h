/* The importer's table of classes, and making one call by its row. */
#ifndef WEIR_PIPELINE_KERAS_CLASSES_H
#define WEIR_PIPELINE_KERAS_CLASSES_H

#include "pipeline/keras/call.h"

/* Fills the call's outputs. `layer` is the serialised layer or operation. Without all of its inputs
 * it is only checked, and has no outputs. */
void weir_call_build(weir_call *call, const json_t *layer);

/* For objects that are not layers. The row of a serialised object in one group, or NULL. */
const weir_keras_class *weir_keras_row_in(const weir_keras_group *group, const json_t *object);
/* Makes that the call's row and checks the arguments by it, or else refuses the class. */
bool weir_call_choose_row(weir_call *call, const weir_keras_group *group, const json_t *object);

#endif
