/* A GIF's first frame, through giflib. It is held whole, at a byte a pixel. */
#include <gif_lib.h>

#include "ingest/picture/codec.h"

enum { BEST_RATIO = 2731 }; /* A code of 12 bits stands for 4096 pixels at most. */

enum { MOST_COLOURS = 256 };

typedef struct rgba {
    GifColorType rgb;
    GifByteType alpha;
} rgba;

static int read_bytes(GifFileType *gif, GifByteType *bytes, int count) {
    return (int)fread(bytes, 1, count, gif->UserData);
}

static weir_status refuse(const weir_picture *picture, int code, weir_error *err) {
    const char *complaint = code ? GifErrorString(code) : "it has no frame";
    return weir_picture_refuse(picture, feof(picture->file) ? NULL : complaint, err);
}

/* Also notes which colour the frame has for transparent. */
static bool find_frame(GifFileType *gif, int *transparent) {
    GifRecordType type = UNDEFINED_RECORD_TYPE;
    while (DGifGetRecordType(gif, &type) && type == EXTENSION_RECORD_TYPE) {
        GifByteType *block = NULL;
        GraphicsControlBlock control;
        int code = 0;
        if (!DGifGetExtension(gif, &code, &block)) return false;
        if (code == GRAPHICS_EXT_FUNC_CODE && block &&
            DGifExtensionToGCB(block[0], block + 1, &control))
            *transparent = control.TransparentColor;
        while (block)
            if (!DGifGetExtensionNext(gif, &block)) return false;
    }
    return type == IMAGE_DESC_RECORD_TYPE;
}

static bool is_grey(const ColorMapObject *palette) {
    for (const GifColorType *c = palette->Colors; c < palette->Colors + palette->ColorCount; c++)
        if (c->Red != c->Green || c->Red != c->Blue) return false;
    return true;
}

static bool read_frame(GifFileType *gif, GifPixelType *codes) {
    static const int firsts[] = {0, 4, 2, 1}, steps[] = {8, 8, 4, 2};
    const GifImageDesc *frame = &gif->Image;
    for (int pass = 0; pass < (frame->Interlace ? WEIR_COUNT(steps) : 1); pass++)
        for (int y = firsts[pass]; y < frame->Height; y += frame->Interlace ? steps[pass] : 1)
            if (!DGifGetLine(gif, codes + (size_t)y * frame->Width, frame->Width)) return false;
    return true;
}

/* The frame may cover only a part of the picture. */
static void push_screen(weir_picture *picture, const GifImageDesc *frame,
                        const ColorMapObject *palette, int transparent) {
    const weir_raster *raster = &picture->header.raster;
    GifPixelType *codes = picture->buffer;
    rgba *row = (rgba *)(codes + (size_t)frame->Width * frame->Height), colours[MOST_COLOURS];
    for (int code = 0; code < MOST_COLOURS; code++)
        colours[code] =
            (rgba){code < palette->ColorCount ? palette->Colors[code] : (GifColorType){0},
                   code == transparent ? 0 : UINT8_MAX};
    for (int y = 0; y < raster->height; y++) {
        bool in_frame = y >= frame->Top && y < frame->Top + frame->Height;
        for (int x = 0; x < raster->width; x++) row[x] = colours[WEIR_MAX(transparent, 0)];
        for (int x = 0; in_frame && x < frame->Width; x++) row[frame->Left + x] = colours[*codes++];
        weir_resizer_push(picture->resizer, row, sizeof *row);
    }
}

static weir_status decode(GifFileType *gif, weir_picture *picture, weir_error *err) {
    const GifImageDesc *frame = &gif->Image;
    int transparent = NO_TRANSPARENT_COLOR;
    if (!find_frame(gif, &transparent) || !DGifGetImageDesc(gif))
        return refuse(picture, gif->Error, err);
    const ColorMapObject *palette = frame->ColorMap ? frame->ColorMap : gif->SColorMap;
    if (!palette) return refuse(picture, D_GIF_ERR_NO_COLOR_MAP, err);
    const weir_raster raster = {WEIR_MAX(gif->SWidth, frame->Left + frame->Width),
                                WEIR_MAX(gif->SHeight, frame->Top + frame->Height),
                                .colours = is_grey(palette) ? 1 : 3,
                                .alpha = transparent != NO_TRANSPARENT_COLOR};
    size_t pixels = (size_t)frame->Width * frame->Height;
    WEIR_TRY(weir_picture_announce(picture, (weir_header){raster, pixels}, err));
    WEIR_TRY(weir_picture_expect(picture, pixels / BEST_RATIO, err));
    if (!picture->out) return WEIR_OK;

    WEIR_TRY(weir_picture_start(picture, 1, pixels + raster.width * sizeof(rgba), err));
    if (!read_frame(gif, picture->buffer)) return refuse(picture, gif->Error, err);
    push_screen(picture, frame, palette, transparent);
    picture->found[WEIR_FOUND_MORE_FRAMES] = find_frame(gif, &transparent);
    return WEIR_OK;
}

weir_status weir_gif_read(weir_picture *picture, weir_error *err) {
    int code = 0;
    GifFileType *gif = DGifOpen(picture->file, read_bytes, &code);
    if (!gif) return refuse(picture, code, err);
    weir_status status = decode(gif, picture, err);
    DGifCloseFile(gif, &code);
    return status;
}
