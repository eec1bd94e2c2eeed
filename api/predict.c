/* Using a trained model, on a dataset or on anything that ingest reads. */
#include "pipeline/predict/predict.h"

#include <stdlib.h>
#include <string.h>

#include "api/api.h"
#include "api/destination.h"
#include "ingest/ingest.h"
#include "ingest/options.h"
#include "pipeline/predict/explain.h"
#include "pipeline/predict/masks.h"
#include "pipeline/run/best.h"
#include "store/dataset.h"
#include "store/manifest.h"
#include "store/writer.h"

typedef struct opened_input {
    weir_source_options reading;
    weir_context context;
    weir_rows_request request;
    weir_rows *rows;
} opened_input;

static bool is_stored(const char *path) {
    return weir_path_exists(weir_path_of("%s/%s", path, weir_dataset_output.marker).text) ||
           weir_is_shard(path);
}

static weir_status open_rows(opened_input *self, const char *path,
                             const weir_source_options *reading, const weir_context *context,
                             weir_error *err) {
    self->reading = weir_source_defaults();
    self->context = weir_context_defaults();
    WEIR_TRY(weir_options_copy(&self->reading.header, reading, err));
    WEIR_TRY(weir_options_copy(&self->context.header, context, err));
    if (self->reading.weight && (!self->request.targets || self->request.series))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--weight is for the scores of a table's rows, and changes no prediction "
                         "or forecast; leave it out");
    if (self->reading.weight && !self->request.like->features)
        return weir_refuse_weights(path, "read as arrays or images", err);
    if (!is_stored(path))
        return weir_source_rows_open(&self->rows, path, &self->request, &self->reading,
                                     &self->context, err);
    WEIR_TRY(weir_refuse_table_flags(&self->reading, path, "a dataset", err));
    if (self->reading.skip_bad)
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "--skip-bad is for sources, and %s is a dataset, which has no bad rows; leave it out",
            path);
    if (self->reading.labels || self->reading.masks)
        return weir_fail(err, WEIR_ERR_USAGE, "--%s images, and %s is a dataset; leave it out",
                         self->reading.masks ? "masks is for" : "labels is for arrays and", path);
    WEIR_TRY(weir_dataset_rows_open(&self->rows, path, &self->request, err));
    weir_status status =
        weir_binding_check_preparation(self->request.like, self->rows->schema, err);
    if (status != WEIR_OK) weir_error_prefix(err, "%s ", path);
    return status;
}

/* A forecast is made from its targets' history, and so always needs them. */
static weir_status open_input(opened_input *self, const weir_run *run, const char *path,
                              const weir_source_options *reading, const weir_context *context,
                              weir_error *err) {
    if (!weir_run_forecasts(run)) return open_rows(self, path, reading, context, err);
    const weir_list *keep = self->request.keep;
    self->request = weir_timeline_request(&run->schema, &run->forecast.grid);
    self->request.keep = keep;
    if (open_rows(self, path, reading, context, err) == WEIR_OK) return WEIR_OK;
    return weir_forecast_explain(&run->forecast, err);
}

weir_status weir_predict(const weir_run *run, const char *input, const char *output, FILE *stream,
                         const weir_source_options *reading, const weir_predict_options *options,
                         const weir_context *context, weir_summary **summary, weir_error *err) {
    weir_predict_options own_options = weir_predict_defaults();
    WEIR_TRY(weir_options_copy(&own_options.header, options, err));
    WEIR_TRY(weir_destination_check_input(output, stream, input, err));
    WEIR_TRY(weir_destination_check_input(output, stream, reading ? reading->labels : NULL, err));
    const char *folder = weir_schema_has_masks(&run->schema) ? output : NULL;
    const weir_path table = weir_path_of("%s/" WEIR_MASKS_TABLE, folder ? folder : "");
    if (output && !folder)
        WEIR_TRY(weir_destination_check(output, "*.@(csv|tsv|txt)", "a table", ".csv", err));
    const weir_list *keep = own_options.keep.count > 0 ? &own_options.keep : NULL;
    opened_input from = {.request = {.like = &run->schema, .keep = keep}};
    weir_destination to = {0};
    int64_t rows = 0, far_cells = 0;
    weir_status status = open_input(&from, run, input, reading, context, err);
    if (status == WEIR_OK && folder) status = weir_mask_folder_make(folder, err);
    if (status == WEIR_OK)
        status = weir_destination_open(&to, folder ? table.text : output, stream, err);
    if (status == WEIR_OK)
        status = weir_pipeline_predict(run, from.rows, input, to.stream, folder, &own_options,
                                       &from.context, &rows, &far_cells, err);
    weir_rows_close(from.rows);
    WEIR_TRY(weir_destination_close(&to, status, err));
    json_t *json = json_pack("{sI so}", "rows", (json_int_t)rows, "file", weir_json_text(output));
    if (far_cells > 0) weir_json_put(&json, "far_cells", json_integer(far_cells));
    return weir_summary_make(summary, json, err);
}

static weir_status predict_values(const weir_run *run, const char *input,
                                  const weir_source_options *reading, const weir_context *context,
                                  weir_value_taker taker, weir_error *err) {
    opened_input from = {.request = {.like = &run->schema}};
    weir_status status = open_input(&from, run, input, reading, context, err);
    if (status == WEIR_OK)
        status = weir_pipeline_values(run, from.rows, input, &from.context, taker, err);
    weir_rows_close(from.rows);
    return status;
}

weir_status weir_predict_values(const weir_run *run, const char *input,
                                const weir_source_options *reading, const weir_context *context,
                                bool (*take)(void *user, const float *values, int count),
                                void *user, weir_error *err) {
    return predict_values(run, input, reading, context, (weir_value_taker){user, .floats = take},
                          err);
}

weir_status weir_predict_values_f64(const weir_run *run, const char *input,
                                    const weir_source_options *reading, const weir_context *context,
                                    bool (*take)(void *user, const double *values, int count),
                                    void *user, weir_error *err) {
    return predict_values(run, input, reading, context, (weir_value_taker){user, .doubles = take},
                          err);
}

weir_status weir_predict_features(const weir_run *run, const char *input,
                                  const weir_source_options *reading, const weir_context *context,
                                  bool (*take)(void *user, const float *values, int count),
                                  void *user, weir_error *err) {
    return predict_values(run, input, reading, context,
                          (weir_value_taker){user, .floats = take, .wants_features = true}, err);
}

weir_status weir_eval(const weir_run *run, const char *input, const weir_source_options *reading,
                      const weir_context *context, weir_summary **summary, weir_error *err) {
    opened_input from = {.request = {.like = &run->schema, .targets = !run->schema.reconstructs}};
    json_t *json = NULL;
    weir_status status = open_input(&from, run, input, reading, context, err);
    if (status == WEIR_OK)
        status = weir_pipeline_eval(run, from.rows, input, &from.context, &json, err);
    weir_rows_close(from.rows);
    return status == WEIR_OK ? weir_summary_make(summary, json, err) : status;
}

weir_status weir_explain(const char *path, const char *input, const weir_source_options *reading,
                         const weir_context *context, weir_summary **summary, weir_error *err) {
    weir_run *run = NULL;
    WEIR_TRY(weir_best_open(&run, path, err));
    opened_input from = {.request = {.like = &run->schema, .targets = true}};
    json_t *json = NULL;
    weir_status status = weir_explain_check(run, err);
    if (status == WEIR_OK) status = open_input(&from, run, input, reading, context, err);
    if (status == WEIR_OK)
        status = weir_pipeline_explain(run, from.rows, input, &from.context, &json, err);
    weir_rows_close(from.rows);
    weir_run_close(run);
    WEIR_TRY(status);
    weir_explanation_save(path, json, &from.context);
    return weir_summary_make(summary, json, err);
}
