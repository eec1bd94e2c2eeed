#include "pipeline/run/save.h"

#include <string.h>

#include "pipeline/fit/result.h"
#include "pipeline/split/audit.h"

/* What the weights expect of images goes with them, since the file may travel without its run. */
static weir_status save_model(const char *folder, const weir_learner *learner, uint64_t *checksum,
                              weir_error *err) {
    bool imagenet = learner->settings->feed.imaging.imagenet;
    json_t *notes = imagenet ? json_pack("{sb}", "imagenet", true) : NULL;
    if (imagenet && !notes) return weir_fail_memory(err);
    weir_status status = weir_safetensors_save(
        weir_path_of("%s/" WEIR_MODEL_FILE, folder).text, &learner->settings->model,
        &(weir_tensor_group){"", learner->best_weights}, 1, notes, checksum, err);
    json_decref(notes);
    return status;
}

weir_status weir_run_save(const char *folder, weir_trainer *trainer, weir_listener *listener,
                          const weir_context *context, json_t **result, weir_error *err) {
    const weir_learner *learner = trainer->learners;
    const weir_feed *feed = &trainer->feed;
    uint64_t checksum = 0;
    WEIR_TRY(save_model(folder, learner, &checksum, err));
    json_t *review = NULL;
    json_t *seen = json_null();
    weir_status status = weir_review(trainer, listener, &review, err);
    if (status == WEIR_OK && feed->data->format > 1)
        status = weir_audit_save(&feed->split, feed->data, folder, context, &seen, err);
    weir_result_finish(trainer, result);
    json_t *json = json_pack("{si}", "format", feed->data->format);
    weir_json_put(&json, "settings", weir_settings_to_json(learner->settings, feed->data));
    weir_json_put(&json, "result", json_incref(*result));
    weir_json_put(&json, "model_checksum", weir_json_checksum(checksum));
    weir_json_put(&json, "schema", weir_schema_to_json(feed->data->schema));
    weir_json_put(&json, "scaling", weir_scaling_to_json(&feed->scaling));
    weir_json_put(&json, "validation", review);
    weir_json_put(&json, "seen", seen);
    if (status == WEIR_OK && !json) status = weir_fail_memory(err);
    if (status == WEIR_OK)
        status = weir_json_save(weir_path_of("%s/" WEIR_RUN_FILE, folder).text, json, err);
    json_decref(json);
    return status;
}

/* A text is held by its node and by the document's text, which doubles as it grows. */
static size_t text_bytes(const char *text) { return 160 + 4 * strlen(text); }

static size_t column_bytes(const weir_column *column) {
    enum { OBJECT_BYTES = 640 };
    size_t bytes = OBJECT_BYTES + text_bytes(column->name);
    for (int i = 0; i < column->categories.count; i++)
        bytes += text_bytes(column->categories.names[i]);
    return bytes;
}

size_t weir_run_save_bytes(const weir_schema *schema, const weir_model *model) {
    enum { BYTES_PER_INPUT = 512, BYTES_PER_TENSOR = 6144 };
    size_t bytes = WEIR_REVIEW_BYTES + (size_t)model->tensor_count * BYTES_PER_TENSOR;
    bytes += (size_t)model->outputs * BYTES_PER_INPUT;
    bytes += (size_t)weir_scaled_inputs(schema) * BYTES_PER_INPUT;
    for (int i = 0; schema->features && i < schema->shape[0]; i++)
        bytes += column_bytes(&schema->features[i]);
    for (int i = 0; i < schema->target_count; i++) bytes += column_bytes(&schema->targets[i]);
    return bytes;
}
