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

static int same(weir_call *call) {
    for (int i = 1; i < call->inputs.count; i++) weir_call_give(call, call->inputs.items[i]);
    return call->inputs.items[0];
}

const weir_keras_group weir_keras_core = {"Core layers",
                                          (const weir_keras_class[]){
                                              {"Dense", "units use_bias activation", dense},
                                              {"Activation", "activation", same},
                                              {"Identity", "", same},
                                              {"ActivityRegularization", "l1 l2", same},
                                              {0},
                                          }};
