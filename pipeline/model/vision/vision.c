#include "pipeline/model/vision/vision.h"

#include <string.h>
#include <strings.h>

#include "pipeline/model/vision/network.h"

static bool begins_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

bool weir_names_backbone(const char *text) {
    return begins_with(text, WEIR_TIMM) || begins_with(text, WEIR_TRANSFORMERS);
}

/* The first three end in layer norm. The hub's ResNets have small features, most of them 0. */
double weir_backbone_feature_size(const char *text) {
    static const char *const families[] = {WEIR_TIMM "convnext", WEIR_TRANSFORMERS "vit",
                                           WEIR_TRANSFORMERS "dinov2"};
    for (int i = 0; text && i < WEIR_COUNT(families); i++)
        if (begins_with(text, families[i])) return 5;
    return text && weir_names_backbone(text) && strstr(text, "resne") ? 0.5 : 1;
}

static const struct own_model {
    const char *name;
    int (*build)(weir_network *net);
} own_models[] = {{WEIR_CONVNET, weir_build_convnet},
                  {WEIR_UNET, weir_build_unet},
                  {WEIR_AUTOENCODER, weir_build_autoencoder}};

static const struct own_model *own_model_named(const char *text) {
    for (int i = 0; i < WEIR_COUNT(own_models); i++)
        if (strcasecmp(text, own_models[i].name) == 0) return &own_models[i];
    return NULL;
}

bool weir_names_vision_model(const char *text) {
    return weir_names_backbone(text) || own_model_named(text);
}

static int build_timm(weir_network *net, const char *name) {
    int y = weir_build_efficientnet(net, name);
    if (y < 0) y = weir_build_convnext(net, name);
    return y < 0 ? weir_build_resnet(net, name) : y;
}

bool weir_timm_knows(const char *name) { return build_timm(NULL, name) >= 0; }

/* It puts `text` in its one spelling. */
static int build_transformers(weir_network *net, weir_layer_phrase *text) {
    const weir_op_def *const defs[] = {&weir_transformers_resnet, &weir_transformers_vit,
                                       &weir_transformers_dinov2};
    char *rest = text->text;
    const char *name = weir_next_field(&rest, ":");
    for (int i = 0; i < WEIR_COUNT(defs); i++) {
        if (strcmp(defs[i]->name, name) != 0) continue;
        weir_layer sizes;
        if ((net->e.status = weir_layer_parse(&sizes, defs[i], rest, net->e.err)) != WEIR_OK)
            return 0;
        *text = weir_layer_text(&sizes);
        return (i == 0 ? weir_build_transformers_resnet : weir_build_vit)(net, &sizes);
    }
    return -1;
}

static weir_status check_task(const char *text, weir_model_task task, weir_error *err) {
    if ((strcmp(text, WEIR_AUTOENCODER) == 0) != task.reconstructs)
        return weir_fail(err, WEIR_ERR_USAGE, "%s",
                         task.reconstructs
                             ? "--autoencoder needs a model that gives its input again; leave out "
                               "--model and --init, or list its layers"
                             : "--model " WEIR_AUTOENCODER " needs --autoencoder");
    if (task.reconstructs) return WEIR_OK;
    if (task.input.rank != 3 || task.forecast.horizon > 0 ||
        (task.sequence.target_steps > 0 && !weir_task_has_masks(task)))
        return weir_fail(err, WEIR_ERR_USAGE, "%.60s is for images, and these rows are not", text);
    if (strcmp(text, WEIR_UNET) == 0 && !weir_task_has_masks(task))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--model " WEIR_UNET " is for masks; ingest the images with --masks");
    return WEIR_OK;
}

weir_status weir_model_init_vision(weir_model *model, const char *text, weir_model_task task,
                                   weir_error *err) {
    const struct own_model *own = own_model_named(text);
    weir_layer_phrase name;
    snprintf(name.text, sizeof name.text, "%s", own ? own->name : text);
    *model = (weir_model){.format = task.format};
    WEIR_TRY(check_task(name.text, task, err));
    weir_network net = {{&model->graph, .err = err}, model, task};
    WEIR_TRY(weir_graph_add_input(&model->graph, "input", WEIR_TENSOR_FLOAT32, task.input,
                                  &(int){0}, err));
    int y = own                            ? own->build(&net)
            : begins_with(text, WEIR_TIMM) ? build_timm(&net, text + strlen(WEIR_TIMM))
                                           : build_transformers(&net, &name);
    if (y < 0)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--model %.60s is none that weir knows; it has " WEIR_KNOWN_BACKBONES,
                         text);
    if (task.reconstructs && net.e.status == WEIR_OK) {
        net.e.status = weir_add_reconstruction_error(&model->graph, &y, err);
        weir_network_list(&net, "error");
    }
    if (net.e.status != WEIR_OK) {
        weir_error_prefix(err, "%.60s, on rows of %s: ", text, weir_shape_text(task.input).text);
        return err->status;
    }
    if (!(model->text = strdup(name.text))) return weir_fail_memory(err);
    weir_graph_place_weights(&model->graph);
    WEIR_TRY(weir_graph_add_output(&model->graph, "output", y, WEIR_LOSS_AUTO, err));
    return weir_model_check(model, task, err);
}
