/* Products of the matrices in the last two axes of two tensors, whose other axes are equal. With
 * :ta the first is read as its transpose, and with :tb the second. */
#include "pipeline/graph/operation.h"

/* The flag of each has its number too. */
enum { A, B };

typedef struct factor {
    const float *buffer;
    int rows, columns; /* As it is read. */
    bool is_transposed;
} factor;

static factor transposed(factor f) {
    return (factor){f.buffer, f.columns, f.rows, !f.is_transposed};
}

static factor factor_of(const float *buffer, weir_shape shape, bool is_transposed) {
    const factor stored = {buffer, shape.sizes[shape.rank - 2], shape.sizes[shape.rank - 1]};
    return is_transposed ? transposed(stored) : stored;
}

static bool are_stacked_alike(weir_shape a, weir_shape b) {
    a.rank -= 2, b.rank -= 2;
    return a.rank >= 0 && weir_shapes_equal(a, b);
}

static weir_status infer(weir_inference *in, const weir_node *node, weir_error *err) {
    const weir_shape other = weir_infer_input(in, B)->shape;
    if (are_stacked_alike(node->in, other)) {
        const factor a = factor_of(NULL, node->in, weir_node_flag(node, A)),
                     b = factor_of(NULL, other, weir_node_flag(node, B));
        weir_shape out = node->in;
        out.sizes[out.rank - 2] = a.rows, out.sizes[out.rank - 1] = b.columns;
        if (a.columns == b.rows) return weir_infer_output(in, out, err);
    }
    return weir_fail(err, WEIR_ERR_USAGE, "it cannot multiply %s by %s",
                     weir_shape_text(node->in).text, weir_shape_text(other).text);
}

static factor input_of(weir_lowering *to, const weir_node *node, int input) {
    return factor_of(weir_lower_x(to, input), weir_node_input(to->graph, node, input)->shape,
                     weir_node_flag(node, input));
}

static void multiply(weir_lowering *to, const weir_node *node, factor a, factor b, float *c) {
    const int count = to->rows * weir_shape_span(node->out, 0, node->out.rank - 2);
    weir_lower_add(to, (weir_op){WEIR_OP_MATMUL,
                                 .matmul = {count, a.rows, b.columns, a.columns, a.is_transposed,
                                            b.is_transposed, a.buffer, b.buffer, c}});
}

static void forward(weir_lowering *to, const weir_node *node) {
    multiply(to, node, input_of(to, node, A), input_of(to, node, B), weir_lower_y(to, 0));
}

/* The input's gradient is left * right, stored as the input is. */
static void give_gradient(weir_lowering *to, const weir_node *node, int input, factor left,
                          factor right) {
    float *dx = weir_lower_dx(to, input);
    if (dx && weir_node_flag(node, input))
        multiply(to, node, transposed(right), transposed(left), dx);
    else if (dx)
        multiply(to, node, left, right, dx);
}

static void gradient(weir_lowering *to, const weir_node *node) {
    const factor dy = factor_of(weir_lower_dy(to, 0), node->out, false);
    give_gradient(to, node, A, dy, transposed(input_of(to, node, B)));
    give_gradient(to, node, B, transposed(input_of(to, node, A)), dy);
}

static double cost(const weir_node *node) {
    return weir_shape_count(node->in) * weir_shape_channels(node->out);
}

static weir_onnx_value to_onnx(weir_exporter *to, const weir_node *node) {
    const int last = node->out.rank;
    int order[WEIR_MOST_AXES];
    for (int axis = 0; axis <= last; axis++) order[axis] = axis;
    order[last - 1] = last, order[last] = last - 1;
    weir_onnx_value factors[2];
    for (int i = A; i <= B; i++) {
        factors[i] = weir_export_x(to, i, WEIR_LAYOUT_OURS);
        if (weir_node_flag(node, i))
            factors[i] = weir_onnx_transpose(to->onnx, factors[i], order, 1 + last);
    }
    return weir_onnx_binary(to->onnx, "MatMul", factors[A], factors[B]);
}

const weir_op_def weir_op_matmul = {
    .name = "matmul",
    .inputs = 2,
    .attributes = {[A] = {"ta", WEIR_ATTRIBUTE_FLAG}, [B] = {"tb", WEIR_ATTRIBUTE_FLAG}},
    .usage = "any of :ta and :tb",
    .infer = infer,
    .forward = forward,
    .gradient = gradient,
    .cost = cost,
    .to_onnx = to_onnx,
    .is_internal = true,
};
