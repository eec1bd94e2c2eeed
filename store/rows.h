/* Rows in order, from a dataset or straight from a source file: what prediction reads. */
#ifndef WEIR_STORE_ROWS_H
#define WEIR_STORE_ROWS_H

#include "store/format.h"

/* Where a picture lies in its row, and the size that that part of it has in its file; all upright.
 */
typedef struct weir_image_place {
    int left, top, width, height;
    int own_width, own_height;
} weir_image_place;

/* The reader's own memory, valid until its next read. Categories and classes are codes in the
 * reader's schema; a missing value, or one that the schema has no code for, is NaN. */
typedef struct weir_row_block {
    int rows;                /* 0 at the end. */
    const float *x;          /* (rows, row values) */
    const float *y;          /* (rows, target values); NULL unless the targets were asked for. */
    const char *const *kept; /* (rows, kept_count): cells as they were typed, in UTF-8. */
    /* (rows), if the rows were asked for as series. The second is NULL where groups have no names.
     */
    const weir_row_keys *keys;
    const weir_series_name *series;
    const weir_image_place *placements; /* (rows) of image files; otherwise NULL. */
} weir_row_block;

/* An implementation embeds this first in its own struct. */
typedef struct weir_rows {
    const weir_schema *schema;
    int kept_count;
    const char *const *kept_names;
    int64_t done, total; /* For progress; a total of 0 is unknown. */
    const char *unit;    /* "rows" or "bytes" */
    size_t growth_bytes; /* The most that reading adds to the memory held once it is open. */
    const char *set;     /* NULL, or the one set that is scored, of an input that has several. */
    /* Of series: the rows have a column of groups; and their keys hold the time that was asked for.
     */
    bool is_grouped, has_times;
    weir_status (*read)(struct weir_rows *self, weir_row_block *block, weir_error *err);
    void (*close)(struct weir_rows *self);
} weir_rows;

typedef struct weir_rows_request {
    const weir_schema *like; /* The model's. */
    const weir_list *keep;   /* The columns to hand over as text; if NULL, any "file" names. */
    bool targets;            /* An input without them is then an error. */
    /* The rows are steps of series. Targets are numbers even if they were stored as classes. */
    bool series;
    const char *time; /* Of series: the column to hand over unrounded, or NULL if rows are steps. */
} weir_rows_request;

static inline void weir_rows_close(weir_rows *rows) {
    if (rows) rows->close(rows);
}

#endif
