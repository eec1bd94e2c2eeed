#include "pipeline/model/forecast.h"

#include "base/grow.h"
#include "pipeline/graph/operation.h"

weir_forecast_input weir_forecast_input_of(weir_model_task task, int which) {
    const weir_forecast_shape shape = task.forecast;
    const weir_forecast_input inputs[WEIR_FORECAST_INPUTS] = {
        {"input", task.input},
        {"future", {2, {shape.horizon, shape.future_channels}}},
        {"level", weir_vector(WEIR_LEVEL_INPUTS * shape.targets)},
        {"gain", {2, {shape.targets, 1}}},
        {"frame", weir_vector(2 * shape.targets)}};
    return inputs[which];
}

static int add_input(weir_forecast_builder *self, int which) {
    const weir_forecast_input input = weir_forecast_input_of(self->task, which);
    int tensor = -1;
    if (self->status == WEIR_OK && weir_shape_count(input.shape) > 0)
        self->status = weir_graph_add_input(&self->model->graph, input.name, WEIR_TENSOR_FLOAT32,
                                            input.shape, &tensor, self->err);
    return tensor;
}

weir_forecast_builder weir_forecast_begin(weir_model *model, weir_model_task task,
                                          weir_error *err) {
    weir_forecast_builder self = {model, task, err};
    if (weir_task_inputs(task) > INT32_MAX / 2 || task.outputs > 1 << 24)
        self.status = weir_fail(err, WEIR_ERR_USAGE,
                                "a window of these columns is too large to index; use a shorter "
                                "--lookback or --horizon, or ingest fewer columns");
    self.past = add_input(&self, WEIR_FORECAST_PAST);
    self.future = add_input(&self, WEIR_FORECAST_FUTURE);
    self.level = add_input(&self, WEIR_FORECAST_LEVEL);
    self.gain = add_input(&self, WEIR_FORECAST_GAIN);
    add_input(&self, WEIR_FORECAST_FRAME);
    return self;
}

static weir_status add_node(weir_forecast_builder *self, char *text, const int *inputs, int count,
                            int *tensor) {
    weir_model *model = self->model;
    weir_layer layer;
    const weir_op_def *def = weir_op_def_named(weir_next_field(&text, ":"));
    WEIR_TRY(weir_layer_parse(&layer, def, text, self->err));
    if (!weir_grow(&model->layers, model->graph.node_count, sizeof *model->layers))
        return weir_fail_memory(self->err);
    model->layers[model->graph.node_count] = (weir_model_layer){weir_layer_text(&layer)};
    return weir_graph_add_node(&model->graph, NULL, layer, inputs, count, tensor, self->err);
}

int weir_forecast_node(weir_forecast_builder *self, const int *inputs, int count,
                       const char *format, ...) {
    weir_layer_phrase layer;
    va_list args;
    va_start(args, format);
    weir_text_format(layer.text, sizeof layer.text, format, args);
    va_end(args);
    int tensor = -1;
    if (self->status == WEIR_OK) self->status = add_node(self, layer.text, inputs, count, &tensor);
    return self->status == WEIR_OK ? tensor : -1;
}

int weir_forecast_join(weir_forecast_builder *self, int x) {
    int parts[] = {x, self->level, self->future};
    const int count = self->future < 0 ? 2 : 3;
    for (int i = 0; self->status == WEIR_OK && i < count; i++)
        if (self->model->graph.tensors[parts[i]].shape.rank > 1)
            parts[i] = weir_forecast_unary(self, parts[i], "flatten");
    return weir_forecast_node(self, parts, count, "concat");
}

weir_status weir_forecast_end(weir_forecast_builder *self, int x) {
    const weir_forecast_shape shape = self->task.forecast;
    weir_graph *graph = &self->model->graph;
    WEIR_TRY(self->status);
    if (graph->tensors[x].count != self->task.outputs)
        return weir_fail(self->err, WEIR_ERR_USAGE,
                         "--model gives %lld output%s, but the forecast needs %d; end it with a "
                         "dense that has no size",
                         (long long)graph->tensors[x].count, weir_plural(graph->tensors[x].count),
                         self->task.outputs);
    x = weir_forecast_unary(self, x, "reshape:%d:%d:%d", shape.horizon, shape.targets, shape.width);
    x = weir_forecast_binary(self, x, self->gain, "multiply");
    WEIR_TRY(self->status);
    weir_graph_place_weights(graph);
    return weir_graph_add_output(graph, "output", x, WEIR_LOSS_AUTO, self->err);
}
