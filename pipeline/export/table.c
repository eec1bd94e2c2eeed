#include "pipeline/export/inputs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/prepare/binding.h"

/* The text that stands for each category of a column. */
typedef struct spellings {
    weir_dictionary texts;
    int *places; /* Of each text, among the sorted categories. */
} spellings;

enum { MOST_SPELLINGS = 3 };

static bool is_category(const weir_schema *schema, int column) {
    return schema->features && schema->features[column].kind == WEIR_COLUMN_CATEGORY;
}

/* Of two categories that one text could stand for, the first keeps it. */
static weir_status add_spelling(spellings *self, const char *text, int place, weir_error *err) {
    int code = 0, known = self->texts.count;
    WEIR_TRY(weir_dictionary_add(&self->texts, text, strlen(text), &code, err));
    if (code == known) self->places[code] = place;
    return WEIR_OK;
}

/* Ingest reads these as the name itself. They are how pandas writes whole numbers in a column with
 * gaps, and how it and spreadsheets write booleans. */
static weir_status add_other_spellings(spellings *self, const char *name, int place,
                                       weir_error *err) {
    static const char *const booleans[][MOST_SPELLINGS] = {{"true", "True", "TRUE"},
                                                           {"false", "False", "FALSE"}};
    for (int i = 0; i < WEIR_COUNT(booleans); i++)
        for (int j = 1; j < MOST_SPELLINGS && strcmp(name, booleans[i][0]) == 0; j++)
            WEIR_TRY(add_spelling(self, booleans[i][j], place, err));
    const char *digits = name + (*name == '-');
    weir_phrase real;
    if (!*digits || digits[strspn(digits, "0123456789")] ||
        snprintf(real.text, sizeof real.text, "%s.0", name) >= (int)sizeof real.text)
        return WEIR_OK;
    return add_spelling(self, real.text, place, err);
}

/* Free the spellings even after a failure. */
static weir_status list_spellings(spellings *self, const weir_column *column, weir_error *err) {
    const int count = column->categories.count;
    char *const *names = column->categories.names;
    int *sorted = calloc((size_t)count, sizeof *sorted);
    self->places = calloc((size_t)count * MOST_SPELLINGS, sizeof *self->places);
    weir_status status = sorted && self->places ? weir_column_sorted_codes(column, sorted, err)
                                                : weir_fail_memory(err);
    for (int place = 0; status == WEIR_OK && place < count; place++)
        status = add_spelling(self, names[sorted[place]], place, err);
    for (int place = 0; status == WEIR_OK && place < count; place++)
        status = add_other_spellings(self, names[sorted[place]], place, err);
    free(sorted);
    return status;
}

/* Any other text is placed beyond the last category. */
static weir_onnx_value look_up(weir_onnx *onnx, const weir_column *column, weir_onnx_value cells) {
    spellings known = {0};
    if (onnx->status == WEIR_OK) onnx->status = list_spellings(&known, column, onnx->err);
    weir_onnx_begin(onnx, "LabelEncoder", cells);
    weir_onnx_use_ml(onnx);
    weir_onnx_set_texts(onnx, "keys_strings", known.texts.names, known.texts.count);
    weir_onnx_set_ints(onnx, "values_int64s", known.places, known.texts.count);
    weir_onnx_set_int(onnx, "default_int64", column->categories.count);
    weir_dictionary_free(&known.texts);
    free(known.places);
    return weir_onnx_end(onnx);
}

static weir_onnx_value take_columns(weir_onnx *onnx, weir_onnx_value x, weir_onnx_value columns) {
    weir_onnx_begin(onnx, "Gather", x);
    weir_onnx_and(onnx, columns);
    weir_onnx_set_int(onnx, "axis", 1);
    return weir_onnx_end(onnx);
}

static weir_onnx_value one_hot_name(int feature) { return weir_onnx_named("one_hot_%d", feature); }

static bool is_expanded(const weir_schema *schema, int column) {
    return is_category(schema, column) && weir_column_inputs(schema, column) > 0;
}

static weir_onnx_value declare(weir_onnx *onnx, const char *name, weir_onnx_type type, int steps,
                               int count) {
    if (steps == 0) return weir_onnx_input(onnx, name, type, (weir_onnx_shape){1, {count}});
    weir_onnx_value cells = weir_onnx_input(onnx, name, type, (weir_onnx_shape){2, {steps, count}});
    return weir_onnx_binary(onnx, "Reshape", cells,
                            weir_onnx_integers(onnx, (int64_t[]){-1, count}, 2));
}

static void expand_categories(weir_onnx *onnx, const weir_schema *schema, int steps, int count) {
    weir_onnx_value texts = declare(onnx, WEIR_EXPORT_CATEGORIES, WEIR_ONNX_STRING, steps, count);
    weir_onnx_value off_on = weir_onnx_floats(onnx, weir_onnx_named("off_on"), (float[]){0, 1},
                                              (weir_onnx_shape){1, {2}});
    for (int i = 0, at = -1; i < schema->shape[0]; i++) {
        const weir_column *column = &schema->features[i];
        at += is_category(schema, i);
        if (!is_expanded(schema, i)) continue;
        weir_onnx_value cells = take_columns(onnx, texts, weir_onnx_integer(onnx, at));
        weir_onnx_value places = look_up(onnx, column, cells);
        if (column->is_coded) {
            weir_onnx_begin(onnx, "Flatten", weir_onnx_cast(onnx, places, WEIR_ONNX_FLOAT));
            weir_onnx_end_as(onnx, one_hot_name(i));
            continue;
        }
        weir_onnx_value depth = weir_onnx_integer(onnx, column->categories.count);
        weir_onnx_begin(onnx, "OneHot", places);
        weir_onnx_and(onnx, depth);
        weir_onnx_and(onnx, off_on);
        weir_onnx_end_as(onnx, one_hot_name(i));
    }
}

/* `numbers` has no name if there are none. */
static weir_onnx_value join(weir_onnx *onnx, const weir_schema *schema, weir_onnx_value numbers) {
    bool begun = *numbers.name;
    if (begun) weir_onnx_begin(onnx, "Concat", numbers);
    for (int i = 0; i < schema->shape[0]; i++) {
        if (!is_expanded(schema, i)) continue;
        if (begun)
            weir_onnx_and(onnx, one_hot_name(i));
        else
            weir_onnx_begin(onnx, "Concat", one_hot_name(i));
        begun = true;
    }
    weir_onnx_set_int(onnx, "axis", 1);
    return weir_onnx_end(onnx);
}

/* Where each of the columns' own inputs lies when the numbers come first. */
static weir_onnx_value add_order(weir_onnx *onnx, const weir_schema *schema, int numbers) {
    weir_onnx_value order = weir_onnx_named("inputs.order");
    int inputs = 0;
    for (int i = 0; i < schema->shape[0]; i++) inputs += weir_column_inputs(schema, i);
    weir_onnx_tensor(onnx, order, WEIR_ONNX_INT64, (weir_onnx_shape){1, {inputs}});
    int64_t number = 0, one_hot = numbers;
    for (int i = 0; i < schema->shape[0]; i++) {
        int64_t *next = is_category(schema, i) ? &one_hot : &number;
        for (int left = weir_column_inputs(schema, i); left > 0; left--) {
            weir_onnx_put(onnx, next, sizeof *next);
            ++*next;
        }
    }
    return order;
}

bool weir_export_takes_float64(const weir_schema *schema) {
    for (int i = 0; schema->rank == 1 && i < schema->shape[0]; i++)
        if (weir_schema_offset(schema, i) != 0) return true;
    return false;
}

static weir_onnx_value declare_numbers(weir_onnx *onnx, const weir_schema *schema, const char *name,
                                       int steps, int count) {
    if (!weir_export_takes_float64(schema))
        return declare(onnx, name, WEIR_ONNX_FLOAT, steps, count);
    weir_onnx_value numbers = declare(onnx, name, WEIR_ONNX_DOUBLE, steps, count),
                    offsets = weir_onnx_named("inputs.offset");
    weir_onnx_tensor(onnx, offsets, WEIR_ONNX_DOUBLE, (weir_onnx_shape){1, {count}});
    for (int i = 0; i < schema->shape[0]; i++)
        if (!is_category(schema, i))
            weir_onnx_put(onnx, &(double){weir_schema_offset(schema, i)}, sizeof(double));
    return weir_onnx_cast(onnx, weir_onnx_binary(onnx, "Sub", numbers, offsets), WEIR_ONNX_FLOAT);
}

/* Each round compares the columns with one sentinel each, or with NaN, which equals nothing. */
static weir_onnx_value mask_sentinels(weir_onnx *onnx, const weir_schema *schema,
                                      weir_onnx_value numbers, int count) {
    int rounds = 0;
    for (int i = 0; i < schema->shape[0]; i++)
        rounds = WEIR_MAX(rounds, weir_schema_sentinels(schema, i).count);
    for (int round = 0; round < rounds; round++) {
        weir_onnx_value sentinels = weir_onnx_named("inputs.sentinels_%d", round);
        weir_onnx_tensor(onnx, sentinels, WEIR_ONNX_FLOAT, (weir_onnx_shape){1, {count}});
        for (int i = 0; i < schema->shape[0]; i++) {
            const weir_sentinels own = weir_schema_sentinels(schema, i);
            float stored = round < own.count
                               ? (float)(own.values[round] - weir_schema_offset(schema, i))
                               : NAN;
            if (!is_category(schema, i)) weir_onnx_put(onnx, &stored, sizeof stored);
        }
        weir_onnx_value missing = weir_onnx_float(onnx, NAN);
        weir_onnx_begin(onnx, "Where", weir_onnx_binary(onnx, "Equal", numbers, sentinels));
        weir_onnx_and(onnx, missing);
        weir_onnx_and(onnx, numbers);
        numbers = weir_onnx_end(onnx);
    }
    return numbers;
}

/* ---- Derived inputs, as pipeline/feed/derived.c makes them ----------------------------------- */

/* The days since a cycle began, in float64. */
static weir_onnx_value into_cycle(weir_onnx *onnx, weir_onnx_value cells, double shift,
                                  double period_days) {
    cells = weir_onnx_cast(onnx, cells, WEIR_ONNX_DOUBLE);
    cells = weir_onnx_binary(onnx, "Add", cells, weir_onnx_double(onnx, shift));
    weir_onnx_value period = weir_onnx_double(onnx, period_days);
    weir_onnx_begin(onnx, "Mod", cells);
    weir_onnx_and(onnx, period);
    weir_onnx_set_int(onnx, "fmod", 1);
    return weir_onnx_end(onnx);
}

/* A table has a row for each day of the period, and a last one for a missing date. */
static weir_onnx_value look_up_days(weir_onnx *onnx, weir_onnx_value cells, double offset,
                                    const weir_derivation *cycle, weir_onnx_value table) {
    int days = (int)cycle->period_days;
    weir_onnx_tensor(onnx, table, WEIR_ONNX_FLOAT, (weir_onnx_shape){2, {days + 1, cycle->inputs}});
    for (int day = 0; day <= days; day++) {
        float inputs[WEIR_MOST_DERIVED_INPUTS];
        weir_derive(cycle->bit, day < days ? (double)day : NAN, inputs);
        weir_onnx_put(onnx, inputs, cycle->inputs * sizeof *inputs);
    }
    cells = into_cycle(onnx, cells, offset + weir_derivation_offset(cycle), days);
    weir_onnx_value last = weir_onnx_double(onnx, days);
    weir_onnx_begin(onnx, "Where", weir_onnx_unary(onnx, "IsNaN", cells));
    weir_onnx_and(onnx, last);
    weir_onnx_and(onnx, cells);
    cells = weir_onnx_cast(onnx, weir_onnx_end(onnx), WEIR_ONNX_INT64);
    return weir_onnx_unary(onnx, "Flatten", weir_onnx_binary(onnx, "Gather", table, cells));
}

/* A cosine is the sine of a quarter turn more. */
static weir_onnx_value add_harmonics(weir_onnx *onnx, weir_onnx_value cells, double offset,
                                     const weir_derivation *cycle) {
    float rates[WEIR_MOST_DERIVED_INPUTS], phases[WEIR_MOST_DERIVED_INPUTS];
    for (int i = 0, multiple = 1; i < cycle->inputs; multiple += i++ % 2) {
        rates[i] = (float)(2 * M_PI * multiple / cycle->period_days);
        phases[i] = i % 2 ? (float)M_PI_2 : 0;
    }
    cells =
        weir_onnx_cast(onnx, into_cycle(onnx, cells, offset, cycle->period_days), WEIR_ONNX_FLOAT);
    cells = weir_onnx_binary(onnx, "Mul", cells, weir_onnx_list(onnx, rates, cycle->inputs));
    cells = weir_onnx_binary(onnx, "Add", cells, weir_onnx_list(onnx, phases, cycle->inputs));
    return weir_onnx_unary(onnx, "Sin", cells);
}

weir_onnx_value weir_export_cycle(weir_onnx *onnx, weir_onnx_value days, double offset,
                                  const weir_derivation *cycle, weir_onnx_value table) {
    return cycle->by_day ? look_up_days(onnx, days, offset, cycle, table)
                         : add_harmonics(onnx, days, offset, cycle);
}

static weir_onnx_value derived_name(int column, const weir_derivation *each) {
    return weir_onnx_named("%s_%d", each->name, column);
}

/* `at` is the column's place among the numbers. */
static void derive(weir_onnx *onnx, const weir_schema *schema, int column, weir_onnx_value numbers,
                   int at) {
    weir_onnx_value place = weir_onnx_named("place_%d", column);
    weir_onnx_tensor(onnx, place, WEIR_ONNX_INT64, (weir_onnx_shape){1, {1}});
    weir_onnx_put(onnx, &(int64_t){at}, sizeof(int64_t));
    weir_onnx_value cells = take_columns(onnx, numbers, place);
    double offset = weir_schema_offset(schema, column);
    for (const weir_derivation *each = weir_derivations;
         each < weir_derivations + WEIR_DERIVATION_COUNT; each++) {
        if (!(weir_model_derived(schema, column) & each->bit)) continue;
        weir_onnx_value table = weir_onnx_named("%s_table_%d", each->name, column);
        weir_onnx_value inputs = each->bit == WEIR_DERIVED_MISSING
                                     ? weir_onnx_unary(onnx, "IsNaN", cells)
                                     : weir_export_cycle(onnx, cells, offset, each, table);
        weir_onnx_begin(onnx, "Cast", inputs);
        weir_onnx_set_int(onnx, "to", WEIR_ONNX_FLOAT);
        weir_onnx_end_as(onnx, derived_name(column, each));
    }
}

static weir_onnx_value append_derived(weir_onnx *onnx, const weir_schema *schema,
                                      weir_onnx_value numbers, weir_onnx_value inputs) {
    bool any = false;
    for (int i = 0, at = 0; i < schema->shape[0]; at += !is_category(schema, i++)) {
        if (!weir_model_derived(schema, i)) continue;
        derive(onnx, schema, i, numbers, at);
        any = true;
    }
    if (!any) return inputs;
    weir_onnx_begin(onnx, "Concat", inputs);
    for (int i = 0; i < schema->shape[0]; i++)
        for (int j = 0; j < WEIR_DERIVATION_COUNT; j++)
            if (weir_model_derived(schema, i) & weir_derivations[j].bit)
                weir_onnx_and(onnx, derived_name(i, &weir_derivations[j]));
    weir_onnx_set_int(onnx, "axis", 1);
    return weir_onnx_end(onnx);
}

weir_onnx_value weir_export_table(weir_onnx *onnx, const weir_schema *schema, const char *name,
                                  int steps) {
    int categories = 0;
    for (int i = 0; i < schema->shape[0]; i++) categories += is_category(schema, i);
    const int count = schema->shape[0] - categories;
    weir_onnx_value numbers =
        count > 0 ? declare_numbers(onnx, schema, name, steps, count) : (weir_onnx_value){""};
    numbers = mask_sentinels(onnx, schema, numbers, count);
    weir_onnx_value inputs = numbers;
    if (categories > 0) {
        expand_categories(onnx, schema, steps, categories);
        inputs = join(onnx, schema, numbers);
        if (count > 0) inputs = take_columns(onnx, inputs, add_order(onnx, schema, count));
    }
    return append_derived(onnx, schema, numbers, inputs);
}
