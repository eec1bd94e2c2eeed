#include "pipeline/loop.h"

#include "base/context.h"

static weir_progress progress_of(const weir_loop *self, const char *stage) {
    const weir_learner *learner = self->trainer->learners;
    const weir_settings *settings = learner->settings;
    return (weir_progress){
        .stage = stage,
        .unit = "rows",
        .done = self->trainer->feed.train_rows,
        .total = self->trainer->feed.train_rows,
        .planned_bytes = (int64_t)self->planned_bytes,
        .epoch = learner->epoch.number,
        .epochs = weir_settings_run_to_convergence(settings) ? 0 : settings->options.epochs,
        .loss = learner->epoch.loss,
        .val_loss = NAN,
        .val_metric = NAN};
}

static weir_status check_finite(const weir_learner *learner, weir_error *err) {
    if (!learner->diverged) return WEIR_OK;
    double rate = learner->settings->options.lr;
    return weir_fail(err, WEIR_ERR_DIVERGED,
                     "the training diverged in epoch %d: its loss or weights are no longer finite. "
                     "Try a lower rate than %s, such as --lr %s",
                     learner->epoch.number, weir_double_text(rate).text,
                     weir_float_text((float)(rate / 10)).text);
}

static weir_status report_slot(weir_loop *self, weir_error *err) {
    const weir_trainer *trainer = self->trainer;
    bool validating = trainer->validated_rows > 0;
    weir_progress progress = progress_of(self, validating ? "validate" : "train");
    progress.done = validating ? trainer->validated_rows : trainer->position.rows;
    if (validating) progress.total = weir_feed_scored_rows(&trainer->feed);
    return weir_progress_report(&self->company->context, progress, err);
}

static weir_status report_epoch(weir_loop *self, weir_error *err) {
    const weir_learner *learner = self->trainer->learners;
    const weir_epoch *epoch = &learner->epoch;
    if (self->folder->output)
        WEIR_TRY(
            weir_history_add(&self->folder->history, epoch, self->trainer->train_seconds, err));
    weir_metric shown =
        weir_metric_shown(learner->settings->options.metric, learner->feed->data->schema->task);
    weir_phrase metric = weir_metric_name(shown);
    weir_progress progress = progress_of(self, "epoch");
    progress.val_loss = epoch->val.of[WEIR_METRIC_LOSS];
    progress.val_metric = epoch->val.of[shown];
    progress.metric = metric.text;
    progress.best = learner->tracker.best.number == epoch->number;
    weir_status status = weir_progress_report(&self->company->context, progress, err);
    return weir_learner_is_done(learner) ? WEIR_OK : status; /* Too late to stop. */
}

static weir_status save_if_due(weir_loop *self, bool stopping, weir_error *err) {
    double interval_seconds = 60 * self->trainer->learners->settings->options.checkpoint_minutes;
    bool due = weir_host_seconds() - self->saved_seconds >= interval_seconds;
    if (!self->folder->output || (!due && !stopping)) return WEIR_OK;
    if (weir_trainer_has_stepped(self->trainer))
        WEIR_TRY(weir_run_folder_save(self->folder, self->trainer, err));
    self->saved_seconds = weir_host_seconds();
    if (!stopping) return WEIR_OK;
    return weir_fail(err, WEIR_STOPPED,
                     "stopped in epoch %d with its state saved; the same command resumes it",
                     self->trainer->position.epoch + 1);
}

static weir_status pause_between_slots(weir_loop *self, bool epoch_ended, weir_error *err) {
    weir_learner *learner = self->trainer->learners;
    if (!epoch_ended) WEIR_TRY(weir_learner_check(learner, self->trainer->position.rows, err));
    weir_status status = check_finite(learner, err);
    if (status == WEIR_OK) status = epoch_ended ? report_epoch(self, err) : report_slot(self, err);
    bool stopping = status == WEIR_STOPPED;
    WEIR_TRY(weir_ranks_any(self->company->ranks, &stopping, err));
    if (status == WEIR_OK || status == WEIR_STOPPED) {
        weir_status saving = save_if_due(self, stopping, err);
        if (saving != WEIR_OK) status = saving;
    }
    return weir_company_meet(self->company, status, err);
}

static weir_status run_epochs(weir_loop *self, weir_error *err) {
    /* A history that is resumed within epoch 1 starts empty. */
    const weir_epoch *start = weir_tracker_epoch_zero(&self->trainer->learners->tracker);
    if (start && self->folder->output)
        WEIR_TRY(weir_history_add(&self->folder->history, start, 0, err));
    while (!weir_learner_is_done(self->trainer->learners)) {
        bool epoch_ended = false;
        WEIR_TRY(weir_trainer_advance(self->trainer, &epoch_ended, err));
        bool due = epoch_ended || (weir_ranks_leads(self->company->ranks) &&
                                   weir_progress_due(&self->reported_seconds));
        WEIR_TRY(weir_ranks_any(self->company->ranks, &due, err));
        if (due) WEIR_TRY(pause_between_slots(self, epoch_ended, err));
    }
    return WEIR_OK;
}

/* Only here does a silent rank count as dead: before and after, one may work alone for long. */
weir_status weir_loop_run(weir_loop *self, weir_error *err) {
    self->reported_seconds = self->saved_seconds = weir_host_seconds();
    self->company->own_ranks.patience_seconds = self->company->patience_seconds;
    weir_status status = run_epochs(self, err);
    self->company->own_ranks.patience_seconds = 0;
    return status;
}
