/* What surrounds the layers: the step's state, the ring, the losses and the optimisers. */
#include "tests/kernels/groups.h"
#include "tests/kernels/network.h"

static const rig_tolerance exactly = {0, 0};

static weir_copy_args whole_rows(int rows, int width, weir_copy_route route, const float *from,
                                 float *to) {
    return (weir_copy_args){rows, width, width, 0, width, 0, route, .from = from, .to = to};
}

RIG_TEST(batches_are_fetched_and_emitted_in_turn) {
    static const int shapes[][2] = {{1, 1}, {5, 13}, {32, 1}, {3, 64}, {70, 1500}};
    for (int s = 0; s < WEIR_COUNT(shapes); s++) {
        int rows = shapes[s][0], width = shapes[s][1];
        rig_start(r, 1 + s % 3, "copies of %dx%d", rows, width);
        float *ring = rig_input(r, "ring", (4L * rows + 9) * width, -1, 1);
        float *batch = rig_output(r, "batch", (int64_t)rows * width);
        float *results = rig_output(r, "results", (4L * rows + 2) * width);
        rig_add(r, (weir_op){WEIR_OP_BEGIN, .begin = {rows, false}});
        rig_add(r, (weir_op){WEIR_OP_COPY,
                             .copy = whole_rows(rows, width, WEIR_COPY_FETCH, ring, batch)});
        rig_add(r, (weir_op){WEIR_OP_COPY,
                             .copy = whole_rows(rows, width, WEIR_COPY_EMIT, batch, results)});
        for (int model = 0; model < r->models; model++)
            r->references[model].state.position = (weir_ring_position){7, 2};
        rig_check(r, 0, exactly);
        rig_check(r, 1, exactly);
        rig_check(r, 3, exactly);
    }
}

RIG_TEST(columns_are_copied_and_cleared) {
    static const int shapes[][2] = {{1, 1}, {33, 1}, {70001, 1}, {5, 40}};
    for (int s = 0; s < WEIR_COUNT(shapes); s++) {
        int rows = shapes[s][0], width = shapes[s][1];
        int64_t count = (int64_t)rows * width;
        rig_start(r, 1 + s % 3, "columns of %dx%d", rows, width);
        const float *x = rig_input(r, "x", count + 3L * rows, -1, 1);
        float *y = rig_output(r, "y", count + 2L * rows);
        rig_add(r, (weir_op){WEIR_OP_COPY,
                             .copy = {rows, 1, 1, 0, width + 2, 0, .fill = 0.5F, .to = y}});
        rig_add(r, (weir_op){WEIR_OP_COPY, .copy = {rows, width, width + 3, 2, width + 2, 1,
                                                    .from = x, .to = y}});
        rig_check(r, 1, exactly);
    }
}

RIG_TEST(the_rate_follows_its_schedule) {
    rig_start(r, 3, "schedules");
    rig_add(r, (weir_op){WEIR_OP_BEGIN, .begin = {4, true}});
    for (int model = 0; model < r->models; model++) {
        r->references[model].state.base_rate = 0.1F;
        r->references[model].state.cosine_steps = 5L * model;
    }
    for (int step = 0; step < 12; step++) rig_check(r, 1, exactly);
}

RIG_TEST(the_host_may_give_each_batch_its_rate) {
    rig_start(r, 2, "given rates");
    rig_add(r, (weir_op){WEIR_OP_BEGIN, .begin = {4, true, rig_input(r, "rates", 3, 0.1, 1)}});
    for (int step = 0; step < 3; step++) rig_check(r, 1, exactly);
}

static weir_loss_args loss_on(rig *r, weir_loss kind, int rows, int outputs, double reach,
                              bool weighted) {
    int64_t count = (int64_t)rows * outputs;
    weir_loss_args l = {rows, outputs, rows + rows / 2, kind,
                        kind == WEIR_LOSS_CROSS_ENTROPY ? 1 : outputs};
    l.y = rig_input(r, "y", count, -reach, reach);
    l.target = kind == WEIR_LOSS_CROSS_ENTROPY ? rig_classes(r, rows, outputs)
                                               : rig_input(r, "target", count, -1, 1);
    if (weighted && kind == WEIR_LOSS_CROSS_ENTROPY)
        l.constants = rig_input(r, "class_weights", outputs, 0.2, 3);
    l.dy = rig_output(r, "dy", count);
    rig_add(r, (weir_op){WEIR_OP_LOSS, .loss = l});
    return l;
}

static rig_tolerance for_loss(const weir_loss_args *l) {
    return (rig_tolerance){4e-6, 2e-6 / l->batch_rows};
}

RIG_TEST(losses_and_their_gradients) {
    static const int shapes[][2] = {{1, 1},  {1, 2},  {32, 1}, {33, 2},   {7, 3},   {17, 10},
                                    {5, 16}, {4, 17}, {9, 33}, {3, 1000}, {2100, 7}};
    for (weir_loss kind = WEIR_LOSS_MSE; kind <= WEIR_LOSS_CROSS_ENTROPY; kind++)
        for (int s = 0; s < WEIR_COUNT(shapes); s++) {
            rig_start(r, 1 + s % 3, "loss %d on %dx%d", kind, shapes[s][0], shapes[s][1]);
            weir_loss_args l = loss_on(r, kind, shapes[s][0], shapes[s][1], 3, s % 2);
            rig_check(r, 2, for_loss(&l));
        }
}

RIG_TEST(losses_over_several_targets_with_some_missing) {
    static const int shapes[][3] = {{1, 3, 1}, {5, 24, 3}, {33, 7, 2}, {4, 2, 19}, {300, 5, 4}};
    for (weir_loss kind = WEIR_LOSS_MSE; kind <= WEIR_LOSS_PINBALL; kind++)
        for (int n = 0; n < 2 * WEIR_COUNT(shapes); n++) {
            const int s = n / 2, weighted = n % 2;
            const int rows = shapes[s][0], targets = shapes[s][1];
            const int width = kind >= WEIR_LOSS_CROSS_ENTROPY ? shapes[s][2] : 1;
            const int64_t count = (int64_t)rows * targets;
            rig_start(r, 1 + s % 2, "loss %d on %dx%dx%d%s", kind, rows, targets, width,
                      weighted ? " with row weights" : "");
            weir_loss_args l = {rows, targets * width, rows + 1, kind, targets};
            l.y = rig_input(r, "y", count * width, -3, 3);
            l.target = kind == WEIR_LOSS_CROSS_ENTROPY ? rig_classes(r, count, width)
                                                       : rig_input(r, "target", count, -1, 1);
            for (int64_t i = 1; i < count; i += 3) rig_set(r, 0, l.target + i, NAN);
            l.constants = rig_input(r, "constants", width, 0.05, 0.95);
            if (weighted) l.weights = rig_input(r, "weights", rows, 0.01, 2);
            if (weighted && rows > 1) rig_set(r, 0, l.weights + 1, 0);
            l.dy = rig_output(r, "dy", count * width);
            rig_add(r, (weir_op){WEIR_OP_LOSS, .loss = l});
            rig_check(r, 2, for_loss(&l));
        }
}

RIG_TEST(losses_of_counts_and_labels) {
    static const int shapes[][2] = {{1, 1}, {33, 1}, {7, 3}, {5, 16}, {9, 33}, {700, 5}};
    for (weir_loss kind = WEIR_LOSS_POISSON; kind <= WEIR_LOSS_BINARY_CROSS_ENTROPY; kind++)
        for (int s = 0; s < WEIR_COUNT(shapes); s++) {
            const int rows = shapes[s][0], targets = shapes[s][1];
            const int64_t count = (int64_t)rows * targets;
            const bool is_poisson = kind == WEIR_LOSS_POISSON;
            const double reach = is_poisson ? 1.5 : s % 2 ? 200 : 4;
            rig_start(r, 1 + s % 2, "loss %d on %dx%d", kind, rows, targets);
            weir_loss_args l = {rows, targets, rows + 1, kind, targets};
            l.y = rig_input(r, "y", count, -reach, reach);
            l.target = rig_classes(r, count, is_poisson ? 5 : 2);
            for (int64_t i = 1; i < count; i += 3) rig_set(r, 0, l.target + i, NAN);
            if (s == 3) rig_set(r, 1, l.y, NAN);
            l.dy = rig_output(r, "dy", count);
            rig_add(r, (weir_op){WEIR_OP_LOSS, .loss = l});
            rig_check(r, 2, for_loss(&l));
        }
}

RIG_TEST(an_exact_answer_has_no_gradient) {
    for (weir_loss kind = WEIR_LOSS_MSE; kind < WEIR_LOSS_CROSS_ENTROPY; kind++) {
        rig_start(r, 1, "loss %d at no error", kind);
        weir_loss_args l = loss_on(r, kind, 5, 3, 0, false);
        rig_fill(r, l.target, 15, 0, 0);
        rig_check(r, 1, exactly);
    }
}

RIG_TEST(cross_entropy_takes_huge_logits) {
    rig_start(r, 1, "logits within 5,000");
    weir_loss_args l = loss_on(r, WEIR_LOSS_CROSS_ENTROPY, 40, 11, 5000, true);
    rig_fill(r, l.y, 11, -5001, -5000);
    rig_check(r, 1, for_loss(&l));
}

RIG_TEST(losses_pass_nan_on) {
    for (weir_loss kind = WEIR_LOSS_MSE; kind <= WEIR_LOSS_CROSS_ENTROPY; kind++)
        for (int at = 0; at < 19; at += 9) {
            rig_start(r, 2, "NaN at %d in loss %d", at, kind);
            weir_loss_args l = loss_on(r, kind, 4, 19, 3, false);
            rig_set(r, 1, l.y + at, NAN);
            rig_check(r, 1, for_loss(&l));
        }
}

/* The gradients come from the ring, so that every step has new ones, and of every magnitude, so
 * that epsilon's place matters. Some are always 0. */
static network gradient_stream(rig *r, int count, int steps) {
    network net = {count};
    net.weights = rig_input(r, "weights", count, -0.1, 0.1);
    net.gradients = rig_output(r, "gradients", count);
    net.ring = rig_output(r, "ring", (int64_t)count * steps);
    for (int64_t i = 0; i < (int64_t)count * steps; i++) {
        int scale = (int)(i % count % 10);
        double size = scale == 9 ? 0 : pow(10, -scale);
        rig_fill(r, net.ring + i, 1, -size, size);
    }
    rig_add(r, (weir_op){WEIR_OP_BEGIN, .begin = {1, true}});
    rig_add(r, (weir_op){WEIR_OP_COPY,
                         .copy = whole_rows(1, count, WEIR_COPY_FETCH, net.ring, net.gradients)});
    return net;
}

static void check_config(rig *r, weir_optimizer_config config) {
    static const int counts[] = {1, 7, 16, 33, 250, 100003};
    const weir_optimizer optimizer = config.rule.optimizer;
    for (int c = 0; c < WEIR_COUNT(counts); c++) {
        bool small = counts[c] < 1000;
        int steps = small ? 25 : 2;
        rig_start(r, small ? 3 : 1, "optimiser %d on %d weights", optimizer, counts[c]);
        network net = gradient_stream(r, counts[c], steps);
        network_add_optimizer(r, &net, config, optimizer == WEIR_OPTIMIZER_ADADELTA ? 1 : 0.02F);
        if (small) r->references[1].state.cosine_steps = 20;
        rig_check(r, 1, (rig_tolerance){1e-6, 2e-8});
        rig_check(r, steps - 1, (rig_tolerance){1e-5, 1e-6});
    }
}

static void check_optimizer(rig *r, weir_optimizer optimizer, bool momentum) {
    weir_optimizer_config config = weir_optimizer_defaults(optimizer);
    config.rule.momentum = momentum ? 0.9F : 0;
    check_config(r, config);
}

RIG_TEST(sgd) { check_optimizer(r, WEIR_OPTIMIZER_SGD, false); }
RIG_TEST(sgd_with_momentum) { check_optimizer(r, WEIR_OPTIMIZER_SGD, true); }
RIG_TEST(adam) { check_optimizer(r, WEIR_OPTIMIZER_ADAM, false); }
RIG_TEST(adamw) { check_optimizer(r, WEIR_OPTIMIZER_ADAMW, false); }
RIG_TEST(rmsprop) { check_optimizer(r, WEIR_OPTIMIZER_RMSPROP, false); }
RIG_TEST(rmsprop_with_momentum) { check_optimizer(r, WEIR_OPTIMIZER_RMSPROP, true); }
RIG_TEST(adadelta) { check_optimizer(r, WEIR_OPTIMIZER_ADADELTA, false); }
RIG_TEST(nadam) { check_optimizer(r, WEIR_OPTIMIZER_NADAM, false); }
RIG_TEST(adamax) { check_optimizer(r, WEIR_OPTIMIZER_ADAMAX, false); }

/* Sums that start at 0.1 lose the smallest squares, as they do in Keras. */
RIG_TEST(adagrad) { check_optimizer(r, WEIR_OPTIMIZER_ADAGRAD, false); }

RIG_TEST(optimizers_take_other_arguments) {
    for (weir_optimizer optimizer = 0; optimizer <= WEIR_OPTIMIZER_ADAGRAD; optimizer++) {
        const bool is_rmsprop = optimizer == WEIR_OPTIMIZER_RMSPROP;
        check_config(r, (weir_optimizer_config){
                            {optimizer, .nesterov = true, 0.7, 0.8, 1e-3F, .momentum = 0.5F},
                            .keeps_third_moment = is_rmsprop || optimizer == WEIR_OPTIMIZER_ADAM});
    }
}

RIG_TEST(some_weights_do_not_decay) {
    rig_start(r, 3, "undecayed weights");
    network net = gradient_stream(r, 9, 2);
    network_add_update(r, &net, WEIR_OPTIMIZER_ADAMW, false, 0.02F);
    r->ops[r->op_count - 1].update.undecayed = true;
    r->unfused_ops[r->unfused_count - 1].update.undecayed = true;
    rig_check(r, 2, (rig_tolerance){1e-5, 1e-7});
}

RIG_TEST(penalties_and_their_gradients) {
    static const int counts[] = {1, 7, 64, 250, 8193, 200003};
    for (int c = 0; c < 3 * WEIR_COUNT(counts); c++) {
        const int count = counts[c / 3], form = c % 3;
        rig_start(r, 1 + c % 2, "penalty %d of %d values", form, count);
        weir_penalty_args a = {count, form == 1 ? 0 : 0.3F, 0.7F, 5 * (form == 0), form == 0};
        a.x = rig_input(r, "x", count, -1, 1);
        if (count > 1) rig_set(r, 0, a.x + 1, 0);
        if (form != 1) a.dx = rig_sum(r, "dx", count, a.accumulates);
        if (form == 1) a.total = rig_output(r, "total", 1);
        if (form != 2) a.partial_sums = rig_output(r, "partial sums", weir_penalty_groups(count));
        rig_leave_unchecked(r, a.partial_sums);
        rig_add(r, (weir_op){WEIR_OP_PENALTY, .penalty = a});
        rig_check(r, 2, (rig_tolerance){2e-6, 3e-7});
    }
}

RIG_TEST(clipping_bounds_values_or_their_norm) {
    static const int counts[] = {1, 19, 100003};
    for (int c = 0; c < 2 * WEIR_COUNT(counts); c++) {
        const int count = counts[c / 2];
        rig_start(r, 3, "clipping %d values, by their norm %d", count, c % 2);
        weir_clip_args a = {count, -0.25F, 0.5F, .x = rig_input(r, "x", count, -1, 1)};
        if (c % 2) {
            a.squared_norm = rig_input(r, "squared norm", 1, 1, 9);
            rig_set(r, 1, a.squared_norm, 0);
        }
        rig_set(r, 2, c % 2 ? a.squared_norm : a.x, NAN);
        rig_add(r, (weir_op){WEIR_OP_CLIP, .clip = a});
        rig_check(r, 1, (rig_tolerance){3e-7, 0});
    }
}

RIG_TEST(renorm_brings_norms_within_bounds) {
    static const weir_renorm_args shapes[] = {
        {1, 1, 1, 1, 1},     {1, 1, 1, 13, 35}, {1, 1, 37, 70, 1},
        {1, 1, 3, 1, 5},     {3, 2, 5, 3, 17},  {2, 9, 19, 3, 1},
        {1, 1, 1, 50, 2100}, {1, 2, 1, 37, 10}, {1, 1, 150, 700, 1}};
    for (int s = 0; s < WEIR_COUNT(shapes); s++) {
        weir_renorm_args a = shapes[s];
        const int values = a.runs * a.length;
        const float usual_norm = sqrtf((float)values / 3);
        rig_start(r, 1 + s % 3, "norms of shape %d", s);
        a.least = 0.98F * usual_norm, a.most = 1.02F * usual_norm, a.rate = s % 2 ? 0.75F : 1;
        a.x = rig_input(r, "x", (int64_t)a.outer * a.between * a.inner * values, -1, 1);
        if (s == 2) rig_fill(r, a.x, values, 0, 0), rig_set(r, 0, a.x + values, NAN);
        rig_add(r, (weir_op){WEIR_OP_RENORM, .renorm = a});
        rig_check(r, 1, (rig_tolerance){2e-6, 0});
    }
}

RIG_TEST(a_new_head_learns_at_its_own_rate) {
    for (weir_optimizer optimizer = 0; optimizer <= WEIR_OPTIMIZER_ADAGRAD; optimizer++) {
        rig_start(r, 3, "a new head under optimiser %d", optimizer);
        network net = gradient_stream(r, 33, 5);
        network_add_update(r, &net, optimizer, true, 0.002F);
        r->ops[r->op_count - 1].update.new_head = true;
        r->unfused_ops[r->unfused_count - 1].update.new_head = true;
        for (int model = 0; model < r->models; model++)
            r->references[model].state.rule.head_rate_ratio = 2 + 4 * (float)model;
        rig_check(r, 5, (rig_tolerance){1e-5, 1e-6});
    }
}

RIG_TEST(rates_warm_up_and_are_slowed_down) {
    for (weir_optimizer optimizer = 0; optimizer <= WEIR_OPTIMIZER_ADAGRAD; optimizer++) {
        rig_start(r, 3, "a slower rate under optimiser %d", optimizer);
        network net = gradient_stream(r, 33, 5);
        network_add_update(r, &net, optimizer, true, 0.02F);
        r->ops[r->op_count - 1].update.slowdown = 0.7F;
        r->unfused_ops[r->unfused_count - 1].update.slowdown = 0.7F;
        r->references[1].state.warmup_steps = 3;
        rig_check(r, 5, (rig_tolerance){1e-5, 1e-6});
    }
}

/* A tenth of the stream's gradients are 0, and in the second step so are whole vectors of them. */
RIG_TEST(updates_may_be_lazy_and_averaged) {
    static const int counts[] = {1, 33, 2500, 70001};
    for (int c = 0; c < 3 * WEIR_COUNT(counts); c++) {
        const int count = counts[c / 3], form = c % 3;
        rig_start(r, 1 + c % 2, "update %d of %d weights", form, count);
        network net = gradient_stream(r, count, 3);
        rig_fill(r, net.ring + count, count / 2, 0, 0);
        network_add_update(r, &net, c % 2 ? WEIR_OPTIMIZER_ADAMW : WEIR_OPTIMIZER_SGD, true, 0.02F);
        weir_update_args *update = &r->ops[r->op_count - 1].update;
        update->lazy = form > 0;
        if (form < 2) update->averages = rig_input(r, "averages", count, -0.1, 0.1);
        r->unfused_ops[r->unfused_count - 1].update = *update;
        for (int model = 0; model < r->models; model++)
            r->references[model].state.averaging_rate = 0.25 + 0.5 * model;
        rig_check(r, 3, (rig_tolerance){1e-5, 1e-7});
    }
}

RIG_TEST(optimizers_pass_nan_on) {
    for (weir_optimizer optimizer = 0; optimizer <= WEIR_OPTIMIZER_ADAGRAD; optimizer++) {
        rig_start(r, 1, "NaN through optimiser %d", optimizer);
        network net = gradient_stream(r, 19, 2);
        network_add_update(r, &net, optimizer, false, 0.02F);
        rig_set(r, 0, net.ring + 3, NAN), rig_set(r, 0, net.ring + 18, NAN);
        rig_check(r, 2, (rig_tolerance){1e-5, 1e-7});
    }
}

const struct CMUnitTest step_cases[] = {
    cmocka_unit_test(batches_are_fetched_and_emitted_in_turn),
    cmocka_unit_test(columns_are_copied_and_cleared),
    cmocka_unit_test(the_rate_follows_its_schedule),
    cmocka_unit_test(the_host_may_give_each_batch_its_rate),
    cmocka_unit_test(losses_and_their_gradients),
    cmocka_unit_test(losses_over_several_targets_with_some_missing),
    cmocka_unit_test(losses_of_counts_and_labels),
    cmocka_unit_test(an_exact_answer_has_no_gradient),
    cmocka_unit_test(cross_entropy_takes_huge_logits),
    cmocka_unit_test(losses_pass_nan_on),
    cmocka_unit_test(sgd),
    cmocka_unit_test(sgd_with_momentum),
    cmocka_unit_test(adam),
    cmocka_unit_test(adamw),
    cmocka_unit_test(rmsprop),
    cmocka_unit_test(rmsprop_with_momentum),
    cmocka_unit_test(adadelta),
    cmocka_unit_test(nadam),
    cmocka_unit_test(adamax),
    cmocka_unit_test(adagrad),
    cmocka_unit_test(optimizers_take_other_arguments),
    cmocka_unit_test(some_weights_do_not_decay),
    cmocka_unit_test(penalties_and_their_gradients),
    cmocka_unit_test(clipping_bounds_values_or_their_norm),
    cmocka_unit_test(renorm_brings_norms_within_bounds),
    cmocka_unit_test(a_new_head_learns_at_its_own_rate),
    cmocka_unit_test(rates_warm_up_and_are_slowed_down),
    cmocka_unit_test(updates_may_be_lazy_and_averaged),
    cmocka_unit_test(optimizers_pass_nan_on),
    {0},
};
