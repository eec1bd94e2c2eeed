/* torchvision's names for the tensors of a ResNet, which timm's files share. */
#ifndef WEIR_PIPELINE_ORIGIN_TORCHVISION_H
#define WEIR_PIPELINE_ORIGIN_TORCHVISION_H

#include "pipeline/model/model.h"
#include "pipeline/run/safetensors.h"

/* "layer2.0.downsample.1.running_var", by the layer's place among the residuals. */
weir_phrase weir_torchvision_name(const weir_model *model, const weir_node *layer, int tensor);

/* What timm's files say of a ResNet besides its tensors. Those alone may not tell it: resnetblur18
 * saves exactly the tensors of resnet18, since its blur filters are constants. */

/* Refuses weights that their metadata, the config.json beside them or, failing those, their name
 * shows not to be a plain ResNet's, or to expect other inputs than ImageNet's. */
weir_status weir_timm_check(const weir_safetensors *weights, weir_error *err);

#endif
