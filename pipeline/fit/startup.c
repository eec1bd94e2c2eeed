#include "pipeline/fit/startup.h"

#include <limits.h>
#include <string.h>

#include "pipeline/keras/files/file.h"
#include "pipeline/model/embed.h"
#include "pipeline/model/sequence.h"
#include "pipeline/run/best.h"
#include "pipeline/run/checkpoint.h"

/* Gives a study's description, a run's JSON or a checkpoint's notes, for the caller to release. */
static weir_status load(const char *folder, const char *file, json_t **stored, weir_error *err) {
    weir_path path = weir_path_of("%s/%s", folder, file);
    if (!*folder || !weir_path_exists(path.text)) return WEIR_OK;
    if (strcmp(file, WEIR_CHECKPOINT_FILE) != 0)
        return weir_json_load(path.text, WEIR_RUN_FORMAT, stored, err);
    weir_checkpoint checkpoint;
    weir_status status = weir_checkpoint_open(&checkpoint, path.text, err);
    if (status == WEIR_OK) *stored = json_incref(checkpoint.file.notes);
    weir_checkpoint_close(&checkpoint);
    return status;
}

/* What the command would carry on from, if its settings are the same; or NULL. */
static weir_status load_earlier_work(const weir_startup *self, json_t **stored, weir_error *err) {
    bool overwrite = self->options->overwrite;
    weir_output_places places;
    WEIR_TRY(weir_output_locate(self->output, self->kind, &places, err));
    if (!overwrite) WEIR_TRY(load(places.result.text, self->kind->marker, stored, err));
    if (*stored) return WEIR_OK;
    if (self->kind == &weir_run_output)
        return load(places.work.text, WEIR_CHECKPOINT_FILE, stored, err);
    bool replaces = overwrite && weir_study_exists(places.result.text);
    return replaces ? load(places.work.text, WEIR_STUDY_FILE, stored, err) : WEIR_OK;
}

/* A study's models share the data, which therefore follows the one that asks the least of it. */
static const char *plainest_model(const weir_startup *self, weir_dataset *dataset, int format) {
    const weir_model_task task = weir_model_task_of(&weir_dataset_info_of(dataset)->schema, format);
    const char *plainest = NULL;
    for (int i = 0, least = INT_MAX; i < self->models->count; i++) {
        const weir_model_wants wants = weir_text_wants(self->models->items[i], task);
        const int asked =
            wants.sequences + wants.step_targets + weir_text_embeds(self->models->items[i]);
        if (asked >= least) continue;
        least = asked;
        plainest = self->models->items[i];
    }
    return plainest;
}

static weir_status init_data(weir_startup *self, weir_dataset *dataset, int format,
                             weir_error *err) {
    weir_train_options options = *self->options;
    if (self->models && self->models->count > 0)
        options.model = plainest_model(self, dataset, format);
    WEIR_TRY(weir_data_init(&self->data, dataset, &options, format, weir_origin_run(self->origin),
                            self->context, err));
    self->data.architectures = self->architectures;
    return WEIR_OK;
}

/* A file is read once, so that all trials have the same model whatever becomes of it. */
static weir_status read_architecture(weir_startup *self, const char *path, weir_error *err) {
    if (!path || !weir_names_keras_file(path)) return WEIR_OK;
    weir_keras_file file;
    weir_status status =
        weir_keras_file_open(&file, path, false, weir_host_budget(self->context).bytes, err);
    if (status == WEIR_OK && !file.architecture)
        status = weir_fail(
            err, WEIR_ERR_INPUT,
            "%s describes no model; if it has a model's weights, name it with --init", path);
    if (status == WEIR_OK &&
        json_object_set_nocheck(self->architectures, path, file.architecture) != 0)
        status = weir_fail_memory(err);
    weir_keras_file_close(&file);
    if (status != WEIR_OK) weir_error_prefix(err, "--model: ");
    return status;
}

static weir_status read_architectures(weir_startup *self, weir_error *err) {
    if (!(self->architectures = json_object())) return weir_fail_memory(err);
    if (!self->models || self->models->count == 0)
        return read_architecture(self, self->options->model, err);
    for (int i = 0; i < self->models->count; i++)
        WEIR_TRY(read_architecture(self, self->models->items[i], err));
    return WEIR_OK;
}

/* Reads the command by the rules of `format`, to see whether it resumes `stored`. This gives no
 * notices, since the command is read again afterwards. */
static weir_status try_format(weir_startup attempt, weir_dataset *dataset, int format,
                              const json_t *stored, weir_error *err) {
    weir_context silent = *attempt.context;
    silent.notice = NULL;
    attempt.context = &silent;
    weir_status status = init_data(&attempt, dataset, format, err);
    if (status == WEIR_OK) status = attempt.would_resume(&attempt, stored, err);
    weir_data_close(&attempt.data);
    return status;
}

/* --overwrite resumes an unfinished replacement with the same settings, and drops any other. A file
 * that is damaged, or of a later format, is reported by the code that goes on to use it. */
weir_status weir_startup_open(weir_startup *self, weir_dataset *dataset, weir_error *err) {
    WEIR_TRY(weir_origin_open(&self->origin, self->options->init,
                              weir_host_budget(self->context).bytes, err));
    WEIR_TRY(read_architectures(self, err));
    json_t *stored = NULL;
    weir_status status = self->output ? load_earlier_work(self, &stored, err) : WEIR_OK;
    int format = stored ? weir_json_int_at(stored, "format") : WEIR_RUN_FORMAT;
    if (format != WEIR_RUN_FORMAT && self->options->overwrite)
        status = try_format(*self, dataset, format, stored, err);
    json_decref(stored);
    if (status == WEIR_ERR_IO || status == WEIR_ERR_MEMORY || status == WEIR_STOPPED) return status;
    return init_data(self, dataset, status == WEIR_OK ? format : WEIR_RUN_FORMAT, err);
}

void weir_startup_close(weir_startup *self) {
    weir_data_close(&self->data);
    weir_origin_close(self->origin);
    self->origin = NULL;
    json_decref(self->architectures);
    self->architectures = NULL;
}
