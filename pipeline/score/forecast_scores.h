/* A forecast's scores in the targets' own units, step by step ahead, beside those of two baselines:
 * the last known value, and the value of a season earlier. Of the forecast's seasons, it is the one
 * that does best. docs/forecasting.md has the keys. */
#ifndef WEIR_PIPELINE_SCORE_FORECAST_SCORES_H
#define WEIR_PIPELINE_SCORE_FORECAST_SCORES_H

#include "pipeline/score/coverage.h"
#include "pipeline/series/cache.h"

/* What was forecast at one origin. */
typedef struct weir_forecast_at {
    const weir_series *series;
    int64_t origin;
    const double *values; /* (horizon, targets, quantiles) */
} weir_forecast_at;

typedef struct weir_forecast_scores {
    /* Set before the layout, which needs memory that is zeroed. */
    const weir_forecast *forecast;
    const weir_timeline *timeline;
    const weir_binding *binding;
    const weir_scaling *scaling;

    int64_t origins;
    int series_count;
    double
        *actual; /* (horizon, targets) after the latest origin, with NaN for what is not scored. */
    weir_step_cache cache;
    weir_intervals intervals;
    weir_coverage *coverage;                    /* (targets) */
    int season;                                 /* The place of the best, once all are added. */
    const weir_series *series;                  /* That of the latest origin. */
    struct weir_error_tally *steps;             /* (horizon, targets) */
    struct weir_forecast_target_tally *targets; /* (targets) */
} weir_forecast_scores;

void weir_forecast_scores_layout(weir_forecast_scores *scores, weir_arena *arena);
/* Scores the steps before `end_place` that have a target. Origins must come in rising order. */
weir_status weir_forecast_scores_add(weir_forecast_scores *scores, weir_forecast_at forecast,
                                     int64_t end_place, weir_error *err);
/* Once all are added. Of a longer horizon, `most_steps` are listed. NULL if memory runs out. */
json_t *weir_forecast_scores_to_json(weir_forecast_scores *scores, int most_steps);
/* The heap memory that this and its text take. */
size_t weir_forecast_scores_json_bytes(const weir_forecast *forecast, int most_steps);

#endif
