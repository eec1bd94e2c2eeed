#include "ingest/content.h"

#include "ingest/array/array.h"
#include "ingest/foreign.h"
#include "ingest/picture/picture.h"
#include "ingest/table/columnar.h"

bool weir_image_recognise(const weir_input *input) {
    return input->is_folder || input->bundle.kind == WEIR_BUNDLE_IMAGES ||
           weir_picture_recognise(input->head, input->head_bytes);
}

weir_status weir_content_of(weir_input *input, weir_content *content, weir_error *err) {
    WEIR_TRY(weir_input_start(input, err));
    WEIR_TRY(weir_columns_recognise(input, err));
    *content = WEIR_CONTENT_TABLE;
    if (input->is_columnar) return WEIR_OK;
    WEIR_TRY(weir_foreign_check(input->name, input->head, input->head_bytes, err));
    *content = WEIR_CONTENT_IMAGES;
    if (weir_image_recognise(input)) return WEIR_OK;
    if (input->head_bytes == 0) return weir_fail(err, WEIR_ERR_INPUT, "%s is empty", input->name);
    if (weir_tar_recognise(input->head, input->head_bytes))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s is a tar archive, which cannot be read from a pipe or from another "
                         "archive; save it to a file, and give that",
                         input->name);
    WEIR_TRY(weir_foreign_check_compression(input->name, input->head, input->head_bytes, err));
    *content = weir_array_recognise(input) ? WEIR_CONTENT_ARRAY : WEIR_CONTENT_TABLE;
    return WEIR_OK;
}
