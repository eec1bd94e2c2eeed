/* Opening a timeline, in a fixed amount of memory whatever the order of the rows:
 *
 * 1. Each row goes to an external sort, keyed by a hash of its series and by its time.
 * 2. As the rows come out, their values are written in their final order, a short mark of each goes
 *    to another file, and the gaps between them are sampled to find the grid.
 * 3. One walk over the marks measures each series on that grid, and another sets the bits.
 *
 * The order of the series is that of their hashes, so no table of names is held. */
#include "pipeline/series/timeline_file.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/context.h"
#include "base/host.h"
#include "base/sorter.h"

enum {
    LEAST_SORT_BYTES = 1 << 20,
    MOST_SORT_BYTES = 8 << 20,
    REMEMBERED_NAMES = 1 << 15,
    MOST_UNNAMED_SERIES = 10000, /* Among more, two would too often share their 31 bits of hash. */
    ROWS_PER_REPORT = 1 << 14,
    MARKS_AT_ONCE = 2048,
    FEWEST_TELLING_GAPS = 8,
    /* A timeline may have so many places, or so many for each row if that is more. */
    MOST_PLACES = 1 << 27,
    MOST_PLACES_PER_ROW = 8,
};

/* What is kept of a row, besides its values, until it has its place. */
typedef struct mark {
    double time;
    uint32_t row, skipped; /* Its number in the input, and how many before it were left out. */
    uint32_t name;         /* Its series' place among the file's names. */
    bool starts_series, has_target;
    uint16_t unused;
} mark;

typedef struct record {
    weir_sort_key key;
    mark mark;
    float values[];
} record;

typedef struct remembered_name {
    uint64_t hash;
    uint32_t place;
} remembered_name;

/* The longest run of missing steps. */
typedef struct widest_gap {
    int64_t steps;
    mark before, after;
    int64_t rows_before, series_rows; /* In its series. */
    int series;
} widest_gap;

typedef struct arranger {
    weir_timeline *timeline;
    const char *name;
    const weir_context *context;
    bool has_grid; /* It was given. */
    bool is_predicting;
    weir_time_reader reader;
    weir_sorter *sorter;
    remembered_name *remembered; /* Series whose names are already in the file. */
    weir_spill marks, ids;       /* The second has those of the series, until they are counted. */
    weir_grid_survey survey;
    double reported_seconds;
    /* Of a walk. */
    int series;
    int64_t place, series_rows, full_steps;
    int64_t most_full_steps; /* In any series, counting each long gap as a short one. */
    int64_t divisor;         /* Of all gaps. */
    int64_t rows_per_step;   /* Under WEIR_GRID_ROWS. */
    widest_gap widest;
} arranger;

static weir_status report(arranger *self, int64_t done, int64_t total, const char *unit,
                          weir_error *err) {
    if (!weir_progress_due(&self->reported_seconds)) return WEIR_OK;
    return weir_progress_report(self->context, (weir_progress){"survey", unit, done, total}, err);
}

static weir_status report_row(arranger *self, int64_t row, weir_error *err) {
    return row % ROWS_PER_REPORT ? WEIR_OK : report(self, row, self->timeline->rows, "rows", err);
}

static weir_status open_sorter(arranger *self, size_t record_bytes, weir_error *err) {
    const size_t share = weir_host_budget(self->context).bytes / 16;
    weir_sorter_close(self->sorter);
    return weir_sorter_open(&self->sorter, (record_bytes + 7) / 8 * 8,
                            WEIR_MAX(LEAST_SORT_BYTES, WEIR_MIN(share, MOST_SORT_BYTES)), err);
}

static size_t value_bytes(const arranger *self) {
    return self->timeline->place_floats * sizeof(float);
}

/* ---- Messages ------------------------------------------------------------------------------- */

static int64_t source_row(const mark *of) { return (int64_t)of->row + of->skipped + 1; }

static weir_phrase time_of(const arranger *self, const mark *of) {
    return weir_time_form_text(&self->timeline->grid.form, of->time);
}

typedef struct clause {
    char text[256];
} clause;

/* " in the series 'north'", or nothing. */
static clause series_of(const arranger *self, const mark *of) {
    const weir_spill *names = &self->timeline->file->names;
    clause said = {""};
    weir_series_name name;
    weir_error unread;
    if (names->size_bytes > 0 && weir_spill_read_at(names, of->name * (int64_t)sizeof name, &name,
                                                    sizeof name, &unread) == WEIR_OK)
        snprintf(said.text, sizeof said, " in the series '%s'", weir_series_name_text(&name).text);
    else if (self->timeline->is_grouped)
        snprintf(said.text, sizeof said, " in one series");
    return said;
}

static clause time_flag(const arranger *self) {
    const weir_time_form *form = &self->timeline->grid.form;
    clause said = {""};
    for (int i = 0, length = 0; i < form->part_count; i++)
        length += snprintf(said.text + length, sizeof said - length, "%s%.40s", i ? "," : "--time ",
                           form->parts[i].name);
    return said;
}

static bool differs(float a, float b) { return a != b && !(isnan(a) && isnan(b)); }

static bool is_autumn_night(const weir_time_form *form, double time) {
    const double hour = (time - floor(time / WEIR_DAY_SECONDS) * WEIR_DAY_SECONDS) / 3600;
    return form->is_date && hour >= 1 && hour < 4 && weir_may_be_clock_change(time);
}

/* The likely way out, told from how the two rows differ. */
static void advise_on_repeat(const arranger *self, const record *second, const float *first,
                             weir_error *err) {
    const weir_timeline *timeline = self->timeline;
    const weir_schema *schema = timeline->schema;
    const weir_column *finer = NULL, *category = NULL;
    for (int i = schema->shape[0] - 1; !self->has_grid && i >= 0; i--) {
        if (!differs(first[i], second->values[i]) || timeline->orders[i]) continue;
        if (schema->features[i].kind == WEIR_COLUMN_CATEGORY) category = &schema->features[i];
        if (weir_time_form_is_refined_by(&timeline->grid.form, &schema->features[i]))
            finer = &schema->features[i];
    }
    const char *group = weir_json_text_at(schema->reading, "group");
    if (finer)
        weir_error_add_line(err, "'%s' tells them apart; ingest the table with %s,%s", finer->name,
                            time_flag(self).text, finer->name);
    else if (memcmp(first, second->values, value_bytes(self)) == 0 &&
             (group || schema->shape[0] > 1))
        weir_error_add_line(err, "the two are alike; remove one");
    else if (is_autumn_night(&timeline->grid.form, second->mark.time))
        weir_error_add_line(err,
                            "if the clocks went back that night, write the times in UTC or with "
                            "their offsets, as in 02:00+01:00; otherwise remove one");
    else if (self->has_grid && group && !timeline->is_grouped)
        weir_error_add_line(err, "if it holds several series, add the column '%s'", group);
    else if (self->has_grid)
        weir_error_add_line(err, "remove one");
    else if (!self->reader.is_exact)
        weir_error_add_line(err,
                            "ingest the table with %s, which keeps times exact, and with --group "
                            "%s if it holds several series",
                            time_flag(self).text,
                            group      ? group
                            : category ? category->name
                                       : "COLUMN");
    else if (timeline->is_grouped)
        weir_error_add_line(err,
                            "remove one, or give --group a column that names each series by "
                            "itself, or add the column that tells them apart to %s",
                            time_flag(self).text);
    else
        weir_error_add_line(err,
                            "if it holds several series, ingest it with --group %s; otherwise "
                            "remove one, or add the column that tells them apart to %s",
                            category ? category->name : "COLUMN", time_flag(self).text);
}

static weir_status refuse_repeat(arranger *self, const mark *first, const record *second,
                                 weir_error *err) {
    weir_spill *values = &self->timeline->file->values;
    float *row = malloc(value_bytes(self));
    weir_status status = row ? weir_spill_flush(values, err) : weir_fail_memory(err);
    if (status == WEIR_OK)
        status = weir_spill_read_at(values, values->size_bytes - (int64_t)value_bytes(self), row,
                                    value_bytes(self), err);
    if (status == WEIR_OK) {
        status = weir_fail(err, WEIR_ERR_INPUT,
                           "the time %s is repeated%s, in rows %" PRId64 " and %" PRId64 " of %s",
                           time_of(self, first).text, series_of(self, first).text,
                           source_row(first), source_row(&second->mark), self->name);
        advise_on_repeat(self, second, row, err);
    }
    free(row);
    return status;
}

static weir_status refuse_timeless(const arranger *self, const weir_row_view *row, int part,
                                   weir_error *err) {
    const double value = weir_time_read_part(&self->reader, row, part);
    return weir_fail(
        err, WEIR_ERR_INPUT,
        "row %" PRId64 " of %s has no time: its '%s' is %s%s; mend it, or remove the row",
        row->number + row->keys.skipped + 1, self->name, self->timeline->grid.form.parts[part].name,
        isnan(value) ? "missing" : weir_phrase_of("%.15g", value).text,
        isnan(value) ? "" : ", which is out of range");
}

/* Of two rows that are no whole number of steps apart, it names first the one that is off the grid.
 */
static weir_status refuse_off_grid(const arranger *self, const mark *before, const mark *after,
                                   weir_error *err) {
    const weir_grid *grid = &self->timeline->grid;
    const bool is_later = weir_grid_snap(grid, before->time) == before->time &&
                          weir_grid_time_after(grid, grid->origin,
                                               weir_grid_step_of(grid, after->time)) != after->time;
    const mark *odd = is_later ? after : before, *other = is_later ? before : after;
    return weir_fail(err, WEIR_ERR_INPUT,
                     "the time %s%s, in row %" PRId64
                     " of %s, is off the grid: a step is %s%s, and the row next to it has %s. Mend "
                     "or remove the row, or resample the table%s",
                     time_of(self, odd).text, series_of(self, odd).text, source_row(odd),
                     self->name, weir_grid_text(*grid).text,
                     self->has_grid ? " as in training" : "", time_of(self, other).text,
                     self->has_grid ? ""
                                    : ", or ingest it with --time row to take each row as a step");
}

/* ---- 1. Into the sort ----------------------------------------------------------------------- */

static weir_status begin(arranger *self, const weir_schema *schema, bool is_exact,
                         weir_error *err) {
    weir_timeline *timeline = self->timeline;
    const int features = schema->shape[0];
    timeline->schema = schema;
    timeline->place_floats = features + schema->target_count;
    timeline->orders = calloc((size_t)features, sizeof(bool));
    timeline->is_group = calloc((size_t)features, sizeof(bool));
    timeline->file = calloc(1, sizeof *timeline->file);
    self->remembered = calloc(REMEMBERED_NAMES, sizeof *self->remembered);
    if (!timeline->orders || !timeline->is_group || !timeline->file || !self->remembered)
        return weir_fail_memory(err);
    const weir_time_form *form = &timeline->grid.form;
    WEIR_TRY(weir_time_reader_init(&self->reader, form, schema, is_exact, self->name, err));
    timeline->orders[0] = weir_schema_is_featureless(schema);
    for (int i = 0; i < form->part_count; i++)
        if (self->reader.columns[i] >= 0) timeline->orders[self->reader.columns[i]] = true;
    const char *group = weir_json_text_at(schema->reading, "group");
    for (int i = 0; group && i < features; i++)
        timeline->is_group[i] = strcmp(schema->features[i].name, group) == 0;
    return open_sorter(self, sizeof(record) + value_bytes(self), err);
}

/* Bits that rise as the time does. */
static uint64_t rank_of(double time) {
    uint64_t bits = 0;
    memcpy(&bits, &time, sizeof bits);
    return bits >> 63 ? ~bits : bits | UINT64_C(1) << 63;
}

static weir_status store_name(arranger *self, const weir_series_name *name, record *of,
                              weir_error *err) {
    weir_spill *names = &self->timeline->file->names;
    const uint64_t hash = of->key.major = XXH3_64bits(name, sizeof *name) | 1;
    remembered_name *known = &self->remembered[hash / 2 % REMEMBERED_NAMES];
    if (known->hash != hash) {
        *known = (remembered_name){hash, (uint32_t)(names->size_bytes / sizeof *name)};
        WEIR_TRY(weir_spill_append(names, name, sizeof *name, err));
    }
    of->mark.name = known->place;
    return WEIR_OK;
}

static weir_status add_row(void *user, const weir_row_view *row, weir_error *err) {
    arranger *self = user;
    weir_timeline *timeline = self->timeline;
    const int features = timeline->schema->shape[0], targets = timeline->schema->target_count;
    bool has_target = false;
    for (int i = 0; i < targets; i++) has_target |= !isnan(row->y[i]);
    int bad_part = 0;
    const double time = weir_time_read(&self->reader, row, &bad_part);
    const bool lacks_group =
        timeline->is_grouped && !(row->series ? (uint32_t)row->series->text[0] : row->keys.group);
    timeline->input_rows++;
    /* Such a row is more likely a note than data, and nothing is lost with it. */
    if ((isnan(time) || lacks_group) && !has_target && timeline->grid.form.part_count > 0)
        return WEIR_OK;
    if (isnan(time)) return refuse_timeless(self, row, bad_part, err);
    if (lacks_group)
        return weir_fail(
            err, WEIR_ERR_INPUT,
            "row %" PRId64
            " of %s belongs to no series: its '%s' is missing; fill it in, or remove the row",
            row->number + row->keys.skipped + 1, self->name,
            weir_json_text_at(timeline->schema->reading, "group"));
    if (row->number >= INT32_MAX)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s has over %d rows, which is the limit for forecasts", self->name,
                         INT32_MAX);
    void *room = NULL;
    WEIR_TRY(weir_sorter_add(self->sorter, &room, err));
    record *made = room;
    *made = (record){{timeline->is_grouped ? row->keys.group : 0, rank_of(time)},
                     {time, (uint32_t)row->number, row->keys.skipped, .has_target = has_target}};
    memcpy(made->values, row->x, features * sizeof(float));
    if (targets > 0) memcpy(made->values + features, row->y, targets * sizeof(float));
    if (timeline->place_floats % 2) made->values[timeline->place_floats] = 0; /* The padding. */
    timeline->rows++;
    return timeline->is_grouped && row->series ? store_name(self, row->series, made, err) : WEIR_OK;
}

/* ---- 2. Out of it --------------------------------------------------------------------------- */

static weir_status count_series(arranger *self, uint64_t id, weir_error *err) {
    const bool is_named = self->timeline->file->names.size_bytes > 0;
    if (++self->timeline->series_count <= (is_named ? WEIR_MOST_SERIES : MOST_UNNAMED_SERIES))
        return self->timeline->is_grouped ? weir_spill_append(&self->ids, &id, sizeof id, err)
                                          : WEIR_OK;
    if (is_named)
        return weir_fail(
            err, WEIR_ERR_INPUT,
            "%s has over %d series, which is the limit; divide them among several tables",
            self->name, WEIR_MOST_SERIES);
    return weir_fail(
        err, WEIR_ERR_INPUT,
        "%s has over %d series, and to keep so many apart it must be ingested with --time",
        self->name, MOST_UNNAMED_SERIES);
}

static weir_status write_in_order(arranger *self, weir_error *err) {
    weir_timeline *timeline = self->timeline;
    const bool finds_grid = !self->has_grid && timeline->grid.form.part_count > 0;
    if (finds_grid)
        WEIR_TRY(weir_grid_survey_init(&self->survey, timeline->grid.form.is_date, err));
    WEIR_TRY(weir_spill_flush(&timeline->file->names, err));
    mark last = {0};
    uint64_t series = 0;
    for (int64_t row = 0; row < timeline->rows; row++) {
        const void *next = NULL;
        WEIR_TRY(weir_sorter_next(self->sorter, &next, err));
        const record *own = next;
        const bool starts_series = row == 0 || own->key.major != series;
        if (starts_series) WEIR_TRY(count_series(self, own->key.major, err));
        if (!starts_series && own->mark.time == last.time)
            return refuse_repeat(self, &last, own, err);
        if (finds_grid)
            weir_grid_survey_add(&self->survey, starts_series ? NAN : last.time, own->mark.time);
        series = own->key.major;
        last = own->mark;
        last.starts_series = starts_series;
        WEIR_TRY(weir_spill_append(&self->marks, &last, sizeof last, err));
        WEIR_TRY(weir_spill_append(&timeline->file->values, own->values, value_bytes(self), err));
        WEIR_TRY(report_row(self, row, err));
    }
    weir_sorter_close(self->sorter);
    self->sorter = NULL;
    WEIR_TRY(weir_spill_flush(&self->marks, err));
    WEIR_TRY(weir_spill_flush(&timeline->file->values, err));
    return finds_grid ? weir_grid_survey_conclude(&self->survey, &timeline->grid, self->name, err)
                      : WEIR_OK;
}

/* ---- 3. Onto the grid ----------------------------------------------------------------------- */

/* Where rows are steps, so are those that were left out between two neighbours. */
static weir_status count_steps(const arranger *self, const mark *before, const mark *after,
                               int64_t *steps, weir_error *err) {
    const weir_grid *grid = &self->timeline->grid;
    if (grid->unit != WEIR_GRID_ROWS) {
        *steps = weir_grid_steps_between(grid, before->time, after->time);
        return *steps > 0 ? WEIR_OK : refuse_off_grid(self, before, after, err);
    }
    *steps = (1 + (int64_t)(after->skipped - before->skipped)) / self->rows_per_step;
    if (after->skipped == before->skipped || after->row == before->row + 1) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT,
                     "a row between rows %" PRId64 " and %" PRId64
                     " of %s was empty or left out, and "
                     "under --time row it could be a step of any of the series there; mend it, or "
                     "give --time a column",
                     source_row(before), source_row(after), self->name);
}

/* `before` is NULL for a series' first row. */
typedef weir_status mark_visitor(arranger *self, const mark *before, const mark *own, int64_t steps,
                                 weir_error *err);

static weir_status walk(arranger *self, mark_visitor *visit, weir_error *err) {
    mark marks[MARKS_AT_ONCE], last = {0};
    self->series = -1;
    self->place = -1;
    for (int64_t row = 0, rows = self->timeline->rows; row < rows; row++) {
        if (row % MARKS_AT_ONCE == 0)
            WEIR_TRY(weir_spill_read_at(&self->marks, row * (int64_t)sizeof(mark), marks,
                                        WEIR_MIN(rows - row, MARKS_AT_ONCE) * sizeof(mark), err));
        const mark *own = &marks[row % MARKS_AT_ONCE];
        int64_t steps = 1;
        if (!own->starts_series) WEIR_TRY(count_steps(self, &last, own, &steps, err));
        self->series += own->starts_series;
        self->place = WEIR_MIN(self->place + steps, INT64_MAX / 2);
        WEIR_TRY(visit(self, own->starts_series ? NULL : &last, own, steps, err));
        WEIR_TRY(report_row(self, row, err));
        last = *own;
    }
    self->timeline->places = self->place + 1;
    return WEIR_OK;
}

static weir_status measure(arranger *self, const mark *before, const mark *own, int64_t steps,
                           weir_error *err) {
    enum { SHORT_GAP = 100 };
    (void)err;
    weir_timeline *timeline = self->timeline;
    weir_series *series = &timeline->series[self->series];
    widest_gap *widest = &self->widest;
    if (!before) {
        const bool has_times = timeline->grid.unit != WEIR_GRID_ROWS;
        *series = (weir_series){self->place, 0,
                                has_times ? weir_grid_step_of(&timeline->grid, own->time) : 0,
                                has_times ? weir_grid_snap(&timeline->grid, own->time) : 0};
        if (timeline->file->name_places) timeline->file->name_places[self->series] = own->name;
        self->series_rows = self->full_steps = 0;
    } else {
        if (self->divisor != 1) self->divisor = weir_common_divisor(steps, self->divisor);
        if (steps > widest->steps)
            *widest = (widest_gap){steps, *before, *own, self->series_rows, .series = self->series};
    }
    series->steps = self->place - series->first_place + 1;
    self->series_rows++;
    if (widest->series == self->series) widest->series_rows = self->series_rows;
    self->full_steps += WEIR_MIN(steps, SHORT_GAP);
    self->most_full_steps = WEIR_MAX(self->most_full_steps, self->full_steps);
    return WEIR_OK;
}

/* A slip such as 1970-01-01 or 2204 would make a series all gap, and take over its latest stretch.
 */
static weir_status check_size(const arranger *self, weir_error *err) {
    const weir_timeline *timeline = self->timeline;
    const widest_gap *gap = &self->widest;
    const int64_t rows_after = gap->series_rows - gap->rows_before;
    const bool is_stray = WEIR_MIN(gap->rows_before, rows_after) <= 1 + gap->series_rows / 100 &&
                          gap->steps > 10 * WEIR_MAX(self->most_full_steps, 100) &&
                          timeline->grid.unit != WEIR_GRID_ROWS;
    const int64_t limit = WEIR_MAX(MOST_PLACES, MOST_PLACES_PER_ROW * timeline->rows);
    if (timeline->places <= limit && (!is_stray || self->is_predicting)) return WEIR_OK;
    const bool is_later = rows_after <= gap->rows_before;
    const mark *far = is_later ? &gap->after : &gap->before,
               *near = is_later ? &gap->before : &gap->after;
    if (is_stray)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "the time %s%s, in row %" PRId64 " of %s, is far from the others: %" PRId64
                         " steps of %s from %s. Mend it, or remove the row",
                         time_of(self, far).text, series_of(self, far).text, source_row(far),
                         self->name, gap->steps, weir_grid_text(timeline->grid).text,
                         time_of(self, near).text);
    return weir_fail(err, WEIR_ERR_INPUT,
                     "the %" PRId64 " rows of %s span %" PRId64
                     " steps of %s, and the limit is %" PRId64
                     ". The longest gap is from %s to %s%s; make each stretch a series of its own, "
                     "or resample the table",
                     timeline->rows, self->name, timeline->places,
                     weir_grid_text(timeline->grid).text, limit, time_of(self, &gap->before).text,
                     time_of(self, &gap->after).text, series_of(self, far).text);
}

static weir_status recall_ids(arranger *self, weir_error *err) {
    WEIR_TRY(weir_spill_flush(&self->ids, err));
    uint64_t ids[MARKS_AT_ONCE];
    for (int i = 0, count = self->timeline->series_count; i < count; i++) {
        if (i % MARKS_AT_ONCE == 0)
            WEIR_TRY(weir_spill_read_at(&self->ids, i * (int64_t)sizeof *ids, ids,
                                        WEIR_MIN(count - i, MARKS_AT_ONCE) * sizeof *ids, err));
        self->timeline->series[i].id = ids[i % MARKS_AT_ONCE];
    }
    return WEIR_OK;
}

static weir_status measure_all(arranger *self, weir_error *err) {
    weir_timeline *timeline = self->timeline;
    const size_t count = (size_t)timeline->series_count;
    const bool is_named = timeline->file->names.size_bytes > 0;
    timeline->series = calloc(count, sizeof *timeline->series);
    if (is_named) timeline->file->name_places = calloc(count, sizeof(uint32_t));
    if (!timeline->series || (is_named && !timeline->file->name_places))
        return weir_fail_memory(err);
    self->rows_per_step = 1;
    WEIR_TRY(walk(self, measure, err));
    if (self->divisor > 1 && timeline->rows - timeline->series_count >= FEWEST_TELLING_GAPS) {
        if (timeline->grid.unit == WEIR_GRID_ROWS) { /* An empty line after each row is no step. */
            self->rows_per_step = self->divisor;
            WEIR_TRY(walk(self, measure, err));
        } else if (self->has_grid) {
            return weir_fail(err, WEIR_ERR_INPUT,
                             "a step was %s in training, and %s has a row only every %" PRId64
                             " steps; resample it, or train on rows like these",
                             weir_grid_text(timeline->grid).text, self->name, self->divisor);
        }
    }
    int64_t earliest = INT64_MAX;
    for (size_t i = 0; i < count; i++)
        earliest = WEIR_MIN(earliest, timeline->series[i].first_step);
    for (size_t i = 0; i < count; i++) timeline->series[i].first_step -= earliest;
    WEIR_TRY(check_size(self, err));
    return timeline->is_grouped ? recall_ids(self, err) : WEIR_OK;
}

static weir_status set_bits(arranger *self, const mark *before, const mark *own, int64_t steps,
                            weir_error *err) {
    (void)before, (void)steps;
    const int64_t place = self->place;
    self->timeline->has_row[place / 64] |= UINT64_C(1) << place % 64;
    self->timeline->has_target[place / 64] |= (uint64_t)own->has_target << place % 64;
    if (!self->is_predicting) return WEIR_OK;
    void *room = NULL;
    WEIR_TRY(weir_sorter_add(self->sorter, &room, err));
    *(weir_sort_key *)room = (weir_sort_key){own->row, (uint64_t)place};
    return WEIR_OK;
}

static weir_status write_places(arranger *self, weir_error *err) {
    weir_spill *places = &self->timeline->file->places;
    const void *next = NULL;
    WEIR_TRY(weir_sorter_next(self->sorter, &next, err));
    for (int64_t row = 0; row < self->timeline->input_rows; row++) {
        const weir_sort_key *placed = next;
        const int64_t place =
            placed && placed->major == (uint64_t)row ? (int64_t)placed->minor : -1;
        if (place >= 0) WEIR_TRY(weir_sorter_next(self->sorter, &next, err));
        WEIR_TRY(weir_spill_append(places, &place, sizeof place, err));
        WEIR_TRY(report_row(self, row, err));
    }
    return weir_spill_flush(places, err);
}

static weir_status place_all(arranger *self, weir_error *err) {
    weir_timeline *timeline = self->timeline;
    weir_timeline_file *file = timeline->file;
    const size_t words = weir_timeline_words(timeline);
    timeline->has_row = calloc(words, sizeof(uint64_t));
    timeline->has_target = calloc(words, sizeof(uint64_t));
    file->rows_before = calloc(words / WEIR_COUNTED_WORDS + 1, sizeof *file->rows_before);
    if (!timeline->has_row || !timeline->has_target || !file->rows_before)
        return weir_fail_memory(err);
    if (self->is_predicting) WEIR_TRY(open_sorter(self, sizeof(weir_sort_key), err));
    WEIR_TRY(walk(self, set_bits, err));
    uint32_t rows = 0;
    for (size_t word = 0; word < words; word++) {
        if (word % WEIR_COUNTED_WORDS == 0) file->rows_before[word / WEIR_COUNTED_WORDS] = rows;
        rows += (uint32_t)__builtin_popcountll(timeline->has_row[word]);
    }
    return self->is_predicting ? write_places(self, err) : WEIR_OK;
}

/* ---- The two ways in ------------------------------------------------------------------------ */

static weir_status finish(arranger *self, weir_status status, weir_error *err) {
    if (status == WEIR_OK && self->timeline->rows == 0)
        status = weir_fail(err, WEIR_ERR_INPUT, "%s has no rows to forecast from", self->name);
    if (status == WEIR_OK) status = write_in_order(self, err);
    if (status == WEIR_OK) status = measure_all(self, err);
    if (status == WEIR_OK) status = place_all(self, err);
    weir_time_reader_free(&self->reader);
    weir_sorter_close(self->sorter);
    weir_spill_close(&self->marks);
    weir_spill_close(&self->ids);
    weir_grid_survey_free(&self->survey);
    free(self->remembered);
    return status;
}

static weir_status check_table(const arranger *self, const weir_schema *schema, weir_error *err) {
    if (schema->kind == WEIR_ROWS_TABLE) return WEIR_OK;
    return weir_fail(
        err, WEIR_ERR_INPUT,
        "a forecast is made from a table with a row for each step, and %s holds arrays or images",
        self->name);
}

static weir_status add_dataset(arranger *self, weir_dataset *dataset, weir_error *err) {
    const weir_schema *schema = &dataset->info.schema;
    weir_time_form *form = &self->timeline->grid.form;
    WEIR_TRY(check_table(self, schema, err));
    if (!self->has_grid) WEIR_TRY(weir_time_form_find(form, dataset, self->context, err));
    const char *exact = schema->keys ? weir_schema_time_name(schema) : NULL;
    const char *first = form->part_count > 0 ? weir_time_form_column(form, 0, schema) : NULL;
    self->timeline->is_grouped = weir_json_text_at(schema->reading, "group");
    WEIR_TRY(begin(self, schema, exact && first && strcmp(exact, first) == 0, err));
    return weir_rows_visit(dataset, add_row, self, self->context, err);
}

weir_status weir_timeline_open(weir_timeline *timeline, weir_dataset *dataset,
                               const weir_grid *grid, const weir_context *context,
                               weir_error *err) {
    *timeline = (weir_timeline){.grid = grid ? *grid : (weir_grid){WEIR_GRID_ROWS, 1}};
    arranger self = {timeline, dataset->info.path, context, grid != NULL,
                     .reported_seconds = weir_host_seconds()};
    return finish(&self, add_dataset(&self, dataset, err), err);
}

weir_rows_request weir_timeline_request(const weir_schema *like, const weir_grid *grid) {
    return (weir_rows_request){
        like, .targets = true, .series = true,
        .time = grid->form.part_count > 0 ? weir_time_form_column(&grid->form, 0, like) : NULL};
}

static weir_status add_rows(arranger *self, weir_timeline_input input, weir_error *err) {
    weir_rows *rows = input.rows;
    const weir_schema *schema = rows->schema;
    WEIR_TRY(check_table(self, schema, err));
    self->timeline->is_grouped = rows->is_grouped;
    WEIR_TRY(begin(self, schema, rows->has_times, err));
    for (weir_row_block block;;) {
        WEIR_TRY(rows->read(rows, &block, err));
        if (block.rows == 0) return WEIR_OK;
        if (input.watch) WEIR_TRY(input.watch(input.user, &block, err));
        for (size_t i = 0; i < (size_t)block.rows; i++) {
            const weir_row_view row = {self->timeline->input_rows, block.x + i * schema->shape[0],
                                       block.y + i * schema->target_count, block.keys[i],
                                       .series = block.series ? &block.series[i] : NULL};
            WEIR_TRY(add_row(self, &row, err));
        }
        WEIR_TRY(report(self, rows->done, rows->total, rows->unit, err));
    }
}

weir_status weir_timeline_open_rows(weir_timeline *timeline, weir_timeline_input input,
                                    const weir_grid *grid, const weir_context *context,
                                    weir_error *err) {
    *timeline = (weir_timeline){.grid = *grid};
    arranger self = {timeline, input.name, context,
                     true,     true,       .reported_seconds = weir_host_seconds()};
    return finish(&self, add_rows(&self, input, err), err);
}
