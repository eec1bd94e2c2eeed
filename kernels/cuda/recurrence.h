/* What a recurrent operation takes of a card. It needs no CUDA toolkit. */
#ifndef WEIR_KERNELS_CUDA_RECURRENCE_H
#define WEIR_KERNELS_CUDA_RECURRENCE_H

#include "kernels/op.h"

/* Whether one launch takes all of a segment's steps. Each row's block then reads all of U in each
 * step, which must take less time than the two launches that it saves. Dropout of h, and a reset
 * before the product, would take many more launches than two. */
static inline bool weir_cuda_walks(const weir_recurrent_args *a) {
    enum { MULTIPROCESSORS = 64, MOST_FLOATS = 128 << 10 };
    const double floats = (double)a->units * a->units * weir_cell_gates(a->cell);
    return a->state_factors || a->cell == WEIR_CELL_GRU_RESET_BEFORE ||
           floats * ceil((double)a->rows / MULTIPROCESSORS) <= MOST_FLOATS;
}

/* A model's part of the workspace, after cuBLAS's. */
typedef struct weir_cuda_recurrence {
    int64_t sums, operand; /* Of a segment. */
    int64_t tape;          /* Of one step going forward, and of a segment going back. */
    int64_t dstates, transposed, first_real_steps;
    int64_t floats;
} weir_cuda_recurrence;

static inline int64_t weir_cuda_take(weir_cuda_recurrence *from, int64_t floats) {
    const int64_t alignment = 64, at = from->floats;
    from->floats += floats + (-floats & (alignment - 1));
    return at;
}

static inline weir_cuda_recurrence weir_cuda_recurrence_of(const weir_op *op) {
    const weir_recurrent_args *a = &op->recurrent;
    const int64_t rows = a->rows, units = a->units, steps = weir_recurrent_segment(a);
    const int64_t taped = op->backward && a->recomputes ? steps : 1;
    const bool transposes = op->backward && weir_cuda_walks(a);
    weir_cuda_recurrence at;
    at.floats = 0;
    at.sums = weir_cuda_take(&at, steps * rows * weir_recurrent_sums(a));
    at.operand = weir_cuda_take(&at, steps * rows * (a->inputs > units ? a->inputs : units));
    at.tape = weir_cuda_take(&at, rows * weir_recurrent_tape_floats(a, taped));
    at.dstates = weir_cuda_take(&at, rows * weir_recurrent_states(a));
    at.transposed = weir_cuda_take(&at, transposes ? units * units * weir_cell_gates(a->cell) : 0);
    at.first_real_steps = weir_cuda_take(&at, rows);
    return at;
}

#endif
