#include "ingest/table/header.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum {
    PROFILED_ROWS = 24,
    BODY_RUN = 3, /* So many rows of data together are the body, and not a site's details. */
    WEIGHTIEST_ROW =
        8, /* In cells, so that two wide rows of details do not outweigh a short table. */
    MOST_SUBHEADER_ROWS = 6,
    MOST_KEYED_ROWS = 16,
};

static const weir_row_shape *shape_of(const weir_head *head, int row) {
    return &head->rows[row].shape;
}

static weir_row_contents contents_of(const weir_head *head, int row) {
    return weir_row_contents_of(shape_of(head, row)->start, &head->body);
}

/* ---- The body ------------------------------------------------------------------------------- */

/* A comment ends with its line, whatever quotes it has. */
static weir_row_shape measure_comment(weir_cursor *cursor) {
    const char *end = cursor->at;
    while (!weir_ends_line(*end)) end++;
    weir_cursor text = *cursor;
    text.end = end + 1;
    if (text.at[0] == '#' && text.at[1] == ' ') text.at += 2;
    weir_cursor_pass(cursor, end);
    return weir_row_measure(&text);
}

static void take_rows(weir_head *head, char delimiter) {
    weir_cursor cursor = {head->text.text, head->text.text + head->text.length, delimiter};
    head->delimiter = delimiter;
    for (head->count = 0; head->count < WEIR_HEAD_ROWS && weir_cursor_find_row(&cursor);) {
        weir_head_row *row = &head->rows[head->count++];
        row->line = cursor.at;
        row->comment = weir_line_is_comment(cursor.at);
        row->shape = row->comment ? measure_comment(&cursor) : weir_row_measure(&cursor);
    }
}

typedef struct agreement {
    int width, rows, first;
    int weight;
} agreement;

/* Rows weigh more for following others of their width, for having several cells, and most of all
 * for several values. So a long list of keys and values does not outweigh a short table. */
static agreement agreement_on(const weir_head *head, int width) {
    agreement found = {width};
    int rows[WEIR_HEAD_ROWS];
    for (int row = 0, run = 0; row < head->count; row++) {
        if (shape_of(head, row)->width != width || head->rows[row].comment) continue;
        run = found.rows > 0 && rows[found.rows - 1] == row - 1 ? WEIR_MIN(run + 1, BODY_RUN) : 0;
        rows[found.rows++] = row;
        found.weight +=
            run * (width == 1 ? 1 : 16 * WEIR_MIN(shape_of(head, row)->filled, WEIGHTIEST_ROW));
    }
    if (found.rows == 0) return found;
    found.first = rows[0];
    int values =
        weir_row_contents_of(shape_of(head, rows[found.rows / 2])->start, &(weir_body){0}).values;
    found.weight *= width > 1 && values > 1 ? 8 : 1 + (width > 1 && values > 0);
    return found;
}

/* Of two widths that weigh the same, the later wins. */
static agreement usual_width(const weir_head *head, int least_width) {
    agreement best = {.width = 1};
    for (int row = 0, tried = 0; row < head->count; row++) {
        int width = shape_of(head, row)->width;
        if (width < least_width || width == tried || (width == best.width && best.rows > 0))
            continue;
        agreement other = agreement_on(head, tried = width);
        if (other.rows > 0 && other.weight >= best.weight) best = other;
    }
    return best;
}

/* Whether the middle row of the body is several values, or quoted cells, with spaces between. */
static bool is_aligned(weir_head *head) {
    take_rows(head, ' ');
    agreement usual = usual_width(head, 2);
    int row = (usual.first + head->count) / 2, telling = 0;
    while (row < head->count && shape_of(head, row)->width != usual.width) row++;
    if (row >= head->count || 2 * usual.rows <= head->count - usual.first) return false;
    weir_cursor cells = shape_of(head, row)->start, whole = cells;
    whole.delimiter = '\t';
    if (weir_form_in(weir_cell_value(weir_cursor_cell(&whole)).form, WEIR_VALUES)) return false;
    while (!cells.row_ended) {
        weir_cell cell = weir_cursor_cell(&cells);
        telling += cell.quoted || weir_form_in(weir_cell_value(cell).form, WEIR_VALUES);
    }
    return telling >= 2 && 2 * telling > shape_of(head, row)->filled;
}

/* A comma loses ties, since it is the one that also turns up inside cells. */
static char find_delimiter(weir_head *head) {
    char best = 0;
    int most_rows = 0;
    for (const char *candidate = "\t;|,"; *candidate; candidate++) {
        if (!memchr(head->text.text, *candidate, head->text.length)) continue;
        take_rows(head, *candidate);
        agreement usual = usual_width(head, 2);
        bool prevails = 2 * usual.rows > head->count - (usual.rows >= BODY_RUN ? usual.first : 0);
        int first = 0;
        while (first + 1 < head->count && head->rows[first].comment) first++;
        if (usual.rows <= most_rows || (!prevails && shape_of(head, first)->width == 1)) continue;
        best = *candidate;
        most_rows = usual.rows;
    }
    if (2 * most_rows <= head->count && is_aligned(head) &&
        usual_width(head, 2).rows > 2 * most_rows)
        return ' ';
    if (!best) best = ',';
    return best;
}

static int compare_ints(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

/* The rows that stand for the body: the later half of those with its width, which is clear of any
 * title, but not notes that a spreadsheet has padded. A long run of them leaves out those above. */
static int list_body(const weir_head *head, int *rows) {
    int count = 0, first = 0;
    for (int least_filled = 2; count == 0 && least_filled > 0; least_filled--)
        for (int row = 0; row < head->count; row++)
            if (shape_of(head, row)->width == head->body.width && !head->rows[row].comment &&
                shape_of(head, row)->filled >= least_filled)
                rows[count++] = row;
    for (int i = 1, start = 0, longest = 2 * BODY_RUN; i < count; i++) {
        if (rows[i] != rows[i - 1] + 1) start = i;
        if (i - start < longest) continue;
        longest = i - start;
        first = start;
    }
    first += (count - first) / 2;
    memmove(rows, rows + first, (count - first) * sizeof *rows);
    return count - first;
}

/* Each of some rows that have any value votes on each column. */
static weir_status find_valued(weir_head *head, const int *rows, int count, weir_error *err) {
    weir_body *body = &head->body;
    signed char *votes = calloc((size_t)body->width, sizeof *votes);
    body->valued = calloc((size_t)body->width, sizeof *body->valued);
    bool has_room = votes && body->valued;
    for (int i = 0; has_room && i < count; i += 1 + count / PROFILED_ROWS) {
        if (contents_of(head, rows[i]).values == 0) continue;
        weir_cursor cells = shape_of(head, rows[i])->start;
        for (int column = 0; !cells.row_ended; column++) {
            weir_form form = weir_cell_value(weir_cursor_cell(&cells)).form;
            if (weir_form_in(form, WEIR_VALUES)) votes[column]++;
            if (weir_form_in(form, WEIR_WORDS)) votes[column]--;
        }
    }
    for (int column = 0; has_room && column < body->width; column++)
        body->valued_count += body->valued[column] = votes[column] > 0;
    free(votes);
    return has_room ? WEIR_OK : weir_fail_memory(err);
}

weir_status weir_head_survey(weir_head *head, char delimiter, weir_error *err) {
    if (!delimiter) delimiter = find_delimiter(head);
    if (delimiter != head->delimiter) take_rows(head, delimiter);
    head->body.width = usual_width(head, 1).width;
    int rows[WEIR_HEAD_ROWS], extents[WEIR_HEAD_ROWS], count = list_body(head, rows);
    for (int i = 0; i < count; i++) extents[i] = shape_of(head, rows[i])->extent;
    qsort(extents, count, sizeof *extents, compare_ints);
    head->extent = count > 0 ? extents[(count - 1) / 2] : 1;
    return find_valued(head, rows, count, err);
}

/* ---- Kinds of row --------------------------------------------------------------------------- */

/* Too narrow or too empty to name the columns. */
static bool is_title(const weir_head *head, int row) {
    const weir_row_shape *shape = shape_of(head, row);
    int extent = head->extent;
    bool names_all_but_index = shape->extent == extent && shape->filled == extent - 1;
    if (*head->rows[row].line == '#' || head->rows[row].comment)
        if (shape->extent > head->body.width) return true;
    return shape->width < extent || (2 * shape->filled <= extent && !names_all_but_index);
}

static bool is_data(const weir_head *head, int row) {
    const weir_row_shape *shape = shape_of(head, row);
    if (head->rows[row].comment || shape->width < head->extent || shape->extent > head->body.width)
        return false;
    weir_row_contents contents = contents_of(head, row);
    return contents.placed > 0 && contents.placed >= contents.misplaced;
}

static bool could_be_names(const weir_head *head, int row) {
    if (is_title(head, row)) return false;
    weir_row_contents contents = contents_of(head, row);
    return contents.misplaced > 2 * contents.placed;
}

static bool are_same(weir_cell a, weir_cell b) {
    return a.length == b.length && memcmp(a.text, b.text, a.length) == 0;
}

/* The filled cells that two rows have in the same columns. */
static int count_shared(const weir_head *head, int row, int other) {
    int same = 0;
    for (weir_cursor a = shape_of(head, row)->start, b = shape_of(head, other)->start;
         !a.row_ended && !b.row_ended;) {
        weir_cell cell = weir_cursor_cell(&a);
        same += are_same(cell, weir_cursor_cell(&b)) &&
                !weir_form_in(weir_cell_value(cell).form, WEIR_BLANKS) && !weir_cell_is(cell, "1");
    }
    return same;
}

/* Whether enough rows of data follow it, and none has a cell of it again, as with ND or a category.
 */
static bool stands_apart(const weir_head *head, int row, int least_rows) {
    for (int other = row + 1; other < head->count; other++) {
        bool shares = count_shared(head, row, other) > 0;
        if ((!shares && least_rows == 0) || !is_data(head, other)) continue;
        if (shares) return false;
        least_rows--;
    }
    return least_rows == 0;
}

/* Whether a row with words in place of values says something of each column. If not, it is more
 * likely a row of data with a fault, such as bob,unknown,unknown. */
static bool describes_columns(const weir_head *head, int row) {
    weir_cell first = {0};
    bool differ = false;
    weir_cursor cells = shape_of(head, row)->start;
    for (int column = 0; column < head->body.width && !cells.row_ended; column++) {
        weir_cell cell = weir_cursor_cell(&cells);
        if (!head->body.valued[column] || weir_cell_value(cell).form != WEIR_FORM_WORD ||
            strchr("<>#", *cell.text))
            continue;
        differ |= first.text && !are_same(first, cell);
        first = cell;
    }
    return differ && stands_apart(head, row, BODY_RUN);
}

/* Any word may be a unit, if the row has no data to lose and some column has no unit. */
static bool gives_units(const weir_head *head, int row) {
    const weir_row_shape *shape = shape_of(head, row);
    if (weir_row_gives_units(shape->start, &head->body)) return stands_apart(head, row, 1);
    return shape->width >= head->extent && shape->filled < head->extent &&
           contents_of(head, row).misplaced == shape->filled && stands_apart(head, row, BODY_RUN);
}

/* Rows such as Unit,% and Release date,17-01-2024 below a header, with a key where a date or a
 * number belongs. Returns the last of them, or the header. */
static int pass_keyed_rows(const weir_head *head, int header) {
    int row = header + 1, usual = 0;
    bool is_usual = false;
    for (; head->body.valued[0] && row < head->count; row++) {
        weir_cursor cells = shape_of(head, row)->start;
        weir_cell key = weir_cursor_cell(&cells);
        if (head->rows[row].comment || weir_cell_value(key).form != WEIR_FORM_WORD) break;
        if (row - header > MOST_KEYED_ROWS) return header;
        usual += is_usual = weir_cell_is_usual_key(key);
    }
    return usual >= 2 && is_usual && row < head->count && is_data(head, row) ? row - 1 : header;
}

static bool has_name(const weir_head *head, int row, weir_cell name) {
    weir_cursor cells = shape_of(head, row)->start;
    while (name.length > 0 && !cells.row_ended) {
        weir_cell cell = weir_cursor_cell(&cells);
        size_t same = 0;
        while (cell.length == name.length && same < name.length &&
               weir_ascii_lower(cell.text[same]) == weir_ascii_lower(name.text[same]))
            same++;
        if (same == name.length) return true;
    }
    return false;
}

static bool is_wanted(const weir_head *head, int row) {
    return has_name(head, row, head->wanted[0]) &&
           (head->wanted[1].length == 0 || has_name(head, row, head->wanted[1]));
}

/* ---- The header ----------------------------------------------------------------------------- */

/* The start of the first long run of data or, if there is none, of the last run. A row in which
 * every value is missing neither adds to a run nor ends it. */
static int find_body(const weir_head *head) {
    int start = 0;
    for (int row = 0, run = 0; row < head->count && run < BODY_RUN; row++) {
        if (head->rows[row].comment) continue;
        const weir_row_contents contents = contents_of(head, row);
        if (is_data(head, row) && contents.placed > contents.misplaced) {
            if (run++ == 0) start = row;
        } else if (is_title(head, row) || contents.misplaced > 0) {
            run = 0;
        }
    }
    return start;
}

static int names_above(const weir_head *head, int row) {
    while (--row >= 0 && !could_be_names(head, row)) {
    }
    return row;
}

/* Whether the rows from `upper` to `lower` could be the top of one table. */
static bool could_head(const weir_head *head, int upper, int lower) {
    const weir_row_shape *shape = shape_of(head, upper);
    if (head->rows[upper].comment || shape->extent > head->body.width ||
        shape->extent < head->extent || shape->filled < head->extent - 1 ||
        shape_of(head, lower)->start.lines - shape->start.lines > lower - upper)
        return false;
    for (int row = upper + 1; row < lower; row++)
        if (!is_data(head, row) || contents_of(head, row).misplaced > 0) return false;
    return true;
}

/* Climbs from the nearest row of words above the body, for as long as that is something else. */
static weir_header climb(const weir_head *head, int row) {
    bool may_find = head->wanted[0].length > 0;
    for (int upper; (upper = names_above(head, row)) >= 0; row = upper) {
        bool is_copy = count_shared(head, upper, row) == shape_of(head, row)->filled;
        if (is_wanted(head, row) && !is_copy) break;
        int wanted = may_find ? upper : -1;
        while (wanted >= 0 && !is_wanted(head, wanted)) wanted = names_above(head, wanted);
        may_find = wanted >= 0;
        if (may_find) {
            upper = wanted;
            continue;
        }
        bool is_aside =
            head->rows[upper].comment && *head->rows[row].line != *head->rows[upper].line;
        int below = upper + 1;
        while (below < row && contents_of(head, below).values == 0) below++;
        if (below == row && !is_aside && gives_units(head, row)) continue;
        if (!is_aside && shape_of(head, upper)->extent <= head->body.width &&
            (is_copy || !describes_columns(head, row)))
            continue;
        return (weir_header){row, could_head(head, upper, row) ? upper : -1};
    }
    return (weir_header){row, -1};
}

static int first_after_comments(const weir_head *head) {
    int row = 0;
    while (row + 1 < head->count && head->rows[row].comment) row++;
    return row;
}

/* Whether the last of the opening comments is the header, as "% change,2020" or "# of rooms" is. */
static bool comment_names_columns(const weir_head *head, int comment) {
    const int next = comment + 1;
    if (is_title(head, comment) || shape_of(head, comment)->width != head->body.width) return false;
    if (is_wanted(head, comment) != is_wanted(head, next)) return is_wanted(head, comment);
    const char *line = head->rows[comment].line;
    if (head->body.valued_count == 0)
        return comment == 0 &&
               (*line == '%' || strncmp(line, "# of ", 5) == 0 || weir_ends_line(line[1]));
    return shape_of(head, next)->width >= head->extent && contents_of(head, next).misplaced == 0 &&
           !weir_row_lists_periods(shape_of(head, next)->start);
}

/* For a table of text, or one whose names are numbers: the first row that is no title. */
static int pass_titles(const weir_head *head, int limit) {
    int first = first_after_comments(head), row = first;
    if (first > 0 && comment_names_columns(head, first - 1)) return first - 1;
    while (row < limit && is_title(head, row)) row++;
    for (int above = first; above < WEIR_MIN(row, limit); above++)
        if (weir_head_has_row_names(head, above)) return above;
    if (row == first || row >= limit) return first;
    int values = contents_of(head, row).values;
    bool has_years = weir_row_lists_periods(shape_of(head, row)->start) ||
                     (shape_of(head, first)->filled == 1 && values < shape_of(head, row)->filled);
    return values == 0 || has_years ? row : first;
}

weir_header weir_head_find_header(const weir_head *head, int limit) {
    int body = head->body.valued_count > 0 ? WEIR_MIN(find_body(head), limit) : 0;
    int nearest = names_above(head, body);
    /* A comment names the columns only if the row below it does not. */
    if (nearest >= 0 && head->rows[nearest].comment &&
        (nearest + 1 < body || contents_of(head, body).misplaced > 0 ||
         weir_row_lists_periods(shape_of(head, body)->start)))
        nearest = -1;
    weir_header header =
        nearest >= 0 ? climb(head, nearest) : (weir_header){pass_titles(head, limit), -1};
    if (is_wanted(head, header.row)) return header;
    int first = first_after_comments(head);
    if (first < header.row && could_be_names(head, first) &&
        pass_keyed_rows(head, first) >= header.row)
        return (weir_header){first, -1};
    if (head->wanted[0].length == 0) return header;
    /* Details of several sites, or another table, may have passed for the body. */
    for (int row = header.row + 1; row < limit; row++)
        if (is_wanted(head, row) && could_be_names(head, row) && stands_apart(head, row, 1))
            return (weir_header){row, -1};
    return header;
}

bool weir_head_has_row_names(const weir_head *head, int header) {
    const weir_row_shape *names = shape_of(head, header);
    int width = head->body.width, rows = 0;
    if (names->width != width - 1 || names->extent != head->extent - 1 ||
        names->filled < names->extent || head->rows[header].comment || header + 1 == head->count)
        return false;
    weir_cursor cursor = names->start;
    weir_cell first_name = weir_cursor_cell(&cursor), seen[PROFILED_ROWS];
    bool quoted = first_name.quoted;
    if (!quoted &&
        (width == 2 || head->body.valued_count == 0 || contents_of(head, header).values > 0))
        return false;
    /* A header that starts with id or year names the first column, and has lost another name. */
    weir_cell ending = {first_name.text + first_name.length - WEIR_MIN(first_name.length, 2),
                        WEIR_MIN(first_name.length, 2)};
    bool names_first = weir_cell_is_any_case(ending, "id") ||
                       weir_cell_is_any_case(first_name, "year") ||
                       weir_cell_is_any_case(first_name, "name");
    double last = 0;
    for (int row = header + 1; row < head->count && rows < PROFILED_ROWS; row++) {
        if (shape_of(head, row)->width != width) break;
        if (could_be_names(head, row) && rows == 0) return false;
        cursor = shape_of(head, row)->start;
        weir_cell name = seen[rows] = weir_cursor_cell(&cursor);
        weir_value value = weir_cell_value(name);
        for (int i = 0; i < rows; i++)
            if (are_same(seen[i], name)) return false;
        rows++;
        bool counts_on = value.form == WEIR_FORM_PLAIN && value.number > last;
        last = value.number;
        if (name.length == 0 || name.quoted != quoted) return false;
        if (!quoted && (names_first || (!counts_on && !weir_form_in(value.form, WEIR_WORDS))))
            return false;
    }
    return rows >= 2 || (rows == 1 && quoted);
}

/* How many of a row's numbers lie outside those below them, by over `ranges` times their range. */
static int count_far(const weir_head *head, int row, double ranges) {
    weir_cursor cells = shape_of(head, row)->start, below[PROFILED_ROWS];
    int rows = 0, far = 0;
    for (int other = row + 1; other < head->count && rows < PROFILED_ROWS; other++)
        if (is_data(head, other)) below[rows++] = shape_of(head, other)->start;
    while (rows >= 2 * BODY_RUN && !cells.row_ended) {
        double number = weir_cell_value(weir_cursor_cell(&cells)).number;
        double low = INFINITY, high = -INFINITY;
        for (int i = 0; i < rows; i++) {
            double other =
                below[i].row_ended ? NAN : weir_cell_value(weir_cursor_cell(&below[i])).number;
            low = fmin(low, other);
            high = fmax(high, other);
        }
        far += low < high && fmax(low - number, number - high) > ranges * (high - low);
    }
    return far;
}

/* Numbers name columns if they are in order, as wavelengths, depths or pandas' 0, 1, 2 are, and
 * chance can hardly have put them so. */
static bool numbers_are_names(const weir_head *head, int header) {
    enum { LONG_SERIES = 8, EVEN_SERIES = 5, WHOLE_SERIES = 3 };
    const weir_row_shape *shape = shape_of(head, header);
    const weir_series series = weir_row_series(shape->start);
    if (!series.in_order) return false;
    bool are_far = 2 * count_far(head, header, 2) > series.length;
    if (are_far && (series.length > 1 || series.has_year)) return true;
    bool in_order_below = true, even_below = true, fractions_below = true;
    for (int row = header + 1; row < WEIR_MIN(head->count, header + 1 + BODY_RUN); row++) {
        const weir_series below = weir_row_series(shape_of(head, row)->start);
        in_order_below &= below.in_order;
        even_below &= below.even;
        fractions_below &= below.has_fractions;
    }
    if (series.counts_from_zero && series.length == 1) /* A pandas Series, with its index. */
        return shape->width == 2 && *head->rows[header].line == head->delimiter;
    if (series.counts_from_zero) return series.length > 2 ? !even_below : fractions_below;
    int fewest_even = fractions_below && !series.has_fractions ? WHOLE_SERIES : EVEN_SERIES;
    return (series.length >= LONG_SERIES && !in_order_below) ||
           (series.length >= fewest_even && series.even && !even_below);
}

/* Dates, times, booleans or percentages, above plain numbers in the same columns. */
static bool names_by_other_values(const weir_head *head, int header) {
    int others = 0;
    for (weir_cursor a = shape_of(head, header)->start, b = shape_of(head, header + 1)->start;
         !a.row_ended && !b.row_ended;) {
        weir_value name = weir_cell_value(weir_cursor_cell(&a));
        weir_value below = weir_cell_value(weir_cursor_cell(&b));
        others += weir_form_in(below.form, WEIR_NUMBERS) && !below.percent &&
                  (name.percent || weir_form_in(name.form, WEIR_VALUES & ~WEIR_NUMBERS));
    }
    return 2 * others > contents_of(head, header).values;
}

bool weir_head_looks_like_data(const weir_head *head, int header) {
    const weir_row_shape *shape = shape_of(head, header);
    const weir_row_contents contents = contents_of(head, header);
    if (head->rows[header].comment || is_wanted(head, header)) return false;
    if (header + 1 == head->count) return contents.values > 0;
    if (contents.misplaced > 0) { /* One stray word does not make names of many fractions. */
        const weir_series series = weir_row_series(shape->start);
        return contents.placed > 2 * contents.misplaced && series.has_fractions &&
               !series.in_order && !weir_row_lists_periods(shape->start) &&
               !names_by_other_values(head, header);
    }
    if (weir_row_lists_periods(shape->start))
        return weir_row_lists_periods(shape_of(head, header + 1)->start);
    if (contents.values > 0)
        return contents.placed > 0 && !numbers_are_names(head, header) &&
               !names_by_other_values(head, header);
    /* Names do not come again as categories. */
    for (int row = header + 1; row < WEIR_MIN(head->count, header + 128); row++) {
        int same = count_shared(head, header, row);
        if (2 * same >= shape->filled && same < shape->filled) return true;
    }
    return false;
}

/* ---- Below the header ----------------------------------------------------------------------- */

/* Without brackets, it must be unlike each of several rows below. */
static weir_answer numbers_columns(const weir_head *head, int row) {
    const weir_cursor cells = shape_of(head, row)->start;
    if (weir_row_numbers_columns(cells, (weir_cursor){.row_ended = true}) == WEIR_YES)
        return WEIR_YES;
    weir_answer least = row + BODY_RUN < head->count ? WEIR_YES : WEIR_NO;
    for (int below = row + 1; least != WEIR_NO && below <= row + BODY_RUN; below++) {
        weir_answer answer = weir_row_numbers_columns(cells, shape_of(head, below)->start);
        least = WEIR_MIN(least, answer);
    }
    if (least != WEIR_NO || !weir_row_counts_columns(cells)) return least;
    return 2 * count_far(head, row, 0.5) > shape_of(head, row)->filled ? WEIR_PERHAPS : WEIR_NO;
}

weir_subheader weir_head_find_subheader(const weir_head *head, int header) {
    weir_subheader found = {.last = header};
    int end = WEIR_MIN(head->count - 1, header + 1 + MOST_SUBHEADER_ROWS);
    for (int row = header + 1; row < end; row++) {
        weir_row_contents contents = contents_of(head, row);
        weir_answer numbers = numbers_columns(head, row);
        const char *what = NULL;
        if (numbers == WEIR_YES)
            what = "numbers";
        else if (gives_units(head, row))
            what = "units";
        else if (contents.values == 0 && shape_of(head, row)->width >= head->extent &&
                 !head->rows[row].comment && describes_columns(head, row))
            what = "units or descriptions";
        found.doubtful = numbers == WEIR_PERHAPS && row == found.last + 1;
        /* Rulings and comments may lie between such rows, and are otherwise passed over later. */
        weir_cursor cells = shape_of(head, row)->start;
        bool is_ruling = *cells.at == '-' && contents.values + contents.misplaced == 0;
        if (!what && !is_ruling && !head->rows[row].comment) break;
        if (!what) continue;
        if (!found.what) found = (weir_subheader){.first = row, .what = what};
        found.last = row;
    }
    /* If words go on below them, they were the first of the data. */
    bool goes_on =
        found.what && could_be_names(head, found.last + 1) && !head->rows[found.last + 1].comment;
    if (goes_on) found = (weir_subheader){.last = header};
    int keyed = pass_keyed_rows(head, header);
    return keyed > found.last ? (weir_subheader){keyed, header + 1, "details"} : found;
}

int weir_head_find_data(const weir_head *head) {
    int row = 0;
    for (; row + 1 < head->count; row++) {
        if (head->rows[row].comment) continue;
        weir_cursor cells = shape_of(head, row)->start;
        bool is_text = weir_cell_value(weir_cursor_cell(&cells)).form == WEIR_FORM_WORD;
        bool is_short = shape_of(head, row)->width < head->extent;
        bool is_out_of_place =
            head->body.valued[0]
                ? is_title(head, row) || *head->rows[row].line == '#'
                : is_short && contents_of(head, row).values == 0 && head->body.valued_count > 0;
        if (!is_text || !is_out_of_place || is_data(head, row)) break;
    }
    return row;
}

bool weir_head_has_bare_cell(const weir_head *head, int row) {
    for (; row < head->count; row++)
        for (weir_cursor cells = shape_of(head, row)->start;
             !cells.row_ended && shape_of(head, row)->width == head->body.width;) {
            weir_cell cell = weir_cursor_cell(&cells);
            if (cell.length > 0 && !cell.quoted && !head->rows[row].comment) return true;
        }
    return false;
}
