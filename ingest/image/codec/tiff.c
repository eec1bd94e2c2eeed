/* A TIFF's first page, through libtiff, a strip or a row of tiles at a time. Grey and RGB of 8 or
 * 16 bits are read as they are stored; libtiff turns every other kind into 8-bit RGBA. */
#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <tiffio.h>

#include "base/arena.h"
#include "ingest/image/codec/codec.h"

enum { COMPLAINT_BYTES = 1024 /* As TIFFRGBAImageBegin wants. */ };

typedef struct decoding {
    weir_picture *picture;
    TIFF *tiff;
    toff_t position; /* In the file. */
    uint16_t bits, samples, photometric;
    bool is_plain;
    uint32_t band_rows;
    size_t band_bytes, piece_bytes; /* A piece is a strip or a tile, decoded. */
    char complaint[COMPLAINT_BYTES];
} decoding;

/* Before 4.5, libtiff has only handlers for the whole process, which print. These two take what it
 * says while this thread reads for weir, and pass the rest on. */
static _Thread_local decoding *current;
static TIFFErrorHandler earlier_error_handler, earlier_warning_handler;

static void hear_error(const char *module, const char *format, va_list arguments) {
    if (!current && earlier_error_handler) earlier_error_handler(module, format, arguments);
    if (current && !current->complaint[0])
        vsnprintf(current->complaint, sizeof current->complaint, format, arguments);
}

static void hear_warning(const char *module, const char *format, va_list arguments) {
    if (!current && earlier_warning_handler) earlier_warning_handler(module, format, arguments);
}

static void install_handlers(void) {
    earlier_error_handler = TIFFSetErrorHandler(hear_error);
    earlier_warning_handler = TIFFSetWarningHandler(hear_warning);
}

static tmsize_t read_bytes(thandle_t handle, void *bytes, tmsize_t size_bytes) {
    decoding *self = handle;
    ssize_t got = weir_picture_read_at(self->picture, bytes, size_bytes, (off_t)self->position);
    self->position += WEIR_MAX(got, 0);
    return got;
}

static toff_t size_of(thandle_t handle) { return ((decoding *)handle)->picture->file_bytes; }

static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    decoding *self = handle;
    toff_t from = whence == SEEK_CUR ? self->position : whence == SEEK_END ? size_of(handle) : 0;
    return self->position = from + offset;
}

static int leave_open(thandle_t handle) {
    (void)handle;
    return 0;
}

static weir_status refuse(const decoding *self, weir_error *err) {
    return weir_picture_refuse(self->picture, *self->complaint ? self->complaint : "bad TIFF data",
                               err);
}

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

static weir_status check_kind(decoding *self, weir_error *err) {
    uint16_t format = short_field(self->tiff, TIFFTAG_SAMPLEFORMAT);
    const uint8_t *version = NULL;
    if (long_field(self->tiff, TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE ||
        TIFFGetField(self->tiff, TIFFTAG_DNGVERSION, &version))
        return weir_fail(
            err, WEIR_ERR_INPUT,
            "it starts with a preview, as a camera's raw file does; export it as JPEG");
    if ((format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID) || self->bits > 16)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "its samples are signed, floating-point or above 16 bits, so white is "
                         "unknown; save such images as a NumPy array");
    if (self->photometric == PHOTOMETRIC_MINISBLACK && self->samples > 2)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "it has %d bands and not colours; save such images as a NumPy array",
                         self->samples);
    if (self->is_plain || TIFFRGBAImageOK(self->tiff, self->complaint)) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT, "weir does not read this kind of TIFF (%s)",
                     self->complaint);
}

/* libtiff 4.5 checks an uncompressed tile's size against that of its own buffer, which it rounds up
 * to 1 KiB, and so refuses sound tiles unless it is lent a buffer that fits. */
static bool lends_tile(const decoding *self) {
    return !self->is_plain && TIFFIsTiled(self->tiff) &&
           short_field(self->tiff, TIFFTAG_COMPRESSION) == COMPRESSION_NONE;
}

/* libtiff holds a piece's stored bytes whole, and 16 bytes for each piece. */
static weir_status measure_stored(const decoding *self, size_t *bytes, weir_error *err) {
    TIFF *tiff = self->tiff;
    uint32_t pieces = TIFFIsTiled(tiff) ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff);
    uint64_t largest = 0, file_bytes = self->picture->file_bytes;
    if (pieces > file_bytes) return weir_picture_refuse(self->picture, NULL, err);
    for (uint32_t i = 0; i < pieces; i++) {
        uint64_t size = TIFFGetStrileByteCount(tiff, i);
        if (weir_size_add(TIFFGetStrileOffset(tiff, i), size) > file_bytes ||
            (lends_tile(self) && size < self->piece_bytes))
            return weir_picture_refuse(self->picture, NULL, err);
        largest = WEIR_MAX(largest, size);
    }
    *bytes = largest + (size_t)16 * pieces;
    return WEIR_OK;
}

static weir_status announce(decoding *self, weir_error *err) {
    TIFF *tiff = self->tiff;
    self->bits = short_field(tiff, TIFFTAG_BITSPERSAMPLE);
    self->samples = short_field(tiff, TIFFTAG_SAMPLESPERPIXEL);
    self->photometric = short_field(tiff, TIFFTAG_PHOTOMETRIC);
    bool grey = self->photometric <= PHOTOMETRIC_MINISBLACK && self->samples <= 2;
    bool rgb = self->photometric == PHOTOMETRIC_RGB && self->samples >= 3;
    bool packed =
        self->samples == 1 || short_field(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_CONTIG;
    self->is_plain = (grey || rgb) && packed && (self->bits == 8 || self->bits == 16);
    WEIR_TRY(check_kind(self, err));

    uint32_t width = long_field(tiff, TIFFTAG_IMAGEWIDTH),
             height = long_field(tiff, TIFFTAG_IMAGELENGTH);
    uint32_t rows = long_field(tiff, TIFFIsTiled(tiff) ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP);
    size_t pixel_bytes = self->is_plain ? self->samples * self->bits / 8 : sizeof(uint32_t);
    size_t stored_bytes = 0;
    self->band_rows = WEIR_MAX(1, WEIR_MIN(rows, height));
    self->band_bytes = weir_size_multiply(width * pixel_bytes, self->band_rows);
    self->piece_bytes = TIFFIsTiled(tiff) ? TIFFTileSize64(tiff) : TIFFStripSize64(tiff);
    size_t pieces_bytes = weir_size_multiply(self->piece_bytes, packed ? 1 : self->samples);
    if (pieces_bytes == 0 || pieces_bytes / 8 > WEIR_MOST_PIXELS)
        return weir_picture_refuse(self->picture, "it claims impossible strips or tiles", err);
    WEIR_TRY(measure_stored(self, &stored_bytes, err));
    const weir_raster raster = {(int)WEIR_MIN(width, INT_MAX), (int)WEIR_MIN(height, INT_MAX),
                                short_field(tiff, TIFFTAG_ORIENTATION), grey,
                                self->is_plain && self->bits == 16};
    return weir_picture_announce(
        self->picture, (weir_header){raster, self->band_bytes + pieces_bytes + stored_bytes}, err);
}

static bool read_plain_band(const decoding *self, uint32_t top, uint32_t rows, uint8_t *band) {
    TIFF *tiff = self->tiff;
    size_t pixel_bytes = self->samples * self->bits / 8, width = self->picture->header.raster.width;
    if (!TIFFIsTiled(tiff)) {
        tmsize_t wanted = (tmsize_t)(rows * width * pixel_bytes);
        return TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, 0), band, wanted) == wanted;
    }
    uint8_t *tile = band + self->band_bytes;
    size_t tile_width = long_field(tiff, TIFFTAG_TILEWIDTH);
    for (size_t left = 0; left < width; left += tile_width) {
        if (TIFFReadTile(tiff, tile, (uint32_t)left, top, 0, 0) < 0) return false;
        for (size_t y = 0; y < rows; y++)
            memcpy(band + (y * width + left) * pixel_bytes, tile + y * tile_width * pixel_bytes,
                   WEIR_MIN(tile_width, width - left) * pixel_bytes);
    }
    return true;
}

static bool push_bands(const decoding *self, TIFFRGBAImage *converter) {
    weir_picture *picture = self->picture;
    uint32_t width = picture->header.raster.width, height = picture->header.raster.height;
    uint8_t *band = picture->buffer;
    for (uint32_t top = 0; top < height; top += self->band_rows) {
        uint32_t rows = WEIR_MIN(self->band_rows, height - top);
        if (converter) converter->row_offset = (int)top;
        if (converter ? !TIFFRGBAImageGet(converter, picture->buffer, width, rows)
                      : !read_plain_band(self, top, rows, band))
            return false;
        if (!converter && self->photometric == PHOTOMETRIC_MINISWHITE)
            for (size_t i = 0; i < self->band_bytes; i++) band[i] = (uint8_t)~band[i];
        weir_picture_push_rows(picture, band, (int)rows, converter ? 4 : self->samples);
    }
    return true;
}

static bool push_converted(decoding *self) {
    uint8_t *tile = (uint8_t *)self->picture->buffer + self->band_bytes;
    if (lends_tile(self) && !TIFFReadBufferSetup(self->tiff, tile, (tmsize_t)self->piece_bytes))
        return false;
    /* libtiff would multiply the colours by an alpha that is not yet in them. */
    uint16_t extra_count = 0, *extras = NULL, associated = EXTRASAMPLE_ASSOCALPHA;
    if (TIFFGetField(self->tiff, TIFFTAG_EXTRASAMPLES, &extra_count, &extras) && extra_count == 1)
        TIFFSetField(self->tiff, TIFFTAG_EXTRASAMPLES, 1, &associated);
    TIFFRGBAImage converter;
    if (!TIFFRGBAImageBegin(&converter, self->tiff, true, self->complaint)) return false;
    converter.req_orientation = converter.orientation; /* The resizer turns it. */
    bool pushed = push_bands(self, &converter);
    TIFFRGBAImageEnd(&converter);
    return pushed;
}

static weir_status decode(decoding *self, weir_error *err) {
    weir_picture *picture = self->picture;
    WEIR_TRY(announce(self, err));
    if (!picture->out) return WEIR_OK;
    bool holds_tile = self->is_plain ? TIFFIsTiled(self->tiff) : lends_tile(self);
    size_t tile_bytes = holds_tile ? self->piece_bytes : 0;
    WEIR_TRY(weir_picture_start(picture, 1, self->band_bytes + tile_bytes, err));
    picture->has_more_frames = !TIFFLastDirectory(self->tiff);
    self->complaint[0] = '\0';
    bool pushed = self->is_plain ? push_bands(self, NULL) : push_converted(self);
    return pushed && !self->complaint[0] ? WEIR_OK : refuse(self, err);
}

weir_status weir_tiff_read(weir_picture *picture, weir_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
    decoding self = {picture};
    current = &self;
    /* Unmapped, and read lazily. Nothing is written, but libtiff wants a function for that too. */
    self.tiff = TIFFClientOpen("TIFF", "rmO", &self, read_bytes, read_bytes, seek, leave_open,
                               size_of, NULL, NULL);
    weir_status status = self.tiff ? decode(&self, err) : refuse(&self, err);
    if (self.tiff) TIFFClose(self.tiff);
    current = NULL;
    return status;
}
