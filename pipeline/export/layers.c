#include "pipeline/export/layers.h"

#include <stdlib.h>

#include "pipeline/model/tensors.h"

enum { PIECE_FLOATS = 1 << 18 };

typedef struct exporter {
    weir_onnx *onnx;
    const weir_run *run;
    const char *prefix;
    float *piece;  /* (PIECE_FLOATS), as stored. */
    float *turned; /* Whole filters, as ONNX has them. */
} exporter;

static void read_piece(exporter *self, const weir_tensor *tensor, int64_t first, int count) {
    if (!weir_onnx_is_writing(self->onnx)) return;
    self->onnx->status = weir_safetensors_read(&self->run->weights, tensor->name, first, count,
                                               self->piece, self->onnx->err);
}

static weir_onnx_value begin_tensor(exporter *self, const weir_tensor *tensor,
                                    weir_onnx_shape shape) {
    weir_onnx_value value = weir_onnx_named("%s%s", self->prefix, tensor->name);
    weir_onnx_tensor(self->onnx, value, WEIR_ONNX_FLOAT, shape);
    return value;
}

/* A vector or a matrix. */
static weir_onnx_value copy_tensor(exporter *self, const weir_tensor *tensor) {
    weir_onnx_value value = begin_tensor(
        self, tensor, (weir_onnx_shape){tensor->rank, {tensor->shape[0], tensor->shape[1]}});
    for (int64_t done = 0; done < tensor->count; done += PIECE_FLOATS) {
        int count = (int)WEIR_MIN(PIECE_FLOATS, tensor->count - done);
        read_piece(self, tensor, done, count);
        weir_onnx_put(self->onnx, self->piece, count * sizeof(float));
    }
    return value;
}

static int64_t filter_floats(const weir_tensor *kernel) { return kernel->count / kernel->shape[3]; }

/* From (cells, channels, filters) to (filters, channels, cells), for `count` of the filters. */
static void turn_filters(exporter *self, const weir_tensor *kernel, int first, int count) {
    const int64_t size = filter_floats(kernel), channels = kernel->shape[2];
    const int64_t cells = size / channels;
    for (int64_t row = 0; row < size && weir_onnx_is_writing(self->onnx); row++) {
        read_piece(self, kernel, row * kernel->shape[3] + first, count);
        float *to = self->turned + row % channels * cells + row / channels;
        for (int i = 0; i < count; i++) to[i * size] = self->piece[i];
    }
}

static weir_onnx_value copy_filters(exporter *self, const weir_tensor *kernel) {
    const int *shape = kernel->shape, filters = shape[3];
    weir_onnx_value value =
        begin_tensor(self, kernel, (weir_onnx_shape){4, {filters, shape[2], shape[0], shape[1]}});
    const int64_t size = filter_floats(kernel), at_once = WEIR_MAX(1, PIECE_FLOATS / size);
    for (int64_t first = 0; first < filters; first += at_once) {
        int count = (int)WEIR_MIN(at_once, filters - first);
        turn_filters(self, kernel, (int)first, count);
        weir_onnx_put(self->onnx, self->turned, count * size * sizeof(float));
    }
    return value;
}

/* A node that takes `x` and then the layer's tensors, which ONNX wants in the same order. */
static void begin_with_tensors(exporter *self, const char *op, const weir_layer *layer,
                               weir_onnx_value x) {
    weir_onnx_value tensors[WEIR_MOST_TENSORS_IN_A_LAYER];
    for (int i = 0; i < layer->tensor_count; i++)
        tensors[i] =
            (layer->tensors[i].rank > 2 ? copy_filters : copy_tensor)(self, &layer->tensors[i]);
    weir_onnx_begin(self->onnx, op, x);
    for (int i = 0; i < layer->tensor_count; i++) weir_onnx_and(self->onnx, tensors[i]);
}

static int pad_after(const weir_layer *layer, int size, int out_size, int pad_before) {
    const weir_layer_spec *spec = &layer->spec;
    if (!spec->same) return spec->pad;
    return WEIR_MAX(0, (out_size - 1) * spec->stride + spec->window - size - pad_before);
}

static weir_onnx_value end_sliding(weir_onnx *onnx, const weir_layer *layer) {
    const weir_sliding *s = &layer->sliding;
    const int pads[] = {s->pad_top, s->pad_left,
                        pad_after(layer, s->height, s->out_height, s->pad_top),
                        pad_after(layer, s->width, s->out_width, s->pad_left)};
    weir_onnx_set_ints(onnx, "kernel_shape", (int[]){s->window_height, s->window_width}, 2);
    weir_onnx_set_ints(onnx, "strides", (int[]){s->stride, s->stride}, 2);
    weir_onnx_set_ints(onnx, "pads", pads, WEIR_COUNT(pads));
    return weir_onnx_end(onnx);
}

static weir_onnx_value add_pool(weir_onnx *onnx, const weir_layer *layer, weir_onnx_value x) {
    if (layer->spec.global)
        return weir_onnx_unary(onnx, "Flatten", weir_onnx_unary(onnx, "GlobalAveragePool", x));
    weir_onnx_begin(onnx, layer->spec.pooling == WEIR_POOLING_MAX ? "MaxPool" : "AveragePool", x);
    return end_sliding(onnx, layer);
}

/* Spelt out, since the operator needs opset 20. */
static weir_onnx_value add_gelu(weir_onnx *onnx, weir_onnx_value x) {
    weir_onnx_value y = weir_onnx_binary(onnx, "Div", x, weir_onnx_float(onnx, (float)M_SQRT2));
    y = weir_onnx_unary(onnx, "Erf", y);
    y = weir_onnx_binary(onnx, "Add", y, weir_onnx_float(onnx, 1));
    y = weir_onnx_binary(onnx, "Mul", x, y);
    return weir_onnx_binary(onnx, "Mul", y, weir_onnx_float(onnx, 0.5F));
}

static weir_onnx_value add_activation(weir_onnx *onnx, weir_activation activation,
                                      weir_onnx_value x) {
    switch (activation) {
    case WEIR_ACTIVATION_NONE: break;
    case WEIR_ACTIVATION_RELU: return weir_onnx_unary(onnx, "Relu", x);
    case WEIR_ACTIVATION_TANH: return weir_onnx_unary(onnx, "Tanh", x);
    case WEIR_ACTIVATION_SIGMOID: return weir_onnx_unary(onnx, "Sigmoid", x);
    case WEIR_ACTIVATION_GELU: return add_gelu(onnx, x);
    case WEIR_ACTIVATION_LEAKYRELU:
        weir_onnx_begin(onnx, "LeakyRelu", x);
        weir_onnx_set_float(onnx, "alpha", WEIR_LEAKY_SLOPE);
        return weir_onnx_end(onnx);
    }
    return x;
}

/* The output of layer `index`, or the inputs for -1, with an image's channels last again. */
static weir_onnx_value as_vectors(exporter *self, const weir_onnx_value *values, int index) {
    bool flat = index < 0 ? self->run->schema.rank != 3 : self->run->model.layers[index].flat;
    if (flat) return values[index];
    return weir_onnx_unary(self->onnx, "Flatten",
                           weir_onnx_transpose(self->onnx, values[index], (int[]){0, 2, 3, 1}, 4));
}

/* From z to the two logits 0 and z. */
static weir_onnx_value add_log_odds(exporter *self, weir_onnx_value z) {
    weir_onnx_value factors =
        weir_onnx_floats(self->onnx, weir_onnx_named("%slog_odds", self->prefix),
                         (const float[]){0, 1}, (weir_onnx_shape){1, {2}});
    return weir_onnx_binary(self->onnx, "Mul", z, factors);
}

/* `values` is indexed by layer, from -1. */
static weir_onnx_value add_layer(exporter *self, const weir_layer *layer,
                                 const weir_onnx_value *values) {
    weir_onnx *onnx = self->onnx;
    weir_onnx_value x = values[layer->source];
    switch (layer->spec.kind) {
    case WEIR_LAYER_DENSE:
        begin_with_tensors(self, "Gemm", layer, as_vectors(self, values, layer->source));
        return weir_onnx_end(onnx);
    case WEIR_LAYER_CONV:
        begin_with_tensors(self, "Conv", layer, x);
        return end_sliding(onnx, layer);
    case WEIR_LAYER_BATCHNORM:
        begin_with_tensors(self, "BatchNormalization", layer, x);
        weir_onnx_set_float(onnx, "epsilon", weir_layer_spec_epsilon(&layer->spec));
        return weir_onnx_end(onnx);
    case WEIR_LAYER_POOL: return add_pool(onnx, layer, x);
    case WEIR_LAYER_ACTIVATION: return add_activation(onnx, layer->spec.activation, x);
    case WEIR_LAYER_FLATTEN: return as_vectors(self, values, layer->source);
    case WEIR_LAYER_JOIN: return weir_onnx_binary(onnx, "Add", x, values[layer->shortcut]);
    case WEIR_LAYER_LOG_ODDS: return add_log_odds(self, as_vectors(self, values, layer->source));
    case WEIR_LAYER_DROPOUT:
    case WEIR_LAYER_FORK: break;
    }
    return x;
}

static size_t turned_floats(const weir_model *model) {
    int64_t most = PIECE_FLOATS;
    for (const weir_tensor *at = model->tensors; at < model->tensors + model->tensor_count; at++)
        if (at->rank > 2) most = WEIR_MAX(most, filter_floats(at));
    return (size_t)most;
}

weir_onnx_value weir_export_layers(weir_onnx *onnx, const weir_run *run, const char *prefix,
                                   weir_onnx_value inputs) {
    const weir_model *model = &run->model;
    exporter self = {onnx, run, prefix, calloc(PIECE_FLOATS, sizeof(float)),
                     calloc(turned_floats(model), sizeof(float))};
    weir_onnx_value outputs = inputs;
    weir_onnx_value *values = calloc(1 + (size_t)model->layer_count, sizeof *values);
    if (self.piece && self.turned && values) {
        values[0] = inputs;
        for (int i = 0; i < model->layer_count; i++)
            values[1 + i] = add_layer(&self, &model->layers[i], values + 1);
        outputs = as_vectors(&self, values + 1, model->layer_count - 1);
    } else {
        weir_onnx_fail_memory(onnx);
    }
    free(values);
    free(self.turned);
    free(self.piece);
    return outputs;
}
