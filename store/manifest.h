/* The list of a dataset's shards, with what they hold. Each shard carries a manifest of itself
 * alone, in the same form, so one reader serves both. */
#ifndef WEIR_STORE_MANIFEST_H
#define WEIR_STORE_MANIFEST_H

#include "base/text.h"
#include "store/format.h"
#include "store/sets.h"
#include "store/statistics.h"

typedef struct weir_index_place {
    int64_t offset;
    uint64_t checksum;
} weir_index_place;

typedef struct weir_shard_record {
    char *file;
    int64_t rows;
    int name_bytes;
    weir_index_place index;
    weir_index_place key_index; /* Its offset is 0 if the shard has no keys. */
    int64_t bytes; /* 0 in a shard's own manifest, which cannot know this or the checksum. */
    uint64_t checksum;
    int64_t first_row, first_chunk; /* Not stored: they follow from the shards before. */
} weir_shard_record;

/* One that was read owns all that it points to. A zeroed one may be freed. */
typedef struct weir_manifest {
    int format; /* As it was read. One is always written in the newest. */
    weir_schema schema;
    int64_t rows, chunks;
    int64_t skipped_rows; /* Of the sources, left out between or after those that are stored. */
    int chunk_rows;
    int name_bytes; /* The widest of any shard. */
    /* Worked out on writing if it is 0. One that was read is kept, since another release or another
     * Jansson may spell the schema differently. */
    uint64_t digest;
    weir_statistics statistics;
    weir_sets sets;
    int shard_count;
    weir_shard_record *shards;
    json_t *left_out, *sources; /* Lists; one to be written may leave them NULL. */
} weir_manifest;

static inline int64_t weir_manifest_rows_in(const weir_manifest *manifest, weir_set set) {
    return weir_sets_count(&manifest->sets, set, manifest->rows);
}

weir_phrase weir_shard_file(int number); /* "shard-00003.h5" */
/* The number after those of all its shards. */
int weir_manifest_next_shard(const weir_manifest *manifest);

json_t *weir_manifest_to_json(const weir_manifest *manifest); /* NULL if memory runs out. */

/* `path` is a manifest.json. The caller frees the manifest even after a failure. */
weir_status weir_manifest_load(weir_manifest *manifest, const char *path, weir_error *err);
/* Likewise, from the trailer of the shard at `path`. */
weir_status weir_manifest_load_from_shard(weir_manifest *manifest, const char *path,
                                          weir_error *err);
/* Whether the file ends in such a trailer, as no other HDF5 file does. */
bool weir_is_shard(const char *path);
void weir_manifest_free(weir_manifest *manifest);

#endif
