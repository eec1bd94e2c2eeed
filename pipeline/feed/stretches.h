/* A forecast's windows, as the feed delivers them. They are cut from stretches of prepared steps,
 * so that a step is held once and not once for each window that has it.
 *
 * A timeline that fits in --window is one stretch, which is prepared once. Otherwise a pass takes
 * the stretches in a random order, as many at a time as fit, and shuffles their windows. */
#ifndef WEIR_PIPELINE_FEED_STRETCHES_H
#define WEIR_PIPELINE_FEED_STRETCHES_H

#include "pipeline/feed/pass.h"
#include "pipeline/prepare/scaler.h"
#include "pipeline/series/windows.h"
#include "pipeline/split/periods.h"

typedef struct weir_stretches {
    /* Set before the layout. */
    weir_cutter cutter;
    weir_periods periods;
    int64_t window_bytes;

    float *units;    /* (series, targets), as a window's request takes them; or NULL. */
    int64_t origins; /* In a stretch. It also has the steps that their windows reach. */
    int64_t stretch_steps, count;
    int per_span;
    int64_t *held; /* (per_span): the number of the stretch that each buffer holds, or -1. */
    float *steps;  /* (per_span, stretch_steps, channels) */

    /* The pass in progress. */
    weir_pass_config config;
    weir_permutation order, shuffle; /* Of all stretches, and of the origins of those in hand. */
    int64_t next_stretch;
    uint64_t next_origin;
} weir_stretches;

void weir_stretches_layout(weir_stretches *self, weir_plan *plan);
void weir_stretches_open(weir_stretches *self);
/* Fits the scaling to the training period, with `scaler` and for each series. */
weir_status weir_stretches_survey(weir_stretches *self, weir_scaler *scaler,
                                  const weir_context *context, weir_error *err);

/* The subset is one of the periods'. */
void weir_stretches_begin_pass(weir_stretches *self, weir_pass_config config);
/* The pass's next window, which must exist. It holds until the next call. */
weir_status weir_stretches_take(weir_stretches *self, weir_cut *window, weir_error *err);
/* Takes it, and writes what a model is given and should give. It is only passed over if `x` is
 * NULL. */
weir_status weir_stretches_next(weir_stretches *self, float *x, float *y, weir_error *err);

#endif
