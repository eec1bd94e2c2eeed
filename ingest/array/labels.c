#include "ingest/array/labels.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#include "base/context.h"
#include "ingest/array/columns.h"
#include "ingest/array/steps.h"
#include "ingest/spelling.h"

static weir_status open_input(weir_labels *labels, weir_input *input, weir_error *err) {
    weir_array_file *array = &labels->array;
    WEIR_TRY(weir_array_open(array, input, err));
    int widest = weir_element_is_text(array->element) ? 1 : WEIR_MOST_CATEGORIES;
    const int steps = weir_schema_steps(labels->schema);
    if (weir_labels_span_steps(array, steps) ? array->row_values / steps <= widest
                                             : array->rank <= 1 && array->row_values <= widest)
        return WEIR_OK;
    if (array->rank == 2 && steps > 1 && array->shape[1] == steps)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s has its %d steps last; for a target at each step, save it as (rows, "
                         "steps, targets), with np.swapaxes(y, 1, 2)",
                         input->name, steps);
    return weir_fail(
        err, WEIR_ERR_INPUT,
        "%s does not hold labels: a name, a number or a short list of numbers for each "
        "row, or for each of its steps. Are the source and --labels swapped?",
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

static bool is_all_zero(const weir_array_file *array, int row) {
    for (int i = 0; i < array->row_values; i++)
        if (weir_array_value(array, row, i) != 0) return false;
    return true;
}

/* One way to read the labels: a set for each row, or for each step. */
typedef struct reading {
    bool may_be_classes; /* Every set so far names one, or is missing. */
    weir_array_columns columns;
} reading;

typedef struct survey {
    int steps; /* Of the sources, if the labels span them; otherwise 0. */
    reading by_rows, by_steps;
    weir_histogram histogram; /* Of labels that have one number for each row. */
    weir_step_survey of_steps;
} survey;

static weir_status add_sets(reading *self, const weir_array_file *array, int sets, bool of_steps,
                            weir_error *err) {
    if (!self->columns.count)
        WEIR_TRY(weir_array_columns_open(&self->columns, array->row_values, err));
    weir_array_columns_sample(&self->columns, array, sets);
    for (int i = 0; i < sets && self->may_be_classes; i++)
        self->may_be_classes = !isnan(class_of(array, i)) || is_missing(array, i) ||
                               (of_steps && is_all_zero(array, i));
    return WEIR_OK;
}

static weir_status survey_batch(survey *self, const weir_array_file *array, int rows,
                                weir_error *err) {
    if (array->rank <= 1) WEIR_TRY(add_sets(&self->by_rows, array, rows, false, err));
    for (int row = 0; row < rows && self->by_rows.may_be_classes && array->row_values == 1; row++)
        WEIR_TRY(weir_histogram_add(&self->histogram, (double)class_of(array, row), err));
    if (self->steps == 0) return WEIR_OK;
    const weir_array_file steps = weir_array_by_steps(array, self->steps);
    WEIR_TRY(add_sets(&self->by_steps, &steps, rows * self->steps, true, err));
    return steps.row_values == 1 ? weir_step_survey_add(&self->of_steps, array, rows, err)
                                 : WEIR_OK;
}

static weir_status survey_input(survey *self, weir_array_file *array, int steps, weir_error *err) {
    self->steps = weir_labels_span_steps(array, steps) ? steps : 0;
    if (weir_element_is_text(array->element)) return WEIR_OK;
    while (array->done_rows < array->rows &&
           (self->by_rows.may_be_classes || weir_array_is_wide(array) || self->steps > 0)) {
        int rows = weir_array_rows_left(array, array->batch_rows);
        WEIR_TRY(weir_array_next(array, rows, err));
        WEIR_TRY(survey_batch(self, array, rows, err));
    }
    return WEIR_OK;
}

/* Unless a flag says so, only labels that could not be stored or learnt in any other way. A NaN in
 * the targets of plain features is more likely a mistake. */
static bool are_per_step(const weir_labels *labels, const survey *found,
                         const weir_ingest_job *job) {
    const weir_array_file *array = &labels->array;
    const weir_step_places *nan = &found->of_steps.nan;
    if (found->steps == 0) return false;
    if (job->options->per_step || array->rank == 2 || weir_element_is_text(array->element) ||
        array->row_values > WEIR_MOST_CATEGORIES)
        return true;
    if (nan->rows > 0 && !job->reading->skip_bad && array->missing.count == 0 &&
        (labels->schema->rank > 1 || (nan->rows > 1 && !nan->is_within)))
        return true;
    if (found->by_rows.may_be_classes || job->options->task == WEIR_TASK_MULTILABEL) return false;
    return weir_schema_is_sequence(labels->schema) ||
           job->options->task == WEIR_TASK_CLASSIFICATION ||
           (found->by_steps.may_be_classes && weir_step_survey_finds_padding(&found->of_steps));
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
    const bool per_step = schema->target_steps > 0;
    const reading *sets = per_step ? &found->by_steps : &found->by_rows;
    const weir_histogram *histogram = per_step ? &found->of_steps.histogram : &found->histogram;
    bool classes = sets->may_be_classes;
    if (asked == WEIR_TASK_CLASSIFICATION && !classes)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s holds neither whole numbers nor one-hot rows, so it names no classes; "
                         "leave out --task",
                         labels->array.input->name);
    if (asked == WEIR_TASK_NONE && classes && histogram->rows > 0) {
        classes = weir_histogram_finds_classes(histogram, schema->rank > 1 || per_step);
        if (labels->array.element.kind != WEIR_ELEMENT_BOOL)
            weir_histogram_tell(histogram, classes, "label", context);
    }
    schema->task = classes ? WEIR_TASK_CLASSIFICATION : WEIR_TASK_REGRESSION;
    WEIR_TRY(name_targets(schema,
                          classes ? 1 : labels->array.row_values / weir_schema_target_sets(schema),
                          classes ? WEIR_COLUMN_CATEGORY : WEIR_COLUMN_NUMBER, err));
    for (int i = 0; !classes && i < schema->target_count; i++)
        schema->targets[i].offset = weir_array_columns_offset(&sets->columns, i);
    return WEIR_OK;
}

/* A step's -1 or -100 is no class, unless it is listed as one beforehand. */
static weir_status list_marks(weir_labels *labels, const weir_step_survey *found,
                              const weir_list *real, const weir_context *context, weir_error *err) {
    static const char *const names[] = {"-1", "-100"};
    static const double values[] = {-1, -100};
    const bool occur[] = {found->minus_one.rows > 0, found->minus_hundred.rows > 0};
    for (int i = 0, code = 0; i < WEIR_COUNT(names); i++) {
        const bool is_real = weir_marks_have(real, (weir_cell){""}, values[i]) ||
                             (i == 0 && weir_step_survey_has_minus_one(found));
        if (occur[i] && is_real)
            WEIR_TRY(weir_dictionary_add(&labels->schema->targets->categories, names[i],
                                         strlen(names[i]), &code, err));
        else if (occur[i])
            weir_notice(context,
                        "a step whose label is %s has no target; if that is a class, add "
                        "--not-na=%s",
                        names[i], names[i]);
    }
    return WEIR_OK;
}

/* Labels that span the steps, but keep their plain meaning. Training may yet take them by steps. */
static weir_status note_doubt(weir_labels *labels, const survey *found, const weir_context *context,
                              weir_error *err) {
    weir_schema *schema = labels->schema;
    const weir_histogram *values = &found->of_steps.histogram;
    const bool may_be_classes =
        schema->task == WEIR_TASK_REGRESSION && found->by_steps.may_be_classes &&
        weir_step_survey_finds_classes(&found->of_steps) && values->low >= 0 &&
        values->distinct > 1 && values->high < 2.0 * values->distinct &&
        !weir_step_survey_has_minus_one(&found->of_steps);
    if (schema->task == WEIR_TASK_CLASSIFICATION)
        weir_notice(context, "the labels are taken as one-hot rows; if they are a target for each "
                             "step, add --per-step");
    else if (may_be_classes)
        weir_notice(context,
                    "the labels are taken as %d numeric targets, or by a model of sequences as a "
                    "class for each step; --task regression or --per-step says which they are",
                    found->steps);
    else
        weir_notice(context,
                    "the labels are taken as %d targets; if they are one target for each step, "
                    "add --per-step",
                    found->steps);
    if (may_be_classes) weir_json_put(&schema->reading, "step_classes", json_true());
    return schema->reading ? WEIR_OK : weir_fail_memory(err);
}

static weir_status conclude(weir_labels *labels, const survey *found, const weir_ingest_job *job,
                            const weir_list *real, weir_error *err) {
    weir_schema *schema = labels->schema;
    if (job->options->per_step && found->steps == 0)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "--per-step needs labels of (rows, steps) or (rows, steps, targets), for "
                         "rows of (steps) or (steps, channels); %s does not suit rows of %s",
                         labels->array.input->name, weir_schema_shape_text(schema).text);
    if (are_per_step(labels, found, job)) schema->target_steps = found->steps;
    WEIR_TRY(
        choose_targets(labels, found, weir_stored_task(job->options->task), job->context, err));
    if (found->steps == 0) return WEIR_OK;
    if (schema->target_steps == 0) return note_doubt(labels, found, job->context, err);
    if (!job->options->per_step)
        weir_notice(job->context, "the labels are taken as a target for each of the %d steps",
                    found->steps);
    if (schema->task != WEIR_TASK_CLASSIFICATION) return WEIR_OK;
    return list_marks(labels, &found->of_steps, real, job->context, err);
}

weir_status weir_labels_survey(weir_labels *labels, weir_input *inputs, int input_count,
                               const weir_ingest_job *job, const weir_list *real, weir_error *err) {
    const bool may_be_classes = weir_stored_task(job->options->task) != WEIR_TASK_REGRESSION;
    survey found = {.by_rows = {may_be_classes}, .by_steps = {may_be_classes}};
    const int steps = weir_schema_steps(labels->schema);
    weir_status status = WEIR_OK;
    for (int i = 0; status == WEIR_OK && i < input_count; i++) {
        status = open_input(labels, &inputs[i], err);
        if (status == WEIR_OK) status = survey_input(&found, &labels->array, steps, err);
        weir_input_rest(&inputs[i]);
    }
    if (status == WEIR_OK) status = conclude(labels, &found, job, real, err);
    weir_histogram_clear(&found.histogram);
    weir_histogram_clear(&found.of_steps.histogram);
    weir_array_columns_close(&found.by_rows.columns);
    weir_array_columns_close(&found.by_steps.columns);
    return status;
}

static size_t y_bytes(const weir_labels *labels) {
    return (size_t)labels->array.batch_rows * weir_schema_target_values(labels->schema) *
           sizeof(float);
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
    const int steps = labels->schema->target_steps,
              values = weir_schema_target_values(labels->schema);
    const bool is_one_set =
        array->rank <= 1 && (array->row_values == 1 || !weir_element_is_text(array->element));
    if (steps > 0 ? !weir_labels_span_steps(array, steps) : !is_one_set)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s has labels for each %s, where they are needed for each %s",
                         input->name, steps ? "row" : "step", steps ? "step" : "row");
    if (amounts && array->row_values != values)
        return weir_fail(err, WEIR_ERR_INPUT, "%s has %d numbers for each row, where %d are needed",
                         input->name, array->row_values, values);
    free(labels->y);
    free(labels->offsets);
    labels->y = malloc(y_bytes(labels));
    labels->offsets = calloc((size_t)values, sizeof *labels->offsets);
    if (!labels->y || !labels->offsets) return weir_fail_memory(err);
    for (int i = 0; i < values; i++)
        labels->offsets[i] = labels->schema->targets[i % labels->schema->target_count].offset;
    if (!amounts || labels->tails.count > 0) return WEIR_OK;
    return weir_array_tails_open(&labels->tails, labels->schema->target_count, err);
}

size_t weir_labels_bytes(const weir_labels *labels) {
    return labels->y ? weir_array_bytes(&labels->array) + y_bytes(labels) +
                           weir_schema_target_values(labels->schema) * sizeof(double) +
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

/* Of a step whose label is not among the classes. */
static bool has_no_target(const weir_array_file *steps, int step, const class_name *name) {
    if (weir_element_is_text(steps->element)) return name->length == 0;
    const long double first = weir_array_value(steps, step, 0);
    if (steps->row_values > 1) return isnan(first) || is_all_zero(steps, step);
    return isnan(first) || first == -1 || first == -100;
}

static weir_status read_classes(weir_labels *labels, int rows, weir_error *err) {
    const weir_dictionary *classes = &labels->schema->targets[0].categories;
    const int sets = weir_schema_target_sets(labels->schema);
    WEIR_TRY(weir_array_next(&labels->array, rows, err));
    const weir_array_file array = weir_array_by_steps(&labels->array, sets);
    for (int i = 0; i < rows * sets; i++) {
        class_name name;
        WEIR_TRY(read_name(&array, i, &name, err));
        int code = name.length ? weir_dictionary_find(classes, name.text, name.length) : -1;
        const bool is_absent = sets > 1 && code < 0 && has_no_target(&array, i, &name);
        if (code < 0 && name.length && !labels->fixed && !is_absent)
            WEIR_TRY(add_class(labels, &name, &code, err));
        labels->y[i] = code >= 0 ? (float)code : sets > 1 && !is_absent ? INFINITY : NAN;
    }
    return WEIR_OK;
}

weir_status weir_labels_read(weir_labels *labels, int rows, weir_error *err) {
    if (labels->schema->task == WEIR_TASK_CLASSIFICATION) return read_classes(labels, rows, err);
    WEIR_TRY(weir_array_read(&labels->array, labels->offsets, labels->y, rows, err));
    const int sets = weir_schema_target_sets(labels->schema);
    for (int i = 0; sets == 1 && i < rows * labels->array.row_values; i++)
        if (isinf(labels->y[i])) labels->y[i] = NAN;
    const weir_array_file array = weir_array_by_steps(&labels->array, sets);
    weir_array_tails_add(&labels->tails, &array, labels->offsets, labels->y, rows * sets);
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
