#include "pipeline/study/space.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/context.h"
#include "pipeline/options.h"

enum { MOST_TRIALS = 1000000 };

static int find_dimension(const weir_space *space, const char *name, size_t length) {
    for (int i = 0; i < space->dimension_count; i++) {
        const char *own = space->dimensions[i].name;
        if (strlen(own) == length && strncmp(own, name, length) == 0) return i;
    }
    return -1;
}

bool weir_space_varies(const weir_space *space, const char *name) {
    return find_dimension(space, name, strlen(name)) >= 0;
}

static weir_status add_models(weir_space *space, const weir_list *models, weir_error *err) {
    if (models->count == 0)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "name the layers with --model, such as --model dense:{width},relu,dense");
    for (int i = 0; i < models->count; i++)
        WEIR_TRY(weir_spec_read(models->items[i], &space->models[space->model_count++], err));
    if (models->count == 1) return WEIR_OK;
    weir_dimension *dimension = &space->dimensions[space->dimension_count++];
    *dimension = (weir_dimension){.name = strdup("model"),
                                  .is_flag = true,
                                  .listed = calloc((size_t)models->count, sizeof(char *)),
                                  .count = models->count};
    if (!dimension->name || !dimension->listed) return weir_fail_memory(err);
    memcpy(dimension->listed, space->models, models->count * sizeof(char *));
    return WEIR_OK;
}

static bool has_placeholder(const weir_space *space, const char *name) {
    size_t length = strlen(name);
    for (int i = 0; i < space->model_count; i++)
        for (const char *at = space->models[i]; (at = strchr(at, '{')); at++)
            if (strncmp(at + 1, name, length) == 0 && at[1 + length] == '}') return true;
    return false;
}

static bool is_a_result_column(const char *name) {
    static const char *const columns[] = {
        "trial",         "state",     "best_epoch",       "trained_epochs",
        "train_seconds", "rss_bytes", "data_wait_seconds"};
    for (int i = 0; i < WEIR_COUNT(columns); i++)
        if (strcmp(columns[i], name) == 0) return true;
    return strncmp(name, "val_", 4) == 0;
}

static weir_status add_dimension(weir_space *space, const char *typed, weir_error *err) {
    weir_dimension *dimension = &space->dimensions[space->dimension_count++];
    WEIR_TRY(weir_dimension_parse(dimension, typed, err));
    const char *name = dimension->name;
    if (find_dimension(space, name, strlen(name)) < space->dimension_count - 1)
        return weir_fail(err, WEIR_ERR_USAGE, "--vary names %s twice; keep one", name);
    bool in_model = has_placeholder(space, name);
    if (in_model && (dimension->is_flag || is_a_result_column(name)))
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "{%s} in --model has the name of a flag or a result; call it something else", name);
    if (!in_model && !dimension->is_flag)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--vary %s: there is no flag --%s, and no {%s} in --model", typed, name,
                         name);
    return WEIR_OK;
}

static weir_status count_trials(weir_space *space, int wanted, const weir_context *context,
                                weir_error *err) {
    double size = 1;
    for (const weir_dimension *at = space->dimensions;
         at < space->dimensions + space->dimension_count; at++) {
        if (at->count == 0 && wanted == 0)
            return weir_fail(err, WEIR_ERR_USAGE,
                             "--vary %s has no grid; say how many --trials to draw, or list values",
                             at->typed);
        size *= (double)at->count;
    }
    if (wanted == 0 && size > MOST_TRIALS)
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "the grid has %.0f trials, and a study may have %d; draw some with --trials", size,
            MOST_TRIALS);
    space->grid_size = size < 1e15 ? (int64_t)size : 0;
    space->random = wanted > 0;
    space->trials = wanted > 0 ? wanted : (int)size;
    if (space->grid_size == 0 || space->trials <= space->grid_size) return WEIR_OK;
    if (space->dimension_count == 0)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "nothing varies, so all --trials would be the same; add --vary, or train "
                         "with several seeds through --repeats");
    space->trials = (int)space->grid_size;
    weir_notice(context, "there are only %d different trials, and each is run once", space->trials);
    return WEIR_OK;
}

static weir_status count_pairs(weir_space *space, int wanted, weir_error *err) {
    const weir_dimension *first = space->dimensions;
    if (wanted > 0 || space->dimension_count == 0)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--paired takes its trials from the lists of --vary, and no --trials");
    for (const weir_dimension *at = first; at < first + space->dimension_count; at++) {
        if (!at->listed)
            return weir_fail(err, WEIR_ERR_USAGE, "--paired needs lists, and --vary %s is a range",
                             at->typed);
        if (at->count != first->count)
            return weir_fail(
                err, WEIR_ERR_USAGE,
                "--paired needs lists of one length, but %s has %lld values and %s has %lld",
                first->name, (long long)first->count, at->name, (long long)at->count);
    }
    space->trials = (int)first->count;
    return WEIR_OK;
}

static weir_status check_comparable(const weir_space *space, weir_error *err) {
    const weir_train_options *base = &space->base;
    if (space->folds > 1 &&
        (base->val > 0 || base->val_data || base->fold || base->split != WEIR_SPLIT_RANDOM))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--folds chooses the validation rows; leave out --val, --val-data, --fold "
                         "and --split");
    if (base->val == 0 && space->folds == 1 && !base->val_data && !base->fold)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "trials are ranked on validation rows; leave out --val 0");
    if (weir_space_varies(space, "loss") && base->metric == WEIR_METRIC_LOSS)
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "different losses cannot be compared; rank them with --metric rmse or mae");
    if (weir_space_varies(space, "epochs") && space->halving)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--prune halving shares out the epochs, so they cannot vary");
    if ((int64_t)space->folds * space->repeats > WEIR_MOST_MEMBERS)
        return weir_fail(err, WEIR_ERR_USAGE, "--folds times --repeats may be at most %d",
                         WEIR_MOST_MEMBERS);
    return WEIR_OK;
}

static weir_status take_part(weir_space *space, const char *text, weir_error *err) {
    if (space->base.distributed || space->base.ranks > 0)
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "--distributed and --ranks are for one training; share a sweep out with --part I/N");
    if (!text) return WEIR_OK;
    if (!weir_part_parse(text, &space->part))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--part takes I/N with I from 0 to N - 1, such as 0/4, not '%s'", text);
    if (!space->base.overwrite) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "with --overwrite one part would replace the others' work; remove the study "
                     "first, or choose another -o");
}

weir_status weir_space_init(weir_space *space, const weir_train_options *train,
                            const weir_sweep_options *sweep, const weir_schema *schema,
                            const weir_context *context, weir_error *err) {
    *space = (weir_space){.base = *train,
                          .schema = schema,
                          .paired = sweep->paired,
                          .halving = sweep->prune == WEIR_PRUNE_HALVING,
                          .folds = WEIR_MAX(sweep->folds, 1),
                          .repeats = sweep->repeats};
    if (space->base.split_seed < 0) space->base.split_seed = train->seed;
    WEIR_TRY(take_part(space, sweep->part, err));
    WEIR_TRY(weir_origin_open(&space->origin, train->init, err));
    const char *model =
        train->model || !space->origin ? train->model : weir_origin_model(space->origin);
    weir_list lone_model = {model != NULL, {model}};
    WEIR_TRY(add_models(space, sweep->models.count > 0 ? &sweep->models : &lone_model, err));
    for (int i = 0; i < sweep->vary.count; i++)
        WEIR_TRY(add_dimension(space, sweep->vary.items[i], err));
    WEIR_TRY(check_comparable(space, err));
    if (space->paired) return count_pairs(space, sweep->trials, err);
    return count_trials(space, sweep->trials, context, err);
}

void weir_space_free(weir_space *space) {
    weir_origin_close(space->origin);
    for (int i = 0; i < space->model_count; i++) free(space->models[i]);
    for (int i = 0; i < space->dimension_count; i++) weir_dimension_free(&space->dimensions[i]);
}

/* A random search over a grid goes through it in a random order, so that no trial comes twice. */
const char *weir_space_value(const weir_space *space, int trial, int dimension, weir_phrase *room) {
    const weir_dimension *own = &space->dimensions[dimension];
    if (space->paired) return weir_dimension_at(own, trial, room);
    uint64_t key = weir_random_at((uint64_t)space->base.seed, WEIR_STREAM_TRIALS);
    if (space->grid_size == 0) {
        uint64_t name = XXH3_64bits(own->name, strlen(own->name));
        return weir_dimension_draw(own, weir_random_at(weir_random_at(key, trial), name), room);
    }
    weir_permutation order = weir_permutation_of(key, space->grid_size);
    int64_t cell = space->random ? (int64_t)weir_permutation_at(&order, trial) : trial;
    for (int later = space->dimension_count - 1; later > dimension; later--)
        cell /= space->dimensions[later].count;
    return weir_dimension_at(own, cell % own->count, room);
}

json_t *weir_space_values_to_json(const weir_space *space, int trial) {
    json_t *values = json_object();
    for (int i = 0; i < space->dimension_count; i++) {
        weir_phrase room;
        const char *text = weir_space_value(space, trial, i, &room);
        double number = 0;
        json_t *value = !weir_number_parse(text, &number) ? weir_json_text(text)
                        : number == floor(number) && fabs(number) < 1e15
                            ? json_integer((json_int_t)number)
                            : json_real(number);
        weir_json_put(&values, space->dimensions[i].name, value);
    }
    return values;
}

static weir_status write_model(const weir_space *space, int trial, const char *text, FILE *stream,
                               weir_error *err) {
    for (const char *brace = NULL; (brace = strchr(text, '{'));) {
        int length = (int)strcspn(brace + 1, "}"), found = find_dimension(space, brace + 1, length);
        if (found < 0 || !brace[1 + length])
            return weir_fail(err, WEIR_ERR_USAGE,
                             "--model has {%.*s}, but no --vary gives it values", length,
                             brace + 1);
        weir_phrase room;
        fprintf(stream, "%.*s%s", (int)(brace - text), text,
                weir_space_value(space, trial, found, &room));
        text = brace + length + 2;
    }
    fputs(text, stream);
    return WEIR_OK;
}

/* The caller frees `*filled` even after a failure. */
static weir_status fill_model(const weir_space *space, int trial, const char *text, char **filled,
                              weir_error *err) {
    size_t bytes = 0;
    errno = 0;
    FILE *stream = open_memstream(filled, &bytes);
    if (!stream) return weir_fail_memory(err);
    weir_status status = write_model(space, trial, text, stream, err);
    return fclose(stream) == 0 && *filled && !weir_errno_shows_no_memory() ? status
                                                                           : weir_fail_memory(err);
}

static weir_status set_flags(const weir_space *space, int trial, weir_train_options *options,
                             weir_phrase *rooms, weir_error *err) {
    options->model = space->models[0];
    for (int i = 0; i < space->dimension_count; i++)
        if (space->dimensions[i].is_flag)
            WEIR_TRY(weir_option_table_set(&weir_train_table, &options->header,
                                           space->dimensions[i].name,
                                           weir_space_value(space, trial, i, &rooms[i]), err));
    /* In a comparison of optimisers, momentum goes to those that have it. */
    if (weir_space_varies(space, "optimizer") && options->optimizer != WEIR_OPTIMIZER_SGD &&
        options->optimizer != WEIR_OPTIMIZER_RMSPROP)
        options->momentum = 0;
    return WEIR_OK;
}

weir_status weir_space_settings(const weir_space *space, int trial, int member,
                                weir_settings *settings, weir_error *err) {
    *settings = (weir_settings){0};
    weir_train_options options = space->base;
    weir_phrase rooms[WEIR_MOST_DIMENSIONS], fold;
    snprintf(fold.text, sizeof fold, "%d/%d", member % space->folds, space->folds);
    if (space->folds > 1) options.fold = fold.text;
    char *model = NULL;
    weir_status status = set_flags(space, trial, &options, rooms, err);
    if (status == WEIR_OK) status = fill_model(space, trial, options.model, &model, err);
    options.model = model;
    options.seed += member / space->folds;
    if (status == WEIR_OK)
        status = weir_settings_init(settings, &options, space->schema, space->origin, err);
    free(model);
    if (status != WEIR_OK && space->trials > 1) weir_error_prefix(err, "trial %d: ", trial);
    return status;
}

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
weir_status weir_space_to_json(const weir_space *space, const weir_data *data, json_t **json,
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
    weir_status status = weir_space_settings(space, 0, 0, &first, err);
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
