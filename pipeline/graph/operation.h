/* The definition of an operation: all that the graph knows of it, as one struct in a file of ops/.
 * docs/architecture.md shows how to add one, and graph.h has the shapes, tensors and nodes. */
#ifndef WEIR_PIPELINE_GRAPH_OPERATION_H
#define WEIR_PIPELINE_GRAPH_OPERATION_H

#include "pipeline/graph/graph.h"
#include "pipeline/onnx/onnx.h"

/* The name of each definition, which is weir_op_NAME. */
// clang-format off
#define WEIR_DEFINITIONS(DEF)                                                                      \
    DEF(dense) DEF(matmul) DEF(tokens) DEF(embedding) DEF(onehot)                                  \
    /* Windows. */                                                                                 \
    DEF(conv) DEF(convtranspose) DEF(depthwise) DEF(maxpool) DEF(avgpool) DEF(globalavgpool)       \
    DEF(globalmaxpool)                                                                             \
    /* Recurrences. */                                                                             \
    DEF(lstm) DEF(gru) DEF(rnn)                                                                    \
    /* Attention. */                                                                               \
    DEF(sdpa) DEF(positions)                                                                       \
    /* Normalisation and noise. */                                                                 \
    DEF(batchnorm) DEF(layernorm) DEF(dropout) DEF(alphadropout) DEF(gaussiandropout)              \
    DEF(gaussiannoise)                                                                             \
    /* Element by element. */                                                                      \
    DEF(relu) DEF(leakyrelu) DEF(elu) DEF(selu) DEF(gelu) DEF(silu) DEF(mish) DEF(tanh)            \
    DEF(sigmoid) DEF(relu6) DEF(hardsigmoid) DEF(hardsilu) DEF(gelutanh) DEF(softplus)             \
    DEF(softmax) DEF(logsoftmax) DEF(leaky) DEF(affine) DEF(clip) DEF(power) DEF(square)           \
    DEF(sqrt) DEF(abs) DEF(exp) DEF(expm1) DEF(log) DEF(log1p) DEF(sin) DEF(cos) DEF(floor)        \
    DEF(round) DEF(stopgradient) DEF(add) DEF(multiply) DEF(subtract) DEF(divide) DEF(maximum)     \
    DEF(minimum) DEF(greater) DEF(equal) DEF(mask)                                                 \
    /* Along axes. */                                                                              \
    DEF(sum) DEF(mean) DEF(max) DEF(min) DEF(repeat) DEF(transpose) DEF(pad) DEF(slice)            \
    DEF(resize)                                                                                    \
    /* Shapes. */                                                                                  \
    DEF(identity) DEF(flatten) DEF(reshape) DEF(concat) DEF(split) DEF(logodds)                    \
    DEF(sequence) DEF(masking)
// clang-format on

/* How an attribute is written after the operation's name. */
typedef enum weir_attribute_form {
    WEIR_ATTRIBUTE_REQUIRED, /* By position, as in conv:32:3. These come first. */
    WEIR_ATTRIBUTE_OPTIONAL, /* Likewise, and 0 if it is left out. */
    WEIR_ATTRIBUTE_NAMED,    /* :stride=2 */
    WEIR_ATTRIBUTE_FLAG,     /* :same, which makes it 1. */
} weir_attribute_form;

/* Parsing, printing, storing and "may these trials fuse?" all follow from a table of these. */
typedef struct weir_attribute {
    const char *name;
    weir_attribute_form form;
    double least, most; /* Both are allowed. */
    double preset;      /* Its default. */
    bool real;          /* A float32, and not a whole number. */
    /* Models that train side by side may differ in it. If it is real, each has its own in the back
     * end's memory: see weir_lower_setting. */
    bool varies;
    bool is_second;           /* Of a pair. */
    bool is_off_at_zero;      /* Other operations run then, so it varies only above 0. */
    int inputs;               /* A flag may bring more inputs of data, in the order of the flags. */
    const char *const *words; /* If each value from 0 to `most` is written as a word. */
} weir_attribute;

/* Two rows for a whole number down and one across: 3x5, or 3 for 3x3. The name finds the first. */
#define WEIR_PAIR(...)                                                                             \
    {__VA_ARGS__}, { __VA_ARGS__, .is_second = true }

/* The values that an activation gives. As a model's last layer it limits what can be predicted. */
typedef struct weir_output_range {
    double least, most;
    float (*inverse)(float y); /* An input that gives about y; NULL if y itself will do. */
} weir_output_range;

typedef struct weir_inference weir_inference;
typedef struct weir_lowering weir_lowering;
typedef struct weir_exporter weir_exporter;

enum { WEIR_TWO_OR_MORE = -1 };

/* Fields that are left out are the safe choice. */
typedef struct weir_op_def {
    const char *name;
    int inputs; /* Of data, as opposed to weights; or WEIR_TWO_OR_MORE. */

    weir_attribute attributes[WEIR_MOST_ATTRIBUTES];
    const char *usage; /* If it has any: what follows "NAME takes" in a message. */
    /* Whether they agree with each other. It may put them into their one spelling. */
    bool (*check)(double *attributes);

    /* Says which weights it has, and the shape of each output. */
    weir_status (*infer)(weir_inference *in, const weir_node *node, weir_error *err);
    /* These add the back end's operations. A buffer that `gradient` names is kept until then. */
    void (*forward)(weir_lowering *to, const weir_node *node);
    void (*gradient)(weir_lowering *to, const weir_node *node);
    /* Multiplications for one sample. It may be NULL unless a weight is a matrix or filters. */
    double (*cost)(const weir_node *node);
    /* Writes ONNX operators of opset 13, with pipeline/onnx/onnx.h. Returns its first output. */
    weir_onnx_value (*to_onnx)(weir_exporter *to, const weir_node *node);

    /* Changes a forward operation so that doing it again leaves no trace. Only a layer with a
     * WEIR_TENSOR_STATISTIC needs this. */
    void (*repeat)(weir_op *op);
    /* Changes its one forward operation into one that gives y again for next to nothing, from
     * what going back keeps anyway, so that y need not be kept. False if that would not pay. */
    bool (*rematerialise)(weir_op *op);
    /* Whether it can apply this activation itself, where nothing else reads its output. See
     * weir_lower_activation. */
    bool (*applies)(weir_activation activation);
    /* Changes the node to do the work of the one before it as well, if that costs nothing. The
     * earlier one then becomes an identity. */
    bool (*absorbs)(weir_node *node, const weir_node *earlier);
    /* Whether it gives the same result for less work if it trades places with the node before. */
    bool (*goes_before)(const weir_node *earlier);

    int variant;                    /* For functions that several definitions share. */
    const weir_output_range *range; /* If it is an activation. */
    bool keeps_range;               /* Its outputs lie within the range of its inputs. */
    bool takes_integers;            /* Its data is int32, and not float32. */
    bool gives_integers;            /* And so is its output. */
    bool broadcasts;                /* Its data may be weights, which have no rows. */
    bool stops_gradient;            /* Nothing goes back through it, so it has no `gradient`. */
    bool convolves;                 /* A GPU needs cuDNN for it. */
    bool needs_sequence;            /* It takes only (steps, channels), so --model reads rows so. */
    bool is_internal;               /* --model does not offer it. */
    bool recomputes_itself;         /* See weir_lower_recomputes. */
} weir_op_def;

#define WEIR_DECLARE_DEFINITION(name) extern const weir_op_def weir_op_##name;
WEIR_DEFINITIONS(WEIR_DECLARE_DEFINITION)

extern const weir_op_def *const weir_op_defs[]; /* It ends with NULL. */

/* A layer whose attributes have their presets. */
weir_layer weir_layer_of(const weir_op_def *def);
/* NULL if there is no such operation. Case does not matter, here or in attributes. */
const weir_op_def *weir_op_def_named(const char *name);
/* `text` is NULL, or the attributes between colons, which it cuts up. */
weir_status weir_layer_parse(weir_layer *layer, const weir_op_def *def, char *text,
                             weir_error *err);
/* Its one spelling, with its name, which parses back to it. */
weir_layer_phrase weir_layer_text(const weir_layer *layer);
/* NULL if it has no such attribute. */
double *weir_layer_attribute(weir_layer *layer, const char *name);
/* 0 if it has none. */
double weir_layer_value(const weir_layer *layer, const char *name);
/* The value of its first real attribute that varies, or 0. */
float weir_layer_setting(const weir_layer *layer);

/* For `infer`, which declares its weights in order and then its outputs. */

const weir_tensor *weir_infer_input(const weir_inference *in, int index);
weir_status weir_infer_weight(weir_inference *in, const char *name, weir_tensor_role role,
                              weir_shape shape, weir_initializer start, weir_error *err);
weir_status weir_infer_output(weir_inference *in, weir_shape shape, weir_error *err);
/* The whole `infer` of an operation that has no weights and keeps its shape. */
weir_status weir_infer_same(weir_inference *in, const weir_node *node, weir_error *err);

static inline weir_initializer weir_glorot(double fan_in, double fan_out) {
    return (weir_initializer){.spread = (float)sqrt(6 / (fan_in + fan_out))};
}

/* For `forward` and `gradient`. They work on one slice of a batch. Buffers are only names until
 * they are placed, so no offset may be added to one; a buffer lives as long as operations name it.
 * Along the last axis, a tensor is a matrix of `rows` * weir_shape_cells rows. */

struct weir_lowering {
    bool training;
    int first_row, rows;              /* Of the slice, within the batch. */
    double share;                     /* Of this rank's rows of the batch. */
    double share_before, share_after; /* Of a whole batch, without the slice and with it. */
    bool too_few_rows;                /* To take statistics from. */
    const weir_graph *graph;
};

void weir_lower_add(weir_lowering *to, weir_op op);

/* An input, by its place among the node's, and an output. NULL for an input that it lacks. */
void *weir_lower_x(weir_lowering *to, int input);
void *weir_lower_y(weir_lowering *to, int output);
/* Memory for the operations in hand. */
void *weir_lower_scratch(weir_lowering *to, int64_t bytes);
/* Memory that going forward leaves for going back. Both ask for the same `slot`, which is 0 or 1.
 * It is NULL if nothing goes back, as in prediction. */
void *weir_lower_saved(weir_lowering *to, int slot, int64_t bytes);
/* The activation that the node has taken over, in both directions; or none. */
weir_activation weir_lower_activation(weir_lowering *to);
/* The node's real attributes that vary, of which it may have two. */
const float *weir_lower_setting(weir_lowering *to);
const float *weir_lower_second_setting(weir_lowering *to);
/* Whether the budget wants the node to save little, and to do its forward work again going back. */
bool weir_lower_recomputes(weir_lowering *to);

/* Aliasing. The first output is the first input itself, so no operation is needed. */
void weir_lower_view(weir_lowering *to);
/* The operation that writes `result` may do so over `source`, if nothing needs that afterwards. */
void weir_lower_may_overwrite(weir_lowering *to, void *result, const void *source);

/* An output's gradient, or NULL if it has none; at least one has. It must not be changed. */
void *weir_lower_dy(weir_lowering *to, int output);
bool weir_lower_wants_dx(weir_lowering *to, int input);
/* Where to write an input's gradient, or NULL if that is not wanted. Gradients that reach a tensor
 * by several ways are added up afterwards. */
void *weir_lower_dx(weir_lowering *to, int input);
/* Says that the input's gradient is this buffer as it stands. */
void weir_lower_pass_gradient(weir_lowering *to, int input, void *gradient);
/* For an operation that can add to its weights' gradients itself. Returns whether it must. Call it
 * before asking where they are. */
bool weir_lower_offer_to_accumulate(weir_lowering *to);

/* For `to_onnx`. ONNX wants channels first for some operators, and a tensor stays so until another
 * wants it back. The output is taken to be laid out as the first input was asked for. */

typedef enum weir_onnx_layout {
    WEIR_LAYOUT_ANY,            /* As the first input happens to be. */
    WEIR_LAYOUT_OURS,           /* Channels last. */
    WEIR_LAYOUT_CHANNELS_FIRST, /* For filters: (filters, channels, height, width). */
} weir_onnx_layout;

struct weir_exporter {
    weir_onnx *onnx;
    const weir_graph *graph;
};

/* An input or a weight, by its place among the node's. */
weir_onnx_value weir_export_x(weir_exporter *to, int input, weir_onnx_layout layout);
/* Begins an operator that takes `x` and then the node's weights, in the same order. */
void weir_export_begin(weir_exporter *to, const char *op, weir_onnx_value x,
                       weir_onnx_layout weights);
/* Any activation that has no parameters. */
weir_onnx_value weir_export_activation(weir_onnx *onnx, weir_activation activation,
                                       weir_onnx_value x);
/* For an output after the first. */
void weir_export_y(weir_exporter *to, int output, weir_onnx_value value);

#endif
