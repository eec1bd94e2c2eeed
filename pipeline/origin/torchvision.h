/* torchvision's names and layouts for the tensors of a ResNet. */
#ifndef WEIR_PIPELINE_ORIGIN_TORCHVISION_H
#define WEIR_PIPELINE_ORIGIN_TORCHVISION_H

#include "pipeline/model/model.h"

/* "layer2.0.downsample.1.running_var", by the layer's place among the residuals. */
weir_phrase weir_torchvision_name(const weir_model *model, const weir_node *layer, int tensor);

/* Ours put the outputs last, and theirs first. */
weir_shape weir_torchvision_shape(weir_shape ours);
/* Where their element `index` lies in ours. */
int64_t weir_torchvision_place(const weir_tensor *tensor, int64_t index);

#endif
