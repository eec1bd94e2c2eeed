/* Seeded random graphs, lowered in every form that the planner may choose. On the rig, a buffer
 * that is read before it is written holds NaN. */
#include "pipeline/device/devices.h"
#include "pipeline/graph/operation.h"
#include "tests/kernels/network.h"

enum { GRAPHS = 300, MASKED_GRAPHS = 10, ROWS = 6 };

typedef struct dice {
    uint64_t seed, thrown;
} dice;

static int below(dice *d, int count) { return (int)(weir_random_at(d->seed, d->thrown++) % count); }

static weir_status open_cpu(weir_backend **backend, weir_error *err) {
    return weir_backend_open(backend, &(weir_context){.device = "cpu", .threads = 1}, true, err);
}

static const weir_step_form whole = {ROWS, ROWS, true, WEIR_LOSS_MSE};

static network add_step(rig *r, const weir_graph *graph, weir_step_form form, uint64_t seed) {
    r->draws = 0;
    rig_start(r, 1, "graph %d", (int)seed);
    const network net = network_add_graph(r, graph, form, 1);
    network_add_update(r, &net, WEIR_OPTIMIZER_SGD, false, 0.1F);
    return net;
}

TEST(recomputing_changes_no_bit_of_the_weights_or_the_statistics) {
    rig *r = rig_open(open_cpu);
    int64_t kept_bytes[2] = {0}, recomputed_bytes[2] = {0};
    for (uint64_t seed = 0; seed < GRAPHS + MASKED_GRAPHS; seed++) {
        dice d = {seed};
        weir_graph graph = seed < GRAPHS ? network_random_graph(seed) : network_masked_graph();
        weir_step_form form = whole;
        form.slice_rows = 2 + below(&d, ROWS);
        network net = add_step(r, &graph, form, seed);
        rig_run(r, 1);
        assert_true(isfinite(r->states->loss_sum));
        const uint64_t expected = rig_digest(r, net.weights, net.weight_floats);
        kept_bytes[seed % 2] += net.temporary_bytes;
        form.recomputation =
            (weir_recomputation){1 + below(&d, WEIR_ALL_SIXTEENTHS), 1 + below(&d, 3)};
        net = add_step(r, &graph, form, seed);
        rig_run(r, 1);
        if (rig_digest(r, net.weights, net.weight_floats) != expected)
            fail_now("%s differs", r->title);
        recomputed_bytes[seed % 2] += net.temporary_bytes;
        weir_graph_free(&graph);
    }
    rig_close(r);
    assert_true(recomputed_bytes[0] < kept_bytes[0] && recomputed_bytes[1] < kept_bytes[1]);
}

TEST(slices_change_only_the_rounding_where_no_statistics_are_taken) {
    rig *r = rig_open(open_cpu);
    int64_t whole_bytes = 0, sliced_bytes = 0;
    for (uint64_t seed = 0; seed < GRAPHS; seed++) {
        dice d = {seed};
        weir_graph graph = network_random_graph(seed);
        for (int i = 0; i < graph.tensor_count; i++)
            graph.tensors[i].frozen |= graph.tensors[i].role == WEIR_TENSOR_STATISTIC;
        weir_graph_place_weights(&graph);
        network net = add_step(r, &graph, whole, seed);
        rig_run(r, 1);
        whole_bytes += net.temporary_bytes;
        float *expected = calloc(net.count, sizeof *expected);
        if (!expected) fail_now("no memory");
        for (int64_t i = 0; i < net.count; i++) expected[i] = rig_result(r, 0, net.weights + i);
        weir_step_form form = whole;
        form.slice_rows = 1 + below(&d, ROWS - 1);
        net = add_step(r, &graph, form, seed);
        rig_run(r, 1);
        sliced_bytes += net.temporary_bytes;
        for (int64_t i = 0; i < net.count; i++)
            if (!(fabsf(rig_result(r, 0, net.weights + i) - expected[i]) <=
                  1e-5F * (1 + fabsf(expected[i]))))
                fail_now("%s: %g is not %g", r->title, rig_result(r, 0, net.weights + i),
                         expected[i]);
        free(expected);
        weir_graph_free(&graph);
    }
    rig_close(r);
    assert_true(sliced_bytes < whole_bytes);
}

/* Gives some weights a penalty, and some a constraint. */
static void regularize(weir_graph *graph, dice *d) {
    for (weir_tensor *at = graph->tensors; at < graph->tensors + graph->tensor_count; at++) {
        if (at->role != WEIR_TENSOR_PARAMETER) continue;
        at->regularizer = (weir_regularizer){0.01F * (float)below(d, 2), 0.1F * (float)below(d, 2)};
        at->constraint.kind = (weir_constraint_kind)below(d, 3);
        if (at->constraint.kind == WEIR_BOUNDED_NORM)
            at->constraint = (weir_constraint){WEIR_BOUNDED_NORM, below(d, 1 << at->shape.rank),
                                               0.1F, 0.7F, 0.5F};
    }
}

/* Slices and ranks sum their gradients before the update, so it must not depend on them. */
TEST(the_update_is_the_same_in_a_step_of_its_own) {
    weir_error err;
    for (uint64_t seed = 0; seed < GRAPHS; seed++) {
        dice d = {seed};
        weir_graph graph = network_random_graph(seed);
        regularize(&graph, &d);
        graph.output_count = 1; /* So that no loss reaches some of the weights. */
        weir_step_form form = whole;
        form.slice_rows = 1 + below(&d, ROWS);
        form.clipping = (weir_clipping){below(&d, 3), 1};
        weir_step step, alone;
        assert_ok(weir_step_lower(&step, &graph, NULL, form, &err));
        form.rows = 0;
        assert_ok(weir_step_lower(&alone, &graph, NULL, form, &err));
        int first = 0;
        while (first < step.op_count && step.ops[first].kind < WEIR_OP_PENALTY) first++;
        assert_int_equal(alone.op_count, step.op_count - first);
        for (int i = 0; i < alone.op_count; i++) {
            const weir_op *got = &alone.ops[i], *wanted = &step.ops[first + i];
            assert_int_equal(got->kind, wanted->kind);
            if (got->kind == WEIR_OP_PENALTY)
                assert_int_equal(got->penalty.accumulates, wanted->penalty.accumulates);
            for (int b = 0; b < weir_op_buffer_count(got); b++)
                assert_ptr_equal(weir_op_buffer(got, b), weir_op_buffer(wanted, b));
        }
        weir_step_free(&alone);
        weir_step_free(&step);
        weir_graph_free(&graph);
    }
}

static int64_t temporary_bytes(const weir_graph *graph, weir_recomputation how) {
    weir_error err;
    weir_step step;
    weir_step_form form = whole;
    form.recomputation = how;
    assert_ok(weir_step_lower(&step, graph, NULL, form, &err));
    const int64_t bytes = step.temporary_bytes;
    weir_step_free(&step);
    return bytes;
}

/* Sixteen layers in spans of four keep 4 + 4 of their 16 outputs, and a few gradients. */
TEST(layers_beneath_a_long_branch_are_recomputed_too) {
#define FOUR "dense:512,tanh,dense:512,tanh,dense:512,tanh,dense:512,tanh"
    weir_graph graph = network_graph(&(network_spec){"dense:512,concat(identity|" FOUR "," FOUR
                                                     "," FOUR "," FOUR "),dense",
                                                     ROWS,
                                                     {1, {4}},
                                                     WEIR_LOSS_MSE,
                                                     1});
    assert_true(3 * temporary_bytes(&graph, (weir_recomputation){WEIR_ALL_SIXTEENTHS, 4}) <
                2 * temporary_bytes(&graph, (weir_recomputation){0}));
    weir_graph_free(&graph);
}

/* Of the six wide tensors in a block, only the depthwise convolution's result is kept. */
TEST(an_inverted_residual_keeps_one_wide_tensor) {
#define BLOCK                                                                                      \
    "residual(conv:64:1:nobias,batchnorm,relu6,depthwise:3:same:nobias,batchnorm,silu,conv:2:1),"
#define BLOCKS BLOCK BLOCK BLOCK BLOCK
    enum { COUNT = 12, WIDE_BYTES = ROWS * 8 * 8 * 64 * (int)sizeof(float), AT_WORK = 5 };
    weir_error err;
    weir_backend *backend = NULL;
    weir_step step;
    weir_graph graph = network_graph(
        &(network_spec){BLOCKS BLOCKS BLOCKS "dense", ROWS, {3, {8, 8, 2}}, WEIR_LOSS_MSE, 1});
    assert_ok(open_cpu(&backend, &err));
    assert_ok(weir_step_lower(&step, &graph, backend, whole, &err));
    assert_in_range(step.temporary_bytes / WIDE_BYTES, COUNT, COUNT + AT_WORK);
    weir_step_free(&step);
    weir_backend_close(backend);
    weir_graph_free(&graph);
}

static int count_operations(const weir_graph *graph) {
    weir_error err;
    weir_step step;
    assert_ok(weir_step_lower(&step, graph, NULL, whole, &err));
    const int count = step.op_count;
    weir_step_free(&step);
    return count;
}

TEST(nodes_that_no_output_needs_are_left_out) {
    weir_error err;
    weir_graph graph = network_masked_graph();
    const int expected = count_operations(&graph);
    for (int i = 0, x = 0; i < 2; i++)
        assert_ok(weir_graph_add_node(&graph, NULL, weir_layer_of(&weir_op_abs), (int[]){x}, 1, &x,
                                      &err));
    assert_int_equal(count_operations(&graph), expected);
    weir_graph_free(&graph);
}

TEST(a_stored_graph_is_the_same_graph) {
    weir_error err;
    for (uint64_t seed = 0; seed < GRAPHS; seed++) {
        weir_graph graph = network_random_graph(seed), loaded;
        regularize(&graph, &(dice){seed});
        json_t *json = weir_graph_to_json(&graph);
        assert_ok(weir_graph_from_json(&loaded, json, &err));
        json_t *again = weir_graph_to_json(&loaded);
        assert_true(json_equal(json, again));
        assert_int_equal(loaded.trained_floats, graph.trained_floats);
        assert_int_equal(temporary_bytes(&loaded, (weir_recomputation){0}),
                         temporary_bytes(&graph, (weir_recomputation){0}));
        json_decref(again);
        json_decref(json);
        weir_graph_free(&loaded);
        weir_graph_free(&graph);
    }
}

static uint64_t key_of(const char *layers) {
    weir_graph graph =
        network_graph(&(network_spec){layers, ROWS, {3, {6, 6, 2}}, WEIR_LOSS_MSE, 1});
    const uint64_t key = weir_graph_fusion_key(&graph, 0);
    weir_graph_free(&graph);
    return key;
}

TEST(trials_may_fuse_only_if_they_differ_in_what_varies) {
    static const char *const others[] = {"conv:3:2,relu,dropout:0.1,add(tanh|elu),dense:1:nobias",
                                         "conv:3:2:same,relu,dropout:0.1,add(tanh|elu),dense",
                                         "conv:3:2,silu,dropout:0.1,add(tanh|elu),dense",
                                         "conv:3:2,relu,dropout:0.1,multiply(tanh|elu),dense",
                                         "conv:3:2,relu,add(dropout:0.1,tanh|elu),dense"};
    const uint64_t key = key_of("conv:3:2,relu,dropout:0.1,add(tanh|elu),dense");
    assert_int_equal(key_of("conv:3:2:he,relu,dropout:0.4,add(tanh|elu),dense:1"), key);
    for (int i = 0; i < WEIR_COUNT(others); i++) assert_int_not_equal(key_of(others[i]), key);
}

TEST(trials_with_other_penalties_or_constraints_do_not_fuse) {
    weir_graph graph = network_graph(&(network_spec){"dense", ROWS, {1, {4}}, WEIR_LOSS_MSE, 1});
    weir_tensor *kernel = weir_node_input(&graph, &graph.nodes[graph.node_count - 1], 1);
    const uint64_t plain = weir_graph_fusion_key(&graph, 0);
    kernel->regularizer.l2 = 0.1F;
    const uint64_t penalized = weir_graph_fusion_key(&graph, 0);
    kernel->constraint.kind = WEIR_NON_NEGATIVE;
    assert_true(penalized != plain && weir_graph_fusion_key(&graph, 0) != penalized);
    weir_graph_free(&graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recomputing_changes_no_bit_of_the_weights_or_the_statistics),
        cmocka_unit_test(slices_change_only_the_rounding_where_no_statistics_are_taken),
        cmocka_unit_test(the_update_is_the_same_in_a_step_of_its_own),
        cmocka_unit_test(layers_beneath_a_long_branch_are_recomputed_too),
        cmocka_unit_test(an_inverted_residual_keeps_one_wide_tensor),
        cmocka_unit_test(nodes_that_no_output_needs_are_left_out),
        cmocka_unit_test(a_stored_graph_is_the_same_graph),
        cmocka_unit_test(trials_may_fuse_only_if_they_differ_in_what_varies),
        cmocka_unit_test(trials_with_other_penalties_or_constraints_do_not_fuse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
