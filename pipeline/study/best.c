#include "pipeline/study/best.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/context.h"
#include "base/fork.h"
#include "pipeline/predict/forecast.h"

/* For every row, the prediction of the fold that validated on it. The folds write theirs in turn
 * into a scratch file, so that no memory grows with the rows. */
typedef struct out_of_fold {
    const weir_data *data;
    const weir_context *context;
    double reported_seconds;
    int64_t next_row; /* Of the current fold. */
    weir_path scratch_path;
    FILE *scratch; /* (rows, 1 + outputs) doubles: the fold from 1, then logits or targets, or NaN
                      for a step that is not scored. */
    double *record;
} out_of_fold;

static size_t record_bytes(const out_of_fold *self) {
    const weir_schema *schema = self->data->schema;
    return (1 + (size_t)weir_model_outputs(schema) * weir_schema_target_sets(schema)) *
           sizeof(double);
}

static weir_status add_prediction(void *user, const weir_feed *feed, const float *outputs,
                                  const float *targets, weir_error *err) {
    out_of_fold *self = user;
    while (weir_split_side_of(&feed->split, self->next_row) != WEIR_SIDE_VALIDATION)
        self->next_row++;
    self->record[0] = feed->split.rule.fold + 1;
    const weir_schema *schema = self->data->schema;
    const int width = weir_model_outputs(schema);
    for (int i = 0; i < width * weir_schema_target_sets(schema); i++)
        if (isnan(targets[feed->scaling.classes ? i / width : i]))
            self->record[1 + i] = NAN;
        else
            self->record[1 + i] =
                feed->scaling.classes
                    ? outputs[i]
                    : weir_standards_undo(&feed->scaling.targets, i % width, outputs[i]);
    weir_progress progress = {
        .stage = "survey", .unit = "rows", .done = self->next_row, .total = feed->split.rows};
    if (weir_progress_due(&self->reported_seconds))
        WEIR_TRY(weir_progress_report(self->context, progress, err));
    size_t bytes = record_bytes(self);
    return weir_file_write_at(fileno(self->scratch), self->scratch_path.text, self->record, bytes,
                              self->next_row++ * (int64_t)bytes, err);
}

static weir_status open_out_of_fold(out_of_fold *self, const weir_data *data, const char *folder,
                                    const weir_context *context, weir_error *err) {
    *self = (out_of_fold){.data = data,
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

typedef struct table {
    out_of_fold *predictions;
    weir_columns columns;
    weir_csv csv;
} table;

static void put_count(weir_csv *csv, int64_t count) {
    weir_csv_text(csv, weir_phrase_of("%lld", (long long)count).text);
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
    const weir_binding *binding = &self->predictions->data->main.binding;
    const double *outputs = self->predictions->record + 1;
    const int width = weir_model_outputs(self->columns.schema);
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
    weir_status status = weir_columns_init(&rows.columns, self->data->schema, true, err);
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

typedef struct writer {
    weir_study study;
    const char *folder;
    int trial, repeat, folds;
    weir_context context; /* Like a worker's, but it speaks to the caller. */
    weir_dictionary notices;
    out_of_fold predictions;
} writer;

/* The same trial may win again after the study has been given more epochs. */
static bool is_written(const weir_study_folder *folder, int trial) {
    const char *study = folder->path.text;
    weir_error unused;
    weir_run *run = NULL;
    int written_trial = -1;
    bool written = weir_best_trial(study, &written_trial, &unused) == WEIR_OK &&
                   written_trial == trial && weir_best_open(&run, study, &unused) == WEIR_OK &&
                   (weir_space_varies(folder->space, "epochs") ||
                    weir_json_int_at(run->settings, "epochs") == folder->space->base.epochs);
    weir_run_close(run);
    return written;
}

/* Workers give no notices, so the winner's are given now. Those that the folds repeat come once. */
static void pass_notice_on(void *user, const char *message) {
    writer *self = user;
    weir_error unused;
    int known = self->notices.count, code = 0;
    if (weir_dictionary_add(&self->notices, message, strlen(message), &code, &unused) != WEIR_OK ||
        code == known)
        weir_notice(self->study.sizing->context, "%s", message);
}

/* Whatever the stage, the caller is told only that all trials are done, and may ask to stop. */
static bool report(void *user, const weir_progress *stage) {
    (void)stage;
    const weir_study *study = &((writer *)user)->study;
    weir_error unused;
    weir_progress progress = {.stage = "sweep", .unit = "trials", .loss = NAN};
    progress.done = progress.total = study->sizing->space->trials;
    if (weir_progress_report(study->sizing->context, progress, &unused) != WEIR_OK)
        weir_workers_stop(study->workers);
    return !weir_workers_are_stopping(study->workers);
}

/* On a worker's thread, so that the caller can still ask to stop. */
static weir_status train_again(writer *self, weir_training *training, weir_error *err) {
    weir_workers *workers = self->study.workers;
    weir_group *group = weir_workers_idle(workers);
    *group = (weir_group){group->trainings, 1, .until_epoch = INT_MAX, .leading_cost = INFINITY};
    group->trainings[0] = training;
    weir_workers_start(workers, group);
    for (weir_group *ended = NULL; !ended;) {
        report(self, NULL);
        WEIR_TRY(weir_workers_collect(workers, &ended, err));
    }
    if (!training->diverged) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_DIVERGED,
                     "trial %d diverged when it was trained again for best/; use the device and "
                     "--threads that the study began with",
                     self->trial);
}

static weir_status write_fold(writer *self, int fold, weir_result_saving saving, weir_error *err) {
    weir_path folder = weir_path_of(self->folds > 1 ? "%s/fold-%d" : "%s", self->folder, fold);
    if (mkdir(folder.text, 0777) != 0 && errno != EEXIST)
        return weir_fail_errno(err, "cannot make the folder %s", folder.text);
    weir_training training = {self->trial, self->repeat * self->folds + fold};
    WEIR_TRY(weir_workers_prepare(self->study.workers, &training, err));
    if (training.most_in_group == 0)
        return weir_fail(
            err, WEIR_ERR_BUDGET,
            "the best trial, %d, no longer fits; run the study again with its earlier budget",
            self->trial);
    if (!training.done) WEIR_TRY(train_again(self, &training, err));
    self->predictions.next_row = 0;
    saving.folder = folder.text;
    saving.context = &self->context;
    return weir_workers_save_run(self->study.workers, &training, saving, err);
}

static weir_status write_folds(writer *self, weir_result_saving saving, weir_error *err) {
    for (int fold = 0; fold < self->folds; fold++) WEIR_TRY(write_fold(self, fold, saving, err));
    return WEIR_OK;
}

static weir_status write_folds_of_rows(writer *self, const char *path, weir_error *err) {
    const weir_data *data = self->study.sizing->space->data;
    WEIR_TRY(open_out_of_fold(&self->predictions, data, self->folder, &self->context, err));
    WEIR_TRY(write_folds(
        self, (weir_result_saving){.visit = add_prediction, .user = &self->predictions}, err));
    return write_out_of_fold(&self->predictions, path, err);
}

static weir_status write_folds_of_windows(writer *self, const char *path, weir_error *err) {
    forecast_table rows = {&self->context};
    weir_status status = weir_draft_open(&rows.draft, path, err);
    rows.csv.stream = rows.draft.stream;
    if (status == WEIR_OK)
        status = write_folds(
            self, (weir_result_saving){.visit_forecast = put_forecast, .user = &rows}, err);
    if (status == WEIR_OK) tell_of_apostrophes(&rows.csv, &self->context);
    return weir_draft_close(&rows.draft, status, err);
}

static weir_status write_all(writer *self, weir_error *err) {
    const weir_data *data = self->study.sizing->space->data;
    const weir_path path = weir_path_of("%s/" WEIR_OUT_OF_FOLD_FILE, self->folder);
    WEIR_TRY(self->folds == 1            ? write_folds(self, (weir_result_saving){0}, err)
             : weir_data_forecasts(data) ? write_folds_of_windows(self, path.text, err)
                                         : write_folds_of_rows(self, path.text, err));
    json_t *json = json_pack("{si si si si}", "format", data->format, "trial", self->trial,
                             "repeat", self->repeat, "folds", self->folds);
    weir_status status =
        weir_json_save(weir_path_of("%s/" WEIR_BEST_FILE, self->folder).text, json, err);
    json_decref(json);
    return status;
}

weir_status weir_best_write(weir_study study, const json_t *winner, weir_error *err) {
    writer self = {study, .trial = weir_json_int_at(winner, "trial"),
                   .repeat = weir_json_int_at(winner, "best_repeat"),
                   .folds = study.sizing->space->folds};
    self.context = (weir_context){.precision = study.sizing->context->precision,
                                  .threads = study.sizing->threads,
                                  .notice = pass_notice_on,
                                  .progress = report,
                                  .user = &self};
    weir_path path = weir_path_of("%s/best", study.folder->path.text);
    if (is_written(study.folder, self.trial)) {
        weir_output_tidy(path.text, &weir_best_output);
        return WEIR_OK;
    }
    weir_output *output = NULL;
    WEIR_TRY(weir_output_open(&output, path.text, &weir_best_output, err));
    self.folder = weir_output_work_folder(output);
    weir_status status = weir_output_clear(output, err);
    if (status == WEIR_OK) status = write_all(&self, err);
    if (self.predictions.scratch) weir_stream_close(self.predictions.scratch);
    free(self.predictions.record);
    weir_dictionary_free(&self.notices);
    if (status == WEIR_OK) status = weir_output_publish(output, err);
    weir_output_close(output, false);
    return status == WEIR_STOPPED ? weir_fail(err, WEIR_STOPPED, WEIR_STUDY_STOPPED) : status;
}
