/* Convolution by Winograd's F(4, 3) both down and across, for windows of three by three and a
 * stride of one. A square of four by four windows takes 36 products where it would take 144. At
 * each of the 36 points there is a matrix product of cells (squares, channels), taps (channels,
 * filters) and windows (squares, filters). Nothing is transformed but a cached block at a time. */
#include "kernels/cpu/vector/winograd.h"

enum { PLANE = WEIR_SQUARES_PLANE, TAP_COUNT = TAPS * TAPS };

typedef struct workshop {
    weir_squares_room room;
    planes cells, taps, windows;
} workshop;

static workshop workshop_in(const weir_conv_task *t, float *room) {
    const weir_squares_room r = weir_squares_room_for(t);
    return (workshop){r,
                      {room + r.cells, r.channels, PLANE},
                      {room + r.taps, r.filters, PLANE},
                      {room + r.windows, r.filters, PLANE}};
}

/* Vectors that lie in rows and columns, of which only some are there. */
typedef struct lattice {
    float *origin;
    int64_t corner, down, across; /* The corner may be one that is not there. */
    uint64_t there;               /* A bit for each, and a byte for each row. */
} lattice;

INLINE uint64_t bits_for(weir_span rows, weir_span columns) {
    const uint64_t each_row = ((1UL << 8 * rows.end) - (1UL << 8 * rows.first)) & 0x010101010101UL;
    return each_row * ((1UL << columns.end) - (1UL << columns.first));
}

INLINE uint64_t all_of(int side) { return bits_for((weir_span){0, side}, (weir_span){0, side}); }
INLINE bool has(lattice l, int row, int column) { return l.there >> (8 * row + column) & 1; }

INLINE lattice whole_lattice(float *corner, int64_t down, int64_t across, int side) {
    return (lattice){corner, 0, down, across, all_of(side)};
}

INLINE lattice points_at(planes p, int64_t row) {
    return whole_lattice(place_in(p, row, 0), (int64_t)POINTS * PLANE, PLANE, POINTS);
}

/* Unless the step is a constant, the compiler would work out a whole lattice's addresses ahead and
 * keep them on the stack, which takes as long as the transform. */
INLINE int64_t step_on(int64_t place, int64_t step) {
    place += step;
    if (!__builtin_constant_p(step)) __asm__ volatile("" : "+r"(place));
    return place;
}

/* Evaluates `body` down each column in turn. It sees `i`, `j` and the `place` of that vector. */
#define EACH_PLACE(l, at, side, body)                                                              \
    do {                                                                                           \
        int64_t top = (l).corner + (at);                                                           \
        UNROLL for (int j = 0; j < (side); j++, top = step_on(top, (l).across)) {                  \
            int64_t place = top;                                                                   \
            UNROLL for (int i = 0; i < (side); i++, place = step_on(place, (l).down)) { body }     \
        }                                                                                          \
    } while (0)

typedef enum transform { OF_CELLS, OF_TAPS, OF_WINDOWS, TO_WINDOWS, TO_TAPS } transform;

INLINE int side_before(transform kind) {
    return kind == OF_TAPS ? TAPS : kind == OF_WINDOWS ? QUAD : POINTS;
}

INLINE int side_after(transform kind) {
    return kind == TO_TAPS ? TAPS : kind == TO_WINDOWS ? QUAD : POINTS;
}

INLINE points apply(transform kind, points p) {
    switch (kind) {
    case OF_CELLS: return of_cells(p);
    case OF_TAPS: return of_taps(p);
    case OF_WINDOWS: return of_windows(p);
    case TO_WINDOWS: return to_windows(p);
    default: return to_taps(p);
    }
}

/* Goes down each column as soon as that is loaded. What is not there counts as zeros. */
INLINE void transform_columns(transform kind, lattice from, int64_t at, int lanes, points *rows) {
    static const float zeros[LANES];
    points column = {0};
    EACH_PLACE(from, at, side_before(kind), {
        column.at[i] = vec_load(has(from, i, j) ? from.origin + place : zeros, lanes);
        if (i < side_before(kind) - 1) continue;
        column = apply(kind, column);
        UNROLL for (int k = 0; k < side_after(kind); k++) rows[k].at[j] = column.at[k];
    });
}

INLINE void evaluate_vector(transform kind, lattice from, lattice to, int64_t at, int lanes) {
    points rows[POINTS] = {0};
    transform_columns(kind, from, at, lanes, rows);
    UNROLL for (int i = 0; i < POINTS; i++)
        store_points(to.origin + i * to.down + at, to.across, apply(kind, rows[i]), POINTS, LANES);
}

/* To the points, for `count` channels or filters. */
INLINE void evaluate(transform kind, lattice from, lattice to, int count) {
    const lattice whole = {from.origin, from.corner, from.down, from.across,
                           all_of(side_before(kind))};
    if (from.there == whole.there)
        EACH_VECTOR(0, count, evaluate_vector(kind, whole, to, at, lanes));
    else
        EACH_VECTOR(0, count, evaluate_vector(kind, from, to, at, lanes));
}

/* Where a square's first window lies. Squares are numbered through the whole batch. */
typedef struct square {
    int image, row, column;
    int phase; /* Among the squares of its stretch of the row. */
    int64_t number;
} square;

static int64_t count_squares(const weir_sliding *s) {
    return (int64_t)s->rows * count_quads_along(s->out_height, s->dilation_down) *
           count_quads_along(s->out_width, s->dilation_across);
}

static square square_at(const weir_sliding *s, int64_t number) {
    const int down = count_quads_along(s->out_height, s->dilation_down);
    const int across = count_quads_along(s->out_width, s->dilation_across);
    const int row = (int)(number / across), column = (int)(number % across);
    return (square){row / down, first_of_quad(row % down, s->dilation_down),
                    first_of_quad(column, s->dilation_across), column % s->dilation_across, number};
}

INLINE square next_square(const weir_sliding *s, square q) {
    q.column++, q.phase++, q.number++;
    if (q.phase == s->dilation_across) q.column += (QUAD - 1) * q.phase, q.phase = 0;
    return q.column < s->out_width ? q : square_at(s, q.number);
}

#define EACH_SQUARE(q, s, squares)                                                                 \
    for (square q = square_at(s, (squares).first); (q).number < (squares).end;                     \
         (q) = next_square(s, q))

INLINE weir_span within(int size, int first, int dilation, int side) {
    return (weir_span){first < 0 ? count_before(0, first, dilation, side) : 0,
                       count_before(size, first, dilation, side)};
}

/* Of images of this size, from (top, left) of one on, as far apart as the taps. */
INLINE lattice lattice_in(const weir_sliding *s, const float *images, int height, int width,
                          int64_t depth, square corner, int side) {
    const int top = corner.row, left = corner.column;
    return (lattice){(float *)images,
                     (((int64_t)corner.image * height + top) * width + left) * depth,
                     depth * width * s->dilation_down, depth * s->dilation_across,
                     bits_for(within(height, top, s->dilation_down, side),
                              within(width, left, s->dilation_across, side))};
}

INLINE lattice cells_of(const weir_sliding *s, const float *x, square q) {
    q.row -= s->pad_top, q.column -= s->pad_left;
    return lattice_in(s, x, s->height, s->width, s->channels, q, POINTS);
}

INLINE lattice windows_of(const weir_conv_args *conv, const float *y, square q) {
    const weir_sliding *s = &conv->shape;
    return lattice_in(s, y, s->out_height, s->out_width, conv->filters, q, QUAD);
}

static lattice taps_of(const weir_conv_args *conv, const float *kernel, int64_t channel) {
    const int64_t tap_floats = (int64_t)conv->shape.channels * conv->filters;
    return whole_lattice((float *)kernel + channel * conv->filters, TAPS * tap_floats, tap_floats,
                         TAPS);
}

static void fill_cells(const weir_conv_args *conv, weir_span squares, weir_span channels,
                       planes to) {
    const weir_sliding s = conv->shape;
    EACH_SQUARE(q, &s, squares)
    evaluate(OF_CELLS, cells_of(&s, conv->x + channels.first, q),
             points_at(to, q.number - squares.first), span_length(channels));
}

static void fill_windows(const weir_conv_args *conv, weir_span squares, weir_span filters,
                         planes to) {
    const weir_conv_args c = *conv;
    EACH_SQUARE(q, &c.shape, squares)
    evaluate(OF_WINDOWS, windows_of(&c, c.dy + filters.first, q),
             points_at(to, q.number - squares.first), span_length(filters));
}

/* A turned kernel's taps are first transposed into the first planes. */
static void fill_taps(const weir_conv_args *conv, bool turned, weir_span channels,
                      weir_span filters, planes to) {
    const int64_t tap_floats = (int64_t)conv->shape.channels * conv->filters;
    for (int64_t tap = 0; turned && tap < TAP_COUNT; tap++)
        weir_transpose(to.at + tap * PLANE, to.row_step,
                       conv->kernel + (TAP_COUNT - 1 - tap) * tap_floats +
                           filters.first * conv->shape.channels + channels.first,
                       conv->shape.channels, span_length(channels), span_length(filters));
    for (int i = 0; i < span_length(channels); i++)
        evaluate(OF_TAPS,
                 turned ? whole_lattice(place_in(to, i, 0), (int64_t)TAPS * PLANE, PLANE, TAPS)
                        : taps_of(conv, conv->kernel + filters.first, channels.first + i),
                 points_at(to, i), span_length(filters));
}

/* Part of the images that the next block of squares will need. With few channels, waiting for it
 * would take as long as all the arithmetic, so it is fetched during this block's products. */
typedef struct wanted {
    const float *images;
    weir_span floats;
} wanted;

/* The squares go through the images at an even pace, and reach a few rows ahead of it. */
static wanted wanted_after(const weir_sliding *s, weir_span squares, const float *images,
                           int height, int width, int depth) {
    const int64_t row_floats = (int64_t)width * depth, all = row_floats * height * s->rows;
    const int64_t pace = weir_divide_up(all, count_squares(s)) * span_length(squares);
    const int64_t first = (int64_t)((double)all / (double)count_squares(s) * (double)squares.end) +
                          POINTS * row_floats;
    return (wanted){images, {first, depth > WEIR_PANEL_COLUMNS ? 0 : WEIR_MIN(all, first + pace)}};
}

static void want_both(const weir_conv_args *conv, weir_span squares, const float *y, wanted *next) {
    const weir_sliding *s = &conv->shape;
    next[0] = wanted_after(s, squares, conv->x, s->height, s->width, s->channels);
    next[1] = wanted_after(s, squares, y, s->out_height, s->out_width, conv->filters);
}

INLINE void fetch_share(wanted w, int point) {
    const int64_t share = weir_whole_lines(span_length(w.floats) / WEIR_SQUARES_POINTS);
    const int64_t first = w.floats.first + point * share;
    for (int64_t at = first; at < WEIR_MIN(w.floats.end, first + share); at += WEIR_LINE_FLOATS)
        __builtin_prefetch(w.images + at, 0, 2);
}

/* c = a * b at each point, where `a` may be transposed. `product` has all but its operands. */
static void multiply_points(weir_product product, planes a, bool by_columns, planes b, planes c,
                            const wanted next[2]) {
    const int columns = product.columns;
    for (int point = 0; point < WEIR_SQUARES_POINTS; point++) {
        fetch_share(next[0], point), fetch_share(next[1], point);
        for (int column = 0; column < columns; column += PANEL_COLUMNS) {
            const weir_matrix cells = {a.at + point * a.plane_step, a.row_step, 1};
            product.columns = (int)whole_vectors(WEIR_MIN(PANEL_COLUMNS, columns - column));
            product.a = by_columns ? weir_matrix_transposed(cells) : cells;
            product.b = (weir_matrix){b.at + point * b.plane_step + column, b.row_step, 1};
            product.c = c.at + point * c.plane_step + column;
            product.c_row_step = c.row_step;
            weir_panel_multiply(&product);
        }
    }
}

INLINE void interpolate(transform kind, lattice from, int64_t at, points *rows) {
    transform_columns(kind, from, at, LANES, rows);
    UNROLL for (int i = 0; i < side_after(kind); i++) rows[i] = apply(kind, rows[i]);
}

/* As windows_fed, with a byte for each row of the square. */
INLINE uint64_t square_fed(const weir_conv_args *conv, square q) {
    const int top = q.row - conv->shape.pad_top, step = conv->shape.dilation_down;
    if ((windows_fed(conv, q.image, top + 2 * step, q.column) &
         windows_fed(conv, q.image, top + 3 * step, q.column)) == WHOLE_QUAD)
        return all_of(QUAD);
    uint64_t rows = 0;
    for (int i = 0; i < POINTS; i++)
        rows |= (uint64_t)windows_fed(conv, q.image, top + i * step, q.column) << 8 * i;
    return (rows | rows >> 8 | rows >> 16) & all_of(QUAD);
}

INLINE void empty_vector(lattice from, lattice to, const weir_product *finish, uint64_t fed,
                         int64_t at, int lanes) {
    const vec bias = finish->bias ? vec_load(finish->bias + at, lanes) : (vec){0};
    const vec least = vec_all(finish->activation == WEIR_ACTIVATION_RELU ? 0 : -INFINITY);
    points rows[POINTS] = {0};
    interpolate(TO_WINDOWS, from, at, rows);
    if (fed != all_of(QUAD))
        UNROLL for (int i = 0; i < QUAD; i++) rows[i] = only_fed(rows[i], (uint8_t)(fed >> 8 * i));
    EACH_PLACE(to, at, QUAD, {
        if (has(to, i, j))
            vec_store(to.origin + place, vec_at_least(rows[i].at[j] + bias, least), lanes);
    });
}

static void empty_windows(const weir_conv_args *conv, bool turned, weir_span squares,
                          weir_span filters, planes from) {
    const weir_conv_args c = *conv;
    const weir_product finish = {.columns = span_length(filters),
                                 .activation = c.activation,
                                 .bias = c.bias ? c.bias + filters.first : NULL};
    EACH_SQUARE(q, &c.shape, squares) {
        const lattice to = windows_of(&c, c.y + filters.first, q);
        const uint64_t fed = turned ? all_of(QUAD) : square_fed(&c, q);
        EACH_VECTOR(
            0, finish.columns,
            empty_vector(points_at(from, q.number - squares.first), to, &finish, fed, at, lanes));
        for (int i = 0; !weir_panel_applies(c.activation) && has(to, i, 0); i++)
            weir_product_finish(&(weir_product){
                __builtin_popcount((uint8_t)to.there), finish.columns, .activation = c.activation,
                .c = to.origin + to.corner + i * to.down, .c_row_step = to.across});
    }
}

INLINE void empty_tap_vector(lattice from, lattice to, bool accumulates, int64_t at, int lanes) {
    points rows[POINTS] = {0};
    interpolate(TO_TAPS, from, at, rows);
    EACH_PLACE(to, at, TAPS, {
        float *tap = to.origin + place;
        vec_store(tap, accumulates ? rows[i].at[j] + vec_load(tap, lanes) : rows[i].at[j], lanes);
    });
}

static void empty_taps(const weir_conv_args *conv, weir_span channels, weir_span filters,
                       planes from) {
    for (int i = 0; i < span_length(channels); i++) {
        const lattice to = taps_of(conv, conv->dkernel + filters.first, channels.first + i);
        EACH_VECTOR(0, span_length(filters),
                    empty_tap_vector(points_at(from, i), to, conv->accumulates, at, lanes));
    }
}

static weir_span block_of(int count, int size, int64_t block) {
    return (weir_span){block * size, WEIR_MIN(count, (block + 1) * size)};
}

/* The work is each block of filters for each square, and a part takes a stretch of that. */
static void convolve(const weir_conv_args *conv, bool turned, const weir_cpu_task *task,
                     weir_task_part part) {
    const workshop w = workshop_in(&(weir_conv_task){*conv}, part.room);
    const int64_t count = count_squares(&conv->shape);
    const weir_span all_channels = {0, conv->shape.channels};
    const weir_span work =
        part_rows(task, part, weir_divide_up(conv->filters, w.room.filters) * count);
    for (int64_t block = work.first / count; block * count < work.end; block++) {
        const weir_span filters = block_of(conv->filters, w.room.filters, block);
        const weir_span own = span_within((weir_span){0, count}, work.first - block * count,
                                          work.end - block * count);
        EACH_PIECE(squares, own, w.room.squares, 1) {
            EACH_PIECE(channels, all_channels, w.room.channels, WEIR_LINE_FLOATS) {
                if (squares.first == own.first || all_channels.end > w.room.channels)
                    fill_taps(conv, turned, channels, filters, w.taps);
                fill_cells(conv, squares, channels, w.cells);
                wanted next[2] = {0};
                if (channels.end == all_channels.end) want_both(conv, squares, conv->y, next);
                multiply_points((weir_product){span_length(squares), span_length(filters),
                                               span_length(channels),
                                               .adds_last = channels.first > 0},
                                w.cells, false, w.taps, w.windows, next);
            }
            empty_windows(conv, turned, squares, filters, w.windows);
        }
    }
}

bool weir_run_conv_squares(const weir_cpu_task *task, weir_task_part part) {
    convolve(&task->conv.conv, false, task, part);
    return true;
}

bool weir_run_conv_dx_squares(const weir_cpu_task *task, weir_task_part part) {
    const weir_conv_args back = turned_back(&task->conv.conv);
    convolve(&back, true, task, part);
    return true;
}

/* Unless they sum apart, each part sums some blocks of dkernel over all the squares. */
bool weir_run_conv_dkernel_squares(const weir_cpu_task *task, weir_task_part part) {
    weir_conv_args conv = task->conv.conv;
    const workshop w = workshop_in(&task->conv, part.room);
    const int64_t filter_blocks = weir_divide_up(conv.filters, w.room.filters);
    weir_span blocks = {0, weir_divide_up(conv.shape.channels, w.room.channels) * filter_blocks};
    weir_span own = {0, count_squares(&conv.shape)};
    if (task->conv.sums_apart) {
        own = part_rows(task, part, own.end);
        conv.dkernel = part.room + w.room.dkernel, conv.accumulates = true;
        floats_clear(conv.dkernel, weir_kernel_floats(&conv));
    } else {
        blocks = part_rows(task, part, blocks.end);
    }
    for (int64_t block = blocks.first; block < blocks.end && own.first < own.end; block++) {
        const weir_span channels =
            block_of(conv.shape.channels, w.room.channels, block / filter_blocks);
        const weir_span filters = block_of(conv.filters, w.room.filters, block % filter_blocks);
        EACH_PIECE(squares, own, w.room.squares, 1) {
            fill_cells(&conv, squares, channels, w.cells);
            fill_windows(&conv, squares, filters, w.windows);
            wanted next[2];
            want_both(&conv, squares, conv.dy, next);
            multiply_points((weir_product){span_length(channels), span_length(filters),
                                           span_length(squares),
                                           .adds_last = squares.first > own.first},
                            w.cells, true, w.windows, w.taps, next);
        }
        empty_taps(&conv, channels, filters, w.taps);
    }
    return true;
}
