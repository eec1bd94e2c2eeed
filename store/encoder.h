/* One chunk's rows to its stored pieces and its statistics. Workers call this, so it never looks at
 * the schema, whose categories grow meanwhile. */
#ifndef WEIR_STORE_ENCODER_H
#define WEIR_STORE_ENCODER_H

#include "base/arena.h"
#include "store/format.h"
#include "store/statistics.h"

/* What every chunk of a dataset has in common. */
typedef struct weir_chunk_form {
    size_t rows, row_values, target_count;
    size_t target_sets; /* How often a row has its targets: once, or for each step. */
    weir_row_bytes row_bytes;
    int spread_count;
    bool is_table, has_classes, stores_bytes, stores_fingerprints;
} weir_chunk_form;

typedef struct weir_chunk {
    /* Filled by the writer. */
    int rows;
    float *x, *y;  /* (form rows, row_values) and (form rows, target_sets, target_count) */
    char *names;   /* (form rows, name_bytes), padded with NULs */
    uint8_t *keys; /* (form rows): each as much of a weir_row_keys as is stored. */
    bool has_keys; /* Some are not 0, or will not be once the encoder has added fingerprints. */
    uint32_t masks[WEIR_ARRAYS];
    /* Filled by weir_encoder_run. */
    weir_piece pieces[WEIR_ARRAYS]; /* Without their offsets. */
    uint8_t *stored[WEIR_ARRAYS];
    weir_spread *spreads;
} weir_chunk;

/* One thread's scratch. */
typedef struct weir_encoder {
    const weir_chunk_form *form;
    struct ZSTD_CCtx_s *zstd;
    uint8_t *scratch;
    int32_t *codes;
} weir_encoder;

/* What zstd allocates for an encoder, outside the arena. */
enum { WEIR_ENCODER_HEAP_BYTES = 1536 << 10 };

void weir_chunk_layout(weir_chunk *chunk, const weir_chunk_form *form, weir_arena *arena);
void weir_encoder_layout(weir_encoder *encoder, const weir_chunk_form *form, weir_arena *arena);
void weir_encoder_close(weir_encoder *encoder);

/* Tries the chunk with and without shuffle, and sets `masks` to the better for each array. */
weir_status weir_encoder_choose_masks(weir_encoder *encoder, weir_chunk *chunk,
                                      uint32_t masks[WEIR_ARRAYS], weir_error *err);
weir_status weir_encoder_run(weir_encoder *encoder, weir_chunk *chunk, weir_error *err);

#endif
