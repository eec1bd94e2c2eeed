/* Reductions, and the repetition that is the reverse of a sum. Axes count from 0, without the rows.
 *   sum:FIRST:END       removes the axes FIRST..END-1; likewise mean, max and min
 *   repeat:AXIS:TIMES   gives the result a new axis there */
#include <limits.h>

#include "pipeline/graph/operation.h"

enum { FIRST, END };
enum { AXIS, TIMES };

static weir_status infer(weir_inference *in, const weir_node *node, weir_error *err) {
    const int first = (int)node->layer.attributes[FIRST], end = (int)node->layer.attributes[END];
    if (first >= end || end > node->in.rank)
        return weir_fail(err, WEIR_ERR_USAGE, "its axes do not suit an input of %s",
                         weir_shape_text(node->in).text);
    weir_shape out = node->in;
    for (int axis = first; axis < end; axis++) out = weir_shape_without(out, first);
    return weir_infer_output(in, out, err);
}

static weir_reduce_args args_of(const weir_lowering *to, const weir_node *node) {
    const bool repeats = node->layer.def == &weir_op_repeat;
    const weir_shape large = repeats ? node->out : node->in;
    const int first = (int)node->layer.attributes[FIRST],
              end = repeats ? first + 1 : (int)node->layer.attributes[END];
    return (weir_reduce_args){to->rows * weir_shape_span(large, 0, first),
                              weir_shape_span(large, first, end),
                              weir_shape_span(large, end, large.rank), node->layer.def->variant};
}

static void forward(weir_lowering *to, const weir_node *node) {
    weir_reduce_args args = args_of(to, node);
    args.x = weir_lower_x(to, 0);
    args.y = weir_lower_y(to, 0);
    weir_lower_add(to, (weir_op){WEIR_OP_REDUCE, .reduce = args});
}

static void gradient(weir_lowering *to, const weir_node *node) {
    weir_reduce_args args = args_of(to, node);
    if (args.reducer > WEIR_REDUCE_MEAN) args.x = weir_lower_x(to, 0), args.y = weir_lower_y(to, 0);
    args.dy = weir_lower_dy(to, 0);
    args.dx = weir_lower_dx(to, 0);
    weir_lower_add(to, (weir_op){WEIR_OP_REDUCE, .backward = true, .reduce = args});
}

/* In opset 13, ReduceSum alone takes its axes as an input. */
static weir_onnx_value to_onnx(weir_exporter *to, const weir_node *node) {
    static const char *const operators[] = {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"};
    const int count = node->in.rank - node->out.rank;
    const bool sums = node->layer.def->variant == WEIR_REDUCE_SUM;
    int axes[WEIR_MOST_RANK];
    int64_t wide_axes[WEIR_MOST_RANK];
    for (int i = 0; i < count; i++)
        wide_axes[i] = axes[i] = 1 + (int)node->layer.attributes[FIRST] + i;
    const weir_onnx_value x = weir_export_x(to, 0, WEIR_LAYOUT_OURS);
    const weir_onnx_value list = sums ? weir_onnx_integers(to->onnx, wide_axes, count) : x;
    weir_onnx_begin(to->onnx, operators[node->layer.def->variant], x);
    if (sums)
        weir_onnx_and(to->onnx, list);
    else
        weir_onnx_set_ints(to->onnx, "axes", axes, count);
    weir_onnx_set_int(to->onnx, "keepdims", 0);
    return weir_onnx_end(to->onnx);
}

#define REDUCTION(NAME, REDUCER)                                                                   \
    const weir_op_def weir_op_##NAME = {                                                           \
        .name = #NAME,                                                                             \
        .inputs = 1,                                                                               \
        .attributes = {{"first", WEIR_ATTRIBUTE_REQUIRED, 0, WEIR_MOST_RANK},                      \
                       {"end", WEIR_ATTRIBUTE_REQUIRED, 1, WEIR_MOST_RANK}},                       \
        .usage = "its first axis, and the one after its last",                                     \
        .infer = infer,                                                                            \
        .forward = forward,                                                                        \
        .gradient = gradient,                                                                      \
        .to_onnx = to_onnx,                                                                        \
        .variant = (REDUCER),                                                                      \
        .keeps_range = (REDUCER) != WEIR_REDUCE_SUM,                                               \
        .is_internal = true}

REDUCTION(sum, WEIR_REDUCE_SUM);
REDUCTION(mean, WEIR_REDUCE_MEAN);
REDUCTION(max, WEIR_REDUCE_MAX);
REDUCTION(min, WEIR_REDUCE_MIN);

static weir_status infer_repeat(weir_inference *in, const weir_node *node, weir_error *err) {
    const int axis = (int)node->layer.attributes[AXIS];
    if (axis > node->in.rank || node->in.rank == WEIR_MOST_RANK)
        return weir_fail(err, WEIR_ERR_USAGE, "it cannot give %s a new axis %d",
                         weir_shape_text(node->in).text, axis);
    return weir_infer_output(
        in, weir_shape_with(node->in, axis, (int)node->layer.attributes[TIMES]), err);
}

static void repeat_forward(weir_lowering *to, const weir_node *node) {
    weir_reduce_args args = args_of(to, node);
    args.dy = weir_lower_x(to, 0);
    args.dx = weir_lower_y(to, 0);
    weir_lower_add(to, (weir_op){WEIR_OP_REDUCE, .backward = true, .reduce = args});
}

static void repeat_gradient(weir_lowering *to, const weir_node *node) {
    weir_reduce_args args = args_of(to, node);
    args.x = weir_lower_dy(to, 0);
    args.y = weir_lower_dx(to, 0);
    weir_lower_add(to, (weir_op){WEIR_OP_REDUCE, .reduce = args});
}

static weir_onnx_value repeat_to_onnx(weir_exporter *to, const weir_node *node) {
    const int axis = 1 + (int)node->layer.attributes[AXIS];
    int64_t sizes[WEIR_MOST_AXES];
    for (int i = 0; i <= node->out.rank; i++) sizes[i] = i == axis ? node->out.sizes[i - 1] : 1;
    weir_onnx_value x = weir_export_x(to, 0, WEIR_LAYOUT_OURS);
    x = weir_onnx_binary(to->onnx, "Unsqueeze", x, weir_onnx_integer_list(to->onnx, axis));
    return weir_onnx_binary(to->onnx, "Expand", x,
                            weir_onnx_integers(to->onnx, sizes, 1 + node->out.rank));
}

const weir_op_def weir_op_repeat = {
    .name = "repeat",
    .inputs = 1,
    .attributes = {[AXIS] = {"axis", WEIR_ATTRIBUTE_REQUIRED, 0, WEIR_MOST_RANK},
                   [TIMES] = {"times", WEIR_ATTRIBUTE_REQUIRED, 1, INT_MAX}},
    .usage = "an axis, and a number of times from 1 up",
    .infer = infer_repeat,
    .forward = repeat_forward,
    .gradient = repeat_gradient,
    .to_onnx = repeat_to_onnx,
    .variant = WEIR_REDUCE_SUM,
    .keeps_range = true,
    .is_internal = true,
};
