#include "pipeline/fit/result.h"

#include <stdlib.h>

#include "pipeline/feed/audit.h"
#include "pipeline/feed/split_rule.h"
#include "pipeline/fit/budget.h"
#include "pipeline/fit/forecast_result.h"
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
    weir_json_put(result, feed->scaling.classes > 0 ? "val_accuracy" : "val_rmse", json_null());
    weir_epoch_describe(&tracker->best, result);
    weir_json_put(result, "train_seconds", json_real(state.train_seconds));
    weir_json_put(result, "data_wait_seconds", json_real(state.wait_seconds));
    weir_result_put_peak(result);
}

enum { MOST_MATRIX_CLASSES = 40, MOST_POINTS = 1000 };

/* What a report draws of the validation rows: a confusion matrix, or an even sample of predictions
 * beside the truth. */
typedef struct validation {
    weir_result_saving saving;
    const weir_feed *feed;
    int64_t rows, stride;
    int64_t confusion[MOST_MATRIX_CLASSES][MOST_MATRIX_CLASSES]; /* By truth, then by prediction. */
    double actual[MOST_POINTS], predicted[MOST_POINTS];          /* Of the first target. */
    int points;
    weir_class_tally classes[]; /* (classes) */
} validation;

/* The targets of a row, or of a step. */
static void add_set(validation *self, const float *outputs, const float *targets) {
    const weir_scaling *scaling = &self->feed->scaling;
    if (isnan(*targets)) return;
    if (scaling->classes > 0) {
        int truth = (int)targets[0], predicted = weir_largest_at(outputs, scaling->classes);
        self->classes[truth].rows++;
        self->classes[truth].correct += predicted == truth;
        if (scaling->classes <= MOST_MATRIX_CLASSES) self->confusion[truth][predicted]++;
    } else if (self->rows++ % self->stride == 0) {
        self->actual[self->points] = weir_standards_undo(&scaling->targets, 0, targets[0]);
        self->predicted[self->points++] = weir_standards_undo(&scaling->targets, 0, outputs[0]);
    }
}

static weir_status add_row(void *user, const weir_visited_row *row, weir_error *err) {
    validation *self = user;
    const float *outputs = row->outputs, *targets = row->targets;
    const weir_schema *schema = self->feed->data->schema;
    for (size_t step = 0; step < (size_t)weir_schema_target_sets(schema); step++)
        add_set(self, outputs + step * weir_model_outputs(schema),
                targets + step * schema->target_count);
    return self->saving.visit
               ? self->saving.visit(self->saving.user, self->feed, outputs, targets, err)
               : WEIR_OK;
}

static json_t *validation_to_json(const validation *self) {
    const int classes = self->feed->scaling.classes;
    if (classes == 0)
        return json_pack("{so so}", "actual", weir_doubles_to_json(self->actual, self->points),
                         "predicted", weir_doubles_to_json(self->predicted, self->points));
    json_t *rows = json_array(), *correct = json_array();
    json_t *matrix = classes <= MOST_MATRIX_CLASSES ? json_array() : json_null();
    for (int truth = 0; truth < classes; truth++) {
        weir_json_push(&rows, json_integer(self->classes[truth].rows));
        weir_json_push(&correct, json_integer((json_int_t)self->classes[truth].correct));
        if (classes > MOST_MATRIX_CLASSES) continue;
        json_t *counts = json_array();
        for (int i = 0; i < classes; i++)
            weir_json_push(&counts, json_integer(self->confusion[truth][i]));
        weir_json_push(&matrix, counts);
    }
    return json_pack("{so so so}", "rows", rows, "correct", correct, "confusion", matrix);
}

/* Leaves `*json` as it is if there are no validation rows. */
static weir_status validate(weir_session *session, const weir_feed *feed, weir_result_saving saving,
                            json_t **json, weir_error *err) {
    if (feed->val_rows == 0) return WEIR_OK;
    validation *self = calloc(1, sizeof *self + feed->scaling.classes * sizeof *self->classes);
    if (!self) return weir_fail_memory(err);
    self->saving = saving;
    self->feed = feed;
    self->stride =
        weir_divide_up(feed->val_rows * weir_schema_target_sets(feed->data->schema), MOST_POINTS);
    if (feed->data->schema->target_steps)
        self->stride |= 1; /* Or it might meet only a few steps. */
    weir_status status = weir_session_validate_best(session, saving.feeder, add_row, self, err);
    if (status == WEIR_OK && !(*json = validation_to_json(self))) status = weir_fail_memory(err);
    free(self);
    return status;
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
    WEIR_TRY(
        weir_session_save(session, 0, weir_path_of("%s/" WEIR_CHECKPOINT_FILE, folder).text, err));
    WEIR_TRY(save_model(folder, &state, &checksum, err));
    json_t *validated = json_null(), *seen = json_null();
    weir_forecast forecast = {0};
    weir_status status = weir_data_forecasts(feed->data)
                             ? weir_forecast_result(session, saving, &forecast, &validated, err)
                             : validate(session, feed, saving, &validated, err);
    if (status == WEIR_OK && feed->data->format > 1)
        status = weir_audit_save(&feed->split, &feed->stretches.periods, feed->data, folder,
                                 saving.context, &seen, err);
    weir_result_finish(session, result);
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
    if (forecast.horizon > 0) weir_json_put(&json, "forecast", weir_forecast_to_json(&forecast));
    weir_json_put(&json, "validation", validated);
    weir_json_put(&json, "seen", seen);
    if (status == WEIR_OK && !json) status = weir_fail_memory(err);
    if (status == WEIR_OK)
        status = weir_json_save(weir_path_of("%s/" WEIR_RUN_FILE, folder).text, json, err);
    json_decref(json);
    return status;
}
