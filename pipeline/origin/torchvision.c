#include "pipeline/origin/torchvision.h"

#include "pipeline/graph/operation.h"

/* Of the outermost residual that this layer is the first of. */
static bool has_projection(const weir_model_layer *layer) {
    while (layer[1].depth > 0) layer++;
    return layer->projects;
}

/* A stage begins with the first residual, and with each later one whose shortcut is projected. */
static weir_phrase block_name(const weir_model *model, int index, int *number) {
    const weir_model_layer *layers = model->layers;
    int stage = 0, block = 0;
    *number = 0;
    for (int i = 0; i <= index; i++) {
        if (layers[i].depth > 0 && (i == 0 || layers[i - 1].depth == 0)) {
            bool begins_stage = stage == 0 || has_projection(&layers[i]);
            stage += begins_stage;
            block = begins_stage ? 0 : block + 1;
            *number = 0;
        }
        *number += model->graph.nodes[i].layer.def == model->graph.nodes[index].layer.def;
    }
    weir_phrase name = {""};
    if (layers[index].depth > 0) snprintf(name.text, sizeof name, "layer%d.%d.", stage, block);
    return name;
}

weir_phrase weir_torchvision_name(const weir_model *model, const weir_node *layer, int tensor) {
    static const char *const parts[] = {"weight", "bias", "running_mean", "running_var"};
    const char *part = parts[(tensor - weir_node_first_weight(layer)) % WEIR_COUNT(parts)];
    const int index = (int)(layer - model->graph.nodes);
    const bool normalises = !layer->layer.def->convolves;
    int number = 0;
    weir_phrase block = block_name(model, index, &number), name;
    if (layer->layer.def == &weir_op_dense)
        snprintf(name.text, sizeof name, "fc.%s", part);
    else if (model->layers[index].projects)
        snprintf(name.text, sizeof name, "%.16sdownsample.%d.%.12s", block.text, normalises, part);
    else
        snprintf(name.text, sizeof name, "%.16s%s%d.%.12s", block.text, normalises ? "bn" : "conv",
                 number, part);
    return name;
}

weir_shape weir_torchvision_shape(weir_shape ours) {
    weir_shape theirs = {ours.rank};
    for (int i = 0; i < ours.rank; i++) theirs.sizes[i] = ours.sizes[ours.rank - 1 - i];
    return theirs;
}

int64_t weir_torchvision_place(const weir_tensor *tensor, int64_t index) {
    if (tensor->shape.rank == 1) return index;
    const weir_shape theirs = weir_torchvision_shape(tensor->shape);
    int64_t outputs = theirs.sizes[0], inputs = theirs.sizes[1];
    int64_t cells = tensor->count / outputs / inputs;
    int64_t cell = index % cells, input = index / cells % inputs, output = index / cells / inputs;
    return (cell * inputs + input) * outputs + output;
}
