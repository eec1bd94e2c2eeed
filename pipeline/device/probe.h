/* One fixed, small training step. It warms a GPU up before its overhead is measured, and shows
 * whether the GPU computes what the CPU does. */
#ifndef WEIR_PIPELINE_DEVICE_PROBE_H
#define WEIR_PIPELINE_DEVICE_PROBE_H

#include "kernels/backend.h"

enum { WEIR_PROBE_FLOATS = 3072 };

typedef struct weir_probe {
    bool convolves;
    float results[WEIR_PROBE_FLOATS]; /* The loss, the weights and their gradients; then zeros. */
} weir_probe;

/* Fills the results of a weir_probe. It spends the back end's one allocation. */
weir_status weir_probe_run(weir_backend *backend, void *probe, weir_error *err);

/* To within what float32's rounding explains. */
bool weir_probe_agrees(const weir_probe *probe, const weir_probe *expected);

#endif
