#include "pipeline/run/checkpoint.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "pipeline/run/run.h"

enum { GROUP_COUNT = 4 };

static void list_groups(const weir_learner *learner, weir_tensor_group groups[GROUP_COUNT]) {
    weir_net *net = learner->net;
    float *const *regions = net->regions;
    int index = learner->index;
    groups[0] = (weir_tensor_group){"", regions[WEIR_REGION_WEIGHTS], false, net, index};
    groups[1] = (weir_tensor_group){"first.", regions[WEIR_REGION_FIRST_MOMENTS], true, net, index};
    groups[2] =
        (weir_tensor_group){"second.", regions[WEIR_REGION_SECOND_MOMENTS], true, net, index};
    groups[3] = (weir_tensor_group){"best.", learner->best_weights};
}

weir_machine weir_checkpoint_machine(const weir_net_config *net, const weir_context *context) {
    const weir_backend *backend = net->backend;
    weir_machine machine;
    if (weir_backend_uses_host_memory(backend))
        snprintf(machine.text, sizeof machine, "cpu (%s, --threads %d)", backend->description,
                 weir_host_threads(context));
    else
        snprintf(machine.text, sizeof machine, "cuda (%s, %s)", backend->description,
                 context->precision == WEIR_PRECISION_TF32 ? "tf32" : "fp32");
    size_t length = strlen(machine.text);
    if (net->ranks)
        snprintf(machine.text + length, sizeof machine - length, " in %d ranks",
                 net->ranks->world.count);
    return machine;
}

weir_status weir_checkpoint_save(const char *path, const weir_trainer *trainer,
                                 weir_learner *learner, const weir_context *context,
                                 weir_error *err) {
    const weir_net_config *net = &learner->net->config;
    weir_step_state state;
    WEIR_TRY(weir_learner_get_state(learner, &state, err));
    json_t *notes = json_pack("{si}", "format", trainer->feed.data->format);
    weir_json_put(&notes, "settings", weir_settings_to_json(learner->settings, trainer->feed.data));
    weir_json_put(&notes, "machine", weir_json_text(weir_checkpoint_machine(net, context).text));
    weir_json_put(&notes, "micro_batch", json_integer(net->slice_rows));
    weir_json_put(&notes, "window", json_integer(trainer->feed.data->window_bytes));
    weir_json_put(&notes, "tracker", weir_tracker_to_json(&learner->tracker));
    weir_json_put(&notes, "rows", json_integer(trainer->position.rows));
    weir_json_put(&notes, "steps", json_integer(state.step));
    weir_json_put(&notes, "loss_sum", weir_json_number(state.loss_sum));
    weir_json_put(&notes, "train_seconds", json_real(trainer->train_seconds));
    weir_json_put(&notes, "wait_seconds", json_real(trainer->wait_seconds));
    if (!notes) return weir_fail_memory(err);
    weir_tensor_group groups[GROUP_COUNT];
    list_groups(learner, groups);
    uint64_t checksum = 0;
    weir_status status = weir_safetensors_save(path, &learner->settings->model, groups, GROUP_COUNT,
                                               notes, &checksum, err);
    json_decref(notes);
    return status;
}

static weir_status refuse(const weir_checkpoint *checkpoint, weir_error *err) {
    return weir_fail(err, WEIR_ERR_DAMAGED,
                     "%s is not a checkpoint; restore it, or train again with --overwrite",
                     checkpoint->file.path);
}

/* A seal shows only that the file is as it was written, and anything may have written it. */
static bool could_be_reached(const weir_checkpoint *checkpoint) {
    const weir_tracker *tracker = &checkpoint->tracker;
    json_int_t steps = json_integer_value(json_object_get(checkpoint->file.notes, "steps"));
    const json_t *settings = json_object_get(checkpoint->file.notes, "settings");
    bool may_keep_start = weir_json_text_at(settings, "init");
    int least_best = !may_keep_start && (tracker->epochs > 0 || tracker->stopped_early);
    return tracker->best.number >= least_best && tracker->best.number <= tracker->epochs &&
           tracker->epochs < INT_MAX && tracker->plateau_epochs >= 0 &&
           tracker->plateau_epochs <= tracker->epochs && !isnan(tracker->plateau_level) &&
           tracker->convergence.gain_epoch >= 0 && tracker->convergence.epoch >= 0 &&
           tracker->convergence.epoch <= tracker->epochs && tracker->rate >= 0 && steps >= 0 &&
           steps < INT64_MAX / 2 && checkpoint->position.rows >= 0 && checkpoint->slice_rows >= 1 &&
           checkpoint->window_bytes >= 0;
}

weir_status weir_checkpoint_open(weir_checkpoint *checkpoint, const char *path, weir_error *err) {
    *checkpoint = (weir_checkpoint){0};
    WEIR_TRY(weir_safetensors_open(&checkpoint->file, path, err));
    json_t *notes = checkpoint->file.notes, *settings = NULL, *tracker = NULL;
    if (json_integer_value(json_object_get(notes, "format")) > WEIR_RUN_FORMAT)
        return weir_json_check_format(notes, path, WEIR_RUN_FORMAT, err);
    json_int_t rows = 0;
    errno = 0;
    if (json_unpack(notes, "{so ss si so sI sF sF}", "settings", &settings, "machine",
                    &checkpoint->machine, "micro_batch", &checkpoint->slice_rows, "tracker",
                    &tracker, "rows", &rows, "train_seconds", &checkpoint->train_seconds,
                    "wait_seconds", &checkpoint->wait_seconds) != 0)
        return weir_errno_shows_no_memory() ? weir_fail_memory(err) : refuse(checkpoint, err);
    checkpoint->window_bytes = json_integer_value(json_object_get(notes, "window"));
    checkpoint->tracker = weir_tracker_from_json(tracker);
    checkpoint->position = (weir_feed_position){checkpoint->tracker.epochs, rows};
    if (!could_be_reached(checkpoint)) return refuse(checkpoint, err);
    checkpoint->settings = settings;
    return WEIR_OK;
}

weir_status weir_checkpoint_check_epochs(const weir_checkpoint *checkpoint, int most_epochs,
                                         weir_error *err) {
    int begun = checkpoint->position.epoch + (checkpoint->position.rows > 0);
    int converged = checkpoint->tracker.convergence.epoch;
    if (most_epochs == WEIR_UNLIMITED_EPOCHS && converged > 0 && begun > converged)
        return weir_fail(err, WEIR_ERR_EXISTS,
                         "it has gone on to epoch %d, and without --epochs would end at %d", begun,
                         converged);
    return weir_duration_check(begun, most_epochs, err);
}

weir_status weir_checkpoint_restore(const weir_checkpoint *checkpoint, weir_trainer *trainer,
                                    weir_learner *learner, weir_error *err) {
    int64_t rows = checkpoint->position.rows, all_rows = trainer->feed.train_rows;
    if (rows > all_rows || (rows < all_rows && rows % trainer->feed.batch_rows != 0))
        return refuse(checkpoint, err);
    weir_tensor_group groups[GROUP_COUNT];
    list_groups(learner, groups);
    for (int i = 0; i < GROUP_COUNT; i++)
        WEIR_TRY(
            weir_safetensors_load(&checkpoint->file, &learner->settings->model, &groups[i], err));
    const json_t *notes = checkpoint->file.notes;
    learner->tracker = checkpoint->tracker;
    trainer->position = checkpoint->position;
    trainer->train_seconds = checkpoint->train_seconds;
    trainer->wait_seconds = checkpoint->wait_seconds;
    return weir_learner_set_state(learner, json_integer_value(json_object_get(notes, "steps")),
                                  weir_json_number_at(notes, "loss_sum"), err);
}

void weir_checkpoint_close(weir_checkpoint *checkpoint) {
    weir_safetensors_close(&checkpoint->file);
    *checkpoint = (weir_checkpoint){0};
}
