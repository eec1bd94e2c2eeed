#include "store/visit.h"

#include "base/context.h"
#include "base/host.h"
#include "store/cursor.h"

static weir_status visit_chunk(weir_dataset *dataset, weir_chunk_buffer buffer, int64_t chunk,
                               weir_row_visitor *visit, void *user, weir_error *err) {
    const weir_schema *schema = &dataset->info.schema;
    if (weir_stores_fingerprints(schema) && weir_dataset_shard_of(dataset, chunk)->key_index.offset)
        buffer.x = NULL;
    WEIR_TRY(weir_chunk_buffer_read(&buffer, chunk, err));
    weir_chunk_extent extent = weir_dataset_chunk_extent(dataset, chunk);
    size_t row_values = (size_t)weir_schema_row_values(schema);
    for (size_t i = 0; i < (size_t)extent.rows; i++) {
        weir_row_view row = {extent.first_row + (int64_t)i,
                             buffer.x ? buffer.x + i * row_values : NULL,
                             buffer.y + i * weir_schema_target_values(schema),
                             buffer.keys[i],
                             buffer.names ? buffer.names + i * (dataset->manifest.name_bytes + 1)
                                          : NULL,
                             buffer.series ? buffer.series + i : NULL};
        WEIR_TRY(visit(user, &row, err));
    }
    return WEIR_OK;
}

weir_status weir_rows_visit(weir_dataset *dataset, weir_row_visitor *visit, void *user,
                            const weir_context *context, weir_error *err) {
    weir_dataset_cursor cursor;
    WEIR_TRY(weir_dataset_cursor_open(&cursor, dataset, err));
    weir_progress progress = {.stage = "survey", .unit = "rows", .total = dataset->info.rows};
    double reported_seconds = weir_host_seconds();
    weir_status status = WEIR_OK;
    for (int64_t chunk = 0; status == WEIR_OK && chunk < dataset->info.chunks; chunk++) {
        status = visit_chunk(dataset, cursor.chunk, chunk, visit, user, err);
        progress.done = weir_dataset_chunk_extent(dataset, chunk).first_row;
        if (status == WEIR_OK && weir_progress_due(&reported_seconds))
            status = weir_progress_report(context, progress, err);
    }
    weir_dataset_cursor_close(&cursor);
    return status;
}

typedef struct set_filter {
    const weir_sets *sets;
    weir_set set;
    weir_row_observer *visit;
    void *user;
} set_filter;

static weir_status visit_if_in_set(void *user, const weir_row_view *row, weir_error *err) {
    (void)err;
    const set_filter *self = user;
    if (weir_sets_at(self->sets, row->number) == self->set) self->visit(self->user, row);
    return WEIR_OK;
}

weir_status weir_set_visit(weir_dataset *dataset, weir_set set, weir_row_observer *visit,
                           void *user, const weir_context *context, weir_error *err) {
    set_filter filter = {&dataset->manifest.sets, set, visit, user};
    return weir_rows_visit(dataset, visit_if_in_set, &filter, context, err);
}
