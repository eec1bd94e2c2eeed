#include "pipeline/series/time_form.h"

#include <math.h>
#include <stdlib.h>

#include "base/calendar.h"
#include "store/cursor.h"

enum { MINUTE = 60, HOUR = 3600, DAY = WEIR_DAY_SECONDS, SERIAL_OF_1970 = 25569 };

/* The years 1 and 10,000. */
#define EARLIEST_SECONDS (-62135596800.0)
#define LATEST_SECONDS 253402300800.0

/* ---- Reading a row's time ------------------------------------------------------------------- */

static bool is_named(const weir_time_part *part, const char *name) {
    const size_t length = strlen(part->name);
    const bool may_be_cut = length + 4 >= sizeof part->name; /* At a whole character. */
    return name && strncasecmp(name, part->name, length) == 0 && (may_be_cut || !name[length]);
}

static int find_column(const weir_time_part *part, const weir_schema *schema) {
    int found = -1;
    for (int i = weir_schema_feature_count(schema) - 1; i >= 0; i--) {
        if (strcmp(schema->features[i].name, part->name) == 0) return i;
        if (is_named(part, schema->features[i].name)) found = i;
    }
    return found;
}

const char *weir_time_form_column(const weir_time_form *form, int part, const weir_schema *schema) {
    const int column = find_column(&form->parts[part], schema);
    if (column >= 0) return schema->features[column].name;
    const char *index = weir_schema_time_name(schema);
    return part == 0 && is_named(form->parts, index) ? index : NULL;
}

static double *numbers_of(const weir_dictionary *categories) {
    double *numbers = calloc((size_t)categories->count + 1, sizeof *numbers);
    for (int code = 0; numbers && code < categories->count; code++) {
        const char *name = categories->names[code];
        const int period = weir_period_named(name, strlen(name));
        if (!weir_number_parse(name, &numbers[code])) numbers[code] = period ? (double)period : NAN;
    }
    return numbers;
}

weir_status weir_time_reader_init(weir_time_reader *reader, const weir_time_form *form,
                                  const weir_schema *schema, bool is_exact, const char *name,
                                  weir_error *err) {
    *reader = (weir_time_reader){form, schema, is_exact};
    for (int i = 0; i < form->part_count; i++) {
        const int column = reader->columns[i] = find_column(&form->parts[i], schema);
        if (i == 0 && is_exact) continue;
        if (column < 0)
            return weir_fail(err, WEIR_ERR_INPUT,
                             "%s has no column '%s', which the times were in for training; ingest "
                             "it with --like the training data",
                             name, form->parts[i].name);
        if (schema->features[column].kind == WEIR_COLUMN_CATEGORY &&
            !(reader->numbers[i] = numbers_of(&schema->features[column].categories)))
            return weir_fail_memory(err);
    }
    return WEIR_OK;
}

void weir_time_reader_free(weir_time_reader *reader) {
    for (int i = 0; i < WEIR_CLOCK_PARTS; i++) free(reader->numbers[i]);
    *reader = (weir_time_reader){0};
}

double weir_time_read_part(const weir_time_reader *reader, const weir_row_view *row, int part) {
    if (part == 0 && reader->is_exact) return row->keys.time;
    const weir_column *column = &reader->schema->features[reader->columns[part]];
    const float stored = row->x[reader->columns[part]];
    if (isnan(stored)) return NAN;
    if (reader->numbers[part]) return reader->numbers[part][(int)stored];
    const double value = stored + column->offset;
    if (column->kind == WEIR_COLUMN_NUMBER || !(fabs(value) < LATEST_SECONDS / DAY)) return value;
    return (double)weir_true_milliseconds(stored, column->offset) / (DAY * 1000.0);
}

static bool is_whole_in(double value, double least, double most) {
    return value >= least && value <= most && value == (double)(int64_t)value;
}

/* These give seconds, or NaN for what is no such time. */

static double read_hhmm(double value) {
    if (!is_whole_in(value, 0, 2400) || (int)value % 100 >= 60) return NAN;
    return floor(value / 100) * HOUR + (int)value % 100 * MINUTE;
}

static double read_digits(double value, int digits) {
    if (!is_whole_in(value, 1, 1e14)) return NAN;
    int64_t all = (int64_t)value; /* Brought to YYYYMMDDhhmmss. */
    if (digits == 6) all = all * 100 + 1;
    if (all > INT64_MAX / 1000000 && digits < 14) return NAN;
    for (int filled = WEIR_MAX(digits, 8); filled < 14; filled += 2) all *= 100;
    const int64_t date = all / 1000000, hhmm = all / 100 % 10000, second = all % 100;
    if (second >= 60) return NAN;
    return weir_compact_date((double)date) * DAY + read_hhmm((double)hhmm) + (double)second;
}

static double read_week(double year, double week, weir_weekday first) {
    if (!is_whole_in(year, 1, 9999) || !is_whole_in(week, 1, 53)) return NAN;
    const int64_t start = weir_week_start((int64_t)year, (int)week, first);
    return start < weir_week_start((int64_t)year + 1, 1, first) ? (double)start * DAY : NAN;
}

static double read_year_week(double value, weir_weekday first) {
    const double year = floor(value / 100);
    return weir_is_likely_year(year) ? read_week(year, value - 100 * year, first) : NAN;
}

static double read_month(double year, double month) {
    if (!is_whole_in(year, 1, 9999) || !is_whole_in(month, 1, 12)) return NAN;
    return (double)weir_days_of((weir_date){(int64_t)year, (int)month, 1}) * DAY;
}

/* The time so far, with one more part. `first` is the value of the first part. */
static double add_part(double time, const weir_time_part *part, double value, double first) {
    switch (part->kind) {
    case WEIR_PART_DIGITS: return read_digits(value, (int)part->scale);
    case WEIR_PART_YEAR_WEEK: return read_year_week(value, (weir_weekday)part->low);
    case WEIR_PART_YEAR: return read_month(value, 1);
    case WEIR_PART_MONTHS: return read_month(first, (value - 1) * part->scale + 1);
    case WEIR_PART_WEEK: return read_week(first, value, (weir_weekday)part->low);
    case WEIR_PART_HHMM: return time + read_hhmm(value);
    case WEIR_PART_CLOCK: return value * DAY;
    default: return time + (value - part->low) * part->scale;
    }
}

double weir_time_read(const weir_time_reader *reader, const weir_row_view *row, int *bad_part) {
    const weir_time_form *form = reader->form;
    if (form->part_count == 0) return (double)(row->number + row->keys.skipped);
    const double first = weir_time_read_part(reader, row, 0);
    double time = 0;
    for (int i = *bad_part = 0; i < form->part_count; *bad_part = ++i) {
        const weir_time_part *part = &form->parts[i];
        const double value = i == 0 ? first : weir_time_read_part(reader, row, i);
        const double added = (value - part->low) * part->scale;
        /* Parts that spell no date are like digits, and one beyond its range would carry. */
        if (!form->is_date && i > 0 && (added < 0 || added > part[-1].scale)) return NAN;
        time = add_part(time, part, value, first);
        if (form->is_date ? !(time >= EARLIEST_SECONDS && time < LATEST_SECONDS)
                          : !(fabs(time) < 1e100))
            return NAN;
    }
    /* A date went through days, in which float64 has no more than microseconds. */
    return form->is_date ? rint(time * 1e6) / 1e6 + 0 : time;
}

weir_phrase weir_time_form_text(const weir_time_form *form, double time) {
    if (form->part_count == 0) return weir_phrase_of("row %.0f", time + 1);
    if (form->is_date && time >= EARLIEST_SECONDS && time < LATEST_SECONDS)
        return weir_milliseconds_text(llround(time * 1000), form->parts->kind != WEIR_PART_CLOCK);
    weir_phrase text = {""};
    for (int i = 0; i < form->part_count; i++) {
        const weir_time_part *part = &form->parts[i];
        const double count =
            i + 1 < form->part_count ? floor(time / part->scale) : time / part->scale;
        time -= count * part->scale;
        text = weir_phrase_of("%s%s%.15g", text.text, i ? "," : "", count + part->low);
    }
    return text;
}

/* ---- What the parts mean -------------------------------------------------------------------- */

static const weir_weekday week_starts[] = {WEIR_MONDAY, WEIR_SUNDAY};

/* What all rows show of one part. Each `not_` is set by the first row that rules that reading out.
 */
typedef struct part_range {
    double low, high;
    int64_t spacing; /* The common divisor of its whole values' differences. */
    bool not_whole, not_digits, not_hhmm;
    bool not_weeks[WEIR_COUNT(week_starts)]; /* As 202452 if it is first, or else after a year. */
} part_range;

typedef struct examination {
    weir_time_reader reader;
    part_range ranges[WEIR_CLOCK_PARTS];
} examination;

static int digits_in(double value) {
    int digits = 6;
    for (int64_t limit = 1000000; digits < 14 && value >= (double)limit; limit *= 100) digits += 2;
    return digits;
}

static void examine(void *user, const weir_row_view *row) {
    examination *self = user;
    const double first = weir_time_read_part(&self->reader, row, 0);
    for (int i = 0; i < self->reader.form->part_count && !isnan(first); i++) {
        const double value = weir_time_read_part(&self->reader, row, i);
        part_range *range = &self->ranges[i];
        if (isnan(value)) continue;
        range->not_whole |= !is_whole_in(value, -0x1p53, 0x1p53);
        if (i > 0 && !range->not_whole && range->spacing != 1 && isfinite(range->low))
            range->spacing = weir_common_divisor((int64_t)fabs(value - range->low), range->spacing);
        range->low = WEIR_MIN(range->low, value);
        range->high = WEIR_MAX(range->high, value);
        range->not_digits = range->not_digits || isnan(read_digits(value, digits_in(value)));
        range->not_hhmm = range->not_hhmm || isnan(read_hhmm(value));
        for (int start = 0; start < WEIR_COUNT(week_starts); start++)
            range->not_weeks[start] = range->not_weeks[start] ||
                                      isnan(i == 0 ? read_year_week(value, week_starts[start])
                                                   : read_week(first, value, week_starts[start]));
    }
}

static weir_time_unit unit_of(const weir_time_part *part) {
    return weir_time_unit_named(part->name);
}

static weir_column_kind kind_of(const weir_time_reader *reader, int part) {
    if (reader->columns[part] >= 0) return reader->schema->features[reader->columns[part]].kind;
    const char *kind = weir_json_text_at(reader->schema->reading, "index");
    return kind && strcmp(kind, "date") == 0 ? WEIR_COLUMN_DATE : WEIR_COLUMN_NUMBER;
}

/* These set a part, and return the length of its unit in seconds, or 0 if it is no part of a date.
 */

static double set_part(weir_time_part *part, weir_time_part_kind kind, double low, double scale,
                       double unit_seconds) {
    part->kind = kind;
    part->low = low;
    part->scale = scale;
    return unit_seconds;
}

static double set_linear(weir_time_part *part, double low, double seconds) {
    return set_part(part, WEIR_PART_LINEAR, low, seconds, seconds);
}

#define WEEK (7.0 * DAY)
#define MONTH (31.0 * DAY)
#define YEAR (366.0 * DAY)

/* ISO's weeks, or else those of epidemiologists, which start on Sunday and have other long years.
 */
static double set_week(weir_time_part *part, weir_time_part_kind kind, const part_range *range) {
    for (int start = 0; start < WEIR_COUNT(week_starts); start++)
        if (!range->not_weeks[start]) return set_part(part, kind, week_starts[start], 1, WEEK);
    return 0;
}

/* Once --time has named a column, less need be asked of its name. But `time` may count seconds. */
static bool holds_serials(const weir_time_part *part, const part_range *range) {
    static const char *const names[] = {"when", "period", "timestamp", "datum", "ds"};
    bool says_date = unit_of(part) > WEIR_UNIT_YEAR && unit_of(part) <= WEIR_UNIT_DAY;
    for (int i = 0; i < WEIR_COUNT(names); i++) says_date |= strcasecmp(part->name, names[i]) == 0;
    return weir_is_serial_date(says_date ? "date" : part->name, range->low, range->high);
}

static double set_first(weir_time_part *part, weir_column_kind kind, const part_range *range,
                        bool is_alone) {
    static const double digit_units[] = {MONTH, DAY, HOUR, MINUTE, 1};
    if (kind == WEIR_COLUMN_DATE) return set_linear(part, 0, DAY);
    if (kind == WEIR_COLUMN_TIME) return is_alone ? set_part(part, WEIR_PART_CLOCK, 0, 1, 1) : 0;
    if (range->low > range->high) return 0;
    const int digits = digits_in(range->high);
    if (!range->not_digits && digits == digits_in(range->low))
        return set_part(part, WEIR_PART_DIGITS, 0, digits, digit_units[digits / 2 - 3]);
    if (set_week(part, WEIR_PART_YEAR_WEEK, range) > 0) return WEEK;
    const double ticks = weir_unix_ticks(range->low, range->high);
    if (ticks > 0) return set_part(part, WEIR_PART_LINEAR, 0, 1 / ticks, 1);
    if (holds_serials(part, range)) return set_linear(part, SERIAL_OF_1970, DAY);
    bool is_year =
        !range->not_whole && weir_is_likely_year(range->low) &&
        (unit_of(part) == WEIR_UNIT_YEAR ? range->high <= 9999 : weir_is_likely_year(range->high));
    return is_year && !is_alone ? set_part(part, WEIR_PART_YEAR, 0, 1, YEAR) : 0;
}

static double set_part_of_year(weir_time_part *part, const part_range *range) {
    weir_time_unit unit = unit_of(part);
    if (range->not_whole || range->low < 1 || range->high > 366) return 0;
    if (unit == WEIR_UNIT_NONE)
        unit = range->high == 4     ? WEIR_UNIT_QUARTER
               : range->high == 12  ? WEIR_UNIT_MONTH
               : range->high >= 365 ? WEIR_UNIT_DAY
               : range->high >= 52  ? WEIR_UNIT_WEEK
                                    : WEIR_UNIT_NONE;
    switch (unit) {
    case WEIR_UNIT_QUARTER: return set_part(part, WEIR_PART_MONTHS, 0, 3, 3 * MONTH);
    case WEIR_UNIT_MONTH: return set_part(part, WEIR_PART_MONTHS, 0, 1, MONTH);
    case WEIR_UNIT_WEEK: return set_week(part, WEIR_PART_WEEK, range);
    case WEIR_UNIT_DAY: return set_linear(part, 1, DAY);
    default: return 0;
    }
}

static double span_of(const part_range *range) {
    return range->high - range->low + (double)WEIR_MAX(range->spacing, 1);
}

/* Hours from 1 to 24 end their hour, so they need nothing of their own. What has no known name
 * divides the unit above it evenly, as 48 half-hours do a day. */
static double set_part_of_day(weir_time_part *part, const part_range *range, double above) {
    const weir_time_unit unit = unit_of(part);
    const bool skips_values = range->high >= 1000 && range->spacing != 1;
    if (above == DAY && !range->not_hhmm && (skips_values || range->high > 1440))
        return set_part(part, WEIR_PART_HHMM, 0, 1, MINUTE);
    if (unit >= WEIR_UNIT_HOUR)
        return set_linear(part, 0,
                          unit == WEIR_UNIT_HOUR     ? HOUR
                          : unit == WEIR_UNIT_MINUTE ? MINUTE
                                                     : 1);
    if (above == DAY && range->low >= 0 && range->high > 12 && range->high <= 24)
        return set_linear(part, 0, HOUR);
    if (above <= HOUR && above >= MINUTE && range->low >= 0 && range->high > 12 && range->high < 60)
        return set_linear(part, 0, above / 60);
    return range->not_whole ? 0 : set_linear(part, range->low, above / span_of(range));
}

static double set_later(weir_time_part *part, weir_column_kind kind, const part_range *range,
                        double above) {
    const weir_time_unit unit = unit_of(part);
    if (kind == WEIR_COLUMN_TIME)
        return above == DAY ? set_part(part, WEIR_PART_LINEAR, 0, DAY, 1) : 0;
    if (above == YEAR) return set_part_of_year(part, range);
    if (above == WEEK) return span_of(range) <= 7 ? set_linear(part, range->low > 0, DAY) : 0;
    if (above == MONTH || (above == DAY && unit == WEIR_UNIT_DAY)) /* As after 2024-01. */
        return unit == WEIR_UNIT_DAY || (range->high >= 28 && range->high <= 31)
                   ? set_linear(part, 1, DAY)
                   : 0;
    return above <= DAY ? set_part_of_day(part, range, above) : 0;
}

/* How many values a later part has room for, where the parts are only digits of a number. */
static double base_of(const weir_time_part *part, weir_column_kind kind, const part_range *range) {
    static const int bases[] = {[WEIR_UNIT_QUARTER] = 4,
                                [WEIR_UNIT_MONTH] = 12,
                                [WEIR_UNIT_HOUR] = 24,
                                [WEIR_UNIT_MINUTE] = 60,
                                [WEIR_UNIT_SECOND] = 60};
    if (kind == WEIR_COLUMN_TIME) return 1;
    const int base = bases[unit_of(part)];
    return base > 0 && range->high - range->low < base ? base : span_of(range);
}

static void set_digits(weir_time_form *form, const examination *found) {
    double scale = 1;
    for (int i = form->part_count - 1; i >= 0; i--) {
        const weir_column_kind kind = kind_of(&found->reader, i);
        const part_range *range = &found->ranges[i];
        const bool is_bounded = i > 0 && kind != WEIR_COLUMN_TIME && isfinite(range->low);
        set_linear(&form->parts[i], is_bounded ? range->low : 0, scale);
        if (i > 0 && isfinite(range->low)) scale *= base_of(&form->parts[i], kind, range);
    }
}

static void interpret(weir_time_form *form, const examination *found) {
    double unit =
        set_first(form->parts, kind_of(&found->reader, 0), found->ranges, form->part_count == 1);
    for (int i = 1; unit > 0 && i < form->part_count; i++)
        unit = set_later(&form->parts[i], kind_of(&found->reader, i), &found->ranges[i], unit);
    form->is_date = unit > 0;
    if (!form->is_date) set_digits(form, found);
}

/* Parts in another order would sort the rows wrongly, and yet might fall on a grid. */
static weir_status check_order(const weir_time_reader *reader, const char *path, weir_error *err) {
    const weir_time_form *form = reader->form;
    for (int i = 1; i < form->part_count; i++) {
        const weir_time_part *part = &form->parts[i];
        const bool is_coarser =
            unit_of(part) != WEIR_UNIT_NONE && unit_of(part) < unit_of(part - 1);
        if (is_coarser || kind_of(reader, i) == WEIR_COLUMN_DATE)
            return weir_fail(err, WEIR_ERR_INPUT,
                             "the --time of %s has '%s' after '%s'; ingest it again with the "
                             "largest unit first, as in --time year,month,day or --time date,hour",
                             path, part->name, part[-1].name);
    }
    return WEIR_OK;
}

/* ---- Which columns they are ----------------------------------------------------------------- */

static void name_part(weir_time_form *form, const char *name) {
    weir_time_part *part = &form->parts[form->part_count++];
    *part = (weir_time_part){.scale = 1};
    memcpy(part->name, name, weir_utf8_prefix(name, strnlen(name, sizeof part->name - 1)));
}

static weir_time_unit column_unit(const weir_column *column) {
    if (column->kind == WEIR_COLUMN_DATE) return WEIR_UNIT_NONE;
    return column->kind == WEIR_COLUMN_TIME ? WEIR_UNIT_HOUR : weir_time_unit_named(column->name);
}

bool weir_time_form_is_refined_by(const weir_time_form *form, const weir_column *column) {
    if (form->part_count == 0 || form->part_count == WEIR_CLOCK_PARTS) return false;
    const weir_time_part *last = &form->parts[form->part_count - 1];
    const weir_time_unit unit = unit_of(last) ? unit_of(last) : WEIR_UNIT_DAY;
    return column_unit(column) > unit && !is_named(last, column->name);
}

/* Which columns change within the first series while its date stands still. */
typedef struct tie_watch {
    const weir_clock *clock;
    int features;
    float *last;   /* (features): that series' latest row. */
    bool *changes; /* (features) */
    uint32_t group;
    double last_time;
} tie_watch;

static void watch_ties(void *user, const weir_row_view *row) {
    tie_watch *self = user;
    if (row->number == 0) self->group = row->keys.group;
    if (row->keys.group != self->group) return;
    const double time = weir_clock_read(self->clock, row);
    for (int i = 0; time == self->last_time && i < self->features; i++)
        self->changes[i] |= islessgreater(row->x[i], self->last[i]);
    self->last_time = time;
    memcpy(self->last, row->x, self->features * sizeof *row->x);
}

/* The coarsest column that could refine the form, among those that `change`; or -1. */
static int next_finer(const weir_time_form *form, const weir_schema *schema, const bool *change) {
    const weir_column *features = schema->features;
    int found = -1;
    for (int i = 0; i < schema->shape[0]; i++)
        if ((!change || change[i]) && weir_time_form_is_refined_by(form, &features[i]) &&
            (found < 0 || column_unit(&features[i]) < column_unit(&features[found])))
            found = i;
    return found;
}

/* A date is enough for a split, but hourly rows need the hour beside it too. */
static weir_status add_finer_parts(weir_time_form *form, const weir_clock *clock,
                                   weir_dataset *dataset, const weir_context *context,
                                   weir_error *err) {
    const weir_schema *schema = &dataset->info.schema;
    if (next_finer(form, schema, NULL) < 0) return WEIR_OK;
    const int features = schema->shape[0];
    tie_watch watch = {clock, features, calloc((size_t)features, sizeof(float)),
                       calloc((size_t)features, sizeof(bool)), .last_time = NAN};
    weir_status status =
        watch.last && watch.changes
            ? weir_set_visit(dataset, WEIR_SET_TRAIN, watch_ties, &watch, context, err)
            : weir_fail_memory(err);
    for (int column = 0;
         status == WEIR_OK && (column = next_finer(form, schema, watch.changes)) >= 0;) {
        const weir_column *finer = &schema->features[column];
        name_part(form, finer->name);
        /* A time of day has all of it, and weeks do not fall within months. */
        if (finer->kind == WEIR_COLUMN_TIME || column_unit(finer) < WEIR_UNIT_DAY) break;
    }
    free(watch.last);
    free(watch.changes);
    return status;
}

static void watch_clocks(void *user, const weir_row_view *row) { weir_clocks_watch(user, row); }

static weir_status choose_parts(weir_time_form *form, weir_clocks *clocks, weir_dataset *dataset,
                                const weir_context *context, weir_error *err) {
    WEIR_TRY(weir_clocks_init(clocks, dataset, err));
    if (!clocks->named && clocks->count > 0)
        WEIR_TRY(weir_set_visit(dataset, WEIR_SET_TRAIN, watch_clocks, clocks, context, err));
    const weir_clock *clock = weir_clocks_choose(clocks);
    if (!clock)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "a forecast needs the rows' times, and %s is not sorted by a date; ingest "
                         "it with --time COLUMN, or with --time row if each row is the next step",
                         dataset->info.path);
    for (int i = 0; i < clock->part_count; i++)
        name_part(form, weir_clock_name(clock, &dataset->info.schema, i));
    return clocks->named ? WEIR_OK : add_finer_parts(form, clock, dataset, context, err);
}

static weir_status find_meaning(weir_time_form *form, examination *found, weir_dataset *dataset,
                                const weir_context *context, weir_error *err) {
    const weir_dataset_info *info = &dataset->info;
    const bool is_exact = info->schema.keys && weir_schema_time_name(&info->schema);
    WEIR_TRY(weir_time_reader_init(&found->reader, form, &info->schema, is_exact, info->path, err));
    WEIR_TRY(check_order(&found->reader, info->path, err));
    for (int i = 0; i < form->part_count; i++) found->ranges[i] = (part_range){INFINITY, -INFINITY};
    if (form->part_count > 1 || kind_of(&found->reader, 0) != WEIR_COLUMN_DATE)
        WEIR_TRY(weir_set_visit(dataset, WEIR_SET_TRAIN, examine, found, context, err));
    interpret(form, found);
    return WEIR_OK;
}

weir_status weir_time_form_find(weir_time_form *form, weir_dataset *dataset,
                                const weir_context *context, weir_error *err) {
    *form = (weir_time_form){0};
    weir_clocks clocks = {0};
    examination found = {0};
    weir_status status = choose_parts(form, &clocks, dataset, context, err);
    if (status == WEIR_OK && form->part_count > 0)
        status = find_meaning(form, &found, dataset, context, err);
    weir_clocks_free(&clocks);
    weir_time_reader_free(&found.reader);
    return status;
}

/* ---- In a run ------------------------------------------------------------------------------- */

static const char *const kind_names[WEIR_PART_KINDS] = {"linear", "digits", "year_week", "year",
                                                        "months", "week",   "hhmm",      "clock"};

json_t *weir_time_form_to_json(const weir_time_form *form) {
    json_t *json = json_object(), *parts = json_array();
    for (const weir_time_part *part = form->parts; part < form->parts + form->part_count; part++) {
        json_t *entry = json_object();
        weir_json_put(&entry, "column", weir_json_text(part->name));
        weir_json_put(&entry, "kind", json_string(kind_names[part->kind]));
        weir_json_put(&entry, "low", weir_json_number(part->low));
        weir_json_put(&entry, "scale", weir_json_number(part->scale));
        weir_json_push(&parts, entry);
    }
    weir_json_put(&json, "date", json_boolean(form->is_date));
    weir_json_put(&json, "parts", parts);
    return json;
}

static bool read_part(weir_time_form *form, const json_t *json) {
    const char *name = weir_json_text_at(json, "column"), *kind = weir_json_text_at(json, "kind");
    if (!name || !kind || form->part_count == WEIR_CLOCK_PARTS) return false;
    weir_time_part *part = &form->parts[form->part_count];
    name_part(form, name);
    while (part->kind < WEIR_PART_KINDS && strcmp(kind, kind_names[part->kind]) != 0) part->kind++;
    part->low = weir_json_number_at(json, "low");
    part->scale = weir_json_number_at(json, "scale");
    if (part->kind == WEIR_PART_LINEAR) return isfinite(part->low) && part->scale > 0;
    return part->kind < WEIR_PART_KINDS && form->is_date &&
           is_whole_in(part->low, 0, WEIR_SUNDAY) && is_whole_in(part->scale, 1, 14);
}

bool weir_time_form_from_json(weir_time_form *form, const json_t *json) {
    const json_t *parts = json_object_get(json, "parts");
    *form = (weir_time_form){.is_date = json_is_true(json_object_get(json, "date"))};
    for (size_t i = 0; i < json_array_size(parts); i++)
        if (!read_part(form, json_array_get(parts, i))) return false;
    return json_is_array(parts) && (form->part_count > 0 || !form->is_date);
}
