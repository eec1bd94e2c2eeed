/* Paths, and files that appear whole or not at all. */
#ifndef WEIR_BASE_FILE_H
#define WEIR_BASE_FILE_H

#include <limits.h>
#include <sys/stat.h>

#include "base/error.h"

typedef struct weir_path {
    char text[PATH_MAX + 1]; /* One more than the system takes, so a cut path is refused by it. */
} weir_path;

WEIR_PRINTF(1) weir_path weir_path_of(const char *format, ...);
void weir_path_trim(weir_path *path); /* Of the slashes that a shell's completion leaves. */
weir_path weir_path_parent(const char *path);
bool weir_path_exists(const char *path);
bool weir_path_is_folder(const char *path);
weir_status weir_folders_make(weir_path path, weir_error *err); /* With any missing parents. */

/* The whole file with a NUL after it, for the caller to free. `size_bytes` may be NULL. */
weir_status weir_file_read(const char *path, size_t limit_bytes, char **bytes, size_t *size_bytes,
                           weir_error *err);
/* The start of a file such as those of /proc, with a NUL after it; empty if it cannot be read. */
void weir_file_peek(const char *path, char *text, size_t size_bytes);

weir_status weir_file_write_at(int fd, const char *path, const void *bytes, size_t size_bytes,
                               int64_t offset, weir_error *err);
weir_status weir_file_remove(const char *path, weir_error *err); /* If it is there. */
weir_status weir_file_rename(const char *from, const char *to, weir_error *err);

static inline bool weir_file_is_same(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* The copy appears whole or not at all. `from` is found as openat finds it. Unless `progress` is
 * NULL, it gains the bytes as they are copied, and is reported to `context`. */
weir_status weir_file_copy(int folder_fd, const char *from, const char *to,
                           const weir_context *context, weir_progress *progress, weir_error *err);

/* For a file that is never changed in place: a second name for it where the disk allows that, and
 * otherwise a copy. */
weir_status weir_file_link(const char *from, const char *to, weir_error *err);

/* Makes a file's bytes, or a folder's entries, survive a power cut. */
weir_status weir_file_sync(const char *path, weir_error *err);

#define WEIR_SCRATCH_PREFIX ".weir-scratch-" /* Of a file that is unlinked once it is open. */
#define WEIR_DRAFT_SUFFIX ".+([0-9]).draft"  /* As an extended glob. */

/* A file written under another name, then renamed into place. Write errors surface at the end. */
typedef struct weir_draft {
    FILE *stream;
    weir_path path, draft_path;
} weir_draft;

weir_status weir_draft_open(weir_draft *draft, const char *path, weir_error *err);
/* Publishes the draft if `status` is WEIR_OK and removes it otherwise; returns the outcome. */
weir_status weir_draft_close(weir_draft *draft, weir_status status, weir_error *err);

/* A nameless file in `folder`, for the caller to close. */
weir_status weir_scratch_open(const char *folder, FILE **file, weir_error *err);

#endif
