#include "pipeline/predict/values.h"

#include <stdlib.h>

#include "pipeline/predict/predictor.h"

typedef struct value_sink {
    weir_prediction_sink sink;
    const weir_run *run;
    weir_value_taker taker;
    double *doubles; /* (outputs) */
    float *floats;   /* Likewise. */
} value_sink;

static weir_status take(weir_prediction_sink *sink, const weir_prediction *prediction,
                        weir_error *err) {
    value_sink *self = (value_sink *)sink;
    const weir_scaling *scaling = &self->run->scaling;
    const float *outputs = prediction->outputs;
    int count = self->run->model.outputs;
    double log_total = scaling->classes ? weir_log_sum_exp(outputs, count, -1) : 0;
    for (int i = 0; i < count; i++) {
        self->doubles[i] = scaling->classes ? (float)exp(outputs[i] - log_total)
                                            : weir_standards_undo(&scaling->targets, i, outputs[i]);
        self->floats[i] = (float)self->doubles[i];
    }
    weir_value_taker taker = self->taker;
    if (taker.floats ? taker.floats(taker.user, self->floats, count)
                     : taker.doubles(taker.user, self->doubles, count))
        return WEIR_OK;
    return weir_fail(err, WEIR_STOPPED, "stopped on request");
}

weir_status weir_pipeline_values(const weir_run *run, weir_rows *rows, const char *name,
                                 const weir_context *context, weir_value_taker taker,
                                 weir_error *err) {
    size_t outputs = (size_t)run->model.outputs;
    value_sink self = {{.take = take},
                       run,
                       taker,
                       calloc(outputs, sizeof(double)),
                       calloc(outputs, sizeof(float))};
    int64_t count = 0;
    weir_status status = self.doubles && self.floats
                             ? weir_predictor_run(run, rows, name, &self.sink, context, &count, err)
                             : weir_fail_memory(err);
    free(self.doubles);
    free(self.floats);
    return status;
}
