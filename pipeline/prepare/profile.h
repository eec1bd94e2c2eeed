/* One column of numbers over the training rows, and the scale that suits it, in fixed memory.
 *
 * The first pass takes its moments and a sample. The sample gives a fence round the bulk of the
 * values. If all lie within it, as they mostly do, the column is standardised plainly. Otherwise a
 * second pass measures it without those outside, and asks whether a target follows them: a typo
 * leaves the target as it was, whereas the largest city does have the most cases. */
#ifndef WEIR_PIPELINE_PREPARE_PROFILE_H
#define WEIR_PIPELINE_PREPARE_PROFILE_H

#include <stdbool.h>

#include "base/moments.h"

typedef struct weir_interval {
    float low, high;
} weir_interval;

#define WEIR_NO_VALUES ((weir_interval){INFINITY, -INFINITY})

/* NaN leaves it as it is. */
static inline void weir_interval_cover(weir_interval *interval, float value) {
    if (value < interval->low) interval->low = value;
    if (value > interval->high) interval->high = value;
}

/* Sums for a target's correlation with the column. Each product is of distances from origins. */
typedef struct weir_covariance {
    weir_moments target;
    double raw_products, fenced_products;
} weir_covariance;

/* The ends of the bins that cut a column's values into parts of about equal importance. */
typedef struct weir_knots {
    float *at; /* (capacity), in rising order. */
    int capacity, count;
} weir_knots;

typedef struct weir_profile {
    /* Set before weir_profile_begin. */
    float *sample;                /* (capacity) */
    int capacity;                 /* Even; 0 for no sample, and so no fence. */
    weir_covariance *covariances; /* (targets) */
    int targets;
    weir_knots knots; /* Their capacity is 0 if none are wanted. */

    weir_moments all;
    weir_interval range;
    /* Repeats of the first value are counted and not sampled, since a column that is mostly one
     * value would leave no room for the others. Each sampled value stands for `stride` others. */
    int64_t others, next_sampled, stride;
    int sampled;

    bool is_flat; /* Constant, but for rounding noise or for one row. */
    float median;
    weir_interval fence;

    /* From the second pass. */
    weir_moments inside, fenced; /* The second has the values outside as well, at the fence. */
    weir_interval inside_range;
    int64_t below, above;
    float nearest_outside; /* Its distance from the median. */
} weir_profile;

void weir_profile_begin(weir_profile *profile);
/* These two ignore NaN. */
void weir_profile_add(weir_profile *profile, float value);
void weir_profile_add_again(weir_profile *profile, float value, const float *targets);

/* Ends the first pass, and places any knots. A target's fence lies much farther out than an
 * input's. */
void weir_profile_place_fence(weir_profile *profile, bool is_target);

static inline bool weir_profile_has_outliers(const weir_profile *profile) {
    return profile->range.low < profile->fence.low || profile->range.high > profile->fence.high;
}

/* After the second pass, of a profile that has outliers: */

/* Whether a target correlates clearly better with the values as they are than with fenced ones. */
bool weir_profile_is_followed(const weir_profile *profile);
/* Whether they are so few, and so far from all the rest, that they can only be mistakes. */
bool weir_profile_has_strays(const weir_profile *profile);
/* The moments with each of them moved to the nearest value inside the fence. */
weir_moments weir_profile_winsorised(const weir_profile *profile);

#endif
