#include "pipeline/keras/call.h"

const weir_keras_group weir_keras_noise = {"Dropout and noise", (const weir_keras_class[]){{0}}};
