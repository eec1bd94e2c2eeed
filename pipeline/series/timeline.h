/* A table's rows as series: one series after another, each in order of time, with a place for every
 * step from its first row to its last. The place of a missing step is empty.
 *
 * Each row is held once, in a temporary file, so memory has only two bits for a place. Once it is
 * open, any number of threads may read a timeline. */
#ifndef WEIR_PIPELINE_SERIES_TIMELINE_H
#define WEIR_PIPELINE_SERIES_TIMELINE_H

#include "pipeline/series/grid.h"
#include "store/dataset.h"

typedef struct weir_series {
    int64_t first_place, steps;
    int64_t first_step; /* On an axis that all series share. It is 0 under WEIR_GRID_ROWS. */
    double first_time;  /* Of its first row. */
} weir_series;

typedef struct weir_timeline {
    const weir_schema *schema; /* Of the rows. Borrowed. */
    weir_grid grid;
    bool is_grouped;     /* The rows have a group, even if all have the same. */
    int series_count;    /* Their order does not depend on that of the rows. */
    weir_series *series; /* By their places. */
    int64_t places, rows;
    int place_floats; /* A row's x as it is stored, and then its y. */
    /* A bit for each place, in words of 64: it has a row, and that row has at least one target. */
    uint64_t *has_row, *has_target;
    bool *orders;   /* (features): the columns that the time is made of. */
    bool *is_group; /* (features): likewise the group, if that is a feature too. */
    struct weir_timeline_file *file;
} weir_timeline;

/* `grid` is NULL to find it from the times. Close the timeline even after a failure. */
weir_status weir_timeline_open(weir_timeline *timeline, weir_dataset *dataset,
                               const weir_grid *grid, const weir_context *context, weir_error *err);
void weir_timeline_close(weir_timeline *timeline); /* Accepts a zeroed one. */
/* The most memory that it holds once it is open. */
size_t weir_timeline_bytes(const weir_timeline *timeline);

/* Fills `values` (count, place_floats) from `first_place` on. An empty place is all NaN. */
weir_status weir_timeline_read(const weir_timeline *timeline, int64_t first_place, int64_t count,
                               float *values, weir_error *err);

const weir_series *weir_timeline_series_at(const weir_timeline *timeline, int64_t place);
/* The date of a series' step, counted from its first, in days since 1970. The step may lie beyond
 * its last. The grid must have a calendar. */
double weir_timeline_days(const weir_timeline *timeline, const weir_series *series, int64_t step);
/* That step's time for people, on any grid: "2012-03-01 14:00", "1997" or "row 12". */
weir_phrase weir_timeline_time_text(const weir_timeline *timeline, const weir_series *series,
                                    int64_t step);

static inline bool weir_bit_at(const uint64_t *bits, int64_t place) {
    return bits[place >> 6] >> (place & 63) & 1;
}

#endif
