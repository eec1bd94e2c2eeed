/* The passes over one slice's operations. They know no layer by name.
 *
 * Until it is placed, a temporary buffer is a numbered value. The first operation that names one
 * writes it, and its lifetime is simply the operations that name it, so it cannot be reused too
 * early. Fusing comes before recomputing, so that a budget never changes which kernels run, and so
 * never changes a bit of the result. */
#ifndef WEIR_PIPELINE_GRAPH_PASSES_H
#define WEIR_PIPELINE_GRAPH_PASSES_H

#include "pipeline/graph/buffers.h"
#include "pipeline/graph/step.h"

/* What stands in an operation for a buffer: `at` is bytes into the region, or a value's number. */
void *weir_address(weir_region region, uint64_t at);
/* 0 unless it is temporary. */
int weir_address_value(const void *address);

typedef struct weir_value {
    int64_t bytes;
    int overwrites[2]; /* Values that it may take the memory of, or 0. */
    bool saved;        /* Only for going back, and small, so it is always kept. */
    int first, last;   /* The operations that name it, as the pass in hand has found them. */
    int alias;         /* Another value that stands for it, in that pass. */
} weir_value;

/* Running out of memory is remembered, so that a sequence is built without checks and tested once.
 */
typedef struct weir_sequence {
    weir_op *ops;
    int *nodes;         /* For each operation of the forward pass, its node; otherwise -1. */
    weir_value *values; /* From 1. */
    int op_count, value_count;
    bool failed;
} weir_sequence;

void weir_sequence_free(weir_sequence *sequence);
void weir_sequence_add(weir_sequence *sequence, const weir_op *op, int node);
void *weir_sequence_add_value(weir_sequence *sequence, weir_value value);

void weir_pass_fuse(weir_sequence *sequence, weir_backend *backend);
/* Does not keep for going back what its definition can make again for next to nothing. */
void weir_pass_rematerialise(weir_sequence *sequence, const weir_graph *graph);
/* Returns the multiplications that it adds for each row. */
double weir_pass_recompute(weir_sequence *sequence, const weir_graph *graph,
                           weir_recomputation how);
/* Turns values into offsets. `placement` starts zeroed, and spares a like slice the work. */
void weir_pass_place(weir_sequence *sequence, weir_placement *placement);

#endif
