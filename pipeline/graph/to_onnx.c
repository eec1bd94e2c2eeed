#include "pipeline/graph/to_onnx.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/graph/operation.h"

enum { PIECE_FLOATS = 1 << 18 };

/* A tensor in the file. A weight has no layout until it is first used, and so written. */
typedef struct exported {
    weir_onnx_value value;
    weir_onnx_layout layout;
} exported;

typedef struct exporter {
    weir_exporter shared; /* What definitions see. */
    weir_weight_reader weights;
    exported *tensors;
    bool *needed;  /* For each tensor. */
    float *piece;  /* (PIECE_FLOATS), as stored. */
    float *turned; /* Whole filters, as ONNX has them. */
    const weir_node *node;
    weir_onnx_layout layout; /* Of its outputs. */
} exporter;

static void read_piece(exporter *self, const weir_tensor *tensor, int64_t first, int count) {
    weir_onnx *onnx = self->shared.onnx;
    if (weir_onnx_is_writing(onnx))
        onnx->status = self->weights.read(self->weights.file, tensor->name, first, count,
                                          self->piece, onnx->err);
}

static void copy_weight(exporter *self, const weir_tensor *tensor, weir_onnx_value name) {
    weir_onnx_shape shape = {tensor->shape.rank};
    memcpy(shape.sizes, tensor->shape.sizes, sizeof tensor->shape.sizes);
    weir_onnx_tensor(self->shared.onnx, name, WEIR_ONNX_FLOAT, shape);
    for (int64_t done = 0; done < tensor->count; done += PIECE_FLOATS) {
        int count = (int)WEIR_MIN(PIECE_FLOATS, tensor->count - done);
        read_piece(self, tensor, done, count);
        weir_onnx_put(self->shared.onnx, self->piece, count * sizeof(float));
    }
}

static bool holds_filters(const weir_tensor *tensor) {
    return weir_tensor_is_weight(tensor) && tensor->shape.rank == 4;
}

static int64_t filter_floats(const weir_tensor *kernel) {
    return kernel->count / kernel->shape.sizes[3];
}

/* From (cells, channels, filters) to (filters, channels, cells), for `count` of the filters. */
static void turn_filters(exporter *self, const weir_tensor *kernel, int first, int count) {
    const int64_t size = filter_floats(kernel), channels = kernel->shape.sizes[2];
    const int64_t cells = size / channels;
    for (int64_t row = 0; row < size && weir_onnx_is_writing(self->shared.onnx); row++) {
        read_piece(self, kernel, row * kernel->shape.sizes[3] + first, count);
        float *to = self->turned + row % channels * cells + row / channels;
        for (int i = 0; i < count; i++) to[i * size] = self->piece[i];
    }
}

static void copy_filters(exporter *self, const weir_tensor *kernel, weir_onnx_value name) {
    const int *shape = kernel->shape.sizes, filters = shape[3];
    weir_onnx_tensor(self->shared.onnx, name, WEIR_ONNX_FLOAT,
                     (weir_onnx_shape){4, {filters, shape[2], shape[0], shape[1]}});
    const int64_t size = filter_floats(kernel), at_once = WEIR_MAX(1, PIECE_FLOATS / size);
    for (int64_t first = 0; first < filters; first += at_once) {
        int count = (int)WEIR_MIN(at_once, filters - first);
        turn_filters(self, kernel, (int)first, count);
        weir_onnx_put(self->shared.onnx, self->turned, count * size * sizeof(float));
    }
}

/* From either layout to the other. */
static weir_onnx_value transpose(weir_onnx *onnx, const weir_tensor *tensor, exported from) {
    const bool to_ours = from.layout != WEIR_LAYOUT_OURS;
    if (holds_filters(tensor))
        return weir_onnx_transpose(onnx, from.value,
                                   to_ours ? (int[]){2, 3, 1, 0} : (int[]){3, 2, 0, 1}, 4);
    const int rank = tensor->shape.rank;
    int order[WEIR_MOST_AXES] = {0};
    for (int i = 0; i < rank; i++) order[1 + i] = 1 + (i + (to_ours ? 1 : rank - 1)) % rank;
    return weir_onnx_transpose(onnx, from.value, order, 1 + rank);
}

static weir_onnx_value value_of(exporter *self, int index, weir_onnx_layout layout) {
    const weir_tensor *tensor = &self->shared.graph->tensors[index];
    exported *known = &self->tensors[index];
    const bool has_two_layouts =
        weir_tensor_is_weight(tensor) ? holds_filters(tensor) : tensor->shape.rank > 1;
    if (known->layout == WEIR_LAYOUT_ANY) {
        *known = (exported){weir_onnx_named("%s%s", self->weights.prefix, tensor->name), layout};
        (has_two_layouts && layout != WEIR_LAYOUT_OURS ? copy_filters : copy_weight)(self, tensor,
                                                                                     known->value);
    }
    return has_two_layouts && known->layout != layout ? transpose(self->shared.onnx, tensor, *known)
                                                      : known->value;
}

weir_onnx_value weir_export_x(weir_exporter *to, int input, weir_onnx_layout layout) {
    exporter *self = (exporter *)to;
    if (layout == WEIR_LAYOUT_ANY) layout = self->tensors[self->node->inputs[0]].layout;
    if (input == 0) self->layout = layout;
    return value_of(self, self->node->inputs[input], layout);
}

/* A weight must be written before the operator is begun. */
void weir_export_begin(weir_exporter *to, const char *op, weir_onnx_value x,
                       weir_onnx_layout weights) {
    enum { MOST_WEIGHTS = 4 };
    const weir_node *node = ((exporter *)to)->node;
    const int first = weir_node_first_weight(node), count = node->input_count - first;
    assert(count <= MOST_WEIGHTS);
    weir_onnx_value values[MOST_WEIGHTS];
    for (int i = 0; i < count; i++) values[i] = weir_export_x(to, first + i, weights);
    weir_onnx_begin(to->onnx, op, x);
    for (int i = 0; i < count; i++) weir_onnx_and(to->onnx, values[i]);
}

void weir_export_y(weir_exporter *to, int output, weir_onnx_value value) {
    exporter *self = (exporter *)to;
    self->tensors[self->node->output + output] = (exported){value, self->layout};
}

static void add_nodes(exporter *self, const weir_onnx_value *inputs, weir_onnx_value *outputs) {
    const weir_graph *graph = self->shared.graph;
    for (int i = 0; i < graph->tensor_count; i++)
        if (graph->tensors[i].role == WEIR_TENSOR_INPUT)
            self->tensors[i] =
                (exported){*inputs++, graph->tensors[i].shape.rank == 3 ? WEIR_LAYOUT_CHANNELS_FIRST
                                                                        : WEIR_LAYOUT_OURS};
    weir_graph_trace_outputs(graph, self->needed);
    for (self->node = graph->nodes; self->node < graph->nodes + graph->node_count; self->node++)
        if (self->needed[self->node->output])
            weir_export_y(&self->shared, 0,
                          self->node->layer.def->to_onnx(&self->shared, self->node));
    for (int i = 0; i < graph->output_count; i++) {
        const int tensor = graph->outputs[i].tensor;
        outputs[i] = value_of(self, tensor, WEIR_LAYOUT_OURS);
        if (graph->tensors[tensor].shape.rank != 1)
            outputs[i] = weir_onnx_unary(self->shared.onnx, "Flatten", outputs[i]);
    }
}

void weir_graph_to_onnx(const weir_graph *graph, weir_onnx *onnx, weir_weight_reader weights,
                        const weir_onnx_value *inputs, weir_onnx_value *outputs) {
    int64_t turned_floats = PIECE_FLOATS;
    for (const weir_tensor *at = graph->tensors; at < graph->tensors + graph->tensor_count; at++)
        if (holds_filters(at)) turned_floats = WEIR_MAX(turned_floats, filter_floats(at));
    exporter self = {{onnx, graph},
                     weights,
                     calloc((size_t)graph->tensor_count, sizeof(exported)),
                     calloc((size_t)graph->tensor_count, sizeof(bool)),
                     calloc(PIECE_FLOATS, sizeof(float)),
                     calloc((size_t)turned_floats, sizeof(float))};
    if (self.tensors && self.needed && self.piece && self.turned)
        add_nodes(&self, inputs, outputs);
    else
        weir_onnx_fail_memory(onnx);
    free(self.turned);
    free(self.piece);
    free(self.needed);
    free(self.tensors);
}
