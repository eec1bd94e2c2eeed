/* Worker threads that run jobs in the order submitted. A job belongs to its submitter, who keeps a
 * fixed number of them and waits for the oldest: that bounds the queue and orders the results.
 * One thread submits and waits, and works on the queue while it waits. */
#ifndef WEIR_BASE_POOL_H
#define WEIR_BASE_POOL_H

#include <pthread.h>

#include "base/error.h"

/* What a plan allows for a thread's stack, thread-local storage and malloc arena. */
enum { WEIR_THREAD_BYTES = 160 << 10 };

/* Embed it first in a struct that holds the job's input and result. */
typedef struct weir_job {
    void (*run)(struct weir_job *job, int worker); /* `worker` indexes per-worker scratch. */
    struct weir_job *next;
    bool pending;
} weir_job;

typedef struct weir_pool weir_pool;

/* The waiting thread is worker 0, so one worker means no threads at all. */
weir_status weir_pool_open(weir_pool **pool, int workers, weir_error *err);
/* Waits for running jobs and drops the queued ones. Close the pool before freeing its jobs. */
void weir_pool_close(weir_pool *pool);
int weir_pool_workers(const weir_pool *pool);

void weir_pool_submit(weir_pool *pool, weir_job *job);
/* Returns at once for a zeroed job or a finished one. */
void weir_pool_wait(weir_pool *pool, weir_job *job);
/* Likewise, but leaves all jobs to the other workers. */
void weir_pool_join(weir_pool *pool, weir_job *job);

enum { WEIR_MOST_SHARING_WORKERS = 16 };
/* Calls `each` for every item from 0 to `count`, on that many workers at most, and waits for them
 * all. With a NULL pool the caller does them itself, as worker 0. */
void weir_pool_share(weir_pool *pool, int count, void (*each)(void *user, int item, int worker),
                     void *user);

/* Starts a thread that leaves asynchronous signals to the program's own threads. */
weir_status weir_thread_start(pthread_t *thread, void *(*body)(void *), void *argument,
                              weir_error *err);

#endif
