/* All that knows cuDNN. An algorithm is chosen by cuDNN's heuristics, never by timing, so that the
 * same shapes on the same card give the same bits. */
#include "kernels/cuda/dnn.h"

#include <stdlib.h>

#include <cudnn.h>

enum {
    MOST_CANDIDATES = 16,     /* Eight algorithms, each with and without tensor cores. */
    LAST_PLAIN_ALGORITHM = 1, /* For each result, those after this use a transform. */
};

/* The descriptors are those of the call in hand. */
struct weir_dnn {
    const char *device;
    cudnnHandle_t handle;
    cudnnTensorDescriptor_t x, y;
    cudnnFilterDescriptor_t kernel;
    cudnnConvolutionDescriptor_t convolution;
};

typedef struct candidate {
    int algorithm;
    cudnnMathType_t math;
    bool usable;
} candidate;

#define CUDNN_TRY(call)                                                                            \
    do {                                                                                           \
        cudnnStatus_t tried = (call);                                                              \
        if (tried != CUDNN_STATUS_SUCCESS) return tried;                                           \
    } while (0)

static bool is_unsupported(cudnnStatus_t status) {
    return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED;
}

/* cuDNN's default is TF32, where cuBLAS's is float32. */
static cudnnMathType_t math_for(const weir_dnn_call *call, cudnnMathType_t suggested) {
    if (call->precision == WEIR_PRECISION_FP32) return CUDNN_FMA_MATH;
    return suggested == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION ? CUDNN_DEFAULT_MATH : suggested;
}

/* Sizes go in the order N, C, H, W whatever the layout. */
static cudnnStatus_t describe(const weir_dnn *d, const weir_dnn_call *call) {
    const weir_sliding *s = &call->shape;
    CUDNN_TRY(cudnnSetTensor4dDescriptor(d->x, CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, s->rows,
                                         s->channels, s->height, s->width));
    CUDNN_TRY(cudnnSetTensor4dDescriptor(d->y, CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, s->rows,
                                         call->filters, s->out_height, s->out_width));
    CUDNN_TRY(cudnnSetFilter4dDescriptor(d->kernel, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NHWC,
                                         call->filters, s->channels / call->groups,
                                         s->window_height, s->window_width));
    CUDNN_TRY(cudnnSetConvolution2dDescriptor(
        d->convolution, s->pad_top, s->pad_left, s->stride_down, s->stride_across, s->dilation_down,
        s->dilation_across, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
    CUDNN_TRY(cudnnSetConvolutionGroupCount(d->convolution, call->groups));
    return cudnnSetConvolutionMathType(d->convolution, math_for(call, CUDNN_DEFAULT_MATH));
}

/* The three results' records have the same fields but different types. */
#define CANDIDATE(record)                                                                          \
    ((candidate){(int)(record).algo, (record).mathType,                                            \
                 (record).status == CUDNN_STATUS_SUCCESS &&                                        \
                     (record).determinism == CUDNN_DETERMINISTIC})

/* Fastest first, as cuDNN expects. */
static cudnnStatus_t list_candidates(const weir_dnn *d, weir_dnn_result result,
                                     candidate list[MOST_CANDIDATES], int *count) {
    if (result == WEIR_DNN_Y) {
        cudnnConvolutionFwdAlgoPerf_t found[MOST_CANDIDATES];
        CUDNN_TRY(cudnnGetConvolutionForwardAlgorithm_v7(d->handle, d->x, d->kernel, d->convolution,
                                                         d->y, MOST_CANDIDATES, count, found));
        for (int i = 0; i < *count; i++) list[i] = CANDIDATE(found[i]);
    } else if (result == WEIR_DNN_DX) {
        cudnnConvolutionBwdDataAlgoPerf_t found[MOST_CANDIDATES];
        CUDNN_TRY(cudnnGetConvolutionBackwardDataAlgorithm_v7(
            d->handle, d->kernel, d->y, d->convolution, d->x, MOST_CANDIDATES, count, found));
        for (int i = 0; i < *count; i++) list[i] = CANDIDATE(found[i]);
    } else {
        cudnnConvolutionBwdFilterAlgoPerf_t found[MOST_CANDIDATES];
        CUDNN_TRY(cudnnGetConvolutionBackwardFilterAlgorithm_v7(
            d->handle, d->x, d->y, d->convolution, d->kernel, MOST_CANDIDATES, count, found));
        for (int i = 0; i < *count; i++) list[i] = CANDIDATE(found[i]);
    }
    return CUDNN_STATUS_SUCCESS;
}

static cudnnStatus_t measure(const weir_dnn *d, weir_dnn_result result, int algorithm,
                             size_t *bytes) {
    if (result == WEIR_DNN_Y)
        return cudnnGetConvolutionForwardWorkspaceSize(d->handle, d->x, d->kernel, d->convolution,
                                                       d->y, algorithm, bytes);
    if (result == WEIR_DNN_DX)
        return cudnnGetConvolutionBackwardDataWorkspaceSize(d->handle, d->kernel, d->y,
                                                            d->convolution, d->x, algorithm, bytes);
    return cudnnGetConvolutionBackwardFilterWorkspaceSize(d->handle, d->x, d->y, d->convolution,
                                                          d->kernel, algorithm, bytes);
}

static cudnnStatus_t attempt(const weir_dnn *d, weir_dnn_result result, const weir_dnn_call *call,
                             candidate chosen) {
    const float one = 1, kept = call->accumulates;
    size_t bytes = 0;
    CUDNN_TRY(cudnnSetConvolutionMathType(d->convolution, math_for(call, chosen.math)));
    CUDNN_TRY(measure(d, result, chosen.algorithm, &bytes));
    if (bytes > call->workspace_bytes) return CUDNN_STATUS_NOT_SUPPORTED;
    if (result == WEIR_DNN_Y)
        return cudnnConvolutionForward(d->handle, &one, d->x, call->x, d->kernel, call->kernel,
                                       d->convolution, chosen.algorithm, call->workspace,
                                       call->workspace_bytes, &kept, d->y, call->y);
    if (result == WEIR_DNN_DX)
        return cudnnConvolutionBackwardData(d->handle, &one, d->kernel, call->kernel, d->y, call->y,
                                            d->convolution, chosen.algorithm, call->workspace,
                                            call->workspace_bytes, &kept, d->x, call->x);
    return cudnnConvolutionBackwardFilter(d->handle, &one, d->x, call->x, d->y, call->y,
                                          d->convolution, chosen.algorithm, call->workspace,
                                          call->workspace_bytes, &kept, d->kernel, call->kernel);
}

static cudnnStatus_t try_candidates(const weir_dnn *d, weir_dnn_result result,
                                    const weir_dnn_call *call) {
    candidate list[MOST_CANDIDATES];
    int count = 0;
    CUDNN_TRY(describe(d, call));
    CUDNN_TRY(list_candidates(d, result, list, &count));
    cudnnStatus_t status = CUDNN_STATUS_NOT_SUPPORTED;
    for (int i = 0; i < count && status != CUDNN_STATUS_SUCCESS; i++)
        if (list[i].usable && (call->transforms || list[i].algorithm <= LAST_PLAIN_ALGORITHM))
            status = attempt(d, result, call, list[i]);
    return status;
}

static weir_status check(const char *device, cudnnStatus_t status, const char *doing,
                         weir_error *err) {
    if (status == CUDNN_STATUS_SUCCESS) return WEIR_OK;
    bool memory = status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
    return weir_fail(
        err, memory ? WEIR_ERR_MEMORY : WEIR_ERR_DEVICE,
        "%s failed while %s: %s; check the card's free memory with nvidia-smi, and that "
        "all of cuDNN is installed",
        device, doing, cudnnGetErrorString(status));
}

static weir_status compute(weir_dnn *d, weir_dnn_result result, const weir_dnn_call *call,
                           bool *found, weir_error *err) {
    cudnnStatus_t status = try_candidates(d, result, call);
    *found = !is_unsupported(status);
    return *found ? check(d->device, status, "recording a convolution", err) : WEIR_OK;
}

static cudnnStatus_t create(weir_dnn *d, cudaStream_t stream) {
    cudnnHandle_t handle = NULL; /* A failure may leave anything in it. */
    CUDNN_TRY(cudnnCreate(&handle));
    d->handle = handle;
    CUDNN_TRY(cudnnSetStream(d->handle, stream));
    CUDNN_TRY(cudnnCreateTensorDescriptor(&d->x));
    CUDNN_TRY(cudnnCreateTensorDescriptor(&d->y));
    CUDNN_TRY(cudnnCreateFilterDescriptor(&d->kernel));
    return cudnnCreateConvolutionDescriptor(&d->convolution);
}

static weir_status open_dnn(weir_dnn **dnn, const char *device, cudaStream_t stream,
                            weir_error *err) {
    *dnn = calloc(1, sizeof **dnn);
    if (!*dnn) return weir_fail_memory(err);
    (*dnn)->device = device;
    return check(device, create(*dnn, stream), "starting cuDNN", err);
}

static void close_dnn(weir_dnn *d) {
    if (d->convolution) cudnnDestroyConvolutionDescriptor(d->convolution);
    if (d->kernel) cudnnDestroyFilterDescriptor(d->kernel);
    if (d->y) cudnnDestroyTensorDescriptor(d->y);
    if (d->x) cudnnDestroyTensorDescriptor(d->x);
    if (d->handle) cudnnDestroy(d->handle);
    free(d);
}

const weir_dnn_module weir_cudnn = {WEIR_RELEASE, open_dnn, compute, close_dnn};
