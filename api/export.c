#include "pipeline/export/export.h"

#include "api/api.h"
#include "api/destination.h"
#include "ingest/array/range.h"
#include "pipeline/export/about.h"

weir_status weir_export(const weir_run *run, const char *output, const weir_context *context,
                        weir_summary **summary, weir_error *err) {
    weir_context own_context = weir_context_defaults();
    WEIR_TRY(weir_options_copy(&own_context.header, context, err));
    if (!output) return weir_fail(err, WEIR_ERR_USAGE, "name the file to write with -o FILE.onnx");
    WEIR_TRY(weir_destination_check(output, "*.onnx", "an ONNX model", ".onnx", err));
    json_t *about = weir_export_about(run, weir_schema_white(&run->schema));
    if (!about) return weir_fail_memory(err);
    weir_destination to;
    int64_t size_bytes = 0;
    weir_status status = weir_destination_open(&to, output, NULL, err);
    if (status == WEIR_OK)
        status = weir_pipeline_export(run, weir_version(), about, to.stream, &own_context,
                                      &size_bytes, err);
    status = weir_destination_close(&to, status, err);
    if (status != WEIR_OK) {
        json_decref(about);
        return status;
    }
    weir_json_put(&about, "file", weir_json_text(output));
    weir_json_put(&about, "file_bytes", json_integer(size_bytes));
    return weir_summary_make(summary, about, err);
}
