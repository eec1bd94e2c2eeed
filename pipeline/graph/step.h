/* One step of a graph, as the operations that a back end records. Lowering walks the graph forward
 * and then differentiates it, and passes.h fuses, recomputes and places what that gives. */
#ifndef WEIR_PIPELINE_GRAPH_STEP_H
#define WEIR_PIPELINE_GRAPH_STEP_H

#include "kernels/backend.h"
#include "pipeline/graph/graph.h"

/* The pieces of a model's memory that operations name. */
typedef enum weir_region {
    WEIR_REGION_NONE,
    WEIR_REGION_WEIGHTS,
    WEIR_REGION_GRADIENTS,
    WEIR_REGION_FIRST_MOMENTS,
    WEIR_REGION_SECOND_MOMENTS,
    WEIR_REGION_THIRD_MOMENTS,
    WEIR_REGION_AVERAGES,       /* A moving average of the weights. */
    WEIR_REGION_RATES,          /* One for each batch of a slot, if the host works them out. */
    WEIR_REGION_SETTINGS,       /* Each weir_graph_setting. */
    WEIR_REGION_LOSS_CONSTANTS, /* The first output's: see weir_loss_args. */
    WEIR_REGION_DIVISORS,       /* (output_count): a batch's, for each WEIR_RATIO_LOSS. */
    WEIR_REGION_OUTPUTS,
    WEIR_REGION_TEMPORARY,
    WEIR_REGION_RING_X,
    WEIR_REGION_RING_Y,
    WEIR_REGION_COUNT,
} weir_region;

enum { WEIR_ALL_SIXTEENTHS = 16 };

/* Which activations are computed again on the way back, instead of being kept. The forward pass is
 * cut into blocks. Of the first blocks, whose activations are the largest for their work, only the
 * end of each span is kept. */
typedef struct weir_recomputation {
    int sixteenths; /* Of the blocks. */
    int span;       /* In blocks. */
} weir_recomputation;

/* What the gradients are limited to before an update. A limit of 0 is none. */
typedef struct weir_clipping {
    enum { WEIR_CLIP_VALUES, WEIR_CLIP_EACH_NORM, WEIR_CLIP_GLOBAL_NORM } kind;
    float limit;
} weir_clipping;

/* A batch of `rows` rows from the ring goes through in even slices of at most `slice_rows`, one
 * after another in the same memory. Training sums their gradients and updates the weights;
 * inference writes the rows' outputs. Given a `part`, only its rows go through, and the update is
 * left to a step of no rows, so that the ranks can sum their gradients in between. A step of no
 * rows that does not train adds the weights' penalty to loss_sum. */
typedef struct weir_step_form {
    int rows, slice_rows;
    bool training;
    /* With WEIR_LOSS_AUTO the graph has its own. Training then writes outputs too, and loss_sum
     * gains only the weights' penalty, once for each row. Otherwise that is left out of it. */
    weir_loss loss;
    weir_clipping clipping;
    weir_recomputation recomputation;
    weir_part part;
    int missing_rows;        /* That a short batch lacks. */
    int64_t new_head_offset; /* The weights from here on learn at a rate of their own; or 0. */
    int targets; /* Of a graph with one output; 0 for one class, or a number for each output. */
    bool is_weighted;   /* A row's weight follows its targets. */
    int unread_columns; /* Of a row of the ring's targets, after those that the step reads. */
    bool averages;      /* Each update also moves WEIR_REGION_AVERAGES. */
} weir_step_form;

typedef struct weir_step {
    weir_op *ops; /* Each buffer is a region and an offset, until they are resolved. */
    int op_count;
    int64_t temporary_bytes;
    double repeated_work; /* Multiplications that recomputation adds. */
} weir_step;

/* Nothing is fused if `backend` is NULL. Free the step even after a failure. */
weir_status weir_step_lower(weir_step *step, const weir_graph *graph, weir_backend *backend,
                            weir_step_form form, weir_error *err);
void weir_step_free(weir_step *step);

/* What it takes from the heap. */
static inline size_t weir_step_bytes(const weir_step *step) {
    return step->op_count * sizeof(weir_op);
}

/* Turns the buffers into pointers, once. Those in a region that is NULL become NULL. */
void weir_step_resolve(weir_step *step, float *const regions[WEIR_REGION_COUNT]);

/* The values in a row of the ring's targets, under a training whose own loss is `loss`. */
int weir_step_targets(const weir_graph *graph, weir_loss loss);

#endif
