#include "store/format.h"

#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

enum { READ_BYTES = 64 << 10, FEWEST_FINGERPRINTED_VALUES = 256 };

bool weir_stores_fingerprints(const weir_schema *schema) {
    return schema->rank > 1 && weir_schema_row_values(schema) >= FEWEST_FINGERPRINTED_VALUES;
}

uint64_t weir_fingerprint_of(const float *x, size_t count) {
    return XXH3_64bits(x, count * sizeof *x);
}

weir_series_name weir_series_name_of(const char *text, size_t length) {
    weir_series_name name = {{0}};
    if (length >= sizeof name) {
        const uint64_t hash = XXH3_64bits(text, length) | UINT64_C(1) << 63;
        memcpy(name.text + sizeof name - sizeof hash, &hash, sizeof hash);
        length = weir_utf8_prefix(text, sizeof name - sizeof hash - 1);
    }
    memcpy(name.text, text, length);
    return name;
}

weir_phrase weir_series_name_text(const weir_series_name *name) {
    const int last = sizeof *name - 1;
    return weir_phrase_of("%.*s%s", last, name->text, name->text[last] ? "..." : "");
}

static size_t key_bytes_of(const weir_schema *schema) {
    if (schema->keys == WEIR_KEYS_SERIES) return sizeof(weir_row_keys) + sizeof(weir_series_name);
    bool is_whole = schema->keys == WEIR_KEYS_TIME || weir_stores_fingerprints(schema);
    return is_whole ? sizeof(weir_row_keys) : offsetof(weir_row_keys, fingerprint);
}

weir_row_bytes weir_row_bytes_of(const weir_schema *schema, int name_bytes) {
    size_t value_bytes = schema->dtype == WEIR_DTYPE_UINT8 ? 1 : sizeof(float);
    return (weir_row_bytes){{
        [WEIR_ARRAY_X] = (size_t)weir_schema_row_values(schema) * value_bytes,
        [WEIR_ARRAY_Y] = (size_t)weir_schema_target_values(schema) * sizeof(float),
        [WEIR_ARRAY_NAMES] = (size_t)name_bytes,
        [WEIR_ARRAY_KEYS] = key_bytes_of(schema),
    }};
}

uint64_t weir_index_seal(const void *entry, size_t entry_bytes, uint64_t index_checksum,
                         int64_t chunk) {
    return XXH3_64bits_withSeed(entry, entry_bytes - sizeof(uint64_t),
                                index_checksum + (uint64_t)chunk);
}

weir_status weir_shard_checksum(int fd, const char *path, int64_t file_bytes, uint64_t *checksum,
                                weir_error *err) {
    char *buffer = malloc(READ_BYTES);
    XXH3_state_t *state = XXH3_createState();
    weir_status status = buffer && state ? WEIR_OK : weir_fail_memory(err);
    if (status == WEIR_OK) XXH3_64bits_reset(state);
    int64_t end = file_bytes - (int64_t)sizeof *checksum;
    for (int64_t at = 0; status == WEIR_OK && at < end;) {
        ssize_t got = pread(fd, buffer, (size_t)WEIR_MIN(end - at, READ_BYTES), at);
        if (got == 0) break; /* A shard cut short fails its checksum. */
        if (got < 0) status = weir_fail_errno(err, "cannot read %s", path);
        if (got > 0) XXH3_64bits_update(state, buffer, (size_t)got);
        at += got;
    }
    if (status == WEIR_OK) *checksum = XXH3_64bits_digest(state);
    XXH3_freeState(state);
    free(buffer);
    return status;
}
