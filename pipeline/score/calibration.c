#include "pipeline/score/calibration.h"

/* The bins' factors run from a half to nearly eight. */
enum { BINS_TO_DOUBLE = 16 };

static int bin_of(float ratio) {
    if (!(ratio > 0.5F)) return 0;
    return (int)fminf(roundf(log2f(2 * ratio) * BINS_TO_DOUBLE), WEIR_CALIBRATION_BINS - 1);
}

void weir_calibration_add(weir_calibration *calibration, const weir_forecast *forecast,
                          const float *outputs, const float *targets) {
    const int width = forecast->quantiles.count, median = weir_forecast_median(forecast);
    calibration->windows++;
    for (int at = 0; at < forecast->horizon * forecast->schema->target_count;
         at++, outputs += width)
        for (int i = 0; i < width && !isnan(targets[at]); i++) {
            const float distance = outputs[i] - outputs[median];
            if (distance == 0) continue;
            calibration->distances[i][bin_of((targets[at] - outputs[median]) / distance)] +=
                fabsf(distance);
        }
}

void weir_calibration_apply(const weir_calibration *calibration, const weir_forecast *forecast,
                            float *factors) {
    /* A few windows may all be calm by chance, so they are little reason to narrow an interval. */
    const double windows = (double)calibration->windows;
    const double trust = windows / (windows + 20.0 * forecast->horizon);
    for (int i = 0; i < forecast->quantiles.count; i++) {
        const double *distances = calibration->distances[i];
        const double inside =
            fmaxf(forecast->quantiles.levels[i], 1 - forecast->quantiles.levels[i]);
        double total = 0;
        for (int bin = 0; bin < WEIR_CALIBRATION_BINS; bin++) total += distances[bin];
        if (!(total > 0)) continue;
        int bin = 0;
        for (double sum = *distances; sum < inside * total && bin < WEIR_CALIBRATION_BINS - 1;)
            sum += distances[++bin];
        const double doublings = (double)bin / BINS_TO_DOUBLE - 1;
        factors[i] *= (float)exp2(doublings < 0 ? trust * doublings : doublings);
    }
}
