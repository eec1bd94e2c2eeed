/* lstm, gru and rnn as Keras' layers. Their weights belong to the layer's cell. */
#include "pipeline/graph/ops/recurrent.h"
#include "pipeline/keras/writer.h"

/* NULL where Keras has only a layer for it, or has since given its name to another function. */
static const char *const activations[WEIR_ACTIVATION_AFFINE] = {
    [WEIR_ACTIVATION_NONE] = "linear",
    [WEIR_ACTIVATION_RELU] = "relu",
    [WEIR_ACTIVATION_TANH] = "tanh",
    [WEIR_ACTIVATION_SIGMOID] = "sigmoid",
    [WEIR_ACTIVATION_ELU] = "elu",
    [WEIR_ACTIVATION_SELU] = "selu",
    [WEIR_ACTIVATION_RELU6] = "relu6",
    [WEIR_ACTIVATION_GELU] = "gelu",
    [WEIR_ACTIVATION_SILU] = "silu",
    [WEIR_ACTIVATION_MISH] = "mish",
    [WEIR_ACTIVATION_HARD_SIGMOID] = "hard_sigmoid",
    [WEIR_ACTIVATION_HARD_SILU] = "hard_silu",
    [WEIR_ACTIVATION_SOFTPLUS] = "softplus",
};

static json_t *config_of(const weir_node *node, const weir_recurrent_args *a) {
    const double *attributes = node->layer.attributes;
    json_t *config = json_pack(
        "{si ss sb sb sb sb sb so so}", "units", a->units, "activation", activations[a->activation],
        "use_bias", !weir_node_flag(node, WEIR_RECURRENT_NO_BIAS), "return_sequences",
        a->gives_sequence, "return_state", node->output_count > 1, "go_backwards",
        a->reads_backwards, "zero_output_for_mask", a->zeroes_masked, "dropout",
        weir_keras_decimal(attributes[WEIR_RECURRENT_DROPOUT]), "recurrent_dropout",
        weir_keras_decimal(attributes[WEIR_RECURRENT_STATE_DROPOUT]));
    if (a->cell != WEIR_CELL_SIMPLE)
        weir_json_put(&config, "recurrent_activation",
                      json_string(activations[a->gate_activation]));
    if (a->cell >= WEIR_CELL_GRU)
        weir_json_put(&config, "reset_after", json_boolean(a->cell == WEIR_CELL_GRU));
    return config;
}

static json_t *recurrent(weir_writer *self, const weir_node *node, json_t *x,
                         const char *class_name) {
    const weir_recurrent_args a = weir_recurrent_args_of(node);
    if (!activations[a.activation] || !activations[a.gate_activation])
        return weir_write_refusal(self, node, ", since it has no name for that activation");
    json_t *kwargs = json_object();
    if (weir_node_flag(node, WEIR_RECURRENT_MASKED)) {
        json_t *mask = weir_write_with(self, "NotEqual", json_array_get(x, 1), json_integer(0));
        weir_json_put(&kwargs, "mask", json_incref(mask));
        x = json_array_get(x, 0);
    }
    json_t *y = weir_write_layer_with(self, self->stem, class_name, config_of(node, &a),
                                      json_pack("{s[O] so}", "args", x, "kwargs", kwargs));
    if (!y) return NULL;
    const json_t *layer = json_array_get(self->layers, json_array_size(self->layers) - 1);
    weir_write_variables(self, node, "cell");
    for (int i = 1; i < node->output_count; i++)
        self->written[node->output + i] =
            weir_write_tensor(self, weir_json_text_at(layer, "name"), 0, i);
    if (!a.writes_backwards) return y;
    return weir_write_call(self, "numpy.Flip", json_pack("{si}", "axis", 1), json_pack("[O]", y));
}

const weir_keras_form weir_keras_recurrent_forms[] = {
    {&weir_op_lstm, recurrent, "LSTM"},
    {&weir_op_gru, recurrent, "GRU"},
    {&weir_op_rnn, recurrent, "SimpleRNN"},
    {0},
};
