/* Layers as text, by their definitions' tables of attributes. */
#include <string.h>
#include <strings.h>

#include "pipeline/graph/operation.h"

#define ROW(name) &weir_op_##name,

const weir_op_def *const weir_op_defs[] = {WEIR_DEFINITIONS(ROW) NULL};

const weir_op_def *weir_op_def_named(const char *name) {
    const weir_op_def *const *def = weir_op_defs;
    while (*def && strcasecmp((*def)->name, name) != 0) def++;
    return *def;
}

static int count_attributes(const weir_op_def *def) {
    int count = 0;
    while (count < WEIR_MOST_ATTRIBUTES && def->attributes[count].name) count++;
    return count;
}

/* -1 if there is none. */
static int find_attribute(const weir_op_def *def, const char *name) {
    int index = count_attributes(def) - 1;
    while (index >= 0 && strcasecmp(def->attributes[index].name, name) != 0) index--;
    return index >= 0 && def->attributes[index].is_second ? index - 1 : index;
}

static bool is_pair(const weir_op_def *def, int index) {
    return index + 1 < WEIR_MOST_ATTRIBUTES && def->attributes[index + 1].is_second;
}

double *weir_layer_attribute(weir_layer *layer, const char *name) {
    const int index = find_attribute(layer->def, name);
    return index < 0 ? NULL : &layer->attributes[index];
}

double weir_layer_value(const weir_layer *layer, const char *name) {
    const int index = find_attribute(layer->def, name);
    return index < 0 ? 0 : layer->attributes[index];
}

static float setting_after(const weir_layer *layer, int skipped) {
    for (int i = 0; i < WEIR_MOST_ATTRIBUTES; i++)
        if (layer->def->attributes[i].varies && layer->def->attributes[i].real && skipped-- == 0)
            return (float)layer->attributes[i];
    return 0;
}

float weir_layer_setting(const weir_layer *layer) { return setting_after(layer, 0); }

float weir_graph_setting(const weir_graph *graph, int index) {
    return setting_after(&graph->nodes[index % graph->node_count].layer, index / graph->node_count);
}

static double preset_of(const weir_attribute *attribute) {
    return attribute->real ? (float)attribute->preset : attribute->preset;
}

weir_layer weir_layer_of(const weir_op_def *def) {
    weir_layer layer = {def};
    for (int i = 0; i < WEIR_MOST_ATTRIBUTES; i++)
        layer.attributes[i] = preset_of(&def->attributes[i]);
    return layer;
}

static bool parse_number(weir_layer *layer, int index, const char *text) {
    const weir_attribute *attribute = &layer->def->attributes[index];
    double value = 0;
    if (!text || !weir_number_parse(text, &value) || value < attribute->least ||
        value > attribute->most)
        return false;
    layer->attributes[index] = attribute->real ? (float)value : value;
    return attribute->real || value == floor(value);
}

static bool parse_word(weir_layer *layer, int index, const char *text) {
    const weir_attribute *attribute = &layer->def->attributes[index];
    int value = (int)attribute->most;
    while (value >= 0 && (!text || strcasecmp(attribute->words[value], text) != 0)) value--;
    layer->attributes[index] = value;
    return value >= 0;
}

static bool parse_value(weir_layer *layer, int index, char *text) {
    if (layer->def->attributes[index].words) return parse_word(layer, index, text);
    if (!is_pair(layer->def, index)) return parse_number(layer, index, text);
    const char *first = weir_next_field(&text, "xX");
    return parse_number(layer, index, first) && parse_number(layer, index + 1, text ? text : first);
}

static bool parse_named(weir_layer *layer, char *word) {
    const int index = find_attribute(layer->def, strsep(&word, "="));
    if (index < 0) return false;
    const weir_attribute_form form = layer->def->attributes[index].form;
    if (form == WEIR_ATTRIBUTE_NAMED) return parse_value(layer, index, word);
    layer->attributes[index] = 1;
    return form == WEIR_ATTRIBUTE_FLAG && !word;
}

static bool parse_attributes(weir_layer *layer, char *text) {
    const weir_op_def *def = layer->def;
    char *word = weir_next_field(&text, ":");
    for (int i = 0; i < count_attributes(def) && def->attributes[i].form < WEIR_ATTRIBUTE_NAMED;
         i += 1 + is_pair(def, i)) {
        if (parse_value(layer, i, word))
            word = weir_next_field(&text, ":");
        else if (def->attributes[i].form == WEIR_ATTRIBUTE_REQUIRED)
            return false;
    }
    for (; word; word = weir_next_field(&text, ":"))
        if (!parse_named(layer, word)) return false;
    return !def->check || def->check(layer->attributes);
}

weir_status weir_layer_parse(weir_layer *layer, const weir_op_def *def, char *text,
                             weir_error *err) {
    *layer = weir_layer_of(def);
    if (parse_attributes(layer, text)) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE, "%s takes %s", def->name,
                     def->usage ? def->usage : "no argument");
}

weir_layer_phrase weir_layer_text(const weir_layer *layer) {
    weir_layer_phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%s", layer->def->name);
    for (int i = 0; i < count_attributes(layer->def); i += 1 + is_pair(layer->def, i)) {
        const weir_attribute *attribute = &layer->def->attributes[i];
        const double value = layer->attributes[i];
        const bool differs = is_pair(layer->def, i) && layer->attributes[i + 1] != value;
        if (attribute->form != WEIR_ATTRIBUTE_REQUIRED && value == preset_of(attribute) && !differs)
            continue;
        weir_phrase number = {""};
        if (differs)
            snprintf(number.text, sizeof number.text, "%.0fx%.0f", value, layer->attributes[i + 1]);
        else if (attribute->words)
            snprintf(number.text, sizeof number.text, "%s", attribute->words[(int)value]);
        else if (attribute->real)
            number = weir_float_text((float)value);
        else if (attribute->form != WEIR_ATTRIBUTE_FLAG)
            snprintf(number.text, sizeof number.text, "%.0f", value);
        const size_t length = strlen(phrase.text);
        snprintf(phrase.text + length, sizeof phrase.text - length, ":%s%s%s",
                 attribute->form >= WEIR_ATTRIBUTE_NAMED ? attribute->name : "",
                 attribute->form == WEIR_ATTRIBUTE_NAMED ? "=" : "", number.text);
    }
    return phrase;
}
