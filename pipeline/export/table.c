#include "pipeline/export/table.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/feed/binding.h"

/* The text that stands for each category of a column. */
typedef struct spellings {
    weir_dictionary texts;
    int *places; /* Of each text, among the sorted categories. */
} spellings;

enum { MOST_SPELLINGS = 3 };

static bool is_category(const weir_column *column) { return column->kind == WEIR_COLUMN_CATEGORY; }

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

static bool is_expanded(const weir_column *column) {
    return is_category(column) && column->categories.count > 0;
}

static void expand_categories(weir_onnx *onnx, const weir_schema *schema, int count) {
    weir_onnx_value texts = weir_onnx_input(onnx, WEIR_EXPORT_CATEGORIES, WEIR_ONNX_STRING,
                                            (weir_onnx_shape){1, {count}});
    weir_onnx_value off_on = weir_onnx_floats(onnx, weir_onnx_named("off_on"), (float[]){0, 1},
                                              (weir_onnx_shape){1, {2}});
    for (int i = 0, at = -1; i < schema->shape[0]; i++) {
        const weir_column *column = &schema->features[i];
        at += is_category(column);
        if (!is_expanded(column)) continue;
        weir_onnx_value cells = take_columns(onnx, texts, weir_onnx_integer(onnx, at));
        weir_onnx_value places = look_up(onnx, column, cells);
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
        if (!is_expanded(&schema->features[i])) continue;
        if (begun)
            weir_onnx_and(onnx, one_hot_name(i));
        else
            weir_onnx_begin(onnx, "Concat", one_hot_name(i));
        begun = true;
    }
    weir_onnx_set_int(onnx, "axis", 1);
    return weir_onnx_end(onnx);
}

/* Where each of the model's inputs lies when the numbers come first. */
static weir_onnx_value add_order(weir_onnx *onnx, const weir_schema *schema, int numbers) {
    weir_onnx_value order = weir_onnx_named("inputs.order");
    weir_onnx_tensor(onnx, order, WEIR_ONNX_INT64,
                     (weir_onnx_shape){1, {(int)weir_model_inputs(schema)}});
    int64_t number = 0, one_hot = numbers;
    for (int i = 0; i < schema->shape[0]; i++) {
        const weir_column *column = &schema->features[i];
        int64_t *next = is_category(column) ? &one_hot : &number;
        for (int left = is_category(column) ? column->categories.count : 1; left > 0; left--) {
            weir_onnx_put(onnx, next, sizeof *next);
            ++*next;
        }
    }
    return order;
}

weir_onnx_value weir_export_table(weir_onnx *onnx, const weir_schema *schema) {
    int categories = 0;
    for (int i = 0; i < schema->shape[0]; i++) categories += is_category(&schema->features[i]);
    const int count = schema->shape[0] - categories;
    weir_onnx_value numbers = {""};
    if (count > 0)
        numbers = weir_onnx_input(onnx, WEIR_EXPORT_NUMBERS, WEIR_ONNX_FLOAT,
                                  (weir_onnx_shape){1, {count}});
    if (categories == 0) return numbers;
    expand_categories(onnx, schema, categories);
    weir_onnx_value joined = join(onnx, schema, numbers);
    return count == 0 ? joined : take_columns(onnx, joined, add_order(onnx, schema, count));
}
