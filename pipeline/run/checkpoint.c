#include "pipeline/run/checkpoint.h"

#include <errno.h>

#include "pipeline/model/forecast.h"
#include "pipeline/run/run.h"

weir_status weir_checkpoint_save(const weir_checkpoint *checkpoint, const char *path,
                                 const weir_model *model, const weir_tensor_group *groups,
                                 int group_count, weir_error *err) {
    json_t *notes = json_pack("{si}", "format", checkpoint->format);
    weir_json_put(&notes, "settings", json_incref(checkpoint->settings));
    weir_json_put(&notes, "machine", weir_json_text(checkpoint->machine));
    weir_json_put(&notes, "micro_batch", json_integer(checkpoint->slice_rows));
    weir_json_put(&notes, "window", json_integer(checkpoint->window_bytes));
    weir_json_put(&notes, "tracker", weir_tracker_to_json(&checkpoint->tracker));
    weir_json_put(&notes, "rows", json_integer(checkpoint->rows));
    weir_json_put(&notes, "steps", json_integer(checkpoint->steps));
    weir_json_put(&notes, "loss_sum", weir_json_number(checkpoint->loss_sum));
    if (checkpoint->momentum_product != 1)
        weir_json_put(&notes, "momentum_product", weir_json_number(checkpoint->momentum_product));
    weir_json_put(&notes, "train_seconds", json_real(checkpoint->train_seconds));
    weir_json_put(&notes, "wait_seconds", json_real(checkpoint->wait_seconds));
    if (!notes) return weir_fail_memory(err);
    uint64_t checksum = 0;
    weir_status status =
        weir_safetensors_save(path, model, groups, group_count, notes, &checksum, err);
    json_decref(notes);
    return status;
}

weir_status weir_checkpoint_refuse(const weir_checkpoint *checkpoint, weir_error *err) {
    return weir_fail(err, WEIR_ERR_DAMAGED,
                     "%s is not a checkpoint; restore it, or train again with --overwrite",
                     checkpoint->file.path);
}

/* The file's checksum shows only that it is as it was written, not that a training wrote it. */
static bool is_plausible(const weir_checkpoint *checkpoint, const json_t *settings) {
    const weir_tracker *tracker = &checkpoint->tracker;
    const char *model = weir_json_text_at(settings, "model");
    bool may_keep_start =
        weir_json_text_at(settings, "init") || (model && strcmp(model, WEIR_FORECASTER) == 0);
    int least_best = !may_keep_start && (tracker->epochs > 0 || tracker->stopped_early);
    return tracker->best.number >= least_best && tracker->best.number <= tracker->epochs &&
           tracker->epochs < INT_MAX && tracker->plateau_epochs >= 0 &&
           tracker->plateau_epochs <= tracker->epochs && !isnan(tracker->plateau_level) &&
           tracker->convergence.gain_epoch >= 0 && tracker->convergence.epoch >= 0 &&
           tracker->convergence.epoch <= tracker->epochs && tracker->rate >= 0 &&
           checkpoint->steps >= 0 && checkpoint->steps < INT64_MAX / 2 && checkpoint->rows >= 0 &&
           checkpoint->slice_rows >= 1 && checkpoint->window_bytes >= 0 &&
           checkpoint->momentum_product >= 0 && checkpoint->momentum_product <= 1;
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
        return weir_errno_shows_no_memory() ? weir_fail_memory(err)
                                            : weir_checkpoint_refuse(checkpoint, err);
    checkpoint->format = weir_json_int_at(notes, "format");
    checkpoint->window_bytes = json_integer_value(json_object_get(notes, "window"));
    checkpoint->tracker = weir_tracker_from_json(tracker);
    checkpoint->rows = rows;
    checkpoint->steps = json_integer_value(json_object_get(notes, "steps"));
    checkpoint->loss_sum = weir_json_number_at(notes, "loss_sum");
    const json_t *product = json_object_get(notes, "momentum_product");
    checkpoint->momentum_product = product ? weir_json_number_value(product) : 1;
    if (!is_plausible(checkpoint, settings)) return weir_checkpoint_refuse(checkpoint, err);
    checkpoint->settings = settings;
    return WEIR_OK;
}

void weir_checkpoint_close(weir_checkpoint *checkpoint) {
    weir_safetensors_close(&checkpoint->file);
    *checkpoint = (weir_checkpoint){0};
}
