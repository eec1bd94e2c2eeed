#include "pipeline/fit/result.h"

#include <stdlib.h>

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

/* Into `path`, which may be copied without its run, so it notes how its images were standardised.
 * A frozen backbone is read from --init again. */
static weir_status save_weights(weir_path path, const weir_settings *settings, bool with_backbone,
                                float *trained, uint64_t *checksum, weir_error *err) {
    const weir_model *backbone = &settings->backbone;
    const bool has_notes = weir_pixels_are_set(settings->feed.imaging.pixels);
    json_t *notes = has_notes ? weir_pixel_figures_to_json(settings->feed.imaging.pixels) : NULL;
    const weir_tensor_group groups[] = {
        {"", with_backbone ? calloc(backbone->graph.weight_floats, sizeof(float)) : NULL,
         .part = backbone},
        {"", trained, .part = weir_settings_trained(settings)}};
    weir_status status = (has_notes && !notes) || (with_backbone && !groups->values)
                             ? weir_fail_memory(err)
                             : WEIR_OK;
    if (status == WEIR_OK && with_backbone)
        status = weir_settings_start_weights(settings, backbone, NULL, groups->values, err);
    if (status == WEIR_OK)
        status = weir_safetensors_save(path.text, &settings->model, groups + !with_backbone,
                                       1 + with_backbone, notes, checksum, err);
    free(groups->values);
    json_decref(notes);
    return status;
}

static bool shares_backbone(weir_result_saving saving, const weir_settings *settings) {
    return saving.backbone && settings->features_key;
}

static weir_status save_model(weir_result_saving saving, const weir_session_state *state,
                              uint64_t *checksum, weir_error *err) {
    const weir_settings *settings = state->model.settings;
    const bool shares = shares_backbone(saving, settings);
    WEIR_TRY(save_weights(weir_path_of("%s/" WEIR_MODEL_FILE, saving.folder), settings,
                          settings->features_key && !shares, state->best_weights, checksum, err));
    if (!shares) return WEIR_OK;
    weir_shared_backbone *last = saving.backbone;
    const weir_path path = weir_path_of("%s/" WEIR_BACKBONE_FILE, saving.folder);
    if (last->features_key == settings->features_key)
        return weir_file_link(last->path.text, path.text, err);
    *last = (weir_shared_backbone){settings->features_key, .path = path};
    return save_weights(path, settings, true, NULL, &last->checksum, err);
}

static json_t *describe_backbone(const weir_shared_backbone *file, const weir_graph *graph) {
    return json_pack("{ss so}", "features", graph->tensors[graph->outputs->tensor].name, "checksum",
                     weir_json_checksum(file->checksum));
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
        WEIR_TRY(save_model(saving, &state, &checksum, err));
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
    if (shares_backbone(saving, state.model.settings))
        weir_json_put(&json, "backbone",
                      describe_backbone(saving.backbone, &state.model.settings->backbone.graph));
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
