/* Arrow streams. An input is four lines and then bytes: a column's format, that of its indices if
 * it is a dictionary, a partition's path, pandas' metadata, and its buffers' content. The buffers
 * are given the sizes that the format calls for, since a producer is trusted for those. */
#include <stdlib.h>

#include "ingest/table/arrow.h"
#include "ingest/table/columnar_files.h"
#include "tests/fuzz/fuzz.h"

enum { ROWS = 8, TEXT_BYTES = 14, FORMAT = 0, INDEX_FORMAT, PATH, METADATA, DATA, PARTS };

typedef struct producer {
    struct ArrowSchema schema, field, values_field, *fields[1];
    struct ArrowArray batch, column, values, *columns[1];
    const void *buffers[3], *index_buffers[2];
    bool given;
} producer;

static void forget_schema(struct ArrowSchema *schema) { schema->release = NULL; }
static void forget_array(struct ArrowArray *array) { array->release = NULL; }
static void forget_stream(struct ArrowArrayStream *stream) { stream->release = NULL; }

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *schema) {
    *schema = ((const producer *)stream->private_data)->schema;
    return 0;
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *batch) {
    producer *self = stream->private_data;
    *batch = self->given ? (struct ArrowArray){0} : self->batch;
    self->given = true;
    return 0;
}

static bool open_stream(void *user, struct ArrowArrayStream *stream) {
    *stream = (struct ArrowArrayStream){get_schema, get_next, NULL, forget_stream, user};
    return true;
}

/* Exactly so many bytes, so that a sanitizer sees any read beyond them. */
static char *filled(size_t size_bytes, const char *data, size_t data_bytes) {
    char *bytes = calloc(WEIR_MAX(size_bytes, 1), 1);
    fuzz_require(bytes);
    return memcpy(bytes, data, WEIR_MIN(size_bytes, data_bytes));
}

static char *values_of(weir_arrow_type type, const char *data, size_t data_bytes) {
    size_t width = (size_t)type.width_bytes;
    if (type.storage != WEIR_STORAGE_OFFSETS && type.storage != WEIR_STORAGE_VIEWS)
        return filled(WEIR_MAX(ROWS * width, 1), data, data_bytes);
    char *values = filled((ROWS + 1) * width, data, 0);
    for (int32_t row = 0; row <= ROWS; row++) {
        const int32_t offset = row * TEXT_BYTES, view[] = {TEXT_BYTES, 0, 0, offset};
        bool is_view = type.storage == WEIR_STORAGE_VIEWS;
        memcpy(values + row * width, is_view ? view : &offset, is_view ? width : sizeof offset);
    }
    return values;
}

static void take_partitions(char *path) {
    for (const char *key, *value; weir_partition_take(&path, &key, &value);)
        fuzz_require(*key && weir_utf8_prefix(key, strlen(key)) == strlen(key) &&
                     weir_utf8_prefix(value, strlen(value)) == strlen(value));
}

static bool ingest(producer *self, bool as_categories) {
    weir_error err;
    weir_ingest_options options = fuzz_ingest_options();
    options.categorical = (weir_list){as_categories, {"1"}};
    const weir_virtual_table table = {"stream", open_stream, self, .once = true};
    const weir_source_options reading = {.virtual_tables = &table, .virtual_table_count = 1};
    self->given = false;
    if (!fuzz_accepts(fuzz_ingest("stream", "dataset", &reading, &options, &err))) return false;
    weir_dataset *dataset = NULL;
    fuzz_must(weir_dataset_open(&dataset, "dataset", &err));
    fuzz_must(weir_dataset_check(dataset, &fuzz_context, &err));
    weir_dataset_close(dataset);
    return true;
}

static bool attempt(const fuzz_input *input) {
    fuzz_input copy = *input, metadata = {0};
    char *parts[PARTS] = {copy.bytes}, *end = copy.bytes + copy.size;
    for (int i = 1; i < PARTS; i++) {
        char *line_end = memchr(parts[i - 1], '\n', end - parts[i - 1]);
        if (!line_end) return false;
        *line_end = '\0';
        parts[i] = line_end + 1;
    }
    take_partitions(parts[PATH]);
    const int32_t json_bytes = (int32_t)strnlen(parts[METADATA], FUZZ_MOST_BYTES / 2);
    fuzz_add_literal(&metadata, "\1\0\0\0\6\0\0\0pandas");
    fuzz_add(&metadata, &json_bytes, sizeof json_bytes);
    fuzz_add(&metadata, parts[METADATA], json_bytes);

    const size_t data_bytes = end - parts[DATA];
    const uint8_t valid = 0xEF;
    char *values = values_of(weir_arrow_type_of(parts[FORMAT]), parts[DATA], data_bytes);
    char *text = filled((size_t)ROWS * TEXT_BYTES, parts[DATA], data_bytes);
    char *indices = values_of(weir_arrow_type_of(parts[INDEX_FORMAT]), "\1\0\0\0\2", 5);
    producer self = {.values_field = {parts[FORMAT], "a"},
                     .values = {ROWS, 1, .buffers = self.buffers},
                     .field = {parts[INDEX_FORMAT], "a", .dictionary = &self.values_field},
                     .column = {ROWS, .buffers = self.index_buffers, .dictionary = &self.values},
                     .buffers = {&valid, values, text},
                     .index_buffers = {NULL, indices}};
    self.fields[0] = *parts[INDEX_FORMAT] ? &self.field : &self.values_field;
    self.columns[0] = *parts[INDEX_FORMAT] ? &self.column : &self.values;
    self.schema = (struct ArrowSchema){"+s",
                                       "",
                                       metadata.bytes,
                                       .n_children = 1,
                                       .children = self.fields,
                                       .release = forget_schema};
    self.batch = (struct ArrowArray){ROWS, .n_children = 1, .children = self.columns,
                                     .release = forget_array};
    bool accepted = ingest(&self, false) + ingest(&self, true) == 2;
    free(values);
    free(text);
    free(indices);
    return accepted;
}

static void prepare(fuzz_seeds *seeds) {
    static const char *const formats[] = {
        "g\n",    "e\n",    "L\n",        "b\n",      "u\n",           "vu\n",
        "U\nc",   "i\nI",   "tdD\n",      "ttm\n",    "tDn\n",         "tsn:UTC\n",
        "tss:\n", "w:16\n", "d:9,2,32\n", "d:38,9\n", "d:76,70,256\n", "_pli128\n"};
    for (int i = 0; i < WEIR_COUNT(formats); i++) {
        fuzz_input *seed = fuzz_new_seed(seeds);
        fuzz_add(seed, formats[i], strlen(formats[i]));
        fuzz_add_literal(seed, "\n/at=12%3A30/x/city=__HIVE_DEFAULT_PARTITION__/part-0.parquet\n");
        if (i % 4 == 3)
            fuzz_add_literal(
                seed, "{\"columns\": [{\"field_name\": \"a\", \"pandas_type\": \"categorical\"}]}");
        fuzz_add_literal(seed, "\n");
        for (int row = 0; row < ROWS; row++) fuzz_add_literal(seed, "2024-01-31 100");
    }
}

const fuzz_target fuzz_arrow = {"arrow", prepare, attempt,
                                "d: , - 77 256 ts tt tD w: +s +l vz % %00 %C3 = / \xFF \x80"};
