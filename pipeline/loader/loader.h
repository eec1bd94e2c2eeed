/* A training's feed without the training. The other calls on a loader are declared in weir.h. */
#ifndef WEIR_PIPELINE_LOADER_LOADER_H
#define WEIR_PIPELINE_LOADER_LOADER_H

#include "base/json.h"

/* Close the loader even after a failure. */
weir_status weir_loader_start(weir_loader **loader, weir_dataset *dataset,
                              const weir_train_options *given, const weir_loader_options *options,
                              const weir_context *context, weir_error *err);
json_t *weir_loader_describe(const weir_loader *loader);

#endif
