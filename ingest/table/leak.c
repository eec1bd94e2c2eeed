/* Finding a feature that is the target over again. Each is suspected until a row tells the two
 * apart, which the first few rows of most tables do for all of them. */
#include <string.h>

#include "ingest/table/scan.h"

static bool are_same(const weir_field *field, weir_cell a, weir_cell b) {
    if (a.length > 0 && a.length == b.length && a.type == b.type &&
        memcmp(a.text, b.text, a.length) == 0)
        return true;
    return weir_value_of(a, field->rule.notation, NULL).number ==
           weir_value_of(b, field->rule.notation, NULL).number;
}

/* The cells of the row's first `count` targets. False if the row is not whole. */
static bool read_targets(const weir_scan *scan, weir_cursor row, weir_cell *cells, int count) {
    int column = 0;
    for (; column < scan->map.count && !row.row_ended; column++) {
        weir_cell cell = weir_cursor_cell(&row);
        const weir_field *field =
            &scan->table->fields[WEIR_MAX(scan->map.columns[column].field, 0)];
        if (scan->map.columns[column].field < 0 || field->role != WEIR_ROLE_TARGET ||
            field->target_index >= count)
            continue;
        cells[field->target_index] = cell;
        if (weir_field_lacks(field, weir_table_value(scan->table, field, cell).form)) return false;
    }
    return column == scan->map.count;
}

static void compare_row(const weir_scan *scan, weir_cursor *row) {
    weir_table *table = scan->table;
    weir_cell cells[WEIR_COMPARED_TARGETS] = {0};
    int count = WEIR_MIN(table->target_count, WEIR_COMPARED_TARGETS);
    bool is_whole = read_targets(scan, *row, cells, count);
    for (int column = 0; !row->row_ended; column++) {
        weir_cell cell = weir_cursor_cell(row);
        if (!is_whole || column >= scan->map.count || scan->map.columns[column].field < 0) continue;
        weir_field *field = &table->fields[scan->map.columns[column].field];
        if (!field->equal_targets) continue;
        for (int i = 0; i < count; i++)
            if (field->equal_targets >> i & 1 && !are_same(field, cell, cells[i]))
                field->equal_targets &= ~((uint64_t)1 << i);
        table->cleared += !field->equal_targets;
    }
}

void weir_scan_compare_with_targets(const weir_scan *scan, const weir_block *block) {
    weir_cursor row = weir_block_cursor(block, 0);
    while (scan->table->cleared < scan->table->suspects && weir_cursor_find_row(&row))
        compare_row(scan, &row);
}

void weir_table_suspect_features(weir_table *table) {
    int targets = table->like ? 0 : WEIR_MIN(table->target_count, WEIR_COMPARED_TARGETS);
    table->suspects = 0;
    for (weir_field *field = table->fields; field < table->fields + table->names.count; field++) {
        bool is_suspect = targets > 0 && field->role == WEIR_ROLE_FEATURE && !field->watched &&
                          !field->only_orders && !field->is_weight;
        field->equal_targets = is_suspect ? UINT64_MAX >> (WEIR_COMPARED_TARGETS - targets) : 0;
        table->suspects += is_suspect;
    }
    table->cleared = 0;
}

/* A header that has a target's name twice gives the second a number: y.1. */
static bool is_named_after_target(const weir_table *table, const weir_field *field) {
    const char *dot = strrchr(field->name, '.');
    if (!table->repeats_names || !dot || !dot[1] || dot[1 + strspn(dot + 1, "0123456789")])
        return false;
    int first = weir_dictionary_find(&table->names, field->name, dot - field->name);
    return first >= 0 && table->fields[first].role == WEIR_ROLE_TARGET;
}

static bool varies(const weir_field *field) {
    return field->tally.low < field->tally.high || field->tally.words_differ ||
           weir_tally_count(&field->tally, WEIR_VALUES & ~WEIR_NUMBERS) > 0;
}

bool weir_field_copies_target(const weir_table *table, const weir_field *field) {
    if (is_named_after_target(table, field)) return true;
    /* With no other feature, it was not left in by mistake. */
    return field->equal_targets && table->cleared > 0 && table->rows >= WEIR_FEWEST_TELLING_ROWS &&
           varies(field);
}
