/* The internal definitions with which --model makes and applies masks, as Keras' operations. Masks
 * are plain floats there, so nothing depends on how Keras would carry its own. */
#include "pipeline/keras/writer.h"

static double value_of(const weir_node *node, const char *attribute) {
    return weir_layer_value(&node->layer, attribute);
}

static json_t *constant(double value) { return weir_keras_array(json_pack("[f]", value)); }

static json_t *pair(weir_writer *self, const weir_node *node, json_t *x, const char *class_name) {
    (void)node;
    return weir_write_binary(self, class_name, json_array_get(x, 0), json_array_get(x, 1));
}

static json_t *compare(weir_writer *self, const weir_node *node, json_t *x,
                       const char *class_name) {
    return weir_write_with(self, "Multiply", pair(self, node, x, class_name), constant(1));
}

static json_t *mask(weir_writer *self, const weir_node *node, json_t *x, const char *kind) {
    (void)node;
    json_t *is_zero = weir_write_with(self, "Equal", json_array_get(x, 1), constant(0));
    return weir_write_call(self, kind, json_object(),
                           json_pack("[OoO]", is_zero, constant(0), json_array_get(x, 0)));
}

static json_t *reduce(weir_writer *self, const weir_node *node, json_t *x, const char *kind) {
    json_t *axes = json_array();
    for (int axis = (int)value_of(node, "first"); axis < value_of(node, "end"); axis++)
        weir_json_push(&axes, json_integer(1 + axis));
    return weir_write_call(self, kind, json_pack("{so sb}", "axis", axes, "keepdims", false),
                           json_pack("[O]", x));
}

static json_t *clip(weir_writer *self, const weir_node *node, json_t *x, const char *variant) {
    (void)variant;
    if (isfinite(value_of(node, "least")))
        x = weir_write_with(self, "Maximum", x, constant(value_of(node, "least")));
    if (isfinite(value_of(node, "most")))
        x = weir_write_with(self, "Minimum", x, constant(value_of(node, "most")));
    return x;
}

static json_t *affine(weir_writer *self, const weir_node *node, json_t *x, const char *variant) {
    (void)variant;
    return weir_write_rescaling(self, x, value_of(node, "scale"), value_of(node, "shift"));
}

static json_t *range(json_t *start, json_t *stop, json_t *step) {
    return json_pack("{ss s{so so so}}", "class_name", "__slice__", "config", "start", start,
                     "stop", stop, "step", step);
}

static json_t *slice(weir_writer *self, const weir_node *node, json_t *x, const char *class_name) {
    const json_int_t first = (json_int_t)value_of(node, "first"),
                     step = (json_int_t)value_of(node, "step");
    const json_int_t end =
        first + ((json_int_t)value_of(node, "count") - 1) * step + (step > 0 ? 1 : -1);
    json_t *key = json_array();
    for (int axis = 0; axis <= value_of(node, "axis"); axis++)
        weir_json_push(&key, range(json_null(), json_null(), json_null()));
    weir_json_push(&key, range(json_integer(first), end < 0 ? json_null() : json_integer(end),
                               json_integer(step)));
    return weir_write_with(self, class_name, x, key);
}

static json_t *repeat(weir_writer *self, const weir_node *node, json_t *x, const char *kind) {
    const int axis = (int)value_of(node, "axis");
    x = weir_write_reshape(self, x, weir_shape_with(node->in, axis, 1));
    return weir_write_call(self, kind,
                           json_pack("{si si}", "repeats", node->out.sizes[axis], "axis", 1 + axis),
                           json_pack("[O]", x));
}

/* An Embedding casts its input itself. */
static json_t *same(weir_writer *self, const weir_node *node, json_t *x, const char *variant) {
    (void)self, (void)node, (void)variant;
    return x;
}

const weir_keras_form weir_keras_mask_forms[] = {
    {&weir_op_equal, compare, "Equal"},
    {&weir_op_divide, pair, "Divide"},
    {&weir_op_mask, mask, "numpy.Where"},
    {&weir_op_sum, reduce, "numpy.Sum"},
    {&weir_op_max, reduce, "numpy.Max"},
    {&weir_op_clip, clip},
    {&weir_op_affine, affine},
    {&weir_op_slice, slice, "GetItem"},
    {&weir_op_repeat, repeat, "numpy.Repeat"},
    {&weir_op_tokens, same},
    {0},
};
