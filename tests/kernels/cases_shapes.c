/* The operations that move, reduce and multiply tensors, each alone. */
#include "tests/kernels/groups.h"

static const rig_tolerance exactly = {0, 0};

// clang-format off
#define WHOLE(size, step) {size, 0, size, 1, step}
// clang-format on

RIG_TEST(strided_copies) {
    static const struct {
        int floats; /* In x. */
        weir_rearrange_args args;
    } cases[] = {
        {1, {{WHOLE(1, 0), WHOLE(1, 0), WHOLE(1, 0), WHOLE(1, 1)}}},
        /* Transposes: narrow, wide enough to cut into parts, and of runs. */
        {105, {{WHOLE(1, 0), WHOLE(5, 21), WHOLE(3, 1), WHOLE(7, 3)}}},
        {150500, {{WHOLE(1, 0), WHOLE(5, 30100), WHOLE(43, 1), WHOLE(700, 43)}}},
        {570, {{WHOLE(2, 285), WHOLE(3, 19), WHOLE(5, 57), WHOLE(19, 1)}}},
        /* Padding and cropping. */
        {144000, {{WHOLE(1, 0), WHOLE(4, 36000), {123, 1, 120, 1, 300}, {337, 17, 300, 1, 1}}}},
        {360, {{{4, 1, 2, 1, 180}, {5, 2, 2, 1, 60}, WHOLE(3, 12), {9, 0, 7, 1, 1}}, 14, -2.5F}},
        /* Steps, and their gradients. */
        {400, {{WHOLE(1, 0), WHOLE(2, 200), WHOLE(3, -60), WHOLE(7, -3)}, 199}},
        {60, {{WHOLE(1, 0), WHOLE(3, 20), {11, 1, 4, 3, -5}, {40, 29, 5, 2, 1}}, 15}},
    };
    for (int i = 0; i < WEIR_COUNT(cases); i++) {
        weir_rearrange_args a = cases[i].args;
        rig_start(r, 1 + i % 2, "strided copy %d", i);
        a.x = rig_input(r, "x", cases[i].floats, -1, 1);
        a.y = rig_output(r, "y", (int64_t)weir_rearrange_lines(&a) * a.axes[3].size);
        rig_add(r, (weir_op){WEIR_OP_REARRANGE, .rearrange = a});
        rig_check(r, 1, exactly);
    }
}

RIG_TEST(resizing_and_its_gradient) {
    static const weir_resize_args cases[] = {
        {1, 1, 1, 1, 1, 1},  {2, 1, 1, 5, 3, 2},  {2, 3, 4, 3, 6, 8},  {1, 4, 3, 17, 12, 9},
        {3, 5, 7, 2, 8, 11}, {2, 13, 9, 4, 3, 4}, {2, 6, 12, 1, 6, 4}, {5, 7, 8, 133, 14, 16}};
    for (int i = 0; i < 2 * WEIR_COUNT(cases); i++) {
        weir_resize_args a = cases[i / 2];
        a.bilinear = i % 2;
        const int64_t in = (int64_t)a.rows * a.height * a.width * a.channels,
                      out = (int64_t)a.rows * a.out_height * a.out_width * a.channels;
        rig_start(r, 1 + (i % 3 == 0), "resizing %d, bilinear %d", i / 2, a.bilinear);
        a.x = rig_input(r, "x", in, -1, 1);
        a.y = rig_output(r, "y", out);
        a.dy = rig_input(r, "dy", out, -1, 1);
        a.dx = rig_output(r, "dx", in);
        rig_add(r, (weir_op){WEIR_OP_RESIZE, .resize = a});
        rig_add(r, (weir_op){WEIR_OP_RESIZE, .backward = true, .resize = a});
        rig_check(r, 1, rig_for_sums_of(8));
    }
}

static weir_reduce_args reduction_on(rig *r, weir_reduce_args a, double low, double high) {
    const int64_t count = (int64_t)a.outer * a.inner;
    a.x = rig_input(r, "x", count * a.length, low, high);
    a.y = rig_output(r, "y", count);
    a.dy = rig_input(r, "dy", count, -1, 1);
    a.dx = rig_output(r, "dx", count * a.length);
    rig_add(r, (weir_op){WEIR_OP_REDUCE, .reduce = a});
    rig_add(r, (weir_op){WEIR_OP_REDUCE, .backward = true, .reduce = a});
    return a;
}

RIG_TEST(reductions_and_their_gradients_with_ties_and_nan) {
    static const weir_reduce_args cases[] = {{1, 1, 1},   {37, 2, 1},    {70, 3, 1},   {19, 4, 1},
                                             {300, 7, 1}, {3, 600, 1},   {4, 5, 3},    {2, 70, 17},
                                             {3, 2, 83},  {5, 300, 101}, {7, 21001, 1}};
    for (int i = 0; i < WEIR_COUNT(cases); i++)
        for (weir_reducer reducer = WEIR_REDUCE_SUM; reducer <= WEIR_REDUCE_MIN; reducer++) {
            weir_reduce_args a = cases[i];
            const int64_t count = (int64_t)a.outer * a.length * a.inner;
            a.reducer = reducer;
            rig_start(r, count > 10000 ? 1 : 2, "reducer %d over %dx%dx%d", reducer, a.outer,
                      a.length, a.inner);
            /* All of one sign, or lanes that hold nothing might pass for the extreme. */
            a = reduction_on(r, a, i % 2 ? -2 : 1, i % 2 ? -1 : 2);
            rig_coarsen(r, a.x, count, 0.25, -2);
            if (r->models > 1) rig_set(r, 1, a.x + count / 2, NAN);
            rig_check(r, 1, rig_for_sums_of(1));
        }
}

/* Summed one by one in float32, even in 16 lanes, these would be off by 1e-5 or more. */
RIG_TEST(a_long_sum_keeps_its_digits) {
    for (int inner = 1; inner <= 2; inner++) {
        rig_start(r, 1, "a long mean, %d wide", inner);
        reduction_on(r, (weir_reduce_args){1, 1000000 / inner, inner, WEIR_REDUCE_MEAN}, 0.1,
                     0.1001);
        rig_check(r, 1, (rig_tolerance){3e-7, 0});
    }
}

RIG_TEST(batched_products) {
    static const weir_matmul_args cases[] = {{1, 1, 1, 1},     {9, 1, 1, 37},     {4, 1, 21, 1},
                                             {4, 21, 1, 1},    {3, 1, 19, 33},    {3, 19, 1, 33},
                                             {5, 7, 18, 1},    {2, 3, 5, 4},      {2, 40, 3, 9},
                                             {61, 17, 65, 30}, {2, 130, 120, 290}};
    for (int i = 0; i < 4 * WEIR_COUNT(cases); i++) {
        weir_matmul_args a = cases[i / 4];
        a.a_is_transposed = i % 2, a.b_is_transposed = i / 2 % 2;
        rig_start(r, 1 + (i % 3 == 0), "products %d, transposed %d and %d", i / 4,
                  a.a_is_transposed, a.b_is_transposed);
        a.a = rig_input(r, "a", (int64_t)a.count * a.rows * a.depth, -1, 1);
        a.b = rig_input(r, "b", (int64_t)a.count * a.depth * a.columns, -1, 1);
        a.c = rig_output(r, "c", (int64_t)a.count * a.rows * a.columns);
        rig_add(r, (weir_op){WEIR_OP_MATMUL, .matmul = a});
        rig_check(r, 1, rig_for_sums_of(a.depth));
    }
}

/* Model 0 has no stray, model 1 has one, and model 2 has one in a row that only pads the batch. */
RIG_TEST(tokens_note_strays_and_become_one_hot_rows) {
    static const float strays[] = {-1, 5, 1e30F, -INFINITY, NAN};
    for (int i = 0; i < WEIR_COUNT(strays); i++) {
        weir_tokens_args a = {9, 4, 5, .first_row = 2, .layer = 3};
        const int count = a.rows * a.width;
        rig_start(r, 3, "the stray %g", strays[i]);
        a.x = rig_input(r, "x", count, -0.99, 4.99);
        a.tokens = (int32_t *)rig_bytes(r, "tokens", count * (int64_t)sizeof(int32_t));
        for (int model = 0; model < r->models; model++)
            r->references[model].state.position.end_row = 10;
        rig_set(r, 1, a.x + 31, strays[i]);
        rig_set(r, 2, a.x + 32, strays[i]);
        rig_add(r, (weir_op){WEIR_OP_TOKENS, .tokens = a});
        rig_add(r,
                (weir_op){WEIR_OP_EMBEDDING, .embedding = {count, 5, 5, .tokens = a.tokens,
                                                           .y = rig_output(r, "y", count * 5LL)}});
        rig_check(r, 1, exactly);
        for (int model = 0; model < r->models; model++)
            assert_int_equal(r->states[model].stray.layer, model == 1 ? a.layer : 0);
        assert_memory_equal(&r->states[1].stray.value, &strays[i], sizeof(float));
    }
}

const struct CMUnitTest shape_cases[] = {
    cmocka_unit_test(strided_copies),
    cmocka_unit_test(resizing_and_its_gradient),
    cmocka_unit_test(reductions_and_their_gradients_with_ties_and_nan),
    cmocka_unit_test(a_long_sum_keeps_its_digits),
    cmocka_unit_test(batched_products),
    cmocka_unit_test(tokens_note_strays_and_become_one_hot_rows),
    {0},
};
