/* Counting the cells that lie far outside the training rows' range, to tell the user of them. */
#ifndef WEIR_PIPELINE_PREPARE_FAR_H
#define WEIR_PIPELINE_PREPARE_FAR_H

#include "pipeline/prepare/scaling.h"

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
