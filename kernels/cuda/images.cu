/* Pooling and padding. The images that are written are taken as a matrix with a row for each of
 * their lines. Each element gathers its own value, so overlapping windows need no atomics. */
#include "kernels/cuda/launch.cuh"

struct span {
    int first, end;

    __device__ int size() const { return end - first; }
};

/* The windows along one axis. */
struct axis {
    int cells, windows, window, stride, pad;

    __device__ int corner(int at) const { return at * stride - pad; }

    /* The cells of a window that are not padding. */
    __device__ span cells_of(int at) const {
        return {WEIR_MAX(corner(at), 0), WEIR_MIN(corner(at) + window, cells)};
    }

    __device__ span windows_over(int cell) const {
        int before = cell + pad - window, last = (cell + pad) / stride;
        return {before < 0 ? 0 : before / stride + 1, WEIR_MIN(last + 1, windows)};
    }
};

__device__ inline axis vertical(const weir_sliding &s) {
    return {s.height, s.out_height, s.window_height, s.stride_down, s.pad_top};
}

__device__ inline axis horizontal(const weir_sliding &s) {
    return {s.width, s.out_width, s.window_width, s.stride_across, s.pad_left};
}

struct choice_array {
    uint8_t *bytes;
    bool wide;

    __device__ int get(size_t at) const { return wide ? ((int32_t *)bytes)[at] : bytes[at]; }

    __device__ void set(size_t at, int cell) const {
        if (wide)
            ((int32_t *)bytes)[at] = cell;
        else
            bytes[at] = uint8_t(cell);
    }
};

__device__ inline choice_array choices_of(const share &my, const weir_pool_args &args) {
    return {my.own((uint8_t *)args.choices), weir_choice_bytes(&args.shape) > 1};
}

KERNEL pool_kernel(const weir_cuda_models models, const weir_pool_args args, int lines, int width) {
    const share my(models, lines, width);
    const axis down = vertical(args.shape), across = horizontal(args.shape);
    const int channels = args.shape.channels, j = my.column / channels;
    const span columns = across.cells_of(j);
    const float *x = my.own(args.x) + my.column % channels;
    float *y = my.own(args.y);
    const choice_array choices = choices_of(my, args);
    my.each([&](size_t at, int line) {
        const int i = line % down.windows, top_line = line / down.windows * down.cells;
        const span rows = down.cells_of(i);
        float sum = 0, largest = 0;
        int choice = -1;
        for (int row = rows.first; row < rows.end; row++)
            for (int column = columns.first; column < columns.end; column++) {
                float value = x[(size_t(top_line + row) * across.cells + column) * channels];
                sum += value;
                if (choice >= 0 && value <= largest) continue;
                if (largest != largest) continue; /* A NaN stays. */
                largest = value;
                choice = (row - down.corner(i)) * across.window + column - across.corner(j);
            }
        bool mean = args.pooling == WEIR_POOLING_AVERAGE;
        float pooled = mean ? sum / float(rows.size() * columns.size()) : largest;
        y[at] = args.activation && pooled < 0 ? 0 : pooled;
        if (choices.bytes) choices.set(at, choice);
    });
}

KERNEL pool_backward_kernel(const weir_cuda_models models, const weir_pool_args args, int lines,
                            int width) {
    const share my(models, lines, width);
    const axis down = vertical(args.shape), across = horizontal(args.shape);
    const int channels = args.shape.channels, column = my.column / channels;
    const int channel = my.column % channels;
    const span sideways = across.windows_over(column);
    const float *y = my.own(args.y), *dy = my.own(args.dy);
    const choice_array choices = choices_of(my, args);
    float *dx = my.own(args.dx);
    my.each([&](size_t at, int line) {
        const int row = line % down.cells, top_line = line / down.cells * down.windows;
        const span downward = down.windows_over(row);
        float sum = 0;
        for (int i = downward.first; i < downward.end; i++)
            for (int j = sideways.first; j < sideways.end; j++) {
                size_t from = (size_t(top_line + i) * across.windows + j) * channels + channel;
                int cell = (row - down.corner(i)) * across.window + column - across.corner(j);
                if (args.pooling == WEIR_POOLING_MAX && choices.get(from) != cell) continue;
                float gradient = dy[from];
                if (args.activation) gradient *= y[from] > 0 ? 1.0F : 0.0F;
                if (args.pooling == WEIR_POOLING_AVERAGE)
                    gradient /= float(down.cells_of(i).size() * across.cells_of(j).size());
                sum += gradient;
            }
        dx[at] = sum;
    });
}

weir_status weir_record_pool(weir_recorder *r, const weir_op *op, weir_error *err) {
    const weir_sliding &s = op->pool.shape;
    const int lines = s.rows * (op->backward ? s.height : s.out_height);
    const int width = s.channels * (op->backward ? s.width : s.out_width);
    return record_over(r, op->backward ? pool_backward_kernel : pool_kernel, lines, width, err,
                       op->pool, lines, width);
}

KERNEL shift_kernel(const weir_cuda_images to, const weir_cuda_images from, int down, int right) {
    const share my({}, to.rows * to.height, to.width * to.channels);
    const int from_width = from.width * from.channels, column = my.column - right * to.channels;
    my.each([&](size_t at, int line) {
        const int row = line % to.height - down, top_line = line / to.height * from.height;
        bool inside = row >= 0 && row < from.height && column >= 0 && column < from_width;
        to.values[at] = inside ? from.values[size_t(top_line + row) * from_width + column] : 0;
    });
}

cudaError_t weir_cuda_launch_shift(cudaStream_t stream, weir_cuda_images to, weir_cuda_images from,
                                   int down, int right) {
    return launch_over(shift_kernel, to.rows * to.height, to.width * to.channels, 1, stream, to,
                       from, down, right);
}
