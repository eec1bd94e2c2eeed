/* What timm's files say of a ResNet besides its tensors. Those alone may not tell it: resnetblur18
 * saves exactly the tensors of resnet18, since its blur filters are constants. */
#ifndef WEIR_PIPELINE_ORIGIN_TIMM_H
#define WEIR_PIPELINE_ORIGIN_TIMM_H

#include "pipeline/run/safetensors.h"

/* Refuses weights that their metadata, the config.json beside them or, failing those, their name
 * shows not to be a plain ResNet's, or to expect other inputs than ImageNet's. */
weir_status weir_timm_check(const weir_safetensors *weights, weir_error *err);

#endif
