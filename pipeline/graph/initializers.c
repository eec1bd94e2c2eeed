/* The weights' first values. Each weight is a function of the seed and its place among the graph's,
 * and is made where it lies, so that the plan has nothing to count. */
#include <string.h>

#include "base/random.h"
#include "pipeline/graph/graph.h"

/* Box and Muller's transform. */
static float normal_at(uint64_t key, uint64_t position) {
    float radius = sqrtf(-2 * logf(1 - weir_random_unit_at(key, 2 * position)));
    return radius * cosf(2 * (float)M_PI * weir_random_unit_at(key, 2 * position + 1));
}

static float draw(weir_initializer start, uint64_t key, int64_t position) {
    if (!start.normal) return 2 * weir_random_unit_at(key, position) - 1;
    float drawn = normal_at(key, position);
    while (start.truncated && fabsf(drawn) > 2)
        drawn = normal_at(key = weir_random_mix(key + 1), position);
    return drawn;
}

/* ---- Orthogonal matrices -------------------------------------------------------------------- */

enum { LANES = 16 }; /* Loops of this fixed length become vector code. */

static float dot(const float *a, const float *b, int64_t count) {
    float sums[LANES] = {0}, sum = 0;
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
#pragma GCC unroll LANES
        for (int lane = 0; lane < LANES; lane++) sums[lane] += a[i + lane] * b[i + lane];
    for (; i < count; i++) sum += a[i] * b[i];
    for (int lane = 0; lane < LANES; lane++) sum += sums[lane];
    return sum;
}

/* Householder's reflection that takes the first axis to the line of the unit vector `u`. `x` is at
 * right angles to that axis, and so ends at right angles to `u`. */
static void reflect(float *restrict x, const float *restrict u, int64_t count) {
    const float amount = dot(x, u, count) / (1 + fabsf(u[0]));
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
#pragma GCC unroll LANES
        for (int lane = 0; lane < LANES; lane++) x[i + lane] -= amount * u[i + lane];
    for (; i < count; i++) x[i] -= amount * u[i];
    x[0] -= copysignf(1, u[0]) * amount;
}

static void draw_direction(uint64_t key, float *u, int64_t count) {
    double squares = 0;
    for (; squares == 0; key++)
        for (int64_t i = 0; i < count; i++) {
            u[i] = normal_at(key, i);
            squares += (double)u[i] * u[i];
        }
    const double scale = 1 / sqrt(squares);
    for (int64_t i = 0; i < count; i++) u[i] = (float)(u[i] * scale);
}

/* Stewart's method gives every such matrix the same chance, as the QR decomposition of a normal one
 * does. Row k begins as a random direction in the axes from k on, and its reflection carries all
 * later rows along. `matrix` is (rows, length) and zero, with no more rows than columns. */
static void draw_orthonormal_rows(uint64_t key, float *matrix, int64_t rows, int64_t length) {
    enum { BLOCK_ROWS = 16 }; /* These stay in the cache while the reflections pass. */
    for (int64_t k = 0; k < rows; k++)
        draw_direction(weir_random_at(key, k), matrix + k * length + k, length - k);
    for (int64_t end = rows; end > 0; end -= BLOCK_ROWS)
        for (int64_t k = end - 2; k >= 0; k--)
            for (int64_t row = WEIR_MAX(end - BLOCK_ROWS, k + 1); row < end; row++)
                reflect(matrix + row * length + k, matrix + k * length + k, length - k);
}

/* The values move round in cycles, and each cycle is followed from its lowest place. */
static void transpose_in_place(float *matrix, int64_t rows, int64_t columns) {
    for (int64_t first = 0; first < rows * columns; first++) {
        int64_t at = first;
        do at = at % columns * rows + at / columns;
        while (at > first);
        if (at < first) continue;
        do {
            at = at % columns * rows + at / columns;
            const float displaced = matrix[at];
            matrix[at] = matrix[first];
            matrix[first] = displaced;
        } while (at != first);
    }
}

/* ---- A graph's weights ---------------------------------------------------------------------- */

/* `values` are zero. */
static void draw_weight(const weir_tensor *weight, uint64_t key, float *values) {
    const weir_initializer start = weight->start;
    const int64_t count = weight->count, columns = weir_shape_channels(weight->shape);
    const int64_t rows = count / columns, fewer = WEIR_MIN(rows, columns);
    if (start.pattern == WEIR_START_ORTHOGONAL) {
        draw_orthonormal_rows(key, values, fewer, count / fewer);
        if (rows > columns) transpose_in_place(values, fewer, rows);
        for (int64_t i = 0; i < count; i++) values[i] *= start.spread;
    } else if (start.pattern == WEIR_START_IDENTITY) {
        for (int64_t i = 0; i < fewer; i++) values[i * columns + i] = start.spread;
    } else {
        for (int64_t i = 0; i < count; i++)
            values[i] = start.fill + start.spread * draw(start, key, i);
    }
    if (start.pattern == WEIR_START_FORGET_BIAS)
        for (int64_t i = count / 4; i < count / 2; i++) values[i] = 1;
}

void weir_graph_draw_weights(const weir_graph *graph, uint64_t seed, float *weights) {
    memset(weights, 0, (size_t)graph->weight_floats * sizeof *weights);
    uint64_t stream = weir_random_at(seed, WEIR_STREAM_WEIGHTS), number = 0;
    for (const weir_tensor *at = graph->tensors; at < graph->tensors + graph->tensor_count; at++) {
        if (!weir_tensor_is_weight(at)) continue;
        const uint64_t key = weir_random_at(stream, number++);
        if (at->values)
            memcpy(weights + at->offset, at->values, (size_t)at->count * sizeof *weights);
        else
            draw_weight(at, key, weights + at->offset);
    }
}
