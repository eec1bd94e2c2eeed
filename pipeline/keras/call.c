#include "pipeline/keras/call.h"

#include <float.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>

#include "pipeline/graph/operation.h"

static const char *text_or(const json_t *object, const char *key, const char *otherwise) {
    const char *text = weir_json_text_at(object, key);
    return text ? text : otherwise;
}

weir_call weir_call_for(weir_importer *importer, const char *name, const json_t *object) {
    return (weir_call){importer,
                       &importer->result->graph,
                       name,
                       text_or(object, "class_name", "?"),
                       .config = json_object_get(object, "config"),
                       .first_tensor = importer->result->graph.tensor_count};
}

/* A user's class may have the name of one of Keras', but not its module. */
const char *weir_keras_class_of(const json_t *object) {
    const char *module = text_or(object, "module", "");
    const bool is_own = strcmp(module, "keras") == 0 || strncmp(module, "keras.", 6) == 0;
    return is_own ? text_or(object, "class_name", "") : "";
}

weir_phrase weir_keras_text_of(const json_t *object) {
    const char *name = text_or(object, "class_name", json_string_value(object));
    if (name && strcmp(name, "function") == 0) name = text_or(object, "config", name);
    char *dumped = name ? NULL : weir_json_dump(object ? object : json_null(), JSON_ENCODE_ANY);
    weir_phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%s", name ? name : dumped ? dumped : "?");
    free(dumped);
    return phrase;
}

int weir_call_refuse(weir_call *call, const char *format, ...) {
    char reason[512];
    const int length = snprintf(reason, sizeof reason, "(%.60s): ", call->class_name);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason + length, sizeof reason - length, format, arguments);
    va_end(arguments);
    weir_utf8_repair(reason);
    json_t *refusals = call->importer->refusals;
    if (!json_object_get(refusals, reason)) json_object_set_new(refusals, reason, json_object());
    call->importer->out_of_memory |=
        json_object_set_new(json_object_get(refusals, reason), call->name, json_true()) != 0;
    return WEIR_NO_TENSOR;
}

int weir_call_refuse_argument(weir_call *call, const char *name) {
    return weir_call_refuse(call, "%s=%s is not supported", name,
                            weir_keras_text_of(weir_call_argument(call, name)).text);
}

/* Whether `name` is in the list, and the list allows this value. */
static bool lists(const char *list, const char *name, const json_t *value) {
    const size_t length = strlen(name);
    for (const char *at = list; *at; at += strcspn(at, " "), at += *at != '\0') {
        if (strncmp(at, name, length) != 0) continue;
        if (at[length] == ' ' || at[length] == '\0') return true;
        if (at[length] != '=') continue;
        const weir_phrase given = weir_keras_text_of(value);
        const size_t size = strcspn(at + length + 1, " ");
        if (strlen(given.text) == size && memcmp(given.text, at + length + 1, size) == 0)
            return true;
    }
    return false;
}

static bool is_for_a_variable(const char *name) {
    const char *ending = strrchr(name, '_');
    return ending && lists("_initializer _regularizer _constraint", ending, NULL);
}

/* A tensor that is passed by name is one of the inputs. */
static bool is_a_tensor(const json_t *value) {
    if (json_is_array(value)) value = json_array_get(value, 0);
    return strcmp(text_or(value, "class_name", ""), "__keras_tensor__") == 0;
}

static void check_each(weir_call *call, const json_t *arguments, const char *honoured) {
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach ((json_t *)arguments, name, value) {
        if (json_is_null(value) || json_is_false(value) || is_for_a_variable(name) ||
            lists("name trainable dtype seed autocast training keeps_mask", name, value) ||
            (is_a_tensor(value) && lists("inputs x", name, value)) || lists(honoured, name, value))
            continue;
        weir_call_refuse_argument(call, name);
    }
}

void weir_call_check_arguments(weir_call *call, const char *honoured) {
    check_each(call, call->config, honoured);
    check_each(call, call->kwargs, honoured);
    const json_t *policy = json_object_get(call->config, "dtype");
    const char *dtype = json_is_object(policy)
                            ? text_or(json_object_get(policy, "config"), "name", "?")
                            : json_string_value(policy);
    if (dtype && strcmp(dtype, "float32") != 0 && !lists(honoured, "dtype", NULL))
        weir_call_refuse(call, "it computes in %s, and weir only in float32", dtype);
}

const json_t *weir_call_argument(const weir_call *call, const char *name) {
    const json_t *value = json_object_get(call->kwargs, name);
    if (!value) value = json_object_get(call->config, name);
    return json_is_null(value) ? NULL : value;
}

const json_t *weir_keras_items(const json_t *json) {
    const char *kind = text_or(json, "class_name", "");
    if (!lists("__tuple__ __numpy__ __tensor__", kind, NULL)) return json;
    const json_t *config = json_object_get(json, "config");
    return json_is_object(config) ? json_object_get(config, "value") : config;
}

static bool is_int(const json_t *json) {
    const double value = weir_json_number_value(json);
    return value == floor(value) && fabs(value) <= INT_MAX;
}

/* NULL if it is missing, or is refused. */
static const json_t *checked(weir_call *call, const char *name, bool (*suits)(const json_t *)) {
    const json_t *value = weir_keras_items(weir_call_argument(call, name));
    if (!value || suits(value)) return value;
    weir_call_refuse_argument(call, name);
    return NULL;
}

static bool is_number(const json_t *json) { return json_is_number(json); }
static bool is_float(const json_t *json) { return fabs(weir_json_number_value(json)) <= FLT_MAX; }
static bool is_flag(const json_t *json) { return json_is_boolean(json) || json_is_integer(json); }
static bool is_text(const json_t *json) { return json_is_string(json); }

double weir_call_number(weir_call *call, const char *name, double preset) {
    const json_t *value = checked(call, name, is_number);
    return value ? json_number_value(value) : preset;
}

float weir_call_float(weir_call *call, const char *name, float preset) {
    const json_t *value = checked(call, name, is_float);
    return value ? (float)json_number_value(value) : preset;
}

int weir_call_int(weir_call *call, const char *name, int preset) {
    const json_t *value = checked(call, name, is_int);
    return value ? (int)json_number_value(value) : preset;
}

bool weir_call_flag(weir_call *call, const char *name, bool preset) {
    const json_t *value = checked(call, name, is_flag);
    return value ? json_is_true(value) || json_integer_value(value) != 0 : preset;
}

const char *weir_call_text(weir_call *call, const char *name, const char *preset) {
    const json_t *value = checked(call, name, is_text);
    return value ? json_string_value(value) : preset;
}

void weir_call_ints(weir_call *call, const char *name, int preset, int *values, int count) {
    const json_t *given = weir_keras_items(weir_call_argument(call, name));
    bool suits = !json_is_array(given) || json_array_size(given) == (size_t)count;
    for (int i = 0; i < count; i++) {
        const json_t *item = json_is_array(given) ? json_array_get(given, i) : given;
        suits &= is_int(item);
        values[i] = suits ? (int)json_number_value(item) : preset;
    }
    if (given && !suits) weir_call_refuse_argument(call, name);
}

weir_int_list weir_call_int_list(weir_call *call, const char *name) {
    const json_t *given = weir_keras_items(weir_call_argument(call, name));
    const size_t count = json_is_array(given) ? json_array_size(given) : given != NULL;
    weir_int_list list = {0};
    if (count > (size_t)WEIR_COUNT(list.items))
        weir_call_refuse_argument(call, name);
    else
        weir_call_ints(call, name, 1, list.items, list.count = (int)count);
    return list;
}

bool weir_keras_read_shape(const json_t *sizes, int first, weir_shape *shape) {
    sizes = weir_keras_items(sizes);
    const size_t count = json_array_size(sizes);
    *shape = weir_vector(1);
    if (!json_is_array(sizes) || count < (size_t)first || count - first > WEIR_MOST_RANK)
        return false;
    weir_shape read = {(int)count - first};
    for (int i = 0; i < read.rank; i++) {
        const json_t *size = json_array_get(sizes, first + i);
        if (json_is_null(size)) continue;
        if (!is_int(size) || json_number_value(size) < 1) return false;
        read.sizes[i] = (int)json_number_value(size);
    }
    *shape = read;
    return true;
}

weir_layer_phrase weir_call_new_name(weir_call *call, const char *suffix) {
    enum { MOST_STEM_BYTES = 36 }; /* Fewer, if the suffix and a number need the room. */
    const size_t most_bytes = WEIR_MIN(MOST_STEM_BYTES, WEIR_NAME_BYTES - sizeof "~99999" -
                                                            strnlen(suffix, MOST_STEM_BYTES));
    const int stem = (int)weir_utf8_prefix(call->name, strnlen(call->name, most_bytes));
    json_t *names = call->importer->names;
    weir_layer_phrase name;
    const int length = snprintf(name.text, sizeof name.text, "%.*s%s", stem, call->name, suffix);
    for (char *mark = name.text; (mark = strpbrk(mark, "~:"));) *mark = '_';
    const int uses = weir_json_int_at(names, name.text) + 1;
    call->importer->out_of_memory |= json_object_set_new(names, name.text, json_integer(uses)) != 0;
    if (uses > 1) snprintf(name.text + length, sizeof name.text - length, "~%d", uses);
    return name;
}

static int fail(weir_call *call, const weir_error *err) {
    call->importer->out_of_memory |= err->status == WEIR_ERR_MEMORY;
    return weir_call_refuse(call, "%s", err->message);
}

int weir_call_node(weir_call *call, const int *inputs, int count, const char *format, ...) {
    for (int i = 0; i < count; i++)
        if (inputs[i] == WEIR_NO_TENSOR) return WEIR_NO_TENSOR;
    weir_layer_phrase text;
    va_list arguments;
    va_start(arguments, format);
    weir_text_format(text.text, sizeof text.text, format, arguments);
    va_end(arguments);
    char *rest = text.text;
    const weir_op_def *def = weir_op_def_named(weir_next_field(&rest, ":"));
    if (!def) return weir_call_refuse(call, "weir has no operation %s", text.text);
    weir_layer layer;
    weir_error err;
    int output = WEIR_NO_TENSOR;
    if (weir_layer_parse(&layer, def, rest, &err) != WEIR_OK ||
        weir_graph_add_node(call->graph, weir_call_new_name(call, "").text, layer, inputs, count,
                            &output, &err) != WEIR_OK)
        return fail(call, &err);
    return output;
}

int weir_call_input(weir_call *call, const char *suffix, weir_shape shape) {
    weir_error err;
    int input = WEIR_NO_TENSOR;
    if (weir_graph_add_input(call->graph, weir_call_new_name(call, suffix).text,
                             WEIR_TENSOR_FLOAT32, shape, &input, &err) != WEIR_OK)
        return fail(call, &err);
    return input;
}

void weir_call_output(weir_call *call, const char *suffix, int tensor, weir_reduction reduction) {
    weir_graph *graph = call->graph;
    weir_error err;
    if (tensor == WEIR_NO_TENSOR) return;
    if (weir_graph_add_output(graph, weir_call_new_name(call, suffix).text, tensor, WEIR_LOSS_AUTO,
                              &err) == WEIR_OK)
        graph->outputs[graph->output_count - 1].reduction = reduction;
    else
        fail(call, &err);
}

void weir_call_give(weir_call *call, int output) {
    if (call->outputs.count == WEIR_MOST_CALL_TENSORS)
        weir_call_refuse(call, "it has more than %d outputs", WEIR_MOST_CALL_TENSORS);
    else
        call->outputs.items[call->outputs.count++] = output;
}

weir_shape weir_call_shape(const weir_call *call, int tensor) {
    return tensor == WEIR_NO_TENSOR ? weir_vector(1) : call->graph->tensors[tensor].shape;
}

int weir_call_reshape(weir_call *call, int x, weir_shape shape) {
    if (weir_shapes_equal(weir_call_shape(call, x), shape)) return x;
    char sizes[WEIR_MOST_RANK * 12 + 1] = "";
    for (int i = 0, length = 0; i < shape.rank; i++)
        length += snprintf(sizes + length, sizeof sizes - length, ":%d", shape.sizes[i]);
    return weir_call_unary(call, x, "reshape%s", sizes);
}

int weir_call_axis(weir_call *call, int x, int keras_axis) {
    const int rank = weir_call_shape(call, x).rank;
    const int axis = keras_axis < 0 ? keras_axis + rank : keras_axis - 1;
    if (axis >= 0 && axis < rank) return axis;
    if (x != WEIR_NO_TENSOR)
        weir_call_refuse(call,
                         axis == -1 ? "its axis %d runs across the rows of a batch"
                                    : "its input has no axis %d",
                         keras_axis);
    return 0;
}
