/* What the files of this folder offer each other. Each name gains its instruction set's suffix, so
 * that the copies can be linked side by side. */
#ifndef WEIR_KERNELS_CPU_VECTOR_KERNELS_H
#define WEIR_KERNELS_CPU_VECTOR_KERNELS_H

#include "kernels/cpu/task.h"
#include "kernels/cpu/vector/vec.h"

#define weir_run_product PER_ISA(weir_run_product)
#define weir_run_product_flipped PER_ISA(weir_run_product_flipped)
#define weir_run_product_column PER_ISA(weir_run_product_column)
#define weir_run_product_onednn PER_ISA(weir_run_product_onednn)
#define weir_run_dense_slope PER_ISA(weir_run_dense_slope)
#define weir_run_conv_direct PER_ISA(weir_run_conv_direct)
#define weir_run_conv_pooled PER_ISA(weir_run_conv_pooled)
#define weir_run_conv_patches PER_ISA(weir_run_conv_patches)
#define weir_run_conv_slope PER_ISA(weir_run_conv_slope)
#define weir_run_conv_dkernel_patches PER_ISA(weir_run_conv_dkernel_patches)
#define weir_run_conv_dkernel_direct PER_ISA(weir_run_conv_dkernel_direct)
#define weir_run_conv_dx PER_ISA(weir_run_conv_dx)
#define weir_run_conv_dx_pointwise PER_ISA(weir_run_conv_dx_pointwise)
#define weir_run_conv_winograd PER_ISA(weir_run_conv_winograd)
#define weir_run_conv_dkernel_winograd PER_ISA(weir_run_conv_dkernel_winograd)
#define weir_run_conv_dx_winograd PER_ISA(weir_run_conv_dx_winograd)
#define weir_run_sparse_dkernel PER_ISA(weir_run_sparse_dkernel)
#define weir_run_sparse_dx PER_ISA(weir_run_sparse_dx)
#define weir_run_sum PER_ISA(weir_run_sum)
#define weir_run_pool PER_ISA(weir_run_pool)
#define weir_run_pool_backward PER_ISA(weir_run_pool_backward)
#define weir_run_activation PER_ISA(weir_run_activation)
#define weir_run_activation_backward PER_ISA(weir_run_activation_backward)
#define weir_run_batchnorm PER_ISA(weir_run_batchnorm)
#define weir_run_batchnorm_backward PER_ISA(weir_run_batchnorm_backward)
#define weir_run_batchnorm_infer PER_ISA(weir_run_batchnorm_infer)
#define weir_run_tall_sums PER_ISA(weir_run_tall_sums)
#define weir_run_tall_totals PER_ISA(weir_run_tall_totals)
#define weir_run_tall_normalise PER_ISA(weir_run_tall_normalise)
#define weir_run_tall_dx PER_ISA(weir_run_tall_dx)
#define weir_run_dropout PER_ISA(weir_run_dropout)
#define weir_run_loss PER_ISA(weir_run_loss)
#define weir_run_update PER_ISA(weir_run_update)
#define weir_panel_multiply PER_ISA(weir_panel_multiply)
#define weir_panel_multiply_runs PER_ISA(weir_panel_multiply_runs)
#define weir_panel_pack PER_ISA(weir_panel_pack)
#define weir_pool_row PER_ISA(weir_pool_row)
#define weir_pool_rows PER_ISA(weir_pool_rows)
#define weir_product_multiply PER_ISA(weir_product_multiply)
#define weir_product_finish PER_ISA(weir_product_finish)
#define weir_transpose PER_ISA(weir_transpose)

weir_cpu_kernel weir_run_product, weir_run_product_flipped;
weir_cpu_kernel weir_run_product_column, weir_run_product_onednn;
weir_cpu_kernel weir_run_dense_slope, weir_run_activation, weir_run_activation_backward;
weir_cpu_kernel weir_run_batchnorm, weir_run_batchnorm_backward, weir_run_batchnorm_infer;
weir_cpu_kernel weir_run_conv_direct, weir_run_conv_pooled, weir_run_conv_patches;
weir_cpu_kernel weir_run_conv_slope, weir_run_conv_dkernel_patches, weir_run_conv_dkernel_direct;
weir_cpu_kernel weir_run_conv_dx, weir_run_conv_dx_pointwise;
weir_cpu_kernel weir_run_conv_winograd, weir_run_conv_dkernel_winograd, weir_run_conv_dx_winograd;
weir_cpu_kernel weir_run_sparse_dkernel, weir_run_sparse_dx, weir_run_sum;
weir_cpu_kernel weir_run_pool, weir_run_pool_backward;
weir_cpu_kernel weir_run_tall_sums, weir_run_tall_totals, weir_run_tall_normalise, weir_run_tall_dx;
weir_cpu_kernel weir_run_dropout, weir_run_loss, weir_run_update;

enum { PANEL_VECTORS = REGISTERS / 8, PANEL_COLUMNS = PANEL_VECTORS * LANES };
enum { TILE_ROWS_UNIT = 24 }; /* A multiple of every tile's rows. */

/* A product of at most PANEL_COLUMNS columns, whose `b` lies by rows and can be read in whole
 * vectors, and whose activation is ReLU or none. */
void weir_panel_multiply(const weir_product *panel);

/* The same where each row of `a` is `runs` runs of `depth` floats, `run_step` apart. */
void weir_panel_multiply_runs(const weir_product *panel, int runs, int64_t run_step);

INLINE bool weir_panel_applies(weir_activation activation) {
    return activation == WEIR_ACTIVATION_NONE || activation == WEIR_ACTIVATION_RELU;
}

/* Copies the panel's `b` into rows of whole, aligned vectors that follow one another. */
void weir_panel_pack(weir_product *panel, float *packed);

/* Any product, on this thread. `packed` is a scratch's panel. */
void weir_product_multiply(const weir_product *product, float *packed);

/* c = activation(c + bias). */
void weir_product_finish(const weir_product *product);

/* `to` (rows, columns) becomes the transpose of `from` (columns, rows). */
void weir_transpose(float *to, int64_t to_step, const float *from, int64_t from_step, int rows,
                    int columns);

/* For a row of windows, numbered through the whole batch: the rows of its image that it covers, and
 * the pooling of those rows, which begin at `x`. */
weir_span weir_pool_rows(const weir_sliding *shape, int64_t row);
void weir_pool_row(const weir_pool_args *pool, int64_t row, const float *x);

/* dy, taken back through the activation. ReLU's y is its own slope unless it is positive. */
INLINE vec pool_gradient(const weir_pool_args *pool, int64_t at, int lanes) {
    vec dy = vec_load(pool->dy + at, lanes);
    if (pool->activation == WEIR_ACTIVATION_NONE) return dy;
    vec y = vec_load(pool->y + at, lanes);
    return dy * vec_select(y > 0, vec_all(1), y);
}

INLINE int64_t whole_vectors(int64_t floats) { return weir_divide_up(floats, LANES) * LANES; }

/* This part's share of `count` floats, in whole cache lines. */
INLINE weir_span lines_of(const weir_cpu_task *task, weir_task_part part, int64_t count) {
    return weir_share(count, WEIR_LINE_FLOATS, part.index, task->parts);
}

#endif
