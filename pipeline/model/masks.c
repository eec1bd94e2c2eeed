/* A padded step may hold any finite number. So a layer that mixes steps first has put there what it
 * would have found beyond the end of a row. */
#include "pipeline/model/masks.h"

#include <stdarg.h>

#include "base/grow.h"
#include "pipeline/graph/ops/window.h"
#include "pipeline/model/sequence.h"

#define FAR_BELOW "1e30" /* Subtracted, it loses every maximum. */

enum { NONE = -1 };

/* Nodes are written as plain expressions, and checked once. After a failure each gives tensor 0. */
typedef struct masker {
    weir_model *model;
    weir_error *err;
    weir_status status;
} masker;

static int add_node(masker *self, weir_layer layer, const int *inputs, int count) {
    weir_model *model = self->model;
    int y = 0;
    if (self->status != WEIR_OK) return 0;
    if (!weir_grow(&model->layers, model->graph.node_count, sizeof *model->layers))
        return self->status = weir_fail_memory(self->err), 0;
    model->layers[model->graph.node_count] = (weir_model_layer){0};
    self->status = weir_graph_add_node(&model->graph, NULL, layer, inputs, count, &y, self->err);
    return self->status == WEIR_OK ? y : 0;
}

WEIR_PRINTF(3) static int unary(masker *self, int x, const char *format, ...) {
    weir_layer_phrase phrase;
    va_list arguments;
    va_start(arguments, format);
    weir_text_format(phrase.text, sizeof phrase.text, format, arguments);
    va_end(arguments);
    char *attributes = phrase.text;
    const weir_op_def *def = weir_op_def_named(weir_next_field(&attributes, ":"));
    weir_layer layer = {0};
    if (self->status == WEIR_OK)
        self->status = weir_layer_parse(&layer, def, attributes, self->err);
    return add_node(self, layer, &x, 1);
}

static int binary(masker *self, const weir_op_def *def, int a, int b) {
    return add_node(self, weir_layer_of(def), (int[]){a, b}, 2);
}

static weir_shape shape_of(const masker *self, int tensor) {
    return self->model->graph.tensors[tensor].shape;
}

static int steps_of(const masker *self, int tensor) { return shape_of(self, tensor).sizes[0]; }

int weir_mask_of(const weir_model *model, int tensor) {
    const int node = model->graph.tensors[tensor].producer;
    return node >= 0 && model->layers[node].mask > 0 ? model->layers[node].mask : NONE;
}

static int with_mask(masker *self, int tensor, int mask) {
    if (self->status == WEIR_OK && mask != NONE)
        self->model->layers[self->model->graph.tensors[tensor].producer].mask = mask;
    return tensor;
}

/* (steps, 1), which repeats along the channels. */
static int column_of(masker *self, int mask) {
    return unary(self, mask, "reshape:%d:1", steps_of(self, mask));
}

static int zeroed(masker *self, int x, int mask) {
    return binary(self, &weir_op_mask, x, column_of(self, mask));
}

static int lowered(masker *self, int x, int mask) {
    const int drop =
        unary(self, column_of(self, mask), "affine:scale=" FAR_BELOW ":shift=-" FAR_BELOW);
    return binary(self, &weir_op_add, x, drop);
}

weir_status weir_masks_begin(weir_model *model, int *x, weir_error *err) {
    masker self = {model, err};
    const int real = binary(&self, &weir_op_equal, *x, *x);
    const int mask = shape_of(&self, *x).rank == 1 ? real : unary(&self, real, "max:1:2");
    *x = with_mask(&self, binary(&self, &weir_op_mask, *x, real), mask);
    return self.status;
}

static bool takes_maxima(const weir_layer *layer) {
    return layer->def == &weir_op_maxpool || layer->def == &weir_op_globalmaxpool;
}

static bool takes_means(const weir_layer *layer) {
    return layer->def == &weir_op_avgpool || layer->def == &weir_op_globalavgpool;
}

static bool flattens(const weir_layer *layer) {
    return layer->def == &weir_op_flatten ||
           (layer->def == &weir_op_dense && weir_layer_value(layer, "pointwise") == 0);
}

weir_status weir_masks_before(weir_model *model, weir_layer layer, int *x, weir_error *err) {
    masker self = {model, err};
    const int mask = weir_mask_of(model, *x);
    if (mask == NONE) return WEIR_OK;
    if (layer.def == &weir_op_embedding && shape_of(&self, *x).rank == 1)
        *x = unary(&self, *x, "tokens:%.0f:lenient", weir_layer_value(&layer, "vocabulary"));
    else if (shape_of(&self, *x).rank != 2)
        return WEIR_OK;
    else if (takes_maxima(&layer))
        *x = lowered(&self, *x, mask);
    else if (takes_means(&layer) || weir_layer_slides(&layer) || flattens(&layer))
        *x = zeroed(&self, *x, mask);
    with_mask(&self, *x, mask);
    return self.status;
}

/* ---- The mask after a window ---------------------------------------------------------------- */

static int refuse(masker *self, const char *what) {
    if (self->status == WEIR_OK)
        self->status = weir_fail(self->err, WEIR_ERR_USAGE,
                                 "padded steps cannot be masked through %s; give it :same, or "
                                 "begin the model with masking:none",
                                 what);
    return 0;
}

static int every_stride(masker *self, int mask, int first, const weir_sliding *s) {
    if (s->out_width == s->width) return mask;
    return unary(self, mask, "slice:0:%d:%d:%d", first, s->out_width, s->stride_across);
}

/* A row alone has the window that starts at a step if that step is real, and also the one `reach`
 * after it. */
static int mask_after_window(masker *self, const double *window, weir_shape in, int mask) {
    const weir_sliding s = weir_window_sliding(window, in, 1);
    const bool keeps_length = window[WEIR_WINDOW_SAME] != 0 || window[WEIR_WINDOW_CAUSAL] != 0;
    const int reach = keeps_length ? 0 : (s.window_width - 1) * s.dilation_across - 2 * s.pad_left;
    if (reach < 0) return refuse(self, "a window that lengthens the sequence");
    const int first = every_stride(self, mask, 0, &s);
    if (reach == 0) return first;
    return binary(self, &weir_op_multiply, first, every_stride(self, mask, reach, &s));
}

static int mask_after_transposed(masker *self, const double *window, int steps, int mask) {
    const int stride = (int)window[WEIR_WINDOW_STRIDE];
    if (steps != (int64_t)stride * steps_of(self, mask))
        return refuse(self, "a convtranspose whose steps are not its input's times its stride");
    return unary(self, unary(self, mask, "repeat:1:%d", stride), "reshape:%d", steps);
}

/* A mean is divided by the share of its steps that are real. A pooling of none gives zeros. */
weir_status weir_masks_after(weir_model *model, weir_layer layer, int x, int *y, weir_error *err) {
    masker self = {model, err};
    const int before = weir_mask_of(model, x), steps = steps_of(&self, *y);
    const double *window = weir_layer_attribute(&layer, "size");
    if (before == NONE) return WEIR_OK;
    int mask = shape_of(&self, *y).rank == 2 && steps == steps_of(&self, x) ? before : NONE;
    if (window)
        mask = layer.def == &weir_op_convtranspose
                   ? mask_after_transposed(&self, window, steps, before)
                   : mask_after_window(&self, window, shape_of(&self, x), before);
    if (takes_means(&layer)) {
        const int share = add_node(&self, layer, (int[]){column_of(&self, before)}, 1);
        *y = binary(&self, &weir_op_divide, *y, unary(&self, share, "clip:least=1e-9"));
    } else if (takes_maxima(&layer)) {
        *y = window ? zeroed(&self, *y, mask)
                    : binary(&self, &weir_op_mask, *y,
                             unary(&self, column_of(&self, before), "max:0:1"));
    }
    with_mask(&self, *y, mask);
    return self.status;
}

weir_status weir_masks_merge(weir_model *model, const int *parts, int count, int y,
                             weir_error *err) {
    masker self = {model, err};
    int mask = NONE;
    for (int i = 0; shape_of(&self, y).rank == 2 && i < count; i++) {
        const int own = weir_mask_of(model, parts[i]);
        if (own == NONE || own == mask || steps_of(&self, own) != steps_of(&self, y)) continue;
        mask = mask == NONE ? own : binary(&self, &weir_op_multiply, mask, own);
    }
    with_mask(&self, y, mask);
    return self.status;
}
