#include "pipeline/run/run.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/keras/files/file.h"
#include "pipeline/model/parts.h"
#include "pipeline/options.h"
#include "pipeline/run/checkpoint.h"
#include "pipeline/run/history.h"

static bool is_checkpoint(const char *path) {
    weir_error ignored;
    weir_checkpoint checkpoint;
    weir_status status = weir_checkpoint_open(&checkpoint, path, &ignored);
    weir_checkpoint_close(&checkpoint);
    return status != WEIR_ERR_DAMAGED;
}

/* Other programs use the same file names, so the contents decide whether weir left the folder. */
static bool is_unfinished(const char *folder) {
    if (weir_run_exists(folder)) return false;
    weir_path checkpoint = weir_path_of("%s/" WEIR_CHECKPOINT_FILE, folder);
    bool has_history = weir_history_is_weirs(weir_path_of("%s/" WEIR_HISTORY_FILE, folder).text);
    if (weir_path_exists(checkpoint.text)) return has_history || is_checkpoint(checkpoint.text);
    weir_error ignored;
    weir_output_contents contents;
    return has_history && !weir_path_exists(weir_path_of("%s/" WEIR_MODEL_FILE, folder).text) &&
           weir_output_files_count(&weir_run_output, folder, &contents, &ignored) == WEIR_OK &&
           contents.others == 0;
}

const weir_output_kind weir_run_output = {
    "run", WEIR_RUN_FILE, (const char *const[]){WEIR_RUN_FILES, NULL}, is_unfinished};

bool weir_run_exists(const char *path) {
    return weir_path_exists(weir_path_of("%s/" WEIR_RUN_FILE, path).text);
}

int weir_run_folds(const weir_run *run) {
    int folds = 0;
    for (; run; run = run->next) folds++;
    return folds;
}

static void lay_out(weir_run *run, weir_arena *arena) {
    weir_scaling_layout(&run->scaling, &run->schema, arena);
    weir_link_layout(&run->link, arena);
}

static weir_status read_scaling(weir_run *run, const json_t *json, weir_error *err) {
    weir_arena counter = {0};
    lay_out(run, &counter);
    WEIR_TRY(weir_arena_open(&run->scaling_memory, counter.used_bytes, err));
    lay_out(run, &run->scaling_memory);
    if (!weir_scaling_from_json(&run->scaling, &run->schema, json_object_get(json, "scaling")))
        return weir_fail(err, WEIR_ERR_DAMAGED, "its scaling does not fit its columns");
    weir_link_from_json(&run->link, json_object_get(json, "link"));
    return WEIR_OK;
}

static weir_status read_description(weir_run *run, const json_t *json, weir_error *err) {
    run->format = weir_json_int_at(json, "format");
    run->settings = json_incref(json_object_get(json, "settings"));
    run->result = json_incref(json_object_get(json, "result"));
    run->validation = json_incref(json_object_get(json, "validation"));
    run->seen = json_incref(json_object_get(json, "seen"));
    WEIR_TRY(weir_schema_from_json(&run->schema, json_object_get(json, "schema"), err));
    const char *spec = weir_json_text_at(run->settings, "model");
    const char *loss = weir_json_text_at(run->settings, "loss");
    if (!spec || !loss || (*spec == '@' && run->format == 1) || !json_is_object(run->result) ||
        run->schema.task == WEIR_TASK_NONE)
        return weir_fail(err, WEIR_ERR_DAMAGED, "it does not describe a training");
    weir_train_options options = {0};
    WEIR_TRY(weir_option_table_set(&weir_train_table, &options.header, "loss", loss, err));
    run->loss = options.loss;
    run->link = (weir_link){&run->scaling, weir_link_function_of(run->loss)};
    if (weir_link_has_labels(&run->link) != run->schema.has_labels ||
        (run->loss == WEIR_LOSS_CROSS_ENTROPY) != (run->schema.task == WEIR_TASK_CLASSIFICATION))
        return weir_fail(err, WEIR_ERR_DAMAGED, "its loss does not fit its targets");
    const char *resize = weir_json_text_at(run->settings, "resize");
    WEIR_TRY(weir_imaging_rule_parse(&run->imaging, resize, NULL, &run->schema, err));
    weir_schema view = weir_imaging_view(run->imaging, &run->schema);
    const json_t *forecast = json_object_get(json, "forecast");
    if (forecast) WEIR_TRY(weir_forecast_from_json(&run->forecast, &run->schema, forecast, err));
    weir_model_task task = forecast ? weir_forecast_task(&run->forecast, run->format)
                                    : weir_model_task_of(&view, run->format);
    task.members = weir_json_int_at(run->settings, "members");
    const char *quantiles = weir_json_text_at(run->settings, "quantiles");
    if (quantiles && !forecast && run->loss == WEIR_LOSS_PINBALL && run->schema.target_steps == 0)
        WEIR_TRY(weir_quantiles_parse(&run->link.quantiles, quantiles, err));
    weir_task_add_quantiles(&task, run->link.quantiles.count);
    /* Format 1 has only the text. */
    WEIR_TRY(run->format == 1
                 ? weir_model_init(&run->model, spec, task, err)
                 : weir_model_load(&run->model, spec, json_object_get(json, "graph"), task, err));
    run->model.keras = json_incref(json_object_get(json, "keras"));
    return read_scaling(run, json, err);
}

static weir_status check_owner(const weir_safetensors *file, const json_t *expected,
                               weir_error *err) {
    uint64_t checksum = 0;
    if (weir_json_checksum_value(expected, &checksum) && checksum == file->checksum) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_DAMAGED, "%s belongs to another run; restore this run's own",
                     file->path);
}

static weir_status open_backbone(weir_run *run, const json_t *json, weir_error *err) {
    const char *features = weir_json_text_at(json, "features");
    const weir_graph *graph = &run->model.graph;
    for (int i = 0; features && i < graph->tensor_count; i++)
        if (strcmp(graph->tensors[i].name, features) == 0 && weir_model_is_cut(&run->model, i))
            run->cut = i;
    WEIR_TRY(weir_safetensors_open_rest(
        &run->weights, weir_path_of("%s/" WEIR_BACKBONE_FILE, run->folder).text, err));
    return check_owner(run->weights.rest, json_object_get(json, "checksum"), err);
}

static weir_status read_run(weir_run *run, const char *path, const json_t *json, weir_error *err) {
    if (read_description(run, json, err) != WEIR_OK) {
        weir_error_prefix(err, "this weir cannot use %s/" WEIR_RUN_FILE ": ", path);
        return err->status = err->status == WEIR_ERR_USAGE ? WEIR_ERR_INPUT : err->status;
    }
    WEIR_TRY(
        weir_safetensors_open(&run->weights, weir_path_of("%s/" WEIR_MODEL_FILE, path).text, err));
    run->imaging.pixels = weir_pixel_figures_from_json(run->weights.notes);
    if (weir_pixels_are_set(run->imaging.pixels) &&
        (run->schema.rank != 3 || run->schema.shape[2] > 4))
        return weir_fail(err, WEIR_ERR_DAMAGED, "%s is for other rows", run->weights.path);
    WEIR_TRY(check_owner(&run->weights, json_object_get(json, "model_checksum"), err));
    if (!(run->folder = strdup(path))) return weir_fail_memory(err);
    const json_t *backbone = json_object_get(json, "backbone");
    return backbone ? open_backbone(run, backbone, err) : WEIR_OK;
}

static weir_status refuse_missing(const char *path, weir_error *err) {
    weir_output_places places;
    WEIR_TRY(weir_output_locate(path, &weir_run_output, &places, err));
    if (*places.work.text)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s has not finished training; the same `weir train` command resumes it",
                         path);
    return weir_fail(err, WEIR_ERR_INPUT, "%s %s; name the folder that `weir train -o` wrote", path,
                     weir_path_exists(path) ? "is not a run" : "does not exist");
}

weir_status weir_run_open_one(weir_run **run, const char *path, weir_error *err) {
    *run = NULL;
    if (!weir_run_exists(path)) return refuse_missing(path, err);
    json_t *json = NULL;
    WEIR_TRY(
        weir_json_load(weir_path_of("%s/" WEIR_RUN_FILE, path).text, WEIR_RUN_FORMAT, &json, err));
    weir_run *made = calloc(1, sizeof *made);
    weir_status status = made ? read_run(made, path, json, err) : weir_fail_memory(err);
    json_decref(json);
    if (status == WEIR_OK)
        *run = made;
    else
        weir_run_close(made);
    return status;
}

void weir_run_close(weir_run *run) {
    for (weir_run *next = NULL; run; run = next) {
        next = run->next;
        weir_safetensors_close(&run->weights);
        weir_arena_close(&run->scaling_memory);
        weir_model_free(&run->model);
        weir_forecast_free(&run->forecast);
        weir_schema_free(&run->schema);
        json_decref(run->settings);
        json_decref(run->result);
        json_decref(run->validation);
        json_decref(run->seen);
        free(run->folder);
        free(run);
    }
}

/* A string is held by its JSON node and by the dumped text, whose buffer doubles as it grows. */
static size_t text_bytes(const char *text) { return 160 + 4 * strlen(text); }

static size_t column_bytes(const weir_column *column) {
    enum { OBJECT_BYTES = 640 };
    size_t bytes = OBJECT_BYTES + text_bytes(column->name);
    for (int i = 0; i < column->categories.count; i++)
        bytes += text_bytes(column->categories.names[i]);
    return bytes;
}

size_t weir_run_save_bytes(const weir_schema *schema, const weir_model *model) {
    enum {
        BYTES_PER_INPUT = 512,
        BYTES_PER_WEIGHT = 6144,
        BYTES_PER_NODE = 2048,
        BYTES_PER_LABEL = 52 << 10, /* For the curve that ranks its rows. */
        VALIDATION_BYTES = 576 << 10
    };
    size_t bytes = VALIDATION_BYTES + (size_t)model->graph.weight_count * BYTES_PER_WEIGHT +
                   (size_t)model->graph.node_count * BYTES_PER_NODE;
    if (schema->has_labels) bytes += (size_t)schema->target_count * BYTES_PER_LABEL;
    bytes += weir_keras_architecture_bytes(model->keras);
    bytes += (size_t)weir_model_step_outputs(model) * BYTES_PER_INPUT;
    bytes += (size_t)weir_scaled_inputs(schema) * BYTES_PER_INPUT;
    for (int i = 0; schema->features && i < schema->shape[0]; i++)
        bytes += column_bytes(&schema->features[i]);
    for (int i = 0; i < schema->target_count; i++) bytes += column_bytes(&schema->targets[i]);
    return bytes;
}
