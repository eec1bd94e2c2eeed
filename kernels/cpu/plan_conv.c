/* Chooses how each convolution runs, and which are fused with their pooling. */
#include "kernels/cpu/planner.h"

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
    WINOGRAD_LEAST_CHANNELS = 32, /* With fewer, the transforms cost what the products save. */
};

static int parts_for(const weir_cpu_planner *p, const weir_conv_args *conv) {
    double work = (double)weir_count_windows(&conv->shape) * (double)weir_kernel_floats(conv);
    return weir_cpu_parts_for(p, work, WEIR_PART_MULTIPLICATIONS);
}

static void add(weir_cpu_planner *p, weir_cpu_kernel *kernel, const weir_conv_task *t,
                int64_t room_floats) {
    weir_cpu_task task = {.kernel = kernel, .parts = parts_for(p, &t->conv), .conv = *t};
    weir_cpu_add_task(p, task);
    weir_cpu_reserve_room(p, room_floats);
}

static void add_sum(weir_cpu_planner *p, const weir_conv_args *conv, float *to, int64_t from,
                    int64_t count) {
    const weir_sum_task sum = {to, from, count, parts_for(p, conv), conv->accumulates};
    const int parts = weir_cpu_parts_for(p, (double)count * sum.rooms, WEIR_PART_ELEMENTS);
    if (to || !p->tasks)
        weir_cpu_add_task(p, (weir_cpu_task){p->target->kernels->sum, .parts = parts, .sum = sum});
}

static bool suits_direct(const weir_conv_args *conv) {
    return weir_kernel_floats(conv) <= SMALL_KERNEL_FLOATS &&
           conv->shape.out_width >= DIRECT_LEAST_WIDTH;
}

/* A row of under three windows would waste most of its one quad. */
static bool suits_winograd(const weir_conv_args *conv) {
    const weir_sliding *s = &conv->shape;
    return s->window_width == WEIR_WINOGRAD_TAPS && s->stride == 1 && s->out_width >= 3 &&
           WEIR_MIN(s->channels, conv->filters) >= WINOGRAD_LEAST_CHANNELS;
}

static void add_winograd(weir_cpu_planner *p, weir_cpu_kernel *kernel, const weir_conv_args *conv) {
    add(p, kernel, &(weir_conv_task){*conv}, weir_winograd_room_for().floats);
}

static void add_window_by_window(weir_cpu_planner *p, const weir_conv_args *conv) {
    const weir_cpu_kernels *k = p->target->kernels;
    const weir_conv_task t = {*conv, .band_rows = DIRECT_BAND_ROWS};
    if (suits_direct(conv))
        add(p, k->conv_direct, &t, weir_direct_room_for(&t).floats);
    else
        add(p, k->conv_patches, &t, WEIR_BLOCK_FLOATS);
}

void weir_cpu_add_conv(weir_cpu_planner *p, const weir_conv_args *conv) {
    if (suits_winograd(conv))
        add_winograd(p, p->target->kernels->conv_winograd, conv);
    else
        add_window_by_window(p, conv);
}

static void add_dkernel(weir_cpu_planner *p, const weir_conv_args *conv) {
    const weir_cpu_kernels *k = p->target->kernels;
    const weir_sliding *s = &conv->shape;
    if (!suits_direct(conv) || s->out_height * s->out_width < DIRECT_LEAST_WINDOWS) {
        add(p, k->conv_dkernel_patches, &(weir_conv_task){*conv}, WEIR_BLOCK_FLOATS);
        return;
    }
    const int bands =
        (int)weir_divide_up(s->out_height, WEIR_MAX(1, WEIR_PANEL_DEPTH / s->out_width));
    const weir_conv_task t = {*conv, .band_rows = (int)weir_divide_up(s->out_height, bands)};
    const weir_direct_room room = weir_direct_room_for(&t);
    add(p, k->conv_dkernel_direct, &t, room.floats);
    add_sum(p, conv, conv->dkernel, room.kernel, weir_kernel_floats(conv));
}

static bool is_pointwise(const weir_sliding *s) {
    return s->window_height * s->window_width == 1 && s->out_height == s->height &&
           s->out_width == s->width;
}

void weir_cpu_add_conv_backward(weir_cpu_planner *p, const weir_conv_args *conv) {
    const weir_cpu_kernels *k = p->target->kernels;
    const weir_conv_task t = {*conv};
    if (conv->activation || conv->dbias || !p->tasks) add(p, k->conv_slope, &t, conv->filters);
    add_sum(p, conv, conv->dbias, 0, conv->filters);
    if (suits_winograd(conv)) {
        add_winograd(p, k->conv_dkernel_winograd, conv);
        if (conv->dx || !p->tasks) add_winograd(p, k->conv_dx_winograd, conv);
        return;
    }
    add_dkernel(p, conv);
    if (conv->dx || !p->tasks)
        add(p, is_pointwise(&conv->shape) ? k->conv_dx_pointwise : k->conv_dx, &t,
            WEIR_BLOCK_FLOATS);
}

void weir_cpu_add_pool(weir_cpu_planner *p, const weir_op *op) {
    const weir_cpu_kernels *k = p->target->kernels;
    const weir_sliding *s = &op->pool.shape;
    weir_cpu_add_op(p, op->kind == WEIR_OP_POOL ? k->pool : k->pool_backward, op,
                    (double)s->rows * s->height * s->width * s->channels);
}

static bool overlaps_input(const weir_conv_args *conv, const void *at, int64_t bytes) {
    const weir_sliding *s = &conv->shape;
    return weir_overlap(at, bytes, conv->x,
                        sizeof(float) * s->rows * s->height * s->width * s->channels);
}

/* Overlapping windows would have their rows computed twice. In inference nothing needs the input
 * after the convolution, so the pooled result may have been given its memory. */
static bool add_pooled(weir_cpu_planner *p, const weir_conv_args *conv,
                       const weir_pool_args *pool) {
    const weir_conv_task t = {*conv, *pool, true, 1};
    const int64_t results = weir_count_windows(&pool->shape) * conv->filters;
    if (!suits_direct(conv) || pool->shape.window_height > pool->shape.stride) return false;
    if (p->tasks && (overlaps_input(conv, pool->y, results * (int)sizeof(float)) ||
                     overlaps_input(conv, pool->choices, results)))
        return false;
    add(p, p->target->kernels->conv_pooled, &t, weir_direct_room_for(&t).floats);
    return p->tasks != NULL; /* Counting allows for the two apart as well. */
}

static int sparse_band_rows(const weir_sliding *conv, const weir_sliding *pool) {
    int64_t fitting =
        SPARSE_BAND_FLOATS / (weir_padded_row_floats(conv) * conv->stride * pool->stride);
    int64_t rows = WEIR_MIN(fitting, SPARSE_MOST_WINDOWS / pool->out_width);
    rows = WEIR_MAX(rows, weir_divide_up(SPARSE_LEAST_WINDOWS, pool->out_width));
    return (int)WEIR_MIN(rows, pool->out_height);
}

/* The lists must fit in dy, which also makes sure that most of it would have been zeros. */
static bool add_sparse(weir_cpu_planner *p, const weir_conv_args *conv,
                       const weir_pool_args *pool) {
    const weir_cpu_kernels *k = p->target->kernels;
    const weir_sliding *s = &pool->shape;
    const weir_conv_task t = {*conv, *pool, true, sparse_band_rows(&conv->shape, s)};
    if (pool->pooling != WEIR_POOLING_MAX || weir_kernel_floats(conv) > SPARSE_KERNEL_FLOATS ||
        s->out_height * weir_sparse_row_floats(s) > (int64_t)s->height * s->width * s->channels ||
        weir_band_floats(&t, t.band_rows) > INT32_MAX)
        return false;
    const weir_sparse_room room = weir_sparse_room_for(&t);
    add(p, k->sparse_dkernel, &t, room.floats);
    add_sum(p, conv, conv->dkernel, room.dkernel, weir_kernel_floats(conv));
    add_sum(p, conv, conv->dbias, room.dbias, conv->filters);
    if (conv->dx || !p->tasks) add(p, k->sparse_dx, &t, room.floats);
    return true;
}

bool weir_cpu_add_fused_conv(weir_cpu_planner *p, const weir_op *first, const weir_op *second) {
    if (first->kind == WEIR_OP_CONV && second->kind == WEIR_OP_POOL && second->pool.fusable) {
        if (add_pooled(p, &first->conv, &second->pool)) return true;
        /* Not by Winograd, whose rounding would break the ties among equal windows. */
        add_window_by_window(p, &first->conv);
        weir_cpu_add_pool(p, second);
        return true;
    }
    if (first->kind == WEIR_OP_POOL_BACKWARD && second->kind == WEIR_OP_CONV_BACKWARD)
        return first->pool.fusable && add_sparse(p, &second->conv, &first->pool);
    return false;
}
