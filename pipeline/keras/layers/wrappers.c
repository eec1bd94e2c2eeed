/* Bidirectional and TimeDistributed, which call the layers within them. */
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/keras/classes.h"
#include "pipeline/keras/layers/recurrent.h"
#include "pipeline/keras/losses.h"

/* ---- Bidirectional -------------------------------------------------------------------------- */

/* Each direction takes half of the states, and always gives zeros at a masked step. */
static weir_call direction(weir_call *call, weir_keras_sequence sequence, bool is_second) {
    const json_t *json = weir_call_argument(call, is_second ? "backward_layer" : "layer");
    weir_call layer = is_second ? weir_call_part(call, "backward_layer", "backward", json)
                                : weir_call_part(call, "forward_layer", "forward", json);
    layer.outputs = (weir_tensors){1, {WEIR_NO_TENSOR}};
    if (!json) weir_call_refuse(call, "it lacks one of its two layers");
    if (!json || !weir_call_choose_recurrent(&layer, json)) return layer;
    const int half = sequence.state_count / 2;
    sequence.states += is_second ? half : 0;
    sequence.state_count = is_second ? sequence.state_count - half : half;
    sequence.zeros_masked = weir_call_flag(&layer, "return_sequences", false);
    sequence.flips = is_second;
    weir_call_recur(&layer, sequence);
    weir_call_regularise_outputs(&layer);
    return layer;
}

static int merge(weir_call *call, int a, int b) {
    const char *mode = weir_call_text(call, "merge_mode", "concat");
    if (strcmp(mode, "concat") == 0) return weir_call_binary(call, a, b, "concat");
    if (strcmp(mode, "mul") == 0) return weir_call_binary(call, a, b, "multiply");
    if (strcmp(mode, "sum") == 0) return weir_call_binary(call, a, b, "add");
    if (strcmp(mode, "ave") != 0) return weir_call_refuse_argument(call, "merge_mode");
    return weir_call_affine(call, weir_call_binary(call, a, b, "add"), 0.5, 0);
}

static int bidirectional(weir_call *call) {
    const weir_keras_sequence sequence = weir_call_sequence(call);
    weir_call layers[2];
    for (int i = 0; i < 2; i++) layers[i] = direction(call, sequence, i == 1);
    const int mask = weir_call_flag(layers, "return_sequences", false)
                         ? weir_call_mask(call, *call->inputs.items)
                         : WEIR_NO_TENSOR;
    int y = *layers[0].outputs.items;
    if (json_is_null(json_object_get(call->config, "merge_mode")))
        weir_call_give(call, weir_call_pass_mask_on(call, *layers[1].outputs.items, mask));
    else
        y = merge(call, y, *layers[1].outputs.items);
    for (int i = 0; i < 2; i++)
        for (int j = 1; j < layers[i].outputs.count; j++)
            weir_call_give(call, layers[i].outputs.items[j]);
    return weir_call_pass_mask_on(call, y, mask);
}

/* ---- TimeDistributed ------------------------------------------------------------------------ */

/* Keras 3 calls the layer once for each step. So statistics over the batch are taken from one step
 * at a time, and their averages move once for each. It also passes over the layer's own activity
 * regulariser, though not those within a model. */

static const json_t *config_at(const json_t *layer, const char *key) {
    const json_t *value = json_object_get(json_object_get(layer, "config"), key);
    return json_is_null(value) ? NULL : weir_keras_items(value);
}

static bool is_a(const json_t *layer, const char *pattern) {
    return fnmatch(pattern, weir_keras_class_of(layer), FNM_EXTMATCH) == 0;
}

static bool acts_on_last_axis(const json_t *layer) {
    const json_t *axis = config_at(layer, "axis"), *activation = config_at(layer, "activation");
    if (json_array_size(axis) == 1) axis = json_array_get(axis, 0);
    if (is_a(layer, "LayerNormalization")) return json_integer_value(axis) == -1;
    return is_a(layer, "@(Dense|Activation|?(Leaky)ReLU|ELU|Identity|Masking|Embedding|Rescaling|"
                       "?(Alpha|Gaussian)Dropout|GaussianNoise)") &&
           !config_at(layer, "noise_shape") && (!activation || json_is_string(activation)) &&
           !json_is_array(config_at(layer, "scale")) && !json_is_array(config_at(layer, "offset"));
}

/* Whether one call on the whole sequence does the same as a call on each step. */
static bool takes_all_steps(const json_t *layer, int step_rank) {
    if (!is_a(layer, "Sequential")) return acts_on_last_axis(layer);
    const json_t *layers = config_at(layer, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *each = json_array_get(layers, i);
        if (is_a(each, "InputLayer")
                ? json_array_size(config_at(each, "batch_shape")) != (size_t)step_rank + 1
                : !acts_on_last_axis(each))
            return false;
    }
    return true;
}

static int call_layer(weir_call *call, int x, bool has_steps) {
    const json_t *json = weir_call_argument(call, "layer");
    weir_call layer = weir_call_part(call, "layer", NULL, json);
    layer.inputs = (weir_tensors){1, {x}};
    layer.has_steps = has_steps;
    weir_call_within(&layer, json);
    if (layer.outputs.count > 1) return weir_call_refuse(call, "its layer has several outputs");
    return layer.outputs.count == 1 ? *layer.outputs.items : WEIR_NO_TENSOR;
}

/* The result has the masks that the steps' outputs have. */
static int call_each_step(weir_call *call, int x) {
    const int count = weir_call_shape(call, x).sizes[0], mask = weir_call_mask(call, x);
    const weir_shape masked = weir_call_shape(call, mask);
    if (mask != WEIR_NO_TENSOR && (masked.rank == 0 || masked.sizes[0] != count))
        return weir_call_refuse(call, "its mask is %s, but its input has %d steps",
                                weir_shape_text(masked).text, count);
    int *steps = weir_call_split_steps(call, x), *masks = weir_call_split_steps(call, mask);
    int done = 0;
    for (; steps && done < count && weir_call_may_unroll(call); done++) {
        const int step =
            weir_call_set_mask(call, steps[done], masks ? masks[done] : WEIR_NO_TENSOR);
        if ((steps[done] = call_layer(call, step, false)) == WEIR_NO_TENSOR) break;
    }
    int y = done == count ? weir_call_join_steps(call, steps, count) : WEIR_NO_TENSOR;
    if (y != WEIR_NO_TENSOR && weir_call_follows_keras_2(call)) {
        for (int i = 0; i < count; i++) steps[i] = weir_call_mask(call, steps[i]);
        y = weir_call_set_mask(call, y, weir_call_join_steps(call, steps, count));
    }
    free(steps);
    free(masks);
    return y;
}

/* Keras 3 passes the input's mask on as it is. Keras 2 asks the layer, and if that has none, masks
 * the steps that were masked throughout. */
static int mask_for(weir_call *call, int y) {
    const int given = weir_call_mask(call, *call->inputs.items), own = weir_call_mask(call, y);
    if (!weir_call_follows_keras_2(call)) return given;
    return own != WEIR_NO_TENSOR ? own : weir_call_reduce(call, given, "max", ~1U, false);
}

static int time_distributed(weir_call *call) {
    weir_import *import = call->importer->result;
    const json_t *layer = weir_call_argument(call, "layer");
    const int x = *call->inputs.items, rank = weir_call_shape(call, x).rank;
    if (!layer) return weir_call_refuse_argument(call, "layer");
    if (call->inputs.count > 1 || rank < 2)
        return weir_call_refuse(call,
                                "it takes one tensor, with an axis besides the rows and steps");
    const int first_call = import->call_count;
    const int y =
        takes_all_steps(layer, rank - 1) ? call_layer(call, x, true) : call_each_step(call, x);
    for (int i = first_call; i < import->call_count; i++) import->calls[i].is_wrapped = true;
    /* Keras stacks the steps, so no loss looks behind the layer's softmax. */
    return weir_call_pass_mask_on(call, weir_call_unary(call, y, "identity"), mask_for(call, y));
}

const weir_keras_group weir_keras_wrappers = {
    "Wrappers",
    (const weir_keras_class[]){
        {"Bidirectional", "layer backward_layer merge_mode initial_state mask supports_masking",
         bidirectional},
        {"TimeDistributed", "layer mask supports_masking", time_distributed,
         .limits = "Round any supported layer or model that has one input and one output"},
        {0},
    }};
