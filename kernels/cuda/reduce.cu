/* Sums, means, maxima and minima along one axis. An item is an element of y, and its lanes take
 * turns along the axis. */
#include "kernels/cuda/launch.cuh"

/* Where an item's values begin in x. */
__device__ static size_t start_of(const weir_reduce_args &a, int item) {
    return size_t(item / a.inner) * a.length * a.inner + item % a.inner;
}

__device__ static float larger(float a, float b) { return b > a || isnan(b) ? b : a; }

KERNEL reduce_kernel(const weir_cuda_models models, const weir_reduce_args a) {
    const share my(models, a.length, a.outer * a.inner);
    const float *x = my.own(a.x) + start_of(a, my.column);
    if (a.reducer <= WEIR_REDUCE_MEAN) {
        double sum = 0;
        my.each([&](size_t, int i) { sum += x[size_t(i) * a.inner]; });
        sum = sum_across_lanes(sum);
        if (my.leads()) my.of(a.y) = float(a.reducer == WEIR_REDUCE_MEAN ? sum / a.length : sum);
        return;
    }
    const float sign = a.reducer == WEIR_REDUCE_MIN ? -1 : 1;
    float best = -INFINITY;
    my.each([&](size_t, int i) { best = larger(best, sign * x[size_t(i) * a.inner]); });
    best = across_lanes(best, [](float one, float other) { return larger(one, other); });
    if (my.leads()) my.of(a.y) = sign * best;
}

KERNEL reduce_backward_kernel(const weir_cuda_models models, const weir_reduce_args a) {
    const share my(models, a.length, a.outer * a.inner);
    const float dy = my.of(a.dy);
    float *dx = my.own(a.dx) + start_of(a, my.column);
    if (a.reducer <= WEIR_REDUCE_MEAN) {
        const float each = a.reducer == WEIR_REDUCE_MEAN ? dy / float(a.length) : dy;
        my.each([&](size_t, int i) { dx[size_t(i) * a.inner] = each; });
        return;
    }
    const float *x = my.own(a.x) + start_of(a, my.column), y = my.of(a.y);
    int ties = 0;
    my.each([&](size_t, int i) { ties += x[size_t(i) * a.inner] == y; });
    const float each = dy / float(sum_across_lanes(ties));
    my.each([&](size_t, int i) {
        dx[size_t(i) * a.inner] = float(x[size_t(i) * a.inner] == y) * each;
    });
}

/* A block spans no more items than lie side by side, unless it would be too small. Along the last
 * axis, neighbouring lanes then read neighbouring values. */
weir_status weir_record_reduce(weir_recorder *r, const weir_op *op, weir_error *err) {
    const weir_reduce_args &a = op->reduce;
    const int least_threads = 4 * WARP_THREADS, items = a.outer * a.inner;
    const int side_by_side = weir_cuda_power_of_two(1, a.inner, WARP_THREADS);
    const int lanes = lanes_for(a.length, MOST_THREADS / side_by_side);
    const dim3 block(weir_cuda_power_of_two(side_by_side, items, least_threads / lanes), lanes);
    return weir_recorded(r,
                         launch(op->backward ? reduce_backward_kernel : reduce_kernel,
                                grid_for(block, items, 1, r->models.count), block, r->stream,
                                r->models, a),
                         err);
}
