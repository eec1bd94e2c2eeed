/* One training, from its options to its run. */
#ifndef WEIR_PIPELINE_TRAIN_TRAIN_H
#define WEIR_PIPELINE_TRAIN_TRAIN_H

#include "base/json.h"

/* As weir_train, with options that are complete. The caller releases `*summary`. */
weir_status weir_pipeline_train(weir_dataset *dataset, const char *output,
                                const weir_train_options *options, const weir_context *context,
                                json_t **summary, weir_error *err);

#endif
