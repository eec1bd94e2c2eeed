/* The operation cases on the device that WEIR_TEST_DEVICE names, and more for buffers that overlap
 * or share a page. */
#include "pipeline/device/devices.h"
#include "tests/kernels/rig.h"

enum { ROWS = 150, WIDTH = 70, FLOATS = ROWS * WIDTH };

static weir_status open_device(weir_backend **backend, weir_error *err) {
    const char *device = getenv("WEIR_TEST_DEVICE");
    const weir_context context = {.device = device ? device : "cpu"};
    return weir_backend_open(backend, &context, true, err);
}

static float *add_tanh(rig *r, const float *x, float *y) {
    const weir_activation_args args = {ROWS, WIDTH, WEIR_ACTIVATION_TANH, .x = x, .y = y};
    rig_add(r, (weir_op){WEIR_OP_ACTIVATION, .activation = args});
    return y;
}

TEST(an_output_may_lie_across_an_input_that_is_done_with) {
    rig *r = rig_open(open_device);
    rig_start(r, 2, "a matrix across a matrix");
    float *x = rig_input(r, "x", 2 * (int64_t)FLOATS, -2, 2);
    add_tanh(r, add_tanh(r, x, rig_output(r, "y", FLOATS)), x + WIDTH + 33);
    rig_check(r, 1, (rig_tolerance){1e-6, 1e-6});
    rig_close(r);
}

static void add_batchnorm_backward(rig *r, const float *dy, float *dx, float *dgamma,
                                   float *dbeta) {
    float *vector = rig_input(r, "statistics", WIDTH, 0.5, 1);
    const weir_batchnorm_args args = {ROWS,
                                      WIDTH,
                                      .x = rig_input(r, "normalised", FLOATS, -1, 1),
                                      .gamma = vector,
                                      .beta = vector,
                                      .batch_mean = vector,
                                      .batch_inverse_std = vector,
                                      .dy = dy,
                                      .dx = dx,
                                      .dgamma = dgamma,
                                      .dbeta = dbeta};
    rig_add(r, (weir_op){WEIR_OP_BATCHNORM, .backward = true, .batchnorm = args});
}

TEST(a_gradient_may_lie_in_an_input_that_is_done_with) {
    rig *r = rig_open(open_device);
    rig_start(r, 1, "vectors within a matrix");
    float *x = rig_input(r, "x", FLOATS, -2, 2);
    const float *dy = add_tanh(r, x, rig_output(r, "dy", FLOATS));
    add_batchnorm_backward(r, dy, NULL, x + 33, x + WIDTH + 38);
    rig_check(r, 1, (rig_tolerance){1e-5, 2e-5});
    rig_close(r);
}

TEST(one_sum_over_the_rows_may_follow_another) {
    rig *r = rig_open(open_device);
    rig_start(r, 3, "two batch norms");
    float *dy = rig_input(r, "dy", FLOATS, -1, 1);
    for (int i = 0; i < 2; i++)
        add_batchnorm_backward(r, dy, dy, rig_output(r, "dgamma", WIDTH),
                               rig_output(r, "dbeta", WIDTH));
    rig_check(r, 1, (rig_tolerance){1e-5, 2e-5});
    rig_close(r);
}

TEST(a_copy_may_cross_the_edges_of_pinned_memory) {
    static float given[FLOATS], found[FLOATS];
    for (int i = 0; i < FLOATS; i++) given[i] = (float)i;
    weir_error err;
    rig *r = rig_open(open_device);
    const weir_backend_ops *call = r->backend->ops;
    if (call->pin) assert_ok(call->pin(r->backend, given + FLOATS / 2, 100, &err));
    assert_ok(call->write(r->backend, r->memory, given, sizeof given, &err));
    memset(given, 0, sizeof given);
    assert_ok(call->read(r->backend, found, r->memory, sizeof found, &err));
    assert_ok(call->read(r->backend, given, r->memory, sizeof given, &err));
    rig_close(r);
    for (int i = 0; i < FLOATS; i++) assert_true(given[i] == (float)i && found[i] == (float)i);
}

TEST(a_reset_gives_back_all_but_the_zeroed_block) {
    static float staging[FLOATS];
    weir_error err;
    rig *r = rig_open(open_device);
    const weir_backend_ops *call = r->backend->ops;
    size_t used_bytes[4] = {0};
    for (int round = 0; round < WEIR_COUNT(used_bytes) && call->allocate; round++) {
        weir_event *event = NULL;
        assert_ok(call->pin(r->backend, staging, sizeof staging, &err));
        assert_ok(call->event_create(r->backend, &event, &err));
        rig_start(r, 1, "round %d", round);
        float *y = add_tanh(r, rig_input(r, "x", FLOATS, 1, 2), rig_output(r, "y", FLOATS));
        rig_check(r, 1, (rig_tolerance){1e-6, 1e-6});
        assert_ok(call->device_used(r->backend, &used_bytes[round], &err));
        assert_ok(call->replay(r->backend, r->program, 1, &err));
        assert_ok(call->reset(r->backend, &err));
        staging[0] = 1;
        assert_ok(call->read(r->backend, staging, y, sizeof staging, &err));
        for (int i = 0; i < FLOATS; i++) assert_true(staging[i] == 0);
    }
    rig_close(r);
    assert_int_equal(used_bytes[3], used_bytes[1]);
}

int main(void) {
    const struct CMUnitTest sharing[] = {
        cmocka_unit_test(an_output_may_lie_across_an_input_that_is_done_with),
        cmocka_unit_test(a_gradient_may_lie_in_an_input_that_is_done_with),
        cmocka_unit_test(one_sum_over_the_rows_may_follow_another),
        cmocka_unit_test(a_copy_may_cross_the_edges_of_pinned_memory),
        cmocka_unit_test(a_reset_gives_back_all_but_the_zeroed_block),
    };
    return weir_kernel_cases_run("device", open_device) +
               weir_kernel_large_cases_run("large", open_device) +
               cmocka_run_group_tests(sharing, NULL, NULL) !=
           0;
}
