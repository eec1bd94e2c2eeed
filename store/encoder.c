#include "store/encoder.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>
#include <zstd.h>

#include "store/codec.h"

enum {
    ZSTD_LEVEL = 1,
    /* A small table stays in the first cache, and forgets the far, chance matches in pixels, which
     * cost a fifth of the time both ways and save half a percent. */
    PIXEL_HASH_BITS = 10,
};

static size_t piece_bytes(const weir_chunk_form *form, int array) {
    return form->rows * form->row_bytes.of[array];
}

void weir_chunk_layout(weir_chunk *chunk, const weir_chunk_form *form, weir_arena *arena) {
    chunk->x = weir_arena_take(arena, form->rows * form->row_values, sizeof(float));
    chunk->y =
        weir_arena_take(arena, form->rows * form->target_sets * form->target_count, sizeof(float));
    chunk->names = weir_arena_take(arena, piece_bytes(form, WEIR_ARRAY_NAMES), 1);
    chunk->keys = weir_arena_take(arena, piece_bytes(form, WEIR_ARRAY_KEYS), 1);
    for (int array = 0; array < WEIR_ARRAYS; array++)
        chunk->stored[array] =
            weir_arena_take(arena, weir_piece_limit(piece_bytes(form, array)), 1);
    chunk->spreads = weir_arena_take(arena, form->spread_count, sizeof(weir_spread));
}

void weir_encoder_layout(weir_encoder *encoder, const weir_chunk_form *form, weir_arena *arena) {
    size_t x_bytes = piece_bytes(form, WEIR_ARRAY_X), y_bytes = piece_bytes(form, WEIR_ARRAY_Y);
    encoder->form = form;
    encoder->scratch = weir_arena_take(arena, WEIR_MAX(x_bytes, y_bytes), 1);
    encoder->codes = weir_arena_take(arena, form->has_classes ? form->rows : 0, sizeof(int32_t));
}

void weir_encoder_close(weir_encoder *encoder) { ZSTD_freeCCtx(encoder->zstd); }

/* One frame that states its size, in which each plane starts a block. A plane then has its own
 * entropy tables, and one of noise is stored as it is: smaller, and faster both ways. */
static bool compress(ZSTD_CCtx *zstd, const uint8_t *bytes, size_t size_bytes, size_t planes,
                     int hash_bits, ZSTD_outBuffer *out) {
    if (ZSTD_isError(ZSTD_CCtx_reset(zstd, ZSTD_reset_session_only)) ||
        ZSTD_isError(ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, ZSTD_LEVEL)) ||
        ZSTD_isError(ZSTD_CCtx_setParameter(zstd, ZSTD_c_hashLog, hash_bits)) ||
        ZSTD_isError(ZSTD_CCtx_setPledgedSrcSize(zstd, size_bytes)))
        return false;
    for (size_t plane = 0; plane < planes; plane++) {
        ZSTD_inBuffer in = {bytes + plane * (size_bytes / planes), size_bytes / planes, 0};
        ZSTD_EndDirective then = plane + 1 < planes ? ZSTD_e_flush : ZSTD_e_end;
        if (ZSTD_compressStream2(zstd, out, &in, then) != 0) return false;
    }
    return true;
}

static bool holds_words(const weir_chunk_form *form, int array) {
    return array == WEIR_ARRAY_X ? !form->stores_bytes
                                 : array == WEIR_ARRAY_Y && form->target_count > 0;
}

/* The array's values in their stored type. HDF5 wants a short chunk padded to full size. */
static weir_status stored_values(weir_encoder *encoder, weir_chunk *chunk, int array,
                                 uint8_t **values, weir_error *err) {
    const weir_chunk_form *form = encoder->form;
    void *const given[WEIR_ARRAYS] = {chunk->x, chunk->y, chunk->names, chunk->keys};
    *values = given[array];
    if (array == WEIR_ARRAY_X && form->stores_bytes) {
        *values = encoder->scratch;
        if (!weir_narrow_to_bytes(*values, chunk->x, chunk->rows * form->row_values))
            return weir_fail(err, WEIR_ERR_INPUT,
                             "--dtype uint8 holds only whole numbers 0..255; use --dtype float32");
    } else if (array == WEIR_ARRAY_Y && form->has_classes) {
        *values = (uint8_t *)encoder->codes;
        for (int row = 0; row < chunk->rows; row++)
            encoder->codes[row] = isnan(chunk->y[row]) ? WEIR_NO_CLASS : (int32_t)chunk->y[row];
    }
    size_t used_bytes = chunk->rows * form->row_bytes.of[array];
    memset(*values + used_bytes, 0, piece_bytes(form, array) - used_bytes);
    return WEIR_OK;
}

static weir_status encode_piece(weir_encoder *encoder, weir_chunk *chunk, int array, uint32_t mask,
                                weir_error *err) {
    size_t size_bytes = piece_bytes(encoder->form, array), planes = 1;
    uint8_t *values = NULL, *stored = chunk->stored[array];
    WEIR_TRY(stored_values(encoder, chunk, array, &values, err));
    if (mask == WEIR_PIECE_SHUFFLED) {
        planes = sizeof(float);
        weir_shuffle(encoder->scratch, values, size_bytes / planes);
        values = encoder->scratch;
    }
    uint32_t fletcher = 0;
    ZSTD_outBuffer out = {stored, weir_piece_limit(size_bytes) - sizeof fletcher, 0};
    int hash_bits =
        planes > 1 && !encoder->form->is_table ? PIXEL_HASH_BITS : 0; /* 0: the level's. */
    if (!encoder->zstd) encoder->zstd = ZSTD_createCCtx();
    if (!encoder->zstd || !compress(encoder->zstd, values, size_bytes, planes, hash_bits, &out))
        return weir_fail_memory(err);
    fletcher = weir_fletcher32(stored, out.pos);
    memcpy(stored + out.pos, &fletcher, sizeof fletcher);
    uint32_t bytes = (uint32_t)(out.pos + sizeof fletcher);
    chunk->pieces[array] =
        (weir_piece){.bytes = bytes, .mask = mask, .checksum = XXH3_64bits(stored, bytes)};
    return WEIR_OK;
}

weir_status weir_encoder_choose_masks(weir_encoder *encoder, weir_chunk *chunk,
                                      uint32_t masks[WEIR_ARRAYS], weir_error *err) {
    for (int array = 0; array < WEIR_ARRAYS; array++) {
        masks[array] = WEIR_PIECE_PLAIN;
        if (!holds_words(encoder->form, array)) continue;
        WEIR_TRY(encode_piece(encoder, chunk, array, WEIR_PIECE_PLAIN, err));
        uint32_t plain_bytes = chunk->pieces[array].bytes;
        WEIR_TRY(encode_piece(encoder, chunk, array, WEIR_PIECE_SHUFFLED, err));
        /* Shuffle is the better guess for the chunks that follow, so it wins a near tie, such as
         * that of a blank image. */
        if (chunk->pieces[array].bytes <= plain_bytes + plain_bytes / 32 + 64)
            masks[array] = WEIR_PIECE_SHUFFLED;
    }
    return WEIR_OK;
}

weir_status weir_encoder_run(weir_encoder *encoder, weir_chunk *chunk, weir_error *err) {
    const weir_chunk_form *form = encoder->form;
    size_t rows = (size_t)chunk->rows;
    if (form->is_table || form->spread_count > 1 + (int)form->target_count)
        weir_spreads_measure(chunk->spreads, chunk->x, rows, form->row_values);
    else
        chunk->spreads[0] = weir_spread_of_all(chunk->x, rows * form->row_values);
    weir_spreads_measure(chunk->spreads + form->spread_count - form->target_count, chunk->y,
                         rows * form->target_sets, form->target_count);
    for (size_t row = 0; form->stores_fingerprints && row < rows; row++)
        ((weir_row_keys *)chunk->keys)[row].fingerprint =
            weir_fingerprint_of(chunk->x + row * form->row_values, form->row_values);
    chunk->pieces[WEIR_ARRAY_KEYS] = (weir_piece){0};
    for (int array = 0; array < WEIR_ARRAYS; array++)
        if (array == WEIR_ARRAY_KEYS ? chunk->has_keys : form->row_bytes.of[array] > 0)
            WEIR_TRY(encode_piece(encoder, chunk, array, chunk->masks[array], err));
    return WEIR_OK;
}
