#include "pipeline/study/sizing.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "kernels/devices.h"
#include "pipeline/budget/economy.h"
#include "pipeline/run/save.h"

enum {
    MOST_FUSED_BYTES = 256 << 20, /* Models larger than this together fill a GPU without fusing. */
    MEMBER_HEAP_BYTES = 16 << 10, /* A member's settings, and its history's buffer. */
};

typedef struct demand {
    weir_cost feed, nets;
    int batch_rows, slice_rows;
} demand;

static weir_cost cost_of(const weir_plan *counted) {
    weir_cost cost;
    for (weir_memory memory = 0; memory < WEIR_MEMORY_KINDS; memory++) {
        cost.arena_bytes[memory] = counted->arenas[memory].used_bytes;
        cost.other_bytes[memory] = weir_plan_bytes(counted, memory) - cost.arena_bytes[memory];
    }
    return cost;
}

static weir_cost lane_cost(demand largest, int nets) {
    weir_cost cost = largest.feed;
    for (weir_memory memory = 0; memory < WEIR_MEMORY_KINDS; memory++) {
        cost.arena_bytes[memory] = weir_size_add(
            cost.arena_bytes[memory], weir_size_multiply(largest.nets.arena_bytes[memory], nets));
        cost.other_bytes[memory] = weir_size_add(
            cost.other_bytes[memory], weir_size_multiply(largest.nets.other_bytes[memory], nets));
    }
    return cost;
}

static size_t total_bytes(weir_cost cost, weir_memory memory) {
    return weir_size_add(cost.arena_bytes[memory], cost.other_bytes[memory]);
}

static size_t excess_bytes(const weir_sizing *sizing, weir_cost lane, int lanes) {
    size_t excess = 0;
    for (weir_memory memory = 0; memory < WEIR_MEMORY_KINDS; memory++) {
        size_t bytes = weir_size_multiply(total_bytes(lane, memory), lanes);
        excess = weir_size_add(excess, weir_size_subtract(bytes, sizing->room_bytes[memory]));
    }
    return excess;
}

static bool fits(const weir_sizing *sizing, weir_cost lane, int lanes) {
    return excess_bytes(sizing, lane, lanes) == 0;
}

static void widen(weir_cost *cost, weir_cost other) {
    for (weir_memory memory = 0; memory < WEIR_MEMORY_KINDS; memory++) {
        cost->arena_bytes[memory] = WEIR_MAX(cost->arena_bytes[memory], other.arena_bytes[memory]);
        cost->other_bytes[memory] = WEIR_MAX(cost->other_bytes[memory], other.other_bytes[memory]);
    }
}

static demand count_trainer(const weir_sizing *sizing, weir_trainer *trainer) {
    const weir_learner *learner = trainer->learners;
    weir_plan feed = sizing->scratch, nets = sizing->scratch;
    weir_feed_layout(&trainer->feed, &feed);
    weir_trainer_layout(trainer, &nets);
    size_t heap_bytes = (size_t)trainer->learner_count * MEMBER_HEAP_BYTES + WEIR_THREAD_BYTES +
                        weir_run_save_bytes(sizing->data->schema, &learner->settings->model);
    weir_plan_allow(&nets, WEIR_MEMORY_HOST, heap_bytes, "files", "and their threads");
    return (demand){cost_of(&feed), cost_of(&nets), learner->net->config.batch_rows,
                    learner->net->config.slice_rows};
}

/* Of `count` members like this one, fused. */
static weir_status measure(const weir_sizing *sizing, weir_entrant entrant, int count,
                           demand *measured, weir_error *err) {
    weir_entrant entrants[WEIR_BLOCK_TRIALS];
    for (int i = 0; i < count; i++) entrants[i] = entrant;
    weir_trainer trainer;
    weir_status status = weir_trainer_init(&trainer, sizing->data, entrants, count, err);
    if (status == WEIR_OK) *measured = count_trainer(sizing, &trainer);
    weir_trainer_close(&trainer);
    return status;
}

static size_t excess_alone(const weir_sizing *sizing, demand measured) {
    weir_cost lane = lane_cost(measured, 1);
    widen(&lane, sizing->least_lane);
    return excess_bytes(sizing, lane, 1);
}

typedef struct member_scales {
    weir_scales scales;
    const weir_sizing *sizing;
    const weir_settings *settings;
} member_scales;

static weir_status weigh(weir_scales *scales, weir_economy economy, weir_weighing *weighing,
                         weir_error *err) {
    member_scales *self = (member_scales *)scales;
    demand measured;
    WEIR_TRY(measure(self->sizing,
                     (weir_entrant){self->settings, economy, self->sizing->scratch.backend}, 1,
                     &measured, err));
    *weighing = (weir_weighing){excess_alone(self->sizing, measured), measured.batch_rows,
                                measured.slice_rows};
    return WEIR_OK;
}

/* Alone, a member takes the economy that `weir train` would, short of those that would make its
 * score incomparable. On a GPU, as many as fit then fuse. */
static weir_status seat(const weir_sizing *sizing, const weir_settings *settings,
                        weir_member *member, demand *measured, weir_error *err) {
    member_scales scales = {{weigh, &settings->model, .may_slice = true}, sizing, settings};
    size_t excess = 0;
    member->economy = WEIR_NO_ECONOMY;
    WEIR_TRY(weir_economy_choose(&scales.scales, &member->economy, &excess, err));
    weir_entrant entrant = {settings, member->economy, sizing->scratch.backend};
    member->most_together = excess == 0 ? sizing->width : 0;
    for (; sizing->fuses && member->most_together > 1;
         member->most_together = member->most_together * 3 / 4) {
        WEIR_TRY(measure(sizing, entrant, member->most_together, measured, err));
        if (measured->nets.arena_bytes[WEIR_MEMORY_DEVICE] <= MOST_FUSED_BYTES &&
            excess_alone(sizing, *measured) == 0)
            return WEIR_OK;
    }
    return measure(sizing, entrant, 1, measured, err);
}

static uint64_t stir(uint64_t key, const int64_t *values, size_t bytes) {
    return XXH3_64bits_withSeed(values, bytes, key);
}

#define STIR(key, ...)                                                                             \
    stir(key, (const int64_t[]){__VA_ARGS__}, sizeof((const int64_t[]){__VA_ARGS__}))

/* Fused members may differ in their rates, dropout, class weights, schedule and stopping. */
static uint64_t kinship_of(const weir_sizing *sizing, const weir_settings *settings) {
    const weir_train_options *options = &settings->options;
    weir_imaging_rule imaging = settings->feed.imaging;
    uint64_t key = STIR(0, options->seed, options->batch, settings->feed.split.fold, imaging.height,
                        imaging.width, imaging.flip, imaging.crop);
    if (!sizing->fuses) return key;
    key = STIR(key, options->loss, options->optimizer, options->momentum > 0,
               options->class_weight != NULL);
    for (int i = 0; i < settings->model.layer_count; i++) {
        weir_layer_spec layer = settings->model.layers[i].spec;
        key = STIR(key, layer.kind, layer.activation, layer.pooling, layer.global, layer.units,
                   layer.window, layer.stride, layer.same, layer.pad, layer.no_bias, layer.torch,
                   settings->model.layers[i].source, settings->model.layers[i].shortcut);
    }
    return key;
}

static weir_status size_member(const weir_sizing *sizing, weir_member *member, demand *measured,
                               weir_error *err) {
    weir_settings settings;
    weir_status status =
        weir_space_settings(sizing->space, member->trial, member->number, &settings, err);
    member->most_epochs = settings.options.epochs;
    if (status == WEIR_OK) member->kinship = kinship_of(sizing, &settings);
    if (status == WEIR_OK && measured) status = seat(sizing, &settings, member, measured, err);
    weir_settings_free(&settings);
    if (status != WEIR_ERR_BUDGET) return status;
    /* Beyond what operations can index, so beyond any budget. */
    if (measured) *measured = (demand){.nets.arena_bytes = {SIZE_MAX}};
    member->most_together = 0;
    return WEIR_OK;
}

weir_status weir_sizing_seat(const weir_sizing *sizing, weir_member *member, weir_error *err) {
    demand unused;
    return size_member(sizing, member, &unused, err);
}

/* The most trials of the first block that could form one cohort. */
static weir_status count_kin(const weir_sizing *sizing, int *most, weir_error *err) {
    uint64_t kinships[WEIR_BLOCK_TRIALS];
    *most = 1;
    for (int trial = 0; trial < WEIR_MIN(sizing->space->trials, WEIR_BLOCK_TRIALS); trial++) {
        weir_member member = {trial};
        WEIR_TRY(size_member(sizing, &member, NULL, err));
        kinships[trial] = member.kinship;
        int kin = 0;
        for (int other = 0; other <= trial; other++) kin += kinships[other] == member.kinship;
        *most = WEIR_MAX(*most, kin);
    }
    return WEIR_OK;
}

/* Repeats take the same memory as each other, but folds differ in their last batch. */
static weir_status size_each(weir_sizing *sizing, demand *largest, weir_error *err) {
    const weir_space *space = sizing->space;
    demand smallest = {.nets.arena_bytes = {SIZE_MAX}};
    *largest = (demand){.slice_rows = INT_MAX};
    sizing->too_big = sizing->sliced = 0;
    sizing->lane = (weir_cost){0};
    for (int trial = 0; trial < space->trials; trial++) {
        bool fitting = true, sliced = false;
        for (int fold = 0; fitting && fold < space->folds; fold++) {
            weir_member member = {trial, fold};
            demand own;
            WEIR_TRY(size_member(sizing, &member, &own, err));
            fitting = member.most_together > 0;
            weir_memory scarce = sizing->fuses ? WEIR_MEMORY_DEVICE : WEIR_MEMORY_HOST;
            if (smallest.slice_rows == 0 ||
                total_bytes(own.nets, scarce) < total_bytes(smallest.nets, scarce))
                smallest = own;
            if (!fitting) break;
            sliced |= own.slice_rows < own.batch_rows;
            widen(&largest->feed, own.feed);
            widen(&largest->nets, own.nets);
            largest->slice_rows = WEIR_MIN(largest->slice_rows, own.slice_rows);
            widen(&sizing->lane, lane_cost(own, 1));
        }
        sizing->too_big += !fitting;
        sizing->sliced += fitting && sliced;
    }
    if (sizing->too_big == space->trials) sizing->lane = lane_cost(*largest = smallest, 1);
    sizing->slice_rows = largest->slice_rows;
    return WEIR_OK;
}

/* One trial may need the largest arena and another the most beside it. If the two do not fit
 * together, all must make do with what one of them leaves. */
static weir_status size_around(weir_sizing *sizing, bool arena_prevails, demand *largest,
                               weir_error *err) {
    for (sizing->least_lane = (weir_cost){0};;) {
        WEIR_TRY(size_each(sizing, largest, err));
        if (sizing->too_big == sizing->space->trials || fits(sizing, sizing->lane, 1))
            return WEIR_OK;
        weir_cost taken = sizing->least_lane;
        widen(&taken, sizing->lane);
        memset(arena_prevails ? taken.other_bytes : taken.arena_bytes, 0, sizeof taken.arena_bytes);
        if (memcmp(&taken, &sizing->least_lane, sizeof taken) == 0) return WEIR_OK;
        sizing->least_lane = taken;
    }
}

/* Whichever way leaves fewer trials out. */
static weir_status size_trials(weir_sizing *sizing, demand *largest, weir_error *err) {
    WEIR_TRY(size_around(sizing, false, largest, err));
    bool contested = memcmp(&sizing->least_lane, &(weir_cost){0}, sizeof(weir_cost)) != 0;
    if (!contested || sizing->too_big == 0) return WEIR_OK;
    weir_sizing other = *sizing;
    demand other_largest;
    WEIR_TRY(size_around(&other, true, &other_largest, err));
    if (other.too_big >= sizing->too_big || !fits(&other, other.lane, 1)) return WEIR_OK;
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
static weir_status share_cores(weir_sizing *sizing, int side_by_side, bool in_lanes,
                               weir_error *err) {
    for (int tried = 0; tried != side_by_side;) {
        tried = side_by_side;
        sizing->threads = weir_host_threads(sizing->context) / side_by_side;
        sizing->lanes = in_lanes ? side_by_side : 1;
        sizing->width = in_lanes ? 1 : side_by_side;
        weir_backend_close(sizing->scratch.backend);
        WEIR_TRY(weir_sizing_open_backend(sizing, &sizing->scratch.backend, err));
        demand largest;
        WEIR_TRY(size_trials(sizing, &largest, err));
        if (sizing->width > 1) sizing->lane = lane_cost(largest, sizing->width);
        while (side_by_side > 1 && !(in_lanes ? fits(sizing, sizing->lane, side_by_side)
                                              : fits(sizing, lane_cost(largest, side_by_side), 1)))
            side_by_side--;
    }
    return WEIR_OK;
}

weir_status weir_sizing_init(weir_sizing *sizing, const weir_space *space, weir_data *data,
                             const weir_plan *plan, const weir_context *context, weir_error *err) {
    *sizing = (weir_sizing){space,      data,
                            context,    .fuses = !weir_backend_uses_host_memory(plan->backend),
                            .lanes = 1, .threads = 1};
    for (weir_memory memory = 0; memory < WEIR_MEMORY_KINDS; memory++)
        sizing->room_bytes[memory] =
            weir_size_subtract(plan->budgets[memory].bytes, weir_plan_bytes(plan, memory));
    WEIR_TRY(count_kin(sizing, &sizing->width, err));
    if (sizing->fuses) {
        demand largest;
        sizing->scratch = weir_plan_scratch(plan);
        return size_trials(sizing, &largest, err);
    }
    bool resident =
        data->main.window.resident && (!weir_data_has_val(data) || data->val.window.resident);
    int64_t members = resident ? (int64_t)space->trials * weir_space_members(space) : sizing->width;
    return share_cores(sizing, (int)WEIR_MIN(weir_host_threads(context), members), resident, err);
}

void weir_sizing_close(weir_sizing *sizing) {
    if (!sizing->fuses) weir_backend_close(sizing->scratch.backend);
    sizing->scratch.backend = NULL;
}
