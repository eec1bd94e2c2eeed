#include "pipeline/study/description.h"

#include "pipeline/study/trial.h"

static json_t *joined(const char *const *texts, int count) {
    json_t *json = count > 0 ? weir_json_text(texts[0]) : json_null();
    for (int i = 1; json && i < count; i++) {
        json_t *next = weir_json_text(texts[i]);
        json_t *longer =
            next ? json_sprintf("%s and %s", json_string_value(json), json_string_value(next))
                 : NULL;
        json_decref(next);
        json_decref(json);
        json = longer;
    }
    return json;
}

/* The flags that do not vary are taken from the first trial, with their defaults filled in. */
static weir_status describe_settings(const weir_space *space, const weir_data *data, json_t **json,
                                     weir_error *err) {
    const char *typed[WEIR_MOST_DIMENSIONS];
    int varied = 0;
    for (int i = 0; i < space->dimension_count; i++)
        if (space->dimensions[i].typed) typed[varied++] = space->dimensions[i].typed;
    *json = json_object();
    weir_json_put(json, "vary", joined(typed, varied));
    weir_json_put(json, "trials", space->random ? json_string("given") : json_null());
    weir_json_put(json, "paired", space->paired ? json_true() : json_null());
    weir_json_put(json, "folds", space->folds > 1 ? json_integer(space->folds) : json_null());
    weir_json_put(json, "repeats", json_integer(space->repeats));
    weir_json_put(json, "prune", space->halving ? json_string("halving") : json_null());
    weir_json_put(json, "model", joined((const char *const *)space->models, space->model_count));
    weir_json_put(json, "seed", json_integer(space->base.seed));
    /* With several optimisers, the first trial's may not have these. */
    if (weir_space_varies(space, "optimizer")) {
        weir_json_put(json, "lr", space->base.lr < 0 ? json_null() : json_real(space->base.lr));
        weir_json_put(json, "momentum", json_real(space->base.momentum));
        weir_json_put(json, "weight-decay",
                      space->base.weight_decay < 0 ? json_null()
                                                   : json_real(space->base.weight_decay));
    }

    weir_settings first;
    weir_status status = weir_trial_settings(space, 0, 0, &first, err);
    json_t *shared = status == WEIR_OK ? weir_settings_to_json(&first, data) : NULL;
    const char *flag = NULL;
    json_t *value = NULL;
    json_object_foreach(shared, flag, value) { /* json_object_update_missing hides a failure. */
        if (!json_object_get(*json, flag)) weir_json_put(json, flag, json_incref(value));
    }
    if (status == WEIR_OK && (!shared || !*json)) status = weir_fail_memory(err);
    json_decref(shared);
    weir_settings_free(&first);
    return status;
}

weir_status weir_description_make(const weir_space *space, const weir_data *data, json_t *summary,
                                  json_t **description, weir_error *err) {
    json_t *settings = NULL;
    weir_status status = describe_settings(space, data, &settings, err);
    *description = json_pack("{si so}", "format", data->format, "settings", settings);
    WEIR_TRY(status);
    return json_object_update(*description, summary) == 0 ? WEIR_OK : weir_fail_memory(err);
}

int weir_description_epochs(const json_t *description) {
    return weir_json_int_at(json_object_get(description, "settings"), "epochs");
}

/* Halving's rungs move with the epochs, and so might a schedule that varies. */
weir_status weir_description_compare(const weir_space *space, const json_t *stored,
                                     const json_t *wanted, weir_error *err) {
    int epochs = weir_description_epochs(stored);
    bool lengthens = epochs > 0 && weir_description_epochs(wanted) > epochs && !space->halving &&
                     !weir_space_varies(space, "schedule");
    WEIR_TRY(weir_settings_compare(json_object_get(stored, "settings"),
                                   json_object_get(wanted, "settings"), lengthens, err));
    int trials = weir_json_int_at(stored, "trials");
    if (trials <= space->trials) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_EXISTS, "it has %d trials, more than are now asked for", trials);
}
