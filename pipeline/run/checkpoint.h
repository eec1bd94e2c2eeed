/* A checkpoint: all that a training needs to carry on from between two slots and end with the same
 * bits. It is one file, so it is replaced at once. */
#ifndef WEIR_PIPELINE_RUN_CHECKPOINT_H
#define WEIR_PIPELINE_RUN_CHECKPOINT_H

#include "pipeline/fit/session.h"
#include "pipeline/run/safetensors.h"

typedef struct weir_checkpoint {
    weir_safetensors file;
    const json_t *settings;
    const char *machine;  /* What it was computed on, which decides the last bits. */
    int slice_rows;       /* Likewise. */
    int64_t window_bytes; /* As the plan had it, which decides the order. */
    weir_feed_position position;
    weir_tracker tracker;
    double train_seconds, wait_seconds;
} weir_checkpoint;

typedef struct weir_machine {
    char text[256];
} weir_machine;

weir_machine weir_checkpoint_machine(const weir_net_config *net, const weir_context *context);

weir_status weir_checkpoint_save(const char *path, const weir_trainer *trainer,
                                 weir_learner *learner, const weir_context *context,
                                 weir_error *err);

/* Close the checkpoint even after a failure. */
weir_status weir_checkpoint_open(weir_checkpoint *checkpoint, const char *path, weir_error *err);
/* WEIR_ERR_EXISTS if it has gone beyond the end of a training of at most `most_epochs`. */
weir_status weir_checkpoint_check_epochs(const weir_checkpoint *checkpoint, int most_epochs,
                                         weir_error *err);
/* For a learner that has been started with the same settings. */
weir_status weir_checkpoint_restore(const weir_checkpoint *checkpoint, weir_trainer *trainer,
                                    weir_learner *learner, weir_error *err);
void weir_checkpoint_close(weir_checkpoint *checkpoint);

static inline bool weir_checkpoint_is_open(const weir_checkpoint *checkpoint) {
    return checkpoint->settings;
}

#endif
