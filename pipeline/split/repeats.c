#include "pipeline/split/repeats.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_SAMPLED_ROWS = 40000,
    MOST_COMPARISONS = 4096,
    COMPARISONS_PER_REFERENCE = 16,
    TIMES_CHANCE = 10, /* Columns depend on one another, which makes more repeats than we expect. */
    FEWEST_DISTINCT_ROWS = 20,
};

/* The rows that have one set of features. */
typedef struct tally {
    uint32_t rows, other_targets;
    uint32_t first_target; /* Its hash. */
} tally;

weir_status weir_repeats_init(weir_repeats *repeats, const weir_dataset_info *info,
                              weir_error *err) {
    int columns =
        weir_stores_fingerprints(&info->schema) ? 0 : weir_schema_row_values(&info->schema);
    *repeats = (weir_repeats){info, .columns = columns,
                              .agreements = calloc((size_t)columns + 1, sizeof(int)),
                              .reference = calloc((size_t)columns + 1, sizeof(float))};
    if (!repeats->agreements || !repeats->reference) return weir_fail_memory(err);
    return weir_sketch_init(&repeats->features, (int)WEIR_MIN(info->rows, MOST_SAMPLED_ROWS),
                            sizeof(tally), err);
}

void weir_repeats_free(weir_repeats *repeats) {
    weir_sketch_free(&repeats->features);
    free(repeats->agreements);
    free(repeats->reference);
    *repeats = (weir_repeats){0};
}

static void compare(weir_repeats *self, int64_t turn, const float *x, uint64_t hash) {
    if (turn % COMPARISONS_PER_REFERENCE == 0) {
        memcpy(self->reference, x, self->columns * sizeof *x);
        self->reference_hash = hash;
    }
    if (hash == self->reference_hash) return;
    self->compared++;
    for (int i = 0; i < self->columns; i++)
        self->agreements[i] +=
            x[i] == self->reference[i] || (isnan(x[i]) && isnan(self->reference[i]));
}

void weir_repeats_watch(weir_repeats *repeats, const weir_row_view *row, uint64_t features,
                        uint64_t targets) {
    int64_t stride = weir_divide_up(repeats->info->rows, MOST_COMPARISONS);
    if (repeats->columns > 0 && row->number % stride == 0)
        compare(repeats, row->number / stride, row->x, features);
    int slot = weir_sketch_add(&repeats->features, features);
    if (slot < 0) return;
    tally *same = weir_sketch_record(&repeats->features, slot);
    if (same->rows++ == 0) same->first_target = (uint32_t)targets;
    same->other_targets += same->first_target != (uint32_t)targets;
}

/* How many pairs of rows would be identical if the columns were independent. */
static double pairs_by_chance(const weir_repeats *self) {
    double rows = (double)self->info->rows, pairs = rows * (rows - 1) / 2;
    for (int i = 0; i < self->columns; i++)
        pairs *= (self->agreements[i] + 1.0) / (self->compared + 1.0);
    return pairs;
}

weir_repeats_verdict weir_repeats_judge(const weir_repeats *repeats) {
    const weir_sketch *sketch = &repeats->features;
    double share = weir_sketch_share(sketch), later = 0, other_targets = 0, pairs = 0;
    for (int slot = 0; slot < sketch->slots; slot++) {
        const tally *same = weir_sketch_record(sketch, slot);
        if (same->rows == 0) continue;
        later += same->rows - 1;
        other_targets += same->other_targets;
        pairs += same->rows * (same->rows - 1.0) / 2;
    }
    /* A copy has its original's target too. Fresh draws of the same features often have another. */
    bool beyond_chance = sketch->count >= FEWEST_DISTINCT_ROWS && other_targets <= later / 5 &&
                         pairs / share > TIMES_CHANCE * pairs_by_chance(repeats);
    return (weir_repeats_verdict){llround(later / share),
                                  later > 0 && (repeats->columns == 0 || beyond_chance)};
}
