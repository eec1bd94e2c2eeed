/* Choosing which of a study's leaders to average, by their predictions for the validation rows.
 * Those go to scratch files, so no memory grows with the rows. */
#ifndef WEIR_PIPELINE_STUDY_ENSEMBLE_H
#define WEIR_PIPELINE_STUDY_ENSEMBLE_H

#include "pipeline/fit/result.h"
#include "pipeline/study/results.h"

typedef struct weir_ensemble weir_ensemble;

/* `first` are the settings of the best trial, and are needed only for this call. Close the ensemble
 * even after a failure. */
weir_status weir_ensemble_open(weir_ensemble **ensemble, const weir_settings *first,
                               const weir_schema *schema, const char *folder,
                               const weir_context *context, weir_error *err);
void weir_ensemble_close(weir_ensemble *self);

/* Adds one of at most WEIR_MOST_LEADERS trials, the best first. Each of its folds must then be
 * visited in turn with `*saving`. */
weir_status weir_ensemble_add(weir_ensemble *self, int trial, weir_result_saving *saving,
                              weir_error *err);
/* `*json` gets the chosen "trials" and their validation scores. The caller releases it. */
weir_status weir_ensemble_choose(weir_ensemble *self, json_t **json, weir_error *err);

/* The most memory that all this takes. */
size_t weir_ensemble_bytes(const weir_schema *schema);

#endif
