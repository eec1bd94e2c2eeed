#include "pipeline/predict/predict.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/context.h"
#include "pipeline/predict/forecast.h"
#include "pipeline/predict/predictor.h"
#include "pipeline/score/scores.h"

weir_status weir_columns_init(weir_columns *columns, const weir_schema *schema, bool probabilities,
                              weir_error *err) {
    *columns = (weir_columns){schema, .float64 = weir_model_predicts_float64(schema)};
    if (schema->task != WEIR_TASK_CLASSIFICATION) return WEIR_OK;
    columns->probabilities = probabilities;
    columns->sorted_classes = calloc((size_t)weir_model_outputs(schema), sizeof(int));
    columns->logits =
        calloc((size_t)weir_model_outputs(schema) * weir_schema_target_sets(schema), sizeof(float));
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

/* "prediction_3_price": a step counts from 1, and 0 is none. `last` may be NULL. */
static weir_status put_joined(weir_csv *csv, const char *first, int step, const char *last,
                              weir_error *err) {
    char *text = NULL;
    const weir_phrase number = step > 0 ? weir_phrase_of("_%d", step) : (weir_phrase){""};
    if (asprintf(&text, "%s%s%s%s", first, number.text, last ? "_" : "", last ? last : "") < 0)
        return weir_fail_memory(err);
    weir_csv_text(csv, text);
    free(text);
    return WEIR_OK;
}

weir_status weir_columns_put_heading(const weir_columns *columns, const char *name, weir_csv *csv,
                                     weir_error *err) {
    const weir_schema *schema = columns->schema;
    const int last = schema->target_steps, first = last > 0;
    for (int step = first; step <= last; step++)
        for (int i = 0; i < schema->target_count; i++)
            WEIR_TRY(put_joined(csv, name, step,
                                schema->target_count > 1 ? schema->targets[i].name : NULL, err));
    for (int step = first; columns->probabilities && step <= last; step++)
        for (int i = 0; i < weir_model_outputs(schema); i++)
            WEIR_TRY(put_joined(csv, "probability", step, class_name(columns, i), err));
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

static void put_probabilities(const float *logits, int count, weir_csv *csv) {
    const double log_total = weir_log_sum_exp(logits, count, -1);
    for (int i = 0; i < count; i++)
        if (isnan(logits[i]))
            weir_csv_text(csv, "");
        else
            weir_csv_float(csv, (float)exp(logits[i] - log_total));
}

/* `outputs` are logits or targets. `targets` has the scaling to undo, or is NULL for none. */
static void put_outputs(const weir_columns *columns, const float *outputs,
                        const weir_standards *targets, weir_csv *csv) {
    const int count = weir_model_outputs(columns->schema);
    const float *end = outputs + (size_t)count * weir_schema_target_sets(columns->schema);
    for (const float *set = outputs; set < end; set += count) {
        if (columns->sorted_classes)
            weir_columns_put_target(columns,
                                    isnan(*set) ? NAN : (double)weir_largest_at(set, count), csv);
        for (int i = 0; !columns->sorted_classes && i < count; i++)
            weir_columns_put_target(
                columns, targets ? weir_standards_undo(targets, i, set[i]) : set[i], csv);
    }
    for (const float *set = outputs; columns->probabilities && set < end; set += count)
        put_probabilities(set, count, csv);
}

void weir_columns_put_values(const weir_columns *columns, const double *values, weir_csv *csv) {
    int count = weir_model_outputs(columns->schema) * weir_schema_target_sets(columns->schema);
    if (!columns->sorted_classes) {
        for (int i = 0; i < count; i++) weir_columns_put_target(columns, values[i], csv);
        return;
    }
    for (int i = 0; i < count; i++) columns->logits[i] = (float)values[i];
    put_outputs(columns, columns->logits, NULL, csv);
}

typedef struct csv_sink {
    weir_prediction_sink sink;
    const weir_run *run;
    const weir_rows *rows;
    const char *heading;
    weir_csv csv;
    weir_columns columns;
} csv_sink;

static weir_status end_row(csv_sink *self, weir_error *err) {
    weir_csv_end_row(&self->csv);
    return ferror(self->csv.stream) ? weir_fail_errno(err, "cannot write the predictions")
                                    : WEIR_OK;
}

static weir_status put_heading(csv_sink *self, weir_error *err) {
    for (int i = 0; i < self->rows->kept_count; i++)
        weir_csv_text(&self->csv, self->rows->kept_names[i]);
    WEIR_TRY(
        weir_run_forecasts(self->run)
            ? weir_forecast_put_heading(&self->run->forecast, self->heading, true, &self->csv, err)
            : weir_columns_put_heading(&self->columns, self->heading, &self->csv, err));
    weir_csv_end_row(&self->csv);
    return WEIR_OK;
}

/* The heading waits for the first row, so that an input that is refused prints nothing. */
static weir_status put_row(weir_prediction_sink *sink, const weir_prediction *prediction,
                           weir_error *err) {
    csv_sink *self = (csv_sink *)sink;
    if (prediction->row == 0) WEIR_TRY(put_heading(self, err));
    for (int i = 0; i < self->rows->kept_count; i++) weir_csv_text(&self->csv, prediction->kept[i]);
    put_outputs(&self->columns, prediction->outputs, &self->run->scaling.targets, &self->csv);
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

weir_status weir_pipeline_predict(const weir_run *run, weir_rows *rows, const char *name,
                                  FILE *stream, const weir_predict_options *options,
                                  const weir_context *context, int64_t *count, int64_t *far_cells,
                                  weir_error *err) {
    if (options->proba && run->schema.task != WEIR_TASK_CLASSIFICATION)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--proba is for classes, and this model predicts numbers; leave it out");
    /* Only image files have names without --keep, and people want probabilities with those. */
    bool named = options->keep.count == 0 && rows->kept_count > 0;
    csv_sink self = {
        {.take = put_row},
        run,
        rows,
        options->name ? options->name : "prediction",
        {stream, .as_typed = options->as_typed, .on_terminal = isatty(fileno(stream))}};
    weir_status status =
        weir_columns_init(&self.columns, &run->schema, options->proba || named, err);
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
    const weir_scaling *scaling = &self->run->scaling;
    const float *outputs = prediction->outputs;
    int count = self->run->model.outputs;
    const int width = weir_model_step_outputs(&self->run->model);
    double log_total = 0;
    for (int i = 0; i < count; i++) {
        if (scaling->classes && i % width == 0)
            log_total = weir_log_sum_exp(outputs + i, width, -1);
        self->doubles[i] = scaling->classes
                               ? (float)exp(outputs[i] - log_total)
                               : weir_standards_undo(&scaling->targets, i % width, outputs[i]);
    }
    return hand_over(self, self->doubles, err);
}

static weir_status pass_forecast(void *user, int64_t row, const double *values, const char *kept,
                                 weir_error *err) {
    (void)row;
    (void)kept;
    return hand_over(user, values, err);
}

weir_status weir_pipeline_values(const weir_run *run, weir_rows *rows, const char *name,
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
