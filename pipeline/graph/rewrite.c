#include "pipeline/graph/rewrite.h"

#include "pipeline/graph/operation.h"

void weir_rewrite_order(weir_graph *graph) {
    for (weir_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        weir_tensor *between = weir_node_input(graph, node, 0);
        if (!node->layer.def->goes_before || between->producer < 0 || between->readers > 1)
            continue;
        weir_node *earlier = &graph->nodes[between->producer];
        if (!node->layer.def->goes_before(earlier)) continue;
        const weir_layer later = earlier->layer;
        earlier->layer = node->layer;
        node->layer = later;
        between->shape = earlier->out = node->in = node->out;
        between->count = graph->tensors[node->output].count;
        graph->tensors[node->output].producer = -1; /* So that it moves no further. */
    }
}

void weir_rewrite_absorb(weir_graph *graph) {
    for (weir_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        weir_tensor *between = weir_node_input(graph, node, 0);
        if (!node->layer.def->absorbs || between->producer < 0 || between->readers > 1) continue;
        weir_node *earlier = &graph->nodes[between->producer];
        if (!node->layer.def->absorbs(node, earlier)) continue;
        earlier->layer = weir_layer_of(&weir_op_identity);
        between->shape = node->in = earlier->out = earlier->in;
        between->count = weir_node_input(graph, earlier, 0)->count;
    }
}

void weir_rewrite_activations(weir_graph *graph, weir_activation *taken) {
    for (weir_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        const weir_op_def *def = node->layer.def;
        const weir_tensor *between = weir_node_input(graph, node, 0);
        if (!def->range || between->producer < 0 || between->readers > 1) continue;
        const weir_op_def *earlier = graph->nodes[between->producer].layer.def;
        if (!earlier->applies || !earlier->applies(def->variant)) continue;
        taken[node->inputs[0]] = def->variant;
        node->layer = weir_layer_of(&weir_op_identity);
    }
}
