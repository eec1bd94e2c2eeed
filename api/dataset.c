/* The calls on a dataset that take options or give a summary. The rest are in store/. */
#include "store/dataset.h"
#include "api/api.h"
#include "api/destination.h"
#include "ingest/sheet/sheet.h"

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

weir_status weir_dataset_sheet(weir_dataset *dataset, const char *path, int head_rows,
                               const weir_context *context, weir_summary **summary,
                               weir_error *err) {
    weir_context own_context = weir_context_defaults();
    WEIR_TRY(weir_options_copy(&own_context.header, context, err));
    WEIR_TRY(weir_destination_check_input(path, NULL, weir_dataset_info_of(dataset)->path, err));
    json_t *sheet = NULL, *json = NULL;
    WEIR_TRY(weir_sheet_write(dataset, path, &own_context, &sheet, err));
    weir_status status = weir_dataset_to_json(dataset, head_rows, &json, err);
    weir_json_put(&json, "sheet", sheet);
    return status == WEIR_OK ? weir_summary_make(summary, json, err) : status;
}
