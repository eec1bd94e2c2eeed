/* A learner is the host's side of one model that is being trained: its scores, its best weights,
 * its history and its checkpoint. Only the session uses it. */
#ifndef WEIR_PIPELINE_FIT_LEARNER_H
#define WEIR_PIPELINE_FIT_LEARNER_H

#include "pipeline/fit/net.h"
#include "pipeline/fit/session.h"
#include "pipeline/run/history.h"
#include "pipeline/score/calibration.h"

typedef struct weir_learner {
    /* Set before the layout. */
    const weir_settings *settings;
    const weir_feed *feed;
    weir_net *net;
    int index; /* Among the net's models. */
    weir_economy economy;

    weir_tracker tracker;
    weir_link link;
    weir_scores scores;
    weir_calibration *calibration; /* NULL unless the model has quantiles to calibrate. */
    float *best_weights;           /* (weight_floats) */
    weir_epoch epoch;              /* The one in progress, or the one that has just ended. */
    weir_history history;          /* Its stream is NULL if none is written. */
    bool diverged;
    bool has_left; /* The session no longer logs or saves it. */
} weir_learner;

void weir_learner_layout(weir_learner *learner, weir_plan *plan);
/* Sets up the first step. The block's gradients and moments must be zero. */
weir_status weir_learner_start(weir_learner *learner, weir_error *err);

/* After that, for --head-first: takes the best weights of the same model's frozen training. */
weir_status weir_learner_take_head(weir_learner *learner, const weir_learner *frozen,
                                   weir_error *err);
/* Then gives all ranks the first one's, since other processors may have rounded otherwise. */
weir_status weir_learner_share_head(weir_learner *learner, weir_error *err);

/* Waits for the queued steps, and brings `epoch.loss` and `diverged` up to date. */
weir_status weir_learner_read_loss(weir_learner *learner, int64_t rows_done, weir_error *err);
/* Scores a slot of validation rows that the net has inferred. */
weir_status weir_learner_score(weir_learner *learner, const weir_slot *slot, weir_error *err);
/* Called once the stopping rows are scored, and before the validation rows are. */
void weir_learner_end_stopping_rows(weir_learner *learner);
/* Hands the epoch to the tracker, and keeps the weights if they are the best. */
weir_status weir_learner_end_epoch(weir_learner *learner, weir_error *err);

/* `checkpoint` has what all of a session's learners share, and gets the rest from this one. */
weir_status weir_learner_save(weir_learner *learner, weir_checkpoint checkpoint, const char *path,
                              weir_error *err);
weir_status weir_learner_restore(weir_learner *learner, const weir_checkpoint *checkpoint,
                                 weir_error *err);
/* Puts `best_weights` in place of the net's current ones. */
weir_status weir_learner_use_best(weir_learner *learner, weir_error *err);

static inline bool weir_learner_is_done(const weir_learner *learner) {
    return learner->diverged ||
           weir_tracker_is_done(&learner->tracker, learner->settings->options.epochs);
}

#endif
