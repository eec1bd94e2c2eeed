/* Batch normalisation over very many rows, as an image's channels have. Parts take rows, and read
 * them in the order of memory. Three tasks follow one another: each part sums its rows, in double
 * precision; the sums become statistics; and each part applies those to its rows. Narrow rows are
 * folded, several into one, so that any count of channels fills the vectors. */
#include "kernels/cpu/vector/kernels.h"

/* A part's room: each array has a value for each column of a folded row. */
typedef struct columns {
    int64_t count;
    double *sums, *products;
    float *origin, *scale, *level, *tilt;
} columns;

static columns columns_in(float *room, int channels) {
    const int64_t count = weir_folded_columns(channels), step = weir_whole_lines(count);
    return (columns){count,           (double *)room,  (double *)room + step, room + 4 * step,
                     room + 5 * step, room + 6 * step, room + 7 * step};
}

static void repeat(float *to, int64_t count, const float *values, int channels) {
    for (int64_t at = 0; at < count; at += channels)
        memmove(to + at, values, channels * sizeof *to);
}

static weir_span floats_of(const weir_batchnorm_args *b, const weir_cpu_task *task,
                           weir_task_part part) {
    return weir_share((int64_t)b->rows * b->channels, weir_folded_columns(b->channels), part.index,
                      task->parts);
}

static const float *means_of(const weir_batchnorm_args *b) {
    return b->fixed ? b->running_mean : b->batch_mean;
}

static float inverse_std_of(const weir_batchnorm_args *b, int64_t channel) {
    return b->fixed ? 1 / sqrtf(b->running_variance[channel] + b->epsilon)
                    : b->batch_inverse_std[channel];
}

/* With dy, of dy and of dy * offset. Without, of the offset and of its square. */
INLINE void add_row(double *restrict sums, double *restrict products, const float *origin,
                    const float *x, const float *dy, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        double offset = (double)x[i] - origin[i], term = dy ? dy[i] : offset;
        sums[i] += term;
        products[i] += term * offset;
    }
}

/* Offsets from the first row keep the spread's digits under a mean that dwarfs it. */
bool weir_run_tall_sums(const weir_cpu_task *task, weir_task_part part) {
    const weir_batchnorm_args *b = &task->op.batchnorm;
    const bool backward = task->op.kind == WEIR_OP_BATCHNORM_BACKWARD;
    const columns c = columns_in(part.room, b->channels);
    const weir_span span = floats_of(b, task, part);
    memset(c.sums, 0, c.count * sizeof *c.sums);
    memset(c.products, 0, c.count * sizeof *c.products);
    repeat(c.origin, c.count, backward ? means_of(b) : b->x, b->channels);
    for (int64_t at = span.first; at < span.end; at += c.count) {
        const int64_t count = WEIR_MIN(c.count, span.end - at);
        if (backward)
            add_row(c.sums, c.products, c.origin, b->x + at, b->dy + at, count);
        else
            add_row(c.sums, c.products, c.origin, b->x + at, NULL, count);
    }
    return true;
}

static void set_statistics(const weir_batchnorm_args *b, int64_t channel, double sum,
                           double squares, double kept) {
    const double offset = sum / b->rows, mean = b->x[channel] + offset;
    const double variance = squares / b->rows - offset * offset;
    b->batch_mean[channel] = (float)mean;
    b->batch_inverse_std[channel] = (float)(1 / sqrt(variance + b->epsilon));
    b->running_mean[channel] = (float)(kept * b->running_mean[channel] + (1 - kept) * mean);
    b->running_variance[channel] =
        (float)(kept * b->running_variance[channel] + (1 - kept) * variance);
}

bool weir_run_tall_totals(const weir_cpu_task *task, weir_task_part part) {
    const weir_batchnorm_args *b = &task->op.batchnorm;
    const weir_span span = lines_of(task, part, b->channels);
    for (int64_t channel = span.first; channel < span.end; channel++) {
        double sum = 0, product = 0;
        for (int i = 0; i < task->parts; i++) {
            columns c = columns_in(part.room + (i - part.index) * part.room_floats, b->channels);
            for (int64_t at = channel; at < c.count; at += b->channels)
                sum += c.sums[at], product += c.products[at];
        }
        if (task->op.kind == WEIR_OP_BATCHNORM) {
            set_statistics(b, channel, sum, product, weir_batchnorm_momentum(b, task->state->step));
        } else {
            b->dbeta[channel] = (float)sum;
            b->dgamma[channel] = (float)(product * inverse_std_of(b, channel));
        }
    }
    return true;
}

INLINE void normalise(columns c, weir_normalise_task t, int64_t row, int64_t at, int lanes) {
    vec centred = vec_load(t.batchnorm.x + row + at, lanes) - vec_load(c.origin + at, lanes);
    vec y = centred * vec_load(c.scale + at, lanes) + vec_load(c.level + at, lanes);
    if (t.addend) y += vec_load(t.addend + row + at, lanes);
    vec_store(t.batchnorm.y + row + at, t.rectifies ? vec_at_least(y, (vec){0}) : y, lanes);
}

bool weir_run_tall_normalise(const weir_cpu_task *task, weir_task_part part) {
    const weir_normalise_task t = task->normalise;
    const weir_batchnorm_args b = t.batchnorm;
    const columns c = columns_in(part.room, b.channels);
    const weir_span span = floats_of(&b, task, part);
    for (int i = 0; i < b.channels; i++) c.scale[i] = b.gamma[i] * inverse_std_of(&b, i);
    repeat(c.scale, c.count, c.scale, b.channels);
    repeat(c.origin, c.count, means_of(&b), b.channels);
    repeat(c.level, c.count, b.beta, b.channels);
    for (int64_t row = span.first; row < span.end; row += c.count)
        EACH_VECTOR(0, WEIR_MIN(c.count, span.end - row), normalise(c, t, row, at, lanes));
    return true;
}

INLINE void pass_back(columns c, const float *x, const float *dy, float *dx, int64_t at,
                      int lanes) {
    vec centred = vec_load(x + at, lanes) - vec_load(c.origin + at, lanes);
    vec rest = vec_load(dy + at, lanes) - vec_load(c.level + at, lanes) -
               centred * vec_load(c.tilt + at, lanes);
    vec_store(dx + at, rest * vec_load(c.scale + at, lanes), lanes);
}

bool weir_run_tall_dx(const weir_cpu_task *task, weir_task_part part) {
    const weir_batchnorm_args b = task->op.batchnorm;
    const columns c = columns_in(part.room, b.channels);
    const weir_span span = floats_of(&b, task, part);
    for (int i = 0; i < b.channels; i++) {
        c.scale[i] = b.gamma[i] * inverse_std_of(&b, i);
        c.level[i] = b.fixed ? 0 : b.dbeta[i] / (float)b.rows;
        c.tilt[i] = b.fixed ? 0 : b.dgamma[i] * b.batch_inverse_std[i] / (float)b.rows;
    }
    repeat(c.scale, c.count, c.scale, b.channels);
    repeat(c.level, c.count, c.level, b.channels);
    repeat(c.tilt, c.count, c.tilt, b.channels);
    repeat(c.origin, c.count, means_of(&b), b.channels);
    for (int64_t row = span.first; row < span.end; row += c.count)
        EACH_VECTOR(0, WEIR_MIN(c.count, span.end - row),
                    pass_back(c, b.x + row, b.dy + row, b.dx + row, at, lanes));
    return true;
}
