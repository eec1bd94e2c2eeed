/* The memory plan. Layout code runs over it twice: first to count, which yields the peak part by
 * part, and then, once the plan is open, to carve. So the two cannot disagree. */
#ifndef WEIR_PIPELINE_PLAN_H
#define WEIR_PIPELINE_PLAN_H

#include "base/arena.h"
#include "base/host.h"
#include "base/json.h"
#include "pipeline/device/devices.h"

typedef enum weir_memory { WEIR_MEMORY_HOST, WEIR_MEMORY_DEVICE, WEIR_MEMORY_KINDS } weir_memory;

/* What a process holds at its start varies by less than this. A budget that a message suggests
 * includes it, so that the suggestion works every time. */
enum { WEIR_PLAN_MARGIN_BYTES = 1 << 20 };

typedef struct weir_plan_part {
    const char *name;
    weir_memory memory;
    size_t bytes;
    bool estimated;
    char detail[80];
} weir_plan_part;

typedef struct weir_plan {
    weir_backend *backend;
    weir_arena arenas[WEIR_MEMORY_KINDS];
    size_t named_bytes[WEIR_MEMORY_KINDS]; /* How much of each arena the parts account for. */
    weir_limit budgets[WEIR_MEMORY_KINDS];
    weir_cores cores;
    size_t held_bytes; /* What the process had before the plan. */
    weir_plan_part parts[32];
    int part_count;
    bool open;
} weir_plan;

/* Opens the context's device and starts counting. The plan owns the back end. A plan for an
 * imagined card cannot be opened. */
weir_status weir_plan_begin(weir_plan *plan, const weir_context *context, weir_device_use use,
                            weir_error *err);
/* Accepts a zeroed plan. */
void weir_plan_close(weir_plan *plan);

/* An open plan over memory taken from another. It owns nothing. */
weir_plan weir_plan_within(weir_plan *plan, const size_t bytes[WEIR_MEMORY_KINDS]);

static inline weir_arena *weir_plan_host(weir_plan *plan) {
    return &plan->arenas[WEIR_MEMORY_HOST];
}
/* Where the back end computes: the host's arena again, for the CPU. */
weir_arena *weir_plan_device(weir_plan *plan);

/* Gives a name to all that was taken since the last name. Parts of one name add up. */
WEIR_PRINTF(3) void weir_plan_name(weir_plan *plan, const char *name, const char *detail, ...);
/* Counts memory that no arena holds, such as a library's. */
WEIR_PRINTF(5)
void weir_plan_allow(weir_plan *plan, weir_memory memory, size_t bytes, const char *name,
                     const char *detail, ...);
/* The same, for a figure that weir cannot work out, and that the plan shows as an estimate. */
void weir_plan_estimate(weir_plan *plan, weir_memory memory, size_t bytes, const char *name,
                        const char *detail);

size_t weir_plan_bytes(const weir_plan *plan, weir_memory memory);

/* How far it is over its budgets, both together. */
size_t weir_plan_excess_bytes(const weir_plan *plan);
/* WEIR_ERR_BUDGET for a plan that does not fit. The message names the budget that would, and goes
 * on with `advice`: ", or with --batch 4". */
weir_status weir_plan_refuse(const weir_plan *plan, const char *advice, weir_error *err);
/* Allocates what was counted, for the layout code to carve. */
weir_status weir_plan_open(weir_plan *plan, weir_error *err);
/* Once the programs are recorded: fails if the driver's share has broken the GPU's budget. */
weir_status weir_plan_check_device(const weir_plan *plan, const weir_context *context,
                                   weir_error *err);

json_t *weir_plan_to_json(const weir_plan *plan);

/* A plan's totals: what its arenas hold, and what comes on top, such as libraries' buffers. */
typedef struct weir_footprint {
    size_t arena_bytes[WEIR_MEMORY_KINDS], other_bytes[WEIR_MEMORY_KINDS];
} weir_footprint;

weir_footprint weir_plan_footprint(const weir_plan *plan);
size_t weir_footprint_bytes(weir_footprint footprint, weir_memory memory);
/* `a` and `copies` of `b`, side by side. */
weir_footprint weir_footprint_add(weir_footprint a, weir_footprint b, int copies);
/* Room for either `a` or `b`. */
weir_footprint weir_footprint_max(weir_footprint a, weir_footprint b);

#endif
