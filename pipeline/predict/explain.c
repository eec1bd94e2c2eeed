/* An even sample of the rows is held, and goes through the model many times, each with one column
 * changed: shuffled for its importance, or set to one value for its effect. */
#include "pipeline/predict/explain.h"

#include <stdlib.h>
#include <string.h>

#include "base/context.h"
#include "base/host.h"
#include "base/name_index.h"
#include "pipeline/predict/predict.h"
#include "pipeline/predict/predictor.h"
#include "store/cursor.h"

enum {
    MOST_ROWS = 5000,
    LEAST_ROWS = 50,
    SAMPLE_VALUES =
        1 << 19, /* A wide table has fewer rows, since each column takes its own passes. */
    SHUFFLED_ROWS = 20000, /* For each column, in all of its repeats. */
    LEAST_REPEATS = 3,
    MOST_REPEATS = 20,
    MOST_EFFECTS = 6,
    MOST_POINTS = 15,
};

typedef struct column {
    int index, source;  /* Among the model's features, and in a row of the input. */
    weir_moments gains; /* How much worse the score is without it, in each repeat. */
} column;

/* One pass over the sample. */
typedef struct change {
    int source; /* The column, or -1 for none. */
    int repeat; /* Of its shuffle; or -1 to set it to `value`. */
    float value;
} change;

typedef struct explainer {
    weir_rows rows; /* Gives the sample once for each change. */
    weir_prediction_sink sink;
    const weir_run *run;
    weir_arena memory;
    int width, targets; /* The floats in a row of x and of y. */
    int capacity, count, repeats;
    float *x, *y;
    float *cells; /* (capacity): those that the change in hand has replaced, or scratch. */
    column *columns;
    change applied;
    int64_t passes, next_pass;
    change (*change_at)(const struct explainer *self, int64_t pass);

    weir_positive positive;
    weir_metric metric;
    weir_scores scores;
    double score; /* With nothing changed. */

    change settings[MOST_EFFECTS * MOST_POINTS];
    double *values;      /* (outputs) */
    weir_moments *means; /* (settings, outputs) */
} explainer;

weir_status weir_explain_check(const weir_run *run, weir_error *err) {
    if (run->schema.reconstructs)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "explain is for a model with a target, and this is an autoencoder; "
                         "`weir eval --mistakes` lists its oddest rows");
    if (weir_model_reads_columns(&run->schema) && !weir_run_forecasts(run)) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "explain is for a model of a table or an (N, F) array, and this one %s; "
                     "`weir eval` scores it",
                     weir_run_forecasts(run) ? "forecasts" : "reads images or sequences");
}

static void lay_out(explainer *self, weir_arena *arena) {
    const size_t outputs = (size_t)self->run->model.outputs;
    self->x = weir_arena_take(arena, self->capacity, self->width * sizeof(float));
    self->y = weir_arena_take(arena, self->capacity, self->targets * sizeof(float));
    self->cells = weir_arena_take(arena, self->capacity, sizeof(float));
    self->columns = weir_arena_take(arena, self->run->schema.shape[0], sizeof(column));
    self->values = weir_arena_take(arena, outputs, sizeof(double));
    self->means =
        weir_arena_take(arena, WEIR_COUNT(self->settings), outputs * sizeof(weir_moments));
    weir_scores_layout(&self->scores, arena);
}

/* ---- The sample ----------------------------------------------------------------------------- */

static void offer_row(explainer *self, const float *x, const float *y, int64_t *offered) {
    for (int i = 0; i < self->targets; i++)
        if (isnan(y[i])) return;
    const uint64_t number = (uint64_t)(*offered)++;
    const uint64_t place =
        number < (uint64_t)self->capacity ? number : weir_random_at(0, number) % (number + 1);
    if (place >= (uint64_t)self->capacity) return;
    memcpy(self->x + place * self->width, x, self->width * sizeof *x);
    memcpy(self->y + place * self->targets, y, self->targets * sizeof *y);
    self->count = WEIR_MAX(self->count, (int)place + 1);
}

static weir_status draw_sample(explainer *self, weir_rows *input, const weir_context *context,
                               weir_error *err) {
    double reported_seconds = weir_host_seconds();
    int64_t read = 0, offered = 0;
    for (weir_row_block block = {1}; block.rows > 0;) {
        WEIR_TRY(input->read(input, &block, err));
        for (size_t row = 0; row < (size_t)block.rows; row++) {
            const float *x = block.x + row * self->width, *y = block.y + row * self->targets;
            WEIR_TRY(weir_schema_check_row(input->schema, x, y, read++, err));
            offer_row(self, x, y, &offered);
        }
        const weir_progress progress = {
            .stage = "survey", .unit = input->unit, .done = input->done, .total = input->total};
        if (weir_progress_due(&reported_seconds))
            WEIR_TRY(weir_progress_report(context, progress, err));
    }
    return WEIR_OK;
}

static float *cell_at(const explainer *self, int row, int source) {
    return &self->x[(size_t)row * self->width + source];
}

static void apply(explainer *self, change next) {
    for (int row = 0; self->applied.source >= 0 && row < self->count; row++)
        *cell_at(self, row, self->applied.source) = self->cells[row];
    self->applied = next;
    if (next.source < 0) return;
    for (int row = 0; row < self->count; row++) self->cells[row] = *cell_at(self, row, next.source);
    const weir_permutation order =
        weir_permutation_of(weir_random_at(1, (uint64_t)next.repeat), self->count);
    for (int row = 0; row < self->count; row++)
        *cell_at(self, row, next.source) =
            next.repeat < 0 ? next.value : self->cells[weir_permutation_at(&order, row)];
}

static weir_status read_pass(weir_rows *rows, weir_row_block *block, weir_error *err) {
    (void)err;
    explainer *self = (explainer *)rows;
    const bool has_ended = self->next_pass == self->passes;
    rows->done = self->next_pass * self->count;
    apply(self, has_ended ? (change){-1} : self->change_at(self, self->next_pass++));
    *block = (weir_row_block){has_ended ? 0 : self->count, self->x, self->y};
    return WEIR_OK;
}

static void begin_passes(explainer *self, int64_t passes,
                         change (*change_at)(const explainer *, int64_t)) {
    self->passes = passes;
    self->next_pass = 0;
    self->change_at = change_at;
    self->rows.total = passes * self->count;
}

static explainer *owner_of(weir_prediction_sink *sink) {
    return (explainer *)((char *)sink - offsetof(explainer, sink));
}

/* ---- Importance ----------------------------------------------------------------------------- */

/* The first pass changes nothing. */
static change shuffle_at(const explainer *self, int64_t pass) {
    if (pass-- == 0) return (change){-1};
    return (change){self->columns[pass / self->repeats].source, (int)(pass % self->repeats)};
}

static weir_status score_row(weir_prediction_sink *sink, const weir_prediction *prediction,
                             weir_error *err) {
    (void)err;
    explainer *self = owner_of(sink);
    weir_scores_add_steps(&self->scores, 1, prediction->outputs, prediction->targets,
                          prediction->weight);
    if ((prediction->row + 1) % self->count != 0) return WEIR_OK;
    const int64_t pass = prediction->row / self->count;
    const double score = weir_scores_metrics(&self->scores).of[self->metric];
    weir_scores_clear(&self->scores);
    if (pass == 0)
        self->score = score;
    else
        weir_moments_add(&self->columns[(pass - 1) / self->repeats].gains,
                         weir_metric_cost(self->metric, score - self->score));
    return WEIR_OK;
}

static int compare_importances(const void *left, const void *right) {
    const column *a = left, *b = right;
    const double first = weir_moments_mean(&a->gains), second = weir_moments_mean(&b->gains);
    return first != second ? (first < second) - (first > second) : a->index - b->index;
}

static weir_status find_sources(explainer *self, weir_error *err) {
    const weir_schema *model = &self->run->schema, *input = self->rows.schema;
    weir_name_index index = {0};
    const weir_status status = model->features
                                   ? weir_name_index_init(&index, input->features, input->shape[0],
                                                          sizeof *input->features, err)
                                   : WEIR_OK;
    for (int i = 0; status == WEIR_OK && i < model->shape[0]; i++)
        self->columns[i] = (column){
            i, model->features ? weir_name_index_find(&index, model->features[i].name) : i};
    weir_name_index_free(&index);
    return status;
}

/* ---- Effects -------------------------------------------------------------------------------- */

static change setting_at(const explainer *self, int64_t pass) { return self->settings[pass]; }

static weir_status average_row(weir_prediction_sink *sink, const weir_prediction *prediction,
                               weir_error *err) {
    (void)err;
    explainer *self = owner_of(sink);
    const int outputs = self->run->model.outputs;
    weir_moments *means = self->means + prediction->row / self->count * outputs;
    weir_link_values(&self->run->link, prediction->outputs, self->values);
    for (int i = 0; prediction->weight > 0 && i < outputs; i++)
        weir_moments_add_weighted(&means[i], self->values[i], prediction->weight);
    return WEIR_OK;
}

static int compare_floats(const void *left, const void *right) {
    const float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

/* As the input stores it. An array's columns have no names. */
static weir_column column_of(const explainer *self, int source) {
    const weir_schema *input = self->rows.schema;
    return input->kind == WEIR_ROWS_TABLE
               ? input->features[source]
               : (weir_column){.offset = weir_schema_offset(input, source)};
}

/* Of the sorted cells, the commonest first. */
static int choose_categories(const float *cells, int count, float *points) {
    int chosen = 0, rows[MOST_POINTS + 1];
    for (int first = 0, end = 1; first < count; first = end++) {
        while (end < count && cells[end] == cells[first]) end++;
        int at = chosen;
        for (; at > 0 && rows[at - 1] < end - first; at--)
            rows[at] = rows[at - 1], points[at] = points[at - 1];
        rows[at] = end - first, points[at] = cells[first];
        chosen = WEIR_MIN(chosen + 1, MOST_POINTS);
    }
    return chosen;
}

static int choose_quantiles(const float *cells, int count, float *points) {
    int chosen = 0;
    for (int i = 0; count > 0 && i < MOST_POINTS; i++) {
        const float value = cells[(int)((i + 0.5) / MOST_POINTS * count)];
        if (chosen == 0 || value > points[chosen - 1]) points[chosen++] = value;
    }
    /* A column that is nearly all one value acts through its others. */
    if (chosen == 1 && cells[count - 1] > points[0]) points[chosen++] = cells[count - 1];
    return chosen;
}

static int choose_settings(explainer *self) {
    int count = 0;
    for (const column *at = self->columns;
         at < self->columns + WEIR_MIN(self->run->schema.shape[0], MOST_EFFECTS); at++) {
        if (!(weir_moments_mean(&at->gains) > 0)) break;
        int filled = 0;
        for (int row = 0; row < self->count; row++)
            if (!isnan(*cell_at(self, row, at->source)))
                self->cells[filled++] = *cell_at(self, row, at->source);
        qsort(self->cells, (size_t)filled, sizeof *self->cells, compare_floats);
        float points[MOST_POINTS + 1];
        const bool is_category = column_of(self, at->source).kind == WEIR_COLUMN_CATEGORY;
        const int chosen =
            (is_category ? choose_categories : choose_quantiles)(self->cells, filled, points);
        for (int i = 0; i < chosen; i++)
            self->settings[count++] = (change){at->source, -1, points[i]};
    }
    return count;
}

/* ---- The summary ---------------------------------------------------------------------------- */

static json_t *name_of(const explainer *self, int source) {
    const char *name = column_of(self, source).name;
    return name ? weir_json_text(name) : json_sprintf("column %d", source);
}

static double mean_at(const explainer *self, int setting, int output) {
    return weir_moments_mean(&self->means[(size_t)setting * self->run->model.outputs + output]);
}

/* The positive class, or else the output that these settings move the most. */
static int choose_output(const explainer *self, int first, int end) {
    const weir_link *link = &self->run->link;
    const int width = weir_quantiles_width(&link->quantiles);
    int chosen = weir_quantiles_point(&link->quantiles);
    double most = 0;
    for (int i = chosen; i < self->run->model.outputs; i += width) {
        double low = INFINITY, high = -INFINITY;
        for (int at = first; at < end; at++)
            low = fmin(low, mean_at(self, at, i)), high = fmax(high, mean_at(self, at, i));
        const double range =
            (high - low) / (link->scaling->classes ? 1 : link->scaling->targets.std[i / width]);
        if (range > most) most = range, chosen = i;
    }
    return self->positive.name ? self->positive.place : chosen;
}

static json_t *name_output(const explainer *self, int output) {
    const weir_schema *schema = &self->run->schema;
    if (schema->task != WEIR_TASK_CLASSIFICATION)
        return weir_json_text(
            schema->targets[output / weir_quantiles_width(&self->run->link.quantiles)].name);
    json_t *names = weir_column_sorted_names(schema->targets);
    json_t *name = json_incref(json_array_get(names, (size_t)output));
    json_decref(names);
    return name;
}

static json_t *describe_effect(const explainer *self, int first, int end) {
    const int source = self->settings[first].source, output = choose_output(self, first, end);
    const weir_column stored = column_of(self, source);
    json_t *values = json_array(), *predictions = json_array();
    for (int at = first; at < end; at++) {
        weir_phrase room;
        const char *text = weir_column_text(&stored, self->settings[at].value, &room);
        double number = 0;
        const bool is_number =
            stored.kind == WEIR_COLUMN_NUMBER && weir_number_parse(text, &number);
        weir_json_push(&values, is_number ? weir_json_number(number) : weir_json_text(text));
        weir_json_push(&predictions, weir_json_number(mean_at(self, at, output)));
    }
    return json_pack("{so ss so sb so so}", "name", name_of(self, source), "kind",
                     weir_column_kind_name(stored.kind), "of", name_output(self, output),
                     "is_probability", weir_schema_has_choices(&self->run->schema), "values",
                     values, "predictions", predictions);
}

static json_t *describe(const explainer *self, const json_t *evaluation) {
    json_t *columns = json_array(), *effects = json_array();
    for (const column *at = self->columns; at < self->columns + self->run->schema.shape[0]; at++)
        weir_json_push(&columns,
                       json_pack("{so so so}", "name", name_of(self, at->source), "importance",
                                 weir_json_number(weir_moments_mean(&at->gains)), "std",
                                 weir_json_number(sqrt(weir_moments_variance(&at->gains)))));
    for (int first = 0, end = 1; first < self->passes; first = end++) {
        while (end < self->passes && self->settings[end].source == self->settings[first].source)
            end++;
        weir_json_push(&effects, describe_effect(self, first, end));
    }
    return json_pack("{si sO si ss so so so}", "rows", self->count, "rows_trained_on",
                     json_object_get(evaluation, "rows_trained_on"), "repeats", self->repeats,
                     "metric", weir_metric_name(self->metric).text, "score",
                     weir_json_number(self->score), "columns", columns, "effects", effects);
}

/* Accuracy and its like hide a change that leaves the choices as they are, so classes go by their
 * loss. Amounts go by an error in their own units, where their loss is one. */
static weir_metric metric_for(const weir_run *run) {
    return run->loss == WEIR_LOSS_MSE   ? WEIR_METRIC_RMSE
           : run->loss == WEIR_LOSS_MAE ? WEIR_METRIC_MAE
                                        : WEIR_METRIC_LOSS;
}

static weir_status start(explainer *self, weir_rows *input, const weir_context *context,
                         weir_error *err) {
    const weir_run *run = self->run;
    self->width = weir_schema_row_values(input->schema);
    self->targets = weir_schema_target_values(input->schema);
    self->capacity =
        WEIR_MAX(LEAST_ROWS, WEIR_MIN(MOST_ROWS, SAMPLE_VALUES / (self->width + self->targets)));
    WEIR_TRY(weir_positive_choose(&self->positive, &run->schema,
                                  weir_json_text_at(run->settings, "positive"), NULL, err));
    self->metric = metric_for(run);
    self->scores = (weir_scores){run->loss, &run->link, .positive = self->positive.place};
    weir_arena counter = {0};
    lay_out(self, &counter);
    WEIR_TRY(weir_arena_open(&self->memory, counter.used_bytes, err));
    lay_out(self, &self->memory);
    return draw_sample(self, input, context, err);
}

/* An evaluation comes first, since it says all that there is to say of the rows themselves. */
static weir_status explain(explainer *self, const char *name, const weir_context *context,
                           json_t **evaluation, weir_error *err) {
    const int columns = self->run->schema.shape[0];
    begin_passes(self, 1, shuffle_at);
    WEIR_TRY(weir_pipeline_eval(self->run, &self->rows, name, context, evaluation, err));
    if (self->count < 2)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s has one row with a target, and shuffling needs more", name);
    WEIR_TRY(find_sources(self, err));
    weir_context silent = *context;
    silent.notice = NULL;
    int64_t predicted = 0;
    self->repeats = WEIR_MAX(
        LEAST_REPEATS,
        WEIR_MIN(MOST_REPEATS, WEIR_MIN(SHUFFLED_ROWS, SAMPLE_VALUES / columns) / self->count));
    begin_passes(self, 1 + (int64_t)columns * self->repeats, shuffle_at);
    self->sink = (weir_prediction_sink){true, score_row};
    WEIR_TRY(
        weir_predictor_run(self->run, &self->rows, name, &self->sink, &silent, &predicted, err));
    qsort(self->columns, (size_t)columns, sizeof *self->columns, compare_importances);
    begin_passes(self, choose_settings(self), setting_at);
    self->sink = (weir_prediction_sink){false, average_row};
    return weir_predictor_run(self->run, &self->rows, name, &self->sink, &silent, &predicted, err);
}

weir_status weir_pipeline_explain(const weir_run *run, weir_rows *rows, const char *name,
                                  const weir_context *context, json_t **summary, weir_error *err) {
    explainer self = {{rows->schema, .unit = "rows", .set = rows->set, .read = read_pass},
                      .run = run,
                      .applied = {-1}};
    json_t *evaluation = NULL;
    weir_status status = start(&self, rows, context, err);
    if (status == WEIR_OK) status = explain(&self, name, context, &evaluation, err);
    *summary = status == WEIR_OK ? describe(&self, evaluation) : NULL;
    json_decref(evaluation);
    weir_arena_close(&self.memory);
    return status != WEIR_OK || *summary ? status : weir_fail_memory(err);
}
