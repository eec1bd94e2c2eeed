#include "pipeline/keras/call.h"

const weir_keras_group weir_keras_arithmetic = {"Merging and arithmetic",
                                                (const weir_keras_class[]){{0}}};
