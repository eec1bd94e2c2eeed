/* Batch norm, of each channel. Where its statistics are frozen it normalises by them. Otherwise
 * training normalises by the batch's own and moves the running ones, which forget their arbitrary
 * start at once and follow closely early on.
 *
 * With :masked it has a second input, which lacks the last axis, and the batch's statistics
 * are those of the cells where that is 1. They are worked out first, and the operation then takes
 * them as fixed ones. */
#include "pipeline/graph/ops/arithmetic.h"

enum {
    TORCH,    /* It has PyTorch's momentum and epsilon, not Keras'. */
    KERAS,    /* As in Keras: every batch, even of one row, moves the statistics by the momentum. */
    MOMENTUM, /* These two are negative unless they are given. */
    EPSILON,
    MASKED,
};
enum { X, MASK };
enum { GAMMA, BETA, MEAN, VARIANCE };

static int weight(const weir_node *node, int which) { return weir_node_first_weight(node) + which; }

static float epsilon_of(const weir_node *node) {
    if (node->layer.attributes[EPSILON] >= 0) return (float)node->layer.attributes[EPSILON];
    return weir_node_flag(node, TORCH) ? 1e-5F : 1e-3F;
}

static double momentum_of(const weir_node *node) {
    if (node->layer.attributes[MOMENTUM] >= 0) return node->layer.attributes[MOMENTUM];
    return weir_node_flag(node, TORCH) ? 0.9 : 0.99;
}

static weir_status infer(weir_inference *in, const weir_node *node, weir_error *err) {
    const weir_shape channels = weir_vector(weir_shape_channels(node->in));
    const weir_initializer zeros = {0}, ones = {1};
    if (weir_node_flag(node, MASKED) &&
        (node->in.rank == 0 || !weir_shapes_equal(weir_infer_input(in, MASK)->shape,
                                                  weir_shape_without(node->in, node->in.rank - 1))))
        return weir_fail(err, WEIR_ERR_USAGE, "its mask must have all of its axes but the last");
    WEIR_TRY(weir_infer_weight(in, "gamma", WEIR_TENSOR_PARAMETER, channels, ones, err));
    WEIR_TRY(weir_infer_weight(in, "beta", WEIR_TENSOR_PARAMETER, channels, zeros, err));
    WEIR_TRY(weir_infer_weight(in, "moving_mean", WEIR_TENSOR_STATISTIC, channels, zeros, err));
    WEIR_TRY(weir_infer_weight(in, "moving_variance", WEIR_TENSOR_STATISTIC, channels, ones, err));
    if (weir_infer_input(in, weight(node, MEAN))->frozen !=
        weir_infer_input(in, weight(node, VARIANCE))->frozen)
        return weir_fail(err, WEIR_ERR_USAGE, "its statistics must both be frozen, or neither");
    return weir_infer_output(in, node->in, err);
}

/* For a vector that the operation writes whether or not it is wanted. */
static float *or_scratch(weir_lowering *to, void *vector, int channels) {
    return vector ? vector : weir_lower_scratch(to, channels * (int64_t)sizeof(float));
}

/* Slices together move the running statistics as far as their batch would. */
static weir_batchnorm_args args_of(weir_lowering *to, const weir_node *node) {
    const bool as_keras = weir_node_flag(node, KERAS);
    const double momentum = momentum_of(node);
    weir_batchnorm_args args = {
        .rows = to->rows * weir_shape_cells(node->in),
        .channels = weir_shape_channels(node->in),
        .momentum = (float)(as_keras ? pow(momentum, to->share) : momentum),
        .epsilon = epsilon_of(node),
        .fixed = !to->training || !weir_node_takes_statistics(to->graph, node) ||
                 (to->too_few_rows && !as_keras),
        .warms_up = !as_keras,
        .share_before = (float)to->share_before,
        .share_after = (float)to->share_after,
        .activation = weir_lower_activation(to),
        .x = weir_lower_x(to, X),
        .gamma = weir_lower_x(to, weight(node, GAMMA)),
        .beta = weir_lower_x(to, weight(node, BETA)),
        .running_mean = weir_lower_x(to, weight(node, MEAN)),
        .running_variance = weir_lower_x(to, weight(node, VARIANCE)),
    };
    if (args.fixed) return args;
    const int64_t bytes = args.channels * (int64_t)sizeof(float);
    args.batch_mean = or_scratch(to, weir_lower_saved(to, 0, bytes), args.channels);
    args.batch_inverse_std = or_scratch(to, weir_lower_saved(to, 1, bytes), args.channels);
    return args;
}

static void add(weir_lowering *to, weir_batchnorm_args args, bool backward) {
    weir_lower_may_overwrite(to, backward ? args.dx : args.y, backward ? args.dy : args.x);
    weir_lower_add(to, (weir_op){WEIR_OP_BATCHNORM, .backward = backward, .batchnorm = args});
}

static bool takes_masked_statistics(const weir_node *node, const weir_batchnorm_args *args) {
    return weir_node_flag(node, MASKED) && !args->fixed;
}

static weir_operand as_matrix(const weir_batchnorm_args *args, const float *buffer) {
    return weir_operand_of((void *)buffer, weir_vector(args->channels), args->rows);
}

static weir_operand as_vector(const weir_batchnorm_args *args, float *buffer) {
    return weir_operand_of(buffer, weir_vector(args->channels), 1);
}

/* Each cell's part in a mean. Keras adds its epsilon to their count. */
static weir_operand shares_of_cells(weir_lowering *to, int cells) {
    const weir_operand mask = weir_operand_of(weir_lower_x(to, MASK), weir_vector(1), cells),
                       one = weir_operand_of(NULL, weir_vector(1), 1);
    const weir_operand count = weir_lower_sum_to(to, one, mask, mask, WEIR_BINARY_ADD, NULL);
    return weir_lower_combine(to, mask, weir_lower_affine(to, count, 1, 1e-7F, NULL),
                              WEIR_BINARY_DIVIDE, NULL);
}

static void move_towards(weir_lowering *to, weir_operand running, weir_operand batch,
                         float momentum) {
    const weir_operand gap = weir_lower_combine(to, batch, running, WEIR_BINARY_SUBTRACT, NULL);
    weir_lower_combine(to, weir_lower_affine(to, gap, 1 - momentum, 0, NULL), running,
                       WEIR_BINARY_ADD, running.buffer);
}

/* Only the operation knows the step, and so how far to move. It is shown cells that have the masked
 * statistics with no mask: the real ones spread out, and the others at the mean. */
static void warm_up(weir_lowering *to, weir_batchnorm_args args, weir_operand centred,
                    weir_operand shares, weir_operand mean) {
    const int64_t bytes = args.channels * (int64_t)sizeof(float);
    const weir_operand squared = weir_lower_affine(to, shares, (float)args.rows, 0, NULL);
    weir_operand spread = squared;
    spread.buffer = weir_lower_scratch(to, args.rows * (int64_t)sizeof(float));
    weir_lower_add(
        to, (weir_op){WEIR_OP_ACTIVATION, .activation = {args.rows, 1, WEIR_ACTIVATION_SQRT,
                                                         .x = squared.buffer, .y = spread.buffer}});
    const weir_operand cells = weir_lower_combine(to, centred, spread, WEIR_BINARY_MULTIPLY, NULL);
    args.x = weir_lower_combine(to, cells, mean, WEIR_BINARY_ADD, NULL).buffer;
    args.y = weir_lower_scratch(to, args.rows * bytes);
    args.batch_mean = weir_lower_scratch(to, bytes);
    args.batch_inverse_std = weir_lower_scratch(to, bytes);
    add(to, args, false);
}

/* The variance is kept in the buffer of the inverse deviation. */
static void take_masked_statistics(weir_lowering *to, const weir_batchnorm_args *args) {
    const weir_operand x = as_matrix(args, args->x), shares = shares_of_cells(to, args->rows),
                       mean = as_vector(args, args->batch_mean),
                       variance = as_vector(args, args->batch_inverse_std);
    weir_lower_sum_to(to, mean, x, shares, WEIR_BINARY_MULTIPLY, mean.buffer);
    const weir_operand centred = weir_lower_combine(to, x, mean, WEIR_BINARY_SUBTRACT, NULL);
    const weir_operand squares =
        weir_lower_combine(to, centred, centred, WEIR_BINARY_MULTIPLY, NULL);
    weir_lower_sum_to(to, variance, squares, shares, WEIR_BINARY_MULTIPLY, variance.buffer);
    if (args->warms_up) {
        warm_up(to, *args, centred, shares, mean);
        return;
    }
    move_towards(to, as_vector(args, args->running_mean), mean, args->momentum);
    move_towards(to, as_vector(args, args->running_variance), variance, args->momentum);
}

static void fix_batch_statistics(weir_batchnorm_args *args) {
    args->fixed = true;
    args->running_mean = args->batch_mean;
    args->running_variance = args->batch_inverse_std;
    args->batch_mean = args->batch_inverse_std = NULL;
}

/* With n the normalised x, the statistics take share * (dbeta + n * dgamma) * gamma / std from
 * what dx would be without them. The bracket is a pass forward, and the last factor one back. */
static void go_back_through_masked_statistics(weir_lowering *to, weir_batchnorm_args args) {
    const int64_t bytes = (int64_t)args.rows * args.channels * (int64_t)sizeof(float);
    float *dx = args.dx;
    fix_batch_statistics(&args);
    if (dx) args.dx = weir_lower_scratch(to, bytes);
    add(to, args, true);
    if (!dx) return;
    const weir_operand direct = as_matrix(&args, args.dx);
    args.activation = WEIR_ACTIVATION_NONE;
    weir_batchnorm_args bracket = args;
    bracket.gamma = args.dgamma, bracket.beta = args.dbeta;
    bracket.dy = bracket.dx = bracket.dgamma = bracket.dbeta = NULL;
    bracket.y = weir_lower_scratch(to, bytes);
    add(to, bracket, false);
    args.dy = weir_lower_combine(to, as_matrix(&args, bracket.y), shares_of_cells(to, args.rows),
                                 WEIR_BINARY_MULTIPLY, NULL)
                  .buffer;
    args.dx = weir_lower_scratch(to, bytes);
    args.dgamma = args.dbeta = NULL;
    add(to, args, true);
    weir_lower_combine(to, direct, as_matrix(&args, args.dx), WEIR_BINARY_SUBTRACT, dx);
}

static void forward(weir_lowering *to, const weir_node *node) {
    weir_batchnorm_args args = args_of(to, node);
    if (takes_masked_statistics(node, &args)) {
        take_masked_statistics(to, &args);
        fix_batch_statistics(&args);
    }
    args.y = weir_lower_y(to, 0);
    add(to, args, false);
}

/* It does not accumulate, since it needs these rows' own dgamma and dbeta for its dx. */
static void gradient(weir_lowering *to, const weir_node *node) {
    weir_batchnorm_args args = args_of(to, node);
    args.dy = weir_lower_dy(to, 0);
    args.dx = weir_lower_dx(to, X);
    if (!args.fixed || weir_lower_wants_dx(to, weight(node, GAMMA)) ||
        weir_lower_wants_dx(to, weight(node, BETA))) {
        args.dgamma = or_scratch(to, weir_lower_dx(to, weight(node, GAMMA)), args.channels);
        args.dbeta = or_scratch(to, weir_lower_dx(to, weight(node, BETA)), args.channels);
    }
    if (takes_masked_statistics(node, &args))
        go_back_through_masked_statistics(to, args);
    else
        add(to, args, true);
}

/* Under a mask, only what moves the running statistics has a factor with no shift. */
static void repeat(weir_op *op) {
    if (op->kind == WEIR_OP_ACTIVATION && op->activation.activation == WEIR_ACTIVATION_AFFINE &&
        op->activation.parameters[1] == 0)
        op->activation.parameters[0] = 0;
    if (op->kind != WEIR_OP_BATCHNORM) return;
    op->batchnorm.momentum = 1;
    op->batchnorm.warms_up = false;
}

/* The pass that this adds is paid for by those that an activation of its own saves. */
static bool rematerialise(weir_op *op) {
    if (op->kind != WEIR_OP_BATCHNORM) return false;
    op->batchnorm.has_statistics = true;
    return op->batchnorm.activation != WEIR_ACTIVATION_NONE;
}

static double cost(const weir_node *node) { return 2 * weir_shape_count(node->in); }

static weir_onnx_value to_onnx(weir_exporter *to, const weir_node *node) {
    weir_export_begin(to, "BatchNormalization", weir_export_x(to, X, WEIR_LAYOUT_CHANNELS_FIRST),
                      WEIR_LAYOUT_OURS);
    weir_onnx_set_float(to->onnx, "epsilon", epsilon_of(node));
    return weir_onnx_end(to->onnx);
}

const weir_op_def weir_op_batchnorm = {
    .name = "batchnorm",
    .inputs = 1,
    .attributes = {[TORCH] = {"torch", WEIR_ATTRIBUTE_FLAG},
                   [KERAS] = {"keras", WEIR_ATTRIBUTE_FLAG},
                   [MOMENTUM] = {"momentum", WEIR_ATTRIBUTE_NAMED, 0, 1, -1, .real = true},
                   [EPSILON] = {"epsilon", WEIR_ATTRIBUTE_NAMED, 0, 1, -1, .real = true},
                   [MASKED] = {"masked", WEIR_ATTRIBUTE_FLAG, .inputs = 1}},
    .usage = "no argument, :torch or :keras, and a :momentum=M or an :epsilon=E from 0 to 1",
    .infer = infer,
    .forward = forward,
    .gradient = gradient,
    .cost = cost,
    .to_onnx = to_onnx,
    .repeat = repeat,
    .rematerialise = rematerialise,
    .applies = weir_batchnorm_applies,
};
