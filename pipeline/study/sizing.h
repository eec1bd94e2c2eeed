/* How a study shares out its memory and its cores, worked out from every trial before the first.
 *
 * A lane is a feed and the cohort of members that it serves, in memory that all of its cohorts use
 * in turn. A dataset that fits the window has a lane for each core. One that must be streamed has
 * one lane, whose cohort runs side by side on the one stream. A GPU has one lane, whose cohort is
 * fused. */
#ifndef WEIR_PIPELINE_STUDY_SIZING_H
#define WEIR_PIPELINE_STUDY_SIZING_H

#include "pipeline/study/demand.h"
#include "pipeline/study/member.h"
#include "pipeline/study/space.h"

typedef struct weir_sizing {
    const weir_space *space;
    weir_data *data;
    const weir_context *context;
    weir_backend *backend;                /* Like those of the lanes. On a GPU it is the plan's. */
    size_t room_bytes[WEIR_MEMORY_KINDS]; /* What the budgets leave for the lanes. */
    bool fuses;

    int lanes, width;    /* `width` is the most members in a cohort. */
    int threads;         /* Of each net on the CPU. */
    int slice_rows;      /* The fewest of any trial. */
    int too_big, sliced; /* Trials that do not fit, and those that do only in micro-batches. */
    weir_footprint lane;
    weir_footprint least_lane; /* What a lane takes whichever trial it runs. */
} weir_sizing;

/* `plan` holds all but the lanes. If no trial fits, the lane is sized for the smallest, so that the
 * plan's own check says what is needed. Close the sizing even after a failure. */
weir_status weir_sizing_init(weir_sizing *sizing, const weir_space *space, weir_data *data,
                             const weir_plan *plan, const weir_context *context, weir_error *err);
void weir_sizing_close(weir_sizing *sizing);

/* Fills in how a member is to run. Its `most_together` becomes 0 if it cannot fit. */
weir_status weir_sizing_seat(const weir_sizing *sizing, weir_member *member, weir_error *err);

/* Another CPU back end for a net of this study. */
weir_status weir_sizing_open_backend(const weir_sizing *sizing, weir_backend **backend,
                                     weir_error *err);

#endif
