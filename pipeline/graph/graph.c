#include "pipeline/graph/graph.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/grow.h"
#include "pipeline/graph/operation.h"

#define MOST_WEIGHT_COUNT 0x1p48 /* Far beyond any budget, and safe to add up. */

double weir_shape_count(weir_shape shape) {
    double count = 1;
    for (int i = 0; i < shape.rank; i++) count *= shape.sizes[i];
    return count;
}

int weir_shape_cells(weir_shape shape) {
    shape.rank--;
    return (int)weir_shape_count(shape);
}

int weir_shape_span(weir_shape shape, int first, int end) {
    int count = 1;
    for (int i = first; i < end; i++) count *= shape.sizes[i];
    return count;
}

weir_shape weir_shape_with(weir_shape shape, int axis, int size) {
    for (int i = shape.rank++; i > axis; i--) shape.sizes[i] = shape.sizes[i - 1];
    shape.sizes[axis] = size;
    return shape;
}

weir_shape weir_shape_without(weir_shape shape, int axis) {
    shape.rank--;
    for (int i = axis; i < shape.rank; i++) shape.sizes[i] = shape.sizes[i + 1];
    return shape;
}

bool weir_shapes_equal(weir_shape a, weir_shape b) {
    return a.rank == b.rank && memcmp(a.sizes, b.sizes, a.rank * sizeof *a.sizes) == 0;
}

weir_phrase weir_shape_text(weir_shape shape) {
    weir_phrase phrase = {"1"};
    if (shape.rank > 0) *phrase.text = '\0';
    for (int i = 0; i < shape.rank; i++) {
        const size_t length = strlen(phrase.text);
        snprintf(phrase.text + length, sizeof phrase.text - length, i ? "x%d" : "%d",
                 shape.sizes[i]);
    }
    return phrase;
}

void weir_graph_free(weir_graph *graph) {
    for (int i = 0; i < graph->node_count; i++) free(graph->nodes[i].inputs);
    for (int i = 0; i < graph->tensor_count; i++) free(graph->tensors[i].values);
    free(graph->nodes);
    free(graph->tensors);
    free(graph->outputs);
    *graph = (weir_graph){0};
}

static weir_status copy_name(char *to, const char *name, weir_error *err) {
    if (snprintf(to, WEIR_NAME_BYTES, "%s", name) < WEIR_NAME_BYTES) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE, "the name %.30s... is longer than %d bytes", name,
                     WEIR_NAME_BYTES - 1);
}

/* Operations count a row's values in ints. */
static weir_status widen(int *values, double count, weir_error *err) {
    if (*values + count > INT_MAX)
        return weir_fail(err, WEIR_ERR_USAGE, "it is too large to index; make it smaller");
    *values += (int)count;
    return WEIR_OK;
}

static weir_status add_tensor(weir_graph *graph, const char *name, weir_tensor tensor, int *index,
                              weir_error *err) {
    const double count = weir_shape_count(tensor.shape);
    if (!weir_tensor_is_weight(&tensor) || count > MOST_WEIGHT_COUNT)
        WEIR_TRY(widen(&(int){0}, count, err));
    WEIR_TRY(copy_name(tensor.name, name, err));
    if (!weir_grow(&graph->tensors, graph->tensor_count, sizeof tensor))
        return weir_fail_memory(err);
    tensor.count = (int64_t)count;
    tensor.producer = tensor.role == WEIR_TENSOR_ACTIVATION ? graph->node_count - 1 : -1;
    graph->weight_count += weir_tensor_is_weight(&tensor);
    graph->tensors[ *index = graph->tensor_count++] = tensor;
    return WEIR_OK;
}

weir_status weir_graph_add_input(weir_graph *graph, const char *name, weir_tensor_type type,
                                 weir_shape shape, int *tensor, weir_error *err) {
    WEIR_TRY(widen(&graph->input_values, weir_shape_count(shape), err));
    return add_tensor(graph, name, (weir_tensor){.role = WEIR_TENSOR_INPUT, type, shape}, tensor,
                      err);
}

weir_status weir_graph_add_weight(weir_graph *graph, const char *name, weir_tensor_role role,
                                  weir_shape shape, weir_initializer start, int *tensor,
                                  weir_error *err) {
    return add_tensor(graph, name, (weir_tensor){.role = role, .shape = shape, .start = start},
                      tensor, err);
}

weir_status weir_graph_add_output(weir_graph *graph, const char *name, int tensor, weir_loss loss,
                                  weir_error *err) {
    weir_tensor *given = &graph->tensors[tensor];
    weir_graph_output output = {.tensor = tensor, .loss = loss};
    if (weir_tensor_is_weight(given) || given->type != WEIR_TENSOR_FLOAT32)
        return weir_fail(err, WEIR_ERR_USAGE, "%s cannot be an output", given->name);
    WEIR_TRY(copy_name(output.name, name, err));
    WEIR_TRY(widen(&graph->output_values, (double)given->count, err));
    if (!weir_grow(&graph->outputs, graph->output_count, sizeof output))
        return weir_fail_memory(err);
    graph->outputs[graph->output_count++] = output;
    given->readers++;
    return WEIR_OK;
}

/* The node that is being added. */
struct weir_inference {
    weir_graph *graph;
    weir_node *node;
    char name[2 * WEIR_NAME_BYTES];
    int next_weight; /* Among its inputs. */
};

const weir_tensor *weir_infer_input(const weir_inference *in, int index) {
    return weir_node_input(in->graph, in->node, index);
}

static weir_status add_node_input(weir_inference *in, int tensor, weir_error *err) {
    weir_node *node = in->node;
    if (!weir_grow(&node->inputs, node->input_count, sizeof tensor)) return weir_fail_memory(err);
    node->inputs[node->input_count++] = tensor;
    in->graph->tensors[tensor].readers++;
    return WEIR_OK;
}

weir_status weir_infer_weight(weir_inference *in, const char *name, weir_tensor_role role,
                              weir_shape shape, weir_initializer start, weir_error *err) {
    if (in->next_weight++ < in->node->input_count) {
        const weir_tensor *given = weir_infer_input(in, in->next_weight - 1);
        if (given->role == role && weir_shapes_equal(given->shape, shape)) return WEIR_OK;
        return weir_fail(err, WEIR_ERR_USAGE, "its %s must be a weight of %s, which %s is not",
                         name, weir_shape_text(shape).text, given->name);
    }
    char whole_name[4 * WEIR_NAME_BYTES];
    int tensor = 0;
    snprintf(whole_name, sizeof whole_name, "%s.%s", in->name, name);
    WEIR_TRY(weir_graph_add_weight(in->graph, whole_name, role, shape, start, &tensor, err));
    return add_node_input(in, tensor, err);
}

weir_status weir_infer_output(weir_inference *in, weir_shape shape, weir_error *err) {
    weir_node *node = in->node;
    char name[4 * WEIR_NAME_BYTES];
    int tensor = 0;
    snprintf(name, sizeof name, node->output_count ? "%s:%d" : "%s", in->name, node->output_count);
    const weir_tensor_type type =
        node->layer.def->gives_integers ? WEIR_TENSOR_INT32 : WEIR_TENSOR_FLOAT32;
    WEIR_TRY(add_tensor(in->graph, name, (weir_tensor){.role = WEIR_TENSOR_ACTIVATION, type, shape},
                        &tensor, err));
    if (node->output_count++ == 0) node->output = tensor, node->out = shape;
    return WEIR_OK;
}

weir_status weir_infer_same(weir_inference *in, const weir_node *node, weir_error *err) {
    return weir_infer_output(in, node->in, err);
}

int weir_node_first_weight(const weir_node *node) {
    const weir_op_def *def = node->layer.def;
    int inputs = def->inputs;
    if (inputs == WEIR_TWO_OR_MORE) return node->input_count;
    for (int i = 0; i < WEIR_MOST_ATTRIBUTES; i++)
        if (weir_node_flag(node, i)) inputs += def->attributes[i].inputs;
    return inputs;
}

static weir_status check_data(const weir_graph *graph, const weir_node *node, weir_error *err) {
    const weir_op_def *def = node->layer.def;
    const int least = def->inputs == WEIR_TWO_OR_MORE ? 2 : weir_node_first_weight(node);
    if (node->input_count < least)
        return weir_fail(err, WEIR_ERR_USAGE, "it needs %d input%s", least, weir_plural(least));
    bool has_rows = false;
    for (int i = 0; i < weir_node_first_weight(node); i++) {
        const weir_tensor *tensor = weir_node_input(graph, node, i);
        has_rows |= !weir_tensor_is_weight(tensor);
        if (weir_tensor_is_weight(tensor) &&
            (!def->broadcasts || tensor->role != WEIR_TENSOR_PARAMETER))
            return weir_fail(err, WEIR_ERR_USAGE, "it cannot take the weight %s as data",
                             tensor->name);
        if (def->takes_integers != (tensor->type == WEIR_TENSOR_INT32))
            return weir_fail(err, WEIR_ERR_USAGE, "%s",
                             def->takes_integers
                                 ? "it needs whole numbers as they are stored, so no other layer "
                                   "may come before it or beside it"
                                 : "it gets whole numbers that are meant for an embedding");
    }
    return has_rows ? WEIR_OK : weir_fail(err, WEIR_ERR_USAGE, "it has only weights, and no rows");
}

weir_status weir_graph_add_node(weir_graph *graph, const char *name, weir_layer layer,
                                const int *inputs, int input_count, int *tensor, weir_error *err) {
    if (!weir_grow(&graph->nodes, graph->node_count, sizeof(weir_node)))
        return weir_fail_memory(err);
    weir_node *node = &graph->nodes[graph->node_count++];
    *node = (weir_node){layer};
    weir_inference in = {graph, node};
    int number = 1;
    for (const weir_node *at = graph->nodes; !name && at < node; at++)
        number +=
            at->layer.def == layer.def &&
            strncmp(graph->tensors[at->output].name, layer.def->name, strlen(layer.def->name)) == 0;
    snprintf(in.name, sizeof in.name, name ? "%s" : "%s_%d", name ? name : layer.def->name, number);
    for (int i = 0; i < input_count; i++) WEIR_TRY(add_node_input(&in, inputs[i], err));
    WEIR_TRY(check_data(graph, node, err));
    node->in = weir_infer_input(&in, 0)->shape;
    in.next_weight = weir_node_first_weight(node);
    WEIR_TRY(layer.def->infer(&in, node, err));
    *tensor = node->output;
    return in.next_weight == node->input_count
               ? WEIR_OK
               : weir_fail(err, WEIR_ERR_USAGE, "it has too many inputs");
}

void weir_graph_drop_unread(weir_graph *graph, int tensor) {
    for (; graph->node_count > 0; graph->node_count--, graph->tensor_count--) {
        weir_node *last = &graph->nodes[graph->node_count - 1];
        if (last->output <= tensor || last->output != graph->tensor_count - 1 ||
            graph->tensors[last->output].readers > 0)
            return;
        for (int i = 0; i < last->input_count; i++) weir_node_input(graph, last, i)->readers--;
        free(last->inputs);
    }
}

void weir_graph_trace_back(const weir_graph *graph, bool *needed) {
    for (int n = graph->node_count - 1; n >= 0; n--) {
        const weir_node *node = &graph->nodes[n];
        for (int i = 1; i < node->output_count; i++)
            needed[node->output] |= needed[node->output + i];
        for (int i = 0; i < node->input_count; i++) needed[node->inputs[i]] |= needed[node->output];
    }
}

void weir_graph_trace_outputs(const weir_graph *graph, bool *needed) {
    for (int i = 0; i < graph->output_count; i++) needed[graph->outputs[i].tensor] = true;
    weir_graph_trace_back(graph, needed);
}

bool weir_graph_has_ratio_loss(const weir_graph *graph) {
    for (int i = 0; i < graph->output_count; i++)
        if (graph->outputs[i].reduction == WEIR_RATIO_LOSS) return true;
    return false;
}

static int64_t place_weights(weir_graph *graph, bool frozen, bool statistics) {
    enum { ALIGNMENT_FLOATS = 16 }; /* A cache line. */
    for (weir_tensor *at = graph->tensors; at < graph->tensors + graph->tensor_count; at++) {
        if (!weir_tensor_is_weight(at) || at->frozen != frozen ||
            (!frozen && (at->role == WEIR_TENSOR_STATISTIC) != statistics))
            continue;
        at->offset = graph->weight_floats;
        graph->weight_floats += at->count + (-at->count & (ALIGNMENT_FLOATS - 1));
    }
    return graph->weight_floats;
}

void weir_graph_place_weights(weir_graph *graph) {
    graph->weight_floats = 0;
    graph->trained_floats = place_weights(graph, false, false);
    graph->unmoving_floats = place_weights(graph, true, false);
    place_weights(graph, false, true);
}

bool weir_node_has_kernel(const weir_graph *graph, const weir_node *node) {
    const int first = weir_node_first_weight(node);
    return first < node->input_count && weir_node_input(graph, node, first)->shape.rank > 1;
}

bool weir_node_takes_statistics(const weir_graph *graph, const weir_node *node) {
    const weir_tensor *last = weir_node_input(graph, node, node->input_count - 1);
    return last->role == WEIR_TENSOR_STATISTIC && !last->frozen;
}

double weir_node_work(const weir_node *node) {
    return node->layer.def->cost ? node->layer.def->cost(node) : 0;
}

double weir_graph_work(const weir_graph *graph) {
    double work = 0;
    for (int i = 0; i < graph->node_count; i++) work += weir_node_work(&graph->nodes[i]);
    return work;
}

int weir_graph_widest(const weir_graph *graph) {
    int64_t widest = WEIR_MAX(graph->input_values, graph->output_values);
    for (const weir_tensor *at = graph->tensors; at < graph->tensors + graph->tensor_count; at++)
        if (!weir_tensor_is_weight(at)) widest = WEIR_MAX(widest, at->count);
    return (int)widest;
}

bool weir_graph_convolves(const weir_graph *graph) {
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i].layer.def->convolves) return true;
    return false;
}

int weir_graph_recurrences(const weir_graph *graph, int nodes) {
    int count = 0;
    for (int i = 0; i < nodes; i++) count += graph->nodes[i].layer.def->recomputes_itself;
    return count;
}

int weir_graph_normalised_rows(const weir_graph *graph) {
    /* With fewer, the statistics of vectors are mostly noise. An image brings many values. */
    enum { LEAST_IMAGES = 2, LEAST_VECTORS = 8 };
    int rows = 0;
    for (const weir_node *at = graph->nodes; at < graph->nodes + graph->node_count; at++)
        if (weir_node_takes_statistics(graph, at))
            rows = WEIR_MAX(rows, WEIR_MAX(LEAST_IMAGES, LEAST_VECTORS / weir_shape_cells(at->in)));
    return rows;
}

#define MIX(key, value) XXH3_64bits_withSeed(&(value), sizeof(value), key)

uint64_t weir_graph_fusion_key(const weir_graph *graph, uint64_t seed) {
    uint64_t key = seed;
    for (const weir_tensor *at = graph->tensors; at < graph->tensors + graph->tensor_count; at++) {
        const int64_t facts[] = {at->role,      at->type,  at->frozen,
                                 at->undecayed, at->count, at->shape.rank};
        key = MIX(MIX(MIX(key, at->regularizer), at->constraint), at->slowdown);
        key = XXH3_64bits_withSeed(at->shape.sizes, at->shape.rank * sizeof(int), MIX(key, facts));
    }
    for (const weir_node *at = graph->nodes; at < graph->nodes + graph->node_count; at++) {
        const weir_op_def *def = at->layer.def;
        key = XXH3_64bits_withSeed(def->name, strlen(def->name), key);
        key = XXH3_64bits_withSeed(at->inputs, at->input_count * sizeof *at->inputs, key);
        for (int i = 0; i < WEIR_MOST_ATTRIBUTES; i++)
            if (!def->attributes[i].varies ||
                (def->attributes[i].is_off_at_zero && at->layer.attributes[i] == 0))
                key = MIX(key + (def->attributes[i].varies ? i : 0), at->layer.attributes[i]);
    }
    for (int i = 0; i < graph->output_count; i++)
        key = MIX(MIX(MIX(key, graph->outputs[i].tensor), graph->outputs[i].loss),
                  graph->outputs[i].reduction);
    return MIX(key, graph->penalty.reduction);
}
