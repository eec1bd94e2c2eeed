/* cuBLAS's column-major product, C = alpha op(A) op(B) + beta C, and its sum,
 * C = alpha op(A) + beta op(B), as its manual defines them. */
#include <cstring>
#include <vector>

#include <cublas_v2.h>

#include "machine.hpp"

struct double_cublas {
    cudaStream_t stream = nullptr;
    void *workspace = nullptr;
    bool tf32 = false;
};

namespace {

constexpr size_t HANDLE_BYTES = 8 << 20, LEAST_WORKSPACE_BYTES = 16 << 10;

/* op(M), which has these rows and columns. */
struct matrix {
    const float *values;
    int rows, columns, leading;
    bool transposed;

    const float *at(int row, int column) const {
        return values +
               (transposed ? size_t(row) * leading + column : size_t(column) * leading + row);
    }

    const float *end() const { return at(rows - 1, columns - 1) + 1; }

    void check() const {
        require(rows > 0 && columns > 0, "a matrix is empty");
        require(leading >= (transposed ? columns : rows), "a leading dimension is too small");
        require_device_memory(values, (end() - values) * sizeof(float));
    }

    bool overlaps(const matrix &other) const {
        return values < other.end() && other.values < end();
    }

    /* Column by column. */
    std::vector<float> packed(bool tf32) const {
        std::vector<float> copy(size_t(rows) * columns);
        float *next = copy.data();
        for (int column = 0; column < columns; column++)
            for (int row = 0; row < rows; row++)
                *next++ = tf32 ? to_tf32(*at(row, column)) : *at(row, column);
        return copy;
    }
};

void multiply(const matrix &a, const matrix &b, const matrix &c, bool adds, bool tf32) {
    const std::vector<float> left = a.packed(tf32), right = b.packed(tf32);
    for (int j = 0; j < c.columns; j++) {
        auto *sums = const_cast<float *>(c.at(0, j));
        if (!adds) memset(sums, 0, c.rows * sizeof(float));
        for (int p = 0; p < a.columns; p++) {
            const float *column = &left[size_t(p) * a.rows], factor = right[size_t(j) * b.rows + p];
            for (int i = 0; i < c.rows; i++) sums[i] += column[i] * factor;
        }
    }
}

cublasStatus_t status_of(cudaError_t result) {
    return result == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

cublasStatus_t call_on(cublasHandle_t handle, const work &body) {
    return status_of(call([&] {
        require_live(handle, "cuBLAS handle");
        body();
    }));
}

} // namespace

const char *cublasGetStatusName(cublasStatus_t) { return "CUBLAS_STATUS_EXECUTION_FAILED"; }

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    return status_of(
        call([&] { created(*handle = new double_cublas, "cuBLAS handle", HANDLE_BYTES); }));
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    return status_of(clean_up([&] {
        destroyed(handle, "cuBLAS handle");
        delete handle;
    }));
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
    return call_on(handle, [&] { *handle = {stream, nullptr, handle->tf32}; });
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace, size_t bytes) {
    return call_on(handle, [&] {
        require(uintptr_t(workspace) % 256 == 0 && bytes >= LEAST_WORKSPACE_BYTES,
                "a workspace is misaligned or too small");
        require_device_memory(workspace, bytes);
        handle->workspace = workspace;
    });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
    return call_on(handle, [&] { handle->tf32 = mode == CUBLAS_TF32_TENSOR_OP_MATH; });
}

cublasStatus_t cublasSgemmStridedBatched(cublasHandle_t handle, cublasOperation_t use_a,
                                         cublasOperation_t use_b, int m, int n, int k,
                                         const float *alpha, const float *a, int lda,
                                         long long stride_a, const float *b, int ldb,
                                         long long stride_b, const float *beta, float *c, int ldc,
                                         long long stride_c, int count) {
    return call_on(handle, [&] {
        require(*alpha == 1 && (*beta == 0 || *beta == 1), "other scales are not modelled");
        require(handle->workspace != nullptr, "without a workspace, cuBLAS allocates one");
        const bool interleave = stride_c >= m && (count - 1) * stride_c + m <= ldc;
        require(count == 1 || interleave || stride_c >= (long long)ldc * n, "the products overlap");
        std::vector<matrix> all;
        for (int i = 0; i < count; i++) {
            const matrix left = {a + i * stride_a, m, k, lda, use_a == CUBLAS_OP_T};
            const matrix right = {b + i * stride_b, k, n, ldb, use_b == CUBLAS_OP_T};
            const matrix product = {c + i * stride_c, m, n, ldc, false};
            for (const matrix &each : {left, right, product}) each.check();
            require(!product.overlaps(left) && !product.overlaps(right), "C overlaps A or B");
            all.insert(all.end(), {left, right, product});
        }
        enqueue(handle->stream, [all, adds = *beta == 1, now = *handle] {
            memset(now.workspace, 0xFF, LEAST_WORKSPACE_BYTES);
            for (size_t i = 0; i < all.size(); i += 3)
                multiply(all[i], all[i + 1], all[i + 2], adds, now.tf32);
        });
    });
}

cublasStatus_t cublasSgemm(cublasHandle_t handle, cublasOperation_t use_a, cublasOperation_t use_b,
                           int m, int n, int k, const float *alpha, const float *a, int lda,
                           const float *b, int ldb, const float *beta, float *c, int ldc) {
    return cublasSgemmStridedBatched(handle, use_a, use_b, m, n, k, alpha, a, lda, 0, b, ldb, 0,
                                     beta, c, ldc, 0, 1);
}

cublasStatus_t cublasSgeam(cublasHandle_t handle, cublasOperation_t use_a, cublasOperation_t use_b,
                           int m, int n, const float *alpha, const float *a, int lda,
                           const float *beta, const float *b, int ldb, float *c, int ldc) {
    return call_on(handle, [&] {
        require(*alpha == 1 && (*beta == 0 || *beta == 1) && b == c && ldb == ldc &&
                    use_b == CUBLAS_OP_N,
                "only copying and adding in place are modelled");
        const matrix from = {a, m, n, lda, use_a == CUBLAS_OP_T}, to = {c, m, n, ldc, false};
        for (const matrix &each : {from, to}) each.check();
        require(!to.overlaps(from), "C overlaps A");
        enqueue(handle->stream, [=, adds = *beta == 1] {
            for (int j = 0; j < n; j++)
                for (int i = 0; i < m; i++)
                    *const_cast<float *>(to.at(i, j)) = *from.at(i, j) + (adds ? *to.at(i, j) : 0);
        });
    });
}
