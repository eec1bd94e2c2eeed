/* Which of a file's arrays is which of a model's variables. */
#ifndef WEIR_PIPELINE_KERAS_FILES_PLACES_H
#define WEIR_PIPELINE_KERAS_FILES_PLACES_H

#include "base/file.h"
#include "pipeline/keras/files/weights.h"

/* Where a .keras file has the variable of this index in the layer of `variable`, which is as in
 * weir_import.variables: "layers/dense_1/vars/0". */
weir_path weir_keras_place(const json_t *variable, int index);

/* The file's arrays by those places, whatever its own layout. A variable that it lacks is left out.
 * NULL if memory runs out. */
json_t *weir_keras_arrays_by_place(const weir_keras_weights *weights, const json_t *model,
                                   const json_t *variables);

#endif
