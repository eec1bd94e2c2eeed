/* Dates, with or without a time, as days since 1970-01-01, and times of day as fractions of a day.
 * A time without a zone is taken as UTC, and a month, quarter or week stands for its first day. Not
 * strptime, which follows the calling program's locale and accepts 30 February. */
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "ingest/table/form.h"

enum {
    SHORTEST_DATE = 6,
    LONGEST_DATE = 40,
    DAY_SECONDS = 86400,
};

/* A run of digits, or the name of a month, which has no digits. */
typedef struct part {
    int value, digits;
} part;

static bool take_digits(weir_cell *cell, part *taken) {
    *taken = (part){0};
    for (; cell->length > 0 && weir_is_digit(*cell->text) && taken->digits < 4; cell->length--) {
        taken->value = taken->value * 10 + (*cell->text++ - '0');
        taken->digits++;
    }
    return taken->digits > 0;
}

static bool take_month(weir_cell *cell, part *taken) {
    size_t length = 0;
    const int month = weir_month_at(cell->text, cell->length, &length);
    if (month == 0) return false;
    *taken = (part){month, 0};
    cell->text += length;
    cell->length -= length;
    return true;
}

bool weir_weekday_take(weir_cell *cell) {
    static const char *const days[] = {"Monday", "Tuesday",  "Wednesday", "Thursday",
                                       "Friday", "Saturday", "Sunday"};
    for (int day = 0; day < WEIR_COUNT(days) && cell->length > 3; day++) {
        weir_cell rest = *cell;
        if (memcmp(rest.text, days[day], 3) != 0) continue;
        if (!weir_cell_take(&rest, days[day])) rest = (weir_cell){rest.text + 3, rest.length - 3};
        if (!weir_cell_take(&rest, ", ") && !weir_cell_take(&rest, " ")) return false;
        cell->text = rest.text;
        cell->length = rest.length;
        return true;
    }
    return false;
}

static bool take_part(weir_cell *cell, part *taken) {
    return take_digits(cell, taken) || take_month(cell, taken);
}

/* Its first byte, or 0. */
static char take_separator(weir_cell *cell) {
    static const char *const separators[] = {"-", "/", ". ", ".", ", ", " ", "年", "月"};
    for (int i = 0; i < WEIR_COUNT(separators); i++)
        if (weir_cell_take(cell, separators[i])) return separators[i][0];
    return 0;
}

/* False if there is no such day. */
static bool days_of(part year, int month, int day, double *days) {
    int y = year.digits == 2 ? year.value + (year.value < 69 ? 2000 : 1900) : year.value;
    const weir_date date = {y, month, day};
    if ((year.digits != 2 && year.digits != 4) || !weir_date_exists(date)) return false;
    *days = (double)weir_days_of(date);
    return true;
}

static bool read_year_last(const part parts[3], char separator, bool month_first,
                           weir_value *value) {
    double as_dmy = 0, as_mdy = 0;
    bool dmy = days_of(parts[2], parts[1].value, parts[0].value, &as_dmy);
    bool mdy = days_of(parts[2], parts[0].value, parts[1].value, &as_mdy);
    bool short_year = parts[2].digits == 2;
    if (separator == '.') { /* Nobody puts the month first with dots, and 1.2.10 is a version. */
        *value = (weir_value){short_year ? WEIR_FORM_SHORT_DATE : WEIR_FORM_DATE, as_dmy};
        return dmy && (!short_year || parts[0].digits + parts[1].digits == 4);
    }
    value->number = mdy && (month_first || !dmy) ? as_mdy : as_dmy;
    if (dmy && mdy)
        value->form = as_dmy == as_mdy && !short_year ? WEIR_FORM_DATE : WEIR_FORM_EITHER_FIRST;
    else if (dmy)
        value->form =
            short_year && parts[2].value <= 31 ? WEIR_FORM_SHORT_DATE : WEIR_FORM_DAY_FIRST;
    else
        value->form = WEIR_FORM_MONTH_FIRST;
    return dmy || mdy;
}

/* Three parts, of which none has four digits at the front. */
static bool read_short_first(const part parts[3], char separator, weir_notation notation,
                             weir_value *value) {
    double as_ymd = 0;
    bool named = !parts[0].digits || !parts[1].digits, short_year = parts[2].digits <= 2;
    bool ymd = short_year && days_of(parts[0], parts[1].value, parts[2].value, &as_ymd);
    if (notation.year_first && short_year && parts[0].digits) {
        *value = (weir_value){WEIR_FORM_DATE, as_ymd};
        return ymd;
    }
    int month = parts[0].digits ? 1 : 0;
    if (named ? days_of(parts[2], parts[month].value, parts[1 - month].value, &value->number)
              : strchr("-/.", separator) &&
                    read_year_last(parts, separator, notation.month_first, value))
        return true;
    *value = (weir_value){WEIR_FORM_YEAR_FIRST, as_ymd};
    return ymd && (separator != '.' || parts[1].digits + parts[2].digits == 4);
}

static bool take_date(weir_cell *cell, weir_notation notation, weir_value *value) {
    part parts[3];
    char separators[2];
    for (int i = 0; i < 3; i++)
        if (!take_part(cell, &parts[i]) || (i < 2 && !(separators[i] = take_separator(cell))))
            return false;
    bool kanji = weir_cell_take(cell, "日"), named = !parts[0].digits || !parts[1].digits;
    if (!parts[2].digits || (!parts[0].digits && !parts[1].digits)) return false;
    if (!named && !kanji && (separators[0] != separators[1] || !strchr("-/.", separators[0])))
        return false;
    value->form = WEIR_FORM_DATE;
    if (parts[0].digits == 4)
        return days_of(parts[0], parts[1].value, parts[2].value, &value->number);
    /* 6年1月31日 is in the year of an era. */
    return (!kanji || notation.year_first) &&
           read_short_first(parts, separators[0], notation, value);
}

/* ---- Months, quarters, half-years and weeks ------------------------------------------------- */

/* 1234-05 is more likely the number of a part. */
static bool is_period_year(part year) {
    return year.digits == 4 && weir_is_likely_year(year.value);
}

/* `unit` is the letter of 2015M01, 2015Q1, 2015S1, 2015H1 or 2015W01; 0 for a month. */
static bool start_of(part year, char unit, int number, double *days) {
    if (!is_period_year(year) || number < 1) return false;
    if (unit != 'W') {
        int months = !unit || unit == 'M' ? 1 : unit == 'Q' ? 3 : 6;
        return days_of(year, (number - 1) * months + 1, 1, days);
    }
    *days = (double)weir_week_start(year.value, number, WEIR_MONDAY);
    return number <= 53;
}

static char take_unit(weir_cell *cell) {
    if (cell->length < 2 || !strchr("MQSHW", *cell->text) || !weir_is_digit(cell->text[1]))
        return 0;
    cell->length--;
    return *cell->text++;
}

/* What follows the year in 2015-01, 2015/1, 2015 Jan, 2015年1月 or 2015-Q1. */
static bool read_after_year(weir_cell cell, part year, weir_value *value) {
    char separator = take_separator(&cell), unit = take_unit(&cell);
    part number;
    if (!take_part(&cell, &number) || number.digits > 2) return false;
    bool kanji = weir_cell_take(&cell, "月"), bare = !unit && !kanji && number.digits > 0;
    if (cell.length > 0 || (bare && separator != '/' && (separator != '-' || number.digits < 2)))
        return false;
    if (bare && number.value == (year.value + 1) % 100) value->form = WEIR_FORM_SEASON;
    return start_of(year, unit, number.value, &value->number);
}

static bool read_period(weir_cell cell, weir_value *value) {
    part first, year;
    *value = (weir_value){WEIR_FORM_DATE};
    char unit = take_unit(&cell);
    if ((unit && unit != 'Q') || !take_part(&cell, &first)) return false;
    if (first.digits == 4) return !unit && read_after_year(cell, first, value);
    char separator = take_separator(&cell);
    if (!separator || !take_digits(&cell, &year) || cell.length > 0) return false;
    if (!first.digits && separator == '-' && year.digits == 2) {
        /* Spreadsheets write January 2018 as Jan-18. A column of days would soon have a Jan-30. */
        if (year.value >= 29 && year.value <= 31) value->form = WEIR_FORM_EITHER_FIRST;
        return days_of(year, first.value, 1, &value->number);
    }
    if (first.digits && !unit && separator != '/' && (separator != '-' || first.digits != 2))
        return false;
    return start_of(year, unit, first.value, &value->number);
}

/* ---- Times ---------------------------------------------------------------------------------- */

static double take_fraction(weir_cell *cell) {
    double fraction = 0, unit = 1;
    if (!weir_cell_take(cell, ".")) return 0;
    for (; cell->length > 0 && weir_is_digit(*cell->text); cell->length--)
        fraction += (*cell->text++ - '0') * (unit /= 10);
    return fraction;
}

/* Sets the seconds ahead of UTC. False for what no zone is, such as the end of 10:00-18:00. */
static bool take_zone(weir_cell *cell, int *ahead) {
    part hours, minutes = {0};
    *ahead = 0;
    if (weir_cell_take(cell, "Z") || weir_cell_take(cell, "UTC") || weir_cell_take(cell, "GMT"))
        return true;
    int sign = weir_cell_take(cell, "+") ? 1 : -weir_cell_take(cell, "-");
    if (!sign) return true;
    if (!take_digits(cell, &hours) || (weir_cell_take(cell, ":") && !take_digits(cell, &minutes)))
        return false;
    if (hours.digits == 4) minutes.value = hours.value % 100, hours.value /= 100;
    *ahead = sign * (hours.value * 3600 + minutes.value * 60);
    return hours.value <= (sign > 0 ? 14 : 12) && minutes.value < 60;
}

/* 18:00, 18:00:30.5, 18.00.30, 6:00 PM or 6pm. It may be beyond the day, as in 45:10. */
static bool take_clock(weir_cell *cell, double *seconds, bool *within_day) {
    part hour, minute = {0}, second = {0};
    if (!take_digits(cell, &hour)) return false;
    const char *mark = cell->length > 0 && *cell->text == '.' ? "." : ":";
    if (weir_cell_take(cell, mark) && !take_digits(cell, &minute)) return false;
    if (minute.digits && weir_cell_take(cell, mark) && !take_digits(cell, &second)) return false;
    if (*mark == '.' && (minute.digits != 2 || second.digits != 2)) return false;
    double fraction = second.digits && *mark == ':' ? take_fraction(cell) : 0;
    weir_cell_take(cell, " ");
    bool afternoon = weir_cell_take(cell, "PM") || weir_cell_take(cell, "pm");
    bool halved = afternoon || weir_cell_take(cell, "AM") || weir_cell_take(cell, "am");
    if (halved) hour.value = hour.value % 12 + 12 * afternoon;
    *seconds = hour.value * 3600 + minute.value * 60 + second.value + fraction;
    *within_day = hour.value <= 24 && minute.value < 60 && second.value <= 60;
    return halved ? hour.digits <= 2 : minute.digits > 0;
}

static bool take_time_of_date(weir_cell *cell, double *seconds) {
    if (!weir_cell_take(cell, "T") && !weir_cell_take(cell, " ") && !weir_cell_take(cell, ", "))
        return false;
    int ahead = 0;
    bool within_day = false;
    if (!take_clock(cell, seconds, &within_day) || !take_zone(cell, &ahead)) return false;
    *seconds -= ahead;
    return within_day;
}

/* A ratio or a duration, such as 16:9 or 45:10, is a code. 06:00-07:00 has no zone. */
static bool read_time(weir_cell cell, weir_value *value) {
    const char *mark = memchr(cell.text, ':', cell.length), *end = cell.text + cell.length;
    bool is_ratio = mark && (end - mark < 3 || !weir_is_digit(mark[2])), within_day = false;
    double seconds = 0;
    if (!take_clock(&cell, &seconds, &within_day)) return false;
    weir_cell_take(&cell, "Z");
    if (cell.length > 0) return false;
    *value = (weir_value){WEIR_FORM_TIME, seconds / DAY_SECONDS};
    if (is_ratio || !within_day || seconds > DAY_SECONDS)
        *value = (weir_value){WEIR_FORM_CODE, NAN};
    return true;
}

static bool read_date(weir_cell cell, weir_notation notation, weir_value *value) {
    weir_cell rest = cell;
    weir_weekday_take(&rest);
    double seconds = 0;
    *value = (weir_value){0};
    if (!take_date(&rest, notation, value)) return read_period(cell, value);
    if (rest.length > 0 && (!take_time_of_date(&rest, &seconds) || rest.length > 0)) return false;
    value->number += seconds / DAY_SECONDS;
    return true;
}

bool weir_date_read(weir_cell cell, weir_notation notation, weir_value *value) {
    if (cell.length > LONGEST_DATE) return false;
    if (notation.clock && read_time(cell, value)) return true;
    return (cell.length >= SHORTEST_DATE && read_date(cell, notation, value)) ||
           read_time(cell, value);
}
