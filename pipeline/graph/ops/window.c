#include "pipeline/graph/ops/window.h"

enum { X, KERNEL, BIAS };

#include <limits.h>

#include "base/arena.h"

enum { DOWN, ACROSS };

/* A pooling's table ends before this. */
static double dilation_of(const double *window, int axis) {
    return fmax(1, window[WEIR_WINDOW_DILATION + axis]);
}

static double span_of(const double *window, int axis) {
    return (window[WEIR_WINDOW_SIZE + axis] - 1) * dilation_of(window, axis) + 1;
}

bool weir_window_check(const double *window) {
    const double *pads = window + WEIR_WINDOW_PAD;
    for (int axis = DOWN; axis <= ACROSS; axis++)
        if (span_of(window, axis) > WEIR_MOST_WINDOW || pads[axis] >= span_of(window, axis))
            return false;
    return window[WEIR_WINDOW_SAME] + window[WEIR_WINDOW_CAUSAL] + (pads[0] + pads[1] > 0) <= 1;
}

/* The windows along one axis. */
typedef struct course {
    int size, window, stride, dilation;
    int pad_before, pad_after, out_size;
} course;

/* As in Keras, an odd padding's extra cell goes below and to the right. */
static course slide_along(const double *window, weir_shape in, int axis) {
    if (in.rank == 2 && axis == DOWN) return (course){1, 1, 1, 1, .out_size = 1};
    const int span = (int)span_of(window, axis);
    course c = {in.sizes[in.rank - 3 + axis], (int)window[WEIR_WINDOW_SIZE + axis],
                (int)window[WEIR_WINDOW_STRIDE + axis], (int)dilation_of(window, axis)};
    if (c.stride == 0) c.stride = c.window;
    c.pad_before = c.pad_after = (int)window[WEIR_WINDOW_PAD + axis];
    if (window[WEIR_WINDOW_CAUSAL] != 0) c.pad_before = span - 1;
    if (window[WEIR_WINDOW_SAME] != 0) {
        const int padding = WEIR_MAX(0, span - 1 - (c.size - 1) % c.stride);
        c.pad_before = padding / 2, c.pad_after = padding - padding / 2;
    }
    const int64_t reach = (int64_t)c.size + c.pad_before + c.pad_after - span;
    c.out_size = reach < 0 ? 0 : (int)WEIR_MIN(reach / c.stride + 1, INT_MAX);
    return c;
}

weir_sliding weir_window_sliding(const double *window, weir_shape in, int rows) {
    const course down = slide_along(window, in, DOWN), across = slide_along(window, in, ACROSS);
    return (weir_sliding){
        rows,          down.size,       across.size,   weir_shape_channels(in), down.window,
        across.window, down.stride,     across.stride, down.pad_before,         across.pad_before,
        down.out_size, across.out_size, down.dilation, across.dilation};
}

weir_sliding weir_window_sliding_to(const double *window, weir_shape in, weir_shape out, int rows) {
    weir_sliding s = weir_window_sliding(window, in, rows);
    s.out_height = out.rank == 3 ? out.sizes[0] : 1;
    s.out_width = out.sizes[out.rank - 2];
    return s;
}

bool weir_window_absorb_padding(double *window, const weir_node *earlier) {
    const weir_layer *pad = &earlier->layer;
    if (pad->def != &weir_op_pad || weir_layer_value(pad, "value") != 0 ||
        weir_layer_value(pad, "axis") != earlier->in.rank - 2 || window[WEIR_WINDOW_SAME] != 0 ||
        window[WEIR_WINDOW_CAUSAL] != 0)
        return false;
    const double before[] = {weir_layer_value(pad, "top"), weir_layer_value(pad, "before")};
    const double after[] = {weir_layer_value(pad, "bottom"), weir_layer_value(pad, "after")};
    for (int axis = DOWN; axis <= ACROSS; axis++)
        if (fmin(before[axis], after[axis]) < 0 ||
            window[WEIR_WINDOW_PAD + axis] + fmax(before[axis], after[axis]) >=
                span_of(window, axis))
            return false;
    for (int axis = DOWN; axis <= ACROSS; axis++) window[WEIR_WINDOW_PAD + axis] += before[axis];
    return true;
}

weir_status weir_window_check_input(const double *window, weir_shape in, weir_error *err) {
    static const int pairs[] = {WEIR_WINDOW_SIZE, WEIR_WINDOW_STRIDE, WEIR_WINDOW_PAD,
                                WEIR_WINDOW_DILATION};
    if (in.rank == 1)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "it needs an image, but gets a vector of %d values; it must come before "
                         "any dense or flatten, on a dataset of images",
                         in.sizes[0]);
    if (in.rank != 2 && in.rank != 3)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "it needs an image of height, width and channels, or a sequence of steps "
                         "and channels, but gets %s",
                         weir_shape_text(in).text);
    for (int i = 0; i < WEIR_COUNT(pairs) && in.rank == 2; i++)
        if (window[pairs[i] + DOWN] != window[pairs[i] + ACROSS])
            return weir_fail(err, WEIR_ERR_USAGE,
                             "it gets a sequence, which has one axis; give one number in place "
                             "of %.0fx%.0f",
                             window[pairs[i] + DOWN], window[pairs[i] + ACROSS]);
    if (in.rank == 3 && window[WEIR_WINDOW_CAUSAL] != 0)
        return weir_fail(err, WEIR_ERR_USAGE, "causal padding is for sequences, not images");
    return WEIR_OK;
}

static double padded_size(course c) { return (double)c.size + c.pad_before + c.pad_after; }

weir_status weir_window_infer(const double *window, weir_shape in, int channels, weir_shape *out,
                              weir_error *err) {
    WEIR_TRY(weir_window_check_input(window, in, err));
    const course down = slide_along(window, in, DOWN), across = slide_along(window, in, ACROSS);
    *out = in.rank == 2 ? (weir_shape){2, {across.out_size, channels}}
                        : (weir_shape){3, {down.out_size, across.out_size, channels}};
    if (in.rank == 2 && across.out_size == 0)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "the sequence has only %d steps by then; add :same, or pool less",
                         across.size);
    if (down.out_size == 0 || across.out_size == 0)
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "the image is only %dx%d by then; add :same, pool less, or use larger images",
            across.size, down.size);
    if ((double)down.window * across.window > WEIR_MOST_WINDOW ||
        padded_size(down) * padded_size(across) * weir_shape_channels(in) > INT_MAX)
        return weir_fail(err, WEIR_ERR_USAGE, "it is too large to index; use a smaller window");
    return WEIR_OK;
}

weir_shape weir_window_kernel(const double *window, weir_shape in, int next_to_last, int last) {
    const int height = (int)window[WEIR_WINDOW_SIZE], width = (int)window[WEIR_WINDOW_SIZE + 1];
    return in.rank == 2 ? (weir_shape){3, {width, next_to_last, last}}
                        : (weir_shape){4, {height, width, next_to_last, last}};
}

/* Only an image's filters can be written in ONNX's order. A runtime folds the others' Transpose. */
static void name_inputs(weir_lowering *to, weir_conv_args *args) {
    args->x = weir_lower_x(to, X);
    args->kernel = weir_lower_x(to, KERNEL);
    args->bias = weir_lower_x(to, BIAS);
}

void weir_window_convolve(weir_lowering *to, weir_conv_args args) {
    name_inputs(to, &args);
    args.y = weir_lower_y(to, 0);
    weir_lower_add(to, (weir_op){WEIR_OP_CONV, .conv = args});
}

void weir_window_convolve_back(weir_lowering *to, weir_conv_args args) {
    name_inputs(to, &args);
    args.accumulates = weir_lower_offer_to_accumulate(to);
    args.dy = weir_lower_dy(to, 0);
    args.dx = weir_lower_dx(to, X);
    args.dkernel = weir_lower_dx(to, KERNEL);
    args.dbias = weir_lower_dx(to, BIAS);
    if (weir_conv_is_depthwise(&args)) {
        if (!args.dkernel) args.x = NULL;
        weir_lower_may_overwrite(to, args.dx, args.x);
    }
    weir_lower_add(to, (weir_op){WEIR_OP_CONV, .backward = true, .conv = args});
}

void weir_window_begin_onnx(weir_exporter *to, const weir_node *node, const char *op) {
    const bool has_bias = node->input_count > BIAS;
    const weir_onnx_value x = weir_export_x(to, X, WEIR_LAYOUT_CHANNELS_FIRST);
    const weir_onnx_value kernel =
        node->in.rank == 3
            ? weir_export_x(to, KERNEL, WEIR_LAYOUT_CHANNELS_FIRST)
            : weir_onnx_transpose(to->onnx, weir_export_x(to, KERNEL, WEIR_LAYOUT_OURS),
                                  (int[]){2, 1, 0}, 3);
    const weir_onnx_value bias = has_bias ? weir_export_x(to, BIAS, WEIR_LAYOUT_OURS) : x;
    weir_onnx_begin(to->onnx, op, x);
    weir_onnx_and(to->onnx, kernel);
    if (has_bias) weir_onnx_and(to->onnx, bias);
}

void weir_sliding_set_onnx(weir_onnx *onnx, const weir_sliding *s, int axes,
                           const int *pads_after) {
    const int first = 2 - axes;
    const int image_pads[] = {s->pad_top, s->pad_left, pads_after[DOWN], pads_after[ACROSS]};
    const int sequence_pads[] = {s->pad_left, pads_after[ACROSS]};
    weir_onnx_set_ints(onnx, "kernel_shape", (int[]){s->window_height, s->window_width} + first,
                       axes);
    weir_onnx_set_ints(onnx, "strides", (int[]){s->stride_down, s->stride_across} + first, axes);
    weir_onnx_set_ints(onnx, "pads", axes == 2 ? image_pads : sequence_pads, 2 * axes);
    if (s->dilation_down > 1 || s->dilation_across > 1)
        weir_onnx_set_ints(onnx, "dilations", (int[]){s->dilation_down, s->dilation_across} + first,
                           axes);
}

weir_onnx_value weir_window_end_onnx(weir_onnx *onnx, const double *window, weir_shape in) {
    const weir_sliding s = weir_window_sliding(window, in, 1);
    weir_sliding_set_onnx(onnx, &s, in.rank - 1,
                          (int[]){slide_along(window, in, DOWN).pad_after,
                                  slide_along(window, in, ACROSS).pad_after});
    return weir_onnx_end(onnx);
}
