#include "pipeline/study/scheduler.h"

#include <stdlib.h>

#include "base/context.h"
#include "pipeline/study/trial.h"

enum { KEEP_ONE_IN = 3, PRUNING_RUNGS = 3 };

void weir_scheduler_layout(weir_scheduler *self, const weir_space *space, weir_plan *plan) {
    size_t count = (size_t)WEIR_MIN(space->trials, WEIR_BLOCK_TRIALS) * weir_space_members(space);
    self->members = weir_arena_take(weir_plan_host(plan), count, sizeof *self->members);
    weir_plan_name(plan, "bookkeeping", "for at most %d trials at a time", WEIR_BLOCK_TRIALS);
}

static const weir_space *space_of(const weir_scheduler *self) { return self->sizing->space; }

/* `at` counts within the block. */
static weir_member *members_of(const weir_scheduler *self, int at) {
    return self->members + (size_t)at * weir_space_members(space_of(self));
}

static weir_progress progress_of(const weir_scheduler *self, const char *stage) {
    return (weir_progress){.stage = stage,
                           .unit = "trials",
                           .done = self->board->finished,
                           .total = space_of(self)->trials,
                           .planned_bytes = (int64_t)self->planned_bytes,
                           .loss = NAN,
                           .val_loss = NAN,
                           .val_metric = NAN};
}

/* A request to stop takes effect through the lanes, once they have saved their members. */
static void report(weir_scheduler *self, weir_progress progress) {
    weir_error unused;
    if (weir_progress_report(self->sizing->context, progress, &unused) != WEIR_OK)
        self->crew->stopping = true;
}

/* In thousandths of a trial, so that it moves within one. */
static void report_sweep(weir_scheduler *self) {
    int members = weir_space_members(space_of(self));
    double trials = self->board->finished;
    for (int at = 0; at < self->trial_count; at++)
        for (int i = 0; self->open[at] && i < members; i++) {
            const weir_member *member = &members_of(self, at)[i];
            trials += (!member->running && member->done ? 1.0 : member->share_done) / members;
        }
    weir_progress progress = progress_of(self, "sweep");
    progress.unit = "millitrials";
    progress.done = llround(1000 * trials);
    progress.total *= 1000;
    report(self, progress);
}

static void report_trial(weir_scheduler *self, const json_t *record, int trial) {
    const weir_space *space = space_of(self);
    char settings[512] = "";
    for (int i = 0, length = 0; i < space->dimension_count && length < (int)sizeof settings; i++) {
        weir_phrase room;
        length += snprintf(settings + length, sizeof settings - length, "%s%s=%s", i ? " " : "",
                           space->dimensions[i].name, weir_trial_value(space, trial, i, &room));
    }
    weir_text_make_printable(settings);
    weir_metric metric = weir_metric_shown(space->base.metric, space->data->schema->task);
    weir_phrase name = weir_metric_name(metric);
    weir_progress progress = progress_of(self, "trial");
    progress.val_loss = weir_json_number_at(record, "val_loss");
    progress.val_metric = weir_json_number_at(record, weir_metric_key(metric).text);
    progress.metric = name.text;
    progress.best = weir_board_winner(self->board) == trial;
    progress.trial = trial;
    progress.state = weir_trial_state_names[weir_record_state(record)];
    progress.settings = settings;
    report(self, progress);
}

/* Rebuilding reads every trial's file, so it gets at most a hundredth of the time. */
static weir_status refresh_table(weir_scheduler *self, weir_error *err) {
    double start_seconds = weir_host_seconds();
    if (start_seconds < self->table_due_seconds) return WEIR_OK;
    WEIR_TRY(weir_board_rebuild(self->board, self->ledger, err));
    self->table_due_seconds = start_seconds + 100 * (weir_host_seconds() - start_seconds);
    return WEIR_OK;
}

/* Only the winner keeps its checkpoints; a former one loses them once the new one is on disk. */
static weir_status close_trial(weir_scheduler *self, int at, weir_trial_state state,
                               weir_error *err) {
    int trial = self->first_trial + at, former_winner = weir_board_winner(self->board);
    json_t *record = weir_record_make(space_of(self), members_of(self, at), state);
    weir_status status = weir_ledger_save(self->ledger, trial, record, err);
    if (status == WEIR_OK) {
        self->open[at] = false;
        weir_board_add(self->board, record, space_of(self)->base.metric);
        int loser = weir_board_winner(self->board) == trial ? former_winner : trial;
        if (loser >= 0) status = weir_ledger_drop_checkpoints(self->ledger, loser, err);
        report_trial(self, record, trial);
    }
    json_decref(record);
    return status == WEIR_OK ? refresh_table(self, err) : status;
}

/* A trial that was too big gets another chance, since the budget may have grown. */
static weir_status load_trial(weir_scheduler *self, int at, weir_error *err) {
    int trial = self->first_trial + at;
    for (int number = 0; number < weir_space_members(space_of(self)); number++)
        members_of(self, at)[number] = (weir_member){trial, number};
    self->open[at] = false;
    if (!weir_space_owns(space_of(self), trial)) return WEIR_OK;
    json_t *record = NULL;
    WEIR_TRY(weir_ledger_load(self->ledger->folder.text, trial, &record, err));
    bool was_too_big = record && weir_record_state(record) == WEIR_TRIAL_TOO_BIG;
    self->open[at] = !record || was_too_big;
    json_decref(record);
    if (!self->open[at] && weir_board_winner(self->board) != trial)
        WEIR_TRY(weir_ledger_drop_checkpoints(self->ledger, trial, err));

    bool fits = true;
    for (int number = 0; self->open[at] && number < weir_space_members(space_of(self)); number++) {
        weir_member *member = &members_of(self, at)[number];
        WEIR_TRY(weir_lane_ready(weir_crew_idle_lane(self->crew), member, err));
        fits &= member->most_together > 0;
    }
    if (!was_too_big) return fits ? WEIR_OK : close_trial(self, at, WEIR_TRIAL_TOO_BIG, err);
    self->open[at] = fits;
    if (!fits) return WEIR_OK;
    WEIR_TRY(weir_file_remove(weir_ledger_trial_path(self->ledger->folder.text, trial).text, err));
    self->board->finished--;
    self->board->counts[WEIR_TRIAL_TOO_BIG]--;
    return WEIR_OK;
}

static bool all_done(const weir_scheduler *self, int at) {
    for (int i = 0; i < weir_space_members(space_of(self)); i++)
        if (!members_of(self, at)[i].done) return false;
    return true;
}

/* Before the last rung, a trial that is done stays open, since it still takes a place there. */
static weir_status review_trial(weir_scheduler *self, int at, bool last_rung, weir_error *err) {
    weir_member *members = members_of(self, at),
                *end = members + weir_space_members(space_of(self));
    bool diverged = false, running = false;
    for (const weir_member *member = members; member < end; member++) {
        running |= member->running;
        diverged |= !member->running && member->diverged;
    }
    for (weir_member *member = members; diverged && member < end; member++) member->queued = false;
    if (!self->open[at] || running) return WEIR_OK;
    if (diverged) return close_trial(self, at, WEIR_TRIAL_DIVERGED, err);
    return last_rung && all_done(self, at) ? close_trial(self, at, WEIR_TRIAL_DONE, err) : WEIR_OK;
}

static bool may_join(const weir_member *member, const weir_member *first) {
    return member->queued && member->kinship == first->kinship &&
           member->position.epoch == first->position.epoch &&
           member->position.rows == first->position.rows;
}

/* Seats the first member that is queued, and its kin. False if none is. */
static bool seat_cohort(weir_scheduler *self, weir_lane *lane) {
    const weir_member *end = members_of(self, self->trial_count);
    weir_member *first = self->members + self->next_queued;
    for (; first < end && !first->queued; first++) self->next_queued++;
    lane->seat_count = 0;
    for (weir_member *member = first; member < end && lane->seat_count < first->most_together;
         member++) {
        if (!may_join(member, first)) continue;
        member->queued = false;
        member->running = true;
        lane->seats[lane->seat_count++].member = member;
    }
    return lane->seat_count > 0;
}

static void start_cohorts(weir_scheduler *self, int until_epoch) {
    weir_lane *lane = NULL;
    while (!self->crew->stopping && (lane = weir_crew_idle_lane(self->crew)) &&
           seat_cohort(self, lane)) {
        lane->until_epoch = until_epoch;
        lane->leading_cost =
            self->board->leader_count > 0 ? self->board->leaders[0].cost : INFINITY;
        weir_crew_start(self->crew, lane);
    }
}

static weir_status collect_cohort(weir_scheduler *self, bool last_rung, weir_error *err) {
    weir_lane *lane = NULL;
    weir_status status = weir_crew_collect(self->crew, &lane, err);
    if (weir_progress_due(&self->reported_seconds)) report_sweep(self);
    for (int i = 0; lane && i < lane->seat_count; i++) {
        weir_member *member = lane->seats[i].member;
        member->running = false;
        if (status == WEIR_OK || status == WEIR_STOPPED)
            WEIR_TRY(review_trial(self, member->trial - self->first_trial, last_rung, err));
    }
    return status;
}

/* After a failure the other lanes are stopped, and so keep their work. */
static weir_status run_rung(weir_scheduler *self, int until_epoch, weir_error *err) {
    bool last_rung = until_epoch == INT_MAX;
    self->next_queued = 0;
    for (weir_member *member = self->members; member < members_of(self, self->trial_count);
         member++)
        member->queued = self->open[member->trial - self->first_trial] && !member->done &&
                         member->position.epoch < until_epoch;
    for (int at = 0; at < self->trial_count; at++) WEIR_TRY(review_trial(self, at, last_rung, err));

    weir_status status = WEIR_OK;
    for (start_cohorts(self, until_epoch); self->crew->busy_count > 0;
         start_cohorts(self, until_epoch)) {
        weir_error later;
        weir_status own = collect_cohort(self, last_rung, status == WEIR_OK ? err : &later);
        if (own == WEIR_OK || own == WEIR_STOPPED) continue;
        self->crew->stopping = true;
        if (status == WEIR_OK) status = own;
    }
    if (status != WEIR_OK || !self->crew->stopping) return status;
    return weir_fail(err, WEIR_STOPPED, WEIR_STUDY_STOPPED);
}

/* Leaves `kept` of the bracket's trials open. Once that is so, doing it again changes nothing. */
static weir_status prune_bracket(weir_scheduler *self, int begin, int end, int kept,
                                 weir_error *err) {
    const weir_space *space = space_of(self);
    weir_leader ranked[WEIR_BRACKET_TRIALS];
    int count = 0;
    for (int at = begin; at < end; at++)
        if (self->open[at])
            ranked[count++] =
                (weir_leader){at, weir_members_cost(members_of(self, at), weir_space_members(space),
                                                    space->base.metric)};
    qsort(ranked, (size_t)count, sizeof *ranked, weir_leaders_compare);
    for (int place = kept; place < count; place++) {
        int at = ranked[place].trial;
        WEIR_TRY(
            close_trial(self, at, all_done(self, at) ? WEIR_TRIAL_DONE : WEIR_TRIAL_PRUNED, err));
    }
    return WEIR_OK;
}

/* The rungs are at 1/27, 1/9 and 1/3 of the epochs, less those that a short training cannot tell
 * apart. */
static weir_status run_halving(weir_scheduler *self, weir_error *err) {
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

weir_status weir_scheduler_run(weir_scheduler *self, weir_error *err) {
    const weir_space *space = space_of(self);
    report_sweep(self);
    for (self->first_trial = 0; self->first_trial < space->trials;
         self->first_trial += WEIR_BLOCK_TRIALS) {
        self->trial_count = WEIR_MIN(WEIR_BLOCK_TRIALS, space->trials - self->first_trial);
        for (int at = 0; at < self->trial_count; at++) WEIR_TRY(load_trial(self, at, err));
        if (space->halving) WEIR_TRY(run_halving(self, err));
        WEIR_TRY(run_rung(self, INT_MAX, err));
    }
    return WEIR_OK;
}
