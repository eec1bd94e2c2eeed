/* Telling whether two rows are the same, in one dataset or in two. A table's row is hashed by its
 * columns' names and true values, since the order, codes and offsets differ between datasets. */
#ifndef WEIR_PIPELINE_SPLIT_IDENTITY_H
#define WEIR_PIPELINE_SPLIT_IDENTITY_H

#include "store/reader.h"

typedef struct weir_hashed_column weir_hashed_column;

/* A zeroed one may be freed. */
typedef struct weir_hasher {
    const weir_schema *source;
    int features, targets;
    weir_hashed_column *columns; /* (features + targets) */
} weir_hasher;

/* For rows in the schema `source`, of which only the columns of `model` count. */
weir_status weir_hasher_init(weir_hasher *hasher, const weir_schema *model,
                             const weir_schema *source, weir_error *err);
void weir_hasher_free(weir_hasher *hasher);

typedef struct weir_row_view {
    int64_t number;
    const float *x, *y; /* `x` is NULL where the keys have its fingerprint. */
    weir_row_keys keys;
    const char *name;               /* NULL if rows have none. */
    const weir_series_name *series; /* Likewise. */
} weir_row_view;

uint64_t weir_hash_features(const weir_hasher *hasher, const weir_row_view *row);
/* 0 for images and signals, which are the same whatever they are labelled with. */
uint64_t weir_hash_targets(const weir_hasher *hasher, const weir_row_view *row);

static inline uint64_t weir_hash_row(const weir_hasher *hasher, const weir_row_view *row) {
    return weir_hash_features(hasher, row) + weir_hash_targets(hasher, row);
}

/* Shows every row of a dataset to `visit`, in order. It reports the stage "survey", and takes
 * the memory of a weir_dataset_cursor. */
typedef weir_status weir_row_visitor(void *user, const weir_row_view *row, weir_error *err);
weir_status weir_rows_visit(weir_dataset *dataset, weir_row_visitor *visit, void *user,
                            const weir_context *context, weir_error *err);
/* The same for the rows of one set, which keep their numbers, and a look that cannot fail. */
typedef void weir_row_observer(void *user, const weir_row_view *row);
weir_status weir_set_visit(weir_dataset *dataset, weir_set set, weir_row_observer *visit,
                           void *user, const weir_context *context, weir_error *err);

#endif
