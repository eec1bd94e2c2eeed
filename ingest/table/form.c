#include "ingest/table/form.h"

#include <math.h>
#include <string.h>

#include "ingest/table/float.h"
#include "ingest/table/slice.h"

enum {
    LONGEST_MARK = 5,
    LONGEST_CODE = 6,
    MOST_EXACT_DIGITS = 18,
    SHORTEST_NAMED_MONTH = sizeof "May-24" - 1,
    SHORTEST_NAMED_DATE = sizeof "May 1 24" - 1,
    LATEST_DAY_BYTES = sizeof "September, 1" - 1
};

bool weir_marks_have(const weir_list *marks, weir_cell cell, double number) {
    for (int i = 0; i < marks->count; i++) {
        const char *mark = marks->items[i], *end = mark + strlen(mark);
        double marked = NAN;
        if (weir_cell_is(cell, mark)) return true;
        if (weir_float_read(mark, end, '.', &marked) == end && marked == number) return true;
    }
    return false;
}

/* Na and Nan are an element and a name, so only the usual spellings are missing among words. */
static bool read_mark(weir_cell cell, weir_value *value) {
    static const char *const missing[] = {"NA",   "N/A",  "n/a",  "NaN", "nan", "null",
                                          "NULL", "#N/A", "<NA>", "?",   "\\N", "NaT"};
    static const char *const dashes[] = {"-",   "--",  "---", "----", ".",    "..",
                                         "...", "…",   ":",   "–",    "—",    "－",
                                         "na",  "n/a", "nan", "-nan", "null", "none"};
    if (cell.length > LONGEST_MARK) return false;
    for (int i = 0; i < WEIR_COUNT(missing); i++)
        if (weir_cell_is(cell, missing[i])) return true;
    value->form = WEIR_FORM_DASH;
    for (int i = 0; i < WEIR_COUNT(dashes); i++)
        if (weir_cell_is_any_case(cell, dashes[i])) return true;
    bool truth = weir_cell_is_any_case(cell, "true");
    if (!truth && !weir_cell_is_any_case(cell, "false")) return false;
    *value = (weir_value){WEIR_FORM_BOOLEAN, truth};
    return true;
}

/* Takes a statistical office's flag off the end of a cell: the * or # of 7.5*, the letters of
 * 12.3 p or 12.3 bep, or those of 12.3 (p) or 12.3 [r]. The letters leave out k and m, which
 * multiply. */
static bool take_flag(weir_cell *cell) {
    enum { MOST_LETTERS = 3 };
    const char *start = cell->text, *end = start + cell->length, *at = end;
    while (at > start && (at[-1] == '*' || at[-1] == '#')) at--;
    if (at == end) {
        char opener = (char)(end[-1] == ')' ? '(' : end[-1] == ']' ? '[' : ' ');
        at = end -= opener != ' ';
        while (at > start && end - at < MOST_LETTERS && strchr("bcdefprsuxz", at[-1])) at--;
        if (at == end || at == start || *--at != opener) return false;
    }
    while (at > start && at[-1] == ' ') at--;
    cell->length = at - start;
    return true;
}

static bool read_flagged(weir_cell cell, bool decimal_comma, weir_value *value) {
    const char first = *cell.text;
    if (!take_flag(&cell)) return false;
    bool lacks_number = cell.length == 0 ? first == '*' || first == '[' : weir_cell_is(cell, ":");
    if (lacks_number)
        *value = (weir_value){WEIR_FORM_DASH, NAN};
    else if (cell.length == 0 || !weir_number_read(cell, decimal_comma, value))
        return false;
    value->flagged = true;
    return true;
}

/* Whole numbers with commas, semicolons or bars between them. */
static bool is_list(weir_cell cell) {
    for (int items = 1;; items++) {
        size_t before = cell.length;
        for (; cell.length > 0 && weir_is_digit(*cell.text); cell.length--) cell.text++;
        if (cell.length == before || cell.length == 0) return cell.length < before && items > 1;
        if (!weir_cell_take(&cell, ",") && !weir_cell_take(&cell, ";") &&
            !weir_cell_take(&cell, "|"))
            return false;
        weir_cell_take(&cell, " ");
    }
}

static weir_form word_form(weir_cell cell) {
    if (!weir_is_digit(cell.text[0])) return WEIR_FORM_WORD;
    if (is_list(cell)) return WEIR_FORM_LIST;
    bool is_code = cell.length <= LONGEST_CODE && !memchr(cell.text, ' ', cell.length);
    return is_code ? WEIR_FORM_CODE : WEIR_FORM_WORD;
}

/* Most text can be told at a glance from NA, true, false, inf, R$5, Q1 2024 and Jan 31, 2024. */
static bool is_plainly_word(weir_cell cell) {
    char first = (char)(cell.text[0] | 0x20);
    if (!weir_is_letter(first)) return false;
    if (cell.length > 2 && (cell.text[1] == '$' || cell.text[2] == '$')) return false;
    if (cell.length >= SHORTEST_NAMED_MONTH && weir_is_digit(cell.text[cell.length - 1]) &&
        (first == 'q' || cell.text[3] == '-'))
        return false;
    if (cell.length < SHORTEST_NAMED_DATE)
        return first != 'i' &&
               (cell.length > LONGEST_MARK || (first != 'n' && first != 't' && first != 'f'));
    bool has_day = false;
    for (size_t at = 4; at < WEIR_MIN(cell.length, LATEST_DAY_BYTES); at++)
        has_day |= weir_is_digit(cell.text[at]);
    if (has_day || first == 'i') return false;
    return !weir_is_digit(cell.text[cell.length - 1]) || !weir_weekday_take(&cell);
}

/* Ids and classes are mostly this, and need none of the search for signs and marks. */
static bool read_digits(weir_cell cell, weir_value *value) {
    int64_t number = 0;
    if (cell.length > MOST_EXACT_DIGITS) return false;
    for (size_t at = 0; at < cell.length; at++) {
        if (!weir_is_digit(cell.text[at])) return false;
        number = 10 * number + (cell.text[at] - '0');
    }
    *value = (weir_value){WEIR_FORM_PLAIN, (double)number};
    return true;
}

weir_value weir_value_of(weir_cell cell, weir_notation notation, const weir_list *missing) {
    const weir_value blank = {WEIR_FORM_MISSING, NAN};
    weir_value value = blank;
    if (cell.length == 0) return blank;
    if (cell.type)
        return missing && weir_typed_is_marked(cell, missing) ? blank
                                                              : weir_typed_value(cell, notation);
    if (is_plainly_word(cell))
        value.form = WEIR_FORM_WORD;
    else if (!read_digits(cell, &value) &&
             !weir_number_read(cell, notation.decimal_comma, &value) && !read_mark(cell, &value) &&
             !weir_date_read(cell, notation, &value) &&
             !read_flagged(cell, notation.decimal_comma, &value))
        value = (weir_value){word_form(cell), NAN};
    return missing && weir_marks_have(missing, cell, value.number) ? blank : value;
}
