/* The binary structures of a shard, as docs/format.md specifies them. They never change: datasets
 * written today must open in every later release. */
#ifndef WEIR_STORE_FORMAT_H
#define WEIR_STORE_FORMAT_H

#include <assert.h>

#include "store/schema.h"

#define WEIR_MANIFEST_FILE "manifest.json"
#define WEIR_TRAILER_MAGIC "weirshrd"

enum {
    WEIR_DATASET_FORMAT = 2,
    WEIR_NO_CLASS = -1, /* In the y of a timed table. */
    WEIR_MAX_NAME_BYTES = 4096,
    WEIR_MAX_PIECE_BYTES = 1 << 30, /* Decoded. */
};

/* A chunk is a run of rows, and has one piece in each of the shard's arrays. */
typedef enum weir_array {
    WEIR_ARRAY_X,
    WEIR_ARRAY_Y,
    WEIR_ARRAY_NAMES,
    WEIR_ARRAY_KEYS, /* Many shards have none, so its pieces are in an index of their own. */
    WEIR_ARRAYS
} weir_array;

/* What a split needs to know of a row besides its values. Most rows are stored without the last
 * field, and a chunk in which all are 0 has no piece of keys. */
typedef struct weir_row_keys {
    uint32_t group;   /* A hash of its cell in the column of --group; 0 for none. */
    uint32_t skipped; /* How many rows of the sources were left out before it. */
    union {
        uint64_t fingerprint; /* A hash of its x, where weir_stores_fingerprints says so. */
        double time; /* From WEIR_KEYS_TIME on: its first column of --time, unrounded, or NaN. */
    };
} weir_row_keys;

/* Under WEIR_KEYS_SERIES, this follows a row's keys: its group's name, padded with NULs. A name
 * that does not fit is cut, and has a hash of the whole after its NUL. A row with no group has
 * zeros. */
typedef struct weir_series_name {
    char text[40];
} weir_series_name;

weir_series_name weir_series_name_of(const char *text, size_t length);
weir_phrase weir_series_name_text(const weir_series_name *name); /* With "..." if it was cut. */

/* True for images and the like, which would take long to decode only to be compared. */
bool weir_stores_fingerprints(const weir_schema *schema);
uint64_t weir_fingerprint_of(const float *x, size_t count);

/* HDF5's mask of skipped filters. Shuffle is the first filter, and the only one ever skipped. */
enum { WEIR_PIECE_SHUFFLED = 0, WEIR_PIECE_PLAIN = 1 };

typedef struct weir_piece {
    uint64_t offset;
    uint32_t bytes; /* 0 where the shard lacks this array. */
    uint32_t mask;
    uint64_t checksum;
} weir_piece;

/* Each entry has its own seal, so one can be trusted without reading the rest of the index. */
typedef struct weir_index_entry {
    weir_piece pieces[WEIR_ARRAY_KEYS];
    uint64_t seal;
} weir_index_entry;

typedef struct weir_key_entry {
    weir_piece piece;
    uint64_t seal;
} weir_key_entry;

/* The last bytes of a shard, which let it be read without its dataset. */
typedef struct weir_trailer {
    uint64_t manifest_offset, manifest_bytes, manifest_checksum;
    char magic[8];
    uint64_t file_checksum; /* Of every byte before this field. */
} weir_trailer;

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "shards are read and written in place");
static_assert(sizeof(weir_index_entry) == 80 && sizeof(weir_key_entry) == 32 &&
                  sizeof(weir_trailer) == 40,
              "fixed by the format");

/* The bytes of one row in each array; 0 for an array that is absent. */
typedef struct weir_row_bytes {
    size_t of[WEIR_ARRAYS];
} weir_row_bytes;

weir_row_bytes weir_row_bytes_of(const weir_schema *schema, int name_bytes);

/* The most that a piece of `decoded_bytes` may take in the file. */
static inline size_t weir_piece_limit(size_t decoded_bytes) {
    return decoded_bytes + decoded_bytes / 128 + 1024;
}

/* Ties an entry of either index to its shard, by that index's checksum, and to its place there. */
uint64_t weir_index_seal(const void *entry, size_t entry_bytes, uint64_t index_checksum,
                         int64_t chunk);

/* What the trailer's file_checksum should be, for the open shard `path` of `file_bytes`. */
weir_status weir_shard_checksum(int fd, const char *path, int64_t file_bytes, uint64_t *checksum,
                                weir_error *err);

#endif
