/* A study's folder. study.json describes the study, so that a later command can tell whether it
 * means the same one. Each finished trial has a record in a file of its own, published by rename,
 * and all else is rebuilt from those. docs/runs.md has the format.
 *
 * With --part, each process writes only its own trials' files. The processes take turns to start
 * and to finish. */
#ifndef WEIR_PIPELINE_STUDY_FOLDER_H
#define WEIR_PIPELINE_STUDY_FOLDER_H

#include "pipeline/run/best.h"
#include "pipeline/study/space.h"

extern const weir_output_kind weir_study_output;

typedef struct weir_study_folder {
    const weir_space *space;
    weir_output *output;
    /* The study's own or, until a replacement is finished, the work folder. The lease fences it. */
    weir_path path;
    bool replacing;
} weir_study_folder;

/* What study.json should say: all that decides the trials, under the names of the flags, and then
 * the keys of `summary`. The caller releases `*description` even after a failure. */
weir_status weir_study_describe(const weir_space *space, json_t *summary, json_t **description,
                                weir_error *err);
/* WEIR_ERR_EXISTS, naming the first difference, unless `wanted` is `stored` or continues it. */
weir_status weir_study_compare(const weir_space *space, const json_t *stored, const json_t *wanted,
                               weir_error *err);

/* Takes the lease, and starts or resumes the study. Close the folder even after a failure. */
weir_status weir_study_folder_open(weir_study_folder *folder, const char *path,
                                   const weir_space *space, json_t *description,
                                   const weir_context *context, weir_error *err);
/* From here on, no other part starts or finishes. */
weir_status weir_study_folder_begin_finishing(weir_study_folder *folder,
                                              const weir_context *context, weir_error *err);
/* Puts a replacement in its place. */
weir_status weir_study_folder_publish(weir_study_folder *folder, weir_error *err);
void weir_study_folder_close(weir_study_folder *folder);

weir_path weir_study_trial_path(const char *folder, int trial);
weir_path weir_study_history_path(const char *folder, int trial, int number);
weir_path weir_study_checkpoint_path(const char *folder, int trial, int number);

/* `*record` is NULL if the trial is not finished; otherwise the caller releases it. */
weir_status weir_study_load_trial(const char *folder, int trial, json_t **record, weir_error *err);
weir_status weir_study_drop_checkpoints(const weir_study_folder *folder, int trial,
                                        weir_error *err);

#endif
