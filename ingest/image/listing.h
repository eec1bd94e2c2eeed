/* What a table of labels says of each file of an album. The table is read as any other is, but
 * keeps every row, so that the names can be taken from its text, row for row. */
#ifndef WEIR_INGEST_IMAGE_LISTING_H
#define WEIR_INGEST_IMAGE_LISTING_H

#include "ingest/image/finder.h"
#include "ingest/image/labels.h"
#include "ingest/table/groups.h"
#include "ingest/table/scan.h"

/* The rows that name one file. */
typedef struct weir_entry {
    weir_likeness likeness;
    int rows;
    uint32_t group;
    int64_t line, other_line; /* The second is 0, or that of a row with another label. */
} weir_entry;

/* Zero it, and set the first two. */
typedef struct weir_listing {
    const weir_image_labels *labels; /* For its album, and what is asked of the labels. */
    weir_input *input;
    weir_finder finder;
    weir_table table;
    weir_scan scan;
    weir_group_finder groups;
    weir_pool *pool;
    int name_column;
    bool lists_tags;     /* Its one target is text that lists an image's tags, and may be empty. */
    weir_entry *entries; /* (files) */
    float *values;       /* (files, the table's targets) */
    int64_t rows;
    weir_sighting stray; /* The first name that fits no file; its line is 0 if there is none. */
    bool knows_source;   /* Some row's path goes through the source, so other folders are others. */
} weir_listing;

/* `flags` must outlive the listing. Of `options`, only the choices of columns count. */
weir_status weir_listing_read(weir_listing *listing, const weir_source_options *flags,
                              const weir_ingest_options *options, weir_error *err);
void weir_listing_close(weir_listing *listing);

static inline float *weir_listing_values(const weir_listing *listing, size_t file) {
    return listing->values + file * listing->table.target_count;
}

/* columns.c: finds the column that names the most files, among those that the flags have given no
 * role. It reads on from the scan's start. */
weir_status weir_find_name_column(weir_scan *scan, const weir_finder *finder, int *column,
                                  weir_error *err);
/* Makes targets of the columns that `like`, which may be NULL, or else the flags or the table
 * itself point to, and drops the rest. Where nothing points to any, tags take them all. */
weir_status weir_choose_label_columns(weir_table *table, int name_column, const weir_schema *like,
                                      bool wants_tags, const weir_scan *scan, weir_error *err);

#endif
