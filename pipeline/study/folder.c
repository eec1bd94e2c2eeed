#include "pipeline/study/folder.h"

#include <string.h>

#include "pipeline/study/trial.h"

#define BEST_FOLDERS "best?(.partial|.partial.old)/"

/* A study is in a work folder only while it replaces another, and until it has its best/. */
static bool is_unfinished(const char *folder) {
    weir_path replaced = weir_path_of("%.*s", (int)(strrchr(folder, '.') - folder), folder);
    return weir_study_exists(replaced.text) && weir_study_exists(folder) &&
           !weir_path_exists(weir_path_of("%s/best/" WEIR_BEST_FILE, folder).text);
}

const weir_output_kind weir_study_output = {
    "study", WEIR_STUDY_FILE,
    (const char *const[]){WEIR_STUDY_FILE, "trials.csv", WEIR_REPORT_FILE, "trials/",
                          "trials/+([0-9-]).@(json|csv|safetensors)", "best.partial.lease/",
                          "best.partial.lease/*@*", "best.partial.lease/*@*/", BEST_FOLDERS,
                          WEIR_BEST_FILES(BEST_FOLDERS), NULL},
    is_unfinished};

weir_path weir_study_trial_path(const char *folder, int trial) {
    return weir_path_of("%s/trials/%06d.json", folder, trial);
}

weir_path weir_study_history_path(const char *folder, int trial, int number) {
    return weir_path_of("%s/trials/%06d-%d.csv", folder, trial, number);
}

weir_path weir_study_checkpoint_path(const char *folder, int trial, int number) {
    return weir_path_of("%s/trials/%06d-%d.safetensors", folder, trial, number);
}

static json_t *joined(const char *const *texts, int count) {
    json_t *json = count > 0 ? weir_json_text(texts[0]) : json_null();
    for (int i = 1; json && i < count; i++) {
        json_t *next = weir_json_text(texts[i]);
        json_t *longer =
            next ? json_sprintf("%s and %s", json_string_value(json), json_string_value(next))
                 : NULL;
        json_decref(next);
        json_decref(json);
        json = longer;
    }
    return json;
}

/* Adds "architecture" if any model is from a Keras file: each model's digest, or else its text. */
static void put_architectures(const weir_space *space, json_t **json) {
    const char *digests[WEIR_LIST_CAPACITY];
    bool any = false;
    for (int i = 0; i < space->model_count; i++) {
        const char *digest = weir_json_text_at(
            weir_find_architecture(space->models[i], space->data, space->origin), "digest");
        digests[i] = digest ? digest : space->models[i];
        any |= digest != NULL;
    }
    if (any) weir_json_put(json, "architecture", joined(digests, space->model_count));
}

/* The flags that do not vary are taken from the first trial, with their defaults filled in. */
static weir_status describe_settings(const weir_space *space, json_t **json, weir_error *err) {
    const char *typed[WEIR_MOST_DIMENSIONS];
    int varied = 0;
    for (int i = 0; i < space->dimension_count; i++)
        if (space->dimensions[i].typed) typed[varied++] = space->dimensions[i].typed;
    *json = json_object();
    weir_json_put(json, "vary", joined(typed, varied));
    weir_json_put(json, "trials", space->random ? json_string("given") : json_null());
    weir_json_put(json, "paired", space->paired ? json_true() : json_null());
    weir_json_put(json, "folds", space->folds > 1 ? json_integer(space->folds) : json_null());
    weir_json_put(json, "repeats", json_integer(space->repeats));
    weir_json_put(json, "prune", space->halving ? json_string("halving") : json_null());
    if (space->model_count > 0)
        weir_json_put(json, "model",
                      joined((const char *const *)space->models, space->model_count));
    put_architectures(space, json);
    weir_json_put(json, "seed", json_integer(space->base.seed));
    /* These default by optimiser, so the first trial's would not stand for all. */
    if (weir_space_varies(space, "optimizer")) {
        weir_json_put(json, "lr", space->base.lr < 0 ? json_null() : json_real(space->base.lr));
        weir_json_put(json, "momentum", json_real(space->base.momentum));
        weir_json_put(json, "weight-decay",
                      space->base.weight_decay < 0 ? json_null()
                                                   : json_real(space->base.weight_decay));
    }

    weir_settings first;
    weir_status status = weir_trial_settings(space, 0, 0, &first, err);
    json_t *shared = status == WEIR_OK ? weir_settings_to_json(&first, space->data) : NULL;
    const char *flag = NULL;
    json_t *value = NULL;
    json_object_foreach (shared, flag, value) { /* json_object_update_missing hides a failure. */
        if (!json_object_get(*json, flag)) weir_json_put(json, flag, json_incref(value));
    }
    if (status == WEIR_OK && (!shared || !*json)) status = weir_fail_memory(err);
    json_decref(shared);
    weir_settings_free(&first);
    return status;
}

weir_status weir_study_describe(const weir_space *space, json_t *summary, json_t **description,
                                weir_error *err) {
    json_t *settings = NULL;
    weir_status status = describe_settings(space, &settings, err);
    *description = json_pack("{si so}", "format", space->data->format, "settings", settings);
    WEIR_TRY(status);
    return json_object_update(*description, summary) == 0 ? WEIR_OK : weir_fail_memory(err);
}

/* 0 if the trials run until they converge. */
static int described_epochs(const json_t *description) {
    return weir_json_int_at(json_object_get(description, "settings"), "epochs");
}

/* More epochs continue a study, unless they would move halving's rungs or change a schedule. */
weir_status weir_study_compare(const weir_space *space, const json_t *stored, const json_t *wanted,
                               weir_error *err) {
    int epochs = described_epochs(stored);
    bool lengthens = epochs > 0 && described_epochs(wanted) > epochs && !space->halving &&
                     !weir_space_varies(space, "schedule");
    WEIR_TRY(weir_settings_compare(json_object_get(stored, "settings"),
                                   json_object_get(wanted, "settings"), lengthens, err));
    int trials = weir_json_int_at(stored, "trials");
    if (trials <= space->trials) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_EXISTS, "it has %d trials, more than are now asked for", trials);
}

static void write_in_place(weir_study_folder *folder) {
    folder->path = weir_path_of("%s", weir_output_result_folder(folder->output));
}

static weir_path description_path(const weir_study_folder *folder) {
    return weir_path_of("%s/" WEIR_STUDY_FILE, folder->path.text);
}

/* Removes a trial's record, so that the trial is run again or continued. */
static weir_status forget_trial(const weir_study_folder *folder, int trial, weir_error *err) {
    weir_path path = weir_study_trial_path(folder->path.text, trial);
    return weir_file_remove(path.text, err);
}

/* Added trials compete with those of the last bracket if it was not full, so it is run again. */
static weir_status forget_last_bracket(const weir_study_folder *folder, int trials,
                                       weir_error *err) {
    for (int trial = trials - trials % WEIR_BRACKET_TRIALS; trial < trials; trial++) {
        WEIR_TRY(forget_trial(folder, trial, err));
        WEIR_TRY(weir_study_drop_checkpoints(folder, trial, err));
    }
    return WEIR_OK;
}

/* More epochs reopen the trials that ran out of them. One that stopped early stays as it is. */
static weir_status forget_cut_short(const weir_study_folder *folder, int trials, int epochs,
                                    weir_error *err) {
    for (int trial = 0; trial < trials; trial++) {
        json_t *record = NULL;
        WEIR_TRY(weir_study_load_trial(folder->path.text, trial, &record, err));
        const json_t *trainings = json_object_get(record, "members");
        bool cut_short = false;
        for (size_t i = 0; i < json_array_size(trainings); i++)
            cut_short |= weir_json_int_at(json_array_get(trainings, i), "epochs") >= epochs;
        json_decref(record);
        if (cut_short) WEIR_TRY(forget_trial(folder, trial, err));
    }
    return WEIR_OK;
}

static weir_status resume(const weir_study_folder *folder, const json_t *wanted, weir_error *err) {
    json_t *stored = NULL;
    WEIR_TRY(weir_json_load(description_path(folder).text, WEIR_STUDY_FORMAT, &stored, err));
    int trials = weir_json_int_at(stored, "trials"), epochs = described_epochs(stored);
    weir_error reason;
    weir_status status = weir_study_compare(folder->space, stored, wanted, &reason);
    json_decref(stored);
    if (status != WEIR_OK)
        return weir_fail(
            err, status,
            "%s holds another study: %s. Choose another -o, or replace it with --overwrite",
            folder->path.text, reason.message);
    if (folder->space->halving && trials < folder->space->trials)
        WEIR_TRY(forget_last_bracket(folder, trials, err));
    return epochs < described_epochs(wanted) ? forget_cut_short(folder, trials, epochs, err)
                                             : WEIR_OK;
}

/* Resumes an unfinished replacement with the same settings, and otherwise clears the work folder.
 * An error in reading it is reported, so that no work is lost. */
static weir_status begin_work(weir_study_folder *folder, const json_t *description,
                              weir_error *err) {
    folder->path = weir_path_of("%s", weir_output_work_folder(folder->output));
    if (folder->replacing && weir_path_exists(description_path(folder).text)) {
        weir_status status = resume(folder, description, err);
        if (status == WEIR_OK || status == WEIR_ERR_IO || status == WEIR_ERR_MEMORY) return status;
    }
    return weir_output_clear(folder->output, err);
}

static weir_status remove_drafts(const weir_study_folder *folder, weir_error *err) {
    if (weir_output_is_shared(folder->output)) return WEIR_OK;
    return weir_output_files_remove_drafts(&weir_study_output, folder->path.text, err);
}

/* A new study is published while it is still empty, and then grows in place. */
static weir_status set_up(weir_study_folder *folder, json_t *description, weir_error *err) {
    write_in_place(folder);
    bool exists = weir_output_replaces(folder->output);
    folder->replacing = exists && folder->space->base.overwrite;
    WEIR_TRY(exists && !folder->replacing ? resume(folder, description, err)
                                          : begin_work(folder, description, err));
    WEIR_TRY(weir_folders_make(weir_path_of("%s/trials", folder->path.text), err));
    WEIR_TRY(remove_drafts(folder, err));
    WEIR_TRY(weir_json_save(description_path(folder).text, description, err));
    if (exists) return WEIR_OK;
    write_in_place(folder);
    return weir_output_publish(folder->output, err);
}

/* Shares the lease only with parts that have the same settings, trials and number of parts. */
static weir_status join_other_parts(weir_study_folder *folder, const char *path,
                                    const json_t *description, const weir_context *context,
                                    weir_error *err) {
    const weir_space *space = folder->space;
    uint64_t key = 0, division = (uint64_t)space->trials << 32 | (uint64_t)space->part.count;
    WEIR_TRY(weir_settings_key(json_object_get(description, "settings"), &key, err));
    weir_lease_role role = {weir_random_at(key, division) | 1, space->part.index};
    return weir_output_open_in_turn(&folder->output, path, &weir_study_output, role, context, err);
}

weir_status weir_study_folder_open(weir_study_folder *folder, const char *path,
                                   const weir_space *space, json_t *description,
                                   const weir_context *context, weir_error *err) {
    *folder = (weir_study_folder){.space = space};
    bool is_part = space->part.count > 0;
    WEIR_TRY(is_part ? join_other_parts(folder, path, description, context, err)
                     : weir_output_open(&folder->output, path, &weir_study_output, err));
    WEIR_TRY(set_up(folder, description, err));
    if (!is_part) return WEIR_OK;
    weir_output_pass_turn(folder->output);
    write_in_place(folder);
    return WEIR_OK;
}

weir_status weir_study_folder_begin_finishing(weir_study_folder *folder,
                                              const weir_context *context, weir_error *err) {
    if (folder->space->part.count == 0) return WEIR_OK;
    WEIR_TRY(weir_output_await_turn(folder->output, context, err));
    write_in_place(folder);
    return remove_drafts(folder, err);
}

weir_status weir_study_folder_publish(weir_study_folder *folder, weir_error *err) {
    return folder->replacing ? weir_output_publish(folder->output, err) : WEIR_OK;
}

void weir_study_folder_close(weir_study_folder *folder) {
    weir_output_close(folder->output, true);
    folder->output = NULL;
}

weir_status weir_study_load_trial(const char *folder, int trial, json_t **record, weir_error *err) {
    weir_path path = weir_study_trial_path(folder, trial);
    *record = NULL;
    if (!weir_path_exists(path.text)) return WEIR_OK;
    weir_status status = weir_json_load(path.text, WEIR_STUDY_FORMAT, record, err);
    if (status == WEIR_ERR_DAMAGED)
        return weir_fail(err, status,
                         "%s is damaged or was edited; remove it to run that trial again",
                         path.text);
    WEIR_TRY(status);
    const json_t *number = json_object_get(*record, "trial");
    if (json_is_integer(number) && json_integer_value(number) == trial &&
        json_is_string(json_object_get(*record, "state")))
        return WEIR_OK;
    json_decref(*record);
    *record = NULL;
    return weir_fail(err, WEIR_ERR_DAMAGED,
                     "%s is not trial %d's; remove it to run that trial again", path.text, trial);
}

weir_status weir_study_drop_checkpoints(const weir_study_folder *folder, int trial,
                                        weir_error *err) {
    for (int number = 0; number < weir_space_trainings(folder->space); number++)
        WEIR_TRY(weir_file_remove(weir_study_checkpoint_path(folder->path.text, trial, number).text,
                                  err));
    return WEIR_OK;
}
