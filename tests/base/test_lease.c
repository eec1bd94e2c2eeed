#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>

#include "base/lease.h"
#include "tests/scratch.h"

static weir_error err;

static weir_status take(weir_lease **lease) {
    return weir_lease_take(lease, "lease", "run", (weir_lease_role){0}, &err);
}

static void set_age(const char *claim, int seconds) {
    const struct timespec then = {time(NULL) - seconds, 0}, times[] = {then, then};
    assert_int_equal(utimensat(AT_FDCWD, weir_path_of("lease/%s", claim).text, times, 0), 0);
}

TEST(one_holder_at_a_time) {
    weir_lease *first = NULL, *second = NULL;
    assert_ok(take(&first));
    assert_fails(take(&second), WEIR_ERR_EXISTS, weir_path_of("process %d on", getpid()).text);
    assert_true(weir_lease_is_held(first));
    weir_lease_release(first);
    assert_ok(take(&second));
    weir_lease_release(second);
    assert_string_equal(listing(".").text, "");
}

static weir_status take_as(weir_lease **lease, uint64_t group, int index) {
    return weir_lease_take(lease, "lease", "run", (weir_lease_role){group, index}, &err);
}

TEST(a_group_holds_it_together) {
    weir_lease *first = NULL, *second = NULL, *third = NULL;
    assert_ok(take_as(&first, 7, 0));
    assert_false(weir_lease_is_shared(first));
    assert_ok(take_as(&second, 7, 1));
    assert_true(weir_lease_is_shared(first));
    assert_fails(take_as(&third, 7, 1), WEIR_ERR_EXISTS, "is being written");
    assert_fails(take_as(&third, 8, 2), WEIR_ERR_EXISTS, "is being written");
    assert_fails(take(&third), WEIR_ERR_EXISTS, "is being written");
    weir_lease_release(first);
    weir_lease_release(second);
    assert_string_equal(listing(".").text, "");
}

TEST(a_dead_local_holder_is_replaced_at_once) {
    weir_lease *lease = NULL;
    for (int reaped = 0; reaped < 2; reaped++) {
        pid_t child = fork();
        if (child == 0) _exit(take(&lease) == WEIR_OK ? raise(SIGKILL) : 1);
        siginfo_t end;
        assert_int_equal(waitid(P_PID, child, &end, WEXITED | (reaped ? 0 : WNOWAIT)), 0);
        assert_int_equal(end.si_code, CLD_KILLED);
        assert_ok(take(&lease));
        weir_lease_release(lease);
        waitpid(child, NULL, 0);
    }
    assert_string_equal(listing(".").text, "");
}

TEST(another_hosts_claim_stands_for_a_minute) {
    const char *claim = "99999999.1.1@node7"; /* No process here has that number. */
    weir_lease *lease = NULL;
    assert_int_equal(mkdir("lease", 0777), 0);
    put_file(weir_path_of("lease/%s", claim).text, "");
    set_age(claim, WEIR_LEASE_SECONDS / 2);
    assert_fails(take(&lease), WEIR_ERR_EXISTS,
                 "run is being written by process 99999999 on node7");
    set_age(claim, WEIR_LEASE_SECONDS + 5);
    assert_ok(take(&lease));
    weir_lease_release(lease);
}

TEST(a_holder_learns_that_it_was_replaced) {
    weir_lease *first = NULL, *second = NULL;
    assert_ok(take(&first));
    set_age(listing("lease").text, WEIR_LEASE_SECONDS + 5);
    assert_ok(take(&second));
    assert_false(weir_lease_is_held(first));
    weir_lease_release(first);
    assert_true(weir_lease_is_held(second));
    weir_lease_release(second);
}

/* Exits with 1 if it never won, and with 2 if it found another holder's mark. */
static void contend(void) {
    int wins = 0;
    for (int round = 0; round < 20; round++) {
        weir_lease *lease = NULL;
        if (take(&lease) != WEIR_OK) continue;
        wins++;
        if (mkdir("mark", 0777) != 0) _exit(2);
        usleep(200);
        rmdir("mark");
        weir_lease_release(lease);
    }
    _exit(wins == 0);
}

TEST(contenders_never_hold_it_together) {
    enum { CONTENDERS = 6 };
    for (int i = 0; i < CONTENDERS; i++)
        if (fork() == 0) contend();
    int winners = 0;
    for (int i = 0, status = 0; i < CONTENDERS; i++) {
        assert_true(wait(&status) > 0 && WIFEXITED(status) && WEXITSTATUS(status) < 2);
        winners += status == 0;
    }
    assert_true(winners > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(one_holder_at_a_time),
        scratch_test(a_group_holds_it_together),
        scratch_test(a_dead_local_holder_is_replaced_at_once),
        scratch_test(another_hosts_claim_stands_for_a_minute),
        scratch_test(a_holder_learns_that_it_was_replaced),
        scratch_test(contenders_never_hold_it_together),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
