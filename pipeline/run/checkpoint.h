/* A checkpoint: all that a training needs to carry on from between two slots and end with the same
 * bits. It is one safetensors file, so it is replaced atomically. */
#ifndef WEIR_PIPELINE_RUN_CHECKPOINT_H
#define WEIR_PIPELINE_RUN_CHECKPOINT_H

#include "pipeline/run/safetensors.h"
#include "pipeline/score/tracker.h"

typedef struct weir_checkpoint {
    int format;
    json_t *settings; /* As weir_settings_to_json makes them. */
    /* The device, the micro-batch and the shuffle window also decide the result's bits. */
    const char *machine;
    int slice_rows;
    int64_t window_bytes;
    weir_tracker tracker;
    int64_t rows, steps;     /* Rows of the epoch in progress, and steps of the whole training. */
    double loss_sum;         /* Over those rows. */
    double momentum_product; /* Nadam's; otherwise 1. */
    double train_seconds, wait_seconds;
    weir_safetensors file; /* Of one that was opened. It owns `settings` and `machine`. */
} weir_checkpoint;

weir_status weir_checkpoint_save(const weir_checkpoint *checkpoint, const char *path,
                                 const weir_model *model, const weir_tensor_group *groups,
                                 int group_count, weir_error *err);

/* Reads all but the tensors. Close the checkpoint even after a failure. */
weir_status weir_checkpoint_open(weir_checkpoint *checkpoint, const char *path, weir_error *err);
void weir_checkpoint_close(weir_checkpoint *checkpoint);
/* Fails with WEIR_ERR_DAMAGED, for a checkpoint that no training could have written. */
weir_status weir_checkpoint_refuse(const weir_checkpoint *checkpoint, weir_error *err);

static inline bool weir_checkpoint_is_open(const weir_checkpoint *checkpoint) {
    return checkpoint->settings;
}

#endif
