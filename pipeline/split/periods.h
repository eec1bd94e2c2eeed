/* The split of a forecast. Time is cut into periods: training, stopping, validation, and what is
 * left unused, in that order. All series are cut at the same times, since one series' future would
 * tell of another's. Series that have only their rows' order are each cut in the same shares.
 *
 * A window belongs to the period that its first step ahead lies in. Its targets end with that
 * period, while its past may reach into earlier ones, as it will in use. */
#ifndef WEIR_PIPELINE_SPLIT_PERIODS_H
#define WEIR_PIPELINE_SPLIT_PERIODS_H

#include "pipeline/series/forecast.h"
#include "pipeline/split/split.h"

/* Where a period ends. */
typedef struct weir_period_end {
    double share; /* Of the rows that have a target. */
    int64_t step; /* On the axis that the series share. */
} weir_period_end;

typedef struct weir_periods {
    const weir_timeline *timeline;
    int lookback, horizon;
    weir_period_end ends[WEIR_SIDES]; /* By side. */
    int64_t windows[WEIR_SIDES];
    double scored_share; /* Of the training windows' steps ahead, those that have a target. */
    int short_series;    /* Those that have no window at all. */
    bool whole;          /* Only windows that have a target at every step ahead count. */
    uint64_t *sides;     /* Two bits for each place: the side of the window whose origin it is. */
} weir_periods;

/* A `rule` of NULL validates on every window. `name` is the dataset's, for messages. */
weir_status weir_periods_init(weir_periods *periods, const weir_timeline *timeline,
                              const weir_forecast *forecast, const weir_split_rule *rule,
                              bool whole, const char *name, weir_error *err);
void weir_periods_layout(weir_periods *periods, weir_arena *arena);
/* Fills `sides`. */
void weir_periods_open(weir_periods *periods);

/* Gives a notice about series that are too short to be used. */
void weir_periods_tell(const weir_periods *periods, const weir_context *context);

static inline weir_subset weir_periods_subset(const weir_periods *periods, weir_side side) {
    return (weir_subset){periods->sides, 2, side};
}

/* The place after the series' last in that period. */
int64_t weir_periods_end(const weir_periods *periods, const weir_series *series, weir_side side);

/* A row that has a target. Its pointers hold until the visitor returns. */
typedef struct weir_period_row {
    const weir_series *series;
    int64_t place;
    weir_side side;
    const float *x, *y;
} weir_period_row;

typedef void weir_period_visitor(void *user, const weir_period_row *row);

/* Visits those of all periods that are used, in the order of their places. */
weir_status weir_periods_visit(const weir_periods *periods, weir_period_visitor *visit, void *user,
                               const weir_context *context, weir_error *err);
/* What that takes from the heap. */
size_t weir_periods_visit_bytes(const weir_timeline *timeline);

#endif
