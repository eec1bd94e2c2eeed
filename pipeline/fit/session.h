/* The training loop: slots from one feed, through one or more nets, for all of their learners. The
 * caller turns it one slot at a time, and between slots may report, save or stop. */
#ifndef WEIR_PIPELINE_FIT_SESSION_H
#define WEIR_PIPELINE_FIT_SESSION_H

#include "pipeline/fit/learner.h"

/* The choices that trade speed for memory. */
typedef struct weir_economy {
    int ring_slots;
    int slice_rows; /* 0 for what the model runs best with. */
    bool frugal;
    weir_recomputation recomputation;
    int64_t window_bytes; /* It is the data's, and so not the trainer's to apply. */
} weir_economy;

#define WEIR_NO_ECONOMY ((weir_economy){WEIR_RING_MOST_SLOTS})

typedef struct weir_entrant {
    const weir_settings *settings;
    weir_economy economy;
    weir_backend *backend;   /* Neighbours on one back end must have one shape, and are fused. */
    const weir_ranks *ranks; /* NULL, or those that share a lone entrant's batches. */
} weir_entrant;

typedef struct weir_squad weir_squad;

typedef struct weir_trainer {
    weir_feed feed;
    weir_learner *learners; /* One for each entrant. */
    weir_squad *squads;     /* One for each net. */
    int learner_count, squad_count;
    weir_pool *pool; /* Set it to run several nets side by side. */

    weir_feed_position position;
    int64_t validated_rows;
    double train_seconds; /* Without validation. */
    double wait_seconds;  /* The part of that spent waiting for the feed. */
    double counted_until_seconds;
} weir_trainer;

/* The entrants must agree in all that the feed depends on, and their settings outlive the trainer.
 * Close it even after a failure, before its plan and its data. */
weir_status weir_trainer_init(weir_trainer *trainer, weir_data *data, const weir_entrant *entrants,
                              int count, weir_error *err);
void weir_trainer_close(weir_trainer *trainer);

/* All but the feed, which has its own layout. */
void weir_trainer_layout(weir_trainer *trainer, weir_plan *plan);
/* Surveys the data, records the programs and readies every learner for its first step. Checkpoints
 * may then be restored, before the feed is started at `position`. */
weir_status weir_trainer_open(weir_trainer *trainer, const weir_context *context, weir_error *err);

/* Runs the next slot. Once an epoch has ended, each learner's `epoch` describes it. */
weir_status weir_trainer_advance(weir_trainer *trainer, bool *epoch_ended, weir_error *err);

/* Before the first step there is nothing for a checkpoint to save. */
static inline bool weir_trainer_has_stepped(const weir_trainer *trainer) {
    weir_feed_position at = trainer->position;
    return at.epoch > 0 || (at.epoch == 0 && at.rows > 0);
}

#endif
