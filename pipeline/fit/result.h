/* What `weir train --json` prints, and run.json keeps. Both are for a lone learner. */
#ifndef WEIR_PIPELINE_FIT_RESULT_H
#define WEIR_PIPELINE_FIT_RESULT_H

#include "pipeline/fit/session.h"

/* The device, the data, the model and the plan. */
json_t *weir_result_begin(const weir_trainer *trainer, const weir_plan *plan);
/* Adds how the training went. */
void weir_result_finish(const weir_trainer *trainer, json_t **result);

/* These add "device" and its description, and "peak_rss_bytes". */
void weir_result_put_device(const weir_backend *backend, json_t **result);
void weir_result_put_peak(json_t **result);

#endif
