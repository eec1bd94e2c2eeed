/* One image file, in any format, told by its content. It is read twice: for its header, from which
 * memory is planned, and later for its pixels. Any thread may read one. Failures give the cause
 * alone, such as "it is cut short"; the caller knows the name. */
#ifndef WEIR_INGEST_PICTURE_PICTURE_H
#define WEIR_INGEST_PICTURE_PICTURE_H

#include <sys/types.h>

#include "ingest/picture/resize.h"

enum { WEIR_LONGEST_SIDE = 65535, WEIR_MOST_PIXELS = 1 << 28, WEIR_MOST_CHANNELS = 4096 };

#define WEIR_PICTURE_FORMATS "JPEG, PNG, WebP, TIFF, HEIC, AVIF, BMP, GIF or Netpbm"

/* What decoding may show of a picture that its reader should be told. */
typedef enum weir_finding {
    WEIR_FOUND_MORE_FRAMES,
    WEIR_FOUND_TRANSPARENCY, /* That the frame does not keep. */
    WEIR_FOUND_MORE_BANDS,   /* Likewise. */
    WEIR_FOUND_MISSING_VALUES,
    WEIR_FINDING_COUNT,
} weir_finding;

typedef struct weir_header {
    weir_raster raster;
    size_t decoder_bytes; /* What decoding takes beyond a few rows. */
} weir_header;

typedef struct weir_picture {
    FILE *file; /* With a descriptor, but perhaps with no path. */
    int64_t file_bytes;
    weir_header header;
    bool found[WEIR_FINDING_COUNT];
    weir_flattener flattener;
    const weir_frame *frame;
    float *out; /* NULL while only the header is wanted. */
    weir_resizer *resizer;
    void *buffer; /* For the decoder's rows; freed for it. */
} weir_picture;

/* Whether a file that starts so is an image, even of a kind that weir can only name. */
bool weir_picture_recognise(const unsigned char *head, size_t head_bytes);
/* The most that decoding takes. */
size_t weir_picture_bytes(const weir_header *header, const weir_frame *frame);

weir_status weir_picture_open(weir_picture *picture, const char *path, weir_error *err);
/* As pread. */
ssize_t weir_picture_read_at(const weir_picture *picture, void *bytes, size_t size_bytes, off_t at);
/* False for a file that has neither an image's content nor an image's extension. */
bool weir_picture_is_meant(const weir_picture *picture, const char *path);
weir_status weir_picture_read_header(weir_picture *picture, weir_error *err);
/* Fails unless the file still has the header `planned`. */
weir_status weir_picture_decode(weir_picture *picture, const weir_header *planned,
                                const weir_frame *frame, float *out, weir_error *err);
/* Fails, naming `path`, if the system has refused memory or a read since this thread opened the
 * picture. Whatever else was found is then not to be believed, and is not the file's fault. */
weir_status weir_picture_close(weir_picture *picture, const char *path, weir_error *err);

#endif
