#include "pipeline/train/folder.h"

#include <string.h>

#include "base/context.h"
#include "pipeline/run/run.h"

weir_path weir_run_folder_file(const weir_run_folder *folder, const char *name) {
    return weir_path_of("%s/%s", weir_output_work_folder(folder->output), name);
}

static weir_status refuse(const char *path, const char *state, weir_error *err) {
    weir_error reason = *err;
    return weir_fail(err, WEIR_ERR_EXISTS,
                     "%s holds another training%s: %s. Choose another -o, or replace it with "
                     "--overwrite",
                     path, state, reason.message);
}

/* Sets `*result` unless more epochs are wanted. */
static weir_status check_finished(const weir_run_folder *folder, int epochs, json_t **result,
                                  weir_error *err) {
    weir_run *run = NULL;
    WEIR_TRY(weir_run_open_one(&run, folder->path, err));
    int done = weir_json_int_at(run->result, "epochs");
    weir_status status = weir_settings_compare(run->settings, folder->settings, true, err);
    if (status == WEIR_OK) status = weir_epochs_check(done, epochs, err);
    /* A training that ended by converging goes on if it is now given --epochs. */
    bool gains_total =
        epochs != WEIR_UNLIMITED_EPOCHS && weir_json_int_at(run->settings, "epochs") == 0;
    bool stopped = !gains_total && json_is_true(json_object_get(run->result, "stopped_early"));
    if (status != WEIR_OK)
        status = refuse(folder->path, "", err);
    else if (done == epochs || stopped)
        *result = json_incref(run->result);
    weir_run_close(run);
    return status;
}

/* WEIR_ERR_EXISTS if the checkpoint is past the end of a training of at most `most_epochs`. */
static weir_status check_epochs(const weir_checkpoint *checkpoint, int most_epochs,
                                weir_error *err) {
    int begun = checkpoint->tracker.epochs + (checkpoint->rows > 0);
    int converged = checkpoint->tracker.convergence.epoch;
    if (most_epochs == WEIR_UNLIMITED_EPOCHS && converged > 0 && begun > converged)
        return weir_fail(err, WEIR_ERR_EXISTS,
                         "it has gone on to epoch %d, and without --epochs would end at %d", begun,
                         converged);
    return weir_epochs_check(begun, most_epochs, err);
}

static weir_status open_checkpoint(weir_run_folder *folder, const char *where, int epochs,
                                   weir_error *err) {
    weir_checkpoint *checkpoint = &folder->checkpoint;
    folder->checkpoint_path = weir_path_of("%s/" WEIR_CHECKPOINT_FILE, where);
    WEIR_TRY(weir_checkpoint_open(checkpoint, folder->checkpoint_path.text, err));
    folder->earlier_history = weir_path_of("%s/" WEIR_HISTORY_FILE, where);
    if (weir_settings_compare(checkpoint->settings, folder->settings, true, err) == WEIR_OK &&
        check_epochs(checkpoint, epochs, err) == WEIR_OK)
        return WEIR_OK;
    return refuse(where, where == folder->path ? "" : ", not yet finished", err);
}

static weir_status continue_finished(weir_run_folder *folder, int epochs, weir_error *err) {
    if (weir_path_exists(weir_path_of("%s/" WEIR_CHECKPOINT_FILE, folder->path).text))
        return open_checkpoint(folder, folder->path, epochs, err);
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s has no " WEIR_CHECKPOINT_FILE " to continue from; start from its weights "
                     "with --init and another -o, or train it again with --overwrite",
                     folder->path);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
weir_status weir_run_folder_open(weir_run_folder *folder, const char *path, json_t *settings,
                                 const weir_train_options *options, json_t **result,
                                 weir_error *err) {
    *folder = (weir_run_folder){.path = path, .settings = settings};
    bool continues = !options->overwrite && weir_run_exists(path);
    if (continues) WEIR_TRY(check_finished(folder, options->epochs, result, err));
    if (*result) {
        weir_output_tidy(path, &weir_run_output);
        return WEIR_OK;
    }
    WEIR_TRY(weir_output_open(&folder->output, path, &weir_run_output, err));
    /* A run has appeared: opening put one back that was set aside, or another process finished. */
    if (!options->overwrite && !continues && weir_output_replaces(folder->output)) {
        weir_output_close(folder->output, true);
        return weir_run_folder_open(folder, path, settings, options, result, err);
    }
    if (!weir_path_exists(weir_run_folder_file(folder, WEIR_CHECKPOINT_FILE).text)) {
        folder->clears_work = true;
        return continues ? continue_finished(folder, options->epochs, err) : WEIR_OK;
    }
    weir_status status =
        open_checkpoint(folder, weir_output_work_folder(folder->output), options->epochs, err);
    if (!options->overwrite || (status != WEIR_ERR_EXISTS && status != WEIR_ERR_DAMAGED))
        return status;
    weir_checkpoint_close(&folder->checkpoint);
    folder->clears_work = true;
    return WEIR_OK;
}

static weir_status resume(weir_run_folder *folder, weir_session *session,
                          const weir_context *context, weir_error *err) {
    weir_checkpoint *checkpoint = &folder->checkpoint;
    WEIR_TRY(weir_session_restore(session, 0, checkpoint, err));
    weir_notice(context, "resuming %s after %d epochs and %lld rows", folder->path,
                checkpoint->tracker.epochs, (long long)checkpoint->rows);
    if (strcmp(checkpoint->machine, weir_session_machine(session)) != 0)
        weir_notice(context, "it ran on %s and now runs on %s, so its last digits may differ",
                    checkpoint->machine, weir_session_machine(session));
    weir_checkpoint_close(checkpoint);
    return WEIR_OK;
}

weir_status weir_run_folder_begin(weir_run_folder *folder, weir_session *session,
                                  const weir_context *context, weir_error *err) {
    if (folder->clears_work) WEIR_TRY(weir_output_clear(folder->output, err));
    if (weir_checkpoint_is_open(&folder->checkpoint))
        WEIR_TRY(resume(folder, session, context, err));
    if (!folder->output) return WEIR_OK;
    WEIR_TRY(weir_output_files_remove_drafts(&weir_run_output,
                                             weir_output_work_folder(folder->output), err));
    return weir_session_log(session, 0, weir_run_folder_file(folder, WEIR_HISTORY_FILE).text,
                            folder->earlier_history.text, err);
}

void weir_run_folder_close(weir_run_folder *folder, weir_status outcome) {
    weir_checkpoint_close(&folder->checkpoint);
    if (!folder->output) return;
    bool resumable = outcome != WEIR_OK && outcome != WEIR_ERR_DIVERGED &&
                     weir_path_exists(weir_run_folder_file(folder, WEIR_CHECKPOINT_FILE).text);
    weir_output_close(folder->output, resumable);
    folder->output = NULL;
}
