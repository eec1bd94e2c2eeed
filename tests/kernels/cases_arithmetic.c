/* The functions that front ends compose with: of one value, and of two that broadcast. */
#include "tests/kernels/groups.h"

typedef struct function_case {
    weir_activation kind;
    double low, high; /* Of x. */
    float p, q;
} function_case;

static weir_activation_args add_both_ways(rig *r, function_case f, int count) {
    weir_activation_args a = {1, count, f.kind, {f.p, f.q}};
    a.x = rig_input(r, "x", count, f.low, f.high);
    a.y = rig_output(r, "y", count);
    a.dy = rig_input(r, "dy", count, 0.5, 1);
    a.dx = rig_output(r, "dx", count);
    rig_add(r, (weir_op){WEIR_OP_ACTIVATION, .activation = a});
    rig_add(r, (weir_op){WEIR_OP_ACTIVATION, .backward = true, .activation = a});
    return a;
}

RIG_TEST(functions_and_their_slopes_keep_their_digits) {
    static const function_case cases[] = {
        {WEIR_ACTIVATION_RELU6, -2, 8},
        {WEIR_ACTIVATION_AFFINE, 1, 9, -3, -0.1F},
        {WEIR_ACTIVATION_CLIP, -2, 2, -1, 0.5F},
        {WEIR_ACTIVATION_CLIP, -2, 2, 0, INFINITY},
        {WEIR_ACTIVATION_LEAKY, -2, 2, 1.5F},
        {WEIR_ACTIVATION_POWER, -9, 9, 0},
        {WEIR_ACTIVATION_POWER, -9, 9, 2},
        {WEIR_ACTIVATION_POWER, -9, 9, 7},
        {WEIR_ACTIVATION_POWER, -9, 9, -3},
        {WEIR_ACTIVATION_POWER, -1, 3, 0.3F},
        {WEIR_ACTIVATION_POWER, 1e9, 1e12, 2.5F},
        {WEIR_ACTIVATION_POWER, 1e-12, 1e-9, -1.5F},
        {WEIR_ACTIVATION_SQRT, -1, 9},
        {WEIR_ACTIVATION_ABS, -2, 2},
        {WEIR_ACTIVATION_EXP, -80, 80},
        {WEIR_ACTIVATION_EXPM1, -30, 80},
        {WEIR_ACTIVATION_EXPM1, -1e-5, 1e-5},
        {WEIR_ACTIVATION_LOG, -1, 4},
        {WEIR_ACTIVATION_LOG, 0.999, 1.001},
        {WEIR_ACTIVATION_LOG, 1e-36, 1e-30},
        {WEIR_ACTIVATION_LOG, 1e20, 1e30},
        {WEIR_ACTIVATION_LOG1P, -2, 4},
        {WEIR_ACTIVATION_LOG1P, -1e-6, 1e-6},
        {WEIR_ACTIVATION_SIN, -1e-4, 1e-4},
        {WEIR_ACTIVATION_SIN, -20, 20},
        {WEIR_ACTIVATION_SIN, -3e6, 3e6},
        {WEIR_ACTIVATION_COS, -20, 20},
        {WEIR_ACTIVATION_COS, -1e30, 1e30},
        {WEIR_ACTIVATION_FLOOR, -9, 9},
        {WEIR_ACTIVATION_ROUND, -2e7, 2e7},
    };
    for (int i = 0; i < WEIR_COUNT(cases); i++) {
        rig_start(r, 1 + i % 2, "function %d from %g", cases[i].kind, cases[i].low);
        add_both_ways(r, cases[i], 2003);
        rig_check(r, 1, (rig_tolerance){1e-6, 1e-35});
    }
}

RIG_TEST(functions_at_their_kinks_and_limits) {
    static const float values[] = {0, 0.5F, 1, -1, 1.5F, -2.5F, 3, -3, 6, INFINITY};
    for (weir_activation kind = WEIR_ACTIVATION_RELU6; kind < (int)WEIR_ACTIVATIONS; kind++) {
        if (kind > WEIR_ACTIVATION_RELU6 && kind < WEIR_ACTIVATION_HARD_SIGMOID) continue;
        rig_start(r, 1, "function %d at its kinks", kind);
        const int count = WEIR_COUNT(values) - (kind == WEIR_ACTIVATION_GELU_TANH);
        const weir_activation_args a =
            add_both_ways(r, (function_case){kind, 0, 0, 0.5F, 3}, count);
        for (int i = 0; i < count; i++) rig_set(r, 0, a.x + i, values[i]);
        rig_check(r, 1, (rig_tolerance){2e-6, 1e-7});

        rig_start(r, 1, "NaN through function %d", kind);
        const weir_activation_args nan = add_both_ways(r, (function_case){kind, 1, 2, 0.5F, 3}, 19);
        rig_set(r, 0, nan.x + 17, NAN);
        rig_leave_unchecked(r, nan.dx);
        rig_check(r, 1, (rig_tolerance){2e-6, 1e-7});
    }
}

static void check_broadcast(rig *r, weir_broadcast_args a, int models) {
    const int count = weir_broadcast_count(&a, ~0U), own = weir_broadcast_count(&a, a.a_axes);
    rig_start(r, models, "function %d of %d in lines of %d, axes %x and %x", a.function, count,
              a.sizes[0], a.a_axes, a.b_axes);
    a.a = a.y = rig_input(r, "a", own, -1, 1);
    a.b = rig_input(r, "b", weir_broadcast_count(&a, a.b_axes), -1, 1);
    if (own < count || models > 1) a.y = rig_output(r, "y", count);
    a.dy = rig_input(r, "dy", count, -1, 1);
    a.da = rig_output(r, "da", own);
    rig_add(r, (weir_op){WEIR_OP_BROADCAST, .broadcast = a});
    rig_add(r, (weir_op){WEIR_OP_BROADCAST, .backward = true, .broadcast = a});
    rig_check(r, 1, rig_for_sums_of(count / own));
}

RIG_TEST(broadcasts_along_every_choice_of_axes) {
    static const int widths[] = {2, 3, 8, 19, 70};
    for (int w = 0; w < WEIR_COUNT(widths); w++)
        for (unsigned axes = 0; axes < 64; axes++) {
            const weir_binary function =
                (w + axes / 8 + axes) % 3 ? WEIR_BINARY_MULTIPLY : WEIR_BINARY_ADD;
            check_broadcast(
                r, (weir_broadcast_args){3, {widths[w], 11, 3}, axes / 8, axes % 8, function},
                1 + (axes % 5 == 0));
        }
    check_broadcast(
        r, (weir_broadcast_args){8, {2, 3, 2, 2, 3, 2, 2, 3}, 0x55, 0xAE, WEIR_BINARY_MULTIPLY}, 2);
}

/* Threads divide each axis in turn, or sum apart; a GPU sums some in slices. */
RIG_TEST(broadcasts_that_are_worth_several_threads) {
    static const weir_broadcast_args cases[] = {{3, {33, 500, 9}, 5, 7}, {2, {3, 50001}, 1, 3},
                                                {2, {3, 50001}, 2, 3},   {2, {3, 50001}, 3, 2},
                                                {1, {150001}, 0, 1},     {2, {5003, 31}, 1, 3},
                                                {3, {700, 2, 110}, 2, 5}};
    for (int i = 0; i < WEIR_COUNT(cases); i++) {
        weir_broadcast_args a = cases[i];
        a.function = WEIR_BINARY_MULTIPLY;
        check_broadcast(r, a, 1 + (i == 1));
    }
}

RIG_TEST(functions_of_two_values_at_ties_and_limits) {
    static const float values[] = {0, 1, -1, 0.3F, 7, INFINITY, -INFINITY, NAN, 1};
    for (weir_binary function = 0; function <= WEIR_BINARY_SHARE; function++)
        for (int width = 2; width <= WEIR_COUNT(values); width += WEIR_COUNT(values) - 2) {
            rig_start(r, 1, "function %d in lines of %d", function, width);
            weir_broadcast_args a = {2, {width, WEIR_COUNT(values)}, 2, 1, function};
            a.a = rig_input(r, "a", WEIR_COUNT(values), 0, 0);
            a.b = rig_input(r, "b", width, 0, 0);
            a.y = rig_output(r, "y", weir_broadcast_count(&a, ~0U));
            for (int i = 0; i < WEIR_COUNT(values); i++) rig_set(r, 0, a.a + i, values[i]);
            for (int i = 0; i < width; i++) rig_set(r, 0, a.b + i, values[i]);
            rig_add(r, (weir_op){WEIR_OP_BROADCAST, .broadcast = a});
            rig_check(r, 1, (rig_tolerance){1e-7, 0});
        }
}

const struct CMUnitTest arithmetic_cases[] = {
    cmocka_unit_test(functions_and_their_slopes_keep_their_digits),
    cmocka_unit_test(functions_at_their_kinks_and_limits),
    cmocka_unit_test(broadcasts_along_every_choice_of_axes),
    cmocka_unit_test(broadcasts_that_are_worth_several_threads),
    cmocka_unit_test(functions_of_two_values_at_ties_and_limits),
    {0},
};
