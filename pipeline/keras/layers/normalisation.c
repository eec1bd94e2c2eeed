/* The normalising layers. Each moves the axes that its variables lie along to the end, so that
 * those broadcast as they are. Only batch norm, and layer norm along one axis, have kernels. */
#include "pipeline/keras/call.h"
#include "pipeline/keras/writer.h"

/* A layer's input, with the axes that it names moved to the end. */
typedef struct turned {
    int x;
    unsigned named, last; /* Those axes, before and after. */
    weir_shape sizes;     /* Theirs, which are its variables'. */
    int rank;
} turned;

static turned turn(weir_call *call) {
    const weir_shape shape = weir_call_shape(call, call->inputs.items[0]);
    turned t = {call->inputs.items[0], .rank = shape.rank};
    if (weir_call_int_list(call, "axis").count > 0) t.named = weir_call_axes(call, t.x, "axis");
    if (shape.rank == 0) t.named = 0; /* Any axis has been refused. */
    for (int axis = 0; axis < shape.rank; axis++)
        if (t.named >> axis & 1) t.sizes.sizes[t.sizes.rank++] = shape.sizes[axis];
    for (int axis = WEIR_MOST_RANK - 1, place = shape.rank - 1; axis >= 0; axis--)
        if (t.named >> axis & 1) t.x = weir_call_move_axis(call, t.x, axis, place--);
    for (int axis = 0; axis < shape.rank; axis++)
        if (axis >= shape.rank - t.sizes.rank) t.last |= 1U << axis;
    return t;
}

static int turn_back(weir_call *call, turned t, int y) {
    for (int axis = 0, place = t.rank - t.sizes.rank; axis < t.rank; axis++)
        if (t.named >> axis & 1) y = weir_call_move_axis(call, y, place++, axis);
    return y;
}

/* Gamma and beta for a kernel, which needs both. */
static int variable_or(weir_call *call, const char *flag, const char *name, weir_shape shape,
                       double otherwise) {
    return weir_call_flag(call, flag, true)
               ? weir_call_variable(call, name, name, shape, WEIR_TENSOR_PARAMETER)
               : weir_call_filled(call, shape, otherwise);
}

/* A statistic is frozen, or not, for all of the layer's calls. */
static int statistic(weir_call *call, const char *name, weir_shape shape) {
    const bool is_new = !json_object_get(call->variables, name);
    const bool trainable = weir_call_flag(call, "trainable", true),
               frozen = !trainable || call->mode == WEIR_CALL_NEVER_TRAINING;
    const int tensor = weir_call_variable(call, name, name, shape, WEIR_TENSOR_STATISTIC);
    if (tensor == WEIR_NO_TENSOR) return tensor;
    if (trainable && call->mode == WEIR_CALL_ALWAYS_TRAINING)
        return weir_call_refuse(call, "it is called with training=True");
    if (!is_new && call->graph->tensors[tensor].frozen != frozen)
        return weir_call_refuse(call, "it is called both with and without training=False");
    call->graph->tensors[tensor].frozen = frozen;
    return tensor;
}

static int batch_normalization(weir_call *call) {
    const turned t = turn(call);
    if (t.sizes.rank != 1) return weir_call_refuse_argument(call, "axis");
    int inputs[6] = {t.x, weir_call_given_mask(call)};
    /* Keras 2 ignores the mask of an image. */
    const bool is_masked = inputs[1] != WEIR_NO_TENSOR && weir_call_flag(call, "trainable", true) &&
                           call->mode != WEIR_CALL_NEVER_TRAINING &&
                           (call->importer->request->release >= 300 || t.rank < 3);
    int *weights = inputs + 1 + is_masked;
    weights[0] = variable_or(call, "scale", "gamma", t.sizes, 1);
    weights[1] = variable_or(call, "center", "beta", t.sizes, 0);
    weights[2] = statistic(call, "moving_mean", t.sizes);
    weights[3] = statistic(call, "moving_variance", t.sizes);
    if (is_masked && t.named != t.last)
        return weir_call_refuse(call, "under a mask, its axis must be the last");
    return turn_back(
        call, t,
        weir_call_node(call, inputs, 5 + is_masked, "batchnorm:keras:momentum=%.9g:epsilon=%.9g%s",
                       weir_call_number(call, "momentum", 0.99),
                       weir_call_number(call, "epsilon", 1e-3), is_masked ? ":masked" : ""));
}

static int centred(weir_call *call, int x, unsigned axes) {
    return weir_call_binary(call, x, weir_call_reduce(call, x, "mean", axes, true), "subtract");
}

/* x / sqrt(mean(of * of) + epsilon) */
static int over_root_mean_square(weir_call *call, int x, int of, unsigned axes) {
    const int mean =
        weir_call_reduce(call, weir_call_unary(call, of, "square"), "mean", axes, true);
    const int padded =
        weir_call_unary(call, mean, "affine:shift=%.9g", weir_call_number(call, "epsilon", 1e-3));
    return weir_call_binary(call, x, weir_call_unary(call, padded, "power:-0.5"), "multiply");
}

static int standardised(weir_call *call, int x, unsigned axes) {
    x = centred(call, x, axes);
    return over_root_mean_square(call, x, x, axes);
}

static int with_variable(weir_call *call, int x, const char *operation, const char *name,
                         weir_shape shape) {
    return weir_call_binary(call, x,
                            weir_call_variable(call, name, name, shape, WEIR_TENSOR_PARAMETER),
                            "%s", operation);
}

static int scaled_and_shifted(weir_call *call, int x, weir_shape shape) {
    if (weir_call_flag(call, "scale", true)) x = with_variable(call, x, "multiply", "gamma", shape);
    return weir_call_flag(call, "center", true) ? with_variable(call, x, "add", "beta", shape) : x;
}

static int layer_normalization(weir_call *call) {
    const turned t = turn(call);
    if (t.sizes.rank == 0) return weir_call_refuse_argument(call, "axis");
    if (weir_call_flag(call, "rms_scaling", false)) {
        const int y = over_root_mean_square(call, t.x, centred(call, t.x, t.last), t.last);
        return turn_back(call, t, with_variable(call, y, "multiply", "gamma", t.sizes));
    }
    if (t.sizes.rank > 1)
        return turn_back(call, t,
                         scaled_and_shifted(call, standardised(call, t.x, t.last), t.sizes));
    int inputs[3] = {t.x, variable_or(call, "scale", "gamma", t.sizes, 1)};
    inputs[2] = variable_or(call, "center", "beta", t.sizes, 0);
    return turn_back(call, t,
                     weir_call_node(call, inputs, 3, "layernorm:epsilon=%.9g",
                                    weir_call_number(call, "epsilon", 1e-3)));
}

/* From a value for each channel to the mean of the channel's group, in the same shape. */
static int pooled_in_groups(weir_call *call, int by_channel, weir_shape grouped) {
    const int x = weir_call_reshape(call, by_channel, grouped);
    const int means = weir_call_binary(call, weir_call_reduce(call, x, "mean", 2, true),
                                       weir_call_filled(call, grouped, 0), "add");
    return weir_call_reshape(call, means, weir_call_shape(call, by_channel));
}

/* The passes over the whole input all run along its channels, however few a group has. */
static int group_normalization(weir_call *call) {
    const turned t = turn(call);
    const int channels = weir_shape_channels(t.sizes), given = weir_call_int(call, "groups", 32);
    const int groups = given == -1 ? channels : given;
    if (t.sizes.rank != 1) return weir_call_refuse_argument(call, "axis");
    if (groups < 1 || channels % groups != 0) return weir_call_refuse_argument(call, "groups");
    if (call->importer->request->release < 300 && weir_call_given_mask(call) != WEIR_NO_TENSOR)
        return weir_call_refuse(call,
                                "the statistics that Keras 2 takes under a mask are not supported");
    const weir_shape grouped = {2, {groups, channels / groups}};
    const unsigned cells = t.last - 1;
    const int means =
        pooled_in_groups(call, weir_call_reduce(call, t.x, "mean", cells, true), grouped);
    const int x = weir_call_binary(call, t.x, means, "subtract");
    const int variances = pooled_in_groups(
        call, weir_call_reduce(call, weir_call_unary(call, x, "square"), "mean", cells, true),
        grouped);
    int factors = weir_call_unary(call, variances, "affine:shift=%.9g",
                                  weir_call_number(call, "epsilon", 1e-3));
    factors = weir_call_unary(call, factors, "power:-0.5");
    if (weir_call_flag(call, "scale", true))
        factors = with_variable(call, factors, "multiply", "gamma", t.sizes);
    const int y = weir_call_binary(call, x, factors, "multiply");
    return turn_back(
        call, t,
        weir_call_flag(call, "center", true) ? with_variable(call, y, "add", "beta", t.sizes) : y);
}

static void start_at_one(weir_call *call, int variable) {
    if (variable != WEIR_NO_TENSOR) call->graph->tensors[variable].start.fill = 1;
}

static int rms_normalization(weir_call *call) {
    const turned t = turn(call);
    const int scale = weir_call_variable(call, "scale", "scale", t.sizes, WEIR_TENSOR_PARAMETER);
    start_at_one(call, scale);
    return turn_back(
        call, t,
        weir_call_binary(call, over_root_mean_square(call, t.x, t.x, t.last), scale, "multiply"));
}

static int unit_normalization(weir_call *call) {
    const int x = call->inputs.items[0];
    return weir_call_normalize(call, x, weir_call_axes(call, x, "axis"), 1e-12);
}

/* The layer was either given it, or has it as a variable that `adapt` sets. */
static int moment(weir_call *call, const char *name, weir_shape shape) {
    if (weir_call_argument(call, name))
        return weir_call_constant(call, weir_call_argument(call, name));
    const int variable = weir_call_variable(call, name, name, shape, WEIR_TENSOR_PARAMETER);
    if (variable != WEIR_NO_TENSOR) call->graph->tensors[variable].frozen = true;
    return variable;
}

static int normalization(weir_call *call) {
    const turned t = turn(call);
    const int mean = moment(call, "mean", t.sizes), variance = moment(call, "variance", t.sizes);
    if (!weir_call_argument(call, "variance")) {
        start_at_one(call, variance);
        weir_call_skip_variable(call, "count");
    }
    /* A node needs rows, which the variance gets from a zero for each of them. */
    int corner = weir_call_reshape(call, t.x,
                                   weir_vector((int)weir_shape_count(weir_call_shape(call, t.x))));
    corner = weir_call_reshape(call, weir_call_slice(call, corner, 0, 0, 1, 1), (weir_shape){0});
    const int variances =
        weir_call_binary(call, weir_call_binary(call, corner, corner, "greater"), variance, "add");
    const int deviation =
        weir_call_unary(call, weir_call_unary(call, variances, "sqrt"), "clip:least=1e-7");
    if (weir_call_flag(call, "invert", false))
        return turn_back(call, t,
                         weir_call_binary(call, weir_call_binary(call, t.x, deviation, "multiply"),
                                          mean, "add"));
    return turn_back(
        call, t,
        weir_call_binary(call, weir_call_binary(call, t.x, mean, "subtract"), deviation, "divide"));
}

const weir_keras_group weir_keras_normalisation = {
    "Normalisation",
    (const weir_keras_class[]){
        {"BatchNormalization",
         "axis momentum epsilon center scale synchronized renorm_momentum renorm_clipping mask",
         batch_normalization, .limits = "Not with `renorm`. Under a mask, `axis` is the last.",
         .keeps_mask = true},
        {"LayerNormalization", "axis epsilon center scale rms_scaling", layer_normalization,
         .keeps_mask = true},
        {"GroupNormalization", "groups axis epsilon center scale", group_normalization,
         .keeps_mask = true},
        {"RMSNormalization", "axis epsilon", rms_normalization},
        {"UnitNormalization", "axis", unit_normalization, .keeps_mask = true},
        {"Normalization", "axis mean variance invert", normalization, .keeps_mask = true},
        {0},
    }};

/* The way back, for an export. */

static json_t *write_batch_normalization(weir_writer *writer, const weir_node *node, json_t *x,
                                         const char *class_name) {
    const bool as_torch = weir_layer_value(&node->layer, "torch") != 0;
    double momentum = weir_layer_value(&node->layer, "momentum"),
           epsilon = weir_layer_value(&node->layer, "epsilon");
    if (json_is_array(x)) x = json_array_get(x, 0); /* A mask changes only its training. */
    if (momentum < 0) momentum = as_torch ? 0.9 : 0.99;
    if (epsilon < 0) epsilon = as_torch ? 1e-5 : 1e-3;
    return weir_write_node(writer, node, class_name,
                           json_pack("{si so so}", "axis", -1, "momentum",
                                     weir_keras_decimal(momentum), "epsilon",
                                     weir_keras_decimal(epsilon)),
                           x);
}

static json_t *write_layer_normalization(weir_writer *writer, const weir_node *node, json_t *x,
                                         const char *class_name) {
    const double epsilon = weir_layer_value(&node->layer, "epsilon");
    return weir_write_node(writer, node, class_name,
                           json_pack("{si so}", "axis", -1, "epsilon", weir_keras_decimal(epsilon)),
                           x);
}

const weir_keras_form weir_keras_normalisation_forms[] = {
    {&weir_op_batchnorm, write_batch_normalization, "BatchNormalization"},
    {&weir_op_layernorm, write_layer_normalization, "LayerNormalization"},
    {0},
};
