#include "pipeline/fit/startup.h"

#include <string.h>

#include "pipeline/run/checkpoint.h"
#include "pipeline/study/description.h"
#include "pipeline/study/folder.h"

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

/* What the command would carry on with, if its settings are the same; or NULL. */
static weir_status load_begun(const weir_request *request, json_t **stored, weir_error *err) {
    const weir_output_kind *kind = request->sweep ? &weir_study_output : &weir_run_output;
    bool overwrite = request->training->overwrite;
    weir_output_places places;
    WEIR_TRY(weir_output_locate(request->output, kind, &places, err));
    if (!overwrite) WEIR_TRY(load(places.result.text, kind->marker, stored, err));
    if (*stored) return WEIR_OK;
    if (!request->sweep) return load(places.work.text, WEIR_CHECKPOINT_FILE, stored, err);
    bool replaces = overwrite && weir_study_exists(places.result.text);
    return replaces ? load(places.work.text, WEIR_STUDY_FILE, stored, err) : WEIR_OK;
}

static weir_status compare_run(const weir_request *request, weir_data *data, const json_t *stored,
                               weir_error *err) {
    weir_settings settings = {0};
    json_t *wanted = NULL;
    weir_status status =
        weir_settings_init(&settings, request->training, data, request->origin, err);
    if (status == WEIR_OK && !(wanted = weir_settings_to_json(&settings, data)))
        status = weir_fail_memory(err);
    if (status == WEIR_OK)
        status = weir_settings_compare(json_object_get(stored, "settings"), wanted, true, err);
    int begun = weir_json_int_at(json_object_get(stored, "tracker"), "epochs") +
                (json_integer_value(json_object_get(stored, "rows")) > 0);
    if (status == WEIR_OK && begun > settings.options.epochs) status = WEIR_ERR_EXISTS;
    json_decref(wanted);
    weir_settings_free(&settings);
    return status;
}

static weir_status compare_study(const weir_request *request, weir_data *data, const json_t *stored,
                                 weir_error *err) {
    weir_space space = {0};
    json_t *summary = json_object(), *wanted = NULL;
    weir_status status = weir_space_init(&space, request->training, request->sweep, data,
                                         request->origin, request->context, err);
    if (status == WEIR_OK) status = weir_description_make(&space, data, summary, &wanted, err);
    if (status == WEIR_OK) status = weir_description_compare(&space, stored, wanted, err);
    json_decref(wanted);
    json_decref(summary);
    weir_space_free(&space);
    return status;
}

/* Fails unless the request, read by the rules of `precedent`, is the one that was `stored`. It says
 * nothing, since the request is read again afterwards. */
static weir_status compare(weir_request request, weir_precedent precedent, const json_t *stored,
                           weir_error *err) {
    weir_context silent = *request.context;
    silent.notice = NULL;
    request.context = &silent;
    weir_data data = {0};
    weir_status status =
        weir_data_init(&data, request.dataset, request.training, precedent, &silent, err);
    if (status == WEIR_OK)
        status = (request.sweep ? compare_study : compare_run)(&request, &data, stored, err);
    weir_data_close(&data);
    return status;
}

/* --overwrite resumes an unfinished replacement with the same settings, and drops any other. A file
 * that is damaged, or of a later format, is reported by the code that goes on to use it. */
weir_status weir_precedent_find(weir_precedent *precedent, const weir_request *request,
                                weir_error *err) {
    *precedent = (weir_precedent){WEIR_RUN_FORMAT, weir_origin_run(request->origin)};
    json_t *stored = NULL;
    weir_status status = request->output ? load_begun(request, &stored, err) : WEIR_OK;
    weir_precedent begun = *precedent;
    if (stored) begun.format = weir_json_int_at(stored, "format");
    if (begun.format != WEIR_RUN_FORMAT && request->training->overwrite)
        status = compare(*request, begun, stored, err);
    json_decref(stored);
    if (status == WEIR_OK) *precedent = begun;
    bool is_fault = status == WEIR_ERR_IO || status == WEIR_ERR_MEMORY || status == WEIR_STOPPED;
    return is_fault ? status : WEIR_OK;
}
