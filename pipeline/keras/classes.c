#include "pipeline/keras/classes.h"

#include <string.h>

#include "pipeline/keras/losses.h"
#include "pipeline/keras/optimizer.h"

#define GROUP(name) &weir_keras_##name,

static const weir_keras_group *const groups[] = {WEIR_KERAS_GROUPS(GROUP)};

static const weir_keras_class *find_row(const json_t *layer) {
    const char *module = weir_json_text_at(layer, "module");
    const bool is_operation = module && strstr(module, ".ops");
    char name[WEIR_NAME_BYTES];
    snprintf(name, sizeof name, "%s%s", is_operation ? "ops." : "", weir_keras_class_of(layer));
    for (int i = 0; i < WEIR_COUNT(groups); i++)
        for (const weir_keras_class *row = groups[i]->classes; row->name; row++)
            if (strcmp(row->name, name) == 0) return row;
    return NULL;
}

weir_layer_phrase weir_keras_snake_case(const char *name) {
    weir_layer_phrase phrase = {""};
    for (size_t i = 0, length = 0; name[i] && length + 3 < sizeof phrase.text; i++) {
        const bool capital = name[i] >= 'A' && name[i] <= 'Z';
        const bool beside_small = i > 0 && ((name[i - 1] >= 'a' && name[i - 1] <= 'z') ||
                                            (name[i + 1] >= 'a' && name[i + 1] <= 'z'));
        if (capital && beside_small) phrase.text[length++] = '_';
        phrase.text[length++] = (char)weir_ascii_lower((unsigned char)name[i]);
    }
    return phrase;
}

static json_t *next_of_class(const char *group, const char *list, const json_t *layer,
                             json_t **counts) {
    const char *module = weir_json_text_at(layer, "module");
    const char *name = module && strstr(module, ".ops") ? "" : weir_keras_class_of(layer);
    /* A group has the class's name in Python, which here is not the one that Keras exports. */
    if (strcmp(name, "GroupQueryAttention") == 0) name = "GroupedQueryAttention";
    const weir_layer_phrase kind = weir_keras_snake_case(name);
    const int earlier = weir_json_int_at(*counts, kind.text);
    weir_json_put(counts, kind.text, json_integer(earlier + 1));
    return json_sprintf(earlier ? "%s%s%s/%s_%d" : "%s%s%s/%s", group, *group ? "/" : "", list,
                        kind.text, earlier);
}

json_t *weir_keras_next_group(const char *model, const json_t *layer, json_t **counts) {
    return next_of_class(model, "layers", layer, counts);
}

json_t *weir_keras_parts(const json_t *layer) {
    static const struct {
        const char *class_name, *argument, *attribute;
    } parts[] = {{"RNN", "cell", "cell"},
                 {"TimeDistributed", "layer", "layer"},
                 {"Bidirectional", "layer", "forward_layer"},
                 {"Bidirectional", "backward_layer", "backward_layer"}};
    const char *class_name = weir_keras_class_of(layer);
    const json_t *config = json_object_get(layer, "config");
    json_t *found = json_object(), *counts = json_object();
    for (int i = 0; i < WEIR_COUNT(parts); i++) {
        json_t *part = json_object_get(config, parts[i].argument);
        if (strcmp(class_name, parts[i].class_name) == 0 && json_is_object(part))
            weir_json_put(&found, parts[i].attribute, json_incref(part));
    }
    const json_t *cells =
        strcmp(class_name, "StackedRNNCells") == 0 ? json_object_get(config, "cells") : NULL;
    for (size_t i = 0; i < json_array_size(cells); i++) {
        json_t *group = next_of_class("", "cells", json_array_get(cells, i), &counts);
        weir_json_put(&found, group ? json_string_value(group) : "",
                      group && counts ? json_incref(json_array_get(cells, i)) : NULL);
        json_decref(group);
    }
    json_decref(counts);
    return found;
}

static const char *name_at(const json_t *path, size_t place) {
    const char *name = json_string_value(json_array_get(path, place));
    return name ? name : "";
}

size_t weir_keras_owner_place(const json_t *variable) {
    const json_t *path = json_object_get(variable, "layer");
    size_t place = WEIR_MAX(json_array_size(path), 1) - 1;
    while (place > 0 && *name_at(path, place) == '.') place--;
    return place;
}

weir_layer_phrase weir_keras_owner(const json_t *variable) {
    const json_t *path = json_object_get(variable, "layer");
    weir_layer_phrase owner = {""};
    for (size_t i = weir_keras_owner_place(variable); i < json_array_size(path); i++) {
        const size_t length = strlen(owner.text);
        snprintf(owner.text + length, sizeof owner.text - length, "%s", name_at(path, i));
    }
    return owner;
}

static void refuse_class(weir_call *call, const json_t *layer) {
    const char *name = weir_keras_class_of(layer);
    if (!*name)
        weir_call_refuse(call,
                         "it is not one of Keras' own classes, and weir runs no code of a model's");
    else if (strcmp(name, "Lambda") == 0)
        weir_call_refuse(call, "weir runs no code of a model's; write it with layers or keras.ops");
    else if (strncmp(name, "ConvLSTM", strlen("ConvLSTM")) == 0)
        weir_call_refuse(
            call, "this class is not supported; TimeDistributed convolutions before an LSTM are");
    else
        weir_call_refuse(call, "this class is not supported");
}

void weir_call_build(weir_call *call, const json_t *layer) {
    if (!(call->row = find_row(layer))) {
        refuse_class(call, layer);
        return;
    }
    weir_call_check_arguments(call, call->row->arguments);
    if (call->inputs.count == 0) weir_call_refuse(call, "it is called without a tensor");
    bool has_inputs = call->inputs.count > 0;
    for (int i = 0; i < call->inputs.count; i++)
        has_inputs &= call->inputs.items[i] != WEIR_NO_TENSOR;
    call->outputs.count = 1;
    call->first_tensor = call->graph->tensor_count;
    int output = has_inputs ? call->row->build(call) : WEIR_NO_TENSOR;
    const json_t *activation = weir_call_argument(call, "activation");
    if (activation && !call->row->applies_activation)
        output = weir_call_activate(call, output, activation);
    call->outputs.items[0] = output;
    if (has_inputs) weir_call_pass_masks(call);
}

const weir_keras_class *weir_keras_row_in(const weir_keras_group *group, const json_t *object) {
    for (const weir_keras_class *row = group->classes; row->name; row++)
        if (strcmp(row->name, weir_keras_class_of(object)) == 0) return row;
    return NULL;
}

bool weir_call_choose_row(weir_call *call, const weir_keras_group *group, const json_t *object) {
    if ((call->row = weir_keras_row_in(group, object)))
        weir_call_check_arguments(call, call->row->arguments);
    else
        refuse_class(call, object);
    return call->row != NULL;
}

json_t *weir_import_describe_classes(void) {
    static const weir_keras_group *const all[] = {WEIR_KERAS_GROUPS(GROUP) GROUP(optimizers) GROUP(
        schedules) GROUP(regularizers) GROUP(constraints)};
    json_t *list = json_array();
    for (int i = 0; i < WEIR_COUNT(all); i++) {
        json_t *classes = json_array();
        for (const weir_keras_class *row = all[i]->classes; row->name; row++)
            weir_json_push(&classes, json_pack("{ss ss ss*}", "name", row->name, "arguments",
                                               row->arguments, "limits", row->limits));
        weir_json_push(&list, json_pack("{ss so}", "title", all[i]->title, "classes", classes));
    }
    weir_json_push(&list, weir_import_describe_losses());
    return list;
}
