/* Whole numbers that name things instead of measuring them, and whether a column of names repeats
 * enough to be learnt from. */
#include <string.h>

#include "ingest/table/table.h"

enum {
    FEWEST_FREE_TEXTS = 20, /* Fewer distinct values are categories, however seldom they repeat. */
    LONGEST_CLOCK_DIGITS = 2,
};

static int64_t count(const weir_field *field, unsigned forms) {
    return weir_tally_count(&field->tally, forms);
}

static bool is_one_of(weir_cell name, const char *const *words) {
    while (*words && !weir_cell_is_any_case(name, *words)) words++;
    return *words;
}

static weir_cell name_of(const weir_field *field) {
    return (weir_cell){field->name, strlen(field->name)};
}

/* "id" of user_id, and "Id" of PassengerId; all of acid and of PAID. */
static weir_cell last_word(weir_cell name) {
    const char *end = name.text + name.length, *at = end;
    for (; at > name.text && !strchr("_-. ", at[-1]); at--)
        if (at < end && weir_is_capital(*at) && !weir_is_capital(at[-1])) break;
    return (weir_cell){at, end - at};
}

static bool ends_in_id(weir_cell name) {
    return name.length > 2 &&
           weir_cell_is_any_case((weir_cell){name.text + name.length - 2, 2}, "id");
}

static bool is_named_as_id(weir_cell name) {
    static const char *const words[] = {"id",       "sku",        "zip", "zipcode",
                                        "postcode", "postalcode", "plz", NULL};
    /* For names that are run together, which many words that are no ids end like. */
    static const char *const things[] = {
        "account", "customer", "device", "employee", "group",   "item",   "member",  "movie",
        "order",   "patient",  "person", "product",  "school",  "sensor", "session", "shop",
        "site",    "station",  "store",  "student",  "subject", "user",   NULL};
    weir_cell word = last_word(name);
    if (weir_cell_is_any_case(word, "code")) { /* But not lines_of_code. */
        weir_cell before = {name.text, word.text - name.text};
        if (before.length > 0 && !weir_is_capital(*word.text)) before.length--;
        return !weir_cell_is_any_case(last_word(before), "of");
    }
    return is_one_of(word, words) ||
           (ends_in_id(word) && is_one_of((weir_cell){word.text, word.length - 2}, things));
}

static double range_of(const weir_tally *tally) { return tally->high - tally->low + 1; }

bool weir_field_is_padded(const weir_field *field) {
    const weir_tally *tally = &field->tally;
    int64_t padded = count(field, WEIR_FORM(PADDED)), filled = count(field, WEIR_NUMBERS);
    if (padded == 0 || count(field, WEIR_FORM(PLAIN)) < filled || tally->low < 0) return false;
    /* One 07 among 7s is a slip of the hand, and minutes that seldom repeat are amounts. */
    bool is_habit = tally->fewest_digits >= tally->most_padded_digits || 10 * padded >= filled;
    bool is_clock = tally->most_padded_digits <= LONGEST_CLOCK_DIGITS &&
                    range_of(tally) >= FEWEST_FREE_TEXTS && 2 * range_of(tally) > (double)filled;
    return is_habit && !is_clock;
}

bool weir_field_holds_compact_dates(const weir_field *field) {
    static const char *const words[] = {"date", "Date", "DATE", "day",  "Day",  "DAY",
                                        "yyyy", "YYYY", "atum", "ATUM", "echa", "日"};
    /* Once read as dates, they are no longer counted as numbers. */
    if (field->rule.notation.compact && count(field, WEIR_FORM(DATE)) > 0) return true;
    const weir_tally *tally = &field->tally;
    if (tally->fractional || count(field, WEIR_FORM(PLAIN)) == 0 ||
        isnan(weir_compact_date(tally->low)) || isnan(weir_compact_date(tally->high)))
        return false;
    for (int i = 0; i < WEIR_COUNT(words); i++)
        if (strstr(field->name, words[i])) return true;
    return false;
}

bool weir_field_holds_ids(const weir_field *field) {
    const weir_tally *tally = &field->tally;
    if (tally->fractional || tally->currencies || count(field, WEIR_NUMBERS) == 0) return false;
    return is_named_as_id(name_of(field)) || weir_field_is_padded(field);
}

/* Each time pandas reads a table and saves it, the last index stays, as Unnamed: 0, 0.1, 0.2... */
bool weir_field_is_row_index(const weir_table *table, const weir_field *field) {
    weir_cell name = name_of(field);
    bool is_earlier = weir_cell_take(&name, "Unnamed: 0") && (!*name.text || *name.text == '.');
    return !field->tally.fractional && (is_earlier || (table->indexed && field == table->fields));
}

/* A year may also rise by one in each row, so the name has to say it too; one that only may, such
 * as RECID, needs a run without gaps. */
bool weir_field_numbers_rows(const weir_field *field) {
    static const char *const names[] = {"index", "rownumber", "row", "rowid", "no.", NULL};
    double numbers = (double)count(field, WEIR_NUMBERS), range = range_of(&field->tally);
    if (field->tally.fractional || numbers < 2) return false;
    if (is_one_of(name_of(field), names)) return range >= numbers;
    return ends_in_id(name_of(field)) && numbers >= FEWEST_FREE_TEXTS && range == numbers;
}

/* An estimate is taken low, so that a doubtful column is read as categories and counted exactly. */
int64_t weir_field_distinct(const weir_field *field) {
    const weir_sketch *sketch = &field->sketch;
    int64_t distinct = field->column ? field->column->categories.count + field->crowded : 0;
    if (sketch->hashes && weir_sketch_is_complete(sketch))
        distinct = sketch->count;
    else if (sketch->hashes)
        distinct = (int64_t)(0.8 * sketch->count / weir_sketch_share(sketch));
    return WEIR_MAX(distinct, field->known_distinct);
}

bool weir_field_seldom_repeats(const weir_table *table, const weir_field *field, bool ids) {
    int64_t distinct = weir_field_distinct(field);
    int64_t filled = WEIR_MIN(count(field, WEIR_FILLED), table->rows);
    if (distinct >= FEWEST_FREE_TEXTS) return 2 * distinct > filled;
    return ids && distinct > 1 && distinct >= filled;
}
