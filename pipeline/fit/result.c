#include "pipeline/fit/result.h"

#include "pipeline/fit/budget.h"
#include "pipeline/split/rule.h"

void weir_result_put_device(const weir_backend *backend, json_t **result) {
    weir_json_put(result, "device", json_string(backend->name));
    weir_json_put(result, "device_description", weir_json_text(backend->description));
}

void weir_result_put_peak(json_t **result) {
    weir_json_put(result, "peak_rss_bytes",
                  json_integer((json_int_t)weir_host_peak_resident_bytes()));
}

json_t *weir_result_begin(const weir_trainer *trainer, const weir_plan *plan) {
    const weir_net_config *net = &trainer->learners->net->config;
    json_t *result = json_object(), *plan_json = weir_plan_to_json(plan);
    weir_result_put_device(net->backend, &result);
    weir_json_put(&result, "train_rows", json_integer(trainer->feed.train_rows));
    weir_json_put(&result, "val_rows", json_integer(trainer->feed.val_rows));
    weir_json_put(&result, "stopping_rows", json_integer(trainer->feed.stopping_rows));
    weir_json_put(&result, "split", weir_split_describe(&trainer->feed.split));
    if (weir_data_has_val(trainer->feed.data) || trainer->feed.rule.split.kind == WEIR_SPLIT_GIVEN)
        weir_json_put(&result, "val_rows_trained_on",
                      json_integer(trainer->feed.data->val_rows_trained_on));
    weir_json_put(&result, "batch", json_integer(net->batch_rows));
    weir_settings_describe(trainer->learners->settings, &result);
    weir_model_describe(net->model, &result);
    weir_json_put(&plan_json, "ranks", json_integer(net->ranks ? net->ranks->world.count : 1));
    weir_json_put(&plan_json, "micro_batch", json_integer(net->slice_rows));
    weir_json_put(&plan_json, "economies", weir_economy_describe(trainer));
    weir_json_put(&result, "plan", plan_json);
    return result;
}

void weir_result_finish(const weir_trainer *trainer, json_t **result) {
    const weir_learner *learner = trainer->learners;
    const weir_tracker *tracker = &learner->tracker;
    weir_json_put(result, "far_cells", json_integer(trainer->feed.survey.far_cells));
    weir_json_put(result, "epochs", json_integer(tracker->epochs));
    weir_json_put(result, "best_epoch", json_integer(tracker->best.number));
    weir_json_put(
        result, "stopped_early",
        json_boolean(weir_tracker_has_stopped(tracker, learner->settings->options.epochs)));
    weir_json_put(result, "steps", json_integer(weir_learner_steps_in(learner, tracker->epochs)));
    weir_json_put(result, "val_loss", json_null());
    weir_json_put(result, learner->scores.classes ? "val_accuracy" : "val_rmse", json_null());
    weir_epoch_describe(&tracker->best, result);
    weir_json_put(result, "train_seconds", json_real(trainer->train_seconds));
    weir_json_put(result, "data_wait_seconds", json_real(trainer->wait_seconds));
    weir_result_put_peak(result);
}
