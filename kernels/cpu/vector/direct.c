/* Convolution that reads the image where it lies. A row of windows is a matrix whose rows overlap,
 * so it is multiplied without being copied. Fused pooling takes each band of the result while it is
 * cached, and the whole result is never stored. */
#include "kernels/cpu/vector/band.h"

static weir_product panel_at(const weir_conv_args *conv, int64_t filter) {
    const weir_sliding *s = &conv->shape;
    return (weir_product){.columns = (int)WEIR_MIN(PANEL_COLUMNS, conv->filters - filter),
                          .depth = weir_patch_floats(s),
                          .b = {conv->kernel + filter, conv->filters, 1},
                          .c_row_step = conv->filters};
}

static void pack_kernel(const weir_conv_args *conv, float *packed) {
    for (int64_t filter = 0; filter < conv->filters; filter += PANEL_COLUMNS) {
        weir_product panel = panel_at(conv, filter);
        weir_panel_pack(&panel, packed + filter * panel.depth);
    }
}

static bool is_padded(const weir_sliding *s) {
    return s->pad_top > 0 || s->pad_left > 0 || weir_rows_under(s, s->out_height) > s->height ||
           weir_padded_row_floats(s) > image_row_floats(s);
}

/* The input under `rows` rows of windows. */
static weir_matrix input_under(const weir_conv_args *conv, int64_t image, int64_t first, int rows,
                               float *band) {
    const weir_sliding *s = &conv->shape;
    const float *x = conv->x + image * s->height * image_row_floats(s);
    const int64_t top = first * s->stride_down - s->pad_top;
    if (!is_padded(s)) return (weir_matrix){x + top * image_row_floats(s), image_row_floats(s), 1};
    band_fill(band, s, x, top, weir_rows_under(s, rows));
    return (weir_matrix){band, weir_padded_row_floats(s), 1};
}

static void convolve(const weir_conv_args *conv, const float *packed, weir_matrix input, int rows,
                     int width, float *y) {
    const weir_sliding *s = &conv->shape;
    const bool fused = weir_panel_applies(conv->activation);
    /* Along a dilated sequence, each of the window's cells is a run of its own. */
    const bool is_dilated = s->dilation_across > 1;
    const int runs = is_dilated ? s->window_width : s->window_height;
    const int64_t run_step =
        is_dilated ? (int64_t)s->dilation_across * s->channels : input.row_step;
    for (int64_t filter = 0; filter < conv->filters; filter += PANEL_COLUMNS) {
        weir_product panel = panel_at(conv, filter);
        panel.b = (weir_matrix){packed + filter * panel.depth, whole_vectors(panel.columns), 1};
        panel.rows = width;
        panel.depth = is_dilated ? s->channels : weir_run_floats(s);
        panel.bias = conv->bias ? conv->bias + filter : NULL;
        if (fused) panel.activation = conv->activation;
        for (int64_t row = 0; row < rows; row++) {
            panel.a = (weir_matrix){input.at + row * s->stride_down * input.row_step,
                                    (int64_t)s->stride_across * s->channels, 1};
            panel.c = y + row * s->out_width * conv->filters + filter;
            weir_panel_multiply_runs(&panel, runs, run_step);
        }
    }
    if (!fused)
        weir_product_finish(&(weir_product){rows * s->out_width, conv->filters,
                                            .activation = conv->activation, .c = y,
                                            .c_row_step = conv->filters});
}

bool weir_run_conv_direct(const weir_cpu_task *task, weir_task_part part) {
    const weir_conv_task *t = &task->conv;
    const weir_conv_args *conv = &t->conv;
    const weir_sliding *s = &conv->shape;
    const weir_direct_room room = weir_direct_room_for(t);
    const weir_span share = rows_of(task, part, s->rows, s->out_height);
    pack_kernel(conv, part.room + room.kernel);
    for (int64_t row = share.first, rows; row < share.end; row += rows) {
        int64_t image = row / s->out_height, first = row % s->out_height;
        rows = WEIR_MIN(t->band_rows, WEIR_MIN(share.end - row, s->out_height - first));
        weir_matrix input = input_under(conv, image, first, (int)rows, part.room + room.band);
        convolve(conv, part.room + room.kernel, input, (int)rows, s->out_width,
                 conv->y + row * s->out_width * conv->filters);
    }
    return true;
}

/* Adds the share of `rows` rows of `width` windows to `dkernel`, one row of the window at a time.
 * The depth of each product runs along the windows. */
static void add_dkernel(const weir_conv_args *conv, weir_matrix input, const float *dy, int rows,
                        int width, float *dkernel, float *packed) {
    const weir_sliding *s = &conv->shape;
    for (int64_t filter = 0; filter < conv->filters; filter += PANEL_COLUMNS) {
        weir_product panel = panel_at(conv, filter);
        panel.b.at = dy + filter;
        panel.depth = rows * width;
        if (panel.columns % LANES != 0 || panel.columns < conv->filters)
            weir_panel_pack(&panel, packed);
        panel.rows = weir_run_floats(s);
        panel.depth = width;
        panel.accumulates = true;
        for (int64_t run = 0; run < s->window_height; run++) {
            panel.a = (weir_matrix){input.at + run * input.row_step, 1,
                                    (int64_t)s->stride_across * s->channels};
            panel.c = dkernel + run * panel.rows * conv->filters + filter;
            weir_panel_multiply_runs(&panel, rows, s->stride_down * input.row_step);
        }
    }
}

/* Each part sums all of dkernel over some rows, in its room. A band has a panel's depth of windows
 * or fewer, unless it is one row. */
bool weir_run_conv_dkernel_direct(const weir_cpu_task *task, weir_task_part part) {
    const weir_conv_task *t = &task->conv;
    const weir_conv_args *conv = &t->conv;
    const weir_sliding *s = &conv->shape;
    const weir_direct_room room = weir_direct_room_for(t);
    const weir_span share = rows_of(task, part, s->rows, s->out_height);
    floats_clear(part.room + room.kernel, weir_kernel_floats(conv));
    for (int64_t row = share.first, rows; row < share.end; row += rows) {
        int64_t image = row / s->out_height, first = row % s->out_height;
        rows = WEIR_MIN(t->band_rows, WEIR_MIN(share.end - row, s->out_height - first));
        weir_matrix input = input_under(conv, image, first, (int)rows, part.room + room.band);
        for (int64_t left = 0; left < s->out_width; left += WEIR_PANEL_DEPTH)
            add_dkernel(conv, weir_matrix_from(input, 0, left * s->stride_across * s->channels),
                        conv->dy + (row * s->out_width + left) * conv->filters, (int)rows,
                        (int)WEIR_MIN(WEIR_PANEL_DEPTH, s->out_width - left),
                        part.room + room.kernel, part.scratch->panel);
    }
    return true;
}

bool weir_run_conv_pooled(const weir_cpu_task *task, weir_task_part part) {
    const weir_conv_task *t = &task->conv;
    const weir_sliding *p = &t->pool.shape;
    const weir_direct_room room = weir_direct_room_for(t);
    const weir_span share = rows_of(task, part, p->rows, p->out_height);
    const int pooled_width = WEIR_MIN(p->width, (int)(weir_padded_row_floats(p) / p->channels));
    float *unpooled = part.room + room.unpooled;
    pack_kernel(&t->conv, part.room + room.kernel);
    for (int64_t row = share.first; row < share.end; row++) {
        weir_span under = weir_pool_rows(p, row);
        int rows = (int)(under.end - under.first);
        weir_matrix input =
            input_under(&t->conv, row / p->out_height, under.first, rows, part.room + room.band);
        convolve(&t->conv, part.room + room.kernel, input, rows, pooled_width, unpooled);
        weir_pool_row(&t->pool, row, unpooled);
    }
    return true;
}
