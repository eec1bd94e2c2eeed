/* A list of operations becomes a graph. */
#include "kernels/cuda/recorder.h"

static weir_status add_dense_bias(weir_recorder *r, const weir_op *op, weir_error *err) {
    const weir_dense_args *a = &op->dense;
    const weir_cuda_bias_args bias = {a->activation, a->accumulates, a->bias,
                                      a->y,          a->dy,          a->dbias};
    return weir_record_bias(r, op->kind, bias, a->rows, a->outputs, err);
}

/* A factor as it lies in memory: row-major and `width` wide. */
typedef struct factor {
    const float *values;
    int width;
    cublasOperation_t use;
} factor;

/* product (rows, width) = left * right + kept * product. cuBLAS is column-major and so sees each
 * matrix transposed; with the factors exchanged it writes the product transposed, which is
 * row-major again. */
static weir_status multiply(weir_recorder *r, float *product, int rows, int width, int depth,
                            factor left, factor right, float kept, weir_error *err) {
    WEIR_TRY(weir_record_chain(r, err));
    const float one = 1;
    long long stride = (long long)(r->models.stride_bytes / sizeof(float));
    cublasHandle_t cublas = r->card->cublas;
    cublasStatus_t result =
        r->models.count == 1
            ? cublasSgemm(cublas, right.use, left.use, width, rows, depth, &one, right.values,
                          right.width, left.values, left.width, &kept, product, width)
            : cublasSgemmStridedBatched(cublas, right.use, left.use, width, rows, depth, &one,
                                        right.values, right.width, stride, left.values, left.width,
                                        stride, &kept, product, width, stride, r->models.count);
    return weir_card_check_cublas(r->card, result, WEIR_RECORDING, err);
}

static weir_status add_dense(weir_recorder *r, const weir_op *op, weir_error *err) {
    const weir_dense_args *a = &op->dense;
    const factor x = {a->x, a->inputs, CUBLAS_OP_N}, kernel = {a->kernel, a->outputs, CUBLAS_OP_N};
    WEIR_TRY(multiply(r, a->y, a->rows, a->outputs, a->inputs, x, kernel, 0, err));
    return add_dense_bias(r, op, err);
}

static weir_status add_dense_backward(weir_recorder *r, const weir_op *op, weir_error *err) {
    const weir_dense_args *a = &op->dense;
    const factor x = {a->x, a->inputs, CUBLAS_OP_T}, kernel = {a->kernel, a->outputs, CUBLAS_OP_T};
    const factor dy = {a->dy, a->outputs, CUBLAS_OP_N};
    WEIR_TRY(add_dense_bias(r, op, err));
    WEIR_TRY(multiply(r, a->dkernel, a->inputs, a->outputs, a->rows, x, dy, a->accumulates, err));
    return a->dx ? multiply(r, a->dx, a->rows, a->inputs, a->outputs, dy, kernel, 0, err) : WEIR_OK;
}

static weir_status add_convolution(weir_recorder *r, const weir_op *op, weir_error *err) {
    const weir_conv_args *a = &op->conv;
    const weir_sliding *s = &a->shape;
    if (!weir_cuda_is_pointwise(s)) return weir_record_convolution(r, op, err);
    const weir_op dense = {op->kind == WEIR_OP_CONV ? WEIR_OP_DENSE : WEIR_OP_DENSE_BACKWARD,
                           .dense = {s->rows * s->height * s->width, s->channels, a->filters,
                                     a->activation, a->x, a->kernel, a->bias, a->y, a->dy, a->dx,
                                     a->dkernel, a->dbias, a->accumulates}};
    return op->kind == WEIR_OP_CONV ? add_dense(r, &dense, err)
                                    : add_dense_backward(r, &dense, err);
}

/* A copy's two matrices do not match element for element, so it shares its launch with nothing. */
static weir_status add_copy(weir_recorder *r, const weir_op *op, weir_error *err) {
    weir_cuda_stage stage = {op->kind};
    stage.copy = op->copy;
    WEIR_TRY(weir_record_chain(r, err));
    WEIR_TRY(weir_record_stage(r, &stage, op->copy.rows, op->copy.width, err));
    return weir_record_chain(r, err);
}

static weir_status add_kernel(weir_recorder *r, const weir_op *op, weir_error *err) {
    WEIR_TRY(weir_record_chain(r, err));
    cudaStream_t stream = r->card->recording;
    cudaError_t result;
    switch (op->kind) {
    case WEIR_OP_BEGIN: result = weir_cuda_launch_begin(stream, r->models, &op->begin); break;
    case WEIR_OP_POOL: result = weir_cuda_launch_pool(stream, r->models, &op->pool); break;
    case WEIR_OP_POOL_BACKWARD:
        result = weir_cuda_launch_pool_backward(stream, r->models, &op->pool);
        break;
    case WEIR_OP_LOSS: result = weir_cuda_launch_loss(stream, r->models, &op->loss); break;
    default: result = weir_cuda_launch_update(stream, r->models, &op->update);
    }
    return weir_card_check(r->card, result, WEIR_RECORDING, err);
}

static weir_status add_op(weir_recorder *r, const weir_op *op, weir_error *err) {
    weir_cuda_stage stage = {op->kind};
    switch (op->kind) {
    case WEIR_OP_BEGIN:
    case WEIR_OP_POOL:
    case WEIR_OP_POOL_BACKWARD:
    case WEIR_OP_LOSS:
    case WEIR_OP_UPDATE: return add_kernel(r, op, err);
    case WEIR_OP_CONV:
    case WEIR_OP_CONV_BACKWARD: return add_convolution(r, op, err);
    case WEIR_OP_PAD:
    case WEIR_OP_PAD_BACKWARD:
    case WEIR_OP_FETCH:
    case WEIR_OP_EMIT: return add_copy(r, op, err);
    case WEIR_OP_DENSE: return add_dense(r, op, err);
    case WEIR_OP_DENSE_BACKWARD: return add_dense_backward(r, op, err);
    case WEIR_OP_ACTIVATION:
    case WEIR_OP_ACTIVATION_BACKWARD:
        stage.activation = op->activation;
        return weir_record_stage(r, &stage, op->activation.rows, op->activation.width, err);
    case WEIR_OP_DROPOUT:
        stage.dropout = op->dropout;
        return weir_record_stage(r, &stage, op->dropout.rows, op->dropout.width, err);
    case WEIR_OP_BATCHNORM:
    case WEIR_OP_BATCHNORM_BACKWARD:
    case WEIR_OP_BATCHNORM_INFER: break;
    }
    stage.batchnorm = op->batchnorm;
    return weir_record_stage(r, &stage, op->batchnorm.rows, op->batchnorm.channels, err);
}

static weir_status add_ops(const weir_card *card, const weir_op_list *list, void *workspace,
                           weir_error *err) {
    weir_recorder r = {card,
                       {list->state, list->model_stride_bytes, list->models},
                       workspace,
                       weir_cuda_needs(&card->costs, list).workspace_bytes};
    for (int i = 0; i < list->count; i++) WEIR_TRY(add_op(&r, &list->ops[i], err));
    return weir_record_chain(&r, err);
}

weir_status weir_card_capture(weir_card *card, const weir_op_list *list, void *workspace,
                              cudaGraphExec_t *graph, weir_error *err) {
    cublasStatus_t given = cublasSetWorkspace(card->cublas, workspace, card->costs.cublas_bytes);
    WEIR_TRY(weir_card_check_cublas(card, given, WEIR_RECORDING, err));
    /* Relaxed, because cuBLAS may load kernels meanwhile, and the feeder may be waiting. */
    cudaError_t result = cudaStreamBeginCapture(card->recording, cudaStreamCaptureModeRelaxed);
    WEIR_TRY(weir_card_check(card, result, WEIR_RECORDING, err));
    weir_status status = add_ops(card, list, workspace, err);
    cudaGraph_t captured = NULL;
    result = cudaStreamEndCapture(card->recording, &captured); /* Also after a failure. */
    if (status == WEIR_OK && result == cudaSuccess)
        result = cudaGraphInstantiateWithFlags(graph, captured, 0);
    if (captured) cudaGraphDestroy(captured);
    return status == WEIR_OK ? weir_card_check(card, result, WEIR_RECORDING, err) : status;
}
