/* A list of operations becomes a CUDA graph. Products are here, since they are cuBLAS's. */
#include "kernels/cuda/card.h"
#include "kernels/cuda/recorder.h"

weir_status weir_recorded(const weir_recorder *r, cudaError_t result, weir_error *err) {
    return weir_card_check(r->card, result, WEIR_RECORDING, err);
}

static cublasOperation_t use_of(weir_cuda_matrix factor) {
    return factor.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

/* cuBLAS is column-major and so sees each matrix transposed; with the factors exchanged it writes
 * the product transposed, which is row-major again. */
static weir_status record_products(weir_recorder *r, int count, weir_cuda_matrix product, int rows,
                                   int width, int depth, weir_cuda_matrix left,
                                   weir_cuda_matrix right, bool accumulates, weir_error *err) {
    WEIR_TRY(weir_record_chain(r, err));
    const float one = 1, kept = accumulates ? 1 : 0;
    float *result = (float *)product.values;
    cublasHandle_t cublas = r->card->cublas;
    const cublasStatus_t status =
        count == 1
            ? cublasSgemm(cublas, use_of(right), use_of(left), width, rows, depth, &one,
                          right.values, right.row_step, left.values, left.row_step, &kept, result,
                          product.row_step)
            : cublasSgemmStridedBatched(cublas, use_of(right), use_of(left), width, rows, depth,
                                        &one, right.values, right.row_step, right.model_floats,
                                        left.values, left.row_step, left.model_floats, &kept,
                                        result, product.row_step, product.model_floats, count);
    return weir_card_check_cublas(r->card, status, WEIR_RECORDING, err);
}

weir_status weir_record_product(weir_recorder *r, weir_cuda_matrix product, int rows, int width,
                                int depth, weir_cuda_matrix left, weir_cuda_matrix right,
                                bool accumulates, weir_error *err) {
    return record_products(r, r->models.count, product, rows, width, depth, left, right,
                           accumulates, err);
}

/* cuBLAS's batch is the models. A dense operation with groups makes those the batch, and then needs
 * calls for each model. */
static weir_cuda_matrix matrix(const weir_recorder *r, const weir_dense_args *a, int model,
                               const float *values, int row_step, int64_t group_floats,
                               bool is_transposed) {
    const int64_t model_floats = (int64_t)(r->models.stride_bytes / sizeof(float));
    return (weir_cuda_matrix){values ? values + model * model_floats : NULL, row_step,
                              a->groups ? group_floats : model_floats, is_transposed};
}

static weir_status record_dense_products(weir_recorder *r, const weir_op *op, int model,
                                         weir_error *err) {
    const weir_dense_args *a = &op->dense;
    const bool back = op->backward;
    const int groups = WEIR_MAX(a->groups, 1), count = a->groups ? groups : r->models.count;
    const int in = a->inputs / groups, out = a->outputs / groups;
    const int64_t kernel_floats = (int64_t)in * out;
    const weir_cuda_matrix x = matrix(r, a, model, a->x, a->inputs, in, back),
                           kernel = matrix(r, a, model, a->kernel, out, kernel_floats, back),
                           y = matrix(r, a, model, back ? a->dy : a->y, a->outputs, out, false);
    if (!back) return record_products(r, count, y, a->rows, out, in, x, kernel, false, err);
    if (a->dkernel)
        WEIR_TRY(record_products(r, count,
                                 matrix(r, a, model, a->dkernel, out, kernel_floats, false), in,
                                 out, a->rows, x, y, a->accumulates, err));
    if (!a->dx) return WEIR_OK;
    return record_products(r, count, matrix(r, a, model, a->dx, a->inputs, in, false), a->rows, in,
                           out, y, kernel, false, err);
}

weir_status weir_record_dense(weir_recorder *r, const weir_op *op, weir_error *err) {
    if (op->backward) WEIR_TRY(weir_record_bias(r, op, err));
    for (int model = 0; model < (op->dense.groups ? r->models.count : 1); model++)
        WEIR_TRY(record_dense_products(r, op, model, err));
    return op->backward ? WEIR_OK : weir_record_bias(r, op, err);
}

/* Its batch is cuBLAS's, so each model needs a call of its own. */
weir_status weir_record_matmul(weir_recorder *r, const weir_op *op, weir_error *err) {
    const weir_matmul_args *m = &op->matmul;
    const float one = 1, zero = 0;
    const long long rows = m->rows, columns = m->columns;
    for (int model = 0; model < r->models.count; model++) {
        const size_t own = model * (r->models.stride_bytes / sizeof(float));
        const cublasStatus_t result = cublasSgemmStridedBatched(
            r->card->cublas, m->b_is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
            m->a_is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N, m->columns, m->rows, m->depth, &one,
            m->b + own, m->b_is_transposed ? m->depth : m->columns, m->depth * columns, m->a + own,
            m->a_is_transposed ? m->rows : m->depth, rows * m->depth, &zero, m->c + own, m->columns,
            rows * columns, m->count);
        WEIR_TRY(weir_card_check_cublas(r->card, result, WEIR_RECORDING, err));
    }
    return WEIR_OK;
}

#define ROW(KIND, name, first) weir_record_##name,

static weir_status add_ops(const weir_card *card, const weir_op_list *list, void *workspace,
                           weir_error *err) {
    static weir_status (*const record[])(weir_recorder *, const weir_op *,
                                         weir_error *) = {WEIR_OPS(ROW)};
    weir_recorder r = {card,
                       card->recording,
                       {list->state, list->model_stride_bytes, list->models},
                       workspace,
                       weir_cuda_needs(&card->costs, list).workspace_bytes,
                       card->costs.cublas_bytes};
    for (const weir_op *op = list->ops; op < list->ops + list->count; op++) {
        WEIR_TRY(record[op->kind](&r, op, err));
        if (!op->fused) WEIR_TRY(weir_record_chain(&r, err));
    }
    return WEIR_OK;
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
