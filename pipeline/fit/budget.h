/* Weighing a training against the memory budget, so that economy.h can make it fit.
 * A training is weighed by laying out a session for it, which allocates nothing. */
#ifndef WEIR_PIPELINE_FIT_BUDGET_H
#define WEIR_PIPELINE_FIT_BUDGET_H

#include "pipeline/fit/session.h"

typedef struct weir_budget {
    weir_data *data;
    weir_backend *backend;
    size_t room_bytes[WEIR_MEMORY_KINDS]; /* What is left for sessions. */
    weir_distributed *distributed;        /* May be NULL. */
    /* A training that resumes must keep the choices that decide its bits; 0 leaves them open. */
    int kept_slice_rows;
    int64_t kept_window_bytes;
    /* A study's trials share one shuffle window, which the study counts. Their scores must be
     * comparable, so no economy that changes the result is used. */
    bool for_study;
    weir_footprint reserved; /* A study's worker has at least this, whichever trial it runs. */
} weir_budget;

/* What `plan` leaves of its budgets. */
weir_budget weir_budget_left_by(const weir_plan *plan, weir_data *data);
/* How far `copies` of a footprint are over the budget, in host and device memory together. */
size_t weir_budget_excess(const weir_budget *budget, weir_footprint footprint, int copies);

/* Weighs a session of `count` fused models like this one. */
weir_status weir_budget_weigh(const weir_budget *budget, const weir_settings *settings,
                              weir_economy economy, int count, weir_usage *usage, weir_error *err);
/* Finds the mildest economy with which one model fits or, if none does, the one that comes closest.
 * Except in a study, the data's window is left at that economy's size. */
weir_status weir_budget_fit(const weir_budget *budget, const weir_settings *settings,
                            weir_economy *economy, weir_usage *usage, weir_error *err);

/* What a model's economy gives up, and about what that costs: an array of objects with a "name", a
 * "detail" and "changes_result". */
json_t *weir_economy_describe(const weir_session_state *state);

#endif
