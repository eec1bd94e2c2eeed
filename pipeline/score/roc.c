#include "pipeline/score/roc.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static int compare_keys(const void *left, const void *right) {
    uint32_t a = ((const weir_roc_point *)left)->key, b = ((const weir_roc_point *)right)->key;
    return (a > b) - (a < b);
}

/* Joins the neighbours that agree once `bits` more are dropped. The points are sorted. */
static void merge(weir_roc *roc, int bits) {
    int count = 0;
    for (int i = 0; i < roc->count;) {
        const uint32_t key = roc->points[i].key >> bits;
        double positives = 0, negatives = 0;
        for (; i < roc->count && roc->points[i].key >> bits == key; i++) {
            positives += roc->points[i].positives;
            negatives += roc->points[i].negatives;
        }
        roc->points[count++] = (weir_roc_point){key, (float)positives, (float)negatives};
    }
    roc->count = count;
    roc->dropped_bits += bits;
}

static void sort(weir_roc *roc) {
    qsort(roc->points, (size_t)roc->count, sizeof *roc->points, compare_keys);
    merge(roc, 0);
}

void weir_roc_add(weir_roc *roc, float score, bool positive, float weight) {
    if (roc->count == roc->capacity) {
        sort(roc);
        while (roc->count > roc->capacity / 2) merge(roc, 1);
    }
    uint32_t bits = 0;
    score += 0; /* -0 becomes 0. */
    memcpy(&bits, &score, sizeof bits);
    uint32_t key = bits >> 31 ? ~bits : bits | 1U << 31;
    roc->points[roc->count++] =
        (weir_roc_point){key >> roc->dropped_bits, positive ? weight : 0, positive ? 0 : weight};
}

double weir_roc_area(weir_roc *roc) {
    sort(roc);
    double positives = 0, negatives = 0, ordered_pairs = 0;
    for (const weir_roc_point *point = roc->points; point < roc->points + roc->count; point++) {
        ordered_pairs += point->positives * (negatives + point->negatives / 2.0);
        positives += point->positives;
        negatives += point->negatives;
    }
    return positives > 0 && negatives > 0 ? ordered_pairs / (positives * negatives) : NAN;
}

/* The middle of the scores that share a point's key. */
static float score_of(const weir_roc *roc, const weir_roc_point *point) {
    const uint32_t key = point->key << roc->dropped_bits | (1U << roc->dropped_bits) >> 1;
    const uint32_t bits = key >> 31 ? key & ~(1U << 31) : ~key;
    float score = 0;
    memcpy(&score, &bits, sizeof score);
    return score;
}

static void count_point(weir_roc_counts *counts, const weir_roc_point *point) {
    counts->positives += point->positives;
    counts->negatives += point->negatives;
}

weir_roc_counts weir_roc_above(const weir_roc *roc, float threshold) {
    weir_roc_counts above = {0};
    for (int i = 0; i < roc->count; i++)
        if (!(score_of(roc, &roc->points[i]) <= threshold)) count_point(&above, &roc->points[i]);
    return above;
}

static double precision_of(weir_roc_counts chosen) {
    return chosen.positives / (chosen.positives + chosen.negatives);
}

double weir_roc_average_precision(weir_roc *roc) {
    sort(roc);
    weir_roc_counts chosen = {0};
    double sum = 0;
    for (int i = roc->count - 1; i >= 0; i--) {
        count_point(&chosen, &roc->points[i]);
        sum += roc->points[i].positives * precision_of(chosen);
    }
    return chosen.positives > 0 ? sum / chosen.positives : NAN;
}

json_t *weir_roc_precision_to_json(weir_roc *roc) {
    enum { STEPS = 100 };
    sort(roc);
    const double positives = weir_roc_above(roc, -INFINITY).positives;
    weir_roc_counts chosen = {0};
    json_t *curve = json_array();
    for (int i = roc->count - 1, step = 0; i >= 0 && positives > 0; i--) {
        count_point(&chosen, &roc->points[i]);
        const double recall = chosen.positives / positives;
        if ((int)(STEPS * recall) <= step) continue;
        step = (int)(STEPS * recall);
        weir_json_push(&curve, json_pack("[oo]", weir_json_number(recall),
                                         weir_json_number(precision_of(chosen))));
    }
    return curve;
}

float weir_roc_best_threshold(weir_roc *roc) {
    sort(roc);
    const weir_roc_counts all = weir_roc_above(roc, -INFINITY);
    weir_roc_counts chosen = {0};
    double best_f1 = 0;
    float best = 0;
    for (int i = roc->count - 1; i >= 0 && all.negatives > 0; i--) {
        count_point(&chosen, &roc->points[i]);
        const double f1 =
            2 * chosen.positives / (all.positives + chosen.positives + chosen.negatives);
        if (!(f1 > best_f1)) continue;
        const float last = score_of(roc, &roc->points[i]);
        best_f1 = f1;
        best = i > 0 ? last / 2 + score_of(roc, &roc->points[i - 1]) / 2 : last - 1;
    }
    return best;
}
