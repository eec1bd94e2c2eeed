/* The attention and the positions of --model, as Keras' layers. One MultiHeadAttention stands for
 * five nodes: attention itself, the three projections before it and the one after. */
#include "pipeline/keras/writer.h"

enum { PROJECTIONS = 3 };

static const char *name_of(const weir_writer *self, const weir_node *node) {
    return self->graph->tensors[node->output].name;
}

bool weir_is_projection(const weir_graph *graph, const weir_node *node) {
    const weir_node *end = graph->nodes + graph->node_count;
    if (node > graph->nodes && node[-1].layer.def == &weir_op_sdpa) return true;
    for (const weir_node *at = node + 1; at < end && at <= node + PROJECTIONS; at++)
        if (at->layer.def == &weir_op_sdpa) return true;
    return false;
}

/* A stored graph may be anything. */
static bool is_self_attention(const weir_graph *graph, const weir_node *node) {
    if (node - graph->nodes < PROJECTIONS || node + 1 == graph->nodes + graph->node_count)
        return false;
    bool is_whole = node[1].inputs[0] == node->output;
    for (int i = 0; i <= PROJECTIONS; i++) {
        const weir_node *dense = i < PROJECTIONS ? node - PROJECTIONS + i : node + 1;
        is_whole &= dense->layer.def == &weir_op_dense && dense->input_count == 3 &&
                    (i == PROJECTIONS ||
                     (dense->output == node->inputs[i] && *dense->inputs == *node[-1].inputs));
    }
    return is_whole;
}

static void give_weights(weir_writer *self, const char *part, const weir_node *dense,
                         weir_shape kernel, weir_shape bias) {
    const json_t *layer = json_array_get(self->layers, json_array_size(self->layers) - 1);
    for (int i = 0; i < 2; i++)
        weir_json_push(&self->variables,
                       json_pack("{s[O] ss si so ss}", "layer", json_object_get(layer, "name"),
                                 "part", part, "index", i, "shape",
                                 weir_shape_to_json(i ? bias : kernel), "tensor",
                                 weir_node_input(self->graph, dense, 1 + i)->name));
}

/* Only at padded steps may Keras give another result. */
static json_t *attention(weir_writer *self, const weir_node *node, json_t *inputs,
                         const char *class_name) {
    static const char *const parts[] = {"query_dense", "key_dense", "value_dense"};
    if (!is_self_attention(self->graph, node)) return weir_write_refusal(self, node, "");
    const int heads = (int)weir_layer_value(&node->layer, "heads"),
              window = (int)weir_layer_value(&node->layer, "window"),
              width = weir_shape_channels(node->in) / heads,
              channels = weir_shape_channels(node[-1].in);
    json_t *config = json_pack("{si si so}", "num_heads", heads, "key_dim", width, "dropout",
                               weir_keras_decimal(weir_layer_setting(&node->layer)));
    if (window) weir_json_put(&config, "sliding_window", json_integer(window));
    json_t *x = json_array_get(inputs, 0), *mask = json_array_get(inputs, PROJECTIONS);
    json_t *call =
        json_pack("{so s{sb}}", "args",
                  mask ? json_pack("[OOOOOO]", x, x, x, mask, mask, mask) : json_pack("[OO]", x, x),
                  "kwargs", "use_causal_mask", weir_layer_value(&node->layer, "causal") != 0);
    json_t *y = weir_write_layer_with(self, name_of(self, node), class_name, config, call);
    if (!y) return NULL;
    for (int i = 0; i < PROJECTIONS; i++)
        give_weights(self, parts[i], node - PROJECTIONS + i,
                     (weir_shape){3, {channels, heads, width}}, (weir_shape){2, {heads, width}});
    give_weights(self, "output_dense", node + 1, (weir_shape){3, {heads, width, channels}},
                 weir_vector(channels));
    return y;
}

static json_t *along(weir_writer *self, const char *kind, int axis, json_t *x) {
    return weir_write_call(self, kind, json_pack("{si}", "axis", axis), json_pack("[O]", x));
}

/* Keras would store an Embedding of a plain range as a constant, so the places come from the input.
 */
static json_t *positions(weir_writer *self, const weir_node *node, json_t *inputs,
                         const char *class_name) {
    const bool is_masked = json_is_array(inputs);
    json_t *x = is_masked ? json_array_get(inputs, 0) : inputs;
    json_t *counts = is_masked ? along(self, "numpy.Cumsum", 1, json_array_get(inputs, 1))
                               : along(self, "numpy.Max", 2, x);
    json_t *begun = weir_write_unary(self, is_masked ? "Sign" : "OnesLike", counts);
    json_t *places =
        weir_write_binary(self, "Subtract", along(self, "numpy.Cumsum", 1, begun), begun);
    json_t *config =
        json_pack("{si si sb}", "input_dim", node->in.sizes[0], "output_dim", node->in.sizes[1],
                  "trainable", weir_layer_value(&node->layer, "sinusoidal") == 0);
    json_t *vectors = weir_write_node(self, node, class_name, config, places);
    if (is_masked)
        vectors =
            weir_write_binary(self, "Multiply", vectors, along(self, "numpy.ExpandDims", 2, begun));
    return weir_write_binary(self, "Add", x, vectors);
}

const weir_keras_form weir_keras_attention_forms[] = {
    {&weir_op_sdpa, attention, "MultiHeadAttention"},
    {&weir_op_positions, positions, "Embedding"},
    {0},
};
