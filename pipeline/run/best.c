#include "pipeline/run/best.h"

#include <fcntl.h>
#include <math.h>

const weir_output_kind weir_best_output = {"study's best run", WEIR_BEST_FILE,
                                           (const char *const[]){WEIR_BEST_FILES(""), NULL}};

static bool holds(const char *folder, const char *name) {
    return weir_path_exists(weir_path_of("%s/%s", folder, name).text);
}

bool weir_study_exists(const char *path) { return holds(path, WEIR_STUDY_FILE); }

weir_status weir_best_trial(const char *study, int *trial, weir_error *err) {
    json_t *json = NULL;
    weir_path path = weir_path_of("%s/best/" WEIR_BEST_FILE, study);
    *trial = -1;
    if (!weir_path_exists(path.text)) return WEIR_OK;
    WEIR_TRY(weir_json_load(path.text, WEIR_STUDY_FORMAT, &json, err));
    *trial = weir_json_int_at(json, "trial");
    json_decref(json);
    return WEIR_OK;
}

static bool is_same_training(const weir_run *a, const weir_run *b) {
    static const char *const keys[] = {"dataset", "resize", "model"};
    /* A Keras file may have moved between two folds. */
    const bool same_file = json_equal(json_object_get(a->settings, "architecture"),
                                      json_object_get(b->settings, "architecture"));
    for (int i = 0; i < WEIR_COUNT(keys) - same_file; i++)
        if (!json_equal(json_object_get(a->settings, keys[i]),
                        json_object_get(b->settings, keys[i])))
            return false;
    return true;
}

/* The mean of a count is rounded, so that it stays an integer. */
static json_t *mean_over_folds(const weir_run *first, const char *key) {
    weir_moments moments = {0};
    for (const weir_run *run = first; run; run = run->next)
        weir_moments_add(&moments, weir_json_number_at(run->result, key));
    double mean = weir_moments_mean(&moments);
    bool counts = json_is_integer(json_object_get(first->result, key)) && isfinite(mean);
    return counts ? json_integer(llround(mean)) : weir_json_number(mean);
}

/* The first fold stands for them all, so its result becomes their mean. */
static weir_status average_results(weir_run *first, weir_error *err) {
    json_t *mean = json_object(), *value = NULL;
    const char *key = NULL;
    json_object_foreach (first->result, key, value) {
        weir_json_put(&mean, key,
                      json_is_number(value) ? mean_over_folds(first, key) : json_incref(value));
    }
    bool all_stopped = true;
    for (const weir_run *run = first; run; run = run->next)
        all_stopped &= json_is_true(json_object_get(run->result, "stopped_early"));
    weir_json_put(&mean, "stopped_early", json_boolean(all_stopped));
    if (!mean) return weir_fail_memory(err);
    json_decref(first->result);
    first->result = mean;
    return WEIR_OK;
}

static weir_status open_folds(weir_run **first, const char *path, weir_error *err) {
    json_t *json = NULL;
    WEIR_TRY(weir_json_load(weir_path_of("%s/" WEIR_BEST_FILE, path).text, WEIR_STUDY_FORMAT, &json,
                            err));
    int folds = weir_json_int_at(json, "folds");
    json_decref(json);
    if (folds < 2) return weir_run_open_one(first, path, err);
    weir_run **run = first;
    for (int fold = 0; fold < folds; fold++, run = &(*run)->next) {
        WEIR_TRY(weir_run_open_one(run, weir_path_of("%s/fold-%d", path, fold).text, err));
        if (!is_same_training(*run, *first))
            return weir_fail(
                err, WEIR_ERR_DAMAGED,
                "%s/fold-%d is from another study; the same `weir sweep` command restores it", path,
                fold);
    }
    return average_results(*first, err);
}

bool weir_best_exists(const char *path) {
    return weir_run_exists(path) || weir_study_exists(path) || holds(path, WEIR_BEST_FILE);
}

weir_status weir_best_open(weir_run **run, const char *path, weir_error *err) {
    *run = NULL;
    bool is_study = weir_study_exists(path);
    weir_path best = weir_path_of(is_study ? "%s/best" : "%s", path);
    if (!holds(best.text, WEIR_BEST_FILE))
        return is_study
                   ? weir_fail(err, WEIR_ERR_INPUT,
                               "%s has no best trial yet; the same `weir sweep` command carries on",
                               path)
                   : weir_run_open_one(run, path, err);
    weir_status status = open_folds(run, best.text, err);
    if (status == WEIR_OK) return WEIR_OK;
    weir_run_close(*run);
    *run = NULL;
    return status;
}

/* Copies those of `names` that exist. The list ends in NULL. */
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
