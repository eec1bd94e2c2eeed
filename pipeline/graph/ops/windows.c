/* Convolution and pooling: the operations that slide a window over an image. */
#include <limits.h>

#include "base/arena.h"
#include "pipeline/graph/operation.h"

/* A pooling's attributes are its window's. A convolution has those between its own. */
enum { SIZE, STRIDE, SAME, PAD };
enum { FILTERS, WINDOW, NO_BIAS = WINDOW + PAD + 1, HE };
enum { X, KERNEL, BIAS };
enum { MOST_SIZE = 255 };

static bool check_window(const double *window) {
    return window[PAD] < window[SIZE] && (window[SAME] == 0 || window[PAD] == 0);
}

static const double *window_of(const weir_node *node) {
    return node->layer.attributes + (node->layer.def == &weir_op_conv ? WINDOW : 0);
}

typedef struct axis {
    int out_size, pad_before, pad_after;
} axis;

static int stride_of(const double *window) {
    return (int)(window[STRIDE] > 0 ? window[STRIDE] : window[SIZE]);
}

/* As in Keras, an odd padding's extra cell goes below and to the right. */
static axis slide_along(const double *window, int size) {
    const int pad = (int)window[PAD], stride = stride_of(window);
    const bool same = window[SAME] != 0;
    const int64_t reach = same ? size - 1 : size + 2L * pad - (int)window[SIZE];
    const int out_size = reach < 0 ? 0 : (int)WEIR_MIN(reach / stride + 1, INT_MAX);
    if (!same) return (axis){out_size, pad, pad};
    const int padding = WEIR_MAX(0, (out_size - 1) * stride - size + (int)window[SIZE]);
    return (axis){out_size, padding / 2, padding - padding / 2};
}

/* A global pooling also takes a sequence, as an image of one column. */
static weir_sliding sliding_of(const weir_node *node, int rows) {
    const int height = node->in.sizes[0], width = node->in.rank == 3 ? node->in.sizes[1] : 1;
    weir_sliding s = {rows, height, width, weir_shape_channels(node->in), height, width, 1};
    axis down = {1}, across = {1};
    if (node->layer.def != &weir_op_globalavgpool) {
        const double *window = window_of(node);
        s.window_height = s.window_width = (int)window[SIZE];
        s.stride = stride_of(window);
        down = slide_along(window, height), across = slide_along(window, width);
    }
    s.pad_top = down.pad_before, s.pad_left = across.pad_before;
    s.out_height = down.out_size, s.out_width = across.out_size;
    return s;
}

static weir_status refuse_shape(const weir_node *node, weir_error *err) {
    if (node->in.rank > 1)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "it needs an image of height, width and channels, but gets %s",
                         weir_shape_text(node->in).text);
    return weir_fail(err, WEIR_ERR_USAGE,
                     "it needs an image, but gets a vector of %d values; it must come before "
                     "any dense or flatten, on a dataset of images",
                     node->in.sizes[0]);
}

static weir_status slide(const weir_node *node, int channels, weir_shape *out, weir_error *err) {
    if (node->in.rank != 3) return refuse_shape(node, err);
    const weir_sliding s = sliding_of(node, 1);
    *out = (weir_shape){3, {s.out_height, s.out_width, channels}};
    if (s.out_height > 0 && s.out_width > 0) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "the image is only %dx%d by then; add :same, pool less, or use larger images",
                     s.width, s.height);
}

static weir_onnx_value end_sliding(weir_onnx *onnx, const weir_node *node) {
    const weir_sliding s = sliding_of(node, 1);
    const axis down = slide_along(window_of(node), s.height),
               across = slide_along(window_of(node), s.width);
    weir_onnx_set_ints(onnx, "kernel_shape", (int[]){s.window_height, s.window_width}, 2);
    weir_onnx_set_ints(onnx, "strides", (int[]){s.stride, s.stride}, 2);
    weir_onnx_set_ints(
        onnx, "pads", (int[]){down.pad_before, across.pad_before, down.pad_after, across.pad_after},
        4);
    return weir_onnx_end(onnx);
}

static bool check_conv(double *attributes) { return check_window(attributes + WINDOW); }

static weir_status infer_conv(weir_inference *in, const weir_node *node, weir_error *err) {
    const int size = (int)window_of(node)[SIZE], filters = (int)node->layer.attributes[FILTERS];
    weir_shape out;
    WEIR_TRY(slide(node, filters, &out, err));
    const weir_shape kernel = {4, {size, size, node->in.sizes[2], filters}};
    if (weir_shape_count(out) > INT_MAX || weir_shape_count(kernel) > INT_MAX)
        return weir_fail(err, WEIR_ERR_USAGE, "it is too large to index; use fewer filters");
    const double fan_in = (double)size * size * node->in.sizes[2],
                 fan_out = (double)size * size * filters;
    const weir_initializer he = {.spread = (float)sqrt(2 / fan_out), .normal = true};
    WEIR_TRY(weir_infer_weight(in, "kernel", WEIR_TENSOR_PARAMETER, kernel,
                               weir_node_flag(node, HE) ? he : weir_glorot(fan_in, fan_out), err));
    if (!weir_node_flag(node, NO_BIAS))
        WEIR_TRY(weir_infer_weight(in, "bias", WEIR_TENSOR_PARAMETER, weir_vector(filters),
                                   (weir_initializer){0}, err));
    return weir_infer_output(in, out, err);
}

static weir_conv_args conv_args(weir_lowering *to, const weir_node *node) {
    return (weir_conv_args){sliding_of(node, to->rows), weir_shape_channels(node->out),
                            .x = weir_lower_x(to, X), .kernel = weir_lower_x(to, KERNEL),
                            .bias = weir_lower_x(to, BIAS)};
}

static void conv_forward(weir_lowering *to, const weir_node *node) {
    weir_conv_args args = conv_args(to, node);
    args.y = weir_lower_y(to, 0);
    weir_lower_add(to, (weir_op){WEIR_OP_CONV, .conv = args});
}

static void conv_gradient(weir_lowering *to, const weir_node *node) {
    weir_conv_args args = conv_args(to, node);
    args.accumulates = weir_lower_offer_to_accumulate(to);
    args.dy = weir_lower_dy(to, 0);
    args.dx = weir_lower_dx(to, X);
    args.dkernel = weir_lower_dx(to, KERNEL);
    args.dbias = weir_lower_dx(to, BIAS);
    weir_lower_add(to, (weir_op){WEIR_OP_CONV, .backward = true, .conv = args});
}

static double conv_cost(const weir_node *node) {
    const double size = window_of(node)[SIZE];
    return weir_shape_count(node->out) *
           (size * size * node->in.sizes[2] + (node->input_count > BIAS));
}

static weir_onnx_value conv_to_onnx(weir_exporter *to, const weir_node *node) {
    weir_export_begin(to, "Conv", weir_export_x(to, X, WEIR_LAYOUT_CHANNELS_FIRST),
                      WEIR_LAYOUT_CHANNELS_FIRST);
    return end_sliding(to->onnx, node);
}

const weir_op_def weir_op_conv = {
    .name = "conv",
    .inputs = 1,
    .attributes = {{"filters", WEIR_ATTRIBUTE_REQUIRED, 1, 1 << 24},
                   {"size", WEIR_ATTRIBUTE_REQUIRED, 1, MOST_SIZE},
                   /* A shortcut's is the product of those in its body. */
                   {"stride", WEIR_ATTRIBUTE_NAMED, 1, 1 << 24, .preset = 1},
                   {"same", WEIR_ATTRIBUTE_FLAG},
                   {"pad", WEIR_ATTRIBUTE_NAMED, 0, MOST_SIZE},
                   {"nobias", WEIR_ATTRIBUTE_FLAG},
                   {"he", WEIR_ATTRIBUTE_FLAG,
                    .varies = true}}, /* It starts as torchvision's do. */
    .usage = "filters and a kernel size, as in conv:32:3, and then any of :stride=S, :same or "
             ":pad=P (less than the size), :nobias and :he",
    .check = check_conv,
    .infer = infer_conv,
    .forward = conv_forward,
    .gradient = conv_gradient,
    .cost = conv_cost,
    .to_onnx = conv_to_onnx,
    .convolves = true,
};

/* A pooling's stride is its size unless it is given, which 0 stands for. */
static bool check_pool(double *window) {
    if (window[STRIDE] == window[SIZE]) window[STRIDE] = 0;
    return check_window(window);
}

static weir_status infer_pool(weir_inference *in, const weir_node *node, weir_error *err) {
    weir_shape out;
    WEIR_TRY(slide(node, weir_shape_channels(node->in), &out, err));
    return weir_infer_output(in, out, err);
}

static weir_status infer_global_pool(weir_inference *in, const weir_node *node, weir_error *err) {
    if (node->in.rank != 2 && node->in.rank != 3) return refuse_shape(node, err);
    return weir_infer_output(in, weir_vector(weir_shape_channels(node->in)), err);
}

static weir_pool_args pool_args(weir_lowering *to, const weir_node *node) {
    weir_pool_args args = {sliding_of(node, to->rows), node->layer.def->variant};
    if (args.pooling == WEIR_POOLING_MAX)
        args.choices = weir_lower_saved(to, 0, to->rows * (int64_t)weir_shape_count(node->out));
    return args;
}

static void pool_forward(weir_lowering *to, const weir_node *node) {
    weir_pool_args args = pool_args(to, node);
    args.x = weir_lower_x(to, X);
    args.y = weir_lower_y(to, 0);
    weir_lower_add(to, (weir_op){WEIR_OP_POOL, .pool = args});
}

static void pool_gradient(weir_lowering *to, const weir_node *node) {
    weir_pool_args args = pool_args(to, node);
    args.dy = weir_lower_dy(to, 0);
    args.dx = weir_lower_dx(to, X);
    weir_lower_add(to, (weir_op){WEIR_OP_POOL, .backward = true, .pool = args});
}

static weir_onnx_value pool_to_onnx(weir_exporter *to, const weir_node *node) {
    const weir_onnx_value x = weir_export_x(to, X, WEIR_LAYOUT_CHANNELS_FIRST);
    if (node->out.rank == 1)
        return weir_onnx_unary(to->onnx, "Flatten",
                               weir_onnx_unary(to->onnx, "GlobalAveragePool", x));
    weir_onnx_begin(to->onnx, node->layer.def == &weir_op_maxpool ? "MaxPool" : "AveragePool", x);
    return end_sliding(to->onnx, node);
}

/* ReLU and a maximum commute. After the pooling it is less work, and nothing going back needs the
 * large buffer before it. */
static bool is_relu(const weir_node *earlier) { return earlier->layer.def == &weir_op_relu; }

#define POOLING(how)                                                                               \
    .inputs = 1, .forward = pool_forward, .gradient = pool_gradient, .to_onnx = pool_to_onnx,      \
    .variant = (how), .keeps_range = true

const weir_op_def weir_op_maxpool = {
    .name = "maxpool",
    .attributes = {{"size", WEIR_ATTRIBUTE_REQUIRED, 1, 16}, /* A byte says which cell won. */
                   {"stride", WEIR_ATTRIBUTE_NAMED, 1, MOST_SIZE},
                   {"same", WEIR_ATTRIBUTE_FLAG},
                   {"pad", WEIR_ATTRIBUTE_NAMED, 0, MOST_SIZE}},
    .usage = "a size up to 16, as in maxpool:2 or maxpool:3:stride=2:same",
    .check = check_pool,
    .infer = infer_pool,
    .goes_before = is_relu,
    POOLING(WEIR_POOLING_MAX),
};

const weir_op_def weir_op_avgpool = {
    .name = "avgpool",
    .attributes = {{"size", WEIR_ATTRIBUTE_REQUIRED, 1, MOST_SIZE},
                   {"stride", WEIR_ATTRIBUTE_NAMED, 1, MOST_SIZE},
                   {"same", WEIR_ATTRIBUTE_FLAG},
                   {"pad", WEIR_ATTRIBUTE_NAMED, 0, MOST_SIZE}},
    .usage = "a size up to 255, as in avgpool:2 or avgpool:3:stride=2:same",
    .check = check_pool,
    .infer = infer_pool,
    POOLING(WEIR_POOLING_AVERAGE),
};

const weir_op_def weir_op_globalavgpool = {
    .name = "globalavgpool",
    .infer = infer_global_pool,
    POOLING(WEIR_POOLING_AVERAGE),
};
