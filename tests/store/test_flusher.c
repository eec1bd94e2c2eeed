/* A pipe stands in for a failing disk, since it cannot be synced. */
#include <errno.h>
#include <unistd.h>

#include "store/flusher.h"
#include "tests/testing.h"

static int failure_after(int fd, uint64_t size_bytes) {
    weir_error err;
    weir_flusher flusher = {0};
    for (uint64_t at = 0; at <= size_bytes; at += 1 << 20)
        assert_ok(weir_flusher_advance(&flusher, fd, at, &err));
    return weir_flusher_close(&flusher);
}

TEST(a_failed_flush_is_reported_and_a_small_file_has_none) {
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(failure_after(ends[1], 4 << 20), 0);
    assert_int_equal(failure_after(ends[1], 100 << 20), EINVAL);
    close(ends[0]);
    close(ends[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_flush_is_reported_and_a_small_file_has_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
