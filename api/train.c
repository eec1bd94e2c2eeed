/* Training, studies and the loader, which share their options. */
#include "pipeline/train/train.h"
#include "api/api.h"
#include "pipeline/loader/loader.h"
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
    const weir_sweep_options search = weir_sweep_defaults();
    weir_status status =
        own_options.effort == WEIR_EFFORT_BEST
            ? weir_pipeline_sweep(dataset, output, &own_options, &search, &own_context, &json, err)
            : weir_pipeline_train(dataset, output, &own_options, &own_context, &json, err);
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

weir_status weir_loader_open(weir_loader **loader, weir_dataset *dataset,
                             const weir_train_options *training, const weir_loader_options *options,
                             const weir_context *context, weir_summary **summary, weir_error *err) {
    *loader = NULL;
    weir_train_options own_training = weir_train_defaults();
    weir_loader_options own_options = weir_loader_defaults();
    weir_context own_context = weir_context_defaults();
    WEIR_TRY(weir_options_copy(&own_training.header, training, err));
    WEIR_TRY(weir_options_copy(&own_options.header, options, err));
    WEIR_TRY(weir_options_copy(&own_context.header, context, err));
    weir_status status =
        weir_loader_start(loader, dataset, &own_training, &own_options, &own_context, err);
    if (status == WEIR_OK) status = weir_summary_make(summary, weir_loader_describe(*loader), err);
    if (status == WEIR_OK) return WEIR_OK;
    weir_loader_close(*loader);
    *loader = NULL;
    return status;
}
