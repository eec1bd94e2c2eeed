#include "pipeline/score/coverage.h"

#include "base/moments.h"

weir_intervals weir_intervals_of(const weir_quantiles *quantiles) {
    const int median = weir_quantiles_point(quantiles), last = quantiles->count - 1;
    weir_intervals found = {0};
    for (int low = 0; low < median; low++)
        for (int high = last; high > median; high--) {
            if (fabsf(quantiles->levels[low] + quantiles->levels[high] - 1) > 1e-6F) continue;
            if (found.count < WEIR_MOST_INTERVALS)
                found.pairs[found.count++] = (weir_quantile_pair){low, high};
            break;
        }
    if (found.count == 0 && median > 0 && median < last)
        found.pairs[found.count++] = (weir_quantile_pair){0, last};
    return found;
}

void weir_coverage_add(weir_coverage *coverage, const weir_quantiles *quantiles,
                       const weir_intervals *intervals, const double *values, double truth,
                       double weight) {
    coverage->total += weight;
    for (int i = 0; i < quantiles->count; i++) {
        const double level = quantiles->levels[i], excess = truth - values[i];
        coverage->at_most[i] += weight * (excess <= 0);
        coverage->pinball[i] += weight * excess * (excess > 0 ? level : level - 1);
    }
    for (int i = 0; i < intervals->count; i++) {
        const double low = values[intervals->pairs[i].low], high = values[intervals->pairs[i].high];
        coverage->inside[i] += weight * (truth >= low && truth <= high);
        coverage->width[i] += weight * (high - low);
    }
}

static json_t *describe_quantile(const weir_coverage *targets, int count,
                                 const weir_quantiles *quantiles, int place) {
    weir_moments coverage = {0}, pinball = {0};
    for (const weir_coverage *at = targets; at < targets + count; at++) {
        if (at->total == 0) continue;
        weir_moments_add(&coverage, at->at_most[place] / at->total);
        weir_moments_add(&pinball, at->pinball[place] / at->total);
    }
    return json_pack("{sf so so}", "level", weir_quantiles_level(quantiles, place), "coverage",
                     weir_json_number(weir_moments_mean(&coverage)), "pinball",
                     weir_json_number(weir_moments_mean(&pinball)));
}

static json_t *describe_interval(const weir_coverage *targets, int count,
                                 const weir_quantiles *quantiles, int place) {
    weir_moments coverage = {0}, width = {0};
    for (const weir_coverage *at = targets; at < targets + count; at++) {
        if (at->total == 0) continue;
        weir_moments_add(&coverage, at->inside[place] / at->total);
        weir_moments_add(&width, at->width[place] / at->total);
    }
    const weir_quantile_pair pair = weir_intervals_of(quantiles).pairs[place];
    return json_pack("{sf sf so so}", "low", weir_quantiles_level(quantiles, pair.low), "high",
                     weir_quantiles_level(quantiles, pair.high), "coverage",
                     weir_json_number(weir_moments_mean(&coverage)), "width",
                     weir_json_number(weir_moments_mean(&width)));
}

void weir_coverage_describe(const weir_coverage *targets, int count,
                            const weir_quantiles *quantiles, json_t **json) {
    json_t *levels = json_array(), *intervals = json_array();
    for (int i = 0; i < quantiles->count; i++)
        weir_json_push(&levels, describe_quantile(targets, count, quantiles, i));
    for (int i = 0, end = weir_intervals_of(quantiles).count; i < end; i++)
        weir_json_push(&intervals, describe_interval(targets, count, quantiles, i));
    weir_json_put(json, "quantiles", levels);
    weir_json_put(json, "intervals", intervals);
}
