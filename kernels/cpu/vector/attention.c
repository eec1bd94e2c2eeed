/* Attention, a head at a time and in blocks of queries by keys, after Dao's FlashAttention.
 *
 * A block has a row for each key, and its vectors run along the queries. So a softmax never sums
 * across lanes, and no lane idles however narrow a head is. The queries, their results and their
 * gradients are transposed to match. Scores are in units of log(2), which the keys are scaled to.
 *
 * The gradients of keys and values are sums over the queries, which would be across lanes. For
 * those, the other factor lies in quads: (queries / 4, width, 4). Each four lanes then sum one
 * channel, and are added up only when a tile is done. */
#include <assert.h>

#include "kernels/cpu/vector/functions.h"
#include "kernels/cpu/vector/kernels.h"

enum { BLOCK_QUERIES = 64, BLOCK_KEYS = 64 };
enum { QUAD = 4, TILE_ROWS = QUAD, TILE_VECTORS = REGISTERS > 16 ? 4 : 3 };

INLINE int64_t whole_quads(int64_t count) { return weir_divide_up(count, QUAD) * QUAD; }

/* ---- Products ------------------------------------------------------------------------------- */

/* Tiles are always whole, so they run past the last key or channel. What they find there may be
 * anything, and reaches only results that are past the end too. */

#define EACH_SUM(r, v)                                                                             \
    UNROLL for (int64_t r = 0; (r) < TILE_ROWS; (r)++)                                             \
        UNROLL for (int64_t v = 0; (v) < vectors; (v)++)

/* Cuts `count` vectors into tiles, and evaluates `body` with the floats `at` which each begins and
 * a constant `vectors`. A tile of one vector would wait for its own sums, so none is left over. */
#define EACH_TILE(count, body)                                                                     \
    for (int64_t at = 0, left = (count), taken; left > 0; left -= taken, at += taken * LANES) {    \
        taken = left == TILE_VECTORS + 1 ? left - 2 : WEIR_MIN(left, TILE_VECTORS);                \
        WITH_VECTORS(1, body) WITH_VECTORS(2, body) WITH_VECTORS(3, body) WITH_VECTORS(4, body)    \
    }
#define WITH_VECTORS(number, body)                                                                 \
    if ((number) <= TILE_VECTORS && taken == (number)) {                                           \
        const int vectors = (number);                                                              \
        (body);                                                                                    \
    }

/* c = a * b + kept * c, where the rows of b and c are BLOCK_QUERIES long. `kept` has a factor for
 * each column, or is NULL for zeros. */
INLINE void multiply_tiles(float *c, weir_matrix a, const float *b, int rows, int depth,
                           const float *kept, int64_t first, int vectors) {
    for (c += first; rows > 0; rows -= TILE_ROWS, c += (int64_t)TILE_ROWS * BLOCK_QUERIES) {
        vec sums[TILE_ROWS][4];
        EACH_SUM(r, v) sums[r][v] = (vec){0};
        const float *left = a.at, *right = b + first;
        for (int i = depth; i > 0; i--, left += a.column_step, right += BLOCK_QUERIES)
            EACH_SUM(r, v) sums[r][v] += left[r * a.row_step] * vec_load(right + v * LANES, LANES);
        if (kept) EACH_SUM(r, v)
        sums[r][v] += vec_load(kept + first + v * LANES, LANES) *
                      vec_load(c + r * BLOCK_QUERIES + v * LANES, LANES);
        EACH_SUM(r, v) vec_store(c + r * BLOCK_QUERIES + v * LANES, sums[r][v], LANES);
        a.at += TILE_ROWS * a.row_step;
    }
}

/* Of a head's rows. */
typedef struct block {
    int query, queries, vectors;
    int key, keys;
} block;

/* to (keys, queries) = rows (keys, width) * columns (width, queries) */
static void score(float *to, const float *rows, const float *columns, int width, const block *b) {
    const weir_matrix a = {rows + b->key * whole_quads(width), whole_quads(width), 1};
    EACH_TILE(b->vectors, multiply_tiles(to, a, columns, b->keys, width, NULL, at, vectors))
}

/* to (width, queries) = kept * to + rows' (width, keys) * weights (keys, queries) */
static void sum_over_keys(float *to, const float *kept, const float *rows, const float *weights,
                          int width, const block *b) {
    const weir_matrix a = {rows + b->key * whole_quads(width), 1, whole_quads(width)};
    EACH_TILE(b->vectors, multiply_tiles(to, a, weights, width, b->keys, kept, at, vectors))
}

/* Each four lanes become the sums of those four lanes of a, b, c and d. */
INLINE vec sum_quads(vec a, vec b, vec c, vec d) {
    const vec even = vec_zip_low(a, c) + vec_zip_high(a, c),
              odd = vec_zip_low(b, d) + vec_zip_high(b, d);
    return vec_zip_low(even, odd) + vec_zip_high(even, odd);
}

INLINE void multiply_quads(float *to, const float *weights, const float *quads, int64_t step,
                           const block *b, int vectors) {
    for (int64_t key = 0; key < b->keys; key += QUAD, to += step) {
        vec sums[TILE_ROWS][4];
        EACH_SUM(r, v) sums[r][v] = (vec){0};
        const float *left = weights + key * BLOCK_QUERIES, *right = quads;
        for (int i = b->queries; i > 0; i -= QUAD, left += QUAD, right += step) EACH_SUM(r, v)
        sums[r][v] +=
            vec_repeat_quad(left + r * BLOCK_QUERIES) * vec_load(right + v * LANES, LANES);
        UNROLL for (int64_t v = 0; v < vectors; v++) {
            const vec sum = sum_quads(sums[0][v], sums[1][v], sums[2][v], sums[3][v]);
            vec_store(to + v * LANES, vec_load(to + v * LANES, LANES) + sum, LANES);
        }
    }
}

/* to (keys, width) += weights (keys, queries) * quads (queries, width). The first is in quads too.
 */
static void sum_over_queries(float *to, const float *weights, const float *quads, int width,
                             const block *b) {
    const int64_t step = QUAD * whole_quads(width);
    to += b->key / QUAD * step;
    EACH_TILE(weir_divide_up((int64_t)QUAD * width, LANES),
              multiply_quads(to + at, weights, quads + at, step, b, vectors))
}

/* ---- A head and its blocks ------------------------------------------------------------------ */

/* A thread's room. Widths, and numbers of keys, are rounded up to whole quads. */
typedef struct buffers {
    float *k, *v;               /* (keys, width) */
    float *log_sums;            /* (queries) */
    float *weights, *slopes;    /* (BLOCK_KEYS, BLOCK_QUERIES) */
    float *q, *y, *dq, *dy;     /* (width, BLOCK_QUERIES) */
    float *q_quads, *dy_quads;  /* The same in quads. */
    float *dk_quads, *dv_quads; /* (keys, width) in quads. */
    float *mean;                /* (value_width) */
    int64_t floats;
} buffers;

static float *take(buffers *taken, float *room, int64_t floats) {
    const int64_t first = weir_room_take(&taken->floats, floats);
    return room ? room + first : NULL;
}

/* With no `room` it only counts. */
static buffers lay_out(const weir_op *op, float *room) {
    const weir_attention_args *a = &op->attention;
    const int64_t keys = whole_quads(a->keys), key_width = whole_quads(a->key_width),
                  value_width = whole_quads(a->value_width);
    buffers b = {0};
    b.k = take(&b, room, keys * key_width);
    b.v = take(&b, room, keys * value_width);
    b.log_sums = take(&b, room, a->queries);
    b.weights = take(&b, room, (int64_t)BLOCK_KEYS * BLOCK_QUERIES);
    b.slopes = take(&b, room, (int64_t)BLOCK_KEYS * BLOCK_QUERIES);
    b.q = take(&b, room, key_width * BLOCK_QUERIES);
    b.y = take(&b, room, value_width * BLOCK_QUERIES);
    b.mean = take(&b, room, value_width);
    if (!op->backward) return b;
    b.dq = take(&b, room, key_width * BLOCK_QUERIES);
    b.dy = take(&b, room, value_width * BLOCK_QUERIES);
    b.q_quads = take(&b, room, key_width * BLOCK_QUERIES);
    b.dy_quads = take(&b, room, value_width * BLOCK_QUERIES);
    b.dk_quads = take(&b, room, keys * key_width);
    b.dv_quads = take(&b, room, keys * value_width);
    return b;
}

/* One head of one row. */
typedef struct head {
    weir_attention_args a; /* Its buffers begin at this head's first value. */
    buffers room;
    int64_t key_step, value_step; /* From one query or key to the next. */
    weir_span queries, keys;      /* Without those that are masked at either end. */
    bool has_gaps;                /* Some key between those is masked. */
    uint64_t draws;
    uint32_t threshold; /* Of the dropout. */
    float gain;         /* Of the weights that it keeps. */
} head;

static weir_span unmasked(const float *mask, int count) {
    weir_span span = {0, count};
    while (mask && span.end > 0 && mask[span.end - 1] == 0) span.end--;
    while (mask && span.first < span.end && mask[span.first] == 0) span.first++;
    return span;
}

#define ADVANCE(buffer, floats) ((buffer) = (buffer) ? (buffer) + (floats) : NULL)

static void find_head(head *h, const weir_attention_args *all, int64_t row, int64_t number) {
    weir_attention_args *a = &h->a;
    *a = *all;
    const int64_t query = row * a->queries * a->heads + number,
                  key = row * a->keys * a->heads + number;
    a->q += query * a->key_width, ADVANCE(a->dq, query * a->key_width);
    a->k += key * a->key_width, ADVANCE(a->dk, key * a->key_width);
    a->v += key * a->value_width, ADVANCE(a->dv, key * a->value_width);
    a->y += query * a->value_width, ADVANCE(a->dy, query * a->value_width);
    ADVANCE(a->query_mask, row * a->queries);
    ADVANCE(a->key_mask, row * a->keys);
    ADVANCE(a->pair_mask, row * a->pair_row_step + number * a->pair_head_step);
    if (!ADVANCE(a->log_sums, (row * a->heads + number) * a->queries))
        a->log_sums = h->room.log_sums;
    h->queries = unmasked(a->query_mask, a->queries);
    h->keys = unmasked(a->key_mask, a->keys);
    h->has_gaps = false;
    for (int64_t i = h->keys.first; a->key_mask && i < h->keys.end; i++)
        h->has_gaps |= a->key_mask[i] == 0;
    h->keys.first -= h->keys.first % QUAD;
}

/* Rows that lie a whole layer's width apart would crowd into a few of the cache's sets. */
static void pack(float *to, const float *from, int64_t step, int width, weir_span rows,
                 float factor) {
    const int64_t to_step = whole_quads(width);
    int at = 0;
    for (; at + LANES <= width; at += LANES)
        for (int64_t row = rows.first; row < rows.end; row++)
            vec_store(to + row * to_step + at, factor * vec_load(from + row * step + at, LANES),
                      LANES);
    for (; at + QUAD <= width; at += QUAD)
        for (int64_t row = rows.first; row < rows.end; row++) {
            const vec quad = factor * vec_repeat_quad(from + row * step + at);
            memcpy(to + row * to_step + at, &quad, QUAD * sizeof *to);
        }
    for (; at < width; at++)
        for (int64_t row = rows.first; row < rows.end; row++)
            to[row * to_step + at] = factor * from[row * step + at];
}

static void fill_rows(float *to, int64_t step, int width, int64_t first, int64_t end) {
    for (int64_t row = first; row < end; row++) fill_floats(to + row * step, 0, width);
}

/* Blocks are of nearly equal sizes, since a small one at the end would be slow. False after the
 * last. */
static bool next_queries(const head *h, block *b) {
    b->query = b->queries ? b->query + b->queries : (int)h->queries.first;
    const int64_t left = h->queries.end - b->query;
    if (left <= 0) return false;
    b->vectors =
        (int)weir_divide_up(weir_divide_up(left, LANES), weir_divide_up(left, BLOCK_QUERIES));
    b->queries = (int)WEIR_MIN(left, (int64_t)b->vectors * LANES);
    b->keys = 0;
    return true;
}

/* It leaves out the quads of keys that are beyond the reach of all these queries. */
static bool next_keys(const head *h, block *b) {
    const int64_t end =
        WEIR_MIN(h->keys.end, whole_quads((int64_t)b->query + b->queries + h->a.ahead));
    b->key = b->keys ? b->key + b->keys
                     : (int)WEIR_MAX(h->keys.first, b->query - h->a.behind) / QUAD * QUAD;
    b->keys = (int)WEIR_MIN(BLOCK_KEYS, end - b->key);
    return b->keys > 0;
}

/* The block's queries become columns, and the last vector ends in zeros. */
static void load_columns(float *to, const float *from, int64_t step, int width, const block *b) {
    if (b->queries % LANES)
        for (int64_t i = 0; i < width; i++)
            vec_store(to + i * BLOCK_QUERIES + (b->vectors - 1L) * LANES, (vec){0}, LANES);
    weir_transpose(to, BLOCK_QUERIES, from + b->query * step, step, width, b->queries);
}

/* The reverse, with a factor for each query. */
static void store_columns(float *to, int64_t step, float *from, const float *factors, int width,
                          const block *b) {
    for (float *row = from; row < from + (int64_t)width * BLOCK_QUERIES; row += BLOCK_QUERIES)
        for (int at = 0; at < b->queries; at += LANES)
            vec_store(row + at, vec_load(row + at, LANES) * vec_load(factors + at, LANES), LANES);
    weir_transpose(to + b->query * step, step, from, BLOCK_QUERIES, b->queries, width);
}

/* Gives the block's scores, with minus infinity where a key is not seen. Masked queries are left
 * to the caller. */
static void find_scores(const head *h, const block *b) {
    const weir_attention_args *a = &h->a;
    float *scores = h->room.weights, *pairs = h->room.slopes;
    score(scores, h->room.k, h->room.q, a->key_width, b);
    if (a->pair_mask)
        weir_transpose(pairs, BLOCK_QUERIES, a->pair_mask + (int64_t)b->query * a->keys + b->key,
                       a->keys, b->keys, b->queries);
    const int ahead = a->ahead, behind = a->behind;
    const bool within_reach =
        b->key + b->keys - 1 - b->query <= ahead && b->query + b->queries - 1 - b->key <= behind;
    if (within_reach && !a->pair_mask && !h->has_gaps && (!a->key_mask || a->key_mask[b->key] != 0))
        return;
    for (int i = 0; i < b->keys; i++, scores += BLOCK_QUERIES, pairs += BLOCK_QUERIES) {
        if (a->key_mask && a->key_mask[b->key + i] == 0) {
            fill_floats(scores, -INFINITY, BLOCK_QUERIES);
            continue;
        }
        for (int at = 0; at < b->queries && (!within_reach || a->pair_mask); at += LANES) {
            const vec_mask lead = b->key + i - b->query - at - vec_lane_numbers();
            vec seen = vec_load(scores + at, LANES);
            seen = vec_select(lead > ahead, vec_all(-INFINITY), seen);
            seen = vec_select(lead < -behind, vec_all(-INFINITY), seen);
            if (a->pair_mask)
                seen = vec_select(vec_load(pairs + at, LANES) == 0, vec_all(-INFINITY), seen);
            vec_store(scores + at, seen, LANES);
        }
    }
}

/* Of the draws for the block's first key. */
INLINE vec_bits first_positions(const head *h, const block *b, int at) {
    const vec_bits queries = (vec_bits)vec_lane_numbers() + (uint32_t)(b->query + at);
    return queries * (uint32_t)h->a.keys + (uint32_t)b->key;
}

/* ---- Forward -------------------------------------------------------------------------------- */

/* The softmax so far, for each query of a block. */
typedef struct running_softmax {
    _Alignas(vec) float most[BLOCK_QUERIES], sums[BLOCK_QUERIES];
    float kept[BLOCK_QUERIES]; /* What the last block's maximum made of the sums before it. */
} running_softmax;

/* Turns the scores into weights that are not yet divided by their sum. */
INLINE void weigh(const head *h, block b, running_softmax *softmax, bool drops) {
    const uint64_t draws = h->draws;
    const uint32_t threshold = h->threshold;
    for (int at = 0; at < b.queries; at += LANES) {
        float *scores = h->room.weights + at;
        const vec before = vec_load(softmax->most + at, LANES);
        vec peaks[QUAD] = {before, before, before, before};
        for (int64_t i = 0; i < b.keys; i += QUAD)
            UNROLL for (int j = 0; j < QUAD; j++) peaks[j] =
                vec_at_least(vec_load(scores + (i + j) * BLOCK_QUERIES, LANES), peaks[j]);
        const vec most =
            vec_at_least(vec_at_least(peaks[0], peaks[1]), vec_at_least(peaks[2], peaks[3]));
        vec_bits positions = first_positions(h, &b, at);
        vec sum = {0};
        for (int i = 0; i < b.keys; i++, scores += BLOCK_QUERIES, positions += 1) {
            vec weight = vec_exp2(vec_load(scores, LANES) - most);
            sum += weight;
            if (drops)
                weight = vec_select(vec_random_at(draws, positions) >= threshold, weight, (vec){0});
            vec_store(scores, weight, LANES);
        }
        const vec kept = vec_exp2(before - most);
        vec_store(softmax->most + at, most, LANES);
        vec_store(softmax->kept + at, kept, LANES);
        vec_store(softmax->sums + at, vec_load(softmax->sums + at, LANES) * kept + sum, LANES);
    }
}

static void attend(const head *h, block b) {
    const weir_attention_args *a = &h->a;
    const buffers *room = &h->room;
    running_softmax softmax;
    fill_floats(softmax.most, -FLT_MAX, BLOCK_QUERIES);
    fill_floats(softmax.sums, 0, BLOCK_QUERIES);
    load_columns(room->q, a->q, h->key_step, a->key_width, &b);
    for (const float *kept = NULL; next_keys(h, &b); kept = softmax.kept) {
        find_scores(h, &b);
        fill_floats(room->weights + (int64_t)b.keys * BLOCK_QUERIES, -INFINITY,
                    (whole_quads(b.keys) - b.keys) * BLOCK_QUERIES);
        if (h->threshold)
            weigh(h, b, &softmax, true);
        else
            weigh(h, b, &softmax, false);
        sum_over_keys(room->y, kept, room->v, room->weights, a->value_width, &b);
    }
    for (int at = 0; at < b.queries; at += LANES) {
        const int lanes = WEIR_MIN(LANES, b.queries - at);
        const vec sum = vec_load(softmax.sums + at, LANES);
        vec_mask blind = sum == 0;
        if (a->query_mask) blind |= vec_load(a->query_mask + b.query + at, lanes) == 0;
        const vec log_sum = vec_load(softmax.most + at, LANES) + vec_log(sum) * (float)M_LOG2E;
        vec_store(a->log_sums + b.query + at, vec_select(blind, vec_all(INFINITY), log_sum), lanes);
        vec_store(softmax.kept + at, h->gain / sum, LANES);
    }
    store_columns(a->y, h->value_step, room->y, softmax.kept, a->value_width, &b);
}

static void add_row(float *to, const float *row, float factor, int width) {
    EACH_VECTOR(
        0, width,
        vec_store(to + at, vec_load(to + at, lanes) + factor * vec_load(row + at, lanes), lanes));
}

static void go_forward(const head *h) {
    const weir_attention_args *a = &h->a;
    fill_floats(a->log_sums, INFINITY, a->queries);
    for (block b = {0}; next_queries(h, &b);) attend(h, b);
    fill_floats(h->room.mean, 0, a->value_width);
    bool lacks_mean = a->averages;
    for (int64_t query = 0; query < a->queries; query++) {
        if (a->log_sums[query] != INFINITY) continue;
        for (int64_t key = 0; lacks_mean && key < a->keys; key++)
            add_row(h->room.mean, a->v + key * h->value_step, 1 / (float)a->keys, a->value_width);
        lacks_mean = false;
        copy_floats(a->y + query * h->value_step, h->room.mean, a->value_width);
    }
}

/* ---- Backward ------------------------------------------------------------------------------- */

static void columns_to_quads(float *to, const float *columns, int width, const block *b) {
    for (int query = 0; query < b->queries; query += QUAD, to += QUAD * whole_quads(width))
        for (int64_t i = 0; i < width; i += LANES / QUAD)
            vec_store(to + QUAD * i,
                      vec_load_quads(columns + i * BLOCK_QUERIES + query, BLOCK_QUERIES), LANES);
}

/* Writes the gradient of all the head's keys or values. */
static void store_quads(const head *h, float *to, int64_t step, float *quads, int width,
                        float factor) {
    const int64_t padded = whole_quads(width);
    if (factor != 1)
        EACH_VECTOR(h->keys.first * padded, whole_quads(h->keys.end) * padded,
                    vec_store(quads + at, factor * vec_load(quads + at, lanes), lanes));
    fill_rows(to, step, width, 0, h->keys.first);
    for (int64_t key = h->keys.first; key < h->keys.end; key += QUAD)
        weir_transpose(to + key * step, step, quads + key * padded, QUAD,
                       (int)WEIR_MIN(QUAD, h->keys.end - key), width);
    fill_rows(to, step, width, h->keys.end, h->a.keys);
}

/* Turns the scores into weights, and the weights' gradients into those of the scores. `dots` has
 * each query's dy . y. */
INLINE void weigh_again(const head *h, block b, const float *dots, bool drops) {
    const uint64_t draws = h->draws;
    const uint32_t threshold = h->threshold;
    const float gain = h->gain;
    for (int at = 0; at < b.queries; at += LANES) {
        const int lanes = WEIR_MIN(LANES, b.queries - at);
        const vec dot = vec_load(dots + at, LANES),
                  log_sum =
                      vec_select(vec_lane_numbers() < lanes,
                                 vec_load(h->a.log_sums + b.query + at, lanes), vec_all(INFINITY));
        float *weights = h->room.weights + at, *slopes = h->room.slopes + at;
        vec_bits positions = first_positions(h, &b, at);
        for (int64_t i = 0; i < (int64_t)b.keys * BLOCK_QUERIES; i += BLOCK_QUERIES) {
            const vec weight = vec_exp2(vec_load(weights + i, LANES) - log_sum);
            const vec factor = drops ? vec_select(vec_random_at(draws, positions) >= threshold,
                                                  vec_all(gain), (vec){0})
                                     : vec_all(1);
            vec_store(weights + i, weight * factor, LANES);
            vec_store(slopes + i, weight * (factor * vec_load(slopes + i, LANES) - dot), LANES);
            positions += 1;
        }
    }
}

static void attend_backward(const head *h, block b) {
    const weir_attention_args *a = &h->a;
    const buffers *room = &h->room;
    _Alignas(vec) float dots[BLOCK_QUERIES], factors[BLOCK_QUERIES];
    load_columns(room->q, a->q, h->key_step, a->key_width, &b);
    load_columns(room->y, a->y, h->value_step, a->value_width, &b);
    load_columns(room->dy, a->dy, h->value_step, a->value_width, &b);
    columns_to_quads(room->q_quads, room->q, a->key_width, &b);
    columns_to_quads(room->dy_quads, room->dy, a->value_width, &b);
    for (int at = 0; at < b.queries; at += LANES) {
        vec dot = {0};
        for (int64_t i = at; i < (int64_t)a->value_width * BLOCK_QUERIES; i += BLOCK_QUERIES)
            dot += vec_load(room->y + i, LANES) * vec_load(room->dy + i, LANES);
        vec_store(dots + at, dot, LANES);
    }
    fill_floats(factors, 1, BLOCK_QUERIES);
    const float *kept = NULL;
    for (; next_keys(h, &b); kept = factors) {
        find_scores(h, &b);
        score(room->slopes, room->v, room->dy, a->value_width, &b);
        if (h->threshold)
            weigh_again(h, b, dots, true);
        else
            weigh_again(h, b, dots, false);
        if (a->dv)
            sum_over_queries(room->dv_quads, room->weights, room->dy_quads, a->value_width, &b);
        if (a->dk) sum_over_queries(room->dk_quads, room->slopes, room->q_quads, a->key_width, &b);
        if (a->dq) sum_over_keys(room->dq, kept, room->k, room->slopes, a->key_width, &b);
    }
    if (!a->dq) return;
    if (!kept) fill_floats(room->dq, 0, (int64_t)a->key_width * BLOCK_QUERIES);
    fill_floats(factors, (float)M_LN2, BLOCK_QUERIES);
    store_columns(a->dq, h->key_step, room->dq, factors, a->key_width, &b);
}

/* What reaches the values from the queries that took their mean. */
static void spread_over_values(const head *h) {
    const weir_attention_args *a = &h->a;
    bool any = false;
    fill_floats(h->room.mean, 0, a->value_width);
    for (int64_t query = 0; query < a->queries; query++) {
        if (a->log_sums[query] != INFINITY) continue;
        add_row(h->room.mean, a->dy + query * h->value_step, 1, a->value_width);
        any = true;
    }
    for (int64_t key = 0; any && key < a->keys; key++)
        add_row(a->dv + key * h->value_step, h->room.mean, 1 / (float)a->keys, a->value_width);
}

static void go_back(const head *h) {
    const weir_attention_args *a = &h->a;
    const buffers *room = &h->room;
    fill_floats(room->dk_quads, 0, whole_quads(h->keys.end) * whole_quads(a->key_width));
    fill_floats(room->dv_quads, 0, whole_quads(h->keys.end) * whole_quads(a->value_width));
    for (block b = {0}; next_queries(h, &b);) attend_backward(h, b);
    if (a->dq) {
        fill_rows(a->dq, h->key_step, a->key_width, 0, h->queries.first);
        fill_rows(a->dq, h->key_step, a->key_width, h->queries.end, a->queries);
    }
    if (a->dk) store_quads(h, a->dk, h->key_step, room->dk_quads, a->key_width, a->scale);
    if (a->dv) store_quads(h, a->dv, h->value_step, room->dv_quads, a->value_width, 1);
    if (a->dv && a->averages) spread_over_values(h);
}

static bool run_attention(const weir_cpu_task *task, weir_task_part part) {
    const weir_attention_args *all = &task->op.attention;
    assert(part.room);
    const float rate = all->rate ? *all->rate : 0;
    const uint64_t layer_key = weir_dropout_layer_key(task->state, all->layer);
    head h = {.room = lay_out(&task->op, part.room),
              .key_step = (int64_t)all->heads * all->key_width,
              .value_step = (int64_t)all->heads * all->value_width,
              .threshold = weir_dropout_threshold(rate),
              .gain = 1 / (1 - rate)};
    const weir_span share = part_rows(task, part, (int64_t)all->rows * all->heads);
    for (int64_t i = share.first; i < share.end; i++) {
        const int row = (int)(i / all->heads), number = (int)(i % all->heads);
        find_head(&h, all, row, number);
        h.draws = weir_attention_head_key(all, layer_key, row, number);
        pack(h.room.k, h.a.k, h.key_step, all->key_width, h.keys, all->scale * (float)M_LOG2E);
        pack(h.room.v, h.a.v, h.value_step, all->value_width, h.keys, 1);
        (task->op.backward ? go_back : go_forward)(&h);
    }
    return true;
}

void PLAN(attention)(weir_cpu_planner *p, const weir_op *op) {
    enum { SOFTMAX_MULTIPLICATIONS = 16 }; /* What a score costs beside its products. */
    const weir_attention_args *a = &op->attention;
    const double heads = (double)a->rows * a->heads;
    const double work = heads * (double)whole_vectors(a->queries) * a->keys *
                        ((double)a->key_width + a->value_width + SOFTMAX_MULTIPLICATIONS);
    const int parts = (int)fmin(heads, parts_for(p, work, PART_MULTIPLICATIONS));
    reserve_room(p, lay_out(op, NULL).floats);
    add_task(p, (weir_cpu_task){.kernel = run_attention, .parts = parts, .op = *op});
}
