#include "pipeline/feed/window.h"

enum {
    MOST_WORKERS = 8,           /* They decode faster than one thread can prepare rows. */
    BYTES_PER_WORKER = 4 << 20, /* Less work than this does not repay a thread. */
    SINGLE_ROWS_PER_WORKER = 2, /* Where a chunk is a row, a span only keeps the workers busy. */
    MOST_SPAN_CHUNKS = 1 << 24,
};

struct weir_window_worker {
    weir_decoder *decoder;
    weir_mapping_range range; /* Unused by a resident window. */
    weir_error error; /* Its first failure, which is never overwritten while others read it. */
    bool failed;
};

static size_t chunk_bytes(const weir_window *window) {
    size_t row_floats = (size_t)window->row_values + window->info->schema.target_count;
    return row_floats * window->info->chunk_rows * sizeof(float);
}

void weir_window_init(weir_window *window, weir_dataset *dataset, int64_t window_bytes,
                      int threads) {
    const weir_dataset_info *info = weir_dataset_info_of(dataset);
    *window = (weir_window){
        .dataset = dataset, .info = info, .row_values = weir_schema_row_values(&info->schema)};
    int64_t bytes = (int64_t)chunk_bytes(window);
    int64_t fitting = WEIR_MIN(window_bytes / bytes, MOST_SPAN_CHUNKS);
    int64_t useful_workers = 1 + info->chunks * bytes / BYTES_PER_WORKER;
    window->worker_count = (int)WEIR_MIN(WEIR_MIN(threads, MOST_WORKERS), useful_workers);
    window->resident = info->chunks <= WEIR_MAX(fitting, 1);
    window->span_chunks = (int)(window->resident ? info->chunks : WEIR_MAX(fitting / 2, 1));
    if (!window->resident && info->chunk_rows == 1)
        window->span_chunks =
            WEIR_MIN(window->span_chunks, SINGLE_ROWS_PER_WORKER * window->worker_count);
}

static void decode(weir_job *job, int worker_number) {
    weir_window_chunk *chunk = (weir_window_chunk *)job;
    weir_window_worker *worker = &chunk->window->workers[worker_number];
    if (!worker->failed)
        worker->failed =
            weir_decoder_read_scaled(worker->decoder, chunk->number, chunk->scale, chunk->x_goes_to,
                                     chunk->y, &worker->error) != WEIR_OK;
    chunk->error = worker->failed ? &worker->error : NULL;
}

static weir_window_chunk *lay_out_span(weir_window *window, weir_arena *arena) {
    size_t count = (size_t)window->span_chunks, rows = (size_t)window->info->chunk_rows;
    size_t x_floats = rows * window->row_values,
           y_floats = rows * window->info->schema.target_count;
    weir_window_chunk *chunks = weir_arena_take(arena, count, sizeof *chunks);
    float *x = weir_arena_take(arena, count, x_floats * sizeof *x);
    float *y = weir_arena_take(arena, count, y_floats * sizeof *y);
    for (size_t i = 0; chunks && i < count; i++)
        chunks[i] = (weir_window_chunk){
            .job.run = decode, .window = window, .x = x + i * x_floats, .y = y + i * y_floats};
    return chunks;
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
        weir_decoder *decoder = weir_decoder_layout(window->dataset, arena);
        if (window->workers) window->workers[i] = (weir_window_worker){.decoder = decoder};
    }
    weir_plan_name(plan, "decoders", "%d, with their mapped pages", workers);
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
    for (int i = 0; i < window->worker_count; i++)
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

void weir_window_request(weir_window *window, weir_window_chunk *chunk, int64_t number, float *x,
                         float scale) {
    weir_pool_wait(window->pool, &chunk->job); /* A pass that was given up may have left it busy. */
    chunk->number = number;
    chunk->extent = weir_dataset_chunk_extent(window->dataset, number);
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

void weir_window_settle(weir_window *window) {
    for (int turn = 0; turn < weir_window_depth(window); turn++)
        weir_pool_wait(window->pool, &weir_window_turn(window, turn)->job);
}
