/* How work is shaped for a card, as far as that decides its memory. It needs no CUDA toolkit. */
#ifndef WEIR_KERNELS_CUDA_SHAPES_H
#define WEIR_KERNELS_CUDA_SHAPES_H

#include "kernels/op.h"

enum {
    WEIR_CUDA_WARP_THREADS = 32,
    WEIR_CUDA_BLOCK_THREADS = 512,
    WEIR_CUDA_CHAIN_STAGES = 6,
    WEIR_CUDA_SUM_BYTES = 2 * sizeof(double), /* For one column of one slice. */
};

/* The first power of two from `least` that reaches `wanted`, or else `most`. */
static inline int weir_cuda_power_of_two(int least, int64_t wanted, int most) {
    while (least < wanted && least < most) least *= 2;
    return least;
}

/* A block's. Over a narrow matrix a warp spans several rows, so that none of it idles, but it still
 * reads whole sectors of 32 bytes. */
static inline int weir_cuda_block_columns(int width) {
    return weir_cuda_power_of_two(32 / sizeof(float), width, WEIR_CUDA_WARP_THREADS);
}

/* Into how many slices a sum over these rows is divided; 1 if a chain should take it. */
static inline int weir_cuda_slices_to_sum(int rows, int width) {
    enum {
        TALL_ROWS = 512,       /* Beyond this, two more launches cost less than they save. */
        SUMMING_BLOCKS = 1024, /* Twice what an H100 holds at once. */
        SUMMED_PER_LANE = 16,  /* At least, to outweigh the sum across the lanes. */
    };
    if (rows <= TALL_ROWS) return 1;
    int columns = weir_cuda_block_columns(width), blocks_across = 1 + (width - 1) / columns;
    int most = 1 + (SUMMING_BLOCKS - 1) / blocks_across;
    int wanted = 1 + (rows - 1) / (WEIR_CUDA_BLOCK_THREADS / columns * SUMMED_PER_LANE);
    return wanted < most ? wanted : most;
}

/* A convolution as a dense layer over its windows. Its bias and activation are always that. */
static inline weir_op weir_cuda_as_dense(const weir_op *op) {
    weir_op dense = *op;
    if (op->kind != WEIR_OP_CONV) return dense;
    const weir_conv_args *a = &op->conv;
    const weir_sliding *s = &a->shape;
    const weir_dense_args args = {
        s->rows * (a->transposed ? s->height * s->width : s->out_height * s->out_width),
        s->channels,
        a->transposed ? s->channels : a->filters,
        a->activation,
        a->accumulates,
        0,
        a->x,
        a->kernel,
        a->bias,
        a->y,
        a->dy,
        a->dx,
        a->dkernel,
        a->dbias};
    dense.kind = WEIR_OP_DENSE;
    dense.dense = args;
    return dense;
}

/* The matrix that an operation has in a chain, or no rows if it has no place in one. */
typedef struct weir_cuda_stage {
    int rows, width;
    bool sums; /* Over the rows. */
} weir_cuda_stage;

static inline weir_cuda_stage weir_cuda_stage_of(const weir_op *given) {
    const weir_op op = weir_cuda_as_dense(given);
    weir_cuda_stage stage = {0, 0, false};
    if (op.kind == WEIR_OP_ACTIVATION) {
        stage.rows = op.activation.rows, stage.width = op.activation.width;
    } else if (op.kind == WEIR_OP_DROPOUT) {
        stage.rows = op.dropout.rows, stage.width = op.dropout.width;
    } else if (op.kind == WEIR_OP_BATCHNORM) {
        stage.rows = op.batchnorm.rows, stage.width = op.batchnorm.channels;
        stage.sums = weir_batchnorm_sums(&op.batchnorm, op.backward);
    } else if (op.kind == WEIR_OP_DENSE &&
               (op.dense.activation || (op.backward ? op.dense.dbias : op.dense.bias))) {
        stage.rows = op.dense.rows, stage.width = op.dense.outputs;
        stage.sums = op.backward && op.dense.dbias;
    }
    return stage;
}

/* A broadcast's gradient sums a matrix with a column for each element of a, and a row for each of
 * its repeats. */
static inline weir_cuda_stage weir_cuda_repeats_of(const weir_op *op) {
    const weir_broadcast_args *args = &op->broadcast;
    const weir_cuda_stage stage = {weir_broadcast_count(args, ~args->a_axes),
                                   weir_broadcast_count(args, args->a_axes), op->backward};
    return stage;
}

/* A depthwise kernel's gradient, as a sum down a matrix of windows by weights. */
static inline weir_cuda_stage weir_cuda_depthwise_sum(const weir_conv_args *a) {
    const weir_cuda_stage sum = {a->shape.rows * a->shape.out_height * a->shape.out_width,
                                 (int)weir_kernel_floats(a), true};
    return sum;
}

/* Such a convolution is a dense layer over the cells, which spares it the kernel's transposing. */
static inline bool weir_cuda_is_pointwise(const weir_conv_args *a) {
    const weir_sliding *s = &a->shape;
    return s->window_height == 1 && s->window_width == 1 && s->stride_down == 1 &&
           s->stride_across == 1 && a->groups == 1 && !a->transposed;
}

/* cuDNN takes one padding for both ends of an axis. */
static inline bool weir_dnn_pads(const weir_sliding *s) {
    int down = s->height + 2 * s->pad_top - weir_window_rows(s);
    int across = s->width + 2 * s->pad_left - weir_window_columns(s);
    return down >= 0 && across >= 0 && down / s->stride_down + 1 == s->out_height &&
           across / s->stride_across + 1 == s->out_width;
}

/* The same convolution, of images in which the padding is written out. */
static inline weir_sliding weir_dnn_padded(weir_sliding s) {
    s.height = (s.out_height - 1) * s.stride_down + weir_window_rows(&s);
    s.width = (s.out_width - 1) * s.stride_across + weir_window_columns(&s);
    s.pad_top = s.pad_left = 0;
    return s;
}

static inline weir_sliding weir_dnn_shape(const weir_sliding *s) {
    return weir_dnn_pads(s) ? *s : weir_dnn_padded(*s);
}

#endif
