#include "ingest/picture/picture.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/fork.h"
#include "ingest/picture/codec.h"

enum {
    HEAD_BYTES = 32,
    MOST_ROW_SAMPLES = 1 << 24,
    LIBRARY_BYTES = 512 << 10, /* Tables, an inflater's window and metadata. */
    COLUMN_BYTES = 192,        /* JPEG, which needs most, keeps about 48 rows of 4 samples. */
};

typedef struct format {
    const char *pattern; /* Of the first bytes; ? stands for any. */
    size_t pattern_bytes;
    const char *name;
    weir_status (*read)(weir_picture *picture, weir_error *err); /* NULL if it is only named. */
} format;

#define PATTERN(text) text, sizeof(text) - 1

static const format formats[] = {
    {PATTERN("\xFF\xD8\xFF"), "JPEG", weir_jpeg_read},
    {PATTERN("\x89PNG"), "PNG", weir_png_read},
    {PATTERN("RIFF????WEBP"), "WebP", weir_webp_read},
    {PATTERN("II*\0????CR\2"), "Canon raw"},
    {PATTERN("II*\0"), "TIFF", weir_tiff_read},
    {PATTERN("MM\0*"), "TIFF", weir_tiff_read},
    {PATTERN("II+\0"), "TIFF", weir_tiff_read},
    {PATTERN("MM\0+"), "TIFF", weir_tiff_read},
    {PATTERN("GIF87a"), "GIF", weir_gif_read},
    {PATTERN("GIF89a"), "GIF", weir_gif_read},
    {PATTERN("BM??????????\0\0?\0"), "BMP", weir_bmp_read},
    {PATTERN("????ftyphei"), "HEIC", weir_heif_read},
    {PATTERN("????ftyphev"), "HEIC", weir_heif_read},
    {PATTERN("????ftypmif1"), "HEIC", weir_heif_read},
    {PATTERN("????ftypmsf1"), "HEIC", weir_heif_read},
    {PATTERN("????ftypavi"), "AVIF", weir_heif_read},
    {PATTERN("P7\nWIDTH"), "PAM"},
    {PATTERN("\0\0\0\x0CjP  "), "JPEG 2000"},
    {PATTERN("\0\0\0\x0CJXL "), "JPEG XL"},
    {PATTERN("\xFF\x0A"), "JPEG XL"},
};

/* Text may start as it does, so it has a test of its own. */
static const format netpbm = {.name = "Netpbm", .read = weir_netpbm_read};

static const char *const extensions[] = {".jpg", ".jpeg", ".jpe",  ".jfif", ".png", ".webp",
                                         ".tif", ".tiff", ".bmp",  ".gif",  ".pbm", ".pgm",
                                         ".ppm", ".pnm",  ".heic", ".heif", ".hif", ".avif"};

static const format *format_of(const unsigned char *head, size_t head_bytes) {
    for (const format *row = formats; row < formats + WEIR_COUNT(formats); row++) {
        bool matches = head_bytes >= row->pattern_bytes;
        for (size_t i = 0; matches && i < row->pattern_bytes; i++)
            matches = row->pattern[i] == '?' || (unsigned char)row->pattern[i] == head[i];
        if (matches) return row;
    }
    return weir_netpbm_recognise(head, head_bytes) ? &netpbm : NULL;
}

ssize_t weir_picture_read_at(const weir_picture *picture, void *bytes, size_t size_bytes,
                             off_t at) {
    if (at < 0 || at >= picture->file_bytes) return 0;
    return pread(fileno(picture->file), bytes, size_bytes, at);
}

static const format *format_in(const weir_picture *picture) {
    unsigned char head[HEAD_BYTES];
    ssize_t got = picture->file ? weir_picture_read_at(picture, head, sizeof head, 0) : 0;
    return got > 0 ? format_of(head, got) : NULL;
}

bool weir_picture_recognise(const unsigned char *head, size_t head_bytes) {
    return format_of(head, head_bytes) != NULL;
}

size_t weir_picture_bytes(const weir_header *header, const weir_frame *frame) {
    size_t rows_bytes = LIBRARY_BYTES + (size_t)header->raster.width * COLUMN_BYTES;
    return weir_size_add(header->decoder_bytes,
                         rows_bytes + weir_resizer_bytes(&header->raster, frame));
}

weir_status weir_picture_open(weir_picture *picture, const char *path, weir_error *err) {
    errno = 0;
    *picture = (weir_picture){.file = weir_stream_open(path, "rbe")};
    struct stat facts;
    if (!picture->file && errno == ENOENT && lstat(path, &facts) == 0)
        return weir_fail(err, WEIR_ERR_INPUT, "it is a link to a file that is not there");
    if (!picture->file || fstat(fileno(picture->file), &facts) != 0)
        return weir_fail_errno(err, "it cannot be opened");
    picture->file_bytes = facts.st_size;
    return WEIR_OK;
}

bool weir_picture_is_meant(const weir_picture *picture, const char *path) {
    const char *extension = strrchr(path, '.');
    for (int i = 0; extension && i < WEIR_COUNT(extensions); i++)
        if (strcasecmp(extension, extensions[i]) == 0) return true;
    return format_in(picture) != NULL;
}

weir_status weir_picture_read_header(weir_picture *picture, weir_error *err) {
    const format *found = format_in(picture);
    if (found && found->read) return found->read(picture, err);
    if (found)
        return weir_fail(err, WEIR_ERR_INPUT, "weir does not read %s; convert it to JPEG or PNG",
                         found->name);
    if (picture->file_bytes == 0) return weir_fail(err, WEIR_ERR_INPUT, "it is empty");
    unsigned char head[2];
    if (weir_picture_read_at(picture, head, sizeof head, 0) == sizeof head &&
        weir_netpbm_has_magic(head))
        return weir_netpbm_read(picture, err); /* Its extension has settled the doubt. */
    return weir_fail(err, WEIR_ERR_INPUT, "its content is not " WEIR_PICTURE_FORMATS);
}

static weir_status decode_again(weir_picture *picture, weir_error *err) {
    free(picture->resizer);
    free(picture->buffer);
    picture->resizer = picture->buffer = NULL;
    if (fseek(picture->file, 0, SEEK_SET) != 0) return weir_fail_errno(err, "it cannot be read");
    return weir_picture_read_header(picture, err);
}

weir_status weir_picture_decode(weir_picture *picture, const weir_header *planned,
                                const weir_frame *frame, float *out, weir_error *err) {
    picture->header = *planned;
    picture->frame = frame;
    picture->out = out;
    WEIR_TRY(weir_picture_read_header(picture, err));
    picture->found[WEIR_FOUND_MORE_BANDS] =
        planned->raster.bands > 0 && !weir_raster_matches(&planned->raster, frame);
    picture->found[WEIR_FOUND_TRANSPARENCY] = weir_flattener_saw_transparency(&picture->flattener);
    bool blends =
        frame->alpha == WEIR_ALPHA_BLENDED && weir_flattener_choose_blending(&picture->flattener);
    return blends ? decode_again(picture, err) : WEIR_OK;
}

weir_status weir_picture_close(weir_picture *picture, const char *path, weir_error *err) {
    weir_status status = weir_errno_check_reading(path, err);
    if (picture->file) weir_stream_close(picture->file);
    free(picture->resizer);
    free(picture->buffer);
    return status;
}

static bool is_as_planned(const weir_header *now, const weir_header *planned) {
    const weir_raster *a = &now->raster, *b = &planned->raster;
    return a->width == b->width && a->height == b->height && a->orientation == b->orientation &&
           a->colours == b->colours && a->bands == b->bands && a->alpha == b->alpha &&
           a->layers == b->layers && weir_raster_bits(a) == weir_raster_bits(b) &&
           a->white == b->white && now->decoder_bytes <= planned->decoder_bytes;
}

weir_status weir_picture_announce(weir_picture *picture, weir_header header, weir_error *err) {
    weir_raster *raster = &header.raster;
    if (raster->orientation < 1 || raster->orientation > 8) raster->orientation = 1;
    if (raster->width < 1 || raster->height < 1)
        return weir_fail(err, WEIR_ERR_INPUT, "it is damaged (it has no pixels)");
    if (WEIR_MAX(raster->width, raster->height) > WEIR_LONGEST_SIDE ||
        (int64_t)raster->width * raster->height > WEIR_MOST_PIXELS)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "it claims to be %dx%d, and the limits are %d a side and %d pixels",
                         raster->width, raster->height, WEIR_LONGEST_SIDE, WEIR_MOST_PIXELS);
    if ((int64_t)raster->width * weir_raster_channels(raster) > MOST_ROW_SAMPLES)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "it claims rows of %d pixels in %d channels, and the limit is %d samples",
                         raster->width, weir_raster_channels(raster), MOST_ROW_SAMPLES);
    if (picture->out && !is_as_planned(&header, &picture->header))
        return weir_fail(err, WEIR_ERR_INPUT, "it changed while it was read");
    picture->header = header;
    return WEIR_OK;
}

weir_status weir_picture_expect(const weir_picture *picture, size_t least_bytes, weir_error *err) {
    if (least_bytes <= (size_t)picture->file_bytes) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT,
                     "it is cut short, or is not the %dx%d that it claims to be",
                     picture->header.raster.width, picture->header.raster.height);
}

weir_status weir_picture_start(weir_picture *picture, int reduction, size_t buffer_bytes,
                               weir_error *err) {
    picture->resizer = weir_resizer_new(&picture->header.raster, reduction, picture->frame,
                                        &picture->flattener, picture->out);
    picture->buffer = calloc(1, WEIR_MAX(buffer_bytes, 1));
    return picture->resizer && picture->buffer ? WEIR_OK : weir_fail_memory(err);
}

void weir_picture_push_rows(weir_picture *picture, const void *rows, int count, int samples) {
    const weir_raster *raster = &picture->header.raster;
    size_t row_bytes = (size_t)raster->width * samples * (raster->deep ? 2 : 1);
    for (int y = 0; y < count; y++)
        weir_resizer_push(picture->resizer, (const char *)rows + y * row_bytes, samples);
}

weir_status weir_picture_refuse(const weir_picture *picture, const char *complaint,
                                weir_error *err) {
    if (ferror(picture->file)) return weir_fail(err, WEIR_ERR_IO, "the system cannot read it");
    if (!complaint) return weir_fail(err, WEIR_ERR_INPUT, "it is cut short");
    return weir_fail(err, WEIR_ERR_INPUT, "it is damaged (%s)", complaint);
}
