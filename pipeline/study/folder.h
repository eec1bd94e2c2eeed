/* A study's folder. Each finished trial has a file of its own, published by rename; all else there
 * is rebuilt from those. docs/runs.md has the format.
 *
 * Parts of a study write only their own trials' files. They take turns to start and to finish. */
#ifndef WEIR_PIPELINE_STUDY_FOLDER_H
#define WEIR_PIPELINE_STUDY_FOLDER_H

#include "pipeline/run/best.h"
#include "pipeline/study/space.h"

extern const weir_output_kind weir_study_output;

typedef struct weir_ledger {
    const weir_space *space;
    weir_output *output;
    /* The study's own or, until a replacement is finished, the work folder. The lease fences it. */
    weir_path folder;
    bool replacing;
} weir_ledger;

/* Takes the lease, and starts or resumes the study. `description` is what study.json should say.
 * Close the ledger even after a failure. */
weir_status weir_ledger_open(weir_ledger *ledger, const char *path, const weir_space *space,
                             json_t *description, const weir_context *context, weir_error *err);
/* From here on, no other part starts or finishes. */
weir_status weir_ledger_begin_finishing(weir_ledger *ledger, const weir_context *context,
                                        weir_error *err);
/* Puts a replacement in its place. */
weir_status weir_ledger_publish(weir_ledger *ledger, weir_error *err);
void weir_ledger_close(weir_ledger *ledger);

weir_path weir_ledger_trial_path(const char *folder, int trial);
weir_path weir_ledger_history_path(const char *folder, int trial, int member);
weir_path weir_ledger_checkpoint_path(const char *folder, int trial, int member);

/* `*record` is NULL if the trial is not finished; otherwise the caller releases it. */
weir_status weir_ledger_load(const char *folder, int trial, json_t **record, weir_error *err);
weir_status weir_ledger_save(const weir_ledger *ledger, int trial, const json_t *record,
                             weir_error *err);
weir_status weir_ledger_drop_checkpoints(const weir_ledger *ledger, int trial, weir_error *err);

#endif
