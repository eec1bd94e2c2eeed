#include "pipeline/train/train.h"

#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "pipeline/fit/result.h"
#include "pipeline/fit/startup.h"
#include "pipeline/loop.h"
#include "pipeline/options.h"
#include "pipeline/train/advice.h"

typedef struct training {
    weir_company company;
    const weir_context *context; /* The company's. */
    weir_data data;
    weir_origin *origin;
    weir_settings settings;
    json_t *settings_json;
    weir_outfit outfit;
    weir_pool *feeder;
    weir_run_folder folder;
} training;

/* What the first rank decides for all. */
typedef struct orders {
    uint64_t settings_key;
    bool finished;
    weir_path checkpoint_path; /* Empty if there is none. */
} orders;

#define MEET(status) WEIR_TRY(weir_company_meet(&self->company, status, err))

static bool leads(const training *self) { return weir_ranks_leads(self->company.ranks); }

static weir_status check_needs_no_output(const weir_train_options *options, weir_error *err) {
    weir_train_options plain = {.header.size_bytes = sizeof plain};
    weir_option_table_preset(&weir_train_table, &plain.header);
    if (!options->overwrite && options->checkpoint_minutes == plain.checkpoint_minutes)
        return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "--%s does nothing where no run is written; name an output, or leave it out",
                     options->overwrite ? "overwrite" : "checkpoint-every");
}

static weir_status describe(training *self, weir_dataset *dataset, const char *output,
                            const weir_train_options *options, weir_error *err) {
    if (!output && !options->dry_run) WEIR_TRY(check_needs_no_output(options, err));
    WEIR_TRY(weir_origin_open(&self->origin, options->init, err));
    weir_request request = {dataset, output, options, NULL, self->origin, self->context};
    weir_precedent precedent;
    WEIR_TRY(weir_precedent_find(&precedent, &request, err));
    WEIR_TRY(weir_data_init(&self->data, dataset, options, precedent, self->context, err));
    WEIR_TRY(weir_settings_init(&self->settings, options, &self->data, self->origin, err));
    weir_settings_advise(&self->settings, self->context);
    self->settings_json = weir_settings_to_json(&self->settings, &self->data);
    return self->settings_json ? WEIR_OK : weir_fail_memory(err);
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

static weir_status give_orders(training *self, const char *output, orders *given, json_t **summary,
                               weir_error *err) {
    const weir_train_options *options = &self->settings.options;
    WEIR_TRY(weir_settings_key(self->settings_json, &given->settings_key, err));
    if (!output || options->dry_run) return WEIR_OK;
    WEIR_TRY(
        weir_run_folder_open(&self->folder, output, self->settings_json, options, summary, err));
    given->finished = *summary != NULL;
    if (given->finished)
        weir_notice(self->context, "%s is already trained; --overwrite would train it again",
                    output);
    if (weir_checkpoint_is_open(&self->folder.checkpoint))
        given->checkpoint_path = self->folder.checkpoint_path;
    return WEIR_OK;
}

static weir_status follow_orders(training *self, const orders *given, weir_error *err) {
    uint64_t key = 0;
    WEIR_TRY(weir_settings_key(self->settings_json, &key, err));
    if (key != given->settings_key)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "its data or flags differ from the first rank's; give all ranks the same");
    if (!*given->checkpoint_path.text) return WEIR_OK;
    return weir_checkpoint_open(&self->folder.checkpoint, given->checkpoint_path.text, err);
}

static weir_status fit_to_budget(training *self, const weir_train_options *given, weir_error *err) {
    weir_outfit *outfit = &self->outfit;
    outfit->empty = outfit->plan;
    WEIR_TRY(weir_outfit_fit(outfit, err));
    return weir_plan_excess_bytes(&outfit->plan) == 0 ? WEIR_OK
                                                      : weir_remedy_refuse(outfit, given, err);
}

/* The other ranks take over the first's choices that decide the result. */
static weir_status make_plan(training *self, const weir_train_options *given, weir_error *err) {
    weir_outfit *outfit = &self->outfit;
    *outfit = (weir_outfit){.data = &self->data,
                            .settings = &self->settings,
                            .ranks = self->company.ranks,
                            .kept_slice_rows = self->folder.checkpoint.slice_rows,
                            .kept_window_bytes = self->folder.checkpoint.window_bytes};
    bool convolves = weir_model_has(&self->settings.model, WEIR_LAYER_CONV);
    WEIR_TRY(weir_company_begin_plan(&self->company, &outfit->plan,
                                     weir_device_use_in_training(convolves, given->dry_run), err));
    MEET(leads(self) ? fit_to_budget(self, given, err) : WEIR_OK);
    int64_t choices[] = {leads(self) ? outfit->trainer.learners->net->config.slice_rows : 0,
                         self->data.window_bytes};
    WEIR_TRY(weir_ranks_share(outfit->ranks, 0, choices, sizeof choices, err));
    outfit->kept_slice_rows = (int)choices[0];
    outfit->kept_window_bytes = choices[1];
    MEET(leads(self) ? WEIR_OK : fit_to_budget(self, given, err));
    return WEIR_OK;
}

static weir_status check_shares(const training *self, weir_error *err) {
    const weir_net_config *net = &self->outfit.trainer.learners->net->config;
    int ranks = weir_ranks_part(net->ranks).count, least = weir_model_normalised_rows(net->model);
    if (ranks < 2) return WEIR_OK;
    if (net->batch_rows < ranks)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "a batch of %d rows leaves some of the %d ranks without any; --batch is "
                         "for all ranks together",
                         net->batch_rows, ranks);
    if (net->batch_rows / ranks < least)
        weir_notice(
            self->context,
            "batch norm sees only its own rank's rows, here %d; --batch %d or more would suit it",
            net->batch_rows / ranks, least * ranks);
    return WEIR_OK;
}

static weir_status start(training *self, weir_error *err) {
    weir_trainer *trainer = &self->outfit.trainer;
    WEIR_TRY(weir_plan_open(&self->outfit.plan, err));
    weir_outfit_layout(&self->outfit);
    WEIR_TRY(weir_data_open(&self->data, err));
    WEIR_TRY(weir_trainer_open(trainer, self->context, err));
    WEIR_TRY(weir_plan_check_device(&self->outfit.plan, self->context, err));
    WEIR_TRY(weir_run_folder_begin(&self->folder, trainer, self->context, err));
    WEIR_TRY(weir_feed_pool_open(&self->feeder, err));
    weir_feed_start(&trainer->feed, self->feeder, trainer->position, self->settings.options.epochs);
    return WEIR_OK;
}

static void note_if_still_improving(const training *self) {
    const weir_tracker *tracker = &self->outfit.trainer.learners->tracker;
    int idle_epochs = tracker->epochs - tracker->convergence.gain_epoch;
    if (weir_settings_run_to_convergence(&self->settings) && !tracker->stopped_early &&
        idle_epochs < self->settings.convergence_patience)
        weir_notice(self->context,
                    "it was still improving after %d epochs; more --epochs continue it, and a "
                    "higher --lr would be quicker",
                    tracker->epochs);
}

static weir_status finish(training *self, json_t **summary, weir_error *err) {
    note_if_still_improving(self);
    if (self->folder.output)
        WEIR_TRY(weir_run_folder_publish(&self->folder, &self->outfit.trainer, summary, err));
    else
        weir_result_finish(&self->outfit.trainer, summary);
    weir_result_put_peak(summary);
    return WEIR_OK;
}

static weir_status run(training *self, weir_dataset *dataset, const char *output,
                       const weir_train_options *options, json_t **summary, weir_error *err) {
    orders given = {0};
    MEET(describe(self, dataset, output, options, err));
    MEET(leads(self) ? give_orders(self, output, &given, summary, err) : WEIR_OK);
    WEIR_TRY(weir_ranks_share(self->company.ranks, 0, &given, sizeof given, err));
    MEET(leads(self) ? WEIR_OK : follow_orders(self, &given, err));
    if (given.finished) return WEIR_OK;
    WEIR_TRY(make_plan(self, options, err));
    MEET(check_shares(self, err));
    *summary = weir_result_begin(&self->outfit.trainer, &self->outfit.plan);
    announce_economies(self, *summary);
    weir_settings_announce_duration(&self->settings, options->epochs > 0, self->context);
    if (options->dry_run) return WEIR_OK;
    MEET(start(self, err));
    weir_loop loop = {&self->outfit.trainer, &self->company, &self->folder,
                      weir_plan_bytes(&self->outfit.plan, WEIR_MEMORY_HOST)};
    WEIR_TRY(weir_loop_run(&loop, err));
    MEET(finish(self, summary, err));
    return WEIR_OK;
}

weir_status weir_pipeline_train(weir_dataset *dataset, const char *output,
                                const weir_train_options *options, const weir_context *context,
                                json_t **summary, weir_error *err) {
    *summary = NULL;
    training *self = calloc(1, sizeof *self);
    if (!self) return weir_fail_memory(err);
    self->context = &self->company.context;
    weir_status status = weir_company_join(&self->company, options, context, err);
    if (status == WEIR_OK) status = run(self, dataset, output, options, summary, err);
    status = weir_output_explain(self->folder.output, status, err);
    if (!leads(self)) {
        json_decref(*summary);
        *summary = json_pack("{si}", "rank", self->company.ranks->world.index);
    }
    weir_trainer_close(&self->outfit.trainer);
    weir_pool_close(self->feeder);
    weir_data_close(&self->data);
    weir_plan_close(&self->outfit.plan);
    weir_run_folder_close(&self->folder, status);
    weir_settings_free(&self->settings);
    weir_origin_close(self->origin);
    json_decref(self->settings_json);
    weir_company_leave(&self->company, status, err);
    free(self);
    return status;
}
