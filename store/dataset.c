/* Opening a dataset, finding a chunk's shard, and lending out a bounded set of descriptors. */
#include "store/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fork.h"
#include "store/view.h"

weir_path weir_dataset_shard_path(const weir_dataset *dataset, const weir_shard_record *shard) {
    if (dataset->is_lone_shard) return dataset->path;
    return weir_path_of("%s/%s", dataset->path.text, shard->file);
}

/* "removed", "replaced", or NULL if the dataset's path still leads to one that lists the shard. */
static const char *fate_of(const weir_dataset *dataset, const weir_shard_record *shard) {
    if (dataset->is_lone_shard) return NULL;
    if (access(dataset->manifest_path.text, F_OK) != 0 && errno == ENOENT) return "removed";
    weir_manifest now = {0};
    weir_error unread;
    struct stat opened, current;
    bool is_same = fstat(dataset->folder_fd, &opened) == 0 &&
                   stat(weir_path_parent(dataset->manifest_path.text).text, &current) == 0 &&
                   weir_file_is_same(&opened, &current);
    int number = (int)(shard - dataset->manifest.shards);
    if (is_same && weir_manifest_load(&now, dataset->manifest_path.text, &unread) == WEIR_OK)
        is_same = number < now.shard_count && now.shards[number].checksum == shard->checksum;
    weir_manifest_free(&now);
    return is_same ? NULL : "replaced";
}

bool weir_dataset_blame(const weir_dataset *dataset, const weir_shard_record *shard,
                        weir_error *err, const char *cause, ...) {
    const char *fate = fate_of(dataset, shard);
    if (fate) {
        weir_error_set(err, WEIR_ERR_INPUT,
                       "%s was %s while it was being read; start again once it is in place, and "
                       "ingest new data under another name while a dataset is in use",
                       dataset->path.text, fate);
        return false;
    }
    char text[256];
    va_list args;
    va_start(args, cause);
    vsnprintf(text, sizeof text, cause, args);
    va_end(args);
    weir_error_set(err, WEIR_ERR_DAMAGED,
                   "%s is damaged: %s; restore it from a copy, or ingest the data again with "
                   "--overwrite",
                   weir_dataset_shard_path(dataset, shard).text, text);
    return true;
}

/* NFS gives ESTALE for an open file that another machine has deleted. */
weir_status weir_dataset_fail_errno(const weir_dataset *dataset, const weir_shard_record *shard,
                                    const char *action, weir_error *err) {
    if (errno == ENOENT || errno == ESTALE)
        return weir_fail_shard(dataset, shard, err, "the file is missing");
    return weir_fail_errno(err, "cannot %s %s", action,
                           weir_dataset_shard_path(dataset, shard).text);
}

static weir_status check_shard_file(const weir_dataset *dataset, const weir_shard_record *shard,
                                    weir_error *err) {
    struct stat st;
    if (fstatat(dataset->folder_fd, shard->file, &st, 0) != 0)
        return weir_dataset_fail_errno(dataset, shard, "open", err);
    if (S_ISREG(st.st_mode) && st.st_size == shard->bytes) return WEIR_OK;
    return weir_fail_shard(dataset, shard, err,
                           "it has %" PRId64 " bytes instead of %" PRId64
                           ", so it was truncated, swapped or rewritten",
                           (int64_t)st.st_size, shard->bytes);
}

/* Readers set memory aside for a chunk, so a tiny file must not be able to claim a huge one. */
static weir_status check_claim(const weir_dataset *dataset, const weir_shard_record *shard,
                               weir_error *err) {
    enum { BEST_RATIO = 32768 }; /* Of zstd: four bytes for a block of 128 KiB. */
    const weir_manifest *manifest = &dataset->manifest;
    weir_row_bytes row = weir_row_bytes_of(&manifest->schema, shard->name_bytes);
    size_t chunk_bytes = 0;
    for (int array = 0; array < WEIR_ARRAY_KEYS; array++)
        chunk_bytes += row.of[array] * manifest->chunk_rows;
    size_t chunks = weir_divide_up(shard->rows, manifest->chunk_rows);
    if (weir_size_multiply(chunk_bytes, chunks) / BEST_RATIO <= (size_t)shard->bytes)
        return WEIR_OK;
    return weir_fail_shard(dataset, shard, err, "it is too small for the chunks that it claims");
}

static weir_status load_manifest(weir_dataset *dataset, weir_error *err) {
    const char *path = dataset->path.text;
    if (dataset->is_lone_shard) return weir_manifest_load_from_shard(&dataset->manifest, path, err);
    weir_path file = weir_path_of("%s/" WEIR_MANIFEST_FILE, path);
    if (access(file.text, F_OK) != 0 && errno == ENOENT)
        return weir_fail(
            err, WEIR_ERR_INPUT,
            "%s is not a dataset: it has no " WEIR_MANIFEST_FILE "; `weir ingest` makes one", path);
    weir_path here = {""};
    if (*path != '/' && !getcwd(here.text, sizeof here.text))
        return weir_fail_errno(err, "cannot open %s", path);
    dataset->manifest_path = weir_path_of("%s/%s", here.text, file.text);
    return weir_manifest_load(&dataset->manifest, file.text, err);
}

/* An open file outlives its name, so a reader carries on if the dataset is replaced or removed. */
static weir_status hold_shards(weir_dataset *dataset, weir_error *err) {
    for (int i = 0; i < WEIR_MIN(dataset->manifest.shard_count, WEIR_OPEN_SHARDS); i++) {
        int fd = -1;
        WEIR_TRY(weir_dataset_borrow_shard(dataset, &dataset->manifest.shards[i], &fd, err));
        weir_dataset_return_shard(dataset, &dataset->manifest.shards[i], fd);
    }
    return WEIR_OK;
}

static weir_status load(weir_dataset *dataset, weir_error *err) {
    WEIR_TRY(load_manifest(dataset, err));
    weir_path copy = dataset->path;
    const char *folder = dataset->is_lone_shard ? dirname(copy.text) : copy.text;
    dataset->folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dataset->folder_fd < 0) return weir_fail_errno(err, "cannot open %s", folder);
    const weir_manifest *manifest = &dataset->manifest;
    for (int i = 0; i < manifest->shard_count; i++) {
        WEIR_TRY(check_shard_file(dataset, &manifest->shards[i], err));
        WEIR_TRY(check_claim(dataset, &manifest->shards[i], err));
    }
    dataset->info = (weir_dataset_info){.path = dataset->path.text,
                                        .schema = manifest->schema,
                                        .rows = manifest->rows,
                                        .chunks = manifest->chunks,
                                        .chunk_rows = manifest->chunk_rows,
                                        .class_rows = manifest->statistics.class_rows,
                                        .digest = manifest->digest};
    return hold_shards(dataset, err);
}

weir_status weir_dataset_open(weir_dataset **dataset, const char *path, weir_error *err) {
    weir_dataset *made = *dataset = malloc(sizeof *made);
    if (!made) return weir_fail_memory(err);
    *made = (weir_dataset){.path = weir_path_of("%s", path),
                           .is_lone_shard = !weir_path_is_folder(path),
                           .folder_fd = -1,
                           .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!made->is_lone_shard) weir_path_trim(&made->path);
    weir_status status = load(made, err);
    if (status != WEIR_OK) {
        weir_dataset_close(made);
        *dataset = NULL;
    }
    return status;
}

void weir_dataset_close(weir_dataset *dataset) {
    if (!dataset) return;
    if (dataset->view) {
        weir_view_close(dataset->view);
        return;
    }
    for (int i = 0; i < WEIR_OPEN_SHARDS; i++)
        if (dataset->open_shards[i].shard) close(dataset->open_shards[i].fd);
    if (dataset->folder_fd >= 0) close(dataset->folder_fd);
    weir_manifest_free(&dataset->manifest);
    free(dataset);
}

const weir_dataset_info *weir_dataset_info_of(const weir_dataset *dataset) {
    return &dataset->info;
}

const weir_manifest *weir_dataset_manifest_of(const weir_dataset *dataset) {
    return &dataset->manifest;
}

const weir_shard_record *weir_dataset_shard_of(const weir_dataset *dataset, int64_t chunk) {
    assert(chunk >= 0 && chunk < dataset->info.chunks);
    const weir_shard_record *shard = dataset->manifest.shards;
    for (int count = dataset->manifest.shard_count; count > 1; count -= count / 2)
        if (shard[count / 2].first_chunk <= chunk) shard += count / 2;
    return shard;
}

weir_chunk_extent weir_dataset_chunk_extent(const weir_dataset *dataset, int64_t chunk) {
    if (dataset->view) return weir_view_extent(dataset->view, chunk);
    const weir_shard_record *shard = weir_dataset_shard_of(dataset, chunk);
    int64_t chunk_rows = dataset->info.chunk_rows, row = (chunk - shard->first_chunk) * chunk_rows;
    return (weir_chunk_extent){shard->first_row + row,
                               (int)WEIR_MIN(shard->rows - row, chunk_rows)};
}

static weir_open_shard *slot_of(weir_dataset *dataset, const weir_shard_record *shard) {
    return &dataset->open_shards[(shard - dataset->manifest.shards) % WEIR_OPEN_SHARDS];
}

weir_status weir_dataset_borrow_shard(weir_dataset *dataset, const weir_shard_record *shard,
                                      int *fd, weir_error *err) {
    weir_open_shard *slot = slot_of(dataset, shard);
    weir_fork_lock(&dataset->lock);
    bool is_open = slot->shard == shard;
    slot->users += is_open;
    *fd = slot->fd;
    weir_fork_unlock(&dataset->lock);
    if (is_open) return WEIR_OK;

    *fd = openat(dataset->folder_fd, shard->file, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return *fd >= 0 ? WEIR_OK : weir_dataset_fail_errno(dataset, shard, "open", err);
}

/* A descriptor that was opened for the occasion takes over its slot, unless that is in use. */
void weir_dataset_return_shard(weir_dataset *dataset, const weir_shard_record *shard, int fd) {
    weir_open_shard *slot = slot_of(dataset, shard);
    int spare = -1;
    weir_fork_lock(&dataset->lock);
    if (slot->shard && slot->fd == fd) {
        slot->users--;
    } else if (slot->users > 0) {
        spare = fd;
    } else {
        if (slot->shard) spare = slot->fd;
        *slot = (weir_open_shard){.shard = shard, .fd = fd};
    }
    weir_fork_unlock(&dataset->lock);
    if (spare >= 0) close(spare);
}
