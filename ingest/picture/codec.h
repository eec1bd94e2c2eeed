/* What a format's reader does: it announces the header and then, if `picture->out` is set, starts
 * and pushes each row to the resizer, from the top. A new format is one such function and a row in
 * picture.c. */
#ifndef WEIR_INGEST_PICTURE_CODEC_H
#define WEIR_INGEST_PICTURE_CODEC_H

#include "ingest/picture/picture.h"

weir_status weir_bmp_read(weir_picture *picture, weir_error *err);
weir_status weir_gif_read(weir_picture *picture, weir_error *err);
weir_status weir_heif_read(weir_picture *picture, weir_error *err);
weir_status weir_jpeg_read(weir_picture *picture, weir_error *err);
weir_status weir_netpbm_read(weir_picture *picture, weir_error *err);
weir_status weir_png_read(weir_picture *picture, weir_error *err);
weir_status weir_tiff_read(weir_picture *picture, weir_error *err);
weir_status weir_webp_read(weir_picture *picture, weir_error *err);

/* Whether these two bytes are P1 to P6. */
bool weir_netpbm_has_magic(const unsigned char *head);
/* Whether a file that starts so is Netpbm, and cannot be a table with a column of such a name. */
bool weir_netpbm_recognise(const unsigned char *head, size_t head_bytes);

/* Refuses a picture beyond the limits. */
weir_status weir_picture_announce(weir_picture *picture, weir_header header, weir_error *err);
/* Refuses a file too short for `least_bytes`, so that a false size gets no memory set aside. */
weir_status weir_picture_expect(const weir_picture *picture, size_t least_bytes, weir_error *err);
/* Makes the resizer, and a zeroed `picture->buffer`. */
weir_status weir_picture_start(weir_picture *picture, int reduction, size_t buffer_bytes,
                               weir_error *err);
/* Pushes rows that lie one after another. */
void weir_picture_push_rows(weir_picture *picture, const void *rows, int count, int samples);
/* The failure for a decoder's complaint, which is NULL if the file ran out. */
weir_status weir_picture_refuse(const weir_picture *picture, const char *complaint,
                                weir_error *err);

/* Of an EXIF block, with or without the mark that it has in a JPEG; 1 if it does not say. */
int weir_exif_orientation(const unsigned char *bytes, size_t size_bytes);

#endif
