#include "kernels/cuda/needs.h"

#include "base/arena.h"
#include "kernels/cuda/recurrence.h"

/* Allowances for what comes after the warm-up. cuBLAS and cuDNN each load a kernel when a shape
 * first calls for it, and a block is rounded up to 2 MiB. */
enum {
    LATER_HOST_BYTES = 128 << 20,
    LATER_DEVICE_BYTES = 48 << 20,
    CUDNN_LATER_HOST_BYTES = 256 << 20,
    CUDNN_LATER_DEVICE_BYTES = 128 << 20,
};

enum {
    NODE_BYTES = 10 << 10,            /* For a launch in a graph: an estimate. */
    OLD_DRIVER_NODE_BYTES = 64 << 10, /* Before CUDA 12.4, as PyTorch's manual reports. */
    PROGRAMS_ALLOWED_FOR = 3,         /* A step, an epoch's short last step, and inference. */
    PRODUCT_NODES = 2, /* cuBLAS may split a product's depth, and then adds the parts up. */
    CUDNN_NODES = 4,   /* cuDNN may rearrange all three tensors. */
    SUM_NODES = 2,
};

/* Where fewer images gain little beside the workspace's fixed part. */
enum { FRUGAL_IMAGES = 4 };

weir_cuda_costs weir_cuda_costs_of(int major, int driver, bool convolves) {
    return (weir_cuda_costs){
        .convolves = convolves,
        .cublas_bytes = major >= 9 ? 32 << 20 : 4 << 20, /* As cuBLAS's manual advises. */
        .node_device_bytes = driver >= 12040 ? NODE_BYTES : OLD_DRIVER_NODE_BYTES};
}

/* Most of a context is a stack for each thread. */
size_t weir_cuda_context_bytes(size_t threads) {
    enum { BARE_BYTES = 160 << 20, THREAD_BYTES = 2 << 10 };
    return BARE_BYTES + threads * THREAD_BYTES;
}

/* A recent card of middle size. Nothing depends on the budget, or a larger one that a refusal
 * names might not do. */
weir_cuda_costs weir_cuda_costs_assumed(bool convolves) {
    enum { THREADS = 64 << 10, WARM_UP_BYTES = 32 << 20 };
    enum { HOST_BYTES = 320 << 20, CUDNN_HOST_BYTES = 128 << 20 };
    weir_cuda_costs costs = weir_cuda_costs_of(12, 13000, convolves);
    costs.host_bytes = HOST_BYTES + (convolves ? CUDNN_HOST_BYTES : 0);
    costs.device_bytes = weir_cuda_context_bytes(THREADS) + (size_t)WARM_UP_BYTES * (1 + convolves);
    return costs;
}

size_t weir_cuda_copy_bytes(size_t floats) {
    return weir_divide_up((int64_t)(floats * sizeof(float)), WEIR_ARENA_ALIGNMENT) *
           WEIR_ARENA_ALIGNMENT;
}

/* Beside our copies, cuDNN gets what cuBLAS does and room to rearrange all three tensors, as its
 * float32 algorithms may. Misaligned images take their copies from that room. */
static size_t convolution_bytes(const weir_cuda_costs *costs, const weir_conv_args *a,
                                size_t images) {
    const weir_sliding s = weir_dnn_shape(&a->shape);
    size_t x_bytes = weir_cuda_copy_bytes(images * s.height * s.width * s.channels);
    size_t y_bytes = weir_cuda_copy_bytes(images * s.out_height * s.out_width * a->filters);
    size_t kernel_bytes = weir_cuda_copy_bytes(weir_kernel_floats(a));
    return costs->cublas_bytes + (weir_dnn_pads(&a->shape) ? 1 : 2) * x_bytes + y_bytes +
           2 * kernel_bytes;
}

int weir_cuda_images_at_once(const weir_cuda_costs *costs, const weir_conv_args *a,
                             size_t workspace_bytes) {
    int images = a->shape.rows;
    while (images > FRUGAL_IMAGES && convolution_bytes(costs, a, images) > workspace_bytes)
        images = WEIR_MAX((images + 1) / 2, FRUGAL_IMAGES);
    return images;
}

static bool is_depthwise(const weir_op *op) {
    return op->kind == WEIR_OP_CONV && weir_conv_is_depthwise(&op->conv);
}

static bool uses_cudnn(const weir_op *op) {
    return op->kind == WEIR_OP_CONV && !weir_cuda_is_pointwise(&op->conv) && !is_depthwise(op);
}

static size_t slices_bytes(weir_cuda_stage stage) {
    const int slices = stage.sums ? weir_cuda_slices_to_sum(stage.rows, stage.width) : 1;
    return slices > 1 ? (size_t)slices * stage.width * WEIR_CUDA_SUM_BYTES : 0;
}

/* For each model. */
static size_t sums_bytes(const weir_op *op) {
    if (op->kind == WEIR_OP_BROADCAST) return slices_bytes(weir_cuda_repeats_of(op));
    const size_t bytes = slices_bytes(weir_cuda_stage_of(op));
    if (!is_depthwise(op) || !op->conv.dkernel) return bytes;
    return WEIR_MAX(bytes, slices_bytes(weir_cuda_depthwise_sum(&op->conv)));
}

static size_t workspace_bytes_for(const weir_cuda_costs *costs, const weir_op_list *list) {
    size_t most_bytes = costs->cublas_bytes;
    for (const weir_op *op = list->ops; op < list->ops + list->count; op++) {
        size_t bytes = sums_bytes(op) * list->models;
        if (op->kind == WEIR_OP_RECURRENT)
            bytes = costs->cublas_bytes +
                    weir_cuda_recurrence_of(op).floats * sizeof(float) * list->models;
        most_bytes = WEIR_MAX(most_bytes, bytes);
        if (!uses_cudnn(op)) continue;
        int rows = op->conv.shape.rows;
        bytes = convolution_bytes(costs, &op->conv,
                                  list->frugal ? WEIR_MIN(rows, FRUGAL_IMAGES) : rows);
        most_bytes = WEIR_MAX(most_bytes, bytes);
    }
    return most_bytes;
}

static bool has_products(const weir_op *op) {
    return op->kind == WEIR_OP_DENSE || op->kind == WEIR_OP_CONV;
}

/* For one of a convolution's results: the kernel's transposing, and each model's parts in turn. */
static size_t cudnn_nodes(const weir_conv_args *a, int images_at_once, int models) {
    size_t parts = weir_divide_up(a->shape.rows, images_at_once);
    return models * (1 + parts * (CUDNN_NODES + !weir_dnn_pads(&a->shape)));
}

/* At most, since it takes every gradient to be wanted. */
static size_t recurrent_nodes(const weir_op *op) {
    enum { ENDS = 4, GRADIENT_NODES = 3 + 2 * PRODUCT_NODES };
    const weir_recurrent_args *a = &op->recurrent;
    const size_t terms = weir_recurrent_terms(a).count, segments = weir_recurrent_segments(a);
    const size_t steps =
        weir_cuda_walks(a)
            ? segments
            : a->steps * (1 + (1 + (size_t)(a->cell == WEIR_CELL_GRU)) * PRODUCT_NODES);
    const size_t forward = steps + segments * (1 + (terms - 1) * (1 + PRODUCT_NODES));
    if (!op->backward) return ENDS + forward;
    return ENDS + a->recomputes * forward + steps + segments * terms * GRADIENT_NODES;
}

/* As if no two operations shared a launch. */
static size_t count_nodes(const weir_cuda_costs *costs, const weir_op_list *list,
                          size_t workspace_bytes) {
    size_t nodes = 0;
    for (const weir_op *op = list->ops; op < list->ops + list->count; op++) {
        nodes += sums_bytes(op) > 0 ? 1 + SUM_NODES : 1;
        const size_t results = has_products(op) ? 1 + op->backward : 0;
        nodes += op->backward && results == 0; /* For the gradients of any weights. */
        nodes += op->kind == WEIR_OP_PENALTY;  /* For its total. */
        nodes += op->kind == WEIR_OP_ATTENTION && op->backward; /* Which has three kernels. */
        if (op->kind == WEIR_OP_MATMUL) nodes += (size_t)list->models * PRODUCT_NODES;
        if (op->kind == WEIR_OP_DENSE && op->dense.groups)
            nodes += (list->models - 1) * results * PRODUCT_NODES;
        if (op->kind == WEIR_OP_RECURRENT) nodes += recurrent_nodes(op);
        if (uses_cudnn(op)) {
            int images = weir_cuda_images_at_once(costs, &op->conv, workspace_bytes);
            nodes += results * cudnn_nodes(&op->conv, images, list->models);
        } else {
            nodes += results * PRODUCT_NODES;
        }
    }
    return nodes;
}

weir_backend_needs weir_cuda_needs(const weir_cuda_costs *costs, const weir_op_list *list) {
    size_t workspace_bytes = workspace_bytes_for(costs, list);
    size_t nodes = PROGRAMS_ALLOWED_FOR * count_nodes(costs, list, workspace_bytes);
    size_t host_bytes = LATER_HOST_BYTES + (costs->convolves ? CUDNN_LATER_HOST_BYTES : 0);
    size_t device_bytes = LATER_DEVICE_BYTES + (costs->convolves ? CUDNN_LATER_DEVICE_BYTES : 0);
    return (weir_backend_needs){
        .workspace_bytes = workspace_bytes,
        .host_overhead_bytes = costs->host_bytes + host_bytes + nodes * NODE_BYTES,
        .device_overhead_bytes =
            costs->device_bytes + device_bytes + nodes * costs->node_device_bytes,
    };
}

/* A small step's time is the number of its launches, and a large one's the number of its passes
 * over memory. So all that lies between two products becomes one chain where it can. A thread keeps
 * the same elements from stage to stage, which is safe for matrices. It is not for statistics,
 * which one thread writes for all, so a chain has only one stage that keeps them. */
weir_fusion weir_cuda_fuse(weir_backend *self, weir_op *group, int count, const weir_op *next) {
    (void)self;
    weir_op *last = &group[count - 1];
    if (weir_op_merge_activation(last, next)) {
        /* The activation may have left its chain for an operation that has no place in one. */
        if (count > 1 && weir_cuda_stage_of(last).rows == 0) last[-1].fused = WEIR_FUSION_NONE;
        return WEIR_FUSION_MERGED;
    }
    const weir_cuda_stage before = weir_cuda_stage_of(last), after = weir_cuda_stage_of(next);
    const bool product_between =
        (has_products(last) && last->backward) || (has_products(next) && !next->backward);
    bool joins = count < WEIR_CUDA_CHAIN_STAGES && before.rows > 0 && !product_between &&
                 (int64_t)before.rows * before.width == (int64_t)after.rows * after.width;
    for (int i = 0; i < count && next->kind == WEIR_OP_BATCHNORM; i++)
        joins &= group[i].kind != next->kind;
    return joins ? WEIR_FUSION_AT_ONCE : WEIR_FUSION_NONE;
}
