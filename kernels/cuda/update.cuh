/* The optimisers. Each moves element i of its own state and returns the change to the weight. */
#ifndef WEIR_KERNELS_CUDA_UPDATE_CUH
#define WEIR_KERNELS_CUDA_UPDATE_CUH

#include "kernels/cuda/block.cuh"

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

#endif
