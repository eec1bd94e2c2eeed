#include <string.h>

#include "pipeline/keras/call.h"

const weir_keras_group weir_keras_activations = {"Activations", (const weir_keras_class[]){{0}}};

int weir_call_activate(weir_call *call, int x, const json_t *activation) {
    const char *name = json_string_value(activation);
    if (!name) return weir_call_refuse_argument(call, "activation");
    return strcmp(name, "linear") == 0 ? x : weir_call_unary(call, x, "%s", name);
}
