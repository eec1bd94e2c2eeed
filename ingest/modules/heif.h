/* HEIC and AVIF, through libheif. It brings several video codecs with it, so it is in a module. */
#ifndef WEIR_INGEST_MODULES_HEIF_H
#define WEIR_INGEST_MODULES_HEIF_H

#include <stdio.h>

#include "base/error.h"

/* A file's primary image, after the turns, mirroring and cropping that the file asks for. Zero it,
 * and set the first two. */
typedef struct weir_heif_image {
    FILE *file;
    int64_t file_bytes;
    int width, height, bits;
    bool alpha, premultiplied;
    bool has_more_images;
    const uint8_t *rows; /* RGB and any alpha; as uint16_t, above 8 bits. */
    size_t stride_bytes;
    struct heif_context *context;
    struct heif_image_handle *handle;
    struct heif_image *decoded;
} weir_heif_image;

/* Failures give the cause alone, as a picture's do. */
typedef struct weir_heif_module {
    const char *release;
    weir_status (*open)(weir_heif_image *image, weir_error *err);   /* Reads the header. */
    weir_status (*decode)(weir_heif_image *image, weir_error *err); /* Sets the rows. */
    void (*close)(weir_heif_image *image);                          /* Even if those failed. */
} weir_heif_module;

#endif
