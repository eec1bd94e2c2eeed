/* One fixed, small training step. It warms a GPU up before its overhead is measured, and shows
 * whether the GPU computes what the CPU does. */
#ifndef WEIR_KERNELS_PROBE_H
#define WEIR_KERNELS_PROBE_H

#include "kernels/backend.h"

/* All different, so that one taken for another shows. */
enum {
    WEIR_PROBE_ROWS = 19,
    WEIR_PROBE_INPUTS = 13,
    WEIR_PROBE_UNITS = 40,
    WEIR_PROBE_CLASSES = 3,
    /* Two images of 9x12x4, under 8 filters of 3x3 and then a pooling of 2x2. */
    WEIR_PROBE_IMAGE_FLOATS = 2 * 9 * 12 * 4,
    WEIR_PROBE_FILTERS = 8,
    WEIR_PROBE_FILTER_FLOATS = 3 * 3 * 4 * WEIR_PROBE_FILTERS,
    WEIR_PROBE_POOLED_FLOATS = 2 * 4 * 6 * WEIR_PROBE_FILTERS,
};

typedef struct weir_probe_parameters {
    float hidden_kernel[WEIR_PROBE_INPUTS * WEIR_PROBE_UNITS], hidden_bias[WEIR_PROBE_UNITS];
    float gamma[WEIR_PROBE_UNITS], beta[WEIR_PROBE_UNITS];
    float output_kernel[WEIR_PROBE_UNITS * WEIR_PROBE_CLASSES], output_bias[WEIR_PROBE_CLASSES];
} weir_probe_parameters;

/* What the step leaves behind: floats only. */
typedef struct weir_probe {
    weir_probe_parameters weights, gradients;
    float running_mean[WEIR_PROBE_UNITS], running_variance[WEIR_PROBE_UNITS];
    float logits[WEIR_PROBE_ROWS * WEIR_PROBE_CLASSES];
    float loss;
    /* Zeros without the convolution. */
    float pooled[WEIR_PROBE_POOLED_FLOATS], dimages[WEIR_PROBE_IMAGE_FLOATS];
    float dfilters[WEIR_PROBE_FILTER_FLOATS], dfilter_bias[WEIR_PROBE_FILTERS];
} weir_probe;

/* Spends the back end's one allocation, and leaves it a program. */
weir_status weir_probe_run(weir_backend *backend, bool convolves, weir_probe *probe,
                           weir_error *err);

/* To within what float32's rounding explains. */
bool weir_probe_agrees(const weir_probe *probe, const weir_probe *expected);

#endif
