/* Choosing a column's offset: the float64 that is taken from each value before it is rounded to
 * float32, where that rounding would otherwise flatten the column. A choice is judged by the median
 * of an even sample of all rows, so a zero or a typing error does not sway it. */
#ifndef WEIR_INGEST_OFFSET_H
#define WEIR_INGEST_OFFSET_H

#include "base/error.h"

enum {
    WEIR_SAMPLE_VALUES = 32,
    WEIR_SAMPLED_ROWS = 2 * WEIR_SAMPLE_VALUES, /* It is enough to offer so many, evenly spaced. */
};

/* Every 2^halvings-th of the values offered. A zeroed one is empty. */
typedef struct weir_value_sample {
    double values[WEIR_SAMPLE_VALUES];
    double low, high; /* Of all that it was offered or widened by; both 0 before the first. */
    int count, halvings;
    int64_t offered;
} weir_value_sample;

/* Both pass over what is not finite, and over 0, which often stands for "unknown". */
void weir_value_sample_add(weir_value_sample *sample, double value);
void weir_value_sample_widen(weir_value_sample *sample, double value);

/* 0 if nothing is gained. `unit` is the least difference that always matters: 1 for a number, and a
 * second for a date. `present` is kept if it is about as good, which saves reading again. */
double weir_offset_choose(const weir_value_sample *sample, double unit, double present);

#endif
