#include "ingest/array/range.h"

/* Resizing and sharpening overshoot white a little. */
static const float brightest_one = 1.5F, brightest_byte = 255.5F;

const char *weir_range_add(weir_range *range, const float *values, int count, bool allows_nan) {
    float low = range->low, high = range->high;
    int nans = 0;
#pragma omp simd reduction(min : low) reduction(max : high) reduction(| : nans)
    for (int i = 0; i < count; i++) {
        low = values[i] < low ? values[i] : low;
        high = values[i] > high ? values[i] : high;
        nans |= values[i] != values[i];
    }
    if (low == -INFINITY || high == INFINITY)
        return "it holds infinity, or a number beyond float32, which ends at 3.4e38";
    if (nans && !allows_nan)
        return "it holds NaN or a mark of a missing value, which training fills in only for "
               "unscaled features, signals and measurements";
    *range = (weir_range){low, high};
    return NULL;
}

weir_range weir_range_join(weir_range a, weir_range b) {
    return (weir_range){WEIR_MIN(a.low, b.low), WEIR_MAX(a.high, b.high)};
}

double weir_full_scale(double value) { return exp2(ceil(log2(value + 1))) - 1; }

int weir_range_white(weir_range range) {
    if (range.low < 0 || range.low > range.high || rintf(range.high) > UINT16_MAX) return 0;
    if (range.high > brightest_byte) return (int)weir_full_scale(rintf(range.high));
    return range.high <= brightest_one ? 1 : 255;
}

int weir_white_beside(int seen, weir_element element, int theirs) {
    if (!weir_white_is_deep(theirs)) return weir_white_is_deep(seen) ? 0 : seen;
    if (element.bytes == 1) return element.kind == WEIR_ELEMENT_BOOL ? 1 : 255;
    return seen == 1 && element.kind == WEIR_ELEMENT_FLOAT ? 1 : theirs;
}

int weir_schema_white(const weir_schema *schema) {
    const json_t *recorded = json_object_get(schema->reading, "white");
    if (!recorded) return schema->kind == WEIR_ROWS_IMAGE ? 255 : 0; /* Decoded from image files. */
    json_int_t white = json_integer_value(recorded);
    return white > 0 && white <= UINT16_MAX ? (int)white : 0;
}

bool weir_schema_imputes(const weir_schema *schema) {
    return weir_schema_is_measured(schema) || schema->kind == WEIR_ROWS_SIGNAL ||
           (schema->rank == 1 && schema->scale == 1 && weir_schema_white(schema) == 0);
}

weir_glimpse weir_glimpse_of(const float *values, size_t count) {
    weir_range range = {0, 0};
    bool is_telling = false;
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(values[i])) continue;
        range = weir_range_join(range, (weir_range){values[i], values[i]});
        is_telling |= values[i] != 0 && values[i] != 1;
    }
    return (weir_glimpse){weir_range_white(range), is_telling};
}

weir_status weir_array_glimpse(weir_array_file *array, float *values, int batch_rows,
                               weir_glimpse *glimpse, weir_error *err) {
    const weir_array_file before = *array;
    *glimpse = (weir_glimpse){0};
    while (!glimpse->is_telling && array->done_rows < array->rows) {
        int rows = weir_array_rows_left(array, batch_rows);
        WEIR_TRY(weir_array_read(array, NULL, values, rows, err));
        *glimpse = weir_glimpse_of(values, (size_t)rows * array->row_values);
    }
    WEIR_TRY(weir_array_open(array, array->input, err));
    if (array->row_values == before.row_values && array->element.kind == before.element.kind)
        return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT, "%s changed while it was read", array->input->name);
}

double weir_glimpse_factor(weir_glimpse glimpse, weir_element element, int white) {
    bool is_integer = element.kind == WEIR_ELEMENT_UNSIGNED || element.kind == WEIR_ELEMENT_SIGNED;
    bool may_be_dark = is_integer && !glimpse.is_telling;
    int own = weir_white_beside(glimpse.white, element, white);
    return own && white && !(own == 1 && may_be_dark) ? (double)white / own : 1;
}

void weir_values_multiply(float *values, size_t count, double factor, weir_element element) {
    if (factor == 1) return;
    if (factor != 255) {
        for (size_t i = 0; i < count; i++) values[i] = (float)(values[i] * factor);
        return;
    }
    /* As far as k/255 can be from its float16, or from k times the float32 of 1/255. */
    float slack = element.bytes == 2 ? 0x1p-11F : 0x1p-22F;
    for (size_t i = 0; i < count; i++) {
        float value = values[i] * 255, whole = rintf(value);
        values[i] = fabsf(value - whole) <= whole * slack ? whole : value;
    }
}
