#include "pipeline/fit/session.h"

#include <stdlib.h>

struct weir_squad {
    weir_job job;
    weir_net net;
    weir_learner *learners; /* (net.config.models) */
    const weir_slot *slot;
    bool validating;
    weir_status status;
    weir_error error;
};

static weir_status run_slot(weir_squad *squad, weir_error *err) {
    weir_learner *first = squad->learners, *end = first + squad->net.config.models;
    while (first < end && weir_learner_is_done(first)) first++;
    if (first == end) return WEIR_OK;
    if (!squad->validating) return weir_net_train(&squad->net, squad->slot, err);
    WEIR_TRY(weir_net_validate(&squad->net, squad->slot, err));
    for (weir_learner *learner = first; learner < end; learner++)
        if (!weir_learner_is_done(learner)) WEIR_TRY(weir_learner_score(learner, squad->slot, err));
    return WEIR_OK;
}

static void run_squad(weir_job *job, int worker) {
    (void)worker;
    weir_squad *squad = (weir_squad *)job;
    squad->status = run_slot(squad, &squad->error);
}

static weir_status add_squad(weir_trainer *trainer, const weir_entrant *entrants, int count,
                             weir_error *err) {
    weir_squad *squad = &trainer->squads[trainer->squad_count++];
    squad->job.run = run_squad;
    squad->learners = &trainer->learners[trainer->learner_count];
    for (int i = 0; i < count; i++)
        trainer->learners[trainer->learner_count++] =
            (weir_learner){entrants[i].settings, &trainer->feed, &squad->net, .index = i};
    weir_net_config config = weir_learner_net_config(entrants->settings, &trainer->feed);
    config.backend = entrants->backend;
    config.ranks = entrants->ranks;
    config.models = count;
    config.slice_rows = entrants->economy.slice_rows;
    config.recomputation = entrants->economy.recomputation;
    config.frugal = entrants->economy.frugal;
    WEIR_TRY(weir_net_init(&squad->net, config, err));
    trainer->feed.part = weir_ranks_part(config.ranks);
    trainer->feed.batch_rows = config.batch_rows;
    weir_ring *ring = &trainer->feed.ring;
    if (trainer->squad_count == 1 || squad->net.slot_rows < ring->slot_rows)
        ring->slot_rows = squad->net.slot_rows;
    return WEIR_OK;
}

weir_status weir_trainer_init(weir_trainer *trainer, weir_data *data, const weir_entrant *entrants,
                              int count, weir_error *err) {
    int nets = 1;
    for (int i = 1; i < count; i++) nets += entrants[i].backend != entrants[i - 1].backend;
    *trainer = (weir_trainer){.learners = calloc((size_t)count, sizeof(weir_learner)),
                              .squads = calloc((size_t)nets, sizeof(weir_squad))};
    if (!trainer->learners || !trainer->squads) return weir_fail_memory(err);
    WEIR_TRY(weir_feed_init(&trainer->feed, data, entrants->settings->feed, err));
    trainer->feed.ring.slot_count = entrants->economy.ring_slots;
    for (int first = 0, end = 1; first < count; first = end++) {
        while (end < count && entrants[end].backend == entrants[first].backend) end++;
        WEIR_TRY(add_squad(trainer, &entrants[first], end - first, err));
    }
    return WEIR_OK;
}

void weir_trainer_close(weir_trainer *trainer) {
    weir_feed_close(&trainer->feed);
    for (int i = 0; i < trainer->squad_count; i++) weir_net_free(&trainer->squads[i].net);
    free(trainer->squads);
    free(trainer->learners);
    *trainer = (weir_trainer){0};
}

void weir_trainer_layout(weir_trainer *trainer, weir_plan *plan) {
    for (int i = 0; i < trainer->squad_count; i++) weir_net_layout(&trainer->squads[i].net, plan);
    for (int i = 0; i < trainer->learner_count; i++)
        weir_learner_layout(&trainer->learners[i], plan);
}

weir_status weir_trainer_open(weir_trainer *trainer, const weir_context *context, weir_error *err) {
    WEIR_TRY(weir_feed_open(&trainer->feed, context, err));
    for (int i = 0; i < trainer->squad_count; i++)
        WEIR_TRY(weir_net_open(&trainer->squads[i].net, &trainer->feed.ring, err));
    for (int i = 0; i < trainer->learner_count; i++)
        WEIR_TRY(weir_learner_start(&trainer->learners[i], err));
    /* Epoch 0 is the validation that ends an epoch before the first. */
    if (trainer->learners->settings->scores_start)
        trainer->position = (weir_feed_position){-1, trainer->feed.train_rows};
    return WEIR_OK;
}

static bool is_validating(const weir_trainer *trainer) {
    return trainer->position.rows == trainer->feed.train_rows;
}

/* Takes a slot through every net, and adds its rows to `*rows`. */
static weir_status use_slot(weir_trainer *trainer, int64_t *rows, weir_error *err) {
    const weir_slot *slot = NULL;
    WEIR_TRY(weir_ring_take(&trainer->feed.ring, &slot, err));
    weir_squad *end = trainer->squads + trainer->squad_count;
    for (weir_squad *squad = trainer->squads; squad < end; squad++) {
        squad->slot = slot;
        squad->validating = is_validating(trainer);
        if (trainer->pool)
            weir_pool_submit(trainer->pool, &squad->job);
        else
            run_squad(&squad->job, 0);
    }
    for (weir_squad *squad = trainer->squads; trainer->pool && squad < end; squad++)
        weir_pool_wait(trainer->pool, &squad->job);
    for (const weir_squad *squad = trainer->squads; squad < end; squad++) {
        if (squad->status == WEIR_OK) continue;
        *err = squad->error;
        return squad->status;
    }
    *rows += slot->rows;
    return weir_ring_release(&trainer->feed.ring, slot, err);
}

static weir_status train_slot(weir_trainer *trainer, weir_error *err) {
    /* The clock runs on between slots, since a GPU does. */
    if (trainer->counted_until_seconds == 0) trainer->counted_until_seconds = weir_host_seconds();
    trainer->feed.ring.wait_seconds = 0;
    WEIR_TRY(use_slot(trainer, &trainer->position.rows, err));
    trainer->wait_seconds += trainer->feed.ring.wait_seconds;

    bool last = is_validating(trainer);
    weir_step_state waited_for;
    if (last) WEIR_TRY(weir_learner_get_state(trainer->learners, &waited_for, err));
    double now = weir_host_seconds();
    trainer->train_seconds += now - trainer->counted_until_seconds;
    trainer->counted_until_seconds = last ? 0 : now;
    return WEIR_OK;
}

static weir_status validate_slot(weir_trainer *trainer, weir_error *err) {
    WEIR_TRY(use_slot(trainer, &trainer->validated_rows, err));
    for (int i = 0;
         trainer->validated_rows == trainer->feed.stopping_rows && i < trainer->learner_count; i++)
        if (!weir_learner_is_done(&trainer->learners[i]))
            weir_learner_end_stopping_rows(&trainer->learners[i]);
    return WEIR_OK;
}

weir_status weir_trainer_advance(weir_trainer *trainer, bool *epoch_ended, weir_error *err) {
    *epoch_ended = false;
    if (!is_validating(trainer)) return train_slot(trainer, err);
    if (trainer->validated_rows < weir_feed_scored_rows(&trainer->feed))
        return validate_slot(trainer, err);
    for (int i = 0; i < trainer->learner_count; i++)
        if (!weir_learner_is_done(&trainer->learners[i]))
            WEIR_TRY(weir_learner_end_epoch(&trainer->learners[i], err));
    trainer->position = (weir_feed_position){trainer->position.epoch + 1};
    trainer->validated_rows = 0;
    *epoch_ended = true;
    return WEIR_OK;
}
