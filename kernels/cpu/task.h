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
} weir_product;

/* `to` becomes the sum of the floats from `from` on in the first `rooms` rooms. */
typedef struct weir_sum_task {
    float *to;
    int64_t from, count;
    int rooms;
    bool accumulates;
} weir_sum_task;

/* A tall batch norm's last pass, which may do the work of the activation after it. */
typedef struct weir_normalise_task {
    weir_batchnorm_args batchnorm;
    bool rectifies;
    const float *addend; /* Added before the ReLU, or NULL. */
} weir_normalise_task;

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
    int column_parts; /* A product's parts form a grid this wide. */
    union {
        weir_op op;
        weir_product product;
        weir_conv_task conv;
        weir_sum_task sum;
        weir_normalise_task normalise;
    };
};

/* The vector code for one instruction set. */
typedef struct weir_cpu_kernels {
    int lanes;
    weir_cpu_kernel *product, *product_flipped, *product_column, *product_onednn;
    weir_cpu_kernel *dense_slope; /* Takes dy back through the activation and sums it to dbias. */
    weir_cpu_kernel *conv_direct, *conv_pooled, *conv_patches;
    weir_cpu_kernel *conv_slope; /* As dense_slope, but each part sums some rows, in its room. */
    weir_cpu_kernel *conv_dkernel_patches, *conv_dkernel_direct, *conv_dx, *conv_dx_pointwise;
    weir_cpu_kernel *conv_winograd, *conv_dkernel_winograd, *conv_dx_winograd;
    weir_cpu_kernel *sparse_dkernel, *sparse_dx, *sum;
    weir_cpu_kernel *pool, *pool_backward;
    weir_cpu_kernel *activation, *activation_backward;
    weir_cpu_kernel *batchnorm, *batchnorm_backward, *batchnorm_infer;
    weir_cpu_kernel *tall_sums, *tall_totals, *tall_normalise, *tall_dx; /* Batch norm. */
    weir_cpu_kernel *dropout, *loss, *update;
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

/* vector/batchnorm_tall.c takes several rows as one this wide, with this much room a column. */
enum { WEIR_FOLDED_COLUMN_FLOATS = 8 };
static inline int weir_folded_columns(int channels) {
    return (int)weir_divide_up(256, channels) * channels;
}

static inline weir_matrix weir_matrix_transposed(weir_matrix m) {
    return (weir_matrix){m.at, m.column_step, m.row_step};
}

static inline weir_matrix weir_matrix_from(weir_matrix m, int64_t row, int64_t column) {
    m.at += row * m.row_step + column * m.column_step;
    return m;
}

#endif
