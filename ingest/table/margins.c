#include "ingest/table/margins.h"

#include <math.h>
#include <string.h>

#include "base/text.h"

enum { LONGEST_UNIT_BYTES = 24, FIRST_YEAR = 1700, LAST_YEAR = 2200 };

weir_row_shape weir_row_measure(weir_cursor *cursor) {
    weir_row_shape shape = {.start = *cursor};
    while (!cursor->row_ended) {
        shape.width++;
        if (weir_cursor_cell(cursor).length == 0) continue;
        shape.extent = shape.width;
        shape.filled++;
    }
    return shape;
}

weir_row_contents weir_row_contents_of(weir_cursor row, const weir_body *body) {
    weir_row_contents contents = {0};
    for (int column = 0; !row.row_ended; column++) {
        weir_form form = weir_cell_value(weir_cursor_cell(&row)).form;
        contents.values += weir_form_in(form, WEIR_VALUES);
        if (column >= body->width || !body->valued[column]) continue;
        contents.placed += weir_form_in(form, WEIR_VALUES);
        contents.misplaced += weir_form_in(form, WEIR_WORDS);
    }
    return contents;
}

static bool has(weir_cell cell, char c) { return memchr(cell.text, c, cell.length); }

/* `words` has a space after each. */
static bool is_among(weir_cell cell, const char *words) {
    for (const char *end; (end = strchr(words, ' ')); words = end + 1) {
        size_t same = 0;
        while (same < cell.length && words + same < end &&
               weir_ascii_lower(cell.text[same]) == words[same])
            same++;
        if (same == cell.length && words + same == end) return true;
    }
    return false;
}

/* ---- Comments ------------------------------------------------------------------------------- */

bool weir_line_is_comment(const char *line) {
    if (line[0] == '/') return line[1] == '/' && (line[2] == ' ' || weir_ends_line(line[2]));
    if (line[0] != '#' && line[0] != '%' && line[0] != '!') return false;
    return line[1] == ' ' || line[1] == line[0] || weir_ends_line(line[1]);
}

bool weir_row_is_comment(weir_cursor row, const weir_body *body) {
    if (!body->valued || (*row.at != '#' && !weir_line_is_comment(row.at))) return false;
    weir_cursor whole = row;
    weir_row_shape shape = weir_row_measure(&whole);
    weir_cell first = weir_cursor_cell(&row);
    if (whole.unclosed) return false;
    if (weir_line_is_comment(shape.start.at)) /* A spreadsheet writes ##### for a wide number. */
        return shape.width != body->width ||
               (body->valued[0] && (shape.filled == 1 || has(first, ' ') || first.length == 1));
    return body->valued[0] && (shape.width == 1 || has(first, ' '));
}

/* ---- Units, periods and the columns' numbers ------------------------------------------------ */

/* kN, mbar, hPa or mm. */
static bool is_metric(weir_cell cell) {
    static const char *const prefixes[] = {"", "n", "u", "m", "c", "d", "h", "k", "M", "G"};
    static const char units[] =
        "m g s l n j w v a k hz pa bar mol wh ah va nm ohm b t ev bq gy sv cal ";
    for (int i = 0; i < WEIR_COUNT(prefixes); i++) {
        weir_cell unit = cell;
        if (weir_cell_take(&unit, prefixes[i]) && is_among(unit, units)) return true;
    }
    return false;
}

static bool is_unit(weir_cell cell) {
    static const char words[] =
        "unit units c f deg degc degf degt degk degree degrees celsius kelvin rad sec secs seconds "
        "min mins minutes mn h hr hrs hours d dy days mo yr years utc gmt ts rn in inches ft feet "
        "mi "
        "nmi meters metres mph kph kt kts knots rpm psi psu atm lb lbs oz cfs db ppm ppb ppt pct "
        "second volt newtons watts grams litres liters tonnes dollars euros persons thousands "
        "millions "
        "percent count counts volts amps usd eur gbp jpy ntu lux unitless dimensionless avg smp "
        "tot max std ";
    static const char *const signs[] = {"°", "º", "µ", "μ",        "²",    "³",    "℃",   "Ω",
                                        "‰", "€", "£", "degrees_", "deg_", "deg ", "Deg "};
    if (cell.length > LONGEST_UNIT_BYTES) return false;
    char first = cell.text[0], last = cell.text[cell.length - 1];
    if ((first == '(' && last == ')') || (first == '[' && last == ']')) return true;
    /* The width and type of a column, as in the 15s and 20d of the USGS. */
    if (weir_is_digit(first) && cell.length <= 3 && strchr("sdn", last)) return true;
    if (has(cell, '(') || has(cell, '[')) return false; /* A name with its unit. */
    for (int i = 0; i < WEIR_COUNT(signs); i++)
        if (memmem(cell.text, cell.length, signs[i], strlen(signs[i]))) return true;
    if (!weir_is_digit(first) &&
        (has(cell, '/') || has(cell, '^') || has(cell, '%') || has(cell, '$')))
        return true;
    weir_cell start = {cell.text, WEIR_MIN(cell.length, 4)};
    weir_cell_take(&cell, "#");
    return is_among(start, "yyyy hh:m dd.m dd-m ") || is_among(cell, words) || is_metric(cell);
}

bool weir_cell_is_usual_key(weir_cell cell) {
    static const char keys[] = "unit units preunit source release notes description frequency "
                               "type series multiplier currency identifier period publication ";
    for (const char *at = cell.text, *end = at + cell.length; at < end; at++) {
        weir_cell word = {at};
        for (; at < end && weir_is_letter(*at); at++) word.length++;
        if (is_among(word, keys)) return true;
    }
    return false;
}

bool weir_row_gives_units(weir_cursor row, const weir_body *body) {
    const weir_row_contents contents = weir_row_contents_of(row, body);
    int units = 0, others = 0, ones = 0; /* Scientific files give 1 as the unit of a ratio. */
    while (!row.row_ended) {
        weir_cell cell = weir_cursor_cell(&row);
        if (weir_cell_is(cell, "1"))
            ones++;
        else if (!weir_form_in(weir_cell_value(cell).form, WEIR_BLANKS))
            ++*(is_unit(cell) ? &units : &others);
    }
    if (body->width < 2 || contents.misplaced <= ones || contents.values > ones) return false;
    return units >= 2 * others || (units >= others && contents.misplaced > 1);
}

static bool is_year(weir_value value) {
    return value.form == WEIR_FORM_PLAIN && value.number >= FIRST_YEAR && value.number <= LAST_YEAR;
}

bool weir_row_lists_periods(weir_cursor row) {
    int rises = 0, falls = 0, periods = 0;
    for (double last = NAN; !row.row_ended;) {
        weir_value value = weir_cell_value(weir_cursor_cell(&row));
        if (!weir_form_in(value.form, WEIR_VALUES)) continue;
        if (!is_year(value) && !weir_form_in(value.form, WEIR_DATES)) return false;
        bool is_sure = !weir_form_in(value.form, WEIR_UNSURE_DATES | WEIR_FORM(MONTH_FIRST) |
                                                     WEIR_FORM(DAY_FIRST));
        rises += is_sure && value.number > last;
        falls += is_sure && value.number < last;
        last = is_sure ? value.number : NAN;
        periods++;
    }
    return periods >= 2 && (rises == 0 || falls == 0);
}

weir_series weir_row_series(weir_cursor row) {
    weir_series series = {.in_order = true, .even = true, .counts_from_zero = true};
    for (double last = NAN, step = NAN; !row.row_ended;) {
        weir_value value = weir_cell_value(weir_cursor_cell(&row));
        if (!weir_form_in(value.form, WEIR_VALUES)) continue;
        double rise = value.number - last;
        if (series.length == 1) step = rise;
        series.in_order &=
            weir_form_in(value.form, WEIR_NUMBERS) && (series.length == 0 || rise * step > 0);
        series.even &= series.in_order && !(fabs(rise - step) > 1e-6 * fabs(step));
        series.counts_from_zero &= value.form == WEIR_FORM_PLAIN && value.number == series.length;
        series.has_fractions |= value.number > floor(value.number);
        series.has_year |= is_year(value);
        series.length++;
        last = value.number;
    }
    return series;
}

/* The 3 of (3), [3], (3)=(1)+(2), 3, or of -3, which a spreadsheet makes of (3). Otherwise -1. */
static int column_number(weir_cell cell, bool *bracketed) {
    *bracketed = weir_cell_take(&cell, "(") || weir_cell_take(&cell, "[");
    if (!*bracketed) weir_cell_take(&cell, "-");
    int number = 0;
    size_t digits = 0;
    for (; digits < WEIR_MIN(cell.length, 7) && weir_is_digit(cell.text[digits]); digits++)
        number = 10 * number + (cell.text[digits] - '0');
    bool ends = *bracketed ? digits < cell.length && strchr(")]", cell.text[digits])
                           : digits == cell.length;
    return digits > 0 && ends ? number : -1;
}

bool weir_row_counts_columns(weir_cursor row) {
    int numbers = 0;
    for (bool bracketed = false; !row.row_ended;)
        if (column_number(weir_cursor_cell(&row), &bracketed) != ++numbers) return false;
    return numbers >= 3;
}

weir_answer weir_row_numbers_columns(weir_cursor row, weir_cursor next) {
    bool is_compared = !next.row_ended, in_order = true;
    int numbers = 0, brackets = 0, others = 0, highest = 0, over_text = 0, unlike = 0;
    while (!row.row_ended) {
        weir_cell cell = weir_cursor_cell(&row);
        weir_cell under = next.row_ended ? (weir_cell){""} : weir_cursor_cell(&next);
        bool bracketed = false;
        int number = column_number(cell, &bracketed);
        /* The first columns may have letters, as A or (a). */
        bool is_letter = cell.length == (bracketed ? 3 : 1) && weir_is_letter(cell.text[bracketed]);
        if (cell.length == 0 || (numbers == 0 && is_letter)) continue;
        in_order &= number == ++numbers;
        ++*(bracketed && number > 0 && !weir_cell_take(&under, "(") ? &brackets : &others);
        highest = WEIR_MAX(highest, number);
        weir_value below = weir_cell_value(under);
        over_text += weir_form_in(below.form, WEIR_FORM(WORD) | WEIR_DATES | WEIR_FORM(TIME));
        unlike += fabs(below.number) > 100 || below.number - floor(below.number) > 0;
    }
    if (in_order && numbers >= 2 && others == 0) return WEIR_YES;
    /* Columns may since have been moved or deleted. But accounts also write a loss as (3). */
    if (is_compared && brackets >= 3 && brackets > 2 * others && highest <= 4 * numbers)
        return WEIR_YES;
    if (!in_order || numbers < 3) return WEIR_NO;
    return over_text > 0 ? WEIR_YES : 2 * unlike > numbers ? WEIR_PERHAPS : WEIR_NO;
}

/* ---- Footnotes ------------------------------------------------------------------------------ */

static bool is_marked_as_note(weir_cell cell) {
    static const char *const signs[] = {"```", "*", "#", "¹",  "²",    "³",   "†",
                                        "‡",   "©", "※", "注", "出典", "資料"};
    static const char *const phrases[] = {"Data from ", "Data extracted ", "Last updated",
                                          "Last Updated", "end data"};
    static const char words[] =
        "note notes source sources footnote footnotes copyright quelle fuente fonte ";
    for (int i = 0; i < WEIR_COUNT(signs); i++)
        if (weir_cell_take(&cell, signs[i])) return true;
    for (int i = 0; i < WEIR_COUNT(phrases); i++)
        if (weir_cell_take(&cell, phrases[i])) return true;
    weir_cell number = cell; /* (1) text, [1] text, 1) text or 1/ text */
    if (!weir_cell_take(&number, "(")) weir_cell_take(&number, "[");
    if (number.length > 3 && weir_is_digit(number.text[0]) && strchr(")]/", number.text[1]) &&
        number.text[2] == ' ')
        return true;
    if (number.length > 0 && weir_is_digit(*number.text) &&
        memmem(cell.text, cell.length, " rows)", strlen(" rows)")))
        return true; /* psql's count. */
    weir_cell word = {cell.text};
    while (word.length < cell.length && weir_is_letter(cell.text[word.length])) word.length++;
    return is_among(word, words) &&
           (word.length == cell.length || has(cell, ':') || has(cell, ' '));
}

static int count_words(weir_cell cell) {
    int words = 0;
    for (size_t at = 0; at < cell.length; at++)
        words += (at == 0 || cell.text[at - 1] == ' ') &&
                 (weir_is_letter(cell.text[at]) || (unsigned char)cell.text[at] >= 0xC0);
    return words;
}

typedef enum row_kind { ROW_OF_DATA, ROW_OPENS_NOTES, ROW_OF_EITHER } row_kind;

/* A last row that was cut short, or has lost its values, must not pass for a note. The data above
 * has `usual_words` in its first cell. */
static row_kind classify(const weir_row_shape *row, bool after_blank, int usual_words,
                         const weir_body *body) {
    weir_cursor cells = row->start;
    weir_cell first = weir_cursor_cell(&cells);
    int column = 0;
    for (; first.length == 0 && !cells.row_ended; column++) first = weir_cursor_cell(&cells);
    bool among_values = column < body->width && body->valued[column];
    const weir_row_contents contents = weir_row_contents_of(row->start, body);
    bool is_text = weir_cell_value(first).form == WEIR_FORM_WORD ||
                   (*first.text == '*' && row->width < body->width);
    bool marked =
             is_text && (column == 0 || among_values || after_blank) && is_marked_as_note(first),
         is_short = row->width < body->width;
    if (body->valued_count == 0 && !is_short && (row->filled > 1 || body->width == 1))
        return ROW_OF_DATA;
    if (contents.placed > (marked || is_short ? contents.misplaced + is_short : 0))
        return ROW_OF_DATA;
    if (marked) return ROW_OPENS_NOTES;
    int words = is_text ? count_words(first) : 0;
    if (words == 0) return ROW_OF_EITHER;
    bool is_prose = words > 1 || has(first, ' ');
    if (among_values)
        return is_prose || after_blank || (is_short && row->width == 1) ? ROW_OPENS_NOTES
                                                                        : ROW_OF_EITHER;
    if (contents.placed > 0 && !after_blank) return ROW_OF_EITHER;
    if (is_short)
        return after_blank || words > 2 || has(first, ':') ? ROW_OPENS_NOTES : ROW_OF_EITHER;
    bool is_sentence =
        column == 0 && words >= 5 && words > 2 * usual_words && body->valued_count > 1;
    return (after_blank || is_sentence) && is_prose && (row->filled == 1 || contents.misplaced > 0)
               ? ROW_OPENS_NOTES
               : ROW_OF_EITHER;
}

static weir_footnotes find_from(weir_stretch last, size_t from, char delimiter,
                                const weir_body *body, bool *met_data) {
    weir_footnotes notes = {last.length};
    weir_cursor cursor = {last.text + from, last.text + last.length, delimiter};
    int usual_words = 0;
    for (const char *after = cursor.at; weir_cursor_find_row(&cursor); after = cursor.at) {
        const weir_row_shape row = weir_row_measure(&cursor);
        row_kind kind =
            cursor.unclosed ? ROW_OF_DATA : classify(&row, row.start.at > after, usual_words, body);
        *met_data |= kind == ROW_OF_DATA;
        if (kind == ROW_OF_DATA) {
            weir_cursor cells = row.start;
            usual_words = count_words(weir_cursor_cell(&cells));
            notes = (weir_footnotes){last.length};
        }
        if (kind == ROW_OPENS_NOTES && notes.rows == 0) notes.offset = row.start.at - last.text;
        notes.rows += notes.offset < last.length;
    }
    return notes;
}

weir_footnotes weir_footnotes_find(weir_stretch last, char delimiter, const weir_body *body) {
    enum { GLANCE_BYTES = 256 }; /* Which mostly shows that a file ends with data. */
    if (!body->valued) return (weir_footnotes){last.length};
    for (size_t back = GLANCE_BYTES;; back *= 16) {
        size_t from = back < last.length
                          ? weir_rows_length(last.text, last.length - back, delimiter, false)
                          : 0;
        bool met_data = false;
        weir_footnotes notes = find_from(last, from, delimiter, body, &met_data);
        if (met_data || from == 0) return notes;
    }
}
