/* A table straight to a model. It is read once and on the calling thread: the model fixes each
 * column's kind, so only notations are left to tell, from the first stretch or the training file.
 */
#include <stdlib.h>

#include "ingest/table/scan.h"

/* Blocks are handed out in slices, so that the kept cells need little room. */
enum { SLICE_ROWS = 1024 };

typedef struct table_rows {
    weir_rows rows;
    weir_input input;
    weir_budget budget;
    weir_table table;
    weir_scan scan;
    weir_pool *pool;
    const weir_block *block;
    int row;    /* The block's next. */
    int passed; /* Rows before `cursor`, whether they are kept or not, apart from empty ones. */
    weir_cursor cursor;
    bool ended;
    weir_row_keys *keys;  /* (SLICE_ROWS), if the rows are series. */
    int64_t skipped_rows; /* Before the block. */
    weir_selection kept;
    int *kept_of_column; /* (columns): its place among the kept, or -1. */
    const char **kept_names, **kept_cells;
    char *kept_text;
    size_t kept_text_bytes, spelling_bytes;
} table_rows;

/* The cells of a stretch, each with a NUL in place of its delimiter, take no more than it does.
 * Those of a slice take up to a phrase each. */
static weir_status make_room(table_rows *self, size_t bytes, weir_error *err) {
    bytes += self->spelling_bytes;
    if (bytes <= self->kept_text_bytes) return WEIR_OK;
    WEIR_TRY(
        weir_budget_take(&self->budget, bytes - self->kept_text_bytes, "a row this long", err));
    free(self->kept_text);
    self->kept_text = malloc(bytes);
    self->kept_text_bytes = self->kept_text ? bytes : 0;
    return self->kept_text ? WEIR_OK : weir_fail_memory(err);
}

static void find_row(table_rows *self, int row) {
    weir_cursor *cursor = &self->cursor;
    while (weir_cursor_find_row(cursor)) {
        bool has_place = !self->table.has_time || !weir_block_is_comment(self->block, *cursor);
        if (has_place && self->passed++ + cursor->empty_rows >= self->block->places[row]) return;
        while (!cursor->row_ended) weir_cursor_raw_cell(cursor);
    }
}

static void copy_kept(table_rows *self, int rows) {
    char *text = self->kept_text;
    for (int row = 0; row < rows; row++) {
        find_row(self, self->row + row);
        for (int column = 0; !self->cursor.row_ended; column++) {
            weir_cell cell = weir_cursor_raw_cell(&self->cursor);
            int kept = column < self->scan.map.count ? self->kept_of_column[column] : -1;
            if (kept < 0) continue;
            self->kept_cells[row * self->rows.kept_count + kept] = text;
            text += weir_cell_copy(cell, text, SIZE_MAX) + 1;
        }
    }
}

static void put_keys(table_rows *self, weir_row_block *slice) {
    const weir_block *block = self->block;
    for (int i = 0, row = self->row; i < slice->rows; i++, row++)
        self->keys[i] =
            (weir_row_keys){.skipped = (uint32_t)(self->skipped_rows + block->places[row] - row),
                            .time = self->rows.has_times ? block->times[row] : NAN};
    slice->keys = self->keys;
    if (!self->rows.is_grouped) return;
    weir_block_name_series(block, self->row, slice->rows, self->scan.series);
    slice->series = self->scan.series;
}

static weir_status next_block(table_rows *self, weir_error *err) {
    if (self->block) self->skipped_rows += self->block->source_rows - self->block->rows;
    WEIR_TRY(weir_scan_next(&self->scan, &self->block, err));
    self->rows.done = self->input.done_bytes;
    self->ended = !self->block;
    if (self->ended) {
        WEIR_TRY(weir_table_check_targets(&self->table, err));
        weir_table_give_notices(&self->table);
        return WEIR_OK;
    }
    self->row = self->passed = 0;
    self->cursor = weir_block_cursor(self->block, 0);
    WEIR_TRY(weir_table_check(&self->table, err));
    return self->rows.kept_count ? make_room(self, self->block->stretch.length, err) : WEIR_OK;
}

static weir_status read_rows(weir_rows *rows, weir_row_block *slice, weir_error *err) {
    table_rows *self = (table_rows *)rows;
    *slice = (weir_row_block){0};
    while (!self->ended && (!self->block || self->row == self->block->rows))
        WEIR_TRY(next_block(self, err));
    if (!self->block) return WEIR_OK;
    const weir_schema *schema = &self->table.schema;
    const float *targets = weir_block_targets(self->block);
    slice->rows = WEIR_MIN(SLICE_ROWS, self->block->rows - self->row);
    slice->x = self->block->values + (size_t)self->row * schema->shape[0];
    slice->y = targets ? targets + (size_t)self->row * schema->target_count : NULL;
    slice->kept = self->kept_cells;
    if (rows->kept_count > 0) copy_kept(self, slice->rows);
    if (self->keys) put_keys(self, slice);
    self->row += slice->rows;
    return WEIR_OK;
}

static void close_rows(weir_rows *rows) {
    table_rows *self = (table_rows *)rows;
    weir_scan_close(&self->scan);
    weir_pool_close(self->pool);
    weir_table_free(&self->table);
    weir_input_close(&self->input);
    free(self->keys);
    free(self->kept.columns);
    free(self->kept_of_column);
    free(self->kept_names);
    free(self->kept_cells);
    free(self->kept_text);
    free(self);
}

static weir_status choose_kept(table_rows *self, const weir_list *keep, weir_error *err) {
    const weir_layout *layout = &self->scan.layout;
    const weir_column_names among = weir_layout_columns(layout, self->input.name);
    WEIR_TRY(weir_selection_parse(&self->kept, keep, "keep", &among, err));
    int count = self->kept.count, columns = among.count;
    if (count == 0) return WEIR_OK;
    size_t cells = (size_t)count * WEIR_MIN(SLICE_ROWS, WEIR_STRETCH_BYTES / columns + 1);
    self->kept_of_column = calloc((size_t)columns, sizeof *self->kept_of_column);
    self->kept_names = calloc((size_t)count, sizeof *self->kept_names);
    self->kept_cells = calloc(cells, sizeof *self->kept_cells);
    if (!self->kept_of_column || !self->kept_names || !self->kept_cells)
        return weir_fail_memory(err);
    for (int column = 0; column < columns; column++) self->kept_of_column[column] = -1;
    for (int kept = 0; kept < count; kept++) {
        self->kept_of_column[self->kept.columns[kept]] = kept;
        self->kept_names[kept] = layout->names.names[self->kept.columns[kept]];
    }
    self->rows.kept_count = count;
    self->rows.kept_names = self->kept_names;
    self->spelling_bytes = self->input.is_columnar ? cells * sizeof(weir_phrase) : 0;
    self->rows.growth_bytes +=
        cells * sizeof *self->kept_cells + WEIR_STRETCH_BYTES + self->spelling_bytes;
    return make_room(self, WEIR_STRETCH_BYTES, err);
}

/* A file without the column of groups is one series. Its times would repeat if it were not, but
 * rows that are only steps would not show that. */
static weir_status read_as_series(table_rows *self, const char *time, weir_error *err) {
    weir_table *table = &self->table;
    const char *group = weir_json_text_at(table->like->reading, "group");
    table->has_time = true;
    self->rows.is_grouped = group && weir_names_find(&self->scan.layout.names, group) >= 0;
    if (self->rows.is_grouped) table->group = group;
    if (group && !table->group && !time) {
        const weir_column_names among = weir_layout_columns(&self->scan.layout, self->input.name);
        weir_status status = weir_column_refuse(&among, group, err);
        weir_error_prefix(err, "the column of groups is missing: ");
        return status;
    }
    for (weir_field *field = table->fields; field < table->fields + table->names.count; field++) {
        if (time && strcmp(field->name, time) == 0) field->time_part = 1;
        self->rows.has_times |= field->time_part == 1;
    }
    self->keys = calloc(SLICE_ROWS, sizeof *self->keys);
    self->scan.series = calloc(SLICE_ROWS, sizeof *self->scan.series);
    self->rows.growth_bytes += SLICE_ROWS * (sizeof *self->keys + sizeof *self->scan.series);
    return self->keys && self->scan.series ? WEIR_OK : weir_fail_memory(err);
}

weir_status weir_table_rows_open(weir_rows **rows, weir_input *input,
                                 const weir_rows_request *request,
                                 const weir_source_options *reading, const weir_context *context,
                                 weir_error *err) {
    table_rows *self = calloc(1, sizeof *self);
    if (!self) return weir_fail_memory(err);
    *rows = &self->rows;
    self->rows = (weir_rows){.schema = request->like,
                             .total = input->size_bytes,
                             .unit = "bytes",
                             .read = read_rows,
                             .close = close_rows};
    self->input = weir_input_move(input);
    self->budget = weir_budget_of(context);
    self->scan.table = &self->table;
    WEIR_TRY(weir_table_init(&self->table, reading, request->like, context, &self->budget, err));
    self->table.predicting = true;
    WEIR_TRY(weir_scan_start(&self->scan, &self->input, err));
    weir_layout_give_notices(&self->scan.layout, self->input.name, context);
    const char *index = request->series ? weir_scan_index_name(&self->scan, true) : NULL;
    WEIR_TRY(weir_scan_follow_weights(&self->scan, request->targets, err));
    self->rows.schema = self->table.like;
    WEIR_TRY(weir_table_follow(&self->table, request->targets, index, err));
    const int fields = self->table.names.count;
    self->rows.growth_bytes = weir_block_bytes(fields);
    if (request->series) WEIR_TRY(read_as_series(self, request->time, err));
    if (self->table.has_time) self->rows.growth_bytes += weir_block_time_bytes(fields);
    WEIR_TRY(choose_kept(self, request->keep, err));
    WEIR_TRY(weir_pool_open(&self->pool, 1, err));
    WEIR_TRY(weir_scan_equip(&self->scan, self->pool, 1, err));
    WEIR_TRY(weir_scan_survey(&self->scan, err));
    WEIR_TRY(weir_table_arrange(&self->table, err));
    return weir_scan_bind(&self->scan, err);
}
