/* The calls on a dataset that take options or give a summary. The rest are in store/. */
#include "store/dataset.h"
#include "api/api.h"

weir_status weir_dataset_describe(weir_dataset *dataset, int head_rows, weir_summary **summary,
                                  weir_error *err) {
    json_t *json = NULL;
    WEIR_TRY(weir_dataset_to_json(dataset, head_rows, &json, err));
    return weir_summary_make(summary, json, err);
}

weir_status weir_dataset_verify(weir_dataset *dataset, const weir_context *context,
                                weir_error *err) {
    weir_context own_context = weir_context_defaults();
    WEIR_TRY(weir_options_copy(&own_context.header, context, err));
    return weir_dataset_check(dataset, &own_context, err);
}
