/* Sums, means, maxima and minima along one axis. Vectors run across the axis, or along it if it is
 * the last. A long sum is taken in short blocks, which are added up in float64. A minimum is the
 * negated maximum of the negated values. */
#include "kernels/cpu/vector/kernels.h"

enum { BLOCK_TERMS = 32 };

typedef double vec_doubles __attribute__((vector_size(LANES * sizeof(double))));

/* The arguments, moved on to one place along the outer axis. */
typedef struct slab {
    int64_t length, inner;
    bool backward, sums;
    float sign;
    double scale;
    const float *x, *dy;
    float *y, *dx;
} slab;

static slab slab_at(const weir_op *op, int64_t outer) {
    const weir_reduce_args *a = &op->reduce;
    const int64_t small = outer * a->inner, large = small * a->length;
    slab s = {a->length,
              a->inner,
              op->backward,
              a->reducer <= WEIR_REDUCE_MEAN,
              a->reducer == WEIR_REDUCE_MIN ? -1 : 1,
              a->reducer == WEIR_REDUCE_MEAN ? 1.0 / a->length : 1,
              a->x,
              a->dy,
              a->y,
              a->dx};
    if (!s.backward || !s.sums) s.x += large, s.y += small;
    if (s.backward) s.dy += small, s.dx += large;
    return s;
}

INLINE vec vec_larger(vec a, vec b) { return vec_select((b > a) | vec_is_nan(b), b, a); }
INLINE vec vec_ties(vec x, vec y) { return vec_select(x == y, vec_all(1), (vec){0}); }

/* Across the axis. */

#define EACH_ROW_OF_STRIP(first, end)                                                              \
    for (int64_t row = (first)*s->inner; row < (end)*s->inner; row += s->inner) EACH_OF_STRIP(v)

INLINE void sum_strip(const slab *s, column_strip strip) {
    vec_doubles totals[STRIP_VECTORS] = {0};
    for (int64_t first = 0; first < s->length; first += BLOCK_TERMS) {
        vec sums[STRIP_VECTORS] = {0};
        EACH_ROW_OF_STRIP(first, WEIR_MIN(first + BLOCK_TERMS, s->length)) {
            sums[v] += strip_load(strip, s->x + row, v);
        }
        EACH_OF_STRIP(v) totals[v] += __builtin_convertvector(sums[v], vec_doubles);
    }
    EACH_OF_STRIP(v) {
        strip_store(strip, s->y, v, __builtin_convertvector(totals[v] * s->scale, vec));
    }
}

INLINE void search_strip(const slab *s, column_strip strip) {
    vec best[STRIP_VECTORS];
    EACH_OF_STRIP(v) best[v] = vec_all(-INFINITY);
    EACH_ROW_OF_STRIP(0, s->length) {
        best[v] = vec_larger(best[v], strip_load(strip, s->x + row, v) * s->sign);
    }
    EACH_OF_STRIP(v) strip_store(strip, s->y, v, best[v] * s->sign);
}

INLINE void spread_strip(const slab *s, column_strip strip) {
    vec dy[STRIP_VECTORS];
    EACH_OF_STRIP(v) dy[v] = strip_load(strip, s->dy, v) * (float)s->scale;
    EACH_ROW_OF_STRIP(0, s->length) strip_store(strip, s->dx + row, v, dy[v]);
}

INLINE void share_strip(const slab *s, column_strip strip) {
    vec y[STRIP_VECTORS], shares[STRIP_VECTORS] = {0};
    EACH_OF_STRIP(v) y[v] = strip_load(strip, s->y, v);
    EACH_ROW_OF_STRIP(0, s->length) shares[v] += vec_ties(strip_load(strip, s->x + row, v), y[v]);
    EACH_OF_STRIP(v) shares[v] = strip_load(strip, s->dy, v) / shares[v];
    EACH_ROW_OF_STRIP(0, s->length) {
        const vec ties = vec_ties(strip_load(strip, s->x + row, v), y[v]);
        strip_store(strip, s->dx + row, v, ties * shares[v]);
    }
}

static void take_columns(slab s, int64_t first, int64_t end) {
    if (s.backward)
        EACH_STRIP(first, end, s.sums ? spread_strip(&s, strip) : share_strip(&s, strip));
    else
        EACH_STRIP(first, end, s.sums ? sum_strip(&s, strip) : search_strip(&s, strip));
}

static bool run_across(const weir_cpu_task *task, weir_task_part part) {
    const weir_reduce_args *a = &task->op.reduce;
    const weir_span share = lines_of(task, part, (int64_t)a->outer * a->inner);
    for (int64_t outer = share.first / a->inner; outer * a->inner < share.end; outer++) {
        const slab s = slab_at(&task->op, outer);
        const int64_t first = WEIR_MAX(0, share.first - outer * s.inner),
                      end = WEIR_MIN(s.inner, share.end - outer * s.inner);
        take_columns(s, first, end);
    }
    return true;
}

/* Along the last axis. */

INLINE double sum_row(const float *x, int64_t length) {
    const int64_t block = (int64_t)BLOCK_TERMS * LANES;
    double total = 0;
    for (int64_t first = 0; first < length; first += block) {
        vec sum = {0};
        EACH_VECTOR(first, WEIR_MIN(first + block, length), sum += vec_load(x + at, lanes));
        total += vec_sum(sum);
    }
    return total;
}

INLINE vec load_or(const float *at, int lanes, float otherwise) {
    return vec_select(vec_lane_numbers() < lanes, vec_load(at, lanes), vec_all(otherwise));
}

INLINE float search_row(const float *x, int64_t length, float sign) {
    vec best = vec_all(-INFINITY);
    EACH_VECTOR(0, length, best = vec_larger(best, load_or(x + at, lanes, *x) * sign));
    UNROLL for (int half = LANES / 2; half > 0; half /= 2) {
        vec others = best;
        UNROLL for (int i = 0; i < LANES; i++) others[i] = best[i ^ half];
        best = vec_larger(best, others);
    }
    return best[0] * sign;
}

INLINE void share_row(const float *x, int64_t length, vec y, float dy, float *dx) {
    vec ties = {0};
    EACH_VECTOR(0, length, ties += vec_ties(load_or(x + at, lanes, NAN), y));
    const float share = dy / vec_sum(ties);
    EACH_VECTOR(0, length, vec_store(dx + at, vec_ties(vec_load(x + at, lanes), y) * share, lanes));
}

/* With a constant `length`, the compiler vectorises these two across the rows. */

INLINE void sum_short_rows(const float *restrict x, float *restrict y, int64_t rows, int length,
                           float scale) {
    for (int64_t row = 0; row < rows; row++) {
        float sum = 0;
        UNROLL for (int i = 0; i < length; i++) sum += x[row * length + i];
        y[row] = sum * scale;
    }
}

INLINE void spread_short_rows(const float *restrict dy, float *restrict dx, int64_t rows,
                              int length, float scale) {
    for (int64_t row = 0; row < rows; row++)
        UNROLL for (int i = 0; i < length; i++) dx[row * length + i] = dy[row] * scale;
}

INLINE void take_short_rows(slab s, int64_t rows, int length) {
    if (s.backward)
        spread_short_rows(s.dy, s.dx, rows, length, (float)s.scale);
    else
        sum_short_rows(s.x, s.y, rows, length, (float)s.scale);
}

static void take_rows(slab s, int64_t rows) {
    for (int64_t row = 0, at = 0; row < rows; row++, at += s.length)
        if (!s.backward)
            s.y[row] = s.sums ? (float)(sum_row(s.x + at, s.length) * s.scale)
                              : search_row(s.x + at, s.length, s.sign);
        else if (s.sums)
            fill_floats(s.dx + at, s.dy[row] * (float)s.scale, s.length);
        else
            share_row(s.x + at, s.length, vec_all(s.y[row]), s.dy[row], s.dx + at);
}

/* Rows too short to fill a vector become columns, a block at a time. */
static void take_turned_rows(slab s, int64_t rows, float *block) {
    enum { BLOCK_ROWS = 128 };
    _Static_assert(BLOCK_ROWS * LANES <= WEIR_PANEL_DEPTH * WEIR_PANEL_COLUMNS,
                   "it fits a scratch");
    for (int64_t row = 0; row < rows; row += BLOCK_ROWS) {
        const int count = (int)WEIR_MIN(BLOCK_ROWS, rows - row), length = (int)s.length;
        slab turned = s;
        turned.inner = BLOCK_ROWS;
        turned.x = turned.dx = block;
        turned.y += row;
        if (s.backward) turned.dy += row;
        weir_transpose(block, BLOCK_ROWS, s.x + row * length, length, length, count);
        take_columns(turned, 0, count);
        if (s.backward)
            weir_transpose(s.dx + row * length, length, block, BLOCK_ROWS, count, length);
    }
}

static bool run_along(const weir_cpu_task *task, weir_task_part part) {
    const weir_span share = part_rows(task, part, task->op.reduce.outer);
    const slab s = slab_at(&task->op, share.first);
    const int64_t rows = share.end - share.first;
    switch (s.sums ? s.length : 0) {
    case 2: take_short_rows(s, rows, 2); break;
    case 3: take_short_rows(s, rows, 3); break;
    case 4: take_short_rows(s, rows, 4); break;
    default:
        if (s.length < LANES && !(s.backward && s.sums))
            take_turned_rows(s, rows, part.scratch->block);
        else
            take_rows(s, rows);
    }
    return true;
}

void PLAN(reduce)(weir_cpu_planner *p, const weir_op *op) {
    const weir_reduce_args *a = &op->reduce;
    add_op(p, a->inner == 1 ? run_along : run_across, op, (double)a->outer * a->length * a->inner);
}
