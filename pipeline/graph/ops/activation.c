/* The activations and the other functions of each value by itself, and the softmax along the last
 * axis. Those that --model does not offer are for front ends to compose with:
 *
 *     affine:scale=A:shift=B    A * x + B
 *     clip:least=A:most=B       either bound may be left out; on a bound the slope is 1
 *     leaky:SLOPE               leakyrelu with any slope, which merges into no other operation
 *     power:P square sqrt abs exp expm1 log log1p sin cos logsoftmax
 *     floor round               these have no gradient, and nor has views.c's stopgradient
 *
 * Where Keras' back ends differ on the slope at a kink, it is the one that most of them give, or
 * else TensorFlow's. */
#include "pipeline/graph/operation.h"

static weir_activation_args args_of(int rows, const weir_node *node) {
    const weir_layer *layer = &node->layer;
    const double first = layer->def == &weir_op_square ? 2 : layer->attributes[0];
    return (weir_activation_args){rows,
                                  (int)weir_shape_count(node->in),
                                  layer->def->variant,
                                  {(float)first, (float)layer->attributes[1]}};
}

static void forward(weir_lowering *to, const weir_node *node) {
    weir_activation_args args = args_of(to->rows, node);
    args.x = weir_lower_x(to, 0);
    args.y = weir_lower_y(to, 0);
    weir_lower_may_overwrite(to, args.y, args.x);
    weir_lower_add(to, (weir_op){WEIR_OP_ACTIVATION, .activation = args});
}

static void gradient(weir_lowering *to, const weir_node *node) {
    weir_activation_args args = args_of(to->rows, node);
    args.dy = weir_lower_dy(to, 0);
    if (args.activation == WEIR_ACTIVATION_AFFINE)
        args.x = args.dy; /* Any values give its slope, so nothing need be kept. */
    else if (args.activation == WEIR_ACTIVATION_LEAKY && args.parameters[0] >= 0)
        args.x = weir_lower_y(to, 0); /* It is positive where x is, and the next layer keeps it. */
    else if (weir_slope_needs_x(args.activation))
        args.x = weir_lower_x(to, 0);
    else
        args.y = weir_lower_y(to, 0);
    args.dx = weir_lower_dx(to, 0);
    weir_lower_may_overwrite(to, args.dx, args.dy);
    weir_lower_add(to, (weir_op){WEIR_OP_ACTIVATION, .backward = true, .activation = args});
}

static weir_onnx_value with_number(weir_onnx *onnx, const char *op, weir_onnx_value x,
                                   float number) {
    return weir_onnx_binary(onnx, op, x, weir_onnx_float(onnx, number));
}

static weir_onnx_value with_alpha(weir_onnx *onnx, const char *op, weir_onnx_value x, float alpha) {
    weir_onnx_begin(onnx, op, x);
    weir_onnx_set_float(onnx, "alpha", alpha);
    return weir_onnx_end(onnx);
}

static weir_onnx_value clip_to_onnx(weir_onnx *onnx, weir_onnx_value x, float least, float most) {
    const weir_onnx_value low = weir_onnx_float(onnx, least), high = weir_onnx_float(onnx, most);
    weir_onnx_begin(onnx, "Clip", x);
    weir_onnx_and(onnx, low);
    weir_onnx_and(onnx, high);
    return weir_onnx_end(onnx);
}

/* The share of x that an activation lets through. These are spelt out, since their operators need
 * a later opset. */
static weir_onnx_value gate_to_onnx(weir_onnx *onnx, weir_activation activation,
                                    weir_onnx_value x) {
    switch (activation) {
    case WEIR_ACTIVATION_SILU: return weir_onnx_unary(onnx, "Sigmoid", x);
    case WEIR_ACTIVATION_HARD_SILU: return with_alpha(onnx, "HardSigmoid", x, 1.0F / 6);
    case WEIR_ACTIVATION_MISH:
        return weir_onnx_unary(onnx, "Tanh", weir_onnx_unary(onnx, "Softplus", x));
    case WEIR_ACTIVATION_GELU_TANH: {
        weir_onnx_value factor = weir_onnx_binary(onnx, "Mul", x, x);
        factor = with_number(onnx, "Add", with_number(onnx, "Mul", factor, WEIR_GELU_CUBIC),
                             WEIR_GELU_LINEAR);
        return weir_onnx_unary(onnx, "Sigmoid", weir_onnx_binary(onnx, "Mul", x, factor));
    }
    default:
        x = weir_onnx_unary(onnx, "Erf", with_number(onnx, "Div", x, (float)M_SQRT2));
        return with_number(onnx, "Mul", with_number(onnx, "Add", x, 1), 0.5F);
    }
}

static weir_onnx_value function_to_onnx(weir_onnx *onnx, weir_activation_args args,
                                        weir_onnx_value x) {
    static const char *const operators[WEIR_ACTIVATIONS] = {
        [WEIR_ACTIVATION_RELU] = "Relu",       [WEIR_ACTIVATION_TANH] = "Tanh",
        [WEIR_ACTIVATION_SIGMOID] = "Sigmoid", [WEIR_ACTIVATION_ELU] = "Elu",
        [WEIR_ACTIVATION_SELU] = "Selu",       [WEIR_ACTIVATION_SOFTPLUS] = "Softplus",
        [WEIR_ACTIVATION_SQRT] = "Sqrt",       [WEIR_ACTIVATION_ABS] = "Abs",
        [WEIR_ACTIVATION_EXP] = "Exp",         [WEIR_ACTIVATION_LOG] = "Log",
        [WEIR_ACTIVATION_SIN] = "Sin",         [WEIR_ACTIVATION_COS] = "Cos",
        [WEIR_ACTIVATION_FLOOR] = "Floor",     [WEIR_ACTIVATION_ROUND] = "Round",
    };
    const float p = args.parameters[0], q = args.parameters[1];
    if (operators[args.activation]) return weir_onnx_unary(onnx, operators[args.activation], x);
    switch (args.activation) {
    case WEIR_ACTIVATION_NONE: return x;
    case WEIR_ACTIVATION_OLD_HARD_SIGMOID: return with_alpha(onnx, "HardSigmoid", x, 0.2F);
    case WEIR_ACTIVATION_LEAKYRELU: return with_alpha(onnx, "LeakyRelu", x, WEIR_LEAKY_SLOPE);
    case WEIR_ACTIVATION_LEAKY: return with_alpha(onnx, "LeakyRelu", x, p);
    case WEIR_ACTIVATION_HARD_SIGMOID: return with_alpha(onnx, "HardSigmoid", x, 1.0F / 6);
    case WEIR_ACTIVATION_RELU6: return clip_to_onnx(onnx, x, 0, 6);
    case WEIR_ACTIVATION_CLIP: return clip_to_onnx(onnx, x, p, q);
    case WEIR_ACTIVATION_AFFINE: return with_number(onnx, "Add", with_number(onnx, "Mul", x, p), q);
    case WEIR_ACTIVATION_POWER: return with_number(onnx, "Pow", x, p);
    case WEIR_ACTIVATION_EXPM1: return with_number(onnx, "Sub", weir_onnx_unary(onnx, "Exp", x), 1);
    case WEIR_ACTIVATION_LOG1P: return weir_onnx_unary(onnx, "Log", with_number(onnx, "Add", x, 1));
    default: return weir_onnx_binary(onnx, "Mul", x, gate_to_onnx(onnx, args.activation, x));
    }
}

weir_onnx_value weir_export_activation(weir_onnx *onnx, weir_activation activation,
                                       weir_onnx_value x) {
    return function_to_onnx(onnx, (weir_activation_args){.activation = activation}, x);
}

static weir_onnx_value to_onnx(weir_exporter *to, const weir_node *node) {
    return function_to_onnx(to->onnx, args_of(1, node), weir_export_x(to, 0, WEIR_LAYOUT_ANY));
}

#define MARGIN 1e-4F /* From a bound, where the inverse would be infinite. */

static float logit(float y) {
    y = fminf(fmaxf(y, MARGIN), 1 - MARGIN);
    return logf(y / (1 - y));
}

static float tanh_inverse(float y) { return atanhf(fminf(fmaxf(y, MARGIN - 1), 1 - MARGIN)); }
static float leaky_inverse(float y) { return y < 0 ? y / WEIR_LEAKY_SLOPE : y; }
static float hard_sigmoid_inverse(float y) { return 6 * fminf(fmaxf(y, MARGIN), 1 - MARGIN) - 3; }
static float softplus_inverse(float y) { return y + logf(-expm1f(-fmaxf(y, MARGIN))); }
static float softmax_inverse(float y) { return logf(fmaxf(y, MARGIN)); }

/* The smooth relatives of ReLU dip a little below 0, which is of no use for reaching a target. */
static const weir_output_range rectified = {0, INFINITY},
                               leaky = {-INFINITY, INFINITY, leaky_inverse};
static const weir_output_range signed_unit = {-1, 1, tanh_inverse}, unit = {0, 1, logit};
static const weir_output_range up_to_6 = {0, 6}, hard_unit = {0, 1, hard_sigmoid_inverse},
                               positive = {0, INFINITY, softplus_inverse};

#define ACTIVATION(NAME, KIND, RANGE)                                                              \
    const weir_op_def weir_op_##NAME = {.name = #NAME,                                             \
                                        .inputs = 1,                                               \
                                        .infer = weir_infer_same,                                  \
                                        .forward = forward,                                        \
                                        .gradient = gradient,                                      \
                                        .to_onnx = to_onnx,                                        \
                                        .variant = WEIR_ACTIVATION_##KIND,                         \
                                        .range = &(RANGE)}

ACTIVATION(relu, RELU, rectified);
ACTIVATION(leakyrelu, LEAKYRELU, leaky);
ACTIVATION(elu, ELU, rectified);
ACTIVATION(selu, SELU, rectified);
ACTIVATION(gelu, GELU, rectified);
ACTIVATION(silu, SILU, rectified);
ACTIVATION(mish, MISH, rectified);
ACTIVATION(tanh, TANH, signed_unit);
ACTIVATION(sigmoid, SIGMOID, unit);
ACTIVATION(relu6, RELU6, up_to_6);
ACTIVATION(hardsigmoid, HARD_SIGMOID, hard_unit);
ACTIVATION(hardsilu, HARD_SILU, rectified);
ACTIVATION(gelutanh, GELU_TANH, rectified);
ACTIVATION(softplus, SOFTPLUS, positive);

#define FUNCTION(NAME, KIND, ...)                                                                  \
    const weir_op_def weir_op_##NAME = {.name = #NAME,                                             \
                                        .inputs = 1,                                               \
                                        .infer = weir_infer_same,                                  \
                                        .forward = forward,                                        \
                                        .to_onnx = to_onnx,                                        \
                                        .variant = WEIR_ACTIVATION_##KIND,                         \
                                        .is_internal = true,                                       \
                                        __VA_ARGS__}

/* Any finite float32. */
#define REAL(name, FORM, preset)                                                                   \
    { name, WEIR_ATTRIBUTE_##FORM, -3.4028235e38, 3.4028235e38, preset, .real = true }

FUNCTION(affine, AFFINE, .gradient = gradient,
         .attributes = {REAL("scale", NAMED, 1), REAL("shift", NAMED, 0)},
         .usage = "a scale and a shift that float32 can hold");
FUNCTION(clip, CLIP, .gradient = gradient,
         .attributes = {REAL("least", NAMED, -INFINITY), REAL("most", NAMED, INFINITY)},
         .usage = "bounds that float32 can hold");
FUNCTION(leaky, LEAKY, .gradient = gradient, .attributes = {REAL("slope", REQUIRED, 0)},
         .usage = "a slope that float32 can hold");
FUNCTION(power, POWER, .gradient = gradient,
         .attributes = {{"exponent", WEIR_ATTRIBUTE_REQUIRED, -WEIR_MOST_POWER, WEIR_MOST_POWER,
                         .real = true}},
         .usage = "an exponent from -65536 to 65536");
FUNCTION(square, POWER, .gradient = gradient);
FUNCTION(sqrt, SQRT, .gradient = gradient);
FUNCTION(abs, ABS, .gradient = gradient);
FUNCTION(exp, EXP, .gradient = gradient);
FUNCTION(expm1, EXPM1, .gradient = gradient);
FUNCTION(log, LOG, .gradient = gradient);
FUNCTION(log1p, LOG1P, .gradient = gradient);
FUNCTION(sin, SIN, .gradient = gradient);
FUNCTION(cos, COS, .gradient = gradient);
FUNCTION(floor, FLOOR, .stops_gradient = true);
FUNCTION(round, ROUND, .stops_gradient = true);

static weir_softmax_args softmax_args(weir_lowering *to, const weir_node *node) {
    return (weir_softmax_args){to->rows * weir_shape_cells(node->in), weir_shape_channels(node->in),
                               node->layer.def == &weir_op_logsoftmax, .y = weir_lower_y(to, 0)};
}

static void softmax_forward(weir_lowering *to, const weir_node *node) {
    weir_softmax_args args = softmax_args(to, node);
    args.x = weir_lower_x(to, 0);
    weir_lower_may_overwrite(to, args.y, args.x);
    weir_lower_add(to, (weir_op){WEIR_OP_SOFTMAX, .softmax = args});
}

static void softmax_gradient(weir_lowering *to, const weir_node *node) {
    weir_softmax_args args = softmax_args(to, node);
    args.dy = weir_lower_dy(to, 0);
    args.dx = weir_lower_dx(to, 0);
    weir_lower_may_overwrite(to, args.dx, args.dy);
    weir_lower_add(to, (weir_op){WEIR_OP_SOFTMAX, .backward = true, .softmax = args});
}

static weir_onnx_value softmax_to_onnx(weir_exporter *to, const weir_node *node) {
    return weir_onnx_unary(to->onnx,
                           node->layer.def == &weir_op_logsoftmax ? "LogSoftmax" : "Softmax",
                           weir_export_x(to, 0, WEIR_LAYOUT_OURS));
}

const weir_op_def weir_op_softmax = {
    .name = "softmax",
    .inputs = 1,
    .infer = weir_infer_same,
    .forward = softmax_forward,
    .gradient = softmax_gradient,
    .to_onnx = softmax_to_onnx,
    .range = &(const weir_output_range){0, 1, softmax_inverse},
};

const weir_op_def weir_op_logsoftmax = {
    .name = "logsoftmax",
    .inputs = 1,
    .infer = weir_infer_same,
    .forward = softmax_forward,
    .gradient = softmax_gradient,
    .to_onnx = softmax_to_onnx,
    .is_internal = true,
};
