#include "ingest/task.h"

#include <math.h>
#include <stdlib.h>

#include "base/context.h"

enum { FEW_CLASSES = 20, ROWS_OF_A_CLASS = 10 };

static int64_t *count_of(const weir_histogram *histogram, double value) {
    int64_t whole = (int64_t)(fabs(value) < 0x1p62 ? value : fmod(value, WEIR_MOST_CATEGORIES));
    return &histogram->counts[(uint64_t)whole % WEIR_MOST_CATEGORIES];
}

weir_status weir_histogram_add(weir_histogram *histogram, double value, weir_error *err) {
    if (histogram->fractional || !isfinite(value)) return WEIR_OK;
    histogram->fractional = value != trunc(value);
    if (histogram->fractional) return WEIR_OK;
    if (!histogram->counts) histogram->counts = calloc(1, WEIR_HISTOGRAM_BYTES);
    if (!histogram->counts) return weir_fail_memory(err);
    if (histogram->rows++ == 0) histogram->low = histogram->high = value;
    histogram->has_third |=
        histogram->low < histogram->high && value != histogram->low && value != histogram->high;
    histogram->low = WEIR_MIN(histogram->low, value);
    histogram->high = WEIR_MAX(histogram->high, value);
    histogram->distinct += (*count_of(histogram, value))++ == 0;
    return WEIR_OK;
}

void weir_histogram_clear(weir_histogram *histogram) {
    free(histogram->counts);
    *histogram = (weir_histogram){0};
}

static bool runs_without_gaps(const weir_histogram *histogram) {
    return (histogram->low == 0 || histogram->low == 1) &&
           histogram->high - histogram->low + 1 == histogram->distinct;
}

/* Of a run: the counts differ by no more than chance, and a third of their mean on top of that. */
static bool are_equally_common(const weir_histogram *histogram) {
    double mean = (double)histogram->rows / histogram->distinct, squares = 0;
    for (int i = 0; i < histogram->distinct; i++) {
        double distance = (double)*count_of(histogram, histogram->low + i) - mean;
        squares += distance * distance;
    }
    return squares / histogram->distinct <= mean + mean * mean / 9;
}

bool weir_histogram_finds_classes(const weir_histogram *histogram, bool of_samples) {
    if (histogram->fractional || histogram->rows == 0) return false;
    if (histogram->low < histogram->high && !histogram->has_third) return true;
    bool few = histogram->distinct <= FEW_CLASSES;
    bool recur =
        histogram->rows >= 2 * (int64_t)histogram->distinct; /* 0, 1, 2, ... may count rows. */
    if (runs_without_gaps(histogram) &&
        (few || (recur && (of_samples || are_equally_common(histogram)))))
        return true;
    bool is_counted = histogram->distinct < WEIR_MOST_CATEGORIES / 2;
    return of_samples && is_counted &&
           (few || histogram->distinct <= histogram->rows / ROWS_OF_A_CLASS);
}

void weir_histogram_tell(const weir_histogram *histogram, bool classes, const char *name,
                         const weir_context *context) {
    if (histogram->fractional || histogram->rows == 0) return;
    weir_notice(context, "the target '%s' holds whole numbers from %.0f to %.0f, taken as %s", name,
                histogram->low + 0, histogram->high + 0,
                classes ? "classes; if they are amounts, add --task regression"
                        : "amounts; if they are classes, add --task classification");
}
