/* Finding a table among a file's first rows: its delimiter, its header, and where its data starts.
 * The body is found first, as the rows that agree in width and in which columns hold values. The
 * header is then looked for above it, so that any amount of other matter may come first. */
#ifndef WEIR_INGEST_TABLE_HEADER_H
#define WEIR_INGEST_TABLE_HEADER_H

#include "ingest/table/margins.h"

enum { WEIR_HEAD_ROWS = 1000 };

typedef struct weir_head_row {
    weir_row_shape shape; /* Of a comment, without the "# " that opens it. */
    const char *line;
    bool comment;
} weir_head_row;

typedef struct weir_head {
    /* Set by the caller. */
    weir_stretch text;
    weir_cell wanted[2]; /* Names that the header should have; empty if there are none. */

    char delimiter;
    weir_body body; /* The caller frees `valued`. */
    int extent;     /* Of a usual row of the body. */
    int count;
    weir_head_row rows[WEIR_HEAD_ROWS];
} weir_head;

/* A `delimiter` of 0 is told from the text. */
weir_status weir_head_survey(weir_head *head, char delimiter, weir_error *err);

/* Rows are given by their index. */
typedef struct weir_header {
    int row;
    int rival; /* Another row that could as well be the header, or -1. */
} weir_header;

/* It lies above the row `limit`. */
weir_header weir_head_find_header(const weir_head *head, int limit);
/* Whether that row names all columns but the first, which holds the rows' names, as R writes it. */
bool weir_head_has_row_names(const weir_head *head, int header);
/* Whether that row could as well be the first of a file that has no header. */
bool weir_head_looks_like_data(const weir_head *head, int header);

typedef struct weir_subheader {
    int last; /* The last row that says more of the columns; the header if there is none. */
    int first;
    const char *what; /* What the first of them gives, such as "units". */
    bool doubtful;    /* The row after `last` could be data, or could number the columns. */
} weir_subheader;

weir_subheader weir_head_find_subheader(const weir_head *head, int header);
/* In a file without a header. */
int weir_head_find_data(const weir_head *head);
/* Whether any cell from that row on is filled and has no quotes. */
bool weir_head_has_bare_cell(const weir_head *head, int row);

#endif
