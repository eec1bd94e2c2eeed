/* What a Keras model gives, as the loss needs it: the classes' logits, or the targets in order. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "pipeline/graph/operation.h"
#include "pipeline/model/keras/fitting.h"

/* The call that made a node, or NULL. */
static const weir_imported_call *call_of(const weir_import *import, int node) {
    for (const weir_imported_call *call = import->calls; call < import->calls + import->call_count;
         call++)
        if (node >= call->first_node && node < call->end_node) return call;
    return NULL;
}

/* The last node with a kernel, up to the one that gives `tensor`; or -1. */
static int head_before(const weir_graph *graph, int tensor) {
    int node = graph->tensors[tensor].producer;
    while (node >= 0 && !weir_node_has_kernel(graph, &graph->nodes[node])) node--;
    return node;
}

static int steps_of(const weir_fitting *self) {
    return WEIR_MAX(self->task.sequence.target_steps, 1);
}

/* For one set of targets: a row's, or a step's. */
static int units_of(const weir_fitting *self) { return self->task.outputs / steps_of(self); }

/* ---- Several outputs ------------------------------------------------------------------------ */

/* "price" and "price_output" both name the target "price". */
static int find_target(const weir_schema *schema, const json_t *layer) {
    const char *name = weir_json_text_at(weir_layer_config(layer), "name");
    for (int i = 0; name && i < schema->target_count; i++) {
        const size_t length = strlen(schema->targets[i].name);
        if (strncasecmp(name, schema->targets[i].name, length) == 0 &&
            (!name[length] || strcmp(name + length, "_output") == 0))
            return i;
    }
    return -1;
}

/* Whether the outputs cover each target once. One that has no target's name takes the first that
 * are left, which for an array's unnamed targets puts them all in order. */
static bool share_out_targets(weir_fitting *self, const json_t *layers, bool *taken) {
    const weir_graph *graph = &self->import.graph;
    const weir_schema *schema = self->choice->schema;
    int unnamed = 0;
    for (int i = 0; i < graph->output_count; i++)
        unnamed += (self->first_targets[i] = find_target(schema, json_array_get(layers, i))) < 0;
    if (schema->features && unnamed > 1) return false;
    for (int named = 1; named >= 0; named--)
        for (int i = 0; i < graph->output_count; i++) {
            int *first = &self->first_targets[i];
            if ((*first >= 0) != named) continue;
            if (!named)
                for (*first = 0; *first < schema->target_count && taken[*first];) ++*first;
            for (int j = 0; j < graph->tensors[graph->outputs[i].tensor].count; j++) {
                if (*first + j >= schema->target_count || taken[*first + j]) return false;
                taken[*first + j] = true;
            }
        }
    return graph->output_values == schema->target_count;
}

static weir_status match_several(weir_fitting *self) {
    const int count = self->import.graph.output_count;
    if (self->task.classifies || self->task.has_labels)
        return weir_fail(
            self->err, WEIR_ERR_INPUT,
            "%s has %d outputs, but a dataset has one list of classes or labels; keep one "
            "output, or train it with weir.keras.fit, which takes targets for each",
            self->choice->name, count);
    json_t *layers = weir_import_output_layers(self->json);
    bool *taken = calloc((size_t)self->task.outputs, sizeof *taken);
    const bool started = layers && taken, suits = started && share_out_targets(self, layers, taken);
    json_decref(layers);
    free(taken);
    if (!started) return weir_fail_memory(self->err);
    if (suits) return WEIR_OK;
    return weir_fail(self->err, WEIR_ERR_INPUT,
                     "%s has %d outputs, of %d values in all, and weir cannot tell which of the "
                     "dataset's %d target%s each is for; name each output's layer as its target, "
                     "or train it with weir.keras.fit",
                     self->choice->name, count, self->import.graph.output_values,
                     self->task.outputs, weir_plural(self->task.outputs));
}

/* ---- A new head ----------------------------------------------------------------------------- */

static const char *last_activation(const weir_fitting *self) {
    return self->task.classifies ? "softmax" : self->task.has_labels ? "sigmoid" : "linear";
}

static json_t *first_weights(void) {
    return json_pack("{ss ss s{}}", "module", "keras.initializers", "class_name", "GlorotUniform",
                     "config");
}

/* Each of these takes `value` over, and is false if memory runs out. */
static bool set(json_t *object, const char *key, json_t *value) {
    return json_object_set_new(object, key, value) == 0;
}

static bool turn_into(json_t *layer, const char *class_name, const char *activation) {
    return set(layer, "module", json_string("keras.layers")) &&
           set(layer, "class_name", json_string(class_name)) &&
           set(layer, "registered_name", json_null()) &&
           set(layer, "config",
               json_pack("{sO* ss*}", "name", json_object_get(weir_layer_config(layer), "name"),
                         "activation", activation));
}

/* The head keeps its place and its arguments. What follows it loses its activations and its sizes,
 * and the last of those activations becomes the one that this dataset needs. */
static bool resize_head(weir_fitting *self, const weir_imported_call *head) {
    json_t *config = weir_layer_config(head->layer), *last = config;
    bool done = set(config, json_object_get(config, "units") ? "units" : "filters",
                    json_integer(units_of(self))) &&
                set(config, "activation", json_string("linear")) &&
                set(config, "trainable", json_true());
    for (const weir_imported_call *call = head + 1;
         call < self->import.calls + self->import.call_count; call++) {
        json_t *layer = (json_t *)call->layer;
        json_object_del(layer, "build_config");
        if (weir_call_is_a(call, "Reshape")) done &= turn_into(layer, "Flatten", NULL);
        if (!weir_call_is_a(call, "@(Activation|?(ops.)Softmax|ops.Sigmoid|ReLU)")) continue;
        done &= turn_into(layer, "Activation", "linear");
        last = weir_layer_config(layer);
    }
    return done && set(last, "activation", json_string(last_activation(self)));
}

/* Takes `config` over. In a Functional, the layer reads the output and takes its place. */
static bool append_layer(weir_fitting *self, const char *class_name, json_t *config) {
    json_t *model = weir_layer_config(self->json),
           *outputs = weir_import_output_histories(self->json);
    json_t *name = json_object_get(config, "name");
    json_t *layer = json_pack("{ss ss so}", "module", "keras.layers", "class_name", class_name,
                              "config", config);
    bool done = layer && outputs;
    if (done && json_array_size(outputs) > 0)
        done = set(layer, "name", json_incref(name)) &&
               set(layer, "inbound_nodes",
                   json_pack("[{s[{ss s{s[] ss sO}}] s{}}]", "args", "class_name",
                             "__keras_tensor__", "config", "shape", "dtype", "float32",
                             "keras_history", json_array_get(outputs, 0), "kwargs")) &&
               set(model, "output_layers", json_pack("[[Oii]]", name, 0, 0));
    json_decref(outputs);
    return json_array_append_new(json_object_get(model, "layers"), layer) == 0 && done;
}

/* As for a network of keras.applications that was made with include_top=False. */
static bool add_head(weir_fitting *self, weir_shape features) {
    static const char *const poolings[] = {"Flatten", NULL, "GlobalAveragePooling1D",
                                           "GlobalAveragePooling2D"};
    const char *pooling = steps_of(self) > 1
                              ? NULL
                              : poolings[features.rank < WEIR_COUNT(poolings) ? features.rank : 0];
    json_t *config = json_pack("{ss}", "name", "new_head_pooling");
    if (features.rank == 3 && self->inputs->channels_first)
        weir_json_put(&config, "data_format", json_string("channels_first"));
    const bool pooled = !pooling || append_layer(self, pooling, json_incref(config));
    json_decref(config);
    return pooled && append_layer(self, "Dense",
                                  json_pack("{ss si ss so}", "name", "new_head", "units",
                                            units_of(self), "activation", last_activation(self),
                                            "kernel_initializer", first_weights()));
}

/* A convolution is a head only if a softmax or a sigmoid follows it, as in MobileNet. */
static bool is_head(const weir_fitting *self, const weir_imported_call *call) {
    const weir_graph *graph = &self->import.graph;
    const weir_op_def *last = graph->nodes[graph->node_count - 1].layer.def;
    if (weir_shape_cells(graph->tensors[graph->outputs->tensor].shape) != steps_of(self))
        return false;
    return weir_call_is_a(call, "Dense") ||
           (weir_call_is_a(call, "Conv[12]D") &&
            (last == &weir_op_softmax || last == &weir_op_sigmoid));
}

static weir_status renew_head(weir_fitting *self) {
    json_t *copy = json_deep_copy(self->json);
    if (!copy) return weir_fail_memory(self->err);
    json_decref(self->json); /* The architecture still holds it. */
    self->json = copy;
    WEIR_TRY(weir_fitting_import_alone(self));
    const weir_graph *graph = &self->import.graph;
    const weir_imported_call *head =
        call_of(&self->import, head_before(graph, graph->outputs->tensor));
    const bool resizes = head && is_head(self, head);
    if (!(resizes ? resize_head(self, head)
                  : add_head(self, graph->tensors[graph->outputs->tensor].shape)))
        return weir_fail_memory(self->err);
    self->model->has_new_head = true;
    if (!resizes)
        weir_fitting_note(self, "%s has no head for this dataset, so a dense layer is added to it",
                          self->choice->name);
    return weir_fitting_import_alone(self);
}

static bool suits(const weir_fitting *self) {
    const int values = self->import.graph.output_values;
    return values == self->task.outputs ||
           (self->task.classifies && units_of(self) == 2 && values == steps_of(self));
}

weir_status weir_fitting_match_outputs(weir_fitting *self) {
    const int given = self->import.graph.output_values, needed = self->task.outputs;
    if (weir_fitting_forecasts(self)) return weir_fitting_match_horizon(self);
    if (self->import.graph.output_count > 1) return match_several(self);
    if (!suits(self) && self->choice->is_trained) WEIR_TRY(renew_head(self));
    if (suits(self)) return WEIR_OK;
    if (steps_of(self) > 1)
        return weir_fail(self->err, WEIR_ERR_INPUT,
                         "%s gives %d value%s for a row, but the dataset has targets for each of "
                         "its steps, and needs %dx%d; have its recurrent layers return sequences, "
                         "and give its last layer %d unit%s",
                         self->choice->name, given, weir_plural(given), steps_of(self),
                         units_of(self), units_of(self), weir_plural(units_of(self)));
    return weir_fail(
        self->err, WEIR_ERR_INPUT,
        "%s gives %d value%s for a row, but the dataset has %d %s; give its last layer "
        "that many units%s",
        self->choice->name, given, weir_plural(given), needed,
        self->task.classifies ? "classes"
        : needed == 1         ? "target"
                              : "targets",
        self->choice->is_trained
            ? ""
            : ", or name it with --init, which keeps its weights and makes a new head");
}

/* ---- Logits --------------------------------------------------------------------------------- */

/* NULL for the input. */
static const weir_node *producer_of(const weir_graph *graph, int tensor) {
    const int node = graph->tensors[tensor].producer;
    return node < 0 ? NULL : &graph->nodes[node];
}

static bool is_view(const weir_node *node) {
    const weir_op_def *def = node->layer.def;
    return def == &weir_op_identity || def == &weir_op_reshape || def == &weir_op_flatten;
}

/* Whether every way back from it meets a softmax or a sigmoid before any kernel, as from the mean
 * of an ensemble. */
static bool holds_probabilities(weir_call *call, int tensor) {
    const weir_graph *graph = call->graph;
    bool *holds = calloc((size_t)graph->tensor_count, sizeof *holds);
    call->importer->out_of_memory |= !holds;
    for (const weir_node *node = graph->nodes; holds && node < graph->nodes + graph->node_count;
         node++) {
        const weir_op_def *def = node->layer.def;
        bool all = def != &weir_op_log && def != &weir_op_logsoftmax;
        for (int i = 0; i < node->input_count; i++) {
            const weir_tensor *input = weir_node_input(graph, node, i);
            all &= weir_tensor_is_weight(input) ? def->broadcasts && input->frozen
                                                : holds[node->inputs[i]];
        }
        holds[node->output] = all || def == &weir_op_softmax || def == &weir_op_sigmoid;
    }
    const bool found = holds && holds[tensor];
    free(holds);
    return found;
}

static int logarithm_of(weir_call *call, int probabilities) {
    return weir_call_unary(call, weir_call_unary(call, probabilities, "clip:least=1e-7"), "log");
}

static int logits_of(weir_fitting *self, weir_call *call, int y) {
    weir_graph *graph = call->graph;
    const int steps = steps_of(self), count = (int)graph->tensors[y].count / steps;
    const weir_shape by_steps = steps > 1 ? (weir_shape){2, {steps, count}} : weir_vector(count);
    const weir_node *last = producer_of(graph, y);
    while (last && is_view(last)) last = producer_of(graph, last->inputs[0]);
    const weir_op_def *def = last ? last->layer.def : NULL;
    if (def == &weir_op_softmax && (count == 1 || weir_shape_channels(last->in) != count))
        return weir_call_refuse(call, "its last softmax does not run over the classes");
    self->gives = "probabilities";
    if (def == &weir_op_softmax || def == &weir_op_sigmoid) {
        y = last->inputs[0];
        weir_graph_drop_unread(graph, y);
    } else if (holds_probabilities(call, y)) {
        y = weir_call_reshape(call, y, by_steps);
        if (count > 1) return logarithm_of(call, y);
        const int other = weir_call_unary(call, y, "affine:scale=-1:shift=1");
        return logarithm_of(call, weir_call_binary(call, other, y, "concat"));
    } else {
        self->gives = "logits";
    }
    if (count == 1 && steps > 1) y = weir_call_reshape(call, y, by_steps);
    if (count == 1) return weir_call_unary(call, y, "logodds");
    if (def != &weir_op_sigmoid) return y;
    self->gives = "sigmoids";
    weir_fitting_note(self,
                      "the model ends in a sigmoid for each class; a row has one class, so they "
                      "are divided by their sum, as in Keras' categorical cross-entropy");
    y = weir_call_unary(call, weir_call_unary(call, y, "affine:scale=-1"), "softplus");
    return weir_call_unary(call, y, "affine:scale=-1");
}

static int label_logits_of(weir_fitting *self, weir_call *call, int y) {
    weir_graph *graph = call->graph;
    const weir_node *last = producer_of(graph, y);
    while (last && is_view(last)) last = producer_of(graph, last->inputs[0]);
    const bool is_sigmoid = last && last->layer.def == &weir_op_sigmoid;
    if (!is_sigmoid && holds_probabilities(call, y))
        return weir_call_refuse(call, "labels need a last sigmoid, or plain logits");
    self->gives = is_sigmoid ? "probabilities" : "logits";
    if (is_sigmoid) weir_graph_drop_unread(graph, y = last->inputs[0]);
    return weir_call_reshape(call, y, weir_vector((int)graph->tensors[y].count));
}

/* ---- Targets -------------------------------------------------------------------------------- */

const weir_node *weir_fitting_bounding_node(const weir_graph *graph, int tensor) {
    const weir_node *node = producer_of(graph, tensor);
    while (node && node->layer.def->keeps_range) node = producer_of(graph, node->inputs[0]);
    return node;
}

/* A model that goes on after its head, as by a Rescaling or a Dot, works in the targets' own units.
 * The rules for a last activation apply only where there is just one output. */
static bool may_scale_targets(const weir_call *call, int y) {
    const weir_graph *graph = call->graph;
    const weir_node *last = weir_fitting_bounding_node(graph, y);
    if (last && last->layer.def->range && call->outputs.count == 1)
        last = weir_fitting_bounding_node(graph, last->inputs[0]);
    if (!last) return false;
    const weir_imported_call *maker = call_of(call->importer->result, (int)(last - graph->nodes));
    return weir_node_has_kernel(graph, last) || (maker && weir_call_adapts(maker));
}

static int targets_of(weir_fitting *self, weir_call *call, const weir_call *model) {
    weir_tensors ordered = {0};
    for (int i = 0; i < model->outputs.count; i++) {
        const int y = model->outputs.items[i];
        int place = 0;
        for (int j = 0; j < model->outputs.count; j++)
            place += self->first_targets[j] < self->first_targets[i];
        self->model->keeps_target_units |= !may_scale_targets(model, y);
        ordered.items[place] =
            weir_call_reshape(call, y, weir_vector((int)call->graph->tensors[y].count));
    }
    return model->outputs.count == 1
               ? *ordered.items
               : weir_call_node(call, ordered.items, model->outputs.count, "concat");
}

static void add_penalty(const weir_importer *importer, weir_graph *graph) {
    if (importer->penalty == WEIR_NO_TENSOR) return;
    graph->penalty.tensor = importer->penalty;
    graph->penalty.reduction = importer->request->sums_activity ? WEIR_SUM_LOSS : WEIR_MEAN_LOSS;
    graph->tensors[importer->penalty].readers++;
}

void weir_fitting_add_output(weir_fitting *self, weir_call *call) {
    weir_call own = weir_call_for(call->importer, "output", self->json);
    add_penalty(call->importer, call->graph);
    int head = call->graph->node_count;
    for (int i = 0; i < call->outputs.count; i++)
        head = WEIR_MIN(head, head_before(call->graph, call->outputs.items[i]));
    const weir_imported_call *maker = call_of(call->importer->result, head);
    self->model->head_node = WEIR_MAX(head, 0);
    self->model->head_tensor = maker ? maker->first_tensor : 0;
    json_t *shapes = json_array(); /* Before a last activation is dropped. */
    for (int i = 0; i < call->outputs.count; i++)
        weir_json_push(&shapes, weir_shape_to_json(weir_call_shape(call, call->outputs.items[i])));
    const int y = self->task.classifies   ? logits_of(self, &own, *call->outputs.items)
                  : self->task.has_labels ? label_logits_of(self, &own, *call->outputs.items)
                  : weir_fitting_forecasts(self)
                      ? weir_fitting_forecast_of(self, &own, *call->outputs.items)
                      : targets_of(self, &own, call);
    self->outputs = shapes ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(shapes); i++)
        weir_json_push(
            &self->outputs,
            self->task.classifies || self->task.has_labels
                ? json_pack("{sO ss*}", "shape", json_array_get(shapes, i), "gives", self->gives)
                : json_pack("{sO si}", "shape", json_array_get(shapes, i), "first_target",
                            self->first_targets[i]));
    json_decref(shapes);
    weir_call_output(&own, "", y, WEIR_NOT_A_LOSS);
}
