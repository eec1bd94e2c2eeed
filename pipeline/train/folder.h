/* A run's folder while it trains. The command may find a finished result there to report, a
 * checkpoint to resume, or other work, which it replaces only with --overwrite. */
#ifndef WEIR_PIPELINE_TRAIN_FOLDER_H
#define WEIR_PIPELINE_TRAIN_FOLDER_H

#include "base/output.h"
#include "pipeline/fit/session.h"

typedef struct weir_run_folder {
    const char *path;
    json_t *settings;           /* Borrowed. */
    weir_output *output;        /* NULL where this process writes nothing. */
    weir_checkpoint checkpoint; /* Open if there is one to resume. */
    weir_path checkpoint_path, earlier_history;
    bool clears_work; /* The work folder holds another training. */
} weir_run_folder;

/* Sets `*result`, for the caller to release, if this very training is already finished; otherwise
 * takes the lease. Close the folder even after a failure. */
weir_status weir_run_folder_open(weir_run_folder *folder, const char *path, json_t *settings,
                                 const weir_train_options *options, json_t **result,
                                 weir_error *err);
/* Restores any checkpoint to a session that is about to train, and starts its history. A zeroed
 * folder does neither. */
weir_status weir_run_folder_begin(weir_run_folder *folder, weir_session *session,
                                  const weir_context *context, weir_error *err);
/* A file in the work folder. */
weir_path weir_run_folder_file(const weir_run_folder *folder, const char *name);
/* Keeps a checkpoint, unless `outcome` says that resuming it would be futile. */
void weir_run_folder_close(weir_run_folder *folder, weir_status outcome);

#endif
