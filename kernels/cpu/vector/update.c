/* The optimisers, each as one pass over the weights and its moments. */
#include "kernels/cpu/vector/kernels.h"

typedef struct update {
    weir_update_args args;
    weir_update_factors by;
} update;

/* Moves the running mean kept at `mean` towards `value`, and returns it. */
INLINE vec track(float *mean, vec value, weir_averaging weights, int lanes) {
    vec moved = vec_load(mean, lanes) * weights.kept + value * weights.taken;
    vec_store(mean, moved, lanes);
    return moved;
}

/* Likewise for a running maximum, which first fades by `kept`. */
INLINE vec track_most(float *most, vec value, float kept, int lanes) {
    vec moved = vec_at_least(value, vec_load(most, lanes) * kept);
    vec_store(most, moved, lanes);
    return moved;
}

INLINE vec with_momentum(const update *u, float *velocity, vec step, int lanes) {
    step += vec_load(velocity, lanes) * u->by.momentum;
    vec_store(velocity, step, lanes);
    return step;
}

/* Each returns the change in the weights for the gradient `g`. */

INLINE vec sgd(const update *u, vec g, int64_t at, int lanes) {
    vec step = g * -u->by.rate;
    return u->args.first ? with_momentum(u, u->args.first + at, step, lanes) : step;
}

INLINE vec nesterov(const update *u, vec g, int64_t at, int lanes) {
    vec step = g * -u->by.rate;
    return with_momentum(u, u->args.first + at, step, lanes) * u->by.momentum + step;
}

INLINE vec adam(const update *u, vec g, int64_t at, int lanes) {
    vec mean = track(u->args.first + at, g, u->by.beta1, lanes);
    vec square = track(u->args.second + at, g * g, u->by.beta2, lanes);
    return mean * -u->by.mean_rate / (vec_quick_sqrt(square) + u->by.epsilon);
}

INLINE vec amsgrad(const update *u, vec g, int64_t at, int lanes) {
    vec mean = track(u->args.first + at, g, u->by.beta1, lanes);
    vec square = track(u->args.second + at, g * g, u->by.beta2, lanes);
    vec most = track_most(u->args.third + at, square, 1, lanes);
    return mean * -u->by.mean_rate / (vec_quick_sqrt(most) + u->by.epsilon);
}

INLINE vec nadam(const update *u, vec g, int64_t at, int lanes) {
    vec mean = track(u->args.first + at, g, u->by.beta1, lanes);
    vec square = track(u->args.second + at, g * g, u->by.beta2, lanes);
    return (mean * -u->by.mean_rate - g * u->by.gradient_rate) /
           (vec_quick_sqrt(square) + u->by.epsilon);
}

INLINE vec adamax(const update *u, vec g, int64_t at, int lanes) {
    vec mean = track(u->args.first + at, g, u->by.beta1, lanes);
    vec most = track_most(u->args.second + at, vec_abs(g), u->by.beta2.kept, lanes);
    return mean * -u->by.mean_rate / (most + u->by.epsilon);
}

INLINE vec adagrad(const update *u, vec g, int64_t at, int lanes) {
    vec sum = track(u->args.first + at, g * g, (weir_averaging){1, 1}, lanes);
    return g * -u->by.rate / vec_quick_sqrt(sum + u->by.epsilon);
}

INLINE vec descend(const update *u, vec descent, int64_t at, int lanes) {
    return -(u->args.second ? with_momentum(u, u->args.second + at, descent, lanes) : descent);
}

INLINE vec rmsprop(const update *u, vec g, int64_t at, int lanes) {
    vec square = track(u->args.first + at, g * g, u->by.beta2, lanes);
    return descend(u, g * u->by.rate / vec_quick_sqrt(square + u->by.epsilon), at, lanes);
}

/* Rounding can make the variance negative, which the quick root would take for almost 0. */
INLINE vec centered_rmsprop(const update *u, vec g, int64_t at, int lanes) {
    vec square = track(u->args.first + at, g * g, u->by.beta2, lanes);
    vec mean = track(u->args.third + at, g, u->by.beta2, lanes);
    return descend(u, g * u->by.rate / vec_sqrt(square - mean * mean + u->by.epsilon), at, lanes);
}

INLINE vec adadelta(const update *u, vec g, int64_t at, int lanes) {
    vec square = track(u->args.first + at, g * g, u->by.beta2, lanes);
    vec step_square = vec_load(u->args.second + at, lanes);
    vec descent = g * vec_quick_sqrt((step_square + u->by.epsilon) / (square + u->by.epsilon));
    track(u->args.second + at, descent * descent, u->by.beta2, lanes);
    return descent * -u->by.rate;
}

INLINE void move_weights(const update *u, vec change, int64_t at, int lanes) {
    vec weights = vec_load(u->args.weights + at, lanes);
    vec_store(u->args.weights + at, weights - weights * u->by.decay + change, lanes);
}

/* A function for each, since in one large one the compiler leaves tests inside the loops. */
#define DEFINE_KERNEL(optimizer)                                                                   \
    static void run_##optimizer(const update *given, weir_span span) {                             \
        const update u = *given;                                                                   \
        EACH_VECTOR(span.first, span.end,                                                          \
                    move_weights(&u,                                                               \
                                 optimizer(&u, vec_load(u.args.gradients + at, lanes), at, lanes), \
                                 at, lanes));                                                      \
    }

DEFINE_KERNEL(sgd)
DEFINE_KERNEL(nesterov)
DEFINE_KERNEL(adam)
DEFINE_KERNEL(amsgrad)
DEFINE_KERNEL(nadam)
DEFINE_KERNEL(adamax)
DEFINE_KERNEL(adagrad)
DEFINE_KERNEL(rmsprop)
DEFINE_KERNEL(centered_rmsprop)
DEFINE_KERNEL(adadelta)

typedef void optimizer_kernel(const update *u, weir_span span);

/* In this form, a weight that stands still has itself as its average, to the bit. */
INLINE void move_average(const weir_update_args *args, float rate, int64_t at, int lanes) {
    const vec average = vec_load(args->averages + at, lanes);
    vec_store(args->averages + at, average + (vec_load(args->weights + at, lanes) - average) * rate,
              lanes);
}

/* A piece at a time, so that the weights are still in the cache for their averages. */
static void update_and_average(const update *u, optimizer_kernel *kernel, weir_span span,
                               float rate) {
    enum { PIECE_FLOATS = 1024 };
    for (int64_t first = span.first; first < span.end; first += PIECE_FLOATS) {
        const weir_span piece = {first, WEIR_MIN(span.end, first + PIECE_FLOATS)};
        kernel(u, piece);
        EACH_VECTOR(piece.first, piece.end, move_average(&u->args, rate, at, lanes));
    }
}

/* It updates the whole vector, and then puts back the lanes that had no gradient. */
INLINE void update_lazily(const update *u, optimizer_kernel *kernel, int64_t at, int lanes) {
    const vec gradient = vec_load(u->args.gradients + at, lanes);
    if (vec_sum(vec_abs(gradient)) == 0) return;
    float *const arrays[] = {u->args.weights, u->args.first, u->args.second, u->args.third};
    vec before[WEIR_COUNT(arrays)] = {0};
    for (int i = 0; i < WEIR_COUNT(arrays); i++)
        if (arrays[i]) before[i] = vec_load(arrays[i] + at, lanes);
    kernel(u, (weir_span){at, at + lanes});
    for (int i = 0; i < WEIR_COUNT(arrays); i++)
        if (arrays[i])
            vec_store(arrays[i] + at,
                      vec_select(gradient == 0, before[i], vec_load(arrays[i] + at, lanes)), lanes);
    float *averages = u->args.averages;
    if (averages)
        vec_store(averages + at,
                  vec_select(gradient == 0, vec_load(averages + at, lanes),
                             vec_load(u->args.weights + at, lanes)),
                  lanes);
}

/* The rule is in the state, which the host may write after the step is recorded. */
static bool run_update(const weir_cpu_task *task, weir_task_part part) {
    static optimizer_kernel *const kernels[][2] = {
        [WEIR_OPTIMIZER_SGD] = {run_sgd, run_nesterov},
        [WEIR_OPTIMIZER_ADAM] = {run_adam, run_amsgrad},
        [WEIR_OPTIMIZER_ADAMW] = {run_adam, run_amsgrad},
        [WEIR_OPTIMIZER_RMSPROP] = {run_rmsprop, run_centered_rmsprop},
        [WEIR_OPTIMIZER_ADADELTA] = {run_adadelta, run_adadelta},
        [WEIR_OPTIMIZER_NADAM] = {run_nadam, run_nadam},
        [WEIR_OPTIMIZER_ADAMAX] = {run_adamax, run_adamax},
        [WEIR_OPTIMIZER_ADAGRAD] = {run_adagrad, run_adagrad}};
    const weir_update_rule *rule = &task->state->rule;
    const bool is_variant = rule->optimizer == WEIR_OPTIMIZER_SGD
                                ? rule->nesterov && task->op.update.first
                                : task->op.update.third != NULL;
    optimizer_kernel *kernel = kernels[rule->optimizer][is_variant];
    const update u = {task->op.update, weir_update_factors_of(&task->op.update, task->state)};
    const weir_span span = lines_of(task, part, u.args.count);
    if (u.args.lazy)
        EACH_VECTOR(span.first, span.end, update_lazily(&u, kernel, at, lanes));
    else if (u.args.averages)
        update_and_average(&u, kernel, span, (float)task->state->averaging_rate);
    else
        kernel(&u, span);
    return true;
}

void PLAN(update)(weir_cpu_planner *p, const weir_op *op) {
    add_op(p, run_update, op, (double)op->update.count);
}
