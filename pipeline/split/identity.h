/* Telling whether two rows are the same, in one dataset or in two. A table's row is hashed by its
 * columns' names and true values, since the order, codes and offsets differ between datasets. */
#ifndef WEIR_PIPELINE_SPLIT_IDENTITY_H
#define WEIR_PIPELINE_SPLIT_IDENTITY_H

#include "store/visit.h"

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

uint64_t weir_hash_features(const weir_hasher *hasher, const weir_row_view *row);
/* 0 for images and signals, which are the same whatever they are labelled with. */
uint64_t weir_hash_targets(const weir_hasher *hasher, const weir_row_view *row);

static inline uint64_t weir_hash_row(const weir_hasher *hasher, const weir_row_view *row) {
    return weir_hash_features(hasher, row) + weir_hash_targets(hasher, row);
}

#endif
