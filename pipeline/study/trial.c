#include "pipeline/study/trial.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/shell.h"
#include "pipeline/fit/recipe.h"
#include "pipeline/options.h"

/* A random search over a grid goes through it in a random order, so that no trial comes twice. */
const char *weir_trial_value(const weir_space *space, int trial, int dimension, weir_phrase *room) {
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

json_t *weir_trial_values_to_json(const weir_space *space, int trial) {
    json_t *values = json_object();
    for (int i = 0; i < space->dimension_count; i++) {
        weir_phrase room;
        const char *text = weir_trial_value(space, trial, i, &room);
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
        int length = (int)strcspn(brace + 1, "}"),
            found = weir_space_find(space, brace + 1, length);
        if (found < 0 || !brace[1 + length])
            return weir_fail(err, WEIR_ERR_USAGE,
                             "--model has {%.*s}, but no --vary gives it values", length,
                             brace + 1);
        weir_phrase room;
        fprintf(stream, "%.*s%s", (int)(brace - text), text,
                weir_trial_value(space, trial, found, &room));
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
                                           weir_trial_value(space, trial, i, &rooms[i]), err));
    /* In a comparison of optimisers, momentum goes to those that have it. */
    if (weir_space_varies(space, "optimizer") && !weir_optimizer_has_momentum(options->optimizer))
        options->momentum = 0;
    if (weir_space_varies(space, "optimizer") && !weir_optimizer_has_beta2(options->optimizer))
        options->beta2 = -1;
    return WEIR_OK;
}

weir_status weir_trial_settings(const weir_space *space, int trial, int number,
                                weir_settings *settings, weir_error *err) {
    *settings = (weir_settings){0};
    weir_train_options options = space->base;
    weir_phrase rooms[WEIR_MOST_DIMENSIONS], fold;
    snprintf(fold.text, sizeof fold, "%d/%d", number % space->folds, space->folds);
    if (space->folds > 1) options.fold = fold.text;
    char *model = NULL;
    weir_status status = set_flags(space, trial, &options, rooms, err);
    weir_recipe recipe;
    if (options.effort == WEIR_EFFORT_BEST)
        weir_recipe_apply(&recipe, &options, space->data, trial);
    else if (status == WEIR_OK && options.model &&
             !weir_find_architecture(options.model, space->data, space->origin)) {
        status = fill_model(space, trial, options.model, &model, err);
        options.model = model;
    }
    options.seed += number / space->folds;
    if (status == WEIR_OK)
        status = weir_settings_init(settings, &options, space->data, space->origin, err);
    free(model);
    if (status != WEIR_OK && space->trials > 1) weir_error_prefix(err, "trial %d: ", trial);
    return status;
}

/* What the settings would be with no flags but those on which other defaults depend. */
static weir_status plain_settings(const weir_space *space, const weir_settings *own, json_t **json,
                                  weir_error *err) {
    weir_train_options options = {0};
    weir_option_table_preset(&weir_train_table, &options.header);
    options.model = "dense";
    if (own->model.is_forecaster) { /* Its decay follows from these. */
        options.model = own->model.text;
        options.lr = own->options.lr;
        options.batch = own->options.batch;
    }
    options.optimizer = own->options.optimizer;
    options.seed = own->options.seed;
    options.val = own->options.val == 0 ? 0 : options.val;
    weir_settings plain;
    weir_status status = weir_settings_init(&plain, &options, space->data, NULL, err);
    if (status == WEIR_OK) *json = weir_settings_to_json(&plain, space->data);
    weir_settings_free(&plain);
    return status;
}

static bool is_always_shown(const char *flag) {
    static const char *const flags[] = {"model",    "optimizer", "lr",    "epochs",   "seed",
                                        "lookback", "horizon",   "known", "quantiles"};
    for (int i = 0; i < WEIR_COUNT(flags); i++)
        if (strcmp(flags[i], flag) == 0) return true;
    return false;
}

static void put_command(FILE *stream, const weir_space *space, const weir_settings *settings,
                        json_t *own, const json_t *plain) {
    const char *dataset = space->data->path, *flag = NULL;
    const json_t *value = NULL;
    fputs("weir train", stream);
    weir_shell_put(stream, weir_path_of(*dataset == '-' ? "./%s" : "%s", dataset).text);
    json_object_foreach (own, flag, value) {
        if (json_is_null(value) || strcmp(flag, "architecture") == 0) continue;
        /* Where --init gave a Keras model, its file may be gone. */
        if (strcmp(flag, "model") == 0 && settings->model.keras &&
            json_object_size(space->data->architectures) == 0)
            continue;
        if (!is_always_shown(flag) && json_equal(value, json_object_get(plain, flag))) continue;
        weir_phrase room;
        fprintf(stream, " --%s", flag);
        if (strcmp(flag, "init") == 0)
            weir_shell_put(stream, settings->options.init);
        else if (!json_is_true(value))
            weir_shell_put(stream, weir_setting_text(value, &room));
    }
    if (settings->options.val_data) {
        fputs(" --val-data", stream);
        weir_shell_put(stream, settings->options.val_data);
    }
}

weir_status weir_trial_command(const weir_space *space, int trial, int number,
                               const char *device_flags, json_t **command, weir_error *err) {
    weir_settings settings;
    json_t *own = NULL, *plain = NULL;
    char *text = NULL;
    size_t bytes = 0;
    weir_status status = weir_trial_settings(space, trial, number, &settings, err);
    if (status == WEIR_OK) status = plain_settings(space, &settings, &plain, err);
    if (status == WEIR_OK) own = weir_settings_to_json(&settings, space->data);
    errno = 0;
    FILE *stream = own && plain ? open_memstream(&text, &bytes) : NULL;
    if (stream) put_command(stream, space, &settings, own, plain);
    if (stream) fprintf(stream, "%s -o best-run", device_flags);
    *command = stream && fclose(stream) == 0 && text && !weir_errno_shows_no_memory()
                   ? weir_json_text(text)
                   : NULL;
    free(text);
    json_decref(own);
    json_decref(plain);
    weir_settings_free(&settings);
    return status != WEIR_OK || *command ? status : weir_fail_memory(err);
}
