/* The work folder holds a flag file from the start, which tells it from a user's folder that has
 * the same name. Replacing a result swaps the two folders, and then settles: it empties the old
 * one, now at the work folder's place, deleting weir's files and moving all others over. The flag
 * travels with the new result and goes last. So if PATH holds the flag, the swap happened and
 * settling is owed; if not, PATH and the work are as they were. Whoever takes the lease next
 * finishes the job. */
#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/detour.h"
#include "base/json.h"

enum { MOST_LINKS = 40 };

struct weir_output {
    const weir_output_kind *kind;
    weir_path given;
    weir_path resolved; /* Absolute, and through any symbolic links, which therefore stay. */
    /* From here on, paths are fenced by the leases that are held. */
    weir_path parent, path, work;
    weir_path aside;  /* Where the old result waits, if the file system cannot swap in one step. */
    weir_path result; /* The same folder as `path`, which messages call by its given name. */
    weir_lease *lease, *turn;
    bool replaces, owns_work;
};

static weir_path inside(const weir_path *folder, const char *name) {
    return weir_path_of("%s/%s", folder->text, name);
}

static bool holds(const weir_path *folder, const char *name) {
    return weir_path_exists(inside(folder, name).text);
}

static weir_path lease_path(const weir_output *output, const char *suffix) {
    return weir_path_of("%s.partial.%s", output->resolved.text, suffix);
}

static void update_paths(weir_output *output) {
    const char *name = basename(output->resolved.text);
    weir_path route = weir_path_of("%s/%s", weir_lease_route(output->turn).text,
                                   weir_lease_route(output->lease).text);
    output->parent = weir_detour_add(weir_path_parent(output->resolved.text).text, route.text);
    output->path = inside(&output->parent, name);
    output->work = weir_path_of("%s.partial", output->path.text);
    output->aside = weir_path_of("%s.partial.old", output->path.text);
    output->result =
        weir_detour_add(output->given.text, weir_path_of("../%s/%s", route.text, name).text);
}

/* realpath would not do: a link may lead to a result that is yet to be made. */
static weir_path follow_links(weir_path path) {
    for (int links = 0; links < MOST_LINKS; links++) {
        weir_path target = {{0}};
        weir_path_trim(&path);
        if (readlink(path.text, target.text, sizeof target.text - 1) < 0) break;
        weir_path parent = weir_path_parent(path.text);
        path = target.text[0] == '/' ? target : inside(&parent, target.text);
    }
    return path;
}

/* A path within another output stays as it is, so that the other's lease fences this one too. */
static weir_status resolve(weir_output *output, weir_error *err) {
    weir_path path = follow_links(output->given), parent;
    if (weir_detour_end(path.text) > 0) {
        output->resolved = path;
    } else if (!realpath(path.text, output->resolved.text)) {
        if (errno != ENOENT || !realpath(weir_path_parent(path.text).text, parent.text))
            return weir_fail_errno(err, "cannot write %s", output->given.text);
        output->resolved = inside(&parent, basename(path.text));
    }
    update_paths(output);
    return WEIR_OK;
}

/* Refuses, before any work is done, a folder that could not be renamed at the end of it. */
static weir_status check_movable(const weir_output *output, weir_error *err) {
    const char *given = output->given.text, *noun = output->kind->noun;
    struct stat folder, parent, current;
    if (stat(output->path.text, &folder) != 0) return WEIR_OK;
    if (!S_ISDIR(folder.st_mode))
        return weir_fail(err, WEIR_ERR_EXISTS,
                         "%s is a file, and a %s is a folder; choose another -o", given, noun);
    bool is_current = stat(".", &current) == 0 && weir_file_is_same(&current, &folder);
    bool is_mounted = stat(output->parent.text, &parent) == 0 &&
                      (parent.st_dev != folder.st_dev || parent.st_ino == folder.st_ino);
    if (is_current || is_mounted)
        return weir_fail(
            err, WEIR_ERR_EXISTS,
            "%s is %s, which cannot be replaced; name a folder in it, such as -o %s/%s", given,
            is_current ? "the current folder" : "a mount point", given, noun);
    if (access(output->path.text, R_OK | W_OK | X_OK) != 0)
        return weir_fail_errno(err, "cannot write %s", given);
    return WEIR_OK;
}

static weir_status holds_anything(const weir_output *output, const weir_path *folder, bool *holds,
                                  weir_error *err) {
    weir_output_contents contents;
    weir_status status = weir_output_files_count(output->kind, folder->text, &contents, err);
    *holds = contents.own + contents.others > 0;
    return status;
}

static weir_status move(const weir_path *from, const weir_path *to, weir_error *err) {
    return weir_file_rename(from->text, to->text, err);
}

static bool is_whole_and_flagged(const weir_output *output, const weir_path *folder) {
    return holds(folder, WEIR_FLAG_FILE) && holds(folder, output->kind->marker);
}

/* Whether a process died between the two renames that stand for a swap. */
static bool is_set_aside(const weir_output *output) {
    return !weir_path_exists(output->path.text) && weir_path_exists(output->aside.text) &&
           is_whole_and_flagged(output, &output->work);
}

static weir_status settle(const weir_output *output, weir_error *err) {
    if (is_set_aside(output)) return move(&output->aside, &output->path, err);
    if (!is_whole_and_flagged(output, &output->path)) return WEIR_OK;
    WEIR_TRY(weir_file_sync(output->parent.text, err)); /* Before any of the old result goes. */
    if (weir_path_exists(output->aside.text)) WEIR_TRY(move(&output->aside, &output->work, err));
    WEIR_TRY(weir_output_files_remove(output->kind, output->work.text, output->path.text, err));
    rmdir(output->work.text);
    WEIR_TRY(weir_file_remove(inside(&output->path, WEIR_FLAG_FILE).text, err));
    return weir_file_sync(output->path.text, err);
}

static weir_status refuse_obstacle(const weir_output *output, const weir_path *obstacle,
                                   weir_error *err) {
    return weir_fail(err, WEIR_ERR_EXISTS,
                     "%s is in the way: weir needs that name while it writes %s, and what is there "
                     "is not its unfinished work; move it, or choose another -o",
                     obstacle->text, output->given.text);
}

static weir_status check_aside_is_free(const weir_output *output, weir_error *err) {
    struct stat st;
    return lstat(output->aside.text, &st) != 0 ? WEIR_OK
                                               : refuse_obstacle(output, &output->aside, err);
}

/* Fails with WEIR_ERR_EXISTS unless the work folder is absent, empty or weir's. */
static weir_status check_work_is_own(const weir_output *output, weir_error *err) {
    const weir_output_kind *kind = output->kind;
    struct stat st;
    if (lstat(output->work.text, &st) != 0) return WEIR_OK;
    if (!S_ISDIR(st.st_mode)) return refuse_obstacle(output, &output->work, err);
    if (holds(&output->work, WEIR_FLAG_FILE)) return WEIR_OK;
    weir_output_contents contents;
    WEIR_TRY(weir_output_files_count(kind, output->work.text, &contents, err));
    if (contents.own + contents.others == 0) return WEIR_OK;
    bool is_own = kind->is_unfinished ? kind->is_unfinished(output->work.text)
                                      : contents.others == 0 && !holds(&output->work, kind->marker);
    return is_own ? WEIR_OK : refuse_obstacle(output, &output->work, err);
}

static weir_status flag_work(const weir_output *output, weir_error *err) {
    int fd = open(inside(&output->work, WEIR_FLAG_FILE).text, O_RDONLY | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0) return weir_fail_errno(err, "cannot write %s", output->work.text);
    close(fd);
    return WEIR_OK;
}

static weir_status make_work_folder(const weir_output *output, weir_error *err) {
    const char *work = output->work.text;
    if (mkdir(work, 0777) != 0 && errno != EEXIST)
        return weir_fail_errno(err, "cannot make the folder %s", work);
    /* A folder that was made private, or shared with a group, stays so. */
    struct stat st;
    if (stat(output->path.text, &st) == 0 && chown(work, (uid_t)-1, st.st_gid) == 0)
        chmod(work, (st.st_mode & ALLPERMS) | S_IRWXU);
    return flag_work(output, err);
}

/* While anything is left in it, it keeps its flag. */
static void remove_work_folder(weir_output *output) {
    weir_error ignored;
    bool occupied = false;
    output->owns_work = false;
    if (holds_anything(output, &output->work, &occupied, &ignored) != WEIR_OK || occupied) return;
    unlink(inside(&output->work, WEIR_FLAG_FILE).text);
    rmdir(output->work.text);
}

weir_status weir_output_await_turn(weir_output *output, const weir_context *context,
                                   weir_error *err) {
    WEIR_TRY(weir_lease_await(&output->turn, lease_path(output, "turn").text, output->given.text,
                              context, err));
    update_paths(output);
    return WEIR_OK;
}

/* Other programs write a manifest.json too, so the marker must also look like weir's. */
static weir_status check_replaceable(weir_output *output, weir_error *err) {
    const char *given = output->given.text, *marker = output->kind->marker;
    bool occupied = false;
    errno = 0;
    output->replaces = weir_json_looks_sealed(inside(&output->path, marker).text);
    if (output->replaces) return WEIR_OK;
    WEIR_TRY(weir_errno_check_reading(inside(&output->given, marker).text, err));
    WEIR_TRY(holds_anything(output, &output->path, &occupied, err));
    if (!occupied && !holds(&output->path, WEIR_FLAG_FILE)) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_EXISTS,
                     "%s holds files and is not a weir %s (%s/%s is missing or is not weir's), so "
                     "it is never overwritten; choose another -o, or remove it",
                     given, output->kind->noun, given, marker);
}

/* Without a context it does not wait. */
static weir_status claim(weir_output *output, weir_lease_role role, const weir_context *context,
                         weir_error *err) {
    const char *given = output->given.text;
    if (!given[0]) return weir_fail(err, WEIR_ERR_USAGE, "-o needs the name of a folder");
    WEIR_TRY(weir_folders_make(weir_path_parent(follow_links(output->given).text), err));
    WEIR_TRY(resolve(output, err));
    WEIR_TRY(check_movable(output, err));
    if (context) WEIR_TRY(weir_output_await_turn(output, context, err));
    WEIR_TRY(weir_lease_take(&output->lease, lease_path(output, "lease").text, given, role, err));
    update_paths(output);
    WEIR_TRY(settle(output, err));
    WEIR_TRY(check_replaceable(output, err));
    WEIR_TRY(check_aside_is_free(output, err));
    WEIR_TRY(check_work_is_own(output, err));
    output->owns_work = true;
    return make_work_folder(output, err);
}

static weir_output output_of(const char *path, const weir_output_kind *kind) {
    weir_output output = {.kind = kind, .given = weir_path_of("%s", path)};
    weir_path_trim(&output.given);
    return output;
}

weir_status weir_output_open_in_turn(weir_output **output, const char *path,
                                     const weir_output_kind *kind, weir_lease_role role,
                                     const weir_context *context, weir_error *err) {
    weir_output *made = *output = malloc(sizeof *made);
    if (!made) return weir_fail_memory(err);
    *made = output_of(path, kind);
    weir_status status = weir_output_explain(made, claim(made, role, context, err), err);
    if (status != WEIR_OK) {
        weir_output_close(made, true);
        *output = NULL;
    }
    return status;
}

weir_status weir_output_open(weir_output **output, const char *path, const weir_output_kind *kind,
                             weir_error *err) {
    return weir_output_open_in_turn(output, path, kind, (weir_lease_role){0}, NULL, err);
}

void weir_output_tidy(const char *path, const weir_output_kind *kind) {
    weir_error ignored;
    weir_output found = output_of(path, kind), *output = NULL;
    if (resolve(&found, &ignored) != WEIR_OK) return;
    if (holds(&found.path, WEIR_FLAG_FILE) || weir_path_exists(found.work.text) ||
        weir_path_exists(lease_path(&found, "lease").text))
        weir_output_open(&output, path, kind, &ignored);
    weir_output_close(output, true);
}

weir_status weir_output_locate(const char *path, const weir_output_kind *kind,
                               weir_output_places *places, weir_error *err) {
    weir_output found = output_of(path, kind);
    *places = (weir_output_places){.result = found.given};
    errno = 0;
    if (!*path || resolve(&found, err) != WEIR_OK) return weir_errno_check_reading(path, err);
    if (is_set_aside(&found)) places->result = found.aside;
    if (is_whole_and_flagged(&found, &found.path)) return WEIR_OK; /* The work is the old result. */
    weir_status status = check_work_is_own(&found, err);
    if (status == WEIR_OK && weir_path_exists(found.work.text)) places->work = found.work;
    return status == WEIR_ERR_EXISTS ? WEIR_OK : status;
}

void weir_output_pass_turn(weir_output *output) {
    if (output->owns_work) remove_work_folder(output);
    weir_lease_release(output->turn);
    output->turn = NULL;
    update_paths(output);
}

bool weir_output_is_shared(const weir_output *output) {
    return weir_lease_is_shared(output->lease);
}

const char *weir_output_work_folder(const weir_output *output) { return output->work.text; }

const char *weir_output_result_folder(const weir_output *output) { return output->result.text; }

bool weir_output_replaces(const weir_output *output) { return output->replaces; }

weir_status weir_output_check_source(const weir_output *output, const char *source,
                                     weir_error *err) {
    weir_path real;
    size_t length = strlen(output->resolved.text);
    if (!realpath(source, real.text) || strncmp(real.text, output->resolved.text, length) != 0)
        return WEIR_OK;
    const char *rest = real.text + length;
    if (strncmp(rest, ".partial/", strlen(".partial/")) == 0) rest += strlen(".partial");
    bool is_own = false;
    if (*rest == '/') WEIR_TRY(weir_output_files_match(output->kind, rest + 1, &is_own, err));
    if (!is_own) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "writing %s would replace %s, which it is made from; choose another -o",
                     output->given.text, source);
}

weir_status weir_output_explain(const weir_output *output, weir_status status, weir_error *err) {
    if (!output || status == WEIR_OK) return status;
    if ((!output->lease || weir_lease_is_held(output->lease)) &&
        (!output->turn || weir_lease_is_held(output->turn)))
        return status;
    return weir_fail(err, WEIR_ERR_EXISTS,
                     "another process took over %s while this one stood still for more than %d s",
                     output->given.text, WEIR_LEASE_SECONDS);
}

weir_status weir_output_clear(weir_output *output, weir_error *err) {
    return weir_output_files_remove(output->kind, output->work.text, NULL, err);
}

static weir_status swap(const weir_output *output, weir_error *err) {
    const weir_path *work = &output->work, *path = &output->path;
    bool occupied = false;
    WEIR_TRY(holds_anything(output, path, &occupied, err));
    if (!occupied) return move(work, path, err);
    if (renameat2(AT_FDCWD, work->text, AT_FDCWD, path->text, RENAME_EXCHANGE) == 0) return WEIR_OK;
    if (errno != EINVAL && errno != ENOSYS && errno != ENOTSUP)
        return weir_fail_errno(err, "cannot replace %s", output->given.text);
    WEIR_TRY(move(path, &output->aside, err)); /* NFS and Lustre have no exchange. */
    weir_status status = move(work, path, err);
    if (status != WEIR_OK) rename(output->aside.text, path->text);
    return status;
}

weir_status weir_output_publish(weir_output *output, weir_error *err) {
    if (!output->replaces &&
        (holds(&output->path, output->kind->marker) || holds(&output->path, WEIR_FLAG_FILE)))
        return weir_fail(err, WEIR_ERR_EXISTS,
                         "%s was filled by another program; choose another -o", output->given.text);
    WEIR_TRY(check_aside_is_free(output, err));
    WEIR_TRY(flag_work(output, err)); /* A cleaner of old files may have been by. */
    WEIR_TRY(weir_file_sync(output->work.text, err));
    weir_status status = swap(output, err);
    /* The next holder knows a result that is still set aside by the whole work beside it. */
    if (status == WEIR_OK || is_set_aside(output)) output->owns_work = false;
    return status == WEIR_OK ? settle(output, err) : status;
}

void weir_output_close(weir_output *output, bool keep_work) {
    if (!output) return;
    weir_error ignored;
    if (output->owns_work && !keep_work) weir_output_clear(output, &ignored);
    if (output->owns_work) remove_work_folder(output);
    weir_lease_release(output->lease);
    weir_lease_release(output->turn);
    free(output);
}
