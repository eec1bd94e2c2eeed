/* JPEG, through libjpeg-turbo. It is streamed unless it is progressive, and is reduced as it is
 * decoded. libjpeg only warns of lost data and fills in grey, so those warnings are failures here.
 */
#include "ingest/picture/codec.h"

#include <jpeglib.h>

#include <jerror.h>
#include <setjmp.h>
#include <string.h>

enum {
    MOST_SCANS = 500, /* Encoders write about ten, and each costs a pass over the whole picture. */
    MOST_MARKER_BYTES = 0xFFFF,
    /* libjpeg-turbo writes an aligned row past the cache, and we read it at once. */
    SKEW_BYTES = 4,
    /* Its fast Huffman decoder needs some 3 KiB in hand, and its own reader takes 4 at a time. */
    HEADER_READ_BYTES = 4 << 10,
    PIXEL_READ_BYTES = 64 << 10,
};

typedef struct decoding {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    struct jpeg_source_mgr source;
    JOCTET *read; /* (read_bytes) */
    size_t read_bytes;
    weir_picture *picture;
    weir_error *err;
    jmp_buf escape;
} decoding;

static void fail(j_common_ptr jpeg) {
    decoding *self = (decoding *)jpeg;
    char complaint[JMSG_LENGTH_MAX];
    int code = jpeg->err->msg_code;
    jpeg->err->format_message(jpeg, complaint);
    if (code == JERR_OUT_OF_MEMORY)
        (void)weir_fail_memory(self->err);
    else if (code == JERR_BAD_PRECISION || code == JERR_SOF_UNSUPPORTED)
        weir_error_set(self->err, WEIR_ERR_INPUT,
                       "weir does not read 12-bit or lossless JPEG; convert it to PNG");
    else
        weir_picture_refuse(self->picture, code == JWRN_JPEG_EOF ? NULL : complaint, self->err);
    longjmp(self->escape, 1);
}

static void hear(j_common_ptr jpeg, int level) {
    int code = jpeg->err->msg_code;
    bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                    code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !harmless) fail(jpeg);
}

static void count_scans(j_common_ptr jpeg) {
    decoding *self = (decoding *)jpeg;
    if (self->jpeg.input_scan_number <= MOST_SCANS) return;
    weir_picture_refuse(self->picture, "too many scans", self->err);
    longjmp(self->escape, 1);
}

static boolean read_more(j_decompress_ptr jpeg) {
    decoding *self = (decoding *)jpeg;
    self->source.next_input_byte = self->read;
    self->source.bytes_in_buffer = fread(self->read, 1, self->read_bytes, self->picture->file);
    if (self->source.bytes_in_buffer == 0) ERREXIT(jpeg, JWRN_JPEG_EOF);
    return TRUE;
}

static void skip(j_decompress_ptr jpeg, long bytes) {
    struct jpeg_source_mgr *source = jpeg->src;
    size_t left = bytes > 0 ? (size_t)bytes : 0;
    for (; left > source->bytes_in_buffer; read_more(jpeg)) left -= source->bytes_in_buffer;
    source->next_input_byte += left;
    source->bytes_in_buffer -= left;
}

static void do_nothing(j_decompress_ptr jpeg) { (void)jpeg; }

static void read_from_file(decoding *self) {
    j_common_ptr jpeg = (j_common_ptr)&self->jpeg;
    self->read_bytes = self->picture->out ? PIXEL_READ_BYTES : HEADER_READ_BYTES;
    self->read = jpeg->mem->alloc_large(jpeg, JPOOL_PERMANENT, self->read_bytes);
    self->source = (struct jpeg_source_mgr){.init_source = do_nothing,
                                            .fill_input_buffer = read_more,
                                            .skip_input_data = skip,
                                            .resync_to_restart = jpeg_resync_to_restart,
                                            .term_source = do_nothing};
    self->jpeg.src = &self->source;
}

static weir_header header_of(struct jpeg_decompress_struct *jpeg) {
    weir_header header = {{(int)jpeg->image_width, (int)jpeg->image_height,
                           .colours = jpeg->num_components == 1 ? 1 : 3}};
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next) {
        bool is_exif = marker->data_length > 4 && memcmp(marker->data, "Exif", 4) == 0;
        if (is_exif && !header.raster.orientation)
            header.raster.orientation = weir_exif_orientation(marker->data, marker->data_length);
        header.decoder_bytes += marker->data_length;
    }
    for (int i = 0; jpeg_has_multiple_scans(jpeg) && i < jpeg->num_components; i++) {
        const jpeg_component_info *plane = &jpeg->comp_info[i];
        header.decoder_bytes += sizeof(JBLOCK) * (plane->width_in_blocks + MAX_SAMP_FACTOR) *
                                (plane->height_in_blocks + MAX_SAMP_FACTOR);
    }
    return header;
}

/* Inks are stored inverted, as Photoshop began it. */
static void inks_to_rgb(JSAMPLE *row, size_t width) {
    for (JSAMPLE *pixel = row; pixel < row + 4 * width; pixel += 4)
        for (int c = 0; c < 3; c++) pixel[c] = (JSAMPLE)((pixel[c] * pixel[3] + 127) / 255);
}

static weir_status decode(decoding *self, weir_error *err) {
    struct jpeg_decompress_struct *jpeg = &self->jpeg;
    weir_picture *picture = self->picture;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &self->progress;
    read_from_file(self);
    jpeg_save_markers(jpeg, JPEG_APP0 + 1, MOST_MARKER_BYTES);
    jpeg_read_header(jpeg, TRUE);
    if (jpeg->out_color_space == JCS_UNKNOWN)
        return weir_picture_refuse(picture, "its colours are of no known kind", err);
    WEIR_TRY(weir_picture_announce(picture, header_of(jpeg), err));
    size_t blocks = (size_t)jpeg->comp_info->width_in_blocks * jpeg->comp_info->height_in_blocks;
    if (!jpeg->arith_code)
        WEIR_TRY(weir_picture_expect(picture, blocks / 8, err)); /* A bit each. */
    if (!picture->out) return WEIR_OK;

    int reduction = weir_resizer_reduction(&picture->header.raster, picture->frame);
    jpeg->scale_num = 1;
    jpeg->scale_denom = reduction;
    jpeg_start_decompress(jpeg);
    size_t width = jpeg->output_width;
    WEIR_TRY(
        weir_picture_start(picture, reduction, SKEW_BYTES + width * jpeg->output_components, err));
    JSAMPROW row = (JSAMPROW)picture->buffer + SKEW_BYTES;
    while (jpeg->output_scanline < jpeg->output_height) {
        jpeg_read_scanlines(jpeg, &row, 1);
        if (jpeg->out_color_space == JCS_CMYK) inks_to_rgb(row, width);
        weir_resizer_push(picture->resizer, row, jpeg->output_components);
    }
    return WEIR_OK;
}

/* Apart from the owner of `self`, whose variables a longjmp would leave undefined. */
static weir_status try_to_decode(decoding *self) {
    if (setjmp(self->escape)) return self->err->status;
    return decode(self, self->err);
}

weir_status weir_jpeg_read(weir_picture *picture, weir_error *err) {
    decoding self = {.progress.progress_monitor = count_scans, .picture = picture, .err = err};
    self.jpeg.err = jpeg_std_error(&self.errors);
    self.errors.error_exit = fail;
    self.errors.emit_message = hear;
    weir_status status = try_to_decode(&self);
    jpeg_destroy_decompress(&self.jpeg);
    return status;
}
