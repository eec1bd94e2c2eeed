/* Making a training fit its budget, by the cheapest of the means in docs/memory.md. */
#ifndef WEIR_PIPELINE_FIT_ECONOMY_H
#define WEIR_PIPELINE_FIT_ECONOMY_H

#include "pipeline/fit/batch.h"
#include "pipeline/graph/step.h"
#include "pipeline/plan.h"

/* The choices that trade speed for memory; the plan lists them as its "economies". */
typedef struct weir_economy {
    int ring_slots;
    int slice_rows; /* 0 for what the model runs best with. */
    bool frugal;    /* Use the smallest workspace. */
    weir_recomputation recomputation;
    int64_t window_bytes; /* The caller applies this one, since sessions may share their data. */
} weir_economy;

typedef struct weir_usage {
    weir_footprint feed, models;
    weir_batching batching;
    size_t excess_bytes; /* 0 if it fits. */
} weir_usage;

/* What is to be fitted, and which means are open. */
typedef struct weir_economy_problem {
    weir_status (*weigh)(const void *user, weir_economy economy, weir_usage *usage,
                         weir_error *err);
    const void *user;
    weir_economy start;  /* The fastest. */
    int normalised_rows; /* As weir_graph_normalised_rows gives them. */
    bool may_slice, may_slice_statistics;
    bool may_narrow, window_reorders;
    bool recurs; /* The model has a recurrent layer. */
} weir_economy_problem;

/* Finds the mildest economy that fits or, if none does, the one that comes closest. */
weir_status weir_economy_search(const weir_economy_problem *problem, weir_economy *economy,
                                weir_usage *usage, weir_error *err);

#endif
