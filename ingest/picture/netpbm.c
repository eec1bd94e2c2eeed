/* Netpbm's PBM, PGM and PPM, a row at a time. Each is a few numbers in text and then the samples,
 * as text ("plain": P1 to P3) or as bytes ("raw": P4 to P6). */
#include <limits.h>
#include <math.h>
#include <string.h>

#include "ingest/picture/codec.h"

enum { MAGIC_BYTES = 2 };

typedef struct decoding {
    weir_picture *picture;
    FILE *file;
    bool is_plain, is_bitmap;
    int white;      /* The format's maxval. */
    size_t samples; /* In a row. */
} decoding;

/* Not <ctype.h>'s, which follow the locale. */
static bool is_space(int c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

static bool is_digit(int c) { return c >= '0' && c <= '9'; }

bool weir_netpbm_has_magic(const unsigned char *head) {
    return head[0] == 'P' && head[1] >= '1' && head[1] <= '6';
}

/* A column called P2 may go on with a number on each line, but with no comment, second number or
 * byte that is not text. */
bool weir_netpbm_recognise(const unsigned char *head, size_t head_bytes) {
    if (head_bytes <= MAGIC_BYTES || !weir_netpbm_has_magic(head) || !is_space(head[MAGIC_BYTES]))
        return false;
    int numbers = 0;
    for (size_t i = MAGIC_BYTES; i < head_bytes; i++) {
        if (head[i] == '#') return true;
        if (!is_digit(head[i]) && !is_space(head[i]))
            return numbers >= 2 && (head[i] < ' ' || head[i] > '~');
        if (!is_digit(head[i]) || is_digit(head[i - 1])) continue;
        if (++numbers >= 2 && head[i - 1] != '\n' && head[i - 1] != '\r') return true;
    }
    return false;
}

/* A comment counts as the end of its line. */
static int next_byte(FILE *file) {
    int c = getc_unlocked(file);
    if (c != '#') return c;
    while (c != EOF && c != '\n' && c != '\r') c = getc_unlocked(file);
    return c;
}

static int next_after_spaces(FILE *file) {
    int c = next_byte(file);
    while (is_space(c)) c = next_byte(file);
    return c;
}

static weir_status refuse_byte(const decoding *self, int c, weir_error *err) {
    return weir_picture_refuse(self->picture, c == EOF ? NULL : "a bad Netpbm number", err);
}

/* Also takes the one space that ends it. A number too large for an int is given as INT_MAX. */
static weir_status read_number(const decoding *self, int *number, weir_error *err) {
    int c = next_after_spaces(self->file);
    if (!is_digit(c)) return refuse_byte(self, c, err);
    for (*number = 0; is_digit(c); c = next_byte(self->file))
        *number = (int)WEIR_MIN(INT_MAX, (int64_t)*number * 10 + (c - '0'));
    return c == EOF || is_space(c) ? WEIR_OK : refuse_byte(self, c, err);
}

static size_t raw_row_bytes(const decoding *self) {
    return self->is_bitmap ? (self->samples + 7) / 8 : self->samples << (self->white > UINT8_MAX);
}

static weir_status announce(decoding *self, weir_error *err) {
    int kind = getc_unlocked(self->file) == 'P' ? getc_unlocked(self->file) : EOF;
    self->is_plain = kind <= '3';
    self->is_bitmap = kind == '1' || kind == '4';
    self->white = 1;
    weir_raster raster = {.colours = kind == '3' || kind == '6' ? 3 : 1};
    WEIR_TRY(read_number(self, &raster.width, err));
    WEIR_TRY(read_number(self, &raster.height, err));
    if (!self->is_bitmap) WEIR_TRY(read_number(self, &self->white, err));
    if (self->white < 1 || self->white > UINT16_MAX)
        return weir_picture_refuse(self->picture, "its maxval is not from 1 to 65535", err);
    raster.deep = self->white > UINT8_MAX;
    /* Cameras write 65535 whatever their depth, so that says no more than PNG's 16 bits do. */
    if (raster.deep && self->white < UINT16_MAX) raster.white = (uint16_t)self->white;
    WEIR_TRY(weir_picture_announce(self->picture, (weir_header){raster}, err));
    self->samples = (size_t)raster.width * raster.colours;
    size_t least_row_bytes = self->is_plain ? self->samples : raw_row_bytes(self);
    return weir_picture_expect(self->picture, least_row_bytes * raster.height, err);
}

/* A header that was written as text on Windows ends in CR LF, where the format allows one byte. */
static void skip_line_feed(const decoding *self) {
    off_t at = ftello(self->file);
    char end[2];
    size_t raw_bytes = raw_row_bytes(self) * self->picture->header.raster.height;
    if (self->picture->file_bytes - at == (off_t)raw_bytes + 1 &&
        weir_picture_read_at(self->picture, end, sizeof end, at - 1) == sizeof end &&
        memcmp(end, "\r\n", sizeof end) == 0)
        getc_unlocked(self->file);
}

static weir_status read_plain_row(const decoding *self, int *row, weir_error *err) {
    for (size_t i = 0; i < self->samples; i++) {
        if (!self->is_bitmap) {
            WEIR_TRY(read_number(self, &row[i], err));
            continue;
        }
        int c = next_after_spaces(self->file); /* Bits need no spaces between them. */
        if (!is_digit(c)) return refuse_byte(self, c, err);
        row[i] = c - '0';
    }
    return WEIR_OK;
}

static weir_status read_raw_row(const decoding *self, uint8_t *raw, int *row, weir_error *err) {
    size_t count = self->samples;
    if (fread(raw, raw_row_bytes(self), 1, self->file) != 1)
        return weir_picture_refuse(self->picture, NULL, err);
    if (self->is_bitmap)
        for (size_t i = 0; i < count; i++) row[i] = raw[i / 8] >> (7 - i % 8) & 1;
    else if (self->white > UINT8_MAX)
        for (size_t i = 0; i < count; i++) row[i] = raw[2 * i] << 8 | raw[2 * i + 1];
    else
        for (size_t i = 0; i < count; i++) row[i] = raw[i];
    return WEIR_OK;
}

/* A white below 255 is brought to 255. In a bitmap, 1 is black. */
static weir_status push_row(const decoding *self, const int *row, float *values, weir_error *err) {
    int white = self->white, most = 0;
    size_t count = self->samples;
    for (size_t i = 0; i < count; i++) {
        most = WEIR_MAX(most, row[i]);
        values[i] = (float)(self->is_bitmap ? 1 - row[i] : row[i]);
    }
    if (most > white) return weir_picture_refuse(self->picture, "a sample above its maxval", err);
    for (size_t i = 0; white < UINT8_MAX && i < count; i++)
        values[i] = rintf(values[i] * UINT8_MAX / (float)white);
    weir_resizer_push_floats(self->picture->resizer, values, self->picture->header.raster.colours);
    return WEIR_OK;
}

weir_status weir_netpbm_read(weir_picture *picture, weir_error *err) {
    decoding self = {picture, picture->file};
    WEIR_TRY(announce(&self, err));
    if (!picture->out) return WEIR_OK;

    size_t numbers_bytes = self.samples * (sizeof(int) + sizeof(float));
    WEIR_TRY(weir_picture_start(picture, 1, numbers_bytes + raw_row_bytes(&self), err));
    int *row = picture->buffer;
    float *values = (float *)(row + self.samples);
    uint8_t *raw = (uint8_t *)picture->buffer + numbers_bytes;
    if (!self.is_plain) skip_line_feed(&self);
    for (int y = 0; y < picture->header.raster.height; y++) {
        WEIR_TRY(self.is_plain ? read_plain_row(&self, row, err)
                               : read_raw_row(&self, raw, row, err));
        WEIR_TRY(push_row(&self, row, values, err));
    }
    picture->found[WEIR_FOUND_MORE_FRAMES] = next_after_spaces(self.file) == 'P';
    return WEIR_OK;
}
