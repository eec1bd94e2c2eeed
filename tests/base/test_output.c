/* Publishing a folder. This program replaces the C library's calls that change a folder, so that
 * the Nth of them can fail or kill the process, and so that a file system can lack the exchange. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/json.h"
#include "base/output.h"
#include "tests/scratch.h"

static weir_error err;
static const char *const files[] = {"result.json", "part-*", NULL};
static const weir_output_kind kind = {"result", "result.json", files};

static struct {
    int countdown;
    bool kills, lacks_exchange;
} fault;

static bool strikes(void) {
    if (--fault.countdown != 0) return false;
    if (fault.kills) raise(SIGKILL);
    errno = EIO;
    return true;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved. */
int renameat2(int from_fd, const char *from, int to_fd, const char *to, unsigned flags) {
    if (flags && fault.lacks_exchange) return errno = EINVAL, -1;
    return strikes() ? -1 : (int)syscall(SYS_renameat2, from_fd, from, to_fd, to, flags);
}
int rename(const char *from, const char *to) { return renameat2(AT_FDCWD, from, AT_FDCWD, to, 0); }
int unlinkat(int fd, const char *name, int flags) {
    return strikes() ? -1 : (int)syscall(SYS_unlinkat, fd, name, flags);
}
int unlink(const char *path) { return unlinkat(AT_FDCWD, path, 0); }
int rmdir(const char *path) { return unlinkat(AT_FDCWD, path, AT_REMOVEDIR); }
int fsync(int fd) { return strikes() || fd < 0 ? -1 : 0; }
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* A result of version N holds result.json and part-N. */
static weir_status make(const char *path, int version) {
    weir_output *output = NULL;
    WEIR_TRY(weir_output_open(&output, path, &kind, &err));
    const char *work = weir_output_work_folder(output);
    json_t *json = json_pack("{si}", "format", version);
    weir_status status = weir_output_clear(output, &err);
    put_file(weir_path_of("%s/part-%d", work, version).text, "rows");
    if (status == WEIR_OK)
        status = weir_json_save(weir_path_of("%s/result.json", work).text, json, &err);
    if (status == WEIR_OK) status = weir_output_publish(output, &err);
    weir_output_close(output, false);
    json_decref(json);
    return status;
}

/* The version of the whole result in `folder`, or 0. */
static int version_in(const char *folder) {
    json_t *json = NULL;
    weir_json_load(weir_path_of("%s/result.json", folder).text, 9, &json, &err);
    int version = (int)json_integer_value(json_object_get(json, "format"));
    json_decref(json);
    return weir_path_exists(weir_path_of("%s/part-%d", folder, version).text) ? version : 0;
}

TEST(a_result_appears_whole_and_alone) {
    assert_ok(make("a/b/out//", 1));
    assert_string_equal(listing("a/b").text, "out");
    assert_string_equal(listing("a/b/out").text, "part-1 result.json");
}

TEST(replacing_keeps_what_weir_did_not_make) {
    assert_int_equal(mkdir("out", 0700), 0);
    assert_ok(make("out", 1));
    put_file("out/notes.txt", "mine");
    assert_int_equal(mkdir("out/part-of-my-own", 0777), 0);
    assert_ok(make("out/.", 2));
    assert_string_equal(listing(".").text, "out");
    assert_string_equal(listing("out").text, "notes.txt part-2 part-of-my-own result.json");
    struct stat st;
    assert_true(stat("out", &st) == 0 && (st.st_mode & 0777) == 0700);
}

TEST(other_peoples_folders_and_files_are_refused) {
    assert_int_equal(mkdir("site", 0777), 0);
    put_file("site/result.json", "{\"name\": \"my web site\"}");
    put_file("file", "text");
    put_file("new.partial", "text");
    assert_fails(make("site", 1), WEIR_ERR_EXISTS, "site holds files and is not a weir result");
    assert_fails(make("file", 1), WEIR_ERR_EXISTS, "file is a file");
    assert_fails(make("file/out", 1), WEIR_ERR_IO, "Not a directory");
    assert_fails(make("new", 1), WEIR_ERR_EXISTS, "new.partial is in the way");
    assert_fails(make(".", 1), WEIR_ERR_EXISTS, "such as -o ./result");
    assert_fails(make("", 1), WEIR_ERR_USAGE, "-o needs");
    assert_string_equal(listing(".").text, "file new.partial site");
}

TEST(a_link_stays_and_its_target_is_written) {
    assert_int_equal(symlink("disk/out", "link"), 0);
    assert_ok(make("link", 1));
    assert_ok(make("link/", 2));
    struct stat st;
    assert_true(lstat("link", &st) == 0 && S_ISLNK(st.st_mode));
    assert_int_equal(version_in("disk/out"), 2);
    assert_string_equal(listing("disk").text, "out");
}

TEST(work_is_kept_only_on_request) {
    for (int keep = 1; keep >= 0; keep--) {
        weir_output *output = NULL;
        assert_ok(weir_output_open(&output, "out", &kind, &err));
        assert_false(weir_output_replaces(output));
        assert_string_equal(listing("out.partial").text,
                            keep ? WEIR_FLAG_FILE : WEIR_FLAG_FILE " part-1 part-1.77.draft");
        put_file("out.partial/part-1", "rows");
        put_file("out.partial/part-1.77.draft", "rows");
        assert_fails(make("out", 1), WEIR_ERR_EXISTS, "out is being written by process");
        weir_output_close(output, keep);
        assert_string_equal(listing(".").text, keep ? "out.partial" : "");
    }
}

TEST(what_only_has_the_name_of_a_work_folder_is_refused_and_kept) {
    const char *const names[] = {"out.partial", "out.partial.old"};
    for (int i = 0; i < WEIR_COUNT(names); i++) {
        assert_ok(make(names[i], 1));
        assert_fails(make("out", 2), WEIR_ERR_EXISTS, "is in the way");
        assert_string_equal(listing(names[i]).text, "part-1 result.json");
        assert_int_equal(unlink(weir_path_of("%s/result.json", names[i]).text), 0);
        put_file(weir_path_of("%s/notes.txt", names[i]).text, "mine");
        assert_fails(make("out", 2), WEIR_ERR_EXISTS, "is in the way");
        assert_string_equal(listing(".").text, names[i]);
        assert_string_equal(listing(names[i]).text, "notes.txt part-1");
        remove_tree(names[i]);
    }
}

TEST(another_outputs_work_folder_is_refused) {
    weir_output *output = NULL;
    assert_ok(weir_output_open(&output, "out", &kind, &err));
    assert_fails(make("out.partial", 1), WEIR_ERR_EXISTS, "is never overwritten");
    weir_output_close(output, false);
    assert_string_equal(listing(".").text, "");
}

TEST(a_process_that_lost_its_lease_reaches_nothing) {
    weir_output *stale = NULL, *within = NULL, *successor = NULL;
    assert_ok(make("out", 1));
    assert_ok(weir_output_open(&stale, "out", &kind, &err));
    const char *result = weir_output_result_folder(stale);
    assert_ok(weir_output_open(&within, weir_path_of("%s/inner", result).text, &kind, &err));
    remove_tree("out.partial.lease");
    assert_ok(weir_output_open(&successor, "out", &kind, &err));
    put_file("out.partial/part-2", "the successor's");

    assert_null(fopen(weir_path_of("%s/part-2", weir_output_work_folder(stale)).text, "w"));
    assert_int_equal(unlink(weir_path_of("%s/part-1", result).text), -1);
    assert_fails(weir_folders_make(weir_path_of("%s/new", result), &err), WEIR_ERR_IO,
                 "cannot make the folder out/new: No such");
    assert_int_equal(weir_output_publish(within, &err), WEIR_ERR_IO);
    assert_fails(weir_output_explain(stale, weir_output_publish(stale, &err), &err),
                 WEIR_ERR_EXISTS, "took over");
    weir_output_close(within, false);
    weir_output_close(stale, false);
    assert_string_equal(listing("out.partial").text, WEIR_FLAG_FILE " part-2");
    assert_string_equal(listing("out").text,
                        "inner.partial inner.partial.lease part-1 result.json");
    weir_output_close(successor, false);
}

/* Replaces version 1 by 2 in a child that meets a fault at its Nth call. False if it met none. */
static bool replace_with_fault(int nth, bool kills) {
    pid_t child = fork();
    if (child == 0) {
        fault.countdown = nth;
        fault.kills = kills;
        weir_status status = make("out", 2);
        bool honest = status != WEIR_OK || version_in("out") == 2;
        _exit(honest ? fault.countdown <= 0 : 2);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) ? WTERMSIG(status) == SIGKILL : WEXITSTATUS(status) < 2);
    return status != 0;
}

TEST(no_fault_loses_a_result_and_the_next_attempt_clears_up) {
    for (int mode = 0; mode < 4; mode++) {
        fault.lacks_exchange = mode & 1;
        int nth = 0;
        for (bool struck = true; struck; remove_tree("out")) {
            assert_ok(make("out", 1));
            put_file("out/notes.txt", "mine");
            struck = replace_with_fault(++nth, mode & 2);
            if (!version_in("out")) { /* Only between the two renames that stand for an exchange. */
                assert_true(fault.lacks_exchange);
                assert_int_equal(version_in("out.partial.old"), 1);
                assert_int_equal(version_in("out.partial"), 2);
            }
            weir_output *output = NULL;
            assert_ok(weir_output_open(&output, "out", &kind, &err));
            weir_output_close(output, false);
            assert_string_equal(listing(".").text, "out");
            assert_string_equal(
                listing("out").text,
                weir_path_of("notes.txt part-%d result.json", version_in("out")).text);
        }
        assert_true(nth > 10);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_result_appears_whole_and_alone),
        scratch_test(replacing_keeps_what_weir_did_not_make),
        scratch_test(other_peoples_folders_and_files_are_refused),
        scratch_test(a_link_stays_and_its_target_is_written),
        scratch_test(work_is_kept_only_on_request),
        scratch_test(what_only_has_the_name_of_a_work_folder_is_refused_and_kept),
        scratch_test(another_outputs_work_folder_is_refused),
        scratch_test(a_process_that_lost_its_lease_reaches_nothing),
        scratch_test(no_fault_loses_a_result_and_the_next_attempt_clears_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
