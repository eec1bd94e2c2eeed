/* The dense layer. It flattens what it gets, unless it is `pointwise`: then it works along the last
 * axis alone, as Keras' does. If it is `grouped`, each row of a matrix has weights of its own. */
#include "pipeline/graph/operation.h"

enum { UNITS, POINTWISE, NO_BIAS, GROUPED };
enum { X, KERNEL, BIAS };

static int inputs_of(const weir_node *node) {
    return weir_node_flag(node, POINTWISE) || weir_node_flag(node, GROUPED)
               ? weir_shape_channels(node->in)
               : (int)weir_shape_count(node->in);
}

/* A weight that is given may divide its axes further, as Keras' attention does by heads. */
static weir_shape shape_for(const weir_inference *in, const weir_node *node, int input,
                            weir_shape plain) {
    if (input >= node->input_count) return plain;
    const weir_shape given = weir_infer_input(in, input)->shape;
    if (given.rank <= plain.rank || weir_shape_count(given) != weir_shape_count(plain))
        return plain;
    for (weir_shape front = given; front.rank > 0; front.rank--)
        if (weir_shape_count(front) == plain.sizes[0]) return given;
    return plain;
}

static weir_status infer_grouped(weir_inference *in, const weir_node *node, int units,
                                 weir_error *err) {
    if (node->in.rank != 2)
        return weir_fail(err, WEIR_ERR_USAGE,
                         ":grouped needs a vector for each group, but gets %s; put "
                         "reshape:GROUPS:SIZE before it",
                         weir_shape_text(node->in).text);
    const int groups = node->in.sizes[0], inputs = inputs_of(node);
    const weir_shape out = {2, {groups, units}};
    WEIR_TRY(weir_infer_weight(in, "kernel", WEIR_TENSOR_PARAMETER,
                               (weir_shape){3, {groups, inputs, units}}, weir_glorot(inputs, units),
                               err));
    if (!weir_node_flag(node, NO_BIAS))
        WEIR_TRY(
            weir_infer_weight(in, "bias", WEIR_TENSOR_PARAMETER, out, (weir_initializer){0}, err));
    return weir_infer_output(in, out, err);
}

static weir_status infer(weir_inference *in, const weir_node *node, weir_error *err) {
    const int inputs = inputs_of(node), units = (int)node->layer.attributes[UNITS];
    if (units == 0) return weir_fail(err, WEIR_ERR_USAGE, "it needs a size, as in dense:64");
    if (weir_node_flag(node, GROUPED)) return infer_grouped(in, node, units, err);
    WEIR_TRY(weir_infer_weight(in, "kernel", WEIR_TENSOR_PARAMETER,
                               shape_for(in, node, KERNEL, (weir_shape){2, {inputs, units}}),
                               weir_glorot(inputs, units), err));
    if (!weir_node_flag(node, NO_BIAS))
        WEIR_TRY(weir_infer_weight(in, "bias", WEIR_TENSOR_PARAMETER,
                                   shape_for(in, node, BIAS, weir_vector(units)),
                                   (weir_initializer){0}, err));
    weir_shape out =
        weir_node_flag(node, POINTWISE) && node->in.rank > 0 ? node->in : weir_vector(units);
    out.sizes[out.rank - 1] = units;
    return weir_infer_output(in, out, err);
}

static weir_dense_args args_of(weir_lowering *to, const weir_node *node) {
    if (weir_node_flag(node, GROUPED))
        return (weir_dense_args){to->rows, (int)weir_shape_count(node->in),
                                 (int)weir_shape_count(node->out), .groups = node->in.sizes[0],
                                 .kernel = weir_lower_x(to, KERNEL)};
    return (weir_dense_args){to->rows * weir_shape_cells(node->out), inputs_of(node),
                             weir_shape_channels(node->out), .kernel = weir_lower_x(to, KERNEL)};
}

static void forward(weir_lowering *to, const weir_node *node) {
    weir_dense_args args = args_of(to, node);
    args.x = weir_lower_x(to, X);
    args.bias = weir_lower_x(to, BIAS);
    args.y = weir_lower_y(to, 0);
    weir_lower_add(to, (weir_op){WEIR_OP_DENSE, .dense = args});
}

static void gradient(weir_lowering *to, const weir_node *node) {
    weir_dense_args args = args_of(to, node);
    args.accumulates = weir_lower_offer_to_accumulate(to);
    args.dy = weir_lower_dy(to, 0);
    args.dx = weir_lower_dx(to, X);
    args.dkernel = weir_lower_dx(to, KERNEL);
    args.dbias = weir_lower_dx(to, BIAS);
    if (args.dkernel) args.x = weir_lower_x(to, X);
    weir_lower_add(to, (weir_op){WEIR_OP_DENSE, .backward = true, .dense = args});
}

static double cost(const weir_node *node) {
    return weir_shape_count(node->out) * (inputs_of(node) + (double)(node->input_count > BIAS));
}

static weir_onnx_value export_weight(weir_exporter *to, const weir_node *node, int input) {
    const weir_onnx_value weight = weir_export_x(to, input, WEIR_LAYOUT_OURS);
    const int64_t sizes[] = {inputs_of(node), weir_shape_channels(node->out)};
    const int rank = input == KERNEL ? 2 : 1;
    if (weir_node_input(to->graph, node, input)->shape.rank == rank) return weight;
    return weir_onnx_binary(to->onnx, "Reshape", weight,
                            weir_onnx_integers(to->onnx, sizes + 2 - rank, rank));
}

/* With the groups first, each is one product of all the rows. */
static weir_onnx_value export_grouped(weir_exporter *to, const weir_node *node, weir_onnx_value x) {
    static const int exchanged[] = {1, 0, 2};
    x = weir_onnx_transpose(to->onnx, x, exchanged, 3);
    x = weir_onnx_binary(to->onnx, "MatMul", x, weir_export_x(to, KERNEL, WEIR_LAYOUT_OURS));
    x = weir_onnx_transpose(to->onnx, x, exchanged, 3);
    if (node->input_count <= BIAS) return x;
    return weir_onnx_binary(to->onnx, "Add", x, weir_export_x(to, BIAS, WEIR_LAYOUT_OURS));
}

static weir_onnx_value to_onnx(weir_exporter *to, const weir_node *node) {
    weir_onnx_value x = weir_export_x(to, X, WEIR_LAYOUT_OURS);
    if (weir_node_flag(node, GROUPED)) return export_grouped(to, node, x);
    if (node->out.rank == 1 && node->in.rank != 1) x = weir_onnx_unary(to->onnx, "Flatten", x);
    const bool has_bias = node->input_count > BIAS;
    const weir_onnx_value kernel = export_weight(to, node, KERNEL);
    const weir_onnx_value bias = has_bias ? export_weight(to, node, BIAS) : kernel;
    if (node->out.rank == 1) {
        weir_onnx_begin(to->onnx, "Gemm", x);
        weir_onnx_and(to->onnx, kernel);
        if (has_bias) weir_onnx_and(to->onnx, bias);
        return weir_onnx_end(to->onnx);
    }
    x = weir_onnx_binary(to->onnx, "MatMul", x, kernel);
    return has_bias ? weir_onnx_binary(to->onnx, "Add", x, bias) : x;
}

const weir_op_def weir_op_dense = {
    .name = "dense",
    .inputs = 1,
    .attributes = {[UNITS] = {"units", WEIR_ATTRIBUTE_OPTIONAL, 1, 1 << 24},
                   [POINTWISE] = {"pointwise", WEIR_ATTRIBUTE_FLAG},
                   [NO_BIAS] = {"nobias", WEIR_ATTRIBUTE_FLAG},
                   [GROUPED] = {"grouped", WEIR_ATTRIBUTE_FLAG}},
    .usage = "a whole number of units from 1 to 16777216, as in dense:64, and then any of "
             ":pointwise, :grouped and :nobias",
    .infer = infer,
    .forward = forward,
    .gradient = gradient,
    .cost = cost,
    .to_onnx = to_onnx,
};
