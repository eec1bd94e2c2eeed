#include "pipeline/study/workers.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/run/checkpoint.h"
#include "pipeline/study/results.h"
#include "pipeline/study/trial.h"

void weir_lane_layout(weir_lane *lane, const weir_sizing *sizing, weir_plan *plan) {
    lane->sizing = sizing;
    lane->plan = plan;
    lane->seats = weir_arena_take(weir_plan_host(plan), sizing->width, sizeof *lane->seats);
    lane->memory = weir_plan_within(plan, sizing->lane.arena_bytes);
    weir_plan_name(plan, "trials", "the largest's ring, weights and activations, for %d at once",
                   sizing->lanes * sizing->width);
    for (weir_memory memory = 0; memory < WEIR_MEMORY_KINDS; memory++) {
        size_t bytes = sizing->lane.other_bytes[memory];
        if (sizing->fuses)
            weir_plan_estimate(plan, memory, bytes, "compute libraries", "with the driver");
        else
            weir_plan_allow(plan, memory, bytes, "compute libraries",
                            "with the trials' threads and files");
    }
}

static bool goes_on(void *lane, const weir_progress *progress) {
    (void)progress;
    return !*((weir_lane *)lane)->stopping;
}

weir_status weir_lane_open(weir_lane *lane, const weir_ledger *ledger, atomic_bool *stopping,
                           weir_error *err) {
    const weir_sizing *sizing = lane->sizing;
    lane->ledger = ledger;
    lane->stopping = stopping;
    lane->context = (weir_context){.precision = sizing->context->precision,
                                   .threads = sizing->threads,
                                   .progress = goes_on,
                                   .user = lane};
    WEIR_TRY(weir_feed_pool_open(&lane->feeder, err));
    if (sizing->fuses) return WEIR_OK;
    for (int i = 0; i < sizing->width; i++)
        WEIR_TRY(weir_sizing_open_backend(sizing, &lane->seats[i].backend, err));
    lane->memory.backend = lane->seats->backend;
    return sizing->width > 1 ? weir_pool_open(&lane->net_workers, sizing->width, err) : WEIR_OK;
}

void weir_lane_close(weir_lane *lane) {
    weir_pool_close(lane->feeder);
    weir_pool_close(lane->net_workers);
    for (int i = 0; lane->seats && i < lane->sizing->width; i++)
        weir_backend_close(lane->seats[i].backend);
}

static weir_path checkpoint_path(const weir_lane *lane, const weir_member *member) {
    return weir_ledger_checkpoint_path(lane->ledger->folder.text, member->trial, member->number);
}

weir_status weir_lane_ready(const weir_lane *lane, weir_member *member, weir_error *err) {
    WEIR_TRY(weir_sizing_seat(lane->sizing, member, err));
    return weir_member_load(member, checkpoint_path(lane, member).text, lane->sizing->context, err);
}

static weir_status gather(weir_lane *lane, weir_error *err) {
    weir_entrant entrants[WEIR_BLOCK_TRIALS];
    for (int i = 0; i < lane->seat_count; i++) {
        weir_seat *seat = &lane->seats[i];
        const weir_member *member = seat->member;
        WEIR_TRY(weir_trial_settings(lane->sizing->space, member->trial, member->number,
                                     &seat->settings, err));
        entrants[i] = (weir_entrant){&seat->settings, member->economy,
                                     seat->backend ? seat->backend : lane->memory.backend};
    }
    weir_trainer *trainer = &lane->trainer;
    WEIR_TRY(weir_trainer_init(trainer, lane->sizing->data, entrants, lane->seat_count, err));
    if (trainer->squad_count > 1) trainer->pool = lane->net_workers;
    weir_feed_layout(&trainer->feed, &lane->memory);
    weir_trainer_layout(trainer, &lane->memory);
    WEIR_TRY(weir_trainer_open(trainer, &lane->context, err));
    return weir_plan_check_device(lane->plan, &lane->context, err);
}

static weir_status restore(weir_lane *lane, weir_seat *seat, weir_learner *learner,
                           weir_error *err) {
    const weir_member *member = seat->member;
    weir_checkpoint checkpoint = {0};
    weir_status status = WEIR_OK;
    if (member->saved)
        status = weir_checkpoint_open(&checkpoint, checkpoint_path(lane, member).text, err);
    if (member->saved && status == WEIR_OK)
        status = weir_checkpoint_restore(&checkpoint, &lane->trainer, learner, err);
    weir_checkpoint_close(&checkpoint);
    WEIR_TRY(status);
    weir_path path =
        weir_ledger_history_path(lane->ledger->folder.text, member->trial, member->number);
    WEIR_TRY(weir_history_open(&seat->history, path.text, path.text, learner->tracker.epochs, err));
    const weir_epoch *start = weir_tracker_epoch_zero(&learner->tracker);
    return start ? weir_history_add(&seat->history, start, 0, err) : WEIR_OK;
}

/* A checkpoint must hold a finite loss, so divergence is looked for first. */
static weir_status save(weir_lane *lane, weir_seat *seat, weir_learner *learner, weir_error *err) {
    weir_trainer *trainer = &lane->trainer;
    if (!weir_trainer_has_stepped(trainer)) return WEIR_OK;
    if (trainer->position.rows > 0)
        WEIR_TRY(weir_learner_check(learner, trainer->position.rows, err));
    if (learner->diverged) return WEIR_OK;
    WEIR_TRY(weir_file_sync(seat->history.path.text, err));
    seat->member->saved = true;
    return weir_checkpoint_save(checkpoint_path(lane, seat->member).text, trainer, learner,
                                &lane->context, err);
}

static weir_status leave(weir_lane *lane, weir_seat *seat, weir_learner *learner, weir_error *err) {
    weir_member *member = seat->member;
    bool moved = member->position.epoch != lane->trainer.position.epoch;
    seat->left = true;
    member->done = weir_learner_is_done(learner);
    member->diverged = learner->diverged;
    member->position = lane->trainer.position;
    member->best = learner->tracker.best;
    member->train_seconds = lane->trainer.train_seconds;
    member->wait_seconds = lane->trainer.wait_seconds;
    double cost = weir_members_cost(member, 1, seat->settings.options.metric);
    bool beaten =
        member->done && weir_space_members(lane->sizing->space) == 1 && cost > lane->leading_cost;
    return beaten || !moved ? WEIR_OK : save(lane, seat, learner, err);
}

/* Without a total it is a guess, which only ever rises: a training takes a few times its patience.
 */
static float share_done(const weir_trainer *trainer, const weir_settings *settings) {
    weir_feed_position at = trainer->position;
    double epochs = at.epoch + (double)at.rows / (double)trainer->feed.train_rows;
    return (float)(epochs / (weir_settings_run_to_convergence(settings)
                                 ? epochs + 2.0 * settings->convergence_patience
                                 : settings->options.epochs));
}

/* Lets go of the members that have come far enough, and says whether any remain. */
static weir_status settle(weir_lane *lane, bool epoch_ended, bool *any_remain, weir_error *err) {
    *any_remain = false;
    for (int i = 0; i < lane->seat_count; i++) {
        weir_seat *seat = &lane->seats[i];
        weir_learner *learner = &lane->trainer.learners[i];
        if (seat->left) continue;
        seat->member->share_done = share_done(&lane->trainer, &seat->settings);
        if (epoch_ended && !learner->diverged)
            WEIR_TRY(weir_history_add(&seat->history, &learner->epoch, lane->trainer.train_seconds,
                                      err));
        if (weir_learner_is_done(learner) || lane->trainer.position.epoch >= lane->until_epoch)
            WEIR_TRY(leave(lane, seat, learner, err));
        *any_remain |= !seat->left;
    }
    return WEIR_OK;
}

static weir_status save_all(weir_lane *lane, weir_error *err) {
    for (int i = 0; i < lane->seat_count; i++)
        if (!lane->seats[i].left)
            WEIR_TRY(save(lane, &lane->seats[i], &lane->trainer.learners[i], err));
    return WEIR_OK;
}

weir_status weir_lane_train(weir_lane *lane, weir_error *err) {
    weir_trainer *trainer = &lane->trainer;
    WEIR_TRY(gather(lane, err));
    for (int i = 0; i < lane->seat_count; i++)
        WEIR_TRY(restore(lane, &lane->seats[i], &trainer->learners[i], err));
    weir_feed_start(&trainer->feed, lane->feeder, trainer->position, lane->until_epoch);

    double interval_seconds = 60 * lane->sizing->space->base.checkpoint_minutes;
    double saved_seconds = weir_host_seconds();
    for (bool epoch_ended = false, any_remain = false;;) {
        WEIR_TRY(settle(lane, epoch_ended, &any_remain, err));
        if (!any_remain) return WEIR_OK;
        bool stopping = *lane->stopping;
        if (stopping || weir_host_seconds() - saved_seconds > fmax(interval_seconds, 0.1)) {
            WEIR_TRY(save_all(lane, err));
            saved_seconds = weir_host_seconds();
        }
        if (stopping) return weir_fail(err, WEIR_STOPPED, WEIR_STUDY_STOPPED);
        WEIR_TRY(weir_trainer_advance(trainer, &epoch_ended, err));
    }
}

static weir_status reset(weir_backend *backend, weir_status status, weir_error *err) {
    weir_error later;
    weir_status own = backend->ops->reset(backend, status == WEIR_OK ? err : &later);
    return status == WEIR_OK ? own : status;
}

weir_status weir_lane_vacate(weir_lane *lane, weir_status status, weir_error *err) {
    weir_trainer_close(&lane->trainer);
    if (lane->sizing->fuses) status = reset(lane->memory.backend, status, err);
    for (weir_seat *seat = lane->seats; seat < lane->seats + lane->seat_count; seat++) {
        if (seat->backend) status = reset(seat->backend, status, err);
        weir_history_close(&seat->history);
        weir_settings_free(&seat->settings);
        seat->left = false;
    }
    weir_arena *host = weir_plan_host(&lane->memory);
    memset(host->base, 0, host->used_bytes);
    for (weir_memory memory = 0; memory < WEIR_MEMORY_KINDS; memory++)
        lane->memory.arenas[memory].used_bytes = lane->memory.named_bytes[memory] = 0;
    return status;
}
