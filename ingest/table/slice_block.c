/* A slice to rows of floats, a column at a time. Rows that are left out are closed up afterwards.
 */
#include <math.h>

#include "ingest/table/columnar.h"
#include "ingest/table/float.h"
#include "ingest/table/slice.h"

/* The numbers among the marks of a missing cell, as float32: enough to pick out the few cells that
 * need a closer look. */
typedef struct marks {
    int count;
    float values[WEIR_LIST_CAPACITY];
} marks;

static marks numbers_among(const weir_list *list) {
    marks found = {0};
    for (int i = 0; i < list->count; i++) {
        const char *mark = list->items[i], *end = mark + strlen(mark);
        double number = NAN;
        if (weir_float_read(mark, end, '.', &number) == end)
            found.values[found.count++] = (float)number;
    }
    return found;
}

static bool may_be_marked(const marks *among, double number) {
    for (int i = 0; i < among->count; i++)
        if (among->values[i] == (float)number) return true;
    return false;
}

typedef struct column {
    const char *types;      /* (rows) */
    const weir_slot *slots; /* (rows) */
    const weir_field *field;
    weir_tally *tally;
    float *values; /* Row r's is at `r * field->stride`. */
} column;

/* Most cells of most tables: numbers that tell the tally nothing new, being within the column's
 * range so far and too small to be rounded. Stops at any other cell, and returns its row. */
static int read_usual_numbers(const column *self, int row, int end) {
    const double offset = self->field->rule.offset, exact = 0x1p24;
    const size_t stride = self->field->stride;
    weir_tally *tally = self->tally;
    const char type = self->types[row];
    const bool is_real = type == WEIR_CELL_DOUBLE || type == WEIR_CELL_SINGLE;
    if ((is_real ? !tally->fractional : type != WEIR_CELL_SIGNED) || offset != trunc(offset))
        return row;
    const double low = WEIR_MAX(tally->tails[0].rest, offset - exact);
    const double high = WEIR_MIN(-tally->tails[1].rest, offset + exact);
    const int first = row;
    double last = tally->last;
    uint64_t variety = tally->variety;
    for (; row < end && self->types[row] == type; row++) {
        double number = is_real ? self->slots[row].real : (double)self->slots[row].whole;
        if (!(number >= low && number <= high)) break;
        self->values[row * stride] = (float)(number - offset);
        variety |= weir_variety_bit(number);
        last = number;
    }
    tally->last = last;
    tally->variety = variety;
    tally->counts[is_real ? weir_fraction_form(self->field->rule.notation) : WEIR_FORM_PLAIN] +=
        row - first;
    return row;
}

/* Any other number, or a null. Declines what a message may have to quote. */
static bool read_number(const column *self, const marks *missing, int row) {
    const weir_rule *rule = &self->field->rule;
    const char type = self->types[row];
    const weir_slot slot = self->slots[row];
    const bool is_real = type == WEIR_CELL_DOUBLE || type == WEIR_CELL_SINGLE;
    weir_tally *tally = self->tally;
    float *value = &self->values[(size_t)row * self->field->stride];
    if (is_real ? isnan(slot.real) : type == WEIR_CELL_TEXT && slot.text.length == 0) {
        tally->counts[WEIR_FORM_MISSING]++;
        *value = NAN;
        return true;
    }
    const double number = is_real ? slot.real : (double)slot.whole;
    if ((!is_real && type != WEIR_CELL_SIGNED) || !(fabs(number) < 0x1p62) ||
        may_be_marked(missing, number))
        return false;
    *value = (float)(number - rule->offset);
    bool whole = number == (double)(int64_t)number,
         rounded = whole && *value + rule->offset != number;
    if (rounded && tally->counts[WEIR_FORM_ROUNDED] == 0) return false;
    tally->counts[WEIR_FORM_ROUNDED] += rounded;
    tally->counts[is_real ? weir_fraction_form(rule->notation) : WEIR_FORM_PLAIN]++;
    weir_tally_number(tally, number, whole);
    return true;
}

static weir_cursor cursor_at(const weir_block *block, weir_slice_shape shape, int place, int row) {
    weir_cursor cursor = weir_block_cursor(block, place * shape.stride + row);
    cursor.lines = row;
    return cursor;
}

/* Clears `places` of the rows that it spoils. */
static void read_column(weir_block *block, weir_slice_shape shape, int place, int rows,
                        const marks *missing) {
    const weir_column_map *map = block->map;
    const int index = map->columns[place].field;
    const weir_field *field = &map->table->fields[index];
    const char *start = block->stretch.text;
    const size_t first = (size_t)place * shape.stride;
    const column self = {start + first,
                         (const weir_slot *)(start + weir_slice_slots_at(shape)) + first, field,
                         &block->tallies[index], block->values + field->at};
    const bool has_labels = index == map->histogram_field;
    const bool has_times = index == map->time_field;
    const bool has_numbers = field->rule.kind == WEIR_COLUMN_NUMBER;
    const bool is_usual = has_numbers && !has_labels && !has_times && missing->count == 0;
    for (int sample = 0, row = 0; sample < block->sample_count; sample++) {
        const int end = (sample + 1) * rows / block->sample_count;
        for (; row < end; row++) {
            if (is_usual) row = read_usual_numbers(&self, row, end);
            if (row == end) break;
            if (has_times) self.tally->last = NAN;
            if (!has_numbers || !read_number(&self, missing, row)) {
                weir_cursor cursor = cursor_at(block, shape, place, row);
                float *value = &self.values[(size_t)row * field->stride];
                block->places[row] &= weir_block_read_cell(block, &cursor, place, value);
            }
            if (has_labels) block->labels[row] = self.tally->last;
            if (has_times) weir_block_note_time(block, row);
        }
        block->samples[(size_t)sample * map->table->names.count + index] = self.tally->last;
    }
}

static void move_row(weir_block *block, int from, int to) {
    const weir_table *table = block->map->table;
    for (const weir_field *field = table->fields; field < table->fields + table->names.count;
         field++)
        if (field->role != WEIR_ROLE_DROPPED)
            block->values[field->at + to * field->stride] =
                block->values[field->at + from * field->stride];
    block->labels[to] = block->labels[from];
    if (block->map->time_field >= 0) block->times[to] = block->times[from];
}

static void keep_rows(weir_block *block, weir_slice_shape shape, int rows) {
    const weir_column_map *map = block->map;
    for (int row = 0; row < rows; row++) {
        bool sound = block->places[row], targeted = weir_block_has_targets(block, row);
        block->spoilt_rows += !sound;
        block->untargeted_rows += sound && !targeted;
        if (!weir_block_keeps_row(block, sound, targeted)) continue;
        int to = block->rows++;
        if (to < row) move_row(block, row, to);
        if (!targeted) block->labels[to] = NAN;
        block->places[to] = row;
        if (map->group_column < 0) continue;
        weir_cursor cursor = cursor_at(block, shape, map->group_column, row);
        if (map->table->has_time) block->group_cells[to] = (int)(cursor.at - block->stretch.text);
        block->groups[to] = weir_group_of(map->table, weir_cursor_cell(&cursor));
    }
}

/* A column that --drop names may hold anything, even while it is watched. */
static bool meets_opaque_cell(weir_block *block, weir_slice_shape shape) {
    const weir_column_map *map = block->map;
    for (int place = 0; place < shape.columns; place++) {
        int index = map->columns[place].field;
        if ((index < 0 || map->table->fields[index].watched) && place != map->group_column)
            continue;
        const char *types = block->stretch.text + (size_t)place * shape.stride;
        const char *found = memchr(types, WEIR_CELL_OPAQUE, shape.rows);
        if (found)
            return !weir_block_meet_fault(block, WEIR_FAULT_TYPE, (int)(found - types), place);
    }
    return false;
}

/* As in text, the word counts only if no row above has it. */
static bool ends_in_total(const weir_block *block, weir_slice_shape shape) {
    const int last = shape.rows - 1;
    if (!block->stretch.last || block->map->table->labels_samples || (last == 0 && shape.is_first))
        return false;
    weir_cursor row = cursor_at(block, shape, 0, last);
    weir_cell word = {""};
    int place = -1;
    for (; !row.row_ended; word.length = 0) {
        word = weir_cursor_cell(&row);
        place++;
        bool is_nan = word.type && isnan(weir_typed_value(word, (weir_notation){0}).number);
        if (word.length > 0 && !is_nan) break;
    }
    if (word.type || !weir_block_says_total(block, place, word)) return false;
    for (int above = 0; above < last; above++) {
        weir_cursor cursor = cursor_at(block, shape, place, above);
        weir_cell cell = weir_cursor_cell(&cursor);
        if (memmem(cell.text, cell.length, word.text, word.length)) return false;
    }
    return true;
}

void weir_block_read_slice(weir_block *block) {
    if (block->stretch.length == 0) return;
    const weir_table *table = block->map->table;
    const weir_slice_shape shape = weir_slice_shape_of(block->stretch.text + block->stretch.length);
    int rows = block->lines = block->source_rows = shape.rows;
    if (meets_opaque_cell(block, shape)) return;
    if (ends_in_total(block, shape) && !weir_block_meet_fault(block, WEIR_FAULT_TOTAL, --rows, 0))
        return;
    block->sample_count = WEIR_MIN(rows, WEIR_MIN(block->sample_capacity, WEIR_SAMPLE_VALUES / 2));
    for (int i = 0; i < block->sample_count * table->names.count; i++) block->samples[i] = NAN;
    for (int row = 0; row < rows; row++) block->places[row] = true;
    const marks missing = numbers_among(&table->missing);
    for (int place = 0; place < shape.columns; place++)
        if (block->map->columns[place].field >= 0) read_column(block, shape, place, rows, &missing);
    keep_rows(block, shape, rows);
    for (int i = 0; i < table->names.count; i++)
        weir_field_mask(&table->fields[i], block->values, block->rows);
}
