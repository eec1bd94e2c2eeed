/* A model's scores over a stream of rows, on the host and in double precision, so that they are the
 * same for every device. They follow scikit-learn's definitions, in which a row of weight w counts
 * as w rows do. */
#ifndef WEIR_PIPELINE_SCORE_SCORES_H
#define WEIR_PIPELINE_SCORE_SCORES_H

#include <stdbool.h>
#include <stdint.h>

#include "base/text.h"
#include "pipeline/series/windows.h"

/* The area under a ROC curve, in fixed memory. It is exact while the distinct scores fit; after
 * that, scores lose low bits until they do, and those that then agree count as tied. */

typedef struct weir_roc_point {
    uint32_t key;               /* Orders as the score does. */
    float positives, negatives; /* Their weights. */
} weir_roc_point;

/* Start one as (weir_roc){points, capacity}. */
typedef struct weir_roc {
    weir_roc_point *points;
    int capacity, count;
    int dropped_bits;
} weir_roc;

void weir_roc_add(weir_roc *roc, float score, bool positive, float weight);
/* NaN without both positives and negatives. */
double weir_roc_area(weir_roc *roc);

enum { WEIR_METRIC_COUNT = WEIR_METRIC_MAE + 1 };

static inline bool weir_metric_is_a_gain(weir_metric metric) {
    return metric == WEIR_METRIC_ACCURACY || metric == WEIR_METRIC_AUC || metric == WEIR_METRIC_F1;
}

static inline bool weir_metric_suits(weir_metric metric, bool classifies) {
    return metric == WEIR_METRIC_LOSS || weir_metric_is_a_gain(metric) == classifies;
}

/* Lower is better. */
static inline double weir_metric_cost(weir_metric metric, double value) {
    return weir_metric_is_a_gain(metric) ? -value : value;
}

weir_phrase weir_metric_name(weir_metric metric); /* "rmse" */
weir_phrase weir_metric_key(weir_metric metric);  /* "val_rmse" */
/* The metric to show beside the loss, when `chosen` picks the best. */
weir_metric weir_metric_shown(weir_metric chosen, weir_task task);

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
    int outputs;
    const weir_scaling *scaling;
    int64_t ranked_rows; /* The most rows that AUC is wanted for; 0 for no AUC. */
    int positive;        /* Of two classes, the one that F1 is of. */

    int64_t rows;
    double weight;       /* Of all the rows. */
    double value_weight; /* Of a regression's targets that were not missing. */
    double loss_sum;
    weir_class_tally *classes;  /* (outputs) or NULL */
    weir_target_tally *targets; /* Likewise. */
    weir_roc *curves;           /* One for each class, but only one for two. */
    int curve_count;
} weir_scores;

void weir_scores_layout(weir_scores *scores, weir_arena *arena);
void weir_scores_clear(weir_scores *scores);
/* One row: the model's outputs, and the targets as weir_prepare_targets wrote them. Its weight is 1
 * unless the rows have weights, and a row of weight 0 is passed over. */
void weir_scores_add(weir_scores *scores, const float *outputs, const float *targets, float weight);
/* One window of a forecast, whose targets are the scores' `outputs`. It uncrosses `outputs`. */
void weir_scores_add_window(weir_scores *scores, const weir_forecast *forecast, float *outputs,
                            const float *targets, const weir_frame *frames);

/* A row in which each step has the scores' `outputs`, and counts as a row if it has a target. */
void weir_scores_add_steps(weir_scores *scores, int steps, const float *outputs,
                           const float *targets, float weight);

weir_metrics weir_scores_metrics(weir_scores *scores);

typedef struct weir_class_scores {
    double recall, precision, f1, auc;
} weir_class_scores;

typedef struct weir_target_scores {
    double rmse, mae, r2;
} weir_target_scores;

weir_class_scores weir_scores_of_class(weir_scores *scores, int index);
weir_target_scores weir_scores_of_target(const weir_scores *scores, int index);

/* The index of the largest value; of several, the first. */
int weir_largest_at(const float *values, int count);
/* log(sum(exp(values))), leaving out the one at `except`, if that is not -1. */
double weir_log_sum_exp(const float *values, int count, int except);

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
