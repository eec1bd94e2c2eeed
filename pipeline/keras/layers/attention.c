/* The attention layers, and EinsumDense, of which their projections are made. Attention is one
 * fused node, unless its scores are wanted or are not dot products.
 *
 * A query that sees no key gets zeros from Keras' Softmax layer, and the mean of the values from
 * its dot_product_attention. Which of them a layer uses depends on its arguments and the release.
 */
#include <stdlib.h>
#include <string.h>

#include "pipeline/keras/layers/arithmetic.h"
#include "pipeline/keras/losses.h"

/* The releases of Keras in which these began. */
enum {
    TAKES_MASKS_AWAY = 308, /* MultiHeadAttention, from the tensors that it is given. */
    SOFTMAX_ZEROES = 310,
    HAS_TRUE_FANS = 315,
    ATTENTION_ZEROES = 316,
};

static bool is_from(const weir_call *call, int release) {
    return call->importer->request->release >= release;
}

/* ---- Products with a kernel ----------------------------------------------------------------- */

static weir_shape part_of(weir_shape shape, int first, int end) {
    weir_shape part = {end - first};
    memcpy(part.sizes, shape.sizes + first, part.rank * sizeof *part.sizes);
    return part;
}

/* False if there would be too many axes. */
static bool append(weir_shape *shape, weir_shape more) {
    if (shape->rank + more.rank > WEIR_MOST_RANK) return false;
    for (int i = 0; i < more.rank; i++) shape->sizes[shape->rank++] = more.sizes[i];
    return true;
}

/* The axes first .. end - 1 of `x` become one. */
static int merge_axes(weir_call *call, int x, int first, int end) {
    const weir_shape in = weir_call_shape(call, x);
    if (first < 0 || end > in.rank || first >= end) return x;
    weir_shape out = part_of(in, 0, first);
    append(&out, weir_vector(weir_shape_span(in, first, end)));
    append(&out, part_of(in, end, in.rank));
    return weir_call_reshape(call, x, out);
}

/* Axis `axis` of `x` becomes these. */
static int split_axis(weir_call *call, int x, int axis, weir_shape sizes) {
    const weir_shape in = weir_call_shape(call, x);
    if (x == WEIR_NO_TENSOR) return x;
    weir_shape out = part_of(in, 0, axis);
    if (append(&out, sizes) && append(&out, part_of(in, axis + 1, in.rank)))
        return weir_call_reshape(call, x, out);
    return weir_call_refuse(call, "it would need more than %d axes", WEIR_MOST_RANK + 1);
}

static int last_axis(const weir_call *call, int x) { return weir_call_shape(call, x).rank - 1; }

/* Along the last axis, which stands for the kernel's axes `from`, and then for its axes `to`. */
static int apply_kernel(weir_call *layer, int x, weir_shape from, weir_shape to, bool has_bias) {
    weir_shape kernel = from;
    if (!append(&kernel, to)) return weir_call_refuse(layer, "its kernel has too many axes");
    layer->fan_in_axes = is_from(layer, HAS_TRUE_FANS) ? from.rank : 0;
    int inputs[3] = {x,
                     weir_call_variable(layer, "kernel", "kernel", kernel, WEIR_TENSOR_PARAMETER)};
    layer->fan_in_axes = 0;
    if (has_bias) inputs[2] = weir_call_variable(layer, "bias", "bias", to, WEIR_TENSOR_PARAMETER);
    return weir_call_node(layer, inputs, 2 + has_bias, "dense:%.0f:pointwise%s",
                          weir_shape_count(to), has_bias ? "" : ":nobias");
}

/* A letter for each axis. The rows have none. */
typedef struct subscripts {
    char text[WEIR_MOST_AXES + 1];
} subscripts;

typedef struct equation {
    subscripts in, kernel, out;
    int sizes[128]; /* By letter. */
} equation;

static int count_of(const subscripts *s) { return (int)strlen(s->text); }
static bool has_letter(const char *letters, char letter) { return strchr(letters, letter) != NULL; }

/* Digits stand for the `elided` axes of an ellipsis. False for a repeated letter or a stray sign.
 */
static bool read_subscripts(const char **text, int elided, subscripts *to) {
    *to = (subscripts){""};
    for (int count = 0; **text && **text != ',' && **text != '-';) {
        const bool is_ellipsis = strncmp(*text, "...", 3) == 0;
        const int lower = **text | ' ';
        if (!is_ellipsis && (lower < 'a' || lower > 'z')) return false;
        for (int i = 0; i < (is_ellipsis ? elided : 1); i++) {
            const char letter = (char)(is_ellipsis ? '0' + i : **text);
            if (count == WEIR_MOST_AXES || has_letter(to->text, letter)) return false;
            to->text[count++] = letter;
        }
        *text += is_ellipsis ? 3 : 1;
    }
    return true;
}

static bool read_equation(weir_call *call, weir_shape in, equation *e) {
    const char *text = weir_call_text(call, "equation", "");
    const bool begins_elided = *text == '.';
    const size_t named = strcspn(text, ",") - (strchr(text, '.') ? 3 : 0);
    if (named > (size_t)in.rank + 1) return false;
    const int elided = in.rank + 1 - (int)named;
    if (!read_subscripts(&text, elided, &e->in) || *text++ != ',' ||
        !read_subscripts(&text, 0, &e->kernel) || strncmp(text, "->", 2) != 0)
        return false;
    text += 2;
    if (!read_subscripts(&text, elided, &e->out) || *text || count_of(&e->in) != in.rank + 1 ||
        *e->in.text != *e->out.text || has_letter(e->kernel.text, *e->in.text))
        return false;
    memmove(e->in.text, e->in.text + 1, WEIR_MOST_AXES);
    memmove(e->out.text, e->out.text + 1, WEIR_MOST_AXES);
    const json_t *given = weir_call_argument(call, "output_shape");
    weir_shape out = weir_vector((int)json_integer_value(given));
    if (!json_is_integer(given) && !weir_keras_read_shape(given, 0, &out)) return false;
    const int first = begins_elided ? WEIR_MAX(elided - 1, 0) : 0;
    for (int i = 0; i < out.rank && first + i < count_of(&e->out); i++)
        e->sizes[(int)e->out.text[first + i]] = out.sizes[i];
    for (int i = 0; i < in.rank; i++) e->sizes[(int)e->in.text[i]] = in.sizes[i];
    return true;
}

static weir_shape shape_of_letters(const equation *e, const char *letters) {
    weir_shape shape = {0};
    for (; *letters && shape.rank < WEIR_MOST_RANK; letters++)
        shape.sizes[shape.rank++] = e->sizes[(int)*letters];
    return shape;
}

/* From the axes `from` to the same in the order `to`. */
static int rearrange(weir_call *call, int x, const char *from, const char *to) {
    int order[WEIR_MOST_AXES] = {0};
    for (int i = 0; to[i]; i++) order[i] = (int)(strchr(from, to[i]) - from);
    return weir_call_permute(call, x, order);
}

/* It has the output's axes from the first that it names, with a size of 1 for the others. */
static int add_bias(weir_call *call, int y, const equation *e, const char *axes) {
    const char *letters = e->out.text + strcspn(e->out.text, axes);
    weir_shape shape = shape_of_letters(e, letters);
    if (strspn(axes, e->out.text) < strlen(axes))
        return weir_call_refuse_argument(call, "bias_axes");
    for (int i = 0; i < shape.rank; i++)
        if (!has_letter(axes, letters[i])) shape.sizes[i] = 1;
    return weir_call_binary(
        call, y, weir_call_variable(call, "bias", "bias", shape, WEIR_TENSOR_PARAMETER), "add");
}

#define PLAIN_PRODUCT "the axes that are summed over, and then those that are new"

static int einsum_dense(weir_call *call) {
    int x = call->inputs.items[0];
    equation e = {0};
    if (!read_equation(call, weir_call_shape(call, x), &e))
        return weir_call_refuse_argument(call, "equation");
    const int summed = (int)strspn(e.kernel.text, e.in.text);
    const char *made = e.kernel.text + summed;
    char before[3 * WEIR_MOST_AXES] = "", after[3 * WEIR_MOST_AXES] = "";
    int kept = 0;
    for (const char *at = e.in.text; *at; at++)
        if (!has_letter(e.kernel.text, *at)) before[kept] = after[kept] = *at, kept++;
    memcpy(before + kept, e.kernel.text, summed);
    memcpy(after + kept, made, strlen(made));
    if (summed == 0 || !*made || strpbrk(made, e.in.text) || strlen(after) != strlen(e.out.text) ||
        strspn(after, e.out.text) < strlen(after))
        return weir_call_refuse(call, "its kernel must have " PLAIN_PRODUCT);
    const char *bias = weir_call_text(call, "bias_axes", "");
    const bool has_plain_bias = strcmp(bias, made) == 0 && strcmp(after, e.out.text) == 0;
    const weir_shape to = shape_of_letters(&e, made);
    x = merge_axes(call, rearrange(call, x, e.in.text, before), kept, kept + summed);
    x = apply_kernel(call, x, shape_of_letters(&e, before + kept), to, has_plain_bias);
    x = rearrange(call, split_axis(call, x, kept, to), after, e.out.text);
    return *bias && !has_plain_bias ? add_bias(call, x, &e, bias) : x;
}

/* ---- Attention itself ----------------------------------------------------------------------- */

/* As graph/ops/attention.c has them. A mask may be WEIR_NO_TENSOR. */
typedef struct attention {
    int q, k, v;
    int query_mask, key_mask, pair_mask;
    int heads, window;
    bool is_causal, is_scaled, averages;
    double dropout;
} attention;

static int steps_of(const weir_call *call, int x) {
    const weir_shape shape = weir_call_shape(call, x);
    return shape.rank < 2 ? 1 : shape.sizes[shape.rank - 2];
}

static double dropout_of(weir_call *call) {
    const double rate = weir_call_number(call, "dropout", 0);
    if (rate != 0 && call->mode == WEIR_CALL_ALWAYS_TRAINING)
        weir_call_refuse(
            call, "it is called with training=True, but weir draws no noise outside training");
    return call->mode == WEIR_CALL_NEVER_TRAINING ? 0 : rate;
}

static int attend_fused(weir_call *call, const attention *a) {
    const int masks[] = {a->query_mask, a->key_mask, a->pair_mask};
    const char *flags[] = {":querymask", ":keymask", ":pairmask"};
    int inputs[6] = {a->q, a->k, a->v}, count = 3;
    for (int i = 0; i < WEIR_COUNT(masks); i++) {
        if (masks[i] == WEIR_NO_TENSOR)
            flags[i] = "";
        else
            inputs[count++] = masks[i];
    }
    const bool averages = a->averages && (count > 3 || a->window);
    return weir_call_node(call, inputs, count, "sdpa:%d:window=%d:dropout=%.9g%s%s%s%s%s%s",
                          a->heads, a->window, a->dropout, a->is_causal ? ":causal" : "",
                          a->is_scaled ? "" : ":unscaled", averages ? ":averages" : "", flags[0],
                          flags[1], flags[2]);
}

static bool is_constant(const weir_call *call, int x) {
    return x != WEIR_NO_TENSOR && weir_tensor_is_weight(&call->graph->tensors[x]);
}

/* A tensor of one 0 for each row. */
static int zero_for_each_row(weir_call *call) {
    int x = call->inputs.items[0];
    x = weir_call_reshape(call, x, weir_vector((int)weir_shape_count(weir_call_shape(call, x))));
    x = weir_call_reshape(call, weir_call_slice(call, x, 0, 0, 1, 1), (weir_shape){0});
    return weir_call_binary(call, x, x, "greater");
}

static int with_rows(weir_call *call, int x) {
    return is_constant(call, x) ? weir_call_binary(call, zero_for_each_row(call), x, "add") : x;
}

static int both(weir_call *call, int mask, int other) {
    if (mask == WEIR_NO_TENSOR || other == WEIR_NO_TENSOR) return WEIR_MAX(mask, other);
    return mask == other ? mask : weir_call_binary(call, mask, other, "multiply");
}

/* A constant of (queries, keys), with 1 for the keys that are near enough. */
static int reach_of(weir_call *call, const attention *a) {
    enum { MOST_SCORES = 1 << 24 };
    const int queries = steps_of(call, a->q), keys = steps_of(call, a->k);
    if (!a->is_causal && !a->window) return WEIR_NO_TENSOR;
    if ((int64_t)queries * keys > MOST_SCORES)
        return weir_call_refuse(call, "it would keep more than %d scores for each head",
                                MOST_SCORES);
    const int reach = weir_call_filled(call, (weir_shape){2, {queries, keys}}, 0);
    if (reach == WEIR_NO_TENSOR) return reach;
    float *values = call->graph->tensors[reach].values =
        calloc((size_t)queries * keys, sizeof(float));
    call->importer->out_of_memory |= !values;
    for (int i = 0; values && i < queries * keys; i++) {
        const int lead = i % keys - i / keys;
        values[i] = (float)((!a->is_causal || lead <= 0) && (!a->window || abs(lead) < a->window));
    }
    return reach;
}

/* The softmax of scores of (..., heads, queries, keys), over the keys that each query sees. */
static int weigh(weir_call *call, const attention *a, int scores) {
    const int lead = last_axis(call, a->q) - 1, queries = steps_of(call, a->q);
    int pairs = a->pair_mask;
    if (!is_constant(call, pairs) && last_axis(call, pairs) == lead + 1)
        pairs = split_axis(call, pairs, lead, (weir_shape){2, {1, queries}});
    int seen =
        both(call, split_axis(call, a->query_mask, lead, (weir_shape){3, {1, queries, 1}}),
             split_axis(call, a->key_mask, lead, (weir_shape){3, {1, 1, steps_of(call, a->k)}}));
    seen = both(call, both(call, seen, with_rows(call, pairs)), with_rows(call, reach_of(call, a)));
    if (seen == WEIR_NO_TENSOR) return weir_call_unary(call, scores, "softmax");
    scores = weir_call_where(call, seen, scores, weir_call_scalar(call, -1e9));
    const int weights = weir_call_unary(call, scores, "softmax");
    return a->averages ? weights : weir_call_binary(call, weights, seen, "mask");
}

/* From (..., steps, heads * width) to (..., heads, steps, width). */
static int by_heads(weir_call *call, int x, int heads) {
    const int last = last_axis(call, x);
    const weir_shape split = {2, {heads, weir_shape_channels(weir_call_shape(call, x)) / heads}};
    return weir_call_move_axis(call, split_axis(call, x, last, split), last, last - 1);
}

static int dot_products(weir_call *call, const attention *a) {
    const int q = by_heads(call, a->q, a->heads);
    const double scale = a->is_scaled ? 1 / sqrt(weir_shape_channels(weir_call_shape(call, q))) : 1;
    return weir_call_binary(call, weir_call_affine(call, q, scale, 0),
                            by_heads(call, a->k, a->heads), "matmul:tb");
}

static int drop(weir_call *call, const attention *a, int weights) {
    return a->dropout == 0 ? weights : weir_call_unary(call, weights, "dropout:%.9g", a->dropout);
}

static int mix_values(weir_call *call, const attention *a, int weights) {
    const int last = last_axis(call, a->v);
    const int y = weir_call_binary(call, weights, by_heads(call, a->v, a->heads), "matmul");
    return merge_axes(call, weir_call_move_axis(call, y, last - 1, last), last, last + 2);
}

/* ---- The arguments of a call ---------------------------------------------------------------- */

static bool is_tensor(const json_t *json) {
    return json_object_get(json_object_get(json, "config"), "keras_history") != NULL;
}

/* `names` lists the call's parameters in order, and ends with NULL. */
static const json_t *argument(const weir_call *call, const char *const *names, const char *name) {
    size_t place = 0;
    while (names[place] && strcmp(names[place], name) != 0) place++;
    const json_t *placed = names[place] ? json_array_get(call->args, place) : NULL;
    return placed && !json_is_null(placed) ? placed : weir_call_argument(call, name);
}

static bool flag_argument(const weir_call *call, const char *const *names, const char *name) {
    const json_t *value = argument(call, names, name);
    return json_is_true(value) || json_integer_value(value) != 0;
}

/* The inputs are the tensors that are passed by place, and then the others by their names. */
static int tensor_argument(weir_call *call, const char *const *names, const char *name) {
    const json_t *wanted = argument(call, names, name), *value = NULL;
    if (!wanted) return WEIR_NO_TENSOR;
    int index = 0;
    size_t place = 0;
    for (; place < json_array_size(call->args) && json_array_get(call->args, place) != wanted;
         place++)
        index += is_tensor(json_array_get(call->args, place));
    const char *key = NULL;
    json_object_foreach ((json_t *)call->kwargs, key, value)
        index += place == json_array_size(call->args) && is_tensor(value) &&
                 strcmp(key, name) < 0 && strcmp(key, "mask") != 0;
    if (is_tensor(wanted) && index < call->inputs.count) return call->inputs.items[index];
    return weir_call_refuse(call, "its %s must be computed from an input", name);
}

static int as_mask(weir_call *call, int x, const json_t *json) {
    const char *type = weir_json_text_at(json_object_get(json, "config"), "dtype");
    return x == WEIR_NO_TENSOR || (type && strcmp(type, "bool") == 0) ? x
                                                                      : weir_call_truth(call, x);
}

/* The argument `name`, or else the mask of `x`. */
static int mask_argument(weir_call *call, const char *const *names, const char *name, int x) {
    const json_t *given = argument(call, names, name);
    return given ? as_mask(call, tensor_argument(call, names, name), given)
                 : weir_call_mask(call, x);
}

/* Repeats `x` along its axes of size 1. */
static int expand(weir_call *call, int x, weir_shape shape) {
    for (int axis = 0; axis < shape.rank && x != WEIR_NO_TENSOR; axis++) {
        const weir_shape so_far = weir_call_shape(call, x);
        if (so_far.sizes[axis] != shape.sizes[axis])
            x = weir_call_unary(call, weir_call_reshape(call, x, weir_shape_without(so_far, axis)),
                                "repeat:%d:%d", axis, shape.sizes[axis]);
    }
    return x;
}

/* Gives `a` a mask for scores of this shape, whose heads are at `heads_axis`. A mask with too few
 * axes gains them there, or else at the front. */
static void take_pair_mask(weir_call *call, attention *a, const char *const *names,
                           const char *name, weir_shape scores, int heads_axis, bool at_heads) {
    const json_t *given = argument(call, names, name);
    if (!given) return;
    int mask = given == weir_call_argument(call, "mask")
                   ? weir_call_mask(call, call->inputs.items[0])
               : is_tensor(given) ? as_mask(call, tensor_argument(call, names, name), given)
                                  : weir_call_constant(call, given);
    if (mask == WEIR_NO_TENSOR) return;
    const int matrix_axes = scores.rank - 1 - heads_axis;
    weir_shape shape = weir_call_shape(call, mask);
    const bool has_axis_of_rows =
        is_constant(call, mask) && shape.rank > (at_heads ? matrix_axes : scores.rank);
    bool fits = !has_axis_of_rows || shape.sizes[0] == 1;
    if (has_axis_of_rows) shape = weir_shape_without(shape, 0);
    fits &= shape.rank <= scores.rank &&
            (at_heads ? shape.rank >= matrix_axes
                      : is_constant(call, mask) || shape.rank == scores.rank);
    while (fits && shape.rank < scores.rank)
        shape = weir_shape_with(shape, at_heads ? shape.rank - matrix_axes : 0, 1);
    for (int i = 0; fits && i < shape.rank; i++)
        fits = shape.sizes[i] == 1 || shape.sizes[i] == scores.sizes[i];
    if (!fits) {
        weir_call_refuse(call, "its %s does not line up with each row's scores of %s", name,
                         weir_shape_text(scores).text);
        return;
    }
    weir_shape whole = scores, wanted = part_of(scores, 0, heads_axis);
    const int heads = whole.sizes[heads_axis] = shape.sizes[heads_axis];
    const int end_of_queries = heads_axis + 1 + matrix_axes / 2;
    const bool is_of_keys = weir_shape_span(shape, heads_axis, end_of_queries) == 1;
    for (int i = heads_axis; is_of_keys && i < end_of_queries; i++) whole.sizes[i] = 1;
    if (heads > 1) append(&wanted, weir_vector(heads));
    if (!is_of_keys) append(&wanted, weir_vector(steps_of(call, a->q)));
    append(&wanted, weir_vector(steps_of(call, a->k)));
    if (is_constant(call, mask) && heads_axis == 0 && !is_of_keys &&
        weir_shapes_equal(shape, whole)) {
        weir_tensor *shared = &call->graph->tensors[a->pair_mask = mask];
        shared->shape = wanted;
        for (int64_t i = 0; shared->values && i < shared->count; i++)
            shared->values[i] = (float)(shared->values[i] != 0);
        return;
    }
    mask = expand(call, weir_call_reshape(call, with_rows(call, mask), shape), whole);
    int *slot = is_of_keys ? &a->key_mask : &a->pair_mask;
    *slot = both(call, *slot, weir_call_reshape(call, mask, wanted));
}

/* ---- Layers with heads ---------------------------------------------------------------------- */

static const char *const *parameters_of_heads(const weir_call *call) {
    static const char *const now[] = {"query",
                                      "value",
                                      "key",
                                      "query_mask",
                                      "value_mask",
                                      "key_mask",
                                      "attention_mask",
                                      "return_attention_scores",
                                      "training",
                                      "use_causal_mask",
                                      NULL};
    static const char *const in_keras_2[] = {
        "query",    "value",           "key", "attention_mask", "return_attention_scores",
        "training", "use_causal_mask", NULL};
    return is_from(call, 300) ? now : in_keras_2;
}

static bool is_grouped(const weir_call *call) { return call->row->variant != NULL; }

/* One of the EinsumDense layers within. Each has the layer's activity regulariser, which the
 * importer applies to the last itself. Keras 2 applies it there twice. */
static int project(weir_call *call, const char *label, int x, weir_shape from, weir_shape to) {
    const bool is_gate = strcmp(label, "gate") == 0, is_last = strcmp(label, "output") == 0;
    weir_phrase attribute;
    snprintf(attribute.text, sizeof attribute.text, "%s%s_dense",
             is_gate || is_grouped(call) ? "_" : "", label);
    weir_call part = weir_call_part(call, attribute.text, label, NULL);
    x = apply_kernel(&part, x, from, to, weir_call_flag(call, "use_bias", true));
    if (is_gate) x = weir_call_unary(call, x, "sigmoid");
    part.outputs = (weir_tensors){1, {x}};
    if (!is_last || !is_from(call, 300)) weir_call_regularise_outputs(&part);
    return x;
}

static int project_to_heads(weir_call *call, const char *label, int x, int heads, int width) {
    return project(call, label, x, weir_vector(weir_shape_channels(weir_call_shape(call, x))),
                   (weir_shape){2, {heads, width}});
}

/* Each of the `groups` heads of keys or values serves several heads of queries. */
static int repeat_heads(weir_call *call, int x, int groups, int heads) {
    const int last = last_axis(call, x), width = weir_shape_channels(weir_call_shape(call, x));
    if (groups == heads) return x;
    x = split_axis(call, x, last, (weir_shape){2, {groups, width / groups}});
    x = weir_call_unary(call, x, "repeat:%d:%d", last + 1, heads / groups);
    return merge_axes(call, x, last, last + 3);
}

/* The axes that attention runs over go last but for the channels, and become one. */
typedef struct arrangement {
    int rank, lead;
    int order[WEIR_MOST_RANK];
} arrangement;

static bool arrange(weir_call *call, int x, arrangement *to) {
    const int last = last_axis(call, x);
    weir_int_list axes = weir_call_int_list(call, "attention_axes");
    if (axes.count == 0)
        for (; axes.count < last; axes.count++) axes.items[axes.count] = 1 + axes.count;
    unsigned taken = 0;
    *to = (arrangement){last + 1, last - axes.count};
    for (int i = 0; i < axes.count && to->lead >= 0; i++) {
        const int axis = axes.items[i] < 0 ? axes.items[i] + to->rank : axes.items[i] - 1;
        if (axis < 0 || axis >= last || taken >> axis & 1) return false;
        taken |= 1U << (to->order[to->lead + i] = axis);
    }
    if (!taken) return false;
    for (int axis = 0, next = 0; axis < last; axis++)
        if (!(taken >> axis & 1)) to->order[next++] = axis;
    to->order[last] = last;
    return true;
}

static weir_shape attended_axes(weir_shape shape, const arrangement *how) {
    weir_shape axes = {how->rank - 1 - how->lead};
    for (int i = 0; i < axes.rank; i++) axes.sizes[i] = shape.sizes[how->order[how->lead + i]];
    return axes;
}

static int as_sequences(weir_call *call, int x, const arrangement *how) {
    return merge_axes(call, weir_call_permute(call, x, how->order), how->lead, how->rank - 1);
}

static int from_sequences(weir_call *call, int y, weir_shape attended, const arrangement *how) {
    int order[WEIR_MOST_RANK] = {0};
    for (int i = 0; i < how->rank; i++) order[how->order[i]] = i;
    return weir_call_permute(call, split_axis(call, y, how->lead, attended), order);
}

static int project_back(weir_call *call, int y, weir_shape heads, int channels) {
    const weir_int_list given = weir_call_int_list(call, "output_shape");
    weir_shape out = weir_vector(channels);
    if (given.count > WEIR_MOST_RANK) return weir_call_refuse_argument(call, "output_shape");
    for (int i = 0; i < given.count; i++) out.rank = i + 1, out.sizes[i] = given.items[i];
    y = project(call, "output", y, heads, out);
    return split_axis(call, y, last_axis(call, y), out);
}

/* MultiHeadAttention and GroupedQueryAttention. */
static int attend_by_heads(weir_call *call) {
    const char *const *names = parameters_of_heads(call);
    const int query = tensor_argument(call, names, "query"),
              value = tensor_argument(call, names, "value"),
              own_key = tensor_argument(call, names, "key"),
              key = own_key == WEIR_NO_TENSOR ? value : own_key;
    const int heads = weir_call_int(call, is_grouped(call) ? "num_query_heads" : "num_heads", 0),
              groups = weir_call_int(call, "num_key_value_heads", heads),
              key_width = weir_call_int(call, is_grouped(call) ? "head_dim" : "key_dim", 0),
              value_width = weir_call_int(call, "value_dim", key_width);
    const bool gives_scores = flag_argument(call, names, "return_attention_scores");
    const weir_shape in = weir_call_shape(call, query);
    arrangement how;
    if (query == WEIR_NO_TENSOR || value == WEIR_NO_TENSOR || in.rank < 2 ||
        last_axis(call, value) != in.rank - 1 || last_axis(call, key) != in.rank - 1)
        return weir_call_refuse(call, "it needs a query and a value of one rank, with steps and "
                                      "channels");
    if (heads < 1 || groups < 1 || heads % groups != 0)
        return weir_call_refuse(call, "it cannot have %d heads in %d groups", heads, groups);
    if (!arrange(call, query, &how)) return weir_call_refuse_argument(call, "attention_axes");
    if (!is_grouped(call) &&
        json_is_boolean(json_array_get(call->args, is_from(call, 300) ? 8 : 5)))
        return weir_call_refuse(call, "pass its argument training by name");
    if (gives_scores && weir_call_argument(call, "activity_regularizer"))
        return weir_call_refuse(call, "it cannot return its scores under an activity_regularizer");

    const bool takes_masks_away = !is_grouped(call) && is_from(call, TAKES_MASKS_AWAY);
    const int own_mask = weir_call_mask(call, query);
    attention a = {
        .query_mask = takes_masks_away ? own_mask : mask_argument(call, names, "query_mask", query),
        .key_mask = both(call, mask_argument(call, names, "value_mask", value),
                         mask_argument(call, names, "key_mask", own_key)),
        .pair_mask = WEIR_NO_TENSOR,
        .heads = heads,
        .window = weir_call_int(call, "sliding_window", 0),
        .is_causal = flag_argument(call, names, "use_causal_mask"),
        .is_scaled = true,
        .averages = !is_from(call, SOFTMAX_ZEROES) ||
                    (weir_call_number(call, "dropout", 0) == 0 && !gives_scores && in.rank == 2),
        .dropout = dropout_of(call)};
    const bool has_masks = a.query_mask != WEIR_NO_TENSOR || a.key_mask != WEIR_NO_TENSOR;
    if (((a.is_causal || a.window) && in.rank > 2) ||
        (has_masks && (how.lead != in.rank - 2 || how.order[how.lead] != how.lead)))
        return weir_call_refuse(call, "Keras' own masks suit only attention along the steps of a "
                                      "sequence; pass an attention_mask");
    for (int i = 0; takes_masks_away && i < 3; i++)
        weir_call_forget_mask(call, (int[]){query, key, value}[i]);

    a.q = as_sequences(call, project_to_heads(call, "query", query, heads, key_width), &how);
    a.k = as_sequences(call, project_to_heads(call, "key", key, groups, key_width), &how);
    const bool has_gate = weir_call_flag(call, "use_gate", false);
    const int gate = has_gate ? project_to_heads(call, "gate", query, heads, value_width) : 0;
    a.v = as_sequences(call, project_to_heads(call, "value", value, groups, value_width), &how);
    a.k = repeat_heads(call, a.k, groups, heads), a.v = repeat_heads(call, a.v, groups, heads);
    if (a.q == WEIR_NO_TENSOR || a.k == WEIR_NO_TENSOR || a.v == WEIR_NO_TENSOR)
        return WEIR_NO_TENSOR;

    const weir_shape attended = attended_axes(in, &how);
    weir_shape scores = part_of(weir_call_shape(call, a.q), 0, how.lead);
    const bool has_scores = append(&scores, weir_vector(heads)) && append(&scores, attended) &&
                            append(&scores, attended_axes(weir_call_shape(call, key), &how));
    if (!has_scores && (gives_scores || argument(call, names, "attention_mask")))
        return weir_call_refuse(call, "its scores would have too many axes");
    take_pair_mask(call, &a, names, "attention_mask", scores, how.lead, true);
    int y = gives_scores ? weigh(call, &a, dot_products(call, &a)) : attend_fused(call, &a);
    if (gives_scores) {
        weir_call_give(call, weir_call_reshape(call, y, scores));
        y = mix_values(call, &a, drop(call, &a, y));
    }
    y = from_sequences(call, y, attended, &how);
    if (has_gate) y = weir_call_binary(call, y, gate, "multiply");
    y = project_back(call, y, (weir_shape){2, {heads, value_width}}, weir_shape_channels(in));
    return weir_call_set_mask(call, y, own_mask);
}

static int dot_product_attention(weir_call *call) {
    static const char *const names[] = {"query", "key", "value", "bias", "mask", "scale", NULL};
    int x[3] = {0};
    weir_shape shapes[3];
    for (int i = 0; i < 3; i++) {
        shapes[i] = weir_call_shape(call, x[i] = tensor_argument(call, names, names[i]));
        if (shapes[i].rank != 3 || shapes->sizes[1] % shapes[i].sizes[1] != 0)
            return weir_call_refuse(call, "each row must be of steps by heads by channels");
        x[i] =
            repeat_heads(call, merge_axes(call, x[i], 1, 3), shapes[i].sizes[1], shapes->sizes[1]);
    }
    const json_t *scale = argument(call, names, "scale");
    if (argument(call, names, "bias")) return weir_call_refuse(call, "a bias is not supported");
    if (scale && !json_is_number(scale)) return weir_call_refuse(call, "its scale is no number");
    attention a = {scale ? weir_call_affine(call, x[0], json_number_value(scale), 0) : x[0],
                   x[1],
                   x[2],
                   WEIR_NO_TENSOR,
                   WEIR_NO_TENSOR,
                   WEIR_NO_TENSOR,
                   shapes->sizes[1],
                   .is_causal = weir_call_flag(call, "is_causal", false),
                   .is_scaled = !scale,
                   .averages = true};
    const weir_shape scores = {3, {a.heads, shapes[0].sizes[0], shapes[1].sizes[0]}};
    take_pair_mask(call, &a, names, "mask", scores, 0, false);
    return split_axis(call, attend_fused(call, &a), 1,
                      (weir_shape){2, {a.heads, shapes[2].sizes[2]}});
}

/* ---- Attention and AdditiveAttention, which have one head and no projections ---------------- */

/* Of (..., 1, queries, keys, channels). */
static int add_queries_to_keys(weir_call *call, const attention *a) {
    const int lead = last_axis(call, a->q) - 1;
    const int q = split_axis(call, a->q, lead, (weir_shape){3, {1, steps_of(call, a->q), 1}});
    const int k = split_axis(call, a->k, lead, (weir_shape){3, {1, 1, steps_of(call, a->k)}});
    return weir_call_binary(call, q, k, "add");
}

static int sum_channels(weir_call *call, int x) {
    return weir_call_reduce(call, x, "sum", 1U << last_axis(call, x), false);
}

static int scaled_by(weir_call *call, int x, const char *name, weir_shape shape) {
    const bool is_new = !json_object_get(call->variables, name);
    const int scale = weir_call_variable(call, name, name, shape, WEIR_TENSOR_PARAMETER);
    const weir_initializer glorot = {0, sqrtf(3 / (float)weir_shape_channels(shape))};
    if (is_new && scale != WEIR_NO_TENSOR)
        call->graph->tensors[scale].start = shape.rank ? glorot : (weir_initializer){1};
    return weir_call_binary(call, x, scale, "multiply");
}

static int scaled_if_asked(weir_call *call, int x, weir_shape shape) {
    return weir_call_flag(call, "use_scale", false) ? scaled_by(call, x, "scale", shape) : x;
}

static int additive_scores(weir_call *call, const attention *a) {
    const weir_shape one = {0},
                     channels = weir_vector(weir_shape_channels(weir_call_shape(call, a->q)));
    const int sums = add_queries_to_keys(call, a);
    if (call->row->variant)
        return sum_channels(call,
                            scaled_if_asked(call, weir_call_unary(call, sums, "tanh"), channels));
    const int terms = weir_call_unary(call, scaled_if_asked(call, sums, one), "tanh");
    return scaled_by(call, sum_channels(call, terms), "concat_score_weight", one);
}

static int attend_plainly(weir_call *call) {
    const int *x = call->inputs.items, count = call->inputs.count, last = last_axis(call, *x);
    if (count < 2 || count > 3 || last < 1 || last_axis(call, x[1]) != last ||
        last_axis(call, x[count - 1]) != last)
        return weir_call_refuse(call,
                                "it needs a query, a value and perhaps a key, of one rank and "
                                "with steps and channels");
    if (json_array_size(call->args) > 1)
        return weir_call_refuse(call, "pass its arguments after the first by name");
    const int query_mask = weir_call_mask(call, *x);
    attention a = {x[0],
                   x[count - 1],
                   x[1],
                   WEIR_NO_TENSOR,
                   weir_call_mask(call, x[1]),
                   WEIR_NO_TENSOR,
                   .heads = 1,
                   .is_causal = weir_call_flag(call, "use_causal_mask", false) ||
                                weir_call_flag(call, "causal", false),
                   .averages = !is_from(call, ATTENTION_ZEROES),
                   .dropout = dropout_of(call)};
    if (a.key_mask != WEIR_NO_TENSOR && last > 1)
        return weir_call_refuse(call, "its masks suit only sequences of vectors");
    const bool adds =
        call->row->variant || strcmp(weir_call_text(call, "score_mode", "dot"), "concat") == 0;
    const bool gives_scores = weir_call_flag(call, "return_attention_scores", false);
    if (!adds) a.q = scaled_if_asked(call, a.q, (weir_shape){0});
    if (a.q == WEIR_NO_TENSOR) return a.q;
    int y = WEIR_NO_TENSOR;
    if (adds || gives_scores) {
        const int scores = adds ? additive_scores(call, &a) : dot_products(call, &a);
        const int weights = drop(call, &a, weigh(call, &a, scores));
        if (gives_scores) weir_call_give(call, merge_axes(call, weights, last - 1, last + 1));
        y = mix_values(call, &a, weights);
    } else {
        y = attend_fused(call, &a);
    }
    return query_mask == WEIR_NO_TENSOR ? y : weir_call_zero_masked(call, y, query_mask);
}

#define OF_HEADS                                                                                   \
    " dropout use_bias use_gate sliding_window flash_attention query value key query_mask "        \
    "value_mask key_mask attention_mask return_attention_scores use_causal_mask"
#define OF_GROUPS "head_dim num_query_heads num_key_value_heads"
#define OF_ONE_HEAD "use_scale dropout causal mask return_attention_scores use_causal_mask"
#define KEEPS_SCORES "With `return_attention_scores`, the whole matrix of scores is kept."
#define BLIND                                                                                      \
    " Where a query sees no key, the gradient is as on TensorFlow and JAX, and not as on PyTorch."

const weir_keras_group weir_keras_attention = {
    "Attention",
    (const weir_keras_class[]){
        {"MultiHeadAttention", "num_heads key_dim value_dim output_shape attention_axes" OF_HEADS,
         attend_by_heads, .limits = KEEPS_SCORES BLIND},
        {"GroupQueryAttention", OF_GROUPS OF_HEADS, attend_by_heads, "grouped", KEEPS_SCORES BLIND},
        {"GroupedQueryAttention", OF_GROUPS OF_HEADS, attend_by_heads, "grouped",
         "The same class, as Keras 3.16 stores it."},
        {"Attention", OF_ONE_HEAD " score_mode=dot score_mode=concat", attend_plainly,
         .limits = KEEPS_SCORES, .keeps_mask = true},
        {"AdditiveAttention", OF_ONE_HEAD, attend_plainly, "additive",
         "It keeps a vector for each pair of a query and a key.", .keeps_mask = true},
        {"EinsumDense", "equation output_shape bias_axes activation", einsum_dense,
         .limits = "The kernel has " PLAIN_PRODUCT "."},
        {"ops.DotProductAttention", "query key value mask scale is_causal flash_attention",
         dot_product_attention},
        {0},
    }};
