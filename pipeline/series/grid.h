/* The evenly spaced times that a table's rows lie on. A run stores its grid, so that the rows to
 * predict from are placed as the training rows were, however few of them there are.
 *
 * A row is placed by its distance from the one before it. So each series may have a phase of its
 * own, and a clock that drifts does not leave the grid. */
#ifndef WEIR_PIPELINE_SERIES_GRID_H
#define WEIR_PIPELINE_SERIES_GRID_H

#include "pipeline/series/time_form.h"

typedef enum weir_grid_unit {
    WEIR_GRID_ROWS,     /* --time row: each row of a series is a step. */
    WEIR_GRID_NUMBERS,  /* A time that is no date. */
    WEIR_GRID_SECONDS,  /* These three have a calendar. */
    WEIR_GRID_WORKDAYS, /* Monday follows Friday. */
    WEIR_GRID_MONTHS,
} weir_grid_unit;

/* It is plain data, and may be copied. */
typedef struct weir_grid {
    weir_grid_unit unit;
    double step;   /* In that unit. */
    double origin; /* A time that is on it. */
    bool jitters;  /* The times are only near it, so more is allowed for. */
    bool is_east;  /* Of working days: their dates are those of a zone ahead of UTC. */
    bool month_ends;
    weir_time_form form;
} weir_grid;

static inline bool weir_grid_has_calendar(weir_grid grid) { return grid.unit >= WEIR_GRID_SECONDS; }

/* The mean length of a step in days; 0 without a calendar. */
double weir_grid_step_days(weir_grid grid);
weir_phrase weir_grid_text(weir_grid grid); /* "1 hour", "3 months", "1 row" */

json_t *weir_grid_to_json(weir_grid grid);
bool weir_grid_from_json(weir_grid *grid, const json_t *json);

/* How many steps lead from one time to a later one; 0 if that is no whole number of them. */
int64_t weir_grid_steps_between(const weir_grid *grid, double before, double after);
double weir_grid_time_after(const weir_grid *grid, double time, int64_t steps);
/* The nearest step to a time, counted from the origin. */
int64_t weir_grid_step_of(const weir_grid *grid, double time);
/* That step's time, if this one misses it only by jitter or daylight saving; or else this one. */
double weir_grid_snap(const weir_grid *grid, double time);
/* Whether daylight saving time could have begun or ended about then. */
bool weir_may_be_clock_change(double time);

/* ---- Finding it ---- */

typedef struct weir_grid_sample {
    double time, gap; /* The second is since the row before. */
} weir_grid_sample;

/* A zeroed one may be freed. */
typedef struct weir_grid_survey {
    bool is_date;
    weir_grid_sample *samples;
    int count;
    int64_t seen;
    bool has_weekend[2]; /* By `is_east`. */
} weir_grid_survey;

weir_status weir_grid_survey_init(weir_grid_survey *survey, bool is_date, weir_error *err);
void weir_grid_survey_free(weir_grid_survey *survey);
/* Call it for each row of each series in order. `before` is NaN for a series' first. */
void weir_grid_survey_add(weir_grid_survey *survey, double before, double time);
/* Sets all of the grid but its form. `name` is that of the rows, for messages. */
weir_status weir_grid_survey_conclude(weir_grid_survey *survey, weir_grid *grid, const char *name,
                                      weir_error *err);

#endif
