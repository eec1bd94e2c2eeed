#include "pipeline/fit/review.h"

#include <stdlib.h>

enum { MOST_MATRIX_CLASSES = 40, MOST_POINTS = 1000 };

typedef struct reviewer {
    weir_learner *learner;
    weir_listener *listener;
    int64_t rows, stride;
    int64_t confusion[MOST_MATRIX_CLASSES][MOST_MATRIX_CLASSES]; /* By truth, then by prediction. */
    double actual[MOST_POINTS], predicted[MOST_POINTS];          /* Of the first target. */
    int points;
} reviewer;

static void note_row(reviewer *self, const float *outputs, const float *targets) {
    const weir_scaling *scaling = &self->learner->feed->scaling;
    if (scaling->classes > 0 && scaling->classes <= MOST_MATRIX_CLASSES)
        self->confusion[(int)targets[0]][weir_largest_at(outputs, scaling->classes)]++;
    if (scaling->classes == 0 && self->rows % self->stride == 0) {
        self->actual[self->points] = weir_standards_undo(&scaling->targets, 0, targets[0]);
        self->predicted[self->points++] = weir_standards_undo(&scaling->targets, 0, outputs[0]);
    }
    self->rows++;
}

static weir_status review_slot(reviewer *self, weir_ring *ring, weir_error *err) {
    weir_net *net = self->learner->net;
    const weir_model *model = net->config.model;
    const weir_slot *slot = NULL;
    WEIR_TRY(weir_ring_take(ring, &slot, err));
    WEIR_TRY(weir_net_infer(net, slot, err));
    WEIR_TRY(weir_learner_score(self->learner, slot, err));
    for (size_t row = 0; row < (size_t)slot->rows; row++) {
        const float *outputs = net->outputs + row * model->outputs;
        note_row(self, outputs, slot->y + row * model->targets);
        if (self->listener) WEIR_TRY(self->listener->hear(self->listener, outputs, err));
    }
    return weir_ring_release(ring, slot, err);
}

static weir_status review_rows(reviewer *self, weir_feed *feed, weir_error *err) {
    weir_net *net = self->learner->net;
    weir_feed_stop(feed);
    WEIR_TRY(weir_net_write(net, 0, net->regions[WEIR_REGION_WEIGHTS], self->learner->best_weights,
                            net->config.model->weight_floats * sizeof(float), err));
    feed->rule.passes = WEIR_FEED_VALIDATION;
    weir_feed_start(feed, feed->pool, (weir_feed_position){0}, 1);
    while (self->rows < feed->val_rows) WEIR_TRY(review_slot(self, &feed->ring, err));
    return WEIR_OK;
}

static json_t *describe_classes(const reviewer *self) {
    const weir_scores *scores = &self->learner->scores;
    bool has_matrix = scores->outputs <= MOST_MATRIX_CLASSES;
    json_t *rows = json_array(), *correct = json_array();
    json_t *matrix = has_matrix ? json_array() : json_null();
    for (int truth = 0; truth < scores->outputs; truth++) {
        weir_json_push(&rows, json_integer(scores->classes[truth].rows));
        weir_json_push(&correct, json_integer(scores->classes[truth].correct));
        if (!has_matrix) continue;
        json_t *counts = json_array();
        for (int i = 0; i < scores->outputs; i++)
            weir_json_push(&counts, json_integer(self->confusion[truth][i]));
        weir_json_push(&matrix, counts);
    }
    return json_pack("{so so so}", "rows", rows, "correct", correct, "confusion", matrix);
}

static json_t *describe(const reviewer *self) {
    if (self->learner->scores.classes) return describe_classes(self);
    return json_pack("{so so}", "actual", weir_doubles_to_json(self->actual, self->points),
                     "predicted", weir_doubles_to_json(self->predicted, self->points));
}

weir_status weir_review(weir_trainer *trainer, weir_listener *listener, json_t **review,
                        weir_error *err) {
    *review = json_null();
    if (trainer->feed.val_rows == 0) return WEIR_OK;
    reviewer *self = calloc(1, sizeof *self);
    if (!self) return weir_fail_memory(err);
    self->learner = trainer->learners;
    self->listener = listener;
    self->stride = weir_divide_up(trainer->feed.val_rows, MOST_POINTS);
    weir_status status = review_rows(self, &trainer->feed, err);
    if (status == WEIR_OK && !(*review = describe(self))) status = weir_fail_memory(err);
    free(self);
    return status;
}
