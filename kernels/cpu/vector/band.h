/* Rows of images. Rows are numbered through the whole batch where work is shared out, and within an
 * image otherwise. A band is a copy of some rows with their padding, in which no window is cut. */
#ifndef WEIR_KERNELS_CPU_VECTOR_BAND_H
#define WEIR_KERNELS_CPU_VECTOR_BAND_H

#include "kernels/cpu/vector/kernels.h"

INLINE weir_span span_within(weir_span span, int64_t first, int64_t end) {
    return (weir_span){WEIR_MAX(span.first, first), WEIR_MIN(span.end, end)};
}

INLINE int span_length(weir_span span) { return (int)(span.end - span.first); }

/* The piece of `whole` that begins at `first`, when what is left is cut evenly. `most` is a
 * multiple of `unit`. */
static inline weir_span next_piece(weir_span whole, int64_t first, int most, int unit) {
    int64_t left = whole.end - first;
    if (left <= most) return (weir_span){first, whole.end};
    int64_t even = weir_divide_up(left, weir_divide_up(left, most));
    return (weir_span){first, first + weir_divide_up(even, unit) * unit};
}

#define EACH_PIECE(piece, whole, most, unit)                                                       \
    for (weir_span piece = next_piece(whole, (whole).first, most, unit);                           \
         (piece).first < (piece).end; (piece) = next_piece(whole, (piece).end, most, unit))

INLINE weir_span rows_of(const weir_cpu_task *task, weir_task_part part, int images, int height) {
    return weir_share((int64_t)images * height, 1, part.index, task->parts);
}

/* The rows of windows that cover any of these rows of one image. */
INLINE weir_span windows_over(const weir_sliding *s, weir_span rows) {
    int64_t above = WEIR_MAX(0, rows.first + s->pad_top - weir_window_rows(s) + 1);
    return (weir_span){(above + s->stride_down - 1) / s->stride_down,
                       WEIR_MIN(s->out_height, (rows.end - 1 + s->pad_top) / s->stride_down + 1)};
}

INLINE int64_t image_row_floats(const weir_sliding *s) { return (int64_t)s->width * s->channels; }

/* The floats of a band's row that are not padding. */
INLINE weir_span band_inside(const weir_sliding *s) {
    int64_t left = (int64_t)s->pad_left * s->channels;
    return (weir_span){left, WEIR_MIN(left + image_row_floats(s), weir_padded_row_floats(s))};
}

INLINE void floats_clear(float *to, int64_t count) {
    if (count > 0) memset(to, 0, count * sizeof *to);
}

INLINE void floats_add(float *to, const float *from, int64_t count) {
    EACH_VECTOR(0, count,
                vec_store(to + at, vec_load(to + at, lanes) + vec_load(from + at, lanes), lanes));
}

static inline void band_fill(float *band, const weir_sliding *s, const float *image, int64_t top,
                             int rows) {
    const int64_t step = weir_padded_row_floats(s);
    const weir_span inside = band_inside(s);
    for (int64_t row = top; row < top + rows; row++, band += step) {
        if (row < 0 || row >= s->height) {
            floats_clear(band, step);
            continue;
        }
        floats_clear(band, inside.first);
        memcpy(band + inside.first, image + row * image_row_floats(s),
               (inside.end - inside.first) * sizeof *band);
        floats_clear(band + inside.end, step - inside.end);
    }
}

#endif
