/* What a training concludes from each epoch: which was best, whether to lower the rate, and whether
 * to stop. --patience and the plateau follow Keras' EarlyStopping and ReduceLROnPlateau.
 * Convergence is looked for in every training, so that one can be continued without --epochs. */
#ifndef WEIR_PIPELINE_SCORE_TRACKER_H
#define WEIR_PIPELINE_SCORE_TRACKER_H

#include <limits.h>

#include "pipeline/score/scores.h"

enum {
    WEIR_UNLIMITED_EPOCHS = INT_MAX, /* It goes on until validation stops improving. */
    WEIR_PLATEAU_EPOCHS = 10,
};

typedef struct weir_epoch {
    int number; /* From 1; 0 for the starting weights, which have no training loss. */
    double loss, rate;
    weir_metrics val;
    weir_metrics
        choosing;     /* These pick the best epoch: the stopping rows' scores, or else `val`. */
    double loss_unit; /* The size of a typical loss: 1, unless the targets are unscaled. */
} weir_epoch;

typedef struct weir_convergence {
    double loss, cost; /* The levels that a gain is measured from. */
    int gain_epoch;    /* The last epoch with a gain. */
    int epoch;         /* The one in which it converged, or 0. */
} weir_convergence;

typedef struct weir_tracker {
    int epochs;         /* How many are done; -1 while epoch 0 is still to be scored. */
    bool stopped_early; /* By --patience. */
    weir_epoch best;    /* Without validation, the last epoch. */
    double rate;        /* For the next epoch, before a cosine schedule. */
    double plateau_level;
    int plateau_epochs;
    weir_convergence convergence;
} weir_tracker;

/* The settings that a tracker follows. */
typedef struct weir_tracker_rule {
    weir_metric metric;
    int patience; /* --patience, or -1. */
    int convergence_patience;
    bool lowers_rate;    /* On a plateau. */
    int first_candidate; /* The first epoch whose weights may be kept as the best: 0 or 1. */
    bool prefers_later;  /* Among epochs that get every validation row right. */
} weir_tracker_rule;

/* Records an epoch that has ended. True if it is the best so far. */
bool weir_tracker_add(weir_tracker *tracker, weir_tracker_rule rule, const weir_epoch *epoch);
/* Whether --patience or convergence has ended a training of at most `most_epochs`. */
bool weir_tracker_has_stopped(const weir_tracker *tracker, int most_epochs);
bool weir_tracker_is_done(const weir_tracker *tracker, int most_epochs);
/* Epoch 0, from when it is scored until epoch 1 ends; otherwise NULL. */
const weir_epoch *weir_tracker_epoch_zero(const weir_tracker *tracker);

/* Adds "loss" and a "val_" key for each metric that was measured. */
void weir_epoch_describe(const weir_epoch *epoch, json_t **json);
json_t *weir_tracker_to_json(const weir_tracker *tracker);
weir_tracker weir_tracker_from_json(const json_t *json);

#endif
