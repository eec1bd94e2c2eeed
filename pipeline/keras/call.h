/* What a row of the importer's table works with: one call of a Keras layer or operation, which it
 * turns into nodes of the graph.
 *
 * Tensors are numbers. A function that fails records why and returns WEIR_NO_TENSOR, and one that
 * is given WEIR_NO_TENSOR returns it. So a row is written as plain expressions, without checks, and
 * the import goes on to find whatever else it must refuse. The JSON may be anything at all. */
#ifndef WEIR_PIPELINE_KERAS_CALL_H
#define WEIR_PIPELINE_KERAS_CALL_H

#include "pipeline/keras/import.h"

enum { WEIR_NO_TENSOR = -1, WEIR_MOST_CALL_TENSORS = 256 };

typedef struct weir_tensors {
    int count;
    int items[WEIR_MOST_CALL_TENSORS];
} weir_tensors;

typedef struct weir_int_list {
    int count;
    int items[WEIR_MOST_CALL_TENSORS - 1]; /* As many as a split may have cuts. */
} weir_int_list;

typedef struct weir_call weir_call;

/* A row of the table. Any argument that it does not list is refused, unless it is null or false. */
typedef struct weir_keras_class {
    const char *name; /* "Dense", or "ops.Add" for an operation of keras.ops. */
    /* Between spaces. "NAME=TEXT" is honoured only at that value. The importer itself applies a
     * listed "activation", and the initialisers, regularisers and constraints of all classes. */
    const char *arguments;
    int (*build)(weir_call *call); /* Returns the output. It calls weir_call_give for any more. */
    const char *variant;           /* For functions that several rows share. */
    const char *limits;            /* For the manual, or NULL. */
    bool keeps_mask; /* Its first output has its first input's mask, unless it is given another. */
    bool applies_activation; /* Its function does, so the importer does not. */
} weir_keras_class;

typedef struct weir_keras_group {
    const char *title;
    const weir_keras_class *classes; /* They end with one that has no name. */
} weir_keras_group;

/* Each is weir_keras_NAME, in layers/NAME.c. */
// clang-format off
#define WEIR_KERAS_GROUPS(GROUP)                                                                   \
    GROUP(core) GROUP(activations) GROUP(convolutions) GROUP(depthwise) GROUP(pooling)             \
    GROUP(normalisation) GROUP(noise) GROUP(arithmetic) GROUP(shapes) GROUP(reductions)            \
    GROUP(embeddings) GROUP(recurrent) GROUP(wrappers) GROUP(attention) GROUP(applications)         \
    GROUP(augmentation)
// clang-format on

#define WEIR_DECLARE_GROUP(name) extern const weir_keras_group weir_keras_##name;
WEIR_KERAS_GROUPS(WEIR_DECLARE_GROUP)

/* What a stored `training=` has made of a call. */
typedef enum weir_call_mode {
    WEIR_CALL_AS_THE_STEP,
    WEIR_CALL_NEVER_TRAINING,
    WEIR_CALL_ALWAYS_TRAINING,
} weir_call_mode;

/* What the calls of one import share. */
typedef struct weir_importer {
    const weir_import_request *request;
    weir_import *result;
    json_t *names;    /* That the graph's tensors have. */
    json_t *layers;   /* For each layer so far, its variables' tensors by their names. */
    json_t *masks;    /* For each tensor that has one, by its number. */
    json_t *places;   /* The paths and groups of the layers within layers. */
    json_t *refusals; /* For each reason, the names of the layers that it holds for. */
    bool out_of_memory;
    int calls;
    weir_call_mode mode;
    int penalty; /* The sum of the activity regularisers, for each row; or WEIR_NO_TENSOR. */
} weir_importer;

struct weir_call {
    weir_importer *importer;
    weir_graph *graph;
    const char *name, *class_name;
    const weir_keras_class *row;
    const json_t *config;        /* The constructor's arguments. */
    const json_t *args, *kwargs; /* The call's. */
    weir_tensors inputs;         /* The tensors among those, in order. A row gets at least one. */
    weir_tensors outputs;
    weir_call_mode mode;
    bool has_steps;   /* A model's input has one more axis than it declares, the first. */
    int first_tensor; /* Those before it are older than the call. */

    /* For its variables. */
    json_t *path;      /* Of names, as in weir_import. */
    const char *label; /* Or NULL. */
    const char *group; /* In a file of weights. */
    int fan_in_axes;   /* If it is not 0, a kernel's first so many axes are its inputs. */
    json_t *variables; /* Those that any call of this layer has made. */
};

/* A call that is no layer's, such as a loss's. */
weir_call weir_call_for(weir_importer *importer, const char *name, const json_t *object);

/* The "class_name" of a serialised object if it is one of Keras' own, and otherwise "". */
const char *weir_keras_class_of(const json_t *object);
/* What to call any serialised object, or plain value, in a message. */
weir_phrase weir_keras_text_of(const json_t *object);

/* The text goes on from "dense_1 (Dense): ". It returns WEIR_NO_TENSOR. */
WEIR_PRINTF(2) int weir_call_refuse(weir_call *call, const char *format, ...);
/* "NAME=VALUE is not supported" */
int weir_call_refuse_argument(weir_call *call, const char *name);
/* Refuses the arguments that are not `honoured`, which is written as in a row. */
void weir_call_check_arguments(weir_call *call, const char *honoured);

/* Arguments, by name: the call's, or else the constructor's. One that is missing or null gives
 * `preset`, and one of another type is refused. */

const json_t *weir_call_argument(const weir_call *call, const char *name); /* NULL for null. */
double weir_call_number(weir_call *call, const char *name, double preset);
float weir_call_float(weir_call *call, const char *name, float preset);
int weir_call_int(weir_call *call, const char *name, int preset);
bool weir_call_flag(weir_call *call, const char *name, bool preset);
const char *weir_call_text(weir_call *call, const char *name, const char *preset);
/* Fills `count` values from a list of as many, or from one number. */
void weir_call_ints(weir_call *call, const char *name, int preset, int *values, int count);
/* From a list of any length, or from one number. It is empty if the argument is missing. */
weir_int_list weir_call_int_list(weir_call *call, const char *name);
/* A list, or the items of a serialised tuple or array; otherwise `json` itself. */
const json_t *weir_keras_items(const json_t *json);

/* Nodes. `format` gives the layer's text, as in "dense:%d:pointwise". Print a real as "%.9g". */

WEIR_PRINTF(4)
int weir_call_node(weir_call *call, const int *inputs, int count, const char *format, ...);
#define weir_call_unary(call, x, ...) weir_call_node(call, (int[]){x}, 1, __VA_ARGS__)
#define weir_call_binary(call, a, b, ...) weir_call_node(call, (int[]){a, b}, 2, __VA_ARGS__)
void weir_call_give(weir_call *call, int output);

/* Without the rows. That of WEIR_NO_TENSOR is a vector of 1. */
weir_shape weir_call_shape(const weir_call *call, int tensor);
/* Adds no node if it has that shape already. */
int weir_call_reshape(weir_call *call, int x, weir_shape shape);
/* From Keras' axis of `x`, which counts the rows and may be negative, to ours. It refuses the rows
 * and an axis that `x` lacks, and then gives 0. */
int weir_call_axis(weir_call *call, int x, int keras_axis);
/* Reads a list of sizes from `first` on. Null gives 0. False if it is no such list. */
bool weir_keras_read_shape(const json_t *sizes, int first, weir_shape *shape);

/* The graph's own. Their names are the call's, and then `suffix`. */
int weir_call_input(weir_call *call, const char *suffix, weir_shape shape);
void weir_call_output(weir_call *call, const char *suffix, int tensor, weir_reduction reduction);
/* A name that no tensor has yet: the call's, then `suffix`, and then a number if need be. */
weir_layer_phrase weir_call_new_name(weir_call *call, const char *suffix);

/* axes.c. The axes are ours, and none of these adds a node that would change nothing. */

/* A bit for each of the axes that the argument names. It refuses None, which takes in the rows. */
unsigned weir_call_axes(weir_call *call, int x, const char *name);
/* `order` has, for each axis of the result, that of `x`. */
int weir_call_permute(weir_call *call, int x, const int *order);
int weir_call_move_axis(weir_call *call, int x, int from, int to);
/* With zeros. A negative amount crops. */
int weir_call_pad(weir_call *call, int x, int axis, int before, int after);
int weir_call_slice(weir_call *call, int x, int axis, int first, int count, int step);
/* For rows that go step by step along the first axis. The first gives a tensor for each step, in an
 * array that the caller frees, or NULL after a refusal. The third refuses the call once the graph
 * has grown too large, and is to be asked before each step. */
int *weir_call_split_steps(weir_call *call, int x);
int weir_call_join_steps(weir_call *call, const int *steps, int count);
bool weir_call_may_unroll(weir_call *call);
/* `how` is "sum", "mean", "max" or "min". `axes` has a bit for each, or more. */
int weir_call_reduce(weir_call *call, int x, const char *how, unsigned axes, bool keeps_axes);

/* masks.c. A tensor may carry a mask: a tensor of 1 and 0, which lacks its last axis if it came
 * from Masking or Embedding. An output has none, unless its row sets one or `keeps_mask`. Nodes
 * that only an unread mask needs are never computed.
 *
 * A row that lists "mask" finds the tensors of that argument as the masks of its inputs, in order,
 * and not among the inputs themselves. */

/* WEIR_NO_TENSOR if it has none. */
int weir_call_mask(const weir_call *call, int tensor);
/* Returns the tensor that now has the mask, which may be WEIR_NO_TENSOR for none. That is `tensor`
 * itself if the call has made it and it had no mask, and otherwise a view of it. */
int weir_call_set_mask(weir_call *call, int tensor, int mask);
/* The mask that a layer of one input works with: its second argument, or else its input's. */
int weir_call_given_mask(weir_call *call);
/* The mask with a last axis of size 1, so that it lines up with `x`. */
int weir_call_mask_beside(weir_call *call, int x, int mask);
/* `x` with zeros at the masked steps, whatever was there. The mask lacks its last axis. */
int weir_call_zero_masked(weir_call *call, int x, int mask);
/* How a merge combines its inputs' masks. */
typedef enum weir_mask_rule {
    WEIR_MASKS_INTERSECT, /* In Keras 2. */
    WEIR_MASKS_END,       /* From 3.0 to 3.3, where a merge never sees them. */
    WEIR_MASKS_UNITE,     /* Since then. An input without a mask counts as all ones. */
} weir_mask_rule;

weir_mask_rule weir_call_mask_rule(const weir_call *call);
/* The mask of a merge whose inputs have these. */
int weir_call_merge_masks(weir_call *call, const weir_tensors *masks);
/* Takes the mask from the tensor itself, so that its later readers find none. */
void weir_call_forget_mask(weir_call *call, int tensor);
/* 1 where `x` is not 0. */
int weir_call_truth(weir_call *call, int x);

/* variables.c */

/* The layer's variable `name`, which all of its calls share. Ask for them in the order in which
 * Keras makes them. `prefix` begins its arguments, as "kernel" does kernel_initializer. */
int weir_call_variable(weir_call *call, const char *name, const char *prefix, weir_shape shape,
                       weir_tensor_role role);
/* A layer within the call's, such as a cell or one of attention's projections, whose variables are
 * its own. `attribute` is where Keras keeps it, as "cell" or "query_dense". `layer` is its JSON, or
 * NULL if it has none, and then it reads the call's arguments. It has no inputs. Its tensors are
 * named for the call and the `label`, if there is one: "attention.query.kernel". */
weir_call weir_call_part(weir_call *call, const char *attribute, const char *label,
                         const json_t *layer);
/* The `variables` of the layer with this path or "shared_object_id". NULL if memory runs out. */
json_t *weir_importer_variables(weir_importer *importer, const json_t *identity);
/* For one that the graph has no use for, so that the later ones keep their places. */
void weir_call_skip_variable(weir_call *call, const char *name);
/* Frozen weights that are not Keras' variables. The second is from a number or nested lists. */
int weir_call_filled(weir_call *call, weir_shape shape, double value);
int weir_call_constant(weir_call *call, const json_t *values);

/* regularizers.c. They read the arguments PREFIX_regularizer and PREFIX_constraint. */

extern const weir_keras_group weir_keras_regularizers, weir_keras_constraints;
weir_regularizer weir_call_regularizer(weir_call *call, const char *prefix);
void weir_call_constrain(weir_call *call, const char *prefix, weir_tensor *weight);

/* schedules.c. The argument `name` is a number or a schedule. */

extern const weir_keras_group weir_keras_schedules;
void weir_call_schedule(weir_call *optimizer, const char *name, weir_rate_schedule *schedule);

/* layers/augmentation.c. For the outermost call, once the graph is whole. */
void weir_import_check_augmentation(weir_call *model);

/* layers/reductions.c. Divides by the Euclidean length along the axes, or by `epsilon` if more. */
int weir_call_normalize(weir_call *call, int x, unsigned axes, double epsilon);

/* layers/arithmetic.c. These add no node that would change nothing. A bound may be infinite. */
int weir_call_affine(weir_call *call, int x, double scale, double shift);
int weir_call_clip(weir_call *call, int x, double least, double most);

/* layers/activations.c. `activation` is a name, or a serialised function or layer. */
#define WEIR_KERAS_2_HARD_SIGMOID "hard_sigmoid of Keras 2" /* Its slope is 1/5, and not 1/6. */
int weir_call_activate(weir_call *call, int x, const json_t *activation);

#endif
