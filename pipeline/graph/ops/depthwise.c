/* Depthwise convolution: each channel has `multiplier` filters of its own. That is a convolution
 * with a group for each channel, and Keras' kernel, (height, width, channels, multiplier), lies in
 * memory just as that one's does. */
#include <limits.h>

#include "pipeline/graph/ops/window.h"

enum { WINDOW, MULTIPLIER = WINDOW + WEIR_WINDOW_ATTRIBUTES, NO_BIAS };
enum { X, KERNEL, BIAS };

static const double *window_of(const weir_node *node) { return node->layer.attributes + WINDOW; }

static weir_shape kernel_of(const weir_node *node) {
    return weir_window_kernel(window_of(node), node->in, weir_shape_channels(node->in),
                              (int)node->layer.attributes[MULTIPLIER]);
}

static bool check(double *attributes) { return weir_window_check(attributes + WINDOW); }

/* The fans follow from the kernel's shape, as in Keras. */
static weir_status infer(weir_inference *in, const weir_node *node, weir_error *err) {
    const double channels = weir_shape_channels(node->in),
                 multiplier = node->layer.attributes[MULTIPLIER];
    const int filters = (int)fmin(channels * multiplier, INT_MAX);
    weir_shape out;
    WEIR_TRY(weir_window_infer(window_of(node), node->in, filters, &out, err));
    const double count = weir_shape_count(kernel_of(node));
    if (weir_shape_count(out) > INT_MAX || count > INT_MAX)
        return weir_fail(err, WEIR_ERR_USAGE, "it is too large to index; use a smaller multiplier");
    WEIR_TRY(weir_infer_weight(in, "kernel", WEIR_TENSOR_PARAMETER, kernel_of(node),
                               weir_glorot(count / multiplier, count / channels), err));
    if (!weir_node_flag(node, NO_BIAS))
        WEIR_TRY(weir_infer_weight(in, "bias", WEIR_TENSOR_PARAMETER, weir_vector(filters),
                                   (weir_initializer){0}, err));
    return weir_infer_output(in, out, err);
}

static weir_conv_args args_of(weir_lowering *to, const weir_node *node) {
    return (weir_conv_args){weir_window_sliding_to(window_of(node), node->in, node->out, to->rows),
                            weir_shape_channels(node->out),
                            .groups = weir_shape_channels(node->in)};
}

static void forward(weir_lowering *to, const weir_node *node) {
    weir_window_convolve(to, args_of(to, node));
}

static void gradient(weir_lowering *to, const weir_node *node) {
    weir_window_convolve_back(to, args_of(to, node));
}

static bool absorbs(weir_node *node, const weir_node *earlier) {
    return weir_window_absorb_padding(node->layer.attributes + WINDOW, earlier);
}

static double cost(const weir_node *node) {
    return weir_shape_cells(node->out) * weir_shape_count(kernel_of(node)) +
           (node->input_count > BIAS ? weir_shape_count(node->out) : 0);
}

/* ONNX wants (filters, 1, height, width). A runtime folds the rearranging. */
static weir_onnx_value kernel_to_onnx(weir_exporter *to, const weir_node *node) {
    const weir_shape ours = kernel_of(node);
    const int64_t sizes[] = {weir_shape_channels(node->out), 1, ours.sizes[0], ours.sizes[1]};
    const weir_onnx_value turned =
        weir_onnx_transpose(to->onnx, weir_export_x(to, KERNEL, WEIR_LAYOUT_OURS),
                            ours.rank == 4 ? (int[]){2, 3, 0, 1} : (int[]){1, 2, 0}, ours.rank);
    return weir_onnx_binary(to->onnx, "Reshape", turned,
                            weir_onnx_integers(to->onnx, sizes, ours.rank));
}

static weir_onnx_value to_onnx(weir_exporter *to, const weir_node *node) {
    const bool has_bias = node->input_count > BIAS;
    const weir_onnx_value x = weir_export_x(to, X, WEIR_LAYOUT_CHANNELS_FIRST);
    const weir_onnx_value kernel = kernel_to_onnx(to, node);
    const weir_onnx_value bias = has_bias ? weir_export_x(to, BIAS, WEIR_LAYOUT_OURS) : x;
    weir_onnx_begin(to->onnx, "Conv", x);
    weir_onnx_and(to->onnx, kernel);
    if (has_bias) weir_onnx_and(to->onnx, bias);
    weir_onnx_set_int(to->onnx, "group", weir_shape_channels(node->in));
    return weir_window_end_onnx(to->onnx, window_of(node), node->in);
}

const weir_op_def weir_op_depthwise = {
    .name = "depthwise",
    .inputs = 1,
    .attributes = {WEIR_FILTER_WINDOW,
                   {"multiplier", WEIR_ATTRIBUTE_NAMED, 1, 1 << 24, .preset = 1},
                   {"nobias", WEIR_ATTRIBUTE_FLAG}},
    .usage = "a kernel size, as in depthwise:3, and then any of " WEIR_WINDOW_USAGE
             ", :multiplier=M and :nobias",
    .check = check,
    .infer = infer,
    .forward = forward,
    .gradient = gradient,
    .cost = cost,
    .to_onnx = to_onnx,
    .absorbs = absorbs,
    .convolves = true,
};
