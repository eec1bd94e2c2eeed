/* Joining tensors along their last axis, and cutting one up along it. */
#include <limits.h>

#include "pipeline/graph/operation.h"

/* Copies between all of `part` and the columns of `whole` from `column` on. */
static void copy_part(weir_lowering *to, weir_shape whole_shape, void *whole, int column, int width,
                      void *part, bool into_whole) {
    const int rows = to->rows * weir_shape_cells(whole_shape),
              all = weir_shape_channels(whole_shape);
    const weir_copy_args in = {rows, width, width, 0, all, column, .from = part, .to = whole};
    const weir_copy_args out = {rows, width, all, column, width, 0, .from = whole, .to = part};
    if (into_whole || part)
        weir_lower_add(to, (weir_op){WEIR_OP_COPY, .copy = into_whole ? in : out});
}

/* One number joins as a vector of 1. */
static weir_shape as_joined(weir_shape shape) { return shape.rank > 0 ? shape : weir_vector(1); }

static weir_status infer_concat(weir_inference *in, const weir_node *node, weir_error *err) {
    weir_shape out = as_joined(node->in);
    double channels = 0;
    for (int i = 0; i < node->input_count; i++) {
        const weir_shape part = as_joined(weir_infer_input(in, i)->shape);
        channels += out.sizes[out.rank - 1] = weir_shape_channels(part);
        if (!weir_shapes_equal(out, part))
            return weir_fail(err, WEIR_ERR_USAGE,
                             "it cannot join %s to %s; only their last sizes may differ",
                             weir_shape_text(node->in).text, weir_shape_text(part).text);
    }
    if (channels > INT_MAX)
        return weir_fail(err, WEIR_ERR_USAGE, "it is too large to index; join less");
    out.sizes[out.rank - 1] = (int)channels;
    return weir_infer_output(in, out, err);
}

static void copy_inputs(weir_lowering *to, const weir_node *node, bool forward) {
    void *whole = forward ? weir_lower_y(to, 0) : weir_lower_dy(to, 0);
    for (int i = 0, column = 0; i < node->input_count; i++) {
        const int width = weir_shape_channels(weir_node_input(to->graph, node, i)->shape);
        copy_part(to, node->out, whole, column, width,
                  forward ? weir_lower_x(to, i) : weir_lower_dx(to, i), forward);
        column += width;
    }
}

static void concat_forward(weir_lowering *to, const weir_node *node) {
    copy_inputs(to, node, true);
}
static void concat_gradient(weir_lowering *to, const weir_node *node) {
    copy_inputs(to, node, false);
}

static weir_onnx_value export_part(weir_exporter *to, const weir_node *node, int input) {
    const weir_onnx_value part = weir_export_x(to, input, WEIR_LAYOUT_OURS);
    return weir_node_input(to->graph, node, input)->shape.rank > 0
               ? part
               : weir_onnx_unary(to->onnx, "Flatten", part);
}

static weir_onnx_value concat_to_onnx(weir_exporter *to, const weir_node *node) {
    weir_onnx_value whole = export_part(to, node, 0);
    for (int i = 1; i < node->input_count; i++) {
        const weir_onnx_value part = export_part(to, node, i);
        weir_onnx_begin(to->onnx, "Concat", whole);
        weir_onnx_and(to->onnx, part);
        weir_onnx_set_int(to->onnx, "axis", node->out.rank);
        whole = weir_onnx_end(to->onnx);
    }
    return whole;
}

const weir_op_def weir_op_concat = {
    .name = "concat",
    .inputs = WEIR_TWO_OR_MORE,
    .infer = infer_concat,
    .forward = concat_forward,
    .gradient = concat_gradient,
    .to_onnx = concat_to_onnx,
};

static weir_status infer_split(weir_inference *in, const weir_node *node, weir_error *err) {
    const int parts = (int)node->layer.attributes[0], channels = weir_shape_channels(node->in);
    if (channels % parts != 0)
        return weir_fail(err, WEIR_ERR_USAGE, "%d channels make no %d equal parts", channels,
                         parts);
    weir_shape part = node->in;
    part.sizes[part.rank - 1] /= parts;
    for (int i = 0; i < parts; i++) WEIR_TRY(weir_infer_output(in, part, err));
    return WEIR_OK;
}

static void copy_outputs(weir_lowering *to, const weir_node *node, bool forward) {
    void *whole = forward ? weir_lower_x(to, 0) : weir_lower_dx(to, 0);
    const int width = weir_shape_channels(node->out);
    for (int i = 0; i < node->output_count; i++)
        copy_part(to, node->in, whole, i * width, width,
                  forward ? weir_lower_y(to, i) : weir_lower_dy(to, i), !forward);
}

static void split_forward(weir_lowering *to, const weir_node *node) {
    copy_outputs(to, node, true);
}
static void split_gradient(weir_lowering *to, const weir_node *node) {
    copy_outputs(to, node, false);
}

static weir_onnx_value split_to_onnx(weir_exporter *to, const weir_node *node) {
    const weir_onnx_value whole = weir_export_x(to, 0, WEIR_LAYOUT_OURS);
    const int64_t width = weir_shape_channels(node->out);
    weir_onnx_value part = whole;
    for (int i = node->output_count - 1; i >= 0; i--) {
        part = weir_onnx_slice(to->onnx, whole, node->in.rank, i * width, (i + 1) * width, 1);
        weir_export_y(to, i, part);
    }
    return part;
}

const weir_op_def weir_op_split = {
    .name = "split",
    .inputs = 1,
    .attributes = {{"parts", WEIR_ATTRIBUTE_REQUIRED, 2, 256}},
    .usage = "a number of equal parts from 2 to 256",
    .infer = infer_split,
    .forward = split_forward,
    .gradient = split_gradient,
    .to_onnx = split_to_onnx,
    .is_internal = true, /* A list of layers has no way to name several outputs. */
};

/* Log odds turn one logit, z, into those of two classes, 0 and z. Their softmax is the sigmoid of
 * z, so all that follows sees two classes as ever. */
static weir_status infer_log_odds(weir_inference *in, const weir_node *node, weir_error *err) {
    if (weir_shape_count(node->in) == 1) return weir_infer_output(in, weir_vector(2), err);
    if (node->in.rank != 2 || node->in.sizes[1] != 1)
        return weir_fail(err, WEIR_ERR_USAGE, "it needs just one logit, or one for each step");
    return weir_infer_output(in, (weir_shape){2, {node->in.sizes[0], 2}}, err);
}

static void log_odds_forward(weir_lowering *to, const weir_node *node) {
    copy_part(to, node->out, weir_lower_y(to, 0), 0, 1, NULL, true);
    copy_part(to, node->out, weir_lower_y(to, 0), 1, 1, weir_lower_x(to, 0), true);
}

static void log_odds_gradient(weir_lowering *to, const weir_node *node) {
    copy_part(to, node->out, weir_lower_dy(to, 0), 1, 1, weir_lower_dx(to, 0), false);
}

static weir_onnx_value log_odds_to_onnx(weir_exporter *to, const weir_node *node) {
    weir_onnx_value z = weir_export_x(to, 0, WEIR_LAYOUT_OURS);
    if (node->in.rank != node->out.rank) z = weir_onnx_unary(to->onnx, "Flatten", z);
    return weir_onnx_binary(to->onnx, "Mul", z, weir_onnx_list(to->onnx, (const float[]){0, 1}, 2));
}

const weir_op_def weir_op_logodds = {
    .name = "logodds",
    .inputs = 1,
    .infer = infer_log_odds,
    .forward = log_odds_forward,
    .gradient = log_odds_gradient,
    .to_onnx = log_odds_to_onnx,
    .keeps_range = true,
    .is_internal = true,
};
