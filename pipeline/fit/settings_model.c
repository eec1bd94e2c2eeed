/* The settings that concern the model, its first weights and its optimiser. */
#include "base/context.h"
#include "pipeline/fit/batch.h"
#include "pipeline/fit/settings.h"
#include "pipeline/model/output.h"
#include "pipeline/options.h"
#include "store/manifest.h"

static bool has_classes(const weir_settings *settings) {
    return settings->options.loss == WEIR_LOSS_CROSS_ENTROPY;
}

/* Default rates. Trained layers forget what they know unless their steps are short. A new head on
 * them is a linear model, and needs long ones. */
static const struct {
    double untrained, trained, head_for_classes, head_for_amounts;
} rates[] = {
    [WEIR_OPTIMIZER_SGD] = {0.01, 1e-4, 0.1, 0.002},
    [WEIR_OPTIMIZER_ADAM] = {0.001, 1e-4, 0.01, 0.003},
    [WEIR_OPTIMIZER_ADAMW] = {0.001, 1e-4, 0.01, 0.003},
    [WEIR_OPTIMIZER_RMSPROP] = {0.001, 1e-4, 0.01, 0.002},
    [WEIR_OPTIMIZER_ADADELTA] = {1, 0.1, 10, 2},
};

/* The table is for a head of 512 inputs, as ResNet-18 has. More inputs move the outputs further in
 * a step, and so does momentum. SGD on squared errors diverges beyond about 1 / inputs. */
static double new_head_rate(const weir_settings *settings) {
    const weir_train_options *options = &settings->options;
    const weir_layer *head = weir_model_head(&settings->model);
    const double weights = head->tensors ? (double)head->tensors->count : 1;
    const double narrowness = 512.0 * head->out.channels / weights;
    const bool classes = has_classes(settings);
    double rate = classes ? rates[options->optimizer].head_for_classes
                          : rates[options->optimizer].head_for_amounts;
    if (!classes && options->optimizer == WEIR_OPTIMIZER_SGD)
        return fmin(rate * narrowness, rates[WEIR_OPTIMIZER_SGD].untrained);
    return rate * sqrt(fmin(narrowness, 1)) * fmax(1 - options->momentum, 0.1);
}

static double default_rate(const weir_settings *settings) {
    const weir_train_options *options = &settings->options;
    if (!settings->origin) return rates[options->optimizer].untrained;
    if (!options->freeze || settings->model.format == 1) return rates[options->optimizer].trained;
    return settings->keeps_head ? fmin(rates[options->optimizer].untrained, new_head_rate(settings))
                                : new_head_rate(settings);
}

/* How many times --lr a new head learns at. It is computed from --lr, so a command that spells the
 * default out gives the same run. With --freeze only the head learns, and --lr is its rate. */
static double head_rate_ratio(const weir_settings *settings) {
    const weir_train_options *options = &settings->options;
    if (options->freeze) return 1;
    return fmax(1, new_head_rate(settings) / fmax(options->lr, rates[options->optimizer].trained));
}

static weir_status resolve_optimizer(weir_settings *settings, weir_error *err) {
    weir_train_options *options = &settings->options;
    weir_optimizer optimizer = options->optimizer;
    if (options->lr < 0) options->lr = default_rate(settings);
    if (options->weight_decay < 0)
        options->weight_decay = optimizer == WEIR_OPTIMIZER_ADAMW ? 0.004 : 0;
    if (options->momentum > 0 && !weir_optimizer_has_momentum(optimizer))
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "--momentum is for sgd and rmsprop, not %s; leave it out, or choose one "
            "of those with --optimizer",
            weir_option_choice_name(&weir_train_table, "optimizer", (int)optimizer).text);
    return WEIR_OK;
}

static weir_status check_targets(const weir_model *model, const weir_data *data, weir_error *err) {
    const weir_manifest *manifest = weir_dataset_manifest_of(data->main.window.dataset);
    const weir_schema *schema = &manifest->schema;
    for (int i = 0; model->last_activation != WEIR_ACTIVATION_NONE && i < schema->target_count;
         i++) {
        const weir_column *target = &schema->targets[i];
        const weir_spread *spread =
            &manifest->statistics
                 .spreads[weir_spread_index(schema, weir_schema_feature_count(schema) + i)];
        WEIR_TRY(weir_output_check_target(model, target->name, target->offset + spread->min,
                                          target->offset + spread->max, err));
    }
    return WEIR_OK;
}

static void prepare_fine_tuning(weir_settings *settings) {
    weir_model *model = &settings->model;
    weir_model_keep_statistics(model, settings->keeps_head ? model->layers + model->layer_count
                                                           : weir_model_head(model));
    if (!settings->keeps_head) weir_model_renew_head(model, head_rate_ratio(settings));
}

weir_status weir_settings_resolve_model(weir_settings *settings, const weir_data *data,
                                        weir_error *err) {
    const weir_train_options *options = &settings->options;
    const weir_origin *origin = settings->origin;
    weir_model *model = &settings->model;
    const char *spec = options->model ? options->model : weir_origin_model(origin);
    if (options->freeze && !origin)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--freeze would keep random weights; name trained ones with --init");
    if (!spec && origin) return weir_origin_refuse_unknown(origin, err);
    if (!spec)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "name the layers with --model, such as --model dense:64,relu,dense");
    weir_schema view = weir_imaging_view(settings->feed.imaging, data->schema);
    WEIR_TRY(weir_model_init_as(model, spec, &view, data->format, err));
    WEIR_TRY(check_targets(model, data, err));
    settings->feed.keeps_bounds = origin && options->lr == 0;
    settings->feed.target_scaling = weir_output_target_scaling(model);
    if (options->freeze) weir_model_freeze(model);
    if (origin)
        WEIR_TRY(weir_origin_adapt(origin, model, data->schema, &settings->feed,
                                   &settings->keeps_head, err));
    WEIR_TRY(resolve_optimizer(settings, err));
    if (origin && data->format > 1) prepare_fine_tuning(settings);
    return WEIR_OK;
}

static void advise_of_origin(const weir_settings *settings, const weir_context *context) {
    weir_phrase size = weir_origin_other_size(settings->origin, &settings->model);
    if (*size.text)
        weir_notice(context, "--init was trained on images of another size; --resize %s matches it",
                    size.text);
    if (!settings->keeps_head)
        weir_notice(context, "the last layer starts anew, since that of --init is for other %s%s",
                    has_classes(settings) ? "classes" : "targets", *size.text ? " or sizes" : "");
}

void weir_settings_advise(const weir_settings *settings, const weir_context *context) {
    if (settings->origin) advise_of_origin(settings, context);
    weir_batch_advise(&settings->model, settings->options.batch, context);
}
