/* A picture's rows, as a decoder gives them, to a row of the dataset: upright, resized, fitted and
 * given its channels. Each input row is added at once to the few output rows that it touches, so
 * memory goes with a picture's width and not with its area. */
#ifndef WEIR_INGEST_IMAGE_RESIZE_H
#define WEIR_INGEST_IMAGE_RESIZE_H

#include "base/error.h"

/* What every picture becomes. */
typedef struct weir_frame {
    int width, height, channels;
    weir_fit fit;
    int white;          /* 255, unless samples of 16 bits are kept. */
    bool keeps_samples; /* As they are, instead of dividing them by 257. */
} weir_frame;

/* A picture as its file stores it. */
typedef struct weir_raster {
    int width, height;
    int orientation; /* As in EXIF, 1 to 8. */
    bool grey;
    bool deep; /* Samples are uint16_t, and otherwise uint8_t. */
} weir_raster;

static inline int weir_frame_values(const weir_frame *frame) {
    return frame->width * frame->height * frame->channels;
}

static inline bool weir_raster_is_turned(const weir_raster *raster) {
    return raster->orientation >= 5;
}

/* The most, of 1, 2, 4 and 8, that a decoder may divide the sides by without it showing. */
int weir_resizer_reduction(const weir_raster *raster, const weir_frame *frame);
size_t weir_resizer_bytes(const weir_raster *raster, const weir_frame *frame);

typedef struct weir_resizer weir_resizer;

/* `out` is (height, width, channels), and is whole after the last row. The caller frees the result,
 * which is NULL if memory runs out. */
weir_resizer *weir_resizer_new(const weir_raster *raster, int reduction, const weir_frame *frame,
                               float *out);
/* A pixel has `samples`, of which those after the grey or the three colours are ignored. */
void weir_resizer_push(weir_resizer *resizer, const void *row, int samples);

#endif
