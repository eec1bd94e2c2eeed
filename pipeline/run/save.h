/* Writing a finished run. */
#ifndef WEIR_PIPELINE_RUN_SAVE_H
#define WEIR_PIPELINE_RUN_SAVE_H

#include "pipeline/fit/review.h"
#include "pipeline/run/run.h"

/* Reviews a lone learner that is done, and adds its outcome to `*result`. Then writes its best
 * weights, and last run.json, into `folder`. `listener` may be NULL. */
weir_status weir_run_save(const char *folder, weir_trainer *trainer, weir_listener *listener,
                          const weir_context *context, json_t **result, weir_error *err);
/* The most that weir_run_save takes from the heap. */
size_t weir_run_save_bytes(const weir_schema *schema, const weir_model *model);

#endif
