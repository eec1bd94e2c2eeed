#include "pipeline/keras/files/places.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/keras/classes.h"

static const char *text_or_none(const json_t *json) {
    return json_is_string(json) ? json_string_value(json) : "";
}

weir_path weir_keras_place(const json_t *variable, int index) {
    return weir_path_of("%s/vars/%d", text_or_none(json_object_get(variable, "group")), index);
}

/* ---- Groups, as in a .keras file ------------------------------------------------------------ */

static bool has_values(const json_t *arrays, weir_path group) {
    return json_object_get(arrays, weir_path_of("%s/vars/0", group.text).text) != NULL;
}

/* `part` is empty, or leads on to a layer within that one. */
static weir_path sibling(const char *group, int stem_bytes, long number, const char *part) {
    return number ? weir_path_of("%.*s_%ld%s", stem_bytes, group, number, part)
                  : weir_path_of("%.*s%s", stem_bytes, group, part);
}

/* Keras 2 has "_query_dense" where Keras 3 has "query_dense". */
static weir_path as_named_in(const json_t *arrays, weir_path group) {
    const char *last = strrchr(group.text, '/');
    if (!last || has_values(arrays, group)) return group;
    return weir_path_of("%.*s/_%s", (int)(last - group.text), group.text, last + 1);
}

/* A layer that was already saved with another nested model has no group here. Keras 3 passes over
 * its number, but Keras 2 gives that to the next layer. `groups` are the variables'. */
static weir_path saved_group(const json_t *arrays, const json_t *groups, const char *group) {
    const char *own = group;
    for (const char *at = group; (at = strstr(at, "layers/"));) own = at += strlen("layers/");
    const char *part = strchrnul(own, '/'), *mark = memrchr(own, '_', (size_t)(part - own));
    const long number = mark ? strtol(mark + 1, NULL, 10) : 0;
    const int stem_bytes = (int)((number > 0 ? mark : part) - group);
    long skipped = 0;
    bool is_reused = false;
    for (long i = 0; i < number; i++) {
        const weir_path earlier = sibling(group, stem_bytes, i, part);
        if (json_object_get(groups, earlier.text)) continue;
        skipped++;
        is_reused |= has_values(arrays, as_named_in(arrays, earlier));
    }
    return as_named_in(arrays,
                       sibling(group, stem_bytes, number - (is_reused ? skipped : 0), part));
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

/* Those of `variables` that have `name` at this `depth` of their layers' paths. */
static json_t *variables_of(const char *name, size_t depth, const json_t *variables) {
    json_t *own = json_array();
    for (size_t i = 0; i < json_array_size(variables); i++) {
        json_t *variable = json_array_get(variables, i);
        const json_t *path = json_object_get(variable, "layer");
        if (strcmp(text_or_none(json_array_get(path, depth)), name) == 0)
            weir_json_push(&own, json_incref(variable));
    }
    return own;
}

static bool is_trainable(const json_t *layer, const json_t *variable) {
    return !json_is_false(config_at(layer, "trainable")) &&
           strncmp(text_or_none(json_object_get(variable, "name")), "moving_", 7) != 0 &&
           strcmp(text_or_none(json_object_get(layer, "class_name")), "Normalization") != 0;
}

static const char *name_of(const json_t *layer) { return text_or_none(config_at(layer, "name")); }

/* Appends a layer's variables that are `trainable`, or the others, in the order of its layers. */
// NOLINTNEXTLINE(misc-no-recursion): the importer has bounded the depth.
static void list_in_order(const json_t *layer, const char *name, size_t depth,
                          const json_t *variables, bool trainable, json_t **list) {
    json_t *own = variables_of(name, depth, variables), *parts = weir_keras_parts(layer);
    const json_t *layers = config_at(layer, "layers"), *inner = NULL;
    if (!own || !parts) weir_json_push(list, NULL);
    for (size_t i = 0; json_array_size(own) > 0 && i < json_array_size(layers); i++) {
        inner = json_array_get(layers, i);
        list_in_order(inner, name_of(inner), depth + 1, own, trainable, list);
    }
    const char *attribute = NULL;
    json_object_foreach (parts, attribute, inner) {
        weir_layer_phrase dotted;
        snprintf(dotted.text, sizeof dotted.text, ".%s", attribute);
        list_in_order(inner, dotted.text, depth + 1, own, trainable, list);
    }
    for (size_t i = 0; !layers && json_object_size(parts) == 0 && i < json_array_size(own); i++)
        if (is_trainable(layer, json_array_get(own, i)) == trainable)
            weir_json_push(list, json_incref(json_array_get(own, i)));
    json_decref(parts);
    json_decref(own);
}

static const char *layer_name_of(const json_t *variable) {
    return text_or_none(
        json_array_get(json_object_get(variable, "layer"), weir_keras_owner_place(variable)));
}

static bool have_one_owner(const json_t *a, const json_t *b) {
    const size_t last = weir_keras_owner_place(a);
    bool is_same = last == weir_keras_owner_place(b);
    for (size_t i = 0; is_same && i <= last; i++)
        is_same = json_equal(json_array_get(json_object_get(a, "layer"), i),
                             json_array_get(json_object_get(b, "layer"), i));
    return is_same;
}

/* Whether it ends in "LAYER/anything". The names of a layer's parts may come between. */
static bool names_owner(const char *path, const json_t *variable) {
    const weir_path name = weir_path_of("/%s/", layer_name_of(variable));
    const bool is_in_part =
        weir_keras_owner_place(variable) + 1 < json_array_size(json_object_get(variable, "layer"));
    for (const char *at = path; (at = strstr(at, name.text)); at++)
        if (is_in_part || !strchr(at + strlen(name.text), '/')) return true;
    return false;
}

/* Of the `paths` that name the variable's layer, the one in its place. NULL unless there are as
 * many of them as that layer has variables, and no other layer has its name. */
static const char *find_by_name(const json_t *paths, const json_t *variables,
                                const json_t *variable) {
    const char *name = layer_name_of(variable), *found = NULL;
    int arrays = 0, namesakes = 0, place = 0;
    for (size_t i = 0; i < json_array_size(variables); i++) {
        const json_t *other = json_array_get(variables, i);
        if (strcmp(layer_name_of(other), name) != 0) continue;
        if (!have_one_owner(other, variable)) return NULL;
        if (other == variable) place = namesakes;
        namesakes++;
    }
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = text_or_none(json_array_get(paths, i));
        if (names_owner(path, variable) && arrays++ == place) found = path;
    }
    return arrays == namesakes ? found : NULL;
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
        list_in_order(layer, name_of(layer), 0, variables, true, &own);
        list_in_order(layer, name_of(layer), 0, variables, false, &own);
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
