#include "ingest/table/reader.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/fork.h"
#include "base/text.h"
#include "ingest/table/columnar.h"
#include "ingest/table/cursor.h"

enum { WIDEST_CHARACTER_BYTES = 8 }; /* That iconv may write at once. */

static void close_converter(weir_reader *reader) {
    weir_fork_defer();
    if (reader->encoding) iconv_close(reader->converter);
    weir_fork_allow();
    reader->encoding = NULL;
}

static weir_status open_converter(weir_reader *reader, const char *encoding, weir_error *err) {
    weir_fork_defer(); /* Its table of converters has a lock. */
    reader->converter = iconv_open("UTF-8", encoding);
    weir_fork_allow();
    if ((intptr_t)reader->converter == -1)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--encoding %s is not known; try cp932, cp1252, latin1 or utf-16, or see "
                         "`iconv -l`",
                         encoding);
    reader->encoding = encoding;
    reader->encoded_bytes = 0;
    return WEIR_OK;
}

/* Bytes that do not convert end the text with one that is never UTF-8, so that they are found, and
 * given a line, in the same way as without an encoding. */
static weir_status convert(weir_reader *reader, size_t wanted_bytes, weir_error *err) {
    char *to = reader->text + reader->end;
    size_t room_bytes = wanted_bytes - reader->end;
    while (room_bytes > WIDEST_CHARACTER_BYTES && !reader->ended) {
        size_t asked_bytes = sizeof reader->encoded - reader->encoded_bytes, got_bytes = 0;
        WEIR_TRY(weir_input_read(reader->input, reader->encoded + reader->encoded_bytes,
                                 asked_bytes, &got_bytes, err));
        reader->encoded_bytes += got_bytes;
        char *from = reader->encoded;
        size_t outcome = iconv(reader->converter, &from, &reader->encoded_bytes, &to, &room_bytes);
        int cause = outcome == (size_t)-1 ? errno : 0;
        memmove(reader->encoded, from, reader->encoded_bytes);
        if (cause == E2BIG) break;
        reader->ended = cause == EILSEQ || got_bytes < asked_bytes;
        if (reader->ended && cause) *to++ = '\xFF';
        if (reader->ended && !cause) iconv(reader->converter, NULL, NULL, &to, &room_bytes);
    }
    reader->end = to - reader->text;
    return WEIR_OK;
}

weir_status weir_reader_grow(weir_reader *reader, size_t capacity_bytes, weir_error *err) {
    /* The first stretch is among the fixed buffers. Growing may hold both old and new. */
    if (reader->capacity_bytes > 0)
        WEIR_TRY(weir_budget_take(reader->budget, capacity_bytes, "a row this long", err));
    char *text = realloc(reader->text, capacity_bytes + 2);
    if (!text) return weir_fail_memory(err);
    reader->text = text;
    reader->capacity_bytes = capacity_bytes;
    return WEIR_OK;
}

/* Tops the unread text up to about `wanted_bytes`, and ends its last line. */
static weir_status fill(weir_reader *reader, size_t wanted_bytes, weir_error *err) {
    if (reader->ended || reader->end - reader->start >= wanted_bytes) return WEIR_OK;
    if (wanted_bytes > reader->capacity_bytes)
        WEIR_TRY(weir_reader_grow(reader, wanted_bytes, err));
    memmove(reader->text, reader->text + reader->start, reader->end - reader->start);
    reader->end -= reader->start;
    reader->start = 0;
    if (reader->encoding) {
        WEIR_TRY(convert(reader, wanted_bytes, err));
    } else {
        size_t got_bytes = 0;
        WEIR_TRY(weir_input_read(reader->input, reader->text + reader->end,
                                 wanted_bytes - reader->end, &got_bytes, err));
        reader->end += got_bytes;
        reader->ended = reader->end < wanted_bytes;
    }
    if (reader->ended) reader->text[reader->end++] = '\n';
    return WEIR_OK;
}

weir_status weir_reader_start(weir_reader *reader, weir_input *input, const char *encoding,
                              weir_budget *budget, weir_error *err) {
    close_converter(reader);
    reader->input = input;
    reader->budget = budget;
    reader->start = reader->end = 0;
    reader->ended = false;
    if (encoding) WEIR_TRY(open_converter(reader, encoding, err));
    WEIR_TRY(weir_input_start(input, err));
    if (reader->encoding && input->head_bytes >= 3 && memcmp(input->head, "\xEF\xBB\xBF", 3) == 0 &&
        strncasecmp(encoding, "utf", 3) != 0)
        return weir_fail(err, WEIR_ERR_INPUT, "%s is marked as UTF-8; leave out --encoding %s",
                         input->name, encoding);
    WEIR_TRY(fill(reader, WEIR_STRETCH_BYTES, err));
    if (reader->end >= 3 && memcmp(reader->text, "\xEF\xBB\xBF", 3) == 0) reader->start = 3;
    return WEIR_OK;
}

/* Whole lines, if there are at least two: a header and a row. */
static size_t lines_length(const char *text, size_t length, bool must_do) {
    while (length > 0 && !weir_ends_line(text[length - 1])) length--;
    return must_do || weir_count_lines(text, length) >= 2 ? length : 0;
}

weir_status weir_reader_peek(weir_reader *reader, char delimiter, weir_stretch *stretch,
                             weir_error *err) {
    if (reader->input->is_columnar) return weir_columns_peek(reader, stretch, err);
    for (size_t window = WEIR_STRETCH_BYTES; window <= WEIR_LONGEST_ROW_BYTES; window *= 2) {
        WEIR_TRY(fill(reader, window, err));
        const char *text = reader->text + reader->start;
        size_t held = reader->end - reader->start, length = WEIR_MIN(held, window);
        bool all = reader->ended && length == held;
        size_t shortened =
            delimiter && !all && window == WEIR_STRETCH_BYTES && length > WEIR_FOOTNOTE_BYTES
                ? weir_rows_length(text, length - WEIR_FOOTNOTE_BYTES, delimiter, false)
                : 0;
        if (shortened > 0)
            length = shortened;
        else if (delimiter)
            length = weir_rows_length(text, length, delimiter, window > WEIR_STRETCH_BYTES);
        else
            length = lines_length(text, length, window == WEIR_LONGEST_ROW_BYTES);
        if (all && (length == 0 || window == WEIR_STRETCH_BYTES)) length = held;
        *stretch = (weir_stretch){text, length, .last = all && length == held};
        if (length > 0 || all) return WEIR_OK;
    }
    stretch->overlong = true;
    return WEIR_OK;
}

void weir_reader_close(weir_reader *reader) {
    close_converter(reader);
    free(reader->text);
    reader->text = NULL;
}

size_t weir_text_prefix(const char *text, size_t length) {
    unsigned char bits = 0; /* The top one is set by a NUL and by all that is not ASCII. */
    for (size_t at = 0; at < length; at++) bits |= text[at] | (text[at] - 1);
    return bits < 0x80 ? length : weir_utf8_prefix(text, strnlen(text, length));
}

weir_status weir_reader_refuse_bytes(const weir_reader *reader, int64_t line, weir_error *err) {
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s, line %" PRId64 ": not %s text. Name the file's encoding, such as "
                     "--encoding cp932 (Japanese Excel), cp1252 (Western) or utf-16, or remove any "
                     "NUL bytes",
                     reader->input->name, line, reader->encoding ? reader->encoding : "UTF-8");
}
