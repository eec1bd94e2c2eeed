/* BMP, which is a header and then plain rows, usually from the bottom up. Each row is read where it
 * lies, so a picture is streamed whichever way it runs. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "ingest/picture/codec.h"

/* Offsets in the file. */
enum {
    PIXELS_AT = 10,
    INFO_AT = 14,
    WIDTH_AT = 18,
    COMPRESSION_AT = 30,
    COLOURS_AT = 46,
    MASKS_AT = 54
};
enum { PLAIN = 0, MASKED = 3, MASKED_WITH_ALPHA = 6 };
enum {
    OS2_INFO_BYTES = 12,
    LEAST_INFO_BYTES = 40,
    ALPHA_INFO_BYTES = 56,
    MOST_INFO_BYTES = 124,
    MOST_COLOURS = 256
};

typedef struct bitmap {
    uint8_t head[INFO_AT + MOST_INFO_BYTES + 4 * MOST_COLOURS];
    int width, height; /* The height is negative if rows run from the top. */
    int bits;
    uint32_t masks[4]; /* The last is the alpha's, or 0. */
    uint8_t palette[MOST_COLOURS][3];
    bool grey;
} bitmap;

static uint32_t number_at(const uint8_t *bytes, int count) {
    uint32_t number = 0;
    for (int i = 0; i < count; i++) number |= (uint32_t)bytes[i] << 8 * i;
    return number;
}

static void read_palette(bitmap *self, const uint8_t *entry, int entry_bytes, uint32_t count) {
    if (count == 0 || count > 1U << self->bits) count = 1U << self->bits;
    self->grey = true;
    for (uint32_t i = 0; i < count; i++, entry += entry_bytes) {
        memcpy(self->palette[i], (uint8_t[]){entry[2], entry[1], entry[0]}, 3);
        self->grey &= entry[0] == entry[1] && entry[0] == entry[2];
    }
}

static weir_status read_head(bitmap *self, const weir_picture *picture, weir_error *err) {
    static const uint32_t five_bits[] = {0x7C00, 0x3E0, 0x1F}, bytes[] = {0xFF0000, 0xFF00, 0xFF};
    const uint8_t *head = self->head;
    ssize_t got = weir_picture_read_at(picture, self->head, sizeof self->head, 0);
    uint32_t info_bytes = number_at(head + INFO_AT, 4);
    bool is_os2 = info_bytes == OS2_INFO_BYTES;
    if (!is_os2 && (info_bytes < LEAST_INFO_BYTES || info_bytes > MOST_INFO_BYTES))
        return weir_picture_refuse(picture, "a bad BMP header", err);
    if (got < INFO_AT + (ssize_t)info_bytes) return weir_picture_refuse(picture, NULL, err);
    size_t side_bytes = is_os2 ? 2 : 4;
    self->width = (int)number_at(head + WIDTH_AT, (int)side_bytes);
    self->height = (int)number_at(head + WIDTH_AT + side_bytes, (int)side_bytes);
    int bits = self->bits = (int)number_at(head + WIDTH_AT + 2 * side_bytes + 2, 2);
    uint32_t compression = is_os2 ? PLAIN : number_at(head + COMPRESSION_AT, 4);
    if (compression != PLAIN && compression != MASKED && compression != MASKED_WITH_ALPHA)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "weir does not read compressed BMP; convert it to PNG");
    if (self->height == INT_MIN || bits < 1 || (bits != 24 && 32 % bits != 0))
        return weir_picture_refuse(picture, "a bad BMP header", err);
    for (size_t c = 0; c < 3; c++)
        self->masks[c] = compression != PLAIN ? number_at(head + MASKS_AT + 4 * c, 4)
                                              : (bits == 16 ? five_bits : bytes)[c];
    /* The fourth byte of a plain pixel is spare by the format's rules, but writers put alpha there.
     */
    if (compression == PLAIN && bits == 32) self->masks[3] = 0xFF000000;
    if (compression != PLAIN && (bits == 16 || bits == 32) &&
        (compression == MASKED_WITH_ALPHA || info_bytes >= ALPHA_INFO_BYTES))
        self->masks[3] = number_at(head + MASKS_AT + 3 * sizeof(uint32_t), 4);
    if (bits <= 8)
        read_palette(self, head + INFO_AT + info_bytes, is_os2 ? 3 : 4,
                     is_os2 ? 0 : number_at(head + COLOURS_AT, 4));
    return WEIR_OK;
}

static uint8_t sample_under(uint32_t pixel, uint32_t mask) {
    return (uint8_t)(mask ? (uint64_t)(pixel & mask) * UINT8_MAX / mask : 0);
}

static void to_rgb(const bitmap *self, const uint8_t *stored, int samples, uint8_t *rgb) {
    int bits = self->bits;
    for (int x = 0; x < self->width; x++, rgb += samples) {
        const uint8_t *at = stored + x * bits / 8;
        if (bits <= 8) {
            memcpy(rgb, self->palette[*at >> (8 - bits - x * bits % 8) & ((1 << bits) - 1)], 3);
        } else if (bits == 24) {
            memcpy(rgb, (uint8_t[]){at[2], at[1], at[0]}, 3);
        } else {
            for (int c = 0; c < 3; c++)
                rgb[c] = sample_under(number_at(at, bits / 8), self->masks[c]);
            if (samples == 4)
                rgb[3] = self->masks[3] ? sample_under(number_at(at, bits / 8), self->masks[3])
                                        : UINT8_MAX;
        }
    }
}

static ssize_t row_bytes_of(const bitmap *self) { return (self->width * self->bits + 7) / 8; }

/* Into `picture->buffer`. `y` counts from the top. */
static weir_status read_row(const bitmap *self, const weir_picture *picture, int y,
                            weir_error *err) {
    ssize_t row_bytes = row_bytes_of(self), stride = (row_bytes + 3) / 4 * 4;
    off_t at = number_at(self->head + PIXELS_AT, 4) +
               stride * (self->height < 0 ? y : self->height - 1 - y);
    ssize_t got = weir_picture_read_at(picture, picture->buffer, row_bytes, at);
    if (got < 0) return weir_fail_errno(err, "it cannot be read");
    return got < row_bytes ? weir_picture_refuse(picture, NULL, err) : WEIR_OK;
}

/* An alpha that is 0 throughout was never filled in, and the picture is opaque. */
static weir_status check_alpha(bitmap *self, const weir_picture *picture, weir_error *err) {
    int pixel_bytes = self->bits / 8;
    for (int y = 0; self->masks[3] && y < abs(self->height); y++) {
        WEIR_TRY(read_row(self, picture, y, err));
        const uint8_t *pixel = picture->buffer;
        for (int x = 0; x < self->width; x++, pixel += pixel_bytes)
            if (number_at(pixel, pixel_bytes) & self->masks[3]) return WEIR_OK;
    }
    self->masks[3] = 0;
    return WEIR_OK;
}

weir_status weir_bmp_read(weir_picture *picture, weir_error *err) {
    bitmap self = {0};
    WEIR_TRY(read_head(&self, picture, err));
    const weir_raster raster = {self.width, abs(self.height), .colours = self.grey ? 1 : 3,
                                .alpha = self.masks[3] != 0};
    WEIR_TRY(weir_picture_announce(picture, (weir_header){raster}, err));
    size_t row_bytes = row_bytes_of(&self);
    WEIR_TRY(weir_picture_expect(picture, row_bytes * raster.height, err));
    if (!picture->out) return WEIR_OK;

    int samples = 3 + raster.alpha;
    WEIR_TRY(weir_picture_start(picture, 1, row_bytes + (size_t)samples * self.width, err));
    WEIR_TRY(check_alpha(&self, picture, err));
    uint8_t *stored = picture->buffer, *rgb = stored + row_bytes;
    for (int y = 0; y < raster.height; y++) {
        WEIR_TRY(read_row(&self, picture, y, err));
        to_rgb(&self, stored, samples, rgb);
        weir_resizer_push(picture->resizer, rgb, samples);
    }
    return WEIR_OK;
}
