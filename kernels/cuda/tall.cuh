/* Sums over the rows of a matrix too tall for one block a column. In a first launch, blocks divide
 * the rows into slices and leave two sums for each; a second adds those up, in float64. */
#ifndef WEIR_KERNELS_CUDA_TALL_CUH
#define WEIR_KERNELS_CUDA_TALL_CUH

#include "kernels/cuda/chain.cuh"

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
__device__ inline wide_sums gather(const share &my, const weir_cuda_stage &stage) {
    if (stage.kind == WEIR_OP_DENSE_BACKWARD) return {apply_slope(my, stage.bias), 0};
    if (stage.kind == WEIR_OP_BATCHNORM) return raw_moments(my, my.own(stage.batchnorm.x));
    two_sums sums = gradient_sums(my, stage.batchnorm);
    return {sums.first, sums.second};
}

/* Writes the column's entries in the stage's vectors. */
__device__ inline void conclude(const share &my, const weir_cuda_stage &stage, wide_sums sums) {
    const weir_batchnorm_args &norm = stage.batchnorm;
    if (stage.kind == WEIR_OP_DENSE_BACKWARD) {
        keep_bias_gradient(my, stage.bias, float(sums.first));
    } else if (stage.kind == WEIR_OP_BATCHNORM) {
        double mean = sums.first / norm.rows;
        keep_statistics(my, norm, float(mean), float(fabs(sums.second / norm.rows - mean * mean)));
    } else {
        my.of(norm.dbeta) = float(sums.first);
        my.of(norm.dgamma) = float(sums.second * forward_inverse_std(my, norm));
    }
}

#endif
