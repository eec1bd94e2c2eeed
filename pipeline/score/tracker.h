/* What a training concludes from each epoch: which was best, whether to lower the rate, and whether
 * to stop. --patience and the plateau follow Keras' EarlyStopping and ReduceLROnPlateau.
 * Convergence is looked for in every training, so that one can be continued without --epochs. */
#ifndef WEIR_PIPELINE_SCORE_TRACKER_H
#define WEIR_PIPELINE_SCORE_TRACKER_H

#include "base/text.h"
#include "pipeline/fit/settings.h"
#include "pipeline/score/scores.h"

typedef struct weir_epoch {
    int number; /* From 1; 0 for the weights of --init, which have no training loss. */
    double loss, rate;
    weir_metrics val;
    weir_metrics choosing; /* What the best epoch is chosen by: `val`, but for stopping rows. */
    double loss_unit;      /* 1, but for targets that are left in their own units. */
} weir_epoch;

typedef struct weir_convergence {
    double loss, cost; /* The levels that a gain is measured from. */
    int gain_epoch;    /* The last with a gain. */
    int epoch;         /* The one in which it converged, or 0. */
} weir_convergence;

typedef struct weir_tracker {
    int epochs;         /* Done; -1 while epoch 0 is still to be scored. */
    bool stopped_early; /* By --patience. */
    weir_epoch best;    /* Without validation, the last. */
    double rate;        /* For the next epoch, before a cosine schedule. */
    double plateau_level;
    int plateau_epochs;
    weir_convergence convergence;
} weir_tracker;

/* The metric, with its sign turned so that less is better; the training loss without validation. */
double weir_epoch_cost(const weir_epoch *epoch, weir_metric metric);

weir_tracker weir_tracker_start(const weir_settings *settings);
/* True if the epoch is the best so far. */
bool weir_tracker_add(weir_tracker *tracker, const weir_settings *settings,
                      const weir_epoch *epoch);
/* Whether --patience or convergence has ended a training of at most `most_epochs`. */
bool weir_tracker_has_stopped(const weir_tracker *tracker, int most_epochs);
bool weir_tracker_is_done(const weir_tracker *tracker, int most_epochs);
/* Epoch 0, from when it is scored until epoch 1 ends; otherwise NULL. */
const weir_epoch *weir_tracker_epoch_zero(const weir_tracker *tracker);

/* Adds "loss" and a "val_" key for each metric that was measured. */
void weir_epoch_describe(const weir_epoch *epoch, json_t **json);
json_t *weir_tracker_to_json(const weir_tracker *tracker);
weir_tracker weir_tracker_from_json(const json_t *json);

weir_phrase weir_metric_name(weir_metric metric); /* "rmse" */
weir_phrase weir_metric_key(weir_metric metric);  /* "val_rmse" */
/* The metric to show beside the loss, when `chosen` picks the best. */
weir_metric weir_metric_shown(weir_metric chosen, weir_task task);

#endif
