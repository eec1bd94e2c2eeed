/* Pooling, of images and of sequences. A layer's attributes are its window's. */
#include "pipeline/graph/ops/window.h"

enum { X };

static bool check_pool(double *window) {
    double *size = window + WEIR_WINDOW_SIZE, *stride = window + WEIR_WINDOW_STRIDE;
    if (stride[0] == size[0] && stride[1] == size[1]) stride[0] = stride[1] = 0;
    return weir_window_check(window);
}

static weir_status infer_pool(weir_inference *in, const weir_node *node, weir_error *err) {
    weir_shape out;
    WEIR_TRY(weir_window_infer(node->layer.attributes, node->in, weir_shape_channels(node->in),
                               &out, err));
    return weir_infer_output(in, out, err);
}

static weir_status infer_global_pool(weir_inference *in, const weir_node *node, weir_error *err) {
    WEIR_TRY(weir_window_check_input(node->layer.attributes, node->in, err));
    if (node->layer.def->variant == WEIR_POOLING_MAX &&
        weir_shape_cells(node->in) > WEIR_MOST_WINDOW)
        return weir_fail(err, WEIR_ERR_USAGE, "it is too large to index; pool before it");
    return weir_infer_output(in, weir_vector(weir_shape_channels(node->in)), err);
}

/* A global pooling takes a sequence as one column, since threads share out its gradient by rows. */
static weir_sliding sliding_of(const weir_node *node, int rows) {
    if (node->out.rank > 1) return weir_window_sliding(node->layer.attributes, node->in, rows);
    const int height = node->in.sizes[0], width = node->in.rank == 3 ? node->in.sizes[1] : 1;
    return (weir_sliding){
        rows, height, width, weir_shape_channels(node->in), height, width, 1, 1, 0, 0, 1, 1, 1, 1};
}

static weir_pool_args args_of(weir_lowering *to, const weir_node *node) {
    weir_pool_args args = {sliding_of(node, to->rows), node->layer.def->variant};
    const int64_t count = to->rows * (int64_t)weir_shape_count(node->out);
    if (args.pooling == WEIR_POOLING_MAX)
        args.choices = weir_lower_saved(to, 0, count * weir_choice_bytes(&args.shape));
    return args;
}

static void forward(weir_lowering *to, const weir_node *node) {
    weir_pool_args args = args_of(to, node);
    args.x = weir_lower_x(to, X);
    args.y = weir_lower_y(to, 0);
    weir_lower_add(to, (weir_op){WEIR_OP_POOL, .pool = args});
}

static void gradient(weir_lowering *to, const weir_node *node) {
    weir_pool_args args = args_of(to, node);
    args.dy = weir_lower_dy(to, 0);
    args.dx = weir_lower_dx(to, X);
    weir_lower_add(to, (weir_op){WEIR_OP_POOL, .backward = true, .pool = args});
}

static weir_onnx_value to_onnx(weir_exporter *to, const weir_node *node) {
    const weir_onnx_value x = weir_export_x(to, X, WEIR_LAYOUT_CHANNELS_FIRST);
    const bool takes_maxima = node->layer.def->variant == WEIR_POOLING_MAX;
    if (node->out.rank == 1)
        return weir_onnx_unary(
            to->onnx, "Flatten",
            weir_onnx_unary(to->onnx, takes_maxima ? "GlobalMaxPool" : "GlobalAveragePool", x));
    weir_onnx_begin(to->onnx, takes_maxima ? "MaxPool" : "AveragePool", x);
    return weir_window_end_onnx(to->onnx, node->layer.attributes, node->in);
}

/* ReLU and a maximum commute. After the pooling it is less work, and nothing going back needs the
 * large buffer before it. */
static bool is_relu(const weir_node *earlier) { return earlier->layer.def == &weir_op_relu; }

#define POOLING(how)                                                                               \
    .inputs = 1, .forward = forward, .gradient = gradient, .to_onnx = to_onnx, .variant = (how),   \
    .keeps_range = true

const weir_op_def weir_op_maxpool = {
    .name = "maxpool",
    .attributes = {WEIR_WINDOW(0)},
    .usage = "a size up to 16777216, as in maxpool:2 or maxpool:3:stride=2:same",
    .check = check_pool,
    .infer = infer_pool,
    .goes_before = is_relu,
    POOLING(WEIR_POOLING_MAX),
};

const weir_op_def weir_op_avgpool = {
    .name = "avgpool",
    .attributes = {WEIR_WINDOW(0)},
    .usage = "a size up to 16777216, as in avgpool:2 or avgpool:3:stride=2:same",
    .check = check_pool,
    .infer = infer_pool,
    POOLING(WEIR_POOLING_AVERAGE),
};

const weir_op_def weir_op_globalavgpool = {
    .name = "globalavgpool",
    .infer = infer_global_pool,
    POOLING(WEIR_POOLING_AVERAGE),
};

const weir_op_def weir_op_globalmaxpool = {
    .name = "globalmaxpool",
    .infer = infer_global_pool,
    POOLING(WEIR_POOLING_MAX),
};
