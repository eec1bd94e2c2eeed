/* WebP, through libwebp, which decodes a picture whole. */
#include <string.h>
#include <webp/decode.h>
#include <webp/demux.h>

#include "base/fork.h"
#include "ingest/picture/codec.h"

enum {
    RIFF_HEADER_BYTES = 12,
    FEATURES_BYTES = 64,
    MOST_EXIF_BYTES = 64 << 10,
    MOST_CHUNKS = 4096,
    STILL_PIXEL_BYTES = 10,    /* Our four, and the decoder's own ARGB and alpha planes. */
    ANIMATED_PIXEL_BYTES = 14, /* Two canvases in place of the four. */
};

typedef struct chunk_header {
    char tag[4];
    uint32_t size_bytes;
} chunk_header;

/* EXIF follows the pixels, and libwebp would find it only with the whole file in memory. */
static int find_orientation(const weir_picture *picture) {
    chunk_header chunk;
    off_t at = RIFF_HEADER_BYTES;
    for (int i = 0;
         i < MOST_CHUNKS && weir_picture_read_at(picture, &chunk, sizeof chunk, at) == sizeof chunk;
         i++) {
        at += sizeof chunk;
        if (memcmp(chunk.tag, "EXIF", sizeof chunk.tag) == 0) {
            unsigned char exif[MOST_EXIF_BYTES];
            ssize_t got =
                weir_picture_read_at(picture, exif, WEIR_MIN(chunk.size_bytes, sizeof exif), at);
            return got > 0 ? weir_exif_orientation(exif, got) : 1;
        }
        at += (off_t)chunk.size_bytes + chunk.size_bytes % 2;
    }
    return 1;
}

static bool decode_first_frame(weir_picture *picture, const WebPData *data) {
    const weir_raster *raster = &picture->header.raster;
    WebPAnimDecoder *decoder = WebPAnimDecoderNew(data, NULL);
    uint8_t *canvas = NULL;
    int milliseconds = 0;
    bool decoded = decoder && WebPAnimDecoderGetNext(decoder, &canvas, &milliseconds);
    if (decoded) {
        weir_picture_push_rows(picture, canvas, raster->height, 4);
        picture->found[WEIR_FOUND_MORE_FRAMES] = WebPAnimDecoderHasMoreFrames(decoder);
    }
    WebPAnimDecoderDelete(decoder);
    return decoded;
}

static bool decode_still(weir_picture *picture, const WebPData *data, uint8_t *rgb,
                         size_t rgb_bytes) {
    const weir_raster *raster = &picture->header.raster;
    int channels = weir_raster_channels(raster);
    if (!(raster->alpha ? WebPDecodeRGBAInto : WebPDecodeRGBInto)(
            data->bytes, data->size, rgb, rgb_bytes, channels * raster->width))
        return false;
    weir_picture_push_rows(picture, rgb, raster->height, channels);
    return true;
}

weir_status weir_webp_read(weir_picture *picture, weir_error *err) {
    uint8_t head[FEATURES_BYTES];
    chunk_header riff;
    ssize_t got = weir_picture_read_at(picture, head, sizeof head, 0);
    if (got < RIFF_HEADER_BYTES) return weir_picture_refuse(picture, NULL, err);
    memcpy(&riff, head, sizeof riff);
    size_t size_bytes = sizeof riff + riff.size_bytes;
    if ((int64_t)size_bytes > picture->file_bytes) return weir_picture_refuse(picture, NULL, err);
    WebPBitstreamFeatures features;
    if (WebPGetFeatures(head, got, &features) != VP8_STATUS_OK)
        return weir_picture_refuse(picture, "a bad WebP header", err);
    size_t pixels = (size_t)features.width * features.height;
    size_t pixel_bytes = features.has_animation ? ANIMATED_PIXEL_BYTES : STILL_PIXEL_BYTES;
    const weir_header header = {{features.width, features.height, find_orientation(picture),
                                 .colours = 3, .alpha = features.has_alpha},
                                size_bytes + pixels * pixel_bytes};
    WEIR_TRY(weir_picture_announce(picture, header, err));
    if (!picture->out) return WEIR_OK;

    size_t rgb_bytes = features.has_animation ? 0 : weir_raster_channels(&header.raster) * pixels;
    WEIR_TRY(weir_picture_start(picture, 1, size_bytes + rgb_bytes, err));
    uint8_t *bytes = picture->buffer;
    if (weir_picture_read_at(picture, bytes, size_bytes, 0) != (ssize_t)size_bytes)
        return weir_picture_refuse(picture, NULL, err);
    if (memcmp(bytes, head, WEIR_MIN(size_bytes, (size_t)got)) != 0)
        return weir_fail(err, WEIR_ERR_INPUT, "it changed while it was read");
    const WebPData data = {bytes, size_bytes};
    weir_fork_defer(); /* Each decoding takes locks to set up its tables. */
    bool decoded = features.has_animation
                       ? decode_first_frame(picture, &data)
                       : decode_still(picture, &data, bytes + size_bytes, rgb_bytes);
    weir_fork_allow();
    return decoded ? WEIR_OK : weir_picture_refuse(picture, "bad WebP data", err);
}
