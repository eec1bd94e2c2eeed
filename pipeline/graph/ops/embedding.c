/* The embedding: a learnt vector for each token. A token that is not in its table gives zeros. */
#include "pipeline/graph/operation.h"

enum { VOCABULARY, WIDTH };
enum { TOKENS, TABLE };

static weir_status infer(weir_inference *in, const weir_node *node, weir_error *err) {
    const double *given = node->layer.attributes;
    const weir_shape table = {2, {(int)given[VOCABULARY], (int)given[WIDTH]}};
    weir_shape out = node->in;
    if (out.rank == WEIR_MOST_RANK)
        return weir_fail(err, WEIR_ERR_USAGE, "its tokens have too many axes");
    out.sizes[out.rank++] = (int)given[WIDTH];
    const weir_initializer as_in_keras = {.spread = 0.05F};
    WEIR_TRY(weir_infer_weight(in, "embeddings", WEIR_TENSOR_PARAMETER, table, as_in_keras, err));
    return weir_infer_output(in, out, err);
}

static weir_embedding_args args_of(weir_lowering *to, const weir_node *node) {
    const double *given = node->layer.attributes;
    return (weir_embedding_args){to->rows * weir_shape_cells(node->out), (int)given[VOCABULARY],
                                 (int)given[WIDTH], .tokens = weir_lower_x(to, TOKENS)};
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
    /* Tokens are stored as float32, which holds every whole number up to this. */
    .attributes = {[VOCABULARY] = {"vocabulary", WEIR_ATTRIBUTE_REQUIRED, 1, 1 << 24},
                   [WIDTH] = {"width", WEIR_ATTRIBUTE_REQUIRED, 1, 1 << 16}},
    .usage = "the number of different tokens and the width of each one's vector, as in "
             "embedding:5000:32",
    .infer = infer,
    .forward = forward,
    .gradient = gradient,
    .cost = cost,
    .to_onnx = to_onnx,
    .takes_integers = true,
};
