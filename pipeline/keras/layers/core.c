/* Dense, and the layers that have nothing to do. */
#include "pipeline/keras/call.h"

static int dense(weir_call *call) {
    const int x = call->inputs.items[0], units = weir_call_int(call, "units", 0);
    const weir_shape kernel = {2, {weir_shape_channels(weir_call_shape(call, x)), units}};
    const bool has_bias = weir_call_flag(call, "use_bias", true);
    if (weir_call_shape(call, x).rank == 0)
        return weir_call_refuse(call, "its input needs an axis besides the rows");
    int inputs[3] = {x,
                     weir_call_variable(call, "kernel", "kernel", kernel, WEIR_TENSOR_PARAMETER)};
    if (has_bias)
        inputs[2] =
            weir_call_variable(call, "bias", "bias", weir_vector(units), WEIR_TENSOR_PARAMETER);
    return weir_call_node(call, inputs, 2 + has_bias, "dense:%d:pointwise%s", units,
                          has_bias ? "" : ":nobias");
}

/* A step is padding if all of its values are `mask_value`, and it then becomes zeros. */
static int masking(weir_call *call) {
    const int x = call->inputs.items[0];
    const unsigned last = 1U << weir_call_axis(call, x, -1);
    const int value =
        weir_call_filled(call, (weir_shape){0}, weir_call_float(call, "mask_value", 0));
    const int padding =
        weir_call_reduce(call, weir_call_binary(call, x, value, "equal"), "min", last, false);
    const int mask = weir_call_affine(call, padding, -1, 1);
    return weir_call_set_mask(call, weir_call_zero_masked(call, x, mask), mask);
}

static int same(weir_call *call) {
    for (int i = 1; i < call->inputs.count; i++) weir_call_give(call, call->inputs.items[i]);
    return call->inputs.items[0];
}

const weir_keras_group weir_keras_core = {
    "Core layers", (const weir_keras_class[]){
                       {"Dense", "units use_bias activation", dense, .keeps_mask = true},
                       {"Activation", "activation", same, .keeps_mask = true},
                       {"Masking", "mask_value", masking},
                       {"Identity", "", same, .keeps_mask = true},
                       {"ActivityRegularization", "l1 l2", same, .keeps_mask = true},
                       {0},
                   }};
