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
    for (int i = 0; i < roc->count; i++) {
        weir_roc_point point = roc->points[i];
        point.key >>= bits;
        if (count > 0 && roc->points[count - 1].key == point.key) {
            point.positives += roc->points[--count].positives;
            point.negatives += roc->points[count].negatives;
        }
        roc->points[count++] = point;
    }
    roc->count = count;
    roc->dropped_bits += bits;
}

static void sort(weir_roc *roc) {
    qsort(roc->points, (size_t)roc->count, sizeof *roc->points, compare_keys);
    merge(roc, 0);
}

void weir_roc_add(weir_roc *roc, float score, bool positive) {
    if (roc->count == roc->capacity) {
        sort(roc);
        while (roc->count > roc->capacity / 2) merge(roc, 1);
    }
    uint32_t bits = 0;
    score += 0; /* -0 becomes 0. */
    memcpy(&bits, &score, sizeof bits);
    uint32_t key = bits >> 31 ? ~bits : bits | 1U << 31;
    roc->points[roc->count++] = (weir_roc_point){key >> roc->dropped_bits, positive, !positive};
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
