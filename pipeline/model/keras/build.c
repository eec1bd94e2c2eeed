#include <stdlib.h>
#include <string.h>

#include "pipeline/graph/operation.h"
#include "pipeline/model/keras/fitting.h"

void weir_fitting_note(weir_fitting *self, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    weir_text_format(text, sizeof text, format, arguments);
    va_end(arguments);
    weir_json_push(&self->model->notes, weir_json_text(text));
}

static weir_status import(weir_fitting *self, weir_import_request request) {
    const char *version = weir_json_text_at(self->choice->architecture, "version");
    request.model = self->json;
    request.release = weir_keras_release(version ? version : "");
    request.training_argument = weir_training_argument_in(version ? version : "");
    request.sums_activity = version && weir_sums_activity_in(version);
    request.draws_weights = !self->choice->is_trained;
    request.never_trains = self->choice->never_trains;
    weir_import_free(&self->import);
    if (weir_import_keras(&self->import, &request, self->err) == WEIR_OK) return WEIR_OK;
    if (self->err->status == WEIR_ERR_MEMORY) return WEIR_ERR_MEMORY;
    weir_error_prefix(self->err, "%s: ", self->choice->name);
    return self->err->status = WEIR_ERR_INPUT;
}

weir_status weir_fitting_import_alone(weir_fitting *self) {
    json_t *shapes = json_array();
    for (int i = 0; i < self->input_count; i++)
        weir_json_push(&shapes, weir_shape_to_json(self->inputs[i].shape));
    if (!shapes) return weir_fail_memory(self->err);
    weir_status status =
        import(self, (weir_import_request){.input_shapes = shapes, .predicts = true});
    json_decref(shapes);
    return status;
}

static void add_inputs(weir_call *call, void *self) {
    if (weir_fitting_forecasts(self))
        weir_fitting_add_windows(self, call);
    else
        weir_fitting_add_inputs(self, call);
}

static void add_output(weir_call *call, void *self) { weir_fitting_add_output(self, call); }

static weir_tensor *tensor_of(const weir_import *import, size_t variable) {
    const json_t *tensor = json_object_get(json_array_get(import->variables, variable), "tensor");
    return tensor ? &import->graph.tensors[json_integer_value(tensor)] : NULL;
}

/* A row for each call of a layer. A shared layer's parameters count at its first. */
static json_t *list_layers(const weir_import *import) {
    json_t *layers = json_array();
    for (const weir_imported_call *call = import->calls; call < import->calls + import->call_count;
         call++) {
        if (call->is_wrapped) continue;
        json_int_t parameters = 0;
        for (int i = call->first_variable; i < call->end_variable; i++) {
            const weir_tensor *weight = tensor_of(import, i);
            if (weight && weight->role == WEIR_TENSOR_PARAMETER) parameters += weight->count;
        }
        json_t *name =
            json_sprintf("%*s%s (%s)", 2 * call->depth, "", call->name, call->class_name);
        weir_json_push(&layers,
                       json_pack("{so so sI}", "layer", name, "shape",
                                 weir_shape_to_json(call->shape), "parameters", parameters));
    }
    return layers;
}

/* A run knows its tensors by their names. */
static json_t *list_variables(const weir_import *import) {
    json_t *variables = json_array();
    for (size_t i = 0; i < json_array_size(import->variables); i++) {
        json_t *variable = json_copy(json_array_get(import->variables, i));
        const weir_tensor *tensor = tensor_of(import, i);
        if (tensor) weir_json_put(&variable, "tensor", json_string(tensor->name));
        weir_json_push(&variables, variable);
    }
    return variables;
}

static void describe(weir_fitting *self) {
    static const char *const kept[] = {"version", "digest", "bytes", "offsets"};
    weir_model *model = self->model;
    model->keras = json_object();
    for (int i = 0; i < WEIR_COUNT(kept); i++) {
        json_t *value = json_object_get(self->choice->architecture, kept[i]);
        if (value) weir_json_put(&model->keras, kept[i], json_incref(value));
    }
    if (self->import.passes_masks) weir_json_put(&model->keras, "passes_masks", json_true());
    if (weir_fitting_forecasts(self))
        weir_fitting_describe_windows(self, &model->keras);
    else
        weir_fitting_describe_inputs(self, &model->keras);
    weir_json_put(&model->keras, "outputs", json_incref(self->outputs));
    weir_json_put(&model->keras, "variables", list_variables(&self->import));
    weir_json_put(&model->keras, "model", json_incref(self->json));
    model->variables = json_incref(self->import.variables);
    model->layer_list = list_layers(&self->import);
}

/* The initialisers of a trained model are not read, since it may have one that weir lacks. These
 * serve a head that starts anew. */
static void set_first_weights(weir_fitting *self) {
    for (size_t i = 0; i < json_array_size(self->import.variables); i++) {
        weir_tensor *weight = tensor_of(&self->import, i);
        const char *name = weir_json_text_at(json_array_get(self->import.variables, i), "name");
        if (!weight) continue;
        if (strstr(name, "kernel") || strcmp(name, "embeddings") == 0)
            weight->start =
                weir_glorot(weir_shape_count(weight->shape) / weir_shape_channels(weight->shape),
                            weir_shape_channels(weight->shape));
        if (strcmp(name, "gamma") == 0 || strstr(name, "variance")) weight->start.fill = 1;
    }
}

static void freeze_statistics(weir_graph *graph) {
    for (weir_tensor *at = graph->tensors; at < graph->tensors + graph->tensor_count; at++)
        at->frozen |= at->role == WEIR_TENSOR_STATISTIC;
    weir_graph_place_weights(graph);
}

static void note_what_is_not_used(weir_fitting *self) {
    const weir_keras_choice *choice = self->choice;
    if (json_is_true(json_object_get(choice->architecture, "compiled")))
        weir_fitting_note(self,
                          "the optimiser and the loss that %s was compiled with are not used; "
                          "--optimizer, --lr and --loss choose them",
                          choice->name);
    const char *dtype = weir_json_text_at(choice->architecture, "dtype");
    if (dtype)
        weir_fitting_note(self, "%s has layers that compute in %s, and here all do in float32",
                          choice->name, dtype);
}

static weir_status fit(weir_fitting *self) {
    weir_model *model = self->model;
    note_what_is_not_used(self);
    WEIR_TRY(weir_fitting_match_inputs(self));
    WEIR_TRY(weir_fitting_import_alone(self));
    if (self->import.call_count == 0 || self->import.graph.node_count == 0)
        return weir_fail(self->err, WEIR_ERR_INPUT,
                         "%s has no layer that computes anything; add a Dense", model->text);
    WEIR_TRY(weir_fitting_match_outputs(self));
    if (!weir_fitting_forecasts(self)) WEIR_TRY(weir_fitting_choose_feeding(self));
    WEIR_TRY(
        import(self, (weir_import_request){.begin = add_inputs, .end = add_output, .user = self}));
    describe(self);
    if (self->choice->is_trained) set_first_weights(self);
    if (self->choice->never_trains) freeze_statistics(&self->import.graph);
    model->augmentation = self->import.augmentation;
    model->graph = self->import.graph;
    self->import.graph = (weir_graph){0};
    if (!model->keras || !model->layer_list || !model->notes) return weir_fail_memory(self->err);
    if (WEIR_MAX(model->graph.node_count, model->graph.weight_count) > WEIR_MOST_STORED_NODES)
        return weir_fail(self->err, WEIR_ERR_INPUT,
                         "%s takes more than %d operations or weights, which is all that a run "
                         "holds; use a smaller model",
                         model->text, WEIR_MOST_STORED_NODES);
    return weir_model_check(model, self->task, self->err);
}

weir_status weir_model_init_keras(weir_model *model, const weir_keras_choice *choice,
                                  weir_model_task task, weir_error *err) {
    *model =
        (weir_model){.text = strdup(choice->name), .format = task.format, .notes = json_array()};
    weir_fitting *self = calloc(1, sizeof *self);
    weir_status status = WEIR_OK;
    if (self && model->text) {
        weir_utf8_repair(model->text);
        *self = (weir_fitting){choice, task, model, err,
                               json_incref(json_object_get(choice->architecture, "model"))};
        status = fit(self);
        weir_import_free(&self->import);
        json_decref(self->json);
        json_decref(self->outputs);
        free(self->groups);
    } else {
        status = weir_fail_memory(err);
    }
    free(self);
    return status;
}
