#include "base/spill.h"

#include <assert.h>
#include <errno.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file.h"
#include "base/fork.h"

static bool is_on_disk(const char *folder) {
    struct statfs system;
    return statfs(folder, &system) == 0 && system.f_type != TMPFS_MAGIC &&
           system.f_type != RAMFS_MAGIC;
}

static const char *choose_folder(void) {
    static const char *const folders[] = {"/tmp", "/var/tmp", "."};
    const char *asked = getenv("TMPDIR");
    if (asked && *asked) return asked;
    for (int i = 0; i < WEIR_COUNT(folders); i++)
        if (is_on_disk(folders[i]) && access(folders[i], W_OK | X_OK) == 0) return folders[i];
    return folders[0];
}

static weir_status refuse(const char *action, const char *folder, weir_error *err) {
    char room[128];
    return weir_fail(err, WEIR_ERR_IO,
                     "cannot %s a temporary file in %s: %s; set TMPDIR to a folder that has room",
                     action, folder, strerror_r(errno, room, sizeof room));
}

static weir_status make_file(weir_spill *spill, weir_error *err) {
    if (!spill->folder && !(spill->folder = strdup(choose_folder()))) return weir_fail_memory(err);
    if (weir_scratch_open(spill->folder, &spill->file, err) != WEIR_OK)
        return refuse("make", spill->folder, err);
    weir_stream_share(spill->file); /* It is only ever used by its descriptor, at given offsets. */
    return WEIR_OK;
}

void weir_spill_close(weir_spill *spill) {
    if (spill->file) weir_stream_close(spill->file);
    free(spill->folder);
    free(spill->buffer);
    *spill = (weir_spill){0};
}

static weir_status put(weir_spill *spill, int64_t offset, const char *bytes, size_t size_bytes,
                       weir_error *err) {
    if (size_bytes > 0 && !spill->file) WEIR_TRY(make_file(spill, err));
    for (size_t done = 0; done < size_bytes;) {
        ssize_t written =
            pwrite(fileno(spill->file), bytes + done, size_bytes - done, offset + (off_t)done);
        if (written < 0 && errno != EINTR) return refuse("write", spill->folder, err);
        done += (size_t)WEIR_MAX(written, 0);
    }
    return WEIR_OK;
}

static weir_status drain(weir_spill *spill, weir_error *err) {
    const size_t bytes = spill->buffered_bytes;
    spill->buffered_bytes = 0;
    return put(spill, spill->size_bytes - (int64_t)bytes, spill->buffer, bytes, err);
}

weir_status weir_spill_append(weir_spill *spill, const void *bytes, size_t size_bytes,
                              weir_error *err) {
    if (size_bytes > WEIR_SPILL_BUFFER_BYTES)
        return weir_spill_write_at(spill, spill->size_bytes, bytes, size_bytes, err);
    if (!spill->buffer && !(spill->buffer = malloc(WEIR_SPILL_BUFFER_BYTES)))
        return weir_fail_memory(err);
    if (spill->buffered_bytes + size_bytes > WEIR_SPILL_BUFFER_BYTES) WEIR_TRY(drain(spill, err));
    memcpy(spill->buffer + spill->buffered_bytes, bytes, size_bytes);
    spill->buffered_bytes += size_bytes;
    spill->size_bytes += (int64_t)size_bytes;
    return WEIR_OK;
}

weir_status weir_spill_flush(weir_spill *spill, weir_error *err) {
    weir_status status = drain(spill, err);
    free(spill->buffer);
    spill->buffer = NULL;
    return status;
}

weir_status weir_spill_write_at(weir_spill *spill, int64_t offset, const void *bytes,
                                size_t size_bytes, weir_error *err) {
    WEIR_TRY(drain(spill, err));
    if (size_bytes > 0)
        spill->size_bytes = WEIR_MAX(spill->size_bytes, offset + (int64_t)size_bytes);
    return put(spill, offset, bytes, size_bytes, err);
}

weir_status weir_spill_read_at(const weir_spill *spill, int64_t offset, void *bytes,
                               size_t size_bytes, weir_error *err) {
    assert(offset + (int64_t)(size_bytes + spill->buffered_bytes) <= spill->size_bytes);
    for (size_t done = 0; done < size_bytes;) {
        ssize_t got = pread(fileno(spill->file), (char *)bytes + done, size_bytes - done,
                            offset + (off_t)done);
        if (got == 0) errno = EIO;
        if (got <= 0 && errno != EINTR)
            return weir_fail_errno(err, "cannot read a temporary file in %s", spill->folder);
        done += (size_t)WEIR_MAX(got, 0);
    }
    return WEIR_OK;
}
