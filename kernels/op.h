/* The operations that a step is made of: the contract between the graph and the back ends.
 *
 * Matrices are row-major float32 without padding, in the back end's memory, and need only a
 * float's alignment. An operation takes the same arguments forward and backward. A gradient that is
 * NULL is not wanted, and one that is wanted is overwritten unless `accumulates` is set. NaN is
 * always passed on, by ReLU too, so that divergence reaches the loss.
 *
 * In each struct of arguments the buffers come last, so that code which knows nothing else of an
 * operation can find them. The numbers before them fill a multiple of 8 bytes, with no padding,
 * since the struct may become a GPU kernel's argument. */
#ifndef WEIR_KERNELS_OP_H
#define WEIR_KERNELS_OP_H

#include "kernels/activation.h"
#include "kernels/attention.h"
#include "kernels/recurrent.h"
#include "kernels/step.h"
#include "weir.h"

/* The kind, the name and the first buffer of each operation. Every back end and the tests' float64
 * reference make their tables from this list, so none of them links until it has every row. */
#define WEIR_OPS(OP)                                                                               \
    OP(BEGIN, begin, rates)                                                                        \
    OP(COPY, copy, from)                                                                           \
    OP(DENSE, dense, x)                                                                            \
    OP(CONV, conv, x)                                                                              \
    OP(POOL, pool, x)                                                                              \
    OP(ACTIVATION, activation, x)                                                                  \
    OP(BATCHNORM, batchnorm, x)                                                                    \
    OP(LAYERNORM, layernorm, x)                                                                    \
    OP(SOFTMAX, softmax, x)                                                                        \
    OP(DROPOUT, dropout, rate)                                                                     \
    OP(BROADCAST, broadcast, a)                                                                    \
    OP(REARRANGE, rearrange, x)                                                                    \
    OP(RESIZE, resize, x)                                                                          \
    OP(REDUCE, reduce, x)                                                                          \
    OP(MATMUL, matmul, a)                                                                          \
    OP(ATTENTION, attention, q)                                                                    \
    OP(TOKENS, tokens, x)                                                                          \
    OP(EMBEDDING, embedding, tokens)                                                               \
    OP(RECURRENT, recurrent, x)                                                                    \
    OP(LOSS, loss, y)                                                                              \
    OP(PENALTY, penalty, x)                                                                        \
    OP(CLIP, clip, squared_norm)                                                                   \
    OP(RENORM, renorm, x)                                                                          \
    OP(UPDATE, update, weights)

/* Calls weir_step_begin. */
typedef struct weir_begin_args {
    int rows;
    int training;
    const float *rates;
} weir_begin_args;

typedef enum weir_copy_route {
    WEIR_COPY_WITHIN,
    WEIR_COPY_FETCH, /* From row slot_row + batch_row of the ring, which all models share. */
    WEIR_COPY_EMIT,  /* To row batch_row of the outputs. */
} weir_copy_route;

/* Copies `width` columns from one matrix to another. */
typedef struct weir_copy_args {
    int rows, width;
    int from_width, from_column, to_width, to_column;
    weir_copy_route route;
    int to_integers; /* `to` is int32, and takes weir_integer_of each value. */
    float fill;
    int unused;
    const float *from; /* NULL for `fill` everywhere. */
    float *to;
} weir_copy_args;

/* -1 unless it is a whole number from 0 up that an int32 holds. */
WEIR_EVERYWHERE int32_t weir_integer_of(float value) {
    return value >= 0 && value < 0x1p31F && value == floorf(value) ? (int32_t)value : -1;
}

/* y = activation(x * kernel + bias), for an activation whose slope follows from y. With `groups`,
 * each equal share of the outputs sees only its own share of the inputs. */
typedef struct weir_dense_args {
    int rows, inputs, outputs;
    weir_activation activation;
    int accumulates;
    int groups;          /* Or 0. */
    const float *x;      /* (rows, inputs) */
    const float *kernel; /* (inputs, outputs), or (groups, inputs / groups, outputs / groups). */
    const float *bias;   /* (outputs), or NULL. */
    float *y;            /* (rows, outputs); going back, needed only with an activation. */
    float *dy;           /* With an activation, it is overwritten. */
    float *dx, *dkernel, *dbias;
} weir_dense_args;

/* A window that slides over images, (rows, height, width, channels); a sequence is an image of one
 * row. Output (i, j) sees the input from (i * stride_down - pad_top, j * stride_across - pad_left)
 * on. Whatever lies outside the input, below and to the right too, is padding. */
typedef struct weir_sliding {
    int rows, height, width, channels;
    int window_height, window_width;
    int stride_down, stride_across;
    int pad_top, pad_left; /* Less than the window spans. */
    int out_height, out_width;
    int dilation_down, dilation_across; /* From one of a window's cells to the next. */
} weir_sliding;

/* The rows and the columns that a window spans. */
WEIR_EVERYWHERE int weir_window_rows(const weir_sliding *s) {
    return (s->window_height - 1) * s->dilation_down + 1;
}

WEIR_EVERYWHERE int weir_window_columns(const weir_sliding *s) {
    return (s->window_width - 1) * s->dilation_across + 1;
}

/* y = activation(cross-correlation of x with the kernel + bias). Padding is zeros. The buffers are
 * as a dense operation's.
 *
 * A transposed convolution goes the other way, as a gradient does: the window slides over y, x has
 * the `filters`, and the bias has a value for each of the shape's channels. */
typedef struct weir_conv_args {
    weir_sliding shape;
    int filters;
    weir_activation activation;
    int accumulates;
    int groups; /* Each share of the filters sees only its own share of the channels. */
    int transposed;
    int unused;
    const float *x;
    const float *kernel; /* (window_height, window_width, channels / groups, filters) */
    const float *bias;
    float *y; /* (rows, out_height, out_width, filters) */
    float *dy;
    float *dx, *dkernel, *dbias;
} weir_conv_args;

/* Each channel is a group. Every back end has kernels of its own for that, in which dx may be x,
 * and which need x only for dkernel. */
WEIR_EVERYWHERE bool weir_conv_is_depthwise(const weir_conv_args *conv) {
    return conv->groups > 1 && conv->groups == conv->shape.channels && !conv->transposed;
}

WEIR_EVERYWHERE int64_t weir_kernel_floats(const weir_conv_args *conv) {
    const weir_sliding *s = &conv->shape;
    return (int64_t)s->window_height * s->window_width * (s->channels / conv->groups) *
           conv->filters;
}

typedef enum weir_pooling { WEIR_POOLING_MAX, WEIR_POOLING_AVERAGE } weir_pooling;

/* y = activation(each window's maximum or mean), where padding counts for neither. Going back it
 * has no x, which is what lets the largest buffers go early: a maximum's gradient goes to the cell
 * in `choices`, the first of the largest. It writes all of dx. Windows are not dilated, and each
 * holds at least one cell of the input. */
typedef struct weir_pool_args {
    weir_sliding shape;
    weir_pooling pooling;
    weir_activation activation; /* None or ReLU. */
    const float *x;
    float *y; /* (rows, out_height, out_width, channels); going back, only with an activation. */
    /* As y: window row * window_width + window column, in a byte or else an int32. NULL for a mean,
     * and where nothing goes back. */
    void *choices;
    const float *dy;
    float *dx;
} weir_pool_args;

WEIR_EVERYWHERE int weir_choice_bytes(const weir_sliding *s) {
    return s->window_height * s->window_width <= UINT8_MAX + 1 ? 1 : (int)sizeof(int32_t);
}

/* y = activation(x + addend) */
typedef struct weir_activation_args {
    int rows, width;
    weir_activation activation;
    float parameters[2];
    int unused;
    const float *x;
    float *y; /* May be x or the addend. */
    const float *dy;
    float *dx;           /* May be dy. */
    const float *addend; /* NULL for none, and always going back. */
} weir_activation_args;

/* Over the rows, for each channel, with the biased variance throughout. Unless `fixed`, it
 * normalises by the rows' own statistics and moves the running ones. Going back, it finds the
 * activation's slope from x, so it has no y. It needs both dgamma and dbeta, except that `fixed`
 * may go with neither. */
typedef struct weir_batchnorm_args {
    int rows, channels;
    float momentum; /* The weight of the old running value. */
    float epsilon;
    int fixed; /* The running statistics stand in for the rows' own. */
    /* The first step replaces the running statistics, and later ones move them less and less, down
     * to what `momentum` says. */
    int warms_up;
    /* With `warms_up`: how much of a whole batch the step has seen before these rows, and with
     * them. */
    float share_before, share_after;
    weir_activation activation; /* Of y. See weir_batchnorm_applies. */
    int has_statistics; /* Going forward again: batch_mean and batch_inverse_std are read. */
    const float *x;
    const float *gamma, *beta;
    float *running_mean, *running_variance;
    float *batch_mean, *batch_inverse_std; /* (channels): from forward to backward. */
    float *y;                              /* May be x. */
    const float *dy;
    float *dx; /* May be dy. */
    float *dgamma, *dbeta;
} weir_batchnorm_args;

/* The activations that commonly follow it. */
WEIR_EVERYWHERE bool weir_batchnorm_applies(weir_activation activation) {
    return activation == WEIR_ACTIVATION_RELU || activation == WEIR_ACTIVATION_RELU6 ||
           activation == WEIR_ACTIVATION_SILU || activation == WEIR_ACTIVATION_HARD_SILU;
}

/* Whether it sums over the rows, for statistics or for gradients. */
WEIR_EVERYWHERE bool weir_batchnorm_sums(const weir_batchnorm_args *args, bool backward) {
    return backward ? args->dgamma != NULL : !args->fixed && !args->has_statistics;
}

/* The weight of the old running value in this operation. A step's slices count by their rows, as if
 * their statistics had been averaged first, and a short batch counts for less than a whole one. */
WEIR_EVERYWHERE float weir_batchnorm_momentum(const weir_batchnorm_args *args, int64_t step) {
    const float parts = 20; /* The statistics lag by one part in this many of the steps so far. */
    if (!args->warms_up) return args->momentum;
    float moved = fmaxf(1 - args->momentum, parts / (parts + (float)(step - 1)));
    return (1 - moved + moved * args->share_before) / (1 - moved + moved * args->share_after);
}

/* What a row was normalised by. Its mean is pivot + offset: one float could not hold enough digits
 * of a mean that dwarfs the spread. A back end may choose any pivot near the mean. */
typedef struct weir_row_statistics {
    float pivot, offset, inverse_std;
} weir_row_statistics;

/* y = (x - mean) / sqrt(variance + epsilon) * gamma + beta, by each row's own mean and biased
 * variance. */
typedef struct weir_layernorm_args {
    int rows, width;
    float epsilon;
    int accumulates;
    const float *x;
    const float *gamma, *beta;       /* (width); going back, only gamma. */
    weir_row_statistics *statistics; /* (rows): from forward to backward, or NULL. */
    float *y;                        /* May be x. */
    const float *dy;
    float *dx; /* May be dy. */
    float *dgamma, *dbeta;
    float
        *partial_sums; /* (groups, width, 2): scratch for those two, if there are several groups. */
} weir_layernorm_args;

/* Into how many groups of rows a GPU divides the sums for dgamma and dbeta. */
WEIR_EVERYWHERE int weir_layernorm_groups(int rows) {
    const int group_rows = 256, most = 1024, groups = 1 + (rows - 1) / group_rows;
    return groups < most ? groups : most;
}

/* Of each row. */
typedef struct weir_softmax_args {
    int rows, width;
    int64_t gives_logarithms;
    const float *x;
    float *y; /* May be x. */
    const float *dy;
    float *dx; /* May be dy. */
} weir_softmax_args;

typedef enum weir_noise {
    WEIR_NOISE_DROPOUT,          /* x / (1 - rate) if it is kept, and otherwise 0. */
    WEIR_NOISE_ALPHA_DROPOUT,    /* It keeps a mean of 0 and a variance of 1, as suits a SELU. */
    WEIR_NOISE_GAUSSIAN_DROPOUT, /* x times a normal draw, with dropout's mean and variance. */
    WEIR_NOISE_GAUSSIAN,         /* x plus a normal draw, whose deviation is the rate. */
} weir_noise;

/* y = x * factor + offset, where both follow from a random draw. Draws are not stored, so the same
 * operation from dy to dx, without the offset, is the backward one. */
typedef struct weir_dropout_args {
    int rows, width;
    int layer;     /* Each has draws of its own. */
    int first_row; /* Of these rows within the whole batch. */
    weir_noise noise;
    int run, draws;    /* If they are not 0, element e of a row takes draw e / run % draws. */
    int rows_share;    /* All rows take the same draws. */
    const float *rate; /* In the back end's memory, since fused models differ in it. */
    const float *x;
    float *y; /* May be x. */
} weir_dropout_args;

/* The factor and the offset are each a line in the draw, which is standard normal, or else is 1 for
 * an element that is kept and 0 for one that is dropped. */
typedef struct weir_noise_lines {
    float factor, factor_slope, offset, offset_slope;
} weir_noise_lines;

WEIR_EVERYWHERE weir_noise_lines weir_noise_lines_of(weir_noise noise, float rate, bool backward) {
    const float low = -WEIR_SELU_SCALE * WEIR_SELU_ALPHA;
    weir_noise_lines lines = {1, 0, 0, 0};
    if (noise == WEIR_NOISE_DROPOUT) {
        lines.factor = 0, lines.factor_slope = 1 / (1 - rate);
    } else if (noise == WEIR_NOISE_ALPHA_DROPOUT) {
        const float scale = 1 / sqrtf((1 - rate) * (1 + rate * low * low));
        lines.factor = 0, lines.factor_slope = scale;
        lines.offset = scale * low * (1 - rate), lines.offset_slope = -scale * low;
    } else if (noise == WEIR_NOISE_GAUSSIAN_DROPOUT) {
        lines.factor_slope = sqrtf(rate / (1 - rate));
    } else {
        lines.offset_slope = rate;
    }
    if (backward) lines.offset = lines.offset_slope = 0;
    return lines;
}

enum { WEIR_MOST_AXES = 8 };

typedef enum weir_binary {
    WEIR_BINARY_ADD,
    WEIR_BINARY_MULTIPLY,
    WEIR_BINARY_SUBTRACT,
    WEIR_BINARY_DIVIDE,
    WEIR_BINARY_MAXIMUM,
    WEIR_BINARY_MINIMUM,
    WEIR_BINARY_GREATER, /* These two give 1 or 0, and 0 for a NaN. */
    WEIR_BINARY_EQUAL,
    WEIR_BINARY_MASK,  /* a * b, but 0 wherever b is, even for an infinite or NaN a. */
    WEIR_BINARY_SHARE, /* a's share of a maximum's gradient: 0 if a < b, 1/2 if equal, else 1. */
} weir_binary;

/* y = function(a, b). Each of the two has only some of y's axes, and repeats along the others.
 * Only a sum and a product go back, and the graph composes the other gradients. They give a's
 * gradient alone: dy, times b for a product, summed where a repeats. */
typedef struct weir_broadcast_args {
    int rank;
    int sizes[WEIR_MOST_AXES]; /* Of y, from the last axis to the first. */
    unsigned a_axes, b_axes;   /* A bit for each of those. */
    weir_binary function;
    const float *a, *b;
    float *y; /* May be one that has all the axes. */
    const float *dy;
    float *da;
} weir_broadcast_args;

/* The elements of a tensor that has these axes. */
WEIR_EVERYWHERE int weir_broadcast_count(const weir_broadcast_args *args, unsigned axes) {
    int count = 1;
    for (int axis = 0; axis < args->rank; axis++)
        if (axes >> axis & 1) count *= args->sizes[axis];
    return count;
}

/* An axis of a strided copy's result. Of its `size` places, `count` come from the source, `step`
 * floats apart there. They lie `spacing` places apart, from place `first` on. */
typedef struct weir_strided_axis {
    int size, first, count, spacing;
    int step;
} weir_strided_axis;

enum { WEIR_STRIDED_AXES = 4 };

/* The strided copy, which transposes, slices and pads. It writes all of y, and is the same in both
 * directions. */
typedef struct weir_rearrange_args {
    weir_strided_axis axes[WEIR_STRIDED_AXES];
    int offset; /* In x, of the first value that is copied. */
    float fill; /* For the places that have no source. */
    const float *x;
    float *y;
} weir_rearrange_args;

/* Which of the axis's `count` this place holds, or -1. */
WEIR_EVERYWHERE int weir_strided_source(weir_strided_axis axis, int place) {
    int source = place - axis.first;
    if (axis.spacing > 1) source = source % axis.spacing ? -1 : source / axis.spacing;
    return source >= 0 && source < axis.count ? source : -1;
}

/* How many runs of the last axis y has. */
WEIR_EVERYWHERE int weir_rearrange_lines(const weir_rearrange_args *args) {
    return args->axes[0].size * args->axes[1].size * args->axes[2].size;
}

/* Stretches images so that their outer edges meet, and samples them at the new cells' centres. */
typedef struct weir_resize_args {
    int rows, height, width, channels;
    int out_height, out_width;
    int bilinear; /* Otherwise it takes the nearest cell. */
    int unused;
    const float *x;
    float *y;
    const float *dy;
    float *dx;
} weir_resize_args;

enum { WEIR_MOST_RESIZED_SIDE = 30000 }; /* Twice its square fits in an int. */

/* Along one axis, a cell of y is 1 - weight of x's cell `lower`, and `weight` of `upper`. */
typedef struct weir_resize_tap {
    int lower, upper;
    float weight;
} weir_resize_tap;

WEIR_EVERYWHERE weir_resize_tap weir_resize_tap_at(int size, int out_size, int bilinear, int cell) {
    const int unit = 2 * out_size, centre = (2 * cell + 1) * size - (bilinear ? out_size : 0);
    const int lower = centre / unit, blends = bilinear && centre > 0 && lower + 1 < size;
    const weir_resize_tap tap = {lower, lower + blends,
                                 blends ? (float)(centre % unit) / (float)unit : 0};
    return tap;
}

/* Of x's `cell`, which is one of the tap's two. */
WEIR_EVERYWHERE float weir_resize_weight(weir_resize_tap tap, int cell) {
    return cell == tap.lower ? 1 - tap.weight : tap.weight;
}

/* The cells of y whose taps have one cell of x. */
typedef struct weir_resize_readers {
    int first, end;
} weir_resize_readers;

WEIR_EVERYWHERE weir_resize_readers weir_resize_readers_of(int size, int out_size, int bilinear,
                                                           int cell) {
    const int before = ((2 * cell - bilinear) * out_size + size - 1) / (2 * size),
              after = ((2 * cell + 2 + bilinear) * out_size + size - 1) / (2 * size);
    const weir_resize_readers readers = {cell == 0 ? 0 : before,
                                         after < out_size ? after : out_size};
    return readers;
}

typedef enum weir_reducer {
    WEIR_REDUCE_SUM,
    WEIR_REDUCE_MEAN,
    /* Going back, these need x and y. Values that tie have equal shares of the gradient. */
    WEIR_REDUCE_MAX,
    WEIR_REDUCE_MIN,
} weir_reducer;

/* From x, (outer, length, inner), to y, (outer, inner). */
typedef struct weir_reduce_args {
    int outer, length, inner;
    weir_reducer reducer;
    const float *x;
    float *y;
    const float *dy;
    float *dx;
} weir_reduce_args;

/* c = a * b, for `count` matrices of each. It has one direction: gradients are further products. */
typedef struct weir_matmul_args {
    int count, rows, columns, depth;
    int a_is_transposed, b_is_transposed;
    const float *a; /* (count, rows, depth), or transposed (count, depth, rows). */
    const float *b; /* (count, depth, columns), likewise. */
    float *c;
} weir_matmul_args;

/* Truncates values to tokens, which are 0 .. vocabulary - 1. Any other becomes -1, and is noted as
 * the step state's `stray` unless one is there already.
 *
 * With `gives_places` x is a mask. A token is then the distance from the row's first value that is
 * not 0, or -1 before that. */
typedef struct weir_tokens_args {
    int rows, width, vocabulary;
    int first_row; /* Of these rows within the whole batch. */
    int layer;     /* For the note; 0 to leave none. */
    int gives_places;
    const float *x;
    int32_t *tokens;
} weir_tokens_args;

WEIR_EVERYWHERE int32_t weir_token_of(float value, int vocabulary) {
    return (int32_t)(value > -1 && value < (float)vocabulary ? value : -1);
}

/* For a value that is no token. */
WEIR_EVERYWHERE void weir_note_stray(const weir_tokens_args *args, weir_step_state *state, int row,
                                     float value) {
    if (!args->layer || state->stray.layer ||
        state->batch_row + args->first_row + row >= state->position.end_row)
        return;
    state->stray.layer = args->layer;
    state->stray.value = value;
}

/* Each token picks a row of the table. One that is no row of it gives zeros. */
typedef struct weir_embedding_args {
    int count, vocabulary, width;
    int accumulates;
    const int32_t *tokens; /* (count) */
    const float *table; /* (vocabulary, width); NULL for the identity, which gives one-hot rows. */
    float *y;           /* (count, width) */
    const float *dy;
    float *dtable;
} weir_embedding_args;

/* Adds each row's loss to loss_sum, and writes the gradient of their sum over `batch_rows`.
 * A row's loss is the mean over its targets, of which one that is NaN counts as no loss, times the
 * row's weight.
 *
 * Each target has outputs / targets outputs side by side. Cross-entropy takes those as logits, and
 * the target as a class number. The pinball loss takes them as quantiles, and is twice their mean
 * loss, which makes it the absolute error for the median alone. Other losses have one each.
 * The Poisson loss takes it as the logarithm of a mean, and is the deviance. Binary cross-entropy
 * takes it as a logit. */
typedef struct weir_loss_args {
    int rows, outputs;
    int batch_rows;
    weir_loss loss;
    int64_t targets;
    const float *y;      /* (rows, outputs) */
    const float *target; /* (rows, targets) */
    /* (outputs / targets): the quantiles' levels; or else the classes' weights or a regression's
     * one, or NULL. */
    const float *constants;
    const float *weights; /* (rows); NULL for 1 each. */
    float *dy;
} weir_loss_args;

/* Twice the pinball loss is this times the error, which is the output less the target. */
WEIR_EVERYWHERE float weir_pinball_slope(float level, float error) {
    return error > 0 ? 2 - 2 * level : error < 0 ? -2 * level : error;
}

/* The penalty is the sum of l1 * |x| + l2 * x * x. With an l2 of 1 alone it is a squared norm. */
typedef struct weir_penalty_args {
    int64_t count;
    float l1, l2;
    int rows; /* loss_sum gains the penalty this many times. */
    int accumulates;
    const float *x;
    float *dx;           /* The slope of |x| at 0 is 0. */
    float *total;        /* (1): the penalty; or NULL. */
    float *partial_sums; /* (groups): scratch. NULL if only dx is wanted. */
} weir_penalty_args;

/* Into how many groups that sum is divided. */
WEIR_EVERYWHERE int weir_penalty_groups(int64_t count) {
    const int64_t group_values = 8192, most = 1024, groups = 1 + (count - 1) / group_values;
    return (int)(groups < most ? groups : most);
}

/* Brings each value of x within least .. most. Given a squared norm, it instead scales them all by
 * what brings that norm down to `most`, if it is more. */
typedef struct weir_clip_args {
    int64_t count;
    float least, most;
    const float *squared_norm; /* (1), or NULL. */
    float *x;
} weir_clip_args;

/* x is (outer, runs, between, length, inner), and has a norm over `runs` and `length` for each
 * place on the other three axes. Each norm moves `rate` of the way into least .. most. */
typedef struct weir_renorm_args {
    int outer, runs, between, length, inner;
    float least, most, rate;
    float *x;
} weir_renorm_args;

#define WEIR_RENORM_EPSILON 1e-7F /* As in Keras, it is added to a norm that divides. */

/* Shrinks the weights by 1 - rate * weight_decay, then takes a step by the state's rule, as Keras 3
 * does. A moment in brackets is NULL unless the optimiser has that option.
 *
 *              first                    second                   third
 *   SGD        [velocity]
 *   Adam(W)    mean gradient            mean squared gradient    [AMSGrad: the most of that yet]
 *   Nadam      mean gradient            mean squared gradient
 *   Adamax     mean gradient            fading maximum of sizes
 *   Adagrad    sum of squared gradients
 *   RMSprop    mean squared gradient    [velocity]               [centred: mean gradient]
 *   Adadelta   mean squared gradient    mean squared step */
typedef struct weir_update_args {
    int64_t count;
    int new_head;  /* These weights learn at head_rate_ratio times the rate. */
    int undecayed; /* They do not shrink. */
    /* A weight whose gradient is 0 stays as it is, with its moments. That suits an embedding's
     * table, of which a batch reads few rows. Its average is the weight itself. */
    int lazy;
    float slowdown; /* The share of the rate that they do without. */
    float *weights;
    const float *gradients;
    float *first, *second, *third;
    float *averages; /* NULL, or they move the state's averaging_rate of the way to the weights. */
} weir_update_args;

/* How a running mean weighs its old value and the new one. */
typedef struct weir_averaging {
    float kept, taken;
} weir_averaging;

/* The state's numbers, as they apply to one update's weights. */
typedef struct weir_update_factors {
    float rate, mean_rate, gradient_rate, epsilon, momentum, decay;
    weir_averaging beta1, beta2;
} weir_update_factors;

WEIR_EVERYWHERE weir_update_factors weir_update_factors_of(const weir_update_args *args,
                                                           const weir_step_state *state) {
    const weir_update_rule *rule = &state->rule;
    const float ratio = (args->new_head ? rule->head_rate_ratio : 1) * (1 - args->slowdown);
    const float rate = ratio * state->rate;
    const weir_update_factors factors = {rate,
                                         ratio * state->mean_rate,
                                         ratio * state->gradient_rate,
                                         state->epsilon,
                                         rule->momentum,
                                         args->undecayed ? 0 : rate * rule->weight_decay,
                                         {(float)rule->beta1, (float)(1 - rule->beta1)},
                                         {(float)rule->beta2, (float)(1 - rule->beta2)}};
    return factors;
}

#define WEIR_OP_KIND(KIND, name, first) WEIR_OP_##KIND,
#define WEIR_OP_ARGS(KIND, name, first) weir_##name##_args name;

typedef enum weir_op_kind { WEIR_OPS(WEIR_OP_KIND) WEIR_OP_KINDS } weir_op_kind;

/* What a back end wants of two neighbouring operations. */
typedef enum weir_fusion {
    WEIR_FUSION_NONE,
    WEIR_FUSION_MERGED,  /* It has rewritten the first to do the work of both. */
    WEIR_FUSION_IN_TURN, /* Nothing may come between them. */
    WEIR_FUSION_AT_ONCE, /* Likewise, and the buffers of each are live throughout both. */
} weir_fusion;

/* Buffers share memory by lifetime: after the last operation that names one, a later operation's
 * output may overlap it in any way. */
typedef struct weir_op {
    weir_op_kind kind;
    bool backward;
    uint8_t fused;      /* A weir_fusion: with the next operation. */
    uint16_t last_uses; /* A bit for each of its first buffers that no later operation names. */
    union {
        WEIR_OPS(WEIR_OP_ARGS)
    };
} weir_op;

/* Operations in order, for `models` models of one shape. Every buffer but the ring is model 0's;
 * model m's is m * model_stride_bytes further on. */
typedef struct weir_op_list {
    const weir_op *ops;
    int count;
    weir_step_state *state;
    int models;
    size_t model_stride_bytes; /* A multiple of WEIR_ARENA_ALIGNMENT. */
    bool frugal;               /* The least workspace is wanted, even at a cost in speed. */
} weir_op_list;

#ifndef __cplusplus

/* An operation's buffers, whatever its kind. Those that it lacks are NULL. */
int weir_op_buffer_count(const weir_op *op);
void *weir_op_buffer(const weir_op *op, int index);
void weir_op_set_buffer(weir_op *op, int index, const void *buffer);

/* Whether the operation names this buffer, and no later one does. */
bool weir_op_is_last_use(const weir_op *op, const void *buffer);

/* Makes one operation of two neighbours, in `first`, if one is an activation that the other's
 * arguments have room for. Back ends fuse with it. */
bool weir_op_merge_activation(weir_op *first, const weir_op *second);

#endif
#endif
