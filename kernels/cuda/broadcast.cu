/* Arithmetic between tensors that repeat along some axes. */
#include "kernels/cuda/launch.cuh"

__device__ inline float combine(weir_binary function, float a, float b) {
    switch (function) {
    case WEIR_BINARY_ADD: return a + b;
    case WEIR_BINARY_MULTIPLY: return a * b;
    case WEIR_BINARY_SUBTRACT: return a - b;
    case WEIR_BINARY_DIVIDE: return a / b;
    case WEIR_BINARY_MAXIMUM: return a < b ? b : a >= b ? a : NAN; /* fmaxf would drop a NaN. */
    case WEIR_BINARY_MINIMUM: return a > b ? b : a <= b ? a : NAN;
    case WEIR_BINARY_GREATER: return a > b ? 1.0F : 0.0F;
    case WEIR_BINARY_EQUAL: return a == b ? 1.0F : 0.0F;
    case WEIR_BINARY_MASK: return b == 0 ? 0 : a * b;
    default: return a < b ? 0 : a == b ? 0.5F : 1;
    }
}

/* Takes `index` into a tensor of the axes `from` to the same place in one of the axes `to`. An axis
 * that the first lacks is at 0. The loop has a constant bound, so that it unrolls and the sizes are
 * not copied to each thread's stack. */
__device__ inline int move_index(const weir_broadcast_args &args, int index, unsigned from,
                                 unsigned to) {
    int found = 0;
    for (int axis = 0, step = 1; axis < WEIR_MOST_AXES; axis++) {
        const int size = args.sizes[axis], position = from >> axis & 1 ? index % size : 0;
        if (from >> axis & 1) index /= size;
        if (to >> axis & 1) found += position * step, step *= size;
    }
    return found;
}

/* From an index into y to one into a tensor of these axes, with no division if it has them all. */
__device__ inline int index_in(const weir_broadcast_args &args, int index, unsigned axes) {
    const unsigned all = (1U << args.rank) - 1;
    return axes == all ? index : axes == 0 ? 0 : move_index(args, index, all, axes);
}

/* y is taken as one row. */
KERNEL broadcast_kernel(const weir_cuda_models models, const weir_broadcast_args args, int count) {
    const model my(models);
    const int64_t step = int64_t(gridDim.x) * blockDim.x;
    for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += step)
        my.own(args.y)[i] =
            combine(args.function, my.own(args.a)[index_in(args, int(i), args.a_axes)],
                    my.own(args.b)[index_in(args, int(i), args.b_axes)]);
}

/* This thread's part of the gradient of one element of a. `my` deals out its repeats. */
template <class Share>
__device__ float sum_repeats(const Share &my, const weir_broadcast_args &args, int element) {
    const unsigned all = (1U << args.rank) - 1;
    const int first = move_index(args, element, args.a_axes, all);
    float sum = 0;
    my.each([&](size_t, int repeat) {
        const int at = first + move_index(args, repeat, all & ~args.a_axes, all);
        const float dy = my.own(args.dy)[at];
        sum += args.function == WEIR_BINARY_MULTIPLY
                   ? dy * my.own(args.b)[index_in(args, at, args.b_axes)]
                   : dy;
    });
    return sum;
}

/* An item is an element of a, and its lanes take turns at its repeats. If blocks divide those too,
 * they leave their sums in `slices`, which is (models, gridDim.y, count). */
KERNEL broadcast_backward_kernel(const weir_cuda_models models, const weir_broadcast_args args,
                                 int repeats, int count, float *slices) {
    const share my(models, repeats, count);
    const float sum = sum_across_lanes(sum_repeats(my, args, my.column));
    if (!my.leads()) return;
    if (slices)
        slices[size_t(blockIdx.z * gridDim.y + blockIdx.y) * count + my.column] = sum;
    else
        my.of(args.da) = sum;
}

KERNEL broadcast_total_kernel(const weir_cuda_models models, float *da, int slice_count, int count,
                              const float *slices) {
    const share my(models, slice_count, count);
    float sum = 0;
    my.each([&](size_t i, int) { sum += slices[size_t(blockIdx.z) * slice_count * count + i]; });
    sum = sum_across_lanes(sum);
    if (my.leads()) my.of(da) = sum;
}

/* Where a repeats along the last axis, neighbouring threads take neighbouring repeats. */
KERNEL broadcast_backward_by_rows_kernel(const weir_cuda_models models,
                                         const weir_broadcast_args args, int repeats, int count) {
    const row_share my(models, count, repeats);
    const float sum = sum_across_row(sum_repeats(my, args, my.row));
    if (my.leads()) my.own(args.da)[my.row] = sum;
}

static weir_status record_backward(weir_recorder *r, const weir_op *op, weir_error *err) {
    const weir_broadcast_args &args = op->broadcast;
    const int repeats = weir_cuda_repeats_of(op).rows, count = weir_cuda_repeats_of(op).width;
    const int slices = weir_cuda_slices_to_sum(repeats, count);
    if (slices == 1 && !(args.a_axes & 1))
        return record_by_rows(r, broadcast_backward_by_rows_kernel, count, repeats, err, args,
                              repeats, count);
    float *sums = slices > 1 ? (float *)r->workspace : nullptr;
    const dim3 block = block_for(repeats, count),
               grid = grid_for(block, count, slices, r->models.count);
    WEIR_TRY(weir_recorded(r,
                           launch(broadcast_backward_kernel, grid, block, r->stream, r->models,
                                  args, repeats, count, sums),
                           err));
    return sums ? record_by_columns(r, broadcast_total_kernel, slices, count, err, args.da, slices,
                                    count, sums)
                : WEIR_OK;
}

weir_status weir_record_broadcast(weir_recorder *r, const weir_op *op, weir_error *err) {
    if (op->backward) return record_backward(r, op, err);
    const int count = weir_broadcast_count(&op->broadcast, ~0U);
    const dim3 block(MOST_THREADS / 2), grid(blocks_for(count, int(block.x)), 1, r->models.count);
    return weir_recorded(
        r, launch(broadcast_kernel, grid, block, r->stream, r->models, op->broadcast, count), err);
}
