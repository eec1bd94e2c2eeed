/* A fork by one thread while another is in weir. This program replaces pwrite, which HDF5 calls
 * with its lock held, so that the fork comes at that very moment. */
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "base/fork.h"
#include "tests/scratch.h"

enum { HANG_SECONDS = 30 };

static atomic_bool armed;
static sem_t writing, forked;

/* A fork that waits for this call to end, as it should, can only be waited out. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved. */
ssize_t pwrite(int fd, const void *from, size_t bytes, off_t offset) {
    if (atomic_exchange(&armed, false)) {
        struct timespec due;
        clock_gettime(CLOCK_REALTIME, &due);
        due.tv_sec += 1;
        sem_post(&writing);
        sem_timedwait(&forked, &due);
    }
    return syscall(SYS_pwrite64, fd, from, bytes, offset);
}
ssize_t pwrite64(int, const void *, size_t, off64_t) __attribute__((alias("pwrite")));

/* Gives `folder` back if it then holds a sound dataset. */
static void *ingest(void *folder) {
    weir_error err;
    weir_dataset *dataset = NULL;
    bool sound =
        weir_ingest((const char *[]){"table.csv"}, 1, folder, NULL, NULL, NULL, &err) == WEIR_OK &&
        weir_dataset_open(&dataset, folder, &err) == WEIR_OK &&
        weir_dataset_verify(dataset, NULL, &err) == WEIR_OK;
    weir_dataset_close(dataset);
    return sound ? folder : NULL;
}

static void assert_succeeds(pid_t child) {
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

TEST(a_child_ingests_though_its_parent_was_inside_hdf5) {
    static char parents[] = "parents", childs[] = "childs";
    put_file("table.csv", "a,b\n1,2.5\n3,4.5\n");
    assert_true(sem_init(&writing, 0, 0) == 0 && sem_init(&forked, 0, 0) == 0);
    armed = true;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, ingest, parents), 0);
    assert_int_equal(sem_wait(&writing), 0);
    pid_t child = fork();
    if (child == 0) {
        alarm(HANG_SECONDS);
        _exit(ingest(childs) == NULL);
    }
    sem_post(&forked);
    void *made = NULL;
    assert_int_equal(pthread_join(thread, &made), 0);
    assert_non_null(made);
    assert_succeeds(child);
}

TEST(a_childs_exit_leaves_its_parents_streams_alone) {
    weir_error err;
    weir_draft draft;
    char text[16];
    put_file("source", "ab");
    FILE *source = weir_stream_open("source", "rbe");
    assert_int_equal(getc(source), 'a');
    assert_ok(weir_draft_open(&draft, "copy", &err));
    fputs("once", draft.stream);
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) exit(0);
    assert_succeeds(child);

    assert_int_equal(fread(text, 1, sizeof text, source), 1);
    assert_int_equal(weir_stream_close(source), 0);
    assert_ok(weir_draft_close(&draft, WEIR_OK, &err));
    weir_file_peek("copy", text, sizeof text);
    assert_string_equal(text, "once");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_child_ingests_though_its_parent_was_inside_hdf5),
        scratch_test(a_childs_exit_leaves_its_parents_streams_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
