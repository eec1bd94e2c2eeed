#include "tests/kernels/reference.h"

#include <assert.h>
#include <string.h>

static double *at(const reference_model *m, const float *pointer) {
    return pointer ? m->values + (pointer - m->origin) : NULL;
}

uint8_t *reference_bytes(const reference_model *model, const uint8_t *pointer) {
    return (uint8_t *)at(model, (const float *)pointer);
}

static int32_t *integers(const reference_model *m, const void *pointer) {
    return (int32_t *)reference_bytes(m, pointer);
}

static void begin(reference_model *m, const weir_begin_args *a) {
    weir_step_state *s = &m->state;
    s->batch_row = s->position.next_row;
    s->position.next_row += a->rows;
    const int batch = s->position.next_batch++;
    if (!a->training) return;
    double share = 1;
    if (s->cosine_steps > 0) {
        double progress = (double)s->step / (double)s->cosine_steps;
        share = progress < 1 ? pow(cos(M_PI_2 * progress), 2) : 0;
    }
    if (s->step < s->warmup_steps) share *= (double)(s->step + 1) / (double)s->warmup_steps;
    s->rate = (float)((a->rates ? at(m, a->rates)[batch] : s->base_rate) * share);
    s->step++;
}

static void copy(const reference_model *m, const weir_copy_args *a) {
    const int64_t ring_row = m->state.position.slot_row + m->state.batch_row;
    const double *from = a->route == WEIR_COPY_FETCH
                             ? m->shared + (a->from - m->origin) + ring_row * a->from_width
                             : at(m, a->from);
    const int first_row = a->route == WEIR_COPY_EMIT ? m->state.batch_row : 0;
    for (int r = 0; r < a->rows; r++)
        for (int c = 0; c < a->width; c++) {
            const double value = from ? from[r * a->from_width + a->from_column + c] : a->fill;
            const int i = (first_row + r) * a->to_width + a->to_column + c;
            if (a->to_integers)
                integers(m, a->to)[i] =
                    value >= 0 && value <= INT32_MAX && fmod(value, 1) == 0 ? (int32_t)value : -1;
            else
                at(m, a->to)[i] = value;
        }
}

static double normal_below(double x) { return erfc(-x / sqrt(2)) / 2; }

/* From Klambauer and others, "Self-Normalizing Neural Networks". */
#define SELU_LAMBDA 1.05070098735548049342
#define SELU_ALPHA 1.67326324235437728482

static double logistic(double x) { return 1 / (1 + exp(-x)); }
static double softplus(double x) { return fmax(x, 0) + log1p(exp(-fabs(x))); }

static double bounded(double x, double least, double most) {
    return x < least ? least : x > most ? most : x;
}

/* From Hendrycks and Gimpel, "Gaussian Error Linear Units". */
static double gelu_angle(double x) { return sqrt(2 / M_PI) * (x + 0.044715 * x * x * x); }

static double activate(weir_activation kind, double x) {
    switch (kind) {
    case WEIR_ACTIVATION_RELU: return x < 0 ? 0 : x;
    case WEIR_ACTIVATION_LEAKYRELU: return x < 0 ? 0.3 * x : x;
    case WEIR_ACTIVATION_TANH: return tanh(x);
    case WEIR_ACTIVATION_SIGMOID: return logistic(x);
    case WEIR_ACTIVATION_ELU: return x > 0 ? x : expm1(x);
    case WEIR_ACTIVATION_SELU: return SELU_LAMBDA * (x > 0 ? x : SELU_ALPHA * expm1(x));
    case WEIR_ACTIVATION_GELU: return x * normal_below(x);
    case WEIR_ACTIVATION_SILU: return x * logistic(x);
    case WEIR_ACTIVATION_MISH: return x * tanh(softplus(x));
    case WEIR_ACTIVATION_RELU6: return bounded(x, 0, 6);
    case WEIR_ACTIVATION_HARD_SIGMOID: return bounded(x / 6 + 0.5, 0, 1);
    case WEIR_ACTIVATION_HARD_SILU: return x * bounded(x / 6 + 0.5, 0, 1);
    case WEIR_ACTIVATION_GELU_TANH: return x * logistic(2 * gelu_angle(x));
    case WEIR_ACTIVATION_SOFTPLUS: return softplus(x);
    case WEIR_ACTIVATION_OLD_HARD_SIGMOID: return bounded(x / 5 + 0.5, 0, 1);
    case WEIR_ACTIVATION_SQRT: return sqrt(x);
    case WEIR_ACTIVATION_ABS: return fabs(x);
    case WEIR_ACTIVATION_EXP: return exp(x);
    case WEIR_ACTIVATION_EXPM1: return expm1(x);
    case WEIR_ACTIVATION_LOG: return log(x);
    case WEIR_ACTIVATION_LOG1P: return log1p(x);
    case WEIR_ACTIVATION_SIN: return sin(x);
    case WEIR_ACTIVATION_COS: return cos(x);
    case WEIR_ACTIVATION_FLOOR: return floor(x);
    case WEIR_ACTIVATION_ROUND: return nearbyint(x);
    default: return x;
    }
}

/* `v` is the input from GELU on, and the output for the others. */
static double slope(weir_activation kind, double v) {
    switch (kind) {
    case WEIR_ACTIVATION_RELU: return v > 0 ? 1 : 0;
    case WEIR_ACTIVATION_LEAKYRELU: return v > 0 ? 1 : 0.3;
    case WEIR_ACTIVATION_TANH: return 1 - v * v;
    case WEIR_ACTIVATION_SIGMOID: return v * (1 - v);
    case WEIR_ACTIVATION_GELU: return normal_below(v) + v * exp(-v * v / 2) / sqrt(2 * M_PI);
    case WEIR_ACTIVATION_ELU: return v > 0 ? 1 : v + 1;
    case WEIR_ACTIVATION_SELU: return v > 0 ? SELU_LAMBDA : v + SELU_LAMBDA * SELU_ALPHA;
    case WEIR_ACTIVATION_SILU: return logistic(v) + v * logistic(v) * logistic(-v);
    case WEIR_ACTIVATION_MISH:
        return tanh(softplus(v)) + v * logistic(v) / pow(cosh(softplus(v)), 2);
    case WEIR_ACTIVATION_RELU6: return v > 0 && v < 6;
    case WEIR_ACTIVATION_HARD_SIGMOID: return (fabs(v) < 3) / 6.0;
    case WEIR_ACTIVATION_HARD_SILU: return v <= -3 ? 0 : v >= 3 ? 1 : (2 * v + 3) / 6;
    case WEIR_ACTIVATION_GELU_TANH:
        return logistic(2 * gelu_angle(v)) +
               v / 2 * sqrt(2 / M_PI) * (1 + 3 * 0.044715 * v * v) / pow(cosh(gelu_angle(v)), 2);
    case WEIR_ACTIVATION_SOFTPLUS: return logistic(v);
    case WEIR_ACTIVATION_OLD_HARD_SIGMOID: return (fabs(v) < 2.5) / 5.0;
    case WEIR_ACTIVATION_SQRT: return 0.5 / sqrt(v);
    case WEIR_ACTIVATION_ABS: return (v > 0) - (v < 0);
    case WEIR_ACTIVATION_EXP:
    case WEIR_ACTIVATION_EXPM1: return exp(v);
    case WEIR_ACTIVATION_LOG: return 1 / v;
    case WEIR_ACTIVATION_LOG1P: return 1 / (1 + v);
    case WEIR_ACTIVATION_SIN: return cos(v);
    case WEIR_ACTIVATION_COS: return -sin(v);
    case WEIR_ACTIVATION_FLOOR:
    case WEIR_ACTIVATION_ROUND: return 0;
    default: return 1;
    }
}

static void clear(double *values, int count) {
    for (int i = 0; values && i < count; i++) values[i] = 0;
}

/* The outputs that input `i` reaches: `count` from `first` on, which is its row of the kernel. */
typedef struct dense_reach {
    int64_t first, count;
} dense_reach;

static dense_reach reach_of(const weir_dense_args *a, int64_t i) {
    const int groups = a->groups ? a->groups : 1, count = a->outputs / groups;
    return (dense_reach){i / (a->inputs / groups) * count, count};
}

static void dense(const reference_model *m, const weir_dense_args *a) {
    const double *x = at(m, a->x), *kernel = at(m, a->kernel), *bias = at(m, a->bias);
    for (int64_t r = 0; r < a->rows; r++) {
        double *y = at(m, a->y) + r * a->outputs;
        clear(y, a->outputs);
        for (int64_t i = 0; i < a->inputs; i++) {
            const dense_reach to = reach_of(a, i);
            for (int o = 0; o < to.count; o++)
                y[to.first + o] += x[r * a->inputs + i] * kernel[i * to.count + o];
        }
        for (int o = 0; o < a->outputs; o++)
            y[o] = activate(a->activation, y[o] + (bias ? bias[o] : 0));
    }
}

static void dense_backward(const reference_model *m, const weir_dense_args *a) {
    const double *x = at(m, a->x), *kernel = at(m, a->kernel);
    double *dx = at(m, a->dx), *dkernel = at(m, a->dkernel), *dbias = at(m, a->dbias);
    if (!a->accumulates)
        clear(dkernel, a->inputs * (int)reach_of(a, 0).count), clear(dbias, a->outputs);
    for (int64_t r = 0; r < a->rows; r++) {
        double *dy = at(m, a->dy) + r * a->outputs;
        for (int o = 0; o < a->outputs; o++) {
            if (a->activation) dy[o] *= slope(a->activation, at(m, a->y)[r * a->outputs + o]);
            if (dbias) dbias[o] += dy[o];
        }
        for (int64_t i = 0; i < a->inputs; i++) {
            const dense_reach to = reach_of(a, i);
            double sum = 0;
            for (int o = 0; o < to.count; o++) {
                if (dkernel) dkernel[i * to.count + o] += dy[to.first + o] * x[r * a->inputs + i];
                sum += dy[to.first + o] * kernel[i * to.count + o];
            }
            if (dx) dx[r * a->inputs + i] = sum;
        }
    }
}

static int count_windows(const weir_sliding *s) { return s->rows * s->out_height * s->out_width; }
static int count_cells(const weir_sliding *s) { return s->window_height * s->window_width; }
static int count_inputs(const weir_sliding *s) {
    return s->rows * s->height * s->width * s->channels;
}

/* Where the input's channels begin for this cell of this window, or -1 in the padding. */
static int locate(const weir_sliding *s, int window, int cell) {
    int image = window / s->out_width / s->out_height;
    int i = window / s->out_width % s->out_height * s->stride_down - s->pad_top +
            cell / s->window_width * s->dilation_down;
    int j = window % s->out_width * s->stride_across - s->pad_left +
            cell % s->window_width * s->dilation_across;
    if (i < 0 || i >= s->height || j < 0 || j >= s->width) return -1;
    return ((image * s->height + i) * s->width + j) * s->channels;
}

/* The three tensors of a convolution, or their gradients. */
typedef enum conv_tensor { IMAGES, KERNEL, WINDOWS } conv_tensor;

/* Adds to one of them, unless it is NULL, every product of the other two. */
static void convolve(const weir_conv_args *a, conv_tensor result, double *images, double *kernel,
                     double *windows) {
    const weir_sliding *s = &a->shape;
    const int channels = s->channels / a->groups, filters = a->filters / a->groups;
    if (!images || !kernel || !windows) return;
    for (int window = 0; window < count_windows(s); window++)
        for (int cell = 0; cell < count_cells(s); cell++)
            for (int c = 0, from = locate(s, window, cell); from >= 0 && c < s->channels; c++) {
                const int first = c / channels * filters;
                double *x = images + from + c, *y = windows + (size_t)window * a->filters + first;
                double *k = kernel + (size_t)(cell * channels + c % channels) * a->filters + first;
                for (int f = 0; result == IMAGES && f < filters; f++) *x += k[f] * y[f];
                for (int f = 0; result == KERNEL && f < filters; f++) k[f] += *x * y[f];
                for (int f = 0; result == WINDOWS && f < filters; f++) y[f] += *x * k[f];
            }
}

static int count_on_side(const weir_conv_args *a, bool of_images) {
    return of_images ? count_inputs(&a->shape) : count_windows(&a->shape) * a->filters;
}

static void conv(const reference_model *m, const weir_conv_args *a) {
    const int width = a->transposed ? a->shape.channels : a->filters;
    double *x = at(m, a->x), *bias = at(m, a->bias), *y = at(m, a->y);
    clear(y, count_on_side(a, a->transposed));
    if (a->transposed)
        convolve(a, IMAGES, y, at(m, a->kernel), x);
    else
        convolve(a, WINDOWS, x, at(m, a->kernel), y);
    for (int i = 0; i < count_on_side(a, a->transposed); i++)
        y[i] = activate(a->activation, y[i] + (bias ? bias[i % width] : 0));
}

static void conv_backward(const reference_model *m, const weir_conv_args *a) {
    const int width = a->transposed ? a->shape.channels : a->filters;
    double *x = at(m, a->x), *y = at(m, a->y), *kernel = at(m, a->kernel), *dy = at(m, a->dy);
    double *dx = at(m, a->dx), *dkernel = at(m, a->dkernel), *dbias = at(m, a->dbias);
    if (!a->accumulates)
        clear(dkernel, count_cells(&a->shape) * a->shape.channels / a->groups * a->filters),
            clear(dbias, width);
    for (int i = 0; i < count_on_side(a, a->transposed); i++) {
        if (a->activation) dy[i] *= slope(a->activation, y[i]);
        if (dbias) dbias[i % width] += dy[i];
    }
    convolve(a, KERNEL, a->transposed ? dy : x, dkernel, a->transposed ? x : dy);
    clear(dx, count_on_side(a, !a->transposed)); /* Only now, since it may be x. */
    if (a->transposed)
        convolve(a, WINDOWS, dy, kernel, dx);
    else
        convolve(a, IMAGES, dx, kernel, dy);
}

static int count_cells_inside(const weir_sliding *s, int window) {
    int count = 0;
    for (int cell = 0; cell < count_cells(s); cell++) count += locate(s, window, cell) >= 0;
    return count;
}

static void pool(const reference_model *m, const weir_pool_args *a) {
    const weir_sliding *s = &a->shape;
    uint8_t *choices = reference_bytes(m, a->choices);
    const size_t bytes = weir_choice_bytes(s);
    for (int i = 0; i < count_windows(s) * s->channels; i++) {
        int window = i / s->channels, choice = -1;
        double sum = 0, most = 0;
        for (int cell = 0; cell < count_cells(s); cell++) {
            int from = locate(s, window, cell);
            if (from < 0) continue;
            double value = at(m, a->x)[from + i % s->channels];
            sum += value;
            if (choice < 0 || value > most || isnan(value)) most = value, choice = cell;
        }
        if (choices) memcpy(choices + i * bytes, &choice, bytes);
        double y = a->pooling == WEIR_POOLING_MAX ? most : sum / count_cells_inside(s, window);
        at(m, a->y)[i] = activate(a->activation, y);
    }
}

static void pool_backward(const reference_model *m, const weir_pool_args *a) {
    const weir_sliding *s = &a->shape;
    const uint8_t *choices = reference_bytes(m, a->choices);
    const size_t bytes = weir_choice_bytes(s);
    clear(at(m, a->dx), count_inputs(s));
    for (int i = 0; i < count_windows(s) * s->channels; i++) {
        int window = i / s->channels;
        double dy = at(m, a->dy)[i], *dx = at(m, a->dx) + i % s->channels;
        if (a->activation) dy *= slope(a->activation, at(m, a->y)[i]);
        if (a->pooling == WEIR_POOLING_MAX) {
            int choice = 0;
            memcpy(&choice, choices + i * bytes, bytes);
            dx[locate(s, window, choice)] += dy;
            continue;
        }
        dy /= count_cells_inside(s, window);
        for (int cell = 0; cell < count_cells(s); cell++)
            if (locate(s, window, cell) >= 0) dx[locate(s, window, cell)] += dy;
    }
}

static double apply(const weir_activation_args *a, double x) {
    const double p = a->parameters[0], q = a->parameters[1];
    switch (a->activation) {
    case WEIR_ACTIVATION_AFFINE: return p * x + q;
    case WEIR_ACTIVATION_CLIP: return bounded(x, p, q);
    case WEIR_ACTIVATION_LEAKY: return x < 0 ? p * x : x;
    case WEIR_ACTIVATION_POWER: return pow(x, p);
    default: return activate(a->activation, x);
    }
}

static double take_back(const weir_activation_args *a, double v, double dy) {
    const double p = a->parameters[0], q = a->parameters[1];
    switch (a->activation) {
    case WEIR_ACTIVATION_AFFINE: return p * dy;
    case WEIR_ACTIVATION_CLIP: return v < p || v > q ? 0 : dy;
    case WEIR_ACTIVATION_LEAKY: return v > 0 ? dy : p * dy;
    case WEIR_ACTIVATION_POWER: return p == 0 ? 0 : dy * p * pow(v, p - 1);
    default: return dy * slope(a->activation, v);
    }
}

static void activation(const reference_model *m, const weir_activation_args *a) {
    for (int i = 0; i < a->rows * a->width; i++)
        at(m, a->y)[i] = apply(a, at(m, a->x)[i] + (a->addend ? at(m, a->addend)[i] : 0));
}

static void activation_backward(const reference_model *m, const weir_activation_args *a) {
    const double *v = at(m, a->activation >= WEIR_ACTIVATION_GELU ? a->x : a->y);
    for (int i = 0; i < a->rows * a->width; i++)
        at(m, a->dx)[i] = take_back(a, v[i], at(m, a->dy)[i]);
}

static double inverse_std_of(const reference_model *m, const weir_batchnorm_args *a, int c) {
    return a->fixed ? 1 / sqrt(at(m, a->running_variance)[c] + a->epsilon)
                    : at(m, a->batch_inverse_std)[c];
}

static double standardised(const reference_model *m, const weir_batchnorm_args *a, int i) {
    const int c = i % a->channels;
    return (at(m, a->x)[i] - at(m, a->fixed ? a->running_mean : a->batch_mean)[c]) *
           inverse_std_of(m, a, c);
}

/* Before the activation. */
static double normalised(const reference_model *m, const weir_batchnorm_args *a, int i) {
    const int c = i % a->channels;
    return standardised(m, a, i) * at(m, a->gamma)[c] + at(m, a->beta)[c];
}

static double blend(double old, double new, double old_weight) {
    return old_weight * old + (1 - old_weight) * new;
}

static double old_weight_in(const reference_model *m, const weir_batchnorm_args *a) {
    if (!a->warms_up) return a->momentum;
    double earlier_steps = (double)m->state.step - 1;
    double past = fmin(earlier_steps / 20, a->momentum / (1.0 - a->momentum)); /* In batches. */
    return (past + a->share_before) / (past + a->share_after);
}

static void batchnorm(const reference_model *m, const weir_batchnorm_args *a) {
    const double *x = at(m, a->x);
    double *running_mean = at(m, a->running_mean), *running_variance = at(m, a->running_variance);
    for (int c = 0; !a->fixed && !a->has_statistics && c < a->channels; c++) {
        double mean = 0, variance = 0;
        for (int r = 0; r < a->rows; r++) mean += x[r * a->channels + c] / a->rows;
        for (int r = 0; r < a->rows; r++)
            variance += pow(x[r * a->channels + c] - mean, 2) / a->rows;
        at(m, a->batch_mean)[c] = mean;
        at(m, a->batch_inverse_std)[c] = 1 / sqrt(variance + a->epsilon);
        running_mean[c] = blend(running_mean[c], mean, old_weight_in(m, a));
        running_variance[c] = blend(running_variance[c], variance, old_weight_in(m, a));
    }
    for (int i = 0; i < a->rows * a->channels; i++)
        at(m, a->y)[i] = activate(a->activation, normalised(m, a, i));
}

static double before_activation(const reference_model *m, const weir_batchnorm_args *a, int i) {
    const double z = normalised(m, a, i);
    return at(m, a->dy)[i] *
           slope(a->activation, weir_slope_needs_x(a->activation) ? z : activate(a->activation, z));
}

static void batchnorm_backward(const reference_model *m, const weir_batchnorm_args *a) {
    for (int c = 0; c < a->channels; c++) {
        double dbeta = 0, dgamma = 0;
        for (int i = c; i < a->rows * a->channels; i += a->channels) {
            dbeta += before_activation(m, a, i);
            dgamma += before_activation(m, a, i) * standardised(m, a, i);
        }
        if (a->dbeta) at(m, a->dbeta)[c] = dbeta, at(m, a->dgamma)[c] = dgamma;
        for (int i = c; a->dx && i < a->rows * a->channels; i += a->channels) {
            double through_statistics =
                a->fixed ? 0 : (dbeta + standardised(m, a, i) * dgamma) / a->rows;
            at(m, a->dx)[i] = at(m, a->gamma)[c] * inverse_std_of(m, a, c) *
                              (before_activation(m, a, i) - through_statistics);
        }
    }
}

typedef struct mean_and_std {
    double mean, std;
} mean_and_std;

static mean_and_std row_statistics(const double *x, const weir_layernorm_args *a) {
    double sum = 0, squares = 0;
    for (int i = 0; i < a->width; i++) sum += x[i];
    for (int i = 0; i < a->width; i++) squares += pow(x[i] - sum / a->width, 2);
    return (mean_and_std){sum / a->width, sqrt(squares / a->width + a->epsilon)};
}

/* The saved statistics are each back end's own, so these two leave them alone. */
static void layernorm(const reference_model *m, const weir_layernorm_args *a) {
    for (int64_t r = 0; r < a->rows; r++) {
        const double *x = at(m, a->x) + r * a->width;
        const mean_and_std by = row_statistics(x, a);
        for (int i = 0; i < a->width; i++)
            at(m, a->y)[r * a->width + i] =
                (x[i] - by.mean) / by.std * at(m, a->gamma)[i] + at(m, a->beta)[i];
    }
}

static void layernorm_backward(const reference_model *m, const weir_layernorm_args *a) {
    const double *gamma = at(m, a->gamma);
    double *dx = at(m, a->dx), *dgamma = at(m, a->dgamma), *dbeta = at(m, a->dbeta);
    if (!a->accumulates) clear(dgamma, a->width), clear(dbeta, a->width);
    for (int64_t r = 0; r < a->rows; r++) {
        const double *x = at(m, a->x) + r * a->width, *dy = at(m, a->dy) + r * a->width;
        const mean_and_std by = row_statistics(x, a);
        double dmean = 0, dstd = 0;
        for (int i = 0; i < a->width; i++) {
            const double normalised = (x[i] - by.mean) / by.std;
            if (dgamma) dgamma[i] += dy[i] * normalised;
            if (dbeta) dbeta[i] += dy[i];
            dmean -= dy[i] * gamma[i] / by.std;
            dstd -= dy[i] * gamma[i] * normalised / by.std;
        }
        for (int i = 0; dx && i < a->width; i++)
            dx[r * a->width + i] =
                dy[i] * gamma[i] / by.std + (dmean + dstd * (x[i] - by.mean) / by.std) / a->width;
    }
}

static double narrow_unit(uint64_t key, int position) {
    return ldexp(floor(ldexp(weir_random_narrow_at(key, position), -9)) + 0.5, -23);
}

static double noisy(const weir_dropout_args *a, double rate, uint64_t key, int position, double x) {
    const double kept = weir_random_narrow_at(key, position) >= floor(ldexp(rate, 32));
    const double normal = sqrt(-2 * log(narrow_unit(key, position))) *
                          sin(M_PI * (narrow_unit(weir_dropout_angle_key(key), position) - 0.5));
    const double low = -1.6732632423543772 * 1.0507009873554805;
    switch (a->noise) {
    case WEIR_NOISE_DROPOUT: return x * kept / (1 - rate);
    case WEIR_NOISE_ALPHA_DROPOUT:
        return (x * kept + low * (1 - kept) - low * rate) /
               sqrt((1 - rate) * (1 + rate * low * low));
    case WEIR_NOISE_GAUSSIAN_DROPOUT: return x * (1 + normal * sqrt(rate / (1 - rate)));
    default: return x + normal * rate;
    }
}

/* It is a line in x, so going back only the value at 0 has to be taken off. */
static void add_noise(const reference_model *m, const weir_dropout_args *a, bool backward) {
    const double rate = *at(m, a->rate);
    const uint64_t layer_key = weir_dropout_layer_key(&m->state, a->layer);
    for (int r = 0; r < a->rows; r++)
        for (int e = 0; e < a->width; e++) {
            const uint64_t key =
                weir_dropout_row_key(layer_key, a->rows_share ? 0 : a->first_row + r);
            const int position = a->run ? e / a->run % a->draws : e, i = r * a->width + e;
            at(m, a->y)[i] = noisy(a, rate, key, position, at(m, a->x)[i]) -
                             (backward ? noisy(a, rate, key, position, 0) : 0);
        }
}

static void dropout(const reference_model *m, const weir_dropout_args *a) {
    add_noise(m, a, false);
}
static void dropout_backward(const reference_model *m, const weir_dropout_args *a) {
    add_noise(m, a, true);
}

static void softmax(const reference_model *m, const weir_softmax_args *a) {
    for (int64_t r = 0; r < a->rows; r++) {
        const double *x = at(m, a->x) + r * a->width;
        double most = -INFINITY, sum = 0;
        for (int i = 0; i < a->width; i++) most = fmax(most, x[i]);
        for (int i = 0; i < a->width; i++) sum += exp(x[i] - most);
        for (int i = 0; i < a->width; i++)
            at(m, a->y)[r * a->width + i] =
                a->gives_logarithms ? x[i] - most - log(sum) : exp(x[i] - most) / sum;
    }
}

static void softmax_backward(const reference_model *m, const weir_softmax_args *a) {
    for (int64_t r = 0; r < a->rows; r++) {
        const double *y = at(m, a->y) + r * a->width, *dy = at(m, a->dy) + r * a->width;
        double sum = 0;
        for (int i = 0; i < a->width; i++) sum += a->gives_logarithms ? dy[i] : y[i] * dy[i];
        for (int i = 0; i < a->width; i++)
            at(m, a->dx)[r * a->width + i] =
                a->gives_logarithms ? dy[i] - exp(y[i]) * sum : y[i] * dy[i] - y[i] * sum;
    }
}

/* Counts through y's elements as an odometer does, keeping a's and b's places beside it. */
typedef struct odometer {
    int digits[WEIR_MOST_AXES];
    int y, a, b;
    bool done;
} odometer;

static void advance(odometer *o, const weir_broadcast_args *args) {
    assert(args->rank >= 0 && args->rank <= WEIR_MOST_AXES);
    o->y++;
    int axis = 0;
    while (axis < args->rank && ++o->digits[axis] == args->sizes[axis]) o->digits[axis++] = 0;
    o->done = axis == args->rank;
    o->a = o->b = 0;
    for (axis = args->rank - 1; axis >= 0; axis--) {
        if (args->a_axes >> axis & 1) o->a = o->a * args->sizes[axis] + o->digits[axis];
        if (args->b_axes >> axis & 1) o->b = o->b * args->sizes[axis] + o->digits[axis];
    }
}

static double combine(weir_binary function, double a, double b) {
    switch (function) {
    case WEIR_BINARY_ADD: return a + b;
    case WEIR_BINARY_MULTIPLY: return a * b;
    case WEIR_BINARY_SUBTRACT: return a - b;
    case WEIR_BINARY_DIVIDE: return a / b;
    case WEIR_BINARY_MAXIMUM: return isunordered(a, b) ? NAN : fmax(a, b);
    case WEIR_BINARY_MINIMUM: return isunordered(a, b) ? NAN : fmin(a, b);
    case WEIR_BINARY_GREATER: return a > b;
    case WEIR_BINARY_EQUAL: return a == b;
    case WEIR_BINARY_MASK: return b == 0 ? 0 : a * b;
    default: return 1 - (a < b) - 0.5 * (a == b);
    }
}

static void broadcast(const reference_model *m, const weir_broadcast_args *args) {
    const double *a = at(m, args->a), *b = at(m, args->b);
    for (odometer o = {0}; !o.done; advance(&o, args))
        at(m, args->y)[o.y] = combine(args->function, a[o.a], b[o.b]);
}

static void broadcast_backward(const reference_model *m, const weir_broadcast_args *args) {
    for (odometer o = {0}; !o.done; advance(&o, args)) at(m, args->da)[o.a] = 0;
    for (odometer o = {0}; !o.done; advance(&o, args))
        at(m, args->da)[o.a] += at(m, args->dy)[o.y] *
                                (args->function == WEIR_BINARY_MULTIPLY ? at(m, args->b)[o.b] : 1);
}

static void rearrange(const reference_model *m, const weir_rearrange_args *a) {
    int places = 1, copied = 1;
    for (int axis = 0; axis < WEIR_STRIDED_AXES; axis++)
        places *= a->axes[axis].size, copied *= a->axes[axis].count;
    for (int i = 0; i < places; i++) at(m, a->y)[i] = a->fill;
    for (int i = 0; i < copied; i++) {
        int from = a->offset, to = 0;
        for (int axis = WEIR_STRIDED_AXES - 1, rest = i, step = 1; axis >= 0; axis--) {
            const weir_strided_axis *along = &a->axes[axis];
            from += rest % along->count * along->step;
            to += (along->first + rest % along->count * along->spacing) * step;
            rest /= along->count, step *= along->size;
        }
        at(m, a->y)[to] = at(m, a->x)[from];
    }
}

/* How much of `cell` the resized axis has at `place`. */
static double resizing_weight(int size, int out_size, bool bilinear, int place, int cell) {
    const double centre = (place + 0.5) * size / out_size;
    if (!bilinear) return floor(centre) == cell;
    return fmax(0, 1 - fabs(fmin(fmax(centre - 0.5, 0), size - 1) - cell));
}

static void resize_either_way(const reference_model *m, const weir_resize_args *a, bool backward) {
    const int in_cells = a->height * a->width, out_cells = a->out_height * a->out_width;
    clear(at(m, backward ? a->dx : a->y),
          a->rows * (backward ? in_cells : out_cells) * a->channels);
    for (int out = 0; out < out_cells; out++)
        for (int in = 0; in < in_cells; in++) {
            const double weight = resizing_weight(a->height, a->out_height, a->bilinear,
                                                  out / a->out_width, in / a->width) *
                                  resizing_weight(a->width, a->out_width, a->bilinear,
                                                  out % a->out_width, in % a->width);
            for (int i = 0; weight > 0 && i < a->rows * a->channels; i++) {
                const int row = i / a->channels, channel = i % a->channels;
                const int x = (row * in_cells + in) * a->channels + channel,
                          y = (row * out_cells + out) * a->channels + channel;
                if (backward)
                    at(m, a->dx)[x] += weight * at(m, a->dy)[y];
                else
                    at(m, a->y)[y] += weight * at(m, a->x)[x];
            }
        }
}

static void resize(const reference_model *m, const weir_resize_args *a) {
    resize_either_way(m, a, false);
}

static void resize_backward(const reference_model *m, const weir_resize_args *a) {
    resize_either_way(m, a, true);
}

/* Where term `k` of y's element `i` lies in x. */
static int term_of(const weir_reduce_args *a, int i, int k) {
    return (i / a->inner * a->length + k) * a->inner + i % a->inner;
}

static void reduce(const reference_model *m, const weir_reduce_args *a) {
    for (int i = 0; i < a->outer * a->inner; i++) {
        double sum = 0, most = -INFINITY, least = INFINITY;
        bool has_nan = false;
        for (int k = 0; k < a->length; k++) {
            const double x = at(m, a->x)[term_of(a, i, k)];
            sum += x, most = fmax(most, x), least = fmin(least, x), has_nan |= isnan(x);
        }
        const double results[] = {sum, sum / a->length, most, least};
        at(m, a->y)[i] = has_nan ? NAN : results[a->reducer];
    }
}

static void reduce_backward(const reference_model *m, const weir_reduce_args *a) {
    const bool sums = a->reducer == WEIR_REDUCE_SUM || a->reducer == WEIR_REDUCE_MEAN;
    for (int i = 0; i < a->outer * a->inner; i++) {
        double takers = 0, *dx = at(m, a->dx);
        for (int k = 0; k < a->length; k++)
            takers += dx[term_of(a, i, k)] =
                sums || at(m, a->x)[term_of(a, i, k)] == at(m, a->y)[i];
        for (int k = 0; k < a->length; k++)
            dx[term_of(a, i, k)] *= at(m, a->dy)[i] / (a->reducer == WEIR_REDUCE_SUM ? 1 : takers);
    }
}

static void matmul(const reference_model *m, const weir_matmul_args *args) {
    const int64_t rows = args->rows, columns = args->columns, depth = args->depth;
    for (int64_t i = 0; i < args->count * rows * columns; i++) {
        const int64_t matrix = i / columns / rows, row = i / columns % rows, column = i % columns;
        const double *a = at(m, args->a) + matrix * rows * depth,
                     *b = at(m, args->b) + matrix * depth * columns;
        double sum = 0;
        for (int64_t k = 0; k < depth; k++)
            sum += a[args->a_is_transposed ? k * rows + row : row * depth + k] *
                   b[args->b_is_transposed ? column * depth + k : k * columns + column];
        at(m, args->c)[i] = sum;
    }
}

static void tokens(const reference_model *m, const weir_tokens_args *a) {
    for (int i = 0; i < a->rows * a->width; i++) {
        int first = i - i % a->width;
        while (a->gives_places && first <= i && at(m, a->x)[first] == 0) first++;
        const double whole = a->gives_places ? i - first : trunc(at(m, a->x)[i]);
        integers(m, a->tokens)[i] = whole >= 0 && whole < a->vocabulary ? (int32_t)whole : -1;
    }
}

/* Where y's element `i` lies in the table, or -1. */
static int look_up(const reference_model *m, const weir_embedding_args *a, int i) {
    const int32_t token = integers(m, a->tokens)[i / a->width];
    return token >= 0 && token < a->vocabulary ? token * a->width + i % a->width : -1;
}

static void embedding(const reference_model *m, const weir_embedding_args *a) {
    for (int i = 0; i < a->count * a->width; i++)
        if (a->table)
            at(m, a->y)[i] = look_up(m, a, i) < 0 ? 0 : at(m, a->table)[look_up(m, a, i)];
        else
            at(m, a->y)[i] = integers(m, a->tokens)[i / a->width] == i % a->width;
}

static void embedding_backward(const reference_model *m, const weir_embedding_args *a) {
    if (!a->accumulates) clear(at(m, a->dtable), a->vocabulary * a->width);
    for (int i = 0; i < a->count * a->width; i++)
        if (look_up(m, a, i) >= 0) at(m, a->dtable)[look_up(m, a, i)] += at(m, a->dy)[i];
}

/* These two give the loss of one target's outputs, and its gradient. */
static double regression(const reference_model *m, const weir_loss_args *a, const double *y,
                         double target, double *dy) {
    const int width = a->outputs / (int)a->targets;
    const double weight = a->constants && a->loss != WEIR_LOSS_PINBALL ? *at(m, a->constants) : 1;
    double sum = 0;
    for (int i = 0; i < width; i++) {
        double e = y[i] - target, sign = e == 0 ? 0 : e / fabs(e), gradient;
        if (a->loss == WEIR_LOSS_PINBALL)
            gradient = fabs(sign) * (sign + 1 - 2 * at(m, a->constants)[i]), sum += e * gradient;
        else if (a->loss == WEIR_LOSS_POISSON)
            gradient = 2 * (exp(y[i]) - target),
            sum += gradient + (target > 0 ? 2 * target * log(target / exp(y[i])) : 0);
        else if (a->loss == WEIR_LOSS_BINARY_CROSS_ENTROPY)
            gradient = 1 / (1 + exp(-y[i])) - target,
            sum += (1 - target) * y[i] + fmax(-y[i], 0) + log1p(exp(-fabs(y[i])));
        else if (a->loss == WEIR_LOSS_MSE)
            sum += e * e, gradient = 2 * e;
        else if (a->loss == WEIR_LOSS_MAE)
            sum += fabs(e), gradient = sign;
        else if (fabs(e) <= 1)
            sum += e * e / 2, gradient = e;
        else
            sum += fabs(e) - 0.5, gradient = sign;
        dy[i] = weight * gradient / width;
    }
    return weight * sum / width;
}

static double cross_entropy(const reference_model *m, const weir_loss_args *a, const double *logits,
                            double target, double *dy) {
    const int classes = a->outputs / (int)a->targets, label = (int)target;
    double weight = a->constants ? at(m, a->constants)[label] : 1;
    double most = -INFINITY, sum = 0;
    for (int o = 0; o < classes; o++) most = fmax(most, logits[o]);
    for (int o = 0; o < classes; o++) sum += exp(logits[o] - most);
    for (int o = 0; o < classes; o++) dy[o] = weight * (exp(logits[o] - most) / sum - (o == label));
    return weight * (log(sum) + most - logits[label]);
}

static void loss(reference_model *m, const weir_loss_args *a) {
    const int64_t width = a->outputs / a->targets;
    const double targets = (double)a->targets;
    for (int64_t t = 0; t < a->rows * a->targets; t++) {
        const double target = at(m, a->target)[t];
        const double weight = a->weights ? at(m, a->weights)[t / a->targets] : 1;
        double *dy = at(m, a->dy) + t * width;
        if (!isnan(target))
            m->state.loss_sum += (a->loss == WEIR_LOSS_CROSS_ENTROPY ? cross_entropy : regression)(
                                     m, a, at(m, a->y) + t * width, target, dy) *
                                 weight / targets;
        for (int i = 0; i < width; i++)
            dy[i] = isnan(target) ? 0 : weight * dy[i] / targets / a->batch_rows;
    }
}

static void penalty(reference_model *m, const weir_penalty_args *a) {
    double total = 0, *dx = at(m, a->dx);
    for (int64_t i = 0; i < a->count; i++) {
        const double x = at(m, a->x)[i];
        total += a->l1 * fabs(x) + a->l2 * x * x;
        if (dx)
            dx[i] =
                (a->accumulates ? dx[i] : 0) + a->l1 * (double)((x > 0) - (x < 0)) + 2 * a->l2 * x;
    }
    if (a->total) *at(m, a->total) = total;
    if (a->rows > 0) m->state.loss_sum += a->rows * total;
}

static double clamped(double x, double least, double most) {
    return isnan(x) ? x : fmin(fmax(x, least), most);
}

static void clip(const reference_model *m, const weir_clip_args *a) {
    for (double *x = at(m, a->x); x < at(m, a->x) + a->count; x++)
        *x = a->squared_norm
                 ? *x * (a->most / clamped(sqrt(*at(m, a->squared_norm)), a->most, INFINITY))
                 : clamped(*x, a->least, a->most);
}

/* Value `i` of those that make up norm `n`. */
static double *of_norm(const reference_model *m, const weir_renorm_args *a, int n, int i) {
    const int outer = n / a->inner / a->between, between = n / a->inner % a->between;
    const int place = (outer * a->runs + i / a->length) * a->between + between;
    return &at(m, a->x)[(place * a->length + i % a->length) * a->inner + n % a->inner];
}

static void renorm(const reference_model *m, const weir_renorm_args *a) {
    for (int n = 0; n < a->outer * a->between * a->inner; n++) {
        double norm = 0;
        for (int i = 0; i < a->runs * a->length; i++) norm = hypot(norm, *of_norm(m, a, n, i));
        const double wanted = blend(clamped(norm, a->least, a->most), norm, a->rate);
        for (int i = 0; i < a->runs * a->length; i++)
            *of_norm(m, a, n, i) *= wanted / (norm + 1e-7);
    }
}

static double nadam_momentum(const weir_update_rule *rule, int64_t step) {
    return rule->beta1 * (1 - pow(0.96, (double)step) / 2);
}

/* The change in one weight under Adam and its kin, at a rate of 1. */
static double adam_step(const weir_step_state *s, double g, double *mean, double *square,
                        double *most) {
    const weir_update_rule *rule = &s->rule;
    const double first_bias = 1 - pow(rule->beta1, (double)s->step),
                 second_bias = 1 - pow(rule->beta2, (double)s->step);
    *mean = blend(*mean, g, rule->beta1);
    if (rule->optimizer == WEIR_OPTIMIZER_ADAMAX) {
        *square = clamped(fabs(g), rule->beta2 * *square, INFINITY);
        return -*mean / first_bias / (*square + rule->epsilon);
    }
    *square = blend(*square, g * g, rule->beta2);
    if (most) *most = clamped(*square, *most, INFINITY);
    if (rule->optimizer != WEIR_OPTIMIZER_NADAM)
        return -sqrt(second_bias) / first_bias * *mean /
               (sqrt(most ? *most : *square) + rule->epsilon);
    double product = 1;
    for (int64_t step = 1; step <= s->step; step++) product *= nadam_momentum(rule, step);
    const double now = nadam_momentum(rule, s->step), next = nadam_momentum(rule, s->step + 1);
    return -(next * *mean / (1 - product * next) + (1 - now) * g / (1 - product)) /
           (sqrt(*square / second_bias) + rule->epsilon);
}

/* The change in one weight, whose moments are at `first`, `second` and `third`. */
static double optimizer_step(const weir_step_state *s, double g, double *first, double *second,
                             double *third) {
    const weir_update_rule *rule = &s->rule;
    const double epsilon = rule->epsilon, rate = s->rate;
    if (!first) return -rate * g;
    if (rule->optimizer == WEIR_OPTIMIZER_SGD) {
        *first = rule->momentum * *first - rate * g;
        return rule->nesterov ? rule->momentum * *first - rate * g : *first;
    }
    if (rule->optimizer == WEIR_OPTIMIZER_ADAGRAD)
        return -rate * g / sqrt((*first += g * g) + epsilon);
    if (rule->optimizer == WEIR_OPTIMIZER_RMSPROP) {
        *first = blend(*first, g * g, rule->beta2);
        const double mean = third ? *third = blend(*third, g, rule->beta2) : 0;
        const double descent = rate * g / sqrt(*first - mean * mean + epsilon);
        return second ? -(*second = rule->momentum * *second + descent) : -descent;
    }
    assert(second);
    if (rule->optimizer != WEIR_OPTIMIZER_ADADELTA)
        return rate * adam_step(s, g, first, second, third);
    *first = blend(*first, g * g, rule->beta2);
    const double change = -g * sqrt(*second + epsilon) / sqrt(*first + epsilon);
    *second = blend(*second, change * change, rule->beta2);
    return rate * change;
}

static void update(const reference_model *m, const weir_update_args *a) {
    double *weights = at(m, a->weights), *first = at(m, a->first), *second = at(m, a->second),
           *third = at(m, a->third);
    weir_step_state state = m->state;
    if (a->new_head) state.rate *= state.rule.head_rate_ratio;
    state.rate *= 1 - a->slowdown;
    for (int64_t i = 0; i < a->count; i++) {
        if (a->lazy && at(m, a->gradients)[i] == 0) continue;
        if (!a->undecayed) weights[i] *= 1 - (double)state.rate * state.rule.weight_decay;
        weights[i] += optimizer_step(&state, at(m, a->gradients)[i], first ? first + i : NULL,
                                     second ? second + i : NULL, third ? third + i : NULL);
        if (!a->averages) continue;
        const double rate = a->lazy ? 1 : state.averaging_rate;
        at(m, a->averages)[i] = (1 - rate) * at(m, a->averages)[i] + rate * weights[i];
    }
}

double *reference_values(const reference_model *m, const float *pointer) { return at(m, pointer); }
double reference_activate(weir_activation kind, double x) { return activate(kind, x); }
double reference_slope(weir_activation kind, double known) { return slope(kind, known); }

static void attention(const reference_model *m, const weir_attention_args *a) {
    reference_attention(m, a);
}
#define attention_backward reference_attention_backward

static void recurrent(const reference_model *m, const weir_recurrent_args *a) {
    reference_recurrent(m, a);
}
#define recurrent_backward reference_recurrent_backward

/* These are the same in both directions, or have only one. */
#define begin_backward begin
#define copy_backward copy
#define rearrange_backward rearrange
#define matmul_backward matmul
#define tokens_backward tokens
#define loss_backward loss
#define penalty_backward penalty
#define clip_backward clip
#define renorm_backward renorm
#define update_backward update

#define ROW(KIND, name, first)                                                                     \
    case WEIR_OP_##KIND: (op->backward ? name##_backward : (name))(m, &op->name); break;

static void run(reference_model *m, const weir_op *op) {
    switch (op->kind) {
        WEIR_OPS(ROW) // NOLINT(bugprone-branch-clone)
    case WEIR_OP_KINDS: break;
    }
}

void reference_run(reference_model *model, const weir_op *ops, int count) {
    for (int i = 0; i < count; i++) run(model, &ops[i]);
}
