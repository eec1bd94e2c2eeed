/* The inside of an open dataset, for the files of the store that read one. */
#ifndef WEIR_STORE_READER_H
#define WEIR_STORE_READER_H

#include <pthread.h>

#include "base/file.h"
#include "store/dataset.h"
#include "store/manifest.h"

/* At most this many shards stay open, and one more for each decoder while it reads. */
enum { WEIR_OPEN_SHARDS = 64 };

typedef struct weir_open_shard {
    const weir_shard_record *shard; /* NULL if the slot is empty. */
    int fd, users;
} weir_open_shard;

struct weir_dataset {
    weir_dataset_info info; /* It borrows from the manifest. */
    weir_manifest manifest;
    weir_path path;
    weir_path manifest_path; /* Absolute, to see later whether the dataset is still there. */
    bool is_lone_shard;
    int folder_fd; /* Shards are opened through it, so the program may change its own folder. */
    pthread_mutex_t lock;
    weir_open_shard open_shards[WEIR_OPEN_SHARDS]; /* Shard n uses slot n % WEIR_OPEN_SHARDS. */
    struct weir_view *view; /* NULL, unless it only shows another dataset: see view.h. */
};

const weir_shard_record *weir_dataset_shard_of(const weir_dataset *dataset, int64_t chunk);
weir_path weir_dataset_shard_path(const weir_dataset *dataset, const weir_shard_record *shard);

/* Any thread may borrow a shard's descriptor, and must return it. */
weir_status weir_dataset_borrow_shard(weir_dataset *dataset, const weir_shard_record *shard,
                                      int *fd, weir_error *err);
void weir_dataset_return_shard(weir_dataset *dataset, const weir_shard_record *shard, int fd);

/* "PATH is damaged: CAUSE; the way out". If the whole dataset has instead been replaced or removed
 * since it was opened, the message says that, and the result is false. */
WEIR_PRINTF(4)
bool weir_dataset_blame(const weir_dataset *dataset, const weir_shard_record *shard,
                        weir_error *err, const char *cause, ...);
#define weir_fail_shard(...) (weir_dataset_blame(__VA_ARGS__) ? WEIR_ERR_DAMAGED : WEIR_ERR_INPUT)
/* For a call on the shard that set errno. `action` is "open" or "read". */
weir_status weir_dataset_fail_errno(const weir_dataset *dataset, const weir_shard_record *shard,
                                    const char *action, weir_error *err);

/* A decoder with room for one chunk, for reading outside a training's arena. */
typedef struct weir_chunk_buffer {
    weir_decoder *decoder;
    float *x, *y;
    char *names; /* (chunk_rows, name_bytes + 1), each ending in a NUL; NULL if rows have none. */
    weir_row_keys *keys;      /* (chunk_rows) */
    float scale;              /* Multiplies x. */
    weir_series_name *series; /* (chunk_rows), read with the keys; NULL if those have none. */
} weir_chunk_buffer;

void weir_chunk_buffer_layout(weir_chunk_buffer *buffer, weir_dataset *dataset, weir_arena *arena);
/* Decodes each array that the buffer has room for. */
weir_status weir_chunk_buffer_read(const weir_chunk_buffer *into, int64_t number, weir_error *err);

#endif
