#include "pipeline/fit/result.h"

#include "pipeline/feed/audit.h"
#include "pipeline/feed/split_rule.h"
#include "pipeline/fit/budget.h"
#include "pipeline/fit/forecast_result.h"
#include "pipeline/fit/validation.h"
#include "pipeline/run/run.h"

void weir_result_put_device(const weir_backend *backend, json_t **result) {
    weir_json_put(result, "device", json_string(backend->name));
    weir_json_put(result, "device_description", weir_json_text(backend->description));
}

void weir_result_put_peak(json_t **result) {
    weir_json_put(result, "peak_rss_bytes",
                  json_integer((json_int_t)weir_host_peak_resident_bytes()));
}

json_t *weir_result_begin(const weir_session *session, const weir_plan *plan) {
    const weir_session_state state = weir_session_state_of(session, 0);
    const weir_feed *feed = state.feed;
    json_t *result = json_object(), *plan_json = weir_plan_to_json(plan);
    weir_result_put_device(state.model.backend, &result);
    weir_json_put(&result, "train_rows", json_integer(feed->train_rows));
    weir_json_put(&result, "val_rows", json_integer(feed->val_rows));
    weir_json_put(&result, "stopping_rows", json_integer(feed->stopping_rows));
    weir_json_put(&result, "split", weir_split_describe(&feed->split));
    if (weir_data_has_val(feed->data) || feed->rule.split.kind == WEIR_SPLIT_GIVEN)
        weir_json_put(&result, "val_rows_trained_on",
                      json_integer(feed->data->val_rows_trained_on));
    weir_json_put(&result, "batch", json_integer(state.batching.rows));
    weir_settings_describe(state.model.settings, &result);
    weir_model_describe(&state.model.settings->model, &result);
    weir_json_put(&plan_json, "ranks", json_integer(state.batching.ranks));
    weir_json_put(&plan_json, "micro_batch", json_integer(state.batching.slice_rows));
    weir_json_put(&plan_json, "economies", weir_economy_describe(&state));
    weir_json_put(&result, "plan", plan_json);
    return result;
}

void weir_result_finish(const weir_session *session, json_t **result) {
    const weir_session_state state = weir_session_state_of(session, 0);
    const weir_tracker *tracker = state.tracker;
    const weir_feed *feed = state.feed;
    bool stopped = weir_tracker_has_stopped(tracker, state.model.settings->options.epochs);
    int64_t steps = tracker->epochs * weir_divide_up(feed->train_rows, state.batching.rows);
    weir_json_put(result, "far_cells", json_integer(feed->survey.far_cells));
    weir_json_put(result, "epochs", json_integer(tracker->epochs));
    weir_json_put(result, "best_epoch", json_integer(tracker->best.number));
    weir_json_put(result, "stopped_early", json_boolean(stopped));
    weir_json_put(result, "steps", json_integer(steps));
    weir_json_put(result, "val_loss", json_null());
    weir_json_put(result, weir_schema_has_choices(feed->data->schema) ? "val_accuracy" : "val_rmse",
                  json_null());
    weir_epoch_describe(&tracker->best, result);
    weir_json_put(result, "train_seconds", json_real(state.train_seconds));
    weir_json_put(result, "data_wait_seconds", json_real(state.wait_seconds));
    weir_result_put_peak(result);
}

/* The file may be copied without its run, so it notes how its images were standardised. */
static weir_status save_model(const char *folder, const weir_session_state *state,
                              uint64_t *checksum, weir_error *err) {
    const weir_settings *settings = state->model.settings;
    bool imagenet = settings->feed.imaging.imagenet;
    json_t *notes = imagenet ? json_pack("{sb}", "imagenet", true) : NULL;
    if (imagenet && !notes) return weir_fail_memory(err);
    weir_status status = weir_safetensors_save(
        weir_path_of("%s/" WEIR_MODEL_FILE, folder).text, &settings->model,
        &(weir_tensor_group){"", state->best_weights}, 1, notes, checksum, err);
    json_decref(notes);
    return status;
}

weir_status weir_result_save(weir_session *session, weir_result_saving saving, json_t **result,
                             weir_error *err) {
    const weir_session_state state = weir_session_state_of(session, 0);
    const weir_feed *feed = state.feed;
    const char *folder = saving.folder;
    uint64_t checksum = 0;
    if (folder) {
        WEIR_TRY(weir_session_save(session, 0,
                                   weir_path_of("%s/" WEIR_CHECKPOINT_FILE, folder).text, err));
        WEIR_TRY(save_model(folder, &state, &checksum, err));
    }
    json_t *validated = json_null(), *seen = json_null();
    weir_forecast forecast = {0};
    weir_status status = weir_data_forecasts(feed->data)
                             ? weir_forecast_result(session, saving, &forecast, &validated, err)
                             : weir_validation_result(session, saving, &validated, err);
    if (!folder) {
        json_decref(validated);
        return status;
    }
    if (status == WEIR_OK && feed->data->format > 1)
        status = weir_audit_save(&feed->split, &feed->stretches.periods, feed->data, folder,
                                 saving.context, &seen, err);
    weir_result_finish(session, result);
    const weir_positive positive = state.model.settings->positive;
    if (positive.name && weir_link_threshold(state.link, positive.place) != 0.5)
        weir_json_put(result, "threshold",
                      json_real(weir_link_threshold(state.link, positive.place)));
    json_t *json = json_pack("{si}", "format", feed->data->format);
    weir_json_put(&json, "settings", weir_settings_to_json(state.model.settings, feed->data));
    weir_json_put(&json, "result", json_incref(*result));
    weir_json_put(&json, "model_checksum", weir_json_checksum(checksum));
    if (feed->data->format > 1)
        weir_json_put(&json, "graph", weir_graph_to_json(&state.model.settings->model.graph));
    if (state.model.settings->model.keras)
        weir_json_put(&json, "keras", json_incref(state.model.settings->model.keras));
    weir_json_put(&json, "schema", weir_schema_to_json(feed->data->schema));
    weir_json_put(&json, "scaling", weir_scaling_to_json(&feed->scaling));
    if (feed->data->format > 1) weir_json_put(&json, "link", weir_link_to_json(state.link));
    if (forecast.horizon > 0) weir_json_put(&json, "forecast", weir_forecast_to_json(&forecast));
    weir_json_put(&json, "validation", validated);
    weir_json_put(&json, "seen", seen);
    if (status == WEIR_OK && !json) status = weir_fail_memory(err);
    if (status == WEIR_OK)
        status = weir_json_save(weir_path_of("%s/" WEIR_RUN_FILE, folder).text, json, err);
    json_decref(json);
    return status;
}
