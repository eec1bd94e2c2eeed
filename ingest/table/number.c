/* Numbers as people write them: 1,234.50, 1 234,5 €, (12), 7.5%, １２. The signs and marks come off
 * here, and fast_float rounds what is left. */
#include <math.h>
#include <string.h>

#include "ingest/table/float.h"
#include "ingest/table/form.h"

enum { LONGEST_NUMBER = 100 }; /* Any float32, grouped and without an exponent. */

/* The digits and marks of a number in ASCII, where ' ' stands for any mark that can only group. */
typedef struct numeral {
    char text[LONGEST_NUMBER + 1];
    int length;
    int mantissa_length;
} numeral;

static bool take_any(weir_cell *cell, const char *const *prefixes) {
    for (; *prefixes; prefixes++)
        if (weir_cell_take(cell, *prefixes)) return true;
    return false;
}

static bool take_space(weir_cell *cell) {
    static const char *const spaces[] = {" ", "\xC2\xA0", "\xE2\x80\xAF", "\xE2\x80\x89", NULL};
    return take_any(cell, spaces);
}

static bool take_minus(weir_cell *cell) {
    static const char *const signs[] = {"-", "−", "－", NULL};
    return take_any(cell, signs);
}

/* Each row is one currency. CP932 has its yen sign where ASCII has the backslash. */
static void take_currency(weir_cell *cell, weir_value *value) {
    if (cell->length == 0 || (*cell->text > '$' && *cell->text < 'A')) return; /* No sign. */
    if (weir_is_letter(*cell->text) && !memchr(cell->text, '$', WEIR_MIN(cell->length, 3))) return;
    static const char *const signs[][5] = {{"$", "＄", "US$"},
                                           {"€"},
                                           {"£", "￡"},
                                           {"¥", "￥", "円", "\\"},
                                           {"₹"},
                                           {"₩"},
                                           {"₽"},
                                           {"₺"},
                                           {"₪"},
                                           {"₫"},
                                           {"฿"},
                                           {"₱"},
                                           {"₴"},
                                           {"元"},
                                           {"R$"},
                                           {"A$"},
                                           {"C$"},
                                           {"S$"},
                                           {"HK$"},
                                           {"NT$"},
                                           {"NZ$"}};
    for (int i = 0; i < WEIR_COUNT(signs) && !value->currency; i++)
        if (take_any(cell, signs[i])) value->currency = 1U << i;
    while (take_space(cell)) {
    }
}

/* The next digit, point or comma, full-width ones included, or 0. */
static char take_figure(weir_cell *cell) {
    const unsigned char *at = (const unsigned char *)cell->text;
    bool wide = cell->length >= 3 && at[0] == 0xEF && at[1] == 0xBC;
    if (cell->length == 0) return 0;
    char figure = (char)(wide ? at[2] - 0x60 : at[0]);
    if (!weir_is_digit(figure) && figure != '.' && figure != ',') return 0;
    cell->text += wide ? 3 : 1;
    cell->length -= wide ? 3 : 1;
    return figure;
}

static bool take_group_mark(weir_cell *cell) {
    weir_cell rest = *cell;
    if (!take_space(&rest) && !weir_cell_take(&rest, "'") && !weir_cell_take(&rest, "’"))
        return false;
    if (rest.length == 0 || !weir_is_digit(rest.text[0])) return false;
    *cell = rest;
    return true;
}

static void take_numeral(weir_cell *cell, numeral *number) {
    for (number->length = 0; number->length < LONGEST_NUMBER;) {
        char figure = take_figure(cell);
        if (!figure && number->length > 0 && take_group_mark(cell)) figure = ' ';
        if (!figure) break;
        number->text[number->length++] = figure;
    }
    number->mantissa_length = number->length;
    bool exponent = number->length > 0 && cell->length > 0 && (*cell->text | 0x20) == 'e';
    for (; exponent && cell->length > 0 && number->length < LONGEST_NUMBER; cell->length--) {
        if (!strchr("eE+-0123456789", *cell->text)) break;
        number->text[number->length++] = *cell->text++;
    }
}

/* Whether the marks in a whole part group it: in threes or, as in India, twos before the last. */
static bool is_grouped(const char *text, int length) {
    char mark = 0;
    int run = 0;
    for (int at = 0; at < length; at++, run++) {
        if (weir_is_digit(text[at])) continue;
        if (mark ? text[at] != mark || run < 2 : run < 1 || text[0] == '0') return false;
        if (run > 3) return false;
        mark = text[at];
        run = -1;
    }
    return !mark || run == 3;
}

static bool fits(const numeral *number, char decimal) {
    const char *mark = memchr(number->text, decimal, number->mantissa_length);
    int whole = mark ? (int)(mark - number->text) : number->mantissa_length;
    for (int at = whole + 1; at < number->mantissa_length; at++)
        if (!weir_is_digit(number->text[at])) return false;
    if (number->length <= number->mantissa_length) return is_grouped(number->text, whole);
    for (int at = 0; at < whole; at++) /* Nobody groups digits before an exponent. */
        if (!weir_is_digit(number->text[at])) return false;
    return true;
}

static bool evaluate(numeral *number, char decimal, double *value) {
    char *end = number->text;
    for (int at = 0; at < number->length; at++) {
        char figure = number->text[at];
        if (at >= number->mantissa_length || weir_is_digit(figure) || figure == decimal)
            *end++ = figure;
    }
    return end > number->text && weir_float_read(number->text, end, decimal, value) == end;
}

static bool read_numeral(numeral *number, bool decimal_comma, weir_value *value) {
    bool point = fits(number, '.'), comma = fits(number, ',');
    if (!point && !comma) return false;
    if (point != comma)
        value->form = point ? WEIR_FORM_POINT : WEIR_FORM_COMMA;
    else if (memchr(number->text, '.', number->length))
        value->form = WEIR_FORM_POINT_OR_GROUP;
    else if (memchr(number->text, ',', number->length))
        value->form = WEIR_FORM_COMMA_OR_GROUP;
    else
        value->form = WEIR_FORM_PLAIN;
    return evaluate(number, comma && (decimal_comma || !point) ? ',' : '.', &value->number);
}

static bool is_infinity(weir_cell cell) {
    if (cell.length == 0 || weir_is_digit(*cell.text)) return false;
    return weir_cell_is_any_case(cell, "inf") || weir_cell_is_any_case(cell, "infinity") ||
           weir_cell_is(cell, "∞");
}

bool weir_number_read(weir_cell cell, bool decimal_comma, weir_value *value) {

    weir_value read = {WEIR_FORM_HUGE, INFINITY};
    take_currency(&cell, &read);
    bool bracketed = weir_cell_take(&cell, "("); /* How accounts write a loss. */
    bool negative = bracketed || take_minus(&cell);
    if (!negative) weir_cell_take(&cell, "+");
    if (!is_infinity(cell)) {
        numeral number = {0};
        take_currency(&cell, &read);
        take_numeral(&cell, &number);
        if (!negative) negative = take_minus(&cell); /* As accounting programs export it: 12.50- */
        while (take_space(&cell)) {
        }
        take_currency(&cell, &read);
        read.percent = weir_cell_take(&cell, "%") || weir_cell_take(&cell, "％");
        if ((bracketed && !weir_cell_take(&cell, ")")) || cell.length > 0) return false;
        if (!read_numeral(&number, decimal_comma, &read)) return false;
    }
    if (read.percent) read.number /= 100;
    if (read.number >= 0x1.FFFFFFp127) read.form = WEIR_FORM_HUGE; /* It would round to infinity. */
    if (negative) read.number = -read.number;
    *value = read;
    return true;
}
