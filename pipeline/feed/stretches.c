#include "pipeline/feed/stretches.h"

#include <assert.h>
#include <float.h>
#include <stdlib.h>
#include <string.h>

enum { LEAST_ORIGINS = 256, MOST_PER_SPAN = 1 << 16 };

static const weir_timeline *timeline_of(const weir_stretches *self) {
    return self->cutter.timeline;
}

static int target_count(const weir_stretches *self) { return self->cutter.task.forecast.targets; }

void weir_stretches_layout(weir_stretches *self, weir_plan *plan) {
    const weir_timeline *timeline = timeline_of(self);
    const weir_forecast *forecast = self->cutter.forecast;
    weir_arena *host = weir_plan_host(plan);
    weir_cutter_layout(&self->cutter, host);
    weir_periods_layout(&self->periods, host);
    if (forecast->is_grouped && !self->periods.whole) /* Another program has no use for them. */
        self->units =
            weir_arena_take(host, timeline->series_count, target_count(self) * sizeof(float));
    weir_plan_name(plan, "split and scaling", "a bit or two for each row");

    const size_t step_bytes = self->cutter.channels * sizeof(float);
    const int64_t fitting = self->window_bytes / (int64_t)step_bytes;
    const int64_t reach = forecast->lookback - 1 + forecast->horizon;
    self->origins = WEIR_MAX(reach, LEAST_ORIGINS);
    if (timeline->places <= WEIR_MAX(fitting, self->origins + reach))
        self->origins = timeline->places;
    self->stretch_steps = WEIR_MIN(self->origins + reach, timeline->places);
    self->count = weir_divide_up(timeline->places, self->origins);
    self->per_span = (int)WEIR_MAX(
        1, WEIR_MIN(fitting / self->stretch_steps, WEIR_MIN(self->count, MOST_PER_SPAN)));
    self->held = weir_arena_take(host, self->per_span, sizeof *self->held);
    self->steps = weir_arena_take(host, self->per_span * self->stretch_steps, step_bytes);
    if (self->count == 1)
        weir_plan_name(plan, "shuffle window", "every step, prepared once");
    else
        weir_plan_name(plan, "shuffle window", "%d stretches of %lld steps", self->per_span,
                       (long long)self->stretch_steps);
}

void weir_stretches_open(weir_stretches *self) {
    weir_periods_open(&self->periods);
    for (int i = 0; i < self->per_span; i++) self->held[i] = -1;
    if (self->units)
        memset(self->units, 0,
               (size_t)timeline_of(self)->series_count * target_count(self) * sizeof(float));
}

/* ---- The survey ----------------------------------------------------------------------------- */

typedef struct surveyor {
    weir_stretches *stretches;
    weir_scaler *scaler;
    const weir_series *series; /* The one that `moments` are of. */
    weir_moments *moments;     /* (targets) */
} surveyor;

static void end_series(surveyor *self) {
    const int targets = target_count(self->stretches);
    for (int i = 0; self->series && self->stretches->units && i < targets; i++) {
        const size_t series = (size_t)(self->series - timeline_of(self->stretches)->series);
        const float unit = (float)sqrt(weir_moments_variance(&self->moments[i]));
        self->stretches->units[series * targets + i] = unit >= FLT_MIN ? unit : 0;
        self->moments[i] = (weir_moments){0};
    }
}

static void add_row(void *user, const weir_period_row *row) {
    surveyor *self = user;
    if (row->side != WEIR_SIDE_TRAINING) return;
    weir_scaler_add(self->scaler, row->x, row->y);
    if (row->series != self->series) end_series(self);
    self->series = row->series;
    for (int i = 0; i < target_count(self->stretches); i++)
        if (!isnan(row->y[i])) weir_moments_add(&self->moments[i], row->y[i]);
}

static void add_row_again(void *user, const weir_period_row *row) {
    const surveyor *self = user;
    if (row->side == WEIR_SIDE_TRAINING) weir_scaler_add_again(self->scaler, row->x, row->y);
}

/* Of many series, a run keeps only the least deviation. What is stray in one is usual in another,
 * so none is clipped. */
static void keep_least_units(const weir_stretches *self, weir_standards *standards) {
    const size_t targets = (size_t)target_count(self);
    for (size_t i = 0; i < targets; i++) {
        for (size_t series = 0; series < (size_t)timeline_of(self)->series_count; series++)
            if (self->units[series * targets + i] > 0)
                standards->std[i] = fminf(standards->std[i], self->units[series * targets + i]);
        standards->low[i] = -INFINITY;
        standards->high[i] = INFINITY;
    }
}

weir_status weir_stretches_survey(weir_stretches *self, weir_scaler *scaler,
                                  const weir_context *context, weir_error *err) {
    surveyor survey = {self, scaler,
                       .moments = calloc((size_t)target_count(self), sizeof(weir_moments))};
    if (!survey.moments) return weir_fail_memory(err);
    weir_scaler_begin(scaler);
    weir_status status = weir_periods_visit(&self->periods, add_row, &survey, context, err);
    end_series(&survey);
    free(survey.moments);
    WEIR_TRY(status);
    if (weir_scaler_needs_more(scaler))
        WEIR_TRY(weir_periods_visit(&self->periods, add_row_again, &survey, context, err));
    weir_scaler_finish(scaler);
    if (self->units) keep_least_units(self, &scaler->scaling->targets);
    return WEIR_OK;
}

/* ---- A pass --------------------------------------------------------------------------------- */

static uint64_t epoch_key(const weir_stretches *self, weir_stream stream) {
    return weir_random_at(weir_random_at(self->config.seed, stream), (uint64_t)self->config.epoch);
}

void weir_stretches_begin_pass(weir_stretches *self, weir_pass_config config) {
    self->config = config;
    self->order = weir_permutation_of(epoch_key(self, WEIR_STREAM_CHUNK_ORDER), self->count);
    self->shuffle.count = self->next_origin = 0;
    self->next_stretch = 0;
}

static int64_t first_place_of(const weir_stretches *self, int64_t stretch) {
    return WEIR_MAX(stretch * self->origins - (self->periods.lookback - 1), 0);
}

static float *buffer_at(const weir_stretches *self, uint64_t buffer) {
    return self->steps + buffer * self->stretch_steps * self->cutter.channels;
}

static int64_t windows_in(const weir_stretches *self, int64_t stretch) {
    const int64_t first = stretch * self->origins;
    return weir_subset_count(self->config.subset, first,
                             (int)WEIR_MIN(self->origins, timeline_of(self)->places - first));
}

/* The next that has a window of the pass, with their number; -1 at the end. */
static int64_t next_stretch(weir_stretches *self, int64_t *windows) {
    while (self->next_stretch < self->count) {
        const int64_t place = self->next_stretch++;
        const int64_t stretch =
            self->config.shuffled ? (int64_t)weir_permutation_at(&self->order, place) : place;
        if ((*windows = windows_in(self, stretch)) > 0) return stretch;
    }
    return -1;
}

/* Passes over the spans that a resumed training has done, without reading them. */
static void skip_spans(weir_stretches *self, int per_span) {
    while (self->config.skipped_rows > 0) {
        const int64_t start = self->next_stretch;
        int64_t windows = 0, more = 0;
        for (int i = 0; i < per_span && next_stretch(self, &more) >= 0; i++) windows += more;
        if (windows == 0 || windows > self->config.skipped_rows) {
            self->next_stretch = start;
            return;
        }
        self->config.skipped_rows -= windows;
    }
}

static weir_status load_span(weir_stretches *self, weir_error *err) {
    const int per_span = self->config.shuffled ? self->per_span : 1;
    skip_spans(self, per_span);
    const uint64_t key = weir_random_at(epoch_key(self, WEIR_STREAM_ROW_ORDER), self->next_stretch);
    int loaded = 0;
    for (int64_t stretch = 0, windows = 0;
         loaded < per_span && (stretch = next_stretch(self, &windows)) >= 0; loaded++) {
        if (self->held[loaded] == stretch) continue;
        const int64_t first = first_place_of(self, stretch);
        self->held[loaded] = -1;
        WEIR_TRY(weir_cutter_prepare(
            &self->cutter, first, WEIR_MIN(self->stretch_steps, timeline_of(self)->places - first),
            buffer_at(self, loaded), err));
        self->held[loaded] = stretch;
    }
    assert(loaded > 0);
    self->shuffle = weir_permutation_of(key, loaded * self->origins);
    self->next_origin = 0;
    return WEIR_OK;
}

static weir_cut window_at(const weir_stretches *self, uint64_t buffer, int64_t origin) {
    const weir_timeline *timeline = timeline_of(self);
    const weir_series *series = weir_timeline_series_at(timeline, origin);
    return (weir_cut){
        series, origin,
        buffer_at(self, buffer) +
            (origin - first_place_of(self, self->held[buffer])) * self->cutter.channels,
        self->units ? self->units + (series - timeline->series) * target_count(self) : NULL,
        self->config.subset.side == WEIR_SIDE_TRAINING};
}

weir_status weir_stretches_take(weir_stretches *self, weir_cut *window, weir_error *err) {
    for (;;) {
        if (self->next_origin == self->shuffle.count) WEIR_TRY(load_span(self, err));
        uint64_t at = self->next_origin++;
        if (self->config.shuffled) at = weir_permutation_at(&self->shuffle, at);
        const uint64_t buffer = at / self->origins;
        const int64_t origin = self->held[buffer] * self->origins + (int64_t)(at % self->origins);
        if (origin >= timeline_of(self)->places || !weir_subset_has(self->config.subset, origin))
            continue;
        if (self->config.skipped_rows == 0) {
            *window = window_at(self, buffer, origin);
            return WEIR_OK;
        }
        self->config.skipped_rows--;
    }
}

weir_status weir_stretches_next(weir_stretches *self, float *x, float *y, weir_error *err) {
    weir_cut window;
    WEIR_TRY(weir_stretches_take(self, &window, err));
    if (!x) return WEIR_OK;
    const int64_t end = weir_periods_end(&self->periods, window.series, self->config.subset.side);
    weir_cutter_cut(&self->cutter, window, x);
    weir_cutter_cut_targets(&self->cutter, window, end, x, y);
    return WEIR_OK;
}
