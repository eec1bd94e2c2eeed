/* Every change goes by the whole path and never by an open folder, which would outlast a lease. */
#include "base/output_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef enum entry_type { ENTRY_OTHER, ENTRY_FILE, ENTRY_DRAFT, ENTRY_FOLDER } entry_type;

typedef struct walk walk;
struct walk {
    /* `name` is relative to `folder`. */
    weir_status (*visit)(const walk *self, const char *name, entry_type type, weir_error *err);
    const weir_output_kind *kind;
    const char *folder, *keep_in;
    weir_output_contents *contents;
};

static bool matches(const weir_output_kind *kind, const char *name, const char *suffix) {
    for (const char *const *glob = kind->files; *glob; glob++)
        if (fnmatch(weir_path_of("%s%s", *glob, suffix).text, name, FNM_EXTMATCH | FNM_PATHNAME) ==
            0)
            return true;
    return false;
}

static weir_status classify(const weir_output_kind *kind, const char *name, entry_type *type,
                            weir_error *err) {
    errno = 0;
    if (matches(kind, name, "") || strcmp(basename(name), WEIR_FLAG_FILE) == 0)
        *type = *basename(name) ? ENTRY_FILE : ENTRY_FOLDER;
    else
        *type = matches(kind, name, WEIR_DRAFT_SUFFIX) ? ENTRY_DRAFT : ENTRY_OTHER;
    return weir_errno_shows_no_memory() ? weir_fail_memory(err) : WEIR_OK; /* Globs take some. */
}

weir_status weir_output_files_match(const weir_output_kind *kind, const char *name, bool *is_own,
                                    weir_error *err) {
    entry_type type = ENTRY_OTHER;
    WEIR_TRY(classify(kind, name, &type, err));
    *is_own = type != ENTRY_OTHER;
    return WEIR_OK;
}

/* `within` is "", or one of weir's folders. The kind's globs bound the depth of those. */
static weir_status visit_all(const walk *self, const char *within, weir_error *err) {
    weir_path path = weir_path_of("%s/%s", self->folder, within);
    weir_path_trim(&path);
    DIR *folder = opendir(path.text);
    if (!folder)
        return errno == ENOENT ? WEIR_OK : weir_fail_errno(err, "cannot read %s", path.text);
    weir_status status = WEIR_OK;
    for (const struct dirent *entry; status == WEIR_OK && (entry = readdir(folder));) {
        struct stat st;
        const char *own = entry->d_name;
        if (strcmp(own, ".") == 0 || strcmp(own, "..") == 0 ||
            fstatat(dirfd(folder), own, &st, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        weir_path name = weir_path_of("%s%s%s", within, own, S_ISDIR(st.st_mode) ? "/" : "");
        if (strcmp(name.text, WEIR_FLAG_FILE) == 0) continue;
        entry_type type = ENTRY_OTHER;
        status = classify(self->kind, name.text, &type, err);
        if (status == WEIR_OK) status = self->visit(self, name.text, type, err);
    }
    closedir(folder);
    return status;
}

static weir_path path_in(const char *folder, const char *name) {
    weir_path path = weir_path_of("%s/%s", folder, name);
    weir_path_trim(&path);
    return path;
}

static weir_status count(const walk *self, const char *name, entry_type type, weir_error *err) {
    (void)name, (void)err;
    self->contents->own += type != ENTRY_OTHER;
    self->contents->others += type == ENTRY_OTHER;
    return WEIR_OK;
}

weir_status weir_output_files_count(const weir_output_kind *kind, const char *folder,
                                    weir_output_contents *contents, weir_error *err) {
    *contents = (weir_output_contents){0};
    return visit_all(&(walk){count, kind, folder, .contents = contents}, "", err);
}

/* Should that name be taken, the file gains a tilde, as a backup would. */
static weir_status keep(const walk *self, const char *name, weir_error *err) {
    weir_path to = path_in(self->keep_in, name);
    WEIR_TRY(weir_folders_make(weir_path_parent(to.text), err));
    for (struct stat st; lstat(to.text, &st) == 0;) to = weir_path_of("%s~", to.text);
    return weir_file_rename(path_in(self->folder, name).text, to.text, err);
}

static weir_status remove_own(const walk *self, const char *name, entry_type type,
                              weir_error *err) {
    if (type == ENTRY_OTHER) return self->keep_in ? keep(self, name, err) : WEIR_OK;
    weir_path path = path_in(self->folder, name);
    if (type != ENTRY_FOLDER) return weir_file_remove(path.text, err);
    WEIR_TRY(visit_all(self, name, err));
    rmdir(path.text); /* Only if nothing is left in it. */
    return WEIR_OK;
}

weir_status weir_output_files_remove(const weir_output_kind *kind, const char *folder,
                                     const char *keep_in, weir_error *err) {
    return visit_all(&(walk){remove_own, kind, folder, keep_in}, "", err);
}

static weir_status remove_draft(const walk *self, const char *name, entry_type type,
                                weir_error *err) {
    if (type == ENTRY_FOLDER) return visit_all(self, name, err);
    return type == ENTRY_DRAFT ? weir_file_remove(path_in(self->folder, name).text, err) : WEIR_OK;
}

weir_status weir_output_files_remove_drafts(const weir_output_kind *kind, const char *folder,
                                            weir_error *err) {
    return visit_all(&(walk){remove_draft, kind, folder}, "", err);
}
