#include "pipeline/predict/predict.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/context.h"
#include "pipeline/png.h"
#include "pipeline/predict/forecast.h"
#include "pipeline/predict/masks.h"
#include "pipeline/run/stages.h"
#include "pipeline/score/scores.h"

weir_status weir_columns_init(weir_columns *columns, const weir_schema *schema,
                              const weir_link *link, bool probabilities, weir_error *err) {
    *columns = (weir_columns){schema, link, probabilities && weir_schema_has_choices(schema),
                              weir_model_predicts_float64(schema)};
    if (schema->task != WEIR_TASK_CLASSIFICATION) return WEIR_OK;
    columns->sorted_classes = calloc((size_t)weir_model_outputs(schema), sizeof(int));
    columns->logits = calloc((size_t)weir_model_outputs(schema), sizeof(float));
    if (!columns->sorted_classes || !columns->logits) return weir_fail_memory(err);
    return weir_column_sorted_codes(&schema->targets[0], columns->sorted_classes, err);
}

void weir_columns_free(weir_columns *columns) {
    free(columns->sorted_classes);
    free(columns->logits);
}

static const char *class_name(const weir_columns *columns, int place) {
    return columns->schema->targets[0].categories.names[columns->sorted_classes[place]];
}

/* "prediction_3_price_q0.9": a step counts from 1, and 0 is none. `name` may be NULL. */
static weir_status put_joined(weir_csv *csv, const char *first, int step, const char *name,
                              const char *suffix, weir_error *err) {
    char *text = NULL;
    const weir_phrase number = step > 0 ? weir_phrase_of("_%d", step) : (weir_phrase){""};
    if (asprintf(&text, "%s%s%s%s%s", first, number.text, name ? "_" : "", name ? name : "",
                 suffix) < 0)
        return weir_fail_memory(err);
    weir_csv_text(csv, text);
    free(text);
    return WEIR_OK;
}

/* NULL where there is nothing to tell apart. */
static const char *target_name(const weir_schema *schema, int index) {
    return schema->target_count > 1 || schema->has_labels ? schema->targets[index].name : NULL;
}

weir_status weir_columns_name_targets(const weir_columns *columns, const char *name, weir_csv *csv,
                                      weir_error *err) {
    const weir_schema *schema = columns->schema;
    for (int step = schema->target_steps > 0; step <= schema->target_steps; step++)
        for (int i = 0; i < schema->target_count; i++)
            WEIR_TRY(put_joined(csv, name, step, target_name(schema, i), "", err));
    return WEIR_OK;
}

weir_status weir_columns_put_heading(const weir_columns *columns, const char *name, weir_csv *csv,
                                     weir_error *err) {
    const weir_schema *schema = columns->schema;
    const weir_quantiles *quantiles = &columns->link->quantiles;
    const int last = schema->target_steps, first = last > 0;
    WEIR_TRY(weir_columns_name_targets(columns, name, csv, err));
    for (int i = 0; i < schema->target_count * quantiles->count; i++)
        WEIR_TRY(put_joined(csv, name, 0, target_name(schema, i / quantiles->count),
                            weir_quantiles_suffix(quantiles, i % quantiles->count).text, err));
    for (int step = first; columns->probabilities && step <= last; step++)
        for (int i = 0; i < weir_model_outputs(schema); i++)
            WEIR_TRY(put_joined(
                csv, "probability", step,
                schema->has_labels ? target_name(schema, i) : class_name(columns, i), "", err));
    return WEIR_OK;
}

void weir_columns_put_target(const weir_columns *columns, double value, weir_csv *csv) {
    if (isnan(value))
        weir_csv_text(csv, "");
    else if (columns->sorted_classes)
        weir_csv_text(csv, class_name(columns, (int)value));
    else if (columns->float64)
        weir_csv_text(csv, weir_double_text(value).text);
    else
        weir_csv_float(csv, (float)value);
}

static const float *logits_of(const weir_columns *columns, const double *set) {
    for (int i = 0; i < weir_link_outputs(columns->link); i++) columns->logits[i] = (float)set[i];
    return columns->logits;
}

static void put_prediction(const weir_columns *columns, const double *set, weir_csv *csv) {
    const weir_link *link = columns->link;
    const int width = weir_quantiles_width(&link->quantiles);
    for (int i = 0; i < columns->schema->target_count; i++, set += width) {
        double value = set[weir_quantiles_point(&link->quantiles)];
        if (!isnan(value) && columns->sorted_classes)
            value = weir_link_choose_class(link, logits_of(columns, set));
        if (!isnan(value) && weir_link_has_labels(link))
            value = value > weir_link_threshold(link, i);
        weir_columns_put_target(columns, value, csv);
    }
}

static void put_probabilities(const weir_columns *columns, const double *set, weir_csv *csv) {
    const int count = weir_link_outputs(columns->link);
    const bool are_logits = columns->sorted_classes;
    const double log_total = are_logits ? weir_log_sum_exp(logits_of(columns, set), count, -1) : 0;
    for (int i = 0; i < count; i++)
        if (isnan(set[i]))
            weir_csv_text(csv, "");
        else
            weir_csv_float(csv, (float)(are_logits ? exp(set[i] - log_total) : set[i]));
}

void weir_columns_put_values(const weir_columns *columns, const double *values, weir_csv *csv) {
    const int count = weir_link_outputs(columns->link);
    const double *end = values + (size_t)count * weir_schema_target_sets(columns->schema);
    for (const double *set = values; set < end; set += count) put_prediction(columns, set, csv);
    for (int i = 0; columns->link->quantiles.count > 0 && i < count; i++)
        weir_columns_put_target(columns, values[i], csv);
    for (const double *set = values; columns->probabilities && set < end; set += count)
        put_probabilities(columns, set, csv);
}

typedef struct csv_sink {
    weir_prediction_sink sink;
    const weir_run *run;
    const weir_rows *rows;
    const char *heading;
    weir_csv csv;
    weir_columns columns;
    double *values; /* (outputs) */
    bool has_features;
    const char *folder; /* For masks, or NULL. */
} csv_sink;

static weir_status end_row(csv_sink *self, weir_error *err) {
    weir_csv_end_row(&self->csv);
    return ferror(self->csv.stream) ? weir_fail_errno(err, "cannot write the predictions")
                                    : WEIR_OK;
}

static weir_status name_columns(csv_sink *self, weir_error *err) {
    const weir_run *run = self->run;
    if (weir_run_forecasts(run))
        return weir_forecast_put_heading(&run->forecast, self->heading, true, &self->csv, err);
    if (!self->has_features && !weir_schema_has_masks(&run->schema))
        return weir_columns_put_heading(&self->columns, self->heading, &self->csv, err);
    if (self->folder) weir_csv_text(&self->csv, "mask");
    for (int i = 0; i < (self->has_features ? run->model.outputs : run->scaling.classes); i++)
        WEIR_TRY(self->has_features
                     ? put_joined(&self->csv, "feature", i + 1, NULL, "", err)
                     : put_joined(&self->csv, "share", 0, class_name(&self->columns, i), "", err));
    return WEIR_OK;
}

/* Its file, and each class's share of its pixels. */
static weir_status put_mask(csv_sink *self, const weir_prediction *prediction, weir_error *err) {
    const weir_run *run = self->run;
    const bool is_named =
        self->rows->kept_count > 0 && strcmp(*self->rows->kept_names, "file") == 0;
    weir_path written;
    if (self->folder) {
        WEIR_TRY(weir_mask_write(run, self->columns.sorted_classes, prediction, self->folder,
                                 is_named ? *prediction->kept : NULL, &written, err));
        weir_csv_text(&self->csv, written.text);
    }
    const size_t classes = (size_t)run->scaling.classes, width = (size_t)run->schema.mask_width;
    const weir_image_place at = prediction->placement
                                    ? *prediction->placement
                                    : (weir_image_place){0, 0, (int)width, run->schema.mask_height};
    memset(self->values, 0, classes * sizeof *self->values);
    for (size_t y = (size_t)at.top; y < (size_t)at.top + at.height; y++)
        for (size_t x = (size_t)at.left; x < (size_t)at.left + at.width; x++)
            self->values[weir_link_choose_class(&run->link,
                                                prediction->outputs + (y * width + x) * classes)]++;
    for (size_t i = 0; i < classes; i++)
        weir_csv_float(&self->csv, (float)(self->values[i] / at.width / at.height));
    return end_row(self, err);
}

static weir_status put_heading(csv_sink *self, weir_error *err) {
    for (int i = 0; i < self->rows->kept_count; i++)
        weir_csv_text(&self->csv, self->rows->kept_names[i]);
    WEIR_TRY(name_columns(self, err));
    weir_csv_end_row(&self->csv);
    return WEIR_OK;
}

/* The heading waits for the first row, so that an input that is refused prints nothing. */
static weir_status put_row(weir_prediction_sink *sink, const weir_prediction *prediction,
                           weir_error *err) {
    csv_sink *self = (csv_sink *)sink;
    if (prediction->row == 0) WEIR_TRY(put_heading(self, err));
    for (int i = 0; i < self->rows->kept_count; i++) weir_csv_text(&self->csv, prediction->kept[i]);
    for (int i = 0; self->has_features && i < self->run->model.outputs; i++)
        weir_csv_float(&self->csv, prediction->outputs[i]);
    if (self->has_features) return end_row(self, err);
    if (weir_schema_has_masks(&self->run->schema)) return put_mask(self, prediction, err);
    const weir_link *link = &self->run->link;
    for (int i = 0, width = weir_link_outputs(link); i < self->run->model.outputs; i++)
        self->values[i] = link->scaling->classes
                              ? prediction->outputs[i]
                              : weir_link_value(link, i % width, prediction->outputs[i]);
    weir_columns_put_values(&self->columns, self->values, &self->csv);
    return end_row(self, err);
}

static weir_status put_forecast(void *user, int64_t row, const double *values, const char *kept,
                                weir_error *err) {
    csv_sink *self = user;
    if (row == 0) WEIR_TRY(put_heading(self, err));
    for (int i = 0; i < self->rows->kept_count; i++, kept += strlen(kept) + 1)
        weir_csv_text(&self->csv, kept);
    weir_forecast_put_values(&self->run->forecast, values, true, &self->csv);
    return end_row(self, err);
}

static void tell_of_apostrophes(const weir_csv *csv, const weir_context *context) {
    if (csv->guarded_cells == 0) return;
    weir_notice(context,
                "put an apostrophe before %lld cell%s that a spreadsheet would run as a formula, "
                "such as %s; to join on them, --as-typed writes cells unchanged",
                (long long)csv->guarded_cells, weir_plural(csv->guarded_cells), csv->first_guarded);
}

static weir_status write_csv(const weir_run *run, weir_rows *rows, const char *name, FILE *stream,
                             const char *folder, const weir_predict_options *options,
                             const weir_context *context, int64_t *count, int64_t *far_cells,
                             weir_error *err) {
    const char *heading = options->name ? options->name : "prediction";
    if (run->schema.reconstructs && strcmp(heading, "prediction") == 0)
        heading = run->schema.targets->name;
    /* Only image files have names without --keep, and people want probabilities with those. */
    bool named = options->keep.count == 0 && rows->kept_count > 0;
    csv_sink self = {{.take = put_row, .bytes = folder ? 2 * WEIR_PNG_BYTES : 0},
                     run,
                     rows,
                     heading,
                     {stream, .as_typed = options->as_typed, .on_terminal = isatty(fileno(stream))},
                     .values = calloc((size_t)run->model.outputs, sizeof(double)),
                     options->features,
                     folder};
    weir_status status = self.values ? weir_columns_init(&self.columns, &run->schema, &run->link,
                                                         options->proba || named, err)
                                     : weir_fail_memory(err);
    if (status == WEIR_OK)
        status = weir_run_forecasts(run)
                     ? weir_forecast_rows(
                           run, rows, name,
                           (weir_forecast_taker){&self, put_forecast, &self.sink.far_cells},
                           context, count, err)
                     : weir_predictor_run(run, rows, name, &self.sink, context, count, err);
    if (status == WEIR_OK && *count == 0) status = put_heading(&self, err);
    if (status == WEIR_OK) tell_of_apostrophes(&self.csv, context);
    *far_cells = self.sink.far_cells;
    weir_columns_free(&self.columns);
    free(self.values);
    return status;
}

weir_status weir_pipeline_predict(const weir_run *run, weir_rows *rows, const char *name,
                                  FILE *stream, const char *folder,
                                  const weir_predict_options *options, const weir_context *context,
                                  int64_t *count, int64_t *far_cells, weir_error *err) {
    if (options->proba && (options->features || weir_schema_has_masks(&run->schema)))
        return weir_fail(err, WEIR_ERR_USAGE, "--proba is not for %s; leave it out",
                         options->features ? "--features" : "masks");
    if (options->proba && !weir_schema_has_choices(&run->schema))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--proba is for classes, and this model predicts numbers; leave it out");
    weir_stages stages = {0};
    weir_status status = options->features ? weir_stages_open_features(&stages, run, err) : WEIR_OK;
    if (status == WEIR_OK)
        status = write_csv(stages.backbone ? stages.backbone : run, rows, name, stream, folder,
                           options, context, count, far_cells, err);
    weir_stages_close(&stages);
    return status;
}

typedef struct value_sink {
    weir_prediction_sink sink;
    const weir_run *run;
    weir_value_taker taker;
    double *doubles; /* (outputs) */
    float *floats;   /* Likewise. */
} value_sink;

static weir_status hand_over(const value_sink *self, const double *values, weir_error *err) {
    const weir_value_taker taker = self->taker;
    const int count = self->run->model.outputs;
    for (int i = 0; i < count; i++) self->floats[i] = (float)values[i];
    if (taker.floats ? taker.floats(taker.user, self->floats, count)
                     : taker.doubles(taker.user, values, count))
        return WEIR_OK;
    return weir_fail(err, WEIR_STOPPED, "stopped on request");
}

static weir_status pass_values(weir_prediction_sink *sink, const weir_prediction *prediction,
                               weir_error *err) {
    value_sink *self = (value_sink *)sink;
    const weir_link *link = &self->run->link;
    const int count = self->run->model.outputs;
    for (int i = 0; self->taker.wants_features && i < count; i++)
        self->doubles[i] = prediction->outputs[i];
    for (int i = 0; !self->taker.wants_features && i < count; i += weir_link_outputs(link))
        weir_link_values(link, prediction->outputs + i, self->doubles + i);
    for (int i = 0; link->scaling->classes > 0 && i < count; i++)
        self->doubles[i] = (float)self->doubles[i];
    return hand_over(self, self->doubles, err);
}

static weir_status pass_forecast(void *user, int64_t row, const double *values, const char *kept,
                                 weir_error *err) {
    (void)row;
    (void)kept;
    return hand_over(user, values, err);
}

static weir_status take_values(const weir_run *run, weir_rows *rows, const char *name,
                               const weir_context *context, weir_value_taker taker,
                               weir_error *err) {
    size_t outputs = (size_t)run->model.outputs;
    value_sink self = {{.take = pass_values},
                       run,
                       taker,
                       calloc(outputs, sizeof(double)),
                       calloc(outputs, sizeof(float))};
    int64_t count = 0;
    weir_status status = self.doubles && self.floats ? WEIR_OK : weir_fail_memory(err);
    if (status == WEIR_OK)
        status = weir_run_forecasts(run)
                     ? weir_forecast_rows(
                           run, rows, name,
                           (weir_forecast_taker){&self, pass_forecast, &self.sink.far_cells},
                           context, &count, err)
                     : weir_predictor_run(run, rows, name, &self.sink, context, &count, err);
    free(self.doubles);
    free(self.floats);
    return status;
}

weir_status weir_pipeline_values(const weir_run *run, weir_rows *rows, const char *name,
                                 const weir_context *context, weir_value_taker taker,
                                 weir_error *err) {
    weir_stages stages = {0};
    weir_status status =
        taker.wants_features ? weir_stages_open_features(&stages, run, err) : WEIR_OK;
    if (status == WEIR_OK)
        status =
            take_values(stages.backbone ? stages.backbone : run, rows, name, context, taker, err);
    weir_stages_close(&stages);
    return status;
}
