#include "pipeline/keras/files/places.h"

#include <stdlib.h>
#include <string.h>

static const char *text_or_none(const json_t *json) {
    return json_is_string(json) ? json_string_value(json) : "";
}

weir_path weir_keras_place(const json_t *variable, int index) {
    return weir_path_of("%s/vars/%d", text_or_none(json_object_get(variable, "group")), index);
}

/* ---- Groups, as in a .keras file ------------------------------------------------------------ */

static weir_path sibling(const char *group, int stem_bytes, long number) {
    return weir_path_of(number ? "%.*s_%ld" : "%.*s", stem_bytes, group, number);
}

/* A layer that was already saved with another nested model has no group here. Keras 3 passes over
 * its number, but Keras 2 gives that to the next layer. `groups` are the variables'. */
static weir_path saved_group(const json_t *arrays, const json_t *groups, const char *group) {
    const char *own = strrchr(group, '/'), *mark = strrchr(own ? own : group, '_');
    const long number = mark ? strtol(mark + 1, NULL, 10) : 0;
    const int stem_bytes = number > 0 ? (int)(mark - group) : (int)strlen(group);
    long skipped = 0;
    bool is_reused = false;
    for (long i = 0; i < number; i++) {
        const weir_path earlier = sibling(group, stem_bytes, i);
        if (json_object_get(groups, earlier.text)) continue;
        skipped++;
        is_reused |= json_object_get(arrays, weir_path_of("%s/vars/0", earlier.text).text) != NULL;
    }
    return sibling(group, stem_bytes, number - (is_reused ? skipped : 0));
}

static json_t *by_groups(const weir_keras_weights *weights, const json_t *variables) {
    json_t *groups = json_object(), *unused = NULL;
    for (size_t i = 0; i < json_array_size(variables); i++)
        weir_json_put(&groups, weir_json_text_at(json_array_get(variables, i), "group"),
                      json_true());
    json_t *arrays = groups ? json_object() : NULL, *array = NULL;
    const char *group = NULL;
    json_object_foreach (groups, group, unused) {
        const weir_path saved = saved_group(weights->arrays, groups, group);
        for (int i = 0; (array = json_object_get(weights->arrays,
                                                 weir_path_of("%s/vars/%d", saved.text, i).text));
             i++)
            weir_json_put(&arrays, weir_path_of("%s/vars/%d", group, i).text, json_incref(array));
    }
    json_decref(groups);
    return arrays;
}

/* ---- Legacy files --------------------------------------------------------------------------- */

/* These have a list of arrays for each of the outermost model's layers: first those that were
 * trainable when it was saved, and then the others. Keras goes by that order alone. Names come
 * first here, so that a layer may since have been frozen or thawed. */

static const json_t *config_at(const json_t *layer, const char *key) {
    return json_object_get(json_object_get(layer, "config"), key);
}

/* Those of `variables` that are `layer`'s, which lies within `depth` models but the outermost. */
static json_t *variables_of(const json_t *layer, size_t depth, const json_t *variables) {
    json_t *own = json_array();
    for (size_t i = 0; i < json_array_size(variables); i++) {
        json_t *variable = json_array_get(variables, i);
        if (json_equal(json_array_get(json_object_get(variable, "layer"), depth),
                       config_at(layer, "name")))
            weir_json_push(&own, json_incref(variable));
    }
    return own;
}

static bool is_trainable(const json_t *layer, const json_t *variable) {
    return !json_is_false(config_at(layer, "trainable")) &&
           strncmp(text_or_none(json_object_get(variable, "name")), "moving_", 7) != 0 &&
           strcmp(text_or_none(json_object_get(layer, "class_name")), "Normalization") != 0;
}

/* Appends a layer's variables that are `trainable`, or the others, in the order of its layers. */
// NOLINTNEXTLINE(misc-no-recursion): the importer has bounded the depth.
static void list_in_order(const json_t *layer, size_t depth, const json_t *variables,
                          bool trainable, json_t **list) {
    json_t *own = variables_of(layer, depth, variables);
    const json_t *layers = config_at(layer, "layers");
    if (!own) weir_json_push(list, NULL);
    for (size_t i = 0; json_array_size(own) > 0 && i < json_array_size(layers); i++)
        list_in_order(json_array_get(layers, i), depth + 1, own, trainable, list);
    for (size_t i = 0; !layers && i < json_array_size(own); i++)
        if (is_trainable(layer, json_array_get(own, i)) == trainable)
            weir_json_push(list, json_incref(json_array_get(own, i)));
    json_decref(own);
}

static const char *layer_name_of(const json_t *variable) {
    const json_t *path = json_object_get(variable, "layer");
    return text_or_none(json_array_get(path, json_array_size(path) - 1));
}

/* Of the `paths` that end in "LAYER/anything", the one with the variable's index. NULL unless there
 * are as many of them as that layer has variables, and no other layer has its name. */
static const char *find_by_name(const json_t *paths, const json_t *variables,
                                const json_t *variable) {
    const char *name = layer_name_of(variable), *found = NULL;
    const size_t length = strlen(name);
    int arrays = 0, namesakes = 0, firsts = 0;
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = text_or_none(json_array_get(paths, i)), *end = strrchr(path, '/');
        if (!end || (size_t)(end - path) <= length || *(end - length - 1) != '/' ||
            memcmp(end - length, name, length) != 0)
            continue;
        if (arrays++ == weir_json_int_at(variable, "index")) found = path;
    }
    for (size_t i = 0; i < json_array_size(variables); i++) {
        if (strcmp(layer_name_of(json_array_get(variables, i)), name) != 0) continue;
        namesakes++;
        firsts += weir_json_int_at(json_array_get(variables, i), "index") == 0;
    }
    return arrays == namesakes && firsts == 1 ? found : NULL;
}

static void match_layer(const weir_keras_weights *weights, const json_t *paths,
                        const json_t *variables, json_t **arrays) {
    bool by_name = true;
    for (size_t i = 0; by_name && i < json_array_size(variables); i++)
        by_name = find_by_name(paths, variables, json_array_get(variables, i)) != NULL;
    if (!by_name && json_array_size(paths) != json_array_size(variables)) return;
    for (size_t i = 0; i < json_array_size(variables); i++) {
        const json_t *variable = json_array_get(variables, i);
        json_t *array =
            json_object_get(weights->arrays, by_name ? find_by_name(paths, variables, variable)
                                                     : text_or_none(json_array_get(paths, i)));
        if (array)
            weir_json_put(arrays,
                          weir_keras_place(variable, weir_json_int_at(variable, "index")).text,
                          json_incref(array));
    }
}

/* The outermost model's layers that have variables: each one's "name", and those in Keras' order.
 */
static json_t *list_layers(const json_t *model, const json_t *variables) {
    const json_t *layers = config_at(model, "layers");
    json_t *listed = json_array();
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        json_t *own = json_array();
        list_in_order(layer, 0, variables, true, &own);
        list_in_order(layer, 0, variables, false, &own);
        if (!own || json_array_size(own) > 0)
            weir_json_push(
                &listed, json_pack("{sO sO}", "name", config_at(layer, "name"), "variables", own));
        json_decref(own);
    }
    return listed;
}

static const json_t *namesake_in(const json_t *layers, const json_t *layer) {
    for (size_t i = 0; i < json_array_size(layers); i++)
        if (json_equal(json_object_get(json_array_get(layers, i), "name"),
                       json_object_get(layer, "name")))
            return json_array_get(layers, i);
    return NULL;
}

json_t *weir_keras_arrays_by_place(const weir_keras_weights *weights, const json_t *model,
                                   const json_t *variables) {
    if (!weights->layers) return by_groups(weights, variables);
    json_t *ours = list_layers(model, variables), *arrays = ours ? json_object() : NULL;
    bool by_name = true;
    for (size_t i = 0; by_name && i < json_array_size(weights->layers); i++)
        by_name = namesake_in(ours, json_array_get(weights->layers, i)) != NULL;
    for (size_t i = 0; i < json_array_size(ours); i++) {
        const json_t *layer = json_array_get(ours, i);
        const json_t *saved =
            by_name ? namesake_in(weights->layers, layer) : json_array_get(weights->layers, i);
        match_layer(weights, json_object_get(saved, "arrays"), json_object_get(layer, "variables"),
                    &arrays);
    }
    json_decref(ours);
    return arrays;
}
