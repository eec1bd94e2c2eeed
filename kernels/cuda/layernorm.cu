/* Layer norm. y and dx are found along each row. dgamma and dbeta are sums down the columns, which
 * blocks take over groups of rows, so that a tall matrix fills the card. */
#include "kernels/cuda/launch.cuh"

__device__ inline float normalised(float x, weir_row_statistics by) {
    return (x - by.pivot - by.offset) * by.inverse_std;
}

/* The first pass finds a pivot near the mean, and the second the moments about it. */
KERNEL layernorm_kernel(const weir_cuda_models models, const weir_layernorm_args args) {
    const row_share my(models, args.rows, args.width);
    const float *x = my.own(args.x), *gamma = my.own(args.gamma), *beta = my.own(args.beta);
    const float width = float(args.width);
    float *y = my.own(args.y), pivot = my.width ? x[size_t(my.row) * my.width] : 0, sum = 0;
    my.each([&](size_t i, int) { sum += x[i] - pivot; });
    pivot += sum_across_row(sum) / width;
    two_sums sums = {0, 0};
    my.each([&](size_t i, int) {
        const float deviation = x[i] - pivot;
        sums = sums + two_sums{deviation, deviation * deviation};
    });
    sums = sum_across_row(sums);
    const float offset = sums.first / width, variance = sums.second / width - offset * offset;
    const weir_row_statistics by = {pivot, offset, 1 / sqrtf(variance + args.epsilon)};
    if (args.statistics && my.leads()) my.own(args.statistics)[my.row] = by;
    my.each([&](size_t i, int c) { y[i] = normalised(x[i], by) * gamma[c] + beta[c]; });
}

KERNEL layernorm_dx_kernel(const weir_cuda_models models, const weir_layernorm_args args) {
    const row_share my(models, args.rows, args.width);
    const float *x = my.own(args.x), *dy = my.own(args.dy), *gamma = my.own(args.gamma);
    const weir_row_statistics by = my.own(args.statistics)[my.width ? my.row : 0];
    two_sums sums = {0, 0};
    my.each([&](size_t i, int c) {
        const float direct = dy[i] * gamma[c];
        sums = sums + two_sums{direct, direct * normalised(x[i], by)};
    });
    sums = sum_across_row(sums);
    /* What reaches x through the mean and through the variance. */
    const float shift = sums.first / float(args.width), tilt = sums.second / float(args.width);
    float *dx = my.own(args.dx);
    my.each([&](size_t i, int c) {
        dx[i] = (dy[i] * gamma[c] - shift - tilt * normalised(x[i], by)) * by.inverse_std;
    });
}

__device__ inline void keep_gradients(const share &my, const weir_layernorm_args &args,
                                      two_sums sums) {
    if (args.dgamma) my.of(args.dgamma) = sums.first + (args.accumulates ? my.of(args.dgamma) : 0);
    if (args.dbeta) my.of(args.dbeta) = sums.second + (args.accumulates ? my.of(args.dbeta) : 0);
}

/* blockIdx.y is the group. */
KERNEL layernorm_group_kernel(const weir_cuda_models models, const weir_layernorm_args args) {
    const share my(models, args.rows, args.width);
    const float *x = my.own(args.x), *dy = my.own(args.dy);
    const weir_row_statistics *by = my.own(args.statistics);
    two_sums sums = {0, 0};
    my.each([&](size_t i, int row) {
        sums = sums + two_sums{dy[i] * normalised(x[i], by[row]), dy[i]};
    });
    sums = sum_across_lanes(sums);
    if (!my.leads()) return;
    if (gridDim.y == 1)
        keep_gradients(my, args, sums);
    else
        my.of((two_sums *)args.partial_sums + size_t(blockIdx.y) * args.width) = sums;
}

KERNEL layernorm_total_kernel(const weir_cuda_models models, const weir_layernorm_args args) {
    const share my(models, weir_layernorm_groups(args.rows), args.width);
    const two_sums *partial_sums = my.own((const two_sums *)args.partial_sums);
    two_sums sums = {0, 0};
    my.each([&](size_t i, int) { sums = sums + partial_sums[i]; });
    sums = sum_across_lanes(sums);
    if (my.leads()) keep_gradients(my, args, sums);
}

static weir_status record_weight_gradients(weir_recorder *r, const weir_layernorm_args &a,
                                           weir_error *err) {
    const int groups = weir_layernorm_groups(a.rows);
    const dim3 block = block_for(a.rows, a.width);
    const dim3 grid = grid_for(block, a.width, groups, r->models.count);
    WEIR_TRY(weir_recorded(r, launch(layernorm_group_kernel, grid, block, r->stream, r->models, a),
                           err));
    if (groups == 1) return WEIR_OK;
    return record_by_columns(r, layernorm_total_kernel, groups, a.width, err, a);
}

/* dx comes last, since it may overwrite dy. */
weir_status weir_record_layernorm(weir_recorder *r, const weir_op *op, weir_error *err) {
    const weir_layernorm_args &a = op->layernorm;
    if (!op->backward) return record_by_rows(r, layernorm_kernel, a.rows, a.width, err, a);
    if (a.dgamma || a.dbeta) WEIR_TRY(record_weight_gradients(r, a, err));
    return a.dx ? record_by_rows(r, layernorm_dx_kernel, a.rows, a.width, err, a) : WEIR_OK;
}
