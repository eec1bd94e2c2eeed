#include "base/option.h"

#include <assert.h>
#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <string.h>
#include <strings.h>

static const double largest_exact_whole = 9007199254740991.0; /* 2^53 - 1 */

const weir_option *weir_option_find(const weir_option_table *table, const char *name) {
    for (int i = 0; i < table->count; i++)
        if (strcmp(table->rows[i].info.name, name) == 0) return &table->rows[i];
    return NULL;
}

static bool is_numeric(const weir_option *row) { return row->type >= WEIR_OPTION_CHOICE; }

static const void *field_of(const weir_option *row, const weir_options *options) {
    return (const char *)options + row->at;
}

static double number_of(const weir_option *row, const weir_options *options) {
    const void *field = field_of(row, options);
    if (row->type == WEIR_OPTION_REAL) return *(const double *)field;
    if (row->type <= WEIR_OPTION_INT) return *(const int *)field;
    return (double)*(const int64_t *)field;
}

static void assign_number(const weir_option *row, weir_options *options, double value) {
    void *field = (char *)options + row->at;
    if (row->type == WEIR_OPTION_REAL)
        *(double *)field = value;
    else if (row->type <= WEIR_OPTION_INT)
        *(int *)field = (int)value;
    else
        *(int64_t *)field = (int64_t)value;
}

/* Empty where the choice has no such value. */
static weir_phrase choice_name(const weir_option *row, double value) {
    const char *at = row->info.value_name;
    for (int current = (int)row->min; *at; current++) {
        int length = (int)strcspn(at, "|");
        if (current == value) return weir_phrase_of("%.*s", length, at);
        at += length + (at[length] == '|');
    }
    return (weir_phrase){""};
}

static bool parse_choice(const weir_option *row, const char *text, double *value) {
    for (int choice = (int)row->min; choice_name(row, choice).text[0]; choice++) {
        *value = choice;
        if (strcasecmp(choice_name(row, choice).text, text) == 0) return true;
    }
    return false;
}

/* A number, then K, M, G or T, optionally spelt out as KB or KiB: all powers of 1024. */
static bool parse_size(const char *text, double *value) {
    static const char units[] = "KMGT";
    int length = (int)strspn(text, "0123456789.");
    weir_phrase digits = weir_phrase_of("%.*s", length, text);
    if (!weir_number_parse(digits.text, value)) return false;
    const char *rest = text + length + (text[length] == ' ');
    const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    if (unit) {
        *value = ldexp(*value, 10 * (int)(unit - units + 1));
        rest += 1 + (strcasecmp(rest + 1, "iB") == 0);
    }
    *value = floor(*value);
    return !*rest || strcasecmp(rest, "B") == 0;
}

static double largest(const weir_option *row) {
    if (row->max != 0) return row->max;
    return row->type == WEIR_OPTION_INT ? INT_MAX : largest_exact_whole;
}

static bool in_range(const weir_option *row, double value) {
    if (row->type == WEIR_OPTION_CHOICE) return choice_name(row, value).text[0] != '\0';
    if (row->type != WEIR_OPTION_REAL && value != floor(value)) return false;
    return value >= row->min && value <= largest(row);
}

static weir_status refuse(const weir_option *row, const char *given, weir_error *err) {
    const char *name = row->info.name;
    if (row->type == WEIR_OPTION_CHOICE)
        return weir_fail(err, WEIR_ERR_USAGE, "--%s takes %s, not '%s'", name, row->info.value_name,
                         given);
    if (row->type == WEIR_OPTION_SIZE)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--%s takes a size such as 512M or 2G, of at least %s, not '%s'", name,
                         weir_size_text((uint64_t)row->min).text, given);
    return weir_fail(err, WEIR_ERR_USAGE, "--%s takes a %snumber from %s to %s, not '%s'", name,
                     row->type == WEIR_OPTION_REAL ? "" : "whole ", weir_double_text(row->min).text,
                     weir_double_text(largest(row)).text, given);
}

static weir_status set_number(const weir_option *row, weir_options *options, const char *text,
                              weir_error *err) {
    double value = 0;
    bool parsed = false;
    switch (row->type) {
    case WEIR_OPTION_CHOICE: parsed = parse_choice(row, text, &value); break;
    case WEIR_OPTION_SIZE: parsed = parse_size(text, &value); break;
    default: parsed = weir_number_parse(text, &value);
    }
    if (!parsed || !in_range(row, value)) return refuse(row, text, err);
    assign_number(row, options, value);
    return WEIR_OK;
}

static weir_status set(const weir_option *row, weir_options *options, const char *value,
                       weir_error *err) {
    void *field = (char *)options + row->at;
    if (row->type == WEIR_OPTION_SWITCH) {
        bool on = !value || strcmp(value, "true") == 0;
        if (!on && strcmp(value, "false") != 0)
            return weir_fail(err, WEIR_ERR_USAGE, "--%s is true or false, not '%s'", row->info.name,
                             value);
        *(bool *)field = on;
        return WEIR_OK;
    }
    if (!value)
        return weir_fail(err, WEIR_ERR_USAGE, "--%s needs a value: %s", row->info.name,
                         row->info.value_name);
    if (is_numeric(row)) return set_number(row, options, value, err);
    if (row->type == WEIR_OPTION_TEXT) {
        *(const char **)field = value;
        return WEIR_OK;
    }
    weir_list *list = field;
    if (list->count == WEIR_LIST_CAPACITY)
        return weir_fail(err, WEIR_ERR_USAGE, "--%s may be given at most %d times", row->info.name,
                         WEIR_LIST_CAPACITY);
    list->items[list->count++] = value;
    return WEIR_OK;
}

void weir_option_table_preset(const weir_option_table *table, weir_options *options) {
    for (int i = 0; i < table->count; i++) {
        const weir_option *row = &table->rows[i];
        weir_error unused;
        if (row->info.preset)
            set(row, options, row->info.preset, &unused);
        else if (is_numeric(row))
            assign_number(row, options, row->unset);
    }
}

weir_status weir_option_table_set(const weir_option_table *table, weir_options *options,
                                  const char *name, const char *value, weir_error *err) {
    const weir_option *row = weir_option_find(table, name);
    if (!row) return weir_fail(err, WEIR_ERR_USAGE, "there is no option --%s", name);
    return set(row, options, value, err);
}

static weir_status check_list(const weir_option *row, const weir_options *options,
                              weir_error *err) {
    const weir_list *list = field_of(row, options);
    bool sound = list->count >= 0 && list->count <= WEIR_LIST_CAPACITY;
    for (int i = 0; sound && i < list->count; i++) sound = list->items[i] != NULL;
    if (sound) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE, "the list of --%s must count its items, at most %d",
                     row->info.name, WEIR_LIST_CAPACITY);
}

weir_status weir_option_table_check(const weir_option_table *table, const weir_options *options,
                                    weir_error *err) {
    for (const weir_option *row = table->rows; row < table->rows + table->count; row++) {
        if (row->type == WEIR_OPTION_LIST) WEIR_TRY(check_list(row, options, err));
        if (!is_numeric(row)) continue;
        double value = number_of(row, options);
        bool unset = !row->info.preset && value == row->unset;
        if (!unset && !in_range(row, value)) return refuse(row, weir_double_text(value).text, err);
    }
    return WEIR_OK;
}

static bool is_given(const weir_option *row, const weir_options *options) {
    assert(!row->info.preset);
    const void *field = field_of(row, options);
    switch (row->type) {
    case WEIR_OPTION_SWITCH: return *(const bool *)field;
    case WEIR_OPTION_TEXT: return *(const char *const *)field != NULL;
    case WEIR_OPTION_LIST: return ((const weir_list *)field)->count > 0;
    default: return number_of(row, options) != row->unset;
    }
}

const char *weir_option_first_given(const weir_option_table *table, const weir_options *options,
                                    const char *group) {
    for (const weir_option *row = table->rows; row < table->rows + table->count; row++)
        if (strcmp(row->info.group, group) == 0 && is_given(row, options)) return row->info.name;
    return NULL;
}

weir_phrase weir_option_choice_name(const weir_option_table *table, const char *name, int value) {
    const weir_option *row = weir_option_find(table, name);
    assert(row && row->type == WEIR_OPTION_CHOICE);
    return choice_name(row, value);
}
