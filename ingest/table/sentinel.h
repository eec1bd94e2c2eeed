/* Sentinels: numbers such as -200 or -9999 that a source writes where it has no value. One is known
 * by recurring far outside the rest of its column, and the more readily if it has a usual look.
 * Taking a real value for one costs a feature little, since the model still sees where it stood. */
#ifndef WEIR_INGEST_TABLE_SENTINEL_H
#define WEIR_INGEST_TABLE_SENTINEL_H

#include "ingest/table/field.h"

/* 999, -99.9, 9998, -6999, -8888 or 1e30, whatever the sign. */
bool weir_has_sentinel_digits(double number);

/* Whether a number is worth counting, if `rank` others lie farther out in its column. */
static inline bool weir_may_be_sentinel(double number, int rank) {
    if (rank > 0) return fabs(number) >= 9 && weir_has_sentinel_digits(number);
    return fabs(number) >= 9 || number == -1;
}

typedef struct weir_sentinel_finding {
    weir_sentinels sentinels;
    int64_t cells;
    double low, high; /* Of the column's other numbers. */
} weir_sentinel_finding;

/* None is among the `real` values. One of `known`, which other columns have, needs less evidence.
 */
weir_sentinel_finding weir_sentinels_find(const weir_tally *tally, const weir_list *real,
                                          const weir_sentinels *known);

/* Adds those that it lacks, while there is room. */
void weir_sentinels_join(weir_sentinels *all, const weir_sentinels *more);

/* Leaves them out of a column's sample, whose range becomes that of the other numbers. */
void weir_sentinels_strip(const weir_sentinel_finding *found, weir_value_sample *sample);

/* "-9999 and -8888" */
typedef struct weir_sentinel_text {
    char text[WEIR_MOST_SENTINELS * 32];
} weir_sentinel_text;
weir_sentinel_text weir_sentinels_text(const weir_sentinels *sentinels);

/* The failure for those of a target, and the notice for those of a feature. */
weir_status weir_sentinels_refuse(const weir_sentinel_finding *found, const char *target,
                                  weir_error *err);
void weir_sentinels_tell(const weir_sentinel_finding *found, const char *column,
                         const weir_context *context);

#endif
