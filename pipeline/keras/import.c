/* The walk through a model: Sequential and Functional, and those nested in them. */
#include "pipeline/keras/import.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/grow.h"
#include "pipeline/keras/classes.h"
#include "pipeline/keras/losses.h"
#include "pipeline/keras/optimizer.h"

enum { MOST_NESTING = 16, MOST_CALLS = 4096, MOST_TUPLE_NESTING = 8 };

int weir_keras_release(const char *keras_version) {
    char *rest = NULL;
    const long major = strtol(keras_version, &rest, 10);
    const long minor = *rest == '.' ? strtol(rest + 1, NULL, 10) : 0;
    return (int)(100 * WEIR_MAX(0, WEIR_MIN(major, 99)) + WEIR_MAX(0, WEIR_MIN(minor, 99)));
}

weir_training_argument weir_training_argument_in(const char *keras_version) {
    const int release = weir_keras_release(keras_version);
    if (release < 300) return WEIR_TRAINING_FOR_THE_CALL;
    return release < 316 ? WEIR_TRAINING_IGNORED : WEIR_TRAINING_FROM_THEN_ON;
}

bool weir_sums_activity_in(const char *keras_version) {
    const int release = weir_keras_release(keras_version);
    return release >= 300 && release < 314;
}

static bool is_a(const json_t *object, const char *class_name) {
    return strcmp(weir_keras_class_of(object), class_name) == 0;
}

static bool is_a_model(const json_t *object) {
    return is_a(object, "Sequential") || is_a(object, "Functional");
}

/* In older releases an operation's config may lack its name. */
static const char *name_of(const json_t *layer) {
    const char *name = weir_json_text_at(json_object_get(layer, "config"), "name");
    if (!name) name = weir_json_text_at(layer, "name");
    return name ? name : "unnamed";
}

/* One call of a model, while its layers are being called. */
typedef struct scope {
    weir_call *call;
    const json_t *layers;
    json_t *by_name; /* Each one's "layer", "place", "group", and the outputs of its "calls". */
} scope;

static json_t *index_layers(const weir_call *model, const json_t *layers) {
    json_t *by_name = json_object(), *counts = json_object();
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        json_t *group = weir_keras_next_group(model->group, layer, &counts);
        weir_json_put(
            &by_name, name_of(layer),
            json_pack("{sO si so s[]}", "layer", layer, "place", (int)i, "group", group, "calls"));
    }
    model->importer->out_of_memory |= !by_name || !counts;
    json_decref(counts);
    return by_name;
}

static json_t *calls_of(const scope *self, const char *name) {
    return name ? json_object_get(json_object_get(self->by_name, name), "calls") : NULL;
}

static void record_call(const scope *self, const char *name, const int *outputs, int count) {
    json_t *list = json_array(), *calls = calls_of(self, name);
    for (int i = 0; i < count; i++) weir_json_push(&list, json_integer(outputs[i]));
    self->call->importer->out_of_memory |= calls && (!list || json_array_append(calls, list) != 0);
    json_decref(list);
}

/* `history` is [layer, call, output]. False if that call has not been made yet. */
static bool find_tensor(const scope *self, const json_t *history, int first_call, int *tensor) {
    const json_t *calls = calls_of(self, json_string_value(json_array_get(history, 0)));
    const json_t *outputs =
        json_array_get(calls, (size_t)json_integer_value(json_array_get(history, 1)) - first_call);
    const json_t *found =
        json_array_get(outputs, (size_t)json_integer_value(json_array_get(history, 2)));
    *tensor = found ? (int)json_integer_value(found) : WEIR_NO_TENSOR;
    return outputs != NULL;
}

static void append(weir_call *call, weir_tensors *tensors, int tensor) {
    if (tensors->count == WEIR_MOST_CALL_TENSORS)
        weir_call_refuse(call, "it has more than %d inputs or outputs", WEIR_MOST_CALL_TENSORS);
    else
        tensors->items[tensors->count++] = tensor;
}

static bool is_history(const json_t *json) { return json_is_string(json_array_get(json, 0)); }

static bool is_tensor(const json_t *json) {
    return json_object_get(json_object_get(json, "config"), "keras_history") != NULL;
}

static int compare_keys(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Adds the leaves of nested lists and dicts to `leaves`, in Keras' order: a dict's by its keys. */
// NOLINTNEXTLINE(misc-no-recursion): it is bounded by `depth`.
static void flatten(const json_t *json, bool (*is_leaf)(const json_t *), int depth,
                    json_t **leaves) {
    json = weir_keras_items(json);
    if (is_leaf(json)) {
        weir_json_push(leaves, json_incref((json_t *)json));
        return;
    }
    if (depth == MOST_TUPLE_NESTING) return;
    for (size_t i = 0; i < json_array_size(json); i++)
        flatten(json_array_get(json, i), is_leaf, depth + 1, leaves);
    const char *keys[WEIR_MOST_CALL_TENSORS + 1], *key = NULL;
    const json_t *value = NULL;
    int count = 0;
    json_object_foreach ((json_t *)json, key, value)
        if (count < WEIR_COUNT(keys)) keys[count++] = key;
    qsort((void *)keys, (size_t)count, sizeof *keys, compare_keys);
    for (int i = 0; i < count; i++)
        flatten(json_object_get(json, keys[i]), is_leaf, depth + 1, leaves);
}

static json_t *leaves_of(const weir_call *call, const json_t *json,
                         bool (*is_leaf)(const json_t *)) {
    json_t *leaves = json_array();
    flatten(json, is_leaf, 0, &leaves);
    call->importer->out_of_memory |= !leaves;
    return leaves;
}

/* After a refusal, an input of the stored shape lets the layers that follow be checked too. */
static int stand_in(weir_call *call, int tensor, const json_t *batch_shape) {
    weir_shape shape;
    if (tensor != WEIR_NO_TENSOR || json_object_size(call->importer->refusals) == 0 ||
        !weir_keras_read_shape(batch_shape, 1, &shape) || weir_shape_count(shape) == 0)
        return tensor;
    return weir_call_input(call, "", shape);
}

/* As in Keras, a last axis of size 1 comes and goes as needed. */
static bool fit_to_input(const json_t *layer, weir_shape *shape) {
    weir_shape wanted;
    if (!weir_keras_read_shape(json_object_get(json_object_get(layer, "config"), "batch_shape"), 1,
                               &wanted))
        return false;
    if (shape->rank == wanted.rank + 1 && weir_shape_channels(*shape) == 1) shape->rank--;
    if (shape->rank == wanted.rank - 1 && weir_shape_channels(wanted) == 1)
        shape->sizes[shape->rank++] = 1;
    for (int i = 0; i < wanted.rank && i < shape->rank; i++)
        if (wanted.sizes[i] == 0) wanted.sizes[i] = shape->sizes[i];
    return weir_shapes_equal(wanted, *shape);
}

/* The outermost model's inputs are the graph's. `layer` is NULL if a Sequential names none. */
static int take_input(const scope *self, const json_t *layer, int index) {
    weir_call *model = self->call,
              call = weir_call_for(model->importer, layer ? name_of(layer) : "input", layer);
    const bool outermost = json_array_size(model->path) == 0 && model->inputs.count == 0;
    const json_t *shapes = model->importer->request->input_shapes,
                 *stored = json_object_get(call.config, "batch_shape");
    if (index >=
        (outermost ? (shapes ? (int)json_array_size(shapes) : INT_MAX) : model->inputs.count))
        return weir_call_refuse(model, "it has more inputs than it is given");
    const int given = outermost ? WEIR_NO_TENSOR : model->inputs.items[index];
    if (!outermost && given == WEIR_NO_TENSOR) return stand_in(&call, given, stored);
    if (model->has_steps) return given;
    weir_shape shape = weir_call_shape(model, given);
    if (outermost &&
        (!weir_keras_read_shape(shapes ? json_array_get(shapes, index) : stored, !shapes, &shape) ||
         weir_shape_count(shape) == 0))
        return weir_call_refuse(&call, "its shape is not known");
    if (layer && !fit_to_input(layer, &shape))
        return weir_call_refuse(&call, "it takes %s, but is given rows of %s",
                                weir_keras_text_of(stored).text, weir_shape_text(shape).text);
    const char *dtype = weir_call_text(&call, "dtype", "");
    if (strcmp(dtype, "string") == 0 || strncmp(dtype, "complex", 7) == 0)
        weir_call_refuse_argument(&call, "dtype");
    if (weir_call_flag(&call, "ragged", false)) weir_call_refuse_argument(&call, "ragged");
    if (outermost) return weir_call_input(&call, "", shape);
    const int x = weir_call_reshape(&call, given, shape);
    return x == given ? x : weir_call_set_mask(&call, x, weir_call_mask(&call, given));
}

static void call_model(weir_call *call, const json_t *model);

static weir_call_mode mode_of(const weir_call *call) {
    const json_t *given = json_object_get(call->kwargs, "training");
    if (!json_is_boolean(given) ||
        call->importer->request->training_argument == WEIR_TRAINING_IGNORED)
        return call->importer->mode;
    return json_is_true(given) ? WEIR_CALL_ALWAYS_TRAINING : WEIR_CALL_NEVER_TRAINING;
}

/* Calls of one layer share their variables, and so do layers with one "shared_object_id". */
static json_t *variables_of(const weir_call *call, const json_t *layer) {
    const json_t *id = json_object_get(layer, "shared_object_id");
    return weir_importer_variables(call->importer, id ? id : call->path);
}

static void build(weir_call *call, const json_t *layer) {
    weir_import *import = call->importer->result;
    weir_imported_call made = {.layer = layer,
                               .name = call->name,
                               .depth = (int)json_array_size(call->path) - 1,
                               .input_count = call->inputs.count,
                               .first_node = import->graph.node_count,
                               .first_tensor = import->graph.tensor_count,
                               .first_variable = (int)json_array_size(import->variables)};
    weir_call_build(call, layer);
    if (!call->row) return;
    made.class_name = call->row->name;
    made.shape = weir_call_shape(call, call->outputs.items[0]);
    made.end_node = import->graph.node_count;
    made.end_variable = (int)json_array_size(import->variables);
    made.has_variables = json_object_size(call->variables) > 0;
    if (weir_grow(&import->calls, import->call_count, sizeof made))
        import->calls[import->call_count++] = made;
    else
        call->importer->out_of_memory = true;
}

/* `call` has its arguments and inputs. */
// NOLINTNEXTLINE(misc-no-recursion): it is bounded by MOST_NESTING.
static void call_layer(const scope *self, weir_call *call, const json_t *layer) {
    weir_importer *importer = call->importer;
    const weir_call_mode outer_mode = importer->mode;
    call->mode = importer->mode = mode_of(call);
    call->group = weir_json_text_at(json_object_get(self->by_name, call->name), "group");
    call->path = json_copy(self->call->path);
    weir_json_push(&call->path, json_string(call->name));
    call->variables = call->path ? variables_of(call, layer) : NULL;
    if (!call->group || !call->variables)
        importer->out_of_memory = true;
    else if (is_a_model(layer))
        call_model(call, layer);
    else
        build(call, layer);
    weir_call_regularise_outputs(call);
    json_decref(call->path);
    if (importer->request->training_argument != WEIR_TRAINING_FROM_THEN_ON)
        importer->mode = outer_mode;
}

static bool may_go_on(const scope *self) {
    weir_importer *importer = self->call->importer;
    if (importer->calls++ == MOST_CALLS)
        weir_call_refuse(self->call, "the model makes more than %d calls of layers", MOST_CALLS);
    return importer->calls <= MOST_CALLS && !importer->out_of_memory;
}

// NOLINTNEXTLINE(misc-no-recursion): it is bounded by MOST_NESTING.
void weir_call_within(weir_call *part, const json_t *layer) {
    if (json_array_size(part->path) > MOST_NESTING)
        weir_call_refuse(part, "it is nested more than %d deep", MOST_NESTING);
    else if (may_go_on(&(scope){part}))
        (is_a_model(layer) ? call_model : build)(part, layer);
}

// NOLINTNEXTLINE(misc-no-recursion)
static void call_sequential(const scope *self) {
    const json_t *first = json_array_get(self->layers, 0);
    const bool names_input = is_a(first, "InputLayer");
    weir_tensors *last = &self->call->outputs;
    *last = (weir_tensors){1, {take_input(self, names_input ? first : NULL, 0)}};
    for (size_t i = names_input; i < json_array_size(self->layers) && may_go_on(self); i++) {
        const json_t *layer = json_array_get(self->layers, i);
        weir_call call = weir_call_for(self->call->importer, name_of(layer), layer);
        call.inputs = last->count > 0 ? *last : (weir_tensors){1, {WEIR_NO_TENSOR}};
        call.inputs.items[0] =
            stand_in(&call, call.inputs.items[0],
                     json_object_get(json_object_get(layer, "build_config"), "input_shape"));
        call_layer(self, &call, layer);
        *last = call.outputs;
    }
}

static bool is_tensor_or_null(const json_t *json) { return is_tensor(json) || json_is_null(json); }

static bool is_among(const json_t *json, const json_t *list) {
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_array_get(list, i) == json) return true;
    return false;
}

/* False if it has not been computed yet. */
static bool find_argument(const scope *self, weir_call *call, const json_t *json, int *tensor) {
    const json_t *config = json_object_get(json, "config");
    if (!find_tensor(self, json_object_get(config, "keras_history"), 0, tensor)) return false;
    *tensor = stand_in(call, *tensor, json_object_get(config, "shape"));
    return true;
}

/* The argument `mask` takes the place of the inputs' own masks. Only a model keeps an input's own
 * where the argument has None. */
static void give_masks(const scope *self, weir_call *call, const json_t *layer,
                       const json_t *masks) {
    for (int i = 0; i < call->inputs.count && (size_t)i < json_array_size(masks); i++) {
        const json_t *given = json_array_get(masks, i);
        const char *type = weir_json_text_at(json_object_get(given, "config"), "dtype");
        int mask = WEIR_NO_TENSOR;
        if (!find_argument(self, call, given, &mask) && is_a_model(layer)) continue;
        if (mask != WEIR_NO_TENSOR && !(type && strcmp(type, "bool") == 0))
            mask = is_a(layer, "Softmax")
                       ? weir_call_binary(call, mask, weir_call_filled(call, (weir_shape){0}, 0.5),
                                          "greater")
                       : weir_call_truth(call, mask);
        call->inputs.items[i] = weir_call_set_mask(call, call->inputs.items[i], mask);
    }
}

/* False if one of them has not been computed yet. `*own_mask` is the one that the first came with.
 */
static bool find_inputs(const scope *self, weir_call *call, const json_t *layer, const json_t *node,
                        int *own_mask) {
    const json_t *argument = json_object_get(call->kwargs, "mask");
    json_t *tensors = leaves_of(call, node, is_tensor),
           *masks = leaves_of(call, json_is_null(argument) ? NULL : argument, is_tensor_or_null);
    bool found = true;
    for (size_t i = 0; found && i < json_array_size(tensors); i++) {
        int tensor = WEIR_NO_TENSOR;
        found = find_argument(self, call, json_array_get(tensors, i), &tensor);
        if (found && !is_among(json_array_get(tensors, i), masks))
            append(call, &call->inputs, tensor);
    }
    if (found && argument && !json_is_null(argument) && json_array_size(masks) == 0 &&
        !is_a(layer, "Softmax"))
        weir_call_refuse(call, "its mask is a constant, which would differ between the rows of a "
                               "batch; compute it from an input");
    *own_mask = weir_call_mask(call, call->inputs.items[0]);
    if (found) give_masks(self, call, layer, masks);
    json_decref(masks);
    json_decref(tensors);
    return found;
}

/* From Keras 3.0 to 3.10, a layer that is given a mask uses it, but passes on its input's own. */
static void restore_own_mask(weir_call *call, int own) {
    const int release = call->importer->request->release,
              given = weir_call_mask(call, call->inputs.items[0]);
    if (release < 300 || release > 310 || !call->row || given == own || given == WEIR_NO_TENSOR)
        return;
    for (int *y = call->outputs.items; y < call->outputs.items + call->outputs.count; y++)
        if (weir_call_mask(call, *y) == given) {
            *y = weir_call_set_mask(call, *y, own);
            call->importer->result->passes_masks = true;
        }
}

/* Makes the layer's next call, if it has one whose inputs are there. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool call_if_ready(const scope *self, const json_t *layer) {
    const json_t *node = json_array_get(json_object_get(layer, "inbound_nodes"),
                                        json_array_size(calls_of(self, name_of(layer))));
    if (!node) return false;
    weir_call call = weir_call_for(self->call->importer, name_of(layer), layer);
    call.args = weir_keras_items(json_object_get(node, "args"));
    call.kwargs = json_object_get(node, "kwargs");
    int own_mask = WEIR_NO_TENSOR;
    if (!find_inputs(self, &call, layer, node, &own_mask) || !may_go_on(self)) return false;
    call_layer(self, &call, layer);
    restore_own_mask(&call, own_mask);
    record_call(self, call.name, call.outputs.items, call.outputs.count);
    return true;
}

static const json_t *layer_in(const scope *self, const json_t *history) {
    return json_object_get(
        json_object_get(self->by_name, json_string_value(json_array_get(history, 0))), "layer");
}

/* Keras runs the layers that are furthest from the outputs first, and lists them so. But it breaks
 * ties otherwise than the list does. That shows where a MultiHeadAttention takes the masks off
 * tensors that other layers read too, so such a model is called in Keras' own order. */

typedef struct turn {
    const json_t *layer;
    int depth, rank; /* The second counts from 1, as layers are met on the way back. */
    bool is_visited;
} turn;

typedef struct ordering {
    const scope *scope;
    turn *turns;   /* For each layer of the list. */
    int *finished; /* Their places, each after those that it reads. */
    int finished_count, ranked_count;
} ordering;

/* -1 if there is no such layer. */
static int place_of(const scope *self, const json_t *history) {
    const json_t *entry =
        json_object_get(self->by_name, json_string_value(json_array_get(history, 0)));
    return entry ? weir_json_int_at(entry, "place") : -1;
}

static json_t *tensors_read_by(const scope *self, const json_t *layer) {
    return leaves_of(self->call, json_object_get(layer, "inbound_nodes"), is_tensor);
}

static int place_of_source(const scope *self, const json_t *tensors, size_t i) {
    return place_of(self, json_object_get(json_object_get(json_array_get(tensors, i), "config"),
                                          "keras_history"));
}

// NOLINTNEXTLINE(misc-no-recursion): it is bounded by MOST_CALLS.
static void visit(ordering *order, int place) {
    if (place < 0 || order->turns[place].is_visited) return;
    order->turns[place].is_visited = true;
    json_t *tensors = tensors_read_by(order->scope, order->turns[place].layer);
    for (size_t i = 0; i < json_array_size(tensors); i++)
        visit(order, place_of_source(order->scope, tensors, i));
    json_decref(tensors);
    order->finished[order->finished_count++] = place;
}

static void meet(ordering *order, int place, int depth) {
    if (place < 0) return;
    turn *met = &order->turns[place];
    met->depth = WEIR_MAX(met->depth, depth);
    if (met->rank == 0) met->rank = ++order->ranked_count;
}

static int compare_turns(const void *a, const void *b) {
    const turn *one = a, *other = b;
    return one->depth != other->depth ? other->depth - one->depth : one->rank - other->rank;
}

static void sort_turns(ordering *order, const json_t *outputs) {
    const scope *self = order->scope;
    for (size_t i = 0; i < json_array_size(outputs); i++)
        visit(order, place_of(self, json_array_get(outputs, i)));
    while (order->finished_count > 0) {
        const int place = order->finished[--order->finished_count];
        json_t *tensors = tensors_read_by(self, order->turns[place].layer);
        meet(order, place, 0);
        for (size_t i = 0; i < json_array_size(tensors); i++)
            meet(order, place_of_source(self, tensors, i), order->turns[place].depth + 1);
        json_decref(tensors);
    }
    for (int i = 0; (size_t)i < json_array_size(self->layers); i++) meet(order, i, 0);
    qsort(order->turns, json_array_size(self->layers), sizeof *order->turns, compare_turns);
}

/* One for each layer, for the caller to free. NULL if memory runs out. */
static turn *take_turns(const scope *self, const json_t *outputs) {
    const size_t count = json_array_size(self->layers);
    ordering order = {self, calloc(count + 1, sizeof(turn)), calloc(count + 1, sizeof(int))};
    bool attends = false;
    for (size_t i = 0; order.turns && i < count; i++)
        attends |=
            is_a(order.turns[i].layer = json_array_get(self->layers, i), "MultiHeadAttention");
    self->call->importer->out_of_memory |= !order.turns || !order.finished;
    if (attends && !self->call->importer->out_of_memory) sort_turns(&order, outputs);
    free(order.finished);
    return order.turns;
}

/* A shared layer may be listed before the inputs of its later calls, so this may take many rounds.
 */
// NOLINTNEXTLINE(misc-no-recursion)
static void call_functional(const scope *self) {
    weir_call *model = self->call;
    json_t *inputs = leaves_of(model, json_object_get(model->config, "input_layers"), is_history),
           *outputs = leaves_of(model, json_object_get(model->config, "output_layers"), is_history);
    for (size_t i = 0; i < json_array_size(inputs) && may_go_on(self); i++) {
        const json_t *layer = layer_in(self, json_array_get(inputs, i));
        record_call(self, name_of(layer), (int[]){take_input(self, layer, (int)i)}, 1);
    }
    turn *turns = take_turns(self, outputs);
    for (bool called = turns; called;) {
        called = false;
        for (size_t i = 0; i < json_array_size(self->layers); i++)
            while (call_if_ready(self, turns[i].layer)) called = true;
    }
    free(turns);
    /* Here alone, Keras numbers a Functional's calls from 1. */
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        const json_t *history = json_array_get(outputs, i);
        int tensor = WEIR_NO_TENSOR;
        find_tensor(self, history, is_a(layer_in(self, history), "Functional"), &tensor);
        append(model, &model->outputs, tensor);
    }
    json_decref(inputs);
    json_decref(outputs);
}

// NOLINTNEXTLINE(misc-no-recursion)
static void call_model(weir_call *call, const json_t *model) {
    const json_t *layers = json_object_get(call->config, "layers");
    if (json_array_size(call->path) > MOST_NESTING || json_array_size(layers) > MOST_CALLS) {
        weir_call_refuse(call, "it has more than %d layers, or is nested more than %d deep",
                         MOST_CALLS, MOST_NESTING);
        return;
    }
    if (is_tensor(json_array_get(call->args, 2)) ||
        json_is_array(weir_keras_items(json_array_get(call->args, 2))))
        weir_call_refuse(call, "its mask is given by position; write mask=");
    const scope self = {call, layers, index_layers(call, layers)};
    if (json_object_size(self.by_name) < json_array_size(layers))
        weir_call_refuse(call, "two of its layers have one name");
    else
        (is_a(model, "Sequential") ? call_sequential : call_functional)(&self);
    json_decref(self.by_name);
}

static void add_outputs(weir_call *model) {
    const weir_import_request *request = model->importer->request;
    bool is_whole = model->outputs.count > 0;
    for (int i = 0; i < model->outputs.count; i++)
        is_whole &= model->outputs.items[i] != WEIR_NO_TENSOR;
    if (!is_whole && json_object_size(model->importer->refusals) == 0)
        weir_call_refuse(model, "its outputs do not follow from its inputs");
    for (int i = 0; request->predicts && i < model->outputs.count; i++)
        weir_call_output(model, ".output", model->outputs.items[i], WEIR_NOT_A_LOSS);
    if (request->losses) weir_import_losses(model, request->losses);
    if (request->end && json_object_size(model->importer->refusals) == 0 &&
        !model->importer->out_of_memory)
        request->end(model, request->user);
}

static weir_status list_refusals(json_t *refusals, weir_error *err) {
    weir_error_set(err, WEIR_ERR_USAGE, "weir cannot run this model exactly as Keras does:");
    const char *reason = NULL;
    json_t *layers = NULL;
    json_object_foreach (refusals, reason, layers) {
        const size_t others = json_object_size(layers) - 1;
        weir_phrase more = {""};
        if (others > 0) snprintf(more.text, sizeof more.text, " and %zu more", others);
        weir_error_add_line(err, "- %.60s%s %s", json_object_iter_key(json_object_iter(layers)),
                            more.text, reason);
    }
    return WEIR_ERR_USAGE;
}

weir_status weir_import_keras(weir_import *import, const weir_import_request *request,
                              weir_error *err) {
    *import = (weir_import){.variables = json_array()};
    weir_importer importer = {request,
                              import,
                              .names = json_object(),
                              .layers = json_object(),
                              .masks = json_object(),
                              .places = json_array(),
                              .refusals = json_object(),
                              .penalty = WEIR_NO_TENSOR};
    weir_call model = weir_call_for(&importer, name_of(request->model), request->model);
    model.path = json_array();
    model.group = "";
    if (request->begin) request->begin(&model, request->user);
    if (!import->variables || !importer.names || !importer.layers || !importer.masks ||
        !importer.refusals || !model.path)
        importer.out_of_memory = true;
    else if (is_a_model(request->model))
        call_model(&model, request->model);
    else
        weir_call_refuse(&model, "only Sequential and Functional models are supported, since weir "
                                 "runs no code of a subclass");
    add_outputs(&model);
    weir_import_check_augmentation(&model);
    if (request->optimizer) weir_import_optimizer(&importer, request->optimizer);
    weir_status status = importer.out_of_memory ? weir_fail_memory(err)
                         : json_object_size(importer.refusals) > 0
                             ? list_refusals(importer.refusals, err)
                             : WEIR_OK;
    if (status == WEIR_OK) weir_graph_place_weights(&import->graph);
    json_decref(model.path);
    json_decref(importer.refusals);
    json_decref(importer.masks);
    json_decref(importer.places);
    json_decref(importer.layers);
    json_decref(importer.names);
    return status;
}

void weir_import_free(weir_import *import) {
    weir_graph_free(&import->graph);
    json_decref(import->variables);
    weir_rate_schedule_free(&import->schedule);
    free(import->calls);
    *import = (weir_import){0};
}

static const json_t *layers_of(const json_t *model) {
    return json_object_get(json_object_get(model, "config"), "layers");
}

static json_t *layer_named(const json_t *model, const json_t *history) {
    for (size_t i = 0; i < json_array_size(layers_of(model)); i++) {
        json_t *layer = json_array_get(layers_of(model), i);
        if (strcmp(name_of(layer), json_string_value(json_array_get(history, 0))) == 0)
            return layer;
    }
    return json_null();
}

/* It lists one more than a call may have, so that too many are still refused. */
static json_t *histories_at(const json_t *model, const char *key) {
    json_t *histories = json_array();
    if (is_a(model, "Functional"))
        flatten(json_object_get(json_object_get(model, "config"), key), is_history, 0, &histories);
    for (size_t size = json_array_size(histories); size > WEIR_MOST_CALL_TENSORS + 1;)
        json_array_remove(histories, --size);
    return histories;
}

static json_t *layers_at(const json_t *model, const char *key) {
    json_t *histories = histories_at(model, key), *layers = histories ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(histories); i++)
        weir_json_push(&layers, json_incref(layer_named(model, json_array_get(histories, i))));
    json_decref(histories);
    return layers;
}

json_t *weir_import_input_layers(const json_t *model) {
    json_t *first = json_array_get(layers_of(model), 0);
    if (is_a(model, "Sequential") && is_a(first, "InputLayer")) return json_pack("[O]", first);
    return layers_at(model, "input_layers");
}

json_t *weir_import_output_layers(const json_t *model) { return layers_at(model, "output_layers"); }

json_t *weir_import_output_histories(const json_t *model) {
    json_t *listed = histories_at(model, "output_layers"),
           *histories = listed ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const json_t *history = json_array_get(listed, i);
        weir_json_push(&histories, json_pack("[OII]", json_array_get(history, 0),
                                             json_integer_value(json_array_get(history, 1)) -
                                                 is_a(layer_named(model, history), "Functional"),
                                             json_integer_value(json_array_get(history, 2))));
    }
    json_decref(listed);
    return histories;
}
