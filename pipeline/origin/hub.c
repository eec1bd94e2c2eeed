#include "pipeline/origin/hub.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "pipeline/model/vision/vision.h"
#include "pipeline/run/run.h"

#define CONFIG_FILE "config.json"
#define PREPROCESSOR_FILE "preprocessor_config.json"

enum { LARGEST_CONFIG_BYTES = 16 << 20, MOST_SIDE = 4096, STAGES = 4 };

static bool holds(const char *folder, const char *file) {
    return weir_path_exists(weir_path_of("%s/%s", folder, file).text);
}

bool weir_hub_is_folder(const char *folder) { return holds(folder, CONFIG_FILE); }

weir_status weir_hub_read_json(const char *path, json_t **json, weir_error *err) {
    char *text = NULL;
    size_t bytes = 0;
    weir_status status = weir_file_read(path, LARGEST_CONFIG_BYTES, &text, &bytes, err);
    if (status == WEIR_OK) status = weir_json_parse(text, bytes, json, err);
    free(text);
    return status;
}

static weir_status read_object(const char *folder, const char *file, json_t **json,
                               weir_error *err) {
    if (!holds(folder, file))
        return weir_fail(err, WEIR_ERR_INPUT, "%s has no %s; download that from the hub too",
                         folder, file);
    WEIR_TRY(weir_hub_read_json(weir_path_of("%s/%s", folder, file).text, json, err));
    if (json_is_object(*json)) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT, "%s/%s is not a JSON object; download it again", folder,
                     file);
}

static bool matches(const char *pattern, const char *text) {
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

static weir_status refuse_setting(const char *folder, const char *setting, weir_error *err) {
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s has its own '%.60s', and weir cannot follow that; use another model",
                     folder, setting);
}

static weir_status refuse_architecture(const char *folder, const char *name, weir_error *err) {
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s holds a %.60s, and weir cannot build that; it has " WEIR_KNOWN_BACKBONES,
                     folder, name);
}

/* Three numbers, or one for all three colours. */
static bool read_figures(const json_t *given, float figures[3]) {
    for (size_t i = 0; i < 3; i++) {
        const json_t *own = json_is_array(given) ? json_array_get(given, i) : given;
        figures[i] = (float)weir_json_number_value(own);
        if (!isfinite(figures[i])) return false;
    }
    return json_array_size(given) <= 3;
}

static weir_status read_pixels(weir_hub_model *hub, const char *folder, const json_t *settings,
                               const char *mean, const char *std, weir_error *err) {
    weir_pixel_figures *pixels = &hub->pixels;
    if (!read_figures(json_object_get(settings, mean), pixels->mean))
        return refuse_setting(folder, mean, err);
    if (read_figures(json_object_get(settings, std), pixels->std) && pixels->std[0] > 0 &&
        pixels->std[1] > 0 && pixels->std[2] > 0)
        return WEIR_OK;
    return refuse_setting(folder, std, err);
}

static int side_of(const json_t *number) {
    const json_int_t side = json_integer_value(number);
    return side > 0 && side <= MOST_SIDE ? (int)side : 0;
}

/* ---- timm ----------------------------------------------------------------------------------- */

/* The first setting in which it differs from what its name stands for, or NULL. */
static const char *unusual_timm_setting(const json_t *config) {
    const char *name = NULL, *pooling = weir_json_text_at(config, "global_pool");
    const json_t *value = NULL;
    json_object_foreach (json_object_get(config, "model_args"), name, value)
        if (!json_is_null(value) &&
            !matches("@(num_classes|img_size|zero_init_last|drop_*rate)", name))
            return name;
    return pooling && strcmp(pooling, "avg") != 0 ? "global_pool" : NULL;
}

static weir_status read_timm(weir_hub_model *hub, const char *folder, const json_t *config,
                             weir_error *err) {
    const char *given = weir_json_text_at(config, "architecture");
    const weir_phrase name = weir_phrase_of("%.*s", (int)strcspn(given, "."), given); /* No tag. */
    if (!weir_timm_knows(name.text)) return refuse_architecture(folder, given, err);
    if (unusual_timm_setting(config))
        return refuse_setting(folder, unusual_timm_setting(config), err);
    snprintf(hub->model.text, sizeof hub->model.text, WEIR_TIMM "%s", name.text);
    const json_t *inputs = json_object_get(config, "pretrained_cfg");
    if (!inputs) inputs = config; /* As older releases wrote it. */
    const json_t *size = json_object_get(inputs, "input_size");
    hub->height = side_of(json_array_get(size, 1));
    hub->width = side_of(json_array_get(size, 2));
    if (side_of(json_array_get(size, 0)) != 3 || !hub->height || !hub->width)
        return refuse_setting(folder, "input_size", err);
    return read_pixels(hub, folder, inputs, "mean", "std", err);
}

/* ---- transformers --------------------------------------------------------------------------- */

static double number_or(const json_t *config, const char *key, double preset) {
    return json_object_get(config, key) ? weir_json_number_at(config, key) : preset;
}

static bool says_other_than(const json_t *config, const char *key, const char *usual) {
    return weir_json_text_at(config, key) && strcmp(weir_json_text_at(config, key), usual) != 0;
}

static bool is_set(const json_t *config, const char *key) {
    return json_is_true(json_object_get(config, key));
}

/* Each writes the model's name, or else gives the setting that it cannot follow. */

static const char *name_resnet(weir_hub_model *hub, const json_t *config) {
    static const char *const lists[] = {"depths", "hidden_sizes"};
    char *text = stpcpy(hub->model.text, WEIR_TRANSFORMERS "resnet");
    for (int list = 0; list < WEIR_COUNT(lists); list++) {
        const json_t *sizes = json_object_get(config, lists[list]);
        if (json_array_size(sizes) != STAGES) return lists[list];
        for (size_t i = 0; i < STAGES; i++)
            text += sprintf(text, ":%d", (int)json_integer_value(json_array_get(sizes, i)));
    }
    sprintf(text, ":stem=%s%s%s%s", weir_double_text(number_or(config, "embedding_size", 64)).text,
            says_other_than(config, "layer_type", "bottleneck") ? ":basic" : "",
            is_set(config, "downsample_in_bottleneck") ? ":stridefirst" : "",
            is_set(config, "downsample_in_first_stage") ? ":shrink" : "");
    return says_other_than(config, "hidden_act", "relu") ? "hidden_act" : NULL;
}

static const char *name_vit(weir_hub_model *hub, const json_t *config, const char *type) {
    const bool is_dino = strcmp(type, "dinov2") == 0;
    const double width = number_or(config, "hidden_size", 768);
    const double hidden = is_dino ? floor(width * number_or(config, "mlp_ratio", 4))
                                  : number_or(config, "intermediate_size", 3072);
    snprintf(hub->model.text, sizeof hub->model.text,
             WEIR_TRANSFORMERS "%s:layers=%.24s:width=%.24s:heads=%.24s:patch=%.24s:hidden=%.24s"
                               ":epsilon=%.24s",
             is_dino ? "dinov2" : "vit",
             weir_double_text(number_or(config, "num_hidden_layers", 12)).text,
             weir_double_text(width).text,
             weir_double_text(number_or(config, "num_attention_heads", 12)).text,
             weir_double_text(number_or(config, "patch_size", is_dino ? 14 : 16)).text,
             weir_double_text(hidden).text,
             weir_double_text(number_or(config, "layer_norm_eps", is_dino ? 1e-6 : 1e-12)).text);
    return says_other_than(config, "hidden_act", "gelu")        ? "hidden_act"
           : is_set(config, "use_swiglu_ffn")                   ? "use_swiglu_ffn"
           : json_is_false(json_object_get(config, "qkv_bias")) ? "qkv_bias"
                                                                : NULL;
}

/* A size is a number, a height and a width, or the shortest edge of a crop. */
static void read_size(weir_hub_model *hub, const json_t *size) {
    const json_t *side = json_is_object(size) ? json_object_get(size, "shortest_edge") : size;
    hub->height = side_of(side ? side : json_object_get(size, "height"));
    hub->width = side_of(side ? side : json_object_get(size, "width"));
}

/* The figures are for pixels from 0 to 1, whatever it rescales them by. */
static weir_status read_preprocessor(weir_hub_model *hub, const char *folder,
                                     const json_t *settings, weir_error *err) {
    const json_t *crop = json_object_get(settings, "crop_size");
    const bool crops = !json_is_false(json_object_get(settings, "do_center_crop")) &&
                       (json_is_object(crop) || json_is_integer(crop));
    read_size(hub, crops ? crop : json_object_get(settings, "size"));
    if (!hub->height || !hub->width)
        return refuse_setting(folder, crops ? "crop_size" : "size", err);
    hub->pixels = (weir_pixel_figures){.std = {1, 1, 1}};
    if (!json_is_false(json_object_get(settings, "do_normalize")))
        WEIR_TRY(read_pixels(hub, folder, settings, "image_mean", "image_std", err));
    const bool rescales = !json_is_false(json_object_get(settings, "do_rescale"));
    const double white = 255 * (rescales ? number_or(settings, "rescale_factor", 1 / 255.0) : 1);
    if (!(white >= 1e-6 && white <= 1e6)) return refuse_setting(folder, "rescale_factor", err);
    for (int i = 0; i < 3; i++) {
        hub->pixels.mean[i] /= (float)white;
        hub->pixels.std[i] /= (float)white;
    }
    return WEIR_OK;
}

static weir_status read_transformers(weir_hub_model *hub, const char *folder, const json_t *config,
                                     weir_error *err) {
    const char *type = weir_json_text_at(config, "model_type");
    if (!type) return refuse_architecture(folder, "model of no named architecture", err);
    if (!matches("@(resnet|vit|dinov2)", type)) return refuse_architecture(folder, type, err);
    const char *setting = *type == 'r' ? name_resnet(hub, config) : name_vit(hub, config, type);
    if (number_or(config, "num_channels", 3) != 3) setting = "num_channels";
    if (setting) return refuse_setting(folder, setting, err);
    hub->prefix = weir_phrase_of("%s.", type);
    json_t *settings = NULL;
    weir_status status = read_object(folder, PREPROCESSOR_FILE, &settings, err);
    if (status == WEIR_OK) status = read_preprocessor(hub, folder, settings, err);
    json_decref(settings);
    return status;
}

weir_status weir_hub_open(weir_hub_model *hub, weir_safetensors *weights, const char *folder,
                          weir_error *err) {
    json_t *config = NULL;
    weir_status status = read_object(folder, CONFIG_FILE, &config, err);
    if (status == WEIR_OK)
        status = (weir_json_text_at(config, "architecture") ? read_timm : read_transformers)(
            hub, folder, config, err);
    json_decref(config);
    WEIR_TRY(status);
    if (!holds(folder, WEIR_MODEL_FILE))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s has no " WEIR_MODEL_FILE "; download that from the hub too, or save "
                         "the model in one such file",
                         folder);
    return weir_safetensors_open_any(weights, weir_path_of("%s/" WEIR_MODEL_FILE, folder).text,
                                     err);
}

/* ---- Tensors -------------------------------------------------------------------------------- */

weir_layer_phrase weir_hub_name(const weir_hub_model *hub, const weir_safetensors *weights,
                                const weir_node *node, const weir_tensor *weight) {
    static const char *const endings[][2] = {{"kernel", "weight"},
                                             {"gamma", "weight"},
                                             {"beta", "bias"},
                                             {"moving_mean", "running_mean"},
                                             {"moving_variance", "running_var"}};
    const char *dot = strrchr(weight->name, '.'), *ending = dot ? dot + 1 : weight->name;
    const int length = (int)(ending - weight->name);
    const bool is_layers = weir_node_first_weight(node) < node->input_count;
    for (int i = 0; is_layers && i < WEIR_COUNT(endings); i++)
        if (strcmp(weight->name + length, endings[i][0]) == 0) ending = endings[i][1];
    weir_layer_phrase name;
    snprintf(name.text, sizeof name.text, "%s%.*s%s", hub->prefix.text, length, weight->name,
             ending);
    if (!json_object_get(weights->header, name.text))
        snprintf(name.text, sizeof name.text, "%.*s%s", length, weight->name, ending);
    return name;
}

bool weir_hub_is_spare(const weir_hub_model *hub, const weir_model *model, const char *name) {
    const size_t length = strlen(hub->prefix.text);
    if (strncmp(name, hub->prefix.text, length) == 0) name += length;
    return matches("@(classifier.*|fc.*|head.fc.*|pooler.*|embeddings.mask_token)", name) ||
           (weir_model_has_decoder(model) && matches("@(conv_head.*|head.norm.*)", name));
}
