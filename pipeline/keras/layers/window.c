#include "pipeline/keras/layers/window.h"

#include <string.h>

static void read_pair(weir_call *call, weir_keras_window *w, const char *name, int *pair) {
    weir_call_ints(call, name, 1, pair, w->axes);
    pair[1] = pair[w->axes - 1];
    if (pair[0] > 0 && pair[1] > 0) return;
    w->x = weir_call_refuse_argument(call, name);
    pair[0] = pair[1] = 1;
}

static void read_window(weir_call *call, weir_keras_window *w, const char *size_name) {
    const bool pools = strcmp(size_name, "pool_size") == 0;
    if (!weir_call_argument(call, size_name)) w->x = weir_call_refuse_argument(call, size_name);
    read_pair(call, w, size_name, w->size);
    read_pair(call, w, pools && !weir_call_argument(call, "strides") ? size_name : "strides",
              w->stride);
    read_pair(call, w, "dilation_rate", w->dilation);
    w->padding = weir_call_text(call, "padding", "valid");
    const bool is_valid = strcmp(w->padding, "valid") == 0;
    if (!is_valid && strcmp(w->padding, "same") != 0 &&
        (strcmp(w->padding, "causal") != 0 || pools || w->axes > 1))
        w->x = weir_call_refuse_argument(call, "padding");
    weir_phrase dilation = {""};
    if (!pools)
        snprintf(dilation.text, sizeof dilation.text, ":dilation=%dx%d", w->dilation[0],
                 w->dilation[1]);
    snprintf(w->text.text, sizeof w->text.text, "%dx%d:stride=%dx%d%s%s%.6s", w->size[0],
             w->size[1], w->stride[0], w->stride[1], dilation.text, is_valid ? "" : ":",
             is_valid ? "" : w->padding);
}

weir_keras_window weir_call_window(weir_call *call, const char *size_name) {
    const char *format = weir_call_text(call, "data_format", "channels_last");
    weir_keras_window w = {*call->row->variant - '0', strcmp(format, "channels_first") == 0,
                           call->inputs.items[0]};
    const weir_shape in = weir_call_shape(call, w.x);
    if (w.x != WEIR_NO_TENSOR && in.rank != w.axes + 1)
        w.x = weir_call_refuse(call, "its input's rows need %d axes, but are %s", w.axes + 1,
                               weir_shape_text(in).text);
    if (!w.channels_first && strcmp(format, "channels_last") != 0)
        w.x = weir_call_refuse_argument(call, "data_format");
    if (size_name) read_window(call, &w, size_name);
    if (w.channels_first) w.x = weir_call_move_axis(call, w.x, 0, w.axes);
    w.channels = weir_shape_channels(weir_call_shape(call, w.x));
    return w;
}

weir_shape weir_keras_kernel_shape(const weir_keras_window *window, int next_to_last, int last) {
    weir_shape shape = {window->axes + 2, {window->size[0], window->size[1]}};
    shape.sizes[window->axes] = next_to_last, shape.sizes[window->axes + 1] = last;
    return shape;
}

int weir_call_end_window(weir_call *call, const weir_keras_window *window, int y) {
    return window->channels_first ? weir_call_move_axis(call, y, window->axes, 0) : y;
}
