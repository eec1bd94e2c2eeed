/* What a reading has to tell: the first cell that it could not read, and all that it decided. */
#include <inttypes.h>

#include "base/context.h"
#include "base/text.h"
#include "ingest/spelling.h"
#include "ingest/table/sentinel.h"
#include "ingest/table/table.h"

enum { MOST_ALIKE_NOTICES = 12, HEADING_LINES = 12 };

static int64_t count(const weir_field *field, unsigned forms) {
    return weir_tally_count(&field->tally, forms);
}

/* The earliest of a field's cells that have one of `forms`. */
static weir_sighting first_of(const weir_field *field, unsigned forms, weir_form *its_form) {
    weir_sighting first = {.file = "the table", .text = "a cell"};
    for (weir_form form = 0; form < WEIR_FORM_COUNT; form++) {
        const weir_sighting *seen = field->sightings[form];
        if (!seen || !weir_form_in(form, forms) || (first.line && seen->line > first.line))
            continue;
        first = *seen;
        if (its_form) *its_form = form;
    }
    return first;
}

/* "a.csv, line 7, column 2 ('age'): 'ten'" */
static weir_path place_of(const weir_field *field, unsigned forms, weir_form *its_form) {
    weir_sighting seen = first_of(field, forms, its_form);
    return weir_path_of("%.600s, %s %" PRId64 ", column %d ('%.200s'): '%s'", seen.file,
                        weir_line_noun(seen.is_row), seen.line, seen.column, field->name,
                        seen.text);
}

static unsigned refused_forms(const weir_field *field) {
    return (WEIR_BLANKS | WEIR_FILLED) & ~field->rule.accepts;
}

/* The field whose refused cell comes first, or NULL. */
static const weir_field *first_spoilt(const weir_table *table) {
    if (table->spoilt_rows == 0) return NULL;
    const weir_field *first = NULL;
    int64_t first_line = INT64_MAX;
    for (const weir_field *field = table->fields; field < table->fields + table->names.count;
         field++) {
        if (count(field, refused_forms(field)) == 0) continue;
        int64_t line = first_of(field, refused_forms(field), NULL).line;
        if (line >= first_line) continue;
        first = field;
        first_line = line;
    }
    return first;
}

static const char *complaint_about(const weir_field *field, weir_form form) {
    if (field->rule.kind == WEIR_COLUMN_TIME) return "is not a time of day";
    if (field->rule.kind == WEIR_COLUMN_DATE && form == WEIR_FORM_YEAR_FIRST)
        return "is not a date, unless its year comes first, as under --date-order ymd";
    if (field->rule.kind == WEIR_COLUMN_DATE)
        return weir_form_in(form, WEIR_DATES)
                   ? "has its day and month in the other order than the rest; see --date-order"
                   : "is not a date";
    if (form == WEIR_FORM_HUGE) return "is too large for float32, which ends at 3.4e38";
    if (form == WEIR_FORM_POINT) return "has another decimal mark than ','; see --decimal";
    if (form == WEIR_FORM_COMMA) return "has another decimal mark than '.'; see --decimal";
    return "is not a number";
}

static weir_status refuse_spoilt(const weir_table *table, const weir_field *field,
                                 weir_error *err) {
    weir_form form = WEIR_FORM_WORD;
    weir_path place = place_of(field, refused_forms(field), &form);
    int64_t cells = count(field, refused_forms(field));
    const char *way_out = "keep the column as categories with --categorical, or leave such rows "
                          "out with --skip-bad";
    if (table->like) way_out = "or leave such rows out with --skip-bad";
    if (table->predicting) way_out = "or take such cells as missing with --skip-bad";
    const weir_sighting seen = first_of(field, refused_forms(field), NULL);
    bool may_be_heading =
        weir_form_in(form, WEIR_WORDS) && !seen.is_row && seen.line <= HEADING_LINES;
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s %s (%" PRId64 " such cell%s). Mend it, mark it as missing with --na, %s%s",
                     place.text, complaint_about(field, form), cells, weir_plural(cells), way_out,
                     may_be_heading
                         ? ". If the data starts below that line, see --header-line and --data-line"
                         : "");
}

static const char *way_to_settle(const weir_field *field) {
    const weir_rule *rule = &field->rule;
    if (count(field, rule->unsettled & WEIR_FORM(FLAGGED)) > 0)
        return "give --task classification if it is a class of its own, or --task regression";
    if (rule->unsettled & WEIR_NAS)
        return "give --not-na NA if it is a class, or --na NA if it is missing, as in other "
               "columns";
    if (rule->may_be_lists)
        return "keep lists of codes with --categorical, or give the numbers' decimal mark with "
               "--decimal , or --decimal .";
    if (rule->kind != WEIR_COLUMN_DATE)
        return "give the decimal mark with --decimal . or --decimal ,";
    if (weir_is_letter(first_of(field, rule->unsettled, NULL).text[0]))
        return "give --date-order mdy if that is a month and a year, or keep days without a year "
               "with --categorical";
    return "give --date-order dmy, mdy or ymd, or write 2024-01-31";
}

static weir_status check_field(const weir_table *table, const weir_field *field, weir_error *err) {
    const weir_rule *rule = &field->rule;
    if (count(field, rule->unsettled) > 0)
        return weir_fail(err, WEIR_ERR_INPUT, "%s can be read in two ways; %s",
                         place_of(field, rule->unsettled, NULL).text, way_to_settle(field));
    if (field->role == WEIR_ROLE_TARGET && !table->predicting && !table->reading->skip_bad &&
        count(field, WEIR_FORM(UNSEEN)) > 0)
        return weir_fail(
            err, WEIR_ERR_INPUT,
            "%s is not among the classes of --like; leave such rows out with --skip-bad",
            place_of(field, WEIR_FORM(UNSEEN), NULL).text);
    if (rule->kind != WEIR_COLUMN_NUMBER || rule->left_out) return WEIR_OK;
    int64_t percents = count(field, WEIR_FORM(PERCENT));
    if (percents > 0 && percents < count(field, WEIR_NUMBERS & ~WEIR_FORM(HUGE)))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s has a percent sign, but other numbers there have none; write them all "
                         "one way",
                         place_of(field, WEIR_FORM(PERCENT), NULL).text);
    if (field->tally.currencies & (field->tally.currencies - 1))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "column '%s' has amounts in several currencies; convert them to one",
                         field->name);
    return WEIR_OK;
}

weir_status weir_table_check(const weir_table *table, weir_error *err) {
    const weir_field *spoilt = first_spoilt(table);
    if (spoilt && !table->reading->skip_bad) return refuse_spoilt(table, spoilt, err);
    for (int i = 0; i < table->names.count; i++)
        WEIR_TRY(check_field(table, &table->fields[i], err));
    return WEIR_OK;
}

weir_status weir_table_check_targets(const weir_table *table, weir_error *err) {
    for (const weir_field *field = table->fields; field < table->fields + table->names.count;
         field++) {
        if (field->role != WEIR_ROLE_TARGET || field->rule.kind != WEIR_COLUMN_NUMBER) continue;
        weir_sentinel_finding found =
            weir_sentinels_find(&field->tally, &table->real, &table->sentinels);
        if (found.sentinels.count > 0) return weir_sentinels_refuse(&found, field->name, err);
    }
    return WEIR_OK;
}

/* Each of these gives a notice if it has one to give, and says whether it did. */
typedef bool notifier(const weir_table *table, const weir_field *field);

static bool tell_left_out(const weir_table *table, const weir_field *field) {
    if (!field->rule.left_out || field->only_orders) return false;
    if (count(field, WEIR_FILLED) == 0)
        weir_notice(table->context, "left out column '%s': it is empty", field->name);
    else if (weir_field_copies_target(table, field))
        weir_notice(table->context, "left out column '%s': it is %s", field->name,
                    field->rule.left_out);
    else if (count(field, WEIR_WORDS) > 0)
        weir_notice(table->context, "left out column '%s' ('%s', ...): %s; --categorical keeps it",
                    field->name, first_of(field, WEIR_WORDS, NULL).text, field->rule.left_out);
    else
        weir_notice(table->context, "left out column '%s': %s; --categorical keeps it", field->name,
                    field->rule.left_out);
    return true;
}

static bool tell_mixed(const weir_table *table, const weir_field *field) {
    bool guessed = !table->like && !field->categorical && field->rule.kind == WEIR_COLUMN_CATEGORY;
    if (!guessed || count(field, WEIR_WORDS & field->rule.accepts) == 0) return false;
    /* Ticket and invoice numbers mix digits and words, and being left out says enough. */
    if (field->rule.left_out && !field->tally.fractional && count(field, WEIR_DATES) == 0)
        return false;
    if (count(field, WEIR_FORM(LIST)) > 0 && !field->rule.left_out) {
        weir_notice(table->context,
                    "%s is a list, so each different cell of the column is a category",
                    place_of(field, WEIR_FORM(LIST), NULL).text);
        return true;
    }
    if (4 * count(field, WEIR_VALUES & ~WEIR_FORM(BOOLEAN)) < count(field, WEIR_FILLED))
        return false;
    weir_notice(table->context,
                "%s is among numbers or dates, so the column is taken as text; --na marks such "
                "words as missing",
                place_of(field, WEIR_WORDS, NULL).text);
    return true;
}

static bool tell_twins(const weir_table *table, const weir_field *field) {
    const char *twins[2];
    if (table->like || field->role == WEIR_ROLE_DROPPED || field->rule.left_out ||
        !weir_spelling_find_twins(&field->column->categories, twins))
        return false;
    weir_notice(table->context, "column '%s' has both '%s' and '%s', which count as different",
                field->name, twins[0], twins[1]);
    return true;
}

static bool stores_numbers(const weir_field *field) {
    return field->rule.kind == WEIR_COLUMN_NUMBER && !field->rule.left_out;
}

static bool tell_rounded(const weir_table *table, const weir_field *field) {
    int64_t cells = count(field, WEIR_FORM(ROUNDED));
    if (table->predicting || !stores_numbers(field) || cells == 0 || field->time_part == 1)
        return false;
    weir_notice(table->context,
                "%s is rounded, since float32 holds whole numbers exactly only up to 16777216 "
                "(%" PRId64 " such cell%s)",
                place_of(field, WEIR_FORM(ROUNDED), NULL).text, cells, weir_plural(cells));
    return true;
}

static bool tell_sentinels(const weir_table *table, const weir_field *field) {
    const weir_sentinels *taken = &field->rule.sentinels;
    if (taken->count == 0) return false;
    weir_sentinel_finding found = weir_sentinels_find(&field->tally, &table->real, taken);
    if (taken->count > field->given_sentinels)
        weir_sentinels_tell(&found, field->name, table->context);
    else if (weir_is_sentinel(taken, 0, (float)field->tally.low) ||
             weir_is_sentinel(taken, 0, (float)field->tally.high))
        weir_notice(table->context, "in column '%s', %s %s missing, as in %s", field->name,
                    weir_sentinels_text(taken).text, taken->count == 1 ? "is" : "are",
                    table->predicting ? "training" : "the dataset");
    else
        return false;
    return true;
}

static bool tell_named_na(const weir_table *table, const weir_field *field) {
    unsigned named = field->rule.named_blanks & WEIR_NAS;
    if (table->like || field->rule.left_out || count(field, named) == 0) return false;
    weir_notice(table->context, "%s is %s, so it is taken as a name; --na NA makes it missing",
                place_of(field, named, NULL).text,
                named == WEIR_NAS ? "among codes like it" : "quoted as the text is");
    return true;
}

static bool tell_percent(const weir_table *table, const weir_field *field) {
    if (!stores_numbers(field) || count(field, WEIR_FORM(PERCENT)) == 0) return false;
    weir_notice(table->context, "column '%s' is in percent, and is divided by 100", field->name);
    return true;
}

static bool tell_flags(const weir_table *table, const weir_field *field) {
    int64_t cells = count(field, WEIR_FORM(FLAGGED));
    if (!stores_numbers(field) || cells == 0) return false;
    weir_notice(table->context,
                "%s is read as a number, without its flag (%" PRId64 " such cell%s)",
                place_of(field, WEIR_FORM(FLAGGED), NULL).text, cells, weir_plural(cells));
    return true;
}

static bool tell_thousands(const weir_table *table, const weir_field *field) {
    unsigned grouped = weir_thousands(field->rule.notation.decimal_comma);
    if (!stores_numbers(field) || table->reading->decimal || count(field, grouped) == 0 ||
        count(field, WEIR_FORM(POINT) | WEIR_FORM(COMMA)) > 0)
        return false;
    weir_notice(table->context,
                "%s is read as thousands; if that is a decimal mark, give --decimal",
                place_of(field, grouped, NULL).text);
    return true;
}

/* Between commas, "1,2" may as well be a list. */
static bool tell_decimal_comma(const weir_table *table, const weir_field *field) {
    if (!stores_numbers(field) || table->reading->decimal || table->delimiter != ',' ||
        count(field, WEIR_FORM(COMMA) & field->rule.accepts) == 0)
        return false;
    weir_notice(table->context, "column '%s' is read as numbers with a decimal comma", field->name);
    return true;
}

static bool tell_unseen(const weir_table *table, const weir_field *field) {
    int64_t cells = count(field, WEIR_FORM(UNSEEN));
    if (cells == 0) return false;
    weir_notice(table->context,
                "%s was not seen in training, and is taken as missing (%" PRId64 " such cell%s)",
                place_of(field, WEIR_FORM(UNSEEN), NULL).text, cells, weir_plural(cells));
    return true;
}

static bool tell_task(const weir_table *table, const weir_field *field) {
    if (table->like || field->role != WEIR_ROLE_TARGET || table->target_count > 1) return false;
    if (field->rule.kind == WEIR_COLUMN_CATEGORY && field->column->categories.count == 1) {
        weir_notice(table->context, "the target '%s' has only one class", field->name);
        return true;
    }
    if (!field->rule.guessed_classes && !stores_numbers(field)) return false;
    if (count(field, WEIR_NUMBERS) > 0)
        weir_histogram_tell(&table->histogram, field->rule.guessed_classes, field->name,
                            table->context);
    return true;
}

static void tell_rows(const weir_table *table) {
    const weir_context *context = table->context;
    const weir_field *spoilt = first_spoilt(table);
    if (spoilt)
        weir_notice(context, "%s %" PRId64 " row%s with a bad cell; the first is %s",
                    table->predicting ? "took cells as missing in" : "left out", table->spoilt_rows,
                    weir_plural(table->spoilt_rows),
                    place_of(spoilt, refused_forms(spoilt), NULL).text);
    int64_t skipped = table->ragged_rows + table->total_rows;
    if (skipped > 0)
        weir_notice(context,
                    "left out %" PRId64 " row%s of totals or of the wrong length; the first is in "
                    "%s, %s %" PRId64,
                    skipped, weir_plural(skipped), table->first_skipped.file,
                    weir_line_noun(table->first_skipped.is_row), table->first_skipped.line);
    if (table->note_rows > 0)
        weir_notice(context,
                    "passed over %" PRId64
                    " line%s of footnotes or comments; the first is in %s, line %" PRId64,
                    table->note_rows, weir_plural(table->note_rows), table->first_note.file,
                    table->first_note.line);
    if (table->untargeted_rows > 0 && !table->predicting)
        weir_notice(context, "%s %" PRId64 " row%s with no target%s",
                    table->has_time ? "kept" : "left out", table->untargeted_rows,
                    weir_plural(table->untargeted_rows),
                    table->has_time ? ", which only forecasts use" : "");
    if (table->ruling_rows > 0 && table->predicting)
        weir_notice(context,
                    "passed over %" PRId64
                    " row%s of dashes; to have such a row predicted, write NA in it",
                    table->ruling_rows, weir_plural(table->ruling_rows));
    /* That is also how pandas writes a row whose features are all missing. */
    if (table->empty_rows > 0 && table->predicting)
        weir_notice(context,
                    "passed over %" PRId64 " row%s of empty cells; to have such a row predicted, "
                    "write NA in it",
                    table->empty_rows, weir_plural(table->empty_rows));
}

void weir_table_give_notices(const weir_table *table) {
    static notifier *const notifiers[] = {tell_left_out,      tell_mixed,     tell_twins,
                                          tell_rounded,       tell_percent,   tell_thousands,
                                          tell_decimal_comma, tell_sentinels, tell_named_na,
                                          tell_flags,         tell_unseen,    tell_task};
    for (int kind = 0; kind < WEIR_COUNT(notifiers); kind++) {
        int given = 0, field = 0;
        for (; field < table->names.count && given < MOST_ALIKE_NOTICES; field++)
            given += notifiers[kind](table, &table->fields[field]);
        if (field < table->names.count)
            weir_notice(table->context, "later columns get no notice of this kind");
    }
    tell_rows(table);
}

json_t *weir_table_left_out(const weir_table *table) {
    json_t *list = json_array();
    for (const weir_field *field = table->fields; field < table->fields + table->names.count;
         field++) {
        const char *reason = field->role == WEIR_ROLE_DROPPED ? "--drop" : field->rule.left_out;
        if (reason && field->names_groups) reason = "a group";
        if (reason && !field->only_orders) weir_left_out_add(&list, field->name, reason);
    }
    for (int i = 0; i < table->new_names.count; i++)
        weir_left_out_add(&list, table->new_names.names[i], "not in the dataset");
    if (!table->has_time) weir_left_out_add_rows(&list, table->untargeted_rows, "no target");
    weir_left_out_add_rows(&list, table->spoilt_rows, "a cell that cannot be read");
    weir_left_out_add_rows(&list, table->ragged_rows, "the wrong number of cells");
    weir_left_out_add_rows(&list, table->total_rows, "totals");
    return list;
}
