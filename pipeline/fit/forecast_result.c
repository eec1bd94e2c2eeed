#include "pipeline/fit/forecast_result.h"

#include "pipeline/split/season.h"

enum { EXAMPLES = 6, MOST_POINTS = 168, MOST_BANDS = 2, MOST_LISTED_STEPS = 96 };

typedef struct validation {
    weir_result_saving saving;
    const weir_feed *feed;
    const weir_stretches *stretches; /* Those that are validated on. */
    weir_forecast_scores scores;
    int64_t next_place;
    double *values; /* One forecast. */
    json_t *examples;
} validation;

static validation validation_of(const weir_feed *feed, const weir_forecast *forecast) {
    const weir_stretches *stretches =
        weir_data_has_val(feed->data) ? &feed->val_stretches : &feed->stretches;
    const weir_cutter *cutter = &stretches->cutter;
    return (validation){.feed = feed,
                        .stretches = stretches,
                        .scores = {forecast, cutter->timeline, cutter->binding, cutter->scaling}};
}

static void lay_out(validation *self, weir_arena *arena) {
    weir_forecast_scores_layout(&self->scores, arena);
    self->values = weir_arena_take(arena, self->stretches->cutter.task.outputs, sizeof(double));
}

static size_t layout_bytes(validation self) {
    weir_arena counter = {0};
    lay_out(&self, &counter);
    return counter.used_bytes;
}

size_t weir_forecast_result_bytes(const weir_feed *feed) {
    weir_forecast forecast = feed->rule.forecast;
    forecast.seasons[forecast.season_count++] = WEIR_LONGEST_SEASON;
    return weir_season_bytes(&feed->stretches.cutter) +
           layout_bytes(validation_of(feed, &forecast)) +
           weir_forecast_scores_json_bytes(&forecast, MOST_LISTED_STEPS);
}

/* One target around an origin. A long horizon has a point for only every `stride`th step. */
typedef struct example {
    const validation *validation;
    int target, stride;
} example;

/* `values` has `width` for each step and target. */
static json_t *ahead_to_json(example of, const double *values, size_t width) {
    const weir_forecast *forecast = of.validation->scores.forecast;
    json_t *list = json_array();
    for (size_t i = of.stride - 1; i < (size_t)forecast->horizon; i += of.stride)
        weir_json_push(
            &list,
            weir_json_number(values[(i * forecast->schema->target_count + of.target) * width]));
    return list;
}

/* It ends with the origin. */
static json_t *past_to_json(example of, const float *step) {
    const weir_forecast_scores *scores = &of.validation->scores;
    const weir_forecast *forecast = scores->forecast;
    const int shown = WEIR_MIN(WEIR_MAX(2 * forecast->horizon, 24), forecast->lookback - 1);
    json_t *list = json_array();
    for (int64_t back = WEIR_MIN(shown / of.stride, MOST_POINTS); back >= 0; back--)
        weir_json_push(&list,
                       weir_json_number(step[of.target - back * of.stride * scores->cache.width] +
                                        scores->binding->target_offsets[of.target]));
    return list;
}

/* The widest interval and the narrowest. */
static json_t *bands_to_json(example of, const double *values) {
    const weir_forecast_scores *scores = &of.validation->scores;
    const weir_forecast *forecast = scores->forecast;
    json_t *bands = json_array();
    for (int i = 0; i < WEIR_MIN(scores->intervals.count, MOST_BANDS); i++) {
        const weir_quantile_pair pair =
            scores->intervals.pairs[i ? scores->intervals.count - 1 : 0];
        const double share = weir_quantiles_level(&forecast->quantiles, pair.high) -
                             weir_quantiles_level(&forecast->quantiles, pair.low);
        weir_json_push(&bands,
                       json_pack("{sf so so}", "share", share, "low",
                                 ahead_to_json(of, values + pair.low, forecast->quantiles.count),
                                 "high",
                                 ahead_to_json(of, values + pair.high, forecast->quantiles.count)));
    }
    return bands;
}

/* Of the forecast that has just been scored. The targets take turns. */
static weir_status add_example(validation *self, weir_forecast_at made, weir_error *err) {
    const weir_forecast *forecast = self->scores.forecast;
    const weir_timeline *timeline = self->scores.timeline;
    const example of = {self, (int)json_array_size(self->examples) % forecast->schema->target_count,
                        (int)weir_divide_up(forecast->horizon, MOST_POINTS)};
    const float *step = NULL;
    WEIR_TRY(weir_step_cache_at(&self->scores.cache, made.origin, made.origin, &step, err));
    const weir_phrase time =
        weir_timeline_time_text(timeline, made.series, made.origin - made.series->first_place);
    weir_json_push(&self->examples,
                   json_pack("{so so ss si so so so so}", "target",
                             weir_json_text(forecast->schema->targets[of.target].name), "series",
                             weir_json_text(weir_timeline_series_name(timeline, made.series).text),
                             "origin", time.text, "stride", of.stride, "past",
                             past_to_json(of, step), "actual",
                             ahead_to_json(of, self->scores.actual, 1), "predicted",
                             ahead_to_json(of, made.values + weir_forecast_median(forecast),
                                           weir_forecast_width(forecast)),
                             "bands", bands_to_json(of, made.values)));
    return WEIR_OK;
}

/* The examples are spread evenly over the windows. One is put off for a whole horizon to show, but
 * not until the next is due. */
static bool is_an_example(const validation *self, int64_t steps_left) {
    const int64_t due = self->scores.origins * EXAMPLES, windows = self->feed->val_rows;
    const int64_t made = (int64_t)json_array_size(self->examples);
    return due > made * windows &&
           (steps_left >= self->scores.forecast->horizon || due >= (made + 1) * windows);
}

static weir_status add_window(void *user, const weir_visited_row *row, weir_error *err) {
    validation *self = user;
    const weir_periods *periods = &self->stretches->periods;
    while (!weir_subset_has(weir_periods_subset(periods, WEIR_SIDE_VALIDATION), self->next_place))
        self->next_place++;
    const int64_t origin = self->next_place++;
    const weir_forecast_at made = {weir_timeline_series_at(periods->timeline, origin), origin,
                                   self->values};
    const int64_t end = weir_periods_end(periods, made.series, WEIR_SIDE_VALIDATION);
    weir_cutter_undo(&self->stretches->cutter, row->inputs, row->outputs, self->values);
    WEIR_TRY(weir_forecast_scores_add(&self->scores, made, end, err));
    if (is_an_example(self, end - 1 - origin)) WEIR_TRY(add_example(self, made, err));
    if (!self->saving.visit_forecast) return WEIR_OK;
    return self->saving.visit_forecast(self->saving.user, self->feed, made, self->scores.actual,
                                       err);
}

static weir_status validate(validation *self, weir_session *session, json_t **json,
                            weir_error *err) {
    WEIR_TRY(weir_session_validate_best(session, self->saving.feeder, add_window, self, err));
    *json = weir_forecast_scores_to_json(&self->scores, MOST_LISTED_STEPS);
    weir_json_put(json, "examples", json_incref(self->examples));
    return *json ? WEIR_OK : weir_fail_memory(err);
}

weir_status weir_forecast_result(weir_session *session, weir_result_saving saving,
                                 weir_forecast *forecast, json_t **json, weir_error *err) {
    const weir_feed *feed = weir_session_state_of(session, 0).feed;
    const weir_stretches *trained = &feed->stretches;
    *forecast = feed->rule.forecast;
    WEIR_TRY(weir_season_find(&trained->periods, &trained->cutter, trained->units, forecast, err));
    if (feed->val_rows == 0) return WEIR_OK;
    validation self = validation_of(feed, forecast);
    weir_arena memory = {0};
    WEIR_TRY(weir_arena_open(&memory, layout_bytes(self), err));
    lay_out(&self, &memory);
    self.saving = saving;
    self.examples = json_array();
    const weir_status status = validate(&self, session, json, err);
    json_decref(self.examples);
    weir_arena_close(&memory);
    return status;
}
