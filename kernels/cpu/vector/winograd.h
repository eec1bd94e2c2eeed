/* Winograd's F(4, 3). Four neighbouring windows of three taps take six products where they would
 * take twelve: the six cells under them and the three taps are each evaluated at six points,
 * multiplied point by point, and interpolated. For the taps' gradient, the windows are evaluated
 * and the taps interpolated. Each lane of a vector is a channel or a filter of its own. */
#ifndef WEIR_KERNELS_CPU_VECTOR_WINOGRAD_H
#define WEIR_KERNELS_CPU_VECTOR_WINOGRAD_H

#include "kernels/cpu/vector/band.h"
#include "kernels/cpu/vector/compress.h"

enum { POINTS = WEIR_WINOGRAD_POINTS, QUAD = WEIR_WINOGRAD_WINDOWS, TAPS = WEIR_WINOGRAD_TAPS };

/* The points are 0, +-NEAR, +-FAR and infinity. These round far less than the usual 1 and 2.
 */
#define NEAR 0.6875F
#define FAR 1.4375F
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)
/* The reciprocal, at each point, of its distances from the other finite ones. */
#define ZERO_WEIGHT (1 / (NEAR2 * FAR2))
#define NEAR_WEIGHT (1 / (2 * NEAR2 * (NEAR2 - FAR2)))
#define FAR_WEIGHT (1 / (2 * FAR2 * (FAR2 - NEAR2)))

/* The values at the points, or as many cells, windows or taps as there are. */
typedef struct points {
    vec at[POINTS];
} points;

INLINE points mirrored(vec zero, vec near_even, vec near_odd, vec far_even, vec far_odd,
                       vec infinity) {
    return (points){{zero, near_even + near_odd, near_even - near_odd, far_even + far_odd,
                     far_even - far_odd, infinity}};
}

INLINE points of_cells(points cells) {
    const vec *d = cells.at;
    return mirrored(NEAR2 * FAR2 * d[0] - (NEAR2 + FAR2) * d[2] + d[4], d[4] - FAR2 * d[2],
                    NEAR * (d[3] - FAR2 * d[1]), d[4] - NEAR2 * d[2], FAR * (d[3] - NEAR2 * d[1]),
                    NEAR2 * FAR2 * d[1] - (NEAR2 + FAR2) * d[3] + d[5]);
}

INLINE points of_taps(points taps) {
    const vec *g = taps.at;
    return mirrored(ZERO_WEIGHT * g[0], NEAR_WEIGHT * (g[0] + NEAR2 * g[2]),
                    NEAR_WEIGHT * NEAR * g[1], FAR_WEIGHT * (g[0] + FAR2 * g[2]),
                    FAR_WEIGHT * FAR * g[1], g[2]);
}

INLINE points of_windows(points windows) {
    const vec *e = windows.at;
    return mirrored(e[0], e[0] + NEAR2 * e[2], NEAR * (e[1] + NEAR2 * e[3]), e[0] + FAR2 * e[2],
                    FAR * (e[1] + FAR2 * e[3]), e[3]);
}

INLINE points to_windows(points m) {
    const vec near_even = m.at[1] + m.at[2], near_odd = NEAR * (m.at[1] - m.at[2]);
    const vec far_even = m.at[3] + m.at[4], far_odd = FAR * (m.at[3] - m.at[4]);
    return (points){{m.at[0] + near_even + far_even, near_odd + far_odd,
                     NEAR2 * near_even + FAR2 * far_even,
                     NEAR2 * near_odd + FAR2 * far_odd + m.at[5]}};
}

INLINE points to_taps(points m) {
    const vec near_even = NEAR_WEIGHT * (m.at[1] + m.at[2]),
              far_even = FAR_WEIGHT * (m.at[3] + m.at[4]);
    return (points){
        {ZERO_WEIGHT * m.at[0] + near_even + far_even,
         NEAR_WEIGHT * NEAR * (m.at[1] - m.at[2]) + FAR_WEIGHT * FAR * (m.at[3] - m.at[4]),
         NEAR2 * near_even + FAR2 * far_even + m.at[5]}};
}

/* The first `count`, which lie `step` apart. The others are zeros. */
INLINE points load_points(const float *first, int64_t step, int count, int lanes) {
    points p;
    UNROLL for (int i = 0; i < POINTS; i++) p.at[i] =
        i < count ? vec_load(first + i * step, lanes) : (vec){0};
    return p;
}

INLINE void store_points(float *first, int64_t step, points p, int count, int lanes) {
    UNROLL for (int i = 0; i < POINTS; i++) if (i < count)
        vec_store(first + i * step, p.at[i], lanes);
}

/* A matrix for each point. */
typedef struct planes {
    float *at;
    int64_t row_step, plane_step;
} planes;

INLINE float *place_in(planes p, int64_t row, int64_t column) {
    return p.at + row * p.row_step + column;
}

/* Along an axis, the windows that share a quad are as far apart as their taps. So a stretch of
 * QUAD * dilation windows begins with the first window of each of its quads. */
INLINE int count_quads_along(int windows, int dilation) {
    return windows / (QUAD * dilation) * dilation + WEIR_MIN(dilation, windows % (QUAD * dilation));
}

INLINE int first_of_quad(int number, int dilation) {
    return number / dilation * QUAD * dilation + number % dilation;
}

/* How many of the `most` places from `first` on, `dilation` apart, come before `end`. */
INLINE int count_before(int end, int first, int dilation, int most) {
    if (first + (most - 1) * dilation < end) return most;
    return first < end ? (end - 1 - first) / dilation + 1 : 0;
}

/* Whether a cell is padding, or all zeros. */
INLINE bool is_blank(const weir_sliding *s, const float *line, int column) {
    if (column < 0 || column >= s->width) return true;
    unsigned found = 0;
    const float *cell = line + (int64_t)column * s->channels;
    for (int at = 0; at < s->channels && !found; at += LANES)
        found = vec_nonzero_lanes(vec_load(cell + at, WEIR_MIN(LANES, s->channels - at)));
    return !found;
}

enum { WHOLE_QUAD = (1 << QUAD) - 1 };

/* A bit for each window of the quad that begins at `column`, if it sees more than zeros in this row
 * of an image. A window that sees none must give exactly zero, and not its neighbours' rounding
 * errors: with a bias of zero, those would open the ReLU after it and let gradients through. */
INLINE unsigned windows_fed(const weir_conv_args *conv, int64_t image, int row, int column) {
    const weir_sliding *s = &conv->shape;
    if (row < 0 || row >= s->height) return 0;
    const float *line = conv->x + (image * s->height + row) * image_row_floats(s);
    const int left = column - s->pad_left, step = s->dilation_across;
    if (!is_blank(s, line, left + 2 * step) && !is_blank(s, line, left + 3 * step))
        return WHOLE_QUAD;
    unsigned cells = 0;
    for (int i = 0; i < POINTS; i++) cells |= (unsigned)!is_blank(s, line, left + i * step) << i;
    return (cells | cells >> 1 | cells >> 2) & WHOLE_QUAD;
}

INLINE points only_fed(points windows, unsigned fed) {
    UNROLL for (int i = 0; i < QUAD; i++) if (!(fed >> i & 1)) windows.at[i] = (vec){0};
    return windows;
}

/* The gradient of a convolution's input, as a convolution of dy. Its kernel is to be turned: upside
 * down, mirrored, and with channels and filters changing places. */
static inline weir_conv_args turned_back(const weir_conv_args *conv) {
    weir_conv_args back = *conv;
    const weir_sliding *s = &conv->shape;
    back.shape.height = s->out_height, back.shape.out_height = s->height;
    back.shape.width = s->out_width, back.shape.out_width = s->width;
    back.shape.pad_top = weir_window_rows(s) - 1 - s->pad_top;
    back.shape.pad_left = weir_window_columns(s) - 1 - s->pad_left;
    back.shape.channels = conv->filters, back.filters = s->channels;
    back.x = conv->dy, back.y = conv->dx;
    return back;
}

#endif
