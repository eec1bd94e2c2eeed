/* HEIC and AVIF, through the module that holds libheif, which decodes a picture whole. */
#include "ingest/modules/heif.h"

#include <string.h>

#include "base/fork.h"
#include "base/module.h"
#include "ingest/picture/codec.h"

enum {
    CODEC_BYTES = 16 << 20, /* The libraries' code and tables, and their threads' stacks. */
    /* For each byte of a pixel: the codec's frame, libheif's copy, and the steps from there to
     * upright RGB. The most that was measured is 4.3, for a turned AVIF with full chroma. */
    COPIES = 5,
    FILE_COPIES = 3,
};

static weir_header header_of(const weir_heif_image *image) {
    /* EXIF's orientation only repeats the file's own, which libheif has applied. */
    weir_raster raster = {image->width,          image->height,
                          .colours = 3,          .deep = image->bits > 8,
                          .alpha = image->alpha, .premultiplied = image->premultiplied};
    if (raster.deep && image->bits < 16) raster.white = (uint16_t)((1 << image->bits) - 1);
    size_t pixel_bytes = (size_t)weir_raster_channels(&raster) << raster.deep;
    return (weir_header){raster, CODEC_BYTES + FILE_COPIES * (size_t)image->file_bytes +
                                     COPIES * pixel_bytes * raster.width * raster.height};
}

/* libheif does not read the frames of a sequence, and does not count them. */
static bool is_sequence(const weir_picture *picture) {
    enum { BRAND_AT = 8, BRAND_BYTES = 4 };
    char brand[BRAND_BYTES] = "";
    weir_picture_read_at(picture, brand, sizeof brand, BRAND_AT);
    return memcmp(brand, "avis", BRAND_BYTES) == 0 || memcmp(brand, "msf1", BRAND_BYTES) == 0 ||
           memcmp(brand, "hev", 3) == 0;
}

static weir_status decode(const weir_heif_module *heif, weir_heif_image *image,
                          weir_picture *picture, weir_error *err) {
    WEIR_TRY(heif->open(image, err));
    WEIR_TRY(weir_picture_announce(picture, header_of(image), err));
    if (!picture->out) return WEIR_OK;

    WEIR_TRY(heif->decode(image, err));
    WEIR_TRY(weir_picture_start(picture, 1, 0, err));
    for (int y = 0; y < image->height; y++)
        weir_resizer_push(picture->resizer, image->rows + y * image->stride_bytes,
                          3 + image->alpha);
    picture->found[WEIR_FOUND_MORE_FRAMES] = image->has_more_images || is_sequence(picture);
    return WEIR_OK;
}

weir_status weir_heif_read(weir_picture *picture, weir_error *err) {
    weir_fork_defer(); /* The loader and the codecs take locks. */
    const weir_heif_module *heif =
        weir_module_load("weir_heif", RTLD_LOCAL,
                         "HEIC and AVIF need libheif (libheif-dev on Debian and Ubuntu, libheif on "
                         "conda-forge)",
                         WEIR_ERR_INPUT, err);
    weir_heif_image image = {picture->file, picture->file_bytes};
    weir_status status = heif ? decode(heif, &image, picture, err) : WEIR_ERR_INPUT;
    if (heif) heif->close(&image);
    weir_fork_allow();
    return status;
}
