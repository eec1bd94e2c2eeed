#include "ingest/table/cursor.h"

#include <string.h>

#include "base/text.h"
#include "ingest/table/slice.h"

/* The quote that closes a cell whose text starts at `at`, or NULL. */
static const char *closing_quote(const char *at, const char *end, bool *escaped) {
    while ((at = memchr(at, '"', end - at)) && at + 1 < end && at[1] == '"') {
        *escaped = true;
        at += 2;
    }
    return at;
}

static const char *cell_end(const char *at, char delimiter) {
    while (*at != delimiter && !weir_ends_line(*at)) at++;
    return at;
}

/* The bytes of the space that starts `text`, or with `from_end` that ends it: ASCII's, the no-break
 * space or the ideographic one. */
static size_t space_length(weir_cell cell, bool from_end) {
    static const char *const wide[] = {"\xC2\xA0", "\xE3\x80\x80"};
    if (cell.length == 0) return 0;
    char edge = cell.text[from_end ? cell.length - 1 : 0];
    if ((unsigned char)edge < 0x80) return edge == ' ' || edge == '\t';
    for (size_t length = 2; length <= 3 && length <= cell.length; length++)
        if (memcmp(cell.text + (from_end ? cell.length - length : 0), wide[length - 2], length) ==
            0)
            return length;
    return 0;
}

static bool is_visible_ascii(char c) { return c > ' ' && c < 0x7F; }

weir_cell weir_cell_trim(weir_cell cell) {
    if (cell.type) return cell;
    if (cell.length > 0 && is_visible_ascii(cell.text[0]) &&
        is_visible_ascii(cell.text[cell.length - 1]))
        return cell;
    for (size_t length; (length = space_length(cell, false)); cell.length -= length)
        cell.text += length;
    for (size_t length; (length = space_length(cell, true));) cell.length -= length;
    return cell;
}

static weir_cell abandon(weir_cursor *cursor) {
    cursor->unclosed = cursor->row_ended = true;
    cursor->at = cursor->end;
    return (weir_cell){.text = cursor->end - 1};
}

static weir_cell quoted_cell(weir_cursor *cursor, const char *quote) {
    weir_cell cell = {.text = quote + 1, .quoted = true};
    const char *close = closing_quote(cell.text, cursor->end, &cell.escaped);
    if (!close) return abandon(cursor);
    cell.length = close - cell.text;
    int lines = weir_count_lines(cell.text, cell.length);
    const char *end = cell_end(close + 1, cursor->delimiter);
    if (weir_cell_trim((weir_cell){close + 1, end - close - 1}).length > 0) {
        /* On one line this is a cell such as "Big" Jim. Across lines, rows have been swallowed. */
        if (lines > 0) return abandon(cursor);
        cell = (weir_cell){quote, end - quote};
    }
    cursor->lines += lines;
    weir_cursor_pass(cursor, end);
    return cell;
}

weir_cell weir_cursor_raw_cell(weir_cursor *cursor) {
    if (cursor->delimiter == WEIR_SLICED) return weir_slice_cell(cursor);
    const char *first = cursor->at;
    while (*first == ' ') first++;
    if (*first == '"') return quoted_cell(cursor, first);
    const char *text = cursor->delimiter == ' ' ? first : cursor->at;
    const char *end = cell_end(first, cursor->delimiter);
    weir_cursor_pass(cursor, end);
    return (weir_cell){text, end - text};
}

weir_cell weir_cursor_cell(weir_cursor *cursor) {
    return weir_cell_trim(weir_cursor_raw_cell(cursor));
}

static bool has_cells(const char *line, char delimiter) {
    for (; !weir_ends_line(*line); line++)
        if (*line == '"' || (*line == delimiter && delimiter != ' ')) return true;
    return false;
}

bool weir_cursor_find_row(weir_cursor *cursor) {
    if (cursor->delimiter == WEIR_SLICED) return weir_slice_find_row(cursor);
    while (cursor->at < cursor->end) {
        cursor->row_ended = false;
        if (is_visible_ascii(*cursor->at) && *cursor->at != '"' && *cursor->at != cursor->delimiter)
            return true;
        weir_cursor ahead = *cursor;
        while (!ahead.row_ended)
            if (weir_cursor_cell(&ahead).length > 0 || ahead.unclosed) return true;
        ahead.empty_rows += cursor->counts_blank_lines || has_cells(cursor->at, cursor->delimiter);
        *cursor = ahead;
    }
    return false;
}

size_t weir_cell_copy(weir_cell cell, char *copy, size_t capacity) {
    weir_phrase room;
    if (cell.type) cell = weir_typed_text(cell, &room);
    size_t length = 0;
    for (size_t at = 0; at < cell.length && length + 1 < capacity; at++) {
        copy[length++] = cell.text[at];
        at += cell.escaped && cell.text[at] == '"';
    }
    copy[length] = '\0';
    return length;
}

bool weir_cell_is(weir_cell cell, const char *text) {
    size_t at = 0;
    while (at < cell.length && text[at] && cell.text[at] == text[at]) at++;
    return at == cell.length && !text[at];
}

bool weir_cell_is_any_case(weir_cell cell, const char *text) {
    size_t at = 0;
    while (at < cell.length && text[at] &&
           weir_ascii_lower(cell.text[at]) == weir_ascii_lower(text[at]))
        at++;
    return at == cell.length && !text[at];
}

static bool opens_cell(const char *text, const char *quote, char delimiter) {
    while (quote > text && quote[-1] == ' ' && delimiter != ' ') quote--;
    return quote == text || quote[-1] == delimiter || weir_ends_line(quote[-1]);
}

/* Just past the first or the last line ending between `from` and `to`, or NULL. A carriage return
 * at the very end does not count, since a line feed may yet follow it. */
static const char *line_start(const char *from, const char *to, const char *end, bool first) {
    for (ptrdiff_t i = 0; i < to - from; i++) {
        const char *at = first ? from + i : to - 1 - i;
        if (*at == '\n' || (*at == '\r' && at + 1 < end && at[1] != '\n')) return at + 1;
    }
    return NULL;
}

size_t weir_rows_length(const char *text, size_t length, char delimiter, bool only_first) {
    const char *end = text + length, *cut = text;
    for (const char *at = text; at < end; at++) {
        const char *quote = memchr(at, '"', end - at);
        const char *start = line_start(at, quote ? quote : end, end, only_first);
        if (start) cut = start;
        if (!quote || (start && only_first)) break;
        bool escaped = false;
        at = opens_cell(text, quote, delimiter) ? closing_quote(quote + 1, end, &escaped) : quote;
        if (!at) break;
    }
    return cut - text;
}

int weir_count_lines(const char *text, size_t length) {
    int lines = 0;
    for (size_t at = 0; at < length; at++)
        lines += text[at] == '\r' || (text[at] == '\n' && (at == 0 || text[at - 1] != '\r'));
    return lines;
}
