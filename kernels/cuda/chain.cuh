/* The stages of a chain. An item is a column, and its lanes take turns at the rows. */
#ifndef WEIR_KERNELS_CUDA_CHAIN_CUH
#define WEIR_KERNELS_CUDA_CHAIN_CUH

#include "kernels/cuda/block.cuh"

/* This thread's share of each matrix. Past the last column a thread has no rows, but stays for the
 * barriers. */
struct share : model {
    int rows, width, column;

    __device__ share(const weir_cuda_models &models, int chain_rows, int chain_width)
        : model(models), rows(chain_rows), width(chain_width),
          column(int(blockIdx.x * blockDim.x + threadIdx.x)) {
        if (column >= width) rows = column = 0;
    }

    /* Calls visit(index of the element, row). */
    template <class Visit> __device__ void each(Visit visit) const {
        int step = int(gridDim.y * blockDim.y);
        for (int row = int(blockIdx.y * blockDim.y + threadIdx.y); row < rows; row += step)
            visit(size_t(row) * width + column, row);
    }

    /* The column's entry in a vector. */
    template <class T> __device__ T &of(T *vector) const { return own(vector)[column]; }

    /* True of the one thread that writes the column's entries. */
    __device__ bool leads() const { return rows > 0 && threadIdx.y == 0; }
};

__device__ inline float normal_cdf(float x) { return 0.5F * erfcf(-x * float(M_SQRT1_2)); }

__device__ inline float activate(weir_activation activation, float x) {
    switch (activation) {
    case WEIR_ACTIVATION_RELU: return x < 0 ? 0 : x; /* Not fmaxf, which would drop a NaN. */
    case WEIR_ACTIVATION_LEAKYRELU: return x < 0 ? WEIR_LEAKY_SLOPE * x : x;
    case WEIR_ACTIVATION_TANH: return tanhf(x);
    case WEIR_ACTIVATION_SIGMOID: return 1 / (1 + expf(-x));
    case WEIR_ACTIVATION_GELU: return x * normal_cdf(x);
    default: return x;
    }
}

/* `at` is the activation's output, or for GELU its input. */
__device__ inline float slope(weir_activation activation, float at) {
    switch (activation) {
    case WEIR_ACTIVATION_RELU: return at > 0 ? 1.0F : 0.0F;
    case WEIR_ACTIVATION_LEAKYRELU: return at > 0 ? 1.0F : WEIR_LEAKY_SLOPE;
    case WEIR_ACTIVATION_TANH: return 1 - at * at;
    case WEIR_ACTIVATION_SIGMOID: return at * (1 - at);
    case WEIR_ACTIVATION_GELU:
        return normal_cdf(at) + at * expf(-0.5F * at * at) * float(M_2_SQRTPI * M_SQRT1_2 / 2);
    default: return 1;
    }
}

__device__ inline void fetch(const share &my, const weir_copy_args &args) {
    size_t first_row = size_t(my.state->position.slot_row) + my.state->batch_row;
    const float *from = args.from + first_row * my.width;
    float *to = my.own(args.to);
    my.each([&](size_t i, int) { to[i] = from[i]; });
}

__device__ inline void emit(const share &my, const weir_copy_args &args) {
    const float *from = my.own(args.from);
    float *to = my.own(args.to) + size_t(my.state->batch_row) * my.width;
    my.each([&](size_t i, int) { to[i] = from[i]; });
}

/* Adds this many zeros before each row, or takes off as many values. */
__device__ inline void pad(const share &my, const weir_copy_args &args, int added) {
    const float *from = my.own(args.from);
    float *to = my.own(args.to);
    my.each([&](size_t i, int row) {
        to[i] =
            my.column < added ? 0 : from[size_t(row) * (my.width - added) + (my.column - added)];
    });
}

__device__ inline void after_product(const share &my, const weir_cuda_bias_args &args) {
    float *y = my.own(args.y), bias = args.bias ? my.of(args.bias) : 0;
    my.each([&](size_t i, int) { y[i] = activate(args.activation, y[i] + bias); });
}

/* Takes dy back through the activation, and returns the sum of this thread's part. */
__device__ inline float apply_slope(const share &my, const weir_cuda_bias_args &args) {
    const float *y = my.own(args.y);
    float *dy = my.own(args.dy), sum = 0;
    my.each([&](size_t i, int) {
        if (args.activation != WEIR_ACTIVATION_NONE) dy[i] *= slope(args.activation, y[i]);
        sum += dy[i];
    });
    return sum;
}

__device__ inline void keep_bias_gradient(const share &my, const weir_cuda_bias_args &args,
                                          float sum) {
    my.of(args.dbias) = args.accumulates ? my.of(args.dbias) + sum : sum;
}

__device__ inline void before_products(const share &my, const weir_cuda_bias_args &args) {
    float sum = apply_slope(my, args);
    if (!args.dbias) return;
    sum = sum_across_lanes(sum);
    if (my.leads()) keep_bias_gradient(my, args, sum);
}

__device__ inline void activation(const share &my, const weir_activation_args &args) {
    const float *x = my.own(args.x), *addend = args.addend ? my.own(args.addend) : nullptr;
    float *y = my.own(args.y);
    my.each(
        [&](size_t i, int) { y[i] = activate(args.activation, addend ? x[i] + addend[i] : x[i]); });
}

__device__ inline void activation_backward(const share &my, const weir_activation_args &args) {
    const float *at = my.own(args.activation == WEIR_ACTIVATION_GELU ? args.x : args.y);
    const float *dy = my.own(args.dy);
    float *dx = my.own(args.dx);
    my.each([&](size_t i, int) { dx[i] = dy[i] * slope(args.activation, at[i]); });
}

__device__ inline void normalise(const share &my, const weir_batchnorm_args &args, float mean,
                                 float inverse_std) {
    const float *x = my.own(args.x);
    float *y = my.own(args.y), scale = my.of(args.gamma) * inverse_std, beta = my.of(args.beta);
    my.each([&](size_t i, int) { y[i] = (x[i] - mean) * scale + beta; });
}

__device__ inline float inverse_std_of(const weir_batchnorm_args &args, float variance) {
    return 1 / sqrtf(variance + args.epsilon);
}

__device__ inline void keep_statistics(const share &my, const weir_batchnorm_args &args, float mean,
                                       float variance) {
    float keep = weir_batchnorm_momentum(&args, my.state->step);
    my.of(args.batch_mean) = mean;
    my.of(args.batch_inverse_std) = inverse_std_of(args, variance);
    my.of(args.running_mean) = keep * my.of(args.running_mean) + (1 - keep) * mean;
    my.of(args.running_variance) = keep * my.of(args.running_variance) + (1 - keep) * variance;
}

/* Two passes, the second of which also finds the first one's rounding error. */
__device__ inline void batchnorm(const share &my, const weir_batchnorm_args &args) {
    const float *x = my.own(args.x);
    float rows = float(args.rows), sum = 0;
    my.each([&](size_t i, int) { sum += x[i]; });
    float rough_mean = sum_across_lanes(sum) / rows;
    two_sums sums = {0, 0};
    my.each([&](size_t i, int) {
        float deviation = x[i] - rough_mean;
        sums = sums + two_sums{deviation, deviation * deviation};
    });
    sums = sum_across_lanes(sums);
    float error = sums.first / rows, mean = rough_mean + error;
    float variance = fabsf(sums.second / rows - error * error);
    if (my.leads()) keep_statistics(my, args, mean, variance);
    normalise(my, args, mean, inverse_std_of(args, variance));
}

__device__ inline void batchnorm_infer(const share &my, const weir_batchnorm_args &args) {
    normalise(my, args, my.of(args.running_mean),
              inverse_std_of(args, my.of(args.running_variance)));
}

/* The two that the forward operation normalised by. */

__device__ inline float forward_mean(const share &my, const weir_batchnorm_args &args) {
    return my.of(args.fixed ? args.running_mean : args.batch_mean);
}

__device__ inline float forward_inverse_std(const share &my, const weir_batchnorm_args &args) {
    return args.fixed ? inverse_std_of(args, my.of(args.running_variance))
                      : my.of(args.batch_inverse_std);
}

/* This thread's part of dbeta, and of dgamma before it is scaled. */
__device__ inline two_sums gradient_sums(const share &my, const weir_batchnorm_args &args) {
    const float *x = my.own(args.x), *dy = my.own(args.dy), mean = forward_mean(my, args);
    two_sums sums = {0, 0};
    my.each([&](size_t i, int) { sums = sums + two_sums{dy[i], dy[i] * (x[i] - mean)}; });
    return sums;
}

__device__ inline void normalise_backward(const share &my, const weir_batchnorm_args &args,
                                          float dbeta, float dgamma) {
    const float *x = my.own(args.x), *dy = my.own(args.dy);
    float mean = forward_mean(my, args), inverse_std = forward_inverse_std(my, args);
    float *dx = my.own(args.dx), scale = my.of(args.gamma) * inverse_std;
    float shift = dbeta / float(args.rows), tilt = dgamma * inverse_std / float(args.rows);
    if (args.fixed) shift = tilt = 0;
    my.each([&](size_t i, int) { dx[i] = scale * (dy[i] - shift - tilt * (x[i] - mean)); });
}

__device__ inline void batchnorm_backward(const share &my, const weir_batchnorm_args &args) {
    two_sums sums = sum_across_lanes(gradient_sums(my, args));
    float dbeta = sums.first, dgamma = sums.second * forward_inverse_std(my, args);
    if (my.leads()) {
        my.of(args.dbeta) = dbeta;
        my.of(args.dgamma) = dgamma;
    }
    if (args.dx) normalise_backward(my, args, dbeta, dgamma);
}

/* What is left of a batch norm once its vectors have been written. */
__device__ inline void after_sums(const share &my, weir_op_kind kind,
                                  const weir_batchnorm_args &args) {
    if (kind == WEIR_OP_BATCHNORM)
        normalise(my, args, my.of(args.batch_mean), my.of(args.batch_inverse_std));
    else
        normalise_backward(my, args, my.of(args.dbeta), my.of(args.dgamma));
}

__device__ inline void dropout(const share &my, const weir_dropout_args &args) {
    const float *x = my.own(args.x);
    float *y = my.own(args.y), rate = *my.own(args.rate), scale = 1 / (1 - rate);
    uint64_t layer_key = weir_dropout_layer_key(my.state, args.layer);
    uint32_t threshold = weir_dropout_threshold(rate);
    my.each([&](size_t i, int row) {
        uint64_t key = weir_dropout_row_key(layer_key, args.first_row + row);
        y[i] = x[i] * (weir_random_narrow_at(key, my.column) >= threshold ? scale : 0);
    });
}

__device__ inline void run_stage(const share &my, const weir_cuda_stage &op) {
    if (op.summed) return after_sums(my, op.kind, op.batchnorm);
    switch (op.kind) {
    case WEIR_OP_FETCH: return fetch(my, op.copy);
    case WEIR_OP_EMIT: return emit(my, op.copy);
    case WEIR_OP_PAD: return pad(my, op.copy, 1);
    case WEIR_OP_PAD_BACKWARD: return pad(my, op.copy, -1);
    case WEIR_OP_DENSE: return after_product(my, op.bias);
    case WEIR_OP_DENSE_BACKWARD: return before_products(my, op.bias);
    case WEIR_OP_ACTIVATION: return activation(my, op.activation);
    case WEIR_OP_ACTIVATION_BACKWARD: return activation_backward(my, op.activation);
    case WEIR_OP_BATCHNORM: return batchnorm(my, op.batchnorm);
    case WEIR_OP_BATCHNORM_BACKWARD: return batchnorm_backward(my, op.batchnorm);
    case WEIR_OP_BATCHNORM_INFER: return batchnorm_infer(my, op.batchnorm);
    case WEIR_OP_DROPOUT: return dropout(my, op.dropout);
    default: return; /* The others have kernels of their own. */
    }
}

#endif
