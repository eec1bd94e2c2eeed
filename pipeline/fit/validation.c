#include "pipeline/fit/validation.h"

#include <stdlib.h>

#include "pipeline/fit/examples.h"

enum { MOST_MATRIX_CLASSES = 40, MOST_POINTS = 1000, CURVE_POINTS = 4096 };

typedef struct validation {
    weir_result_saving saving;
    const weir_feed *feed;
    const weir_link *link;
    weir_arena memory;
    weir_scores scores;
    weir_examples *examples;
    int64_t *right_rows;                                         /* (classes) */
    int64_t confusion[MOST_MATRIX_CLASSES][MOST_MATRIX_CLASSES]; /* By truth, then by prediction. */
    /* An even sample of the first target. */
    int64_t rows, stride;
    double actual[MOST_POINTS], predicted[MOST_POINTS];
    int points;
} validation;

static void lay_out(validation *self, weir_arena *arena) {
    weir_scores_layout(&self->scores, arena);
    self->right_rows = weir_arena_take(arena, self->feed->scaling.classes, sizeof(int64_t));
}

static weir_status score_row(void *user, const weir_visited_row *row, weir_error *err) {
    (void)err;
    validation *self = user;
    weir_scores_add_steps(&self->scores, weir_schema_target_sets(self->feed->data->schema),
                          row->outputs, row->targets, row->weight);
    return WEIR_OK;
}

/* The targets of a row, or of a step. */
static void add_set(validation *self, const float *outputs, const float *targets) {
    const weir_scaling *scaling = &self->feed->scaling;
    if (isnan(*targets)) return;
    if (scaling->classes > 0) {
        const int truth = (int)*targets, predicted = weir_link_choose_class(self->link, outputs);
        self->right_rows[truth] += predicted == truth;
        if (scaling->classes <= MOST_MATRIX_CLASSES) self->confusion[truth][predicted]++;
    } else if (self->rows++ % self->stride == 0) {
        const int point = weir_quantiles_point(&self->link->quantiles);
        self->actual[self->points] = weir_standards_undo(&scaling->targets, 0, *targets);
        self->predicted[self->points++] = weir_link_value(self->link, point, outputs[point]);
    }
}

static weir_status add_row(void *user, const weir_visited_row *row, weir_error *err) {
    validation *self = user;
    const weir_schema *schema = self->feed->data->schema;
    WEIR_TRY(score_row(self, row, err));
    weir_examples_add(self->examples, row->outputs, row->targets);
    for (size_t step = 0; row->weight > 0 && step < (size_t)weir_schema_target_sets(schema); step++)
        add_set(self, row->outputs + step * weir_link_outputs(self->link),
                row->targets + step * schema->target_count);
    return self->saving.visit
               ? self->saving.visit(self->saving.user, self->feed, self->link, row, err)
               : WEIR_OK;
}

static json_t *classes_to_json(validation *self) {
    const int classes = self->feed->scaling.classes;
    json_t *rows = json_array(), *correct = json_array();
    json_t *matrix = classes <= MOST_MATRIX_CLASSES ? json_array() : json_null();
    for (int truth = 0; truth < classes; truth++) {
        weir_json_push(&rows, json_integer(self->scores.classes[truth].rows));
        weir_json_push(&correct, json_integer(self->right_rows[truth]));
        if (classes > MOST_MATRIX_CLASSES) continue;
        json_t *counts = json_array();
        for (int i = 0; i < classes; i++)
            weir_json_push(&counts, json_integer(self->confusion[truth][i]));
        weir_json_push(&matrix, counts);
    }
    json_t *json = json_pack("{so so so}", "rows", rows, "correct", correct, "confusion", matrix);
    if (classes != 2) return json;
    weir_roc *curve = self->scores.curves;
    weir_json_put(&json, "pr_auc", weir_json_number(weir_roc_average_precision(curve)));
    weir_json_put(&json, "precision_recall", weir_roc_precision_to_json(curve));
    return json;
}

static json_t *labels_to_json(validation *self) {
    const weir_schema *schema = self->feed->data->schema;
    json_t *labels = json_array();
    for (int i = 0; i < schema->target_count; i++)
        weir_json_push(&labels,
                       weir_scores_choice_to_json(&self->scores, i, schema->targets[i].name));
    return json_pack("{so}", "labels", labels);
}

static json_t *amounts_to_json(const validation *self) {
    return json_pack("{so so sI}", "actual", weir_doubles_to_json(self->actual, self->points),
                     "predicted", weir_doubles_to_json(self->predicted, self->points), "values",
                     (json_int_t)self->scores.rows);
}

static weir_status validate(validation *self, weir_session *session, json_t **json,
                            weir_error *err) {
    const weir_session_state state = weir_session_state_of(session, 0);
    const weir_settings *settings = state.model.settings;
    const weir_schema *schema = self->feed->data->schema;
    const bool ranks = settings->positive.name || schema->has_labels;
    self->scores = (weir_scores){settings->options.loss, self->link, ranks ? CURVE_POINTS : 0,
                                 settings->positive.place};
    self->stride =
        weir_divide_up(self->feed->val_rows * weir_schema_target_sets(schema), MOST_POINTS);
    if (schema->target_steps) self->stride |= 1; /* Or it might meet only a few steps. */
    weir_arena counter = {0};
    lay_out(self, &counter);
    WEIR_TRY(weir_arena_open(&self->memory, counter.used_bytes, err));
    lay_out(self, &self->memory);
    if (settings->fits_thresholds) {
        WEIR_TRY(weir_session_validate_best(session, self->saving.feeder, score_row, self, err));
        weir_scores_fit_thresholds(&self->scores, state.link->biases);
        weir_scores_clear(&self->scores);
    }
    if (self->saving.folder)
        WEIR_TRY(weir_examples_open(&self->examples, self->feed, self->link, err));
    WEIR_TRY(weir_session_validate_best(session, self->saving.feeder, add_row, self, err));
    WEIR_TRY(weir_examples_save(self->examples, self->saving.folder, err));
    *json = schema->has_labels     ? labels_to_json(self)
            : self->scores.classes ? classes_to_json(self)
                                   : amounts_to_json(self);
    weir_scores_describe_calibration(&self->scores, json);
    return *json ? WEIR_OK : weir_fail_memory(err);
}

weir_status weir_validation_result(weir_session *session, weir_result_saving saving, json_t **json,
                                   weir_error *err) {
    const weir_session_state state = weir_session_state_of(session, 0);
    if (state.feed->val_rows == 0) return WEIR_OK;
    validation *self = calloc(1, sizeof *self);
    if (!self) return weir_fail_memory(err);
    self->saving = saving;
    self->feed = state.feed;
    self->link = state.link;
    const weir_status status = validate(self, session, json, err);
    weir_arena_close(&self->memory);
    weir_examples_close(self->examples);
    free(self);
    return status;
}
