/* The operations that treat each column of a matrix by itself, and so can share a launch. An item
 * is a column, and its lanes take turns at the rows. */
#include "kernels/cuda/activation.cuh"

__device__ inline void after_product(const share &my, const weir_dense_args &args) {
    float *y = my.own(args.y), bias = args.bias ? my.of(args.bias) : 0;
    my.each([&](size_t i, int) { y[i] = activate(args.activation, y[i] + bias); });
}

/* Takes dy back through the activation, and returns the sum of this thread's part. */
__device__ inline float apply_slope(const share &my, const weir_dense_args &args) {
    const float *y = my.own(args.y);
    float *dy = my.own(args.dy), sum = 0;
    my.each([&](size_t i, int) {
        if (args.activation != WEIR_ACTIVATION_NONE) dy[i] *= slope(args.activation, y[i]);
        sum += dy[i];
    });
    return sum;
}

__device__ inline void keep_bias_gradient(const share &my, const weir_dense_args &args, float sum) {
    my.of(args.dbias) = args.accumulates ? my.of(args.dbias) + sum : sum;
}

__device__ inline void before_products(const share &my, const weir_dense_args &args) {
    float sum = apply_slope(my, args);
    if (!args.dbias) return;
    sum = sum_across_lanes(sum);
    if (my.leads()) keep_bias_gradient(my, args, sum);
}

__device__ inline void activation(const share &my, const weir_activation_args &args) {
    const float *x = my.own(args.x), *addend = args.addend ? my.own(args.addend) : nullptr;
    float *y = my.own(args.y);
    my.each([&](size_t i, int) { y[i] = apply(args, addend ? x[i] + addend[i] : x[i]); });
}

__device__ inline void activation_backward(const share &my, const weir_activation_args &args) {
    const float *at = my.own(weir_slope_needs_x(args.activation) ? args.x : args.y);
    const float *dy = my.own(args.dy);
    float *dx = my.own(args.dx);
    my.each([&](size_t i, int) { dx[i] = take_back(args, at[i], dy[i]); });
}

__device__ inline void normalise(const share &my, const weir_batchnorm_args &args, float mean,
                                 float inverse_std) {
    const float *x = my.own(args.x);
    float *y = my.own(args.y), scale = my.of(args.gamma) * inverse_std, beta = my.of(args.beta);
    my.each([&](size_t i, int) { y[i] = activate(args.activation, (x[i] - mean) * scale + beta); });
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

/* The two that it normalises by, once they are known. */

__device__ inline float forward_mean(const share &my, const weir_batchnorm_args &args) {
    return my.of(args.fixed ? args.running_mean : args.batch_mean);
}

__device__ inline float forward_inverse_std(const share &my, const weir_batchnorm_args &args) {
    return args.fixed ? inverse_std_of(args, my.of(args.running_variance))
                      : my.of(args.batch_inverse_std);
}

/* A column's dy, taken back through the activation. */
struct normalised_gradient {
    weir_activation activation;
    const float *dy;
    float scale, beta;

    __device__ normalised_gradient(const share &my, const weir_batchnorm_args &args)
        : activation(args.activation), dy(my.own(args.dy)),
          scale(my.of(args.gamma) * forward_inverse_std(my, args)), beta(my.of(args.beta)) {}

    __device__ float at(size_t i, float centred) const {
        if (activation == WEIR_ACTIVATION_NONE) return dy[i];
        const float z = centred * scale + beta;
        return dy[i] *
               slope(activation, weir_slope_needs_x(activation) ? z : activate(activation, z));
    }
};

/* This thread's part of dbeta, and of dgamma before it is scaled. */
__device__ inline two_sums gradient_sums(const share &my, const weir_batchnorm_args &args) {
    const float *x = my.own(args.x), mean = forward_mean(my, args);
    const normalised_gradient gradient(my, args);
    two_sums sums = {0, 0};
    my.each([&](size_t i, int) {
        const float centred = x[i] - mean, dy = gradient.at(i, centred);
        sums = sums + two_sums{dy, dy * centred};
    });
    return sums;
}

__device__ inline void normalise_backward(const share &my, const weir_batchnorm_args &args,
                                          float dbeta, float dgamma) {
    const float *x = my.own(args.x);
    const normalised_gradient gradient(my, args);
    float mean = forward_mean(my, args), inverse_std = forward_inverse_std(my, args);
    float *dx = my.own(args.dx), scale = my.of(args.gamma) * inverse_std;
    float shift = dbeta / float(args.rows), tilt = dgamma * inverse_std / float(args.rows);
    if (args.fixed) shift = tilt = 0;
    my.each([&](size_t i, int) {
        const float centred = x[i] - mean;
        dx[i] = scale * (gradient.at(i, centred) - shift - tilt * centred);
    });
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

/* What is left of a batch norm once its vectors have been written, or if it has none to write. */
__device__ inline void after_sums(const share &my, bool backward, const weir_batchnorm_args &args) {
    if (!backward)
        normalise(my, args, forward_mean(my, args), forward_inverse_std(my, args));
    else if (args.fixed)
        normalise_backward(my, args, 0, 0);
    else
        normalise_backward(my, args, my.of(args.dbeta), my.of(args.dgamma));
}

__device__ inline float normal_draw(uint64_t key, uint32_t position) {
    const auto unit = [&](uint64_t of) {
        return (float(weir_random_narrow_at(of, position) >> 9) + 0.5F) * 0x1p-23F;
    };
    return sqrtf(-2 * logf(unit(key))) *
           sinf(float(M_PI) * (unit(weir_dropout_angle_key(key)) - 0.5F));
}

__device__ inline void dropout(const share &my, const weir_dropout_args &args, bool backward) {
    const float *x = my.own(args.x);
    float *y = my.own(args.y), rate = *my.own(args.rate);
    const weir_noise_lines lines = weir_noise_lines_of(args.noise, rate, backward);
    const uint64_t layer_key = weir_dropout_layer_key(my.state, args.layer);
    const uint32_t position = args.run ? my.column / args.run % args.draws : my.column;
    my.each([&](size_t i, int row) {
        const uint64_t key =
            weir_dropout_row_key(layer_key, args.rows_share ? 0 : args.first_row + row);
        const float draw =
            args.noise >= WEIR_NOISE_GAUSSIAN_DROPOUT
                ? normal_draw(key, position)
                : float(weir_random_narrow_at(key, position) >= weir_dropout_threshold(rate));
        y[i] = x[i] * (lines.factor + lines.factor_slope * draw) +
               (lines.offset + lines.offset_slope * draw);
    });
}

__device__ inline void run_stage(const share &my, const weir_op &op) {
    switch (op.kind) {
    case WEIR_OP_DENSE:
        return op.backward ? before_products(my, op.dense) : after_product(my, op.dense);
    case WEIR_OP_ACTIVATION:
        return op.backward ? activation_backward(my, op.activation) : activation(my, op.activation);
    case WEIR_OP_BATCHNORM:
        if (!weir_batchnorm_sums(&op.batchnorm, op.backward))
            return after_sums(my, op.backward, op.batchnorm);
        return op.backward ? batchnorm_backward(my, op.batchnorm) : batchnorm(my, op.batchnorm);
    default: return dropout(my, op.dropout, op.backward);
    }
}

KERNEL chain_kernel(const weir_cuda_models models, const weir_cuda_chain chain) {
    const share my(models, chain.rows, chain.width);
    if (chain.first_is_summed) after_sums(my, chain.stages[0].backward, chain.stages[0].batchnorm);
    for (int i = chain.first_is_summed; i < chain.count; i++) run_stage(my, chain.stages[i]);
}

/* Sums over the rows of a matrix too tall for one block a column. In a first launch, blocks divide
 * the rows into slices and leave two sums for each; a second adds those up, in float64. */

struct wide_sums {
    double first, second;
};
static_assert(sizeof(wide_sums) == WEIR_CUDA_SUM_BYTES);

__device__ inline wide_sums operator+(wide_sums a, wide_sums b) {
    return {a.first + b.first, a.second + b.second};
}

/* Of x and its square, in one pass. Float32 is safe for deviations from one of the values. */
__device__ inline wide_sums raw_moments(const share &my, const float *x) {
    two_sums sums = {0, 0};
    float pivot = 0;
    int count = 0;
    my.each([&](size_t i, int) {
        if (count++ == 0) pivot = x[i];
        float deviation = x[i] - pivot;
        sums = sums + two_sums{deviation, deviation * deviation};
    });
    double level = double(pivot) * count;
    return {level + sums.first, pivot * (level + 2.0 * sums.first) + sums.second};
}

/* This thread's part of the stage's sums. */
__device__ inline wide_sums gather(const share &my, const weir_op &stage) {
    if (stage.kind == WEIR_OP_DENSE) return {apply_slope(my, stage.dense), 0};
    if (!stage.backward) return raw_moments(my, my.own(stage.batchnorm.x));
    two_sums sums = gradient_sums(my, stage.batchnorm);
    return {sums.first, sums.second};
}

/* Writes the column's entries in the stage's vectors. */
__device__ inline void conclude(const share &my, const weir_op &stage, wide_sums sums) {
    const weir_batchnorm_args &norm = stage.batchnorm;
    if (stage.kind == WEIR_OP_DENSE) {
        keep_bias_gradient(my, stage.dense, float(sums.first));
    } else if (!stage.backward) {
        double mean = sums.first / norm.rows;
        keep_statistics(my, norm, float(mean), float(fabs(sums.second / norm.rows - mean * mean)));
    } else {
        my.of(norm.dbeta) = float(sums.first);
        my.of(norm.dgamma) = float(sums.second * forward_inverse_std(my, norm));
    }
}

/* `slices` is (models, gridDim.y, width). */
KERNEL slice_kernel(const weir_cuda_models models, const weir_op stage, int rows, int width,
                    wide_sums *slices) {
    const share my(models, rows, width);
    wide_sums sums = sum_across_lanes(gather(my, stage));
    if (my.leads()) slices[size_t(blockIdx.z * gridDim.y + blockIdx.y) * width + my.column] = sums;
}

KERNEL total_kernel(const weir_cuda_models models, const weir_op stage, int count, int width,
                    const wide_sums *slices) {
    const share my(models, count, width);
    wide_sums sums = {0, 0};
    my.each([&](size_t i, int) { sums = sums + slices[size_t(blockIdx.z) * count * width + i]; });
    sums = sum_across_lanes(sums);
    if (my.leads()) conclude(my, stage, sums);
}

/* Takes a stage as far as its vectors. */
static weir_status record_sums(weir_recorder *r, const weir_op &op, weir_cuda_stage stage,
                               weir_error *err) {
    const int slices = weir_cuda_slices_to_sum(stage.rows, stage.width), models = r->models.count;
    auto *sums = (wide_sums *)r->workspace;
    dim3 block = block_for(stage.rows, stage.width);
    WEIR_TRY(weir_recorded(r,
                           launch(slice_kernel, grid_for(block, stage.width, slices, models), block,
                                  r->stream, r->models, op, stage.rows, stage.width, sums),
                           err));
    block = block_for(slices, 1);
    return weir_recorded(r,
                         launch(total_kernel, grid_for(block, stage.width, 1, models), block,
                                r->stream, r->models, op, slices, stage.width, sums),
                         err);
}

weir_status weir_record_chain(weir_recorder *r, weir_error *err) {
    const weir_cuda_chain chain = r->chain;
    r->chain = {};
    if (chain.count == 0) return WEIR_OK;
    for (int i = chain.first_is_summed; i < chain.count; i++)
        if (weir_cuda_stage_of(&chain.stages[i]).sums)
            return record_by_columns(r, chain_kernel, chain.rows, chain.width, err, chain);
    return record_over(r, chain_kernel, chain.rows, chain.width, err, chain);
}

/* Fused operations may still need launches of their own: to sum a tall matrix, or because one has a
 * row for each image and another for each cell. Either shape will do for an activation. */
static weir_status add_stage(weir_recorder *r, const weir_op *op, weir_error *err) {
    weir_cuda_chain &chain = r->chain;
    const weir_cuda_stage stage = weir_cuda_stage_of(op);
    if (stage.rows == 0) return WEIR_OK;
    const bool tall = stage.sums && weir_cuda_slices_to_sum(stage.rows, stage.width) > 1;
    if (tall || (op->kind != WEIR_OP_ACTIVATION && stage.width != chain.width))
        WEIR_TRY(weir_record_chain(r, err));
    if (tall) {
        WEIR_TRY(record_sums(r, *op, stage, err));
        if (op->kind == WEIR_OP_DENSE || (op->backward && !op->batchnorm.dx)) return WEIR_OK;
        chain.first_is_summed = true;
    }
    if (chain.count == 0) chain.rows = stage.rows, chain.width = stage.width;
    chain.stages[chain.count++] = *op;
    return WEIR_OK;
}

#define RECORD_AS_STAGE(name)                                                                      \
    weir_status weir_record_##name(weir_recorder *r, const weir_op *op, weir_error *err) {         \
        return add_stage(r, op, err);                                                              \
    }

RECORD_AS_STAGE(bias)
RECORD_AS_STAGE(activation)
RECORD_AS_STAGE(batchnorm)
RECORD_AS_STAGE(dropout)
