/* What the files of this folder offer each other. Each name gains its instruction set's suffix, so
 * that the copies can be linked side by side. */
#ifndef WEIR_KERNELS_CPU_VECTOR_KERNELS_H
#define WEIR_KERNELS_CPU_VECTOR_KERNELS_H

#include "kernels/cpu/task.h"
#include "kernels/cpu/vector/vec.h"

#define weir_run_conv_direct PER_ISA(weir_run_conv_direct)
#define weir_run_conv_pooled PER_ISA(weir_run_conv_pooled)
#define weir_run_conv_patches PER_ISA(weir_run_conv_patches)
#define weir_run_conv_slope PER_ISA(weir_run_conv_slope)
#define weir_run_conv_dkernel_patches PER_ISA(weir_run_conv_dkernel_patches)
#define weir_run_conv_dkernel_direct PER_ISA(weir_run_conv_dkernel_direct)
#define weir_run_conv_dx PER_ISA(weir_run_conv_dx)
#define weir_run_conv_dx_pointwise PER_ISA(weir_run_conv_dx_pointwise)
#define weir_run_conv_quads PER_ISA(weir_run_conv_quads)
#define weir_run_conv_squares PER_ISA(weir_run_conv_squares)
#define weir_run_conv_dkernel_quads PER_ISA(weir_run_conv_dkernel_quads)
#define weir_run_conv_dkernel_squares PER_ISA(weir_run_conv_dkernel_squares)
#define weir_run_conv_dx_quads PER_ISA(weir_run_conv_dx_quads)
#define weir_run_conv_dx_squares PER_ISA(weir_run_conv_dx_squares)
#define weir_run_conv_pointwise PER_ISA(weir_run_conv_pointwise)
#define weir_run_conv_pointwise_backward PER_ISA(weir_run_conv_pointwise_backward)
#define weir_run_sparse_dkernel PER_ISA(weir_run_sparse_dkernel)
#define weir_run_sparse_dx PER_ISA(weir_run_sparse_dx)
#define weir_plan_depthwise PER_ISA(weir_plan_depthwise)
#define weir_plan_dense_product PER_ISA(weir_plan_dense_product)
#define weir_plan_product PER_ISA(weir_plan_product)
#define weir_plan_sparse PER_ISA(weir_plan_sparse)
#define weir_plan_sum PER_ISA(weir_plan_sum)
#define weir_normalise_cells PER_ISA(weir_normalise_cells)
#define weir_take_normalising PER_ISA(weir_take_normalising)
#define weir_panel_multiply PER_ISA(weir_panel_multiply)
#define weir_panel_multiply_runs PER_ISA(weir_panel_multiply_runs)
#define weir_panel_pack PER_ISA(weir_panel_pack)
#define weir_pool_row PER_ISA(weir_pool_row)
#define weir_pool_rows PER_ISA(weir_pool_rows)
#define weir_product_multiply PER_ISA(weir_product_multiply)
#define weir_product_finish PER_ISA(weir_product_finish)
#define weir_transpose PER_ISA(weir_transpose)

/* Each operation's row of the table: void PLAN(dense)(weir_cpu_planner *p, const weir_op *op). */
#define PLAN(name) PER_ISA(weir_plan_##name)
#define DECLARE_PLAN(KIND, name, first) weir_cpu_plan PLAN(name);
WEIR_OPS(DECLARE_PLAN)

/* The least that is worth a thread: some tens of microseconds of either. */
enum { PART_MULTIPLICATIONS = 2 << 20, PART_ELEMENTS = 48 << 10 };

static inline int parts_for(const weir_cpu_planner *p, double work, int part_work) {
    return (int)fmax(1, fmin(p->most_threads, work / part_work));
}

static inline void add_task(weir_cpu_planner *p, weir_cpu_task task) {
    task.state = p->state;
    if (p->tasks) p->tasks[p->task_count] = task;
    p->task_count++;
    p->threads = WEIR_MAX(p->threads, task.parts);
}

/* A task that takes the operation's own arguments. It returns how many parts that has. */
static inline int add_op(weir_cpu_planner *p, weir_cpu_kernel *kernel, const weir_op *op,
                         double elements) {
    const int parts = parts_for(p, elements, PART_ELEMENTS);
    add_task(p, (weir_cpu_task){.kernel = kernel, .parts = parts, .op = *op});
    return parts;
}

/* Each part's room will have at least this many floats. They are not cleared. */
static inline void reserve_room(weir_cpu_planner *p, int64_t floats) {
    p->room_floats = WEIR_MAX(p->room_floats, weir_whole_lines(floats));
}

void weir_plan_depthwise(weir_cpu_planner *p, const weir_op *op);
void weir_plan_product(weir_cpu_planner *p, weir_product product);
typedef enum weir_dense_result {
    WEIR_DENSE_Y,
    WEIR_DENSE_DX,
    WEIR_DENSE_DKERNEL
} weir_dense_result;
void weir_plan_dense_product(weir_cpu_planner *p, const weir_op *dense, weir_dense_result result);
/* Adds up what the last task's parts left in their rooms. It does nothing if `sum.to` is NULL. */
void weir_plan_sum(weir_cpu_planner *p, weir_sum_task sum);
/* Going back through a pooling and the convolution before it as one, if they allow it. */
bool weir_plan_sparse(weir_cpu_planner *p, const weir_op *pool, const weir_op *conv);

/* A forward convolution's task, which also does the next operation's work if that only normalises
 * its result. The kernel must then pass all that it writes to weir_normalise_cells. */
weir_conv_task weir_take_normalising(weir_cpu_planner *p, const weir_op *conv);
void weir_normalise_cells(const weir_conv_task *t, float *y, int cells);

weir_cpu_kernel weir_run_conv_direct, weir_run_conv_pooled, weir_run_conv_patches;
weir_cpu_kernel weir_run_conv_slope, weir_run_conv_dkernel_patches, weir_run_conv_dkernel_direct;
weir_cpu_kernel weir_run_conv_dx, weir_run_conv_dx_pointwise;
weir_cpu_kernel weir_run_conv_quads, weir_run_conv_dkernel_quads, weir_run_conv_dx_quads;
weir_cpu_kernel weir_run_conv_squares, weir_run_conv_dkernel_squares, weir_run_conv_dx_squares;
weir_cpu_kernel weir_run_conv_pointwise, weir_run_conv_pointwise_backward;
weir_cpu_kernel weir_run_sparse_dkernel, weir_run_sparse_dx;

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

INLINE void fill_floats(float *to, float value, int64_t count) {
    EACH_VECTOR(0, count, vec_store(to + at, vec_all(value), lanes));
}

/* A call of memcpy pays only for a long run. */
INLINE void copy_floats(float *to, const float *from, int64_t count) {
    enum { LONG_RUN = 256 };
    if (count >= LONG_RUN)
        memcpy(to, from, count * sizeof *to);
    else
        EACH_VECTOR(0, count, vec_store(to + at, vec_load(from + at, lanes), lanes));
}

/* This part's share of a matrix's rows. */
INLINE weir_span part_rows(const weir_cpu_task *task, weir_task_part part, int64_t rows) {
    return weir_share(rows, 1, part.index, task->parts);
}

/* This part's share of `count` floats, in whole cache lines. */
INLINE weir_span lines_of(const weir_cpu_task *task, weir_task_part part, int64_t count) {
    return weir_share(count, WEIR_LINE_FLOATS, part.index, task->parts);
}

#endif
