#include "ingest/table/columnar.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/context.h"
#include "base/fork.h"
#include "ingest/table/batches.h"

typedef struct weir_columns {
    weir_batches batches;
    XXH3_state_t *hash;
    int64_t rows; /* Taken from the batches. */
    FILE *spool;  /* Of a stream that can be read only once: each slice after its length. */
    int64_t spooled_bytes, replayed_bytes;
} weir_columns;

weir_status weir_columns_recognise(weir_input *input, weir_error *err) {
    if (input->is_folder)
        return weir_columnar_folder_recognise(input->path, &input->is_columnar, err);
    input->is_columnar =
        input->virtual_table || weir_columnar_file_recognise(input->head, input->head_bytes);
    return WEIR_OK;
}

static void close_columns(weir_columns *columns) {
    if (!columns) return;
    weir_batches_close(&columns->batches);
    if (columns->spool) weir_stream_close(columns->spool);
    XXH3_freeState(columns->hash);
    free(columns);
}

static weir_status open_columns(weir_input *input, weir_error *err) {
    close_columns(input->columns);
    input->close_columns = close_columns;
    weir_columns *self = input->columns = calloc(1, sizeof *self);
    if (self) self->hash = XXH3_createState();
    if (!self || !self->hash) return weir_fail_memory(err);
    WEIR_TRY(weir_input_start(input, err));
    WEIR_TRY(weir_batches_open(&self->batches, input, err));
    bool spools = input->spool_folder && input->virtual_table && input->virtual_table->once;
    return spools ? weir_input_open_scratch(input, &self->spool, err) : WEIR_OK;
}

static weir_status restart(weir_reader *reader, weir_input *input, weir_error *err) {
    if (!input->columns || !input->columns->spool) WEIR_TRY(open_columns(input, err));
    weir_columns *self = input->columns;
    self->replayed_bytes = input->size_bytes = input->done_bytes = 0;
    XXH3_64bits_reset(self->hash);
    const weir_batches *batches = &self->batches;
    for (int i = 0; i < batches->column_count; i++)
        XXH3_64bits_update(self->hash, batches->names[i], strlen(batches->names[i]) + 1);
    XXH3_64bits_update(self->hash, batches->categorical, batches->column_count * sizeof(bool));
    reader->input = input;
    reader->start = reader->end = 0;
    reader->ended = false;
    return reader->text ? WEIR_OK : weir_reader_grow(reader, WEIR_STRETCH_BYTES, err);
}

/* Only the library knows what a file takes, and only once it has read from it. */
static weir_status pay(weir_reader *reader, weir_error *err) {
    const weir_batches *batches = &reader->input->columns->batches;
    size_t bytes = batches->files.bytes + batches->most_held_bytes;
    if (bytes <= reader->library_bytes) return WEIR_OK;
    WEIR_TRY(weir_budget_take(reader->budget, bytes - reader->library_bytes,
                              weir_path_of("reading %s", batches->name).text, err));
    reader->library_bytes = bytes;
    return WEIR_OK;
}

static weir_status make_room(weir_reader *reader, size_t bytes, weir_error *err) {
    if (bytes > WEIR_LONGEST_ROW_BYTES)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s, row %" PRId64 " is longer than the limit of %s; give the table "
                         "without its longest column",
                         reader->input->name, reader->input->columns->rows + 1,
                         weir_size_text(WEIR_LONGEST_ROW_BYTES).text);
    size_t capacity_bytes = reader->capacity_bytes;
    while (capacity_bytes < bytes) capacity_bytes *= 2;
    return capacity_bytes > reader->capacity_bytes ? weir_reader_grow(reader, capacity_bytes, err)
                                                   : WEIR_OK;
}

/* Half of a stretch is for cells, and half for text. A longer row has a slice to itself. */
static weir_status gather(weir_reader *reader, weir_error *err) {
    weir_columns *self = reader->input->columns;
    weir_batches *batches = &self->batches;
    int stride = WEIR_STRETCH_BYTES / 2 / (int)(1 + sizeof(weir_slot)) / batches->column_count;
    weir_slice slice = {
        .shape = {0, WEIR_MAX(stride, 1), batches->column_count, .is_first = self->rows == 0}};
    weir_slice_shape *shape = &slice.shape;
    shape->length = (int)weir_slice_text_at(*shape);
    slice.capacity_bytes = WEIR_MAX(WEIR_STRETCH_BYTES - sizeof *shape, (size_t)shape->length);
    WEIR_TRY(weir_batches_advance(batches, err));
    for (int most_rows = shape->stride;
         shape->rows < most_rows && batches->row < batches->end_row;) {
        WEIR_TRY(make_room(reader, slice.capacity_bytes + sizeof *shape, err));
        slice.bytes = reader->text;
        int count = (int)WEIR_MIN(most_rows - shape->rows, batches->end_row - batches->row);
        int added = weir_slice_add(&slice, batches->columns, batches->row, count);
        batches->row += added;
        self->rows += added;
        if (added < count && shape->rows > 0) break;
        if (added < count) slice.capacity_bytes = slice.wanted_bytes, most_rows = 1;
        WEIR_TRY(weir_batches_advance(batches, err));
    }
    reader->end = shape->rows > 0 ? weir_slice_finish(&slice) : 0;
    return WEIR_OK;
}

static weir_status keep(weir_reader *reader, weir_error *err) {
    weir_columns *self = reader->input->columns;
    if (fwrite(&reader->end, sizeof reader->end, 1, self->spool) != 1 ||
        fwrite(reader->text, 1, reader->end, self->spool) != reader->end ||
        fflush(self->spool) != 0)
        return weir_fail_errno(err, "cannot keep a copy of %s in %s", reader->input->name,
                               reader->input->spool_folder);
    self->replayed_bytes = self->spooled_bytes += (int64_t)(sizeof reader->end + reader->end);
    return WEIR_OK;
}

static weir_status read_spool(const weir_input *input, void *bytes, size_t size_bytes,
                              weir_error *err) {
    weir_columns *self = input->columns;
    if (pread(fileno(self->spool), bytes, size_bytes, self->replayed_bytes) != (ssize_t)size_bytes)
        return weir_fail_errno(err, "cannot read the copy of %s in %s", input->name,
                               input->spool_folder);
    self->replayed_bytes += (int64_t)size_bytes;
    return WEIR_OK;
}

static weir_status replay(weir_reader *reader, weir_error *err) {
    size_t length = 0;
    WEIR_TRY(read_spool(reader->input, &length, sizeof length, err));
    WEIR_TRY(make_room(reader, length, err));
    reader->end = length;
    return read_spool(reader->input, reader->text, length, err);
}

static weir_status next_slice(weir_reader *reader, weir_error *err) {
    weir_input *input = reader->input;
    weir_columns *self = input->columns;
    bool replays = self->replayed_bytes < self->spooled_bytes;
    reader->start = reader->end = 0;
    WEIR_TRY(replays ? replay(reader, err) : gather(reader, err));
    if (self->spool && !replays && reader->end > 0) WEIR_TRY(keep(reader, err));
    XXH3_64bits_update(self->hash, reader->text, reader->end);
    input->done_bytes += (int64_t)reader->end;
    reader->ended =
        self->replayed_bytes == self->spooled_bytes && self->batches.row == self->batches.end_row;
    if (reader->ended) {
        input->size_bytes = input->done_bytes;
        input->checksum = XXH3_64bits_digest(self->hash);
    }
    return pay(reader, err);
}

weir_status weir_columns_peek(weir_reader *reader, weir_stretch *stretch, weir_error *err) {
    if (reader->start == reader->end && !reader->ended) WEIR_TRY(next_slice(reader, err));
    *stretch = (weir_stretch){reader->text + reader->start, reader->end - reader->start,
                              .last = reader->ended};
    return WEIR_OK;
}

weir_status weir_columns_drain(weir_input *input, weir_error *err) {
    weir_reader reader = {.budget = &(weir_budget){.limit.bytes = SIZE_MAX}};
    weir_status status = restart(&reader, input, err);
    while (status == WEIR_OK && !reader.ended) status = next_slice(&reader, err);
    weir_reader_close(&reader);
    return status;
}

static weir_status check_flags(const weir_source_options *reading, const char *name,
                               weir_error *err) {
    const char *flag = NULL;
    if (reading->delimiter) flag = "delimiter";
    if (reading->encoding) flag = "encoding";
    if (reading->no_header) flag = "no-header";
    if (reading->header_line) flag = "header-line";
    if (reading->data_line) flag = "data-line";
    if (!flag) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE, "--%s is for text, and %s has columns; leave it out",
                     flag, name);
}

static void announce(weir_input *input, const weir_context *context) {
    const weir_file_list *files = &input->columns->batches.files;
    if (files->other_count > 0 && !input->is_announced)
        weir_notice(context,
                    "passed over %d file%s that %s neither Parquet nor Feather, such as %s",
                    files->other_count, weir_plural(files->other_count),
                    files->other_count == 1 ? "is" : "are", files->first_other.text);
    input->is_announced = true;
}

/* A frame that was read from a published table may still have its row of (1), (2), which would pass
 * for the negative numbers of accounts. */
static weir_status check_first_row(const weir_reader *reader, weir_error *err) {
    weir_cursor row = {reader->text, reader->text + reader->end, WEIR_SLICED};
    if (!weir_cursor_find_row(&row) || !weir_cell_is(weir_cursor_cell(&row), "(1)") ||
        row.row_ended || !weir_cell_is(weir_cursor_cell(&row), "(2)"))
        return WEIR_OK;
    return weir_fail(
        err, WEIR_ERR_INPUT,
        "%s, row 1: (1), (2) look like the numbers of the columns; remove that row, or "
        "write -1 and -2 if they are amounts",
        reader->input->name);
}

weir_status weir_columns_start(weir_scan *scan, weir_input *input, weir_error *err) {
    weir_table *table = scan->table;
    WEIR_TRY(check_flags(table->reading, input->name, err));
    scan->reader.budget = table->budget;
    WEIR_TRY(restart(&scan->reader, input, err));
    announce(input, table->context);
    const weir_batches *batches = &input->columns->batches;
    scan->layout = (weir_layout){.delimiter = WEIR_SLICED};
    scan->lines = 0;
    WEIR_TRY(weir_layout_take_names(&scan->layout, batches->names, batches->column_count, err));
    if (!table->delimiter) table->delimiter = ','; /* Text cells are read as between commas. */
    table->mixed_delimiters |= table->delimiter != ',';
    WEIR_TRY(next_slice(&scan->reader, err));
    return check_first_row(&scan->reader, err);
}

static bool has_words(const weir_stretch *stretch, int column) {
    const char *end = stretch->text + stretch->length;
    const weir_slice_shape shape = weir_slice_shape_of(end);
    for (int row = 0; row < shape.rows; row++) {
        weir_cursor at = {stretch->text + (size_t)column * shape.stride + row, end, WEIR_SLICED};
        if (weir_form_in(weir_value_of(weir_cursor_cell(&at), (weir_notation){0}, NULL).form,
                         WEIR_FORM(WORD)))
            return true;
    }
    return false;
}

weir_status weir_columns_declare_categories(weir_scan *scan, weir_error *err) {
    const weir_table *table = scan->table;
    const bool *categorical = scan->reader.input->columns->batches.categorical;
    weir_stretch first;
    WEIR_TRY(weir_columns_peek(&scan->reader, &first, err));
    for (int i = 0; first.length > 0 && i < table->names.count; i++) {
        weir_field *field = &table->fields[i];
        bool is_open = field->role == WEIR_ROLE_TARGET
                           ? weir_table_guesses_task(table)
                           : field->role == WEIR_ROLE_FEATURE && !field->time_part;
        field->categorical |= is_open && categorical[i] && !has_words(&first, i);
    }
    return WEIR_OK;
}
