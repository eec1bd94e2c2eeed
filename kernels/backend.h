/* A back end is one table, chosen once. It is asynchronous by contract: a call may only queue its
 * work, the two queues are ordered against each other by events alone, and a failure may surface in
 * any later call. The feeder thread makes the calls on the copy queue and may wait for events; the
 * trainer thread makes all the others. */
#ifndef WEIR_KERNELS_BACKEND_H
#define WEIR_KERNELS_BACKEND_H

#include "base/error.h"
#include "base/part.h"
#include "kernels/op.h"

typedef struct weir_backend weir_backend;
typedef struct weir_event weir_event;
typedef struct weir_program weir_program;

typedef enum weir_queue { WEIR_QUEUE_COMPUTE, WEIR_QUEUE_COPY } weir_queue;

/* Memory that a back end uses beyond the buffers that its operations name. */
typedef struct weir_backend_needs {
    size_t workspace_bytes; /* To be carved from the arena and passed to `record`. */
    /* The most that drivers, libraries, threads and programs hold, from before opening on. */
    size_t host_overhead_bytes, device_overhead_bytes;
} weir_backend_needs;

/* What the first of several ranks sends to the others, so that their cards find each other. */
typedef struct weir_invitation {
    char bytes[128];
} weir_invitation;

typedef struct weir_backend_ops {
    /* These two are called before memory is placed. A buffer is then only a name: NULL if there is
     * none, and equal to another if it is the same. `fuse` is asked of each operation in turn,
     * with the `count` before it that are fused so far, of which there is at least one. */
    weir_fusion (*fuse)(weir_backend *self, weir_op *group, int count, const weir_op *next);
    weir_backend_needs (*needs)(weir_backend *self, const weir_op_list *list);

    /* The one zeroed block of device memory, and pinning for the host's staging; `close` undoes
     * both. These two and `upload` are NULL where the back end computes in host memory. */
    weir_status (*allocate)(weir_backend *self, size_t bytes, void **base, weir_error *err);
    weir_status (*pin)(weir_backend *self, void *host, size_t bytes, weir_error *err);
    /* On the copy queue, from pinned memory that must not change until the copy is done. */
    weir_status (*upload)(weir_backend *self, void *to, const void *from, size_t bytes,
                          weir_error *err);

    /* On the compute queue, with any host memory. `write` has read `from` when it returns; `read`
     * waits for the queue. */
    weir_status (*write)(weir_backend *self, void *to, const void *from, size_t bytes,
                         weir_error *err);
    weir_status (*read)(weir_backend *self, void *to, const void *from, size_t bytes,
                        weir_error *err);

    /* A wait is for the event's latest mark at the time of the call; an unmarked event has fired.
     * Events and programs last until `reset` or `close`. */
    weir_status (*event_create)(weir_backend *self, weir_event **event, weir_error *err);
    weir_status (*event_mark)(weir_backend *self, weir_event *event, weir_queue queue,
                              weir_error *err);
    weir_status (*queue_wait)(weir_backend *self, weir_queue queue, weir_event *event,
                              weir_error *err);
    weir_status (*host_wait)(weir_backend *self, weir_event *event, weir_error *err);

    /* Recording changes no buffer but the workspace, which programs may share, and keeps no pointer
     * to `list` or its array. `replay` queues the program `times` times on the compute queue. */
    weir_status (*record)(weir_backend *self, const weir_op_list *list, void *workspace,
                          weir_program **program, weir_error *err);
    weir_status (*replay)(weir_backend *self, weir_program *program, int times, weir_error *err);

    /* Device memory that this back end holds now, overhead included; NULL with `allocate`. */
    weir_status (*device_used)(weir_backend *self, size_t *bytes, weir_error *err);

    /* Device memory for another program to read; NULL with `allocate`. It outlasts the back end.
     * That program has queues of its own, so the feeder waits for them before it writes there. */
    weir_status (*lend)(weir_backend *self, size_t bytes, void **base, weir_error *err);
    void (*free_lent)(void *base);
    weir_status (*wait_for_others)(weir_backend *self, weir_error *err);

    /* For training on several cards; NULL with `allocate`. All ranks prepare, the first with an
     * invitation to fill and the others with NULL. They join before they plan, since that adds to
     * the needs. `sum` then replaces each rank's values, on the compute queue, by the total over
     * the ranks of their values times their factor. */
    weir_status (*prepare)(weir_backend *self, weir_invitation *invitation, weir_error *err);
    weir_status (*join)(weir_backend *self, const weir_invitation *invitation, weir_part rank,
                        weir_error *err);
    weir_status (*sum)(weir_backend *self, float *values, int64_t count, float factor,
                       weir_error *err);

    /* Readies the back end for another training: waits for both queues, releases the events, the
     * programs and the pinning, and zeroes the device's block, which stays. */
    weir_status (*reset)(weir_backend *self, weir_error *err);

    /* Waits for both queues first, so host memory may be released after it. */
    void (*close)(weir_backend *self);
} weir_backend_ops;

/* An implementation embeds this first in its own struct. */
struct weir_backend {
    const weir_backend_ops *ops;
    char name[16];            /* "cpu", "cuda:0" */
    char description[128];    /* "AVX-512", "Tesla T4" */
    size_t device_bytes;      /* The card's size. */
    size_t device_free_bytes; /* When it was opened, before its own overhead. */
};

static inline bool weir_backend_uses_host_memory(const weir_backend *backend) {
    return backend->ops->allocate == NULL;
}

static inline void weir_backend_close(weir_backend *backend) {
    if (backend) backend->ops->close(backend);
}

#endif
