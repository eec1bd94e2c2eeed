#include "pipeline/run/best.h"

#include <fcntl.h>
#include <math.h>
#include <string.h>

#include "base/context.h"

const weir_output_kind weir_best_output = {"study's best run", WEIR_BEST_FILE,
                                           (const char *const[]){WEIR_BEST_FILES(""), NULL}};

static bool holds(const char *folder, const char *name) {
    return weir_path_exists(weir_path_of("%s/%s", folder, name).text);
}

bool weir_study_exists(const char *path) { return holds(path, WEIR_STUDY_FILE); }

static weir_path best_in(const char *path) {
    return weir_path_of(weir_study_exists(path) ? "%s/best" : "%s", path);
}

static weir_status load_if_there(const char *folder, const char *name, json_t **json,
                                 weir_error *err) {
    *json = NULL;
    if (!holds(folder, name)) return WEIR_OK;
    return weir_json_load(weir_path_of("%s/%s", folder, name).text, WEIR_STUDY_FORMAT, json, err);
}

weir_status weir_best_describe(const char *study, json_t **json, weir_error *err) {
    return load_if_there(weir_path_of("%s/best", study).text, WEIR_BEST_FILE, json, err);
}

static bool is_same_training(const weir_run *a, const weir_run *b) {
    static const char *const keys[] = {"dataset", "resize", "model"};
    /* A Keras file may have moved between two folds. */
    const bool same_file = json_equal(json_object_get(a->settings, "architecture"),
                                      json_object_get(b->settings, "architecture"));
    for (int i = 0; i < WEIR_COUNT(keys) - (same_file ? 1 : 0); i++)
        if (!json_equal(json_object_get(a->settings, keys[i]),
                        json_object_get(b->settings, keys[i])))
            return false;
    return true;
}

/* The mean of a count is rounded, so that it stays an integer. */
static json_t *mean_over_folds(const weir_run *first, const char *key) {
    const bool counts = json_is_integer(json_object_get(first->result, key));
    weir_moments moments = {0};
    for (const weir_run *run = first; run; run = run->next)
        weir_moments_add(&moments, weir_json_number_at(run->result, key));
    double mean = weir_moments_mean(&moments);
    return counts && isfinite(mean) ? json_integer(llround(mean)) : weir_json_number(mean);
}

/* The first fold stands for them all, so its result becomes their mean. */
static weir_status average_results(weir_run *first, weir_error *err) {
    json_t *mean = json_object(), *value = NULL;
    const char *key = NULL;
    json_object_foreach (first->result, key, value) {
        weir_json_put(&mean, key,
                      json_is_number(value) ? mean_over_folds(first, key) : json_incref(value));
    }
    bool all_stopped = json_is_true(json_object_get(first->result, "stopped_early"));
    for (const weir_run *run = first->next; run; run = run->next)
        all_stopped &= json_is_true(json_object_get(run->result, "stopped_early"));
    weir_json_put(&mean, "stopped_early", json_boolean(all_stopped));
    if (!mean) return weir_fail_memory(err);
    json_decref(first->result);
    first->result = mean;
    return WEIR_OK;
}

static weir_status open_folds(weir_run **first, const char *path, int folds, weir_error *err) {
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

static weir_path trial_folder(const char *path, const json_t *trials, size_t place) {
    return weir_path_of("%s/trial-%lld", path,
                        (long long)json_integer_value(json_array_get(trials, place)));
}

static bool go_together(const weir_run *a, const weir_run *b) {
    return json_equal(json_object_get(a->settings, "dataset"),
                      json_object_get(b->settings, "dataset")) &&
           a->model.inputs == b->model.inputs && a->model.outputs == b->model.outputs;
}

static weir_status open_ensemble(weir_run **first, const char *path, int folds,
                                 const json_t *ensemble, weir_error *err) {
    const json_t *trials = json_object_get(ensemble, "trials");
    WEIR_TRY(open_folds(first, trial_folder(path, trials, 0).text, folds, err));
    weir_run **run = &(*first)->next;
    for (size_t i = 1; i < json_array_size(trials); i++) {
        while (*run) run = &(*run)->next;
        const weir_path folder = trial_folder(path, trials, i);
        WEIR_TRY(open_folds(run, folder.text, folds, err));
        if (!go_together(*run, *first))
            return weir_fail(err, WEIR_ERR_DAMAGED,
                             "%s is from another study; the same `weir sweep` command restores it",
                             folder.text);
    }
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach ((json_t *)ensemble, key, value)
        if (strncmp(key, "val_", 4) == 0) weir_json_put(&(*first)->result, key, json_incref(value));
    weir_json_put(&(*first)->result, "ensemble", json_incref((json_t *)trials));
    return (*first)->result ? WEIR_OK : weir_fail_memory(err);
}

/* The first run chooses the classes for all of them. */
static weir_status average_biases(weir_run *first, weir_error *err) {
    const int choices = weir_link_choices(&first->link), runs = weir_run_folds(first);
    for (const weir_run *run = first->next; run; run = run->next)
        for (int i = 0; i < WEIR_MIN(choices, weir_link_choices(&run->link)); i++)
            first->link.biases[i] += run->link.biases[i];
    for (int i = 0; i < choices; i++) first->link.biases[i] /= (float)runs;
    if (runs == 1) return WEIR_OK;
    json_object_del(first->result, "threshold"); /* `weir eval` gives the one that they share. */
    return first->result ? WEIR_OK : weir_fail_memory(err);
}

static weir_status open_best(weir_run **run, const char *path, weir_error *err) {
    json_t *json = NULL;
    WEIR_TRY(load_if_there(path, WEIR_BEST_FILE, &json, err));
    const json_t *ensemble = json_object_get(json, "ensemble");
    const int folds = weir_json_int_at(json, "folds");
    const weir_status status = ensemble ? open_ensemble(run, path, folds, ensemble, err)
                                        : open_folds(run, path, folds, err);
    json_decref(json);
    return status == WEIR_OK ? average_biases(*run, err) : status;
}

bool weir_best_exists(const char *path) {
    return weir_run_exists(path) || weir_study_exists(path) || holds(path, WEIR_BEST_FILE);
}

weir_status weir_best_open(weir_run **run, const char *path, weir_error *err) {
    *run = NULL;
    bool is_study = weir_study_exists(path);
    weir_path best = best_in(path);
    if (!holds(best.text, WEIR_BEST_FILE))
        return is_study
                   ? weir_fail(err, WEIR_ERR_INPUT,
                               "%s has no best trial yet; the same `weir sweep` command carries on",
                               path)
                   : weir_run_open_one(run, path, err);
    weir_status status = open_best(run, best.text, err);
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
        if (!weir_path_exists(source.text)) continue;
        const weir_path copy = weir_path_of("%s/%s", to, *names);
        WEIR_TRY(strcmp(*names, WEIR_BACKBONE_FILE) == 0
                     ? weir_file_link(source.text, copy.text, err)
                     : weir_file_copy(AT_FDCWD, source.text, copy.text, NULL, NULL, err));
    }
    return WEIR_OK;
}

static weir_status copy_folds(const char *from, const char *to, int folds, weir_error *err) {
    static const char *const of_a_run[] = {
        WEIR_MODEL_FILE,       WEIR_BACKBONE_FILE,   WEIR_EXAMPLES_FILE,
        WEIR_HISTORY_FILE,     WEIR_CHECKPOINT_FILE, WEIR_SEEN_FILE,
        WEIR_EXPLANATION_FILE, WEIR_RUN_FILE,        NULL};
    static const char *const of_folds[] = {WEIR_OUT_OF_FOLD_FILE, WEIR_EXPLANATION_FILE,
                                           WEIR_BEST_FILE, NULL};
    if (folds <= 1) return copy_files(from, to, of_a_run, err);
    for (int fold = 0; fold < folds; fold++) {
        weir_path folder = weir_path_of("%s/fold-%d", to, fold);
        WEIR_TRY(weir_folders_make(folder, err));
        WEIR_TRY(
            copy_files(weir_path_of("%s/fold-%d", from, fold).text, folder.text, of_a_run, err));
    }
    return copy_files(from, to, of_folds, err);
}

static weir_status copy_all(const char *from, const char *to, const json_t *best, weir_error *err) {
    const json_t *trials = json_object_get(json_object_get(best, "ensemble"), "trials");
    const int folds = weir_json_int_at(best, "folds");
    if (!trials) return copy_folds(from, to, folds, err);
    for (size_t i = 0; i < json_array_size(trials); i++) {
        WEIR_TRY(weir_folders_make(trial_folder(to, trials, i), err));
        WEIR_TRY(copy_folds(trial_folder(from, trials, i).text, trial_folder(to, trials, i).text,
                            folds, err));
    }
    return copy_files(from, to, (const char *[]){WEIR_EXPLANATION_FILE, WEIR_BEST_FILE, NULL}, err);
}

weir_status weir_best_copy(const char *path, const char *output, bool overwrite, weir_error *err) {
    weir_run *run = NULL;
    WEIR_TRY(weir_best_open(&run, path, err));
    weir_run_close(run);
    const weir_path from = best_in(path);

    weir_output *to = NULL;
    WEIR_TRY(weir_output_open(
        &to, output, weir_run_exists(from.text) ? &weir_run_output : &weir_best_output, err));
    const char *work = weir_output_work_folder(to);
    bool unfinished = weir_path_exists(weir_path_of("%s/" WEIR_CHECKPOINT_FILE, work).text);
    if (!overwrite && (unfinished || weir_output_replaces(to))) {
        weir_output_close(to, unfinished);
        return weir_fail(
            err, WEIR_ERR_EXISTS,
            "%s already holds a run; choose another folder, or replace it with --overwrite",
            output);
    }
    json_t *best = NULL;
    weir_status status = load_if_there(from.text, WEIR_BEST_FILE, &best, err);
    if (status == WEIR_OK) status = weir_output_clear(to, err);
    if (status == WEIR_OK) status = copy_all(from.text, work, best, err);
    json_decref(best);
    if (status == WEIR_OK) status = weir_output_publish(to, err);
    status = weir_output_explain(to, status, err);
    weir_output_close(to, false);
    return status;
}

void weir_explanation_save(const char *path, const json_t *json, const weir_context *context) {
    weir_error err;
    json_t *file = json_pack("{si sO}", "format", WEIR_STUDY_FORMAT, "explanation", json);
    const weir_path to = weir_path_of("%s/" WEIR_EXPLANATION_FILE, best_in(path).text);
    if ((file ? weir_json_save(to.text, file, &err) : weir_fail_memory(&err)) != WEIR_OK)
        weir_notice(context, "the report will not show this: %s", err.message);
    json_decref(file);
}

weir_status weir_explanation_load(const char *path, json_t **json, weir_error *err) {
    json_t *file = NULL;
    const weir_status status = load_if_there(best_in(path).text, WEIR_EXPLANATION_FILE, &file, err);
    *json = json_incref(json_object_get(file, "explanation"));
    json_decref(file);
    return status;
}
