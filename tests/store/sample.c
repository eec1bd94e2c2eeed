#include "tests/store/sample.h"

#include <math.h>
#include <sys/stat.h>

#include "base/random.h"
#include "store/writer.h"
#include "tests/testing.h"

enum { ROWS_PER_CATEGORY = 500, NAME_BYTES = 24 };

float sample_x(const sample *spec, int64_t row, int index) {
    uint64_t bits = weir_random_at(spec->seed + row, index);
    if (spec->kind != WEIR_ROWS_TABLE) return (float)((row + index / 3 + bits % 8) % 256);
    if (index == 0) return floorf((float)row / ROWS_PER_CATEGORY);
    if (index == 1) return (float)(19000 + row % 365);
    return bits % 50 == 0 ? NAN : (float)index + weir_random_unit_at(bits, 0);
}

float sample_y(const sample *spec, int64_t row, int target) {
    if (spec->task == WEIR_TASK_CLASSIFICATION) return (float)(row % SAMPLE_CLASSES);
    return (float)row / 4 - (float)target;
}

weir_phrase sample_name(int64_t row) {
    weir_phrase name;
    snprintf(name.text, sizeof name.text, "猫/%d.jpg", (int)row);
    return name;
}

static json_t *targets_of(weir_task task) {
    if (task == WEIR_TASK_NONE) return json_array();
    return json_loads(task == WEIR_TASK_REGRESSION
                          ? "[{\"name\": \"p\", \"kind\": \"number\"},"
                            " {\"name\": \"q,r\", \"kind\": \"number\"}]"
                          : "[{\"name\": \"label\", \"kind\": \"category\","
                            "  \"categories\": [\"10\", \"9\", \"-1\"]}]",
                      0, NULL);
}

static void make_schema(const sample *spec, weir_schema *schema) {
    static const char *const tasks[] = {"none", "regression", "classification"};
    bool is_table = spec->kind == WEIR_ROWS_TABLE;
    json_t *features = json_array();
    for (int i = 0; is_table && i < spec->width; i++) {
        const char *kind = i == 0 ? "category" : i == 1 ? "date" : "number";
        json_array_append_new(features, json_pack("{sosss[]}", "name", json_sprintf("c%d", i),
                                                  "kind", kind, "categories"));
    }
    json_t *shape =
        is_table ? json_pack("[i]", spec->width) : json_pack("[iii]", spec->width, spec->width, 3);
    json_t *json = json_pack("{sssssssosfsoso}", "kind", is_table ? "table" : "image", "task",
                             tasks[spec->task], "dtype", spec->dtype ? "uint8" : "float32", "shape",
                             shape, "scale", is_table ? 1 : 1.0 / 255, "features", features,
                             "targets", targets_of(spec->task));
    weir_error err;
    assert_ok(weir_schema_from_json(schema, json, &err));
    json_decref(json);
}

/* Categories grow between calls, as they do while a table is read. */
static weir_status append(const sample *spec, weir_writer *writer, weir_schema *schema, int first,
                          int rows, weir_error *err) {
    size_t values = weir_schema_row_values(schema), targets = schema->target_count;
    float *x = test_calloc(rows * values, sizeof *x),
          *y = test_calloc(rows * targets + 1, sizeof *y);
    weir_phrase *texts = test_calloc(rows, sizeof *texts);
    const char **names = test_calloc(rows, sizeof *names);
    for (int row = 0; row < rows; row++) {
        for (size_t i = 0; i < values; i++)
            x[row * values + i] = sample_x(spec, first + row, (int)i);
        for (size_t i = 0; i < targets; i++)
            y[row * targets + i] = sample_y(spec, first + row, (int)i);
        texts[row] = sample_name(first + row);
        names[row] = texts[row].text;
        if (!schema->features) continue;
        weir_phrase name = sample_name((first + row) / ROWS_PER_CATEGORY);
        int code = 0;
        weir_dictionary_add(&schema->features[0].categories, name.text, strlen(name.text), &code,
                            err);
    }
    weir_status status = weir_writer_append(writer, x, y, names, NULL, rows, err);
    test_free(x), test_free(y), test_free(texts), test_free(names);
    return status;
}

weir_status sample_write(const sample *spec, const char *folder, weir_error *err) {
    weir_schema schema;
    make_schema(spec, &schema);
    mkdir(folder, 0777);
    weir_writer *writer = NULL;
    weir_writer_config config = {folder, &schema,
                                 .shard_bytes = spec->shard_bytes ? spec->shard_bytes : INT64_MAX,
                                 .name_bytes = spec->named ? NAME_BYTES : 0};
    weir_status status = weir_pool_open(&config.pool, WEIR_MAX(spec->workers, 1), err);
    if (status == WEIR_OK) status = weir_writer_open(&writer, &config, err);
    int step = spec->rows_per_call ? spec->rows_per_call : 100;
    for (int row = 0; status == WEIR_OK && row < spec->rows; row += step)
        status = append(spec, writer, &schema, row, WEIR_MIN(step, spec->rows - row), err);
    if (status == WEIR_OK) status = weir_writer_finish(writer, NULL, NULL, err);
    weir_writer_close(writer);
    weir_pool_close(config.pool);
    weir_schema_free(&schema);
    return status;
}

static void compare_chunk(const sample *spec, const weir_dataset *dataset,
                          const weir_chunk_buffer *buffer, weir_chunk_extent extent) {
    size_t values = weir_schema_row_values(&dataset->info.schema);
    size_t targets = dataset->info.schema.target_count;
    for (size_t at = 0; at < (size_t)extent.rows; at++) {
        int64_t row = extent.first_row + (int64_t)at;
        for (size_t i = 0; i < values; i++) {
            float expected = sample_x(spec, row, (int)i), found = buffer->x[at * values + i];
            if (found != expected && !(isnan(found) && isnan(expected)))
                fail_now("row %d, value %zu: %g, not %g", (int)row, i, found, expected);
        }
        for (size_t i = 0; i < targets; i++)
            if (buffer->y[at * targets + i] != sample_y(spec, row, (int)i))
                fail_now("row %d has the wrong target", (int)row);
        if (spec->named)
            assert_string_equal(buffer->names + at * (NAME_BYTES + 1), sample_name(row).text);
    }
}

weir_status sample_compare(const sample *spec, weir_dataset *dataset, weir_error *err) {
    weir_arena plan = {0}, arena;
    weir_chunk_buffer buffer;
    weir_chunk_buffer_layout(&buffer, dataset, &plan);
    weir_status status = weir_arena_open(&arena, plan.used_bytes, err);
    weir_chunk_buffer_layout(&buffer, dataset, &arena);
    int64_t rows = 0;
    for (int64_t chunk = 0; status == WEIR_OK && chunk < dataset->info.chunks; chunk++) {
        weir_chunk_extent extent = weir_dataset_chunk_extent(dataset, chunk);
        assert_int_equal(extent.first_row, rows);
        rows += extent.rows;
        status = weir_chunk_buffer_read(&buffer, chunk, err);
        if (status == WEIR_OK) compare_chunk(spec, dataset, &buffer, extent);
    }
    if (status == WEIR_OK) assert_int_equal(rows, spec->rows);
    weir_arena_close(&arena);
    return status;
}

weir_status sample_read(const sample *spec, const char *path, weir_error *err) {
    weir_dataset *dataset = NULL;
    weir_status status = weir_dataset_open(&dataset, path, err);
    if (status == WEIR_OK) status = sample_compare(spec, dataset, err);
    weir_dataset_close(dataset);
    return status;
}
