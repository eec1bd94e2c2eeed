#include "pipeline/model/model.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/model/composite.h"
#include "pipeline/model/forecast.h"
#include "pipeline/model/sequence.h"

/* NULL for the input. */
static const weir_node *producer_of(const weir_model *model, int tensor) {
    const int node = model->graph.tensors[tensor].producer;
    return node < 0 ? NULL : &model->graph.nodes[node];
}

/* The last node up to this tensor that decides the range of its values, or NULL. */
static const weir_node *bounding_node(const weir_model *model, int tensor) {
    const weir_node *node = producer_of(model, tensor);
    while (node && node->layer.def->keeps_range) node = producer_of(model, node->inputs[0]);
    return node;
}

/* Sets `last_activation`, or refuses one that would cap the probabilities of classes. */
static weir_status find_last_activation(weir_model *model, bool classifies, weir_error *err) {
    const weir_node *last = bounding_node(model, model->graph.outputs->tensor);
    const weir_output_range *range = last ? last->layer.def->range : NULL;
    if (range && !classifies) model->last_activation = last->layer.def;
    /* A ReLU and then a pooling is how a network without a dense layer often ends. */
    if (!range || !classifies ||
        (isinf(range->most) && (isinf(range->least) || last->out.rank > 1)))
        return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "--model ends in %s, which would bound the logits of the classes; leave it "
                     "out, since the loss makes probabilities of them",
                     last->layer.def->name);
}

static weir_status check_steps(const weir_model *model, weir_model_task task, weir_error *err) {
    const weir_shape out = model->graph.tensors[model->graph.outputs->tensor].shape;
    const int steps = task.sequence.target_steps;
    const bool is_image =
        out.rank == 3 && out.sizes[0] == task.mask_height && out.sizes[1] == task.mask_width;
    if (model->graph.output_values == task.outputs &&
        (out.rank == 1 || out.sizes[0] == steps || is_image))
        return WEIR_OK;
    if (weir_task_has_masks(task))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--model gives %s, but masks need %dx%dx%d, with a channel for each "
                         "class; keep the image's size and end with dense, or leave out --model",
                         weir_shape_text(out).text, task.mask_height, task.mask_width,
                         task.outputs / steps);
    return weir_fail(err, WEIR_ERR_USAGE,
                     "--model gives %s, but the dataset has targets for each of its steps, and "
                     "needs %dx%d; %s",
                     weir_shape_text(out).text, steps, task.outputs / steps,
                     out.rank > 1 && out.sizes[0] != steps
                         ? "keep the steps, with :same or :causal and no stride"
                         : "end it with a dense that has no size");
}

weir_status weir_add_reconstruction_error(weir_graph *graph, int *y, weir_error *err) {
    const weir_tensor *input = graph->tensors, *given = &graph->tensors[*y];
    if (given->count != input->count)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--model gives %s, but an autoencoder must give its input's %s; end it "
                         "with a dense that has no size",
                         weir_shape_text(given->shape).text, weir_shape_text(input->shape).text);
    weir_expansion e = {graph, .name = {"error"}, .err = err};
    int pair[2];
    pair[0] = weir_expansion_add(&e, "_output", y, 1, "flatten");
    pair[1] = weir_expansion_add(&e, "_input", &(int){0}, 1, "flatten");
    *y = weir_expansion_add(&e, "_difference", pair, 2, "subtract");
    *y = weir_expansion_add(&e, "_square", y, 1, "square");
    *y = weir_expansion_add(&e, "_mean", y, 1, "mean:0:1");
    *y = weir_expansion_add(&e, "_floor", y, 1, "affine:shift=1e-20"); /* For the root's slope. */
    *y = weir_expansion_add(&e, "_root", y, 1, "sqrt");
    *y = weir_expansion_add(&e, "", y, 1, "flatten");
    return e.status;
}

weir_status weir_model_check(weir_model *model, weir_model_task task, weir_error *err) {
    model->members = WEIR_MAX(task.members, 1);
    const int outputs = model->graph.output_values / model->members;
    if (model->graph.weight_count == 0)
        return weir_fail(err, WEIR_ERR_USAGE, "--model has nothing to train; end it with dense");
    if ((model->target_steps = task.sequence.target_steps)) WEIR_TRY(check_steps(model, task, err));
    if (outputs != task.outputs)
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "--model gives %d output%s, but the dataset needs %d, one for each %s; end it "
            "with a dense that has no size",
            outputs, weir_plural(outputs), task.outputs,
            task.classifies  ? "class"
            : task.quantiles ? "quantile of each target"
                             : "target");
    model->inputs = model->graph.input_values;
    model->outputs = outputs;
    model->keeps_target_units |= task.has_labels || task.reconstructs;
    model->reconstructs = task.reconstructs;
    model->targets = task.classifies ? WEIR_MAX(model->target_steps, 1)
                                     : outputs / WEIR_MAX(task.forecast.width + task.quantiles, 1);
    return task.format > 1 && !task.reconstructs
               ? find_last_activation(model, task.classifies || task.has_labels, err)
               : WEIR_OK;
}

static weir_status init_forecaster(weir_model *model, weir_model_task task, weir_error *err) {
    if (task.forecast.horizon == 0)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--model " WEIR_FORECASTER " is for a forecast; give --horizon");
    if (!(model->text = strdup(WEIR_FORECASTER))) return weir_fail_memory(err);
    model->is_forecaster = true;
    WEIR_TRY(weir_forecaster_build(model, task, err));
    return weir_model_check(model, task, err);
}

weir_status weir_model_init(weir_model *model, const char *text, weir_model_task task,
                            weir_error *err) {
    *model = (weir_model){.format = task.format};
    if (strcasecmp(text, WEIR_FORECASTER) == 0) return init_forecaster(model, task, err);
    weir_spec *spec = NULL;
    weir_status status = weir_spec_parse(text, &spec, err);
    if (status == WEIR_OK) status = weir_spec_settle(spec, task, model, err);
    if (status == WEIR_OK) status = weir_model_build(model, spec, task, err);
    if (status == WEIR_OK && !(model->text = weir_spec_text(spec))) status = weir_fail_memory(err);
    free(spec);
    return status == WEIR_OK ? weir_model_check(model, task, err) : status;
}

weir_status weir_model_load(weir_model *model, const char *text, const json_t *graph,
                            weir_model_task task, weir_error *err) {
    *model = (weir_model){.text = strdup(text), .format = task.format};
    if (!model->text) return weir_fail_memory(err);
    WEIR_TRY(weir_graph_from_json(&model->graph, graph, err));
    if (model->graph.output_count != 1 ||
        model->graph.output_values % WEIR_MAX(task.members, 1) != 0 ||
        model->graph.input_values != weir_task_inputs(task) ||
        !weir_shapes_equal(model->graph.tensors->shape, task.input))
        return weir_fail(err, WEIR_ERR_DAMAGED, "its graph does not fit its columns");
    return weir_model_check(model, task, err);
}

void weir_model_free(weir_model *model) {
    weir_graph_free(&model->graph);
    free(model->text);
    free(model->layers);
    free(model->input_kinds);
    free(model->input_offsets);
    json_decref(model->keras);
    json_decref(model->variables);
    json_decref(model->layer_list);
    json_decref(model->notes);
    *model = (weir_model){0};
}

int weir_model_vocabulary(const weir_model *model) {
    if (model->bins.count > 0) return 0; /* Its tables are for categories. */
    int least = 0;
    for (int i = 0; i < model->graph.node_count; i++) {
        const int own = (int)weir_layer_value(&model->graph.nodes[i].layer, "vocabulary");
        if (own > 0 && (least == 0 || own < least)) least = own;
    }
    return least;
}

/* A merge's first input is a residual's body, so this passes over its shortcut. */
const weir_node *weir_model_head(const weir_model *model) {
    if (model->variables || model->head_tensor > 0) return &model->graph.nodes[model->head_node];
    const weir_node *head = producer_of(model, model->graph.outputs->tensor);
    while (head && !weir_node_has_kernel(&model->graph, head))
        head = producer_of(model, head->inputs[0]);
    return head ? head : model->graph.nodes;
}

int weir_model_head_tensor(const weir_model *model) {
    if (model->variables || model->head_tensor > 0) return model->head_tensor;
    const weir_node *head = weir_model_head(model);
    const int first = weir_node_first_weight(head);
    return first < head->input_count ? head->inputs[first] : 0;
}

void weir_model_freeze(weir_model *model) {
    for (int i = weir_model_head_tensor(model) - 1; i >= 0; i--)
        model->graph.tensors[i].frozen = weir_tensor_is_weight(&model->graph.tensors[i]);
    weir_graph_place_weights(&model->graph);
}

bool weir_model_trains_only_head(const weir_model *model) {
    for (int i = weir_model_head_tensor(model) - 1; i >= 0; i--)
        if (weir_tensor_is_trained(&model->graph.tensors[i])) return false;
    return true;
}

void weir_model_skip_draws(weir_model *model, bool of_head) {
    const int end = of_head ? model->graph.tensor_count : weir_model_head_tensor(model);
    for (int i = 0; i < end; i++) model->graph.tensors[i].start = (weir_initializer){0};
}

void weir_model_keep_statistics(weir_model *model, bool of_head) {
    weir_graph *graph = &model->graph;
    const weir_node *end = of_head ? graph->nodes + graph->node_count : weir_model_head(model);
    for (const weir_node *node = graph->nodes; node < end; node++)
        for (int i = weir_node_first_weight(node); i < node->input_count; i++) {
            weir_tensor *weight = weir_node_input(graph, node, i);
            weight->frozen |= weight->role == WEIR_TENSOR_STATISTIC &&
                              weir_layer_value(&node->layer, "keras") == 0;
        }
    weir_graph_place_weights(graph);
}

/* A random start would be noise to unlearn, and would send the trained layers wrong meanwhile.
 * Zeros will not do before a further layer, which may have no slope or no spread there. */
void weir_model_renew_head(weir_model *model, double rate_ratio) {
    const weir_node *head = weir_model_head(model),
                    *last = producer_of(model, model->graph.outputs->tensor);
    if (weir_node_first_weight(head) == head->input_count) return;
    weir_tensor *kernel = weir_node_input(&model->graph, head, weir_node_first_weight(head));
    for (int i = weir_node_first_weight(head); i < head->input_count; i++)
        weir_node_input(&model->graph, head, i)->frozen = false;
    weir_graph_place_weights(&model->graph);
    if (head == last - (last->layer.def == &weir_op_logodds)) kernel->start.spread = 0;
    model->new_head_offset = kernel->offset;
    model->head_rate_ratio = (float)rate_ratio;
}

static json_t *list_nodes(const weir_model *model) {
    const weir_graph *graph = &model->graph;
    json_t *layers = json_array();
    json_int_t parameters = 0; /* Those of unlisted nodes count for the next line. */
    for (int n = 0; n < graph->node_count; n++) {
        const weir_node *node = &graph->nodes[n];
        const weir_model_layer *layer = &model->layers[n];
        for (int i = 0; i < node->input_count; i++) {
            const weir_tensor *weight = weir_node_input(graph, node, i);
            parameters += weight->role == WEIR_TENSOR_PARAMETER ? weight->count : 0;
        }
        if (!*layer->text.text) continue;
        const weir_shape shape = weir_shape_cells(node->out) == 1
                                     ? weir_vector(weir_shape_channels(node->out))
                                     : node->out;
        json_t *name = json_sprintf("%*s%s%s", 2 * layer->depth, "",
                                    layer->projects ? "shortcut " : "", layer->text.text);
        weir_json_push(&layers, json_pack("{so so sI}", "layer", name, "shape",
                                          weir_shape_to_json(shape), "parameters", parameters));
        parameters = 0;
    }
    return layers;
}

void weir_model_describe(const weir_model *model, json_t **summary) {
    const weir_graph *graph = &model->graph;
    json_t *layers = model->layer_list ? json_incref(model->layer_list) : list_nodes(model);
    json_int_t total = 0, trained = 0;
    for (size_t i = 0; i < json_array_size(layers); i++)
        total += json_integer_value(json_object_get(json_array_get(layers, i), "parameters"));
    for (const weir_tensor *at = graph->tensors; at < graph->tensors + graph->tensor_count; at++)
        trained += weir_tensor_is_trained(at) ? at->count : 0;
    weir_json_put(summary, "parameters", json_integer(total));
    weir_json_put(summary, "trained_parameters", json_integer(trained));
    weir_json_put(summary, "layers", layers);
    if (model->keras)
        weir_json_put(summary, "fed", json_incref(json_object_get(model->keras, "fed")));
}

/* A ReLU and its relatives keep their shape when targets are divided. */
weir_target_scaling weir_model_target_scaling(const weir_model *model) {
    if (model->keeps_target_units) return WEIR_TARGETS_UNSCALED;
    if (!model->last_activation) return WEIR_TARGETS_STANDARDISED;
    return isinf(model->last_activation->range->most) ? WEIR_TARGETS_DIVIDED
                                                      : WEIR_TARGETS_UNSCALED;
}

weir_status weir_model_check_target(const weir_model *model, const char *name, double least,
                                    double most, weir_error *err) {
    const double rounding = 1e-6; /* Of a share that was computed in float32. */
    const double least_relative_span = 1e-3;
    if (!model->last_activation) return WEIR_OK;
    const weir_output_range *range = model->last_activation->range;
    const bool reached = least >= range->least - rounding && most <= range->most + rounding;
    /* Targets that keep their zero would lose their differences to their distance from it. */
    const bool too_far = !model->keeps_target_units && isinf(range->most) && most > least &&
                         most - least < least_relative_span * fabs(least);
    if (reached && !too_far) return WEIR_OK;
    weir_phrase suited = {"that come near 0"};
    if (!reached)
        snprintf(suited.text, sizeof suited, isinf(range->most) ? "of %g or more" : "from %g to %g",
                 range->least, range->most);
    return weir_fail(
        err, WEIR_ERR_USAGE,
        "--model ends in %s, which is for targets %s, but '%s' runs from %.*g to %.*g; "
        "end it with dense instead",
        model->last_activation->name, suited.text, name, reached ? 12 : 7, least, reached ? 12 : 7,
        most);
}

void weir_model_draw_weights(const weir_model *model, uint64_t seed, const float *means,
                             float *weights) {
    const weir_graph *graph = &model->graph;
    weir_graph_draw_weights(graph, seed, weights);
    if (!model->last_activation || model->keras) return;
    const weir_node *head =
        bounding_node(model, bounding_node(model, graph->outputs->tensor)->inputs[0]);
    const int first = head ? weir_node_first_weight(head) : 0;
    const int outputs = weir_model_step_outputs(model);
    if (!head || head->input_count < first + 2 || weir_shape_channels(head->out) != outputs) return;
    const weir_tensor *factors = weir_node_input(graph, head, first),
                      *bias = weir_node_input(graph, head, first + 1);
    if (bias->count != (int64_t)outputs * weir_model_members(model))
        return; /* It is a recurrent layer's second kernel. */
    float (*inverse)(float) = model->last_activation->range->inverse;
    memset(weights + factors->offset, 0, factors->count * sizeof *weights);
    for (int i = 0; i < bias->count; i++) {
        const float mean = means[i % outputs / (model->outputs / model->targets)];
        weights[bias->offset + i] = inverse ? inverse(mean) : mean;
    }
}
