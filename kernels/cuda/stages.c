/* A small step's time is the number of its launches, and a large one's the number of its passes
 * over memory. So all that lies between two products is gathered into one chain where it can be. */
#include "kernels/cuda/recorder.h"

enum { MATRICES = 3, BUFFERS = MATRICES + 6 };

/* What a stage reads or writes: matrices, then vectors of `width` floats. */
typedef struct footprint {
    int rows, width;
    const float *buffers[BUFFERS];
} footprint;

static footprint footprint_of(const weir_cuda_stage *stage, int rows, int width) {
    const weir_cuda_bias_args *bias = &stage->bias;
    const weir_activation_args *map = &stage->activation;
    const weir_batchnorm_args *norm = &stage->batchnorm;
    switch (stage->kind) {
    case WEIR_OP_DENSE: return (footprint){rows, width, {bias->y, NULL, NULL, bias->bias}};
    case WEIR_OP_DENSE_BACKWARD:
        return (footprint){rows, width, {bias->y, bias->dy, NULL, bias->dbias}};
    case WEIR_OP_ACTIVATION: return (footprint){rows, width, {map->x, map->y, map->addend}};
    case WEIR_OP_ACTIVATION_BACKWARD: {
        const float *at = map->activation == WEIR_ACTIVATION_GELU ? map->x : map->y;
        return (footprint){rows, width, {at, map->dy, map->dx}};
    }
    case WEIR_OP_BATCHNORM:
    case WEIR_OP_BATCHNORM_INFER:
        return (footprint){rows,
                           width,
                           {norm->x, norm->y, NULL, norm->gamma, norm->beta, norm->running_mean,
                            norm->running_variance, norm->batch_mean, norm->batch_inverse_std}};
    case WEIR_OP_BATCHNORM_BACKWARD:
        return (footprint){rows,
                           width,
                           {norm->x, norm->dy, norm->dx, norm->gamma, norm->dgamma, norm->dbeta,
                            norm->fixed ? norm->running_mean : norm->batch_mean,
                            norm->fixed ? norm->running_variance : norm->batch_inverse_std}};
    case WEIR_OP_DROPOUT: return (footprint){rows, width, {stage->dropout.x, stage->dropout.y}};
    default: return (footprint){rows, width}; /* A copy stands alone. */
    }
}

static uintptr_t end_of(const footprint *f, int buffer) {
    size_t rows = buffer < MATRICES ? f->rows : 1;
    return (uintptr_t)f->buffers[buffer] + rows * f->width * sizeof(float);
}

static bool can_share_launch(footprint a, footprint b) {
    if (a.rows != b.rows || a.width != b.width) return false;
    for (int i = 0; i < BUFFERS; i++)
        for (int j = 0; j < BUFFERS; j++) {
            uintptr_t one = (uintptr_t)a.buffers[i], other = (uintptr_t)b.buffers[j];
            bool overlap = one && other && one < end_of(&b, j) && other < end_of(&a, i);
            bool same_matrix = i < MATRICES && j < MATRICES && one == other;
            if (overlap && !same_matrix) return false;
        }
    return true;
}

weir_status weir_record_chain(weir_recorder *r, weir_error *err) {
    if (r->chain.count == 0) return WEIR_OK;
    cudaError_t result = weir_cuda_launch_chain(r->card->recording, r->models, &r->chain);
    r->chain.count = 0;
    return weir_card_check(r->card, result, WEIR_RECORDING, err);
}

static weir_status join_chain(weir_recorder *r, const weir_cuda_stage *stage, int rows, int width,
                              weir_error *err) {
    weir_cuda_chain *chain = &r->chain;
    footprint added = footprint_of(stage, rows, width);
    bool joins = chain->count < WEIR_CUDA_CHAIN_STAGES;
    for (int i = 0; i < chain->count && joins; i++)
        joins = can_share_launch(footprint_of(&chain->stages[i], chain->rows, chain->width), added);
    if (!joins) WEIR_TRY(weir_record_chain(r, err));
    chain->rows = rows;
    chain->width = width;
    chain->stages[chain->count++] = *stage;
    return WEIR_OK;
}

/* Leaves a batch norm's pass over the matrix to a chain. */
static weir_status sum_tall(weir_recorder *r, weir_cuda_stage *stage, int rows, int width,
                            weir_error *err) {
    WEIR_TRY(weir_record_chain(r, err));
    cudaError_t result =
        weir_cuda_launch_sums(r->card->recording, r->models, stage, rows, width, r->workspace);
    WEIR_TRY(weir_card_check(r->card, result, WEIR_RECORDING, err));
    if (stage->kind == WEIR_OP_DENSE_BACKWARD) return WEIR_OK;
    if (stage->kind == WEIR_OP_BATCHNORM_BACKWARD && !stage->batchnorm.dx) return WEIR_OK;
    stage->summed = true;
    return join_chain(r, stage, rows, width, err);
}

weir_status weir_record_stage(weir_recorder *r, weir_cuda_stage *stage, int rows, int width,
                              weir_error *err) {
    if (weir_cuda_sums_over_rows(stage) && weir_cuda_slices_to_sum(rows, width) > 1)
        return sum_tall(r, stage, rows, width, err);
    /* An activation has a row for each image and a batch norm one for each cell, but either shape
     * will do for the activation. */
    const weir_cuda_chain *chain = &r->chain;
    bool shapeless =
        stage->kind == WEIR_OP_ACTIVATION || stage->kind == WEIR_OP_ACTIVATION_BACKWARD;
    if (shapeless && chain->count > 0 &&
        (int64_t)rows * width == (int64_t)chain->rows * chain->width)
        return join_chain(r, stage, chain->rows, chain->width, err);
    return join_chain(r, stage, rows, width, err);
}

weir_status weir_record_bias(weir_recorder *r, weir_op_kind kind, weir_cuda_bias_args args,
                             int rows, int width, weir_error *err) {
    if (!args.bias && !args.dbias && args.activation == WEIR_ACTIVATION_NONE) return WEIR_OK;
    weir_cuda_stage stage = {kind};
    stage.bias = args;
    return weir_record_stage(r, &stage, rows, width, err);
}
