/* Arrays into a dataset, a batch of rows at a time. They are read again if some column proves
 * to need an offset, to have sentinels, or to be the label. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "ingest/array/columns.h"
#include "ingest/array/labels.h"
#include "ingest/array/units.h"
#include "ingest/task.h"

enum { MOST_SENTINEL_NOTICES = 12 };

typedef struct storing {
    weir_sink *sink;
    weir_schema schema;
    weir_array_file array;
    weir_labels labels;
    weir_input *label_inputs;
    int label_count; /* None, one for all the sources, or one for each. */
    weir_units units;
    weir_array_columns columns; /* Open for the first reading of features. */
    weir_array_tails tails;     /* Likewise. */
    weir_array_marks marks;
    int batch_rows;
    float *x;    /* (batch_rows, row values) */
    int *places; /* (batch_rows): where each row that is kept was in its batch. */
    int64_t claimed_rows, rows, bad_rows, untargeted_rows;
    int64_t float64_values, rounded_values;
    double token_reach; /* Once the first reading has shown it: weir_array_columns_token_reach. */
} storing;

static bool is_at_odds(const weir_ingest_options *options, const weir_schema *like) {
    if (options->per_step && like->target_steps == 0) return true;
    if (options->kind == WEIR_ARRAY_KIND_SIGNAL) return like->kind != WEIR_ROWS_SIGNAL;
    return options->kind == WEIR_ARRAY_KIND_TOKENS && like->rank != 1;
}

static weir_status check_flags(const storing *self, weir_error *err) {
    const weir_ingest_options *options = self->sink->job->options;
    const weir_manifest *base = self->sink->base;
    if (options->target.count + options->drop.count + options->categorical.count > 0)
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "--target, --drop and --categorical are for tables; an array's labels come "
            "from --labels");
    if (options->task != WEIR_TASK_NONE && self->label_count == 0)
        return weir_fail(err, WEIR_ERR_USAGE, "--task needs --labels");
    const weir_schema *like = self->sink->job->like;
    if (options->per_step && self->label_count == 0)
        return weir_fail(err, WEIR_ERR_USAGE, "--per-step needs --labels");
    if (options->kind != WEIR_ARRAY_KIND_AUTO && options->scale != 0)
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "--scale is for images, and --kind says that these are none; leave one out");
    if (like && is_at_odds(options, like))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--kind or --per-step is at odds with %s; leave it out",
                         base ? "the dataset" : "--like");
    if (options->scale != 0 && like && (like->offsets || like->kind == WEIR_ROWS_SIGNAL))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--scale is at odds with %s, whose values are standardised; leave it out",
                         base ? "the dataset" : "--like");
    if (!base || base->schema.kind == WEIR_ROWS_TABLE ||
        (base->schema.task != WEIR_TASK_NONE) == (self->label_count > 0))
        return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT, "the rows of %s have %s", self->sink->job->output,
                     self->label_count ? "no labels; append FILE or FILE.npz:KEY without --labels"
                                       : "labels; give those of the new rows with --labels");
}

static weir_status open_source(storing *self, int index, weir_error *err) {
    const weir_sink *sink = self->sink;
    const char *whose = sink->job->like ? "those of --like" : "the first source's";
    WEIR_TRY(weir_array_open(&self->array, &sink->inputs[index], err));
    if (self->schema.rank == 0) weir_array_describe(&self->array, &self->schema);
    return weir_array_check_rows(&self->array, &self->schema, sink->base ? "the dataset's" : whose,
                                 err);
}

static weir_status take_kind(storing *self, weir_array_kind kind, weir_error *err) {
    weir_schema *schema = &self->schema;
    const weir_array_file *array = &self->array;
    const bool is_signal = kind == WEIR_ARRAY_KIND_SIGNAL;
    if (array->rank != 1 && !(array->rank == 2 && (is_signal || array->shape[1] == 1)))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "--kind %s is for an array of %s, and %s has %d dimension%s",
                         is_signal ? "signal" : "tokens",
                         is_signal ? "(rows, steps) or (rows, steps, channels)" : "(rows, steps)",
                         array->input->name, array->rank + 1, weir_plural(array->rank + 1));
    schema->kind = is_signal ? WEIR_ROWS_SIGNAL : WEIR_ROWS_ARRAY;
    schema->rank = is_signal ? 3 : 1;
    if (is_signal) {
        schema->shape[1] = array->row_values / schema->shape[0];
        schema->shape[2] = 1;
    }
    weir_json_put(&schema->reading, "kind", json_string(is_signal ? "signal" : "tokens"));
    return schema->reading ? WEIR_OK : weir_fail_memory(err);
}

static weir_status choose_schema(storing *self, weir_error *err) {
    const weir_ingest_job *job = self->sink->job;
    weir_schema *schema = &self->schema;
    if (job->like) {
        weir_schema like = *job->like;
        if (self->label_count == 0)
            like.task = WEIR_TASK_NONE, like.target_count = like.target_steps = 0;
        WEIR_TRY(weir_schema_copy(schema, &like, err));
    }
    schema->dtype = job->options->dtype;
    if (!schema->reading && !self->sink->base) schema->reading = json_object();
    WEIR_TRY(weir_array_marks_read(&self->marks, job->reading, job->like, err));
    if (!self->sink->base) weir_array_marks_put(&self->marks, &schema->reading);
    self->labels.fixed = schema->task != WEIR_TASK_NONE && !job->options->append;
    WEIR_TRY(open_source(self, 0, err));
    if (!job->like && job->options->kind != WEIR_ARRAY_KIND_AUTO)
        WEIR_TRY(take_kind(self, job->options->kind, err));
    if (self->label_count == 0 || schema->task != WEIR_TASK_NONE) return WEIR_OK;
    return weir_labels_survey(&self->labels, self->label_inputs, self->label_count, job,
                              &self->marks.real, err);
}

static weir_status start_labels(storing *self, int source, weir_error *err) {
    if (self->label_count > 1)
        return weir_labels_start(&self->labels, &self->label_inputs[source], self->array.rows, err);
    if (self->label_count == 0 || source > 0) return WEIR_OK;
    return weir_labels_start(&self->labels, self->label_inputs, self->claimed_rows, err);
}

/* Reads every header, so that what cannot work fails before anything is written. Backwards, since
 * labels for all the sources start with the first, and must be as many as the rows of all. */
static weir_status survey_sources(storing *self, size_t *reading_bytes, weir_error *err) {
    size_t array_bytes = 0, labels_bytes = 0;
    self->batch_rows = INT_MAX;
    for (int i = self->sink->job->source_count - 1; i >= 0; i--) {
        WEIR_TRY(open_source(self, i, err));
        weir_input_rest(self->array.input);
        self->claimed_rows = WEIR_MIN(self->claimed_rows + self->array.rows, INT64_MAX / 2);
        self->batch_rows = WEIR_MIN(self->batch_rows, self->array.batch_rows);
        array_bytes = WEIR_MAX(array_bytes, weir_array_bytes(&self->array));
        WEIR_TRY(start_labels(self, i, err));
        if (!self->labels.y) continue;
        weir_input_rest(self->labels.array.input);
        self->batch_rows = WEIR_MIN(self->batch_rows, self->labels.array.batch_rows);
        labels_bytes = WEIR_MAX(labels_bytes, weir_labels_bytes(&self->labels));
    }
    *reading_bytes = array_bytes + labels_bytes;
    return WEIR_OK;
}

/* Whether it is left to weir to find how the values should be scaled. */
static bool is_unscaled(const storing *self) {
    const weir_ingest_job *job = self->sink->job;
    return !job->like && job->options->scale == 0 && self->schema.dtype == WEIR_DTYPE_FLOAT32;
}

/* Labels in the very shape of images are more likely masks of their pixels. */
static weir_status check_steps_of_images(const storing *self, weir_error *err) {
    if (self->sink->job->options->per_step ||
        self->labels.array.row_values != self->array.row_values || self->array.shape[1] == 1)
        return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s looks like images, and %s does not hold labels for them but a number for "
                     "each pixel; if they are signals with targets for each step, add --per-step",
                     self->array.input->name, self->labels.array.input->name);
}

static weir_status look_for_signals(storing *self, weir_error *err) {
    const weir_ingest_job *job = self->sink->job;
    bool signals = false;
    if (job->like || job->options->kind != WEIR_ARRAY_KIND_AUTO) return WEIR_OK;
    if (is_unscaled(self)) {
        const bool may_be_padded = !job->reading->skip_bad && self->array.missing.count == 0;
        WEIR_TRY(open_source(self, 0, err));
        WEIR_TRY(weir_array_holds_signals(&self->array, self->x, self->batch_rows, may_be_padded,
                                          &signals, err));
    }
    if (self->schema.target_steps > 0 && self->schema.rank > 1) {
        if (!signals) WEIR_TRY(check_steps_of_images(self, err));
        signals = true;
    }
    if (!is_unscaled(self)) return WEIR_OK;
    if (signals) self->schema.kind = WEIR_ROWS_SIGNAL;
    if (self->schema.kind != WEIR_ROWS_IMAGE || self->array.missing.count == 0) return WEIR_OK;
    /* A picture has no missing values, so a grid that may have some holds measurements. */
    self->schema.scale = 1;
    weir_json_put(&self->schema.reading, "measured", json_true());
    weir_json_put(&self->schema.reading, "white", json_integer(0));
    return self->schema.reading ? WEIR_OK : weir_fail_memory(err);
}

static weir_status prepare(storing *self, weir_error *err) {
    size_t reading_bytes = 0;
    WEIR_TRY(check_flags(self, err));
    WEIR_TRY(choose_schema(self, err));
    WEIR_TRY(survey_sources(self, &reading_bytes, err));
    int values = weir_schema_row_values(&self->schema), targets = self->schema.target_count;
    size_t x_bytes = (size_t)self->batch_rows * values * sizeof(float);
    size_t place_bytes = self->batch_rows * sizeof *self->places;
    bool watches = self->schema.rank == 1 && !self->sink->job->like &&
                   !weir_schema_holds_tokens(&self->schema);
    size_t watching_bytes =
        watches ? weir_array_columns_bytes(values) + weir_array_tails_bytes(values) : 0;
    bool by_column =
        self->schema.offsets || (watching_bytes > 0 && weir_array_is_wide(&self->array));
    size_t column_bytes = weir_writer_column_bytes(targets + (by_column ? values : 0),
                                                   weir_host_threads(self->sink->job->context));
    WEIR_TRY(weir_sink_reserve(
        self->sink, values + weir_schema_target_values(&self->schema),
        x_bytes + place_bytes + reading_bytes + watching_bytes + column_bytes, 0, err));
    if (self->sink->measuring) return WEIR_OK;
    self->x = malloc(x_bytes);
    self->places = malloc(place_bytes);
    if (!self->x || !self->places) return weir_fail_memory(err);
    if (!watches) return look_for_signals(self, err);
    if (is_unscaled(self)) WEIR_TRY(weir_array_tails_open(&self->tails, values, err));
    return weir_array_columns_open(&self->columns, values, err);
}

/* Why a row cannot be stored, or NULL. */
static const char *fault_of(storing *self, const float *x, const float *y, bool allows_nan) {
    bool classifies = self->schema.task == WEIR_TASK_CLASSIFICATION;
    for (int i = 0; y && i < weir_schema_target_values(&self->schema); i++) {
        if (self->schema.target_steps > 0 ? !isinf(y[i]) : !isnan(y[i])) continue;
        if (!classifies) return "its label is not a finite number";
        return self->labels.fixed ? "its label is not one that --like allows"
                                  : "its label is missing, or names no class";
    }
    return weir_range_add(&self->units.current, x, self->array.row_values, allows_nan);
}

static bool has_no_target(const storing *self, int row) {
    const int values = weir_schema_target_values(&self->schema);
    if (self->schema.target_steps == 0)
        return self->labels.array.missing.count > 0 && weir_labels_are_marked(&self->labels, row);
    for (int i = 0; i < values; i++)
        if (!isnan(self->labels.y[(size_t)row * values + i])) return false;
    return true;
}

/* Closes up the rows that can be stored, and counts them. */
static weir_status sift(storing *self, int *rows, weir_error *err) {
    size_t width = self->array.row_values, targets = weir_schema_target_values(&self->schema);
    const weir_schema *like = self->sink->job->like;
    bool allows_nan = weir_schema_imputes(&self->schema) && (!like || weir_schema_imputes(like));
    float *x = self->x, *y = self->labels.y;
    int kept = 0;
    for (int row = 0; row < *rows; row++) {
        if (y && has_no_target(self, row)) {
            self->untargeted_rows++;
            continue;
        }
        const char *fault =
            fault_of(self, x + row * width, y ? y + row * targets : NULL, allows_nan);
        if (fault && !self->sink->job->reading->skip_bad)
            return weir_fail(
                err, WEIR_ERR_INPUT,
                "%s, row %" PRId64 ": %s; mend it, or leave such rows out with --skip-bad",
                self->array.input->name, self->array.done_rows - *rows + row + 1, fault);
        if (!fault && kept < row) {
            memcpy(x + kept * width, x + row * width, width * sizeof(float));
            if (y) memcpy(y + kept * targets, y + row * targets, targets * sizeof(float));
        }
        self->places[kept] = row;
        kept += !fault;
        self->bad_rows += fault != NULL;
    }
    *rows = kept;
    return WEIR_OK;
}

static weir_status check_bytes(const storing *self, int rows, weir_error *err) {
    weir_element element = self->array.element;
    bool are_bytes = element.kind == WEIR_ELEMENT_UNSIGNED && element.bytes == 1;
    if (self->schema.dtype != WEIR_DTYPE_UINT8 || (are_bytes && self->units.factor == 1))
        return WEIR_OK;
    const float *bad = weir_first_non_byte(self->x, (size_t)rows * self->array.row_values);
    if (!bad) return WEIR_OK;
    return weir_fail(
        err, WEIR_ERR_INPUT,
        "--dtype uint8 holds whole numbers 0..255, or else multiples of 1/255 up to 1, but %s has "
        "%s; %s",
        self->array.input->name, weir_float_text((float)(*bad / self->units.factor)).text,
        self->sink->base ? "ingest all the sources again as float32" : "leave the flag out");
}

/* A column cannot be taken out of an array, but training makes no use of one that is constant. */
static void blank_copies(storing *self, int rows) {
    const json_t *copies = json_object_get(self->schema.reading, "copies");
    size_t width = self->array.row_values;
    for (size_t i = 0; i < json_array_size(copies); i++) {
        size_t column = (size_t)json_integer_value(json_array_get(copies, i));
        for (size_t row = 0; column < width && row < (size_t)rows; row++)
            self->x[row * width + column] = 0;
    }
}

/* Labels that span a sequence are often its own steps, moved on by one. */
static bool may_copy_label(const storing *self) {
    enum { FEWEST_STEPS = 8 };
    const int width = self->array.row_values;
    return self->schema.target_steps == 0 &&
           (width < FEWEST_STEPS || self->labels.array.row_values != width);
}

static weir_status store_batch(storing *self, weir_error *err) {
    weir_array_file *array = &self->array;
    int rows = weir_array_rows_left(array, self->batch_rows), read_rows = rows;
    WEIR_TRY(weir_array_read(array, self->schema.offsets, self->x, rows, err));
    weir_array_tails_add(&self->tails, array, NULL, self->x, rows);
    weir_array_mask(&self->schema, self->x, rows);
    if (self->labels.y) WEIR_TRY(weir_labels_read(&self->labels, rows, err));
    if (is_unscaled(self)) weir_array_columns_sample(&self->columns, array, rows);
    if (self->labels.y && may_copy_label(self))
        weir_array_columns_compare(&self->columns, array, &self->labels.array, rows);
    blank_copies(self, rows);
    weir_values_multiply(self->x, (size_t)rows * array->row_values, self->units.factor,
                         array->element);
    WEIR_TRY(sift(self, &rows, err));
    WEIR_TRY(check_bytes(self, rows, err));
    WEIR_TRY(weir_units_record(&self->units, err));
    /* Not before a whole row has come, since a tiny file may claim a huge one. */
    if (!self->sink->writer) WEIR_TRY(weir_sink_begin(self->sink, &self->schema, err));
    self->rows += rows;
    return weir_sink_append(self->sink,
                            (weir_sink_rows){rows, self->x, self->labels.y, .places = self->places,
                                             .source_count = read_rows},
                            err);
}

static weir_status store_source(storing *self, int index, weir_error *err) {
    weir_array_file *array = &self->array;
    WEIR_TRY(open_source(self, index, err));
    WEIR_TRY(start_labels(self, index, err));
    weir_array_tell_axes(array, self->sink->job->context);
    WEIR_TRY(weir_units_begin(&self->units, array, self->x, self->batch_rows, err));
    while (array->done_rows < array->rows) WEIR_TRY(store_batch(self, err));
    if (array->element.kind == WEIR_ELEMENT_FLOAT && array->element.bytes == sizeof(double))
        self->float64_values += array->rows * array->row_values;
    if (self->schema.dtype == WEIR_DTYPE_FLOAT32) self->rounded_values += array->rounded;
    weir_input_rest(array->input);
    if (self->label_count > 1) weir_input_rest(self->labels.array.input);
    return weir_units_end(&self->units, array->input->name, err);
}

static weir_phrase scale_text(double scale) {
    bool is_of_white = scale < 1 && scale == 1 / weir_full_scale(round(1 / scale));
    return is_of_white ? weir_phrase_of("1/%.0f", 1 / scale) : weir_double_text(scale);
}

static void tell_values(const storing *self) {
    const weir_ingest_job *job = self->sink->job;
    const weir_schema *schema = &self->schema;
    weir_phrase low = weir_float_text(self->units.earlier.low);
    weir_phrase high = weir_float_text(self->units.earlier.high);
    if (schema->offsets)
        weir_notice(job->context, "some columns are stored less an offset, which keeps their "
                                  "detail; training standardises each column");
    else if (weir_schema_holds_tokens(schema))
        weir_notice(job->context, "tokens run from %s to %s", low.text, high.text);
    else if (schema->kind == WEIR_ROWS_SIGNAL)
        weir_notice(job->context,
                    "the rows are taken as signals of %d steps, and training standardises each of "
                    "their %d channel%s%s",
                    schema->shape[0], schema->shape[1], weir_plural(schema->shape[1]),
                    weir_schema_is_sequence(schema) ? ""
                                                    : "; if they are images, give their --scale");
    else if (weir_schema_is_measured(schema))
        weir_notice(job->context,
                    "values run from %s to %s, and may be missing, so they are taken "
                    "as measurements; training standardises each channel",
                    low.text, high.text);
    else if (weir_schema_imputes(schema))
        weir_notice(job->context, "values run from %s to %s; training standardises each column%s",
                    low.text, high.text,
                    self->token_reach > 0 ? ", unless an embedding takes them as tokens" : "");
    else
        weir_notice(job->context, "values run from %s to %s; training multiplies them by %s%s",
                    low.text, high.text, scale_text(schema->scale).text,
                    job->options->scale != 0 || self->sink->base ? "" : " (--scale changes that)");
    bool as_bytes = schema->dtype == WEIR_DTYPE_UINT8;
    uint64_t wide_bytes = self->float64_values * sizeof(double);
    uint64_t narrow_bytes = self->float64_values * (as_bytes ? 1 : sizeof(float));
    if (wide_bytes > 0)
        weir_notice(job->context, "narrowed float64 to %s, which saves %s of %s before compression",
                    as_bytes ? "uint8" : "float32", weir_size_text(wide_bytes - narrow_bytes).text,
                    weir_size_text(wide_bytes).text);
    if (self->rounded_values > 0)
        weir_notice(job->context, "%" PRId64 " value%s rounded to float32", self->rounded_values,
                    self->rounded_values == 1 ? " was" : "s were");
}

static json_t *tell_left_out(const storing *self) {
    const weir_context *context = self->sink->job->context;
    const json_t *copies =
        self->sink->job->like ? NULL : json_object_get(self->schema.reading, "copies");
    json_t *left_out = json_array();
    for (size_t i = 0; i < json_array_size(copies); i++) {
        weir_phrase name =
            weir_phrase_of("column%d", (int)json_integer_value(json_array_get(copies, i)) + 1);
        weir_notice(context, "left out '%s' of %s, by storing 0 in it: it is " WEIR_COPY_OF_TARGET,
                    name.text, self->sink->inputs[0].name);
        weir_left_out_add(&left_out, name.text, WEIR_COPY_OF_TARGET);
    }
    copies = self->sink->job->like ? NULL : json_object_get(self->schema.reading, "kept_copies");
    for (size_t i = 0; i < json_array_size(copies); i++)
        weir_notice(context,
                    "'column%d' of %s is " WEIR_COPY_OF_TARGET
                    ", so only a model that reads the rows as sequences is given it",
                    (int)json_integer_value(json_array_get(copies, i)) + 1,
                    self->sink->inputs[0].name);
    if (self->bad_rows > 0)
        weir_notice(context, "left out %" PRId64 " row%s with a bad value or label", self->bad_rows,
                    weir_plural(self->bad_rows));
    if (self->untargeted_rows > 0)
        weir_notice(context, "left out %" PRId64 " row%s with no target", self->untargeted_rows,
                    weir_plural(self->untargeted_rows));
    weir_left_out_add_rows(&left_out, self->untargeted_rows, "no target");
    weir_left_out_add_rows(&left_out, self->bad_rows, "a bad value or label");
    return left_out;
}

static weir_status read_sources(storing *self, weir_error *err) {
    weir_sink_end(self->sink);
    self->units = weir_units_of(self->sink, &self->schema);
    self->rows = self->bad_rows = self->untargeted_rows = 0;
    self->float64_values = self->rounded_values = 0;
    for (int i = 0; i < self->sink->job->source_count; i++) WEIR_TRY(store_source(self, i, err));
    return WEIR_OK;
}

/* A token is no sentinel, however rare it is at one step. */
static weir_sentinel_finding find_sentinels(const storing *self, int column,
                                            const weir_sentinels *known) {
    const weir_sentinel_finding found =
        weir_sentinels_find(&self->tails.tallies[column], &self->marks.real, known);
    for (int i = 0; i < found.sentinels.count; i++)
        if (found.sentinels.values[i] >= 0 && found.sentinels.values[i] <= 2 * self->token_reach &&
            self->token_reach > 0)
            return (weir_sentinel_finding){0};
    return found;
}

/* Fails for sentinels in the labels. Those of features are entered in the schema, with the numbers
 * of --na, so that an export takes these as missing too. */
static weir_status settle_sentinels(storing *self, bool *revised, weir_error *err) {
    const weir_list *real = &self->marks.real;
    weir_schema *schema = &self->schema;
    weir_sentinels known = {0};
    for (int i = 0; i < self->tails.count; i++) {
        weir_sentinel_finding own = find_sentinels(self, i, &(weir_sentinels){0});
        weir_sentinels_join(&known, &own.sentinels);
    }
    WEIR_TRY(weir_labels_check(&self->labels, real, &known, err));
    if (self->tails.count == 0 || known.count + self->marks.missing.count == 0) return WEIR_OK;
    *revised = true;
    weir_sink_end(self->sink);
    schema->sentinels = calloc((size_t)self->tails.count, sizeof *schema->sentinels);
    if (!schema->sentinels) return weir_fail_memory(err);
    for (int i = 0, told = 0; i < self->tails.count; i++) {
        weir_sentinel_finding found = find_sentinels(self, i, &known);
        schema->sentinels[i] = found.sentinels;
        weir_sentinels_join(&schema->sentinels[i], &self->marks.missing);
        weir_sentinels_strip(&found, &self->columns.samples[i]);
        if (found.sentinels.count == 0 || told++ >= MOST_SENTINEL_NOTICES) continue;
        weir_sentinels_tell(&found, weir_phrase_of("column%d", i + 1).text,
                            self->sink->job->context);
    }
    return WEIR_OK;
}

/* The label may well be one of the tokens, which a model must then find. So such a column is stored
 * as it is, and only models that take the columns as features go without it. */
static bool may_be_tokens(const storing *self, const json_t *copies) {
    for (size_t i = 0; i < json_array_size(copies); i++) {
        const double high =
            self->columns.samples[json_integer_value(json_array_get(copies, i))].high;
        if (!(4 * fabs(high - self->token_reach) < self->token_reach)) return false;
    }
    return true;
}

/* Enters in the schema what the first reading has shown of the columns. */
static weir_status revise(storing *self, bool *revised, weir_error *err) {
    weir_schema *schema = &self->schema;
    json_t *copies = weir_array_columns_copies(&self->columns);
    const bool has_copies = json_array_size(copies) > 0;
    self->token_reach = weir_array_columns_token_reach(&self->columns, &self->array);
    *revised = has_copies; /* Each shard holds the schema. */
    if (has_copies)
        weir_json_put(&schema->reading, may_be_tokens(self, copies) ? "kept_copies" : "copies",
                      json_incref(copies));
    json_decref(copies);
    if (!copies || (has_copies && !schema->reading)) return weir_fail_memory(err);
    WEIR_TRY(settle_sentinels(self, revised, err));
    for (int i = 0; i < self->columns.count; i++) {
        double offset = weir_array_columns_offset(&self->columns, i);
        if (offset == 0) continue;
        weir_sink_end(self->sink);
        if (!schema->offsets) schema->offsets = calloc((size_t)self->columns.count, sizeof(double));
        if (!schema->offsets) return weir_fail_memory(err);
        schema->offsets[i] = offset;
        *revised = true;
    }
    return WEIR_OK;
}

/* They are all that the headers do not show the cost of. */
static weir_status measure_classes(storing *self, weir_error *err) {
    weir_array_file *labels = &self->labels.array;
    for (int i = 0; i < self->label_count && self->schema.task == WEIR_TASK_CLASSIFICATION; i++) {
        WEIR_TRY(open_source(self, i, err));
        weir_input_rest(self->array.input);
        WEIR_TRY(start_labels(self, i, err));
        while (labels->done_rows < labels->rows) {
            WEIR_TRY(weir_labels_read(&self->labels,
                                      weir_array_rows_left(labels, labels->batch_rows), err));
            WEIR_TRY(weir_sink_append(self->sink, (weir_sink_rows){0}, err));
        }
        weir_input_rest(labels->input);
    }
    return WEIR_OK;
}

static weir_status store(storing *self, weir_error *err) {
    weir_sink *sink = self->sink;
    bool revised = false;
    WEIR_TRY(prepare(self, err));
    if (sink->measuring) return measure_classes(self, err);
    WEIR_TRY(read_sources(self, err));
    WEIR_TRY(revise(self, &revised, err));
    weir_array_columns_close(&self->columns);
    weir_array_tails_close(&self->tails);
    if (revised) WEIR_TRY(read_sources(self, err));
    if (self->rows == 0)
        return weir_fail(err, WEIR_ERR_INPUT, "every row of %s has a bad value or label",
                         sink->inputs[0].name);
    if (self->units.earlier.low > self->units.earlier.high)
        return weir_fail(err, WEIR_ERR_INPUT, "%s holds nothing but NaN", sink->inputs[0].name);
    tell_values(self);
    return weir_sink_finish(sink, tell_left_out(self), err);
}

weir_status weir_array_store(weir_sink *sink, weir_error *err) {
    int sources = sink->job->source_count;
    storing self = {.sink = sink,
                    .array = {.sink = sink, .given = &self.marks.missing},
                    .labels = {.array.given = &self.marks.missing,
                               .schema = &self.schema,
                               .budget = &sink->budget},
                    .label_inputs = sink->inputs + sources,
                    .label_count = sink->input_count - sources};
    weir_status status = store(&self, err);
    weir_sink_end(sink);
    weir_array_close(&self.array);
    weir_labels_close(&self.labels);
    weir_array_columns_close(&self.columns);
    weir_array_tails_close(&self.tails);
    weir_schema_free(&self.schema);
    free(self.x);
    free(self.places);
    return status;
}
