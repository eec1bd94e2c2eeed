/* Layer norm: each run of the last axis is normalised by its own mean and biased variance, then
 * scaled and shifted. It is the same in training and in prediction. */
#include "pipeline/graph/operation.h"

enum { EPSILON };
enum { X, GAMMA, BETA };

static weir_status infer(weir_inference *in, const weir_node *node, weir_error *err) {
    const weir_shape width = weir_vector(weir_shape_channels(node->in));
    const weir_initializer zeros = {0}, ones = {1};
    WEIR_TRY(weir_infer_weight(in, "gamma", WEIR_TENSOR_PARAMETER, width, ones, err));
    WEIR_TRY(weir_infer_weight(in, "beta", WEIR_TENSOR_PARAMETER, width, zeros, err));
    return weir_infer_output(in, node->in, err);
}

static weir_layernorm_args args_of(weir_lowering *to, const weir_node *node) {
    const int rows = to->rows * weir_shape_cells(node->in);
    return (weir_layernorm_args){
        .rows = rows,
        .width = weir_shape_channels(node->in),
        .epsilon = (float)node->layer.attributes[EPSILON],
        .x = weir_lower_x(to, X),
        .gamma = weir_lower_x(to, GAMMA),
        .statistics = weir_lower_saved(to, 0, rows * (int64_t)sizeof(weir_row_statistics)),
    };
}

static void forward(weir_lowering *to, const weir_node *node) {
    weir_layernorm_args args = args_of(to, node);
    args.beta = weir_lower_x(to, BETA);
    args.y = weir_lower_y(to, 0);
    weir_lower_may_overwrite(to, args.y, args.x);
    weir_lower_add(to, (weir_op){WEIR_OP_LAYERNORM, .layernorm = args});
}

static void gradient(weir_lowering *to, const weir_node *node) {
    weir_layernorm_args args = args_of(to, node);
    args.accumulates = weir_lower_offer_to_accumulate(to);
    args.dy = weir_lower_dy(to, 0);
    args.dx = weir_lower_dx(to, X);
    args.dgamma = weir_lower_dx(to, GAMMA);
    args.dbeta = weir_lower_dx(to, BETA);
    const int64_t groups = weir_layernorm_groups(args.rows);
    if (groups > 1 && (args.dgamma || args.dbeta))
        args.partial_sums = weir_lower_scratch(to, groups * args.width * 2 * (int)sizeof(float));
    weir_lower_may_overwrite(to, args.dx, args.dy);
    weir_lower_add(to, (weir_op){WEIR_OP_LAYERNORM, .backward = true, .layernorm = args});
}

static weir_onnx_value mean_of(weir_onnx *onnx, weir_onnx_value x) {
    weir_onnx_begin(onnx, "ReduceMean", x);
    weir_onnx_set_ints(onnx, "axes", (int[]){-1}, 1);
    return weir_onnx_end(onnx);
}

/* LayerNormalization came only with opset 17. The second centring removes the rounding error of the
 * first mean. */
static weir_onnx_value to_onnx(weir_exporter *to, const weir_node *node) {
    weir_onnx *onnx = to->onnx;
    const weir_onnx_value epsilon = weir_onnx_float(onnx, (float)node->layer.attributes[EPSILON]);
    weir_onnx_value x = weir_export_x(to, X, WEIR_LAYOUT_OURS);
    for (int i = 0; i < 2; i++) x = weir_onnx_binary(onnx, "Sub", x, mean_of(onnx, x));
    const weir_onnx_value variance =
        mean_of(onnx, weir_onnx_binary(onnx, "Pow", x, weir_onnx_float(onnx, 2)));
    const weir_onnx_value std =
        weir_onnx_unary(onnx, "Sqrt", weir_onnx_binary(onnx, "Add", variance, epsilon));
    x = weir_onnx_binary(onnx, "Div", x, std);
    x = weir_onnx_binary(onnx, "Mul", x, weir_export_x(to, GAMMA, WEIR_LAYOUT_OURS));
    return weir_onnx_binary(onnx, "Add", x, weir_export_x(to, BETA, WEIR_LAYOUT_OURS));
}

const weir_op_def weir_op_layernorm = {
    .name = "layernorm",
    .inputs = 1,
    .attributes = {[EPSILON] = {"epsilon", WEIR_ATTRIBUTE_NAMED, 1e-12, 1, 1e-3F, .real = true}},
    .usage = "no argument, or an epsilon from 1e-12 to 1, as in layernorm:epsilon=1e-05",
    .infer = infer,
    .forward = forward,
    .gradient = gradient,
    .to_onnx = to_onnx,
};
