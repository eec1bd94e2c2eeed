/* The losses and the softmax. In a loss an item is a row or, under cross-entropy, one of its
 * targets. Its lanes take turns at the outputs, and each function returns its lane's part. */
#include "kernels/cuda/launch.cuh"

struct loss_and_slope {
    float loss, slope;
};

/* Every comparison is false for NaN, which therefore comes through. */
__device__ inline loss_and_slope judge_output(weir_loss loss, float level, float y, float truth) {
    if (isnan(truth)) return {0, 0};
    if (loss == WEIR_LOSS_POISSON) {
        const float excess = expf(y) - truth;
        return {2 * (truth * (logf(truth > 0 ? truth : 1) - y) + excess), 2 * excess};
    }
    if (loss == WEIR_LOSS_BINARY_CROSS_ENTROPY)
        return {fmaxf(y, 0) - y * truth + log1pf(expf(-fabsf(y))), 1 / (1 + expf(-y)) - truth};
    const float error = y - truth, size = fabsf(error), delta = WEIR_HUBER_DELTA;
    if (loss == WEIR_LOSS_PINBALL)
        return {weir_pinball_slope(level, error) * error, weir_pinball_slope(level, error)};
    if (loss == WEIR_LOSS_MAE) return {size, size > 0 ? copysignf(1, error) : error};
    if (loss != WEIR_LOSS_HUBER) return {error * error, 2 * error};
    if (size > delta) return {delta * (size - delta / 2), copysignf(delta, error)};
    return {error * error / 2, error};
}

__device__ inline float row_weight(const model &my, const weir_loss_args &args, int row) {
    return args.weights ? my.own(args.weights)[row] : 1;
}

__device__ inline float regression_loss(const model &my, const weir_loss_args &args, int row) {
    if (row >= args.rows) return 0;
    size_t start = size_t(row) * args.outputs;
    const float *y = my.own(args.y) + start, *target = my.own(args.target) + row * args.targets;
    const int width = args.outputs / int(args.targets);
    float *dy = my.own(args.dy), outputs = float(args.outputs), sum = 0;
    const bool is_weighted = args.constants && args.loss != WEIR_LOSS_PINBALL;
    const float weight = row_weight(my, args, row) * (is_weighted ? *my.own(args.constants) : 1);
    float scale = weight / (outputs * float(args.batch_rows));
    for (int j = int(threadIdx.y); j < args.outputs; j += int(blockDim.y)) {
        const float truth = target[j / width];
        const float level = args.loss == WEIR_LOSS_PINBALL ? my.own(args.constants)[j % width] : 0;
        loss_and_slope found = judge_output(args.loss, level, y[j], truth);
        sum += found.loss;
        if (dy) dy[start + j] = found.slope * scale;
    }
    return weight * sum / outputs;
}

/* Past the last target a thread has no outputs, but stays for the barriers. */
__device__ inline float cross_entropy(const model &my, const weir_loss_args &args, int item) {
    const int targets = int(args.targets), lane = int(threadIdx.y), lanes = int(blockDim.y);
    const int outputs = item < args.rows * targets ? args.outputs / targets : 0;
    size_t start = size_t(item) * outputs;
    const float *y = my.own(args.y) + start;
    float top = -INFINITY, total = 0;
    for (int j = lane; j < outputs; j += lanes) top = fmaxf(top, y[j]);
    top = across_lanes(top, [](float a, float b) { return fmaxf(a, b); });
    for (int j = lane; j < outputs; j += lanes) total += expf(y[j] - top);
    total = sum_across_lanes(total);
    if (outputs == 0) return 0;

    const float truth = my.own(args.target)[item];
    const int label = isnan(truth) ? -1 : int(truth);
    const float weight = row_weight(my, args, item / targets) *
                         (label >= 0 && args.constants ? my.own(args.constants)[label] : 1);
    float *dy = my.own(args.dy), loss = 0;
    const float scale = label < 0 ? 0 : weight / (float(args.batch_rows) * float(targets));
    for (int j = lane; j < outputs; j += lanes) {
        float logit = y[j] - top;
        if (j == label) loss = weight * (logf(total) - logit) / float(targets);
        if (dy) dy[start + j] = scale * (expf(logit) / total - (j == label ? 1.0F : 0.0F));
    }
    return loss;
}

/* For a block whose size is a power of two. Only its first thread gets the sum. */
__device__ inline double sum_across_block(double value) {
    __shared__ double parts[MOST_THREADS];
    unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
    for (unsigned half = blockDim.x * blockDim.y / 2; half > 0; half /= 2) {
        if (thread >= half && thread < 2 * half) parts[thread] = value;
        __syncthreads();
        if (thread < half) value += parts[thread + half];
    }
    return value;
}

WEIR_EVERYWHERE int items_in_a_row(const weir_loss_args &args) {
    return args.loss == WEIR_LOSS_CROSS_ENTROPY ? int(args.targets) : 1;
}

/* One block for each model, since one thread must add to its sum. */
KERNEL loss_kernel(const weir_cuda_models models, const weir_loss_args args) {
    const model my(models);
    double sum = 0;
    for (int first = 0; first < args.rows * items_in_a_row(args); first += int(blockDim.x)) {
        int item = first + int(threadIdx.x);
        sum += args.loss == WEIR_LOSS_CROSS_ENTROPY ? cross_entropy(my, args, item)
                                                    : regression_loss(my, args, item);
    }
    sum = sum_across_block(sum);
    if (threadIdx.x == 0 && threadIdx.y == 0) my.state->loss_sum += sum;
}

weir_status weir_record_loss(weir_recorder *r, const weir_op *op, weir_error *err) {
    const int items = items_in_a_row(op->loss), lanes = lanes_for(op->loss.outputs / items);
    const dim3 block(
        weir_cuda_power_of_two(WARP_THREADS, op->loss.rows * items, MOST_THREADS / lanes), lanes);
    const dim3 grid(1, 1, r->models.count);
    return weir_recorded(r, launch(loss_kernel, grid, block, r->stream, r->models, op->loss), err);
}

KERNEL softmax_kernel(const weir_cuda_models models, const weir_softmax_args args) {
    const row_share my(models, args.rows, args.width);
    const float *x = my.own(args.x);
    float *y = my.own(args.y), top = -INFINITY, total = 0;
    my.each([&](size_t i, int) { top = fmaxf(top, x[i]); });
    top = across_row(top, [](float a, float b) { return fmaxf(a, b); });
    my.each([&](size_t i, int) { total += expf(x[i] - top); });
    total = sum_across_row(total);
    const float excess = logf(total);
    my.each([&](size_t i, int) {
        y[i] = args.gives_logarithms ? x[i] - top - excess : expf(x[i] - top) / total;
    });
}

KERNEL softmax_backward_kernel(const weir_cuda_models models, const weir_softmax_args args) {
    const row_share my(models, args.rows, args.width);
    const float *y = my.own(args.y), *dy = my.own(args.dy);
    float *dx = my.own(args.dx), sum = 0;
    my.each([&](size_t i, int) { sum += args.gives_logarithms ? dy[i] : y[i] * dy[i]; });
    sum = sum_across_row(sum);
    my.each([&](size_t i, int) {
        dx[i] = args.gives_logarithms ? dy[i] - expf(y[i]) * sum : y[i] * (dy[i] - sum);
    });
}

weir_status weir_record_softmax(weir_recorder *r, const weir_op *op, weir_error *err) {
    return record_by_rows(r, op->backward ? softmax_backward_kernel : softmax_kernel,
                          op->softmax.rows, op->softmax.width, err, op->softmax);
}
