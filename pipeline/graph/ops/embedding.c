/* Tokens, and the vectors that stand for them.
 *   tokens:N            truncates floats to int32. A value outside 0..N-1 becomes -1, and fails
 *                       the training or prediction unless the layer is :lenient
 *   embedding:N:WIDTH   a learnt vector for each token
 *   onehot:N            1 at the token's place along a new last axis
 * In the last two, a token outside 0..N-1 gives zeros. */
#include "pipeline/graph/operation.h"

enum { VOCABULARY, WIDTH, LENIENT = WIDTH };
enum { TOKENS, TABLE };

/* Tokens are stored as float32, which holds every whole number up to this. */
enum { MOST_TOKENS = 1 << 24 };

static weir_status infer_vectors(weir_inference *in, weir_shape tokens, double width,
                                 weir_error *err) {
    if (tokens.rank == WEIR_MOST_RANK)
        return weir_fail(err, WEIR_ERR_USAGE, "its tokens have too many axes");
    return weir_infer_output(in, weir_shape_with(tokens, tokens.rank, (int)width), err);
}

static weir_status infer(weir_inference *in, const weir_node *node, weir_error *err) {
    const double *given = node->layer.attributes;
    const weir_shape table = {2, {(int)given[VOCABULARY], (int)given[WIDTH]}};
    if (given[WIDTH] == 0) return weir_fail(err, WEIR_ERR_USAGE, "it needs a width");
    const weir_initializer as_in_keras = {.spread = 0.05F};
    WEIR_TRY(weir_infer_weight(in, "embeddings", WEIR_TENSOR_PARAMETER, table, as_in_keras, err));
    return infer_vectors(in, node->in, given[WIDTH], err);
}

static weir_embedding_args args_of(weir_lowering *to, const weir_node *node) {
    const double *given = node->layer.attributes;
    return (weir_embedding_args){to->rows * weir_shape_cells(node->out), (int)given[VOCABULARY],
                                 weir_shape_channels(node->out),
                                 .tokens = weir_lower_x(to, TOKENS)};
}

static void forward(weir_lowering *to, const weir_node *node) {
    weir_embedding_args args = args_of(to, node);
    args.table = weir_lower_x(to, TABLE);
    args.y = weir_lower_y(to, 0);
    weir_lower_add(to, (weir_op){WEIR_OP_EMBEDDING, .embedding = args});
}

static void gradient(weir_lowering *to, const weir_node *node) {
    weir_embedding_args args = args_of(to, node);
    args.accumulates = weir_lower_offer_to_accumulate(to);
    args.dy = weir_lower_dy(to, 0);
    args.dtable = weir_lower_dx(to, TABLE);
    weir_lower_add(to, (weir_op){WEIR_OP_EMBEDDING, .backward = true, .embedding = args});
}

static double cost(const weir_node *node) { return weir_shape_count(node->out); }

/* Gather fails on a token that is not in the table, so it gets the nearest, times 0. */
static weir_onnx_value to_onnx(weir_exporter *to, const weir_node *node) {
    weir_onnx *onnx = to->onnx;
    const weir_onnx_value tokens = weir_export_x(to, TOKENS, WEIR_LAYOUT_OURS);
    const weir_onnx_value table = weir_export_x(to, TABLE, WEIR_LAYOUT_OURS);
    weir_onnx_value nearest = weir_onnx_unary(onnx, "Floor", tokens);
    nearest = weir_onnx_binary(onnx, "Max", nearest, weir_onnx_float(onnx, 0));
    nearest = weir_onnx_binary(
        onnx, "Min", nearest, weir_onnx_float(onnx, (float)node->layer.attributes[VOCABULARY] - 1));
    const weir_onnx_value rows =
        weir_onnx_binary(onnx, "Gather", table, weir_onnx_cast(onnx, nearest, WEIR_ONNX_INT64));
    weir_onnx_value known =
        weir_onnx_cast(onnx, weir_onnx_binary(onnx, "Equal", nearest, tokens), WEIR_ONNX_FLOAT);
    known = weir_onnx_binary(onnx, "Unsqueeze", known, weir_onnx_integer_list(onnx, -1));
    return weir_onnx_binary(onnx, "Mul", rows, known);
}

const weir_op_def weir_op_embedding = {
    .name = "embedding",
    .inputs = 1,
    .attributes = {[VOCABULARY] = {"vocabulary", WEIR_ATTRIBUTE_REQUIRED, 1, MOST_TOKENS},
                   [WIDTH] = {"width", WEIR_ATTRIBUTE_OPTIONAL, 1, 1 << 16}},
    .usage = "the number of different tokens and the width of each one's vector, as in "
             "embedding:5000:32; or the width alone",
    .infer = infer,
    .forward = forward,
    .gradient = gradient,
    .cost = cost,
    .to_onnx = to_onnx,
    .takes_integers = true,
};

static weir_status infer_one_hot(weir_inference *in, const weir_node *node, weir_error *err) {
    return infer_vectors(in, node->in, node->layer.attributes[VOCABULARY], err);
}

/* OneHot would count a token of -1 from the end. */
static weir_onnx_value one_hot_to_onnx(weir_exporter *to, const weir_node *node) {
    weir_onnx *onnx = to->onnx;
    weir_onnx_value tokens = weir_export_x(to, TOKENS, WEIR_LAYOUT_OURS);
    tokens = weir_onnx_binary(onnx, "Unsqueeze", tokens, weir_onnx_integer_list(onnx, -1));
    const weir_onnx_value first = weir_onnx_float(onnx, 0);
    const weir_onnx_value end = weir_onnx_float(onnx, (float)node->layer.attributes[VOCABULARY]);
    const weir_onnx_value step = weir_onnx_float(onnx, 1);
    weir_onnx_begin(onnx, "Range", first);
    weir_onnx_and(onnx, end);
    weir_onnx_and(onnx, step);
    const weir_onnx_value all = weir_onnx_end(onnx);
    return weir_onnx_cast(onnx, weir_onnx_binary(onnx, "Equal", tokens, all), WEIR_ONNX_FLOAT);
}

const weir_op_def weir_op_onehot = {
    .name = "onehot",
    .inputs = 1,
    .attributes = {[VOCABULARY] = {"classes", WEIR_ATTRIBUTE_REQUIRED, 1, MOST_TOKENS}},
    .usage = "a number of classes from 1 to 16777216",
    .infer = infer_one_hot,
    .forward = forward,
    .to_onnx = one_hot_to_onnx,
    .takes_integers = true,
    .stops_gradient = true,
    .is_internal = true,
};

/* A stray is noted under the node's number, counting from 1. */
static void tokens_forward(weir_lowering *to, const weir_node *node) {
    const weir_tokens_args args = {
        to->rows,
        (int)weir_shape_count(node->in),
        (int)node->layer.attributes[VOCABULARY],
        to->first_row,
        weir_node_flag(node, LENIENT) ? 0 : 1 + (int)(node - to->graph->nodes),
        .x = weir_lower_x(to, 0),
        .tokens = weir_lower_y(to, 0)};
    weir_lower_add(to, (weir_op){WEIR_OP_TOKENS, .tokens = args});
}

/* In ONNX tokens stay floats. It has no assertions, so a stray fails by a Gather out of range. */
static weir_onnx_value tokens_to_onnx(weir_exporter *to, const weir_node *node) {
    weir_onnx *onnx = to->onnx;
    const weir_onnx_value x = weir_export_x(to, 0, WEIR_LAYOUT_ANY);
    const weir_onnx_value stray = weir_onnx_float(onnx, -1);
    const weir_onnx_value end = weir_onnx_float(onnx, (float)node->layer.attributes[VOCABULARY]);
    const weir_onnx_value above = weir_onnx_binary(onnx, "Greater", x, stray);
    const weir_onnx_value known =
        weir_onnx_binary(onnx, "And", above, weir_onnx_binary(onnx, "Less", x, end));
    const weir_onnx_value whole = weir_onnx_unary(onnx, "Floor", weir_onnx_unary(onnx, "Abs", x));
    if (weir_node_flag(node, LENIENT)) {
        weir_onnx_begin(onnx, "Where", known);
        weir_onnx_and(onnx, whole);
        weir_onnx_and(onnx, stray);
        return weir_onnx_end(onnx);
    }
    const weir_onnx_value place =
        weir_onnx_cast(onnx, weir_onnx_unary(onnx, "Not", known), WEIR_ONNX_INT64);
    const weir_onnx_value zeros =
        weir_onnx_binary(onnx, "Gather", weir_onnx_list(onnx, (const float[]){0}, 1), place);
    return weir_onnx_binary(onnx, "Add", whole, zeros);
}

const weir_op_def weir_op_tokens = {
    .name = "tokens",
    .inputs = 1,
    .attributes = {[VOCABULARY] = {"count", WEIR_ATTRIBUTE_REQUIRED, 1, MOST_TOKENS},
                   [LENIENT] = {"lenient", WEIR_ATTRIBUTE_FLAG}},
    .usage =
        "a number of different tokens from 1 to 16777216, beyond which float32 would round them",
    .infer = weir_infer_same,
    .forward = tokens_forward,
    .to_onnx = tokens_to_onnx,
    .gives_integers = true,
    .stops_gradient = true,
    .is_internal = true,
};
