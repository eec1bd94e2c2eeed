/* The season that a forecast's baseline repeats: of the calendar's cycles and those that the rows
 * show, the one that would have forecast the training period best. */
#ifndef WEIR_PIPELINE_SPLIT_SEASON_H
#define WEIR_PIPELINE_SPLIT_SEASON_H

#include "pipeline/series/windows.h"
#include "pipeline/split/periods.h"

/* `*season` becomes a number of steps, or 0 if there is none. `units` is NULL, or the deviations of
 * each series, (series, targets). */
weir_status weir_season_find(const weir_periods *periods, const weir_cutter *cutter,
                             const float *units, int *season, weir_error *err);
/* What that takes from the heap. */
size_t weir_season_bytes(const weir_cutter *cutter);

#endif
