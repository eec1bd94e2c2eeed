/* Whole steps, in which a back end may fuse operations. */
#include "pipeline/graph/operation.h"
#include "tests/kernels/groups.h"
#include "tests/kernels/network.h"

/* Between them and the random graphs, every definition and every loss. */
static const network_spec small_networks[] = {
    {"dense", 1, {1, {3}}, WEIR_LOSS_MSE, 1},
    {"dense:9,relu,dense:17,relu,dense", 6, {1, {5}}, WEIR_LOSS_MSE, 2},
    {"dense:7,leakyrelu,dropout:0.1,dense", 5, {1, {4}}, WEIR_LOSS_MAE, 3},
    {"dense:8,tanh,dense:5,sigmoid,dense", 9, {1, {3}}, WEIR_LOSS_HUBER, 2},
    {"dense:6,reshape:2:3,gelu,dense", 7, {1, {4}}, WEIR_LOSS_CROSS_ENTROPY, 5},
    {"dense:9,identity,tanh,leakyrelu,dense:7,relu,sigmoid,dense", 8, {1, {4}}, WEIR_LOSS_HUBER, 1},
    {"dense:6,elu,dense:5,selu,dense:6,silu,dense:5,mish,softmax,dense,sigmoid",
     5,
     {1, {4}},
     WEIR_LOSS_CROSS_ENTROPY,
     2},
    {"dense:6,relu6,dense:5,hardsilu,dense:6,gelutanh,dense:5,softplus,dense:4,hardsigmoid,dense",
     5,
     {1, {4}},
     WEIR_LOSS_MSE,
     2},
    {"batchnorm,dense:18,relu,batchnorm,dropout:0.1,dense",
     19,
     {1, {5}},
     WEIR_LOSS_CROSS_ENTROPY,
     3},
    {"conv:5:3,relu,maxpool:2,conv:9:2:same,relu,maxpool:2,dropout:0.1,dense",
     3,
     {3, {11, 12, 3}},
     WEIR_LOSS_CROSS_ENTROPY,
     3},
    {"conv:4:3:stride=2:same,tanh,maxpool:3:stride=2:pad=1,conv:3:4:same,relu,avgpool:2:same,"
     "flatten,dense",
     2,
     {3, {12, 9, 2}},
     WEIR_LOSS_MSE,
     2},
    {"batchnorm,conv:6:3:same,sigmoid,batchnorm,conv:3:1:stride=2,avgpool:3:stride=1,relu,dense",
     3,
     {3, {5, 6, 1}},
     WEIR_LOSS_HUBER,
     2},
    {"conv:4:3,multiply(identity|globalavgpool,dense:4,sigmoid),residual(conv:4:1,tanh),concat("
     "conv:2:1|identity),dense",
     3,
     {3, {5, 6, 2}},
     WEIR_LOSS_MSE,
     2},
    {"depthwise:3:same,tanh,depthwise:2:stride=2:multiplier=2:nobias,maxpool:2,residual(depthwise:"
     "3:same:dilation=2),dense",
     3,
     {3, {8, 9, 3}},
     WEIR_LOSS_MSE,
     2},
    {"embedding:7:5,add(dense:5:pointwise,tanh|globalavgpool|identity),globalavgpool,dense",
     6,
     {1, {4}},
     WEIR_LOSS_MSE,
     1},
    {"conv:4:2,dropout:0.3:spatial,gaussiannoise:0.2,dense:9,tanh,alphadropout:0.2,"
     "gaussiandropout:0.1,dense",
     5,
     {3, {4, 5, 2}},
     WEIR_LOSS_MSE,
     2},
    {"layernorm,conv:6:2,layernorm:epsilon=0.1,tanh,dense:9,layernorm,dense",
     3,
     {3, {11, 12, 4}},
     WEIR_LOSS_MSE,
     2},
    {"conv:4:2x3:same:dilation=2,tanh,convtranspose:6:3x2:stride=2x1,tanh,conv:4:2:groups=2,"
     "avgpool:3x2,dense",
     3,
     {3, {4, 5, 2}},
     WEIR_LOSS_MSE,
     2},
    {"conv:4:3:causal:dilation=2,tanh,residual(conv:3:2:stride=2:same),convtranspose:2:3:stride=2:"
     "same,avgpool:2,dense",
     3,
     {2, {9, 2}},
     WEIR_LOSS_MSE,
     2},
    {"conv:8:1:nobias,batchnorm,relu6,depthwise:3:same:nobias,batchnorm,silu,residual("
     "conv:6:1:nobias,batchnorm,hardsilu,batchnorm,relu,conv:8:1),dense",
     3,
     {3, {4, 5, 2}},
     WEIR_LOSS_MSE,
     2},
    {"conv:2:2,sequence,conv:3:2:causal,tanh,globalmaxpool,dense",
     3,
     {3, {6, 3, 1}},
     WEIR_LOSS_MSE,
     2},
    {"lstm:3:bidirectional:dropout=0.2,gru:4:recurrentdropout=0.2,rnn:3:activation=elu,dense",
     3,
     {2, {6, 2}},
     WEIR_LOSS_MSE,
     2},
};

static const network_spec large_networks[] = {
    {"dense:128,relu,batchnorm,dropout:0.1,dense:64,relu,batchnorm,dropout:0.1,dense:32,relu,dense",
     32,
     {1, {13}},
     WEIR_LOSS_MSE,
     1},
    {"dense:20,relu,batchnorm:keras,dropout:0.1,dense", 1, {1, {13}}, WEIR_LOSS_MSE, 1},
    {"dense:270,tanh,dropout:0.1,dense:70,sigmoid,batchnorm,dense",
     75,
     {1, {300}},
     WEIR_LOSS_CROSS_ENTROPY,
     10},
};

enum { RANDOM_GRAPHS = 24, RANDOM_ROWS = 6 };

/* For the definitions that --model does not offer. */
static weir_graph (*const built_graphs[])(void) = {network_arithmetic_graph, network_axes_graph,
                                                   network_masked_graph, network_attention_graph,
                                                   network_recurrent_graph};

static void check_definition(const weir_graph *graph, const weir_node *node) {
    const weir_op_def *def = node->layer.def;
    assert_true(def->infer && def->forward && def->to_onnx);
    assert_true(!def->gradient == def->stops_gradient);
    assert_true(def->usage || !def->attributes->name);
    assert_true(def->repeat || !weir_node_takes_statistics(graph, node));
    assert_true(def->cost || !weir_node_has_kernel(graph, node));
}

/* A new definition or operation fails here until some network below has it. */
RIG_TEST(the_networks_have_every_definition_and_every_operation) {
    bool has_definition[128] = {0};
    /* No layer has the operations of the update. */
    bool has_kind[WEIR_OP_KINDS] = {[WEIR_OP_PENALTY] = true,
                                    [WEIR_OP_CLIP] = true,
                                    [WEIR_OP_RENORM] = true,
                                    [WEIR_OP_UPDATE] = true};
    const int listed = WEIR_COUNT(small_networks);
    for (int n = -RANDOM_GRAPHS; n < listed + WEIR_COUNT(built_graphs); n++) {
        weir_graph graph = n < 0        ? network_random_graph(~n)
                           : n < listed ? network_graph(&small_networks[n])
                                        : built_graphs[n - listed]();
        for (const weir_node *node = graph.nodes; node < graph.nodes + graph.node_count; node++) {
            check_definition(&graph, node);
            for (int i = 0; weir_op_defs[i]; i++)
                has_definition[i] |= weir_op_defs[i] == node->layer.def;
        }
        rig_start(r, 1, "network %d", n);
        network_add_graph(r, &graph, (weir_step_form){2, 2, true, WEIR_LOSS_MSE}, 1);
        for (int i = 0; i < r->unfused_count; i++) has_kind[r->unfused_ops[i].kind] = true;
        weir_graph_free(&graph);
    }
    for (int i = 0; weir_op_defs[i]; i++)
        if (!has_definition[i] && weir_op_defs[i] != &weir_op_masking) /* It becomes no node. */
            fail_now("no network has %s", weir_op_defs[i]->name);
    for (int kind = 0; kind < WEIR_OP_KINDS; kind++)
        if (!has_kind[kind]) fail_now("no network has an operation of kind %d", kind);
}

/* The first step's mean loss by the reference's forward operations, with one weight moved. */
static double loss_with(const rig *r, const network *net, int64_t weight, double by) {
    reference_model model = r->references[0];
    double *value = rig_exact(r, 0, net->weights + weight), old = *value;
    *value += by;
    reference_run(&model, r->unfused_ops, net->forward_ops);
    *value = old;
    return model.state.loss_sum / model.state.position.next_row;
}

/* No backward formula of the reference takes part in this. */
static void check_slopes(rig *r, network net) {
    const double h = 1e-6;
    rig_run(r, 1);
    double largest = 0;
    for (int64_t i = 0; i < net.count; i++) {
        double slope = (loss_with(r, &net, i, h) - loss_with(r, &net, i, -h)) / (2 * h);
        double got = rig_result(r, 0, net.gradients + i);
        if (!(fabs(got - slope) <= 2e-6 + 1e-5 * fabs(slope)))
            fail_now("%s: gradient %ld is %.9g, but the loss's slope is %.9g", r->title, (long)i,
                     got, slope);
        largest = fmax(largest, fabs(slope));
    }
    assert_true(largest > 0.01);
}

RIG_TEST(gradients_match_finite_differences) {
    for (int n = 0; n < WEIR_COUNT(small_networks); n++) {
        rig_start(r, 1, "%s", small_networks[n].layers);
        check_slopes(r, network_add(r, &small_networks[n], 1));
    }
    for (int seed = 1; seed < RANDOM_GRAPHS; seed += 2) {
        weir_graph graph = network_random_graph(seed);
        rig_start(r, 1, "random graph %d", seed);
        check_slopes(
            r, network_add_graph(
                   r, &graph, (weir_step_form){RANDOM_ROWS, RANDOM_ROWS, true, WEIR_LOSS_MSE}, 1));
        weir_graph_free(&graph);
    }
}

RIG_TEST(built_graphs_have_their_gradients_in_slices_and_under_recomputation) {
    for (int n = 0; n < WEIR_COUNT(built_graphs); n++) {
        weir_graph graph = built_graphs[n]();
        weir_step_form form = {RANDOM_ROWS, RANDOM_ROWS, true, WEIR_LOSS_MSE};
        rig_start(r, 1, "built graph %d", n);
        check_slopes(r, network_add_graph(r, &graph, form, 1));
        form.slice_rows = RANDOM_ROWS / 2;
        form.recomputation = (weir_recomputation){WEIR_ALL_SIXTEENTHS, 2};
        rig_start(r, 2, "built graph %d, in slices", n);
        const network net = network_add_graph(r, &graph, form, 2);
        network_add_update(r, &net, WEIR_OPTIMIZER_SGD, true, 0.01F);
        r->references[0].state.rule.weight_decay = 0.125F;
        rig_check(r, 2, (rig_tolerance){1e-4, 1e-4});
        weir_graph_free(&graph);
    }
}

RIG_TEST(any_graph_trains_and_infers_as_the_reference_does) {
    for (int n = 0; n < 2 * RANDOM_GRAPHS; n++) {
        const weir_step_form form = {RANDOM_ROWS, n % 3 ? RANDOM_ROWS : 3, n % 2, WEIR_LOSS_HUBER,
                                     .recomputation = {n % 8 < 4 ? WEIR_ALL_SIXTEENTHS : 0, 2}};
        weir_graph graph = network_random_graph(n / 2);
        rig_start(r, 2, "random graph %d, training %d", n / 2, form.training);
        network net = network_add_graph(r, &graph, form, 2);
        if (form.training) network_add_update(r, &net, WEIR_OPTIMIZER_SGD, true, 0.01F);
        /* The rig takes a value that the reference leaves as it was for one that nothing may
         * write, and some weights here have a gradient of exactly 0. Decay moves them all. */
        r->references[0].state.rule.weight_decay = 0.125F;
        rig_check(r, 2, (rig_tolerance){1e-4, 1e-4});
        weir_graph_free(&graph);
    }
}

static void check_training(rig *r, const network_spec *spec, int models, weir_optimizer optimizer,
                           bool momentum, int steps) {
    rig_start(r, models, "%s under optimiser %d", spec->layers, optimizer);
    network net = network_add(r, spec, steps);
    network_add_update(r, &net, optimizer, momentum, 0.01F);
    rig_check(r, steps, (rig_tolerance){1e-4, 1e-4});
}

/* The adaptive optimisers magnify the rounding in a gradient that should be 0, as a bias's before
 * batch norm can be, so networks with batch norm take SGD alone. */
RIG_TEST(small_networks_train_as_the_reference_does) {
    for (int n = 0; n < WEIR_COUNT(small_networks); n++) {
        bool normalised = strstr(small_networks[n].layers, "batchnorm");
        weir_optimizer last = normalised ? WEIR_OPTIMIZER_SGD : WEIR_OPTIMIZER_ADADELTA;
        for (weir_optimizer optimizer = WEIR_OPTIMIZER_SGD; optimizer <= last; optimizer++)
            check_training(r, &small_networks[n], 3, optimizer, n % 2, 10);
    }
}

RIG_TEST(large_networks_train_as_the_reference_does) {
    for (int n = 0; n < WEIR_COUNT(large_networks); n++) {
        check_training(r, &large_networks[n], 2, WEIR_OPTIMIZER_SGD, false, 2);
        check_training(r, &large_networks[n], 1, WEIR_OPTIMIZER_SGD, true, 3);
    }
}

RIG_TEST(a_diverged_model_shows_in_its_own_loss_alone) {
    rig_start(r, 3, "a NaN weight");
    network net = network_add(r, &large_networks[0], 2);
    network_add_update(r, &net, WEIR_OPTIMIZER_ADAM, false, 1e-3F);
    rig_set(r, 1, net.weights + 5, NAN);
    rig_run(r, 2);
    for (int model = 0; model < r->models; model++)
        assert_int_equal(isnan(r->states[model].loss_sum) != 0, model == 1);
}

static uint64_t digest_after(rig *r, int calls, int times) {
    rig_start(r, 2, "repeats");
    r->draws = 0;
    network net = network_add(r, &large_networks[2], calls * times);
    network_add_update(r, &net, WEIR_OPTIMIZER_ADAM, false, 1e-3F);
    for (int call = 0; call < calls; call++) rig_run(r, times);
    return rig_digest(r, net.weights, net.count);
}

RIG_TEST(the_bits_do_not_depend_on_how_replays_are_grouped) {
    assert_int_equal(digest_after(r, 1, 4), digest_after(r, 4, 1));
}

const struct CMUnitTest network_cases[] = {
    cmocka_unit_test(the_networks_have_every_definition_and_every_operation),
    cmocka_unit_test(gradients_match_finite_differences),
    cmocka_unit_test(built_graphs_have_their_gradients_in_slices_and_under_recomputation),
    cmocka_unit_test(any_graph_trains_and_infers_as_the_reference_does),
    cmocka_unit_test(small_networks_train_as_the_reference_does),
    cmocka_unit_test(large_networks_train_as_the_reference_does),
    cmocka_unit_test(a_diverged_model_shows_in_its_own_loss_alone),
    cmocka_unit_test(the_bits_do_not_depend_on_how_replays_are_grouped),
    {0},
};
