/* Whatever happens to a dataset's files is reported by name or is harmless. */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>

#include "tests/scratch.h"
#include "tests/store/sample.h"

static weir_error err;
static const sample tiny = {WEIR_ROWS_TABLE, WEIR_TASK_CLASSIFICATION, .width = 3, .rows = 20,
                            .named = true};
static const sample three_shards = {.width = 64, .rows = 3 * 512, .shard_bytes = 128 << 10};

static weir_status verify(const char *path) {
    weir_dataset *dataset = NULL;
    weir_status status = weir_dataset_open(&dataset, path, &err);
    if (status == WEIR_OK)
        status = weir_dataset_check(dataset, &(weir_context){.threads = 1, .budget_bytes = 1 << 30},
                                    &err);
    weir_dataset_close(dataset);
    return status;
}

static void flip(int fd, off_t at) {
    uint8_t byte = 0;
    assert_int_equal(pread(fd, &byte, 1, at), 1);
    byte ^= (uint8_t)(1 << at % 8);
    assert_int_equal(pwrite(fd, &byte, 1, at), 1);
}

/* Flips a bit in every `step`th byte of `file`, one at a time, and reads `path`. */
static void flip_through(const sample *spec, const char *file, const char *path, int step) {
    int fd = open(file, O_RDWR);
    off_t size_bytes = lseek(fd, 0, SEEK_END);
    assert_true(size_bytes > 0);
    for (off_t at = 0; at < size_bytes; at += step) {
        flip(fd, at);
        if (sample_read(spec, path, &err) == WEIR_OK && verify(path) == WEIR_OK)
            fail_now("a flip at byte %ld of %s passed --verify", (long)at, file);
        if (!strstr(err.message, file)) fail_now("%s is not named in: %s", file, err.message);
        flip(fd, at);
    }
    close(fd);
    assert_ok(verify(path));
}

TEST(a_flip_in_any_byte_is_named) {
    assert_ok(sample_write(&tiny, "data", &err));
    flip_through(&tiny, "data/manifest.json", "data", 1);
    flip_through(&tiny, "data/shard-00000.h5", "data", 1);
    flip_through(&tiny, "data/shard-00000.h5", "data/shard-00000.h5", 3);
}

TEST(a_flip_in_a_mapped_piece_is_named) {
    assert_ok(sample_write(&three_shards, "data", &err));
    flip_through(&three_shards, "data/shard-00001.h5", "data", 4999);
}

TEST(a_missing_or_resized_shard_is_named_on_opening) {
    weir_dataset *dataset = NULL;
    assert_ok(sample_write(&three_shards, "data", &err));
    assert_int_equal(truncate("data/shard-00002.h5", 1000), 0);
    assert_fails(weir_dataset_open(&dataset, "data", &err), WEIR_ERR_DAMAGED,
                 "data/shard-00002.h5 is damaged: it has 1000 bytes instead of");
    assert_int_equal(unlink("data/shard-00001.h5"), 0);
    assert_fails(weir_dataset_open(&dataset, "data", &err), WEIR_ERR_DAMAGED,
                 "data/shard-00001.h5 is damaged: the file is missing");
    assert_null(dataset);
}

TEST(a_shard_that_changes_after_opening_is_named) {
    weir_dataset *dataset = NULL;
    assert_ok(sample_write(&three_shards, "data", &err));
    assert_ok(weir_dataset_open(&dataset, "data", &err));
    assert_int_equal(unlink("data/shard-00002.h5"), 0);
    assert_ok(sample_compare(&three_shards, dataset, &err)); /* It is held open. */
    assert_int_equal(truncate("data/shard-00001.h5", 5000), 0);
    assert_fails(sample_compare(&three_shards, dataset, &err), WEIR_ERR_DAMAGED,
                 "shard-00001.h5 is damaged: it was truncated");
    weir_dataset_close(dataset);
}

/* One row of one value always takes the same room, so only the checksums tell these apart. */
TEST(a_shard_of_the_same_size_from_elsewhere_is_named) {
    sample ours = {WEIR_ROWS_IMAGE, .dtype = WEIR_DTYPE_UINT8, .width = 1, .rows = 1};
    sample theirs = ours;
    assert_ok(sample_write(&ours, "data", &err));
    struct stat our_file, their_file = {0};
    assert_int_equal(stat("data/shard-00000.h5", &our_file), 0);
    while (their_file.st_size != our_file.st_size) {
        assert_true(++theirs.seed < 100);
        assert_ok(sample_write(&theirs, "other", &err));
        assert_int_equal(stat("other/shard-00000.h5", &their_file), 0);
    }
    assert_int_equal(rename("other/shard-00000.h5", "data/shard-00000.h5"), 0);
    assert_fails(sample_read(&ours, "data", &err), WEIR_ERR_DAMAGED,
                 "data/shard-00000.h5 is damaged: the index of chunk 0");
}

/* libhdf5 does not free its state for a file that it could not create or close. */
const char *__lsan_default_suppressions(void);
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void) {
    return "leak:libhdf5\n";
}

/* A limit on file size stands for a disk that fills at any point in a shard. */
TEST(a_full_disk_is_an_error_and_the_next_write_works) {
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    int failures = 0;
    for (rlim_t limit = 0;; limit += 97) {
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, before.rlim_max});
        weir_status status = sample_write(&tiny, "data", &err);
        setrlimit(RLIMIT_FSIZE, &before);
        if (status == WEIR_OK) break;
        failures++;
        assert_fails(status, WEIR_ERR_IO, "cannot write data/shard-00000.h5: File too large");
        assert_false(weir_path_exists("data/manifest.json"));
        remove_tree("data");
    }
    assert_true(failures > 20);
    assert_ok(sample_read(&tiny, "data", &err));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_flip_in_any_byte_is_named),
        scratch_test(a_flip_in_a_mapped_piece_is_named),
        scratch_test(a_missing_or_resized_shard_is_named_on_opening),
        scratch_test(a_shard_that_changes_after_opening_is_named),
        scratch_test(a_shard_of_the_same_size_from_elsewhere_is_named),
        scratch_test(a_full_disk_is_an_error_and_the_next_write_works),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
