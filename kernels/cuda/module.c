/* The module's entry points: finding the cards, and opening, warming up and measuring one. */
#include "kernels/cuda/module.h"

#include <stdlib.h>

#include "base/arena.h"
#include "base/host.h"
#include "base/module.h"
#include "kernels/cuda/card.h"

static const char starting[] = "starting";

static weir_status count_cards(int *cards, weir_error *err) {
    cudaError_t result = cudaGetDeviceCount(cards);
    if (result == cudaSuccess && *cards > 0) return WEIR_OK;
    if (result != cudaErrorInsufficientDriver)
        return weir_fail(err, WEIR_ERR_DEVICE, "CUDA finds no GPU (%s)",
                         cudaGetErrorString(result));
    int driver = 0;
    cudaDriverGetVersion(&driver);
    return weir_fail(err, WEIR_ERR_DEVICE,
                     "weir was built with CUDA %d but the driver stops at CUDA %d.%d (update the "
                     "driver, or build weir with an older CUDA)",
                     CUDART_VERSION / 1000, driver / 1000, driver % 1000 / 10);
}

static weir_card card_at(int index) {
    weir_card card = {.base.ops = &weir_card_ops, .index = index, .precision = WEIR_PRECISION_FP32};
    snprintf(card.base.name, sizeof card.base.name, "cuda:%d", index);
    return card;
}

static weir_status describe_card(int index, weir_cuda_card *description, weir_error *err) {
    const weir_card card = card_at(index);
    struct cudaDeviceProp facts;
    WEIR_TRY(weir_card_check(&card, cudaGetDeviceProperties(&facts, index), starting, err));
    *description = (weir_cuda_card){
        .major = facts.major, .minor = facts.minor, .memory_bytes = facts.totalGlobalMem};
    snprintf(description->name, sizeof description->name, "%.127s", facts.name);
    weir_error ignored;
    if (weir_card_free_bytes(&card, &description->free_bytes, &ignored) != WEIR_OK)
        description->free_bytes = 0;
    return WEIR_OK;
}

static weir_status identify(weir_card *card, bool convolves, struct cudaDeviceProp *facts,
                            weir_error *err) {
    WEIR_TRY(weir_card_check(card, cudaGetDeviceProperties(facts, card->index), starting, err));
    snprintf(card->base.description, sizeof card->base.description, "%.127s", facts->name);
    card->base.device_bytes = facts->totalGlobalMem;
    int driver = 0;
    WEIR_TRY(weir_card_check(card, cudaDriverGetVersion(&driver), starting, err));
    card->costs = weir_cuda_costs_of(facts->major, driver, convolves);
    if (CUDART_VERSION < 13000 || facts->major * 10 + facts->minor >= 75) return WEIR_OK;
    return weir_fail(
        err, WEIR_ERR_DEVICE,
        "%s (%s) has capability %d.%d, which CUDA 13 dropped (build weir with CUDA 12)",
        card->base.name, card->base.description, facts->major, facts->minor);
}

static weir_status create_handles(weir_card *card, weir_error *err) {
    cudaStream_t *streams[] = {&card->streams[WEIR_QUEUE_COMPUTE], &card->streams[WEIR_QUEUE_COPY],
                               &card->recording};
    for (int i = 0; i < WEIR_COUNT(streams); i++) {
        cudaStream_t stream = NULL;
        cudaError_t result = cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
        WEIR_TRY(weir_card_check(card, result, starting, err));
        *streams[i] = stream;
    }
    cublasHandle_t cublas = NULL;
    WEIR_TRY(weir_card_check_cublas(card, cublasCreate(&cublas), starting, err));
    card->cublas = cublas;
    return weir_card_check_cublas(card, cublasSetStream(cublas, card->recording), starting, err);
}

static weir_status open_cudnn(weir_card *card, weir_error *err) {
    card->cudnn = weir_module_load("weir_cudnn", RTLD_LOCAL, "convolutions need cuDNN 9",
                                   WEIR_ERR_DEVICE, err);
    if (!card->cudnn) return WEIR_ERR_DEVICE;
    return card->cudnn->open(&card->dnn, card->base.name, card->recording, err);
}

/* CUDA tells only what all processes hold together, which on an idle card is our overhead. On a
 * shared one it is cut to a generous context, plus what the warm-up was seen to take. */
static void measure_device(weir_card *card, const struct cudaDeviceProp *facts,
                           size_t cold_free_bytes, size_t warm_free_bytes) {
    enum { MOST_WARM_UP_BYTES = 512 << 20 };
    size_t threads = (size_t)facts->multiProcessorCount * facts->maxThreadsPerMultiProcessor;
    size_t warm_up_bytes =
        WEIR_MIN(weir_size_subtract(cold_free_bytes, warm_free_bytes), MOST_WARM_UP_BYTES);
    size_t most_bytes = weir_cuda_context_bytes(threads) + warm_up_bytes;
    size_t held_bytes = weir_size_subtract(card->base.device_bytes, warm_free_bytes);
    card->alone = held_bytes <= most_bytes;
    card->costs.device_bytes = WEIR_MIN(held_bytes, most_bytes);
    card->base.device_free_bytes = warm_free_bytes + card->costs.device_bytes;
}

/* Loading libraries takes more than it keeps, so a new peak counts if there was one. */
static void measure_host(weir_card *card, const weir_cuda_request *request) {
    size_t peak_bytes = weir_host_peak_resident_bytes();
    if (peak_bytes <= request->peak_resident_bytes) peak_bytes = weir_host_resident_bytes();
    card->costs.host_bytes = weir_size_subtract(peak_bytes, request->resident_bytes);
}

static weir_status start(weir_card *card, const weir_cuda_request *request, weir_error *err) {
    struct cudaDeviceProp facts;
    size_t cold_free_bytes = 0, warm_free_bytes = 0;
    WEIR_TRY(identify(card, request->convolves, &facts, err));
    WEIR_TRY(weir_card_free_bytes(card, &cold_free_bytes, err));
    WEIR_TRY(create_handles(card, err));
    if (request->convolves) WEIR_TRY(open_cudnn(card, err));
    WEIR_TRY(request->warm_up(&card->base, request->warm_up_state, err));
    weir_card_empty(card);
    WEIR_TRY(weir_card_free_bytes(card, &warm_free_bytes, err));
    measure_device(card, &facts, cold_free_bytes, warm_free_bytes);
    measure_host(card, request);
    card->precision = request->precision;
    if (request->precision == WEIR_PRECISION_FP32) return WEIR_OK;
    cublasStatus_t result = cublasSetMathMode(card->cublas, CUBLAS_TF32_TENSOR_OP_MATH);
    return weir_card_check_cublas(card, result, starting, err);
}

static weir_status open_card(weir_backend **backend, const weir_cuda_request *request,
                             weir_error *err) {
    weir_card *card = malloc(sizeof *card);
    if (!card) return weir_fail_memory(err);
    *card = card_at(request->index);
    weir_status status = start(card, request, err);
    if (status == WEIR_OK)
        *backend = &card->base;
    else
        weir_backend_close(&card->base);
    return status;
}

const weir_cuda_module weir_cuda = {
    .release = WEIR_RELEASE,
    .layout = WEIR_CUDA_LAYOUT,
    .count = count_cards,
    .describe = describe_card,
    .open = open_card,
};
