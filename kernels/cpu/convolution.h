/* The arguments of a convolution's tasks, and the layout of a part's room for each of the
 * ways to run one. The planner measures with the functions that the kernels carve with. No layout
 * depends on the count of images, so the room for a batch does for any smaller one. */
#ifndef WEIR_KERNELS_CPU_CONVOLUTION_H
#define WEIR_KERNELS_CPU_CONVOLUTION_H

#include "base/arena.h"
#include "kernels/op.h"

enum { WEIR_LINE_FLOATS = 16 }; /* A cache line, and the widest vector. */

enum { WEIR_PANEL_COLUMNS = 64, WEIR_PANEL_DEPTH = 256 };

/* A normalisation by fixed statistics, with its activation. There is none if `gamma` is NULL. */
typedef struct weir_normalising {
    weir_activation activation;
    float epsilon;
    const float *gamma, *beta, *mean, *variance;
} weir_normalising;

typedef struct weir_conv_task {
    weir_conv_args conv;
    weir_pool_args pool; /* Fused with it, if `pooled`. */
    bool pooled;
    int band_rows;   /* Rows of the result, pooled or not, that are taken at a time. */
    bool sums_apart; /* Each part sums all of dkernel over some squares, in its room. */
    weir_normalising normalising; /* Of y, while that is cached. */
} weir_conv_task;

static inline int64_t weir_whole_lines(int64_t floats) {
    return weir_divide_up(floats, WEIR_LINE_FLOATS) * WEIR_LINE_FLOATS;
}

/* Returns where the piece begins. */
static inline int64_t weir_room_take(int64_t *used_floats, int64_t floats) {
    int64_t at = *used_floats;
    *used_floats += weir_whole_lines(floats);
    return at;
}

static inline int64_t weir_count_windows(const weir_sliding *s) {
    return (int64_t)s->rows * s->out_height * s->out_width;
}

/* A patch is what one window sees. Each of its rows is one run of floats in the image. */
static inline int weir_run_floats(const weir_sliding *s) { return s->window_width * s->channels; }
static inline int weir_patch_floats(const weir_sliding *s) {
    return s->window_height * weir_run_floats(s);
}

/* Whether a filter's patches are such runs, with no gaps for dilation or for other groups. */
static inline bool weir_has_whole_runs(const weir_conv_args *conv) {
    return conv->groups == 1 && conv->shape.dilation_down == 1 && conv->shape.dilation_across == 1;
}

/* The rows of input, padding included, that `out_rows` rows of windows cover. */
static inline int weir_rows_under(const weir_sliding *s, int out_rows) {
    return (out_rows - 1) * s->stride_down + weir_window_rows(s);
}

static inline int64_t weir_padded_row_floats(const weir_sliding *s) {
    return ((int64_t)(s->out_width - 1) * s->stride_across + weir_window_columns(s)) * s->channels;
}

static inline int weir_band_conv_rows(const weir_conv_task *t, int band_rows) {
    return t->pooled ? weir_rows_under(&t->pool.shape, band_rows) : band_rows;
}

static inline int64_t weir_band_floats(const weir_conv_task *t, int band_rows) {
    const weir_sliding *s = &t->conv.shape;
    return weir_rows_under(s, weir_band_conv_rows(t, band_rows)) * weir_padded_row_floats(s);
}

/* vector/direct.c. `kernel` is a packed copy of it, or this part's sum of its gradient. */
typedef struct weir_direct_room {
    int64_t kernel, band, unpooled, floats;
} weir_direct_room;

static inline weir_direct_room weir_direct_room_for(const weir_conv_task *t) {
    const weir_sliding *s = &t->conv.shape;
    int64_t unpooled_rows = t->pooled ? weir_band_conv_rows(t, t->band_rows) : 0;
    weir_direct_room r = {0};
    r.kernel = weir_room_take(&r.floats, weir_patch_floats(s) * weir_whole_lines(t->conv.filters));
    r.band = weir_room_take(&r.floats, weir_band_floats(t, t->band_rows));
    r.unpooled = weir_room_take(&r.floats, unpooled_rows * s->out_width * t->conv.filters);
    return r;
}

/* vector/patches.c copies a block of this many patches by this many of their floats. */
enum {
    WEIR_BLOCK_PATCHES = 192,
    WEIR_BLOCK_DEPTH = 256,
    WEIR_BLOCK_FLOATS = WEIR_BLOCK_PATCHES * (WEIR_BLOCK_DEPTH + WEIR_LINE_FLOATS),
};

/* vector/quads.c keeps three matrices for each point, with at most SIDE quads or rows of the
 * kernel and FILTERS filters. Together they fit a megabyte of cache. */
enum {
    WEIR_WINOGRAD_TAPS = 3,
    WEIR_WINOGRAD_WINDOWS = 4,
    WEIR_WINOGRAD_POINTS = WEIR_WINOGRAD_TAPS + WEIR_WINOGRAD_WINDOWS - 1,
    WEIR_WINOGRAD_SIDE = 96,
    WEIR_WINOGRAD_FILTERS = 128,
    WEIR_WINOGRAD_CELLS_STEP = WEIR_WINOGRAD_SIDE + WEIR_LINE_FLOATS,
};

typedef struct weir_quads_room {
    int64_t cells_plane, panel_plane, sums_plane; /* From one point's matrix to the next's. */
    int64_t cells, panel, sums, floats;
} weir_quads_room;

static inline weir_quads_room weir_quads_room_for(void) {
    const int64_t side = WEIR_WINOGRAD_SIDE,
                  stagger = 9L * WEIR_LINE_FLOATS; /* Among the cache's sets. */
    weir_quads_room r = {side * WEIR_WINOGRAD_CELLS_STEP + stagger,
                         side * WEIR_PANEL_COLUMNS + stagger,
                         side * WEIR_WINOGRAD_FILTERS + stagger};
    r.cells = weir_room_take(&r.floats, WEIR_WINOGRAD_POINTS * r.cells_plane);
    r.panel = weir_room_take(&r.floats, WEIR_WINOGRAD_POINTS * r.panel_plane);
    r.sums = weir_room_take(&r.floats, WEIR_WINOGRAD_POINTS * r.sums_plane);
    return r;
}

/* vector/squares.c keeps three matrices for each of its points, of at most so many squares,
 * channels and filters. Together they fit a megabyte of cache. `dkernel` is this part's sum, if it
 * has one. */
enum {
    WEIR_SQUARES_POINTS = WEIR_WINOGRAD_POINTS * WEIR_WINOGRAD_POINTS,
    /* From one point's matrix to the next's. An odd count of lines spreads them among the cache's
     * sets. */
    WEIR_SQUARES_PLANE = 145 * WEIR_LINE_FLOATS,
};

typedef struct weir_squares_room {
    int squares, channels, filters;
    int64_t cells, taps, windows, dkernel, floats;
} weir_squares_room;

static inline weir_squares_room weir_squares_room_for(const weir_conv_task *t) {
    const int64_t matrices = (int64_t)WEIR_SQUARES_POINTS * WEIR_SQUARES_PLANE;
    weir_squares_room r = {0};
    r.filters = (int)WEIR_MIN(WEIR_PANEL_COLUMNS, weir_whole_lines(t->conv.filters));
    const bool is_narrow = r.filters <= 32; /* Its register tiles have eight rows, and not six. */
    r.channels = (int)WEIR_MIN(weir_whole_lines(t->conv.shape.channels), is_narrow ? 64 : 32);
    r.squares = is_narrow ? 32 : 36;
    r.cells = weir_room_take(&r.floats, matrices);
    r.taps = weir_room_take(&r.floats, matrices);
    r.windows = weir_room_take(&r.floats, matrices);
    r.dkernel = weir_room_take(&r.floats, t->sums_apart ? weir_kernel_floats(&t->conv) : 0);
    return r;
}

/* vector/sparse.c. `by_filter` is the kernel or its gradient, transposed, with each run padded. */
typedef struct weir_sparse_room {
    int64_t dkernel, dbias, by_filter, band, candidates, floats;
} weir_sparse_room;

static inline weir_sparse_room weir_sparse_room_for(const weir_conv_task *t) {
    const weir_sliding *s = &t->conv.shape;
    int64_t filter_floats = s->window_height * weir_whole_lines(weir_run_floats(s));
    int64_t windows = weir_whole_lines((int64_t)t->band_rows * t->pool.shape.out_width);
    weir_sparse_room r = {0};
    r.dkernel = weir_room_take(&r.floats, weir_kernel_floats(&t->conv));
    r.dbias = weir_room_take(&r.floats, t->conv.filters);
    r.by_filter = weir_room_take(&r.floats, t->conv.filters * filter_floats);
    r.band = weir_room_take(&r.floats, weir_band_floats(t, t->band_rows) + WEIR_LINE_FLOATS);
    r.candidates = weir_room_take(&r.floats, windows * 4 * WEIR_LINE_FLOATS);
    return r;
}

/* What the lists of gradients take of dy's memory, for each row of pooling windows. Two
 * arrays are written in whole vectors. */
static inline int64_t weir_sparse_row_floats(const weir_sliding *pool) {
    return (1 + 2 * (int64_t)pool->out_width) * pool->channels + 2L * WEIR_LINE_FLOATS;
}

#endif
