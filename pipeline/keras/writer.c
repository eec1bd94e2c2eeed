#include "pipeline/keras/writer.h"

#include "base/file.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/keras/classes.h"

weir_writer weir_writer_start(weir_error *err) {
    return (weir_writer){json_array(), json_object(), json_array(), json_array(), .err = err};
}

void weir_writer_free(weir_writer *self) {
    json_decref(self->layers);
    json_decref(self->names);
    json_decref(self->tensors);
    json_decref(self->variables);
}

weir_status weir_writer_fail(const weir_writer *self) {
    return self->status != WEIR_OK ? self->status : weir_fail_memory(self->err);
}

json_t *weir_keras_batch_shape(weir_shape shape) {
    json_t *sizes = json_pack("[n]");
    for (int i = 0; i < shape.rank; i++) weir_json_push(&sizes, json_integer(shape.sizes[i]));
    return sizes;
}

json_t *weir_keras_array(json_t *values) {
    return json_pack("{ss s{so ss}}", "class_name", "__numpy__", "config", "value", values, "dtype",
                     "float32");
}

json_t *weir_keras_decimal(double value) {
    for (int digits = 1; digits < FLT_DECIMAL_DIG; digits++) {
        char text[32];
        snprintf(text, sizeof text, "%.*g", digits, value);
        const double rounded = strtod(text, NULL);
        if ((float)rounded == (float)value) return json_real(rounded);
    }
    return json_real(value);
}

/* ---- Layers --------------------------------------------------------------------------------- */

/* Keras works a tensor's shape and type out again. */
json_t *weir_write_tensor(weir_writer *self, const char *layer, int call, int output) {
    json_t *tensor = json_pack("{ss s{s[] ss s[sii]}}", "class_name", "__keras_tensor__", "config",
                               "shape", "dtype", "float32", "keras_history", layer, call, output);
    weir_json_push(&self->tensors, tensor);
    return self->tensors ? tensor : NULL;
}

static json_t *history_of(const json_t *tensor) {
    return json_object_get(json_object_get(tensor, "config"), "keras_history");
}

/* Keras on PyTorch takes no dot in a name. */
static json_t *new_name(weir_writer *self, const char *wanted, const char *class_name) {
    weir_path text =
        wanted ? weir_path_of("%s", wanted)
               : weir_path_of("%s_%s", self->stem, weir_keras_snake_case(class_name).text);
    for (char *dot = text.text; (dot = strchr(dot, '.'));) *dot = '_';
    json_t *base = json_string(text.text);
    json_t *name = json_incref(base);
    for (int number = 1; name && json_object_get(self->names, json_string_value(name)); number++) {
        json_decref(name);
        name = json_sprintf("%s_%d", json_string_value(base), number);
    }
    if (name) weir_json_put(&self->names, json_string_value(name), json_true());
    json_decref(base);
    return name;
}

/* Takes all three over. */
static json_t *append(weir_writer *self, json_t *layer, json_t *name, json_t *nodes) {
    weir_json_put(&layer, "name", name);
    weir_json_put(&layer, "inbound_nodes", nodes);
    weir_json_push(&self->layers, layer);
    return self->layers ? weir_write_tensor(self, json_string_value(name), 0, 0) : NULL;
}

static json_t *call_with(json_t *args) {
    return json_is_object(args) ? json_pack("[o]", args)
                                : json_pack("[{so s{}}]", "args", args, "kwargs");
}

static json_t *add_layer(weir_writer *self, const char *wanted, const char *class_name,
                         json_t *config, json_t *nodes) {
    json_t *name = new_name(self, wanted, class_name);
    weir_json_put(&config, "name", json_incref(name));
    return append(self,
                  json_pack("{ss ss so sn}", "module", "keras.layers", "class_name", class_name,
                            "config", config, "registered_name"),
                  name, nodes);
}

json_t *weir_write_layer(weir_writer *self, const char *name, const char *class_name,
                         json_t *config, json_t *x) {
    return add_layer(self, name, class_name, config, call_with(json_pack("[O]", x)));
}

json_t *weir_write_layer_with(weir_writer *self, const char *name, const char *class_name,
                              json_t *config, json_t *args) {
    return add_layer(self, name, class_name, config, call_with(args));
}

json_t *weir_write_input(weir_writer *self, const char *name, weir_shape shape) {
    return add_layer(
        self, name, "InputLayer",
        json_pack("{so ss}", "batch_shape", weir_keras_batch_shape(shape), "dtype", "float32"),
        json_array());
}

json_t *weir_write_serialised(weir_writer *self, json_t *layer, json_t *x) {
    json_t *name = json_incref(json_object_get(json_object_get(layer, "config"), "name"));
    return append(self, layer, name, call_with(json_pack("[O]", x)));
}

/* In older releases of Keras, an operation that has other arguments takes no name. */
json_t *weir_write_call(weir_writer *self, const char *kind, json_t *config, json_t *args) {
    const char *class_name = strchr(kind, '.') + 1;
    json_t *name = new_name(self, weir_json_text_at(config, "name"), class_name);
    if (json_object_size(config) == 0) weir_json_put(&config, "name", json_incref(name));
    json_t *module = json_sprintf("keras.src.ops.%.*s", (int)(class_name - 1 - kind), kind);
    return append(self,
                  json_pack("{so ss so ss}", "module", module, "class_name", class_name, "config",
                            config, "registered_name", class_name),
                  name, call_with(args));
}

static json_t *call_numpy(weir_writer *self, const char *class_name, json_t *args) {
    weir_phrase kind;
    snprintf(kind.text, sizeof kind.text, "numpy.%s", class_name);
    return weir_write_call(self, kind.text, json_object(), args);
}

json_t *weir_write_unary(weir_writer *self, const char *class_name, json_t *x) {
    return call_numpy(self, class_name, json_pack("[O]", x));
}

json_t *weir_write_binary(weir_writer *self, const char *class_name, json_t *x, json_t *y) {
    return call_numpy(self, class_name, json_pack("[OO]", x, y));
}

json_t *weir_write_with(weir_writer *self, const char *class_name, json_t *x, json_t *constant) {
    return call_numpy(self, class_name, json_pack("[Oo]", x, constant));
}

json_t *weir_write_rescaling(weir_writer *self, json_t *x, double scale, double offset) {
    if ((float)scale == 1 && offset == 0) return x;
    return weir_write_layer(self, NULL, "Rescaling",
                            json_pack("{sf sf}", "scale", scale, "offset", offset), x);
}

json_t *weir_write_reshape(weir_writer *self, json_t *x, weir_shape shape) {
    return weir_write_layer(self, NULL, "Reshape",
                            json_pack("{so}", "target_shape", weir_shape_to_json(shape)), x);
}

/* ---- The model ------------------------------------------------------------------------------ */

/* Keras lists a model's layers by their longest way to the output, from the furthest. Those at one
 * distance come in the order in which a depth-first walk from the output meets them. */
typedef struct placing {
    json_t *layer;
    int distance, met; /* The second counts from 1. */
} placing;

typedef struct walk {
    placing *layers;
    const json_t *numbers; /* Of the layers, by their names. */
    int met;
} walk;

static const char *layer_name_of(const json_t *tensor) {
    return json_string_value(json_array_get(history_of(tensor), 0));
}

/* The layer's arguments, or for a merge the list that is its one argument; then any mask; and then
 * NULL. */
static const json_t *operand_of(const json_t *layer, size_t index) {
    const json_t *call = json_array_get(json_object_get(layer, "inbound_nodes"), 0),
                 *args = json_object_get(call, "args");
    if (json_is_array(json_array_get(args, 0))) args = json_array_get(args, 0);
    if (index != json_array_size(args)) return json_array_get(args, index);
    return json_object_get(json_object_get(call, "kwargs"), "mask");
}

/* NULL for a constant. */
static placing *maker_of(const walk *self, const json_t *operand) {
    const char *name = layer_name_of(operand);
    return name ? &self->layers[weir_json_int_at(self->numbers, name)] : NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): it is bounded by the layers of a --model.
static void meet(walk *self, placing *layer) {
    if (!layer || layer->met) return;
    layer->met = ++self->met;
    for (size_t i = 0; operand_of(layer->layer, i); i++)
        meet(self, maker_of(self, operand_of(layer->layer, i)));
}

static int compare_places(const void *first, const void *second) {
    const placing *a = first, *b = second;
    return a->distance != b->distance ? b->distance - a->distance : a->met - b->met;
}

static void find_places(walk *self, int count, const json_t *output) {
    meet(self, maker_of(self, output));
    for (int i = count - 1; i >= 0; i--) {
        const json_t *layer = self->layers[i].layer;
        for (size_t j = 0; self->layers[i].met && operand_of(layer, j); j++) {
            placing *maker = maker_of(self, operand_of(layer, j));
            if (maker) maker->distance = WEIR_MAX(maker->distance, self->layers[i].distance + 1);
        }
    }
    qsort(self->layers, (size_t)count, sizeof *self->layers, compare_places);
}

static void give_groups(weir_writer *self) {
    json_t *counts = json_object(), *groups = json_object(), *variables = json_array();
    for (size_t i = 0; i < json_array_size(self->layers); i++) {
        const json_t *layer = json_array_get(self->layers, i);
        weir_json_put(&groups, weir_json_text_at(layer, "name"),
                      weir_keras_next_group("", layer, &counts));
    }
    for (size_t i = 0; i < json_array_size(self->variables); i++) {
        json_t *variable = json_copy(json_array_get(self->variables, i));
        const char *name = json_string_value(json_array_get(json_object_get(variable, "layer"), 0));
        const char *group = counts ? weir_json_text_at(groups, name) : NULL,
                   *part = weir_json_text_at(variable, "part");
        weir_json_put(&variable, "group",
                      group ? json_sprintf("%s%s%s", group, part ? "/" : "", part ? part : "")
                            : NULL);
        weir_json_push(&variables, variable);
    }
    if (!self->variables) weir_json_push(&variables, NULL);
    json_decref(self->variables);
    self->variables = variables;
    json_decref(groups);
    json_decref(counts);
}

void weir_writer_sort(weir_writer *self, const json_t *output) {
    const int count = (int)json_array_size(self->layers);
    placing *layers = calloc((size_t)count + 1, sizeof *layers);
    json_t *numbers = json_object();
    for (int i = 0; layers && i < count; i++) {
        layers[i].layer = json_array_get(self->layers, i);
        weir_json_put(&numbers, weir_json_text_at(layers[i].layer, "name"), json_integer(i));
    }
    json_t *sorted = layers && numbers && count > 0 && output ? json_array() : NULL;
    if (sorted) find_places(&(walk){layers, numbers}, count, output);
    for (int i = 0; sorted && i < count; i++)
        if (layers[i].met) weir_json_push(&sorted, json_incref(layers[i].layer));
    json_decref(numbers);
    free(layers);
    json_decref(self->layers);
    self->layers = sorted;
    give_groups(self);
}

/* Here alone, Keras numbers a Functional's calls from 1. */
static json_t *describe_end(const weir_writer *self, const json_t *tensor) {
    const json_t *history = history_of(tensor);
    json_int_t call = json_integer_value(json_array_get(history, 1));
    for (size_t i = 0; i < json_array_size(self->layers); i++) {
        const json_t *layer = json_array_get(self->layers, i);
        call += json_equal(json_object_get(layer, "name"), json_array_get(history, 0)) &&
                strcmp(weir_keras_class_of(layer), "Functional") == 0;
    }
    return json_pack("[OIO]", json_array_get(history, 0), call, json_array_get(history, 2));
}

static json_t *describe_ends(const weir_writer *self, const json_t *tensors) {
    if (json_array_size(tensors) <= 1) return describe_end(self, json_array_get(tensors, 0));
    json_t *ends = json_array();
    for (size_t i = 0; i < json_array_size(tensors); i++)
        weir_json_push(&ends, describe_end(self, json_array_get(tensors, i)));
    return ends;
}

json_t *weir_writer_model(weir_writer *self, const char *name, const json_t *inputs,
                          const json_t *outputs) {
    if (!self->names || !self->variables) return NULL;
    return json_pack("{ss ss s{ss sO so so} ss}", "module", "keras.src.models.functional",
                     "class_name", "Functional", "config", "name", name, "layers", self->layers,
                     "input_layers", describe_ends(self, inputs), "output_layers",
                     describe_ends(self, outputs), "registered_name", "Functional");
}
