/* What the cuDNN module offers to the CUDA module. It is a module of its own so that a model
 * without convolutions neither loads cuDNN nor needs it installed. */
#ifndef WEIR_KERNELS_CUDA_DNN_H
#define WEIR_KERNELS_CUDA_DNN_H

#include <cuda_runtime.h>

#include "base/error.h"
#include "kernels/cuda/shapes.h"

enum { WEIR_DNN_ALIGNMENT = 16 }; /* cuDNN's kernels load four floats at a time. */

typedef struct weir_dnn weir_dnn;

/* Which of a convolution's three tensors is computed, from the other two. */
typedef enum weir_dnn_result { WEIR_DNN_Y, WEIR_DNN_DX, WEIR_DNN_DKERNEL } weir_dnn_result;

typedef struct weir_dnn_call {
    weir_sliding shape; /* One that weir_dnn_pads. */
    int filters, groups;
    weir_precision precision;
    float *x, *y;  /* Or their gradients. */
    float *kernel; /* (filters, window_height, window_width, channels / groups), or its gradient. */
    void *workspace;
    size_t workspace_bytes;
    bool accumulates; /* The result is added to. */
    bool transforms;  /* Fourier's or Winograd's may be used, though they lose digits. */
} weir_dnn_call;

typedef struct weir_dnn_module {
    const char *release;
    /* `close` releases `dnn`, which is set even if opening fails. `device` must outlast it. */
    weir_status (*open)(weir_dnn **dnn, const char *device, cudaStream_t stream, weir_error *err);
    /* Clears `found`, and launches nothing, if no repeatable algorithm fits the workspace. */
    weir_status (*compute)(weir_dnn *dnn, weir_dnn_result result, const weir_dnn_call *call,
                           bool *found, weir_error *err);
    void (*close)(weir_dnn *dnn);
} weir_dnn_module;

/* The module's one exported symbol. */
extern WEIR_API const weir_dnn_module weir_cudnn;

#endif
