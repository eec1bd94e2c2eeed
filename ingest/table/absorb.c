/* What a parsed block adds to its table: counts, cells to quote in messages, and new categories. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "ingest/table/scan.h"

enum {
    MOST_UNCOUNTED_CATEGORIES = 1000, /* Room for more is given once a column is known to repeat. */
    SKETCHED_VALUES = 680,
};

static weir_status refuse(const weir_scan *scan, const weir_block *block, weir_error *err) {
    const weir_reader *reader = &scan->reader;
    int64_t line = scan->lines + block->fault_line + 1;
    if (block->fault == WEIR_FAULT_BYTES) return weir_reader_refuse_bytes(reader, line, err);
    if (block->fault == WEIR_FAULT_QUOTE) return weir_layout_refuse_quote(reader, line, err);
    if (block->fault == WEIR_FAULT_LENGTH) return weir_layout_refuse_length(reader, line, err);
    if (block->fault == WEIR_FAULT_TYPE)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s, row %" PRId64 ", column %d ('%s') holds a list, a struct, bytes that "
                         "are not text, or another type that weir does not read; turn it into "
                         "columns of numbers or text, or leave it out with --drop",
                         reader->input->name, line, block->fault_cells + 1,
                         scan->layout.names.names[block->fault_cells]);
    if (block->fault == WEIR_FAULT_TOTAL)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s, %s %" PRId64 ": the last row looks like a total of the others; "
                         "delete it, or leave it out with --skip-bad",
                         reader->input->name, weir_line_noun(reader->input->is_columnar), line);
    int cells = block->fault_cells, width = scan->map.count;
    const char *ending = scan->table->predicting ? "" : ", or leave such rows out with --skip-bad";
    if (cells < width)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s, line %" PRId64 ", column %d ('%s'): the row ends after %d of its %d "
                         "cells; mend it%s",
                         reader->input->name, line, cells + 1, scan->layout.names.names[cells],
                         cells, width, ending);
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s, line %" PRId64 ", column %d: the row has %d cells, but the table has %d; "
                     "quote any cell that holds the delimiter, give the right --delimiter%s",
                     reader->input->name, line, width + 1, cells, width, ending);
}

static void add_samples(weir_field *field, const double *samples, size_t count, size_t stride) {
    if (field->sample.count == 0) weir_value_sample_add(&field->sample, field->tally.first);
    for (size_t i = 0; i < count; i++) weir_value_sample_add(&field->sample, samples[i * stride]);
    weir_value_sample_widen(&field->sample, field->tally.low);
    weir_value_sample_widen(&field->sample, field->tally.high);
}

static weir_status add_sighting(weir_scan *scan, const weir_block *block, const weir_note *note,
                                weir_error *err) {
    weir_field *field = &scan->table->fields[scan->map.columns[note->column].field];
    if (field->sightings[note->form]) return WEIR_OK;
    weir_sighting *seen = field->sightings[note->form] = malloc(sizeof *seen);
    if (!seen) return weir_fail_memory(err);
    *seen = (weir_sighting){scan->reader.input->name, scan->lines + note->line + 1,
                            note->column + 1, .is_row = scan->reader.input->is_columnar};
    weir_cursor cursor = weir_block_cursor(block, note->offset);
    size_t length = weir_cell_copy(weir_cursor_cell(&cursor), seen->text, sizeof seen->text);
    seen->text[weir_utf8_prefix(seen->text, length)] = '\0';
    return WEIR_OK;
}

/* For what the next arrangement frees. */
static weir_status pay(weir_table *table, size_t bytes, weir_error *err) {
    WEIR_TRY(weir_budget_take(table->budget, bytes, "holding the categories", err));
    table->category_bytes += bytes;
    return WEIR_OK;
}

static weir_status add_hashes(weir_table *table, const weir_block *block, weir_field *field,
                              weir_error *err) {
    if (!field->sketch.hashes) {
        WEIR_TRY(pay(table, weir_sketch_bytes(SKETCHED_VALUES, 0), err));
        WEIR_TRY(weir_sketch_init(&field->sketch, SKETCHED_VALUES, 0, err));
    }
    for (int row = 0; row < block->rows; row++) {
        float hash = block->values[field->at + row * field->stride];
        if (!isnan(hash)) weir_sketch_add(&field->sketch, (uint64_t)hash * 0x9E3779B97F4A7C15);
    }
    return WEIR_OK;
}

weir_status weir_scan_absorb(weir_scan *scan, const weir_block *block, weir_error *err) {
    weir_table *table = scan->table;
    if (block->fault != WEIR_FAULT_NONE && !weir_fault_is_skipped(table, block->fault))
        return refuse(scan, block, err);
    if (block->fault != WEIR_FAULT_NONE && !table->first_skipped.file)
        table->first_skipped =
            (weir_sighting){scan->reader.input->name, scan->lines + block->fault_line + 1,
                            .is_row = scan->reader.input->is_columnar};
    if (block->comment_rows > 0 && table->note_rows == 0)
        table->first_note =
            (weir_sighting){scan->reader.input->name, scan->lines + block->comment_line + 1};
    table->note_rows += block->comment_rows;
    table->rows += block->rows;
    table->spoilt_rows += block->spoilt_rows;
    table->ragged_rows += block->ragged_rows;
    table->total_rows += block->total_rows;
    table->ruling_rows += block->ruling_rows;
    table->empty_rows += block->empty_rows;
    table->untargeted_rows += block->untargeted_rows;
    for (int i = 0; i < table->names.count; i++) {
        weir_field *field = &table->fields[i];
        weir_tally_merge(&field->tally, &block->tallies[i]);
        add_samples(field, block->samples + i, block->sample_count, table->names.count);
        if (weir_field_is_hashed(field)) WEIR_TRY(add_hashes(table, block, field, err));
    }
    for (int row = 0; scan->map.histogram_field >= 0 && row < block->rows; row++)
        WEIR_TRY(weir_histogram_add(&table->histogram, block->labels[row], err));
    weir_scan_compare_with_targets(scan, block);
    for (int i = 0; i < block->note_count; i++)
        WEIR_TRY(add_sighting(scan, block, &block->notes[i], err));
    return WEIR_OK;
}

static weir_status refuse_crowd(const weir_scan *scan, const weir_field *field, weir_error *err) {
    return weir_fail(
        err, WEIR_ERR_INPUT,
        "%s: column '%s' has more than %d distinct values, or one longer than %d "
        "bytes, so it cannot hold %s",
        scan->reader.input->name, field->name, WEIR_MOST_CATEGORIES, WEIR_LONGEST_CATEGORY_BYTES,
        field->role == WEIR_ROLE_TARGET ? "classes; choose another --target, or --task regression"
                                        : "categories; take it out of --categorical");
}

static bool is_asked(const weir_field *field) {
    return field->categorical || (field->role == WEIR_ROLE_TARGET && !field->rule.guessed_classes);
}

static int most_categories(const weir_field *field) {
    if (is_asked(field)) return WEIR_MOST_CATEGORIES;
    if (field->rule.guessed_classes)
        return WEIR_MAX(field->known_distinct, MOST_UNCOUNTED_CATEGORIES);
    return field->known_distinct ? WEIR_MOST_UNASKED_CATEGORIES : MOST_UNCOUNTED_CATEGORIES;
}

static weir_status learn_name(weir_scan *scan, weir_field *field, const char *name, size_t length,
                              float *value, weir_error *err) {
    weir_dictionary *categories = &field->column->categories;
    int code = weir_dictionary_find(categories, name, length);
    if (code < 0) {
        if (length > WEIR_LONGEST_CATEGORY_BYTES) field->known_distinct = INT_MAX;
        field->crowded =
            length > WEIR_LONGEST_CATEGORY_BYTES || categories->count >= most_categories(field);
        if (field->crowded) return is_asked(field) ? refuse_crowd(scan, field, err) : WEIR_OK;
        WEIR_TRY(pay(scan->table, weir_category_bytes(length), err));
        WEIR_TRY(weir_dictionary_add(categories, name, length, &code, err));
    }
    *value = (float)code;
    return WEIR_OK;
}

static weir_status learn_field(weir_scan *scan, weir_block *block, weir_field *field,
                               weir_error *err) {
    for (int row = 0; row < block->rows; row++) {
        float *value = &block->values[field->at + row * field->stride];
        if (!(*value < 0)) continue;
        weir_cursor cursor = weir_block_cursor(block, weir_placeholder_offset(*value));
        *value = 0; /* A crowded table will be read again. */
        if (field->crowded) continue;
        weir_cell cell = weir_cursor_cell(&cursor);
        char name[WEIR_CATEGORY_CAPACITY];
        size_t length =
            weir_category_name(field, cell, weir_value_of(cell, field->rule.notation, NULL), name);
        WEIR_TRY(learn_name(scan, field, name, length, value, err));
    }
    return WEIR_OK;
}

weir_status weir_scan_learn(weir_scan *scan, weir_block *block, weir_error *err) {
    const weir_table *table = scan->table;
    for (int i = 0; block->has_placeholders && i < table->names.count; i++)
        if (table->fields[i].rule.kind == WEIR_COLUMN_CATEGORY)
            WEIR_TRY(learn_field(scan, block, &table->fields[i], err));
    block->has_placeholders = false;
    return WEIR_OK;
}
