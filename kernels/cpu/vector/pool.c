/* Pooling, with vectors along the channels. Each part writes whole rows, of y or of dx. */
#include "kernels/cpu/vector/band.h"

/* The part of a window that is not padding. */
typedef struct window {
    int height, width;
    int first_cell;
} window;

INLINE weir_span columns_under(const weir_sliding *s, int64_t column) {
    int64_t left = column * s->stride_across - s->pad_left;
    return span_within((weir_span){left, left + s->window_width}, 0, s->width);
}

INLINE int64_t top_of(const weir_sliding *s, int64_t row) {
    return row % s->out_height * s->stride_down - s->pad_top;
}

weir_span weir_pool_rows(const weir_sliding *s, int64_t row) {
    int64_t top = top_of(s, row);
    return span_within((weir_span){top, top + s->window_height}, 0, s->height);
}

INLINE void store_result(const weir_pool_args *p, int64_t to, vec y, int lanes) {
    vec least = vec_all(p->activation == WEIR_ACTIVATION_RELU ? 0 : -INFINITY);
    vec_store(p->y + to, vec_at_least(y, least), lanes);
}

INLINE void store_choices(const weir_pool_args *p, int64_t to, vec_mask cells, int lanes) {
    if (weir_choice_bytes(&p->shape) == 1)
        vec_store_bytes((uint8_t *)p->choices + to, cells, lanes);
    else
        vec_store((float *)p->choices + to, (vec)cells, lanes);
}

INLINE vec_mask load_choices(const weir_pool_args *p, int64_t from, int lanes) {
    if (weir_choice_bytes(&p->shape) == 1)
        return vec_load_bytes((const uint8_t *)p->choices + from, lanes);
    return (vec_mask)vec_load((const float *)p->choices + from, lanes);
}

/* A mask is a NaN's bits, and vec_at_least keeps the NaN that it is given first. */
INLINE void take_maximum(const weir_pool_args *p, window w, const float *x, int64_t to, int lanes) {
    const weir_sliding *s = &p->shape;
    vec most = vec_load(x, lanes);
    vec choice = vec_all((float)w.first_cell);
    for (int64_t i = 0; i < w.height; i++)
        for (int64_t j = i == 0; j < w.width; j++) {
            vec value = vec_load(x + i * image_row_floats(s) + j * s->channels, lanes);
            vec cell = vec_all((float)(w.first_cell + i * s->window_width + j));
            choice = vec_at_least(choice, (vec)((value > most) & (vec_mask)cell));
            most = (vec)((vec_mask)vec_at_least(most, value) | vec_is_nan(value));
        }
    store_result(p, to, most, lanes);
    if (p->choices) store_choices(p, to, __builtin_convertvector(choice, vec_mask), lanes);
}

INLINE void take_mean(const weir_pool_args *p, window w, const float *x, int64_t to, int lanes) {
    vec sum = {0};
    for (int64_t i = 0; i < w.height; i++) {
        vec row_sum = {0};
        for (int64_t j = 0; j < w.width; j++)
            row_sum += vec_load(x + (i * p->shape.width + j) * p->shape.channels, lanes);
        sum += row_sum;
    }
    store_result(p, to, sum / (float)(w.height * w.width), lanes);
}

/* Whole windows of two by two are most of all pooling, and too small for loops over their cells. */
static int64_t pool_squares(weir_pool_args p, int64_t to, const float *x) {
    const weir_sliding *s = &p.shape;
    const int64_t count = WEIR_MIN(s->out_width, (s->width - 2) / s->stride_across + 1);
    p.shape.window_width = 2; /* As it was, but now a constant. */
    for (int64_t i = 0; i < count;
         i++, to += s->channels, x += (int64_t)s->stride_across * s->channels)
        EACH_VECTOR(0, s->channels, take_maximum(&p, (window){2, 2, 0}, x + at, to + at, lanes));
    return count;
}

void weir_pool_row(const weir_pool_args *pool, int64_t row, const float *x) {
    const weir_pool_args p = *pool;
    const weir_sliding *s = &p.shape;
    const weir_span rows = weir_pool_rows(s, row);
    const int height = (int)(rows.end - rows.first);
    const int64_t above = rows.first - top_of(s, row), first = row * s->out_width * s->channels;
    const bool squares = p.pooling == WEIR_POOLING_MAX && height == 2 && above == 0 &&
                         s->window_width == 2 && s->pad_left == 0 && s->width >= 2;
    for (int64_t i = squares ? pool_squares(p, first, x) : 0; i < s->out_width; i++) {
        const weir_span columns = columns_under(s, i);
        const int64_t before = columns.first - (i * s->stride_across - s->pad_left);
        const window w = {height, (int)(columns.end - columns.first),
                          (int)(above * s->window_width + before)};
        const float *from = x + columns.first * s->channels;
        const int64_t to = first + i * s->channels;
        if (p.pooling == WEIR_POOLING_MAX)
            EACH_VECTOR(0, s->channels, take_maximum(&p, w, from + at, to + at, lanes));
        else
            EACH_VECTOR(0, s->channels, take_mean(&p, w, from + at, to + at, lanes));
    }
}

static bool run_pool(const weir_cpu_task *task, weir_task_part part) {
    const weir_pool_args *p = &task->op.pool;
    const weir_sliding *s = &p->shape;
    const weir_span share = rows_of(task, part, s->rows, s->out_height);
    for (int64_t row = share.first; row < share.end; row++) {
        int64_t top = row / s->out_height * s->height + weir_pool_rows(s, row).first;
        weir_pool_row(p, row, p->x + top * image_row_floats(s));
    }
    return true;
}

/* Adds a window's gradient to one of its rows, which is `w` and lies at `dx`. */
INLINE void spread(const weir_pool_args *p, window w, int64_t from, float *dx, int lanes) {
    const bool is_max = p->pooling == WEIR_POOLING_MAX;
    const vec dy = pool_gradient(p, from, lanes) * (is_max ? 1 : 1 / (float)(w.height * w.width));
    const vec_mask choice = is_max ? load_choices(p, from, lanes) : (vec_mask){0};
    for (int j = 0; j < w.width; j++, dx += p->shape.channels) {
        vec share = is_max ? (vec)((choice == w.first_cell + j) & (vec_mask)dy) : dy;
        vec_store(dx, vec_load(dx, lanes) + share, lanes);
    }
}

static void spread_row(weir_pool_args p, int64_t out_row, int64_t in_row, float *dx) {
    const weir_sliding *s = &p.shape;
    const weir_span rows = weir_pool_rows(s, out_row);
    const int64_t above = in_row - top_of(s, out_row);
    for (int64_t i = 0; i < s->out_width; i++) {
        const weir_span columns = columns_under(s, i);
        const int64_t before = columns.first - (i * s->stride_across - s->pad_left);
        const window w = {(int)(rows.end - rows.first), (int)(columns.end - columns.first),
                          (int)(above * s->window_width + before)};
        const int64_t from = (out_row * s->out_width + i) * s->channels;
        float *to = dx + columns.first * s->channels;
        EACH_VECTOR(0, s->channels, spread(&p, w, from + at, to + at, lanes));
    }
}

static bool run_pool_backward(const weir_cpu_task *task, weir_task_part part) {
    const weir_pool_args *p = &task->op.pool;
    const weir_sliding *s = &p->shape;
    const weir_span share = rows_of(task, part, s->rows, s->height);
    for (int64_t row = share.first; row < share.end; row++) {
        const int64_t image = row / s->height, in_row = row % s->height;
        const weir_span over = windows_over(s, (weir_span){in_row, in_row + 1});
        float *dx = p->dx + row * image_row_floats(s);
        floats_clear(dx, image_row_floats(s));
        for (int64_t out_row = over.first; out_row < over.end; out_row++)
            spread_row(*p, image * s->out_height + out_row, in_row, dx);
    }
    return true;
}

void PLAN(pool)(weir_cpu_planner *p, const weir_op *op) {
    const weir_sliding *s = &op->pool.shape;
    if (op->fused && weir_plan_sparse(p, op, op + 1))
        p->took_next = WEIR_FUSION_IN_TURN;
    else
        add_op(p, op->backward ? run_pool_backward : run_pool, op,
               (double)s->rows * s->height * s->width * s->channels);
}
