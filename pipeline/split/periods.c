#include "pipeline/split/periods.h"

#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "base/host.h"

enum { BLOCK_FLOATS = 16 << 10 };

static const weir_side in_time[] = {WEIR_SIDE_TRAINING, WEIR_SIDE_STOPPING, WEIR_SIDE_VALIDATION};

static int64_t count_bits(const uint64_t *bits, int64_t first, int64_t end) {
    int64_t count = 0;
    for (int taken = 0; first < end; first += taken) {
        taken = (int)WEIR_MIN(64 - (first & 63), end - first);
        count += __builtin_popcountll(bits[first >> 6] >> (first & 63) << (64 - taken));
    }
    return count;
}

static int64_t steps_before(const weir_series *series, int64_t step) {
    return WEIR_MAX(0, WEIR_MIN(step - series->first_step, series->steps));
}

static int64_t targets_before(const weir_timeline *timeline, int64_t step) {
    int64_t count = 0;
    for (const weir_series *at = timeline->series; at < timeline->series + timeline->series_count;
         at++)
        count += count_bits(timeline->has_target, at->first_place,
                            at->first_place + steps_before(at, step));
    return count;
}

/* The latest step that has at most this share of the targets before it. */
static weir_period_end end_at(const weir_timeline *timeline, double share) {
    int64_t low = INT64_MAX, high = INT64_MIN;
    for (const weir_series *at = timeline->series; at < timeline->series + timeline->series_count;
         at++) {
        low = WEIR_MIN(low, at->first_step);
        high = WEIR_MAX(high, at->first_step + at->steps);
    }
    const double wanted = share * (double)targets_before(timeline, high) + 1e-6;
    while (low < high) {
        const int64_t middle = high - (high - low) / 2;
        if ((double)targets_before(timeline, middle) <= wanted)
            low = middle;
        else
            high = middle - 1;
    }
    return (weir_period_end){share, low};
}

int64_t weir_periods_end(const weir_periods *periods, const weir_series *series, weir_side side) {
    const weir_period_end end = periods->ends[side];
    if (periods->timeline->grid.unit == WEIR_GRID_ROWS && periods->timeline->series_count > 1)
        return series->first_place + (int64_t)(end.share * (double)series->steps + 1e-6);
    return series->first_place + steps_before(series, end.step);
}

static weir_side side_at(const weir_periods *self, const weir_series *series, int64_t place) {
    for (int i = 0; i < WEIR_COUNT(in_time); i++)
        if (place < weir_periods_end(self, series, in_time[i])) return in_time[i];
    return WEIR_SIDE_UNUSED;
}

/* Counts a series' windows and, once there is memory for that, marks their origins. Returns how
 * many steps ahead of its training windows have a target. */
static int64_t find_windows(weir_periods *self, const weir_series *series) {
    const uint64_t *has_target = self->timeline->has_target;
    int64_t origin = series->first_place, last_target = origin - self->lookback, scored = 0;
    for (int i = 0; i < WEIR_COUNT(in_time); i++) {
        const weir_side side = in_time[i];
        for (int64_t end = weir_periods_end(self, series, side); origin + 1 < end; origin++) {
            if (weir_bit_at(has_target, origin)) last_target = origin;
            if (origin - series->first_place < self->lookback - 1 ||
                origin - last_target >= self->lookback ||
                !weir_bit_at(self->timeline->has_row, origin))
                continue;
            const int64_t ahead =
                count_bits(has_target, origin + 1, WEIR_MIN(origin + 1 + self->horizon, end));
            if (ahead < (self->whole ? self->horizon : 1)) continue;
            self->windows[side]++;
            if (side == WEIR_SIDE_TRAINING) scored += ahead;
            if (self->sides)
                self->sides[origin / 32] ^= (uint64_t)(side ^ WEIR_SIDE_UNUSED) << origin % 32 * 2;
        }
    }
    return scored;
}

static int64_t all_windows(const weir_periods *self) {
    return self->windows[WEIR_SIDE_TRAINING] + self->windows[WEIR_SIDE_STOPPING] +
           self->windows[WEIR_SIDE_VALIDATION];
}

static void find_all_windows(weir_periods *self) {
    const weir_timeline *timeline = self->timeline;
    memset(self->windows, 0, sizeof self->windows);
    self->short_series = 0;
    int64_t scored = 0;
    for (int i = 0; i < timeline->series_count; i++) {
        const int64_t before = all_windows(self);
        scored += find_windows(self, &timeline->series[i]);
        self->short_series += all_windows(self) == before;
    }
    self->scored_share =
        (double)scored / self->horizon / (double)WEIR_MAX(self->windows[WEIR_SIDE_TRAINING], 1);
}

static weir_status refuse_too_short(const weir_periods *self, const weir_split_rule *rule,
                                    const char *name, weir_error *err) {
    const weir_side side = rule ? WEIR_SIDE_TRAINING : WEIR_SIDE_VALIDATION;
    long long longest = 0;
    for (int i = 0; i < self->timeline->series_count; i++) {
        const weir_series *series = &self->timeline->series[i];
        longest = WEIR_MAX(longest, weir_periods_end(self, series, side) - series->first_place);
    }
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s has no window to %s: one needs --lookback %d and a step with a target "
                     "after that, and %s has %lld step%s%s; use a shorter --lookback%s",
                     name, rule ? "train on" : "validate on", self->lookback,
                     self->timeline->series_count > 1 ? "its longest series" : "it", longest,
                     weir_plural(longest), rule ? " before those that are held out" : "",
                     rule && rule->folds ? " or fewer folds" : "");
}

weir_status weir_periods_init(weir_periods *periods, const weir_timeline *timeline,
                              const weir_forecast *forecast, const weir_split_rule *rule,
                              bool whole, const char *name, weir_error *err) {
    *periods = (weir_periods){timeline, forecast->lookback, forecast->horizon, .whole = whole};
    /* K folds make K + 1 periods, as they do of any rows that have a time. */
    const bool folds = rule && rule->folds > 0;
    const double held = folds  ? (rule->fold + 1.0) / (rule->folds + 1)
                        : rule ? 1 - rule->fraction
                               : 0;
    const double stopping = rule && rule->has_stopping_rows ? held / WEIR_ROWS_PER_STOPPING_ROW : 0;
    periods->ends[WEIR_SIDE_TRAINING] = end_at(timeline, held - stopping);
    periods->ends[WEIR_SIDE_STOPPING] = end_at(timeline, held);
    periods->ends[WEIR_SIDE_VALIDATION] =
        end_at(timeline, folds ? (rule->fold + 2.0) / (rule->folds + 1) : 1);
    find_all_windows(periods);
    if (periods->windows[rule ? WEIR_SIDE_TRAINING : WEIR_SIDE_VALIDATION] == 0)
        return refuse_too_short(periods, rule, name, err);
    if (held == 1 || periods->windows[WEIR_SIDE_VALIDATION] > 0) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT,
                     "no step of %s that is held out has --lookback %d steps of its series before "
                     "it; use a shorter one, hold out more with --val, or use --val 0",
                     name, periods->lookback);
}

static size_t side_bytes(const weir_periods *self) {
    return (size_t)weir_divide_up(self->timeline->places, 32) * sizeof *self->sides;
}

void weir_periods_layout(weir_periods *periods, weir_arena *arena) {
    periods->sides = weir_arena_take(arena, side_bytes(periods), 1);
}

void weir_periods_open(weir_periods *periods) {
    memset(periods->sides, UINT8_MAX, side_bytes(periods)); /* All are WEIR_SIDE_UNUSED. */
    find_all_windows(periods);
}

void weir_periods_tell(const weir_periods *periods, const weir_context *context) {
    if (periods->short_series == 0 || periods->ends[WEIR_SIDE_VALIDATION].share < 1) return;
    weir_notice(
        context,
        "%d of the %d series %s too short for --lookback %d, and %s left out; a shorter one "
        "would use more",
        periods->short_series, periods->timeline->series_count,
        periods->short_series == 1 ? "is" : "are", periods->lookback,
        periods->short_series == 1 ? "is" : "are");
}

static int block_places(const weir_timeline *timeline) {
    return WEIR_MAX(BLOCK_FLOATS / timeline->place_floats, 1);
}

size_t weir_periods_visit_bytes(const weir_timeline *timeline) {
    return (size_t)block_places(timeline) * timeline->place_floats * sizeof(float);
}

static weir_status visit_all(const weir_periods *self, float *block, weir_period_visitor *visit,
                             void *user, const weir_context *context, weir_error *err) {
    const weir_timeline *timeline = self->timeline;
    weir_progress progress = {.stage = "survey", .unit = "rows", .total = timeline->places};
    weir_period_row row = {timeline->series};
    for (double reported_seconds = weir_host_seconds(); progress.done < progress.total;) {
        const int64_t count = WEIR_MIN(block_places(timeline), progress.total - progress.done);
        WEIR_TRY(weir_timeline_read(timeline, progress.done, count, block, err));
        for (int64_t i = 0; i < count; i++, progress.done++) {
            row.series += progress.done == row.series->first_place + row.series->steps;
            row.place = progress.done;
            row.side = side_at(self, row.series, progress.done);
            row.x = block + i * timeline->place_floats;
            row.y = row.x + weir_schema_row_values(timeline->schema);
            if (row.side != WEIR_SIDE_UNUSED && weir_bit_at(timeline->has_target, progress.done))
                visit(user, &row);
        }
        if (weir_progress_due(&reported_seconds))
            WEIR_TRY(weir_progress_report(context, progress, err));
    }
    return WEIR_OK;
}

weir_status weir_periods_visit(const weir_periods *periods, weir_period_visitor *visit, void *user,
                               const weir_context *context, weir_error *err) {
    float *block = malloc(weir_periods_visit_bytes(periods->timeline));
    weir_status status =
        block ? visit_all(periods, block, visit, user, context, err) : weir_fail_memory(err);
    free(block);
    return status;
}
