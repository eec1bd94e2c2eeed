/* Opening a study's best/: the winner's run or, with folds, a run for each. */
#ifndef WEIR_PIPELINE_RUN_BEST_H
#define WEIR_PIPELINE_RUN_BEST_H

#include "pipeline/run/run.h"

#define WEIR_STUDY_FILE "study.json"
#define WEIR_BEST_FILE "best.json"
#define WEIR_OUT_OF_FOLD_FILE "out-of-fold.csv"

#define WEIR_BEST_FILES(in)                                                                        \
    in WEIR_RUN_FILES, in WEIR_BEST_FILE, in WEIR_OUT_OF_FOLD_FILE, in "out-of-fold.f32",          \
        in "fold-+([0-9])/", in "fold-+([0-9])/" WEIR_RUN_FILES

enum { WEIR_STUDY_FORMAT = 2 };

extern const weir_output_kind weir_best_output;

bool weir_study_exists(const char *path);
/* The trial that a study's best/ holds, or -1. */
weir_status weir_best_trial(const char *study, int *trial, weir_error *err);
/* Whether `path` is something that weir_best_open takes. */
bool weir_best_exists(const char *path);
/* weir_run_open: a run, a study or a study's best/. With folds, the result is their mean. */
weir_status weir_best_open(weir_run **run, const char *path, weir_error *err);
/* weir_run_copy: copies a run, or a study's best/, to a folder of its own. */
weir_status weir_best_copy(const char *path, const char *output, bool overwrite, weir_error *err);

#endif
