/* Convolutions and their transposes, in one dimension and in two. */
#include <string.h>

#include "base/arena.h"
#include "pipeline/keras/layers/window.h"

/* `text` is the layer's, without its flags. */
static int convolve(weir_call *call, const weir_keras_window *w, weir_shape kernel,
                    const char *text) {
    const bool has_bias = weir_call_flag(call, "use_bias", true);
    if (w->x == WEIR_NO_TENSOR) return WEIR_NO_TENSOR;
    int inputs[3] = {w->x,
                     weir_call_variable(call, "kernel", "kernel", kernel, WEIR_TENSOR_PARAMETER)};
    if (has_bias)
        inputs[2] =
            weir_call_variable(call, "bias", "bias", weir_vector(weir_call_int(call, "filters", 0)),
                               WEIR_TENSOR_PARAMETER);
    return weir_call_end_window(
        call, w,
        weir_call_node(call, inputs, 2 + has_bias, "%s%s", text, has_bias ? "" : ":nobias"));
}

static int conv(weir_call *call) {
    const weir_keras_window w = weir_call_window(call, "kernel_size");
    const int filters = weir_call_int(call, "filters", 0),
              groups = weir_call_int(call, "groups", 1);
    if (w.x == WEIR_NO_TENSOR) return WEIR_NO_TENSOR;
    if (groups < 1 || w.channels % groups != 0 || filters % groups != 0)
        return weir_call_refuse(call, "its %d channels and %d filters do not divide into %d groups",
                                w.channels, filters, groups);
    char text[2 * sizeof w.text];
    snprintf(text, sizeof text, "conv:%d:%s:groups=%d", filters, w.text.text, groups);
    return convolve(call, &w, weir_keras_kernel_shape(&w, w.channels / groups, filters), text);
}

/* What a transposed convolution cuts from both ends of an axis, and then adds to its far end. */
typedef struct ends {
    int64_t pad, extra;
} ends;

/* `output_padding` is -1 if there is none. */
static ends ends_of(const weir_keras_window *w, int axis, int64_t output_padding) {
    const int64_t span = (w->size[axis] - 1L) * w->dilation[axis] + 1, stride = w->stride[axis];
    if (strcmp(w->padding, "valid") == 0)
        return (ends){0, output_padding < 0 ? WEIR_MAX(0, stride - span) : output_padding};
    /* The last window begins this far from the output's end, less the padding. */
    const int64_t rest = output_padding < 0 ? stride : span % 2 + output_padding;
    const int64_t pad = WEIR_MAX(0, span - rest) / 2;
    return (ends){pad, rest - span + 2 * pad};
}

static int transposed(weir_call *call) {
    const weir_keras_window w = weir_call_window(call, "kernel_size");
    const int filters = weir_call_int(call, "filters", 0);
    int output_padding[2];
    weir_call_ints(call, "output_padding", -1, output_padding, w.axes);
    output_padding[1] = output_padding[w.axes - 1];
    if (strcmp(w.padding, "causal") == 0) return weir_call_refuse_argument(call, "padding");
    for (int axis = 0; axis < 2 && weir_call_argument(call, "output_padding"); axis++)
        if (output_padding[axis] < 0 || output_padding[axis] >= w.stride[axis])
            return weir_call_refuse_argument(call, "output_padding");
    const ends down = ends_of(&w, 0, output_padding[0]), across = ends_of(&w, 1, output_padding[1]);
    weir_layer_phrase text;
    snprintf(text.text, sizeof text.text,
             "convtranspose:%d:%dx%d:stride=%dx%d:dilation=%dx%d:pad=%ldx%ld:extra=%ldx%ld",
             filters, w.size[0], w.size[1], w.stride[0], w.stride[1], w.dilation[0], w.dilation[1],
             down.pad, across.pad, down.extra, across.extra);
    return convolve(call, &w, weir_keras_kernel_shape(&w, filters, w.channels), text.text);
}

#define ARGUMENTS "filters " WEIR_KERAS_WINDOW " use_bias activation"

const weir_keras_group weir_keras_convolutions = {
    "Convolutions", (const weir_keras_class[]){
                        {"Conv1D", ARGUMENTS " groups", conv, "1"},
                        {"Conv2D", ARGUMENTS " groups", conv, "2"},
                        {"Conv1DTranspose", ARGUMENTS " output_padding groups=1", transposed, "1"},
                        {"Conv2DTranspose", ARGUMENTS " output_padding groups=1", transposed, "2"},
                        {0},
                    }};
