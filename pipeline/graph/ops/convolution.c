/* Convolution and its transpose, of images and of sequences. */
#include <limits.h>

#include "base/arena.h"
#include "pipeline/graph/ops/window.h"

enum { FILTERS, WINDOW, NO_BIAS = WINDOW + WEIR_WINDOW_ATTRIBUTES, HE, GROUPS };
enum { EXTRA = GROUPS }; /* A transposed one has this pair in place of the groups. */
enum { X, KERNEL, BIAS };

static const double *window_of(const weir_node *node) { return node->layer.attributes + WINDOW; }
static int filters_of(const weir_node *node) { return (int)node->layer.attributes[FILTERS]; }
static bool is_transposed(const weir_node *node) { return node->layer.def->variant; }

static int groups_of(const weir_node *node) {
    return is_transposed(node) ? 1 : (int)node->layer.attributes[GROUPS];
}

/* The fans follow from the kernel's shape, as in Keras. */
static weir_status infer_weights(weir_inference *in, const weir_node *node, weir_shape kernel,
                                 weir_shape out, weir_error *err) {
    const double count = weir_shape_count(kernel);
    if (weir_shape_count(out) > INT_MAX || count > INT_MAX)
        return weir_fail(err, WEIR_ERR_USAGE, "it is too large to index; use fewer filters");
    const double fan_in = count / kernel.sizes[kernel.rank - 1],
                 fan_out = count / kernel.sizes[kernel.rank - 2];
    const weir_initializer he = {.spread = (float)sqrt(2 / fan_out), .normal = true};
    WEIR_TRY(weir_infer_weight(in, "kernel", WEIR_TENSOR_PARAMETER, kernel,
                               weir_node_flag(node, HE) ? he : weir_glorot(fan_in, fan_out), err));
    if (!weir_node_flag(node, NO_BIAS))
        WEIR_TRY(weir_infer_weight(in, "bias", WEIR_TENSOR_PARAMETER, weir_vector(filters_of(node)),
                                   (weir_initializer){0}, err));
    return weir_infer_output(in, out, err);
}

static bool check_conv(double *attributes) {
    return weir_window_check(attributes + WINDOW) &&
           fmod(attributes[FILTERS], attributes[GROUPS]) == 0;
}

static weir_status infer_conv(weir_inference *in, const weir_node *node, weir_error *err) {
    const int channels = weir_shape_channels(node->in), groups = groups_of(node);
    weir_shape out;
    WEIR_TRY(weir_window_infer(window_of(node), node->in, filters_of(node), &out, err));
    if (channels % groups != 0)
        return weir_fail(err, WEIR_ERR_USAGE, "its %d channels do not divide into %d groups",
                         channels, groups);
    return infer_weights(
        in, node,
        weir_window_kernel(window_of(node), node->in, channels / groups, filters_of(node)), out,
        err);
}

/* Keras' `same` with an odd output padding needs an extra of -1. */
static bool check_transposed(double *attributes) {
    const double *window = attributes + WINDOW, *extra = attributes + EXTRA;
    for (int axis = 0; axis < 2; axis++)
        if (extra[axis] >= window[WEIR_WINDOW_STRIDE + axis] ||
            (extra[axis] != 0 && window[WEIR_WINDOW_SAME] != 0))
            return false;
    return weir_window_check(window) && window[WEIR_WINDOW_CAUSAL] == 0;
}

/* Its output is a shape that an ordinary convolution would take to its input's. */
static weir_status infer_transposed(weir_inference *in, const weir_node *node, weir_error *err) {
    const double *window = window_of(node);
    WEIR_TRY(weir_window_check_input(window, node->in, err));
    weir_shape out = node->in;
    out.sizes[out.rank - 1] = filters_of(node);
    double reached = filters_of(node); /* With the padding. */
    for (int i = 0; i < out.rank - 1; i++) {
        const int axis = i + 3 - out.rank;
        const double stride = window[WEIR_WINDOW_STRIDE + axis], steps = node->in.sizes[i];
        const double whole =
            (steps - 1) * stride + 1 +
            (window[WEIR_WINDOW_SIZE + axis] - 1) * window[WEIR_WINDOW_DILATION + axis];
        const double size =
            window[WEIR_WINDOW_SAME] != 0
                ? steps * stride
                : whole - 2 * window[WEIR_WINDOW_PAD + axis] + node->layer.attributes[EXTRA + axis];
        if (size < 1)
            return weir_fail(err, WEIR_ERR_USAGE, "its padding leaves no output; pad less");
        reached *= fmax(whole, size);
        if (reached > INT_MAX)
            return weir_fail(err, WEIR_ERR_USAGE, "it is too large to index; use a smaller stride");
        out.sizes[i] = (int)size;
    }
    return infer_weights(
        in, node,
        weir_window_kernel(window, node->in, filters_of(node), weir_shape_channels(node->in)), out,
        err);
}

static weir_sliding sliding_of(const weir_node *node, int rows) {
    return is_transposed(node) ? weir_window_sliding_to(window_of(node), node->out, node->in, rows)
                               : weir_window_sliding_to(window_of(node), node->in, node->out, rows);
}

static weir_conv_args args_of(weir_lowering *to, const weir_node *node) {
    return (weir_conv_args){sliding_of(node, to->rows),
                            weir_shape_channels(is_transposed(node) ? node->in : node->out),
                            .groups = groups_of(node), .transposed = is_transposed(node)};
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

/* A 1 x 1 kernel that widens a few channels gives its result about as fast as memory could. It is
 * worth it where a normalisation, which leaves it no bias, would keep that result. */
static bool rematerialise(weir_op *op) {
    enum { MOST_CHANNELS = 32, LEAST_WIDENING = 4 };
    const weir_conv_args *a = &op->conv;
    return !a->bias && !a->activation && a->shape.window_height * a->shape.window_width == 1 &&
           a->shape.channels <= MOST_CHANNELS && a->filters >= LEAST_WIDENING * a->shape.channels;
}

static double cost(const weir_node *node) {
    const weir_shape kernel =
        weir_window_kernel(window_of(node), node->in,
                           weir_shape_channels(node->in) / groups_of(node), filters_of(node));
    return weir_shape_cells(is_transposed(node) ? node->in : node->out) * weir_shape_count(kernel) +
           (node->input_count > BIAS ? weir_shape_count(node->out) : 0);
}

static weir_onnx_value conv_to_onnx(weir_exporter *to, const weir_node *node) {
    weir_window_begin_onnx(to, node, "Conv");
    if (groups_of(node) > 1) weir_onnx_set_int(to->onnx, "group", groups_of(node));
    return weir_window_end_onnx(to->onnx, window_of(node), node->in);
}

/* ONNX crops the windows' reach by the pads, and lengthens it by the output padding. */
static weir_onnx_value transposed_to_onnx(weir_exporter *to, const weir_node *node) {
    const weir_sliding s = sliding_of(node, 1);
    const int axes = node->in.rank - 1;
    const int below =
        (s.out_height - 1) * s.stride_down + weir_window_rows(&s) - s.pad_top - s.height;
    const int right =
        (s.out_width - 1) * s.stride_across + weir_window_columns(&s) - s.pad_left - s.width;
    weir_window_begin_onnx(to, node, "ConvTranspose");
    weir_sliding_set_onnx(to->onnx, &s, axes, (int[]){WEIR_MAX(0, below), WEIR_MAX(0, right)});
    weir_onnx_set_ints(to->onnx, "output_padding",
                       (int[]){WEIR_MAX(0, -below), WEIR_MAX(0, -right)} + (2 - axes), axes);
    return weir_onnx_end(to->onnx);
}

/* With :he it starts as torchvision's do. */
#define ATTRIBUTES                                                                                 \
    {"filters", WEIR_ATTRIBUTE_REQUIRED, 1, 1 << 24}, WEIR_FILTER_WINDOW,                          \
        {"nobias", WEIR_ATTRIBUTE_FLAG}, {                                                         \
        "he", WEIR_ATTRIBUTE_FLAG, .varies = true                                                  \
    }

#define CONVOLUTION                                                                                \
    .inputs = 1, .forward = forward, .gradient = gradient, .cost = cost, .convolves = true

const weir_op_def weir_op_conv = {
    .name = "conv",
    .attributes = {ATTRIBUTES, {"groups", WEIR_ATTRIBUTE_NAMED, 1, 1 << 24, .preset = 1}},
    .usage = "filters and a kernel size that spans up to 16777216, as in conv:32:3, and then any "
             "of " WEIR_WINDOW_USAGE ", :groups=G (a divisor of the filters), :nobias and :he",
    .check = check_conv,
    .infer = infer_conv,
    .to_onnx = conv_to_onnx,
    .rematerialise = rematerialise,
    .absorbs = absorbs,
    CONVOLUTION,
};

const weir_op_def weir_op_convtranspose = {
    .name = "convtranspose",
    .attributes = {ATTRIBUTES, WEIR_PAIR("extra", WEIR_ATTRIBUTE_NAMED, -1, WEIR_MOST_WINDOW)},
    .usage = "filters and a kernel size, as in convtranspose:32:2:stride=2, and then any of "
             ":stride=S, :same or :pad=P (less than the size) and :extra=E (less than the "
             "stride), :dilation=D, :nobias and :he",
    .check = check_transposed,
    .infer = infer_transposed,
    .to_onnx = transposed_to_onnx,
    .variant = true,
    CONVOLUTION,
};
