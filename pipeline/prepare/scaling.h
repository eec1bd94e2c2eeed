/* What preparing a row needs to know of the training rows, and preparing it. */
#ifndef WEIR_PIPELINE_PREPARE_SCALING_H
#define WEIR_PIPELINE_PREPARE_SCALING_H

#include "base/arena.h"
#include "base/moments.h"
#include "pipeline/prepare/binding.h"

/* A value from `low` to `high` becomes (value - mean) / std, and a missing one `fill`. Beyond them
 * an input is clipped smoothly, and a training target sharply. A one-hot or derived input has a std
 * of
 * 1. The std is infinite for an input that never varied in the training rows, so that untrained
 * weights add nothing. */
typedef struct weir_standards {
    int count;
    double *mean, *low, *high; /* In the source's own units, so they suit any offset. */
    float *std;
    float *fill;  /* 0, unless the input is left unscaled. It may then be NaN. */
    bool float64; /* Of targets: weir_model_predicts_float64. */
} weir_standards;

/* The most that the clip lets an input exceed its bounds by, in standard deviations. An excess e
 * becomes ROOM (1 - (1 + 4 e / ROOM)^(-1/4)). That starts with a slope of 1, keeps values apart
 * over several powers of ten, and needs only square roots, which every processor rounds alike. */
#define WEIR_CLIP_ROOM 2.0

typedef struct weir_scaling {
    weir_standards inputs;  /* One for each channel of a signal or a measured image. */
    weir_standards targets; /* Empty for classes. */
    float *baseline;        /* (targets): the training rows' mean, as a model would output it. */
    int classes;
    int64_t *class_rows;  /* (classes): training rows, or their steps, in the model's order. */
    double *class_totals; /* (classes): the same, with each row counted by its weight. */
    weir_padding padding; /* Its steps are in none of the figures above, and have no targets. */
} weir_scaling;

/* How many inputs a scaling has for this schema. */
int weir_scaled_inputs(const weir_schema *schema);
void weir_scaling_layout(weir_scaling *scaling, const weir_schema *schema, weir_arena *arena);

/* Scales the fitted targets as far as `how` allows, by `earlier` if that is not NULL and allowed.
 */
void weir_scaling_settle_targets(weir_scaling *scaling, weir_target_scaling how,
                                 const weir_standards *earlier);

/* Takes over those of `earlier`, which may be NULL, but for the inputs that never varied for it. If
 * it `widens`, the bounds cover the rows of both, so that rows that have drifted are not clipped.
 */
void weir_standards_inherit(weir_standards *standards, const weir_standards *earlier, bool widens);

/* Gives the first `count` inputs the first one's figures. */
void weir_standards_share(weir_standards *standards, int count);

/* Undoes the fitting of those that `kinds` leaves unscaled. They and `offsets` are a model's. */
void weir_standards_unscale(weir_standards *standards, const uint8_t *kinds, const double *offsets,
                            int kind_count);

/* What an input's value, which is not NaN, is fed as. */
float weir_standards_apply(const weir_standards *standards, int at, double value);

/* A model's output in the target's own units. Unless that has an offset, it is a float32. */
static inline double weir_standards_undo(const weir_standards *standards, int index, float output) {
    double value = (double)output * standards->std[index] + standards->mean[index];
    return standards->float64 ? value : (float)value;
}

bool weir_standards_fill_with_zeros(const weir_standards *standards);

json_t *weir_floats_to_json(const float *values, int count);
json_t *weir_doubles_to_json(const double *values, int count);
json_t *weir_standards_to_json(const weir_standards *standards);
json_t *weir_padding_to_json(const weir_padding *padding);
json_t *weir_scaling_to_json(const weir_scaling *scaling);
/* Fills a scaling that is laid out; false if `json` does not fit it. */
bool weir_scaling_from_json(weir_scaling *scaling, const weir_schema *schema, const json_t *json);

/* Writes a stored row's inputs, (binding->inputs). */
void weir_prepare_inputs(const weir_scaling *scaling, const weir_binding *binding, const float *x,
                         float *inputs);
/* The same in their own units, for a binding without derived inputs. What is missing is NaN. */
void weir_copy_inputs(const weir_binding *binding, const float *x, float *inputs);
/* Writes its standardised targets, or its class: NaN if the model has no such class, and for a
 * padded step. They are clipped only `to_learn` from, so that scores are true. */
void weir_prepare_targets(const weir_scaling *scaling, const weir_binding *binding, const float *x,
                          const float *y, bool to_learn, float *targets);

/* Whether set number `step` of a row's targets belongs to a padded step. */
static inline bool weir_targets_are_padded(const weir_scaling *scaling, const weir_binding *binding,
                                           const float *x, int step) {
    return binding->target_sets > 1 && weir_binding_is_padded(binding, &scaling->padding, x, step);
}

/* Counts the cells that lie far outside the training rows' range, for a notice. */
typedef struct weir_far_cells {
    int64_t total;
    int inputs;
    int64_t *of_input; /* (inputs) */
} weir_far_cells;

/* After the scaling's own layout. */
void weir_far_cells_layout(weir_far_cells *far, const weir_scaling *scaling, weir_arena *arena);
void weir_far_cells_clear(weir_far_cells *far);
/* Counts those of a stored row. */
void weir_far_cells_add(weir_far_cells *far, const weir_scaling *scaling,
                        const weir_binding *binding, const float *x);
/* One notice, if there are any, which names their columns in the model's `schema`. */
void weir_far_cells_tell(const weir_far_cells *far, const weir_scaling *scaling,
                         const weir_schema *schema, const char *source,
                         const weir_context *context);

#endif
