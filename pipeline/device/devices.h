/* Finding the back ends, and choosing one. */
#ifndef WEIR_PIPELINE_DEVICE_DEVICES_H
#define WEIR_PIPELINE_DEVICE_DEVICES_H

#include "base/json.h"
#include "kernels/backend.h"

/* Opens the device that the context names. For "auto" a notice says which it chose and why.
 * Only if `convolves` is set may programs hold convolutions, for which a GPU loads cuDNN. */
weir_status weir_backend_open(weir_backend **backend, const weir_context *context, bool convolves,
                              weir_error *err);

typedef enum weir_purpose {
    WEIR_PURPOSE_OTHER,
    WEIR_PURPOSE_TRAINING,
    WEIR_PURPOSE_PLANNING, /* A training's dry run. */
} weir_purpose;

typedef struct weir_device_use {
    bool convolves;
    weir_purpose purpose;
    int local_rank; /* Among the ranks on this node, which take the cards in turn. */
} weir_device_use;

static inline weir_device_use weir_device_use_in_training(bool convolves, bool dry_run) {
    return (weir_device_use){convolves, dry_run ? WEIR_PURPOSE_PLANNING : WEIR_PURPOSE_TRAINING, 0};
}

/* The same. For planning, a named card that cannot be opened is imagined if it has a budget. */
weir_status weir_backend_open_for(weir_backend **backend, const weir_context *context,
                                  weir_device_use use, weir_error *err);

/* What `weir devices` lists: the CPU, each card, and why CUDA is unavailable if it is. NULL if
 * memory runs out. */
json_t *weir_devices_describe(void);

#endif
