/* The importer's table of classes, and making one call by its row. */
#ifndef WEIR_PIPELINE_KERAS_CLASSES_H
#define WEIR_PIPELINE_KERAS_CLASSES_H

#include "pipeline/keras/call.h"

/* Fills the call's outputs. `layer` is the serialised layer or operation. Without all of its inputs
 * it is only checked, and has no outputs. */
void weir_call_build(weir_call *call, const json_t *layer);
/* masks.c. The last part of that, which does what the row's `keeps_mask` says. */
void weir_call_pass_masks(weir_call *call);

/* import.c. The same for a layer or a whole model within another layer. `part` has its inputs. */
void weir_call_within(weir_call *part, const json_t *layer);

/* Keras' rule, by which Conv2DTranspose becomes conv2d_transpose. */
weir_layer_phrase weir_keras_snake_case(const char *name);
/* In a file of weights, a layer's group is named by its class and its place among those of that
 * class. `model` is the group of its model, and `*counts` an object that counts that one's layers.
 */
json_t *weir_keras_next_group(const char *model, const json_t *layer, json_t **counts);

/* An object of the serialised layers within one that is no model, by their attributes. The caller
 * releases it. */
json_t *weir_keras_parts(const json_t *layer);
/* Where the last name is in a variable's "layer", which only attributes follow. */
size_t weir_keras_owner_place(const json_t *variable);
/* That name and those attributes, for a message: "encoder.cell". */
weir_layer_phrase weir_keras_owner(const json_t *variable);

/* For objects that are not layers. The row of a serialised object in one group, or NULL. */
const weir_keras_class *weir_keras_row_in(const weir_keras_group *group, const json_t *object);
/* Makes that the call's row and checks the arguments by it, or else refuses the class. */
bool weir_call_choose_row(weir_call *call, const weir_keras_group *group, const json_t *object);

#endif
