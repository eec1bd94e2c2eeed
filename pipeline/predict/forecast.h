/* What predict.h's functions do for the run of a forecast. Their `rows` must have been opened with
 * weir_timeline_request. */
#ifndef WEIR_PIPELINE_PREDICT_FORECAST_H
#define WEIR_PIPELINE_PREDICT_FORECAST_H

#include "pipeline/predict/predict.h"
#include "pipeline/series/forecast.h"

typedef struct weir_forecast_taker {
    void *user;
    /* For each row of the input, in its order. `values` are (horizon, targets, quantiles), and NaN
     * where the row has too little history. `kept` has its kept cells, each ending in a NUL. */
    weir_status (*take)(void *user, int64_t row, const double *values, const char *kept,
                        weir_error *err);
    int64_t *far_cells; /* Becomes the number that lay far outside the training rows' range. */
} weir_forecast_taker;

/* `*count` becomes the number of rows. */
weir_status weir_forecast_rows(const weir_run *run, weir_rows *rows, const char *name,
                               weir_forecast_taker taker, const weir_context *context,
                               int64_t *count, weir_error *err);

/* A forecast's columns in a CSV file: NAME_1 to NAME_H and then, if it has `quantiles`, those. */
weir_status weir_forecast_put_heading(const weir_forecast *forecast, const char *name,
                                      bool quantiles, weir_csv *csv, weir_error *err);
/* NaN is an empty cell. Without `quantiles`, the values are (horizon, targets). */
void weir_forecast_put_values(const weir_forecast *forecast, const double *values, bool quantiles,
                              weir_csv *csv);

/* forecast_eval.c. The caller releases `*summary`. */
weir_status weir_forecast_eval(const weir_run *run, weir_rows *rows, const char *name,
                               const weir_context *context, json_t **summary, weir_error *err);

#endif
