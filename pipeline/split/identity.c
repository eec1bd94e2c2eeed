#include "pipeline/split/identity.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/name_index.h"
#include "base/random.h"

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
    int targets = source->rank == 1 && model->target_steps == 0 && !model->reconstructs
                      ? WEIR_MIN(model->target_count, source->target_count)
                      : 0;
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
