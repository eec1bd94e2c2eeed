/* A Keras model as a forecast's. Its first input takes the past, or only the targets' past, and any
 * second one the future. It works on each window's own scale, as a forecast's other models do. */
#include "pipeline/model/forecast.h"

#include "pipeline/graph/operation.h"
#include "pipeline/model/keras/fitting.h"

static weir_shape targets_past(weir_model_task task) {
    return (weir_shape){2, {task.input.sizes[0], task.forecast.targets}};
}

static weir_shape future_of(weir_model_task task) {
    return (weir_shape){2, {task.forecast.horizon, task.forecast.future_channels}};
}

/* Fills in the input's open sizes if it takes steps of this shape, as they are or flattened. */
static bool takes(weir_keras_input *input, weir_shape steps) {
    weir_shape shape = input->config ? input->shape : steps;
    if (shape.rank == 1) steps = weir_vector((int)weir_shape_count(steps));
    for (int i = 0; shape.rank == steps.rank && i < shape.rank; i++)
        if (shape.sizes[i] == 0) shape.sizes[i] = steps.sizes[i];
    if (!weir_shapes_equal(shape, steps)) return false;
    input->shape = shape;
    return true;
}

static weir_status refuse_inputs(const weir_fitting *self) {
    const weir_model_task task = self->task;
    const int lookback = task.input.sizes[0], channels = task.input.sizes[1];
    char alone[96] = "", future[128] = "";
    if (channels > task.forecast.targets)
        snprintf(alone, sizeof alone, ", or Input((%d, %d)) for the targets alone", lookback,
                 task.forecast.targets);
    if (task.forecast.future_channels > 0)
        snprintf(future, sizeof future,
                 "; a second, Input((%d, %d)), may take the known columns and the calendar ahead",
                 task.forecast.horizon, task.forecast.future_channels);
    return weir_fail(self->err, WEIR_ERR_INPUT,
                     "%s does not take the forecast's windows: for --lookback %d it needs "
                     "Input((%d, %d)) for %s%s%s",
                     self->choice->name, lookback, lookback, channels, self->choice->channels,
                     alone, future);
}

weir_status weir_fitting_match_windows(weir_fitting *self) {
    const weir_model_task task = self->task;
    if (self->choice->feeding != WEIR_FEEDING_AUTO)
        return weir_fail(self->err, WEIR_ERR_USAGE,
                         "a forecast's windows are always normalised; leave out --feed");
    if (self->input_count > 1 + (task.forecast.future_channels > 0) ||
        !(takes(self->inputs, task.input) || takes(self->inputs, targets_past(task))) ||
        (self->input_count == 2 && !takes(self->inputs + 1, future_of(task))))
        return refuse_inputs(self);
    if (self->input_count == 1 && task.forecast.known_channels > 0)
        return weir_fail(self->err, WEIR_ERR_INPUT,
                         "%s has no input for the future of --known; give it a second, "
                         "Input((%d, %d)), or leave out --known",
                         self->choice->name, task.forecast.horizon, task.forecast.future_channels);
    return WEIR_OK;
}

weir_status weir_fitting_match_horizon(const weir_fitting *self) {
    const weir_graph *graph = &self->import.graph;
    const weir_forecast_shape shape = self->task.forecast;
    if (graph->output_count != 1 || graph->output_values != self->task.outputs)
        return weir_fail(self->err, WEIR_ERR_INPUT,
                         "%s gives %d value%s, but the forecast needs one output of %d, for %d "
                         "step%s of %d target%s%s; end it with Dense(%d)",
                         self->choice->name, graph->output_values,
                         weir_plural(graph->output_values), self->task.outputs, shape.horizon,
                         weir_plural(shape.horizon), shape.targets, weir_plural(shape.targets),
                         shape.width > 1 ? " and each quantile" : "", self->task.outputs);
    const weir_node *last = weir_fitting_bounding_node(graph, graph->outputs->tensor);
    if (!last || !last->layer.def->range) return WEIR_OK;
    return weir_fail(self->err, WEIR_ERR_INPUT,
                     "%s ends in %s, but a forecast is learnt as a change from each window's mean, "
                     "which may be of any size and sign; end it with a linear layer",
                     self->choice->name, last->layer.def->name);
}

static bool takes_all_channels(const weir_fitting *self) {
    return weir_shape_count(self->inputs->shape) == weir_shape_count(self->task.input);
}

void weir_fitting_add_windows(weir_fitting *self, weir_call *call) {
    int tensors[WEIR_FORECAST_INPUTS] = {0};
    for (int i = 0; i < WEIR_FORECAST_INPUTS; i++) {
        const weir_forecast_input input = weir_forecast_input_of(self->task, i);
        weir_call own = weir_call_for(call->importer, input.name, NULL);
        if (weir_shape_count(input.shape) > 0) tensors[i] = weir_call_input(&own, "", input.shape);
    }
    weir_call own = weir_call_for(call->importer, "windows", NULL);
    int *past = &tensors[WEIR_FORECAST_PAST];
    if (!takes_all_channels(self))
        *past = weir_call_slice(&own, *past, 1, 0, self->task.forecast.targets, 1);
    for (int i = 0; i < self->input_count; i++)
        call->inputs.items[call->inputs.count++] = weir_call_reshape(
            &own, i ? tensors[WEIR_FORECAST_FUTURE] : *past, self->inputs[i].shape);
    self->gain = tensors[WEIR_FORECAST_GAIN];
}

int weir_fitting_forecast_of(const weir_fitting *self, weir_call *call, int y) {
    const weir_forecast_shape shape = self->task.forecast;
    y = weir_call_reshape(call, y, (weir_shape){3, {shape.horizon, shape.targets, shape.width}});
    return weir_call_binary(call, y, self->gain, "multiply");
}

void weir_fitting_describe_windows(weir_fitting *self, json_t **keras) {
    json_t *inputs = json_array(), *fed = json_array();
    for (int i = 0; i < self->input_count; i++)
        weir_json_push(&inputs, json_pack("{ss so}", "name", self->inputs[i].name, "shape",
                                          weir_shape_to_json(self->inputs[i].shape)));
    char text[1024];
    snprintf(
        text, sizeof text,
        "the model is fed the last %d steps of %s, with the targets normalised in each window%s",
        self->task.input.sizes[0],
        takes_all_channels(self) ? self->choice->channels : "the targets alone",
        self->input_count > 1 ? ", and the known columns and the calendar ahead" : "");
    weir_fitting_note(self, "%s", text);
    weir_json_push(&fed, weir_json_text(text));
    weir_json_put(keras, "inputs", inputs);
    weir_json_put(keras, "fed", fed);
}
