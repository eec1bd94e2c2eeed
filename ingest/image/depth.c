/* Files of 16 bits often use only 10, 12 or 14 of them, and would be nearly black if 65,535 were
 * white. Such samples are stored as they are, and white follows the range that is seen.
 * Files that state their own white need no looking at, and are scaled to the frame's. */
#include <stdlib.h>

#include "ingest/array/range.h"
#include "ingest/image/image.h"

enum { LOOKED_AT_FILES = 8 };

void weir_frame_widen(weir_frame *frame, const float *x) {
    weir_range range = WEIR_EMPTY_RANGE;
    weir_range_add(&range, x, weir_frame_values(frame), false);
    int white = weir_range_white(range);
    if (white > frame->white) frame->white = white;
}

/* What is wrong with a file is for the real reading to say. */
static weir_status look_at(weir_frame *frame, const weir_album *album, weir_image_file *file,
                           float *x, weir_error *err) {
    weir_path path = weir_album_path(album, file);
    weir_picture picture;
    weir_error cause;
    WEIR_TRY(weir_album_open(album, file, &picture, err));
    weir_status status = picture.file
                             ? weir_picture_decode(&picture, &file->header, frame, x, &cause)
                             : WEIR_ERR_INPUT;
    if (status == WEIR_OK) weir_frame_widen(frame, x);
    WEIR_TRY(weir_picture_close(&picture, path.text, err));
    return status == WEIR_ERR_MEMORY ? weir_fail_memory(err) : WEIR_OK;
}

weir_status weir_frame_find_white(weir_frame *frame, const weir_album *album, weir_error *err) {
    if (frame->measured_bits) return WEIR_OK;
    int unknown = 0, stated_white = UINT8_MAX;
    bool any_bytes = false, must_be_final = frame->alpha == WEIR_ALPHA_KEPT;
    for (const weir_image_file *file = album->files; file < album->files + album->count; file++) {
        const weir_raster *raster = &file->header.raster;
        if (!weir_image_file_gives_row(file)) continue;
        unknown += weir_raster_has_unknown_white(raster);
        stated_white = WEIR_MAX(stated_white, raster->white);
        any_bytes |= !raster->deep;
        /* Other files are multiplied to match it, and a background or an alpha is made from it. */
        must_be_final |= !weir_raster_has_unknown_white(raster) || raster->alpha;
    }
    frame->white = unknown == 0 && any_bytes ? UINT8_MAX : stated_white;
    frame->keeps_samples = unknown > 0 || frame->white > UINT8_MAX;
    if (unknown == 0) return WEIR_OK;
    float *x = malloc(weir_frame_values(frame) * sizeof *x);
    weir_status status = x ? WEIR_OK : weir_fail_memory(err);
    int step = must_be_final ? 1 : WEIR_MAX(unknown / LOOKED_AT_FILES, 1);
    for (int i = 0, seen = 0; status == WEIR_OK && i < album->count && frame->white < UINT16_MAX;
         i++) {
        weir_image_file *file = &album->files[i];
        if (weir_image_file_gives_row(file) &&
            weir_raster_has_unknown_white(&file->header.raster) && seen++ % step == 0)
            status = look_at(frame, album, file, x, err);
    }
    free(x);
    frame->keeps_samples = frame->white < UINT16_MAX;
    if (!frame->keeps_samples) frame->white = UINT8_MAX;
    return status;
}
