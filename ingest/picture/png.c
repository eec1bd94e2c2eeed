/* PNG, through libpng. It is streamed unless it is interlaced. */
#include <png.h>

#include "ingest/picture/codec.h"

enum { MOST_CHUNK_BYTES = 128 << 10, MOST_KEPT_CHUNKS = 4, BEST_RATIO = 1032 /* Of deflate. */ };

typedef struct decoding {
    weir_picture *picture;
    weir_error *err;
} decoding;

static void fail(png_structp png, png_const_charp complaint) {
    const decoding *self = png_get_error_ptr(png);
    weir_picture_refuse(self->picture, feof(self->picture->file) ? NULL : complaint, self->err);
    png_longjmp(png, 1);
}

static void ignore(png_structp png, png_const_charp warning) {
    (void)png;
    (void)warning;
}

/* Text and colour profiles are not even inflated. acTL marks an animation. */
static void choose_chunks(png_structp png) {
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_ALWAYS, (png_const_bytep) "acTL", 1);
    png_set_chunk_malloc_max(png, MOST_CHUNK_BYTES);
    png_set_chunk_cache_max(png, MOST_KEPT_CHUNKS);
}

static weir_header header_of(png_structp png, png_infop info) {
    int type = png_get_color_type(png, info);
    weir_raster raster = {(int)png_get_image_width(png, info), (int)png_get_image_height(png, info),
                          .colours = type & PNG_COLOR_MASK_COLOR ? 3 : 1,
                          .alpha = type & PNG_COLOR_MASK_ALPHA ||
                                   png_get_valid(png, info, PNG_INFO_tRNS),
                          .deep = png_get_bit_depth(png, info) == 16};
    png_uint_32 exif_bytes = 0;
    png_bytep exif = NULL;
    if (png_get_eXIf_1(png, info, &exif_bytes, &exif))
        raster.orientation = weir_exif_orientation(exif, exif_bytes);
    size_t whole_bytes = (size_t)raster.width * raster.height * weir_raster_channels(&raster)
                         << raster.deep;
    return (weir_header){raster, png_get_interlace_type(png, info) ? whole_bytes : 0};
}

static weir_status decode(png_structp png, png_infop info, weir_picture *picture, weir_error *err) {
    png_init_io(png, picture->file);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* Ours give a better message. */
    choose_chunks(png);
    png_read_info(png, info);
    WEIR_TRY(weir_picture_announce(picture, header_of(png, info), err));
    size_t plain_bytes = png_get_rowbytes(png, info) * png_get_image_height(png, info);
    WEIR_TRY(weir_picture_expect(picture, plain_bytes / BEST_RATIO, err));
    if (!picture->out) return WEIR_OK;

    png_unknown_chunkp kept = NULL;
    picture->found[WEIR_FOUND_MORE_FRAMES] = png_get_unknown_chunks(png, info, &kept) > 0;
    png_set_expand(png);
    png_set_swap(png);
    int passes = png_set_interlace_handling(png), height = picture->header.raster.height;
    png_read_update_info(png, info);
    size_t row_bytes = png_get_rowbytes(png, info), stride = passes > 1 ? row_bytes : 0;
    WEIR_TRY(weir_picture_start(picture, 1, row_bytes + stride * (height - 1), err));
    for (int pass = 1; pass <= passes; pass++)
        for (int y = 0; y < height; y++) {
            png_bytep row = (png_bytep)picture->buffer + y * stride;
            png_read_row(png, row, NULL);
            if (pass == passes)
                weir_resizer_push(picture->resizer, row, png_get_channels(png, info));
        }
    return WEIR_OK;
}

static weir_status try_to_decode(png_structp png, png_infop info, const decoding *self) {
    if (setjmp(png_jmpbuf(png))) return self->err->status;
    return decode(png, info, self->picture, self->err);
}

weir_status weir_png_read(weir_picture *picture, weir_error *err) {
    decoding self = {picture, err};
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &self, fail, ignore);
    png_infop info = png_create_info_struct(png);
    weir_status status = info ? try_to_decode(png, info, &self) : weir_fail_memory(err);
    png_destroy_read_struct(&png, &info, NULL);
    return status;
}
