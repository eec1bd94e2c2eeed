#include "pipeline/feed/pass.h"

static int members_of(const weir_pass *pass, int64_t chunk) {
    weir_chunk_extent extent = weir_window_extent(pass->window, chunk);
    return weir_subset_count(pass->config.subset, extent.first_row, extent.rows);
}

/* Passes over the spans, or where rows are not mixed the chunks, that are wholly skipped. */
static void skip_ahead(weir_pass *pass) {
    int stride = weir_order_mixes_rows(&pass->order) ? pass->order.span_chunks : 1;
    int64_t places = weir_order_places(&pass->order);
    for (; pass->config.skipped_rows > 0 && pass->next_place < places; pass->next_place += stride) {
        int64_t members = 0;
        for (int i = 0; i < stride; i++) {
            int64_t chunk = weir_order_chunk_at(&pass->order, pass->next_place + i);
            if (chunk >= 0) members += members_of(pass, chunk);
        }
        if (members > pass->config.skipped_rows) return;
        pass->config.skipped_rows -= members;
    }
}

/* Fills `chunks` with the next span that has any of the subset's rows; it is empty at the end. */
static void request_span(weir_pass *pass, weir_window_chunk *chunks) {
    const weir_order *order = &pass->order;
    int64_t places = weir_order_places(order);
    weir_pass_span span = {.chunks = chunks};
    bool is_wanted = pass->unrequested_rows > 0;
    while (is_wanted && pass->next_place < places && span.count < order->span_chunks) {
        span.number = pass->next_place / order->span_chunks;
        int64_t chunk = weir_order_chunk_at(order, pass->next_place++);
        int members = chunk >= 0 ? members_of(pass, chunk) : 0;
        pass->unrequested_rows -= members;
        if (members > 0) {
            weir_window_chunk *into = &chunks[span.count++];
            weir_window_request(pass->window, into, chunk,
                                pass->config.targets_only ? NULL : into->x, 1);
        }
        bool span_ends = weir_order_mixes_rows(order) && pass->next_place % order->span_chunks == 0;
        if (span_ends && span.count > 0) break;
    }
    pass->coming = span;
    pass->coming_awaited = 0;
}

static void serve(weir_pass *pass, weir_pass_span span) {
    pass->serving = span;
    pass->rows = weir_order_rows_of_span(&pass->order, span.number,
                                         (int64_t)span.count * pass->order.chunk_rows);
    pass->next_row = 0;
}

void weir_pass_begin(weir_pass *pass, weir_window *window, weir_pass_config config) {
    weir_window_begin_pass(window, config.shuffled);
    *pass = (weir_pass){.window = window,
                        .config = config,
                        .order = {.chunks = window->info->chunks * window->cut.per_chunk,
                                  .chunk_rows = window->cut.rows,
                                  .span_chunks = window->cut.per_span,
                                  .shuffled = config.shuffled,
                                  .seed = config.seed,
                                  .epoch = config.epoch}};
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
    while (pass->next_place < weir_order_places(&pass->order)) {
        int64_t chunk = weir_order_chunk_at(&pass->order, pass->next_place++);
        if (members_of(pass, chunk) > 0) return chunk;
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

static int gather(weir_pass *pass, weir_stored_row *rows, int capacity) {
    const weir_window *window = pass->window;
    bool mixed = weir_order_mixes_rows(&pass->order);
    uint64_t chunk_rows = (uint64_t)pass->order.chunk_rows;
    int count = 0;
    for (; count < capacity && pass->next_row < pass->rows.count; pass->next_row++) {
        uint64_t at = mixed ? weir_permutation_at(&pass->rows, pass->next_row) : pass->next_row;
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
        rows[count] = (weir_stored_row){chunk->x + row * window->row_values,
                                        chunk->y + row * window->info->schema.target_count};
        __builtin_prefetch(rows[count].x);
        __builtin_prefetch(rows[count++].y);
    }
    return count;
}

weir_status weir_pass_next(weir_pass *pass, weir_stored_row *rows, int capacity, int *count,
                           weir_error *err) {
    for (;;) {
        WEIR_TRY(keep_pace(pass, err));
        *count = gather(pass, rows, capacity);
        if (*count > 0 || pass->coming.count == 0) return WEIR_OK;
        WEIR_TRY(keep_pace(pass, err)); /* All of it, now that this span is used up. */
        serve(pass, pass->coming);
        weir_window_chunk *const *spans = pass->window->spans;
        request_span(pass, spans[pass->serving.chunks == spans[0]]);
    }
}
