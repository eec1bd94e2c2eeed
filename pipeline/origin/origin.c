#include "pipeline/origin/origin.h"

#include <float.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "pipeline/keras/files/file.h"
#include "pipeline/model/spec.h"
#include "pipeline/model/vision/vision.h"
#include "pipeline/origin/hub.h"
#include "pipeline/origin/keras.h"
#include "pipeline/origin/pytorch.h"
#include "pipeline/origin/torchvision.h"
#include "pipeline/run/best.h"

#define FIRST_TORCHVISION_NAME "conv1.weight"
#define PLAIN_RESNETS "resnet18, 34, 50, 101 or 152"
enum { PIECE_FLOATS = 1 << 20, COLOURS = 3 };

struct weir_origin {
    const char *given;
    weir_run *run; /* NULL for a file without its run. */
    weir_safetensors own_file;
    const weir_safetensors *file; /* NULL for a Keras file. */
    weir_keras_file keras;
    weir_hub_model hub; /* Its `model` is empty unless this is a folder from the hub. */
    bool torchvision;
    char prefix[64]; /* Of its names, such as the "module." of a model that was wrapped. */
    int kernels;
};

typedef weir_layer_phrase tensor_name;

static bool is_from_hub(const weir_origin *origin) { return *origin->hub.model.text; }

static void survey_names(weir_origin *origin) {
    const char *name = NULL;
    const json_t *entry = NULL;
    json_object_foreach (origin->file->header, name, entry) {
        origin->kernels += json_array_size(json_object_get(entry, "shape")) == 4;
        const char *end = strstr(name, FIRST_TORCHVISION_NAME);
        if (!end || strcmp(end, FIRST_TORCHVISION_NAME) != 0 || strstr(name, "layer")) continue;
        origin->torchvision = true;
        snprintf(origin->prefix, sizeof origin->prefix, "%.*s", (int)(end - name), name);
    }
}

/* A run's model file stands for the run, which also knows its scaling and its classes. */
static weir_status open_source(weir_origin *origin, const char *path, weir_error *err) {
    const char *name = basename(path);
    weir_path folder = weir_path_of("%.*s.", (int)(name - path), path);
    bool in_run = strcmp(name, WEIR_MODEL_FILE) == 0 && weir_run_exists(folder.text);
    origin->file = &origin->own_file;
    if (!weir_best_exists(path) && weir_hub_is_folder(path))
        return weir_hub_open(&origin->hub, &origin->own_file, path, err);
    if (!weir_path_exists(path) &&
        fnmatch("+([-a-zA-Z0-9_])/+([-a-zA-Z0-9_.])", path, FNM_EXTMATCH) == 0 &&
        !weir_path_exists(folder.text))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s does not exist; if it is a model on the Hugging Face hub, fetch it "
                         "with `hf download %s --local-dir FOLDER`, and name that folder",
                         path, path);
    if (!in_run && !weir_path_is_folder(path))
        return weir_safetensors_open_any(&origin->own_file, path, err);
    WEIR_TRY(weir_best_open(&origin->run, in_run ? folder.text : path, err));
    origin->file = &origin->run->weights;
    if (!origin->run->next) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT, "%s has a model for each %s in it", path,
                     json_object_get(origin->run->result, "ensemble")
                         ? "trial of its ensemble; name one of the best/trial-N"
                         : "fold; name one, such as best/fold-0");
}

static weir_status open_keras(weir_origin *origin, size_t budget_bytes, weir_error *err) {
    WEIR_TRY(weir_keras_file_open(&origin->keras, origin->given, true, budget_bytes, err));
    if (origin->keras.weights) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT,
                     "%s has no weights; name it with --model, and its weights with --init",
                     origin->given);
}

weir_status weir_origin_open(weir_origin **origin, const char *path, size_t budget_bytes,
                             weir_error *err) {
    *origin = NULL;
    if (!path) return WEIR_OK;
    weir_origin *made = *origin = calloc(1, sizeof *made);
    if (!made) return weir_fail_memory(err);
    made->given = path;
    weir_status status = weir_names_keras_file(path) && !weir_best_exists(path)
                             ? open_keras(made, budget_bytes, err)
                             : open_source(made, path, err);
    if (status != WEIR_OK) weir_error_prefix(err, "--init: ");
    if (status == WEIR_OK && made->file == &made->own_file && !is_from_hub(made))
        survey_names(made);
    return status;
}

void weir_origin_close(weir_origin *origin) {
    if (!origin) return;
    weir_run_close(origin->run);
    weir_safetensors_close(&origin->own_file);
    weir_keras_file_close(&origin->keras);
    free(origin);
}

const weir_run *weir_origin_run(const weir_origin *origin) { return origin ? origin->run : NULL; }

uint64_t weir_origin_digest(const weir_origin *origin) {
    if (!is_from_hub(origin))
        return origin->file ? origin->file->checksum : origin->keras.weights->digest;
    return XXH3_64bits_withSeed(&origin->hub.pixels, sizeof origin->hub.pixels,
                                origin->file->checksum);
}

const json_t *weir_origin_architecture(const weir_origin *origin) {
    if (!origin) return NULL;
    return origin->run ? origin->run->model.keras : origin->keras.architecture;
}

const char *weir_origin_model(const weir_origin *origin) {
    if (!origin) return NULL;
    if (origin->run) return origin->run->model.text;
    if (origin->keras.architecture) return origin->given;
    if (is_from_hub(origin)) return origin->hub.model.text;
    for (int i = 0; origin->torchvision && i < WEIR_PRESET_COUNT; i++)
        if (weir_preset_convolutions(&weir_presets[i]) == origin->kernels)
            return weir_presets[i].name;
    return NULL;
}

weir_status weir_origin_refuse_unknown(const weir_origin *origin, weir_error *err) {
    if (!origin->file)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--init %s has only weights; name the model's own file with --model, such "
                         "as that of to_json()",
                         origin->given);
    WEIR_TRY(weir_timm_check(origin->file, err));
    return weir_fail(err, WEIR_ERR_USAGE,
                     "--init %s is neither a run nor a plain " PLAIN_RESNETS
                     " with torchvision's names; name its folder from the hub, which has its "
                     "config.json, or its layers with --model",
                     origin->given);
}

bool weir_origin_knows_photos(const weir_origin *origin) {
    return origin && origin->file &&
           (is_from_hub(origin) || origin->torchvision ||
            weir_pixels_are_set(weir_pixel_figures_from_json(origin->file->notes)));
}

weir_phrase weir_origin_size(const weir_origin *origin) {
    if (origin && is_from_hub(origin))
        return weir_phrase_of("%dx%d", origin->hub.width, origin->hub.height);
    if (!origin || !origin->run || !weir_names_backbone(origin->run->model.text))
        return (weir_phrase){""};
    const weir_shape input = weir_model_input(&origin->run->model);
    return weir_phrase_of("%dx%d", input.sizes[1], input.sizes[0]);
}

weir_phrase weir_origin_other_size(const weir_origin *origin, const weir_model *model) {
    weir_phrase size = {""};
    if (!origin->run || origin->run->schema.rank != 3 ||
        origin->run->schema.kind == WEIR_ROWS_SIGNAL)
        return size;
    weir_shape earlier = weir_model_input(&origin->run->model), now = weir_model_input(model);
    if (earlier.sizes[0] != now.sizes[0] || earlier.sizes[1] != now.sizes[1])
        snprintf(size.text, sizeof size, "%dx%d", earlier.sizes[1], earlier.sizes[0]);
    return size;
}

static const weir_node *end_of(const weir_model *model) {
    return model->graph.nodes + model->graph.node_count;
}

/* Here and below, a tensor is given by its place among the layer's inputs. */
static tensor_name name_of(const weir_origin *origin, const weir_model *model,
                           const weir_node *layer, int tensor) {
    if (is_from_hub(origin))
        return weir_hub_name(&origin->hub, origin->file, layer,
                             weir_node_input(&model->graph, layer, tensor));
    tensor_name name;
    snprintf(name.text, sizeof name, "%s%s", origin->prefix,
             origin->torchvision ? weir_torchvision_name(model, layer, tensor).text
                                 : weir_node_input(&model->graph, layer, tensor)->name);
    return name;
}

static bool is_pytorchs(const weir_origin *origin) {
    return origin->torchvision || is_from_hub(origin);
}

static bool has_tensor(const weir_origin *origin, const weir_model *model, const weir_node *layer,
                       int index) {
    const weir_tensor *tensor = weir_node_input(&model->graph, layer, index);
    const tensor_name name = name_of(origin, model, layer, index);
    if (is_pytorchs(origin))
        return weir_pytorch_has(
            (weir_pytorch_weight){origin->file, name.text, model, layer, tensor});
    return weir_safetensors_has(origin->file, name.text, tensor->shape.sizes, tensor->shape.rank);
}

/* The name of the first tensor of these layers that the file lacks, or has in another shape. */
static bool find_missing(const weir_origin *origin, const weir_model *model, const weir_node *from,
                         const weir_node *end, tensor_name *name) {
    for (const weir_node *layer = from; layer < end; layer++)
        for (int i = 0; i < layer->input_count; i++) {
            if (!weir_tensor_is_weight(weir_node_input(&model->graph, layer, i)) ||
                has_tensor(origin, model, layer, i))
                continue;
            *name = name_of(origin, model, layer, i);
            return true;
        }
    return false;
}

/* A backbone may get a decoder in place of a dense layer, or the other way round. */
static bool changes_head(const weir_origin *origin, const weir_model *model) {
    const char *own = weir_origin_model(origin);
    return is_from_hub(origin) ||
           (own && weir_names_backbone(own) && strcmp(own, model->text) == 0);
}

static weir_status check_body(const weir_origin *origin, const weir_model *model, weir_error *err) {
    int kernels = 0;
    for (int i = 0; i < model->graph.node_count; i++)
        kernels += model->graph.nodes[i].layer.def->convolves;
    tensor_name name;
    bool missing = find_missing(origin, model, model->graph.nodes, weir_model_head(model), &name);
    if (is_from_hub(origin) && missing)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "--init %s has no tensor %s of the shape that %s needs; leave out any "
                         "--model, or download the folder again",
                         origin->given, name.text, model->text);
    bool spare = origin->torchvision
                     ? origin->kernels != kernels
                     : !changes_head(origin, model) &&
                           weir_safetensors_count(origin->file) != model->graph.weight_count;
    if (!missing && !spare) return WEIR_OK;
    const char *own = weir_origin_model(origin);
    bool same_layers = own && strcmp(own, model->text) == 0;
    /* A variant may have as many kernels as a deeper ResNet: seresnet18 has those of resnet34. */
    if (same_layers && origin->torchvision)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "--init %s is of another architecture than torchvision's ResNets; use a "
                         "plain " PLAIN_RESNETS,
                         origin->given);
    weir_phrase size = weir_origin_other_size(origin, model);
    if (same_layers && *size.text)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "--init %s was trained on images of another size; add --resize %s",
                         origin->given, size.text);
    return weir_fail(err, WEIR_ERR_INPUT, "--init %s does not suit --model: it has %s%s. %s%s",
                     origin->given, missing ? "no tensor of the right shape for " : "other layers",
                     missing ? name.text : "",
                     same_layers ? "It was trained on rows of another shape"
                     : own       ? "Its own is --model "
                           : "It must be an earlier run's, or a ResNet's with torchvision's names",
                     own && !same_layers ? own : "");
}

/* A count of steps changes no output, and whatever head the file has may be replaced. */
static bool is_spare(const weir_origin *origin, const weir_model *model, const char *name) {
    const char *dot = strrchr(name, '.');
    size_t length = strlen(origin->prefix);
    return strcmp(name, "__metadata__") == 0 || (dot && strcmp(dot, ".num_batches_tracked") == 0) ||
           (strncmp(name, origin->prefix, length) == 0 && strncmp(name + length, "fc.", 3) == 0) ||
           (is_from_hub(origin) && weir_hub_is_spare(&origin->hub, model, name));
}

/* The file's header, less the tensors that the model reads. NULL if memory ran out. */
static json_t *unread_tensors(const weir_origin *origin, const weir_model *model) {
    json_t *unread = json_copy(origin->file->header);
    for (const weir_node *at = model->graph.nodes; at < end_of(model); at++)
        for (int i = 0; i < at->input_count; i++)
            if (weir_tensor_is_weight(weir_node_input(&model->graph, at, i)))
                json_object_del(unread, name_of(origin, model, at, i).text);
    return unread;
}

/* A variant may have every tensor of the plain ResNet, and compute something else with them. */
static weir_status check_leftovers(const weir_origin *origin, const weir_model *model,
                                   weir_error *err) {
    const char *name = NULL;
    const json_t *entry = NULL;
    json_t *unread = unread_tensors(origin, model);
    weir_status status = unread ? WEIR_OK : weir_fail_memory(err);
    json_object_foreach (unread, name, entry) {
        if (status != WEIR_OK || is_spare(origin, model, name)) continue;
        status =
            weir_fail(err, WEIR_ERR_INPUT,
                      "--init %s has the tensor %.100s, which %.60s has no place for, so it "
                      "is of another architecture; use %s, or remove that tensor if the network "
                      "does not use it",
                      origin->given, name, is_from_hub(origin) ? model->text : "--model",
                      is_from_hub(origin) ? "another model" : "a plain " PLAIN_RESNETS);
    }
    json_decref(unread);
    return status;
}

static bool have_same_names(const weir_column *a, const weir_column *b, int count) {
    for (int i = 0; i < count; i++) {
        const weir_dictionary *ours = &a[i].categories, *theirs = &b[i].categories;
        if (strcmp(a[i].name, b[i].name) != 0 || a[i].kind != b[i].kind ||
            ours->count != theirs->count)
            return false;
        for (int code = 0; code < ours->count; code++)
            if (weir_dictionary_find(theirs, ours->names[code], strlen(ours->names[code])) < 0)
                return false;
    }
    return true;
}

/* Whether one scaling suits rows of any number of steps. */
static bool has_any_length(const weir_schema *schema, const weir_schema *earlier,
                           const weir_feed_rule *feed) {
    return (schema->kind == WEIR_ROWS_SIGNAL && schema->shape[1] == earlier->shape[1]) ||
           (!schema->features && (feed->shares_scale || feed->vocabulary > 0));
}

static weir_status inherit_scaling(const weir_origin *origin, const weir_schema *schema,
                                   weir_feed_rule *feed, weir_error *err) {
    const weir_schema *earlier = &origin->run->schema;
    if (!weir_model_standardises(schema) && !weir_model_standardises(earlier)) return WEIR_OK;
    feed->inherited_inputs = &origin->run->scaling.inputs;
    if (weir_model_standardises(schema) == weir_model_standardises(earlier) &&
        schema->kind == earlier->kind &&
        (schema->shape[0] == earlier->shape[0] || has_any_length(schema, earlier, feed)) &&
        have_same_names(schema->features, earlier->features, weir_schema_feature_count(schema)))
        return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT,
                     "--init %s was trained on other columns or categories; ingest this data with "
                     "--like that run",
                     origin->given);
}

static weir_status expect_photos(const weir_origin *origin, const weir_schema *schema,
                                 weir_feed_rule *feed, weir_error *err) {
    if (!weir_schema_is_measured(schema)) /* Those are standardised already. */
        feed->imaging.pixels = is_from_hub(origin) ? origin->hub.pixels
                               : origin->torchvision
                                   ? weir_imagenet_figures
                                   : weir_pixel_figures_from_json(origin->file->notes);
    int colours = schema->shape[2] - weir_schema_has_alpha(schema);
    if (schema->rank == 3 && (colours == 1 || colours == COLOURS)) return WEIR_OK;
    if (weir_schema_is_measured(schema))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "--init %s expects grey or RGB images, and has no weights for these %d "
                         "channels; leave it out, or start from a run on the same channels",
                         origin->given, colours);
    return weir_fail(err, WEIR_ERR_INPUT,
                     "--init %s expects grey or RGB images, and these rows are not", origin->given);
}

static weir_keras_origin for_keras(const weir_origin *origin) {
    return (weir_keras_origin){origin->given, origin->keras.weights, origin->run};
}

static weir_status check_front_end(const weir_origin *origin, const weir_model *model,
                                   weir_error *err) {
    const bool is_keras = !origin->file || weir_origin_architecture(origin);
    if (is_keras == (model->keras != NULL)) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT, "--init %s does not suit --model: its weights are %s; %s",
                     origin->given, is_keras ? "a Keras model's" : "not a Keras model's",
                     weir_origin_model(origin) ? "leave out --model, since it has its own"
                     : is_keras                ? "name that model's file with --model"
                                               : "name a Keras file, or a run that trained one");
}

static weir_status check_weights(const weir_origin *origin, const weir_model *model,
                                 const weir_schema *schema, weir_feed_rule *feed, bool *has_head,
                                 weir_error *err) {
    const weir_run *run = origin->run;
    WEIR_TRY(check_front_end(origin, model, err));
    if (model->keras) {
        if (run) WEIR_TRY(inherit_scaling(origin, schema, feed, err));
        return weir_keras_origin_check(for_keras(origin), model, has_head, err);
    }
    if (weir_origin_knows_photos(origin)) WEIR_TRY(expect_photos(origin, schema, feed, err));
    if (run) WEIR_TRY(inherit_scaling(origin, schema, feed, err));
    bool may_be_variant = origin->torchvision && model->format > 1;
    if (may_be_variant) WEIR_TRY(weir_timm_check(origin->file, err));
    WEIR_TRY(check_body(origin, model, err));
    if (may_be_variant || is_from_hub(origin)) WEIR_TRY(check_leftovers(origin, model, err));
    tensor_name unused;
    *has_head = !find_missing(origin, model, weir_model_head(model), end_of(model), &unused);
    /* Nothing says that its classes are these, unless it is only to be scored. */
    if (is_from_hub(origin)) *has_head &= feed->keeps_bounds;
    return WEIR_OK;
}

weir_status weir_origin_adapt(const weir_origin *origin, const weir_model *model,
                              const weir_schema *schema, weir_feed_rule *feed, bool *keeps_head,
                              weir_error *err) {
    const weir_run *run = origin->run;
    WEIR_TRY(check_weights(origin, model, schema, feed, keeps_head, err));
    *keeps_head &=
        (!run || (run->model.last_activation == model->last_activation &&
                  run->model.outputs / run->model.targets == model->outputs / model->targets &&
                  run->schema.target_count == schema->target_count &&
                  (run->schema.target_steps > 0) == (schema->target_steps > 0) &&
                  have_same_names(schema->targets, run->schema.targets, schema->target_count)));
    if (run && *keeps_head) feed->inherited_targets = &run->scaling.targets;
    return WEIR_OK;
}

static weir_status load_tensor(const weir_origin *origin, const weir_model *model,
                               const weir_node *layer, int index, float *to, weir_error *err) {
    const weir_tensor *tensor = weir_node_input(&model->graph, layer, index);
    const tensor_name name = name_of(origin, model, layer, index);
    if (is_pytorchs(origin))
        WEIR_TRY(weir_pytorch_read(
            (weir_pytorch_weight){origin->file, name.text, model, layer, tensor}, to, err));
    for (int64_t done = 0; !is_pytorchs(origin) && done < tensor->count; done += PIECE_FLOATS)
        WEIR_TRY(weir_safetensors_read(origin->file, name.text, done,
                                       (int)WEIR_MIN(PIECE_FLOATS, tensor->count - done), to + done,
                                       err));
    int strays = 0; /* Without an early exit, so that it vectorises. */
    for (int64_t i = 0; i < tensor->count; i++) strays |= !(fabsf(to[i]) <= FLT_MAX);
    if (!strays) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT, "--init %s: %s is not finite; use other weights",
                     origin->given, name.text);
}

weir_status weir_origin_load(const weir_origin *origin, const weir_model *model, bool keeps_head,
                             const weir_graph *part, float *weights, weir_error *err) {
    if (model->keras)
        return weir_keras_origin_load(for_keras(origin), model, keeps_head, part, weights, err);
    const weir_node *end = keeps_head ? end_of(model) : weir_model_head(model);
    for (const weir_node *layer = model->graph.nodes; layer < end; layer++)
        for (int i = 0; i < layer->input_count; i++)
            if (weir_graph_has_weight(part, layer->inputs[i]))
                WEIR_TRY(load_tensor(origin, model, layer, i,
                                     weights + part->tensors[layer->inputs[i]].offset, err));
    return WEIR_OK;
}
