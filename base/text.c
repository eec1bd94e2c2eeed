#include "base/text.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/terminal.h"

weir_phrase weir_phrase_of(const char *format, ...) {
    weir_phrase phrase;
    va_list args;
    va_start(args, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, args);
    va_end(args);
    return phrase;
}

weir_phrase weir_size_text(uint64_t bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    if (bytes < 1024) return weir_phrase_of("%" PRIu64 " bytes", bytes);
    int unit = 0;
    double value = (double)bytes / 1024;
    for (; value >= 1024; unit++) value /= 1024;
    return weir_phrase_of("%.1f %s", value, units[unit]);
}

weir_phrase weir_size_flag(uint64_t bytes) {
    return weir_phrase_of("%" PRIu64 "M", (bytes >> 20) + (bytes % (1 << 20) != 0));
}

/* The length of the valid sequence that starts with a byte above 0x7F, or 0. */
static size_t sequence_length(const unsigned char *at, size_t available) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = 2 + (at[0] >= 0xE0) + (at[0] >= 0xF0);
    if (at[0] < 0xC0 || at[0] > 0xF4 || length > available) return 0;
    uint32_t point = at[0] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xC0) != 0x80) return 0;
        point = point << 6 | (at[i] & 0x3FU);
    }
    bool surrogate = point >= 0xD800 && point <= 0xDFFF;
    return point >= least[length] && point <= 0x10FFFF && !surrogate ? length : 0;
}

size_t weir_utf8_prefix(const char *text, size_t length) {
    const unsigned char *bytes = (const unsigned char *)text;
    size_t at = 0;
    while (at < length) {
        size_t step = bytes[at] < 0x80 ? 1 : sequence_length(bytes + at, length - at);
        if (step == 0) break;
        at += step;
    }
    return at;
}

void weir_utf8_repair(char *text) {
    size_t length = strlen(text);
    for (size_t at = 0; (at += weir_utf8_prefix(text + at, length - at)) < length;) text[at] = '?';
}

void weir_text_make_printable(char *text) {
    weir_utf8_repair(text);
    weir_controls_mask(text);
}

static locale_t c_locale_handle;
static void open_c_locale(void) { c_locale_handle = newlocale(LC_ALL_MASK, "C", (locale_t)0); }

static locale_t c_locale(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_c_locale);
    return c_locale_handle;
}

bool weir_number_parse(const char *text, double *value) {
    char *end = NULL;
    *value = strtod_l(text, &end, c_locale());
    return end != text && *end == '\0' && isfinite(*value);
}

void weir_text_format(char *text, size_t size_bytes, const char *format, va_list arguments) {
    locale_t callers = uselocale(c_locale());
    vsnprintf(text, size_bytes, format, arguments);
    uselocale(callers);
}

static weir_phrase shortest_text(double value, bool single) {
    weir_phrase phrase;
    locale_t callers = uselocale(c_locale());
    for (int digits = single ? 6 : 15; digits <= 17; digits++) {
        snprintf(phrase.text, sizeof phrase.text, "%.*g", digits, value);
        double back = single ? strtof(phrase.text, NULL) : strtod(phrase.text, NULL);
        if (back == value) break;
    }
    uselocale(callers);
    return phrase;
}

/* As shortest_text would write it, ten times as fast, for a value that needs no exponent. A float
 * times a power of ten up to the twelfth is exact in a double. */
static weir_phrase plain_float_text(float value) {
    static const double powers[] = {1,   1e1, 1e2, 1e3,  1e4,  1e5, 1e6,
                                    1e7, 1e8, 1e9, 1e10, 1e11, 1e12};
    const double size = fabsf(value);
    int decimals = 0;
    while (size * powers[decimals] < 1e5) decimals++; /* Six digits. */
    while ((float)(rint(size * powers[decimals]) / powers[decimals]) != (float)size) decimals++;
    uint64_t digits = (uint64_t)rint(size * powers[decimals]);
    for (; decimals > 0 && digits % 10 == 0; digits /= 10) decimals--;
    char text[24], *first = text + sizeof text;
    *--first = '\0';
    for (; digits > 0 || decimals >= 0; digits /= 10) {
        *--first = (char)('0' + digits % 10);
        if (--decimals == 0) *--first = '.';
    }
    if (value < 0) *--first = '-';
    weir_phrase phrase;
    memcpy(phrase.text, first, (size_t)(text + sizeof text - first));
    return phrase;
}

weir_phrase weir_float_text(float value) {
    const bool is_plain = fabsf(value) >= 1e-3F && fabsf(value) < 1e6F;
    return is_plain ? plain_float_text(value) : shortest_text(value, true);
}

weir_phrase weir_double_text(double value) { return shortest_text(value, false); }

char *weir_next_field(char **rest, const char *separators) {
    static const char blanks[] = " \t\r";
    char *field = strsep(rest, separators);
    if (!field) return NULL;
    field += strspn(field, blanks);
    for (char *end = field + strlen(field); end > field && strchr(blanks, end[-1]);) *--end = '\0';
    return field;
}

int weir_month_at(const char *text, size_t length, size_t *name_length) {
    static const char *const months[] = {"january",   "february", "march",    "april",
                                         "may",       "june",     "july",     "august",
                                         "september", "october",  "november", "december"};
    for (int month = 0; month < 12; month++) {
        size_t same = 0;
        while (same < length && (text[same] | 0x20) == months[month][same]) same++;
        *name_length = same;
        if (same >= 3) return month + 1;
    }
    return 0;
}
