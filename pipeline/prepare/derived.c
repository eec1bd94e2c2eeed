#include "pipeline/prepare/derived.h"

#include <math.h>
#include <string.h>

enum { DAYS_IN_FOUR_YEARS = 1461, THURSDAY = 3 /* 1970-01-01, counted from Monday. */ };

/* Four harmonics draw a morning and an evening peak. Weekdays are one-hot, since a weekend is a
 * step. */
const weir_derivation weir_derivations[WEIR_DERIVATION_COUNT] = {
    {WEIR_DERIVED_MISSING, "missing", 1},
    {WEIR_DERIVED_DAY, "day", 8, 1, 1.5},
    {WEIR_DERIVED_WEEK, "week", 7, 7, 13, true},
    {WEIR_DERIVED_MONTH, "month", 4, DAYS_IN_FOUR_YEARS, 120, true},
    {WEIR_DERIVED_YEAR, "year", 6, 365.2425, 400},
};

int weir_derived_inputs(unsigned derived) {
    int inputs = 0;
    for (int i = 0; i < WEIR_DERIVATION_COUNT; i++)
        if (derived & weir_derivations[i].bit) inputs += weir_derivations[i].inputs;
    return inputs;
}

/* The sine and the cosine of each multiple of the angle. */
static void put_harmonics(double turns, int count, float *inputs) {
    double angle = 2 * M_PI * (turns - floor(turns));
    double first_sine = sin(angle), first_cosine = cos(angle), sine = 0, cosine = 1;
    for (int i = 0; i < count; i += 2) {
        double next_sine = sine * first_cosine + cosine * first_sine;
        cosine = cosine * first_cosine - sine * first_sine;
        sine = next_sine;
        inputs[i] = (float)sine;
        inputs[i + 1] = (float)cosine;
    }
}

/* How much of its month has passed, for a day of 1970 to 1973. From 1901 to 2099, every four years
 * are the same; beyond, this is a day off for each century. */
static double share_of_month(int day) {
    static const int lengths[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    enum { LEAP_FEBRUARY = 2 * 12 + 1 };
    for (int month = 0;; month++) {
        int length = lengths[month % 12] + (month == LEAP_FEBRUARY);
        if (day < length) return (double)day / length;
        day -= length;
    }
}

static void put_cycle(const weir_derivation *cycle, double days, float *inputs) {
    if (!cycle->by_day) {
        put_harmonics(days / cycle->period_days, cycle->inputs, inputs);
        return;
    }
    int day = (int)fmod(fabs(days + weir_derivation_offset(cycle)), cycle->period_days);
    if (cycle->bit == WEIR_DERIVED_WEEK)
        inputs[(day + THURSDAY) % cycle->inputs] = 1;
    else
        put_harmonics(share_of_month(day), cycle->inputs, inputs);
}

void weir_derive(unsigned derived, double value, float *inputs) {
    for (int i = 0; i < WEIR_DERIVATION_COUNT; i++) {
        const weir_derivation *each = &weir_derivations[i];
        if (!(derived & each->bit)) continue;
        memset(inputs, 0, each->inputs * sizeof *inputs);
        if (each->bit == WEIR_DERIVED_MISSING)
            inputs[0] = isnan(value) ? 1.0F : 0.0F;
        else if (isfinite(value))
            put_cycle(each, value, inputs);
        inputs += each->inputs;
    }
}
