/* The importer's reverse: writing a Functional model's JSON, a layer at a time. Every layer is one
 * of Keras' own, or an operation of keras.ops, and is called once.
 *
 * A tensor is its JSON, which the writer owns. A function that fails gives NULL, and so does one
 * that is given NULL, so models are written as plain expressions and checked once. A `config`, and
 * any other JSON that is not a tensor, is taken over. */
#ifndef WEIR_PIPELINE_KERAS_WRITER_H
#define WEIR_PIPELINE_KERAS_WRITER_H

#include "pipeline/graph/operation.h"

typedef struct weir_writer {
    json_t *layers;  /* Each comes after those that it reads. */
    json_t *names;   /* That are taken. */
    json_t *tensors; /* All that were made. */
    /* As in weir_import, but a "tensor" is a name. One of a layer within a layer has a "part", such
     * as "forward_layer/cell", which ends its group. */
    json_t *variables;
    const char *stem; /* A layer that is given no name gets this, and then its class. */
    const weir_graph *graph;
    json_t **written;   /* Its tensors. A node with several outputs sets those after the first. */
    weir_status status; /* Of a refusal. */
    weir_error *err;
} weir_writer;

weir_writer weir_writer_start(weir_error *err);
void weir_writer_free(weir_writer *self);
/* Says why a NULL was given. */
weir_status weir_writer_fail(const weir_writer *self);

/* The shape of a batch, whose null is the rows. */
json_t *weir_keras_batch_shape(weir_shape shape);
/* A float32 array of these nested lists. */
json_t *weir_keras_array(json_t *values);
/* The shortest decimal that gives this float32, as a person would have typed it. */
json_t *weir_keras_decimal(double value);

/* One output of a layer's call. */
json_t *weir_write_tensor(weir_writer *self, const char *layer, int call, int output);
/* A `name` that is taken gets a number, and a NULL one is made up. `x` is a tensor or a list. */
json_t *weir_write_layer(weir_writer *self, const char *name, const char *class_name,
                         json_t *config, json_t *x);
/* `args` is as weir_write_call has it. */
json_t *weir_write_layer_with(weir_writer *self, const char *name, const char *class_name,
                              json_t *config, json_t *args);
json_t *weir_write_input(weir_writer *self, const char *name, weir_shape shape);
/* `kind` is a class and its module within keras.src.ops, as in "numpy.Add". `args` is a list, or an
 * object of "args" and "kwargs". */
json_t *weir_write_call(weir_writer *self, const char *kind, json_t *config, json_t *args);
/* For the operations of "numpy" that have no config. */
json_t *weir_write_unary(weir_writer *self, const char *class_name, json_t *x);
json_t *weir_write_binary(weir_writer *self, const char *class_name, json_t *x, json_t *y);
json_t *weir_write_with(weir_writer *self, const char *class_name, json_t *x, json_t *constant);
/* x * scale + offset. It adds no layer that would change nothing. */
json_t *weir_write_rescaling(weir_writer *self, json_t *x, double scale, double offset);
json_t *weir_write_reshape(weir_writer *self, json_t *x, weir_shape shape);
/* Calls a whole serialised layer or model on `x`, and gives its first output. */
json_t *weir_write_serialised(weir_writer *self, json_t *layer, json_t *x);

/* Puts the layers into the order that Keras will give them, on which the groups of a file's
 * weights depend, and gives each variable its group. */
void weir_writer_sort(weir_writer *self, const json_t *output);
/* The model, from lists of tensors. */
json_t *weir_writer_model(weir_writer *self, const char *name, const json_t *inputs,
                          const json_t *outputs);

/* from_graph.c: the definitions that --model offers, as Keras' layers. */

typedef struct weir_keras_form {
    const weir_op_def *def;
    /* `x` is the node's input, or for a merge a list of them. */
    json_t *(*write)(weir_writer *self, const weir_node *node, json_t *x, const char *variant);
    const char *variant; /* For functions that several rows share. */
} weir_keras_form;

/* The rows that lie beside their importer's, in layers/. They end with an empty one. */
extern const weir_keras_form weir_keras_normalisation_forms[];
extern const weir_keras_form weir_keras_mask_forms[]; /* from_masks.c */

/* from_attention.c. A dense layer beside attention is written as a part of that. */
extern const weir_keras_form weir_keras_attention_forms[];
bool weir_is_projection(const weir_graph *graph, const weir_node *node);

/* from_embed.c. NULL for a node that is no part of `embed`, and has no groups. */
const weir_keras_form *weir_keras_embed_form(const weir_graph *graph, const weir_node *node);

/* Gives NULL. The reason goes on from "Keras has no layer for NAME, 'TEXT'". */
json_t *weir_write_refusal(weir_writer *self, const weir_node *node, const char *reason);

extern const weir_keras_form weir_keras_recurrent_forms[]; /* from_recurrent.c */

/* Gives the last layer, or that `part` of it, the node's weights. */
void weir_write_variables(weir_writer *self, const weir_node *node, const char *part);
/* The layer that has the node's name and its weights. */
json_t *weir_write_node(weir_writer *self, const weir_node *node, const char *class_name,
                        json_t *config, json_t *x);
/* Writes the graph's nodes from its input, which is `x`, as far as the tensor `last`. */
json_t *weir_write_graph(weir_writer *self, const weir_graph *graph, json_t *x, int last);

#endif
