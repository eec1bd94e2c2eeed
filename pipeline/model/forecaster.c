/* The default model of a forecast: a linear path from the targets' past, beside a small network. */
#include "pipeline/model/forecast.h"

weir_status weir_forecaster_build(weir_model *model, weir_model_task task, weir_error *err) {
    weir_forecast_builder builder = weir_forecast_begin(model, task, err), *b = &builder;
    const int lags = weir_forecast_unary(
        b, weir_forecast_unary(b, b->past, "slice:1:0:%d:1", task.forecast.targets), "flatten");
    const int latest = weir_forecast_unary(
        b, weir_forecast_unary(b, b->past, "slice:0:%d:1:1", task.input.sizes[0] - 1), "flatten");
    int x = weir_forecast_join(b, weir_forecast_binary(b, lags, latest, "concat"));
    for (int i = 0; i < 2; i++)
        x = weir_forecast_unary(b, weir_forecast_unary(b, x, "dense:256"), "relu");
    x = weir_forecast_unary(b, x, "dense:%d", task.outputs);
    const int linear = weir_forecast_unary(b, lags, "dense:%d", task.outputs);
    return weir_forecast_end(b, weir_forecast_binary(b, x, linear, "add"));
}
