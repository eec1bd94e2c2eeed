/* Convolution by a small 1 x 1 kernel: a product whose rows are the cells of all the images. With
 * few channels it waits for memory as long as it computes. So the kernel is packed once, each block
 * of rows is read once for both gradients, and the next block is fetched meanwhile. */
#include "kernels/cpu/vector/band.h"

enum { BLOCK_ROWS = 4 * TILE_ROWS_UNIT };

/* Rows that are soon to be read or written. */
typedef struct upcoming {
    const float *at;
    int64_t floats;
} upcoming;

static upcoming block_after(const float *matrix, int width, weir_span block, weir_span share) {
    if (!matrix) return (upcoming){0};
    return (upcoming){matrix + block.end * width,
                      WEIR_MIN(BLOCK_ROWS, share.end - block.end) * width};
}

static void fetch_some(upcoming rows, int part, int parts) {
    const weir_span some = weir_share(rows.floats, WEIR_LINE_FLOATS, part, parts);
    for (int64_t at = some.first; at < some.end; at += WEIR_LINE_FLOATS)
        __builtin_prefetch(rows.at + at, 0, 2);
}

/* Leaves `b` in `packed`, panel after panel. */
static void pack_panels(weir_product *p, float *packed) {
    for (int64_t column = 0; column < p->columns; column += PANEL_COLUMNS) {
        weir_product panel = {.columns = (int)WEIR_MIN(PANEL_COLUMNS, p->columns - column),
                              .depth = p->depth,
                              .b = weir_matrix_from(p->b, 0, column)};
        weir_panel_pack(&panel, packed + column * p->depth);
    }
    p->b.at = packed;
}

/* Those rows of a packed product. Fetching is spread over them, so that it never waits. */
static void multiply_block(const weir_product *p, weir_span block, const upcoming *next,
                           int count) {
    const int pieces = (int)(weir_divide_up(p->columns, PANEL_COLUMNS) *
                             weir_divide_up(span_length(block), TILE_ROWS_UNIT));
    weir_product panel = *p;
    if (!weir_panel_applies(p->activation)) panel.activation = WEIR_ACTIVATION_NONE;
    for (int column = 0, piece = 0; column < p->columns; column += PANEL_COLUMNS) {
        panel.columns = WEIR_MIN(PANEL_COLUMNS, p->columns - column);
        panel.b =
            (weir_matrix){p->b.at + (int64_t)column * p->depth, whole_vectors(panel.columns), 1};
        if (p->bias) panel.bias = p->bias + column;
        for (int64_t row = block.first; row < block.end; row += TILE_ROWS_UNIT, piece++) {
            for (int i = 0; i < count; i++) fetch_some(next[i], piece, pieces);
            panel.rows = (int)WEIR_MIN(TILE_ROWS_UNIT, block.end - row);
            panel.a = weir_matrix_from(p->a, row, 0);
            panel.c = p->c + row * p->c_row_step + column;
            weir_panel_multiply(&panel);
        }
    }
    if (!weir_panel_applies(p->activation))
        weir_product_finish(
            &(weir_product){span_length(block), p->columns, .activation = p->activation,
                            .c = p->c + block.first * p->c_row_step, .c_row_step = p->c_row_step});
}

static weir_span cells_of(const weir_cpu_task *task, weir_task_part part) {
    const weir_sliding *s = &task->conv.conv.shape;
    const weir_span rows = rows_of(task, part, s->rows, s->height);
    return (weir_span){rows.first * s->width, rows.end * s->width};
}

bool weir_run_conv_pointwise(const weir_cpu_task *task, weir_task_part part) {
    const weir_conv_args *conv = &task->conv.conv;
    const int channels = conv->shape.channels, filters = conv->filters;
    const weir_span share = cells_of(task, part);
    weir_product p = {0,
                      filters,
                      channels,
                      conv->activation,
                      .a = {conv->x, channels, 1},
                      .b = {conv->kernel, filters, 1},
                      conv->bias,
                      conv->y,
                      filters};
    pack_panels(&p, part.room);
    for (int64_t row = share.first; row < share.end; row += BLOCK_ROWS) {
        const weir_span block = {row, WEIR_MIN(row + BLOCK_ROWS, share.end)};
        const upcoming next[] = {block_after(conv->x, channels, block, share),
                                 block_after(conv->y, filters, block, share)};
        multiply_block(&p, block, next, WEIR_COUNT(next));
        weir_normalise_cells(&task->conv, conv->y + row * filters, span_length(block));
    }
    return true;
}

/* Each part sums all of dkernel over some rows, at the start of its room. */
bool weir_run_conv_pointwise_backward(const weir_cpu_task *task, weir_task_part part) {
    const weir_conv_args *conv = &task->conv.conv;
    const int channels = conv->shape.channels, filters = conv->filters;
    const weir_span share = cells_of(task, part);
    weir_product dx = {0,
                       channels,
                       filters,
                       .a = {conv->dy, filters, 1},
                       .b = {conv->kernel, 1, filters},
                       .c = conv->dx,
                       channels};
    floats_clear(part.room, weir_kernel_floats(conv));
    pack_panels(&dx, part.room + weir_whole_lines(weir_kernel_floats(conv)));
    for (int64_t row = share.first; row < share.end; row += BLOCK_ROWS) {
        const weir_span block = {row, WEIR_MIN(row + BLOCK_ROWS, share.end)};
        const weir_product dkernel = {channels,
                                      filters,
                                      span_length(block),
                                      .a = {conv->x + row * channels, 1, channels},
                                      .b = {conv->dy + row * filters, filters, 1},
                                      .c = part.room,
                                      filters,
                                      .accumulates = true};
        const upcoming next[] = {
            block_after(conv->dy, filters, block, share),
            block_after(conv->dkernel ? conv->x : NULL, channels, block, share),
            block_after(conv->dx, channels, block, share)};
        if (conv->dkernel) weir_product_multiply(&dkernel, part.scratch->panel);
        multiply_block(&dx, block, next, WEIR_COUNT(next));
    }
    return true;
}
