/* Attention in tiles of queries by keys, after Dao's FlashAttention.
 *
 * A block owns TILE queries of one head and walks over the keys, or for dk and dv owns TILE keys
 * and walks over the queries. So each sum has one owner, and needs no atomics. A thread keeps a
 * square of scores in registers, and some channels of the results of the same rows. blockIdx.y
 * divides the channels of a head that is too wide for that. Scores are in units of log(2). */
#include <cfloat>

#include "kernels/cuda/launch.cuh"

namespace {

constexpr int SIDE = 16, OWN = 4, TILE = SIDE * OWN; /* A block is SIDE by SIDE threads. */
constexpr int MOST_CHANNELS = 8;                     /* For one thread. */
constexpr int THREADS = SIDE * SIDE;
constexpr float LOG2_E = 1.44269504F;

/* Two blocks on a multiprocessor hide each other's barriers, if their registers allow it. */
#define ATTENTION_KERNEL                                                                           \
    template <int CHANNELS> __global__ void __launch_bounds__(THREADS, CHANNELS < 8 ? 2 : 1)

/* These loops have constant bounds, so they are unrolled and their arrays stay in registers. */
#define EACH(i, count) for (int i = 0; (i) < (count); (i)++)

/* Shared memory gives one in a single load. */
struct alignas(sizeof(float) * OWN) quad {
    float at[OWN];
};

/* Rows have a spare quad, so that a column is spread over the banks. */
struct staging {
    quad left[SIDE][SIDE + 1], right[SIDE][SIDE + 1]; /* SIDE channels by TILE rows. */
    quad weights[TILE][SIDE + 1];                     /* Walked rows by owned rows. */
    float values[SIDE][SIDE * MOST_CHANNELS];
};

/* The rows of one head. Whatever lies outside it reads as 0. */
struct matrix {
    float *first;
    int64_t step;
    int rows, width;

    __device__ bool has(int row, int channel) const { return row < rows && channel < width; }
    __device__ float &at(int row, int channel) const { return first[row * step + channel]; }
    __device__ float get(int row, int channel) const {
        return has(row, channel) ? at(row, channel) : 0;
    }
};

/* A block's head, and the tile that it owns there. */
struct head : model {
    const weir_attention_args &a;
    int tile, row, number;
    const float *query_mask, *key_mask, *pair_mask;
    uint64_t draws = 0;
    uint32_t threshold = 0;
    float gain = 1;

    __device__ head(const weir_cuda_models &models, const weir_attention_args &args, int owned)
        : model(models), a(args) {
        const unsigned tiles = 1 + (owned - 1) / TILE;
        tile = int(blockIdx.x % tiles) * TILE;
        number = int(blockIdx.x / tiles % a.heads);
        row = int(blockIdx.x / tiles / a.heads);
        query_mask = from(a.query_mask, int64_t(row) * a.queries);
        key_mask = from(a.key_mask, int64_t(row) * a.keys);
        pair_mask =
            from(a.pair_mask, int64_t(row) * a.pair_row_step + int64_t(number) * a.pair_head_step);
        const float rate = a.rate ? *own(a.rate) : 0;
        if (rate == 0) return;
        draws = weir_attention_head_key(&a, weir_dropout_layer_key(state, a.layer), row, number);
        threshold = weir_dropout_threshold(rate);
        gain = 1 / (1 - rate);
    }

    __device__ float *from(const float *buffer, int64_t floats) const {
        return buffer ? const_cast<float *>(own(buffer)) + floats : nullptr;
    }

    __device__ matrix rows_of(const float *buffer, int rows, int width) const {
        return {from(buffer, (int64_t(row) * rows * a.heads + number) * width),
                int64_t(a.heads) * width, rows, width};
    }
    __device__ matrix like_q(const float *x) const { return rows_of(x, a.queries, a.key_width); }
    __device__ matrix like_k(const float *x) const { return rows_of(x, a.keys, a.key_width); }
    __device__ matrix like_v(const float *x) const { return rows_of(x, a.keys, a.value_width); }
    __device__ matrix like_y(const float *x) const { return rows_of(x, a.queries, a.value_width); }
    __device__ float *by_query(const float *x) const {
        return from(x, (int64_t(row) * a.heads + number) * a.queries);
    }

    /* Of this thread's. */
    __device__ int owned(int i) const { return tile + int(threadIdx.y) * OWN + i; }
    __device__ static int walked(int first, int j) { return first + int(threadIdx.x) * OWN + j; }

    /* The rows that are in reach of the tile. */
    __device__ int first_walked(int behind) const { return tile > behind ? tile - behind : 0; }
    __device__ int end_walked(int ahead, int count) const {
        return count - tile - TILE > ahead ? tile + TILE + ahead : count;
    }

    __device__ bool sees(int query, int key) const {
        return query < a.queries && key < a.keys && key - query <= a.ahead &&
               query - key <= a.behind && (!query_mask || query_mask[query] != 0) &&
               (!key_mask || key_mask[key] != 0) &&
               (!pair_mask || pair_mask[int64_t(query) * a.keys + key] != 0);
    }

    /* What dropout multiplies a weight by. */
    __device__ float factor(int query, int key) const {
        const uint32_t position = uint32_t(query) * uint32_t(a.keys) + uint32_t(key);
        return threshold == 0 || weir_random_narrow_at(draws, position) >= threshold ? gain : 0;
    }
};

template <int CHANNELS> __device__ int channel_of(int c) {
    return (int(blockIdx.y) * CHANNELS + c) * SIDE + int(threadIdx.x);
}

/* The dot products of the tiles that begin at these rows. The whole block must call it. */
__device__ inline void multiply(float (&dots)[OWN][OWN], staging &shared, matrix owned,
                                int first_owned, matrix walked, int first_walked) {
    const int x = int(threadIdx.x), y = int(threadIdx.y);
    EACH(i, OWN) EACH(j, OWN) dots[i][j] = 0;
    for (int done = 0; done < owned.width; done += SIDE) {
        quad left, right;
        EACH(i, OWN) {
            left.at[i] = owned.get(first_owned + y * OWN + i, done + x);
            right.at[i] = walked.get(first_walked + y * OWN + i, done + x);
        }
        __syncthreads();
        shared.left[x][y] = left, shared.right[x][y] = right;
        __syncthreads();
        for (int c = 0; c < SIDE && done + c < owned.width; c++) {
            left = shared.left[c][y], right = shared.right[c][x];
            EACH(i, OWN) EACH(j, OWN) dots[i][j] += left.at[i] * right.at[j];
        }
    }
}

/* sums += weights * the tile of `walked` that begins at `first`. The whole block must call it. */
template <int CHANNELS>
__device__ void accumulate(float (&sums)[OWN][CHANNELS], staging &shared,
                           const float (&weights)[OWN][OWN], matrix walked, int first) {
    const int x = int(threadIdx.x), y = int(threadIdx.y);
    __syncthreads();
    EACH(j, OWN) {
        quad column;
        EACH(i, OWN) column.at[i] = weights[i][j];
        shared.weights[j * SIDE + x][y] = column;
    }
    for (int done = 0; done < TILE && first + done < walked.rows; done += SIDE) {
        float values[CHANNELS];
        EACH(c, CHANNELS) values[c] = walked.get(first + done + y, channel_of<CHANNELS>(c));
        if (done > 0) __syncthreads();
        EACH(c, CHANNELS) shared.values[y][c * SIDE + x] = values[c];
        __syncthreads();
        EACH(r, SIDE) {
            const quad column = shared.weights[r % OWN * SIDE + (done + r) / OWN][y];
            EACH(c, CHANNELS) values[c] = shared.values[r][c * SIDE + x];
            EACH(i, OWN) EACH(c, CHANNELS) sums[i][c] += column.at[i] * values[c];
        }
    }
}

/* Combines each owned row's values across its threads. The whole block must call it. */
template <class Combine> __device__ quad across_walked(staging &shared, quad own, Combine combine) {
    __syncthreads();
    shared.left[threadIdx.y][threadIdx.x] = own;
    __syncthreads();
    quad whole = shared.left[threadIdx.y][0];
    for (int x = 1; x < SIDE; x++) {
        const quad other = shared.left[threadIdx.y][x];
        EACH(i, OWN) whole.at[i] = combine(whole.at[i], other.at[i]);
    }
    return whole;
}

template <int CHANNELS>
__device__ void store(matrix to, const head &my, const float (&sums)[OWN][CHANNELS], float factor) {
    EACH(i, OWN)
    EACH(c, CHANNELS)
    if (to.first && to.has(my.owned(i), channel_of<CHANNELS>(c)))
        to.at(my.owned(i), channel_of<CHANNELS>(c)) = factor * sums[i][c];
}

ATTENTION_KERNEL attention_kernel(const weir_cuda_models models, const weir_attention_args a) {
    __shared__ staging shared;
    const head my(models, a, a.queries);
    const matrix v = my.like_v(a.v);
    float y[OWN][CHANNELS] = {}, weights[OWN][OWN];
    quad most = {{-FLT_MAX, -FLT_MAX, -FLT_MAX, -FLT_MAX}}, sums = {};
    for (int key = my.first_walked(a.behind); key < my.end_walked(a.ahead, a.keys); key += TILE) {
        multiply(weights, shared, my.like_q(a.q), my.tile, my.like_k(a.k), key);
        quad peaks = most;
        EACH(i, OWN) EACH(j, OWN) {
            const bool sees = my.sees(my.owned(i), head::walked(key, j));
            weights[i][j] = sees ? weights[i][j] * (a.scale * LOG2_E) : -INFINITY;
            peaks.at[i] = fmaxf(peaks.at[i], weights[i][j]);
        }
        peaks = across_walked(shared, peaks, [](float p, float q) { return fmaxf(p, q); });
        EACH(i, OWN) {
            const float kept = exp2f(most.at[i] - peaks.at[i]);
            sums.at[i] *= kept;
            EACH(c, CHANNELS) y[i][c] *= kept;
            EACH(j, OWN) {
                const float weight = exp2f(weights[i][j] - peaks.at[i]);
                sums.at[i] += weight;
                weights[i][j] = weight * my.factor(my.owned(i), head::walked(key, j));
            }
        }
        most = peaks;
        accumulate(y, shared, weights, v, key);
    }
    sums = across_walked(shared, sums, [](float p, float q) { return p + q; });
    bool averages = false;
    EACH(i, OWN) averages |= a.averages && sums.at[i] == 0 && my.owned(i) < a.queries;
    float total[CHANNELS] = {};
    for (int key = 0; averages && key < a.keys; key++)
        EACH(c, CHANNELS) total[c] += v.get(key, channel_of<CHANNELS>(c));
    EACH(i, OWN) {
        const bool blind = sums.at[i] == 0;
        EACH(c, CHANNELS) y[i][c] = blind ? total[c] / float(a.keys) : y[i][c] / sums.at[i];
        if (a.log_sums && channel_of<CHANNELS>(0) == 0 && my.owned(i) < a.queries)
            my.by_query(a.log_sums)[my.owned(i)] =
                blind ? INFINITY : most.at[i] + log2f(sums.at[i]);
    }
    store(my.like_y(a.y), my, y, 1);
}

KERNEL attention_dots_kernel(const weir_cuda_models models, const weir_attention_args a) {
    const row_share my(models, a.rows * a.queries * a.heads, a.value_width);
    const float *y = my.own(a.y), *dy = my.own(a.dy);
    float dot = 0;
    my.each([&](size_t i, int) { dot += y[i] * dy[i]; });
    dot = sum_across_row(dot);
    const int number = my.row % a.heads, query = my.row / a.heads % a.queries,
              row = my.row / a.heads / a.queries;
    if (my.leads()) my.own(a.dots)[(int64_t(row) * a.heads + number) * a.queries + query] = dot;
}

/* Turns a dot product of q and k into its weight, and one of dy and v into the score's gradient. */
__device__ inline void weigh_again(const head &my, int query, int key, float &weight,
                                   float &slope) {
    if (!my.sees(query, key)) {
        weight = slope = 0;
        return;
    }
    const float factor = my.factor(query, key);
    weight = exp2f(weight * (my.a.scale * LOG2_E) - my.by_query(my.a.log_sums)[query]);
    slope = weight * (factor * slope - my.by_query(my.a.dots)[query]);
    weight *= factor;
}

ATTENTION_KERNEL attention_dq_kernel(const weir_cuda_models models, const weir_attention_args a) {
    __shared__ staging shared;
    const head my(models, a, a.queries);
    float dq[OWN][CHANNELS] = {}, weights[OWN][OWN], slopes[OWN][OWN];
    for (int key = my.first_walked(a.behind); key < my.end_walked(a.ahead, a.keys); key += TILE) {
        multiply(weights, shared, my.like_q(a.q), my.tile, my.like_k(a.k), key);
        multiply(slopes, shared, my.like_y(a.dy), my.tile, my.like_v(a.v), key);
        EACH(i, OWN)
        EACH(j, OWN)
        weigh_again(my, my.owned(i), head::walked(key, j), weights[i][j], slopes[i][j]);
        accumulate(dq, shared, slopes, my.like_k(a.k), key);
    }
    store(my.like_q(a.dq), my, dq, a.scale);
}

ATTENTION_KERNEL attention_dk_dv_kernel(const weir_cuda_models models,
                                        const weir_attention_args a) {
    __shared__ staging shared;
    const head my(models, a, a.keys);
    const matrix q = my.like_q(a.q), dy = my.like_y(a.dy);
    float dk[OWN][CHANNELS] = {}, dv[OWN][CHANNELS] = {}, weights[OWN][OWN], slopes[OWN][OWN];
    for (int query = my.first_walked(a.ahead); query < my.end_walked(a.behind, a.queries);
         query += TILE) {
        multiply(weights, shared, my.like_k(a.k), my.tile, q, query);
        multiply(slopes, shared, my.like_v(a.v), my.tile, dy, query);
        EACH(i, OWN)
        EACH(j, OWN)
        weigh_again(my, head::walked(query, j), my.owned(i), weights[i][j], slopes[i][j]);
        if (a.dk) accumulate(dk, shared, slopes, q, query);
        if (a.dv) accumulate(dv, shared, weights, dy, query);
    }
    float total[CHANNELS] = {};
    for (int query = 0; a.averages && query < a.queries; query++)
        if (my.by_query(a.log_sums)[query] == INFINITY)
            EACH(c, CHANNELS) total[c] += dy.get(query, channel_of<CHANNELS>(c));
    EACH(i, OWN) EACH(c, CHANNELS) dv[i][c] += total[c] / float(a.keys);
    store(my.like_k(a.dk), my, dk, a.scale);
    store(my.like_v(a.dv), my, dv, 1);
}

using attention_function = void (*)(weir_cuda_models, weir_attention_args);

#define FOR_EACH_WIDTH(kernel)                                                                     \
    { kernel<1>, kernel<2>, kernel<4>, kernel<MOST_CHANNELS> }

/* For results of `rows` by `width` in each head. */
weir_status record(const weir_recorder *r, const attention_function (&kernels)[4],
                   const weir_attention_args &a, int rows, int width, weir_error *err) {
    int choice = 0;
    while (SIDE << choice < width && 1 << choice < MOST_CHANNELS) choice++;
    const dim3 grid(unsigned(divide_up(rows, TILE) * a.heads * a.rows),
                    unsigned(divide_up(width, SIDE << choice)), r->models.count);
    return weir_recorded(
        r, launch(kernels[choice], grid, dim3(SIDE, SIDE), r->stream, r->models, a), err);
}

} // namespace

weir_status weir_record_attention(weir_recorder *r, const weir_op *op, weir_error *err) {
    const weir_attention_args &a = op->attention;
    if (!op->backward)
        return record(r, FOR_EACH_WIDTH(attention_kernel), a, a.queries, a.value_width, err);
    WEIR_TRY(record_by_rows(r, attention_dots_kernel, a.rows * a.queries * a.heads, a.value_width,
                            err, a));
    if (a.dq)
        WEIR_TRY(record(r, FOR_EACH_WIDTH(attention_dq_kernel), a, a.queries, a.key_width, err));
    if (!a.dk && !a.dv) return WEIR_OK;
    return record(r, FOR_EACH_WIDTH(attention_dk_dv_kernel), a, a.keys,
                  a.key_width > a.value_width ? a.key_width : a.value_width, err);
}
