#include "pipeline/fit/settings.h"

#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "base/part.h"
#include "pipeline/fit/class_weights.h"
#include "pipeline/fit/scores.h"
#include "pipeline/options.h"

static weir_phrase choice(const char *flag, int value) {
    return weir_option_choice_name(&weir_train_table, flag, value);
}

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
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--momentum is for sgd and rmsprop, not %s; leave it out, or choose one "
                         "of those with --optimizer",
                         choice("optimizer", (int)optimizer).text);
    return WEIR_OK;
}

static weir_status refuse_for_task(const char *flag, const char *value, bool classifies,
                                   weir_error *err) {
    return weir_fail(err, WEIR_ERR_USAGE,
                     "--%s %s is not for a dataset of %s; leave it out, or ingest with --task %s",
                     flag, value, classifies ? "classes" : "numeric targets",
                     classifies ? "regression" : "classification");
}

static weir_status resolve_task(weir_train_options *options, bool classifies, weir_error *err) {
    if (options->loss == WEIR_LOSS_AUTO)
        options->loss = classifies ? WEIR_LOSS_CROSS_ENTROPY : WEIR_LOSS_MSE;
    if ((options->loss == WEIR_LOSS_CROSS_ENTROPY) != classifies)
        return refuse_for_task("loss", choice("loss", (int)options->loss).text, classifies, err);
    weir_metric metric = options->metric;
    if (!weir_metric_suits(metric, classifies))
        return refuse_for_task("metric", choice("metric", (int)metric).text, classifies, err);
    if (options->class_weight && strcmp(options->class_weight, "none") == 0)
        options->class_weight = NULL;
    if (options->class_weight && !classifies)
        return refuse_for_task("class-weight", options->class_weight, classifies, err);
    return WEIR_OK;
}

static weir_status parse_fold(const char *text, weir_split_rule *split, weir_error *err) {
    weir_part fold;
    if (!weir_part_parse(text, &fold) || fold.count < 2)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--fold takes I/K with K at least 2 and I from 0 to K - 1, such as 0/5, "
                         "not '%s'",
                         text);
    split->fold = fold.index;
    split->folds = fold.count;
    return WEIR_OK;
}

static weir_status resolve_validation(weir_train_options *options, weir_split_rule *split,
                                      weir_error *err) {
    bool other_way = options->val_data || options->fold;
    if (options->val == 1)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--val is the share of rows held out, so below 1; a tenth is --val 0.1");
    if ((options->val > 0) + (options->val_data != NULL) + (options->fold != NULL) > 1)
        return weir_fail(err, WEIR_ERR_USAGE, "give only one of --val, --val-data and --fold");
    if (other_way && options->split == WEIR_SPLIT_TAIL)
        return weir_fail(err, WEIR_ERR_USAGE, "--split tail goes with --val, not --%s",
                         options->fold ? "fold" : "val-data");
    if (options->val < 0) options->val = other_way ? 0 : 0.1;
    if (options->split_seed < 0) options->split_seed = options->seed;
    bool chooses = options->patience >= 0 || options->metric != WEIR_METRIC_LOSS;
    if (chooses && options->val == 0 && !other_way)
        return weir_fail(err, WEIR_ERR_USAGE, "--%s needs validation rows; leave out it or --val 0",
                         options->patience >= 0 ? "patience" : "metric");
    *split = (weir_split_rule){
        .kind = options->split, .fraction = options->val, .seed = (uint64_t)options->split_seed};
    return options->fold ? parse_fold(options->fold, split, err) : WEIR_OK;
}

weir_status weir_settings_resolve_feed(weir_train_options *options, const weir_schema *schema,
                                       weir_feed_rule *rule, weir_error *err) {
    WEIR_TRY(resolve_validation(options, &rule->split, err));
    rule->seed = (uint64_t)options->seed;
    return weir_imaging_rule_parse(&rule->imaging, options->resize, options->augment, schema, err);
}

weir_status weir_settings_init(weir_settings *settings, const weir_train_options *options,
                               const weir_schema *schema, const weir_origin *origin,
                               weir_error *err) {
    *settings = (weir_settings){.options = *options, .origin = origin};
    const char *model = options->model ? options->model : weir_origin_model(origin);
    if (options->freeze && !origin)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--freeze would keep random weights; name trained ones with --init");
    if (!model)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "name the layers with --model, such as --model dense:64,relu,dense");
    WEIR_TRY(resolve_optimizer(&settings->options, err));
    WEIR_TRY(resolve_task(&settings->options, schema->task == WEIR_TASK_CLASSIFICATION, err));
    WEIR_TRY(weir_settings_resolve_feed(&settings->options, schema, &settings->feed, err));
    if (settings->options.class_weight)
        WEIR_TRY(weir_class_weights_parse(options->class_weight, &schema->targets[0],
                                          &settings->class_weights, err));
    weir_schema view = weir_imaging_view(settings->feed.imaging, schema);
    WEIR_TRY(weir_model_init(&settings->model, model, &view, err));
    if (options->freeze) weir_model_freeze(&settings->model);
    if (origin)
        WEIR_TRY(weir_origin_adapt(origin, &settings->model, schema, &settings->feed,
                                   &settings->keeps_head, err));
    settings->options.model = settings->model.text;
    settings->options.fold = NULL;
    return WEIR_OK;
}

void weir_settings_free(weir_settings *settings) {
    weir_model_free(&settings->model);
    free(settings->class_weights);
    settings->class_weights = NULL;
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
