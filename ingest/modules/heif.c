#include "ingest/modules/heif.h"

#include <libheif/heif.h>
#include <pthread.h>
#include <string.h>

static int64_t position_of(void *user) { return ftello(((weir_heif_image *)user)->file); }

static int read_bytes(void *bytes, size_t size_bytes, void *user) {
    return fread(bytes, 1, size_bytes, ((weir_heif_image *)user)->file) != size_bytes;
}

static int seek(int64_t position, void *user) {
    return fseeko(((weir_heif_image *)user)->file, position, SEEK_SET);
}

static enum heif_reader_grow_status reaches(int64_t size_bytes, void *user) {
    return size_bytes <= ((weir_heif_image *)user)->file_bytes
               ? heif_reader_grow_status_size_reached
               : heif_reader_grow_status_size_beyond_eof;
}

static weir_status check(struct heif_error error, weir_error *err) {
    if (error.code == heif_error_Ok) return WEIR_OK;
    int length = (int)strcspn(error.message, "\n");
    if (error.subcode == heif_suberror_End_of_data)
        return weir_fail(err, WEIR_ERR_INPUT, "it is cut short");
    if (error.subcode == heif_suberror_Unsupported_codec ||
        error.code == heif_error_Plugin_loading_error)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "libheif has no decoder for it; install libheif-plugin-libde265 for HEIC, "
                         "or libheif-plugin-dav1d for AVIF");
    if (error.code == heif_error_Unsupported_feature ||
        error.code == heif_error_Unsupported_filetype)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "libheif %s does not read it (%.*s); install a later one, or convert it "
                         "to PNG",
                         heif_get_version(), length, error.message);
    return weir_fail(err, WEIR_ERR_INPUT, "it is damaged, or too new for libheif %s (%.*s)",
                     heif_get_version(), length, error.message);
}

/* It loads libheif's plugins. One that fails to load shows later, as a missing decoder. */
static void start_library(void) { heif_init(NULL); }

static weir_status open_image(weir_heif_image *image, weir_error *err) {
    static const struct heif_reader reader = {1, position_of, read_bytes, seek, reaches};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
    image->context = heif_context_alloc();
    if (!image->context) return weir_fail_memory(err);
    heif_context_set_max_decoding_threads(image->context, 0); /* Each worker has a file. */
    WEIR_TRY(check(heif_context_read_from_reader(image->context, &reader, image, NULL), err));
    WEIR_TRY(check(heif_context_get_primary_image_handle(image->context, &image->handle), err));
    image->width = heif_image_handle_get_width(image->handle);
    image->height = heif_image_handle_get_height(image->handle);
    image->bits = heif_image_handle_get_luma_bits_per_pixel(image->handle);
    image->alpha = heif_image_handle_has_alpha_channel(image->handle);
    image->premultiplied = heif_image_handle_is_premultiplied_alpha(image->handle);
    image->has_more_images = heif_context_get_number_of_top_level_images(image->context) > 1;
    if (image->bits >= 8 && image->bits <= 16) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT, "it is damaged (it does not give its depth)");
}

static weir_status decode_image(weir_heif_image *image, weir_error *err) {
    static const enum heif_chroma layouts[2][2] = {
        {heif_chroma_interleaved_RGB, heif_chroma_interleaved_RGBA},
        {heif_chroma_interleaved_RRGGBB_LE, heif_chroma_interleaved_RRGGBBAA_LE}};
    const enum heif_channel all = heif_channel_interleaved;
    WEIR_TRY(check(heif_decode_image(image->handle, &image->decoded, heif_colorspace_RGB,
                                     layouts[image->bits > 8][image->alpha], NULL),
                   err));
    int stride_bytes = 0;
    image->rows = heif_image_get_plane_readonly(image->decoded, all, &stride_bytes);
    image->stride_bytes = stride_bytes;
    if (image->rows && heif_image_get_width(image->decoded, all) == image->width &&
        heif_image_get_height(image->decoded, all) == image->height &&
        heif_image_get_bits_per_pixel_range(image->decoded, all) == image->bits)
        return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT, "it is damaged (its pixels are not as its header says)");
}

static void close_image(weir_heif_image *image) {
    if (image->decoded) heif_image_release(image->decoded);
    if (image->handle) heif_image_handle_release(image->handle);
    if (image->context) heif_context_free(image->context);
}

__attribute__((visibility("default")))
const weir_heif_module weir_heif = {WEIR_RELEASE, open_image, decode_image, close_image};
