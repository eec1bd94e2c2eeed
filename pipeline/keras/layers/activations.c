/* Activations, as layers, as operations and as a layer's `activation`. The rare ones are composed,
 * with Keras' slopes at their kinks. */
#include <string.h>

#include "pipeline/keras/layers/arithmetic.h"

static int input(const weir_call *call) { return call->inputs.items[0]; }
static int apply(weir_call *call, const char *layer, int x) {
    return weir_call_unary(call, x, "%s", layer);
}
static int plain(weir_call *call) { return apply(call, call->row->variant, input(call)); }
static int negated(weir_call *call, int x) { return weir_call_affine(call, x, -1, 0); }

static int exceeds(weir_call *call, int x, double bound) {
    return weir_call_binary(call, x, weir_call_scalar(call, bound), "greater");
}

/* Two slopes have kernels that merge into the layer before. */
static int with_slope(weir_call *call, int x, double slope) {
    if (slope == 0) return apply(call, "relu", x);
    if (slope == 1) return x;
    if (fabs(slope) < 1 && (float)slope == WEIR_LEAKY_SLOPE) return apply(call, "leakyrelu", x);
    return weir_call_unary(call, x, "leaky:%.9g", slope);
}

static int leaky_relu(weir_call *call) {
    const double preset = strcmp(call->row->name, "LeakyReLU") == 0 ? 0.3 : 0.2;
    return with_slope(call, input(call), weir_call_number(call, "negative_slope", preset));
}

static int relu(weir_call *call) {
    const int x = input(call);
    const bool has_most = weir_call_argument(call, "max_value");
    const double most = weir_call_number(call, "max_value", 0),
                 slope = weir_call_number(call, "negative_slope", 0),
                 threshold = weir_call_number(call, "threshold", 0);
    if (!has_most && threshold == 0) return with_slope(call, x, slope);
    const bool is_relu6 = threshold == 0 && most == 6;
    int y = threshold != 0 ? weir_call_binary(call, x, exceeds(call, x, threshold), "mask")
                           : apply(call, is_relu6 ? "relu6" : "relu", x);
    if (has_most && !is_relu6) y = weir_call_clip(call, y, 0, most);
    if (slope == 0) return y;
    const int shortfall = apply(call, "relu", weir_call_affine(call, x, -1, threshold));
    return weir_call_binary(call, y, weir_call_affine(call, shortfall, -slope, 0), "add");
}

static int prelu(weir_call *call) {
    const int x = input(call);
    const json_t *shared = weir_keras_items(weir_call_argument(call, "shared_axes"));
    weir_shape shape = weir_call_shape(call, x);
    if (shared && !json_is_array(shared)) return weir_call_refuse_argument(call, "shared_axes");
    for (size_t i = 0; i < json_array_size(shared); i++) {
        /* Keras takes 1 from each, and then counts a negative one from the end. */
        const json_t *axis = json_array_get(shared, i);
        const json_int_t given = json_integer_value(axis);
        if (!json_is_integer(axis) || given > shape.rank || given <= -shape.rank)
            return weir_call_refuse_argument(call, "shared_axes");
        shape.sizes[given > 0 ? given - 1 : given - 1 + shape.rank] = 1;
    }
    const int alpha = weir_call_variable(call, "alpha", "alpha", shape, WEIR_TENSOR_PARAMETER);
    const int below =
        weir_call_binary(call, apply(call, "relu", negated(call, x)), alpha, "multiply");
    return weir_call_binary(call, apply(call, "relu", x), below, "subtract");
}

static int elu(weir_call *call) {
    return with_slope(call, apply(call, "elu", input(call)), weir_call_number(call, "alpha", 1));
}

static int celu(weir_call *call) {
    const double alpha = weir_call_number(call, "alpha", 1);
    if (alpha == 1) return apply(call, "elu", input(call));
    if (alpha == 0) return weir_call_refuse_argument(call, "alpha");
    const int below =
        weir_call_affine(call, weir_call_clip(call, input(call), -INFINITY, 0), 1 / alpha, 0);
    const int curve = weir_call_affine(call, apply(call, "expm1", below), alpha, 0);
    return weir_call_binary(call, apply(call, "relu", input(call)), curve, "add");
}

static int gelu(weir_call *call) {
    return apply(call, weir_call_flag(call, "approximate", true) ? "gelutanh" : "gelu",
                 input(call));
}

static int softsign(weir_call *call) {
    const int divisor = weir_call_affine(call, apply(call, "abs", input(call)), 1, 1);
    return weir_call_binary(call, input(call), divisor, "divide");
}

static int log_sigmoid(weir_call *call) {
    return negated(call, apply(call, "softplus", negated(call, input(call))));
}

static int sparse_sigmoid(weir_call *call) {
    return apply(call, "hardsigmoid", weir_call_affine(call, input(call), 3, 0));
}

static int squareplus(weir_call *call) {
    const int squares = weir_call_affine(call, apply(call, "square", input(call)), 1,
                                         weir_call_number(call, "b", 4));
    return weir_call_affine(
        call, weir_call_binary(call, input(call), apply(call, "sqrt", squares), "add"), 0.5, 0);
}

static int sparse_plus(weir_call *call) {
    const int ramp = weir_call_affine(call, weir_call_clip(call, input(call), -1, 1), 0.5, 0.5);
    const int beyond = apply(call, "relu", weir_call_affine(call, input(call), 1, -1));
    return weir_call_binary(call, apply(call, "square", ramp), beyond, "add");
}

static int tanh_shrink(weir_call *call) {
    return weir_call_binary(call, input(call), apply(call, "tanh", input(call)), "subtract");
}

static int soft_shrink(weir_call *call) {
    const double bound = weir_call_number(call, "threshold", 0.5);
    if (bound < 0) return weir_call_refuse_argument(call, "threshold");
    return weir_call_binary(call, input(call), weir_call_clip(call, input(call), -bound, bound),
                            "subtract");
}

static int hard_shrink(weir_call *call) {
    const int kept =
        exceeds(call, apply(call, "abs", input(call)), weir_call_number(call, "threshold", 0.5));
    return weir_call_binary(call, input(call), kept, "multiply");
}

/* Its arguments have other names in Keras 3.10. */
static int threshold(weir_call *call) {
    const double bound = weir_call_number(call, "threshold",
                                          weir_call_number(call, "threshold_value", NAN)),
                 otherwise =
                     weir_call_number(call, "default_value", weir_call_number(call, "value", NAN));
    if (isnan(bound) || isnan(otherwise))
        return weir_call_refuse(call, "it needs a threshold and a default_value");
    return weir_call_where(call, exceeds(call, input(call), bound), input(call),
                           weir_call_scalar(call, otherwise));
}

static int glu(weir_call *call) {
    const int x = input(call), axis = weir_call_axis(call, x, weir_call_int(call, "axis", -1));
    const int size = weir_call_shape(call, x).sizes[axis], half = size / 2;
    if (half == 0 || size % 2) return weir_call_refuse(call, "its axis must have an even size");
    const int gate = apply(call, "sigmoid", weir_call_slice(call, x, axis, half, half, 1));
    return weir_call_binary(call, weir_call_slice(call, x, axis, 0, half, 1), gate, "multiply");
}

/* A bit for each of the axes in "axis", or 0 after a refusal. None stands for them all. */
static unsigned softmax_axes(weir_call *call, int x) {
    const json_t *given = weir_keras_items(json_object_get(call->config, "axis"));
    const int count =
        json_is_array(given) ? (int)WEIR_MIN(json_array_size(given), WEIR_MOST_AXES) : 1;
    int listed[WEIR_MOST_AXES];
    weir_call_ints(call, "axis", json_is_null(given) ? 0 : -1, listed, count);
    unsigned axes = 0;
    for (int i = 0; i < count; i++) axes |= 1U << weir_call_axis(call, x, listed[i]);
    if (count == 0) weir_call_refuse_argument(call, "axis");
    return weir_call_shape(call, x).rank > 0 ? axes : 0;
}

/* The axes are moved to the end, and made one there. */
static int softmax_of(weir_call *call, int x) {
    const unsigned axes = softmax_axes(call, x);
    const int last = weir_call_shape(call, x).rank - 1;
    if (axes == 0) return WEIR_NO_TENSOR;
    int place = last + 1;
    for (int axis = last; axis >= 0; axis--)
        if (axes >> axis & 1) x = weir_call_move_axis(call, x, axis, --place);
    if (x == WEIR_NO_TENSOR) return x;
    const weir_shape moved = weir_call_shape(call, x);
    weir_shape joined = moved;
    for (; joined.rank - 1 > place; joined.rank--)
        joined.sizes[joined.rank - 2] *= joined.sizes[joined.rank - 1];
    x = weir_call_reshape(call, apply(call, call->row->variant, weir_call_reshape(call, x, joined)),
                          moved);
    for (int axis = 0; axis <= last; axis++)
        if (axes >> axis & 1) x = weir_call_move_axis(call, x, place++, axis);
    return x;
}

static int softmax(weir_call *call) {
    const json_t *placed = json_array_get(call->args, 1);
    const json_t *named = weir_call_argument(call, "mask");
    const bool is_constant =
        named && !json_object_get(json_object_get(named, "config"), "keras_history");
    int x[2] = {input(call), weir_call_mask(call, input(call))};
    if (is_constant || (placed && !json_is_null(placed))) {
        weir_call_operands(call, "inputs mask", x);
        x[1] = exceeds(call, weir_call_with_rows(call, x[1]), 0.5);
    } else if (x[1] == WEIR_NO_TENSOR) {
        return softmax_of(call, x[0]);
    } else if (weir_call_shape(call, x[1]).rank != weir_call_shape(call, x[0]).rank) {
        return weir_call_refuse(
            call, "its mask has other axes than its input, so broadcasting would mix the rows of a "
                  "batch; use Activation(\"softmax\"), or add an axis to the mask");
    }
    if (call->importer->request->release < 310) /* It matters where all values are masked. */
        return softmax_of(
            call, weir_call_binary(call, x[0], weir_call_affine(call, x[1], 1e9, -1e9), "add"));
    const int logits = weir_call_where(call, x[1], x[0], weir_call_scalar(call, -1e9));
    return weir_call_binary(call, softmax_of(call, logits), x[1], "mask");
}

static int unmasked_softmax(weir_call *call) { return softmax_of(call, input(call)); }

const weir_keras_group weir_keras_activations = {
    "Activations",
    (const weir_keras_class[]){
        {"ReLU", "max_value negative_slope threshold", relu, .keeps_mask = true},
        {"LeakyReLU", "negative_slope", leaky_relu, .keeps_mask = true},
        {"ELU", "alpha", elu, .keeps_mask = true},
        {"PReLU", "shared_axes", prelu,
         .limits = "As a layer of its own, not as another's activation", .keeps_mask = true},
        {"Softmax", "axis mask", softmax, "softmax", .keeps_mask = true},
        {"ops.Relu", "", plain, "relu"},
        {"ops.Relu6", "", plain, "relu6"},
        {"ops.LeakyRelu", "negative_slope", leaky_relu},
        {"ops.Elu", "alpha", elu},
        {"ops.Celu", "alpha", celu},
        {"ops.Selu", "", plain, "selu"},
        {"ops.Gelu", "approximate", gelu},
        {"ops.Silu", "", plain, "silu"},
        {"ops.HardSilu", "", plain, "hardsilu"},
        {"ops.Glu", "axis", glu},
        {"ops.Sigmoid", "", plain, "sigmoid"},
        {"ops.HardSigmoid", "", plain, "hardsigmoid"},
        {"ops.LogSigmoid", "", log_sigmoid},
        {"ops.SparseSigmoid", "", sparse_sigmoid},
        {"ops.Tanh", "", plain, "tanh"},
        {"ops.HardTanh", "", plain, "clip:least=-1:most=1"},
        {"ops.Softsign", "", softsign},
        {"ops.Softplus", "", plain, "softplus"},
        {"ops.Squareplus", "b", squareplus},
        {"ops.SparsePlus", "", sparse_plus},
        {"ops.TanhShrink", "", tanh_shrink},
        {"ops.SoftShrink", "threshold", soft_shrink},
        {"ops.HardShrink", "threshold", hard_shrink},
        {"ops.Threshold", "threshold default_value threshold_value value", threshold},
        {"ops.Softmax", "axis", unmasked_softmax, "softmax"},
        {"ops.LogSoftmax", "axis", unmasked_softmax, "logsoftmax"},
        {0},
    }};

/* Whether `name` is the function of that row: leaky_relu is that of "ops.LeakyRelu". */
static bool is_function_of(const char *name, const weir_keras_class *row) {
    if (strncmp(row->name, "ops.", 4) != 0) return false;
    for (const char *at = row->name + 4; *at; at++, name++) {
        const int small = weir_ascii_lower((unsigned char)*at);
        if (small != *at && at > row->name + 4 && *name++ != '_') return false;
        if (*name != small) return false;
    }
    return *name == '\0';
}

static const weir_keras_class *find_function(const weir_keras_group *group, const char *name) {
    const weir_keras_class *row = group->classes;
    while (row->name && !is_function_of(name, row)) row++;
    return row->name ? row : NULL;
}

/* `object` is the serialised layer, or NULL for a function, which has its default arguments. */
static int call_row(weir_call *call, const weir_keras_class *row, const json_t *object, int x) {
    weir_call own = weir_call_for(call->importer, call->name, object);
    if (!object) own.class_name = call->class_name;
    own.row = row;
    own.inputs = (weir_tensors){1, {x}};
    weir_call_check_arguments(&own, row->arguments);
    return x == WEIR_NO_TENSOR ? x : row->build(&own);
}

static int activate_by_name(weir_call *call, int x, const char *name) {
    /* Those that keras.ops lacks, or names or presets otherwise. */
    static const char *const layers[][2] = {{"gelu", "gelu"},
                                            {"mish", "mish"},
                                            {"swish", "silu"},
                                            {"hard_swish", "hardsilu"},
                                            {"exponential", "exp"},
                                            {"softmax_v2", "softmax"},
                                            {"log_softmax_v2", "logsoftmax"}};
    if (strcmp(name, "linear") == 0) return x;
    if (strcmp(name, WEIR_KERAS_2_HARD_SIGMOID) == 0)
        return weir_call_clip(call, weir_call_affine(call, x, 0.2, 0.5), 0, 1);
    for (int i = 0; i < WEIR_COUNT(layers); i++)
        if (strcmp(name, layers[i][0]) == 0) return apply(call, layers[i][1], x);
    const weir_keras_class *row = find_function(&weir_keras_activations, name);
    return row ? call_row(call, row, NULL, x)
               : weir_call_refuse(call, "activation=%.60s is not supported", name);
}

static bool is_within(const char *module, const char *package) {
    const size_t length = strlen(package);
    return strncmp(module, package, length) == 0 &&
           (module[length] == '\0' || module[length] == '.');
}

/* The functions of tf.nn have the defaults of keras.activations. */
static int activate_by_function(weir_call *call, int x, const char *module, const char *name) {
    if (is_within(module, "keras.activations") || is_within(module, "keras.src.activations") ||
        is_within(module, "tensorflow.python.ops"))
        return activate_by_name(call, x, name);
    if (!is_within(module, "keras.ops") && !is_within(module, "keras.src.ops"))
        return weir_call_refuse(call,
                                "its activation %.60s is not one of Keras' own functions, and "
                                "weir runs no code of a model's",
                                name);
    const weir_keras_class *row = find_function(&weir_keras_activations, name);
    if (!row) row = find_function(&weir_keras_arithmetic, name);
    return row ? call_row(call, row, NULL, x) : weir_call_refuse_argument(call, "activation");
}

int weir_call_activate(weir_call *call, int x, const json_t *activation) {
    if (json_is_string(activation)) return activate_by_name(call, x, json_string_value(activation));
    const char *module = weir_json_text_at(activation, "module"),
               *function = weir_json_text_at(activation, "config");
    if (module && function) return activate_by_function(call, x, module, function);
    for (const weir_keras_class *row = weir_keras_activations.classes; row->name; row++) {
        if (strcmp(row->name, weir_keras_class_of(activation)) != 0) continue;
        if (row->build != prelu) return call_row(call, row, activation, x);
        return weir_call_refuse(call,
                                "its activation PReLU has weights; make that a layer of its own");
    }
    return weir_call_refuse_argument(call, "activation");
}
