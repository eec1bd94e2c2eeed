#include "store/manifest.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/arena.h"

/* Far beyond any real count or offset, and low enough that sums of a few cannot overflow. */
static const int64_t largest_count = INT64_C(1) << 53;

weir_phrase weir_shard_file(int number) { return weir_phrase_of("shard-%05d.h5", number); }

int weir_manifest_next_shard(const weir_manifest *manifest) {
    int next = 0;
    for (int i = 0; i < manifest->shard_count; i++) {
        const char *dash = strchr(manifest->shards[i].file, '-');
        long number = dash ? strtol(dash + 1, NULL, 10) : 0;
        if (number >= next && number < INT_MAX / 2) next = (int)number + 1;
    }
    return next;
}

static json_t *shard_to_json(const weir_shard_record *shard) {
    json_t *json = json_object();
    weir_json_put(&json, "file", json_string(shard->file));
    weir_json_put(&json, "rows", json_integer(shard->rows));
    weir_json_put(&json, "name_bytes", json_integer(shard->name_bytes));
    weir_json_put(&json, "index_offset", json_integer(shard->index.offset));
    weir_json_put(&json, "index_checksum", weir_json_checksum(shard->index.checksum));
    if (shard->key_index.offset) {
        weir_json_put(&json, "key_index_offset", json_integer(shard->key_index.offset));
        weir_json_put(&json, "key_index_checksum", weir_json_checksum(shard->key_index.checksum));
    }
    if (shard->bytes == 0) return json;
    weir_json_put(&json, "bytes", json_integer(shard->bytes));
    weir_json_put(&json, "checksum", weir_json_checksum(shard->checksum));
    return json;
}

/* An index's checksum covers those of its chunks, and so every stored row. */
static json_t *digest_of(const weir_manifest *manifest, const json_t *schema) {
    if (manifest->digest) return weir_json_checksum(manifest->digest);
    char *text = weir_json_dump(schema, JSON_COMPACT);
    if (!text) return NULL;
    uint64_t digest = XXH3_64bits(text, strlen(text));
    free(text);
    for (int i = 0; i < manifest->shard_count; i++) {
        const weir_shard_record *shard = &manifest->shards[i];
        uint64_t words[] = {shard->index.checksum ^ shard->key_index.checksum, shard->rows};
        digest = XXH3_64bits_withSeed(words, sizeof words, digest);
    }
    for (int i = 0; i < manifest->sets.count; i++) {
        const weir_set_range *range = &manifest->sets.ranges[i];
        uint64_t words[] = {range->set, range->end_row};
        digest = XXH3_64bits_withSeed(words, sizeof words, digest);
    }
    return weir_json_checksum(digest);
}

static json_t *list_or_empty(json_t *list) { return list ? json_incref(list) : json_array(); }

json_t *weir_manifest_to_json(const weir_manifest *manifest) {
    json_t *json = json_object(), *shards = json_array();
    json_t *schema = weir_schema_to_json(&manifest->schema);
    for (int i = 0; i < manifest->shard_count; i++)
        weir_json_push(&shards, shard_to_json(&manifest->shards[i]));
    weir_json_put(&json, "format", json_integer(WEIR_DATASET_FORMAT));
    weir_json_put(&json, "rows", json_integer(manifest->rows));
    if (manifest->skipped_rows)
        weir_json_put(&json, "skipped_rows", json_integer(manifest->skipped_rows));
    if (manifest->sets.count > 0) weir_json_put(&json, "sets", weir_sets_to_json(&manifest->sets));
    weir_json_put(&json, "chunk_rows", json_integer(manifest->chunk_rows));
    weir_json_put(&json, "digest", digest_of(manifest, schema));
    weir_json_put(&json, "schema", schema);
    weir_json_put(&json, "statistics", weir_statistics_to_json(&manifest->statistics));
    weir_json_put(&json, "shards", shards);
    weir_json_put(&json, "left_out", list_or_empty(manifest->left_out));
    weir_json_put(&json, "sources", list_or_empty(manifest->sources));
    return json;
}

static weir_status refuse(const char *key, weir_error *err) {
    return weir_fail(err, WEIR_ERR_DAMAGED, "\"%s\" is not valid", key);
}

static weir_status read_count(const json_t *object, const char *key, int64_t least, int64_t most,
                              int64_t *count, weir_error *err) {
    const json_t *json = json_object_get(object, key);
    *count = json_integer_value(json);
    return json_is_integer(json) && *count >= least && *count <= most ? WEIR_OK : refuse(key, err);
}

static weir_status read_checksum(const json_t *object, const char *key, uint64_t *checksum,
                                 weir_error *err) {
    return weir_json_checksum_value(json_object_get(object, key), checksum) ? WEIR_OK
                                                                            : refuse(key, err);
}

static weir_status read_shard(weir_shard_record *shard, const json_t *json, weir_error *err) {
    const char *file = weir_json_text_at(json, "file");
    if (!file || !file[0] || strchr(file, '/')) return refuse("file", err);
    shard->file = strdup(file);
    if (!shard->file) return weir_fail_memory(err);
    int64_t name_bytes = 0;
    WEIR_TRY(read_count(json, "name_bytes", 0, WEIR_MAX_NAME_BYTES, &name_bytes, err));
    shard->name_bytes = (int)name_bytes;
    WEIR_TRY(read_count(json, "rows", 1, largest_count, &shard->rows, err));
    WEIR_TRY(read_count(json, "bytes", sizeof(weir_trailer), largest_count, &shard->bytes, err));
    WEIR_TRY(read_count(json, "index_offset", 0, shard->bytes, &shard->index.offset, err));
    WEIR_TRY(read_checksum(json, "index_checksum", &shard->index.checksum, err));
    if (json_object_get(json, "key_index_offset")) {
        weir_index_place *keys = &shard->key_index;
        WEIR_TRY(read_count(json, "key_index_offset", 1, shard->bytes, &keys->offset, err));
        WEIR_TRY(read_checksum(json, "key_index_checksum", &keys->checksum, err));
    }
    return read_checksum(json, "checksum", &shard->checksum, err);
}

static weir_status read_shards(weir_manifest *manifest, const json_t *list, weir_error *err) {
    size_t count = json_array_size(list);
    if (count == 0) return refuse("shards", err);
    manifest->shards = calloc(count, sizeof *manifest->shards);
    if (!manifest->shards) return weir_fail_memory(err);
    manifest->shard_count = (int)count;
    int64_t rows = 0;
    for (size_t i = 0; i < count && rows <= manifest->rows; i++) {
        weir_shard_record *shard = &manifest->shards[i];
        WEIR_TRY(read_shard(shard, json_array_get(list, i), err));
        int64_t chunks = weir_divide_up(shard->rows, manifest->chunk_rows);
        if (chunks * (int64_t)sizeof(weir_index_entry) > shard->bytes - shard->index.offset)
            return refuse("index_offset", err);
        shard->first_row = rows;
        shard->first_chunk = manifest->chunks;
        rows += shard->rows;
        manifest->chunks += chunks;
        manifest->name_bytes = WEIR_MAX(manifest->name_bytes, shard->name_bytes);
    }
    return rows == manifest->rows ? WEIR_OK : refuse("rows", err);
}

static weir_status read_fields(weir_manifest *manifest, const json_t *json, weir_error *err) {
    int64_t chunk_rows = 0;
    manifest->format = weir_json_int_at(json, "format");
    WEIR_TRY(weir_schema_from_json(&manifest->schema, json_object_get(json, "schema"), err));
    WEIR_TRY(read_count(json, "rows", 1, largest_count, &manifest->rows, err));
    if (json_object_get(json, "skipped_rows"))
        WEIR_TRY(read_count(json, "skipped_rows", 0, largest_count, &manifest->skipped_rows, err));
    WEIR_TRY(
        weir_sets_from_json(&manifest->sets, json_object_get(json, "sets"), manifest->rows, err));
    WEIR_TRY(read_count(json, "chunk_rows", 1, INT_MAX, &chunk_rows, err));
    manifest->chunk_rows = (int)chunk_rows;
    WEIR_TRY(read_checksum(json, "digest", &manifest->digest, err));
    WEIR_TRY(read_shards(manifest, json_object_get(json, "shards"), err));
    weir_row_bytes row_bytes = weir_row_bytes_of(&manifest->schema, manifest->name_bytes);
    for (int array = 0; array < WEIR_ARRAYS; array++)
        if (row_bytes.of[array] * chunk_rows > WEIR_MAX_PIECE_BYTES)
            return refuse("chunk_rows", err);
    if (manifest->rows > largest_count / weir_schema_row_values(&manifest->schema))
        return refuse("rows", err);
    manifest->left_out = json_incref(json_object_get(json, "left_out"));
    manifest->sources = json_incref(json_object_get(json, "sources"));
    if (!json_is_array(manifest->left_out)) return refuse("left_out", err);
    if (!json_is_array(manifest->sources)) return refuse("sources", err);
    return weir_statistics_from_json(&manifest->statistics, &manifest->schema, manifest->rows,
                                     json_object_get(json, "statistics"), err);
}

/* Takes `json` over. */
static weir_status read_manifest(weir_manifest *manifest, json_t *json, const char *path,
                                 weir_error *err) {
    weir_status status = read_fields(manifest, json, err);
    if (status == WEIR_ERR_DAMAGED) weir_error_prefix(err, "%s is malformed: ", path);
    json_decref(json);
    return status;
}

weir_status weir_manifest_load(weir_manifest *manifest, const char *path, weir_error *err) {
    json_t *json = NULL;
    WEIR_TRY(weir_json_load(path, WEIR_DATASET_FORMAT, &json, err));
    return read_manifest(manifest, json, path, err);
}

/* Leaves `*json` NULL unless the trailer leads to JSON that matches its checksum. */
static weir_status follow_trailer(int fd, const weir_trailer *trailer, int64_t file_bytes,
                                  json_t **json, weir_error *err) {
    size_t size_bytes = trailer->manifest_bytes;
    if (size_bytes == 0 || size_bytes > (size_t)WEIR_MIN(file_bytes, WEIR_LARGEST_JSON_BYTES))
        return WEIR_OK;
    char *text = malloc(size_bytes);
    if (!text) return weir_fail_memory(err);
    bool sound =
        pread(fd, text, size_bytes, (off_t)trailer->manifest_offset) == (ssize_t)size_bytes &&
        XXH3_64bits(text, size_bytes) == trailer->manifest_checksum;
    weir_status status = sound ? weir_json_parse(text, size_bytes, json, err) : WEIR_OK;
    free(text);
    return status;
}

static bool read_trailer(int fd, off_t file_bytes, weir_trailer *trailer) {
    return pread(fd, trailer, sizeof *trailer, file_bytes - (off_t)sizeof *trailer) ==
               sizeof *trailer &&
           memcmp(trailer->magic, WEIR_TRAILER_MAGIC, sizeof trailer->magic) == 0;
}

bool weir_is_shard(const char *path) {
    struct stat st;
    weir_trailer trailer;
    int fd = stat(path, &st) == 0 && S_ISREG(st.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0) return false;
    bool found = read_trailer(fd, st.st_size, &trailer);
    close(fd);
    return found;
}

/* The shard's own manifest, completed with what only the file can say. */
static weir_status read_own_json(int fd, const char *path, json_t **json, weir_error *err) {
    struct stat st;
    weir_trailer trailer;
    if (fstat(fd, &st) != 0) return weir_fail_errno(err, "cannot read %s", path);
    if (!read_trailer(fd, st.st_size, &trailer))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s is not a dataset or a shard as weir wrote it; `weir ingest` makes a "
                         "dataset from source files",
                         path);
    WEIR_TRY(follow_trailer(fd, &trailer, st.st_size, json, err));
    WEIR_TRY(weir_json_check_format(*json, path, WEIR_DATASET_FORMAT, err));
    json_t *shards = json_object_get(*json, "shards"), *shard = json_array_get(shards, 0);
    if (json_array_size(shards) != 1 || !json_is_object(shard))
        return weir_fail(err, WEIR_ERR_DAMAGED, "%s is malformed: it must list one shard", path);
    int failed = json_object_set_new(shard, "file", json_string_nocheck(basename(path))) |
                 json_object_set_new(shard, "bytes", json_integer(st.st_size)) |
                 json_object_set_new(shard, "checksum", weir_json_checksum(trailer.file_checksum));
    return failed ? weir_fail_memory(err) : WEIR_OK;
}

weir_status weir_manifest_load_from_shard(weir_manifest *manifest, const char *path,
                                          weir_error *err) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) return weir_fail_errno(err, "cannot open %s", path);
    json_t *json = NULL;
    weir_status status = read_own_json(fd, path, &json, err);
    close(fd);
    if (status == WEIR_OK) return read_manifest(manifest, json, path, err);
    json_decref(json);
    return status;
}

void weir_manifest_free(weir_manifest *manifest) {
    weir_schema_free(&manifest->schema);
    weir_statistics_free(&manifest->statistics);
    weir_sets_free(&manifest->sets);
    for (int i = 0; i < manifest->shard_count; i++) free(manifest->shards[i].file);
    free(manifest->shards);
    json_decref(manifest->left_out);
    json_decref(manifest->sources);
    *manifest = (weir_manifest){0};
}
