/* What preparing a row needs to know of the training rows, and preparing it. */
#ifndef WEIR_PIPELINE_FEED_SCALING_H
#define WEIR_PIPELINE_FEED_SCALING_H

#include "base/arena.h"
#include "base/moments.h"
#include "pipeline/feed/binding.h"

/* A value becomes (value - mean) / std, and a missing one 0. A one-hot input has a std of 1. The
 * std is infinite for an input that no training row had, so that untrained weights add nothing. */
typedef struct weir_standards {
    int count;
    float *mean, *std;
} weir_standards;

/* A model's last activation works in the targets' own units, which limits what may be done to them.
 */
typedef enum weir_target_scaling {
    WEIR_TARGETS_STANDARDISED,
    WEIR_TARGETS_DIVIDED,  /* By a positive number, with zero left at zero, as suits a ReLU. */
    WEIR_TARGETS_UNSCALED, /* As the source has them. */
} weir_target_scaling;

typedef struct weir_scaling {
    weir_standards inputs;  /* Empty where rows are only multiplied by a scale. */
    weir_standards targets; /* Empty for classes. */
    int classes;
    int64_t *class_rows; /* (classes): training rows, in the model's order. */
} weir_scaling;

void weir_scaling_layout(weir_scaling *scaling, const weir_schema *schema, weir_arena *arena);

/* Follows scikit-learn's StandardScaler. */
void weir_standards_fit(weir_standards *standards, const weir_moments *moments);

/* Takes over those of `earlier`, which may be NULL, but for the inputs that it never saw. */
void weir_standards_inherit(weir_standards *standards, const weir_standards *earlier);

static inline float weir_standards_undo(const weir_standards *standards, int index, float value) {
    return (float)((double)value * standards->std[index] + standards->mean[index]);
}

json_t *weir_floats_to_json(const float *values, int count);
json_t *weir_scaling_to_json(const weir_scaling *scaling);
/* Fills a scaling that is laid out; false if `json` does not fit it. */
bool weir_scaling_from_json(weir_scaling *scaling, const json_t *json);

/* Writes a stored row's inputs, (binding->inputs). */
void weir_prepare_inputs(const weir_scaling *scaling, const weir_binding *binding, const float *x,
                         float *inputs);
/* Writes its standardised targets, or its class: NaN if the model has no such class. */
void weir_prepare_targets(const weir_scaling *scaling, const weir_binding *binding, const float *y,
                          float *targets);
/* Writes its targets as they are, or its class as an int64_t. */
void weir_copy_targets(const weir_binding *binding, const float *y, float *targets);

#endif
