/* The evenly spaced times that a table's rows lie on. A run stores its grid, so that the rows to
 * predict from are placed as the training rows were, however few of them there are. */
#ifndef WEIR_PIPELINE_SERIES_GRID_H
#define WEIR_PIPELINE_SERIES_GRID_H

#include "base/json.h"
#include "base/text.h"

typedef enum weir_grid_unit {
    WEIR_GRID_ROWS,     /* --time row: each row of a series is a step. */
    WEIR_GRID_NUMBERS,  /* A time that is no date. */
    WEIR_GRID_SECONDS,  /* These three have a calendar. */
    WEIR_GRID_WORKDAYS, /* Monday follows Friday. */
    WEIR_GRID_MONTHS,
} weir_grid_unit;

typedef struct weir_grid {
    weir_grid_unit unit;
    double step; /* In that unit. */
} weir_grid;

static inline bool weir_grid_has_calendar(weir_grid grid) { return grid.unit >= WEIR_GRID_SECONDS; }

/* The mean length of a step in days; 0 without a calendar. */
double weir_grid_step_days(weir_grid grid);
weir_phrase weir_grid_text(weir_grid grid); /* "1 hour", "3 months", "1 row" */

json_t *weir_grid_to_json(weir_grid grid);
bool weir_grid_from_json(weir_grid *grid, const json_t *json);

#endif
