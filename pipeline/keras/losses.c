/* A loss has three stages, as in Keras: lining the target up with the output; a formula, which
 * gives a value for each position (a row, a step or a pixel); and weighing and reducing those.
 *
 * A small model's step takes microseconds, so a formula leaves its last sum and factor undone, and
 * the last stage folds them into its own. */
#include "pipeline/keras/losses.h"

#include <string.h>

#include "pipeline/graph/operation.h"

/* The value at a position is `factor` times the sum of `terms` along `axes`. */
typedef struct formula {
    int terms;
    unsigned axes;
    double factor;
} formula;

typedef struct operands {
    int y, target;
    double epsilon;
} operands;

static int add(weir_call *call, int a, int b) { return weir_call_binary(call, a, b, "add"); }
static int minus(weir_call *call, int a, int b) { return weir_call_binary(call, a, b, "subtract"); }
static int times(weir_call *call, int a, int b) { return weir_call_binary(call, a, b, "multiply"); }
static int over(weir_call *call, int a, int b) { return weir_call_binary(call, a, b, "divide"); }
static int apply(weir_call *call, const char *name, int x) {
    return weir_call_unary(call, x, "%s", name);
}

static int one_minus(weir_call *call, int x) { return weir_call_affine(call, x, -1, 1); }

static int power(weir_call *call, int x, double exponent) {
    if (exponent == 0) return weir_call_affine(call, x, 0, 1);
    return exponent == 2 ? apply(call, "square", x)
                         : weir_call_unary(call, x, "power:%.9g", exponent);
}

static unsigned all_axes(const weir_call *call, int x) {
    return (1U << weir_call_shape(call, x).rank) - 1;
}

static unsigned last_axis(weir_call *call, int x) { return 1U << weir_call_axis(call, x, -1); }

static int chosen_axis(weir_call *call, int x) {
    return weir_call_axis(call, x, weir_call_int(call, "axis", -1));
}

static double count_along(const weir_call *call, int x, unsigned axes) {
    const weir_shape shape = weir_call_shape(call, x);
    double count = 1;
    for (int axis = 0; axis < shape.rank; axis++) count *= axes >> axis & 1 ? shape.sizes[axis] : 1;
    return count;
}

/* `factor` times the sum, in as few operations as may be. */
static int scaled_sum(weir_call *call, int x, unsigned axes, double factor) {
    const double count = count_along(call, x, axes);
    if ((float)(factor * count) == 1) return weir_call_reduce(call, x, "mean", axes, false);
    return weir_call_affine(call, weir_call_reduce(call, x, "sum", axes, false), factor, 0);
}

static int sum(weir_call *call, int x, unsigned axes) { return scaled_sum(call, x, axes, 1); }

/* Without an axis besides the rows, Keras takes this mean across them, as the batch's loss does. */
static formula mean_of(weir_call *call, int terms, double factor) {
    const bool is_number =
        weir_call_shape(call, terms).rank == 0 && weir_call_int(call, "axis", -1) == -1;
    const unsigned axes = is_number ? 0 : 1U << chosen_axis(call, terms);
    return (formula){terms, axes, factor / count_along(call, terms, axes)};
}

static formula sum_of(weir_call *call, int terms, double factor) {
    return (formula){terms, last_axis(call, terms), factor};
}

/* Regression. */

static int error_of(weir_call *call, operands of) { return minus(call, of.y, of.target); }

static formula squared_error(weir_call *call, operands of) {
    return mean_of(call, apply(call, "square", error_of(call, of)), 1);
}

static formula absolute_error(weir_call *call, operands of) {
    return mean_of(call, apply(call, "abs", error_of(call, of)), 1);
}

static formula percentage_error(weir_call *call, operands of) {
    const int size = weir_call_clip(call, apply(call, "abs", of.target), of.epsilon, INFINITY);
    return mean_of(call, apply(call, "abs", over(call, error_of(call, of), size)), 100);
}

static formula logarithmic_error(weir_call *call, operands of) {
    of.y = apply(call, "log1p", weir_call_clip(call, of.y, of.epsilon, INFINITY));
    of.target = apply(call, "log1p", weir_call_clip(call, of.target, of.epsilon, INFINITY));
    return squared_error(call, of);
}

/* Both of its pieces are slope * (error - slope / 2), where the slope is the clipped error. */
static formula huber(weir_call *call, operands of) {
    const double delta = weir_call_number(call, "delta", 1);
    const int error = error_of(call, of);
    const int slope = weir_call_clip(call, apply(call, "stopgradient", error), -delta, delta);
    return mean_of(call,
                   times(call, slope, add(call, error, weir_call_affine(call, slope, -0.5, 0))), 1);
}

static formula log_cosh(weir_call *call, operands of) {
    const int error = error_of(call, of);
    const int rest = apply(call, "softplus", weir_call_affine(call, error, -2, 0));
    return mean_of(call, weir_call_affine(call, add(call, error, rest), 1, -log(2)), 1);
}

static formula cosine_similarity(weir_call *call, operands of) {
    const unsigned axes = 1U << chosen_axis(call, of.y);
    const int y = weir_call_normalize(call, of.y, axes, of.epsilon);
    return (formula){times(call, y, weir_call_normalize(call, of.target, axes, of.epsilon)), axes,
                     -1};
}

static formula poisson(weir_call *call, operands of) {
    const int logs = apply(call, "log", weir_call_affine(call, of.y, 1, of.epsilon));
    return mean_of(call, minus(call, of.y, times(call, of.target, logs)), 1);
}

static formula kl_divergence(weir_call *call, operands of) {
    const int target = weir_call_clip(call, of.target, of.epsilon, 1);
    const int ratio = over(call, target, weir_call_clip(call, of.y, of.epsilon, 1));
    return sum_of(call, times(call, target, apply(call, "log", ratio)), 1);
}

/* Hinges. */

static int margin_missed(weir_call *call, operands of) {
    return apply(call, "relu", one_minus(call, times(call, of.target, of.y)));
}

static formula hinge(weir_call *call, operands of) {
    return mean_of(call, margin_missed(call, of), 1);
}

static formula squared_hinge(weir_call *call, operands of) {
    return mean_of(call, apply(call, "square", margin_missed(call, of)), 1);
}

static formula categorical_hinge(weir_call *call, operands of) {
    const unsigned axes = last_axis(call, of.y);
    const int right = sum(call, times(call, of.target, of.y), axes);
    const int wrong =
        weir_call_reduce(call, times(call, one_minus(call, of.target), of.y), "max", axes, false);
    return (formula){apply(call, "relu", weir_call_affine(call, minus(call, wrong, right), 1, 1)),
                     0, 1};
}

/* Cross-entropies. */

/* The node that gives `x`, if it is one of `def`. */
static const weir_node *made_by(const weir_call *call, int x, const weir_op_def *def) {
    const int producer = x == WEIR_NO_TENSOR ? -1 : call->graph->tensors[x].producer;
    const weir_node *node = producer < 0 ? NULL : &call->graph->nodes[producer];
    return node && node->layer.def == def ? node : NULL;
}

/* The input of a softmax along another axis than the last, which is one between two moves. */
static int input_of_moved_softmax(const weir_call *call, int y) {
    const weir_node *back = made_by(call, y, &weir_op_transpose);
    const weir_node *softmax = back ? made_by(call, back->inputs[0], &weir_op_softmax) : NULL;
    const weir_node *there = softmax ? made_by(call, softmax->inputs[0], &weir_op_transpose) : NULL;
    if (!there) return WEIR_NO_TENSOR;
    const double *a = there->layer.attributes,
                 *b = back->layer.attributes; /* First, middle, end. */
    const bool undoes = a[0] == b[0] && a[2] == b[2] && a[1] + b[1] == a[0] + a[2];
    return undoes ? there->inputs[0] : WEIR_NO_TENSOR;
}

/* TensorFlow's back end takes the input of either function, whichever the loss expects. */
static int logits_behind(weir_call *call, int y) {
    if (!call->importer->request->uses_logits) return WEIR_NO_TENSOR;
    const weir_node *node = made_by(call, y, &weir_op_softmax);
    if (!node) node = made_by(call, y, &weir_op_sigmoid);
    return node ? node->inputs[0] : input_of_moved_softmax(call, y);
}

/* WEIR_NO_TENSOR if the loss must work from probabilities. */
static int logits_of(weir_call *call, int y) {
    const int behind = logits_behind(call, y);
    return behind == WEIR_NO_TENSOR && weir_call_flag(call, "from_logits", false) ? y : behind;
}

static int inside_0_and_1(weir_call *call, int p, double epsilon) {
    return weir_call_clip(call, p, epsilon, 1 - epsilon);
}

static int smoothed(weir_call *call, int target, int classes) {
    const double smoothing = weir_call_number(call, "label_smoothing", 0);
    return weir_call_affine(call, target, 1 - smoothing, smoothing / classes);
}

/* The target's mixture of `if_1` and `if_0`. */
static int mix(weir_call *call, int target, int if_1, int if_0) {
    const int first = times(call, target, if_1);
    return add(call, first, times(call, one_minus(call, target), if_0));
}

/* It is left without axes. */
static formula binary_terms(weir_call *call, operands of, int logits) {
    if (logits != WEIR_NO_TENSOR) {
        const int if_0 = apply(call, "softplus", logits);
        return (formula){minus(call, if_0, times(call, of.target, logits)), 0, 1};
    }
    const int p = inside_0_and_1(call, of.y, of.epsilon), if_1 = apply(call, "log", p);
    return (formula){mix(call, of.target, if_1, apply(call, "log", one_minus(call, p))), 0, -1};
}

static formula binary_crossentropy(weir_call *call, operands of) {
    of.target = smoothed(call, of.target, 2);
    const formula each = binary_terms(call, of, logits_of(call, of.y));
    return mean_of(call, each.terms, each.factor);
}

static formula binary_focal(weir_call *call, operands of) {
    of.target = smoothed(call, of.target, 2);
    if (weir_call_flag(call, "from_logits", false)) of.y = apply(call, "sigmoid", of.y);
    const formula each = binary_terms(call, of, logits_behind(call, of.y));
    const int missed = mix(call, of.target, one_minus(call, of.y), of.y);
    int terms = times(call, each.terms, power(call, missed, weir_call_number(call, "gamma", 2)));
    if (weir_call_flag(call, "apply_class_balancing", false)) {
        const double alpha = weir_call_number(call, "alpha", 0.25);
        terms = times(call, terms, weir_call_affine(call, of.target, 2 * alpha - 1, 1 - alpha));
    }
    return mean_of(call, terms, each.factor);
}

static int classes_of(weir_call *call, int y) {
    return (int)count_along(call, y, 1U << chosen_axis(call, y));
}

static int classes_last(weir_call *call, int x) {
    const int axis = chosen_axis(call, x), rank = weir_call_shape(call, x).rank;
    return rank > 0 ? weir_call_move_axis(call, x, axis, rank - 1) : WEIR_NO_TENSOR;
}

/* Keras divides probabilities by their sum, which a softmax has done already. */
static int normalised(weir_call *call, int p) {
    if (made_by(call, p, &weir_op_softmax)) return p;
    return over(call, p, weir_call_reduce(call, p, "sum", last_axis(call, p), true));
}

static int clipped_log(weir_call *call, int p, double epsilon) {
    return apply(call, "log", inside_0_and_1(call, p, epsilon));
}

/* With the classes last. `logits` may be WEIR_NO_TENSOR. */
static int log_probabilities(weir_call *call, operands of, int logits) {
    if (logits != WEIR_NO_TENSOR) return apply(call, "logsoftmax", classes_last(call, logits));
    return clipped_log(call, normalised(call, classes_last(call, of.y)), of.epsilon);
}

/* TensorFlow's gradient is probabilities - target even if the target does not add up to 1. So the
 * value is held constant, and a term that is always 0 carries that gradient. */
static formula tensorflow_crossentropy(weir_call *call, int logits, int target) {
    const int held = apply(call, "stopgradient", logits), logs = apply(call, "logsoftmax", held);
    const int slope = minus(call, apply(call, "exp", logs), target);
    const int zero = times(call, slope, minus(call, logits, held));
    return sum_of(call, minus(call, zero, times(call, target, logs)), 1);
}

static formula categorical_crossentropy(weir_call *call, operands of) {
    const int target = classes_last(call, smoothed(call, of.target, classes_of(call, of.y)));
    const int logits = logits_of(call, of.y);
    if (logits != WEIR_NO_TENSOR && call->importer->request->uses_logits)
        return tensorflow_crossentropy(call, classes_last(call, logits), target);
    return sum_of(call, times(call, target, log_probabilities(call, of, logits)), -1);
}

static int of_true_class(weir_call *call, operands of, int x) {
    return sum(call, times(call, of.target, x), last_axis(call, x));
}

static formula log_of_true_class(weir_call *call, operands of) {
    /* Keras masks the output for ignore_class, which hides what is behind it. */
    int logits = !weir_call_argument(call, "ignore_class")    ? logits_of(call, of.y)
                 : weir_call_flag(call, "from_logits", false) ? of.y
                                                              : WEIR_NO_TENSOR;
    /* TensorFlow clips before it normalises. */
    if (logits == WEIR_NO_TENSOR && call->importer->request->uses_logits)
        logits = clipped_log(call, of.y, of.epsilon);
    if (logits != WEIR_NO_TENSOR)
        return sum_of(call, times(call, of.target, log_probabilities(call, of, logits)), -1);
    const int p = of_true_class(call, of, normalised(call, classes_last(call, of.y)));
    return (formula){clipped_log(call, p, of.epsilon), 0, -1};
}

static formula sparse_crossentropy(weir_call *call, operands of) {
    const formula plain = log_of_true_class(call, of);
    const double smoothing = weir_call_number(call, "label_smoothing", 0);
    if (smoothing <= 0) return plain;
    const int right = scaled_sum(call, plain.terms, plain.axes, 1 - smoothing);
    const int logs = log_probabilities(
        call, of, weir_call_flag(call, "from_logits", false) ? of.y : WEIR_NO_TENSOR);
    const int even =
        scaled_sum(call, logs, last_axis(call, logs), smoothing / classes_of(call, of.y));
    return (formula){add(call, right, even), 0, -1};
}

/* `of.target` has its classes last. A list of alphas lies along `alpha_axis` of the terms. */
static formula focal(weir_call *call, operands of, int alpha_axis) {
    int p = classes_last(call, of.y);
    if (weir_call_flag(call, "from_logits", false)) p = apply(call, "softmax", p);
    p = inside_0_and_1(call, normalised(call, p), of.epsilon);
    const int focus = power(call, one_minus(call, p), weir_call_number(call, "gamma", 2));
    const int terms = times(call, focus, times(call, of.target, apply(call, "log", p)));
    const json_t *alphas = weir_keras_items(weir_call_argument(call, "alpha"));
    if (!json_is_array(alphas)) return sum_of(call, terms, -weir_call_number(call, "alpha", 0.25));
    if (alpha_axis != weir_call_shape(call, p).rank - 1 ||
        !json_is_number(json_array_get(alphas, 0)) ||
        json_array_size(alphas) != (size_t)classes_of(call, of.y))
        weir_call_refuse(call, "alpha must be one number, or one for each class of the last axis");
    return sum_of(call, times(call, terms, weir_call_constant(call, alphas)), -1);
}

static formula categorical_focal(weir_call *call, operands of) {
    of.target = classes_last(call, smoothed(call, of.target, classes_of(call, of.y)));
    return focal(call, of, chosen_axis(call, of.y));
}

static formula sparse_focal(weir_call *call, operands of) {
    return focal(call, of, weir_call_shape(call, of.y).rank - 1);
}

static formula generalised_crossentropy(weir_call *call, operands of) {
    const double q = weir_call_number(call, "q", 0.5);
    return (formula){one_minus(call, power(call, of_true_class(call, of, of.y), q)), 0, 1 / q};
}

/* Overlap. */

/* 1 - both / (both + alpha * only predicted + beta * only true + epsilon) */
static formula overlap(weir_call *call, operands of, double alpha, double beta, double epsilon) {
    if (!weir_call_argument(call, "axis"))
        return (formula){
            weir_call_refuse(call, "without axis= it sums across the rows of a batch; give the "
                                   "axes of one row, such as axis=(1, 2, 3)")};
    const unsigned axes = weir_call_axes(call, of.y, "axis");
    const int both = sum(call, times(call, of.y, of.target), axes);
    const int predicted = weir_call_affine(call, sum(call, of.y, axes), alpha, epsilon);
    int whole = add(call, predicted, scaled_sum(call, of.target, axes, beta));
    if (alpha + beta != 1)
        whole = add(call, whole, weir_call_affine(call, both, 1 - alpha - beta, 0));
    return (formula){one_minus(call, over(call, both, whole)), 0, 1};
}

static formula dice(weir_call *call, operands of) {
    return overlap(call, of, 0.5, 0.5, of.epsilon / 2);
}

static formula tversky(weir_call *call, operands of) {
    const double alpha = weir_call_number(call, "alpha", 0.5);
    return overlap(call, of, alpha, weir_call_number(call, "beta", 0.5), of.epsilon);
}

/* The table. */

typedef enum target_kind {
    BROADCAST, /* It has the output's sizes, or 1 for any of them, or the reverse. */
    SIGNS,     /* Likewise, and Keras turns a batch of 0 and 1 into -1 and 1. */
    ALIKE,
    CLASS_NUMBERS, /* A formula gets them one-hot, with the classes last. */
} target_kind;

typedef struct loss_class {
    const char *name, *arguments;
    formula (*build)(weir_call *call, operands of);
    target_kind target;
    const char *limits;
} loss_class;

#define ONE_ROW "axis must be given, and must leave out the rows"

static const loss_class loss_classes[] = {
    {"MeanSquaredError", "reduction", squared_error},
    {"MeanAbsoluteError", "reduction", absolute_error},
    {"MeanAbsolutePercentageError", "reduction", percentage_error},
    {"MeanSquaredLogarithmicError", "reduction", logarithmic_error},
    {"Huber", "delta reduction", huber},
    {"LogCosh", "reduction", log_cosh},
    {"CosineSimilarity", "axis reduction", cosine_similarity},
    {"Poisson", "reduction", poisson},
    {"KLDivergence", "reduction", kl_divergence},
    {"Hinge", "reduction", hinge, SIGNS},
    {"SquaredHinge", "reduction", squared_hinge, SIGNS},
    {"CategoricalHinge", "reduction", categorical_hinge},
    {"BinaryCrossentropy", "from_logits label_smoothing axis reduction", binary_crossentropy,
     ALIKE},
    {"CategoricalCrossentropy", "from_logits label_smoothing axis reduction",
     categorical_crossentropy, ALIKE},
    {"SparseCategoricalCrossentropy", "from_logits label_smoothing ignore_class axis reduction",
     sparse_crossentropy, CLASS_NUMBERS},
    {"BinaryFocalCrossentropy",
     "apply_class_balancing alpha gamma from_logits label_smoothing axis reduction", binary_focal,
     ALIKE},
    {"CategoricalFocalCrossentropy", "alpha gamma from_logits label_smoothing axis reduction",
     categorical_focal, ALIKE},
    {"SparseCategoricalFocalCrossentropy", "alpha gamma from_logits ignore_class axis reduction",
     sparse_focal, CLASS_NUMBERS},
    {"CategoricalGeneralizedCrossEntropy", "q reduction", generalised_crossentropy, CLASS_NUMBERS},
    {"Dice", "axis reduction", dice, ALIKE, ONE_ROW},
    {"Tversky", "alpha beta axis reduction", tversky, ALIKE, ONE_ROW},
};

json_t *weir_import_describe_losses(void) {
    json_t *classes = json_array();
    for (const loss_class *row = loss_classes; row < loss_classes + WEIR_COUNT(loss_classes); row++)
        weir_json_push(&classes, json_pack("{ss ss ss*}", "name", row->name, "arguments",
                                           row->arguments, "limits", row->limits));
    return json_pack("{ss so}", "title", "Losses", "classes", classes);
}

/* Lining up, weighing and reducing. */

/* Keras' rule: a last axis of size 1 that only one of them has is dropped, unless the other is one
 * number, which then gains it. */
static void match_ranks(weir_call *call, int *a, int *b) {
    const bool a_is_longer = weir_call_shape(call, *a).rank > weir_call_shape(call, *b).rank;
    int *longer = a_is_longer ? a : b, *shorter = a_is_longer ? b : a;
    weir_shape shape = weir_call_shape(call, *longer);
    if (shape.rank != weir_call_shape(call, *shorter).rank + 1 || weir_shape_channels(shape) != 1)
        return;
    if (shape.rank == 1) {
        *shorter = weir_call_reshape(call, *shorter, shape);
    } else {
        shape.rank--;
        *longer = weir_call_reshape(call, *longer, shape);
    }
}

/* Keras would line tensors of different ranks up from the last axis, and so across the rows. */
static bool broadcasts(weir_shape a, weir_shape b) {
    bool fits = a.rank == b.rank;
    for (int i = 0; fits && i < a.rank; i++)
        fits = a.sizes[i] == b.sizes[i] || a.sizes[i] == 1 || b.sizes[i] == 1;
    return fits;
}

static weir_phrase batch_text(weir_shape shape) {
    weir_phrase phrase = {"(rows"};
    for (int i = 0; i <= shape.rank; i++) {
        const size_t length = strlen(phrase.text);
        snprintf(phrase.text + length, sizeof phrase.text - length, i < shape.rank ? ", %d" : ")",
                 i < shape.rank ? shape.sizes[i] : 0);
    }
    return phrase;
}

static int take_input(weir_call *call, const json_t *entry, const char *key, const char *suffix) {
    weir_shape shape;
    if (!weir_keras_read_shape(json_object_get(entry, key), 0, &shape) ||
        weir_shape_count(shape) == 0)
        return weir_call_refuse(call, "the shape of its %s is not known", key);
    return weir_call_input(call, suffix, shape);
}

static int one_hot(weir_call *call, operands of) {
    weir_shape output = weir_call_shape(call, of.y);
    const weir_shape given = weir_call_shape(call, of.target);
    const int axis = chosen_axis(call, of.y), classes = output.sizes[axis];
    if (output.rank == 0) return WEIR_NO_TENSOR;
    const weir_shape positions = weir_shape_without(output, axis);
    output.sizes[axis] = 1;
    if (!weir_shapes_equal(given, positions) && !weir_shapes_equal(given, output))
        return weir_call_refuse(call, "it needs class numbers of shape %s, but the target is %s",
                                batch_text(positions).text, batch_text(given).text);
    const int numbers = weir_call_reshape(call, of.target, positions);
    return weir_call_unary(call, weir_call_unary(call, numbers, "tokens:%d", classes), "onehot:%d",
                           classes);
}

static void line_up(weir_call *call, target_kind kind, operands *of) {
    if (kind == CLASS_NUMBERS) {
        of->target = one_hot(call, *of);
        return;
    }
    match_ranks(call, &of->y, &of->target);
    const weir_shape output = weir_call_shape(call, of->y),
                     target = weir_call_shape(call, of->target);
    if (!(kind == ALIKE ? weir_shapes_equal : broadcasts)(output, target))
        of->target = weir_call_refuse(call, "the output is %s, but the target is %s",
                                      batch_text(output).text, batch_text(target).text);
}

/* The sum over a row's positions, or their mean. */
static int reduce_row(weir_call *call, formula loss, bool takes_mean) {
    const unsigned axes = all_axes(call, loss.terms);
    const double positions = count_along(call, loss.terms, axes & ~loss.axes);
    return scaled_sum(call, loss.terms, axes, loss.factor / (takes_mean ? positions : 1));
}

static int reduce_weighted_row(weir_call *call, formula loss, int weights, bool takes_mean) {
    if (weir_shape_count(weir_call_shape(call, weights)) == 1) {
        const int row = reduce_row(call, loss, takes_mean);
        return times(call, row, weir_call_reshape(call, weights, (weir_shape){0}));
    }
    int values = sum(call, loss.terms, loss.axes);
    match_ranks(call, &values, &weights);
    const weir_shape positions = weir_call_shape(call, values),
                     given = weir_call_shape(call, weights);
    if (values != WEIR_NO_TENSOR && !broadcasts(positions, given))
        return weir_call_refuse(call, "its values are %s, but the sample weights are %s",
                                batch_text(positions).text, batch_text(given).text);
    return reduce_row(call, (formula){times(call, values, weights), 0, loss.factor}, takes_mean);
}

static const char *reduction_name(weir_call *call) {
    return json_is_null(json_object_get(call->config, "reduction"))
               ? "none"
               : weir_call_text(call, "reduction", "mean");
}

static weir_reduction reduction_named(weir_call *call, const char *name) {
    if (strcmp(name, "sum") == 0) return WEIR_SUM_LOSS;
    if (strcmp(name, "sum_over_batch_size") != 0 && strcmp(name, "mean") != 0)
        weir_call_refuse(call, "reduction=%.40s is not supported", name);
    return WEIR_MEAN_LOSS;
}

static const loss_class *checked_class(weir_call *call, const json_t *entry) {
    const char *name = weir_keras_class_of(json_object_get(entry, "loss"));
    for (const loss_class *row = loss_classes; row < loss_classes + WEIR_COUNT(loss_classes);
         row++) {
        if (strcmp(row->name, name) != 0) continue;
        weir_call_check_arguments(call, row->arguments);
        if (!json_is_true(json_object_get(entry, "prepared")) &&
            (row->target == SIGNS || weir_call_argument(call, "ignore_class")))
            weir_call_refuse(call,
                             "it looks at a whole batch, so its targets must be \"prepared\"");
        return row;
    }
    weir_call_refuse(call, *name ? "this loss is not supported"
                                 : "it is not one of Keras' own losses, and weir runs no code of a "
                                   "model's");
    return NULL;
}

static double number_or(const json_t *entry, const char *key, double otherwise) {
    const json_t *value = json_object_get(entry, key);
    return json_is_number(value) ? json_number_value(value) : otherwise;
}

static void give_loss(weir_call *call, const json_t *entry, const char *suffix, int value,
                      weir_reduction reduction) {
    const double weight = number_or(entry, "weight", 1);
    if (weight != 1) weir_call_output(call, ".unweighted", value, WEIR_NOT_A_LOSS);
    weir_call_output(call, suffix, weir_call_affine(call, value, weight, 0), reduction);
}

/* Returns the mask without the ignored class. Where that is 0, any label will do, and becomes 0. */
static int mask_labels(weir_call *call, int *labels, int mask) {
    const weir_shape given = weir_call_shape(call, *labels), steps = weir_call_shape(call, mask);
    if (weir_shape_count(given) != weir_shape_count(steps)) return mask;
    if (weir_call_argument(call, "ignore_class")) {
        const int gap =
            weir_call_affine(call, *labels, 1, -weir_call_number(call, "ignore_class", 0));
        mask = times(call, mask, weir_call_reshape(call, weir_call_truth(call, gap), steps));
    }
    *labels = weir_call_binary(call, *labels, weir_call_reshape(call, mask, given), "mask");
    return mask;
}

/* A mean is over the unmasked positions of the whole batch. `weights` may be WEIR_NO_TENSOR. */
static void add_masked_loss(weir_call *call, const json_t *entry, formula loss, int mask,
                            int weights) {
    const char *name = weir_json_text_at(entry, "masked_reduction");
    if (!name) name = reduction_name(call);
    const bool divides_by_weights = strcmp(name, "mean_with_sample_weight") == 0;
    int values = sum(call, loss.terms, loss.axes);
    if (values == WEIR_NO_TENSOR || mask == WEIR_NO_TENSOR) return;
    match_ranks(call, &values, &mask);
    const weir_shape positions = weir_call_shape(call, values), steps = weir_call_shape(call, mask);
    if (!weir_shapes_equal(positions, steps)) {
        weir_call_refuse(call,
                         "its values are %s, but the output's mask is %s; give the target as many "
                         "axes as the output",
                         batch_text(positions).text, batch_text(steps).text);
        return;
    }
    const formula each = {times(call, values, mask), 0, loss.factor}, counted = {mask, 0, 1};
    const bool is_weighted = weights != WEIR_NO_TENSOR;
    const int value = is_weighted ? reduce_weighted_row(call, each, weights, false)
                                  : reduce_row(call, each, false);
    if (!divides_by_weights && reduction_named(call, name) == WEIR_SUM_LOSS) {
        give_loss(call, entry, ".masked", value, WEIR_SUM_LOSS);
        return;
    }
    give_loss(call, entry, ".masked", value, WEIR_RATIO_LOSS);
    weir_call_output(call, ".divisor",
                     is_weighted && divides_by_weights
                         ? reduce_weighted_row(call, counted, weights, false)
                         : reduce_row(call, counted, false),
                     WEIR_NOT_A_LOSS);
}

static void add_loss(weir_call *call, int y, const json_t *entry) {
    const loss_class *row = checked_class(call, entry);
    if (!row) return;
    int mask = weir_call_mask(call, y);
    const bool is_masked = mask != WEIR_NO_TENSOR;
    const weir_reduction reduction =
        is_masked ? WEIR_RATIO_LOSS : reduction_named(call, reduction_name(call));
    const bool is_weighted = json_is_array(json_object_get(entry, "sample_weight"));
    operands of = {y, take_input(call, entry, "target", ".target"),
                   number_or(entry, "epsilon", 1e-7)};
    const int weights =
        is_weighted ? take_input(call, entry, "sample_weight", ".sample_weight") : WEIR_NO_TENSOR;
    if (of.y == WEIR_NO_TENSOR || of.target == WEIR_NO_TENSOR) return;
    if (is_masked && row->target == CLASS_NUMBERS) mask = mask_labels(call, &of.target, mask);
    line_up(call, row->target, &of);
    if (weir_call_shape(call, of.y).rank == 0 && (is_weighted || reduction == WEIR_SUM_LOSS))
        weir_call_refuse(call, "Keras would average across the rows before it weighs or sums them; "
                               "give the output a last axis of size 1");
    const formula loss = row->build(call, of);
    if (is_masked) {
        add_masked_loss(call, entry, loss, mask, weights);
        return;
    }
    const bool takes_mean = reduction == WEIR_MEAN_LOSS;
    const int value = is_weighted ? reduce_weighted_row(call, loss, weights, takes_mean)
                                  : reduce_row(call, loss, takes_mean);
    give_loss(call, entry, "", value, reduction);
}

void weir_import_losses(weir_call *model, const json_t *losses) {
    weir_importer *importer = model->importer;
    if (json_array_size(losses) > (size_t)model->outputs.count &&
        json_object_size(importer->refusals) == 0)
        weir_call_refuse(model, "it is given more losses than it has outputs");
    for (int i = 0; i < WEIR_MOST_CALL_TENSORS && (size_t)i < json_array_size(losses); i++) {
        const json_t *entry = json_array_get(losses, i), *loss = json_object_get(entry, "loss");
        const char *name = weir_json_text_at(entry, "name");
        const int y = i < model->outputs.count ? model->outputs.items[i] : WEIR_NO_TENSOR;
        weir_call call = weir_call_for(importer, name ? name : "loss", loss);
        char suffix[WEIR_NAME_BYTES];
        snprintf(suffix, sizeof suffix, ".logits%d", i);
        if (json_is_true(json_object_get(entry, "logits")))
            weir_call_output(&call, suffix, logits_behind(&call, y), WEIR_NOT_A_LOSS);
        snprintf(suffix, sizeof suffix, ".mask%d", i);
        if (json_is_true(json_object_get(entry, "mask")))
            weir_call_output(&call, suffix, weir_call_mask(&call, y), WEIR_NOT_A_LOSS);
        if (loss && !json_is_null(loss)) add_loss(&call, y, entry);
    }
    weir_call_regularise_outputs(model);
    weir_call penalty = weir_call_for(importer, "activity", NULL);
    weir_call_output(&penalty, "", importer->penalty,
                     importer->request->sums_activity ? WEIR_SUM_LOSS : WEIR_MEAN_LOSS);
}

/* Activity regularisers. Each call of a shared layer counts, and so does a frozen layer. */

static void penalise(weir_call *call, const char *function, double factor) {
    weir_importer *importer = call->importer;
    for (int i = 0; factor != 0 && i < call->outputs.count; i++) {
        const int terms = apply(call, function, call->outputs.items[i]);
        const int row = scaled_sum(call, terms, all_axes(call, terms), factor);
        importer->penalty =
            importer->penalty == WEIR_NO_TENSOR ? row : add(call, importer->penalty, row);
    }
}

void weir_call_regularise_outputs(weir_call *call) {
    const weir_import_request *request = call->importer->request;
    const bool is_layer = call->row && strcmp(call->row->name, "ActivityRegularization") == 0;
    if (!is_layer && !weir_call_argument(call, "activity_regularizer")) return;
    if (!request->losses && (!request->end || request->never_trains)) return;
    const weir_regularizer factors = is_layer ? (weir_regularizer){weir_call_float(call, "l1", 0),
                                                                   weir_call_float(call, "l2", 0)}
                                              : weir_call_regularizer(call, "activity");
    penalise(call, "abs", factors.l1);
    penalise(call, "square", factors.l2);
}
