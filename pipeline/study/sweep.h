/* `weir sweep`: a study, from its options to its ranking and its best/. */
#ifndef WEIR_PIPELINE_STUDY_SWEEP_H
#define WEIR_PIPELINE_STUDY_SWEEP_H

#include "base/json.h"

/* As weir_sweep, with options that are complete. The caller releases `*summary`. */
weir_status weir_pipeline_sweep(weir_dataset *dataset, const char *output,
                                const weir_train_options *training,
                                const weir_sweep_options *options, const weir_context *context,
                                json_t **summary, weir_error *err);

#endif
