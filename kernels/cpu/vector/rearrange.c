/* The strided copy. It writes `y` in order, a line (its last axis) at a time, and the lines of one
 * plane (its last two axes) together. */
#include "kernels/cpu/vector/kernels.h"

INLINE void write_line(weir_strided_axis axis, float fill, const float *x, float *y) {
    if (axis.step == 1 && axis.spacing == 1) {
        const int end = axis.first + axis.count;
        fill_floats(y, fill, axis.first);
        copy_floats(y + axis.first, x, axis.count);
        fill_floats(y + end, fill, axis.size - end);
        return;
    }
    if (axis.count < axis.size) fill_floats(y, fill, axis.size);
    for (int64_t i = 0; i < axis.count; i++) y[axis.first + i * axis.spacing] = x[i * axis.step];
}

/* `y` is the first of these lines. */
static void write_lines(const weir_rearrange_args *a, weir_span lines, const float *x, float *y) {
    const weir_strided_axis down = a->axes[2], across = a->axes[3];
    if (down.step == 1 && down.count == down.size && across.step != 1 &&
        across.count == across.size) {
        weir_transpose(y, across.size, x + lines.first, across.step, (int)(lines.end - lines.first),
                       across.size);
        return;
    }
    for (int64_t line = lines.first; line < lines.end; line++, y += across.size) {
        const int64_t source = weir_strided_source(down, (int)line);
        if (source < 0)
            fill_floats(y, a->fill, across.size);
        else
            write_line(across, a->fill, x + source * down.step, y);
    }
}

static bool run_rearrange(const weir_cpu_task *task, weir_task_part part) {
    const weir_rearrange_args a = task->op.rearrange;
    const int64_t height = a.axes[2].size, width = a.axes[3].size;
    const weir_span share = part_rows(task, part, weir_rearrange_lines(&a));
    for (int64_t line = share.first, count; line < share.end; line += count) {
        const int plane = (int)(line / height);
        const int64_t first = line % height;
        const int64_t i = weir_strided_source(a.axes[0], plane / a.axes[1].size),
                      j = weir_strided_source(a.axes[1], plane % a.axes[1].size);
        count = WEIR_MIN(height - first, share.end - line);
        if (i < 0 || j < 0)
            fill_floats(a.y + line * width, a.fill, count * width);
        else
            write_lines(&a, (weir_span){first, first + count},
                        a.x + (a.offset + i * a.axes[0].step + j * a.axes[1].step),
                        a.y + line * width);
    }
    return true;
}

void PLAN(rearrange)(weir_cpu_planner *p, const weir_op *op) {
    const weir_rearrange_args *a = &op->rearrange;
    add_op(p, run_rearrange, op, (double)weir_rearrange_lines(a) * a->axes[3].size);
}
