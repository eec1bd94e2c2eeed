/* cuDNN's convolutions, with NHWC tensors and filters that lie as (filters, height, width,
 * channels of a group). Its advice starts with every kind of algorithm that weir must pass over. */
#include <algorithm>
#include <cstring>
#include <vector>

#include <cudnn.h>

#include "machine.hpp"

struct double_cudnn {
    cudaStream_t stream = nullptr;
};

struct double_tensor {
    int n, c, h, w;

    size_t floats() const { return size_t(n) * c * h * w; }
    size_t at(int image, int row, int column) const {
        return ((size_t(image) * h + row) * w + column) * c;
    }
};

struct double_filter : double_tensor {};

struct double_convolution {
    int pad_h, pad_w, stride_h, stride_w, dilation_h, dilation_w;
    cudnnMathType_t math;
    int groups = 1;
};

namespace {

constexpr size_t HANDLE_BYTES = 16 << 20, ALIGNMENT = 16, SOILED_BYTES = 16 << 10;

enum role { X, W, Y }; /* Of a tensor, and so of the call that writes it. */

constexpr int PLAIN = 1, TRANSFORM = 5;

int right_algorithm() { return setting("WEIR_DOUBLE_ONLY_TRANSFORMS", 0) ? TRANSFORM : PLAIN; }

struct problem {
    double_tensor tensors[3];
    double_convolution convolution;

    problem(cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w, cudnnConvolutionDescriptor_t c,
            cudnnTensorDescriptor_t y)
        : tensors{*x, *static_cast<double_tensor *>(w), *y}, convolution(*c) {
        int down = x->h + 2 * c->pad_h - (w->h - 1) * c->dilation_h - 1;
        int across = x->w + 2 * c->pad_w - (w->w - 1) * c->dilation_w - 1;
        require(x->n == y->n && x->c == w->c * c->groups && w->n % c->groups == 0 && w->n == y->c &&
                    down >= 0 && across >= 0 && y->h == 1 + down / c->stride_h &&
                    y->w == 1 + across / c->stride_w,
                "a convolution's shapes disagree");
    }

    /* Forward, the first plain choice never fits. The others take WEIR_DOUBLE_IMAGE_KIB an image.
     */
    size_t workspace_bytes(role result, int algorithm) const {
        if (result == Y && algorithm == 0) return CARD_BYTES;
        if (algorithm == PLAIN && right_algorithm() != PLAIN) return CARD_BYTES;
        return tensors[X].n * (setting("WEIR_DOUBLE_IMAGE_KIB", 1) << 10);
    }

    /* Calls visit(index in x, in w, in y) for the first of each run of products over the channels.
     */
    template <class Visit> void each(Visit visit) const {
        const double_tensor &x = tensors[X], &w = tensors[W], &y = tensors[Y];
        for (int cell = 0; cell < y.n * y.h * y.w; cell++)
            for (int tap = 0; tap < w.h * w.w; tap++) {
                int i = tap / w.w, j = tap % w.w;
                int row = cell / y.w % y.h * convolution.stride_h - convolution.pad_h +
                          i * convolution.dilation_h;
                int column = cell % y.w * convolution.stride_w - convolution.pad_w +
                             j * convolution.dilation_w;
                if (row < 0 || row >= x.h || column < 0 || column >= x.w) continue;
                for (int k = 0; k < w.n; k++)
                    visit(x.at(cell / y.w / y.h, row, column) +
                              size_t(k / (w.n / convolution.groups)) * w.c,
                          w.at(k, i, j), size_t(cell) * y.c + k);
            }
    }
};

void add_products(role result, float *x, float *w, float *y, int channels) {
    if (result == Y)
        for (int c = 0; c < channels; c++) *y += x[c] * w[c];
    if (result == X)
        for (int c = 0; c < channels; c++) x[c] += *y * w[c];
    if (result == W)
        for (int c = 0; c < channels; c++) w[c] += *y * x[c];
}

void convolve(const problem &p, role result, float *const buffers[3], bool adds) {
    std::vector<float> copies[3];
    for (role tensor : {X, W, Y}) {
        copies[tensor].assign(buffers[tensor], buffers[tensor] + p.tensors[tensor].floats());
        if (tensor != result && p.convolution.math != CUDNN_FMA_MATH)
            for (float &value : copies[tensor]) value = to_tf32(value);
    }
    if (!adds) std::fill(copies[result].begin(), copies[result].end(), 0);
    p.each([&](size_t x, size_t w, size_t y) {
        add_products(result, &copies[X][x], &copies[W][w], &copies[Y][y], p.tensors[W].c);
    });
    std::copy(copies[result].begin(), copies[result].end(), buffers[result]);
}

cudnnStatus_t status_of(cudaError_t result) {
    return result == cudaSuccess ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED;
}

cudnnStatus_t call_on(const void *object, const work &body) {
    return status_of(call([&] {
        require_live(object, "cuDNN object");
        body();
    }));
}

template <class T> cudnnStatus_t create(T **object, size_t device_bytes = 0) {
    return status_of(call([&] { created(*object = new T{}, "cuDNN object", device_bytes); }));
}

template <class T> cudnnStatus_t destroy(T *object) {
    return status_of(clean_up([&] {
        destroyed(object, "cuDNN object");
        delete object;
    }));
}

cudnnStatus_t advise(cudnnHandle_t handle, role result, const problem &, int most, int *count,
                     double_advice *advice) {
    const double_advice all[] = {
        {TRANSFORM, CUDNN_STATUS_SUCCESS, CUDNN_DETERMINISTIC, CUDNN_DEFAULT_MATH},
        {0, CUDNN_STATUS_SUCCESS, result == Y, CUDNN_DEFAULT_MATH},
        {PLAIN, CUDNN_STATUS_SUCCESS, CUDNN_DETERMINISTIC, CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION},
        {2, CUDNN_STATUS_NOT_SUPPORTED, CUDNN_DETERMINISTIC, CUDNN_DEFAULT_MATH},
    };
    return call_on(handle, [&] { std::copy_n(all, *count = std::min(most, 4), advice); });
}

cudnnStatus_t measure(cudnnHandle_t handle, role result, const problem &p, int algorithm,
                      size_t *bytes) {
    return call_on(handle, [&] { *bytes = p.workspace_bytes(result, algorithm); });
}

bool overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes) {
    return a < (const char *)b + b_bytes && b < (const char *)a + a_bytes;
}

cudnnStatus_t run(cudnnHandle_t handle, role result, const problem &p, int algorithm, const void *x,
                  const void *w, const void *y, void *workspace, size_t workspace_bytes,
                  const void *alpha, const void *beta) {
    return call_on(handle, [&] {
        float *const buffers[] = {(float *)x, (float *)w, (float *)y}, kept = *(const float *)beta;
        require(*(const float *)alpha == 1 && (kept == 0 || kept == 1),
                "other scales are not modelled");
        require(algorithm == right_algorithm(),
                "the algorithm is inexact, unrepeatable or unsupported");
        require(p.convolution.math != CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION, "that allows float16");
        require(workspace_bytes >= p.workspace_bytes(result, algorithm),
                "a workspace is too small");
        require_device_memory(workspace, workspace_bytes);
        for (role tensor : {X, W, Y}) {
            size_t bytes = p.tensors[tensor].floats() * sizeof(float);
            require_device_memory(buffers[tensor], bytes);
            require(uintptr_t(buffers[tensor]) % ALIGNMENT == 0, "a tensor is misaligned");
            require(!overlap(buffers[tensor], bytes, workspace, workspace_bytes),
                    "a tensor is in the workspace");
            require(tensor == result || !overlap(buffers[tensor], bytes, buffers[result],
                                                 p.tensors[result].floats() * sizeof(float)),
                    "a result overlaps an input");
        }
        enqueue(handle->stream, [=] {
            size_t soiled_bytes = std::min(workspace_bytes, SOILED_BYTES);
            memset(workspace, 0xFF, soiled_bytes);
            memset((char *)workspace + workspace_bytes - soiled_bytes, 0xFF, soiled_bytes);
            convolve(p, result, buffers, kept == 1);
        });
    });
}

} // namespace

const char *cudnnGetErrorString(cudnnStatus_t) { return "an injected fault"; }
cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) { return create(handle, HANDLE_BYTES); }
cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) { return destroy(handle); }

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
    return call_on(handle, [&] { handle->stream = stream; });
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t *x) { return create(x); }
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t x) { return destroy(x); }
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t *w) { return create(w); }
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t w) { return destroy(w); }
cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t *c) {
    return create(c);
}
cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t c) {
    return destroy(c);
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t x, cudnnTensorFormat_t,
                                         cudnnDataType_t, int n, int c, int h, int w) {
    return call_on(x, [&] { *x = {n, c, h, w}; });
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t,
                                         cudnnTensorFormat_t, int k, int c, int h, int w) {
    return call_on(filter, [&] { *filter = {{k, c, h, w}}; });
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t c, int pad_h, int pad_w,
                                              int stride_h, int stride_w, int dilation_h,
                                              int dilation_w, cudnnConvolutionMode_t,
                                              cudnnDataType_t) {
    return call_on(c, [&] {
        *c = {pad_h, pad_w, stride_h, stride_w, dilation_h, dilation_w, c->math, c->groups};
    });
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t c, int groups) {
    return call_on(c, [&] { c->groups = groups; });
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t c, cudnnMathType_t math) {
    return call_on(c, [&] { c->math = math; });
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t handle,
                                                     cudnnTensorDescriptor_t x,
                                                     cudnnFilterDescriptor_t w,
                                                     cudnnConvolutionDescriptor_t c,
                                                     cudnnTensorDescriptor_t y, int most,
                                                     int *count, struct double_advice *advice) {
    return advise(handle, Y, {x, w, c, y}, most, count, advice);
}

cudnnStatus_t
cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t handle, cudnnTensorDescriptor_t x,
                                        cudnnFilterDescriptor_t w, cudnnConvolutionDescriptor_t c,
                                        cudnnTensorDescriptor_t y, int algorithm, size_t *bytes) {
    return measure(handle, Y, {x, w, c, y}, algorithm, bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void *alpha,
                                      cudnnTensorDescriptor_t x, const void *xs,
                                      cudnnFilterDescriptor_t w, const void *ws,
                                      cudnnConvolutionDescriptor_t c, int algorithm,
                                      void *workspace, size_t bytes, const void *beta,
                                      cudnnTensorDescriptor_t y, void *ys) {
    return run(handle, Y, {x, w, c, y}, algorithm, xs, ws, ys, workspace, bytes, alpha, beta);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t handle, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t c, cudnnTensorDescriptor_t x, int most, int *count,
    struct double_advice *advice) {
    return advise(handle, X, {x, w, c, y}, most, count, advice);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t handle, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t c, cudnnTensorDescriptor_t x, int algorithm, size_t *bytes) {
    return measure(handle, X, {x, w, c, y}, algorithm, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void *alpha,
                                           cudnnFilterDescriptor_t w, const void *ws,
                                           cudnnTensorDescriptor_t y, const void *ys,
                                           cudnnConvolutionDescriptor_t c, int algorithm,
                                           void *workspace, size_t bytes, const void *beta,
                                           cudnnTensorDescriptor_t x, void *xs) {
    return run(handle, X, {x, w, c, y}, algorithm, xs, ws, ys, workspace, bytes, alpha, beta);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t c, cudnnFilterDescriptor_t w, int most, int *count,
    struct double_advice *advice) {
    return advise(handle, W, {x, w, c, y}, most, count, advice);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t handle, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t c, cudnnFilterDescriptor_t w, int algorithm, size_t *bytes) {
    return measure(handle, W, {x, w, c, y}, algorithm, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void *alpha,
                                             cudnnTensorDescriptor_t x, const void *xs,
                                             cudnnTensorDescriptor_t y, const void *ys,
                                             cudnnConvolutionDescriptor_t c, int algorithm,
                                             void *workspace, size_t bytes, const void *beta,
                                             cudnnFilterDescriptor_t w, void *ws) {
    return run(handle, W, {x, w, c, y}, algorithm, xs, ws, ys, workspace, bytes, alpha, beta);
}
