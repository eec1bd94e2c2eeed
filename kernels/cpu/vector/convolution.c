/* Chooses how each convolution runs, and which are fused with their pooling. */
#include "kernels/cpu/vector/winograd.h"

enum {
    /* Each thread keeps a copy of a kernel, or a sum of its gradient, only up to these sizes. */
    SMALL_KERNEL_FLOATS = 64 << 10,
    SPARSE_KERNEL_FLOATS = 320 << 10,
    DIRECT_LEAST_WIDTH = 4, /* A narrower row of windows leaves a tile too empty. */
    DIRECT_BAND_ROWS = 4,
    DIRECT_LEAST_WINDOWS = 64, /* In an image; fewer make the products for dkernel too shallow. */
    /* A sparse band is to fit the nearest cache, with lists long enough to be worth starting. */
    SPARSE_BAND_FLOATS = 7 << 10,
    SPARSE_LEAST_WINDOWS = 32,
    SPARSE_MOST_WINDOWS = 192,
    QUADS_LEAST_CHANNELS = 32, /* With fewer, the transforms cost what the products save. */
    SQUARES_LEAST_CHANNELS = 8,
    UNPOOLED_LEAST_CHANNELS = 32,
};

static int conv_parts(const weir_cpu_planner *p, const weir_conv_args *conv) {
    double work = (double)weir_count_windows(&conv->shape) * (double)weir_kernel_floats(conv);
    return parts_for(p, work, PART_MULTIPLICATIONS);
}

static void add(weir_cpu_planner *p, weir_cpu_kernel *kernel, const weir_conv_task *t,
                int64_t room_floats) {
    weir_cpu_task task = {.kernel = kernel, .parts = conv_parts(p, &t->conv), .conv = *t};
    add_task(p, task);
    reserve_room(p, room_floats);
}

static void add_sum(weir_cpu_planner *p, const weir_conv_args *conv, float *to, int64_t from,
                    int64_t count) {
    weir_plan_sum(p, (weir_sum_task){to, from, count, conv_parts(p, conv), conv->accumulates});
}

static bool suits_direct(const weir_conv_args *conv) {
    return weir_has_whole_runs(conv) && weir_kernel_floats(conv) <= SMALL_KERNEL_FLOATS &&
           conv->shape.out_width >= DIRECT_LEAST_WIDTH;
}

/* Going forward only. Its padding is written out, so that must not dwarf the sequence. */
static bool suits_dilated_direct(const weir_conv_args *conv) {
    const weir_sliding *s = &conv->shape;
    return conv->groups == 1 && s->window_height == 1 && s->dilation_across > 1 &&
           weir_kernel_floats(conv) <= SMALL_KERNEL_FLOATS && weir_window_columns(s) <= s->width &&
           s->out_width >= DIRECT_LEAST_WIDTH;
}

static bool suits_winograd(const weir_conv_args *conv) {
    const weir_sliding *s = &conv->shape;
    return conv->groups == 1 && s->window_width == TAPS && s->stride_down == 1 &&
           s->stride_across == 1;
}

/* The share of the quads' windows that lie within an axis. */
static double fullness(int windows, int dilation) {
    return (double)windows / QUAD / count_quads_along(windows, dilation);
}

/* Quads that are half empty save nothing. */
static bool suits_quads(const weir_conv_args *conv) {
    const weir_sliding *s = &conv->shape;
    return suits_winograd(conv) && fullness(s->out_width, s->dilation_across) > 0.5 &&
           WEIR_MIN(s->channels, conv->filters) >= QUADS_LEAST_CHANNELS;
}

static bool suits_squares(const weir_conv_args *conv) {
    const weir_sliding *s = &conv->shape;
    return suits_winograd(conv) && s->window_height == TAPS &&
           s->channels >= SQUARES_LEAST_CHANNELS &&
           fullness(s->out_width, s->dilation_across) > 0.5 &&
           fullness(s->out_height, s->dilation_down) > 0.5;
}

static void add_squares(weir_cpu_planner *p, weir_cpu_kernel *kernel, const weir_conv_args *conv) {
    const weir_conv_task t = {*conv};
    add(p, kernel, &t, weir_squares_room_for(&t).floats);
}

static void add_dkernel_squares(weir_cpu_planner *p, const weir_conv_args *conv) {
    const weir_conv_task t = {*conv, .sums_apart = weir_kernel_floats(conv) <= SMALL_KERNEL_FLOATS};
    const weir_squares_room room = weir_squares_room_for(&t);
    add(p, weir_run_conv_dkernel_squares, &t, room.floats);
    if (t.sums_apart) add_sum(p, conv, conv->dkernel, room.dkernel, weir_kernel_floats(conv));
}

static void add_quads(weir_cpu_planner *p, weir_cpu_kernel *kernel, const weir_conv_args *conv) {
    add(p, kernel, &(weir_conv_task){*conv}, weir_quads_room_for().floats);
}

static bool is_pointwise(const weir_conv_args *conv) {
    const weir_sliding *s = &conv->shape;
    return s->window_height * s->window_width == 1 && s->stride_down == 1 &&
           s->stride_across == 1 && s->out_height == s->height && s->out_width == s->width &&
           conv->groups == 1;
}

static bool suits_pointwise(const weir_conv_args *conv) {
    return is_pointwise(conv) && suits_direct(conv);
}

static void add_pointwise(weir_cpu_planner *p, const weir_op *op) {
    const weir_conv_task t = weir_take_normalising(p, op);
    add(p, weir_run_conv_pointwise, &t, t.conv.shape.channels * weir_whole_lines(t.conv.filters));
}

static void add_window_by_window(weir_cpu_planner *p, const weir_conv_args *conv) {
    const weir_conv_task t = {*conv,
                              .band_rows = WEIR_MIN(DIRECT_BAND_ROWS, conv->shape.out_height)};
    if (suits_direct(conv) || suits_dilated_direct(conv))
        add(p, weir_run_conv_direct, &t, weir_direct_room_for(&t).floats);
    else
        add(p, weir_run_conv_patches, &t, WEIR_BLOCK_FLOATS);
}

static void add_forward(weir_cpu_planner *p, const weir_conv_args *conv) {
    if (suits_squares(conv))
        add_squares(p, weir_run_conv_squares, conv);
    else if (suits_quads(conv))
        add_quads(p, weir_run_conv_quads, conv);
    else
        add_window_by_window(p, conv);
}

static void add_dkernel_window_by_window(weir_cpu_planner *p, const weir_conv_args *conv) {
    const weir_sliding *s = &conv->shape;
    if (!suits_direct(conv) || s->out_height * s->out_width < DIRECT_LEAST_WINDOWS) {
        add(p, weir_run_conv_dkernel_patches, &(weir_conv_task){*conv}, WEIR_BLOCK_FLOATS);
        return;
    }
    const int bands =
        (int)weir_divide_up(s->out_height, WEIR_MAX(1, WEIR_PANEL_DEPTH / s->out_width));
    const weir_conv_task t = {*conv, .band_rows = (int)weir_divide_up(s->out_height, bands)};
    const weir_direct_room room = weir_direct_room_for(&t);
    add(p, weir_run_conv_dkernel_direct, &t, room.floats);
    add_sum(p, conv, conv->dkernel, room.kernel, weir_kernel_floats(conv));
}

static void add_dkernel(weir_cpu_planner *p, const weir_conv_args *conv) {
    if (suits_squares(conv))
        add_dkernel_squares(p, conv);
    else if (suits_quads(conv))
        add_quads(p, weir_run_conv_dkernel_quads, conv);
    else
        add_dkernel_window_by_window(p, conv);
}

/* It adds the bias and applies the activation, for the sake of transposed convolutions. */
static void add_dx(weir_cpu_planner *p, const weir_conv_args *conv) {
    if (suits_squares(conv))
        add_squares(p, weir_run_conv_dx_squares, conv);
    else if (suits_quads(conv))
        add_quads(p, weir_run_conv_dx_quads, conv);
    else
        add(p, is_pointwise(conv) ? weir_run_conv_dx_pointwise : weir_run_conv_dx,
            &(weir_conv_task){*conv}, WEIR_BLOCK_FLOATS);
}

static void add_slope(weir_cpu_planner *p, const weir_conv_args *conv) {
    if (conv->activation || conv->dbias)
        add(p, weir_run_conv_slope, &(weir_conv_task){*conv}, conv->filters);
    add_sum(p, conv, conv->dbias, 0, conv->filters);
}

static void add_pointwise_gradients(weir_cpu_planner *p, const weir_conv_args *conv) {
    const int64_t packed_floats = conv->filters * weir_whole_lines(conv->shape.channels);
    add(p, weir_run_conv_pointwise_backward, &(weir_conv_task){*conv},
        weir_whole_lines(weir_kernel_floats(conv)) + packed_floats);
    add_sum(p, conv, conv->dkernel, 0, weir_kernel_floats(conv));
}

static void add_backward(weir_cpu_planner *p, weir_conv_args conv) {
    add_slope(p, &conv);
    conv.bias = NULL, conv.activation = WEIR_ACTIVATION_NONE;
    if (conv.dx && suits_pointwise(&conv) &&
        conv.shape.height * conv.shape.width >= DIRECT_LEAST_WINDOWS) {
        add_pointwise_gradients(p, &conv);
        return;
    }
    if (conv.dkernel) add_dkernel(p, &conv);
    if (conv.dx) add_dx(p, &conv);
}

/* The tasks of an ordinary convolution, with the two sides changing places. */
static void add_transposed(weir_cpu_planner *p, const weir_conv_args *conv, bool backward) {
    weir_conv_args plain = *conv, output = *conv;
    plain.dy = (float *)conv->x;
    if (!backward) {
        plain.dx = conv->y;
        add_dx(p, &plain);
        return;
    }
    output.shape.out_height = conv->shape.height, output.shape.out_width = conv->shape.width;
    output.filters = conv->shape.channels;
    add_slope(p, &output);
    plain.x = conv->dy, plain.y = conv->dx;
    plain.bias = NULL, plain.activation = WEIR_ACTIVATION_NONE;
    if (conv->dkernel) add_dkernel(p, &plain);
    if (conv->dx) add_forward(p, &plain);
}

/* Whether the next operation is a pooling, and alone in reading the convolution. */
static bool is_pooled(const weir_op *op) {
    return op->fused && op[1].kind == WEIR_OP_POOL && !op[1].backward && !op->conv.activation &&
           op[1].pool.x == op->conv.y && weir_op_is_last_use(op + 1, op->conv.y);
}

/* Over many channels, squares save more than pooling in the cache does. */
static bool suits_pooled(const weir_conv_args *conv) {
    return !suits_squares(conv) || conv->shape.channels < UNPOOLED_LEAST_CHANNELS;
}

/* Overlapping windows would have their rows computed twice, so then the two run apart. */
static void add_pooled(weir_cpu_planner *p, const weir_conv_args *conv, const weir_op *pool) {
    const weir_conv_task t = {*conv, pool->pool, true, 1};
    if (suits_direct(conv) && t.pool.shape.window_height <= t.pool.shape.stride_down) {
        p->took_next = WEIR_FUSION_AT_ONCE;
        add(p, weir_run_conv_pooled, &t, weir_direct_room_for(&t).floats);
        return;
    }
    add_window_by_window(p, conv);
    PLAN(pool)(p, pool);
    p->took_next = WEIR_FUSION_IN_TURN;
}

void PLAN(conv)(weir_cpu_planner *p, const weir_op *op) {
    if (weir_conv_is_depthwise(&op->conv))
        weir_plan_depthwise(p, op);
    else if (op->conv.transposed)
        add_transposed(p, &op->conv, op->backward);
    else if (op->backward)
        add_backward(p, op->conv);
    else if (is_pooled(op) && suits_pooled(&op->conv))
        add_pooled(p, &op->conv, op + 1);
    else if (suits_pointwise(&op->conv))
        add_pointwise(p, op);
    else
        add_forward(p, &op->conv);
}

static int sparse_band_rows(const weir_sliding *conv, const weir_sliding *pool) {
    int64_t fitting =
        SPARSE_BAND_FLOATS / (weir_padded_row_floats(conv) * conv->stride_down * pool->stride_down);
    int64_t rows = WEIR_MIN(fitting, SPARSE_MOST_WINDOWS / pool->out_width);
    rows = WEIR_MAX(rows, weir_divide_up(SPARSE_LEAST_WINDOWS, pool->out_width));
    return (int)WEIR_MIN(rows, pool->out_height);
}

/* The lists must fit in dy, which also makes sure that most of it would have been zeros. */
static bool add_sparse(weir_cpu_planner *p, const weir_conv_args *conv,
                       const weir_pool_args *pool) {
    const weir_sliding *s = &pool->shape;
    const weir_conv_task t = {*conv, *pool, true, sparse_band_rows(&conv->shape, s)};
    if (pool->pooling != WEIR_POOLING_MAX || weir_choice_bytes(s) > 1 || conv->transposed ||
        !weir_has_whole_runs(conv) || weir_kernel_floats(conv) > SPARSE_KERNEL_FLOATS ||
        s->out_height * weir_sparse_row_floats(s) > (int64_t)s->height * s->width * s->channels ||
        weir_band_floats(&t, t.band_rows) > INT32_MAX)
        return false;
    const weir_sparse_room room = weir_sparse_room_for(&t);
    add(p, weir_run_sparse_dkernel, &t, room.floats);
    add_sum(p, conv, conv->dkernel, room.dkernel, weir_kernel_floats(conv));
    add_sum(p, conv, conv->dbias, room.dbias, conv->filters);
    if (conv->dx) add(p, weir_run_sparse_dx, &t, room.floats);
    return true;
}

bool weir_plan_sparse(weir_cpu_planner *p, const weir_op *pool, const weir_op *conv) {
    return pool->backward && conv->backward && conv->kind == WEIR_OP_CONV &&
           !conv->conv.activation && conv->conv.dy == pool->pool.dx &&
           weir_op_is_last_use(conv, conv->conv.dy) && add_sparse(p, &conv->conv, &pool->pool);
}
