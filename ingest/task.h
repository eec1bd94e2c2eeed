/* Whether a target of whole numbers is classes or amounts: the one rule for every kind of source.
 */
#ifndef WEIR_INGEST_TASK_H
#define WEIR_INGEST_TASK_H

#include "base/error.h"
#include "ingest/category.h"

#define WEIR_COPY_OF_TARGET "a copy of the target"

/* How often each value of a target occurs. A zeroed one is empty, and may be cleared. */
typedef struct weir_histogram {
    int64_t rows;
    double low, high;
    bool fractional;
    bool has_third;  /* Some value is neither `low` nor `high`. */
    int distinct;    /* Values that are WEIR_MOST_CATEGORIES apart count as one. */
    int64_t *counts; /* (WEIR_MOST_CATEGORIES), by the value's remainder */
} weir_histogram;

enum {
    WEIR_HISTOGRAM_BYTES = WEIR_MOST_CATEGORIES * sizeof(int64_t),
    WEIR_FEWEST_TELLING_ROWS = 20, /* In fewer, a feature may equal the target by chance. */
};

/* Passes over what is not finite. */
weir_status weir_histogram_add(weir_histogram *histogram, double value, weir_error *err);
void weir_histogram_clear(weir_histogram *histogram);

/* `of_samples` is for the labels of images, signals and the like, which are classes far more often
 * than a table's target is. */
bool weir_histogram_finds_classes(const weir_histogram *histogram, bool of_samples);
/* A notice of what was chosen for the target `name`, if it holds whole numbers. */
void weir_histogram_tell(const weir_histogram *histogram, bool classes, const char *name,
                         const weir_context *context);

#endif
