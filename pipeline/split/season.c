#include "pipeline/split/season.h"

#include "pipeline/series/cache.h"

/* A long timeline is sampled, in blocks, so that no more pairs of values than this are compared. */
enum { MOST_PAIRS = 1 << 24, BLOCK_PLACES = 256, LEAST_PAIRS = 8 };

/* A cycle's lag must change less than this share of what some shorter lag does. */
#define DIP 0.85

typedef struct search {
    const weir_cutter *cutter;
    int longest; /* Season. The lags go on to those that its last step ahead needs. */
    weir_step_cache cache;
    double *changes; /* (lags + 1): the absolute changes over each lag, summed and then averaged. */
    int *pairs;      /* Likewise, their numbers. */
} search;

static void lay_out(search *self, weir_arena *arena) {
    const weir_forecast *forecast = self->cutter->forecast;
    self->longest = WEIR_MAX(forecast->lookback, weir_forecast_season(forecast));
    self->longest = WEIR_MIN(self->longest, WEIR_LONGEST_SEASON);
    const int lags = WEIR_MIN(self->longest + forecast->horizon, WEIR_LONGEST_SEASON + 1);
    self->cache = (weir_step_cache){self->cutter->timeline, self->cutter->binding, lags};
    weir_step_cache_layout(&self->cache, arena);
    self->changes = weir_arena_take(arena, lags + 1, sizeof *self->changes);
    self->pairs = weir_arena_take(arena, lags + 1, sizeof *self->pairs);
}

size_t weir_season_bytes(const weir_cutter *cutter) {
    weir_arena counter = {0};
    lay_out(&(search){cutter}, &counter);
    return counter.used_bytes;
}

static void add_changes(search *self, const float *value, int64_t lags, float unit) {
    for (int64_t lag = 1; unit > 0 && lag <= lags; lag++) {
        const double change = fabs((double)*value - value[-lag * self->cache.width]) / unit;
        if (isnan(change)) continue;
        self->changes[lag] += change;
        self->pairs[lag]++;
    }
}

static weir_status measure(search *self, const weir_periods *periods, const float *units,
                           weir_error *err) {
    const weir_timeline *timeline = periods->timeline;
    const int64_t targets = self->cache.width, lags = self->cache.before;
    const int64_t stride = weir_divide_up(timeline->places * lags * targets, MOST_PAIRS);
    for (int64_t first = 0; first < timeline->places; first += stride * BLOCK_PLACES) {
        const int64_t end = WEIR_MIN(first + BLOCK_PLACES, timeline->places);
        for (int64_t place = first; place < end; place++) {
            const weir_series *series = weir_timeline_series_at(timeline, place);
            if (place >= weir_periods_end(periods, series, WEIR_SIDE_TRAINING)) continue;
            const float *step = NULL, *unit = units ? units + (series - timeline->series) * targets
                                                    : self->cutter->scaling->targets.std;
            WEIR_TRY(weir_step_cache_at(&self->cache, place, end - 1, &step, err));
            for (int i = 0; i < targets; i++)
                add_changes(self, step + i, WEIR_MIN(lags, place - series->first_place), unit[i]);
        }
    }
    for (int lag = 1; lag <= lags; lag++)
        self->changes[lag] =
            self->pairs[lag] >= LEAST_PAIRS ? self->changes[lag] / self->pairs[lag] : NAN;
    return WEIR_OK;
}

/* The mean error of repeating the last season over the horizon. */
static double error_of(const search *self, int season) {
    const int horizon = self->cutter->forecast->horizon;
    double sum = 0, change = self->changes[season];
    for (int lag = season; lag - season < horizon; lag += season) {
        if (lag <= self->cache.before && !isnan(self->changes[lag])) change = self->changes[lag];
        sum += change * WEIR_MIN(season, horizon - (lag - season));
    }
    return sum / horizon;
}

static bool is_of_the_calendar(const weir_forecast *forecast, int season) {
    const int shortest = weir_forecast_season(forecast);
    return season == shortest ||
           (season == 7 * shortest && weir_grid_step_days(forecast->grid) < 0.9);
}

static void choose(const search *self, weir_forecast *found) {
    const double *changes = self->changes;
    double largest = -INFINITY, errors[WEIR_MOST_SEASONS] = {0}; /* They rise. */
    found->season_count = 0;
    for (int season = 2; season <= self->longest; season++) {
        largest = fmax(largest, changes[season - 1]);
        const bool dips = changes[season] < DIP * largest &&
                          changes[season] < changes[season - 1] &&
                          !(changes[season] > changes[season + 1]);
        if (!dips && !is_of_the_calendar(self->cutter->forecast, season)) continue;
        const double error = error_of(self, season);
        int at = found->season_count;
        if (isnan(error) || (at == WEIR_MOST_SEASONS && error >= errors[--at])) continue;
        found->season_count = at + 1;
        for (; at > 0 && errors[at - 1] > error; at--) {
            errors[at] = errors[at - 1];
            found->seasons[at] = found->seasons[at - 1];
        }
        errors[at] = error;
        found->seasons[at] = season;
    }
}

weir_status weir_season_find(const weir_periods *periods, const weir_cutter *cutter,
                             const float *units, weir_forecast *found, weir_error *err) {
    search self = {cutter};
    weir_arena memory = {0};
    WEIR_TRY(weir_arena_open(&memory, weir_season_bytes(cutter), err));
    lay_out(&self, &memory);
    const weir_status status = measure(&self, periods, units, err);
    if (status == WEIR_OK) choose(&self, found);
    weir_arena_close(&memory);
    return status;
}
