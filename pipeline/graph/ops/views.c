/* The operations that change no value and so cost nothing. */
#include <float.h>
#include <limits.h>

#include "pipeline/graph/operation.h"

static void view(weir_lowering *to, const weir_node *node) {
    (void)node;
    weir_lower_view(to);
}

static void pass_gradient(weir_lowering *to, const weir_node *node) {
    (void)node;
    weir_lower_pass_gradient(to, 0, weir_lower_dy(to, 0));
}

static weir_onnx_value to_onnx(weir_exporter *to, const weir_node *node) {
    if (node->in.rank == node->out.rank) return weir_export_x(to, 0, WEIR_LAYOUT_ANY);
    return weir_onnx_unary(to->onnx, "Flatten", weir_export_x(to, 0, WEIR_LAYOUT_OURS));
}

const weir_op_def weir_op_identity = {
    .name = "identity",
    .inputs = 1,
    .infer = weir_infer_same,
    .forward = view,
    .gradient = pass_gradient,
    .to_onnx = to_onnx,
    .keeps_range = true,
};

const weir_op_def weir_op_stopgradient = {
    .name = "stopgradient",
    .inputs = 1,
    .infer = weir_infer_same,
    .forward = view,
    .to_onnx = to_onnx,
    .stops_gradient = true,
    .is_internal = true,
};

static weir_status infer_flat(weir_inference *in, const weir_node *node, weir_error *err) {
    return weir_infer_output(in, weir_vector((int)weir_shape_count(node->in)), err);
}

const weir_op_def weir_op_flatten = {
    .name = "flatten",
    .inputs = 1,
    .infer = infer_flat,
    .forward = view,
    .gradient = pass_gradient,
    .to_onnx = to_onnx,
    .keeps_range = true,
};

/* The attributes are the sizes, up to the first that is 0. */
static weir_status infer_reshape(weir_inference *in, const weir_node *node, weir_error *err) {
    weir_shape out = {0};
    for (; out.rank < WEIR_MOST_RANK && node->layer.attributes[out.rank] > 0; out.rank++)
        out.sizes[out.rank] = (int)node->layer.attributes[out.rank];
    if (weir_shape_count(out) == weir_shape_count(node->in)) return weir_infer_output(in, out, err);
    return weir_fail(err, WEIR_ERR_USAGE, "it cannot make %s of %s", weir_shape_text(out).text,
                     weir_shape_text(node->in).text);
}

/* A size of 0 keeps the rows as they are. */
static weir_onnx_value reshape_to_onnx(weir_exporter *to, const weir_node *node) {
    int64_t sizes[WEIR_MOST_AXES] = {0};
    for (int i = 0; i < node->out.rank; i++) sizes[1 + i] = node->out.sizes[i];
    const weir_onnx_value x = weir_export_x(to, 0, WEIR_LAYOUT_OURS);
    return weir_onnx_binary(to->onnx, "Reshape", x,
                            weir_onnx_integers(to->onnx, sizes, 1 + node->out.rank));
}

#define SIZE(number)                                                                               \
    { "size" #number, WEIR_ATTRIBUTE_OPTIONAL, 1, INT_MAX }

const weir_op_def weir_op_reshape = {
    .name = "reshape",
    .inputs = 1,
    .attributes = {SIZE(1), SIZE(2), SIZE(3), SIZE(4), SIZE(5), SIZE(6), SIZE(7)},
    .usage = "up to seven sizes, as in reshape:28:28:1",
    .infer = infer_reshape,
    .forward = view,
    .gradient = pass_gradient,
    .to_onnx = reshape_to_onnx,
    .keeps_range = true,
};

/* The first axis counts the steps, and all the others are channels. */
static weir_status infer_sequence(weir_inference *in, const weir_node *node, weir_error *err) {
    const int steps = node->in.rank > 0 ? node->in.sizes[0] : 1;
    return weir_infer_output(in, (weir_shape){2, {steps, (int)weir_shape_count(node->in) / steps}},
                             err);
}

const weir_op_def weir_op_sequence = {
    .name = "sequence",
    .inputs = 1,
    .infer = infer_sequence,
    .forward = view,
    .gradient = pass_gradient,
    .to_onnx = reshape_to_onnx,
    .keeps_range = true,
};

static bool check_masking(double *given) { return (given[0] != 0) + given[1] + given[2] <= 1; }

/* As the first layer of --model it tells the feed what padding is, and becomes no node. */
static weir_status refuse_masking(weir_inference *in, const weir_node *node, weir_error *err) {
    (void)in, (void)node;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "it must be the first layer, on a dataset of signals or tokens that is read "
                     "as a sequence");
}

const weir_op_def weir_op_masking = {
    .name = "masking",
    .inputs = 1,
    .attributes = {{"value", WEIR_ATTRIBUTE_OPTIONAL, -FLT_MAX, FLT_MAX, .real = true},
                   {"nan", WEIR_ATTRIBUTE_FLAG},
                   {"none", WEIR_ATTRIBUTE_FLAG}},
    .usage = "the number that padded steps hold, if that is not 0, as in masking:-1; or :nan, or "
             ":none",
    .check = check_masking,
    .infer = refuse_masking,
    .forward = view,
    .gradient = pass_gradient,
    .to_onnx = to_onnx,
};
