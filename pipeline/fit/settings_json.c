/* Settings as runs and studies keep them, and compare them with those of a later command. */
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "pipeline/fit/settings.h"
#include "pipeline/options.h"

static json_t *digest_of(const weir_data_source *source) {
    return source->window.info ? weir_json_checksum(source->window.info->digest) : json_null();
}

static void put_choice(json_t **json, const char *flag, int value) {
    weir_json_put(json, flag,
                  json_string(weir_option_choice_name(&weir_train_table, flag, value).text));
}

static json_t *real_unless(double value, double usual) {
    return value == usual ? json_null() : json_real(value);
}

json_t *weir_settings_to_json(const weir_settings *settings, const weir_data *data) {
    const weir_train_options *options = &settings->options;
    const weir_split_rule *split = &settings->feed.split;
    json_t *json = json_object();
    weir_json_put(&json, "dataset", digest_of(&data->main));
    weir_json_put(&json, "model", json_string(settings->model.text));
    if (settings->model.keras) {
        weir_json_put(&json, "architecture",
                      weir_json_text(weir_json_text_at(settings->model.keras, "digest")));
        weir_json_put(&json, "feed", json_null());
        if (options->feed != WEIR_FEEDING_AUTO) put_choice(&json, "feed", (int)options->feed);
    }
    put_choice(&json, "optimizer", (int)options->optimizer);
    weir_json_put(&json, "lr", json_real(options->lr));
    weir_json_put(&json, "momentum", json_real(options->momentum));
    weir_json_put(&json, "weight-decay", json_real(options->weight_decay));
    weir_json_put(&json, "beta2", options->beta2 < 0 ? json_null() : json_real(options->beta2));
    weir_json_put(&json, "average",
                  options->average > 0 || settings->model.is_forecaster
                      ? json_real(options->average)
                      : json_null());
    weir_json_put(&json, "members",
                  options->members > 1 ? json_integer(options->members) : json_null());
    put_choice(&json, "schedule", (int)options->schedule);
    weir_json_put(&json, "warmup", real_unless(options->warmup, 0));
    put_choice(&json, "loss", (int)options->loss);
    weir_json_put(&json, "class-weight", weir_json_text(options->class_weight));
    weir_json_put(&json, "batch", json_integer(options->batch));
    weir_json_put(&json, "epochs",
                  weir_settings_run_to_convergence(settings) ? json_null()
                                                             : json_integer(options->epochs));
    weir_json_put(&json, "patience",
                  options->patience < 0 ? json_null() : json_integer(options->patience));
    put_choice(&json, "metric", (int)options->metric);
    /* Format 1 has no such setting, and takes the class that sorts last. */
    bool names_positive = data->format > 1 || settings->positive.place == 0;
    weir_json_put(&json, "positive",
                  weir_json_text(names_positive ? settings->positive.name : NULL));
    weir_json_put(&json, "seed", json_integer(options->seed));
    weir_json_put(&json, "init",
                  settings->origin ? weir_json_checksum(weir_origin_digest(settings->origin))
                                   : json_null());
    weir_json_put(&json, "freeze", options->freeze ? json_true() : json_null());
    weir_json_put(&json, "unfreeze",
                  options->unfreeze ? json_integer(options->unfreeze) : json_null());
    weir_json_put(&json, "head-first", options->head_first ? json_true() : json_null());
    weir_json_put(&json, "layer-decay", real_unless(options->layer_decay, 1));
    weir_json_put(&json, "autoencoder", data->schema->reconstructs ? json_true() : json_null());
    weir_json_put(&json, "val-data", digest_of(&data->val));
    weir_json_put(&json, "fold",
                  split->folds ? json_sprintf("%d/%d", split->fold, split->folds) : json_null());
    weir_json_put(&json, "bag", options->bag > 0 ? json_integer(options->bag) : json_null());
    weir_json_put(&json, "val", json_real(options->val));
    put_choice(&json, "split", (int)options->split);
    weir_json_put(&json, "split-seed", json_integer(options->split_seed));
    weir_json_put(&json, "window", json_integer(options->window_bytes));
    weir_imaging_rule imaging = settings->feed.imaging;
    const weir_augment_text augment = weir_imaging_augment_text(imaging);
    weir_json_put(&json, "augment", weir_json_text(*augment.text ? augment.text : NULL));
    weir_json_put(&json, "resize",
                  imaging.height ? json_sprintf("%dx%d", imaging.width, imaging.height)
                                 : json_null());
    weir_json_put(&json, "quantiles", weir_quantiles_to_setting(&settings->quantiles));
    if (weir_data_forecasts(data)) weir_forecast_put_settings(&settings->feed.forecast, &json);
    return json;
}

weir_status weir_settings_key(const json_t *settings, uint64_t *key, weir_error *err) {
    char *text = weir_json_dump(settings, JSON_COMPACT);
    if (!text) return weir_fail_memory(err);
    *key = XXH3_64bits(text, strlen(text));
    free(text);
    return WEIR_OK;
}

const char *weir_setting_text(const json_t *value, weir_phrase *room) {
    if (json_is_string(value)) return json_string_value(value);
    if (!json_is_number(value)) return json_is_true(value) ? "given" : "not given";
    *room = weir_double_text(json_number_value(value));
    return room->text;
}

weir_status weir_settings_compare(const json_t *stored, const json_t *wanted, bool continues,
                                  weir_error *err) {
    bool cosine = strcmp(weir_json_text_at(wanted, "schedule"), "cosine") == 0;
    bool same_architecture = json_equal(json_object_get(stored, "architecture"),
                                        json_object_get(wanted, "architecture"));
    const char *flag = NULL;
    const json_t *now = NULL;
    json_object_foreach ((json_t *)wanted, flag, now) {
        /* A flag newer than the run is the same as long as it is not given. */
        const json_t *before = json_object_get(stored, flag);
        if (json_equal(before ? before : json_null(), now)) continue;
        bool lengthens = continues && strcmp(flag, "epochs") == 0;
        if (lengthens && !cosine) continue;
        if (strcmp(flag, "model") == 0 && same_architecture) continue; /* Its file has moved. */
        if (strcmp(flag, "architecture") == 0)
            return weir_fail(err, WEIR_ERR_EXISTS,
                             "its Keras file held another model, or has since changed");
        if (strcmp(flag, "dataset") == 0)
            return weir_fail(err, WEIR_ERR_EXISTS, "its dataset was another, or has since changed");
        if (strcmp(flag, "val-data") == 0 || strcmp(flag, "init") == 0)
            return weir_fail(err, WEIR_ERR_EXISTS, "its --%s was not the same", flag);
        weir_phrase rooms[2];
        return weir_fail(err, WEIR_ERR_EXISTS, "its --%s was %s, and is now %s%s", flag,
                         weir_setting_text(before, &rooms[0]), weir_setting_text(now, &rooms[1]),
                         lengthens ? ", which changes a cosine schedule" : "");
    }
    const json_t *before = NULL;
    json_object_foreach ((json_t *)stored, flag, before) {
        if (!json_is_null(before) && !json_object_get(wanted, flag))
            return weir_fail(err, WEIR_ERR_EXISTS, "it has --%s, which %s", flag,
                             weir_option_find(&weir_train_table, flag) ? "is now not given"
                                                                       : "needs a later weir");
    }
    return WEIR_OK;
}
