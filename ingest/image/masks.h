/* --masks: for each image a picture of its pixels' classes. Each grey level or colour is a class.
 * The masks are read once to learn those, and then again beside their images. */
#ifndef WEIR_INGEST_IMAGE_MASKS_H
#define WEIR_INGEST_IMAGE_MASKS_H

#include "ingest/image/labels.h"
#include "ingest/image/stream.h"

/* A zeroed one may be closed. */
typedef struct weir_masks {
    weir_album album; /* Once they are matched, it has a file for each of the images' album. */
    weir_image_stream stream;
    bool has_colours;
    bool is_thresholded;    /* Blurred or lossy ones have two classes, the dark and the light. */
    weir_phrase unlabelled; /* The name of the value that stands for no class; or empty. */
    float *y;
} weir_masks;

/* pairs.c: finds each image's mask in `input`, and gives the labels their task. */
weir_status weir_masks_match(weir_masks *masks, weir_input *input, weir_image_labels *labels,
                             weir_error *err);
/* For images in this frame. Afterwards the stream's bytes count for both. */
weir_status weir_masks_plan(weir_masks *masks, weir_image_stream *images, weir_error *err);
/* Enters the classes in the labels' schema, and blames the images whose masks are bad. With
 * `is_closed`, so it does for a class that the labels' `like` lacks. */
weir_status weir_masks_open(weir_masks *masks, weir_image_labels *labels, bool is_closed,
                            weir_pool *pool, weir_error *err);
/* Makes the schema one of masks, and notes how they were read. */
weir_status weir_masks_describe(const weir_masks *masks, weir_schema *schema, weir_error *err);
/* Call it once for each image that its stream gives. Unless `classes` is NULL, `masks->y` then has
 * the pixels' codes, or NaN. */
weir_status weir_masks_next(weir_masks *masks, weir_dictionary *classes, weir_error *err);
void weir_masks_close(weir_masks *masks);

static inline bool weir_masks_are_given(const weir_masks *masks) { return masks->album.sources; }

#endif
