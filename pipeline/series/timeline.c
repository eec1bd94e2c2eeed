/* Reading a timeline. arrange.c opens one. */
#include "pipeline/series/timeline_file.h"

#include <math.h>
#include <stdlib.h>

void weir_timeline_close(weir_timeline *timeline) {
    weir_timeline_file *file = timeline->file;
    if (file) {
        weir_spill_close(&file->values);
        weir_spill_close(&file->names);
        weir_spill_close(&file->places);
        free(file->rows_before);
        free(file->name_places);
    }
    free(file);
    free(timeline->series);
    free(timeline->has_row);
    free(timeline->has_target);
    free(timeline->orders);
    free(timeline->is_group);
    *timeline = (weir_timeline){0};
}

size_t weir_timeline_bytes(const weir_timeline *timeline) {
    if (!timeline->file) return 0;
    const size_t words = weir_timeline_words(timeline);
    return 2 * words * sizeof(uint64_t) + (words / WEIR_COUNTED_WORDS + 1) * sizeof(uint32_t) +
           timeline->series_count * (sizeof(weir_series) + sizeof(uint32_t)) +
           2 * sizeof(bool) * timeline->place_floats + sizeof *timeline->file;
}

int64_t weir_timeline_rows_before(const weir_timeline *timeline, int64_t place) {
    const int64_t last = place / 64;
    int64_t rows = timeline->file->rows_before[last / WEIR_COUNTED_WORDS];
    for (int64_t word = last - last % WEIR_COUNTED_WORDS; word < last; word++)
        rows += __builtin_popcountll(timeline->has_row[word]);
    return rows + __builtin_popcountll(timeline->has_row[last] & ((UINT64_C(1) << place % 64) - 1));
}

/* The rows are read to the front, and then moved out to their places from the last on. */
weir_status weir_timeline_read(const weir_timeline *timeline, int64_t first_place, int64_t count,
                               float *values, weir_error *err) {
    const int64_t floats = timeline->place_floats, row_bytes = floats * (int64_t)sizeof *values;
    const int64_t first = weir_timeline_rows_before(timeline, first_place);
    int64_t rows = weir_timeline_rows_before(timeline, first_place + count) - first;
    WEIR_TRY(weir_spill_read_at(&timeline->file->values, first * row_bytes, values,
                                (size_t)(rows * row_bytes), err));
    for (int64_t at = count - 1; at >= rows; at--) {
        float *place = values + at * floats;
        if (weir_bit_at(timeline->has_row, first_place + at))
            memcpy(place, values + --rows * floats, (size_t)row_bytes);
        else
            for (int i = 0; i < floats; i++) place[i] = NAN;
    }
    return WEIR_OK;
}

weir_status weir_timeline_places(const weir_timeline *timeline, int64_t first_row, int64_t count,
                                 int64_t *places, weir_error *err) {
    return weir_spill_read_at(&timeline->file->places, first_row * (int64_t)sizeof *places, places,
                              count * sizeof *places, err);
}

const weir_series *weir_timeline_series_at(const weir_timeline *timeline, int64_t place) {
    const weir_series *series = timeline->series;
    for (int count = timeline->series_count; count > 1; count -= count / 2)
        if (series[count / 2].first_place <= place) series += count / 2;
    return series;
}

weir_phrase weir_timeline_series_name(const weir_timeline *timeline, const weir_series *series) {
    const weir_timeline_file *file = timeline->file;
    weir_series_name name;
    weir_error unread;
    if (!file->name_places ||
        weir_spill_read_at(&file->names,
                           file->name_places[series - timeline->series] * (int64_t)sizeof name,
                           &name, sizeof name, &unread) != WEIR_OK)
        return (weir_phrase){""};
    return weir_series_name_text(&name);
}

double weir_timeline_days(const weir_timeline *timeline, const weir_series *series, int64_t step) {
    return weir_grid_time_after(&timeline->grid, series->first_time, step) / WEIR_DAY_SECONDS;
}

weir_phrase weir_timeline_time_text(const weir_timeline *timeline, const weir_series *series,
                                    int64_t step) {
    return weir_time_form_text(&timeline->grid.form,
                               weir_grid_time_after(&timeline->grid, series->first_time, step));
}
