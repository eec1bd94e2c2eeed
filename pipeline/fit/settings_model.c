/* The settings that concern the model, its first weights and its optimiser. */
#include "base/context.h"
#include "pipeline/fit/settings.h"
#include "pipeline/model/output.h"
#include "pipeline/options.h"
#include "store/manifest.h"

/* Default rates. A head that is alone in learning, or new, is a linear model and takes long steps;
 * trained layers forget what they know unless theirs are short. */
typedef struct rates {
    double untrained, trained, head;
} rates;

static const rates default_rates[] = {
    [WEIR_OPTIMIZER_SGD] = {0.01, 1e-4, 0.1},     [WEIR_OPTIMIZER_ADAM] = {0.001, 1e-4, 0.01},
    [WEIR_OPTIMIZER_ADAMW] = {0.001, 1e-4, 0.01}, [WEIR_OPTIMIZER_RMSPROP] = {0.001, 1e-4, 0.01},
    [WEIR_OPTIMIZER_ADADELTA] = {1, 0.1, 1},
};

static double default_rate(const weir_settings *settings) {
    const rates own = default_rates[settings->options.optimizer];
    if (!settings->origin) return own.untrained;
    if (settings->model.format == 1)
        return settings->options.optimizer == WEIR_OPTIMIZER_ADADELTA ? 0.1 : 1e-4;
    if (!settings->options.freeze) return own.trained;
    return settings->keeps_head ? own.untrained : own.head;
}

/* It follows from --lr alone, so a command that spells the default out gives the same run. */
static double head_rate_ratio(const weir_train_options *options) {
    const rates own = default_rates[options->optimizer];
    return fmax(1, own.head / fmax(options->lr, own.trained));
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
    if (!settings->keeps_head) weir_model_renew_head(model, head_rate_ratio(&settings->options));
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
    settings->feed.target_scaling = weir_output_target_scaling(model);
    if (options->freeze) weir_model_freeze(model);
    if (origin)
        WEIR_TRY(weir_origin_adapt(origin, model, data->schema, &settings->feed,
                                   &settings->keeps_head, err));
    WEIR_TRY(resolve_optimizer(settings, err));
    if (origin && data->format > 1) prepare_fine_tuning(settings);
    return WEIR_OK;
}

static bool has_classes(const weir_settings *settings) {
    return settings->options.loss == WEIR_LOSS_CROSS_ENTROPY;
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
    int least = weir_model_normalised_rows(&settings->model), batch = settings->options.batch;
    if (batch > 1 && batch < least)
        weir_notice(
            context,
            "batch norm's statistics of %d rows are mostly noise; --batch %d or more would suit it",
            batch, least);
}
