#include "kernels/cpu/plan.h"

#include <string.h>

#include "kernels/cpu/planner.h"

/* oneDNN packs both operands, which pays only once a thread's share outgrows its cache. */
enum { ONEDNN_LEAST_SIDE = 512, ONEDNN_LEAST_SHARE = ONEDNN_LEAST_SIDE * ONEDNN_LEAST_SIDE };

static bool begin(const weir_cpu_task *task, weir_task_part part) {
    (void)part;
    weir_step_begin(task->state, task->op.begin.rows, task->op.begin.training);
    return true;
}

static bool copy(const weir_cpu_task *task, weir_task_part part) {
    const weir_copy_args *args = &task->op.copy;
    const weir_step_state *state = task->state;
    bool fetch = task->op.kind == WEIR_OP_FETCH;
    int64_t from_row = fetch ? state->position.slot_row + state->batch_row : 0;
    int64_t to_row = fetch ? 0 : state->batch_row;
    weir_span rows = weir_share(args->rows, 1, part.index, task->parts);
    memcpy(args->to + (to_row + rows.first) * args->width,
           args->from + (from_row + rows.first) * args->width,
           (rows.end - rows.first) * args->width * sizeof(float));
    return true;
}

static bool pad(const weir_cpu_task *task, weir_task_part part) {
    const weir_copy_args *args = &task->op.copy;
    const int added = task->op.kind == WEIR_OP_PAD ? 1 : -1;
    const weir_span rows = weir_share(args->rows, 1, part.index, task->parts);
    for (int64_t row = rows.first; row < rows.end; row++)
        for (int i = 0; i < args->width; i++)
            args->to[row * args->width + i] =
                i < added ? 0 : args->from[row * (args->width - added) + i - added];
    return true;
}

/* The grid whose cells are nearest to square, since those read the least of `a` and `b`. */
static int column_parts_for(const weir_product *product, int parts) {
    int best = 1;
    double least = INFINITY;
    for (int across = 1; across <= parts; across++) {
        double sides = (double)product->rows * across / parts + (double)product->columns / across;
        if (parts % across != 0 || sides >= least) continue;
        best = across;
        least = sides;
    }
    return best;
}

/* Costs in vector multiplications. Vectors run along the rows of `b` and `c`, so a short row wastes
 * lanes, and a `b` that lies by columns must be transposed. */
static bool is_cheaper_flipped(const weir_product *product, int lanes) {
    const double transposing = 6;
    double rows = product->rows, columns = product->columns, depth = product->depth;
    double direct =
        ceil(columns / lanes) * depth * (rows + (product->b.column_step == 1 ? 0 : transposing));
    double flipped =
        ceil(rows / lanes) *
        (depth * (columns + (product->a.row_step == 1 ? 0 : transposing)) + columns * transposing);
    return flipped < direct;
}

static weir_cpu_kernel *product_kernel(const weir_cpu_target *target, const weir_product *product,
                                       int parts) {
    const weir_cpu_kernels *kernels = target->kernels;
    int least_side = WEIR_MIN(product->rows, WEIR_MIN(product->columns, product->depth));
    int64_t share = (int64_t)product->rows * product->columns / parts;
    if (target->has_onednn && least_side >= ONEDNN_LEAST_SIDE && share >= ONEDNN_LEAST_SHARE)
        return kernels->product_onednn;
    if (product->columns == 1) return kernels->product_column;
    return is_cheaper_flipped(product, kernels->lanes) ? kernels->product_flipped
                                                       : kernels->product;
}

static void add_product(weir_cpu_planner *p, weir_product product) {
    product.c_row_step = product.columns;
    double work = (double)product.rows * product.columns * product.depth;
    int parts = weir_cpu_parts_for(p, work, WEIR_PART_MULTIPLICATIONS);
    weir_cpu_task task = {.kernel = product_kernel(p->target, &product, parts),
                          .parts = parts,
                          .column_parts = column_parts_for(&product, parts),
                          .product = product};
    p->plan.uses_onednn |= task.kernel == p->target->kernels->product_onednn;
    weir_cpu_add_task(p, task);
}

static weir_matrix by_rows(const float *at, int width) { return (weir_matrix){at, width, 1}; }
static weir_matrix by_columns(const float *at, int width) { return (weir_matrix){at, 1, width}; }

static void add_dense(weir_cpu_planner *p, const weir_dense_args *d) {
    add_product(p, (weir_product){d->rows, d->outputs, d->inputs, d->activation,
                                  .a = by_rows(d->x, d->inputs),
                                  .b = by_rows(d->kernel, d->outputs), .bias = d->bias, .c = d->y});
}

static void add_dense_backward(weir_cpu_planner *p, const weir_op *op) {
    const weir_dense_args *d = &op->dense;
    weir_matrix dy = by_rows(d->dy, d->outputs);
    weir_cpu_add_op(p, p->target->kernels->dense_slope, op, (double)d->rows * d->outputs);
    if (d->dx || !p->tasks) /* Without pointers, there is no telling whether dx is wanted. */
        add_product(p, (weir_product){d->rows, d->inputs, d->outputs, .a = dy,
                                      .b = by_columns(d->kernel, d->outputs), .c = d->dx});
    add_product(p, (weir_product){d->inputs, d->outputs, d->rows, .a = by_columns(d->x, d->inputs),
                                  .b = dy, .c = d->dkernel, .accumulates = d->accumulates});
}

static void add(weir_cpu_planner *p, const weir_op *op) {
    const weir_cpu_kernels *k = p->target->kernels;
#define ADD(kernel, args, width)                                                                   \
    weir_cpu_add_op(p, kernel, op, (double)op->args.rows * op->args.width)
    switch (op->kind) {
    case WEIR_OP_BEGIN: weir_cpu_add_op(p, begin, op, 0); break;
    case WEIR_OP_FETCH:
    case WEIR_OP_EMIT: ADD(copy, copy, width); break;
    case WEIR_OP_DENSE: add_dense(p, &op->dense); break;
    case WEIR_OP_DENSE_BACKWARD: add_dense_backward(p, op); break;
    case WEIR_OP_CONV: weir_cpu_add_conv(p, &op->conv); break;
    case WEIR_OP_CONV_BACKWARD: weir_cpu_add_conv_backward(p, &op->conv); break;
    case WEIR_OP_POOL:
    case WEIR_OP_POOL_BACKWARD: weir_cpu_add_pool(p, op); break;
    case WEIR_OP_ACTIVATION: ADD(k->activation, activation, width); break;
    case WEIR_OP_ACTIVATION_BACKWARD: ADD(k->activation_backward, activation, width); break;
    case WEIR_OP_BATCHNORM:
    case WEIR_OP_BATCHNORM_BACKWARD:
    case WEIR_OP_BATCHNORM_INFER: weir_cpu_add_batchnorm(p, op); break;
    case WEIR_OP_DROPOUT: ADD(k->dropout, dropout, width); break;
    case WEIR_OP_PAD:
    case WEIR_OP_PAD_BACKWARD: ADD(pad, copy, width); break;
    case WEIR_OP_LOSS: weir_cpu_add_op(p, k->loss, op, 0); break; /* One part, for its one sum. */
    case WEIR_OP_UPDATE: weir_cpu_add_op(p, k->update, op, (double)op->update.count); break;
    }
#undef ADD
}

static void *shifted(const void *pointer, size_t bytes) {
    return pointer ? (char *)pointer + bytes : NULL;
}

/* The same operation on the model that lies `bytes` further on. */
static weir_op shifted_op(weir_op op, size_t bytes) {
#define SHIFT(field) (op.field = shifted(op.field, bytes))
    switch (op.kind) {
    case WEIR_OP_BEGIN: break;
    case WEIR_OP_FETCH: SHIFT(copy.to); break;
    case WEIR_OP_PAD:
    case WEIR_OP_PAD_BACKWARD:
    case WEIR_OP_EMIT: SHIFT(copy.from), SHIFT(copy.to); break;
    case WEIR_OP_DENSE:
    case WEIR_OP_DENSE_BACKWARD:
        SHIFT(dense.x), SHIFT(dense.kernel), SHIFT(dense.bias), SHIFT(dense.y);
        SHIFT(dense.dx), SHIFT(dense.dkernel), SHIFT(dense.dbias), SHIFT(dense.dy);
        break;
    case WEIR_OP_CONV:
    case WEIR_OP_CONV_BACKWARD:
        SHIFT(conv.x), SHIFT(conv.kernel), SHIFT(conv.bias), SHIFT(conv.y);
        SHIFT(conv.dx), SHIFT(conv.dkernel), SHIFT(conv.dbias), SHIFT(conv.dy);
        break;
    case WEIR_OP_POOL:
    case WEIR_OP_POOL_BACKWARD:
        SHIFT(pool.x), SHIFT(pool.y), SHIFT(pool.choices), SHIFT(pool.dx), SHIFT(pool.dy);
        break;
    case WEIR_OP_ACTIVATION:
    case WEIR_OP_ACTIVATION_BACKWARD:
        SHIFT(activation.x), SHIFT(activation.y), SHIFT(activation.dx), SHIFT(activation.dy);
        SHIFT(activation.addend);
        break;
    case WEIR_OP_BATCHNORM:
    case WEIR_OP_BATCHNORM_BACKWARD:
    case WEIR_OP_BATCHNORM_INFER:
        SHIFT(batchnorm.x), SHIFT(batchnorm.gamma), SHIFT(batchnorm.beta), SHIFT(batchnorm.y);
        SHIFT(batchnorm.dx), SHIFT(batchnorm.dgamma), SHIFT(batchnorm.dbeta), SHIFT(batchnorm.dy);
        SHIFT(batchnorm.running_mean), SHIFT(batchnorm.running_variance);
        SHIFT(batchnorm.batch_mean), SHIFT(batchnorm.batch_inverse_std);
        break;
    case WEIR_OP_DROPOUT: SHIFT(dropout.rate), SHIFT(dropout.x), SHIFT(dropout.y); break;
    case WEIR_OP_LOSS:
        SHIFT(loss.y), SHIFT(loss.target), SHIFT(loss.class_weights), SHIFT(loss.dy);
        break;
    case WEIR_OP_UPDATE:
        SHIFT(update.weights), SHIFT(update.gradients), SHIFT(update.first), SHIFT(update.second);
        break;
    }
#undef SHIFT
    return op;
}

weir_cpu_plan weir_cpu_plan_model(const weir_cpu_target *target, const weir_op_list *list,
                                  int model, weir_cpu_task *tasks) {
    size_t bytes = model * list->model_stride_bytes;
    weir_cpu_planner p = {target, shifted(list->state, bytes), tasks, {.threads = 1}};
    for (int i = 0; i < list->count; i++) {
        weir_op op = shifted_op(list->ops[i], bytes);
        weir_op next = i + 1 < list->count ? shifted_op(list->ops[i + 1], bytes) : (weir_op){0};
        if (weir_cpu_add_fused_conv(&p, &op, &next) || weir_cpu_add_fused_batchnorm(&p, &op, &next))
            i++;
        else
            add(&p, &op);
    }
    return p.plan;
}
