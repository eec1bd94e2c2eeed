/* What plan.c shares with plan_conv.c and plan_batchnorm.c. */
#ifndef WEIR_KERNELS_CPU_PLANNER_H
#define WEIR_KERNELS_CPU_PLANNER_H

#include "kernels/cpu/plan.h"

/* The least that is worth a thread: some tens of microseconds of either. */
enum { WEIR_PART_MULTIPLICATIONS = 2 << 20, WEIR_PART_ELEMENTS = 48 << 10 };

typedef struct weir_cpu_planner {
    const weir_cpu_target *target;
    weir_step_state *state;
    weir_cpu_task *tasks; /* NULL while counting, which allows for whatever the pointers may be. */
    weir_cpu_plan plan;
} weir_cpu_planner;

static inline void weir_cpu_add_task(weir_cpu_planner *p, weir_cpu_task task) {
    task.state = p->state;
    if (p->tasks) p->tasks[p->plan.task_count] = task;
    p->plan.task_count++;
    p->plan.threads = WEIR_MAX(p->plan.threads, task.parts);
}

static inline void weir_cpu_reserve_room(weir_cpu_planner *p, int64_t floats) {
    p->plan.room_floats = WEIR_MAX(p->plan.room_floats, weir_whole_lines(floats));
}

static inline int weir_cpu_parts_for(const weir_cpu_planner *p, double work, int part_work) {
    return (int)fmax(1, fmin(p->target->threads, work / part_work));
}

static inline void weir_cpu_add_op(weir_cpu_planner *p, weir_cpu_kernel *kernel, const weir_op *op,
                                   double elements) {
    int parts = weir_cpu_parts_for(p, elements, WEIR_PART_ELEMENTS);
    weir_cpu_add_task(p, (weir_cpu_task){.kernel = kernel, .parts = parts, .op = *op});
}

/* NULL overlaps nothing. */
static inline bool weir_overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes) {
    return a && b && (uintptr_t)a < (uintptr_t)b + b_bytes && (uintptr_t)b < (uintptr_t)a + a_bytes;
}

void weir_cpu_add_batchnorm(weir_cpu_planner *p, const weir_op *op);
void weir_cpu_add_conv(weir_cpu_planner *p, const weir_conv_args *conv);
void weir_cpu_add_pool(weir_cpu_planner *p, const weir_op *op);
void weir_cpu_add_conv_backward(weir_cpu_planner *p, const weir_conv_args *conv);

/* Each adds two neighbouring operations as one if they allow it, and says whether it did. */
bool weir_cpu_add_fused_conv(weir_cpu_planner *p, const weir_op *first, const weir_op *second);
bool weir_cpu_add_fused_batchnorm(weir_cpu_planner *p, const weir_op *first, const weir_op *second);

#endif
