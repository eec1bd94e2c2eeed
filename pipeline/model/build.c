/* Each layer becomes one node, in order, and a bracket's merge comes after its contents. Dropout's
 * masks and the first weights follow from that order, so it must stay as it is. */
#include "base/grow.h"
#include "pipeline/model/spec.h"

#include <stdlib.h>

typedef struct bracket {
    const weir_spec_item *opening;
    int input;     /* The tensor that each of its branches reads. */
    int first_end; /* In the builder's `ends`. */
} bracket;

typedef struct builder {
    weir_model *model;
    weir_graph *graph;
    int last;    /* The tensor that the next layer reads. */
    int outputs; /* Of a dense layer that has no size. */
    bracket brackets[WEIR_MOST_NESTING];
    int ends[WEIR_MOST_LAYERS]; /* Of the open brackets' finished branches. */
    int depth, end_count;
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
    if (keras && model->format == 1) *keras = true;
    weir_tensor *first = &self->graph->tensors[*inputs];
    if (layer.def->takes_integers && first->role == WEIR_TENSOR_INPUT && first->readers == 0)
        first->type = WEIR_TENSOR_INT32;
    return weir_graph_add_node(self->graph, NULL, layer, inputs, count, &self->last, err);
}

static weir_status add_layer(builder *self, weir_layer layer, weir_error *err) {
    return add_node(self, layer, (int[]){self->last}, 1, NULL, err);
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
    return add_node(self, weir_layer_of(&weir_op_add), (int[]){body, self->last}, 2,
                    "add the shortcut", err);
}

static weir_status add_item(builder *self, const weir_spec_item *item, weir_error *err) {
    if (item->kind == WEIR_SPEC_LAYER) return add_layer(self, item->layer, err);
    if (item->kind == WEIR_SPEC_RESIDUAL || item->kind == WEIR_SPEC_BRANCHES) {
        self->brackets[self->depth++] = (bracket){item, self->last, self->end_count};
        return WEIR_OK;
    }
    const bracket open = self->brackets[self->depth - 1];
    if (open.opening->kind == WEIR_SPEC_RESIDUAL) return close_residual(self, open.input, err);
    self->ends[self->end_count++] = self->last;
    self->last = open.input;
    if (item->kind == WEIR_SPEC_BAR) return WEIR_OK;
    const int count = self->end_count - open.first_end;
    self->end_count = open.first_end;
    self->depth--;
    return add_node(self, open.opening->layer, self->ends + open.first_end, count, NULL, err);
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
    return task.format > 1 && task.classifies && ends_logits ? last : NULL;
}

weir_status weir_model_build(weir_model *model, const weir_spec *spec, weir_model_task task,
                             weir_error *err) {
    const weir_op_def *ending = ending_of_logits(spec, task);
    const bool binary = ending == &weir_op_sigmoid && task.outputs == 2;
    builder self = {model, &model->graph, .outputs = binary ? 1 : task.outputs};
    WEIR_TRY(check_sizes(spec, err));
    WEIR_TRY(weir_graph_add_input(self.graph, "input", WEIR_TENSOR_FLOAT32, task.input, &self.last,
                                  err));
    for (int i = 0, number = 0; i < spec->count - (ending != NULL); i++) {
        const weir_spec_item *item = &spec->items[i];
        number += item->kind == WEIR_SPEC_LAYER;
        if (add_item(&self, item, err) == WEIR_OK) continue;
        weir_error_prefix(err, "--model, layer %d, '%s': ", number,
                          item->kind == WEIR_SPEC_LAYER ? weir_layer_text(&item->layer).text : ")");
        return err->status;
    }
    if (binary && self.graph->tensors[self.last].count == 1)
        WEIR_TRY(add_node(&self, weir_layer_of(&weir_op_logodds), (int[]){self.last}, 1,
                          weir_op_sigmoid.name, err));
    weir_graph_place_weights(self.graph);
    return weir_graph_add_output(self.graph, "output", self.last, WEIR_LOSS_AUTO, err);
}
