#include "pipeline/feed/ring.h"

static size_t ring_rows(const weir_ring *ring) {
    return (size_t)ring->slot_count * ring->slot_rows;
}

static size_t row_bytes(const weir_ring *ring) {
    return ((size_t)ring->inputs + ring->targets) * sizeof(float);
}

void weir_ring_layout(weir_ring *ring, weir_plan *plan) {
    ring->backend = plan->backend;
    if (!ring->borrows)
        ring->x = ring->staging =
            weir_arena_take(weir_plan_device(plan), ring_rows(ring), row_bytes(ring));
    weir_plan_name(plan, "ring", "%d slots of %d rows", ring->slot_count, ring->slot_rows);
    if (!weir_backend_uses_host_memory(ring->backend)) {
        ring->staging = weir_arena_take(weir_plan_host(plan), ring_rows(ring), row_bytes(ring));
        weir_plan_name(plan, "staging", "pinned, as large as the ring");
    }
    ring->y = ring->x ? ring->x + ring_rows(ring) * ring->inputs : NULL;
}

/* A block holds every slot's x, and then every slot's y. */
static void locate(const weir_ring *ring, const weir_slot *slot, float *block, float **x,
                   float **y) {
    *x = block + (size_t)slot->first_row * ring->inputs;
    *y = block + ring_rows(ring) * ring->inputs + (size_t)slot->first_row * ring->targets;
}

weir_status weir_ring_open(weir_ring *ring, weir_error *err) {
    weir_backend *backend = ring->backend;
    ring->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    ring->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    if (!weir_backend_uses_host_memory(backend))
        WEIR_TRY(backend->ops->pin(backend, ring->staging, ring_rows(ring) * row_bytes(ring), err));
    for (int i = 0; i < ring->slot_count; i++) {
        weir_slot *slot = &ring->slots[i];
        slot->first_row = i * ring->slot_rows;
        if (ring->staging) locate(ring, slot, ring->staging, &slot->x, &slot->y);
        if (ring->x) locate(ring, slot, ring->x, &slot->device_x, &slot->device_y);
        WEIR_TRY(backend->ops->event_create(backend, &slot->copied, err));
        WEIR_TRY(backend->ops->event_create(backend, &slot->consumed, err));
    }
    return WEIR_OK;
}

void weir_ring_set_memory(weir_ring *ring, int slot_index, float *x, float *y) {
    weir_slot *slot = &ring->slots[slot_index];
    bool is_staging = weir_backend_uses_host_memory(ring->backend);
    *(is_staging ? &slot->x : &slot->device_x) = x;
    *(is_staging ? &slot->y : &slot->device_y) = y;
}

void weir_ring_stop(weir_ring *ring, const weir_error *reason) {
    pthread_mutex_lock(&ring->lock);
    if (!ring->stopped) ring->reason = *reason;
    ring->stopped = true;
    pthread_cond_broadcast(&ring->changed);
    pthread_mutex_unlock(&ring->lock);
}

void weir_ring_rewind(weir_ring *ring) {
    ring->filled = ring->released = 0;
    ring->stopped = false;
}

static void advance(weir_ring *ring, int64_t *counter) {
    pthread_mutex_lock(&ring->lock);
    ++*counter;
    pthread_cond_broadcast(&ring->changed);
    pthread_mutex_unlock(&ring->lock);
}

static weir_status reason_for_stop(const weir_ring *ring, weir_error *err) {
    *err = ring->reason;
    return err->status == WEIR_OK ? WEIR_STOPPED : err->status;
}

weir_status weir_ring_claim(weir_ring *ring, weir_slot **slot, weir_error *err) {
    pthread_mutex_lock(&ring->lock);
    while (!ring->stopped && ring->filled - ring->released == ring->slot_count)
        pthread_cond_wait(&ring->changed, &ring->lock);
    bool stopped = ring->stopped;
    *slot = &ring->slots[ring->filled % ring->slot_count];
    pthread_mutex_unlock(&ring->lock);
    if (stopped) return reason_for_stop(ring, err);
    return ring->backend->ops->host_wait(ring->backend, (*slot)->copied, err);
}

static weir_status upload(weir_ring *ring, const weir_slot *slot, float *to, const float *from,
                          size_t width, weir_error *err) {
    if (width == 0 || weir_backend_uses_host_memory(ring->backend)) return WEIR_OK;
    return ring->backend->ops->upload(ring->backend, to, from, slot->rows * width * sizeof *from,
                                      err);
}

weir_status weir_ring_publish(weir_ring *ring, weir_slot *slot, weir_error *err) {
    weir_backend *backend = ring->backend;
    WEIR_TRY(backend->ops->queue_wait(backend, WEIR_QUEUE_COPY, slot->consumed, err));
    if (ring->borrows && backend->ops->wait_for_others)
        WEIR_TRY(backend->ops->wait_for_others(backend, err));
    WEIR_TRY(upload(ring, slot, slot->device_x, slot->x, ring->inputs, err));
    WEIR_TRY(upload(ring, slot, slot->device_y, slot->y, ring->targets, err));
    WEIR_TRY(backend->ops->event_mark(backend, slot->copied, WEIR_QUEUE_COPY, err));
    advance(ring, &ring->filled);
    return WEIR_OK;
}

weir_status weir_ring_take(weir_ring *ring, const weir_slot **slot, weir_error *err) {
    double start_seconds = weir_host_seconds();
    pthread_mutex_lock(&ring->lock);
    while (!ring->stopped && ring->filled == ring->released)
        pthread_cond_wait(&ring->changed, &ring->lock);
    bool empty = ring->filled == ring->released;
    *slot = &ring->slots[ring->released % ring->slot_count];
    pthread_mutex_unlock(&ring->lock);
    ring->wait_seconds += weir_host_seconds() - start_seconds;
    if (empty) return reason_for_stop(ring, err);
    return ring->backend->ops->queue_wait(ring->backend, WEIR_QUEUE_COMPUTE, (*slot)->copied, err);
}

weir_status weir_ring_release(weir_ring *ring, const weir_slot *slot, weir_error *err) {
    WEIR_TRY(
        ring->backend->ops->event_mark(ring->backend, slot->consumed, WEIR_QUEUE_COMPUTE, err));
    advance(ring, &ring->released);
    return WEIR_OK;
}
