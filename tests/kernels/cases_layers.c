/* Each layer without a window, alone, forward and backward. */
#include "tests/kernels/groups.h"

enum { ACTIVATIONS = WEIR_ACTIVATION_AFFINE }; /* The rest are in cases_arithmetic.c. */

/* Either side of each vector width and of its multiples. */
static const int sizes[] = {1,  2,  3,  4,  5,  7,  8,  9,  13, 15, 16,
                            17, 24, 31, 32, 33, 48, 63, 64, 65, 97};

/* (rows, width) for the layers that keep their shape. The last ones are worth several threads. */
static const int shapes[][2] = {{1, 1},  {1, 17},  {2, 3},   {37, 1},     {3, 4},    {5, 7},
                                {4, 8},  {9, 15},  {8, 16},  {7, 33},     {32, 64},  {13, 65},
                                {6, 97}, {3, 300}, {700, 5}, {130, 1031}, {4100, 40}};

static weir_dense_args dense_on(rig *r, int rows, int inputs, int outputs, weir_activation kind) {
    weir_dense_args d = {rows, inputs, outputs, kind};
    d.x = rig_input(r, "x", (int64_t)rows * inputs, -1, 1);
    d.kernel = rig_input(r, "kernel", (int64_t)inputs * outputs, -1, 1);
    d.bias = rig_input(r, "bias", outputs, -1, 1);
    return d;
}

/* y is drawn, not computed, so that no rounding can put it on the other side of a kink. */
static weir_dense_args with_gradients(rig *r, weir_dense_args d, int variant) {
    int64_t count = (int64_t)d.rows * d.outputs;
    d.y = rig_input(r, "y", count, d.activation == WEIR_ACTIVATION_SIGMOID ? 0 : -1, 1);
    if (d.activation == WEIR_ACTIVATION_RELU) rig_coarsen(r, d.y, count, 1e-3, 0);
    d.dy = rig_input(r, "dy", count, -1, 1);
    rig_leave_unchecked(r, d.dy);
    if (variant % 5 != 4) d.dx = rig_output(r, "dx", (int64_t)d.rows * d.inputs);
    if (variant % 13 != 5)
        d.dkernel = rig_sum(r, "dkernel", (int64_t)d.inputs * d.outputs, d.accumulates);
    if (variant % 11 != 3) d.dbias = rig_sum(r, "dbias", d.outputs, d.accumulates);
    return d;
}

static void check_dense(rig *r, int models, int rows, int inputs, int outputs, int variant) {
    weir_activation kind = variant % WEIR_ACTIVATION_GELU;
    rig_start(r, models, "dense %dx%dx%d, activation %d", rows, inputs, outputs, kind);
    weir_dense_args d = dense_on(r, rows, inputs, outputs, kind);
    d.y = rig_output(r, "y", (int64_t)rows * outputs);
    if (variant % 11 == 3) d.bias = NULL;
    rig_add(r, (weir_op){WEIR_OP_DENSE, .dense = d});
    rig_check(r, 1, rig_for_sums_of(inputs));

    rig_start(r, models, "dense backward %dx%dx%d, activation %d", rows, inputs, outputs, kind);
    d = dense_on(r, rows, inputs, outputs, kind);
    d.accumulates = variant % 4 % 3 == 0;
    d = with_gradients(r, d, variant);
    rig_add(r, (weir_op){WEIR_OP_DENSE, .backward = true, .dense = d});
    rig_check(r, 1, rig_for_sums_of(WEIR_MAX(rows, outputs)));
}

/* A Latin square: every two sizes meet in every two roles. */
RIG_TEST(dense_on_awkward_shapes) {
    const int count = WEIR_COUNT(sizes);
    for (int i = 0; i < count; i++)
        for (int j = 0; j < count; j++)
            check_dense(r, (i + j) % 8 ? 1 : RIG_MODELS, sizes[i], sizes[j], sizes[(i + j) % count],
                        i * count + j);
}

RIG_TEST(dense_on_large_shapes) {
    static const int large[][3] = {{1, 1100, 300},  {700, 300, 1},   {1030, 1, 270},
                                   {300, 1100, 10}, {6, 530, 1100},  {1500, 70, 67},
                                   {33, 513, 257},  {128, 256, 128}, {515, 530, 521},
                                   {4300, 1001, 1}, {270, 1024, 48}, {37, 1536, 80}};
    for (int i = 0; i < WEIR_COUNT(large); i++)
        check_dense(r, 1 + (i == 4), large[i][0], large[i][1], large[i][2], i);
}

RIG_TEST(dense_in_groups) {
    static const int cases[][4] = {{1, 2, 1, 1},    {7, 3, 5, 1},     {33, 12, 17, 2},
                                   {64, 5, 48, 33}, {9, 70, 128, 20}, {300, 4, 97, 64},
                                   {2, 2000, 8, 2}, {40, 1, 9, 9}};
    for (int c = 0; c < 4 * WEIR_COUNT(cases); c++) {
        const int *shape = cases[c / 4], rows = shape[0], groups = shape[1];
        const bool backward = c % 2;
        const int64_t weights = (int64_t)groups * shape[2] * shape[3];
        weir_dense_args d = {rows, groups * shape[2], groups * shape[3], c % 3, c % 4 == 3, groups};
        rig_start(r, 1 + c / 2 % 2, "dense in groups, case %d", c);
        d.x = rig_input(r, "x", (int64_t)rows * d.inputs, -1, 1);
        d.kernel = rig_input(r, "kernel", weights, -1, 1);
        d.bias = rig_input(r, "bias", d.outputs, -1, 1);
        if (backward) {
            d = with_gradients(r, d, 5);
            d.dkernel = rig_sum(r, "dkernel", weights, d.accumulates);
        } else {
            d.y = rig_output(r, "y", (int64_t)rows * d.outputs);
        }
        rig_add(r, (weir_op){WEIR_OP_DENSE, .backward = backward, .dense = d});
        rig_check(r, 1, rig_for_sums_of(backward ? WEIR_MAX(rows, shape[3]) : shape[2]));
    }
}

static weir_activation_args activation_on(rig *r, int rows, int width, weir_activation kind,
                                          double reach) {
    weir_activation_args a = {rows, width, kind};
    a.x = rig_input(r, "x", (int64_t)rows * width, -reach, reach);
    a.y = rig_output(r, "y", (int64_t)rows * width);
    rig_add(r, (weir_op){WEIR_OP_ACTIVATION, .activation = a});
    return a;
}

RIG_TEST(activations_and_their_slopes) {
    for (int s = 0; s < WEIR_COUNT(shapes) - 1; s++)
        for (weir_activation kind = 1; kind < (int)ACTIVATIONS; kind++) {
            int rows = shapes[s][0], width = shapes[s][1];
            rig_start(r, 1 + s % 3, "activation %d on %dx%d", kind, rows, width);
            weir_activation_args a = activation_on(r, rows, width, kind, 4);
            a.dy = a.dx = rig_input(r, "dy", (int64_t)rows * width, -1, 1);
            if (s % 2) a.dx = rig_output(r, "dx", (int64_t)rows * width);
            rig_add(r, (weir_op){WEIR_OP_ACTIVATION, .backward = true, .activation = a});
            rig_check(r, 1, (rig_tolerance){2e-6, 5e-7});
        }
}

RIG_TEST(sums_in_place_and_apart) {
    for (int s = 0; s < WEIR_COUNT(shapes) - 1; s++) {
        int rows = shapes[s][0], width = shapes[s][1];
        rig_start(r, 1 + s % 3, "a sum of %dx%d", rows, width);
        weir_activation_args a = {rows, width, s % 3 ? WEIR_ACTIVATION_NONE : WEIR_ACTIVATION_RELU};
        a.x = a.y = rig_input(r, "x", (int64_t)rows * width, -1, 1);
        a.addend = rig_input(r, "addend", (int64_t)rows * width, -1, 1);
        if (s % 2) a.y = rig_output(r, "y", (int64_t)rows * width);
        rig_add(r, (weir_op){WEIR_OP_ACTIVATION, .activation = a});
        rig_check(r, 1, (rig_tolerance){1e-7, 0});
    }
}

/* GELU's tail is so steep that rounding its argument costs 2 x^2 roundings. */
RIG_TEST(activations_keep_their_digits_near_zero_and_far_from_it) {
    static const double reaches[] = {1e-20, 1e-3, 1, 12, 100, 1e30};
    for (weir_activation kind = 1; kind < (int)ACTIVATIONS; kind++)
        for (int i = 0; i < WEIR_COUNT(reaches); i++) {
            rig_start(r, 1, "activation %d within %g", kind, reaches[i]);
            rig_set(r, 0, activation_on(r, 10, 200, kind, reaches[i]).x, 0);
            const bool is_gelu = kind == WEIR_ACTIVATION_GELU || kind == WEIR_ACTIVATION_GELU_TANH;
            rig_check(r, 1, (rig_tolerance){is_gelu ? 2e-5 : 1e-6, 1e-35});
        }
}

static weir_batchnorm_args batchnorm_on(rig *r, int rows, int channels, double mean) {
    weir_batchnorm_args b = {rows, channels, 0.9F, 1e-3F};
    b.x = rig_input(r, "x", (int64_t)rows * channels, mean - 1, mean + 1);
    b.gamma = rig_input(r, "gamma", channels, -1.5, 1.5);
    b.beta = rig_input(r, "beta", channels, -1, 1);
    b.running_mean = rig_input(r, "running_mean", channels, -1, 1);
    b.running_variance = rig_input(r, "running_variance", channels, 0.2, 2);
    b.batch_mean = rig_output(r, "batch_mean", channels);
    b.batch_inverse_std = rig_output(r, "batch_inverse_std", channels);
    b.y = rig_output(r, "y", (int64_t)rows * channels);
    return b;
}

static weir_batchnorm_args with_batchnorm_gradients(rig *r, weir_batchnorm_args b, int variant) {
    int64_t count = (int64_t)b.rows * b.channels;
    b.dy = b.dx = rig_input(r, "dy", count, -1, 1);
    if (variant % 4 == 1) b.dx = NULL;
    if (variant % 2 == 0) b.dx = rig_output(r, "dx", count);
    b.dgamma = rig_output(r, "dgamma", b.channels);
    b.dbeta = rig_output(r, "dbeta", b.channels);
    return b;
}

/* With few rows the spread can be tiny, and errors grow by up to 1 / sqrt(epsilon) = 32. */
RIG_TEST(batchnorm_in_training) {
    for (int s = 0; s < WEIR_COUNT(shapes); s++) {
        int rows = shapes[s][0], channels = shapes[s][1];
        rig_start(r, 1 + s % 3, "batch norm %dx%d", rows, channels);
        weir_batchnorm_args b = with_batchnorm_gradients(r, batchnorm_on(r, rows, channels, 0), s);
        rig_add(r, (weir_op){WEIR_OP_BATCHNORM, .batchnorm = b});
        rig_add(r, (weir_op){WEIR_OP_BATCHNORM, .backward = true, .batchnorm = b});
        rig_check(r, 1, (rig_tolerance){1e-5, 2e-7 * (rows + 100)});
    }
}

/* Two slices of a short batch. The models are at the first step, warming up, and past that. */
RIG_TEST(batchnorm_warms_its_running_statistics_up) {
    for (int rows = 9; rows < 9000; rows *= 400) {
        rig_start(r, 3, "batch norm of %d rows warming up", rows);
        weir_batchnorm_args b = batchnorm_on(r, rows, 21, 0);
        b.warms_up = true;
        b.share_after = 0.5F;
        rig_add(r, (weir_op){WEIR_OP_BEGIN, .begin = {rows, true}});
        rig_add(r, (weir_op){WEIR_OP_BATCHNORM, .batchnorm = b});
        b.x = rig_input(r, "second x", 21L * rows, 1, 4);
        b.share_before = 0.5F, b.share_after = 0.8F;
        rig_add(r, (weir_op){WEIR_OP_BATCHNORM, .batchnorm = b});
        r->references[1].state.step = 30;
        r->references[2].state.step = 3000;
        for (int step = 0; step < 2; step++) rig_check(r, 1, (rig_tolerance){1e-5, 1e-5});
    }
}

RIG_TEST(batchnorm_going_back_through_fixed_statistics) {
    for (int s = 0; s < WEIR_COUNT(shapes) + 4; s++) {
        bool tall = s >= WEIR_COUNT(shapes);
        int rows = tall ? 3001 : shapes[s][0], channels = tall ? 21 : shapes[s][1];
        rig_start(r, 1 + s % 3, "fixed batch norm %dx%d", rows, channels);
        weir_batchnorm_args b = with_batchnorm_gradients(r, batchnorm_on(r, rows, channels, 0), s);
        b.fixed = true;
        b.batch_mean = b.batch_inverse_std = NULL;
        rig_add(r, (weir_op){WEIR_OP_BATCHNORM, .batchnorm = b});
        rig_add(r, (weir_op){WEIR_OP_BATCHNORM, .backward = true, .batchnorm = b});
        rig_check(r, 1, (rig_tolerance){1e-5, 2e-7 * (rows + 100)});
    }
}

RIG_TEST(batchnorm_in_inference) {
    for (int s = 0; s < WEIR_COUNT(shapes); s++) {
        rig_start(r, 1 + s % 3, "batch norm inference %dx%d", shapes[s][0], shapes[s][1]);
        weir_batchnorm_args b = batchnorm_on(r, shapes[s][0], shapes[s][1], 0);
        b.fixed = true;
        rig_add(r, (weir_op){WEIR_OP_BATCHNORM, .batchnorm = b});
        rig_check(r, 1, (rig_tolerance){2e-6, 2e-6});
    }
}

/* x takes few values, none of which is normalised to within rounding of a kink. */
static void keep_off_kinks(rig *r, const weir_batchnorm_args *b) {
    rig_coarsen(r, b->x, (int64_t)b->rows * b->channels, 0.5, -1);
    rig_fill(r, b->gamma, b->channels, -5, 5);
}

/* Each bit of a variant departs from the usual case in one way. */
RIG_TEST(batchnorm_with_an_activation_of_its_own) {
    enum { TALL = 1, FIXED = 2, FROZEN = 4 };
    static const weir_activation kinds[] = {WEIR_ACTIVATION_NONE, WEIR_ACTIVATION_RELU,
                                            WEIR_ACTIVATION_RELU6, WEIR_ACTIVATION_SILU,
                                            WEIR_ACTIVATION_HARD_SILU};
    for (int i = 0; i < 8 * WEIR_COUNT(kinds); i++) {
        const int variant = i / WEIR_COUNT(kinds), rows = variant & TALL ? 1501 : 37;
        const int channels = variant & FROZEN ? 67 : 21;
        rig_start(r, 1 + i % 2, "batch norm with an activation, case %d", i);
        weir_batchnorm_args b = with_batchnorm_gradients(r, batchnorm_on(r, rows, channels, 0), i);
        b.activation = kinds[i % WEIR_COUNT(kinds)];
        b.fixed = (variant & FIXED) != 0;
        if (b.fixed && variant & FROZEN && b.dx) b.dgamma = b.dbeta = NULL;
        keep_off_kinks(r, &b);
        rig_add(r, (weir_op){WEIR_OP_BATCHNORM, .batchnorm = b});
        weir_batchnorm_args again = b;
        again.has_statistics = true;
        again.y = rig_output(r, "y again", (int64_t)rows * channels);
        rig_add(r, (weir_op){WEIR_OP_BATCHNORM, .batchnorm = again});
        rig_add(r, (weir_op){WEIR_OP_BATCHNORM, .backward = true, .batchnorm = b});
        rig_check(r, 1, (rig_tolerance){1e-5, 2e-7 * (rows + 100)});
        assert_int_equal(rig_digest(r, b.y, (int64_t)rows * channels),
                         rig_digest(r, again.y, (int64_t)rows * channels));
    }
}

/* The result may lie on the batch norm's input, which nothing reads afterwards. Only if the two are
 * not fused may it lie across it. */
RIG_TEST(batchnorm_and_the_activation_after_it) {
    enum { ROWS = 5003, CHANNELS = 21, COUNT = ROWS * CHANNELS, SHIFT = 40 };
    static const weir_activation kinds[] = {WEIR_ACTIVATION_RELU, WEIR_ACTIVATION_NONE,
                                            WEIR_ACTIVATION_RELU, WEIR_ACTIVATION_TANH,
                                            WEIR_ACTIVATION_RELU};
    for (int variant = 0; variant < 14; variant++) {
        rig_start(r, 1 + variant % 2, "batch norm and activation, variant %d", variant);
        weir_batchnorm_args b = batchnorm_on(r, ROWS, CHANNELS, 0);
        float *shared = rig_input(r, "x or the result", COUNT + SHIFT, -1, 1);
        const float *other = variant % 3 ? rig_input(r, "addend", COUNT, -1, 1) : NULL;
        weir_activation_args a = {ROWS,     CHANNELS,    kinds[variant % WEIR_COUNT(kinds)],
                                  .x = b.y, .y = shared, .addend = other};
        const bool lies_across = variant % 4 == 3, may_fuse = variant < 12 && !lies_across;
        if (variant % 3 == 2) a.x = other, a.addend = b.y;
        if (variant % 4 > 1) b.x = shared;
        if (lies_across) a.y += SHIFT;
        if (may_fuse) rig_leave_unchecked(r, b.y);
        b.fixed = variant % 7 >= 4;
        rig_add(r, (weir_op){WEIR_OP_BATCHNORM, .batchnorm = b});
        rig_add(r, (weir_op){WEIR_OP_ACTIVATION, .last_uses = may_fuse ? RIG_MAY_FUSE : 0,
                             .activation = a});
        rig_check(r, 1, (rig_tolerance){2e-6, 2e-6});
    }
}

/* Floats near 10,000 are 0.001 apart, which bounds how well y can be known. A variance taken from
 * the mean square would have no right digit. */
RIG_TEST(batchnorm_under_a_large_mean) {
    for (int rows = 500; rows <= 2000; rows *= 4) {
        rig_start(r, 1, "batch norm of %d rows round 10,000", rows);
        rig_add(r, (weir_op){WEIR_OP_BATCHNORM, .batchnorm = batchnorm_on(r, rows, 21, 1e4)});
        rig_check(r, 1, (rig_tolerance){1e-6, 3e-3});
    }
}

static weir_layernorm_args layernorm_on(rig *r, int rows, int width, double mean, double spread) {
    weir_layernorm_args a = {rows, width, 1e-3F};
    a.x = rig_input(r, "x", (int64_t)rows * width, mean - spread, mean + spread);
    a.gamma = rig_input(r, "gamma", width, -1.5, 1.5);
    a.beta = rig_input(r, "beta", width, -1, 1);
    return a;
}

/* Adds both directions. Each bit of `variant` departs from the usual case in one way. */
static void add_layernorm(rig *r, weir_layernorm_args a, int variant) {
    enum { ACCUMULATES = 1, IN_PLACE = 2, NO_DX = 4, NO_DGAMMA = 8, NO_DBETA = 16 };
    const int64_t count = (int64_t)a.rows * a.width;
    a.accumulates = variant & ACCUMULATES;
    a.statistics = (weir_row_statistics *)rig_output(r, "statistics", 3L * a.rows);
    a.partial_sums = rig_output(r, "partial sums", 2L * weir_layernorm_groups(a.rows) * a.width);
    rig_leave_unchecked(r, a.statistics), rig_leave_unchecked(r, a.partial_sums);
    a.y = rig_output(r, "y", count);
    a.dy = a.dx = rig_input(r, "dy", count, -1, 1);
    if (!(variant & IN_PLACE)) a.dx = rig_output(r, "dx", count);
    if (variant & NO_DX) a.dx = NULL;
    if (!(variant & NO_DGAMMA)) a.dgamma = rig_sum(r, "dgamma", a.width, a.accumulates);
    if (!(variant & NO_DBETA)) a.dbeta = rig_sum(r, "dbeta", a.width, a.accumulates);
    rig_add(r, (weir_op){WEIR_OP_LAYERNORM, .layernorm = a});
    rig_add(r, (weir_op){WEIR_OP_LAYERNORM, .backward = true, .layernorm = a});
}

/* In a narrow row the spread can be tiny, and errors in dx grow by up to 1 / sqrt(epsilon) = 32. */
RIG_TEST(layernorm_and_its_gradients) {
    for (int s = 0; s < WEIR_COUNT(shapes); s++) {
        const int rows = shapes[s][0], width = shapes[s][1];
        rig_start(r, 1 + s % 3, "layer norm %dx%d", rows, width);
        add_layernorm(r, layernorm_on(r, rows, width, 0, 1), s % 4);
        rig_check(r, 1, rig_for_sums_of(rows + 32));
    }
    for (int variant = 0; variant < 32; variant++)
        for (int rows = 3; rows <= 300; rows *= 100) {
            rig_start(r, 1, "layer norm of %d rows, variant %d", rows, variant);
            add_layernorm(r, layernorm_on(r, rows, 19, 0, 1), variant);
            rig_check(r, 1, rig_for_sums_of(rows));
        }
}

RIG_TEST(layernorm_in_place_with_nothing_saved) {
    for (int s = 0; s < WEIR_COUNT(shapes); s++) {
        rig_start(r, 1 + s % 3, "layer norm in place %dx%d", shapes[s][0], shapes[s][1]);
        weir_layernorm_args a = layernorm_on(r, shapes[s][0], shapes[s][1], 0, 1);
        a.y = (float *)a.x;
        a.epsilon = s % 2 ? 1e-12F : 0.5F;
        rig_add(r, (weir_op){WEIR_OP_LAYERNORM, .layernorm = a});
        rig_check(r, 1, rig_for_sums_of(8));
    }
}

/* The tolerance is that of a mean of 0, though floats near a million are 0.06 apart. One row begins
 * with an outlier, which would be a poor pivot. */
RIG_TEST(layernorm_keeps_its_digits_under_a_large_mean) {
    static const double cases[][2] = {{0, 1}, {1e4, 1}, {-1e6, 1}, {1e12, 1e6}, {1e30, 0}};
    for (int i = 0; i < WEIR_COUNT(cases); i++)
        for (int width = 21; width < 2000; width *= 49) {
            const double mean = cases[i][0], spread = cases[i][1];
            rig_start(r, 1, "layer norm of %d values round %g", width, mean);
            const weir_layernorm_args a = layernorm_on(r, 6, width, mean, spread);
            rig_set(r, 0, a.x + width, (float)(mean + 1000 * spread));
            add_layernorm(r, a, 0);
            rig_check(r, 1, rig_for_sums_of(32));
        }
}

RIG_TEST(layernorm_passes_nan_on_within_its_row) {
    for (int column = 0; column < 19; column += 9) {
        rig_start(r, 3, "NaN in column %d of a layer norm", column);
        const weir_layernorm_args a = layernorm_on(r, 5, 19, 0, 1);
        rig_set(r, 1, a.x + 19 + column, NAN), rig_set(r, 2, a.x + 19 + column, INFINITY);
        add_layernorm(r, a, 0);
        rig_check(r, 1, rig_for_sums_of(19));
    }
}

static weir_dropout_args dropout_on(rig *r, int rows, int width, bool in_place) {
    weir_dropout_args d = {rows, width, .layer = rows % 5, .first_row = width % 7};
    d.rate = rig_input(r, "rate", 1, 0.05, 0.9);
    d.x = d.y = rig_input(r, "x", (int64_t)rows * width, 1, 2);
    if (!in_place) d.y = rig_output(r, "y", (int64_t)rows * width);
    rig_add(r, (weir_op){WEIR_OP_BEGIN, .begin = {rows, true}});
    rig_add(r, (weir_op){WEIR_OP_DROPOUT, .dropout = d});
    return d;
}

RIG_TEST(dropout_draws_the_defined_mask) {
    for (int s = 0; s < WEIR_COUNT(shapes); s++) {
        rig_start(r, 1 + s % 3, "dropout %dx%d", shapes[s][0], shapes[s][1]);
        dropout_on(r, shapes[s][0], shapes[s][1], s % 2);
        rig_check(r, 2, (rig_tolerance){1e-6, 0});
    }
}

RIG_TEST(every_noise_follows_its_draws) {
    static const int layouts[][3] = {
        {37, 0, 0}, {60, 1, 5}, {90, 1, 18}, {114, 19, 3}, {21, 21, 1}};
    for (int i = 0; i < 8 * WEIR_COUNT(layouts); i++) {
        const int *layout = layouts[i / 8], rows = 9, width = layout[0];
        rig_start(r, 1 + i % 3, "noise %d on runs of %d", i % 4, layout[1]);
        weir_dropout_args d = {rows, width, 2, 3, i % 4, layout[1], layout[2], i % 3 == 0};
        d.rate = rig_input(r, "rate", 1, 0.05, 0.7);
        d.x = rig_input(r, "x", (int64_t)rows * width, 1, 2);
        d.y = rig_output(r, "y", (int64_t)rows * width);
        rig_add(r, (weir_op){WEIR_OP_BEGIN, .begin = {rows, true}});
        rig_add(r, (weir_op){WEIR_OP_DROPOUT, .backward = i % 8 >= 4, .dropout = d});
        rig_check(r, 2, (rig_tolerance){1e-6, 1e-6});
    }
}

static void assert_share(int count, int total, double expected) {
    double deviation = sqrt(expected * (1 - expected) / total);
    if (fabs((double)count / total - expected) > 4.5 * deviation)
        fail_now("%d of %d is not a share of %g", count, total, expected);
}

/* Two independent draws both drop with the square of the rate. */
RIG_TEST(dropout_drops_its_rate_independently) {
    enum { ROWS = 200, WIDTH = 100, COUNT = ROWS * WIDTH };
    static const float rates[] = {0, 0.2F, 0.5F, 0.95F};
    for (int k = 0; k < WEIR_COUNT(rates); k++) {
        rig_start(r, 1, "dropout at %g", rates[k]);
        weir_dropout_args d = dropout_on(r, ROWS, WIDTH, false);
        rig_set(r, 0, d.rate, rates[k]);
        rig_run(r, 1);
        bool dropped[COUNT];
        for (int i = 0; i < COUNT; i++) dropped[i] = rig_result(r, 0, d.y + i) == 0;
        rig_run(r, 1);
        int alone = 0, with_neighbour = 0, with_next_row = 0, with_next_step = 0;
        for (int i = 0; i < COUNT; i++) {
            alone += dropped[i];
            with_neighbour += i % 2 == 0 && dropped[i] && dropped[i + 1];
            with_next_row += i / WIDTH % 2 == 0 && dropped[i] && dropped[i + WIDTH];
            with_next_step += dropped[i] && rig_result(r, 0, d.y + i) == 0;
        }
        assert_share(alone, COUNT, rates[k]);
        assert_share(with_neighbour, COUNT / 2, rates[k] * rates[k]);
        assert_share(with_next_row, COUNT / 2, rates[k] * rates[k]);
        assert_share(with_next_step, COUNT, rates[k] * rates[k]);
    }
}

RIG_TEST(softmax_and_its_gradient) {
    for (int variant = 0; variant < 2 * WEIR_COUNT(shapes); variant++) {
        const int s = variant / 2, rows = shapes[s][0], width = shapes[s][1];
        const int64_t count = (int64_t)rows * width;
        const double level = s % 4 == 3 ? -3000 : 0;
        rig_start(r, 1 + s % 3, "softmax %dx%d, logarithms %d", rows, width, variant % 2);
        weir_softmax_args a = {rows, width, variant % 2};
        a.x = a.y = rig_input(r, "x", count, level - 4, level + 4);
        a.dy = a.dx = rig_input(r, "dy", count, -1, 1);
        if (s % 2) a.y = rig_output(r, "y", count), a.dx = rig_output(r, "dx", count);
        if (s % 5 == 4) rig_set(r, 0, a.x + count / 2, NAN);
        rig_add(r, (weir_op){WEIR_OP_SOFTMAX, .softmax = a});
        rig_add(r, (weir_op){WEIR_OP_SOFTMAX, .backward = true, .softmax = a});
        rig_check(r, 1, rig_for_sums_of(a.gives_logarithms ? WEIR_MIN(width, 20) : 1));
    }
}

/* The tokens arrive as a step's do, and some are none of the table's. */
RIG_TEST(embeddings_and_their_gradients) {
    static const int cases[][3] = {
        {1, 1, 1}, {9, 4, 3}, {40, 700, 17}, {300, 5, 32}, {2000, 300, 65}};
    static const float strays[] = {-1, 2.5F, 1e30F, NAN, 700};
    for (int i = 0; i < WEIR_COUNT(cases); i++) {
        weir_embedding_args a = {cases[i][0], cases[i][1], cases[i][2], i % 2};
        const int64_t weights = (int64_t)a.vocabulary * a.width, count = (int64_t)a.count * a.width;
        rig_start(r, 1 + i % 3, "%d tokens in a table of %dx%d", a.count, a.vocabulary, a.width);
        float *stored = rig_classes(r, a.count, a.vocabulary);
        for (int j = 0; a.count > 5 && j < WEIR_COUNT(strays); j++)
            rig_set(r, 0, stored + j, strays[j]);
        float *tokens = (float *)rig_bytes(r, "tokens", a.count * (int64_t)sizeof(int32_t));
        a.tokens = (int32_t *)tokens;
        a.table = rig_input(r, "table", weights, -1, 1);
        a.y = rig_output(r, "y", count);
        a.dy = rig_input(r, "dy", count, -1, 1);
        a.dtable = rig_sum(r, "dtable", weights, a.accumulates);
        rig_add(r, (weir_op){WEIR_OP_COPY, .copy = {a.count, 1, 1, 0, 1, 0, .to_integers = true,
                                                    .from = stored, .to = tokens}});
        rig_add(r, (weir_op){WEIR_OP_EMBEDDING, .embedding = a});
        rig_add(r, (weir_op){WEIR_OP_EMBEDDING, .backward = true, .embedding = a});
        rig_check(r, 1, rig_for_sums_of(2 * a.count / a.vocabulary));
    }
}

/* The reference says where a NaN must show, and that it must show nowhere else. */
RIG_TEST(layers_pass_nan_on) {
    for (weir_activation kind = 0; kind < (int)ACTIVATIONS; kind++) {
        rig_start(r, 2, "NaN through activation %d", kind);
        const float *x = activation_on(r, 3, 19, kind, 2).x;
        rig_set(r, 1, x + 2, NAN), rig_set(r, 1, x + 56, NAN);
        if (!weir_slope_needs_x(kind)) {
            weir_dense_args d = dense_on(r, 9, 6, 19, kind);
            d.y = rig_output(r, "dense y", 9L * 19);
            rig_set(r, 1, d.x + 13, NAN), rig_set(r, 1, d.kernel + 18, NAN);
            rig_add(r, (weir_op){WEIR_OP_DENSE, .dense = d});
            d = with_gradients(r, dense_on(r, 9, 6, 19, kind), 0);
            rig_set(r, 1, d.y + 40, 0.5F), rig_set(r, 1, d.dy + 40, NAN);
            rig_add(r, (weir_op){WEIR_OP_DENSE, .backward = true, .dense = d});
        }
        rig_check(r, 1, rig_for_sums_of(19));
    }
    rig_start(r, 2, "NaN through batch norm and dropout");
    weir_batchnorm_args b = batchnorm_on(r, 20, 19, 0);
    rig_set(r, 1, b.x + 30, NAN);
    rig_add(r, (weir_op){WEIR_OP_BATCHNORM, .batchnorm = b});
    const float *x = dropout_on(r, 2, 19, false).x;
    for (int i = 0; i < 19; i++) rig_set(r, 1, x + i, NAN);
    rig_check(r, 1, rig_for_sums_of(20));
}

const struct CMUnitTest layer_cases[] = {
    cmocka_unit_test(dense_on_awkward_shapes),
    cmocka_unit_test(dense_in_groups),
    cmocka_unit_test(dense_on_large_shapes),
    cmocka_unit_test(activations_and_their_slopes),
    cmocka_unit_test(sums_in_place_and_apart),
    cmocka_unit_test(activations_keep_their_digits_near_zero_and_far_from_it),
    cmocka_unit_test(batchnorm_in_training),
    cmocka_unit_test(batchnorm_warms_its_running_statistics_up),
    cmocka_unit_test(batchnorm_going_back_through_fixed_statistics),
    cmocka_unit_test(batchnorm_in_inference),
    cmocka_unit_test(batchnorm_with_an_activation_of_its_own),
    cmocka_unit_test(batchnorm_and_the_activation_after_it),
    cmocka_unit_test(batchnorm_under_a_large_mean),
    cmocka_unit_test(layernorm_and_its_gradients),
    cmocka_unit_test(layernorm_in_place_with_nothing_saved),
    cmocka_unit_test(layernorm_keeps_its_digits_under_a_large_mean),
    cmocka_unit_test(layernorm_passes_nan_on_within_its_row),
    cmocka_unit_test(dropout_draws_the_defined_mask),
    cmocka_unit_test(every_noise_follows_its_draws),
    cmocka_unit_test(dropout_drops_its_rate_independently),
    cmocka_unit_test(softmax_and_its_gradient),
    cmocka_unit_test(embeddings_and_their_gradients),
    cmocka_unit_test(layers_pass_nan_on),
    {0},
};
