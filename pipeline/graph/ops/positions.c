/* Adds a vector to each step of a sequence, from a table with a row for each place. With :masked,
 * places count from the first real step, so that no result depends on the padding before it. */
#include "pipeline/graph/operation.h"

enum { SINUSOIDAL, MASKED };
enum { X, MASK };

static weir_status infer(weir_inference *in, const weir_node *node, weir_error *err) {
    if (node->in.rank != 2 ||
        (weir_node_flag(node, MASKED) &&
         !weir_shapes_equal(weir_infer_input(in, MASK)->shape, weir_vector(node->in.sizes[0]))))
        return weir_fail(err, WEIR_ERR_USAGE, "it needs a sequence of vectors, but gets %s",
                         weir_shape_text(node->in).text);
    const weir_initializer as_an_embedding = {.spread = 0.05F};
    WEIR_TRY(
        weir_infer_weight(in, "embeddings", WEIR_TENSOR_PARAMETER, node->in, as_an_embedding, err));
    return weir_infer_same(in, node, err);
}

/* Without a mask the table simply repeats along the rows. */
static weir_broadcast_args repeating(const weir_lowering *to, const weir_node *node) {
    return (weir_broadcast_args){
        2, {(int)weir_shape_count(node->in), to->rows}, .a_axes = 1, .b_axes = 3, WEIR_BINARY_ADD};
}

static weir_embedding_args looking_up(weir_lowering *to, const weir_node *node) {
    const int steps = node->in.sizes[0], count = to->rows * steps;
    int32_t *places = weir_lower_scratch(to, count * (int64_t)sizeof *places);
    weir_lower_add(
        to, (weir_op){WEIR_OP_TOKENS, .tokens = {to->rows, steps, steps, .gives_places = true,
                                                 .x = weir_lower_x(to, MASK), .tokens = places}});
    return (weir_embedding_args){count, steps, node->in.sizes[1], .tokens = places};
}

static void forward(weir_lowering *to, const weir_node *node) {
    const float *x = weir_lower_x(to, X), *table = weir_lower_x(to, weir_node_first_weight(node));
    float *y = weir_lower_y(to, 0);
    weir_lower_may_overwrite(to, y, x);
    if (!weir_node_flag(node, MASKED)) {
        weir_broadcast_args sum = repeating(to, node);
        sum.a = table, sum.b = x, sum.y = y;
        weir_lower_add(to, (weir_op){WEIR_OP_BROADCAST, .broadcast = sum});
        return;
    }
    weir_embedding_args vectors = looking_up(to, node);
    vectors.table = table;
    vectors.y = weir_lower_scratch(to, (int64_t)vectors.count * vectors.width * (int)sizeof(float));
    weir_lower_add(to, (weir_op){WEIR_OP_EMBEDDING, .embedding = vectors});
    weir_lower_add(
        to, (weir_op){WEIR_OP_ACTIVATION, .activation = {vectors.count, vectors.width, .x = x,
                                                         .y = y, .addend = vectors.y}});
}

static void gradient(weir_lowering *to, const weir_node *node) {
    float *dy = weir_lower_dy(to, 0), *dtable = weir_lower_dx(to, weir_node_first_weight(node));
    weir_lower_pass_gradient(to, X, dy);
    if (dtable && weir_node_flag(node, MASKED)) {
        weir_embedding_args vectors = looking_up(to, node);
        vectors.dy = dy, vectors.dtable = dtable;
        weir_lower_add(to, (weir_op){WEIR_OP_EMBEDDING, .backward = true, .embedding = vectors});
    } else if (dtable) {
        weir_broadcast_args sum = repeating(to, node);
        sum.dy = dy, sum.da = dtable;
        weir_lower_add(to, (weir_op){WEIR_OP_BROADCAST, .backward = true, .broadcast = sum});
    }
}

static double cost(const weir_node *node) { return weir_shape_count(node->out); }

static weir_onnx_value along_steps(weir_onnx *onnx, weir_onnx_value x) {
    return weir_onnx_binary(onnx, "CumSum", x, weir_onnx_integer(onnx, 1));
}

static weir_onnx_value to_onnx(weir_exporter *to, const weir_node *node) {
    weir_onnx *onnx = to->onnx;
    const weir_onnx_value x = weir_export_x(to, X, WEIR_LAYOUT_OURS);
    weir_onnx_value vectors = weir_export_x(to, weir_node_first_weight(node), WEIR_LAYOUT_OURS);
    if (weir_node_flag(node, MASKED)) {
        const weir_onnx_value begun = weir_onnx_unary(
            onnx, "Sign", along_steps(onnx, weir_export_x(to, MASK, WEIR_LAYOUT_OURS)));
        const weir_onnx_value places =
            weir_onnx_binary(onnx, "Sub", along_steps(onnx, begun), begun);
        vectors = weir_onnx_binary(onnx, "Gather", vectors,
                                   weir_onnx_cast(onnx, places, WEIR_ONNX_INT64));
        vectors = weir_onnx_binary(
            onnx, "Mul", vectors,
            weir_onnx_binary(onnx, "Unsqueeze", begun, weir_onnx_integer_list(onnx, -1)));
    }
    return weir_onnx_binary(onnx, "Add", x, vectors);
}

/* :sinusoidal changes nothing here: the front end gives such a layer a frozen table. */
const weir_op_def weir_op_positions = {
    .name = "positions",
    .inputs = 1,
    .attributes = {[SINUSOIDAL] = {"sinusoidal", WEIR_ATTRIBUTE_FLAG},
                   [MASKED] = {"masked", WEIR_ATTRIBUTE_FLAG, .inputs = 1}},
    .usage = "no argument, or :sinusoidal",
    .infer = infer,
    .forward = forward,
    .gradient = gradient,
    .cost = cost,
    .to_onnx = to_onnx,
    .needs_sequence = true,
};
