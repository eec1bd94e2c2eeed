/* A run's folder while it trains, and what the same command makes of what it finds there: a result
 * to report, a checkpoint to resume, or other work, which it refuses to replace unasked. */
#ifndef WEIR_PIPELINE_TRAIN_FOLDER_H
#define WEIR_PIPELINE_TRAIN_FOLDER_H

#include "base/output.h"
#include "pipeline/run/checkpoint.h"
#include "pipeline/run/history.h"

typedef struct weir_run_folder {
    const char *path;
    json_t *settings;           /* Borrowed. */
    weir_output *output;        /* NULL where this process writes nothing. */
    weir_checkpoint checkpoint; /* Open if there is one to resume. */
    weir_path checkpoint_path, earlier_history;
    bool clears_work; /* The work folder holds another training. */
    weir_history history;
    const weir_context *context;
} weir_run_folder;

/* The `is_unfinished` of weir_run_output. */
bool weir_run_folder_is_unfinished(const char *folder);

/* Sets `*result`, for the caller to release, if this very training is already finished; otherwise
 * takes the lease. Close the folder even after a failure. */
weir_status weir_run_folder_open(weir_run_folder *folder, const char *path, json_t *settings,
                                 const weir_train_options *options, json_t **result,
                                 weir_error *err);
/* Restores the checkpoint, if there is one, to a trainer that is about to start. A zeroed folder
 * has none. */
weir_status weir_run_folder_begin(weir_run_folder *folder, weir_trainer *trainer,
                                  const weir_context *context, weir_error *err);
weir_status weir_run_folder_save(weir_run_folder *folder, weir_trainer *trainer, weir_error *err);
/* Adds the training's outcome to `*result`, which weir_result_begin made. */
weir_status weir_run_folder_publish(weir_run_folder *folder, weir_trainer *trainer, json_t **result,
                                    weir_error *err);
/* Keeps a checkpoint, unless `outcome` says that resuming it would be futile. */
void weir_run_folder_close(weir_run_folder *folder, weir_status outcome);

#endif
