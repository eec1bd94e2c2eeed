/* A picture's rows, as a decoder gives them, to a row of the dataset: upright, resized, fitted and
 * given its channels. Each input row is added at once to the few output rows that it touches, so
 * memory goes with a picture's width and not with its area. */
#ifndef WEIR_INGEST_PICTURE_RESIZE_H
#define WEIR_INGEST_PICTURE_RESIZE_H

#include "base/error.h"
#include "ingest/picture/alpha.h"
#include "store/rows.h"

/* What every picture becomes. */
typedef struct weir_frame {
    int width, height, channels;
    weir_fit fit;
    int white;          /* 255, unless deeper samples are kept; 0 for measurements. */
    bool keeps_samples; /* Those of 16 bits, instead of dividing them by 257. */
    weir_alpha_rule alpha;
    /* 0 for pixels. Otherwise the values are measurements, which are stored as they are, with NaN
     * for a missing one; this is then the most weir_raster_bits of the files that set the frame. */
    int measured_bits;
    bool holds_masks; /* Pixels are then never blended, and padding is NaN. */
} weir_frame;

/* A picture as its file stores it. Its channels are the colours and then the bands or the alpha. */
typedef struct weir_raster {
    int width, height;
    int orientation; /* As in EXIF, 1 to 8. */
    uint8_t colours; /* 1 for grey, 3 for RGB, or 0 if all are bands. */
    bool deep;       /* Samples are uint16_t, and otherwise uint8_t. */
    bool alpha;
    bool premultiplied; /* The colours are, by the alpha. */
    bool numeric;     /* Samples are signed, floating-point or above 16 bits, and have no white. */
    bool has_no_data; /* The file names a value that stands for a missing one. */
    uint16_t white;   /* Of deep samples, if the file says and it is below 65,535; otherwise 0. */
    uint16_t bands;
    uint16_t layers; /* If above 1, the channels come in so many equal groups, one after another. */
} weir_raster;

static inline int weir_frame_values(const weir_frame *frame) {
    return frame->width * frame->height * frame->channels;
}

/* 1 or 3; or 0 if its channels are not colours, so that a picture must have just as many. */
static inline int weir_frame_colours(const weir_frame *frame) {
    int colours = frame->channels - (frame->alpha == WEIR_ALPHA_KEPT);
    return colours == 1 || colours == 3 ? colours : 0;
}

static inline int weir_raster_channels(const weir_raster *raster) {
    return raster->colours + raster->bands + raster->alpha;
}

/* 8, 16, or 32 for any that is numeric. */
static inline int weir_raster_bits(const weir_raster *raster) {
    return raster->numeric ? 32 : raster->deep ? 16 : 8;
}

static inline bool weir_raster_has_unknown_white(const weir_raster *raster) {
    return raster->deep && raster->white == 0;
}

/* If so, its channels are stored as they come. If not, its colours are converted, and its bands and
 * later layers are left out. */
static inline bool weir_raster_matches(const weir_raster *raster, const weir_frame *frame) {
    return weir_raster_channels(raster) == frame->channels;
}

static inline bool weir_raster_is_turned(const weir_raster *raster) {
    return raster->orientation >= 5;
}

weir_image_place weir_resizer_placement(const weir_raster *raster, const weir_frame *frame);
/* The most, of 1, 2, 4 and 8, that a decoder may divide the sides by without it showing. */
int weir_resizer_reduction(const weir_raster *raster, const weir_frame *frame);
size_t weir_resizer_bytes(const weir_raster *raster, const weir_frame *frame);

typedef struct weir_resizer weir_resizer;

/* `out` is (height, width, channels), and is whole after the last row of the last layer. An alpha
 * that the frame does not keep goes through `flattener`. The caller frees the result, which is NULL
 * if memory runs out. */
weir_resizer *weir_resizer_new(const weir_raster *raster, int reduction, const weir_frame *frame,
                               weir_flattener *flattener, float *out);
/* A pixel has `samples`. The alpha is the last, and any others beyond the channels are ignored. */
void weir_resizer_push(weir_resizer *resizer, const void *row, int samples);
/* The same, for samples that are floats. Only measurements may be NaN. */
void weir_resizer_push_floats(weir_resizer *resizer, const float *row, int samples);

#endif
