#include "pipeline/series/windows.h"

#include <string.h>

#include "pipeline/prepare/profile.h"

enum { BLOCK_FLOATS = 16 << 10 };

/* In its series' units, so that no window with a wild value outweighs the others in the loss. */
#define LARGEST_GAIN 4
#define FARTHEST_TARGET 64

static int block_places(const weir_cutter *self) {
    return WEIR_MAX(BLOCK_FLOATS / self->timeline->place_floats, 1);
}

static int target_count(const weir_cutter *self) { return self->task.forecast.targets; }

void weir_cutter_layout(weir_cutter *cutter, weir_arena *arena) {
    const weir_forecast *forecast = cutter->forecast;
    const int past = weir_forecast_column_inputs(forecast, WEIR_ROLE_PAST, NULL);
    cutter->task = weir_forecast_task(forecast, 0);
    cutter->channels = weir_shape_channels(cutter->task.input);
    cutter->column_count = past + cutter->task.forecast.known_channels;
    cutter->columns = weir_arena_take(arena, cutter->column_count + 1, sizeof(int));
    cutter->stored = weir_arena_take(arena, block_places(cutter),
                                     cutter->timeline->place_floats * sizeof(float));
    cutter->inputs = weir_arena_take(arena, cutter->binding->inputs + 1, sizeof(float));
    cutter->empty = weir_arena_take(arena, cutter->channels, sizeof(float));
    if (!cutter->columns) return;
    weir_forecast_column_inputs(forecast, WEIR_ROLE_PAST, cutter->columns);
    weir_forecast_column_inputs(forecast, WEIR_ROLE_KNOWN, cutter->columns + past);
}

static void prepare_step(weir_cutter *self, const weir_series *series, int64_t place,
                         const float *stored, float *step) {
    const weir_forecast *forecast = self->forecast;
    const float *y = stored + weir_schema_row_values(self->timeline->schema);
    const int targets = target_count(self);
    for (int i = 0; i < targets; i++) *step++ = y[self->binding->target_sources[i]];
    for (int i = 0; forecast->marks_gaps && i < targets; i++, step++)
        *step = isnan(step[-targets]) ? 1.0F : 0.0F;
    if (self->column_count > 0)
        weir_prepare_inputs(self->scaling, self->binding, stored, self->inputs);
    for (int i = 0; i < self->column_count; i++) *step++ = self->inputs[self->columns[i]];
    if (forecast->cycles)
        weir_derive(forecast->cycles,
                    weir_timeline_days(self->timeline, series, place - series->first_place), step);
}

weir_status weir_cutter_prepare(weir_cutter *cutter, int64_t first_place, int64_t count,
                                float *steps, weir_error *err) {
    const weir_timeline *timeline = cutter->timeline;
    const weir_series *series = weir_timeline_series_at(timeline, first_place);
    for (int64_t place = first_place, end = place + count; place < end;) {
        const int64_t block = WEIR_MIN(block_places(cutter), end - place);
        WEIR_TRY(weir_timeline_read(timeline, place, block, cutter->stored, err));
        for (int64_t i = 0; i < block; i++, place++, steps += cutter->channels) {
            series += place == series->first_place + series->steps;
            prepare_step(cutter, series, place, cutter->stored + i * timeline->place_floats, steps);
        }
    }
    return WEIR_OK;
}

bool weir_is_origin(const weir_timeline *timeline, const weir_series *series, int64_t place,
                    int lookback) {
    if (place - series->first_place < lookback - 1 || !weir_bit_at(timeline->has_row, place))
        return false;
    for (int64_t at = place; at > place - lookback; at--)
        if (weir_bit_at(timeline->has_target, at)) return true;
    return false;
}

/* What a target's stored values are clipped to. */
static weir_interval bounds_of(const weir_cutter *self, int target, bool to_learn) {
    const weir_standards *standards = &self->scaling->targets;
    const double offset = self->binding->target_offsets[target];
    if (!to_learn) return (weir_interval){-INFINITY, INFINITY};
    return (weir_interval){(float)(standards->low[target] - offset),
                           (float)(standards->high[target] - offset)};
}

/* NaN comes through. */
static float clipped(float value, weir_interval bounds) {
    return value < bounds.low ? bounds.low : value > bounds.high ? bounds.high : value;
}

/* Where one target's part of a row of inputs goes. */
typedef struct target_inputs {
    float *past; /* Its first step's value. */
    float *level, *gain;
    weir_frame *frame;
} target_inputs;

static double scale_of(const weir_cutter *self, int target, double mean, double variance) {
    const double size = sqrt(mean * mean + variance);
    double least = WEIR_LEAST_SCALE * self->scaling->targets.std[target];
    if (self->forecast->is_grouped && size > 0) least = fmin(least, size);
    return sqrt(variance + least * least);
}

/* A missing value takes the one before it, or at the window's start the first that is known. */
static void normalise(const weir_cutter *self, weir_cut window, int target, target_inputs to) {
    const weir_standards *standards = &self->scaling->targets;
    const weir_interval bounds = bounds_of(self, target, window.to_learn);
    const double offset = self->binding->target_offsets[target];
    const float *end = to.past + (size_t)self->forecast->lookback * self->channels;
    weir_moments moments = {0};
    for (float *at = to.past; at < end; at += self->channels)
        if (!isnan(*at)) weir_moments_add(&moments, *at = clipped(*at, bounds));
    if (moments.count == 0) weir_moments_add(&moments, standards->mean[target] - offset);
    const float centre = (float)weir_moments_mean(&moments);
    const double scale = scale_of(self, target, centre + offset, weir_moments_variance(&moments));
    const float factor = (float)(1 / scale);
    float last = (float)moments.origin;
    for (float *at = to.past; at < end; at += self->channels) {
        if (!isnan(*at)) last = *at;
        *at = (last - centre) * factor;
    }
    double unit = standards->std[target];
    if (self->forecast->is_grouped) {
        unit = window.units && window.units[target] > 0 ? window.units[target] : scale;
        unit = fmax(unit, scale / LARGEST_GAIN);
        to.level[0] = (float)tanh((centre + offset) / scale / 4);
        to.level[1] = 0;
    } else {
        to.level[0] = (float)tanh((centre + offset - standards->mean[target]) / unit / 2);
        to.level[1] = (float)tanh(log(scale / unit));
    }
    *to.gain = (float)(scale / unit);
    *to.frame = (weir_frame){centre, (float)unit};
}

static float *copy_future(weir_cutter *self, weir_cut window, float *to) {
    const int width = self->task.forecast.future_channels;
    const int64_t end = window.series->first_place + window.series->steps;
    for (int64_t ahead = 1; width > 0 && ahead <= self->forecast->horizon; ahead++, to += width) {
        const float *step = self->empty;
        if (window.origin + ahead < end) {
            step = window.step + ahead * self->channels;
        } else {
            for (int i = 0; i < self->timeline->place_floats; i++) self->stored[i] = NAN;
            prepare_step(self, window.series, window.origin + ahead, self->stored, self->empty);
        }
        memcpy(to, step + self->channels - width, width * sizeof *to);
    }
    return to;
}

void weir_cutter_cut(weir_cutter *cutter, weir_cut window, float *x) {
    const size_t past_floats = (size_t)cutter->forecast->lookback * cutter->channels;
    const size_t targets = (size_t)target_count(cutter);
    memcpy(x, window.step + cutter->channels - past_floats, past_floats * sizeof *x);
    float *levels = copy_future(cutter, window, x + past_floats);
    float *gains = levels + WEIR_LEVEL_INPUTS * targets;
    weir_frame *frames = (weir_frame *)(gains + targets);
    for (size_t i = 0; i < targets; i++)
        normalise(cutter, window, (int)i,
                  (target_inputs){x + i, levels + WEIR_LEVEL_INPUTS * i, gains + i, frames + i});
}

void weir_cutter_cut_targets(const weir_cutter *cutter, weir_cut window, int64_t end_place,
                             const float *x, float *y) {
    const int targets = target_count(cutter);
    const weir_frame *frames = weir_frames_in(x, (int)weir_task_inputs(cutter->task), targets);
    const float reach =
        window.to_learn && cutter->forecast->is_grouped ? FARTHEST_TARGET : INFINITY;
    for (int i = 0; i < targets; i++) {
        const weir_interval bounds = bounds_of(cutter, i, window.to_learn);
        for (int64_t ahead = 1; ahead <= cutter->forecast->horizon; ahead++) {
            const float value = window.origin + ahead < end_place
                                    ? clipped(window.step[ahead * cutter->channels + i], bounds)
                                    : NAN;
            y[(ahead - 1) * targets + i] = clipped((value - frames[i].centre) / frames[i].unit,
                                                   (weir_interval){-reach, reach});
        }
    }
}

void weir_cutter_cut_plain(const weir_cutter *cutter, weir_cut window, float *past, float *future) {
    const weir_standards *standards = &cutter->scaling->targets;
    const size_t channels = (size_t)cutter->channels,
                 floats = cutter->forecast->lookback * channels;
    const size_t width = (size_t)cutter->task.forecast.future_channels;
    memcpy(past, window.step + channels - floats, floats * sizeof *past);
    for (int i = 0; i < target_count(cutter); i++) {
        const double mean = standards->mean[i] - cutter->binding->target_offsets[i];
        size_t first = (size_t)i;
        while (first < floats && isnan(past[first])) first += channels;
        double last = first < floats ? past[first] : mean;
        for (size_t at = (size_t)i; at < floats; at += channels) {
            if (!isnan(past[at])) last = past[at];
            past[at] = (float)((last - mean) / standards->std[i]);
        }
    }
    for (size_t ahead = 1; future && ahead <= (size_t)cutter->forecast->horizon;
         ahead++, future += width)
        memcpy(future, window.step + (ahead + 1) * channels - width, width * sizeof *future);
}

void weir_cutter_undo(const weir_cutter *cutter, const float *x, float *outputs, double *forecast) {
    const weir_forecast_shape shape = cutter->task.forecast;
    const weir_frame *frames =
        weir_frames_in(x, (int)weir_task_inputs(cutter->task), shape.targets);
    weir_forecast_uncross(cutter->forecast, outputs);
    for (int step = 0; step < shape.horizon; step++)
        for (int i = 0; i < shape.targets; i++)
            for (int left = shape.width; left > 0; left--) {
                const double value =
                    weir_frame_undo(frames[i], cutter->binding->target_offsets[i], *outputs++);
                *forecast++ = cutter->scaling->targets.float64 ? value : (float)value;
            }
}
