/* Count, mean and spread in one pass. Sums are taken about the first value, so a column such as a
 * timestamp, whose mean dwarfs its spread, loses nothing to cancellation. */
#ifndef WEIR_BASE_MOMENTS_H
#define WEIR_BASE_MOMENTS_H

#include <math.h>
#include <stdint.h>

typedef struct weir_moments {
    int64_t count;
    double origin, sum, sum_of_squares;
    double weight; /* Of all the values; their count, unless they have weights. */
} weir_moments;

/* The weight is above 0. */
static inline void weir_moments_add_weighted(weir_moments *moments, double value, double weight) {
    if (moments->count++ == 0) moments->origin = value;
    double offset = value - moments->origin;
    moments->weight += weight;
    moments->sum += weight * offset;
    moments->sum_of_squares += weight * offset * offset;
}

static inline void weir_moments_add(weir_moments *moments, double value) {
    weir_moments_add_weighted(moments, value, 1);
}

/* NaN without values. */
static inline double weir_moments_mean(const weir_moments *moments) {
    return moments->count ? moments->origin + moments->sum / moments->weight : NAN;
}

/* Of the population: it divides by the whole weight. NaN without values. */
static inline double weir_moments_variance(const weir_moments *moments) {
    if (moments->count == 0) return NAN;
    double offset = moments->sum / moments->weight;
    return fmax(0, moments->sum_of_squares / moments->weight - offset * offset);
}

#endif
