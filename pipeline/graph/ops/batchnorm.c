/* Batch norm, of each channel. Where its statistics are frozen it normalises by them. Otherwise
 * training normalises by the batch's own and moves the running ones, which forget their arbitrary
 * start at once and follow closely early on. */
#include "pipeline/graph/operation.h"

enum {
    TORCH,    /* It has PyTorch's momentum and epsilon, not Keras'. */
    KERAS,    /* As in Keras: every batch, even of one row, moves the statistics by the momentum. */
    MOMENTUM, /* These two are negative unless they are given. */
    EPSILON,
};
enum { X, GAMMA, BETA, MEAN, VARIANCE };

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
    WEIR_TRY(weir_infer_weight(in, "gamma", WEIR_TENSOR_PARAMETER, channels, ones, err));
    WEIR_TRY(weir_infer_weight(in, "beta", WEIR_TENSOR_PARAMETER, channels, zeros, err));
    WEIR_TRY(weir_infer_weight(in, "moving_mean", WEIR_TENSOR_STATISTIC, channels, zeros, err));
    WEIR_TRY(weir_infer_weight(in, "moving_variance", WEIR_TENSOR_STATISTIC, channels, ones, err));
    if (weir_infer_input(in, MEAN)->frozen != weir_infer_input(in, VARIANCE)->frozen)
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
        .gamma = weir_lower_x(to, GAMMA),
        .beta = weir_lower_x(to, BETA),
        .running_mean = weir_lower_x(to, MEAN),
        .running_variance = weir_lower_x(to, VARIANCE),
    };
    if (args.fixed) return args;
    const int64_t bytes = args.channels * (int64_t)sizeof(float);
    args.batch_mean = or_scratch(to, weir_lower_saved(to, 0, bytes), args.channels);
    args.batch_inverse_std = or_scratch(to, weir_lower_saved(to, 1, bytes), args.channels);
    return args;
}

static void forward(weir_lowering *to, const weir_node *node) {
    weir_batchnorm_args args = args_of(to, node);
    args.y = weir_lower_y(to, 0);
    weir_lower_may_overwrite(to, args.y, args.x);
    weir_lower_add(to, (weir_op){WEIR_OP_BATCHNORM, .batchnorm = args});
}

/* It does not accumulate, since it needs these rows' own dgamma and dbeta for its dx. */
static void gradient(weir_lowering *to, const weir_node *node) {
    weir_batchnorm_args args = args_of(to, node);
    args.dy = weir_lower_dy(to, 0);
    args.dx = weir_lower_dx(to, X);
    if (!args.fixed || weir_lower_wants_dx(to, GAMMA) || weir_lower_wants_dx(to, BETA)) {
        args.dgamma = or_scratch(to, weir_lower_dx(to, GAMMA), args.channels);
        args.dbeta = or_scratch(to, weir_lower_dx(to, BETA), args.channels);
    }
    weir_lower_may_overwrite(to, args.dx, args.dy);
    weir_lower_add(to, (weir_op){WEIR_OP_BATCHNORM, .backward = true, .batchnorm = args});
}

static void repeat(weir_op *op) {
    op->batchnorm.momentum = 1;
    op->batchnorm.warms_up = false;
}

/* The pass that this adds is paid for by those that an activation of its own saves. */
static bool rematerialise(weir_op *op) {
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
                   [EPSILON] = {"epsilon", WEIR_ATTRIBUTE_NAMED, 0, 1, -1, .real = true}},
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
