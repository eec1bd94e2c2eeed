/* What puts a dataset's rows in order of time: the columns that --time named or, failing that, the
 * first date by which the rows turn out to be sorted. */
#ifndef WEIR_PIPELINE_SERIES_CLOCK_H
#define WEIR_PIPELINE_SERIES_CLOCK_H

#include "store/visit.h"

enum { WEIR_CLOCK_PARTS = 6, WEIR_CLOCK_CANDIDATES = 8 };

typedef struct weir_clock_part {
    int column; /* Among the features; or -1 for an index, which only the keys hold. */
    double low, span;
    int *places; /* For a category: each code's place among the sorted names, or the months. */
} weir_clock_part;

/* With no parts, it is the order of the rows. */
typedef struct weir_clock {
    int part_count;
    weir_clock_part parts[WEIR_CLOCK_PARTS]; /* The most significant first. */
    int64_t rises, falls;                    /* From one row to the next. */
    double last;
} weir_clock;

/* A zeroed one has none, and may be freed. */
typedef struct weir_clocks {
    int count;
    bool named; /* By --time, so the rows need not be sorted. */
    weir_clock candidates[WEIR_CLOCK_CANDIDATES];
} weir_clocks;

weir_status weir_clocks_init(weir_clocks *clocks, const weir_dataset *dataset, weir_error *err);
void weir_clocks_free(weir_clocks *clocks);
/* Call it for every row, in order. */
void weir_clocks_watch(weir_clocks *clocks, const weir_row_view *row);
/* After that: the one that orders the rows, or NULL. */
const weir_clock *weir_clocks_choose(const weir_clocks *clocks);

const char *weir_clock_name(const weir_clock *clock, const weir_schema *schema, int part);

/* A number that grows with the row's time; NaN if that is missing. */
double weir_clock_read(const weir_clock *clock, const weir_row_view *row);

/* ---- What a column's name and range say of the times in it ---- */

typedef enum weir_time_unit {
    WEIR_UNIT_NONE,
    WEIR_UNIT_YEAR,
    WEIR_UNIT_QUARTER,
    WEIR_UNIT_MONTH,
    WEIR_UNIT_WEEK,
    WEIR_UNIT_DAY,
    WEIR_UNIT_HOUR,
    WEIR_UNIT_MINUTE,
    WEIR_UNIT_SECOND,
} weir_time_unit;

weir_time_unit weir_time_unit_named(const char *name);
/* Of Unix times from 1989 to 2096: how many make a second, from 1 to 10^9. Otherwise 0. */
double weir_unix_ticks(double low, double high);
/* A spreadsheet's count of days, from 1950 to 2099. */
bool weir_is_serial_date(const char *name, double low, double high);

#endif
