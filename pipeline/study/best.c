#include "pipeline/study/best.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/context.h"
#include "pipeline/fit/result.h"
#include "pipeline/run/checkpoint.h"
#include "pipeline/run/save.h"
#include "pipeline/study/out_of_fold.h"

typedef struct writing {
    weir_crew *crew;
    weir_lane *lane;
    const char *folder;
    int trial, repeat, folds;
    weir_context context; /* The lane's, but it speaks to the caller. */
    weir_dictionary notices;
    weir_out_of_fold out_of_fold;
} writing;

/* The same trial may win again after the study has been given more epochs. */
static bool is_written(const weir_ledger *ledger, int trial) {
    const char *study = ledger->folder.text;
    weir_error unused;
    weir_run *run = NULL;
    int written_trial = -1;
    bool written = weir_best_trial(study, &written_trial, &unused) == WEIR_OK &&
                   written_trial == trial && weir_best_open(&run, study, &unused) == WEIR_OK &&
                   (weir_space_varies(ledger->space, "epochs") ||
                    weir_json_int_at(run->settings, "epochs") == ledger->space->base.epochs);
    weir_run_close(run);
    return written;
}

static weir_status write_run(writing *self, const char *folder, weir_error *err) {
    weir_lane *lane = self->lane;
    weir_trainer *trainer = &lane->trainer;
    if (trainer->learners->diverged)
        return weir_fail(
            err, WEIR_ERR_DIVERGED,
            "trial %d diverged when it was trained again for best/; use the device and "
            "--threads that the study began with",
            self->trial);
    weir_history history;
    weir_status status =
        weir_history_open(&history, weir_path_of("%s/" WEIR_HISTORY_FILE, folder).text,
                          lane->seats->history.path.text, trainer->position.epoch, err);
    weir_history_close(&history);
    WEIR_TRY(status);
    WEIR_TRY(weir_checkpoint_save(weir_path_of("%s/" WEIR_CHECKPOINT_FILE, folder).text, trainer,
                                  trainer->learners, &lane->context, err));
    weir_listener *listener =
        self->folds > 1 ? weir_out_of_fold_listen(&self->out_of_fold, &trainer->feed) : NULL;
    json_t *result = weir_result_begin(trainer, lane->plan);
    status = weir_run_save(folder, trainer, listener, &lane->context, &result, err);
    json_decref(result);
    return status;
}

/* The trials' lanes are silent, so this is when their notices are heard. Folds repeat most. */
static void pass_on(void *user, const char *message) {
    writing *self = user;
    weir_error unused;
    int known = self->notices.count, code = 0;
    if (weir_dictionary_add(&self->notices, message, strlen(message), &code, &unused) != WEIR_OK ||
        code == known)
        weir_notice(self->lane->sizing->context, "%s", message);
}

/* The same for every stage of the work: the trials are done. A request to stop ends it. */
static bool report(void *user, const weir_progress *stage) {
    (void)stage;
    writing *self = user;
    weir_error unused;
    weir_progress progress = {.stage = "sweep", .unit = "trials", .loss = NAN};
    progress.done = progress.total = self->lane->sizing->space->trials;
    if (weir_progress_report(self->lane->sizing->context, progress, &unused) != WEIR_OK)
        self->crew->stopping = true;
    return !self->crew->stopping;
}

/* On the crew's thread, so that the caller can still ask to stop. */
static weir_status train_again(writing *self, weir_error *err) {
    weir_crew_start(self->crew, self->lane);
    for (weir_lane *ended = NULL; !ended;) {
        report(self, NULL);
        WEIR_TRY(weir_crew_collect(self->crew, &ended, err));
    }
    return WEIR_OK;
}

static weir_status write_fold(writing *self, int fold, weir_error *err) {
    weir_lane *lane = self->lane;
    weir_path folder = weir_path_of(self->folds > 1 ? "%s/fold-%d" : "%s", self->folder, fold);
    if (mkdir(folder.text, 0777) != 0 && errno != EEXIST)
        return weir_fail_errno(err, "cannot make the folder %s", folder.text);
    weir_member member = {self->trial, self->repeat * self->folds + fold};
    WEIR_TRY(weir_lane_ready(lane, &member, err));
    if (member.most_together == 0)
        return weir_fail(
            err, WEIR_ERR_BUDGET,
            "the best trial, %d, no longer fits; run the study again with its earlier budget",
            self->trial);
    lane->seats->member = &member;
    lane->seat_count = 1;
    lane->until_epoch = INT_MAX;
    lane->leading_cost = INFINITY;
    weir_status status = member.done ? WEIR_OK : train_again(self, err);
    weir_context silent = lane->context;
    lane->context = self->context; /* From here on the lane is on the caller's thread. */
    if (status == WEIR_OK) status = weir_lane_train(lane, err);
    if (status == WEIR_OK) status = write_run(self, folder.text, err);
    lane->context = silent;
    lane->seats->member = NULL;
    return weir_lane_vacate(lane, status, err);
}

static weir_status write_all(writing *self, weir_error *err) {
    bool folded = self->folds > 1;
    if (folded)
        WEIR_TRY(weir_out_of_fold_open(&self->out_of_fold, self->lane->sizing->data, self->folder,
                                       &self->context, err));
    for (int fold = 0; fold < self->folds; fold++) WEIR_TRY(write_fold(self, fold, err));
    if (folded)
        WEIR_TRY(weir_out_of_fold_write(
            &self->out_of_fold, weir_path_of("%s/" WEIR_OUT_OF_FOLD_FILE, self->folder).text, err));
    int format = self->lane->sizing->data->format;
    json_t *json = json_pack("{si si si si}", "format", format, "trial", self->trial, "repeat",
                             self->repeat, "folds", self->folds);
    weir_status status =
        json ? weir_json_save(weir_path_of("%s/" WEIR_BEST_FILE, self->folder).text, json, err)
             : weir_fail_memory(err);
    json_decref(json);
    return status;
}

weir_status weir_winner_write(weir_crew *crew, const json_t *winner, weir_error *err) {
    writing self = {crew, weir_crew_idle_lane(crew), .trial = weir_json_int_at(winner, "trial"),
                    .repeat = weir_json_int_at(winner, "best_repeat")};
    self.folds = self.lane->sizing->space->folds;
    self.context = self.lane->context;
    self.context.notice = pass_on;
    self.context.progress = report;
    self.context.user = &self;
    weir_path path = weir_path_of("%s/best", self.lane->ledger->folder.text);
    if (is_written(self.lane->ledger, self.trial)) {
        weir_output_tidy(path.text, &weir_best_output);
        return WEIR_OK;
    }
    weir_output *output = NULL;
    WEIR_TRY(weir_output_open(&output, path.text, &weir_best_output, err));
    self.folder = weir_output_work_folder(output);
    weir_status status = weir_output_clear(output, err);
    if (status == WEIR_OK) status = write_all(&self, err);
    weir_out_of_fold_close(&self.out_of_fold);
    weir_dictionary_free(&self.notices);
    if (status == WEIR_OK) status = weir_output_publish(output, err);
    weir_output_close(output, false);
    return status == WEIR_STOPPED ? weir_fail(err, WEIR_STOPPED, WEIR_STUDY_STOPPED) : status;
}
