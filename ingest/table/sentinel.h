/* Sentinels: numbers such as -200 or -9999 that a source writes where it has no value. One is known
 * by recurring far outside the rest of its column, and the more readily if it has a usual look. */
#ifndef WEIR_INGEST_TABLE_SENTINEL_H
#define WEIR_INGEST_TABLE_SENTINEL_H

#include "ingest/table/field.h"

/* 999, -99.9, 9998, -6999, -8888 or 1e30, whatever the sign. */
bool weir_has_sentinel_digits(double number);

/* Whether a number is worth counting, if `rank` others lie farther out in its column. */
static inline bool weir_may_be_sentinel(double number, int rank) {
    return fabs(number) >= 9 && (rank == 0 || weir_has_sentinel_digits(number));
}

#endif
