/* EfficientNet and MobileNetV3, which are stages of inverted residual blocks. The sizes are those
 * of the papers: arXiv 1905.11946, 2104.00298 and 1905.02244. */
#include <string.h>

#include "pipeline/model/vision/network.h"

typedef enum block_kind {
    END,
    PLAIN,     /* One convolution. */
    SEPARABLE, /* Depthwise, and then pointwise. */
    INVERTED,  /* Widened pointwise, then depthwise, and narrowed again. */
    FUSED,     /* Widened by a full convolution, and narrowed again. */
} block_kind;

/* Blocks of one shape. Only the first has the stride. */
typedef struct run {
    block_kind kind;
    int stage, repeats, size, stride;
    double widening;
    int channels;
    bool excites, has_relu;
} run;

static const run b0[] = {{SEPARABLE, 0, 1, 3, 1, 1, 16, true}, {INVERTED, 1, 2, 3, 2, 6, 24, true},
                         {INVERTED, 2, 2, 5, 2, 6, 40, true},  {INVERTED, 3, 3, 3, 2, 6, 80, true},
                         {INVERTED, 4, 3, 5, 1, 6, 112, true}, {INVERTED, 5, 4, 5, 2, 6, 192, true},
                         {INVERTED, 6, 1, 3, 1, 6, 320, true}, {END}};

static const run v2_b0[] = {{PLAIN, 0, 1, 3, 1, 1, 16},
                            {FUSED, 1, 2, 3, 2, 4, 32},
                            {FUSED, 2, 2, 3, 2, 4, 48},
                            {INVERTED, 3, 3, 3, 2, 4, 96, true},
                            {INVERTED, 4, 5, 3, 1, 6, 112, true},
                            {INVERTED, 5, 8, 3, 2, 6, 192, true},
                            {END}};

static const run v2_s[] = {{PLAIN, 0, 2, 3, 1, 1, 24},
                           {FUSED, 1, 4, 3, 2, 4, 48},
                           {FUSED, 2, 4, 3, 2, 4, 64},
                           {INVERTED, 3, 6, 3, 2, 4, 128, true},
                           {INVERTED, 4, 9, 3, 1, 6, 160, true},
                           {INVERTED, 5, 15, 3, 2, 6, 256, true},
                           {END}};

static const run v2_m[] = {{PLAIN, 0, 3, 3, 1, 1, 24},
                           {FUSED, 1, 5, 3, 2, 4, 48},
                           {FUSED, 2, 5, 3, 2, 4, 80},
                           {INVERTED, 3, 7, 3, 2, 4, 160, true},
                           {INVERTED, 4, 14, 3, 1, 6, 176, true},
                           {INVERTED, 5, 18, 3, 2, 6, 304, true},
                           {INVERTED, 6, 5, 3, 1, 6, 512, true},
                           {END}};

static const run mobile_large[] = {{SEPARABLE, 0, 1, 3, 1, 1, 16, false, true},
                                   {INVERTED, 1, 1, 3, 2, 4, 24, false, true},
                                   {INVERTED, 1, 1, 3, 1, 3, 24, false, true},
                                   {INVERTED, 2, 3, 5, 2, 3, 40, true, true},
                                   {INVERTED, 3, 1, 3, 2, 6, 80},
                                   {INVERTED, 3, 1, 3, 1, 2.5, 80},
                                   {INVERTED, 3, 2, 3, 1, 2.3, 80},
                                   {INVERTED, 4, 2, 3, 1, 6, 112, true},
                                   {INVERTED, 5, 3, 5, 2, 6, 160, true},
                                   {PLAIN, 6, 1, 1, 1, 1, 960},
                                   {END}};

static const run mobile_small[] = {{SEPARABLE, 0, 1, 3, 2, 1, 16, true, true},
                                   {INVERTED, 1, 1, 3, 2, 4.5, 24, false, true},
                                   {INVERTED, 1, 1, 3, 1, 3.67, 24, false, true},
                                   {INVERTED, 2, 1, 5, 2, 4, 40, true},
                                   {INVERTED, 2, 2, 5, 1, 6, 40, true},
                                   {INVERTED, 3, 2, 5, 1, 3, 48, true},
                                   {INVERTED, 4, 3, 5, 2, 6, 96, true},
                                   {PLAIN, 5, 1, 1, 1, 1, 576},
                                   {END}};

/* A lite network has ReLU6 and no excitation, and its ends are not scaled. */
typedef enum family { EFFICIENT, LITE, MOBILE } family;

static const struct variant {
    const char *name;
    const run *runs;
    family flavour;
    double width, depth; /* Factors of the runs' channels and repeats. */
    int stem, features;
    bool rounds_to_nearest; /* Even where that loses over a tenth of the channels. */
} variants[] = {
    {"efficientnet_b0", b0, EFFICIENT, 1, 1, 32, 1280},
    {"efficientnet_b1", b0, EFFICIENT, 1, 1.1, 32, 1280},
    {"efficientnet_b2", b0, EFFICIENT, 1.1, 1.2, 32, 1408},
    {"efficientnet_b3", b0, EFFICIENT, 1.2, 1.4, 40, 1536},
    {"efficientnet_b4", b0, EFFICIENT, 1.4, 1.8, 48, 1792},
    {"efficientnet_b5", b0, EFFICIENT, 1.6, 2.2, 48, 2048},
    {"efficientnet_b6", b0, EFFICIENT, 1.8, 2.6, 56, 2304},
    {"efficientnet_b7", b0, EFFICIENT, 2, 3.1, 64, 2560},
    {"efficientnet_lite0", b0, LITE, 1, 1, 32, 1280},
    {"efficientnet_lite1", b0, LITE, 1, 1.1, 32, 1280},
    {"efficientnet_lite2", b0, LITE, 1.1, 1.2, 32, 1280},
    {"efficientnet_lite3", b0, LITE, 1.2, 1.4, 32, 1280},
    {"efficientnet_lite4", b0, LITE, 1.4, 1.8, 32, 1280},
    {"efficientnetv2_b0", v2_b0, EFFICIENT, 1, 1, 32, 1280, true},
    {"efficientnetv2_b1", v2_b0, EFFICIENT, 1, 1.1, 32, 1280, true},
    {"efficientnetv2_b2", v2_b0, EFFICIENT, 1.1, 1.2, 32, 1408, true},
    {"efficientnetv2_b3", v2_b0, EFFICIENT, 1.2, 1.4, 40, 1536, true},
    {"efficientnetv2_rw_t", v2_s, EFFICIENT, 0.8, 0.9, 24, 1024},
    {"efficientnetv2_s", v2_s, EFFICIENT, 1, 1, 24, 1280},
    {"efficientnetv2_m", v2_m, EFFICIENT, 1, 1, 24, 1280},
    {"mobilenetv3_large_075", mobile_large, MOBILE, 0.75, 1, 16, 1280},
    {"mobilenetv3_large_100", mobile_large, MOBILE, 1, 1, 16, 1280},
    {"mobilenetv3_small_050", mobile_small, MOBILE, 0.5, 1, 16, 1024},
    {"mobilenetv3_small_075", mobile_small, MOBILE, 0.75, 1, 16, 1024},
    {"mobilenetv3_small_100", mobile_small, MOBILE, 1, 1, 16, 1024},
};

static const char *activation_of(const struct variant *variant) {
    return (const char *[]){"silu", "relu6", "hardsilu"}[variant->flavour];
}

/* MobileNet's gate is as wide as a quarter of what it gates, and EfficientNet's of the block's
 * input. */
static int excite(weir_network *net, int x, int block_input, family flavour) {
    weir_excitation gate = {"se.conv_reduce", "se.conv_expand",
                            weir_network_channels(net, block_input) / 4, "silu", "sigmoid"};
    if (flavour == MOBILE) {
        gate.width = weir_round_channels(weir_network_channels(net, x) / 4.0, 0.9);
        gate.activation = "relu";
        gate.gate = "hardsigmoid";
    }
    return flavour == LITE ? x : weir_network_excite(net, x, gate);
}

static int add_block(weir_network *net, int x, const struct variant *variant, run of) {
    const char *act = of.has_relu ? "relu" : activation_of(variant);
    const int in = weir_network_channels(net, x), wide = weir_round_channels(in * of.widening, 0.9);
    const int out =
        weir_round_channels(of.channels * variant->width, variant->rounds_to_nearest ? 0 : 0.9);
    weir_conv_unit spatial = {"conv_dw", "bn1", 0, of.size, of.stride, act};
    weir_conv_unit narrowing = {"conv_pwl", "bn2", out, 1, 1};
    int y = x;
    if (of.kind == INVERTED) {
        y = weir_network_convolve(net, y, (weir_conv_unit){"conv_pw", "bn1", wide, 1, 1, act});
        spatial.norm = "bn2";
        narrowing.norm = "bn3";
    }
    if (of.kind == PLAIN) spatial.conv = "conv", spatial.filters = out;
    if (of.kind == FUSED) spatial.conv = "conv_exp", spatial.filters = wide;
    if (of.kind == SEPARABLE) narrowing.conv = "conv_pw";
    y = weir_network_convolve(net, y, spatial);
    if (of.excites) y = excite(net, y, x, variant->flavour);
    if (of.kind != PLAIN) y = weir_network_convolve(net, y, narrowing);
    return of.stride == 1 && in == out ? weir_network_merge(net, "add", y, x, "add") : y;
}

static int add_stages(weir_network *net, int x, const struct variant *variant) {
    int block = 0;
    for (const run *at = variant->runs; at->kind != END; at++) {
        const bool is_first = at == variant->runs, is_last = at[1].kind == END;
        const double depth = variant->flavour == LITE && (is_first || is_last) ? 1 : variant->depth;
        if (!is_first && at->stage != at[-1].stage) block = 0;
        run of = *at;
        for (int left = (int)ceil(at->repeats * depth); left > 0; left--, of.stride = 1) {
            weir_network_enter(net, "blocks.%d.%d", at->stage, block++);
            x = add_block(net, x, variant, of);
            /* MobileNet's last convolution only widens the block before it. */
            if (!is_last || at->kind != PLAIN) weir_network_end_block(net, x);
        }
    }
    weir_network_enter(net, "%s", "");
    return x;
}

static int build(weir_network *net, const struct variant *variant) {
    const char *act = activation_of(variant);
    int x = weir_network_convolve(net, 0,
                                  (weir_conv_unit){"conv_stem", "bn1", variant->stem, 3, 2, act});
    weir_network_end_block(net, x);
    x = add_stages(net, x, variant);
    if (variant->flavour != MOBILE)
        x = weir_network_convolve(
            net, x, (weir_conv_unit){"conv_head", "bn2", variant->features, 1, 1, act});
    if (variant->flavour != MOBILE || weir_task_has_masks(net->task))
        return weir_network_end(net, "classifier", x);
    x = weir_network_add(net, "pool", x, "globalavgpool");
    x = weir_network_add(net, "conv_head", x, "dense:%d", variant->features);
    return weir_network_classify(net, "classifier", weir_network_add(net, "act2", x, "%s", act));
}

int weir_build_efficientnet(weir_network *net, const char *name) {
    const bool is_ported = strncmp(name, "tf_", 3) == 0;
    for (const struct variant *at = variants; at < variants + WEIR_COUNT(variants); at++) {
        if (strcmp(at->name, is_ported ? name + 3 : name) != 0) continue;
        if (net) net->pads_as_tensorflow = is_ported;
        return net ? build(net, at) : 0;
    }
    return -1;
}
