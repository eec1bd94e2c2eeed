/* Batch normalisation, in two ways. A short matrix is taken a strip of channels at a time, so that
 * its passes find the strip cached. A tall one, as an image's channels make, is taken by rows. */
#include "kernels/cpu/vector/activation.h"
#include "kernels/cpu/vector/kernels.h"

#define WITH_KIND(activation, ...)                                                                 \
    switch (activation) {                                                                          \
        KIND_CASE(NONE, __VA_ARGS__)                                                               \
        KIND_CASE(RELU, __VA_ARGS__)                                                               \
        KIND_CASE(RELU6, __VA_ARGS__)                                                              \
        KIND_CASE(SILU, __VA_ARGS__)                                                               \
        KIND_CASE(HARD_SILU, __VA_ARGS__)                                                          \
    default: assert(false);                                                                        \
    }

/* dy, taken back through the activation to its input, `z`. */
INLINE vec before_activation(weir_activation kind, vec dy, vec z) {
    return dy * slope(kind, weir_slope_needs_x(kind) ? z : activate(kind, z));
}

static const float *means_of(const weir_batchnorm_args *b) {
    return b->fixed ? b->running_mean : b->batch_mean;
}

INLINE void normalise(weir_activation kind, weir_batchnorm_args b, column_strip strip,
                      const vec *mean, const vec *inverse_std) {
    vec scale[STRIP_VECTORS], beta[STRIP_VECTORS];
    EACH_OF_STRIP(v) {
        scale[v] = strip_load(strip, b.gamma, v) * inverse_std[v];
        beta[v] = strip_load(strip, b.beta, v);
    }
    for (int64_t row = 0; row < b.rows; row++) {
        EACH_OF_STRIP(v) {
            vec centred = strip_load(strip, b.x + row * b.channels, v) - mean[v];
            strip_store(strip, b.y + row * b.channels, v,
                        activate(kind, centred * scale[v] + beta[v]));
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
INLINE void take_statistics(weir_batchnorm_args b, column_strip strip, vec *mean,
                            vec *inverse_std) {
    vec first[STRIP_VECTORS], variance[STRIP_VECTORS];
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
}

INLINE void load_statistics(weir_batchnorm_args b, column_strip strip, vec *mean,
                            vec *inverse_std) {
    EACH_OF_STRIP(v) {
        mean[v] = strip_load(strip, means_of(&b), v);
        inverse_std[v] = b.fixed
                             ? 1 / vec_sqrt(strip_load(strip, b.running_variance, v) + b.epsilon)
                             : strip_load(strip, b.batch_inverse_std, v);
    }
}

INLINE void forward_strip(weir_batchnorm_args b, column_strip strip) {
    vec mean[STRIP_VECTORS], inverse_std[STRIP_VECTORS];
    if (weir_batchnorm_sums(&b, false))
        take_statistics(b, strip, mean, inverse_std);
    else
        load_statistics(b, strip, mean, inverse_std);
    WITH_KIND(b.activation, normalise(kind, b, strip, mean, inverse_std))
}

/* Adds up dy and dy * (x - mean). An activation leaves its own gradient in dx. */
INLINE void sum_strip(weir_activation kind, weir_batchnorm_args b, column_strip strip,
                      const vec *mean, const vec *scale, vec *level, vec *tilt) {
    for (int64_t row = 0; row < b.rows; row++) {
        EACH_OF_STRIP(v) {
            const vec centred = strip_load(strip, b.x + row * b.channels, v) - mean[v];
            vec dy = strip_load(strip, b.dy + row * b.channels, v);
            if (kind != WEIR_ACTIVATION_NONE) {
                const vec z = centred * scale[v] + strip_load(strip, b.beta, v);
                dy = before_activation(kind, dy, z);
                if (b.dx) strip_store(strip, b.dx + row * b.channels, v, dy);
            }
            level[v] += dy;
            tilt[v] += dy * centred;
        }
    }
}

/* With n the normalised x: dx = gamma / std * (dy - mean(dy) - n * mean(dy * n)). Fixed
 * statistics leave out the two means. */
INLINE void backward_strip(weir_batchnorm_args b, column_strip strip) {
    vec mean[STRIP_VECTORS], inverse_std[STRIP_VECTORS], scale[STRIP_VECTORS];
    vec level[STRIP_VECTORS] = {0}, tilt[STRIP_VECTORS] = {0};
    const float per_row = b.fixed ? 0 : 1 / (float)b.rows;
    load_statistics(b, strip, mean, inverse_std);
    EACH_OF_STRIP(v) scale[v] = strip_load(strip, b.gamma, v) * inverse_std[v];
    WITH_KIND(b.activation, sum_strip(kind, b, strip, mean, scale, level, tilt))
    EACH_OF_STRIP(v) {
        const vec dgamma = tilt[v] * inverse_std[v];
        if (b.dgamma) {
            strip_store(strip, b.dbeta, v, level[v]);
            strip_store(strip, b.dgamma, v, dgamma);
        }
        level[v] *= per_row;
        tilt[v] = dgamma * inverse_std[v] * per_row;
    }
    if (!b.dx) return;
    const float *dy = b.activation ? b.dx : b.dy;
    for (int64_t row = 0; row < b.rows; row++) {
        EACH_OF_STRIP(v) {
            vec centred = strip_load(strip, b.x + row * b.channels, v) - mean[v];
            vec rest = strip_load(strip, dy + row * b.channels, v) - level[v] - centred * tilt[v];
            strip_store(strip, b.dx + row * b.channels, v, rest * scale[v]);
        }
    }
}

static bool run_batchnorm(const weir_cpu_task *task, weir_task_part part) {
    weir_batchnorm_args b = task->op.batchnorm;
    b.momentum = weir_batchnorm_momentum(&b, task->state->step);
    weir_span span = lines_of(task, part, b.channels);
    EACH_STRIP(span.first, span.end, forward_strip(b, strip));
    return true;
}

static bool run_batchnorm_backward(const weir_cpu_task *task, weir_task_part part) {
    weir_span span = lines_of(task, part, task->op.batchnorm.channels);
    EACH_STRIP(span.first, span.end, backward_strip(task->op.batchnorm, strip));
    return true;
}

/* Without an activation, a sum is likely to follow, and that is as good to fuse with. */
weir_conv_task weir_take_normalising(weir_cpu_planner *p, const weir_op *conv) {
    weir_conv_task t = {conv->conv};
    if (!conv->fused || conv[1].kind != WEIR_OP_BATCHNORM || conv[1].backward) return t;
    const weir_batchnorm_args *b = &conv[1].batchnorm;
    if (!b->fixed || !b->activation || b->x != t.conv.y || b->channels != t.conv.filters ||
        !weir_op_is_last_use(conv + 1, b->x))
        return t;
    p->took_next = WEIR_FUSION_AT_ONCE;
    t.conv.y = b->y;
    t.normalising = (weir_normalising){b->activation, b->epsilon,      b->gamma,
                                       b->beta,       b->running_mean, b->running_variance};
    return t;
}

void weir_normalise_cells(const weir_conv_task *t, float *y, int cells) {
    const weir_normalising *n = &t->normalising;
    const weir_batchnorm_args b = {.rows = cells,
                                   .channels = t->conv.filters,
                                   .epsilon = n->epsilon,
                                   .fixed = true,
                                   .activation = n->activation,
                                   .x = y,
                                   .gamma = n->gamma,
                                   .beta = n->beta,
                                   .running_mean = (float *)n->mean,
                                   .running_variance = (float *)n->variance,
                                   .y = y};
    if (n->gamma) EACH_STRIP(0, b.channels, forward_strip(b, strip));
}

/* The tall way. Parts take rows, and read them in the order of memory. Three tasks follow one
 * another: each part sums its rows, in double precision; the sums become statistics; and each part
 * applies those to its rows. Narrow rows are folded, several into one, so that any count of
 * channels fills the vectors. */

static int folded_columns(int channels) { return (int)weir_divide_up(256, channels) * channels; }

enum { ROOM_FLOATS_PER_COLUMN = 11 };

/* A part's room: each array has a value for each column of a folded row. */
typedef struct columns {
    int64_t count;
    double *sums, *products, *pivots; /* The last is the origin again. */
    float *origin, *scale, *beta, *level, *tilt;
} columns;

static columns columns_in(float *room, int channels) {
    const int64_t count = folded_columns(channels), step = weir_whole_lines(count);
    double *doubles = (double *)room;
    float *floats = room + 6 * step;
    return (columns){
        count,         doubles,           doubles + step,    doubles + 2 * step, floats,
        floats + step, floats + 2 * step, floats + 3 * step, floats + 4 * step};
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

static float inverse_std_of(const weir_batchnorm_args *b, int64_t channel) {
    return b->fixed ? 1 / sqrtf(b->running_variance[channel] + b->epsilon)
                    : b->batch_inverse_std[channel];
}

/* With all that normalising takes. */
static columns normalising_columns(const weir_batchnorm_args *b, float *room) {
    const columns c = columns_in(room, b->channels);
    for (int i = 0; i < b->channels; i++) c.scale[i] = b->gamma[i] * inverse_std_of(b, i);
    repeat(c.scale, c.count, c.scale, b->channels);
    repeat(c.origin, c.count, means_of(b), b->channels);
    repeat(c.beta, c.count, b->beta, b->channels);
    return c;
}

/* Evaluates `body` for each vector of the span, which begins at `row` + `at`. */
#define EACH_FOLDED_VECTOR(span, c, body)                                                          \
    for (int64_t row = (span).first; row < (span).end; row += (c).count)                           \
    EACH_VECTOR(0, WEIR_MIN((c).count, (span).end - row), body)

/* The processor's own prefetching stops at the end of each page. */
INLINE vec load_streaming(const float *at, int lanes) {
    enum { AHEAD_BYTES = 2 << 10 };
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie beyond the buffer.
    __builtin_prefetch((const void *)((uintptr_t)at + AHEAD_BYTES));
    return vec_load(at, lanes);
}

/* Going back, of dy and of dy * offset. Going forward, of the offset and of its square. */
INLINE void add_vector(columns c, vec x, const vec *dy, int64_t at) {
    UNROLL for (int half = 0; half < 2; half++) {
        const vec_wide offset = vec_widen_half(x, half) - ((vec_wide *)(c.pivots + at))[half];
        const vec_wide term = dy ? vec_widen_half(*dy, half) : offset;
        ((vec_wide *)(c.sums + at))[half] += term;
        ((vec_wide *)(c.products + at))[half] += term * offset;
    }
}

/* The lanes beyond the last value must add nothing. */
INLINE vec load_to_sum(columns c, const float *x, int64_t at, int lanes) {
    const vec values = load_streaming(x + at, lanes);
    if (lanes == LANES) return values;
    return vec_select(vec_lane_numbers() < lanes, values, vec_load(c.origin + at, LANES));
}

/* Offsets will be taken from the origin. */
static void start_sums(columns c) {
    for (int64_t i = 0; i < weir_whole_lines(c.count); i++) {
        if (i >= c.count) c.origin[i] = 0;
        c.sums[i] = c.products[i] = 0, c.pivots[i] = c.origin[i];
    }
}

/* Offsets from the first row keep the spread's digits under a mean that dwarfs it. */
static bool run_tall_moments(const weir_cpu_task *task, weir_task_part part) {
    const weir_batchnorm_args b = task->op.batchnorm;
    const columns c = columns_in(part.room, b.channels);
    const weir_span span = floats_of(&b, task, part);
    repeat(c.origin, c.count, b.x, b.channels);
    start_sums(c);
    EACH_FOLDED_VECTOR(span, c, add_vector(c, load_to_sum(c, b.x + row, at, lanes), NULL, at));
    return true;
}

INLINE vec centre(columns c, vec x, int64_t at, int lanes) {
    return x - vec_load(c.origin + at, lanes);
}

INLINE vec scale_and_shift(columns c, vec centred, int64_t at, int lanes) {
    return centred * vec_load(c.scale + at, lanes) + vec_load(c.beta + at, lanes);
}

/* A smooth activation's slope costs more to find again than to store, so summing leaves the
 * gradient before it in dx. */
INLINE bool leaves_gradient(weir_activation kind, const weir_batchnorm_args *b) {
    return weir_slope_needs_x(kind) && b->dx && b->dgamma;
}

INLINE void sum_gradient(weir_activation kind, const weir_batchnorm_args *b, columns c, int64_t row,
                         int64_t at, int lanes) {
    const vec x = load_to_sum(c, b->x + row, at, lanes);
    const vec dy = before_activation(kind, load_streaming(b->dy + row + at, lanes),
                                     scale_and_shift(c, centre(c, x, at, lanes), at, lanes));
    if (leaves_gradient(kind, b)) vec_store(b->dx + row + at, dy, lanes);
    add_vector(c, x, &dy, at);
}

static bool run_tall_gradient_sums(const weir_cpu_task *task, weir_task_part part) {
    const weir_batchnorm_args b = task->op.batchnorm;
    const columns c = normalising_columns(&b, part.room);
    const weir_span span = floats_of(&b, task, part);
    start_sums(c);
    WITH_KIND(b.activation, EACH_FOLDED_VECTOR(span, c, sum_gradient(kind, &b, c, row, at, lanes)))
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

INLINE void normalise_tall(weir_activation kind, const weir_batchnorm_args *b, columns c,
                           const float *addend, int64_t row, int64_t at, int lanes) {
    const vec x = load_streaming(b->x + row + at, lanes);
    vec z = scale_and_shift(c, centre(c, x, at, lanes), at, lanes);
    if (addend) z += load_streaming(addend + row + at, lanes);
    vec_store(b->y + row + at, activate(kind, z), lanes);
}

static bool run_tall_normalise(const weir_cpu_task *task, weir_task_part part) {
    const weir_batchnorm_args b = task->op.batchnorm;
    const float *addend = task->addend;
    const columns c = normalising_columns(&b, part.room);
    const weir_span span = floats_of(&b, task, part);
    WITH_KIND(b.activation,
              EACH_FOLDED_VECTOR(span, c, normalise_tall(kind, &b, c, addend, row, at, lanes)))
    return true;
}

INLINE void pass_back(weir_activation kind, const weir_batchnorm_args *b, columns c, int64_t row,
                      int64_t at, int lanes) {
    const vec centred = centre(c, load_streaming(b->x + row + at, lanes), at, lanes);
    const vec dy = before_activation(kind, load_streaming(b->dy + row + at, lanes),
                                     scale_and_shift(c, centred, at, lanes));
    const vec rest = dy - vec_load(c.level + at, lanes) - centred * vec_load(c.tilt + at, lanes);
    vec_store(b->dx + row + at, rest * vec_load(c.scale + at, lanes), lanes);
}

static bool run_tall_dx(const weir_cpu_task *task, weir_task_part part) {
    weir_batchnorm_args b = task->op.batchnorm;
    const columns c = normalising_columns(&b, part.room);
    const weir_span span = floats_of(&b, task, part);
    for (int i = 0; i < b.channels; i++) {
        c.level[i] = b.fixed ? 0 : b.dbeta[i] / (float)b.rows;
        c.tilt[i] = b.fixed ? 0 : b.dgamma[i] * b.batch_inverse_std[i] / (float)b.rows;
    }
    repeat(c.level, c.count, c.level, b.channels);
    repeat(c.tilt, c.count, c.tilt, b.channels);
    if (leaves_gradient(b.activation, &b)) b.dy = b.dx, b.activation = WEIR_ACTIVATION_NONE;
    WITH_KIND(b.activation, EACH_FOLDED_VECTOR(span, c, pass_back(kind, &b, c, row, at, lanes)))
    return true;
}

/* The last pass can do the work of a sum and its activation, if nothing else reads y. */
static bool takes_next(const weir_op *op) {
    if (!op->fused || op[1].kind != WEIR_OP_ACTIVATION || op[1].backward) return false;
    const weir_activation_args *next = &op[1].activation;
    const float *y = op->batchnorm.y;
    return !op->batchnorm.activation &&
           (!next->activation || weir_batchnorm_applies(next->activation)) &&
           (next->x == y) != (next->addend == y) && weir_op_is_last_use(op + 1, y);
}

static void plan_tall(weir_cpu_planner *p, const weir_op *op, double elements) {
    const weir_batchnorm_args *b = &op->batchnorm;
    reserve_room(p, ROOM_FLOATS_PER_COLUMN * weir_whole_lines(folded_columns(b->channels)));
    if (weir_batchnorm_sums(b, op->backward)) {
        add_op(p, op->backward ? run_tall_gradient_sums : run_tall_moments, op, elements);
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
        task.addend = next->x == b->y ? next->addend : next->x;
        task.op.batchnorm.activation = next->activation;
        task.op.batchnorm.y = next->y;
    }
    add_task(p, task);
}

void PLAN(batchnorm)(weir_cpu_planner *p, const weir_op *op) {
    enum { STRIP_MOST_ROWS = 512 }; /* Beyond this, a strip does not stay cached. */
    const weir_batchnorm_args *b = &op->batchnorm;
    const double elements = (double)b->rows * b->channels;
    if (b->rows > STRIP_MOST_ROWS)
        plan_tall(p, op, elements);
    else
        add_op(p, op->backward ? run_batchnorm_backward : run_batchnorm, op, elements);
}
