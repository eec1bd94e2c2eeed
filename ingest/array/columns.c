#include "ingest/array/columns.h"

#include <math.h>
#include <stdlib.h>

#include "ingest/task.h"

enum { SUSPECTS_OF_A_COLUMN = 4 };

typedef struct weir_suspect {
    int column, label;
    double first;
    bool varies;
} suspect;

bool weir_array_is_wide(const weir_array_file *array) {
    weir_element element = array->element;
    return !weir_element_is_text(element) &&
           element.bytes > (element.kind == WEIR_ELEMENT_FLOAT ? 4 : 2);
}

size_t weir_array_columns_bytes(int count) {
    if (count > WEIR_MOST_WATCHED_COLUMNS) return 0;
    return count * (sizeof(weir_value_sample) + SUSPECTS_OF_A_COLUMN * sizeof(suspect));
}

weir_status weir_array_columns_open(weir_array_columns *columns, int count, weir_error *err) {
    if (count > WEIR_MOST_WATCHED_COLUMNS) return WEIR_OK;
    *columns = (weir_array_columns){count, calloc((size_t)count, sizeof *columns->samples),
                                    calloc((size_t)count, SUSPECTS_OF_A_COLUMN * sizeof(suspect))};
    return columns->samples && columns->suspects ? WEIR_OK : weir_fail_memory(err);
}

void weir_array_columns_close(weir_array_columns *columns) {
    free(columns->samples);
    free(columns->suspects);
    *columns = (weir_array_columns){0};
}

void weir_array_columns_sample(weir_array_columns *columns, const weir_array_file *array,
                               int rows) {
    if (array->row_values != columns->count || weir_element_is_text(array->element)) return;
    int64_t step =
        WEIR_MAX(array->rows / WEIR_SAMPLED_ROWS, 1) | 1; /* Odd, for rows that alternate. */
    for (int64_t row = (step - (array->done_rows - rows) % step) % step; row < rows; row += step)
        for (int i = 0; i < columns->count; i++)
            weir_value_sample_add(&columns->samples[i],
                                  (double)weir_array_value(array, (int)row, i));
}

/* A label that went through float32 on its way is still the same. */
static bool are_same(long double value, const weir_array_file *labels, int row, int label) {
    long double other = weir_array_value(labels, row, label);
    return value == other || (!weir_array_is_wide(labels) && (float)value == other);
}

static void name_suspects(weir_array_columns *columns, const weir_array_file *array,
                          const weir_array_file *labels, int row) {
    for (int i = 0; i < columns->count; i++) {
        long double value = weir_array_value(array, row, i);
        for (int label = 0, found = 0; label < labels->row_values && found < SUSPECTS_OF_A_COLUMN;
             label++) {
            if (!are_same(value, labels, row, label)) continue;
            columns->suspects[columns->suspect_count++] = (suspect){i, label, (double)value};
            found++;
        }
    }
}

void weir_array_columns_compare(weir_array_columns *columns, const weir_array_file *array,
                                const weir_array_file *labels, int rows) {
    if (columns->count < 2 || weir_element_is_text(labels->element)) return;
    for (int row = 0; row < rows && (columns->suspect_count > 0 || !columns->compared_rows);
         row++) {
        if (isnan(weir_array_value(labels, row, 0))) continue;
        if (columns->compared_rows++ == 0) name_suspects(columns, array, labels, row);
        int kept = 0;
        for (int i = 0; i < columns->suspect_count; i++) {
            suspect one = columns->suspects[i];
            long double value = weir_array_value(array, row, one.column);
            one.varies |= (double)value != one.first;
            if (one.label < labels->row_values && are_same(value, labels, row, one.label))
                columns->suspects[kept++] = one;
        }
        columns->suspect_count = kept;
    }
}

double weir_array_columns_offset(const weir_array_columns *columns, int column) {
    return column < columns->count ? weir_offset_choose(&columns->samples[column], 1, 0) : 0;
}

json_t *weir_array_columns_copies(const weir_array_columns *columns) {
    json_t *list = json_array();
    if (columns->compared_rows < WEIR_FEWEST_TELLING_ROWS) return list;
    for (int i = 0, last = -1; i < columns->suspect_count; i++) {
        const suspect *one = &columns->suspects[i];
        if (!one->varies || one->column == last) continue;
        last = one->column;
        weir_json_push(&list, json_integer(last));
    }
    /* A model that is to give back its whole input was not given it by mistake. */
    if (json_array_size(list) == (size_t)columns->count) json_array_clear(list);
    return list;
}

static int count_reaching(const weir_array_columns *columns, double least, double most) {
    int count = 0;
    for (int i = 0; i < columns->count; i++)
        count += columns->samples[i].high >= least && columns->samples[i].high <= most;
    return count;
}

double weir_array_columns_token_reach(const weir_array_columns *columns,
                                      const weir_array_file *array) {
    enum { FEWEST_STEPS = 4, MOST_TOKENS = 1 << 24 };
    if (columns->count < FEWEST_STEPS || array->element.kind == WEIR_ELEMENT_FLOAT) return 0;
    for (int i = 0; i < columns->count; i++)
        if (columns->samples[i].low < -1) return 0;
    const int used = count_reaching(columns, 1, INFINITY);
    int median = 0;
    for (int step = MOST_TOKENS / 2; step > 0; step /= 2)
        if (2 * count_reaching(columns, median + step, INFINITY) >= used) median += step;
    const bool are_alike = 4 * count_reaching(columns, median / 2.0, 2.0 * median) >= 3 * used;
    return used > 0 && median > 1 && are_alike ? median : 0;
}
