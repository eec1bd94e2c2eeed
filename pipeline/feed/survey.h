/* The passes before training. The first assigns each row to its side of the split. The scaling is
 * fitted to the training rows alone, which takes a second pass if a column has outliers. Images are
 * not decoded for either. */
#ifndef WEIR_PIPELINE_FEED_SURVEY_H
#define WEIR_PIPELINE_FEED_SURVEY_H

#include "pipeline/feed/data.h"
#include "pipeline/feed/pass.h"
#include "pipeline/prepare/scaler.h"
#include "pipeline/prepare/scaling.h"

typedef struct weir_survey {
    /* Set before the layout. */
    weir_data *data;
    weir_split *split;
    weir_scaling *scaling;
    int bins; /* As in weir_scaler. */

    weir_scaler scaler;
    weir_far_cells far;
    weir_moments weights;           /* Of the training rows. */
    weir_moments *weighted_targets; /* (targets), if the rows have weights; otherwise NULL. */
    int64_t far_cells;              /* In all the rows that the training uses. */
    int64_t step_targets;    /* In the training rows, those of steps that are not NaN or padded. */
    int extreme_values;      /* Those of a stored row, or of one step of a signal; 0 for images. */
    float *lowest, *highest; /* (extreme_values), over all rows. */
} weir_survey;

/* After the scaling's own layout. */
void weir_survey_layout(weir_survey *survey, weir_arena *arena);
weir_status weir_survey_run(weir_survey *survey, const weir_context *context, weir_error *err);
/* Once the scaling is final: counts the cells that lie far outside it, and gives a notice. */
weir_status weir_survey_far_cells(weir_survey *survey, const weir_context *context,
                                  weir_error *err);

#endif
