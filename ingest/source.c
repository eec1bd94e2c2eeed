#include "ingest/source.h"

#include <string.h>

#include "ingest/array/array.h"
#include "ingest/image/image.h"
#include "ingest/table/table.h"

const weir_source_kind weir_table_source = {"a table", weir_table_store, weir_table_rows_open};
const weir_source_kind weir_array_source = {"an array", weir_array_store, weir_array_rows_open};
const weir_source_kind weir_image_source = {"an image source", weir_image_store,
                                            weir_image_rows_open};

#define MAGIC(text) text, sizeof(text) - 1

static const char pickle[] = "a Python pickle, which weir never loads";
static const char save_npy[] = "save the array with numpy.save, or the table as CSV";
static const char unpack[] = "unpack it, or pipe it in and give - as the source";

static const struct {
    const char *magic;
    size_t magic_bytes;
    const char *format, *way_out;
} unread[] = {
    {MAGIC("\xD0\xCF\x11\xE0"), "an Excel workbook (.xls)", "save the sheet as CSV UTF-8"},
    {MAGIC("PAR1\x15"), "a Parquet file", "export it as CSV"},
    {MAGIC("ARROW1\0"), "an Arrow file", "export it as CSV"},
    {MAGIC("SQLite format 3"), "an SQLite database", "export the table as CSV"},
    {MAGIC("{\""), "JSON", "export the table as CSV"},
    {MAGIC("[{"), "JSON", "export the table as CSV"},
    {MAGIC("%PDF-"), "a PDF document", "export the table as CSV"},
    {MAGIC("\x89HDF"), "an HDF5 file", "export it as CSV or .npy"},
    {MAGIC("\x80\2"), pickle, save_npy},
    {MAGIC("\x80\3"), pickle, save_npy},
    {MAGIC("\x80\4"), pickle, save_npy},
    {MAGIC("\x80\5"), pickle, save_npy},
    {MAGIC("\x28\xB5\x2F\xFD"), "compressed with zstd", unpack},
    {MAGIC("\xFD\x37zXZ"), "compressed with xz", unpack},
    {MAGIC("BZh91AY"), "compressed with bzip2", unpack},
    {MAGIC("version https://"), "a Git LFS pointer", "fetch the data with `git lfs pull`"},
    {MAGIC("<!DOCTYPE"), "a web page", "download the raw file"},
    {MAGIC("<!doctype"), "a web page", "download the raw file"},
};

weir_status weir_source_kind_of(weir_input *input, const weir_source_kind **kind, weir_error *err) {
    WEIR_TRY(weir_input_start(input, err));
    *kind = &weir_image_source;
    if (weir_image_recognise(input)) return WEIR_OK;
    if (input->head_bytes == 0) return weir_fail(err, WEIR_ERR_INPUT, "%s is empty", input->name);
    for (int i = 0; i < WEIR_COUNT(unread); i++)
        if (input->head_bytes >= unread[i].magic_bytes &&
            memcmp(input->head, unread[i].magic, unread[i].magic_bytes) == 0)
            return weir_fail(err, WEIR_ERR_INPUT, "%s is %s; %s", input->name, unread[i].format,
                             unread[i].way_out);
    *kind = weir_array_recognise(input) ? &weir_array_source : &weir_table_source;
    return WEIR_OK;
}

weir_status weir_source_check_flags(const weir_source_kind *kind, const char *name,
                                    const weir_source_options *reading, weir_error *err) {
    if (kind == &weir_table_source || (kind == &weir_image_source && reading->labels))
        return WEIR_OK;
    return weir_refuse_table_flags(reading, name, kind->noun, err);
}

static weir_status check_reading(const weir_source_kind *kind, const char *name,
                                 const weir_rows_request *request,
                                 const weir_source_options *reading, weir_error *err) {
    if (reading->labels && !request->targets)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--labels does nothing in predicting; leave it out, or score the model "
                         "with `weir eval`");
    if (reading->skip_bad && kind == &weir_array_source)
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "--skip-bad does nothing here, since a model is given every row of an array; "
            "leave it out, or ingest %s with --like and --skip-bad",
            name);
    return weir_source_check_flags(kind, name, reading, err);
}

weir_status weir_source_rows_open(weir_rows **rows, const char *path,
                                  const weir_rows_request *request,
                                  const weir_source_options *reading, const weir_context *context,
                                  weir_error *err) {
    *rows = NULL;
    weir_input input = weir_input_named(path, reading, NULL);
    const weir_source_kind *kind = NULL;
    weir_status status = weir_source_kind_of(&input, &kind, err);
    if (status == WEIR_OK) status = check_reading(kind, input.name, request, reading, err);
    if (status == WEIR_OK) status = kind->open_rows(rows, &input, request, reading, context, err);
    if (status == WEIR_OK) return WEIR_OK;
    weir_input_close(&input);
    weir_rows_close(*rows);
    *rows = NULL;
    return status;
}
