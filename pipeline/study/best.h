/* A study's best/: the winner's run or, with folds, a run for each and the out-of-fold predictions.
 * Of several repeats it is the one that scored best. */
#ifndef WEIR_PIPELINE_STUDY_BEST_H
#define WEIR_PIPELINE_STUDY_BEST_H

#include "pipeline/study/crew.h"

/* Writes it from the winner's checkpoints, training again whatever is missing, unless it is there
 * already. The crew must be idle. */
weir_status weir_best_write(weir_crew *crew, const json_t *winner, weir_error *err);

/* The trial that a study's best/ holds, or -1. */
weir_status weir_best_trial(const char *study, int *trial, weir_error *err);
/* Whether `path` is something that weir_best_open takes. */
bool weir_best_exists(const char *path);
/* weir_run_open: a run, a study or a study's best/. */
weir_status weir_best_open(weir_run **run, const char *path, weir_error *err);

#endif
