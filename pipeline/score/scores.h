/* A model's scores over a stream of rows, on the host and in double precision, so that they are the
 * same for every device. They follow scikit-learn's definitions, in which a row of weight w counts
 * as w rows do. */
#ifndef WEIR_PIPELINE_SCORE_SCORES_H
#define WEIR_PIPELINE_SCORE_SCORES_H

#include "pipeline/prepare/link.h"
#include "pipeline/score/coverage.h"
#include "pipeline/score/reliability.h"
#include "pipeline/score/roc.h"
#include "pipeline/series/windows.h"

enum { WEIR_METRIC_COUNT = WEIR_METRIC_IOU + 1 };

/* These need the rows in order of their scores, so they are measured only when asked for. */
static inline bool weir_metric_ranks(weir_metric metric) {
    return metric == WEIR_METRIC_AUC || metric == WEIR_METRIC_PR_AUC;
}

static inline bool weir_metric_is_for_masks(weir_metric metric) {
    return metric == WEIR_METRIC_DICE || metric == WEIR_METRIC_IOU;
}

static inline bool weir_metric_is_a_gain(weir_metric metric) {
    return metric == WEIR_METRIC_ACCURACY || metric == WEIR_METRIC_F1 ||
           weir_metric_is_for_masks(metric) || weir_metric_ranks(metric);
}

static inline bool weir_metric_suits(weir_metric metric, const weir_schema *schema) {
    if (weir_metric_is_for_masks(metric)) return weir_schema_has_masks(schema);
    return metric == WEIR_METRIC_LOSS ||
           weir_metric_is_a_gain(metric) == weir_schema_has_choices(schema);
}

/* Lower is better. */
static inline double weir_metric_cost(weir_metric metric, double value) {
    return weir_metric_is_a_gain(metric) ? -value : value;
}

weir_phrase weir_metric_name(weir_metric metric); /* "rmse" */
weir_phrase weir_metric_key(weir_metric metric);  /* "val_rmse" */
/* The metric to show beside the loss, when `chosen` picks the best. */
weir_metric weir_metric_shown(weir_metric chosen, const weir_schema *schema);

/* NaN for a metric that does not apply. */
typedef struct weir_metrics {
    double of[WEIR_METRIC_COUNT];
} weir_metrics;

typedef struct weir_class_tally {
    int64_t rows;
    double actual, predicted, correct; /* Sums of the rows' weights. */
} weir_class_tally;

/* In standardised units, and weighted. */
typedef struct weir_target_tally {
    double squared_error, absolute_error;
    weir_moments truth;
} weir_target_tally;

typedef struct weir_scores {
    /* Set before the layout. */
    weir_loss loss;
    const weir_link *link;
    int64_t ranked_rows; /* The most rows that AUC is wanted for; 0 for no AUC. */
    int positive;        /* Of two classes, the one that F1 is of. */
    /* F1 is at the best threshold, and not at the link's. It needs `ranked_rows`, and two classes
     * or labels. */
    bool cross_fits;
    bool are_pixels; /* Of masks, which also have Dice and IoU. */

    int64_t rows;
    double weight;       /* Of all the rows. */
    double value_weight; /* Of a regression's targets that were not missing. */
    double loss_sum;
    double right_weight;          /* Of the rows whose class, or whose every label, was right. */
    weir_class_tally *classes;    /* (classes or labels), or NULL. */
    weir_reliability reliability; /* Of the positive class, the likeliest, or every label. */
    weir_target_tally *targets;   /* (targets), or NULL. */
    weir_coverage *coverage;      /* Likewise, where there are quantiles. */
    weir_intervals intervals;
    weir_roc *curves; /* For each class or label, but of two classes for the positive. */
    int curve_count;
} weir_scores;

void weir_scores_layout(weir_scores *scores, weir_arena *arena);
void weir_scores_clear(weir_scores *scores);
/* One row: the outputs as the link leaves them, and the targets as weir_prepare_targets wrote them.
 * Its weight is 1 unless the rows have weights, and a row of weight 0 is passed over. */
void weir_scores_add(weir_scores *scores, const float *outputs, const float *targets, float weight);
/* One window of a forecast. It uncrosses `outputs`. */
void weir_scores_add_window(weir_scores *scores, const weir_forecast *forecast, float *outputs,
                            const float *targets, const weir_frame *frames);

/* A row in which each step has a set of outputs, and counts as a row if it has a target. */
void weir_scores_add_steps(weir_scores *scores, int steps, const float *outputs,
                           const float *targets, float weight);

weir_metrics weir_scores_metrics(weir_scores *scores);

typedef struct weir_class_scores {
    double recall, precision, f1, auc, pr_auc, iou;
} weir_class_scores;

typedef struct weir_target_scores {
    double rmse, mae, r2;
} weir_target_scores;

weir_class_scores weir_scores_of_class(weir_scores *scores, int index);
weir_target_scores weir_scores_of_target(const weir_scores *scores, int index);

/* Fills a link's `biases` with those that give the ranked rows their highest F1. */
void weir_scores_fit_thresholds(weir_scores *scores, float *biases);

/* Adds how well the probabilities hold, or any quantiles. */
void weir_scores_describe_calibration(const weir_scores *scores, json_t **json);
/* The scores of one class or label. */
json_t *weir_scores_choice_to_json(weir_scores *scores, int index, const char *name);

/* Of two classes, the one that F1 is measured for. */
typedef struct weir_positive {
    const char *name; /* Borrowed from the schema; NULL unless there are two classes. */
    int place;        /* Among the sorted classes. */
} weir_positive;

/* Chooses the class that `given` names. If that is NULL, it is the rarer by `class_rows`, and if
 * that is NULL too, the one that sorts last. */
weir_status weir_positive_choose(weir_positive *positive, const weir_schema *schema,
                                 const char *given, const int64_t *class_rows, weir_error *err);
/* Adds the key "positive", if there is such a class. */
void weir_positive_describe(weir_positive positive, json_t **json);

#endif
