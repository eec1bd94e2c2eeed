/* Transparency, where the frame has no channel for it.
 *
 * Dropping the alpha suits a picture whose colours are whole without it, but leaves nothing of a
 * drawing in black on transparent black. So a picture is first decoded with its alpha dropped, and
 * watched. If the alpha proves to shape it, it is decoded again over a background that shows it. */
#ifndef WEIR_INGEST_PICTURE_ALPHA_H
#define WEIR_INGEST_PICTURE_ALPHA_H

#include <stdbool.h>
#include <stdint.h>

typedef enum weir_alpha_rule {
    WEIR_ALPHA_BLENDED,
    WEIR_ALPHA_KEPT,    /* As the last channel. */
    WEIR_ALPHA_DROPPED, /* Always, as it was for datasets of format 1. */
} weir_alpha_rule;

/* A row of colours, each pixel's followed by its alpha. */
typedef struct weir_alpha_row {
    int width, colours;
    float white, opaque;
    bool premultiplied;
} weir_alpha_row;

/* Zero it for each picture. */
typedef struct weir_flattener {
    bool blends, over_black;
    int64_t pixels, clear_pixels, opaque_pixels;
    bool colours_vary;
    bool shows_on_white; /* Some pixel that is not clear is not nearly white. */
    float first_colours[3];
} weir_flattener;

/* Closes up `values` to (width, colours). */
void weir_flattener_apply(weir_flattener *flattener, const weir_alpha_row *row, float *values);

static inline bool weir_flattener_saw_transparency(const weir_flattener *flattener) {
    return flattener->opaque_pixels < flattener->pixels;
}

/* After the first decoding. If it returns true, the flattener is set to blend in a second one. */
bool weir_flattener_choose_blending(weir_flattener *flattener);

#endif
