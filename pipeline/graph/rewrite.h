/* Changes to a graph's nodes that leave its results as they are and make a step cheaper. They come
 * before differentiating, since they change what going back reads. Each works on a step's own copy
 * of the nodes and tensors, and none changes which tensors a node reads or gives. */
#ifndef WEIR_PIPELINE_GRAPH_REWRITE_H
#define WEIR_PIPELINE_GRAPH_REWRITE_H

#include "pipeline/graph/graph.h"

/* See `goes_before` in operation.h. */
void weir_rewrite_order(weir_graph *graph);
/* See `absorbs`. */
void weir_rewrite_absorb(weir_graph *graph);
/* See `applies`. For each tensor, `taken` gets the activation that its node now applies. */
void weir_rewrite_activations(weir_graph *graph, weir_activation *taken);

#endif
