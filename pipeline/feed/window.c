#include "pipeline/feed/window.h"

#include <math.h>
#include <string.h>

#include "base/random.h"

enum {
    MOST_WORKERS = 8, /* More would decode faster than the feed's one thread can prepare rows. */
    BYTES_PER_WORKER = 4 << 20, /* Less work than this does not repay a thread. */
    SINGLE_ROWS_PER_WORKER = 2, /* Where a chunk is a row, a span only keeps the workers busy. */
    MOST_SPAN_CHUNKS = 1 << 24,
    /* A span that draws on this many places gives batches nearly as mixed as a full shuffle. */
    LEAST_MIXED_CHUNKS = 192,
};

struct weir_window_worker {
    weir_decoder *decoder;
    weir_mapping_range range; /* Unused by a resident window. */
    float *x, *y;             /* In a narrow window, the chunk that slices are copied from. */
    int64_t held_chunk;       /* The number of the chunk that it has decoded, or -1. */
    weir_error error; /* Its first failure, which is never overwritten while others read it. */
    bool failed;
};

static size_t chunk_bytes(const weir_window *window) {
    size_t row_floats =
        (size_t)window->row_values + weir_schema_target_values(&window->info->schema);
    return row_floats * window->info->chunk_rows * sizeof(float);
}

static weir_window_cut whole_chunks(const weir_window *window) {
    return (weir_window_cut){window->info->chunk_rows, 1, window->span_chunks};
}

static weir_window_cut slices_of(const weir_window *window) {
    int chunk_rows = window->info->chunk_rows;
    if (window->resident || chunk_rows == 1 || window->span_chunks >= LEAST_MIXED_CHUNKS)
        return (weir_window_cut){0};
    int rows =
        (int)weir_divide_up(chunk_rows, weir_divide_up(LEAST_MIXED_CHUNKS, window->span_chunks));
    return (weir_window_cut){rows, (int)weir_divide_up(chunk_rows, rows),
                             window->span_chunks * chunk_rows / rows};
}

static void size_spans(weir_window *window, int64_t window_bytes, int threads) {
    const weir_dataset_info *info = window->info;
    int64_t bytes = (int64_t)chunk_bytes(window);
    int64_t fitting = WEIR_MIN(window_bytes / bytes, MOST_SPAN_CHUNKS);
    int64_t useful_workers = 1 + info->chunks * bytes / BYTES_PER_WORKER;
    window->worker_count = (int)WEIR_MIN(WEIR_MIN(threads, MOST_WORKERS), useful_workers);
    window->resident = info->chunks <= WEIR_MAX(fitting, 1);
    window->span_chunks = (int)(window->resident ? info->chunks : WEIR_MAX(fitting / 2, 1));
    if (!window->resident && info->chunk_rows == 1)
        window->span_chunks =
            WEIR_MIN(window->span_chunks, SINGLE_ROWS_PER_WORKER * window->worker_count);
    window->cut = whole_chunks(window);
    window->slices = slices_of(window);
}

void weir_window_init(weir_window *window, weir_dataset *dataset, int64_t window_bytes,
                      int threads) {
    const weir_dataset_info *info = weir_dataset_info_of(dataset);
    *window = (weir_window){dataset, info, .row_values = weir_schema_row_values(&info->schema)};
    size_spans(window, window_bytes, threads);
}

void weir_window_init_features(weir_window *window, weir_dataset *dataset, const weir_spill *file,
                               int width, int64_t window_bytes) {
    *window = (weir_window){dataset, weir_dataset_info_of(dataset), file, width};
    size_spans(window, window_bytes, 1);
}

int64_t weir_window_features_at(const weir_window *window, int64_t row) {
    return row * window->row_values * (int64_t)sizeof(float);
}

int64_t weir_window_targets_at(const weir_window *window, int64_t row) {
    return weir_window_features_at(window, window->info->rows) +
           row * weir_schema_target_values(&window->info->schema) * (int64_t)sizeof(float);
}

static weir_status read_features(const weir_window_chunk *chunk, weir_error *err) {
    const weir_window *window = chunk->window;
    const int64_t first = chunk->extent.first_row, end = first + chunk->extent.rows;
    if (chunk->x_goes_to)
        WEIR_TRY(weir_spill_read_at(window->features, weir_window_features_at(window, first),
                                    chunk->x_goes_to, weir_window_features_at(window, end - first),
                                    err));
    const int64_t at = weir_window_targets_at(window, first);
    return weir_spill_read_at(window->features, at, chunk->y,
                              weir_window_targets_at(window, end) - at, err);
}

static weir_status read_slice(weir_window_worker *worker, weir_window_chunk *slice) {
    const weir_window *window = slice->window;
    int64_t number = slice->number / window->cut.per_chunk;
    if (worker->held_chunk != number)
        WEIR_TRY(weir_decoder_read(worker->decoder, number, worker->x, worker->y, &worker->error));
    worker->held_chunk = number;
    size_t first = (size_t)(slice->number % window->cut.per_chunk) * window->cut.rows;
    size_t rows = (size_t)slice->extent.rows,
           targets = (size_t)weir_schema_target_values(&window->info->schema);
    memcpy(slice->x, worker->x + first * window->row_values,
           rows * window->row_values * sizeof(float));
    memcpy(slice->y, worker->y + first * targets, rows * targets * sizeof(float));
    return WEIR_OK;
}

static weir_status read_chunk(weir_window_worker *worker, weir_window_chunk *chunk) {
    if (chunk->window->features) return read_features(chunk, &worker->error);
    if (chunk->window->cut.per_chunk > 1) return read_slice(worker, chunk);
    return weir_decoder_read_scaled(worker->decoder, chunk->number, chunk->scale, chunk->x_goes_to,
                                    chunk->y, &worker->error);
}

static void decode(weir_job *job, int worker_number) {
    weir_window_chunk *chunk = (weir_window_chunk *)job;
    weir_window_worker *worker = &chunk->window->workers[worker_number];
    if (!worker->failed) worker->failed = read_chunk(worker, chunk) != WEIR_OK;
    chunk->error = worker->failed ? &worker->error : NULL;
}

static void take_rows(const weir_window *window, size_t rows, weir_arena *arena, float **x,
                      float **y) {
    *x = weir_arena_take(arena, rows, window->row_values * sizeof **x);
    *y =
        weir_arena_take(arena, rows, weir_schema_target_values(&window->info->schema) * sizeof **y);
}

static void cut_span(weir_window *window, weir_window_chunk *span, float *x, float *y) {
    size_t rows = (size_t)window->cut.rows;
    for (size_t i = 0; i < (size_t)window->cut.per_span; i++)
        span[i] = (weir_window_chunk){
            .job.run = decode,
            .window = window,
            .x = x + i * rows * window->row_values,
            .y = y + i * rows * weir_schema_target_values(&window->info->schema)};
}

static weir_window_chunk *lay_out_span(weir_window *window, weir_arena *arena) {
    weir_window_chunk *span = weir_arena_take(
        arena, WEIR_MAX(window->span_chunks, window->slices.per_span), sizeof *span);
    float *x = NULL, *y = NULL;
    take_rows(window, (size_t)window->span_chunks * window->info->chunk_rows, arena, &x, &y);
    if (span) cut_span(window, span, x, y);
    return span;
}

void weir_window_layout(weir_window *window, weir_plan *plan) {
    weir_arena *arena = weir_plan_host(plan);
    window->spans[0] = lay_out_span(window, arena);
    if (window->resident) {
        weir_plan_name(plan, "shuffle window", "the whole dataset, decoded once");
    } else {
        window->spans[1] = lay_out_span(window, arena);
        weir_plan_name(plan, "shuffle window", "two spans of %lld rows",
                       (long long)window->span_chunks * window->info->chunk_rows);
    }

    int workers = window->worker_count;
    window->workers = weir_arena_take(arena, workers, sizeof *window->workers);
    for (int i = 0; i < workers; i++) {
        weir_window_worker worker = {.held_chunk = -1};
        if (!window->features) worker.decoder = weir_decoder_layout(window->dataset, arena);
        if (!window->features && window->slices.rows > 0)
            take_rows(window, (size_t)window->info->chunk_rows, arena, &worker.x, &worker.y);
        if (window->workers) window->workers[i] = worker;
    }
    weir_plan_name(plan, "decoders", "%d, with their mapped pages", workers);
    if (window->features) return;
    size_t worker_bytes = weir_decoder_mapped_bytes(window->dataset) + WEIR_THREAD_BYTES;
    if (!window->resident) worker_bytes += WEIR_MAPPING_RANGE_BYTES;
    weir_plan_allow(plan, WEIR_MEMORY_HOST, workers * worker_bytes, "decoders", "%d", workers);
}

static weir_status decode_all(weir_window *window, weir_error *err) {
    weir_window_chunk *chunks = window->spans[0];
    for (int i = 0; i < window->span_chunks; i++)
        weir_window_request(window, &chunks[i], i, chunks[i].x, 1);
    for (int i = 0; i < window->span_chunks; i++)
        WEIR_TRY(weir_window_await(window, &chunks[i], err));
    weir_window_close(window);
    return WEIR_OK;
}

weir_status weir_window_open(weir_window *window, weir_error *err) {
    WEIR_TRY(weir_pool_open(&window->pool, window->worker_count, err));
    if (window->resident) return decode_all(window, err);
    for (int i = 0; !window->features && i < window->worker_count; i++)
        weir_decoder_map_in(window->workers[i].decoder, &window->workers[i].range);
    return WEIR_OK;
}

void weir_window_close(weir_window *window) {
    if (!window->pool) return;
    weir_pool_close(window->pool);
    for (int i = 0; i < window->worker_count; i++)
        weir_mapping_range_drop(&window->workers[i].range);
    window->pool = NULL;
}

void weir_window_begin_pass(weir_window *window, bool shuffled) {
    if (!window->shuffles_slices) return;
    weir_window_drain(window); /* A pass that was given up may still be writing. */
    window->cut = shuffled ? window->slices : whole_chunks(window);
    for (int i = 0; i < 2; i++)
        cut_span(window, window->spans[i], window->spans[i]->x, window->spans[i]->y);
}

weir_chunk_extent weir_window_extent(const weir_window *window, int64_t number) {
    weir_window_cut cut = window->cut;
    weir_chunk_extent whole = weir_dataset_chunk_extent(window->dataset, number / cut.per_chunk);
    int first = WEIR_MIN((int)(number % cut.per_chunk) * cut.rows, whole.rows);
    return (weir_chunk_extent){whole.first_row + first, WEIR_MIN(cut.rows, whole.rows - first)};
}

void weir_window_request(weir_window *window, weir_window_chunk *chunk, int64_t number, float *x,
                         float scale) {
    weir_pool_wait(window->pool, &chunk->job); /* A pass that was given up may have left it busy. */
    chunk->number = number;
    chunk->extent = weir_window_extent(window, number);
    chunk->x_goes_to = x;
    chunk->scale = scale;
    weir_pool_submit(window->pool, &chunk->job);
}

weir_status weir_window_await(weir_window *window, weir_window_chunk *chunk, weir_error *err) {
    weir_pool_wait(window->pool, &chunk->job);
    if (!chunk->error) return WEIR_OK;
    *err = *chunk->error;
    return err->status;
}

void weir_window_drain(weir_window *window) {
    for (int turn = 0; turn < weir_window_depth(window); turn++)
        weir_pool_wait(window->pool, &weir_window_chunk_for(window, turn)->job);
}

enum { MOST_SAMPLED_CHUNKS = 1024 };

/* Sums of distances between as many pairs of rows within a chunk as across two. */
typedef struct distances {
    double within, across;
    int64_t pairs;
} distances;

static double distance(const weir_window *window, const weir_window_chunk *a, size_t a_row,
                       const weir_window_chunk *b, size_t b_row) {
    const weir_schema *schema = &window->info->schema;
    if (weir_schema_has_row_classes(schema)) return a->y[a_row] != b->y[b_row];
    bool targets = schema->target_count > 0;
    size_t width = (size_t)(targets ? weir_schema_target_values(schema) : window->row_values);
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
    size_t rotation = 1 + weir_random_at(0, (uint64_t)a->extent.first_row) % (rows - 1);
    for (size_t row = 0; row < rows; row++) {
        sums->within += distance(window, a, row, a, (row + rotation) % rows);
        sums->across += distance(window, a, row, b, (row + rotation) % rows);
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
