#include "pipeline/study/scheduler.h"

#include <stdlib.h>

#include "base/context.h"

enum { KEEP_ONE_IN = 3, PRUNING_RUNGS = 3 };

typedef struct scheduler {
    weir_study study;
    int first_trial, trial_count; /* The current block. */
    bool open[WEIR_BLOCK_TRIALS]; /* The trial is this process's, and has no record yet. */
    int next_queued;              /* No training before this one is queued. */
    double table_due_seconds, reported_seconds;
} scheduler;

weir_training *weir_scheduler_layout(const weir_space *space, weir_plan *plan) {
    size_t count = (size_t)WEIR_MIN(space->trials, WEIR_BLOCK_TRIALS) * weir_space_trainings(space);
    weir_training *trainings = weir_arena_take(weir_plan_host(plan), count, sizeof *trainings);
    weir_plan_name(plan, "bookkeeping", "for at most %d trials at a time", WEIR_BLOCK_TRIALS);
    return trainings;
}

static const weir_space *space_of(const scheduler *self) { return self->study.sizing->space; }

/* `at` counts within the block. */
static weir_training *trainings_of(const scheduler *self, int at) {
    return self->study.trainings + (size_t)at * weir_space_trainings(space_of(self));
}

static weir_progress progress_of(const scheduler *self, const char *stage) {
    return (weir_progress){.stage = stage,
                           .unit = "trials",
                           .done = self->study.ranking->finished,
                           .total = space_of(self)->trials,
                           .planned_bytes = (int64_t)self->study.planned_bytes,
                           .loss = NAN,
                           .val_loss = NAN,
                           .val_metric = NAN};
}

/* A request to stop takes effect through the workers, once they have saved their trainings. */
static void report(scheduler *self, weir_progress progress) {
    weir_error unused;
    if (weir_progress_report(self->study.sizing->context, progress, &unused) != WEIR_OK)
        weir_workers_stop(self->study.workers);
}

/* Progress is in thousandths of a trial, so that the bar moves during a long one. */
static void report_sweep(scheduler *self) {
    int trainings = weir_space_trainings(space_of(self));
    double trials = self->study.ranking->finished;
    for (int at = 0; at < self->trial_count; at++)
        for (int i = 0; self->open[at] && i < trainings; i++) {
            const weir_training *training = &trainings_of(self, at)[i];
            trials +=
                (!training->running && training->done ? 1.0 : training->share_done) / trainings;
        }
    weir_progress progress = progress_of(self, "sweep");
    progress.unit = "millitrials";
    progress.done = llround(1000 * trials);
    progress.total *= 1000;
    report(self, progress);
}

static void report_trial(scheduler *self, const json_t *record, int trial) {
    const weir_space *space = space_of(self);
    char settings[512] = "";
    for (int i = 0, length = 0; i < space->dimension_count && length < (int)sizeof settings; i++) {
        weir_phrase room;
        length += snprintf(settings + length, sizeof settings - length, "%s%s=%s", i ? " " : "",
                           space->dimensions[i].name, weir_trial_value(space, trial, i, &room));
    }
    weir_text_make_printable(settings);
    weir_metric metric = weir_metric_shown(space->base.metric, space->data->schema);
    weir_phrase name = weir_metric_name(metric);
    weir_progress progress = progress_of(self, "trial");
    progress.val_loss = weir_json_number_at(record, "val_loss");
    progress.val_metric = weir_json_number_at(record, weir_metric_key(metric).text);
    progress.metric = name.text;
    progress.best = weir_ranking_winner(self->study.ranking) == trial;
    progress.trial = trial;
    progress.state = weir_trial_state_names[weir_record_state(record)];
    progress.settings = settings;
    report(self, progress);
}

/* Rebuilding reads every trial's file, so it gets at most a hundredth of the time. */
static weir_status refresh_table(scheduler *self, weir_error *err) {
    double start_seconds = weir_host_seconds();
    if (start_seconds < self->table_due_seconds) return WEIR_OK;
    WEIR_TRY(weir_ranking_rebuild(self->study.ranking, self->study.folder, err));
    self->table_due_seconds = start_seconds + 100 * (weir_host_seconds() - start_seconds);
    return WEIR_OK;
}

/* The leader that the next good trial would displace. There is none while places are free. */
static weir_leader last_kept(const scheduler *self) {
    const weir_ranking *ranking = self->study.ranking;
    const int places = weir_kept_leaders(space_of(self));
    return ranking->leader_count >= places ? ranking->leaders[places - 1]
                                           : (weir_leader){-1, INFINITY};
}

/* A displaced leader loses its checkpoints once the new one is on disk. */
static weir_status close_trial(scheduler *self, int at, weir_trial_state state, weir_error *err) {
    int trial = self->first_trial + at, displaced = last_kept(self).trial;
    json_t *record = weir_record_make(space_of(self), trainings_of(self, at), state);
    weir_path path = weir_study_trial_path(self->study.folder->path.text, trial);
    weir_status status = weir_json_save(path.text, record, err);
    if (status == WEIR_OK) {
        self->open[at] = false;
        weir_ranking_add(self->study.ranking, record, space_of(self)->base.metric);
        int loser =
            weir_ranking_keeps(self->study.ranking, space_of(self), trial) ? displaced : trial;
        if (loser >= 0) status = weir_study_drop_checkpoints(self->study.folder, loser, err);
        report_trial(self, record, trial);
    }
    json_decref(record);
    return status == WEIR_OK ? refresh_table(self, err) : status;
}

/* A trial that was too big gets another chance, since the budget may have grown. */
static weir_status load_trial(scheduler *self, int at, weir_error *err) {
    int trial = self->first_trial + at;
    for (int number = 0; number < weir_space_trainings(space_of(self)); number++)
        trainings_of(self, at)[number] = (weir_training){trial, number};
    self->open[at] = false;
    if (!weir_space_owns(space_of(self), trial)) return WEIR_OK;
    json_t *record = NULL;
    WEIR_TRY(weir_study_load_trial(self->study.folder->path.text, trial, &record, err));
    bool was_too_big = record && weir_record_state(record) == WEIR_TRIAL_TOO_BIG;
    self->open[at] = !record || was_too_big;
    json_decref(record);
    if (!self->open[at] && !weir_ranking_keeps(self->study.ranking, space_of(self), trial))
        WEIR_TRY(weir_study_drop_checkpoints(self->study.folder, trial, err));

    bool fits = true;
    for (int number = 0; self->open[at] && number < weir_space_trainings(space_of(self));
         number++) {
        weir_training *training = &trainings_of(self, at)[number];
        WEIR_TRY(weir_workers_prepare(self->study.workers, training, err));
        fits &= training->most_in_group > 0;
    }
    if (!was_too_big) return fits ? WEIR_OK : close_trial(self, at, WEIR_TRIAL_TOO_BIG, err);
    self->open[at] = fits;
    if (!fits) return WEIR_OK;
    WEIR_TRY(
        weir_file_remove(weir_study_trial_path(self->study.folder->path.text, trial).text, err));
    self->study.ranking->finished--;
    self->study.ranking->counts[WEIR_TRIAL_TOO_BIG]--;
    return WEIR_OK;
}

static bool all_done(const scheduler *self, int at) {
    for (int i = 0; i < weir_space_trainings(space_of(self)); i++)
        if (!trainings_of(self, at)[i].done) return false;
    return true;
}

/* A trial that stops early stays open until the last rung, since it still competes for a place. */
static weir_status close_if_finished(scheduler *self, int at, bool last_rung, weir_error *err) {
    weir_training *trainings = trainings_of(self, at),
                  *end = trainings + weir_space_trainings(space_of(self));
    bool diverged = false, running = false;
    for (const weir_training *training = trainings; training < end; training++) {
        running |= training->running;
        diverged |= !training->running && training->diverged;
    }
    for (weir_training *training = trainings; diverged && training < end; training++)
        training->queued = false;
    if (!self->open[at] || running) return WEIR_OK;
    if (diverged) return close_trial(self, at, WEIR_TRIAL_DIVERGED, err);
    return last_rung && all_done(self, at) ? close_trial(self, at, WEIR_TRIAL_DONE, err) : WEIR_OK;
}

static bool may_join(const weir_training *training, const weir_training *first) {
    return training->queued && training->group_key == first->group_key &&
           training->position.epoch == first->position.epoch &&
           training->position.rows == first->position.rows;
}

/* Takes the first training that is queued, and those that can join it. False if none is queued. */
static bool fill_group(scheduler *self, weir_group *group) {
    const weir_training *end = trainings_of(self, self->trial_count);
    weir_training *first = self->study.trainings + self->next_queued;
    for (; first < end && !first->queued; first++) self->next_queued++;
    group->count = 0;
    for (weir_training *training = first; training < end && group->count < first->most_in_group;
         training++) {
        if (!may_join(training, first)) continue;
        training->queued = false;
        training->running = true;
        group->trainings[group->count++] = training;
    }
    return group->count > 0;
}

static void start_groups(scheduler *self, int until_epoch) {
    weir_workers *workers = self->study.workers;
    weir_group *group = NULL;
    while (!weir_workers_are_stopping(workers) && (group = weir_workers_idle(workers)) &&
           fill_group(self, group)) {
        group->until_epoch = until_epoch;
        group->leading_cost = last_kept(self).cost;
        weir_workers_start(workers, group);
    }
}

static weir_status collect_group(scheduler *self, bool last_rung, weir_error *err) {
    weir_group *group = NULL;
    weir_status status = weir_workers_collect(self->study.workers, &group, err);
    if (weir_progress_due(&self->reported_seconds)) report_sweep(self);
    for (int i = 0; group && i < group->count; i++) {
        weir_training *training = group->trainings[i];
        training->running = false;
        if (status == WEIR_OK || status == WEIR_STOPPED)
            WEIR_TRY(close_if_finished(self, training->trial - self->first_trial, last_rung, err));
    }
    return status;
}

/* After a failure the other workers are stopped, and so keep their work. */
static weir_status run_rung(scheduler *self, int until_epoch, weir_error *err) {
    bool last_rung = until_epoch == INT_MAX;
    self->next_queued = 0;
    for (weir_training *training = self->study.trainings;
         training < trainings_of(self, self->trial_count); training++)
        training->queued = self->open[training->trial - self->first_trial] && !training->done &&
                           training->position.epoch < until_epoch;
    for (int at = 0; at < self->trial_count; at++)
        WEIR_TRY(close_if_finished(self, at, last_rung, err));

    weir_status status = WEIR_OK;
    for (start_groups(self, until_epoch); weir_workers_are_busy(self->study.workers);
         start_groups(self, until_epoch)) {
        weir_error later;
        weir_status own = collect_group(self, last_rung, status == WEIR_OK ? err : &later);
        if (own == WEIR_OK || own == WEIR_STOPPED) continue;
        weir_workers_stop(self->study.workers);
        if (status == WEIR_OK) status = own;
    }
    if (status != WEIR_OK || !weir_workers_are_stopping(self->study.workers)) return status;
    return weir_fail(err, WEIR_STOPPED, WEIR_STUDY_STOPPED);
}

/* Leaves the best `kept` of the bracket's trials open. Doing so again changes nothing. */
static weir_status prune_bracket(scheduler *self, int begin, int end, int kept, weir_error *err) {
    const weir_space *space = space_of(self);
    weir_leader ranked[WEIR_BRACKET_TRIALS];
    int count = 0;
    for (int at = begin; at < end; at++)
        if (self->open[at])
            ranked[count++] = (weir_leader){at, weir_trainings_cost(trainings_of(self, at),
                                                                    weir_space_trainings(space),
                                                                    space->base.metric)};
    qsort(ranked, (size_t)count, sizeof *ranked, weir_leaders_compare);
    for (int place = kept; place < count; place++) {
        int at = ranked[place].trial;
        WEIR_TRY(
            close_trial(self, at, all_done(self, at) ? WEIR_TRIAL_DONE : WEIR_TRIAL_PRUNED, err));
    }
    return WEIR_OK;
}

/* The rungs are at 1/27, 1/9 and 1/3 of the epochs. One that rounds to the same epoch as the last
 * is skipped. */
static weir_status run_halving(scheduler *self, weir_error *err) {
    int divisor = 1, previous = 0;
    for (int rung = PRUNING_RUNGS; rung > 0; rung--) {
        int epochs = (int)lround(space_of(self)->base.epochs / pow(KEEP_ONE_IN, rung));
        if (epochs == previous) continue;
        previous = epochs;
        divisor *= KEEP_ONE_IN;
        WEIR_TRY(run_rung(self, epochs, err));
        for (int begin = 0; begin < self->trial_count; begin += WEIR_BRACKET_TRIALS) {
            int size = WEIR_MIN(WEIR_BRACKET_TRIALS, self->trial_count - begin);
            WEIR_TRY(
                prune_bracket(self, begin, begin + size, (int)weir_divide_up(size, divisor), err));
        }
    }
    return WEIR_OK;
}

static weir_status run_block(scheduler *self, weir_error *err) {
    for (int at = 0; at < self->trial_count; at++) WEIR_TRY(load_trial(self, at, err));
    if (space_of(self)->halving) WEIR_TRY(run_halving(self, err));
    return run_rung(self, INT_MAX, err);
}

weir_status weir_scheduler_run(weir_study study, weir_error *err) {
    scheduler self = {study};
    const int trials = study.sizing->space->trials;
    report_sweep(&self);
    for (; self.first_trial < trials; self.first_trial += WEIR_BLOCK_TRIALS) {
        self.trial_count = WEIR_MIN(WEIR_BLOCK_TRIALS, trials - self.first_trial);
        WEIR_TRY(run_block(&self, err));
    }
    return WEIR_OK;
}
