#include "pipeline/loader/loader.h"

#include "api/api.h"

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
