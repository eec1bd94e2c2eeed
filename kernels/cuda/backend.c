/* The back-end table over CUDA: a queue is a stream, an event an event and a program a graph. The
 * calls that the feeder thread makes change nothing in the weir_card, so there is no lock. */
#include <assert.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "kernels/cuda/card.h"
#include "kernels/cuda/recorder.h"

static weir_card *card_of(weir_backend *self) { return (weir_card *)self; }

static weir_backend_needs needs(weir_backend *self, const weir_op_list *list) {
    return weir_cuda_needs(&card_of(self)->costs, list);
}

/* A failure of queued work surfaces here. */
static weir_status finish_computing(const weir_card *card, weir_error *err) {
    cudaError_t result = cudaStreamSynchronize(card->streams[WEIR_QUEUE_COMPUTE]);
    return weir_card_check(card, result, "computing", err);
}

static weir_status fail_to_allocate(const weir_card *card, size_t bytes, weir_error *err) {
    size_t free_bytes = 0;
    WEIR_TRY(weir_card_free_bytes(card, &free_bytes, err));
    return weir_fail(err, WEIR_ERR_MEMORY,
                     "%s refused %s and now has %s free: another process has taken its memory "
                     "(see nvidia-smi); try again when that has ended, or choose another --device",
                     card->base.name, weir_size_text(bytes).text, weir_size_text(free_bytes).text);
}

static weir_status clear_block(const weir_card *card, weir_error *err) {
    cudaError_t result =
        cudaMemsetAsync(card->block, 0, card->block_bytes, card->streams[WEIR_QUEUE_COMPUTE]);
    WEIR_TRY(weir_card_check(card, result, "clearing its memory", err));
    return finish_computing(card, err); /* Or the zeros could land on the first upload. */
}

static weir_status lend(weir_backend *self, size_t bytes, void **base, weir_error *err) {
    const weir_card *card = card_of(self);
    WEIR_TRY(weir_card_select(card, err));
    cudaError_t result = cudaMalloc(base, bytes);
    if (result == cudaErrorMemoryAllocation) return fail_to_allocate(card, bytes, err);
    return weir_card_check(card, result, "allocating", err);
}

static void free_lent(void *base) { cudaFree(base); }

static weir_status wait_for_others(weir_backend *self, weir_error *err) {
    const weir_card *card = card_of(self);
    WEIR_TRY(weir_card_select(card, err));
    return weir_card_check(card, cudaDeviceSynchronize(), "computing", err);
}

static weir_status allocate(weir_backend *self, size_t bytes, void **base, weir_error *err) {
    weir_card *card = card_of(self);
    assert(card->block_bytes == 0);
    WEIR_TRY(lend(self, bytes, base, err));
    card->block = *base;
    card->block_bytes = bytes;
    return clear_block(card, err);
}

/* Whole pages are pinned, so the staging's neighbours may be too, in part. */
static weir_status pin(weir_backend *self, void *host, size_t bytes, weir_error *err) {
    weir_card *card = card_of(self);
    assert(card->pinned_edges[1] == 0);
    WEIR_TRY(weir_card_select(card, err));
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE), lead_bytes = (uintptr_t)host % page_bytes;
    char *start = (char *)host - lead_bytes;
    bytes = (lead_bytes + bytes + page_bytes - 1) / page_bytes * page_bytes;
    cudaError_t result = cudaHostRegister(start, bytes, cudaHostRegisterDefault);
    if (result == cudaErrorMemoryAllocation)
        return weir_fail(err, WEIR_ERR_MEMORY,
                         "the system refused to pin %s of host memory for %s; close other programs "
                         "or use a smaller --batch",
                         weir_size_text(bytes).text, self->name);
    WEIR_TRY(weir_card_check(card, result, "pinning host memory", err));
    card->pinned_edges[0] = (uintptr_t)start;
    card->pinned_edges[1] = (uintptr_t)start + bytes;
    return weir_card_hold(card, WEIR_HELD_PIN, start, err);
}

/* CUDA refuses a copy of host memory that is only partly pinned, so it is cut at the edges. */
static weir_status copy(const weir_card *card, weir_queue queue, char *to, const char *from,
                        size_t bytes, enum cudaMemcpyKind direction, weir_error *err) {
    WEIR_TRY(weir_card_select(card, err));
    uintptr_t host = (uintptr_t)(direction == cudaMemcpyHostToDevice ? from : to);
    for (size_t done = 0, next; done < bytes; done = next) {
        next = bytes;
        for (int i = 0; i < WEIR_COUNT(card->pinned_edges); i++)
            if (card->pinned_edges[i] > host + done)
                next = WEIR_MIN(next, card->pinned_edges[i] - host);
        cudaError_t result =
            cudaMemcpyAsync(to + done, from + done, next - done, direction, card->streams[queue]);
        WEIR_TRY(weir_card_check(card, result, "copying", err));
    }
    return WEIR_OK;
}

static weir_status upload(weir_backend *self, void *to, const void *from, size_t bytes,
                          weir_error *err) {
    return copy(card_of(self), WEIR_QUEUE_COPY, to, from, bytes, cudaMemcpyHostToDevice, err);
}

static weir_status write_bytes(weir_backend *self, void *to, const void *from, size_t bytes,
                               weir_error *err) {
    const weir_card *card = card_of(self);
    if (bytes == 0) return WEIR_OK;
    if (bytes > WEIR_CUDA_STORE_BYTES) {
        WEIR_TRY(copy(card, WEIR_QUEUE_COMPUTE, to, from, bytes, cudaMemcpyHostToDevice, err));
        return finish_computing(card, err); /* If `from` is pinned, it has not been read yet. */
    }
    WEIR_TRY(weir_card_select(card, err));
    cudaError_t result = weir_cuda_launch_store(card->streams[WEIR_QUEUE_COMPUTE], to, from, bytes);
    return weir_card_check(card, result, "computing", err);
}

static weir_status read_bytes(weir_backend *self, void *to, const void *from, size_t bytes,
                              weir_error *err) {
    const weir_card *card = card_of(self);
    WEIR_TRY(copy(card, WEIR_QUEUE_COMPUTE, to, from, bytes, cudaMemcpyDeviceToHost, err));
    return finish_computing(card, err);
}

static weir_status event_create(weir_backend *self, weir_event **event, weir_error *err) {
    weir_card *card = card_of(self);
    WEIR_TRY(weir_card_select(card, err));
    cudaEvent_t made = NULL;
    /* Without BlockingSync, a feeder that is ahead would spin on a core. */
    cudaError_t result =
        cudaEventCreateWithFlags(&made, cudaEventBlockingSync | cudaEventDisableTiming);
    WEIR_TRY(weir_card_check(card, result, "making an event", err));
    *event = (weir_event *)made;
    return weir_card_hold(card, WEIR_HELD_EVENT, made, err);
}

static weir_status event_mark(weir_backend *self, weir_event *event, weir_queue queue,
                              weir_error *err) {
    const weir_card *card = card_of(self);
    WEIR_TRY(weir_card_select(card, err));
    cudaError_t result = cudaEventRecord((cudaEvent_t)event, card->streams[queue]);
    return weir_card_check(card, result, "marking an event", err);
}

static weir_status queue_wait(weir_backend *self, weir_queue queue, weir_event *event,
                              weir_error *err) {
    const weir_card *card = card_of(self);
    WEIR_TRY(weir_card_select(card, err));
    cudaError_t result = cudaStreamWaitEvent(card->streams[queue], (cudaEvent_t)event, 0);
    return weir_card_check(card, result, "queueing a wait", err);
}

static weir_status host_wait(weir_backend *self, weir_event *event, weir_error *err) {
    const weir_card *card = card_of(self);
    WEIR_TRY(weir_card_select(card, err));
    return weir_card_check(card, cudaEventSynchronize((cudaEvent_t)event), "computing", err);
}

static weir_status record(weir_backend *self, const weir_op_list *list, void *workspace,
                          weir_program **program, weir_error *err) {
    weir_card *card = card_of(self);
    size_t free_before = 0, free_after = 0;
    WEIR_TRY(weir_card_free_bytes(card, &free_before, err));
    cudaGraphExec_t graph = NULL;
    WEIR_TRY(weir_card_capture(card, list, workspace, &graph, err));
    WEIR_TRY(weir_card_hold(card, WEIR_HELD_PROGRAM, graph, err));
    *program = (weir_program *)graph;
    /* So that it takes its device memory now, and not at its first replay. */
    cudaError_t result = cudaGraphUpload(graph, card->streams[WEIR_QUEUE_COMPUTE]);
    WEIR_TRY(weir_card_check(card, result, "loading a step", err));
    WEIR_TRY(weir_card_free_bytes(card, &free_after, err));
    if (card->alone && free_after < free_before) card->program_bytes += free_before - free_after;
    return WEIR_OK;
}

static weir_status replay(weir_backend *self, weir_program *program, int times, weir_error *err) {
    const weir_card *card = card_of(self);
    WEIR_TRY(weir_card_select(card, err));
    cudaError_t result = cudaSuccess;
    for (int i = 0; i < times && result == cudaSuccess; i++)
        result = cudaGraphLaunch((cudaGraphExec_t)program, card->streams[WEIR_QUEUE_COMPUTE]);
    return weir_card_check(card, result, "computing", err);
}

/* CUDA counts only the whole card. Reading that now would charge us with every process that has
 * started since we did, so this adds up what each of our own calls was seen to take. */
static weir_status device_used(weir_backend *self, size_t *bytes, weir_error *err) {
    const weir_card *card = card_of(self);
    *bytes = card->costs.device_bytes + card->block_bytes + card->program_bytes;
    return finish_computing(card, err);
}

/* The kernels that the programs loaded stay, so only what is seen to come back is taken off. */
static weir_status reset(weir_backend *self, weir_error *err) {
    weir_card *card = card_of(self);
    size_t free_before = 0, free_after = 0;
    weir_status status = weir_card_free_bytes(card, &free_before, err);
    weir_card_release(card); /* Also after a failure, since the staging may be about to go. */
    WEIR_TRY(status);
    WEIR_TRY(weir_card_free_bytes(card, &free_after, err));
    if (free_after > free_before)
        card->program_bytes -= WEIR_MIN(card->program_bytes, free_after - free_before);
    return card->block ? clear_block(card, err) : WEIR_OK;
}

/* The context stays, since others in this process may share it; the next training reuses it. */
static void close_card(weir_backend *self) {
    weir_card *card = card_of(self);
    if (card->group) card->nccl->leave(card->group);
    weir_card_empty(card);
    if (card->dnn) card->cudnn->close(card->dnn);
    if (card->cublas) cublasDestroy(card->cublas);
    if (card->recording) cudaStreamDestroy(card->recording);
    for (int queue = 0; queue < WEIR_COUNT(card->streams); queue++)
        if (card->streams[queue]) cudaStreamDestroy(card->streams[queue]);
    free(card);
}

const weir_backend_ops weir_card_ops = {
    .fuse = weir_cuda_fuse,
    .needs = needs,
    .allocate = allocate,
    .pin = pin,
    .upload = upload,
    .write = write_bytes,
    .read = read_bytes,
    .event_create = event_create,
    .event_mark = event_mark,
    .queue_wait = queue_wait,
    .host_wait = host_wait,
    .record = record,
    .replay = replay,
    .device_used = device_used,
    .lend = lend,
    .free_lent = free_lent,
    .wait_for_others = wait_for_others,
    .prepare = weir_card_prepare,
    .join = weir_card_join,
    .sum = weir_card_sum,
    .reset = reset,
    .close = close_card,
};
