/* The front end for whole networks that go by a name: the backbones of timm and of transformers, as
 * those libraries build them, and weir's own defaults for images, masks and autoencoders. */
#ifndef WEIR_PIPELINE_MODEL_VISION_VISION_H
#define WEIR_PIPELINE_MODEL_VISION_VISION_H

#include "pipeline/model/model.h"

#define WEIR_TIMM "timm/"
#define WEIR_TRANSFORMERS "transformers/"
#define WEIR_CONVNET "convnet"
#define WEIR_UNET "unet"
#define WEIR_AUTOENCODER "autoencoder"

#define WEIR_KNOWN_BACKBONES                                                                       \
    "timm's MobileNetV3, EfficientNet, ConvNeXt and ResNet, and transformers' ResNet, ViT and "    \
    "DINOv2"

/* Of a transformer's table of positions, which is resized as it is loaded. */
#define WEIR_POSITIONS_TENSOR "embeddings.position_embeddings"

/* Whether this --model belongs to one of the two libraries, and whether it is for this front end at
 * all. */
bool weir_names_backbone(const char *text);
bool weir_names_vision_model(const char *text);
/* How large a model's features are, beside those of a MobileNet or torchvision's ResNet. A
 * larger size calls for lower rates. `text` is any --model, or NULL. */
double weir_backbone_feature_size(const char *text);
/* Whether `name`, without WEIR_TIMM, is an architecture that weir can build. */
bool weir_timm_knows(const char *name);

/* As weir_model_init. A backbone's nodes have the names of its library's modules. */
weir_status weir_model_init_vision(weir_model *model, const char *text, weir_model_task task,
                                   weir_error *err);

#endif
