/* Whether probabilities can be taken at their word: among the rows that got about 0.3, did three
 * in ten come true? */
#ifndef WEIR_PIPELINE_SCORE_RELIABILITY_H
#define WEIR_PIPELINE_SCORE_RELIABILITY_H

#include "base/json.h"

enum { WEIR_RELIABILITY_BINS = 10 };

/* Weighted sums. A zeroed one has seen nothing. */
typedef struct weir_reliability {
    struct {
        double weight, predicted, actual;
    } bins[WEIR_RELIABILITY_BINS]; /* Of equal width. */
    double squared_error;
} weir_reliability;

void weir_reliability_add(weir_reliability *reliability, double probability, bool came_true,
                          double weight);
/* Adds "brier", "calibration_error", and "calibration" with the bins that are not empty. */
void weir_reliability_describe(const weir_reliability *reliability, json_t **json);

#endif
