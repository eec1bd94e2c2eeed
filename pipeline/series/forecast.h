/* What a forecast is: from the last `lookback` steps of a series, its next `horizon`. The last of
 * those that are known is the origin. docs/forecasting.md says what a model is given.
 *
 * A step's channels are the targets, whether each is missing, the columns that are known only
 * afterwards, those that are known beforehand, and the calendar. The past has all of them, and the
 * future the last two kinds. */
#ifndef WEIR_PIPELINE_SERIES_FORECAST_H
#define WEIR_PIPELINE_SERIES_FORECAST_H

#include "pipeline/model/model.h"
#include "pipeline/prepare/quantiles.h"
#include "pipeline/series/timeline.h"

enum { WEIR_MOST_FORECAST_STEPS = 100000 };
enum { WEIR_MOST_SEASONS = 4, WEIR_LONGEST_SEASON = 4095 };

typedef enum weir_column_role {
    WEIR_ROLE_UNUSED, /* A part of the time, for which the calendar stands in. */
    WEIR_ROLE_PAST,
    WEIR_ROLE_KNOWN,
} weir_column_role;

/* A zeroed one is no forecast. */
typedef struct weir_forecast {
    const weir_schema *schema; /* The model's. Borrowed. */
    int lookback, horizon;
    weir_quantiles quantiles; /* If there are any, the median is among them. */
    weir_grid grid;
    bool is_grouped;
    bool marks_gaps; /* It has the channels that say whether a target is missing. */
    unsigned cycles; /* Of the calendar, as WEIR_DERIVED_ bits. */
    uint8_t *roles;  /* (features). Copies of a forecast share them. */
    /* Of a finished run: the seasons that its baseline may repeat, in steps. */
    int season_count, seasons[WEIR_MOST_SEASONS];
} weir_forecast;

static inline bool weir_options_forecast(const weir_train_options *options) {
    return options->lookback > 0 || options->horizon > 0;
}

/* All but the lookback, which trials may differ in. `earlier` is NULL, or the forecast of --init,
 * which stands in for flags that are not given. Free the forecast even after a failure. */
weir_status weir_forecast_init(weir_forecast *forecast, const weir_schema *schema,
                               const weir_timeline *timeline, const weir_train_options *options,
                               const weir_forecast *earlier, weir_error *err);
void weir_forecast_free(weir_forecast *forecast);

/* The lookback where --lookback is not given. */
int weir_forecast_choose_lookback(const weir_forecast *forecast, const weir_timeline *timeline);
/* The steps in its shortest cycle: a day, a week or a year. It is 0 without a calendar. */
int weir_forecast_season(const weir_forecast *forecast);

/* Adds a line that says what it is made from, to an input's refusal. Returns the error's status. */
weir_status weir_forecast_explain(const weir_forecast *forecast, weir_error *err);

json_t *weir_forecast_to_json(const weir_forecast *forecast);
weir_status weir_forecast_from_json(weir_forecast *forecast, const weir_schema *schema,
                                    const json_t *json, weir_error *err);
/* Adds "lookback", "horizon", "known" and "quantiles", as the flags take them. */
void weir_forecast_put_settings(const weir_forecast *forecast, json_t **settings);

/* Lists, for each channel that comes from a column, its place among a prepared row's inputs.
 * Returns how many there are; `inputs` may be NULL. */
int weir_forecast_column_inputs(const weir_forecast *forecast, weir_column_role role, int *inputs);
/* A step's channels in order, in groups that each have a "name" and a "count". */
json_t *weir_forecast_channels_to_json(const weir_forecast *forecast);
/* The same for people, as far as it fits: "sales, shop (3), calendar: day (8)". */
weir_status weir_forecast_name_channels(const weir_forecast *forecast, char *text,
                                        size_t size_bytes, weir_error *err);
weir_model_task weir_forecast_task(const weir_forecast *forecast, int format);

/* A model gives this many outputs for each target and step. */
static inline int weir_forecast_width(const weir_forecast *forecast) {
    return weir_quantiles_width(&forecast->quantiles);
}
/* Which of those is the forecast itself. */
static inline int weir_forecast_median(const weir_forecast *forecast) {
    return weir_quantiles_point(&forecast->quantiles);
}
/* Puts each target's quantiles in order, since a model's may cross. */
void weir_forecast_uncross(const weir_forecast *forecast, float *outputs);

#endif
