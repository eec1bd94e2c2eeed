#include "ingest/source.h"

#include "ingest/array/array.h"
#include "ingest/content.h"
#include "ingest/image/image.h"
#include "ingest/ingest.h"
#include "ingest/table/table.h"

const weir_source_kind weir_table_source = {"a table", weir_table_store, weir_table_rows_open};
const weir_source_kind weir_array_source = {"an array", weir_array_store, weir_array_rows_open};
const weir_source_kind weir_image_source = {"an image source", weir_image_store,
                                            weir_image_rows_open};

weir_status weir_source_kind_of(weir_input *input, const weir_source_kind **kind, weir_error *err) {
    static const weir_source_kind *const kinds[] = {&weir_table_source, &weir_array_source,
                                                    &weir_image_source};
    weir_content content = WEIR_CONTENT_TABLE;
    WEIR_TRY(weir_content_of(input, &content, err));
    *kind = kinds[content];
    return WEIR_OK;
}

weir_status weir_source_check_flags(const weir_source_kind *kind, const weir_input *input,
                                    const weir_source_options *reading, weir_error *err) {
    if (reading->masks && kind != &weir_image_source)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--masks is for image files, and %s is %s; leave it out", input->name,
                         kind->noun);
    if (reading->masks && reading->labels)
        return weir_fail(err, WEIR_ERR_USAGE, "give --masks or --labels, not both");
    if (kind == &weir_table_source || (kind == &weir_image_source && reading->labels))
        return WEIR_OK;
    weir_source_options idle = *reading;
    if (kind == &weir_array_source) idle.na.count = idle.not_na.count = 0;
    if (input->bundle.kind == WEIR_BUNDLE_IMAGES) idle.encoding = NULL;
    return weir_refuse_table_flags(&idle, input->name, kind->noun, err);
}

static weir_status check_reading(const weir_source_kind *kind, const weir_input *input,
                                 const weir_rows_request *request,
                                 const weir_source_options *reading, weir_error *err) {
    if ((reading->labels || reading->masks) && !request->targets)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--%s does nothing in predicting; leave it out, or score the model "
                         "with `weir eval`",
                         reading->labels ? "labels" : "masks");
    if (reading->skip_bad && kind == &weir_array_source)
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "--skip-bad does nothing here, since a model is given every row of an array; "
            "leave it out, or ingest %s with --like and --skip-bad",
            input->name);
    return weir_source_check_flags(kind, input, reading, err);
}

weir_status weir_source_rows_open(weir_rows **rows, const char *path,
                                  const weir_rows_request *request,
                                  const weir_source_options *reading, const weir_context *context,
                                  weir_error *err) {
    *rows = NULL;
    weir_input input = weir_input_named(path, reading, NULL);
    const weir_source_kind *kind = NULL;
    weir_status status = weir_source_kind_of(&input, &kind, err);
    if (status == WEIR_OK) status = check_reading(kind, &input, request, reading, err);
    if (status == WEIR_OK) status = kind->open_rows(rows, &input, request, reading, context, err);
    if (status == WEIR_OK) {
        (*rows)->growth_bytes += kind == &weir_image_source ? 0 : input.bundle.window_bytes;
        return WEIR_OK;
    }
    weir_input_close(&input);
    weir_rows_close(*rows);
    *rows = NULL;
    return status;
}
