/* Writing a PNG of 8-bit grey or RGB, a row at a time. */
#ifndef WEIR_PIPELINE_PNG_H
#define WEIR_PIPELINE_PNG_H

#include "base/error.h"

typedef struct weir_png {
    int width, height, channels;
    void (*fill_row)(const void *user, int y, uint8_t *row);
    const void *user;
} weir_png;

enum { WEIR_PNG_BYTES = 512 << 10 }; /* What writing takes, beside a few rows. */

/* `name` is for a message. */
weir_status weir_png_write(weir_png picture, FILE *stream, const char *name, weir_error *err);

#endif
