#include "pipeline/keras/call.h"

const weir_keras_group weir_keras_pooling = {"Pooling", (const weir_keras_class[]){{0}}};
