/* What the kernels share, and the shapes of their launches. blockIdx.z is the model. Nothing uses
 * atomics, and every sum is taken in an order that only the shapes decide, so results repeat bit
 * for bit. The kernels keep to what a host compiler can also build, so that the tests can run them:
 * no <<< >>>, warp intrinsics or inline assembly. */
#ifndef WEIR_KERNELS_CUDA_LAUNCH_CUH
#define WEIR_KERNELS_CUDA_LAUNCH_CUH

#include "base/error.h"
#include "kernels/cuda/recorder.h"

#define KERNEL static __global__ void __launch_bounds__(MOST_THREADS)

constexpr int WARP_THREADS = WEIR_CUDA_WARP_THREADS, MOST_THREADS = WEIR_CUDA_BLOCK_THREADS;
constexpr int MOST_LANES = MOST_THREADS / WARP_THREADS;

/* This block's model. */
struct model {
    size_t offset_bytes;
    weir_step_state *state;

    __device__ explicit model(const weir_cuda_models &models)
        : offset_bytes(blockIdx.z * models.stride_bytes), state(own(models.state)) {}

    /* Its counterpart of one of model 0's buffers. Every buffer must be reached this way. */
    template <class T> __device__ T *own(T *first) const {
        return first ? (T *)((const char *)first + offset_bytes) : nullptr;
    }
};

struct two_sums {
    float first, second;
};

__device__ inline two_sums operator+(two_sums a, two_sums b) {
    return {a.first + b.first, a.second + b.second};
}

/* A block is x items wide and y lanes deep, and the lanes of an item divide its elements between
 * them. This gives every lane the combination of all its item's. The whole block must call it. */
template <class T, class Combine> __device__ T across_lanes(T value, Combine combine) {
    __shared__ T parts[MOST_THREADS];
    parts[threadIdx.y * blockDim.x + threadIdx.x] = value;
    __syncthreads();
    T whole = parts[threadIdx.x];
    for (unsigned lane = 1; lane < blockDim.y; lane++)
        whole = combine(whole, parts[lane * blockDim.x + threadIdx.x]);
    __syncthreads(); /* The next call writes `parts` again. */
    return whole;
}

template <class T> __device__ T sum_across_lanes(T value) {
    return across_lanes(value, [](T a, T b) { return a + b; });
}

/* This thread's share of a matrix whose items are columns. Past the last column a thread has no
 * rows, but stays for the barriers. */
struct share : model {
    int rows, width, column;

    __device__ share(const weir_cuda_models &models, int chain_rows, int chain_width)
        : model(models), rows(chain_rows), width(chain_width),
          column(int(blockIdx.x * blockDim.x + threadIdx.x)) {
        if (column >= width) rows = column = 0;
    }

    /* Calls visit(index of the element, row). */
    template <class Visit> __device__ void each(Visit visit) const {
        int step = int(gridDim.y * blockDim.y);
        for (int row = int(blockIdx.y * blockDim.y + threadIdx.y); row < rows; row += step)
            visit(size_t(row) * width + column, row);
    }

    /* The column's entry in a vector. */
    template <class T> __device__ T &of(T *vector) const { return own(vector)[column]; }

    /* True of the one thread that writes the column's entries. */
    __device__ bool leads() const { return rows > 0 && threadIdx.y == 0; }
};

/* The same for work along each row, whose columns the threads of one line of the block divide. Past
 * the last row a thread has no columns. */
struct row_share : model {
    int row, width;

    __device__ row_share(const weir_cuda_models &models, int rows, int row_width)
        : model(models), row(int(blockIdx.x * blockDim.y + threadIdx.y)),
          width(row < rows ? row_width : 0) {}

    /* Calls visit(index of the element, column). */
    template <class Visit> __device__ void each(Visit visit) const {
        for (int column = int(threadIdx.x); column < width; column += int(blockDim.x))
            visit(size_t(row) * width + column, column);
    }

    __device__ bool leads() const { return width > 0 && threadIdx.x == 0; }
};

/* Gives each of a row's threads the combination of them all. The whole block must call it. */
template <class T, class Combine> __device__ T across_row(T value, Combine combine) {
    __shared__ T parts[MOST_THREADS];
    T *line = parts + threadIdx.y * blockDim.x;
    line[threadIdx.x] = value;
    __syncthreads();
    T whole = line[0];
    for (unsigned i = 1; i < blockDim.x; i++) whole = combine(whole, line[i]);
    __syncthreads();
    return whole;
}

template <class T> __device__ T sum_across_row(T value) {
    return across_row(value, [](T a, T b) { return a + b; });
}

/* Calls visit(index) for this thread's share of a flat array, which all the blocks divide. */
template <class Visit> __device__ void each_value(int64_t count, Visit visit) {
    const int64_t threads = blockDim.x * blockDim.y, own = threadIdx.y * blockDim.x + threadIdx.x;
    for (int64_t i = blockIdx.x * threads + own; i < count; i += gridDim.x * threads) visit(i);
}

constexpr int ELEMENTS_PER_LANE = 4;
constexpr int MOST_BLOCKS = 4096; /* Along one axis. It fills any card, and threads then loop. */

template <class... Parameters, class... Arguments>
cudaError_t launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, cudaStream_t stream,
                   const Arguments &...arguments) {
    cudaLaunchConfig_t config = {};
    config.gridDim = grid;
    config.blockDim = block;
    config.stream = stream;
    return cudaLaunchKernelEx(&config, kernel, arguments...);
}

inline int64_t divide_up(int64_t count, int64_t by) { return (count + by - 1) / by; }

inline int lanes_for(int elements, int most = MOST_LANES) {
    return weir_cuda_power_of_two(1, divide_up(elements, ELEMENTS_PER_LANE), most);
}

inline int blocks_for(int64_t count, int each) {
    int64_t blocks = divide_up(count, each);
    return blocks < 1 ? 1 : blocks < MOST_BLOCKS ? int(blocks) : MOST_BLOCKS;
}

inline dim3 block_for(int rows, int width) {
    int columns = weir_cuda_block_columns(width);
    return dim3(columns, lanes_for(rows, MOST_THREADS / columns));
}

inline dim3 grid_for(dim3 block, int width, int slices, int models) {
    return dim3(unsigned(divide_up(width, block.x)), slices, models);
}

/* For a kernel whose blocks divide both the rows and the columns of a matrix. */
template <class Kernel, class... Arguments>
cudaError_t launch_over(Kernel kernel, int rows, int width, int models, cudaStream_t stream,
                        const Arguments &...arguments) {
    dim3 block = block_for(rows, width);
    int slices = blocks_for(rows, int(block.y) * ELEMENTS_PER_LANE);
    return launch(kernel, grid_for(block, width, slices, models), block, stream, arguments...);
}

/* For a kernel that takes the models and then `arguments`, and calls each_value. */
template <class Kernel, class... Arguments>
weir_status record_each_value(const weir_recorder *r, Kernel kernel, int64_t count, weir_error *err,
                              const Arguments &...arguments) {
    const dim3 block(MOST_THREADS / 2), grid(blocks_for(count, int(block.x)), 1, r->models.count);
    return weir_recorded(r, launch(kernel, grid, block, r->stream, r->models, arguments...), err);
}

/* These three record a kernel that takes the models and then `arguments`. It makes a `share` in the
 * first two, of which the second gives each column to one block so that it may be summed, and a
 * `row_share` in the third. The second has too few blocks to fill a card with a tall matrix: sum
 * groups of its rows first, in a grid from grid_for, as layernorm.cu does. */

template <class Kernel, class... Arguments>
weir_status record_over(const weir_recorder *r, Kernel kernel, int rows, int width, weir_error *err,
                        const Arguments &...arguments) {
    return weir_recorded(
        r, launch_over(kernel, rows, width, r->models.count, r->stream, r->models, arguments...),
        err);
}

template <class Kernel, class... Arguments>
weir_status record_by_columns(const weir_recorder *r, Kernel kernel, int rows, int width,
                              weir_error *err, const Arguments &...arguments) {
    const dim3 block = block_for(rows, width), grid = grid_for(block, width, 1, r->models.count);
    return weir_recorded(r, launch(kernel, grid, block, r->stream, r->models, arguments...), err);
}

template <class Kernel, class... Arguments>
weir_status record_by_rows(const weir_recorder *r, Kernel kernel, int rows, int width,
                           weir_error *err, const Arguments &...arguments) {
    const int threads = weir_cuda_power_of_two(1, width, WARP_THREADS);
    const dim3 block(threads, weir_cuda_power_of_two(1, rows, MOST_THREADS / 2 / threads));
    const dim3 grid(unsigned(divide_up(rows, block.y)), 1, r->models.count);
    return weir_recorded(r, launch(kernel, grid, block, r->stream, r->models, arguments...), err);
}

#endif
