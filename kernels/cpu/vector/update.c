/* The optimisers, each as one pass over the weights and its moments. */
#include "kernels/cpu/vector/kernels.h"

typedef struct update {
    weir_update_args args;
    float rate, adam_rate, momentum, decay;
} update;

/* Moves the running mean kept at `mean` towards `value`, and returns it. */
INLINE vec track(float *mean, vec value, double old_weight, int lanes) {
    vec moved = vec_load(mean, lanes) * (float)old_weight + value * (float)(1 - old_weight);
    vec_store(mean, moved, lanes);
    return moved;
}

INLINE vec with_momentum(const update *u, float *velocity, vec step, int lanes) {
    step += vec_load(velocity, lanes) * u->momentum;
    vec_store(velocity, step, lanes);
    return step;
}

/* Each returns the change in the weights for the gradient `g`. */

INLINE vec sgd(const update *u, vec g, int64_t at, int lanes) {
    vec step = g * -u->rate;
    return u->args.first ? with_momentum(u, u->args.first + at, step, lanes) : step;
}

INLINE vec adam(const update *u, vec g, int64_t at, int lanes) {
    vec mean = track(u->args.first + at, g, WEIR_ADAM_BETA1, lanes);
    vec square = track(u->args.second + at, g * g, WEIR_ADAM_BETA2, lanes);
    return mean * -u->adam_rate / (vec_quick_sqrt(square) + WEIR_OPTIMIZER_EPSILON);
}

INLINE vec rmsprop(const update *u, vec g, int64_t at, int lanes) {
    vec square = track(u->args.first + at, g * g, WEIR_RMSPROP_RHO, lanes);
    vec descent = g * u->rate / vec_quick_sqrt(square + WEIR_OPTIMIZER_EPSILON);
    return -(u->args.second ? with_momentum(u, u->args.second + at, descent, lanes) : descent);
}

INLINE vec adadelta(const update *u, vec g, int64_t at, int lanes) {
    vec square = track(u->args.first + at, g * g, WEIR_ADADELTA_RHO, lanes);
    vec step_square = vec_load(u->args.second + at, lanes);
    vec descent = g * vec_quick_sqrt((step_square + WEIR_OPTIMIZER_EPSILON) /
                                     (square + WEIR_OPTIMIZER_EPSILON));
    track(u->args.second + at, descent * descent, WEIR_ADADELTA_RHO, lanes);
    return descent * -u->rate;
}

INLINE void move_weights(const update *u, vec change, int64_t at, int lanes) {
    vec weights = vec_load(u->args.weights + at, lanes);
    vec_store(u->args.weights + at, weights - weights * u->decay + change, lanes);
}

static bool run_update(const weir_cpu_task *task, weir_task_part part) {
    const weir_step_state *state = task->state;
    const float ratio = weir_update_rate_ratio(&task->op.update, state), rate = ratio * state->rate;
    const update u = {task->op.update, rate, ratio * state->adam_rate, state->momentum,
                      rate * state->weight_decay};
    weir_span span = lines_of(task, part, u.args.count);
#define STEP_BY(optimizer)                                                                         \
    EACH_VECTOR(span.first, span.end,                                                              \
                move_weights(&u, optimizer(&u, vec_load(u.args.gradients + at, lanes), at, lanes), \
                             at, lanes))
    switch (u.args.optimizer) {
    case WEIR_OPTIMIZER_SGD: STEP_BY(sgd); break;
    case WEIR_OPTIMIZER_ADAM:
    case WEIR_OPTIMIZER_ADAMW: STEP_BY(adam); break;
    case WEIR_OPTIMIZER_RMSPROP: STEP_BY(rmsprop); break;
    case WEIR_OPTIMIZER_ADADELTA: STEP_BY(adadelta); break;
    }
#undef STEP_BY
    return true;
}

void PLAN(update)(weir_cpu_planner *p, const weir_op *op) {
    add_op(p, run_update, op, (double)op->update.count);
}
