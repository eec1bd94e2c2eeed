#include "pipeline/feed/pass.h"

#include "base/arena.h"

static uint64_t epoch_key(const weir_pass *pass, weir_stream stream) {
    return weir_random_at(weir_random_at(pass->config.seed, stream), (uint64_t)pass->config.epoch);
}

static int64_t span_count(const weir_pass *pass) {
    return weir_divide_up(pass->chunks, pass->cut.per_span);
}

/* True if a span must be exactly `cut.per_span` places, and its rows permuted. */
static bool order_mixes_rows(const weir_pass *pass) {
    return pass->config.shuffled && (pass->cut.rows > 1 || span_count(pass) == 1);
}

/* Places in the order of chunks. A few may be empty. */
static int64_t order_places(const weir_pass *pass) {
    return order_mixes_rows(pass) ? span_count(pass) * pass->cut.per_span : pass->chunks;
}

/* The chunk at a place, or -1. */
static int64_t order_chunk_at(const weir_pass *pass, int64_t place) {
    if (!pass->config.shuffled) return place;
    uint64_t key = epoch_key(pass, WEIR_STREAM_CHUNK_ORDER);
    if (!order_mixes_rows(pass)) {
        weir_permutation all = weir_permutation_of(key, pass->chunks);
        return (int64_t)weir_permutation_at(&all, place);
    }
    /* Stretches differ in length by one at most; a short one leaves its place in one span empty. */
    int64_t span = place / pass->cut.per_span, stretch = place % pass->cut.per_span;
    int64_t begin = stretch * pass->chunks / pass->cut.per_span;
    int64_t end = (stretch + 1) * pass->chunks / pass->cut.per_span;
    weir_permutation within = weir_permutation_of(weir_random_at(key, stretch), span_count(pass));
    int64_t chunk = begin + (int64_t)weir_permutation_at(&within, span);
    return chunk < end ? chunk : -1;
}

static weir_permutation order_rows_of_span(const weir_pass *pass, int64_t span, int64_t rows) {
    return weir_permutation_of(weir_random_at(epoch_key(pass, WEIR_STREAM_ROW_ORDER), span), rows);
}

static int rows_in_subset(const weir_pass *pass, int64_t chunk) {
    weir_chunk_extent extent = weir_window_extent(pass->window, chunk);
    return weir_subset_count(pass->config.subset, extent.first_row, extent.rows);
}

/* Passes over the spans, or where rows are not mixed the chunks, that are wholly skipped. */
static void skip_ahead(weir_pass *pass) {
    int stride = order_mixes_rows(pass) ? pass->cut.per_span : 1;
    int64_t places = order_places(pass);
    for (; pass->config.skipped_rows > 0 && pass->next_place < places; pass->next_place += stride) {
        int64_t subset_rows = 0;
        for (int i = 0; i < stride; i++) {
            int64_t chunk = order_chunk_at(pass, pass->next_place + i);
            if (chunk >= 0) subset_rows += rows_in_subset(pass, chunk);
        }
        if (subset_rows > pass->config.skipped_rows) return;
        pass->config.skipped_rows -= subset_rows;
    }
}

/* Fills `chunks` with the next span that has any of the subset's rows; it is empty at the end. */
static void request_span(weir_pass *pass, weir_window_chunk *chunks) {
    int64_t places = order_places(pass);
    weir_pass_span span = {.chunks = chunks};
    bool is_wanted = pass->unrequested_rows > 0;
    while (is_wanted && pass->next_place < places && span.count < pass->cut.per_span) {
        span.number = pass->next_place / pass->cut.per_span;
        int64_t chunk = order_chunk_at(pass, pass->next_place++);
        int subset_rows = chunk >= 0 ? rows_in_subset(pass, chunk) : 0;
        pass->unrequested_rows -= subset_rows;
        if (subset_rows > 0) {
            weir_window_chunk *into = &chunks[span.count++];
            weir_window_request(pass->window, into, chunk,
                                pass->config.targets_only ? NULL : into->x, 1);
        }
        bool span_ends = order_mixes_rows(pass) && pass->next_place % pass->cut.per_span == 0;
        if (span_ends && span.count > 0) break;
    }
    pass->coming = span;
    pass->coming_awaited = 0;
}

static void serve(weir_pass *pass, weir_pass_span span) {
    pass->serving = span;
    pass->rows = order_rows_of_span(pass, span.number, (int64_t)span.count * pass->cut.rows);
    pass->next_row = 0;
}

void weir_pass_begin(weir_pass *pass, weir_window *window, weir_pass_config config) {
    weir_window_begin_pass(window, config.shuffled);
    *pass = (weir_pass){window, config, window->cut, window->info->chunks * window->cut.per_chunk};
    if (window->resident) {
        serve(pass, (weir_pass_span){window->spans[0], window->span_chunks});
        return;
    }
    skip_ahead(pass);
    pass->unrequested_rows =
        config.wanted_rows ? pass->config.skipped_rows + config.wanted_rows : INT64_MAX;
    if (!config.direct) request_span(pass, window->spans[0]);
}

int64_t weir_pass_next_chunk(weir_pass *pass) {
    while (pass->next_place < order_places(pass)) {
        int64_t chunk = order_chunk_at(pass, pass->next_place++);
        if (rows_in_subset(pass, chunk) > 0) return chunk;
    }
    return -1;
}

/* Waits for as large a share of the coming span as has been served of this one. Waiting does the
 * work if no worker has, so even a lone thread decodes evenly and never starves the ring. */
static weir_status keep_pace(weir_pass *pass, weir_error *err) {
    double served = pass->rows.count ? (double)pass->next_row / (double)pass->rows.count : 1;
    for (int due = (int)(served * pass->coming.count); pass->coming_awaited < due;)
        WEIR_TRY(
            weir_window_await(pass->window, &pass->coming.chunks[pass->coming_awaited++], err));
    return WEIR_OK;
}

/* Goes `positions` further in the serving span, and gives those rows that are in the subset. */
static int gather_block(weir_pass *pass, weir_stored_row *rows, int positions) {
    const weir_window *window = pass->window;
    bool mixed = order_mixes_rows(pass);
    uint64_t shuffled[WEIR_PERMUTATION_BLOCK];
    if (mixed) weir_permutation_fill(&pass->rows, pass->next_row, positions, shuffled);
    uint64_t chunk_rows = (uint64_t)pass->cut.rows;
    int count = 0;
    for (int i = 0; i < positions; i++, pass->next_row++) {
        uint64_t at = mixed ? shuffled[i] : pass->next_row;
        /* Many processors take three times as long to divide 64 bits. */
        uint64_t number = at <= UINT32_MAX ? (uint32_t)at / (uint32_t)chunk_rows : at / chunk_rows;
        const weir_window_chunk *chunk = &pass->serving.chunks[number];
        int64_t row = (int64_t)(at - number * chunk_rows);
        if (row >= chunk->extent.rows ||
            !weir_subset_has(pass->config.subset, chunk->extent.first_row + row))
            continue;
        if (pass->config.skipped_rows > 0) {
            pass->config.skipped_rows--;
            continue;
        }
        rows[count] =
            (weir_stored_row){chunk->x + row * window->row_values,
                              chunk->y + row * weir_schema_target_values(&window->info->schema),
                              chunk->extent.first_row + row};
        __builtin_prefetch(rows[count].x);
        __builtin_prefetch(rows[count++].y);
    }
    return count;
}

static int gather(weir_pass *pass, weir_stored_row *rows, int capacity) {
    int count = 0;
    while (count < capacity && pass->next_row < pass->rows.count) {
        const uint64_t room = WEIR_MIN(capacity - count, WEIR_PERMUTATION_BLOCK);
        count += gather_block(pass, rows + count,
                              (int)WEIR_MIN(room, pass->rows.count - pass->next_row));
    }
    return count;
}

weir_status weir_pass_next(weir_pass *pass, weir_stored_row *rows, int capacity, int *count,
                           weir_error *err) {
    for (;;) {
        WEIR_TRY(keep_pace(pass, err));
        *count = gather(pass, rows, capacity);
        if (*count > 0 || pass->coming.count == 0) return WEIR_OK;
        WEIR_TRY(keep_pace(pass, err)); /* Waits for the whole coming span. */
        serve(pass, pass->coming);
        weir_window_chunk *const *spans = pass->window->spans;
        request_span(pass, spans[pass->serving.chunks == spans[0]]);
    }
}

weir_status weir_pass_fail_for_rows(const weir_pass *pass, weir_error *err) {
    return weir_fail(err, WEIR_ERR_DAMAGED,
                     "%s does not hold the rows that it lists; ingest it again",
                     pass->window->info->path);
}
