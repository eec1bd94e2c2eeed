/* A graph as a run stores it. Reading one builds it again, so it is checked as any front end's is.
 */
#include <float.h>
#include <limits.h>
#include <string.h>

#include "pipeline/graph/operation.h"
#include "pipeline/graph/update.h"

static const char *const losses[] = {NULL, "mse", "mae", "huber", "cross-entropy"};

json_t *weir_shape_to_json(weir_shape shape) {
    json_t *json = json_array();
    for (int i = 0; i < shape.rank; i++) weir_json_push(&json, json_integer(shape.sizes[i]));
    return json;
}

static json_t *norm_to_json(const weir_constraint *norm) {
    json_t *axes = json_array();
    for (int i = 0; i < WEIR_MOST_RANK; i++)
        if (norm->axes >> i & 1) weir_json_push(&axes, json_integer(i));
    return json_pack("{so sf sf sf}", "axes", axes, "least", norm->least, "most", norm->most,
                     "rate", norm->rate);
}

static json_t *tensor_to_json(const weir_tensor *tensor) {
    json_t *json =
        json_pack("{ss so}", "name", tensor->name, "shape", weir_shape_to_json(tensor->shape));
    if (tensor->type == WEIR_TENSOR_INT32) weir_json_put(&json, "type", json_string("int32"));
    if (tensor->role == WEIR_TENSOR_STATISTIC) weir_json_put(&json, "statistic", json_true());
    if (tensor->frozen) weir_json_put(&json, "frozen", json_true());
    if (tensor->regularizer.l1 != 0) weir_json_put(&json, "l1", json_real(tensor->regularizer.l1));
    if (tensor->regularizer.l2 != 0) weir_json_put(&json, "l2", json_real(tensor->regularizer.l2));
    if (tensor->constraint.kind == WEIR_NON_NEGATIVE)
        weir_json_put(&json, "non_negative", json_true());
    if (tensor->constraint.kind == WEIR_BOUNDED_NORM)
        weir_json_put(&json, "norm", norm_to_json(&tensor->constraint));
    return json;
}

static json_t *node_to_json(const weir_graph *graph, const weir_node *node) {
    json_t *inputs = json_array();
    for (int i = 0; i < node->input_count; i++)
        weir_json_push(&inputs, json_string(weir_node_input(graph, node, i)->name));
    return json_pack("{ss ss so}", "name", graph->tensors[node->output].name, "layer",
                     weir_layer_text(&node->layer).text, "inputs", inputs);
}

json_t *weir_graph_to_json(const weir_graph *graph) {
    json_t *inputs = json_array(), *weights = json_array(), *nodes = json_array(),
           *outputs = json_array();
    for (const weir_tensor *at = graph->tensors; at < graph->tensors + graph->tensor_count; at++)
        if (at->role != WEIR_TENSOR_ACTIVATION)
            weir_json_push(weir_tensor_is_weight(at) ? &weights : &inputs, tensor_to_json(at));
    for (int i = 0; i < graph->node_count; i++)
        weir_json_push(&nodes, node_to_json(graph, &graph->nodes[i]));
    for (const weir_graph_output *at = graph->outputs; at < graph->outputs + graph->output_count;
         at++)
        weir_json_push(&outputs,
                       json_pack("{ss ss ss*}", "name", at->name, "tensor",
                                 graph->tensors[at->tensor].name, "loss", losses[at->loss]));
    return json_pack("{so so so so}", "inputs", inputs, "weights", weights, "nodes", nodes,
                     "outputs", outputs);
}

typedef struct reader {
    weir_graph *graph;
    json_t *numbers; /* Of the tensors, by name. */
    weir_error *err;
} reader;

static weir_status refuse(const reader *self) {
    return weir_fail(self->err, WEIR_ERR_DAMAGED, "it is not well formed");
}

/* For the tensors that were added since the last call. */
static weir_status index_names(reader *self) {
    for (int i = (int)json_object_size(self->numbers); i < self->graph->tensor_count; i++) {
        const char *name = self->graph->tensors[i].name;
        if (json_object_get(self->numbers, name))
            return weir_fail(self->err, WEIR_ERR_DAMAGED, "the name %s is taken", name);
        weir_json_put(&self->numbers, name, json_integer(i));
        if (!self->numbers) return weir_fail_memory(self->err);
    }
    return WEIR_OK;
}

static weir_status find_tensor(const reader *self, const json_t *name, int *tensor) {
    const json_t *number =
        json_is_string(name) ? json_object_get(self->numbers, json_string_value(name)) : NULL;
    *tensor = (int)json_integer_value(number);
    return number ? WEIR_OK : refuse(self);
}

static weir_status read_shape(const reader *self, const json_t *entry, weir_shape *shape) {
    const json_t *sizes = json_object_get(entry, "shape");
    *shape = (weir_shape){(int)WEIR_MIN(json_array_size(sizes), INT_MAX)};
    if (!json_is_array(sizes) || shape->rank > WEIR_MOST_RANK) return refuse(self);
    for (int i = 0; i < shape->rank; i++) {
        const json_int_t size = json_integer_value(json_array_get(sizes, i));
        if (size < 1 || size > INT_MAX) return refuse(self);
        shape->sizes[i] = (int)size;
    }
    return WEIR_OK;
}

static weir_status read_input(reader *self, const char *name, const json_t *entry) {
    const char *type = weir_json_text_at(entry, "type");
    weir_shape shape;
    WEIR_TRY(read_shape(self, entry, &shape));
    if (type && strcmp(type, "int32") != 0) return refuse(self);
    return weir_graph_add_input(self->graph, name, type ? WEIR_TENSOR_INT32 : WEIR_TENSOR_FLOAT32,
                                shape, &(int){0}, self->err);
}

/* One that is left out is 0. */
static weir_status read_float(const reader *self, const json_t *entry, const char *key, float *to) {
    const double value = json_object_get(entry, key) ? weir_json_number_at(entry, key) : 0;
    if (!(fabs(value) <= FLT_MAX)) return refuse(self);
    *to = (float)value;
    return WEIR_OK;
}

static weir_status read_constraint(const reader *self, const json_t *entry, weir_tensor *weight) {
    const json_t *norm = json_object_get(entry, "norm"), *axes = json_object_get(norm, "axes");
    weir_constraint *to = &weight->constraint;
    if (json_is_true(json_object_get(entry, "non_negative"))) to->kind = WEIR_NON_NEGATIVE;
    if (!norm) return WEIR_OK;
    to->kind = WEIR_BOUNDED_NORM;
    for (size_t i = 0; i < json_array_size(axes); i++) {
        const json_int_t axis = json_integer_value(json_array_get(axes, i));
        if (axis < 0 || axis >= weight->shape.rank) return refuse(self);
        to->axes |= 1U << axis;
    }
    WEIR_TRY(read_float(self, norm, "least", &to->least));
    WEIR_TRY(read_float(self, norm, "most", &to->most));
    WEIR_TRY(read_float(self, norm, "rate", &to->rate));
    return axes && weir_renorm_for(weight, &(weir_renorm_args){0}) ? WEIR_OK : refuse(self);
}

static weir_status read_weight(reader *self, const char *name, const json_t *entry) {
    const bool statistic = json_is_true(json_object_get(entry, "statistic"));
    weir_shape shape;
    int tensor = 0;
    WEIR_TRY(read_shape(self, entry, &shape));
    WEIR_TRY(weir_graph_add_weight(self->graph, name,
                                   statistic ? WEIR_TENSOR_STATISTIC : WEIR_TENSOR_PARAMETER, shape,
                                   (weir_initializer){0}, &tensor, self->err));
    weir_tensor *weight = &self->graph->tensors[tensor];
    weight->frozen = json_is_true(json_object_get(entry, "frozen"));
    WEIR_TRY(read_float(self, entry, "l1", &weight->regularizer.l1));
    WEIR_TRY(read_float(self, entry, "l2", &weight->regularizer.l2));
    WEIR_TRY(read_constraint(self, entry, weight));
    return WEIR_OK;
}

static weir_status read_node(reader *self, const char *name, const json_t *entry) {
    const json_t *names = json_object_get(entry, "inputs");
    const char *given = weir_json_text_at(entry, "layer");
    int inputs[WEIR_MOST_STORED_NODES];
    weir_layer_phrase text;
    if (!given || strlen(given) >= sizeof text.text ||
        json_array_size(names) > WEIR_MOST_STORED_NODES)
        return refuse(self);
    char *rest = memcpy(text.text, given, strlen(given) + 1);
    const weir_op_def *def = weir_op_def_named(weir_next_field(&rest, ":"));
    if (!def) return weir_fail(self->err, WEIR_ERR_INPUT, "its layer %s needs a later weir", given);
    weir_layer layer;
    WEIR_TRY(weir_layer_parse(&layer, def, rest, self->err));
    for (size_t i = 0; i < json_array_size(names); i++)
        WEIR_TRY(find_tensor(self, json_array_get(names, i), &inputs[i]));
    return weir_graph_add_node(self->graph, name, layer, inputs, (int)json_array_size(names),
                               &(int){0}, self->err);
}

static weir_status read_output(reader *self, const char *name, const json_t *entry) {
    const char *given = weir_json_text_at(entry, "loss");
    int tensor = 0, loss = given ? WEIR_COUNT(losses) - 1 : WEIR_LOSS_AUTO;
    while (loss != WEIR_LOSS_AUTO && strcmp(given, losses[loss]) != 0) loss--;
    if (given && loss == WEIR_LOSS_AUTO) return refuse(self);
    WEIR_TRY(find_tensor(self, json_object_get(entry, "tensor"), &tensor));
    return weir_graph_add_output(self->graph, name, tensor, (weir_loss)loss, self->err);
}

static weir_status read_each(reader *self, const json_t *json, const char *key,
                             weir_status (*read)(reader *, const char *, const json_t *)) {
    const json_t *list = json_object_get(json, key);
    const size_t count = json_array_size(list);
    if (count == 0 || count > WEIR_MOST_STORED_NODES)
        return weir_fail(self->err, WEIR_ERR_DAMAGED, "its graph must have 1 to %d %s",
                         WEIR_MOST_STORED_NODES, key);
    for (size_t i = 0; i < count; i++) {
        const json_t *entry = json_array_get(list, i);
        const char *name = weir_json_text_at(entry, "name");
        if ((name ? read(self, name, entry) : refuse(self)) == WEIR_OK &&
            index_names(self) == WEIR_OK)
            continue;
        weir_error_prefix(self->err, "in its graph, entry %zu of the %s: ", i + 1, key);
        return self->err->status;
    }
    return WEIR_OK;
}

weir_status weir_graph_from_json(weir_graph *graph, const json_t *json, weir_error *err) {
    *graph = (weir_graph){0};
    reader self = {graph, json_object(), err};
    weir_status status =
        self.numbers ? read_each(&self, json, "inputs", read_input) : weir_fail_memory(err);
    if (status == WEIR_OK) status = read_each(&self, json, "weights", read_weight);
    if (status == WEIR_OK) status = read_each(&self, json, "nodes", read_node);
    if (status == WEIR_OK) status = read_each(&self, json, "outputs", read_output);
    if (status == WEIR_OK) weir_graph_place_weights(graph);
    json_decref(self.numbers);
    return status;
}
