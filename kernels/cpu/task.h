/* What a recorded program is made of. A task is one kernel with its arguments for one model. It is
 * cut into parts that write disjoint memory, so any thread may run any part. */
#ifndef WEIR_KERNELS_CPU_TASK_H
#define WEIR_KERNELS_CPU_TASK_H

#include "kernels/cpu/convolution.h"
#include "kernels/cpu/cpu.h"

/* Element (r, c) is at[r * row_step + c * column_step]. One of the steps is 1. */
typedef struct weir_matrix {
    const float *at;
    int64_t row_step, column_step;
} weir_matrix;

/* c = activation(a * b + bias). */
typedef struct weir_product {
    int rows, columns, depth;
    weir_activation activation;
    weir_matrix a, b;
    const float *bias; /* (columns), or NULL. */
    float *c;
    int64_t c_row_step;
    bool accumulates; /* `c` is added to the sum. */
    bool adds_last;   /* For a panel: `c` is added when the sum is done, which rounds less. */
} weir_product;

/* `to` becomes the sum of the floats from `from` on in the first `rooms` rooms. */
typedef struct weir_sum_task {
    float *to;
    int64_t from, count;
    int rooms;
    bool accumulates;
} weir_sum_task;

/* Each thread has one, in the workspace. */
typedef struct weir_scratch {
    float panel[WEIR_PANEL_DEPTH * WEIR_PANEL_COLUMNS]; /* Part of `b`, packed. */
    float block[WEIR_PANEL_DEPTH * WEIR_PANEL_COLUMNS]; /* Part of `c` or of `a`, transposed. */
} weir_scratch;

typedef struct weir_task_part {
    int index;
    weir_scratch *scratch;
    /* More workspace, as much as the plan asked for. The parts' rooms follow one another, and keep
     * their contents for the next task. */
    float *room;
    int64_t room_floats;
} weir_task_part;

typedef struct weir_cpu_task weir_cpu_task;
/* False only if oneDNN could not get memory. */
typedef bool weir_cpu_kernel(const weir_cpu_task *task, weir_task_part part);

struct weir_cpu_task {
    weir_cpu_kernel *kernel;
    weir_step_state *state;
    int parts;
    union {
        int column_parts; /* A product's parts form a grid this wide. */
        int row_parts;    /* Of the task that takes a recurrence's steps, for those round it. */
        int result;       /* Of a dense operation with groups: which of its products this is. */
    };
    union {
        struct {
            weir_op op;
            const float *addend; /* Of a sum that is fused after it, or NULL. */
        };
        weir_product product;
        weir_conv_task conv;
        weir_sum_task sum;
    };
};

/* Turns operations into tasks. Every choice follows from shapes, the instruction set and the thread
 * count, never from a clock, so that the same command gives the same bits. */
typedef struct weir_cpu_planner {
    int most_threads;
    bool has_onednn;
    weir_step_state *state;
    weir_cpu_task *tasks; /* NULL to count them. */

    int task_count;
    int threads;         /* The most parts in any task. */
    int64_t room_floats; /* For each of them. */
    bool uses_onednn;
    weir_fusion took_next; /* Whether the operation in hand does the next one's work too. */
} weir_cpu_planner;

/* Adds the tasks of one operation. If that is `fused`, op[1] is the next, which it may take. */
typedef void weir_cpu_plan(weir_cpu_planner *p, const weir_op *op);

/* The vector code for one instruction set. */
typedef struct weir_cpu_kernels {
    weir_cpu_plan *plans[WEIR_OP_KINDS];
} weir_cpu_kernels;

extern const weir_cpu_kernels weir_kernels_portable, weir_kernels_avx2, weir_kernels_avx512;

typedef struct weir_span {
    int64_t first, end;
} weir_span;

/* One of `parts` near-equal shares of 0 .. count - 1, cut at multiples of `unit`. */
static inline weir_span weir_share(int64_t count, int unit, int part, int parts) {
    if (parts == 1) return (weir_span){0, count};
    int64_t units = weir_divide_up(count, unit);
    return (weir_span){units * part / parts * unit,
                       WEIR_MIN(count, units * (part + 1) / parts * unit)};
}

static inline weir_matrix weir_matrix_transposed(weir_matrix m) {
    return (weir_matrix){m.at, m.column_step, m.row_step};
}

static inline weir_matrix weir_matrix_from(weir_matrix m, int64_t row, int64_t column) {
    m.at += row * m.row_step + column * m.column_step;
    return m;
}

#endif
