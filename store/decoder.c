/* One chunk from its shard to floats. Trust runs in a chain: the manifest's seal covers the index's
 * checksum, which keys each entry's seal, which covers its pieces' checksums. Each link is checked
 * on every read, so nothing is remembered about a chunk and no damage can slip in between epochs.
 */
#include "store/reader.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>
#define ZSTD_STATIC_LINKING_ONLY /* For a context that lives in the arena. */
#include <zstd.h>

#include "store/codec.h"
#include "store/mapping.h"
#include "store/view.h"

/* Mapping and unmapping cost about as much as decoding this, so a smaller piece, as a chunk's
 * targets usually are, is copied instead. */
enum { COPIED_BYTES = 16 << 10 };
enum { FLETCHER_BYTES = 4 }; /* After each zstd frame, for other readers. */

struct weir_decoder {
    weir_dataset *dataset;
    ZSTD_DCtx *zstd;
    uint8_t *scratch; /* The largest piece, decoded. */
    uint8_t *copy;    /* (COPIED_BYTES) */
    weir_mapping_range *range;
    const weir_view *view; /* NULL, or what it shows of the dataset. */
};

/* The chunk that is being read. */
typedef struct located_chunk {
    const weir_shard_record *shard;
    int64_t number; /* Within the shard. */
    int fd;
    weir_piece pieces[WEIR_ARRAYS];
} located_chunk;

typedef struct piece_job {
    ZSTD_DCtx *zstd;
    const weir_piece *piece;
    void *into;
    size_t size_bytes;
    bool sound;
} piece_job;

static size_t largest_piece_bytes(const weir_dataset *dataset) {
    weir_row_bytes row = weir_row_bytes_of(&dataset->info.schema, dataset->manifest.name_bytes);
    size_t largest = 0;
    for (int array = 0; array < WEIR_ARRAYS; array++) largest = WEIR_MAX(largest, row.of[array]);
    return largest * dataset->info.chunk_rows;
}

weir_decoder *weir_decoder_layout(weir_dataset *dataset, weir_arena *arena) {
    weir_decoder *decoder = weir_arena_take(arena, 1, sizeof *decoder);
    void *zstd_memory = weir_arena_take(arena, ZSTD_estimateDCtxSize(), 1);
    uint8_t *scratch = weir_arena_take(arena, largest_piece_bytes(dataset), 1);
    uint8_t *copy = weir_arena_take(arena, COPIED_BYTES, 1);
    if (!decoder) return NULL;
    ZSTD_DCtx *zstd = ZSTD_initStaticDCtx(zstd_memory, ZSTD_estimateDCtxSize());
    *decoder =
        (weir_decoder){weir_dataset_whole(dataset), zstd, scratch, copy, .view = dataset->view};
    return decoder;
}

void weir_decoder_map_in(weir_decoder *decoder, weir_mapping_range *range) {
    decoder->range = range;
}

size_t weir_decoder_mapped_bytes(const weir_dataset *dataset) {
    return weir_mapping_bytes(weir_piece_limit(largest_piece_bytes(dataset)));
}

/* Reads the chunk's entry in one of the shard's indexes, which describes `count` pieces. */
static weir_status read_entry(const weir_dataset *dataset, located_chunk *chunk,
                              weir_index_place index, weir_array first, int count,
                              weir_error *err) {
    const weir_shard_record *shard = chunk->shard;
    uint64_t entry[sizeof(weir_index_entry) / sizeof(uint64_t)];
    const size_t piece_bytes = count * sizeof(weir_piece);
    const ssize_t size_bytes = (ssize_t)(piece_bytes + sizeof *entry);
    ssize_t got = pread(chunk->fd, entry, size_bytes, index.offset + chunk->number * size_bytes);
    if (got < 0) return weir_dataset_fail_errno(dataset, shard, "read", err);
    if (got < size_bytes) return weir_fail_shard(dataset, shard, err, "it was truncated");
    memcpy(&chunk->pieces[first], entry, piece_bytes);
    if (entry[piece_bytes / sizeof *entry] ==
        weir_index_seal(entry, size_bytes, index.checksum, chunk->number))
        return WEIR_OK;
    return weir_fail_shard(dataset, shard, err,
                           "the index of chunk %" PRId64 " fails its checksum, so the file was "
                           "corrupted, swapped or rewritten",
                           chunk->number);
}

static void check_and_decompress(const uint8_t *stored, void *argument) {
    piece_job *job = argument;
    size_t frame_bytes = job->piece->bytes - FLETCHER_BYTES;
    job->sound = XXH3_64bits(stored, job->piece->bytes) == job->piece->checksum &&
                 ZSTD_decompressDCtx(job->zstd, job->into, job->size_bytes, stored, frame_bytes) ==
                     job->size_bytes;
}

static weir_visit_result fetch(const weir_decoder *decoder, int fd, piece_job *job) {
    const weir_piece *piece = job->piece;
    if (piece->bytes > COPIED_BYTES)
        return weir_mapping_visit(decoder->range, fd, piece->offset, piece->bytes,
                                  check_and_decompress, job);
    ssize_t got = pread(fd, decoder->copy, piece->bytes, (off_t)piece->offset);
    if (got != (ssize_t)piece->bytes) return got < 0 ? WEIR_VISIT_REFUSED : WEIR_VISIT_FAULTED;
    check_and_decompress(decoder->copy, job);
    return WEIR_VISIT_DONE;
}

static bool is_shuffled(const located_chunk *chunk, weir_array array) {
    return chunk->pieces[array].mask == WEIR_PIECE_SHUFFLED;
}

/* Checks and decompresses a piece. Only one that `holds_words` may be shuffled, and stays so. */
static weir_status read_piece(weir_decoder *decoder, const located_chunk *chunk, weir_array array,
                              bool holds_words, void *into, weir_error *err) {
    const weir_dataset *dataset = decoder->dataset;
    const weir_shard_record *shard = chunk->shard;
    const weir_piece *piece = &chunk->pieces[array];
    size_t row_bytes = weir_row_bytes_of(&dataset->info.schema, shard->name_bytes).of[array];
    bool shuffled = holds_words && is_shuffled(chunk, array);
    piece_job job = {decoder->zstd, piece, into, row_bytes * dataset->info.chunk_rows};
    if ((!shuffled && piece->mask != WEIR_PIECE_PLAIN) || piece->bytes <= FLETCHER_BYTES ||
        piece->bytes > weir_piece_limit(job.size_bytes) || piece->offset > (uint64_t)shard->bytes ||
        piece->bytes > shard->bytes - piece->offset)
        return weir_fail_shard(dataset, shard, err, "the index of chunk %" PRId64 " is malformed",
                               chunk->number);

    switch (fetch(decoder, chunk->fd, &job)) {
    case WEIR_VISIT_REFUSED: return weir_dataset_fail_errno(dataset, shard, "read", err);
    case WEIR_VISIT_FAULTED:
        return weir_fail_shard(dataset, shard, err,
                               "it was truncated while in use, or its disk failed");
    case WEIR_VISIT_DONE: break;
    }
    if (job.sound) return WEIR_OK;
    return weir_fail_shard(dataset, shard, err, "chunk %" PRId64 " fails its checksum",
                           chunk->number);
}

/* A scale of 1 leaves every bit as it is, so the words need not be floats. */
static weir_status read_words(weir_decoder *decoder, const located_chunk *chunk, weir_array array,
                              float scale, float *words, size_t count, weir_error *err) {
    bool shuffled = is_shuffled(chunk, array);
    WEIR_TRY(
        read_piece(decoder, chunk, array, true, shuffled ? decoder->scratch : (void *)words, err));
    if (shuffled && scale == 1)
        weir_unshuffle((uint8_t *)words, decoder->scratch, count);
    else if (shuffled)
        weir_unshuffle_scaled(words, decoder->scratch, count, scale);
    else if (scale != 1)
        for (size_t i = 0; i < count; i++) words[i] *= scale;
    return WEIR_OK;
}

static weir_status read_x(weir_decoder *decoder, const located_chunk *chunk, float scale, float *x,
                          weir_error *err) {
    const weir_dataset_info *info = &decoder->dataset->info;
    size_t count = (size_t)info->chunk_rows * weir_schema_row_values(&info->schema);
    if (info->schema.dtype == WEIR_DTYPE_FLOAT32)
        return read_words(decoder, chunk, WEIR_ARRAY_X, scale, x, count, err);
    WEIR_TRY(read_piece(decoder, chunk, WEIR_ARRAY_X, false, decoder->scratch, err));
    weir_widen_bytes(x, decoder->scratch, count, scale);
    return WEIR_OK;
}

static weir_status read_y(weir_decoder *decoder, const located_chunk *chunk, float *y,
                          weir_error *err) {
    const weir_dataset_info *info = &decoder->dataset->info;
    size_t count = (size_t)info->chunk_rows * weir_schema_target_values(&info->schema);
    WEIR_TRY(read_words(decoder, chunk, WEIR_ARRAY_Y, 1, y, count, err));
    if (!weir_schema_has_row_classes(&info->schema)) return WEIR_OK;
    for (int row = 0, rows = info->chunk_rows; row < rows; row++) {
        int32_t code = 0;
        memcpy(&code, &y[row], sizeof code);
        y[row] = code == WEIR_NO_CLASS ? NAN : (float)code;
    }
    return WEIR_OK;
}

static weir_status read_names(weir_decoder *decoder, const located_chunk *chunk, char *names,
                              weir_error *err) {
    const weir_manifest *manifest = &decoder->dataset->manifest;
    size_t stored_bytes = chunk->shard->name_bytes, stride = (size_t)manifest->name_bytes + 1;
    if (stored_bytes)
        WEIR_TRY(read_piece(decoder, chunk, WEIR_ARRAY_NAMES, false, decoder->scratch, err));
    for (size_t row = 0; row < (size_t)manifest->chunk_rows; row++) {
        memcpy(names + row * stride, decoder->scratch + row * stored_bytes, stored_bytes);
        names[row * stride + stored_bytes] = '\0';
    }
    return WEIR_OK;
}

static weir_status read_keys(weir_decoder *decoder, located_chunk *chunk, weir_row_keys *keys,
                             weir_series_name *series, weir_error *err) {
    const weir_dataset *dataset = decoder->dataset;
    size_t rows = (size_t)dataset->info.chunk_rows;
    size_t stored_bytes = weir_row_bytes_of(&dataset->info.schema, 0).of[WEIR_ARRAY_KEYS];
    memset(keys, 0, rows * sizeof *keys);
    if (series) memset(series, 0, rows * sizeof *series);
    if (chunk->shard->key_index.offset)
        WEIR_TRY(read_entry(dataset, chunk, chunk->shard->key_index, WEIR_ARRAY_KEYS, 1, err));
    if (chunk->pieces[WEIR_ARRAY_KEYS].bytes == 0) return WEIR_OK;
    WEIR_TRY(read_piece(decoder, chunk, WEIR_ARRAY_KEYS, false, decoder->scratch, err));
    for (size_t row = 0; row < rows; row++) {
        const uint8_t *stored = decoder->scratch + row * stored_bytes;
        memcpy(&keys[row], stored, WEIR_MIN(stored_bytes, sizeof *keys));
        if (series) memcpy(&series[row], stored + sizeof *keys, sizeof *series);
    }
    return WEIR_OK;
}

weir_status weir_chunk_buffer_read(const weir_chunk_buffer *into, int64_t number, weir_error *err) {
    weir_decoder *decoder = into->decoder;
    weir_dataset *dataset = decoder->dataset;
    const weir_schema *schema = &dataset->info.schema;
    const weir_shard_record *shard = weir_dataset_shard_of(dataset, number);
    located_chunk chunk = {shard, number - shard->first_chunk};
    WEIR_TRY(weir_dataset_borrow_shard(dataset, shard, &chunk.fd, err));
    weir_status status =
        read_entry(dataset, &chunk, shard->index, WEIR_ARRAY_X, WEIR_ARRAY_KEYS, err);
    if (status == WEIR_OK && into->x) status = read_x(decoder, &chunk, into->scale, into->x, err);
    if (status == WEIR_OK && into->y && schema->target_count)
        status = read_y(decoder, &chunk, into->y, err);
    if (status == WEIR_OK && into->names) status = read_names(decoder, &chunk, into->names, err);
    if (status == WEIR_OK && into->keys)
        status = read_keys(decoder, &chunk, into->keys, into->series, err);
    weir_dataset_return_shard(dataset, shard, chunk.fd);
    WEIR_TRY(status);

    /* Callers index by these codes, and the shard may come from another program. */
    int rows = weir_dataset_chunk_extent(dataset, number).rows;
    const weir_column *bad = weir_schema_find_bad_code(schema, into->x, into->y, rows);
    if (bad)
        return weir_fail_shard(dataset, shard, err,
                               "column '%s' holds a category that is not listed", bad->name);
    if (decoder->view) weir_view_show(decoder->view, number, into);
    return WEIR_OK;
}

weir_status weir_decoder_read(weir_decoder *decoder, int64_t chunk, float *x, float *y,
                              weir_error *err) {
    return weir_decoder_read_scaled(decoder, chunk, 1, x, y, err);
}

weir_status weir_decoder_read_scaled(weir_decoder *decoder, int64_t chunk, float scale, float *x,
                                     float *y, weir_error *err) {
    return weir_chunk_buffer_read(&(weir_chunk_buffer){decoder, x, y, .scale = scale}, chunk, err);
}

void weir_chunk_buffer_layout(weir_chunk_buffer *buffer, weir_dataset *dataset, weir_arena *arena) {
    const weir_schema *schema = &dataset->info.schema;
    size_t rows = dataset->info.chunk_rows, name_bytes = dataset->manifest.name_bytes;
    buffer->scale = 1;
    buffer->decoder = weir_decoder_layout(dataset, arena);
    buffer->x = weir_arena_take(arena, rows * weir_schema_row_values(schema), sizeof(float));
    buffer->y = weir_arena_take(arena, rows * weir_schema_target_values(schema), sizeof(float));
    buffer->names = name_bytes ? weir_arena_take(arena, rows, name_bytes + 1) : NULL;
    buffer->keys = weir_arena_take(arena, rows, sizeof *buffer->keys);
    buffer->series = schema->keys == WEIR_KEYS_SERIES
                         ? weir_arena_take(arena, rows, sizeof *buffer->series)
                         : NULL;
}
