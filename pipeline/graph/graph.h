/* A model as a graph of tensors and the nodes that compute them. A node reads only tensors that
 * came before it, so the order of adding is an order of computing. Front ends build graphs, a run
 * stores its own, and step.h turns one into a back end's operations.
 *
 * Inputs and activations have a row for each sample, which their shapes leave out. All weights lie
 * in one float32 array, so that one operation updates them and one copy saves them. */
#ifndef WEIR_PIPELINE_GRAPH_GRAPH_H
#define WEIR_PIPELINE_GRAPH_GRAPH_H

#include "base/json.h"
#include "base/text.h"
#include "kernels/op.h"

enum {
    WEIR_MOST_RANK = WEIR_MOST_AXES - 1,
    WEIR_MOST_ATTRIBUTES = 16,
    WEIR_NAME_BYTES = 80,
    WEIR_MOST_STORED_NODES = 8192, /* And as many weights, inputs and outputs. */
};

typedef struct weir_shape {
    int rank; /* 0 for one number. */
    int sizes[WEIR_MOST_RANK];
} weir_shape;

static inline weir_shape weir_vector(int length) { return (weir_shape){1, {length}}; }
/* The size of the last axis. */
static inline int weir_shape_channels(weir_shape shape) {
    return shape.rank ? shape.sizes[shape.rank - 1] : 1;
}
double weir_shape_count(weir_shape shape);
/* How many runs of the last axis it has: the cells of an image, or 1 for a vector. */
int weir_shape_cells(weir_shape shape);
/* The product of the sizes of the axes first .. end - 1. */
int weir_shape_span(weir_shape shape, int first, int end);
/* With one more axis, for which there must be room; and with one less. */
weir_shape weir_shape_with(weir_shape shape, int axis, int size);
weir_shape weir_shape_without(weir_shape shape, int axis);
bool weir_shapes_equal(weir_shape a, weir_shape b);
weir_phrase weir_shape_text(weir_shape shape); /* "28x28x3" */
json_t *weir_shape_to_json(weir_shape shape);

typedef enum weir_tensor_type { WEIR_TENSOR_FLOAT32, WEIR_TENSOR_INT32 } weir_tensor_type;

typedef enum weir_tensor_role {
    WEIR_TENSOR_INPUT,
    WEIR_TENSOR_ACTIVATION,
    WEIR_TENSOR_PARAMETER, /* A weight that the optimiser moves. */
    WEIR_TENSOR_STATISTIC, /* A weight that its operation moves, going forward in training. */
} weir_tensor_role;

/* The matrices have a column for each place on a weight's last axis, and are scaled by `spread`. */
typedef enum weir_start_pattern {
    WEIR_START_INDEPENDENT,
    WEIR_START_FORGET_BIAS, /* Likewise, but its second quarter, an LSTM's forget gate, is 1. */
    WEIR_START_ORTHOGONAL,  /* Its rows or its columns, whichever are fewer, are orthonormal. */
    WEIR_START_IDENTITY,
} weir_start_pattern;

/* A weight starts uniform within `spread` of `fill`, or normal with that deviation. */
typedef struct weir_initializer {
    float fill, spread;
    bool normal;
    bool truncated; /* A normal draw is kept within twice the deviation. */
    weir_start_pattern pattern;
} weir_initializer;

/* The loss gains the sum of l1 * |w| + l2 * w * w over a weight, unless that is frozen. */
typedef struct weir_regularizer {
    float l1, l2;
} weir_regularizer;

typedef enum weir_constraint_kind {
    WEIR_UNCONSTRAINED,
    WEIR_NON_NEGATIVE,
    WEIR_BOUNDED_NORM, /* Its norms over `axes` move `rate` of the way into least .. most. */
} weir_constraint_kind;

/* What a weight is brought back to after each update. */
typedef struct weir_constraint {
    weir_constraint_kind kind;
    unsigned axes; /* Bit 0 is the first. */
    float least, most, rate;
} weir_constraint;

typedef struct weir_tensor {
    char name[WEIR_NAME_BYTES]; /* "dense_1", "dense_1.kernel" */
    weir_tensor_role role;
    weir_tensor_type type;
    weir_shape shape;
    int64_t count; /* The product of the shape. */
    int producer;  /* An activation's node; otherwise -1. */
    int readers;   /* Nodes, and outputs of the graph. */

    /* Of a weight. */
    bool frozen;    /* Training leaves it as it is. */
    bool undecayed; /* Weight decay does. This is the optimiser's choice, so no run stores it. */
    bool lazy;      /* Likewise: see weir_update_args. */
    float slowdown; /* Likewise. */
    weir_regularizer regularizer;
    weir_constraint constraint;
    weir_initializer start;
    float *values;  /* NULL, or what it starts as in place of that. The graph frees them. */
    int64_t offset; /* In floats, in the array of weights. */
} weir_tensor;

static inline bool weir_tensor_is_weight(const weir_tensor *tensor) {
    return tensor->role >= WEIR_TENSOR_PARAMETER;
}

static inline bool weir_tensor_is_trained(const weir_tensor *tensor) {
    return tensor->role == WEIR_TENSOR_PARAMETER && !tensor->frozen;
}

static inline bool weir_tensor_is_penalized(const weir_tensor *tensor) {
    return weir_tensor_is_trained(tensor) &&
           (tensor->regularizer.l1 != 0 || tensor->regularizer.l2 != 0);
}

/* An operation with the values of its attributes, in the order of its definition's table. */
typedef struct weir_layer {
    const struct weir_op_def *def;
    double attributes[WEIR_MOST_ATTRIBUTES];
} weir_layer;

typedef struct weir_layer_phrase {
    char text[256];
} weir_layer_phrase;

/* It has the name of its first output. */
typedef struct weir_node {
    weir_layer layer;
    int *inputs; /* Tensors: its data, and then its weights. */
    int input_count;
    int output, output_count; /* The first, which the others follow. */
    weir_shape in, out;       /* Of its first input and output. */
} weir_node;

/* An output may be a loss that the graph computes itself: one number for each row. Training then
 * minimises its mean or its sum over the batch, and it has no target. */
typedef enum weir_reduction {
    WEIR_NOT_A_LOSS,
    WEIR_MEAN_LOSS,
    WEIR_SUM_LOSS,
    /* Its sum is divided by that of the next output, such as a count of steps, which gets no
     * gradient. A divisor of 0 makes it 0. Ranks cannot share such a batch. */
    WEIR_RATIO_LOSS,
} weir_reduction;

typedef struct weir_graph_output {
    char name[WEIR_NAME_BYTES];
    int tensor;
    weir_loss loss; /* WEIR_LOSS_AUTO for the training's own. */
    weir_reduction reduction;
} weir_graph_output;

/* A zeroed graph is empty. A row of the ring holds the inputs side by side, in order, and likewise
 * the outputs' targets. */
typedef struct weir_graph {
    weir_tensor *tensors;
    weir_node *nodes;
    weir_graph_output *outputs;
    int tensor_count, node_count, output_count;
    weir_graph_output
        penalty; /* If it has a reduction: a further loss, which is not written or stored. */
    int weight_count;
    int input_values, output_values; /* In a row. */
    /* The array of weights holds the trained parameters, then all that is frozen, and then the
     * statistics that move. These are where each part ends, with the padding between tensors. */
    int64_t trained_floats, unmoving_floats, weight_floats;
} weir_graph;

void weir_graph_free(weir_graph *graph);

/* These three give the new tensor, or the node's first output, in `*tensor`. */
weir_status weir_graph_add_input(weir_graph *graph, const char *name, weir_tensor_type type,
                                 weir_shape shape, int *tensor, weir_error *err);
weir_status weir_graph_add_weight(weir_graph *graph, const char *name, weir_tensor_role role,
                                  weir_shape shape, weir_initializer start, int *tensor,
                                  weir_error *err);
/* The node makes the weights that it needs, unless `inputs` ends with them; that is how weights are
 * shared. A NULL `name` numbers it within its kind, so adding a dropout renames no kernel. */
weir_status weir_graph_add_node(weir_graph *graph, const char *name, weir_layer layer,
                                const int *inputs, int input_count, int *tensor, weir_error *err);
weir_status weir_graph_add_output(weir_graph *graph, const char *name, int tensor, weir_loss loss,
                                  weir_error *err);

/* Takes back the last nodes, as far as they come after `tensor` and nothing reads them. */
void weir_graph_drop_unread(weir_graph *graph, int tensor);

/* `needed` has a flag for each tensor. It gains all that those which are set are computed from. */
void weir_graph_trace_back(const weir_graph *graph, bool *needed);
/* Sets the flags of the outputs and of all that they are computed from. */
void weir_graph_trace_outputs(const weir_graph *graph, bool *needed);
bool weir_graph_has_ratio_loss(const weir_graph *graph);

/* Sets the weights' offsets. Call it when the graph is whole, and again after freezing any. */
void weir_graph_place_weights(weir_graph *graph);
/* Fills `weights` (weight_floats) with their first values. */
void weir_graph_draw_weights(const weir_graph *graph, uint64_t seed, float *weights);

static inline bool weir_graph_has_weight(const weir_graph *graph, int tensor) {
    return tensor < graph->tensor_count && weir_tensor_is_weight(&graph->tensors[tensor]);
}

static inline weir_tensor *weir_node_input(const weir_graph *graph, const weir_node *node,
                                           int index) {
    return &graph->tensors[node->inputs[index]];
}

static inline bool weir_node_flag(const weir_node *node, int attribute) {
    return node->layer.attributes[attribute] != 0;
}

/* Where its weights begin among its inputs. */
int weir_node_first_weight(const weir_node *node);
/* Whether a matrix or filters are among them, as in the layers that do most of a model's work. */
bool weir_node_has_kernel(const weir_graph *graph, const weir_node *node);
/* Whether training moves its statistics, which must be its last weights. A row's result then
 * depends on the other rows. */
bool weir_node_takes_statistics(const weir_graph *graph, const weir_node *node);

/* Multiplications in one row's forward pass. */
double weir_node_work(const weir_node *node);
double weir_graph_work(const weir_graph *graph);
/* The most values that a row has in any tensor. */
int weir_graph_widest(const weir_graph *graph);
bool weir_graph_convolves(const weir_graph *graph);
/* How many of the first `nodes` can recompute along time. */
int weir_graph_recurrences(const weir_graph *graph, int nodes);
/* The attributes that a back end holds for each model: each node's first, and then its second. */
static inline int weir_graph_setting_count(const weir_graph *graph) {
    return 2 * graph->node_count;
}
float weir_graph_setting(const weir_graph *graph, int index);
/* The fewest rows that statistics should be taken from; 0 if no node takes any. */
int weir_graph_normalised_rows(const weir_graph *graph);
/* The same for graphs that one program can train side by side. */
uint64_t weir_graph_fusion_key(const weir_graph *graph, uint64_t seed);

json_t *weir_graph_to_json(const weir_graph *graph);
/* Free the graph even after a failure. The weights' first values are not stored. */
weir_status weir_graph_from_json(weir_graph *graph, const json_t *json, weir_error *err);

#endif
