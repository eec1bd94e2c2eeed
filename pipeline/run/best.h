/* Opening a study's best/: the winner's run or, with folds, a run for each. That of an ensemble
 * has such a folder for each of its trials. */
#ifndef WEIR_PIPELINE_RUN_BEST_H
#define WEIR_PIPELINE_RUN_BEST_H

#include "pipeline/run/run.h"

#define WEIR_STUDY_FILE "study.json"
#define WEIR_BEST_FILE "best.json"
#define WEIR_OUT_OF_FOLD_FILE "out-of-fold.csv"

#define WEIR_TRIAL_FILES(in)                                                                       \
    in WEIR_RUN_FILES, in WEIR_BEST_FILE, in WEIR_OUT_OF_FOLD_FILE, in "out-of-fold.f32",          \
        in "fold-+([0-9])/", in "fold-+([0-9])/" WEIR_RUN_FILES

#define WEIR_BEST_FILES(in)                                                                        \
    WEIR_TRIAL_FILES(in), in "trial-+([0-9])/", WEIR_TRIAL_FILES(in "trial-+([0-9])/")

enum { WEIR_STUDY_FORMAT = 2 };

extern const weir_output_kind weir_best_output;

bool weir_study_exists(const char *path);
/* A study's best.json, for the caller to release; NULL if there is no best/ yet. */
weir_status weir_best_describe(const char *study, json_t **json, weir_error *err);
/* Whether `path` is something that weir_best_open takes. */
bool weir_best_exists(const char *path);
/* weir_run_open: a run, a study or a study's best/. With folds, the result is their mean. */
weir_status weir_best_open(weir_run **run, const char *path, weir_error *err);
/* weir_run_copy: copies a run, or a study's best/, to a folder of its own. */
weir_status weir_best_copy(const char *path, const char *output, bool overwrite, weir_error *err);

/* What `weir explain` last found for that `path`. A folder that cannot be written gets a notice.
 * `*json` is NULL if there is none. */
void weir_explanation_save(const char *path, const json_t *json, const weir_context *context);
weir_status weir_explanation_load(const char *path, json_t **json, weir_error *err);

#endif
