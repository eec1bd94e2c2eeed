/* Pooling. A row's variant is the window's axes, and then what is taken of each window. */
#include <string.h>

#include "pipeline/keras/layers/window.h"

static int pool(weir_call *call) {
    const weir_keras_window w = weir_call_window(call, "pool_size");
    return weir_call_end_window(
        call, &w, weir_call_unary(call, w.x, "%spool:%s", call->row->variant + 1, w.text.text));
}

/* As in Keras, a row with no steps gives NaN. */
static int masked_mean(weir_call *call, int x, int mask) {
    const int sum = weir_call_reduce(call, weir_call_zero_masked(call, x, mask), "sum", 1, false);
    return weir_call_binary(call, sum, weir_call_reduce(call, mask, "sum", 1, true), "divide");
}

/* Unlike a window's maximum, a global one shares its gradient among the cells that tie. */
static int global_pool(weir_call *call) {
    const weir_keras_window w = weir_call_window(call, NULL);
    const int mask =
        strcmp(call->row->variant, "1avg") == 0 ? weir_call_given_mask(call) : WEIR_NO_TENSOR;
    const int y = mask != WEIR_NO_TENSOR ? masked_mean(call, w.x, mask)
                  : strcmp(call->row->variant + 1, "max") == 0
                      ? weir_call_reduce(call, w.x, "max", (1U << w.axes) - 1, false)
                      : weir_call_unary(call, w.x, "globalavgpool");
    if (!weir_call_flag(call, "keepdims", false)) return y;
    weir_shape kept = {w.axes + 1, {1, 1, 1}};
    kept.sizes[w.channels_first ? 0 : w.axes] = w.channels;
    return weir_call_reshape(call, y, kept);
}

#define WINDOW "pool_size strides padding data_format"
#define GLOBAL "data_format keepdims"

const weir_keras_group weir_keras_pooling = {
    "Pooling", (const weir_keras_class[]){
                   {"MaxPooling1D", WINDOW, pool, "1max"},
                   {"MaxPooling2D", WINDOW, pool, "2max"},
                   {"AveragePooling1D", WINDOW, pool, "1avg"},
                   {"AveragePooling2D", WINDOW, pool, "2avg"},
                   {"GlobalMaxPooling1D", GLOBAL, global_pool, "1max"},
                   {"GlobalMaxPooling2D", GLOBAL, global_pool, "2max"},
                   {"GlobalAveragePooling1D", GLOBAL " mask", global_pool, "1avg"},
                   {"GlobalAveragePooling2D", GLOBAL, global_pool, "2avg"},
                   {0},
               }};
