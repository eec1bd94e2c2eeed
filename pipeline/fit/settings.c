#include "pipeline/fit/settings.h"

#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "pipeline/feed/split_rule.h"
#include "pipeline/fit/batch.h"
#include "pipeline/fit/image_recipe.h"
#include "pipeline/fit/recipe.h"
#include "pipeline/graph/operation.h"
#include "pipeline/model/embed.h"
#include "pipeline/model/forecast.h"
#include "pipeline/model/keras/build.h"
#include "pipeline/model/parts.h"
#include "pipeline/model/vision/vision.h"
#include "pipeline/options.h"
#include "pipeline/run/run.h"
#include "store/manifest.h"

static weir_phrase choice(const char *flag, int value) {
    return weir_option_choice_name(&weir_train_table, flag, value);
}

static weir_status refuse_for_task(const char *flag, const char *value, const weir_schema *schema,
                                   weir_task suited, weir_error *err) {
    static const char *const contents[] = {"", "numeric targets", "classes", "labels"};
    static const char *const tasks[] = {"", "regression", "classification", "multilabel"};
    return weir_fail(err, WEIR_ERR_USAGE,
                     "--%s %s is not for a dataset of %s; leave it out, or ingest with --task %s",
                     flag, value, contents[weir_schema_named_task(schema)], tasks[suited]);
}

static weir_task task_for(weir_loss loss) {
    return loss == WEIR_LOSS_CROSS_ENTROPY          ? WEIR_TASK_CLASSIFICATION
           : loss == WEIR_LOSS_BINARY_CROSS_ENTROPY ? WEIR_TASK_MULTILABEL
                                                    : WEIR_TASK_REGRESSION;
}

static weir_status resolve_task(weir_train_options *options, const weir_schema *schema,
                                weir_error *err) {
    const weir_task task = weir_schema_named_task(schema);
    if (options->loss == WEIR_LOSS_AUTO)
        options->loss = task == WEIR_TASK_CLASSIFICATION ? WEIR_LOSS_CROSS_ENTROPY
                        : task == WEIR_TASK_MULTILABEL   ? WEIR_LOSS_BINARY_CROSS_ENTROPY
                                                         : WEIR_LOSS_MSE;
    if (task_for(options->loss) != task)
        return refuse_for_task("loss", choice("loss", (int)options->loss).text, schema,
                               task_for(options->loss), err);
    const bool chooses = weir_schema_has_choices(schema);
    if (weir_metric_is_for_masks(options->metric) && !weir_schema_has_masks(schema))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--metric %s is for masks; choose another, or ingest with --masks",
                         choice("metric", (int)options->metric).text);
    if (!weir_metric_suits(options->metric, schema))
        return refuse_for_task("metric", choice("metric", (int)options->metric).text, schema,
                               chooses ? WEIR_TASK_REGRESSION : WEIR_TASK_CLASSIFICATION, err);
    if (options->class_weight && strcmp(options->class_weight, "none") == 0)
        options->class_weight = NULL;
    if (options->class_weight && task != WEIR_TASK_CLASSIFICATION)
        return refuse_for_task("class-weight", options->class_weight, schema,
                               WEIR_TASK_CLASSIFICATION, err);
    return WEIR_OK;
}

static weir_status resolve_quantiles(weir_settings *settings, const weir_data *data,
                                     weir_error *err) {
    const char *given = settings->options.quantiles;
    const weir_run *run = weir_origin_run(settings->origin);
    settings->quantiles = data->forecast.quantiles;
    if (weir_data_forecasts(data)) return WEIR_OK;
    if (run && !weir_schema_has_choices(data->schema) && settings->options.loss == WEIR_LOSS_AUTO)
        settings->quantiles = run->link.quantiles;
    if (!given) return WEIR_OK;
    if (weir_schema_has_choices(data->schema))
        return refuse_for_task("quantiles", given, data->schema, WEIR_TASK_REGRESSION, err);
    if (data->schema->target_steps > 0)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--quantiles are for a row's targets, and %s has them for each step; "
                         "leave it out",
                         data->path);
    return weir_quantiles_parse(&settings->quantiles, given, err);
}

/* A forecast's default is the absolute error, so that a few spikes do not decide it. The pinball
 * loss is its counterpart for quantiles. */
static weir_status resolve_amounts_loss(weir_settings *settings, const weir_data *data,
                                        weir_error *err) {
    weir_train_options *options = &settings->options;
    const weir_run *run = weir_origin_run(settings->origin);
    const bool has_quantiles = settings->quantiles.count > 0;
    if (options->loss == WEIR_LOSS_AUTO && (weir_data_forecasts(data) || has_quantiles))
        options->loss = WEIR_LOSS_MAE;
    /* Its last layer gives logarithms. */
    if (options->loss == WEIR_LOSS_AUTO && run && run->loss == WEIR_LOSS_POISSON &&
        !weir_schema_has_choices(data->schema))
        options->loss = WEIR_LOSS_POISSON;
    if (options->loss == WEIR_LOSS_POISSON && weir_data_forecasts(data))
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "--loss poisson is not for a forecast, whose windows are each on their own "
            "scale; --loss mse forecasts the mean of counts too");
    if (!has_quantiles)
        return options->loss == WEIR_LOSS_PINBALL
                   ? weir_fail(err, WEIR_ERR_USAGE,
                               "--loss pinball is for --quantiles; give those, or use --loss mae")
                   : WEIR_OK;
    if (options->loss == WEIR_LOSS_MAE) options->loss = WEIR_LOSS_PINBALL;
    if (options->loss == WEIR_LOSS_PINBALL) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "--quantiles are learnt by the pinball loss, not by %s; leave out --loss",
                     choice("loss", (int)options->loss).text);
}

/* Copies up to the next comma that no backslash escapes, and returns what follows, or NULL. */
static const char *next_entry(const char *text, char *entry) {
    for (; *text && *text != ','; text++) {
        if (*text == '\\' && text[1]) text++;
        *entry++ = *text;
    }
    *entry = '\0';
    return *text ? text + 1 : NULL;
}

static weir_status parse_class_weight(const char *entry, const weir_column *target,
                                      const int *sorted, float *weights, weir_error *err) {
    const char *equals = strrchr(entry, '=');
    double weight = 0;
    if (!equals || !weir_number_parse(equals + 1, &weight) || weight < 0 || weight > 1e30)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--class-weight takes 'balanced', or weights of 0 or more as in "
                         "yes=5,no=1, not '%s'",
                         entry);
    const char *name = entry + strspn(entry, " ");
    int length = (int)(equals - name);
    int code = weir_dictionary_find(&target->categories, name, (size_t)length);
    if (code < 0)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--class-weight: there is no class '%.*s'; `weir inspect` lists them",
                         length, name);
    for (int place = 0; place < target->categories.count; place++)
        if (sorted[place] == code) weights[place] = (float)weight;
    return WEIR_OK;
}

/* "NAME=WEIGHT,..." gives an array in the model's order of classes, with 1 for those not named.
 * "balanced" gives NULL, since those weights must wait for the split. */
static weir_status parse_class_weights(const char *text, const weir_column *target, float **weights,
                                       weir_error *err) {
    *weights = NULL;
    if (strcmp(text, "balanced") == 0) return WEIR_OK;
    int classes = target->categories.count;
    int *sorted = calloc((size_t)classes, sizeof *sorted);
    char *entry = strdup(text);
    *weights = calloc((size_t)classes, sizeof **weights);
    weir_status status = sorted && entry && *weights ? weir_column_sorted_codes(target, sorted, err)
                                                     : weir_fail_memory(err);
    for (int place = 0; status == WEIR_OK && place < classes; place++) (*weights)[place] = 1;
    while (status == WEIR_OK && text) {
        text = next_entry(text, entry);
        status = parse_class_weight(entry, target, sorted, *weights, err);
    }
    free(entry);
    free(sorted);
    return status;
}

enum { LEAST_EPOCHS = 10, FORMAT_1_EPOCHS = 10 };

static int64_t rows_of(const weir_data *data) {
    return weir_manifest_rows_in(&data->main.window.dataset->manifest, WEIR_SET_TRAIN);
}

static double steps_per_epoch(const weir_data *data, int batch_rows) {
    return (double)weir_divide_up(rows_of(data), batch_rows);
}

static int lookback_of(const weir_train_options *options, const weir_data *data) {
    if (options->lookback > 0) return options->lookback;
    if (data->forecast.lookback > 0) return data->forecast.lookback;
    return weir_forecast_choose_lookback(&data->forecast, &data->main.timeline);
}

/* Windows overlap, so a forecast needs few steps to an epoch, and larger batches are faster. */
int weir_batch_rows(const weir_train_options *options, const weir_data *data) {
    enum { USUAL_ROWS = 32, MOST_ROWS = 256, LEAST_STEPS = 100, MOST_VALUES = 1 << 20 };
    if (options->batch > 0) return options->batch;
    if (!weir_data_forecasts(data)) return USUAL_ROWS;
    weir_forecast forecast = data->forecast;
    forecast.lookback = lookback_of(options, data);
    const double most_rows =
        fmin((double)rows_of(data) / LEAST_STEPS,
             MOST_VALUES / weir_task_inputs(weir_forecast_task(&forecast, data->format)));
    int rows = USUAL_ROWS;
    while (rows < MOST_ROWS && 2 * rows <= most_rows) rows *= 2;
    return rows;
}

/* An epoch of a forecast shows each row in many windows, so few epochs are needed. */
static int forecast_epochs(const weir_data *data, int batch_rows, double of_one_step) {
    return (int)ceil(fmax(2, of_one_step / sqrt(steps_per_epoch(data, batch_rows))));
}

/* Many epochs are cheap only while the data is small: 250 photos are as much work as millions of a
 * table's rows. So the epochs may read `most_values` values in all. */
static int affordable(const weir_data *data, double epochs, double most_values) {
    double values = (double)rows_of(data) * weir_schema_row_values(data->schema);
    return (int)ceil(fmax(LEAST_EPOCHS, fmin(epochs, most_values / values)));
}

/* The epochs without a gain after which a training has converged. A fixed number of epochs stops a
 * tiny table within a few dozen steps, and a fixed number of steps stops a large one at its first
 * bad epoch. The square root lies between the two. */
static int convergence_patience(const weir_settings *settings, const weir_data *data) {
    const weir_train_options *options = &settings->options;
    int epochs = affordable(data, 500 / sqrt(steps_per_epoch(data, options->batch)), 0x1p27);
    /* Averaged weights score more steadily from one epoch to the next. */
    if (weir_data_forecasts(data))
        epochs = forecast_epochs(data, options->batch, settings->model.is_forecaster ? 60 : 150);
    /* Convergence must not end the training before the rate is lowered, or --patience acts. */
    if (options->schedule == WEIR_SCHEDULE_PLATEAU)
        epochs = WEIR_MAX(epochs, 2 * WEIR_PLATEAU_EPOCHS);
    return (int)fmin(INT_MAX, fmax(epochs, 3.0 * options->patience));
}

int weir_default_epochs(const weir_data *data, int batch_rows, bool validates, bool needs_total) {
    if (data->format == 1) return FORMAT_1_EPOCHS;
    if (validates && !needs_total) return WEIR_UNLIMITED_EPOCHS;
    if (weir_data_forecasts(data)) return forecast_epochs(data, batch_rows, validates ? 400 : 100);
    double steps = steps_per_epoch(data, batch_rows);
    /* Too many epochs cost only time where the best is kept, but otherwise they overfit. */
    double epochs = validates ? 4000 / sqrt(steps) : fmin(fmax(100, 1e3 / steps), 1e5 / steps);
    return affordable(data, epochs, 0x1p30);
}

weir_status weir_epochs_check(int begun, int most_epochs, weir_error *err) {
    if (begun <= most_epochs) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_EXISTS, "it has gone on to epoch %d, past --epochs %d", begun,
                     most_epochs);
}

static bool validates(const weir_train_options *options) {
    return options->val > 0 || options->val_data || options->fold || options->bag > 0;
}

static void resolve_duration(weir_settings *settings, const weir_data *data) {
    weir_train_options *options = &settings->options;
    if (options->epochs == 0)
        options->epochs = weir_default_epochs(data, options->batch, validates(options),
                                              options->schedule == WEIR_SCHEDULE_COSINE);
}

weir_status weir_settings_resolve_feed(weir_train_options *options, const weir_data *data,
                                       weir_feed_rule *rule, weir_error *err) {
    WEIR_TRY(weir_split_rule_resolve(options, data, &rule->split, err));
    bool chooses = options->patience >= 0 || options->metric != WEIR_METRIC_LOSS;
    if (chooses && !validates(options))
        return weir_fail(err, WEIR_ERR_USAGE, "--%s needs validation rows; leave out it or --val 0",
                         options->patience >= 0 ? "patience" : "metric");
    rule->seed = (uint64_t)options->seed;
    rule->forecast = data->forecast;
    if (weir_data_forecasts(data)) rule->forecast.lookback = lookback_of(options, data);
    options->batch = weir_batch_rows(options, data);
    return weir_imaging_rule_parse(&rule->imaging, options->resize, options->augment, data->schema,
                                   err);
}

static bool has_classes(const weir_settings *settings) {
    return task_for(settings->options.loss) != WEIR_TASK_REGRESSION;
}

/* Default rates. Pretrained layers need a low rate, or they lose what they have learnt. A new head
 * on them is a linear model, and needs a high one. */
static const struct {
    double untrained, trained, head_for_classes, head_for_amounts;
} rates[] = {
    [WEIR_OPTIMIZER_SGD] = {0.01, 1e-4, 0.1, 0.002},
    [WEIR_OPTIMIZER_ADAM] = {0.001, 1e-4, 0.01, 0.003},
    [WEIR_OPTIMIZER_ADAMW] = {0.001, 1e-4, 0.01, 0.003},
    [WEIR_OPTIMIZER_RMSPROP] = {0.001, 1e-4, 0.01, 0.002},
    [WEIR_OPTIMIZER_ADADELTA] = {1, 0.1, 10, 2},
    [WEIR_OPTIMIZER_NADAM] = {0.001, 1e-4, 0.01, 0.003},
    [WEIR_OPTIMIZER_ADAMAX] = {0.001, 1e-4, 0.01, 0.003},
    [WEIR_OPTIMIZER_ADAGRAD] = {0.03, 1e-4, 0.03, 0.001},
};

/* The table is for a head of 512 inputs, as ResNet-18 has. More inputs move the outputs further in
 * a step, and so does momentum. SGD on squared errors diverges beyond about 1 / inputs. */
static double new_head_rate(const weir_settings *settings) {
    const weir_train_options *options = &settings->options;
    if (weir_model_has_decoder(&settings->model)) return rates[options->optimizer].untrained;
    const weir_graph *graph = &settings->model.graph;
    const weir_node *head = weir_model_head(&settings->model);
    const double weights =
        weir_node_has_kernel(graph, head)
            ? (double)weir_node_input(graph, head, weir_node_first_weight(head))->count
            : 1;
    const double narrowness = 512.0 * weir_shape_channels(head->out) / weights;
    const bool classes = has_classes(settings);
    double rate = classes ? rates[options->optimizer].head_for_classes
                          : rates[options->optimizer].head_for_amounts;
    rate /= weir_backbone_feature_size(settings->model.text);
    if (!classes && options->optimizer == WEIR_OPTIMIZER_SGD)
        return fmin(rate * narrowness, rates[WEIR_OPTIMIZER_SGD].untrained);
    return rate * sqrt(fmin(narrowness, 1)) * fmax(1 - options->momentum, 0.1);
}

/* A Keras file may have frozen as much itself. */
static bool is_frozen(const weir_settings *settings) {
    return settings->options.freeze ||
           (settings->model.keras && weir_model_trains_only_head(&settings->model));
}

static double default_rate(const weir_settings *settings) {
    const weir_train_options *options = &settings->options;
    if (!settings->origin)
        return rates[options->optimizer].untrained * (settings->model.is_forecaster ? 2 : 1);
    if (!is_frozen(settings) || settings->model.format == 1)
        return rates[options->optimizer].trained;
    return settings->keeps_head ? fmin(rates[options->optimizer].untrained, new_head_rate(settings))
                                : new_head_rate(settings);
}

/* How many times --lr a new head learns at. It is computed from --lr, so a command that spells the
 * default out gives the same run. With --freeze only the head learns, and --lr is its rate. */
static double head_rate_ratio(const weir_settings *settings) {
    const weir_train_options *options = &settings->options;
    if (is_frozen(settings) || options->head_first) return 1;
    return fmax(1, new_head_rate(settings) / fmax(options->lr, rates[options->optimizer].trained));
}

/* The default forecaster's weights fade in a fixed number of epochs, so the fewer the rows, the
 * closer it stays to the naive forecast. It is rounded to a power of two, to be short to write. */
static double default_decay(const weir_settings *settings, const weir_data *data) {
    enum { FADING_EPOCHS = 64 };
    const weir_train_options *options = &settings->options;
    if (!settings->model.is_forecaster || settings->origin)
        return options->optimizer == WEIR_OPTIMIZER_ADAMW ? WEIR_ADAMW_DECAY : 0;
    const double steps = FADING_EPOCHS * steps_per_epoch(data, options->batch);
    return exp2(-round(log2(steps * fmax(options->lr, default_rate(settings)))));
}

static weir_status resolve_optimizer(weir_settings *settings, const weir_data *data,
                                     weir_error *err) {
    weir_train_options *options = &settings->options;
    weir_optimizer optimizer = options->optimizer;
    if (options->lr < 0) options->lr = default_rate(settings);
    if (options->weight_decay < 0) options->weight_decay = default_decay(settings, data);
    if (options->average < 0) options->average = settings->model.is_forecaster ? 0.25 : 0;
    if (options->beta2 >= 0 && !weir_optimizer_has_beta2(optimizer))
        return weir_fail(err, WEIR_ERR_USAGE, "--beta2 has no effect on %s; leave it out",
                         choice("optimizer", (int)optimizer).text);
    if (options->momentum > 0 && !weir_optimizer_has_momentum(optimizer))
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "--momentum is for sgd and rmsprop, not %s; leave it out, or choose one "
            "of those with --optimizer",
            weir_option_choice_name(&weir_train_table, "optimizer", (int)optimizer).text);
    return WEIR_OK;
}

weir_optimizer_config weir_settings_optimizer(const weir_settings *settings) {
    weir_optimizer_config config = weir_optimizer_defaults(settings->options.optimizer);
    config.rule.momentum = (float)settings->options.momentum;
    config.rule.weight_decay = (float)settings->options.weight_decay;
    if (settings->options.beta2 >= 0) config.rule.beta2 = settings->options.beta2;
    config.rule.head_rate_ratio = settings->model.head_rate_ratio;
    return config;
}

static weir_status check_counts(const weir_model *model, const char *name, double least,
                                weir_error *err) {
    if (least < 0)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--loss poisson is for targets of 0 or more, but '%s' goes down to %g; "
                         "use --loss mse",
                         name, least);
    if (!model->last_activation) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "--loss poisson takes the exponential of the last layer itself; leave out the "
                     "last %s",
                     model->last_activation->name);
}

static weir_status check_targets(const weir_settings *settings, const weir_data *data,
                                 weir_error *err) {
    const weir_model *model = &settings->model;
    const bool counts = settings->options.loss == WEIR_LOSS_POISSON;
    const weir_manifest *manifest = weir_dataset_manifest_of(data->main.window.dataset);
    const weir_schema *schema = &manifest->schema;
    for (int i = 0; (model->last_activation || counts) && i < schema->target_count; i++) {
        const weir_column *target = &schema->targets[i];
        const weir_spread *spread =
            &manifest->statistics
                 .spreads[weir_spread_index(schema, weir_schema_feature_count(schema) + i)];
        if (counts) WEIR_TRY(check_counts(model, target->name, target->offset + spread->min, err));
        WEIR_TRY(weir_model_check_target(model, target->name, target->offset + spread->min,
                                         target->offset + spread->max, err));
    }
    return WEIR_OK;
}

static void prepare_fine_tuning(weir_settings *settings) {
    weir_model *model = &settings->model;
    weir_model_keep_statistics(model, settings->keeps_head);
    if (!model->keras) weir_model_skip_draws(model, settings->keeps_head);
    if (!settings->keeps_head) weir_model_renew_head(model, head_rate_ratio(settings));
}

const json_t *weir_find_architecture(const char *model, const weir_data *data,
                                     const weir_origin *origin) {
    const json_t *own = json_object_get(data->architectures, model);
    const char *origins = weir_origin_model(origin);
    return !own && origins && strcmp(model, origins) == 0 ? weir_origin_architecture(origin) : own;
}

static weir_model_task task_of(const weir_schema *view, const weir_data *data) {
    weir_model_task task = weir_model_task_of(view, data->format);
    task.sequence.padding = data->sequence.padding;
    task.sequence.may_be_padded = data->sequence.may_be_padded;
    task.sequence.most_value = data->sequence.most_value;
    return task;
}

static weir_status feed_steps(weir_settings *settings, const weir_schema *schema, weir_error *err) {
    const weir_model *model = &settings->model;
    settings->feed.padding = model->padding;
    settings->feed.shares_scale = model->shares_scale;
    if (model->augmentation.count > 0) settings->feed.imaging.layers = &model->augmentation;
    if (model->padding.steps + model->target_steps == 0 || weir_schema_has_masks(schema) ||
        weir_imaging_rule_is_empty(settings->feed.imaging))
        return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "--resize and --augment would move steps away from their %s; leave them out",
                     model->target_steps ? "targets" : "padding");
}

static weir_status build_model(weir_settings *settings, const char *spec, const weir_data *data,
                               weir_error *err) {
    const weir_schema view = weir_imaging_view(settings->feed.imaging, data->schema);
    weir_model_task task = weir_data_forecasts(data)
                               ? weir_forecast_task(&settings->feed.forecast, data->format)
                               : task_of(&view, data);
    const weir_run *run = weir_origin_run(settings->origin);
    char channels[400] = "";
    const weir_keras_choice keras = {
        .name = spec,
        .architecture = weir_find_architecture(spec, data, settings->origin),
        .feeding = settings->options.feed,
        .is_trained = settings->origin != NULL,
        .never_trains = settings->origin && settings->options.lr == 0,
        .inputs = run ? json_object_get(run->model.keras, "inputs") : NULL,
        .schema = &view,
        .standardises = weir_model_standardises(&view),
        .white = weir_white_of(&view),
        .channels = channels};
    weir_model *model = &settings->model;
    task.members = settings->feed.members = settings->options.members;
    if (task.members > 1 && (!task.table || keras.architecture || data->format == 1))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--members is for layers that --model lists, on a table or an (N, F) "
                         "array; leave it out, and combine a study's trials with --ensemble");
    if (task.reconstructs &&
        (keras.architecture || task.members > 1 || weir_text_embeds(spec) ||
         settings->quantiles.count > 0 || settings->options.loss == WEIR_LOSS_POISSON))
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "--autoencoder takes no embed, --members, --quantiles or Poisson loss, and "
            "no Keras file, which weir.keras.fit(model, x, x) trains");
    if (!weir_data_forecasts(data)) weir_task_add_quantiles(&task, settings->quantiles.count);
    if (keras.architecture && (task.quantiles > 0 || settings->options.loss == WEIR_LOSS_POISSON))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "%s changes what the outputs mean, so it is for layers that --model "
                         "lists; weir.keras.fit trains a Keras model by its own loss",
                         task.quantiles > 0 ? "--quantiles" : "--loss poisson");
    if (keras.architecture && weir_data_forecasts(data))
        WEIR_TRY(
            weir_forecast_name_channels(&settings->feed.forecast, channels, sizeof channels, err));
    if (keras.architecture) {
        WEIR_TRY(weir_model_init_keras(model, &keras, task, err));
        settings->feed.input_kinds = model->input_kinds;
        settings->feed.input_offsets = model->input_offsets;
        settings->feed.input_kind_count = model->input_kind_count;
        return WEIR_OK;
    }
    if (keras.feeding != WEIR_FEEDING_AUTO)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--feed is for a model from a Keras file; leave it out");
    if (weir_names_vision_model(spec)) return weir_model_init_vision(model, spec, task, err);
    WEIR_TRY(weir_model_init(model, spec, task, err));
    settings->feed.bins = model->bins.count;
    settings->feed.vocabulary = weir_model_vocabulary(model);
    if (task.table && settings->feed.vocabulary == 0) weir_embed_advise(model, task.table);
    return settings->feed.vocabulary > 0 ? weir_model_check_tokens(&view, err) : WEIR_OK;
}

static bool is_fed_otherwise(const weir_model *model, const weir_run *run) {
    return run && !json_equal(json_object_get(model->keras, "inputs"),
                              json_object_get(run->model.keras, "inputs"));
}

static weir_status check_trainable(const weir_settings *settings, weir_error *err) {
    if (settings->model.graph.trained_floats > 0 || settings->options.lr == 0) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s has %s, so nothing would be trained; save it with trainable layers, or "
                     "score it as it is with --init and --lr 0",
                     settings->model.text,
                     settings->options.freeze ? "a frozen last layer" : "only frozen layers");
}

/* For a model that was refused, perhaps because it gives outputs for each step. */
static weir_status explain_outputs(const weir_data *data, weir_error *err) {
    if (weir_schema_may_be_per_step(data->schema))
        weir_error_add_line(
            err, "If the labels are one target for each step, ingest them with --per-step.");
    return err->status;
}

/* Images that nothing is fitted to, so that all folds give a backbone the same. */
static bool may_have_features(const weir_data *data) {
    const weir_schema *schema = data->schema;
    return data->format > 1 && schema->rank == 3 && !weir_model_standardises(schema) &&
           schema->target_steps == 0 && !schema->reconstructs;
}

static weir_status check_freezing(const weir_train_options *options, const weir_origin *origin,
                                  weir_error *err) {
    const char *other = options->unfreeze > 0 ? "unfreeze"
                        : options->head_first ? "head-first"
                                              : NULL;
    if ((options->freeze || other) && !origin)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--%s would keep random weights; name trained ones with --init",
                         options->freeze ? "freeze" : other);
    if (!other && options->layer_decay > 0 && options->layer_decay < 1) other = "layer-decay";
    if (!options->freeze || !other) return WEIR_OK;
    return weir_fail(
        err, WEIR_ERR_USAGE,
        "--freeze trains only the last layer, so --%s has nothing to act on; leave one "
        "out",
        other);
}

static weir_status resolve_blocks(weir_settings *settings, weir_error *err) {
    weir_train_options *options = &settings->options;
    if (options->warmup < 0) options->warmup = 0;
    if (options->layer_decay < 0) options->layer_decay = 1;
    if (options->layer_decay < 1) weir_model_decay_rates(&settings->model, options->layer_decay);
    if (options->unfreeze == 0) return WEIR_OK;
    const int blocks = weir_model_blocks(&settings->model);
    if (options->unfreeze > blocks)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--unfreeze %d is more than the model's %d block%s; leave it out to train "
                         "them all",
                         options->unfreeze, blocks, weir_plural(blocks));
    weir_model_unfreeze(&settings->model, options->unfreeze);
    return WEIR_OK;
}

static weir_status resolve_model(weir_settings *settings, const weir_data *data, weir_error *err) {
    const weir_train_options *options = &settings->options;
    const weir_origin *origin = settings->origin;
    weir_model *model = &settings->model;
    const char *spec = options->model ? options->model : weir_origin_model(origin);
    WEIR_TRY(check_freezing(options, origin, err));
    if (!spec && origin) return weir_origin_refuse_unknown(origin, err);
    if (!spec && weir_data_forecasts(data)) spec = WEIR_FORECASTER;
    if (!spec)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "name the layers with --model, such as --model dense:64,relu,dense");
    if (build_model(settings, spec, data, err) != WEIR_OK) return explain_outputs(data, err);
    WEIR_TRY(feed_steps(settings, data->schema, err));
    settings->feed.keeps_bounds = origin && options->lr == 0;
    if (options->freeze) weir_model_freeze(model);
    WEIR_TRY(resolve_blocks(settings, err));
    if (origin)
        WEIR_TRY(weir_origin_adapt(origin, model, data->schema, &settings->feed,
                                   &settings->keeps_head, err));
    const weir_run *run = weir_origin_run(origin);
    if (run && run->link.function != weir_link_function_of(options->loss)) {
        settings->keeps_head = false;
        settings->feed.inherited_targets = NULL;
    }
    if (options->feed != WEIR_FEEDING_AUTO && is_fed_otherwise(model, weir_origin_run(origin)))
        settings->feed.inherited_inputs = NULL;
    /* A head from Keras gives the targets in their own units, and one from a run in that run's. */
    model->keeps_target_units |= model->keras && settings->keeps_head && !weir_origin_run(origin);
    settings->feed.target_scaling = options->loss == WEIR_LOSS_POISSON
                                        ? WEIR_TARGETS_DIVIDED
                                        : weir_model_target_scaling(model);
    /* Only a new last layer has anything to learn first. */
    settings->options.head_first &=
        !settings->keeps_head && !weir_model_has_decoder(model) && may_have_features(data);
    WEIR_TRY(check_targets(settings, data, err));
    WEIR_TRY(resolve_optimizer(settings, data, err));
    if (origin && data->format > 1) prepare_fine_tuning(settings);
    return check_trainable(settings, err);
}

static void advise_of_origin(const weir_settings *settings, const weir_context *context) {
    weir_phrase size = weir_origin_other_size(settings->origin, &settings->model);
    if (*size.text)
        weir_notice(context, "--init was trained on images of another size; --resize %s matches it",
                    size.text);
    if (!settings->keeps_head && !weir_model_has_decoder(&settings->model))
        weir_notice(context, "the last layer starts anew, since that of --init is for other %s%s",
                    has_classes(settings) ? "classes" : "targets", *size.text ? " or sizes" : "");
}

void weir_settings_advise(const weir_settings *settings, const weir_context *context) {
    for (size_t i = 0; i < json_array_size(settings->model.notes); i++)
        weir_notice(context, "%s", json_string_value(json_array_get(settings->model.notes, i)));
    if (settings->origin) advise_of_origin(settings, context);
    if (settings->follows_recipe)
        weir_image_recipe_advise(&settings->options, &settings->model, context);
    weir_batch_advise(&settings->model, settings->options.batch, context);
}

/* The default forecaster starts as the naive forecast, which has no intervals. */
static bool starts_as_a_model(const weir_settings *settings) {
    return settings->origin ||
           (settings->model.is_forecaster && settings->feed.forecast.quantiles.count <= 1);
}

/* The recipe must outlive the building of the model. */
static weir_status follow_recipe(weir_settings *settings, const weir_data *data,
                                 weir_recipe *recipe, weir_error *err) {
    weir_train_options *options = &settings->options;
    const weir_run *run = weir_origin_run(settings->origin);
    if (run && options->members == 0) options->members = run->model.members;
    settings->follows_recipe = weir_recipe_suits(options, data);
    if (settings->follows_recipe)
        weir_recipe_apply(recipe, options, data, 0);
    else
        settings->follows_recipe = weir_image_recipe_apply(options, data, settings->origin);
    if (options->schedule == WEIR_SCHEDULE_AUTO) options->schedule = WEIR_SCHEDULE_CONSTANT;
    if (options->effort != WEIR_EFFORT_AUTO)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--effort is for the default model of a table or an (N, F) array; leave "
                         "out it, or --model, --init and --horizon");
    return WEIR_OK;
}

static weir_status cut_off_backbone(weir_settings *settings, const weir_data *data,
                                    weir_error *err) {
    const weir_model *model = &settings->model;
    if (!settings->origin || !is_frozen(settings) || !may_have_features(data) ||
        model->padding.steps > 0 || weir_imaging_augments(settings->feed.imaging))
        return WEIR_OK;
    const int cut = weir_model_frozen_cut(model);
    if (cut == 0) return WEIR_OK;
    WEIR_TRY(weir_model_backbone(model, cut, &settings->backbone, err));
    WEIR_TRY(weir_model_head_part(model, cut, &settings->head, err));
    settings->features_key = weir_imaging_key(settings->feed.imaging,
                                              weir_graph_fusion_key(&settings->backbone.graph, 0)) |
                             1;
    return WEIR_OK;
}

static weir_status init_alone(weir_settings *settings, const weir_train_options *options,
                              const weir_data *data, const weir_origin *origin, weir_error *err) {
    *settings = (weir_settings){.options = *options, .origin = origin};
    const weir_phrase size = weir_origin_size(origin);
    if (!options->resize && *size.text && data->schema->rank == 3)
        settings->options.resize = size.text;
    weir_recipe recipe;
    WEIR_TRY(follow_recipe(settings, data, &recipe, err));
    const weir_schema *schema = data->schema;
    WEIR_TRY(resolve_quantiles(settings, data, err));
    WEIR_TRY(resolve_amounts_loss(settings, data, err));
    WEIR_TRY(resolve_task(&settings->options, schema, err));
    WEIR_TRY(weir_settings_resolve_feed(&settings->options, data, &settings->feed, err));
    resolve_duration(settings, data);
    /* The rows of the whole dataset decide, so that all folds have the same positive class. */
    WEIR_TRY(weir_positive_choose(&settings->positive, schema, options->positive,
                                  data->format > 1 ? data->class_rows : NULL, err));
    if (settings->options.class_weight)
        WEIR_TRY(parse_class_weights(options->class_weight, &schema->targets[0],
                                     &settings->class_weights, err));
    WEIR_TRY(resolve_model(settings, data, err));
    settings->fits_thresholds = options->metric == WEIR_METRIC_F1 && data->format > 1 &&
                                (settings->positive.name || schema->has_labels);
    settings->convergence_patience = convergence_patience(settings, data);
    settings->scores_start =
        starts_as_a_model(settings) && validates(&settings->options) && data->format > 1;
    settings->options.model = settings->model.text;
    settings->options.fold = settings->options.resize = NULL;
    return cut_off_backbone(settings, data, err);
}

/* What `--freeze` would train on the same rows, for the same loss and score. */
static weir_train_options frozen_options(weir_train_options options) {
    weir_train_options plain = {0};
    weir_option_table_preset(&weir_train_table, &plain.header);
#define RESET(field) options.field = plain.field
    RESET(optimizer), RESET(lr), RESET(momentum), RESET(beta2), RESET(weight_decay), RESET(average);
    RESET(schedule), RESET(warmup), RESET(batch), RESET(epochs), RESET(patience), RESET(augment);
    RESET(unfreeze), RESET(head_first), RESET(layer_decay);
#undef RESET
    options.freeze = true;
    return options;
}

weir_status weir_settings_init(weir_settings *settings, const weir_train_options *options,
                               const weir_data *data, const weir_origin *origin, weir_error *err) {
    WEIR_TRY(init_alone(settings, options, data, origin, err));
    if (settings->options.head_first) {
        const weir_train_options frozen = frozen_options(*options);
        if (!(settings->first = malloc(sizeof *settings))) return weir_fail_memory(err);
        WEIR_TRY(init_alone(settings->first, &frozen, data, origin, err));
    }
    if (!options->head_first || (settings->first && settings->first->features_key)) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "--head-first is for a new last layer, on images that the model does not "
                     "change at random itself; leave it out");
}

weir_status weir_settings_start_weights(const weir_settings *settings, const weir_model *part,
                                        const float *means, float *weights, weir_error *err) {
    weir_model_draw_weights(part, settings->options.seed, means, weights);
    if (!settings->origin) return WEIR_OK;
    return weir_origin_load(settings->origin, &settings->model, settings->keeps_head, &part->graph,
                            weights, err);
}

/* The epochs without a gain that end it, or -1. */
static int patience_of(const weir_settings *settings) {
    bool by_default = settings->options.patience < 0 && weir_settings_run_to_convergence(settings);
    return by_default ? settings->convergence_patience : settings->options.patience;
}

void weir_settings_announce_duration(const weir_settings *settings, bool given,
                                     const weir_context *context) {
    const weir_train_options *options = &settings->options;
    if (weir_settings_run_to_convergence(settings))
        weir_notice(context, "training until validation has not improved for %d epochs",
                    patience_of(settings));
    else if (!given && options->patience >= 0 && settings->follows_recipe)
        weir_notice(context,
                    "training until validation has not improved for %d epochs, and for at most %d",
                    options->patience, options->epochs);
    else if (!given)
        weir_notice(context, "the total is %d epochs; --epochs sets another", options->epochs);
    /* It is no error, since a later command may continue the training with more epochs. */
    if (options->patience >= options->epochs && !settings->follows_recipe)
        weir_notice(context, "--patience %d cannot stop a training of %d epochs", options->patience,
                    options->epochs);
}

void weir_settings_describe(const weir_settings *settings, json_t **json) {
    int patience = patience_of(settings);
    weir_json_put(json, "most_epochs",
                  weir_settings_run_to_convergence(settings)
                      ? json_null()
                      : json_integer(settings->options.epochs));
    weir_json_put(json, "patience", patience < 0 ? json_null() : json_integer(patience));
    weir_positive_describe(settings->positive, json);
    weir_json_put(json, "members", json_integer(weir_model_members(&settings->model)));
    if (settings->options.bag > 0) weir_json_put(json, "bag", json_integer(settings->options.bag));
    if (settings->follows_recipe)
        weir_json_put(json, "recipe", weir_recipe_flags(&settings->options));
    const weir_forecast *forecast = &settings->feed.forecast;
    if (forecast->horizon == 0) return;
    weir_json_put(json, "lookback", json_integer(forecast->lookback));
    weir_json_put(json, "horizon", json_integer(forecast->horizon));
    weir_json_put(json, "step", json_string(weir_grid_text(forecast->grid).text));
}

int weir_settings_loss_constants(const weir_settings *settings) {
    const bool has_any =
        settings->options.class_weight || settings->model.target_steps || settings->quantiles.count;
    return has_any ? settings->model.outputs / settings->model.targets : 0;
}

static void free_models(weir_settings *settings) {
    weir_model_free_part(&settings->backbone);
    weir_model_free_part(&settings->head);
    weir_model_free(&settings->model);
    free(settings->class_weights);
    settings->class_weights = NULL;
}

void weir_settings_free(weir_settings *settings) {
    if (settings->first) free_models(settings->first);
    free(settings->first);
    settings->first = NULL;
    free_models(settings);
}
