#include "pipeline/split/split.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define HARMLESS_TRAINED_SHARE 0.01 /* Of the validation rows. */

int64_t weir_split_share(double fraction, int64_t rows) {
    return rows - (int64_t)floor((double)rows * (1 - fraction));
}

/* How many of 0 .. count - 1 fall in the fold. */
static int64_t fold_share(const weir_split_rule *rule, int64_t count) {
    return (count + rule->folds - 1 - rule->fold) / rule->folds;
}

/* Rounding the running total, not each class, keeps the sum exact. */
static int64_t quota_of(const weir_split *split, const weir_stratum *stratum) {
    int64_t begin = stratum->rows_before, end = begin + stratum->rows;
    if (split->rule.folds > 0)
        return fold_share(&split->rule, end) - fold_share(&split->rule, begin);
    double share = (double)weir_split_share(split->rule.fraction, split->divided_rows) /
                   (double)split->divided_rows;
    int64_t quota = llround(share * (double)end) - llround(share * (double)begin);
    return WEIR_MAX(0, WEIR_MIN(quota, stratum->rows - 1)); /* A class keeps a row to learn from. */
}

static weir_status count_strata(weir_split *split, const int64_t *class_rows, int classes,
                                weir_error *err) {
    split->strata_count = class_rows ? classes : 1;
    split->strata = calloc((size_t)split->strata_count, sizeof *split->strata);
    if (!split->strata) return weir_fail_memory(err);
    uint64_t key = weir_random_at(split->rule.seed, WEIR_STREAM_SPLIT);
    int64_t rows_before = 0, *held = &split->side_rows[WEIR_SIDE_VALIDATION];
    for (int i = 0; i < split->strata_count; i++) {
        weir_stratum *stratum = &split->strata[i];
        stratum->rows = class_rows ? class_rows[i] : split->divided_rows;
        stratum->rows_before = rows_before;
        stratum->quota = quota_of(split, stratum);
        stratum->ranks = weir_permutation_of(weir_random_at(key, i), stratum->rows);
        *held += stratum->quota;
        rows_before += stratum->rows;
    }
    if (split->rule.has_stopping_rows)
        split->side_rows[WEIR_SIDE_STOPPING] =
            (split->divided_rows - *held) / WEIR_ROWS_PER_STOPPING_ROW;
    return WEIR_OK;
}

static weir_status count_buckets(weir_split *split, weir_error *err) {
    const weir_census *census = split->census;
    split->bucket_sides = calloc((size_t)census->bucket_count, 1);
    if (!split->bucket_sides) return weir_fail_memory(err);
    WEIR_TRY(weir_split_deal(split, err));
    for (int i = 0; i < census->bucket_count; i++)
        split->side_rows[split->bucket_sides[i]] += census->buckets[i].rows;
    return WEIR_OK;
}

static weir_status check_sizes(const weir_split *split, weir_error *err) {
    const weir_split_rule *rule = &split->rule;
    long long rows = split->divided_rows;
    if (rule->folds > rows)
        return weir_fail(err, WEIR_ERR_INPUT, "%lld rows cannot make %d folds; use fewer", rows,
                         rule->folds);
    if (split->side_rows[WEIR_SIDE_TRAINING] == 0)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "--val %g leaves none of the %lld rows for training; lower it, or use "
                         "--val 0",
                         rule->fraction, rows);
    if (split->side_rows[WEIR_SIDE_VALIDATION] == 0 && rule->fraction > 0)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%lld rows are too few to hold any out with --val %g, since each class "
                         "keeps one for training; raise it, or use --val 0",
                         rows, rule->fraction);
    return WEIR_OK;
}

/* About what share of the validation rows the run of --init was trained on. */
static double trained_share(const weir_split *split) {
    const weir_census *census = split->census;
    double held = (double)split->side_rows[WEIR_SIDE_VALIDATION], sampled = 0;
    if (split->rule.kind == WEIR_SPLIT_TAIL) return (double)census->trained_tail_rows / held;
    if (!split->bucket_sides) return (double)census->trained_rows / (double)split->divided_rows;
    for (int i = 0; i < census->bucket_count; i++)
        if (split->bucket_sides[i] == WEIR_SIDE_VALIDATION)
            sampled += (double)census->buckets[i].trained_rows;
    return sampled / weir_sketch_share(&census->seen) / held;
}

/* Folds of the few rows that are left would be honest, but not the cross-validation that was meant.
 */
static weir_status check_unseen(const weir_split *split, weir_error *err) {
    const weir_census *census = split->census;
    bool has_none = split->side_rows[WEIR_SIDE_VALIDATION] == 0;
    if (census->trained_rows == 0 || (split->rule.folds == 0 && split->rule.fraction == 0))
        return WEIR_OK;
    if (!has_none && (split->rule.folds == 0 || 2 * census->trained_rows <= split->divided_rows) &&
        trained_share(split) <= HARMLESS_TRAINED_SHARE)
        return WEIR_OK;
    return weir_fail(
        err, WEIR_ERR_USAGE,
        "--init was trained on %.0f%% of the rows of %s, and this split would validate on "
        "such rows; give rows that it has not seen with --val-data, or use --val 0",
        100.0 * (double)census->trained_rows / (double)split->divided_rows,
        census->dataset->info.path);
}

static weir_side side_of_set(const weir_split_rule *rule, weir_set set) {
    if (set == WEIR_SET_TRAIN) return WEIR_SIDE_TRAINING;
    return set == WEIR_SET_VAL && rule->kind == WEIR_SPLIT_GIVEN ? WEIR_SIDE_VALIDATION
                                                                 : WEIR_SIDE_UNUSED;
}

weir_status weir_split_init(weir_split *split, weir_split_rule rule, const weir_census *census,
                            int64_t rows, const int64_t *class_rows, int classes, weir_error *err) {
    *split = (weir_split){rule, census, rows,
                          .divided_rows = weir_sets_count(&rule.sets, WEIR_SET_TRAIN, rows),
                          .side_bits = rule.folds > 0 || rule.sets.count > 0 ? 2 : 1};
    int64_t *side_rows = split->side_rows;
    for (weir_set set = WEIR_SET_VAL; set < WEIR_SETS; set++)
        side_rows[side_of_set(&rule, set)] += weir_sets_count(&rule.sets, set, rows);
    if (rule.kind == WEIR_SPLIT_GIVEN) {
        side_rows[WEIR_SIDE_TRAINING] = split->divided_rows;
        return WEIR_OK;
    }
    if (rule.kind == WEIR_SPLIT_TAIL)
        side_rows[WEIR_SIDE_VALIDATION] = weir_split_share(rule.fraction, split->divided_rows);
    else if (census->bucket_count > 0 && (rule.folds > 0 || rule.fraction > 0))
        WEIR_TRY(count_buckets(split, err));
    else
        WEIR_TRY(count_strata(split, class_rows, classes, err));
    side_rows[WEIR_SIDE_TRAINING] = rows - side_rows[WEIR_SIDE_VALIDATION] -
                                    side_rows[WEIR_SIDE_STOPPING] - side_rows[WEIR_SIDE_UNUSED];
    WEIR_TRY(check_unseen(split, err));
    return check_sizes(split, err);
}

void weir_split_free(weir_split *split) {
    free(split->strata);
    free(split->bucket_sides);
}

static size_t side_words(const weir_split *split) {
    return (size_t)weir_divide_up(split->rows * split->side_bits, 64);
}

void weir_split_layout(weir_split *split, weir_arena *arena) {
    if (split->side_rows[WEIR_SIDE_TRAINING] < split->rows)
        split->sides = weir_arena_take(arena, side_words(split), sizeof *split->sides);
}

static weir_side set_side(weir_split *split, int64_t row, weir_side side) {
    int64_t bit = row * split->side_bits;
    split->sides[bit / 64] |= (uint64_t)side << bit % 64;
    return side;
}

static weir_status assign_by_bucket(void *user, const weir_row_view *row, weir_error *err) {
    (void)err;
    weir_split *split = user;
    set_side(split, row->number, split->bucket_sides[weir_census_bucket_of(split->census, row)]);
    return WEIR_OK;
}

weir_status weir_split_begin(weir_split *split, const weir_context *context, weir_error *err) {
    if (!split->sides) return WEIR_OK;
    memset(split->sides, 0, side_words(split) * sizeof *split->sides);
    if (!split->bucket_sides) return WEIR_OK;
    return weir_set_visit(split->census->dataset, WEIR_SET_TRAIN, assign_by_bucket, split, context,
                          err);
}

/* Under folds, the rows of all strata in the order of their ranks are dealt out in turn. */
static weir_side draw_side(const weir_split_rule *rule, weir_stratum *stratum) {
    if (stratum->seen == stratum->rows)
        return WEIR_SIDE_TRAINING; /* The manifest miscounted a class. */
    int64_t rank = (int64_t)weir_permutation_at(&stratum->ranks, stratum->seen++);
    if (rule->folds == 0) return rank < stratum->quota ? WEIR_SIDE_VALIDATION : WEIR_SIDE_TRAINING;
    int64_t turn = stratum->rows_before + rank;
    if (turn % rule->folds == rule->fold) return WEIR_SIDE_VALIDATION;
    bool stops = rule->has_stopping_rows &&
                 (turn - fold_share(rule, turn) + 1) % WEIR_ROWS_PER_STOPPING_ROW == 0;
    return stops ? WEIR_SIDE_STOPPING : WEIR_SIDE_TRAINING;
}

weir_side weir_split_assign(weir_split *split, int64_t row, int stratum) {
    if (!split->sides) return WEIR_SIDE_TRAINING;
    weir_set set = weir_sets_at(&split->rule.sets, row);
    if (set != WEIR_SET_TRAIN || split->rule.kind == WEIR_SPLIT_GIVEN)
        return set_side(split, row, side_of_set(&split->rule, set));
    if (split->bucket_sides) return weir_split_side_of(split, row);
    if (split->rule.kind != WEIR_SPLIT_TAIL)
        return set_side(split, row, draw_side(&split->rule, &split->strata[stratum]));
    bool is_tail = weir_sets_count(&split->rule.sets, WEIR_SET_TRAIN, row) >=
                   split->side_rows[WEIR_SIDE_TRAINING];
    return set_side(split, row, is_tail ? WEIR_SIDE_VALIDATION : WEIR_SIDE_TRAINING);
}

int weir_subset_count(weir_subset subset, int64_t first_row, int rows) {
    if (!subset.sides) return rows;
    int count = 0;
    for (int64_t row = first_row; row < first_row + rows; row++)
        count += weir_subset_has(subset, row);
    return count;
}
