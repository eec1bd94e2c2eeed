/* The blocks of a file, parsed side by side and handed over in order. What they found is added to
 * the table in that order too, so codes and messages are the same for any number of workers.
 * Workers read the table's categories, which therefore change only while no block is running. */
#ifndef WEIR_INGEST_TABLE_SCAN_H
#define WEIR_INGEST_TABLE_SCAN_H

#include "ingest/table/block.h"

/* Zero it, and set `table`. */
typedef struct weir_scan {
    weir_table *table;
    weir_pool *pool;
    weir_reader reader;
    weir_layout layout;
    weir_column_map map;
    int64_t lines; /* Above the oldest block. */
    weir_block *blocks;
    int block_count, oldest, pending;
    weir_series_name *series; /* NULL, or room that its owner has made for one block's. */
    int series_capacity;
    bool lent; /* A long row is being parsed where it lies in the reader. */
} weir_scan;

/* What a table of `fields` and its scan hold, apart from the blocks. */
size_t weir_scan_bytes(int fields);

/* Reads a file up to its first row. */
weir_status weir_scan_start(weir_scan *scan, weir_input *input, weir_error *err);
/* Once the table has its fields. */
weir_status weir_scan_equip(weir_scan *scan, weir_pool *pool, int block_count, weir_error *err);
/* Draws the first rules from the file's first stretch, which stays unread. */
weir_status weir_scan_survey(weir_scan *scan, weir_error *err);
/* Matches the file's columns to the fields. Needed after each start, and after each arrangement. */
weir_status weir_scan_bind(weir_scan *scan, weir_error *err);
/* The block is valid until the next call; NULL at the end of the file. */
weir_status weir_scan_next(weir_scan *scan, const weir_block **block, weir_error *err);
void weir_scan_close(weir_scan *scan);

/* absorb.c: adds a finished block's findings to the table, or fails for its fault. */
weir_status weir_scan_absorb(weir_scan *scan, const weir_block *block, weir_error *err);
/* Turns a finished block's placeholders into codes. No block may be running. */
weir_status weir_scan_learn(weir_scan *scan, weir_block *block, weir_error *err);

/* structure.c: takes the groups and the order from `like`, which the flags may only repeat. */
weir_status weir_scan_follow_structure(weir_scan *scan, const weir_ingest_options *options,
                                       weir_error *err);
/* The current file's column for the --time index:COL of `like`. It is NULL if that has none, or
 * if the file lacks it and it is not `needed`. */
const char *weir_scan_index_name(const weir_scan *scan, bool needed);
/* Finds the column of groups in the current file. */
weir_status weir_scan_follow_weights(weir_scan *scan, bool with_targets, weir_error *err);
weir_status weir_scan_bind_group(weir_scan *scan, weir_error *err);

/* leak.c: clears each feature that one of a finished block's rows tells apart from the targets. */
void weir_scan_compare_with_targets(const weir_scan *scan, const weir_block *block);

#endif
