#include "pipeline/split/split.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define HARMLESS_TRAINED_SHARE                                                                     \
    0.01 /* The share of the validation rows that --init may have been trained on. */

int64_t weir_split_share(double fraction, int64_t rows) {
    return rows - (int64_t)floor((double)rows * (1 - fraction));
}

/* How many of 0 .. count - 1 fall in the fold. */
static int64_t fold_share(const weir_split_rule *rule, int64_t count) {
    return (count + rule->folds - 1 - rule->fold) / rule->folds;
}

static weir_side side_of_bag(const weir_split_rule *rule, int64_t fold) {
    return fold < rule->members ? WEIR_SIDE_VALIDATION : WEIR_SIDE_TRAINING;
}

/* How many of 0 .. count - 1 fall in folds that a member leaves out. */
static int64_t bagged_share(const weir_split_rule *rule, int64_t count) {
    const int left_out = WEIR_MIN(rule->members, rule->bags);
    return count / rule->bags * left_out + WEIR_MIN(count % rule->bags, left_out);
}

/* Of --fold or of --bag; otherwise 0. */
static int folds_of(const weir_split_rule *rule) { return WEIR_MAX(rule->folds, rule->bags); }

/* Rounding the running total, not each class, keeps the sum exact. */
static int64_t quota_of(const weir_split *split, const weir_stratum *stratum) {
    int64_t begin = stratum->rows_before, end = begin + stratum->rows;
    if (split->rule.folds > 0)
        return fold_share(&split->rule, end) - fold_share(&split->rule, begin);
    if (split->rule.bags > 0)
        return bagged_share(&split->rule, end) - bagged_share(&split->rule, begin);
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

/* Dealing the buckets of a census to the sides of a split: in order if they are spans of time, and
 * otherwise at random, one class after another, so that each side gets its share of each. */

/* A bucket that has rows, and is free to go to any side. */
typedef struct unit {
    int bucket, stratum;
    int64_t rows;
    uint64_t draw;
} unit;

typedef struct unit_list {
    unit *units;
    int count;
    uint8_t *sides; /* By bucket. */
} unit_list;

static int compare_units(const void *left, const void *right) {
    const unit *a = left, *b = right;
    if (a->stratum != b->stratum) return a->stratum < b->stratum ? -1 : 1;
    return (a->draw > b->draw) - (a->draw < b->draw);
}

static int64_t rows_in(const unit *units, int count) {
    int64_t rows = 0;
    for (int i = 0; i < count; i++) rows += units[i].rows;
    return rows;
}

/* Leaves in the list those that are still for training. */
static void drop_dealt(unit_list *self) {
    int count = 0;
    for (int i = 0; i < self->count; i++)
        if (self->sides[self->units[i].bucket] == WEIR_SIDE_TRAINING)
            self->units[count++] = self->units[i];
    self->count = count;
}

static bool brings_closer(int64_t rows, double missing_rows) {
    return (double)rows < 2 * missing_rows;
}

/* Takes at least one, unless that would leave none. */
static void hold_out_latest(unit_list *self, double fraction, weir_side side) {
    double missing = (double)weir_split_share(fraction, rows_in(self->units, self->count));
    for (int i = self->count - 1;
         i > 0 && (i == self->count - 1 || brings_closer(self->units[i].rows, missing)); i--) {
        self->sides[self->units[i].bucket] = (uint8_t)side;
        missing -= (double)self->units[i].rows;
    }
}

/* K folds make K + 1 periods. Each fold validates on one, and is trained on those before it. */
static void fold_by_time(unit_list *self, const weir_split_rule *rule) {
    double period_rows = (double)rows_in(self->units, self->count) / (rule->folds + 1), before = 0;
    for (int i = 0, period = 0; i < self->count; i++) {
        bool is_due = !brings_closer(self->units[i].rows, (period + 1) * period_rows - before);
        if (i > 0 && period < rule->folds && (is_due || self->count - i == rule->folds - period))
            period++;
        before += (double)self->units[i].rows;
        if (period > rule->fold)
            self->sides[self->units[i].bucket] =
                period == rule->fold + 1 ? WEIR_SIDE_VALIDATION : WEIR_SIDE_UNUSED;
    }
}

/* Where the stratum of the unit at `first` ends. */
static int stratum_end(const unit_list *self, int first) {
    int end = first;
    while (end < self->count && self->units[end].stratum == self->units[first].stratum) end++;
    return end;
}

/* What one class cannot make up is carried over to the next. Each keeps a bucket to learn from, and
 * if all buckets are larger than the share, the smallest is held out. */
static void hold_out_share(unit_list *self, double fraction, weir_side side) {
    double missing = 0;
    const unit *smallest = NULL;
    bool any_held = false;
    for (int first = 0, end = 0; first < self->count; first = end) {
        end = stratum_end(self, first);
        missing += fraction * (double)rows_in(&self->units[first], end - first);
        for (int i = first, left = end - first; i < end && left > 1; i++) {
            const unit *at = &self->units[i];
            if (!smallest || at->rows < smallest->rows) smallest = at;
            if (!brings_closer(at->rows, missing)) continue;
            self->sides[at->bucket] = (uint8_t)side;
            missing -= (double)at->rows;
            any_held = true;
            left--;
        }
    }
    if (!any_held && smallest) self->sides[smallest->bucket] = (uint8_t)side;
}

/* Each bucket goes to the fold with the fewest rows of its class, or else of all classes. */
static weir_status fold_by_share(unit_list *self, const weir_split_rule *rule, weir_error *err) {
    struct {
        int64_t of_stratum, all;
    } *rows = calloc((size_t)folds_of(rule), sizeof *rows);
    if (!rows) return weir_fail_memory(err);
    for (int i = 0; i < self->count; i++) {
        const unit *at = &self->units[i];
        int least = 0;
        for (int fold = 0; fold < folds_of(rule); fold++) {
            if (i > 0 && at->stratum != at[-1].stratum) rows[fold].of_stratum = 0;
            int64_t lead = rows[fold].of_stratum - rows[least].of_stratum;
            if (lead < 0 || (lead == 0 && rows[fold].all < rows[least].all)) least = fold;
        }
        rows[least].of_stratum += at->rows;
        rows[least].all += at->rows;
        if (rule->bags > 0)
            self->sides[at->bucket] = (uint8_t)least;
        else if (least == rule->fold)
            self->sides[at->bucket] = WEIR_SIDE_VALIDATION;
    }
    free(rows);
    return WEIR_OK;
}

static weir_status refuse_too_few(const weir_split *split, int count, weir_error *err) {
    weir_split_kind kind = split->rule.kind;
    weir_phrase wanted = {"hold any out"};
    if (folds_of(&split->rule) > 0)
        snprintf(wanted.text, sizeof wanted, "make %d folds", folds_of(&split->rule));
    return weir_fail(err, WEIR_ERR_INPUT, "%s has %d %s%s, too few to %s; use %s%s",
                     split->census->dataset->info.path, count,
                     kind == WEIR_SPLIT_TIME    ? "distinct time"
                     : kind == WEIR_SPLIT_GROUP ? "group"
                                                : "distinct row",
                     weir_plural(count), wanted.text,
                     folds_of(&split->rule) > 0 ? "fewer folds" : "--val-data or --val 0",
                     kind == WEIR_SPLIT_RANDOM ? "" : ", or --split random");
}

static weir_status deal(unit_list *self, const weir_split *split, weir_error *err) {
    const weir_split_rule *rule = &split->rule;
    bool by_time = rule->kind == WEIR_SPLIT_TIME;
    void (*hold_out)(unit_list *, double, weir_side) = by_time ? hold_out_latest : hold_out_share;
    if (self->count < WEIR_MAX(folds_of(rule) + by_time, 2) && !split->census->follows_seen)
        return refuse_too_few(split, self->count, err);
    if (!by_time) qsort(self->units, (size_t)self->count, sizeof *self->units, compare_units);
    if (folds_of(rule) == 0)
        hold_out(self, rule->fraction, WEIR_SIDE_VALIDATION);
    else if (by_time)
        fold_by_time(self, rule);
    else
        WEIR_TRY(fold_by_share(self, rule, err));
    drop_dealt(self);
    if (rule->has_stopping_rows)
        hold_out(self, 1.0 / WEIR_ROWS_PER_STOPPING_ROW, WEIR_SIDE_STOPPING);
    return WEIR_OK;
}

/* Fills `bucket_sides`, and counts the rows of each side. */
static weir_status deal_buckets(weir_split *split, weir_error *err) {
    const weir_census *census = split->census;
    split->bucket_sides = calloc((size_t)census->bucket_count, 1);
    if (!split->bucket_sides) return weir_fail_memory(err);
    unit_list self = {calloc((size_t)census->bucket_count, sizeof(unit)),
                      .sides = split->bucket_sides};
    if (!self.units) return weir_fail_memory(err);
    uint64_t key = weir_random_at(split->rule.seed, WEIR_STREAM_SPLIT);
    for (int i = 0; i < census->bucket_count; i++) {
        const weir_bucket *bucket = &census->buckets[i];
        if (bucket->use == WEIR_USE_VALIDATED && split->rule.folds == 0)
            self.sides[i] = WEIR_SIDE_VALIDATION;
        else if (bucket->use != WEIR_USE_TRAINED && bucket->rows > 0)
            self.units[self.count++] =
                (unit){i, bucket->stratum, bucket->rows, weir_random_at(key, i)};
    }
    weir_status status = deal(&self, split, err);
    free(self.units);
    for (int i = 0; i < census->bucket_count; i++)
        split->side_rows[split->rule.bags > 0 ? side_of_bag(&split->rule, self.sides[i])
                                              : self.sides[i]] += census->buckets[i].rows;
    return status;
}

static weir_status check_sizes(const weir_split *split, weir_error *err) {
    const weir_split_rule *rule = &split->rule;
    long long rows = split->divided_rows;
    if (folds_of(rule) > rows)
        return weir_fail(err, WEIR_ERR_INPUT, "%lld rows cannot make %d folds; use fewer", rows,
                         folds_of(rule));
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

/* Refuses a split whose validation rows --init has seen. Folds of only the unseen rows would be
 * honest, but are not the cross-validation that was asked for.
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
    else if (census->bucket_count > 0 && (folds_of(&rule) > 0 || rule.fraction > 0))
        WEIR_TRY(deal_buckets(split, err));
    else
        WEIR_TRY(count_strata(split, class_rows, classes, err));
    side_rows[WEIR_SIDE_TRAINING] = rows - side_rows[WEIR_SIDE_VALIDATION] -
                                    side_rows[WEIR_SIDE_STOPPING] - side_rows[WEIR_SIDE_UNUSED];
    if (rule.bags > 0) side_rows[WEIR_SIDE_TRAINING] = rows;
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
    if (split->rule.bags > 0) split->bag_folds = weir_arena_take(arena, split->rows, 1);
    if (split->side_rows[WEIR_SIDE_TRAINING] < split->rows || split->rule.bags > 0)
        split->sides = weir_arena_take(arena, side_words(split), sizeof *split->sides);
}

static weir_side set_side(weir_split *split, int64_t row, weir_side side) {
    int64_t bit = row * split->side_bits;
    split->sides[bit / 64] |= (uint64_t)side << bit % 64;
    return side;
}

static weir_side set_bag(weir_split *split, int64_t row, int64_t fold) {
    split->bag_folds[row] = (uint8_t)fold;
    return set_side(split, row, side_of_bag(&split->rule, fold));
}

static void assign_by_bucket(void *user, const weir_row_view *row) {
    weir_split *split = user;
    const uint8_t dealt = split->bucket_sides[weir_census_bucket_of(split->census, row)];
    if (split->rule.bags > 0)
        set_bag(split, row->number, dealt);
    else
        set_side(split, row->number, dealt);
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

static int64_t draw_bag(const weir_split_rule *rule, weir_stratum *stratum) {
    if (stratum->seen == stratum->rows) return rule->bags - 1; /* As above. */
    const int64_t rank = (int64_t)weir_permutation_at(&stratum->ranks, stratum->seen++);
    return (stratum->rows_before + rank) % rule->bags;
}

weir_side weir_split_assign(weir_split *split, int64_t row, int stratum) {
    if (!split->sides) return WEIR_SIDE_TRAINING;
    weir_set set = weir_sets_at(&split->rule.sets, row);
    if (set != WEIR_SET_TRAIN || split->rule.kind == WEIR_SPLIT_GIVEN)
        return set_side(split, row, side_of_set(&split->rule, set));
    if (split->bucket_sides) return weir_split_side_of(split, row);
    if (split->rule.bags > 0)
        return set_bag(split, row, draw_bag(&split->rule, &split->strata[stratum]));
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
