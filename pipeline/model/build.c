/* The layers become nodes in order, and a bracket's merge comes after its contents. Dropout's
 * masks and the first weights follow from that order, so it must stay as it is. */
#include "base/grow.h"
#include "pipeline/model/composite.h"
#include "pipeline/model/embed.h"
#include "pipeline/model/forecast.h"
#include "pipeline/model/masks.h"
#include "pipeline/model/sequence.h"

#include <stdlib.h>

typedef struct bracket {
    weir_spec_item opening;
    int input;     /* The tensor that each of its branches reads. */
    int first_end; /* In the builder's `ends`. */
} bracket;

typedef struct builder {
    weir_model *model;
    weir_graph *graph;
    int last;    /* The tensor that the next layer reads. */
    int outputs; /* Of a dense layer that has no size. */
    weir_model_task task;
    bracket brackets[WEIR_MOST_NESTING];
    int ends[WEIR_MOST_LAYERS]; /* Of the open brackets' finished branches. */
    int depth, end_count;
    weir_forecast_builder forecast; /* Zero unless the model is for one. */
    bool sees_future;
} builder;

static weir_shape shape_of(const builder *self, int tensor) {
    return self->graph->tensors[tensor].shape;
}

static weir_status add_node(builder *self, weir_layer layer, const int *inputs, int count,
                            const char *text, weir_error *err) {
    weir_model *model = self->model;
    if (!weir_grow(&model->layers, self->graph->node_count, sizeof *model->layers))
        return weir_fail_memory(err);
    weir_model_layer *written = &model->layers[self->graph->node_count];
    *written = (weir_model_layer){weir_layer_text(&layer), self->depth};
    if (text) snprintf(written->text.text, sizeof written->text, "%s", text);
    double *units = weir_layer_attribute(&layer, "units"),
           *keras = weir_layer_attribute(&layer, "keras");
    if (units && *units == 0) *units = self->outputs;
    if (layer.def == &weir_op_dense && self->task.members > 1)
        *weir_layer_attribute(&layer, "grouped") = true;
    if (keras && model->format == 1) *keras = true;
    weir_tensor *first = &self->graph->tensors[*inputs];
    if (layer.def->takes_integers && first->role == WEIR_TENSOR_INPUT && first->readers == 0)
        first->type = WEIR_TENSOR_INT32;
    return weir_graph_add_node(self->graph, NULL, layer, inputs, count, &self->last, err);
}

/* The summary has one line for all the nodes from `node` on. */
static weir_status list_as_one(builder *self, int node, weir_layer_phrase text, weir_error *err) {
    weir_model *model = self->model;
    for (; node < self->graph->node_count; node++) {
        if (!weir_grow(&model->layers, node, sizeof *model->layers)) return weir_fail_memory(err);
        model->layers[node] = (weir_model_layer){.depth = self->depth};
    }
    model->layers[node - 1].text = text;
    return WEIR_OK;
}

static weir_status add_composite(builder *self, weir_layer layer, int x, weir_error *err) {
    weir_model *model = self->model;
    const int node = self->graph->node_count;
    WEIR_TRY(layer.def == &weir_layer_embed
                 ? weir_embed_expand(model, &layer, self->task, x, &self->last, err)
                 : weir_composite_expand(self->graph, &layer, x, weir_mask_of(model, x),
                                         &self->last, err));
    return list_as_one(self, node, weir_layer_text(&layer), err);
}

/* One node, which takes the mask too if it can. */
static weir_status add_reader(builder *self, weir_layer layer, int x, weir_error *err) {
    const int mask = weir_mask_of(self->model, x);
    double *masked = mask < 0 ? NULL : weir_layer_attribute(&layer, "masked");
    if (masked) *masked = true;
    return add_node(self, layer, (int[]){x, mask}, masked ? 2 : 1, NULL, err);
}

/* Members lie along a first axis, so their layers must neither mix its rows nor share weights. */
static weir_status check_repeatable(const builder *self, const weir_op_def *def, weir_error *err) {
    const bool is_noise =
        weir_layer_attribute(&(weir_layer){def}, "rate") || def == &weir_op_gaussiannoise;
    if (self->task.members <= 1 || def->range || is_noise || def == &weir_op_dense ||
        def == &weir_layer_embed || def == &weir_op_identity)
        return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "--members repeats only embed, dense, activations, dropout, noise and "
                     "brackets; leave out this layer, or give --members 1");
}

static weir_status add_layer(builder *self, weir_layer layer, weir_error *err) {
    int x = self->last;
    WEIR_TRY(check_repeatable(self, layer.def, err));
    WEIR_TRY(weir_masks_before(self->model, layer, &x, err));
    WEIR_TRY(weir_is_composite(&layer) ? add_composite(self, layer, x, err)
                                       : add_reader(self, layer, x, err));
    return weir_masks_after(self->model, layer, x, &self->last, err);
}

static weir_status add_merge(builder *self, weir_layer layer, const int *parts, int count,
                             const char *text, weir_error *err) {
    WEIR_TRY(add_node(self, layer, parts, count, text, err));
    return weir_masks_merge(self->model, parts, count, self->last, err);
}

/* What takes a shortcut to its body's shape: a 1x1 convolution or a dense layer, which follows the
 * body in its stride, its start and its normalisation. */
typedef struct projection {
    double strides[2], he;
    weir_layer norm; /* It has no definition if there is none. */
} projection;

static projection projection_for(const builder *self, int fork) {
    const weir_graph *graph = self->graph;
    projection wanted = {.strides = {1, 1}};
    for (int at = self->last; at != fork;) {
        const weir_node *node = &graph->nodes[graph->tensors[at].producer];
        weir_layer layer = node->layer;
        const double *strides = weir_layer_attribute(&layer, "stride");
        if (strides && *strides == 0) strides = weir_layer_attribute(&layer, "size");
        for (int i = 0; i < 2 && strides && layer.def != &weir_op_convtranspose; i++)
            wanted.strides[i] = fmin(wanted.strides[i] * strides[i], 1 << 24);
        wanted.he = fmax(wanted.he, weir_layer_value(&node->layer, "he"));
        if (!wanted.norm.def && weir_node_takes_statistics(graph, node)) wanted.norm = node->layer;
        at = node->inputs[0];
    }
    return wanted;
}

static bool strides(projection wanted) { return wanted.strides[0] > 1 || wanted.strides[1] > 1; }

static weir_status add_projection(builder *self, projection wanted, weir_shape out,
                                  weir_error *err) {
    const bool convolves = out.rank == 3 || strides(wanted);
    weir_layer linear = weir_layer_of(convolves ? &weir_op_conv : &weir_op_dense);
    linear.attributes[0] = weir_shape_channels(out);
    if (convolves) {
        for (int i = 0; i < 2; i++) {
            weir_layer_attribute(&linear, "size")[i] = 1;
            weir_layer_attribute(&linear, "stride")[i] = wanted.strides[i];
        }
        *weir_layer_attribute(&linear, "he") = wanted.he;
        *weir_layer_attribute(&linear, "nobias") = wanted.norm.def != NULL;
    } else {
        *weir_layer_attribute(&linear, "pointwise") = out.rank > 1;
    }
    const int first = self->graph->node_count;
    WEIR_TRY(add_layer(self, linear, err));
    if (wanted.norm.def) WEIR_TRY(add_layer(self, wanted.norm, err));
    for (int i = first; i < self->graph->node_count; i++) self->model->layers[i].projects = true;
    return WEIR_OK;
}

static weir_status close_residual(builder *self, int fork, weir_error *err) {
    const int body = self->last;
    const weir_shape in = shape_of(self, fork), out = shape_of(self, body);
    if (in.rank != out.rank)
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "a residual cannot turn an image into a vector; flatten before or after it");
    const projection wanted = projection_for(self, fork);
    self->last = fork;
    if (!weir_shapes_equal(in, out) || strides(wanted))
        WEIR_TRY(add_projection(self, wanted, out, err));
    if (!weir_shapes_equal(shape_of(self, self->last), out))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "the residual turns %dx%d into %dx%d, which its shortcut cannot follow; "
                         "give the layers in it :same",
                         in.sizes[1], in.sizes[0], out.sizes[1], out.sizes[0]);
    self->depth--;
    return add_merge(self, weir_layer_of(&weir_op_add), (int[]){body, self->last}, 2,
                     "add the shortcut", err);
}

/* In a forecast, the first dense layer that flattens what it gets, and that lies in no bracket, is
 * also given the future and the level. */
static weir_status offer_future(builder *self, const weir_layer *layer) {
    if (!self->forecast.model || self->sees_future || self->depth > 0 ||
        layer->def != &weir_op_dense || weir_layer_value(layer, "pointwise") != 0)
        return WEIR_OK;
    self->sees_future = true;
    self->last = weir_forecast_join(&self->forecast, self->last);
    return self->forecast.status;
}

static weir_status end_forecast(builder *self, weir_error *err) {
    const weir_op_def *last = self->graph->nodes[self->graph->node_count - 1].layer.def;
    if (last->range)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--model ends in %s, but a forecast's outputs are distances from its "
                         "window's mean, of either sign and any size; end it with dense",
                         last->name);
    if (!self->sees_future && self->forecast.task.forecast.known_channels > 0)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--known columns go to the first dense layer outside any bracket, and "
                         "--model has none; end it with dense");
    return weir_forecast_end(&self->forecast, self->last);
}

static weir_status add_inputs(builder *self, weir_model_task task, weir_error *err) {
    if (task.forecast.horizon == 0)
        return weir_graph_add_input(self->graph, "input", WEIR_TENSOR_FLOAT32, task.input,
                                    &self->last, err);
    self->forecast = weir_forecast_begin(self->model, task, err);
    self->last = self->forecast.past;
    return self->forecast.status;
}

static weir_status add_item(builder *self, const weir_spec_item *item, weir_error *err) {
    WEIR_TRY(offer_future(self, &item->layer));
    if (item->kind == WEIR_SPEC_LAYER) return add_layer(self, item->layer, err);
    if (item->kind == WEIR_SPEC_RESIDUAL || item->kind == WEIR_SPEC_BRANCHES) {
        self->brackets[self->depth++] = (bracket){*item, self->last, self->end_count};
        return WEIR_OK;
    }
    const bracket open = self->brackets[self->depth - 1];
    if (open.opening.kind == WEIR_SPEC_RESIDUAL) return close_residual(self, open.input, err);
    self->ends[self->end_count++] = self->last;
    self->last = open.input;
    if (item->kind == WEIR_SPEC_BAR) return WEIR_OK;
    const int count = self->end_count - open.first_end;
    self->end_count = open.first_end;
    self->depth--;
    return add_merge(self, open.opening.layer, self->ends + open.first_end, count, NULL, err);
}

/* Gives the first layer the rows as it reads them, without the inputs that are derived from gaps.
 */
static weir_status read_rows(builder *self, weir_reading reading, int steps, weir_error *err) {
    if (reading == WEIR_READS_ROWS) return WEIR_OK;
    const weir_shape in = shape_of(self, self->last);
    if (in.rank == 1 && in.sizes[0] > steps)
        WEIR_TRY(add_node(self, (weir_layer){&weir_op_slice, {0, 0, steps, 1}}, (int[]){self->last},
                          1, "", err));
    if (reading == WEIR_READS_STEPS)
        WEIR_TRY(add_node(self, weir_layer_of(&weir_op_sequence), (int[]){self->last}, 1, "", err));
    if (self->model->padding.steps > 0) return weir_masks_begin(self->model, &self->last, err);
    if (reading == WEIR_READS_STEPS || self->last == 0) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "an embedding needs tokens, and some are missing; begin --model with "
                     "masking:nan, which passes over them");
}

/* The item as it is built: with a result for each step if one is needed, and with its size. */
static weir_spec_item settled(const builder *self, const weir_spec *spec, int index,
                              weir_model_task task) {
    weir_spec_item item = spec->items[index];
    if (item.kind != WEIR_SPEC_LAYER) return item;
    double *by_step = weir_layer_attribute(&item.layer, "pointwise");
    if (!by_step) by_step = weir_layer_attribute(&item.layer, "sequences");
    if (!by_step) return item;
    const bool gets_steps = shape_of(self, self->last).rank == 2 + weir_task_has_masks(task);
    if (gets_steps && weir_spec_keeps_steps(spec, index, task)) *by_step = true;
    double *units = weir_layer_attribute(&item.layer, "units");
    if (*units == 0 && !gets_steps && task.sequence.target_steps > 0)
        *units = self->outputs * task.sequence.target_steps;
    return item;
}

/* Makes two logits of each one. */
static weir_status add_log_odds(builder *self, int steps, weir_error *err) {
    if (self->graph->tensors[self->last].count != steps) return WEIR_OK;
    if (shape_of(self, self->last).rank == 3)
        WEIR_TRY(add_node(self, weir_layer_of(&weir_op_flatten), (int[]){self->last}, 1, "", err));
    if (steps > 1 && shape_of(self, self->last).rank == 1)
        WEIR_TRY(add_node(self, weir_layer_of(&weir_op_sequence), (int[]){self->last}, 1, "", err));
    return add_node(self, weir_layer_of(&weir_op_logodds), (int[]){self->last}, 1,
                    weir_op_sigmoid.name, err);
}

/* Masks keep their stored size, whatever --resize and the layers' strides make of the image. */
static weir_status fit_to_masks(builder *self, weir_error *err) {
    const weir_shape out = shape_of(self, self->last);
    const int height = self->task.mask_height, width = self->task.mask_width;
    if (out.rank != 3 || (out.sizes[0] == height && out.sizes[1] == width)) return WEIR_OK;
    return add_node(self, (weir_layer){&weir_op_resize, {height, width, true}}, (int[]){self->last},
                    1, NULL, err);
}

static weir_status add_error(builder *self, weir_error *err) {
    const int first = self->graph->node_count;
    WEIR_TRY(weir_add_reconstruction_error(self->graph, &self->last, err));
    return list_as_one(self, first, (weir_layer_phrase){"error"}, err);
}

static weir_status check_sizes(const weir_spec *spec, weir_error *err) {
    for (int i = 0, number = 0, unsized = 0; i < spec->count; i++) {
        const weir_spec_item *item = &spec->items[i];
        number += item->kind == WEIR_SPEC_LAYER;
        if (item->layer.def != &weir_op_dense) continue;
        if (unsized > 0)
            return weir_fail(err, WEIR_ERR_USAGE,
                             "--model, layer %d: only the last dense may leave out its size; write "
                             "one, as in dense:64",
                             unsized);
        if (weir_layer_value(&item->layer, "units") == 0) unsized = number;
    }
    return WEIR_OK;
}

/* Before a loss over classes, a last sigmoid or softmax says that its inputs are logits, as in
 * Keras. The loss applies it. */
static const weir_op_def *ending_of_logits(const weir_spec *spec, weir_model_task task) {
    const weir_op_def *last = spec->count > 1 ? spec->items[spec->count - 1].layer.def : NULL;
    const bool ends_logits = last == &weir_op_sigmoid || last == &weir_op_softmax;
    if (task.has_labels) return last == &weir_op_sigmoid ? last : NULL;
    return task.format > 1 && task.classifies && ends_logits ? last : NULL;
}

weir_status weir_model_build(weir_model *model, const weir_spec *spec, weir_model_task task,
                             weir_error *err) {
    const weir_op_def *ending = ending_of_logits(spec, task);
    const int steps = WEIR_MAX(task.sequence.target_steps, 1);
    const bool binary = task.classifies && ending == &weir_op_sigmoid && task.outputs == 2 * steps;
    const weir_reading reading = weir_spec_reading(spec, task);
    builder self = {model, &model->graph, .outputs = binary ? 1 : task.outputs / steps, task};
    if (task.reconstructs) self.outputs = (int)weir_shape_count(task.input);
    WEIR_TRY(check_sizes(spec, err));
    WEIR_TRY(add_inputs(&self, task, err));
    WEIR_TRY(read_rows(&self, reading, task.sequence.steps, err));
    if (task.members > 1 && spec->items->layer.def != &weir_layer_embed)
        WEIR_TRY(add_node(&self, (weir_layer){&weir_op_repeat, {0, task.members}},
                          (int[]){self.last}, 1, "", err));
    const int first = reading != WEIR_READS_ROWS && spec->items->layer.def == &weir_op_masking;
    for (int i = first, number = first; i < spec->count - (ending != NULL); i++) {
        const weir_spec_item *item = &spec->items[i];
        number += item->kind == WEIR_SPEC_LAYER;
        const weir_spec_item built = settled(&self, spec, i, task);
        if (add_item(&self, &built, err) == WEIR_OK) continue;
        weir_error_prefix(err, "--model, layer %d, '%s': ", number,
                          item->kind == WEIR_SPEC_LAYER ? weir_layer_text(&item->layer).text : ")");
        return err->status;
    }
    if (self.forecast.model) return end_forecast(&self, err);
    if (weir_task_has_masks(task)) WEIR_TRY(fit_to_masks(&self, err));
    if (binary) WEIR_TRY(add_log_odds(&self, WEIR_MAX(steps, task.members), err));
    if (task.reconstructs) WEIR_TRY(add_error(&self, err));
    weir_graph_place_weights(self.graph);
    return weir_graph_add_output(self.graph, "output", self.last, WEIR_LOSS_AUTO, err);
}
