#include "pipeline/study/out_of_fold.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/context.h"
#include "base/fork.h"
#include "pipeline/predict/columns.h"

static size_t record_bytes(const weir_out_of_fold *self) {
    return (1 + (size_t)weir_model_outputs(self->data->schema)) * sizeof(double);
}

static weir_status hear(weir_listener *listener, const float *outputs, weir_error *err) {
    weir_out_of_fold *self = (weir_out_of_fold *)listener;
    const weir_feed *feed = self->feed;
    while (weir_split_side_of(&feed->split, self->next_row) != WEIR_SIDE_VALIDATION)
        self->next_row++;
    self->record[0] = feed->split.rule.fold + 1;
    for (int i = 0; i < weir_model_outputs(self->data->schema); i++)
        self->record[1 + i] = feed->scaling.classes
                                  ? outputs[i]
                                  : weir_standards_undo(&feed->scaling.targets, i, outputs[i]);
    weir_progress progress = {
        .stage = "survey", .unit = "rows", .done = self->next_row, .total = feed->split.rows};
    if (weir_progress_due(&self->reported_seconds))
        WEIR_TRY(weir_progress_report(self->context, progress, err));
    size_t bytes = record_bytes(self);
    return weir_file_write_at(fileno(self->scratch), self->scratch_path.text, self->record, bytes,
                              self->next_row++ * (int64_t)bytes, err);
}

weir_status weir_out_of_fold_open(weir_out_of_fold *self, const weir_data *data, const char *folder,
                                  const weir_context *context, weir_error *err) {
    *self = (weir_out_of_fold){{hear},
                               .data = data,
                               .context = context,
                               .scratch_path = weir_path_of("%s/out-of-fold.f32", folder)};
    self->record = malloc(record_bytes(self));
    if (!self->record) return weir_fail_memory(err);
    self->scratch = weir_stream_open(self->scratch_path.text, "w+be");
    off_t size_bytes = data->main.window.info->rows * (off_t)record_bytes(self);
    if (!self->scratch || ftruncate(fileno(self->scratch), size_bytes) != 0)
        return weir_fail_errno(err, "cannot write %s", self->scratch_path.text);
    return weir_file_remove(self->scratch_path.text, err);
}

weir_listener *weir_out_of_fold_listen(weir_out_of_fold *self, const weir_feed *feed) {
    self->feed = feed;
    self->next_row = 0;
    return &self->listener;
}

typedef struct table {
    weir_out_of_fold *predictions;
    weir_columns columns;
    weir_csv csv;
} table;

static void put_count(weir_csv *csv, int64_t count) {
    weir_phrase digits;
    snprintf(digits.text, sizeof digits, "%lld", (long long)count);
    weir_csv_text(csv, digits.text);
}

static weir_status put_heading(table *self, bool named, weir_error *err) {
    weir_columns actual = self->columns;
    actual.probabilities = false;
    weir_csv_text(&self->csv, named ? "file" : "row");
    weir_csv_text(&self->csv, "fold");
    WEIR_TRY(weir_columns_put_heading(&actual, "actual", &self->csv, err));
    WEIR_TRY(weir_columns_put_heading(&self->columns, "prediction", &self->csv, err));
    weir_csv_end_row(&self->csv);
    return WEIR_OK;
}

static void put_actual(table *self, const float *y) {
    const weir_data *data = self->predictions->data;
    const int *class_of_code = data->main.binding.class_of_code;
    for (int i = 0; i < data->schema->target_count; i++) {
        double offset = data->main.window.info->schema.targets[i].offset;
        weir_columns_put_target(
            &self->columns, class_of_code ? class_of_code[(int)y[i]] : y[i] + offset, &self->csv);
    }
}

static weir_status put_row(void *user, const weir_row_view *row, weir_error *err) {
    table *self = user;
    weir_out_of_fold *from = self->predictions;
    if (fread(from->record, record_bytes(from), 1, from->scratch) != 1)
        return weir_fail_errno(err, "cannot read %s", from->scratch_path.text);
    if (row->number == 0) WEIR_TRY(put_heading(self, row->name, err));
    if (from->record[0] == 0)
        return WEIR_OK; /* The earliest rows of folds in time are only trained on. */
    if (row->name)
        weir_csv_text(&self->csv, row->name);
    else
        put_count(&self->csv, row->number + row->keys.skipped + 1);
    put_count(&self->csv, (int64_t)from->record[0] - 1);
    put_actual(self, row->y);
    weir_columns_put_values(&self->columns, from->record + 1, &self->csv);
    weir_csv_end_row(&self->csv);
    return WEIR_OK;
}

weir_status weir_out_of_fold_write(weir_out_of_fold *self, const char *path, weir_error *err) {
    table rows = {self};
    weir_draft draft = {0};
    weir_status status = weir_columns_init(&rows.columns, self->data->schema, true, err);
    if (status == WEIR_OK) status = weir_draft_open(&draft, path, err);
    rows.csv.stream = draft.stream;
    if (status == WEIR_OK)
        status =
            weir_rows_visit(self->data->main.window.dataset, put_row, &rows, self->context, err);
    if (status == WEIR_OK && rows.csv.guarded_cells > 0)
        weir_notice(self->context, "in out-of-fold.csv, names that a spreadsheet would run as a "
                                   "formula have an apostrophe in front");
    weir_columns_free(&rows.columns);
    return weir_draft_close(&draft, status, err);
}

void weir_out_of_fold_close(weir_out_of_fold *self) {
    if (self->scratch) weir_stream_close(self->scratch);
    free(self->record);
    self->scratch = NULL;
    self->record = NULL;
}
