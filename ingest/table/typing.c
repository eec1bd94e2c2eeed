/* From what a column's cells look like to the rule for reading them. docs/ingest.md states these
 * decisions for users; a column that none of them fits plainly ends in a message, not a guess. */

#include "ingest/table/sentinel.h"
#include "ingest/table/table.h"

enum {
    FEWEST_CODES = 3, /* One or two are more likely slips of the hand. */
    WIDEST_CODE_RANGE = 100,
};

static const char copy_of_target[] = WEIR_COPY_OF_TARGET;

/* What the table as a whole says, for the columns that do not say it themselves. */
typedef struct habits {
    int64_t points, commas, days_first, months_first;
    int64_t decimal_commas; /* Commas in the columns that can hardly be lists. */
    int64_t nas;            /* Among numbers and dates, where NA can only be missing. */
    weir_sentinels sentinels;
} habits;

static int64_t count(const weir_field *field, unsigned forms) {
    return weir_tally_count(&field->tally, forms);
}

static bool is_binary(const weir_tally *tally) {
    return !tally->fractional && tally->low >= 0 && tally->high <= 1;
}

/* 1, 2, 3+ or 46, 47, 0A: numbers that were labels all along. */
static bool holds_codes(const weir_field *field) {
    const weir_tally *tally = &field->tally;
    return count(field, WEIR_FORM(CODE)) >= FEWEST_CODES && count(field, WEIR_FORM(WORD)) == 0 &&
           count(field, WEIR_FORM(PLAIN)) == count(field, WEIR_FILLED & ~WEIR_WORDS) &&
           tally->high - tally->low <= WIDEST_CODE_RANGE;
}

/* 3, "2,4" and "1,2,4": the last is no number, so neither is the second. */
static bool holds_lists(const weir_field *field) {
    int64_t lists = count(field, WEIR_FORM(LIST)), pairs = count(field, WEIR_FORM(PAIR));
    bool all_pairs =
        pairs > 0 && pairs == count(field, WEIR_FORM(COMMA) | WEIR_FORM(COMMA_OR_GROUP));
    return field->tally.low >= 0 && (lists >= FEWEST_CODES || (lists > 0 && all_pairs));
}

/* Whole numbers of which most have a flag are labels, as 3* and 5 b are. So are flags alone. */
static bool holds_flags(const weir_field *field) {
    if (count(field, WEIR_FILLED) == 0) return count(field, WEIR_FORM(WITHHELD)) > 0;
    const weir_tally *tally = &field->tally;
    return !tally->fractional && tally->high - tally->low <= WIDEST_CODE_RANGE &&
           2 * count(field, WEIR_FORM(FLAGGED)) > count(field, WEIR_FILLED);
}

/* Words are strays among values if they are few, or are one word over and over. */
static weir_column_kind kind_held(const weir_field *field) {
    int64_t numbers = count(field, WEIR_NUMBERS | WEIR_FORM(BOOLEAN));
    int64_t dates = count(field, WEIR_DATES), times = count(field, WEIR_FORM(TIME));
    int64_t filled = count(field, WEIR_FILLED), words = count(field, WEIR_WORDS);
    int64_t values = WEIR_MAX(numbers, WEIR_MAX(dates, times));
    bool few = words <= 2 && values > words;
    bool one_mark = !field->tally.words_differ && 4 * values >= filled && words < filled - 1;
    bool answers = 2 * count(field, WEIR_FORM(BOOLEAN)) >= values; /* true, false and maybe */
    bool strays = 10 * words <= filled || ((few || one_mark) && !answers);
    if (!strays || holds_codes(field) || holds_lists(field) || holds_flags(field))
        return WEIR_COLUMN_CATEGORY;
    if (numbers == values) return WEIR_COLUMN_NUMBER;
    if (dates == values)
        return count(field, WEIR_FORM(SEASON)) < dates ? WEIR_COLUMN_DATE : WEIR_COLUMN_CATEGORY;
    bool durations = count(field, WEIR_FORM(CODE)) >= FEWEST_CODES;
    return durations ? WEIR_COLUMN_CATEGORY : WEIR_COLUMN_TIME;
}

static bool holds_ids(const weir_table *table, const weir_field *field) {
    return kind_held(field) == WEIR_COLUMN_NUMBER && weir_field_holds_ids(field) &&
           !weir_field_is_row_index(table, field) && !field->time_part;
}

static bool has_compact_dates(const weir_table *table, const weir_field *field) {
    if (table->like) return field->rule.kind == WEIR_COLUMN_DATE;
    return field->role == WEIR_ROLE_FEATURE && !field->categorical &&
           kind_held(field) != WEIR_COLUMN_CATEGORY && weir_field_holds_compact_dates(field);
}

static weir_column_kind kind_read(const weir_table *table, const weir_field *field) {
    if (table->like) return field->rule.kind;
    if (field->is_weight) return WEIR_COLUMN_NUMBER;
    if (field->categorical) return WEIR_COLUMN_CATEGORY;
    weir_column_kind kind = kind_held(field);
    if (has_compact_dates(table, field)) return WEIR_COLUMN_DATE;
    if (field->role != WEIR_ROLE_TARGET)
        return holds_ids(table, field) ? WEIR_COLUMN_CATEGORY : kind;
    if (table->asked_task == WEIR_TASK_CLASSIFICATION) return WEIR_COLUMN_CATEGORY;
    bool regression = table->asked_task == WEIR_TASK_REGRESSION || table->target_count > 1;
    return regression && kind == WEIR_COLUMN_CATEGORY ? WEIR_COLUMN_NUMBER : kind;
}

/* Lists of codes have no sign, unit or point. */
static bool has_amounts(const weir_field *field) {
    return field->tally.low < 0 || field->tally.currencies || field->tally.has_amounts ||
           count(field, WEIR_FORM(PERCENT) | WEIR_FORM(POINT_OR_GROUP)) > 0;
}

/* They are also rare among single codes, or else are all in order. */
static bool has_decimal_commas(const weir_field *field) {
    int64_t commas = count(field, WEIR_FORM(COMMA) | WEIR_FORM(COMMA_OR_GROUP));
    return has_amounts(field) ||
           (2 * commas >= count(field, WEIR_NUMBERS) && count(field, WEIR_FORM(PAIR)) < commas);
}

static habits habits_of(const weir_table *table) {
    habits all = {0};
    for (const weir_field *field = table->fields; field < table->fields + table->names.count;
         field++) {
        weir_column_kind kind = kind_read(table, field);
        if (kind == WEIR_COLUMN_CATEGORY || field->watched) continue;
        all.points += count(field, WEIR_FORM(POINT));
        all.commas += count(field, WEIR_FORM(COMMA));
        if (has_decimal_commas(field)) all.decimal_commas += count(field, WEIR_FORM(COMMA));
        all.nas += count(field, WEIR_NAS);
        const weir_sentinel_finding own =
            weir_sentinels_find(&field->tally, &table->real, &(weir_sentinels){0});
        weir_sentinels_join(&all.sentinels, &own.sentinels);
        if (table->like && !table->appending)
            weir_sentinels_join(&all.sentinels, &field->rule.sentinels);
        all.days_first += count(field, WEIR_FORM(DAY_FIRST));
        all.months_first += count(field, WEIR_FORM(MONTH_FIRST));
    }
    return all;
}

static const char *remembered(const weir_table *table, const char *key) {
    return table->like ? weir_json_text_at(table->like->reading, key) : NULL;
}

/* How the training file wrote this column: ".", ",", "dmy", "mdy", "ymd", or "" if it did not tell.
 */
static const char *remembered_notation(const weir_table *table, const weir_field *field) {
    const json_t *all = table->like ? json_object_get(table->like->reading, "notations") : NULL;
    const char *notation = weir_json_text_at(all, field->name);
    return notation ? notation : "";
}

/* Taking 1.234 for thousands when it is not is wrong by a factor of 1000, so it must not rest on a
 * few cells that go against the rest of the table, or on a file that was saved another way. */
static bool doubts_thousands(const weir_table *table, const weir_field *field, habits all,
                             bool comma) {
    int64_t own = count(field, comma ? WEIR_FORM(COMMA) : WEIR_FORM(POINT));
    int64_t support = comma ? all.commas : all.points, dissent = comma ? all.points : all.commas;
    bool against_habit =
        dissent > support || (support == own && table->delimiter == (comma ? ',' : ';'));
    return table->mixed_delimiters ||
           (against_habit && own > 0 && count(field, weir_thousands(comma)) > own);
}

/* Whether cells such as "2,4" or "356,064" could as well be two codes each. */
static bool may_be_lists(const weir_table *table, const weir_field *field, habits all) {
    if (table->like || table->reading->decimal || has_amounts(field)) return false;
    if (table->delimiter == ';' && all.points == 0) return false;
    int64_t commas = count(field, WEIR_FORM(COMMA)), pairs = count(field, WEIR_FORM(PAIR));
    if (commas > count(field, WEIR_FORM(POINT)))
        return all.points > 0 ? table->delimiter != ';' || !has_decimal_commas(field)
                              : all.decimal_commas == 0;
    /* Amounts would not leap from three digits to six, with none between. */
    return commas == 0 && pairs > 0 && pairs == count(field, WEIR_FORM(COMMA_OR_GROUP)) &&
           pairs <= count(field, WEIR_FORM(PLAIN)) && field->tally.low > 0;
}

/* The flag decides; then the column, the other columns, the training file and the delimiter. */
static void choose_decimal(const weir_table *table, const weir_field *field, habits all,
                           weir_rule *rule) {
    int64_t points = count(field, WEIR_FORM(POINT)), commas = count(field, WEIR_FORM(COMMA));
    const char *delimiter = remembered(table, "delimiter");
    const char *then = remembered_notation(table, field);
    bool *comma = &rule->notation.decimal_comma;
    if (table->reading->decimal)
        *comma = table->reading->decimal[0] == ',';
    else if (points + commas > 0)
        *comma = commas > points;
    else if ((all.points > 0) != (all.commas > 0))
        *comma = all.commas > 0;
    else if (*then && delimiter && *delimiter == table->delimiter)
        *comma = *then == ',';
    else if (table->delimiter == ';' || all.commas > 0)
        rule->unsettled = WEIR_UNSURE_NUMBERS;
    else if (table->delimiter != ',')
        rule->unsettled = WEIR_FORM(COMMA_OR_GROUP);
    if (!table->reading->decimal && doubts_thousands(table, field, all, *comma))
        rule->unsettled |= weir_thousands(*comma);
    rule->may_be_lists = may_be_lists(table, field, all);
    if (rule->may_be_lists) rule->unsettled = WEIR_FORM(COMMA) | WEIR_FORM(COMMA_OR_GROUP);
    rule->accepts = WEIR_BLANKS | WEIR_FORM(PLAIN) | WEIR_UNSURE_NUMBERS |
                    (*comma ? WEIR_FORM(COMMA) : WEIR_FORM(POINT));
    if (table->like || is_binary(&field->tally)) rule->accepts |= WEIR_FORM(BOOLEAN);
}

static void choose_date_order(const weir_table *table, const weir_field *field, habits all,
                              weir_rule *rule) {
    int64_t days = count(field, WEIR_FORM(DAY_FIRST)),
            months = count(field, WEIR_FORM(MONTH_FIRST));
    const char *then = remembered_notation(table, field);
    weir_date_order asked = table->reading->date_order;
    bool *month_first = &rule->notation.month_first;
    if (asked == WEIR_DATES_DMY || asked == WEIR_DATES_MDY)
        *month_first = asked == WEIR_DATES_MDY;
    else if (days + months > 0)
        *month_first = months > days;
    else if ((all.days_first > 0) != (all.months_first > 0))
        *month_first = all.months_first > 0;
    else if (*then && *then != 'y')
        *month_first = *then == 'm';
    else
        rule->unsettled = WEIR_UNSURE_DATES;
    rule->accepts =
        WEIR_BLANKS | WEIR_FORM(DATE) | WEIR_FORM(SEASON) | WEIR_FORM(EITHER_FIRST) |
        (*month_first ? WEIR_FORM(MONTH_FIRST) : WEIR_FORM(DAY_FIRST) | WEIR_FORM(SHORT_DATE));
}

/* It is never guessed, since one slip such as 32/01/24 would then turn a whole column round. */
static bool has_year_first(const weir_table *table, const weir_field *field) {
    weir_date_order asked = table->reading->date_order;
    return asked == WEIR_DATES_YMD ||
           (asked == WEIR_DATES_AUTO && *remembered_notation(table, field) == 'y');
}

/* Among text, NA is a name if it is quoted as the text is, or stands among codes such as EU. */
static void choose_blanks(const weir_table *table, const weir_field *field, habits all,
                          weir_rule *rule) {
    int64_t words = count(field, WEIR_WORDS);
    bool quoted = table->quotes_text && words > 0 && count(field, WEIR_FORM(QUOTED)) == words;
    /* A target must have a second class, so there one code is enough. */
    bool needs_na = field->role == WEIR_ROLE_TARGET && !field->tally.words_differ && !table->like;
    bool coded =
        (field->tally.initials_differ || needs_na) && 2 * count(field, WEIR_FORM(INITIALS)) > words;
    if (table->like) {
        bool known = weir_dictionary_find(&field->column->categories, "NA", 2) >= 0;
        if (!known && !table->appending) quoted = false;
        coded = known || (coded && table->appending);
    }
    rule->named_blanks = WEIR_FORM(DASH) | (quoted ? WEIR_FORM(QUOTED_NA) : coded ? WEIR_NAS : 0);
    if (coded && !quoted && all.nas > 0 && field->role == WEIR_ROLE_TARGET && !table->like)
        rule->unsettled = WEIR_NAS;
}

static const char *reason_to_leave_out(const weir_table *table, const weir_field *field,
                                       weir_column_kind kind) {
    if (field->only_orders) return "--time";
    if (table->like || field->role != WEIR_ROLE_FEATURE || field->is_weight) return NULL;
    if (field->watched) return "--drop";
    if (count(field, WEIR_FILLED | WEIR_FORM(WITHHELD)) == 0) return "empty";
    if (field->categorical || (field->time_part && kind != WEIR_COLUMN_CATEGORY)) return NULL;
    if (weir_field_copies_target(table, field)) return copy_of_target;
    if (table->row_names && field == table->fields) return "the rows' names";
    if (kind == WEIR_COLUMN_NUMBER && weir_field_is_row_index(table, field)) return "a row index";
    if (kind == WEIR_COLUMN_NUMBER && weir_field_numbers_rows(field)) return "an identifier";
    if (kind != WEIR_COLUMN_CATEGORY) return NULL;
    bool ids = holds_ids(table, field);
    if (weir_field_seldom_repeats(table, field, ids))
        return ids ? "an identifier" : "free text or an identifier";
    bool too_many = field->crowded || weir_field_distinct(field) > WEIR_MOST_UNASKED_CATEGORIES;
    return too_many ? "too many distinct values, or too long" : NULL;
}

static bool is_nominal(const weir_table *table, const weir_field *field, weir_column_kind kind) {
    if (kind != WEIR_COLUMN_CATEGORY) return false;
    return table->like || kind_held(field) == WEIR_COLUMN_CATEGORY || holds_ids(table, field);
}

static bool holds_classes(const weir_table *table, const weir_field *field) {
    const weir_tally *tally = &field->tally;
    if (field->role != WEIR_ROLE_TARGET || !weir_table_guesses_task(table)) return false;
    if (is_binary(tally)) return true;
    if (tally->fractional || tally->currencies || count(field, WEIR_FORM(PERCENT))) return false;
    return weir_histogram_finds_classes(&table->histogram,
                                        table->labels_samples || weir_field_is_padded(field));
}

static double offset_for(const weir_table *table, const weir_field *field, weir_column_kind kind,
                         const weir_sentinel_finding *found) {
    if (field->is_weight) return 0;
    if (table->keeps_offsets) return field->rule.offset;
    if (table->schema.dtype == WEIR_DTYPE_UINT8 && field->role == WEIR_ROLE_FEATURE) return 0;
    weir_value_sample sample = field->sample;
    weir_sentinels_strip(found, &sample);
    double unit = kind == WEIR_COLUMN_NUMBER ? 1 : 1.0 / WEIR_DAY_SECONDS;
    return weir_offset_choose(&sample, unit, field->rule.offset);
}

/* A model takes only the sentinels that it was trained with, and bytes cannot be missing. */
static void choose_storage(const weir_table *table, const weir_field *field, habits all,
                           weir_rule *rule) {
    weir_sentinel_finding found = {0};
    if (rule->kind == WEIR_COLUMN_NUMBER && field->role == WEIR_ROLE_FEATURE && !field->is_weight &&
        (!table->like || table->appending) && table->schema.dtype != WEIR_DTYPE_UINT8)
        found = weir_sentinels_find(&field->tally, &table->real, &all.sentinels);
    rule->sentinels = field->rule.sentinels;
    rule->sentinels.count = field->given_sentinels;
    weir_sentinels_join(&rule->sentinels, &found.sentinels);
    rule->offset = offset_for(table, field, rule->kind, &found);
}

static weir_rule rule_for(const weir_table *table, const weir_field *field, habits all) {
    weir_rule rule = {kind_read(table, field), .accepts = ~0U};
    rule.left_out = reason_to_leave_out(table, field, rule.kind);
    if (rule.left_out == copy_of_target) rule.kind = WEIR_COLUMN_NUMBER; /* Which keeps no names. */
    rule.nominal = is_nominal(table, field, rule.kind);
    rule.notation.year_first = has_year_first(table, field);
    rule.notation.compact = rule.kind == WEIR_COLUMN_DATE && has_compact_dates(table, field);
    rule.notation.clock = rule.kind == WEIR_COLUMN_TIME;
    switch (rule.kind) {
    case WEIR_COLUMN_NUMBER: choose_decimal(table, field, all, &rule); break;
    case WEIR_COLUMN_CATEGORY: choose_blanks(table, field, all, &rule); break;
    case WEIR_COLUMN_DATE: choose_date_order(table, field, all, &rule); break;
    case WEIR_COLUMN_TIME: rule.accepts = WEIR_BLANKS | WEIR_FORM(TIME); break;
    }
    if (rule.left_out && !field->only_orders) {
        rule.accepts = ~0U;
        rule.unsettled = 0;
    }
    /* Such classes still accept only numbers, so that a stray word does not become one more. */
    rule.guessed_classes = rule.kind == WEIR_COLUMN_NUMBER && holds_classes(table, field);
    if (rule.guessed_classes) {
        rule.kind = WEIR_COLUMN_CATEGORY;
        rule.unsettled |= WEIR_FORM(FLAGGED);
    }
    if (rule.kind != WEIR_COLUMN_CATEGORY && !rule.left_out)
        choose_storage(table, field, all, &rule);
    return rule;
}

static bool are_same(const weir_sentinels *a, const weir_sentinels *b) {
    bool same = a->count == b->count;
    for (int i = 0; same && i < a->count; i++) same = a->values[i] == b->values[i];
    return same;
}

static bool reads_differently(const weir_field *field, const weir_rule *now) {
    const weir_rule *then = &field->rule;
    unsigned affected = (now->accepts ^ then->accepts) | (now->named_blanks ^ then->named_blanks);
    if (now->notation.decimal_comma != then->notation.decimal_comma)
        affected |= WEIR_UNSURE_NUMBERS;
    if (now->notation.compact != then->notation.compact) affected |= WEIR_NUMBERS;
    if (now->notation.month_first != then->notation.month_first) affected |= WEIR_UNSURE_DATES;
    return now->kind != then->kind || !now->left_out != !then->left_out || field->crowded ||
           now->offset != then->offset || (now->may_be_lists && !then->may_be_lists) ||
           !are_same(&now->sentinels, &then->sentinels) ||
           count(field, affected & (WEIR_BLANKS | WEIR_FILLED)) > 0;
}

/* Classes get room for twice as many as are known, since 7 and 07 make two. */
static int distinct_known(const weir_table *table, const weir_field *field, const weir_rule *next) {
    if (weir_field_is_hashed(field)) return field->known_distinct; /* The sketch only estimates. */
    int64_t distinct = weir_field_distinct(field);
    if (!next->guessed_classes) return (int)distinct;
    distinct = WEIR_MAX(field->crowded ? distinct : 0, table->histogram.distinct);
    return (int)WEIR_MIN(2 * distinct, WEIR_MOST_CATEGORIES);
}

bool weir_table_retype(weir_table *table) {
    habits all = habits_of(table);
    table->sentinels = all.sentinels;
    bool changed = false;
    for (weir_field *field = table->fields; field < table->fields + table->names.count; field++) {
        if (field->role == WEIR_ROLE_DROPPED) continue;
        weir_rule rule = rule_for(table, field, all);
        changed |= reads_differently(field, &rule);
        field->known_distinct = distinct_known(table, field, &rule);
        field->rule = rule;
    }
    return changed;
}

/* Only what is settled, and could not be told again from the delimiter. */
static const char *notation_to_remember(const weir_table *table, const weir_field *field) {
    const weir_rule *rule = &field->rule;
    if (field->role == WEIR_ROLE_DROPPED || (rule->left_out && !field->only_orders)) return NULL;
    if (rule->kind == WEIR_COLUMN_DATE && rule->notation.year_first) return "ymd";
    if (rule->unsettled) return NULL;
    if (rule->kind == WEIR_COLUMN_DATE) return rule->notation.month_first ? "mdy" : "dmy";
    if (rule->kind != WEIR_COLUMN_NUMBER) return NULL;
    if (rule->notation.decimal_comma) return ",";
    return table->delimiter == ',' ? NULL : ".";
}

json_t *weir_table_reading_to_json(const weir_table *table) {
    json_t *json = json_object(), *notations = json_object();
    for (const weir_field *field = table->fields; field < table->fields + table->names.count;
         field++) {
        const char *notation = notation_to_remember(table, field);
        if (notation) weir_json_put(&notations, field->name, json_string(notation));
    }
    weir_json_put(&json, "delimiter", json_stringn(&table->delimiter, 1));
    weir_json_put(&json, "header", json_boolean(table->has_header));
    weir_json_put(&json, "columns",
                  weir_json_texts((const char *const *)table->names.names, table->names.count));
    weir_json_put(&json, "na", weir_json_texts(table->missing.items, table->missing.count));
    if (table->real.count > 0)
        weir_json_put(&json, "not_na", weir_json_texts(table->real.items, table->real.count));
    weir_json_put(&json, "notations", notations);
    weir_table_put_structure(table, &json);
    return json;
}
