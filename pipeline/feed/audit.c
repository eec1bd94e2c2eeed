#include "pipeline/feed/audit.h"

#include "base/context.h"
#include "pipeline/feed/split_rule.h"
#include "pipeline/split/seen_steps.h"
#include "store/cursor.h"

enum { VAL_ROWS_PER_UNLEARNT_ROW = 10 }; /* More rows of unlearnt classes than this are refused. */

typedef struct auditor {
    const weir_split *split; /* NULL if the whole training set is trained on. */
    const weir_data *data;
    const weir_periods *periods; /* In place of the split, for a forecast; or NULL. */
    weir_hasher hasher;
    weir_trail trail;
    weir_sketch seen;
    weir_overlap overlap;
    int64_t unlearnt_rows; /* Of the validation set, with a class that the training set lacks. */
    int unlearnt_code;
} auditor;

static weir_status visit(auditor *self, weir_dataset *dataset, weir_set set,
                         weir_row_observer *visitor, const weir_context *context, weir_error *err) {
    weir_status status =
        weir_hasher_init(&self->hasher, self->data->schema, &dataset->info.schema, err);
    if (status == WEIR_OK) status = weir_set_visit(dataset, set, visitor, self, context, err);
    weir_hasher_free(&self->hasher);
    return status;
}

static void note_use(void *user, const weir_row_view *row) {
    auditor *self = user;
    weir_side side =
        self->split ? weir_split_side_of(self->split, row->number) : WEIR_SIDE_TRAINING;
    if (self->split && weir_split_trains_on(self->split, side)) side = WEIR_SIDE_TRAINING;
    if (side != WEIR_SIDE_UNUSED)
        weir_seen_add(&self->seen, weir_hash_row(&self->hasher, row),
                      side == WEIR_SIDE_VALIDATION ? WEIR_USE_VALIDATED : WEIR_USE_TRAINED);
}

static void note_period(void *user, const weir_period_row *row) {
    auditor *self = user;
    weir_seen_add(&self->seen,
                  weir_hash_row(&self->hasher, &(weir_row_view){.x = row->x, .y = row->y}),
                  row->side == WEIR_SIDE_VALIDATION ? WEIR_USE_VALIDATED : WEIR_USE_TRAINED);
    uint64_t trail = 0;
    if (row->side != WEIR_SIDE_VALIDATION && weir_trail_follow(&self->trail, row, &trail))
        weir_seen_add(&self->seen, trail, WEIR_USE_TRAINED);
}

static weir_status visit_periods(auditor *self, const weir_context *context, weir_error *err) {
    self->trail = (weir_trail){self->periods->timeline, &self->hasher};
    weir_status status =
        weir_hasher_init(&self->hasher, self->data->schema, self->periods->timeline->schema, err);
    if (status == WEIR_OK)
        status = weir_periods_visit(self->periods, note_period, self, context, err);
    weir_hasher_free(&self->hasher);
    return status;
}

/* The weights also carry what those of --init had seen. */
static weir_status gather_seen(auditor *self, const weir_context *context, weir_error *err) {
    WEIR_TRY(weir_seen_init(&self->seen, err));
    WEIR_TRY(weir_seen_load(&self->seen, self->data->earlier, err));
    if (self->periods) return visit_periods(self, context, err);
    weir_dataset *dataset = self->data->main.window.dataset;
    if (self->split && self->split->rule.kind == WEIR_SPLIT_GIVEN)
        WEIR_TRY(visit(self, dataset, WEIR_SET_VAL, note_use, context, err));
    return visit(self, dataset, WEIR_SET_TRAIN, note_use, context, err);
}

static void count_overlap(void *user, const weir_row_view *row) {
    auditor *self = user;
    weir_overlap_add(&self->overlap, weir_hash_row(&self->hasher, row));
}

static weir_status audit_overlap(weir_data *data, weir_dataset *dataset, weir_set set,
                                 const char *name, const weir_context *context, weir_error *err) {
    auditor self = {.data = data, .overlap = {&self.seen}};
    weir_status status = gather_seen(&self, context, err);
    if (status == WEIR_OK) status = visit(&self, dataset, set, count_overlap, context, err);
    if (status == WEIR_OK) weir_overlap_tell(&self.overlap, name, context);
    data->val_rows_trained_on = weir_overlap_rows(&self.overlap);
    weir_sketch_free(&self.seen);
    return status;
}

weir_status weir_audit_val_data(weir_data *data, const weir_context *context, weir_error *err) {
    weir_dataset *dataset = data->val.window.dataset;
    if (dataset->manifest.sets.count > 0)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s is divided into sets, which would all be validated on; ingest its val "
                         "folder alone, with --like",
                         dataset->info.path);
    return audit_overlap(data, dataset, WEIR_SET_TRAIN, "--val-data", context, err);
}

static void count_unlearnt(void *user, const weir_row_view *row) {
    auditor *self = user;
    int code = (int)row->y[0];
    if (self->data->class_rows[self->data->main.binding.class_of_code[code]] > 0) return;
    if (self->unlearnt_rows++ == 0) self->unlearnt_code = code;
}

weir_status weir_audit_val_set(weir_data *data, const weir_context *context, weir_error *err) {
    weir_dataset *dataset = data->main.window.dataset;
    long long rows = weir_manifest_rows_in(&dataset->manifest, WEIR_SET_VAL);
    if (rows == 0) return WEIR_OK;
    auditor self = {.data = data};
    if (data->class_rows)
        WEIR_TRY(weir_set_visit(dataset, WEIR_SET_VAL, count_unlearnt, &self, context, err));
    if (VAL_ROWS_PER_UNLEARNT_ROW * self.unlearnt_rows > rows)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%lld of the %lld rows of the val set have a class that the train set "
                         "lacks, such as '%s', so the model could never predict it; spell the "
                         "folders alike, or hold rows out of the train set with --val",
                         (long long)self.unlearnt_rows, rows,
                         dataset->info.schema.targets[0].categories.names[self.unlearnt_code]);
    return audit_overlap(data, dataset, WEIR_SET_VAL, "the val set", context, err);
}

weir_status weir_audit_save(const weir_split *split, const weir_periods *periods,
                            const weir_data *data, const char *folder, const weir_context *context,
                            json_t **about, weir_error *err) {
    auditor self = {split, data, weir_data_forecasts(data) ? periods : NULL};
    *about = NULL;
    weir_status status = gather_seen(&self, context, err);
    if (status == WEIR_OK) status = weir_seen_save(&self.seen, folder, about, err);
    weir_json_put(about, "repeatable", json_boolean(weir_split_is_repeatable(data)));
    weir_sketch_free(&self.seen);
    return status;
}

size_t weir_audit_bytes(const weir_data *data) {
    size_t val_bytes =
        weir_data_has_val(data) ? weir_dataset_cursor_bytes(data->val.window.dataset) : 0;
    if (weir_data_forecasts(data))
        val_bytes = WEIR_MAX(val_bytes, weir_periods_visit_bytes(&data->main.timeline));
    return weir_seen_bytes() +
           WEIR_MAX(weir_dataset_cursor_bytes(data->main.window.dataset), val_bytes);
}

weir_status weir_audit_classes(const weir_split *split, const weir_data *data,
                               const int64_t *class_rows, const weir_context *context,
                               weir_error *err) {
    const weir_binding *binding = &data->main.binding;
    const char *first = NULL;
    int64_t held_rows = 0;
    int count = 0;
    if (!data->class_rows) return WEIR_OK;
    for (int code = 0; code < binding->class_codes; code++) {
        int class = binding->class_of_code[code];
        if (class_rows[class] > 0) continue;
        if (count++ == 0) first = data->schema->targets[0].categories.names[code];
        held_rows += data->class_rows[class];
    }
    if (count == 0) return WEIR_OK;
    weir_phrase others = {""};
    if (count > 1) snprintf(others.text, sizeof others, " (nor do %d more)", count - 1);
    if (data->format > 1 && split->rule.folds == 0 && data->schema->target_steps == 0 &&
        VAL_ROWS_PER_UNLEARNT_ROW * held_rows > split->side_rows[WEIR_SIDE_VALIDATION])
        return weir_fail(
            err, WEIR_ERR_INPUT,
            "class '%s' has no training rows%s, since all of its rows are held out, so the model "
            "could never predict it; use --split random, or add rows of that class",
            first, others.text);
    weir_phrase fold = {""};
    if (split->rule.folds > 0) snprintf(fold.text, sizeof fold, " in fold %d", split->rule.fold);
    weir_notice(context, "class '%s' has no training rows%s%s, so the model cannot learn it", first,
                fold.text, others.text);
    return WEIR_OK;
}
