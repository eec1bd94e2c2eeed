/* Sums and products of tensors that repeat along some axes. */
#include "kernels/cuda/launch.cuh"

/* y is taken as one row. */
KERNEL broadcast_kernel(const weir_cuda_models models, const weir_broadcast_args args, int count) {
    const model my(models);
    const unsigned all = (1U << args.rank) - 1;
    const int64_t step = int64_t(gridDim.x) * blockDim.x;
    for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += step) {
        const float a = my.own(args.a)[weir_broadcast_index(&args, int(i), all, args.a_axes)];
        const float b = my.own(args.b)[weir_broadcast_index(&args, int(i), all, args.b_axes)];
        my.own(args.y)[i] = args.multiplies ? a * b : a + b;
    }
}

/* An item is an element of a, and its lanes take turns at its repeats. */
KERNEL broadcast_backward_kernel(const weir_cuda_models models, const weir_broadcast_args args,
                                 int repeats, int count) {
    const share my(models, repeats, count);
    const unsigned all = (1U << args.rank) - 1;
    const int first = weir_broadcast_index(&args, my.column, args.a_axes, all);
    float sum = 0;
    my.each([&](size_t, int repeat) {
        const int at = first + weir_broadcast_index(&args, repeat, all & ~args.a_axes, all);
        const float dy = my.own(args.dy)[at];
        sum += args.multiplies
                   ? dy * my.own(args.b)[weir_broadcast_index(&args, at, all, args.b_axes)]
                   : dy;
    });
    sum = sum_across_lanes(sum);
    if (my.leads()) my.of(args.da) = sum;
}

weir_status weir_record_broadcast(weir_recorder *r, const weir_op *op, weir_error *err) {
    const weir_broadcast_args &args = op->broadcast;
    const int count = weir_broadcast_count(&args, ~0U),
              own = weir_broadcast_count(&args, args.a_axes);
    if (op->backward)
        return record_by_columns(r, broadcast_backward_kernel, count / own, own, err, args,
                                 count / own, own);
    const dim3 block(MOST_THREADS / 2), grid(blocks_for(count, int(block.x)), 1, r->models.count);
    return weir_recorded(
        r, launch(broadcast_kernel, grid, block, r->stream, r->models, args, count), err);
}
