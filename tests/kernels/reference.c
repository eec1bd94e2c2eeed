#include "tests/kernels/reference.h"

#include <assert.h>

static double *at(const reference_model *m, const float *pointer) {
    return pointer ? m->values + (pointer - m->origin) : NULL;
}

uint8_t *reference_bytes(const reference_model *model, const uint8_t *pointer) {
    return (uint8_t *)at(model, (const float *)pointer);
}

static void begin(reference_model *m, const weir_begin_args *a) {
    weir_step_state *s = &m->state;
    s->batch_row = s->position.next_row;
    s->position.next_row += a->rows;
    if (!a->training) return;
    double share = 1;
    if (s->cosine_steps > 0) {
        double progress = (double)s->step / (double)s->cosine_steps;
        share = progress < 1 ? pow(cos(M_PI_2 * progress), 2) : 0;
    }
    s->rate = (float)(s->base_rate * share);
    s->step++;
}

static void fetch(const reference_model *m, const weir_copy_args *a) {
    int64_t row = m->state.position.slot_row + m->state.batch_row;
    const double *from = m->shared + (a->from - m->origin) + row * a->width;
    for (int i = 0; i < a->rows * a->width; i++) at(m, a->to)[i] = from[i];
}

static void emit(const reference_model *m, const weir_copy_args *a) {
    double *to = at(m, a->to) + (int64_t)m->state.batch_row * a->width;
    for (int i = 0; i < a->rows * a->width; i++) to[i] = at(m, a->from)[i];
}

static void pad(const reference_model *m, const weir_copy_args *a) {
    for (int i = 0; i < a->rows * a->width; i++)
        at(m, a->to)[i] = i % a->width ? at(m, a->from)[i - i / a->width - 1] : 0;
}

static void pad_backward(const reference_model *m, const weir_copy_args *a) {
    for (int i = 0; i < a->rows * a->width; i++)
        at(m, a->to)[i] = at(m, a->from)[i + i / a->width + 1];
}

static double normal_below(double x) { return erfc(-x / sqrt(2)) / 2; }

static double activate(weir_activation kind, double x) {
    switch (kind) {
    case WEIR_ACTIVATION_RELU: return x < 0 ? 0 : x;
    case WEIR_ACTIVATION_LEAKYRELU: return x < 0 ? 0.3 * x : x;
    case WEIR_ACTIVATION_TANH: return tanh(x);
    case WEIR_ACTIVATION_SIGMOID: return 1 / (1 + exp(-x));
    case WEIR_ACTIVATION_GELU: return x * normal_below(x);
    default: return x;
    }
}

/* `v` is the input for GELU and the output for the others. */
static double slope(weir_activation kind, double v) {
    switch (kind) {
    case WEIR_ACTIVATION_RELU: return v > 0 ? 1 : 0;
    case WEIR_ACTIVATION_LEAKYRELU: return v > 0 ? 1 : 0.3;
    case WEIR_ACTIVATION_TANH: return 1 - v * v;
    case WEIR_ACTIVATION_SIGMOID: return v * (1 - v);
    case WEIR_ACTIVATION_GELU: return normal_below(v) + v * exp(-v * v / 2) / sqrt(2 * M_PI);
    default: return 1;
    }
}

static void clear(double *values, int count) {
    for (int i = 0; values && i < count; i++) values[i] = 0;
}

static void dense(const reference_model *m, const weir_dense_args *a) {
    const double *x = at(m, a->x), *kernel = at(m, a->kernel), *bias = at(m, a->bias);
    for (int64_t r = 0; r < a->rows; r++) {
        double *y = at(m, a->y) + r * a->outputs;
        clear(y, a->outputs);
        for (int64_t i = 0; i < a->inputs; i++)
            for (int o = 0; o < a->outputs; o++)
                y[o] += x[r * a->inputs + i] * kernel[i * a->outputs + o];
        for (int o = 0; o < a->outputs; o++) y[o] = activate(a->activation, y[o] + bias[o]);
    }
}

static void dense_backward(const reference_model *m, const weir_dense_args *a) {
    const double *x = at(m, a->x), *kernel = at(m, a->kernel);
    double *dx = at(m, a->dx), *dkernel = at(m, a->dkernel), *dbias = at(m, a->dbias);
    if (!a->accumulates) clear(dkernel, a->inputs * a->outputs), clear(dbias, a->outputs);
    for (int64_t r = 0; r < a->rows; r++) {
        double *dy = at(m, a->dy) + r * a->outputs;
        for (int o = 0; o < a->outputs; o++) {
            dy[o] *= slope(a->activation, at(m, a->y)[r * a->outputs + o]);
            dbias[o] += dy[o];
        }
        for (int64_t i = 0; i < a->inputs; i++) {
            double sum = 0;
            for (int o = 0; o < a->outputs; o++) {
                dkernel[i * a->outputs + o] += dy[o] * x[r * a->inputs + i];
                sum += dy[o] * kernel[i * a->outputs + o];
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
    int i = window / s->out_width % s->out_height * s->stride - s->pad_top + cell / s->window_width;
    int j = window % s->out_width * s->stride - s->pad_left + cell % s->window_width;
    if (i < 0 || i >= s->height || j < 0 || j >= s->width) return -1;
    return ((image * s->height + i) * s->width + j) * s->channels;
}

static void conv(const reference_model *m, const weir_conv_args *a) {
    const weir_sliding *s = &a->shape;
    const double *x = at(m, a->x), *bias = at(m, a->bias);
    double *y = at(m, a->y);
    for (int window = 0; window < count_windows(s); window++, y += a->filters) {
        const double *kernel = at(m, a->kernel);
        clear(y, a->filters);
        for (int cell = 0; cell < count_cells(s); cell++) {
            int from = locate(s, window, cell);
            for (int c = 0; c < s->channels; c++, kernel += a->filters)
                for (int f = 0; from >= 0 && f < a->filters; f++) y[f] += x[from + c] * kernel[f];
        }
        for (int f = 0; f < a->filters; f++)
            y[f] = activate(a->activation, y[f] + (bias ? bias[f] : 0));
    }
}

static void conv_backward(const reference_model *m, const weir_conv_args *a) {
    const weir_sliding *s = &a->shape;
    const double *x = at(m, a->x), *y = at(m, a->y), *kernel = at(m, a->kernel);
    double *dx = at(m, a->dx), *dkernel = at(m, a->dkernel), *dbias = at(m, a->dbias);
    double *dy = at(m, a->dy);
    clear(dx, count_inputs(s));
    if (!a->accumulates)
        clear(dkernel, count_cells(s) * s->channels * a->filters), clear(dbias, a->filters);
    for (int i = 0; i < count_windows(s) * a->filters; i++) {
        if (a->activation) dy[i] *= slope(a->activation, y[i]);
        if (dbias) dbias[i % a->filters] += dy[i];
    }
    for (int window = 0; window < count_windows(s); window++, dy += a->filters)
        for (int cell = 0; cell < count_cells(s); cell++) {
            int from = locate(s, window, cell);
            for (int c = 0; from >= 0 && c < s->channels; c++) {
                int first = (cell * s->channels + c) * a->filters;
                for (int f = 0; f < a->filters; f++) dkernel[first + f] += x[from + c] * dy[f];
                for (int f = 0; dx && f < a->filters; f++)
                    dx[from + c] += kernel[first + f] * dy[f];
            }
        }
}

static int count_cells_inside(const weir_sliding *s, int window) {
    int count = 0;
    for (int cell = 0; cell < count_cells(s); cell++) count += locate(s, window, cell) >= 0;
    return count;
}

static void pool(const reference_model *m, const weir_pool_args *a) {
    const weir_sliding *s = &a->shape;
    uint8_t *choices = reference_bytes(m, a->choices);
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
        if (choices) choices[i] = (uint8_t)choice;
        double y = a->pooling == WEIR_POOLING_MAX ? most : sum / count_cells_inside(s, window);
        at(m, a->y)[i] = activate(a->activation, y);
    }
}

static void pool_backward(const reference_model *m, const weir_pool_args *a) {
    const weir_sliding *s = &a->shape;
    const uint8_t *choices = reference_bytes(m, a->choices);
    clear(at(m, a->dx), count_inputs(s));
    for (int i = 0; i < count_windows(s) * s->channels; i++) {
        int window = i / s->channels;
        double dy = at(m, a->dy)[i], *dx = at(m, a->dx) + i % s->channels;
        if (a->activation) dy *= slope(a->activation, at(m, a->y)[i]);
        if (a->pooling == WEIR_POOLING_MAX) {
            dx[locate(s, window, choices[i])] += dy;
            continue;
        }
        dy /= count_cells_inside(s, window);
        for (int cell = 0; cell < count_cells(s); cell++)
            if (locate(s, window, cell) >= 0) dx[locate(s, window, cell)] += dy;
    }
}

static void activation(const reference_model *m, const weir_activation_args *a) {
    for (int i = 0; i < a->rows * a->width; i++)
        at(m, a->y)[i] =
            activate(a->activation, at(m, a->x)[i] + (a->addend ? at(m, a->addend)[i] : 0));
}

static void activation_backward(const reference_model *m, const weir_activation_args *a) {
    const double *v = at(m, a->activation == WEIR_ACTIVATION_GELU ? a->x : a->y);
    for (int i = 0; i < a->rows * a->width; i++)
        at(m, a->dx)[i] = at(m, a->dy)[i] * slope(a->activation, v[i]);
}

static void normalise(const reference_model *m, const weir_batchnorm_args *a, int c, double mean,
                      double variance) {
    for (int i = c; i < a->rows * a->channels; i += a->channels)
        at(m, a->y)[i] =
            (at(m, a->x)[i] - mean) / sqrt(variance + a->epsilon) * at(m, a->gamma)[c] +
            at(m, a->beta)[c];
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
    for (int c = 0; c < a->channels; c++) {
        double mean = 0, variance = 0;
        for (int r = 0; r < a->rows; r++) mean += x[r * a->channels + c] / a->rows;
        for (int r = 0; r < a->rows; r++)
            variance += pow(x[r * a->channels + c] - mean, 2) / a->rows;
        at(m, a->batch_mean)[c] = mean;
        at(m, a->batch_inverse_std)[c] = 1 / sqrt(variance + a->epsilon);
        running_mean[c] = blend(running_mean[c], mean, old_weight_in(m, a));
        running_variance[c] = blend(running_variance[c], variance, old_weight_in(m, a));
        normalise(m, a, c, mean, variance);
    }
}

static void batchnorm_infer(const reference_model *m, const weir_batchnorm_args *a) {
    for (int c = 0; c < a->channels; c++)
        normalise(m, a, c, at(m, a->running_mean)[c], at(m, a->running_variance)[c]);
}

static void batchnorm_backward(const reference_model *m, const weir_batchnorm_args *a) {
    const double *x = at(m, a->x), *dy = at(m, a->dy);
    for (int c = 0; c < a->channels; c++) {
        double mean = at(m, a->fixed ? a->running_mean : a->batch_mean)[c];
        double scale = a->fixed ? 1 / sqrt(at(m, a->running_variance)[c] + a->epsilon)
                                : at(m, a->batch_inverse_std)[c];
        double dbeta = 0, dgamma = 0;
        for (int i = c; i < a->rows * a->channels; i += a->channels) {
            dbeta += dy[i];
            dgamma += dy[i] * (x[i] - mean) * scale;
        }
        at(m, a->dbeta)[c] = dbeta;
        at(m, a->dgamma)[c] = dgamma;
        for (int i = c; a->dx && i < a->rows * a->channels; i += a->channels) {
            double through_statistics =
                a->fixed ? 0 : (dbeta + (x[i] - mean) * scale * dgamma) / a->rows;
            at(m, a->dx)[i] = at(m, a->gamma)[c] * scale * (dy[i] - through_statistics);
        }
    }
}

static void dropout(const reference_model *m, const weir_dropout_args *a) {
    double rate = *at(m, a->rate);
    uint64_t layer_key = weir_dropout_layer_key(&m->state, a->layer);
    for (int r = 0; r < a->rows; r++)
        for (int e = 0; e < a->width; e++) {
            uint64_t key = weir_dropout_row_key(layer_key, a->first_row + r);
            bool kept = weir_random_narrow_at(key, e) >= floor(ldexp(rate, 32));
            at(m, a->y)[r * a->width + e] = at(m, a->x)[r * a->width + e] * kept / (1 - rate);
        }
}

static double regression_row(const reference_model *m, const weir_loss_args *a, int r) {
    double sum = 0;
    for (int i = r * a->outputs; i < (r + 1) * a->outputs; i++) {
        double e = at(m, a->y)[i] - at(m, a->target)[i], gradient;
        double sign = e == 0 ? 0 : e / fabs(e);
        if (a->loss == WEIR_LOSS_MSE)
            sum += e * e, gradient = 2 * e;
        else if (a->loss == WEIR_LOSS_MAE)
            sum += fabs(e), gradient = sign;
        else if (fabs(e) <= 1)
            sum += e * e / 2, gradient = e;
        else
            sum += fabs(e) - 0.5, gradient = sign;
        at(m, a->dy)[i] = gradient / a->outputs / a->batch_rows;
    }
    return sum / a->outputs;
}

static double cross_entropy_row(const reference_model *m, const weir_loss_args *a, int r) {
    const double *logits = at(m, a->y) + (int64_t)r * a->outputs;
    int label = (int)at(m, a->target)[r];
    double weight = a->class_weights ? at(m, a->class_weights)[label] : 1;
    double most = -INFINITY, sum = 0;
    for (int o = 0; o < a->outputs; o++) most = fmax(most, logits[o]);
    for (int o = 0; o < a->outputs; o++) sum += exp(logits[o] - most);
    for (int o = 0; o < a->outputs; o++)
        at(m, a->dy)[r * a->outputs + o] =
            weight * (exp(logits[o] - most) / sum - (o == label)) / a->batch_rows;
    return weight * (log(sum) + most - logits[label]);
}

static void loss(reference_model *m, const weir_loss_args *a) {
    for (int r = 0; r < a->rows; r++)
        m->state.loss_sum += a->loss == WEIR_LOSS_CROSS_ENTROPY ? cross_entropy_row(m, a, r)
                                                                : regression_row(m, a, r);
}

/* The change in one weight, whose moments are at `first` and `second`. */
static double optimizer_step(weir_optimizer optimizer, const weir_step_state *s, double g,
                             double *first, double *second) {
    const double epsilon = 1e-7, rate = s->rate, t = (double)s->step;
    if (!first) return -rate * g;
    if (optimizer == WEIR_OPTIMIZER_SGD) return *first = s->momentum * *first - rate * g;
    if (optimizer == WEIR_OPTIMIZER_RMSPROP) {
        *first = blend(*first, g * g, 0.9);
        double descent = rate * g / sqrt(*first + epsilon);
        return second ? -(*second = s->momentum * *second + descent) : -descent;
    }
    assert(second);
    if (optimizer == WEIR_OPTIMIZER_ADADELTA) {
        *first = blend(*first, g * g, 0.95);
        double change = -g * sqrt(*second + epsilon) / sqrt(*first + epsilon);
        *second = blend(*second, change * change, 0.95);
        return rate * change;
    }
    *first = blend(*first, g, 0.9);
    *second = blend(*second, g * g, 0.999);
    return -rate * sqrt(1 - pow(0.999, t)) / (1 - pow(0.9, t)) * *first / (sqrt(*second) + epsilon);
}

static void update(const reference_model *m, const weir_update_args *a) {
    double *weights = at(m, a->weights), *first = at(m, a->first), *second = at(m, a->second);
    weir_step_state state = m->state;
    if (a->new_head) state.rate *= state.head_rate_ratio;
    for (int64_t i = 0; i < a->count; i++) {
        weights[i] *= 1 - (double)state.rate * state.weight_decay;
        weights[i] += optimizer_step(a->optimizer, &state, at(m, a->gradients)[i],
                                     first ? first + i : NULL, second ? second + i : NULL);
    }
}

static void run(reference_model *m, const weir_op *op) {
    switch (op->kind) {
    case WEIR_OP_BEGIN: begin(m, &op->begin); break;
    case WEIR_OP_FETCH: fetch(m, &op->copy); break;
    case WEIR_OP_EMIT: emit(m, &op->copy); break;
    case WEIR_OP_PAD: pad(m, &op->copy); break;
    case WEIR_OP_PAD_BACKWARD: pad_backward(m, &op->copy); break;
    case WEIR_OP_DENSE: dense(m, &op->dense); break;
    case WEIR_OP_DENSE_BACKWARD: dense_backward(m, &op->dense); break;
    case WEIR_OP_ACTIVATION: activation(m, &op->activation); break;
    case WEIR_OP_ACTIVATION_BACKWARD: activation_backward(m, &op->activation); break;
    case WEIR_OP_BATCHNORM: batchnorm(m, &op->batchnorm); break;
    case WEIR_OP_BATCHNORM_BACKWARD: batchnorm_backward(m, &op->batchnorm); break;
    case WEIR_OP_BATCHNORM_INFER: batchnorm_infer(m, &op->batchnorm); break;
    case WEIR_OP_DROPOUT: dropout(m, &op->dropout); break;
    case WEIR_OP_CONV: conv(m, &op->conv); break;
    case WEIR_OP_CONV_BACKWARD: conv_backward(m, &op->conv); break;
    case WEIR_OP_POOL: pool(m, &op->pool); break;
    case WEIR_OP_POOL_BACKWARD: pool_backward(m, &op->pool); break;
    case WEIR_OP_LOSS: loss(m, &op->loss); break;
    case WEIR_OP_UPDATE: update(m, &op->update); break;
    }
}

void reference_run(reference_model *model, const weir_op *ops, int count) {
    for (int i = 0; i < count; i++) run(model, &ops[i]);
}
