/* The kernels and the shapes of their launches. They keep to what a host compiler can also
 * build, so that the tests can run them: no <<< >>>, warp intrinsics or inline assembly. */
#include <string.h>

#include "kernels/cuda/chain.cuh"
#include "kernels/cuda/images.cuh"
#include "kernels/cuda/loss.cuh"
#include "kernels/cuda/tall.cuh"
#include "kernels/cuda/update.cuh"

namespace {

constexpr int ELEMENTS_PER_LANE = 4;
constexpr int MOST_BLOCKS = 4096; /* Along one axis. It fills any card, and threads then loop. */
constexpr int UPDATE_THREADS = 256;

struct parcel {
    char bytes[WEIR_CUDA_STORE_BYTES];
};

__global__ void store_kernel(char *to, const parcel from) {
    to[threadIdx.x] = from.bytes[threadIdx.x];
}

__global__ void begin_kernel(const weir_cuda_models models, int rows, int training) {
    weir_step_begin(model(models).state, rows, training);
}

__global__ void __launch_bounds__(MOST_THREADS)
    chain_kernel(const weir_cuda_models models, const weir_cuda_chain chain) {
    const share my(models, chain.rows, chain.width);
    for (int i = 0; i < chain.count; i++) run_stage(my, chain.stages[i]);
}

/* `slices` is (models, gridDim.y, width). */
__global__ void __launch_bounds__(MOST_THREADS)
    slice_kernel(const weir_cuda_models models, const weir_cuda_stage stage, int rows, int width,
                 wide_sums *slices) {
    const share my(models, rows, width);
    wide_sums sums = sum_across_lanes(gather(my, stage));
    if (my.leads()) slices[size_t(blockIdx.z * gridDim.y + blockIdx.y) * width + my.column] = sums;
}

__global__ void __launch_bounds__(MOST_THREADS)
    total_kernel(const weir_cuda_models models, const weir_cuda_stage stage, int count, int width,
                 const wide_sums *slices) {
    const share my(models, count, width);
    wide_sums sums = {0, 0};
    my.each([&](size_t i, int) { sums = sums + slices[size_t(blockIdx.z) * count * width + i]; });
    sums = sum_across_lanes(sums);
    if (my.leads()) conclude(my, stage, sums);
}

__global__ void __launch_bounds__(MOST_THREADS)
    pool_kernel(const weir_cuda_models models, const weir_pool_args args, int rows, int width) {
    pool(share(models, rows, width), args);
}

__global__ void __launch_bounds__(MOST_THREADS)
    pool_backward_kernel(const weir_cuda_models models, const weir_pool_args args, int rows,
                         int width) {
    pool_backward(share(models, rows, width), args);
}

__global__ void __launch_bounds__(MOST_THREADS)
    shift_kernel(const weir_cuda_images to, const weir_cuda_images from, int down, int right) {
    shift(share({}, to.rows * to.height, to.width * to.channels), to, from, down, right);
}

/* One block for each model, since one thread must add to its sum. */
__global__ void __launch_bounds__(MOST_THREADS)
    loss_kernel(const weir_cuda_models models, const weir_loss_args args) {
    const model my(models);
    double sum = 0;
    for (int first_row = 0; first_row < args.rows; first_row += int(blockDim.x)) {
        int row = first_row + int(threadIdx.x);
        sum += args.loss == WEIR_LOSS_CROSS_ENTROPY ? cross_entropy(my, args, row)
                                                    : regression_loss(my, args, row);
    }
    sum = sum_across_block(sum);
    if (threadIdx.x == 0 && threadIdx.y == 0) my.state->loss_sum += sum;
}

__global__ void update_kernel(const weir_cuda_models models, const weir_update_args args) {
    const model my(models);
    float *weights = my.own(args.weights);
    float decay = weir_update_rate_ratio(&args, my.state) * my.state->rate * my.state->weight_decay;
    int64_t step = int64_t(gridDim.x) * blockDim.x;
    for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < args.count; i += step)
        weights[i] = weights[i] - decay * weights[i] + weight_change(my, args, i);
}

template <class... Parameters, class... Arguments>
cudaError_t launch(void (*kernel)(Parameters...), dim3 grid, dim3 block, cudaStream_t stream,
                   const Arguments &...arguments) {
    cudaLaunchConfig_t config = {};
    config.gridDim = grid;
    config.blockDim = block;
    config.stream = stream;
    return cudaLaunchKernelEx(&config, kernel, arguments...);
}

int64_t divide_up(int64_t count, int64_t by) { return (count + by - 1) / by; }

int lanes_for(int elements, int most = MOST_LANES) {
    return weir_cuda_power_of_two(1, divide_up(elements, ELEMENTS_PER_LANE), most);
}

int blocks_for(int64_t count, int each) {
    int64_t blocks = divide_up(count, each);
    return blocks < 1 ? 1 : blocks < MOST_BLOCKS ? int(blocks) : MOST_BLOCKS;
}

dim3 block_for(int rows, int width) {
    int columns = weir_cuda_block_columns(width);
    return dim3(columns, lanes_for(rows, MOST_THREADS / columns));
}

dim3 grid_for(dim3 block, int width, int slices, int models) {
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

} // namespace

cudaError_t weir_cuda_launch_store(cudaStream_t stream, void *to, const void *from, size_t bytes) {
    parcel carried = {};
    memcpy(carried.bytes, from, bytes);
    return launch(store_kernel, dim3(1), dim3(unsigned(bytes)), stream, (char *)to, carried);
}

cudaError_t weir_cuda_launch_begin(cudaStream_t stream, weir_cuda_models models,
                                   const weir_begin_args *args) {
    return launch(begin_kernel, dim3(1, 1, models.count), dim3(1), stream, models, args->rows,
                  int(args->training));
}

/* A sum over the rows needs all of a column in one block. */
cudaError_t weir_cuda_launch_chain(cudaStream_t stream, weir_cuda_models models,
                                   const weir_cuda_chain *chain) {
    int rows = chain->rows, width = chain->width;
    bool sums = false;
    for (int i = 0; i < chain->count; i++) sums |= weir_cuda_sums_over_rows(&chain->stages[i]);
    if (!sums) return launch_over(chain_kernel, rows, width, models.count, stream, models, *chain);
    dim3 block = block_for(rows, width);
    return launch(chain_kernel, grid_for(block, width, 1, models.count), block, stream, models,
                  *chain);
}

cudaError_t weir_cuda_launch_sums(cudaStream_t stream, weir_cuda_models models,
                                  const weir_cuda_stage *stage, int rows, int width,
                                  void *workspace) {
    int slices = weir_cuda_slices_to_sum(rows, width);
    auto *sums = (wide_sums *)workspace;
    dim3 block = block_for(rows, width);
    cudaError_t result = launch(slice_kernel, grid_for(block, width, slices, models.count), block,
                                stream, models, *stage, rows, width, sums);
    if (result != cudaSuccess) return result;
    block = block_for(slices, 1);
    return launch(total_kernel, grid_for(block, width, 1, models.count), block, stream, models,
                  *stage, slices, width, sums);
}

cudaError_t weir_cuda_launch_pool(cudaStream_t stream, weir_cuda_models models,
                                  const weir_pool_args *args) {
    const weir_sliding &s = args->shape;
    int rows = s.rows * s.out_height, width = s.out_width * s.channels;
    return launch_over(pool_kernel, rows, width, models.count, stream, models, *args, rows, width);
}

cudaError_t weir_cuda_launch_pool_backward(cudaStream_t stream, weir_cuda_models models,
                                           const weir_pool_args *args) {
    const weir_sliding &s = args->shape;
    int rows = s.rows * s.height, width = s.width * s.channels;
    return launch_over(pool_backward_kernel, rows, width, models.count, stream, models, *args, rows,
                       width);
}

cudaError_t weir_cuda_launch_shift(cudaStream_t stream, weir_cuda_images to, weir_cuda_images from,
                                   int down, int right) {
    return launch_over(shift_kernel, to.rows * to.height, to.width * to.channels, 1, stream, to,
                       from, down, right);
}

cudaError_t weir_cuda_launch_loss(cudaStream_t stream, weir_cuda_models models,
                                  const weir_loss_args *args) {
    int lanes = lanes_for(args->outputs);
    dim3 block(weir_cuda_power_of_two(WARP_THREADS, args->rows, MOST_THREADS / lanes), lanes);
    return launch(loss_kernel, dim3(1, 1, models.count), block, stream, models, *args);
}

cudaError_t weir_cuda_launch_update(cudaStream_t stream, weir_cuda_models models,
                                    const weir_update_args *args) {
    dim3 grid(blocks_for(args->count, UPDATE_THREADS), 1, models.count);
    return launch(update_kernel, grid, dim3(UPDATE_THREADS), stream, models, *args);
}
