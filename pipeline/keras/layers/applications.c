/* The layers that keras.applications defines for ConvNeXt and InceptionResNetV2. */
#include "pipeline/keras/call.h"

static int layer_scale(weir_call *call) {
    const weir_shape shape = weir_vector(weir_call_int(call, "projection_dim", 0));
    const int gamma = weir_call_variable(call, "gamma", "gamma", shape, WEIR_TENSOR_PARAMETER);
    if (gamma != WEIR_NO_TENSOR)
        call->graph->tensors[gamma].start.fill = (float)weir_call_number(call, "init_values", 0);
    return weir_call_binary(call, call->inputs.items[0], gamma, "multiply");
}

static int scaled_sum(weir_call *call) {
    if (call->inputs.count != 2) return weir_call_refuse(call, "it takes two inputs");
    const int scaled = weir_call_unary(call, call->inputs.items[1], "affine:scale=%.9g",
                                       weir_call_number(call, "scale", 1));
    return weir_call_binary(call, call->inputs.items[0], scaled, "add");
}

const weir_keras_group weir_keras_applications = {
    "Parts of keras.applications", (const weir_keras_class[]){
                                       {"LayerScale", "init_values projection_dim", layer_scale},
                                       {"CustomScaleLayer", "scale", scaled_sum},
                                       {0},
                                   }};
