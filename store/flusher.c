#include "store/flusher.h"

#include <errno.h>
#include <unistd.h>

enum { AT_A_TIME_BYTES = 8 << 20 };

static void flush(weir_job *job, int worker) {
    (void)worker;
    weir_flusher *self = (weir_flusher *)job;
    if (fdatasync(self->fd) != 0) self->failure = errno;
}

weir_status weir_flusher_advance(weir_flusher *flusher, int fd, uint64_t size_bytes,
                                 weir_error *err) {
    if (size_bytes < flusher->flushed_bytes + AT_A_TIME_BYTES) return WEIR_OK;
    if (!flusher->pool) WEIR_TRY(weir_pool_open(&flusher->pool, 2, err));
    weir_pool_join(flusher->pool, &flusher->job);
    flusher->job.run = flush;
    flusher->fd = fd;
    flusher->flushed_bytes = size_bytes;
    weir_pool_submit(flusher->pool, &flusher->job);
    return WEIR_OK;
}

int weir_flusher_close(weir_flusher *flusher) {
    if (flusher->pool) weir_pool_join(flusher->pool, &flusher->job);
    weir_pool_close(flusher->pool);
    flusher->pool = NULL;
    return flusher->failure;
}
