/* From a model's outputs to its predictions. The link undoes what the loss did to them, and knows
 * how a class is chosen. Scores, predictions and exports all see what it leaves: logits that give
 * true probabilities, targets as they are fed, or the probabilities of labels. */
#ifndef WEIR_PIPELINE_PREPARE_LINK_H
#define WEIR_PIPELINE_PREPARE_LINK_H

#include "pipeline/prepare/quantiles.h"
#include "pipeline/prepare/scaling.h"

/* What an output is of its prediction. */
typedef enum weir_link_function {
    WEIR_LINK_IDENTITY,
    WEIR_LINK_LOG,   /* Under the Poisson loss. */
    WEIR_LINK_LOGIT, /* For labels. */
} weir_link_function;

typedef struct weir_link {
    /* Set before the layout. */
    const weir_scaling *scaling;
    weir_link_function function;
    weir_quantiles quantiles; /* A forecast keeps its own. */

    float *shifts; /* (classes): added to the logits, which class weights have moved. */
    /* (classes or labels), or NULL for zeros: added to the log odds only to choose among them. */
    float *biases;
    float *floors; /* (targets): 0 as it is fed, if the target was never negative; or -infinity. */
} weir_link;

weir_link_function weir_link_function_of(weir_loss loss);
/* After the scaling's own layout. Clear the link before its first use. */
void weir_link_layout(weir_link *link, weir_arena *arena);
void weir_link_clear(weir_link *link);
/* Keeps the predictions of one target from being negative. The scaling must be final. */
void weir_link_set_floor(weir_link *link, int target);

static inline bool weir_link_has_labels(const weir_link *link) {
    return link->function == WEIR_LINK_LOGIT;
}
/* The classes or the labels; 0 for amounts. */
static inline int weir_link_choices(const weir_link *link) {
    return weir_link_has_labels(link) ? link->scaling->targets.count : link->scaling->classes;
}
/* The outputs that go with one set of targets. */
static inline int weir_link_outputs(const weir_link *link) {
    return link->scaling->classes +
           link->scaling->targets.count * weir_quantiles_width(&link->quantiles);
}
bool weir_link_has_shifts(const weir_link *link);
bool weir_link_has_floors(const weir_link *link);

/* In place, on `count` outputs that are whole sets. */
void weir_link_apply(const weir_link *link, float *outputs, int64_t count);

/* The rest take what weir_link_apply has left. */

/* Output `index` of a set, in its target's own units; and the way back. */
double weir_link_value(const weir_link *link, int index, float output);
float weir_link_output(const weir_link *link, int index, double value);
/* One set as weir_predict_values gives it: probabilities, or targets in their own units. */
void weir_link_values(const weir_link *link, const float *outputs, double *values);
int weir_link_choose_class(const weir_link *link, const float *logits);
/* The probability above which a label, or one of two classes, is chosen. */
double weir_link_threshold(const weir_link *link, int choice);

/* The index of the largest value; of several, the first. */
int weir_largest_at(const float *values, int count);
/* log(sum(exp(values))), leaving out the one at `except`, if that is not -1. */
double weir_log_sum_exp(const float *values, int count, int except);

/* Adds "decision_biases" unless all are 0, and any "quantiles". */
void weir_link_describe(const weir_link *link, json_t **json);
json_t *weir_link_to_json(const weir_link *link);
/* Fills a link that is laid out. A run of format 1 has no JSON for it. */
void weir_link_from_json(weir_link *link, const json_t *json);

#endif
