#include "store/cursor.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

#include "base/fork.h"

enum { LAST_DAY = 2932896 /* 9999-12-31 */, FIRST_DAY = -719162 };
enum { MOST_DECIMALS = 22 }; /* Higher powers of ten are not exact in float64. */

size_t weir_dataset_cursor_bytes(weir_dataset *dataset) {
    weir_arena counter = {0};
    weir_chunk_buffer_layout(&(weir_chunk_buffer){0}, dataset, &counter);
    return counter.used_bytes + weir_decoder_mapped_bytes(dataset);
}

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
    return cursor->chunk.y[(size_t)row * weir_schema_target_values(schema) + column - features];
}

const char *weir_dataset_cursor_name(const weir_dataset_cursor *cursor, int row) {
    size_t stride = (size_t)cursor->dataset->manifest.name_bytes + 1;
    return cursor->chunk.names ? cursor->chunk.names + row * stride : NULL;
}

static bool is_stored_as(double value, double offset, float stored) {
    return (float)(value - offset) == stored;
}

double weir_true_value(float stored, double offset) {
    double value = stored + offset, shortest = value;
    if (offset == 0)
        return weir_number_parse(weir_float_text(stored).text, &shortest) ? shortest : value;
    if (value == trunc(value) && stored == truncf(stored)) return value;
    for (int decimals = 0; decimals <= MOST_DECIMALS && !isnan(value); decimals++) {
        double scale = pow(10, decimals);
        shortest = round(value * scale) / scale;
        if (is_stored_as(shortest, offset, stored)) return shortest;
    }
    return value;
}

enum { MINUTE_MS = 60000, HOUR_MS = 60 * MINUTE_MS, DAY_MS = 24 * HOUR_MS };

int64_t weir_true_milliseconds(float stored, double offset) {
    static const int64_t units_ms[] = {
        DAY_MS, HOUR_MS, INT64_C(5) * MINUTE_MS, MINUTE_MS, 5000, 1000, 100, 10, 1};
    const double day_ms = DAY_MS;
    int64_t ms = 0;
    for (int i = 0; i < WEIR_COUNT(units_ms); i++) {
        ms = llround((stored + offset) * day_ms / (double)units_ms[i]) * units_ms[i];
        /* Ingest's own sum of days and seconds is rounded in float64. */
        double error = fabs((double)ms / day_ms - offset - stored);
        if (is_stored_as((double)ms / day_ms, offset, stored) || error < 1e-10) break;
    }
    return ms;
}

weir_phrase weir_milliseconds_text(int64_t since_1970, bool has_day) {
    const int64_t ms = since_1970;
    int fraction = (int)((ms % 1000 + 1000) % 1000);
    time_t seconds = (ms - fraction) / 1000;
    struct tm parts;
    weir_fork_defer(); /* The time zone has a lock. */
    gmtime_r(&seconds, &parts);
    weir_phrase phrase;
    const char *format = ms % DAY_MS == 0 ? "%F" : ms % MINUTE_MS == 0 ? "%F %R" : "%F %T";
    if (!has_day) format = ms == DAY_MS ? "24:00" : ms % MINUTE_MS == 0 ? "%R" : "%T";
    size_t length = strftime(phrase.text, sizeof phrase.text, format, &parts);
    weir_fork_allow();
    if (fraction) snprintf(phrase.text + length, sizeof phrase.text - length, ".%03d", fraction);
    return phrase;
}

const char *weir_column_text(const weir_column *column, float value, weir_phrase *room) {
    if (isnan(value)) return "";
    if (column->kind == WEIR_COLUMN_CATEGORY) return column->categories.names[(int)value];
    double whole = value + column->offset;
    if (column->kind == WEIR_COLUMN_DATE && whole >= FIRST_DAY && whole <= LAST_DAY)
        *room = weir_milliseconds_text(weir_true_milliseconds(value, column->offset), true);
    else if (column->kind == WEIR_COLUMN_TIME && whole > -1e-6 && whole < 1 + 1e-6)
        *room = weir_milliseconds_text(weir_true_milliseconds(value, column->offset), false);
    else if (column->offset != 0)
        *room = weir_double_text(weir_true_value(value, column->offset));
    else
        *room = weir_float_text(value);
    return room->text;
}
