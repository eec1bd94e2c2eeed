#include "pipeline/study/sizing.h"

#include <limits.h>
#include <string.h>

#include "kernels/devices.h"
#include "pipeline/fit/budget.h"
#include "pipeline/study/trial.h"

/* Models larger than this together fill a GPU without fusing. */
enum { MOST_FUSED_BYTES = 256 << 20 };

static size_t excess_bytes(const weir_sizing *sizing, weir_footprint lane, int lanes) {
    size_t excess = 0;
    for (weir_memory memory = 0; memory < WEIR_MEMORY_KINDS; memory++) {
        size_t bytes = weir_size_multiply(weir_footprint_bytes(lane, memory), lanes);
        excess = weir_size_add(excess, weir_size_subtract(bytes, sizing->room_bytes[memory]));
    }
    return excess;
}

static bool fits(const weir_sizing *sizing, weir_footprint lane, int lanes) {
    return excess_bytes(sizing, lane, lanes) == 0;
}

static size_t excess_alone(const weir_sizing *sizing, weir_demand measured) {
    weir_footprint lane = weir_demand_footprint(measured, 1);
    weir_footprint_widen(&lane, sizing->least_lane);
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
    weir_demand measured;
    WEIR_TRY(weir_demand_measure(self->sizing->data,
                                 (weir_entrant){self->settings, economy, self->sizing->backend}, 1,
                                 &measured, err));
    *weighing = (weir_weighing){excess_alone(self->sizing, measured), measured.batch_rows,
                                measured.slice_rows};
    return WEIR_OK;
}

/* Alone, a member takes the economy that `weir train` would, short of those that would make its
 * score incomparable. On a GPU, as many as fit then fuse. */
static weir_status seat(const weir_sizing *sizing, const weir_settings *settings,
                        weir_member *member, weir_demand *measured, weir_error *err) {
    member_scales scales = {{weigh, &settings->model, .may_slice = true}, sizing, settings};
    size_t excess = 0;
    member->economy = WEIR_NO_ECONOMY;
    WEIR_TRY(weir_economy_choose(&scales.scales, &member->economy, &excess, err));
    weir_entrant entrant = {settings, member->economy, sizing->backend};
    member->most_together = excess == 0 ? sizing->width : 0;
    for (; sizing->fuses && member->most_together > 1;
         member->most_together = member->most_together * 3 / 4) {
        WEIR_TRY(weir_demand_measure(sizing->data, entrant, member->most_together, measured, err));
        if (measured->nets.arena_bytes[WEIR_MEMORY_DEVICE] <= MOST_FUSED_BYTES &&
            excess_alone(sizing, *measured) == 0)
            return WEIR_OK;
    }
    return weir_demand_measure(sizing->data, entrant, 1, measured, err);
}

static weir_status size_member(const weir_sizing *sizing, weir_member *member,
                               weir_demand *measured, weir_error *err) {
    weir_settings settings;
    weir_status status =
        weir_trial_settings(sizing->space, member->trial, member->number, &settings, err);
    member->most_epochs = settings.options.epochs;
    if (status == WEIR_OK) member->kinship = weir_member_kinship(&settings, sizing->fuses);
    if (status == WEIR_OK && measured) status = seat(sizing, &settings, member, measured, err);
    weir_settings_free(&settings);
    if (status != WEIR_ERR_BUDGET) return status;
    /* Beyond what operations can index, so beyond any budget. */
    if (measured) *measured = (weir_demand){.nets.arena_bytes = {SIZE_MAX}};
    member->most_together = 0;
    return WEIR_OK;
}

weir_status weir_sizing_seat(const weir_sizing *sizing, weir_member *member, weir_error *err) {
    weir_demand unused;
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
static weir_status size_each(weir_sizing *sizing, weir_demand *largest, weir_error *err) {
    const weir_space *space = sizing->space;
    weir_demand smallest = {.nets.arena_bytes = {SIZE_MAX}};
    *largest = (weir_demand){.slice_rows = INT_MAX};
    sizing->too_big = sizing->sliced = 0;
    sizing->lane = (weir_footprint){0};
    for (int trial = 0; trial < space->trials; trial++) {
        bool fitting = true, sliced = false;
        for (int fold = 0; fitting && fold < space->folds; fold++) {
            weir_member member = {trial, fold};
            weir_demand own;
            WEIR_TRY(size_member(sizing, &member, &own, err));
            fitting = member.most_together > 0;
            weir_memory scarce = sizing->fuses ? WEIR_MEMORY_DEVICE : WEIR_MEMORY_HOST;
            if (smallest.slice_rows == 0 || weir_footprint_bytes(own.nets, scarce) <
                                                weir_footprint_bytes(smallest.nets, scarce))
                smallest = own;
            if (!fitting) break;
            sliced |= member.economy.slice_rows > 0;
            weir_footprint_widen(&largest->feed, own.feed);
            weir_footprint_widen(&largest->nets, own.nets);
            largest->slice_rows = WEIR_MIN(largest->slice_rows, own.slice_rows);
            weir_footprint_widen(&sizing->lane, weir_demand_footprint(own, 1));
        }
        sizing->too_big += !fitting;
        sizing->sliced += fitting && sliced;
    }
    if (sizing->too_big == space->trials)
        sizing->lane = weir_demand_footprint(*largest = smallest, 1);
    sizing->slice_rows = largest->slice_rows;
    return WEIR_OK;
}

/* One trial may need the largest arena and another the most beside it. If the two do not fit
 * together, all must make do with what one of them leaves. */
static weir_status size_around(weir_sizing *sizing, bool arena_prevails, weir_demand *largest,
                               weir_error *err) {
    for (sizing->least_lane = (weir_footprint){0};;) {
        WEIR_TRY(size_each(sizing, largest, err));
        if (sizing->too_big == sizing->space->trials || fits(sizing, sizing->lane, 1))
            return WEIR_OK;
        weir_footprint taken = sizing->least_lane;
        weir_footprint_widen(&taken, sizing->lane);
        memset(arena_prevails ? taken.other_bytes : taken.arena_bytes, 0, sizeof taken.arena_bytes);
        if (memcmp(&taken, &sizing->least_lane, sizeof taken) == 0) return WEIR_OK;
        sizing->least_lane = taken;
    }
}

/* Whichever way leaves fewer trials out. */
static weir_status size_trials(weir_sizing *sizing, weir_demand *largest, weir_error *err) {
    WEIR_TRY(size_around(sizing, false, largest, err));
    bool contested = memcmp(&sizing->least_lane, &(weir_footprint){0}, sizeof(weir_footprint)) != 0;
    if (!contested || sizing->too_big == 0) return WEIR_OK;
    weir_sizing other = *sizing;
    weir_demand other_largest;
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
        weir_backend_close(sizing->backend);
        WEIR_TRY(weir_sizing_open_backend(sizing, &sizing->backend, err));
        weir_demand largest;
        WEIR_TRY(size_trials(sizing, &largest, err));
        if (sizing->width > 1) sizing->lane = weir_demand_footprint(largest, sizing->width);
        while (side_by_side > 1 &&
               !(in_lanes ? fits(sizing, sizing->lane, side_by_side)
                          : fits(sizing, weir_demand_footprint(largest, side_by_side), 1)))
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
        weir_demand largest;
        sizing->backend = plan->backend;
        return size_trials(sizing, &largest, err);
    }
    bool resident =
        data->main.window.resident && (!weir_data_has_val(data) || data->val.window.resident);
    int64_t members = resident ? (int64_t)space->trials * weir_space_members(space) : sizing->width;
    return share_cores(sizing, (int)WEIR_MIN(weir_host_threads(context), members), resident, err);
}

void weir_sizing_close(weir_sizing *sizing) {
    if (!sizing->fuses) weir_backend_close(sizing->backend);
    sizing->backend = NULL;
}
