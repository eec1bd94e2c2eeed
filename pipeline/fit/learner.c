#include "pipeline/fit/learner.h"

#include <string.h>

#include "pipeline/graph/operation.h"
#include "pipeline/run/run.h"

static const weir_model *model_of(const weir_learner *learner) {
    return weir_settings_trained(learner->settings);
}

static size_t weight_bytes(const weir_learner *learner) {
    return (size_t)model_of(learner)->graph.weight_floats * sizeof(float);
}

void weir_learner_layout(weir_learner *learner, weir_plan *plan) {
    const weir_settings *settings = learner->settings;
    const bool ranks = weir_metric_ranks(settings->options.metric) || settings->fits_thresholds;
    learner->link =
        (weir_link){&learner->feed->scaling, weir_link_function_of(settings->options.loss)};
    if (!weir_data_forecasts(learner->feed->data)) learner->link.quantiles = settings->quantiles;
    weir_link_layout(&learner->link, weir_plan_host(plan));
    learner->scores = (weir_scores){
        .loss = settings->options.loss,
        .link = &learner->link,
        .ranked_rows = ranks ? WEIR_MAX(learner->feed->val_rows, learner->feed->stopping_rows) *
                                   WEIR_MAX(settings->model.target_steps, 1)
                             : 0,
        .positive = settings->positive.place,
        .cross_fits = settings->fits_thresholds,
        .are_pixels = weir_schema_has_masks(learner->feed->data->schema)};
    weir_scores_layout(&learner->scores, weir_plan_host(plan));
    learner->best_weights = weir_arena_take(weir_plan_host(plan), weight_bytes(learner), 1);
    if (settings->model.calibration && settings->options.lr > 0)
        learner->calibration = weir_arena_take(weir_plan_host(plan), 1, sizeof(weir_calibration));
    weir_plan_name(plan, "results", "outputs, scores and kept weights");
}

static weir_status write_float(weir_learner *learner, weir_region region, int at, float value,
                               weir_error *err) {
    weir_net *net = learner->net;
    return weir_net_write(net, learner->index, net->regions[region] + at, &value, sizeof value,
                          err);
}

/* As in scikit-learn, every class that has rows gets the same total weight. */
static float balanced_weight(const double *totals, int classes, int of_class) {
    double all = 0, present = 0;
    for (int i = 0; i < classes; i++) {
        all += totals[i];
        present += totals[i] > 0;
    }
    return totals[of_class] > 0 ? (float)(all / (present * totals[of_class])) : 0;
}

static float class_weight(const weir_learner *learner, int class) {
    const weir_settings *settings = learner->settings;
    const weir_scaling *scaling = &learner->feed->scaling;
    if (!settings->options.class_weight) return 1;
    return settings->class_weights
               ? settings->class_weights[class]
               : balanced_weight(scaling->class_totals, scaling->classes, class);
}

/* A class weight multiplies the odds that the model learns. The link divides them again, and leaves
 * the weight to the choice of a class. A model from Keras says itself what range it has. */
static void settle_link(weir_learner *learner) {
    const weir_settings *settings = learner->settings;
    const weir_run *origin = settings->keeps_head ? weir_origin_run(settings->origin) : NULL;
    weir_link *link = &learner->link;
    weir_link_clear(link);
    if (settings->model.format == 1 || weir_data_forecasts(learner->feed->data)) return;
    const bool is_as_it_was = origin && settings->options.lr == 0;
    for (int i = 0; i < link->scaling->classes; i++) {
        const float weight = class_weight(learner, i);
        link->shifts[i] = is_as_it_was ? origin->link.shifts[i] : weight > 0 ? -logf(weight) : 0;
        link->biases[i] = is_as_it_was ? origin->link.biases[i] : -link->shifts[i];
    }
    if (settings->model.keras || link->function != WEIR_LINK_IDENTITY) return;
    for (int i = 0; i < link->scaling->targets.count; i++)
        if (is_as_it_was ? isfinite(origin->link.floors[i])
                         : !weir_scaler_met_negative(&learner->feed->survey.scaler, i))
            weir_link_set_floor(link, i);
}

/* The loss is a mean over all of a row's steps. This makes it one over those that have a target, so
 * that neither it nor its gradient shrinks with the padding. */
static float step_weight(const weir_learner *learner) {
    const weir_model *model = model_of(learner);
    const weir_feed *feed = learner->feed;
    if (model->target_steps == 0) return 1;
    return (float)((double)feed->train_rows * model->targets / (double)feed->survey.step_targets);
}

static weir_status write_constants(weir_learner *learner, weir_error *err) {
    const weir_settings *settings = learner->settings;
    const weir_scaling *scaling = &learner->feed->scaling;
    WEIR_TRY(weir_net_write_settings(learner->net, learner->index, &model_of(learner)->graph, err));
    const bool is_weighted = settings->options.class_weight || settings->model.target_steps > 0;
    for (int i = 0; is_weighted && i < WEIR_MAX(scaling->classes, 1); i++)
        WEIR_TRY(write_float(learner, WEIR_REGION_LOSS_CONSTANTS, i,
                             class_weight(learner, i) * step_weight(learner), err));
    for (int i = 0; i < settings->quantiles.count; i++)
        WEIR_TRY(write_float(learner, WEIR_REGION_LOSS_CONSTANTS, i, settings->quantiles.levels[i],
                             err));
    return WEIR_OK;
}

static int64_t steps_in(const weir_learner *learner, int epochs) {
    return epochs * weir_divide_up(learner->feed->train_rows, learner->net->config.batch_rows);
}

/* The average spans a share of the steps so far, so the first weights soon fade. */
static double averaging_rate(const weir_learner *learner) {
    enum { MOST_STEPS = 16000 };
    const int64_t steps = WEIR_MIN(steps_in(learner, learner->tracker.epochs + 1), MOST_STEPS);
    return 1 / fmax(1, learner->settings->options.average * (double)steps);
}

/* Tells the back end the tracker's rate. `state` has what the steps so far have left: their count,
 * Nadam's product and the epoch's loss. */
static weir_status set_state(weir_learner *learner, weir_step_state state, weir_error *err) {
    const weir_train_options *options = &learner->settings->options;
    bool cosine = options->schedule == WEIR_SCHEDULE_COSINE;
    state.seed = (uint64_t)options->seed;
    state.cosine_steps = cosine ? steps_in(learner, options->epochs) : 0;
    state.warmup_steps = (int64_t)ceil(options->warmup * (double)steps_in(learner, 1));
    state.base_rate = (float)learner->tracker.rate;
    state.rule = weir_settings_optimizer(learner->settings).rule;
    state.averaging_rate = averaging_rate(learner);
    if (!weir_ranks_leads(learner->net->config.ranks)) state.loss_sum = 0;
    return weir_net_write(learner->net, learner->index, learner->net->state, &state, sizeof state,
                          err);
}

static weir_status get_state(weir_learner *learner, weir_step_state *state, weir_error *err) {
    return weir_net_read(learner->net, learner->index, state, learner->net->state, sizeof *state,
                         err);
}

weir_status weir_learner_use_best(weir_learner *learner, weir_error *err) {
    weir_net *net = learner->net;
    if (net->regions[WEIR_REGION_AVERAGES])
        WEIR_TRY(weir_net_write(net, learner->index, net->regions[WEIR_REGION_AVERAGES],
                                learner->best_weights, weight_bytes(learner), err));
    return weir_net_write(net, learner->index, net->regions[WEIR_REGION_WEIGHTS],
                          learner->best_weights, weight_bytes(learner), err);
}

weir_status weir_learner_start(weir_learner *learner, weir_error *err) {
    const weir_settings *settings = learner->settings;
    const weir_model *model = model_of(learner);
    learner->tracker =
        (weir_tracker){.epochs = settings->scores_start ? -1 : 0, .rate = settings->options.lr};
    learner->epoch = (weir_epoch){.loss = NAN, .loss_unit = 1};
    settle_link(learner);
    weir_scores_clear(&learner->scores);
    if (learner->calibration) *learner->calibration = (weir_calibration){0};
    learner->epoch.choosing = weir_scores_metrics(&learner->scores); /* All NaN so far. */
    float *weights = learner->best_weights;
    WEIR_TRY(weir_settings_start_weights(settings, model, learner->feed->scaling.baseline, weights,
                                         err));
    if (model->bins.middles > 0 && !settings->origin)
        weir_scaler_bins(&learner->feed->survey.scaler,
                         weights + model->graph.tensors[model->bins.middles].offset,
                         weights + model->graph.tensors[model->bins.slopes].offset);
    WEIR_TRY(weir_learner_use_best(learner, err));
    WEIR_TRY(write_constants(learner, err));
    WEIR_TRY(weir_net_start_moments(learner->net, learner->index, err));
    return set_state(learner, (weir_step_state){.momentum_product = 1}, err);
}

weir_status weir_learner_take_head(weir_learner *learner, const weir_learner *frozen,
                                   weir_error *err) {
    const weir_graph *head = &model_of(frozen)->graph;
    if (!frozen->diverged)
        for (int i = 0; i < head->tensor_count; i++)
            if (weir_graph_has_weight(head, i))
                memcpy(learner->best_weights + model_of(learner)->graph.tensors[i].offset,
                       frozen->best_weights + head->tensors[i].offset,
                       head->tensors[i].count * sizeof(float));
    return weir_learner_use_best(learner, err);
}

weir_status weir_learner_share_head(weir_learner *learner, weir_error *err) {
    const weir_model *model = model_of(learner);
    const int64_t first = model->new_head_offset;
    WEIR_TRY(weir_ranks_share(learner->net->config.ranks, 0, learner->best_weights + first,
                              (model->graph.trained_floats - first) * sizeof(float), err));
    return weir_learner_use_best(learner, err);
}

/* The first rank keeps the total, so that its checkpoint has it. */
static weir_status gather_loss(weir_learner *learner, double *loss_sum, weir_error *err) {
    weir_net *net = learner->net;
    if (!net->config.ranks) return WEIR_OK;
    WEIR_TRY(weir_ranks_sum(net->config.ranks, loss_sum, 1, err));
    double kept = weir_ranks_leads(net->config.ranks) ? *loss_sum : 0;
    return weir_net_write(net, learner->index, &net->state->loss_sum, &kept, sizeof kept, err);
}

weir_status weir_learner_read_loss(weir_learner *learner, int64_t rows_done, weir_error *err) {
    weir_step_state state;
    WEIR_TRY(get_state(learner, &state, err));
    WEIR_TRY(weir_net_check_tokens(learner->net, learner->index, err));
    WEIR_TRY(gather_loss(learner, &state.loss_sum, err));
    learner->epoch.number = learner->tracker.epochs + 1;
    double scored_rows = (double)rows_done;
    if (weir_data_forecasts(learner->feed->data))
        scored_rows *= learner->feed->stretches.periods.scored_share;
    if (learner->settings->options.bag > 0) scored_rows *= 1 - 1.0 / learner->settings->options.bag;
    learner->epoch.loss = learner->epoch.number > 0 ? state.loss_sum / scored_rows : NAN;
    learner->diverged = !isfinite(state.loss_sum);
    return WEIR_OK;
}

weir_status weir_learner_score(weir_learner *learner, const weir_slot *slot, weir_error *err) {
    const weir_model *model = model_of(learner);
    WEIR_TRY(weir_net_read_outputs(learner->net, learner->index, slot->rows, err));
    const int fed_columns = learner->feed->ring.targets;
    weir_net_average_members(learner->net, slot->rows, slot->y, fed_columns);
    weir_link_apply(&learner->link, learner->net->outputs, (int64_t)slot->rows * model->outputs);
    const weir_forecast *forecast = &learner->settings->feed.forecast;
    for (size_t row = 0; row < (size_t)slot->rows; row++) {
        float *outputs = learner->net->outputs + row * model->outputs;
        const float *x = slot->x + row * model->inputs, *y = slot->y + row * fed_columns;
        if (forecast->horizon > 0)
            weir_scores_add_window(
                &learner->scores, forecast, outputs, y,
                weir_frames_in(x, model->inputs, learner->feed->scaling.targets.count));
        else
            weir_scores_add_steps(&learner->scores, WEIR_MAX(model->target_steps, 1), outputs, y,
                                  weir_feed_weight(learner->feed, y));
        if (learner->calibration) weir_calibration_add(learner->calibration, forecast, outputs, y);
    }
    return WEIR_OK;
}

/* About the loss of always predicting the mean. It is 1 for targets that are standardised. */
static double loss_unit(const weir_learner *learner) {
    const weir_scores *scores = &learner->scores;
    if (!scores->targets || learner->feed->rule.target_scaling != WEIR_TARGETS_UNSCALED) return 1;
    double variance = 0;
    for (int i = 0, count = learner->feed->scaling.targets.count; i < count; i++)
        variance += weir_moments_variance(&scores->targets[i].truth) / count;
    if (!(variance > 0)) return 1;
    return scores->loss == WEIR_LOSS_MAE ? sqrt(variance) : variance;
}

/* A history has the scores that need ranking only if one of them picks the best epoch. */
static weir_metrics measure(weir_learner *learner) {
    weir_metrics metrics = weir_scores_metrics(&learner->scores);
    for (weir_metric metric = 0; (int)metric < WEIR_METRIC_COUNT; metric++)
        if (weir_metric_ranks(metric) && metric != learner->settings->options.metric)
            metrics.of[metric] = NAN;
    return metrics;
}

/* The stopping rows are few, so epochs often tie in accuracy, F1 or AUC, or a class is missing.
 * The loss then decides. */
void weir_learner_end_stopping_rows(weir_learner *learner) {
    const double tie_breaking_weight = 1e-9;
    weir_metric metric = learner->settings->options.metric;
    weir_metrics metrics = measure(learner);
    if (weir_metric_is_a_gain(metric))
        metrics.of[metric] =
            fmax(metrics.of[metric], 0) - tie_breaking_weight * metrics.of[WEIR_METRIC_LOSS];
    learner->epoch.choosing = metrics;
    learner->epoch.loss_unit = loss_unit(learner);
    weir_scores_clear(&learner->scores);
}

/* The rate of the epoch's first step. */
static double starting_rate(const weir_learner *learner) {
    const weir_train_options *options = &learner->settings->options;
    if (learner->epoch.number == 0) return 0;
    const double steps = (double)steps_in(learner, 1);
    const double warmth =
        fmin(1, (learner->tracker.epochs * steps + 1) / fmax(1, ceil(options->warmup * steps)));
    if (options->schedule != WEIR_SCHEDULE_COSINE) return warmth * learner->tracker.rate;
    return warmth * options->lr *
           (0.5 + 0.5 * cos(M_PI * learner->tracker.epochs / options->epochs));
}

/* No loss has yet seen the last step, so the weights themselves are checked. */
static weir_status keep_weights(weir_learner *learner, weir_error *err) {
    weir_net *net = learner->net;
    WEIR_TRY(weir_net_read(net, learner->index, learner->best_weights,
                           net->regions[weir_net_inferring_region(net)], weight_bytes(learner),
                           err));
    for (int64_t i = 0; i < model_of(learner)->graph.weight_floats; i++)
        learner->diverged |= !isfinite(learner->best_weights[i]);
    const weir_model *model = model_of(learner);
    if (learner->calibration)
        weir_calibration_apply(learner->calibration, &learner->settings->feed.forecast,
                               learner->best_weights +
                                   model->graph.tensors[model->calibration].offset);
    return WEIR_OK;
}

static weir_tracker_rule tracker_rule(const weir_settings *settings) {
    const weir_train_options *options = &settings->options;
    /* The weights of --init are no model to keep if their last layer is untrained. */
    bool may_keep_start =
        settings->scores_start && (settings->keeps_head || settings->first || !settings->origin);
    return (weir_tracker_rule){options->metric,
                               options->patience,
                               settings->convergence_patience,
                               .lowers_rate = options->schedule == WEIR_SCHEDULE_PLATEAU,
                               .first_candidate = may_keep_start ? 0 : 1,
                               .prefers_later = options->schedule == WEIR_SCHEDULE_COSINE &&
                                                weir_origin_knows_photos(settings->origin) &&
                                                settings->model.format > 1};
}

weir_status weir_learner_end_epoch(weir_learner *learner, weir_error *err) {
    const weir_train_options *options = &learner->settings->options;
    weir_epoch *epoch = &learner->epoch;
    WEIR_TRY(weir_learner_read_loss(learner, learner->feed->train_rows, err));
    epoch->rate = starting_rate(learner);
    epoch->val = measure(learner);
    if (!learner->feed->split.rule.has_stopping_rows) {
        epoch->choosing = epoch->val;
        epoch->loss_unit = loss_unit(learner);
    }
    /* Nodes with different processors may round a score differently, but must stop together. */
    WEIR_TRY(weir_ranks_share(learner->net->config.ranks, 0, epoch, sizeof *epoch, err));
    learner->diverged |=
        !isfinite(learner->scores.loss_sum) ||
        (learner->feed->stopping_rows > 0 && !isfinite(epoch->choosing.of[WEIR_METRIC_LOSS]));
    weir_scores_clear(&learner->scores);
    if (learner->diverged) return WEIR_OK;
    if (learner->feed->val_rows > 0 && isnan(epoch->val.of[WEIR_METRIC_LOSS]))
        return weir_fail(
            err, WEIR_ERR_INPUT,
            "no validation row has a target and a weight above 0; hold out more with --val");
    if (learner->feed->val_rows > 0 && isnan(epoch->val.of[options->metric]))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "--metric %s needs two classes among the validation rows; hold out more "
                         "with --val, or choose another metric",
                         weir_metric_name(options->metric).text);
    if (weir_tracker_add(&learner->tracker, tracker_rule(learner->settings), epoch))
        WEIR_TRY(keep_weights(learner, err));
    if (learner->calibration) *learner->calibration = (weir_calibration){0};
    weir_step_state state;
    WEIR_TRY(get_state(learner, &state, err));
    state.step = steps_in(learner, learner->tracker.epochs);
    state.loss_sum = 0;
    return set_state(learner, state, err);
}

enum { GROUP_COUNT = 5 };

/* A checkpoint's tensors: the weights, the optimiser's two moments, the best weights, and any
 * average of the weights. */
static void list_groups(const weir_learner *learner, weir_tensor_group groups[GROUP_COUNT]) {
    groups[0] = weir_net_tensors(learner->net, learner->index, WEIR_REGION_WEIGHTS);
    groups[1] = weir_net_tensors(learner->net, learner->index, WEIR_REGION_FIRST_MOMENTS);
    groups[2] = weir_net_tensors(learner->net, learner->index, WEIR_REGION_SECOND_MOMENTS);
    groups[3] = (weir_tensor_group){"best.", learner->best_weights};
    groups[4] = weir_net_tensors(learner->net, learner->index, WEIR_REGION_AVERAGES);
    groups[4].prefix = "average.";
    groups[1].prefix = "first.";
    groups[2].prefix = "second.";
    groups[1].trained_only = groups[2].trained_only = true;
}

weir_status weir_learner_save(weir_learner *learner, weir_checkpoint checkpoint, const char *path,
                              weir_error *err) {
    /* The history must not end before the checkpoint does, even after a power cut. */
    if (learner->history.stream) WEIR_TRY(weir_file_sync(learner->history.path, err));
    weir_step_state state;
    WEIR_TRY(get_state(learner, &state, err));
    checkpoint.settings = weir_settings_to_json(learner->settings, learner->feed->data);
    checkpoint.slice_rows = learner->net->config.slice_rows;
    checkpoint.tracker = learner->tracker;
    checkpoint.steps = state.step;
    checkpoint.momentum_product = state.momentum_product;
    checkpoint.loss_sum = state.loss_sum;
    weir_tensor_group groups[GROUP_COUNT];
    list_groups(learner, groups);
    weir_status status =
        weir_checkpoint_save(&checkpoint, path, model_of(learner), groups, GROUP_COUNT, err);
    json_decref(checkpoint.settings);
    return status;
}

weir_status weir_learner_restore(weir_learner *learner, const weir_checkpoint *checkpoint,
                                 weir_error *err) {
    weir_tensor_group groups[GROUP_COUNT];
    list_groups(learner, groups);
    for (int i = 0; i < GROUP_COUNT; i++)
        WEIR_TRY(weir_safetensors_load(&checkpoint->file, model_of(learner), &groups[i], err));
    learner->tracker = checkpoint->tracker;
    return set_state(learner,
                     (weir_step_state){.step = checkpoint->steps,
                                       .momentum_product = (float)checkpoint->momentum_product,
                                       .loss_sum = checkpoint->loss_sum},
                     err);
}
