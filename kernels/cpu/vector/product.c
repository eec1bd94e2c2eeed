/* Matrix products, cut into panels for tile.c. Except in oneDNN, the order in which an element is
 * summed does not depend on how the product is cut, flipped or shared out, so nor do its bits. */
#include <assert.h>

#include "kernels/cpu/onednn.h"
#include "kernels/cpu/vector/kernels.h"

enum { DOT_ROWS = 4, STRIPS_LEAST_FLOATS = 32 << 10, FAR_ROW_FLOATS = 400, CROWDING_FLOATS = 512 };

/* The part of `p` that gives these rows and columns of `c`, cut short at its edges. */
static weir_product piece_of(const weir_product *p, int64_t row, int64_t rows, int64_t column,
                             int64_t columns) {
    weir_product piece = *p;
    piece.rows = (int)WEIR_MIN(rows, p->rows - row);
    piece.columns = (int)WEIR_MIN(columns, p->columns - column);
    piece.a = weir_matrix_from(p->a, row, 0);
    piece.b = weir_matrix_from(p->b, 0, column);
    piece.c += row * p->c_row_step + column;
    if (p->bias) piece.bias += column;
    return piece;
}

static weir_product share_of(const weir_cpu_task *task, weir_task_part part) {
    const weir_product *p = &task->product;
    if (task->parts == 1) return *p;
    int across = task->column_parts;
    weir_span rows = weir_share(p->rows, LANES, part.index / across, task->parts / across);
    weir_span columns = weir_share(p->columns, WEIR_LINE_FLOATS, part.index % across, across);
    return piece_of(p, rows.first, rows.end - rows.first, columns.first,
                    columns.end - columns.first);
}

void weir_panel_pack(weir_product *panel, float *packed) {
    const weir_matrix b = panel->b;
    const int depth = panel->depth, columns = panel->columns;
    const int64_t step = whole_vectors(columns);
    if (b.column_step == 1) {
        for (int64_t k = 0; k < depth; k++) {
            const float *row = b.at + k * b.row_step;
            __builtin_prefetch(row + columns, 0, 2); /* The next panel's. */
            EACH_VECTOR(0, columns,
                        vec_store(packed + k * step + at, vec_load(row + at, lanes), LANES));
        }
    } else {
        if (step != columns)
            for (int64_t k = 1; k <= depth; k++)
                vec_store(packed + k * step - LANES, (vec){0}, LANES);
        weir_transpose(packed, step, b.at, b.column_step, depth, columns);
    }
    panel->b = (weir_matrix){packed, step, 1};
}

/* A copy that only brings the rows together must be used by many rows of `a` to pay, and by
 * fewer if they lie so far apart that the processor does not fetch them ahead. */
static bool needs_packing(const weir_product *panel) {
    if (panel->b.column_step != 1 || panel->columns % LANES != 0) return true;
    return panel->rows > (panel->b.row_step >= FAR_ROW_FLOATS ? 24 : 64) &&
           panel->b.row_step > panel->columns;
}

static void multiply_slice(const weir_product *slice, float *packed) {
    for (int64_t column = 0; column < slice->columns; column += PANEL_COLUMNS) {
        weir_product panel = piece_of(slice, 0, slice->rows, column, PANEL_COLUMNS);
        if (needs_packing(&panel)) weir_panel_pack(&panel, packed);
        weir_panel_multiply(&panel);
    }
}

/* A slice of the depth at a time, so that its part of `a` stays cached from panel to panel. */
void weir_product_multiply(const weir_product *p, float *packed) {
    bool fused = weir_panel_applies(p->activation);
    for (int done = 0; done < p->depth; done += WEIR_PANEL_DEPTH) {
        weir_product slice = *p;
        slice.depth = WEIR_MIN(WEIR_PANEL_DEPTH, p->depth - done);
        slice.a = weir_matrix_from(p->a, 0, done);
        slice.b = weir_matrix_from(p->b, done, 0);
        if (!fused || done + slice.depth < p->depth) {
            slice.bias = NULL;
            slice.activation = WEIR_ACTIVATION_NONE;
        }
        slice.accumulates |= done > 0;
        multiply_slice(&slice, packed);
    }
    if (!fused) weir_product_finish(p);
}

/* A weight gradient's `a` lies by columns, and gives a tile a few floats from each of many lines.
 * That starves a narrow tile, and any tile if those lines crowd into a few of the cache's sets. */
static bool suits_strips(const weir_product *p) {
    return p->a.column_step != 1 && (int64_t)p->rows * p->depth >= STRIPS_LEAST_FLOATS &&
           (LANES < 16 || p->a.column_step % CROWDING_FLOATS == 0);
}

/* Transposes `a`, a strip of its rows at a time. */
static void multiply_by_strips(const weir_product *p, weir_scratch *scratch) {
    assert(!p->bias && p->activation == WEIR_ACTIVATION_NONE);
    const int depth = WEIR_MIN(WEIR_PANEL_DEPTH, p->depth);
    const int64_t step = weir_whole_lines(depth) | WEIR_LINE_FLOATS; /* No power of two. */
    const int64_t rows = WEIR_COUNT(scratch->block) / step / TILE_ROWS_UNIT * TILE_ROWS_UNIT;
    for (int done = 0; done < p->depth; done += depth)
        for (int64_t row = 0; row < p->rows; row += rows) {
            weir_product strip = piece_of(p, row, rows, 0, p->columns);
            strip.depth = WEIR_MIN(depth, p->depth - done);
            strip.accumulates |= done > 0;
            weir_transpose(scratch->block, step, weir_matrix_from(p->a, row, done).at,
                           p->a.column_step, strip.rows, strip.depth);
            strip.a = (weir_matrix){scratch->block, step, 1};
            strip.b = weir_matrix_from(p->b, done, 0);
            multiply_slice(&strip, scratch->panel);
        }
}

static bool run_product(const weir_cpu_task *task, weir_task_part part) {
    weir_product p = share_of(task, part);
    if (suits_strips(&p))
        multiply_by_strips(&p, part.scratch);
    else if (p.rows > 0)
        weir_product_multiply(&p, part.scratch->panel);
    return true;
}

/* b' * a', which is the transpose of `c` before its bias and activation. */
static weir_product flip(const weir_product *p, float *c, int64_t c_row_step) {
    return (weir_product){.rows = p->columns,
                          .columns = p->rows,
                          .depth = p->depth,
                          .a = weir_matrix_transposed(p->b),
                          .b = weir_matrix_transposed(p->a),
                          .c = c,
                          .c_row_step = c_row_step,
                          .accumulates = p->accumulates};
}

static void multiply_flipped(const weir_product *p, weir_scratch *scratch) {
    const weir_product flipped = flip(p, scratch->block, whole_vectors(p->rows));
    if (p->accumulates)
        weir_transpose(flipped.c, flipped.c_row_step, p->c, p->c_row_step, p->columns, p->rows);
    weir_product_multiply(&flipped, scratch->panel);
    weir_transpose(p->c, p->c_row_step, flipped.c, flipped.c_row_step, p->rows, p->columns);
    weir_product_finish(p);
}

static bool run_product_flipped(const weir_cpu_task *task, weir_task_part part) {
    weir_product p = share_of(task, part);
    for (int64_t row = 0; row < p.rows; row += WEIR_PANEL_COLUMNS)
        for (int64_t column = 0; column < p.columns; column += WEIR_PANEL_DEPTH) {
            weir_product block = piece_of(&p, row, WEIR_PANEL_COLUMNS, column, WEIR_PANEL_DEPTH);
            multiply_flipped(&block, part.scratch);
        }
    return true;
}

INLINE void dot_rows(const weir_product *p, int64_t first_row, int rows) {
    const float *a = p->a.at + first_row * p->a.row_step;
    vec sums[DOT_ROWS] = {0};
    int64_t at = 0;
    for (; at + LANES <= p->depth; at += LANES) {
        vec b = vec_load(p->b.at + at, LANES);
        UNROLL for (int r = 0; r < rows; r++) {
            sums[r] += vec_load(a + r * p->a.row_step + at, LANES) * b;
        }
    }
    UNROLL for (int r = 0; r < rows; r++) {
        float sum = vec_sum(sums[r]);
        for (int64_t k = at; k < p->depth; k++) sum += a[r * p->a.row_step + k] * p->b.at[k];
        if (p->accumulates) sum += p->c[first_row + r];
        p->c[first_row + r] = p->bias ? sum + *p->bias : sum;
    }
}

/* A single column of `c`, as a regression has, lies in memory just as its transpose would. */
static bool run_product_column(const weir_cpu_task *task, weir_task_part part) {
    const weir_product p = share_of(task, part);
    if (p.rows == 0 || p.columns == 0) return true;
    weir_product flipped = flip(&p, p.c, p.rows);
    if (p.a.column_step != 1) {
        assert(!p.bias);
        weir_product_multiply(&flipped, part.scratch->panel);
    } else {
        int64_t row = 0;
        for (; row + DOT_ROWS <= p.rows; row += DOT_ROWS) dot_rows(&p, row, DOT_ROWS);
        for (; row < p.rows; row++) dot_rows(&p, row, 1);
    }
    flipped.activation = p.activation;
    weir_product_finish(&flipped);
    return true;
}

static bool run_product_onednn(const weir_cpu_task *task, weir_task_part part) {
    weir_product p = share_of(task, part);
    if (!weir_onednn_multiply(&p)) return false;
    weir_product_finish(&p);
    return true;
}

/* The grid whose cells are nearest to square, since those read the least of `a` and `b`. */
static int column_parts_for(const weir_product *product, int parts) {
    int best = 1;
    double least = INFINITY;
    for (int across = 1; across <= parts; across++) {
        double sides = (double)product->rows * across / parts + (double)product->columns / across;
        if (parts % across != 0 || sides >= least) continue;
        best = across;
        least = sides;
    }
    return best;
}

/* Costs in vector multiplications. Vectors run along the rows of `b` and `c`, so a short row wastes
 * lanes, and a `b` that lies by columns must be transposed. */
static bool is_cheaper_flipped(const weir_product *product) {
    const double transposing = 6;
    double rows = product->rows, columns = product->columns, depth = product->depth;
    double direct =
        ceil(columns / LANES) * depth * (rows + (product->b.column_step == 1 ? 0 : transposing));
    double flipped =
        ceil(rows / LANES) *
        (depth * (columns + (product->a.row_step == 1 ? 0 : transposing)) + columns * transposing);
    return flipped < direct;
}

static weir_cpu_kernel *kernel_for(const weir_cpu_planner *p, const weir_product *product,
                                   int parts) {
    /* oneDNN packs both operands, which pays only once a thread's share outgrows its cache. */
    enum { ONEDNN_LEAST_SIDE = 512, ONEDNN_LEAST_SHARE = ONEDNN_LEAST_SIDE * ONEDNN_LEAST_SIDE };
    int least_side = WEIR_MIN(product->rows, WEIR_MIN(product->columns, product->depth));
    int64_t share = (int64_t)product->rows * product->columns / parts;
    if (p->has_onednn && least_side >= ONEDNN_LEAST_SIDE && share >= ONEDNN_LEAST_SHARE)
        return run_product_onednn;
    if (product->columns == 1) return run_product_column;
    return is_cheaper_flipped(product) ? run_product_flipped : run_product;
}

void weir_plan_product(weir_cpu_planner *p, weir_product product) {
    product.c_row_step = product.columns;
    double work = (double)product.rows * product.columns * product.depth;
    int parts = parts_for(p, work, PART_MULTIPLICATIONS);
    weir_cpu_task task = {.kernel = kernel_for(p, &product, parts),
                          .parts = parts,
                          .column_parts = column_parts_for(&product, parts),
                          .product = product};
    p->uses_onednn |= task.kernel == run_product_onednn;
    add_task(p, task);
}

static weir_product dense_product(const weir_dense_args *d, weir_dense_result result,
                                  int64_t group) {
    const int groups = WEIR_MAX(d->groups, 1), in = d->inputs / groups, out = d->outputs / groups;
    const int64_t x = group * in, y = group * out, kernel = x * out;
    if (result == WEIR_DENSE_Y)
        return (weir_product){d->rows,
                              out,
                              in,
                              d->activation,
                              .a = {d->x + x, d->inputs, 1},
                              .b = {d->kernel + kernel, out, 1},
                              .bias = d->bias ? d->bias + y : NULL,
                              .c = d->y + y,
                              .c_row_step = d->outputs};
    const weir_matrix dy = {d->dy + y, d->outputs, 1};
    if (result == WEIR_DENSE_DX)
        return (weir_product){d->rows,
                              in,
                              out,
                              .a = dy,
                              .b = {d->kernel + kernel, 1, out},
                              .c = d->dx + x,
                              .c_row_step = d->inputs};
    return (weir_product){in,
                          out,
                          d->rows,
                          .a = {d->x + x, 1, d->inputs},
                          .b = dy,
                          .c = d->dkernel + kernel,
                          .c_row_step = out,
                          .accumulates = d->accumulates};
}

/* Each group's product is cut into as few pieces as let the threads share them all evenly. */
static bool run_grouped(const weir_cpu_task *task, weir_task_part part) {
    const weir_dense_args *d = &task->op.dense;
    weir_cpu_task one = {.parts = 1, .product = dense_product(d, task->result, 0)};
    while (d->groups * one.parts % task->parts != 0 && d->groups < 8 * task->parts) one.parts++;
    one.column_parts = column_parts_for(&one.product, one.parts);
    weir_cpu_kernel *kernel = is_cheaper_flipped(&one.product) ? run_product_flipped : run_product;
    const weir_span share = part_rows(task, part, (int64_t)d->groups * one.parts);
    for (int64_t piece = share.first; piece < share.end; piece++) {
        one.product = dense_product(d, task->result, piece / one.parts);
        part.index = (int)(piece % one.parts);
        kernel(&one, part);
    }
    return true;
}

void weir_plan_dense_product(weir_cpu_planner *p, const weir_op *dense, weir_dense_result result) {
    const weir_dense_args *d = &dense->dense;
    if (d->groups <= 1) {
        weir_plan_product(p, dense_product(d, result, 0));
        return;
    }
    const double work = (double)d->rows * d->inputs * d->outputs / d->groups;
    add_task(p, (weir_cpu_task){.kernel = run_grouped,
                                .parts = parts_for(p, work, PART_MULTIPLICATIONS),
                                .result = result,
                                .op = *dense});
}

/* One of a batch of products. A single row of `c` lies in memory as a column would, and is one if
 * that spares `b` its transposing. */
static weir_product product_at(const weir_matmul_args *m, int64_t index) {
    const float *a = m->a + index * m->rows * m->depth, *b = m->b + index * m->depth * m->columns;
    const weir_product product = {
        m->rows,
        m->columns,
        m->depth,
        .a = m->a_is_transposed ? (weir_matrix){a, 1, m->rows} : (weir_matrix){a, m->depth, 1},
        .b = m->b_is_transposed ? (weir_matrix){b, 1, m->depth} : (weir_matrix){b, m->columns, 1},
        .c = m->c + index * m->rows * m->columns,
        .c_row_step = m->columns};
    return m->rows == 1 && product.b.column_step != 1 ? flip(&product, product.c, 1) : product;
}

static bool run_matmul(const weir_cpu_task *task, weir_task_part part) {
    const weir_span share = part_rows(task, part, task->op.matmul.count);
    weir_cpu_task one = {.parts = 1, .product = product_at(&task->op.matmul, 0)};
    weir_cpu_kernel *kernel = kernel_for(&(weir_cpu_planner){0}, &one.product, 1);
    for (int64_t i = share.first; i < share.end; i++) {
        one.product = product_at(&task->op.matmul, i);
        kernel(&one, part);
    }
    return true;
}

/* Threads take whole products, unless there are too few to share evenly and each is worth cutting.
 */
void PLAN(matmul)(weir_cpu_planner *p, const weir_op *op) {
    enum { EVEN_SHARE = 4 };
    const weir_matmul_args *m = &op->matmul;
    const double work = (double)m->rows * m->columns * m->depth;
    if (m->count < EVEN_SHARE * p->most_threads && parts_for(p, work, PART_MULTIPLICATIONS) > 1) {
        for (int i = 0; i < m->count; i++) weir_plan_product(p, product_at(m, i));
        return;
    }
    /* A thin product is bound by memory. */
    const double floats = (double)m->depth * (m->rows + m->columns) + (double)m->rows * m->columns;
    add_op(p, run_matmul, op, m->count * fmax(floats, work / PART_MULTIPLICATIONS * PART_ELEMENTS));
}
