/* Reading a weight that PyTorch laid out. Its kernels have their outputs first, and ours last. */
#ifndef WEIR_PIPELINE_ORIGIN_PYTORCH_H
#define WEIR_PIPELINE_ORIGIN_PYTORCH_H

#include "pipeline/run/safetensors.h"

/* One of a node's weights, and where the file has it. */
typedef struct weir_pytorch_weight {
    const weir_safetensors *file;
    const char *name;
    const weir_model *model;
    const weir_node *node;
    const weir_tensor *tensor;
} weir_pytorch_weight;

/* Whether the file has it in a shape that suits. A first kernel for RGB also suits images that are
 * grey or have an alpha, and a table of positions suits any grid of patches. */
bool weir_pytorch_has(weir_pytorch_weight weight);
weir_status weir_pytorch_read(weir_pytorch_weight weight, float *values, weir_error *err);

#endif
