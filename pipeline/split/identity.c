#include "pipeline/split/identity.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/context.h"
#include "base/host.h"
#include "base/name_index.h"
#include "base/random.h"
#include "store/cursor.h"

struct weir_hashed_column {
    const weir_column *column; /* The source's; NULL if it has no such column. */
    int place;
    uint64_t seed;
    uint64_t *of_code; /* For a category: the hash of each name. */
};

static uint64_t hash_of(const char *text) { return XXH3_64bits(text, strlen(text)); }

static weir_status take_column(weir_hashed_column *hashed, const weir_column *columns, int place,
                               uint64_t seed, weir_error *err) {
    const weir_column *column = &columns[place];
    *hashed = (weir_hashed_column){column, place, seed};
    if (column->kind != WEIR_COLUMN_CATEGORY) return WEIR_OK;
    hashed->of_code = calloc((size_t)column->categories.count + 1, sizeof *hashed->of_code);
    if (!hashed->of_code) return weir_fail_memory(err);
    for (int code = 0; code < column->categories.count; code++)
        hashed->of_code[code] = hash_of(column->categories.names[code]);
    return WEIR_OK;
}

static weir_status take_by_name(weir_hashed_column *hashed, const weir_column *wanted, int count,
                                const weir_column *columns, int column_count, weir_error *err) {
    weir_name_index index = {0};
    weir_status status = weir_name_index_init(&index, columns, column_count, sizeof *columns, err);
    for (int i = 0; status == WEIR_OK && i < count; i++) {
        int place = weir_name_index_find(&index, wanted[i].name);
        if (place >= 0)
            status = take_column(&hashed[i], columns, place, hash_of(wanted[i].name), err);
    }
    weir_name_index_free(&index);
    return status;
}

weir_status weir_hasher_init(weir_hasher *hasher, const weir_schema *model,
                             const weir_schema *source, weir_error *err) {
    bool tables = model->kind == WEIR_ROWS_TABLE && source->kind == WEIR_ROWS_TABLE;
    int features = tables ? model->shape[0] : 0;
    int targets = source->rank == 1 ? WEIR_MIN(model->target_count, source->target_count) : 0;
    *hasher =
        (weir_hasher){.source = source,
                      .columns = calloc((size_t)features + targets + 1, sizeof *hasher->columns)};
    if (!hasher->columns) return weir_fail_memory(err);
    hasher->features = features;
    hasher->targets = targets;
    weir_hashed_column *of_targets = hasher->columns + features;
    for (int i = 0; !tables && i < targets; i++) /* An array's targets have no names to go by. */
        WEIR_TRY(take_column(&of_targets[i], source->targets, i, (uint64_t)i, err));
    if (!tables) return WEIR_OK;
    WEIR_TRY(take_by_name(hasher->columns, model->features, features, source->features,
                          source->shape[0], err));
    if (targets == 0) return WEIR_OK;
    return take_by_name(of_targets, model->targets, targets, source->targets, source->target_count,
                        err);
}

void weir_hasher_free(weir_hasher *hasher) {
    for (int i = 0; i < hasher->features + hasher->targets; i++) free(hasher->columns[i].of_code);
    free(hasher->columns);
    *hasher = (weir_hasher){0};
}

static uint64_t hash_columns(const weir_hashed_column *columns, int count, const float *values) {
    uint64_t sum = 0;
    for (const weir_hashed_column *at = columns; at < columns + count; at++) {
        if (!at->column || isnan(values[at->place])) continue;
        double value = values[at->place] + at->column->offset;
        uint64_t bits = 0;
        if (at->of_code)
            bits = at->of_code[(int)value];
        else
            memcpy(&bits, &value, sizeof bits);
        sum += weir_random_mix(bits ^ at->seed);
    }
    return sum;
}

uint64_t weir_hash_features(const weir_hasher *hasher, const weir_row_view *row) {
    if (!row->x) return row->keys.fingerprint;
    if (hasher->features > 0) return hash_columns(hasher->columns, hasher->features, row->x);
    return weir_fingerprint_of(row->x, (size_t)weir_schema_row_values(hasher->source));
}

uint64_t weir_hash_targets(const weir_hasher *hasher, const weir_row_view *row) {
    return hash_columns(hasher->columns + hasher->features, hasher->targets, row->y);
}

static weir_status visit_chunk(weir_dataset *dataset, weir_chunk_buffer buffer, int64_t chunk,
                               weir_row_visitor *visit, void *user, weir_error *err) {
    const weir_schema *schema = &dataset->info.schema;
    if (weir_stores_fingerprints(schema) && weir_dataset_shard_of(dataset, chunk)->key_index.offset)
        buffer.x = NULL;
    WEIR_TRY(weir_chunk_buffer_read(&buffer, chunk, err));
    weir_chunk_extent extent = weir_dataset_chunk_extent(dataset, chunk);
    size_t row_values = (size_t)weir_schema_row_values(schema);
    for (size_t i = 0; i < (size_t)extent.rows; i++) {
        weir_row_view row = {extent.first_row + (int64_t)i,
                             buffer.x ? buffer.x + i * row_values : NULL,
                             buffer.y + i * schema->target_count,
                             buffer.keys[i],
                             buffer.names ? buffer.names + i * (dataset->manifest.name_bytes + 1)
                                          : NULL,
                             buffer.series ? buffer.series + i : NULL};
        WEIR_TRY(visit(user, &row, err));
    }
    return WEIR_OK;
}

weir_status weir_rows_visit(weir_dataset *dataset, weir_row_visitor *visit, void *user,
                            const weir_context *context, weir_error *err) {
    weir_dataset_cursor cursor;
    WEIR_TRY(weir_dataset_cursor_open(&cursor, dataset, err));
    weir_progress progress = {.stage = "survey", .unit = "rows", .total = dataset->info.rows};
    double reported_seconds = weir_host_seconds();
    weir_status status = WEIR_OK;
    for (int64_t chunk = 0; status == WEIR_OK && chunk < dataset->info.chunks; chunk++) {
        status = visit_chunk(dataset, cursor.chunk, chunk, visit, user, err);
        progress.done = weir_dataset_chunk_extent(dataset, chunk).first_row;
        if (status == WEIR_OK && weir_progress_due(&reported_seconds))
            status = weir_progress_report(context, progress, err);
    }
    weir_dataset_cursor_close(&cursor);
    return status;
}

typedef struct set_filter {
    const weir_sets *sets;
    weir_set set;
    weir_row_observer *visit;
    void *user;
} set_filter;

static weir_status visit_if_in_set(void *user, const weir_row_view *row, weir_error *err) {
    (void)err;
    const set_filter *self = user;
    if (weir_sets_at(self->sets, row->number) == self->set) self->visit(self->user, row);
    return WEIR_OK;
}

weir_status weir_set_visit(weir_dataset *dataset, weir_set set, weir_row_observer *visit,
                           void *user, const weir_context *context, weir_error *err) {
    set_filter filter = {&dataset->manifest.sets, set, visit, user};
    return weir_rows_visit(dataset, visit_if_in_set, &filter, context, err);
}
