/* The layers of --model that stand for several nodes, such as a transformer block. Most have a
 * definition that only --model knows: it has attributes, and no functions. */
#ifndef WEIR_PIPELINE_MODEL_COMPOSITE_H
#define WEIR_PIPELINE_MODEL_COMPOSITE_H

#include "pipeline/graph/operation.h"

extern const weir_op_def weir_layer_attention, weir_layer_transformer;

/* As weir_op_def_named, but it also knows those definitions. */
const weir_op_def *weir_model_def_named(const char *name);
/* Every definition in turn, and then NULL. */
const weir_op_def *weir_model_def_at(int index);

/* One layer on its way into the graph. After a failure nothing more is added, so a layer is written
 * as plain expressions of tensors. */
typedef struct weir_expansion {
    weir_graph *graph;
    const weir_layer *layer;
    weir_phrase name; /* "transformer_2" */
    int mask;
    weir_status status;
    weir_error *err;
} weir_expansion;

/* Adds a node of the text that `format` gives, under the layer's name and `suffix`. */
WEIR_PRINTF(5)
int weir_expansion_add(weir_expansion *e, const char *suffix, const int *inputs, int count,
                       const char *format, ...);

bool weir_is_composite(const weir_layer *layer);
/* Adds its nodes, the last of which gives `*y`. `mask` is that of `x`, or -1. */
weir_status weir_composite_expand(weir_graph *graph, const weir_layer *layer, int x, int mask,
                                  int *y, weir_error *err);

#endif
