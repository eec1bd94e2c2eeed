#include "ingest/sheet/sheet.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/context.h"
#include "ingest/array/range.h"
#include "ingest/budget.h"
#include "ingest/sheet/canvas.h"
#include "store/cursor.h"
#include "store/dataset.h"

enum { USUAL_LINES = 6, MOST_LINES = 12, MOST_CELLS = MOST_LINES * WEIR_CANVAS_COLUMNS };

/* Without classes, all rows are one group. */
typedef struct group {
    int64_t rows, seen;
    int number; /* From 1, in the order of the names. */
    int first_cell, cells, filled;
} group;

typedef struct sheet {
    weir_dataset *dataset;
    const weir_schema *schema;
    bool has_classes;
    group *groups; /* By code. */
    int cells;
    weir_dataset_cursor cursor;
    weir_canvas canvas;
    json_t *tiles[MOST_CELLS];
} sheet;

/* Up to MOST_LINES classes have whole lines to themselves. Of too many, some are shown. */
static void place_groups(sheet *self, const int *codes, int count) {
    int shown = WEIR_MIN(count, MOST_CELLS);
    int share = count <= MOST_LINES ? WEIR_CANVAS_COLUMNS * WEIR_MAX(1, USUAL_LINES / count)
                                    : MOST_CELLS / shown;
    for (int i = 0; i < shown; i++) {
        int place = (int)((int64_t)i * count / shown);
        group *at = &self->groups[codes[place]];
        int64_t rows = self->has_classes ? self->dataset->info.class_rows[codes[place]]
                                         : self->dataset->info.rows;
        if (rows == 0) continue;
        if (count <= MOST_LINES)
            self->cells =
                (int)weir_divide_up(self->cells, WEIR_CANVAS_COLUMNS) * WEIR_CANVAS_COLUMNS;
        *at = (group){rows, .number = place + 1, .first_cell = self->cells,
                      .cells = (int)WEIR_MIN(share, rows)};
        self->cells += at->cells;
    }
}

static weir_status make_groups(sheet *self, weir_error *err) {
    int count = self->has_classes ? self->schema->targets[0].categories.count : 1;
    int *codes = calloc(count, sizeof *codes);
    self->groups = calloc(count, sizeof *self->groups);
    weir_status status = codes && self->groups ? WEIR_OK : weir_fail_memory(err);
    if (status == WEIR_OK && self->has_classes)
        status = weir_column_sorted_codes(&self->schema->targets[0], codes, err);
    if (status == WEIR_OK) place_groups(self, codes, count);
    free(codes);
    return status;
}

/* False if the caption is not the whole of `text`. */
static bool put_drawable(char *caption, const char *text) {
    bool whole = true;
    size_t length = strlen(caption);
    for (; *text && length < WEIR_CAPTION_LETTERS; text++) {
        whole &= weir_canvas_has_letter(*text);
        bool continues_letter = (*text & 0xC0) == 0x80;
        if (!continues_letter)
            caption[length++] = (char)(weir_canvas_has_letter(*text) ? *text : '?');
    }
    caption[length] = '\0';
    if (*text) memset(caption + length - 2, '.', 2);
    return whole && !*text;
}

static weir_phrase caption_of(const char *label, int class_number) {
    weir_phrase caption = {""};
    if (put_drawable(caption.text, label) || class_number == 0) return caption;
    snprintf(caption.text, sizeof caption.text, "#%d ", class_number);
    put_drawable(caption.text, label);
    return caption;
}

/* The class, or the targets; the file's name if there are none. */
static weir_path label_of(const sheet *self, int row) {
    const char *name = weir_dataset_cursor_name(&self->cursor, row);
    weir_path label =
        weir_path_of("%s", name && self->schema->target_count == 0 ? basename(name) : "");
    for (int i = 0; i < self->schema->target_count; i++) {
        weir_phrase room;
        const char *text = weir_column_text(
            &self->schema->targets[i], weir_dataset_cursor_value(&self->cursor, row, i), &room);
        label = weir_path_of("%s%s%s", label.text, i ? ", " : "", text);
    }
    return label;
}

/* The file's name, unless that is the label or cannot be shown; then the row's number. */
static weir_phrase origin_of(const sheet *self, int row, int64_t number) {
    const char *name = weir_dataset_cursor_name(&self->cursor, row);
    weir_phrase origin = {""};
    if (!name || self->schema->target_count == 0 || !put_drawable(origin.text, basename(name)))
        snprintf(origin.text, sizeof origin.text, "row %" PRId64, number);
    return origin;
}

static weir_canvas_picture picture_of(const sheet *self, int row) {
    const int *shape = self->schema->shape;
    const weir_spread *values = self->dataset->manifest.statistics.spreads;
    int white = weir_schema_white(self->schema);
    return (weir_canvas_picture){self->cursor.chunk.x +
                                     (size_t)row * weir_schema_row_values(self->schema),
                                 shape[0],
                                 shape[1],
                                 shape[2],
                                 white ? 0 : (float)values->min,
                                 white ? (float)white : (float)values->max,
                                 weir_schema_has_alpha(self->schema),
                                 weir_schema_is_measured(self->schema)};
}

static weir_status add_tile(sheet *self, group *of, int row, int64_t number, weir_error *err) {
    int cell = of->first_cell + of->filled++;
    const weir_canvas_picture picture = picture_of(self, row);
    WEIR_TRY(weir_canvas_draw(&self->canvas, cell, &picture, err));
    weir_path label = label_of(self, row);
    weir_phrase caption = caption_of(label.text, self->has_classes ? of->number : 0);
    weir_canvas_write(&self->canvas, cell, 0, caption.text);
    weir_canvas_write(&self->canvas, cell, 1, origin_of(self, row, number).text);

    json_t *tile = json_object();
    weir_json_put(&tile, "row", json_integer(number));
    weir_json_put(&tile, "file", weir_json_text(weir_dataset_cursor_name(&self->cursor, row)));
    weir_json_put(&tile, "label", weir_json_text(self->schema->target_count ? label.text : NULL));
    weir_json_put(&tile, "caption", json_string(caption.text));
    self->tiles[cell] = tile;
    return tile ? WEIR_OK : weir_fail_memory(err);
}

/* Only the classes are decoded, unless a row of the chunk is wanted. */
static weir_status visit_chunk(sheet *self, int64_t chunk, weir_error *err) {
    const weir_chunk_buffer *buffer = &self->cursor.chunk;
    weir_chunk_extent extent = weir_dataset_chunk_extent(self->dataset, chunk);
    bool decoded = false;
    if (self->has_classes)
        WEIR_TRY(weir_decoder_read(buffer->decoder, chunk, NULL, buffer->y, err));
    for (int row = 0; row < extent.rows; row++) {
        group *of = &self->groups[self->has_classes ? (int)buffer->y[row] : 0];
        if (of->filled == of->cells || of->seen++ < of->filled * of->rows / of->cells) continue;
        if (!decoded) WEIR_TRY(weir_chunk_buffer_read(buffer, chunk, err));
        decoded = true;
        WEIR_TRY(add_tile(self, of, row, extent.first_row + row + 1, err));
    }
    return WEIR_OK;
}

static weir_status draw(sheet *self, const weir_context *context, weir_error *err) {
    const weir_dataset_info *info = &self->dataset->info;
    WEIR_TRY(make_groups(self, err));
    weir_budget budget = weir_budget_of(context);
    size_t bytes = weir_dataset_cursor_bytes(self->dataset) + weir_canvas_bytes(self->cells);
    WEIR_TRY(weir_budget_take(&budget, bytes, "the sheet", err));
    WEIR_TRY(weir_dataset_cursor_open(&self->cursor, self->dataset, err));
    WEIR_TRY(weir_canvas_open(&self->canvas, self->cells, err));
    double reported_seconds = weir_host_seconds();
    for (int64_t chunk = 0; chunk < info->chunks; chunk++) {
        WEIR_TRY(visit_chunk(self, chunk, err));
        if (!weir_progress_due(&reported_seconds)) continue;
        int64_t done = weir_dataset_chunk_extent(self->dataset, chunk).first_row;
        WEIR_TRY(weir_progress_report(context, (weir_progress){"survey", "rows", done, info->rows},
                                      err));
    }
    return WEIR_OK;
}

static json_t *describe(const sheet *self, const char *path) {
    json_t *tiles = json_array(), *json = json_object();
    for (int cell = 0; cell < self->cells; cell++)
        if (self->tiles[cell]) weir_json_push(&tiles, json_incref(self->tiles[cell]));
    weir_json_put(&json, "file", weir_json_text(path));
    weir_json_put(&json, "tiles", tiles);
    return json;
}

static bool ends_in(const char *path, const char *name) {
    size_t length = strlen(path), own = strlen(name);
    return own < length && path[length - own - 1] == '/' && strcmp(path + length - own, name) == 0;
}

/* The sheet must not replace an image that the dataset was made from. */
static weir_status check_not_a_source(sheet *self, const char *path, weir_error *err) {
    weir_dataset_cursor *cursor = &self->cursor;
    weir_path real;
    if (!cursor->chunk.names || !realpath(path, real.text)) return WEIR_OK;
    do {
        WEIR_TRY(weir_dataset_cursor_next(cursor, err));
        for (int row = 0; row < cursor->rows; row++)
            if (ends_in(real.text, weir_dataset_cursor_name(cursor, row)))
                return weir_fail(err, WEIR_ERR_USAGE,
                                 "--sheet %s would replace an image that %s was made from; choose "
                                 "another file",
                                 path, self->dataset->info.path);
    } while (cursor->rows > 0);
    return WEIR_OK;
}

static void close_sheet(sheet *self) {
    for (int cell = 0; cell < self->cells; cell++) json_decref(self->tiles[cell]);
    weir_dataset_cursor_close(&self->cursor);
    free(self->canvas.rgb);
    free(self->groups);
}

weir_status weir_sheet_write(weir_dataset *dataset, const char *path, const weir_context *context,
                             json_t **json, weir_error *err) {
    const weir_schema *schema = &dataset->info.schema;
    const char *extension = strrchr(path, '.');
    if (!extension || strcasecmp(extension, ".png") != 0)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--sheet writes a PNG, so give a name that ends in .png, not %s", path);
    if (schema->kind != WEIR_ROWS_IMAGE)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "--sheet draws images, and %s holds none; --head shows its rows",
                         dataset->info.path);

    sheet self = {dataset, schema, weir_schema_has_row_classes(schema)};
    weir_status status = draw(&self, context, err);
    if (status == WEIR_OK) status = check_not_a_source(&self, path, err);
    if (status == WEIR_OK) status = weir_canvas_save(&self.canvas, path, err);
    if (status == WEIR_OK) *json = describe(&self, path);
    close_sheet(&self);
    return status;
}
