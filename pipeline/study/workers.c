#include "pipeline/study/workers.h"

#include <semaphore.h>
#include <string.h>
#include <time.h>

#include "base/context.h"
#include "pipeline/study/results.h"

typedef struct worker {
    weir_job job;
    weir_workers *all;
    weir_group group;
    weir_plan memory;
    weir_session_threads threads;
    weir_backend **backends; /* (group_size). They are NULL on a GPU, where all share the plan's. */
    weir_settings *settings; /* (group_size) */
    weir_session *session;

    bool busy;
    atomic_bool ended;
    weir_status status;
    weir_error error;
} worker;

struct weir_workers {
    const weir_sizing *sizing;
    const weir_study_folder *folder;
    const weir_plan *plan; /* The study's. */
    weir_context context;  /* It gives no notices, since workers are not on the caller's thread. */
    weir_pool *pool;
    sem_t endings;
    atomic_bool stopping;
    int count;
    worker workers[]; /* (count) */
};

static worker lay_out_worker(weir_workers *all, const weir_sizing *sizing, weir_plan *plan) {
    weir_arena *host = weir_plan_host(plan);
    worker self = {.all = all};
    self.group.trainings = weir_arena_take(host, sizing->group_size, sizeof(weir_training *));
    self.backends = weir_arena_take(host, sizing->group_size, sizeof(weir_backend *));
    self.settings = weir_arena_take(host, sizing->group_size, sizeof *self.settings);
    self.memory = weir_plan_within(plan, sizing->worker.arena_bytes);
    weir_plan_name(plan, "trials", "the largest's ring, weights and activations, for %d at once",
                   sizing->workers * sizing->group_size);
    for (weir_memory memory = 0; memory < WEIR_MEMORY_KINDS; memory++) {
        size_t bytes = sizing->worker.other_bytes[memory];
        if (sizing->fuses)
            weir_plan_estimate(plan, memory, bytes, "compute libraries", "with the driver");
        else
            weir_plan_allow(plan, memory, bytes, "compute libraries",
                            "with the trials' threads and files");
    }
    return self;
}

weir_workers *weir_workers_layout(const weir_sizing *sizing, weir_plan *plan) {
    weir_workers *all =
        weir_arena_take(weir_plan_host(plan), 1, sizeof *all + sizing->workers * sizeof(worker));
    if (all) *all = (weir_workers){sizing, .plan = plan, .count = sizing->workers};
    for (int i = 0; i < sizing->workers; i++) {
        worker made = lay_out_worker(all, sizing, plan);
        if (all) all->workers[i] = made;
    }
    return all;
}

static bool goes_on(void *all, const weir_progress *progress) {
    (void)progress;
    return !weir_workers_are_stopping(all);
}

static weir_status open_worker(worker *self, const weir_sizing *sizing, weir_error *err) {
    WEIR_TRY(weir_feed_pool_open(&self->threads.feeder, err));
    if (sizing->fuses) return WEIR_OK;
    for (int i = 0; i < sizing->group_size; i++)
        WEIR_TRY(weir_sizing_open_backend(sizing, &self->backends[i], err));
    self->memory.backend = self->backends[0];
    return sizing->group_size > 1 ? weir_pool_open(&self->threads.nets, sizing->group_size, err)
                                  : WEIR_OK;
}

weir_status weir_workers_open(weir_workers *all, const weir_study_folder *folder, weir_error *err) {
    all->folder = folder;
    all->context = (weir_context){.precision = all->sizing->context->precision,
                                  .threads = all->sizing->threads,
                                  .progress = goes_on,
                                  .user = all};
    sem_init(&all->endings, 0, 0);
    for (int i = 0; i < all->count; i++) WEIR_TRY(open_worker(&all->workers[i], all->sizing, err));
    return weir_pool_open(&all->pool, all->count + 1, err); /* The pool counts the caller. */
}

void weir_workers_close(weir_workers *all) {
    if (!all) return;
    weir_pool_close(all->pool);
    for (worker *self = all->workers; self < all->workers + all->count; self++) {
        weir_pool_close(self->threads.feeder);
        weir_pool_close(self->threads.nets);
        for (int i = 0; i < all->sizing->group_size; i++) weir_backend_close(self->backends[i]);
    }
}

static weir_path checkpoint_of(const weir_workers *all, const weir_training *training) {
    return weir_study_checkpoint_path(all->folder->path.text, training->trial, training->number);
}

static weir_path history_of(const weir_workers *all, const weir_training *training) {
    return weir_study_history_path(all->folder->path.text, training->trial, training->number);
}

/* A checkpoint that is damaged costs only the time to train that far again. */
weir_status weir_workers_prepare(const weir_workers *all, weir_training *training,
                                 weir_error *err) {
    WEIR_TRY(weir_sizing_apply(all->sizing, training, err));
    weir_path path = checkpoint_of(all, training);
    if (!weir_path_exists(path.text)) return WEIR_OK;
    weir_checkpoint checkpoint;
    weir_status status = weir_checkpoint_open(&checkpoint, path.text, err);
    if (status == WEIR_OK) {
        training->done = weir_tracker_is_done(&checkpoint.tracker, training->most_epochs);
        training->position = (weir_feed_position){checkpoint.tracker.epochs, checkpoint.rows};
        training->best = checkpoint.tracker.best;
        training->train_seconds = checkpoint.train_seconds;
        training->wait_seconds = checkpoint.wait_seconds;
    }
    weir_checkpoint_close(&checkpoint);
    if (status != WEIR_ERR_DAMAGED) return status;
    weir_notice(all->sizing->context, "%s is damaged, so that training starts again", path.text);
    return WEIR_OK;
}

static bool has_begun(const weir_training *training) {
    return training->position.epoch != 0 || training->position.rows != 0;
}

static weir_status restore(worker *self, int model, weir_error *err) {
    const weir_training *training = self->group.trainings[model];
    if (!has_begun(training)) return WEIR_OK;
    weir_checkpoint checkpoint;
    weir_status status =
        weir_checkpoint_open(&checkpoint, checkpoint_of(self->all, training).text, err);
    if (status == WEIR_OK) status = weir_session_restore(self->session, model, &checkpoint, err);
    weir_checkpoint_close(&checkpoint);
    return status;
}

static weir_status open_session(worker *self, const weir_context *context, weir_error *err) {
    const weir_sizing *sizing = self->all->sizing;
    const weir_group *group = &self->group;
    weir_session_model models[WEIR_BLOCK_TRIALS];
    for (int i = 0; i < group->count; i++) {
        const weir_training *training = group->trainings[i];
        WEIR_TRY(weir_trial_settings(sizing->space, training->trial, training->number,
                                     &self->settings[i], err));
        models[i] = (weir_session_model){&self->settings[i], training->economy,
                                         sizing->fuses ? self->memory.backend : self->backends[i],
                                         has_begun(training)};
    }
    WEIR_TRY(
        weir_session_create(&self->session, sizing->budget.data, NULL, models, group->count, err));
    weir_session_layout(self->session, &self->memory, &self->memory);
    WEIR_TRY(weir_session_open(self->session, self->all->plan, context, err));
    for (int i = 0; i < group->count; i++) WEIR_TRY(restore(self, i, err));
    return WEIR_OK;
}

static weir_status reset(weir_backend *backend, weir_status status, weir_error *err) {
    weir_error later;
    weir_status own = backend->ops->reset(backend, status == WEIR_OK ? err : &later);
    return status == WEIR_OK ? own : status;
}

/* Leaves the worker's memory zeroed, as the next session expects it. The first failure stands. */
static weir_status close_session(worker *self, weir_status status, weir_error *err) {
    weir_session_close(self->session);
    self->session = NULL;
    if (self->all->sizing->fuses) status = reset(self->memory.backend, status, err);
    for (int i = 0; i < self->group.count; i++) {
        if (self->backends[i]) status = reset(self->backends[i], status, err);
        weir_settings_free(&self->settings[i]);
    }
    weir_arena *host = weir_plan_host(&self->memory);
    memset(host->base, 0, host->used_bytes);
    for (weir_memory memory = 0; memory < WEIR_MEMORY_KINDS; memory++)
        self->memory.arenas[memory].used_bytes = self->memory.named_bytes[memory] = 0;
    return status;
}

/* Without --epochs this is a guess that only ever rises: a training takes a few times its patience.
 */
static float share_done(const weir_session_state *state) {
    const weir_settings *settings = state->model.settings;
    weir_feed_position at = state->position;
    double epochs = at.epoch + (double)at.rows / (double)state->feed->train_rows;
    return (float)(epochs / (weir_settings_run_to_convergence(settings)
                                 ? epochs + 2.0 * settings->convergence_patience
                                 : settings->options.epochs));
}

static weir_status on_progress(void *user, bool epoch_ended, weir_error *err) {
    (void)epoch_ended;
    const worker *self = user;
    for (int i = 0; i < self->group.count; i++) {
        weir_session_state state = weir_session_state_of(self->session, i);
        weir_training *training = self->group.trainings[i];
        if (!training->done) training->share_done = share_done(&state);
    }
    return self->all->stopping ? weir_fail(err, WEIR_STOPPED, WEIR_STUDY_STOPPED) : WEIR_OK;
}

static weir_path checkpoint_path(void *user, int model) {
    const worker *self = user;
    return checkpoint_of(self->all, self->group.trainings[model]);
}

/* A checkpoint is needed for the next rung or for best/, and so not by a trial that has lost. */
static bool on_leave(void *user, int model) {
    const worker *self = user;
    const weir_space *space = self->all->sizing->space;
    weir_session_state state = weir_session_state_of(self->session, model);
    weir_training *training = self->group.trainings[model];
    training->done = state.done;
    training->diverged = state.diverged;
    training->position = state.position;
    training->best = state.tracker->best;
    training->train_seconds = state.train_seconds;
    training->wait_seconds = state.wait_seconds;
    bool has_lost = training->done && weir_space_trainings(space) == 1 &&
                    weir_trainings_cost(training, 1, space->base.metric) > self->group.leading_cost;
    return !has_lost;
}

static weir_status train(worker *self, weir_error *err) {
    const weir_workers *all = self->all;
    WEIR_TRY(open_session(self, &all->context, err));
    for (int i = 0; i < self->group.count; i++) {
        weir_path history = history_of(all, self->group.trainings[i]);
        WEIR_TRY(weir_session_log(self->session, i, history.text, history.text, err));
    }
    weir_session_hooks hooks = {.user = self,
                                .on_progress = on_progress,
                                .checkpoint_path = checkpoint_path,
                                .checkpoint_seconds =
                                    fmax(60 * all->sizing->space->base.checkpoint_minutes, 0.1),
                                .until_epoch = self->group.until_epoch,
                                .on_leave = on_leave};
    return weir_session_train(self->session, self->threads, &hooks, err);
}

static void run_job(weir_job *job, int thread) {
    (void)thread;
    worker *self = (worker *)job;
    self->status = close_session(self, train(self, &self->error), &self->error);
    self->ended = true;
    sem_post(&self->all->endings);
}

weir_group *weir_workers_idle(weir_workers *all) {
    for (int i = 0; i < all->count; i++)
        if (!all->workers[i].busy) return &all->workers[i].group;
    return NULL;
}

void weir_workers_start(weir_workers *all, weir_group *group) {
    worker *self = (worker *)((char *)group - offsetof(worker, group));
    self->job.run = run_job;
    self->busy = true;
    self->ended = false;
    weir_pool_submit(all->pool, &self->job);
}

weir_status weir_workers_collect(weir_workers *all, weir_group **group, weir_error *err) {
    enum { NANOSECONDS = 1000000000 };
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += NANOSECONDS / 10;
    until.tv_sec += until.tv_nsec / NANOSECONDS;
    until.tv_nsec %= NANOSECONDS;
    *group = NULL;
    if (sem_timedwait(&all->endings, &until) != 0) return WEIR_OK;
    worker *self = all->workers;
    while (!self->busy || !self->ended) self++;
    weir_pool_join(all->pool, &self->job);
    self->busy = false;
    *group = &self->group;
    if (self->status != WEIR_OK) *err = self->error;
    return self->status;
}

bool weir_workers_are_busy(const weir_workers *all) {
    for (int i = 0; i < all->count; i++)
        if (all->workers[i].busy) return true;
    return false;
}

void weir_workers_stop(weir_workers *all) { all->stopping = true; }

bool weir_workers_are_stopping(const weir_workers *all) { return all->stopping; }

static weir_status save_run(worker *self, weir_result_saving saving, weir_error *err) {
    WEIR_TRY(open_session(self, saving.context, err));
    if (saving.folder)
        WEIR_TRY(weir_session_log(self->session, 0,
                                  weir_path_of("%s/" WEIR_HISTORY_FILE, saving.folder).text,
                                  history_of(self->all, self->group.trainings[0]).text, err));
    json_t *result = weir_result_begin(self->session, self->all->plan);
    weir_status status = weir_result_save(self->session, saving, &result, err);
    json_decref(result);
    return status;
}

weir_status weir_workers_save_run(weir_workers *all, weir_training *training,
                                  weir_result_saving saving, weir_error *err) {
    worker *self = all->workers;
    self->group.trainings[0] = training;
    self->group.count = 1;
    saving.feeder = self->threads.feeder;
    return close_session(self, save_run(self, saving, err), err);
}
