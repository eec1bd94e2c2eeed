/* The text of --model, as a list of layers. */
#ifndef WEIR_PIPELINE_MODEL_SPEC_H
#define WEIR_PIPELINE_MODEL_SPEC_H

#include "base/text.h"
#include "kernels/op.h"

typedef enum weir_layer_kind {
    WEIR_LAYER_DENSE,
    WEIR_LAYER_CONV,
    WEIR_LAYER_POOL,
    WEIR_LAYER_ACTIVATION,
    WEIR_LAYER_BATCHNORM,
    WEIR_LAYER_DROPOUT,
    WEIR_LAYER_FLATTEN,
    WEIR_LAYER_FORK,     /* "residual(" */
    WEIR_LAYER_JOIN,     /* ")" */
    WEIR_LAYER_LOG_ODDS, /* Never parsed. It turns one logit, z, into two classes': 0 and z. */
} weir_layer_kind;

typedef struct weir_layer_spec {
    weir_layer_kind kind;
    const char *name;
    weir_activation activation;
    weir_pooling pooling;
    bool global;        /* The window is the whole image. */
    int units;          /* Or filters; 0 for a dense layer that takes the dataset's outputs. */
    int window, stride; /* In pixels, each way. */
    bool same;          /* Padded as Keras does, so that the size is only divided by the stride. */
    int pad;            /* Cells of padding on every side, without `same`. */
    bool no_bias;
    bool he;    /* A convolution starts as torchvision's do, not as Keras'. */
    bool torch; /* Batch norm has PyTorch's momentum and epsilon, not Keras'. */
    bool keras; /* Batch norm follows Keras to the letter, however short the training. */
    float rate;
    const char *preset; /* In the first layer of one, its name. */
} weir_layer_spec;

/* Messages number the layers without these. */
static inline bool weir_layer_spec_is_bracket(const weir_layer_spec *layer) {
    return layer->kind == WEIR_LAYER_FORK || layer->kind == WEIR_LAYER_JOIN;
}

/* What a batch norm adds to its variance. */
static inline float weir_layer_spec_epsilon(const weir_layer_spec *layer) {
    return layer->torch ? 1e-5F : 1e-3F;
}

enum { WEIR_MOST_LAYERS = 1000, WEIR_MOST_NESTING = 16 };

/* `text`, or the file that "@FILE" names, as one line without comments. Free `*line` even after a
 * failure. */
weir_status weir_spec_read(const char *text, char **line, weir_error *err);

/* `text` is layers separated by commas or lines, a preset, or "@FILE". Free `*layers` even after a
 * failure. */
weir_status weir_spec_parse(const char *text, weir_layer_spec **layers, int *count,
                            weir_error *err);

/* The one spelling of a layer, which parses back to it. */
weir_phrase weir_layer_spec_text(const weir_layer_spec *layer);
/* Likewise of a list, or the name of the preset that it is. NULL if memory runs out. */
char *weir_spec_text(const weir_layer_spec *layers, int count);

#endif
