/* One model in training: the host's side of one of a net's blocks. */
#ifndef WEIR_PIPELINE_FIT_LEARNER_H
#define WEIR_PIPELINE_FIT_LEARNER_H

#include "pipeline/feed/feed.h"
#include "pipeline/fit/net.h"
#include "pipeline/fit/settings.h"
#include "pipeline/score/tracker.h"

typedef struct weir_learner {
    /* Set before the layout. */
    const weir_settings *settings;
    const weir_feed *feed;
    weir_net *net;
    int index; /* Among the net's models. */

    weir_tracker tracker;
    weir_scores scores;
    float *best_weights; /* (weight_floats) */
    weir_epoch epoch;    /* The one in progress, or the one that has just ended. */
    bool diverged;
} weir_learner;

/* What a net must be to train with these settings on this feed, as far as they decide it. */
weir_net_config weir_learner_net_config(const weir_settings *settings, const weir_feed *feed);

void weir_learner_layout(weir_learner *learner, weir_plan *plan);
/* Sets up the first step. The block's gradients and moments must be zero. */
weir_status weir_learner_start(weir_learner *learner, weir_error *err);
/* Tells the back end the tracker's rate, the steps done and the epoch's loss so far. */
weir_status weir_learner_set_state(weir_learner *learner, int64_t steps, double loss_sum,
                                   weir_error *err);
weir_status weir_learner_get_state(weir_learner *learner, weir_step_state *state, weir_error *err);

/* Waits for the steps queued, and brings `epoch.loss` and `diverged` up to date. */
weir_status weir_learner_check(weir_learner *learner, int64_t rows_done, weir_error *err);
/* Scores a slot of validation rows that the net has inferred. */
weir_status weir_learner_score(weir_learner *learner, const weir_slot *slot, weir_error *err);
/* Once the stopping rows are scored, and before the validation rows are. */
void weir_learner_end_stopping_rows(weir_learner *learner);
/* Hands the epoch to the tracker, and keeps the weights if they are the best. */
weir_status weir_learner_end_epoch(weir_learner *learner, weir_error *err);

int64_t weir_learner_steps_in(const weir_learner *learner, int epochs);

static inline bool weir_learner_is_done(const weir_learner *learner) {
    return learner->diverged ||
           weir_tracker_is_done(&learner->tracker, learner->settings->options.epochs);
}

#endif
