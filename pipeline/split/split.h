/* Which rows are trained on, and which are held out. How many is known before the plan is made.
 *
 * Where no rows need to stay together, the counts follow from those of the classes: each class's
 * rows draw their ranks from a keyed permutation as they go by, so the split is stratified.
 * Otherwise whole buckets of the census are dealt out. Either way the result is a bit or two for
 * each row.
 *
 * Of a dataset that came in sets, only the training set is divided so. */
#ifndef WEIR_PIPELINE_SPLIT_SPLIT_H
#define WEIR_PIPELINE_SPLIT_SPLIT_H

#include "base/arena.h"
#include "base/random.h"
#include "pipeline/split/census.h"

typedef enum weir_side {
    WEIR_SIDE_TRAINING,
    WEIR_SIDE_VALIDATION,
    /* Under folds, these rows choose the best epoch. The fold's own rows cannot, since the best of
     * many scores on them would flatter the model. */
    WEIR_SIDE_STOPPING,
    WEIR_SIDE_UNUSED, /* Later in time than the fold, or in a set that is left alone. */
    WEIR_SIDES
} weir_side;

enum { WEIR_ROWS_PER_STOPPING_ROW = 10 };

typedef struct weir_split_rule {
    weir_split_kind kind;
    double fraction;
    int fold, folds; /* With `folds` above 0, `fraction` is not used. */
    uint64_t seed;
    bool has_stopping_rows;
    weir_sets sets; /* The dataset's, borrowed. */
    /* Under --bag the rows are cut into this many folds, and member m leaves out fold m % bags. The
     * folds that a member leaves out are the validation side, which the others are trained on. */
    int bags, members;
} weir_split_rule;

typedef struct weir_stratum {
    int64_t rows, rows_before; /* Its own, and those of all earlier strata. */
    int64_t quota, seen;
    weir_permutation ranks;
} weir_stratum;

typedef struct weir_split {
    weir_split_rule rule;
    const weir_census *census;
    int64_t rows, side_rows[WEIR_SIDES];
    int64_t divided_rows; /* Those of the training set. */
    int strata_count;
    weir_stratum *strata;
    uint8_t *bucket_sides; /* (buckets), or NULL if the census has none. */
    uint64_t *sides;       /* `side_bits` for each row; NULL if all are trained on. */
    int side_bits;
    uint8_t *bag_folds; /* (rows), or NULL without bags. With them `bucket_sides` has folds too. */
} weir_split;

static inline bool weir_split_trains_on(const weir_split *split, weir_side side) {
    return side == WEIR_SIDE_TRAINING || (side == WEIR_SIDE_VALIDATION && split->rule.bags > 0);
}

/* How many rows a share holds out, as Keras counts them. */
int64_t weir_split_share(double fraction, int64_t rows);

/* `class_rows` is (classes), of the training set, or NULL for one stratum. Free it even after a
 * failure. */
weir_status weir_split_init(weir_split *split, weir_split_rule rule, const weir_census *census,
                            int64_t rows, const int64_t *class_rows, int classes, weir_error *err);
void weir_split_free(weir_split *split);
void weir_split_layout(weir_split *split, weir_arena *arena);

/* Call the first once, and then the second for every row, in order. */
weir_status weir_split_begin(weir_split *split, const weir_context *context, weir_error *err);
weir_side weir_split_assign(weir_split *split, int64_t row, int stratum);

/* The rows that a pass takes. A zeroed one has all rows. */
typedef struct weir_subset {
    const uint64_t *sides;
    int side_bits;
    weir_side side;
} weir_subset;

static inline weir_subset weir_split_subset(const weir_split *split, weir_side side) {
    if (side == WEIR_SIDE_TRAINING && split->rule.bags > 0) return (weir_subset){0};
    return (weir_subset){split->sides, split->side_bits, side};
}

static inline weir_side weir_side_at(const uint64_t *sides, int side_bits, int64_t row) {
    int64_t bit = row * side_bits;
    return (weir_side)(sides[bit >> 6] >> (bit & 63) & ((1U << side_bits) - 1));
}

static inline weir_side weir_split_side_of(const weir_split *split, int64_t row) {
    return split->sides ? weir_side_at(split->sides, split->side_bits, row) : WEIR_SIDE_TRAINING;
}

static inline bool weir_subset_has(weir_subset subset, int64_t row) {
    return !subset.sides || weir_side_at(subset.sides, subset.side_bits, row) == subset.side;
}

int weir_subset_count(weir_subset subset, int64_t first_row, int rows);

#endif
