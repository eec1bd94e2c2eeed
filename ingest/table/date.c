/* Dates, with or without a time, as days since 1970-01-01. A time without a zone is taken as UTC.
 * Not strptime, which follows the calling program's locale and accepts 30 February. */
#include <string.h>

#include "ingest/table/form.h"

enum { SHORTEST_DATE = 6, LONGEST_DATE = 40 };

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
    static const char *const months[] = {"january",   "february", "march",    "april",
                                         "may",       "june",     "july",     "august",
                                         "september", "october",  "november", "december"};
    for (int month = 0; month < WEIR_COUNT(months); month++) {
        size_t length = 0;
        while (length < cell->length && (cell->text[length] | 0x20) == months[month][length])
            length++;
        if (length < 3) continue;
        *taken = (part){month + 1, 0};
        cell->text += length;
        cell->length -= length;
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

/* Counts from March, so that a leap day ends its year. False if there is no such day. */
static bool days_of(part year, int month, int day, double *days) {
    static const int lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    int y = year.digits == 2 ? year.value + (year.value < 69 ? 2000 : 1900) : year.value;
    bool leap = y % 4 == 0 && (y % 100 != 0 || y % 400 == 0);
    if ((year.digits != 2 && year.digits != 4) || y < 1 || month < 1 || month > 12) return false;
    if (day < 1 || day > lengths[month - 1] + (month == 2 && leap)) return false;
    y -= month < 3;
    int count = y * 365 + y / 4 - y / 100 + y / 400 + (153 * ((month + 9) % 12) + 2) / 5 + day;
    *days = count - 719469;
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

static bool take_date(weir_cell *cell, bool month_first, weir_value *value) {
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
    if (!named) return !kanji && read_year_last(parts, separators[0], month_first, value);
    int month = parts[0].digits ? 1 : 0;
    return days_of(parts[2], parts[month].value, parts[1 - month].value, &value->number);
}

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
    if (weir_cell_take(cell, "Z") || weir_cell_take(cell, "UTC")) return true;
    int sign = weir_cell_take(cell, "+") ? 1 : -weir_cell_take(cell, "-");
    if (!sign) return true;
    if (!take_digits(cell, &hours) || (weir_cell_take(cell, ":") && !take_digits(cell, &minutes)))
        return false;
    if (hours.digits == 4) minutes.value = hours.value % 100, hours.value /= 100;
    *ahead = sign * (hours.value * 3600 + minutes.value * 60);
    return hours.value <= (sign > 0 ? 14 : 12) && minutes.value < 60;
}

static bool take_time(weir_cell *cell, double *seconds) {
    part hour, minute, second = {0};
    if (!weir_cell_take(cell, "T") && !weir_cell_take(cell, " ") && !weir_cell_take(cell, ", "))
        return false;
    if (!take_digits(cell, &hour) || !weir_cell_take(cell, ":") || !take_digits(cell, &minute))
        return false;
    if (weir_cell_take(cell, ":") && !take_digits(cell, &second)) return false;
    double fraction = take_fraction(cell);
    weir_cell_take(cell, " ");
    bool afternoon = weir_cell_take(cell, "PM") || weir_cell_take(cell, "pm");
    if (afternoon || weir_cell_take(cell, "AM") || weir_cell_take(cell, "am"))
        hour.value = hour.value % 12 + 12 * afternoon;
    int ahead = 0;
    if (!take_zone(cell, &ahead)) return false;
    *seconds = hour.value * 3600 + minute.value * 60 + second.value - ahead + fraction;
    return hour.value <= 24 && minute.value < 60 && second.value <= 60;
}

bool weir_date_read(weir_cell cell, bool month_first, weir_value *value) {
    weir_value read = {0};
    double seconds = 0;
    if (cell.length < SHORTEST_DATE || cell.length > LONGEST_DATE) return false;
    if (!take_date(&cell, month_first, &read)) return false;
    if (cell.length > 0 && (!take_time(&cell, &seconds) || cell.length > 0)) return false;
    read.number += seconds / 86400;
    *value = read;
    return true;
}
