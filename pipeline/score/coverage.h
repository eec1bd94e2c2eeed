/* How well quantiles hold: the share of the truth at or below each, its pinball loss, and the share
 * within each interval between two. */
#ifndef WEIR_PIPELINE_SCORE_COVERAGE_H
#define WEIR_PIPELINE_SCORE_COVERAGE_H

#include "pipeline/prepare/quantiles.h"

enum { WEIR_MOST_INTERVALS = WEIR_MOST_QUANTILES / 2 };

/* Two quantiles, by their places. */
typedef struct weir_quantile_pair {
    int low, high;
} weir_quantile_pair;

typedef struct weir_intervals {
    int count;
    weir_quantile_pair pairs[WEIR_MOST_INTERVALS]; /* The widest first. */
} weir_intervals;

/* Those that leave out as much below as above or, failing that, the outermost two. */
weir_intervals weir_intervals_of(const weir_quantiles *quantiles);

/* Weighted sums over one target's values. A zeroed one has seen none. */
typedef struct weir_coverage {
    double total;
    double at_most[WEIR_MOST_QUANTILES], pinball[WEIR_MOST_QUANTILES];
    double inside[WEIR_MOST_INTERVALS], width[WEIR_MOST_INTERVALS];
} weir_coverage;

/* `values` (quantiles) are uncrossed, and in the same units as `truth`. */
void weir_coverage_add(weir_coverage *coverage, const weir_quantiles *quantiles,
                       const weir_intervals *intervals, const double *values, double truth,
                       double weight);
/* Adds "quantiles" and "intervals". Of several targets, a figure is the mean of theirs. */
void weir_coverage_describe(const weir_coverage *targets, int count,
                            const weir_quantiles *quantiles, json_t **json);

#endif
