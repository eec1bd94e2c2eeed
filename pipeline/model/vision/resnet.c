/* ResNets as timm and transformers build them. timm's names tell the variants apart:
 * [wide_][se]resne(t|xt)DEPTH[c|d|s|t][_2|_GROUPSxWIDTHd]. */
#include <stdlib.h>
#include <string.h>

#include "pipeline/model/vision/network.h"

enum { STAGES = 4, EXPANSION = 4, MOST_WIDTH = 1 << 16 };

/* The modules of a block: three convolutions, and the shortcut's. */
typedef struct block_names {
    const char *convs[4], *norms[4];
} block_names;

typedef struct resnet {
    int depths[STAGES], widths[STAGES];
    int inner_widths[STAGES]; /* Of a bottleneck; 0 for blocks of two convolutions. */
    int groups;
    int deep_stem[3];    /* The widths of three 3x3 convolutions, in place of one 7x7; or 0. */
    bool pools_shortcut; /* Before its convolution, in place of that one's stride. */
    bool excites;
    bool strides_first; /* In a bottleneck's first convolution, and not its second. */
    bool shrinks_in_first_stage;
} resnet;

static int add_block(weir_network *net, int x, const resnet *design, const block_names *names,
                     int stage, int stride) {
    const int width = design->widths[stage], inner = design->inner_widths[stage];
    const int first_stride = design->strides_first ? stride : 1;
    const weir_conv_unit basic[] = {{.filters = width, 3, stride, "relu"},
                                    {.filters = width, 3, 1}},
                         bottleneck[] = {
                             {.filters = inner, 1, first_stride, "relu"},
                             {.filters = inner, 3, stride / first_stride, "relu", design->groups},
                             {.filters = width, 1, 1}};
    int y = x;
    for (int i = 0; i < (inner ? WEIR_COUNT(bottleneck) : WEIR_COUNT(basic)); i++) {
        weir_conv_unit unit = inner ? bottleneck[i] : basic[i];
        unit.conv = names->convs[i];
        unit.norm = names->norms[i];
        y = weir_network_convolve(net, y, unit);
    }
    if (design->excites)
        y = weir_network_excite(net, y,
                                (weir_excitation){"se.fc1", "se.fc2",
                                                  weir_round_channels(width / 16.0, 0), "relu",
                                                  "sigmoid"});
    if (stride > 1 || weir_network_channels(net, x) != width) {
        if (design->pools_shortcut && stride > 1)
            x = weir_network_add(net, "downsample.0", x, "avgpool:2:same");
        x = weir_network_convolve(net, x,
                                  (weir_conv_unit){names->convs[3], names->norms[3], width, 1,
                                                   design->pools_shortcut ? 1 : stride});
    }
    y = weir_network_merge(net, "add", y, x, "add");
    y = weir_network_add(net, "act", y, "relu");
    weir_network_end_block(net, y);
    return y;
}

static int end_stem(weir_network *net, int x) {
    weir_network_keep_skip(net, x);
    x = weir_network_add(net, "maxpool", x, "maxpool:3:stride=2:pad=1");
    weir_network_end_block(net, x);
    return x;
}

static int stride_of(const resnet *design, int stage, int block) {
    return block == 0 && (stage > 0 || design->shrinks_in_first_stage) ? 2 : 1;
}

/* ---- timm ----------------------------------------------------------------------------------- */

static bool take(const char **text, const char *word) {
    const bool found = strncmp(*text, word, strlen(word)) == 0;
    if (found) *text += strlen(word);
    return found;
}

static bool take_depth(const char **text, resnet *design, bool *has_bottlenecks) {
    static const struct {
        const char *name;
        int depths[STAGES];
        bool has_bottlenecks;
    } known[] = {
        {"101", {3, 4, 23, 3}, true}, {"152", {3, 8, 36, 3}, true}, {"200", {3, 24, 36, 3}, true},
        {"10", {1, 1, 1, 1}},         {"14", {1, 1, 1, 1}, true},   {"18", {2, 2, 2, 2}},
        {"26", {2, 2, 2, 2}, true},   {"34", {3, 4, 6, 3}},         {"50", {3, 4, 6, 3}, true}};
    for (int i = 0; i < WEIR_COUNT(known); i++) {
        if (!take(text, known[i].name)) continue;
        memcpy(design->depths, known[i].depths, sizeof design->depths);
        *has_bottlenecks = known[i].has_bottlenecks;
        return true;
    }
    return false;
}

static void take_stem(const char **text, resnet *design) {
    static const struct {
        const char *name;
        int widths[3];
        bool pools_shortcut;
    } known[] = {{"c", {32, 32, 64}},
                 {"d", {32, 32, 64}, true},
                 {"s", {64, 64, 128}},
                 {"t", {24, 32, 64}, true}};
    for (int i = 0; i < WEIR_COUNT(known) && !design->deep_stem[0]; i++) {
        if (!take(text, known[i].name)) continue;
        memcpy(design->deep_stem, known[i].widths, sizeof design->deep_stem);
        design->pools_shortcut = known[i].pools_shortcut;
    }
}

/* The width of the first stage's bottlenecks, or 0 for a suffix that is not known. */
static int take_groups(const char **text, resnet *design) {
    static const int known[][2] = {{32, 4}, {32, 8}, {32, 16}, {64, 4}};
    for (int i = 0; i < WEIR_COUNT(known); i++)
        if (take(text, weir_phrase_of("_%dx%dd", known[i][0], known[i][1]).text))
            return (design->groups = known[i][0]) * known[i][1];
    return 0;
}

static bool parse_name(const char *name, resnet *design) {
    *design = (resnet){0};
    const bool is_wide = take(&name, "wide_");
    design->excites = take(&name, "se");
    const bool is_grouped = take(&name, "resnext");
    bool has_bottlenecks = false;
    if (!(is_grouped || take(&name, "resnet")) || !take_depth(&name, design, &has_bottlenecks))
        return false;
    take_stem(&name, design);
    const int inner = is_grouped ? take_groups(&name, design) : is_wide ? 128 : 64;
    for (int stage = 0; stage < STAGES; stage++) {
        design->widths[stage] = (has_bottlenecks ? EXPANSION * 64 : 64) << stage;
        design->inner_widths[stage] = has_bottlenecks ? inner << stage : 0;
    }
    return inner > 0 && (has_bottlenecks || inner == 64) && (!is_wide || take(&name, "_2")) &&
           !*name;
}

static int add_timm_stem(weir_network *net, const int *widths) {
    if (!widths[0])
        return weir_network_convolve(net, 0, (weir_conv_unit){"conv1", "bn1", 64, 7, 2, "relu"});
    int x = weir_network_convolve(net, 0,
                                  (weir_conv_unit){"conv1.0", "conv1.1", widths[0], 3, 2, "relu"});
    x = weir_network_convolve(net, x,
                              (weir_conv_unit){"conv1.3", "conv1.4", widths[1], 3, 1, "relu"});
    return weir_network_convolve(net, x,
                                 (weir_conv_unit){"conv1.6", "bn1", widths[2], 3, 1, "relu"});
}

int weir_build_resnet(weir_network *net, const char *name) {
    resnet design;
    if (!parse_name(name, &design)) return -1;
    if (!net) return 0;
    const block_names names = {
        {"conv1", "conv2", "conv3", design.pools_shortcut ? "downsample.1" : "downsample.0"},
        {"bn1", "bn2", "bn3", design.pools_shortcut ? "downsample.2" : "downsample.1"}};
    int x = end_stem(net, add_timm_stem(net, design.deep_stem));
    for (int stage = 0; stage < STAGES; stage++)
        for (int block = 0; block < design.depths[stage]; block++) {
            weir_network_enter(net, "layer%d.%d", stage + 1, block);
            x = add_block(net, x, &design, &names, stage, stride_of(&design, stage, block));
        }
    return weir_network_end(net, "fc", x);
}

/* ---- transformers --------------------------------------------------------------------------- */

enum { DEPTHS = 0, WIDTHS = STAGES, STEM = 2 * STAGES, BASIC, STRIDES_FIRST, SHRINKS };

#define DEPTH                                                                                      \
    { "depth", WEIR_ATTRIBUTE_REQUIRED, 1, 99 }
#define WIDTH                                                                                      \
    { "width", WEIR_ATTRIBUTE_REQUIRED, EXPANSION, MOST_WIDTH }

const weir_op_def weir_transformers_resnet = {
    .name = WEIR_TRANSFORMERS "resnet",
    .attributes = {DEPTH, DEPTH, DEPTH, DEPTH, WIDTH, WIDTH, WIDTH,
                   WIDTH, [STEM] = {"stem", WEIR_ATTRIBUTE_NAMED, 1, MOST_WIDTH, 64},
                   [BASIC] = {"basic", WEIR_ATTRIBUTE_FLAG},
                   [STRIDES_FIRST] = {"stridefirst", WEIR_ATTRIBUTE_FLAG},
                   [SHRINKS] = {"shrink", WEIR_ATTRIBUTE_FLAG}},
    .usage = "the depths of four stages, each under 100, and then their widths",
};

int weir_build_transformers_resnet(weir_network *net, const weir_layer *sizes) {
    static const block_names names = {{"layer.0.convolution", "layer.1.convolution",
                                       "layer.2.convolution", "shortcut.convolution"},
                                      {"layer.0.normalization", "layer.1.normalization",
                                       "layer.2.normalization", "shortcut.normalization"}};
    const double *of = sizes->attributes;
    resnet design = {.strides_first = of[STRIDES_FIRST] != 0,
                     .shrinks_in_first_stage = of[SHRINKS] != 0};
    weir_network_enter(net, "embedder.embedder");
    int x = weir_network_convolve(
        net, 0, (weir_conv_unit){"convolution", "normalization", (int)of[STEM], 7, 2, "relu"});
    x = end_stem(net, x);
    for (int stage = 0; stage < STAGES; stage++) {
        design.widths[stage] = (int)of[WIDTHS + stage];
        design.inner_widths[stage] = of[BASIC] != 0 ? 0 : design.widths[stage] / EXPANSION;
        for (int block = 0; block < (int)of[DEPTHS + stage]; block++) {
            weir_network_enter(net, "encoder.stages.%d.layers.%d", stage, block);
            x = add_block(net, x, &design, &names, stage, stride_of(&design, stage, block));
        }
    }
    return weir_network_end(net, "classifier.1", x);
}
