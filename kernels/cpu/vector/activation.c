/* Activations and their slopes, and the dense layer, which is products and an activation. */
#include <assert.h>

#include "kernels/cpu/vector/functions.h"
#include "kernels/cpu/vector/kernels.h"

/* Runs a statement with `kind` a constant, so that each activation gets loops of its own. */
#define WITH_KIND(activation, ...)                                                                 \
    switch (activation) {                                                                          \
        KIND_CASE(WEIR_ACTIVATION_NONE, __VA_ARGS__)                                               \
        KIND_CASE(WEIR_ACTIVATION_RELU, __VA_ARGS__)                                               \
        KIND_CASE(WEIR_ACTIVATION_LEAKYRELU, __VA_ARGS__)                                          \
        KIND_CASE(WEIR_ACTIVATION_TANH, __VA_ARGS__)                                               \
        KIND_CASE(WEIR_ACTIVATION_SIGMOID, __VA_ARGS__)                                            \
        KIND_CASE(WEIR_ACTIVATION_ELU, __VA_ARGS__)                                                \
        KIND_CASE(WEIR_ACTIVATION_SELU, __VA_ARGS__)                                               \
        KIND_CASE(WEIR_ACTIVATION_GELU, __VA_ARGS__)                                               \
        KIND_CASE(WEIR_ACTIVATION_SILU, __VA_ARGS__)                                               \
        KIND_CASE(WEIR_ACTIVATION_MISH, __VA_ARGS__)                                               \
    }
#define KIND_CASE(value, ...)                                                                      \
    case value: {                                                                                  \
        const weir_activation kind = value;                                                        \
        __VA_ARGS__;                                                                               \
    } break;

INLINE vec elu(vec x, float alpha) {
    return vec_select(x > 0, x, alpha * vec_expm1(vec_at_most(x, (vec){0})));
}

/* With e = exp(x) and n = e (e + 2), tanh(log(1 + e)) is n / (n + 2). Beyond 20 that is 1. */
INLINE vec mish_input(vec x) { return vec_at_most(x, vec_all(20)); }
INLINE vec mish_gate(vec e) { return e * (e + 2) / (e * (e + 2) + 2); }

INLINE vec activate(weir_activation kind, vec x) {
    switch (kind) {
    case WEIR_ACTIVATION_RELU: return vec_at_least(x, (vec){0});
    case WEIR_ACTIVATION_LEAKYRELU: return vec_at_least(x, x * WEIR_LEAKY_SLOPE);
    case WEIR_ACTIVATION_TANH: return vec_tanh(x);
    case WEIR_ACTIVATION_SIGMOID: return vec_sigmoid(x);
    case WEIR_ACTIVATION_ELU: return elu(x, 1);
    case WEIR_ACTIVATION_SELU: return WEIR_SELU_SCALE * elu(x, WEIR_SELU_ALPHA);
    case WEIR_ACTIVATION_GELU: return x * normal_at(x).below;
    case WEIR_ACTIVATION_SILU: return x * vec_sigmoid(x);
    case WEIR_ACTIVATION_MISH: return x * mish_gate(vec_exp(mish_input(x)));
    default: return x;
    }
}

INLINE vec gelu_slope(vec x) {
    normal at = normal_at(x);
    return at.below + x * at.density;
}

INLINE vec silu_slope(vec x) {
    const vec gate = vec_sigmoid(x);
    return gate * (1 + x * (1 - gate));
}

INLINE vec mish_slope(vec x) {
    x = mish_input(x);
    const vec e = vec_exp(x), share = 2 / (e * (e + 2) + 2);
    return mish_gate(e) + x * (e * share) * ((e + 1) * share);
}

/* `known` is x or y, as weir_slope_needs_x says. */
INLINE vec slope(weir_activation kind, vec known) {
    switch (kind) {
    case WEIR_ACTIVATION_RELU: return vec_select(known > 0, vec_all(1), known);
    case WEIR_ACTIVATION_LEAKYRELU:
        return vec_select(known > 0, vec_all(1),
                          vec_select(known <= 0, vec_all(WEIR_LEAKY_SLOPE), known));
    case WEIR_ACTIVATION_TANH: return (1 - known) * (1 + known);
    case WEIR_ACTIVATION_SIGMOID: return known * (1 - known);
    case WEIR_ACTIVATION_ELU: return vec_select(known > 0, vec_all(1), known + 1);
    case WEIR_ACTIVATION_SELU:
        return vec_select(known > 0, vec_all(WEIR_SELU_SCALE),
                          known + WEIR_SELU_SCALE * WEIR_SELU_ALPHA);
    case WEIR_ACTIVATION_GELU: return gelu_slope(known);
    case WEIR_ACTIVATION_SILU: return silu_slope(known);
    case WEIR_ACTIVATION_MISH: return mish_slope(known);
    default: return vec_all(1);
    }
}

INLINE vec load_sum(weir_activation_args args, int64_t at, int lanes) {
    vec x = vec_load(args.x + at, lanes);
    return args.addend ? x + vec_load(args.addend + at, lanes) : x;
}

INLINE void forward(weir_activation kind, weir_activation_args args, weir_span span) {
    EACH_VECTOR(span.first, span.end,
                vec_store(args.y + at, activate(kind, load_sum(args, at, lanes)), lanes));
}

static bool run_activation(const weir_cpu_task *task, weir_task_part part) {
    const weir_activation_args *args = &task->op.activation;
    weir_span span = lines_of(task, part, (int64_t)args->rows * args->width);
    WITH_KIND(args->activation, forward(kind, *args, span))
    return true;
}

INLINE void backward(weir_activation kind, weir_activation_args args, weir_span span) {
    const float *known = weir_slope_needs_x(kind) ? args.x : args.y;
    EACH_VECTOR(span.first, span.end,
                vec_store(args.dx + at,
                          vec_load(args.dy + at, lanes) * slope(kind, vec_load(known + at, lanes)),
                          lanes));
}

static bool run_activation_backward(const weir_cpu_task *task, weir_task_part part) {
    const weir_activation_args *args = &task->op.activation;
    weir_span span = lines_of(task, part, (int64_t)args->rows * args->width);
    WITH_KIND(args->activation, backward(kind, *args, span))
    return true;
}

void PLAN(activation)(weir_cpu_planner *p, const weir_op *op) {
    add_op(p, op->backward ? run_activation_backward : run_activation, op,
           (double)op->activation.rows * op->activation.width);
}

INLINE void finish_columns(weir_activation kind, weir_product p, int64_t at, int lanes) {
    vec bias = p.bias ? vec_load(p.bias + at, lanes) : (vec){0};
    for (int64_t row = 0; row < p.rows; row++) {
        float *c = p.c + row * p.c_row_step + at;
        vec_store(c, activate(kind, vec_load(c, lanes) + bias), lanes);
    }
}

/* A few rows at a time, because walking far down a wide matrix defeats the cache. */
enum { BAND_ROWS = 8 };

void weir_product_finish(const weir_product *product) {
    if (!product->bias && product->activation == WEIR_ACTIVATION_NONE) return;
    weir_product band = *product;
    for (int64_t row = 0; row < product->rows; row += BAND_ROWS) {
        band.rows = (int)WEIR_MIN(BAND_ROWS, product->rows - row);
        band.c = product->c + row * band.c_row_step;
        WITH_KIND(band.activation,
                  EACH_VECTOR(0, band.columns, finish_columns(kind, band, at, lanes)))
    }
}

INLINE void slope_strip(weir_activation kind, weir_dense_args d, column_strip strip) {
    vec sums[STRIP_VECTORS] = {0};
    for (int64_t row = 0; row < d.rows; row++) {
        float *dy = d.dy + row * d.outputs;
        EACH_OF_STRIP(v) {
            vec gradient = strip_load(strip, dy, v);
            if (kind != WEIR_ACTIVATION_NONE) {
                gradient *= slope(kind, strip_load(strip, d.y + row * d.outputs, v));
                strip_store(strip, dy, v, gradient);
            }
            sums[v] += gradient;
        }
    }
    if (!d.dbias) return;
    if (d.accumulates) EACH_OF_STRIP(v) sums[v] += strip_load(strip, d.dbias, v);
    EACH_OF_STRIP(v) strip_store(strip, d.dbias, v, sums[v]);
}

static void slope_columns(const weir_dense_args *args, weir_span span) {
    assert(!weir_slope_needs_x(args->activation));
    WITH_KIND(args->activation, EACH_STRIP(span.first, span.end, slope_strip(kind, *args, strip)))
}

/* Takes dy back through the activation, and sums it to dbias. */
static bool run_dense_slope(const weir_cpu_task *task, weir_task_part part) {
    slope_columns(&task->op.dense, lines_of(task, part, task->op.dense.outputs));
    return true;
}

static weir_matrix by_rows(const float *at, int width) { return (weir_matrix){at, width, 1}; }
static weir_matrix by_columns(const float *at, int width) { return (weir_matrix){at, 1, width}; }

void PLAN(dense)(weir_cpu_planner *p, const weir_op *op) {
    const weir_dense_args *d = &op->dense;
    if (!op->backward) {
        weir_plan_product(p, (weir_product){d->rows, d->outputs, d->inputs, d->activation,
                                            .a = by_rows(d->x, d->inputs),
                                            .b = by_rows(d->kernel, d->outputs), .bias = d->bias,
                                            .c = d->y});
        return;
    }
    const weir_matrix dy = by_rows(d->dy, d->outputs);
    if (d->activation || d->dbias) add_op(p, run_dense_slope, op, (double)d->rows * d->outputs);
    if (d->dx)
        weir_plan_product(p, (weir_product){d->rows, d->inputs, d->outputs, .a = dy,
                                            .b = by_columns(d->kernel, d->outputs), .c = d->dx});
    if (d->dkernel)
        weir_plan_product(p, (weir_product){d->inputs, d->outputs, d->rows,
                                            .a = by_columns(d->x, d->inputs), .b = dy,
                                            .c = d->dkernel, .accumulates = d->accumulates});
}

/* As a dense layer's, but each part sums some rows, in its room. */
bool weir_run_conv_slope(const weir_cpu_task *task, weir_task_part part) {
    enum { ROWS = 64 };
    const weir_conv_args *conv = &task->conv.conv;
    const weir_span share =
        weir_share(weir_count_windows(&conv->shape), 1, part.index, task->parts);
    weir_dense_args band = {.outputs = conv->filters,
                            .activation = conv->activation,
                            .dbias = part.room,
                            .accumulates = true};
    memset(part.room, 0, conv->filters * sizeof(float));
    for (int64_t row = share.first; row < share.end; row += ROWS) {
        band.rows = (int)WEIR_MIN(ROWS, share.end - row);
        band.dy = conv->dy + row * conv->filters;
        if (conv->activation) band.y = conv->y + row * conv->filters;
        slope_columns(&band, (weir_span){0, conv->filters});
    }
    return true;
}
