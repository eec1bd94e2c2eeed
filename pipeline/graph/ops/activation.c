/* The activations: those of each value by itself, and the softmax along the last axis. */
#include "pipeline/graph/operation.h"

static weir_activation_args args_of(const weir_lowering *to, const weir_node *node) {
    return (weir_activation_args){to->rows, (int)weir_shape_count(node->in),
                                  node->layer.def->variant};
}

static void forward(weir_lowering *to, const weir_node *node) {
    weir_activation_args args = args_of(to, node);
    args.x = weir_lower_x(to, 0);
    args.y = weir_lower_y(to, 0);
    weir_lower_may_overwrite(to, args.y, args.x);
    weir_lower_add(to, (weir_op){WEIR_OP_ACTIVATION, .activation = args});
}

static void gradient(weir_lowering *to, const weir_node *node) {
    weir_activation_args args = args_of(to, node);
    if (weir_slope_needs_x(args.activation))
        args.x = weir_lower_x(to, 0);
    else
        args.y = weir_lower_y(to, 0);
    args.dy = weir_lower_dy(to, 0);
    args.dx = weir_lower_dx(to, 0);
    weir_lower_may_overwrite(to, args.dx, args.dy);
    weir_lower_add(to, (weir_op){WEIR_OP_ACTIVATION, .backward = true, .activation = args});
}

/* The share of x that an activation lets through. These are spelt out, since their operators need
 * a later opset. */
static weir_onnx_value gate_to_onnx(weir_onnx *onnx, weir_activation activation,
                                    weir_onnx_value x) {
    if (activation == WEIR_ACTIVATION_SILU) return weir_onnx_unary(onnx, "Sigmoid", x);
    if (activation == WEIR_ACTIVATION_MISH)
        return weir_onnx_unary(onnx, "Tanh", weir_onnx_unary(onnx, "Softplus", x));
    x = weir_onnx_binary(onnx, "Div", x, weir_onnx_float(onnx, (float)M_SQRT2));
    x = weir_onnx_unary(onnx, "Erf", x);
    x = weir_onnx_binary(onnx, "Add", x, weir_onnx_float(onnx, 1));
    return weir_onnx_binary(onnx, "Mul", x, weir_onnx_float(onnx, 0.5F));
}

static weir_onnx_value to_onnx(weir_exporter *to, const weir_node *node) {
    static const char *const operators[] = {
        [WEIR_ACTIVATION_RELU] = "Relu", [WEIR_ACTIVATION_LEAKYRELU] = "LeakyRelu",
        [WEIR_ACTIVATION_TANH] = "Tanh", [WEIR_ACTIVATION_SIGMOID] = "Sigmoid",
        [WEIR_ACTIVATION_ELU] = "Elu",   [WEIR_ACTIVATION_SELU] = "Selu"};
    const weir_activation activation = node->layer.def->variant;
    const weir_onnx_value x = weir_export_x(to, 0, WEIR_LAYOUT_ANY);
    if (activation >= WEIR_COUNT(operators))
        return weir_onnx_binary(to->onnx, "Mul", x, gate_to_onnx(to->onnx, activation, x));
    weir_onnx_begin(to->onnx, operators[activation], x);
    if (activation == WEIR_ACTIVATION_LEAKYRELU)
        weir_onnx_set_float(to->onnx, "alpha", WEIR_LEAKY_SLOPE);
    return weir_onnx_end(to->onnx);
}

#define MARGIN 1e-4F /* From a bound, where the inverse would be infinite. */

static float logit(float y) {
    y = fminf(fmaxf(y, MARGIN), 1 - MARGIN);
    return logf(y / (1 - y));
}

static float tanh_inverse(float y) { return atanhf(fminf(fmaxf(y, MARGIN - 1), 1 - MARGIN)); }
static float leaky_inverse(float y) { return y < 0 ? y / WEIR_LEAKY_SLOPE : y; }
static float softmax_inverse(float y) { return logf(fmaxf(y, MARGIN)); }

/* The smooth relatives of ReLU dip a little below 0, which is of no use for reaching a target. */
static const weir_output_range rectified = {0, INFINITY},
                               leaky = {-INFINITY, INFINITY, leaky_inverse};
static const weir_output_range signed_unit = {-1, 1, tanh_inverse}, unit = {0, 1, logit};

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

static weir_softmax_args softmax_args(weir_lowering *to, const weir_node *node) {
    return (weir_softmax_args){to->rows * weir_shape_cells(node->in), weir_shape_channels(node->in),
                               .y = weir_lower_y(to, 0)};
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
    (void)node;
    return weir_onnx_unary(to->onnx, "Softmax", weir_export_x(to, 0, WEIR_LAYOUT_OURS));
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
