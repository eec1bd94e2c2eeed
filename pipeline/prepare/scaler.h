/* Fitting a scaling to the training rows, in one pass or, if there are outliers, two. */
#ifndef WEIR_PIPELINE_PREPARE_SCALER_H
#define WEIR_PIPELINE_PREPARE_SCALER_H

#include "pipeline/prepare/profile.h"
#include "pipeline/prepare/scaling.h"

typedef struct weir_scaler {
    /* Set before the layout. */
    const weir_binding *binding;
    weir_scaling *scaling;
    int64_t rows;    /* The most that it will be shown. */
    bool plain;      /* For format 1: only what scikit-learn's StandardScaler does. */
    int vocabulary;  /* If it is not 0, the inputs must be tokens below it, and stay as they are. */
    bool shares;     /* The inputs are steps of one channel, and the first is fitted to them all. */
    bool has_labels; /* A rare label is no stray. */
    int bins;        /* That each number is cut into, for an embedding; or 0. */

    int number_count;
    weir_profile *numbers;  /* (number_count), in the order of the inputs. */
    weir_profile *targets;  /* (targets) */
    int64_t *hot_rows;      /* (inputs): of a category's, the rows in which it is 1. */
    weir_interval *derived; /* (derived inputs) */
    int64_t added_rows;
    int64_t stray_tokens; /* Values that are none, of which this is the last: */
    double stray_token;
} weir_scaler;

/* After the scaling's own layout. */
void weir_scaler_layout(weir_scaler *scaler, weir_arena *arena);

void weir_scaler_begin(weir_scaler *scaler);
void weir_scaler_add(weir_scaler *scaler, const float *x, const float *y);
/* Ends the first pass. True if it needs the same rows again. */
bool weir_scaler_needs_more(weir_scaler *scaler);
void weir_scaler_add_again(weir_scaler *scaler, const float *x, const float *y);
/* Fills the scaling's inputs and targets. */
void weir_scaler_finish(weir_scaler *scaler);
/* Once the scaling is final: the middle of each number's bins as it is fed, and the inverse of half
 * their widths, which is 0 for a number that never varied. Both are (number_count, bins). */
void weir_scaler_bins(const weir_scaler *scaler, float *middles, float *slopes);
static inline bool weir_scaler_met_negative(const weir_scaler *scaler, int target) {
    return scaler->targets[target].range.low + scaler->binding->target_offsets[target] < 0;
}
weir_status weir_scaler_check_tokens(const weir_scaler *scaler, weir_error *err);
/* Afterwards, gives a notice about any targets that training will clip. */
void weir_scaler_tell_strays(const weir_scaler *scaler, const weir_schema *schema,
                             const weir_context *context);

#endif
