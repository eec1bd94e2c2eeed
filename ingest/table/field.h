/* One column of a table: what its cells have shown so far, and the rule for reading them. */
#ifndef WEIR_INGEST_TABLE_FIELD_H
#define WEIR_INGEST_TABLE_FIELD_H

#include <limits.h>
#include <math.h>
#include <string.h>

#include "base/sketch.h"
#include "ingest/offset.h"
#include "ingest/table/form.h"
#include "store/schema.h"

/* The lowest numbers of a column, while they could be sentinels, and how often each occurs. What it
 * holds does not depend on the order of the rows. */
enum { WEIR_TAIL_VALUES = WEIR_MOST_SENTINELS / 2 };
typedef struct weir_tail {
    double rest;                     /* The lowest of the other numbers. */
    double values[WEIR_TAIL_VALUES]; /* Rising. */
    uint32_t counts[WEIR_TAIL_VALUES];
    int length;
} weir_tail;

typedef struct weir_tally {
    int64_t counts[WEIR_FORM_COUNT];
    double low, high;   /* Of the numbers. */
    weir_tail tails[2]; /* Of the numbers, and of their negatives. */
    double first;       /* The first value other than 0. */
    double last;        /* In a block: the latest number, boolean or date, as it was written. */
    uint64_t word_hash; /* Of the first word; 0 before it. */
    uint64_t variety;   /* A bit for each number, by its hash. Few bits mean few values. */
    unsigned currencies;
    uint16_t initials; /* The first two letters of the first word such as EU; 0 before it. */
    int fewest_digits, most_padded_digits; /* Of plain whole numbers, and of those like 01234. */
    bool fractional, words_differ, initials_differ;
    bool has_amounts; /* Some comma cannot be a list's, as in 1.234,5 or 2,5 %. */
} weir_tally;

#define WEIR_EMPTY_TALLY                                                                           \
    ((weir_tally){.low = INFINITY,                                                                 \
                  .high = -INFINITY,                                                               \
                  .tails = {{INFINITY}, {INFINITY}},                                               \
                  .last = NAN,                                                                     \
                  .fewest_digits = INT_MAX})

/* The first cell of some form, for messages. */
typedef struct weir_sighting {
    const char *file;
    int64_t line;
    int column; /* From 1; 0 for a whole row. */
    char text[64];
    bool is_row; /* The file has columns and no lines, and `line` counts its rows. */
} weir_sighting;

static inline const char *weir_line_noun(bool is_row) { return is_row ? "row" : "line"; }

typedef struct weir_rule {
    weir_column_kind kind;
    unsigned accepts;      /* A cell of any other form spoils its row. */
    unsigned named_blanks; /* Blank forms that are categories here. */
    weir_notation notation;
    weir_sentinels sentinels;
    double offset;
    unsigned unsettled;   /* Forms whose value nothing has yet settled. */
    bool may_be_lists;    /* Which is why numbers such as 2,4 are unsettled. */
    const char *left_out; /* Why the column is not stored, or NULL. */
    bool nominal; /* It holds text or ids, and not numbers that were asked for as categories. */
    bool guessed_classes; /* Whole numbers, which later rows may yet show to be amounts. */
} weir_rule;

typedef enum weir_role { WEIR_ROLE_FEATURE, WEIR_ROLE_TARGET, WEIR_ROLE_DROPPED } weir_role;

/* A column of the table, wherever each file puts it. */
typedef struct weir_field {
    const char *name;
    weir_role role;
    int target_index;
    bool categorical; /* By request. */
    bool names_groups;
    bool is_weight;
    bool watched;     /* It is dropped, but is read for now in case it names groups. */
    int time_part;    /* Its place in --time, from 1; or 0. */
    bool only_orders; /* It is the index of --time index:COL, which is kept only in the keys. */
    bool crowded; /* This reading met too many categories or too long a one, and keeps none now. */
    int known_distinct; /* Earlier readings have shown that it has at least so many values. */
    weir_sketch sketch; /* Counts its values instead of `spare`, while it is hashed. */
    weir_rule rule;
    int given_sentinels; /* So many of the rule's come from the schema being followed. */
    weir_column *column; /* Holds its categories: in the schema, or else `spare`. */
    weir_column spare;
    int at, stride; /* Its values in a block: row r's is at `at + r * stride`. */
    weir_tally tally;
    weir_value_sample sample;
    uint64_t equal_targets; /* A bit for each target that it has equalled in every row so far. */
    weir_sighting *sightings[WEIR_FORM_COUNT];
} weir_field;

/* Text or ids that are left out. A block holds for each cell 24 bits of its hash, or NaN. */
static inline bool weir_field_is_hashed(const weir_field *field) {
    return field->rule.nominal && field->rule.left_out;
}

/* Of a field of categories: whether a cell of this form is missing. */
static inline bool weir_field_lacks(const weir_field *field, weir_form form) {
    return weir_form_in(form, WEIR_BLANKS & ~field->rule.named_blanks);
}

/* Whether a message may have to quote the field's first cell of this form. */
bool weir_field_quotes(const weir_field *field, weir_form form);

/* Drops all that a reading has counted and learnt. */
void weir_field_forget(weir_field *field);
/* Its entry in a schema, under the present rule. The name is NULL if memory runs out. */
weir_column weir_field_to_column(const weir_field *field);

/* Makes its sentinels missing in the first `rows` of a block's values, once those are tallied. */
void weir_field_mask(const weir_field *field, float *values, int rows);

/* Counts a finite number that lies beyond the `rest` of a tail. */
void weir_tally_extreme(weir_tally *tally, double number);

static inline uint64_t weir_variety_bit(double number) {
    uint64_t bits = 0;
    memcpy(&bits, &number, sizeof bits);
    return (uint64_t)1 << (bits * 0x9E3779B97F4A7C15 >> 58);
}

/* All but the form of a finite number. */
static inline void weir_tally_number(weir_tally *tally, double number, bool whole) {
    if (number < tally->tails[0].rest || -number < tally->tails[1].rest)
        weir_tally_extreme(tally, number);
    tally->variety |= weir_variety_bit(number);
    tally->fractional |= !whole;
    tally->last = number;
}

/* The digits of a WEIR_FORM_PLAIN. */
static inline void weir_tally_digits(weir_tally *tally, const char *text, int length) {
    tally->fewest_digits = WEIR_MIN(tally->fewest_digits, length);
    if (text[0] != '0' || length < 2 || !weir_is_digit(text[1])) return;
    tally->counts[WEIR_FORM_PADDED]++;
    tally->most_padded_digits = WEIR_MAX(tally->most_padded_digits, length);
}

/* Counts all there is to count of a cell. Returns the forms that the tally had not met before. */
unsigned weir_tally_cell(weir_tally *tally, weir_cell cell, weir_value value, double offset);
void weir_tally_merge(weir_tally *sum, const weir_tally *part);
int64_t weir_tally_count(const weir_tally *tally, unsigned forms);

#endif
