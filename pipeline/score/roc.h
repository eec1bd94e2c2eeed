/* How scores rank the positive rows among the negative ones, in fixed memory. All is exact while
 * the distinct scores fit. After that, scores lose low bits until they do, and those that then
 * agree count as tied. */
#ifndef WEIR_PIPELINE_SCORE_ROC_H
#define WEIR_PIPELINE_SCORE_ROC_H

#include "base/json.h"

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
/* The area under the ROC curve. NaN without both positives and negatives. */
double weir_roc_area(weir_roc *roc);
/* That under the curve of precision against recall, in steps. NaN without positives. */
double weir_roc_average_precision(weir_roc *roc);
/* That curve as [recall, precision] pairs, with one for each hundredth of recall at most. */
json_t *weir_roc_precision_to_json(weir_roc *roc);

/* The weights of the rows whose scores lie above a threshold. */
typedef struct weir_roc_counts {
    double positives, negatives;
} weir_roc_counts;

weir_roc_counts weir_roc_above(const weir_roc *roc, float threshold);
/* The threshold that gives the highest F1, halfway between two scores. It is 0 without both
 * positives and negatives. */
float weir_roc_best_threshold(weir_roc *roc);

#endif
