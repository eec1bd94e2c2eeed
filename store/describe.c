/* What `weir inspect --json` prints. All but the first rows comes from the manifest. */
#include <math.h>

#include "store/cursor.h"

enum { HEAD_VALUES = 8 }; /* Shown of an image or an array. */

static json_t *cell_to_json(const weir_column *column, float value) {
    weir_phrase room;
    if (isnan(value) || column->kind == WEIR_COLUMN_NUMBER)
        return weir_json_number(weir_true_value(value, column->offset));
    return json_string(weir_column_text(column, value, &room));
}

static weir_spread true_spread(weir_spread spread, double offset) {
    spread.mean += offset;
    spread.min = weir_true_value((float)spread.min, offset);
    spread.max = weir_true_value((float)spread.max, offset);
    return spread;
}

static void put_spread(json_t **json, weir_spread spread) {
    weir_json_put(json, "mean", weir_json_number(spread.mean));
    weir_json_put(json, "std", weir_json_number(sqrt(spread.m2 / (double)spread.count)));
    weir_json_put(json, "min", weir_json_number(spread.min));
    weir_json_put(json, "max", weir_json_number(spread.max));
}

/* Of all the values of images or arrays. */
static json_t *values_to_json(const weir_manifest *manifest) {
    const weir_schema *schema = &manifest->schema;
    weir_spread all = {0, NAN, NAN, NAN, NAN};
    for (int i = 0; i < weir_spread_index(schema, 0); i++) {
        weir_spread one =
            true_spread(manifest->statistics.spreads[i], weir_schema_offset(schema, i));
        weir_spread_merge(&all, &one);
    }
    json_int_t missing = manifest->rows * weir_schema_row_values(schema) - all.count;
    json_t *json = json_pack("{sI}", "missing", missing);
    put_spread(&json, all);
    return json;
}

static json_t *classes_to_json(const weir_column *target, const int64_t *class_rows) {
    json_t *names = weir_column_sorted_names(target), *list = names ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(names); i++) {
        json_t *name = json_array_get(names, i);
        int code = weir_dictionary_find(&target->categories, json_string_value(name),
                                        json_string_length(name));
        weir_json_push(&list,
                       json_pack("{sOsI}", "name", name, "rows", (json_int_t)class_rows[code]));
    }
    json_decref(names);
    return list;
}

static json_t *column_to_json(const weir_manifest *manifest, int index) {
    const weir_schema *schema = &manifest->schema;
    const weir_column *column = weir_schema_column(schema, index);
    const weir_spread *spread = &manifest->statistics.spreads[weir_spread_index(schema, index)];
    const bool is_feature = index < weir_schema_feature_count(schema);
    const int64_t values = manifest->rows * (is_feature ? 1 : weir_schema_target_sets(schema));
    json_t *json = json_pack("{sssssssI}", "name", column->name, "role",
                             column->is_weight ? "weight"
                             : is_feature      ? "feature"
                                               : "target",
                             "kind", weir_column_kind_name(column->kind), "missing",
                             (json_int_t)(values - spread->count));
    if (column->kind == WEIR_COLUMN_CATEGORY)
        weir_json_put(&json, "categories", weir_column_sorted_names(column));
    else
        put_spread(&json, true_spread(*spread, column->offset));
    if (column->offset != 0) weir_json_put(&json, "offset", json_real(column->offset));
    if (column->sentinels.count > 0)
        weir_json_put(&json, "sentinels", weir_sentinels_to_json(&column->sentinels));
    if (column->kind == WEIR_COLUMN_DATE || column->kind == WEIR_COLUMN_TIME) {
        weir_json_put(&json, "earliest", cell_to_json(column, (float)spread->min));
        weir_json_put(&json, "latest", cell_to_json(column, (float)spread->max));
    }
    return json;
}

/* From the schema's own JSON, so that the words are those of the manifest. */
static void put_row_form(json_t **json, const weir_schema *schema) {
    static const char *const keys[] = {"kind", "shape", "dtype", "scale", "task"};
    json_t *stored = weir_schema_to_json(schema);
    for (int i = 0; i < WEIR_COUNT(keys); i++)
        weir_json_put(json, keys[i], json_incref(json_object_get(stored, keys[i])));
    json_decref(stored);
    if (schema->target_steps)
        weir_json_put(json, "target_steps", json_integer(schema->target_steps));
    if (weir_schema_has_masks(schema))
        weir_json_put(json, "masks", json_pack("[ii]", schema->mask_height, schema->mask_width));
}

static void put_storage(json_t **json, const weir_manifest *manifest) {
    json_t *shards = json_array();
    int64_t stored_bytes = 0;
    for (int i = 0; i < manifest->shard_count; i++) {
        const weir_shard_record *shard = &manifest->shards[i];
        stored_bytes += shard->bytes;
        weir_json_push(&shards,
                       json_pack("{sosIsI}", "file", weir_json_text(shard->file), "rows",
                                 (json_int_t)shard->rows, "bytes", (json_int_t)shard->bytes));
    }
    int64_t values = manifest->rows * (weir_schema_row_values(&manifest->schema) +
                                       weir_schema_target_values(&manifest->schema));
    weir_json_put(json, "stored_bytes", json_integer(stored_bytes));
    weir_json_put(json, "float32_bytes", json_integer(4 * values));
    weir_json_put(json, "float64_bytes", json_integer(8 * values));
    weir_json_put(json, "chunk_rows", json_integer(manifest->chunk_rows));
    weir_json_put(json, "digest", weir_json_checksum(manifest->digest));
    weir_json_put(json, "shards", shards);
}

static void put_contents(json_t **json, const weir_manifest *manifest) {
    const weir_schema *schema = &manifest->schema;
    json_t *columns = json_array();
    for (int i = 0; i < weir_schema_column_count(schema); i++)
        weir_json_push(&columns, column_to_json(manifest, i));
    weir_json_put(json, "columns", columns);
    if (schema->kind != WEIR_ROWS_TABLE) weir_json_put(json, "values", values_to_json(manifest));
    const int64_t *class_rows = manifest->statistics.class_rows;
    weir_json_put(json, "classes",
                  class_rows ? classes_to_json(&schema->targets[0], class_rows) : json_array());
    weir_json_put(json, "left_out", json_incref(manifest->left_out));
    weir_json_put(json, "sources", json_incref(manifest->sources));
}

static json_t *row_to_json(const weir_dataset_cursor *cursor, int row) {
    const weir_schema *schema = &cursor->dataset->info.schema;
    json_t *json = json_object(), *cells = json_array();
    if (cursor->chunk.names)
        weir_json_put(&json, "file", weir_json_text(weir_dataset_cursor_name(cursor, row)));
    if (schema->kind != WEIR_ROWS_TABLE) {
        size_t row_values = (size_t)weir_schema_row_values(schema);
        json_t *values = json_array();
        for (size_t i = 0; i < WEIR_MIN(row_values, HEAD_VALUES); i++)
            weir_json_push(&values,
                           weir_json_number(weir_true_value(cursor->chunk.x[row * row_values + i],
                                                            weir_schema_offset(schema, (int)i))));
        weir_json_put(&json, "first_values", values);
    }
    for (int i = 0; i < weir_schema_column_count(schema); i++)
        weir_json_push(&cells, cell_to_json(weir_schema_column(schema, i),
                                            weir_dataset_cursor_value(cursor, row, i)));
    weir_json_put(&json, "cells", cells);
    return json;
}

static weir_status put_head(json_t **json, weir_dataset *dataset, int64_t rows, weir_error *err) {
    json_t *head = json_array();
    weir_dataset_cursor cursor = {0};
    weir_status status = rows > 0 ? weir_dataset_cursor_open(&cursor, dataset, err) : WEIR_OK;
    while (status == WEIR_OK && rows > 0) {
        status = weir_dataset_cursor_next(&cursor, err);
        for (int row = 0; row < cursor.rows && rows > 0; row++, rows--)
            weir_json_push(&head, row_to_json(&cursor, row));
    }
    weir_dataset_cursor_close(&cursor);
    weir_json_put(json, "head", head);
    return status;
}

weir_status weir_dataset_to_json(weir_dataset *dataset, int head_rows, json_t **json,
                                 weir_error *err) {
    const weir_manifest *manifest = &dataset->manifest;
    *json = json_object();
    weir_json_put(json, "path", weir_json_text(dataset->info.path));
    weir_json_put(json, "format", json_integer(dataset->manifest.format));
    weir_json_put(json, "rows", json_integer(manifest->rows));
    if (manifest->sets.count > 0)
        weir_json_put(json, "sets", weir_sets_describe(&manifest->sets, manifest->rows));
    put_row_form(json, &manifest->schema);
    put_contents(json, manifest);
    put_storage(json, manifest);
    weir_status status = put_head(json, dataset, WEIR_MIN(head_rows, manifest->rows), err);
    if (status == WEIR_OK) return *json ? WEIR_OK : weir_fail_memory(err);
    json_decref(*json);
    *json = NULL;
    return status;
}
