#include "pipeline/score/reliability.h"

#include <math.h>

void weir_reliability_add(weir_reliability *reliability, double probability, bool came_true,
                          double weight) {
    const int bin =
        (int)fmin(fmax(ceil(probability * WEIR_RELIABILITY_BINS), 1), WEIR_RELIABILITY_BINS) - 1;
    reliability->bins[bin].weight += weight;
    reliability->bins[bin].predicted += weight * probability;
    reliability->bins[bin].actual += weight * came_true;
    reliability->squared_error += weight * (probability - came_true) * (probability - came_true);
}

void weir_reliability_describe(const weir_reliability *reliability, json_t **json) {
    json_t *bins = json_array();
    double total = 0, gaps = 0;
    for (int i = 0; i < WEIR_RELIABILITY_BINS; i++) {
        const double weight = reliability->bins[i].weight,
                     predicted = reliability->bins[i].predicted,
                     actual = reliability->bins[i].actual;
        if (weight == 0) continue;
        total += weight;
        gaps += fabs(predicted - actual);
        weir_json_push(&bins, json_pack("{sf so so so}", "up_to", (i + 1.0) / WEIR_RELIABILITY_BINS,
                                        "weight", weir_json_number(weight), "predicted",
                                        weir_json_number(predicted / weight), "actual",
                                        weir_json_number(actual / weight)));
    }
    weir_json_put(json, "brier", weir_json_number(reliability->squared_error / total));
    weir_json_put(json, "calibration_error", weir_json_number(gaps / total));
    weir_json_put(json, "calibration", bins);
}
