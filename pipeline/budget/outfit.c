#include "pipeline/budget/outfit.h"

#include "pipeline/run/save.h"

void weir_outfit_layout(weir_outfit *outfit) {
    weir_plan *plan = &outfit->plan;
    weir_data_layout(outfit->data, plan);
    weir_feed_layout(&outfit->trainer.feed, plan);
    weir_trainer_layout(&outfit->trainer, plan);
    weir_plan_allow(plan, WEIR_MEMORY_HOST,
                    weir_run_save_bytes(outfit->data->schema, &outfit->settings->model), "results",
                    "the run's files");
}

weir_status weir_outfit_set(weir_outfit *outfit, weir_economy economy, weir_error *err) {
    outfit->economy = economy;
    weir_entrant entrant = {outfit->settings, economy, outfit->empty.backend, outfit->ranks};
    weir_trainer_close(&outfit->trainer);
    weir_data_set_window(outfit->data, economy.window_bytes);
    WEIR_TRY(weir_trainer_init(&outfit->trainer, outfit->data, &entrant, 1, err));
    outfit->plan = outfit->empty;
    weir_outfit_layout(outfit);
    return WEIR_OK;
}

static weir_status weigh(weir_scales *scales, weir_economy economy, weir_weighing *weighing,
                         weir_error *err) {
    weir_outfit *outfit = (weir_outfit *)scales;
    WEIR_TRY(weir_outfit_set(outfit, economy, err));
    const weir_net_config *net = &outfit->trainer.learners->net->config;
    *weighing = (weir_weighing){weir_plan_excess_bytes(&outfit->plan), weir_net_share_rows(net),
                                net->slice_rows};
    return WEIR_OK;
}

weir_status weir_outfit_fit(weir_outfit *outfit, weir_error *err) {
    bool harmless = outfit->data->main.window.info->chunk_rows == 1;
    bool keeps_window = outfit->kept_window_bytes > 0 && !harmless;
    outfit->scales = (weir_scales){weigh,
                                   &outfit->settings->model,
                                   .may_slice = outfit->kept_slice_rows == 0,
                                   .may_slice_statistics = outfit->kept_slice_rows == 0,
                                   .may_narrow_window = !keeps_window,
                                   .window_is_harmless = harmless};
    weir_economy economy = WEIR_NO_ECONOMY;
    economy.slice_rows = outfit->kept_slice_rows;
    economy.window_bytes =
        keeps_window ? outfit->kept_window_bytes : outfit->settings->options.window_bytes;
    size_t excess_bytes = 0;
    WEIR_TRY(weir_economy_choose(&outfit->scales, &economy, &excess_bytes, err));
    return weir_outfit_set(outfit, economy, err);
}
