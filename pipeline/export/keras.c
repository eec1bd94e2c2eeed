/* A run as a .keras file. The model's own layers stand between those that prepare its inputs and
 * those that finish its outputs, in one Functional. A study's folds are each one such, in another.
 *
 * A file's weights are found by each layer's class and its place among those of that class. A saved
 * model's layers keep their places, because no added layer is of a class that has weights, and
 * every output gains as many as any other. */
#include <float.h>
#include <string.h>

#include "base/context.h"
#include "pipeline/export/export.h"
#include "pipeline/export/keras_inputs.h"
#include "pipeline/keras/classes.h"
#include "pipeline/keras/files/archive.h"

#define KERAS_VERSION "3.16.0" /* Whose rules hold, for a model that no Keras 3 saved. */

/* One run's model. It owns all of its JSON. */
typedef struct fold {
    const weir_run *run, *first;
    int number;
    weir_writer writer;
    json_t *saved; /* A copy of the model's JSON, if it is from a Keras file. */
    json_t *inputs, *prepared, *outputs; /* Lists of tensors. */
    json_t *model, *about;
    const char *copied_layer; /* NULL, or one that several models shared. */
} fold;

static json_t *config_at(const json_t *object, const char *key) {
    return json_object_get(json_object_get(object, "config"), key);
}

static bool is_a(const json_t *object, const char *class_name) {
    return strcmp(weir_keras_class_of(object), class_name) == 0;
}

static const json_t *kept(const fold *self, const char *key) {
    return json_object_get(self->run->model.keras, key);
}

static void add_inputs(fold *self, int white) {
    json_t *saved = self->saved ? weir_import_input_layers(self->saved) : json_array();
    json_t *described = saved ? json_array() : NULL;
    for (size_t i = 0; i < WEIR_MAX(json_array_size(kept(self, "inputs")), 1); i++) {
        weir_exported_input input = {self->run, self->first,
                                     json_array_get(kept(self, "inputs"), i),
                                     json_object_get(json_array_get(saved, i), "config")};
        weir_export_keras_input(&self->writer, &input);
        weir_export_describe_images(&self->run->schema, white, &input.about);
        weir_json_push(&self->inputs, json_incref(input.taken));
        weir_json_push(&self->prepared, json_incref(input.prepared));
        weir_json_push(&described, input.about);
    }
    json_decref(saved);
    weir_json_put(&self->about, "inputs", described);
}

/* ---- A saved model's layers ----------------------------------------------------------------- */

static void reserve_names(fold *self) {
    const json_t *layers = config_at(self->saved, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i), *name = config_at(layer, "name");
        if (!is_a(layer, "InputLayer"))
            weir_json_put(&self->writer.names,
                          json_string_value(name ? name : json_object_get(layer, "name")),
                          json_true());
    }
}

/* Whatever in `json` read one of the saved inputs now reads its prepared values. False if memory
 * runs out. */
// NOLINTNEXTLINE(misc-no-recursion): the parser has bounded its depth.
static bool read_prepared(const fold *self, json_t *json) {
    const json_t *layer = json_array_get(json_object_get(json, "keras_history"), 0);
    for (size_t i = 0; layer && i < json_array_size(self->prepared); i++)
        if (json_equal(layer, json_object_get(json_array_get(kept(self, "inputs"), i), "name")))
            return json_object_set(json, "keras_history",
                                   config_at(json_array_get(self->prepared, i), "keras_history")) ==
                   0;
    const char *key = NULL;
    json_t *value = NULL;
    for (size_t i = 0; i < json_array_size(json); i++)
        if (!read_prepared(self, json_array_get(json, i))) return false;
    json_object_foreach (json, key, value)
        if (!read_prepared(self, value)) return false;
    return true;
}

static void add_functional(fold *self) {
    weir_writer *writer = &self->writer;
    const json_t *layers = config_at(self->saved, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        json_t *layer = json_array_get(layers, i);
        if (is_a(layer, "InputLayer")) continue;
        const bool is_joined = read_prepared(self, json_object_get(layer, "inbound_nodes"));
        weir_json_push(&writer->layers, is_joined ? json_incref(layer) : NULL);
    }
    json_t *ends = weir_import_output_histories(self->saved);
    for (size_t i = 0; i < json_array_size(ends); i++) {
        const json_t *end = json_array_get(ends, i);
        json_t *y = weir_write_tensor(writer, json_string_value(json_array_get(end, 0)),
                                      (int)json_integer_value(json_array_get(end, 1)),
                                      (int)json_integer_value(json_array_get(end, 2)));
        weir_json_push(&self->outputs, read_prepared(self, y) ? json_incref(y) : NULL);
    }
    json_decref(ends);
}

static void add_sequential(fold *self) {
    const json_t *layers = config_at(self->saved, "layers");
    json_t *x = json_array_get(self->prepared, 0);
    for (size_t i = is_a(json_array_get(layers, 0), "InputLayer"); i < json_array_size(layers); i++)
        x = weir_write_serialised(&self->writer, json_incref(json_array_get(layers, i)), x);
    const char *last = json_string_value(json_array_get(config_at(x, "keras_history"), 0));
    for (int i = 0; i < (int)json_array_size(kept(self, "outputs")); i++)
        weir_json_push(&self->outputs, json_incref(weir_write_tensor(&self->writer, last, 0, i)));
}

/* Keras can load no weights into a Sequential that it has not built. */
static json_t *saved_with_input(const fold *self) {
    json_t *model = json_incref(self->saved), *layers = config_at(model, "layers");
    if (!is_a(model, "Sequential")) return model;
    json_t *input = json_array_get(self->writer.layers, 0);
    if (is_a(json_array_get(layers, 0), "InputLayer"))
        input = json_array_get(layers, 0);
    else if (json_array_insert(layers, 0, input) != 0)
        input = NULL;
    weir_json_put(&model, "build_config",
                  json_pack("{sO}", "input_shape", config_at(input, "batch_shape")));
    return model;
}

/* ---- Layers that models share --------------------------------------------------------------- */

/* Keras miscounts the calls of a layer that is in several of a file's models, and then fails or
 * loads another graph. So each of those models gets its own copy. */

/* Removes the marks of sharing from a layer and those within it. `*groups` gains a list for each
 * mark, of the groups that had it. It takes `group` over. */
// NOLINTNEXTLINE(misc-no-recursion): the importer has bounded its depth.
static void unmark(json_t *layer, json_t *group, json_t **groups) {
    weir_phrase mark;
    snprintf(mark.text, sizeof mark.text, "%d", weir_json_int_at(layer, "shared_object_id"));
    if (json_object_del(layer, "shared_object_id") == 0) {
        if (!json_object_get(*groups, mark.text)) weir_json_put(groups, mark.text, json_array());
        if (json_array_append(json_object_get(*groups, mark.text), group) != 0)
            weir_json_put(groups, "", NULL);
    }
    const char *own = json_string_value(group), *attribute = NULL;
    const json_t *layers = config_at(layer, "layers");
    json_t *counts = json_object(), *parts = own ? weir_keras_parts(layer) : NULL, *inner = NULL;
    for (size_t i = 0; own && i < json_array_size(layers); i++) {
        inner = json_array_get(layers, i);
        unmark(inner, weir_keras_next_group(own, inner, &counts), groups);
    }
    json_object_foreach (parts, attribute, inner)
        unmark(inner, json_sprintf("%s/%s", own, attribute), groups);
    if (!counts || !parts) weir_json_put(groups, "", NULL);
    json_decref(parts);
    json_decref(counts);
    json_decref(group);
}

static bool has_group(const json_t *variables, const json_t *group, int index) {
    for (size_t i = 0; i < json_array_size(variables); i++) {
        const json_t *variable = json_array_get(variables, i);
        if (json_equal(json_object_get(variable, "group"), group) &&
            weir_json_int_at(variable, "index") == index)
            return true;
    }
    return false;
}

static void copy_variables(fold *self, const char *from, const char *to) {
    json_t **variables = &self->writer.variables;
    for (size_t i = 0, length = strlen(from); i < json_array_size(*variables); i++) {
        json_t *variable = json_array_get(*variables, i);
        const char *old = weir_json_text_at(variable, "group");
        if (strncmp(old, from, length) != 0 || (old[length] && old[length] != '/')) continue;
        json_t *copy = json_copy(variable);
        weir_json_put(&copy, "group", json_sprintf("%s%s", to, old + length));
        if (!has_group(*variables, json_object_get(copy, "group"),
                       weir_json_int_at(copy, "index"))) {
            const json_t *path = json_object_get(variable, "layer");
            self->copied_layer =
                json_string_value(json_array_get(path, weir_keras_owner_place(variable)));
            weir_json_push(variables, json_incref(copy));
        }
        json_decref(copy);
    }
}

static void take_variables(fold *self) {
    json_t *groups = json_object(), *same = NULL;
    unmark(self->saved, json_string(""), &groups);
    json_decref(self->writer.variables);
    self->writer.variables = groups ? json_copy((json_t *)kept(self, "variables")) : NULL;
    const char *mark = NULL;
    json_object_foreach (groups, mark, same)
        for (size_t from = 0; from < json_array_size(same); from++)
            for (size_t to = 0; to < json_array_size(same); to++)
                copy_variables(self, json_string_value(json_array_get(same, from)),
                               json_string_value(json_array_get(same, to)));
    json_decref(groups);
}

/* ---- Outputs -------------------------------------------------------------------------------- */

/* An `end` is one of the "outputs" that a run keeps of a Keras model. */

static weir_shape shape_of(const json_t *end) {
    weir_shape shape = {0};
    weir_keras_read_shape(json_object_get(end, "shape"), 0, &shape);
    return shape;
}

/* For one set of targets: a row's, or a step's. */
static int count_of(const fold *self, const json_t *end) {
    return (int)weir_shape_count(shape_of(end)) / weir_schema_target_sets(&self->run->schema);
}

static weir_shape finished_shape(const fold *self, const json_t *end) {
    const weir_schema *schema = &self->run->schema;
    const int steps = schema->target_steps, count = count_of(self, end);
    if (weir_schema_has_masks(schema))
        return (weir_shape){3, {schema->mask_height, schema->mask_width, count}};
    return steps ? (weir_shape){2, {steps, count}} : weir_vector(count);
}

static bool gives(const json_t *end, const char *what) {
    return weir_json_text_at(end, "gives") && strcmp(weir_json_text_at(end, "gives"), what) == 0;
}

/* As in Keras, a model with one logit for two classes ends in one sigmoid. */
static json_t *add_graph(fold *self) {
    const weir_graph *graph = &self->run->model.graph;
    int last = graph->outputs->tensor;
    const weir_node *node = &graph->nodes[graph->tensors[last].producer];
    if (node->layer.def == &weir_op_logodds) last = *node->inputs;
    json_t *y = weir_write_graph(&self->writer, graph, json_array_get(self->prepared, 0), last);
    weir_shape shape = graph->tensors[last].shape;
    if (self->run->model.members > 1) {
        y = weir_write_call(&self->writer, "numpy.Mean",
                            json_pack("{s[i] sb}", "axis", 1, "keepdims", false),
                            json_pack("[O]", y));
        shape = weir_vector(weir_shape_channels(shape));
    }
    weir_json_push(&self->outputs, json_incref(y));
    return json_pack("[{so ss}]", "shape", weir_shape_to_json(shape), "gives",
                     weir_schema_has_choices(&self->run->schema) ? "logits" : "targets");
}

static bool scales_targets(const weir_run *run) {
    const weir_standards *targets = &run->scaling.targets;
    for (int i = 0; i < targets->count; i++)
        if (targets->mean[i] != 0 || targets->std[i] != 1) return true;
    return false;
}

static json_t *to_probabilities(fold *self, const json_t *end, json_t *y) {
    weir_writer *writer = &self->writer;
    const weir_link *link = &self->run->link;
    const int count = count_of(self, end);
    const bool shifts = weir_link_has_shifts(link);
    if (gives(end, "probabilities") && !shifts) return y;
    if (gives(end, "probabilities") && count == 1)
        y = weir_write_binary(writer, "Divide", y, weir_write_rescaling(writer, y, -1, 1 + 1e-7));
    if (!gives(end, "logits")) y = weir_write_unary(writer, "Log", y);
    if (shifts)
        y = count == 1
                ? weir_write_rescaling(writer, y, 1, link->shifts[1] - link->shifts[0])
                : weir_write_with(writer, "Add", y,
                                  weir_keras_array(weir_floats_to_json(link->shifts, count)));
    const bool competes = count > 1 && !weir_link_has_labels(link);
    return weir_write_layer(writer, "probabilities", "Activation",
                            json_pack("{ss}", "activation", competes ? "softmax" : "sigmoid"), y);
}

/* What pipeline/prepare/link.c does to amounts. No model from a Keras file needs any of it. */
static json_t *apply_link(fold *self, json_t *y) {
    weir_writer *writer = &self->writer;
    const weir_link *link = &self->run->link;
    const int targets = link->scaling->targets.count,
              width = weir_quantiles_width(&link->quantiles);
    if (link->function == WEIR_LINK_LOG) y = weir_write_unary(writer, "Exp", y);
    if (width == 1) return y;
    y = weir_write_reshape(writer, y, (weir_shape){2, {targets, width}});
    y = weir_write_call(writer, "numpy.Sort", json_pack("{si}", "axis", -1), json_pack("[O]", y));
    return weir_write_reshape(writer, y, weir_vector(targets * width));
}

static json_t *apply_floors(fold *self, json_t *y) {
    const weir_link *link = &self->run->link;
    if (!weir_link_has_floors(link)) return y;
    json_t *floors = json_array();
    for (int i = 0, width = weir_quantiles_width(&link->quantiles); i < weir_link_outputs(link);
         i++)
        weir_json_push(&floors, json_real(isfinite(link->floors[i / width]) ? 0 : -FLT_MAX));
    return weir_write_with(&self->writer, "Maximum", y, weir_keras_array(floors));
}

static json_t *to_own_units(fold *self, const json_t *end, const char *name, json_t *y) {
    const weir_standards *targets = &self->run->scaling.targets;
    const int first = weir_json_int_at(end, "first_target"), count = count_of(self, end);
    json_t *scales = json_array(), *offsets = json_array();
    for (int i = 0, width = weir_quantiles_width(&self->run->link.quantiles); i < count; i++) {
        weir_json_push(&scales, json_real(targets->std[first + i / width]));
        weir_json_push(&offsets, json_real(targets->mean[first + i / width]));
    }
    json_t *config = json_pack("{sO sO}", "scale", count == 1 ? json_array_get(scales, 0) : scales,
                               "offset", count == 1 ? json_array_get(offsets, 0) : offsets);
    json_decref(scales);
    json_decref(offsets);
    if (!weir_link_has_floors(&self->run->link))
        return weir_write_layer(&self->writer, name, "Rescaling", config, y);
    y = apply_floors(self, weir_write_layer(&self->writer, NULL, "Rescaling", config, y));
    return weir_write_layer(&self->writer, name, "Identity", json_object(), y);
}

/* One of several is still named for its target, as "price" and "price_output" both are. */
static json_t *name_after(const json_t *y) {
    const char *name = json_string_value(json_array_get(config_at(y, "keras_history"), 0));
    const size_t length = name ? strlen(name) : 0, suffix = strlen("_output");
    if (length > suffix && strcmp(name + length - suffix, "_output") == 0)
        return json_stringn(name, length - suffix);
    return name ? json_sprintf("%s_output", name) : NULL;
}

static void finish_outputs(fold *self, const json_t *ends) {
    bool reshapes = false;
    for (size_t i = 0; i < json_array_size(ends); i++)
        reshapes |= !weir_shapes_equal(shape_of(json_array_get(ends, i)),
                                       finished_shape(self, json_array_get(ends, i)));
    json_t *finished = json_array();
    self->writer.stem = "output";
    for (size_t i = 0; i < json_array_size(ends); i++) {
        const json_t *end = json_array_get(ends, i);
        json_t *y = json_array_get(self->outputs, i);
        json_t *name = json_array_size(ends) > 1 ? name_after(y) : json_string("prediction");
        if (reshapes) y = weir_write_reshape(&self->writer, y, finished_shape(self, end));
        const bool chooses = weir_schema_has_choices(&self->run->schema);
        y = chooses ? to_probabilities(self, end, y) : apply_link(self, y);
        if (scales_targets(self->run) || weir_link_has_floors(&self->run->link))
            y = to_own_units(self, end, json_string_value(name), y);
        weir_json_push(&finished, name ? json_incref(y) : NULL);
        json_decref(name);
    }
    json_decref(self->outputs);
    self->outputs = finished;
}

static json_t *describe_output(const fold *self, const json_t *end, bool is_finished) {
    const weir_schema *schema = &self->run->schema;
    const int count = count_of(self, end), classes = self->run->scaling.classes;
    const int first = classes ? classes - count : weir_json_int_at(end, "first_target");
    json_t *names = weir_export_output_names(self->run), *columns = json_array();
    for (int i = 0; i < count; i++)
        weir_json_push(&columns, json_incref(json_array_get(names, first + i)));
    json_decref(names);
    json_t *output =
        json_pack("{ss ss so so}", "name",
                  is_finished || !weir_schema_has_choices(schema) ? weir_export_output_name(schema)
                                                                  : weir_json_text_at(end, "gives"),
                  "type", "float32", "shape",
                  weir_keras_batch_shape(is_finished ? finished_shape(self, end) : shape_of(end)),
                  "columns", columns);
    weir_link_describe(&self->first->link, &output);
    return output;
}

static void describe_outputs(fold *self, const json_t *ends, bool is_finished) {
    json_t *outputs = json_array();
    for (size_t i = 0; i < json_array_size(ends); i++)
        weir_json_push(&outputs, describe_output(self, json_array_get(ends, i), is_finished));
    const bool is_one = json_array_size(outputs) == 1;
    weir_json_put(&self->about, is_one ? "output" : "outputs",
                  json_incref(is_one ? json_array_get(outputs, 0) : outputs));
    json_decref(outputs);
}

/* ---- A run ---------------------------------------------------------------------------------- */

static void join_saved(fold *self, const char *name) {
    weir_writer *writer = &self->writer;
    const bool is_unchanged = !self->first->next && !scales_targets(self->run) &&
                              !weir_link_has_shifts(&self->run->link) &&
                              json_array_size(writer->layers) == json_array_size(self->inputs);
    take_variables(self);
    if (!writer->variables) return;
    describe_outputs(self, kept(self, "outputs"), !is_unchanged);
    if (is_unchanged) {
        self->model = saved_with_input(self);
        return;
    }
    (is_a(self->saved, "Sequential") ? add_sequential : add_functional)(self);
    finish_outputs(self, kept(self, "outputs"));
    self->model = weir_writer_model(writer, name, self->inputs, self->outputs);
}

static void join_graph(fold *self, const char *name) {
    json_t *ends = add_graph(self);
    describe_outputs(self, ends, true);
    finish_outputs(self, ends);
    json_decref(ends);
    weir_writer_sort(&self->writer, json_array_get(self->outputs, 0));
    self->model = weir_writer_model(&self->writer, name, self->inputs, self->outputs);
}

/* Keras 3 has no such activation, and would not load the file. */
// NOLINTNEXTLINE(misc-no-recursion): the parser has bounded its depth.
static bool has_old_hard_sigmoid(const json_t *json) {
    const char *key = NULL, *text = json_string_value(json);
    const json_t *value = NULL;
    for (size_t i = 0; i < json_array_size(json); i++)
        if (has_old_hard_sigmoid(json_array_get(json, i))) return true;
    json_object_foreach ((json_t *)json, key, value)
        if (has_old_hard_sigmoid(value)) return true;
    return text && strcmp(text, WEIR_KERAS_2_HARD_SIGMOID) == 0;
}

/* `*self` has its runs and its number. Free it even after a failure. */
static weir_status write_fold(fold *self, int white, weir_error *err) {
    const weir_run *run = self->run;
    self->writer = weir_writer_start(err);
    self->inputs = json_array(), self->prepared = json_array(), self->outputs = json_array();
    self->about = json_pack("{ss si}", "model", run->model.text, "folds", weir_run_folds(run));
    if (run->model.keras && !(self->saved = json_deep_copy(kept(self, "model"))))
        return weir_fail_memory(err);
    if (has_old_hard_sigmoid(self->saved))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "the model has Keras 2's hard_sigmoid, which differs from Keras 3's; "
                         "export it as ONNX");
    weir_phrase numbered;
    snprintf(numbered.text, sizeof numbered.text, "fold_%d", self->number);
    const char *saved_name = json_string_value(config_at(self->saved, "name"));
    const char *name = self->first->next ? numbered.text : saved_name ? saved_name : "model";
    reserve_names(self);
    add_inputs(self, white);
    if (self->inputs && self->prepared) (self->saved ? join_saved : join_graph)(self, name);
    return self->model && self->about ? WEIR_OK : weir_writer_fail(&self->writer);
}

static void free_fold(fold *self) {
    json_t *const owned[] = {self->saved,   self->inputs, self->prepared,
                             self->outputs, self->model,  self->about};
    for (int i = 0; i < WEIR_COUNT(owned); i++) json_decref(owned[i]);
    weir_writer_free(&self->writer);
}

/* ---- A study's folds ------------------------------------------------------------------------ */

/* The folds are all as far from the outputs, so Keras keeps them in this order. */
static void add_fold(fold *study, const fold *each) {
    json_t *x =
        json_array_size(study->inputs) > 1 ? study->inputs : json_array_get(study->inputs, 0);
    weir_write_serialised(&study->writer, json_incref(each->model), x);
    weir_phrase suffix = {""};
    if (each->number > 0) snprintf(suffix.text, sizeof suffix.text, "_%d", each->number);
    for (size_t i = 0; i < json_array_size(each->writer.variables); i++) {
        json_t *variable = json_copy(json_array_get(each->writer.variables, i));
        if (variable)
            weir_json_put(&variable, "group",
                          json_sprintf("layers/functional%s/%s", suffix.text,
                                       weir_json_text_at(variable, "group")));
        weir_json_put(&variable, "fold", json_integer(each->number));
        weir_json_push(&study->writer.variables, variable);
    }
}

/* The study's inputs and outputs are named as its first fold's. */
static void copy_inputs(fold *study, const fold *first) {
    const json_t *layers = config_at(first->model, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        json_t *layer = json_array_get(layers, i);
        if (!is_a(layer, "InputLayer")) continue;
        weir_json_push(&study->writer.layers, json_incref(layer));
        weir_json_put(&study->writer.names, weir_json_text_at(layer, "name"), json_true());
    }
    study->inputs = json_incref(first->inputs);
    study->about = json_incref(first->about);
    study->copied_layer = first->copied_layer;
}

static json_t *average(fold *study, const fold *first, int output) {
    json_t *parts = json_array();
    for (int i = 0; i < weir_run_folds(study->run); i++) {
        weir_phrase name;
        snprintf(name.text, sizeof name.text, "fold_%d", i);
        weir_json_push(&parts,
                       json_incref(weir_write_tensor(&study->writer, name.text, 0, output)));
    }
    const json_t *history = config_at(json_array_get(first->outputs, output), "keras_history");
    json_t *y = weir_write_layer(&study->writer, json_string_value(json_array_get(history, 0)),
                                 "Average", json_object(), parts);
    json_decref(parts);
    return y;
}

static weir_status write_study(fold *study, int white, weir_error *err) {
    study->writer = weir_writer_start(err);
    study->writer.stem = "folds";
    fold first = {study->run, study->run};
    weir_status status = write_fold(&first, white, err);
    if (status == WEIR_OK) copy_inputs(study, &first), add_fold(study, &first);
    int number = 1;
    for (const weir_run *run = study->run->next; status == WEIR_OK && run; run = run->next) {
        fold each = {run, study->run, number++};
        if ((status = write_fold(&each, white, err)) == WEIR_OK) add_fold(study, &each);
        free_fold(&each);
    }
    study->outputs = json_array();
    for (int i = 0; status == WEIR_OK && i < (int)json_array_size(first.outputs); i++)
        weir_json_push(&study->outputs, json_incref(average(study, &first, i)));
    free_fold(&first);
    WEIR_TRY(status);
    study->model = weir_writer_model(&study->writer, "folds", study->inputs, study->outputs);
    return study->model ? WEIR_OK : weir_fail_memory(err);
}

/* ---- The file ------------------------------------------------------------------------------- */

static weir_status read_variable(const void *first_run, const json_t *variable, int64_t first,
                                 int count, float *values, weir_error *err) {
    const weir_run *run = first_run;
    for (int number = weir_json_int_at(variable, "fold"); number > 0; number--) run = run->next;
    return weir_safetensors_read(&run->weights, weir_json_text_at(variable, "tensor"), first, count,
                                 values, err);
}

/* Keras itself only shows the version, but the importer follows the rules of that release. */
static json_t *make_metadata(const weir_run *run, json_t *about) {
    const char *saved = weir_json_text_at(run->model.keras, "version");
    return json_pack("{ss ss sO}", "keras_version",
                     saved && strncmp(saved, "3.", 2) == 0 ? saved : KERAS_VERSION, "date_saved",
                     "", "weir", about);
}

weir_status weir_export_keras(const weir_run *run, int white, FILE *stream,
                              const weir_context *context, json_t **about, int64_t *size_bytes,
                              weir_error *err) {
    if (weir_run_forecasts(run))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "a forecast cannot be written for Keras, whose layers do not prepare its "
                         "windows; export it with -o FILE.onnx, or train a Keras model on "
                         "weir.Loader's windows");
    for (const weir_run *other = run->next; other; other = other->next)
        if (!json_equal(json_object_get(other->model.keras, "inputs"),
                        json_object_get(run->model.keras, "inputs")) &&
            (other->model.keras || run->model.keras))
            return weir_fail(err, WEIR_ERR_USAGE,
                             "the ensemble's models take different inputs in Keras; export it with "
                             "-o FILE.onnx, or export one of its trials");
    fold whole = {run, run};
    weir_status status = (run->next ? write_study : write_fold)(&whole, white, err);
    json_t *metadata = status == WEIR_OK ? make_metadata(run, whole.about) : NULL;
    if (status == WEIR_OK && !metadata) status = weir_fail_memory(err);
    const weir_keras_archive archive = {whole.model, metadata, whole.writer.variables,
                                        read_variable, run};
    if (status == WEIR_OK)
        status = weir_keras_archive_write(&archive, stream, context, size_bytes, err);
    if (status == WEIR_OK && whole.copied_layer)
        weir_notice(context,
                    "Keras cannot load a layer that several nested models share, as '%s' is, so "
                    "each has its own copy; further training moves them apart",
                    whole.copied_layer);
    if (status == WEIR_OK && json_is_true(json_object_get(run->model.keras, "passes_masks")))
        weir_notice(
            context,
            "the model passes masks on as the Keras that saved it did. Keras 3.16 has other rules, "
            "and may predict otherwise for padded rows; an ONNX file would predict as weir does");
    *about = json_incref(whole.about);
    json_decref(metadata);
    free_fold(&whole);
    return status;
}
