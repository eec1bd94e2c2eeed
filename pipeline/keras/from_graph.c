/* Each definition that --model offers, as Keras' layers. A node's weights have Keras' own shapes
 * and order, so one layer takes them all. Others stand round it where Keras lacks an argument. */
#include <stdlib.h>

#include "pipeline/graph/ops/window.h"
#include "pipeline/keras/writer.h"

static const char *name_of(const weir_writer *self, const weir_node *node) {
    return self->graph->tensors[node->output].name;
}

static int value_of(const weir_node *node, const char *attribute) {
    return (int)weir_layer_value(&node->layer, attribute);
}

json_t *weir_write_refusal(weir_writer *self, const weir_node *node, const char *reason) {
    self->status =
        weir_fail(self->err, WEIR_ERR_INPUT, "Keras has no layer for %s, '%s'%s; export it as ONNX",
                  name_of(self, node), weir_layer_text(&node->layer).text, reason);
    return NULL;
}

/* A weight may also be an operand, as the factors of `embed` are. */
static int first_variable(const weir_writer *self, const weir_node *node) {
    int first = 1;
    while (first < node->input_count &&
           !weir_tensor_is_weight(weir_node_input(self->graph, node, first)))
        first++;
    return first;
}

void weir_write_variables(weir_writer *self, const weir_node *node, const char *part) {
    const json_t *layer = json_array_get(self->layers, json_array_size(self->layers) - 1);
    for (int first = first_variable(self, node), i = first; i < node->input_count; i++) {
        const weir_tensor *weight = weir_node_input(self->graph, node, i);
        weir_json_push(&self->variables,
                       json_pack("{s[O] si so ss ss*}", "layer", json_object_get(layer, "name"),
                                 "index", i - first, "shape", weir_shape_to_json(weight->shape),
                                 "tensor", weight->name, "part", part));
    }
}

json_t *weir_write_node(weir_writer *self, const weir_node *node, const char *class_name,
                        json_t *config, json_t *x) {
    json_t *y = weir_write_layer(self, name_of(self, node), class_name, config, x);
    if (y) weir_write_variables(self, node, NULL);
    return y;
}

/* ---- Plain layers --------------------------------------------------------------------------- */

static json_t *channels_last(void) { return json_pack("{ss}", "data_format", "channels_last"); }

static json_t *same(weir_writer *self, const weir_node *node, json_t *x, const char *variant) {
    (void)self, (void)node, (void)variant;
    return x;
}

static json_t *merge(weir_writer *self, const weir_node *node, json_t *x, const char *class_name) {
    if (first_variable(self, node) < node->input_count)
        return weir_write_refusal(self, node, " with a weight");
    return weir_write_node(self, node, class_name, json_object(), x);
}

static json_t *flatten(weir_writer *self, const weir_node *node, json_t *x,
                       const char *class_name) {
    return weir_write_node(self, node, class_name, channels_last(), x);
}

static json_t *reshape(weir_writer *self, const weir_node *node, json_t *x,
                       const char *class_name) {
    return weir_write_node(self, node, class_name,
                           json_pack("{so}", "target_shape", weir_shape_to_json(node->out)), x);
}

static json_t *resize(weir_writer *self, const weir_node *node, json_t *x, const char *class_name) {
    json_t *config = json_pack("{si si ss ss}", "height", value_of(node, "height"), "width",
                               value_of(node, "width"), "interpolation",
                               value_of(node, "bilinear") ? "bilinear" : "nearest", "data_format",
                               "channels_last");
    return weir_write_node(self, node, class_name, config, x);
}

static json_t *dense(weir_writer *self, const weir_node *node, json_t *x, const char *class_name) {
    if (weir_is_projection(self->graph, node)) return x;
    if (node->in.rank != node->out.rank)
        x = weir_write_layer(self, NULL, "Flatten", channels_last(), x);
    return weir_write_node(self, node, class_name,
                           json_pack("{si sb}", "units", weir_shape_channels(node->out), "use_bias",
                                     !value_of(node, "nobias")),
                           x);
}

static json_t *embedding(weir_writer *self, const weir_node *node, json_t *x,
                         const char *class_name) {
    return weir_write_node(self, node, class_name,
                           json_pack("{si si}", "input_dim", value_of(node, "vocabulary"),
                                     "output_dim", value_of(node, "width")),
                           x);
}

static json_t *activation(weir_writer *self, const weir_node *node, json_t *x, const char *name) {
    return weir_write_node(self, node, "Activation", json_pack("{ss}", "activation", name), x);
}

static json_t *leaky_relu(weir_writer *self, const weir_node *node, json_t *x,
                          const char *class_name) {
    return weir_write_node(
        self, node, class_name,
        json_pack("{so}", "negative_slope", weir_keras_decimal(WEIR_LEAKY_SLOPE)), x);
}

/* Older releases of Keras let it have no name, but the one that they make up may be an exact
 * GELU's. */
static json_t *approximate_gelu(weir_writer *self, const weir_node *node, json_t *x,
                                const char *kind) {
    bool needs_name = false;
    for (int i = 0; i < self->graph->node_count; i++)
        needs_name |= self->graph->nodes[i].layer.def == &weir_op_gelu;
    json_t *config =
        json_pack("{sb ss*}", "approximate", true, "name", needs_name ? name_of(self, node) : NULL);
    return weir_write_call(self, kind, config, json_pack("[O]", x));
}

/* ---- Noise ---------------------------------------------------------------------------------- */

/* It has a 1 for each axis along which the draws are the same. False if there is no such axis. */
static bool find_noise_shape(const weir_node *node, json_t **sizes) {
    const int rank = node->in.rank, spatial = value_of(node, "spatial");
    const int given = value_of(node, "end"), end = spatial || !given ? rank : given;
    const int first = spatial ? rank - 1 : given ? value_of(node, "first") : 0;
    if (first == 0 && end == rank && !value_of(node, "batch")) return false;
    *sizes = value_of(node, "batch") ? json_pack("[i]", 1) : json_pack("[n]");
    for (int axis = 0; axis < rank; axis++)
        weir_json_push(sizes, json_integer(axis >= first && axis < end ? node->in.sizes[axis] : 1));
    return true;
}

static json_t *dropout(weir_writer *self, const weir_node *node, json_t *x,
                       const char *class_name) {
    json_t *config =
        json_pack("{so}", "rate", weir_keras_decimal(weir_layer_setting(&node->layer)));
    json_t *sizes = NULL;
    if (!find_noise_shape(node, &sizes)) return weir_write_node(self, node, class_name, config, x);
    weir_json_put(&config, "noise_shape", sizes);
    if (node->layer.def != &weir_op_gaussiandropout)
        return weir_write_node(self, node, class_name, config, x);
    json_decref(config);
    return weir_write_refusal(self, node, ", since its GaussianDropout draws for each value");
}

static json_t *noise(weir_writer *self, const weir_node *node, json_t *x, const char *class_name) {
    return weir_write_node(
        self, node, class_name,
        json_pack("{so}", "stddev", weir_keras_decimal(weir_layer_setting(&node->layer))), x);
}

/* ---- Windows -------------------------------------------------------------------------------- */

/* Each pair is down and then across. A sequence has only the second. */
typedef struct window {
    int first; /* Of those. */
    bool is_same;
    int in[2], out[2], size[2], stride[2], dilation[2];
    int before[2], after[2]; /* The padding. */
} window;

static int span_of(const window *w, int axis) {
    return (w->size[axis] - 1) * w->dilation[axis] + 1;
}

static bool exceeds(const window *w, const int *pair, int value) {
    return pair[w->first] > value || pair[1] > value;
}

static window window_of(const weir_node *node) {
    weir_layer layer = node->layer;
    const weir_sliding s =
        weir_window_sliding_to(weir_layer_attribute(&layer, "size"), node->in, node->out, 1);
    window w = {3 - node->in.rank,
                value_of(node, "same"),
                {s.height, s.width},
                {s.out_height, s.out_width},
                {s.window_height, s.window_width},
                {s.stride_down, s.stride_across},
                {s.dilation_down, s.dilation_across},
                {s.pad_top, s.pad_left}};
    for (int axis = w.first; axis < 2; axis++) {
        const int reach = (w.out[axis] - 1) * w.stride[axis] + span_of(&w, axis);
        w.after[axis] = w.is_same ? WEIR_MAX(0, reach - w.in[axis] - w.before[axis])
                        : value_of(node, "causal") ? 0
                                                   : w.before[axis];
    }
    return w;
}

/* "Conv" and "Transpose" give Conv2DTranspose. */
static weir_phrase class_for(const weir_node *node, const char *start, const char *end) {
    weir_phrase name;
    snprintf(name.text, sizeof name.text, "%s%dD%s", start, node->in.rank - 1, end);
    return name;
}

static json_t *listed(const window *w, const int *pair) {
    return w->first ? json_pack("[i]", pair[1]) : json_pack("[ii]", pair[0], pair[1]);
}

/* Pads with zeros, or crops, if there is any margin. */
static json_t *with_margins(weir_writer *self, const weir_node *node, const window *w,
                            const char *start, const char *argument, json_t *x) {
    if (!exceeds(w, w->before, 0) && !exceeds(w, w->after, 0)) return x;
    json_t *config = w->first ? json_object() : channels_last();
    weir_json_put(
        &config, argument,
        w->first ? json_pack("[ii]", w->before[1], w->after[1])
                 : json_pack("[[ii][ii]]", w->before[0], w->after[0], w->before[1], w->after[1]));
    return weir_write_layer(self, NULL, class_for(node, start, "").text, config, x);
}

static json_t *zero_padded(weir_writer *self, const weir_node *node, const window *w, json_t *x) {
    return w->is_same ? x : with_margins(self, node, w, "ZeroPadding", "padding", x);
}

static json_t *window_config(const window *w, const char *size_name) {
    json_t *config = channels_last();
    weir_json_put(&config, size_name, listed(w, w->size));
    weir_json_put(&config, "strides", listed(w, w->stride));
    weir_json_put(&config, "padding", json_string(w->is_same ? "same" : "valid"));
    return config;
}

static json_t *filter_config(const weir_node *node, const window *w) {
    json_t *config = window_config(w, "kernel_size");
    weir_json_put(&config, "dilation_rate", listed(w, w->dilation));
    weir_json_put(&config, "use_bias", json_boolean(!value_of(node, "nobias")));
    if (node->layer.def == &weir_op_depthwise)
        weir_json_put(&config, "depth_multiplier", json_integer(value_of(node, "multiplier")));
    else
        weir_json_put(&config, "filters", json_integer(value_of(node, "filters")));
    if (value_of(node, "groups") > 1)
        weir_json_put(&config, "groups", json_integer(value_of(node, "groups")));
    return config;
}

static json_t *every(int step) {
    return json_pack("{ss s{sn sn si}}", "class_name", "__slice__", "config", "start", "stop",
                     "step", step);
}

/* Keras takes no stride beside a dilation, so the layer then makes every step and some are kept. */
static json_t *convolution(weir_writer *self, const weir_node *node, json_t *x, const char *start) {
    const window wanted = window_of(node);
    window w = wanted;
    const bool skips = exceeds(&w, w.stride, 1) && exceeds(&w, w.dilation, 1);
    if (skips) w.stride[0] = w.stride[1] = 1, w.is_same = false;
    x = zero_padded(self, node, &w, x);
    x = weir_write_node(self, node, class_for(node, start, "").text, filter_config(node, &w), x);
    if (!skips) return x;
    json_t *key = json_pack("[o]", every(1));
    for (int axis = w.first; axis < 2; axis++) weir_json_push(&key, every(wanted.stride[axis]));
    return weir_write_with(self, "GetItem", x, key);
}

/* Keras' "valid" keeps all that the windows reach, and at least a stride for each, so the padding
 * is cropped from that. */
static json_t *transposed(weir_writer *self, const weir_node *node, json_t *x, const char *start) {
    window w = window_of(node);
    if (exceeds(&w, w.stride, 1) && exceeds(&w, w.dilation, 1))
        return weir_write_refusal(self, node, ", since it takes no stride beside a dilation");
    int usual[2] = {0}, needed[2] = {0};
    bool lengthens = false;
    for (int axis = w.first; axis < 2; axis++) {
        const int reach = (w.in[axis] - 1) * w.stride[axis] + span_of(&w, axis);
        w.after[axis] = reach - w.before[axis] - w.out[axis];
        usual[axis] = WEIR_MAX(0, w.stride[axis] - span_of(&w, axis));
        needed[axis] = WEIR_MAX(0, -w.after[axis]);
        lengthens |= !w.is_same && needed[axis] > usual[axis];
    }
    for (int axis = w.first; axis < 2; axis++) w.after[axis] += (lengthens ? needed : usual)[axis];
    json_t *config = filter_config(node, &w);
    if (lengthens) weir_json_put(&config, "output_padding", listed(&w, needed));
    x = weir_write_node(self, node, class_for(node, start, "Transpose").text, config, x);
    return w.is_same ? x : with_margins(self, node, &w, "Cropping", "cropping", x);
}

static json_t *pool(weir_writer *self, const weir_node *node, const window *w, const char *start,
                    json_t *x) {
    return weir_write_node(self, node, class_for(node, start, "").text,
                           window_config(w, "pool_size"), x);
}

#define BELOW_ALL (-3e38)

/* Padding must never be the maximum. After a ReLU, as in a ResNet, zeros will do. */
static json_t *max_pool(weir_writer *self, const weir_node *node, json_t *x, const char *start) {
    const window w = window_of(node);
    const int producer = weir_node_input(self->graph, node, 0)->producer;
    if (w.is_same || !exceeds(&w, w.before, 0) ||
        (producer >= 0 && self->graph->nodes[producer].layer.def == &weir_op_relu))
        return pool(self, node, &w, start, zero_padded(self, node, &w, x));
    json_t *widths = json_pack("[[ii]]", 0, 0);
    for (int axis = w.first; axis < 2; axis++)
        weir_json_push(&widths, json_pack("[ii]", w.before[axis], w.after[axis]));
    weir_json_push(&widths, json_pack("[ii]", 0, 0));
    x = weir_write_call(
        self, "numpy.Pad", json_pack("{so ss}", "pad_width", widths, "mode", "constant"),
        json_pack("{s[O] s{sf}}", "args", x, "kwargs", "constant_values", BELOW_ALL));
    return pool(self, node, &w, start, x);
}

/* Keras would count the zeros, so each mean is scaled up by the share that they take. */
static json_t *average_pool(weir_writer *self, const weir_node *node, json_t *x,
                            const char *start) {
    const window w = window_of(node);
    x = pool(self, node, &w, start, zero_padded(self, node, &w, x));
    for (int axis = w.first; !w.is_same && axis < 2; axis++) {
        if (w.before[axis] == 0) continue;
        json_t *factors = json_array();
        for (int at = 0; at < w.out[axis]; at++) {
            const int first = at * w.stride[axis] - w.before[axis];
            const int cells = WEIR_MIN(first + w.size[axis], w.in[axis]) - WEIR_MAX(first, 0);
            weir_json_push(&factors,
                           json_pack(axis ? "[f]" : "[[f]]", (double)w.size[axis] / cells));
        }
        x = weir_write_with(self, "Multiply", x, weir_keras_array(factors));
    }
    return x;
}

static json_t *global_pool(weir_writer *self, const weir_node *node, json_t *x, const char *start) {
    return weir_write_node(self, node, class_for(node, start, "").text, channels_last(), x);
}

/* ---- The table ------------------------------------------------------------------------------ */

static const weir_keras_form forms[] = {
    {&weir_op_dense, dense, "Dense"},
    {&weir_op_embedding, embedding, "Embedding"},
    {&weir_op_conv, convolution, "Conv"},
    {&weir_op_convtranspose, transposed, "Conv"},
    {&weir_op_depthwise, convolution, "DepthwiseConv"},
    {&weir_op_maxpool, max_pool, "MaxPooling"},
    {&weir_op_avgpool, average_pool, "AveragePooling"},
    {&weir_op_globalavgpool, global_pool, "GlobalAveragePooling"},
    {&weir_op_globalmaxpool, global_pool, "GlobalMaxPooling"},
    {&weir_op_dropout, dropout, "Dropout"},
    {&weir_op_alphadropout, dropout, "AlphaDropout"},
    {&weir_op_gaussiandropout, dropout, "GaussianDropout"},
    {&weir_op_gaussiannoise, noise, "GaussianNoise"},
    {&weir_op_relu, activation, "relu"},
    {&weir_op_leakyrelu, leaky_relu, "LeakyReLU"},
    {&weir_op_elu, activation, "elu"},
    {&weir_op_selu, activation, "selu"},
    {&weir_op_gelu, activation, "gelu"},
    {&weir_op_silu, activation, "silu"},
    {&weir_op_mish, activation, "mish"},
    {&weir_op_tanh, activation, "tanh"},
    {&weir_op_sigmoid, activation, "sigmoid"},
    {&weir_op_relu6, activation, "relu6"},
    {&weir_op_hardsigmoid, activation, "hard_sigmoid"},
    {&weir_op_hardsilu, activation, "hard_silu"},
    {&weir_op_gelutanh, approximate_gelu, "nn.Gelu"},
    {&weir_op_softplus, activation, "softplus"},
    {&weir_op_softmax, activation, "softmax"},
    {&weir_op_add, merge, "Add"},
    {&weir_op_multiply, merge, "Multiply"},
    {&weir_op_concat, merge, "Concatenate"},
    {&weir_op_identity, same},
    {&weir_op_flatten, flatten, "Flatten"},
    {&weir_op_reshape, reshape, "Reshape"},
    {&weir_op_resize, resize, "Resizing"},
    {&weir_op_sequence, reshape, "Reshape"},
    {0},
};

static const weir_keras_form *find_form(const weir_op_def *def) {
    const weir_keras_form *const tables[] = {forms, weir_keras_mask_forms,
                                             weir_keras_recurrent_forms, weir_keras_attention_forms,
                                             weir_keras_normalisation_forms};
    for (int i = 0; i < WEIR_COUNT(tables); i++)
        for (const weir_keras_form *form = tables[i]; form->def; form++)
            if (form->def == def) return form;
    return NULL;
}

/* `tensors` has the written form of each of the graph's. */
static json_t *write_node(weir_writer *self, const weir_node *node, json_t *const *tensors) {
    const weir_keras_form *form = weir_keras_embed_form(self->graph, node);
    if (!form) form = find_form(node->layer.def);
    if (!form) return weir_write_refusal(self, node, "");
    self->stem = name_of(self, node);
    if (first_variable(self, node) == 1)
        return form->write(self, node, tensors[*node->inputs], form->variant);
    json_t *list = json_array();
    for (int i = 0; i < first_variable(self, node); i++)
        weir_json_push(&list, json_incref(tensors[node->inputs[i]]));
    json_t *y = form->write(self, node, list, form->variant);
    json_decref(list);
    return y;
}

json_t *weir_write_graph(weir_writer *self, const weir_graph *graph, json_t *x, int last) {
    json_t **tensors = (json_t **)calloc((size_t)graph->tensor_count, sizeof(json_t *));
    if (!tensors) return NULL;
    self->graph = graph;
    self->written = tensors;
    *tensors = x;
    for (int i = 0; x && i <= graph->tensors[last].producer; i++)
        x = tensors[graph->nodes[i].output] = write_node(self, &graph->nodes[i], tensors);
    free((void *)tensors);
    return x;
}
