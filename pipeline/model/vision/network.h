/* What the families of networks are written with. After a failure nothing more is added, so a
 * network is plain expressions of tensors. Tensor 0 is the input. */
#ifndef WEIR_PIPELINE_MODEL_VISION_NETWORK_H
#define WEIR_PIPELINE_MODEL_VISION_NETWORK_H

#include "pipeline/model/composite.h"
#include "pipeline/model/vision/vision.h"

enum { WEIR_MOST_SKIPS = 16 };

typedef struct weir_network {
    weir_expansion e;
    weir_model *model;
    weir_model_task task;
    char module[WEIR_NAME_BYTES]; /* What the names of the next nodes begin with. */
    bool pads_as_tensorflow;      /* It then also has TensorFlow's epsilon. */
    int skips[WEIR_MOST_SKIPS];   /* The last image of each size so far, for a decoder. */
    int skip_count;
    int listed; /* The nodes that the model's `layers` has. */
} weir_network;

/* Sets `module`, as printf would. */
WEIR_PRINTF(2) void weir_network_enter(weir_network *net, const char *format, ...);
/* Gives the nodes so far a line in the summary. */
void weir_network_list(weir_network *net, const char *text);
/* The same, for a block, which is what --unfreeze counts. It leaves the module. */
void weir_network_end_block(weir_network *net, int y);
void weir_network_keep_skip(weir_network *net, int y);

weir_layer_phrase weir_network_name(const weir_network *net, const char *name);
#define weir_network_add(net, name, x, ...)                                                        \
    weir_expansion_add(&(net)->e, weir_network_name(net, name).text, (int[]){x}, 1, __VA_ARGS__)
#define weir_network_merge(net, name, a, b, layer)                                                 \
    weir_expansion_add(&(net)->e, weir_network_name(net, name).text, (int[]){a, b}, 2, layer)
/* A parameter of no layer's. */
int weir_network_weight(weir_network *net, const char *name, weir_shape shape,
                        weir_initializer start);

static inline weir_shape weir_network_shape(const weir_network *net, int x) {
    return net->e.graph->tensors[x].shape;
}
static inline int weir_network_channels(const weir_network *net, int x) {
    return weir_shape_channels(weir_network_shape(net, x));
}

/* A convolution without a bias that keeps the size but for its stride, and is normalised. */
typedef struct weir_conv_unit {
    const char *conv, *norm; /* The names of their modules. */
    int filters;             /* 0 makes it depthwise. */
    int size, stride;
    const char *activation; /* May be NULL. */
    int groups;             /* 0 is 1. */
} weir_conv_unit;

int weir_network_convolve(weir_network *net, int x, weir_conv_unit unit);
int weir_network_convolve_twice(weir_network *net, int x, int filters);
int weir_network_resize_to(weir_network *net, int x, weir_shape wanted);

/* Squeeze-and-excitation: each channel is multiplied by a gate that all channels' means set. */
typedef struct weir_excitation {
    const char *squeeze, *excite; /* The names of their modules. */
    int width;
    const char *activation, *gate;
} weir_excitation;

int weir_network_excite(weir_network *net, int x, weir_excitation excitation);

/* The nearest multiple of 8, but not under `least_share` of `channels`. */
int weir_round_channels(double channels, double least_share);

/* Ends a network whose features are the vector `x` with the dense layer `name`. */
int weir_network_classify(weir_network *net, const char *name, int x);
/* Ends one for masks, with a U-Net's decoder from the image `x` through the skips. */
int weir_network_decode(weir_network *net, int x);
/* Either of those, with the mean over the image as the features. */
int weir_network_end(weir_network *net, const char *name, int x);

/* The families. Each gives the network's output. The first three give -1 for a name that is not
 * theirs, and only tell that if `net` is NULL. */
int weir_build_efficientnet(weir_network *net, const char *name);
int weir_build_convnext(weir_network *net, const char *name);
int weir_build_resnet(weir_network *net, const char *name);

/* These have their sizes as attributes. */
extern const weir_op_def weir_transformers_resnet, weir_transformers_vit, weir_transformers_dinov2;
int weir_build_transformers_resnet(weir_network *net, const weir_layer *sizes);
int weir_build_vit(weir_network *net, const weir_layer *sizes);

int weir_build_convnet(weir_network *net);
int weir_build_unet(weir_network *net);
int weir_build_autoencoder(weir_network *net);

#endif
