/* Small pieces of text for messages. They come back by value, so they can be used in place:
 * weir_fail(err, ..., "needs %s", weir_size_text(bytes).text). */
#ifndef WEIR_BASE_TEXT_H
#define WEIR_BASE_TEXT_H

#include <stdarg.h>

#include "weir.h"

typedef struct weir_phrase {
    char text[48];
} weir_phrase;

/* As printf would write it, cut to fit. */
__attribute__((format(printf, 1, 2))) weir_phrase weir_phrase_of(const char *format, ...);
weir_phrase weir_size_text(uint64_t bytes); /* "36.2 MiB" */
weir_phrase weir_size_flag(uint64_t bytes); /* "37M": rounded up, as --mem takes it. */

static inline const char *weir_plural(int64_t count) { return count == 1 ? "" : "s"; }

/* Unlike tolower, the same in every locale. */
static inline int weir_ascii_lower(unsigned char c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

/* The length of the longest prefix that is whole, valid UTF-8. */
size_t weir_utf8_prefix(const char *text, size_t length);

/* Turns bytes that are not UTF-8 into '?'. */
void weir_utf8_repair(char *text);
/* The same, and so too the characters by which users' text could drive a terminal or forge a line.
 */
void weir_text_make_printable(char *text);

/* Cuts the next field off `*rest` and trims it. NULL when there are no more. */
char *weir_next_field(char **rest, const char *separators);

/* The month, from 1, whose English name `text` starts with, whole or cut to three letters or more;
 * or 0. */
int weir_month_at(const char *text, size_t length, size_t *name_length);

/* Numbers in the C locale, whatever locale the calling program has set. */
bool weir_number_parse(const char *text, double *value); /* All of `text`, and finite. */
void weir_text_format(char *text, size_t size_bytes, const char *format, va_list arguments);
weir_phrase weir_float_text(float value);   /* The fewest digits that read back as `value`. */
weir_phrase weir_double_text(double value); /* Likewise. */

#endif
