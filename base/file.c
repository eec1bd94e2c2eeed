#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/context.h"
#include "base/detour.h"
#include "base/fork.h"
#include "base/text.h"

weir_path weir_path_of(const char *format, ...) {
    weir_path path;
    va_list args;
    va_start(args, format);
    vsnprintf(path.text, sizeof path.text, format, args);
    va_end(args);
    return path;
}

void weir_path_trim(weir_path *path) {
    for (size_t end = strlen(path->text); end > 1 && path->text[end - 1] == '/'; end--)
        path->text[end - 1] = '\0';
}

weir_path weir_path_parent(const char *path) {
    const char *slash = strrchr(path, '/');
    if (!slash) return weir_path_of(".");
    return weir_path_of("%.*s", (int)WEIR_MAX(slash - path, 1), path);
}

bool weir_path_exists(const char *path) { return access(path, F_OK) == 0; }

bool weir_path_is_folder(const char *path) {
    struct stat st;
    return stat(path, &st) == 0 && S_ISDIR(st.st_mode);
}

/* A folder on a detour is never made: that would revive a lease that has lapsed. */
weir_status weir_folders_make(weir_path path, weir_error *err) {
    for (char *end = path.text + weir_detour_end(path.text); *end;) {
        end += 1 + strcspn(end + 1, "/");
        char kept = *end;
        *end = '\0';
        if (!weir_path_exists(path.text) && mkdir(path.text, 0777) != 0 && errno != EEXIST)
            return weir_fail_errno(err, "cannot make the folder %s", path.text);
        *end = kept;
    }
    return WEIR_OK;
}

static weir_status read_open_file(FILE *file, const char *path, size_t limit_bytes, char **bytes,
                                  size_t *size_bytes, weir_error *err) {
    struct stat st;
    if (fstat(fileno(file), &st) != 0) return weir_fail_errno(err, "cannot read %s", path);
    if (!S_ISREG(st.st_mode)) return weir_fail(err, WEIR_ERR_INPUT, "%s is not a file", path);
    if ((size_t)st.st_size > limit_bytes)
        return weir_fail(err, WEIR_ERR_INPUT, "%s is too large: the limit is %s", path,
                         weir_size_text(limit_bytes).text);
    *bytes = calloc((size_t)st.st_size + 1, 1);
    if (!*bytes) return weir_fail_memory(err);
    size_t read_bytes = fread(*bytes, 1, (size_t)st.st_size, file);
    if (size_bytes) *size_bytes = read_bytes;
    return ferror(file) ? weir_fail_errno(err, "cannot read %s", path) : WEIR_OK;
}

weir_status weir_file_read(const char *path, size_t limit_bytes, char **bytes, size_t *size_bytes,
                           weir_error *err) {
    *bytes = NULL;
    FILE *file = weir_stream_open(path, "rbe");
    if (!file) return weir_fail_errno(err, "cannot open %s", path);
    weir_status status = read_open_file(file, path, limit_bytes, bytes, size_bytes, err);
    weir_stream_close(file);
    if (status != WEIR_OK) {
        free(*bytes);
        *bytes = NULL;
    }
    return status;
}

void weir_file_peek(const char *path, char *text, size_t size_bytes) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? 0 : read(fd, text, size_bytes - 1);
    text[WEIR_MAX(got, 0)] = '\0';
    if (fd >= 0) close(fd);
}

/* A disk that fills takes a part without a word, and gives its reason at the next call. */
weir_status weir_file_write_at(int fd, const char *path, const void *bytes, size_t size_bytes,
                               int64_t offset, weir_error *err) {
    for (size_t done = 0; done < size_bytes;) {
        ssize_t written =
            pwrite(fd, (const char *)bytes + done, size_bytes - done, offset + (off_t)done);
        if (written < 0) return weir_fail_errno(err, "cannot write %s", path);
        done += written;
    }
    return WEIR_OK;
}

weir_status weir_file_remove(const char *path, weir_error *err) {
    if (unlink(path) == 0 || errno == ENOENT) return WEIR_OK;
    return weir_fail_errno(err, "cannot remove %s", path);
}

weir_status weir_file_rename(const char *from, const char *to, weir_error *err) {
    if (rename(from, to) == 0) return WEIR_OK;
    return weir_fail_errno(err, "cannot rename %s to %s", from, to);
}

weir_status weir_file_copy(int folder_fd, const char *from, const char *to,
                           const weir_context *context, weir_progress *progress, weir_error *err) {
    enum { PIECE_BYTES = 16 << 20 };
    int fd = openat(folder_fd, from, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return weir_fail_errno(err, "cannot copy %s to %s", from, to);
    weir_draft draft;
    weir_status status = weir_draft_open(&draft, to, err);
    while (status == WEIR_OK) {
        ssize_t bytes = sendfile(fileno(draft.stream), fd, NULL, PIECE_BYTES);
        if (bytes < 0) status = weir_fail_errno(err, "cannot copy %s to %s", from, to);
        if (bytes <= 0) break;
        if (!progress) continue;
        progress->done += bytes;
        status = weir_progress_report(context, *progress, err);
    }
    close(fd);
    return weir_draft_close(&draft, status, err);
}

/* Some FUSE and network file systems have no fsync, above all for folders. */
static bool synced(int fd) { return fsync(fd) == 0 || errno == EINVAL || errno == ENOTSUP; }

weir_status weir_file_sync(const char *path, weir_error *err) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    weir_status status =
        fd >= 0 && synced(fd) ? WEIR_OK : weir_fail_errno(err, "cannot write %s to disk", path);
    if (fd >= 0) close(fd);
    return status;
}

weir_status weir_draft_open(weir_draft *draft, const char *path, weir_error *err) {
    draft->path = weir_path_of("%s", path);
    struct timespec now; /* Processes on two nodes may have the same number. */
    clock_gettime(CLOCK_REALTIME, &now);
    draft->draft_path = weir_path_of("%s.%d%09ld.draft", path, (int)getpid(), now.tv_nsec);
    draft->stream = weir_stream_open(draft->draft_path.text, "wbe");
    return draft->stream ? WEIR_OK : weir_fail_errno(err, "cannot write %s", path);
}

weir_status weir_draft_close(weir_draft *draft, weir_status status, weir_error *err) {
    if (!draft->stream) return status;
    const char *path = draft->path.text;
    if (status == WEIR_OK &&
        (fflush(draft->stream) != 0 || ferror(draft->stream) || !synced(fileno(draft->stream))))
        status = weir_fail_errno(err, "cannot write %s", path);
    if (weir_stream_close(draft->stream) != 0 && status == WEIR_OK)
        status = weir_fail_errno(err, "cannot write %s", path);
    draft->stream = NULL;
    if (status == WEIR_OK && rename(draft->draft_path.text, path) != 0)
        status = weir_fail_errno(err, "cannot write %s", path);
    if (status == WEIR_OK) return weir_file_sync(weir_path_parent(path).text, err);
    unlink(draft->draft_path.text);
    return status;
}

weir_status weir_scratch_open(const char *folder, FILE **file, weir_error *err) {
    weir_path path = weir_path_of("%s/" WEIR_SCRATCH_PREFIX "XXXXXX", folder);
    int fd = mkostemp(path.text, O_CLOEXEC);
    *file = fd >= 0 && unlink(path.text) == 0 ? weir_stream_adopt(fd, "w+") : NULL;
    if (*file) return WEIR_OK;
    weir_status status = weir_fail_errno(err, "cannot make a file in %s", folder);
    if (fd >= 0) close(fd);
    return status;
}

weir_status weir_file_link(const char *from, const char *to, weir_error *err) {
    return link(from, to) == 0 ? WEIR_OK : weir_file_copy(AT_FDCWD, from, to, NULL, NULL, err);
}
