/* Our descriptors, as the real cuDNN reads them. That needs no GPU: the few calls that do are
 * defined here, and take the place of the library's. */
#include <cudnn.h>

#include "kernels/cuda/dnn.h"
#include "tests/kernels/windows.h"

#define assert_cudnn(call) assert_int_equal(call, CUDNN_STATUS_SUCCESS)

/* What cuDNN makes of the last convolution. Sizes and strides are in the order N, C, H, W. */
static struct {
    int x[4], x_strides[4], y[4], y_strides[4], implied_y[4], kernel[4];
    int pads[2], strides[2], dilations[2];
    cudnnTensorFormat_t kernel_format;
    cudnnConvolutionMode_t mode;
    cudnnMathType_t math;
} seen;

// NOLINTBEGIN(misc-unused-parameters, readability-inconsistent-declaration-parameter-name)
#pragma GCC diagnostic ignored "-Wunused-parameter"
cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) { return CUDNN_STATUS_SUCCESS; }
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t
cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t handle, cudnnTensorDescriptor_t x,
                                       cudnnFilterDescriptor_t w, cudnnConvolutionDescriptor_t c,
                                       cudnnTensorDescriptor_t y, int most, int *count,
                                       cudnnConvolutionFwdAlgoPerf_t *advice) {
    *advice = (cudnnConvolutionFwdAlgoPerf_t){.determinism = CUDNN_DETERMINISTIC,
                                              .mathType = CUDNN_TENSOR_OP_MATH};
    *count = 1;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t
cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t handle, cudnnTensorDescriptor_t x,
                                        cudnnFilterDescriptor_t w, cudnnConvolutionDescriptor_t c,
                                        cudnnTensorDescriptor_t y,
                                        cudnnConvolutionFwdAlgo_t algorithm, size_t *bytes) {
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void *alpha,
                                      cudnnTensorDescriptor_t x, const void *xs,
                                      cudnnFilterDescriptor_t w, const void *ws,
                                      cudnnConvolutionDescriptor_t c,
                                      cudnnConvolutionFwdAlgo_t algorithm, void *workspace,
                                      size_t bytes, const void *beta, cudnnTensorDescriptor_t y,
                                      void *ys) {
    cudnnDataType_t types[4];
    int rank = 0;
    assert_cudnn(cudnnGetTensorNdDescriptor(x, 4, &types[0], &rank, seen.x, seen.x_strides));
    assert_cudnn(cudnnGetTensorNdDescriptor(y, 4, &types[1], &rank, seen.y, seen.y_strides));
    assert_cudnn(
        cudnnGetFilterNdDescriptor(w, 4, &types[2], &seen.kernel_format, &rank, seen.kernel));
    assert_cudnn(cudnnGetConvolutionNdDescriptor(c, 2, &rank, seen.pads, seen.strides,
                                                 seen.dilations, &seen.mode, &types[3]));
    for (int i = 0; i < WEIR_COUNT(types); i++) assert_int_equal(types[i], CUDNN_DATA_FLOAT);
    assert_cudnn(cudnnGetConvolutionMathType(c, &seen.math));
    return cudnnGetConvolutionNdForwardOutputDim(c, x, w, 4, seen.implied_y);
}
// NOLINTEND(misc-unused-parameters, readability-inconsistent-declaration-parameter-name)

#define assert_ints(found, ...) assert_memory_equal(found, ((int[]){__VA_ARGS__}), sizeof(found))

static void describe(weir_sliding shape, int filters, int groups, weir_precision precision) {
    static float unused;
    const weir_dnn_call call = {shape, filters, groups, precision, &unused, &unused};
    weir_error err;
    weir_dnn *dnn = NULL;
    assert_ok(weir_cudnn.open(&dnn, "no card", NULL, &err));
    bool found = false;
    assert_ok(weir_cudnn.compute(dnn, WEIR_DNN_Y, &call, &found, &err));
    assert_true(found);
    weir_cudnn.close(dnn);
}

TEST(a_resnets_first_layer_is_channels_last_in_full_float32) {
    const weir_sliding s =
        window_slide((image_spec){16, 224, 200, 3}, (window_spec){7, 5, 2, CENTRED});
    describe(s, 64, 1, WEIR_PRECISION_FP32);
    assert_ints(seen.x, 16, 3, 224, 200);
    assert_ints(seen.x_strides, 224 * 200 * 3, 1, 200 * 3, 3);
    assert_ints(seen.y, 16, 64, 112, 100);
    assert_ints(seen.y_strides, 112 * 100 * 64, 1, 100 * 64, 64);
    assert_ints(seen.kernel, 64, 3, 7, 5);
    assert_ints(seen.pads, 3, 2);
    assert_ints(seen.strides, 2, 2);
    assert_ints(seen.dilations, 1, 1);
    assert_int_equal(seen.kernel_format, CUDNN_TENSOR_NHWC);
    assert_int_equal(seen.mode, CUDNN_CROSS_CORRELATION);
    assert_int_equal(seen.math, CUDNN_FMA_MATH);
    describe(s, 64, 1, WEIR_PRECISION_TF32);
    assert_int_equal(seen.math, CUDNN_TENSOR_OP_MATH);
}

TEST(cudnn_expects_the_outputs_that_we_do) {
    int padded = 0, all = 0;
    for (int size = 7; size <= 12; size++)
        for (int window = 1; window <= 7; window++)
            for (int variant = 0; variant < 4 * 4; variant++, all++) {
                const window_spec spec = {window, 8 - window, 1 + variant / 4, variant % 4};
                weir_sliding s = window_slide((image_spec){3, size, 19 - size, 4}, spec);
                padded += !weir_dnn_pads(&s);
                describe(weir_dnn_pads(&s) ? s : weir_dnn_padded(s), 6, 1 + size % 2,
                         WEIR_PRECISION_FP32);
                assert_ints(seen.implied_y, 3, 6, s.out_height, s.out_width);
                assert_memory_equal(seen.y, seen.implied_y, sizeof seen.y);
            }
    assert_in_range(padded, 1, all / 4); /* Of the four paddings, only `same` can be uneven. */
}

TEST(dilation_and_groups_are_as_cudnn_takes_them) {
    const weir_sliding s =
        window_slide((image_spec){2, 20, 30, 12}, (window_spec){3, 5, 1, CENTRED, 2, 4, 3});
    describe(s, 8, 4, WEIR_PRECISION_FP32);
    assert_ints(seen.kernel, 8, 3, 3, 5);
    assert_ints(seen.pads, 4, 6);
    assert_ints(seen.strides, 1, 2);
    assert_ints(seen.dilations, 4, 3);
    assert_ints(seen.implied_y, 2, 8, 20, 15);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_resnets_first_layer_is_channels_last_in_full_float32),
        cmocka_unit_test(cudnn_expects_the_outputs_that_we_do),
        cmocka_unit_test(dilation_and_groups_are_as_cudnn_takes_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
