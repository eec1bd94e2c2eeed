/* The vision transformer, and DINOv2, which scales each branch before it is added: arXiv 2010.11929
 * and 2304.07193. The features are the class token's. */
#include "pipeline/model/vision/network.h"

enum { LAYERS, WIDTH, HEADS, PATCH, HIDDEN, EPSILON };

static bool heads_divide(double *sizes) { return fmod(sizes[WIDTH], sizes[HEADS]) == 0; }

#define SIZES(epsilon)                                                                             \
    .attributes = {[LAYERS] = {"layers", WEIR_ATTRIBUTE_NAMED, 1, 99, 12},                         \
                   [WIDTH] = {"width", WEIR_ATTRIBUTE_NAMED, 1, 1 << 16, 768},                     \
                   [HEADS] = {"heads", WEIR_ATTRIBUTE_NAMED, 1, 1 << 16, 12},                      \
                   [PATCH] = {"patch", WEIR_ATTRIBUTE_NAMED, 1, 1024, 16},                         \
                   [HIDDEN] = {"hidden", WEIR_ATTRIBUTE_NAMED, 1, 1 << 20, 3072},                  \
                   [EPSILON] = {"epsilon", WEIR_ATTRIBUTE_NAMED, 1e-12, 1, epsilon,                \
                                .real = true}},                                                    \
    .usage = "any of :layers=N under 100, :width=N, :heads=N that divide it, :patch=N, :hidden=N " \
             "and :epsilon=E",                                                                     \
    .check = heads_divide

const weir_op_def weir_transformers_vit = {.name = WEIR_TRANSFORMERS "vit", SIZES(1e-12)};
const weir_op_def weir_transformers_dinov2 = {.name = WEIR_TRANSFORMERS "dinov2", SIZES(1e-6)};

static const weir_initializer small = {.spread = 0.02F, .normal = true, .truncated = true};

static int normalise(weir_network *net, const char *name, int x, const weir_layer *sizes) {
    return weir_network_add(net, name, x, "layernorm:epsilon=%s",
                            weir_double_text(fmax(sizes->attributes[EPSILON], 1e-12)).text);
}

static int project(weir_network *net, const char *name, int x, double units) {
    return weir_network_add(net, name, x, "dense:%.0f:pointwise", units);
}

/* A weight has no rows, so the class token is added to a row of zeros. */
static int embed(weir_network *net, const weir_layer *sizes) {
    const int width = (int)sizes->attributes[WIDTH], patch = (int)sizes->attributes[PATCH];
    weir_network_enter(net, "embeddings");
    int x = weir_network_add(net, "patch_embeddings.projection", 0, "conv:%d:%d:stride=%d", width,
                             patch, patch);
    const weir_shape grid = net->model->patches = weir_network_shape(net, x);
    const weir_shape tokens = {2, {1 + weir_shape_cells(grid), width}};
    x = weir_network_add(net, "patches", x, "flatten");
    int first = weir_network_add(net, "first", x, "slice:0:0:%d:1", width);
    first = weir_network_add(net, "zeros", first, "affine:scale=0");
    const int token = weir_network_weight(net, "cls_token", weir_vector(width), small);
    first = weir_network_merge(net, "class", first, token, "add");
    x = weir_network_merge(net, "joined", first, x, "concat");
    x = weir_network_add(net, "tokens", x, "reshape:%d:%d", tokens.sizes[0], width);
    const int positions = weir_network_weight(net, "position_embeddings", tokens, small);
    x = weir_network_merge(net, "placed", x, positions, "add");
    weir_network_end_block(net, x);
    return x;
}

static int add_branch(weir_network *net, int x, int branch, int number, bool is_scaled) {
    if (is_scaled) {
        const int scale =
            weir_network_weight(net, weir_phrase_of("layer_scale%d.lambda1", number).text,
                                weir_vector(weir_network_channels(net, x)), (weir_initializer){1});
        branch = weir_network_merge(net, weir_phrase_of("scaled%d", number).text, branch, scale,
                                    "multiply");
    }
    return weir_network_merge(net, weir_phrase_of("add%d", number).text, branch, x, "add");
}

/* Where `only_class` is read afterwards, the patches are only keys and values. */
static int add_layer(weir_network *net, int x, const weir_layer *sizes, bool only_class) {
    const bool is_dino = sizes->def == &weir_transformers_dinov2;
    const double width = sizes->attributes[WIDTH];
    const int all = normalise(net, is_dino ? "norm1" : "layernorm_before", x, sizes);
    const int asking = only_class ? weir_network_add(net, "asking", all, "slice:0:0:1:1") : all;
    if (only_class) x = weir_network_add(net, "class", x, "slice:0:0:1:1");
    int parts[3];
    parts[0] = project(net, "attention.attention.query", asking, width);
    parts[1] = project(net, "attention.attention.key", all, width);
    parts[2] = project(net, "attention.attention.value", all, width);
    int y = weir_expansion_add(&net->e, weir_network_name(net, "attention").text, parts, 3,
                               "sdpa:%.0f", sizes->attributes[HEADS]);
    x = add_branch(net, x, project(net, "attention.output.dense", y, width), 1, is_dino);
    y = normalise(net, is_dino ? "norm2" : "layernorm_after", x, sizes);
    y = project(net, is_dino ? "mlp.fc1" : "intermediate.dense", y, sizes->attributes[HIDDEN]);
    y = weir_network_add(net, "act", y, "gelu");
    y = project(net, is_dino ? "mlp.fc2" : "output.dense", y, width);
    return add_branch(net, x, y, 2, is_dino);
}

int weir_build_vit(weir_network *net, const weir_layer *sizes) {
    const int layers = (int)sizes->attributes[LAYERS];
    int x = embed(net, sizes);
    for (int layer = 0; layer < layers; layer++) {
        weir_network_enter(net, "encoder.layer.%d", layer);
        x = add_layer(net, x, sizes, layer == layers - 1 && !weir_task_has_masks(net->task));
        weir_network_end_block(net, x);
    }
    x = normalise(net, "layernorm", x, sizes);
    if (!weir_task_has_masks(net->task))
        return weir_network_classify(net, "classifier",
                                     weir_network_add(net, "pool", x, "flatten"));
    const weir_shape grid = net->model->patches;
    x = weir_network_add(net, "patches", x, "slice:0:1:%d:1", weir_shape_cells(grid));
    x = weir_network_add(net, "grid", x, "reshape:%d:%d:%d", grid.sizes[0], grid.sizes[1],
                         grid.sizes[2]);
    return weir_network_decode(net, x);
}
