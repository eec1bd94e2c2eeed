/* Merges, and the arithmetic of keras.ops. Every tensor is float32 here, so a truth value is 1 or
 * 0, and an integer is exact up to 2^24. */
#include "pipeline/keras/layers/arithmetic.h"

#include <float.h>
#include <string.h>

enum { MOST_OPERANDS = 3 };

int weir_call_affine(weir_call *call, int x, double scale, double shift) {
    if (scale == 1 && shift == 0) return x;
    return weir_call_unary(call, x, "affine:scale=%.9g:shift=%.9g", scale, shift);
}

int weir_call_clip(weir_call *call, int x, double least, double most) {
    const bool has_least = least > -FLT_MAX, has_most = most < FLT_MAX;
    if (has_least && has_most)
        return weir_call_unary(call, x, "clip:least=%.9g:most=%.9g", least, most);
    if (has_least) return weir_call_unary(call, x, "clip:least=%.9g", least);
    return has_most ? weir_call_unary(call, x, "clip:most=%.9g", most) : x;
}

int weir_call_scalar(weir_call *call, double value) {
    return weir_call_filled(call, (weir_shape){0}, value);
}

static int is_zero(weir_call *call, int x) {
    return weir_call_binary(call, x, weir_call_scalar(call, 0), "equal");
}

static int opposite(weir_call *call, int truth) { return weir_call_affine(call, truth, -1, 1); }
static int zeros_like(weir_call *call, int x) { return weir_call_binary(call, x, x, "greater"); }

int weir_call_with_rows(weir_call *call, int x) {
    if (x == WEIR_NO_TENSOR || !weir_tensor_is_weight(&call->graph->tensors[x])) return x;
    return weir_call_binary(call, zeros_like(call, call->inputs.items[0]), x, "add");
}

int weir_call_where(weir_call *call, int condition, int yes, int no) {
    const int fails = is_zero(call, weir_call_with_rows(call, condition));
    const int chosen = weir_call_binary(call, yes, opposite(call, fails), "mask");
    return weir_call_binary(call, chosen, weir_call_binary(call, no, fails, "mask"), "add");
}

/* Operands. NumPy counts the rows as an axis, so they line up only between tensors of one rank. */

static bool is_tensor(const json_t *json) {
    return json_object_get(json_object_get(json, "config"), "keras_history") != NULL;
}

static int rank_of(const json_t *values) {
    int rank = 0;
    for (; json_is_array(values = weir_keras_items(values)); rank++)
        values = json_array_get(values, 0);
    return rank;
}

/* A constant's first axis lies along the rows. */
static int constant_for_each_row(weir_call *call, const json_t *values) {
    values = weir_keras_items(values);
    if (json_array_size(values) == 1) return weir_call_constant(call, json_array_get(values, 0));
    return weir_call_refuse(call, "its constant would differ between the rows of a batch; give it "
                                  "a first axis of size 1");
}

static int constant_beside(weir_call *call, const json_t *values, int x) {
    const int spare_axes = rank_of(values) - weir_call_shape(call, x).rank;
    if (spare_axes > 1)
        return weir_call_refuse(call, "its constant has more axes than its tensor, which would put "
                                      "the rows of a batch on a later axis");
    return spare_axes == 1 ? constant_for_each_row(call, values) : weir_call_constant(call, values);
}

typedef struct operands {
    int count;
    const json_t *items[MOST_OPERANDS];
} operands;

static operands find_operands(const weir_call *call, const char *names) {
    operands found = {0};
    for (const char *at = names; *at; at += strcspn(at, " "), at += *at != '\0') {
        char name[WEIR_NAME_BYTES];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(at, " "), at);
        const json_t *placed = json_array_get(call->args, found.count);
        found.items[found.count++] = placed ? placed : json_object_get(call->kwargs, name);
    }
    return found;
}

void weir_call_operands(weir_call *call, const char *names, int *tensors) {
    const operands given = find_operands(call, names);
    const int first = call->inputs.items[0];
    int taken = 0;
    for (int i = 0; i < given.count; i++) {
        if (!given.items[i] || json_is_null(given.items[i]))
            tensors[i] = weir_call_refuse(call, "it needs each of %s", names);
        else if (!is_tensor(given.items[i]) || taken == call->inputs.count)
            tensors[i] = constant_beside(call, given.items[i], first);
        else if (weir_call_shape(call, tensors[i] = call->inputs.items[taken++]).rank !=
                 weir_call_shape(call, first).rank)
            tensors[i] =
                weir_call_refuse(call, "its tensors differ in rank, so broadcasting would mix the "
                                       "rows of a batch; add an axis with expand_dims or Reshape");
    }
}

static bool is_number(const json_t *json) { return fabs(weir_json_number_value(json)) <= FLT_MAX; }

/* Keras computes in the widest of the operands' types. Narrow integers would wrap round there, and
 * truth values would stay such, which only a product does here. */
static void check_type(weir_call *call, const json_t *const *items, int count) {
    const char *narrow = NULL;
    bool has_truths = false, has_whole_number = false;
    for (int i = 0; i < count; i++) {
        const char *type = weir_json_text_at(json_object_get(items[i], "config"), "dtype");
        if (json_is_real(items[i]) || (type && (strstr(type, "32") || strstr(type, "64")))) return;
        has_whole_number |= json_is_integer(items[i]);
        if (type && strcmp(type, "bool") == 0)
            has_truths = true;
        else if (type)
            narrow = type;
    }
    const char *how = call->row->variant;
    if (!narrow && has_truths && !has_whole_number && !(how && strcmp(how, "multiply") == 0))
        narrow = "bool";
    if (narrow) weir_call_refuse(call, "it computes in %.20s; cast to float32 first", narrow);
}

/* Rows with two operands. The variant is the graph's operation. */

static int binary(weir_call *call) {
    int x[2] = {0};
    weir_call_operands(call, "x1 x2", x);
    return weir_call_node(call, x, 2, "%s", call->row->variant);
}

static int add_or_multiply(weir_call *call) {
    const operands given = find_operands(call, "x1 x2");
    const char *how = call->row->variant;
    const int x = call->inputs.items[0], side = is_number(given.items[1]);
    const bool multiplies = strcmp(how, "multiply") == 0, subtracts = strcmp(how, "subtract") == 0;
    check_type(call, given.items, 2);
    if (!is_number(given.items[side]) || !is_tensor(given.items[!side])) return binary(call);
    const double number = json_number_value(given.items[side]);
    if (multiplies) return weir_call_affine(call, x, number, 0);
    return weir_call_affine(call, x, subtracts && side == 0 ? -1 : 1,
                            subtracts && side == 1 ? -number : number);
}

static int divide_no_nan(weir_call *call) {
    int x[2] = {0};
    weir_call_operands(call, "x1 x2", x);
    const int lacking = is_zero(call, weir_call_with_rows(call, x[1]));
    const int quotient =
        weir_call_binary(call, x[0], weir_call_binary(call, x[1], lacking, "add"), "divide");
    return weir_call_binary(call, quotient, opposite(call, lacking), "mask");
}

static int power(weir_call *call) {
    const operands given = find_operands(call, "x1 x2");
    const int x = call->inputs.items[0];
    check_type(call, given.items, 2);
    if (is_tensor(given.items[0]) && is_number(given.items[1]))
        return weir_call_unary(call, x, "power:%.9g", json_number_value(given.items[1]));
    if (is_tensor(given.items[1]) && json_number_value(given.items[0]) > 0)
        return weir_call_unary(
            call, weir_call_affine(call, x, log(json_number_value(given.items[0])), 0), "exp");
    return weir_call_refuse(
        call, "its exponent must be one number, or else its base one positive number");
}

/* The variant has the outcomes that give 1, of "<", "=" and ">". Only "!" holds for a NaN. */
static int compare(weir_call *call) {
    const char *holds = call->row->variant;
    int x[2] = {0};
    weir_call_operands(call, "x1 x2", x);
    if (*holds == '!') return opposite(call, weir_call_node(call, x, 2, "equal"));
    if (*holds == '=') return weir_call_node(call, x, 2, "equal");
    const int beyond = weir_call_binary(call, x[*holds == '<'], x[*holds != '<'], "greater");
    return holds[1] ? weir_call_binary(call, beyond, weir_call_node(call, x, 2, "equal"), "add")
                    : beyond;
}

/* The variant finds where the result is false from where each operand is. */
static int logical(weir_call *call) {
    int x[2] = {0};
    weir_call_operands(call, "x1 x2", x);
    for (int i = 0; i < 2; i++) x[i] = is_zero(call, weir_call_with_rows(call, x[i]));
    return opposite(call, weir_call_node(call, x, 2, "%s", call->row->variant));
}

static int where(weir_call *call) {
    int x[3] = {0};
    weir_call_operands(call, "condition x1 x2", x);
    return weir_call_where(call, x[0], x[1], x[2]);
}

/* Rows with one tensor. */

static int input(const weir_call *call) { return call->inputs.items[0]; }
static int unary(weir_call *call) {
    return weir_call_unary(call, input(call), "%s", call->row->variant);
}

/* For those whose result has the type of their input. */
static int typed_unary(weir_call *call) {
    check_type(call, find_operands(call, "x").items, 1);
    return unary(call);
}

/* The variant is layers between commas. */
static int in_turn(weir_call *call) {
    int x = input(call);
    for (const char *at = call->row->variant; *at; at += strcspn(at, ","), at += *at != '\0')
        x = weir_call_unary(call, x, "%.*s", (int)strcspn(at, ","), at);
    return x;
}

static int tangent(weir_call *call) {
    const int sine = weir_call_unary(call, input(call), "sin");
    return weir_call_binary(call, sine, weir_call_unary(call, input(call), "cos"), "divide");
}

/* The last term is 0, but passes a NaN on. */
static int sign(weir_call *call) {
    const int x = input(call), zero = weir_call_scalar(call, 0);
    const int above = weir_call_binary(call, x, zero, "greater"),
              below = weir_call_binary(call, zero, x, "greater");
    const int difference = weir_call_binary(call, above, below, "subtract");
    return weir_call_binary(call, difference,
                            weir_call_affine(call, weir_call_clip(call, x, -1, 1), 0, 0), "add");
}

static int towards_zero(weir_call *call) {
    const int size = weir_call_unary(call, weir_call_unary(call, input(call), "abs"), "floor");
    return weir_call_binary(call, size, weir_call_unary(call, sign(call), "stopgradient"),
                            "multiply");
}

static int logical_not(weir_call *call) { return is_zero(call, input(call)); }

static int is_nan(weir_call *call) {
    return opposite(call, weir_call_binary(call, input(call), input(call), "equal"));
}

static int filled_like(weir_call *call) {
    return weir_call_affine(call, zeros_like(call, input(call)), 1, *call->row->variant == '1');
}

static int clip(weir_call *call) {
    const json_t *least = weir_call_argument(call, "x_min"),
                 *most = weir_call_argument(call, "x_max");
    return weir_call_clip(call, input(call), least ? weir_call_number(call, "x_min", 0) : -INFINITY,
                          most ? weir_call_number(call, "x_max", 0) : INFINITY);
}

static int cast(weir_call *call) {
    const char *type = weir_call_text(call, "dtype", "float32");
    if (strcmp(type, "float32") == 0) /* Keras 3 gives back the very tensor, and so its mask. */
        return call->importer->request->release < 300
                   ? input(call)
                   : weir_call_set_mask(call, input(call), weir_call_mask(call, input(call)));
    if (strcmp(type, "bool") == 0) return opposite(call, logical_not(call));
    if (strcmp(type, "int32") == 0 || strcmp(type, "int64") == 0) return towards_zero(call);
    return weir_call_refuse_argument(call, "dtype");
}

/* Layers. */

/* From Keras 3.4, Multiply, Maximum and Minimum leave masked values out. An input that has to gain
 * axes loses its mask on the way. */
static void forget_unused_masks(weir_call *call, const weir_tensors *parts, weir_tensors *masks) {
    const bool uses_masks =
        weir_call_mask_rule(call) == WEIR_MASKS_UNITE && *call->row->name == 'M';
    int rank = 0;
    for (int i = 0; i < parts->count; i++)
        rank = WEIR_MAX(rank, weir_call_shape(call, parts->items[i]).rank);
    for (int i = 0; i < parts->count; i++)
        if (!uses_masks || weir_call_shape(call, parts->items[i]).rank < rank)
            masks->items[i] = WEIR_NO_TENSOR;
}

static int unless_masked(weir_call *call, int x, int mask, int otherwise) {
    if (mask == WEIR_NO_TENSOR) return x;
    return weir_call_where(call, weir_call_mask_beside(call, x, mask), x, otherwise);
}

/* A masked factor is 1, and the product is 0 where all are masked. */
static int product_of(weir_call *call, const weir_tensors *parts, const weir_tensors *masks) {
    const int any = weir_call_merge_masks(call, masks);
    int product = WEIR_NO_TENSOR;
    for (int i = 0; i < parts->count; i++) {
        int x = parts->items[i];
        const int mask = masks->items[i];
        if (mask != WEIR_NO_TENSOR && mask != any)
            x = weir_call_binary(call, weir_call_zero_masked(call, x, mask),
                                 opposite(call, weir_call_mask_beside(call, x, mask)), "add");
        product = i == 0 ? x : weir_call_binary(call, product, x, "multiply");
    }
    return any == WEIR_NO_TENSOR ? product : weir_call_zero_masked(call, product, any);
}

/* Where either side is masked, the other stands in for it. */
static int fold(weir_call *call, const weir_tensors *parts, const weir_tensors *masks) {
    int total = parts->items[0], mask = masks->items[0];
    for (int i = 1; i < parts->count; i++) {
        const int x = unless_masked(call, parts->items[i], masks->items[i], total);
        total = weir_call_binary(call, unless_masked(call, total, mask, x), x, "%s",
                                 call->row->variant);
        mask = weir_call_merge_masks(call, &(weir_tensors){2, {mask, masks->items[i]}});
    }
    return total;
}

/* Unlike NumPy, a merge lines the rows up and then the last axes, as the graph does. */
static int merge(weir_call *call) {
    const json_t *placed = json_array_get(call->args, 0);
    const json_t *list =
        weir_keras_items(placed ? placed : json_object_get(call->kwargs, "inputs"));
    const bool averages = strcmp(call->row->name, "Average") == 0;
    const size_t count = WEIR_MAX(json_array_size(list), (size_t)call->inputs.count);
    if (count > WEIR_MOST_CALL_TENSORS)
        return weir_call_refuse(call, "it has more than %d inputs", WEIR_MOST_CALL_TENSORS);
    if (count != 2 && strcmp(call->row->name, "Subtract") == 0)
        return weir_call_refuse(call, "it needs two inputs");
    if (count > 1)
        check_type(call, (const json_t *[]){json_array_get(list, 0), json_array_get(list, 1)}, 2);
    weir_tensors parts = {(int)count}, masks = {(int)count};
    for (int i = 0, taken = 0; i < parts.count; i++) {
        const json_t *item = json_array_get(list, i);
        const bool is_constant = (item && !is_tensor(item)) || taken == call->inputs.count;
        parts.items[i] =
            is_constant ? constant_for_each_row(call, item) : call->inputs.items[taken++];
        if (i == 1 && is_constant) parts.items[0] = weir_call_with_rows(call, parts.items[0]);
        masks.items[i] = weir_call_mask(call, parts.items[i]);
    }
    const int mask = weir_call_merge_masks(call, &masks);
    forget_unused_masks(call, &parts, &masks);
    const int total = strcmp(call->row->name, "Multiply") == 0 ? product_of(call, &parts, &masks)
                                                               : fold(call, &parts, &masks);
    return weir_call_set_mask(
        call, averages ? weir_call_affine(call, total, 1.0 / (double)count, 0) : total, mask);
}

/* Keras gives a list of scales three axes if its own setting is channels_first. A file does not
 * hold that setting, but shows it where the list fits only the first axis. */
static void place_scale(weir_call *call, int scale) {
    const weir_shape image = weir_call_shape(call, input(call));
    weir_shape *shape = &call->graph->tensors[scale].shape;
    const bool fits_only_first = shape->rank == 1 && image.rank == 3 &&
                                 shape->sizes[0] == image.sizes[0] &&
                                 shape->sizes[0] != image.sizes[2] && image.sizes[2] != 1;
    if (shape->rank == 0 || !(call->importer->request->channels_first || fits_only_first)) return;
    while (shape->rank < 3) shape->sizes[shape->rank++] = 1;
    if (shape->rank > image.rank)
        weir_call_refuse(call, "under channels_first, a list of scales needs images");
}

static int rescale(weir_call *call) {
    const json_t *scale = weir_call_argument(call, "scale"),
                 *offset = weir_call_argument(call, "offset");
    const double shift = is_number(offset) ? json_number_value(offset) : 0;
    int x = input(call);
    if (is_number(scale)) {
        x = weir_call_affine(call, x, json_number_value(scale), shift);
    } else {
        const int factors = constant_beside(call, scale, x);
        if (factors != WEIR_NO_TENSOR && rank_of(scale) < 3) place_scale(call, factors);
        x = weir_call_affine(call, weir_call_binary(call, x, factors, "multiply"), 1, shift);
    }
    return !offset || is_number(offset)
               ? x
               : weir_call_binary(call, x, constant_beside(call, offset, x), "add");
}

const weir_keras_group weir_keras_arithmetic = {
    "Merging and arithmetic",
    (const weir_keras_class[]){
        {"Add", "inputs", merge, "add"},
        {"Subtract", "inputs", merge, "subtract"},
        {"Multiply", "inputs", merge, "multiply"},
        {"Average", "inputs", merge, "add"},
        {"Maximum", "inputs", merge, "maximum"},
        {"Minimum", "inputs", merge, "minimum"},
        {"Rescaling", "scale offset", rescale, .keeps_mask = true},

        {"ops.Add", "x1 x2", add_or_multiply, "add"},
        {"ops.Subtract", "x1 x2", add_or_multiply, "subtract"},
        {"ops.Multiply", "x1 x2", add_or_multiply, "multiply"},
        {"ops.Divide", "x1 x2", binary, "divide"},
        {"ops.TrueDivide", "x1 x2", binary, "divide"},
        {"ops.DivideNoNan", "x1 x2", divide_no_nan},
        {"ops.Maximum", "x1 x2", binary, "maximum"},
        {"ops.Minimum", "x1 x2", binary, "minimum"},
        {"ops.Power", "x1 x2", power,
         .limits = "The exponent is one number, or the base one positive number"},
        {"ops.Less", "x1 x2", compare, "<"},
        {"ops.LessEqual", "x1 x2", compare, "<="},
        {"ops.Greater", "x1 x2", compare, ">"},
        {"ops.GreaterEqual", "x1 x2", compare, ">="},
        {"ops.Equal", "x1 x2", compare, "="},
        {"ops.NotEqual", "x1 x2", compare, "!="},
        {"ops.LogicalAnd", "x1 x2", logical, "maximum"},
        {"ops.LogicalOr", "x1 x2", logical, "minimum"},
        {"ops.LogicalXor", "x1 x2", logical, "equal"},
        {"ops.LogicalNot", "", logical_not},
        {"ops.Isnan", "", is_nan},
        {"ops.Where", "condition x1 x2", where, .limits = "With all three arguments"},

        {"ops.Negative", "", typed_unary, "affine:scale=-1"},
        {"ops.Square", "", typed_unary, "square"},
        {"ops.Absolute", "", unary, "abs"},
        {"ops.Abs", "", unary, "abs"},
        {"ops.Sqrt", "", unary, "sqrt"},
        {"ops.Rsqrt", "", in_turn, "sqrt,power:-1"},
        {"ops.Reciprocal", "", unary, "power:-1"},
        {"ops.Exp", "", unary, "exp"},
        {"ops.Exp2", "", in_turn, "affine:scale=0.693147181,exp"},
        {"ops.Expm1", "", unary, "expm1"},
        {"ops.Log", "", unary, "log"},
        {"ops.Log2", "", in_turn, "log,affine:scale=1.44269504"},
        {"ops.Log10", "", in_turn, "log,affine:scale=0.434294482"},
        {"ops.Log1p", "", unary, "log1p"},
        {"ops.Sin", "", unary, "sin"},
        {"ops.Cos", "", unary, "cos"},
        {"ops.Tan", "", tangent},
        {"ops.Sign", "", sign},
        {"ops.Floor", "", unary, "floor"},
        {"ops.Ceil", "", in_turn, "affine:scale=-1,floor,affine:scale=-1"},
        {"ops.Round", "decimals=0", unary, "round"},
        {"ops.Trunc", "", towards_zero},
        {"ops.Clip", "x_min x_max", clip, .limits = "Each bound is one number"},
        {"ops.Cast", "dtype", cast, .limits = "To float32, int32, int64 or bool"},
        {"ops.ConvertToTensor", "dtype", cast, .limits = "To float32, int32, int64 or bool"},
        {"ops.Copy", "", in_turn, ""},
        {"ops.StopGradient", "variable", unary, "stopgradient"},
        {"ops.ZerosLike", "dtype", filled_like, "0"},
        {"ops.OnesLike", "dtype", filled_like, "1"},
        {0},
    }};
