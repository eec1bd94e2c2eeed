/* The optimisers. Each moves element i of its own state and returns the change to the weight. */
#include "kernels/cuda/launch.cuh"

/* Moves a running mean towards `value`. */
__device__ inline float approach(float &mean, float value, weir_averaging weights) {
    return mean += (value - mean) * weights.taken;
}

/* Unlike fmaxf, it passes on a value that is NaN. */
__device__ inline float at_least(float value, float least) { return value < least ? least : value; }

__device__ inline float weight_change(const model &my, const weir_update_args &args,
                                      const weir_update_rule &rule, const weir_update_factors &by,
                                      int64_t i) {
    const float gradient = my.own(args.gradients)[i];
    float *first = my.own(args.first), *second = my.own(args.second), *third = my.own(args.third);
    switch (rule.optimizer) {
    case WEIR_OPTIMIZER_SGD: {
        if (!first) return -by.rate * gradient;
        float velocity = first[i] = by.momentum * first[i] - by.rate * gradient;
        return rule.nesterov ? by.momentum * velocity - by.rate * gradient : velocity;
    }
    case WEIR_OPTIMIZER_ADAM:
    case WEIR_OPTIMIZER_ADAMW: {
        float mean = approach(first[i], gradient, by.beta1);
        float square = approach(second[i], gradient * gradient, by.beta2);
        if (third) square = third[i] = at_least(square, third[i]);
        return -by.mean_rate * mean / (sqrtf(square) + by.epsilon);
    }
    case WEIR_OPTIMIZER_NADAM: {
        float mean = approach(first[i], gradient, by.beta1);
        float square = approach(second[i], gradient * gradient, by.beta2);
        return -(by.mean_rate * mean + by.gradient_rate * gradient) / (sqrtf(square) + by.epsilon);
    }
    case WEIR_OPTIMIZER_ADAMAX: {
        float mean = approach(first[i], gradient, by.beta1);
        float most = second[i] = at_least(fabsf(gradient), by.beta2.kept * second[i]);
        return -by.mean_rate * mean / (most + by.epsilon);
    }
    case WEIR_OPTIMIZER_ADAGRAD: {
        float sum = first[i] += gradient * gradient;
        return -by.rate * gradient / sqrtf(sum + by.epsilon);
    }
    case WEIR_OPTIMIZER_RMSPROP: {
        float square = approach(first[i], gradient * gradient, by.beta2);
        if (third) {
            float mean = approach(third[i], gradient, by.beta2);
            square -= mean * mean;
        }
        float step = by.rate * gradient / sqrtf(square + by.epsilon);
        if (second) step = second[i] = by.momentum * second[i] + step;
        return -step;
    }
    case WEIR_OPTIMIZER_ADADELTA: {
        float square = approach(first[i], gradient * gradient, by.beta2);
        float step = -gradient * sqrtf(second[i] + by.epsilon) / sqrtf(square + by.epsilon);
        approach(second[i], step * step, by.beta2);
        return by.rate * step;
    }
    }
    return 0;
}

KERNEL update_kernel(const weir_cuda_models models, const weir_update_args args) {
    const model my(models);
    const weir_update_rule rule = my.state->rule;
    const weir_update_factors by = weir_update_factors_of(&args, my.state);
    const float averaging_rate = float(my.state->averaging_rate);
    float *weights = my.own(args.weights), *averages = my.own(args.averages);
    each_value(args.count, [&](int64_t i) {
        if (args.lazy && my.own(args.gradients)[i] == 0) return;
        weights[i] = weights[i] - by.decay * weights[i] + weight_change(my, args, rule, by, i);
        if (!averages) return;
        averages[i] =
            args.lazy ? weights[i] : averages[i] + (weights[i] - averages[i]) * averaging_rate;
    });
}

weir_status weir_record_update(weir_recorder *r, const weir_op *op, weir_error *err) {
    return record_each_value(r, update_kernel, op->update.count, err, op->update);
}
