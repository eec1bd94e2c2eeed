#include "pipeline/model/vision/network.h"

#include <stdarg.h>
#include <string.h>

#include "base/grow.h"
#include "pipeline/model/spec.h"

void weir_network_enter(weir_network *net, const char *format, ...) {
    va_list args;
    va_start(args, format);
    weir_text_format(net->module, sizeof net->module, format, args);
    va_end(args);
}

weir_layer_phrase weir_network_name(const weir_network *net, const char *name) {
    weir_layer_phrase whole;
    snprintf(whole.text, sizeof whole.text, "%s%s%s", net->module, *net->module ? "." : "", name);
    return whole;
}

void weir_network_keep_skip(weir_network *net, int y) {
    const weir_shape shape = weir_network_shape(net, y);
    if (shape.rank != 3) return;
    const bool replaces =
        net->skip_count == WEIR_MOST_SKIPS ||
        (net->skip_count > 0 &&
         weir_shape_cells(shape) ==
             weir_shape_cells(weir_network_shape(net, net->skips[net->skip_count - 1])));
    net->skip_count += !replaces;
    net->skips[net->skip_count - 1] = y;
}

static weir_model_layer *list(weir_network *net, const char *text) {
    weir_model *model = net->model;
    for (; net->e.status == WEIR_OK && net->listed < model->graph.node_count; net->listed++)
        if (weir_grow(&model->layers, net->listed, sizeof *model->layers))
            model->layers[net->listed] = (weir_model_layer){0};
        else
            net->e.status = weir_fail_memory(net->e.err);
    if (net->e.status != WEIR_OK) return NULL;
    weir_model_layer *last = &model->layers[net->listed - 1];
    snprintf(last->text.text, sizeof last->text.text, "%s", text);
    return last;
}

void weir_network_list(weir_network *net, const char *text) { list(net, text); }

void weir_network_end_block(weir_network *net, int y) {
    weir_model_layer *last = list(net, *net->module ? net->module : "stem");
    if (last) last->ends_block = true;
    weir_network_keep_skip(net, y);
    *net->module = '\0';
}

int weir_network_weight(weir_network *net, const char *name, weir_shape shape,
                        weir_initializer start) {
    int weight = 0;
    if (net->e.status == WEIR_OK)
        net->e.status =
            weir_graph_add_weight(net->e.graph, weir_network_name(net, name).text,
                                  WEIR_TENSOR_PARAMETER, shape, start, &weight, net->e.err);
    return weight;
}

int weir_network_convolve(weir_network *net, int x, weir_conv_unit unit) {
    const weir_phrase padding =
        net->pads_as_tensorflow ? (weir_phrase){"same"} : weir_phrase_of("pad=%d", unit.size / 2);
    if (unit.filters == 0)
        x = weir_network_add(net, unit.conv, x, "depthwise:%d:stride=%d:%s:nobias", unit.size,
                             unit.stride, padding.text);
    else
        x = weir_network_add(net, unit.conv, x, "conv:%d:%d:stride=%d:%s:groups=%d:nobias:he",
                             unit.filters, unit.size, unit.stride, padding.text,
                             WEIR_MAX(unit.groups, 1));
    x = weir_network_add(net, unit.norm, x, WEIR_PYTORCH_NORM "%s",
                         net->pads_as_tensorflow ? ":epsilon=0.001" : "");
    if (!unit.activation) return x;
    return weir_network_add(net, weir_phrase_of("%s.act", unit.norm).text, x, "%s",
                            unit.activation);
}

int weir_network_excite(weir_network *net, int x, weir_excitation excitation) {
    int gate = weir_network_add(net, "se.pool", x, "globalavgpool");
    gate = weir_network_add(net, excitation.squeeze, gate, "dense:%d", excitation.width);
    gate = weir_network_add(net, "se.act", gate, "%s", excitation.activation);
    gate =
        weir_network_add(net, excitation.excite, gate, "dense:%d", weir_network_channels(net, x));
    gate = weir_network_add(net, "se.gate", gate, "%s", excitation.gate);
    return weir_network_merge(net, "se", x, gate, "multiply");
}

int weir_round_channels(double channels, double least_share) {
    const int nearest = WEIR_MAX(8, (int)(channels + 4) / 8 * 8);
    return nearest < least_share * channels ? nearest + 8 : nearest;
}

int weir_network_classify(weir_network *net, const char *name, int x) {
    *net->module = '\0';
    weir_network_list(net, "features");
    x = weir_network_add(net, name, x, "dense:%d", net->task.outputs);
    weir_network_list(net, name);
    return x;
}

int weir_network_resize_to(weir_network *net, int x, weir_shape wanted) {
    const weir_shape own = weir_network_shape(net, x);
    if (own.sizes[0] == wanted.sizes[0] && own.sizes[1] == wanted.sizes[1]) return x;
    return weir_network_add(net, "resize", x, "resize:%d:%d:bilinear", wanted.sizes[0],
                            wanted.sizes[1]);
}

int weir_network_convolve_twice(weir_network *net, int x, int filters) {
    x = weir_network_convolve(net, x, (weir_conv_unit){"conv1", "bn1", filters, 3, 1, "relu"});
    return weir_network_convolve(net, x, (weir_conv_unit){"conv2", "bn2", filters, 3, 1, "relu"});
}

/* As in the encoders, the width halves where the side doubles. */
static int decoder_width(const weir_network *net, int x) {
    const int shrinking = weir_network_shape(net, 0).sizes[0] / weir_network_shape(net, x).sizes[0];
    return WEIR_MIN(WEIR_MAX(weir_round_channels(8.0 * shrinking, 0), 16), 128);
}

int weir_network_decode(weir_network *net, int x) {
    const int pixels = net->task.sequence.target_steps, classes = net->task.outputs / pixels;
    net->model->head_node = net->e.graph->node_count;
    net->model->head_tensor = net->e.graph->tensor_count;
    weir_network_keep_skip(net, x);
    weir_network_enter(net, "decoder.0");
    x = weir_network_convolve(net, x,
                              (weir_conv_unit){"conv", "bn", decoder_width(net, x), 1, 1, "relu"});
    if (net->skip_count == 1) x = weir_network_convolve_twice(net, x, decoder_width(net, x));
    weir_network_list(net, net->module);
    for (int level = 1; level < net->skip_count; level++) {
        const int skip = net->skips[net->skip_count - 1 - level];
        weir_network_enter(net, "decoder.%d", level);
        x = weir_network_resize_to(net, x, weir_network_shape(net, skip));
        x = weir_network_merge(net, "skip", x, skip, "concat");
        x = weir_network_convolve_twice(net, x, decoder_width(net, skip));
        weir_network_list(net, net->module);
    }
    weir_network_enter(net, "decoder");
    x = weir_network_add(net, "logits", x, "dense:%d:pointwise", classes);
    x = weir_network_resize_to(net, x,
                               (weir_shape){2, {net->task.mask_height, net->task.mask_width}});
    weir_network_list(net, "decoder.logits");
    return x;
}

int weir_network_end(weir_network *net, const char *name, int x) {
    if (weir_task_has_masks(net->task)) return weir_network_decode(net, x);
    *net->module = '\0';
    return weir_network_classify(net, name, weir_network_add(net, "pool", x, "globalavgpool"));
}
