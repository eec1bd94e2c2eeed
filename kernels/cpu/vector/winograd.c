/* Convolution by Winograd's F(4, 3) along the rows, for windows three wide and a stride of one.
 * Four neighbouring windows, a quad, take six products where they would take twelve: the six cells
 * under them and the kernel's three taps are each evaluated at six points, multiplied point by
 * point, and interpolated. At each point that is a matrix product, as in patches.c, whose depth
 * runs through the window's rows and the channels. Nothing is transformed but a cached block at a
 * time. */
#include "kernels/cpu/vector/band.h"

enum {
    POINTS = WEIR_WINOGRAD_POINTS,
    QUAD = WEIR_WINOGRAD_WINDOWS,
    TAPS = WEIR_WINOGRAD_TAPS,
    SIDE = WEIR_WINOGRAD_SIDE,
    FILTERS = WEIR_WINOGRAD_FILTERS,
    CELLS_STEP = WEIR_WINOGRAD_CELLS_STEP,
};

/* The points are 0, +-NEAR, +-FAR and infinity. These round a third as much as the usual 1 and 2.
 */
#define NEAR 0.625F
#define FAR 1.5F
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)
/* The reciprocal, at each point, of its distances from the other finite ones. */
#define ZERO_WEIGHT (1 / (NEAR2 * FAR2))
#define NEAR_WEIGHT (1 / (2 * NEAR2 * (NEAR2 - FAR2)))
#define FAR_WEIGHT (1 / (2 * FAR2 * (FAR2 - NEAR2)))

typedef struct points {
    vec at[POINTS];
} points;

/* A matrix for each point. */
typedef struct planes {
    float *at;
    int64_t row_step, plane_step;
} planes;

typedef struct workshop {
    planes cells; /* (quads, depth) */
    planes panel; /* (depth, columns) of the kernel, or (quads, columns) of dy. */
    planes sums;  /* (quads, filters) of y, or (depth, filters) of dkernel. */
} workshop;

static const float zeros[SIDE];

INLINE points load_points(planes from, int64_t row, int64_t column, int lanes) {
    points p;
    const float *first = from.at + row * from.row_step + column;
    UNROLL for (int i = 0; i < POINTS; i++) p.at[i] = vec_load(first + i * from.plane_step, lanes);
    return p;
}

INLINE void store_points(planes to, int64_t row, int64_t column, points p) {
    float *first = to.at + row * to.row_step + column;
    UNROLL for (int i = 0; i < POINTS; i++) vec_store(first + i * to.plane_step, p.at[i], LANES);
}

INLINE points mirrored(vec zero, vec near_even, vec near_odd, vec far_even, vec far_odd,
                       vec infinity) {
    return (points){{zero, near_even + near_odd, near_even - near_odd, far_even + far_odd,
                     far_even - far_odd, infinity}};
}

INLINE points of_cells(const float *const *cells, int64_t at, int lanes) {
    vec d[POINTS];
    UNROLL for (int i = 0; i < POINTS; i++) d[i] = vec_load(cells[i] + at, lanes);
    return mirrored(NEAR2 * FAR2 * d[0] - (NEAR2 + FAR2) * d[2] + d[4], d[4] - FAR2 * d[2],
                    NEAR * (d[3] - FAR2 * d[1]), d[4] - NEAR2 * d[2], FAR * (d[3] - NEAR2 * d[1]),
                    NEAR2 * FAR2 * d[1] - (NEAR2 + FAR2) * d[3] + d[5]);
}

INLINE points of_taps(const float *first, int64_t tap_step, int lanes) {
    vec g[TAPS];
    UNROLL for (int i = 0; i < TAPS; i++) g[i] = vec_load(first + i * tap_step, lanes);
    return mirrored(ZERO_WEIGHT * g[0], NEAR_WEIGHT * (g[0] + NEAR2 * g[2]),
                    NEAR_WEIGHT * NEAR * g[1], FAR_WEIGHT * (g[0] + FAR2 * g[2]),
                    FAR_WEIGHT * FAR * g[1], g[2]);
}

/* Of `count` windows' gradients; the others are beyond the row's end. */
INLINE points of_windows(const float *first, int64_t step, int count, int lanes) {
    vec e[QUAD];
    UNROLL for (int i = 0; i < QUAD; i++) e[i] =
        i < count ? vec_load(first + i * step, lanes) : (vec){0};
    return mirrored(e[0], e[0] + NEAR2 * e[2], NEAR * (e[1] + NEAR2 * e[3]), e[0] + FAR2 * e[2],
                    FAR * (e[1] + FAR2 * e[3]), e[3]);
}

INLINE void to_windows(points m, float *first, int64_t step, int count, int lanes) {
    const vec near_even = m.at[1] + m.at[2], near_odd = NEAR * (m.at[1] - m.at[2]);
    const vec far_even = m.at[3] + m.at[4], far_odd = FAR * (m.at[3] - m.at[4]);
    const vec y[QUAD] = {m.at[0] + near_even + far_even, near_odd + far_odd,
                         NEAR2 * near_even + FAR2 * far_even,
                         NEAR2 * near_odd + FAR2 * far_odd + m.at[5]};
    UNROLL for (int i = 0; i < QUAD; i++) if (i < count) vec_store(first + i * step, y[i], lanes);
}

INLINE void to_taps(points m, float *first, int64_t tap_step, bool accumulates, int lanes) {
    const vec near_even = NEAR_WEIGHT * (m.at[1] + m.at[2]),
              far_even = FAR_WEIGHT * (m.at[3] + m.at[4]);
    const vec g[TAPS] = {ZERO_WEIGHT * m.at[0] + near_even + far_even,
                         NEAR_WEIGHT * NEAR * (m.at[1] - m.at[2]) +
                             FAR_WEIGHT * FAR * (m.at[3] - m.at[4]),
                         NEAR2 * near_even + FAR2 * far_even + m.at[5]};
    UNROLL for (int i = 0; i < TAPS; i++) {
        float *tap = first + i * tap_step;
        vec_store(tap, accumulates ? g[i] + vec_load(tap, lanes) : g[i], lanes);
    }
}

static workshop workshop_in(float *room) {
    const weir_winograd_room r = weir_winograd_room_for();
    return (workshop){{room + r.cells, CELLS_STEP, r.cells_plane},
                      {room + r.panel, PANEL_COLUMNS, r.panel_plane},
                      {room + r.sums, FILTERS, r.sums_plane}};
}

/* Where a quad lies. Quads are numbered through the whole batch. */
typedef struct quad {
    int image, row, column;
} quad;

static int quads_across(const weir_sliding *s) { return (int)weir_divide_up(s->out_width, QUAD); }
static int64_t count_quads(const weir_sliding *s) {
    return (int64_t)s->rows * s->out_height * quads_across(s);
}

static quad quad_at(const weir_sliding *s, int64_t number) {
    const int64_t row = number / quads_across(s);
    return (quad){(int)(row / s->out_height), (int)(row % s->out_height),
                  (int)(number % quads_across(s)) * QUAD};
}

INLINE quad next_quad(const weir_sliding *s, quad q) {
    if (q.column + QUAD < s->out_width) return (quad){q.image, q.row, q.column + QUAD};
    return q.row + 1 < s->out_height ? (quad){q.image, q.row + 1, 0} : (quad){q.image + 1, 0, 0};
}

INLINE int64_t first_window(const weir_sliding *s, quad q) {
    return ((int64_t)q.image * s->out_height + q.row) * s->out_width + q.column;
}
INLINE int count_windows(const weir_sliding *s, quad q) {
    return WEIR_MIN(QUAD, s->out_width - q.column);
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
            const int row = q.row - s.pad_top + window_row, left = q.column - s.pad_left;
            const int64_t corner =
                (((int64_t)q.image * s.height + row) * s.width + left) * s.channels +
                channels.first;
            const float *cells[POINTS];
            UNROLL for (int c = 0; c < POINTS; c++) {
                const bool inside =
                    row >= 0 && row < s.height && left + c >= 0 && left + c < s.width;
                cells[c] = inside ? conv->x + (corner + (int64_t)c * s.channels) : zeros;
            }
            EACH_VECTOR(0, count,
                        store_points(to, i, done - depth.first + at, of_cells(cells, at, lanes)));
        }
    }
}

/* With `turned`, the kernel is that of the convolution whose input's gradient this one is: upside
 * down, mirrored, and with channels and filters changing places. */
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
            EACH_VECTOR(
                0, columns,
                store_points(to, first_row + i, at,
                             of_taps(taps.at + i * taps.row_step + at, taps.plane_step, lanes)));
    }
}

static void fill_gradients(const weir_conv_args *conv, weir_span quads, weir_span filters,
                           planes to) {
    const weir_sliding s = conv->shape;
    quad q = quad_at(&s, quads.first);
    for (int64_t i = 0; i < span_length(quads); i++, q = next_quad(&s, q)) {
        const float *dy = conv->dy + first_window(&s, q) * conv->filters + filters.first;
        EACH_VECTOR(0, span_length(filters),
                    store_points(to, i, at,
                                 of_windows(dy + at, conv->filters, count_windows(&s, q), lanes)));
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

static void empty_windows(const weir_conv_args *conv, weir_span quads, weir_span filters,
                          planes sums) {
    const weir_sliding s = conv->shape;
    quad q = quad_at(&s, quads.first);
    for (int64_t i = 0; i < span_length(quads); i++, q = next_quad(&s, q)) {
        const weir_product y = {count_windows(&s, q),
                                span_length(filters),
                                .activation = conv->activation,
                                .bias = conv->bias ? conv->bias + filters.first : NULL,
                                .c = conv->y + first_window(&s, q) * conv->filters + filters.first,
                                .c_row_step = conv->filters};
        EACH_VECTOR(
            0, y.columns,
            to_windows(load_points(sums, i, at, lanes), y.c + at, y.c_row_step, y.rows, lanes));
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
                    to_taps(load_points(sums, i - depth.first, at, lanes), first + at, tap_floats,
                            conv->accumulates, lanes));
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
        empty_windows(conv, quads, filters, w.sums);
    }
}

bool weir_run_conv_winograd(const weir_cpu_task *task, weir_task_part part) {
    convolve(&task->conv.conv, false, task, part);
    return true;
}

bool weir_run_conv_dx_winograd(const weir_cpu_task *task, weir_task_part part) {
    const weir_conv_args *conv = &task->conv.conv;
    const weir_sliding *s = &conv->shape;
    const weir_conv_args back = {{s->rows, s->out_height, s->out_width, conv->filters,
                                  s->window_height, TAPS, 1, 1, s->window_height - 1 - s->pad_top,
                                  TAPS - 1 - s->pad_left, s->height, s->width, 1, 1},
                                 s->channels,
                                 conv->activation,
                                 .groups = 1,
                                 .x = conv->dy,
                                 .kernel = conv->kernel,
                                 .bias = conv->bias,
                                 .y = conv->dx};
    convolve(&back, true, task, part);
    return true;
}

/* Each part sums some rows of dkernel over all the quads. */
bool weir_run_conv_dkernel_winograd(const weir_cpu_task *task, weir_task_part part) {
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
