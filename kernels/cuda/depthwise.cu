/* Depthwise convolution. The images that are written are taken as a matrix with a row for each of
 * their lines, and each element gathers its own sum, so neighbouring threads read neighbouring
 * channels. The bias and the activation are a chain's, as a dense layer's are. */
#include "kernels/cuda/launch.cuh"

__device__ inline bool is_within(int at, int count) { return at >= 0 && at < count; }

KERNEL depthwise_kernel(const weir_cuda_models models, const weir_conv_args args, int lines,
                        int width) {
    const share my(models, lines, width);
    const weir_sliding &s = args.shape;
    const int filter = my.column % args.filters;
    const int left = my.column / args.filters * s.stride_across - s.pad_left;
    const float *x = my.own(args.x) + filter / (args.filters / s.channels);
    const float *kernel = my.own(args.kernel) + filter;
    float *y = my.own(args.y);
    my.each([&](size_t at, int line) {
        const int top = line % s.out_height * s.stride_down - s.pad_top;
        const size_t top_line = size_t(line / s.out_height) * s.height;
        float sum = 0;
        for (int i = 0; i < s.window_height; i++) {
            const int row = top + i * s.dilation_down;
            for (int j = 0; j < s.window_width && is_within(row, s.height); j++) {
                const int column = left + j * s.dilation_across;
                if (!is_within(column, s.width)) continue;
                sum += x[((top_line + row) * s.width + column) * s.channels] *
                       kernel[(i * s.window_width + j) * args.filters];
            }
        }
        y[at] = sum;
    });
}

/* The window whose corner is there, counted from the padding's start; or -1. */
__device__ inline int window_at(int corner, int stride, int windows) {
    const int window = stride == 1 ? corner : corner / stride;
    return window * stride == corner && is_within(window, windows) ? window : -1;
}

KERNEL depthwise_dx_kernel(const weir_cuda_models models, const weir_conv_args args, int lines,
                           int width) {
    const share my(models, lines, width);
    const weir_sliding &s = args.shape;
    const int multiplier = args.filters / s.channels, first = my.column % s.channels * multiplier;
    const int column = my.column / s.channels + s.pad_left;
    const float *dy = my.own(args.dy) + first, *kernel = my.own(args.kernel) + first;
    float *dx = my.own(args.dx);
    my.each([&](size_t at, int line) {
        const int row = line % s.height + s.pad_top;
        const size_t top_line = size_t(line / s.height) * s.out_height;
        float sum = 0;
        for (int i = 0; i < s.window_height; i++) {
            const int down = window_at(row - i * s.dilation_down, s.stride_down, s.out_height);
            for (int j = 0; j < s.window_width && down >= 0; j++) {
                const int across =
                    window_at(column - j * s.dilation_across, s.stride_across, s.out_width);
                for (int m = 0; m < multiplier && across >= 0; m++)
                    sum += dy[((top_line + down) * s.out_width + across) * args.filters + m] *
                           kernel[(i * s.window_width + j) * args.filters + m];
            }
        }
        dx[at] = sum;
    });
}

__device__ inline void keep_gradient(const share &my, const weir_conv_args &args, float sum) {
    my.of(args.dkernel) = args.accumulates ? my.of(args.dkernel) + sum : sum;
}

/* An item is a weight, and blocks divide the windows into slices. Those of one slice start together
 * and so share its images in the cache. `slices` is (models, gridDim.y, weights). */
KERNEL depthwise_slice_kernel(const weir_cuda_models models, const weir_conv_args args, int windows,
                              int weights, float *slices) {
    const share my(models, windows, weights);
    const weir_sliding &s = args.shape;
    const int filter = my.column % args.filters, tap = my.column / args.filters;
    const int top = tap / s.window_width * s.dilation_down - s.pad_top;
    const int left = tap % s.window_width * s.dilation_across - s.pad_left;
    const float *x = my.own(args.x) + filter / (args.filters / s.channels);
    const float *dy = my.own(args.dy) + filter;
    float sum = 0;
    my.each([&](size_t, int window) {
        const int line = window / s.out_width, row = top + line % s.out_height * s.stride_down;
        const int column = left + window % s.out_width * s.stride_across;
        if (!is_within(row, s.height) || !is_within(column, s.width)) return;
        const size_t cell = (size_t(line / s.out_height) * s.height + row) * s.width + column;
        sum += x[cell * s.channels] * dy[size_t(window) * args.filters];
    });
    sum = sum_across_lanes(sum);
    if (!my.leads()) return;
    if (gridDim.y == 1)
        keep_gradient(my, args, sum);
    else
        slices[size_t(blockIdx.z * gridDim.y + blockIdx.y) * weights + my.column] = sum;
}

KERNEL depthwise_total_kernel(const weir_cuda_models models, const weir_conv_args args, int count,
                              int weights, const float *slices) {
    const share my(models, count, weights);
    float sum = 0;
    my.each([&](size_t i, int) { sum += slices[size_t(blockIdx.z) * count * weights + i]; });
    sum = sum_across_lanes(sum);
    if (my.leads()) keep_gradient(my, args, sum);
}

static weir_status record_dkernel(weir_recorder *r, const weir_conv_args &a, weir_error *err) {
    const weir_cuda_stage sum = weir_cuda_depthwise_sum(&a);
    const int count = weir_cuda_slices_to_sum(sum.rows, sum.width);
    auto *slices = (float *)r->workspace;
    const dim3 block = block_for(sum.rows, sum.width);
    const dim3 grid = grid_for(block, sum.width, count, r->models.count);
    WEIR_TRY(weir_recorded(r,
                           launch(depthwise_slice_kernel, grid, block, r->stream, r->models, a,
                                  sum.rows, sum.width, slices),
                           err));
    if (count == 1) return WEIR_OK;
    return record_by_columns(r, depthwise_total_kernel, count, sum.width, err, a, count, sum.width,
                             slices);
}

/* dx comes last, since it may overwrite x. */
weir_status weir_record_depthwise(weir_recorder *r, const weir_op *op, weir_error *err) {
    const weir_conv_args &a = op->conv;
    const weir_sliding &s = a.shape;
    const weir_op dense = weir_cuda_as_dense(op);
    if (!op->backward) {
        const int lines = s.rows * s.out_height, width = s.out_width * a.filters;
        WEIR_TRY(record_over(r, depthwise_kernel, lines, width, err, a, lines, width));
        return weir_record_bias(r, &dense, err);
    }
    WEIR_TRY(weir_record_bias(r, &dense, err));
    WEIR_TRY(weir_record_chain(r, err));
    if (a.dkernel) WEIR_TRY(record_dkernel(r, a, err));
    const int lines = s.rows * s.height, width = s.width * s.channels;
    return a.dx ? record_over(r, depthwise_dx_kernel, lines, width, err, a, lines, width) : WEIR_OK;
}
