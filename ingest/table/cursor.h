/* Rows and cells of delimited text, as RFC 4180 has them, with any line ending. As in spreadsheets,
 * a quote is special only at the start of a cell. The text is never changed, and must end with a
 * line ending, which is what stops every loop here. */
#ifndef WEIR_INGEST_TABLE_CURSOR_H
#define WEIR_INGEST_TABLE_CURSOR_H

#include "base/error.h"

typedef struct weir_cell {
    const char *text; /* Without its quotes or the spaces round it. */
    size_t length;
    bool escaped; /* Each quote in it is still doubled. */
    bool quoted;
    uint8_t type; /* 0, but for a cell of a slice that holds a value and not text. */
} weir_cell;

/* In place of a delimiter, for a stretch that is a slice of columns: see slice.h. */
#define WEIR_SLICED '\xFF'

typedef struct weir_cursor {
    const char *at, *end;
    char delimiter;
    int lines;      /* Line endings passed. */
    bool row_ended; /* By the last cell read. */
    bool unclosed;  /* A quote was opened and not properly closed; the cursor is then at the end. */
    int empty_rows; /* Passed over, of those that have cells and are not just blank lines. */
    bool counts_blank_lines; /* They are empty rows too. */
} weir_cursor;

static inline bool weir_ends_line(char c) { return c == '\n' || c == '\r'; }

/* Steps over the delimiter or line ending at `at`. */
static inline void weir_cursor_pass(weir_cursor *cursor, const char *at) {
    cursor->row_ended = *at != cursor->delimiter;
    cursor->lines += cursor->row_ended;
    cursor->at = at + 1 + (*at == '\r' && at + 1 < cursor->end && at[1] == '\n');
}

/* The next cell as it was typed: only its quotes are gone. */
weir_cell weir_cursor_raw_cell(weir_cursor *cursor);
weir_cell weir_cursor_cell(weir_cursor *cursor);
/* Moves to the next row that has anything in it; false if there is none. */
bool weir_cursor_find_row(weir_cursor *cursor);

weir_cell weir_cell_trim(weir_cell cell); /* Of the spaces round it. */
/* Copies at most `capacity` - 1 bytes, unescaped, and a NUL. Returns their number. */
size_t weir_cell_copy(weir_cell cell, char *copy, size_t capacity);
bool weir_cell_is(weir_cell cell, const char *text);
bool weir_cell_is_any_case(weir_cell cell, const char *text);

/* The length of the whole rows in `text`, or of only the first; it need not end with a line. */
size_t weir_rows_length(const char *text, size_t length, char delimiter, bool only_first);
int weir_count_lines(const char *text, size_t length);

#endif
