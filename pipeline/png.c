#include "pipeline/png.h"

#include <png.h>
#include <stdlib.h>

static void fail(png_structp png, png_const_charp complaint) {
    (void)complaint;
    png_longjmp(png, 1);
}

static void ignore(png_structp png, png_const_charp warning) {
    (void)png;
    (void)warning;
}

static void write_rows(png_structp png, png_infop info, const weir_png *picture, uint8_t *row) {
    png_set_IHDR(png, info, picture->width, picture->height, 8,
                 picture->channels == 1 ? PNG_COLOR_TYPE_GRAY : PNG_COLOR_TYPE_RGB,
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_set_compression_level(png, 3);
    png_write_info(png, info);
    for (int y = 0; y < picture->height; y++) {
        picture->fill_row(picture->user, y, row);
        png_write_row(png, row);
    }
    png_write_end(png, NULL);
}

static bool try_to_write(png_structp png, png_infop info, const weir_png *picture, uint8_t *row) {
    if (setjmp(png_jmpbuf(png))) return false;
    write_rows(png, info, picture, row);
    return true;
}

weir_status weir_png_write(weir_png picture, FILE *stream, const char *name, weir_error *err) {
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, fail, ignore);
    png_infop info = png_create_info_struct(png);
    uint8_t *row = calloc((size_t)picture.width, (size_t)picture.channels);
    if (info) png_init_io(png, stream);
    const bool written = info && row && try_to_write(png, info, &picture, row);
    const weir_status status = written          ? WEIR_OK
                               : ferror(stream) ? weir_fail_errno(err, "cannot write %s", name)
                                                : weir_fail_memory(err);
    png_destroy_write_struct(&png, &info);
    free(row);
    return status;
}
