#include "pipeline/graph/update.h"

#include <limits.h>

weir_optimizer_config weir_optimizer_defaults(weir_optimizer optimizer) {
    weir_optimizer_config config = {
        {optimizer, .beta1 = 0.9, .beta2 = 0.999, .epsilon = 1e-7F, .head_rate_ratio = 1}};
    if (optimizer == WEIR_OPTIMIZER_ADAMW) config.rule.weight_decay = (float)WEIR_ADAMW_DECAY;
    if (optimizer == WEIR_OPTIMIZER_RMSPROP) config.rule.beta2 = 0.9;
    if (optimizer == WEIR_OPTIMIZER_ADADELTA) config.rule.beta2 = 0.95;
    if (optimizer == WEIR_OPTIMIZER_ADAGRAD) config.first_moment_start = 0.1F;
    return config;
}

bool weir_optimizer_keeps(const weir_optimizer_config *config, int moment) {
    const bool has_velocity = config->rule.momentum > 0;
    if (moment == 2) return config->keeps_third_moment;
    switch (config->rule.optimizer) {
    case WEIR_OPTIMIZER_SGD: return moment == 0 && has_velocity;
    case WEIR_OPTIMIZER_ADAGRAD: return moment == 0;
    case WEIR_OPTIMIZER_RMSPROP: return moment == 0 || has_velocity;
    default: return true;
    }
}

int weir_optimizer_moments(const weir_optimizer_config *config) {
    int count = 0;
    for (int i = 0; i < WEIR_MOST_MOMENTS; i++) count += weir_optimizer_keeps(config, i);
    return count;
}

bool weir_graph_has_penalty(const weir_graph *graph) {
    for (int i = 0; i < graph->tensor_count; i++)
        if (weir_tensor_is_penalized(&graph->tensors[i])) return true;
    return false;
}

/* Neighbouring axes that the norms both span, or both do not, count as one. */
bool weir_renorm_for(const weir_tensor *weight, weir_renorm_args *args) {
    const weir_constraint *norm = &weight->constraint;
    *args = (weir_renorm_args){1, 1, 1, 1, 1, norm->least, norm->most, norm->rate};
    int *const sizes[] = {&args->outer, &args->runs, &args->between, &args->length, &args->inner};
    if (weight->count > INT_MAX) return false;
    for (int axis = weight->shape.rank - 1, place = WEIR_COUNT(sizes) - 1; axis >= 0; axis--) {
        if (weight->shape.sizes[axis] == 1) continue;
        place -= place % 2 != (int)(norm->axes >> axis & 1);
        if (place < 0) return false;
        *sizes[place] *= weight->shape.sizes[axis];
    }
    return true;
}

static float *in_region(weir_region region, int64_t floats) {
    return weir_address(region, (uint64_t)floats * sizeof(float));
}

static float *scratch(weir_sequence *sequence, int floats) {
    return weir_sequence_add_value(sequence, (weir_value){floats * (int64_t)sizeof(float)});
}

static void add(weir_sequence *sequence, weir_op op) { weir_sequence_add(sequence, &op, -1); }

static weir_penalty_args penalty_of(weir_sequence *sequence, const weir_tensor *weight, int rows) {
    return (weir_penalty_args){
        weight->count,
        weight->regularizer.l1,
        weight->regularizer.l2,
        rows,
        .x = in_region(WEIR_REGION_WEIGHTS, weight->offset),
        .partial_sums = rows > 0 ? scratch(sequence, weir_penalty_groups(weight->count)) : NULL};
}

void weir_add_penalties(weir_sequence *sequence, const weir_graph *graph) {
    for (const weir_tensor *at = graph->tensors; at < graph->tensors + graph->tensor_count; at++)
        if (weir_tensor_is_penalized(at))
            add(sequence, (weir_op){WEIR_OP_PENALTY, .penalty = penalty_of(sequence, at, 1)});
}

static void clip_gradients(weir_sequence *sequence, weir_clipping clipping, int64_t first,
                           int64_t count) {
    if (clipping.limit == 0 || count == 0) return;
    float *gradients = in_region(WEIR_REGION_GRADIENTS, first), *squared_norm = NULL;
    if (clipping.kind != WEIR_CLIP_VALUES) {
        squared_norm = scratch(sequence, 1);
        float *partial_sums = scratch(sequence, weir_penalty_groups(count));
        add(sequence, (weir_op){WEIR_OP_PENALTY,
                                .penalty = {count, .l2 = 1, .x = gradients, .total = squared_norm,
                                            .partial_sums = partial_sums}});
    }
    add(sequence, (weir_op){WEIR_OP_CLIP, .clip = {count, -clipping.limit, clipping.limit,
                                                   squared_norm, gradients}});
}

static void constrain(weir_sequence *sequence, const weir_tensor *weight, weir_region region) {
    float *values = in_region(region, weight->offset);
    weir_renorm_args args;
    if (weight->constraint.kind == WEIR_NON_NEGATIVE)
        add(sequence, (weir_op){WEIR_OP_CLIP, .clip = {weight->count, 0, INFINITY, .x = values}});
    if (weight->constraint.kind == WEIR_BOUNDED_NORM && weir_renorm_for(weight, &args)) {
        args.x = values;
        add(sequence, (weir_op){WEIR_OP_RENORM, .renorm = args});
    }
}

/* Trained weights that lie side by side and are treated alike. They share one operation, padding
 * and all, so most models have only one. */
typedef struct stretch {
    int64_t first;
    bool moves, new_head, undecayed, lazy;
    float slowdown;
} stretch;

static void move_stretch(weir_sequence *sequence, stretch weights, int64_t end) {
    const int64_t first = weights.first;
    if (!weights.moves) return;
    add(sequence,
        (weir_op){WEIR_OP_UPDATE,
                  .update = {end - first, weights.new_head, weights.undecayed, weights.lazy,
                             weights.slowdown, in_region(WEIR_REGION_WEIGHTS, first),
                             in_region(WEIR_REGION_GRADIENTS, first),
                             in_region(WEIR_REGION_FIRST_MOMENTS, first),
                             in_region(WEIR_REGION_SECOND_MOMENTS, first),
                             in_region(WEIR_REGION_THIRD_MOMENTS, first),
                             in_region(WEIR_REGION_AVERAGES, first)}});
}

/* Statistics are moving averages already. */
static void copy_statistics(weir_sequence *sequence, const weir_graph *graph) {
    const int64_t first = graph->unmoving_floats;
    const int count = (int)(graph->weight_floats - first);
    if (count > 0)
        add(sequence,
            (weir_op){WEIR_OP_COPY, .copy = {1, count, count, 0, count, 0,
                                             .from = in_region(WEIR_REGION_WEIGHTS, first),
                                             .to = in_region(WEIR_REGION_AVERAGES, first)}});
}

void weir_add_update(weir_sequence *sequence, const weir_graph *graph, const weir_step_form *form,
                     bool (*has_gradient)(const void *user, int tensor), const void *user) {
    const bool clips_each = form->clipping.kind == WEIR_CLIP_EACH_NORM;
    for (int i = 0; i < graph->tensor_count; i++) {
        const weir_tensor *at = &graph->tensors[i];
        if (weir_tensor_is_penalized(at)) {
            weir_penalty_args args =
                penalty_of(sequence, at, form->loss == WEIR_LOSS_AUTO ? form->rows : 0);
            args.accumulates = has_gradient(user, i);
            args.dx = in_region(WEIR_REGION_GRADIENTS, at->offset);
            add(sequence, (weir_op){WEIR_OP_PENALTY, .penalty = args});
        }
        if (clips_each && weir_tensor_is_trained(at))
            clip_gradients(sequence, form->clipping, at->offset, at->count);
    }
    /* The gradients that nothing writes, such as the padding's, stay 0. */
    if (!clips_each) clip_gradients(sequence, form->clipping, 0, graph->trained_floats);

    stretch last = {0};
    for (int i = 0; i < graph->tensor_count; i++) {
        const weir_tensor *at = &graph->tensors[i];
        if (!weir_tensor_is_trained(at)) continue;
        const stretch own = {at->offset,
                             has_gradient(user, i) || weir_tensor_is_penalized(at),
                             form->new_head_offset > 0 && at->offset >= form->new_head_offset,
                             at->undecayed,
                             at->lazy,
                             at->slowdown};
        if (own.moves == last.moves && own.new_head == last.new_head &&
            own.undecayed == last.undecayed && own.lazy == last.lazy &&
            own.slowdown == last.slowdown)
            continue;
        move_stretch(sequence, last, own.first);
        last = own;
    }
    move_stretch(sequence, last, graph->trained_floats);

    for (int i = 0; i < graph->tensor_count; i++) {
        const weir_tensor *at = &graph->tensors[i];
        if (!weir_tensor_is_trained(at) || !(has_gradient(user, i) || weir_tensor_is_penalized(at)))
            continue;
        constrain(sequence, at, WEIR_REGION_WEIGHTS);
        if (form->averages) constrain(sequence, at, WEIR_REGION_AVERAGES);
    }
    if (form->averages) copy_statistics(sequence, graph);
}
