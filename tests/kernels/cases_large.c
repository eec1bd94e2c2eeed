/* Shapes that the CPU cuts into several blocks, bands and parts. */
#include "tests/kernels/groups.h"
#include "tests/kernels/windows.h"

RIG_TEST(convolution_on_large_shapes) {
    static const conv_spec specs[] = {
        {{2, 41, 37, 16}, {3, 4, 1, SAME}, 24},
        {{1, 75, 90, 3}, {7, 7, 2, CENTRED}, 32},
        {{5, 9, 8, 70}, {3, 3, 1, SAME}, 110},
        {{3, 15, 14, 90}, {3, 3, 2, CENTRED}, 100},
        {{4, 17, 17, 300}, {1, 1, 2, VALID}, 260},
        {{130, 5, 4, 31}, {3, 3, 1, VALID}, 37},
        {{2, 61, 50, 40}, {2, 2, 3, VALID}, 70},
        {{1, 2, 900, 33}, {2, 5, 1, SAME}, 17},
        {{3, 10, 9, 290}, {1, 1, 1, VALID}, 83},
        {{2, 23, 21, 70}, {1, 1, 1, VALID}, 140},
        {{2, 25, 24, 70}, {3, 2, 1, SAME, 1, 2, 3}, 40},
        {{3, 1, 500, 48}, {1, 4, 1, CAUSAL, 1, 1, 16}, 50},
        {{2, 21, 20, 140}, {3, 3, 1, SAME}, 36, 2},
        {{3, 30, 22, 64}, {3, 3, 2, SAME}, 96, 16},
        {{3, 40, 36, 24}, {2, 2, 2, VALID}, 70, .transposed = true},
        {{2, 33, 41, 40}, {3, 4, 2, SAME}, 50, .transposed = true},
    };
    for (int i = 0; i < WEIR_COUNT(specs); i++) window_check_conv(r, specs[i], i + 4);
}

RIG_TEST(pointwise_convolution_by_blocks) {
    static const int sides[][2] = {{1, 1},    {16, 96},  {97, 24}, {3, 130},
                                   {300, 70}, {24, 144}, {65, 1}};
    for (int i = 0; i < 2 * WEIR_COUNT(sides); i++) {
        const int *own = sides[i / 2];
        window_check_conv(r, (conv_spec){{3, 8 + i, 11, own[0]}, {1, 1, 1, VALID}, own[1]}, i);
    }
}

/* Windows three wide over many channels, with each remainder of a row by four. */
RIG_TEST(convolution_by_quads) {
    static const conv_spec specs[] = {
        {{1, 2, 3, 32}, {3, 3, 1, SAME}, 32},
        {{2, 7, 7, 33}, {4, 3, 1, FULL}, 47},
        {{3, 13, 12, 48}, {2, 3, 1, VALID}, 35},
        {{2, 6, 8, 100}, {1, 3, 1, SAME}, 150},
        {{1, 9, 23, 135}, {2, 3, 1, SAME}, 33},
        {{7, 5, 11, 37}, {5, 3, 1, CENTRED}, 64},
        {{3, 1, 101, 40}, {1, 3, 1, CAUSAL, 1, 1, 8}, 33},
        {{2, 1, 26, 32}, {1, 3, 1, VALID, 1, 1, 6}, 64},
    };
    for (int i = 0; i < WEIR_COUNT(specs); i++) window_check_conv(r, specs[i], i);
}

RIG_TEST(depthwise_convolution_on_large_shapes) {
    static const conv_spec specs[] = {
        {{2, 41, 37, 56}, {3, 3, 1, SAME}, 56, 56},  {{5, 30, 29, 144}, {5, 5, 2, SAME}, 144, 144},
        {{1, 53, 45, 21}, {3, 3, 1, VALID}, 84, 21}, {{3, 1, 2000, 33}, {1, 9, 1, SAME}, 33, 33},
        {{2, 70, 61, 30}, {7, 7, 2, SAME}, 60, 30},
    };
    for (int i = 0; i < WEIR_COUNT(specs); i++) window_check_conv(r, specs[i], i);
}

/* Windows of three by three, with every remainder by four and with several blocks of each kind. */
RIG_TEST(convolution_by_squares) {
    static const conv_spec specs[] = {
        {{1, 3, 3, 8}, {3, 3, 1, SAME}, 1},
        {{2, 7, 9, 17}, {3, 3, 1, FULL}, 47},
        {{2, 22, 23, 16}, {3, 3, 1, SAME}, 16},
        {{2, 12, 14, 100}, {3, 3, 1, VALID}, 150},
        {{1, 21, 41, 135}, {3, 3, 1, SAME}, 3},
        {{9, 8, 8, 70}, {3, 3, 1, CAUSAL}, 64},
        {{2, 19, 22, 24}, {3, 3, 1, SAME, 1, 2, 3}, 32},
        {{1, 25, 21, 40}, {3, 3, 1, VALID, 1, 5, 1}, 9},
        {{2, 10, 13, 20}, {3, 3, 1, VALID}, 35, .transposed = true},
        {{2, 41, 37, 16}, {3, 3, 1, SAME}, 24},
        {{1, 11, 8, 66}, {3, 3, 1, SAME}, 40, .transposed = true},
        {{1, 3, 3, 32}, {3, 3, 1, SAME}, 32},
        {{2, 7, 7, 33}, {3, 3, 1, FULL}, 47},
        {{3, 13, 12, 48}, {3, 3, 1, VALID}, 35},
    };
    for (int i = 0; i < WEIR_COUNT(specs); i++) window_check_conv(r, specs[i], i);
}

/* Squares round more than plain sums do, and of many results a few stray just past the tolerance
 * of those. This holds them to the manual's bound, which is a share of a typical result. */
RIG_TEST(squares_keep_to_their_stated_error) {
    static const conv_spec specs[] = {
        {{3, 30, 27, 8}, {3, 3, 1, SAME}, 16},
        {{3, 30, 27, 16}, {3, 3, 1, SAME}, 16},
        {{3, 30, 27, 24}, {3, 3, 1, SAME}, 24},
        {{2, 11, 8, 66}, {3, 3, 1, SAME}, 12, .transposed = true},
    };
    for (const conv_spec *spec = specs; spec < specs + WEIR_COUNT(specs); spec++) {
        const int terms = 9 * (spec->transposed ? spec->filters : spec->image.channels);
        rig_start(r, 2, "squares of %d terms", terms);
        rig_add(
            r, (weir_op){WEIR_OP_CONV, .conv = window_conv(r, *spec, WEIR_ACTIVATION_NONE, false)});
        rig_check(r, 1,
                  (rig_tolerance){0, 1e-5 * sqrt(terms) / 3}); /* Both factors lie within 1. */
    }
}

RIG_TEST(pooled_convolution_on_large_shapes) {
    static const struct {
        conv_spec conv;
        window_spec pooling;
    } specs[] = {
        {{{2, 91, 87, 3}, {3, 3, 1, VALID}, 16}, {2, 2, 2, VALID}},
        {{{2, 33, 35, 16}, {3, 3, 1, SAME}, 32}, {2, 2, 2, VALID}},
        {{{1, 80, 75, 3}, {7, 7, 2, CENTRED}, 40}, {3, 3, 2, CENTRED}},
        {{{1, 27, 26, 32}, {4, 3, 1, VALID}, 41}, {2, 2, 2, SAME}},
        {{{4, 12, 11, 75}, {4, 3, 1, SAME}, 100}, {2, 2, 2, VALID}},
        {{{2, 70, 45, 13}, {5, 5, 2, SAME}, 20}, {3, 3, 3, VALID}},
        {{{2, 35, 40, 21}, {1, 1, 1, VALID}, 130}, {16, 16, 16, SAME}},
    };
    for (int i = 0; i < WEIR_COUNT(specs); i++)
        window_check_pair(r, specs[i].conv, specs[i].pooling, i);
}

RIG_TEST(pooling_on_large_shapes) {
    for (int variant = 0; variant < 3; variant++)
        window_check_pool(r, (image_spec){2, 47, 51, 35},
                          (window_spec){2 + variant % 2, 2 + variant % 2, 2, SAME}, variant);
}

/* One running sum in float32 would lose digits over so many rows. */
RIG_TEST(batchnorm_over_the_cells_of_images) {
    enum { ROWS = 150001, CHANNELS = 3, COUNT = ROWS * CHANNELS };
    rig_start(r, 1, "batch norm of %d rows", ROWS);
    weir_batchnorm_args b = {ROWS, CHANNELS, 0.9F, 1e-3F, .x = rig_input(r, "x", COUNT, 1, 3)};
    b.gamma = b.beta = rig_input(r, "gamma and beta", CHANNELS, 0.5, 1);
    b.running_mean = rig_input(r, "running_mean", CHANNELS, -1, 1);
    b.running_variance = rig_input(r, "running_variance", CHANNELS, 0.2, 2);
    b.batch_mean = rig_output(r, "batch_mean", CHANNELS);
    b.batch_inverse_std = rig_output(r, "batch_inverse_std", CHANNELS);
    b.y = rig_output(r, "y", COUNT);
    b.dy = b.x; /* So that neither gradient's sum cancels. */
    b.dx = rig_output(r, "dx", COUNT);
    b.dgamma = rig_output(r, "dgamma", CHANNELS);
    b.dbeta = rig_output(r, "dbeta", CHANNELS);
    rig_add(r, (weir_op){WEIR_OP_BATCHNORM, .batchnorm = b});
    rig_add(r, (weir_op){WEIR_OP_BATCHNORM, .backward = true, .batchnorm = b});
    rig_check(r, 1, (rig_tolerance){1e-6, 1e-6});
}

const struct CMUnitTest large_cases[] = {
    cmocka_unit_test(convolution_on_large_shapes),
    cmocka_unit_test(convolution_by_quads),
    cmocka_unit_test(convolution_by_squares),
    cmocka_unit_test(squares_keep_to_their_stated_error),
    cmocka_unit_test(pooled_convolution_on_large_shapes),
    cmocka_unit_test(pooling_on_large_shapes),
    cmocka_unit_test(pointwise_convolution_by_blocks),
    cmocka_unit_test(depthwise_convolution_on_large_shapes),
    cmocka_unit_test(batchnorm_over_the_cells_of_images),
    {0},
};
