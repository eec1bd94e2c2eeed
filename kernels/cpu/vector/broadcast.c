/* Sums and products of tensors that repeat along some axes. Vectors run along the last axis, and a
 * line is one run of it. */
#include "kernels/cpu/vector/kernels.h"

enum { LAST_AXIS = 1 };

/* A tensor's part of one line. If it lacks the last axis, that is one value. */
typedef struct line {
    const float *at;
    bool repeats;
} line;

INLINE vec line_load(line of, int64_t at, int lanes) {
    return of.repeats ? vec_all(*of.at) : vec_load(of.at + at, lanes);
}

static unsigned all_axes(const weir_broadcast_args *args) { return (1U << args->rank) - 1; }

static bool run_broadcast(const weir_cpu_task *task, weir_task_part part) {
    const weir_broadcast_args *args = &task->op.broadcast;
    const unsigned outer = all_axes(args) & ~LAST_AXIS;
    const weir_span lines = part_rows(task, part, weir_broadcast_count(args, outer));
    for (int i = (int)lines.first; i < lines.end; i++) {
        const line a = {args->a + weir_broadcast_index(args, i, outer, args->a_axes),
                        !(args->a_axes & LAST_AXIS)};
        const line b = {args->b + weir_broadcast_index(args, i, outer, args->b_axes),
                        !(args->b_axes & LAST_AXIS)};
        float *y = args->y + (int64_t)i * args->sizes[0];
        if (args->multiplies)
            EACH_VECTOR(
                0, args->sizes[0],
                vec_store(y + at, line_load(a, at, lanes) * line_load(b, at, lanes), lanes));
        else
            EACH_VECTOR(
                0, args->sizes[0],
                vec_store(y + at, line_load(a, at, lanes) + line_load(b, at, lanes), lanes));
    }
    return true;
}

/* Adds one line of dy * b to a's gradient. */
static void add_line(const weir_broadcast_args *args, const float *dy, line b, float *da) {
    if (args->a_axes & LAST_AXIS) {
        EACH_VECTOR(
            0, args->sizes[0],
            vec_store(da + at,
                      vec_load(da + at, lanes) + vec_load(dy + at, lanes) * line_load(b, at, lanes),
                      lanes));
        return;
    }
    vec sums = {0};
    EACH_VECTOR(0, args->sizes[0], sums += vec_load(dy + at, lanes) * line_load(b, at, lanes));
    *da += vec_sum(sums);
}

/* Each part owns some lines of the gradient, and goes through all their repeats. */
static bool run_broadcast_backward(const weir_cpu_task *task, weir_task_part part) {
    static const float one = 1;
    const weir_broadcast_args *args = &task->op.broadcast;
    const unsigned all = all_axes(args), own = args->a_axes & ~LAST_AXIS;
    const unsigned repeated = all & ~args->a_axes & ~LAST_AXIS;
    const int width = weir_broadcast_count(args, args->a_axes & LAST_AXIS);
    const int repeats = weir_broadcast_count(args, repeated);
    const weir_span lines = part_rows(task, part, weir_broadcast_count(args, own));
    for (int i = (int)lines.first; i < lines.end; i++) {
        const int first = weir_broadcast_index(args, i, own, all);
        float *da = args->da + (int64_t)i * width;
        memset(da, 0, width * sizeof *da);
        for (int j = 0; j < repeats; j++) {
            const int at = first + weir_broadcast_index(args, j, repeated, all);
            line b = {&one, true};
            if (args->multiplies)
                b = (line){args->b + weir_broadcast_index(args, at, all, args->b_axes),
                           !(args->b_axes & LAST_AXIS)};
            add_line(args, args->dy + at, b, da);
        }
    }
    return true;
}

void PLAN(broadcast)(weir_cpu_planner *p, const weir_op *op) {
    add_op(p, op->backward ? run_broadcast_backward : run_broadcast, op,
           weir_broadcast_count(&op->broadcast, all_axes(&op->broadcast)));
}
