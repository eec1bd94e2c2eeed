#include "pipeline/model/build.h"

#include <limits.h>
#include <stdlib.h>

#include "pipeline/model/tensors.h"

typedef struct builder {
    weir_model *model;
    weir_layer input; /* Stands for the rows as they are fed. */
    int forks[WEIR_MOST_NESTING], depth;
    int outputs; /* Of a dense layer that has no size. */
} builder;

static weir_layer *layer_at(builder *self, int index) {
    return index < 0 ? &self->input : &self->model->layers[index];
}

static int last_of(const builder *self) { return self->model->layer_count - 1; }

static weir_shape vector_of(int length) { return (weir_shape){1, 1, length}; }

/* As in Keras, an odd padding's extra cell goes below and to the right. */
static void slide_along(const weir_layer_spec *spec, int size, int *out_size, int *pad_before) {
    int reach = spec->same ? size - 1 : size + 2 * spec->pad - spec->window;
    *out_size = reach < 0 ? 0 : reach / spec->stride + 1;
    int padding = (*out_size - 1) * spec->stride + spec->window - size;
    *pad_before = spec->same ? WEIR_MAX(0, padding) / 2 : spec->pad;
}

static weir_status slide(weir_layer *layer, weir_error *err) {
    const weir_layer_spec *spec = &layer->spec;
    weir_shape in = layer->in;
    weir_sliding *sliding = &layer->sliding;
    if (layer->flat)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "it needs an image, but gets a vector of %d values; it must come before "
                         "any dense or flatten, on a dataset of images",
                         in.channels);
    *sliding = (weir_sliding){0,        in.height,   in.width,        in.channels,   in.height,
                              in.width, .stride = 1, .out_height = 1, .out_width = 1};
    if (!spec->global) {
        sliding->window_height = sliding->window_width = spec->window;
        sliding->stride = spec->stride;
        slide_along(spec, in.height, &sliding->out_height, &sliding->pad_top);
        slide_along(spec, in.width, &sliding->out_width, &sliding->pad_left);
    }
    layer->out = (weir_shape){sliding->out_height, sliding->out_width,
                              spec->kind == WEIR_LAYER_CONV ? spec->units : in.channels};
    double values = (double)layer->out.height * layer->out.width * layer->out.channels;
    double weights = (double)spec->window * spec->window * in.channels * spec->units;
    if (values == 0)
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "the image is only %dx%d by then; add :same, pool less, or use larger images", in.width,
            in.height);
    if (values > INT_MAX || weights > INT_MAX)
        return weir_fail(err, WEIR_ERR_USAGE, "it is too large to index; use fewer filters");
    return WEIR_OK;
}

static weir_status add_layer(builder *self, weir_layer_spec spec, int source, weir_error *err) {
    weir_model *model = self->model;
    const weir_layer *from = layer_at(self, source);
    weir_layer *layer = &model->layers[model->layer_count++];
    *layer = (weir_layer){
        spec, source, .depth = self->depth, .flat = from->flat, .in = from->out, .out = from->out};
    if (spec.keras || model->format == 1) layer->running = WEIR_RUNNING_KERAS;
    if (spec.kind == WEIR_LAYER_CONV || spec.kind == WEIR_LAYER_POOL) WEIR_TRY(slide(layer, err));
    if (spec.kind == WEIR_LAYER_DENSE)
        layer->out = vector_of(spec.units ? spec.units : self->outputs);
    if (spec.kind == WEIR_LAYER_FLATTEN) layer->out = vector_of(weir_shape_values(layer->in));
    layer->flat |= spec.kind == WEIR_LAYER_DENSE || spec.kind == WEIR_LAYER_FLATTEN || spec.global;
    weir_tensors_add(model);
    return WEIR_OK;
}

static bool is_same_shape(weir_shape a, weir_shape b) {
    return a.height == b.height && a.width == b.width && a.channels == b.channels;
}

/* What takes a shortcut to the body's shape: a 1x1 convolution or a dense layer, which follows the
 * body in its stride, its start and its batch norm. */
typedef struct projection {
    weir_layer_spec linear;
    const weir_layer_spec *norm;
} projection;

static projection projection_for(builder *self, int fork) {
    const weir_layer *end = layer_at(self, last_of(self));
    projection made = {{end->flat ? WEIR_LAYER_DENSE : WEIR_LAYER_CONV,
                        end->flat ? "dense" : "conv", .units = end->out.channels,
                        .window = !end->flat, .stride = 1}};
    for (int at = last_of(self); at != fork; at = layer_at(self, at)->source) {
        const weir_layer *layer = layer_at(self, at);
        if (layer->spec.kind == WEIR_LAYER_BATCHNORM && !made.norm) made.norm = &layer->spec;
        made.linear.he |= layer->spec.he;
        made.linear.stride = (int)WEIR_MIN(
            (int64_t)made.linear.stride * WEIR_MAX(layer->sliding.stride, 1), 1 << 24);
    }
    made.linear.no_bias = made.norm && !end->flat;
    return made;
}

static weir_status add_projection(builder *self, projection wanted, int fork, weir_error *err) {
    WEIR_TRY(add_layer(self, wanted.linear, fork, err));
    layer_at(self, last_of(self))->projects = true;
    if (wanted.norm) WEIR_TRY(add_layer(self, *wanted.norm, last_of(self), err));
    layer_at(self, last_of(self))->projects = true;
    return WEIR_OK;
}

static weir_status add_join(builder *self, weir_layer_spec spec, weir_error *err) {
    int fork = self->forks[self->depth - 1], body = last_of(self), shortcut = fork;
    weir_shape in = layer_at(self, fork)->out, out = layer_at(self, body)->out;
    if (layer_at(self, fork)->flat != layer_at(self, body)->flat)
        return weir_fail(
            err, WEIR_ERR_USAGE,
            "a residual cannot turn an image into a vector; flatten before or after it");
    projection wanted = projection_for(self, fork);
    if (!is_same_shape(in, out) || wanted.linear.stride > 1) {
        WEIR_TRY(add_projection(self, wanted, fork, err));
        shortcut = last_of(self);
    }
    if (!is_same_shape(layer_at(self, shortcut)->out, out))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "the residual turns %dx%d into %dx%d, which its shortcut cannot follow; "
                         "give the layers in it :same",
                         in.width, in.height, out.width, out.height);
    self->depth--;
    WEIR_TRY(add_layer(self, spec, body, err));
    layer_at(self, last_of(self))->shortcut = shortcut;
    return WEIR_OK;
}

static weir_status add(builder *self, weir_layer_spec spec, weir_error *err) {
    if (spec.kind == WEIR_LAYER_JOIN) return add_join(self, spec, err);
    if (spec.kind != WEIR_LAYER_FORK) return add_layer(self, spec, last_of(self), err);
    self->forks[self->depth++] = last_of(self);
    layer_at(self, last_of(self))->forks = true;
    return WEIR_OK;
}

/* Before a loss over classes, a last sigmoid says that its inputs are logits, as in Keras. */
static bool ends_in_logits(const weir_model *model, const weir_layer_spec *specs, int count,
                           const weir_schema *schema) {
    return model->format > 1 && schema->task == WEIR_TASK_CLASSIFICATION && count > 1 &&
           specs[count - 1].activation == WEIR_ACTIVATION_SIGMOID;
}

/* The softmax of 0 and z is the sigmoid of z, so all that follows sees two classes as ever. */
static weir_status add_log_odds(builder *self, weir_error *err) {
    if (weir_shape_values(layer_at(self, last_of(self))->out) != 1) return WEIR_OK;
    WEIR_TRY(
        add_layer(self, (weir_layer_spec){WEIR_LAYER_LOG_ODDS, "sigmoid"}, last_of(self), err));
    weir_layer *layer = layer_at(self, last_of(self));
    layer->out = vector_of(2);
    layer->flat = true;
    return WEIR_OK;
}

weir_status weir_model_build(weir_model *model, const weir_layer_spec *specs, int count,
                             const weir_schema *schema, weir_error *err) {
    size_t most_layers = 1 + (size_t)count * 3 / 2; /* A fork and a join become up to three. */
    model->layers = calloc(most_layers, sizeof *model->layers);
    model->tensors = calloc(most_layers * WEIR_MOST_TENSORS_IN_A_LAYER, sizeof *model->tensors);
    if (!model->layers || !model->tensors) return weir_fail_memory(err);
    const int *sizes = schema->shape;
    const bool logits = ends_in_logits(model, specs, count, schema),
               binary = logits && model->outputs == 2;
    builder self = {model, {.flat = schema->rank != 3}, .outputs = binary ? 1 : model->outputs};
    self.input.out =
        self.input.flat ? vector_of(model->inputs) : (weir_shape){sizes[0], sizes[1], sizes[2]};
    for (int i = 0, number = 0; i < count - logits; i++) {
        number += !weir_layer_spec_is_bracket(&specs[i]);
        if (add(&self, specs[i], err) == WEIR_OK) continue;
        weir_error_prefix(err, "--model, layer %d, '%s': ", number,
                          weir_layer_spec_text(&specs[i]).text);
        return err->status;
    }
    if (binary) WEIR_TRY(add_log_odds(&self, err));
    weir_tensors_place(model);
    return WEIR_OK;
}
