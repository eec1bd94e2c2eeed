#include "pipeline/study/sizing.h"

#include <limits.h>
#include <string.h>
#include <xxhash.h>

/* Fused models of this size keep a GPU busy, so fusing more would gain nothing. */
enum { MOST_FUSED_BYTES = 256 << 20 };

static uint64_t hash(uint64_t key, const int64_t *values, size_t bytes) {
    return XXH3_64bits_withSeed(values, bytes, key);
}

#define HASH(key, ...)                                                                             \
    hash(key, (const int64_t[]){__VA_ARGS__}, sizeof((const int64_t[]){__VA_ARGS__}))

/* The same for all settings that can share a feed and, if `fused`, a net. Fused models may differ
 * in their rates, dropout, class weights, schedule and stopping. */
static uint64_t group_key(const weir_settings *settings, bool fused) {
    const weir_train_options *options = &settings->options;
    uint64_t key =
        HASH(weir_imaging_key(settings->feed.imaging, settings->features_key), options->seed,
             options->batch, settings->feed.split.fold,
             settings->first ? (int64_t)settings->first->features_key : 0,
             settings->feed.target_scaling, settings->feed.keeps_bounds, settings->feed.vocabulary);
    key = XXH3_64bits_withSeed(&settings->feed.padding, sizeof(weir_padding),
                               HASH(key, settings->scores_start, settings->feed.shares_scale,
                                    settings->feed.forecast.lookback, settings->feed.members,
                                    settings->feed.bins));
    const uint8_t *kinds = settings->feed.input_kinds;
    const size_t count = (size_t)settings->feed.input_kind_count;
    if (kinds) key = XXH3_64bits_withSeed(kinds, count, key);
    if (kinds)
        key = XXH3_64bits_withSeed(settings->feed.input_offsets, count * sizeof(double), key);
    if (!fused) return key;
    key = HASH(key, options->loss, options->optimizer, options->momentum > 0, options->average > 0,
               options->class_weight != NULL, settings->model.new_head_offset);
    return weir_graph_fusion_key(&settings->model.graph, key);
}

static bool fits(const weir_sizing *sizing, weir_footprint worker, int workers) {
    return weir_budget_excess(&sizing->budget, worker, workers) == 0;
}

/* A worker's memory: one feed, and `nets` times the models. */
static weir_footprint worker_for(weir_usage usage, int nets) {
    return weir_footprint_add(usage.feed, usage.models, nets);
}

/* A training takes the economy that it needs to fit alone. On a GPU, as many as fit then fuse. */
static weir_status fit_group(const weir_sizing *sizing, const weir_settings *settings,
                             weir_training *training, weir_usage *usage, weir_error *err) {
    WEIR_TRY(weir_budget_fit(&sizing->budget, settings, &training->economy, usage, err));
    int *count = &training->most_in_group;
    *count = usage->excess_bytes == 0 ? sizing->group_size : 0;
    for (weir_usage fused; sizing->fuses && *count > 1; *count = *count * 3 / 4) {
        WEIR_TRY(
            weir_budget_weigh(&sizing->budget, settings, training->economy, *count, &fused, err));
        if (fused.models.arena_bytes[WEIR_MEMORY_DEVICE] > MOST_FUSED_BYTES ||
            fused.excess_bytes > 0)
            continue;
        *usage = fused;
        break;
    }
    return WEIR_OK;
}

/* If `usage` is NULL, it only finds the group key. */
static weir_status size_training(const weir_sizing *sizing, weir_training *training,
                                 weir_usage *usage, weir_error *err) {
    weir_settings settings;
    weir_status status =
        weir_trial_settings(sizing->space, training->trial, training->number, &settings, err);
    training->most_epochs = settings.options.epochs;
    if (status == WEIR_OK) training->group_key = group_key(&settings, sizing->fuses);
    if (status == WEIR_OK && usage) status = fit_group(sizing, &settings, training, usage, err);
    weir_settings_free(&settings);
    if (status != WEIR_ERR_BUDGET) return status;
    /* The batch has more values than operations can index, so no budget would do. */
    if (usage) *usage = (weir_usage){.models.arena_bytes = {SIZE_MAX}};
    training->most_in_group = 0;
    return WEIR_OK;
}

weir_status weir_sizing_apply(const weir_sizing *sizing, weir_training *training, weir_error *err) {
    weir_usage unused;
    return size_training(sizing, training, &unused, err);
}

/* The most trials of the first block that could form one group. */
static weir_status largest_group(const weir_sizing *sizing, int *most, weir_error *err) {
    uint64_t keys[WEIR_BLOCK_TRIALS];
    *most = 1;
    for (int trial = 0; trial < WEIR_MIN(sizing->space->trials, WEIR_BLOCK_TRIALS); trial++) {
        weir_training training = {trial};
        WEIR_TRY(size_training(sizing, &training, NULL, err));
        keys[trial] = training.group_key;
        int alike = 0;
        for (int other = 0; other <= trial; other++) alike += keys[other] == training.group_key;
        *most = WEIR_MAX(*most, alike);
    }
    return WEIR_OK;
}

/* Repeats take the same memory as each other, but folds differ in their last batch. */
static weir_status size_each(weir_sizing *sizing, weir_usage *largest, weir_error *err) {
    const weir_space *space = sizing->space;
    weir_usage smallest = {.models.arena_bytes = {SIZE_MAX}};
    *largest = (weir_usage){.batching.slice_rows = INT_MAX};
    sizing->too_big = sizing->sliced = 0;
    sizing->worker = (weir_footprint){0};
    for (int trial = 0; trial < space->trials; trial++) {
        bool fitting = true, sliced = false;
        for (int fold = 0; fitting && fold < space->folds; fold++) {
            weir_training training = {trial, fold};
            weir_usage own;
            WEIR_TRY(size_training(sizing, &training, &own, err));
            fitting = training.most_in_group > 0;
            weir_memory scarce = sizing->fuses ? WEIR_MEMORY_DEVICE : WEIR_MEMORY_HOST;
            if (smallest.batching.slice_rows == 0 ||
                weir_footprint_bytes(own.models, scarce) <
                    weir_footprint_bytes(smallest.models, scarce))
                smallest = own;
            if (!fitting) break;
            sliced |= training.economy.slice_rows > 0;
            largest->feed = weir_footprint_max(largest->feed, own.feed);
            largest->models = weir_footprint_max(largest->models, own.models);
            largest->batching.slice_rows =
                WEIR_MIN(largest->batching.slice_rows, own.batching.slice_rows);
            sizing->worker = weir_footprint_max(sizing->worker, worker_for(own, 1));
        }
        sizing->too_big += !fitting;
        sizing->sliced += fitting && sliced;
    }
    if (sizing->too_big == space->trials) sizing->worker = worker_for(*largest = smallest, 1);
    sizing->slice_rows = largest->batching.slice_rows;
    return WEIR_OK;
}

/* One trial may need the largest arena, and another the most memory outside it. If a worker cannot
 * have both, one of the two is reserved, and all trials are fitted again into what it leaves. */
static weir_status size_around(weir_sizing *sizing, bool reserves_arena, weir_usage *largest,
                               weir_error *err) {
    for (sizing->budget.reserved = (weir_footprint){0};;) {
        WEIR_TRY(size_each(sizing, largest, err));
        if (sizing->too_big == sizing->space->trials || fits(sizing, sizing->worker, 1))
            return WEIR_OK;
        weir_footprint taken = sizing->budget.reserved;
        taken = weir_footprint_max(taken, sizing->worker);
        memset(reserves_arena ? taken.other_bytes : taken.arena_bytes, 0, sizeof taken.arena_bytes);
        if (memcmp(&taken, &sizing->budget.reserved, sizeof taken) == 0) return WEIR_OK;
        sizing->budget.reserved = taken;
    }
}

/* Reserves whichever of the two leaves fewer trials out. */
static weir_status size_trials(weir_sizing *sizing, weir_usage *largest, weir_error *err) {
    WEIR_TRY(size_around(sizing, false, largest, err));
    bool reserved =
        memcmp(&sizing->budget.reserved, &(weir_footprint){0}, sizeof(weir_footprint)) != 0;
    if (!reserved || sizing->too_big == 0) return WEIR_OK;
    weir_sizing other = *sizing;
    weir_usage other_largest;
    WEIR_TRY(size_around(&other, true, &other_largest, err));
    if (other.too_big >= sizing->too_big || !fits(&other, other.worker, 1)) return WEIR_OK;
    *sizing = other;
    *largest = other_largest;
    return WEIR_OK;
}

weir_status weir_sizing_open_backend(const weir_sizing *sizing, weir_backend **backend,
                                     weir_error *err) {
    return weir_backend_open(backend, &(weir_context){.device = "cpu", .threads = sizing->threads},
                             true, err);
}

/* Tries `side_by_side` nets at once, and lowers that until they fit. */
static weir_status share_cores(weir_sizing *sizing, int side_by_side, bool in_workers,
                               weir_error *err) {
    for (int tried = 0; tried != side_by_side;) {
        tried = side_by_side;
        sizing->threads = weir_host_threads(sizing->context) / side_by_side;
        sizing->workers = in_workers ? side_by_side : 1;
        sizing->group_size = in_workers ? 1 : side_by_side;
        weir_backend_close(sizing->budget.backend);
        WEIR_TRY(weir_sizing_open_backend(sizing, &sizing->budget.backend, err));
        weir_usage largest;
        WEIR_TRY(size_trials(sizing, &largest, err));
        if (sizing->group_size > 1) sizing->worker = worker_for(largest, sizing->group_size);
        while (side_by_side > 1 &&
               !(in_workers ? fits(sizing, sizing->worker, side_by_side)
                            : fits(sizing, worker_for(largest, side_by_side), 1)))
            side_by_side--;
    }
    return WEIR_OK;
}

weir_status weir_sizing_init(weir_sizing *sizing, const weir_space *space, weir_data *data,
                             const weir_plan *plan, const weir_context *context, weir_error *err) {
    *sizing = (weir_sizing){space,
                            context,
                            weir_budget_left_by(plan, data),
                            .fuses = !weir_backend_uses_host_memory(plan->backend),
                            .workers = 1,
                            .threads = 1};
    sizing->budget.for_study = true;
    if (!sizing->fuses) sizing->budget.backend = NULL; /* share_cores opens its own. */
    WEIR_TRY(largest_group(sizing, &sizing->group_size, err));
    if (sizing->fuses) {
        weir_usage largest;
        return size_trials(sizing, &largest, err);
    }
    bool resident = weir_data_is_shareable(data);
    int64_t trainings =
        resident ? (int64_t)space->trials * weir_space_trainings(space) : sizing->group_size;
    return share_cores(sizing, (int)WEIR_MIN(weir_host_threads(context), trainings), resident, err);
}

void weir_sizing_close(weir_sizing *sizing) {
    if (!sizing->fuses) weir_backend_close(sizing->budget.backend);
    sizing->budget.backend = NULL;
}
