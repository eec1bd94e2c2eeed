/* What a TIFF holds, and how it is stored: its kind of samples, its strips or tiles, and whether
 * its pages are one image. */
#ifndef WEIR_INGEST_PICTURE_TIFF_LAYOUT_H
#define WEIR_INGEST_PICTURE_TIFF_LAYOUT_H

#include <tiffio.h>

#include "ingest/element.h"
#include "ingest/picture/picture.h"

/* The pages of a stack agree in all of it. A piece is a strip or a tile. */
typedef struct weir_tiff_page {
    uint32_t width, height, piece_width, piece_height;
    uint16_t bits, samples, format, photometric, compression, planes;
    uint32_t is_tiled;
} weir_tiff_page;

typedef enum weir_tiff_colouring {
    WEIR_TIFF_AS_STORED,
    WEIR_TIFF_INVERTED, /* Grey, with 0 for white. */
    WEIR_TIFF_PALETTE,
    WEIR_TIFF_INKS,      /* CMYK */
    WEIR_TIFF_CONVERTED, /* YCbCr and Lab, which libtiff turns into 8-bit RGBA. */
} weir_tiff_colouring;

typedef struct weir_tiff_layout {
    weir_tiff_page page;
    weir_tiff_colouring colouring;
    weir_element element; /* Its bytes are 0 if samples are packed, as those of 12 bits are. */
    float no_data;        /* NaN if there is none. */
    int pages;            /* Those that make the image. */
    bool has_more_pages;
    bool pages_are_rows; /* And their columns are channels. */
    bool pages_run_on;   /* Only the first has a directory; the others' samples follow its own. */
    int planes_together; /* 1 if each plane is a layer; all of them if they are one picture's
                            colours. */
    size_t stored_bytes; /* What libtiff holds while it reads. */
    weir_raster raster;
} weir_tiff_layout;

/* `tiff` is at its first page, before and after. */
weir_status weir_tiff_layout_read(weir_tiff_layout *layout, TIFF *tiff, const weir_picture *picture,
                                  weir_error *err);
/* To the next page of the stack. False if the file no longer has it. */
bool weir_tiff_turn_page(const weir_tiff_layout *layout, TIFF *tiff);

/* Of one plane, over `width` pixels. */
static inline size_t weir_tiff_row_bytes(const weir_tiff_page *page, size_t width) {
    return (width * (page->samples / page->planes) * page->bits + 7) / 8;
}

#endif
