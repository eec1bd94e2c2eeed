/* Convolution and pooling alone, forward and backward. */
#include "tests/kernels/groups.h"
#include "tests/kernels/windows.h"

/* With images of both parities, `same` padding has odd totals and even ones. */
static const window_spec windows[] = {
    {1, 1, 1, VALID},   {1, 1, 2, VALID},   {2, 2, 1, SAME},   {2, 2, 2, VALID},
    {2, 2, 2, SAME},    {3, 3, 1, VALID},   {3, 3, 1, SAME},   {3, 3, 2, VALID},
    {3, 3, 2, SAME},    {3, 3, 2, CENTRED}, {3, 3, 3, VALID},  {3, 3, 1, FULL},
    {4, 4, 1, SAME},    {4, 4, 3, SAME},    {5, 5, 2, FULL},   {7, 7, 2, CENTRED},
    {11, 11, 4, SAME},  {1, 5, 1, SAME},    {4, 2, 2, VALID},  {2, 3, 5, SAME},
    {3, 3, 1, SAME, 2}, {3, 2, 2, SAME, 1}, {1, 3, 1, CAUSAL}, {1, 4, 1, CAUSAL, 3},
};

/* Those that no pooling has. The last spans more than any of the images. */
static const window_spec dilated[] = {
    {3, 3, 1, SAME, 1, 2, 2}, {2, 2, 1, VALID, 1, 3, 2}, {1, 2, 1, CAUSAL, 1, 1, 4},
    {3, 2, 2, SAME, 3, 2, 3}, {2, 3, 1, FULL, 1, 1, 2},  {2, 3, 1, SAME, 1, 9, 20},
};

static const image_spec images[] = {{1, 7, 8, 1}, {2, 6, 9, 3}, {3, 5, 4, 8}, {1, 4, 15, 17}};

RIG_TEST(convolution_under_every_window) {
    static const int filters[] = {1, 2, 5, 8, 16, 19, 33};
    int variant = 0;
    for (int w = 0; w < WEIR_COUNT(windows); w++)
        for (int i = 0; i < WEIR_COUNT(images); i++, variant++) {
            conv_spec spec = {images[(i + w) % WEIR_COUNT(images)], windows[w],
                              filters[(variant + w / 7) % WEIR_COUNT(filters)]};
            window_check_conv(r, spec, variant);
        }
}

RIG_TEST(convolution_dilated_and_in_groups) {
    static const conv_spec sides[] = {
        {{2, 7, 8, 6}, .filters = 4, 2},   {{1, 4, 15, 17}, .filters = 19, 1},
        {{3, 5, 4, 8}, .filters = 16, 8},  {{2, 6, 9, 3}, .filters = 5, 1},
        {{1, 5, 6, 57}, .filters = 54, 3}, {{2, 9, 21, 40}, .filters = 32, 1},
    };
    int variant = 0;
    for (int i = 0; i < WEIR_COUNT(sides); i++) {
        conv_spec spec = sides[i];
        for (int w = 0; w < WEIR_COUNT(dilated); w++)
            spec.window = dilated[w], window_check_conv(r, spec, variant++);
        for (int w = i % 3; w < WEIR_COUNT(windows) && spec.groups > 1; w += 3)
            spec.window = windows[w], window_check_conv(r, spec, variant++);
    }
}

/* Rows of more than one tile, channels either side of a vector, and multipliers either side of one.
 */
RIG_TEST(depthwise_convolution_under_every_window) {
    static const window_spec unrolled[] = {{5, 5, 1, SAME},
                                           {5, 5, 2, SAME},
                                           {7, 7, 1, SAME},
                                           {7, 7, 2, VALID},
                                           {1, 7, 1, CAUSAL, 1, 1, 3},
                                           {3, 5, 2, FULL, 1, 3, 2},
                                           {3, 3, 2, SAME, 2, 2, 2},
                                           {3, 3, 4, FULL, 1, 2, 1}};
    static const image_spec sides[] = {
        {2, 7, 8, 3}, {1, 10, 19, 17}, {1, 11, 34, 2}, {2, 8, 7, 32}};
    static const int multipliers[] = {1, 1, 2, 1, 3, 1, 1};
    const struct {
        const window_spec *items;
        int count;
    } lists[] = {{windows, WEIR_COUNT(windows)},
                 {dilated, WEIR_COUNT(dilated)},
                 {unrolled, WEIR_COUNT(unrolled)}};
    int variant = 0;
    for (int list = 0; list < WEIR_COUNT(lists); list++)
        for (int w = 0; w < lists[list].count; w++)
            for (int i = 0; i < WEIR_COUNT(sides); i++, variant++) {
                const image_spec image = sides[(i + w) % WEIR_COUNT(sides)];
                const int filters = image.channels * multipliers[variant % WEIR_COUNT(multipliers)];
                window_check_conv(
                    r, (conv_spec){image, lists[list].items[w], filters, image.channels}, variant);
            }
    window_check_conv(r, (conv_spec){{2, 5, 4, 2}, {3, 3, 1, SAME}, 38, 2}, 0);
    window_check_conv(r, (conv_spec){{3, 1, 1, 5}, {7, 7, 2, SAME}, 5, 5}, 1);
}

RIG_TEST(depthwise_convolution_going_back_in_place) {
    for (int variant = 0; variant < 8; variant++) {
        const conv_spec spec = {{2, 9, 21, 19},
                                {3, 3 + variant / 4, 1 + variant % 2, SAME},
                                19 * (1 + variant / 2 % 2),
                                19};
        rig_start(r, 2, "depthwise convolution in place, variant %d", variant);
        weir_conv_args c =
            window_conv_gradients(r, window_conv(r, spec, WEIR_ACTIVATION_NONE, false), false);
        c.dx = (float *)c.x;
        rig_add(r, (weir_op){WEIR_OP_CONV, .backward = true, .conv = c});
        rig_check(r, 1, rig_for_sums_of(2 * 9 * 21));
    }
}

RIG_TEST(convolution_with_the_fixed_batchnorm_after_it) {
    static const conv_spec specs[] = {{{2, 9, 13, 7}, {1, 1, 1, VALID}, 83},
                                      {{2, 9, 13, 83}, {3, 3, 2, SAME}, 83, 83},
                                      {{1, 9, 13, 3}, {5, 5, 1, SAME}, 6, 3}};
    static const weir_activation kinds[] = {WEIR_ACTIVATION_RELU6, WEIR_ACTIVATION_SILU};
    for (int i = 0; i < 4 * WEIR_COUNT(specs); i++) {
        rig_start(r, 1 + i % 2, "convolution and batch norm, case %d", i);
        const weir_conv_args c = window_conv(
            r, specs[i / 4], i % 4 == 3 ? WEIR_ACTIVATION_TANH : WEIR_ACTIVATION_NONE, i % 2);
        weir_batchnorm_args b = {c.shape.rows * c.shape.out_height * c.shape.out_width,
                                 c.filters,
                                 .epsilon = 1e-3F,
                                 .fixed = true,
                                 .activation = kinds[i % 2],
                                 .x = c.y,
                                 .y = c.y};
        b.gamma = rig_input(r, "gamma", b.channels, -1, 1);
        b.beta = rig_input(r, "beta", b.channels, -1, 6);
        b.running_mean = rig_input(r, "running_mean", b.channels, -1, 1);
        b.running_variance = rig_input(r, "running_variance", b.channels, 1, 2);
        if (i % 4 < 2) {
            b.y = rig_output(r, "normalised", (int64_t)b.rows * b.channels);
            rig_leave_unchecked(r, c.y);
        }
        rig_add(r, (weir_op){WEIR_OP_CONV, .conv = c});
        rig_add(r, (weir_op){WEIR_OP_BATCHNORM, .last_uses = RIG_MAY_FUSE, .batchnorm = b});
        rig_check(r, 1, rig_for_sums_of(25));
    }
}

RIG_TEST(convolution_transposed) {
    static const int filters[] = {1, 5, 16, 19, 33};
    for (int w = 0; w < WEIR_COUNT(windows) + WEIR_COUNT(dilated); w++)
        for (int i = 2 * w; i < 2 * w + 2; i++) {
            const conv_spec spec = {images[(i + w) % WEIR_COUNT(images)],
                                    w < WEIR_COUNT(windows) ? windows[w]
                                                            : dilated[w - WEIR_COUNT(windows)],
                                    filters[i % WEIR_COUNT(filters)], .transposed = true};
            window_check_conv(r, spec, i);
        }
    window_check_conv(r, (conv_spec){{2, 6, 9, 33}, {3, 3, 1, SAME}, 40, .transposed = true}, 1);
    window_check_conv(r, (conv_spec){{3, 30, 34, 16}, {3, 3, 2, SAME}, 32, .transposed = true}, 4);
}

RIG_TEST(convolution_on_awkward_shapes) {
    static const conv_spec specs[] = {
        {{1, 1, 1, 1}, {1, 1, 1, VALID}, 1},     {{5, 1, 1, 7}, {3, 3, 1, SAME}, 9},
        {{2, 3, 3, 4}, {3, 3, 1, VALID}, 70},    {{1, 1, 40, 2}, {1, 3, 1, SAME}, 24},
        {{1, 40, 1, 5}, {3, 1, 2, SAME}, 3},     {{2, 4, 5, 65}, {3, 3, 1, SAME}, 32},
        {{2, 12, 13, 16}, {3, 3, 1, VALID}, 32}, {{1, 3, 2, 130}, {1, 1, 1, VALID}, 97},
    };
    for (int i = 0; i < WEIR_COUNT(specs); i++) window_check_conv(r, specs[i], i);
}

RIG_TEST(pooling_under_every_window) {
    int variant = 0;
    for (int w = 0; w < WEIR_COUNT(windows); w++)
        for (int i = 0; i < WEIR_COUNT(images); i++, variant += 2)
            for (int mean = 0; mean < 2; mean++)
                window_check_pool(r, images[(i + w) % WEIR_COUNT(images)], windows[w],
                                  variant + mean);
}

RIG_TEST(pooling_over_whole_images) {
    window_check_pool(r, (image_spec){2, 16, 16, 35}, (window_spec){16, 16, 1, VALID}, 2);
    window_check_pool(r, (image_spec){3, 7, 7, 64}, (window_spec){7, 7, 1, VALID}, 3);
    window_check_pool(r, (image_spec){2, 19, 23, 5}, (window_spec){19, 23, 1, VALID}, 9);
    window_check_pool(r, (image_spec){2, 19, 23, 21}, (window_spec){17, 20, 2, SAME}, 6);
    window_check_pool(r, (image_spec){2, 1, 700, 5}, (window_spec){1, 300, 1, VALID, 200}, 2);
}

RIG_TEST(convolution_with_its_pooling) {
    static const window_spec poolings[] = {{2, 2, 2, VALID}, {3, 3, 2, CENTRED}, {2, 2, 2, SAME},
                                           {3, 3, 3, SAME},  {2, 3, 1, VALID},   {2, 2, 3, CENTRED},
                                           {2, 2, 2, VALID}};
    static const image_spec larger[] = {{2, 14, 13, 1}, {1, 12, 17, 3}, {1, 11, 12, 16}};
    for (int w = 0; w < WEIR_COUNT(windows); w++) {
        conv_spec spec = {larger[w % WEIR_COUNT(larger)], windows[w], 3 + w * 5 % 17};
        window_check_pair(r, spec, poolings[w % WEIR_COUNT(poolings)], w);
    }
}

/* Each cell of a window has its turn to hold the NaN, and one window holds only -infinity. */
RIG_TEST(pooling_passes_nan_on) {
    enum { SIDE = 6, CHANNELS = 19, INPUTS = SIDE * SIDE * CHANNELS };
    const image_spec image = {1, SIDE, SIDE, CHANNELS};
    for (int variant = 0; variant < 4; variant++) {
        rig_start(r, 2, "NaN through pooling, variant %d", variant);
        weir_pool_args p = {window_slide(image, (window_spec){2, 2, 2, VALID}), variant % 2,
                            variant / 2, .x = rig_input(r, "x", INPUTS, -1, 1)};
        p.y = rig_output(r, "y", INPUTS / 4);
        if (p.pooling == WEIR_POOLING_MAX) p.choices = rig_bytes(r, "choices", INPUTS / 4);
        rig_leave_unchecked(r, p.choices); /* Any cell will do for a NaN. */
        for (int64_t cell = 0; cell < 4; cell++) {
            const float *x = p.x + (cell / 2 * SIDE + cell % 2) * CHANNELS;
            rig_set(r, 1, x + cell * 6, NAN);
            rig_set(r, 1, x + 1, -INFINITY);
        }
        rig_add(r, (weir_op){WEIR_OP_POOL, .pool = p});
        rig_check(r, 1, rig_for_sums_of(4));
    }
}

RIG_TEST(convolution_passes_nan_on) {
    const conv_spec spec = {{2, 7, 7, 3}, {3, 3, 1, VALID}, 10};
    for (weir_activation kind = 0; kind < WEIR_ACTIVATION_GELU; kind++) {
        rig_start(r, 2, "NaN through convolution with activation %d", kind);
        weir_conv_args c = window_conv(r, spec, kind, true);
        rig_set(r, 1, c.x + 40, NAN), rig_set(r, 1, c.kernel + 18, NAN);
        rig_add(r, (weir_op){WEIR_OP_CONV, .conv = c});
        c = window_conv_gradients(r, window_conv(r, spec, kind, true), true);
        if (c.y) rig_set(r, 1, c.y + 123, 0.5F);
        rig_set(r, 1, c.dy + 123, NAN);
        rig_add(r, (weir_op){WEIR_OP_CONV, .backward = true, .conv = c});
        rig_check(r, 1, rig_for_sums_of(90));
    }
}

const struct CMUnitTest window_cases[] = {
    cmocka_unit_test(convolution_under_every_window),
    cmocka_unit_test(convolution_dilated_and_in_groups),
    cmocka_unit_test(depthwise_convolution_under_every_window),
    cmocka_unit_test(depthwise_convolution_going_back_in_place),
    cmocka_unit_test(convolution_with_the_fixed_batchnorm_after_it),
    cmocka_unit_test(convolution_transposed),
    cmocka_unit_test(convolution_on_awkward_shapes),
    cmocka_unit_test(convolution_passes_nan_on),
    cmocka_unit_test(convolution_with_its_pooling),
    cmocka_unit_test(pooling_under_every_window),
    cmocka_unit_test(pooling_over_whole_images),
    cmocka_unit_test(pooling_passes_nan_on),
    {0},
};
