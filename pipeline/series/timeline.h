/* A table's rows as series: one series after another, each in order of time, with a place for every
 * step from its first row to its last. The place of a missing step is empty.
 *
 * Each row is held once, in a temporary file, so memory has only two bits for a place. Once it is
 * open, any number of threads may read a timeline. */
#ifndef WEIR_PIPELINE_SERIES_TIMELINE_H
#define WEIR_PIPELINE_SERIES_TIMELINE_H

#include "pipeline/series/grid.h"
#include "store/dataset.h"

enum { WEIR_MOST_SERIES = 2000000 };

typedef struct weir_series {
    int64_t first_place, steps;
    int64_t first_step; /* On an axis that all series share. It is 0 under WEIR_GRID_ROWS. */
    double first_time;  /* Of its first row, without its jitter. */
    uint64_t id;        /* A hash of its name, or else of its group; 0 without groups. */
} weir_series;

typedef struct weir_timeline {
    const weir_schema *schema; /* Of the rows. Borrowed. */
    weir_grid grid;
    bool is_grouped;     /* The rows have a group, even if all have the same. */
    int series_count;    /* Their order does not depend on that of the rows. */
    weir_series *series; /* By their places. */
    int64_t places, rows;
    int64_t input_rows; /* With those that have no target, and no time or no group. They have no
                           place. */
    int place_floats;   /* A row's x as it is stored, and then its y. */
    /* A bit for each place, in words of 64: it has a row, and that row has at least one target. */
    uint64_t *has_row, *has_target;
    bool *orders;   /* (features): the columns that the time is made of, or that hold nothing. */
    bool *is_group; /* (features): likewise the group, if that is a feature too. */
    struct weir_timeline_file *file;
} weir_timeline;

/* `grid` is NULL to find it from the times. Counts that were stored as classes need a
 * WEIR_VIEW_AMOUNTS of their dataset. Close the timeline even after a failure. */
weir_status weir_timeline_open(weir_timeline *timeline, weir_dataset *dataset,
                               const weir_grid *grid, const weir_context *context, weir_error *err);

/* What to open rows with, for the function below. It borrows from both arguments. */
weir_rows_request weir_timeline_request(const weir_schema *like, const weir_grid *grid);

typedef struct weir_timeline_input {
    weir_rows *rows; /* They are read to their end, and must stay open for their schema. */
    const char *name;
    /* NULL, or what is shown each block as it is read, such as to spill its kept cells. */
    weir_status (*watch)(void *user, const weir_row_block *block, weir_error *err);
    void *user;
} weir_timeline_input;

/* For prediction, on the grid of the run. */
weir_status weir_timeline_open_rows(weir_timeline *timeline, weir_timeline_input input,
                                    const weir_grid *grid, const weir_context *context,
                                    weir_error *err);
/* Of a timeline that was opened so: fills `places` (count) for its input's rows from `first_row`
 * on. A row that has no place gets -1. */
weir_status weir_timeline_places(const weir_timeline *timeline, int64_t first_row, int64_t count,
                                 int64_t *places, weir_error *err);

void weir_timeline_close(weir_timeline *timeline); /* Accepts a zeroed one. */
/* The most memory that it holds once it is open. Opening takes about 10 MiB more. */
size_t weir_timeline_bytes(const weir_timeline *timeline);

/* Fills `values` (count, place_floats) from `first_place` on. An empty place is all NaN. */
weir_status weir_timeline_read(const weir_timeline *timeline, int64_t first_place, int64_t count,
                               float *values, weir_error *err);
/* How many rows the places before this one have, so a dense number for the row at a place. */
int64_t weir_timeline_rows_before(const weir_timeline *timeline, int64_t place);

const weir_series *weir_timeline_series_at(const weir_timeline *timeline, int64_t place);
/* Its group as it was typed, cut if it is long. It is empty without --group and --time. */
weir_phrase weir_timeline_series_name(const weir_timeline *timeline, const weir_series *series);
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
