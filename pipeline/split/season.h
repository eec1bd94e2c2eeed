/* The seasons that a forecast's baseline may repeat: of the calendar's cycles and the periods that
 * the rows show, the few that would have forecast the training period best. */
#ifndef WEIR_PIPELINE_SPLIT_SEASON_H
#define WEIR_PIPELINE_SPLIT_SEASON_H

#include "pipeline/series/windows.h"
#include "pipeline/split/periods.h"

/* Sets the seasons of `*found`. `units` is NULL, or each series' deviations, (series, targets). */
weir_status weir_season_find(const weir_periods *periods, const weir_cutter *cutter,
                             const float *units, weir_forecast *found, weir_error *err);
/* What that takes from the heap. */
size_t weir_season_bytes(const weir_cutter *cutter);

#endif
