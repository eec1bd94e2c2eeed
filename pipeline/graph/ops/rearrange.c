/* The layers that are one strided copy each way. Axes count from 0, without the rows.
 *   transpose:FIRST:MIDDLE:END    the axes FIRST..MIDDLE-1 trade places with MIDDLE..END-1
 *   pad:AXIS:BEFORE:AFTER         also :top= and :bottom= for the axis before, and :value=; a
 *                                 negative amount crops
 *   slice:AXIS:FIRST:COUNT:STEP   the step may be negative */
#include <float.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/graph/operation.h"

static weir_strided_axis whole_axis(int size, int step) {
    return (weir_strided_axis){size, 0, size, 1, step};
}

/* While the last axis carries on the one before it, or takes only one value, the two become one, so
 * that lines are long. */
static void lengthen_lines(weir_strided_axis *axes) {
    for (int folds = 1; folds < WEIR_STRIDED_AXES; folds++) {
        const weir_strided_axis down = axes[2], across = axes[3];
        const int width = across.size;
        weir_strided_axis both = {down.size * width, down.first * width + across.first};
        if (across.count == 1)
            both.count = down.count, both.spacing = down.spacing * width, both.step = down.step;
        else if (across.count == width && across.step == 1 && down.step == width &&
                 down.spacing == 1)
            both.count = down.count * width, both.spacing = both.step = 1;
        else
            return;
        memmove(axes + 1, axes, 2 * sizeof *axes);
        axes[0] = whole_axis(1, 0);
        axes[3] = both;
    }
}

static void add_copy(weir_lowering *to, weir_rearrange_args args, bool backward) {
    lengthen_lines(args.axes);
    args.x = backward ? weir_lower_dy(to, 0) : weir_lower_x(to, 0);
    args.y = backward ? weir_lower_dx(to, 0) : weir_lower_y(to, 0);
    weir_lower_add(to, (weir_op){WEIR_OP_REARRANGE, backward, .rearrange = args});
}

static int attribute(const weir_node *node, int index) {
    return (int)node->layer.attributes[index];
}

static weir_status refuse_axes(const weir_node *node, weir_error *err) {
    return weir_fail(err, WEIR_ERR_USAGE, "its axes do not suit an input of %s",
                     weir_shape_text(node->in).text);
}

enum { FIRST_AXIS, MIDDLE_AXIS, END_AXIS };

/* The input's axis that becomes this one of the output. */
static int source_axis(const weir_node *node, int axis) {
    const int first = attribute(node, FIRST_AXIS), end = attribute(node, END_AXIS);
    if (axis < first || axis >= end) return axis;
    return first + (axis - first + attribute(node, MIDDLE_AXIS) - first) % (end - first);
}

static weir_status infer_transpose(weir_inference *in, const weir_node *node, weir_error *err) {
    const int middle = attribute(node, MIDDLE_AXIS), end = attribute(node, END_AXIS);
    if (attribute(node, FIRST_AXIS) >= middle || middle >= end || end > node->in.rank)
        return refuse_axes(node, err);
    weir_shape out = node->in;
    for (int axis = 0; axis < out.rank; axis++)
        out.sizes[axis] = node->in.sizes[source_axis(node, axis)];
    return weir_infer_output(in, out, err);
}

/* From (outer, height, width, inner) to (outer, width, height, inner). */
static void transpose(weir_lowering *to, const weir_node *node, bool backward) {
    const int first = attribute(node, FIRST_AXIS), middle = attribute(node, MIDDLE_AXIS),
              end = attribute(node, END_AXIS);
    const int sides[] = {weir_shape_span(node->in, first, middle),
                         weir_shape_span(node->in, middle, end)};
    const int height = sides[backward], width = sides[!backward],
              inner = weir_shape_span(node->in, end, node->in.rank);
    const weir_rearrange_args args = {
        {whole_axis(to->rows * weir_shape_span(node->in, 0, first), height * width * inner),
         whole_axis(width, inner), whole_axis(height, width * inner), whole_axis(inner, 1)}};
    add_copy(to, args, backward);
}

static weir_onnx_value transpose_to_onnx(weir_exporter *to, const weir_node *node) {
    int order[WEIR_MOST_AXES] = {0};
    for (int axis = 0; axis < node->in.rank; axis++) order[1 + axis] = 1 + source_axis(node, axis);
    return weir_onnx_transpose(to->onnx, weir_export_x(to, 0, WEIR_LAYOUT_OURS), order,
                               1 + node->in.rank);
}

enum { AXIS, BEFORE, AFTER, TOP, BOTTOM, VALUE };

/* False if nothing of the input is left, or the result is too long. */
static bool pad_size(int *size, int64_t before, int64_t after) {
    const int64_t padded = *size + before + after;
    if (*size + WEIR_MIN(before, 0) + WEIR_MIN(after, 0) < 1 || padded > INT_MAX) return false;
    *size = (int)padded;
    return true;
}

static weir_status infer_pad(weir_inference *in, const weir_node *node, weir_error *err) {
    const int axis = attribute(node, AXIS);
    const bool pads_two = weir_node_flag(node, TOP) || weir_node_flag(node, BOTTOM);
    weir_shape out = node->in;
    if (axis >= out.rank || axis < pads_two) return refuse_axes(node, err);
    if (pad_size(&out.sizes[axis], attribute(node, BEFORE), attribute(node, AFTER)) &&
        (!pads_two ||
         pad_size(&out.sizes[axis - 1], attribute(node, TOP), attribute(node, BOTTOM))))
        return weir_infer_output(in, out, err);
    return weir_fail(err, WEIR_ERR_USAGE, "it would leave nothing of %s, or too much to index",
                     weir_shape_text(node->in).text);
}

static weir_strided_axis padded_axis(int size, int step, int before, int after, int *offset) {
    *offset -= WEIR_MIN(before, 0) * step;
    const int first = WEIR_MAX(before, 0), kept = size + WEIR_MIN(before, 0) + WEIR_MIN(after, 0);
    return (weir_strided_axis){first + kept + WEIR_MAX(after, 0), first, kept, 1, step};
}

/* Going back, it crops what it padded, and pads with zeros what it cropped. */
static void pad(weir_lowering *to, const weir_node *node, bool backward) {
    const weir_shape from = backward ? node->out : node->in;
    const int axis = attribute(node, AXIS), sign = backward ? -1 : 1;
    const int height = axis > 0 ? from.sizes[axis - 1] : 1, width = from.sizes[axis],
              inner = weir_shape_span(from, axis + 1, from.rank);
    weir_rearrange_args args = {.fill = backward ? 0 : (float)node->layer.attributes[VALUE]};
    args.axes[0] =
        whole_axis(to->rows * weir_shape_span(from, 0, axis - 1), height * width * inner);
    args.axes[1] = padded_axis(height, width * inner, sign * attribute(node, TOP),
                               sign * attribute(node, BOTTOM), &args.offset);
    args.axes[2] = padded_axis(width, inner, sign * attribute(node, BEFORE),
                               sign * attribute(node, AFTER), &args.offset);
    args.axes[3] = whole_axis(inner, 1);
    add_copy(to, args, backward);
}

static weir_onnx_value pad_to_onnx(weir_exporter *to, const weir_node *node) {
    const int axes = 1 + node->in.rank, axis = 1 + attribute(node, AXIS);
    int64_t amounts[2 * WEIR_MOST_AXES] = {0};
    amounts[axis - 1] = attribute(node, TOP), amounts[axes + axis - 1] = attribute(node, BOTTOM);
    amounts[axis] = attribute(node, BEFORE), amounts[axes + axis] = attribute(node, AFTER);
    const weir_onnx_value x = weir_export_x(to, 0, WEIR_LAYOUT_OURS);
    const weir_onnx_value list = weir_onnx_integers(to->onnx, amounts, 2 * axes);
    const weir_onnx_value value = weir_onnx_float(to->onnx, (float)node->layer.attributes[VALUE]);
    weir_onnx_begin(to->onnx, "Pad", x);
    weir_onnx_and(to->onnx, list);
    weir_onnx_and(to->onnx, value);
    return weir_onnx_end(to->onnx);
}

enum { FIRST = AXIS + 1, COUNT, STEP };

static int64_t last_taken(const weir_node *node) {
    return attribute(node, FIRST) + (attribute(node, COUNT) - 1LL) * attribute(node, STEP);
}

static weir_status infer_slice(weir_inference *in, const weir_node *node, weir_error *err) {
    const int axis = attribute(node, AXIS);
    weir_shape out = node->in;
    if (axis >= out.rank) return refuse_axes(node, err);
    if (last_taken(node) < 0 ||
        WEIR_MAX(attribute(node, FIRST), last_taken(node)) >= out.sizes[axis])
        return weir_fail(err, WEIR_ERR_USAGE, "it reaches beyond its input of %s",
                         weir_shape_text(node->in).text);
    out.sizes[axis] = attribute(node, COUNT);
    return weir_infer_output(in, out, err);
}

static bool check_slice(double *attributes) {
    if (attributes[COUNT] == 1) attributes[STEP] = 1;
    return attributes[STEP] != 0;
}

static void slice(weir_lowering *to, const weir_node *node, bool backward) {
    const int axis = attribute(node, AXIS), first = attribute(node, FIRST),
              count = attribute(node, COUNT), step = attribute(node, STEP);
    const int size = node->in.sizes[axis],
              inner = weir_shape_span(node->in, axis + 1, node->in.rank);
    weir_rearrange_args args = {{whole_axis(1, 0),
                                 whole_axis(to->rows * weir_shape_span(node->in, 0, axis),
                                            (backward ? count : size) * inner),
                                 whole_axis(count, step * inner), whole_axis(inner, 1)},
                                first * inner};
    if (backward) {
        args.axes[2] = (weir_strided_axis){size, step > 0 ? first : (int)last_taken(node), count,
                                           abs(step), step > 0 ? inner : -inner};
        args.offset = step > 0 ? 0 : (count - 1) * inner;
    }
    add_copy(to, args, backward);
}

/* To ONNX an end of -1 is the last place, so a slice back to the start ends far before it. */
static weir_onnx_value slice_to_onnx(weir_exporter *to, const weir_node *node) {
    const int64_t step = attribute(node, STEP), end = last_taken(node) + step;
    return weir_onnx_slice(to->onnx, weir_export_x(to, 0, WEIR_LAYOUT_OURS),
                           1 + attribute(node, AXIS), attribute(node, FIRST),
                           end < 0 ? INT_MIN : end, step);
}

#define AN_AXIS(name)                                                                              \
    { name, WEIR_ATTRIBUTE_REQUIRED, 0, WEIR_MOST_RANK }
#define ANY_INT(name, form)                                                                        \
    { name, form, -INT_MAX, INT_MAX }
#define REARRANGEMENT(NAME, ...)                                                                   \
    static void NAME##_forward(weir_lowering *to, const weir_node *node) {                         \
        NAME(to, node, false);                                                                     \
    }                                                                                              \
    static void NAME##_gradient(weir_lowering *to, const weir_node *node) {                        \
        NAME(to, node, true);                                                                      \
    }                                                                                              \
    const weir_op_def weir_op_##NAME = {.name = #NAME,                                             \
                                        .inputs = 1,                                               \
                                        .infer = infer_##NAME,                                     \
                                        .forward = NAME##_forward,                                 \
                                        .gradient = NAME##_gradient,                               \
                                        .to_onnx = NAME##_to_onnx,                                 \
                                        .is_internal = true,                                       \
                                        __VA_ARGS__}

REARRANGEMENT(transpose, .attributes = {AN_AXIS("first"), AN_AXIS("middle"), AN_AXIS("end")},
              .usage = "three axes in rising order", .keeps_range = true);

REARRANGEMENT(pad,
              .attributes = {AN_AXIS("axis"),
                             ANY_INT("before", WEIR_ATTRIBUTE_REQUIRED),
                             ANY_INT("after", WEIR_ATTRIBUTE_REQUIRED),
                             ANY_INT("top", WEIR_ATTRIBUTE_NAMED),
                             ANY_INT("bottom", WEIR_ATTRIBUTE_NAMED),
                             {"value", WEIR_ATTRIBUTE_NAMED, -FLT_MAX, FLT_MAX, .real = true}},
              .usage =
                  "an axis and two whole amounts, and then any of :top=, :bottom= and a finite "
                  ":value=");

REARRANGEMENT(slice,
              .attributes = {AN_AXIS("axis"),
                             {"first", WEIR_ATTRIBUTE_REQUIRED, 0, INT_MAX},
                             {"count", WEIR_ATTRIBUTE_REQUIRED, 1, INT_MAX},
                             ANY_INT("step", WEIR_ATTRIBUTE_REQUIRED)},
              .usage = "an axis, the first place, a count of 1 or more, and a step that is not 0",
              .check = check_slice, .keeps_range = true);
