#include "base/fork.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdatomic.h>
#include <stdint.h>
#include <unistd.h>

/* A fork takes it to write, and goes first, or busy threads could keep it waiting for ever. */
static pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

enum { MOST_DESCRIPTORS = 1 << 20 };                    /* Linux's own ceiling, by default. */
static _Atomic uint64_t streams[MOST_DESCRIPTORS / 64]; /* A bit for each descriptor. */

void weir_fork_defer(void) { pthread_rwlock_rdlock(&gate); }
void weir_fork_allow(void) { pthread_rwlock_unlock(&gate); }

void weir_fork_lock(pthread_mutex_t *mutex) {
    weir_fork_defer();
    pthread_mutex_lock(mutex);
}

void weir_fork_unlock(pthread_mutex_t *mutex) {
    pthread_mutex_unlock(mutex);
    weir_fork_allow();
}

static uint64_t bit_of(int fd) { return UINT64_C(1) << fd % 64; }

static FILE *remember(FILE *stream) {
    int fd = stream ? fileno(stream) : -1;
    if (fd >= 0 && fd < MOST_DESCRIPTORS) streams[fd / 64] |= bit_of(fd);
    return stream;
}

FILE *weir_stream_open(const char *path, const char *mode) { return remember(fopen(path, mode)); }
FILE *weir_stream_adopt(int fd, const char *mode) { return remember(fdopen(fd, mode)); }

int weir_stream_share(FILE *stream) {
    int fd = fileno(stream), flushed = fflush(stream);
    if (fd >= 0 && fd < MOST_DESCRIPTORS) streams[fd / 64] &= ~bit_of(fd);
    return flushed;
}

/* It is forgotten before its number can be used again. */
int weir_stream_close(FILE *stream) {
    int flushed = weir_stream_share(stream), cause = errno;
    int closed = fclose(stream);
    if (flushed == 0) return closed;
    errno = cause;
    return flushed;
}

static void before_fork(void) { pthread_rwlock_wrlock(&gate); }

/* The lock is made anew, since it knows its holder by a thread's number, which has changed. */
static void in_child(void) {
    gate = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    for (int word = 0; word < MOST_DESCRIPTORS / 64; word++) {
        if (!streams[word]) continue;
        int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
        for (int fd = 64 * word; fd < 64 * (word + 1); fd++)
            if (streams[word] & bit_of(fd)) dup3(nowhere, fd, O_CLOEXEC);
        close(nowhere);
        streams[word] = 0;
    }
}

__attribute__((constructor)) static void prepare_for_forks(void) {
    pthread_atfork(before_fork, weir_fork_allow, in_child);
    json_object_seed(0); /* Its first use would do this, while all other threads wait. */
}
