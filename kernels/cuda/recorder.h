/* A CUDA graph that is being captured, and the function that adds each kind of operation to it.
 * Every launch covers all the models. */
#ifndef WEIR_KERNELS_CUDA_RECORDER_H
#define WEIR_KERNELS_CUDA_RECORDER_H

#include <cuda_runtime.h>

#include "kernels/cuda/shapes.h"

#ifdef __cplusplus
extern "C" {
#endif

#define WEIR_RECORDING "recording a step"

enum { WEIR_CUDA_STORE_BYTES = 128 };

typedef struct weir_cuda_models {
    weir_step_state *state;
    size_t stride_bytes;
    int count;
} weir_cuda_models;

/* Operations on matrices of one shape that treat each column by itself, in one launch. Of a dense
 * operation it holds only the bias and the activation. */
typedef struct weir_cuda_chain {
    int rows, width;
    int count;
    int first_is_summed; /* Launches of its own have taken the first stage's sums over the rows. */
    weir_op stages[WEIR_CUDA_CHAIN_STAGES];
} weir_cuda_chain;

typedef struct weir_recorder {
    const struct weir_card *card;
    cudaStream_t stream;
    weir_cuda_models models;
    char *workspace; /* All of it is each operation's in turn. */
    size_t workspace_bytes;
    size_t cublas_bytes;   /* The start of it, which every product may overwrite. */
    weir_cuda_chain chain; /* Not launched yet. It is empty except among fused operations. */
} weir_recorder;

#define WEIR_DECLARE_RECORD(KIND, name, first)                                                     \
    weir_status weir_record_##name(weir_recorder *r, const weir_op *op, weir_error *err);
WEIR_OPS(WEIR_DECLARE_RECORD)

/* A message if a launch has failed. */
weir_status weir_recorded(const weir_recorder *r, cudaError_t result, weir_error *err);

/* As it lies in memory, row by row. */
typedef struct weir_cuda_matrix {
    const float *values;
    int row_step;
    int64_t model_floats; /* From one model's to the next. */
    bool is_transposed;   /* A factor that is to be used so. */
} weir_cuda_matrix;

/* product (rows, width) becomes left * right, or gains it. */
weir_status weir_record_product(weir_recorder *r, weir_cuda_matrix product, int rows, int width,
                                int depth, weir_cuda_matrix left, weir_cuda_matrix right,
                                bool accumulates, weir_error *err);

/* A convolution that cuDNN has no part in. */
weir_status weir_record_depthwise(weir_recorder *r, const weir_op *conv, weir_error *err);
/* Adds a dense operation's bias and activation to the chain. */
weir_status weir_record_bias(weir_recorder *r, const weir_op *dense, weir_error *err);
/* Launches the chain, if it has any stages. */
weir_status weir_record_chain(weir_recorder *r, weir_error *err);

typedef struct weir_cuda_images {
    int rows, height, width, channels;
    float *values;
} weir_cuda_images;

/* Copies each image this many cells down and to the right. The rest of `to` becomes zeros. */
cudaError_t weir_cuda_launch_shift(cudaStream_t stream, weir_cuda_images to, weir_cuda_images from,
                                   int down, int right);

/* Carries up to WEIR_CUDA_STORE_BYTES to the device as a kernel's argument. Unlike a copy from
 * pageable memory, that never waits for the stream. */
cudaError_t weir_cuda_launch_store(cudaStream_t stream, void *to, const void *from, size_t bytes);

#ifdef __cplusplus
}
#endif
#endif
