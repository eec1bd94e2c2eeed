/* An input as UTF-8 text, handed out in stretches of whole rows. Where stretches end depends only
 * on the text, so nothing downstream can depend on threads or on the budget. */
#ifndef WEIR_INGEST_TABLE_READER_H
#define WEIR_INGEST_TABLE_READER_H

#include <iconv.h>

#include "ingest/budget.h"
#include "ingest/input.h"

enum {
    WEIR_STRETCH_BYTES = 256 << 10,
    WEIR_FOOTNOTE_BYTES = 16 << 10, /* So much of a file's end, at least, is in its last stretch. */
    WEIR_LONGEST_ROW_BYTES = 16 << 20, /* So that an offset into a row is exact as a float. */
};

typedef struct weir_stretch {
    const char *text; /* Ends with a line ending. */
    size_t length;    /* Above WEIR_STRETCH_BYTES only for a single row; 0 at the end. */
    bool last;
    bool overlong; /* Instead of text: the next row is longer than the limit. */
} weir_stretch;

/* A zeroed reader may be started, and started again on another input. */
typedef struct weir_reader {
    weir_input *input;
    weir_budget *budget;
    char *text; /* (capacity_bytes + 1), of which start .. end is unread */
    size_t start, end, capacity_bytes;
    bool ended;
    size_t library_bytes; /* Paid so far for the library that reads a columnar input. */
    const char *encoding; /* NULL unless `converter` is open. */
    iconv_t converter;
    size_t encoded_bytes;
    char encoded[16 << 10];
} weir_reader;

weir_status weir_reader_start(weir_reader *reader, weir_input *input, const char *encoding,
                              weir_budget *budget, weir_error *err);
/* The next stretch, which stays unread and is valid until the next peek. With a delimiter of 0,
 * which is for finding the real one, quotes are ignored and a few long lines may come together. */
weir_status weir_reader_peek(weir_reader *reader, char delimiter, weir_stretch *stretch,
                             weir_error *err);
static inline void weir_reader_skip(weir_reader *reader, size_t length) { reader->start += length; }
weir_status weir_reader_grow(weir_reader *reader, size_t capacity_bytes, weir_error *err);
void weir_reader_close(weir_reader *reader);

/* The length of the longest prefix that is UTF-8 without a NUL. */
size_t weir_text_prefix(const char *text, size_t length);
/* The failure for the byte after that prefix. */
weir_status weir_reader_refuse_bytes(const weir_reader *reader, int64_t line, weir_error *err);

#endif
