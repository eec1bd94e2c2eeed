#include "pipeline/study/best.h"

#include <string.h>
#include <xxhash.h>

#include "base/context.h"
#include "pipeline/study/ensemble.h"
#include "pipeline/study/out_of_fold.h"

typedef struct writer {
    weir_study study;
    weir_path folder; /* Of the trial in hand. */
    int trial, repeat, folds;
    weir_context context; /* Like a worker's, but it speaks to the caller. */
    weir_dictionary notices;
    weir_shared_backbone backbone;
} writer;

/* It changes with any leader or its score. */
static json_t *leaders_key(const weir_ranking *ranking) {
    uint64_t key = 0;
    for (const weir_leader *at = ranking->leaders; at < ranking->leaders + ranking->leader_count;
         at++)
        key = XXH3_64bits_withSeed(&at->cost, sizeof at->cost, key + (uint64_t)at->trial);
    return weir_json_checksum(key);
}

/* The same trial may win again after the study has been given more epochs. */
static bool is_written(weir_study study) {
    const weir_space *space = study.sizing->space;
    const char *path = study.folder->path.text;
    weir_error unused;
    weir_run *run = NULL;
    json_t *best = NULL, *leaders = leaders_key(study.ranking);
    bool written = weir_best_describe(path, &best, &unused) == WEIR_OK && best &&
                   weir_json_int_at(best, "trial") == weir_ranking_winner(study.ranking);
    const json_t *ensemble = json_object_get(best, "ensemble");
    written =
        written &&
        (space->ensemble ? json_equal(json_object_get(ensemble, "leaders"), leaders) : !ensemble) &&
        weir_best_open(&run, path, &unused) == WEIR_OK &&
        (weir_space_varies(space, "epochs") ||
         ((space->model_count == 0 || json_object_get(run->result, "recipe")) &&
          space->base.epochs == 0) ||
         weir_json_int_at(run->settings, "epochs") == space->base.epochs);
    weir_run_close(run);
    json_decref(leaders);
    json_decref(best);
    return written;
}

/* Workers give no notices, so the winner's are given now. Those that the folds repeat come once. */
static void pass_notice_on(void *user, const char *message) {
    writer *self = user;
    weir_error unused;
    int known = self->notices.count, code = 0;
    if (weir_dictionary_add(&self->notices, message, strlen(message), &code, &unused) != WEIR_OK ||
        code == known)
        weir_notice(self->study.sizing->context, "%s", message);
}

/* Whatever the stage, the caller is told only that all trials are done, and may ask to stop. */
static bool report(void *user, const weir_progress *stage) {
    (void)stage;
    const weir_study *study = &((writer *)user)->study;
    weir_error unused;
    weir_progress progress = {.stage = "sweep", .unit = "trials", .loss = NAN};
    progress.done = progress.total = study->sizing->space->trials;
    if (weir_progress_report(study->sizing->context, progress, &unused) != WEIR_OK)
        weir_workers_stop(study->workers);
    return !weir_workers_are_stopping(study->workers);
}

/* On a worker's thread, so that the caller can still ask to stop. */
static weir_status train_again(writer *self, weir_training *training, weir_error *err) {
    weir_workers *workers = self->study.workers;
    weir_group *group = weir_workers_idle(workers);
    *group = (weir_group){group->trainings, 1, .until_epoch = INT_MAX, .leading_cost = INFINITY};
    group->trainings[0] = training;
    weir_workers_start(workers, group);
    for (weir_group *ended = NULL; !ended;) {
        report(self, NULL);
        WEIR_TRY(weir_workers_collect(workers, &ended, err));
    }
    if (!training->diverged) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_DIVERGED,
                     "trial %d diverged when it was trained again for best/; use the device and "
                     "--threads that the study began with",
                     self->trial);
}

/* Where the writer has no folder, the fold is only visited. */
static weir_status write_fold(writer *self, int fold, weir_result_saving saving, weir_error *err) {
    weir_path folder = weir_path_of(self->folds > 1 ? "%s/fold-%d" : "%s", self->folder.text, fold);
    saving.folder = *self->folder.text ? folder.text : NULL;
    saving.context = &self->context;
    if (self->folds > 1 || self->study.sizing->space->ensemble) saving.backbone = &self->backbone;
    if (saving.folder) WEIR_TRY(weir_folders_make(folder, err));
    weir_training training = {self->trial, self->repeat * self->folds + fold};
    WEIR_TRY(weir_workers_prepare(self->study.workers, &training, err));
    if (training.most_in_group == 0)
        return weir_fail(
            err, WEIR_ERR_BUDGET,
            "the best trial, %d, no longer fits; run the study again with its earlier budget",
            self->trial);
    if (!training.done) WEIR_TRY(train_again(self, &training, err));
    return weir_workers_save_run(self->study.workers, &training, saving, err);
}

static weir_status write_folds(void *user, weir_result_saving saving, weir_error *err) {
    writer *self = user;
    for (int fold = 0; fold < self->folds; fold++) WEIR_TRY(write_fold(self, fold, saving, err));
    return WEIR_OK;
}

static weir_status turn_to(writer *self, int trial, weir_path folder, weir_error *err) {
    json_t *record = NULL;
    WEIR_TRY(weir_study_load_trial(self->study.folder->path.text, trial, &record, err));
    self->trial = trial;
    self->repeat = weir_json_int_at(record, "best_repeat");
    self->folder = folder;
    json_decref(record);
    return WEIR_OK;
}

/* `ensemble` may be NULL. */
static weir_status write_description(const writer *self, json_t *ensemble, weir_error *err) {
    json_t *json =
        json_pack("{si si si si sO*}", "format", self->study.sizing->space->data->format, "trial",
                  self->trial, "repeat", self->repeat, "folds", self->folds, "ensemble", ensemble);
    weir_status status =
        weir_json_save(weir_path_of("%s/" WEIR_BEST_FILE, self->folder.text).text, json, err);
    json_decref(json);
    return status;
}

static weir_status write_trial(writer *self, int trial, weir_path folder, weir_error *err) {
    WEIR_TRY(turn_to(self, trial, folder, err));
    WEIR_TRY(weir_folders_make(folder, err));
    const bool lists_rows =
        self->folds > 1 && !weir_schema_has_masks(self->study.sizing->space->data->schema);
    WEIR_TRY(!lists_rows ? write_folds(self, (weir_result_saving){0}, err)
                         : weir_out_of_fold_write(self->study.sizing->space->data, folder.text,
                                                  write_folds, self, &self->context, err));
    return write_description(self, NULL, err);
}

/* The models of an ensemble share the rows that they are given. */
static weir_status offer(writer *self, weir_ensemble *ensemble, const weir_settings *first,
                         int trial, weir_error *err) {
    weir_settings own;
    const weir_status status = weir_trial_settings(self->study.sizing->space, trial, 0, &own, err);
    const bool suits = own.model.inputs == first->model.inputs &&
                       own.feed.imaging.height == first->feed.imaging.height &&
                       own.feed.forecast.lookback == first->feed.forecast.lookback;
    weir_settings_free(&own);
    if (status != WEIR_OK || !suits) return status;
    weir_result_saving saving;
    WEIR_TRY(weir_ensemble_add(ensemble, trial, &saving, err));
    WEIR_TRY(turn_to(self, trial, (weir_path){""}, err));
    return write_folds(self, saving, err);
}

static weir_status choose_ensemble(writer *self, const char *folder, json_t **chosen,
                                   weir_error *err) {
    const weir_ranking *ranking = self->study.ranking;
    weir_ensemble *ensemble = NULL;
    weir_settings first;
    weir_status status = weir_trial_settings(self->study.sizing->space,
                                             weir_ranking_winner(ranking), 0, &first, err);
    if (status == WEIR_OK)
        status = weir_ensemble_open(&ensemble, &first, self->study.sizing->space->data->schema,
                                    folder, &self->context, err);
    for (int place = 0; status == WEIR_OK && place < ranking->leader_count; place++)
        status = offer(self, ensemble, &first, ranking->leaders[place].trial, err);
    if (status == WEIR_OK) status = weir_ensemble_choose(ensemble, chosen, err);
    weir_ensemble_close(ensemble);
    weir_settings_free(&first);
    return status;
}

static weir_status write_ensemble(writer *self, weir_path folder, weir_error *err) {
    json_t *chosen = NULL;
    weir_status status = choose_ensemble(self, folder.text, &chosen, err);
    const json_t *trials = json_object_get(chosen, "trials");
    for (size_t i = 0; status == WEIR_OK && i < json_array_size(trials); i++) {
        const int trial = (int)json_integer_value(json_array_get(trials, i));
        status = write_trial(self, trial, weir_path_of("%s/trial-%d", folder.text, trial), err);
    }
    weir_json_put(&chosen, "leaders", leaders_key(self->study.ranking));
    if (status == WEIR_OK && !chosen) status = weir_fail_memory(err);
    if (status == WEIR_OK)
        status = turn_to(self, weir_ranking_winner(self->study.ranking), folder, err);
    if (status == WEIR_OK) status = write_description(self, chosen, err);
    json_decref(chosen);
    return status;
}

weir_status weir_best_write(weir_study study, weir_error *err) {
    writer self = {study, .folds = study.sizing->space->folds};
    self.context = (weir_context){.precision = study.sizing->context->precision,
                                  .threads = study.sizing->threads,
                                  .notice = pass_notice_on,
                                  .progress = report,
                                  .user = &self};
    weir_path path = weir_path_of("%s/best", study.folder->path.text);
    if (is_written(study)) {
        weir_output_tidy(path.text, &weir_best_output);
        return WEIR_OK;
    }
    weir_output *output = NULL;
    WEIR_TRY(weir_output_open(&output, path.text, &weir_best_output, err));
    const weir_path folder = weir_path_of("%s", weir_output_work_folder(output));
    weir_status status = weir_output_clear(output, err);
    if (status == WEIR_OK)
        status = study.sizing->space->ensemble
                     ? write_ensemble(&self, folder, err)
                     : write_trial(&self, weir_ranking_winner(study.ranking), folder, err);
    weir_dictionary_free(&self.notices);
    if (status == WEIR_OK) status = weir_output_publish(output, err);
    weir_output_close(output, false);
    return status == WEIR_STOPPED ? weir_fail(err, WEIR_STOPPED, WEIR_STUDY_STOPPED) : status;
}
