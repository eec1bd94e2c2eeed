/* The part of the CUDA runtime that weir uses, and enough of the language to build its kernels for
 * the host. It stands in for the toolkit's header of this name. */
#ifndef WEIR_TESTS_CUDA_DOUBLE_CUDA_RUNTIME_H
#define WEIR_TESTS_CUDA_DOUBLE_CUDA_RUNTIME_H

#include <stddef.h>

#pragma GCC visibility push(default)
#ifdef __cplusplus
extern "C" {
#endif

#define CUDART_VERSION 13000

typedef enum cudaError {
    cudaSuccess = 0,
    cudaErrorMemoryAllocation = 2,
    cudaErrorInsufficientDriver = 35,
    cudaErrorNoKernelImageForDevice = 209,
    cudaErrorIllegalAddress = 700,
} cudaError_t;

enum cudaMemcpyKind { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost = 2 };
enum cudaStreamCaptureMode { cudaStreamCaptureModeRelaxed = 2 };
enum { cudaHostRegisterDefault = 0, cudaStreamNonBlocking = 1 };
enum { cudaEventBlockingSync = 1, cudaEventDisableTiming = 2 };

typedef struct double_stream *cudaStream_t;
typedef struct double_event *cudaEvent_t;
typedef struct double_graph *cudaGraph_t;
typedef struct double_executable *cudaGraphExec_t;

struct cudaDeviceProp {
    char name[256];
    size_t totalGlobalMem;
    int major, minor, multiProcessorCount, maxThreadsPerMultiProcessor;
};

int cuInit(unsigned flags);
const char *cudaGetErrorName(cudaError_t error);
const char *cudaGetErrorString(cudaError_t error);
cudaError_t cudaDriverGetVersion(int *version);
cudaError_t cudaGetDeviceCount(int *count);
cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *facts, int card);
cudaError_t cudaGetDevice(int *card);
cudaError_t cudaSetDevice(int card);

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes);
cudaError_t cudaMalloc(void **block, size_t bytes);
cudaError_t cudaFree(void *block);
cudaError_t cudaHostRegister(void *host, size_t bytes, unsigned flags);
cudaError_t cudaHostUnregister(void *host);
cudaError_t cudaMemsetAsync(void *to, int value, size_t bytes, cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t stream);

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaDeviceSynchronize(void);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventSynchronize(cudaEvent_t event);

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *executable, cudaGraph_t graph,
                                          unsigned long long flags);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable);
cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream);
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream);

#ifdef __cplusplus
}

#include <functional>

#define __global__
#define __device__
#define __launch_bounds__(...)
#define __shared__ static /* One block runs at a time. */

struct dim3 {
    unsigned x, y, z;
    constexpr explicit dim3(unsigned wide = 1, unsigned high = 1, unsigned deep = 1) noexcept
        : x(wide), y(high), z(deep) {}
};

struct cudaLaunchConfig_t {
    dim3 gridDim{}, blockDim{};
    cudaStream_t stream;
};

extern dim3 threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();

void double_check_argument(const void *argument, size_t bytes);
cudaError_t double_launch(const cudaLaunchConfig_t &config, const std::function<void()> &thread);

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *config, void (*kernel)(Parameters...),
                               const Arguments &...arguments) {
    (double_check_argument(&arguments, sizeof arguments), ...);
    return double_launch(*config, [=] { kernel(arguments...); });
}
#endif

#pragma GCC visibility pop
#endif
