#include "pipeline/split/seen_steps.h"

#include "base/random.h"
#include "pipeline/run/run.h"

/* It is the same in every file. */
static uint64_t time_of(const weir_timeline *timeline, const weir_period_row *row) {
    const weir_grid grid = timeline->grid;
    const int64_t step = row->place - row->series->first_place;
    if (grid.unit == WEIR_GRID_ROWS) return 0;
    const double steps =
        weir_grid_has_calendar(grid)
            ? weir_timeline_days(timeline, row->series, step) / weir_grid_step_days(grid)
            : row->series->first_time / grid.step + (double)step;
    return (uint64_t)llround(4 * steps);
}

bool weir_trail_follow(weir_trail *trail, const weir_period_row *row, uint64_t *hash) {
    const uint64_t value = weir_hash_targets(trail->hasher, &(weir_row_view){.y = row->y});
    if (row->series != trail->series)
        *trail = (weir_trail){trail->timeline, trail->hasher, row->series, value};
    if (value != trail->value) {
        trail->earlier[trail->changes++ % WEIR_TRAIL_VALUES] =
            weir_random_at(trail->value, trail->repeats);
        trail->hash_of_earlier = 0;
        for (int i = 0; i < WEIR_TRAIL_VALUES; i++) /* Each is turned by its age. */
            trail->hash_of_earlier = (trail->hash_of_earlier << 1 | trail->hash_of_earlier >> 63) +
                                     trail->earlier[(trail->changes + i) % WEIR_TRAIL_VALUES];
        trail->value = value;
        trail->repeats = 0;
    }
    *hash = weir_random_at(trail->hash_of_earlier + weir_random_at(value, ++trail->repeats),
                           time_of(trail->timeline, row));
    /* The series' first value may have lasted longer in another file. */
    return trail->changes > WEIR_TRAIL_VALUES;
}

typedef enum verdict { NOT_SAMPLED, TRAINED, NEW } verdict;

typedef struct finder {
    weir_sketch seen;
    weir_hasher hasher;
    weir_trail trail;
    int64_t *ends;

    /* Of the series in hand: its last step that was trained on, and the next that was not; or -1.
     */
    int64_t last_trained, first_new;
    bool has_trained_trail;

    /* Of all series, on the axis that they share. */
    int64_t last_trained_step, first_new_step;
} finder;

static verdict verdict_of(const finder *self, uint64_t hash) {
    if (hash > self->seen.limit) return NOT_SAMPLED;
    return weir_seen_use(&self->seen, hash) == WEIR_USE_TRAINED ? TRAINED : NEW;
}

static void end_series(finder *self) {
    const weir_series *series = self->trail.series;
    if (series && self->first_new >= 0)
        self->ends[series - self->trail.timeline->series] = self->first_new;
    if (series && self->last_trained >= 0) {
        const int64_t to_step = series->first_step - series->first_place;
        self->last_trained_step = WEIR_MAX(self->last_trained_step, self->last_trained + to_step);
        if (self->first_new >= 0)
            self->first_new_step = WEIR_MIN(self->first_new_step, self->first_new + to_step);
    }
    self->last_trained = self->first_new = -1;
    self->has_trained_trail = false;
}

/* A trail that was trained on settles all before it. Rows alone count only while they agree, and
 * not at all if their first trail then proves that to be chance. */
static void add_row(void *user, const weir_period_row *row) {
    finder *self = user;
    if (row->series != self->trail.series) end_series(self);
    uint64_t hash = 0;
    const verdict trail =
        weir_trail_follow(&self->trail, row, &hash) ? verdict_of(self, hash) : NOT_SAMPLED;
    if (trail == TRAINED) {
        self->last_trained = row->place;
        self->first_new = -1;
        self->has_trained_trail = true;
    }
    if (trail == TRAINED || self->first_new >= 0) return;
    const verdict own =
        verdict_of(self, weir_hash_row(&self->hasher, &(weir_row_view){.x = row->x, .y = row->y}));
    if (trail == NEW && own == TRAINED && !self->has_trained_trail) {
        self->last_trained = -1;
        self->first_new = row->series->first_place;
    } else if (trail == NEW || own == NEW) {
        self->first_new = row->place;
    } else if (own == TRAINED) {
        self->last_trained = row->place;
    }
}

/* Series that share a clock were all cut at one time, so what one shows holds for the others. */
static void settle(finder *self, const weir_timeline *timeline) {
    const bool has_cut = timeline->grid.unit != WEIR_GRID_ROWS &&
                         self->first_new_step > self->last_trained_step &&
                         self->first_new_step < INT64_MAX;
    for (int i = 0; i < timeline->series_count; i++) {
        const weir_series *series = &timeline->series[i];
        if (self->last_trained_step == INT64_MIN)
            self->ends[i] = series->first_place;
        else if (has_cut)
            self->ends[i] =
                WEIR_MIN(self->ends[i], series->first_place +
                                            WEIR_MAX(self->first_new_step - series->first_step, 0));
    }
}

weir_status weir_seen_steps_find(const weir_run *run, const weir_timeline *timeline, int64_t *ends,
                                 const weir_context *context, weir_error *err) {
    finder self = {.trail = {timeline, &self.hasher},
                   .ends = ends,
                   .last_trained_step = INT64_MIN,
                   .first_new_step = INT64_MAX};
    for (int i = 0; i < timeline->series_count; i++)
        ends[i] = timeline->series[i].first_place + timeline->series[i].steps;
    const weir_periods whole = {timeline, .ends[WEIR_SIDE_TRAINING] = {1, INT64_MAX / 2}};
    weir_status status = weir_seen_init(&self.seen, err);
    if (status == WEIR_OK) status = weir_seen_load(&self.seen, run, err);
    if (status == WEIR_OK)
        status = weir_hasher_init(&self.hasher, &run->schema, timeline->schema, err);
    if (status == WEIR_OK) status = weir_periods_visit(&whole, add_row, &self, context, err);
    end_series(&self);
    settle(&self, timeline);
    weir_hasher_free(&self.hasher);
    weir_sketch_free(&self.seen);
    return status;
}
