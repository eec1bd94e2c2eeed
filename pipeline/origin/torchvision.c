#include "pipeline/origin/torchvision.h"

#include <fnmatch.h>
#include <string.h>

#include "base/file.h"
#include "pipeline/graph/operation.h"
#include "pipeline/origin/hub.h"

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

#define WAY_OUT "name its folder from the hub, which has its config.json, in place of the file"

/* Depth and width show in the tensors, so any may pass here. A tag may follow the dot. */
#define PLAIN_NAME "?(tv_|ssl_|swsl_|wide_)resnet?([-_ ])*([0-9])?(_2)?(.*)"
/* The variants that have a plain ResNet's tensors, as a file, a folder or the hub's cache names
 * them. */
#define HIDDEN_VARIANT_PATH                                                                        \
    "?(*/|*--|*/timm_|timm_)resnet@(blur|aa)[0-9]*([!/])?(/snapshots/+([!/]))?(/+([!/]))"
/* Arguments that only training heeds, or that show in the tensors. */
#define HARMLESS_ARGUMENT                                                                          \
    "@(num_classes|in_chans|img_size|layers|channels|base_width|zero_init_last|drop_*rate)"

static bool matches(const char *pattern, const char *text) {
    return fnmatch(pattern, text, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static bool is_plain_argument(const char *name, const json_t *value) {
    static const char *const defaults[][2] = {{"global_pool", "avg"},
                                              {"act_layer", "relu"},
                                              {"norm_layer", "batchnorm?(2d)"},
                                              {"stem_type", ""}};
    if (json_is_null(value) || json_is_false(value) || matches(HARMLESS_ARGUMENT, name))
        return true;
    for (int i = 0; json_is_string(value) && i < WEIR_COUNT(defaults); i++)
        if (strcmp(name, defaults[i][0]) == 0)
            return matches(defaults[i][1], json_string_value(value));
    return strcmp(name, "output_stride") == 0 && json_integer_value(value) == 32;
}

/* True too if there are none. */
static bool are_near(const json_t *values, const float expected[3]) {
    for (size_t i = 0; i < json_array_size(values); i++)
        if (i >= 3 ||
            !(fabs(weir_json_number_value(json_array_get(values, i)) - expected[i]) < 0.01))
            return false;
    return true;
}

/* The first setting in which it is not the plain ResNet of that name, or NULL. */
static const char *unusual_setting(const json_t *config) {
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach (json_object_get(config, "model_args"), name, value) {
        if (!is_plain_argument(name, value)) return name;
    }
    value = json_object_get(config, "global_pool");
    if (value && !is_plain_argument("global_pool", value)) return "global_pool";
    const weir_pixel_figures imagenet = weir_imagenet_figures;
    const json_t *inputs = json_object_get(config, "pretrained_cfg");
    if (!inputs) inputs = config; /* As older releases wrote it. */
    if (!are_near(json_object_get(inputs, "mean"), imagenet.mean)) return "mean";
    return are_near(json_object_get(inputs, "std"), imagenet.std) ? NULL : "std";
}

/* NULL unless it names a ResNet, since any program may leave a config.json. */
static const char *architecture_in(const json_t *description) {
    static const char *const keys[] = {"architecture", "arch", "model_name"};
    for (int i = 0; i < WEIR_COUNT(keys); i++) {
        const char *name = weir_json_text_at(description, keys[i]);
        if (name && strcasestr(name, "resnet")) return name;
    }
    return NULL;
}

static weir_status check_description(const char *path, const json_t *description,
                                     const char *source, weir_error *err) {
    const char *architecture = architecture_in(description);
    if (!architecture) return WEIR_OK;
    const char *slash = strrchr(architecture, '/');
    if (!matches(PLAIN_NAME, slash ? slash + 1 : architecture))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "--init %s is a %.60s, as %s says, and no plain ResNet; " WAY_OUT, path,
                         architecture, source);
    const char *setting = unusual_setting(description);
    if (!setting) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT,
                     "--init %s has its own '%.60s', as %s says, and is no plain ResNet; " WAY_OUT,
                     path, setting, source);
}

/* `*config` stays NULL if there is none, or it is not JSON and so not timm's. */
static weir_status read_config(const char *path, json_t **config, weir_error *err) {
    weir_path beside = weir_path_of("%.*sconfig.json", (int)(basename(path) - path), path);
    return weir_path_exists(beside.text) ? weir_hub_read_json(beside.text, config, err) : WEIR_OK;
}

weir_status weir_timm_check(const weir_safetensors *weights, weir_error *err) {
    const char *path = weights->path;
    const json_t *metadata = json_object_get(weights->header, "__metadata__");
    WEIR_TRY(check_description(path, metadata, "its metadata", err));
    json_t *config = NULL;
    WEIR_TRY(read_config(path, &config, err));
    weir_status status = check_description(path, config, "the config.json beside it", err);
    bool described = architecture_in(metadata) || architecture_in(config);
    json_decref(config);
    if (described || !matches(HIDDEN_VARIANT_PATH, path)) return status;
    return weir_fail(err, WEIR_ERR_INPUT,
                     "--init %s is named as an anti-aliased ResNet, and weir cannot build that; "
                     "use a plain one, or rename it if it is one",
                     path);
}
