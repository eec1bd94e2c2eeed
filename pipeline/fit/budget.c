#include "pipeline/fit/budget.h"

#include <stdlib.h>

enum { LEAST_RING_SLOTS = 2, LEAST_WINDOW_BYTES = 1 << 20, WIDEST_SPAN = 16 };
enum { STUDY_MODEL_HEAP_BYTES = 16 << 10 }; /* A model's settings, and its history's buffer. */

weir_budget weir_budget_left_by(const weir_plan *plan, weir_data *data) {
    weir_budget budget = {data, plan->backend};
    for (weir_memory memory = 0; memory < WEIR_MEMORY_KINDS; memory++)
        budget.room_bytes[memory] =
            weir_size_subtract(plan->budgets[memory].bytes, weir_plan_bytes(plan, memory));
    return budget;
}

size_t weir_budget_excess(const weir_budget *budget, weir_footprint footprint, int copies) {
    size_t excess = 0;
    for (weir_memory memory = 0; memory < WEIR_MEMORY_KINDS; memory++) {
        size_t bytes = weir_size_multiply(weir_footprint_bytes(footprint, memory), copies);
        excess = weir_size_add(excess, weir_size_subtract(bytes, budget->room_bytes[memory]));
    }
    return excess;
}

static weir_usage measure(const weir_budget *budget, weir_session *session, int count) {
    weir_plan feed = {.backend = budget->backend}, models = feed;
    weir_session_layout(session, &feed, &models);
    if (budget->for_study)
        weir_plan_allow(&models, WEIR_MEMORY_HOST,
                        (size_t)count * STUDY_MODEL_HEAP_BYTES + WEIR_THREAD_BYTES, "files",
                        "and their threads");
    else
        weir_data_layout(budget->data, &feed);
    weir_usage usage = {weir_plan_footprint(&feed), weir_plan_footprint(&models),
                        weir_session_state_of(session, 0).batching};
    weir_footprint total = weir_footprint_add(usage.feed, usage.models, 1);
    usage.excess_bytes = weir_budget_excess(budget, weir_footprint_max(total, budget->reserved), 1);
    return usage;
}

weir_status weir_budget_weigh(const weir_budget *budget, const weir_settings *settings,
                              weir_economy economy, int count, weir_usage *usage, weir_error *err) {
    weir_session_model *models = calloc((size_t)count, sizeof *models);
    if (!models) return weir_fail_memory(err);
    for (int i = 0; i < count; i++)
        models[i] = (weir_session_model){settings, economy, budget->backend};
    if (!budget->for_study) weir_data_set_window(budget->data, economy.window_bytes);
    weir_session *session = NULL;
    weir_status status =
        weir_session_create(&session, budget->data, budget->distributed, models, count, err);
    if (status == WEIR_OK) *usage = measure(budget, session, count);
    weir_session_close(session);
    free(models);
    return status;
}

/* The search pushes each means for as long as it helps, from the cheapest up, until the training
 * fits. It then takes back whatever a later means has made needless. */
typedef struct search {
    const weir_budget *budget;
    const weir_settings *settings;
    weir_economy best;
    weir_usage usage; /* Of the best. */
    weir_status status;
    weir_error *err;
} search;

static bool goes_on(const search *self) {
    return self->status == WEIR_OK && self->usage.excess_bytes > 0;
}

/* Adopts the economy if it fits or comes closer. */
static bool attempt(search *self, weir_economy economy) {
    weir_usage usage = {0};
    if (self->status == WEIR_OK)
        self->status =
            weir_budget_weigh(self->budget, self->settings, economy, 1, &usage, self->err);
    if (self->status != WEIR_OK ||
        (usage.excess_bytes > 0 && usage.excess_bytes >= self->usage.excess_bytes))
        return false;
    self->best = economy;
    self->usage = usage;
    return true;
}

static void shorten_ring(search *self) {
    weir_economy next = self->best;
    while (goes_on(self) && --next.ring_slots >= LEAST_RING_SLOTS) attempt(self, next);
}

static void shrink_workspace(search *self) {
    weir_economy next = self->best;
    next.frugal = true;
    if (goes_on(self)) attempt(self, next);
}

/* A library may release its buffers only after several halvings. So a halving that does not help
 * ends the search only if slices change the result. */
static void thin_slices(search *self, int least_rows) {
    weir_economy next = self->best;
    for (int now = self->usage.batching.slice_rows; goes_on(self); now = next.slice_rows) {
        next.slice_rows = weir_batch_even_slice(weir_batch_rank_rows(self->usage.batching),
                                                WEIR_MAX((now + 1) / 2, least_rows));
        if (next.slice_rows >= now || next.slice_rows < least_rows) return;
        if (!attempt(self, next) && least_rows > 1) return;
    }
}

/* Tries ever longer spans until they stop helping. Short ones may not help at all, as in a stack of
 * dense layers. */
static void recompute(search *self) {
    weir_economy next = self->best;
    next.recomputation = (weir_recomputation){WEIR_ALL_SIXTEENTHS, 1};
    for (bool helped = false; goes_on(self) && next.recomputation.span <= WIDEST_SPAN;) {
        bool helps = attempt(self, next);
        if (helped && !helps) return;
        helped = helps;
        next.recomputation.span += (next.recomputation.span + 1) / 2;
    }
}

static void narrow_window(search *self) {
    weir_economy next = self->best;
    next.window_bytes = LEAST_WINDOW_BYTES;
    if (goes_on(self) && next.window_bytes < self->best.window_bytes) attempt(self, next);
}

/* The next four start from an economy that fits, and look for a milder one that still does. */

static void widen_window(search *self, int64_t whole_bytes) {
    weir_economy next = self->best;
    for (next.window_bytes = whole_bytes; next.window_bytes > self->best.window_bytes;
         next.window_bytes /= 2)
        attempt(self, next);
}

static void recompute_less(search *self) {
    weir_economy next = self->best;
    for (int unfit = -1; self->best.recomputation.sixteenths - unfit > 1;) {
        next.recomputation.sixteenths = (unfit + self->best.recomputation.sixteenths) / 2;
        if (!attempt(self, next)) unfit = next.recomputation.sixteenths;
    }
}

/* The span that saves the most is not always the one that saves enough for the least work. */
static void try_other_spans(search *self) {
    for (int span = 1; span <= WIDEST_SPAN && self->best.recomputation.sixteenths > 1;
         span += (span + 1) / 2) {
        weir_economy next = self->best;
        next.recomputation = (weir_recomputation){next.recomputation.sixteenths - 1, span};
        if (attempt(self, next)) recompute_less(self);
    }
}

static void relax(search *self, weir_economy start) {
    widen_window(self, start.window_bytes);
    recompute_less(self);
    try_other_spans(self);
    weir_economy next = self->best;
    next.frugal = start.frugal;
    if (self->best.frugal) attempt(self, next);
    next = self->best;
    next.ring_slots = start.ring_slots;
    if (self->best.ring_slots < start.ring_slots) attempt(self, next);
}

/* Where a chunk is one row, the order of the rows does not depend on the window's size. */
static bool window_decides_order(const weir_data *data) {
    return data->main.window.info->chunk_rows > 1;
}

weir_status weir_budget_fit(const weir_budget *budget, const weir_settings *settings,
                            weir_economy *economy, weir_usage *usage, weir_error *err) {
    const bool reorders = window_decides_order(budget->data);
    const bool keeps_window = budget->kept_window_bytes > 0 && reorders;
    const bool may_narrow = !keeps_window && !budget->for_study;
    const bool may_slice = budget->kept_slice_rows == 0;
    const int normalised_rows = weir_graph_normalised_rows(&settings->model.graph);
    const weir_economy start = {WEIR_RING_MOST_SLOTS, budget->kept_slice_rows,
                                .window_bytes = keeps_window ? budget->kept_window_bytes
                                                             : settings->options.window_bytes};
    search self = {budget, settings, start, .err = err};
    WEIR_TRY(weir_budget_weigh(budget, settings, start, 1, &self.usage, err));
    shorten_ring(&self);
    shrink_workspace(&self);
    if (may_narrow && !reorders) narrow_window(&self);
    if (may_slice && normalised_rows == 0) thin_slices(&self, 1);
    recompute(&self);
    /* These two change the result. */
    if (may_narrow) narrow_window(&self);
    if (may_slice && normalised_rows > 0 && !budget->for_study) thin_slices(&self, normalised_rows);
    if (self.usage.excess_bytes == 0) relax(&self, start);
    if (!budget->for_study) weir_data_set_window(budget->data, self.best.window_bytes);
    *economy = self.best;
    *usage = self.usage;
    return self.status;
}

static void add(json_t **list, const char *name, bool changes_result, json_t *detail) {
    weir_json_push(list, json_pack("{ss so sb}", "name", name, "detail", detail, "changes_result",
                                   changes_result));
}

json_t *weir_economy_describe(const weir_session_state *state) {
    const weir_economy *economy = &state->model.economy;
    const weir_settings *settings = state->model.settings;
    const weir_data *data = state->feed->data;
    json_t *list = json_array();
    if (economy->ring_slots < WEIR_RING_MOST_SLOTS)
        add(&list, "ring", false,
            json_sprintf("%d slots instead of %d; a step may wait for data more often",
                         economy->ring_slots, WEIR_RING_MOST_SLOTS));
    if (economy->frugal)
        add(&list, "workspace", false,
            json_string("the least that will do; convolutions may be slower"));
    if (state->batching.slice_rows != weir_batch_rank_rows(state->batching))
        add(&list, "micro-batches", weir_graph_normalised_rows(&settings->model.graph) > 0,
            weir_batch_describe_slices(&settings->model, state->batching));
    if (economy->recomputation.sixteenths > 0)
        add(&list, "recomputation", false,
            json_sprintf("activations are computed again on the way back; the same result in about "
                         "%.0f%% more time",
                         fmax(1, 100 * state->recomputed_work)));
    bool reorders = window_decides_order(data);
    if (data->window_bytes < settings->options.window_bytes)
        add(&list, "shuffle window", reorders,
            json_sprintf("%s instead of %s; %s", weir_size_text(data->window_bytes).text,
                         weir_size_text(settings->options.window_bytes).text,
                         reorders ? "rows are mixed less, which changes the result"
                                  : "images are decoded in every epoch"));
    return list;
}
