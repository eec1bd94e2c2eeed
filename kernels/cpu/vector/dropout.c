/* Dropout. Masks are drawn again for the backward pass, so they take no memory. */
#include "kernels/cpu/vector/kernels.h"

/* weir_random_narrow_at for LANES positions in a row. */
INLINE vec_bits draws_from(uint64_t key, uint32_t position) {
    vec_bits x = (vec_bits)vec_lane_numbers() + (position + (uint32_t)key);
    x = (x ^ x >> 16) * 0x21F0AAADU;
    x = (x ^ x >> 15 ^ (uint32_t)(key >> 32)) * 0x735A2D97U;
    return x ^ x >> 15;
}

static bool run_dropout(const weir_cpu_task *task, weir_task_part part) {
    const weir_dropout_args args = task->op.dropout;
    uint64_t layer_key = weir_dropout_layer_key(task->state, args.layer);
    uint32_t threshold = weir_dropout_threshold(*args.rate);
    vec scale = vec_all(1 / (1 - *args.rate)), zero = {0};
    weir_span rows = weir_share(args.rows, 1, part.index, task->parts);
    for (int64_t row = rows.first; row < rows.end; row++) {
        uint64_t key = weir_dropout_row_key(layer_key, args.first_row + (int)row);
        const float *x = args.x + row * args.width;
        float *y = args.y + row * args.width;
        EACH_VECTOR(
            0, args.width,
            vec_store(y + at,
                      vec_load(x + at, lanes) *
                          vec_select(draws_from(key, (uint32_t)at) >= threshold, scale, zero),
                      lanes));
    }
    return true;
}

void PLAN(dropout)(weir_cpu_planner *p, const weir_op *op) {
    add_op(p, run_dropout, op, (double)op->dropout.rows * op->dropout.width);
}
