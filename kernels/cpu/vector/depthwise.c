/* Depthwise convolution. It does so little arithmetic that memory sets its pace, so each direction
 * makes one pass over the images, a row at a time. Vectors run along the channels. A tile is some
 * columns of a vector or two, whose sums stay in registers for the whole window. Padding is
 * skipped. */
#include "kernels/cpu/vector/band.h"

enum { TILE_COLUMNS = 8, TILE_VECTORS = REGISTERS / 16 };
enum { BACKWARD_TILE_COLUMNS = REGISTERS / 4 }; /* Each holds a vector of x and one of dx. */
enum { MOST_TAPS = 7 };
enum { BAND_ROWS = 8 }; /* Of y, for which x's channels are repeated at a time. */

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define EACH(i, count) _Pragma("GCC unroll 32") for (int i = 0; (i) < (count); (i)++)

/* The processor cannot foresee a tile's reads, which go down the columns. So each tile fetches a
 * share of the rows that the next line will be the first to touch. */
typedef struct stream {
    uintptr_t at;
    int tile_bytes;
} stream;

/* What follows the row at `row`, of which a tile takes so many vectors. */
static stream stream_after(const float *row, int64_t row_floats, int64_t vectors) {
    enum { MOST_ROW_FLOATS = 32 << 10, MOST_VECTORS = 64 }; /* More would not stay cached. */
    if (!row || row_floats > MOST_ROW_FLOATS) return (stream){0};
    return (stream){(uintptr_t)(row + row_floats),
                    (int)(WEIR_MIN(vectors, MOST_VECTORS) * sizeof(vec))};
}

INLINE void fetch_ahead(stream *s) {
    for (int i = 0; i < s->tile_bytes; i += WEIR_LINE_FLOATS * sizeof(float))
        // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie beyond the buffer.
        __builtin_prefetch((const void *)(s->at + i), 0, 2);
    s->at += s->tile_bytes;
}

/* One row of y, or of dx, and the rows of x, or of dy, that it is made from. */
typedef struct line {
    weir_sliding shape; /* Its channels are y's. */
    float *result;
    int source_rows;
    const float *source, *kernel; /* The first such row, and the window's row that meets it. */
    int64_t source_step, kernel_step;
    const float *bias;
    const float *x; /* Going back, dx's row of it; NULL unless dkernel is wanted. */
    float *dkernel;
    stream next_source, next_result, next_x;
} line;

/* The common windows are unrolled, so that a value is loaded once for all the taps that it meets. A
 * tile's columns then lie a dilation apart, which lets them share values as neighbours would. Any
 * other window goes a tap at a time. */
typedef struct unrolling {
    int taps, stride;
} unrolling;

// clang-format off
#define UNROLLED(TAPS, STRIDE, call)                                                               \
    if (s.window_width == (TAPS) && s.stride_across == (STRIDE) &&                                 \
        ((STRIDE) == 1 || s.dilation_across == 1)) {                                               \
        const unrolling by = {TAPS, STRIDE};                                                       \
        call;                                                                                      \
    } else

#define WITH_UNROLLING(call)                                                                       \
    UNROLLED(3, 1, call)                                                                           \
    UNROLLED(3, 2, call) UNROLLED(5, 1, call) UNROLLED(5, 2, call) UNROLLED(7, 1, call)            \
        UNROLLED(7, 2, call) {                                                                     \
        const unrolling by = {1, 1};                                                               \
        call;                                                                                      \
    }
// clang-format on

/* Keeps the compiler from working out a tile's addresses beforehand, and spilling them. */
INLINE int64_t opaque_index(int64_t index) {
    __asm__("" : "+r"(index));
    return index;
}

INLINE bool is_within(int64_t at, int64_t count) { return (uint64_t)at < (uint64_t)count; }

INLINE int forward_spacing(const weir_sliding *s, unrolling by) {
    return by.taps > 1 ? s->dilation_across : 1;
}

INLINE void forward_tile(line *l, unrolling by, int64_t column, column_strip strip) {
    const weir_sliding *s = &l->shape;
    const int64_t channels = s->channels, x_floats = s->width * channels;
    const int64_t x_step = (by.taps > 1 ? s->dilation_across : s->stride_across) * channels;
    vec sums[TILE_COLUMNS][TILE_VECTORS];
    EACH_OF_STRIP(v) {
        fetch_ahead(&l->next_source), fetch_ahead(&l->next_result);
        EACH(t, TILE_COLUMNS) sums[t][v] = l->bias ? strip_load(strip, l->bias, v) : (vec){0};
    }
    for (int64_t row = 0; row < l->source_rows; row++)
        for (int64_t first = 0; first < (by.taps > 1 ? 1 : s->window_width); first++) {
            const float *x = l->source + row * l->source_step;
            const float *kernel = l->kernel + row * l->kernel_step + first * channels;
            int64_t from =
                (column * s->stride_across + first * s->dilation_across - s->pad_left) * channels -
                x_step;
            vec weights[MOST_TAPS][TILE_VECTORS];
            EACH(tap, by.taps)
            EACH_OF_STRIP(v) weights[tap][v] = strip_load(strip, kernel + tap * channels, v);
            EACH(j, (TILE_COLUMNS - 1) * by.stride + by.taps) {
                from = opaque_index(from + x_step);
                if (!is_within(from, x_floats)) continue;
                EACH_OF_STRIP(v) {
                    const vec value = strip_load(strip, x + from, v);
                    EACH(tap, by.taps) {
                        const int t = (j - tap) / by.stride;
                        if ((j - tap) % by.stride == 0 && is_within(t, TILE_COLUMNS))
                            sums[t][v] += value * weights[tap][v];
                    }
                }
            }
        }
    int64_t to = column * channels;
    EACH(t, TILE_COLUMNS) {
        if (to < s->out_width * channels)
            EACH_OF_STRIP(v) strip_store(strip, l->result + to, v, sums[t][v]);
        to = opaque_index(to + forward_spacing(s, by) * channels);
    }
}

INLINE void forward_tiles(line l, unrolling by) {
    const int64_t spacing = forward_spacing(&l.shape, by), width = l.shape.out_width;
    const int wide = TILE_VECTORS * LANES, wide_end = l.shape.channels / wide * wide;
    for (int64_t left = 0; left < width; left += TILE_COLUMNS * spacing)
        for (int64_t column = left; column < WEIR_MIN(left + spacing, width); column++) {
            for (int at = 0; at < wide_end; at += wide)
                forward_tile(&l, by, column, (column_strip){at, TILE_VECTORS, LANES});
            for (int at = wide_end; at < l.shape.channels; at += LANES)
                forward_tile(&l, by, column,
                             (column_strip){at, 1, WEIR_MIN(LANES, l.shape.channels - at)});
        }
}

static void forward_line(const line *l) {
    const weir_sliding s = l->shape;
    WITH_UNROLLING(forward_tiles(*l, by))
}

/* A tap at a time, the columns lie a stride apart, so that the same taps meet them all. */
INLINE int backward_spacing(const weir_sliding *s, unrolling by) {
    return by.taps > 1 ? s->dilation_across : s->stride_across;
}

/* The same values of dy serve both gradients. x is read before dx is written. */
INLINE void backward_tile(line *l, unrolling by, int64_t column, int64_t at, int lanes) {
    fetch_ahead(&l->next_source), fetch_ahead(&l->next_result), fetch_ahead(&l->next_x);
    const weir_sliding *s = &l->shape;
    const int64_t channels = s->channels, x_floats = s->width * channels;
    const int64_t x_step = backward_spacing(s, by) * channels, dy_floats = s->out_width * channels;
    const int64_t dy_step = (by.taps > 1 ? s->dilation_across : 1) * channels;
    const int stride = by.taps > 1 ? by.stride : s->stride_across;
    const int before = (by.taps - 1) / by.stride; /* Windows that begin to the tile's left. */
    vec x[BACKWARD_TILE_COLUMNS], dx[BACKWARD_TILE_COLUMNS];
    int64_t to = column * channels + at;
    EACH(j, BACKWARD_TILE_COLUMNS) {
        x[j] = l->x && is_within(to, x_floats) ? vec_load(l->x + to, lanes) : (vec){0};
        dx[j] = (vec){0};
        to = opaque_index(to + x_step);
    }
    for (int64_t first = 0; first < (by.taps > 1 ? 1 : s->window_width); first++) {
        const int64_t corner = column + s->pad_left - first * s->dilation_across;
        if (stride > 1 && corner % stride != 0) continue;
        const int64_t window = stride > 1 ? corner / stride : corner;
        for (int64_t row = 0; row < l->source_rows; row++) {
            const float *dy = l->source + row * l->source_step;
            const int64_t weight = row * l->kernel_step + first * channels + at;
            int64_t from = window * channels + at - (before + 1) * dy_step;
            vec weights[MOST_TAPS], sums[MOST_TAPS];
            EACH(tap, by.taps) {
                weights[tap] = vec_load(l->kernel + weight + tap * channels, lanes);
                sums[tap] = (vec){0};
            }
            EACH(i, before + BACKWARD_TILE_COLUMNS / by.stride) {
                from = opaque_index(from + dy_step);
                if (!is_within(from, dy_floats)) continue;
                const vec value = vec_load(dy + from, lanes);
                EACH(tap, by.taps) {
                    const int j = (i - before) * by.stride + tap;
                    if (!is_within(j, BACKWARD_TILE_COLUMNS)) continue;
                    dx[j] += value * weights[tap];
                    sums[tap] += value * x[j];
                }
            }
            EACH(tap, by.taps) {
                float *dkernel = l->dkernel + weight + tap * channels;
                vec_store(dkernel, vec_load(dkernel, lanes) + sums[tap], lanes);
            }
        }
    }
    if (!l->result) return;
    to = column * channels + at;
    EACH(j, BACKWARD_TILE_COLUMNS) {
        if (is_within(to, x_floats)) vec_store(l->result + to, dx[j], lanes);
        to = opaque_index(to + x_step);
    }
}

/* An unrolled tile begins where a window does. */
INLINE void backward_tiles(line l, unrolling by) {
    const int64_t spacing = backward_spacing(&l.shape, by), width = l.shape.width;
    for (int64_t left = -(l.shape.pad_left % by.stride); left < width;
         left += BACKWARD_TILE_COLUMNS * spacing)
        for (int64_t column = left; column < WEIR_MIN(left + spacing, width); column++)
            EACH_VECTOR(0, l.shape.channels, backward_tile(&l, by, column, at, lanes));
}

static void backward_line(const line *l) {
    const weir_sliding s = l->shape;
    WITH_UNROLLING(backward_tiles(*l, by))
}

/* With a depth multiplier, the tiles work on rows of x in which each channel is repeated. */

static int multiplier_of(const weir_conv_args *a) { return a->filters / a->shape.channels; }

/* It spills up to a vector past the end. */
static void repeat_channels(float *to, const float *from, int64_t count, int times) {
    for (int64_t i = 0; i < count; i++, to += times)
        for (int j = 0; j < times; j += LANES) vec_store(to + j, vec_all(from[i]), LANES);
}

static void sum_repeats(float *to, const float *from, int64_t count, int times) {
    for (int64_t i = 0; i < count; i++, from += times) {
        float sum = from[0];
        for (int j = 1; j < times; j++) sum += from[j];
        to[i] = sum;
    }
}

static line line_of(const weir_conv_args *a) {
    line l = {a->shape, .bias = a->bias};
    l.shape.channels = a->filters;
    return l;
}

/* The rows that meet a line lie evenly, so the first two give the steps. */
static void add_source_row(line *l, const float *source, const float *kernel) {
    if (l->source_rows == 0) l->source = source, l->kernel = kernel;
    if (l->source_rows == 1)
        l->source_step = source - l->source, l->kernel_step = kernel - l->kernel;
    l->source_rows++;
}

/* These rows of y, of one image. */
static void forward_band(const weir_conv_task *t, int64_t image, weir_span rows, float *room) {
    const weir_conv_args *a = &t->conv;
    const weir_sliding *s = &a->shape;
    const int64_t x_floats = (int64_t)s->width * a->filters;
    const int64_t top = WEIR_MAX(0, rows.first * s->stride_down - s->pad_top);
    const int64_t end =
        WEIR_MIN(s->height, (rows.end - 1) * s->stride_down - s->pad_top + weir_window_rows(s));
    const float *x = a->x + (image * s->height + WEIR_MIN(top, s->height)) * image_row_floats(s);
    if (multiplier_of(a) > 1) {
        repeat_channels(room, x, (end - top) * image_row_floats(s), multiplier_of(a));
        x = room;
    }
    for (int64_t row = rows.first; row < rows.end; row++) {
        line l = line_of(a);
        l.result = a->y + (image * s->out_height + row) * s->out_width * a->filters;
        for (int64_t i = 0; i < s->window_height; i++) {
            const int64_t under = row * s->stride_down - s->pad_top + i * s->dilation_down;
            if (is_within(under, s->height))
                add_source_row(&l, x + (under - top) * x_floats,
                               a->kernel + i * s->window_width * a->filters);
        }
        if (l.source_rows > 0 && x != room)
            l.next_source = stream_after(l.source + (l.source_rows - 1) * l.source_step, x_floats,
                                         (int64_t)TILE_COLUMNS * s->stride_down * s->stride_across);
        l.next_result = stream_after(l.result, (int64_t)s->out_width * a->filters, TILE_COLUMNS);
        forward_line(&l);
        weir_product_finish(&(weir_product){s->out_width, a->filters, .activation = a->activation,
                                            .c = l.result, .c_row_step = a->filters});
        weir_normalise_cells(t, l.result, s->out_width);
    }
}

static bool run_depthwise(const weir_cpu_task *task, weir_task_part part) {
    const weir_conv_args *a = &task->conv.conv;
    const int64_t height = a->shape.out_height;
    const weir_span share = rows_of(task, part, a->shape.rows, a->shape.out_height);
    for (int64_t row = share.first, rows; row < share.end; row += rows) {
        const int64_t first = row % height;
        rows = WEIR_MIN(BAND_ROWS, WEIR_MIN(share.end - row, height - first));
        forward_band(&task->conv, row / height, (weir_span){first, first + rows}, part.room);
    }
    return true;
}

/* Each part owns some rows of x and dx, and sums their share of dkernel at the start of its room.
 */
static bool run_depthwise_backward(const weir_cpu_task *task, weir_task_part part) {
    const weir_conv_args *a = &task->conv.conv;
    const weir_sliding *s = &a->shape;
    const weir_span share = rows_of(task, part, s->rows, s->height);
    const int64_t x_floats = image_row_floats(s), dy_floats = (int64_t)s->out_width * a->filters;
    float *repeated =
        multiplier_of(a) > 1 ? part.room + weir_whole_lines(weir_kernel_floats(a)) : NULL;
    floats_clear(part.room, weir_kernel_floats(a));
    for (int64_t row = share.first; row < share.end; row++) {
        const float *dy = a->dy + row / s->height * s->out_height * dy_floats;
        line l = line_of(a);
        l.kernel = a->kernel;
        for (int64_t i = 0; i < s->window_height; i++) {
            const int64_t corner = row % s->height + s->pad_top - i * s->dilation_down;
            if (corner % s->stride_down == 0 && is_within(corner / s->stride_down, s->out_height))
                add_source_row(&l, dy + corner / s->stride_down * dy_floats,
                               a->kernel + i * s->window_width * a->filters);
        }
        l.dkernel = part.room + (l.kernel - a->kernel);
        if (a->dkernel) l.x = repeated ? repeated : a->x + row * x_floats;
        if (a->dx) l.result = repeated ? repeated : a->dx + row * x_floats;
        if (repeated && l.x)
            repeat_channels(repeated, a->x + row * x_floats, x_floats, multiplier_of(a));
        l.next_source = stream_after(l.source, dy_floats,
                                     weir_divide_up(BACKWARD_TILE_COLUMNS, s->stride_across));
        if (!repeated) l.next_x = stream_after(l.x, x_floats, BACKWARD_TILE_COLUMNS);
        if (!repeated && l.result != l.x)
            l.next_result = stream_after(l.result, x_floats, BACKWARD_TILE_COLUMNS);
        backward_line(&l);
        if (repeated && a->dx)
            sum_repeats(a->dx + row * x_floats, repeated, x_floats, multiplier_of(a));
    }
    return true;
}

/* Room for this many rows of x with their channels repeated. */
static int64_t repeated_floats(const weir_conv_args *a, int64_t rows) {
    if (multiplier_of(a) == 1) return 0;
    return WEIR_MIN(rows, a->shape.height) * a->shape.width * a->filters + LANES;
}

void weir_plan_depthwise(weir_cpu_planner *p, const weir_op *op) {
    const weir_conv_args *a = &op->conv;
    const weir_sliding *s = &a->shape;
    const int parts = parts_for(p, (double)weir_count_windows(s) * a->filters, PART_ELEMENTS);
    const weir_conv_task t = op->backward ? (weir_conv_task){*a} : weir_take_normalising(p, op);
    if (!op->backward) {
        add_task(p, (weir_cpu_task){run_depthwise, .parts = parts, .conv = t});
        reserve_room(p,
                     repeated_floats(a, (BAND_ROWS - 1L) * s->stride_down + weir_window_rows(s)));
        return;
    }
    reserve_room(p, weir_whole_lines(weir_kernel_floats(a)) + repeated_floats(a, 1));
    if (a->activation || a->dbias)
        add_task(p, (weir_cpu_task){weir_run_conv_slope, .parts = parts, .conv = t});
    weir_plan_sum(p, (weir_sum_task){a->dbias, 0, a->filters, parts, a->accumulates});
    if (a->dx || a->dkernel)
        add_task(p, (weir_cpu_task){run_depthwise_backward, .parts = parts, .conv = t});
    weir_plan_sum(p, (weir_sum_task){a->dkernel, 0, weir_kernel_floats(a), parts, a->accumulates});
}
