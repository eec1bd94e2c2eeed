/* What holds weights and their gradients down: penalties, clipping, and bounds on norms. */
#include "kernels/cuda/launch.cuh"

/* The whole block must call it. With several groups it is called again, for their sums. */
__device__ inline void finish_penalty(const model &my, const weir_penalty_args &args, float sum) {
    sum = sum_across_row(sum_across_lanes(sum));
    if (threadIdx.x != 0 || threadIdx.y != 0) return;
    if (gridDim.x > 1) {
        my.own(args.partial_sums)[blockIdx.x] = sum;
        return;
    }
    if (args.total) *my.own(args.total) = sum;
    if (args.rows > 0) my.state->loss_sum += double(sum) * args.rows;
}

KERNEL penalty_kernel(const weir_cuda_models models, const weir_penalty_args args) {
    const model my(models);
    float *dx = my.own(args.dx), sum = 0;
    each_value(args.count, [&](int64_t i) {
        const float x = my.own(args.x)[i], sign = float((x > 0) - (x < 0));
        sum += fabsf(x) * (args.l1 + args.l2 * fabsf(x));
        if (dx) dx[i] = (args.accumulates ? dx[i] : 0) + args.l1 * sign + 2 * args.l2 * x;
    });
    if (args.partial_sums) finish_penalty(my, args, sum);
}

KERNEL penalty_total_kernel(const weir_cuda_models models, const weir_penalty_args args) {
    const model my(models);
    float sum = 0;
    each_value(weir_penalty_groups(args.count),
               [&](int64_t i) { sum += my.own(args.partial_sums)[i]; });
    finish_penalty(my, args, sum);
}

weir_status weir_record_penalty(weir_recorder *r, const weir_op *op, weir_error *err) {
    const weir_penalty_args &args = op->penalty;
    if (!args.partial_sums) return record_each_value(r, penalty_kernel, args.count, err, args);
    const int groups = weir_penalty_groups(args.count), models = r->models.count;
    const dim3 block(WARP_THREADS, MOST_LANES);
    cudaError_t result =
        launch(penalty_kernel, dim3(groups, 1, models), block, r->stream, r->models, args);
    if (result == cudaSuccess && groups > 1)
        result =
            launch(penalty_total_kernel, dim3(1, 1, models), block, r->stream, r->models, args);
    return weir_recorded(r, result, err);
}

/* NaN stays NaN. */
__device__ inline float within(float x, float least, float most) {
    x = x < least ? least : x;
    return x > most ? most : x;
}

KERNEL clip_kernel(const weir_cuda_models models, const weir_clip_args args) {
    const model my(models);
    float *x = my.own(args.x);
    if (!args.squared_norm) {
        each_value(args.count, [&](int64_t i) { x[i] = within(x[i], args.least, args.most); });
        return;
    }
    const float norm = sqrtf(*my.own(args.squared_norm)), factor = args.most / norm;
    if (!(norm <= args.most)) each_value(args.count, [&](int64_t i) { x[i] *= factor; });
}

weir_status weir_record_clip(weir_recorder *r, const weir_op *op, weir_error *err) {
    return record_each_value(r, clip_kernel, op->clip.count, err, op->clip);
}

/* Threads share one norm: `my.each` gives this thread's values, and `sum_all` adds across them. */
template <class Share, class Sum>
__device__ void renorm(const Share &my, const weir_renorm_args &a, int norm, Sum sum_all) {
    const int place = norm / a.inner, run_floats = a.length * a.inner;
    const size_t run_step = size_t(a.between) * run_floats;
    const size_t first = size_t(place / a.between) * a.runs * run_step +
                         size_t(place % a.between) * run_floats + norm % a.inner;
    const auto value = [&](int i) -> float & {
        return my.own(a.x)[first + i / a.length * run_step + size_t(i % a.length) * a.inner];
    };
    float sum = 0;
    my.each([&](size_t, int i) { sum += value(i) * value(i); });
    const float size = sqrtf(sum_all(sum));
    const float factor = (within(size, a.least, a.most) * a.rate + size * (1 - a.rate)) /
                         (size + WEIR_RENORM_EPSILON);
    my.each([&](size_t, int i) { value(i) *= factor; });
}

KERNEL renorm_rows_kernel(const weir_cuda_models models, const weir_renorm_args a) {
    const row_share my(models, a.outer * a.between, a.runs * a.length);
    renorm(my, a, my.row, [](float sum) { return sum_across_row(sum); });
}

KERNEL renorm_columns_kernel(const weir_cuda_models models, const weir_renorm_args a) {
    const share my(models, a.runs * a.length, a.outer * a.between * a.inner);
    renorm(my, a, my.column, [](float sum) { return sum_across_lanes(sum); });
}

weir_status weir_record_renorm(weir_recorder *r, const weir_op *op, weir_error *err) {
    const weir_renorm_args &a = op->renorm;
    const int norms = a.outer * a.between * a.inner, values = a.runs * a.length;
    return a.inner == 1 ? record_by_rows(r, renorm_rows_kernel, norms, values, err, a)
                        : record_by_columns(r, renorm_columns_kernel, values, norms, err, a);
}
