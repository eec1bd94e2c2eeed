/* `weir train`: a session of one model. With --distributed every rank runs all of this, and the
 * first one decides whatever they must have in common. */
#include "pipeline/train/train.h"

#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "pipeline/fit/features.h"
#include "pipeline/fit/result.h"
#include "pipeline/fit/startup.h"
#include "pipeline/options.h"
#include "pipeline/run/run.h"
#include "pipeline/train/advice.h"
#include "pipeline/train/folder.h"

typedef struct training {
    weir_distributed distributed;
    const weir_context *context; /* That of `distributed`. */
    weir_startup startup;
    weir_settings settings;
    json_t *settings_json;
    weir_run_folder folder;
    weir_plan plan;
    weir_session *session;
    weir_pool *feeder;
} training;

/* What the first rank finds in the output folder, and tells the others. */
typedef struct findings {
    uint64_t settings_key;
    bool finished;
    weir_path checkpoint_path; /* Empty if there is none. */
} findings;

/* WEIR_TRY for a step that may fail on only some of the ranks. */
#define TRY_ON_ALL(status) WEIR_TRY(weir_distributed_agree(&self->distributed, status, err))

static bool leads(const training *self) { return weir_ranks_leads(self->distributed.ranks); }

static weir_status check_needs_no_output(const weir_train_options *options, weir_error *err) {
    weir_train_options plain = {0};
    weir_option_table_preset(&weir_train_table, &plain.header);
    if (!options->overwrite && options->checkpoint_minutes == plain.checkpoint_minutes)
        return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "--%s does nothing where no run is written; name an output, or leave it out",
                     options->overwrite ? "overwrite" : "checkpoint-every");
}

static weir_status would_resume(const weir_startup *attempt, const json_t *stored,
                                weir_error *err) {
    weir_settings settings;
    json_t *wanted = NULL;
    weir_status status =
        weir_settings_init(&settings, attempt->options, &attempt->data, attempt->origin, err);
    if (status == WEIR_OK && !(wanted = weir_settings_to_json(&settings, &attempt->data)))
        status = weir_fail_memory(err);
    if (status == WEIR_OK)
        status = weir_settings_compare(json_object_get(stored, "settings"), wanted, true, err);
    int begun = weir_json_int_at(json_object_get(stored, "tracker"), "epochs") +
                (json_integer_value(json_object_get(stored, "rows")) > 0);
    if (status == WEIR_OK) status = weir_epochs_check(begun, settings.options.epochs, err);
    json_decref(wanted);
    weir_settings_free(&settings);
    return status;
}

static weir_status read_options(training *self, weir_dataset *dataset, weir_error *err) {
    weir_startup *startup = &self->startup;
    const weir_train_options *options = startup->options;
    if (!startup->output && !options->dry_run) WEIR_TRY(check_needs_no_output(options, err));
    WEIR_TRY(weir_startup_open(startup, dataset, err));
    WEIR_TRY(weir_settings_init(&self->settings, options, &startup->data, startup->origin, err));
    weir_settings_advise(&self->settings, self->context);
    self->settings_json = weir_settings_to_json(&self->settings, &startup->data);
    return self->settings_json ? WEIR_OK : weir_fail_memory(err);
}

static weir_status open_folder(training *self, findings *found, json_t **summary, weir_error *err) {
    const weir_train_options *options = &self->settings.options;
    const char *output = self->startup.output;
    WEIR_TRY(weir_settings_key(self->settings_json, &found->settings_key, err));
    if (!output || options->dry_run) return WEIR_OK;
    WEIR_TRY(
        weir_run_folder_open(&self->folder, output, self->settings_json, options, summary, err));
    found->finished = *summary != NULL;
    if (found->finished)
        weir_notice(self->context, "%s is already trained; --overwrite would train it again",
                    output);
    if (weir_checkpoint_is_open(&self->folder.checkpoint))
        found->checkpoint_path = self->folder.checkpoint_path;
    return WEIR_OK;
}

static weir_status follow_first_rank(training *self, const findings *found, weir_error *err) {
    uint64_t key = 0;
    WEIR_TRY(weir_settings_key(self->settings_json, &key, err));
    if (key != found->settings_key)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "its data or flags differ from the first rank's; give all ranks the same");
    if (!*found->checkpoint_path.text) return WEIR_OK;
    return weir_checkpoint_open(&self->folder.checkpoint, found->checkpoint_path.text, err);
}

static bool resumes(const training *self) {
    return weir_checkpoint_is_open(&self->folder.checkpoint);
}

/* Counts or carves. */
static void lay_out(training *self) {
    weir_data_layout(&self->startup.data, &self->plan);
    weir_session_layout(self->session, &self->plan, &self->plan);
}

static weir_status create_session(training *self, weir_budget budget, weir_error *err) {
    weir_session_model model = {&self->settings, .backend = budget.backend,
                                .resumes = resumes(self)};
    weir_usage usage;
    WEIR_TRY(weir_budget_fit(&budget, &self->settings, &model.economy, &usage, err));
    WEIR_TRY(weir_session_create(&self->session, budget.data, budget.distributed, &model, 1, err));
    lay_out(self);
    if (weir_plan_excess_bytes(&self->plan) == 0) return WEIR_OK;
    weir_session_state refused = weir_session_state_of(self->session, 0);
    weir_advice advice = weir_advice_for(budget, &refused, self->startup.options);
    return weir_plan_refuse(&self->plan, advice.text, err);
}

/* The first rank plans first, and the others keep those of its choices that decide the result. */
static weir_status make_plan(training *self, weir_error *err) {
    const weir_model *model = &self->settings.model;
    weir_device_use use = weir_device_use_in_training(weir_graph_convolves(&model->graph),
                                                      self->settings.options.dry_run);
    WEIR_TRY(weir_distributed_begin_plan(&self->distributed, &self->plan, use, err));
    weir_footprint features = {0};
    self->startup.data.is_unread = true;
    TRY_ON_ALL(weir_features_want(&self->startup.data, &self->settings, self->plan.backend,
                                  &features, err));
    weir_features_allow(&self->plan, features);
    weir_budget budget = weir_budget_left_by(&self->plan, &self->startup.data);
    budget.distributed = &self->distributed;
    budget.kept_slice_rows = self->folder.checkpoint.slice_rows;
    budget.kept_window_bytes = self->folder.checkpoint.window_bytes;
    TRY_ON_ALL(leads(self) ? create_session(self, budget, err) : WEIR_OK);
    int64_t choices[] = {leads(self) ? weir_session_state_of(self->session, 0).batching.slice_rows
                                     : 0,
                         budget.data->window_bytes};
    WEIR_TRY(weir_ranks_share(self->distributed.ranks, 0, choices, sizeof choices, err));
    budget.kept_slice_rows = (int)choices[0];
    budget.kept_window_bytes = choices[1];
    TRY_ON_ALL(leads(self) ? WEIR_OK : create_session(self, budget, err));
    weir_batching batching = weir_session_state_of(self->session, 0).batching;
    TRY_ON_ALL(weir_batch_check_ranks(model, batching, self->context, err));
    return WEIR_OK;
}

static void announce_economies(const training *self, const json_t *summary) {
    const json_t *economies = json_object_get(json_object_get(summary, "plan"), "economies");
    for (size_t i = 0; i < json_array_size(economies); i++) {
        const json_t *economy = json_array_get(economies, i);
        const char *name = weir_json_text_at(economy, "name");
        if (json_is_true(json_object_get(economy, "changes_result")) ||
            strcmp(name, "recomputation") == 0)
            weir_notice(self->context, "to fit the budget, %s: %s", name,
                        weir_json_text_at(economy, "detail"));
    }
}

static weir_status start(training *self, weir_error *err) {
    if (!self->settings.first || !resumes(self))
        WEIR_TRY(weir_features_compute(&self->startup.data, &self->settings, self->context, err));
    WEIR_TRY(weir_plan_open(&self->plan, err));
    lay_out(self);
    WEIR_TRY(weir_data_open(&self->startup.data, err));
    WEIR_TRY(weir_session_open(self->session, &self->plan, self->context, err));
    WEIR_TRY(weir_run_folder_begin(&self->folder, self->session, self->context, err));
    return weir_feed_pool_open(&self->feeder, err);
}

static weir_status fail_diverged(int epoch, double rate, weir_error *err) {
    return weir_fail(err, WEIR_ERR_DIVERGED,
                     "the training diverged in epoch %d: its loss or weights are no longer finite. "
                     "Try a lower rate than %s, such as --lr %s",
                     epoch, weir_double_text(rate).text, weir_float_text((float)(rate / 10)).text);
}

static weir_status on_progress(void *user, bool epoch_ended, weir_error *err) {
    const training *self = user;
    const weir_train_options *options = &self->settings.options;
    const weir_session_state state = weir_session_state_of(self->session, 0);
    const weir_epoch *epoch = state.epoch;
    if (state.diverged) return fail_diverged(epoch->number, options->lr, err);
    weir_progress progress = {
        .stage = "train",
        .unit = "rows",
        .done = state.position.rows,
        .total = state.feed->train_rows,
        .planned_bytes = (int64_t)weir_plan_bytes(&self->plan, WEIR_MEMORY_HOST),
        .epoch = epoch->number,
        .epochs = weir_settings_run_to_convergence(&self->settings) ? 0 : options->epochs,
        .loss = epoch->loss,
        .val_loss = NAN,
        .val_metric = NAN};
    weir_metric shown = weir_metric_shown(options->metric, self->startup.data.schema);
    weir_phrase metric = weir_metric_name(shown);
    if (epoch_ended) {
        progress.stage = "epoch";
        progress.done = progress.total;
        progress.val_loss = epoch->val.of[WEIR_METRIC_LOSS];
        progress.val_metric = epoch->val.of[shown];
        progress.metric = metric.text;
        progress.best = state.tracker->best.number == epoch->number;
    } else if (state.validated_rows > 0) {
        progress.stage = "validate";
        progress.done = state.validated_rows;
        progress.total = weir_feed_scored_rows(state.feed);
    }
    return weir_progress_report(self->context, progress, err);
}

static weir_path checkpoint_path(void *user, int model) {
    (void)model;
    const training *self = user;
    return weir_run_folder_file(&self->folder, WEIR_CHECKPOINT_FILE);
}

static weir_status train(training *self, weir_error *err) {
    const weir_train_options *options = &self->settings.options;
    weir_session_hooks hooks = {.user = self,
                                .on_progress = on_progress,
                                .wants_loss = true,
                                .checkpoint_path = self->folder.output ? checkpoint_path : NULL,
                                .checkpoint_seconds = 60 * options->checkpoint_minutes,
                                .until_epoch = options->epochs};
    weir_distributed_use_timeout(&self->distributed, true);
    weir_status status =
        weir_session_train(self->session, (weir_session_threads){self->feeder}, &hooks, err);
    weir_distributed_use_timeout(&self->distributed, false);
    return status;
}

static void note_if_still_improving(const training *self) {
    const weir_tracker *tracker = weir_session_state_of(self->session, 0).tracker;
    int idle_epochs = tracker->epochs - tracker->convergence.gain_epoch;
    if (weir_settings_run_to_convergence(&self->settings) && !tracker->stopped_early &&
        idle_epochs < self->settings.convergence_patience)
        weir_notice(self->context,
                    "it was still improving after %d epochs; more --epochs continue it, and a "
                    "higher --lr would be quicker",
                    tracker->epochs);
}

static weir_status finish(training *self, json_t **summary, weir_error *err) {
    weir_output *output = self->folder.output;
    note_if_still_improving(self);
    if (!output) {
        weir_result_finish(self->session, summary);
        return WEIR_OK;
    }
    weir_result_saving saving = {weir_output_work_folder(output), self->feeder, self->context};
    WEIR_TRY(weir_result_save(self->session, saving, summary, err));
    weir_session_close(
        self->session); /* Some file systems cannot rename a folder with open files. */
    self->session = NULL;
    WEIR_TRY(weir_output_publish(output, err));
    weir_result_put_peak(summary);
    return WEIR_OK;
}

static weir_status run(training *self, weir_dataset *dataset, json_t **summary, weir_error *err) {
    const weir_train_options *options = self->startup.options;
    findings found = {0};
    TRY_ON_ALL(read_options(self, dataset, err));
    TRY_ON_ALL(leads(self) ? open_folder(self, &found, summary, err) : WEIR_OK);
    WEIR_TRY(weir_ranks_share(self->distributed.ranks, 0, &found, sizeof found, err));
    TRY_ON_ALL(leads(self) ? WEIR_OK : follow_first_rank(self, &found, err));
    if (found.finished) return WEIR_OK;
    WEIR_TRY(make_plan(self, err));
    *summary = weir_result_begin(self->session, &self->plan);
    announce_economies(self, *summary);
    weir_settings_announce_duration(&self->settings, options->epochs > 0, self->context);
    if (options->dry_run) return WEIR_OK;
    TRY_ON_ALL(start(self, err));
    WEIR_TRY(train(self, err));
    TRY_ON_ALL(finish(self, summary, err));
    return WEIR_OK;
}

weir_status weir_pipeline_train(weir_dataset *dataset, const char *output,
                                const weir_train_options *options, const weir_context *context,
                                json_t **summary, weir_error *err) {
    *summary = NULL;
    training *self = calloc(1, sizeof *self);
    if (!self) return weir_fail_memory(err);
    self->context = &self->distributed.context;
    self->startup = (weir_startup){options, self->context, output, &weir_run_output, would_resume};
    weir_status status = weir_distributed_join(&self->distributed, options, context, err);
    if (status == WEIR_OK) status = run(self, dataset, summary, err);
    status = weir_output_explain(self->folder.output, status, err);
    if (!leads(self)) {
        json_decref(*summary);
        *summary = json_pack("{si}", "rank", self->distributed.ranks->world.index);
    }
    weir_session_close(self->session);
    weir_pool_close(self->feeder);
    weir_startup_close(&self->startup);
    weir_plan_close(&self->plan);
    weir_run_folder_close(&self->folder, status);
    weir_settings_free(&self->settings);
    json_decref(self->settings_json);
    weir_distributed_leave(&self->distributed, status, err);
    free(self);
    return status;
}
