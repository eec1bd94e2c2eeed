#include "ingest/table/block.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "ingest/spelling.h"
#include "ingest/table/columnar.h"
#include "ingest/table/float.h"
#include "ingest/table/slice.h"

static size_t value_capacity(int fields) { return WEIR_STRETCH_BYTES + 2 * ((size_t)fields + 1); }
static size_t row_capacity(int fields) { return WEIR_STRETCH_BYTES / WEIR_MAX(fields, 1) + 2; }
static int note_capacity(int fields) { return 4 * fields + 256; }

/* A wide table has few rows to a block, and so needs few samples of each. */
static int sample_capacity(int fields) {
    return WEIR_MAX(1, WEIR_MIN(WEIR_SAMPLED_ROWS, WEIR_STRETCH_BYTES / 8 / fields));
}

size_t weir_category_name(const weir_field *field, weir_cell cell, weir_value value,
                          char name[WEIR_CATEGORY_CAPACITY]) {
    weir_phrase room;
    if (cell.type) {
        value = weir_typed_value(cell, (weir_notation){0});
        cell = weir_typed_name(cell, &room);
    }
    if (value.form == WEIR_FORM_BOOLEAN)
        return snprintf(name, WEIR_CATEGORY_CAPACITY, "%s", value.number != 0 ? "true" : "false");
    /* A class is its value; other numbers, such as postcodes and versions, are their digits. */
    bool marked = weir_form_in(value.form, WEIR_NUMBERS & ~WEIR_FORM(PLAIN));
    if (value.form == WEIR_FORM_PLAIN &&
        field->role == WEIR_ROLE_TARGET) /* 1E+00, or wide digits */
        marked = memchr(cell.text + 1, '+', cell.length - 1) || cell.text[0] == '\xEF';
    bool whole = marked && !value.flagged && value.number == trunc(value.number) &&
                 fabs(value.number) < 1e15;
    if (whole && cell.text[cell.length - 1] == '0' && strchr(".,", cell.text[cell.length - 2]))
        cell.length -= cell.length > 2 ? 2 : 0;
    else if (whole && field->role == WEIR_ROLE_TARGET && !value.percent)
        return snprintf(name, WEIR_CATEGORY_CAPACITY, "%lld", (long long)value.number);
    size_t length = weir_cell_copy(cell, name, WEIR_CATEGORY_CAPACITY);
    return length > WEIR_LONGEST_CATEGORY_BYTES ? length : weir_spelling_normalise(name, length);
}

/* Most cells of most tables: a bare number. Declines anything else, and what a message may have to
 * quote: the first that float32 rounds, and 1.234 until the column has shown what its mark means.
 */
__attribute__((always_inline)) static inline bool
read_plain_number(weir_cursor *cursor, char decimal, double offset, const weir_sentinels *marks,
                  weir_tally *tally, float *place) {
    double number = NAN;
    const char *text = cursor->at, *end = weir_float_read(text, cursor->end, decimal, &number);
    if (*end != cursor->delimiter && !weir_ends_line(*end)) return false;
    if (!(fabs(number) < 0x1p62)) return false;
    for (int i = 0; marks && i < marks->count; i++)
        if (number == marks->values[i]) return false;
    float stored = (float)(number - offset);
    bool whole = number == (double)(int64_t)number, rounded = whole && stored + offset != number;
    if (rounded && tally->counts[WEIR_FORM_ROUNDED] == 0) return false;
    weir_form marked = decimal == '.' ? WEIR_FORM_POINT : WEIR_FORM_COMMA;
    const char *mark = text;
    while (mark < end && *mark != decimal) mark++;
    if (tally->counts[marked] == 0 && end - mark == 4) return false;
    if (mark == end) weir_tally_digits(tally, text, (int)(end - text));
    tally->counts[mark < end ? marked : WEIR_FORM_PLAIN]++;
    if (rounded) tally->counts[WEIR_FORM_ROUNDED]++;
    weir_tally_number(tally, number, whole);
    *place = stored;
    weir_cursor_pass(cursor, end);
    return true;
}

/* `forms` are those that this cell is its field's first to have. */
static void note_forms(weir_block *block, const weir_field *field, weir_note place,
                       unsigned forms) {
    for (; forms; forms &= forms - 1) {
        place.form = __builtin_ctz(forms);
        if (weir_field_quotes(field, place.form) &&
            block->note_count < note_capacity(block->map->table->names.count))
            block->notes[block->note_count++] = place;
    }
}

static float hash_of(const char *text, size_t length) {
    return (float)(XXH3_64bits(text, length) >> (64 - FLT_MANT_DIG));
}

static float code_of(weir_block *block, const weir_field *field, weir_note place, weir_cell cell,
                     weir_value value) {
    if (weir_field_lacks(field, value.form)) return NAN;
    weir_phrase room;
    const weir_cell text = cell.type ? weir_typed_name(cell, &room) : cell;
    if (weir_field_is_hashed(field)) return hash_of(text.text, text.length);
    const weir_dictionary *categories = &field->column->categories;
    bool may_be_own_name = weir_form_in(value.form, WEIR_WORDS | WEIR_FORM(PLAIN)) && !cell.escaped;
    int code = may_be_own_name ? weir_dictionary_find(categories, text.text, text.length) : -1;
    char name[WEIR_CATEGORY_CAPACITY];
    if (code < 0)
        code = weir_dictionary_find(categories, name, weir_category_name(field, cell, value, name));
    if (code >= 0) return (float)code;
    if (field->crowded) return 0; /* The table will be read again. */
    if (block->map->table->like && !block->map->table->appending) {
        weir_tally *tally = &block->tallies[block->map->columns[place.column].field];
        if (tally->counts[WEIR_FORM_UNSEEN]++ == 0)
            note_forms(block, field, place, WEIR_FORM(UNSEEN));
        return NAN;
    }
    block->has_placeholders = true;
    return weir_placeholder_of(place.offset);
}

bool weir_block_read_cell(weir_block *block, weir_cursor *cursor, int column, float *value_place) {
    const weir_table *table = block->map->table;
    int index = block->map->columns[column].field;
    const weir_field *field = &table->fields[index];
    weir_note place = {(int)(cursor->at - block->stretch.text), cursor->lines, column};
    weir_cell cell = weir_cursor_cell(cursor);
    weir_value value = weir_table_value(table, field, cell);
    unsigned first = weir_tally_cell(&block->tallies[index], cell, value, field->rule.offset);
    if (first) note_forms(block, field, place, first);
    bool accepted = weir_form_in(value.form, field->rule.accepts);
    if (!accepted || value.form == WEIR_FORM_HUGE) value.number = NAN;
    *value_place = accepted && field->rule.kind == WEIR_COLUMN_CATEGORY
                       ? code_of(block, field, place, cell, value)
                       : (float)(value.number - field->rule.offset);
    return accepted;
}

/* Ids that are left out are counted at the speed of plain numbers. */
static bool hash_plain_number(weir_cursor *cursor, weir_tally *tally, float *place) {
    const char *text = cursor->at, *end = text;
    while (weir_is_digit(*end)) end++;
    if (end == text || (*end != cursor->delimiter && !weir_ends_line(*end)) ||
        !read_plain_number(cursor, '.', 0, NULL, tally, place))
        return false;
    *place = hash_of(text, end - text);
    return true;
}

/* Kept out of the loop over a row, which most tables run without it. */
__attribute__((noinline)) static bool read_unmarked_number(const weir_column_map *map,
                                                           const weir_mapped_column *mapped,
                                                           weir_cursor *cursor, weir_tally *tally,
                                                           float *place) {
    return read_plain_number(cursor, mapped->marked_decimal, mapped->offset, &map->marks, tally,
                             place);
}

/* Weather offices write this after the last cell of their latest rows. */
static bool is_remark(weir_cell cell) {
    return weir_cell_is_any_case(cell, "provisional") || weir_cell_is_any_case(cell, "preliminary");
}

/* Returns the number of cells, not counting empty ones and remarks past the last column. */
static int read_row(weir_block *block, weir_cursor *cursor, bool *sound) {
    const weir_column_map *map = block->map;
    int column = 0, row = block->rows;
    for (; column < map->count && !cursor->row_ended; column++) {
        const weir_mapped_column *mapped = &map->columns[column];
        float *place = &block->values[mapped->at + row * mapped->stride];
        weir_tally *tally = &block->tallies[WEIR_MAX(mapped->field, 0)];
        if (mapped->decimal &&
            read_plain_number(cursor, mapped->decimal, mapped->offset, NULL, tally, place))
            continue;
        if (mapped->marked_decimal && read_unmarked_number(map, mapped, cursor, tally, place))
            continue;
        if (mapped->field < 0)
            weir_cursor_raw_cell(cursor);
        else if (!mapped->hashes_plainly || !hash_plain_number(cursor, tally, place))
            *sound &= weir_block_read_cell(block, cursor, column, place);
    }
    int cells = column;
    for (; !cursor->row_ended; column++) {
        weir_cell cell = weir_cursor_cell(cursor);
        if (cell.length > 0 && !is_remark(cell)) cells = column + 1;
    }
    return cells;
}

float *weir_block_targets(const weir_block *block) {
    const weir_table *table = block->map->table;
    size_t feature_values = (size_t)table->block_rows * table->schema.shape[0];
    return table->target_count > 0 ? block->values + feature_values : NULL;
}

bool weir_block_has_targets(const weir_block *block, int row) {
    const float *targets = weir_block_targets(block);
    int count = block->map->table->target_count;
    for (int target = 0; targets && target < count; target++)
        if (isnan(targets[row * count + target])) return false;
    return true;
}

static bool is_known_category(const weir_block *block, int column, weir_cell cell) {
    const weir_table *table = block->map->table;
    int field = column < block->map->count ? block->map->columns[column].field : -1;
    return table->like && field >= 0 &&
           weir_dictionary_find(&table->fields[field].column->categories, cell.text, cell.length) >=
               0;
}

bool weir_block_says_total(const weir_block *block, int column, weir_cell cell) {
    static const char *const words[] = {"total", "totals", "total:", "grand total", "sum",
                                        "summe", "gesamt", "合計",   "総計"};
    for (int i = 0; i < WEIR_COUNT(words); i++)
        if (weir_cell_is_any_case(cell, words[i])) return !is_known_category(block, column, cell);
    return false;
}

/* Whether the row opens with such a word, which no row near it has. "Average" may be a rating, so
 * it must be new after many rows. */
static bool opens_as_total(const weir_block *block, weir_cursor row) {
    enum { MANY_ROWS = 20 };
    weir_cell first = {row.at};
    size_t above = row.at - block->stretch.text;
    int column = -1;
    for (; first.length == 0 && !row.row_ended; column++) first = weir_cursor_cell(&row);
    bool says_mean =
        (weir_cell_is_any_case(first, "average") || weir_cell_is_any_case(first, "mean")) &&
        block->source_rows > MANY_ROWS && !is_known_category(block, column, first);
    return (says_mean || weir_block_says_total(block, column, first)) && above > 0 &&
           !memmem(block->stretch.text, above, first.text, first.length);
}

/* Whether it is one of the totals that end the file. */
static bool is_total(const weir_block *block, weir_cursor row) {
    do {
        if (weir_is_digit(*row.at) || !opens_as_total(block, row)) return false;
        weir_row_measure(&row);
    } while (weir_cursor_find_row(&row));
    return true;
}

bool weir_block_meet_fault(weir_block *block, weir_fault fault, int line, int cells) {
    bool skipped = weir_fault_is_skipped(block->map->table, fault);
    block->ragged_rows += fault == WEIR_FAULT_RAGGED;
    block->total_rows += fault == WEIR_FAULT_TOTAL;
    if (skipped && block->fault != WEIR_FAULT_NONE) return true;
    block->fault = fault;
    block->fault_line = line;
    block->fault_cells = cells;
    return skipped;
}

/* A row such as -,-,- rules a line under the header, or says that the columns have no units. */
static bool is_ruling(const weir_cursor *row) {
    const char *at = row->at;
    bool several = false;
    for (; *at == '-' || *at == ' ' || *at == row->delimiter; at++)
        several |= *at == row->delimiter;
    return several && weir_ends_line(*at);
}

bool weir_block_is_comment(const weir_block *block, weir_cursor row) {
    return row.delimiter != WEIR_SLICED && *row.at < '0' && !is_ruling(&row) &&
           weir_row_is_comment(row, &block->map->layout->body);
}

/* Returns the length, which is 0 for a cell of any form in `missing`. */
static size_t group_name(const weir_table *table, weir_cell cell, unsigned missing,
                         char name[WEIR_CATEGORY_CAPACITY]) {
    static const weir_field feature;
    weir_value value = weir_table_value(table, &feature, cell);
    return weir_form_in(value.form, missing) ? 0 : weir_category_name(&feature, cell, value, name);
}

uint32_t weir_group_of(const weir_table *table, weir_cell cell) {
    char name[WEIR_CATEGORY_CAPACITY];
    size_t length = group_name(table, cell, WEIR_FORM(MISSING) | WEIR_FORM(NA), name);
    return length > 0 ? (uint32_t)XXH3_64bits(name, length) | 1 : 0;
}

/* Every row must have a series, so NA is more likely Namibia than missing. */
void weir_block_name_series(const weir_block *block, int first, int count,
                            weir_series_name *names) {
    weir_cell last = {0};
    for (int i = 0; i < count; i++) {
        weir_cursor cursor = weir_block_cursor(block, block->group_cells[first + i]);
        const weir_cell cell = weir_cursor_cell(&cursor);
        char name[WEIR_CATEGORY_CAPACITY];
        if (i > 0 && cell.length == last.length && cell.type == last.type &&
            memcmp(cell.text, last.text, cell.length) == 0)
            names[i] = names[i - 1];
        else
            names[i] = weir_series_name_of(
                name, group_name(block->map->table, cell, WEIR_FORM(MISSING), name));
        last = cell;
    }
}

static void note_group(weir_block *block, weir_cursor row) {
    const weir_column_map *map = block->map;
    for (int column = 0; column < map->group_column; column++) weir_cursor_raw_cell(&row);
    if (map->table->has_time) block->group_cells[block->rows] = (int)(row.at - block->stretch.text);
    block->groups[block->rows] = weir_group_of(map->table, weir_cursor_cell(&row));
}

void weir_block_note_time(weir_block *block, int row) {
    const weir_field *field = &block->map->table->fields[block->map->time_field];
    bool is_refused = field->rule.kind != WEIR_COLUMN_CATEGORY &&
                      isnan(block->values[field->at + row * field->stride]);
    block->times[row] = is_refused ? NAN : block->tallies[block->map->time_field].last;
}

static void sample_row(weir_block *block, const weir_cursor *after) {
    int fields = block->map->table->names.count;
    size_t passed = after->at - block->stretch.text;
    if (passed * block->sample_capacity <= block->sample_count * block->stretch.length) return;
    double *sample = block->samples + (size_t)block->sample_count++ * fields;
    for (int field = 0; field < fields; field++) sample[field] = block->tallies[field].last;
}

static bool take_row(weir_block *block, weir_cursor *cursor) {
    const weir_cursor start = *cursor;
    block->places[block->rows] = block->source_rows++ + cursor->empty_rows;
    bool sound = true;
    bool sifts = !block->map->table->labels_samples; /* Such a row names no image anyway. */
    if (sifts && is_ruling(cursor)) {
        while (!cursor->row_ended) weir_cursor_raw_cell(cursor);
        block->ruling_rows++;
        return true;
    }
    if (sifts && weir_block_is_comment(block, start)) {
        block->source_rows -= block->map->table->has_time;
        while (!cursor->row_ended) weir_cursor_raw_cell(cursor);
        if (block->comment_rows++ == 0) block->comment_line = start.lines;
        return true;
    }
    const int time_field = block->map->time_field;
    if (time_field >= 0) block->tallies[time_field].last = NAN;
    int cells = read_row(block, cursor, &sound);
    if (cursor->unclosed)
        return weir_block_meet_fault(block, WEIR_FAULT_QUOTE, cursor->lines, cells);
    if (cells != block->map->count)
        return weir_block_meet_fault(block, WEIR_FAULT_RAGGED, start.lines, cells);
    if (block->stretch.last && sifts && is_total(block, start))
        return weir_block_meet_fault(block, WEIR_FAULT_TOTAL, start.lines, cells);
    if (block->map->group_column >= 0) note_group(block, start);
    if (time_field >= 0) weir_block_note_time(block, block->rows);
    bool targeted = weir_block_has_targets(block, block->rows);
    int histogram_field = block->map->histogram_field;
    if (histogram_field >= 0)
        block->labels[block->rows] = targeted ? block->tallies[histogram_field].last : NAN;
    sample_row(block, cursor);
    block->spoilt_rows += !sound;
    block->untargeted_rows += sound && !targeted;
    block->rows += weir_block_keeps_row(block, sound, targeted);
    return true;
}

/* The stretch ends above them from now on, for all who walk it. Returns their number. */
static int cut_footnotes(weir_block *block) {
    const weir_column_map *map = block->map;
    if (!block->stretch.last || map->table->labels_samples) return 0;
    weir_footnotes notes = weir_footnotes_find(block->stretch, map->delimiter, &map->layout->body);
    block->stretch.length = notes.offset;
    return notes.rows;
}

static void parse(weir_job *job, int worker) {
    (void)worker;
    weir_block *block = (weir_block *)job;
    const weir_stretch *stretch = &block->stretch;
    for (int field = 0; field < block->map->table->names.count; field++)
        block->tallies[field] = WEIR_EMPTY_TALLY;
    block->rows = block->spoilt_rows = block->ragged_rows = block->total_rows = 0;
    block->untargeted_rows = block->empty_rows = block->note_count = block->lines = 0;
    block->source_rows = block->ruling_rows = block->comment_rows = 0;
    block->sample_count = 0;
    block->has_placeholders = false;
    block->fault = WEIR_FAULT_NONE;
    if (block->map->table->is_featureless)
        memset(block->values, 0, block->map->table->block_rows * sizeof *block->values);
    if (block->map->delimiter == WEIR_SLICED) {
        weir_block_read_slice(block);
        return;
    }
    size_t sound = weir_text_prefix(stretch->text, stretch->length);
    if (stretch->overlong || sound < stretch->length) {
        weir_block_meet_fault(block, stretch->overlong ? WEIR_FAULT_LENGTH : WEIR_FAULT_BYTES,
                              weir_count_lines(stretch->text, sound), 0);
        return;
    }
    int footnotes = cut_footnotes(block);
    weir_cursor cursor = weir_block_cursor(block, 0);
    while (weir_cursor_find_row(&cursor) && take_row(block, &cursor)) {
    }
    for (int field = 0; field < block->map->table->names.count; field++)
        weir_field_mask(&block->map->table->fields[field], block->values, block->rows);
    if (block->comment_rows == 0) block->comment_line = cursor.lines;
    block->comment_rows += footnotes;
    block->lines = cursor.lines;
    block->empty_rows = cursor.empty_rows;
    block->source_rows += cursor.empty_rows;
}

size_t weir_block_bytes(int fields) {
    size_t row_bytes = sizeof(uint32_t) + sizeof(int) + sizeof(double);
    size_t field_bytes = sizeof(weir_tally) + sample_capacity(fields) * sizeof(double);
    return WEIR_STRETCH_BYTES + value_capacity(fields) * sizeof(float) +
           row_capacity(fields) * row_bytes + fields * field_bytes +
           note_capacity(fields) * sizeof(weir_note);
}

/* Even a row of one cell takes two bytes. */
size_t weir_block_time_bytes(int fields) {
    return row_capacity(WEIR_MAX(fields, 2)) * (sizeof(int) + sizeof(double));
}

weir_status weir_block_init(weir_block *block, const weir_column_map *map, weir_error *err) {
    int fields = map->table->names.count;
    int read_fields = 0; /* A later file may lack the others. */
    for (int i = 0; i < fields; i++) read_fields += map->table->fields[i].role != WEIR_ROLE_DROPPED;
    size_t rows = row_capacity(read_fields);
    *block =
        (weir_block){.job.run = parse,
                     .map = map,
                     .text = malloc(WEIR_STRETCH_BYTES),
                     .values = malloc(value_capacity(fields) * sizeof(float)),
                     .tallies = malloc(fields * sizeof(weir_tally)),
                     .samples = malloc((size_t)sample_capacity(fields) * fields * sizeof(double)),
                     .sample_capacity = sample_capacity(fields),
                     .labels = malloc(rows * sizeof(double)),
                     .groups = malloc(rows * sizeof(uint32_t)),
                     .group_cells = malloc(rows * sizeof(int)),
                     .times = malloc(rows * sizeof(double)),
                     .places = malloc(rows * sizeof(int)),
                     .notes = malloc(note_capacity(fields) * sizeof(weir_note))};
    bool whole = block->text && block->values && block->tallies && block->samples &&
                 block->labels && block->groups && block->group_cells && block->times &&
                 block->places && block->notes;
    return whole ? WEIR_OK : weir_fail_memory(err);
}

void weir_block_free(weir_block *block) {
    free(block->text);
    free(block->values);
    free(block->tallies);
    free(block->groups);
    free(block->group_cells);
    free(block->times);
    free(block->places);
    free(block->samples);
    free(block->labels);
    free(block->notes);
}
