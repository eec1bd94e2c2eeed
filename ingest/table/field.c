#include "ingest/table/field.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "ingest/table/sentinel.h"

bool weir_field_quotes(const weir_field *field, weir_form form) {
    const unsigned telling = WEIR_WORDS | WEIR_NAS | WEIR_UNSURE_NUMBERS | WEIR_UNSURE_DATES |
                             WEIR_FORM(PERCENT) | WEIR_FORM(ROUNDED) | WEIR_FORM(UNSEEN) |
                             WEIR_FORM(COMMA) | WEIR_FORM(FLAGGED);
    return weir_form_in(form, telling | (WEIR_FILLED & ~field->rule.accepts));
}

void weir_field_forget(weir_field *field) {
    for (int form = 0; form < WEIR_FORM_COUNT; form++) free(field->sightings[form]);
    memset(field->sightings, 0, sizeof field->sightings);
    field->tally = WEIR_EMPTY_TALLY;
    field->sample = (weir_value_sample){0};
    field->crowded = false;
    weir_sketch_free(&field->sketch);
    weir_dictionary_free(&field->spare.categories);
}

weir_column weir_field_to_column(const weir_field *field) {
    return (weir_column){strdup(field->name), field->rule.kind, .offset = field->rule.offset,
                         .is_weight = field->is_weight, .sentinels = field->rule.sentinels};
}

void weir_field_mask(const weir_field *field, float *values, int rows) {
    const weir_rule *rule = &field->rule;
    if (rule->sentinels.count == 0 || field->role != WEIR_ROLE_FEATURE) return;
    for (float *value = values + field->at; rows-- > 0; value += field->stride)
        if (weir_is_sentinel(&rule->sentinels, rule->offset, *value)) *value = NAN;
}

/* ---- Tallies -------------------------------------------------------------------------------- */

static void add_to_tail(weir_tally *tally, int side, double value, uint32_t count) {
    weir_tail *tail = &tally->tails[side];
    if (!(value < tail->rest)) return;
    int at = 0;
    while (at < tail->length && tail->values[at] < value) at++;
    if (at < tail->length && tail->values[at] == value) {
        tail->counts[at] += WEIR_MIN(count, UINT32_MAX - tail->counts[at]);
        return;
    }
    /* Each value from here on moves up by one, until one is reached that belongs to the rest. */
    for (;; at++) {
        if (at == WEIR_TAIL_VALUES || count == 0 ||
            !weir_may_be_sentinel(side ? -value : value, at)) {
            tail->rest = value;
            tail->length = at;
            return;
        }
        double next = tail->values[at];
        uint32_t next_count = tail->counts[at];
        tail->values[at] = value;
        tail->counts[at] = count;
        if (at == tail->length) break;
        value = next;
        count = next_count;
    }
    tail->length++;
}

void weir_tally_extreme(weir_tally *tally, double number) {
    if (tally->first == 0) tally->first = number;
    tally->low = WEIR_MIN(tally->low, number);
    tally->high = WEIR_MAX(tally->high, number);
    add_to_tail(tally, 0, number, 1);
    add_to_tail(tally, 1, -number, 1);
}

/* Of a number with a comma. A pair is two codes of three digits, or two that rise, as the boxes
 * ticked in a form do. */
static bool tally_comma(weir_tally *tally, weir_cell cell) {
    const char *end = cell.text + cell.length, *at = cell.text;
    int codes[2] = {0}, digits[2] = {0};
    for (int i = 0; i < 2; i++) {
        for (; at < end && weir_is_digit(*at) && digits[i] < 6; digits[i]++)
            codes[i] = 10 * codes[i] + (*at++ - '0');
        at += i == 0 && at < end && *at == ',';
    }
    tally->has_amounts |= at < end;
    if (at < end || codes[0] == 0) return false;
    return digits[1] == 3 ? digits[0] == 3 : codes[0] <= codes[1];
}

static bool is_initials(weir_cell cell) {
    static const char *const regions[] = {"APAC", "APJ", "ANZ", "EMEA", "LATAM", "MEA", "MENA"};
    if (cell.length < 2 || !weir_is_capital(cell.text[1]) || !weir_is_capital(cell.text[0]))
        return false;
    for (int i = 0; cell.length > 2 && i < WEIR_COUNT(regions); i++)
        if (weir_cell_is(cell, regions[i])) return true;
    return cell.length == 2;
}

static void add_initials(weir_tally *tally, uint16_t initials) {
    tally->initials_differ |= tally->initials && initials && tally->initials != initials;
    if (!tally->initials) tally->initials = initials;
}

/* These two return the remarks on the cell. */
static unsigned tally_amount(weir_tally *tally, weir_cell cell, weir_value value, double offset) {
    bool whole = value.number == trunc(value.number);
    weir_tally_number(tally, value.number, whole);
    tally->currencies |= value.currency;
    if (value.form == WEIR_FORM_PLAIN && !cell.type)
        weir_tally_digits(tally, cell.text, (int)cell.length);
    unsigned remarks = value.percent ? WEIR_FORM(PERCENT) : 0;
    if (whole && (float)(value.number - offset) + offset != value.number)
        remarks |= WEIR_FORM(ROUNDED);
    if (weir_form_in(value.form, WEIR_FORM(COMMA) | WEIR_FORM(COMMA_OR_GROUP)) &&
        tally_comma(tally, cell))
        remarks |= WEIR_FORM(PAIR);
    return remarks;
}

static unsigned tally_word(weir_tally *tally, weir_cell cell) {
    if (!tally->words_differ) {
        uint64_t hash = XXH3_64bits(cell.text, cell.length) | 1;
        tally->words_differ = tally->word_hash && tally->word_hash != hash;
        tally->word_hash = hash;
    }
    unsigned remarks = cell.quoted ? WEIR_FORM(QUOTED) : 0;
    if (!is_initials(cell)) return remarks;
    add_initials(tally, (uint16_t)(cell.text[0] << 8 | cell.text[1]));
    return remarks | WEIR_FORM(INITIALS);
}

unsigned weir_tally_cell(weir_tally *tally, weir_cell cell, weir_value value, double offset) {
    unsigned forms = 1U << value.form, first = 0;
    if (forms & WEIR_NUMBERS & ~WEIR_FORM(HUGE)) {
        forms |= tally_amount(tally, cell, value, offset);
    } else if (forms & WEIR_WORDS) {
        forms |= tally_word(tally, cell);
    } else if (forms & WEIR_VALUES & ~WEIR_NUMBERS) {
        tally->last = value.number;
        if (tally->first == 0) tally->first = value.number;
    }
    if (value.flagged) forms |= forms & WEIR_NUMBERS ? WEIR_FORM(FLAGGED) : WEIR_FORM(WITHHELD);
    for (; forms; forms &= forms - 1)
        if (tally->counts[__builtin_ctz(forms)]++ == 0) first |= forms & -forms;
    return first;
}

void weir_tally_merge(weir_tally *sum, const weir_tally *part) {
    for (int form = 0; form < WEIR_FORM_COUNT; form++) sum->counts[form] += part->counts[form];
    sum->low = WEIR_MIN(sum->low, part->low);
    sum->high = WEIR_MAX(sum->high, part->high);
    for (int side = 0; side < 2; side++) {
        const weir_tail *tail = &part->tails[side];
        for (int i = 0; i < tail->length; i++)
            add_to_tail(sum, side, tail->values[i], tail->counts[i]);
        add_to_tail(sum, side, tail->rest, 0);
    }
    if (sum->first == 0) sum->first = part->first;
    add_initials(sum, part->initials);
    sum->initials_differ |= part->initials_differ;
    sum->variety |= part->variety;
    sum->currencies |= part->currencies;
    sum->fewest_digits = WEIR_MIN(sum->fewest_digits, part->fewest_digits);
    sum->most_padded_digits = WEIR_MAX(sum->most_padded_digits, part->most_padded_digits);
    sum->has_amounts |= part->has_amounts;
    sum->fractional |= part->fractional;
    if (!sum->word_hash) sum->word_hash = part->word_hash;
    sum->words_differ |=
        part->words_differ || (part->word_hash && part->word_hash != sum->word_hash);
}

int64_t weir_tally_count(const weir_tally *tally, unsigned forms) {
    int64_t count = 0;
    for (; forms; forms &= forms - 1) count += tally->counts[__builtin_ctz(forms)];
    return count;
}
