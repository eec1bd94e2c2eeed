/* Replacing a result swaps the two folders, and then settles: it empties the old one, now at the
 * work folder's place, deleting weir's files and moving all others over. A flag file travels with
 * the new result and goes last. So if PATH holds the flag, the swap happened and settling is owed;
 * if not, PATH and the work are as they were. Whoever takes the lease next finishes the job. */
#include "base/output.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json.h"

#define FLAG_FILE ".weir-unsettled"
enum { MOST_LINKS = 40 };

struct weir_output {
    const weir_output_kind *kind;
    weir_path given;  /* For messages. */
    weir_path path;   /* Absolute, and through any symbolic links, which therefore stay. */
    weir_path parent; /* Of that. */
    weir_path work;
    weir_path aside; /* Where the old result waits, if the file system cannot swap in one step. */
    weir_lease *lease, *turn;
    bool replaces, owns_work;
};

static weir_path inside(const weir_path *folder, const char *name) {
    return weir_path_of("%s/%s", folder->text, name);
}

static weir_path lease_path(const weir_output *output) {
    return weir_path_of("%s.lease", output->work.text);
}

static weir_path parent_of(const weir_path *path) {
    const char *slash = strrchr(path->text, '/');
    if (!slash) return weir_path_of(".");
    return weir_path_of("%.*s", (int)WEIR_MAX(slash - path->text, 1), path->text);
}

/* realpath would not do: a link may lead to a result that is yet to be made. */
static weir_path follow_links(weir_path path) {
    for (int links = 0; links < MOST_LINKS; links++) {
        weir_path target = {{0}};
        weir_path_trim(&path);
        if (readlink(path.text, target.text, sizeof target.text - 1) < 0) break;
        weir_path parent = parent_of(&path);
        path = target.text[0] == '/' ? target : inside(&parent, target.text);
    }
    return path;
}

static weir_status resolve(weir_output *output, weir_error *err) {
    weir_path path = follow_links(output->given), parent = parent_of(&path);
    WEIR_TRY(weir_folders_make(parent, err));
    if (!realpath(path.text, output->path.text)) {
        if (errno != ENOENT || !realpath(parent.text, output->parent.text))
            return weir_fail_errno(err, "cannot write %s", output->given.text);
        output->path = inside(&output->parent, basename(path.text));
    }
    output->parent = parent_of(&output->path);
    output->work = weir_path_of("%s.partial", output->path.text);
    output->aside = weir_path_of("%s.partial.old", output->path.text);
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
    bool is_current = stat(".", &current) == 0 && current.st_dev == folder.st_dev &&
                      current.st_ino == folder.st_ino;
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

static bool is_dots(const char *name) { return strcmp(name, ".") == 0 || strcmp(name, "..") == 0; }

/* A folder that is absent holds nothing. */
static weir_status holds_anything(const char *path, bool *holds, weir_error *err) {
    *holds = false;
    DIR *folder = opendir(path);
    if (!folder) return errno == ENOENT ? WEIR_OK : weir_fail_errno(err, "cannot read %s", path);
    const struct dirent *entry = readdir(folder);
    while (entry && is_dots(entry->d_name)) entry = readdir(folder);
    *holds = entry != NULL;
    closedir(folder);
    return WEIR_OK;
}

/* `name` is relative to the work folder, and a folder's ends in a slash. */
static bool is_weirs(const weir_output *output, const char *name) {
    enum { FLAGS = FNM_EXTMATCH | FNM_PATHNAME };
    for (const char *const *pattern = output->kind->files; *pattern; pattern++)
        if (fnmatch(*pattern, name, FLAGS) == 0 ||
            fnmatch(weir_path_of("%s" WEIR_DRAFT_SUFFIX, *pattern).text, name, FLAGS) == 0)
            return true;
    return strcmp(basename(name), FLAG_FILE) == 0;
}

static weir_status move(const weir_path *from, const weir_path *to, weir_error *err) {
    if (rename(from->text, to->text) == 0) return WEIR_OK;
    return weir_fail_errno(err, "cannot rename %s to %s", from->text, to->text);
}

/* Should the result hold that name already, the file gains a tilde, as a backup would. */
static weir_status move_into_result(const weir_output *output, const char *name, weir_error *err) {
    weir_path from = inside(&output->work, name), to = inside(&output->path, name);
    WEIR_TRY(weir_folders_make(parent_of(&to), err));
    for (struct stat st; lstat(to.text, &st) == 0;) to = weir_path_of("%s~", to.text);
    return move(&from, &to, err);
}

/* `within` is "", or one of weir's folders, whose globs bound the depth. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static weir_status sweep_folder(const weir_output *output, const char *within, bool move_others,
                                weir_error *err) {
    weir_path path = inside(&output->work, within);
    DIR *folder = opendir(path.text);
    if (!folder)
        return errno == ENOENT ? WEIR_OK : weir_fail_errno(err, "cannot read %s", path.text);
    weir_status status = WEIR_OK;
    for (const struct dirent *entry; status == WEIR_OK && (entry = readdir(folder));) {
        struct stat st;
        const char *own = entry->d_name;
        if (is_dots(own) || fstatat(dirfd(folder), own, &st, AT_SYMLINK_NOFOLLOW) != 0) continue;
        weir_path name = weir_path_of("%s%s%s", within, own, S_ISDIR(st.st_mode) ? "/" : "");
        errno = 0;
        bool is_own = is_weirs(output, name.text);
        if (weir_errno_shows_no_memory()) { /* Globs take some. */
            status = weir_fail_memory(err);
        } else if (!is_own) {
            weir_path_trim(&name);
            if (move_others) status = move_into_result(output, name.text, err);
        } else if (S_ISDIR(st.st_mode)) {
            status = sweep_folder(output, name.text, move_others, err);
            unlinkat(dirfd(folder), own, AT_REMOVEDIR); /* Only if nothing is left in it. */
        } else if (unlinkat(dirfd(folder), own, 0) != 0 && errno != ENOENT) {
            status = weir_fail_errno(err, "cannot remove %s%s", path.text, own);
        }
    }
    closedir(folder);
    return status;
}

static weir_status sweep_work(const weir_output *output, bool move_others, weir_error *err) {
    return sweep_folder(output, "", move_others, err);
}

static weir_status settle(const weir_output *output, weir_error *err) {
    if (weir_path_exists(output->aside.text) && !weir_path_exists(output->path.text))
        return move(&output->aside, &output->path, err);
    weir_path flag = inside(&output->path, FLAG_FILE);
    if (!weir_path_exists(flag.text)) return WEIR_OK;
    WEIR_TRY(weir_file_sync(output->parent.text, err)); /* Before any of the old result goes. */
    if (weir_path_exists(output->aside.text)) WEIR_TRY(move(&output->aside, &output->work, err));
    WEIR_TRY(sweep_work(output, true, err));
    rmdir(output->work.text);
    if (unlink(flag.text) != 0) return weir_fail_errno(err, "cannot remove %s", flag.text);
    return weir_file_sync(output->path.text, err);
}

static weir_status make_work_folder(const weir_output *output, weir_error *err) {
    const char *work = output->work.text;
    struct stat st;
    if (mkdir(work, 0777) != 0 && errno != EEXIST)
        return weir_fail_errno(err, "cannot make the folder %s", work);
    if (lstat(work, &st) != 0 || !S_ISDIR(st.st_mode))
        return weir_fail(err, WEIR_ERR_EXISTS, "%s is in the way; move it, or choose another -o",
                         work);
    /* A folder that was made private, or shared with a group, stays so. */
    if (stat(output->path.text, &st) == 0 && chown(work, (uid_t)-1, st.st_gid) == 0)
        chmod(work, (st.st_mode & ALLPERMS) | S_IRWXU);
    return WEIR_OK;
}

weir_status weir_output_await_turn(weir_output *output, const weir_context *context,
                                   weir_error *err) {
    weir_path turn = weir_path_of("%s.turn", output->work.text);
    return weir_lease_await(&output->turn, turn.text, output->given.text, context, err);
}

/* Other programs write a manifest.json too, so the marker must also look like weir's. */
static weir_status check_replaceable(weir_output *output, weir_error *err) {
    const char *given = output->given.text, *marker = output->kind->marker;
    bool occupied = false;
    errno = 0;
    output->replaces = weir_json_looks_sealed(inside(&output->path, marker).text);
    if (output->replaces) return WEIR_OK;
    WEIR_TRY(weir_errno_check_reading(inside(&output->given, marker).text, err));
    WEIR_TRY(holds_anything(output->path.text, &occupied, err));
    if (!occupied) return WEIR_OK;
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
    WEIR_TRY(resolve(output, err));
    WEIR_TRY(check_movable(output, err));
    if (context) WEIR_TRY(weir_output_await_turn(output, context, err));
    WEIR_TRY(weir_lease_take(&output->lease, lease_path(output).text, given, role, err));
    WEIR_TRY(settle(output, err));
    WEIR_TRY(check_replaceable(output, err));
    WEIR_TRY(make_work_folder(output, err));
    output->owns_work = true;
    return WEIR_OK;
}

weir_status weir_output_open_in_turn(weir_output **output, const char *path,
                                     const weir_output_kind *kind, weir_lease_role role,
                                     const weir_context *context, weir_error *err) {
    weir_output *made = *output = malloc(sizeof *made);
    if (!made) return weir_fail_memory(err);
    *made = (weir_output){.kind = kind, .given = weir_path_of("%s", path)};
    weir_path_trim(&made->given);
    weir_status status = claim(made, role, context, err);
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
    weir_output found = {.given = weir_path_of("%s", path)}, *output = NULL;
    if (resolve(&found, &ignored) != WEIR_OK) return;
    if (weir_path_exists(inside(&found.path, FLAG_FILE).text) ||
        weir_path_exists(found.work.text) || weir_path_exists(lease_path(&found).text))
        weir_output_open(&output, path, kind, &ignored);
    weir_output_close(output, true);
}

void weir_output_pass_turn(weir_output *output) {
    if (output->owns_work) rmdir(output->work.text);
    output->owns_work = false;
    weir_lease_release(output->turn);
    output->turn = NULL;
}

bool weir_output_is_shared(const weir_output *output) {
    return weir_lease_is_shared(output->lease);
}

const char *weir_output_work_folder(const weir_output *output) { return output->work.text; }

bool weir_output_replaces(const weir_output *output) { return output->replaces; }

weir_status weir_output_check(const weir_output *output, weir_error *err) {
    if (weir_lease_is_held(output->lease)) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_EXISTS,
                     "another process took over %s while this one stood still for more than %d s",
                     output->given.text, WEIR_LEASE_SECONDS);
}

weir_status weir_output_clear(weir_output *output, weir_error *err) {
    WEIR_TRY(weir_output_check(output, err));
    return sweep_work(output, false, err);
}

static weir_status swap(const weir_output *output, weir_error *err) {
    const weir_path *work = &output->work, *path = &output->path;
    bool occupied = false;
    WEIR_TRY(holds_anything(path->text, &occupied, err));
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
    WEIR_TRY(weir_output_check(output, err));
    if (!output->replaces && weir_path_exists(inside(&output->path, output->kind->marker).text))
        return weir_fail(err, WEIR_ERR_EXISTS,
                         "%s was filled by another program; choose another -o", output->given.text);
    int fd = open(inside(&output->work, FLAG_FILE).text, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (fd < 0) return weir_fail_errno(err, "cannot write %s", output->work.text);
    close(fd);
    WEIR_TRY(weir_file_sync(output->work.text, err));
    WEIR_TRY(swap(output, err));
    output->owns_work = false;
    return settle(output, err);
}

void weir_output_close(weir_output *output, bool keep_work) {
    if (!output) return;
    weir_error ignored;
    if (output->owns_work && weir_lease_is_held(output->lease)) {
        if (!keep_work) sweep_work(output, false, &ignored);
        rmdir(output->work.text); /* Only if nothing is left in it. */
    }
    weir_lease_release(output->lease);
    weir_lease_release(output->turn);
    free(output);
}
