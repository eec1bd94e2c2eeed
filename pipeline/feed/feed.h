/* The feed: a thread that keeps the ring full. For each epoch it delivers the training rows,
 * shuffled, and then in order any stopping rows and the validation rows. A pass starts in a slot of
 * its own, and only its last slot may be short. */
#ifndef WEIR_PIPELINE_FEED_FEED_H
#define WEIR_PIPELINE_FEED_FEED_H

#include "base/part.h"
#include "pipeline/feed/data.h"
#include "pipeline/feed/ring.h"
#include "pipeline/feed/stretches.h"
#include "pipeline/feed/survey.h"
#include "pipeline/prepare/imaging.h"

typedef struct weir_feed_position {
    int epoch;    /* From 0. */
    int64_t rows; /* Done in the epoch's first pass: whole batches, or all of its rows. */
} weir_feed_position;

typedef enum weir_feed_passes {
    WEIR_FEED_BOTH,
    WEIR_FEED_TRAINING,
    WEIR_FEED_VALIDATION
} weir_feed_passes;

/* With the data and the batch, all that decides what a feed delivers. */
typedef struct weir_feed_rule {
    weir_split_rule split;
    weir_imaging_rule imaging;
    weir_forecast forecast; /* The data's, with a lookback. Each window is then a row. */
    uint64_t seed;
    weir_target_scaling target_scaling;
    int vocabulary; /* If it is not 0, the inputs are tokens below it, and are not scaled. */
    int bins;       /* That a model cuts each number into; or 0. */
    /* A row of the ring's targets holds them once for each member, then any weight, and then its
     * fold if there are bags. In training, the members that leave the row out get NaN. 0 is 1. */
    int members;
    weir_padding padding;
    bool shares_scale;          /* As in weir_model. */
    const uint8_t *input_kinds; /* As in weir_model, which owns them. */
    const double *input_offsets;
    int input_kind_count;
    /* The scaling that the weights of --init were trained with, to replace the fitted one; or NULL.
     */
    const weir_standards *inherited_inputs, *inherited_targets;
    bool keeps_bounds; /* The inherited clip stays as it is, since no weight will adapt. */
    /* For another program's model. */
    weir_feed_passes passes;
    weir_part share; /* Of the training rows, in each epoch's order. */
    bool in_order;
    bool plain_inputs;  /* In their own units, with NaN for what is missing. */
    bool plain_targets; /* In their own units, and classes as int64_t. */
} weir_feed_rule;

typedef struct weir_feed {
    weir_job job;
    weir_data *data;
    weir_feed_rule rule;
    int64_t train_rows, stopping_rows, val_rows;
    weir_split split;
    weir_scaling scaling;
    weir_imaging imaging;
    bool augments;
    weir_pool *workers; /* That share the work on images with the feed's thread; or NULL. */
    weir_survey survey;
    int weight_column; /* Among a row's targets; 0 for none. Plain weights follow all the rows'
                          targets. */
    weir_stretches stretches, val_stretches; /* Of a forecast; the second is for --val-data. */
    weir_ring ring; /* The feed's owner sets `slot_count` and `slot_rows` before the layout. */
    weir_part part; /* This rank's part of each training batch. Other rows are not prepared. */
    int batch_rows;

    weir_pool *pool;
    weir_feed_position start;
    int epochs;
} weir_feed;

/* Close the feed even after a failure, and before its data. */
weir_status weir_feed_init(weir_feed *feed, weir_data *data, weir_feed_rule rule, weir_error *err);
void weir_feed_layout(weir_feed *feed, weir_plan *plan);
/* Surveys the data, which must be open. */
weir_status weir_feed_open(weir_feed *feed, const weir_context *context, weir_error *err);
void weir_feed_close(weir_feed *feed);

/* Shares are equal, so the last few rows of an epoch's order may be in none. */
static inline int64_t weir_feed_share_rows(const weir_feed *feed) {
    return feed->train_rows / WEIR_MAX(feed->rule.share.count, 1);
}

/* The rows that follow the training rows in each epoch. */
static inline int64_t weir_feed_scored_rows(const weir_feed *feed) {
    return feed->stopping_rows + feed->val_rows;
}

/* A pool of the one thread that a feed runs on. It may serve many feeds in turn. */
weir_status weir_feed_pool_open(weir_pool **pool, weir_error *err);
/* Delivers from `start` until `epochs` are done. A feed that was stopped may be started again. */
void weir_feed_start(weir_feed *feed, weir_pool *pool, weir_feed_position start, int epochs);
void weir_feed_stop(weir_feed *feed);

/* Of a row of the ring's targets: its weight over the training rows' mean, or else 1. */
static inline float weir_feed_weight(const weir_feed *feed, const float *targets) {
    return feed->weight_column > 0 ? targets[feed->weight_column] : 1;
}

#endif
