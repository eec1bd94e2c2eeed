/* The decoded chunks that a pass draws its rows from. A dataset that fits is resident: it is
 * decoded once, into one span, and any number of threads may then read it. Otherwise there are two
 * spans, so that one is decoded while the other serves, and one thread drives both.
 *
 * A narrow window holds so few chunks that sorted rows would give batches of a few classes. It can
 * instead hold a slice of each of many chunks, in the same memory, at the cost of decoding a chunk
 * once for each of its slices. A pass then sees slices as it otherwise sees chunks. */
#ifndef WEIR_PIPELINE_FEED_WINDOW_H
#define WEIR_PIPELINE_FEED_WINDOW_H

#include "base/pool.h"
#include "base/spill.h"
#include "pipeline/plan.h"
#include "store/dataset.h"

typedef struct weir_window weir_window;
typedef struct weir_window_worker weir_window_worker;

typedef struct weir_window_chunk {
    weir_job job;
    weir_window *window;
    int64_t number;
    weir_chunk_extent extent;
    float *x, *y;            /* (chunk_rows, row values) and (chunk_rows, target values) */
    float *x_goes_to, scale; /* As it was requested. */
    const weir_error *error; /* Once the job is done: NULL, or why it failed. */
} weir_window_chunk;

/* How a dataset is cut into what a span holds: whole chunks, or slices of them. */
typedef struct weir_window_cut {
    int rows;      /* In each, at most. */
    int per_chunk; /* Those at the end of a short chunk may be empty. */
    int per_span;
} weir_window_cut;

struct weir_window {
    weir_dataset *dataset;
    const weir_dataset_info *info;
    const weir_spill *features; /* NULL, or what it reads in the dataset's place. */
    int row_values, span_chunks, worker_count;
    bool resident;
    weir_window_cut slices; /* Zero unless the window is narrow. */
    bool shuffles_slices;
    weir_window_cut cut;         /* The one in use. */
    weir_window_chunk *spans[2]; /* (cut.per_span) each; the second is NULL if it is resident. */
    weir_window_worker *workers;
    weir_pool *pool;
};

void weir_window_init(weir_window *window, weir_dataset *dataset, int64_t window_bytes,
                      int threads);
/* For a window of `width` features in place of each row's values. The file has those of all the
 * rows, and then the targets of all. */
void weir_window_init_features(weir_window *window, weir_dataset *dataset, const weir_spill *file,
                               int width, int64_t window_bytes);
/* Where a row's lie in that file. */
int64_t weir_window_features_at(const weir_window *window, int64_t row);
int64_t weir_window_targets_at(const weir_window *window, int64_t row);
void weir_window_layout(weir_window *window, weir_plan *plan);
/* Starts the workers, or decodes a resident dataset. */
weir_status weir_window_open(weir_window *window, weir_error *err);
/* Accepts a zeroed window. */
void weir_window_close(weir_window *window);

/* Chooses the cut for a pass. The numbers of chunks below are then those of its pieces. */
void weir_window_begin_pass(weir_window *window, bool shuffled);
weir_chunk_extent weir_window_extent(const weir_window *window, int64_t number);

/* Starts decoding chunk `number` into `chunk`, one of the window's own. Its values go, multiplied
 * by `scale`, to `x`: the chunk's, or the caller's, or NULL if only the targets are wanted. */
void weir_window_request(weir_window *window, weir_window_chunk *chunk, int64_t number, float *x,
                         float scale);
weir_status weir_window_await(weir_window *window, weir_window_chunk *chunk, weir_error *err);
/* Waits for every request, so that none still writes into a caller's memory. */
void weir_window_drain(weir_window *window);

/* Both spans as one ring of chunks, for requests that are awaited in order. */
static inline int weir_window_depth(const weir_window *window) { return 2 * window->cut.per_span; }
static inline weir_window_chunk *weir_window_chunk_for(const weir_window *window, int64_t turn) {
    return &window->spans[turn % 2][turn / 2 % window->cut.per_span];
}

/* Makes a narrow window shuffle in slices if two rows of one chunk are more alike than rows of two:
 * in their targets or, without any, in their values. The window must be open and idle. The outcome
 * depends on the dataset alone. */
weir_status weir_window_slice_if_sorted(weir_window *window, weir_error *err);

#endif
