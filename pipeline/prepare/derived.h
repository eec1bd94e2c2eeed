/* The further inputs that the feed makes of a column: whether its cell is missing, and where a date
 * lies in the calendar's cycles. They follow all the columns' own inputs, column by column, and for
 * each column in the order of the table below. */
#ifndef WEIR_PIPELINE_PREPARE_DERIVED_H
#define WEIR_PIPELINE_PREPARE_DERIVED_H

#include "store/schema.h"

/* The bits of a column's `derived`. Runs store them, so what each stands for must never change. */
enum {
    WEIR_DERIVED_MISSING = 1,
    WEIR_DERIVED_DAY = 2,
    WEIR_DERIVED_WEEK = 4,
    WEIR_DERIVED_MONTH = 8,
    WEIR_DERIVED_YEAR = 16,
};

typedef struct weir_derivation {
    unsigned bit;
    const char *name;
    int inputs;
    /* Of a cycle; otherwise 0. */
    double period_days;     /* After which its inputs repeat. */
    double least_span_days; /* Over less, it cannot be told from a trend. */
    bool by_day; /* It depends on the whole day alone. If not, it is sines and cosines of its
                    period. */
} weir_derivation;

enum { WEIR_DERIVATION_COUNT = 5, WEIR_MOST_DERIVED_INPUTS = 26 };
extern const weir_derivation weir_derivations[WEIR_DERIVATION_COUNT];

/* What is added to a date before its whole day within the period is taken. Whole periods make any
 * date positive, and 21 seconds keep a midnight that float32 has rounded down in its own day. */
static inline double weir_derivation_offset(const weir_derivation *cycle) {
    return 200000 * cycle->period_days + 1.0 / 4096;
}

int weir_derived_inputs(unsigned derived);
/* Writes them for a cell's true value. A missing date has 0 for all of its cycles. */
void weir_derive(unsigned derived, double value, float *inputs);

#endif
