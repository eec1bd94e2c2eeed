/* What a cell looks like. Its form depends on nothing but its text, so forms can be counted before
 * a column's type is known; only the value of an ambiguous form depends on the notation. */
#ifndef WEIR_INGEST_TABLE_FORM_H
#define WEIR_INGEST_TABLE_FORM_H

#include "base/calendar.h"
#include "ingest/table/cursor.h"

typedef enum weir_form {
    WEIR_FORM_MISSING,
    WEIR_FORM_DASH, /* -, None: missing among numbers and dates, a word among words. */
    WEIR_FORM_NA,   /* Mostly missing, but also North America and Namibia. */
    WEIR_FORM_QUOTED_NA,
    WEIR_FORM_PLAIN,          /* 12, which says nothing of the decimal mark */
    WEIR_FORM_POINT,          /* 1.5 or 1,234,567 */
    WEIR_FORM_COMMA,          /* 1,5 or 1.234.567 */
    WEIR_FORM_POINT_OR_GROUP, /* 1.234 */
    WEIR_FORM_COMMA_OR_GROUP, /* 1,234 */
    WEIR_FORM_HUGE,           /* inf or 1e39 */
    WEIR_FORM_BOOLEAN,
    WEIR_FORM_DATE,         /* 2024-01-02 or 2 Jan 2024 */
    WEIR_FORM_DAY_FIRST,    /* 31/01/2024 */
    WEIR_FORM_MONTH_FIRST,  /* 01/31/2024 */
    WEIR_FORM_EITHER_FIRST, /* 01/02/2024 */
    WEIR_FORM_SHORT_DATE,   /* 24/01/31, which has its day first or its year first */
    WEIR_FORM_YEAR_FIRST,   /* 98/01/31 */
    WEIR_FORM_SEASON,       /* 2011-12, which is a month or two years */
    WEIR_FORM_TIME,         /* 06:30 */
    WEIR_FORM_CODE,         /* 0A or 3+: a short word that starts with a digit */
    WEIR_FORM_LIST,         /* 2,4,7 */
    WEIR_FORM_WORD,
    /* Remarks, which are counted beside a cell's form. */
    WEIR_FORM_PERCENT,
    WEIR_FORM_PAIR,     /* 2,4 or 356,064: a number that could well be a list of two codes. */
    WEIR_FORM_INITIALS, /* EU or APAC: a word beside which NA is one too. */
    WEIR_FORM_QUOTED,   /* A word in quotes. */
    WEIR_FORM_PADDED,   /* 01234 */
    WEIR_FORM_FLAGGED,  /* 7.5* or 12.3 p */
    WEIR_FORM_WITHHELD, /* *** or [x]: a flag in place of a number. */
    WEIR_FORM_ROUNDED,  /* A whole number that float32 cannot hold. */
    WEIR_FORM_UNSEEN,   /* A category that the schema being followed does not have. */
    WEIR_FORM_COUNT
} weir_form;

#define WEIR_FORM(name) (1U << WEIR_FORM_##name)

/* Sets of forms. */
enum {
    WEIR_NAS = WEIR_FORM(NA) | WEIR_FORM(QUOTED_NA),
    WEIR_BLANKS = WEIR_FORM(MISSING) | WEIR_FORM(DASH) | WEIR_NAS,
    WEIR_UNSURE_NUMBERS = WEIR_FORM(POINT_OR_GROUP) | WEIR_FORM(COMMA_OR_GROUP),
    WEIR_NUMBERS = WEIR_FORM(PLAIN) | WEIR_FORM(POINT) | WEIR_FORM(COMMA) | WEIR_UNSURE_NUMBERS |
                   WEIR_FORM(HUGE),
    WEIR_UNSURE_DATES = WEIR_FORM(EITHER_FIRST) | WEIR_FORM(SHORT_DATE),
    WEIR_DATES = WEIR_FORM(DATE) | WEIR_FORM(DAY_FIRST) | WEIR_FORM(MONTH_FIRST) |
                 WEIR_FORM(YEAR_FIRST) | WEIR_FORM(SEASON) | WEIR_UNSURE_DATES,
    WEIR_VALUES = WEIR_NUMBERS | WEIR_FORM(BOOLEAN) | WEIR_DATES | WEIR_FORM(TIME),
    WEIR_WORDS = WEIR_FORM(CODE) | WEIR_FORM(LIST) | WEIR_FORM(WORD),
    WEIR_FILLED = WEIR_VALUES | WEIR_WORDS,
};

static inline bool weir_form_in(weir_form form, unsigned set) { return set >> form & 1; }
static inline bool weir_is_digit(char c) { return c >= '0' && c <= '9'; }
static inline bool weir_is_capital(char c) { return c >= 'A' && c <= 'Z'; }
static inline bool weir_is_letter(char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; }

/* The ambiguous form that is read as thousands. */
static inline unsigned weir_thousands(bool decimal_comma) {
    return decimal_comma ? WEIR_FORM(POINT_OR_GROUP) : WEIR_FORM(COMMA_OR_GROUP);
}

typedef struct weir_notation {
    bool decimal_comma, month_first;
    bool year_first; /* Of a date whose year has two digits. */
    bool compact;    /* 20240131 is a date. */
    bool clock;      /* 10.10.00 is a time of day. */
} weir_notation;

typedef struct weir_value {
    weir_form form;
    double number; /* In days for a date or a time of day; NaN for a blank or a word. */
    bool percent, flagged;
    unsigned currency; /* A bit of its own for each sign. */
} weir_value;

/* Whether the cell is one of `marks`, or `number` is: -999 stands for -999.0 too. */
bool weir_marks_have(const weir_list *marks, weir_cell cell, double number);

/* `missing` holds further marks of a missing cell, and may be NULL. NA is WEIR_FORM_MISSING here.
 */
weir_value weir_value_of(weir_cell cell, weir_notation notation, const weir_list *missing);

/* Each is false if the cell is no such thing. */
bool weir_number_read(weir_cell cell, bool decimal_comma, weir_value *value);
bool weir_date_read(weir_cell cell, weir_notation notation, weir_value *value); /* Or a time. */

/* Takes "Mon, " or "Monday " off the front of a date, if it is there. */
bool weir_weekday_take(weir_cell *cell);

/* Takes `prefix` off the front of `cell`, if it is there. */
static inline bool weir_cell_take(weir_cell *cell, const char *prefix) {
    size_t length = 0;
    for (; prefix[length]; length++)
        if (length == cell->length || cell->text[length] != prefix[length]) return false;
    cell->text += length;
    cell->length -= length;
    return true;
}

#endif
