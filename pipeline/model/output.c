#include "pipeline/model/output.h"

#include <string.h>

#define LEAST_RELATIVE_SPAN 1e-3

/* A ReLU and its relatives keep their shape when targets are divided. GELU counts as a smooth ReLU.
 */
static const struct {
    double least, most;
    weir_target_scaling scaling;
    const char *range;
} outputs[] = {
    [WEIR_ACTIVATION_NONE] = {-INFINITY, INFINITY, WEIR_TARGETS_STANDARDISED},
    [WEIR_ACTIVATION_LEAKYRELU] = {-INFINITY, INFINITY, WEIR_TARGETS_DIVIDED},
    [WEIR_ACTIVATION_RELU] = {0, INFINITY, WEIR_TARGETS_DIVIDED, "of 0 or more"},
    [WEIR_ACTIVATION_GELU] = {0, INFINITY, WEIR_TARGETS_DIVIDED, "of 0 or more"},
    [WEIR_ACTIVATION_TANH] = {-1, 1, WEIR_TARGETS_UNSCALED, "from -1 to 1"},
    [WEIR_ACTIVATION_SIGMOID] = {0, 1, WEIR_TARGETS_UNSCALED, "from 0 to 1"},
};

static bool keeps_range(const weir_layer *layer) {
    weir_layer_kind kind = layer->spec.kind;
    return kind == WEIR_LAYER_FLATTEN || kind == WEIR_LAYER_DROPOUT || kind == WEIR_LAYER_POOL ||
           kind == WEIR_LAYER_LOG_ODDS;
}

/* The last layer up to `layer` that decides the range of its values. */
static const weir_layer *bounding_layer(const weir_model *model, const weir_layer *layer) {
    while (layer > model->layers && keeps_range(layer)) layer--;
    return layer;
}

static const weir_layer *last_layer(const weir_model *model) {
    return bounding_layer(model, model->layers + model->layer_count - 1);
}

weir_status weir_output_find_activation(weir_model *model, const weir_schema *schema,
                                        weir_error *err) {
    const weir_layer_spec *last = &last_layer(model)->spec;
    if (schema->task != WEIR_TASK_CLASSIFICATION) {
        model->last_activation = last->activation;
        return WEIR_OK;
    }
    /* A ReLU and then a pooling is how a network without a dense layer often ends. */
    bool pooled_relu = isinf(outputs[last->activation].most) && !last_layer(model)->flat;
    if (!outputs[last->activation].range || pooled_relu) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "--model ends in %s, which would bound the logits of the classes; leave it "
                     "out, since the loss makes probabilities of them",
                     last->name);
}

weir_target_scaling weir_output_target_scaling(const weir_model *model) {
    return outputs[model->last_activation].scaling;
}

weir_status weir_output_check_target(const weir_model *model, const char *name, double least,
                                     double most, weir_error *err) {
    const double rounding = 1e-6; /* Of a share that was computed in float32. */
    const weir_activation activation = model->last_activation;
    const char *range = outputs[activation].range;
    bool reached = least >= outputs[activation].least - rounding &&
                   most <= outputs[activation].most + rounding;
    /* Targets that keep their zero would lose their differences to their distance from it. */
    bool too_far = outputs[activation].scaling == WEIR_TARGETS_DIVIDED && most > least &&
                   most - least < LEAST_RELATIVE_SPAN * fabs(least);
    if (reached && !too_far) return WEIR_OK;
    return weir_fail(
        err, WEIR_ERR_USAGE,
        "--model ends in %s, which is for targets %s, but '%s' runs from %.*g to %.*g; "
        "end it with dense instead",
        last_layer(model)->spec.name, reached ? "that come near 0" : range, name, reached ? 12 : 7,
        least, reached ? 12 : 7, most);
}

/* The input for which the activation gives about `y`. */
static float inverse(weir_activation activation, float y) {
    const float margin = 1e-4F;
    switch (activation) {
    case WEIR_ACTIVATION_SIGMOID: y = fminf(fmaxf(y, margin), 1 - margin); return logf(y / (1 - y));
    case WEIR_ACTIVATION_TANH: return atanhf(fminf(fmaxf(y, margin - 1), 1 - margin));
    case WEIR_ACTIVATION_LEAKYRELU: return y < 0 ? y / WEIR_LEAKY_SLOPE : y;
    default: return y;
    }
}

void weir_output_start_at(const weir_model *model, const float *means, float *weights) {
    const weir_layer *last = last_layer(model);
    if (model->last_activation == WEIR_ACTIVATION_NONE || last == model->layers) return;
    const weir_layer *head = bounding_layer(model, last - 1);
    if (head->tensor_count < 2 || head->out.channels != model->outputs) return;
    const weir_tensor *factors = &head->tensors[0], *bias = &head->tensors[1];
    memset(weights + factors->offset, 0, factors->count * sizeof *weights);
    for (int i = 0; i < model->outputs; i++)
        weights[bias->offset + i] = inverse(model->last_activation, means[i]);
}
