#include "ingest/array/array.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/context.h"

enum {
    MOST_ROW_VALUES = 1 << 27,
    MOST_CHANNELS = 4,
    BATCH_BYTES = 256 << 10, /* Stays in cache from the read to the writer. */
};

bool weir_array_recognise(const weir_input *input) {
    return weir_npy_recognise(input) || weir_npz_recognise(input) || weir_idx_recognise(input);
}

weir_status weir_array_read_header_bytes(weir_array_file *array, void *bytes, size_t size_bytes,
                                         weir_error *err) {
    size_t got_bytes = 0;
    WEIR_TRY(weir_input_read(array->input, bytes, size_bytes, &got_bytes, err));
    if (got_bytes == size_bytes) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT, "%s ends inside its %s header; fetch it again",
                     array->input->name, weir_npy_recognise(array->input) ? ".npy" : "IDX");
}

weir_status weir_array_set_shape(weir_array_file *array, int dimensions, const int64_t *sizes,
                                 weir_error *err) {
    if (dimensions < 1 || dimensions > WEIR_MAX_RANK + 1)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s has %d dimensions, and an array may have 1 to %d, of which the first "
                         "counts its rows",
                         array->input->name, dimensions, WEIR_MAX_RANK + 1);
    array->rows = sizes[0];
    array->rank = dimensions - 1;
    memcpy(array->shape, sizes + 1, array->rank * sizeof *sizes);
    return WEIR_OK;
}

static weir_status measure(weir_array_file *array, weir_error *err) {
    const char *name = array->input->name;
    double values = 1;
    for (int i = 0; i < array->rank; i++) values *= (double)array->shape[i];
    if (values == 0 || array->rows == 0)
        return weir_fail(err, WEIR_ERR_INPUT, "%s holds no values", name);
    if (values > MOST_ROW_VALUES)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s claims %s values in each row, and a row may have %d; is it damaged?",
                         name, weir_double_text(values).text, MOST_ROW_VALUES);
    if (values * (double)array->rows * array->element.bytes > 0x1p60)
        return weir_fail(err, WEIR_ERR_INPUT, "%s claims %" PRId64 " rows; is it damaged?", name,
                         array->rows);
    array->row_values = (int)values;
    array->row_bytes = (size_t)array->row_values * array->element.bytes;
    size_t widest_bytes = WEIR_MAX(array->row_bytes, array->row_values * sizeof(float));
    array->batch_rows = (int)WEIR_MAX(BATCH_BYTES / widest_bytes, 1);
    array->channels_first =
        array->rank == 3 && array->shape[0] <= MOST_CHANNELS && array->shape[2] > MOST_CHANNELS;
    return WEIR_OK;
}

weir_status weir_array_open(weir_array_file *array, weir_input *input, weir_error *err) {
    weir_array_close(array);
    *array = (weir_array_file){.sink = array->sink, .given = array->given, .input = input};
    if (array->given) array->missing = *array->given;
    WEIR_TRY(weir_input_start(input, err));
    if (input->is_folder) return weir_fail(err, WEIR_ERR_INPUT, "%s is a folder", input->name);
    if (input->bundle.kind == WEIR_BUNDLE_IMAGES)
        return weir_fail(err, WEIR_ERR_INPUT, "%s is an archive of images", input->name);
    WEIR_TRY((weir_npy_recognise(input) ? weir_npy_read_header : weir_idx_read_header)(array, err));
    return measure(array, err);
}

void weir_array_close(weir_array_file *array) {
    weir_reorder_close(array);
    free(array->batch);
    array->batch = NULL;
}

size_t weir_array_bytes(const weir_array_file *array) {
    return array->batch_rows * array->row_bytes + weir_reorder_bytes(array) +
           array->input->archive_bytes;
}

static weir_status refuse_short(const weir_array_file *array, weir_error *err) {
    const char *name = array->input->name;
    if (array->fortran_order)
        return weir_fail(err, WEIR_ERR_INPUT, "%s is cut short; fetch it again", name);
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s is cut short: it ends in row %" PRId64 " of %" PRId64 "; fetch it again",
                     name, array->done_bytes / (int64_t)array->row_bytes + 1, array->rows);
}

weir_status weir_array_take(weir_array_file *array, void *bytes, size_t size_bytes,
                            weir_error *err) {
    size_t got_bytes = 0;
    WEIR_TRY(weir_input_read(array->input, bytes, size_bytes, &got_bytes, err));
    array->done_bytes += (int64_t)got_bytes;
    if (got_bytes < size_bytes) return refuse_short(array, err);
    if (array->done_bytes < array->rows * (int64_t)array->row_bytes) return WEIR_OK;
    char beyond = 0;
    WEIR_TRY(weir_input_read(array->input, &beyond, 1, &got_bytes, err));
    if (got_bytes == 0) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s goes on after the %" PRId64 " rows that its header claims; give joined "
                     "files as separate sources",
                     array->input->name, array->rows);
}

weir_status weir_array_next(weir_array_file *array, int rows, weir_error *err) {
    if (rows > weir_array_rows_left(array, array->batch_rows))
        return weir_fail(err, WEIR_ERR_INPUT, "%s changed while it was read", array->input->name);
    if (!array->batch) array->batch = malloc(array->batch_rows * array->row_bytes);
    if (!array->batch) return weir_fail_memory(err);
    WEIR_TRY(weir_reorder_is_needed(array)
                 ? weir_reorder_next(array, rows, err)
                 : weir_array_take(array, array->batch, rows * array->row_bytes, err));
    weir_elements_swap(array->element, array->batch, (size_t)rows * array->row_values);
    array->done_rows += rows;
    return WEIR_OK;
}

weir_status weir_array_read(weir_array_file *array, const double *offsets, float *values, int rows,
                            weir_error *err) {
    WEIR_TRY(weir_array_next(array, rows, err));
    size_t width = array->row_values, count = rows * width;
    array->rounded += offsets ? weir_elements_narrow_less(array->element, array->batch, count,
                                                          offsets, width, values)
                              : weir_elements_narrow(array->element, array->batch, count, values);
    for (int mark = 0; mark < array->missing.count; mark++)
        for (size_t column = 0; column < (offsets ? width : 1); column++) {
            float stored = (float)(array->missing.values[mark] - (offsets ? offsets[column] : 0));
            for (size_t i = column; i < count; i += offsets ? width : 1)
                if (values[i] == stored &&
                    weir_array_is_marked(array, (int)(i / width), (int)(i % width)))
                    values[i] = NAN;
        }
    return WEIR_OK;
}

static long double stored_value(const weir_array_file *array, int row, int column) {
    return weir_element_value(array->element, array->batch,
                              (size_t)row * array->row_values + column);
}

bool weir_array_is_marked(const weir_array_file *array, int row, int column) {
    if (array->missing.count == 0 || weir_element_is_text(array->element)) return false;
    double value = (double)stored_value(array, row, column);
    bool is_float32 = array->element.kind == WEIR_ELEMENT_FLOAT && array->element.bytes == 4;
    for (int i = 0; i < array->missing.count; i++) {
        double mark = array->missing.values[i];
        if (isnan(mark) ? isnan(value) : value == (is_float32 ? (float)mark : mark)) return true;
    }
    return false;
}

long double weir_array_value(const weir_array_file *array, int row, int column) {
    return weir_array_is_marked(array, row, column) ? NAN : stored_value(array, row, column);
}

void weir_array_describe(const weir_array_file *array, weir_schema *schema) {
    int rank = array->rank;
    bool image =
        rank == 2 || array->channels_first || (rank == 3 && array->shape[2] <= MOST_CHANNELS);
    schema->kind = image ? WEIR_ROWS_IMAGE : WEIR_ROWS_ARRAY;
    schema->rank = image ? 3 : WEIR_MAX(rank, 1);
    for (int i = 0; i < schema->rank; i++)
        schema->shape[i] = i < rank ? (int)array->shape[(i + array->channels_first) % rank] : 1;
}

weir_status weir_array_check_rows(const weir_array_file *array, const weir_schema *schema,
                                  const char *whose, weir_error *err) {
    const char *name = array->input->name;
    weir_schema own = {0};
    weir_array_describe(array, &own);
    if (weir_element_is_text(array->element))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s holds text, which can only be --labels; save a table as CSV", name);
    if (schema->kind == WEIR_ROWS_TABLE)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s is an array, but %s are a table's; give a CSV file", name, whose);
    if (schema->kind == WEIR_ROWS_SIGNAL && array->rank == 1) /* Of one channel. */
        own = (weir_schema){.rank = 3, .shape = {own.shape[0], 1, 1}};
    if (weir_schema_holds_tokens(schema) && array->rank == 2 && array->shape[1] == 1) own.rank = 1;
    if (own.rank == schema->rank && memcmp(own.shape, schema->shape, own.rank * sizeof(int)) == 0)
        return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT, "the rows of %s are %s, but %s are %s", name,
                     weir_schema_shape_text(&own).text, whose, weir_schema_shape_text(schema).text);
}

void weir_array_tell_axes(const weir_array_file *array, const weir_context *context) {
    weir_schema own = {0};
    weir_array_describe(array, &own);
    if (array->channels_first)
        weir_notice(context, "%s has its channels first, and is read as images of %s",
                    array->input->name, weir_schema_shape_text(&own).text);
    else if (array->rank == 3 && own.kind != WEIR_ROWS_IMAGE)
        weir_notice(context,
                    "the rows of %s are %s, and a convolution takes the last axis for channels; if "
                    "they are the first, save x.transpose(0, 2, 3, 1)",
                    array->input->name, weir_schema_shape_text(&own).text);
}
