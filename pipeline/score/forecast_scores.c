#include "pipeline/score/forecast_scores.h"

/* Whose forecast an error is of. */
enum { MODEL, LAST_VALUE, FIRST_SEASON, METHODS = FIRST_SEASON + WEIR_MOST_SEASONS };

typedef struct weir_error_tally {
    int64_t count;
    double absolute[METHODS], squared[METHODS];
} error_tally;

typedef struct weir_forecast_target_tally {
    error_tally all, of_series;
    weir_moments truth;
    weir_moments changes;         /* From step to step of the series, before its first origin. */
    weir_moments scaled[METHODS]; /* Each series' mean error, over its mean change. */
} target_tally;

static int target_count(const weir_forecast_scores *self) { return self->binding->targets; }

void weir_forecast_scores_layout(weir_forecast_scores *scores, weir_arena *arena) {
    const weir_forecast *forecast = scores->forecast;
    const size_t values = (size_t)forecast->horizon * target_count(scores);
    int before = forecast->lookback;
    for (int i = 0; i < forecast->season_count; i++)
        before = WEIR_MAX(before, forecast->seasons[i]);
    scores->cache = (weir_step_cache){scores->timeline, scores->binding, before, forecast->horizon};
    weir_step_cache_layout(&scores->cache, arena);
    scores->actual = weir_arena_take(arena, values, sizeof *scores->actual);
    scores->steps = weir_arena_take(arena, values, sizeof *scores->steps);
    scores->targets = weir_arena_take(arena, target_count(scores), sizeof *scores->targets);
    scores->coverage = weir_arena_take(arena, target_count(scores), sizeof *scores->coverage);
    scores->intervals = weir_intervals_of(&forecast->quantiles);
}

/* ---- Adding --------------------------------------------------------------------------------- */

static void end_series(weir_forecast_scores *self) {
    for (target_tally *at = self->targets; at < self->targets + target_count(self); at++) {
        const double change = weir_moments_mean(&at->changes);
        for (int i = 0; change > 0 && at->of_series.count > 0 && i < METHODS; i++)
            weir_moments_add(&at->scaled[i],
                             at->of_series.absolute[i] / (double)at->of_series.count / change);
        at->of_series = (error_tally){0};
        at->changes = (weir_moments){0};
    }
}

static weir_status begin_series(weir_forecast_scores *self, weir_forecast_at first,
                                weir_error *err) {
    end_series(self);
    self->series = first.series;
    self->series_count++;
    for (int64_t place = first.series->first_place + 1; place <= first.origin; place++) {
        const float *step = NULL;
        WEIR_TRY(weir_step_cache_at(&self->cache, place, first.origin, &step, err));
        for (int i = 0; i < target_count(self); i++) {
            const double change = fabs((double)step[i] - step[i - target_count(self)]);
            if (!isnan(change)) weir_moments_add(&self->targets[i].changes, change);
        }
    }
    return WEIR_OK;
}

/* One target's values up to an origin, as they are stored. */
typedef struct history {
    const float *latest;
    int64_t width, steps;
} history;

/* The first that is known, looking `back` steps back and then `stride` further each time. */
static double look_back(history past, int64_t back, int stride, double otherwise) {
    for (; back < past.steps; back += stride)
        if (!isnan(past.latest[-back * past.width])) return past.latest[-back * past.width];
    return otherwise;
}

static void add_errors(error_tally *tally, const double errors[METHODS]) {
    tally->count++;
    for (int i = 0; i < METHODS; i++) {
        tally->absolute[i] += fabs(errors[i]);
        tally->squared[i] += errors[i] * errors[i];
    }
}

static void add_target(weir_forecast_scores *self, weir_forecast_at made, int64_t end_place,
                       const float *step, int target) {
    const weir_forecast *forecast = self->forecast;
    const int64_t targets = target_count(self);
    const int median = weir_forecast_median(forecast);
    const double offset = self->binding->target_offsets[target];
    const history past = {step + target, targets,
                          WEIR_MIN(self->cache.before, made.origin + 1 - made.series->first_place)};
    const double last = look_back(past, 0, 1, self->scaling->targets.mean[target] - offset);
    target_tally *tally = &self->targets[target];
    for (int64_t ahead = 1, at = target; ahead <= forecast->horizon; ahead++, at += targets) {
        const double stored = made.origin + ahead < end_place ? past.latest[ahead * targets] : NAN;
        const double truth = self->actual[at] = stored + offset;
        if (isnan(truth)) continue;
        const double *values = made.values + at * weir_forecast_width(forecast);
        double errors[METHODS] = {values[median] - truth, last - stored};
        for (int i = 0; i < forecast->season_count; i++) {
            const int season = forecast->seasons[i];
            errors[FIRST_SEASON + i] =
                look_back(past, season - 1 - (ahead - 1) % season, season, last) - stored;
        }
        add_errors(&self->steps[at], errors);
        add_errors(&tally->all, errors);
        add_errors(&tally->of_series, errors);
        weir_moments_add(&tally->truth, stored);
        weir_coverage_add(&self->coverage[target], &forecast->quantiles, &self->intervals, values,
                          truth, 1);
    }
}

weir_status weir_forecast_scores_add(weir_forecast_scores *scores, weir_forecast_at forecast,
                                     int64_t end_place, weir_error *err) {
    if (forecast.series != scores->series) WEIR_TRY(begin_series(scores, forecast, err));
    const float *step = NULL;
    WEIR_TRY(weir_step_cache_at(&scores->cache, forecast.origin, end_place, &step, err));
    for (int i = 0; i < target_count(scores); i++) add_target(scores, forecast, end_place, step, i);
    scores->origins++;
    return WEIR_OK;
}

/* ---- Describing. Of several targets, a figure is the mean of theirs. --------------------------
 */

/* Some of the targets, at one step ahead or at all. */
typedef struct selection {
    const weir_forecast_scores *scores;
    int first, end;
    int ahead; /* 0 for all steps. */
} selection;

static void put_number(json_t **json, const char *key, double value) {
    weir_json_put(json, key, weir_json_number(value));
}

static void add_known(weir_moments *mean, double value) {
    if (isfinite(value)) weir_moments_add(mean, value);
}

static const error_tally *errors_of(selection of, int target) {
    const weir_forecast_scores *self = of.scores;
    return of.ahead ? &self->steps[(size_t)(of.ahead - 1) * target_count(self) + target]
                    : &self->targets[target].all;
}

static json_t *describe_method(selection of, int method) {
    weir_moments absolute = {0}, squared = {0}, r2 = {0}, scaled = {0};
    for (int i = of.first; i < of.end; i++) {
        const error_tally *errors = errors_of(of, i);
        const target_tally *target = &of.scores->targets[i];
        const double square = errors->squared[method] / (double)errors->count;
        add_known(&absolute, errors->absolute[method] / (double)errors->count);
        add_known(&squared, square);
        add_known(&r2, 1 - square / weir_moments_variance(&target->truth));
        add_known(&scaled, weir_moments_mean(&target->scaled[method]));
    }
    json_t *json = json_object();
    put_number(&json, "rmse", sqrt(weir_moments_mean(&squared)));
    put_number(&json, "mae", weir_moments_mean(&absolute));
    if (of.ahead) return json;
    put_number(&json, "r2", weir_moments_mean(&r2));
    put_number(&json, "mase", weir_moments_mean(&scaled));
    return json;
}

static json_t *describe_errors(selection of) {
    json_t *json = describe_method(of, MODEL);
    int64_t values = 0;
    for (int i = of.first; i < of.end; i++) values += errors_of(of, i)->count;
    weir_json_put(&json, "values", json_integer(values));
    weir_json_put(&json, "baseline", describe_method(of, LAST_VALUE));
    weir_json_put(&json, "seasonal_baseline",
                  of.scores->forecast->season_count
                      ? describe_method(of, FIRST_SEASON + of.scores->season)
                      : json_null());
    return json;
}

static json_t *describe_all_steps(selection of) {
    json_t *json = describe_errors(of);
    weir_coverage_describe(of.scores->coverage + of.first, of.end - of.first,
                           &of.scores->forecast->quantiles, &json);
    return json;
}

static json_t *describe_steps(const weir_forecast_scores *self, int most) {
    const int64_t horizon = self->forecast->horizon, count = WEIR_MIN(horizon, most);
    json_t *steps = json_array();
    for (int64_t i = 0; i < count; i++) {
        const int ahead = (int)(1 + i * (horizon - 1) / WEIR_MAX(count - 1, 1));
        json_t *step = describe_errors((selection){self, 0, target_count(self), ahead});
        weir_json_put(&step, "step", json_integer(ahead));
        weir_json_push(&steps, step);
    }
    return steps;
}

static void choose_season(weir_forecast_scores *self) {
    double least = INFINITY;
    for (int i = 0; i < self->forecast->season_count; i++) {
        double sum = 0;
        for (const target_tally *at = self->targets; at < self->targets + target_count(self); at++)
            sum += at->all.absolute[FIRST_SEASON + i] / (double)WEIR_MAX(at->all.count, 1);
        if (sum < least) self->season = i;
        least = fmin(least, sum);
    }
}

json_t *weir_forecast_scores_to_json(weir_forecast_scores *scores, int most_steps) {
    const weir_forecast *forecast = scores->forecast;
    end_series(scores);
    choose_season(scores);
    json_t *json = describe_all_steps((selection){scores, 0, target_count(scores)});
    json_t *targets = json_array();
    for (int i = 0; i < target_count(scores); i++) {
        json_t *target = describe_all_steps((selection){scores, i, i + 1});
        weir_json_put(&target, "name", weir_json_text(forecast->schema->targets[i].name));
        weir_json_push(&targets, target);
    }
    weir_json_put(&json, "rows", json_integer(scores->origins));
    weir_json_put(&json, "series", json_integer(scores->series_count));
    weir_json_put(&json, "horizon", json_integer(forecast->horizon));
    weir_json_put(&json, "season",
                  forecast->season_count ? json_integer(forecast->seasons[scores->season])
                                         : json_null());
    weir_json_put(&json, "steps", describe_steps(scores, most_steps));
    weir_json_put(&json, "targets", targets);
    return json;
}

size_t weir_forecast_scores_json_bytes(const weir_forecast *forecast, int most_steps) {
    enum { OBJECT_BYTES = 1280, LISTED_METHODS = 3 };
    const size_t of_target = LISTED_METHODS + 2 * (size_t)forecast->quantiles.count + 1;
    return OBJECT_BYTES * (LISTED_METHODS * (size_t)WEIR_MIN(forecast->horizon, most_steps) +
                           of_target * (forecast->schema->target_count + 1));
}
