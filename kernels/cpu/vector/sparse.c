/* The backward pass of a convolution and the max pooling after it, together. Pooling gives a
 * gradient to one cell of each window, and ReLU takes about half of those away, so most of the
 * convolution's dy is zeros. It is never formed. Its memory holds instead, for each band and each
 * filter, a list of the other values and of where their patches lie in the band. Then
 *     dkernel[filter] += gradient * patch of x        patch of dx += gradient * kernel[filter]
 * both run down a list with part of one filter in registers and the band in the nearest cache. */
#include "kernels/cpu/vector/band.h"
#include "kernels/cpu/vector/compress.h"

typedef int32_t __attribute__((may_alias)) list_int; /* In memory that otherwise holds floats. */

enum { CANDIDATE_FLOATS = 2 * LANES };

typedef struct band {
    int64_t image, first_row; /* Of the pooling windows, through the whole batch. */
    int rows;
    int64_t top; /* Of the input, within the image. */
    int input_rows;
    list_int *ends; /* (filters): the lists follow one another in the two arrays below. */
    float *gradients;
    list_int *offsets;
} band;

static int count_bands(const weir_conv_task *t) {
    return (int)weir_divide_up(t->pool.shape.out_height, t->band_rows);
}

static void place_lists(const weir_conv_task *t, band *b, int64_t row) {
    const weir_sliding *p = &t->pool.shape;
    float *lists = t->conv.dy + row * weir_sparse_row_floats(p);
    b->ends = (list_int *)lists;
    b->gradients = lists + p->channels;
    b->offsets = (list_int *)b->gradients + (int64_t)b->rows * p->out_width * p->channels + LANES;
}

static band band_at(const weir_conv_task *t, int64_t number) {
    const weir_sliding *s = &t->conv.shape, *p = &t->pool.shape;
    const int64_t first = number % count_bands(t) * t->band_rows;
    band b = {.image = number / count_bands(t)};
    b.first_row = b.image * p->out_height + first;
    b.rows = (int)WEIR_MIN(t->band_rows, p->out_height - first);
    b.top = (first * p->stride_down - p->pad_top) * s->stride_down - s->pad_top;
    b.input_rows = weir_rows_under(s, weir_rows_under(p, b.rows));
    place_lists(t, &b, b.first_row);
    return b;
}

/* Writes, for each window, a vector of these filters' gradients and one of their offsets. Returns
 * the sum of the gradients. */
INLINE vec find_candidates(const weir_conv_task *t, const band *b, int64_t filter, int lanes,
                           float *to) {
    const weir_pool_args pool = t->pool;
    const weir_sliding *s = &t->conv.shape, *p = &pool.shape;
    const int down = s->stride_down * (int)weir_padded_row_floats(s),
              across = s->stride_across * s->channels;
    const int reciprocal = (1 << 16) / p->window_width + 1; /* Exact for a byte. */
    int64_t from = b->first_row * p->out_width * p->channels + filter;
    vec sum = {0};
    for (int i = 0; i < b->rows; i++)
        for (int j = 0; j < p->out_width; j++, from += p->channels, to += CANDIDATE_FLOATS) {
            int corner = i * p->stride_down * down + (j * p->stride_across - p->pad_left) * across;
            vec_mask cell = vec_load_bytes((const uint8_t *)pool.choices + from, lanes);
            vec_mask row = cell * reciprocal >> 16;
            vec_mask offsets = corner + cell * across + row * (down - p->window_width * across);
            vec gradients = pool_gradient(&pool, from, lanes);
            vec_store(to, gradients, LANES);
            vec_store(to + LANES, (vec)offsets, LANES);
            sum += gradients;
        }
    return sum;
}

/* Appends the candidates whose gradients are not zero, and returns the new end. */
INLINE int append(const band *b, int end, const float *gradients, const float *offsets,
                  int64_t count) {
    float *kept_gradients = b->gradients, *kept_offsets = (float *)b->offsets;
    for (int64_t at = 0; at < count; at += LANES) {
        vec some = vec_load(gradients + at, LANES);
        unsigned kept = vec_nonzero_lanes(some);
        vec_store(kept_gradients + end, vec_compress(some, kept), LANES);
        vec_store(kept_offsets + end, vec_compress(vec_load(offsets + at, LANES), kept), LANES);
        end += __builtin_popcount(kept);
    }
    return end;
}

INLINE void list_filters(const weir_conv_task *t, const band *b, int64_t filter, int lanes,
                         float *by_window, float *dbias) {
    const int64_t windows = (int64_t)b->rows * t->pool.shape.out_width;
    const int64_t padded = whole_vectors(windows);
    float *by_lane = by_window + padded * CANDIDATE_FLOATS;
    vec sum = find_candidates(t, b, filter, lanes, by_window);
    vec_store(dbias + filter, vec_load(dbias + filter, LANES) + sum, LANES);
    floats_clear(by_window + windows * CANDIDATE_FLOATS, (padded - windows) * CANDIDATE_FLOATS);
    weir_transpose(by_lane, padded, by_window, CANDIDATE_FLOATS, CANDIDATE_FLOATS, (int)padded);
    for (int64_t lane = 0, end = filter ? b->ends[filter - 1] : 0; lane < lanes; lane++)
        end = b->ends[filter + lane] =
            append(b, (int)end, by_lane + lane * padded, by_lane + (LANES + lane) * padded, padded);
}

/* A piece of every filter: `runs` of its runs, by `vectors` vectors. */
typedef struct piece {
    float *filters, *cells; /* In `by_filter` and in the band. */
    int64_t filter_step, run_step, row_step;
    int count;
} piece;

enum { MOST_RUNS = 3, MOST_VECTORS = 12 };

#define EACH_HELD(r, v)                                                                            \
    UNROLL for (int64_t r = 0; (r) < runs; (r)++) UNROLL for (int64_t v = 0; (v) < vectors; (v)++)

INLINE void run_lists(const band *b, piece p, bool to_dx, int runs, int vectors) {
    const float *gradients = b->gradients;
    const list_int *offsets = b->offsets;
    int64_t i = 0, offset = offsets[0];
    for (int filter = 0; filter < p.count; filter++, p.filters += p.filter_step) {
        vec held[MOST_RUNS][MOST_VECTORS];
        EACH_HELD(r, v) held[r][v] = vec_load(p.filters + r * p.run_step + v * LANES, LANES);
        for (const int64_t end = b->ends[filter]; i < end;) {
            const vec gradient = vec_all(gradients[i]);
            float *patch = p.cells + offset;
            offset = offsets[++i]; /* Ahead of the stores, which a load may have to wait for. */
            EACH_HELD(r, v) {
                float *at = patch + r * p.row_step + v * LANES;
                if (to_dx)
                    vec_store(at, vec_load(at, LANES) + gradient * held[r][v], LANES);
                else
                    held[r][v] += gradient * vec_load(at, LANES);
            }
        }
        if (!to_dx)
            EACH_HELD(r, v) vec_store(p.filters + r * p.run_step + v * LANES, held[r][v], LANES);
    }
}

/* Takes as many of these vectors of the runs as a loop exists for, and says how many. */
INLINE int run_piece(const band *b, piece p, bool to_dx, int runs, int vectors) {
#define TRY(held_runs, held_vectors)                                                               \
    if (runs == (held_runs) && vectors >= (held_vectors))                                          \
    return run_lists(b, p, to_dx, held_runs, held_vectors), held_vectors
    TRY(3, 4);
    TRY(3, 3);
    TRY(3, 2);
    TRY(3, 1);
    TRY(2, 4);
    TRY(2, 2);
    TRY(2, 1);
    TRY(1, 12);
    TRY(1, 8);
    TRY(1, 6);
    TRY(1, 3);
    TRY(1, 2);
#undef TRY
    return run_lists(b, p, to_dx, 1, 1), 1;
}

/* Short runs go several at a time, to have enough sums in flight. A run's last vector may reach
 * beyond it, into lanes that are zeros in the kernel and are dropped from its gradient. */
INLINE void run_band(const weir_conv_args *conv, const band *b, float *by_filter, float *cells,
                     bool to_dx) {
    const weir_sliding *s = &conv->shape;
    const int vectors = (int)weir_divide_up(weir_run_floats(s), LANES);
    const int64_t run_step = (int64_t)vectors * LANES, row_step = weir_padded_row_floats(s);
    for (int64_t run = 0, runs; run < s->window_height; run += runs) {
        runs = vectors < 6 ? WEIR_MIN(MOST_RUNS, s->window_height - run) : 1;
        for (int64_t done = 0; done < vectors;) {
            piece p = {by_filter + run * run_step + done * LANES,
                       cells + run * row_step + done * LANES,
                       s->window_height * run_step,
                       run_step,
                       row_step,
                       conv->filters};
            done += run_piece(b, p, to_dx, (int)runs, vectors - (int)done);
        }
    }
}

bool weir_run_sparse_dkernel(const weir_cpu_task *task, weir_task_part part) {
    const weir_conv_task *t = &task->conv;
    const weir_conv_args *conv = &t->conv;
    const weir_sliding *s = &conv->shape;
    const weir_sparse_room room = weir_sparse_room_for(t);
    const weir_span share = rows_of(task, part, s->rows, count_bands(t));
    float *by_filter = part.room + room.by_filter, *cells = part.room + room.band;
    floats_clear(part.room + room.dbias, room.candidates - room.dbias);
    for (int64_t number = share.first; number < share.end; number++) {
        band b = band_at(t, number);
        /* Only dx reads the lists again. Without it they can all use the same cached memory. */
        if (!conv->dx) place_lists(t, &b, band_at(t, share.first).first_row);
        EACH_VECTOR(
            0, conv->filters,
            list_filters(t, &b, at, lanes, part.room + room.candidates, part.room + room.dbias));
        band_fill(cells, s, conv->x + b.image * s->height * image_row_floats(s), b.top,
                  b.input_rows);
        run_band(conv, &b, by_filter, cells, false);
    }
    const int64_t run_floats = weir_run_floats(s), run_step = whole_vectors(run_floats);
    for (int64_t run = 0; run < s->window_height; run++)
        weir_transpose(part.room + room.dkernel + run * run_floats * conv->filters, conv->filters,
                       by_filter + run * run_step, s->window_height * run_step, (int)run_floats,
                       conv->filters);
    return true;
}

static void add_band(const weir_sliding *s, const band *b, const float *cells, float *image,
                     weir_span owned) {
    const weir_span inside = band_inside(s);
    const weir_span rows = span_within(owned, b->top, b->top + b->input_rows);
    for (int64_t row = rows.first; row < rows.end; row++)
        floats_add(image + row * image_row_floats(s),
                   cells + (row - b->top) * weir_padded_row_floats(s) + inside.first,
                   inside.end - inside.first);
}

/* Rows are cleared as they are reached, which leaves them in the cache. */
static void sum_image(const weir_conv_task *t, int64_t image, weir_span owned, float *by_filter,
                      float *cells) {
    const weir_sliding *s = &t->conv.shape;
    const int64_t row_floats = image_row_floats(s);
    float *dx = t->conv.dx + image * s->height * row_floats;
    int64_t cleared = owned.first;
    for (int number = 0; number < count_bands(t); number++) {
        const band b = band_at(t, image * count_bands(t) + number);
        const weir_span rows = span_within(owned, b.top, b.top + b.input_rows);
        if (rows.first >= rows.end) continue;
        floats_clear(cells, weir_band_floats(t, b.rows));
        run_band(&t->conv, &b, by_filter, cells, true);
        floats_clear(dx + cleared * row_floats, (rows.end - cleared) * row_floats);
        cleared = rows.end;
        add_band(s, &b, cells, dx, owned);
    }
    floats_clear(dx + cleared * row_floats, (owned.end - cleared) * row_floats);
}

/* Each part owns some rows of dx, so bands that straddle a boundary are computed on both sides. */
bool weir_run_sparse_dx(const weir_cpu_task *task, weir_task_part part) {
    const weir_conv_task *t = &task->conv;
    const weir_conv_args *conv = &t->conv;
    const weir_sliding *s = &conv->shape;
    const weir_sparse_room room = weir_sparse_room_for(t);
    const weir_span share = rows_of(task, part, s->rows, s->height);
    const int64_t run_floats = weir_run_floats(s), run_step = whole_vectors(run_floats);
    float *by_filter = part.room + room.by_filter;
    floats_clear(by_filter, room.band - room.by_filter);
    for (int64_t run = 0; run < s->window_height; run++)
        weir_transpose(by_filter + run * run_step, s->window_height * run_step,
                       conv->kernel + run * run_floats * conv->filters, conv->filters,
                       conv->filters, (int)run_floats);
    for (int64_t image = share.first / s->height; image * s->height < share.end; image++) {
        weir_span owned = {share.first - image * s->height, share.end - image * s->height};
        sum_image(t, image, span_within(owned, 0, s->height), by_filter, part.room + room.band);
    }
    return true;
}
