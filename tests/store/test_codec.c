/* The vectorised loops against their definitions, at every length round their block sizes. */
#include <math.h>

#include "base/random.h"
#include "store/codec.h"
#include "store/statistics.h"
#include "tests/testing.h"

enum { LONGEST = 70000 };
static uint8_t bytes[LONGEST], planes[LONGEST], back[LONGEST];

static void fill_with_noise(void) {
    for (size_t i = 0; i < LONGEST; i++) bytes[i] = (uint8_t)weir_random_at(1, i);
}

/* Ones' complement sums of big-endian words, a word at a time. */
static uint32_t serial_fletcher32(size_t size_bytes) {
    uint32_t low = 0, high = 0;
    for (size_t at = 0; at < size_bytes; at += 2) {
        low += 256U * bytes[at] + (at + 1 < size_bytes ? bytes[at + 1] : 0);
        low = (low & 0xFFFF) + (low >> 16);
        high += low;
        high = (high & 0xFFFF) + (high >> 16);
    }
    return high << 16 | low;
}

static void check_fletcher32(void) {
    for (size_t size = 0; size < LONGEST; size += size < 300 || size % 16384 < 70 ? 1 : 61)
        assert_int_equal(weir_fletcher32(bytes, size), serial_fletcher32(size));
}

TEST(fletcher32_matches_the_serial_sum) {
    fill_with_noise();
    check_fletcher32();
    memset(bytes, 0xFF, LONGEST); /* The largest sums, and all of them multiples of 65535. */
    check_fletcher32();
    memset(bytes, 0, LONGEST);
    check_fletcher32();
}

TEST(shuffle_makes_planes_and_undoes_them) {
    fill_with_noise();
    for (size_t words = 1; words < 200; words++) {
        weir_shuffle(planes, bytes + 1, words);
        for (size_t i = 0; i < 4 * words; i++)
            assert_int_equal(planes[i], bytes[1 + i % words * 4 + i / words]);
        weir_unshuffle(back, planes, words);
        assert_memory_equal(back, bytes + 1, 4 * words);
    }
}

TEST(unshuffling_can_scale_on_the_way) {
    enum { MOST = 1500 };
    float values[MOST], scaled[MOST + 1];
    for (int i = 0; i < MOST; i++) values[i] = (float)(i * i) / 7 - 999;
    for (size_t count = 1; count <= MOST; count++) {
        weir_shuffle(planes, (const uint8_t *)values, count);
        scaled[count] = -1;
        weir_unshuffle_scaled(scaled, planes, count, 0.3F);
        for (size_t i = 0; i < count; i++) assert_true(scaled[i] == values[i] * 0.3F);
        assert_true(scaled[count] == -1);
    }
}

TEST(only_whole_bytes_narrow) {
    float values[256], widened[256];
    for (int i = 0; i < 256; i++) values[i] = (float)i;
    assert_true(weir_narrow_to_bytes(bytes, values, 256));
    weir_widen_bytes(widened, bytes, 256, 1);
    assert_memory_equal(widened, values, sizeof values);
    const float unfit[] = {-1, 256, 0.5F, 254.99F, 1e30F, NAN, -INFINITY};
    for (int i = 0; i < WEIR_COUNT(unfit); i++) {
        values[100] = unfit[i];
        assert_false(weir_narrow_to_bytes(bytes, values, 256));
    }
}

TEST(a_large_mean_does_not_swamp_the_spread) {
    float values[1001];
    for (int i = 0; i < 1000; i++) values[i] = i % 2 ? 16777214.0F : 16777216.0F;
    values[1000] = NAN;
    weir_spread spread = weir_spread_of_all(values, 1001);
    assert_int_equal(spread.count, 1000);
    assert_true(fabs(spread.mean - 16777215) < 1e-7 && fabs(spread.m2 - 1000) < 1e-4);
    assert_true(spread.min == 16777214 && spread.max == 16777216);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fletcher32_matches_the_serial_sum),
        cmocka_unit_test(shuffle_makes_planes_and_undoes_them),
        cmocka_unit_test(unshuffling_can_scale_on_the_way),
        cmocka_unit_test(only_whole_bytes_narrow),
        cmocka_unit_test(a_large_mean_does_not_swamp_the_spread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
