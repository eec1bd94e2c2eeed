/* Reading a stored dataset: chunks of whole rows, decoded straight from a mapping of their shard
 * and never through libhdf5. Chunks are numbered across shards; any shard's last may be short.
 * weir_dataset_open and weir_dataset_close are declared in weir.h. */
#ifndef WEIR_STORE_DATASET_H
#define WEIR_STORE_DATASET_H

#include "base/arena.h"
#include "store/mapping.h"
#include "store/rows.h"

typedef struct weir_dataset_info {
    const char *path;
    weir_schema schema;
    int64_t rows, chunks;
    int chunk_rows;
    const int64_t *class_rows; /* (classes): rows, or steps, by code; NULL without classes. */
    uint64_t digest;           /* Changes with any stored row or with the schema. */
} weir_dataset_info;

typedef struct weir_chunk_extent {
    int64_t first_row;
    int rows;
} weir_chunk_extent;

const weir_dataset_info *weir_dataset_info_of(const weir_dataset *dataset);
const struct weir_manifest *weir_dataset_manifest_of(const weir_dataset *dataset);
weir_chunk_extent weir_dataset_chunk_extent(const weir_dataset *dataset, int64_t chunk);

/* One thread's means of decoding. It lives in the arena, and neither allocates nor needs closing.
 * Any number of decoders may read one dataset at once. NULL while the arena only counts. */
typedef struct weir_decoder weir_decoder;
weir_decoder *weir_decoder_layout(weir_dataset *dataset, weir_arena *arena);
/* From now on it maps in `range`, which the caller drops and counts. */
void weir_decoder_map_in(weir_decoder *decoder, weir_mapping_range *range);
/* The most that one decoder has mapped at a time, which counts as resident on top of the arena. */
size_t weir_decoder_mapped_bytes(const weir_dataset *dataset);

/* Checks a chunk against its checksums and decodes it into x (chunk_rows, row values) and
 * y (chunk_rows, target values), where a class is its code. Either may be NULL, to skip it. */
weir_status weir_decoder_read(weir_decoder *decoder, int64_t chunk, float *x, float *y,
                              weir_error *err);
/* The same, with x multiplied by `scale` on its way, which costs no second pass. Not for tables. */
weir_status weir_decoder_read_scaled(weir_decoder *decoder, int64_t chunk, float scale, float *x,
                                     float *y, weir_error *err);

/* weir_dataset_describe and weir_dataset_verify, for a caller inside the library. */
weir_status weir_dataset_to_json(weir_dataset *dataset, int head_rows, json_t **json,
                                 weir_error *err);
weir_status weir_dataset_check(weir_dataset *dataset, const weir_context *context, weir_error *err);

/* The rows of the dataset at `path`, in its own schema. Kept columns are printed from their stored
 * values. */
weir_status weir_dataset_rows_open(weir_rows **rows, const char *path,
                                   const weir_rows_request *request, weir_error *err);

/* stage.c: opens the copy in `folder`, after making it or waiting for the process that is.
 * The caller closes `*staged`. */
weir_status weir_dataset_stage(const weir_dataset *dataset, const char *folder,
                               const weir_context *context, weir_dataset **staged, weir_error *err);

#endif
