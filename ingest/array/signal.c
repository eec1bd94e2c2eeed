/* Whether an array of (N, A, B) holds grey images, or signals of A steps and B channels. All of an
 * image's values share one scale, while each of a signal's channels is standardised. That does an
 * image little harm, so the array is taken for images only if it plainly looks like them. */
#include "ingest/array/range.h"

enum {
    LARGE_SIDE = 32, /* From here on, a few rows say too little of a column. */
    LONGEST_ASPECT = 4,
    NARROW_SHARE = 8,
};

static weir_range range_of(const float *values, size_t count, size_t stride) {
    weir_range range = WEIR_EMPTY_RANGE;
    for (size_t i = 0; i < count; i += stride)
        if (isfinite(values[i])) range = weir_range_join(range, (weir_range){values[i], values[i]});
    return range;
}

/* A column of pixels spans much of the whole range, unless it is mostly background. */
static bool has_units_of_its_own(weir_range column, weir_range all) {
    return NARROW_SHARE * (column.high - column.low) < all.high - all.low &&
           column.low < column.high && column.low != all.low && column.high != all.high;
}

static bool looks_like_images(const weir_array_file *array, const float *values, size_t count) {
    int64_t height = array->shape[0], width = array->shape[1];
    bool is_large = WEIR_MIN(height, width) >= LARGE_SIDE;
    if (!is_large && height >= LONGEST_ASPECT * width) return false;
    weir_range all = range_of(values, count, 1);
    if (!(all.low < all.high)) return true;
    float reach = weir_range_reach(all);
    if (reach < 1.0F / 16 || all.high - all.low < reach / 4) return false;
    bool is_whole = array->element.kind != WEIR_ELEMENT_FLOAT;
    if (!weir_range_white(all) && height != width && !(is_large && is_whole)) return false;
    for (int64_t column = 0; !is_large && column < width; column++)
        if (has_units_of_its_own(range_of(values + column, count - column, width), all))
            return false;
    return true;
}

/* Beside some value. An image cannot have NaN. */
static bool has_missing_step(const float *values, size_t count, size_t channels) {
    const weir_range all = range_of(values, count, 1);
    for (size_t i = 0, missing = 0; all.low <= all.high && i < count; i++) {
        missing = (i % channels ? missing : 0) + (isnan(values[i]) != 0);
        if (missing == channels) return true;
    }
    return false;
}

weir_status weir_array_holds_signals(weir_array_file *array, float *values, int batch_rows,
                                     bool may_be_padded, bool *signals, weir_error *err) {
    *signals = false;
    if (array->rank != 2 || array->element.bytes == 1) return WEIR_OK;
    int rows = weir_array_rows_left(array, batch_rows);
    WEIR_TRY(weir_array_read(array, NULL, values, rows, err));
    const size_t count = (size_t)rows * array->row_values;
    *signals = !looks_like_images(array, values, count) ||
               (may_be_padded && has_missing_step(values, count, (size_t)array->shape[1]));
    return WEIR_OK;
}
