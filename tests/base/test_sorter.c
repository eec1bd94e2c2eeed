/* The external sort against qsort, and the temporary file under it. */
#include "base/random.h"
#include "base/sorter.h"
#include "tests/testing.h"

typedef struct record {
    weir_sort_key key;
    uint64_t number;
} record;

static int compare_records(const void *left, const void *right) {
    const record *a = left, *b = right;
    if (a->key.major != b->key.major) return a->key.major < b->key.major ? -1 : 1;
    if (a->key.minor != b->key.minor) return a->key.minor < b->key.minor ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

static void check_sort(size_t count, size_t memory_bytes, bool is_shuffled) {
    weir_error err;
    weir_sorter *sorter = NULL;
    record *expected = calloc(count + 1, sizeof *expected);
    assert_non_null(expected);
    assert_ok(weir_sorter_open(&sorter, sizeof(record), memory_bytes, &err));
    for (size_t i = 0; i < count; i++) {
        const uint64_t draw = is_shuffled ? weir_random_at(count, i) : 0;
        void *room = NULL;
        assert_ok(weir_sorter_add(sorter, &room, &err));
        *(record *)room = expected[i] = (record){{draw >> 62 << 62, draw % 50}, i};
    }
    qsort(expected, count, sizeof *expected, compare_records);
    for (size_t i = 0; i < count + 2; i++) {
        const void *next = NULL;
        assert_ok(weir_sorter_next(sorter, &next, &err));
        if (i < count) assert_memory_equal(next, &expected[i], sizeof(record));
        if (i >= count) assert_null(next);
    }
    weir_sorter_close(sorter);
    free(expected);
}

/* The least memory holds 2 records, so there are more runs than that; the next holds 100. */
TEST(any_count_comes_out_in_order_and_ties_keep_theirs) {
    static const size_t counts[] = {0, 1, 2, 3, 99, 100, 101, 200, 12345};
    static const size_t memories[] = {1, 7200, 1 << 20};
    for (int i = 0; i < WEIR_COUNT(counts); i++)
        for (int j = 0; j < WEIR_COUNT(memories); j++) {
            check_sort(counts[i], memories[j], true);
            check_sort(counts[i], memories[j], false);
        }
}

TEST(appends_and_writes_at_offsets_mix) {
    weir_error err;
    weir_spill spill = {0};
    static char large[WEIR_SPILL_BUFFER_BYTES + 1];
    char found[8];
    memset(large, 'x', sizeof large);
    assert_ok(weir_spill_append(&spill, "abc", 3, &err));
    assert_ok(weir_spill_write_at(&spill, 1, "B", 1, &err));
    assert_ok(weir_spill_write_at(&spill, 4, "e", 1, &err));
    assert_ok(weir_spill_append(&spill, "f", 1, &err));
    assert_ok(weir_spill_append(&spill, large, sizeof large, &err));
    assert_ok(weir_spill_append(&spill, "z", 1, &err));
    assert_ok(weir_spill_flush(&spill, &err));
    assert_int_equal(spill.size_bytes, sizeof large + 7);
    assert_ok(weir_spill_read_at(&spill, 0, found, 8, &err));
    assert_memory_equal(found, "aBc\0efxx", 8);
    assert_ok(weir_spill_read_at(&spill, spill.size_bytes - 2, found, 2, &err));
    assert_memory_equal(found, "xz", 2);
    weir_spill_close(&spill);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_count_comes_out_in_order_and_ties_keep_theirs),
        cmocka_unit_test(appends_and_writes_at_offsets_mix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
