/* The steps around one place after another. What two places share is read and prepared once, so a
 * walk along a timeline costs the same for any lookback. */
#ifndef WEIR_PIPELINE_SERIES_CACHE_H
#define WEIR_PIPELINE_SERIES_CACHE_H

#include "pipeline/series/windows.h"

typedef struct weir_step_cache {
    /* Set before the layout. */
    const weir_timeline *timeline;
    const weir_binding *binding;
    int before, after;   /* How many steps are wanted on each side of a place. */
    weir_cutter *cutter; /* Laid out already; or NULL for steps that have only their targets. */

    int width;          /* Of a step. It begins with the targets as they are stored. */
    int64_t first, end; /* The places that are held. */
    float *steps, *stored;
} weir_step_cache;

void weir_step_cache_layout(weir_step_cache *cache, weir_arena *arena);
/* `*step` becomes that of `place`, with its neighbours around it as far as the timeline goes. They
 * hold until the next call. The places up to `until` will be asked for next, and are read ahead. */
weir_status weir_step_cache_at(weir_step_cache *cache, int64_t place, int64_t until,
                               const float **step, weir_error *err);

#endif
