/* A layer's variables as weights of the graph, and how they start. */
#include <stdlib.h>
#include <string.h>

#include "pipeline/keras/call.h"

/* Keras' named initialisers are each a VarianceScaling, of these arguments. */
static const struct {
    const char *name;
    double scale;
    const char *mode, *distribution;
} scalings[] = {
    {"VarianceScaling", 1, "fan_in", "truncated_normal"},
    {"GlorotUniform", 1, "fan_avg", "uniform"},
    {"GlorotNormal", 1, "fan_avg", "truncated_normal"},
    {"HeUniform", 2, "fan_in", "uniform"},
    {"HeNormal", 2, "fan_in", "truncated_normal"},
    {"LecunUniform", 1, "fan_in", "uniform"},
    {"LecunNormal", 1, "fan_in", "truncated_normal"},
};

static weir_initializer scaled(weir_call *initializer, int preset, weir_shape shape) {
    const double truncated_deviation = 0.87962566103423978;
    const char *mode = weir_call_text(initializer, "mode", scalings[preset].mode);
    const char *distribution =
        weir_call_text(initializer, "distribution", scalings[preset].distribution);
    const double count = weir_shape_count(shape);
    double fan_in = shape.rank < 2 ? count : count / weir_shape_channels(shape);
    double fan_out = shape.rank < 2 ? count : count / shape.sizes[shape.rank - 2];
    if (initializer->fan_in_axes) {
        shape.rank = initializer->fan_in_axes;
        fan_in = weir_shape_count(shape), fan_out = count / fan_in;
    }
    const double fan = strcmp(mode, "fan_in") == 0    ? fan_in
                       : strcmp(mode, "fan_out") == 0 ? fan_out
                                                      : (fan_in + fan_out) / 2;
    const double deviation =
        sqrt(weir_call_number(initializer, "scale", scalings[preset].scale) / fan);
    if (strcmp(distribution, "uniform") == 0)
        return (weir_initializer){0, (float)(deviation * sqrt(3))};
    const bool truncated = strcmp(distribution, "untruncated_normal") != 0;
    return (weir_initializer){0, (float)(deviation / (truncated ? truncated_deviation : 1)), true,
                              truncated};
}

static weir_initializer matrix(weir_call *initializer, weir_start_pattern pattern, bool suits) {
    if (!suits) weir_call_refuse(initializer, "the variable that it starts is no matrix");
    return (weir_initializer){.spread = weir_call_float(initializer, "gain", 1),
                              .pattern = pattern};
}

static weir_initializer read_initializer(weir_call *call, const char *prefix, weir_shape shape) {
    char key[WEIR_NAME_BYTES];
    snprintf(key, sizeof key, "%s_initializer", prefix);
    const json_t *object = weir_call_argument(call, key);
    const char *name = weir_keras_class_of(object);
    weir_call own = weir_call_for(call->importer, call->name, object);
    own.fan_in_axes = call->fan_in_axes;
    for (int i = 0; i < WEIR_COUNT(scalings); i++)
        if (strcmp(name, scalings[i].name) == 0) return scaled(&own, i, shape);
    if (!object || strcmp(name, "Zeros") == 0) return (weir_initializer){0};
    if (strcmp(name, "Ones") == 0) return (weir_initializer){1};
    if (strcmp(name, "Constant") == 0)
        return (weir_initializer){(float)weir_call_number(&own, "value", 0)};
    if (strcmp(name, "Orthogonal") == 0 || strcmp(name, "OrthogonalInitializer") == 0)
        return matrix(&own, WEIR_START_ORTHOGONAL, shape.rank >= 2);
    if (strcmp(name, "Identity") == 0 || strcmp(name, "IdentityInitializer") == 0)
        return matrix(&own, WEIR_START_IDENTITY, shape.rank == 2);
    if (strcmp(name, "RandomUniform") == 0) {
        const double least = weir_call_number(&own, "minval", -0.05),
                     most = weir_call_number(&own, "maxval", 0.05);
        return (weir_initializer){(float)((least + most) / 2), (float)((most - least) / 2)};
    }
    const bool truncated = strcmp(name, "TruncatedNormal") == 0;
    if (!truncated && strcmp(name, "RandomNormal") != 0) weir_call_refuse_argument(call, key);
    return (weir_initializer){(float)weir_call_number(&own, "mean", 0),
                              (float)weir_call_number(&own, "stddev", 0.05), true, truncated};
}

static int add_weight(weir_call *call, const char *name, weir_shape shape, weir_tensor_role role,
                      weir_initializer start, bool frozen) {
    char suffix[WEIR_NAME_BYTES];
    if (call->label)
        snprintf(suffix, sizeof suffix, ".%s.%s", call->label, name);
    else
        snprintf(suffix, sizeof suffix, ".%s", name);
    for (int i = 0; i < shape.rank; i++)
        if (shape.sizes[i] < 1) return weir_call_refuse(call, "its %s would have no values", name);
    weir_error err;
    int tensor = WEIR_NO_TENSOR;
    if (weir_graph_add_weight(call->graph, weir_call_new_name(call, suffix).text, role, shape,
                              start, &tensor, &err) != WEIR_OK) {
        call->importer->out_of_memory |= err.status == WEIR_ERR_MEMORY;
        return weir_call_refuse(call, "%s", err.message);
    }
    call->graph->tensors[tensor].frozen = frozen;
    return tensor;
}

/* The call's `variables` also have an entry for each of its parts, which is not counted. */
static int next_index(const weir_call *call) {
    const char *name = NULL;
    const json_t *variable = NULL;
    int count = 0;
    json_object_foreach (call->variables, name, variable) count += json_is_integer(variable);
    return count;
}

static void list_variable(weir_call *call, const char *name, int tensor) {
    json_t *variable = json_pack("{sO ss si ss}", "layer", call->path, "group", call->group,
                                 "index", next_index(call), "name", name);
    if (tensor != WEIR_NO_TENSOR) {
        weir_json_put(&variable, "shape", weir_shape_to_json(weir_call_shape(call, tensor)));
        weir_json_put(&variable, "tensor", json_integer(tensor));
    }
    call->importer->out_of_memory |=
        json_array_append_new(call->importer->result->variables, variable) != 0 ||
        json_object_set_new(call->variables, name, json_integer(tensor)) != 0;
}

/* As in Keras 3, a frozen variable has no penalty and no constraint. */
static void regularize(weir_call *call, const char *prefix, weir_tensor *weight) {
    const weir_import_request *request = call->importer->request;
    if (!weir_tensor_is_trained(weight)) return;
    if (!request->never_trains || request->losses)
        weight->regularizer = weir_call_regularizer(call, prefix);
    if (!request->never_trains) weir_call_constrain(call, prefix, weight);
}

/* Of the call's next variable. */
static bool is_trainable(weir_call *call) {
    const json_t *exceptions = call->importer->request->trainable;
    for (size_t i = 0; i < json_array_size(exceptions); i++) {
        const json_t *entry = json_array_get(exceptions, i);
        if (weir_json_int_at(entry, "index") == next_index(call) &&
            json_equal(json_object_get(entry, "layer"), call->path))
            return json_is_true(json_object_get(entry, "trainable"));
    }
    return weir_call_flag(call, "trainable", true);
}

int weir_call_variable(weir_call *call, const char *name, const char *prefix, weir_shape shape,
                       weir_tensor_role role) {
    if (json_object_get(call->variables, name)) return weir_json_int_at(call->variables, name);
    const weir_initializer start = call->importer->request->draws_weights
                                       ? read_initializer(call, prefix, shape)
                                       : (weir_initializer){0};
    const int tensor = add_weight(call, name, shape, role, start, !is_trainable(call));
    if (tensor != WEIR_NO_TENSOR) regularize(call, prefix, &call->graph->tensors[tensor]);
    list_variable(call, name, tensor);
    return tensor;
}

/* A part is shared along with its layer, and also by a "shared_object_id" of its own. The layer
 * holds only the key to its variables, since JSON that contained itself would never be freed. */
static json_t *variables_of_part(const weir_call *call, const char *name, const json_t *path,
                                 const json_t *layer) {
    const json_t *id = json_object_get(layer, "shared_object_id");
    if (!json_object_get(call->variables, name))
        json_object_set_new(call->variables, name, json_pack("[O]", id ? id : path));
    return weir_importer_variables(call->importer,
                                   json_array_get(json_object_get(call->variables, name), 0));
}

weir_call weir_call_part(weir_call *call, const char *attribute, const char *label,
                         const json_t *layer) {
    weir_importer *importer = call->importer;
    weir_call part = weir_call_for(importer, call->name, layer);
    if (!layer) part.class_name = call->class_name, part.config = call->config;
    part.mode = call->mode;
    part.label = label ? label : call->label;
    weir_layer_phrase name;
    snprintf(name.text, sizeof name.text, ".%s", attribute);
    json_t *path = json_copy(call->path), *group = json_sprintf("%s/%s", call->group, attribute);
    weir_json_push(&path, json_string(name.text));
    const bool is_kept =
        json_array_append_new(importer->places, json_pack("[oo]", path, group)) == 0;
    part.path = is_kept ? path : call->path;
    part.group = is_kept ? json_string_value(group) : call->group;
    part.variables = variables_of_part(call, name.text, part.path, layer);
    importer->out_of_memory |= !is_kept || !part.variables;
    return part;
}

json_t *weir_importer_variables(weir_importer *importer, const json_t *identity) {
    char *key = weir_json_dump(identity, JSON_ENCODE_ANY);
    json_t *layers = importer->layers;
    if (key && !json_object_get(layers, key)) json_object_set_new(layers, key, json_object());
    json_t *variables = key ? json_object_get(layers, key) : NULL;
    free(key);
    return variables;
}

void weir_call_skip_variable(weir_call *call, const char *name) {
    if (!json_object_get(call->variables, name)) list_variable(call, name, WEIR_NO_TENSOR);
}

int weir_call_filled(weir_call *call, weir_shape shape, double value) {
    return add_weight(call, "constant", shape, WEIR_TENSOR_PARAMETER,
                      (weir_initializer){(float)value}, true);
}

/* NULL unless every list has the shape's size, and ends in numbers. */
static const json_t *element_of(const json_t *values, weir_shape shape, int64_t index) {
    int64_t step = (int64_t)weir_shape_count(shape);
    for (int axis = 0; axis < shape.rank; index %= step, axis++) {
        if (json_array_size(values) != (size_t)shape.sizes[axis]) return NULL;
        step /= shape.sizes[axis];
        values = weir_keras_items(json_array_get(values, index / step));
    }
    return json_is_number(values) || json_is_boolean(values) ? values : NULL;
}

int weir_call_constant(weir_call *call, const json_t *values) {
    enum { MOST_VALUES = 1 << 24 };
    values = weir_keras_items(values);
    weir_shape shape = {0};
    for (const json_t *at = values; json_is_array(at) && shape.rank < WEIR_MOST_RANK;
         at = weir_keras_items(json_array_get(at, 0)))
        shape.sizes[shape.rank++] = (int)WEIR_MIN(json_array_size(at), MOST_VALUES + 1);
    if (weir_shape_count(shape) > MOST_VALUES)
        return weir_call_refuse(call, "it has a constant of more than %d values", MOST_VALUES);
    const int tensor = weir_call_filled(call, shape, 0);
    if (tensor == WEIR_NO_TENSOR) return tensor;
    weir_tensor *weight = &call->graph->tensors[tensor];
    call->importer->out_of_memory |=
        !(weight->values = calloc((size_t)weight->count, sizeof(float)));
    for (int64_t i = 0; weight->values && i < weight->count; i++) {
        const json_t *value = element_of(values, shape, i);
        if (!value)
            return weir_call_refuse(call, "%s is no array of numbers",
                                    weir_keras_text_of(values).text);
        weight->values[i] = json_is_true(value) ? 1 : (float)json_number_value(value);
    }
    return tensor;
}
