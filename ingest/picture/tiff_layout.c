#include "ingest/picture/tiff_layout.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/json.h"
#include "ingest/picture/codec.h"

enum {
    GDAL_NO_DATA_TAG = 42113,
    PIECE_INDEX_BYTES = 16,
    MOST_SHAPE_BYTES = 4 << 10, /* Of JSON, which takes far more memory than its text. */
    MOST_PAGES = WEIR_LONGEST_SIDE + 1,
};

static uint16_t short_field(TIFF *tiff, uint32_t tag) {
    uint16_t value = 0;
    TIFFGetFieldDefaulted(tiff, tag, &value);
    return value;
}

static uint32_t long_field(TIFF *tiff, uint32_t tag) {
    uint32_t value = 0;
    TIFFGetFieldDefaulted(tiff, tag, &value);
    return value;
}

static const char *description_of(TIFF *tiff) {
    const char *text = NULL;
    return TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &text) && text ? text : "";
}

/* ---- One page ------------------------------------------------------------------------------- */

static weir_tiff_page page_of(TIFF *tiff) {
    weir_tiff_page page = {.width = long_field(tiff, TIFFTAG_IMAGEWIDTH),
                           .height = long_field(tiff, TIFFTAG_IMAGELENGTH),
                           .bits = short_field(tiff, TIFFTAG_BITSPERSAMPLE),
                           .samples = short_field(tiff, TIFFTAG_SAMPLESPERPIXEL),
                           .format = short_field(tiff, TIFFTAG_SAMPLEFORMAT),
                           .compression = short_field(tiff, TIFFTAG_COMPRESSION),
                           .is_tiled = TIFFIsTiled(tiff)};
    if (!TIFFGetField(tiff, TIFFTAG_PHOTOMETRIC, &page.photometric))
        page.photometric = page.samples == 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK;
    if (page.format == SAMPLEFORMAT_VOID) page.format = SAMPLEFORMAT_UINT;
    bool is_planar = short_field(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    page.planes = is_planar ? page.samples : 1;
    page.piece_width = TIFFIsTiled(tiff) ? long_field(tiff, TIFFTAG_TILEWIDTH) : page.width;
    page.piece_height = TIFFIsTiled(tiff)
                            ? long_field(tiff, TIFFTAG_TILELENGTH)
                            : WEIR_MIN(long_field(tiff, TIFFTAG_ROWSPERSTRIP), page.height);
    return page;
}

static weir_status check_page(const weir_tiff_page *page, TIFF *tiff, const weir_picture *picture,
                              weir_error *err) {
    const uint8_t *version = NULL;
    if (long_field(tiff, TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE ||
        TIFFGetField(tiff, TIFFTAG_DNGVERSION, &version))
        return weir_fail(
            err, WEIR_ERR_INPUT,
            "it starts with a preview, as a camera's raw file does; export it as JPEG");
    if (!TIFFIsCODECConfigured(page->compression))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "libtiff cannot undo its compression (number %d); save it with LZW or "
                         "Deflate",
                         page->compression);
    if (long_field(tiff, TIFFTAG_IMAGEDEPTH) > 1)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "it is a volume in one page; save it with a page for each slice");
    size_t piece_bytes =
        weir_size_multiply(weir_tiff_row_bytes(page, page->piece_width), page->piece_height);
    bool splits_bytes = TIFFIsTiled(tiff) && page->bits % 8 != 0 && page->piece_width % 8 != 0;
    if (piece_bytes == 0 || piece_bytes / 8 > WEIR_MOST_PIXELS || splits_bytes)
        return weir_picture_refuse(picture, "it claims impossible strips or tiles", err);
    return WEIR_OK;
}

static weir_status find_element(weir_tiff_layout *self, TIFF *tiff, weir_error *err) {
    const weir_tiff_page *page = &self->page;
    self->element = (weir_element){page->format == SAMPLEFORMAT_IEEEFP ? WEIR_ELEMENT_FLOAT
                                   : page->format == SAMPLEFORMAT_INT  ? WEIR_ELEMENT_SIGNED
                                                                       : WEIR_ELEMENT_UNSIGNED,
                                   page->bits % 8 ? 0 : page->bits / 8, TIFFIsBigEndian(tiff)};
    self->raster.numeric = page->format != SAMPLEFORMAT_UINT || page->bits > 16;
    if (page->format > SAMPLEFORMAT_VOID)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "its samples are complex; save their two parts as two channels");
    if (!self->raster.numeric || (page->bits <= 64 && weir_element_is_known(self->element)))
        return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT,
                     "weir does not read such samples of %d bits; save it with 16, 32 or 64",
                     page->bits);
}

/* GDAL's tag is text. libtiff knows it only if another library of the process has declared it, and
 * otherwise gives a count as well. */
static float no_data_of(TIFF *tiff) {
    const TIFFField *field = TIFFFindField(tiff, GDAL_NO_DATA_TAG, TIFF_ANY);
    const char *stored = NULL;
    uint32_t count = 0;
    if (!field || TIFFFieldDataType(field) != TIFF_ASCII) return NAN;
    if (!TIFFFieldPassCount(field) && TIFFGetField(tiff, GDAL_NO_DATA_TAG, &stored))
        count = (uint32_t)strlen(stored);
    if (TIFFFieldPassCount(field) && TIFFFieldReadCount(field) == TIFF_VARIABLE2)
        TIFFGetField(tiff, GDAL_NO_DATA_TAG, &count, &stored);
    weir_phrase text = {""};
    if (stored) memcpy(text.text, stored, WEIR_MIN(count, sizeof text.text - 1));
    text.text[strcspn(text.text, " \n")] = '\0';
    double value = 0;
    return weir_number_parse(text.text, &value) ? (float)value : NAN;
}

static bool ends_in_alpha(TIFF *tiff, bool *premultiplied) {
    uint16_t count = 0, *kinds = NULL;
    if (!TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds) || count != 1) return false;
    *premultiplied = *kinds == EXTRASAMPLE_ASSOCALPHA;
    return *premultiplied || *kinds == EXTRASAMPLE_UNASSALPHA;
}

static weir_status choose_colouring(weir_tiff_layout *self, TIFF *tiff, weir_error *err) {
    const weir_tiff_page *page = &self->page;
    bool numeric = self->raster.numeric;
    char complaint[1024] = "its samples do not suit its colours"; /* The size is libtiff's. */
    switch (page->photometric) {
    case PHOTOMETRIC_MINISBLACK:
    case PHOTOMETRIC_RGB: return WEIR_OK;
    case PHOTOMETRIC_MINISWHITE:
        if (!numeric && page->samples <= 2) self->colouring = WEIR_TIFF_INVERTED;
        return WEIR_OK;
    case PHOTOMETRIC_PALETTE: /* In a stack, or above 8 bits, it only tints the display. */
        if (!numeric && page->bits <= 8 && page->samples <= 2 && self->pages == 1)
            self->colouring = WEIR_TIFF_PALETTE;
        return WEIR_OK;
    case PHOTOMETRIC_SEPARATED:
        if (!numeric && page->samples >= 4 && short_field(tiff, TIFFTAG_INKSET) == INKSET_CMYK)
            self->colouring = WEIR_TIFF_INKS;
        return WEIR_OK;
    default: self->colouring = WEIR_TIFF_CONVERTED;
    }
    if (!numeric && page->samples == 3 && TIFFRGBAImageOK(tiff, complaint)) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT, "weir does not read this kind of TIFF (%s)", complaint);
}

/* ---- Stacks --------------------------------------------------------------------------------- */

/* Passes over previews and masks. False at the end, or with `*is_cut` at an unreadable page. */
static bool next_page(TIFF *tiff, bool *is_cut) {
    for (int skipped = 0; skipped < MOST_PAGES && !TIFFLastDirectory(tiff); skipped++) {
        *is_cut = !TIFFReadDirectory(tiff);
        if (*is_cut) return false;
        if (!(long_field(tiff, TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)))
            return true;
    }
    return false;
}

static bool is_like(const weir_tiff_page *first, TIFF *tiff) {
    weir_tiff_page page = page_of(tiff);
    return memcmp(&page, first, sizeof page) == 0;
}

bool weir_tiff_turn_page(const weir_tiff_layout *layout, TIFF *tiff) {
    bool is_cut = false;
    return next_page(tiff, &is_cut) && is_like(&layout->page, tiff);
}

/* What the first page's description says of the others. */
typedef struct stack {
    bool is_declared; /* By ImageJ, OME or tifffile. */
    int64_t pages;    /* 0 if it does not say. */
    bool has_channels_last;
} stack;

/* tifffile, and so scikit-image, saves an array of (height, width, channels) as a page for each
 * row, unless it is told what the axes are. */
static stack read_shape(const char *text, const weir_tiff_page *page) {
    json_t *json = strlen(text) < MOST_SHAPE_BYTES ? json_loads(text, 0, NULL) : NULL;
    const json_t *shape = json_object_get(json, "shape");
    const char *axes = weir_json_text_at(json, "axes");
    double pages = 1.0 / page->width / page->height / page->samples;
    for (size_t i = 0; i < json_array_size(shape); i++)
        pages *= json_number_value(json_array_get(shape, i));
    stack found = {pages > 1.5, (int64_t)fmax(0, fmin(rint(pages), MOST_PAGES))};
    found.has_channels_last = found.is_declared && json_array_size(shape) == 3 &&
                              page->samples == 1 && page->photometric == PHOTOMETRIC_MINISBLACK &&
                              (axes ? strncmp(axes, "YX", 2) == 0
                                    : page->width < found.pages && page->width < page->height);
    json_decref(json);
    return found;
}

static stack read_stack(const char *text, const weir_tiff_page *page) {
    static const char images[] = "\nimages=";
    if (*text == '{') return read_shape(text, page);
    if (strncmp(text, "ImageJ=", strlen("ImageJ=")) != 0)
        return (stack){strstr(text, "<OME") != NULL};
    const char *count = strstr(text, images);
    long pages = count ? strtol(count + strlen(images), NULL, 10) : 0;
    return (stack){true, WEIR_MIN(pages, MOST_PAGES)};
}

/* libtiff holds a piece's stored bytes whole, an index of the pieces, and the description. */
static weir_status measure_stored(weir_tiff_layout *self, TIFF *tiff, const weir_picture *picture,
                                  weir_error *err) {
    uint32_t pieces = TIFFIsTiled(tiff) ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
    uint64_t largest = 0, file_bytes = picture->file_bytes;
    bool has_whole_tiles = TIFFIsTiled(tiff) && self->page.compression == COMPRESSION_NONE;
    if (pieces > file_bytes) return weir_picture_refuse(picture, NULL, err);
    for (uint32_t i = 0; i < pieces; i++) {
        uint64_t size = TIFFGetStrileByteCount(tiff, i);
        if (size == 0 && TIFFGetStrileOffset(tiff, i) == 0 && pieces > 1)
            return weir_fail(err, WEIR_ERR_INPUT,
                             "some of its strips or tiles are absent; if it is a sparse GeoTIFF, "
                             "copy it with gdal_translate, which fills them in");
        if (weir_size_add(TIFFGetStrileOffset(tiff, i), size) > file_bytes ||
            (has_whole_tiles && size < TIFFTileSize64(tiff)))
            return weir_picture_refuse(picture, NULL, err);
        largest = WEIR_MAX(largest, size);
    }
    size_t bytes = largest + (size_t)PIECE_INDEX_BYTES * pieces + 2 * strlen(description_of(tiff));
    self->stored_bytes = WEIR_MAX(self->stored_bytes, bytes);
    return WEIR_OK;
}

/* Above 4 GB, ImageJ writes only the first directory. */
static bool runs_on(const weir_tiff_page *page, TIFF *tiff, int64_t pages, int64_t file_bytes) {
    if (pages < 2 || !TIFFLastDirectory(tiff) || TIFFIsTiled(tiff) || page->planes > 1 ||
        page->compression != COMPRESSION_NONE || page->bits % 8 != 0 ||
        page->photometric > PHOTOMETRIC_PALETTE)
        return false;
    size_t page_bytes = weir_size_multiply(weir_tiff_row_bytes(page, page->width), page->height);
    uint64_t start = TIFFGetStrileOffset(tiff, 0);
    /* A single page that was copied out of a stack may still have the stack's description. */
    return start > TIFFCurrentDirOffset(tiff) &&
           weir_size_add(start, weir_size_multiply(page_bytes, pages)) <= (uint64_t)file_bytes;
}

/* With no description to say so, only pages that are all alike, and grey or RGB, are one image.
 * Those in black and white are a document's. */
static weir_status count_pages(weir_tiff_layout *self, TIFF *tiff, const weir_picture *picture,
                               weir_error *err) {
    const weir_tiff_page *first = &self->page;
    stack described = read_stack(description_of(tiff), first);
    bool may_stack =
        described.is_declared || (first->bits >= 8 && first->photometric <= PHOTOMETRIC_RGB);
    WEIR_TRY(measure_stored(self, tiff, picture, err));
    self->pages_run_on = runs_on(first, tiff, described.pages, picture->file_bytes);
    self->pages = self->pages_run_on ? (int)described.pages : 1;
    bool is_cut = false;
    while (!self->has_more_pages && self->pages < MOST_PAGES && next_page(tiff, &is_cut)) {
        self->has_more_pages = !may_stack || !is_like(first, tiff);
        if (!self->has_more_pages) WEIR_TRY(measure_stored(self, tiff, picture, err));
        self->pages += !self->has_more_pages;
    }
    if (may_stack && is_cut) return weir_picture_refuse(picture, NULL, err);
    if (self->has_more_pages && !described.is_declared) self->pages = 1;
    self->pages_are_rows = described.has_channels_last && self->pages == described.pages;
    return WEIR_OK;
}

/* ---- The image ------------------------------------------------------------------------------ */

/* Sets the colours and the alpha, and returns all of a page's channels. */
static int describe_channels(weir_tiff_layout *self, TIFF *tiff) {
    const weir_tiff_page *page = &self->page;
    weir_raster *raster = &self->raster;
    bool is_rgb = page->photometric == PHOTOMETRIC_RGB && page->samples >= 3;
    int channels = page->samples;
    if (self->colouring == WEIR_TIFF_PALETTE) channels += 2;
    if (self->colouring == WEIR_TIFF_INKS) channels -= 1;
    raster->colours = is_rgb || self->colouring >= WEIR_TIFF_PALETTE ? 3 : page->samples <= 2;
    bool is_picture = !raster->numeric && (page->bits <= 8 || isnan(self->no_data));
    raster->alpha = is_picture && self->pages == 1 && channels == raster->colours + 1 &&
                    ends_in_alpha(tiff, &raster->premultiplied);
    return channels;
}

static weir_status describe(weir_tiff_layout *self, TIFF *tiff, weir_error *err) {
    const weir_tiff_page *page = &self->page;
    weir_raster *raster = &self->raster;
    int64_t channels = (int64_t)describe_channels(self, tiff) * self->pages;
    raster->width = (int)WEIR_MIN(page->width, INT_MAX);
    raster->height = (int)WEIR_MIN(page->height, INT_MAX);
    self->planes_together = raster->colours == 3 || raster->alpha ? page->planes : 1;
    int64_t layers = (int64_t)self->pages * (page->planes / self->planes_together);
    if (self->pages_are_rows) {
        channels = page->width;
        layers = 1;
        raster->width = raster->height;
        raster->height = self->pages;
        raster->colours = channels == 1;
    }
    if (channels > WEIR_MOST_CHANNELS)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "its pages and samples make %lld channels, and the limit is %d",
                         (long long)channels, WEIR_MOST_CHANNELS);
    raster->layers = (uint16_t)layers;
    raster->bands = (uint16_t)(channels - raster->colours - raster->alpha);
    raster->orientation = short_field(tiff, TIFFTAG_ORIENTATION);
    raster->deep = !raster->numeric && page->bits > 8 && self->colouring != WEIR_TIFF_CONVERTED;
    if (raster->deep && page->bits < 16) raster->white = (uint16_t)((1 << page->bits) - 1);
    raster->has_no_data = !isnan(self->no_data);
    return WEIR_OK;
}

weir_status weir_tiff_layout_read(weir_tiff_layout *layout, TIFF *tiff, const weir_picture *picture,
                                  weir_error *err) {
    *layout = (weir_tiff_layout){.page = page_of(tiff), .no_data = no_data_of(tiff)};
    WEIR_TRY(check_page(&layout->page, tiff, picture, err));
    WEIR_TRY(find_element(layout, tiff, err));
    bool has_one_directory = TIFFLastDirectory(tiff);
    WEIR_TRY(count_pages(layout, tiff, picture, err));
    if (!has_one_directory && !TIFFSetDirectory(tiff, 0))
        return weir_picture_refuse(picture, "bad TIFF data", err);
    WEIR_TRY(choose_colouring(layout, tiff, err));
    return describe(layout, tiff, err);
}
