/* ConvNeXt, and ConvNeXt V2: arXiv 2201.03545 and 2301.00808. */
#include <string.h>

#include "pipeline/model/vision/network.h"

#define NORM "layernorm:epsilon=1e-06"

enum { STAGES = 4, WIDENING = 4 };

static const struct variant {
    const char *name;
    int width; /* Of the first stage. Each later one doubles it. */
    int depths[STAGES];
} variants[] = {
    {"atto", 40, {2, 2, 6, 2}},   {"femto", 48, {2, 2, 6, 2}},   {"pico", 64, {2, 2, 6, 2}},
    {"nano", 80, {2, 2, 8, 2}},   {"tiny", 96, {3, 3, 9, 3}},    {"small", 96, {3, 3, 27, 3}},
    {"base", 128, {3, 3, 27, 3}}, {"large", 192, {3, 3, 27, 3}}, {"xlarge", 256, {3, 3, 27, 3}}};

/* Global response normalisation: each channel gains by its length over the mean of all lengths. The
 * tiny shift keeps the root's gradient finite for a channel of zeros. */
static int normalise_responses(weir_network *net, int x) {
    const weir_shape channels = weir_vector(weir_network_channels(net, x));
    int lengths = weir_network_add(net, "grn.square", x, "square");
    lengths = weir_network_add(net, "grn.pool", lengths, "globalavgpool");
    lengths = weir_network_add(net, "grn.sum", lengths, "affine:scale=%d:shift=1e-20",
                               weir_shape_cells(weir_network_shape(net, x)));
    lengths = weir_network_add(net, "grn.length", lengths, "sqrt");
    int mean = weir_network_add(net, "grn.mean", lengths, "mean:0:1");
    mean = weir_network_add(net, "grn.floor", mean, "affine:shift=1e-06");
    int gains = weir_network_merge(net, "grn.share", lengths, mean, "divide");
    const int weight = weir_network_weight(net, "mlp.grn.weight", channels, (weir_initializer){0});
    gains = weir_network_merge(net, "grn.weighted", gains, weight, "multiply");
    gains = weir_network_add(net, "grn.gain", gains, "affine:shift=1");
    x = weir_network_merge(net, "grn.scaled", x, gains, "multiply");
    const int bias = weir_network_weight(net, "mlp.grn.bias", channels, (weir_initializer){0});
    return weir_network_merge(net, "grn", x, bias, "add");
}

static int add_block(weir_network *net, int x, bool is_v2) {
    const int width = weir_network_channels(net, x);
    int y = weir_network_add(net, "conv_dw", x, "depthwise:7:pad=3");
    y = weir_network_add(net, "norm", y, NORM);
    y = weir_network_add(net, "mlp.fc1", y, "dense:%d:pointwise", WIDENING * width);
    y = weir_network_add(net, "mlp.act", y, "gelu");
    if (is_v2) y = normalise_responses(net, y);
    y = weir_network_add(net, "mlp.fc2", y, "dense:%d:pointwise", width);
    if (!is_v2) {
        const int gamma =
            weir_network_weight(net, "gamma", weir_vector(width), (weir_initializer){1e-6F});
        y = weir_network_merge(net, "scaled", y, gamma, "multiply");
    }
    return weir_network_merge(net, "add", y, x, "add");
}

static int build(weir_network *net, const struct variant *variant, bool is_v2) {
    int x = weir_network_add(net, "stem.0", 0, "conv:%d:4:stride=4", variant->width);
    x = weir_network_add(net, "stem.1", x, NORM);
    weir_network_end_block(net, x);
    for (int stage = 0; stage < STAGES; stage++) {
        weir_network_enter(net, "stages.%d.downsample", stage);
        if (stage > 0) x = weir_network_add(net, "0", x, NORM);
        if (stage > 0)
            x = weir_network_add(net, "1", x, "conv:%d:2:stride=2", variant->width << stage);
        for (int block = 0; block < variant->depths[stage]; block++) {
            weir_network_enter(net, "stages.%d.blocks.%d", stage, block);
            x = add_block(net, x, is_v2);
            weir_network_end_block(net, x);
        }
    }
    if (weir_task_has_masks(net->task)) return weir_network_decode(net, x);
    x = weir_network_add(net, "pool", x, "globalavgpool");
    return weir_network_classify(net, "head.fc", weir_network_add(net, "head.norm", x, NORM));
}

int weir_build_convnext(weir_network *net, const char *name) {
    for (const struct variant *at = variants; at < variants + WEIR_COUNT(variants); at++)
        for (int is_v2 = 0; is_v2 < 2; is_v2++)
            if (strcmp(name, weir_phrase_of("convnext%s_%s", is_v2 ? "v2" : "", at->name).text) ==
                0)
                return net ? build(net, at, is_v2) : 0;
    return -1;
}
