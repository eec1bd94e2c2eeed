/* The area under a ROC curve, in fixed memory. It is exact while the distinct scores fit; after
 * that, scores lose low bits until they do, and those that then agree count as tied. */
#ifndef WEIR_PIPELINE_SCORE_ROC_H
#define WEIR_PIPELINE_SCORE_ROC_H

#include <stdbool.h>
#include <stdint.h>

typedef struct weir_roc_point {
    uint32_t key; /* Orders as the score does. */
    uint32_t positives, negatives;
} weir_roc_point;

/* Start one as (weir_roc){points, capacity}. */
typedef struct weir_roc {
    weir_roc_point *points;
    int capacity, count;
    int dropped_bits;
} weir_roc;

void weir_roc_add(weir_roc *roc, float score, bool positive);
/* NaN without both positives and negatives. */
double weir_roc_area(weir_roc *roc);

#endif
