#include "base/random.h"
#include "base/sketch.h"
#include "tests/testing.h"

enum { MOST = 100, DISTINCT = 5000 };

static uint64_t hash_of(int value) { return weir_random_at(1, (uint64_t)value); }

/* Value v comes v % 3 + 1 times, in rounds, forwards or backwards. */
static weir_sketch count_values(int distinct, bool backwards) {
    weir_error err;
    weir_sketch sketch;
    assert_ok(weir_sketch_init(&sketch, MOST, sizeof(int), &err));
    for (int round = 0; round < 3; round++)
        for (int i = 0; i < distinct; i++) {
            int value = backwards ? distinct - 1 - i : i;
            int slot = value % 3 >= round ? weir_sketch_add(&sketch, hash_of(value)) : -1;
            if (slot >= 0) ++*(int *)weir_sketch_record(&sketch, slot);
        }
    return sketch;
}

static void check_counts(const weir_sketch *sketch, int distinct) {
    int kept = 0;
    for (int value = 0; value < distinct; value++) {
        int slot = weir_sketch_find(sketch, hash_of(value));
        assert_int_equal(slot >= 0, hash_of(value) <= sketch->limit);
        if (slot >= 0) assert_int_equal(*(int *)weir_sketch_record(sketch, slot), value % 3 + 1);
        kept += slot >= 0;
    }
    assert_int_equal(sketch->count, kept);
}

TEST(it_is_exact_while_all_fit) {
    weir_sketch sketch = count_values(MOST, false);
    assert_true(weir_sketch_is_complete(&sketch));
    check_counts(&sketch, MOST);
    weir_sketch_free(&sketch);
}

TEST(a_sample_has_all_of_its_values_occurrences_in_any_order) {
    weir_sketch forwards = count_values(DISTINCT, false), backwards = count_values(DISTINCT, true);
    check_counts(&forwards, DISTINCT);
    check_counts(&backwards, DISTINCT);
    assert_true(forwards.limit == backwards.limit);
    assert_in_range((int)(forwards.count / weir_sketch_share(&forwards)), DISTINCT / 2,
                    2 * DISTINCT);
    weir_sketch_free(&forwards);
    weir_sketch_free(&backwards);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_is_exact_while_all_fit),
        cmocka_unit_test(a_sample_has_all_of_its_values_occurrences_in_any_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
