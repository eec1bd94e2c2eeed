/* Arithmetic between tensors. Their shapes, without the rows, are lined up at the last axis, as in
 * NumPy. A tensor repeats along an axis that it lacks or where its size is 1, and a weight along
 * the rows. `add` and `multiply` take two or more, and the others two:
 *
 *     subtract divide
 *     maximum minimum    at a tie each side gets half the gradient, as in PyTorch and JAX
 *     greater equal      1 or 0, with no gradient
 *     mask               a * b, but 0 wherever b is, even for an infinite or NaN a; b gets no
 *                        gradient */
#include "pipeline/graph/ops/arithmetic.h"

typedef weir_operand operand;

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

operand weir_operand_of(void *buffer, weir_shape shape, int rows) {
    operand made = {buffer, {[ROWS] = rows}};
    for (int axis = 0; axis < ROWS; axis++) made.sizes[axis] = size_from_end(shape, axis);
    return made;
}

static int count_of(const operand *x) {
    int count = 1;
    for (int axis = 0; axis < WEIR_MOST_AXES; axis++) count *= x->sizes[axis];
    return count;
}

static void *scratch_for(weir_lowering *to, const operand *x) {
    return weir_lower_scratch(to, count_of(x) * (int64_t)sizeof(float));
}

static operand input_of(weir_lowering *to, const weir_node *node, int input) {
    const weir_tensor *tensor = weir_node_input(to->graph, node, input);
    return weir_operand_of(weir_lower_x(to, input), tensor->shape,
                           weir_tensor_is_weight(tensor) ? 1 : to->rows);
}

/* Neighbouring axes along which the same operands repeat become one, so that runs are long. */
static weir_broadcast_args args_of(const operand *a, const operand *b, const operand *y,
                                   weir_binary function) {
    weir_broadcast_args args = {.function = function};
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
    return args.rank ? args : (weir_broadcast_args){1, {1}, 1, 1, function};
}

static bool has_all_axes(const weir_broadcast_args *args, unsigned axes) {
    return axes == (1U << args->rank) - 1;
}

/* A plain sum is an activation's, which can fuse. */
operand weir_lower_combine(weir_lowering *to, operand a, operand b, weir_binary function,
                           void *result) {
    operand y = {result};
    for (int axis = 0; axis < WEIR_MOST_AXES; axis++)
        y.sizes[axis] = WEIR_MAX(a.sizes[axis], b.sizes[axis]);
    weir_broadcast_args args = args_of(&a, &b, &y, function);
    const int count = count_of(&y), rows = y.sizes[ROWS];
    if (!result) y.buffer = scratch_for(to, &y);
    args.a = a.buffer, args.b = b.buffer, args.y = y.buffer;
    if (has_all_axes(&args, args.a_axes)) weir_lower_may_overwrite(to, args.y, args.a);
    if (has_all_axes(&args, args.b_axes)) weir_lower_may_overwrite(to, args.y, args.b);
    if (function != WEIR_BINARY_ADD || !has_all_axes(&args, args.a_axes & args.b_axes))
        weir_lower_add(to, (weir_op){WEIR_OP_BROADCAST, .broadcast = args});
    else
        weir_lower_add(
            to, (weir_op){WEIR_OP_ACTIVATION, .activation = {rows, count / rows, .x = args.a,
                                                             .y = args.y, .addend = args.b}});
    return y;
}

static weir_binary function_of(const weir_node *node) { return node->layer.def->variant; }

static void forward(weir_lowering *to, const weir_node *node) {
    operand total = input_of(to, node, 0);
    for (int i = 1; i < node->input_count; i++)
        total = weir_lower_combine(to, total, input_of(to, node, i), function_of(node),
                                   i == node->input_count - 1 ? weir_lower_y(to, 0) : NULL);
}

static operand product_of_others(weir_lowering *to, const weir_node *node, int left_out) {
    const int first = left_out == 0;
    operand product = input_of(to, node, first);
    for (int i = first + 1; i < node->input_count; i++)
        if (i != left_out)
            product =
                weir_lower_combine(to, product, input_of(to, node, i), WEIR_BINARY_MULTIPLY, NULL);
    return product;
}

operand weir_lower_sum_to(weir_lowering *to, operand like, operand a, operand b,
                          weir_binary function, void *result) {
    const bool repeats = count_of(&like) < count_of(&a);
    if (!repeats && function != WEIR_BINARY_ADD)
        return weir_lower_combine(to, a, b, function, result);
    if (!repeats && !result) return a;
    if (function != WEIR_BINARY_ADD && function != WEIR_BINARY_MULTIPLY) {
        b = a = weir_lower_combine(to, a, b, function, NULL);
        function = WEIR_BINARY_ADD;
    }
    weir_broadcast_args args = args_of(&like, &b, &a, function);
    args.b = function == WEIR_BINARY_MULTIPLY ? b.buffer : NULL;
    args.dy = a.buffer;
    args.da = like.buffer = result ? result : scratch_for(to, &like);
    weir_lower_add(to, (weir_op){WEIR_OP_BROADCAST, .backward = true, .broadcast = args});
    return like;
}

operand weir_lower_affine(weir_lowering *to, operand x, float scale, float shift, void *result) {
    const int rows = x.sizes[ROWS];
    const weir_activation_args args = {
        rows,           count_of(&x) / rows, WEIR_ACTIVATION_AFFINE,
        {scale, shift}, .x = x.buffer,       .y = result ? result : scratch_for(to, &x)};
    weir_lower_may_overwrite(to, args.y, args.x);
    weir_lower_add(to, (weir_op){WEIR_OP_ACTIVATION, .activation = args});
    x.buffer = args.y;
    return x;
}

static void add_gradient(weir_lowering *to, const weir_node *node, int input, operand dy) {
    const weir_binary function = function_of(node);
    const operand x = input_of(to, node, input), other = input_of(to, node, input == 0);
    if (function == WEIR_BINARY_ADD || (function == WEIR_BINARY_SUBTRACT && input == 0)) {
        if (count_of(&x) == count_of(&dy) &&
            !weir_tensor_is_weight(weir_node_input(to->graph, node, input)))
            weir_lower_pass_gradient(to, input, dy.buffer);
        else
            weir_lower_sum_to(to, x, dy, dy, WEIR_BINARY_ADD, weir_lower_dx(to, input));
    } else if (function == WEIR_BINARY_MULTIPLY) {
        const operand others = product_of_others(to, node, input);
        weir_lower_sum_to(to, x, dy, others, function, weir_lower_dx(to, input));
    } else if (function == WEIR_BINARY_MAXIMUM || function == WEIR_BINARY_MINIMUM) {
        const operand share = function == WEIR_BINARY_MAXIMUM
                                  ? weir_lower_combine(to, x, other, WEIR_BINARY_SHARE, NULL)
                                  : weir_lower_combine(to, other, x, WEIR_BINARY_SHARE, NULL);
        weir_lower_sum_to(to, x, dy, share, WEIR_BINARY_MASK, weir_lower_dx(to, input));
    } else if (input == 0) {
        weir_lower_sum_to(to, x, dy, other, function, weir_lower_dx(to, input));
    } else if (function == WEIR_BINARY_SUBTRACT) {
        const operand sum = weir_lower_sum_to(to, x, dy, dy, WEIR_BINARY_ADD, NULL);
        weir_lower_affine(to, sum, -1, 0, weir_lower_dx(to, input));
    } else if (function == WEIR_BINARY_DIVIDE) {
        const operand y = weir_operand_of(weir_lower_y(to, 0), node->out, to->rows);
        const operand sum = weir_lower_sum_to(to, x, dy, y, WEIR_BINARY_MULTIPLY, NULL);
        const operand quotient = weir_lower_combine(to, sum, x, function, NULL);
        weir_lower_affine(to, quotient, -1, 0, weir_lower_dx(to, input));
    }
}

static void gradient(weir_lowering *to, const weir_node *node) {
    const operand dy = weir_operand_of(weir_lower_dy(to, 0), node->out, to->rows);
    for (int i = 0; i < node->input_count; i++)
        if (weir_lower_wants_dx(to, i)) add_gradient(to, node, i, dy);
}

static weir_onnx_value combine_in_onnx(weir_onnx *onnx, weir_binary function, weir_onnx_value a,
                                       weir_onnx_value b) {
    static const char *const operators[] = {
        [WEIR_BINARY_ADD] = "Add",         [WEIR_BINARY_MULTIPLY] = "Mul",
        [WEIR_BINARY_SUBTRACT] = "Sub",    [WEIR_BINARY_DIVIDE] = "Div",
        [WEIR_BINARY_MAXIMUM] = "Max",     [WEIR_BINARY_MINIMUM] = "Min",
        [WEIR_BINARY_GREATER] = "Greater", [WEIR_BINARY_EQUAL] = "Equal",
        [WEIR_BINARY_MASK] = "Mul"};
    const weir_onnx_value y = weir_onnx_binary(onnx, operators[function], a, b);
    if (function == WEIR_BINARY_GREATER || function == WEIR_BINARY_EQUAL)
        return weir_onnx_cast(onnx, y, WEIR_ONNX_FLOAT);
    if (function != WEIR_BINARY_MASK) return y;
    const weir_onnx_value zero = weir_onnx_float(onnx, 0);
    weir_onnx_begin(onnx, "Where", weir_onnx_binary(onnx, "Equal", b, zero));
    weir_onnx_and(onnx, zero);
    weir_onnx_and(onnx, y);
    return weir_onnx_end(onnx);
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
        total = i == 0 ? x : combine_in_onnx(to->onnx, function_of(node), total, x);
    }
    return total;
}

#define ARITHMETIC(NAME, FUNCTION, ...)                                                            \
    const weir_op_def weir_op_##NAME = {.name = #NAME,                                             \
                                        .infer = infer,                                            \
                                        .forward = forward,                                        \
                                        .to_onnx = to_onnx,                                        \
                                        .variant = WEIR_BINARY_##FUNCTION,                         \
                                        .broadcasts = true,                                        \
                                        __VA_ARGS__}

ARITHMETIC(add, ADD, .inputs = WEIR_TWO_OR_MORE, .gradient = gradient);
ARITHMETIC(multiply, MULTIPLY, .inputs = WEIR_TWO_OR_MORE, .gradient = gradient);
ARITHMETIC(subtract, SUBTRACT, .inputs = 2, .gradient = gradient, .is_internal = true);
ARITHMETIC(divide, DIVIDE, .inputs = 2, .gradient = gradient, .is_internal = true);
ARITHMETIC(maximum, MAXIMUM, .inputs = 2, .gradient = gradient, .is_internal = true);
ARITHMETIC(minimum, MINIMUM, .inputs = 2, .gradient = gradient, .is_internal = true);
ARITHMETIC(mask, MASK, .inputs = 2, .gradient = gradient, .is_internal = true);
ARITHMETIC(greater, GREATER, .inputs = 2, .stops_gradient = true, .is_internal = true);
ARITHMETIC(equal, EQUAL, .inputs = 2, .stops_gradient = true, .is_internal = true);
