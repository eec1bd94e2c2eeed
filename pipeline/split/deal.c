/* Dealing the buckets of a census to the sides of a split: in order if they are spans of time, and
 * otherwise at random, one class after another, so that each side gets its share of each. */
#include <stdlib.h>

#include "pipeline/split/split.h"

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
    } *rows = calloc((size_t)rule->folds, sizeof *rows);
    if (!rows) return weir_fail_memory(err);
    for (int i = 0; i < self->count; i++) {
        const unit *at = &self->units[i];
        int least = 0;
        for (int fold = 0; fold < rule->folds; fold++) {
            if (i > 0 && at->stratum != at[-1].stratum) rows[fold].of_stratum = 0;
            int64_t lead = rows[fold].of_stratum - rows[least].of_stratum;
            if (lead < 0 || (lead == 0 && rows[fold].all < rows[least].all)) least = fold;
        }
        rows[least].of_stratum += at->rows;
        rows[least].all += at->rows;
        if (least == rule->fold) self->sides[at->bucket] = WEIR_SIDE_VALIDATION;
    }
    free(rows);
    return WEIR_OK;
}

static weir_status refuse_too_few(const weir_split *split, int count, weir_error *err) {
    weir_split_kind kind = split->rule.kind;
    weir_phrase wanted = {"hold any out"};
    if (split->rule.folds > 0)
        snprintf(wanted.text, sizeof wanted, "make %d folds", split->rule.folds);
    return weir_fail(err, WEIR_ERR_INPUT, "%s has %d %s%s, too few to %s; use %s%s",
                     split->census->dataset->info.path, count,
                     kind == WEIR_SPLIT_TIME    ? "distinct time"
                     : kind == WEIR_SPLIT_GROUP ? "group"
                                                : "distinct row",
                     weir_plural(count), wanted.text,
                     split->rule.folds > 0 ? "fewer folds" : "--val-data or --val 0",
                     kind == WEIR_SPLIT_RANDOM ? "" : ", or --split random");
}

static weir_status deal(unit_list *self, const weir_split *split, weir_error *err) {
    const weir_split_rule *rule = &split->rule;
    bool by_time = rule->kind == WEIR_SPLIT_TIME;
    void (*hold_out)(unit_list *, double, weir_side) = by_time ? hold_out_latest : hold_out_share;
    if (self->count < WEIR_MAX(rule->folds + by_time, 2) && !split->census->follows_seen)
        return refuse_too_few(split, self->count, err);
    if (!by_time) qsort(self->units, (size_t)self->count, sizeof *self->units, compare_units);
    if (rule->folds == 0)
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

weir_status weir_split_deal(weir_split *split, weir_error *err) {
    const weir_census *census = split->census;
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
    return status;
}
