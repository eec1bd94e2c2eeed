/* Rows that lie round a table's data and are not of it: comments, units, the columns' numbers and
 * footnotes. Most are told by having words in the columns that otherwise hold values. A row that
 * could be data with a fault in it is left for the reading to refuse. */
#ifndef WEIR_INGEST_TABLE_MARGINS_H
#define WEIR_INGEST_TABLE_MARGINS_H

#include "ingest/table/form.h"
#include "ingest/table/reader.h"

/* Which columns hold values: numbers, booleans, dates or times. */
typedef struct weir_body {
    int width;
    bool *valued; /* (width) */
    int valued_count;
} weir_body;

typedef struct weir_row_shape {
    weir_cursor start;
    int width;  /* Cells. */
    int extent; /* Cells up to the last that is filled. */
    int filled;
} weir_row_shape;

typedef struct weir_row_contents {
    int values;            /* In any column. */
    int placed, misplaced; /* Values, and words, in the columns that hold values. */
} weir_row_contents;

static inline weir_value weir_cell_value(weir_cell cell) {
    return weir_value_of(cell, (weir_notation){0}, NULL);
}

/* Passes over the row. */
weir_row_shape weir_row_measure(weir_cursor *cursor);
weir_row_contents weir_row_contents_of(weir_cursor row, const weir_body *body);

/* "# text", "## text", "// text", "% text" or "! text". */
bool weir_line_is_comment(const char *line);
/* Whether a row among the data is one. There, "#1 hit,5" and "# of pages,5" may be data. */
bool weir_row_is_comment(weir_cursor row, const weir_body *body);

/* Whether it has a word such as "unit", "source" or "release", which tells of a whole column. */
bool weir_cell_is_usual_key(weir_cell cell);
bool weir_row_gives_units(weir_cursor row, const weir_body *body);
/* Whether its values are years or dates in order, as the names of a wide table's columns are. */
bool weir_row_lists_periods(weir_cursor row);

/* A row's values, from left to right. */
typedef struct weir_series {
    int length;
    bool in_order; /* They are numbers, which all rise or all fall. */
    bool even;     /* And by one step. */
    bool counts_from_zero, has_fractions, has_year;
} weir_series;

weir_series weir_row_series(weir_cursor row);

/* Whether it numbers the columns, as (1),(2),(3) or 1,2,3. `next` is a row below it, to compare
 * with. */
typedef enum weir_answer { WEIR_NO, WEIR_PERHAPS, WEIR_YES } weir_answer;
weir_answer weir_row_numbers_columns(weir_cursor row, weir_cursor next);
/* Whether it is just 1,2,3 or -1,-2,-3, and so on. */
bool weir_row_counts_columns(weir_cursor row);

typedef struct weir_footnotes {
    size_t offset; /* In the stretch; its length if there are none. */
    int rows;
} weir_footnotes;

/* The notes that end a file's last stretch. */
weir_footnotes weir_footnotes_find(weir_stretch last, char delimiter, const weir_body *body);

#endif
