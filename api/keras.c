/* Opening a Keras model. pipeline/trainer has the calls that use one. */
#include <string.h>

#include "api/api.h"
#include "pipeline/keras/import.h"
#include "pipeline/trainer/trainer.h"

weir_status weir_keras_supported(weir_summary **summary, weir_error *err) {
    return weir_summary_make(summary, json_pack("{so}", "groups", weir_import_describe_classes()),
                             err);
}

weir_status weir_keras_open(weir_keras **model, const char *request, const weir_context *context,
                            weir_summary **summary, weir_error *err) {
    *model = NULL;
    weir_context own_context = weir_context_defaults();
    WEIR_TRY(weir_options_copy(&own_context.header, context, err));
    json_t *json = NULL;
    WEIR_TRY(weir_json_parse(request, strlen(request), &json, err));
    if (!json) return weir_fail(err, WEIR_ERR_USAGE, "the request is not JSON");
    weir_status status = weir_trainer_open(model, json, &own_context, err);
    json_decref(json);
    if (status == WEIR_OK) status = weir_summary_make(summary, weir_trainer_describe(*model), err);
    if (status == WEIR_OK) return WEIR_OK;
    weir_keras_close(*model);
    *model = NULL;
    return status;
}
