#include "base/random.h"
#include "pipeline/graph/buffers.h"
#include "tests/testing.h"

enum { COUNT = 400, OPS = 200 };

TEST(buffers_that_are_live_together_never_overlap) {
    for (uint64_t seed = 0; seed < 50; seed++) {
        weir_buffer *buffers = calloc(COUNT, sizeof *buffers);
        weir_placement placed = {0};
        if (!buffers) fail_now("no memory");
        for (int i = 0; i < COUNT; i++) {
            uint64_t key = weir_random_at(seed, i);
            int first = (int)(weir_random_at(key, 0) % OPS);
            buffers[i] = (weir_buffer){1 + (int64_t)(weir_random_at(key, 1) % (40U << i % 12)),
                                       first, first + (int)(weir_random_at(key, 2) % 8)};
        }
        assert_true(weir_buffers_place(&placed, buffers, COUNT));
        for (const weir_buffer *a = buffers; a < buffers + COUNT; a++) {
            assert_in_range(a->offset_bytes, 0, placed.block_bytes - a->bytes);
            for (const weir_buffer *b = buffers; b < a; b++)
                assert_true(a->last_op < b->first_op || b->last_op < a->first_op ||
                            a->offset_bytes + a->bytes <= b->offset_bytes ||
                            b->offset_bytes + b->bytes <= a->offset_bytes);
        }
        free(placed.buffers);
    }
}

TEST(a_chain_of_layers_needs_only_two_buffers) {
    weir_buffer *buffers = calloc(COUNT, sizeof *buffers);
    weir_placement placed = {0};
    if (!buffers) fail_now("no memory");
    for (int i = 0; i < COUNT; i++) buffers[i] = (weir_buffer){1024, i, i + 1};
    assert_true(weir_buffers_place(&placed, buffers, COUNT));
    assert_int_equal(placed.block_bytes, 2048);
    free(placed.buffers);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(buffers_that_are_live_together_never_overlap),
        cmocka_unit_test(a_chain_of_layers_needs_only_two_buffers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
