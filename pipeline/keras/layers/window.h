/* The arguments that Keras' convolutions and poolings share. The `variant` of their rows begins
 * with the number of axes that the window slides along, "1" or "2". */
#ifndef WEIR_PIPELINE_KERAS_LAYERS_WINDOW_H
#define WEIR_PIPELINE_KERAS_LAYERS_WINDOW_H

#include "pipeline/keras/call.h"

#define WEIR_KERAS_WINDOW "kernel_size strides padding data_format dilation_rate"

/* The numbers are down and across. A sequence has the same in both. */
typedef struct weir_keras_window {
    int axes;
    bool channels_first;
    int x, channels; /* The input, with its channels last. `x` is no tensor after a refusal. */
    int size[2], stride[2], dilation[2];
    const char *padding;    /* "valid", "same" or "causal" */
    weir_layer_phrase text; /* As in "3x3:stride=2x2:same". */
} weir_keras_window;

/* `size_name` is "kernel_size" or "pool_size", or NULL for a global pooling. */
weir_keras_window weir_call_window(weir_call *call, const char *size_name);
/* A size for each axis of the window, and then these two. */
weir_shape weir_keras_kernel_shape(const weir_keras_window *window, int next_to_last, int last);
/* Moves the result's channels to where the input's were. */
int weir_call_end_window(weir_call *call, const weir_keras_window *window, int y);

#endif
