/* Losses, the softmax and their gradients. Sums leave float32 early, since an epoch adds millions
 * of them. */
#include "kernels/cpu/vector/functions.h"
#include "kernels/cpu/vector/kernels.h"

enum { FLOAT_SUM_LENGTH = 32 * LANES };

INLINE vec regression_vector(const weir_loss_args *args, float scale, int64_t at, int lanes) {
    const vec target = vec_load(args->target + at, lanes);
    const vec y = vec_load(args->y + at, lanes), error = y - target;
    vec loss, slope;
    if (args->loss == WEIR_LOSS_POISSON) {
        const vec excess = vec_exp(y) - target;
        loss = 2 * (target * (vec_log(vec_at_least(target, vec_all(FLT_MIN))) - y) + excess);
        slope = 2 * excess;
    } else if (args->loss == WEIR_LOSS_BINARY_CROSS_ENTROPY) {
        loss = vec_at_least(y, (vec){0}) - y * target + vec_log1p(vec_exp(-vec_abs(y)));
        slope = vec_sigmoid(y) - target;
    } else if (args->loss == WEIR_LOSS_MAE) {
        loss = vec_abs(error);
        slope = vec_select(loss > 0, vec_with_sign(vec_all(1), error), error);
    } else if (args->loss == WEIR_LOSS_HUBER) {
        vec delta = vec_all(WEIR_HUBER_DELTA);
        slope = vec_at_most(vec_at_least(error, -delta), delta);
        loss = slope * (error - 0.5F * slope);
    } else {
        loss = error * error;
        slope = 2 * error;
    }
    const vec_mask counts = (vec_abs(target) >= 0) & (vec_lane_numbers() < lanes);
    vec_store(args->dy + at, vec_select(counts, slope, (vec){0}) * scale, lanes);
    return vec_select(counts, loss, (vec){0});
}

INLINE float row_weight(const weir_loss_args *args, int64_t row) {
    return args->weights ? args->weights[row] : 1;
}

/* The outputs from `begin` to `end`, which have one weight. */
static double regression_span(const weir_loss_args *args, int64_t begin, int64_t end,
                              float weight) {
    float scale = weight / ((float)args->batch_rows * (float)args->outputs);
    double total = 0;
    for (int64_t first = begin; first < end; first += FLOAT_SUM_LENGTH) {
        vec sum = {0};
        EACH_VECTOR(first, WEIR_MIN(end, first + FLOAT_SUM_LENGTH),
                    sum += regression_vector(args, scale, at, lanes));
        total += vec_sum(sum);
    }
    return weight * total;
}

static double regression(const weir_loss_args *args) {
    const float weight = args->constants ? *args->constants : 1;
    const int64_t span_rows = args->weights ? 1 : args->rows;
    double total = 0;
    for (int64_t row = 0; row < args->rows; row += span_rows)
        total += regression_span(args, row * args->outputs, (row + span_rows) * args->outputs,
                                 weight * row_weight(args, row));
    return total / args->outputs;
}

/* Lanes past the end hold a logit that has no share of the softmax. */
INLINE vec load_logits(const float *at, int lanes) {
    return vec_select(vec_lane_numbers() < lanes, vec_load(at, lanes), vec_all(-INFINITY));
}

/* It may miss a NaN, which then shows in the sum of exponentials. */
INLINE float largest_logit(const float *logits, int count) {
    vec most = vec_all(-INFINITY);
    EACH_VECTOR(0, count, most = vec_at_least(most, load_logits(logits + at, lanes)));
    float largest = most[0];
    for (int i = 1; i < LANES; i++) largest = WEIR_MAX(largest, most[i]);
    return largest;
}

INLINE vec exponentials(const float *logits, float most, float *kept, int64_t at, int lanes) {
    vec shares = vec_exp(load_logits(logits + at, lanes) - most);
    vec_store(kept + at, shares, lanes);
    return shares;
}

INLINE vec one_hot(int label, int64_t at) {
    return vec_select(vec_lane_numbers() == label - (int)at, vec_all(1), (vec){0});
}

/* A target that is neither a class nor missing makes the loss NaN. */
static double cross_entropy(const weir_loss_args *args, int classes, int64_t index, float weight) {
    const float *logits = args->y + index * classes;
    float *dy = args->dy + index * classes;
    float target = args->target[index];
    if (isnan(target)) {
        EACH_VECTOR(0, classes, vec_store(dy + at, (vec){0}, lanes));
        return 0;
    }
    bool is_class = target >= 0 && target < (float)classes;
    int label = is_class ? (int)target : 0;
    weight *= !is_class ? NAN : args->constants ? args->constants[label] : 1;

    float most = largest_logit(logits, classes);
    double shortfall = (double)most - logits[label];
    vec sums = {0};
    EACH_VECTOR(0, classes, sums += exponentials(logits, most, dy, at, lanes));
    float sum = vec_sum(sums);
    float step = weight / ((float)args->batch_rows * (float)args->targets), scale = step / sum;
    EACH_VECTOR(
        0, classes,
        vec_store(dy + at, vec_load(dy + at, lanes) * scale - one_hot(label, at) * step, lanes));
    return weight * (shortfall + logf(sum));
}

static double pinball(const weir_loss_args *args, int quantiles, int64_t index, float weight) {
    const float target = args->target[index];
    const float scale = weight / ((float)args->batch_rows * (float)args->outputs);
    float sum = 0;
    for (int64_t i = 0, at = index * quantiles; i < quantiles; i++, at++) {
        const float error = isnan(target) ? 0 : args->y[at] - target;
        const float slope = weir_pinball_slope(args->constants[i], error);
        args->dy[at] = slope * scale;
        sum += slope * error;
    }
    return weight * sum / (float)quantiles;
}

static double sum_over_targets(const weir_loss_args *args) {
    const int width = (int)(args->outputs / args->targets);
    double total = 0;
    for (int64_t row = 0, index = 0; row < args->rows; row++)
        for (; index < (row + 1) * args->targets; index++)
            total += (args->loss == WEIR_LOSS_PINBALL ? pinball : cross_entropy)(
                args, width, index, row_weight(args, row));
    return total / (double)args->targets;
}

static bool run_loss(const weir_cpu_task *task, weir_task_part part) {
    (void)part;
    const weir_loss_args *args = &task->op.loss;
    const bool by_target = args->loss == WEIR_LOSS_CROSS_ENTROPY || args->loss == WEIR_LOSS_PINBALL;
    task->state->loss_sum += by_target ? sum_over_targets(args) : regression(args);
    return true;
}

/* It is one part, since it has one sum. */
void PLAN(loss)(weir_cpu_planner *p, const weir_op *op) { add_op(p, run_loss, op, 0); }

static void softmax_row(const float *x, float *y, int width) {
    const float most = largest_logit(x, width);
    vec sums = {0};
    EACH_VECTOR(0, width, sums += exponentials(x, most, y, at, lanes));
    const float scale = 1 / vec_sum(sums);
    EACH_VECTOR(0, width, vec_store(y + at, vec_load(y + at, lanes) * scale, lanes));
}

static void softmax_backward_row(const float *y, const float *dy, float *dx, int width) {
    vec sums = {0};
    EACH_VECTOR(0, width, sums += vec_load(y + at, lanes) * vec_load(dy + at, lanes));
    const float mean = vec_sum(sums);
    EACH_VECTOR(
        0, width,
        vec_store(dx + at, vec_load(y + at, lanes) * (vec_load(dy + at, lanes) - mean), lanes));
}

static void log_softmax_row(const float *x, float *y, int width) {
    const float most = largest_logit(x, width);
    vec sums = {0};
    EACH_VECTOR(0, width, sums += vec_exp(load_logits(x + at, lanes) - most));
    const vec excess = vec_log(vec_all(vec_sum(sums)));
    EACH_VECTOR(0, width, vec_store(y + at, vec_load(x + at, lanes) - most - excess, lanes));
}

static void log_softmax_backward_row(const float *y, const float *dy, float *dx, int width) {
    vec sums = {0};
    EACH_VECTOR(0, width, sums += vec_load(dy + at, lanes));
    const float total = vec_sum(sums);
    EACH_VECTOR(0, width,
                vec_store(dx + at,
                          vec_load(dy + at, lanes) - vec_exp(vec_load(y + at, lanes)) * total,
                          lanes));
}

/* With few classes, as each pixel of a segmentation has, a row would fill little of a vector. A
 * block of rows is then transposed, so that each lane has a row. */
enum { FEW_CLASSES = LANES / 2, BLOCK_VECTORS = 4, BLOCK_ROWS = BLOCK_VECTORS * LANES };

typedef union class_block {
    float values[FEW_CLASSES][BLOCK_ROWS];
    vec vectors[FEW_CLASSES][BLOCK_VECTORS];
} class_block;

static void read_block(class_block *block, const float *rows, int width) {
    for (int c = 0; c < width; c++)
        UNROLL for (int64_t r = 0; r < BLOCK_ROWS; r++) block->values[c][r] = rows[r * width + c];
}

static void write_block(const class_block *block, float *rows, int width) {
    for (int c = 0; c < width; c++)
        UNROLL for (int64_t r = 0; r < BLOCK_ROWS; r++) rows[r * width + c] = block->values[c][r];
}

/* In vec_sum's order, so that a row's bits do not depend on whether it falls in a block. */
INLINE vec sum_classes(const vec *terms, int width) {
    vec sums[4] = {0};
    UNROLL for (int c = 0; c < FEW_CLASSES; c++) if (c < width) sums[c % 4] += terms[c];
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

static void softmax_block(const float *x, float *y, int width, bool gives_logarithms) {
    class_block block;
    read_block(&block, x, width);
    for (int v = 0; v < BLOCK_VECTORS; v++) {
        vec most = block.vectors[0][v], shares[FEW_CLASSES] = {0};
        for (int c = 1; c < width; c++) most = vec_at_least(most, block.vectors[c][v]);
        for (int c = 0; c < width; c++) shares[c] = vec_exp(block.vectors[c][v] -= most);
        const vec sum = sum_classes(shares, width),
                  norm = gives_logarithms ? vec_log(sum) : 1 / sum;
        for (int c = 0; c < width; c++)
            block.vectors[c][v] = gives_logarithms ? block.vectors[c][v] - norm : shares[c] * norm;
    }
    write_block(&block, y, width);
}

static bool run_softmax(const weir_cpu_task *task, weir_task_part part) {
    const weir_softmax_args a = task->op.softmax;
    const weir_span rows = part_rows(task, part, a.rows);
    int64_t at = rows.first * a.width;
    if (a.width <= FEW_CLASSES && !task->op.backward)
        for (; at <= (rows.end - BLOCK_ROWS) * a.width; at += (int64_t)BLOCK_ROWS * a.width)
            softmax_block(a.x + at, a.y + at, a.width, a.gives_logarithms);
    for (; at < rows.end * a.width; at += a.width)
        if (task->op.backward)
            (a.gives_logarithms ? log_softmax_backward_row
                                : softmax_backward_row)(a.y + at, a.dy + at, a.dx + at, a.width);
        else
            (a.gives_logarithms ? log_softmax_row : softmax_row)(a.x + at, a.y + at, a.width);
    return true;
}

void PLAN(softmax)(weir_cpu_planner *p, const weir_op *op) {
    add_op(p, run_softmax, op, (double)op->softmax.rows * op->softmax.width);
}
