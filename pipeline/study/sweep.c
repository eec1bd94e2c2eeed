#include "pipeline/study/sweep.h"

#include <stdlib.h>

#include "base/context.h"
#include "pipeline/fit/features.h"
#include "pipeline/fit/recipe.h"
#include "pipeline/fit/startup.h"
#include "pipeline/study/best.h"
#include "pipeline/study/ensemble.h"

/* The memory for one training in its trial's record, as JSON nodes and as text. */
enum { RECORD_BYTES_PER_TRAINING = 4096 };

typedef struct sweep {
    const weir_context *context;
    weir_startup startup;
    weir_space space;
    weir_plan plan;
    weir_sizing sizing;
    weir_study_folder folder;
    weir_ranking ranking;
    weir_study study;
} sweep;

/* Counts or carves all but the workers. */
static void lay_out_shared(sweep *self) {
    weir_data_layout(&self->startup.data, &self->plan);
    self->study.trainings = weir_scheduler_layout(&self->space, &self->plan);
    weir_plan_allow(&self->plan, WEIR_MEMORY_HOST,
                    (size_t)weir_space_trainings(&self->space) * RECORD_BYTES_PER_TRAINING,
                    "bookkeeping", "of a trial");
    if (self->space.ensemble)
        weir_plan_allow(&self->plan, WEIR_MEMORY_HOST,
                        weir_ensemble_bytes(self->space.data->schema), "ensemble", "its scores");
}

/* A last activation decides how the targets are scaled, and so the units of the loss. Settings
 * that fail here fail again when the trials are sized, and are reported then. */
static weir_status check_models(const weir_space *space, bool *any_convolves, weir_error *err) {
    unsigned scalings = 0;
    for (int trial = 0; trial < space->trials; trial++) {
        weir_settings settings;
        weir_error ignored;
        if (weir_trial_settings(space, trial, 0, &settings, &ignored) == WEIR_OK) {
            scalings |= 1U << settings.feed.target_scaling;
            *any_convolves |= weir_graph_convolves(&settings.model.graph);
        }
        weir_settings_free(&settings);
    }
    if (space->base.metric != WEIR_METRIC_LOSS ||
        space->data->schema->task != WEIR_TASK_REGRESSION || __builtin_popcount(scalings) < 2)
        return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "models that end in different activations have losses in different units; "
                     "rank them with --metric rmse or mae");
}

/* A longer lookback may leave out windows near the start of a series. The settings are those of the
 * first fold, which begins earliest. */
static weir_status count_scored_windows(sweep *self, int trial, int64_t *windows, weir_error *err) {
    weir_settings settings;
    weir_feed feed = {0};
    weir_status status = weir_trial_settings(&self->space, trial, 0, &settings, err);
    if (status == WEIR_OK) status = weir_feed_init(&feed, &self->startup.data, settings.feed, err);
    *windows = feed.val_rows;
    weir_feed_close(&feed);
    weir_settings_free(&settings);
    return status;
}

static weir_status check_lookbacks(sweep *self, weir_error *err) {
    const weir_space *space = &self->space;
    int64_t first = 0, own = 0;
    for (int trial = 0; weir_space_varies(space, "lookback") && trial < space->trials; trial++) {
        WEIR_TRY(count_scored_windows(self, trial, trial == 0 ? &first : &own, err));
        if (trial > 0 && own != first)
            return weir_fail(err, WEIR_ERR_USAGE,
                             "some series are too short for the longest lookback, so trials would "
                             "be scored on other windows and could not be compared; vary it less, "
                             "or leave those series out");
    }
    return WEIR_OK;
}

/* Without `most` they are computed. Only a study that starts from trained weights can have any. */
static weir_status see_to_features(sweep *self, weir_footprint *most, weir_error *err) {
    weir_data *data = &self->startup.data;
    if (most) data->is_unread = self->startup.origin != NULL;
    for (int trial = 0; self->startup.origin && trial < self->space.trials; trial++) {
        weir_settings settings;
        weir_status status = weir_trial_settings(&self->space, trial, 0, &settings, err);
        if (status == WEIR_OK)
            status = most ? weir_features_want(data, &settings, self->plan.backend, most, err)
                          : weir_features_compute(data, &settings, self->context, err);
        weir_settings_free(&settings);
        WEIR_TRY(status);
    }
    return WEIR_OK;
}

static weir_status make_plan(sweep *self, weir_error *err) {
    bool convolves = false;
    WEIR_TRY(check_models(&self->space, &convolves, err));
    WEIR_TRY(check_lookbacks(self, err));
    weir_device_use use = weir_device_use_in_training(convolves, self->space.base.dry_run);
    WEIR_TRY(weir_plan_begin(&self->plan, self->context, use, err));
    weir_footprint features = {0};
    WEIR_TRY(see_to_features(self, &features, err));
    weir_features_allow(&self->plan, features);
    lay_out_shared(self);
    WEIR_TRY(weir_sizing_init(&self->sizing, &self->space, &self->startup.data, &self->plan,
                              self->context, err));
    weir_workers_layout(&self->sizing, &self->plan);
    if (weir_plan_excess_bytes(&self->plan) > 0) {
        weir_status status = weir_plan_refuse(
            &self->plan, ", and needs less with a smaller --window, --batch or --model", err);
        if (self->space.trials > 1) weir_error_prefix(err, "no trial fits. For the smallest, ");
        return status;
    }
    if (self->sizing.too_big > 0)
        weir_notice(self->context,
                    "%d of the %d trials do not fit the budget, and are marked too_big",
                    self->sizing.too_big, self->space.trials);
    if (self->sizing.sliced > 0)
        weir_notice(
            self->context,
            "to fit the budget, %d of the %d trials run in micro-batches; the mathematics is "
            "the same, but `weir train` may give other last digits",
            self->sizing.sliced, self->space.trials);
    return WEIR_OK;
}

/* Gives the notices that `weir train` would for the first trial. */
static weir_status advise(const sweep *self, bool epochs_given, json_t **summary, weir_error *err) {
    weir_settings first;
    weir_status status = weir_trial_settings(&self->space, 0, 0, &first, err);
    const weir_space *space = &self->space;
    bool stop_alike =
        !weir_space_varies(space, "epochs") && !weir_space_varies(space, "patience") &&
        !weir_space_varies(space, WEIR_RECIPE_DIMENSION) &&
        (space->base.epochs > 0 ||
         (!weir_space_varies(space, "batch") && !weir_space_varies(space, "schedule")));
    if (status == WEIR_OK) weir_settings_advise(&first, self->context);
    if (status == WEIR_OK && stop_alike)
        weir_settings_announce_duration(&first, epochs_given, self->context);
    weir_json_put(summary, "most_epochs",
                  space->base.epochs > 0 ? json_integer(space->base.epochs) : json_null());
    weir_positive_describe(first.positive, summary);
    if (first.follows_recipe) weir_json_put(summary, "recipe", weir_recipe_flags(&first.options));
    weir_settings_free(&first);
    return status;
}

static json_t *describe_plan(const sweep *self) {
    const weir_space *space = &self->space;
    json_t *summary = json_object(), *plan = weir_plan_to_json(&self->plan), *varied = json_array();
    for (int i = 0; i < space->dimension_count; i++)
        weir_json_push(&varied, weir_json_text(space->dimensions[i].name));
    weir_result_put_device(self->plan.backend, &summary);
    weir_json_put(&summary, "trials", json_integer(space->trials));
    weir_json_put(&summary, "folds", json_integer(space->folds));
    weir_json_put(&summary, "repeats", json_integer(space->repeats));
    weir_json_put(&summary, "metric", json_string(weir_metric_name(space->base.metric).text));
    weir_json_put(&summary, "varied", varied);
    weir_json_put(&plan, "micro_batch", json_integer(self->sizing.slice_rows));
    weir_json_put(&plan, "side_by_side",
                  json_integer((json_int_t)self->sizing.workers * self->sizing.group_size));
    weir_json_put(&plan, "most_parts",
                  json_integer(weir_divide_up(space->trials, weir_space_portion(space))));
    weir_json_put(&plan, "too_big", json_integer(self->sizing.too_big));
    weir_json_put(&summary, "plan", plan);
    return summary;
}

static weir_status open_folder(sweep *self, const char *output, json_t *summary, weir_error *err) {
    json_t *description = NULL;
    weir_status status = weir_study_describe(&self->space, summary, &description, err);
    if (status == WEIR_OK)
        status = weir_study_folder_open(&self->folder, output, &self->space, description,
                                        self->context, err);
    json_decref(description);
    return status;
}

static weir_status start(sweep *self, weir_error *err) {
    const weir_space *space = &self->space;
    if ((int64_t)space->part.index * weir_space_portion(space) >= space->trials)
        weir_notice(self->context, "this part has no trials, since %s",
                    space->halving ? "halving deals them out in brackets of 81"
                                   : "there are fewer than parts");
    WEIR_TRY(weir_ranking_rebuild(&self->ranking, &self->folder, err));
    if (self->ranking.finished > 0)
        weir_notice(self->context, "%d of the %d trials are already finished",
                    self->ranking.finished, self->space.trials);
    WEIR_TRY(see_to_features(self, NULL, err));
    WEIR_TRY(weir_plan_open(&self->plan, err));
    self->study = (weir_study){&self->sizing, &self->folder, &self->ranking,
                               .planned_bytes = weir_plan_bytes(&self->plan, WEIR_MEMORY_HOST)};
    lay_out_shared(self);
    self->study.workers = weir_workers_layout(&self->sizing, &self->plan);
    WEIR_TRY(weir_data_open(&self->startup.data, err));
    return weir_workers_open(self->study.workers, &self->folder, err);
}

static bool is_complete(const sweep *self) { return self->ranking.finished == self->space.trials; }

/* trials.csv is brought up to date however the trials end. */
static weir_status run_trials(sweep *self, weir_error *err) {
    weir_status status = weir_scheduler_run(self->study, err);
    if (status == WEIR_OK)
        status = weir_study_folder_begin_finishing(&self->folder, self->context, err);
    weir_error later;
    weir_status table =
        weir_ranking_rebuild(&self->ranking, &self->folder, status == WEIR_OK ? err : &later);
    WEIR_TRY(status);
    WEIR_TRY(table);
    if (!is_complete(self) || weir_ranking_winner(&self->ranking) >= 0) return WEIR_OK;
    return weir_fail(
        err, WEIR_ERR_DIVERGED,
        "no trial succeeded: %d diverged and %d did not fit, as %s/trials.csv lists. Try "
        "lower rates",
        self->ranking.counts[WEIR_TRIAL_DIVERGED], self->ranking.counts[WEIR_TRIAL_TOO_BIG],
        self->folder.path.text);
}

/* The flags with which `weir train` computes as this study's workers do. */
static weir_phrase device_flags(const weir_sizing *sizing) {
    if (!sizing->fuses) return weir_phrase_of(" --device cpu --threads %d", sizing->threads);
    bool tf32 = sizing->context->precision == WEIR_PRECISION_TF32;
    return tf32 ? (weir_phrase){" --precision tf32"} : (weir_phrase){""};
}

/* Adds "leaders", whose records omit their trainings, and "best", with the command that repeats it.
 */
static weir_status describe_leaders(sweep *self, json_t **summary, weir_error *err) {
    json_t *leaders = json_array(), *record = NULL, *command = NULL;
    weir_json_put(summary, "leaders", leaders);
    if (!*summary) return weir_fail_memory(err);
    for (int place = 0; place < self->ranking.leader_count; place++) {
        WEIR_TRY(weir_study_load_trial(self->folder.path.text, self->ranking.leaders[place].trial,
                                       &record, err));
        json_object_del(record, "format");
        if (place == 0) weir_json_put(summary, "best", json_deep_copy(record));
        json_object_del(record, "members");
        if (!*summary) json_decref(record);
        if (!*summary || json_array_append_new(leaders, record) != 0) return weir_fail_memory(err);
    }
    json_t *best = json_object_get(*summary, "best");
    if (!best)
        return json_object_set_new(*summary, "best", json_null()) == 0 ? WEIR_OK
                                                                       : weir_fail_memory(err);
    int repeat = weir_json_int_at(best, "best_repeat");
    WEIR_TRY(weir_trial_command(&self->space, weir_ranking_winner(&self->ranking),
                                repeat * self->space.folds, device_flags(&self->sizing).text,
                                &command, err));
    return json_object_set_new(best, "command", command) == 0 ? WEIR_OK : weir_fail_memory(err);
}

/* With --part, each process has kept the checkpoints of the best trial that it knew of. */
static weir_status drop_losers(const sweep *self, weir_error *err) {
    for (int trial = 0; self->space.part.count > 0 && trial < self->space.trials; trial++)
        if (!weir_ranking_keeps(&self->ranking, &self->space, trial))
            WEIR_TRY(weir_study_drop_checkpoints(&self->folder, trial, err));
    return WEIR_OK;
}

static weir_status describe_ensemble(const sweep *self, json_t **summary, weir_error *err) {
    json_t *best = NULL;
    if (!self->space.ensemble) return WEIR_OK;
    WEIR_TRY(weir_best_describe(self->folder.path.text, &best, err));
    json_t *ensemble = json_object_get(best, "ensemble");
    json_object_del(ensemble, "leaders");
    weir_json_put(summary, "ensemble", json_incref(ensemble));
    json_decref(best);
    return WEIR_OK;
}

/* The part that finds every trial finished writes best/. */
static weir_status finish(sweep *self, json_t **summary, weir_error *err) {
    json_t *states = json_object();
    for (int state = 0; state < WEIR_TRIAL_STATES; state++)
        weir_json_put(&states, weir_trial_state_names[state],
                      json_integer(self->ranking.counts[state]));
    weir_json_put(summary, "states", states);
    weir_json_put(summary, "unfinished", json_integer(self->space.trials - self->ranking.finished));
    WEIR_TRY(describe_leaders(self, summary, err));
    if (is_complete(self)) {
        WEIR_TRY(drop_losers(self, err));
        WEIR_TRY(weir_best_write(self->study, err));
        WEIR_TRY(describe_ensemble(self, summary, err));
    }
    WEIR_TRY(weir_study_folder_publish(&self->folder, err));
    weir_result_put_peak(summary);
    return WEIR_OK;
}

static weir_status read_space(weir_space *space, const weir_startup *startup, weir_error *err) {
    return weir_space_init(space, startup->options, startup->user, &startup->data, startup->origin,
                           startup->context, err);
}

static weir_status would_resume(const weir_startup *attempt, const json_t *stored,
                                weir_error *err) {
    weir_space space = {0};
    json_t *summary = json_object(), *wanted = NULL;
    weir_status status = read_space(&space, attempt, err);
    if (status == WEIR_OK) status = weir_study_describe(&space, summary, &wanted, err);
    if (status == WEIR_OK) status = weir_study_compare(&space, stored, wanted, err);
    json_decref(wanted);
    json_decref(summary);
    weir_space_free(&space);
    return status;
}

static weir_status run(sweep *self, weir_dataset *dataset, json_t **summary, weir_error *err) {
    const char *output = self->startup.output;
    WEIR_TRY(weir_startup_open(&self->startup, dataset, err));
    WEIR_TRY(read_space(&self->space, &self->startup, err));
    WEIR_TRY(make_plan(self, err));
    *summary = describe_plan(self);
    WEIR_TRY(advise(self, self->startup.options->epochs > 0, summary, err));
    if (self->space.base.dry_run) return WEIR_OK;
    if (!output) return weir_fail(err, WEIR_ERR_USAGE, "name the study's folder with -o");
    WEIR_TRY(open_folder(self, output, *summary, err));
    WEIR_TRY(start(self, err));
    WEIR_TRY(run_trials(self, err));
    return finish(self, summary, err);
}

weir_status weir_pipeline_sweep(weir_dataset *dataset, const char *output,
                                const weir_train_options *training,
                                const weir_sweep_options *options, const weir_context *context,
                                json_t **summary, weir_error *err) {
    *summary = NULL;
    sweep *self = calloc(1, sizeof *self);
    if (!self) return weir_fail_memory(err);
    self->context = context;
    self->startup = (weir_startup){training,     context, output,          &weir_study_output,
                                   would_resume, options, &options->models};
    weir_status status = run(self, dataset, summary, err);
    status = weir_output_explain(self->folder.output, status, err);
    weir_workers_close(self->study.workers);
    weir_startup_close(&self->startup);
    weir_sizing_close(&self->sizing);
    weir_plan_close(&self->plan);
    weir_study_folder_close(&self->folder);
    weir_space_free(&self->space);
    free(self);
    return status;
}
