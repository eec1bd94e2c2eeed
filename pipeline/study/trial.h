/* A trial's settings, which depend only on the seed and the trial's number. */
#ifndef WEIR_PIPELINE_STUDY_TRIAL_H
#define WEIR_PIPELINE_STUDY_TRIAL_H

#include "pipeline/study/space.h"

/* One dimension's value in a trial, as it would be typed. */
const char *weir_trial_value(const weir_space *space, int trial, int dimension, weir_phrase *room);
/* All of them, by name. */
json_t *weir_trial_values_to_json(const weir_space *space, int trial);

/* Member m is fold m % folds of repeat m / folds. Free the settings even after a failure. */
weir_status weir_trial_settings(const weir_space *space, int trial, int member,
                                weir_settings *settings, weir_error *err);

#endif
