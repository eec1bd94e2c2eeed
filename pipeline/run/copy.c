#include "pipeline/run/copy.h"

#include <fcntl.h>

#include "pipeline/run/best.h"

/* Of `names`, which end in NULL, those that are there. */
static weir_status copy_files(const char *from, const char *to, const char *const *names,
                              weir_error *err) {
    for (; *names; names++) {
        weir_path source = weir_path_of("%s/%s", from, *names);
        if (weir_path_exists(source.text))
            WEIR_TRY(weir_file_copy(AT_FDCWD, source.text, weir_path_of("%s/%s", to, *names).text,
                                    NULL, NULL, err));
    }
    return WEIR_OK;
}

static weir_status copy_all(const char *from, const char *to, int folds, weir_error *err) {
    static const char *const of_a_run[] = {WEIR_MODEL_FILE, WEIR_HISTORY_FILE, WEIR_CHECKPOINT_FILE,
                                           WEIR_SEEN_FILE,  WEIR_RUN_FILE,     NULL};
    static const char *const of_folds[] = {WEIR_OUT_OF_FOLD_FILE, WEIR_BEST_FILE, NULL};
    if (folds == 1) return copy_files(from, to, of_a_run, err);
    for (int fold = 0; fold < folds; fold++) {
        weir_path folder = weir_path_of("%s/fold-%d", to, fold);
        WEIR_TRY(weir_folders_make(folder, err));
        WEIR_TRY(
            copy_files(weir_path_of("%s/fold-%d", from, fold).text, folder.text, of_a_run, err));
    }
    return copy_files(from, to, of_folds, err);
}

weir_status weir_best_copy(const char *path, const char *output, bool overwrite, weir_error *err) {
    weir_run *run = NULL;
    WEIR_TRY(weir_best_open(&run, path, err));
    int folds = weir_run_folds(run);
    weir_run_close(run);
    weir_path from = weir_path_of(weir_study_exists(path) ? "%s/best" : "%s", path);

    weir_output *to = NULL;
    WEIR_TRY(weir_output_open(&to, output, folds > 1 ? &weir_best_output : &weir_run_output, err));
    const char *work = weir_output_work_folder(to);
    bool unfinished = weir_path_exists(weir_path_of("%s/" WEIR_CHECKPOINT_FILE, work).text);
    if (!overwrite && (unfinished || weir_output_replaces(to))) {
        weir_output_close(to, unfinished);
        return weir_fail(
            err, WEIR_ERR_EXISTS,
            "%s already holds a run; choose another folder, or replace it with --overwrite",
            output);
    }
    weir_status status = weir_output_clear(to, err);
    if (status == WEIR_OK) status = copy_all(from.text, work, folds, err);
    if (status == WEIR_OK) status = weir_output_publish(to, err);
    status = weir_output_explain(to, status, err);
    weir_output_close(to, false);
    return status;
}
