/* Builds and checks one convolution or pooling, forward and backward. */
#ifndef WEIR_TESTS_KERNELS_WINDOWS_H
#define WEIR_TESTS_KERNELS_WINDOWS_H

#include "tests/kernels/rig.h"

typedef enum window_padding {
    VALID,
    SAME,    /* As in Keras: the odd cell goes below and to the right. */
    CENTRED, /* Half a window all round, as in torchvision. */
    FULL,    /* Every window that touches the image. */
    CAUSAL,  /* All of it above and to the left. */
} window_padding;

typedef struct image_spec {
    int rows, height, width, channels;
} image_spec;

typedef struct window_spec {
    int height, width, stride;
    window_padding padding;
    int stride_across;                  /* 0 for the same as down. */
    int dilation_down, dilation_across; /* 0 for none. */
} window_spec;

typedef struct conv_spec {
    image_spec image;
    window_spec window;
    int filters;
    int groups;      /* 0 for one. */
    bool transposed; /* Then the image is the output. */
} conv_spec;

weir_sliding window_slide(image_spec image, window_spec window);

/* These draw the inputs and take the outputs of both directions. What the backward operation would
 * get from the forward one is drawn too, so that no rounding can put it across a kink. */
weir_conv_args window_conv(rig *r, conv_spec spec, weir_activation activation, bool with_bias);
weir_conv_args window_conv_gradients(rig *r, weir_conv_args conv, bool with_dx);
weir_pool_args window_pool_gradients(rig *r, weir_pool_args pool);

/* `variant` chooses the activation, the count of models and the optional arguments. */
void window_check_conv(rig *r, conv_spec spec, int variant);
/* A convolution and the pooling after it, which may be fused. */
void window_check_pair(rig *r, conv_spec spec, window_spec pooling, int variant);
void window_check_pool(rig *r, image_spec image, window_spec window, int variant);

#endif
