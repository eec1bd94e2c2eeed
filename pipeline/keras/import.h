/* The front end for Keras: from a model's JSON, as Keras 3 writes it, to a graph. It runs no code
 * of the model's. Whatever it cannot do exactly as Keras does is refused, all in one error. */
#ifndef WEIR_PIPELINE_KERAS_IMPORT_H
#define WEIR_PIPELINE_KERAS_IMPORT_H

#include "pipeline/augment.h"
#include "pipeline/graph/update.h"
#include "pipeline/keras/schedules.h"

/* 316 for "3.16.0", and 0 for what is no version. */
int weir_keras_release(const char *keras_version);

/* What `training=` means in a stored call, such as base(x, training=False). */
typedef enum weir_training_argument {
    WEIR_TRAINING_FOR_THE_CALL, /* In Keras 2. */
    WEIR_TRAINING_IGNORED,      /* From 3.0 to 3.15, where `fit` and `predict` override it. */
    WEIR_TRAINING_FROM_THEN_ON, /* From 3.16, where it holds for the layers that follow too. */
} weir_training_argument;

weir_training_argument weir_training_argument_in(const char *keras_version);
/* From 3.0 to 3.13, an activity regulariser is not divided by the batch's size. */
bool weir_sums_activity_in(const char *keras_version);

struct weir_call;

typedef struct weir_import_request {
    const json_t *model;
    /* The shape of each input's rows, to fill the sizes that the model leaves open; or NULL. */
    const json_t *input_shapes;
    int release; /* Of Keras, whose rules hold. */
    weir_training_argument training_argument;
    bool draws_weights; /* The layers' initialisers will be used, so they must be known. */
    bool predicts;      /* The model's outputs become the graph's first. */
    /* NULL, or each output's loss. Targets and sample weights become further inputs, and the losses
     * further outputs. See losses.h. */
    const json_t *losses;
    bool uses_logits; /* A cross-entropy looks behind a softmax or a sigmoid, as in TensorFlow. */
    bool sums_activity;
    bool channels_first;     /* Keras' own image_data_format, which a model's JSON does not hold. */
    const json_t *optimizer; /* Or NULL. */
    const json_t *undecayed; /* The "layer" and "index" of each variable that it does not decay. */
    /* NULL, or the "layer", "index" and "trainable" of each variable that differs from its layer.
     */
    const json_t *trainable;
    /* Constraints are then not read, and regularisers only for the sake of the `losses`. */
    bool never_trains;
    /* Both NULL, or for a model within a larger graph: `begin` gives the outermost call its inputs,
     * and `end` makes the graph's outputs of that call's and of the importer's penalty, unless
     * anything has been refused. */
    void (*begin)(struct weir_call *model, void *user), (*end)(struct weir_call *model, void *user);
    void *user;
} weir_import_request;

/* A call of a layer or an operation, and what it added. It points into the request's JSON. */
typedef struct weir_imported_call {
    const json_t *layer;
    const char *name, *class_name; /* The second is its row's. */
    int depth;                     /* Of the models that it lies within, but the outermost. */
    int input_count;
    weir_shape shape; /* Of its first output. */
    int first_node, end_node, first_tensor, first_variable, end_variable;
    bool has_variables; /* A shared layer adds them only in its first call. */
    bool is_wrapped;    /* It lies within a TimeDistributed, whose own call comes after it. */
} weir_imported_call;

typedef struct weir_import {
    weir_graph graph;
    /* An object for each of Keras' variables:
     *   "layer"   the names from the outermost model's layer down to its own. A layer within
     *             another that is no model is known by a dot and its attribute, as ".cell"
     *   "group"   that layer's group in the weights of a .keras file
     *   "index"   its place among the layer's variables, and "name", its name there
     *   "shape", and "tensor", which is left out if the graph has no use for it */
    json_t *variables;
    weir_optimizer_config optimizer;
    weir_rate_schedule schedule;
    weir_imported_call *calls; /* In order. */
    int call_count;
    /* What its Random layers do to one of the graph's inputs, and the tensor that they end in. */
    weir_augmentation augmentation;
    int augmented_input, augmented;
    bool passes_masks; /* Otherwise than Keras 3.16 would, as through a wrapper or a merge. */
} weir_import;

/* Free the import even after a failure. */
weir_status weir_import_keras(weir_import *import, const weir_import_request *request,
                              weir_error *err);
void weir_import_free(weir_import *import);

/* Lists for the caller to release, in Keras' order: the layers that are a model's inputs, and those
 * that give its outputs. NULL if memory runs out. */
json_t *weir_import_input_layers(const json_t *model);
json_t *weir_import_output_layers(const json_t *model);
/* The "keras_history" by which a further layer of a Functional would read each of its outputs. */
json_t *weir_import_output_histories(const json_t *model);

/* The table of classes: a list of groups, each with a "title" and its "classes", each of those with
 * a "name", its "arguments" and any "limits". */
json_t *weir_import_describe_classes(void);

#endif
