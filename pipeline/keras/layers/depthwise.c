/* Depthwise convolutions, and separable ones, which follow that with a pointwise convolution. */
#include "pipeline/keras/layers/window.h"

static int multiplier_of(weir_call *call) { return weir_call_int(call, "depth_multiplier", 1); }

/* Adds a node that takes `x`, the kernel and, unless `biases` is 0, a bias. */
static int convolve(weir_call *call, int x, int kernel, int biases, const char *text) {
    int inputs[3] = {x, kernel};
    if (biases)
        inputs[2] =
            weir_call_variable(call, "bias", "bias", weir_vector(biases), WEIR_TENSOR_PARAMETER);
    return weir_call_node(call, inputs, biases ? 3 : 2, "%s%s", text, biases ? "" : ":nobias");
}

static int each_channel(weir_call *call, const weir_keras_window *w, const char *kernel_name,
                        bool has_bias) {
    const int multiplier = multiplier_of(call);
    if (w->x == WEIR_NO_TENSOR) return WEIR_NO_TENSOR;
    if (multiplier < 1 || multiplier > INT32_MAX / w->channels)
        return weir_call_refuse_argument(call, "depth_multiplier");
    const int kernel = weir_call_variable(call, kernel_name, "depthwise",
                                          weir_keras_kernel_shape(w, w->channels, multiplier),
                                          WEIR_TENSOR_PARAMETER);
    char text[2 * sizeof w->text];
    snprintf(text, sizeof text, "depthwise:%s:multiplier=%d", w->text.text, multiplier);
    return convolve(call, w->x, kernel, has_bias ? w->channels * multiplier : 0, text);
}

static int depthwise(weir_call *call) {
    const weir_keras_window w = weir_call_window(call, "kernel_size");
    const bool has_bias = weir_call_flag(call, "use_bias", true);
    return weir_call_end_window(call, &w, each_channel(call, &w, "kernel", has_bias));
}

static int separable(weir_call *call) {
    const weir_keras_window w = weir_call_window(call, "kernel_size");
    const weir_keras_window point = {w.axes, .size = {1, 1}};
    const int filters = weir_call_int(call, "filters", 0);
    const int biases = weir_call_flag(call, "use_bias", true) ? filters : 0;
    const int x = each_channel(call, &w, "depthwise_kernel", false);
    if (x == WEIR_NO_TENSOR) return WEIR_NO_TENSOR;
    const weir_shape shape =
        weir_keras_kernel_shape(&point, weir_shape_channels(weir_call_shape(call, x)), filters);
    const int kernel =
        weir_call_variable(call, "pointwise_kernel", "pointwise", shape, WEIR_TENSOR_PARAMETER);
    weir_phrase text;
    snprintf(text.text, sizeof text.text, "conv:%d:1", filters);
    return weir_call_end_window(call, &w, convolve(call, x, kernel, biases, text.text));
}

#define ARGUMENTS WEIR_KERAS_WINDOW " depth_multiplier use_bias activation"

const weir_keras_group weir_keras_depthwise = {
    "Depthwise and separable convolutions",
    (const weir_keras_class[]){
        {"DepthwiseConv1D", ARGUMENTS, depthwise, "1"},
        {"DepthwiseConv2D", ARGUMENTS, depthwise, "2"},
        {"SeparableConv1D", "filters " ARGUMENTS " groups=1", separable, "1"},
        {"SeparableConv2D", "filters " ARGUMENTS " groups=1", separable, "2"},
        {0},
    }};
