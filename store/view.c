#include "store/view.h"

#include <math.h>
#include <stdlib.h>

#include "base/context.h"
#include "base/host.h"
#include "store/cursor.h"

struct weir_view {
    weir_dataset shown; /* It borrows all but its spreads from the whole. */
    weir_dataset *whole;
    bool owns_whole;
    uint64_t *is_shown;  /* A bit for each row of the whole; NULL if all are shown. */
    int64_t *first_rows; /* (chunks + 1), likewise. */
    float *amounts;      /* By class code; NULL if the targets are shown as they are stored. */
    weir_column target;
};

weir_dataset *weir_dataset_whole(weir_dataset *dataset) {
    return dataset->view ? dataset->view->whole : dataset;
}

void weir_view_close(weir_view *view) {
    if (view->owns_whole) weir_dataset_close(view->whole);
    free(view->shown.manifest.statistics.spreads);
    free(view->is_shown);
    free(view->first_rows);
    free(view->amounts);
    free(view);
}

weir_chunk_extent weir_view_extent(const weir_view *view, int64_t chunk) {
    if (!view->first_rows) return weir_dataset_chunk_extent(view->whole, chunk);
    const int64_t *first = &view->first_rows[chunk];
    return (weir_chunk_extent){first[0], (int)(first[1] - first[0])};
}

static void move_item(void *items, size_t item_bytes, int from, int to) {
    if (items && from != to)
        memcpy((char *)items + to * item_bytes, (char *)items + from * item_bytes, item_bytes);
}

void weir_view_show(const weir_view *view, int64_t chunk, const weir_chunk_buffer *buffer) {
    const weir_chunk_extent whole = weir_dataset_chunk_extent(view->whole, chunk);
    for (int row = 0; view->amounts && buffer->y && row < whole.rows; row++)
        if (!isnan(buffer->y[row])) buffer->y[row] = view->amounts[(int)buffer->y[row]];
    const weir_chunk_extent own = weir_view_extent(view, chunk);
    const weir_schema *schema = &view->shown.info.schema;
    for (int from = 0, to = 0; view->is_shown && to < own.rows; from++) {
        const int64_t row = whole.first_row + from;
        if (!(view->is_shown[row / 64] >> row % 64 & 1)) continue;
        if (buffer->keys) buffer->keys[from].skipped += (uint32_t)(row - own.first_row - to);
        move_item(buffer->x, schema->shape[0] * sizeof(float), from, to);
        move_item(buffer->y, schema->target_count * sizeof(float), from, to);
        move_item(buffer->keys, sizeof *buffer->keys, from, to);
        move_item(buffer->series, sizeof *buffer->series, from, to++);
    }
}

/* `part` is room for the spreads of one chunk. */
static void sift_chunk(weir_view *self, const weir_dataset_cursor *cursor, weir_spread *part) {
    const weir_schema *schema = &self->shown.info.schema;
    const int64_t chunk = cursor->next_chunk - 1;
    const int features = schema->shape[0], targets = schema->target_count;
    int64_t row = weir_dataset_chunk_extent(self->whole, chunk).first_row, shown = 0;
    for (const float *y = cursor->chunk.y; y < cursor->chunk.y + (size_t)cursor->rows * targets;
         row++) {
        bool has_all = true;
        for (int i = 0; i < targets; i++) has_all &= !isnan(*y++);
        self->is_shown[row / 64] |= (uint64_t)has_all << row % 64;
        shown += has_all;
    }
    self->first_rows[chunk + 1] = self->first_rows[chunk] + shown;
    if (shown == 0) return;
    weir_view_show(self, chunk, &cursor->chunk);
    weir_spreads_measure(part, cursor->chunk.x, (size_t)shown, (size_t)features);
    weir_spreads_measure(part + features, cursor->chunk.y, (size_t)shown, (size_t)targets);
    for (int i = 0; i < features + targets; i++)
        weir_spread_merge(&self->shown.manifest.statistics.spreads[i], &part[i]);
}

static weir_status show_targeted(weir_view *self, const weir_context *context, weir_error *err) {
    const weir_dataset_info *whole = &self->whole->info;
    self->is_shown = calloc((size_t)weir_divide_up(whole->rows, 64), sizeof *self->is_shown);
    self->first_rows = calloc((size_t)whole->chunks + 1, sizeof *self->first_rows);
    weir_spread *part = calloc((size_t)weir_spread_count(&whole->schema), sizeof *part);
    weir_dataset_cursor cursor = {0};
    weir_status status = self->is_shown && self->first_rows && part
                             ? weir_dataset_cursor_open(&cursor, self->whole, err)
                             : weir_fail_memory(err);
    weir_progress progress = {.stage = "survey", .unit = "rows", .total = whole->rows};
    for (double reported_seconds = weir_host_seconds();
         status == WEIR_OK && progress.done < progress.total; progress.done += cursor.rows) {
        status = weir_dataset_cursor_next(&cursor, err);
        if (status == WEIR_OK) sift_chunk(self, &cursor, part);
        if (status == WEIR_OK && context && weir_progress_due(&reported_seconds))
            status = weir_progress_report(context, progress, err);
    }
    weir_dataset_cursor_close(&cursor);
    free(part);
    WEIR_TRY(status);
    self->shown.info.rows = self->shown.manifest.rows = self->first_rows[whole->chunks];
    if (self->shown.info.rows > 0) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT, "no row of %s has %s", whole->path,
                     whole->schema.target_count == 1 ? "a target" : "all of its targets");
}

static weir_status show_amounts(weir_view *self, weir_error *err) {
    const weir_dataset_info *whole = &self->whole->info;
    const weir_column *classes = &whole->schema.targets[0];
    weir_manifest *manifest = &self->shown.manifest;
    const int features = whole->schema.shape[0];
    memcpy(manifest->statistics.spreads, self->whole->manifest.statistics.spreads,
           features * sizeof(weir_spread));
    self->amounts = calloc((size_t)classes->categories.count + 1, sizeof *self->amounts);
    if (!self->amounts) return weir_fail_memory(err);
    for (int code = 0; code < classes->categories.count; code++) {
        const char *name = classes->categories.names[code];
        double amount = strcmp(name, "true") == 0;
        if (amount == 0 && strcmp(name, "false") != 0 && !weir_number_parse(name, &amount))
            return weir_fail(err, WEIR_ERR_INPUT,
                             "a forecast is of numbers, and the target '%s' of %s holds classes "
                             "such as '%s'; write them as numbers, and ingest the table again",
                             classes->name, whole->path, name);
        self->amounts[code] = (float)amount;
        weir_spread_merge(&manifest->statistics.spreads[features],
                          &(weir_spread){whole->class_rows[code], amount, 0, amount, amount});
    }
    self->target = (weir_column){classes->name, WEIR_COLUMN_NUMBER};
    manifest->schema.targets = &self->target;
    manifest->schema.task = WEIR_TASK_REGRESSION;
    manifest->statistics.class_count = 0;
    manifest->statistics.class_rows = NULL;
    self->shown.info.schema = manifest->schema;
    self->shown.info.class_rows = NULL;
    return WEIR_OK;
}

static bool needs_view(const weir_dataset *dataset, weir_view_kind kind) {
    const weir_schema *schema = &dataset->info.schema;
    if (schema->kind != WEIR_ROWS_TABLE) return false;
    if (kind == WEIR_VIEW_AMOUNTS) return schema->task == WEIR_TASK_CLASSIFICATION;
    const weir_spread *targets = dataset->manifest.statistics.spreads + schema->shape[0];
    for (int i = 0; i < schema->target_count; i++)
        if (targets[i].count < dataset->info.rows) return true;
    return false;
}

weir_status weir_dataset_open_view(weir_dataset **view, weir_dataset *dataset, weir_view_kind kind,
                                   const weir_context *context, weir_error *err) {
    *view = NULL;
    if (!needs_view(dataset, kind)) return WEIR_OK;
    weir_view *self = calloc(1, sizeof *self);
    if (!self) return weir_fail_memory(err);
    self->whole = dataset;
    *view = &self->shown;
    **view = (weir_dataset){dataset->info, dataset->manifest, dataset->path, .folder_fd = -1,
                            .view = self};
    weir_statistics *statistics = &self->shown.manifest.statistics;
    statistics->spreads = calloc((size_t)statistics->spread_count, sizeof(weir_spread));
    if (!statistics->spreads) return weir_fail_memory(err);
    return kind == WEIR_VIEW_AMOUNTS ? show_amounts(self, err) : show_targeted(self, context, err);
}

weir_status weir_dataset_take_view(weir_dataset **dataset, weir_view_kind kind,
                                   const weir_context *context, weir_error *err) {
    weir_dataset *view = NULL;
    weir_status status = weir_dataset_open_view(&view, *dataset, kind, context, err);
    if (view) {
        view->view->owns_whole = true;
        *dataset = view;
    }
    return status;
}
