/* Batch normalisation, a strip of channels at a time, so that its passes find the strip cached. */
#include "kernels/cpu/vector/kernels.h"

INLINE void normalise(weir_batchnorm_args b, column_strip strip, const vec *mean,
                      const vec *inverse_std) {
    vec scale[STRIP_VECTORS], beta[STRIP_VECTORS];
    EACH_OF_STRIP(v) {
        scale[v] = strip_load(strip, b.gamma, v) * inverse_std[v];
        beta[v] = strip_load(strip, b.beta, v);
    }
    for (int64_t row = 0; row < b.rows; row++) {
        EACH_OF_STRIP(v) {
            vec centred = strip_load(strip, b.x + row * b.channels, v) - mean[v];
            strip_store(strip, b.y + row * b.channels, v, centred * scale[v] + beta[v]);
        }
    }
}

/* The mean of x - origin, or of its square. */
INLINE void mean_about(weir_batchnorm_args b, column_strip strip, const vec *origin, bool squared,
                       vec *mean) {
    vec sums[STRIP_VECTORS] = {0};
    for (int64_t row = 0; row < b.rows; row++) {
        EACH_OF_STRIP(v) {
            vec offset = strip_load(strip, b.x + row * b.channels, v) - origin[v];
            sums[v] += squared ? offset * offset : offset;
        }
    }
    EACH_OF_STRIP(v) mean[v] = sums[v] * (1 / (float)b.rows);
}

INLINE void move_towards(column_strip strip, float *running, int64_t v, vec value, float momentum) {
    strip_store(strip, running, v,
                strip_load(strip, running, v) * momentum + value * (1 - momentum));
}

/* Summing offsets from the first row keeps the spread's digits under a mean that dwarfs it. */
INLINE void train_strip(weir_batchnorm_args b, column_strip strip) {
    vec first[STRIP_VECTORS], mean[STRIP_VECTORS];
    vec variance[STRIP_VECTORS], inverse_std[STRIP_VECTORS];
    EACH_OF_STRIP(v) first[v] = strip_load(strip, b.x, v);
    mean_about(b, strip, first, false, mean);
    EACH_OF_STRIP(v) mean[v] += first[v];
    mean_about(b, strip, mean, true, variance);
    EACH_OF_STRIP(v) {
        inverse_std[v] = 1 / vec_sqrt(variance[v] + b.epsilon);
        strip_store(strip, b.batch_mean, v, mean[v]);
        strip_store(strip, b.batch_inverse_std, v, inverse_std[v]);
        move_towards(strip, b.running_mean, v, mean[v], b.momentum);
        move_towards(strip, b.running_variance, v, variance[v], b.momentum);
    }
    normalise(b, strip, mean, inverse_std);
}

INLINE vec running_inverse_std(weir_batchnorm_args b, column_strip strip, int64_t v) {
    return 1 / vec_sqrt(strip_load(strip, b.running_variance, v) + b.epsilon);
}

INLINE void infer_strip(weir_batchnorm_args b, column_strip strip) {
    vec mean[STRIP_VECTORS], inverse_std[STRIP_VECTORS];
    EACH_OF_STRIP(v) {
        mean[v] = strip_load(strip, b.running_mean, v);
        inverse_std[v] = running_inverse_std(b, strip, v);
    }
    normalise(b, strip, mean, inverse_std);
}

/* With n the normalised x: dx = gamma / std * (dy - mean(dy) - n * mean(dy * n)). Fixed
 * statistics leave out the two means. */
INLINE void backward_strip(weir_batchnorm_args b, column_strip strip) {
    vec mean[STRIP_VECTORS], level[STRIP_VECTORS] = {0}, tilt[STRIP_VECTORS] = {0};
    vec scale[STRIP_VECTORS];
    const float per_row = b.fixed ? 0 : 1 / (float)b.rows;
    EACH_OF_STRIP(v) mean[v] = strip_load(strip, b.fixed ? b.running_mean : b.batch_mean, v);
    for (int64_t row = 0; row < b.rows; row++) {
        EACH_OF_STRIP(v) {
            vec dy = strip_load(strip, b.dy + row * b.channels, v);
            level[v] += dy;
            tilt[v] += dy * (strip_load(strip, b.x + row * b.channels, v) - mean[v]);
        }
    }
    EACH_OF_STRIP(v) {
        vec inverse_std =
            b.fixed ? running_inverse_std(b, strip, v) : strip_load(strip, b.batch_inverse_std, v);
        vec dgamma = tilt[v] * inverse_std;
        strip_store(strip, b.dbeta, v, level[v]);
        strip_store(strip, b.dgamma, v, dgamma);
        level[v] *= per_row;
        tilt[v] = dgamma * inverse_std * per_row;
        scale[v] = strip_load(strip, b.gamma, v) * inverse_std;
    }
    if (!b.dx) return;
    for (int64_t row = 0; row < b.rows; row++) {
        EACH_OF_STRIP(v) {
            vec centred = strip_load(strip, b.x + row * b.channels, v) - mean[v];
            vec rest = strip_load(strip, b.dy + row * b.channels, v) - level[v] - centred * tilt[v];
            strip_store(strip, b.dx + row * b.channels, v, rest * scale[v]);
        }
    }
}

bool weir_run_batchnorm(const weir_cpu_task *task, weir_task_part part) {
    weir_batchnorm_args b = task->op.batchnorm;
    b.momentum = weir_batchnorm_momentum(&b, task->state->step);
    weir_span span = lines_of(task, part, b.channels);
    EACH_STRIP(span.first, span.end, train_strip(b, strip));
    return true;
}

bool weir_run_batchnorm_infer(const weir_cpu_task *task, weir_task_part part) {
    weir_span span = lines_of(task, part, task->op.batchnorm.channels);
    EACH_STRIP(span.first, span.end, infer_strip(task->op.batchnorm, strip));
    return true;
}

bool weir_run_batchnorm_backward(const weir_cpu_task *task, weir_task_part part) {
    weir_span span = lines_of(task, part, task->op.batchnorm.channels);
    EACH_STRIP(span.first, span.end, backward_strip(task->op.batchnorm, strip));
    return true;
}
