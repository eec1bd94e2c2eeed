/* A last look at the validation rows, with the weights that are kept. It fits any thresholds, and
 * gathers what a report draws. */
#ifndef WEIR_PIPELINE_FIT_VALIDATION_H
#define WEIR_PIPELINE_FIT_VALIDATION_H

#include "pipeline/fit/result.h"

/* `*json` becomes the run's "validation", and stays as it is if there are no such rows. */
weir_status weir_validation_result(weir_session *session, weir_result_saving saving, json_t **json,
                                   weir_error *err);

#endif
