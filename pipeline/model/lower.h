/* From a model's layers to the operations of one step. */
#ifndef WEIR_PIPELINE_MODEL_LOWER_H
#define WEIR_PIPELINE_MODEL_LOWER_H

#include "base/part.h"
#include "pipeline/model/stages.h"

/* A batch of `rows` rows from the ring goes through in even slices of at most `slice_rows`, one
 * after another in the same memory. Training sums their gradients and updates the weights;
 * inference writes the rows' outputs. Given a `part`, only its rows go through, and the update is
 * left to a step of no rows, so that the ranks can sum their gradients in between. */
typedef struct weir_step_form {
    int rows, slice_rows;
    bool training;
    weir_loss loss;
    weir_optimizer optimizer;
    weir_recomputation recomputation;
    weir_part part;
    int missing_rows; /* That a short batch lacks. */
} weir_step_form;

/* Free the graph even after a failure. */
weir_status weir_lower(weir_graph *graph, const weir_model *model, weir_step_form form,
                       weir_error *err);

#endif
