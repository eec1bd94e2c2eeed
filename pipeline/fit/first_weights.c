#include "pipeline/fit/first_weights.h"

#include "pipeline/model/output.h"
#include "pipeline/model/tensors.h"

weir_status weir_first_weights(const weir_settings *settings, const weir_scaling *scaling,
                               float *weights, weir_error *err) {
    const weir_model *model = &settings->model;
    weir_tensors_draw(model, settings->options.seed, weights);
    weir_output_start_at(model, scaling->baseline, weights);
    if (!settings->origin) return WEIR_OK;
    return weir_origin_load(settings->origin, model, settings->keeps_head, weights, err);
}
