#include "pipeline/fit/settings.h"

#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "pipeline/options.h"
#include "pipeline/split/rule.h"

static weir_phrase choice(const char *flag, int value) {
    return weir_option_choice_name(&weir_train_table, flag, value);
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

static bool validates(const weir_train_options *options) {
    return options->val > 0 || options->val_data || options->fold;
}

static void resolve_duration(weir_settings *settings, const weir_data *data) {
    weir_train_options *options = &settings->options;
    if (options->epochs == 0)
        options->epochs = weir_duration_epochs(data, options->batch, validates(options),
                                               options->schedule == WEIR_SCHEDULE_COSINE);
    settings->convergence_patience = weir_duration_patience(data, options);
    settings->scores_start = settings->origin && validates(options) && data->format > 1;
}

weir_status weir_settings_resolve_feed(weir_train_options *options, const weir_data *data,
                                       weir_feed_rule *rule, weir_error *err) {
    WEIR_TRY(weir_split_rule_resolve(options, data, &rule->split, err));
    bool chooses = options->patience >= 0 || options->metric != WEIR_METRIC_LOSS;
    if (chooses && !validates(options))
        return weir_fail(err, WEIR_ERR_USAGE, "--%s needs validation rows; leave out it or --val 0",
                         options->patience >= 0 ? "patience" : "metric");
    rule->seed = (uint64_t)options->seed;
    return weir_imaging_rule_parse(&rule->imaging, options->resize, options->augment, data->schema,
                                   err);
}

weir_status weir_settings_init(weir_settings *settings, const weir_train_options *options,
                               const weir_data *data, const weir_origin *origin, weir_error *err) {
    *settings = (weir_settings){.options = *options, .origin = origin};
    const weir_schema *schema = data->schema;
    WEIR_TRY(resolve_task(&settings->options, schema->task == WEIR_TASK_CLASSIFICATION, err));
    WEIR_TRY(weir_settings_resolve_feed(&settings->options, data, &settings->feed, err));
    resolve_duration(settings, data);
    /* The rows of the whole dataset decide, so that all folds have the same positive class. */
    WEIR_TRY(weir_positive_choose(&settings->positive, schema, options->positive,
                                  data->format > 1 ? data->class_rows : NULL, err));
    if (settings->options.class_weight)
        WEIR_TRY(parse_class_weights(options->class_weight, &schema->targets[0],
                                     &settings->class_weights, err));
    WEIR_TRY(weir_settings_resolve_model(settings, data, err));
    settings->options.model = settings->model.text;
    settings->options.fold = NULL;
    return WEIR_OK;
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
    else if (!given)
        weir_notice(context, "the total is %d epochs; --epochs sets another", options->epochs);
    /* It is no error, since a later command may continue the training with more epochs. */
    if (options->patience >= options->epochs)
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
}

void weir_settings_free(weir_settings *settings) {
    weir_model_free(&settings->model);
    free(settings->class_weights);
    settings->class_weights = NULL;
}
