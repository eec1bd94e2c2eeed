/* Takes a file to the disk while it is still being written, on a thread of its own, so that the
 * fsync that commits it has little left to wait for. */
#ifndef WEIR_STORE_FLUSHER_H
#define WEIR_STORE_FLUSHER_H

#include "base/pool.h"

/* Zero it. A small file never starts the thread. */
typedef struct weir_flusher {
    weir_job job;
    weir_pool *pool;
    int fd;
    int failure; /* An errno. The system reports it once, so the last fsync would not. */
    uint64_t flushed_bytes;
} weir_flusher;

/* The file has grown to `size_bytes`. Waits if the disk has fallen behind. */
weir_status weir_flusher_advance(weir_flusher *flusher, int fd, uint64_t size_bytes,
                                 weir_error *err);
/* Before the file is closed. Returns the errno of a flush that failed, or 0. */
int weir_flusher_close(weir_flusher *flusher);

#endif
