/* The drawing behind a contact sheet: a grid of pictures, each over two lines of text. */
#ifndef WEIR_INGEST_SHEET_CANVAS_H
#define WEIR_INGEST_SHEET_CANVAS_H

#include "base/error.h"

enum {
    WEIR_CANVAS_COLUMNS = 8,
    WEIR_CAPTION_LETTERS = 30, /* The most that fit a line. */
};

typedef struct weir_canvas {
    int width, height;
    uint8_t *rgb; /* (height, width, 3); the caller frees it. */
} weir_canvas;

typedef struct weir_canvas_picture {
    const float *values; /* (height, width, channels) */
    int height, width, channels;
    float black, white;
    bool has_alpha;   /* The last channel, which is shown over a grey chequer. */
    bool is_measured; /* Each channel then runs from its own least value to its greatest. */
} weir_canvas_picture;

size_t weir_canvas_bytes(int cells);
weir_status weir_canvas_open(weir_canvas *canvas, int cells, weir_error *err);
weir_status weir_canvas_draw(weir_canvas *canvas, int cell, const weir_canvas_picture *picture,
                             weir_error *err);
static inline bool weir_canvas_has_letter(char letter) { return letter >= ' ' && letter <= '~'; }
/* `text` has only such letters, and `line` is 0 or 1. */
void weir_canvas_write(weir_canvas *canvas, int cell, int line, const char *text);
/* As PNG, whole or not at all. */
weir_status weir_canvas_save(const weir_canvas *canvas, const char *path, weir_error *err);

#endif
