#include "pipeline/study/out_of_fold.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/context.h"
#include "base/fork.h"
#include "pipeline/predict/forecast.h"
#include "pipeline/run/best.h"

/* The folds write their rows' predictions in turn into a scratch file, so that no memory grows with
 * the rows. */
typedef struct out_of_fold {
    const weir_data *data;
    const weir_context *context;
    double reported_seconds;
    int folds;        /* That have begun. */
    int64_t next_row; /* Of the current fold. */
    /* Only as far as the columns need them. Classes are chosen by the folds' mean biases. */
    weir_scaling scaling;
    weir_link link;
    weir_path scratch_path;
    FILE *scratch; /* (rows, 1 + outputs) doubles: the fold from 1, then logits or targets, or NaN
                      for a step that is not scored. */
    double *record;
} out_of_fold;

static int outputs_of(const out_of_fold *self) {
    return weir_link_outputs(&self->link) * weir_schema_target_sets(self->data->schema);
}

static size_t record_bytes(const out_of_fold *self) {
    return (1 + (size_t)outputs_of(self)) * sizeof(double);
}

static weir_status open_scratch(out_of_fold *self, const weir_link *link, weir_error *err) {
    self->scaling = (weir_scaling){.targets.count = link->scaling->targets.count,
                                   .classes = link->scaling->classes};
    self->link = (weir_link){&self->scaling, link->function, link->quantiles};
    self->link.biases = calloc((size_t)weir_link_choices(link) + 1, sizeof(float));
    self->record = malloc(record_bytes(self));
    if (!self->record || !self->link.biases) return weir_fail_memory(err);
    self->scratch = weir_stream_open(self->scratch_path.text, "w+be");
    off_t size_bytes = self->data->main.window.info->rows * (off_t)record_bytes(self);
    if (!self->scratch || ftruncate(fileno(self->scratch), size_bytes) != 0)
        return weir_fail_errno(err, "cannot write %s", self->scratch_path.text);
    return weir_file_remove(self->scratch_path.text, err);
}

static weir_status begin_fold(out_of_fold *self, int fold, const weir_link *link, weir_error *err) {
    if (!self->record) WEIR_TRY(open_scratch(self, link, err));
    self->folds = fold + 1;
    self->next_row = 0;
    for (int i = 0; i < weir_link_choices(link); i++)
        self->link.biases[i] += (link->biases[i] - self->link.biases[i]) / (float)self->folds;
    return WEIR_OK;
}

static weir_status add_prediction(void *user, const weir_feed *feed, const weir_link *link,
                                  const weir_visited_row *row, weir_error *err) {
    out_of_fold *self = user;
    if (feed->split.rule.fold >= self->folds)
        WEIR_TRY(begin_fold(self, feed->split.rule.fold, link, err));
    while (weir_split_side_of(&feed->split, self->next_row) != WEIR_SIDE_VALIDATION)
        self->next_row++;
    self->record[0] = self->folds;
    const int width = weir_link_outputs(link);
    const int per_target = feed->scaling.classes ? width : weir_quantiles_width(&link->quantiles);
    for (int i = 0; i < outputs_of(self); i++)
        self->record[1 + i] = isnan(row->targets[i / per_target]) ? NAN
                              : feed->scaling.classes
                                  ? row->outputs[i]
                                  : weir_link_value(link, i % width, row->outputs[i]);
    weir_progress progress = {
        .stage = "survey", .unit = "rows", .done = self->next_row, .total = feed->split.rows};
    if (weir_progress_due(&self->reported_seconds))
        WEIR_TRY(weir_progress_report(self->context, progress, err));
    size_t bytes = record_bytes(self);
    return weir_file_write_at(fileno(self->scratch), self->scratch_path.text, self->record, bytes,
                              self->next_row++ * (int64_t)bytes, err);
}

typedef struct table {
    out_of_fold *predictions;
    weir_columns columns;
    weir_csv csv;
} table;

static void put_count(weir_csv *csv, int64_t count) {
    weir_csv_text(csv, weir_phrase_of("%lld", (long long)count).text);
}

static weir_status put_heading(table *self, bool named, weir_error *err) {
    weir_csv_text(&self->csv, named ? "file" : "row");
    weir_csv_text(&self->csv, "fold");
    WEIR_TRY(weir_columns_name_targets(&self->columns, "actual", &self->csv, err));
    WEIR_TRY(weir_columns_put_heading(&self->columns, "prediction", &self->csv, err));
    weir_csv_end_row(&self->csv);
    return WEIR_OK;
}

static void put_actual(table *self, const float *y) {
    const weir_binding *binding = &self->predictions->data->main.binding;
    const double *outputs = self->predictions->record + 1;
    const int width = weir_link_outputs(self->columns.link);
    for (int step = 0; step < binding->target_sets; step++, y += binding->targets, outputs += width)
        for (int i = 0; i < binding->targets; i++) {
            double value = NAN;
            if (!isnan(outputs[i]))
                value = binding->class_of_code ? binding->class_of_code[(int)*y]
                                               : weir_binding_target(binding, y, i);
            weir_columns_put_target(&self->columns, value, &self->csv);
        }
}

static weir_status put_row(void *user, const weir_row_view *row, weir_error *err) {
    table *self = user;
    out_of_fold *from = self->predictions;
    if (fread(from->record, record_bytes(from), 1, from->scratch) != 1)
        return weir_fail_errno(err, "cannot read %s", from->scratch_path.text);
    if (row->number == 0) WEIR_TRY(put_heading(self, row->name, err));
    /* With folds in time, the earliest rows are never validated on. */
    if (from->record[0] == 0) return WEIR_OK;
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

static void tell_of_apostrophes(const weir_csv *csv, const weir_context *context) {
    if (csv->guarded_cells > 0)
        weir_notice(context,
                    "in out-of-fold.csv, names that a spreadsheet would run as a formula have "
                    "an apostrophe in front");
}

static weir_status write_out_of_fold(out_of_fold *self, const char *path, weir_error *err) {
    table rows = {self};
    weir_draft draft = {0};
    weir_status status =
        weir_columns_init(&rows.columns, self->data->schema, &self->link, true, err);
    if (status == WEIR_OK) status = weir_draft_open(&draft, path, err);
    rows.csv.stream = draft.stream;
    if (status == WEIR_OK)
        status =
            weir_rows_visit(self->data->main.window.dataset, put_row, &rows, self->context, err);
    if (status == WEIR_OK) tell_of_apostrophes(&rows.csv, self->context);
    weir_columns_free(&rows.columns);
    return weir_draft_close(&draft, status, err);
}

/* A forecast's folds follow one another in time, so each writes its windows as they come. */
typedef struct forecast_table {
    const weir_context *context;
    double reported_seconds;
    weir_draft draft;
    weir_csv csv;
    int64_t rows;
} forecast_table;

static weir_status put_forecast(void *user, const weir_feed *feed, weir_forecast_at made,
                                const double *actual, weir_error *err) {
    forecast_table *self = user;
    const weir_forecast *forecast = &feed->rule.forecast;
    const weir_timeline *timeline = &feed->data->main.timeline;
    weir_csv *csv = &self->csv;
    if (self->rows++ == 0) {
        if (forecast->is_grouped) weir_csv_text(csv, "series");
        weir_csv_text(csv, "origin");
        weir_csv_text(csv, "fold");
        WEIR_TRY(weir_forecast_put_heading(forecast, "actual", false, csv, err));
        WEIR_TRY(weir_forecast_put_heading(forecast, "prediction", true, csv, err));
        weir_csv_end_row(csv);
    }
    const int64_t step = made.origin - made.series->first_place;
    if (forecast->is_grouped)
        weir_csv_text(csv, weir_timeline_series_name(timeline, made.series).text);
    if (forecast->grid.unit == WEIR_GRID_ROWS)
        put_count(csv, step + 1);
    else
        weir_csv_text(csv, weir_timeline_time_text(timeline, made.series, step).text);
    put_count(csv, feed->rule.split.fold);
    weir_forecast_put_values(forecast, actual, false, csv);
    weir_forecast_put_values(forecast, made.values, true, csv);
    weir_csv_end_row(csv);
    if (!weir_progress_due(&self->reported_seconds)) return WEIR_OK;
    return weir_progress_report(self->context, (weir_progress){.stage = "survey", .unit = "rows"},
                                err);
}

static weir_status write_rows(out_of_fold *self, const char *path, weir_fold_visitor *visit_folds,
                              void *user, weir_error *err) {
    WEIR_TRY(visit_folds(user, (weir_result_saving){.visit = add_prediction, .user = self}, err));
    return write_out_of_fold(self, path, err);
}

static weir_status write_windows(const char *path, weir_fold_visitor *visit_folds, void *user,
                                 const weir_context *context, weir_error *err) {
    forecast_table rows = {context};
    weir_status status = weir_draft_open(&rows.draft, path, err);
    rows.csv.stream = rows.draft.stream;
    if (status == WEIR_OK)
        status = visit_folds(
            user, (weir_result_saving){.visit_forecast = put_forecast, .user = &rows}, err);
    if (status == WEIR_OK) tell_of_apostrophes(&rows.csv, context);
    return weir_draft_close(&rows.draft, status, err);
}

weir_status weir_out_of_fold_write(const weir_data *data, const char *folder,
                                   weir_fold_visitor *visit_folds, void *user,
                                   const weir_context *context, weir_error *err) {
    const weir_path path = weir_path_of("%s/" WEIR_OUT_OF_FOLD_FILE, folder);
    if (weir_data_forecasts(data)) return write_windows(path.text, visit_folds, user, context, err);
    out_of_fold self = {data, context, .scratch_path = weir_path_of("%s/out-of-fold.f32", folder)};
    const weir_status status = write_rows(&self, path.text, visit_folds, user, err);
    if (self.scratch) weir_stream_close(self.scratch);
    free(self.record);
    free(self.link.biases);
    return status;
}
