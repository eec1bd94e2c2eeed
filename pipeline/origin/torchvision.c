#include "pipeline/origin/torchvision.h"

static bool has_projection(const weir_model *model, const weir_layer *member) {
    while (member->depth > 0) member++;
    return member->shortcut >= 0 && model->layers[member->shortcut].projects;
}

/* A stage begins with the first residual, and with each later one whose shortcut is projected. */
static weir_phrase block_name(const weir_model *model, const weir_layer *layer, int *number) {
    int stage = 0, block = 0;
    *number = 0;
    for (const weir_layer *at = model->layers; at <= layer; at++) {
        if (at->depth > 0 && (at == model->layers || at[-1].depth == 0)) {
            bool begins_stage = stage == 0 || has_projection(model, at);
            stage += begins_stage;
            block = begins_stage ? 0 : block + 1;
            *number = 0;
        }
        *number += at->spec.kind == layer->spec.kind;
    }
    weir_phrase name = {""};
    if (layer->depth > 0) snprintf(name.text, sizeof name, "layer%d.%d.", stage, block);
    return name;
}

weir_phrase weir_torchvision_name(const weir_model *model, const weir_layer *layer, int tensor) {
    static const char *const parts[] = {"weight", "bias", "running_mean", "running_var"};
    int number = 0;
    bool normalises = layer->spec.kind == WEIR_LAYER_BATCHNORM;
    weir_phrase block = block_name(model, layer, &number), name;
    if (layer->spec.kind == WEIR_LAYER_DENSE)
        snprintf(name.text, sizeof name, "fc.%s", parts[tensor]);
    else if (layer->projects)
        snprintf(name.text, sizeof name, "%.16sdownsample.%d.%s", block.text, normalises,
                 parts[tensor]);
    else
        snprintf(name.text, sizeof name, "%.16s%s%d.%s", block.text, normalises ? "bn" : "conv",
                 number, parts[tensor]);
    return name;
}

void weir_torchvision_shape(const weir_tensor *tensor, int shape[WEIR_MAX_RANK]) {
    for (int i = 0; i < tensor->rank; i++) shape[i] = tensor->shape[tensor->rank - 1 - i];
}

int64_t weir_torchvision_place(const weir_tensor *tensor, int64_t index) {
    if (tensor->rank == 1) return index;
    int64_t outputs = tensor->shape[tensor->rank - 1], inputs = tensor->shape[tensor->rank - 2];
    int64_t cells = tensor->count / outputs / inputs;
    int64_t cell = index % cells, input = index / cells % inputs, output = index / cells / inputs;
    return (cell * inputs + input) * outputs + output;
}
