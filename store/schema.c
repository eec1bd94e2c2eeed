#include "store/schema.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

/* By enum value. */
static const char *const row_kinds[] = {"table", "image", "array", "signal", NULL};
static const char *const tasks[] = {"none", "regression", "classification", "multilabel", NULL};
static const char *const dtypes[] = {"float32", "uint8", NULL};
static const char *const key_kinds[] = {"plain", "time", "series", NULL};
static const char *const column_kinds[] = {"number", "category", "date", "time", NULL};

const char *weir_column_kind_name(weir_column_kind kind) { return column_kinds[kind]; }

weir_phrase weir_schema_shape_text(const weir_schema *schema) {
    weir_phrase phrase = {{0}};
    for (int i = 0, length = 0; i < schema->rank; i++)
        length += snprintf(phrase.text + length, sizeof phrase.text - length, i ? "x%d" : "%d",
                           schema->shape[i]);
    return phrase;
}

int weir_schema_row_values(const weir_schema *schema) {
    int values = 1;
    for (int axis = 0; axis < schema->rank; axis++) values *= schema->shape[axis];
    return values;
}

int weir_schema_steps(const weir_schema *schema) {
    for (int i = 0; i < weir_schema_feature_count(schema); i++)
        if (schema->features[i].kind != WEIR_COLUMN_NUMBER) return 0;
    const bool is_grid =
        schema->rank == 3 && schema->shape[2] == 1 && !weir_schema_has_masks(schema);
    return schema->rank == 1 || is_grid ? schema->shape[0] : 0;
}

static const weir_column *find_bad_code(const weir_column *columns, int count, const float *values,
                                        size_t rows, bool may_be_missing) {
    for (int i = 0; values && i < count; i++) {
        if (columns[i].kind != WEIR_COLUMN_CATEGORY) continue;
        float limit = (float)columns[i].categories.count;
        for (size_t row = 0; row < rows; row++) {
            float code = values[row * count + i];
            bool known = code >= 0 && code < limit && code == (float)(int)code;
            if (!known && !(may_be_missing && isnan(code))) return &columns[i];
        }
    }
    return NULL;
}

const weir_column *weir_schema_find_bad_code(const weir_schema *schema, const float *x,
                                             const float *y, int rows) {
    const weir_column *bad =
        find_bad_code(schema->features, weir_schema_feature_count(schema), x, rows, true);
    return bad ? bad
               : find_bad_code(schema->targets, schema->target_count, y,
                               (size_t)rows * weir_schema_target_sets(schema),
                               schema->target_steps > 0 || weir_schema_is_timed(schema));
}

weir_status weir_schema_check_row(const weir_schema *schema, const float *x, const float *y,
                                  int64_t number, weir_error *err) {
    const float weight = weir_schema_weight(schema, x);
    if (!(weight >= 0) || isinf(weight))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "the weight '%s' of row %lld is %s; write a number of 0 or more, where 0 "
                         "makes the row count for nothing",
                         schema->features[schema->shape[0] - 1].name, (long long)number + 1,
                         isnan(weight) ? "missing" : weir_float_text(weight).text);
    for (int i = 0; schema->has_labels && y && i < weir_schema_target_values(schema); i++) {
        const weir_column *label = &schema->targets[i % schema->target_count];
        const double value = y[i] + label->offset;
        if (value != 0 && value != 1 && !isnan(value))
            return weir_fail(err, WEIR_ERR_INPUT,
                             "the label '%s' of row %lld is %s; --task multilabel takes a column "
                             "for each label, of 0 and 1 or of true and false",
                             label->name, (long long)number + 1, weir_double_text(value).text);
    }
    return WEIR_OK;
}

json_t *weir_sentinels_to_json(const weir_sentinels *sentinels) {
    json_t *list = json_array();
    for (int i = 0; i < sentinels->count; i++)
        weir_json_push(&list, json_real(sentinels->values[i]));
    return list;
}

static json_t *columns_to_json(const weir_column *columns, int count) {
    json_t *list = json_array();
    for (int i = 0; i < count; i++) {
        const weir_column *column = &columns[i];
        json_t *entry = json_object();
        weir_json_put(&entry, "name", weir_json_text(column->name));
        weir_json_put(&entry, "kind", json_string(column_kinds[column->kind]));
        if (column->offset != 0) weir_json_put(&entry, "offset", json_real(column->offset));
        if (column->sentinels.count > 0)
            weir_json_put(&entry, "sentinels", weir_sentinels_to_json(&column->sentinels));
        if (column->derived) weir_json_put(&entry, "derived", json_integer(column->derived));
        if (column->is_weight) weir_json_put(&entry, "weight", json_true());
        if (column->is_coded) weir_json_put(&entry, "coded", json_true());
        if (column->kind == WEIR_COLUMN_CATEGORY)
            weir_json_put(&entry, "categories",
                          weir_json_texts((const char *const *)column->categories.names,
                                          column->categories.count));
        weir_json_push(&list, entry);
    }
    return list;
}

static json_t *offsets_to_json(const weir_schema *schema) {
    json_t *list = json_array();
    for (int i = 0; i < schema->shape[0]; i++) weir_json_push(&list, json_real(schema->offsets[i]));
    return list;
}

static json_t *sentinels_to_json(const weir_schema *schema) {
    json_t *list = json_array();
    for (int i = 0; i < schema->shape[0]; i++)
        weir_json_push(&list, weir_sentinels_to_json(&schema->sentinels[i]));
    return list;
}

static json_t *derived_to_json(const weir_schema *schema) {
    json_t *list = json_array();
    for (int i = 0; i < schema->shape[0]; i++)
        weir_json_push(&list, json_integer(schema->derived[i]));
    return list;
}

json_t *weir_schema_to_json(const weir_schema *schema) {
    json_t *json = json_object(), *shape = json_array();
    for (int axis = 0; axis < schema->rank; axis++)
        weir_json_push(&shape, json_integer(schema->shape[axis]));
    weir_json_put(&json, "kind", json_string(row_kinds[schema->kind]));
    weir_json_put(&json, "task", json_string(tasks[weir_schema_named_task(schema)]));
    weir_json_put(&json, "dtype", json_string(dtypes[schema->dtype]));
    weir_json_put(&json, "shape", shape);
    weir_json_put(&json, "scale", weir_json_number(schema->scale));
    weir_json_put(&json, "features",
                  columns_to_json(schema->features, weir_schema_feature_count(schema)));
    if (schema->offsets) weir_json_put(&json, "offsets", offsets_to_json(schema));
    if (schema->sentinels) weir_json_put(&json, "sentinels", sentinels_to_json(schema));
    if (schema->derived) weir_json_put(&json, "derived", derived_to_json(schema));
    weir_json_put(&json, "targets", columns_to_json(schema->targets, schema->target_count));
    if (schema->keys) weir_json_put(&json, "keys", json_string(key_kinds[schema->keys]));
    if (schema->target_steps)
        weir_json_put(&json, "target_steps", json_integer(schema->target_steps));
    if (weir_schema_has_masks(schema)) weir_json_put(&json, "masks", json_true());
    if (schema->reconstructs) weir_json_put(&json, "reconstructs", json_true());
    if (schema->reading) weir_json_put(&json, "reading", json_deep_copy(schema->reading));
    return json;
}

static weir_status refuse(const char *key, weir_error *err) {
    return weir_fail(err, WEIR_ERR_DAMAGED, "the schema's \"%s\" is not valid", key);
}

static weir_status read_choice(const json_t *object, const char *key, const char *const *names,
                               int *choice, weir_error *err) {
    const char *text = weir_json_text_at(object, key);
    for (*choice = 0; text && names[*choice]; ++*choice)
        if (strcmp(names[*choice], text) == 0) return WEIR_OK;
    return refuse(key, err);
}

static weir_status read_sentinels(weir_sentinels *sentinels, const json_t *list, weir_error *err) {
    if (json_array_size(list) > WEIR_MOST_SENTINELS) return refuse("sentinels", err);
    sentinels->count = (int)json_array_size(list);
    for (int i = 0; i < sentinels->count; i++)
        sentinels->values[i] = json_number_value(json_array_get(list, i));
    return WEIR_OK;
}

static weir_status read_column(weir_column *column, const json_t *json, weir_error *err) {
    const char *name = weir_json_text_at(json, "name");
    if (!name) return refuse("name", err);
    column->name = strdup(name);
    if (!column->name) return weir_fail_memory(err);
    int kind = 0;
    WEIR_TRY(read_choice(json, "kind", column_kinds, &kind, err));
    column->kind = (weir_column_kind)kind;
    column->offset = json_number_value(json_object_get(json, "offset"));
    column->derived = (unsigned)json_integer_value(json_object_get(json, "derived"));
    WEIR_TRY(read_sentinels(&column->sentinels, json_object_get(json, "sentinels"), err));
    if (column->sentinels.count > 0 && kind != WEIR_COLUMN_NUMBER) return refuse("sentinels", err);
    column->is_weight = kind == WEIR_COLUMN_NUMBER && json_is_true(json_object_get(json, "weight"));
    if (column->kind != WEIR_COLUMN_CATEGORY) return WEIR_OK;

    column->is_coded = json_is_true(json_object_get(json, "coded"));
    const json_t *names = json_object_get(json, "categories");
    if (!json_is_array(names)) return refuse("categories", err);
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *text = json_string_value(json_array_get(names, i));
        int code = -1;
        if (text)
            WEIR_TRY(weir_dictionary_add(&column->categories, text, strlen(text), &code, err));
        if (code != (int)i) return refuse("categories", err);
    }
    return WEIR_OK;
}

static weir_status read_columns(weir_column **columns, const json_t *list, weir_error *err) {
    size_t count = json_array_size(list);
    if (count == 0) return WEIR_OK;
    *columns = calloc(count, sizeof **columns);
    if (!*columns) return weir_fail_memory(err);
    for (size_t i = 0; i < count; i++)
        WEIR_TRY(read_column(&(*columns)[i], json_array_get(list, i), err));
    return WEIR_OK;
}

static weir_status read_shape(weir_schema *schema, const json_t *shape, weir_error *err) {
    size_t rank = json_array_size(shape);
    if (rank < 1 || rank > WEIR_MAX_RANK || (schema->kind == WEIR_ROWS_TABLE && rank != 1) ||
        ((schema->kind == WEIR_ROWS_IMAGE || schema->kind == WEIR_ROWS_SIGNAL) && rank != 3))
        return refuse("shape", err);
    for (json_int_t values = 1; schema->rank < (int)rank; schema->rank++) {
        json_int_t length = json_integer_value(json_array_get(shape, schema->rank));
        if (length < 1 || length > WEIR_MAX_ROW_VALUES / values) return refuse("shape", err);
        values *= length;
        schema->shape[schema->rank] = (int)length;
    }
    return schema->kind == WEIR_ROWS_SIGNAL && schema->shape[2] != 1 ? refuse("shape", err)
                                                                     : WEIR_OK;
}

static bool suits_columns(const weir_schema *schema, const json_t *list) {
    return !list || (schema->kind == WEIR_ROWS_ARRAY && schema->rank == 1 &&
                     json_array_size(list) == (size_t)schema->shape[0]);
}

/* An array's columns have no entries of their own, so each of their properties is one list. */
static weir_status read_array_columns(weir_schema *schema, const json_t *json, weir_error *err) {
    const json_t *offsets = json_object_get(json, "offsets");
    const json_t *sentinels = json_object_get(json, "sentinels");
    const json_t *derived = json_object_get(json, "derived");
    if (!suits_columns(schema, offsets)) return refuse("offsets", err);
    if (!suits_columns(schema, sentinels)) return refuse("sentinels", err);
    if (!suits_columns(schema, derived)) return refuse("derived", err);
    size_t count = (size_t)schema->shape[0];
    if ((offsets && !(schema->offsets = calloc(count, sizeof *schema->offsets))) ||
        (sentinels && !(schema->sentinels = calloc(count, sizeof *schema->sentinels))) ||
        (derived && !(schema->derived = calloc(count, sizeof *schema->derived))))
        return weir_fail_memory(err);
    for (size_t i = 0; offsets && i < count; i++)
        schema->offsets[i] = json_number_value(json_array_get(offsets, i));
    for (size_t i = 0; derived && i < count; i++)
        schema->derived[i] = (unsigned)json_integer_value(json_array_get(derived, i));
    for (size_t i = 0; sentinels && i < count; i++)
        WEIR_TRY(read_sentinels(&schema->sentinels[i], json_array_get(sentinels, i), err));
    return WEIR_OK;
}

static bool targets_suit_task(const weir_schema *schema) {
    int categories = 0;
    for (int i = 0; i < schema->target_count; i++)
        categories += schema->targets[i].kind == WEIR_COLUMN_CATEGORY;
    switch (schema->task) {
    case WEIR_TASK_REGRESSION: return schema->target_count > 0 && categories == 0;
    case WEIR_TASK_CLASSIFICATION: return schema->target_count == 1 && categories == 1;
    default: return schema->target_count == 0;
    }
}

static weir_status read_masks(weir_schema *schema, const json_t *json, weir_error *err) {
    if (!json_is_true(json_object_get(json, "masks"))) return WEIR_OK;
    if (schema->rank != 3 || schema->task != WEIR_TASK_CLASSIFICATION ||
        !json_object_get(json, "target_steps"))
        return refuse("masks", err);
    schema->mask_height = schema->shape[0];
    schema->mask_width = schema->shape[1];
    return WEIR_OK;
}

static weir_status read_target_steps(weir_schema *schema, const json_t *json, weir_error *err) {
    if (!json) return WEIR_OK;
    const int steps = weir_schema_has_masks(schema) ? schema->mask_height * schema->mask_width
                                                    : weir_schema_steps(schema);
    if (steps < 2 || json_integer_value(json) != steps || schema->target_count == 0 ||
        schema->target_count > WEIR_MAX_ROW_VALUES / steps)
        return refuse("target_steps", err);
    schema->target_steps = steps;
    return WEIR_OK;
}

weir_status weir_schema_from_json(weir_schema *schema, const json_t *json, weir_error *err) {
    *schema = (weir_schema){0};
    int kind = 0, task = 0, dtype = 0;
    WEIR_TRY(read_choice(json, "kind", row_kinds, &kind, err));
    WEIR_TRY(read_choice(json, "task", tasks, &task, err));
    WEIR_TRY(read_choice(json, "dtype", dtypes, &dtype, err));
    schema->kind = (weir_row_kind)kind;
    schema->task = weir_stored_task((weir_task)task);
    schema->has_labels = task == WEIR_TASK_MULTILABEL;
    schema->dtype = (weir_dtype)dtype;
    WEIR_TRY(read_shape(schema, json_object_get(json, "shape"), err));
    schema->scale = weir_json_number_at(json, "scale");
    if (!isfinite(schema->scale)) return refuse("scale", err);

    const json_t *features = json_object_get(json, "features");
    if (json_array_size(features) != (size_t)weir_schema_feature_count(schema))
        return refuse("features", err);
    WEIR_TRY(read_columns(&schema->features, features, err));
    WEIR_TRY(read_array_columns(schema, json, err));
    const json_t *targets = json_object_get(json, "targets");
    schema->target_count = (int)json_array_size(targets);
    WEIR_TRY(read_columns(&schema->targets, targets, err));
    if (!targets_suit_task(schema)) return refuse("targets", err);
    WEIR_TRY(read_masks(schema, json, err));
    WEIR_TRY(read_target_steps(schema, json_object_get(json, "target_steps"), err));
    schema->reconstructs = json_is_true(json_object_get(json, "reconstructs"));
    if (schema->reconstructs && (schema->task != WEIR_TASK_REGRESSION || schema->has_labels ||
                                 weir_schema_target_values(schema) != 1))
        return refuse("reconstructs", err);

    int keys = WEIR_KEYS_PLAIN;
    if (schema->kind == WEIR_ROWS_TABLE && json_object_get(json, "keys"))
        WEIR_TRY(read_choice(json, "keys", key_kinds, &keys, err));
    schema->keys = (weir_key_kind)keys;

    const json_t *reading = json_object_get(json, "reading");
    schema->reading = json_deep_copy(reading);
    return reading && !schema->reading ? weir_fail_memory(err) : WEIR_OK;
}

weir_status weir_schema_copy(weir_schema *copy, const weir_schema *schema, weir_error *err) {
    *copy = (weir_schema){0};
    json_t *json = weir_schema_to_json(schema);
    weir_status status = json ? weir_schema_from_json(copy, json, err) : weir_fail_memory(err);
    json_decref(json);
    return status;
}

static void free_columns(weir_column *columns, int count) {
    for (int i = 0; columns && i < count; i++) {
        free(columns[i].name);
        weir_dictionary_free(&columns[i].categories);
    }
    free(columns);
}

void weir_schema_drop_targets(weir_schema *schema) {
    free_columns(schema->targets, schema->target_count);
    schema->targets = NULL;
    schema->target_count = 0;
    schema->task = WEIR_TASK_NONE;
    schema->reconstructs = false;
}

void weir_schema_free(weir_schema *schema) {
    free_columns(schema->features, schema->shape[0]);
    free_columns(schema->targets, schema->target_count);
    free(schema->offsets);
    free(schema->sentinels);
    free(schema->derived);
    json_decref(schema->reading);
    *schema = (weir_schema){0};
}

typedef struct sort_key {
    double value;
    const char *name;
    int code;
} sort_key;

static int by_name(const void *a, const void *b) {
    return strcmp(((const sort_key *)a)->name, ((const sort_key *)b)->name);
}

static int by_value(const void *a, const void *b) {
    double left = ((const sort_key *)a)->value, right = ((const sort_key *)b)->value;
    if (left == right) return by_name(a, b); /* "1" and "1.0" */
    return left < right ? -1 : 1;
}

weir_status weir_column_sorted_codes(const weir_column *column, int *codes, weir_error *err) {
    int count = column->categories.count;
    sort_key *keys = calloc((size_t)count + 1, sizeof *keys);
    if (!keys) return weir_fail_memory(err);
    bool numbers = true;
    for (int code = 0; code < count; code++) {
        keys[code] = (sort_key){.name = column->categories.names[code], .code = code};
        numbers = numbers && weir_number_parse(keys[code].name, &keys[code].value);
    }
    qsort(keys, (size_t)count, sizeof *keys, numbers ? by_value : by_name);
    for (int i = 0; i < count; i++) codes[i] = keys[i].code;
    free(keys);
    return WEIR_OK;
}

static json_t *column_names(const weir_column *columns, int count) {
    json_t *names = json_array();
    for (int i = 0; i < count; i++) weir_json_push(&names, weir_json_text(columns[i].name));
    return names;
}

json_t *weir_column_sorted_names(const weir_column *column) {
    weir_error unused;
    int *codes = calloc((size_t)column->categories.count + 1, sizeof *codes);
    json_t *names =
        codes && weir_column_sorted_codes(column, codes, &unused) == WEIR_OK ? json_array() : NULL;
    for (int i = 0; names && i < column->categories.count; i++)
        weir_json_push(&names, weir_json_text(column->categories.names[codes[i]]));
    free(codes);
    return names;
}

void weir_schema_put_names(const weir_schema *schema, json_t **json) {
    bool classifies = schema->task == WEIR_TASK_CLASSIFICATION;
    weir_json_put(json, "features",
                  column_names(schema->features, weir_schema_feature_count(schema)));
    weir_json_put(json, "targets", column_names(schema->targets, schema->target_count));
    if (schema->has_labels)
        weir_json_put(json, "labels", column_names(schema->targets, schema->target_count));
    if (schema->target_steps)
        weir_json_put(json, "target_steps", json_integer(schema->target_steps));
    if (weir_schema_has_masks(schema))
        weir_json_put(json, "masks", json_pack("[ii]", schema->mask_height, schema->mask_width));
    weir_json_put(json, "classes",
                  classifies ? weir_column_sorted_names(schema->targets) : json_array());
}
