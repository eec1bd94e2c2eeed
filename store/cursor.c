#include "store/cursor.h"

#include <math.h>
#include <time.h>

enum { SECONDS_PER_DAY = 86400, LAST_DAY = 2932896 /* 9999-12-31 */, FIRST_DAY = -719162 };

weir_status weir_dataset_cursor_open(weir_dataset_cursor *cursor, weir_dataset *dataset,
                                     weir_error *err) {
    *cursor = (weir_dataset_cursor){.dataset = dataset};
    weir_arena plan = {0};
    weir_chunk_buffer_layout(&cursor->chunk, dataset, &plan);
    WEIR_TRY(weir_arena_open(&cursor->arena, plan.used_bytes, err));
    weir_chunk_buffer_layout(&cursor->chunk, dataset, &cursor->arena);
    return WEIR_OK;
}

weir_status weir_dataset_cursor_next(weir_dataset_cursor *cursor, weir_error *err) {
    cursor->rows = 0;
    if (cursor->next_chunk == cursor->dataset->info.chunks) return WEIR_OK;
    WEIR_TRY(weir_chunk_buffer_read(&cursor->chunk, cursor->next_chunk, err));
    cursor->rows = weir_dataset_chunk_extent(cursor->dataset, cursor->next_chunk++).rows;
    return WEIR_OK;
}

void weir_dataset_cursor_close(weir_dataset_cursor *cursor) { weir_arena_close(&cursor->arena); }

float weir_dataset_cursor_value(const weir_dataset_cursor *cursor, int row, int column) {
    const weir_schema *schema = &cursor->dataset->info.schema;
    int features = weir_schema_feature_count(schema);
    if (column < features) return cursor->chunk.x[(size_t)row * features + column];
    return cursor->chunk.y[(size_t)row * schema->target_count + column - features];
}

const char *weir_dataset_cursor_name(const weir_dataset_cursor *cursor, int row) {
    size_t stride = (size_t)cursor->dataset->manifest.name_bytes + 1;
    return cursor->chunk.names ? cursor->chunk.names + row * stride : NULL;
}

/* float32 resolves a present-day date to about three minutes, so seconds are not shown. */
static weir_phrase date_text(float days) {
    weir_phrase phrase;
    time_t seconds = (time_t)llround((double)days * SECONDS_PER_DAY / 60) * 60;
    struct tm parts;
    gmtime_r(&seconds, &parts);
    strftime(phrase.text, sizeof phrase.text, days == floorf(days) ? "%F" : "%F %R", &parts);
    return phrase;
}

const char *weir_column_text(const weir_column *column, float value, weir_phrase *room) {
    if (isnan(value)) return "";
    if (column->kind == WEIR_COLUMN_CATEGORY) return column->categories.names[(int)value];
    bool is_date = column->kind == WEIR_COLUMN_DATE && value >= FIRST_DAY && value <= LAST_DAY;
    *room = is_date ? date_text(value) : weir_float_text(value);
    return room->text;
}
