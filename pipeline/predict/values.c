#include "pipeline/predict/values.h"

#include <stdlib.h>

#include "pipeline/predict/predictor.h"

typedef struct value_sink {
    weir_prediction_sink sink;
    const weir_run *run;
    weir_value_taker taker;
    float *values; /* (outputs) */
} value_sink;

static weir_status take(weir_prediction_sink *sink, const weir_prediction *prediction,
                        weir_error *err) {
    value_sink *self = (value_sink *)sink;
    const weir_scaling *scaling = &self->run->scaling;
    const float *outputs = prediction->outputs;
    int count = self->run->model.outputs;
    double log_total = scaling->classes ? weir_log_sum_exp(outputs, count, -1) : 0;
    for (int i = 0; i < count; i++)
        self->values[i] = scaling->classes ? (float)exp(outputs[i] - log_total)
                                           : weir_standards_undo(&scaling->targets, i, outputs[i]);
    if (self->taker.take(self->taker.user, self->values, count)) return WEIR_OK;
    return weir_fail(err, WEIR_STOPPED, "stopped on request");
}

weir_status weir_pipeline_values(const weir_run *run, weir_rows *rows, const char *name,
                                 const weir_context *context, weir_value_taker taker,
                                 weir_error *err) {
    value_sink self = {
        {.take = take}, run, taker, calloc((size_t)run->model.outputs, sizeof(float))};
    if (!self.values) return weir_fail_memory(err);
    int64_t count = 0;
    weir_status status = weir_predictor_run(run, rows, name, &self.sink, context, &count, err);
    free(self.values);
    return status;
}
