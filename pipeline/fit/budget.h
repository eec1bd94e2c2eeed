/* Fitting a training into its budget by the cheapest of the means in docs/memory.md. */
#ifndef WEIR_PIPELINE_FIT_BUDGET_H
#define WEIR_PIPELINE_FIT_BUDGET_H

#include "pipeline/fit/session.h"

/* What a training comes to under an economy. */
typedef struct weir_weighing {
    size_t excess_bytes; /* Over the budgets, both together. */
    int batch_rows, slice_rows;
} weir_weighing;

/* An implementation embeds this first. */
typedef struct weir_scales {
    weir_status (*weigh)(struct weir_scales *self, weir_economy economy, weir_weighing *weighing,
                         weir_error *err);
    const weir_model *model;
    /* What may be changed besides all that leaves every bit of the result as it is. */
    bool may_slice, may_slice_statistics;
    bool may_narrow_window, window_is_harmless;
} weir_scales;

/* Starts from `*economy`. If nothing fits, `*excess_bytes` is above 0, and the economy is the one
 * that came closest. */
weir_status weir_economy_choose(weir_scales *scales, weir_economy *economy, size_t *excess_bytes,
                                weir_error *err);

/* What was given up and about what that costs, for a lone learner's trainer: an array of objects
 * with a "name", a "detail" and "changes_result". */
json_t *weir_economy_describe(const weir_trainer *trainer);

#endif
