/* How one file sets out its table: the delimiter, the lines round the header, and the names. */
#ifndef WEIR_INGEST_TABLE_LAYOUT_H
#define WEIR_INGEST_TABLE_LAYOUT_H

#include "base/dictionary.h"
#include "ingest/table/margins.h"
#include "store/schema.h"
#include "store/selection.h"

enum { WEIR_MOST_COLUMNS = 1000000 };

typedef struct weir_layout {
    char delimiter;
    weir_dictionary names; /* Distinct, one for each column; cells beyond them must be empty. */
    weir_body body;
    int header_line;       /* From 1, if lines above it were passed over unasked; otherwise 0. */
    int title_lines;       /* Those passed over, in a file without a header. */
    int subheader_line;    /* The first that was passed over between the header and the data. */
    const char *subheader; /* What that line gives, such as "units". */
    int lines;             /* Above the first row. */
    bool indexed;          /* The first column has no name, like the index that pandas writes. */
    bool row_names;        /* Nor has the header a cell for it, as R writes it. */
    bool has_bare_cells;   /* Not every cell is quoted. */
    bool header_is_data;   /* Or so it looks, in a file that is to follow a schema. */
    int repeated;          /* The first column that was renamed for having another's name, or 0. */
} weir_layout;

typedef struct weir_layout_request {
    char delimiter; /* 0 to tell it from the text. */
    bool has_header;
    int header_line, data_line; /* From 1; 0 to tell them from the text. */
    /* Either may be NULL. Of two rows that could be the header, it is the one with these names. */
    const weir_schema *like;
    const weir_list *targets;
    bool checks_header; /* The caller can tell for itself whether the first row is data. */
} weir_layout_request;

/* Reads up to the first row. The caller frees the layout even after a failure. */
weir_status weir_layout_read(weir_layout *layout, weir_reader *reader,
                             const weir_layout_request *request, weir_error *err);
void weir_layout_free(weir_layout *layout);

/* For a source whose columns come with their names. */
weir_status weir_layout_take_names(weir_layout *layout, char *const *names, int count,
                                   weir_error *err);

void weir_layout_give_notices(const weir_layout *layout, const char *file,
                              const weir_context *context);

weir_column_names weir_layout_columns(const weir_layout *layout, const char *file);

/* The name that is spelt so or, failing that, the only one that differs just in case; or -1. */
int weir_names_find(const weir_dictionary *names, const char *name);

/* The failure for a quote that opens on `line` or for a row there that has no end. */
weir_status weir_layout_refuse_quote(const weir_reader *reader, int64_t line, weir_error *err);
weir_status weir_layout_refuse_length(const weir_reader *reader, int64_t line, weir_error *err);

#endif
