#include "ingest/table/scan.h"

#include <stdlib.h>
#include <string.h>

#include "base/name_index.h"
#include "ingest/table/columnar.h"
#include "ingest/table/float.h"

enum {
    FIELD_BYTES = 1024, /* For a name's copies, in JSON too, and for a sighting or two. */
    MOST_SURVEYS = 6,   /* Kinds, then how often text repeats and notations, then what those make of
                           the values. */
};

size_t weir_scan_bytes(int fields) {
    return WEIR_STRETCH_BYTES + WEIR_HISTOGRAM_BYTES +
           (sizeof(weir_field) + FIELD_BYTES) * (size_t)fields;
}

/* A file without a header has the training file's columns, with or without the targets. */
static weir_status borrow_names(weir_scan *scan, weir_error *err) {
    const weir_schema *like = scan->table->like;
    const json_t *columns = json_object_get(like->reading, "columns");
    int width = scan->layout.names.count, trained = (int)json_array_size(columns);
    if (width != trained && width != trained - like->target_count)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s has %d columns and no header, but the training file had %d with its "
                         "target; add a header that names them",
                         scan->reader.input->name, width, trained);
    weir_dictionary_free(&scan->layout.names);
    weir_dictionary absent = {0};
    weir_status status = WEIR_OK;
    for (int i = 0; status == WEIR_OK && width != trained && i < like->target_count; i++) {
        const char *name = like->targets[i].name;
        status = weir_dictionary_add(&absent, name, strlen(name), NULL, err);
    }
    for (int i = 0; status == WEIR_OK && i < trained; i++) {
        const char *name = json_string_value(json_array_get(columns, i));
        if (name && weir_dictionary_find(&absent, name, strlen(name)) < 0)
            status = weir_dictionary_add(&scan->layout.names, name, strlen(name), NULL, err);
    }
    weir_dictionary_free(&absent);
    return status;
}

/* After training without a header, a file has none either, unless it has the names weir gave. */
static weir_status inherit_header(weir_scan *scan, weir_error *err) {
    weir_table *table = scan->table;
    if (!table->like || !json_is_false(json_object_get(table->like->reading, "header")))
        return WEIR_OK;
    weir_stretch head;
    WEIR_TRY(weir_reader_peek(&scan->reader, 0, &head, err));
    const bool lacks_first = weir_schema_is_featureless(table->like) && table->like->targets;
    const char *name = weir_schema_column(table->like, lacks_first)->name;
    table->has_header =
        !table->reading->no_header && memmem(head.text, head.length, name, strlen(name));
    return WEIR_OK;
}

weir_status weir_scan_start(weir_scan *scan, weir_input *input, weir_error *err) {
    weir_table *table = scan->table;
    weir_layout_free(&scan->layout);
    if (input->is_columnar) return weir_columns_start(scan, input, err);
    WEIR_TRY(weir_reader_start(&scan->reader, input, table->reading->encoding, table->budget, err));
    WEIR_TRY(inherit_header(scan, err));
    const weir_layout_request request = {
        table->asked_delimiter,    table->has_header, table->reading->header_line,
        table->reading->data_line, table->like,       table->asked_targets,
        table->checks_header};
    WEIR_TRY(weir_layout_read(&scan->layout, &scan->reader, &request, err));
    if (!table->delimiter) table->delimiter = scan->layout.delimiter;
    table->mixed_delimiters |= scan->layout.delimiter != table->delimiter;
    table->quotes_text |= scan->layout.has_bare_cells;
    scan->lines = scan->layout.lines;
    return table->like && !table->has_header ? borrow_names(scan, err) : WEIR_OK;
}

weir_status weir_scan_equip(weir_scan *scan, weir_pool *pool, int block_count, weir_error *err) {
    scan->pool = pool;
    scan->map.table = scan->table;
    scan->blocks = calloc((size_t)block_count, sizeof *scan->blocks);
    if (!scan->blocks) return weir_fail_memory(err);
    while (scan->block_count < block_count)
        WEIR_TRY(weir_block_init(&scan->blocks[scan->block_count++], &scan->map, err));
    return WEIR_OK;
}

static void list_marks(weir_column_map *map, const weir_list *missing) {
    for (int i = 0; i < missing->count; i++) {
        const char *mark = missing->items[i], *end = mark + strlen(mark);
        double number = NAN;
        if (weir_float_read(mark, end, strchr(mark, ',') ? ',' : '.', &number) != end ||
            !isfinite(number))
            continue;
        if (map->marks.count == WEIR_MOST_SENTINELS)
            map->has_more_marks = true;
        else
            map->marks.values[map->marks.count++] = number;
    }
}

static weir_mapped_column map_column(const weir_scan *scan, int index) {
    const weir_field *field = &scan->table->fields[index];
    weir_mapped_column mapped = {index, field->at, field->stride, .offset = field->rule.offset};
    char decimal = field->rule.notation.decimal_comma ? ',' : '.';
    bool plain = decimal != scan->layout.delimiter && !field->rule.may_be_lists;
    bool marked = scan->map.marks.count > 0;
    if (plain && field->rule.kind == WEIR_COLUMN_NUMBER && !scan->map.has_more_marks)
        *(marked ? &mapped.marked_decimal : &mapped.decimal) = decimal;
    mapped.hashes_plainly = plain && !marked && weir_field_is_hashed(field);
    return mapped;
}

static weir_status refuse_absent(const weir_scan *scan, const weir_field *field, weir_error *err) {
    const weir_column_names columns = weir_layout_columns(&scan->layout, scan->reader.input->name);
    weir_status status = weir_column_refuse(&columns, field->name, err);
    weir_error_prefix(err, "%s is missing: ",
                      field->role == WEIR_ROLE_TARGET ? "the target"
                      : field->only_orders            ? "the time"
                                                      : "a feature");
    return status;
}

/* As weir_names_find, for many names. `index` is made once one of them is spelt another way. */
static weir_status find_name(const weir_dictionary *names, weir_name_index *index, const char *name,
                             int *found, weir_error *err) {
    *found = weir_dictionary_find(names, name, strlen(name));
    if (*found >= 0) return WEIR_OK;
    if (!index->sorted)
        WEIR_TRY(
            weir_name_index_init(index, names->names, names->count, sizeof *names->names, err));
    *found = weir_name_index_find(index, name);
    return WEIR_OK;
}

static weir_status refuse_extra(const weir_scan *scan, weir_name_index *fields, weir_error *err) {
    for (int column = 0, field = 0; column < scan->map.count; column++) {
        const char *name = scan->layout.names.names[column];
        if (scan->map.columns[column].field >= 0) continue;
        WEIR_TRY(find_name(&scan->table->names, fields, name, &field, err));
        if (field < 0)
            return weir_fail(
                err, WEIR_ERR_INPUT,
                "%s has a column '%s' that the first file lacks; name this file first, "
                "and --drop that column",
                scan->reader.input->name, name);
    }
    return WEIR_OK;
}

static weir_status place_fields(weir_scan *scan, weir_name_index *columns, weir_error *err) {
    weir_mapped_column *mapped = scan->map.columns;
    scan->map.histogram_field = scan->map.time_field = -1;
    for (int index = 0, column = 0; index < scan->table->names.count; index++) {
        const weir_field *field = &scan->table->fields[index];
        if (field->role == WEIR_ROLE_DROPPED) continue;
        WEIR_TRY(find_name(&scan->layout.names, columns, field->name, &column, err));
        if (column < 0 || mapped[column].field >= 0) return refuse_absent(scan, field, err);
        mapped[column] = map_column(scan, index);
        if (field->time_part == 1) scan->map.time_field = index;
        if (field->role == WEIR_ROLE_TARGET && weir_table_guesses_task(scan->table))
            scan->map.histogram_field = index;
    }
    return WEIR_OK;
}

weir_status weir_scan_bind(weir_scan *scan, weir_error *err) {
    const weir_table *table = scan->table;
    weir_column_map *map = &scan->map;
    free(map->columns);
    *map = (weir_column_map){table, scan->layout.delimiter, scan->layout.names.count,
                             .layout = &scan->layout};
    map->columns = calloc((size_t)map->count + 1, sizeof *map->columns);
    if (!map->columns) return weir_fail_memory(err);
    for (int column = 0; column < map->count; column++) map->columns[column].field = -1;
    list_marks(map, &table->missing);
    weir_name_index columns = {0}, fields = {0};
    weir_status status = place_fields(scan, &columns, err);
    if (status == WEIR_OK && !table->like) status = refuse_extra(scan, &fields, err);
    if (status == WEIR_OK) status = weir_scan_bind_group(scan, err);
    weir_name_index_free(&columns);
    weir_name_index_free(&fields);
    return status;
}

weir_status weir_scan_survey(weir_scan *scan, weir_error *err) {
    weir_block *block = &scan->blocks[0];
    WEIR_TRY(weir_reader_peek(&scan->reader, scan->layout.delimiter, &block->stretch, err));
    WEIR_TRY(weir_table_arrange(scan->table, err));
    weir_table_retype(scan->table);
    for (int survey = 0; survey < MOST_SURVEYS; survey++) {
        WEIR_TRY(weir_table_arrange(scan->table, err));
        WEIR_TRY(weir_scan_bind(scan, err));
        block->job.run(&block->job, 0);
        WEIR_TRY(weir_scan_absorb(scan, block, err));
        WEIR_TRY(weir_scan_learn(scan, block, err));
        if (!weir_table_retype(scan->table)) break;
    }
    return WEIR_OK;
}

static weir_block *pending_block(const weir_scan *scan, int age) {
    return &scan->blocks[(scan->oldest + age) % scan->block_count];
}

static weir_status submit_blocks(weir_scan *scan, weir_error *err) {
    if (scan->pending == 0) scan->lent = false;
    while (scan->pending < scan->block_count && !scan->lent) {
        weir_block *block = pending_block(scan, scan->pending);
        weir_stretch *stretch = &block->stretch;
        WEIR_TRY(weir_reader_peek(&scan->reader, scan->layout.delimiter, stretch, err));
        if (stretch->length == 0 && !stretch->overlong) break;
        weir_reader_skip(&scan->reader, stretch->length);
        scan->lent = stretch->length > WEIR_STRETCH_BYTES || stretch->overlong;
        if (!scan->lent) stretch->text = memcpy(block->text, stretch->text, stretch->length);
        weir_pool_submit(scan->pool, &block->job);
        scan->pending++;
    }
    return WEIR_OK;
}

static void wait_for_all(const weir_scan *scan) {
    for (int age = 0; age < scan->pending; age++)
        weir_pool_wait(scan->pool, &pending_block(scan, age)->job);
}

weir_status weir_scan_next(weir_scan *scan, const weir_block **block, weir_error *err) {
    *block = NULL;
    WEIR_TRY(submit_blocks(scan, err));
    if (scan->pending == 0) return WEIR_OK;
    weir_block *oldest = pending_block(scan, 0);
    weir_pool_wait(scan->pool, &oldest->job);
    WEIR_TRY(weir_scan_absorb(scan, oldest, err));
    if (oldest->has_placeholders) { /* One pause serves every block, so pauses stay rare. */
        wait_for_all(scan);
        for (int age = 0; age < scan->pending; age++)
            WEIR_TRY(weir_scan_learn(scan, pending_block(scan, age), err));
    }
    scan->lines += oldest->lines;
    scan->oldest = (scan->oldest + 1) % scan->block_count;
    scan->pending--;
    *block = oldest;
    return WEIR_OK;
}

void weir_scan_close(weir_scan *scan) {
    wait_for_all(scan);
    for (int i = 0; i < scan->block_count; i++) weir_block_free(&scan->blocks[i]);
    free(scan->blocks);
    free(scan->series);
    free(scan->map.columns);
    weir_layout_free(&scan->layout);
    weir_reader_close(&scan->reader);
}
