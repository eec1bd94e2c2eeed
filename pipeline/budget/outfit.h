/* A lone training and its plan, fitted to the budget. */
#ifndef WEIR_PIPELINE_BUDGET_OUTFIT_H
#define WEIR_PIPELINE_BUDGET_OUTFIT_H

#include "pipeline/fit/budget.h"

typedef struct weir_outfit {
    weir_scales scales;
    /* Set before the fitting. */
    weir_data *data;
    const weir_settings *settings;
    const weir_ranks *ranks;
    weir_plan empty; /* As weir_plan_begin left it. */
    /* A training that resumes keeps the choices that decide its bits; 0 leaves them open. */
    int kept_slice_rows;
    int64_t kept_window_bytes;

    weir_economy economy;
    weir_trainer trainer;
    weir_plan plan;
} weir_outfit;

/* Leaves the trainer and the plan at the economy that fits, or else that came closest. Close the
 * trainer even after a failure. */
weir_status weir_outfit_fit(weir_outfit *outfit, weir_error *err);
/* Likewise, at an economy of the caller's. */
weir_status weir_outfit_set(weir_outfit *outfit, weir_economy economy, weir_error *err);
/* Counts or carves. */
void weir_outfit_layout(weir_outfit *outfit);

#endif
