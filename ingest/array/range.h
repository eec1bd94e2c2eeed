/* The range of an array's values, and what it says of an image's white: 1, 255, the end of the
 * fewest bits up to 16 that hold the values, such as 4095, or 0 for none of those. */
#ifndef WEIR_INGEST_ARRAY_RANGE_H
#define WEIR_INGEST_ARRAY_RANGE_H

#include <math.h>

#include "ingest/array/array.h"

typedef struct weir_range {
    float low, high;
} weir_range;

#define WEIR_EMPTY_RANGE ((weir_range){INFINITY, -INFINITY})

/* Widens the range by one row and returns NULL, or leaves it and says what is wrong with the row.
 */
const char *weir_range_add(weir_range *range, const float *values, int count, bool allows_nan);
weir_range weir_range_join(weir_range a, weir_range b);

static inline float weir_range_reach(weir_range range) { return WEIR_MAX(-range.low, range.high); }

/* The least of 1, 3, 7, 15, ... that is not below `value`. */
double weir_full_scale(double value);
int weir_range_white(weir_range range);
static inline bool weir_white_is_deep(int white) { return white > UINT8_MAX; }
/* The white of an array whose range shows `seen`, beside images whose white is `theirs`. A dark
 * image of 12 bits can pass for one of 8 or of 10, so depth is never told from the range here. */
int weir_white_beside(int seen, weir_element element, int theirs);
/* As it was found for a stored dataset. */
int weir_schema_white(const weir_schema *schema);
/* Whether training fills in its NaN. */
bool weir_schema_imputes(const weir_schema *schema);

/* What an array's first values say. Black and 1 are in both kinds of image, so they say little. */
typedef struct weir_glimpse {
    int white;
    bool is_telling;
} weir_glimpse;

weir_glimpse weir_glimpse_of(const float *values, size_t count);
/* Reads through `values` (batch_rows, row_values) until it has a telling one, and starts again. */
weir_status weir_array_glimpse(weir_array_file *array, float *values, int batch_rows,
                               weir_glimpse *glimpse, weir_error *err);
/* What brings an array to images whose white is `white`; 1 if either white is unknown. */
double weir_glimpse_factor(weir_glimpse glimpse, weir_element element, int white);

/* Multiplies values that came from `element`s. By 255, multiples of 1/255 become whole again. */
void weir_values_multiply(float *values, size_t count, double factor, weir_element element);

#endif
