/* What a forecast's run keeps of its validation period, for the report: its scores, and a few
 * forecasts beside what happened. docs/runs.md has the keys. */
#ifndef WEIR_PIPELINE_FIT_FORECAST_RESULT_H
#define WEIR_PIPELINE_FIT_FORECAST_RESULT_H

#include "pipeline/fit/result.h"

/* `*forecast` becomes the feed's, with its seasons. Leaves `*json` as it is if there are no
 * validation windows. */
weir_status weir_forecast_result(weir_session *session, weir_result_saving saving,
                                 weir_forecast *forecast, json_t **json, weir_error *err);
/* The most heap memory that this takes, once the feed is laid out. */
size_t weir_forecast_result_bytes(const weir_feed *feed);

#endif
