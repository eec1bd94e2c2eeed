/* How far a forecast was trained on each series of some later input.
 *
 * A row's own hash cannot tell: under --time row it may be no more than a count that recurs all the
 * time. So a run also keeps the hashes of its steps' trails, among those of its rows. A trail is a
 * step's time, if it has one, and the last two dozen values that its series' targets have taken. */
#ifndef WEIR_PIPELINE_SPLIT_SEEN_STEPS_H
#define WEIR_PIPELINE_SPLIT_SEEN_STEPS_H

#include "pipeline/split/periods.h"
#include "pipeline/split/seen.h"

enum { WEIR_TRAIL_VALUES = 24 };

/* Start one as (weir_trail){timeline, hasher}. A value that repeats counts once, with its length.
 */
typedef struct weir_trail {
    const weir_timeline *timeline;
    const weir_hasher *hasher;
    const weir_series *series;
    uint64_t value, repeats;
    uint64_t earlier[WEIR_TRAIL_VALUES], hash_of_earlier;
    int64_t changes;
} weir_trail;

/* Takes the next row that has a target. False if its series is still too short for a trail. */
bool weir_trail_follow(weir_trail *trail, const weir_period_row *row, uint64_t *hash);

/* Fills `ends` (series) with the place of each one's first step that came after its training. Where
 * the run has only a sample of the hashes, a step that is in doubt counts as trained on. It takes
 * weir_seen_bytes and weir_periods_visit_bytes from the heap. */
weir_status weir_seen_steps_find(const weir_run *run, const weir_timeline *timeline, int64_t *ends,
                                 const weir_context *context, weir_error *err);

#endif
