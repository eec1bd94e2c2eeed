#include "pipeline/fit/budget.h"

#include <stdlib.h>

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

/* Where a chunk is one row, the order of the rows does not depend on the window's size. */
static bool window_decides_order(const weir_data *data) {
    return data->main.window.info->chunk_rows > 1;
}

typedef struct training {
    const weir_budget *budget;
    const weir_settings *settings;
} training;

static weir_status weigh_one(const void *user, weir_economy economy, weir_usage *usage,
                             weir_error *err) {
    const training *self = user;
    return weir_budget_weigh(self->budget, self->settings, economy, 1, usage, err);
}

weir_status weir_budget_fit(const weir_budget *budget, const weir_settings *settings,
                            weir_economy *economy, weir_usage *usage, weir_error *err) {
    const bool reorders = window_decides_order(budget->data);
    const bool keeps_window = budget->kept_window_bytes > 0 && reorders;
    const bool may_slice = budget->kept_slice_rows == 0;
    const weir_graph *graph = &settings->model.graph;
    const weir_economy_problem problem = {
        .weigh = weigh_one,
        .user = &(training){budget, settings},
        .start = {WEIR_RING_MOST_SLOTS, budget->kept_slice_rows,
                  .window_bytes =
                      keeps_window ? budget->kept_window_bytes : settings->options.window_bytes},
        .normalised_rows = weir_graph_normalised_rows(graph),
        .may_slice = may_slice,
        .may_slice_statistics = may_slice && !budget->for_study,
        .may_narrow = !keeps_window && !budget->for_study,
        .window_reorders = reorders,
        .recurs = weir_graph_recurrences(graph, graph->node_count) > 0};
    WEIR_TRY(weir_economy_search(&problem, economy, usage, err));
    if (!budget->for_study) weir_data_set_window(budget->data, economy->window_bytes);
    return WEIR_OK;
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
