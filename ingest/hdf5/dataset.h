/* The parts of reading one HDF5 dataset. The caller enters the library for all but reading a box,
 * which does so itself, and the window. */
#ifndef WEIR_INGEST_HDF5_DATASET_H
#define WEIR_INGEST_HDF5_DATASET_H

#include "base/file.h"
#include "base/text.h"
#include "store/hdf5.h"

/* How a dataset's values become NumPy's. A zeroed one may be closed. */
typedef struct weir_hdf5_type {
    enum { WEIR_HDF5_PLAIN, WEIR_HDF5_STRINGS, WEIR_HDF5_NAMES } form;
    weir_phrase descr; /* As an .npy header has it: "<f4". */
    size_t bytes;      /* Of one such value. */
    hid_t stored, memory;
    char **names; /* (name_count): an enum's. */
    int name_count;
} weir_hdf5_type;

/* A zeroed one may be closed. */
typedef struct weir_hdf5_dataset {
    weir_path name; /* FILE:KEY */
    hid_t id, space;
    int rank;
    hsize_t shape[H5S_MAX_RANK];
    weir_hdf5_type type;
    hsize_t chunk[H5S_MAX_RANK]; /* Zeros if there are no chunks. */
    size_t filtered_chunk_bytes; /* 0 unless a chunk can only be decoded whole. */
    size_t sources_bytes;        /* The memory that a virtual dataset's open sources take. */
} weir_hdf5_dataset;

/* dataset.c */
hid_t weir_hdf5_open_file(const char *path);
weir_status weir_hdf5_dataset_open(weir_hdf5_dataset *dataset, hid_t file, const char *path,
                                   const char *key, weir_error *err);
void weir_hdf5_dataset_close(weir_hdf5_dataset *dataset);
/* Why the last call of the library failed. Any other call in between forgets that. */
weir_status weir_hdf5_fail(const char *name, weir_error *err);

/* filters.c: fails unless every filter that `creation` lists can be run. */
weir_status weir_hdf5_find_filters(const weir_hdf5_dataset *dataset, hid_t creation,
                                   weir_error *err);

/* type.c */
weir_status weir_hdf5_type_open(weir_hdf5_dataset *dataset, weir_error *err);
void weir_hdf5_type_close(weir_hdf5_type *type);
/* Reads the box at `start` of lengths `count` into `values`, in C order. */
weir_status weir_hdf5_read_box(const weir_hdf5_dataset *dataset, const hsize_t *start,
                               const hsize_t *count, char *values, weir_error *err);

/* window.c: the rows in order, a window of them at a time. A zeroed one may be closed. */
typedef struct weir_hdf5_window {
    const weir_hdf5_dataset *dataset;
    const char *scratch_folder;
    hsize_t tile[H5S_MAX_RANK];
    hsize_t tiles; /* Side by side in a row. */
    size_t row_bytes, tile_row_bytes;
    hsize_t block_rows, most_rows;
    bool spills;
    hsize_t first_row, rows;
    char *bytes; /* (most_rows, row_bytes) */
    char *block; /* (block_rows, tile_row_bytes), if there are several tiles. */
    FILE *spill;
} weir_hdf5_window;

/* For a dataset that holds some values. Returns the memory that reading takes. */
size_t weir_hdf5_window_plan(weir_hdf5_window *window, const weir_hdf5_dataset *dataset,
                             const char *scratch_folder);
weir_status weir_hdf5_window_next(weir_hdf5_window *window, weir_error *err);
void weir_hdf5_window_close(weir_hdf5_window *window);

#endif
