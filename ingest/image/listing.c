#include "ingest/image/listing.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { MOST_READINGS = 8 };

static weir_status adopt(weir_listing *self, const weir_ingest_options *options, weir_error *err) {
    weir_ingest_options columns = {.target = options->target,
                                   .drop = options->drop,
                                   .categorical = options->categorical,
                                   .group = options->group};
    WEIR_TRY(weir_scan_start(&self->scan, self->input, err));
    int fields = self->scan.layout.names.count;
    WEIR_TRY(weir_budget_take(self->table.budget,
                              weir_scan_bytes(fields) + weir_block_bytes(fields),
                              "reading the labels", err));
    return weir_table_adopt(&self->table, &self->scan.layout, &columns, self->input->name, err);
}

static void take_offsets(weir_table *table, const weir_schema *like) {
    table->keeps_offsets = like && like->task == WEIR_TASK_REGRESSION;
    for (int i = 0; table->keeps_offsets && i < table->names.count; i++) {
        weir_field *field = &table->fields[i];
        if (field->role == WEIR_ROLE_TARGET)
            field->rule.offset = like->targets[field->target_index].offset;
    }
}

static weir_status choose_columns(weir_listing *self, const weir_source_options *flags,
                                  const weir_ingest_options *options, weir_error *err) {
    const weir_album *album = self->labels->album;
    weir_table *table = &self->table;
    WEIR_TRY(weir_table_init(table, flags, NULL, album->context, album->budget, err));
    table->checks_header = true;
    WEIR_TRY(adopt(self, options, err));
    WEIR_TRY(weir_find_name_column(&self->scan, &self->finder, &self->name_column, err));
    const char *heading = table->fields[self->name_column].name;
    /* No heading is an image's name, so such a file has no header. */
    if (table->has_header &&
        weir_finder_find(&self->finder, (weir_cell){heading, strlen(heading)}).file) {
        weir_table_free(table);
        WEIR_TRY(weir_table_init(table, flags, NULL, album->context, album->budget, err));
        table->has_header = false;
        WEIR_TRY(adopt(self, options, err));
    }
    weir_layout_give_notices(&self->scan.layout, self->input->name, album->context);
    WEIR_TRY(weir_choose_label_columns(table, self->name_column, self->labels->like,
                                       self->labels->wants_tags, &self->scan, err));
    if (!table->group) table->group = self->labels->group;
    table->predicting = table->labels_samples = true;
    const weir_schema *like = self->labels->like;
    self->lists_tags = self->labels->wants_tags && table->target_count == 1 &&
                       !(like && like->target_count == 1 &&
                         weir_names_find(&table->names, like->targets->name) >= 0);
    take_offsets(table, self->lists_tags ? NULL : like);
    if (table->target_count == 1)
        table->asked_task = self->lists_tags ? WEIR_TASK_CLASSIFICATION : self->labels->asked;
    return WEIR_OK;
}

/* A row whose path leads elsewhere counts only for a file that no other row names. */
static void enter(weir_listing *self, weir_match match, int64_t line, const float *label,
                  uint32_t group) {
    size_t file = match.file - self->labels->album->files;
    size_t label_bytes = self->table.target_count * sizeof *label;
    weir_entry *entry = &self->entries[file];
    self->knows_source |= match.likeness == WEIR_LIKENESS_SOURCE;
    if (match.likeness == WEIR_LIKENESS_ELSEWHERE && entry->likeness > match.likeness) return;
    if (entry->likeness <= WEIR_LIKENESS_ELSEWHERE && entry->likeness < match.likeness) {
        *entry = (weir_entry){match.likeness, .group = group, .line = line};
        memcpy(weir_listing_values(self, file), label, label_bytes);
    }
    entry->rows++;
    for (int i = 0; i < self->table.target_count && !entry->other_line; i++) {
        float first = weir_listing_values(self, file)[i];
        if (first != label[i] && !(isnan(first) && isnan(label[i]))) entry->other_line = line;
    }
}

static void note_stray(weir_listing *self, weir_cell name, int64_t line) {
    if (self->stray.line || name.length == 0) return;
    char *text = self->stray.text;
    text[weir_utf8_prefix(text, weir_cell_copy(name, text, sizeof self->stray.text))] = '\0';
    self->stray.line = line;
}

static weir_status enter_block(weir_listing *self, const weir_block *block, weir_error *err) {
    weir_cursor cursor = weir_block_cursor(block, 0);
    for (size_t row = 0; row < (size_t)block->rows && weir_cursor_find_row(&cursor);
         row++, self->rows++) {
        int64_t line = self->scan.lines - block->lines + cursor.lines + 1;
        weir_cell name = {""};
        for (int column = 0; !cursor.row_ended; column++) {
            weir_cell cell = weir_cursor_cell(&cursor);
            if (column == self->name_column) name = cell;
        }
        weir_match match = weir_finder_find(&self->finder, name);
        if (match.rival)
            return weir_fail(err, WEIR_ERR_INPUT,
                             "%s, line %" PRId64
                             ": '%.*s' could be %s or %s; write its folder and its extension",
                             self->input->name, line, (int)name.length, name.text, match.file->name,
                             match.rival->name);
        if (match.file)
            enter(self, match, line, weir_block_targets(block) + row * self->table.target_count,
                  self->table.group ? block->groups[row] : 0);
        else
            note_stray(self, name, line);
    }
    return WEIR_OK;
}

static weir_status read_once(weir_listing *self, weir_error *err) {
    memset(self->entries, 0, self->labels->album->count * sizeof *self->entries);
    self->rows = self->stray.line = 0;
    WEIR_TRY(weir_table_arrange(&self->table, err));
    WEIR_TRY(weir_group_finder_begin(&self->groups, &self->table, err));
    WEIR_TRY(weir_scan_start(&self->scan, self->input, err));
    WEIR_TRY(weir_scan_bind(&self->scan, err));
    for (;;) {
        const weir_block *block = NULL;
        WEIR_TRY(weir_scan_next(&self->scan, &block, err));
        if (!block) return WEIR_OK;
        weir_group_finder_add(&self->groups, block);
        WEIR_TRY(enter_block(self, block, err));
    }
}

static weir_status read_until_settled(weir_listing *self, weir_error *err) {
    for (int count = 0; count == 0 || weir_table_retype(&self->table); count++) {
        if (count == MOST_READINGS)
            return weir_fail(err, WEIR_ERR_INPUT, "%s changed while it was read",
                             self->input->name);
        WEIR_TRY(read_once(self, err));
    }
    return weir_table_check(&self->table, err);
}

static weir_status read_labels(weir_listing *self, weir_error *err) {
    weir_table *table = &self->table;
    size_t files = self->labels->album->count, values = files * table->target_count;
    WEIR_TRY(weir_budget_take(table->budget, files * sizeof(weir_entry) + values * sizeof(float),
                              "matching the labels", err));
    self->entries = calloc(files, sizeof *self->entries);
    self->values = calloc(values, sizeof *self->values);
    if (!self->entries || !self->values) return weir_fail_memory(err);
    WEIR_TRY(weir_pool_open(&self->pool, 1, err));
    WEIR_TRY(weir_scan_equip(&self->scan, self->pool, 1, err));
    WEIR_TRY(weir_scan_start(&self->scan, self->input, err));
    WEIR_TRY(weir_scan_survey(&self->scan, err));
    return read_until_settled(self, err);
}

/* Several photos of one patient, say, which another column of the table tells. */
static weir_status find_groups(weir_listing *self, weir_error *err) {
    weir_table *table = &self->table;
    if (table->group || self->labels->like || table->names.count == 1 + table->target_count)
        return WEIR_OK;
    bool found = false;
    self->groups.of_images = true;
    weir_group_watch_dropped(table);
    WEIR_TRY(read_until_settled(self, err));
    WEIR_TRY(weir_group_finder_decide(&self->groups, table, &found, err));
    weir_group_stop_watching(table, true);
    return read_once(self, err);
}

weir_status weir_listing_read(weir_listing *listing, const weir_source_options *flags,
                              const weir_ingest_options *options, weir_error *err) {
    listing->scan.table = &listing->table;
    WEIR_TRY(weir_finder_open(&listing->finder, listing->labels->album, err));
    WEIR_TRY(choose_columns(listing, flags, options, err));
    WEIR_TRY(read_labels(listing, err));
    WEIR_TRY(find_groups(listing, err));
    for (int i = 0; listing->knows_source && i < listing->labels->album->count; i++)
        if (listing->entries[i].likeness == WEIR_LIKENESS_ELSEWHERE)
            listing->entries[i] = (weir_entry){0};
    return WEIR_OK;
}

void weir_listing_close(weir_listing *listing) {
    weir_scan_close(&listing->scan);
    weir_pool_close(listing->pool);
    weir_group_finder_free(&listing->groups, &listing->table);
    weir_table_free(&listing->table);
    weir_finder_close(&listing->finder);
    free(listing->entries);
    free(listing->values);
}
