/* Convolution by Winograd's F(4, 3) along the rows, for windows three wide and a stride of one.
 * Four windows of a row are a quad. At each point there is a matrix product, as in patches.c, whose
 * depth runs through the window's rows and the channels. Nothing is transformed but a cached block
 * at a time. */
#include "kernels/cpu/vector/winograd.h"

enum {
    SIDE = WEIR_WINOGRAD_SIDE,
    FILTERS = WEIR_WINOGRAD_FILTERS,
    CELLS_STEP = WEIR_WINOGRAD_CELLS_STEP,
};

typedef struct workshop {
    planes cells; /* (quads, depth) */
    planes panel; /* (depth, columns) of the kernel, or (quads, columns) of dy. */
    planes sums;  /* (quads, filters) of y, or (depth, filters) of dkernel. */
} workshop;

static const float zeros[SIDE];

INLINE points load_at(planes from, int64_t row, int64_t column, int lanes) {
    return load_points(place_in(from, row, column), from.plane_step, POINTS, lanes);
}

INLINE void store_at(planes to, int64_t row, int64_t column, points p) {
    store_points(place_in(to, row, column), to.plane_step, p, POINTS, LANES);
}

INLINE points gather(const float *const *cells, int64_t at, int lanes) {
    points d;
    UNROLL for (int i = 0; i < POINTS; i++) d.at[i] = vec_load(cells[i] + at, lanes);
    return d;
}

INLINE void store_taps(points g, float *first, int64_t tap_step, bool accumulates, int lanes) {
    UNROLL for (int i = 0; i < TAPS; i++) {
        float *tap = first + i * tap_step;
        vec_store(tap, accumulates ? g.at[i] + vec_load(tap, lanes) : g.at[i], lanes);
    }
}

static workshop workshop_in(float *room) {
    const weir_quads_room r = weir_quads_room_for();
    return (workshop){{room + r.cells, CELLS_STEP, r.cells_plane},
                      {room + r.panel, PANEL_COLUMNS, r.panel_plane},
                      {room + r.sums, FILTERS, r.sums_plane}};
}

/* Where a quad lies. Quads are numbered through the whole batch. */
typedef struct quad {
    int image, row, column;
    int phase; /* Among the quads of its stretch. */
} quad;

static int quads_across(const weir_sliding *s) {
    return count_quads_along(s->out_width, s->dilation_across);
}
static int64_t count_quads(const weir_sliding *s) {
    return (int64_t)s->rows * s->out_height * quads_across(s);
}

static quad quad_at(const weir_sliding *s, int64_t number) {
    const int64_t row = number / quads_across(s);
    const int across = (int)(number % quads_across(s));
    return (quad){(int)(row / s->out_height), (int)(row % s->out_height),
                  first_of_quad(across, s->dilation_across), across % s->dilation_across};
}

INLINE quad next_quad(const weir_sliding *s, quad q) {
    q.column++, q.phase++;
    if (q.phase == s->dilation_across) q.column += (QUAD - 1) * q.phase, q.phase = 0;
    if (q.column < s->out_width) return q;
    return q.row + 1 < s->out_height ? (quad){q.image, q.row + 1, 0} : (quad){q.image + 1, 0, 0};
}

INLINE int64_t first_window(const weir_sliding *s, quad q) {
    return ((int64_t)q.image * s->out_height + q.row) * s->out_width + q.column;
}
INLINE int count_windows(const weir_sliding *s, quad q) {
    return count_before(s->out_width, q.column, s->dilation_across, QUAD);
}

/* The channels of `depth` that are in the same row of the window as its element `at`. */
INLINE weir_span channels_from(const weir_sliding *s, weir_span depth, int64_t at) {
    const int64_t first = at % s->channels;
    return (weir_span){first, WEIR_MIN(s->channels, first + depth.end - at)};
}

/* It stores whole vectors, and goes from left to right over what those spill. */
static void fill_cells(const weir_conv_args *conv, weir_span quads, weir_span depth, planes to) {
    const weir_sliding s = conv->shape;
    for (int64_t done = depth.first, count; done < depth.end; done += count) {
        const weir_span channels = channels_from(&s, depth, done);
        const int window_row = (int)(done / s.channels);
        count = span_length(channels);
        quad q = quad_at(&s, quads.first);
        for (int64_t i = 0; i < span_length(quads); i++, q = next_quad(&s, q)) {
            const int row = q.row - s.pad_top + window_row * s.dilation_down,
                      left = q.column - s.pad_left;
            const int64_t corner =
                (((int64_t)q.image * s.height + row) * s.width + left) * s.channels +
                channels.first;
            const float *cells[POINTS];
            UNROLL for (int c = 0; c < POINTS; c++) {
                const int right = c * s.dilation_across;
                const bool inside =
                    row >= 0 && row < s.height && left + right >= 0 && left + right < s.width;
                cells[c] = inside ? conv->x + (corner + (int64_t)right * s.channels) : zeros;
            }
            EACH_VECTOR(
                0, count,
                store_at(to, i, done - depth.first + at, of_cells(gather(cells, at, lanes))));
        }
    }
}

static void fill_taps(const weir_conv_args *conv, bool turned, weir_span depth, weir_span filters,
                      planes to) {
    const weir_sliding *s = &conv->shape;
    const int64_t tap_floats = (int64_t)s->channels * conv->filters;
    const int columns = span_length(filters);
    for (int64_t done = depth.first, count; done < depth.end; done += count) {
        const weir_span channels = channels_from(s, depth, done);
        const int64_t window_row = done / s->channels, first_row = done - depth.first;
        count = span_length(channels);
        planes taps = {(float *)conv->kernel + window_row * TAPS * tap_floats +
                           channels.first * conv->filters + filters.first,
                       conv->filters, tap_floats};
        if (turned) {
            const float *last = conv->kernel +
                                ((s->window_height - window_row) * TAPS - 1) * tap_floats +
                                filters.first * s->channels + channels.first;
            taps = (planes){to.at + first_row * to.row_step, to.row_step, to.plane_step};
            for (int tap = 0; tap < TAPS; tap++)
                weir_transpose(taps.at + tap * taps.plane_step, taps.row_step,
                               last - tap * tap_floats, s->channels, (int)count, columns);
        }
        for (int64_t i = 0; i < count; i++)
            EACH_VECTOR(0, columns,
                        store_at(to, first_row + i, at,
                                 of_taps(load_points(place_in(taps, i, at), taps.plane_step, TAPS,
                                                     lanes))));
    }
}

static void fill_gradients(const weir_conv_args *conv, weir_span quads, weir_span filters,
                           planes to) {
    const weir_sliding s = conv->shape;
    quad q = quad_at(&s, quads.first);
    for (int64_t i = 0; i < span_length(quads); i++, q = next_quad(&s, q)) {
        const float *dy = conv->dy + first_window(&s, q) * conv->filters + filters.first;
        const int64_t step = (int64_t)s.dilation_across * conv->filters;
        const int count = count_windows(&s, q);
        EACH_VECTOR(0, span_length(filters),
                    store_at(to, i, at, of_windows(load_points(dy + at, step, count, lanes))));
    }
}

/* `product` has all but its operands. `column` is the panel's within the sums. */
static void multiply_points(const workshop *w, weir_product product, bool by_columns,
                            int64_t column) {
    for (int point = 0; point < POINTS; point++) {
        const weir_matrix cells = {w->cells.at + point * w->cells.plane_step, w->cells.row_step, 1};
        product.a = by_columns ? weir_matrix_transposed(cells) : cells;
        product.b = (weir_matrix){w->panel.at + point * w->panel.plane_step, w->panel.row_step, 1};
        product.c = w->sums.at + point * w->sums.plane_step + column;
        product.c_row_step = w->sums.row_step;
        weir_panel_multiply(&product);
    }
}

static void empty_windows(const weir_conv_args *conv, bool turned, weir_span quads,
                          weir_span filters, planes sums) {
    const weir_sliding s = conv->shape;
    quad q = quad_at(&s, quads.first);
    for (int64_t i = 0; i < span_length(quads); i++, q = next_quad(&s, q)) {
        const weir_product y = {count_windows(&s, q),
                                span_length(filters),
                                .activation = conv->activation,
                                .bias = conv->bias ? conv->bias + filters.first : NULL,
                                .c = conv->y + first_window(&s, q) * conv->filters + filters.first,
                                .c_row_step = (int64_t)s.dilation_across * conv->filters};
        unsigned fed = turned ? WHOLE_QUAD : 0;
        for (int k = 0; k < s.window_height && fed != WHOLE_QUAD; k++)
            fed |= windows_fed(conv, q.image, q.row - s.pad_top + k * s.dilation_down, q.column);
        EACH_VECTOR(0, y.columns,
                    store_points(y.c + at, y.c_row_step,
                                 only_fed(to_windows(load_at(sums, i, at, lanes)), fed),
                                 WEIR_MIN(QUAD, y.rows), lanes));
        weir_product_finish(&y);
    }
}

static void empty_taps(const weir_conv_args *conv, weir_span depth, weir_span filters,
                       planes sums) {
    const int channels = conv->shape.channels;
    const int64_t tap_floats = (int64_t)channels * conv->filters;
    for (int64_t i = depth.first; i < depth.end; i++) {
        float *first = conv->dkernel + i / channels * TAPS * tap_floats +
                       i % channels * conv->filters + filters.first;
        EACH_VECTOR(0, span_length(filters),
                    store_taps(to_taps(load_at(sums, i - depth.first, at, lanes)), first + at,
                               tap_floats, conv->accumulates, lanes));
    }
}

static weir_span whole_depth(const weir_sliding *s) {
    return (weir_span){0, (int64_t)s->window_height * s->channels};
}

static void convolve(const weir_conv_args *conv, bool turned, const weir_cpu_task *task,
                     weir_task_part part) {
    const workshop w = workshop_in(part.room);
    const weir_span own = weir_share(count_quads(&conv->shape), 1, part.index, task->parts);
    const weir_span all_filters = {0, conv->filters}, all_depth = whole_depth(&conv->shape);
    EACH_PIECE(quads, own, SIDE, TILE_ROWS_UNIT)
    EACH_PIECE(filters, all_filters, FILTERS, PANEL_COLUMNS) {
        EACH_PIECE(depth, all_depth, SIDE, WEIR_LINE_FLOATS) {
            fill_cells(conv, quads, depth, w.cells);
            EACH_PIECE(columns, filters, PANEL_COLUMNS, PANEL_COLUMNS) {
                fill_taps(conv, turned, depth, columns, w.panel);
                multiply_points(&w,
                                (weir_product){span_length(quads), span_length(columns),
                                               span_length(depth), .accumulates = depth.first > 0},
                                false, columns.first - filters.first);
            }
        }
        empty_windows(conv, turned, quads, filters, w.sums);
    }
}

bool weir_run_conv_quads(const weir_cpu_task *task, weir_task_part part) {
    convolve(&task->conv.conv, false, task, part);
    return true;
}

bool weir_run_conv_dx_quads(const weir_cpu_task *task, weir_task_part part) {
    const weir_conv_args back = turned_back(&task->conv.conv);
    convolve(&back, true, task, part);
    return true;
}

/* Each part sums some rows of dkernel over all the quads. */
bool weir_run_conv_dkernel_quads(const weir_cpu_task *task, weir_task_part part) {
    const weir_conv_args *conv = &task->conv.conv;
    const workshop w = workshop_in(part.room);
    const weir_span own = lines_of(task, part, whole_depth(&conv->shape).end);
    const weir_span all_filters = {0, conv->filters}, all_quads = {0, count_quads(&conv->shape)};
    EACH_PIECE(depth, own, SIDE, WEIR_LINE_FLOATS)
    EACH_PIECE(filters, all_filters, FILTERS, PANEL_COLUMNS) {
        EACH_PIECE(quads, all_quads, SIDE, 1) {
            fill_cells(conv, quads, depth, w.cells);
            EACH_PIECE(columns, filters, PANEL_COLUMNS, PANEL_COLUMNS) {
                fill_gradients(conv, quads, columns, w.panel);
                multiply_points(&w,
                                (weir_product){span_length(depth), span_length(columns),
                                               span_length(quads), .accumulates = quads.first > 0},
                                true, columns.first - filters.first);
            }
        }
        empty_taps(conv, depth, filters, w.sums);
    }
    return true;
}
