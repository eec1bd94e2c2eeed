/* Resizing images, a row of the result at a time: first down the image into one line, which stays
 * in the cache, and then along that line. A room holds the line, and then each column's tap. */
#include "kernels/cpu/vector/kernels.h"

static int64_t line_floats(const weir_resize_args *a) {
    return (int64_t)WEIR_MAX(a->width, a->out_width) * a->channels;
}

static const weir_resize_tap *find_taps(const weir_resize_args *a, float *room) {
    weir_resize_tap *taps = (weir_resize_tap *)(room + line_floats(a));
    for (int i = 0; i < a->out_width; i++)
        taps[i] = weir_resize_tap_at(a->width, a->out_width, a->bilinear, i);
    return taps;
}

INLINE void blend(float *to, const float *lower, const float *upper, float weight, int64_t count) {
    EACH_VECTOR(
        0, count,
        vec_store(to + at,
                  vec_load(lower + at, lanes) * (1 - weight) + vec_load(upper + at, lanes) * weight,
                  lanes));
}

static bool run_resize(const weir_cpu_task *task, weir_task_part part) {
    const weir_resize_args a = task->op.resize;
    const int64_t channels = a.channels, in_floats = a.width * channels;
    const weir_resize_tap *taps = find_taps(&a, part.room);
    const weir_span share = part_rows(task, part, (int64_t)a.rows * a.out_height);
    for (int64_t row = share.first; row < share.end; row++) {
        const weir_resize_tap down =
            weir_resize_tap_at(a.height, a.out_height, a.bilinear, (int)(row % a.out_height));
        const float *image = a.x + row / a.out_height * a.height * in_floats,
                    *lower = image + down.lower * in_floats;
        float *y = a.y + row * a.out_width * channels;
        if (a.bilinear)
            blend(part.room, lower, image + down.upper * in_floats, down.weight, in_floats);
        for (const weir_resize_tap *tap = taps; tap < taps + a.out_width; tap++, y += channels)
            if (a.bilinear)
                blend(y, part.room + tap->lower * channels, part.room + tap->upper * channels,
                      tap->weight, channels);
            else
                copy_floats(y, lower + tap->lower * channels, channels);
    }
    return true;
}

/* `line` becomes the weighted sum of the rows of `dy` that read row `i` of their image. */
static void sum_down(const weir_resize_args *a, const float *dy, int i, float *line) {
    const int64_t count = (int64_t)a->out_width * a->channels;
    const weir_resize_readers readers =
        weir_resize_readers_of(a->height, a->out_height, a->bilinear, i);
    fill_floats(line, 0, count);
    for (int row = readers.first; row < readers.end; row++) {
        const float weight =
            weir_resize_weight(weir_resize_tap_at(a->height, a->out_height, a->bilinear, row), i);
        const float *from = dy + row * count;
        EACH_VECTOR(0, count,
                    vec_store(line + at,
                              vec_load(line + at, lanes) + vec_load(from + at, lanes) * weight,
                              lanes));
    }
}

INLINE void sum_strip(column_strip strip, const weir_resize_tap *taps, weir_span readers, int j,
                      const float *line, int64_t channels, float *dx) {
    vec sums[STRIP_VECTORS] = {0};
    for (int64_t column = readers.first; column < readers.end; column++) {
        const float weight = weir_resize_weight(taps[column], j);
        EACH_OF_STRIP(v) sums[v] += strip_load(strip, line + column * channels, v) * weight;
    }
    EACH_OF_STRIP(v) strip_store(strip, dx, v, sums[v]);
}

static bool run_resize_backward(const weir_cpu_task *task, weir_task_part part) {
    const weir_resize_args a = task->op.resize;
    const int64_t channels = a.channels, out_floats = channels * a.out_height * a.out_width;
    const weir_resize_tap *taps = find_taps(&a, part.room);
    const weir_span share = part_rows(task, part, (int64_t)a.rows * a.height);
    for (int64_t row = share.first; row < share.end; row++) {
        sum_down(&a, a.dy + row / a.height * out_floats, (int)(row % a.height), part.room);
        weir_span readers = {0, 0};
        for (int j = 0; j < a.width; j++) {
            while (readers.first < a.out_width && taps[readers.first].upper < j) readers.first++;
            while (readers.end < a.out_width && taps[readers.end].lower <= j) readers.end++;
            float *dx = a.dx + (row * a.width + j) * channels;
            EACH_STRIP(0, channels, sum_strip(strip, taps, readers, j, part.room, channels, dx));
        }
    }
    return true;
}

void PLAN(resize)(weir_cpu_planner *p, const weir_op *op) {
    const weir_resize_args *a = &op->resize;
    reserve_room(p, line_floats(a) +
                        a->out_width * (int64_t)(sizeof(weir_resize_tap) / sizeof(float)));
    add_op(p, op->backward ? run_resize_backward : run_resize, op,
           (double)a->rows * a->out_height * a->out_width * a->channels);
}
