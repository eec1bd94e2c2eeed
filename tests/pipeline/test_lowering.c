/* Seeded random graphs, lowered in every form that the planner may choose. On the rig, a buffer
 * that is read before it is written holds NaN. */
#include "pipeline/device/devices.h"
#include "pipeline/graph/operation.h"
#include "tests/kernels/network.h"

enum { GRAPHS = 300, ROWS = 6 };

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
    for (uint64_t seed = 0; seed < GRAPHS; seed++) {
        dice d = {seed};
        weir_graph graph = network_random_graph(seed);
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

TEST(a_stored_graph_is_the_same_graph) {
    weir_error err;
    for (uint64_t seed = 0; seed < GRAPHS; seed++) {
        weir_graph graph = network_random_graph(seed), loaded;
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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recomputing_changes_no_bit_of_the_weights_or_the_statistics),
        cmocka_unit_test(slices_change_only_the_rounding_where_no_statistics_are_taken),
        cmocka_unit_test(layers_beneath_a_long_branch_are_recomputed_too),
        cmocka_unit_test(a_stored_graph_is_the_same_graph),
        cmocka_unit_test(trials_may_fuse_only_if_they_differ_in_what_varies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
