/* Layer norm. In each direction one pass over a row takes its sums, and a second, which finds the
 * row in the cache, writes the result. */
#include "kernels/cpu/vector/kernels.h"

/* Two sums along a row. Each vector of a strip has its own, so that the additions overlap. */
typedef struct row_sums {
    vec first[STRIP_VECTORS], second[STRIP_VECTORS];
} row_sums;

INLINE float total_of(const vec sums[STRIP_VECTORS]) {
    vec total = sums[0];
    UNROLL for (int v = 1; v < STRIP_VECTORS; v++) total += sums[v];
    return vec_sum(total);
}

/* x - pivot, and 0 in the lanes past the row's end. */
INLINE vec deviations(const float *x, float pivot, int lanes) {
    const vec all = vec_load(x, lanes) - pivot;
    return lanes == LANES ? all : vec_select(vec_lane_numbers() < lanes, all, (vec){0});
}

INLINE vec normalised(const float *x, weir_row_statistics by, int lanes) {
    return (deviations(x, by.pivot, lanes) - by.offset) * by.inverse_std;
}

INLINE void add_moments(row_sums *sums, const float *x, float pivot, column_strip strip) {
    EACH_OF_STRIP(v) {
        const vec deviation = deviations(x + strip.at + v * LANES, pivot, strip.lanes);
        sums->first[v] += deviation;
        sums->second[v] += deviation * deviation;
    }
}

typedef struct moments {
    float offset, variance; /* The offset is the mean less the pivot. */
} moments;

INLINE moments moments_about(float pivot, const float *x, int count) {
    row_sums sums = {0};
    EACH_STRIP(0, count, add_moments(&sums, x, pivot, strip));
    const float share = 1 / (float)count, offset = total_of(sums.first) * share;
    return (moments){offset, total_of(sums.second) * share - offset * offset};
}

/* A variance from one pass keeps its digits if the pivot is near the mean. The row's first value
 * usually is; where it is over two standard deviations away, the pass is repeated. */
INLINE weir_row_statistics statistics_of(const float *x, int count, float epsilon) {
    float pivot = x[0];
    moments found = moments_about(pivot, x, count);
    if (found.offset * found.offset > 4 * found.variance) {
        pivot += found.offset;
        found = moments_about(pivot, x, count);
    }
    return (weir_row_statistics){pivot, found.offset, 1 / sqrtf(found.variance + epsilon)};
}

INLINE void normalise_row(const weir_layernorm_args *a, int64_t row, weir_row_statistics by) {
    const float *x = a->x + row * a->width;
    float *y = a->y + row * a->width;
    EACH_VECTOR(0, a->width,
                vec_store(y + at,
                          normalised(x + at, by, lanes) * vec_load(a->gamma + at, lanes) +
                              vec_load(a->beta + at, lanes),
                          lanes));
}

/* Rows go a few at a time, so that none waits for its own square root and division. */
static bool run_layernorm(const weir_cpu_task *task, weir_task_part part) {
    enum { TOGETHER = 4 };
    const weir_layernorm_args a = task->op.layernorm;
    const weir_span rows = part_rows(task, part, a.rows);
    for (int64_t first = rows.first; first < rows.end; first += TOGETHER) {
        const int64_t count = WEIR_MIN(TOGETHER, rows.end - first);
        weir_row_statistics unsaved[TOGETHER], *by = a.statistics ? a.statistics + first : unsaved;
        for (int64_t i = 0; i < count; i++)
            by[i] = statistics_of(a.x + (first + i) * a.width, a.width, a.epsilon);
        for (int64_t i = 0; i < count; i++) normalise_row(&a, first + i, by[i]);
    }
    return true;
}

typedef struct backward_row {
    const float *x, *dy, *gamma;
    weir_row_statistics by;
    float *dgamma, *dbeta; /* This part's sums, in whole vectors; or both NULL. */
} backward_row;

INLINE void add_to(float *sum, vec x) { vec_store(sum, vec_load(sum, LANES) + x, LANES); }

INLINE void add_gradients(row_sums *sums, const backward_row *row, column_strip strip) {
    EACH_OF_STRIP(v) {
        const int64_t at = strip.at + v * LANES;
        const vec dy = strip_load(strip, row->dy, v), gamma = strip_load(strip, row->gamma, v);
        const vec dgamma = dy * normalised(row->x + at, row->by, strip.lanes);
        sums->first[v] += dy * gamma;
        sums->second[v] += dgamma * gamma;
        if (row->dgamma) add_to(row->dgamma + at, dgamma), add_to(row->dbeta + at, dy);
    }
}

/* `shift` and `tilt` are what reaches x through the mean and through the variance. */
INLINE vec dx_of(const backward_row *row, float shift, float tilt, int64_t at, int lanes) {
    const vec direct = vec_load(row->dy + at, lanes) * vec_load(row->gamma + at, lanes);
    return (direct - shift - tilt * normalised(row->x + at, row->by, lanes)) * row->by.inverse_std;
}

static bool run_layernorm_backward(const weir_cpu_task *task, weir_task_part part) {
    const weir_layernorm_args a = task->op.layernorm;
    const weir_span rows = part_rows(task, part, a.rows);
    const float share = 1 / (float)a.width;
    backward_row row = {.gamma = a.gamma};
    if (a.dgamma || a.dbeta) {
        row.dgamma = memset(part.room, 0, 2 * whole_vectors(a.width) * sizeof(float));
        row.dbeta = row.dgamma + whole_vectors(a.width);
    }
    for (int64_t i = rows.first; i < rows.end; i++) {
        row.x = a.x + i * a.width, row.dy = a.dy + i * a.width, row.by = a.statistics[i];
        row_sums sums = {0};
        EACH_STRIP(0, a.width, add_gradients(&sums, &row, strip));
        if (!a.dx) continue;
        const float shift = total_of(sums.first) * share, tilt = total_of(sums.second) * share;
        float *dx = a.dx + i * a.width;
        EACH_VECTOR(0, a.width, vec_store(dx + at, dx_of(&row, shift, tilt, at, lanes), lanes));
    }
    return true;
}

void PLAN(layernorm)(weir_cpu_planner *p, const weir_op *op) {
    const weir_layernorm_args *a = &op->layernorm;
    const int parts = add_op(p, op->backward ? run_layernorm_backward : run_layernorm, op,
                             (double)a->rows * a->width);
    if (!op->backward || !(a->dgamma || a->dbeta)) return;
    const int64_t padded = whole_vectors(a->width);
    reserve_room(p, 2 * padded);
    weir_plan_sum(p, (weir_sum_task){a->dgamma, 0, a->width, parts, a->accumulates});
    weir_plan_sum(p, (weir_sum_task){a->dbeta, padded, a->width, parts, a->accumulates});
}
