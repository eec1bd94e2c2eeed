/* Sums and products of several tensors. Their shapes are lined up at the last axis, as in NumPy. A
 * tensor repeats along an axis that it lacks or where its size is 1, and a weight along the rows.
 */
#include "pipeline/graph/operation.h"

typedef struct operand {
    void *buffer;
    int sizes[WEIR_MOST_AXES]; /* From the last axis to the first, and then the rows; all at
                                  least 1. */
} operand;

enum { ROWS = WEIR_MOST_RANK };

static int size_from_end(weir_shape shape, int axis) {
    return axis < shape.rank ? shape.sizes[shape.rank - 1 - axis] : 1;
}

static weir_status infer(weir_inference *in, const weir_node *node, weir_error *err) {
    weir_shape out = node->in;
    for (int i = 1; i < node->input_count; i++) {
        const weir_shape so_far = out, next = weir_infer_input(in, i)->shape;
        out.rank = WEIR_MAX(so_far.rank, next.rank);
        for (int axis = 0; axis < out.rank; axis++) {
            const int a = size_from_end(so_far, axis), b = size_from_end(next, axis);
            if (a != b && a != 1 && b != 1)
                return weir_fail(err, WEIR_ERR_USAGE,
                                 "it cannot line %s up with %s; counting from the last, their "
                                 "sizes must be equal or 1",
                                 weir_shape_text(so_far).text, weir_shape_text(next).text);
            out.sizes[out.rank - 1 - axis] = WEIR_MAX(a, b);
        }
    }
    return weir_infer_output(in, out, err);
}

static operand operand_of(void *buffer, weir_shape shape, int rows) {
    operand made = {buffer, {[ROWS] = rows}};
    for (int axis = 0; axis < ROWS; axis++) made.sizes[axis] = size_from_end(shape, axis);
    return made;
}

static operand input_of(weir_lowering *to, const weir_node *node, int input) {
    const weir_tensor *tensor = weir_node_input(to->graph, node, input);
    return operand_of(weir_lower_x(to, input), tensor->shape,
                      weir_tensor_is_weight(tensor) ? 1 : to->rows);
}

/* Neighbouring axes along which the same operands repeat become one, so that runs are long. */
static weir_broadcast_args args_of(const operand *a, const operand *b, const operand *y,
                                   bool multiplies) {
    weir_broadcast_args args = {.multiplies = multiplies};
    for (int axis = 0; axis < WEIR_MOST_AXES; axis++) {
        const unsigned in_a = a->sizes[axis] > 1, in_b = b->sizes[axis] > 1;
        const int last = args.rank - 1;
        if (y->sizes[axis] == 1) continue;
        if (last >= 0 && (args.a_axes >> last) == in_a && (args.b_axes >> last) == in_b) {
            args.sizes[last] *= y->sizes[axis];
            continue;
        }
        args.a_axes |= in_a << args.rank;
        args.b_axes |= in_b << args.rank;
        args.sizes[args.rank++] = y->sizes[axis];
    }
    return args.rank ? args : (weir_broadcast_args){1, {1}, 1, 1, multiplies};
}

static bool has_all_axes(const weir_broadcast_args *args, unsigned axes) {
    return axes == (1U << args->rank) - 1;
}

/* Into `result`, or into scratch if that is NULL. A plain sum is an activation's, which can fuse.
 */
static operand combine(weir_lowering *to, operand a, operand b, bool multiplies, void *result) {
    operand y = {result};
    for (int axis = 0; axis < WEIR_MOST_AXES; axis++)
        y.sizes[axis] = WEIR_MAX(a.sizes[axis], b.sizes[axis]);
    weir_broadcast_args args = args_of(&a, &b, &y, multiplies);
    const int count = weir_broadcast_count(&args, ~0U), rows = y.sizes[ROWS];
    if (!result) y.buffer = weir_lower_scratch(to, count * (int64_t)sizeof(float));
    args.a = a.buffer, args.b = b.buffer, args.y = y.buffer;
    if (has_all_axes(&args, args.a_axes)) weir_lower_may_overwrite(to, args.y, args.a);
    if (has_all_axes(&args, args.b_axes)) weir_lower_may_overwrite(to, args.y, args.b);
    if (multiplies || !has_all_axes(&args, args.a_axes & args.b_axes))
        weir_lower_add(to, (weir_op){WEIR_OP_BROADCAST, .broadcast = args});
    else
        weir_lower_add(
            to, (weir_op){WEIR_OP_ACTIVATION, .activation = {rows, count / rows, .x = args.a,
                                                             .y = args.y, .addend = args.b}});
    return y;
}

static bool multiplies(const weir_node *node) { return node->layer.def == &weir_op_multiply; }

static void forward(weir_lowering *to, const weir_node *node) {
    operand total = input_of(to, node, 0);
    for (int i = 1; i < node->input_count; i++)
        total = combine(to, total, input_of(to, node, i), multiplies(node),
                        i == node->input_count - 1 ? weir_lower_y(to, 0) : NULL);
}

static operand product_of_others(weir_lowering *to, const weir_node *node, int left_out) {
    const int first = left_out == 0;
    operand product = input_of(to, node, first);
    for (int i = first + 1; i < node->input_count; i++)
        if (i != left_out) product = combine(to, product, input_of(to, node, i), true, NULL);
    return product;
}

static void gradient(weir_lowering *to, const weir_node *node) {
    const operand dy = operand_of(weir_lower_dy(to, 0), node->out, to->rows);
    for (int i = 0; i < node->input_count; i++) {
        if (!weir_lower_wants_dx(to, i)) continue;
        const operand x = input_of(to, node, i),
                      others = multiplies(node) ? product_of_others(to, node, i) : dy;
        weir_broadcast_args args = args_of(&x, &others, &dy, multiplies(node));
        if (!has_all_axes(&args, args.a_axes) ||
            weir_tensor_is_weight(weir_node_input(to->graph, node, i))) {
            args.b = args.multiplies ? others.buffer : NULL;
            args.dy = dy.buffer;
            args.da = weir_lower_dx(to, i);
            weir_lower_add(to, (weir_op){WEIR_OP_BROADCAST, .backward = true, .broadcast = args});
        } else if (args.multiplies) {
            combine(to, dy, others, true, weir_lower_dx(to, i));
        } else {
            weir_lower_pass_gradient(to, i, dy.buffer);
        }
    }
}

/* ONNX lines the rows up too, so a tensor of fewer axes gains some of size 1 behind its rows. */
static weir_onnx_value to_onnx(weir_exporter *to, const weir_node *node) {
    weir_onnx_layout layout = WEIR_LAYOUT_ANY;
    for (int i = 0; i < node->input_count; i++) {
        const weir_tensor *x = weir_node_input(to->graph, node, i);
        if (weir_tensor_is_weight(x) || x->shape.rank != node->out.rank) layout = WEIR_LAYOUT_OURS;
    }
    weir_onnx_value total = {""};
    for (int i = 0; i < node->input_count; i++) {
        const weir_tensor *tensor = weir_node_input(to->graph, node, i);
        weir_onnx_value x = weir_export_x(to, i, layout);
        for (int rank = tensor->shape.rank; rank < node->out.rank && !weir_tensor_is_weight(tensor);
             rank++)
            x = weir_onnx_binary(to->onnx, "Unsqueeze", x, weir_onnx_integer_list(to->onnx, 1));
        total = i == 0 ? x : weir_onnx_binary(to->onnx, multiplies(node) ? "Mul" : "Add", total, x);
    }
    return total;
}

#define ARITHMETIC(NAME)                                                                           \
    const weir_op_def weir_op_##NAME = {.name = #NAME,                                             \
                                        .inputs = WEIR_TWO_OR_MORE,                                \
                                        .infer = infer,                                            \
                                        .forward = forward,                                        \
                                        .gradient = gradient,                                      \
                                        .to_onnx = to_onnx,                                        \
                                        .broadcasts = true}

ARITHMETIC(add);
ARITHMETIC(multiply);
