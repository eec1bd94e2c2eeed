/* The Gregorian calendar, in days since 1970-01-01. Unlike gmtime, it takes no lock and has no
 * zone.
 */
#ifndef WEIR_BASE_CALENDAR_H
#define WEIR_BASE_CALENDAR_H

#include "base/error.h"

typedef struct weir_date {
    int64_t year;
    int month, day; /* From 1. */
} weir_date;

typedef enum weir_weekday { WEIR_MONDAY, WEIR_SATURDAY = 5, WEIR_SUNDAY } weir_weekday;

/* The remainder that is never negative, as dates before 1970 need. */
static inline int64_t weir_modulo(int64_t value, int64_t by) { return (value % by + by) % by; }

static inline int weir_weekday_of(int64_t days) { return (int)weir_modulo(days + 3, 7); }
/* Whether a number that could be a year is likely to be one. */
static inline bool weir_is_likely_year(double number) { return number >= 1600 && number <= 2199; }

int weir_month_days(int64_t year, int month);
bool weir_date_exists(weir_date date); /* From the year 1 on. */
int64_t weir_days_of(weir_date date);
weir_date weir_date_of(int64_t days);
/* Week 1 is the one that has 4 January. With weeks that start on Monday, that is ISO 8601. */
int64_t weir_week_start(int64_t year, int week, weir_weekday first);

/* The days of a number such as 20240131, or NaN if it is no such date. */
double weir_compact_date(double number);
/* The number of a part of the year that goes by a name, as Jan, Q1, M01 and W01 do; or 0. */
int weir_period_named(const char *text, size_t length);

#endif
