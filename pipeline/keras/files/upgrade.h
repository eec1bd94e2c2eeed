/* Rewriting a saved model's JSON into the one form that the importer reads, and Keras 3 loads. */
#ifndef WEIR_PIPELINE_KERAS_FILES_UPGRADE_H
#define WEIR_PIPELINE_KERAS_FILES_UPGRADE_H

#include "base/json.h"
#include "base/text.h"

/* `version` is that of the Keras that wrote it, or "". Every layer is set to compute in float32,
 * and
 * `*dtype` is another type that one had, or empty. False if memory runs out. */
bool weir_keras_upgrade(json_t *model, const char *version, weir_phrase *dtype);

#endif
