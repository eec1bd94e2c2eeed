#include "pipeline/fit/session.h"

#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "pipeline/fit/examples.h"
#include "pipeline/fit/forecast_result.h"
#include "pipeline/fit/learner.h"
#include "pipeline/run/run.h"

enum { MOST_INFERRED_ROWS = 256, INFERRED_FLOATS = 1 << 19 }; /* Limits on a prediction's batch. */

/* A net, and the job that runs a slot through it, so that several nets can run side by side. */
typedef struct net_job {
    weir_job job;
    weir_net net;
    weir_learner *learners; /* (net.config.models) */
    const weir_slot *slot;
    bool validating;
    weir_status status;
    weir_error error;
} net_job;

struct weir_session {
    const weir_run *run; /* NULL for a training. */
    weir_feed feed;      /* A session for a run has only its ring, which the caller fills. */
    weir_slot *claimed;  /* The slot that the caller is filling. */
    weir_distributed *distributed;
    net_job *nets;
    weir_learner *learners; /* NULL for a run. */
    int net_count, model_count;
    char machine[256];
    weir_session *first; /* With --head-first, the session that trains the heads. */
    bool resumes;

    weir_pool *net_pool;
    weir_feed_position position;
    int64_t validated_rows;
    double train_seconds, wait_seconds;
    double counted_until_seconds; /* When train_seconds was last advanced; 0 outside training. */
    double saved_seconds;
};

static const weir_ranks *ranks_of(const weir_session *self) {
    return self->distributed ? self->distributed->ranks : NULL;
}

static weir_status allocate(weir_session **session, int nets, weir_error *err) {
    weir_session *self = *session = calloc(1, sizeof *self);
    if (self) self->nets = calloc((size_t)nets, sizeof *self->nets);
    return self && self->nets ? WEIR_OK : weir_fail_memory(err);
}

/* The ring's slots are as large as the net that wants the smallest allows. */
static weir_status add_net(weir_session *self, weir_net_config config, weir_error *err) {
    weir_net *net = &self->nets[self->net_count++].net;
    WEIR_TRY(weir_net_init(net, config, err));
    weir_ring *ring = &self->feed.ring;
    if (self->net_count == 1 || net->slot_rows < ring->slot_rows) ring->slot_rows = net->slot_rows;
    return WEIR_OK;
}

static weir_status add_fused(weir_session *self, const weir_session_model *models, int count,
                             weir_error *err) {
    net_job *job = &self->nets[self->net_count];
    job->learners = &self->learners[self->model_count];
    for (int i = 0; i < count; i++)
        self->learners[self->model_count++] =
            (weir_learner){models[i].settings, &self->feed, &job->net, i, models[i].economy};
    const weir_train_options *options = &models->settings->options;
    self->feed.batch_rows = (int)WEIR_MIN(options->batch, self->feed.train_rows);
    weir_net_config config = {.model = weir_settings_trained(models->settings),
                              .backend = models->backend,
                              .models = count,
                              .batch_rows = self->feed.batch_rows,
                              .slice_rows = models->economy.slice_rows,
                              .pass_rows = self->feed.train_rows,
                              .loss = options->loss,
                              .optimizer = weir_settings_optimizer(models->settings),
                              .loss_constants = weir_settings_loss_constants(models->settings),
                              .averages = options->average > 0,
                              .is_weighted = self->feed.weight_column > 0,
                              .bags = self->feed.rule.split.bags,
                              .recomputation = models->economy.recomputation,
                              .frugal = models->economy.frugal,
                              .ranks = ranks_of(self)};
    WEIR_TRY(weir_batch_check(config.model, weir_net_batching(&config), config.pass_rows, err));
    return add_net(self, config, err);
}

static weir_status create(weir_session **session, weir_data *data, weir_distributed *distributed,
                          const weir_session_model *models, int count, weir_error *err) {
    if (models->settings->features_key)
        data = weir_data_features(data, models->settings->features_key);
    int nets = 1;
    for (int i = 1; i < count; i++) nets += models[i].backend != models[i - 1].backend;
    WEIR_TRY(allocate(session, nets, err));
    weir_session *self = *session;
    self->distributed = distributed;
    self->learners = calloc((size_t)count, sizeof *self->learners);
    if (!self->learners) return weir_fail_memory(err);
    WEIR_TRY(weir_feed_init(&self->feed, data, models->settings->feed, err));
    self->feed.ring.slot_count = models->economy.ring_slots;
    self->feed.part = weir_ranks_part(ranks_of(self));
    for (int first = 0, end = 1; first < count; first = end++) {
        while (end < count && models[end].backend == models[first].backend) end++;
        WEIR_TRY(add_fused(self, &models[first], end - first, err));
    }
    return WEIR_OK;
}

/* Every rank trains the heads by itself. */
weir_status weir_session_create(weir_session **session, weir_data *data,
                                weir_distributed *distributed, const weir_session_model *models,
                                int count, weir_error *err) {
    WEIR_TRY(create(session, data, distributed, models, count, err));
    (*session)->resumes = models->resumes;
    if (count < 1 || !models->settings->first) return WEIR_OK;
    weir_session_model *heads = calloc((size_t)count, sizeof *heads);
    if (!heads) return weir_fail_memory(err);
    for (int i = 0; i < count; i++)
        heads[i] = (weir_session_model){models[i].settings->first, {2}, models[i].backend};
    const weir_status status = create(&(*session)->first, data, NULL, heads, count, err);
    free(heads);
    return status;
}

/* Each fold scales its inputs in its own way, so the folds cannot be fused. */
weir_status weir_session_create_for_run(weir_session **session, const weir_run *run,
                                        weir_backend *backend, weir_error *err) {
    WEIR_TRY(allocate(session, weir_run_folds(run), err));
    weir_session *self = *session;
    self->run = run;
    self->feed.ring = (weir_ring){.slot_count = 1, .inputs = run->model.inputs};
    int fitting_rows = INFERRED_FLOATS / weir_graph_widest(&run->model.graph);
    int rows = WEIR_MAX(1, WEIR_MIN(MOST_INFERRED_ROWS, fitting_rows));
    for (; run; run = run->next)
        WEIR_TRY(add_net(self, (weir_net_config){&run->model, backend, 1, rows, rows}, err));
    return WEIR_OK;
}

static void close_alone(weir_session *self) {
    if (!self) return;
    weir_feed_close(&self->feed);
    for (int i = 0; i < self->net_count; i++) weir_net_free(&self->nets[i].net);
    for (int i = 0; i < self->model_count; i++) weir_history_close(&self->learners[i].history);
    free(self->nets);
    free(self->learners);
    free(self);
}

void weir_session_close(weir_session *self) {
    if (self) close_alone(self->first);
    close_alone(self);
}

static void lay_out(weir_session *self, weir_plan *feed_plan, weir_plan *models_plan) {
    if (self->run)
        weir_ring_layout(&self->feed.ring, feed_plan);
    else
        weir_feed_layout(&self->feed, feed_plan);
    for (int i = 0; i < self->net_count; i++) weir_net_layout(&self->nets[i].net, models_plan);
    if (self->run) return;
    for (int i = 0; i < self->model_count; i++)
        weir_learner_layout(&self->learners[i], models_plan);
}

void weir_session_layout(weir_session *self, weir_plan *feed_plan, weir_plan *models_plan) {
    lay_out(self, feed_plan, models_plan);
    if (self->first) lay_out(self->first, feed_plan, models_plan);
    if (self->run) return;
    weir_plan_allow(models_plan, WEIR_MEMORY_HOST,
                    weir_run_save_bytes(self->feed.data->schema, &self->learners->settings->model) +
                        weir_examples_bytes(self->feed.data),
                    "results", "the run's files");
    if (weir_data_forecasts(self->feed.data))
        weir_plan_allow(models_plan, WEIR_MEMORY_HOST, weir_forecast_result_bytes(&self->feed),
                        "results", "the run's files");
}

static void name_machine(weir_session *self, const weir_context *context) {
    const weir_backend *backend = self->nets->net.config.backend;
    if (weir_backend_uses_host_memory(backend))
        snprintf(self->machine, sizeof self->machine, "cpu (%s, --threads %d)",
                 backend->description, weir_host_threads(context));
    else
        snprintf(self->machine, sizeof self->machine, "cuda (%s, %s)", backend->description,
                 context->precision == WEIR_PRECISION_TF32 ? "tf32" : "fp32");
    size_t length = strlen(self->machine);
    if (ranks_of(self))
        snprintf(self->machine + length, sizeof self->machine - length, " in %d ranks",
                 ranks_of(self)->world.count);
}

static weir_status load_run(weir_session *self, weir_error *err) {
    const net_job *job = self->nets;
    for (const weir_run *run = self->run; run; run = run->next, job++) {
        weir_tensor_group weights = weir_net_tensors(&job->net, 0, WEIR_REGION_WEIGHTS);
        WEIR_TRY(weir_safetensors_load(&run->weights, &run->model, &weights, err));
    }
    return WEIR_OK;
}

static weir_status open_alone(weir_session *self, const weir_context *context, weir_error *err) {
    WEIR_TRY(self->run ? weir_ring_open(&self->feed.ring, err)
                       : weir_feed_open(&self->feed, context, err));
    for (int i = 0; i < self->net_count; i++)
        WEIR_TRY(weir_net_open(&self->nets[i].net, &self->feed.ring, err));
    if (self->run) return load_run(self, err);
    for (int i = 0; i < self->model_count; i++)
        WEIR_TRY(weir_learner_start(&self->learners[i], err));
    /* The starting weights are scored as epoch 0: the validation of an epoch before the first. */
    if (self->learners->settings->scores_start)
        self->position = (weir_feed_position){-1, self->feed.train_rows};
    name_machine(self, context);
    return WEIR_OK;
}

static weir_status report_heads(void *context, bool epoch_ended, weir_error *err) {
    (void)epoch_ended;
    return weir_progress_report(context, (weir_progress){"head", "rows"}, err);
}

static weir_status train_heads(weir_session *self, const weir_context *context, weir_error *err) {
    weir_session *first = self->first;
    weir_context quiet = *context; /* The whole training has the same to say of the rows. */
    quiet.notice = NULL;
    WEIR_TRY(open_alone(first, &quiet, err));
    const weir_session_hooks hooks = {&quiet, report_heads,
                                      .until_epoch = first->learners->settings->options.epochs};
    weir_session_threads threads = {0};
    WEIR_TRY(weir_feed_pool_open(&threads.feeder, err));
    const weir_status status = weir_session_train(first, threads, &hooks, err);
    weir_feed_stop(&first->feed);
    first->feed.pool = NULL;
    weir_pool_close(threads.feeder);
    WEIR_TRY(status);
    for (int i = 0; i < self->model_count; i++)
        WEIR_TRY(weir_learner_take_head(&self->learners[i], &first->learners[i], err));
    return WEIR_OK;
}

weir_status weir_session_open(weir_session *self, const weir_plan *plan,
                              const weir_context *context, weir_error *err) {
    WEIR_TRY(open_alone(self, context, err));
    if (self->first && !self->resumes) WEIR_TRY(train_heads(self, context, err));
    return self->run ? WEIR_OK : weir_plan_check_device(plan, context, err);
}

weir_session_state weir_session_state_of(const weir_session *self, int model) {
    weir_learner *learner = &self->learners[model];
    return (weir_session_state){
        .model = {learner->settings, learner->economy, learner->net->config.backend},
        .feed = &self->feed,
        .batching = weir_net_batching(&learner->net->config),
        .recomputed_work = learner->net->recomputed_work,
        .position = self->position,
        .validated_rows = self->validated_rows,
        .train_seconds = self->train_seconds,
        .wait_seconds = self->wait_seconds,
        .epoch = &learner->epoch,
        .tracker = &learner->tracker,
        .best_weights = learner->best_weights,
        .link = &learner->link,
        .done = weir_learner_is_done(learner),
        .diverged = learner->diverged};
}

const char *weir_session_machine(const weir_session *self) { return self->machine; }

/* Checkpoints and histories. */

weir_status weir_session_save(weir_session *self, int model, const char *path, weir_error *err) {
    weir_checkpoint shared = {.format = self->feed.data->format,
                              .machine = self->machine,
                              .window_bytes = self->feed.data->window_bytes,
                              .rows = self->position.rows,
                              .train_seconds = self->train_seconds,
                              .wait_seconds = self->wait_seconds};
    return weir_learner_save(&self->learners[model], shared, path, err);
}

weir_status weir_session_restore(weir_session *self, int model, const weir_checkpoint *checkpoint,
                                 weir_error *err) {
    int64_t rows = checkpoint->rows, all_rows = self->feed.train_rows;
    if (rows > all_rows || (rows < all_rows && rows % self->feed.batch_rows != 0))
        return weir_checkpoint_refuse(checkpoint, err);
    self->position = (weir_feed_position){checkpoint->tracker.epochs, rows};
    self->train_seconds = checkpoint->train_seconds;
    self->wait_seconds = checkpoint->wait_seconds;
    return weir_learner_restore(&self->learners[model], checkpoint, err);
}

weir_status weir_session_log(weir_session *self, int model, const char *path,
                             const char *earlier_path, weir_error *err) {
    weir_learner *learner = &self->learners[model];
    WEIR_TRY(
        weir_history_open(&learner->history, path, earlier_path, learner->tracker.epochs, err));
    /* A history that is resumed within epoch 1 starts empty, so epoch 0 is written again. */
    const weir_epoch *start = weir_tracker_epoch_zero(&learner->tracker);
    return start ? weir_history_add(&learner->history, start, 0, err) : WEIR_OK;
}

/* One slot of training or validation. */

static weir_status run_net(net_job *job, weir_error *err) {
    weir_learner *first = job->learners, *end = first + job->net.config.models;
    while (first < end && weir_learner_is_done(first)) first++;
    if (first == end) return WEIR_OK;
    if (!job->validating) return weir_net_train(&job->net, job->slot, err);
    WEIR_TRY(weir_net_validate(&job->net, job->slot, err));
    for (weir_learner *model = first; model < end; model++)
        if (!weir_learner_is_done(model)) WEIR_TRY(weir_learner_score(model, job->slot, err));
    return WEIR_OK;
}

static void run_net_job(weir_job *job, int worker) {
    (void)worker;
    net_job *self = (net_job *)job;
    self->status = run_net(self, &self->error);
}

static bool is_validating(const weir_session *self) {
    return self->position.rows == self->feed.train_rows;
}

/* Takes the next slot through every net, and adds its rows to `*rows`. */
static weir_status run_slot(weir_session *self, int64_t *rows, weir_error *err) {
    const weir_slot *slot = NULL;
    WEIR_TRY(weir_ring_take(&self->feed.ring, &slot, err));
    net_job *end = self->nets + self->net_count;
    for (net_job *job = self->nets; job < end; job++) {
        job->job.run = run_net_job;
        job->slot = slot;
        job->validating = is_validating(self);
        if (self->net_pool)
            weir_pool_submit(self->net_pool, &job->job);
        else
            run_net_job(&job->job, 0);
    }
    for (net_job *job = self->nets; self->net_pool && job < end; job++)
        weir_pool_wait(self->net_pool, &job->job);
    for (const net_job *job = self->nets; job < end; job++)
        if (job->status != WEIR_OK) return (*err = job->error).status;
    *rows += slot->rows;
    return weir_ring_release(&self->feed.ring, slot, err);
}

static weir_status train_slot(weir_session *self, weir_error *err) {
    /* The clock runs on between slots, since a GPU does. */
    if (self->counted_until_seconds == 0) self->counted_until_seconds = weir_host_seconds();
    self->feed.ring.wait_seconds = 0;
    WEIR_TRY(run_slot(self, &self->position.rows, err));
    self->wait_seconds += self->feed.ring.wait_seconds;
    bool last = is_validating(self);
    if (last) WEIR_TRY(weir_net_wait(&self->nets->net, err));
    double now = weir_host_seconds();
    self->train_seconds += now - self->counted_until_seconds;
    self->counted_until_seconds = last ? 0 : now;
    return WEIR_OK;
}

static weir_status validate_slot(weir_session *self, weir_error *err) {
    WEIR_TRY(run_slot(self, &self->validated_rows, err));
    if (self->validated_rows != self->feed.stopping_rows) return WEIR_OK;
    for (int i = 0; i < self->model_count; i++)
        if (!weir_learner_is_done(&self->learners[i]))
            weir_learner_end_stopping_rows(&self->learners[i]);
    return WEIR_OK;
}

/* Runs the next slot or, after an epoch's last, ends the epoch. */
static weir_status advance(weir_session *self, bool *epoch_ended, weir_error *err) {
    if (!is_validating(self)) return train_slot(self, err);
    if (self->validated_rows < weir_feed_scored_rows(&self->feed)) return validate_slot(self, err);
    for (int i = 0; i < self->model_count; i++)
        if (!weir_learner_is_done(&self->learners[i]))
            WEIR_TRY(weir_learner_end_epoch(&self->learners[i], err));
    self->position = (weir_feed_position){self->position.epoch + 1};
    self->validated_rows = 0;
    *epoch_ended = true;
    return WEIR_OK;
}

/* The training loop. */

static bool any_remain(const weir_session *self) {
    for (int i = 0; i < self->model_count; i++)
        if (!self->learners[i].has_left) return true;
    return false;
}

static weir_status read_losses(weir_session *self, weir_error *err) {
    for (int i = 0; self->position.rows > 0 && i < self->model_count; i++)
        if (!self->learners[i].has_left)
            WEIR_TRY(weir_learner_read_loss(&self->learners[i], self->position.rows, err));
    return WEIR_OK;
}

static weir_status log_epoch(weir_session *self, weir_error *err) {
    for (weir_learner *at = self->learners; at < self->learners + self->model_count; at++)
        if (!at->has_left && !at->diverged && at->history.stream)
            WEIR_TRY(weir_history_add(&at->history, &at->epoch, self->train_seconds, err));
    return WEIR_OK;
}

/* There is nothing to save before the first step, and nothing worth it after divergence. */
static weir_status save(weir_session *self, const weir_session_hooks *hooks, int model,
                        weir_error *err) {
    weir_feed_position at = self->position;
    bool has_stepped = at.epoch > 0 || (at.epoch == 0 && at.rows > 0);
    if (!has_stepped || self->learners[model].diverged) return WEIR_OK;
    return weir_session_save(self, model, hooks->checkpoint_path(hooks->user, model).text, err);
}

static weir_status let_finished_leave(weir_session *self, const weir_session_hooks *hooks,
                                      weir_error *err) {
    for (int i = 0; i < self->model_count; i++) {
        weir_learner *model = &self->learners[i];
        if (model->has_left) continue;
        model->has_left = weir_learner_is_done(model) || self->position.epoch >= hooks->until_epoch;
        if (model->has_left && hooks->on_leave && hooks->on_leave(hooks->user, i))
            WEIR_TRY(save(self, hooks, i, err));
    }
    return WEIR_OK;
}

static weir_status save_if_due(weir_session *self, const weir_session_hooks *hooks, bool stopping,
                               weir_error *err) {
    bool due = weir_host_seconds() - self->saved_seconds >= hooks->checkpoint_seconds;
    if (!hooks->checkpoint_path || (!due && !stopping)) return WEIR_OK;
    if (!hooks->wants_loss) WEIR_TRY(read_losses(self, err)); /* To see who has diverged. */
    for (int i = 0; i < self->model_count; i++)
        if (!self->learners[i].has_left) WEIR_TRY(save(self, hooks, i, err));
    self->saved_seconds = weir_host_seconds();
    if (!stopping) return WEIR_OK;
    return weir_fail(err, WEIR_STOPPED,
                     "stopped in epoch %d with its state saved; the same command resumes it",
                     self->position.epoch + 1);
}

/* Everything that happens between slots. All ranks come here after the same slot, and leave with
 * the same status. */
static weir_status run_hooks(weir_session *self, const weir_session_hooks *hooks, bool epoch_ended,
                             weir_error *err) {
    if (hooks->wants_loss) WEIR_TRY(read_losses(self, err));
    weir_status status = epoch_ended ? log_epoch(self, err) : WEIR_OK;
    if (status == WEIR_OK) status = hooks->on_progress(hooks->user, epoch_ended, err);
    bool stopping = status == WEIR_STOPPED;
    WEIR_TRY(weir_ranks_any(ranks_of(self), &stopping, err));
    if (status == WEIR_OK || status == WEIR_STOPPED) {
        weir_status own = let_finished_leave(self, hooks, err);
        if (own == WEIR_OK && any_remain(self)) own = save_if_due(self, hooks, stopping, err);
        /* Once every model has left, it is too late to stop. */
        if (own != WEIR_OK || !any_remain(self)) status = own;
    }
    return weir_distributed_agree(self->distributed, status, err);
}

weir_status weir_session_train(weir_session *self, weir_session_threads threads,
                               const weir_session_hooks *hooks, weir_error *err) {
    const weir_ranks *ranks = ranks_of(self);
    if (ranks && self->first && !self->resumes)
        WEIR_TRY(weir_learner_share_head(self->learners, err));
    self->net_pool = self->net_count > 1 ? threads.nets : NULL;
    weir_feed_start(&self->feed, threads.feeder, self->position, hooks->until_epoch);
    double reported_seconds = self->saved_seconds = weir_host_seconds();
    WEIR_TRY(let_finished_leave(self, hooks, err));
    while (any_remain(self)) {
        bool epoch_ended = false;
        WEIR_TRY(advance(self, &epoch_ended, err));
        bool due = epoch_ended || (weir_ranks_leads(ranks) && weir_progress_due(&reported_seconds));
        WEIR_TRY(weir_ranks_any(ranks, &due, err));
        if (due) WEIR_TRY(run_hooks(self, hooks, epoch_ended, err));
    }
    return WEIR_OK;
}

/* Inference. Other ranks take no part in it. */

static weir_status infer(weir_session *self, weir_net *net, const weir_link *link,
                         weir_output_visitor *visit, void *user, int64_t *rows, weir_error *err) {
    const weir_model *model = net->config.model;
    const weir_slot *slot = NULL;
    WEIR_TRY(weir_ring_take(&self->feed.ring, &slot, err));
    WEIR_TRY(weir_net_infer(net, slot, err));
    WEIR_TRY(weir_net_read_outputs(net, 0, slot->rows, err));
    weir_net_average_members(net, slot->rows, slot->y, self->feed.ring.targets);
    weir_link_apply(link, net->outputs, (int64_t)slot->rows * model->outputs);
    for (size_t row = 0; visit && row < (size_t)slot->rows; row++) {
        const float *targets = slot->y + row * self->feed.ring.targets;
        const weir_visited_row visited = {slot->x + row * model->inputs, targets,
                                          net->outputs + row * model->outputs,
                                          weir_feed_weight(&self->feed, targets)};
        WEIR_TRY(visit(user, &visited, err));
    }
    *rows += slot->rows;
    return weir_ring_release(&self->feed.ring, slot, err);
}

weir_status weir_session_validate_best(weir_session *self, weir_pool *feeder,
                                       weir_output_visitor *visit, void *user, weir_error *err) {
    weir_feed *feed = &self->feed;
    weir_feed_stop(feed);
    WEIR_TRY(weir_learner_use_best(self->learners, err));
    feed->rule.passes = WEIR_FEED_VALIDATION;
    weir_feed_start(feed, feeder, (weir_feed_position){0}, 1);
    for (int64_t rows = 0; rows < feed->val_rows;)
        WEIR_TRY(infer(self, &self->nets->net, &self->learners->link, visit, user, &rows, err));
    return WEIR_OK;
}

int weir_session_slot_rows(const weir_session *self) { return self->feed.ring.slot_rows; }

weir_status weir_session_inputs(weir_session *self, float **inputs, weir_error *err) {
    WEIR_TRY(weir_ring_claim(&self->feed.ring, &self->claimed, err));
    *inputs = self->claimed->x;
    return WEIR_OK;
}

weir_status weir_session_predict(weir_session *self, int model, int rows, float **outputs,
                                 weir_error *err) {
    weir_net *net = &self->nets[model].net;
    *outputs = net->outputs;
    self->claimed->rows = rows;
    WEIR_TRY(weir_ring_publish(&self->feed.ring, self->claimed, err));
    const weir_run *run = self->run;
    while (model-- > 0) run = run->next;
    return infer(self, net, &run->link, NULL, NULL, &(int64_t){0}, err);
}
