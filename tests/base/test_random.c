#include <math.h>

#include "base/random.h"
#include "tests/testing.h"

/* Pearson's statistic, in standard deviations from what chance gives. */
static double surprise(const int *counts, int cells, int freedom, double expected) {
    double sum = 0;
    for (int i = 0; i < cells; i++) sum += (counts[i] - expected) * (counts[i] - expected);
    return fabs(sum / expected - freedom) / sqrt(2.0 * freedom);
}

/* The published first outputs of SplitMix64 from the state 0. */
TEST(key_zero_is_splitmix64) {
    assert_true(weir_random_at(0, 0) == 0xE220A8397B1DCDAFU);
    assert_true(weir_random_at(0, 1) == 0x6E789E6AA1B965F4U);
    assert_true(weir_random_at(0, 2) == 0x06C45D188009454FU);
}

/* Checkpoints resume into these. The values were worked out with Python's integers. */
TEST(the_other_streams_never_change) {
    const uint64_t key = 0x123456789ABCDEFU, expected[] = {1, 118, 232, 179, 24, 188, 2, 65};
    weir_permutation order = weir_permutation_of(key, 300);
    for (int at = 0; at < WEIR_COUNT(expected); at++)
        assert_int_equal(weir_permutation_at(&order, at), expected[at]);
    assert_int_equal(weir_random_narrow_at(key, 5), 0x9C7E189AU);
}

TEST(neighbouring_draws_are_uniform_and_independent) {
    enum { SIDE = 16, CELLS = SIDE * SIDE, EACH = 200 };
    int units[CELLS] = {0}, narrow[CELLS] = {0};
    uint64_t key = weir_random_at(7, WEIR_STREAM_DROPOUT);
    for (uint32_t at = 0; at < 2 * CELLS * EACH; at += 2) {
        units[(int)(weir_random_unit_at(key, at) * SIDE) * SIDE +
              (int)(weir_random_unit_at(key, at + 1) * SIDE)]++;
        narrow[(weir_random_narrow_at(key, at) >> 28) * SIDE +
               (weir_random_narrow_at(key, at + 1) >> 28)]++;
    }
    assert_true(surprise(units, CELLS, CELLS - 1, EACH) < 4);
    assert_true(surprise(narrow, CELLS, CELLS - 1, EACH) < 4);
}

TEST(a_block_of_a_permutation_is_its_positions_one_by_one) {
    for (uint64_t count = 1; count < 3000; count = count * 3 / 2 + 1) {
        const weir_permutation order = weir_permutation_of(count, count);
        uint64_t values[WEIR_PERMUTATION_BLOCK];
        for (uint64_t first = 0; first < count; first += 37) {
            const int block = (int)WEIR_MIN(WEIR_PERMUTATION_BLOCK, count - first);
            weir_permutation_fill(&order, first, block, values);
            for (int i = 0; i < block; i++)
                assert_int_equal(values[i], weir_permutation_at(&order, first + i));
        }
    }
}

TEST(a_permutation_visits_everything_once) {
    static bool seen[70000];
    static const uint64_t counts[] = {1, 2, 3, 63, 64, 65, 127, 128, 129, 1000, 65536, 65537};
    for (int i = 0; i < WEIR_COUNT(counts); i++) {
        weir_permutation order = weir_permutation_of(i, counts[i]);
        memset(seen, 0, sizeof seen);
        for (uint64_t at = 0; at < counts[i]; at++) {
            uint64_t value = weir_permutation_at(&order, at);
            assert_true(value < counts[i] && !seen[value]);
            seen[value] = true;
        }
    }
}

TEST(every_order_of_four_is_equally_likely) {
    enum { ORDERS = 24, EACH = 500 };
    int counts[ORDERS] = {0};
    for (int draw = 0; draw < ORDERS * EACH; draw++) {
        weir_permutation order = weir_permutation_of(weir_random_at(3, draw), 4);
        int rank = 0; /* Its Lehmer code. */
        for (int i = 0; i < 4; i++) {
            rank *= 4 - i;
            for (int later = i + 1; later < 4; later++)
                rank += weir_permutation_at(&order, later) < weir_permutation_at(&order, i);
        }
        counts[rank]++;
    }
    assert_true(surprise(counts, ORDERS, ORDERS - 1, EACH) < 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(key_zero_is_splitmix64),
        cmocka_unit_test(the_other_streams_never_change),
        cmocka_unit_test(neighbouring_draws_are_uniform_and_independent),
        cmocka_unit_test(a_block_of_a_permutation_is_its_positions_one_by_one),
        cmocka_unit_test(a_permutation_visits_everything_once),
        cmocka_unit_test(every_order_of_four_is_equally_likely),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
