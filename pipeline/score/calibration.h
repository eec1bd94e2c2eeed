/* Calibration of a forecast's quantiles. A model is surer of its training rows than it should be of
 * new ones, so each quantile's distance from the median is multiplied by the factor that gives the
 * least pinball loss on the validation rows. That is a weighted quantile of the errors' ratios to
 * those distances, which a histogram finds in one pass. */
#ifndef WEIR_PIPELINE_SCORE_CALIBRATION_H
#define WEIR_PIPELINE_SCORE_CALIBRATION_H

#include "pipeline/series/forecast.h"

enum { WEIR_CALIBRATION_BINS = 64 };

/* A zeroed one has seen no window. */
typedef struct weir_calibration {
    double distances[WEIR_MOST_QUANTILES][WEIR_CALIBRATION_BINS]; /* Summed by the ratio. */
    int64_t windows;
} weir_calibration;

/* `outputs` must be uncrossed. A target that is NaN is left out. */
void weir_calibration_add(weir_calibration *calibration, const weir_forecast *forecast,
                          const float *outputs, const float *targets);
/* Multiplies each of `factors` (quantiles) by what it has found. */
void weir_calibration_apply(const weir_calibration *calibration, const weir_forecast *forecast,
                            float *factors);

#endif
