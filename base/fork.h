/* Surviving a fork by another thread of the calling program. The child has only that one thread, so
 * it must inherit no lock that a thread of weir's holds. It also shares the parent's open files,
 * and its exit would write out, or seek back over, whatever their streams had buffered. */
#ifndef WEIR_BASE_FORK_H
#define WEIR_BASE_FORK_H

#include <pthread.h>
#include <stdio.h>

/* A fork waits while any thread is between these two. Put them round calls of a library that has
 * locks for the whole process. They do not nest, and nothing between them may call the caller. */
void weir_fork_defer(void);
void weir_fork_allow(void);

/* The same, with a mutex that a child could reach. */
void weir_fork_lock(pthread_mutex_t *mutex);
void weir_fork_unlock(pthread_mutex_t *mutex);

/* fopen, fdopen and fclose for a stream that leads nowhere in a child. */
FILE *weir_stream_open(const char *path, const char *mode);
FILE *weir_stream_adopt(int fd, const char *mode);
int weir_stream_close(FILE *stream);
/* Flushes it, and lets children have it from now on: for a stream that is now read only by pread,
 * or that a library is about to close. */
int weir_stream_share(FILE *stream);

#endif
