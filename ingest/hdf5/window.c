/* A dataset's rows in order, with each chunk decoded once, whatever the chunks' shape.
 *
 * A tile is one chunk, or a box of small ones. It is read in blocks of rows, between which the
 * library's cache keeps the chunk. The tiles that lie side by side make a band of whole rows. With
 * h5py's own choice of chunks a band grows with the dataset, so one that is compressed and does not
 * fit the window is first written to a temporary file, tile after tile. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/file.h"
#include "base/fork.h"
#include "ingest/hdf5/dataset.h"

enum {
    BLOCK_BYTES = 1 << 20,
    WINDOW_BYTES = 8 << 20,
    MOST_TILE_CHUNKS = 64, /* The library takes kilobytes for each chunk of one read. */
    LIBRARY_BYTES = 6 << 20,
    CHUNK_COPIES = 4, /* The cached one, and the next as it is stored and after each filter. */
};

static size_t row_bytes_of(const weir_hdf5_dataset *dataset, const hsize_t *lengths) {
    size_t bytes = dataset->type.bytes;
    for (int axis = 1; axis < dataset->rank; axis++)
        bytes = weir_size_multiply(bytes, lengths[axis]);
    return bytes;
}

static hsize_t rows_in(size_t room_bytes, size_t row_bytes, hsize_t most) {
    return WEIR_MIN(WEIR_MAX(room_bytes / WEIR_MAX(row_bytes, 1), 1), most);
}

/* Small chunks are joined from the last axis to the first, so that a tile's rows are long. */
static void choose_tile(const weir_hdf5_dataset *dataset, hsize_t *tile) {
    const hsize_t *chunk = dataset->chunk, *shape = dataset->shape;
    for (int axis = 0; axis < dataset->rank; axis++)
        tile[axis] = chunk[axis] ? WEIR_MIN(chunk[axis], shape[axis]) : shape[axis];
    hsize_t room = rows_in(BLOCK_BYTES, weir_size_multiply(row_bytes_of(dataset, tile), tile[0]),
                           MOST_TILE_CHUNKS);
    for (int axis = dataset->rank - 1; axis >= 0; axis--) {
        hsize_t across = (shape[axis] - 1) / tile[axis] + 1;
        tile[axis] = room < across ? room * tile[axis] : shape[axis];
        room = WEIR_MAX(room / across, 1);
    }
}

size_t weir_hdf5_window_plan(weir_hdf5_window *window, const weir_hdf5_dataset *dataset,
                             const char *scratch_folder) {
    *window = (weir_hdf5_window){dataset, scratch_folder, .tiles = 1};
    const hsize_t *tile = window->tile;
    choose_tile(dataset, window->tile);
    for (int axis = 1; axis < dataset->rank; axis++)
        window->tiles *= (dataset->shape[axis] - 1) / tile[axis] + 1;
    window->row_bytes = row_bytes_of(dataset, dataset->shape);
    window->tile_row_bytes = row_bytes_of(dataset, tile);
    window->block_rows = rows_in(BLOCK_BYTES, window->tile_row_bytes, tile[0]);
    window->most_rows =
        window->tiles > 1 ? rows_in(WINDOW_BYTES, window->row_bytes, tile[0]) : window->block_rows;
    size_t chunk_bytes = dataset->filtered_chunk_bytes;
    window->spills = chunk_bytes > 0 && window->tiles > 1 && window->most_rows < tile[0];
    size_t block_bytes = window->tiles > 1 ? window->block_rows * window->tile_row_bytes : 0;
    size_t library_bytes = LIBRARY_BYTES + CHUNK_COPIES * chunk_bytes + dataset->sources_bytes;
    return weir_size_add(weir_size_add(window->most_rows * window->row_bytes, block_bytes),
                         library_bytes);
}

/* Some rows of one tile, which is smaller if it lies at an edge. */
typedef struct box {
    hsize_t start[H5S_MAX_RANK], count[H5S_MAX_RANK];
    size_t size_bytes;
    off_t spill_offset;
} box;

/* The block of tile `number` from `row`, which ends at `end_row` or before. */
static box block_at(const weir_hdf5_window *window, hsize_t number, hsize_t row, hsize_t end_row) {
    const weir_hdf5_dataset *dataset = window->dataset;
    const hsize_t *tile = window->tile;
    box found = {{row}, {WEIR_MIN(window->block_rows, end_row - row)}};
    size_t tile_offset = number * tile[0] * window->tile_row_bytes;
    for (int axis = dataset->rank - 1; axis > 0; axis--) {
        hsize_t across = (dataset->shape[axis] - 1) / tile[axis] + 1;
        found.start[axis] = number % across * tile[axis];
        found.count[axis] = WEIR_MIN(tile[axis], dataset->shape[axis] - found.start[axis]);
        number /= across;
    }
    size_t row_bytes = row_bytes_of(dataset, found.count);
    found.size_bytes = found.count[0] * row_bytes;
    found.spill_offset = (off_t)(tile_offset + row % tile[0] * row_bytes);
    return found;
}

static weir_status spill_band(weir_hdf5_window *window, hsize_t end_row, weir_error *err) {
    const char *name = window->dataset->name.text;
    if (!window->spill) WEIR_TRY(weir_scratch_open(window->scratch_folder, &window->spill, err));
    weir_path purpose =
        weir_path_of("a temporary file in %s, to reorder %s", window->scratch_folder, name);
    for (hsize_t number = 0; number < window->tiles; number++)
        for (hsize_t row = window->first_row; row < end_row; row += window->block_rows) {
            box block = block_at(window, number, row, end_row);
            WEIR_TRY(
                weir_hdf5_read_box(window->dataset, block.start, block.count, window->block, err));
            WEIR_TRY(weir_file_write_at(fileno(window->spill), purpose.text, window->block,
                                        block.size_bytes, block.spill_offset, err));
        }
    return WEIR_OK;
}

/* Copies the block's part from `axis` inward to its place in `to`, an array of `size_bytes` whose
 * first axis that is. Returns where the next part is. */
/* NOLINTNEXTLINE(misc-no-recursion): once for each axis. */
static const char *scatter(const weir_hdf5_dataset *dataset, const box *block, int axis,
                           const char *from, char *to, size_t size_bytes) {
    size_t step_bytes = size_bytes / dataset->shape[axis],
           line_bytes = block->count[axis] * step_bytes;
    to += block->start[axis] * step_bytes;
    if (axis == dataset->rank - 1) {
        memcpy(to, from, line_bytes);
        return from + line_bytes;
    }
    for (hsize_t i = 0; i < block->count[axis]; i++)
        from = scatter(dataset, block, axis + 1, from, to + i * step_bytes, step_bytes);
    return from;
}

static weir_status gather_block(weir_hdf5_window *window, const box *block, weir_error *err) {
    if (!window->spills)
        WEIR_TRY(
            weir_hdf5_read_box(window->dataset, block->start, block->count, window->block, err));
    else if (pread(fileno(window->spill), window->block, block->size_bytes, block->spill_offset) !=
             (ssize_t)block->size_bytes)
        return weir_fail_errno(err, "cannot read a temporary file in %s", window->scratch_folder);
    const char *from = window->block;
    char *to = window->bytes + (block->start[0] - window->first_row) * window->row_bytes;
    for (hsize_t row = 0; row < block->count[0]; row++, to += window->row_bytes)
        from = scatter(window->dataset, block, 1, from, to, window->row_bytes);
    return WEIR_OK;
}

weir_status weir_hdf5_window_next(weir_hdf5_window *window, weir_error *err) {
    if (!window->bytes) window->bytes = malloc(window->most_rows * window->row_bytes);
    if (!window->block && window->tiles > 1)
        window->block = malloc(window->block_rows * window->tile_row_bytes);
    if (!window->bytes || (!window->block && window->tiles > 1)) return weir_fail_memory(err);
    hsize_t first_row = window->first_row += window->rows,
            within_band = first_row % window->tile[0];
    hsize_t band_end =
        WEIR_MIN(first_row - within_band + window->tile[0], window->dataset->shape[0]);
    window->rows = WEIR_MIN(window->most_rows, band_end - first_row);
    hsize_t end_row = first_row + window->rows;
    if (window->tiles == 1) {
        box whole = block_at(window, 0, first_row, end_row);
        return weir_hdf5_read_box(window->dataset, whole.start, whole.count, window->bytes, err);
    }
    if (window->spills && within_band == 0) WEIR_TRY(spill_band(window, band_end, err));
    for (hsize_t number = 0; number < window->tiles; number++)
        for (hsize_t row = first_row; row < end_row; row += window->block_rows) {
            box block = block_at(window, number, row, end_row);
            WEIR_TRY(gather_block(window, &block, err));
        }
    return WEIR_OK;
}

void weir_hdf5_window_close(weir_hdf5_window *window) {
    if (window->spill) weir_stream_close(window->spill);
    free(window->bytes);
    free(window->block);
    *window = (weir_hdf5_window){0};
}
