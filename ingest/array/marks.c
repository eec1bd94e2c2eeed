#include "ingest/array/marks.h"

#include <stdlib.h>

#include "ingest/array/columns.h"

/* How varied a column is shows in its first rows, and in one of every so many later ones. */
enum { FIRST_ROWS = 4096, LATER_STEP = 61 };

static weir_status add_missing(weir_array_marks *marks, const char *mark, weir_error *err) {
    weir_sentinels one = {1};
    if (!weir_number_parse(mark, one.values) || !isfinite(one.values[0]))
        return weir_fail(err, WEIR_ERR_USAGE, "--na takes a number for an array, not '%s'", mark);
    if (weir_marks_have(&marks->real, (weir_cell){""}, one.values[0]))
        return weir_fail(err, WEIR_ERR_USAGE, "'%s' is in both --na and --not-na", mark);
    weir_sentinels_join(&marks->missing, &one);
    if (marks->missing.count < WEIR_MOST_SENTINELS) return WEIR_OK; /* One is for a _FillValue. */
    return weir_fail(err, WEIR_ERR_USAGE, "--na takes at most %d numbers for an array",
                     WEIR_MOST_SENTINELS - 1);
}

weir_status weir_array_marks_read(weir_array_marks *marks, const weir_source_options *reading,
                                  const weir_schema *like, weir_error *err) {
    const json_t *then = like && like->kind != WEIR_ROWS_TABLE ? like->reading : NULL;
    const json_t *missing = json_object_get(then, "na"), *real = json_object_get(then, "not_na");
    *marks = (weir_array_marks){.real = reading->not_na};
    for (int i = 0; i < reading->na.count; i++)
        WEIR_TRY(add_missing(marks, reading->na.items[i], err));
    for (size_t i = 0; json_is_string(json_array_get(missing, i)); i++)
        WEIR_TRY(add_missing(marks, json_string_value(json_array_get(missing, i)), err));
    for (size_t i = 0; json_is_string(json_array_get(real, i)); i++)
        if (marks->real.count < WEIR_LIST_CAPACITY)
            marks->real.items[marks->real.count++] = json_string_value(json_array_get(real, i));
    return WEIR_OK;
}

void weir_array_marks_put(const weir_array_marks *marks, json_t **reading) {
    if (marks->missing.count + marks->real.count == 0) return;
    json_t *missing = json_array();
    for (int i = 0; i < marks->missing.count; i++)
        weir_json_push(&missing, json_string(weir_double_text(marks->missing.values[i]).text));
    weir_json_put(reading, "na", missing);
    weir_json_put(reading, "not_na", weir_json_texts(marks->real.items, marks->real.count));
}

void weir_array_mask(const weir_schema *schema, float *x, int rows) {
    const size_t width = schema->shape[0];
    for (size_t column = 0; schema->sentinels && column < width; column++) {
        const weir_sentinels *sentinels = &schema->sentinels[column];
        const double offset = weir_schema_offset(schema, (int)column);
        for (size_t i = column; sentinels->count > 0 && i < rows * width; i += width)
            if (weir_is_sentinel(sentinels, offset, x[i])) x[i] = NAN;
    }
}

/* ---- Tails ---------------------------------------------------------------------------------- */

size_t weir_array_tails_bytes(int count) {
    return count > WEIR_MOST_WATCHED_COLUMNS ? 0 : count * (sizeof(weir_tally) + 2 * sizeof(float));
}

weir_status weir_array_tails_open(weir_array_tails *tails, int count, weir_error *err) {
    if (count > WEIR_MOST_WATCHED_COLUMNS) return WEIR_OK;
    *tails = (weir_array_tails){count, malloc(count * sizeof(weir_tally)),
                                malloc(count * sizeof(float)), malloc(count * sizeof(float))};
    if (!tails->tallies || !tails->lows || !tails->highs) return weir_fail_memory(err);
    for (int i = 0; i < count; i++) {
        tails->tallies[i] = WEIR_EMPTY_TALLY;
        tails->lows[i] = INFINITY;
        tails->highs[i] = -INFINITY;
    }
    return WEIR_OK;
}

void weir_array_tails_close(weir_array_tails *tails) {
    free(tails->tallies);
    free(tails->lows);
    free(tails->highs);
    *tails = (weir_array_tails){0};
}

/* The float32 that is nearest to -99.9 was written as that. */
static double number_at(const weir_array_file *array, int row, int column) {
    double number = (double)weir_array_value(array, row, column);
    if (weir_array_is_wide(array)) return number;
    double written = rint(number * 1000) / 1000;
    return (float)written == (float)number ? written : number;
}

static bool has_extreme(const weir_array_tails *tails, const float *values) {
    int outside = 0;
#pragma omp simd reduction(| : outside)
    for (int i = 0; i < tails->count; i++)
        outside |= (values[i] < tails->lows[i]) | (values[i] > tails->highs[i]);
    return outside;
}

void weir_array_tails_add(weir_array_tails *tails, const weir_array_file *array,
                          const double *offsets, const float *values, int rows) {
    /* Bytes are pixels or codes, in which 255 is as real as any other. */
    if (array->row_values != tails->count || array->element.bytes == 1) return;
    for (int i = 0; i < tails->count; i++) tails->tallies[i].counts[WEIR_FORM_PLAIN] += rows;
    for (int row = 0; row < rows; row++, values += tails->count) {
        int64_t place = array->done_rows - rows + row;
        for (int i = 0; (place < FIRST_ROWS || place % LATER_STEP == 0) && i < tails->count; i++)
            if (!isnan(values[i])) tails->tallies[i].variety |= weir_variety_bit(values[i]);
        if (!has_extreme(tails, values)) continue;
        for (int i = 0; i < tails->count; i++) {
            if (!(values[i] < tails->lows[i] || values[i] > tails->highs[i]) || isinf(values[i]))
                continue;
            weir_tally *tally = &tails->tallies[i];
            weir_tally_extreme(tally, number_at(array, row, i));
            tails->lows[i] = (float)(tally->tails[0].rest - (offsets ? offsets[i] : 0));
            tails->highs[i] = (float)(-tally->tails[1].rest - (offsets ? offsets[i] : 0));
        }
    }
}
