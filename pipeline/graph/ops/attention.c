/* Scaled dot-product attention, `sdpa:HEADS`, without the projections round it. Its inputs are
 *
 *     q    (..., queries, heads * key width)
 *     k    (..., keys, heads * key width)
 *     v    (..., keys, heads * value width)
 *
 * and then the masks that its flags name, in this order:
 *
 *     :querymask    (..., queries)
 *     :keymask      (..., keys)
 *     :pairmask     (..., queries, keys), or (..., heads, queries, keys). A constant that all rows
 *                   share has no leading axes
 *
 * It gives (..., queries, heads * value width). A query sees no key that a mask hides, with :causal
 * none after its own place, and with :window=N none that is N or more places away. One that sees no
 * key at all gives zeros, or with :averages the mean of the values. Scores are divided by the root
 * of the key width, unless it is :unscaled. */
#include <limits.h>

#include "pipeline/graph/operation.h"

enum { HEADS, CAUSAL, WINDOW, DROPOUT, UNSCALED, AVERAGES, QUERY_MASK, KEY_MASK, PAIR_MASK };
enum { Q, K, V, FIRST_MASK };

enum { MOST_HEAD_WIDTH = 1 << 20 };

/* Its place among the inputs, or one that is past them all. */
static int mask_input(const weir_node *node, int flag) {
    int input = FIRST_MASK;
    for (int earlier = QUERY_MASK; earlier < flag; earlier++)
        input += weir_node_flag(node, earlier);
    return weir_node_flag(node, flag) ? input : node->input_count;
}

static int steps_of(weir_shape shape) { return shape.sizes[shape.rank - 2]; }

static weir_shape with_channels(weir_shape shape, int channels) {
    shape.sizes[shape.rank - 1] = channels;
    return shape;
}

static bool masks_fit(const weir_inference *in, const weir_node *node, weir_shape k) {
    const int last = k.rank - 1;
    for (int flag = QUERY_MASK; flag <= PAIR_MASK; flag++) {
        if (!weir_node_flag(node, flag)) continue;
        const weir_tensor *mask = weir_infer_input(in, mask_input(node, flag));
        weir_shape wanted = weir_shape_without(flag == KEY_MASK ? k : node->in, last);
        if (flag == PAIR_MASK && weir_tensor_is_weight(mask))
            wanted = weir_vector(steps_of(node->in));
        else if (weir_tensor_is_weight(mask))
            return false;
        if (flag == PAIR_MASK) wanted = weir_shape_with(wanted, wanted.rank, steps_of(k));
        if (flag == PAIR_MASK && mask->shape.rank > wanted.rank)
            wanted = weir_shape_with(wanted, wanted.rank - 2, (int)node->layer.attributes[HEADS]);
        if (!weir_shapes_equal(mask->shape, wanted) || mask->count > INT_MAX) return false;
    }
    return true;
}

static weir_status infer(weir_inference *in, const weir_node *node, weir_error *err) {
    const int heads = (int)node->layer.attributes[HEADS];
    const weir_shape q = node->in, k = weir_infer_input(in, K)->shape,
                     v = weir_infer_input(in, V)->shape;
    const int width = weir_shape_channels(q), value_width = weir_shape_channels(v);
    bool fits = q.rank >= 2 && k.rank == q.rank && width % heads == 0 && value_width % heads == 0 &&
                WEIR_MAX(width, value_width) / heads <= MOST_HEAD_WIDTH;
    for (int i = Q; i <= V; i++) fits &= !weir_tensor_is_weight(weir_infer_input(in, i));
    if (!fits ||
        !weir_shapes_equal(weir_shape_without(q, q.rank - 2), weir_shape_without(k, k.rank - 2)) ||
        !weir_shapes_equal(with_channels(k, value_width), v))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "it cannot make %d head%s of queries of %s, keys of %s and values of %s",
                         heads, weir_plural(heads), weir_shape_text(q).text,
                         weir_shape_text(k).text, weir_shape_text(v).text);
    if (!masks_fit(in, node, k))
        return weir_fail(err, WEIR_ERR_USAGE, "its masks do not fit its %d queries and %d keys",
                         steps_of(q), steps_of(k));
    return weir_infer_output(in, with_channels(q, value_width), err);
}

/* The numbers, for one sample. Its leading axes count as rows. */
static weir_attention_args sizes_of(const weir_graph *graph, const weir_node *node) {
    const int heads = (int)node->layer.attributes[HEADS],
              window = (int)node->layer.attributes[WINDOW];
    weir_attention_args a = {weir_shape_span(node->in, 0, node->in.rank - 2),
                             heads,
                             steps_of(node->in),
                             steps_of(weir_node_input(graph, node, K)->shape),
                             weir_shape_channels(node->in) / heads,
                             weir_shape_channels(node->out) / heads,
                             .averages = weir_node_flag(node, AVERAGES)};
    a.behind = window ? WEIR_MIN(window - 1, a.queries) : a.queries;
    a.ahead = weir_node_flag(node, CAUSAL) ? 0 : window ? WEIR_MIN(window - 1, a.keys) : a.keys;
    a.scale = weir_node_flag(node, UNSCALED) ? 1 : (float)(1 / sqrt(a.key_width));
    if (!weir_node_flag(node, PAIR_MASK)) return a;
    const weir_tensor *pairs = weir_node_input(graph, node, mask_input(node, PAIR_MASK));
    const bool is_shared = weir_tensor_is_weight(pairs);
    a.pair_row_step = is_shared ? 0 : (int)(pairs->count / a.rows);
    a.pair_head_step = pairs->shape.rank > (is_shared ? 2 : node->in.rank) ? a.queries * a.keys : 0;
    return a;
}

static int64_t query_bytes(const weir_attention_args *a) {
    return (int64_t)a->rows * a->heads * a->queries * (int)sizeof(float);
}

static weir_attention_args args_of(weir_lowering *to, const weir_node *node) {
    weir_attention_args a = sizes_of(to->graph, node);
    a.layer = (int)(node - to->graph->nodes);
    a.first_row = to->first_row * a.rows;
    a.rows *= to->rows;
    a.q = weir_lower_x(to, Q), a.k = weir_lower_x(to, K), a.v = weir_lower_x(to, V);
    a.query_mask = weir_lower_x(to, mask_input(node, QUERY_MASK));
    a.key_mask = weir_lower_x(to, mask_input(node, KEY_MASK));
    a.pair_mask = weir_lower_x(to, mask_input(node, PAIR_MASK));
    a.rate = to->training ? weir_lower_setting(to) : NULL;
    a.y = weir_lower_y(to, 0);
    a.log_sums = weir_lower_saved(to, 0, query_bytes(&a));
    return a;
}

static void forward(weir_lowering *to, const weir_node *node) {
    weir_lower_add(to, (weir_op){WEIR_OP_ATTENTION, .attention = args_of(to, node)});
}

static void gradient(weir_lowering *to, const weir_node *node) {
    weir_attention_args a = args_of(to, node);
    a.dy = weir_lower_dy(to, 0);
    a.dq = weir_lower_dx(to, Q), a.dk = weir_lower_dx(to, K), a.dv = weir_lower_dx(to, V);
    a.dots = weir_lower_scratch(to, query_bytes(&a));
    weir_lower_add(to, (weir_op){WEIR_OP_ATTENTION, .backward = true, .attention = a});
}

/* A node knows only its first input's shape, so this takes the keys to be as many as the queries.
 */
static double cost(const weir_node *node) {
    return (weir_shape_count(node->in) + weir_shape_count(node->out)) * steps_of(node->in);
}

/* ---- ONNX, where a head's matrices are the last two of four axes ----------------------------- */

static weir_onnx_value reshaped(weir_onnx *onnx, weir_onnx_value x, const int64_t *sizes,
                                int rank) {
    return weir_onnx_binary(onnx, "Reshape", x, weir_onnx_integers(onnx, sizes, rank));
}

static weir_onnx_value by_heads(weir_exporter *to, int input, int steps, int heads, int width) {
    const weir_onnx_value x = reshaped(to->onnx, weir_export_x(to, input, WEIR_LAYOUT_OURS),
                                       (int64_t[]){-1, steps, heads, width}, 4);
    return weir_onnx_transpose(to->onnx, x, input == K ? (int[]){0, 2, 3, 1} : (int[]){0, 2, 1, 3},
                               4);
}

static weir_onnx_value places(weir_onnx *onnx, int count) {
    const weir_onnx_value first = weir_onnx_integer(onnx, 0), end = weir_onnx_integer(onnx, count),
                          step = weir_onnx_integer(onnx, 1);
    weir_onnx_begin(onnx, "Range", first);
    weir_onnx_and(onnx, end);
    weir_onnx_and(onnx, step);
    return weir_onnx_end(onnx);
}

/* True for each key that a query does not see. */
static weir_onnx_value hidden_keys(weir_exporter *to, const weir_node *node,
                                   const weir_attention_args *a) {
    weir_onnx *onnx = to->onnx;
    const weir_onnx_value queries = reshaped(onnx, places(onnx, a->queries), (int64_t[]){-1, 1}, 2);
    const weir_onnx_value lead = weir_onnx_binary(onnx, "Sub", places(onnx, a->keys), queries);
    const weir_onnx_value late =
        weir_onnx_binary(onnx, "Greater", lead, weir_onnx_integer(onnx, a->ahead));
    weir_onnx_value hidden =
        weir_onnx_binary(onnx, "Or", late,
                         weir_onnx_binary(onnx, "Less", lead, weir_onnx_integer(onnx, -a->behind)));
    for (int flag = QUERY_MASK; flag <= PAIR_MASK; flag++) {
        if (!weir_node_flag(node, flag)) continue;
        const int64_t sizes[] = {-1, flag == PAIR_MASK && a->pair_head_step ? a->heads : 1,
                                 flag == KEY_MASK ? 1 : a->queries,
                                 flag == QUERY_MASK ? 1 : a->keys};
        const weir_onnx_value mask =
            reshaped(onnx, weir_export_x(to, mask_input(node, flag), WEIR_LAYOUT_OURS), sizes, 4);
        hidden = weir_onnx_binary(onnx, "Or", hidden,
                                  weir_onnx_binary(onnx, "Equal", mask, weir_onnx_float(onnx, 0)));
    }
    return hidden;
}

static weir_onnx_value filled(weir_onnx *onnx, weir_onnx_value x, weir_onnx_value where,
                              float value) {
    const weir_onnx_value filling = weir_onnx_float(onnx, value);
    weir_onnx_begin(onnx, "Where", where);
    weir_onnx_and(onnx, filling);
    weir_onnx_and(onnx, x);
    return weir_onnx_end(onnx);
}

/* A query whose scores are all equally low weighs its keys equally, which is `averages`. */
static weir_onnx_value to_onnx(weir_exporter *to, const weir_node *node) {
    weir_onnx *onnx = to->onnx;
    const weir_attention_args a = sizes_of(to->graph, node);
    const bool hides = node->input_count > FIRST_MASK || a.ahead < a.keys || a.behind < a.queries;
    weir_onnx_value x = by_heads(to, Q, a.queries, a.heads, a.key_width);
    x = weir_onnx_binary(onnx, "MatMul", x, by_heads(to, K, a.keys, a.heads, a.key_width));
    x = weir_onnx_binary(onnx, "Mul", x, weir_onnx_float(onnx, a.scale));
    const weir_onnx_value hidden = hides ? hidden_keys(to, node, &a) : x;
    x = weir_onnx_unary(onnx, "Softmax", hides ? filled(onnx, x, hidden, -1e38F) : x);
    if (hides && !a.averages) x = filled(onnx, x, hidden, 0);
    x = weir_onnx_binary(onnx, "MatMul", x, by_heads(to, V, a.keys, a.heads, a.value_width));
    int64_t sizes[WEIR_MOST_AXES] = {-1};
    for (int i = 0; i < node->out.rank; i++) sizes[1 + i] = node->out.sizes[i];
    return reshaped(onnx, weir_onnx_transpose(onnx, x, (int[]){0, 2, 1, 3}, 4), sizes,
                    1 + node->out.rank);
}

static bool keeps_some(double *attributes) { return attributes[DROPOUT] < 1; }

const weir_op_def weir_op_sdpa = {
    .name = "sdpa",
    .inputs = 3,
    .attributes = {[HEADS] = {"heads", WEIR_ATTRIBUTE_REQUIRED, 1, 1 << 16},
                   [CAUSAL] = {"causal", WEIR_ATTRIBUTE_FLAG},
                   [WINDOW] = {"window", WEIR_ATTRIBUTE_NAMED, 0, INT_MAX},
                   [DROPOUT] = {"dropout", WEIR_ATTRIBUTE_NAMED, 0, 1, .real = true,
                                .varies = true},
                   [UNSCALED] = {"unscaled", WEIR_ATTRIBUTE_FLAG},
                   [AVERAGES] = {"averages", WEIR_ATTRIBUTE_FLAG},
                   [QUERY_MASK] = {"querymask", WEIR_ATTRIBUTE_FLAG, .inputs = 1},
                   [KEY_MASK] = {"keymask", WEIR_ATTRIBUTE_FLAG, .inputs = 1},
                   [PAIR_MASK] = {"pairmask", WEIR_ATTRIBUTE_FLAG, .inputs = 1}},
    .usage = "from 1 to 65536 heads, and a dropout from 0 to below 1",
    .check = keeps_some,
    .infer = infer,
    .forward = forward,
    .gradient = gradient,
    .cost = cost,
    .to_onnx = to_onnx,
    .broadcasts = true,
    .is_internal = true,
};
