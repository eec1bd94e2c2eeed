#include "base/calendar.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

/* Both conversions count from 1 March of the year 0, so that a leap day ends its year. */
enum { ERA_YEARS = 400, ERA_DAYS = 146097, EPOCH_DAY = 719468 };

int weir_month_days(int64_t year, int month) {
    static const int lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    bool leaps = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    return lengths[month - 1] + (month == 2 && leaps);
}

bool weir_date_exists(weir_date date) {
    return date.year >= 1 && date.month >= 1 && date.month <= 12 && date.day >= 1 &&
           date.day <= weir_month_days(date.year, date.month);
}

int64_t weir_days_of(weir_date date) {
    const int64_t year = date.year - (date.month < 3), rest = weir_modulo(year, ERA_YEARS);
    const int day_of_year = (153 * ((date.month + 9) % 12) + 2) / 5 + date.day - 1;
    return (year - rest) / ERA_YEARS * ERA_DAYS + rest * 365 + rest / 4 - rest / 100 + day_of_year -
           EPOCH_DAY;
}

weir_date weir_date_of(int64_t days) {
    int rest = (int)weir_modulo(days + EPOCH_DAY, ERA_DAYS);
    const int64_t era = (days + EPOCH_DAY - rest) / ERA_DAYS;
    const int year = (rest - rest / 1460 + rest / 36524 - rest / (ERA_DAYS - 1)) / 365;
    rest -= 365 * year + year / 4 - year / 100;
    const int month = (5 * rest + 2) / 153;
    return (weir_date){ERA_YEARS * era + year + (month >= 10), (month + 2) % 12 + 1,
                       rest - (153 * month + 2) / 5 + 1};
}

int64_t weir_week_start(int64_t year, int week, weir_weekday first) {
    const int64_t fourth = weir_days_of((weir_date){year, 1, 4});
    return fourth - weir_modulo(weir_weekday_of(fourth) - (int)first, 7) + INT64_C(7) * (week - 1);
}

double weir_compact_date(double number) {
    if (!(number > 0 && number < 1e8) || number != trunc(number)) return NAN;
    const int digits = (int)number;
    const weir_date date = {digits / 10000, digits / 100 % 100, digits % 100};
    return weir_is_likely_year((double)date.year) && weir_date_exists(date)
               ? (double)weir_days_of(date)
               : NAN;
}

int weir_period_named(const char *text, size_t length) {
    size_t used = 0;
    int number = weir_month_at(text, length, &used);
    if (number > 0) return used == length || (used + 1 == length && text[used] == '.') ? number : 0;
    if (length < 2 || length > 3 || !*text || !strchr("QqMW", *text)) return 0;
    for (used = 1; used < length && text[used] >= '0' && text[used] <= '9'; used++)
        number = 10 * number + (text[used] - '0');
    return used == length ? number : 0;
}
