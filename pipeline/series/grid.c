#include "pipeline/series/grid.h"

#include <math.h>
#include <stdlib.h>

#include "base/calendar.h"
#include "base/random.h"

enum { MINUTE = 60, HOUR = 3600, DAY = WEIR_DAY_SECONDS, EASTMOST_ZONE = 14 * HOUR };

#define MONTH (365.2425 / 12 * DAY)

/* How far a gap may be from a whole number of steps, as a share of one. The first allows for a
 * weekly figure that comes a day early, and the last, of a month, for its first Monday. */
#define SLACK 0.15
#define JITTER_SLACK 0.35
#define MONTH_SLACK 0.25

static int64_t day_of(double time) { return (int64_t)floor(time / DAY); }
static weir_date date_of(double time) { return weir_date_of(day_of(time)); }
static bool ends_month(weir_date date) {
    return date.day == weir_month_days(date.year, date.month);
}
static int64_t zoned_day(bool is_east, double time) {
    return day_of(time + is_east * EASTMOST_ZONE);
}
static bool is_weekend(int64_t day) { return weir_weekday_of(day) >= WEIR_SATURDAY; }

/* Working days are counted from Monday 1969-12-29. */
static int64_t workday_of(int64_t day) {
    const int weekday = weir_weekday_of(day);
    return (day + 3 - weekday) / 7 * 5 + WEIR_MIN(weekday, 4);
}

static int64_t day_of_workday(int64_t workday) {
    const int64_t weekday = weir_modulo(workday, 5);
    return (workday - weekday) / 5 * 7 + weekday - 3;
}

/* Far more steps than any timeline has, and yet safe to add up. */
static int64_t whole_steps(double steps) { return llround(fmax(-0x1p40, fmin(steps, 0x1p40))); }

static double step_length(const weir_grid *grid) {
    return grid->step * (grid->unit == WEIR_GRID_MONTHS     ? MONTH
                         : grid->unit == WEIR_GRID_WORKDAYS ? DAY
                                                            : 1);
}

bool weir_may_be_clock_change(double time) {
    const int month = date_of(time).month;
    const bool is_in_season = month == 3 || month == 4 || (month >= 9 && month <= 11);
    return is_in_season && is_weekend(day_of(time));
}

int64_t weir_grid_steps_between(const weir_grid *grid, double before, double after) {
    if (grid->unit == WEIR_GRID_WORKDAYS) {
        const int64_t from = zoned_day(grid->is_east, before), to = zoned_day(grid->is_east, after);
        return is_weekend(from) || is_weekend(to) ? 0 : workday_of(to) - workday_of(from);
    }
    const double length = step_length(grid), gap = after - before;
    if (gap == length) return 1;
    const int64_t steps = whole_steps(gap / length);
    const double miss = fabs(gap - rint(gap / length) * length);
    if (grid->unit == WEIR_GRID_MONTHS) return miss <= MONTH_SLACK * MONTH ? steps : 0;
    if (miss <= SLACK * length) return steps;
    /* After a pause, a logger may start again at any phase. */
    if (grid->jitters) return miss <= JITTER_SLACK * length || steps > 1 ? steps : 0;
    const bool is_an_hour = grid->unit == WEIR_GRID_SECONDS && miss == HOUR && length >= 3 * HOUR;
    return is_an_hour && (weir_may_be_clock_change(before) || weir_may_be_clock_change(after))
               ? steps
               : 0;
}

double weir_grid_time_after(const weir_grid *grid, double time, int64_t steps) {
    if (grid->unit < WEIR_GRID_WORKDAYS) return time + (double)steps * grid->step;
    if (grid->unit == WEIR_GRID_WORKDAYS) {
        const int64_t day = zoned_day(grid->is_east, time);
        return time + (double)(day_of_workday(workday_of(day) + steps) - day) * DAY;
    }
    const weir_date from = date_of(time);
    const int64_t months = from.month - 1 + steps * (int64_t)grid->step;
    const int month = (int)weir_modulo(months, 12);
    weir_date to = {from.year + (months - month) / 12, month + 1};
    to.day = weir_month_days(to.year, to.month);
    if (!grid->month_ends || !ends_month(from)) to.day = WEIR_MIN(to.day, from.day);
    return time + (double)(weir_days_of(to) - day_of(time)) * DAY;
}

int64_t weir_grid_step_of(const weir_grid *grid, double time) {
    if (grid->unit == WEIR_GRID_WORKDAYS)
        return workday_of(zoned_day(grid->is_east, time)) -
               workday_of(zoned_day(grid->is_east, grid->origin));
    return whole_steps((time - grid->origin) / step_length(grid));
}

double weir_grid_snap(const weir_grid *grid, double time) {
    const double length = step_length(grid);
    const double nearest = weir_grid_time_after(grid, grid->origin, weir_grid_step_of(grid, time));
    double reach = (grid->jitters ? JITTER_SLACK : 0.02) * length;
    if (weir_grid_has_calendar(*grid) && length >= 3 * HOUR) reach = fmax(reach, HOUR);
    if (grid->unit == WEIR_GRID_MONTHS) reach = grid->jitters ? MONTH_SLACK * MONTH : DAY;
    return fabs(nearest - time) <= reach ? nearest : time;
}

double weir_grid_step_days(weir_grid grid) {
    if (grid.unit == WEIR_GRID_WORKDAYS) return 7.0 / 5;
    return weir_grid_has_calendar(grid) ? step_length(&grid) / DAY : 0;
}

static weir_phrase count_text(double count, const char *noun) {
    return weir_phrase_of("%.6g %s%s", count, noun, count == 1 ? "" : "s");
}

static weir_phrase seconds_text(double seconds) {
    static const struct {
        int seconds;
        const char *noun;
    } units[] = {{7 * DAY, "week"}, {DAY, "day"}, {HOUR, "hour"}, {MINUTE, "minute"}};
    for (int i = 0; i < WEIR_COUNT(units); i++)
        if (fmod(seconds, units[i].seconds) == 0)
            return count_text(seconds / units[i].seconds, units[i].noun);
    return count_text(seconds, "second");
}

weir_phrase weir_grid_text(weir_grid grid) {
    switch (grid.unit) {
    case WEIR_GRID_ROWS: return count_text(1, "row");
    case WEIR_GRID_NUMBERS: return weir_phrase_of("%.6g", grid.step);
    case WEIR_GRID_SECONDS: return seconds_text(grid.step);
    case WEIR_GRID_WORKDAYS: return count_text(1, "working day");
    default:
        return fmod(grid.step, 12) == 0 ? count_text(grid.step / 12, "year")
                                        : count_text(grid.step, "month");
    }
}

static const char *const unit_names[] = {"rows", "numbers", "seconds", "workdays", "months"};

json_t *weir_grid_to_json(weir_grid grid) {
    json_t *json = json_object();
    weir_json_put(&json, "unit", json_string(unit_names[grid.unit]));
    weir_json_put(&json, "step", weir_json_number(grid.step));
    weir_json_put(&json, "origin", weir_json_number(grid.origin));
    weir_json_put(&json, "jitters", json_boolean(grid.jitters));
    weir_json_put(&json, "east", json_boolean(grid.is_east));
    weir_json_put(&json, "month_ends", json_boolean(grid.month_ends));
    weir_json_put(&json, "time", weir_time_form_to_json(&grid.form));
    return json;
}

bool weir_grid_from_json(weir_grid *grid, const json_t *json) {
    const double longest_seconds = 1e12; /* Beyond any two dates, and far from an overflow. */
    const char *name = weir_json_text_at(json, "unit");
    int unit = 0;
    while (name && unit < WEIR_COUNT(unit_names) && strcmp(name, unit_names[unit]) != 0) unit++;
    if (!name || unit == WEIR_COUNT(unit_names)) return false;
    *grid = (weir_grid){(weir_grid_unit)unit,
                        weir_json_number_at(json, "step"),
                        weir_json_number_at(json, "origin"),
                        json_is_true(json_object_get(json, "jitters")),
                        json_is_true(json_object_get(json, "east")),
                        json_is_true(json_object_get(json, "month_ends"))};
    if (!weir_time_form_from_json(&grid->form, json_object_get(json, "time")) ||
        !(grid->step > 0) || isnan(grid->origin) ||
        grid->form.is_date != weir_grid_has_calendar(*grid) ||
        (grid->form.part_count == 0) != (unit == WEIR_GRID_ROWS))
        return false;
    if ((unit == WEIR_GRID_ROWS || unit == WEIR_GRID_WORKDAYS) && grid->step != 1) return false;
    if (unit == WEIR_GRID_MONTHS && grid->step != rint(grid->step)) return false;
    return !grid->form.is_date || fmax(step_length(grid), fabs(grid->origin)) < longest_seconds;
}

/* ---- Finding it -----------------------------------------------------------------------------
 * The step is told from a sample of the gaps between rows. It need only suit most of them: the rows
 * that it does not suit are then refused by name, which a finer grid that fitted all would hide. */

enum { MOST_SAMPLES = 16384, ORIGINS_TRIED = 16 };

#define ALIKE 0.002  /* Gaps that differ by this share of themselves are the same. */
#define MOST_FIT 0.9 /* The share of the gaps that a step must suit. */

weir_status weir_grid_survey_init(weir_grid_survey *survey, bool is_date, weir_error *err) {
    *survey = (weir_grid_survey){is_date, malloc(MOST_SAMPLES * sizeof *survey->samples)};
    return survey->samples ? WEIR_OK : weir_fail_memory(err);
}

void weir_grid_survey_free(weir_grid_survey *survey) {
    free(survey->samples);
    *survey = (weir_grid_survey){0};
}

/* The sample is a reservoir, since every fifth working day would always be a Monday. */
void weir_grid_survey_add(weir_grid_survey *survey, double before, double time) {
    for (int east = 0; survey->is_date && east < 2; east++)
        survey->has_weekend[east] = survey->has_weekend[east] || is_weekend(zoned_day(east, time));
    if (isnan(before)) return;
    const uint64_t seen = (uint64_t)++survey->seen;
    const uint64_t slot =
        survey->count < MOST_SAMPLES ? (uint64_t)survey->count++ : weir_random_mix(seen) % seen;
    if (slot < MOST_SAMPLES) survey->samples[slot] = (weir_grid_sample){time, time - before};
}

static int compare_samples(const void *left, const void *right) {
    const weir_grid_sample *a = left, *b = right;
    if (a->gap != b->gap) return a->gap < b->gap ? -1 : 1;
    return (a->time > b->time) - (a->time < b->time);
}

/* The roundest number within `reach` of a value. */
static double roundest(double value, double reach, bool is_date) {
    static const int date_units[] = {DAY, HOUR, MINUTE};
    for (int i = 0; is_date && i < WEIR_COUNT(date_units); i++)
        if (fabs(remainder(value, date_units[i])) <= reach)
            return value - remainder(value, date_units[i]);
    for (int decimals = is_date ? 0 : -15; decimals <= 22; decimals++) {
        const double power = pow(10, abs(decimals));
        const double rounded =
            decimals < 0 ? rint(value / power) * power : rint(value * power) / power;
        if (fabs(rounded - value) <= reach) return rounded;
    }
    return value;
}

/* The samples [first, end), which are in the order of their gaps. */
typedef struct cluster {
    int first, end;
} cluster;

static int size_of(cluster gaps) { return gaps.end - gaps.first; }

static cluster gaps_within(const weir_grid_survey *survey, double least, double most) {
    cluster found = {0};
    while (found.first < survey->count && survey->samples[found.first].gap < least) found.first++;
    for (found.end = found.first;
         found.end < survey->count && survey->samples[found.end].gap <= most;)
        found.end++;
    return found;
}

static cluster alike_from(const weir_grid_survey *survey, int first) {
    const double most = survey->samples[first].gap * (1 + ALIKE);
    cluster found = {first, first + 1};
    while (found.end < survey->count && survey->samples[found.end].gap <= most) found.end++;
    return found;
}

static cluster commonest_gap(const weir_grid_survey *survey) {
    cluster best = {0};
    for (cluster next = {0}; next.end < survey->count;) {
        next = alike_from(survey, next.end);
        if (size_of(next) > size_of(best)) best = next;
    }
    return best;
}

/* Takes the step from gaps that are one step each: as round a number as their spread allows. */
static void take_step(weir_grid *grid, const weir_grid_survey *survey, cluster gaps) {
    const weir_grid_sample *samples = survey->samples + gaps.first;
    const int count = size_of(gaps);
    double sum = 0, squares = 0, rounding = 0;
    for (int i = 0; i < count; i++) {
        const double excess = samples[i].gap - samples->gap;
        sum += excess;
        squares += excess * excess;
        rounding = fmax(rounding, fabs(samples[i].time) * 0x1p-51);
    }
    const double mean = samples->gap + sum / count;
    const double deviation = sqrt(fmax(squares - sum * sum / count, 0) / count);
    const double error = fmax(3 * deviation / sqrt(count), rounding);
    grid->unit = survey->is_date ? WEIR_GRID_SECONDS : WEIR_GRID_NUMBERS;
    grid->step = roundest(mean, fmin(error, 0.05 * mean), survey->is_date);
    grid->jitters = deviation > fmax(rounding, 1e-6 * mean);
}

static bool suits_most(const weir_grid_survey *survey, double length, double slack) {
    int suited = 0;
    for (int i = 0; i < survey->count; i++) {
        const double steps = survey->samples[i].gap / length;
        suited += rint(steps) >= 1 && fabs(steps - rint(steps)) <= slack;
    }
    return suited >= MOST_FIT * survey->count;
}

/* The shortest gap that is no rarity, and of which most others are multiples. */
static bool find_exact(weir_grid *grid, const weir_grid_survey *survey) {
    const double count = survey->count;
    const double least =
        fmax(count / 50, fmin(size_of(commonest_gap(survey)) / 4.0, fmax(count / 20, 4)));
    for (cluster gaps = {0}; gaps.end < survey->count;) {
        gaps = alike_from(survey, gaps.end);
        if (size_of(gaps) < least) continue;
        take_step(grid, survey, gaps);
        if (suits_most(survey, grid->step, 2 * ALIKE)) return true;
    }
    /* No two rows are neighbours, as with gaps of 2, 3 and 5. */
    take_step(grid, survey, alike_from(survey, 0));
    grid->step /= 2;
    const double unit = survey->is_date ? MINUTE : 1;
    return fmod(grid->step, unit) == 0 && size_of(alike_from(survey, 0)) >= least &&
           suits_most(survey, grid->step, 2 * ALIKE);
}

static bool find_jittery(weir_grid *grid, const weir_grid_survey *survey) {
    const int starts[] = {survey->count / 2, survey->count / 8};
    for (int i = 0; i < WEIR_COUNT(starts); i++) {
        cluster gaps = {starts[i], starts[i] + 1};
        for (int round = 0; round < 3; round++) {
            const double middle = survey->samples[(gaps.first + gaps.end) / 2].gap;
            gaps = gaps_within(survey, (1 - JITTER_SLACK) * middle, (1 + JITTER_SLACK) * middle);
        }
        take_step(grid, survey, gaps);
        grid->jitters = true;
        if (3 * size_of(gaps) >= survey->count && suits_most(survey, grid->step, JITTER_SLACK))
            return true;
    }
    return false;
}

static bool is_same_day_of_month(double a, double b) {
    const weir_date first = date_of(a), second = date_of(b);
    return first.day == second.day || (ends_month(first) && ends_month(second));
}

/* It tells years from 365 days, and months from four weeks. */
static bool keeps_day_of_month(const weir_grid_survey *survey) {
    int kept = 0;
    for (const weir_grid_sample *at = survey->samples; at < survey->samples + survey->count; at++)
        kept += is_same_day_of_month(at->time - at->gap, at->time);
    return 2 * kept > survey->count;
}

static bool find_months(weir_grid *grid, weir_grid_survey *survey) {
    if (!survey->is_date || !suits_most(survey, MONTH, MONTH_SLACK)) return false;
    const bool is_dated = keeps_day_of_month(survey);
    if (!is_dated && find_exact(grid, survey)) return false;
    for (weir_grid_sample *at = survey->samples; at < survey->samples + survey->count; at++)
        at->gap = fmax(rint(at->gap / MONTH), 1);
    survey->is_date = false;
    if (!find_exact(grid, survey)) take_step(grid, survey, commonest_gap(survey));
    survey->is_date = true;
    grid->unit = WEIR_GRID_MONTHS;
    grid->step = rint(grid->step);
    grid->jitters = !is_dated;
    return true;
}

static void find_workdays(weir_grid *grid, const weir_grid_survey *survey) {
    if (grid->unit != WEIR_GRID_SECONDS || fabs(grid->step - DAY) > HOUR ||
        (survey->has_weekend[false] && survey->has_weekend[true]) ||
        survey->samples[survey->count - 1].gap < 2.5 * DAY)
        return;
    grid->unit = WEIR_GRID_WORKDAYS;
    grid->step = 1;
    grid->is_east = survey->has_weekend[false];
}

static bool is_in_phase(const weir_grid *grid, double a, double b) {
    if (grid->unit == WEIR_GRID_MONTHS) return is_same_day_of_month(a, b);
    const double length = step_length(grid);
    return fabs(remainder(a - b, length)) <= (grid->jitters ? SLACK : ALIKE) * length;
}

/* Of some rows' times, the one whose phase most others share. */
static void find_origin(weir_grid *grid, const weir_grid_survey *survey) {
    const weir_grid_sample *samples = survey->samples, *end = samples + survey->count;
    for (int i = 0, most = 0; i < ORIGINS_TRIED; i++) {
        const double time = samples[(2 * i + 1) * survey->count / (2 * ORIGINS_TRIED)].time;
        int sharing = 0;
        for (const weir_grid_sample *at = samples; at < end; at++)
            sharing += is_in_phase(grid, at->time, time);
        if (sharing > most) grid->origin = time;
        most = WEIR_MAX(most, sharing);
    }
    double sum = 0, squares = 0, ends = 0, same_days = 0;
    for (const weir_grid_sample *at = samples; at < end; at++) {
        const double miss = remainder(at->time - grid->origin, step_length(grid));
        sum += miss;
        squares += miss * miss;
        if (grid->unit != WEIR_GRID_MONTHS) continue;
        ends += ends_month(date_of(at->time));
        same_days += date_of(at->time).day == date_of(grid->origin).day;
    }
    grid->month_ends =
        grid->unit == WEIR_GRID_MONTHS && ends_month(date_of(grid->origin)) && ends >= same_days;
    if (!grid->jitters || grid->unit == WEIR_GRID_MONTHS) return;
    const double mean = sum / survey->count;
    const double deviation = sqrt(fmax(squares / survey->count - mean * mean, 0));
    grid->origin = roundest(grid->origin + mean, 2 * deviation, survey->is_date);
}

static weir_phrase gap_text(const weir_grid_survey *survey, int sample) {
    const double gap = survey->samples[sample].gap;
    return survey->is_date ? seconds_text(gap) : weir_phrase_of("%.6g", gap);
}

weir_status weir_grid_survey_conclude(weir_grid_survey *survey, weir_grid *grid, const char *name,
                                      weir_error *err) {
    if (survey->count == 0)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "no series of %s has two rows, so there is nothing to forecast from; "
                         "check --group, which names the series that a row belongs to",
                         name);
    qsort(survey->samples, (size_t)survey->count, sizeof *survey->samples, compare_samples);
    if (!find_months(grid, survey) && !find_exact(grid, survey) && !find_jittery(grid, survey)) {
        const cluster gaps = commonest_gap(survey);
        if (2 * size_of(gaps) < survey->count)
            return weir_fail(err, WEIR_ERR_INPUT,
                             "the times of %s are not evenly spaced: from one row to the next is "
                             "anything from %s to %s. Resample the table to a fixed step, or "
                             "ingest it with --time row to take each row as a step",
                             name, gap_text(survey, 0).text,
                             gap_text(survey, survey->count - 1).text);
        take_step(grid, survey, gaps);
    }
    find_workdays(grid, survey);
    find_origin(grid, survey);
    return WEIR_OK;
}
