/* The guard against a file that is cut short while mapped. A handler is installed once for a
 * process, so each case runs in a child. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "store/mapping.h"
#include "tests/scratch.h"

enum { FILE_BYTES = 1 << 18, EARLIER_HANDLER_RAN = 42 };

static int open_long_file(void) {
    int fd = open("file", O_RDWR | O_CREAT, 0666);
    if (fd < 0 || ftruncate(fd, FILE_BYTES) != 0) abort();
    return fd;
}

static void cut_and_read(const uint8_t *bytes, void *fd) {
    if (ftruncate(*(int *)fd, 0) != 0 || *(const volatile uint8_t *)bytes != 0) abort();
}

static void fault_in_a_mapping_of_ones_own(const uint8_t *unused, void *unused_argument) {
    (void)unused, (void)unused_argument;
    int fd = open_long_file();
    cut_and_read(mmap(NULL, FILE_BYTES, PROT_READ, MAP_SHARED, fd, 0), &fd);
}

static void cut_twice(void) {
    weir_mapping_range range = {0};
    for (int i = 0; i < 4; i++) {
        int fd = open_long_file();
        if (weir_mapping_visit(i % 2 ? &range : NULL, fd, 70001, 100, cut_and_read, &fd) !=
            WEIR_VISIT_FAULTED)
            abort();
    }
}

static void fault_outside_a_visit(void) { fault_in_a_mapping_of_ones_own(NULL, NULL); }

static void fault_elsewhere_during_a_visit(void) {
    weir_mapping_visit(NULL, open_long_file(), 0, 100, fault_in_a_mapping_of_ones_own, NULL);
}

static void send_the_signal(void) { kill(getpid(), SIGBUS); }

static void earlier_handler(int number) { _exit(number == SIGBUS ? EARLIER_HANDLER_RAN : 1); }

/* The child's exit code, or minus the signal that killed it. */
static int outcome(void (*handler)(int), void (*body)(void)) {
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(SIGBUS, handler);
        weir_guard_mappings();
        weir_guard_mappings();
        body();
        _exit(0);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

TEST(truncation_during_a_visit_is_an_error) {
    assert_int_equal(outcome(SIG_DFL, cut_twice), 0);
    assert_int_equal(outcome(earlier_handler, cut_twice), 0);
}

TEST(other_faults_reach_the_earlier_handler) {
    assert_int_equal(outcome(earlier_handler, fault_outside_a_visit), EARLIER_HANDLER_RAN);
    assert_int_equal(outcome(earlier_handler, fault_elsewhere_during_a_visit), EARLIER_HANDLER_RAN);
    assert_int_equal(outcome(earlier_handler, send_the_signal), EARLIER_HANDLER_RAN);
}

TEST(without_an_earlier_handler_nothing_changes) {
    assert_int_equal(outcome(SIG_DFL, fault_outside_a_visit), -SIGBUS);
    assert_int_equal(outcome(SIG_DFL, send_the_signal), -SIGBUS);
    assert_int_equal(outcome(SIG_IGN, fault_outside_a_visit), -SIGBUS);
    assert_int_equal(outcome(SIG_IGN, send_the_signal), 0);
}

static void take_first_word(const uint8_t *bytes, void *word) {
    memcpy(word, bytes, sizeof(uint32_t));
}

static size_t mapped_bytes_of_file(void) {
    FILE *maps = fopen("/proc/self/maps", "re");
    assert_non_null(maps);
    size_t bytes = 0;
    for (char line[4200]; fgets(line, sizeof line, maps);) {
        char *rest = NULL;
        size_t start = strtoull(line, &rest, 16);
        if (strstr(line, "/counting\n")) bytes += strtoull(rest + 1, NULL, 16) - start;
    }
    fclose(maps);
    return bytes;
}

TEST(a_range_bounds_what_stays_mapped_and_outlives_a_refusal) {
    enum { WORDS = 1 << 19 };
    FILE *file = fopen("counting", "w+e");
    assert_non_null(file);
    for (uint32_t i = 0; i < WORDS; i++) fwrite(&i, sizeof i, 1, file);
    fflush(file);
    weir_mapping_range range = {0};
    size_t most_bytes = 0;
    for (size_t i = 0; i < 200; i++) {
        uint32_t wanted = (uint32_t)(i * 7919 % (WORDS / 2)), word = 0;
        bool refused = i % 50 == 7;
        assert_int_equal(weir_mapping_visit(&range, refused ? -1 : fileno(file),
                                            wanted * sizeof word, 4 + i * i * 15, take_first_word,
                                            &word),
                         refused ? WEIR_VISIT_REFUSED : WEIR_VISIT_DONE);
        assert_int_equal(refused ? errno : (int)word, refused ? EBADF : (int)wanted);
        most_bytes = WEIR_MAX(most_bytes, mapped_bytes_of_file());
    }
    assert_in_range(most_bytes, WEIR_MAPPING_RANGE_BYTES / 2, WEIR_MAPPING_RANGE_BYTES);
    weir_mapping_range_drop(&range);
    assert_int_equal(mapped_bytes_of_file(), 0);
    fclose(file);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(truncation_during_a_visit_is_an_error),
        scratch_test(a_range_bounds_what_stays_mapped_and_outlives_a_refusal),
        scratch_test(other_faults_reach_the_earlier_handler),
        scratch_test(without_an_earlier_handler_nothing_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
