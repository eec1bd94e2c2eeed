/* The optimisers. Each moves element i of its own state and returns the change to the weight. */
#include "kernels/cuda/launch.cuh"

/* Moves a running mean a `fraction` of the way to `value`. */
__device__ inline float approach(float &mean, float value, float fraction) {
    return mean += (value - mean) * fraction;
}

__device__ inline float weight_change(const model &my, const weir_update_args &args, int64_t i) {
    const float epsilon = WEIR_OPTIMIZER_EPSILON, gradient = my.own(args.gradients)[i];
    const float ratio = weir_update_rate_ratio(&args, my.state);
    const float rate = ratio * my.state->rate, momentum = my.state->momentum;
    float *first = my.own(args.first), *second = my.own(args.second);
    switch (args.optimizer) {
    case WEIR_OPTIMIZER_SGD:
        if (!first) return -rate * gradient;
        return first[i] = momentum * first[i] - rate * gradient;
    case WEIR_OPTIMIZER_ADAM:
    case WEIR_OPTIMIZER_ADAMW: {
        float mean = approach(first[i], gradient, float(1 - WEIR_ADAM_BETA1));
        float square = approach(second[i], gradient * gradient, float(1 - WEIR_ADAM_BETA2));
        return -(ratio * my.state->adam_rate) * mean / (sqrtf(square) + epsilon);
    }
    case WEIR_OPTIMIZER_RMSPROP: {
        float square = approach(first[i], gradient * gradient, float(1 - WEIR_RMSPROP_RHO));
        float step = rate * gradient / sqrtf(square + epsilon);
        if (second) step = second[i] = momentum * second[i] + step;
        return -step;
    }
    case WEIR_OPTIMIZER_ADADELTA: {
        float square = approach(first[i], gradient * gradient, float(1 - WEIR_ADADELTA_RHO));
        float step = -gradient * sqrtf(second[i] + epsilon) / sqrtf(square + epsilon);
        approach(second[i], step * step, float(1 - WEIR_ADADELTA_RHO));
        return rate * step;
    }
    }
    return 0;
}

KERNEL update_kernel(const weir_cuda_models models, const weir_update_args args) {
    const model my(models);
    float *weights = my.own(args.weights);
    float decay = weir_update_rate_ratio(&args, my.state) * my.state->rate * my.state->weight_decay;
    int64_t step = int64_t(gridDim.x) * blockDim.x;
    for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < args.count; i += step)
        weights[i] = weights[i] - decay * weights[i] + weight_change(my, args, i);
}

weir_status weir_record_update(weir_recorder *r, const weir_op *op, weir_error *err) {
    const dim3 block(MOST_THREADS / 2);
    const dim3 grid(blocks_for(op->update.count, int(block.x)), 1, r->models.count);
    return weir_recorded(r, launch(update_kernel, grid, block, r->stream, r->models, op->update),
                         err);
}
