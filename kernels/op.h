/* The operations that a step is made of. Matrices are row-major float32 without padding, in the
 * back end's memory, and need only a float's alignment. A layer's forward and backward operations
 * take the same arguments; gradients are overwritten unless `accumulates` is set. NaN is always
 * passed on, by ReLU too, so that divergence reaches the loss.
 *
 * Buffers share memory by lifetime: after the last operation that names one, a later operation's
 * output may overlap it in any way. A back end that fuses or reorders operations must check. */
#ifndef WEIR_KERNELS_OP_H
#define WEIR_KERNELS_OP_H

#include "kernels/step.h"
#include "weir.h"

typedef enum weir_op_kind {
    WEIR_OP_BEGIN,
    WEIR_OP_FETCH,
    WEIR_OP_EMIT,
    WEIR_OP_DENSE,
    WEIR_OP_DENSE_BACKWARD,
    WEIR_OP_CONV,
    WEIR_OP_CONV_BACKWARD,
    WEIR_OP_POOL,
    WEIR_OP_POOL_BACKWARD,
    WEIR_OP_ACTIVATION,
    WEIR_OP_ACTIVATION_BACKWARD,
    WEIR_OP_BATCHNORM,
    WEIR_OP_BATCHNORM_BACKWARD,
    WEIR_OP_BATCHNORM_INFER,
    WEIR_OP_DROPOUT,
    WEIR_OP_PAD,
    WEIR_OP_PAD_BACKWARD,
    WEIR_OP_LOSS,
    WEIR_OP_UPDATE,
} weir_op_kind;

typedef enum weir_activation {
    WEIR_ACTIVATION_NONE,
    WEIR_ACTIVATION_RELU,
    WEIR_ACTIVATION_LEAKYRELU,
    WEIR_ACTIVATION_TANH,
    WEIR_ACTIVATION_SIGMOID,
    WEIR_ACTIVATION_GELU, /* The exact form. Alone in needing x, not y, for its slope. */
} weir_activation;

/* BEGIN calls weir_step_begin. */
typedef struct weir_begin_args {
    int rows;
    bool training;
} weir_begin_args;

/* FETCH copies `rows` rows from row slot_row + batch_row of the ring, which all models share.
 * EMIT copies them to row batch_row of `to`.
 * PAD puts a zero before each row, and PAD_BACKWARD takes it off again; `width` is that of `to`. */
typedef struct weir_copy_args {
    int rows, width;
    const float *from;
    float *to;
} weir_copy_args;

/* y = activation(x * kernel + bias), for any activation but GELU. */
typedef struct weir_dense_args {
    int rows, inputs, outputs;
    weir_activation activation;
    const float *x;      /* (rows, inputs) */
    const float *kernel; /* (inputs, outputs) */
    const float *bias;   /* (outputs) */
    float *y;            /* (rows, outputs) */
    float *dy;           /* The backward operation may overwrite it. */
    float *dx;           /* NULL where nothing below needs it. */
    float *dkernel, *dbias;
    bool accumulates; /* dkernel and dbias are added to. */
} weir_dense_args;

/* A window that slides over images, (rows, height, width, channels). Output (i, j) sees the input
 * from (i * stride - pad_top, j * stride - pad_left) on. Whatever lies outside the input, below and
 * to the right too, is padding; every window holds at least one cell of the input. */
typedef struct weir_sliding {
    int rows, height, width, channels;
    int window_height, window_width, stride;
    int pad_top, pad_left;
    int out_height, out_width;
} weir_sliding;

/* y = activation(cross-correlation of x with the kernel + bias), for any activation but GELU.
 * Padding is zeros. Without an activation, the backward operation's y may be NULL. */
typedef struct weir_conv_args {
    weir_sliding shape;
    int filters;
    weir_activation activation;
    const float *x;
    const float *kernel; /* (window_height, window_width, channels, filters), as in Keras. */
    const float *bias;   /* (filters), or NULL together with dbias. */
    float *y;            /* (rows, out_height, out_width, filters) */
    float *dy;           /* The backward operation may overwrite it. */
    float *dx;           /* NULL where nothing below needs it. */
    float *dkernel, *dbias;
    bool accumulates; /* dkernel and dbias are added to. */
} weir_conv_args;

typedef enum weir_pooling { WEIR_POOLING_MAX, WEIR_POOLING_AVERAGE } weir_pooling;

/* y = activation(each window's maximum or mean), where padding counts for neither. The backward
 * operation has no x, which is what lets the largest buffers go early: a maximum's gradient goes to
 * the cell in `choices`, the first of the largest. It writes all of dx. */
typedef struct weir_pool_args {
    weir_sliding shape;
    weir_pooling pooling;
    weir_activation activation; /* None or ReLU. */
    /* x is the y of the CONV just before, which has no activation; dx is the dy of the
     * CONV_BACKWARD just after; and nothing else reads either. They may then be left with any
     * contents. */
    bool fusable;
    const float *x;
    float *y; /* (rows, out_height, out_width, channels); backward, NULL without an activation. */
    /* As y: window row * window_width + window column, so a maximum's window has at most 256 cells.
     * NULL for a mean, and where no backward operation follows. */
    uint8_t *choices;
    const float *dy;
    float *dx;
} weir_pool_args;

/* y = activation(x + addend) */
typedef struct weir_activation_args {
    int rows, width;
    weir_activation activation;
    const float *x;
    float *y; /* May be x. */
    const float *dy;
    float *dx;           /* May be dy. */
    const float *addend; /* NULL for none, and always for GELU and going back. */
    /* If x or addend is the y of a batch norm just before, nothing else reads it, so it may be left
     * with any contents. An int, since a kernel's argument must leave no word half unset. */
    int fusable;
} weir_activation_args;

/* Over the rows, for each channel, with the biased variance throughout. BATCHNORM also moves the
 * running statistics; BATCHNORM_INFER normalises by them. BATCHNORM_BACKWARD follows either. */
typedef struct weir_batchnorm_args {
    int rows, channels;
    float momentum; /* The weight of the old running value. */
    float epsilon;
    const float *x;
    const float *gamma, *beta;
    float *running_mean, *running_variance;
    float *batch_mean, *batch_inverse_std; /* (channels): from forward to backward. */
    float *y;
    const float *dy;
    float *dx; /* May be dy, or NULL. */
    float *dgamma, *dbeta;
    /* Going back after BATCHNORM_INFER: the running statistics stand in for the batch's, and do not
     * depend on x. */
    int fixed;
    /* The first step replaces the running statistics, and later ones move them less and less, down
     * to what `momentum` says. */
    int warms_up;
    /* With `warms_up`: how much of a whole batch the step has seen before these rows, and with
     * them. */
    float share_before, share_after;
} weir_batchnorm_args;

/* The weight of the old running value in this operation. A step's slices count by their rows, as if
 * their statistics had been averaged first, and a short batch counts for less than a whole one. */
WEIR_EVERYWHERE float weir_batchnorm_momentum(const weir_batchnorm_args *args, int64_t step) {
    if (!args->warms_up) return args->momentum;
    float moved =
        fmaxf(1 - args->momentum, WEIR_WARM_UP_PARTS / (WEIR_WARM_UP_PARTS + (float)(step - 1)));
    return (1 - moved + moved * args->share_before) / (1 - moved + moved * args->share_after);
}

/* y = x * (kept ? 1 / (1 - rate) : 0). The mask is drawn, not stored, so the same operation from
 * dy to dx is the backward one. */
typedef struct weir_dropout_args {
    int rows, width;
    int layer;
    int first_row;     /* Of these rows within the whole batch. */
    const float *rate; /* In the back end's memory, since fused models differ in it. */
    const float *x;
    float *y; /* May be x. */
} weir_dropout_args;

/* Adds each row's loss to loss_sum, and writes the gradient of their sum over `batch_rows`.
 * A regression's row loss is the mean over its outputs; cross-entropy applies the softmax. */
typedef struct weir_loss_args {
    int rows, outputs;
    int batch_rows;
    weir_loss loss;
    const float *y;             /* (rows, outputs) */
    const float *target;        /* (rows, outputs), or (rows) class numbers. */
    const float *class_weights; /* (outputs), or NULL. */
    float *dy;
} weir_loss_args;

/* Shrinks the weights by 1 - rate * weight_decay, then takes the optimiser's step as Keras 3 does.
 *   SGD       first: the velocity, or NULL without momentum
 *   Adam(W)   first, second: the mean gradient and mean squared gradient
 *   RMSprop   first: the mean squared gradient; second: the velocity, or NULL without momentum
 *   Adadelta  first: the mean squared gradient; second: the mean squared step */
typedef struct weir_update_args {
    int64_t count;
    weir_optimizer optimizer;
    float *weights;
    const float *gradients;
    float *first, *second;
    int new_head; /* These weights learn at head_rate_ratio times the rate. */
} weir_update_args;

WEIR_EVERYWHERE float weir_update_rate_ratio(const weir_update_args *args,
                                             const weir_step_state *state) {
    return args->new_head ? state->head_rate_ratio : 1;
}

typedef struct weir_op {
    weir_op_kind kind;
    union {
        weir_begin_args begin;
        weir_copy_args copy;
        weir_dense_args dense;
        weir_conv_args conv;
        weir_pool_args pool;
        weir_activation_args activation;
        weir_batchnorm_args batchnorm;
        weir_dropout_args dropout;
        weir_loss_args loss;
        weir_update_args update;
    };
} weir_op;

/* Operations in order, for `models` models of one shape. Every pointer but FETCH's ring is model
 * 0's; model m's is m * model_stride_bytes further on. */
typedef struct weir_op_list {
    const weir_op *ops;
    int count;
    weir_step_state *state;
    int models;
    size_t model_stride_bytes; /* A multiple of WEIR_ARENA_ALIGNMENT. */
    bool frugal;               /* The least workspace is wanted, even at a cost in speed. */
} weir_op_list;

#endif
