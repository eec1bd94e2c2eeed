/* Arrow's C data interface, and its columns copied into slices. A producer's buffers are trusted to
 * be as long as its arrays say, since the interface gives no sizes to check them by. */
#ifndef WEIR_INGEST_TABLE_ARROW_H
#define WEIR_INGEST_TABLE_ARROW_H

#include "base/arrow_abi.h"
#include "base/dictionary.h"
#include "ingest/table/slice.h"

typedef enum weir_storage {
    WEIR_STORAGE_OTHER,
    WEIR_STORAGE_NULLS,
    WEIR_STORAGE_BITS,
    WEIR_STORAGE_SIGNED,
    WEIR_STORAGE_UNSIGNED,
    WEIR_STORAGE_FLOAT,
    /* The rest take room in a slice's text. */
    WEIR_STORAGE_DECIMAL,
    WEIR_STORAGE_OFFSETS,
    WEIR_STORAGE_VIEWS,
    WEIR_STORAGE_FIXED_BYTES,
} weir_storage;

typedef struct weir_arrow_type {
    weir_storage storage;
    int width_bytes; /* Of a value, or of an offset. */
    int cell_type;
    int scale; /* A decimal's digits after its point. */
} weir_arrow_type;

/* From a schema's `format`. One that weir does not read has WEIR_STORAGE_OTHER. */
weir_arrow_type weir_arrow_type_of(const char *format);

/* One column of the current batch. */
typedef struct weir_arrow_column {
    weir_arrow_type type, index_type; /* The second has a width only for a dictionary. */
    const struct ArrowArray *array;
    int child;            /* Its place in a batch. */
    const char *constant; /* NULL, or the text of every row, which then has no array. */
} weir_arrow_column;

weir_arrow_column weir_arrow_column_of(const struct ArrowSchema *field, int child);

/* The names of the columns that pandas, in a schema's metadata, calls categorical. Parquet keeps
 * that type by itself only for text. */
weir_status weir_arrow_list_categorical(const char *metadata, weir_dictionary *names,
                                        weir_error *err);

/* A slice that is being filled. */
typedef struct weir_slice {
    char *bytes;
    weir_slice_shape shape; /* Its `length` is where the text ends so far. */
    size_t capacity_bytes;  /* Up to which text may go. */
    size_t wanted_bytes;    /* The capacity that the row which did not fit would have needed. */
} weir_slice;

/* Adds up to `count` rows of a batch, from `first` on, and returns how many there was room for.
 * Text goes in row by row, so that a slice does not depend on where batches end. */
int weir_slice_add(weir_slice *slice, const weir_arrow_column *columns, int64_t first, int count);
/* Clears the unused rows and adds the shape, for which there must be room. Returns the length. */
size_t weir_slice_finish(weir_slice *slice);

#endif
