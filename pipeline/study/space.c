#include "pipeline/study/space.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/fit/image_recipe.h"
#include "pipeline/fit/recipe.h"
#include "pipeline/model/forecast.h"
#include "pipeline/model/spec.h"
#include <strings.h>

#include "base/context.h"
#include "pipeline/feed/split_rule.h"

int weir_space_find(const weir_space *space, const char *name, size_t length) {
    for (int i = 0; i < space->dimension_count; i++) {
        const char *own = space->dimensions[i].name;
        if (strlen(own) == length && strncmp(own, name, length) == 0) return i;
    }
    return -1;
}

bool weir_space_varies(const weir_space *space, const char *name) {
    return weir_space_find(space, name, strlen(name)) >= 0;
}

static weir_status add_models(weir_space *space, const weir_list *models, weir_error *err) {
    weir_train_options filled = space->base;
    if (models->count == 0 &&
        (weir_recipe_suits(&filled, space->data) ||
         (!space->origin && weir_image_recipe_apply(&filled, space->data, NULL))))
        return WEIR_OK;
    if (models->count == 0)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "name the layers with --model, such as --model dense:{width},relu,dense");
    for (int i = 0; i < models->count; i++) {
        char **model = &space->models[space->model_count++];
        if (!weir_find_architecture(models->items[i], space->data, space->origin))
            WEIR_TRY(weir_spec_read(models->items[i], model, err));
        else if (!(*model = strdup(models->items[i])))
            return weir_fail_memory(err);
    }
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
    static const char *const columns[] = {"trial", "state", WEIR_TRIAL_FIGURES};
    for (int i = 0; i < WEIR_COUNT(columns); i++)
        if (strcmp(columns[i], name) == 0) return true;
    return strncmp(name, "val_", 4) == 0;
}

static weir_status add_dimension(weir_space *space, const char *typed, weir_error *err) {
    weir_dimension *dimension = &space->dimensions[space->dimension_count++];
    WEIR_TRY(weir_dimension_parse(dimension, typed, err));
    const char *name = dimension->name;
    if (weir_space_find(space, name, strlen(name)) < space->dimension_count - 1)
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

static weir_status add_variants(weir_space *space, const weir_sweep_options *sweep,
                                weir_error *err) {
    if (!weir_recipe_suits(&space->base, space->data) || space->model_count > 0 ||
        space->dimension_count > 0 || sweep->trials > 0 || sweep->paired)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--effort best is a search of its own, for the default model of a table; "
                         "leave it out, and give --ensemble to combine other trials");
    space->ensemble = true;
    space->variants = weir_phrase_of(WEIR_RECIPE_DIMENSION "=int:0:%d", WEIR_BEST_VARIANTS - 1);
    return weir_dimension_parse(&space->dimensions[space->dimension_count++], space->variants.text,
                                err);
}

/* Members that differ in number would leave out other rows, and so be scored on other rows. */
static weir_status hold_rows_out_for_all(weir_space *space, weir_error *err) {
    weir_train_options *base = &space->base;
    if (!weir_space_varies(space, "members")) return WEIR_OK;
    if (base->bag > 0)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "under --bag the members decide which rows are scored, so they cannot "
                         "vary; leave out --bag");
    base->bag = WEIR_NO_BAGS;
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
    if (wanted == 0 && size > WEIR_MOST_TRIALS)
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "the grid has %.0f trials, and a study may have %d; draw some with --trials", size,
            WEIR_MOST_TRIALS);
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
        (base->val > 0 || base->val_data || base->fold || base->split == WEIR_SPLIT_TAIL))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--folds chooses the validation rows; leave out --val, --val-data, --fold "
                         "and --split tail");
    if (base->val == 0 && space->folds == 1 && !base->val_data && !base->fold)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "trials are ranked on validation rows; leave out --val 0");
    if (weir_space_varies(space, "loss") && base->metric == WEIR_METRIC_LOSS)
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "different losses cannot be compared; rank them with --metric rmse or mae");
    if (weir_space_varies(space, "lookback") && !weir_data_forecasts(space->data))
        return weir_fail(err, WEIR_ERR_USAGE, "--vary lookback is for a forecast; give --horizon");
    if (weir_space_varies(space, "epochs") && space->halving)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--prune halving shares out the epochs, so they cannot vary");
    if ((int64_t)space->folds * space->repeats > WEIR_MOST_TRAININGS)
        return weir_fail(err, WEIR_ERR_USAGE, "--folds times --repeats may be at most %d",
                         WEIR_MOST_TRAININGS);
    return WEIR_OK;
}

/* Whether some trial has this choice of the flag, either from --vary or from the flag itself. */
static bool any_trial_takes(const weir_space *space, const char *flag, const char *choice,
                            bool plainly) {
    int found = weir_space_find(space, flag, strlen(flag));
    if (found < 0) return plainly;
    const weir_dimension *dimension = &space->dimensions[found];
    for (int64_t i = 0; dimension->listed && i < dimension->count; i++)
        if (strcasecmp(dimension->listed[i], choice) == 0) return true;
    return false;
}

/* If any trial needs a fixed number of epochs, all get the same, so that their scores can be
 * compared. */
static void resolve_epochs(weir_space *space) {
    weir_train_options *base = &space->base;
    if (base->epochs > 0 || weir_space_varies(space, "epochs")) return;
    weir_train_options filled = *base;
    if (space->model_count > 0) filled.model = space->models[0];
    if (space->origin && (weir_space_varies(space, "lr") || weir_space_varies(space, "optimizer")))
        filled.lr = 0; /* A trial that has its own then follows no recipe. */
    const bool is_for_table = weir_recipe_suits(&filled, space->data);
    if (is_for_table || weir_image_recipe_apply(&filled, space->data, space->origin)) {
        if (is_for_table) weir_recipe_apply(&(weir_recipe){0}, &filled, space->data, 0);
        if (space->halving) base->epochs = filled.epochs;
        if (base->epochs > 0 || !space->halving) return;
    }
    bool cosine =
        any_trial_takes(space, "schedule", "cosine", base->schedule == WEIR_SCHEDULE_COSINE);
    int epochs = weir_default_epochs(space->data, weir_batch_rows(base, space->data), true,
                                     cosine || space->halving);
    if (epochs != WEIR_UNLIMITED_EPOCHS) base->epochs = epochs;
}

static weir_status check_effects(const weir_space *space, weir_error *err) {
    const weir_train_options *base = &space->base;
    bool has_momentum = any_trial_takes(space, "optimizer", "sgd", true) ||
                        any_trial_takes(space, "optimizer", "rmsprop", true);
    if (!has_momentum && (base->momentum > 0 || weir_space_varies(space, "momentum")))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "momentum is for sgd and rmsprop, and --vary optimizer lists neither; add "
                         "one, or leave momentum out");
    if (space->halving && base->epochs == 1)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--prune halving cannot divide one epoch; give more, or leave it out");
    return WEIR_OK;
}

static void note_replaced_values(const weir_space *space, const weir_context *context) {
    for (int i = 0; i < space->dimension_count; i++) {
        const weir_dimension *at = &space->dimensions[i];
        /* --seed has an effect even if it varies, since it also draws the trials and the split. */
        if (at->typed && at->is_flag && strcmp(at->name, "seed") != 0 &&
            weir_dimension_replaces(at, &space->base))
            weir_notice(context, "--%s is ignored, since --vary %s replaces it", at->name,
                        at->typed);
    }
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
                            const weir_sweep_options *sweep, const weir_data *data,
                            const weir_origin *origin, const weir_context *context,
                            weir_error *err) {
    *space = (weir_space){.base = *train,
                          .data = data,
                          .origin = origin,
                          .paired = sweep->paired,
                          .ensemble = sweep->ensemble,
                          .halving = sweep->prune == WEIR_PRUNE_HALVING,
                          .folds = WEIR_MAX(sweep->folds, 1),
                          .repeats = sweep->repeats};
    /* Repeats, and a seed that varies, leave the split as it is. */
    if (train->split_seed < 0 && weir_split_follows_seed(train, sweep->folds > 1, data))
        space->base.split_seed = train->seed;
    WEIR_TRY(take_part(space, sweep->part, err));
    const char *model = train->model ? train->model : weir_origin_model(space->origin);
    if (!model && sweep->models.count == 0 && origin)
        return weir_origin_refuse_unknown(origin, err);
    if (!model && weir_data_forecasts(data)) model = WEIR_FORECASTER;
    weir_list lone_model = {model != NULL, {model}};
    WEIR_TRY(add_models(space, sweep->models.count > 0 ? &sweep->models : &lone_model, err));
    for (int i = 0; i < sweep->vary.count; i++)
        WEIR_TRY(add_dimension(space, sweep->vary.items[i], err));
    if (train->effort == WEIR_EFFORT_BEST) WEIR_TRY(add_variants(space, sweep, err));
    WEIR_TRY(hold_rows_out_for_all(space, err));
    WEIR_TRY(check_comparable(space, err));
    if (data->format > 1) WEIR_TRY(check_effects(space, err));
    note_replaced_values(space, context);
    resolve_epochs(space);
    if (space->paired) return count_pairs(space, sweep->trials, err);
    return count_trials(space, sweep->trials, context, err);
}

void weir_space_free(weir_space *space) {
    for (int i = 0; i < space->model_count; i++) free(space->models[i]);
    for (int i = 0; i < space->dimension_count; i++) weir_dimension_free(&space->dimensions[i]);
}
