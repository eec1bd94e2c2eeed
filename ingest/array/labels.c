#include "ingest/array/labels.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "ingest/array/columns.h"
#include "ingest/spelling.h"
#include "ingest/task.h"

static weir_status open_input(weir_labels *labels, weir_input *input, weir_error *err) {
    weir_array_file *array = &labels->array;
    WEIR_TRY(weir_array_open(array, input, err));
    int widest = weir_element_is_text(array->element) ? 1 : WEIR_MOST_CATEGORIES;
    if (array->rank <= 1 && array->row_values <= widest) return WEIR_OK;
    return weir_fail(
        err, WEIR_ERR_INPUT,
        "%s does not hold labels: a name, a number or a short list of numbers for each "
        "row. Are the source and --labels swapped?",
        input->name);
}

static bool is_missing(const weir_array_file *array, int row) {
    for (int i = 0; i < array->row_values; i++)
        if (!isfinite(weir_array_value(array, row, i))) return true;
    return false;
}

/* The class that a row of numbers names, or NaN. */
static long double class_of(const weir_array_file *array, int row) {
    if (array->row_values == 1) {
        long double value = weir_array_value(array, row, 0);
        return value == truncl(value) && fabsl(value) < 0x1p64L ? value + 0 : NAN; /* -0 is 0. */
    }
    int hot = -1;
    for (int i = 0; i < array->row_values; i++) {
        long double value = weir_array_value(array, row, i);
        if (value == 0) continue;
        if (value != 1 || hot >= 0) return NAN;
        hot = i;
    }
    return hot >= 0 ? (long double)hot : NAN;
}

typedef struct survey {
    bool may_be_classes; /* Every row so far names one. */
    weir_histogram histogram;
    weir_array_columns columns;
} survey;

static weir_status survey_input(survey *self, weir_array_file *array, weir_error *err) {
    if (weir_element_is_text(array->element)) return WEIR_OK;
    if (!self->columns.count)
        WEIR_TRY(weir_array_columns_open(&self->columns, array->row_values, err));
    while (array->done_rows < array->rows && (self->may_be_classes || weir_array_is_wide(array))) {
        int rows = weir_array_rows_left(array, array->batch_rows);
        WEIR_TRY(weir_array_next(array, rows, err));
        weir_array_columns_sample(&self->columns, array, rows);
        for (int row = 0; row < rows && self->may_be_classes; row++) {
            long double class = class_of(array, row);
            self->may_be_classes = !isnan(class) || is_missing(array, row);
            if (array->row_values == 1)
                WEIR_TRY(weir_histogram_add(&self->histogram, (double)class, err));
        }
    }
    return WEIR_OK;
}

static weir_status name_targets(weir_schema *schema, int count, weir_column_kind kind,
                                weir_error *err) {
    schema->targets = calloc((size_t)count, sizeof *schema->targets);
    if (!schema->targets) return weir_fail_memory(err);
    schema->target_count = count;
    for (int i = 0; i < count; i++) {
        weir_phrase name = {"label"};
        if (count > 1) snprintf(name.text, sizeof name.text, "label%d", i + 1);
        schema->targets[i] = (weir_column){strdup(name.text), kind};
        if (!schema->targets[i].name) return weir_fail_memory(err);
    }
    return WEIR_OK;
}

static weir_status choose_targets(weir_labels *labels, const survey *found, weir_task asked,
                                  const weir_context *context, weir_error *err) {
    weir_schema *schema = labels->schema;
    bool classes = found->may_be_classes;
    if (asked == WEIR_TASK_CLASSIFICATION && !classes)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s holds neither whole numbers nor one-hot rows, so it names no classes; "
                         "leave out --task",
                         labels->array.input->name);
    if (asked == WEIR_TASK_NONE && classes && found->histogram.rows > 0) {
        classes = weir_histogram_finds_classes(&found->histogram, schema->rank > 1);
        if (labels->array.element.kind != WEIR_ELEMENT_BOOL)
            weir_histogram_tell(&found->histogram, classes, "label", context);
    }
    schema->task = classes ? WEIR_TASK_CLASSIFICATION : WEIR_TASK_REGRESSION;
    WEIR_TRY(name_targets(schema, classes ? 1 : labels->array.row_values,
                          classes ? WEIR_COLUMN_CATEGORY : WEIR_COLUMN_NUMBER, err));
    for (int i = 0; !classes && i < schema->target_count; i++)
        schema->targets[i].offset = weir_array_columns_offset(&found->columns, i);
    return WEIR_OK;
}

weir_status weir_labels_survey(weir_labels *labels, weir_input *inputs, int input_count,
                               weir_task asked, const weir_context *context, weir_error *err) {
    survey found = {.may_be_classes = asked != WEIR_TASK_REGRESSION};
    weir_status status = WEIR_OK;
    for (int i = 0; status == WEIR_OK && i < input_count; i++) {
        status = open_input(labels, &inputs[i], err);
        if (status == WEIR_OK) status = survey_input(&found, &labels->array, err);
        weir_input_rest(&inputs[i]);
    }
    if (status == WEIR_OK) status = choose_targets(labels, &found, asked, context, err);
    weir_histogram_clear(&found.histogram);
    weir_array_columns_close(&found.columns);
    return status;
}

static size_t y_bytes(const weir_labels *labels) {
    return (size_t)labels->array.batch_rows * labels->schema->target_count * sizeof(float);
}

weir_status weir_labels_start(weir_labels *labels, weir_input *input, int64_t rows,
                              weir_error *err) {
    const weir_array_file *array = &labels->array;
    bool amounts = labels->schema->task == WEIR_TASK_REGRESSION;
    WEIR_TRY(open_input(labels, input, err));
    if (array->rows != rows)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s has %" PRId64 " labels for %" PRId64
                         " rows; give the --labels that belong to this source",
                         input->name, array->rows, rows);
    if (amounts && weir_element_is_text(array->element))
        return weir_fail(err, WEIR_ERR_INPUT, "%s holds text, but a regression needs numbers",
                         input->name);
    if (amounts && array->row_values != labels->schema->target_count)
        return weir_fail(err, WEIR_ERR_INPUT, "%s has %d numbers for each row, where %d are needed",
                         input->name, array->row_values, labels->schema->target_count);
    free(labels->y);
    free(labels->offsets);
    labels->y = malloc(y_bytes(labels));
    labels->offsets = calloc((size_t)labels->schema->target_count, sizeof *labels->offsets);
    if (!labels->y || !labels->offsets) return weir_fail_memory(err);
    for (int i = 0; i < labels->schema->target_count; i++)
        labels->offsets[i] = labels->schema->targets[i].offset;
    if (!amounts || labels->tails.count > 0) return WEIR_OK;
    return weir_array_tails_open(&labels->tails, array->row_values, err);
}

size_t weir_labels_bytes(const weir_labels *labels) {
    return labels->y ? weir_array_bytes(&labels->array) + y_bytes(labels) +
                           weir_array_tails_bytes(labels->tails.count)
                     : 0;
}

/* A class's name; an empty one is a missing label. */
typedef struct class_name {
    char text[WEIR_LONGEST_CATEGORY_BYTES + 5];
    size_t length;
} class_name;

/* Spelt as a table's category would be. False if it is not text, or is too long. */
static bool read_text(const weir_array_file *array, int row, class_name *name) {
    const void *cell = (const char *)array->batch + row * array->row_bytes;
    if (array->element.kind == WEIR_ELEMENT_BYTES) {
        name->length = strnlen(cell, WEIR_MIN(array->row_bytes, sizeof name->text - 1));
        memcpy(name->text, cell, name->length);
    } else {
        const int32_t *point = cell, *end = point + array->row_bytes / sizeof *point;
        for (; point < end && *point && name->length <= WEIR_LONGEST_CATEGORY_BYTES; point++) {
            if (!utf8proc_codepoint_valid(*point)) return false;
            name->length += utf8proc_encode_char(*point, (uint8_t *)name->text + name->length);
        }
    }
    if (name->length > WEIR_LONGEST_CATEGORY_BYTES ||
        weir_utf8_prefix(name->text, name->length) < name->length)
        return false;
    name->length = weir_spelling_normalise(name->text, name->length);
    return true;
}

static weir_status read_name(const weir_array_file *array, int row, class_name *name,
                             weir_error *err) {
    name->length = 0;
    if (!weir_element_is_text(array->element)) {
        long double class = class_of(array, row);
        if (!isnan(class))
            name->length = snprintf(name->text, sizeof name->text, "%s%llu", class < 0 ? "-" : "",
                                    (unsigned long long)fabsl(class));
        return WEIR_OK;
    }
    if (read_text(array, row, name)) return WEIR_OK;
    return weir_fail(
        err, WEIR_ERR_INPUT,
        "%s has a label that is not UTF-8, or is longer than %d bytes; save the labels "
        "as str, decoded with np.char.decode",
        array->input->name, WEIR_LONGEST_CATEGORY_BYTES);
}

static weir_status add_class(weir_labels *labels, const class_name *name, int *code,
                             weir_error *err) {
    weir_dictionary *classes = &labels->schema->targets[0].categories;
    if (classes->count >= WEIR_MOST_CATEGORIES)
        return weir_fail(
            err, WEIR_ERR_INPUT,
            "%s names more than %d classes; if they are amounts, add --task regression",
            labels->array.input->name, WEIR_MOST_CATEGORIES);
    WEIR_TRY(weir_budget_take(labels->budget, weir_category_bytes(name->length),
                              "holding the classes", err));
    return weir_dictionary_add(classes, name->text, name->length, code, err);
}

static weir_status read_classes(weir_labels *labels, int rows, weir_error *err) {
    const weir_dictionary *classes = &labels->schema->targets[0].categories;
    WEIR_TRY(weir_array_next(&labels->array, rows, err));
    for (int row = 0; row < rows; row++) {
        class_name name;
        WEIR_TRY(read_name(&labels->array, row, &name, err));
        int code = name.length ? weir_dictionary_find(classes, name.text, name.length) : -1;
        if (code < 0 && name.length && !labels->fixed)
            WEIR_TRY(add_class(labels, &name, &code, err));
        labels->y[row] = code >= 0 ? (float)code : NAN;
    }
    return WEIR_OK;
}

weir_status weir_labels_read(weir_labels *labels, int rows, weir_error *err) {
    if (labels->schema->task == WEIR_TASK_CLASSIFICATION) return read_classes(labels, rows, err);
    WEIR_TRY(weir_array_read(&labels->array, labels->offsets, labels->y, rows, err));
    for (int i = 0; i < rows * labels->array.row_values; i++)
        if (isinf(labels->y[i])) labels->y[i] = NAN;
    weir_array_tails_add(&labels->tails, &labels->array, labels->offsets, labels->y, rows);
    return WEIR_OK;
}

bool weir_labels_are_marked(const weir_labels *labels, int row) {
    for (int i = 0; labels->y && i < labels->array.row_values; i++)
        if (weir_array_is_marked(&labels->array, row, i)) return true;
    return false;
}

weir_status weir_labels_check(const weir_labels *labels, const weir_list *real,
                              const weir_sentinels *known, weir_error *err) {
    for (int i = 0; i < labels->tails.count; i++) {
        weir_sentinel_finding found = weir_sentinels_find(&labels->tails.tallies[i], real, known);
        if (found.sentinels.count > 0)
            return weir_sentinels_refuse(&found, labels->schema->targets[i].name, err);
    }
    return WEIR_OK;
}

void weir_labels_close(weir_labels *labels) {
    weir_array_close(&labels->array);
    weir_array_tails_close(&labels->tails);
    free(labels->offsets);
    free(labels->y);
}
