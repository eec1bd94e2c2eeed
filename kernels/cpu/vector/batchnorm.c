/* Batch normalisation, in two ways. A short matrix is taken a strip of channels at a time, so that
 * its passes find the strip cached. A tall one, as an image's channels make, is taken by rows. */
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

static bool run_batchnorm(const weir_cpu_task *task, weir_task_part part) {
    weir_batchnorm_args b = task->op.batchnorm;
    b.momentum = weir_batchnorm_momentum(&b, task->state->step);
    weir_span span = lines_of(task, part, b.channels);
    EACH_STRIP(span.first, span.end, train_strip(b, strip));
    return true;
}

static bool run_batchnorm_infer(const weir_cpu_task *task, weir_task_part part) {
    weir_span span = lines_of(task, part, task->op.batchnorm.channels);
    EACH_STRIP(span.first, span.end, infer_strip(task->op.batchnorm, strip));
    return true;
}

static bool run_batchnorm_backward(const weir_cpu_task *task, weir_task_part part) {
    weir_span span = lines_of(task, part, task->op.batchnorm.channels);
    EACH_STRIP(span.first, span.end, backward_strip(task->op.batchnorm, strip));
    return true;
}

/* The tall way. Parts take rows, and read them in the order of memory. Three tasks follow one
 * another: each part sums its rows, in double precision; the sums become statistics; and each part
 * applies those to its rows. Narrow rows are folded, several into one, so that any count of
 * channels fills the vectors. */

static int folded_columns(int channels) { return (int)weir_divide_up(256, channels) * channels; }

enum { ROOM_FLOATS_PER_COLUMN = 8 };

/* A part's room: each array has a value for each column of a folded row. */
typedef struct columns {
    int64_t count;
    double *sums, *products;
    float *origin, *scale, *level, *tilt;
} columns;

static columns columns_in(float *room, int channels) {
    const int64_t count = folded_columns(channels), step = weir_whole_lines(count);
    return (columns){count,           (double *)room,  (double *)room + step, room + 4 * step,
                     room + 5 * step, room + 6 * step, room + 7 * step};
}

static void repeat(float *to, int64_t count, const float *values, int channels) {
    for (int64_t at = 0; at < count; at += channels)
        memmove(to + at, values, channels * sizeof *to);
}

static weir_span floats_of(const weir_batchnorm_args *b, const weir_cpu_task *task,
                           weir_task_part part) {
    return weir_share((int64_t)b->rows * b->channels, folded_columns(b->channels), part.index,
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
static bool run_tall_sums(const weir_cpu_task *task, weir_task_part part) {
    const weir_batchnorm_args *b = &task->op.batchnorm;
    const bool backward = task->op.backward;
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

static bool run_tall_totals(const weir_cpu_task *task, weir_task_part part) {
    const weir_batchnorm_args *b = &task->op.batchnorm;
    const weir_span span = lines_of(task, part, b->channels);
    for (int64_t channel = span.first; channel < span.end; channel++) {
        double sum = 0, product = 0;
        for (int i = 0; i < task->parts; i++) {
            columns c = columns_in(part.room + (i - part.index) * part.room_floats, b->channels);
            for (int64_t at = channel; at < c.count; at += b->channels)
                sum += c.sums[at], product += c.products[at];
        }
        if (!task->op.backward) {
            set_statistics(b, channel, sum, product, weir_batchnorm_momentum(b, task->state->step));
        } else {
            b->dbeta[channel] = (float)sum;
            b->dgamma[channel] = (float)(product * inverse_std_of(b, channel));
        }
    }
    return true;
}

typedef struct normalising {
    const float *x, *addend;
    float *y;
    bool rectifies;
} normalising;

INLINE void normalise_tall(columns c, normalising t, int64_t row, int64_t at, int lanes) {
    vec centred = vec_load(t.x + row + at, lanes) - vec_load(c.origin + at, lanes);
    vec y = centred * vec_load(c.scale + at, lanes) + vec_load(c.level + at, lanes);
    if (t.addend) y += vec_load(t.addend + row + at, lanes);
    vec_store(t.y + row + at, t.rectifies ? vec_at_least(y, (vec){0}) : y, lanes);
}

static bool run_tall_normalise(const weir_cpu_task *task, weir_task_part part) {
    const weir_batchnorm_args b = task->op.batchnorm;
    const normalising t = {b.x, task->addend, b.y, task->rectifies};
    const columns c = columns_in(part.room, b.channels);
    const weir_span span = floats_of(&b, task, part);
    for (int i = 0; i < b.channels; i++) c.scale[i] = b.gamma[i] * inverse_std_of(&b, i);
    repeat(c.scale, c.count, c.scale, b.channels);
    repeat(c.origin, c.count, means_of(&b), b.channels);
    repeat(c.level, c.count, b.beta, b.channels);
    for (int64_t row = span.first; row < span.end; row += c.count)
        EACH_VECTOR(0, WEIR_MIN(c.count, span.end - row), normalise_tall(c, t, row, at, lanes));
    return true;
}

INLINE void pass_back(columns c, const float *x, const float *dy, float *dx, int64_t at,
                      int lanes) {
    vec centred = vec_load(x + at, lanes) - vec_load(c.origin + at, lanes);
    vec rest = vec_load(dy + at, lanes) - vec_load(c.level + at, lanes) -
               centred * vec_load(c.tilt + at, lanes);
    vec_store(dx + at, rest * vec_load(c.scale + at, lanes), lanes);
}

static bool run_tall_dx(const weir_cpu_task *task, weir_task_part part) {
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

/* The last pass can do the work of a sum and a ReLU after it, if nothing else reads y. */
static bool takes_next(const weir_op *op) {
    if (!op->fused || op[1].kind != WEIR_OP_ACTIVATION || op[1].backward) return false;
    const weir_activation_args *next = &op[1].activation;
    const float *y = op->batchnorm.y;
    return (next->activation == WEIR_ACTIVATION_NONE || next->activation == WEIR_ACTIVATION_RELU) &&
           (next->x == y) != (next->addend == y) && weir_op_is_last_use(op + 1, y);
}

static void plan_tall(weir_cpu_planner *p, const weir_op *op, double elements) {
    const weir_batchnorm_args *b = &op->batchnorm;
    reserve_room(p, ROOM_FLOATS_PER_COLUMN * weir_whole_lines(folded_columns(b->channels)));
    if (op->backward || !b->fixed) {
        add_op(p, run_tall_sums, op, elements);
        add_op(p, run_tall_totals, op, elements);
    }
    if (op->backward) {
        if (b->dx) add_op(p, run_tall_dx, op, elements);
        return;
    }
    weir_cpu_task task = {run_tall_normalise, .parts = parts_for(p, elements, PART_ELEMENTS),
                          .op = *op};
    if (takes_next(op)) {
        p->took_next = WEIR_FUSION_AT_ONCE;
        const weir_activation_args *next = &op[1].activation;
        task.rectifies = next->activation == WEIR_ACTIVATION_RELU;
        task.addend = next->x == b->y ? next->addend : next->x;
        task.op.batchnorm.y = next->y;
    }
    add_task(p, task);
}

void PLAN(batchnorm)(weir_cpu_planner *p, const weir_op *op) {
    enum { STRIP_MOST_ROWS = 512 }; /* Beyond this, a strip does not stay cached. */
    const weir_batchnorm_args *b = &op->batchnorm;
    const double elements = (double)b->rows * b->channels;
    weir_cpu_kernel *forward = b->fixed ? run_batchnorm_infer : run_batchnorm;
    if (b->rows > STRIP_MOST_ROWS)
        plan_tall(p, op, elements);
    else
        add_op(p, op->backward ? run_batchnorm_backward : forward, op, elements);
}
