/* Dropout and noise. They are drawn again for the backward pass, so they take no memory. */
#include "kernels/cpu/vector/functions.h"
#include "kernels/cpu/vector/kernels.h"

/* The bits become the fraction of a float from 1 to 2. */
INLINE vec unit_at(uint64_t key, vec_bits positions) {
    return (vec)(vec_random_at(key, positions) >> 9 | 0x3F800000U) - (1 - 0x1p-24F);
}

INLINE vec normal_draws(uint64_t key, vec_bits positions) {
    static const float sine[] = {-1 / 39916800.0F, 1.0F / 362880, -1.0F / 5040,
                                 1.0F / 120,       -1.0F / 6,     1};
    const vec angle = (unit_at(weir_dropout_angle_key(key), positions) - 0.5F) * (float)M_PI;
    return vec_quick_sqrt(-2 * vec_log(unit_at(key, positions))) * angle *
           vec_polynomial(angle * angle, sine, 6);
}

typedef struct row_noise {
    weir_noise_lines lines;
    uint32_t threshold;
    uint64_t key;
} row_noise;

INLINE vec disturb(const row_noise *n, bool is_normal, vec x, vec_bits positions) {
    const vec draws = is_normal ? normal_draws(n->key, positions)
                                : vec_select(vec_random_at(n->key, positions) >= n->threshold,
                                             vec_all(1), (vec){0});
    return x * (n->lines.factor + n->lines.factor_slope * draws) +
           (n->lines.offset + n->lines.offset_slope * draws);
}

/* A row is cut into pieces that have one draw each, or that each go through all the draws. */
INLINE void disturb_row(const weir_dropout_args *args, row_noise n, bool is_normal, int64_t row) {
    const int piece = args->run > 1 ? args->run : args->run == 1 ? args->draws : args->width;
    for (int first = 0; first < args->width; first += piece) {
        const float *x = args->x + row * args->width + first;
        float *y = args->y + row * args->width + first;
        if (args->run > 1) {
            const vec_bits position = (vec_bits){0} + (uint32_t)(first / piece % args->draws);
            EACH_VECTOR(0, piece,
                        vec_store(y + at, disturb(&n, is_normal, vec_load(x + at, lanes), position),
                                  lanes));
        } else {
            EACH_VECTOR(0, piece,
                        vec_store(y + at,
                                  disturb(&n, is_normal, vec_load(x + at, lanes),
                                          (vec_bits)vec_lane_numbers() + (uint32_t)at),
                                  lanes));
        }
    }
}

static bool run_dropout(const weir_cpu_task *task, weir_task_part part) {
    weir_dropout_args args = task->op.dropout;
    if (args.draws == 1) args.run = args.width; /* So that a row is one piece. */
    const uint64_t layer_key = weir_dropout_layer_key(task->state, args.layer);
    const bool is_normal = args.noise >= WEIR_NOISE_GAUSSIAN_DROPOUT;
    row_noise n = {weir_noise_lines_of(args.noise, *args.rate, task->op.backward),
                   is_normal ? 0 : weir_dropout_threshold(*args.rate)};
    const weir_span rows = part_rows(task, part, args.rows);
    for (int64_t row = rows.first; row < rows.end; row++) {
        n.key = weir_dropout_row_key(layer_key, args.rows_share ? 0 : args.first_row + (int)row);
        if (is_normal)
            disturb_row(&args, n, true, row);
        else
            disturb_row(&args, n, false, row);
    }
    return true;
}

void PLAN(dropout)(weir_cpu_planner *p, const weir_op *op) {
    add_op(p, run_dropout, op, (double)op->dropout.rows * op->dropout.width);
}
