#include "ingest/table/layout.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "base/text.h"
#include "ingest/spelling.h"
#include "ingest/table/form.h"

enum { SAMPLE_ROWS = 128, LONGEST_NAME_BYTES = 1024 };

typedef struct row_shape {
    weir_cursor start;
    int width;  /* Cells. */
    int extent; /* Cells up to the last that is filled. */
    int filled;
} row_shape;

typedef struct sample {
    int count;
    row_shape rows[SAMPLE_ROWS];
} sample;

static row_shape measure_row(weir_cursor *cursor) {
    row_shape shape = {.start = *cursor};
    while (!cursor->row_ended) {
        shape.width++;
        if (weir_cursor_cell(cursor).length == 0) continue;
        shape.extent = shape.width;
        shape.filled++;
    }
    return shape;
}

static void take_sample(sample *taken, weir_stretch head, char delimiter) {
    weir_cursor cursor = {head.text, head.text + head.length, delimiter};
    for (taken->count = 0; taken->count < SAMPLE_ROWS && weir_cursor_find_row(&cursor);)
        taken->rows[taken->count++] = measure_row(&cursor);
}

/* The most rows that have one and the same number of cells, above one. */
static int agreement(const sample *taken) {
    int most = 0;
    for (int i = 0; i < taken->count; i++) {
        int alike = 0;
        for (int j = i; j < taken->count; j++)
            alike += taken->rows[j].width == taken->rows[i].width;
        if (taken->rows[i].width > 1) most = WEIR_MAX(most, alike);
    }
    return most;
}

/* A comma loses ties, since it is the one that also turns up inside cells. */
static char find_delimiter(weir_stretch head) {
    char best = ',';
    int best_agreement = 0;
    for (const char *candidate = "\t;|,"; *candidate; candidate++) {
        sample taken = {0};
        take_sample(&taken, head, *candidate);
        int rows = agreement(&taken);
        if (rows <= best_agreement) continue;
        if (2 * rows <= taken.count && taken.rows[0].width == 1) continue;
        best = *candidate;
        best_agreement = rows;
    }
    return best;
}

static int count_forms(const row_shape *row, unsigned forms) {
    int count = 0;
    for (weir_cursor cursor = row->start; !cursor.row_ended;)
        count += weir_form_in(
            weir_value_of(weir_cursor_cell(&cursor), (weir_notation){0}, NULL).form, forms);
    return count;
}

static int compare_ints(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

/* The median of the later half of the sample, which is clear of any title. */
static int usual_extent(const sample *taken) {
    int extents[SAMPLE_ROWS], count = 0;
    for (int i = taken->count / 2; i < taken->count; i++) extents[count++] = taken->rows[i].extent;
    qsort(extents, count, sizeof *extents, compare_ints);
    return extents[(count - 1) / 2];
}

static bool is_title(const row_shape *row, int extent) {
    bool names_all_but_index = row->extent == extent && row->filled == extent - 1;
    bool comment = *row->start.at == '#' && row->extent > extent;
    return comment || row->width < extent || (2 * row->filled <= extent && !names_all_but_index);
}

/* Rows too narrow or too empty to name the columns are a title, if names do follow them. */
static int find_header(const sample *taken) {
    int extent = usual_extent(taken), header = 0;
    while (header < taken->count && is_title(&taken->rows[header], extent)) header++;
    if (header == 0 || header == taken->count) return 0;
    const row_shape *row = &taken->rows[header];
    int values = count_forms(row, WEIR_NUMBERS | WEIR_DATES);
    bool has_years = taken->rows[0].filled == 1 && values < row->filled;
    return values == 0 || has_years ? header : 0;
}

/* Whether `row` has half of the header's cells in their own columns, without being its copy. */
static bool resembles(const row_shape *header, const row_shape *row) {
    int same = 0;
    for (weir_cursor names = header->start, cells = row->start;
         !names.row_ended && !cells.row_ended;) {
        weir_cell name = weir_cursor_cell(&names), cell = weir_cursor_cell(&cells);
        same += name.length > 0 && name.length == cell.length &&
                memcmp(name.text, cell.text, name.length) == 0;
    }
    return 2 * same >= header->filled && same < header->filled;
}

/* Names may well be years or 0, 1, 2, but seldom fractions, and never only where numbers are. Nor
 * do they come again as categories. */
static bool looks_like_data(const row_shape *header, const row_shape *end) {
    const row_shape *next = header + 1;
    int values = count_forms(header, WEIR_NUMBERS | WEIR_DATES);
    if (values > 0) return next == end || values >= count_forms(next, WEIR_NUMBERS | WEIR_DATES);
    while (next < end && !resembles(header, next)) next++;
    return next < end;
}

/* A name that is taken gains .1, .2 and so on, as in pandas. `repeats` counts them by column. */
static weir_status add_name(weir_layout *layout, weir_cell cell, int *repeats, weir_error *err) {
    char name[LONGEST_NAME_BYTES + 16];
    int column = layout->names.count;
    size_t length = weir_utf8_prefix(name, weir_cell_copy(cell, name, LONGEST_NAME_BYTES + 1));
    name[length] = '\0';
    length = weir_spelling_normalise(name, length);
    if (length == 0) length = snprintf(name, sizeof name, "column%d", column + 1);
    int first = weir_dictionary_find(&layout->names, name, length);
    if (first >= 0 && !layout->repeated) layout->repeated = column;
    for (size_t stem = length; weir_dictionary_find(&layout->names, name, length) >= 0;)
        length = stem + snprintf(name + stem, sizeof name - stem, ".%d", ++repeats[first]);
    return weir_dictionary_add(&layout->names, name, length, &column, err);
}

static weir_status add_names(weir_layout *layout, weir_cursor *header, int width, weir_error *err) {
    int *repeats = calloc((size_t)width + 1, sizeof *repeats);
    weir_status status = repeats ? WEIR_OK : weir_fail_memory(err);
    for (int column = 0; column < width && status == WEIR_OK; column++) {
        weir_cell cell = header ? weir_cursor_cell(header) : (weir_cell){0};
        if (header && column == 0)
            layout->indexed = cell.length == 0 || weir_cell_is(cell, "Unnamed: 0");
        status = add_name(layout, cell, repeats, err);
    }
    free(repeats);
    return status;
}

/* Unnamed columns at the end count only as far as there is something in them. */
static int used_width(const sample *taken, int header) {
    int extent = 0;
    for (int i = header; i < taken->count; i++) extent = WEIR_MAX(extent, taken->rows[i].extent);
    return WEIR_MIN(extent, taken->rows[header].width);
}

static weir_status read_header(weir_layout *layout, weir_reader *reader, const sample *taken,
                               bool has_header, weir_error *err) {
    int header = has_header ? find_header(taken) : 0;
    const row_shape *row = &taken->rows[header];
    int width = has_header ? used_width(taken, header) : row->width;
    weir_cursor names = row->start, after = row->start;
    measure_row(&after);
    if (after.unclosed) return weir_layout_refuse_quote(reader, names.lines + 1, err);
    if (width > WEIR_MOST_COLUMNS)
        return weir_fail(err, WEIR_ERR_INPUT, "%s has %d columns, and a table may have %d",
                         reader->input->name, width, WEIR_MOST_COLUMNS);
    WEIR_TRY(add_names(layout, has_header ? &names : NULL, width, err));
    if (!has_header) return WEIR_OK;
    layout->title_lines = header > 0 ? row->start.lines : 0;
    /* A program that hands a table over knows whether it gave names. */
    layout->header_is_data =
        !reader->input->virtual_file && looks_like_data(row, taken->rows + taken->count);
    layout->lines = after.lines;
    weir_reader_skip(reader, after.at - (reader->text + reader->start));
    return WEIR_OK;
}

weir_status weir_layout_read(weir_layout *layout, weir_reader *reader,
                             const weir_layout_request *request, weir_error *err) {
    *layout = (weir_layout){0};
    weir_stretch head;
    WEIR_TRY(weir_reader_peek(reader, 0, &head, err));
    if (head.overlong) return weir_layout_refuse_length(reader, 1, err);
    size_t sound = weir_text_prefix(head.text, head.length);
    if (sound < head.length)
        return weir_reader_refuse_bytes(reader, weir_count_lines(head.text, sound) + 1, err);
    layout->delimiter = request->delimiter;
    if (!layout->delimiter) layout->delimiter = find_delimiter(head);
    sample taken;
    take_sample(&taken, head, layout->delimiter);
    if (taken.count == 0)
        return weir_fail(err, WEIR_ERR_INPUT, "%s has only blank lines", reader->input->name);
    return read_header(layout, reader, &taken, request->has_header, err);
}

void weir_layout_give_notices(const weir_layout *layout, const char *file,
                              const weir_context *context) {
    if (layout->title_lines > 0)
        weir_notice(context, "%s: took line %d as the header, and what is above it as a title",
                    file, layout->title_lines + 1);
    if (layout->header_is_data)
        weir_notice(context,
                    "%s: the first row looks like data, but was taken as the columns' "
                    "names; if it is data, add --no-header",
                    file);
    else if (layout->repeated)
        weir_notice(context, "%s: some columns share a name, so column %d is called '%s'", file,
                    layout->repeated + 1, layout->names.names[layout->repeated]);
}

weir_column_names weir_layout_columns(const weir_layout *layout, const char *file) {
    const char *hint = NULL;
    if (layout->names.count == 1) hint = ". If that should be several, give --delimiter";
    if (layout->header_is_data) hint = ". If that first row is data, add --no-header";
    return (weir_column_names){(const char *const *)layout->names.names, layout->names.count, file,
                               hint};
}

int weir_names_find(const weir_dictionary *names, const char *name) {
    const weir_cell wanted = {name, strlen(name)};
    int found = weir_dictionary_find(names, name, wanted.length);
    if (found >= 0) return found;
    for (int code = 0; code < names->count; code++) {
        if (!weir_cell_is_any_case(wanted, names->names[code])) continue;
        if (found >= 0) return -1;
        found = code;
    }
    return found;
}

weir_status weir_layout_refuse_quote(const weir_reader *reader, int64_t line, weir_error *err) {
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s, line %" PRId64 ": a quote is opened and not closed; close it, and double "
                     "any quote inside a quoted cell",
                     reader->input->name, line);
}

weir_status weir_layout_refuse_length(const weir_reader *reader, int64_t line, weir_error *err) {
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s, line %" PRId64 ": the row is longer than the limit of %s; look for a "
                     "quote that is not closed",
                     reader->input->name, line, weir_size_text(WEIR_LONGEST_ROW_BYTES).text);
}
