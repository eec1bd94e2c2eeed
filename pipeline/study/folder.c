#include "pipeline/study/folder.h"

#include <string.h>

#include "pipeline/study/description.h"

#define BEST_FOLDERS "best?(.partial|.partial.old)/"

/* Only a replacement waits in the work folder, and it is published as soon as it has its best/. */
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

weir_path weir_ledger_trial_path(const char *folder, int trial) {
    return weir_path_of("%s/trials/%06d.json", folder, trial);
}

weir_path weir_ledger_history_path(const char *folder, int trial, int member) {
    return weir_path_of("%s/trials/%06d-%d.csv", folder, trial, member);
}

weir_path weir_ledger_checkpoint_path(const char *folder, int trial, int member) {
    return weir_path_of("%s/trials/%06d-%d.safetensors", folder, trial, member);
}

static void write_in_place(weir_ledger *ledger) {
    ledger->folder = weir_path_of("%s", weir_output_result_folder(ledger->output));
}

static weir_path description_path(const weir_ledger *ledger) {
    return weir_path_of("%s/" WEIR_STUDY_FILE, ledger->folder.text);
}

/* A record that stayed would be taken for the result of the longer study. */
static weir_status forget_trial(const weir_ledger *ledger, int trial, weir_error *err) {
    weir_path path = weir_ledger_trial_path(ledger->folder.text, trial);
    return weir_file_remove(path.text, err);
}

/* More trials change who competes in a bracket that was not full, so that one starts again. */
static weir_status forget_last_bracket(const weir_ledger *ledger, int trials, weir_error *err) {
    for (int trial = trials - trials % WEIR_BRACKET_TRIALS; trial < trials; trial++) {
        WEIR_TRY(forget_trial(ledger, trial, err));
        WEIR_TRY(weir_ledger_drop_checkpoints(ledger, trial, err));
    }
    return WEIR_OK;
}

/* More epochs reopen the trials that ran out of them. One that stopped early stays as it is. */
static weir_status forget_cut_short(const weir_ledger *ledger, int trials, int epochs,
                                    weir_error *err) {
    for (int trial = 0; trial < trials; trial++) {
        json_t *record = NULL;
        WEIR_TRY(weir_ledger_load(ledger->folder.text, trial, &record, err));
        const json_t *members = json_object_get(record, "members");
        bool cut_short = false;
        for (size_t i = 0; i < json_array_size(members); i++)
            cut_short |= weir_json_int_at(json_array_get(members, i), "epochs") >= epochs;
        json_decref(record);
        if (cut_short) WEIR_TRY(forget_trial(ledger, trial, err));
    }
    return WEIR_OK;
}

static weir_status resume(const weir_ledger *ledger, const json_t *wanted, weir_error *err) {
    json_t *stored = NULL;
    WEIR_TRY(weir_json_load(description_path(ledger).text, WEIR_STUDY_FORMAT, &stored, err));
    int trials = weir_json_int_at(stored, "trials"), epochs = weir_description_epochs(stored);
    weir_error reason;
    weir_status status = weir_description_compare(ledger->space, stored, wanted, &reason);
    json_decref(stored);
    if (status != WEIR_OK)
        return weir_fail(
            err, status,
            "%s holds another study: %s. Choose another -o, or replace it with --overwrite",
            ledger->folder.text, reason.message);
    if (ledger->space->halving && trials < ledger->space->trials)
        WEIR_TRY(forget_last_bracket(ledger, trials, err));
    return epochs < weir_description_epochs(wanted) ? forget_cut_short(ledger, trials, epochs, err)
                                                    : WEIR_OK;
}

/* An unfinished replacement goes on if it matches. A failure to read it is no reason to drop it. */
static weir_status begin_work(weir_ledger *ledger, const json_t *description, weir_error *err) {
    ledger->folder = weir_path_of("%s", weir_output_work_folder(ledger->output));
    if (ledger->replacing && weir_path_exists(description_path(ledger).text)) {
        weir_status status = resume(ledger, description, err);
        if (status == WEIR_OK || status == WEIR_ERR_IO || status == WEIR_ERR_MEMORY) return status;
    }
    return weir_output_clear(ledger->output, err);
}

static weir_status remove_drafts(const weir_ledger *ledger, weir_error *err) {
    if (weir_output_is_shared(ledger->output)) return WEIR_OK;
    return weir_output_files_remove_drafts(&weir_study_output, ledger->folder.text, err);
}

/* A new study is published while it is still empty, and then grows in place. */
static weir_status set_up(weir_ledger *ledger, json_t *description, weir_error *err) {
    write_in_place(ledger);
    bool exists = weir_output_replaces(ledger->output);
    ledger->replacing = exists && ledger->space->base.overwrite;
    WEIR_TRY(exists && !ledger->replacing ? resume(ledger, description, err)
                                          : begin_work(ledger, description, err));
    WEIR_TRY(weir_folders_make(weir_path_of("%s/trials", ledger->folder.text), err));
    WEIR_TRY(remove_drafts(ledger, err));
    WEIR_TRY(weir_json_save(description_path(ledger).text, description, err));
    if (exists) return WEIR_OK;
    write_in_place(ledger);
    return weir_output_publish(ledger->output, err);
}

/* Only the parts of one command, divided in one way, may run together. */
static weir_status join_team(weir_ledger *ledger, const char *path, const json_t *description,
                             const weir_context *context, weir_error *err) {
    const weir_space *space = ledger->space;
    uint64_t key = 0, division = (uint64_t)space->trials << 32 | (uint64_t)space->part.count;
    WEIR_TRY(weir_settings_key(json_object_get(description, "settings"), &key, err));
    weir_lease_role role = {weir_random_at(key, division) | 1, space->part.index};
    return weir_output_open_in_turn(&ledger->output, path, &weir_study_output, role, context, err);
}

weir_status weir_ledger_open(weir_ledger *ledger, const char *path, const weir_space *space,
                             json_t *description, const weir_context *context, weir_error *err) {
    *ledger = (weir_ledger){.space = space};
    bool is_part = space->part.count > 0;
    WEIR_TRY(is_part ? join_team(ledger, path, description, context, err)
                     : weir_output_open(&ledger->output, path, &weir_study_output, err));
    WEIR_TRY(set_up(ledger, description, err));
    if (!is_part) return WEIR_OK;
    weir_output_pass_turn(ledger->output);
    write_in_place(ledger);
    return WEIR_OK;
}

weir_status weir_ledger_begin_finishing(weir_ledger *ledger, const weir_context *context,
                                        weir_error *err) {
    if (ledger->space->part.count == 0) return WEIR_OK;
    WEIR_TRY(weir_output_await_turn(ledger->output, context, err));
    write_in_place(ledger);
    return remove_drafts(ledger, err);
}

weir_status weir_ledger_publish(weir_ledger *ledger, weir_error *err) {
    return ledger->replacing ? weir_output_publish(ledger->output, err) : WEIR_OK;
}

void weir_ledger_close(weir_ledger *ledger) {
    weir_output_close(ledger->output, true);
    ledger->output = NULL;
}

weir_status weir_ledger_load(const char *folder, int trial, json_t **record, weir_error *err) {
    weir_path path = weir_ledger_trial_path(folder, trial);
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

weir_status weir_ledger_save(const weir_ledger *ledger, int trial, const json_t *record,
                             weir_error *err) {
    if (!record) return weir_fail_memory(err);
    return weir_json_save(weir_ledger_trial_path(ledger->folder.text, trial).text, record, err);
}

weir_status weir_ledger_drop_checkpoints(const weir_ledger *ledger, int trial, weir_error *err) {
    for (int member = 0; member < weir_space_members(ledger->space); member++)
        WEIR_TRY(weir_file_remove(
            weir_ledger_checkpoint_path(ledger->folder.text, trial, member).text, err));
    return WEIR_OK;
}
