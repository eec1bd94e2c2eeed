/* A dataset as a source of rows for prediction: a block is a chunk, or a part of one. */
#include <stdlib.h>

#include "store/cursor.h"
#include "store/selection.h"
#include "store/view.h"

typedef struct dataset_rows {
    weir_rows rows;
    weir_dataset *dataset;
    weir_dataset_cursor cursor;
    bool with_targets;
    weir_selection kept;     /* Among the schema's columns and, after them, the rows' own names. */
    const char **kept_names; /* (kept) */
    const char **cells;      /* (chunk_rows, kept) */
    weir_phrase *texts;      /* Likewise: room for the cells that are not categories. */
} dataset_rows;

static bool is_wanted(const dataset_rows *self, int64_t row) {
    const weir_sets *sets = &self->dataset->manifest.sets;
    return !self->rows.set || weir_sets_at(sets, row) == weir_sets_scored(sets);
}

/* Passes the next rows that are wanted, which are then [*first, *end) of the cursor's chunk. */
static weir_status advance(dataset_rows *self, int *first, int *end, weir_error *err) {
    weir_dataset_cursor *cursor = &self->cursor;
    int64_t *row = &self->rows.done;
    while (*row < self->rows.total && !is_wanted(self, *row)) ++*row;
    if (*row == self->rows.total) return WEIR_OK;
    weir_chunk_extent extent = weir_dataset_chunk_extent(self->dataset, cursor->next_chunk);
    while (extent.first_row + extent.rows <= *row)
        extent = weir_dataset_chunk_extent(self->dataset, ++cursor->next_chunk);
    WEIR_TRY(weir_dataset_cursor_next(cursor, err));
    *first = *end = (int)(*row - extent.first_row);
    for (; *end < extent.rows && is_wanted(self, *row); ++*end) ++*row;
    cursor->next_chunk -= *end < extent.rows; /* More of it may be wanted. */
    return WEIR_OK;
}

static weir_status read_block(weir_rows *rows, weir_row_block *block, weir_error *err) {
    dataset_rows *self = (dataset_rows *)rows;
    weir_dataset_cursor *cursor = &self->cursor;
    int first = 0, end = 0;
    WEIR_TRY(advance(self, &first, &end, err));
    size_t cell = 0;
    for (int row = first; row < end; row++)
        for (int i = 0; i < self->kept.count; i++, cell++) {
            int column = self->kept.columns[i];
            if (column == weir_schema_column_count(rows->schema))
                self->cells[cell] = weir_dataset_cursor_name(cursor, row);
            else
                self->cells[cell] = weir_column_text(weir_schema_column(rows->schema, column),
                                                     weir_dataset_cursor_value(cursor, row, column),
                                                     &self->texts[cell]);
        }
    *block = (weir_row_block){
        end - first,
        cursor->chunk.x + (size_t)first * weir_schema_row_values(rows->schema),
        self->with_targets
            ? cursor->chunk.y + (size_t)first * weir_schema_target_values(rows->schema)
            : NULL,
        self->cells,
        cursor->chunk.keys + first,
        cursor->chunk.series ? cursor->chunk.series + first : NULL};
    return WEIR_OK;
}

static void close_rows(weir_rows *rows) {
    dataset_rows *self = (dataset_rows *)rows;
    weir_dataset_cursor_close(&self->cursor);
    weir_dataset_close(self->dataset);
    free(self->kept.columns);
    free(self->kept_names);
    free(self->cells);
    free(self->texts);
    free(self);
}

static weir_status choose_kept(dataset_rows *self, const weir_list *keep, weir_error *err) {
    const weir_dataset_info *info = &self->dataset->info;
    int count = weir_schema_column_count(&info->schema);
    const char **names = calloc((size_t)count + 1, sizeof *names);
    self->kept_names = calloc((size_t)count + 1, sizeof *names);
    weir_status status = names && self->kept_names ? WEIR_OK : weir_fail_memory(err);
    if (status == WEIR_OK) {
        for (int i = 0; i < count; i++) names[i] = weir_schema_column(&info->schema, i)->name;
        if (self->dataset->manifest.name_bytes) names[count++] = "file";
        const weir_column_names among = {names, count, info->path};
        static const weir_list file = {1, {"file"}};
        if (!keep && self->dataset->manifest.name_bytes) keep = &file;
        status = weir_selection_parse(&self->kept, keep, "keep", &among, err);
        for (int i = 0; i < self->kept.count; i++)
            self->kept_names[i] = names[self->kept.columns[i]];
    }
    free(names);
    return status;
}

static weir_status prepare(dataset_rows *self, const weir_rows_request *request, weir_error *err) {
    const weir_dataset_info *info = &self->dataset->info;
    if (request->targets && info->schema.target_count == 0)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s has no targets; ingest it with --target or --labels", info->path);
    WEIR_TRY(choose_kept(self, request->keep, err));
    size_t cells = (size_t)info->chunk_rows * self->kept.count;
    self->cells = calloc(cells + 1, sizeof *self->cells);
    self->texts = calloc(cells + 1, sizeof *self->texts);
    if (!self->cells || !self->texts) return weir_fail_memory(err);
    self->with_targets = request->targets;
    const weir_sets *sets = &self->dataset->manifest.sets;
    if (request->targets && sets->count > 0) self->rows.set = weir_set_name(weir_sets_scored(sets));
    self->rows.schema = &info->schema;
    self->rows.kept_count = self->kept.count;
    self->rows.kept_names = self->kept_names;
    self->rows.total = info->rows;
    const char *time = weir_schema_time_name(&info->schema);
    self->rows.has_times =
        info->schema.keys && time && request->time && strcasecmp(time, request->time) == 0;
    self->rows.is_grouped = weir_json_text_at(info->schema.reading, "group");
    self->rows.growth_bytes = weir_decoder_mapped_bytes(self->dataset) +
                              cells * (sizeof *self->cells + sizeof *self->texts);
    return weir_dataset_cursor_open(&self->cursor, self->dataset, err);
}

weir_status weir_dataset_rows_open(weir_rows **rows, const char *path,
                                   const weir_rows_request *request, weir_error *err) {
    *rows = NULL;
    dataset_rows *self = malloc(sizeof *self);
    if (!self) return weir_fail_memory(err);
    *self = (dataset_rows){.rows = {.unit = "rows", .read = read_block, .close = close_rows}};
    weir_status status = weir_dataset_open(&self->dataset, path, err);
    if (status == WEIR_OK && request->targets)
        status = weir_dataset_take_view(
            &self->dataset, request->series ? WEIR_VIEW_AMOUNTS : WEIR_VIEW_TARGETED, NULL, err);
    if (status == WEIR_OK) status = prepare(self, request, err);
    if (status == WEIR_OK)
        *rows = &self->rows;
    else
        close_rows(&self->rows);
    return status;
}
