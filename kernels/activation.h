/* The functions of one value that operations apply. */
#ifndef WEIR_KERNELS_ACTIVATION_H
#define WEIR_KERNELS_ACTIVATION_H

#include <stdbool.h>

#include "base/random.h"

typedef enum weir_activation {
    /* The slopes of these follow from their outputs, */
    WEIR_ACTIVATION_NONE,
    WEIR_ACTIVATION_RELU,
    WEIR_ACTIVATION_LEAKYRELU,
    WEIR_ACTIVATION_TANH,
    WEIR_ACTIVATION_SIGMOID,
    WEIR_ACTIVATION_ELU,
    WEIR_ACTIVATION_SELU,
    WEIR_ACTIVATION_RELU6,
    /* and the slopes of the rest need their inputs. */
    WEIR_ACTIVATION_GELU, /* The exact form. */
    WEIR_ACTIVATION_SILU,
    WEIR_ACTIVATION_MISH,
    WEIR_ACTIVATION_HARD_SIGMOID,
    WEIR_ACTIVATION_HARD_SILU,
    WEIR_ACTIVATION_GELU_TANH,
    WEIR_ACTIVATION_SOFTPLUS,
    WEIR_ACTIVATION_OLD_HARD_SIGMOID, /* Keras 2's, whose slope is a fifth and not a sixth. */
    /* Other functions of one value. Some take the `parameters` p and q. */
    WEIR_ACTIVATION_AFFINE, /* p * x + q */
    WEIR_ACTIVATION_CLIP,   /* From p to q. On a bound the slope is 1; beyond, dx is always 0. */
    WEIR_ACTIVATION_LEAKY,  /* p * x below 0. At 0 the slope is p. */
    WEIR_ACTIVATION_POWER,  /* x to the p, which is within WEIR_MOST_POWER of 0. */
    WEIR_ACTIVATION_SQRT,
    WEIR_ACTIVATION_ABS, /* At 0 the slope is 0. */
    WEIR_ACTIVATION_EXP,
    WEIR_ACTIVATION_EXPM1,
    WEIR_ACTIVATION_LOG,
    WEIR_ACTIVATION_LOG1P,
    WEIR_ACTIVATION_SIN,
    WEIR_ACTIVATION_COS,
    WEIR_ACTIVATION_FLOOR,
    WEIR_ACTIVATION_ROUND, /* Halves go to the even neighbour. */
} weir_activation;

enum { WEIR_ACTIVATIONS = WEIR_ACTIVATION_ROUND + 1, WEIR_MOST_POWER = 1 << 16 };

#define WEIR_LEAKY_SLOPE 0.3F
#define WEIR_SELU_SCALE 1.0507009873554805F
#define WEIR_SELU_ALPHA 1.6732632423543772F
/* GELU's tanh form is x * sigmoid(LINEAR * x + CUBIC * x^3). */
#define WEIR_GELU_LINEAR 1.5957691216057308F
#define WEIR_GELU_CUBIC 0.07135481627260025F

WEIR_EVERYWHERE bool weir_slope_needs_x(weir_activation activation) {
    return activation >= WEIR_ACTIVATION_GELU;
}

#endif
