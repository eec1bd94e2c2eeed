/* The settings that concern the model, its first weights and its optimiser. */
#include "base/context.h"
#include "pipeline/fit/settings.h"
#include "pipeline/options.h"

static weir_status resolve_optimizer(weir_train_options *options, weir_error *err) {
    weir_optimizer optimizer = options->optimizer;
    if (options->lr < 0 && options->init)
        options->lr = optimizer == WEIR_OPTIMIZER_ADADELTA ? 0.1 : 1e-4;
    if (options->lr < 0)
        options->lr = optimizer == WEIR_OPTIMIZER_SGD        ? 0.01
                      : optimizer == WEIR_OPTIMIZER_ADADELTA ? 1
                                                             : 0.001;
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

weir_status weir_settings_resolve_model(weir_settings *settings, const weir_data *data,
                                        weir_error *err) {
    weir_train_options *options = &settings->options;
    const weir_origin *origin = settings->origin;
    const weir_schema *schema = data->schema;
    const char *model = options->model ? options->model : weir_origin_model(origin);
    if (options->freeze && !origin)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--freeze would keep random weights; name trained ones with --init");
    if (!model)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "name the layers with --model, such as --model dense:64,relu,dense");
    WEIR_TRY(resolve_optimizer(options, err));
    weir_schema view = weir_imaging_view(settings->feed.imaging, schema);
    WEIR_TRY(weir_model_init(&settings->model, model, &view, err));
    if (options->freeze) weir_model_freeze(&settings->model);
    if (origin)
        WEIR_TRY(weir_origin_adapt(origin, &settings->model, schema, &settings->feed,
                                   &settings->keeps_head, err));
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
    const weir_layer_spec *last = &settings->model.layers[settings->model.layer_count - 1].spec;
    if (last->kind == WEIR_LAYER_ACTIVATION)
        weir_notice(context, "--model ends in %s, which is rarely meant: %s", last->name,
                    has_classes(settings) ? "the loss applies the softmax itself"
                                          : "targets are standardised, so many are below 0");
}
