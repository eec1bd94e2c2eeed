#include "pipeline/model/parts.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/graph/operation.h"

static const weir_node *end_of(const weir_graph *graph) { return graph->nodes + graph->node_count; }

bool weir_model_is_cut(const weir_model *model, int tensor) {
    const weir_graph *graph = &model->graph;
    const int producer = graph->tensors[tensor].producer;
    if (producer < 0 || graph->penalty.reduction || graph->outputs->tensor <= tensor) return false;
    for (const weir_node *node = graph->nodes + producer + 1; node < end_of(graph); node++)
        for (int i = 0; i < node->input_count; i++) {
            const weir_tensor *read = weir_node_input(graph, node, i);
            if (node->inputs[i] != tensor && !weir_tensor_is_weight(read) &&
                read->producer <= producer)
                return false;
        }
    return true;
}

static bool has_named_blocks(const weir_model *model) {
    for (int i = 0; model->layers && i < model->graph.node_count; i++)
        if (model->layers[i].ends_block) return true;
    return false;
}

/* The first node of the next block, or else the head. */
static int next_block(const weir_model *model, int first) {
    const weir_graph *graph = &model->graph;
    const int head = (int)(weir_model_head(model) - graph->nodes);
    int next = head;
    if (has_named_blocks(model)) {
        for (int node = head - 1, ends = 0; node >= first; node--)
            if (model->layers[node].ends_block && ends++ > 0) next = node + 1;
        return next;
    }
    bool has_kernel = false;
    for (int node = first; node < head; node++) {
        if (has_kernel && weir_model_is_cut(model, graph->nodes[node - 1].output)) next = node;
        if (!weir_node_has_kernel(graph, &graph->nodes[node])) continue;
        if (next < head) return next;
        has_kernel = true;
    }
    return head;
}

int weir_model_blocks(const weir_model *model) {
    const int head = (int)(weir_model_head(model) - model->graph.nodes);
    int count = 0;
    for (int node = 0; node < head; node = next_block(model, node)) count++;
    return count;
}

/* Visits each weight before the head. `later` counts the blocks after its own. */
static void visit_blocks(weir_model *model, void (*visit)(weir_tensor *, int later, double by),
                         double by) {
    weir_graph *graph = &model->graph;
    for (int node = 0, later = weir_model_blocks(model) - 1; later >= 0; later--)
        for (const int end = next_block(model, node); node < end; node++)
            for (int i = 0; i < graph->nodes[node].input_count; i++) {
                weir_tensor *read = weir_node_input(graph, &graph->nodes[node], i);
                if (weir_tensor_is_weight(read)) visit(read, later, by);
            }
}

static void freeze_if_early(weir_tensor *weight, int later, double count) {
    weight->frozen |= later >= count;
}

void weir_model_unfreeze(weir_model *model, int count) {
    visit_blocks(model, freeze_if_early, count);
    weir_graph_place_weights(&model->graph);
}

static void slow_down(weir_tensor *weight, int later, double factor) {
    weight->slowdown = (float)(1 - pow(factor, later));
}

void weir_model_decay_rates(weir_model *model, double factor) {
    visit_blocks(model, slow_down, factor);
}

/* Whether a node gives the same for a row in every step, and in prediction. */
static bool is_constant(const weir_graph *graph, const weir_node *node) {
    for (int i = 0; i < WEIR_MOST_ATTRIBUTES; i++) {
        const weir_attribute *attribute = &node->layer.def->attributes[i];
        if (attribute->real && attribute->varies && weir_node_flag(node, i)) return false;
    }
    for (int i = 0; i < node->input_count; i++) {
        const weir_tensor *read = weir_node_input(graph, node, i);
        if (weir_tensor_is_weight(read) && !read->frozen) return false;
    }
    return true;
}

/* Nodes that share a weight must stay on one side. */
static bool shares_weights(const weir_graph *graph, const weir_node *last) {
    for (const weir_node *node = last + 1; node < end_of(graph); node++)
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i] < last->output) return true;
    return false;
}

int weir_model_frozen_cut(const weir_model *model) {
    const weir_graph *graph = &model->graph;
    const weir_node *end = graph->nodes;
    double work = 0;
    for (; end < end_of(graph) && is_constant(graph, end); end++) work += weir_node_work(end);
    for (; end > graph->nodes && 2 * work > weir_graph_work(graph); end--) {
        const weir_tensor *features = &graph->tensors[end[-1].output];
        if (end[-1].output_count == 1 && features->type == WEIR_TENSOR_FLOAT32 &&
            features->count <= graph->input_values && weir_model_is_cut(model, end[-1].output) &&
            !shares_weights(graph, end - 1))
            return end[-1].output;
        work -= weir_node_work(end - 1);
    }
    return 0;
}

int weir_model_features(const weir_model *model) {
    const weir_tensor *tensors = model->graph.tensors;
    int features = weir_model_head(model)->inputs[0];
    for (int at = features; model->reconstructs && tensors[at].producer >= 0;
         at = model->graph.nodes[tensors[at].producer].inputs[0])
        if (tensors[at].count < tensors[features].count) features = at;
    return features;
}

static void *copy_of(const void *items, size_t count, size_t item_bytes) {
    void *copy = calloc(count + 1, item_bytes);
    return copy ? memcpy(copy, items, count * item_bytes) : NULL;
}

/* `part` has the tensors up to `end_tensor`, and these nodes. */
static weir_status copy_graph(const weir_graph *whole, int end_tensor, int first_node, int end_node,
                              weir_graph *part, weir_error *err) {
    *part =
        (weir_graph){copy_of(whole->tensors, end_tensor, sizeof(weir_tensor)),
                     copy_of(whole->nodes + first_node, end_node - first_node, sizeof(weir_node)),
                     copy_of(whole->outputs, 1, sizeof(weir_graph_output)),
                     end_tensor,
                     end_node - first_node,
                     1,
                     .input_values = whole->input_values,
                     whole->output_values};
    return part->tensors && part->nodes && part->outputs ? WEIR_OK : weir_fail_memory(err);
}

static const weir_tensor no_tensor = {.role = WEIR_TENSOR_ACTIVATION, .producer = -1};

/* Keeps the weights that its own nodes read. */
static void settle_weights(weir_graph *part) {
    for (weir_tensor *at = part->tensors; at < part->tensors + part->tensor_count; at++)
        if (weir_tensor_is_weight(at)) at->readers = 0;
    for (const weir_node *node = part->nodes; node < end_of(part); node++)
        for (int i = 0; i < node->input_count; i++)
            weir_node_input(part, node, i)->readers += weir_graph_has_weight(part, node->inputs[i]);
    for (weir_tensor *at = part->tensors; at < part->tensors + part->tensor_count; at++) {
        if (weir_tensor_is_weight(at) && at->readers == 0) *at = no_tensor;
        part->weight_count += weir_tensor_is_weight(at);
    }
    weir_graph_place_weights(part);
}

weir_status weir_model_backbone(const weir_model *model, int tensor, weir_model *part,
                                weir_error *err) {
    const weir_tensor *features = &model->graph.tensors[tensor];
    const int nodes = features->producer + 1;
    const weir_node *last = nodes > 0 ? &model->graph.nodes[nodes - 1] : NULL;
    *part = (weir_model){.text = model->text,
                         .inputs = model->inputs,
                         .outputs = (int)features->count,
                         .targets = 1,
                         .format = model->format};
    WEIR_TRY(copy_graph(&model->graph, last ? last->output + last->output_count : tensor + 1, 0,
                        nodes, &part->graph, err));
    part->graph.outputs->tensor = tensor;
    part->graph.output_values = part->outputs;
    settle_weights(&part->graph);
    return WEIR_OK;
}

weir_status weir_model_head_part(const weir_model *model, int cut, weir_model *part,
                                 weir_error *err) {
    const weir_graph *whole = &model->graph;
    const int first_node = whole->tensors[cut].producer + 1;
    *part = *model;
    part->layers = NULL;
    weir_graph *graph = &part->graph;
    WEIR_TRY(copy_graph(whole, whole->tensor_count, first_node, whole->node_count, graph, err));
    for (int i = 0; i < graph->tensor_count; i++) {
        weir_tensor *tensor = &graph->tensors[i];
        tensor->producer = WEIR_MAX(tensor->producer - first_node, -1);
        if (i < cut && !weir_tensor_is_weight(tensor)) *tensor = no_tensor;
    }
    graph->tensors[cut].role = WEIR_TENSOR_INPUT;
    part->inputs = graph->input_values = (int)graph->tensors[cut].count;
    part->head_node -= first_node;
    settle_weights(graph);
    return WEIR_OK;
}

void weir_model_free_part(weir_model *part) {
    free(part->graph.tensors);
    free(part->graph.nodes);
    free(part->graph.outputs);
    *part = (weir_model){0};
}
