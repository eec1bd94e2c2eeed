/* Writing a dataset: rows go in, in order; the pool's workers compress them and gather their
 * statistics; the calling thread alone speaks to HDF5. The bytes written do not depend on the
 * number of workers or on how the rows were divided between calls. */
#ifndef WEIR_STORE_WRITER_H
#define WEIR_STORE_WRITER_H

#include "base/output.h"
#include "base/pool.h"
#include "store/manifest.h"

extern const weir_output_kind weir_dataset_output;

typedef struct weir_writer weir_writer;

typedef struct weir_writer_config {
    const char *folder; /* Exists, and holds no dataset. */
    /* Borrowed. Between calls its categories may grow, and its scale and `reading` may change. */
    const weir_schema *schema;
    weir_pool *pool;     /* Borrowed; the caller may submit jobs of its own. */
    int64_t shard_bytes; /* Of rows as float32. A shard holds 1 to 65,536 chunks. */
    int name_bytes;      /* The longest row name, such as an image's file; 0 if rows have none. */
    /* NULL, or a dataset to carry on from: the manifest written then lists its shards too, though
     * they are not in `folder`. See append.c. Borrowed. */
    const weir_manifest *base;
} weir_writer_config;

/* The most memory that a writer takes, HDF5's included, for rows of x and y of `row_values`. */
size_t weir_writer_bytes(int row_values, int workers);
/* What a table's columns take on top of that, for their statistics and the manifest. */
size_t weir_writer_column_bytes(int columns, int workers);
/* And what the names of its series take, for each worker. */
size_t weir_writer_series_bytes(int row_values);

weir_status weir_writer_open(weir_writer **writer, const weir_writer_config *config,
                             weir_error *err);

/* What goes into some rows' keys. Each is (rows) or NULL. */
typedef struct weir_row_ties {
    const uint32_t *groups;
    const double *times;
    const weir_series_name *series;
} weir_row_ties;

static inline weir_row_ties weir_row_ties_from(weir_row_ties ties, size_t row) {
    return (weir_row_ties){ties.groups ? ties.groups + row : NULL,
                           ties.times ? ties.times + row : NULL,
                           ties.series ? ties.series + row : NULL};
}

/* x is (rows, row values), y is (rows, target values) with a class as its code, and `names` is
 * (rows). It may be NULL, as may `ties`. A table's targets are missing only if it is timed. For
 * uint8, x must hold whole numbers 0..255. */
weir_status weir_writer_append(weir_writer *writer, const float *x, const float *y,
                               const char *const *names, const weir_row_ties *ties, int rows,
                               weir_error *err);
/* Records that this many rows of the source are left out here, so that later rows can be traced. */
void weir_writer_skip(weir_writer *writer, int64_t rows);
/* Puts the rows that are appended from now on in `set`. At first they are for training. */
void weir_writer_choose_set(weir_writer *writer, weir_set set);
/* Finishes the last shard and writes the manifest. `left_out` is a list of {name, reason} and
 * `sources` a list of objects that describe what was read; both are borrowed, and follow a base's.
 */
weir_status weir_writer_finish(weir_writer *writer, json_t *left_out, json_t *sources,
                               weir_error *err);
/* Waits for the writer's own jobs, so call it before closing the pool. Files stay where they are.
 */
void weir_writer_close(weir_writer *writer);

/* append.c: fails unless rows in `schema` mean what those of `base` do. It may only add
 * categories. */
weir_status weir_append_check(const weir_schema *base, const weir_schema *schema, weir_error *err);

/* `work` holds what a writer made on top of `base`, which is the manifest now in `folder`. */
weir_status weir_append_commit(const char *work, const char *folder, const weir_manifest *base,
                               weir_error *err);

#endif
