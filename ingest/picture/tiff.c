/* TIFF, through libtiff, a band of rows at a time: a strip, or a row of tiles. Each page of a stack
 * is a layer, and so is each plane that is not a colour, so memory does not grow with their number.
 */
#include <math.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/arena.h"
#include "ingest/picture/codec.h"
#include "ingest/picture/tiff_layout.h"

enum { COMPLAINT_BYTES = 1024 /* As TIFFRGBAImageBegin wants. */ };

/* How files mark a missing float without declaring it: -9999, or the ends of float32 and the
 * 9.97e36 of netCDF. */
static const float usual_no_data = -9999, least_fill_value = 1e36F;

typedef struct decoding {
    weir_picture *picture;
    TIFF *tiff;
    weir_tiff_layout layout;
    uint32_t band_rows;
    size_t row_bytes, tile_bytes; /* Of one plane. */
    uint8_t *band;                /* (planes_together, band_rows, row_bytes) */
    uint8_t *tile;
    float *plane_row; /* A row of one plane, widened. */
    float *row;       /* (width, samples + 2), as a palette needs. */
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

static weir_status refuse(const decoding *self, weir_error *err) {
    return weir_picture_refuse(self->picture, *self->complaint ? self->complaint : "bad TIFF data",
                               err);
}

/* Those that a pixel has in a band. */
static size_t band_samples(const decoding *self) {
    const weir_tiff_page *page = &self->layout.page;
    return (size_t)page->samples / page->planes * self->layout.planes_together;
}

static size_t band_bytes(const decoding *self) {
    return weir_size_multiply(self->row_bytes * self->layout.planes_together, self->band_rows);
}

static void lay_out(decoding *self, weir_arena *arena) {
    const weir_tiff_layout *layout = &self->layout;
    const weir_tiff_page *page = &layout->page;
    bool is_converted = layout->colouring == WEIR_TIFF_CONVERTED;
    size_t pixels = (size_t)page->width * (layout->pages_are_rows ? page->height : 1);
    self->band_rows = WEIR_MIN(page->piece_height, page->height);
    self->row_bytes =
        is_converted ? page->width * sizeof(uint32_t) : weir_tiff_row_bytes(page, page->width);
    self->tile_bytes = TIFFIsTiled(self->tiff) ? TIFFTileSize64(self->tiff) : 0;
    self->band = weir_arena_take(arena, band_bytes(self), 1);
    self->tile = weir_arena_take(arena, self->tile_bytes, 1);
    self->plane_row = weir_arena_take(arena, page->width, sizeof(float));
    self->row = weir_arena_take(arena, pixels, (band_samples(self) + 2) * sizeof(float));
}

/* ---- Reading a band ------------------------------------------------------------------------- */

static bool read_piece(const decoding *self, uint32_t piece, uint8_t *bytes, size_t size_bytes) {
    TIFF *tiff = self->tiff;
    tmsize_t wanted = (tmsize_t)size_bytes;
    return (TIFFIsTiled(tiff) ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(tiff, piece, bytes,
                                                                            wanted) == wanted;
}

static bool read_plane(const decoding *self, uint16_t plane, uint32_t top, uint32_t rows,
                       uint8_t *band) {
    TIFF *tiff = self->tiff;
    const weir_tiff_page *page = &self->layout.page;
    if (!TIFFIsTiled(tiff))
        return read_piece(self, TIFFComputeStrip(tiff, top, plane), band, rows * self->row_bytes);
    size_t tile_row_bytes = weir_tiff_row_bytes(page, page->piece_width);
    for (size_t left = 0, at = 0; left < page->width;
         left += page->piece_width, at += tile_row_bytes) {
        if (!read_piece(self, TIFFComputeTile(tiff, (uint32_t)left, top, 0, plane), self->tile,
                        self->tile_bytes))
            return false;
        for (size_t y = 0; y < rows; y++)
            memcpy(band + y * self->row_bytes + at, self->tile + y * tile_row_bytes,
                   WEIR_MIN(tile_row_bytes, self->row_bytes - at));
    }
    return true;
}

/* For a page that libtiff does not know of. */
static bool read_run_on(const decoding *self, int page, uint32_t top, uint32_t rows) {
    const weir_tiff_layout *layout = &self->layout;
    size_t size_bytes = rows * self->row_bytes;
    uint64_t at = TIFFGetStrileOffset(self->tiff, 0) +
                  ((uint64_t)page * layout->page.height + top) * self->row_bytes;
    if (weir_picture_read_at(self->picture, self->band, size_bytes, (off_t)at) !=
        (ssize_t)size_bytes)
        return false;
    weir_elements_swap(layout->element, self->band, size_bytes / layout->element.bytes);
    return true;
}

static bool read_band(const decoding *self, int page, int plane, uint32_t top, uint32_t rows) {
    if (self->layout.pages_run_on) return read_run_on(self, page, top, rows);
    for (int i = 0; i < self->layout.planes_together; i++)
        if (!read_plane(self, (uint16_t)(plane + i), top, rows,
                        self->band + i * self->row_bytes * self->band_rows))
            return false;
    return true;
}

/* ---- From samples to values ----------------------------------------------------------------- */

/* Packed samples start at a byte's highest bit. */
static void widen(const decoding *self, const uint8_t *stored, size_t count, float *values) {
    if (self->layout.element.bytes > 0) {
        weir_elements_narrow(self->layout.element, stored, count, values);
        return;
    }
    int bits = self->layout.page.bits, held_bits = 0;
    uint32_t held = 0;
    for (size_t i = 0; i < count; i++) {
        for (; held_bits < bits; held_bits += 8) held = held << 8 | *stored++;
        held_bits -= bits;
        values[i] = (float)(held >> held_bits & ((1U << bits) - 1));
    }
}

static void gather_row(const decoding *self, uint32_t y, float *row) {
    size_t width = self->layout.page.width, planes = self->layout.planes_together;
    const uint8_t *stored = self->band + y * self->row_bytes;
    if (planes == 1) widen(self, stored, width * band_samples(self), row);
    for (size_t plane = 0; planes > 1 && plane < planes; plane++) {
        widen(self, stored + plane * self->band_rows * self->row_bytes, width, self->plane_row);
        for (size_t x = 0; x < width; x++) row[x * planes + plane] = self->plane_row[x];
    }
}

static void mark_missing(const decoding *self, float *values, size_t count) {
    const weir_tiff_layout *layout = &self->layout;
    float no_data = layout->no_data;
    if (isnan(no_data) && layout->element.kind == WEIR_ELEMENT_FLOAT) no_data = usual_no_data;
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        bool is_missing = values[i] == no_data || !(fabsf(values[i]) < least_fill_value);
        values[i] = is_missing ? NAN : values[i];
        any |= is_missing;
    }
    self->picture->found[WEIR_FOUND_MISSING_VALUES] |= any;
}

/* In place, and so from the end. Some writers give the palette 8 bits, where it should have 16. */
static bool look_up_colours(const decoding *self, float *row, size_t samples, float alpha_factor) {
    uint16_t *maps[3];
    int most = 0;
    if (!TIFFGetField(self->tiff, TIFFTAG_COLORMAP, &maps[0], &maps[1], &maps[2])) return false;
    for (int code = 0; code < 1 << self->layout.page.bits; code++)
        most |= maps[0][code] | maps[1][code] | maps[2][code];
    for (size_t x = self->layout.page.width; x-- > 0;) {
        size_t code = (size_t)row[x * samples];
        float *pixel = row + x * (samples + 2);
        if (samples == 2) pixel[3] = row[x * samples + 1] * alpha_factor;
        for (int c = 0; c < 3; c++) pixel[c] = (float)(maps[c][code] >> (most > UINT8_MAX ? 8 : 0));
    }
    return true;
}

static void inks_to_rgb(float *row, size_t width, size_t samples, float white) {
    float *to = row;
    for (const float *pixel = row; pixel < row + width * samples; pixel += samples) {
        float light = (white - pixel[3]) / white;
        for (size_t c = 0; c < 3; c++) *to++ = (white - pixel[c]) * light;
        for (size_t c = 4; c < samples; c++) *to++ = pixel[c];
    }
}

/* Returns the samples that a pixel then has, or 0. */
static size_t colour_row(const decoding *self, int plane, float *row) {
    const weir_tiff_layout *layout = &self->layout;
    size_t width = layout->page.width, samples = band_samples(self);
    float white = exp2f(layout->page.bits) - 1, factor = fmaxf(UINT8_MAX / white, 1);
    if (layout->colouring == WEIR_TIFF_PALETTE)
        return look_up_colours(self, row, samples, factor) ? samples + 2 : 0;
    if (self->picture->frame->measured_bits) mark_missing(self, row, width * samples);
    for (size_t x = 0; layout->colouring == WEIR_TIFF_INVERTED && plane == 0 && x < width; x++)
        row[x * samples] = white - row[x * samples];
    if (layout->colouring == WEIR_TIFF_INKS) inks_to_rgb(row, width, samples--, white);
    for (size_t i = 0; factor > 1 && i < width * samples; i++) row[i] *= factor;
    return samples;
}

/* ---- Pushing -------------------------------------------------------------------------------- */

static bool needs_no_change(const decoding *self) {
    const weir_tiff_layout *layout = &self->layout;
    return layout->colouring == WEIR_TIFF_AS_STORED && !layout->raster.numeric &&
           layout->element.bytes > 0 && layout->planes_together == 1 && !layout->pages_are_rows &&
           !(layout->raster.has_no_data && self->picture->frame->measured_bits);
}

static bool push_band(const decoding *self, int plane, uint32_t top, uint32_t rows) {
    const weir_tiff_layout *layout = &self->layout;
    weir_resizer *resizer = self->picture->resizer;
    if (needs_no_change(self)) {
        weir_picture_push_rows(self->picture, self->band, (int)rows, (int)band_samples(self));
        return true;
    }
    for (uint32_t y = 0; y < rows; y++) {
        float *row =
            self->row + (layout->pages_are_rows ? (size_t)(top + y) * layout->page.width : 0);
        gather_row(self, y, row);
        size_t samples = colour_row(self, plane, row);
        if (samples == 0) return false;
        if (!layout->pages_are_rows) weir_resizer_push_floats(resizer, row, (int)samples);
    }
    if (layout->pages_are_rows && top + rows == layout->page.height)
        weir_resizer_push_floats(resizer, self->row, (int)layout->page.width);
    return true;
}

static bool push_layer(const decoding *self, int page, int plane) {
    uint32_t height = self->layout.page.height;
    for (uint32_t top = 0; top < height; top += self->band_rows) {
        uint32_t rows = WEIR_MIN(self->band_rows, height - top);
        if (!read_band(self, page, plane, top, rows) || !push_band(self, plane, top, rows))
            return false;
    }
    return true;
}

static bool push_converted(decoding *self) {
    const weir_tiff_page *page = &self->layout.page;
    /* libtiff 4.5 checks an uncompressed tile's size against that of its own buffer, which it
     * rounds up to 1 KiB, and so refuses sound tiles unless it is lent a buffer that fits. */
    if (self->tile_bytes > 0 && page->compression == COMPRESSION_NONE &&
        !TIFFReadBufferSetup(self->tiff, self->tile, (tmsize_t)self->tile_bytes))
        return false;
    TIFFRGBAImage converter;
    if (!TIFFRGBAImageBegin(&converter, self->tiff, true, self->complaint)) return false;
    converter.req_orientation = converter.orientation; /* The resizer turns it. */
    bool got = true;
    for (uint32_t top = 0; got && top < page->height; top += self->band_rows) {
        uint32_t rows = WEIR_MIN(self->band_rows, page->height - top);
        converter.row_offset = (int)top;
        got = TIFFRGBAImageGet(&converter, (void *)self->band, page->width, rows);
        if (got) weir_picture_push_rows(self->picture, self->band, (int)rows, 4);
    }
    TIFFRGBAImageEnd(&converter);
    return got;
}

static bool push_pages(decoding *self) {
    const weir_tiff_layout *layout = &self->layout;
    bool takes_all = weir_raster_matches(&layout->raster, self->picture->frame);
    int pages = takes_all || layout->pages_are_rows ? layout->pages : 1;
    int planes = takes_all ? layout->page.planes : 1;
    for (int page = 0; page < pages; page++) {
        if (page > 0 && !layout->pages_run_on && !weir_tiff_turn_page(layout, self->tiff))
            return false;
        self->complaint[0] = '\0';
        for (int plane = 0; plane < planes; plane += layout->planes_together)
            if (!(layout->colouring == WEIR_TIFF_CONVERTED ? push_converted(self)
                                                           : push_layer(self, page, plane)))
                return false;
        if (self->complaint[0]) return false;
    }
    return true;
}

static weir_status decode(decoding *self, weir_error *err) {
    weir_picture *picture = self->picture;
    const weir_tiff_layout *layout = &self->layout;
    WEIR_TRY(weir_tiff_layout_read(&self->layout, self->tiff, picture, err));
    weir_arena arena = {0};
    lay_out(self, &arena);
    size_t own_bytes = arena.used_bytes;
    /* libtiff's converter has a piece of its own, and so have some of its codecs. */
    size_t piece_bytes = self->tile_bytes ? self->tile_bytes : TIFFStripSize64(self->tiff);
    size_t library_bytes = layout->stored_bytes + piece_bytes * layout->planes_together;
    WEIR_TRY(weir_picture_announce(
        picture, (weir_header){layout->raster, weir_size_add(own_bytes, library_bytes)}, err));
    if (!picture->out) return WEIR_OK;

    WEIR_TRY(weir_picture_start(picture, 1, own_bytes, err));
    arena = weir_arena_over(picture->buffer, own_bytes);
    lay_out(self, &arena);
    picture->found[WEIR_FOUND_MORE_FRAMES] = layout->has_more_pages;
    return push_pages(self) ? WEIR_OK : refuse(self, err);
}

weir_status weir_tiff_read(weir_picture *picture, weir_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
    int fd = fileno(picture->file);
    if (lseek(fd, 0, SEEK_SET) != 0) return weir_fail_errno(err, "it cannot be read");
    decoding self = {picture};
    current = &self;
    self.tiff = TIFFFdOpen(fd, "TIFF", "rmO"); /* Unmapped, and read lazily. */
    weir_status status = self.tiff ? decode(&self, err) : refuse(&self, err);
    if (self.tiff) TIFFCleanup(self.tiff); /* TIFFClose would close the descriptor too. */
    current = NULL;
    return status;
}
