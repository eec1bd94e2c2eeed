#include "pipeline/study/dimension.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "pipeline/options.h"

#define FORMS "NAME=a,b,c, NAME=LO:HI, NAME=log:LO:HI or NAME=int:LO:HI"
#define LARGEST_WHOLE 1e15

/* The flags that a study's trials may differ in. The others would make their scores incomparable,
 * or do not affect them. */
static const char *const varying_flags[] = {
    "optimizer", "lr",      "momentum", "weight-decay", "schedule", "loss",        "class-weight",
    "batch",     "epochs",  "patience", "seed",         "augment",  "resize",      "feed",
    "lookback",  "members", "average",  "beta2",        "warmup",   "layer-decay", "unfreeze"};

static weir_status check_flag(const char *name, weir_error *err) {
    for (int i = 0; i < WEIR_COUNT(varying_flags); i++)
        if (strcmp(varying_flags[i], name) == 0) return WEIR_OK;
    if (strcmp(name, "model") == 0)
        return weir_fail(err, WEIR_ERR_USAGE, "to vary the model, give --model several times");
    return weir_fail(err, WEIR_ERR_USAGE,
                     "--%s is the same for all trials, so that their scores can be compared", name);
}

static bool parse_bounds(weir_dimension *dimension, const char *text) {
    int length = (int)strcspn(text, ":");
    weir_phrase low = weir_phrase_of("%.*s", length, text);
    return text[length] && weir_number_parse(low.text, &dimension->low) &&
           weir_number_parse(text + length + 1, &dimension->high);
}

/* A {NAME} whose bounds are whole numbers from 1 up must be a size, since rates are below 1. It is
 * then drawn as a whole number. */
static weir_status settle_range(weir_dimension *dimension, bool marked_whole,
                                const weir_option *flag, weir_error *err) {
    double low = dimension->low, high = dimension->high;
    bool whole_bounds =
        low == floor(low) && high == floor(high) && low >= 0 && high < LARGEST_WHOLE;
    dimension->whole =
        marked_whole || (flag ? flag->type != WEIR_OPTION_REAL : whole_bounds && low >= 1);
    if (!(low < high)) return weir_fail(err, WEIR_ERR_USAGE, "LO must be below HI");
    if (dimension->logarithmic && low <= 0)
        return weir_fail(err, WEIR_ERR_USAGE, "a logarithmic range must lie above 0");
    if (dimension->whole && !whole_bounds)
        return weir_fail(err, WEIR_ERR_USAGE, "its bounds must be whole numbers from 0");
    if (dimension->whole && !dimension->logarithmic) dimension->count = (int64_t)(high - low) + 1;
    return WEIR_OK;
}

/* Splits a list at its commas, in place. A backslash makes the next character an ordinary one. */
static weir_status split_list(weir_dimension *dimension, char *text, weir_error *err) {
    dimension->listed = calloc(strlen(text) + 1, sizeof *dimension->listed);
    if (!dimension->listed) return weir_fail_memory(err);
    for (bool more = true; more; text++) {
        text += strspn(text, " ");
        char *value = dimension->listed[dimension->count++] = text, *end = text;
        for (; *text && *text != ','; text++) *end++ = *(text += *text == '\\' && text[1]);
        more = *text == ',';
        while (end > value && end[-1] == ' ') end--;
        *end = '\0';
        if (!*value) return weir_fail(err, WEIR_ERR_USAGE, "a value is missing; write " FORMS);
    }
    return WEIR_OK;
}

static weir_status parse(weir_dimension *dimension, weir_error *err) {
    char *name = dimension->name, *values = strchr(name, '=');
    if (!values || values == name) return weir_fail(err, WEIR_ERR_USAGE, "write " FORMS);
    *values++ = '\0';
    size_t length = strlen(name);
    if (name[0] == '{' && name[length - 1] == '}') {
        memmove(name, name + 1, length - 2);
        name[length - 2] = '\0';
    }
    const weir_option *flag = weir_option_find(&weir_train_table, name);
    dimension->is_flag = flag;
    if (flag) WEIR_TRY(check_flag(name, err));

    bool marked_whole = strncmp(values, "int:", 4) == 0;
    dimension->logarithmic = strncmp(values, "log:", 4) == 0;
    bool marked = marked_whole || dimension->logarithmic;
    if (parse_bounds(dimension, marked ? values + 4 : values))
        return settle_range(dimension, marked_whole, flag, err);
    return marked ? weir_fail(err, WEIR_ERR_USAGE, "write " FORMS)
                  : split_list(dimension, values, err);
}

weir_status weir_dimension_parse(weir_dimension *dimension, const char *typed, weir_error *err) {
    *dimension = (weir_dimension){typed, strdup(typed)};
    if (!dimension->name) return weir_fail_memory(err);
    weir_status status = parse(dimension, err);
    if (status != WEIR_OK) weir_error_prefix(err, "--vary %s: ", typed);
    return status;
}

void weir_dimension_free(weir_dimension *dimension) {
    free(dimension->name);
    free(dimension->listed);
}

bool weir_dimension_replaces(const weir_dimension *dimension, const weir_train_options *options) {
    weir_train_options plain = {0};
    weir_option_table_preset(&weir_train_table, &plain.header);
    const weir_option *flag = weir_option_find(&weir_train_table, dimension->name);
    bool is_int = flag->type == WEIR_OPTION_INT || flag->type == WEIR_OPTION_CHOICE;
    return memcmp((const char *)options + flag->at, (const char *)&plain + flag->at,
                  is_int ? sizeof(int) : sizeof(int64_t)) != 0;
}

static const char *whole_text(double value, weir_phrase *room) {
    snprintf(room->text, sizeof *room, "%lld", (long long)value);
    return room->text;
}

const char *weir_dimension_at(const weir_dimension *dimension, int64_t index, weir_phrase *room) {
    if (dimension->listed) return dimension->listed[index];
    return whole_text(dimension->low + (double)index, room);
}

/* Rounds a drawn value so that people can read and type it. That is finer than any search resolves.
 */
static double rounded(double value, double resolution) {
    double places = 3 - floor(log10(resolution)), power = pow(10, fabs(places));
    return places >= 0 ? round(value * power) / power : round(value / power) * power;
}

const char *weir_dimension_draw(const weir_dimension *dimension, uint64_t key, weir_phrase *room) {
    if (dimension->count > 0)
        return weir_dimension_at(dimension, (int64_t)(key % (uint64_t)dimension->count), room);
    double unit = weir_random_unit_at(key, 0), low = dimension->low, high = dimension->high;
    if (dimension->whole)
        return whole_text(fmin(high, floor(low * pow((high + 1) / low, unit))), room);
    double value = dimension->logarithmic ? low * pow(high / low, unit) : low + (high - low) * unit;
    value = rounded(value, dimension->logarithmic ? fmin(value, high - low) : high - low);
    *room = weir_double_text(fmax(low, fmin(high, value)));
    return room->text;
}
