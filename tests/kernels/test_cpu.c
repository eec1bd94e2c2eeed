/* What the CPU back end promises beyond the shared cases. */
#include <malloc.h>
#include <stdio.h>

#include "base/host.h"
#include "base/pool.h"
#include "kernels/cpu/cpu.h"
#include "tests/kernels/network.h"

static const network_spec small = {
    "dense:128,relu,batchnorm,dropout:0.1,dense:128,relu,dense:128,relu,dense",
    32,
    {1, {13}},
    WEIR_LOSS_MSE,
    1};

/* Every kind of task but the loss has several parts. */
static const network_spec wide = {
    "dense:333,relu,batchnorm,dropout:0.1,dense:270,gelu,multiply(softmax|identity),dense",
    403,
    {1, {301}},
    WEIR_LOSS_CROSS_ENTROPY,
    45};

/* Large enough for oneDNN on two threads. */
static const network_spec huge = {"dense:1040,tanh,dense", 520, {1, {1030}}, WEIR_LOSS_MSE, 1};

/* Each way to convolve, forward and backward, in several parts. */
static const network_spec images = {"conv:24:3:same,relu,maxpool:2,conv:32:3,relu,batchnorm,conv:"
                                    "250:3:stride=2:same,avgpool:3:same,relu,dense",
                                    9,
                                    {3, {50, 47, 3}},
                                    WEIR_LOSS_CROSS_ENTROPY,
                                    5};

static int threads_to_open;

static weir_status open_cpu(weir_backend **backend, weir_error *err) {
    weir_isa isa;
    WEIR_TRY(weir_cpu_choose_isa(&isa, err));
    return weir_cpu_open(backend, isa, threads_to_open, err);
}

static rig *rig_with(int threads) {
    threads_to_open = threads;
    return rig_open(open_cpu);
}

static network add_training(rig *r, const network_spec *spec, int steps) {
    rig_start(r, 1, "%s", spec->layers);
    network net = network_add(r, spec, steps);
    network_add_update(r, &net, WEIR_OPTIMIZER_ADAM, false, 1e-3F);
    return net;
}

static uint64_t trained_digest(const network_spec *spec, int threads, int steps) {
    rig *r = rig_with(threads);
    network net = add_training(r, spec, steps);
    rig_run(r, steps);
    assert_true(r->states[0].loss_sum > 0);
    uint64_t digest = rig_digest(r, net.weights, net.count);
    rig_close(r);
    return digest;
}

TEST(the_environment_narrows_the_instruction_set) {
    weir_error err;
    weir_isa widest, isa;
    unsetenv("WEIR_ISA");
    assert_ok(weir_cpu_choose_isa(&widest, &err));
    setenv("WEIR_ISA", "portable", 1);
    assert_ok(weir_cpu_choose_isa(&isa, &err));
    assert_int_equal(isa, WEIR_ISA_PORTABLE);
    setenv("WEIR_ISA", "avx512", 1);
    assert_ok(weir_cpu_choose_isa(&isa, &err));
    assert_int_equal(isa, widest);
    setenv("WEIR_ISA", "sse9", 1);
    assert_fails(weir_cpu_choose_isa(&isa, &err), WEIR_ERR_USAGE, "WEIR_ISA is 'sse9'");
    unsetenv("WEIR_ISA");
    weir_backend *backend;
    if (widest != WEIR_ISA_AVX512)
        assert_fails(weir_cpu_open(&backend, WEIR_ISA_AVX512, 1, &err), WEIR_ERR_DEVICE,
                     "lacks AVX-512");
}

TEST(denormals_are_flushed_on_every_thread_and_only_within_a_replay) {
#if !defined(__x86_64__) && !defined(__aarch64__)
    skip();
#endif
    enum { COUNT = 150000 };
    rig *r = rig_with(3);
    rig_start(r, 1, "denormals");
    weir_activation_args a = {1, COUNT, WEIR_ACTIVATION_LEAKYRELU};
    a.x = rig_input(r, "x", COUNT, -3e-38, -2e-38);
    a.y = rig_output(r, "y", COUNT);
    rig_add(r, (weir_op){WEIR_OP_ACTIVATION, .activation = a});
    for (int run = 0; run < 40; run++) { /* Which thread takes a part varies. */
        rig_run(r, 30);
        for (int i = 0; i < COUNT; i += 101)
            assert_int_equal(fpclassify(rig_result(r, 0, a.y + i)), FP_ZERO);
    }
    volatile float tiny = 2e-38F;
    assert_int_equal(fpclassify(tiny * WEIR_LEAKY_SLOPE), FP_SUBNORMAL);
    rig_close(r);
}

TEST(our_own_kernels_give_the_same_bits_on_any_number_of_threads) {
    uint64_t alone = trained_digest(&wide, 1, 2);
    assert_int_equal(trained_digest(&wide, 2, 2), alone);
    assert_int_equal(trained_digest(&wide, 7, 2), alone);
}

TEST(convolution_repeats_on_several_threads) {
    uint64_t first = trained_digest(&images, 3, 2);
    assert_int_equal(trained_digest(&images, 3, 2), first);
}

TEST(onednn_on_several_threads_is_right_and_repeats) {
    rig *r = rig_with(2);
    rig_start(r, 1, "%s", huge.layers);
    network_add(r, &huge, 1);
    rig_check(r, 1, (rig_tolerance){1e-5, 1e-5});
    rig_close(r);
    assert_int_equal(trained_digest(&huge, 2, 1), trained_digest(&huge, 2, 1));
}

static weir_backend_needs needs_of(rig *r) {
    weir_op_list list = {r->ops, r->op_count, NULL, r->models};
    return r->backend->ops->needs(r->backend, &list);
}

/* Every thread would have a share of the workspace. */
TEST(a_small_model_keeps_to_one_thread) {
    rig *one = rig_with(1), *many = rig_with(64);
    add_training(one, &small, 1);
    add_training(many, &small, 1);
    assert_int_equal(needs_of(many).workspace_bytes, needs_of(one).workspace_bytes);
    assert_int_equal(needs_of(many).host_overhead_bytes, needs_of(one).host_overhead_bytes);
    rig_close(one);
    rig_close(many);
}

enum { SIDE_BY_SIDE = 3, STEPS = 40 };

static void *replay(void *argument) {
    rig *r = argument;
    weir_error err;
    return r->backend->ops->replay(r->backend, r->program, STEPS, &err) == WEIR_OK ? r : NULL;
}

TEST(back_ends_run_side_by_side) {
    weir_error err;
    uint64_t alone = trained_digest(&small, 1, STEPS);
    rig *rigs[SIDE_BY_SIDE];
    network nets[SIDE_BY_SIDE];
    pthread_t threads[SIDE_BY_SIDE];
    for (int i = 0; i < SIDE_BY_SIDE; i++) {
        nets[i] = add_training(rigs[i] = rig_with(1), &small, STEPS);
        rig_run(rigs[i], 0);
    }
    for (int i = 0; i < SIDE_BY_SIDE; i++)
        assert_ok(weir_thread_start(&threads[i], replay, rigs[i], &err));
    for (int i = 0; i < SIDE_BY_SIDE; i++) {
        void *succeeded = NULL;
        pthread_join(threads[i], &succeeded);
        assert_non_null(succeeded);
        rig_run(rigs[i], 0);
        assert_int_equal(rig_digest(rigs[i], nets[i].weights, nets[i].count), alone);
        rig_close(rigs[i]);
    }
}

static void forget_peak(void) {
    FILE *file = fopen("/proc/self/clear_refs", "w");
    if (!file) skip();
    fputs("5", file);
    if (fclose(file) != 0) skip();
}

/* A run of no steps touches the rig's own memory, which is left out. */
static void check_memory(const network_spec *spec, int threads) {
    rig *r = rig_with(threads);
    add_training(r, spec, 3);
    size_t at_first = weir_host_resident_bytes();
    weir_backend_needs needs = needs_of(r);
    size_t added = WEIR_MAX(at_first, weir_host_resident_bytes()) - at_first;
    size_t planned = needs.host_overhead_bytes + needs.workspace_bytes;
    rig_run(r, 0);
    forget_peak();
    size_t before = weir_host_resident_bytes();
    rig_run(r, 3);
    added += WEIR_MAX(before, weir_host_peak_resident_bytes()) - before;
    assert_in_range(planned, added, added + (6 << 20));
    rig_close(r);
}

TEST(needs_bounds_what_steps_add_and_closely) {
#ifdef __SANITIZE_ADDRESS__
    skip();
#endif
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    check_memory(&small, 4);
    check_memory(&wide, 4);
    check_memory(&images, 4);
    check_memory(&huge, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        /* First, while no page of the kernels has been touched. */
        cmocka_unit_test(needs_bounds_what_steps_add_and_closely),
        cmocka_unit_test(denormals_are_flushed_on_every_thread_and_only_within_a_replay),
        cmocka_unit_test(our_own_kernels_give_the_same_bits_on_any_number_of_threads),
        cmocka_unit_test(convolution_repeats_on_several_threads),
        cmocka_unit_test(onednn_on_several_threads_is_right_and_repeats),
        cmocka_unit_test(a_small_model_keeps_to_one_thread),
        cmocka_unit_test(back_ends_run_side_by_side),
        cmocka_unit_test(the_environment_narrows_the_instruction_set),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
