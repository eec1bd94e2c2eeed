#include "base/pool.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct weir_pool {
    pthread_mutex_t lock;
    pthread_cond_t queued, finished;
    weir_job *first, *last;
    bool closing;
    int workers, numbered, started;
    pthread_t threads[];
};

/* Called with the lock held and a job in the queue. */
static void run_first(weir_pool *pool, int worker) {
    weir_job *job = pool->first;
    pool->first = job->next;
    pthread_mutex_unlock(&pool->lock);
    job->run(job, worker);
    pthread_mutex_lock(&pool->lock);
    job->pending = false;
    pthread_cond_signal(&pool->finished);
}

static void *work(void *argument) {
    weir_pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    int worker = ++pool->numbered;
    while (!pool->closing) {
        if (pool->first)
            run_first(pool, worker);
        else
            pthread_cond_wait(&pool->queued, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

weir_status weir_pool_open(weir_pool **pool, int workers, weir_error *err) {
    weir_pool *made = *pool = malloc(sizeof *made + (size_t)workers * sizeof(pthread_t));
    if (!made) return weir_fail_memory(err);
    *made = (weir_pool){.lock = PTHREAD_MUTEX_INITIALIZER,
                        .queued = PTHREAD_COND_INITIALIZER,
                        .finished = PTHREAD_COND_INITIALIZER,
                        .workers = workers};
    for (; made->started < workers - 1; made->started++)
        WEIR_TRY(weir_thread_start(&made->threads[made->started], work, made, err));
    return WEIR_OK;
}

void weir_pool_close(weir_pool *pool) {
    if (!pool) return;
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->queued);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < pool->started; i++) pthread_join(pool->threads[i], NULL);
    free(pool);
}

int weir_pool_workers(const weir_pool *pool) { return pool->workers; }

void weir_pool_submit(weir_pool *pool, weir_job *job) {
    pthread_mutex_lock(&pool->lock);
    job->next = NULL;
    job->pending = true;
    *(pool->first ? &pool->last->next : &pool->first) = job;
    pool->last = job;
    pthread_cond_signal(&pool->queued);
    pthread_mutex_unlock(&pool->lock);
}

void weir_pool_wait(weir_pool *pool, weir_job *job) {
    pthread_mutex_lock(&pool->lock);
    while (job->pending) {
        if (pool->first)
            run_first(pool, 0);
        else
            pthread_cond_wait(&pool->finished, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
}

void weir_pool_join(weir_pool *pool, weir_job *job) {
    pthread_mutex_lock(&pool->lock);
    while (job->pending) pthread_cond_wait(&pool->finished, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

weir_status weir_thread_start(pthread_t *thread, void *(*body)(void *), void *argument,
                              weir_error *err) {
    static const int faults[] = {SIGBUS, SIGSEGV, SIGFPE, SIGILL};
    sigset_t blocked, callers;
    sigfillset(&blocked);
    for (int i = 0; i < WEIR_COUNT(faults); i++) sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &callers);
    int failure = pthread_create(thread, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    if (failure == 0) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_MEMORY, "cannot start a thread: %s; try fewer --threads",
                     strerror(failure));
}

typedef struct sharer {
    weir_job job;
    atomic_int *next;
    int count;
    void (*each)(void *user, int item, int worker);
    void *user;
} sharer;

static void take_items(weir_job *job, int worker) {
    const sharer *self = (sharer *)job;
    for (int item = 0; (item = (*self->next)++) < self->count;)
        self->each(self->user, item, worker);
}

void weir_pool_share(weir_pool *pool, int count, void (*each)(void *user, int item, int worker),
                     void *user) {
    atomic_int next = 0;
    sharer sharers[WEIR_MOST_SHARING_WORKERS];
    const int workers = pool ? WEIR_MIN(weir_pool_workers(pool), WEIR_MOST_SHARING_WORKERS) : 1;
    const int helpers = WEIR_MIN(workers, count) - 1;
    for (int i = 0; i <= WEIR_MAX(helpers, 0); i++)
        sharers[i] = (sharer){{take_items}, &next, count, each, user};
    for (int i = 1; i <= helpers; i++) weir_pool_submit(pool, &sharers[i].job);
    take_items(&sharers->job, 0);
    for (int i = 1; i <= helpers; i++) weir_pool_wait(pool, &sharers[i].job);
}
