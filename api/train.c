#include "pipeline/train/train.h"

#include "api/api.h"
#include "pipeline/study/sweep.h"

static weir_status hand_over(weir_status status, json_t *json, weir_summary **summary,
                             weir_error *err) {
    if (status == WEIR_OK) return weir_summary_make(summary, json, err);
    json_decref(json);
    return status;
}

weir_status weir_train(weir_dataset *dataset, const char *output, const weir_train_options *options,
                       const weir_context *context, weir_summary **summary, weir_error *err) {
    weir_train_options own_options = weir_train_defaults();
    weir_context own_context = weir_context_defaults();
    WEIR_TRY(weir_options_copy(&own_options.header, options, err));
    WEIR_TRY(weir_options_copy(&own_context.header, context, err));
    json_t *json = NULL;
    weir_status status =
        weir_pipeline_train(dataset, output, &own_options, &own_context, &json, err);
    return hand_over(status, json, summary, err);
}

weir_status weir_sweep(weir_dataset *dataset, const char *output,
                       const weir_train_options *training, const weir_sweep_options *options,
                       const weir_context *context, weir_summary **summary, weir_error *err) {
    weir_train_options own_training = weir_train_defaults();
    weir_sweep_options own_options = weir_sweep_defaults();
    weir_context own_context = weir_context_defaults();
    WEIR_TRY(weir_options_copy(&own_training.header, training, err));
    WEIR_TRY(weir_options_copy(&own_options.header, options, err));
    WEIR_TRY(weir_options_copy(&own_context.header, context, err));
    json_t *json = NULL;
    weir_status status =
        weir_pipeline_sweep(dataset, output, &own_training, &own_options, &own_context, &json, err);
    return hand_over(status, json, summary, err);
}
