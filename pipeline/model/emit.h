/* The operations of one stage, for one slice of a batch. They link only what they read, which lets
 * the other buffers go early. */
#ifndef WEIR_PIPELINE_MODEL_EMIT_H
#define WEIR_PIPELINE_MODEL_EMIT_H

#include "pipeline/model/stages.h"

typedef struct weir_emitter {
    weir_graph *graph;
    const weir_model *model;
    bool training;
    int first_row, rows;              /* Of the slice. */
    double share;                     /* Of this rank's rows of the batch. */
    double share_before, share_after; /* Of a whole batch, without the slice and with it. */
    bool too_few_rows;                /* For statistics, so batch norm uses the running ones. */
    bool accumulates;                 /* An earlier slice has left its gradients. */
    bool again; /* The forward pass is being repeated, so it must leave no trace. */
} weir_emitter;

static inline weir_place weir_emit_buffer(const weir_emitter *self, int width) {
    return weir_graph_temporary(self->graph, (int64_t)self->rows * width);
}

/* Any operation that takes weir_copy_args. */
void weir_emit_copy(const weir_emitter *self, weir_op_kind kind, int width, weir_place from,
                    weir_place to);
/* to = a + b, or a copy of `a` if `b` is nowhere. */
void weir_emit_sum(const weir_emitter *self, int width, weir_place a, weir_place b, weir_place to);

/* Gives the stage a new `y`. */
void weir_emit_forward(const weir_emitter *self, weir_stage *stage);
/* What going back reads besides `dy`: the source's output, and the stage's own. */
bool weir_backward_reads_x(const weir_stage *stage);
bool weir_backward_reads_y(const weir_stage *stage);
/* Only a stage with a kernel may overwrite `dy` unasked; only one that keeps the shape may be given
 * `dy` as `dx`. A join's `dx` is for both of its sources. */
void weir_emit_backward(const weir_emitter *self, const weir_stage *stage, weir_place dy,
                        weir_place dx);

#endif
