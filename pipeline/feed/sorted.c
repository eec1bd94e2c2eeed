#include "pipeline/feed/sorted.h"

#include <math.h>

#include "base/random.h"

enum { MOST_SAMPLED_CHUNKS = 1024 };

/* Sums of distances between as many pairs of rows within a chunk as across two. */
typedef struct distances {
    double within, across;
    int64_t pairs;
} distances;

static double distance(const weir_window *window, const weir_window_chunk *a, size_t a_row,
                       const weir_window_chunk *b, size_t b_row) {
    const weir_schema *schema = &window->info->schema;
    if (schema->task == WEIR_TASK_CLASSIFICATION) return a->y[a_row] != b->y[b_row];
    bool targets = schema->target_count > 0;
    size_t width = (size_t)(targets ? schema->target_count : window->row_values);
    const float *left = (targets ? a->y : a->x) + a_row * width;
    const float *right = (targets ? b->y : b->x) + b_row * width;
    double sum = 0;
    for (size_t i = 0; i < width; i++)
        if (isfinite(left[i]) && isfinite(right[i])) sum += fabs((double)left[i] - right[i]);
    return sum;
}

/* Rows are paired by a rotation, so that an outlier counts equally often in both sums. */
static void compare(const weir_window *window, const weir_window_chunk *a,
                    const weir_window_chunk *b, distances *sums) {
    size_t rows = (size_t)WEIR_MIN(a->extent.rows, b->extent.rows);
    if (rows < 2) return;
    size_t shift = 1 + weir_random_at(0, (uint64_t)a->extent.first_row) % (rows - 1);
    for (size_t row = 0; row < rows; row++) {
        sums->within += distance(window, a, row, a, (row + shift) % rows);
        sums->across += distance(window, a, row, b, (row + shift) % rows);
    }
    sums->pairs += (int64_t)rows;
}

weir_status weir_window_slice_if_sorted(weir_window *window, weir_error *err) {
    if (window->slices.rows == 0) return WEIR_OK;
    const weir_dataset_info *info = window->info;
    weir_permutation order = weir_permutation_of(0, info->chunks);
    int64_t sampled = WEIR_MIN(info->chunks, MOST_SAMPLED_CHUNKS);
    distances sums = {0};
    for (int64_t i = 0; i <= sampled; i++) {
        weir_window_chunk *chunk = window->spans[i % 2], *previous = window->spans[1 - i % 2];
        weir_window_request(window, chunk, (int64_t)weir_permutation_at(&order, i % sampled),
                            info->schema.target_count > 0 ? NULL : chunk->x, 1);
        WEIR_TRY(weir_window_await(window, chunk, err));
        if (i > 0) compare(window, chunk, previous, &sums);
    }
    double margin = fmax(0.02, 4 / sqrt((double)sums.pairs)); /* Beyond chance. */
    window->shuffles_slices = sums.within < (1 - margin) * sums.across;
    return WEIR_OK;
}
