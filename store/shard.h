/* Writing one shard, through libhdf5. Pieces arrive already filtered. */
#ifndef WEIR_STORE_SHARD_H
#define WEIR_STORE_SHARD_H

#include "store/manifest.h"

enum { WEIR_MAX_SHARD_CHUNKS = 1 << 16 }; /* The index stays in memory until the shard ends. */

typedef struct weir_shard weir_shard;

weir_status weir_shard_create(weir_shard **shard, const char *path, const weir_schema *schema,
                              int chunk_rows, int name_bytes, weir_error *err);
/* `pieces` describe the bytes in `stored`. That of the keys may be empty. */
weir_status weir_shard_add_chunk(weir_shard *shard, int rows, const weir_piece pieces[WEIR_ARRAYS],
                                 uint8_t *const stored[WEIR_ARRAYS], weir_error *err);
/* After the last chunk. Fills in the record's rows and index. */
weir_status weir_shard_write_index(weir_shard *shard, weir_shard_record *record, weir_error *err);
/* After the index. Fills in the record's bytes and checksum. The file is not yet synced. */
weir_status weir_shard_finish(weir_shard *shard, const char *own_manifest,
                              weir_shard_record *record, weir_error *err);
void weir_shard_close(weir_shard *shard);

#endif
