#include "pipeline/run/run.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/options.h"
#include "pipeline/run/result.h"

const weir_output_kind weir_run_output = {"run", WEIR_RUN_FILE,
                                          (const char *const[]){WEIR_RUN_FILES, NULL}};

bool weir_run_exists(const char *path) {
    return weir_path_exists(weir_path_of("%s/" WEIR_RUN_FILE, path).text);
}

bool weir_run_notes_say_imagenet(const json_t *notes) {
    return json_is_true(json_object_get(notes, "imagenet"));
}

/* What the weights expect of images goes with them, since the file may travel without its run. */
static weir_status save_model(const char *folder, const weir_learner *learner, uint64_t *checksum,
                              weir_error *err) {
    bool imagenet = learner->settings->feed.imaging.imagenet;
    json_t *notes = imagenet ? json_pack("{sb}", "imagenet", true) : NULL;
    if (imagenet && !notes) return weir_fail_memory(err);
    weir_status status = weir_safetensors_save(
        weir_path_of("%s/" WEIR_MODEL_FILE, folder).text, &learner->settings->model,
        &(weir_tensor_group){"", learner->best_weights}, 1, notes, checksum, err);
    json_decref(notes);
    return status;
}

weir_status weir_run_save(const char *folder, weir_trainer *trainer, weir_listener *listener,
                          json_t **result, weir_error *err) {
    const weir_learner *learner = trainer->learners;
    const weir_feed *feed = &trainer->feed;
    uint64_t checksum = 0;
    WEIR_TRY(save_model(folder, learner, &checksum, err));
    json_t *review = NULL;
    WEIR_TRY(weir_review(trainer, listener, &review, err));
    weir_result_finish(trainer, result);
    json_t *json = json_pack("{si}", "format", WEIR_RUN_FORMAT);
    weir_json_put(&json, "settings", weir_settings_to_json(learner->settings, feed->data));
    weir_json_put(&json, "result", json_incref(*result));
    weir_json_put(&json, "model_checksum", weir_json_checksum(checksum));
    weir_json_put(&json, "schema", weir_schema_to_json(feed->data->schema));
    weir_json_put(&json, "scaling", weir_scaling_to_json(&feed->scaling));
    weir_json_put(&json, "validation", review);
    if (!json) return weir_fail_memory(err);
    weir_status status = weir_json_save(weir_path_of("%s/" WEIR_RUN_FILE, folder).text, json, err);
    json_decref(json);
    return status;
}

/* A text is held by its node and by the document's text, which doubles as it grows. */
static size_t text_bytes(const char *text) { return 160 + 4 * strlen(text); }

static size_t column_bytes(const weir_column *column) {
    enum { OBJECT_BYTES = 640 };
    size_t bytes = OBJECT_BYTES + text_bytes(column->name);
    for (int i = 0; i < column->categories.count; i++)
        bytes += text_bytes(column->categories.names[i]);
    return bytes;
}

size_t weir_run_save_bytes(const weir_schema *schema, const weir_model *model) {
    enum { BYTES_PER_INPUT = 256, BYTES_PER_TENSOR = 6144 };
    size_t bytes = WEIR_REVIEW_BYTES + (size_t)model->tensor_count * BYTES_PER_TENSOR;
    bytes += (size_t)model->outputs * BYTES_PER_INPUT;
    if (weir_model_standardises(schema)) bytes += (size_t)model->inputs * BYTES_PER_INPUT;
    for (int i = 0; schema->features && i < schema->shape[0]; i++)
        bytes += column_bytes(&schema->features[i]);
    for (int i = 0; i < schema->target_count; i++) bytes += column_bytes(&schema->targets[i]);
    return bytes;
}

static weir_status read_scaling(weir_run *run, const json_t *json, weir_error *err) {
    weir_arena counter = {0};
    weir_scaling_layout(&run->scaling, &run->schema, &counter);
    WEIR_TRY(weir_arena_open(&run->scaling_memory, counter.used_bytes, err));
    weir_scaling_layout(&run->scaling, &run->schema, &run->scaling_memory);
    if (weir_scaling_from_json(&run->scaling, json)) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_DAMAGED, "its scaling does not fit its columns");
}

static weir_status read_description(weir_run *run, const json_t *json, weir_error *err) {
    run->settings = json_incref(json_object_get(json, "settings"));
    run->result = json_incref(json_object_get(json, "result"));
    run->validation = json_incref(json_object_get(json, "validation"));
    WEIR_TRY(weir_schema_from_json(&run->schema, json_object_get(json, "schema"), err));
    const char *spec = weir_json_text_at(run->settings, "model");
    const char *loss = weir_json_text_at(run->settings, "loss");
    if (!spec || !loss || *spec == '@' || !json_is_object(run->result) ||
        run->schema.task == WEIR_TASK_NONE)
        return weir_fail(err, WEIR_ERR_DAMAGED, "it does not describe a training");
    weir_train_options options = {.header.size_bytes = sizeof options};
    WEIR_TRY(weir_option_table_set(&weir_train_table, &options.header, "loss", loss, err));
    run->loss = options.loss;
    const char *resize = json_string_value(json_object_get(run->settings, "resize"));
    WEIR_TRY(weir_imaging_rule_parse(&run->imaging, resize, NULL, &run->schema, err));
    weir_schema view = weir_imaging_view(run->imaging, &run->schema);
    WEIR_TRY(weir_model_init(&run->model, spec, &view, err));
    return read_scaling(run, json_object_get(json, "scaling"), err);
}

static weir_status read_run(weir_run *run, const char *path, const json_t *json, weir_error *err) {
    if (read_description(run, json, err) != WEIR_OK) {
        weir_error_prefix(err, "this weir cannot use %s/" WEIR_RUN_FILE ": ", path);
        return err->status = err->status == WEIR_ERR_USAGE ? WEIR_ERR_INPUT : err->status;
    }
    WEIR_TRY(
        weir_safetensors_open(&run->weights, weir_path_of("%s/" WEIR_MODEL_FILE, path).text, err));
    run->imaging.imagenet = weir_run_notes_say_imagenet(run->weights.notes);
    uint64_t checksum = 0;
    if (weir_json_checksum_value(json_object_get(json, "model_checksum"), &checksum) &&
        checksum == run->weights.checksum)
        return WEIR_OK;
    return weir_fail(err, WEIR_ERR_DAMAGED, "%s belongs to another run; restore this run's own",
                     run->weights.path);
}

static weir_status refuse_missing(const char *path, weir_error *err) {
    if (weir_path_exists(weir_path_of("%s.partial", path).text))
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
        weir_schema_free(&run->schema);
        json_decref(run->settings);
        json_decref(run->result);
        json_decref(run->validation);
        free(run);
    }
}
