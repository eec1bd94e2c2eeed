/* What holds weights and their gradients down: penalties, clipping, and bounds on norms. */
#include "kernels/cpu/vector/kernels.h"

INLINE void penalize(const weir_penalty_args *a, vec *sums, column_strip strip) {
    EACH_OF_STRIP(v) {
        const vec x = strip_load(strip, a->x, v), size = vec_abs(x);
        sums[v] += size * (a->l1 + a->l2 * size);
        if (!a->dx) continue;
        vec slope = vec_select(size > 0, vec_with_sign(vec_all(1), x), (vec){0}) * a->l1;
        if (a->accumulates) slope += strip_load(strip, a->dx, v);
        strip_store(strip, a->dx, v, slope + x * (2 * a->l2));
    }
}

INLINE float sum_of_strip(const vec *sums) {
    vec total = sums[0];
    UNROLL for (int v = 1; v < STRIP_VECTORS; v++) total += sums[v];
    return vec_sum(total);
}

static bool run_penalty(const weir_cpu_task *task, weir_task_part part) {
    const weir_penalty_args a = task->op.penalty;
    const int groups = weir_penalty_groups(a.count);
    const weir_span own = part_rows(task, part, groups);
    for (int64_t group = own.first; group < own.end; group++) {
        const weir_span span = weir_share(a.count, WEIR_LINE_FLOATS, (int)group, groups);
        vec sums[STRIP_VECTORS] = {0};
        EACH_STRIP(span.first, span.end, penalize(&a, sums, strip));
        if (a.partial_sums) a.partial_sums[group] = sum_of_strip(sums);
    }
    return true;
}

static bool run_penalty_total(const weir_cpu_task *task, weir_task_part part) {
    (void)part;
    const weir_penalty_args *a = &task->op.penalty;
    double total = 0;
    for (int i = 0; i < weir_penalty_groups(a->count); i++) total += a->partial_sums[i];
    if (a->total) *a->total = (float)total;
    if (a->rows > 0) task->state->loss_sum += total * a->rows;
    return true;
}

void PLAN(penalty)(weir_cpu_planner *p, const weir_op *op) {
    add_op(p, run_penalty, op, (double)op->penalty.count);
    if (op->penalty.partial_sums) add_op(p, run_penalty_total, op, 0);
}

INLINE vec within(vec x, float least, float most) {
    return vec_at_most(vec_at_least(x, vec_all(least)), vec_all(most));
}

INLINE void scale(float *x, int64_t first, int64_t end, float factor) {
    EACH_VECTOR(first, end, vec_store(x + at, vec_load(x + at, lanes) * factor, lanes));
}

static bool run_clip(const weir_cpu_task *task, weir_task_part part) {
    const weir_clip_args a = task->op.clip;
    const weir_span span = lines_of(task, part, a.count);
    if (a.squared_norm) {
        const float norm = sqrtf(*a.squared_norm);
        if (!(norm <= a.most)) scale(a.x, span.first, span.end, a.most / norm);
        return true;
    }
    EACH_VECTOR(span.first, span.end,
                vec_store(a.x + at, within(vec_load(a.x + at, lanes), a.least, a.most), lanes));
    return true;
}

void PLAN(clip)(weir_cpu_planner *p, const weir_op *op) {
    add_op(p, run_clip, op, (double)op->clip.count);
}

INLINE vec renorm_factor(const weir_renorm_args *a, vec squared_norm) {
    const vec norm = vec_sqrt(squared_norm);
    return (within(norm, a->least, a->most) * a->rate + norm * (1 - a->rate)) /
           (norm + WEIR_RENORM_EPSILON);
}

INLINE void add_squares(vec *sums, const float *x, column_strip strip) {
    EACH_OF_STRIP(v) sums[v] += strip_load(strip, x, v) * strip_load(strip, x, v);
}

/* One norm, whose values lie side by side in each run. */
static void renorm_runs(const weir_renorm_args *a, float *x, int64_t run_step) {
    vec sums[STRIP_VECTORS] = {0};
    for (int run = 0; run < a->runs; run++)
        EACH_STRIP(0, a->length, add_squares(sums, x + run * run_step, strip));
    const float factor = renorm_factor(a, vec_all(sum_of_strip(sums)))[0];
    for (int run = 0; run < a->runs; run++) scale(x + run * run_step, 0, a->length, factor);
}

enum { MOST_COLUMNS = 1024 };

/* A norm for each of these columns. It goes along the rows, as memory does. Narrow rows are taken
 * several at a time, which fills whole vectors. */
static void renorm_columns(const weir_renorm_args *a, float *x, int64_t run_step, int64_t columns) {
    const bool narrow = columns == a->inner && columns * LANES <= MOST_COLUMNS;
    const int64_t rows = narrow ? WEIR_MIN(LANES, a->length) : 1;
    float sums[MOST_COLUMNS];
    memset(sums, 0, rows * columns * sizeof *sums);
#define EACH_ROW(body)                                                                             \
    for (int run = 0; run < a->runs; run++)                                                        \
        for (int64_t i = 0; i < a->length; i += rows) {                                            \
            float *row = x + run * run_step + i * a->inner;                                        \
            EACH_VECTOR(0, WEIR_MIN(rows, a->length - i) * columns, body);                         \
        }
    EACH_ROW(vec_store(
        sums + at,
        vec_load(sums + at, lanes) + vec_load(row + at, lanes) * vec_load(row + at, lanes), lanes))
    for (int64_t i = (rows - 1) * columns - 1; i >= 0; i--) sums[i] += sums[i + columns];
    float *factors = sums;
    EACH_VECTOR(0, columns,
                vec_store(factors + at, renorm_factor(a, vec_load(sums + at, lanes)), lanes));
    for (int64_t i = columns; i < rows * columns; i++) factors[i] = factors[i - columns];
    EACH_ROW(vec_store(row + at, vec_load(row + at, lanes) * vec_load(factors + at, lanes), lanes))
#undef EACH_ROW
}

static bool run_renorm(const weir_cpu_task *task, weir_task_part part) {
    const weir_renorm_args a = task->op.renorm;
    const int64_t run_floats = (int64_t)a.length * a.inner, run_step = a.between * run_floats;
    const weir_span norms = lines_of(task, part, (int64_t)a.outer * a.between * a.inner);
    for (int64_t norm = norms.first, columns = 0; norm < norms.end; norm += columns) {
        const int64_t place = norm / a.inner, column = norm % a.inner;
        float *x =
            a.x + place / a.between * a.runs * run_step + place % a.between * run_floats + column;
        columns = WEIR_MIN(WEIR_MIN(a.inner - column, norms.end - norm), MOST_COLUMNS);
        if (a.inner == 1)
            renorm_runs(&a, x, run_step);
        else
            renorm_columns(&a, x, run_step, columns);
    }
    return true;
}

void PLAN(renorm)(weir_cpu_planner *p, const weir_op *op) {
    const weir_renorm_args *a = &op->renorm;
    add_op(p, run_renorm, op, (double)a->outer * a->runs * a->between * a->length * a->inner);
}
