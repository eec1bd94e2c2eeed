#include "pipeline/study/out_of_fold.h"

#include <stdlib.h>

#include "pipeline/predict/columns.h"

static size_t record_bytes(const weir_out_of_fold *self) {
    return (1 + (size_t)weir_model_outputs(self->data->schema)) * sizeof(float);
}

static weir_status hear(weir_listener *listener, const float *outputs, weir_error *err) {
    weir_out_of_fold *self = (weir_out_of_fold *)listener;
    const weir_feed *feed = self->feed;
    while (!weir_subset_has((weir_subset){feed->split.held, true}, self->next_row))
        self->next_row++;
    self->record[0] = (float)feed->split.rule.fold;
    for (int i = 0; i < weir_model_outputs(self->data->schema); i++)
        self->record[1 + i] =
            feed->scaling.classes
                ? outputs[i]
                : (float)weir_standards_undo(&feed->scaling.targets, i, outputs[i]);
    size_t bytes = record_bytes(self);
    return weir_file_write_at(fileno(self->scratch), self->scratch_path.text, self->record, bytes,
                              self->next_row++ * (int64_t)bytes, err);
}

weir_status weir_out_of_fold_open(weir_out_of_fold *self, const weir_data *data, const char *folder,
                                  weir_error *err) {
    *self = (weir_out_of_fold){
        {hear}, .data = data, .scratch_path = weir_path_of("%s/out-of-fold.f32", folder)};
    self->record = malloc(record_bytes(self));
    if (!self->record) return weir_fail_memory(err);
    self->scratch = fopen(self->scratch_path.text, "w+be");
    if (!self->scratch) return weir_fail_errno(err, "cannot write %s", self->scratch_path.text);
    return weir_file_remove(self->scratch_path.text, err);
}

weir_listener *weir_out_of_fold_listen(weir_out_of_fold *self, const weir_feed *feed) {
    self->feed = feed;
    self->next_row = 0;
    return &self->listener;
}

static weir_status put_rows(weir_out_of_fold *self, const weir_columns *columns, weir_csv *csv,
                            weir_error *err) {
    weir_csv_text(csv, "fold");
    WEIR_TRY(weir_columns_put_heading(columns, "prediction", csv, err));
    weir_csv_end_row(csv);
    for (int64_t row = 0; row < self->data->main.window.info->rows; row++) {
        if (fread(self->record, record_bytes(self), 1, self->scratch) != 1)
            return weir_fail_errno(err, "cannot read %s", self->scratch_path.text);
        weir_csv_float(csv, self->record[0]);
        weir_columns_put_row(columns, self->record + 1, NULL, csv);
        weir_csv_end_row(csv);
    }
    return WEIR_OK;
}

weir_status weir_out_of_fold_write(weir_out_of_fold *self, const char *path, weir_error *err) {
    weir_columns columns;
    weir_draft draft = {0};
    weir_status status = weir_columns_init(&columns, self->data->schema, true, err);
    if (status == WEIR_OK) status = weir_draft_open(&draft, path, err);
    if (status == WEIR_OK) status = put_rows(self, &columns, &(weir_csv){draft.stream}, err);
    weir_columns_free(&columns);
    return weir_draft_close(&draft, status, err);
}

void weir_out_of_fold_close(weir_out_of_fold *self) {
    if (self->scratch) fclose(self->scratch);
    free(self->record);
    self->scratch = NULL;
    self->record = NULL;
}
