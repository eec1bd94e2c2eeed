/* The fixed ring of prepared rows. One thread fills slots and one uses them, both in order; nothing
 * here allocates after weir_ring_open. A slot holds several batches when batches are small, since
 * a step of some microseconds cannot afford a hand-over between threads.
 *
 * With a GPU each slot exists twice, in pinned staging and on the device, and two events guard it:
 * `copied`, before staging is refilled or the device's rows are read, and `consumed`, before the
 * device's rows are overwritten. An event's wait binds to its latest mark, so the two counters also
 * make sure that each mark comes before its wait. On the CPU, staging is the slot. */
#ifndef WEIR_PIPELINE_FEED_RING_H
#define WEIR_PIPELINE_FEED_RING_H

#include <pthread.h>

#include "pipeline/plan.h"

enum { WEIR_RING_MOST_SLOTS = 3 };

typedef struct weir_slot {
    int first_row, rows; /* In the ring. */
    float *x, *y;        /* In staging: (rows, inputs) and (rows, targets). */
    float *device_x, *device_y;
    weir_event *copied, *consumed;
} weir_slot;

typedef struct weir_ring {
    /* Set before the layout. */
    int slot_count, slot_rows, inputs, targets;
    bool borrows; /* The slots' memory on the back end is not the ring's: see weir_ring_set_memory.
                   */

    weir_backend *backend;
    float *staging;
    float *x, *y; /* In the back end's memory: (slot_count * slot_rows, inputs or targets). */
    weir_slot slots[WEIR_RING_MOST_SLOTS];

    pthread_mutex_t lock;
    pthread_cond_t changed;
    int64_t filled, released;
    bool stopped;
    weir_error reason;   /* Why it was stopped. */
    double wait_seconds; /* How long the user has waited for filled slots. */
} weir_ring;

void weir_ring_layout(weir_ring *ring, weir_plan *plan);
weir_status weir_ring_open(weir_ring *ring, weir_error *err);
/* For a ring that borrows: gives a slot new memory, which another program may have used until now.
 * Only before the first claim, or between taking and releasing the slot. */
void weir_ring_set_memory(weir_ring *ring, int slot_index, float *x, float *y);
/* Fails every claim, and every take once the filled slots are used up. The first reason stands. */
void weir_ring_stop(weir_ring *ring, const weir_error *reason);

/* Empties a stopped ring that nobody fills any more, for a new start. */
void weir_ring_rewind(weir_ring *ring);

/* The filler writes a claimed slot's x and y, and sets its rows. */
weir_status weir_ring_claim(weir_ring *ring, weir_slot **slot, weir_error *err);
weir_status weir_ring_publish(weir_ring *ring, weir_slot *slot, weir_error *err);

/* Between these, the user may queue work that reads the slot, and may read its staging. */
weir_status weir_ring_take(weir_ring *ring, const weir_slot **slot, weir_error *err);
weir_status weir_ring_release(weir_ring *ring, const weir_slot *slot, weir_error *err);

#endif
