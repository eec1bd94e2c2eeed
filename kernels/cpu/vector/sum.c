/* Adds up what the parts of the task before left in their rooms, always in the same order. */
#include "kernels/cpu/vector/kernels.h"

INLINE void sum_vector(const weir_sum_task *sum, const float *rooms, int64_t room_floats,
                       int64_t at, int lanes) {
    vec total = sum->accumulates ? vec_load(sum->to + at, lanes) : (vec){0};
    for (int i = 0; i < sum->rooms; i++) total += vec_load(rooms + i * room_floats + at, lanes);
    vec_store(sum->to + at, total, lanes);
}

static bool run_sum(const weir_cpu_task *task, weir_task_part part) {
    const weir_sum_task sum = task->sum;
    const float *rooms = part.room - part.index * part.room_floats + sum.from;
    const weir_span span = lines_of(task, part, sum.count);
    EACH_VECTOR(span.first, span.end, sum_vector(&sum, rooms, part.room_floats, at, lanes));
    return true;
}

void weir_plan_sum(weir_cpu_planner *p, weir_sum_task sum) {
    const int parts = parts_for(p, (double)sum.count * sum.rooms, PART_ELEMENTS);
    if (sum.to) add_task(p, (weir_cpu_task){run_sum, .parts = parts, .sum = sum});
}
