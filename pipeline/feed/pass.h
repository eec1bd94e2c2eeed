/* One pass over a subset of a dataset's rows, through the window. Its order is of spans of chunks
 * that are decoded together. That depends on the key, the dataset's chunks and the span's size
 * alone, and takes no memory.
 *
 * A shuffled span takes one random chunk from each of many equal stretches of the dataset, and its
 * rows are then permuted. So every batch draws on the whole file, however that was sorted. Where a
 * chunk is a row, the chunks are simply permuted, and the span's size does not matter. */
#ifndef WEIR_PIPELINE_FEED_PASS_H
#define WEIR_PIPELINE_FEED_PASS_H

#include <stdbool.h>

#include "base/random.h"
#include "pipeline/feed/window.h"
#include "pipeline/split/split.h"

typedef struct weir_pass_config {
    weir_subset subset;
    bool shuffled;
    uint64_t seed;
    int epoch;
    int64_t skipped_rows; /* To resume: whole spans of them are not even decoded. */
    int64_t wanted_rows;  /* After those. Spans beyond them are not decoded either. 0 is all. */
    bool targets_only;
    bool direct; /* The caller decodes: see weir_pass_next_chunk. */
} weir_pass_config;

typedef struct weir_pass_span {
    weir_window_chunk *chunks;
    int count;
    int64_t number;
} weir_pass_span;

typedef struct weir_pass {
    weir_window *window;
    weir_pass_config config;
    weir_window_cut cut;
    int64_t chunks; /* Or slices, as the cut has them. */
    int64_t next_place;
    int64_t unrequested_rows; /* Of those that are skipped or wanted. */
    weir_pass_span serving, coming;
    int coming_awaited;
    weir_permutation rows; /* Of the serving span; its count includes the ends of short chunks. */
    uint64_t next_row;
} weir_pass;

/* A stored row. The pointers hold until the next call on the pass. */
typedef struct weir_stored_row {
    const float *x, *y;
    int64_t number;
} weir_stored_row;

void weir_pass_begin(weir_pass *pass, weir_window *window, weir_pass_config config);
/* The next rows, at most `capacity`; none only at the end. */
weir_status weir_pass_next(weir_pass *pass, weir_stored_row *rows, int capacity, int *count,
                           weir_error *err);
/* In place of that, for a direct pass, whose chunks are rows and not resident; -1 at the end. */
int64_t weir_pass_next_chunk(weir_pass *pass);
/* For a pass that ends too soon. */
weir_status weir_pass_fail_for_rows(const weir_pass *pass, weir_error *err);

#endif
