/* The functions of one value and their slopes, and the dense layer, which is products and an
 * activation. */
#include "kernels/cpu/vector/activation.h"

#include "kernels/cpu/vector/kernels.h"

#define WITH_KIND(activation, ...)                                                                 \
    switch (activation) {                                                                          \
        KIND_CASE(GELU, __VA_ARGS__)                                                               \
        KIND_CASE(SILU, __VA_ARGS__)                                                               \
        KIND_CASE(MISH, __VA_ARGS__)                                                               \
        KIND_CASE(HARD_SIGMOID, __VA_ARGS__)                                                       \
        KIND_CASE(HARD_SILU, __VA_ARGS__)                                                          \
        KIND_CASE(GELU_TANH, __VA_ARGS__)                                                          \
        KIND_CASE(SOFTPLUS, __VA_ARGS__)                                                           \
        KIND_CASE(OLD_HARD_SIGMOID, __VA_ARGS__)                                                   \
        KIND_CASE(AFFINE, __VA_ARGS__)                                                             \
        KIND_CASE(CLIP, __VA_ARGS__)                                                               \
        KIND_CASE(LEAKY, __VA_ARGS__)                                                              \
        KIND_CASE(POWER, __VA_ARGS__)                                                              \
        KIND_CASE(SQRT, __VA_ARGS__)                                                               \
        KIND_CASE(ABS, __VA_ARGS__)                                                                \
        KIND_CASE(EXP, __VA_ARGS__)                                                                \
        KIND_CASE(EXPM1, __VA_ARGS__)                                                              \
        KIND_CASE(LOG, __VA_ARGS__)                                                                \
        KIND_CASE(LOG1P, __VA_ARGS__)                                                              \
        KIND_CASE(SIN, __VA_ARGS__)                                                                \
        KIND_CASE(COS, __VA_ARGS__)                                                                \
        KIND_CASE(FLOOR, __VA_ARGS__)                                                              \
        KIND_CASE(ROUND, __VA_ARGS__)                                                              \
    default: WITH_MERGED_KIND(activation, __VA_ARGS__)                                             \
    }

INLINE vec apply(weir_activation kind, const float *parameters, vec x) {
    const float p = parameters[0], q = parameters[1];
    switch (kind) {
    case WEIR_ACTIVATION_AFFINE: return p * x + q;
    case WEIR_ACTIVATION_CLIP: return vec_clip(x, p, q);
    case WEIR_ACTIVATION_LEAKY: return vec_select(x < 0, p * x, x);
    case WEIR_ACTIVATION_POWER: return vec_power(x, p);
    case WEIR_ACTIVATION_SQRT: return vec_sqrt(x);
    case WEIR_ACTIVATION_ABS: return vec_abs(x);
    case WEIR_ACTIVATION_EXP: return vec_exp(x);
    case WEIR_ACTIVATION_EXPM1: return vec_select(x > 20, vec_exp(x), vec_expm1(x));
    case WEIR_ACTIVATION_LOG: return vec_log(x);
    case WEIR_ACTIVATION_LOG1P: return vec_log1p(x);
    case WEIR_ACTIVATION_SIN: return vec_sine(x, false);
    case WEIR_ACTIVATION_COS: return vec_sine(x, true);
    case WEIR_ACTIVATION_FLOOR: return vec_floor(x);
    case WEIR_ACTIVATION_ROUND: return vec_round(x);
    default: return activate(kind, x);
    }
}

/* `known` is x or y, as weir_slope_needs_x says. */
INLINE vec take_back(weir_activation kind, const float *parameters, vec known, vec dy) {
    const float p = parameters[0], q = parameters[1];
    const vec zero = {0};
    switch (kind) {
    case WEIR_ACTIVATION_AFFINE: return dy * p;
    case WEIR_ACTIVATION_CLIP: return vec_select((known < p) | (known > q), zero, dy);
    case WEIR_ACTIVATION_LEAKY: return vec_select(known > 0, dy, dy * p);
    case WEIR_ACTIVATION_POWER: return p == 0 ? zero : dy * (p * vec_power(known, p - 1.0));
    case WEIR_ACTIVATION_SQRT: return dy / (2 * vec_sqrt(known));
    case WEIR_ACTIVATION_ABS:
        return dy * vec_select(known == 0, zero, vec_with_sign(vec_all(1), known));
    case WEIR_ACTIVATION_EXP:
    case WEIR_ACTIVATION_EXPM1: return dy * vec_exp(known);
    case WEIR_ACTIVATION_LOG: return dy / known;
    case WEIR_ACTIVATION_LOG1P: return dy / (1 + known);
    case WEIR_ACTIVATION_SIN: return dy * vec_sine(known, true);
    case WEIR_ACTIVATION_COS: return -dy * vec_sine(known, false);
    case WEIR_ACTIVATION_FLOOR:
    case WEIR_ACTIVATION_ROUND: return zero;
    default: return dy * slope(kind, known);
    }
}

INLINE vec load_sum(weir_activation_args args, int64_t at, int lanes) {
    vec x = vec_load(args.x + at, lanes);
    return args.addend ? x + vec_load(args.addend + at, lanes) : x;
}

INLINE void forward(weir_activation kind, weir_activation_args args, weir_span span) {
    EACH_VECTOR(
        span.first, span.end,
        vec_store(args.y + at, apply(kind, args.parameters, load_sum(args, at, lanes)), lanes));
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
                          take_back(kind, args.parameters, vec_load(known + at, lanes),
                                    vec_load(args.dy + at, lanes)),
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
        WITH_MERGED_KIND(band.activation,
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
    WITH_MERGED_KIND(args->activation,
                     EACH_STRIP(span.first, span.end, slope_strip(kind, *args, strip)))
}

/* Takes dy back through the activation, and sums it to dbias. */
static bool run_dense_slope(const weir_cpu_task *task, weir_task_part part) {
    slope_columns(&task->op.dense, lines_of(task, part, task->op.dense.outputs));
    return true;
}

void PLAN(dense)(weir_cpu_planner *p, const weir_op *op) {
    const weir_dense_args *d = &op->dense;
    if (!op->backward) {
        weir_plan_dense_product(p, op, WEIR_DENSE_Y);
        return;
    }
    if (d->activation || d->dbias) add_op(p, run_dense_slope, op, (double)d->rows * d->outputs);
    if (d->dx) weir_plan_dense_product(p, op, WEIR_DENSE_DX);
    if (d->dkernel) weir_plan_dense_product(p, op, WEIR_DENSE_DKERNEL);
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
