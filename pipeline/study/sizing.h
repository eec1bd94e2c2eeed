/* How a study divides its memory and its cores. Every trial is weighed before the first one runs.
 *
 * A worker runs one session after another in the same memory, each for a group of trainings. If the
 * dataset fits the shuffle window, there is a worker for each core, with groups of one. If it must
 * be streamed, there is one worker, whose group runs side by side on the one stream. A GPU has one
 * worker, whose group is fused into one net. */
#ifndef WEIR_PIPELINE_STUDY_SIZING_H
#define WEIR_PIPELINE_STUDY_SIZING_H

#include "pipeline/fit/budget.h"
#include "pipeline/study/trial.h"

typedef struct weir_sizing {
    const weir_space *space;
    const weir_context *context;
    weir_budget budget; /* For the workers. Its back end is like theirs; on a GPU, the plan's. */
    bool fuses;

    int workers, group_size; /* The most trainings in a group. */
    int threads;             /* Of each net on the CPU. */
    int slice_rows;          /* The fewest of any trial. */
    int too_big, sliced;     /* Trials that do not fit, and those that do only in micro-batches. */
    weir_footprint worker;
} weir_sizing;

/* `plan` holds all but the workers. If no trial fits, a worker is sized for the smallest, so that
 * the plan's own check says what is needed. Close the sizing even after a failure. */
weir_status weir_sizing_init(weir_sizing *sizing, const weir_space *space, weir_data *data,
                             const weir_plan *plan, const weir_context *context, weir_error *err);
void weir_sizing_close(weir_sizing *sizing);

/* Fills in how a training is to run. */
weir_status weir_sizing_apply(const weir_sizing *sizing, weir_training *training, weir_error *err);

/* Another CPU back end for a net of this study. */
weir_status weir_sizing_open_backend(const weir_sizing *sizing, weir_backend **backend,
                                     weir_error *err);

#endif
