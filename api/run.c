/* The calls on a finished run or study that need no input. */
#include <fnmatch.h>
#include <string.h>

#include "api/api.h"
#include "api/destination.h"
#include "base/random.h"
#include "ingest/array/range.h"
#include "pipeline/export/export.h"
#include "pipeline/model/parts.h"
#include "pipeline/report/report.h"
#include "pipeline/run/best.h"
#include "pipeline/run/history.h"
#include "pipeline/run/run.h"

weir_status weir_run_open(weir_run **run, const char *path, weir_error *err) {
    return weir_best_open(run, path, err);
}

weir_status weir_run_describe(const weir_run *run, weir_summary **summary, weir_error *err) {
    uint64_t digest = run->weights.checksum;
    for (const weir_run *fold = run->next; fold; fold = fold->next)
        digest = weir_random_at(digest, fold->weights.checksum);
    json_t *json = json_pack("{sO sO so}", "settings", run->settings, "result", run->result,
                             "digest", weir_json_checksum(digest));
    weir_schema_put_names(&run->schema, &json);
    weir_json_put(&json, "target_type", json_string(weir_model_output_type(&run->schema)));
    weir_link_describe(&run->link, &json);
    weir_json_put(&json, "hidden_width",
                  json_integer(run->model.graph.tensors[weir_model_features(&run->model)].count));
    if (weir_run_forecasts(run))
        weir_json_put(&json, "forecast", weir_forecast_to_json(&run->forecast));
    return weir_summary_make(summary, json, err);
}

static weir_phrase next_cell(const char **text) {
    weir_phrase cell;
    int length = (int)strcspn(*text, ",\n");
    snprintf(cell.text, sizeof cell.text, "%.*s", length, *text);
    *text += length + ((*text)[length] != '\0');
    return cell;
}

/* The last cell, which no comma follows, is the checksum. */
static void add_epoch(void *user, const char *heading, const char *line) {
    json_t **columns = user;
    while (*columns && strchr(heading, ',')) {
        weir_phrase name = next_cell(&heading);
        double value = NAN;
        weir_number_parse(next_cell(&line).text, &value);
        json_t *earlier = json_object_get(*columns, name.text);
        json_t *column = earlier ? json_incref(earlier) : json_array();
        bool counts = strcmp(name.text, "epoch") == 0 && isfinite(value);
        weir_json_push(&column, counts ? json_integer(llround(value)) : weir_json_number(value));
        weir_json_put(columns, name.text, column);
    }
}

weir_status weir_run_history(const char *path, weir_summary **summary, weir_error *err) {
    weir_run *run = NULL;
    WEIR_TRY(weir_run_open_one(&run, path, err));
    int epochs = weir_json_int_at(run->result, "epochs");
    weir_run_close(run);
    json_t *columns = json_object();
    weir_status status = weir_history_visit(weir_path_of("%s/" WEIR_HISTORY_FILE, path).text,
                                            epochs, add_epoch, &columns, err);
    if (status == WEIR_OK) return weir_summary_make(summary, columns, err);
    json_decref(columns);
    return status;
}

weir_status weir_run_copy(const char *path, const char *output, bool overwrite, weir_error *err) {
    return weir_best_copy(path, output, overwrite, err);
}

weir_status weir_export(const weir_run *run, const char *output, const weir_context *context,
                        weir_summary **summary, weir_error *err) {
    weir_context own_context = weir_context_defaults();
    WEIR_TRY(weir_options_copy(&own_context.header, context, err));
    if (!output)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "name the file to write with -o FILE.onnx or -o FILE.keras");
    const bool to_keras = fnmatch("*.keras", output, FNM_CASEFOLD) == 0;
    if (!to_keras)
        WEIR_TRY(weir_destination_check(output, "*.onnx", "an ONNX model", ".onnx", err));
    const int white = weir_schema_white(&run->schema);
    json_t *about = to_keras ? NULL : weir_export_about(run, white);
    if (!to_keras && !about) return weir_fail_memory(err);
    weir_destination to;
    int64_t size_bytes = 0;
    weir_status status = weir_destination_open(&to, output, NULL, err);
    if (status == WEIR_OK)
        status = to_keras ? weir_export_keras(run, white, to.stream, &own_context, &about,
                                              &size_bytes, err)
                          : weir_pipeline_export(run, weir_version(), about, to.stream,
                                                 &own_context, &size_bytes, err);
    status = weir_destination_close(&to, status, err);
    if (status != WEIR_OK) {
        json_decref(about);
        return status;
    }
    weir_json_put(&about, "file", weir_json_text(output));
    weir_json_put(&about, "file_bytes", json_integer(size_bytes));
    return weir_summary_make(summary, about, err);
}

weir_status weir_report(const char *path, const char *output, FILE *stream, weir_summary **summary,
                        weir_error *err) {
    weir_path folder = weir_path_of("%s", path);
    weir_path_trim(&folder);
    weir_path inside = weir_path_of("%s/" WEIR_REPORT_FILE, folder.text);
    if (!output && !stream) output = inside.text;
    WEIR_TRY(weir_report_check(folder.text, err));
    if (output) WEIR_TRY(weir_destination_check(output, "*.htm?(l)", "a page", ".html", err));
    weir_destination to;
    weir_status status = weir_destination_open(&to, output, stream, err);
    if (status == WEIR_OK) status = weir_report_write(to.stream, folder.text, err);
    WEIR_TRY(weir_destination_close(&to, status, err));
    return weir_summary_make(summary, json_pack("{so}", "file", weir_json_text(output)), err);
}
