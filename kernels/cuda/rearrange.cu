/* The strided copy, and resizing. In both, a thread finds what one element of the result needs. */
#include "kernels/cuda/launch.cuh"

KERNEL rearrange_kernel(const weir_cuda_models models, const weir_rearrange_args args) {
    const share my(models, weir_rearrange_lines(&args), args.axes[3].size);
    const int across = weir_strided_source(args.axes[3], my.column);
    my.each([&](size_t i, int line) {
        bool is_inside = across >= 0;
        int64_t at = args.offset + int64_t(across) * args.axes[3].step;
        for (int axis = 2; axis >= 0; line /= args.axes[axis--].size) {
            const int source = weir_strided_source(args.axes[axis], line % args.axes[axis].size);
            is_inside &= source >= 0;
            at += int64_t(source) * args.axes[axis].step;
        }
        my.own(args.y)[i] = is_inside ? my.own(args.x)[at] : args.fill;
    });
}

weir_status weir_record_rearrange(weir_recorder *r, const weir_op *op, weir_error *err) {
    const weir_rearrange_args &args = op->rearrange;
    return record_over(r, rearrange_kernel, weir_rearrange_lines(&args), args.axes[3].size, err,
                       args);
}

KERNEL resize_kernel(const weir_cuda_models models, const weir_resize_args a) {
    const share my(models, a.rows * a.out_height, a.out_width * a.channels);
    const weir_resize_tap across =
        weir_resize_tap_at(a.width, a.out_width, a.bilinear, my.column / a.channels);
    const float *x = my.own(a.x) + my.column % a.channels;
    my.each([&](size_t i, int row) {
        const weir_resize_tap down =
            weir_resize_tap_at(a.height, a.out_height, a.bilinear, row % a.out_height);
        const auto cell = [&](int top, int left) {
            return x[((size_t(row / a.out_height) * a.height + top) * a.width + left) * a.channels];
        };
        const auto blend_down = [&](int left) {
            return cell(down.lower, left) * (1 - down.weight) +
                   cell(down.upper, left) * down.weight;
        };
        my.own(a.y)[i] = a.bilinear ? blend_down(across.lower) * (1 - across.weight) +
                                          blend_down(across.upper) * across.weight
                                    : cell(down.lower, across.lower);
    });
}

__device__ static float weight_of(int size, int out_size, int bilinear, int reader, int cell) {
    return bilinear ? weir_resize_weight(weir_resize_tap_at(size, out_size, true, reader), cell)
                    : 1;
}

KERNEL resize_backward_kernel(const weir_cuda_models models, const weir_resize_args a) {
    const share my(models, a.rows * a.height, a.width * a.channels);
    const int j = my.column / a.channels;
    const weir_resize_readers across = weir_resize_readers_of(a.width, a.out_width, a.bilinear, j);
    const float *dy = my.own(a.dy) + my.column % a.channels;
    my.each([&](size_t at, int row) {
        const int i = row % a.height;
        const weir_resize_readers down =
            weir_resize_readers_of(a.height, a.out_height, a.bilinear, i);
        float sum = 0;
        for (int top = down.first; top < down.end; top++) {
            const size_t line = (size_t(row / a.height) * a.out_height + top) * a.out_width;
            float line_sum = 0;
            for (int left = across.first; left < across.end; left++)
                line_sum += dy[(line + left) * a.channels] *
                            weight_of(a.width, a.out_width, a.bilinear, left, j);
            sum += line_sum * weight_of(a.height, a.out_height, a.bilinear, top, i);
        }
        my.own(a.dx)[at] = sum;
    });
}

weir_status weir_record_resize(weir_recorder *r, const weir_op *op, weir_error *err) {
    const weir_resize_args &a = op->resize;
    if (op->backward)
        return record_over(r, resize_backward_kernel, a.rows * a.height, a.width * a.channels, err,
                           a);
    return record_over(r, resize_kernel, a.rows * a.out_height, a.out_width * a.channels, err, a);
}
