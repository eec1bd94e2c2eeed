/* Keras 2 names no modules, has other names for some arguments, writes a call as plain lists, and
 * wraps TensorFlow's functions in layers. Keras 3's legacy .h5 only lacks the modules. What is not
 * understood here is left as it is, for the importer to refuse by name. */
#include "pipeline/keras/files/upgrade.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/keras/classes.h"

enum { MOST_DEPTH = 32 };

typedef struct upgrade {
    bool is_keras_2;
    weir_phrase *dtype;
    json_t *marks;      /* For each "shared_object_id" of a layer, the "number" that replaces it. */
    json_t *earlier;    /* The last layer so far of each name. */
    int bidirectionals; /* That the layer in hand lies within. */
    bool out_of_memory;
} upgrade;

static const char *text_at(const json_t *object, const char *key) {
    const char *text = weir_json_text_at(object, key);
    return text ? text : "";
}

static bool matches(const char *pattern, const char *text) {
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

static bool is_a(const json_t *object, const char *pattern) {
    return matches(pattern, text_at(object, "class_name"));
}

/* Takes `value` over. Whatever is no object stays as it is. */
static void set(upgrade *self, json_t *object, const char *key, json_t *value) {
    if (json_is_object(object))
        self->out_of_memory |= json_object_set_new(object, key, value) != 0;
    else
        json_decref(value);
}

static void rename_key(upgrade *self, json_t *object, const char *from, const char *to) {
    json_t *value = json_incref(json_object_get(object, from));
    json_object_del(object, from);
    if (value) set(self, object, to, value);
}

/* ---- Calls ---------------------------------------------------------------------------------- */

/* [layer, call, output], which in a call may go on with the keyword arguments. A constant in place
 * of the first argument is written as ["_CONSTANT_VALUE", -1, value]. */
static bool is_reference(const json_t *json) {
    return json_is_string(json_array_get(json, 0)) && json_is_integer(json_array_get(json, 1)) &&
           json_array_size(json) >= 3;
}

static json_t *array_of(json_t *values) {
    if (!json_is_array(values)) return json_incref(values);
    return json_pack("{ss s{sO ss}}", "class_name", "__numpy__", "config", "value", values, "dtype",
                     "float32");
}

/* The JSON of one argument, with Keras 3's tensors for references. Their shapes are not known, and
 * Keras works them out again. It notes each tensor's history, and the keyword arguments. */
// NOLINTNEXTLINE(misc-no-recursion): it is bounded by `depth`.
static json_t *convert(json_t *json, int depth, json_t **histories, json_t **keywords) {
    if (is_reference(json)) {
        if (json_array_size(json) > 3) *keywords = json_array_get(json, 3);
        if (json_integer_value(json_array_get(json, 1)) < 0)
            return array_of(json_array_get(json, 2));
        json_t *history = json_pack("[OOO]", json_array_get(json, 0), json_array_get(json, 1),
                                    json_array_get(json, 2));
        weir_json_push(histories, json_incref(history));
        return json_pack("{ss s{s[] ss so}}", "class_name", "__keras_tensor__", "config", "shape",
                         "dtype", "float32", "keras_history", history);
    }
    if (is_a(json, "@(__tuple__|TensorShape)") && json_object_get(json, "items"))
        json = json_object_get(json, "items");
    if (depth == MOST_DEPTH || (!json_is_array(json) && !json_is_object(json)))
        return json_incref(json);
    json_t *copy = json_is_array(json) ? json_array() : json_object(), *value = NULL;
    for (size_t i = 0; i < json_array_size(json); i++)
        weir_json_push(&copy, convert(json_array_get(json, i), depth + 1, histories, keywords));
    const char *key = NULL;
    json_object_foreach (json, key, value)
        weir_json_put(&copy, key, convert(value, depth + 1, histories, keywords));
    return copy;
}

static json_t *convert_call(json_t *call, json_t **histories) {
    json_t *keywords = NULL;
    const bool is_alone = json_array_size(call) == 1 && is_reference(json_array_get(call, 0));
    json_t *first = convert(is_alone ? json_array_get(call, 0) : call, 0, histories, &keywords);
    json_t *others = json_is_object(keywords) ? convert(keywords, 0, histories, &(json_t *){NULL})
                                              : json_object();
    if (json_is_null(json_object_get(others, "name"))) json_object_del(others, "name");
    return json_pack("{s[o] so}", "args", first, "kwargs", others);
}

// NOLINTNEXTLINE(misc-no-recursion): it is bounded by `depth`.
static void list_references(json_t *json, int depth, json_t **histories) {
    if (is_reference(json)) weir_json_push(histories, json_incref(json));
    if (is_reference(json) || depth == MOST_DEPTH) return;
    for (size_t i = 0; i < json_array_size(json); i++)
        list_references(json_array_get(json, i), depth + 1, histories);
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (json, key, value) list_references(value, depth + 1, histories);
}

/* Keras 2 numbers a nested model's calls from 1 or from 0, by its release and how it was built.
 * Some layer reads each call, so the least number tells. Keras 3 numbers them from 0, except for a
 * Functional's among the outputs, which are the `histories` from `first_output` on. */
static void renumber_calls(upgrade *self, const json_t *layers, const json_t *histories,
                           size_t first_output) {
    json_t *from_one = json_object(), *functional = json_object();
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        const char *name = text_at(json_object_get(layer, "config"), "name");
        if (is_a(layer, "@(Functional|Sequential)")) set(self, from_one, name, json_true());
        if (is_a(layer, "Functional")) set(self, functional, name, json_true());
    }
    for (size_t i = 0; i < json_array_size(histories); i++) {
        const json_t *history = json_array_get(histories, i);
        if (json_integer_value(json_array_get(history, 1)) == 0)
            json_object_del(from_one, json_string_value(json_array_get(history, 0)));
    }
    for (size_t i = 0; i < json_array_size(histories); i++) {
        json_t *history = json_array_get(histories, i);
        const char *name = json_string_value(json_array_get(history, 0));
        const json_int_t call = (int)json_integer_value(json_array_get(history, 1));
        const int change = (i >= first_output && json_object_get(functional, name)) -
                           (json_object_get(from_one, name) != NULL);
        self->out_of_memory |= json_array_set_new(history, 1, json_integer(call + change)) != 0;
    }
    self->out_of_memory |= !from_one || !functional;
    json_decref(from_one);
    json_decref(functional);
}

static void upgrade_calls(upgrade *self, json_t *config) {
    const json_t *layers = json_object_get(config, "layers");
    json_t *histories = json_array();
    for (size_t i = 0; i < json_array_size(layers); i++) {
        json_t *calls = json_object_get(json_array_get(layers, i), "inbound_nodes");
        for (size_t j = 0; j < json_array_size(calls); j++)
            self->out_of_memory |=
                json_array_set_new(calls, j, convert_call(json_array_get(calls, j), &histories)) !=
                0;
    }
    const size_t first_output = json_array_size(histories);
    list_references(json_object_get(config, "output_layers"), 0, &histories);
    renumber_calls(self, layers, histories, first_output);
    self->out_of_memory |= !histories;
    json_decref(histories);
}

/* ---- TensorFlow's functions ----------------------------------------------------------------- */

static const struct {
    const char *function;   /* A pattern. */
    const char *class_name; /* Of keras.ops. */
    const char *operand;    /* The keyword that holds its second operand, or NULL. */
    const char *renamed[2][2];
} functions[] = {
    {"@(__operators__.add|math.add)", "Add", "y"},
    {"nn.bias_add", "Add", "bias"},
    {"math.subtract", "Subtract", "y"},
    {"math.multiply", "Multiply", "y"},
    {"math.@(truediv|divide)", "TrueDivide", "y"},
    {"math.pow", "Power", "y"},
    {"math.maximum", "Maximum", "y"},
    {"math.minimum", "Minimum", "y"},
    {"linalg.matmul", "Matmul", "b"},
    {"@(__operators__.eq|math.equal)", "Equal", "y", {{"other", "y"}}},
    {"@(__operators__.ne|math.not_equal)", "NotEqual", "y", {{"other", "y"}}},
    {"math.greater", "Greater", "y"},
    {"math.greater_equal", "GreaterEqual", "y"},
    {"math.less", "Less", "y"},
    {"math.less_equal", "LessEqual", "y"},
    {"math.logical_and", "LogicalAnd", "y"},
    {"math.logical_or", "LogicalOr", "y"},
    {"math.logical_not", "LogicalNot"},
    {"math.negative", "Negative"},
    {"math.abs", "Absolute"},
    {"math.exp", "Exp"},
    {"math.log", "Log"},
    {"math.sqrt", "Sqrt"},
    {"math.rsqrt", "Rsqrt"},
    {"math.square", "Square"},
    {"math.tanh", "Tanh"},
    {"math.sigmoid", "Sigmoid"},
    {"math.softplus", "Softplus"},
    {"nn.relu", "Relu"},
    {"nn.relu6", "Relu6"},
    {"nn.@(silu|swish)", "Silu"},
    {"nn.softmax", "Softmax"},
    {"clip_by_value", "Clip", NULL, {{"clip_value_min", "x_min"}, {"clip_value_max", "x_max"}}},
    {"cast", "Cast"},
    {"stop_gradient", "StopGradient"},
    {"math.reduce_sum", "Sum"},
    {"math.reduce_mean", "Mean"},
    {"math.reduce_max", "Max"},
    {"math.reduce_min", "Min"},
    {"math.reduce_any", "Any"},
    {"math.reduce_all", "All"},
    {"concat", "Concatenate"},
    {"stack", "Stack"},
    {"reshape", "Reshape", NULL, {{"shape", "newshape"}}},
    {"expand_dims", "ExpandDims"},
    {"?(compat.v1.)squeeze", "Squeeze"},
    {"?(compat.v1.)transpose", "Transpose", NULL, {{"perm", "axes"}}},
    {"__operators__.getitem", "GetItem", "slice_spec"},
};

static const char *module_of_operation(const json_t *layer) {
    if (is_a(layer, "@(Cast|StopGradient|Unstack|Slice)")) return "keras.src.ops.core";
    if (is_a(layer, "Rsqrt")) return "keras.src.ops.math";
    return is_a(layer,
                "@(*[Ee]lu|Relu6|*Silu|*Sigmoid|*Softmax|Softplus|Softsign|Normalize|OneHot)")
               ? "keras.src.ops.nn"
               : "keras.src.ops.numpy";
}

static json_t *convert_index(json_t *index) {
    if (is_a(index, "__ellipsis__"))
        return json_pack("{ss s{}}", "class_name", "__ellipsis__", "config");
    if (!json_object_get(index, "start")) return json_incref(index);
    return json_pack("{ss sO}", "class_name", "__slice__", "config", index);
}

static json_t *convert_indices(json_t *indices) {
    if (!json_is_array(indices)) return convert_index(indices);
    json_t *list = json_array();
    for (size_t i = 0; i < json_array_size(indices); i++)
        weir_json_push(&list, convert_index(json_array_get(indices, i)));
    return list;
}

/* Keras 3 has an operation's operands in its call, and its other arguments in its config. */
static void upgrade_function(upgrade *self, json_t *layer) {
    json_t *config = json_object_get(layer, "config"),
           *calls = json_object_get(layer, "inbound_nodes");
    json_t *call = json_array_get(calls, 0), *keywords = json_object_get(call, "kwargs");
    int row = 0;
    while (row < WEIR_COUNT(functions) &&
           !matches(functions[row].function, text_at(config, "function")))
        row++;
    if (row == WEIR_COUNT(functions) || json_array_size(calls) != 1 || !keywords) {
        set(self, layer, "class_name", json_sprintf("tf.%s", text_at(config, "function")));
        return;
    }
    for (int i = 0; i < WEIR_COUNT(functions[row].renamed) && functions[row].renamed[i][0]; i++)
        rename_key(self, keywords, functions[row].renamed[i][0], functions[row].renamed[i][1]);
    json_t *operand = json_object_get(keywords, functions[row].operand);
    set(self, layer, "class_name", json_string(functions[row].class_name));
    set(self, layer, "module", json_string(module_of_operation(layer)));
    set(self, layer, "registered_name", json_string(functions[row].class_name));
    if (operand) {
        self->out_of_memory |=
            json_array_append_new(json_object_get(call, "args"), is_a(layer, "GetItem")
                                                                     ? convert_indices(operand)
                                                                     : array_of(operand)) != 0;
        json_object_del(keywords, functions[row].operand);
    }
    set(self, keywords, "name", json_string(text_at(config, "name")));
    set(self, layer, "config", json_incref(keywords));
    set(self, call, "kwargs", json_object());
}

/* ---- Arguments ------------------------------------------------------------------------------ */

/* Keras 2's that Keras 3 has under another name or, where that is NULL, does without. */
static const struct {
    const char *classes, *name, *new_name;
} arguments[] = {
    {"InputLayer", "batch_input_shape", "batch_shape"},
    {"*", "batch_input_shape"},
    {"LeakyReLU", "alpha", "negative_slope"},
    {"ThresholdedReLU", "theta", "threshold"},
    {"Embedding", "input_length"},
    {"@(Depthwise*|Separable*|*Transpose)", "groups"},
    {"@(Depthwise*|Separable*)", "kernel_initializer"},
    {"@(Depthwise*|Separable*)", "kernel_regularizer"},
    {"@(Depthwise*|Separable*)", "kernel_constraint"},
    {"SpatialDropout?D", "noise_shape"},
    {"MultiHeadAttention", "query_shape"},
    {"MultiHeadAttention", "key_shape"},
    {"MultiHeadAttention", "value_shape"},
};

/* Keras 2 stores the layer that a Bidirectional was given, but runs copies, which share nothing. */
// NOLINTNEXTLINE(misc-no-recursion): the parser has bounded its depth.
static void unshare_layers(upgrade *self, json_t *layer) {
    json_t *parts = weir_keras_parts(layer), *part = NULL;
    const char *attribute = NULL;
    json_object_del(layer, "shared_object_id");
    json_object_foreach (parts, attribute, part) unshare_layers(self, part);
    self->out_of_memory |= !parts;
    json_decref(parts);
}

/* It stores no backward layer, unless it was given that too. */
static void add_backward_layer(upgrade *self, json_t *config) {
    json_t *layer = json_deep_copy(json_object_get(config, "layer"));
    json_t *own = json_object_get(layer, "config");
    set(self, own, "go_backwards",
        json_boolean(!json_is_true(json_object_get(own, "go_backwards"))));
    set(self, own, "name", json_sprintf("backward_%s", text_at(own, "name")));
    set(self, config, "backward_layer", layer);
}

static void upgrade_recurrent(upgrade *self, json_t *layer) {
    json_t *config = json_object_get(layer, "config");
    if (json_is_false(json_object_get(config, "time_major"))) json_object_del(config, "time_major");
    if (is_a(layer, "GRU?(Cell)") && !json_object_get(config, "reset_after"))
        set(self, config, "reset_after", json_false());
    /* One within another is refused, and to copy those would double the JSON at each depth. */
    if (!is_a(layer, "Bidirectional") || self->bidirectionals > 0) return;
    json_t *given = json_object_get(config, "layer");
    unshare_layers(self, given);
    if (given && !json_object_get(config, "backward_layer")) add_backward_layer(self, config);
}

/* Keras 2 lists a recurrent layer's first states after its input. */
static void name_initial_states(upgrade *self, const json_t *layer) {
    const json_t *calls = json_object_get(layer, "inbound_nodes");
    for (size_t i = 0; i < json_array_size(calls); i++) {
        json_t *call = json_array_get(calls, i);
        json_t *given = json_array_get(json_object_get(call, "args"), 0);
        if (json_array_size(given) < 2) continue;
        json_t *sequence = json_pack("[O]", json_array_get(given, 0));
        json_array_remove(given, 0);
        set(self, json_object_get(call, "kwargs"), "initial_state", json_incref(given));
        set(self, call, "args", sequence);
    }
}

static void upgrade_arguments(upgrade *self, json_t *layer) {
    json_t *config = json_object_get(layer, "config");
    for (int i = 0; i < WEIR_COUNT(arguments); i++) {
        if (!is_a(layer, arguments[i].classes)) continue;
        if (arguments[i].new_name)
            rename_key(self, config, arguments[i].name, arguments[i].new_name);
        json_object_del(config, arguments[i].name);
    }
    if (is_a(layer, "ThresholdedReLU")) set(self, layer, "class_name", json_string("ReLU"));
    const json_t *axes = json_object_get(config, "axis");
    if (json_array_size(axes) == 1) set(self, config, "axis", json_incref(json_array_get(axes, 0)));
    static const char *const activations[][2] = {
        {"swish", "silu"}, {"softmax_v2", "softmax"}, {"hard_sigmoid", WEIR_KERAS_2_HARD_SIGMOID}};
    for (int i = 0; i < 2 * WEIR_COUNT(activations); i++) {
        const char *key = i % 2 ? "recurrent_activation" : "activation";
        if (strcmp(text_at(config, key), activations[i / 2][0]) == 0)
            set(self, config, key, json_string(activations[i / 2][1]));
    }
    upgrade_recurrent(self, layer);
}

/* A user's own class keeps its module. Where there is none, Keras too goes by the name alone. */
static void set_module(upgrade *self, json_t *object, const char *module) {
    const char *own = weir_json_text_at(object, "module");
    if (!own ||
        (self->is_keras_2 && matches("@(keras|tf_keras|tensorflow.python.keras)?(.*)", own)))
        set(self, object, "module", json_string(module));
}

static void upgrade_objects(upgrade *self, json_t *config) {
    static const char *const modules[][2] = {{"*_initializer", "keras.initializers"},
                                             {"*_regularizer", "keras.regularizers"},
                                             {"*_constraint", "keras.constraints"}};
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (config, key, value) {
        if (!matches("@(?(backward_)layer|cell)", key)) json_object_del(value, "shared_object_id");
        for (int i = 0; json_is_object(value) && i < WEIR_COUNT(modules); i++) {
            if (!matches(modules[i][0], key) || is_a(value, "function")) continue;
            set_module(self, value, modules[i][1]);
            json_object_del(json_object_get(value, "config"), "dtype");
        }
    }
}

static void use_float32(upgrade *self, json_t *config) {
    const json_t *policy = json_object_get(config, "dtype");
    const char *name = json_is_object(policy) ? text_at(json_object_get(policy, "config"), "name")
                                              : text_at(config, "dtype");
    if (!matches("?(mixed_)?(b)float@(16|32|64)", name)) return;
    if (strcmp(name, "float32") != 0) snprintf(self->dtype->text, sizeof *self->dtype, "%s", name);
    set(self, config, "dtype", json_string("float32"));
}

/* ---- Layers and models ---------------------------------------------------------------------- */

/* A shared layer is marked by its address in memory, which would differ each time that the model is
 * saved. Its first appearance lacks the mark if that is within a Sequential, so a mark that appears
 * just once also goes to the equal layer before it. */
static void mark_sharing(upgrade *self, json_t *layer) {
    const char *name = text_at(json_object_get(layer, "config"), "name");
    const json_t *id = json_object_get(layer, "shared_object_id");
    json_t *earlier = json_object_get(self->earlier, name);
    weir_phrase key;
    snprintf(key.text, sizeof key.text, "%lld", (long long)json_integer_value(id));
    json_t *known = id ? json_object_get(self->marks, key.text) : NULL;
    json_object_del(json_object_get(known, "namesake"), "shared_object_id");
    if (id && !known) {
        const bool may_be_first =
            !json_object_get(earlier, "shared_object_id") &&
            json_equal(json_object_get(earlier, "config"), json_object_get(layer, "config"));
        set(self, self->marks, key.text,
            json_pack("{si sO*}", "number", (int)json_object_size(self->marks) + 1, "namesake",
                      may_be_first ? earlier : NULL));
        known = json_object_get(self->marks, key.text);
        set(self, json_object_get(known, "namesake"), "shared_object_id",
            json_incref(json_object_get(known, "number")));
    }
    if (id) set(self, layer, "shared_object_id", json_incref(json_object_get(known, "number")));
    set(self, self->earlier, name, json_incref(layer));
}

/* Keras 2 may give the input's shape only with the first layer, or as that which it was built for.
 */
static void name_input(upgrade *self, json_t *config) {
    json_t *layers = json_object_get(config, "layers"), *first = json_array_get(layers, 0);
    json_t *shape = json_object_get(config, "build_input_shape");
    if (!json_is_array(shape))
        shape = json_object_get(json_object_get(first, "config"), "batch_input_shape");
    if (!first || is_a(first, "InputLayer") || !json_is_array(shape)) return;
    json_t *input =
        json_pack("{ss s{so sO}}", "class_name", "InputLayer", "config", "name",
                  json_sprintf("%s_input", text_at(json_object_get(first, "config"), "name")),
                  "batch_shape", shape);
    self->out_of_memory |= json_array_insert_new(layers, 0, input) != 0;
}

static void upgrade_layer(upgrade *self, json_t *layer, int depth);

// NOLINTNEXTLINE(misc-no-recursion): it is bounded by `depth`.
static void upgrade_model(upgrade *self, json_t *model, int depth) {
    const bool is_sequential = is_a(model, "Sequential");
    json_t *config = json_object_get(model, "config");
    if (json_is_array(config)) { /* Up to Keras 2.2.2. */
        set(self, model, "config", json_pack("{ss sO}", "name", "sequential", "layers", config));
        config = json_object_get(model, "config");
    }
    if (!is_sequential) set(self, model, "class_name", json_string("Functional"));
    if (!is_sequential) set(self, model, "registered_name", json_string("Functional"));
    set_module(self, model, is_sequential ? "keras" : "keras.src.models.functional");
    if (is_sequential) name_input(self, config);
    const json_t *layers = json_object_get(config, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++)
        upgrade_layer(self, json_array_get(layers, i), depth + 1);
    if (!self->is_keras_2) return;
    upgrade_calls(self, config);
    for (size_t i = 0; i < json_array_size(layers); i++) {
        json_t *layer = json_array_get(layers, i);
        if (is_a(layer, "@(TFOpLambda|SlicingOpLambda)")) upgrade_function(self, layer);
        if (is_a(layer, "@(LSTM|GRU|?(Simple)RNN|Bidirectional)")) name_initial_states(self, layer);
    }
}

static bool is_model(const json_t *layer) {
    return is_a(layer, "@(Sequential|Functional)") ||
           (is_a(layer, "Model") &&
            json_object_get(json_object_get(layer, "config"), "input_layers"));
}

/* Without a module, an operation differs from the layer of its name by having no "trainable". */
static bool is_operation(const upgrade *self, const json_t *layer) {
    if (json_object_get(layer, "module")) return strstr(text_at(layer, "module"), ".ops") != NULL;
    return !self->is_keras_2 && json_object_get(layer, "inbound_nodes") &&
           !is_a(layer, "InputLayer") &&
           !json_object_get(json_object_get(layer, "config"), "trainable");
}

/* In Keras 2, a layer that is not trainable freezes those within it. */
// NOLINTNEXTLINE(misc-no-recursion)
static void upgrade_parts(upgrade *self, const json_t *layer, int depth) {
    const json_t *trainable = json_object_get(json_object_get(layer, "config"), "trainable");
    json_t *parts = weir_keras_parts(layer), *part = NULL;
    const char *attribute = NULL;
    json_object_foreach (parts, attribute, part) {
        if (self->is_keras_2 && json_is_false(trainable))
            set(self, json_object_get(part, "config"), "trainable", json_false());
        upgrade_layer(self, part, depth + 1);
    }
    self->out_of_memory |= !parts;
    json_decref(parts);
}

// NOLINTNEXTLINE(misc-no-recursion)
static void upgrade_layer(upgrade *self, json_t *layer, int depth) {
    if (depth == MOST_DEPTH || !json_is_object(layer)) return;
    json_object_del(layer, "compile_config");
    const bool computes = is_model(layer) || !is_operation(self, layer);
    if (is_model(layer))
        upgrade_model(self, layer, depth);
    else
        set_module(self, layer, computes ? "keras.layers" : module_of_operation(layer));
    json_t *config = json_object_get(layer, "config");
    if (self->is_keras_2) upgrade_arguments(self, layer);
    if (computes) use_float32(self, config);
    upgrade_objects(self, config);
    self->bidirectionals += is_a(layer, "Bidirectional");
    upgrade_parts(self, layer, depth);
    if (!is_a(json_object_get(config, "activation"), "function"))
        upgrade_layer(self, json_object_get(config, "activation"), depth + 1);
    self->bidirectionals -= is_a(layer, "Bidirectional");
    mark_sharing(self, layer);
}

bool weir_keras_upgrade(json_t *model, const char *version, weir_phrase *dtype) {
    *dtype = (weir_phrase){""};
    upgrade self = {matches("[12].*", version), dtype, json_object(), json_object()};
    json_object_del(model, "keras_version");
    json_object_del(model, "backend");
    self.out_of_memory = !self.marks || !self.earlier;
    if (!self.out_of_memory) upgrade_layer(&self, model, 0);
    json_decref(self.marks);
    json_decref(self.earlier);
    return !self.out_of_memory;
}
