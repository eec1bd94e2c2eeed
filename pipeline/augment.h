/* Random changes to a training image that keep its size. They are defined as Keras' Random* layers
 * are, so that those layers and --augment share them. A key decides every draw. */
#ifndef WEIR_PIPELINE_AUGMENT_H
#define WEIR_PIPELINE_AUGMENT_H

#include <stdbool.h>
#include <stdint.h>

typedef struct weir_bounds {
    float least, most;
} weir_bounds;

/* A draw is uniform in a change's range `by` or, for the width, in `across`. */
typedef enum weir_change_kind {
    WEIR_CHANGE_FLIP,   /* The two ranges hold the chances of turning it over, and of mirroring. */
    WEIR_CHANGE_ROTATE, /* In whole turns, anticlockwise. */
    WEIR_CHANGE_ZOOM,   /* It then shows 1 + the draw times as much. */
    WEIR_CHANGE_TRANSLATE, /* In heights and widths, down and to the right. */
    WEIR_CHANGE_GAIN,      /* The values are multiplied by the draw. */
    WEIR_CHANGE_BRIGHTEN,  /* It is added to them, as a share of their range. */
    WEIR_CHANGE_CONTRAST,  /* Their distances from each channel's mean are multiplied by it. */
    WEIR_CHANGE_SATURATE,  /* A draw u multiplies HSV's saturation by u / (1 - u). */
    WEIR_CHANGE_HUE,       /* In half turns, either way. */
    WEIR_CHANGE_ERASE,     /* The chance; `across` has the squares of a rectangle's sides. */
} weir_change_kind;

/* What lies beyond the edges, or in an erased rectangle. */
typedef enum weir_fill {
    WEIR_FILL_REFLECT,
    WEIR_FILL_CONSTANT,
    WEIR_FILL_NEAREST,
    WEIR_FILL_WRAP,
    WEIR_FILL_NOISE,
} weir_fill;

typedef struct weir_change {
    weir_change_kind kind;
    weir_bounds by, across;
    bool keeps_aspect; /* One draw serves both sides. */
    bool takes_nearest;
    weir_fill fill;
    float fill_value;   /* For noise, its middle. */
    weir_bounds values; /* From black to white, which results are clipped to; may be infinite. */
} weir_change;

enum {
    WEIR_MOST_LAYER_CHANGES = 12,
    WEIR_MOST_CHANGES = WEIR_MOST_LAYER_CHANGES + 7 /* --augment's */
};

typedef struct weir_augmentation {
    int count;
    weir_change changes[WEIR_MOST_CHANGES];
} weir_augmentation;

typedef struct weir_augmented_image {
    float *values; /* (height, width, channels) */
    int height, width, channels;
    bool has_alpha; /* Its last channel then keeps its values. */
    /* For a mask of an image: that one's width over its height; otherwise 0. A mask only moves, as
     * its image does, and is NaN where that is filled with a constant. */
    double aspect_of_image;
} weir_augmented_image;

/* `scratch` is as large as the image. */
void weir_augment(const weir_augmentation *augmentation, uint64_t key, weir_augmented_image of,
                  float *scratch);
/* Draw number `index` under a key. */
float weir_draw_within(weir_bounds range, uint64_t key, uint64_t index);

#endif
